"""The wild score bootstrap, against its definition written again."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ogive as og


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(5), 500
    d = pd.DataFrame({name: random.normal(size=n) for name in ("x", "z", "v")})
    d["a"], d["b"] = random.binomial(6, 0.5, n), random.integers(15, size=n)
    d["w"] = random.uniform(1, 3, n)
    return d.assign(y=(d.x + random.normal(size=7)[d.a] * d.z + random.logistic(size=n) > 0) * 1)


def by_definition(d, tested, ways):
    """A weighted logit's statistic under each pattern of signs for `a`, with all plus first."""
    null = og.logit("y ~ x + z + v", d, weights="w", constraints=[f"{x} = 0" for x in tested])
    x = np.column_stack([np.ones(len(d)), d[["x", "z", "v"]]])
    p, w = stats.logistic.cdf(x @ null.params), d.w.to_numpy()
    steps = x * (w * (d.y.to_numpy() - p))[:, None] @ np.linalg.inv(x.T * (w * p * (1 - p)) @ x)
    steps, found = steps[:, null.params.index.isin(tested)], []
    subsets = [s for k in (1, 2) for s in itertools.combinations(ways, k)]
    cells = [np.eye(len(d))[d.groupby(list(s)).ngroup()] for s in subsets]
    cells = [each[:, each.any(axis=0)] for each in cells]
    for signs in itertools.product([1, -1], repeat=7):
        signed = steps * np.array(signs)[d.a, None]
        total, variance = signed.sum(axis=0), 0
        for subset, members in zip(subsets, cells, strict=True):
            sums, count = members.T @ (signed - np.outer(w / w.sum(), total)), members.shape[1]
            factor = count / (count - 1) if len(ways) > 1 else 1
            variance = variance - (-1) ** len(subset) * factor * sums.T @ sums
        if np.linalg.eigvalsh(variance).min() > 0:
            found.append(total @ np.linalg.solve(variance, total))
    return np.array(found)


@pytest.mark.parametrize(("tested", "ways"), [("z", "a"), ("zv", "a"), ("z", "ba"), ("zv", "ab")])
def test_every_pattern_of_signs_is_counted(data, tested, ways):
    want = by_definition(data, list(tested), list(ways))
    fit = og.logit("y ~ x + z + v", data, weights="w", cluster=list(ways))
    got = fit.test(list(tested), method="wild")
    assert (got.statistic, got.reps) == (pytest.approx(want[0]), len(want))
    # All plus and all minus tie with the sample, and each counts as half.
    assert got.pvalue == pytest.approx((np.sum(want > want[0] * (1 + 1e-7)) + 1) / len(want))


def test_arrays_give_the_same_test(data):
    fit = og.arrays.probit(data.y, np.column_stack([data.y * 0 + 1, data.v]), cluster=data.b).fit()
    assert (
        fit.wild_test("x1").pvalue == og.probit("y ~ v", data, cluster="b").test("v", "wild").pvalue
    )


def test_random_signs_approach_all_of_them_and_follow_the_seed(data):
    fit = og.probit("y ~ x + v", data, cluster="b")
    exact, drawn = fit.test("v", "wild", reps=2**15), fit.test("v", "wild")
    assert "all 32,768 patterns" in repr(exact) and "9,999 replicates" in repr(drawn)
    assert drawn.pvalue == pytest.approx(exact.pvalue, abs=0.02)
    assert (
        fit.test("v", "wild", seed=0).pvalue == drawn.pvalue != fit.test("v", "wild", seed=1).pvalue
    )


@pytest.mark.parametrize("options", [{"cluster": ["a", "b"]}, {"panel": "b"}])
def test_partitions_give_the_same_test(data, options):
    parts = dd.from_pandas(data.sort_values("b", ignore_index=True), npartitions=1)
    parts = parts.repartition(divisions=[0, int((data.b < 6).sum()), len(data) - 1])
    got, want = (og.logit("y ~ x + v", d, **options).test("v", "wild") for d in (parts, data))
    assert (got.statistic, got.pvalue) == pytest.approx((want.statistic, want.pvalue))


def test_the_summary_points_to_it_only_with_few_clusters(data):
    assert 'method="wild"' in str(og.probit("y ~ x", data, cluster="b").summary())
    assert "wild" not in str(og.probit("y ~ x", data, cluster=data.index % 30).summary())


@pytest.mark.parametrize(
    ("options", "call", "words"),
    [
        ({}, {}, "fit with cluster="),
        ({"cluster": "b", "strata": "a"}, {}, "no account of a survey"),
        ({"cluster": "a"}, {"hypothesis": "x * v = 0"}, "not a linear equality"),
        ({"cluster": "a"}, {"reps": 0}, "reps must be a whole number"),
        ({"cluster": "a"}, {"method": "score"}, 'method must be "wald" or "wild"'),
        ({"cluster": "a"}, {"method": "wald", "seed": 1}, 'only with method="wild"'),
    ],
)
def test_what_it_cannot_do_is_refused(data, options, call, words):
    fit = og.probit("y ~ x + v", data[data.a.between(1, 5)], **options)
    with pytest.raises(og.SpecificationError, match=words):
        fit.test(**{"hypothesis": "v", "method": "wild"} | call)


def test_two_steps_have_the_likelihoods_scores_at_the_hypothesis(data):
    """With one instrument, both estimators are the same reduced form."""
    d = data.assign(e=data.v + data.w, shared=data.a**2 % 5, y=data.y * (data.w < 2.8))
    fits = [
        og.ivprobit("y ~ e + shared", d, first="e ~ shared + v", cluster="a", method=method)
        for method in ("ml", "twostep")
    ]
    want, got = (fit.test("[y]shared", "wild").statistic for fit in fits)
    assert got == pytest.approx(want, rel=0.02)


def test_a_hypothesis_that_makes_the_estimates_cut_points_cross(data):
    d = data.assign(o=np.digitize(data.x + data.v, [-0.3, 0.3]))
    fit = og.ologit("o ~ x", d, varying="x", cluster="b")
    assert fit.test("[cut1]x = 0", "wild").pvalue < 0.01


def test_a_conditional_logit_that_dropped_groups_is_tested_over_the_rest():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=180), "group": np.arange(180) // 3})
    data["y"] = data["x"] / 4 + random.logistic(size=180) > 0
    varies = data.groupby("group")["y"].transform("nunique") == 2
    assert not varies.all()
    whole, kept = (
        og.clogit("y ~ x", rows, group="group").test("x = 0", method="wild", reps=499)
        for rows in (data, data[varies])
    )
    assert (whole.statistic, whole.pvalue) == pytest.approx((kept.statistic, kept.pvalue))
