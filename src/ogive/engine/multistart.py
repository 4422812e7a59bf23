"""The highest of several maxima, and what the user is told of the others.

The fit is the highest interior maximum. A correlation of +-1, or an infinite scale coefficient,
is a boundary: it is listed if it is higher still.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ogive.engine.boundary import is_interior, variance_of
from ogive.engine.design import Floats
from ogive.engine.maximize import Solution, is_on_ridge, least_share, maximize
from ogive.engine.newton import Point
from ogive.engine.objective import Objective
from ogive.engine.search import Guess, gap, runs_away, search, worth_listing

# Exact fits, and simulated ones, are of one maximum if this close in each parameter's scale.
SAME_FIT, SAME_SIMULATED_FIT = 0.02, 0.2
# A warning places a maximum by at most this many parameters.
NAMED = 3
# With a standard error this large, in its own scale, a scale coefficient may be on a ridge.
VAGUE_ERROR = 10.0


def highest_maximum(
    objective: Objective,
    slots: list[int],
    nearest_maximum: Callable[[Objective, Floats | None], Solution],
    rivals: Callable[[Solution, list[int]], list[Point]],
) -> Solution:
    """Maximise from the likelihood's own start, and then from each rival that it finds."""
    model = objective.likelihood
    first = nearest_maximum(objective, None)
    if not math.isfinite(first.point.loglik):
        return first
    same = SAME_FIT if model.has_hessian else SAME_SIMULATED_FIT
    fits = [first] if _is_maximum(first) else []
    beyond = [] if fits or not runs_away(objective, slots, first.point) else [first.point]

    def is_new(theta: Floats, source: Objective) -> bool:
        return all(
            gap(objective, slots, _converted(theta, source, fit.objective), fit.point.theta) > same
            for fit in fits
        )

    for rival in rivals(first, slots):
        if not rival.converged:
            beyond.append(rival)
        elif is_new(rival.theta, first.objective):
            start = _converted(rival.theta, first.objective, objective)
            fit = nearest_maximum(objective, start)
            if _is_maximum(fit):
                fits += [fit] if is_new(fit.point.theta, fit.objective) else []
            elif model.has_hessian and (np.abs(rival.theta) >= objective.limit).any():
                beyond.append(rival)  # a singular matrix, which other working values cannot hold
    if not fits:
        return first
    best = max(fits, key=lambda fit: (_is_inside(fit, slots), fit.point.loglik))
    floor = best.point.loglik - worth_listing(objective, slots)
    others = [
        replace(fit.point, theta=_converted(fit.point.theta, fit.objective, best.objective))
        for fit in fits
        if fit is not best and (fit is first or fit.point.loglik > floor)
    ]
    if beyond:
        highest = max(beyond, key=lambda point: point.loglik)
        held = highest.held | np.isin(np.arange(len(highest.held)), slots)
        theta = _converted(highest.theta, first.objective, best.objective)
        others.append(replace(highest, theta=theta, held=held))
    return _with_others(best, others, slots)


def highest_by_scan(objective: Objective, slot: int, first_guess: Guess) -> Solution:
    """For a likelihood with a consistent first guess, from which the scan can start."""
    maxima = search(objective, [slot], first_guess)
    if not maxima:
        return Solution(objective, maximize(objective, objective.likelihood.start(objective)))
    best = max(maxima, key=lambda point: (is_interior(objective, point), point.loglik))
    others = [point for point in maxima if point is not best]
    return _with_others(Solution(objective, best), others, [slot])


def _is_maximum(fit: Solution) -> bool:
    return fit.point.converged and not is_on_ridge(fit.objective, fit.point)


def _is_inside(fit: Solution, slots: list[int]) -> bool:
    """A random effect of zero is held too, but is a sound estimate."""
    objective = fit.objective
    at_limit = fit.point.held & ~objective.fixed & np.isfinite(objective.limit)
    return not (at_limit.any() or fit.point.held[slots].any())


def _converted(theta: Floats, source: Objective, target: Objective) -> Floats:
    """Each fit of several correlations has working values of its own."""
    if source.parameters is target.parameters:
        return theta
    working = target.parameters.working(source.parameters.natural(source.expand(theta)))
    return np.clip(working, -target.limit, target.limit)


def _is_unidentified(best: Solution, others: list[Point], slot: int) -> bool:
    """A correlation's profile may be level from end to end, and a scale coefficient on a ridge."""
    objective, point = best.objective, best.point
    if math.isfinite(objective.limit[slot]):
        return bool(point.held[slot]) and any(
            other.theta[slot] == -point.theta[slot]
            and abs(point.loglik - other.loglik) < 1e-6 * objective.mean_weight
            for other in others
        )
    variance = variance_of(point, slot) * objective.mean_sampling_weight
    return (
        variance > (VAGUE_ERROR * objective.scale[slot]) ** 2
        and least_share(-objective.outer(point.theta, 1)[2], point.held) < 1e-10
    )


def _with_others(best: Solution, others: list[Point], slots: list[int]) -> Solution:
    objective, point = best.objective, best.point
    for slot in slots:
        if _is_unidentified(best, others, slot):
            best.cause = (
                f"the likelihood is as high at other values of {objective.parameters.names[slot]}, "
                "so the data do not identify it. Give the equations a regressor that they do not "
                "share."
            )
            return best
    others = sorted(others, key=lambda other: -other.loglik)
    inside = [other for other in others if _is_inside(Solution(objective, other), slots)]
    edges = [other for other in others if not any(other is each for each in inside)]
    higher = [edge for edge in edges if edge.loglik > point.loglik + 1e-6 * objective.mean_weight]
    if not inside and not higher:
        return best
    best.maxima = (*higher, point, *inside)
    spread = np.ptp([each.theta[slots] for each in best.maxima], axis=0) / objective.scale[slots]
    named = sorted(slots[k] for k in np.argsort(-spread)[:NAMED])

    def place(each: Point) -> str:
        values = objective.parameters.natural(objective.working(each.theta))
        where = ", ".join(f"{objective.parameters.names[k]} = {values[k]:.5g}" for k in named)
        return (
            f"{where}{'' if each.converged else ' and beyond'} (log-likelihood {each.loglik:.3f})"
        )

    if inside:
        best.warnings.append(
            f"The likelihood has {len(inside) + 1} local maxima. This fit is the highest, at "
            f"{place(point)}; the rest are at {', '.join(map(place, inside))}. See fit.maxima."
        )
    if higher:
        best.warnings.append(
            f"The likelihood is higher at the boundary, {place(higher[0])}, than at this interior "
            f"maximum, {place(point)}. The model may not suit the data. See fit.maxima."
        )
    return best
