"""The covariance of the slopes together with sums that move with the estimated effects."""

from dataclasses import replace
from typing import Protocol

import numpy as np
from scipy.linalg import block_diag

from ogive.engine.absorbed.estimator import AbsorbedEstimator
from ogive.engine.absorbed.kernel import AbsorbedPart, ProjectedKernel
from ogive.engine.absorbed.objective import Concentrated
from ogive.engine.clusters import middle
from ogive.engine.covariance import NOISE, Covariance
from ogive.engine.dataset import Rows, Shards, total
from ogive.engine.design import Column, Floats
from ogive.engine.estimate import Estimate
from ogive.engine.kernel import Kernel, Sums
from ogive.engine.sandwich import sandwich

STRETCH = 1 << 12  # positions at a time, which then stay in cache


class Influence(Protocol):
    """In one part, sum k moves by its `scores` times `fitted[k]`, and by `departures[k]`."""

    part: AbsorbedPart
    scores: Floats  # by position, as are the next two
    curvatures: Floats
    fitted: Floats
    departures: Floats  # by row; or with no columns


def joint_covariance(estimate: Estimate, influences: Shards[Influence], count: int) -> Covariance:
    """Of theta and then the sums. After a bootstrap it is the sandwich, by the same clusters."""
    solution, own, sampling = (
        estimate.solution,
        estimate.record.covariance,
        estimate.record.sampling,
    )
    objective = solution.objective
    assert isinstance(objective, Concentrated)
    estimator = objective.likelihood
    assert isinstance(estimator, AbsorbedEstimator)
    bread, information = estimator.bread(solution), total(influences, _information)
    typical = estimator.typical_covariance(solution, np.ones((1, 1))).item()
    if own.kind in ("oim", "classical"):
        scale = estimator.error_variance(solution)
        return replace(own, matrix=block_diag(own.matrix, scale * information), floor=None)
    kernels: Shards[Kernel] = objective.kernels.zip(objective.given).zip(influences).map(_Joint)
    values = np.append(objective.expand(solution.point.theta), np.zeros(count))
    span = np.eye(len(bread)) if objective.restriction is None else objective.restriction.span
    outer = block_diag(bread @ span.T, np.eye(count))
    matrix = outer @ middle(kernels, values, sampling, objective.nobs).matrix @ outer.T
    floor = NOISE * objective.mean_sampling_weight * typical * block_diag(bread, information)
    return replace(sandwich(solution, sampling, matrix), floor=floor)


def _information(influence: Influence) -> Floats:
    fitted, matrix = influence.fitted, np.zeros((len(influence.fitted),) * 2)
    for start in range(0, fitted.shape[1], STRETCH):
        span = slice(start, start + STRETCH)
        roots = fitted[:, span] * np.sqrt(abs(influence.curvatures[span]))
        matrix += roots @ roots.T
    return matrix


class _Joint(Kernel):
    """The slopes' scores with the sums' beside them, on every row that was given."""

    def __init__(self, data: tuple[tuple[ProjectedKernel, Rows], Influence]) -> None:
        (self.kernel, self.rows), self.influence = data
        self.size = self.kernel.part.slopes
        if self.kernel.rows.panel is not None:
            self.rows = replace(self.rows, panel=self.kernel.part.groups)

    def cluster_scores(self, theta: Floats, codes: Column, start: int, stop: int) -> Floats:
        influence, sums = self.influence, []
        at_rows = codes.astype(np.intp)  # once, or each bincount would
        at_positions = at_rows.take(influence.part.order)
        for fitted, departures in zip(influence.fitted, influence.departures, strict=True):
            sums.append(np.bincount(at_positions, influence.scores * fitted, stop)[start:stop])
            if len(departures):
                sums[-1] += np.bincount(at_rows, departures, stop)[start:stop]
        slopes = self.kernel.cluster_scores(theta[: self.size], codes, start, stop)
        return np.column_stack([slopes, *sums])

    def outer(self, theta: Floats, power: int) -> Sums:
        if (panel := self.rows.panel) is not None:
            scores = self.cluster_scores(theta, panel.codes, 0, panel.count)
            return 0.0, scores.sum(axis=0), scores.T @ scores
        return 0.0, theta * 0, self.kernel.outer_with(theta[: self.size], self.influence.fitted)

    def evaluate(self, theta: Floats, order: int, subsample_stride: int) -> Sums:
        raise TypeError("Only the scores of these sums are defined.")

    def derivatives(self, theta: Floats) -> Floats:
        raise TypeError("Only the scores of these sums are defined.")
