"""Means at each of a factor's many levels, from a few passes over the rows.

The mean of F(rest + b) is one smooth function of a level's coefficient b. So it is found at a few
Chebyshev points that span the coefficients, and interpolated, where that is exact to rounding.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from ogive.effects.graph import Expr, parameter, substituted
from ogive.engine.design import Floats

# For each group, an array over settings and expressions: the mean, and then its gradient.
Means: TypeAlias = dict[Any, Floats]
Average: TypeAlias = Callable[[Sequence[Expr], Floats], Means]  # at the given parameters
# Expressions that differ only in one parameter, each with its slot. Nothing else in them reads it.
Levels: TypeAlias = Mapping[Expr, int]

POINTS = (17, 33)  # each set has the one before it at its even places
FEWEST_SPARED = 4  # levels, to pay for reading the rows again
# The most that the series' last two terms may be, as a share of the function.
TOLERANCE = 1e-12


class Interpolant(NamedTuple):
    """In every row, the `levels` are `weights` times the `points`, to rounding."""

    levels: list[Expr]
    points: list[Expr]
    weights: Floats
    means: dict[Any, Floats]  # of the points, for each group and setting


class Interpolated(NamedTuple):
    means: Means
    interpolants: list[Interpolant]
    params: Floats  # followed by the coefficients at the points


def interpolated_means(
    average: Average, exprs: Sequence[Expr], factors: Sequence[Levels], params: Floats
) -> Interpolated:
    """Its `means` are what `average(exprs, params)` gives."""
    size, parts, interpolants = len(params), [], []
    # The coefficients at the points get new slots, which all of a factor's targets share.
    starts: dict[tuple[int, ...], int] = {}
    left: list[_Factor] = []
    for levels in factors:
        own = params[list(slots := tuple(levels.values()))]
        if np.ptp(own) > 0 and len(own) >= POINTS[0] + FEWEST_SPARED:
            if starts.setdefault(slots, len(params)) == len(params):
                params = np.append(params, own.min() + np.ptp(own) * (chebpts2(POINTS[-1]) + 1) / 2)
            left.append(_Factor(levels, starts[slots], size))
    for count in POINTS:
        if not (left := [x for x in left if count + FEWEST_SPARED <= len(x.levels)]):
            break
        found = average([expr for x in left for expr in x.new_points(count)], params)
        by_factor = np.split(np.array(list(found.values())), len(left), axis=-2)
        tried, left = zip(left, by_factor, strict=True), []
        for factor, new in tried:
            if (weights := factor.weights(new, params)) is None:
                left.append(factor)
                continue
            parts.append(dict(zip(found, factor.at_levels(weights), strict=True)))
            centres = dict(zip(found, factor.known[..., 0].copy(), strict=True))
            interpolants.append(Interpolant(list(factor.levels), factor.points, weights, centres))
    if not parts:
        return Interpolated(average(exprs, params[:size]), [], params[:size])
    done = [expr for each in interpolants for expr in each.levels]
    skipped = set(done)
    if others := [expr for expr in dict.fromkeys(exprs) if expr not in skipped]:
        parts.append(average(others, params[:size]))
    numbers = {expr: number for number, expr in enumerate(done + others)}
    order = [numbers[expr] for expr in exprs]
    whole = {key: np.hstack([part[key] for part in parts])[:, order] for key in parts[0]}
    return Interpolated(whole, interpolants, params)


class _Factor:
    """One target at a factor's levels, and its means at the points so far."""

    def __init__(self, levels: Levels, start: int, size: int) -> None:
        self.levels, self.slots = levels, np.array(list(levels.values()))
        self.start, self.size = start, size
        self.points: list[Expr] = []
        self.places: list[int] = []  # of the points, among the largest set
        self.known = np.empty(0)

    def new_points(self, count: int) -> list[Expr]:
        every = range(0, POINTS[-1], (POINTS[-1] - 1) // (count - 1))
        places = [place for place in every if place not in self.places]
        expr, slot = next(iter(self.levels.items()))
        points = [_with_slot(expr, slot, self.start + place) for place in places]
        self.places, self.points = self.places + places, self.points + points
        return points

    def weights(self, new: Floats, params: Floats) -> Floats | None:
        """Given the means at the new points: what takes all to the levels, if that is exact."""
        count, before = len(self.places), len(self.places) - new.shape[-2]
        # Each point's derivative in its own coefficient goes to the first level's column.
        own = 1 + self.start + np.array(self.places[before:])
        new[..., 1 + self.slots[0]] = new[..., range(len(own)), own]
        new = new[..., : 1 + self.size]
        self.known = np.concatenate([self.known, new], axis=-2) if before else new
        to_terms = np.linalg.inv(chebvander(chebpts2(POINTS[-1])[self.places], count - 1))
        with np.errstate(all="ignore"):
            if not _is_exact(to_terms @ self.known, self.known):
                return None
        coefficients = params[self.slots]
        at = 2 * (coefficients - coefficients.min()) / np.ptp(coefficients) - 1
        return np.asarray(chebvander(at, count - 1) @ to_terms)

    def at_levels(self, weights: Floats) -> Floats:
        means, first = weights @ self.known, 1 + self.slots[0]
        slopes, means[..., first] = means[..., first].copy(), 0
        means[..., range(len(self.slots)), 1 + self.slots] = slopes
        return np.asarray(means)


@functools.lru_cache(maxsize=4096)
def _with_slot(expr: Expr, old: int, new: int) -> Expr:
    return substituted(expr, {parameter(old): parameter(new)})


def _is_exact(terms: Floats, known: Floats) -> bool:
    """A derivative is judged by its largest size, but the mean itself by its least."""
    sizes = np.abs(known).max(axis=-2)
    sizes[..., 0] = np.abs(known[..., 0]).min(axis=-1)
    errors = np.abs(terms[..., -2:, :]).max(axis=-2)
    return bool(
        np.isfinite(known).all() and sizes[..., 0].all() and (errors <= TOLERANCE * sizes).all()
    )
