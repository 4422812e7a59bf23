"""The search for every maximum: profiles are scanned on a sample, and what that cannot rule out
is scanned again on ever larger ones. A sample that fails, or misleads, is replaced by a larger.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from ogive.engine.boundary import is_at_limit, is_interior, newton_with_bounds
from ogive.engine.dataset import Rows
from ogive.engine.design import Floats
from ogive.engine.maximize import THINNING_STEP, from_sample
from ogive.engine.newton import Point, newton
from ogive.engine.objective import Objective
from ogive.engine.parameters import Equation
from ogive.engine.profile import (
    GRID,
    PLAUSIBLE_LOSS,
    SCALE_ITERATIONS,
    Knots,
    Stretch,
    peaks,
    plausible,
    refined,
    scan,
    whole_grid,
)
from ogive.engine.thinning import thin

# The whole grid is scanned on a sample of about this size, then ever less of it on larger ones.
SCAN_ROWS = 1500
SCAN_ROWS_PER_PARAMETER = (20, 60)  # the least, and the most where rows are plenty
GROWTH = 4
# Maxima closer than this, in the grid's units, are the same one.
SAME_MAXIMUM = 5e-3
ROUGH_TOLERANCE = 1e-3
# No more parameters than this are scanned, and no more profiles again from other maxima.
MOST_SCANS = 12
# In the grid's units: a sample may lose the profile past this, and a failed fit is diverging.
FAR = 2.0
# Or anywhere, once it has fallen by this much.
DEEP_LOSS = 2 * PLAUSIBLE_LOSS
# How far from no heteroskedasticity, in the same units, the starts off the profiles lie.
OFF_PROFILE_RADII = (0.7, 1.4)

# A consistent estimate for an objective, or None if it has none.
Guess: TypeAlias = Callable[[Objective], Floats | None]
# A parameter, and where its profile is to be scanned.
Scan: TypeAlias = tuple[int, list[Stretch]]


@dataclass(slots=True)
class SampleSearch:
    """What one sample shows. `lost` says that some profile broke off, so it shows too little."""

    sample: Objective
    maxima: list[Point] = field(default_factory=list)
    to_scan: list[Scan] = field(default_factory=list)
    highest: float = -math.inf
    lost: bool = False


def gap(objective: Objective, slots: Sequence[int], one: Floats, other: Floats) -> float:
    """The largest difference in these parameters, each in its own scale."""
    return max(abs(one[slot] - other[slot]) / objective.scale[slot] for slot in slots)


def worth_listing(objective: Objective, slots: Sequence[int]) -> float:
    """How far below the highest a maximum is still reported.

    Most scale equations have much lower maxima that only fit a few rows closely.
    """
    return (
        2 * PLAUSIBLE_LOSS * objective.mean_weight if _scale_slots(objective, slots) else math.inf
    )


def _scale_slots(objective: Objective, slots: Sequence[int]) -> list[int]:
    return [slot for slot in slots if math.isinf(objective.limit[slot])]


def search(
    objective: Objective, slots: list[int], first_guess: Guess, known: Point | None = None
) -> list[Point]:
    """The maxima, which may leave out a `known` one. One at infinity has not converged."""
    least, most = (rows * len(objective.parameters) for rows in SCAN_ROWS_PER_PARAMETER)
    size = max(SCAN_ROWS, least, min(most, objective.length // 12))
    maxima, first = _by_samples(objective, slots, first_guess, known, size)
    found = maxima if known is None else [known, *maxima]
    if first is not None and not _can_be_trusted(first, found):
        return _by_samples(objective, slots, first_guess, known, objective.length)[0]
    return maxima


def _can_be_trusted(first: SampleSearch, maxima: list[Point]) -> bool:
    """Whether the sample that ruled out most of the grid agrees with all rows on the answer.

    A sample can also miss a shallow maximum, which matters when there is no other.
    """
    sample = first.sample
    interior = [point for point in maxima if is_interior(sample, point)]
    if not interior:
        return False
    best = max(interior, key=lambda point: point.loglik)
    loss = (first.highest - sample.evaluate(best.theta, 0)[0]) / sample.mean_weight
    return loss < 2 * PLAUSIBLE_LOSS + 1.5 * len(best.theta)


def _by_samples(
    objective: Objective, slots: list[int], first_guess: Guess, known: Point | None, size: int
) -> tuple[list[Point], SampleSearch | None]:
    """The maxima, and the search of the whole grid if that was on a sample."""
    first, last, keep_rare = None, SampleSearch(objective), False
    while True:
        final = 3 * size >= objective.length
        sample = objective if final else objective.on(thin, objective.length / size, keep_rare)
        guesses, to_scan = [point.theta for point in last.maxima], last.to_scan
        if final and not to_scan:
            guesses = [
                from_sample(objective, x, last.sample.length)
                if is_interior(last.sample, x)
                else x.theta
                for x in last.maxima
            ]
        is_whole = not guesses and not to_scan
        if is_whole and (guess := first_guess(sample)) is not None:
            guesses, to_scan = [guess], [(slot, [whole_grid(guess)]) for slot in slots]
        state = _search_sample(sample, slots, to_scan, guesses, final, is_whole)
        if is_whole:
            first = None if final else state
        if final:
            return state.maxima, first
        if state.lost or not (state.maxima or state.to_scan):
            size, keep_rare = size * GROWTH if keep_rare else size, True
            continue
        if known is not None and not state.to_scan and _is_only(state, slots, known):
            return [], first
        # With only well-separated maxima left, one large sample gives them starts as good as any.
        last, large = state, objective.length // THINNING_STEP
        size = size * GROWTH if state.to_scan else large if 2 * size < large else objective.length


def _is_only(state: SampleSearch, slots: list[int], known: Point) -> bool:
    """Whether a sample's one maximum is its version of the known one."""
    if len(state.maxima) > 1:
        return False
    image = newton(state.sample, known.theta, tolerance=ROUGH_TOLERANCE)
    return gap(state.sample, slots, image.theta, state.maxima[0].theta) < SAME_MAXIMUM


def _search_sample(
    sample: Objective,
    slots: list[int],
    to_scan: list[Scan],
    guesses: list[Floats],
    final: bool,
    is_whole: bool,
) -> SampleSearch:
    state, to_scan = SampleSearch(sample), list(to_scan)
    scans: list[tuple[int, Knots]] = []
    most = len(to_scan) + MOST_SCANS
    for slot, stretches in to_scan:
        tried, width = scan(sample, slot, stretches, final), sample.scale[slot]
        knots = {place: knot for place, knot in tried.items() if knot.converged}
        failed = [place for place in tried if place not in knots]
        if not final and any(_breaks_off_early(sample, knots, int(place)) for place in failed):
            return replace(state, lost=True)
        knots = refined(sample, slot, knots) if final else knots
        starts = peaks(sample, slot, knots, worth_listing(sample, slots))
        if len(slots) > 1 or _scale_slots(sample, slots):
            # Where a profile broke off near its highest value, a maximum may lie beyond.
            floor = (
                max(knot.loglik for knot in tried.values()) - PLAUSIBLE_LOSS * sample.mean_weight
            )
            starts += [tried[place].theta for place in failed if tried[place].loglik > floor]
        if len(slots) == 1 and not final:
            # Maxima within a wide range are left to the next sample, which scans it again.
            wide = [places for places, _, _ in plausible(sample, knots, []) if len(places) > 2]
            ends = [(GRID[places[0]] * width, GRID[places[-1]] * width) for places in wide]
            starts = [x for x in starts if not any(a <= x[slot] <= b for a, b in ends)]
        scans.append((slot, knots))
        for theta in starts:
            point = _add_maximum(state, slots, theta, final)
            # The profiles through a further maximum can lead to others still.
            if point and is_whole and _is_further(state, slots, point):
                at = point.theta / sample.scale
                more = [(s, [whole_grid(point.theta, at[s])]) for s in slots if s != slot]
                to_scan += more[: most - len(to_scan)]
    if is_whole and guesses:
        for theta in _off_the_profiles(sample, slots, guesses[0]):
            _add_maximum(state, slots, theta, final)
    for theta in guesses:
        if not any(_covers(sample, slots, knots, theta) for _, knots in scans):
            _add_maximum(state, slots, theta, final)
    heights = [knot.loglik for _, knots in scans for knot in knots.values()]
    state.highest = max(heights + [point.loglik for point in state.maxima], default=-math.inf)
    floor = state.highest - PLAUSIBLE_LOSS * sample.mean_weight
    state.maxima = [point for point in state.maxima if point.converged or point.loglik > floor]
    for slot, knots in () if final else scans:
        if stretches := plausible(sample, knots, state.maxima):
            state.to_scan.append((slot, stretches))
    return state


def _breaks_off_early(sample: Objective, knots: Knots, place: int) -> bool:
    """Whether a profile that failed at this place leaves too much unseen.

    It does not if it was far down and falling. A skewed scale regressor ends it so on all rows too.
    """
    floor = max((x.loglik for x in knots.values()), default=0) - DEEP_LOSS * sample.mean_weight
    for direction in (-1, 1):
        last = knots.get(place - direction)
        if last and last.loglik < floor and direction * last.slope < 0:
            return False
    return abs(GRID[place]) < FAR


def _is_further(state: SampleSearch, slots: list[int], point: Point) -> bool:
    """Whether a maximum is not the first, and high enough to scan from."""
    floor = max(x.loglik for x in state.maxima) - worth_listing(state.sample, slots) / 4
    return len(state.maxima) > 1 and is_interior(state.sample, point) and point.loglik > floor


def _off_the_profiles(sample: Objective, slots: list[int], guess: Floats) -> list[Floats]:
    """Starts in all directions of several scale coefficients, whose profiles may miss a maximum."""
    scales, starts = _scale_slots(sample, slots), []
    if len(scales) < 2:
        return []
    held = np.isin(np.arange(len(guess)), scales)
    directions = np.random.default_rng(0).normal(
        size=(min(2 * len(scales), MOST_SCANS), len(scales))
    )
    directions *= (
        np.resize(OFF_PROFILE_RADII, len(directions)) / np.linalg.norm(directions, axis=1)
    )[:, None]
    for direction in (*directions, *-directions):
        theta = guess.copy()
        theta[scales] = direction * sample.scale[scales]
        point = newton(sample, theta, held, enough=1.0, iterations=SCALE_ITERATIONS)
        starts.append(newton(sample, point.theta, enough=0.1, iterations=SCALE_ITERATIONS))
    floor = max(point.loglik for point in starts) - worth_listing(sample, slots)
    distinct: list[Floats] = []
    for point in starts:
        if point.loglik > floor and all(gap(sample, slots, point.theta, x) > 0.1 for x in distinct):
            distinct.append(point.theta)
    return distinct


def _covers(sample: Objective, slots: list[int], knots: Knots, theta: Floats) -> bool:
    """Whether a scan of part of the grid has passed close by a guess."""
    if len(knots) >= len(GRID):
        return False
    return any(gap(sample, slots, knot.theta, theta) < 0.15 for knot in knots.values())


def _add_maximum(state: SampleSearch, slots: list[int], theta: Floats, final: bool) -> Point | None:
    """Maximise from theta, and keep the result if it is a new maximum, or newly diverges."""
    sample = state.sample
    tolerance = None if final else ROUGH_TOLERANCE
    if slots == _scale_slots(sample, slots):
        point = newton(sample, theta, tolerance=ROUGH_TOLERANCE, iterations=3 * SCALE_ITERATIONS)
    else:
        point = newton_with_bounds(sample, theta, tolerance=tolerance)
    # At the boundary a coefficient may cease to matter, and the height there still counts.
    is_beyond = runs_away(sample, slots, point) or (final and is_at_limit(sample, point))
    if not point.converged and not is_beyond:
        # An approximate likelihood can stall beside a maximum that the exact one will reach.
        if not final or not _scale_slots(sample, slots) or not math.isfinite(point.loglik):
            return None
        point.converged = True
    if not point.converged:
        directions = np.sign(point.theta[slots])
        for other in state.maxima:
            if not other.converged and np.array_equal(np.sign(other.theta[slots]), directions):
                if other.loglik >= point.loglik:
                    return None
                state.maxima = [each for each in state.maxima if each is not other]
    elif any(gap(sample, slots, point.theta, x.theta) <= SAME_MAXIMUM for x in state.maxima):
        return None
    state.maxima.append(point)
    return point


def runs_away(objective: Objective, slots: list[int], point: Point) -> bool:
    """Whether a failed fit was taking a scale coefficient to infinity."""
    unbounded = _scale_slots(objective, slots)
    far = np.abs(point.theta[unbounded]) > FAR * objective.scale[unbounded]
    return math.isfinite(point.loglik) and bool(far.any())


def scan_for_rivals(objective: Objective, slots: list[int], first: Point) -> list[Point]:
    """The maxima along these parameters, which may or may not include the `first`."""
    slots, scales = slots[:MOST_SCANS], _uncentred_scales(objective)
    centred = objective.with_centred(scales) if scales else objective
    known = replace(first, theta=_rescaled(centred, scales, first.theta, -1))
    start = known.theta.copy() if first.converged else centred.likelihood.start(centred)
    start[slots] = 0
    held = np.isin(np.arange(len(start)), slots)

    def without_them(sample: Objective) -> Floats | None:
        point = newton(sample, start, held, tolerance=ROUGH_TOLERANCE)
        if point.converged:
            return point.theta
        return known.theta if sample is centred and first.converged else None

    maxima = search(centred, slots, without_them, known if first.converged else None)
    return [replace(point, theta=_rescaled(centred, scales, point.theta, 1)) for point in maxima]


def _uncentred_scales(objective: Objective) -> list[Equation]:
    """The scale equations whose profiles are straighter about their means, and no different."""
    scales = [e for e in objective.parameters.equations if e.divides and not e.constants]
    if not scales or objective.constraints or any(objective.shards.gather(_has_offset)):
        return []
    return [scale for scale in scales if objective.bases[scale.design].mix is None]


def _has_offset(rows: Rows) -> bool:
    return any(design.offset is not None for design in rows.designs)


def _rescaled(centred: Objective, scales: list[Equation], theta: Floats, sign: int) -> Floats:
    """Centring a scale equation only multiplies what it divides by a number."""
    theta = theta.copy()
    effects = centred.parameters.with_role("random_effect", "effect_correlation")
    for scale in scales:
        assert scale.divides is not None
        shift = np.dot(centred.bases[scale.design].centres, theta[scale.span])
        theta[scale.divides.slots() + effects] *= np.exp(sign * shift)
    return theta
