"""The profile likelihood of one parameter: traced for a plot, or scanned for every maximum."""

import bisect
import itertools
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from ogive.engine.design import Floats, Mask
from ogive.engine.maximize import Solution
from ogive.engine.newton import MAX_ITERATIONS, Point, newton, newton_step
from ogive.engine.objective import Objective

# atanh rho, out to rho = 0.9999. The profile changes ever more slowly towards the ends.
# For a scale coefficient, these are per standard deviation of its column.
_HALF_GRID = (0.25, 0.5, 0.8, 1.1, 1.45, 1.85, 2.3, 2.8, 3.4, 4.1, 4.95)
GRID = (*(-value for value in reversed(_HALF_GRID)), 0.0, *_HALF_GRID)
# A sample does not rule out a value whose profile is within this of its best.
PLAUSIBLE_LOSS = 6.0
# Slopes and differences of the profile below this count as zero.
LEVEL = 1e-4
# A scale coefficient's profile is not followed once it has fallen by this much a row.
HOPELESS_LOSS = 0.05
# Nor past a knot that takes more steps than this, where some other coefficient is running away.
SCALE_ITERATIONS = 12


@dataclass(slots=True)
class Knot:
    """The profile at one value: its log-likelihood, its slope, and `tangent`, d theta / d value."""

    theta: Floats
    loglik: float
    slope: float
    tangent: Floats
    converged: bool


# Knots by their place in the grid, which is fractional for those put between its points.
Knots: TypeAlias = dict[float, Knot]
# Places in the grid, the one to start from, and theta there.
Stretch: TypeAlias = tuple[range, int, Floats]


@lru_cache(maxsize=16)
def _only(count: int, slot: int) -> Mask:
    return np.arange(count) == slot


def profile_at(
    objective: Objective,
    theta: Floats,
    slot: int,
    enough: float,
    slack: float = 0.0,
    iterations: int = MAX_ITERATIONS,
) -> Knot:
    """Maximise with one entry held. The slope's error is about the Newton decrement left."""
    held = _only(len(theta), slot)
    point = newton(objective, theta, held, enough=enough + slack, iterations=iterations)
    mixed = point.hessian[slot]
    slope = (point.score.item(slot) + float(mixed.dot(point.step))) * objective.scale.item(slot)
    wanted = _slope_tolerance(objective, slope) + slack
    if (
        point.converged
        and enough > 2 * wanted < point.score.dot(point.step) / objective.mean_weight
    ):
        return profile_at(objective, point.theta, slot, wanted, 0, iterations)
    tangent = newton_step(mixed, point.hessian, point.held)[0] if point.converged else 0 * theta
    tangent[slot] = 1
    return Knot(point.theta, point.loglik, slope, tangent, point.converged)


def _slope_tolerance(objective: Objective, slope: float) -> float:
    """On a steep slope, no maximum is near, so a rough value and slope will do."""
    return 0.01 + 0.15 * abs(slope) / objective.mean_weight


def _predict(
    knot: Knot, slot: int, value: float, before: Knot | None = None, is_bounded: bool = True
) -> Floats:
    """Theta at this value, extrapolated from a knot: linearly, or with `before` quadratically."""
    distance, tangent = value - knot.theta.item(slot), knot.tangent
    if before is not None and is_bounded and abs(value) > 2 and distance * value > 0:
        # Near its end the path is straight in sqrt(1 - rho^2), which falls as exp(-atanh rho).
        distance = math.copysign(-math.expm1(-abs(distance)), distance)
    elif before is not None:
        share = distance / 2 / (knot.theta.item(slot) - before.theta.item(slot))
        tangent = tangent + (tangent - before.tangent) * share
    theta = knot.theta + distance * tangent
    theta[slot] = value
    return theta


def trace(solution: Solution, slot: int, values: Floats) -> Floats:
    """The profile at these values of one entry of theta; NaN where it has no maximum."""
    objective, theta = solution.objective, solution.point.theta
    logliks = np.full(len(values), np.nan)
    order = np.argsort(np.abs(values - theta[slot]))
    for side in (values[order] < theta[slot], values[order] >= theta[slot]):
        knot = Knot(theta, 0, 0, 0 * theta, True)
        for position in order[side]:
            reached = profile_at(objective, _predict(knot, slot, values[position]), slot, 1e-8)
            if reached.converged:
                knot, logliks[position] = reached, reached.loglik
    return logliks


def scan(objective: Objective, slot: int, stretches: list[Stretch], final: bool) -> Knots:
    """Follow each stretch of the grid both ways from its start, and on while the profile rises.

    A knot that did not converge ends the scan in its direction.
    """
    knots: Knots = {}
    width, is_bounded = objective.scale.item(slot), math.isfinite(objective.limit[slot])
    hopeless = math.inf if is_bounded else 3 * PLAUSIBLE_LOSS + HOPELESS_LOSS * objective.length
    iterations = MAX_ITERATIONS if is_bounded else SCALE_ITERATIONS
    rough = 1e-3 * objective.length  # a decrement within which one Newton step is trustworthy
    for stretch, first, theta in stretches:
        theta = np.where(_only(len(theta), slot), GRID[first] * width, theta)
        knots[first] = profile_at(objective, theta, slot, rough)
        highest = max(known.loglik for known in knots.values())
        for direction in (-1, 1):
            here = first
            while 0 <= here + direction < len(GRID) and knots[here].converged:
                knot = knots[here]
                depth = (highest - knot.loglik) / objective.mean_weight
                if (
                    here + direction not in stretch or depth > hopeless
                ) and direction * knot.slope <= 0:
                    break
                if direction * GRID[here] * width >= objective.limit[slot]:
                    break
                value = GRID[here + direction] * width
                theta = _predict(knot, slot, value, knots.get(here - direction), is_bounded)
                enough = rough + 2 * _slope_tolerance(objective, knot.slope)
                # Far below the maximum, a sample need only show that the profile stays there.
                slack = 0 if final else 0.03 * depth
                here += direction
                knots[here] = profile_at(objective, theta, slot, enough, slack, iterations)
                highest = max(highest, knots[here].loglik)
    return dict(sorted(knots.items()))


def whole_grid(theta: Floats, value: float = 0.0) -> Stretch:
    """The whole grid, to be scanned from the point nearest to this value."""
    return range(len(GRID)), int(np.argmin(np.abs(np.array(GRID) - value))), theta


def refined(objective: Objective, slot: int, knots: Knots) -> Knots:
    """With more knots wherever the slope dips towards zero, since it may cross between two."""
    for _ in range(2):
        places, extra = list(knots), {}
        for before, place, after in zip(places, places[1:], places[2:], strict=False):
            knot = knots[place]
            sign = math.copysign(1, knot.slope)
            sides = knots[before].slope * sign, knots[after].slope * sign
            dips = abs(knot.slope) < min(*sides, max(sides) / 3) > LEVEL * objective.mean_weight
            for side in (before, after) if dips and after - before <= 2 else ():
                middle = (knot.theta[slot] + knots[side].theta[slot]) / 2
                reached = profile_at(objective, _predict(knot, slot, middle), slot, 1e-3)
                if reached.converged:
                    extra[(place + side) / 2] = reached
        if not extra:
            break
        knots = dict(sorted((knots | extra).items()))
    return knots


def _peak_between(left: Knot, right: Knot, width: float, unit: float) -> float | None:
    """Where, as a share of the width, the cubic through two knots turns from rising to falling."""
    a, b, rise = left.slope * width, right.slope * width, right.loglik - left.loglik
    bulge = 6 * rise - 3 * (a + b)
    if a * b > 0 and abs(bulge) < 4 * min(abs(a), abs(b)):  # the slope cannot change its sign
        return None
    shares = [step / 16 for step in range(17)]
    slopes = [a + (b - a) * s + bulge * s * (1 - s) for s in shares]
    is_bracket = a > 0 >= b and a - b > LEVEL * unit
    # A cubic through a flattening tail overshoots a little, and that is no peak.
    if is_bracket or min(max(slopes), -min(slopes)) > 0.01 * unit + 0.1 * max(abs(a), abs(b)):
        for share, (before, after) in zip(shares, itertools.pairwise(slopes), strict=False):
            if before > 0 >= after:
                return share + before / (before - after) / 16
    return None


def peaks(objective: Objective, slot: int, knots: Knots, depth: float) -> list[Floats]:
    """A start at each sign of a maximum among the knots, down to `depth` below the highest."""
    found, unit = [], objective.mean_weight
    for (place, left), (other, right) in itertools.pairwise(knots.items()):
        width = right.theta.item(slot) - left.theta.item(slot)
        along = width / objective.scale.item(slot)
        share = _peak_between(left, right, along, unit) if other <= place + 1 else None
        if share is not None:
            near = left if share < 0.5 else right
            rise = max(left.slope * share, -right.slope * (1 - share), 0) * along
            theta = _predict(near, slot, left.theta[slot] + share * width)
            found.append((max(left.loglik, right.loglik), rise, theta))
    floor = max((height for height, _, _ in found), default=0) - depth
    starts = [theta for height, rise, theta in found if height + rise > floor]
    best = max((knot.loglik for knot in knots.values()), default=0)
    last = min(len(GRID) - 1, bisect.bisect_left(GRID, objective.limit[slot]))
    for end, direction in ((len(GRID) - 1 - last, -1), (last, 1)):
        if knot := knots.get(end):
            # An end matters if it is the highest knot, or rises so as perhaps to become it.
            outward = direction * knot.slope
            allowance = 2 * outward + PLAUSIBLE_LOSS * unit if outward > LEVEL * unit else 0
            if knot.loglik + allowance > best - LEVEL * unit:
                starts.append(knot.theta)
    return starts


def plausible(objective: Objective, knots: Knots, maxima: list[Point]) -> list[Stretch]:
    """The stretches of the grid that are too flat for this sample to say what lies in them."""
    logliks = [point.loglik for point in maxima] + [knot.loglik for knot in knots.values()]
    floor = max(logliks, default=0) - PLAUSIBLE_LOSS * objective.mean_weight
    stretches = []
    for is_high, run in itertools.groupby(
        range(len(GRID)), lambda place: place in knots and knots[place].loglik > floor
    ):
        places = list(run)
        if is_high and len(places) > 1:
            highest = max(places, key=lambda place: knots[place].loglik)
            stretches.append((range(places[0], places[-1] + 1), highest, knots[highest].theta))
    return stretches
