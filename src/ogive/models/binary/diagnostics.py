"""Tests of the shape of a binary model's probabilities."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy  # loads scipy.special when it is first used

from ogive._ext.families import normality
from ogive.engine.dataset import Rows, total
from ogive.engine.design import Design, Floats
from ogive.engine.estimate import Estimate
from ogive.engine.estimator import Estimator, estimator_of
from ogive.engine.kernel import Family, RowKernel
from ogive.engine.objective import Objective
from ogive.engine.sandwich import covariance
from ogive.errors import DataError, SpecificationError
from ogive.inference.ranking import Ranking, in_order, rank
from ogive.inference.stacked import further_fit, require_pooled, solved
from ogive.inference.wald import Test, wald
from ogive.models.binary.firth import Firth
from ogive.models.binary.likelihood import Binary
from ogive.models.binary.linear import LinearProbability
from ogive.models.binary.trials import successes_and_failures
from ogive.models.normality import normality_test

GROUPS = 10
LINK_DESIGN = Design(0, ("Intercept", "xb", "xb^2"), (np.zeros(0), np.zeros(0)), intercept=True)


def _cloglog(index: Floats) -> Floats:
    return -np.expm1(-np.exp(np.minimum(index, 700)))


CDFS: dict[str, Callable[[Floats], Floats]] = {
    "probit": scipy.special.ndtr,
    "logit": scipy.special.expit,
    "cloglog": _cloglog,
}


def binary_tests(estimate: Estimate, *, has_trials: bool) -> dict[str, Callable[[], Test]]:
    tests: dict[str, Callable[[], Test]] = {
        "link": partial(link_test, estimate),
        "hosmer_lemeshow": partial(hosmer_lemeshow, estimate),
    }
    if estimate.record.description.link == "probit" and not has_trials:
        tests["normality"] = partial(normality_test, estimate, Family(normality.probit, 3))
    return tests


def link_test(estimate: Estimate) -> Test:
    """Pregibon's: refit on a constant, xb and its square, and test the square's coefficient."""
    record, solution = estimate.record, estimate.solution
    require_pooled(record)
    fitted = solution.objective
    shards = fitted.kernels.map(_on_own_index, fitted.expand(solution.point.theta))
    objective = Objective(_link_likelihood(estimator_of(fitted)), shards)
    if objective.omitted.any():
        raise DataError("It needs an index xb with three values or more.")
    with further_fit("a fit on xb and its square"):
        start = objective.theta(np.array([0.0, 1.0, 0.0]))
        is_linear = isinstance(objective.likelihood, LinearProbability)
        refit = estimator_of(objective).solve(objective, start) if is_linear else None
        refit = refit or solved(objective, start)
    kind = record.covariance.kind
    errors = covariance(
        refit, record.sampling, record.sampling.sandwich_kind if kind == "bootstrap" else kind, 0, 0
    )
    square = objective.jacobian[2:]
    return wald("the square of xb adds nothing", square @ refit.point.theta, square, errors)


def _link_likelihood(fitted: Estimator) -> Estimator:
    if isinstance(fitted, LinearProbability):
        return LinearProbability(fitted.outcome, [LINK_DESIGN], fitted.method)
    plain = fitted.logit if isinstance(fitted, Firth) else fitted
    assert isinstance(plain, Binary)
    return type(plain)(plain.link, plain.outcome, [LINK_DESIGN], plain.description)


def _index(kernel: RowKernel, values: Floats) -> Floats:
    """xb with any offset, over exp(zg) if there is a scale equation."""
    index, *scales = kernel.index_values(values)
    return index / np.exp(scales[0]) if scales else index


def _on_own_index(kernel: RowKernel, values: Floats) -> Rows:
    index = _index(kernel, values)
    design = replace(LINK_DESIGN, length=len(index), terms=(index, index * index))
    return replace(kernel.rows, designs=(design,))


def hosmer_lemeshow(estimate: Estimate) -> Test:
    """The sum of (O - E)^2 / (E (1 - E / n)) over groups cut at the deciles of the probability.

    O and E are the observed and expected ones among a group's n. A tie with a cut goes to the lower
    group, so a row's group is the number of whole tenths of the sample that lie strictly below it.
    """
    record, objective = estimate.record, estimate.solution.objective
    require_pooled(record)
    if record.sampling.weighted or record.sampling.sandwich_kind != "robust":
        raise SpecificationError(
            "Its distribution holds only for independent rows with no sampling weights."
        )
    parts = objective.kernels.map(_ranked, objective.expand(estimate.solution.point.theta))
    cdf, count = CDFS[str(record.description.link)], total(objective.shards, successes_and_failures)
    sums, passed = np.zeros((3, GROUPS)), 0.0
    for index, zeros, ones in in_order(parts):
        sizes = zeros + ones
        below = passed + sizes.cumsum() - sizes
        edges = np.searchsorted(GROUPS * below, np.arange(GROUPS + 1) * count.sum())
        for group, rows in enumerate(map(slice, edges, edges[1:])):
            sums[:, group] += sizes[rows].sum(), ones[rows].sum(), sizes[rows] @ cdf(index[rows])
        passed += sizes.sum()
    sizes, observed, expected = sums[:, sums[0] > 0]
    if len(sizes) < 3:
        raise DataError("It needs three groups or more, and the probabilities are too often tied.")
    # A group may be so certain that its variance rounds to zero.
    variances = np.maximum(expected * (1 - expected / sizes), np.finfo(float).eps)
    statistic = float(np.sum((observed - expected) ** 2 / variances))
    null = f"the probabilities are right in each of {len(sizes)} groups"
    return Test(null, statistic, len(sizes) - 2)


def _ranked(kernel: RowKernel, values: Floats) -> Ranking:
    rows = kernel.rows
    y, *trials = rows.outcomes
    zeros, ones = np.array([trials[0] - y, y], np.float64) if trials else (y == 0, y == 1)
    if rows.fweights is not None:
        zeros, ones = (np.multiply(x, rows.fweights, dtype=np.float64) for x in (zeros, ones))
    return rank(_index(kernel, values), zeros, ones)
