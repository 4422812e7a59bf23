"""Maximum simulated likelihood, with as many draws as make the simulation error negligible."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ogive.engine.boundary import held_at_boundary
from ogive.engine.covariance import invert
from ogive.engine.design import Floats, Mask
from ogive.engine.maximize import Solution, least_share
from ogive.engine.newton import newton, quasi_newton
from ogive.engine.objective import Objective

FIRST_DRAWS, MOST_DRAWS = 256, 16384
# At a boundary the error falls slowly with the draws, and the fit comes with a warning anyway.
BOUNDARY_DRAWS = 2048
# A Newton step costs dozens of passes, and after BFGS one is nearly always enough.
MOST_HESSIANS = 8
# The simulation error of every estimate is kept below this share of its standard error.
ALLOWED_ERROR = 0.05
# It is measured against so many times the draws, whose own error the margin covers.
CHECK_FACTOR, MARGIN = 4, 0.7
# With draws that the user chose, an error past this is worth a warning.
GROSS_ERROR = 0.5
# Near a singular matrix the simulated likelihood turns into steps. So several correlations are
# first kept within SMOOTH_LIMIT, and those that end there may then go on to ROUGH_LIMIT.
SMOOTH_LIMIT, ROUGH_LIMIT = math.atanh(0.99), math.atanh(0.999)
# A correlation whose atanh has a larger standard error than this may be at a spurious maximum.
FLAT_ERROR = 0.5
# Such a correlation is refitted at its limit, unless merely moving it there loses more
# log-likelihood than the first of these. After the refit, a loss below the second is ignored.
STEEP_LOSS, NO_LOSS = 3.0, 0.01
# Scores may be collinear but for simulation noise if 1 - R^2 among them is below the first of
# these. They are, if multiplying the draws by the second divides 1 - R^2 by at least as much.
NOISY_SHARE, NOISE_FACTOR = 1e-3, 16

# The objective with so many draws, suited to a theta, and with that number added to its seed.
WithDraws: TypeAlias = Callable[[Objective, Floats, int, int], Objective]


def maximize_simulated(
    objective: Objective, theta: Floats, chosen_draws: int | None, with_draws: WithDraws
) -> Solution:
    """Maximise, measure the simulation error, and go on with more draws while it is too large."""
    draws = chosen_draws or FIRST_DRAWS
    has_several = np.isfinite(objective.limit).sum() > 1
    limited = objective.within(SMOOTH_LIMIT) if has_several else objective
    theta = np.clip(theta, -limited.limit, limited.limit)
    flat = np.zeros(len(theta), bool)
    solution = _maximize(limited, theta, flat, draws, with_draws)
    is_doubtful = not solution.point.converged or _flat_slots(solution)
    if is_doubtful and _is_unidentified(limited, solution.point.theta, with_draws):
        solution.point.converged = False
        return solution
    while True:
        solution, flat = _hold_flat(solution, flat, draws, with_draws)
        theta = solution.point.theta
        if not solution.point.converged:
            # Too few draws can leave the likelihood too rough to have a clear maximum.
            if chosen_draws or draws >= BOUNDARY_DRAWS:
                return solution
            draws = BOUNDARY_DRAWS
            solution = _maximize(limited, theta, flat, draws, with_draws)
            continue
        if has_several:
            flat = flat | _flat_beyond(solution, solution.at_boundary & ~flat, draws, with_draws)
        if has_several and (solution.at_boundary & ~flat).any():
            more = chosen_draws or max(draws, BOUNDARY_DRAWS)
            rough = _maximize(objective.within(ROUGH_LIMIT), theta, flat, more, with_draws)
            rough, _ = _hold_flat(rough, flat, more, with_draws)
            released = np.flatnonzero(solution.point.held & ~rough.point.held)
            if rough.point.converged and not np.isin(released, _flat_slots(rough)).any():
                solution, limited, theta, draws = rough, rough.objective, rough.point.theta, more
            elif draws < more:
                draws = more
                solution = _maximize(
                    limited, theta, flat, draws, with_draws, solution.point.hessian
                )
                continue
        finer = with_draws(objective, theta, CHECK_FACTOR * draws, 1)
        error, loglik_error = _errors(solution, finer)
        excess = error / (MARGIN * ALLOWED_ERROR)
        most = BOUNDARY_DRAWS if solution.at_boundary.any() else MOST_DRAWS
        if chosen_draws or not excess > 1 or draws >= most:
            break
        # The error falls about as 1 / draws.
        draws = min(most, draws << math.ceil(math.log2(min(1.2 * excess, 16))))
        solution = _maximize(limited, theta, flat, draws, with_draws, solution.point.hessian)
    solution.details.update(draws=draws, simulation_error=error)
    solution.notes.append(
        f"Simulated by GHK with {draws:,} draws. The simulation error is at most about {error:.1%} "
        f"of a standard error, and {loglik_error:.2g} in the log-likelihood."
    )
    if not error < (GROSS_ERROR if chosen_draws else ALLOWED_ERROR):
        solution.warnings.append(
            f"With {draws:,} draws the simulation error reaches {error:.0%} of a standard error. "
            "Pass a larger draws=."
        )
    return solution


def _maximize(
    objective: Objective,
    theta: Floats,
    held: Mask,
    draws: int,
    with_draws: WithDraws,
    nearby: Floats | None = None,
) -> Solution:
    simulated = with_draws(objective, theta, draws, 0)
    point = newton(simulated, theta, held, iterations=MOST_HESSIANS, nearby=nearby)
    return Solution(simulated, point)


def _hold_flat(
    best: Solution, flat: Mask, draws: int, with_draws: WithDraws
) -> tuple[Solution, Mask]:
    """Hold at its limit, and add to `flat`, any correlation that cannot be told from there.

    On its way to a boundary the likelihood can level off, and noise then gives it false maxima.
    """
    objective = best.objective
    unit = objective.mean_sampling_weight

    def finer_loglik(theta: Floats, loglik: float) -> tuple[float, float]:
        finer = with_draws(objective, theta, CHECK_FACTOR * draws, 1).evaluate(theta, 0)[0]
        return finer, abs(finer - loglik)

    inner = None
    for slot in _flat_slots(best):
        theta, held = held_at_boundary(objective, replace(best.point, held=flat), slot)
        simulated = with_draws(objective, theta, draws, 0)
        if not simulated.evaluate(theta, 0)[0] > best.point.loglik - STEEP_LOSS * unit:
            continue
        theta, loglik = quasi_newton(simulated, theta, held | objective.fixed)
        inner = inner or finer_loglik(best.point.theta, best.point.loglik)
        outer = finer_loglik(theta, loglik)
        if inner[0] - outer[0] < (inner[1] + outer[1]) / 2 + NO_LOSS * unit:
            edge = newton(simulated, theta, held, iterations=MOST_HESSIANS)
            if edge.converged:
                best, flat, inner = Solution(simulated, edge), held, outer
    return best, flat


def _flat_beyond(solution: Solution, pressed: Mask, draws: int, with_draws: WithDraws) -> Mask:
    """Those of these correlations, at the first limit, that change nothing by going further."""
    flat, theta = np.zeros_like(pressed), solution.point.theta
    if pressed.any():
        finer = with_draws(solution.objective, theta, CHECK_FACTOR * draws, 1)
        here = finer.evaluate(theta, 0)[0]
        allowed = abs(here - solution.point.loglik) + NO_LOSS * finer.mean_sampling_weight
        for slot in np.flatnonzero(pressed).tolist():
            further = held_at_boundary(finer.within(ROUGH_LIMIT), solution.point, slot)[0]
            flat[slot] = abs(finer.evaluate(further, 0)[0] - here) < allowed
    return flat


def _flat_slots(solution: Solution) -> list[int]:
    """The correlations that a maximum leaves all but undetermined, the least determined first."""
    objective, point = solution.objective, solution.point
    if not point.converged:
        return []
    variances = invert(-point.hessian, point.held).diagonal() * objective.mean_sampling_weight
    slots = np.flatnonzero(np.isfinite(objective.limit) & (variances > FLAT_ERROR**2))
    return sorted(slots.tolist(), key=lambda slot: -variances[slot])


def _is_unidentified(objective: Objective, theta: Floats, with_draws: WithDraws) -> bool:
    """Whether the scores are collinear but for simulation noise, which more draws take away.

    This is judged at small correlations, since near a boundary any model's scores may vanish.
    """
    theta = np.where(np.isfinite(objective.limit), np.clip(theta, -0.3, 0.3), theta)
    shares = []
    for draws in (FIRST_DRAWS, NOISE_FACTOR * FIRST_DRAWS):
        outer = with_draws(objective, theta, draws, 0).outer(theta, 1)[2]
        shares.append(least_share(-outer, objective.fixed))
        if not 0 < shares[-1] < NOISY_SHARE:
            return False
    return shares[1] * NOISE_FACTOR < shares[0]


def _errors(solution: Solution, finer: Objective) -> tuple[float, float]:
    """How far a finer simulation would move the estimates, in standard errors, and the value."""
    objective, point = solution.objective, solution.point
    loglik, score, _ = finer.evaluate(point.theta, 1)
    jacobian = objective.parameters.to_natural(objective.working(point.theta), objective.jacobian)
    response = jacobian @ invert(-point.hessian, point.held)
    errors = np.sqrt(np.vecdot(response, jacobian) * objective.mean_weight)
    moves = np.abs(response @ score)[errors > 0] / errors[errors > 0]
    return float(moves.max(initial=0)), abs(loglik - point.loglik)
