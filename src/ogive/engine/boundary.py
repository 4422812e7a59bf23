"""Parameters whose maximum is on the boundary: a correlation of +-1, or a variance of zero.

Such a parameter is held there while the others are fitted, and it gets no standard error.
"""

import math

import numpy as np

from ogive.engine.design import Floats, Mask
from ogive.engine.newton import Point, newton, newton_step
from ogive.engine.objective import Objective

# A correlation whose atanh is past this, and is still moving, may be on its way to +-1.
SUSPECT_WORKING_VALUE = 1.0
# So may one that has stopped where the second derivative in its atanh is smaller than this.
FLAT_CURVATURE = 0.01


def held_at_boundary(objective: Objective, point: Point, slots: int | Mask) -> tuple[Floats, Mask]:
    """Theta and what to hold, with these too at their nearer limit, or for a variance at zero."""
    theta, held, limit = point.theta.copy(), point.held.copy(), objective.limit[slots]
    theta[slots] = np.where(np.isfinite(limit), np.copysign(limit, theta[slots]), 0)
    held[slots] = True
    return theta, held


def is_at_limit(objective: Objective, point: Point) -> bool:
    """Whether some correlation is held at its limit."""
    return bool((point.held & (np.abs(point.theta) >= objective.limit)).any())


def is_interior(objective: Objective, point: Point) -> bool:
    """Whether it is a maximum with nothing held but by the constraints."""
    return point.converged and not (point.held & ~objective.fixed).any()


def hold_vanished_dispersion(objective: Objective, point: Point) -> None:
    """The likelihood is even in its square root, so Newton's method ends within rounding of 0."""
    for slot in objective.parameters.with_role("dispersion"):
        squared_z = -point.hessian[slot, slot] * point.theta[slot] ** 2
        if not point.held[slot] and squared_z < 1e-10 * objective.mean_sampling_weight:
            point.theta, point.held = held_at_boundary(objective, point, slot)


def newton_with_bounds(
    objective: Objective, theta: Floats, held: Mask | None = None, tolerance: float | None = None
) -> Point:
    """Newton's method; then hold at its limit any correlation whose likelihood is as high there."""
    point = newton(objective, theta, held, tolerance=tolerance)
    suspects = suspects_of(objective, point)
    while suspects:
        edge = newton(
            objective, *held_at_boundary(objective, point, suspects.pop(0)), tolerance=tolerance
        )
        is_as_high = edge.loglik > point.loglik - 1e-6 * objective.mean_weight
        if is_as_high and (edge.converged or not point.converged):
            edge.iterations += point.iterations
            point, suspects = edge, suspects_of(objective, edge)
    return point


def suspects_of(objective: Objective, point: Point) -> list[int]:
    """The correlations that may belong at their limit, the likeliest first."""
    if not objective.parameters.ancillary or not math.isfinite(point.loglik):
        return []
    (bounded,) = np.isfinite(objective.limit).nonzero()
    free = [slot for slot in bounded.tolist() if not point.held[slot]]
    free.sort(key=lambda slot: -abs(point.theta[slot]))
    far = [slot for slot in free if abs(point.theta[slot]) > SUSPECT_WORKING_VALUE]
    least = FLAT_CURVATURE * objective.mean_sampling_weight
    # Given other correlations, a partial one can cease to matter while it is still small.
    is_unsettled = not point.converged or is_at_limit(objective, point)
    candidates = free if len(bounded) > 1 and is_unsettled else far
    if point.converged and len(bounded) > 1:  # the likelihood may be flat only jointly
        return [slot for slot in candidates if variance_of(point, slot) * least > 1]
    flat = [slot for slot in candidates if -point.hessian[slot, slot] < least]
    return flat if point.converged else list(dict.fromkeys(flat + far[:1]))


def variance_of(point: Point, slot: int) -> float:
    """The diagonal entry of inv(-H) for one parameter."""
    return float(
        newton_step(np.eye(1, len(point.theta), slot)[0], point.hessian, point.held)[0][slot]
    )
