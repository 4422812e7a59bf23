"""From a start to a maximum, or to the reason why there is none."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ogive._ext.steps import advance, free_system, relative_length
from ogive.engine.boundary import is_at_limit, newton_with_bounds, suspects_of
from ogive.engine.design import Floats, Mask
from ogive.engine.newton import MAX_ITERATIONS, Point, newton, step_with
from ogive.engine.objective import Objective
from ogive.engine.separation import refuse_separated_levels, refuse_separation

# A warm start must use at most one row in this many, or it costs more than it saves.
USEFUL_THINNING = 4
THINNING_STEP = 15
# A sample of this many rows has a Hessian that can stand for that of all of them.
HESSIAN_ROWS = 20_000
# With fewer parameters, the Hessian is too small a part of a pass to be worth borrowing.
HESSIAN_PARAMETERS = 24
# Further than this, a sample's Hessian is no guide.
LONGEST_BORROWED_STEP = 0.25


@dataclass(slots=True)
class Solution:
    """A likelihood's answer, with what the user should be told about it."""

    objective: Objective
    point: Point
    maxima: tuple[Point, ...] = ()
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # read only by the model itself
    cause: str = ""  # why there is no single maximum, where that is known

    @property
    def at_boundary(self) -> Mask:
        return self.point.held & ~self.objective.fixed


def warm_start(
    objective: Objective, theta: Floats, held: Mask | None = None, *, with_all_rows: bool = False
) -> Floats:
    """Maximise on ever larger subsamples, which saves most passes over a large data set.

    A subsample may lack a rare level, so the fit to all rows can fail from the start that it gives.
    `with_all_rows` ends with a step by their gradient.
    """
    thinning = objective.thinning() if objective.likelihood.has_hessian else 1
    for subsample_stride in (THINNING_STEP**3, THINNING_STEP**2, min(thinning, THINNING_STEP)):
        if not USEFUL_THINNING <= subsample_stride <= thinning:
            continue
        # Sampling error alone gives a Newton decrement of about 1 a parameter, so stop below that.
        point = newton(
            objective,
            theta,
            held,
            subsample_stride=subsample_stride,
            enough=len(theta) / 2,
            iterations=10,
        )
        if point.converged and not is_at_limit(objective, point):
            theta = point.theta
            if with_all_rows and subsample_stride == THINNING_STEP:
                theta = from_sample(objective, point, objective.length / subsample_stride)
    return theta


def from_sample(objective: Objective, point: Point, length: float) -> Floats:
    """A start from the maximum on a sample of this length: a step by the gradient of all rows.

    A large sample's Hessian is within a few per cent, which is as near as Newton's first step gets.
    """
    if length < HESSIAN_ROWS or len(point.theta) < HESSIAN_PARAMETERS:
        return point.theta
    hessian = point.hessian * (objective.length / length)
    step = step_with(objective, point.theta, hessian, point.held)[0]
    is_short = relative_length(step, objective.scale, point.theta, 0.01) < LONGEST_BORROWED_STEP
    return advance(point.theta, step, objective.limit) if is_short else point.theta


def maximize_by_samples(objective: Objective, theta: Floats, held: Mask | None = None) -> Point:
    """`maximize`, sooner: only an interior maximum is taken from a warm start."""
    if (warm := warm_start(objective, theta, held, with_all_rows=True)) is not theta:
        refuse_separated_levels(objective, theta, held)
        point = newton(objective, warm, held)
        if (
            point.converged
            and not is_at_limit(objective, point)
            and not suspects_of(objective, point)
        ):
            return point
        if not point.converged and math.isfinite(point.loglik):
            refuse_separation(objective, point, held)
    return maximize(objective, theta, held)


def maximize(objective: Objective, theta: Floats, held: Mask | None = None) -> Point:
    """Newton's method. If it fails, raise SeparationError if that is why, or else try longer."""
    refuse_separated_levels(objective, theta, held)
    point = newton_with_bounds(objective, theta, held)
    if point.converged or not math.isfinite(point.loglik):
        return point
    refuse_separation(objective, point, held)
    better = by_centred_scales(objective, held)
    theta = point.theta if better is None else better
    again = newton(objective, theta, held, iterations=2 * MAX_ITERATIONS, patient=True)
    again.iterations += point.iterations
    return again


def by_centred_scales(objective: Objective, held: Mask | None) -> Floats | None:
    """A start for scale regressors far from zero, such as a year, which slow the iterations.

    Centring them only multiplies the divided equation by a number, which is then put back.
    """
    scales = [e for e in objective.parameters.equations if e.divides and not e.constants]
    if not scales:
        return None
    centred = objective.with_centred(scales)
    point = newton_with_bounds(centred, objective.likelihood.start(centred), held)
    for scale in scales:
        assert scale.divides is not None
        shift = np.dot(centred.bases[scale.design].centres, point.theta[scale.span])
        point.theta[scale.divides.slots()] *= np.exp(shift)
    return point.theta if point.converged else None


def is_on_ridge(objective: Objective, point: Point) -> bool:
    """Whether the iterations ended where some combination of parameters is not identified.

    Beside a curved ridge the Hessian is only nearly singular, but the scores are exactly collinear.
    """
    share = least_share(point.hessian, point.held)
    if not 0 < share < 1e-5:
        return False
    return share < 1e-13 or least_share(-objective.outer(point.theta, 1)[2], point.held) < 1e-13


def least_share(hessian: Floats, held: Mask) -> float:
    """min over j of 1 - R^2 of column j of -H on the earlier ones; 0 unless H is concave."""
    matrix, diagonal = free_system(-hessian.diagonal(), hessian, held)
    root, failed = lapack.dpotrf(matrix) if matrix.size else (matrix, 0)
    return 0 if failed else min((root.diagonal() ** 2 / diagonal).tolist(), default=1)


def runaways(objective: Objective, point: Point) -> list[str]:
    """The parameters that were still moving at the last iteration, or that are not identified."""
    free = np.flatnonzero(~point.held)
    scale = objective.scale + np.abs(point.theta)
    movement = np.abs(point.step) / scale
    if not np.isfinite(movement).all() or not np.isfinite(point.hessian).all():
        return [objective.parameters.names[slot] for slot in free]
    information = -point.hessian[np.ix_(free, free)] * scale[free] * scale[free, None]
    values, vectors = np.linalg.eigh(information)
    weakest = np.abs(vectors[:, np.argmin(np.abs(values))])
    movement[free] = np.maximum(movement[free] / max(movement.max(), 1e-300), weakest)
    return [objective.parameters.names[slot] for slot in np.flatnonzero(movement > 0.01)]
