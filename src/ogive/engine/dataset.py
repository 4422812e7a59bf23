"""A model's data, and the one way in which the engine reaches them."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from ogive._ext.clusters import cross, members
from ogive._ext.codes import look_up, totals
from ogive.docstrings import documented
from ogive.engine.design import Codes, Column, Design, Floats, Ints, Selection, in_pieces

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")


@documented({})
@dataclass(frozen=True, slots=True)
class Groups:
    """Each row's cluster or panel, already numbered, so that no labels need sorting.

    Parameters
    ----------
    codes : ndarray of int32
        Each row's group, from 0 to `count` - 1.
    count : int
        The number of groups.
    name : str
        What to call the grouping in messages.
    label : callable, optional
        From a row's position to the label of its group, for messages.

    Examples
    --------
    {latent}
    >>> firms = og.arrays.Groups(np.arange(1000, dtype=np.int32) // 10, 100, "firm")
    >>> og.arrays.probit(latent > 0, x, cluster=firms).fit().bse.round(3)
    array([0.047, 0.068])
    """

    codes: Codes
    count: int
    name: str
    label: Callable[[int], str] | None = None

    @classmethod
    def from_labels(cls, labels: Column, name: str) -> "Groups":
        levels, codes = np.unique(labels, return_inverse=True)
        return cls(codes.astype(np.int32), len(levels), name, partial(_text_at, labels))

    def label_at(self, row: int) -> str:
        if self.label is None:
            return f"the {self.name} of row {row}"
        return f"{self.name} = {self.label(row)}"

    def crossed_with(self, other: "Groups") -> "Groups":
        """The pairs of groups that have some row."""
        first, second = (np.ascontiguousarray(x.codes, np.int32) for x in (self, other))
        return Groups(
            *cross(first, self.count, second, other.count), f"{self.name} and {other.name}"
        )

    def value_in_each(self, column: Column) -> Column:
        """For each group, the column's value in its last row, or zero if it has no row."""
        rows = self.members()
        values = look_up(column, rows) if len(column) else np.zeros(self.count, column.dtype)
        values[rows < 0] = 0
        return values

    def members(self) -> Codes:
        """A row of each group, or -1 if it has none."""
        return members(self.codes.astype(np.int32, copy=False), self.count)

    def row_that_differs(self, column: Column) -> int | None:
        """A row whose value differs from another's in its group, if there is one."""
        differs = look_up(self.value_in_each(column), self.codes) != column
        return int(differs.argmax()) if differs.any() else None

    def varies_within(self, column: Column) -> bool:
        return self.row_that_differs(column) is not None

    def trimmed(self) -> tuple["Groups", Ints]:
        """Without the groups that have no row, and the old codes of those that remain."""
        present = self.members() >= 0
        codes = look_up(present.cumsum(dtype=np.int32) - 1, self.codes)
        return replace(self, codes=codes, count=int(present.sum())), np.flatnonzero(present)

    def take(self, rows: Selection) -> "Groups":
        return Groups(self.codes[rows], self.count, self.name)


def _text_at(labels: Column, row: int) -> str:
    return str(labels[row])


@dataclass(frozen=True, slots=True)
class Strata:
    """A survey's design. Without strata there is one, with no name."""

    groups: Groups
    sampled: Ints  # n_h, the PSUs of each stratum, whether or not they have a row here
    population: Floats  # N_h, which may be infinite
    # The names of the columns that gave these.
    psu: str | None
    fpc: str | None
    subpop: str | None

    @property
    def factors(self) -> Floats:
        """n_h / (n_h - 1) (1 - n_h / N_h)"""
        return self.sampled / np.maximum(self.sampled - 1, 1) * (1 - self.sampled / self.population)

    def take(self, rows: Selection) -> "Strata":
        return replace(self, groups=self.groups.take(rows))

    def of_clusters(self, codes: Codes, count: int) -> "Strata":
        """With a code for each cluster in place of each row. Rows coded `count` are in none."""
        in_each = Groups(codes, count + 1, "").value_in_each(self.groups.codes)
        return replace(self, groups=Groups(in_each[:count], self.groups.count, self.groups.name))


@documented({})
@dataclass(frozen=True, slots=True)
class Level:
    """Groups that have a random intercept, and a random slope on each of some named columns.

    Parameters
    ----------
    groups : Groups
        Each row's group.
    slopes : dict of ndarray, optional
        The columns whose slopes vary by group, by name.
    corr : {"unstructured", "independent"}
        Whether a group's effects may be correlated.

    Examples
    --------
    {latent}
    >>> firms = og.arrays.Groups(np.arange(1000, dtype=np.int32) // 10, 100, "firm")
    >>> level = og.arrays.Level(firms, {"x1": x[:, 1]}, "independent")
    >>> og.arrays.probit(latent > 0, x, panel=level).names
    ['Intercept', 'x1', 'sigma_u', 'sigma_u[x1]']
    """

    groups: Groups
    slopes: Mapping[str, Column] = field(default_factory=dict)
    corr: str = "unstructured"

    def take(self, rows: Selection) -> "Level":
        slopes = {name: column[rows] for name, column in self.slopes.items()}
        return Level(self.groups.take(rows), slopes, self.corr)


@dataclass(frozen=True, slots=True)
class Rows:
    """`clusters` has a grouping for each way. In a survey, its labels are read within strata."""

    designs: tuple[Design, ...]
    outcomes: tuple[Column, ...]
    fweights: Column | None = None
    weights: Column | None = None
    clusters: tuple[Groups, ...] = ()
    panel: Groups | None = None
    # The dimensions of fixed effects, why each row was dropped for them, and the rows' periods.
    absorbed: tuple[Groups, ...] = ()
    dropped: Column | None = None
    time: Groups | None = None
    strata: Strata | None = None
    # Those of random effects, from the panels in. Inner codes are read within the outer groups.
    levels: tuple[Level, ...] = ()
    # Whether a frequency repeats its whole panel, and not its row within the panel.
    repeats_panels: bool = False

    @property
    def length(self) -> int:
        return self.designs[0].length

    def take(self, rows: Selection) -> "Rows":
        return Rows(
            tuple(design.take(rows) for design in self.designs),
            tuple(outcome[rows] for outcome in self.outcomes),
            None if self.fweights is None else self.fweights[rows],
            None if self.weights is None else self.weights[rows],
            tuple(groups.take(rows) for groups in self.clusters),
            None if self.panel is None else self.panel.take(rows),
            tuple(groups.take(rows) for groups in self.absorbed),
            None if self.dropped is None else self.dropped[rows],
            None if self.time is None else self.time.take(rows),
            strata=None if self.strata is None else self.strata.take(rows),
            levels=tuple(level.take(rows) for level in self.levels),
            repeats_panels=self.repeats_panels,
        )

    def groupings(self, ways: Sequence[int]) -> list[Groups]:
        """These of the clusters, and then any strata; with no ways, the units."""
        if not ways:
            return [self.panel or Groups(np.arange(self.length, dtype=np.int32), self.length, "")]
        strata = [] if self.strata is None else [self.strata.groups]
        return [*(self.clusters[way] for way in ways), *strata]

    def cells(self, ways: Sequence[int]) -> Groups:
        return reduce(Groups.crossed_with, self.groupings(ways))

    def unit_frequencies(self) -> Floats | None:
        """How many units each row or panel stands for; None if each is one."""
        if self.fweights is None or (self.panel is not None and not self.repeats_panels):
            return None
        if self.panel is None:
            return self.fweights.astype(np.float64, copy=False)
        frequencies = np.zeros(self.panel.count)
        for piece in in_pieces(self.length):
            kept = slice(None) if self.dropped is None else self.dropped[piece] == 0
            frequencies[self.panel.codes[piece][kept]] = self.fweights[piece][kept]
        return frequencies

    def all_weights(self) -> Column | None:
        """Both kinds of weights multiplied together."""
        if self.fweights is None or self.weights is None:
            return self.weights if self.fweights is None else self.fweights
        return np.multiply(self.fweights, self.weights, dtype=np.float64)

    def tally(self, codes: Column, levels: int) -> Floats:
        """The total weight of the rows at each code."""
        weights = self.all_weights()
        if levels == 2 and weights is None:
            ones = np.count_nonzero(codes)
            return np.array([self.length - ones, ones], dtype=np.float64)
        return totals(codes, levels, weights)


class Shards(Protocol[T_co]):
    """Values held in parts, wherever those lie. A panel is never split between two parts."""

    def map(self, function: Callable[..., U], *arguments: Any) -> "Shards[U]":
        """function(part, *arguments) for each part, kept where the part is."""

    def gather(self, function: Callable[..., U], *arguments: Any) -> list[U]:
        """function(part, *arguments) for each part, brought here, in order."""

    def zip(self, other: "Shards[Any]") -> "Shards[Any]":
        """Each part paired with the other's, which must come from the same rows."""


class Local(Generic[T]):
    """One part, in this process."""

    __slots__ = ("part",)

    def __init__(self, part: T) -> None:
        self.part = part

    def map(self, function: Callable[..., U], *arguments: Any) -> "Shards[U]":
        return Local(function(self.part, *arguments))

    def gather(self, function: Callable[..., U], *arguments: Any) -> list[U]:
        return [function(self.part, *arguments)]

    def zip(self, other: "Shards[Any]") -> "Shards[Any]":
        assert isinstance(other, Local)
        return Local((self.part, other.part))


def total(shards: Shards[Any], function: Callable[..., U], *arguments: Any) -> U:
    """Add up a function of the parts, in order. Tuples are added item by item."""
    return reduce(_add, shards.gather(function, *arguments))


def _add(left: Any, right: Any) -> Any:
    return tuple(map(operator.add, left, right)) if isinstance(left, tuple) else left + right
