"""The exact linear relations among a design's columns: one for each column that was left out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ogive.engine.dataset import Rows, Shards
from ogive.engine.design import Design, Floats, Ints, Mask
from ogive.engine.kernel import Basis, Index, given_kernel

# The least departure from a relation that counts, as a share of the spread of its columns.
TOLERANCE = 1e-8
# Rows are made dense this many numbers at a time.
DENSE_CELLS = 1 << 18


@dataclass(frozen=True, slots=True)
class Relations:
    """A basis N for the null space of [1, X]: every row x of the fit has x N = 0.

    X is the design less its intercept, if it has one. There are only plain arrays here.
    """

    null: Floats  # a column a relation
    omitted: Ints  # the column of [1, X] that each relation accounts for
    sizes: Floats  # the root mean square of each column of [1, X], or 1 for a column of zeros
    tolerance: float  # allows for the rounding that was seen in the data

    @property
    def noise(self) -> float:
        """The largest departure among the fit's rows."""
        return (self.tolerance - TOLERANCE) / 4

    def broken_by(self, vectors: Floats, least: Floats | float = 0.0) -> Mask:
        """For each row of [1, X], or combination of rows, the relations that it breaks.

        A vector counts as no shorter than `least`, since it may be only what rounding left.
        """
        with np.errstate(invalid="ignore"):
            lengths = np.maximum(np.abs(vectors / self.sizes).max(axis=1), least)
            return np.abs(vectors @ self.null) > self.tolerance * lengths[:, None]

    def broken_in(self, design: Design, skipped: Mask | None = None) -> tuple[Mask, Mask]:
        """The rows of a design that break a relation, and the relations that some row breaks."""
        rows = np.abs(self.departures(design)) > self.tolerance
        if skipped is not None:
            rows &= ~skipped
        suspects, relations = np.flatnonzero(rows), np.zeros(len(self.omitted), bool)
        for start in range(0, len(suspects), step := 1 + DENSE_CELLS // len(self.sizes)):
            chunk = suspects[start : start + step]
            broken = self.broken_by(with_constant(design).take(chunk).dense())
            rows[chunk] = broken.any(axis=1)
            relations |= broken.any(axis=0)
        return rows, relations

    def departures(self, design: Design) -> Floats:
        """Each row's x N w. With irregular weights w, one pass tests all the relations."""
        design = replace(with_constant(design), observed=None)
        weights = self.null @ np.random.default_rng(0).uniform(1, 2, len(self.omitted))
        index = Index(design, Basis.raw(design))
        kernel = given_kernel([index], (), Rows((design,), ()), len(weights))
        return np.asarray(kernel.index_values(weights)[0])


def with_constant(design: Design) -> Design:
    names = ("", *design.names[design.intercept :])
    return replace(design, names=names, intercept=True, offset=None)


def find_relations(
    shards: Shards[Rows],
    number: int,
    design: Design,
    basis: Basis,
    moments: Callable[[Basis], Floats],
) -> Relations | None:
    """Regress each omitted column on the kept ones.

    `basis` and `moments` are those of the design with a constant first and a response last.
    """
    size = len(basis.kept) - 1
    kept, centres = np.flatnonzero(basis.kept[:-1]), np.array(basis.centres[:-1])
    omitted = 1 + np.flatnonzero(np.logical_not(basis.kept[1:-1]))
    if not len(omitted):
        return None
    # The kept columns stay orthogonalised, which a polynomial in the calendar year needs.
    plain = [*(position for position, _ in with_constant(design).plain()), size]
    mixed = [position for position in plain if basis.kept[position]]
    mix = np.eye(size + 1)
    if basis.mix is not None:
        mix[np.ix_(mixed, mixed)] = basis.mix
    gram = moments(Basis(basis.centres, [True] * (size + 1), mix[np.ix_(plain, plain)]))[:-1, :-1]
    gram = gram / gram[0, 0]
    null = np.zeros((size, len(omitted)))
    null[omitted, range(len(omitted))] = 1
    null[kept] = -np.linalg.solve(gram[np.ix_(kept, kept)], gram[np.ix_(kept, omitted)])
    # Back to the columns as they were given.
    null, unmix = mix[:-1, :-1] @ null, np.linalg.inv(mix[np.ix_(mixed, mixed)])[:-1, :-1]
    squares, inner = gram.diagonal().copy(), mixed[:-1]
    squares[inner] = np.sum(unmix * (gram[np.ix_(inner, inner)] @ unmix), axis=0)
    sizes = np.sqrt(squares + centres**2)
    # A column that is constant has no spread, and is judged by its size.
    spreads = np.maximum(np.sqrt(squares), 1e-5 * sizes)
    null[0] -= centres @ null
    units = np.abs(null[1:] * spreads[1:, None]).max(axis=0)
    null /= np.where(units > 0, units, 1)
    found = Relations(null, omitted, np.where(sizes > 0, sizes, 1), TOLERANCE)
    noise = float(np.max(shards.gather(_noise, number, found)))
    return replace(found, tolerance=TOLERANCE + 4 * noise)


def _noise(rows: Rows, number: int, relations: Relations) -> float:
    design = rows.designs[number]
    used = True if design.observed is None else design.observed
    if (weights := rows.all_weights()) is not None:
        used = used & (weights > 0)
    departures = relations.departures(design)
    return float(np.abs(departures, out=departures).max(initial=0, where=used))
