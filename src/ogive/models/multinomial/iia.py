"""Hausman and McFadden's test of the independence of irrelevant alternatives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ogive.engine.clusters import middle
from ogive.engine.dataset import Rows
from ogive.engine.design import Floats
from ogive.engine.estimate import Estimate
from ogive.engine.kernel import Basis, Index, Kernel, given_kernel
from ogive.engine.objective import Objective
from ogive.errors import SpecificationError
from ogive.inference.stacked import further_fit, require_unrestricted, solved, stacked_test
from ogive.inference.wald import Test
from ogive.models.multinomial.likelihood import Multinomial


def iia_test(estimate: Estimate, level: str) -> Test:
    """Wald's, that a fit without the rows of this level has the same coefficients.

    The variance of the difference is the sandwich of the two fits' stacked scores, so the
    statistic is never negative. Without the base, the next level takes its place in both.
    """
    record, solution = estimate.record, estimate.solution
    require_unrestricted(record)
    whole, full = solution.objective, solution.objective.likelihood
    assert isinstance(full, Multinomial)
    if len(full.levels) < 3:
        raise SpecificationError("It needs an outcome with three levels or more.")
    omitted, width = full.levels.index(level), len(full.designs[0].names)
    others = [k for k in range(len(full.levels)) if k != omitted]
    fewer = Multinomial(full.outcome, [full.levels[k] for k in others], full.designs)
    objective = Objective(fewer, whole.shards.map(_without, omitted))
    kept = ~np.tile(whole.omitted[:width], len(others) - 1)
    if objective.omitted[kept].any():
        raise SpecificationError("Without that level, some regressor is constant or collinear.")
    # Then the two fits' scores are multiples of the same columns, which halves their products.
    objective = objective.conditioned_like(whole)
    # Each level's coefficients less the new base's. The old base has none.
    by_level = np.eye(len(full.levels))[others, 1:]
    shared = np.kron(by_level[1:] - by_level[0], np.eye(width)) @ whole.jacobian
    with further_fit("a fit without that level"):
        refit = solved(objective, objective.theta(shared @ solution.point.theta))
    thetas = solution.point.theta, refit.point.theta
    kernels = whole.shards.map(_stacked_scores, (full, fewer), whole.bases, thetas, omitted)
    variance = middle(kernels, np.hstack(thetas), record.sampling, whole.nobs).matrix
    difference = objective.jacobian @ thetas[1] - shared @ thetas[0]
    jacobian = np.hstack([-shared @ full.bread(solution), objective.jacobian @ fewer.bread(refit)])
    null = "the odds of the other levels do not depend on that one"
    return stacked_test(null, difference[kept], jacobian[kept], variance, record)


def _without(rows: Rows, omitted: int) -> Rows:
    """That level's rows get a frequency of zero, which saves copying the regressors."""
    codes = rows.outcomes[0]
    kept = codes != omitted
    # An offset is in every index but the base's, so it cancels from the odds of any two others.
    design = rows.designs[0] if omitted else replace(rows.designs[0], offset=None)
    return replace(
        rows,
        designs=(design,),
        outcomes=((codes - (codes > omitted)) * kept,),
        fweights=kept if rows.fweights is None else rows.fweights * kept,
    )


def _stacked_scores(
    rows: Rows,
    likelihoods: Sequence[Multinomial],
    bases: Sequence[Basis],
    thetas: Sequence[Floats],
    omitted: int,
) -> Kernel:
    full, fewer = likelihoods
    first = full.kernel(rows, bases).derivatives(thetas[0])
    second = fewer.kernel(_without(rows, omitted), bases).derivatives(thetas[1])
    second *= rows.outcomes[0] != omitted
    design, start = rows.designs[0], len(thetas[0])
    later = [Index(design, bases[0], start + e.span.start) for e in fewer.parameters.equations]
    indices = [*full.indices(rows, bases), *later]
    return given_kernel(indices, [0.0, *first, *second], rows, start + len(thetas[1]))
