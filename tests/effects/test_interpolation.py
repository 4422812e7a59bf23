"""A wide factor's contrasts, against margins that are computed at each level in turn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ogive as og
from ogive.effects import compiler

LEVELS = 45


def simulated(spread):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=4000), "g": random.integers(LEVELS, size=4000)})
    data["h"], data["w"] = random.integers(2, size=4000), random.uniform(1, 2, 4000)
    data["z"] = data["x"] / 2 + spread * np.sin(data["g"]) + random.normal(size=4000)
    return data.assign(y=data["z"] > 0, grade=np.digitize(data["z"], [-0.5, 0.5]))


@pytest.mark.parametrize(
    ("model", "outcome", "spread", "options", "is_interpolated"),
    [
        (og.probit, "y", 0.3, {"weights": "w"}, True),
        (og.logit, "y", 1.2, {}, True),
        (og.oprobit, "grade", 0.3, {"scale": "x"}, True),
        (og.mlogit, "grade", 0.3, {}, False),
        (og.tobit, "z", 400, {"left": -400}, False),
    ],
)
def test_contrasts_are_differences_of_margins(
    model, outcome, spread, options, is_interpolated, monkeypatch
):
    fit = model(f"{outcome} ~ x + C(g) + h", simulated(spread), **options)
    target = {"y": "P(y=1)", "grade": "P(grade=1)"}.get(outcome, "E(z)")
    margins = fit.margins(target, at={"g": range(LEVELS)}, by="h")
    counts, sums = [], compiler.sums
    monkeypatch.setattr(compiler, "sums", lambda x, *rest: counts.append(len(x)) or sums(x, *rest))
    effects = fit.effects(target, variables="g", by="h")
    assert is_interpolated == (sum(counts) < 2 * LEVELS)
    pairs = np.kron(np.eye(2), np.c_[-np.ones(LEVELS - 1), np.eye(LEVELS - 1)])
    assert_allclose(effects.params, pairs @ margins.params, rtol=1e-11, atol=1e-12)
    expected = pairs @ margins.cov().to_numpy() @ pairs.T
    assert_allclose(effects.cov(), expected, rtol=1e-8, atol=1e-13)


@pytest.mark.parametrize("options", [{}, {"cluster": "psu", "weights": "w"}])
def test_unconditional_errors_are_those_of_margins(options):
    data = simulated(0.3).assign(psu=np.arange(4000) // 20)
    fit = og.oprobit("grade ~ x + C(g) + h", data, **options)
    wanted = {"target": ["P(grade=1)", "P(grade=2)"], "by": "h", "vcov": "unconditional"}
    margins, effects = fit.margins(at={"g": range(LEVELS)}, **wanted), fit.effects(**wanted)
    contrasts = np.c_[-np.ones(LEVELS - 1), np.eye(LEVELS - 1)]
    pairs = np.einsum("ab,kl,st->askblt", np.eye(2), contrasts, np.eye(2)).reshape(-1, 4 * LEVELS)
    own = np.array(effects.labels["term"]) == "g"
    expected = pairs @ margins.cov().to_numpy() @ pairs.T
    assert_allclose(effects.cov().loc[own, own], expected, rtol=1e-8, atol=1e-13)
