"""An outcome that counts successes. Rows hold y, n and log C(n, y); or for one trial, y alone."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ogive._ext.families import count
from ogive.engine.dataset import Rows
from ogive.engine.design import Column, Floats, in_pieces
from ogive.engine.inputs import as_binary, as_finite, widened
from ogive.engine.kernel import Vector
from ogive.errors import DataError


def as_outcomes(
    y: ArrayLike, name: str, trials: ArrayLike | None, trials_name: str
) -> list[Column]:
    if trials is None:
        return [as_binary(y, name)]
    successes = _as_whole(y, name, "successes", 0)
    given = np.broadcast_to(trials, successes.shape) if isinstance(trials, Real) else trials
    n = _as_whole(given, trials_name, "trials", 1)
    if len(n) != len(successes):
        raise DataError(f"{name} has {len(successes):,} rows, and {trials_name} {len(n):,}.")
    if (over := successes > n).any():
        raise DataError(
            f"{name} has more successes than the trials ({trials_name}): {successes[over][0]:.0f} "
            f"of {n[over][0]:.0f}. The trials are the successes and the failures together."
        )
    coefficient = np.empty(len(n))
    for rows in in_pieces(len(n)):
        k, m = successes[rows], n[rows]
        coefficient[rows] = _log_factorial(m) - _log_factorial(k) - _log_factorial(m - k)
    return [successes, n, coefficient]


def with_trials(rows: Rows) -> Sequence[Vector]:
    """The binomial family's outcome vectors."""
    return rows.outcomes if len(rows.outcomes) > 1 else (rows.outcomes[0], 1.0, 0.0)


def successes_and_failures(rows: Rows) -> Floats:
    weights, sums = rows.all_weights(), np.zeros(2)
    for piece in in_pieces(rows.length):
        y, *trials = (outcome[piece] for outcome in rows.outcomes)
        for k, x in enumerate((y, (trials[0] if trials else 1.0) - y)):
            weighted = x if weights is None else np.multiply(x, weights[piece], dtype=float)
            sums[k] += weighted.sum(dtype=float)
    return sums


def _as_whole(values: ArrayLike, name: str, what: str, least: int) -> Column:
    column = widened(as_finite(values, name))
    wrong = column < least
    if column.dtype.kind == "f":
        wrong |= (column != np.rint(column)) | (column > 2**53)
    if wrong.any():
        raise DataError(
            f"The {what} ({name}) must be whole numbers from {least} up to 2**53, not "
            f"{float(column[wrong][0])}. Drop those rows; or for a share, use fraclogit or "
            "fracprobit."
        )
    return column


def _log_factorial(k: Column) -> Floats:
    log_k, saturated = count.outcome_terms(k)
    return np.asarray(k * (log_k - 1) - saturated)
