"""A row family integrated over random effects, bound to one part of the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ogive._ext.multilevel.driver import MultilevelDriver
from ogive._ext.multilevel.rules import Rules
from ogive._ext.multilevel.sorting import sorted_by
from ogive.config import thread_count
from ogive.engine.dataset import Level, Rows
from ogive.engine.design import Codes, Column, Floats, Ints
from ogive.engine.kernel import Family, Index, Sums, Vector, bind_family, bind_indices
from ogive.engine.likelihood import Likelihood

# Each axis of each group chooses one of the first orders, and all are then raised together.
FIRST_ORDERS = (3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64, 80, 96, 128, 160)
HIGHER_ORDERS = (192, 256, 320, 400, 512, 640, 800, 1024)
MOST_RAISED = len(HIGHER_ORDERS)
LARGEST_HERMITE = 64


def _rule(order: int) -> tuple[Floats, Floats]:
    """Nodes x, and log(w / phi(x)) less a constant that the effect's own density supplies.

    Gauss-Hermite weights underflow at high orders. There a trapezoid rule in asinh(x), with the
    same spacing, does as well.
    """
    if order <= LARGEST_HERMITE:
        nodes, weights = np.polynomial.hermite_e.hermegauss(order)
        return nodes, np.log(weights / weights.sum()) + nodes**2 / 2
    steps, spacing = np.linspace(-1, 1, order, retstep=True)
    spread = 1.7 * np.sqrt(order)
    return spread * np.sinh(steps), np.log(spread * spacing * np.cosh(steps) / np.sqrt(2 * np.pi))


@cache
def _ladder() -> list[tuple[Floats, Floats]]:
    return [_rule(order) for order in (*FIRST_ORDERS, *HIGHER_ORDERS)]


@cache
def _rules(raised: int) -> Rules:
    """An axis of steepness s first gets about 4 + 5 s + 4 s^2 nodes, or fewer if s is tiny."""
    limits = (np.sqrt(25 + 16 * np.maximum(np.subtract(FIRST_ORDERS, 4), 0)) - 5) / 8
    limits[:2] = 0.05, 0.09
    return Rules(_ladder(), limits, raised, 12 + 2.5 * raised)


class Nesting:
    """An order of the rows that sorts them by their groups, from the outermost level in.

    `order` has the rows' places, or is None if they are sorted already. `bounds` has, for each
    level, each group's first position in that order, and then the number of rows.
    """

    def __init__(self, levels: Sequence[Level]) -> None:
        keys = [np.ascontiguousarray(level.groups.codes, np.int32) for level in levels]
        self.order: Codes | None = None
        if not _is_sorted(keys):
            order = np.arange(len(keys[0]), dtype=np.int32)
            for level, codes in zip(levels[::-1], keys[::-1], strict=True):
                order = sorted_by(codes, level.groups.count, order)
            self.order = order
        self.bounds = _bounds([self.sorted(codes) for codes in keys])

    def sorted(self, column: Column) -> Column:
        return column if self.order is None else column[self.order]

    def first_rows(self, level: int) -> Column:
        """The place of one row of each group."""
        firsts = self.bounds[level][:-1]
        return firsts if self.order is None else self.order[firsts]


@dataclass(frozen=True, slots=True, kw_only=True)
class NestedRows(Rows):
    nesting: Nesting
    vectors: Sequence[Vector]  # the outcomes, as the family takes them


def nested(rows: Rows, likelihood: Likelihood) -> NestedRows:
    """The same rows with what every rule needs of them, so that it is found once."""
    if isinstance(rows, NestedRows):
        return rows
    own = {name: getattr(rows, name) for name in Rows.__slots__}
    return NestedRows(**own, nesting=Nesting(rows.levels), vectors=likelihood.outcome_vectors(rows))


def _bounds(keys: Sequence[Column]) -> list[Ints]:
    is_first, bounds = np.zeros(len(keys[0]) + 1, bool), []
    is_first[[0, -1]] = True
    for codes in keys:
        is_first[1:-1] |= codes[1:] != codes[:-1]
        bounds.append(np.flatnonzero(is_first))
    return bounds


def _is_sorted(keys: Sequence[Column]) -> bool:
    """Whether codes fall only where a group of a level outside begins."""
    is_inside = np.ones(len(keys[0][1:]), bool)
    for codes in keys:
        if (is_inside & (codes[1:] < codes[:-1])).any():
            return False
        is_inside &= codes[1:] == codes[:-1]
    return True


class Loadings(NamedTuple):
    """How standard normal effects enter a family's indices.

    `loaded` has the number of each index with effects, and that of the index which is the log of
    its error's standard deviation, or -1. `indices` has, for each of those, what multiplies each
    effect, from the outermost level in.
    """

    effects: Sequence[int]  # how many each level has
    loaded: Sequence[tuple[int, int]]
    indices: Sequence[Index]


class MultilevelKernel:
    """A unit is an outermost group. Rows are read in their nesting's order, and not copied."""

    def __init__(
        self,
        family: Family,
        indices: Sequence[Index],
        rows: NestedRows,
        loadings: Loadings,
        size: int,
        raised: int,
    ) -> None:
        self.rows: Rows = rows
        self.nesting = rows.nesting
        bound = bind_indices([*indices, *loadings.indices], rows.vectors, rows, size)
        if self.nesting.order is not None:
            bound.read_in(self.nesting.order)
        levels = list(zip(loadings.effects, self.nesting.bounds, strict=True))
        self._with_rules = partial(
            MultilevelDriver, bound, bind_family(family, indices), levels, loadings.loaded
        )
        self._driver = self._with_rules(_rules(raised))

    def raised_by(self, raised: int) -> "MultilevelKernel":
        other = object.__new__(MultilevelKernel)
        vars(other).update(vars(self), _driver=self._with_rules(_rules(raised)))
        return other

    def evaluate(self, theta: Floats, order: int, subsample_stride: int) -> Sums:
        return self._driver.sums(theta, order, subsample_stride, thread_count())

    def outer(self, theta: Floats, power: int) -> Sums:
        scores = self._driver.scores(theta, thread_count())
        scores *= self._weights() ** (power / 2)
        return np.nan, np.zeros(len(theta)), scores.T @ scores

    def cluster_scores(self, theta: Floats, codes: Column, start: int, stop: int) -> Floats:
        from scipy.sparse import csr_array

        clusters = codes[self.nesting.first_rows(0)]
        if np.array_equal(clusters, np.arange(start, stop)):
            return self.scores(theta)
        wanted = np.flatnonzero((clusters >= start) & (clusters < stop))
        members = (np.ones(len(wanted)), (clusters[wanted] - start, wanted))
        summing = csr_array(members, shape=(stop - start, len(clusters)))
        return np.asarray(summing @ self.scores(theta))

    def scores(self, theta: Floats) -> Floats:
        scores = self._driver.scores(theta, thread_count())
        scores *= self._weights()
        return scores

    def derivatives(self, theta: Floats) -> Floats:
        vectors, order = self._driver.derivatives(theta, thread_count()), self.nesting.order
        return vectors if order is None else vectors[:, np.argsort(order)]

    def posteriors(self, theta: Floats) -> list[tuple[Floats, Floats]]:
        """For each level, each group's posterior mean and covariance of its standard effects."""
        found = []
        for moments in self._driver.moments(theta, thread_count()):
            effects = int(np.sqrt(moments.shape[1]))
            means, squares = moments[:, :effects], moments[:, effects:]
            squares = squares.reshape(-1, effects, effects)
            found.append((means, squares - means[:, :, None] * means[:, None, :]))
        return found

    def _weights(self) -> Floats:
        weights = self.rows.weights
        if weights is None:
            return np.ones(1)
        return weights[self.nesting.first_rows(0), None].astype(float)
