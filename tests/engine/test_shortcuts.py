"""Samples of the rows may change a fit's time, never its answer."""

import functools

import numpy as np
import pytest
from cases import CASES
from numpy.testing import assert_allclose
from simulated import simulate

from ogive import arrays
from ogive.engine import maximize, objective
from ogive.engine.objective import Objective

ROWS = 17_000
# Samples take the first block of 256 rows in every few, so none has these rows.
UNSAMPLED = np.arange(300, 500)
# These take seconds, and use only the shortcuts of the others.
SLOW = (
    "mvprobit-ghk",
    "panel_probit-ar1",
    "panel_probit-exchangeable",
    "logit-scale-panel",
    "ologit-scale-panel",
)
NAMES = [name for name in CASES if name not in SLOW and not CASES[name].has_effects]


@pytest.fixture(autouse=True)
def every_shortcut(monkeypatch):
    """Those that only larger data would take."""
    monkeypatch.setattr(objective, "CLOSE_START_ROWS", 0)
    monkeypatch.setattr(maximize, "THINNING_STEP", 4)
    monkeypatch.setattr(maximize, "HESSIAN_ROWS", 1000)
    monkeypatch.setattr(maximize, "HESSIAN_PARAMETERS", 0)


def with_and_without(monkeypatch, model):
    assert Objective(model.likelihood, model.shards).thinning() >= 4
    quick = model.fit()
    with monkeypatch.context() as patch:
        patch.setattr(Objective, "thinning", lambda self: 1)
        plain = model.fit()
    assert quick.names == plain.names
    assert_allclose((quick.params - plain.params) / np.nan_to_num(plain.bse, nan=1), 0, atol=1e-5)
    assert_allclose(quick.bse, plain.bse, rtol=1e-5)
    return quick, plain


@functools.cache
def rare(kind):
    data = simulate(ROWS)
    if kind == "sorted":
        order = np.argsort(data["latent"])
        return {name: column[order] for name, column in data.items()}
    data["grade"] *= 2
    data["grade"][UNSAMPLED[:30]] = [1, 3, 5] * 10
    dummy = np.zeros(ROWS)
    dummy[UNSAMPLED] = dummy[0] = 1  # one sampled row, which the dummy fits perfectly
    if kind == "dummies":
        data["x"] = np.column_stack([data["x"], dummy])
        data["scale"][:, 1] = dummy
        data["grade"] //= 2
    return data


@pytest.mark.parametrize("kind", ["sorted", "dummies"])
@pytest.mark.parametrize("name", NAMES)
def test_sorted_rows_and_rare_dummies(monkeypatch, name, kind):
    with_and_without(monkeypatch, CASES[name].build(rare(kind)))


@pytest.mark.filterwarnings("ignore:.* make their cut points cross")
@pytest.mark.parametrize(
    "name", [n for n in NAMES if n.startswith(("oprobit", "ologit", "mlogit"))]
)
def test_rare_levels(monkeypatch, name):
    with_and_without(monkeypatch, CASES[name].build(rare("levels")))


def test_unsampled_outliers_that_make_columns_collinear(monkeypatch):
    data = simulate(ROWS)
    data["z"][UNSAMPLED[:20], 1:] = 1e10
    with_and_without(monkeypatch, arrays.lpm(data["y"], data["z"]))


@pytest.mark.parametrize("departure", [1e-7, 1])
def test_a_relation_that_only_unsampled_rows_break(monkeypatch, departure):
    data = simulate(ROWS)
    x = np.random.default_rng(0).normal(size=(ROWS, 4))
    x[:, 0], x[:, 3] = 1, x[:, 1] + x[:, 2]
    x[UNSAMPLED, 3] += departure
    quick, _ = with_and_without(monkeypatch, arrays.probit(data["latent"] > 0, x))
    assert len(quick.names) == 4


def test_columns_that_make_a_constant_only_in_the_sample(monkeypatch):
    data = simulate(ROWS)
    x = np.column_stack([data["third"], 1 - data["third"]])
    x[UNSAMPLED] = 0
    quick, plain = with_and_without(monkeypatch, arrays.probit(data["y"], x))
    assert quick.null.llf == pytest.approx(plain.null.llf, abs=1e-8)


def test_an_outcome_that_is_censored_throughout_the_sample(monkeypatch):
    data = simulate(ROWS)
    y = np.zeros(ROWS)
    y[UNSAMPLED] = 1e12 * np.abs(data["latent"][UNSAMPLED])
    with_and_without(monkeypatch, arrays.tobit(y, data["x"], left=0))


@pytest.mark.filterwarnings("ignore:Left out as constant")
def test_single_precision_is_seen_in_sparse_columns():
    data = simulate(ROWS)
    parts = np.zeros((2, ROWS), np.float32)
    parts[:, 1::9] = data["z"][1::9, 1:].T
    x = np.column_stack([np.ones(ROWS), *parts, parts.sum(axis=0)])
    assert len(arrays.probit(data["y"], x).fit().names) == 3
