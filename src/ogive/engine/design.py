"""An equation's regressors, held as separate columns so that nothing is copied or widened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ogive._ext.codes import totals
from ogive.docstrings import documented

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Codes: TypeAlias = NDArray[np.int32]
Mask: TypeAlias = NDArray[np.bool_]
# One-dimensional, of any stride. The drivers read float64, float32, int8 and bool in place.
Column: TypeAlias = NDArray[Any]
Selection: TypeAlias = slice | Ints | Codes | Mask

PIECE_ROWS = 1 << 15


@documented({})
@dataclass(frozen=True, slots=True)
class Factor:
    """Dummies held as codes, so that many levels cost no more memory than one column.

    Parameters
    ----------
    codes : ndarray of int32
        The dummy in which each row has a 1, or -1 for none.
    width : int
        The number of dummies.
    values : ndarray, optional
        What each row has in place of the 1, which gives each level a slope.
    stride : int
        How far apart its coefficients lie. So many successive factors, of one width, take turns.

    Examples
    --------
    >>> import numpy as np, ogive as og
    >>> region = og.arrays.Factor(np.int32([-1, 0, 1]), 2)
    >>> og.arrays.Design(3, ("south", "west"), (region,)).dense().tolist()
    [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]
    """

    codes: Codes
    width: int
    values: Column | None = None
    stride: int = 1

    def __getitem__(self, rows: Selection) -> "Factor":
        values = None if self.values is None else self.values[rows]
        return Factor(self.codes[rows], self.width, values, self.stride)

    def positions(self, start: int) -> range:
        """Its coefficients, given the first."""
        return range(start, start + self.stride * self.width, self.stride)

    def totals(self, weights: Column | None) -> Floats:
        """Each column's weighted sum."""
        return totals(self.codes, self.width, weights, self.values)

    def column(self, level: int) -> Column:
        dummy = self.codes == level
        return dummy if self.values is None else np.where(dummy, self.values, 0)


@documented({})
@dataclass(frozen=True, slots=True)
class Design:
    """An equation's regressors as separate, named columns, which are read in place.

    Parameters
    ----------
    length : int
        The number of rows.
    names : tuple of str
        One for each coefficient: the intercept if any, then the terms' in order.
    terms : tuple of ndarray or Factor
        The columns, as float64, float32, int8 or bool.
    intercept : bool
        Whether a constant comes before the terms.
    offset : ndarray, optional
        A column added to the index.
    observed : ndarray of bool, optional
        The rows that enter the equation. The others may hold anything.

    Examples
    --------
    {latent}
    >>> design = og.arrays.Design(1000, ("Intercept", "age"), (x[:, 1],), intercept=True)
    >>> og.arrays.probit(latent > 0, design).fit().names
    ['Intercept', 'age']
    """

    length: int
    names: tuple[str, ...]
    terms: tuple[Column | Factor, ...]
    intercept: bool = False
    offset: Column | None = None
    observed: Mask | None = None

    def take(self, rows: Selection) -> "Design":
        if isinstance(rows, slice):
            length = len(range(self.length)[rows])
        else:
            length = int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)
        offset = None if self.offset is None else self.offset[rows]
        observed = None if self.observed is None else self.observed[rows]
        terms = tuple(term[rows] for term in self.terms)
        return replace(self, length=length, terms=terms, offset=offset, observed=observed)

    def joined(self, other: "Design") -> "Design":
        """With the columns of a design that has no intercept after its own."""
        return replace(self, names=self.names + other.names, terms=self.terms + other.terms)

    def dense(self) -> Floats:
        """The matrix itself, with a row an observation. Meant for a few rows at a time."""
        matrix = np.zeros((self.length, len(self.names)), order="F")
        matrix[:, : self.intercept] = 1
        for term, start in zip(self.terms, self.starts(), strict=True):
            if isinstance(term, Factor):
                rows = np.flatnonzero(term.codes >= 0)
                matrix[rows, start + term.stride * term.codes[rows]] = (
                    1 if term.values is None else term.values[rows]
                )
            else:
                matrix[:, start] = term
        return matrix

    def starts(self) -> Sequence[int]:
        """The position of each term's first coefficient."""
        if len(self.terms) + self.intercept == len(self.names):
            return range(self.intercept, len(self.names))
        return term_starts(self.terms, int(self.intercept))

    def plain(self) -> list[tuple[int, Column]]:
        """Each column that is not a factor, after the position of its coefficient."""
        pairs = zip(self.starts(), self.terms, strict=True)
        return [(start, term) for start, term in pairs if not isinstance(term, Factor)]


def in_pieces(length: int, size: int = PIECE_ROWS) -> list[slice]:
    """The rows, so few at a time that temporaries stay in cache and add nothing to the peak."""
    return [slice(start, start + size) for start in range(0, max(length, 1), size)]


def term_starts(terms: Sequence[Column | Factor], start: int = 0) -> list[int]:
    """The position of each term's first coefficient, if the first term's is `start`."""
    starts, turn = [], 0
    for term in terms:
        width, stride = (term.width, term.stride) if isinstance(term, Factor) else (1, 1)
        starts.append(start + turn)
        turn = (turn + 1) % stride
        start += 0 if turn else stride * width
    return starts


def by_coefficient(terms: Sequence[Column | Factor]) -> list[tuple[int, int]]:
    """For each coefficient in order, the number of its term, and its level there or 0."""
    places = (
        (position, number, level)
        for number, (term, start) in enumerate(zip(terms, term_starts(terms), strict=True))
        for level, position in enumerate(
            term.positions(start) if isinstance(term, Factor) else [start]
        )
    )
    return [(number, level) for _, number, level in sorted(places)]
