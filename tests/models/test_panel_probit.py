import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from data_sets import read
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import ogive as og


def simulate(times, correlation, panels=600, kept=0.8, seed=0):
    """An unbalanced panel with gaps, in no order; `correlation` is a function of the lag."""
    rng, times = np.random.default_rng(seed), np.array(times)
    lags = np.abs(times[:, None] - times)
    errors = rng.multivariate_normal(0 * times, np.where(lags, correlation(lags), 1), panels)
    x = rng.normal(size=errors.shape) + rng.normal(size=(panels, 1))
    columns = {"y": (0.2 + 0.5 * x + errors > 0).ravel() * 1, "x": x.ravel()}
    frame = pd.DataFrame({"id": np.repeat(np.arange(panels), len(times)), **columns})
    return frame.assign(t=np.tile(times, panels)).sample(frac=kept, random_state=seed)


def fit(data, formula="y ~ x", **options):
    return og.panel_probit(formula, data, panel="id", time="t", **options)


def test_ohio_wheeze_matches_deterministic_quadrature():
    found = og.panel_probit("resp ~ age * smoke", read("ohio.csv"), panel="id", time="age")
    assert found.llf == pytest.approx(-794.738, abs=0.05)
    names = ["Intercept", "smoke", "rho[-2,-1]", "rho[-2,1]", "rho[-1,0]"]
    assert_allclose(found.params[names], [-1.12181, 0.15862, 0.58473, 0.57941, 0.68726], atol=5e-4)
    assert_allclose(found.bse[names], [0.06248, 0.10102, 0.06627, 0.07369, 0.05566], rtol=2e-3)


@pytest.mark.parametrize(
    ("corr", "rho"),
    [("unstructured", [0.5, 0.1, 0.2, 0.4, -0.1, 0.3]), ("ar1", [-0.6]), ("exchangeable", [0.4])],
)
def test_the_likelihood_is_each_panels_orthant_probability(corr, rho):
    times = np.array([1, 2, 4, 7])
    data = simulate(times, lambda lag: 0.4, panels=25)
    pairs = np.triu_indices(4, 1)
    matrix = np.eye(4) / 2
    matrix[pairs] = np.power(rho, times[pairs[1]] - times[pairs[0]] if corr == "ar1" else 1)
    expected = 0
    for _, rows in data.groupby("id"):
        q, at = 2 * rows.y.to_numpy() - 1, np.searchsorted(times, rows.t)
        cov = (matrix + matrix.T)[np.ix_(at, at)] * np.outer(q, q)
        expected += stats.multivariate_normal(cov=cov, seed=0).logcdf(q * (0.1 + 0.4 * rows.x))
    x = np.column_stack([np.ones(len(data)), data.x])
    model = og.arrays.panel_probit(data.y, x, panel=data.id, time=data.t, corr=corr)
    at = np.array([0.1, 0.4, *rho])
    assert model.loglike(at) == pytest.approx(expected, abs=3e-3)
    nudges = 1e-6 * np.eye(len(at))
    for function, derivative in [(model.loglike, model.score), (model.score, model.hessian)]:
        changes = np.array([function(at + h) - function(at - h) for h in nudges]) / 2e-6
        assert_allclose(derivative(at), changes, rtol=1e-5, atol=1e-5)


def test_equal_correlation_is_the_random_effects_probit_rescaled():
    data = simulate(range(6), lambda lag: 0.5)
    found, effects = fit(data, corr="exchangeable"), og.probit("y ~ x", data, panel="id")
    variance = 1 + effects.params["sigma_u"] ** 2
    assert found.llf == pytest.approx(effects.llf, abs=0.05)
    expected = [*effects.params.iloc[:2] / np.sqrt(variance), 1 - 1 / variance]
    assert np.abs((found.params - expected) / found.bse).max() < 0.02


def test_a_balanced_panel_is_a_system_with_shared_coefficients():
    data = simulate([0, 1, 2], lambda lag: 0.6**lag, kept=1)
    wide = data.pivot(index="id", columns="t")
    wide.columns = [f"{name}{t}" for name, t in wide.columns]
    ties = [f"[y0]Intercept = [y{t}]Intercept, [y0]x0 = [y{t}]x{t}" for t in (1, 2)]
    system = og.mvprobit([f"y{t} ~ x{t}" for t in range(3)], wide, constraints=ties, vcov="robust")
    found = fit(data, vcov="robust")
    assert list(found.params.index) == ["Intercept", "x", "rho[0,1]", "rho[0,2]", "rho[1,2]"]
    assert not any("GHK" in note for note in found.notes)
    assert_allclose(found.params, system.params.iloc[-5:], atol=1e-7)
    assert_allclose(found.bse, system.bse.iloc[-5:], rtol=1e-5)


@pytest.mark.parametrize(
    ("times", "rho"),
    [
        (range(6), -0.6),
        ([1984, 1986, 1988, 1994], 0.8),
        ([0, 365, 700, 1100], 0.998),
        (np.array([0, 1, 2, 4]) / 12, 0.5**12),
    ],
)
def test_ar1_lags_are_differences_of_time(times, rho):
    found = fit(simulate(times, lambda lag: rho**lag), corr="ar1")
    assert np.abs((found.params - [0.2, 0.5, rho]) / found.bse).max() < 3


def test_the_unit_of_time_changes_only_rho():
    data = simulate(range(5), lambda lag: 0.6**lag)
    months, years = fit(data, corr="ar1"), fit(data.assign(t=2000 + data.t / 12), corr="ar1")
    rho = months.params["rho"]
    assert_allclose(years.params, [*months.params.iloc[:2], rho**12], rtol=1e-3)
    assert years.bse["rho"] == pytest.approx(12 * rho**11 * months.bse["rho"], rel=1e-3)


def test_periods_may_be_text_and_rows_in_any_order():
    data = simulate(range(4), lambda lag: 0.4)
    found = fit(data.assign(t="w" + data.t.astype(str)).sort_index())
    assert found.params.index[-1] == "rho[w2,w3]"
    assert_allclose(found.params, fit(data).params, atol=1e-9)


@pytest.mark.parametrize("corr", ["ar1", "exchangeable"])
def test_an_outcome_that_never_changes_puts_rho_at_its_boundary(corr):
    data = simulate(range(5), lambda lag: 0.4, panels=200)
    data[["y", "x"]] = data.groupby("id")[["y", "x"]].transform("first")
    with pytest.warns(og.OgiveWarning, match="rho has no interior maximum"):
        found = fit(data, corr=corr)
    assert found.params["rho"] == pytest.approx(0.99999)
    assert np.isnan(found.bse["rho"])


def test_free_correlations_are_refused_for_an_outcome_that_never_changes():
    data = simulate(range(5), lambda lag: 0.4, panels=200)
    data["y"] = data.groupby("id")["y"].transform("first")
    with pytest.raises(og.ConvergenceError, match="y never changes within a panel") as caught:
        fit(data)
    assert_allclose(caught.value.result.params["x"], og.probit("y ~ x", data).params["x"])


@pytest.mark.parametrize(("panels", "spans"), [(3000, [0, 1, 2, 3]), (150, [0, 0, 1, 1])])
def test_gmm_minimises_the_stacked_criterion(panels, spans):
    data = simulate(range(4), lambda lag: 0.7**lag, panels)
    x, q = np.column_stack([np.ones(len(data)), data.x]), 2 * data.y.to_numpy() - 1

    def moments(beta):
        index, stacked = q * (x @ beta), np.zeros((panels, spans[-1] + 1, 2))
        scores = x * (q * stats.norm.pdf(index) / stats.norm.cdf(index))[:, None]
        np.add.at(stacked, (data.id, np.take(spans, data.t)), scores)
        return stacked.reshape(panels, -1)

    pooled = og.probit("y ~ x", data, cluster="id")
    first = moments(pooled.params.to_numpy())
    root = np.linalg.inv(np.linalg.cholesky(first.T @ first))
    best = optimize.least_squares(
        lambda beta: root @ moments(beta).sum(axis=0), pooled.params, "3-point", ftol=1e-14
    )
    found = fit(data, method="gmm")
    assert_allclose(found.params, best.x, atol=1e-6)
    influence = moments(best.x) @ root.T @ np.linalg.pinv(best.jac).T
    count = data.id.nunique()
    assert_allclose(found.cov_params(), influence.T @ influence * count / (count - 1), rtol=1e-4)
    assert f"Hansen's J is {2 * best.cost:.2f} on {2 * spans[-1]} df" in found.notes[-1]
    assert (found.bse < 1.01 * pooled.bse).all()
    assert_allclose(fit(data, method="gmm", cluster="id").bse, found.bse, rtol=1e-9)
    assert_allclose(fit(data, method="gmm", vcov="bootstrap").bse, found.bse, rtol=0.2)
    assert_array_equal(fit(data, method="gmm", threads=1).params, found.params)


@pytest.mark.parametrize("panels", [400, 520, 800])
def test_gmm_chooses_its_spans_whatever_the_order_of_the_rows(panels):
    data = simulate(range(8), lambda lag: 0.5, panels)
    data["d"] = 1 * (data.id % 2 == 0)
    orders = (data.sort_values("d", ascending=way) for way in (True, False))
    first, second = (fit(each, "y ~ x + d", method="gmm") for each in orders)
    assert first.notes == second.notes
    assert_allclose(first.params, second.params, rtol=1e-6)


def test_gmm_with_period_dummies_weights_and_constraints():
    data = simulate(range(4), lambda lag: 0.5, panels=6000)
    found = fit(data, "y ~ x + C(t)", method="gmm")
    assert "GMM on 8 moment" in found.notes[-1]
    assert_allclose(
        fit(data.assign(w=3e12), "y ~ x + C(t)", method="gmm", weights="w").bse, found.bse
    )
    fixed = fit(data, method="gmm", constraints="x = 0.5")
    offset = fit(data.assign(half=data.x / 2), method="gmm", offset="half", constraints="x = 0")
    assert fixed.params["Intercept"] == pytest.approx(offset.params["Intercept"])


@pytest.mark.parametrize(("panels", "formula"), [(30, "y ~ x"), (2000, "y ~ x + I(id < 4)")])
def test_gmm_is_the_pooled_probit_where_few_panels_bear_on_a_moment(panels, formula):
    data = simulate(range(4), lambda lag: 0.4, panels)
    found, pooled = fit(data, formula, method="gmm"), og.probit(formula, data, cluster="id")
    assert "those of the pooled probit" in found.notes[-1]
    assert_allclose(found.params, pooled.params, rtol=1e-8)
    assert_allclose(found.cov_params(), pooled.cov_params(), rtol=1e-6)
    if panels == 30:
        assert_allclose(found.with_vcov("bootstrap").bse, pooled.with_vcov("bootstrap").bse, 1e-5)


def test_with_many_periods_gmm_misses_by_no_more_errors_than_the_pooled_probit():
    misses = []
    for seed in range(40):
        data = simulate(range(30), lambda lag: 0.5, 150, seed=seed)
        fits = fit(data, method="gmm"), og.probit("y ~ x", data, cluster="id")
        misses.append([(each.params["x"] - 0.5) / each.bse["x"] for each in fits])
    gmm, pooled = np.linalg.norm(misses, axis=0)
    assert gmm < 1.15 * pooled


def test_gmm_on_partitions():
    data = simulate(range(12), lambda lag: 0.5).sort_values("t")
    options = {"method": "gmm", "cluster": "firm", "constraints": "Intercept = 0.2"}
    data["firm"] = data.id % 50
    want, got = fit(data, **options), fit(dd.from_pandas(data.reset_index(), 3), **options)
    assert "spans" in want.notes[-1]
    assert got.notes[-1] == want.notes[-1]
    assert_allclose([got.params, got.bse], [want.params, want.bse], rtol=1e-7)


@pytest.mark.parametrize(
    ("error", "message", "change", "options"),
    [
        (og.DataError, "more than one row", lambda d: pd.concat([d, d.head(1)]), {}),
        (og.DataError, "whole panels", lambda d: d, {"cluster": "t"}),
        (og.DataError, "two values of t", lambda d: d.drop_duplicates("id"), {}),
        (og.DataError, "two values of t", lambda d: d[d.t == 0], {}),
        (og.DataError, r"rho\[0,3\] is not", lambda d: d[d.t != 3 * (d.id % 2)], {}),
        (
            og.DataError,
            "finite numbers",
            lambda d: d.assign(t="w" + d.t.astype(str)),
            {"corr": "ar1"},
        ),
        (og.DataError, "larger unit", lambda d: d.assign(t=d.t * 86400), {"corr": "ar1"}),
        (og.DataError, "too few", lambda d: d[d.id < 3], {"method": "gmm"}),
        (og.SpecificationError, "reach 40", lambda d: d.assign(t=d.t + d.id), {}),
        (
            og.SpecificationError,
            "most is 100",
            lambda d: d.assign(id=d.id % 2, t=d.index),
            {"corr": "ar1"},
        ),
        (og.SpecificationError, "corr must", lambda d: d, {"corr": "ar2"}),
        (og.SpecificationError, "reaches 3", lambda d: d, {"method": "exact"}),
        (og.SpecificationError, "neither", lambda d: d, {"method": "gmm", "draws": 64}),
        (og.SpecificationError, "fweights", lambda d: d.assign(n=2), {"fweights": "n"}),
    ],
)
def test_bad_panels_are_refused(error, message, change, options):
    with pytest.raises(error, match=message):
        fit(change(simulate(range(4), lambda lag: 0.4, panels=100)), **options)


def test_arrays_refuse_a_repeated_period():
    with pytest.raises(og.DataError, match="duplicated"):
        og.arrays.panel_probit([0, 1, 1], np.ones((3, 1)), panel=[1, 1, 1], time=[5, 6, 6])
