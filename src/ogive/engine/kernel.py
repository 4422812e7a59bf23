"""A compiled family and its indices, bound to one part of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ogive._ext.clusters import scattered_rows
from ogive._ext.codes import look_up
from ogive._ext.drivers.indices import Indices
from ogive._ext.drivers.response import ScaledFamily
from ogive._ext.drivers.rows import RowDriver, cross_products
from ogive._ext.families import linear
from ogive.config import thread_count
from ogive.engine.dataset import Rows
from ogive.engine.design import Column, Design, Factor, Floats

# Slots that hold a fixed value in place of a parameter.
ZERO, MINUS_INFINITY, INFINITY = -1, -2, -3

# A log-likelihood, its gradient and a matrix; those past the order asked for mean nothing.
Sums: TypeAlias = tuple[float, Floats, Floats]
Vector: TypeAlias = Column | float
# Each row's code, the slot that each code names, and what its parameter is multiplied by.
Lookup: TypeAlias = tuple[Column, Sequence[int], Column | None]


class Family(NamedTuple):
    """A function from ext/families, with what the drivers need to know of it."""

    declared: Any  # by `export`, in ext/families/family.pxd
    nanoseconds: float  # a rough cost for one row
    settings: ArrayLike = ()
    scratch: int = 0

    @property
    def order(self) -> int:
        return int(self.declared.order)


class Within(NamedTuple):
    """How slopes by level are read: each less its fit, within each level, on the earlier ones.

    Each term, by its number, has the multiples to take from its values: a row for the level's
    dummy and for each earlier term of its chain, an entry a level. `shifts` has a column for what
    that adds to each column, in multiples of the columns as given, counted from a constant at 0.
    A few columns, by position, are read as `residuals`: combinations of the columns so made.
    """

    chains: list[dict[int, Floats]]
    shifts: Floats
    residuals: dict[int, Floats]

    def terms(self, design: Design) -> list[Column | Factor]:
        terms = list(design.terms)
        for chain in self.chains:
            earlier: list[Factor] = []
            for number, multiples in chain.items():
                factor = terms[number]
                assert isinstance(factor, Factor)
                earlier.append(remainder(factor, multiples, earlier))
                terms[number] = earlier[-1]
        return terms

    def residual_factors(
        self, design: Design, terms: Sequence[Column | Factor]
    ) -> dict[int, Factor]:
        """Each residual as a slope for one level, by its position in this design."""
        skipped = 1 - design.intercept
        factors = {}
        for position, multiples in self.residuals.items():
            values = np.full(design.length, multiples[0])
            for term, at in zip(terms, design.starts(), strict=True):
                if isinstance(term, Factor):
                    vector = look_up(multiples[at + skipped :: term.stride], term.codes)
                    vector *= 1 if term.values is None else term.values
                    values += np.where(term.codes < 0, 0, vector)
                elif multiples[at + skipped]:
                    values += multiples[at + skipped] * term.astype(np.float64)
            factors[position - skipped] = Factor(np.zeros(design.length, np.int32), 1, values)
        return factors


def remainder(factor: Factor, multiples: Floats, earlier: Sequence[Factor]) -> Factor:
    assert factor.values is not None
    values = factor.values - look_up(multiples[0], factor.codes)
    with np.errstate(all="ignore"):  # rows that are not observed may hold anything
        for vector, other in zip(multiples[1:], earlier, strict=True):
            values -= look_up(vector, factor.codes) * other.values
    return replace(factor, values=values)


@dataclass(slots=True)
class Basis:
    """How a design is read: `centres` and `kept` have an entry a coefficient.

    The kept plain columns are centred, and then multiplied by `mix` if there is one.
    """

    centres: list[float]
    kept: list[bool]
    mix: Floats | None = None
    within: Within | None = None

    @classmethod
    def raw(cls, design: Design) -> "Basis":
        return cls([0.0] * len(design.names), [True] * len(design.names))


class Index(NamedTuple):
    """The sum of whichever parts are given."""

    # Coefficients from slot `start` on.
    design: Design | None = None
    basis: Basis | None = None
    start: int = 0
    # One parameter, for a design that has no intercept of its own.
    constant: int | None = None
    # Each row's code, and the slot that each code names.
    lookup: tuple[Column, Sequence[int]] | None = None
    # The number of a later index, whose exponential divides this one.
    divisor: int = -1
    # More lookups, for the effects that are absorbed.
    effects: Sequence[tuple[Column, Sequence[int]]] = ()


class Kernel(Protocol):
    """What an objective asks of one part of the data. A unit is a row, or a panel.

    A subclass inherits `scores`.
    """

    rows: Rows

    def evaluate(self, theta: Floats, order: int, subsample_stride: int) -> Sums:
        """The sums over one block of rows in `subsample_stride`, with the Hessian."""

    def outer(self, theta: Floats, power: int) -> Sums:
        """With the units' outer products of scores, and that power of the sampling weights."""

    def cluster_scores(self, theta: Floats, codes: Column, start: int, stop: int) -> Floats:
        """The weighted scores, summed within each of those clusters."""

    def scores(self, theta: Floats) -> Floats:
        """Each unit's weighted score."""
        units = self.rows.cells(()).trimmed()[0]
        return self.cluster_scores(theta, units.codes, 0, units.count)

    def derivatives(self, theta: Floats) -> Floats:
        """Each row's derivatives in its indices, in an array with a row an index."""


def bind_indices(
    indices: Sequence[Index], outcomes: Sequence[Vector], rows: Rows, size: int
) -> Indices:
    designs: list[Any] = []
    numbers: dict[tuple[int, bool], int] = {}
    entries = []
    for design, basis, start, constant, lookup, _, effects in indices:
        if design is not None and design.intercept:
            constant = start
        slots = [] if constant is None else [constant]
        lookups: list[Lookup] = [(*each, None) for each in (lookup, *effects) if each is not None]
        columns, centres = [], []
        if design is not None and basis is not None:
            terms: Sequence[Column | Factor] = design.terms
            if basis.within is not None:
                terms = basis.within.terms(design)
                kept = list(basis.kept)
                for at, residual in basis.within.residual_factors(design, terms).items():
                    lookups.append(_factor_lookup(residual, at, start, design, basis))
                    kept[at] = False
                basis = replace(basis, kept=kept)
            for term, at in zip(terms, design.starts(), strict=True):
                if isinstance(term, Factor):
                    if any(basis.kept[j] for j in term.positions(at)):
                        lookups.append(_factor_lookup(term, at, start, design, basis))
                elif basis.kept[at]:
                    columns.append(term)
                    centres.append(basis.centres[at])
                    slots.append(start + at)
        key = (id(design), constant is not None)
        if key not in numbers:
            numbers[key] = len(designs)
            designs.append(
                (key[1], columns, centres, basis and basis.mix, design and design.observed)
            )
        entries.append((numbers[key], slots, lookups, None if design is None else design.offset))
    return Indices(rows.length, size, designs, entries, outcomes, rows.fweights, rows.weights)


def _factor_lookup(factor: Factor, at: int, start: int, design: Design, basis: Basis) -> Lookup:
    codes = factor.codes if design.observed is None else np.where(design.observed, factor.codes, -1)
    slots = [start + j if basis.kept[j] else ZERO for j in factor.positions(at)]
    return codes, slots, factor.values


def bind_family(family: Family, indices: Sequence[Index]) -> ScaledFamily:
    divisors = [index.divisor for index in indices]
    own = min((divisor for divisor in divisors if divisor >= 0), default=len(divisors))
    return ScaledFamily(
        family.declared, family.nanoseconds, family.settings, family.scratch, divisors[:own]
    )


class RowKernel:
    """A likelihood that is a sum over rows."""

    def __init__(
        self,
        family: Family,
        indices: Sequence[Index],
        outcomes: Sequence[Vector],
        rows: Rows,
        size: int,
    ) -> None:
        self.rows = rows
        self._bind = partial(bind_indices, indices, outcomes, size=size)
        self._family = bind_family(family, indices)
        self._driver = RowDriver(self._bind(rows), self._family)

    def evaluate(self, theta: Floats, order: int, subsample_stride: int) -> Sums:
        return self._driver.sums(theta, order, 0, subsample_stride, thread_count())

    def outer(self, theta: Floats, power: int) -> Sums:
        return self._driver.sums(theta, 2, power, 1, thread_count())

    def weighted_outer(self, theta: Floats, factors: Column) -> Floats:
        """The sum of factor s s', where a row's score s has its weight but not its frequency."""
        driver = RowDriver(self._bind(replace(self.rows, fweights=factors)), self._family)
        return driver.sums(theta, 2, 2, 1, thread_count())[2]

    def cluster_scores(self, theta: Floats, codes: Column, start: int, stop: int) -> Floats:
        driver = self._driver
        if (rows := scattered_rows(np.ascontiguousarray(codes, np.int32), start, stop)) is not None:
            indices, codes = self._bind(self.rows), codes[rows]
            indices.read_in(rows)
            driver = RowDriver(indices, self._family)
        return driver.group_scores(theta, codes, start, stop, thread_count())

    def scores(self, theta: Floats) -> Floats:
        length = self.rows.length
        return self.cluster_scores(theta, np.arange(length, dtype=np.int32), 0, length)

    def derivatives(self, theta: Floats) -> Floats:
        return self._driver.lines(theta, True, thread_count())[1:]

    def index_values(self, theta: Floats) -> Floats:
        """Each row's indices before any scaling, in an array with a row an index."""
        return self._driver.lines(theta, False, thread_count())


def gram_of(design: Design, basis: Basis, rows: Rows, subsample_stride: int = 1) -> Floats:
    """X'WX, with the columns as the basis reads them, and the weights of `rows`."""
    indices = bind_indices([Index(design, basis)], (), rows, len(basis.kept))
    return cross_products(indices, subsample_stride, thread_count())


def given_kernel(
    indices: Sequence[Index], vectors: Sequence[Vector], rows: Rows, size: int
) -> RowKernel:
    """Sum derivatives that were computed elsewhere.

    `vectors` holds each row's value, its first derivatives in the indices, and its second ones in
    the order (0,0), (1,0), (1,1), (2,0), ... Any left off the end are zero.
    """
    family = Family(linear.given, 0.5, settings=(len(vectors),))
    unscaled = [index._replace(divisor=-1) if index.divisor >= 0 else index for index in indices]
    return RowKernel(family, unscaled, vectors, rows, size)
