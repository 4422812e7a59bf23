"""Which rows lie at or beyond the limits of a censored or truncated outcome."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._ext.codes import look_up
from ogive.engine.design import Column, Floats, in_pieces
from ogive.engine.inputs import (
    as_array,
    as_numbers,
)
from ogive.errors import DataError, SpecificationError


def refuse_boolean(side: str, limit: Any) -> None:
    if isinstance(limit, bool) or getattr(getattr(limit, "dtype", None), "kind", None) == "b":
        raise SpecificationError(
            f"{side} must be the value of the limit, as in {side}=0, or a column of such values, "
            "not True or False. For no limit, leave it out."
        )


SINGLE_PRECISION = 2.0**-23


def read_limits(
    left: ArrayLike | None, right: ArrayLike | None, length: int, call: str
) -> tuple[Floats, Floats]:
    """Each limit as one number or a column. A missing limit is no limit."""
    if left is None and right is None:
        raise SpecificationError(f"{call} needs a limit: give left, right or both.")
    limits = []
    for name, given, absent in (("left", left, -np.inf), ("right", right, np.inf)):
        given = absent if given is None else given
        refuse_boolean(name, as_array(given, name))
        limit = as_numbers(given, name, min(np.ndim(given), 1)).astype(np.float64)
        if limit.ndim and len(limit) != length:
            raise DataError(f"{name} has {len(limit):,} rows, and the outcome {length:,}.")
        limits.append(np.where(np.isnan(limit), absent, limit))
    if (limits[0] >= limits[1]).any():
        raise DataError("The limit left must be below the limit right.")
    return limits[0], limits[1]


def is_censored(y: Column, limit: Floats, sign: int) -> tuple[Column, int]:
    """Which rows are at or past a limit, and how many are only within float32 rounding of it."""
    beyond = y <= limit if sign > 0 else y >= limit
    if not np.any((limit != 0) & np.isfinite(limit)):
        return beyond, 0
    # Where the outcome varies little for its size, a float32's rounding is a real difference.
    tolerance = np.minimum(
        SINGLE_PRECISION * np.abs(limit), 1e-5 * (float(y.max()) - float(y.min()))
    )
    near = sign * (y - limit) <= tolerance
    return near, int(np.count_nonzero(near & ~beyond))


def beyond_limits(
    y: Column, left: ArrayLike | None = None, right: ArrayLike | None = None
) -> Column:
    """The rows that Tobit takes as censored, and that a truncated sample cannot hold."""
    low, high = read_limits(left, right, len(y), "truncreg")
    return is_censored(y, low, 1)[0] | is_censored(y, high, -1)[0]


def censored_bounds(
    y: Column, left: ArrayLike | None, right: ArrayLike | None, name: str
) -> tuple[Floats, Floats, Floats, dict[str, str], list[str]]:
    """A Tobit's outcome clipped to its limits, and the lower and upper bounds of the latent one.

    Then come the limits as a message shows them, and any notes.
    """
    low, high = read_limits(left, right, len(y), "tobit")
    clipped = y.astype(np.float64, copy=False)
    if (left is not None and (y < low).any()) or (right is not None and (y > high).any()):
        clipped = np.clip(clipped, low, high)
    lower = upper = clipped
    rounded = 0
    if left is not None:
        is_left, near = is_censored(y, low, 1)
        lower, rounded = _opened(lower, is_left, -np.inf), near
        if near:
            upper = clipped = np.where(is_left, low, clipped)
    if right is not None:
        is_right, near = is_censored(y, high, -1)
        upper, rounded = _opened(upper, is_right, np.inf), rounded + near
        if near:
            lower, clipped = np.where(is_right, high, lower), np.where(is_right, high, clipped)
    limits = {
        side: side if limit.ndim else f"{side}={limit:.15g}"
        for side, limit in (("left", low), ("right", high))
        if limit.ndim or math.isfinite(limit)
    }
    note = (
        f"{rounded:,} values of {name} are within single-precision rounding of a limit, and are "
        "taken as censored."
    )
    return clipped, lower, upper, limits, [note] if rounded else []


def _opened(values: Floats, rows: Column, infinity: float) -> Floats:
    """Finite values, with that infinity in these rows. `np.where` would mispredict its branch."""
    shifts, bound = np.array([0.0, infinity]), np.empty(len(values))
    for piece in in_pieces(len(values)):
        np.add(values[piece], look_up(shifts, rows[piece]), out=bound[piece])
    return bound


def interval_bounds(
    lower: Column, upper: Column, names: Sequence[str]
) -> tuple[Floats, Floats, Floats]:
    """A value within each interval, and its bounds with infinity for a missing one."""
    low, high = lower.astype(np.float64, copy=False), upper.astype(np.float64, copy=False)
    low = np.fmax(low, -np.inf) if np.isnan(low).any() else low
    high = np.fmin(high, np.inf) if np.isnan(high).any() else high
    if wrong := np.count_nonzero((low > high) | (low == np.inf) | (high == -np.inf)):
        raise DataError(f"{names[0]} is above {names[1]} in {wrong:,} rows. Check the bounds.")
    if unbounded := np.count_nonzero(np.isinf(low) & np.isinf(high)):
        raise DataError(f"{unbounded:,} rows have neither {names[0]} nor {names[1]}. Drop them.")
    middle = np.empty(len(low))
    for rows in in_pieces(len(low)):
        a, b = low[rows], high[rows]
        middle[rows] = np.where(np.isinf(a), b, a) / 2 + np.where(np.isinf(b), a, b) / 2
    return middle, low, high
