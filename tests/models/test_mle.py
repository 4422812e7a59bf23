import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from simulated import simulate_selection

import ogive as og

EQUATIONS = {"y": "x", "s": "0 + z + C(b)"}


def probit_with_selection(index, columns):
    sign = 2 * columns["y"] - 1
    both = og.special.bvn_logcdf(sign * index["y"], index["s"], sign * index["rho"])
    return np.where(columns["s"] == 1, both, og.special.norm_logcdf(-index["s"]))


def probit(index, columns):
    return og.special.norm_logcdf(np.where(columns["y"] == 1, index["xb"], -index["xb"]))


@pytest.fixture(scope="module")
def frame():
    data = simulate_selection()
    return data.assign(w=1 + np.arange(len(data)) % 3, firm=np.arange(len(data)) % 50)


def assert_same(typed, built_in):
    assert list(typed.params.index) == list(built_in.params.index)
    assert typed.nobs == built_in.nobs
    assert typed.llf == pytest.approx(built_in.llf, rel=1e-11)
    assert_allclose(typed.params, built_in.params, rtol=1e-6)
    assert_allclose(typed.bse, built_in.bse, rtol=1e-6)


def test_rows_that_are_differenced_in_several_pieces():
    random = np.random.default_rng(0)
    x = np.sort(random.normal(size=70_000))
    data = pd.DataFrame({"x": x, "y": 2 * x > random.normal(size=len(x)), "w": 1 + x**2})
    typed = og.mle({"xb": "x"}, data, loglike=probit, weights="w")
    assert_same(typed, og.probit("y ~ x", data, weights="w"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"vcov": "opg"},
        {"cluster": "firm"},
        {"weights": "w"},
        {"fweights": "w"},
        {"constraints": "[y]x = [s]z, rho = 0.5"},
        {"offset": ["z", "x"]},
    ],
    ids=str,
)
def test_probit_with_selection_matches_heckprobit(frame, options):
    free = {"rho": "correlation"}
    typed = og.mle(EQUATIONS, frame, loglike=probit_with_selection, free=free, **options)
    assert_same(typed, og.heckprobit("y ~ x", frame, select="s ~ 0 + z + C(b)", **options))


@pytest.mark.parametrize("unit", [1e-5, 1, 1e8])
def test_a_regression_in_any_units(frame, unit):
    data = frame.assign(v=unit * (3 + frame["z"] + np.sin(frame["x"] * 50)))

    def normal(index, columns):
        return stats.norm.logpdf(columns["v"], index["mean"], index["sigma"])

    typed = og.mle({"mean": "z"}, data, loglike=normal, free={"sigma": "positive"})
    assert_same(typed, og.tobit("v ~ z", data, left=-np.inf))


def test_rows_whose_missing_value_would_pass_for_a_zero_are_dropped(frame):
    typed = og.mle({"xb": "x"}, frame, loglike=probit)
    assert_same(typed, og.probit("y ~ x", frame))
    assert any("missing values of y" in note for note in typed.notes)


def test_rows_whose_missing_value_has_a_case_of_its_own_are_kept(frame):
    def selected(index, columns):
        seen = np.where(np.isnan(columns["y"]), -1, 1)
        return og.special.norm_logcdf(seen * index["xb"]) - np.nan_to_num(columns["y"] + 1)

    assert og.mle({"xb": "z"}, frame, loglike=selected).nobs == len(frame)


def test_text_columns_reach_the_function_as_text(frame):
    data = frame.assign(answer=pd.Categorical(np.where(frame["s"] == 1, "in", "out")))

    def chosen(index, columns):
        return og.special.norm_logcdf(np.where(columns["answer"] == "in", 1, -1) * index["xb"])

    assert_same(og.mle({"xb": "z"}, data, loglike=chosen), og.probit("s ~ z", data))


def test_the_function_cannot_change_the_data(frame):
    def vandal(index, columns):
        columns["x"][:] = 0
        return -(index["xb"] ** 2)

    before = frame.copy()
    with pytest.raises(ValueError, match="read-only"):
        og.mle({"xb": "z"}, frame, loglike=vandal)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("loglike", "free", "error", "message"),
    [
        (lambda i, c: probit(i, c).sum(), None, og.SpecificationError, "one number for each"),
        (lambda i, c: np.log(i["xb"] - 1), None, og.SpecificationError, "NaN or infinite.*start"),
        (lambda i, c: c["nothing"], None, og.DataError, "nothing"),
        (probit, {"a": "angle"}, og.SpecificationError, "angle"),
        (probit, {"xb": "real"}, og.SpecificationError, "both an equation"),
        (probit, {"unused": "real"}, og.ConvergenceError, "unused"),
    ],
)
def test_mistakes_are_named(frame, loglike, free, error, message):
    with pytest.raises(error, match=message):
        og.mle({"xb": "x"}, frame, loglike=loglike, free=free)


def test_arithmetic_on_text_names_the_column():
    data = {"answer": ["no", "yes", "yes", "no"], "x": [1, 2, 3, 4]}
    with pytest.raises(og.DataError, match="text from answer"):
        og.mle({"y": "x"}, data, loglike=lambda index, c: (c["answer"] - 1) * index["y"])
