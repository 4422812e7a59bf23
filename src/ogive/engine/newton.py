"""Safeguarded Newton's method; BHHH and then BFGS where a Hessian is costly.

Under separation the gradient vanishes while the estimates run away. So a maximum needs a small
step, in each parameter's own scale, and a negative definite Hessian, not only a small gradient.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ogive._ext.steps import advance, among_zeros, free_system, pressed, relative_length
from ogive.engine.design import Floats, Mask
from ogive.engine.kernel import Sums
from ogive.engine.likelihood import Likelihood
from ogive.engine.objective import Objective

MAX_ITERATIONS = 100
# Decrements are g' inv(-H) g: the squared length of Newton's step in standard errors.
SMALL_DECREMENT = 1e-5
FLAT_DECREMENT_PER_ROW = 2e-12
QUASI_NEWTON_DECREMENT = 1e-8
# Where the likelihood is flat, steps this short are rounding noise, and longer ones diverge.
NOISY_STEP = 1e-4
# After a step of this length, Newton's method needs one more before the pass that ends it. That
# one is so short that the old Hessian serves, so its pass sums only the gradient.
LAST_BUT_ONE_STEP = (1e-4, 2e-3)


@dataclass(slots=True)
class Point:
    """The last iterate. At convergence, theta includes the last step, and the Hessian does not."""

    theta: Floats
    loglik: float
    score: Floats
    hessian: Floats
    held: Mask  # fixed, held by the caller, or at a limit
    step: Floats
    converged: bool
    iterations: int


def newton_step(score: Floats, hessian: Floats, held: Mask) -> tuple[Floats, bool]:
    """inv(-H) g in the parameters that are not held, and whether H is negative definite in them.

    If it is not, its eigenvalues are taken as negative, so that the step still goes uphill.
    """
    information, slope = free_system(score, hessian, held)
    _, step, failed = lapack.dposv(information, slope) if len(slope) else (None, slope, 0)
    return among_zeros(_uphill_step(slope, information) if failed else step, held), not failed


def _uphill_step(score: Floats, information: Floats) -> Floats:
    unit = np.sqrt(np.abs(information.diagonal()))
    unit[unit == 0] = 1
    scaled = information / unit / unit[:, None]
    if not np.abs(scaled).max() < 1e150:  # NaN too
        return np.full(len(score), np.nan)
    values, vectors = np.linalg.eigh(scaled)
    slopes = (score / unit) @ vectors
    lengths = slopes / np.maximum(np.abs(values), 1e-10)
    if values[0] < -1e-6:
        # At a saddle the gradient vanishes, so step along the direction of positive curvature.
        lengths[0] = math.copysign(max(abs(lengths[0]), 0.1 / math.sqrt(-values[0])), slopes[0])
    return vectors @ lengths / unit


def newton(
    objective: Objective,
    theta: Floats,
    held: Mask | None = None,
    *,
    subsample_stride: int = 1,
    tolerance: float | None = None,
    enough: float = 0.0,
    iterations: int = MAX_ITERATIONS,
    patient: bool = False,
    nearby: Floats | None = None,
) -> Point:
    """Iterate theta += inv(-H) g to a maximum, on one block of rows in `subsample_stride`.

    It is reached when the scaled step is below `tolerance`, or the decrement below `enough`.
    Unless `patient`, give up once the likelihood is flat and the estimates still move. Where
    Hessians are costly, BFGS goes first, and starts from the one `nearby` if that is given.
    """
    held = objective.fixed if held is None else held | objective.fixed
    tolerance = max(tolerance or 0, objective.likelihood.tolerance)
    order = 2 if objective.likelihood.has_hessian else 1
    if order == 1:
        theta = quasi_newton(objective, theta, held, nearby)[0]
    sums: Sums | None = objective.evaluate(theta, 2, subsample_stride)
    flat, converged = 0, False
    is_exact = subsample_stride == 1 and not enough and tolerance <= Likelihood.tolerance
    for iteration in range(1, iterations + 1):
        assert sums is not None
        loglik, score, hessian = sums
        stopped = _at_limit(objective, theta, score, held)
        step, concave = newton_step(score, hessian, stopped)
        decrement = float(score.dot(step)) / objective.mean_weight
        if not math.isfinite(decrement + loglik):
            break
        flat = flat + 1 if decrement < FLAT_DECREMENT_PER_ROW * objective.length else 0
        if concave and decrement < max(enough, SMALL_DECREMENT, tolerance):
            size = relative_length(step, objective.scale, theta, 0.01)
            if decrement < enough or size < (max(tolerance, NOISY_STEP) if flat > 2 else tolerance):
                theta, converged = advance(theta, step, objective.limit), True
                loglik += decrement * objective.mean_weight / 2
                break
        if (flat > 3 and not patient) or iteration == iterations:
            break
        if is_exact and concave:
            shortest, longest = LAST_BUT_ONE_STEP
            if shortest < relative_length(step, objective.scale, theta, 0.01) < longest:
                moved = advance(theta, step, objective.limit)
                further, left = step_with(objective, moved, hessian, stopped)
                # Near rho = +-1 even a short step changes the Hessian. The sum must stay uphill.
                step = step + further if left < decrement / 2 else step
        theta, sums = _line_search(objective, theta, loglik, score, step, order, subsample_stride)
        if sums is None:
            break
        if order == 1:
            sums = objective.evaluate(theta, 2, subsample_stride)
    return Point(theta, loglik, score, hessian, stopped, step, converged, iteration)


def step_with(
    objective: Objective, theta: Floats, hessian: Floats, held: Mask
) -> tuple[Floats, float]:
    """Newton's step by a Hessian from nearby, or from a sample, and its decrement."""
    score = objective.evaluate(theta, 1)[1]
    step = newton_step(score, hessian, held)[0]
    return step, float(score.dot(step)) / objective.mean_weight


def _at_limit(objective: Objective, theta: Floats, score: Floats, held: Mask) -> Mask:
    """`held`, and any parameter at its limit that the gradient does not pull back."""
    if slots := pressed(theta, score, objective.limit, 1e-7 * objective.mean_weight):
        held = held.copy()
        held[slots] = True
    return held


def _line_search(
    objective: Objective,
    theta: Floats,
    loglik: float,
    score: Floats,
    step: Floats,
    order: int,
    subsample_stride: int = 1,
) -> tuple[Floats, Sums | None]:
    """Backtrack until Armijo's condition holds. Each trial gets derivatives too."""
    if (excess := relative_length(step, objective.max_step, theta, 0)) > 1:
        step = step / excess
    slope = float(score.dot(step))
    noise = objective.likelihood.noise * (abs(loglik) + objective.mean_weight)
    for trial in range(60):
        moved = advance(theta, step, objective.limit)
        sums = objective.evaluate(moved, order, subsample_stride)
        gain = sums[0] - loglik
        if 1e-4 * slope - noise <= gain < math.inf:
            return moved, sums
        if slope < noise and trial > 3:
            break
        # The peak of the parabola through both ends, kept within reason.
        share = min(0.5, max(0.1, slope / (slope - gain) / 2)) if gain < slope else 0.25
        step, slope = step * share, slope * share
    return theta, None


def quasi_newton(
    objective: Objective, theta: Floats, held: Mask, nearby: Floats | None = None
) -> tuple[Floats, float]:
    """BFGS from a Hessian, or else the scores' outer product, until one Newton step can finish."""
    loglik, score, outer = objective.outer(theta, 1)
    is_concave = nearby is not None and newton_step(score, nearby, held)[1]
    curvature = np.array(nearby) if is_concave else -outer
    for _ in range(5 * MAX_ITERATIONS):
        step = newton_step(score, curvature, _at_limit(objective, theta, score, held))[0]
        if not float(score @ step) > QUASI_NEWTON_DECREMENT * objective.mean_weight:
            break
        moved, sums = _line_search(objective, theta, loglik, score, step, 1)
        if sums is None:
            break
        step, change = moved - theta, sums[1] - score
        expected = curvature @ step
        if change @ step < 0:
            curvature += np.outer(change, change / (change @ step))
            curvature -= np.outer(expected, expected / (expected @ step))
        theta, loglik, score = moved, sums[0], sums[1]
    return theta, loglik
