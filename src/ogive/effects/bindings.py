"""Binds the leaves of an expression to rows of data: each equation's index, or a part of it."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ogive.data import Columns, Sample, Variable
from ogive.data.absorbed import EFFECTS
from ogive.data.columns import union
from ogive.data.formula.expression import Expression
from ogive.data.labels import numbers
from ogive.data.reading import NewRows
from ogive.data.steps import step_values
from ogive.effects.graph import OPEN
from ogive.effects.variable_terms import VariableTerm, variable_terms
from ogive.engine.design import Design, Floats, Mask, Selection
from ogive.engine.kernel import Basis, Index, Vector
from ogive.engine.parameters import Equation
from ogive.errors import SpecificationError

# Stands in a design for a column that its basis leaves out.
UNREAD = np.empty(0)


@dataclass(frozen=True, slots=True)
class LinearIndex:
    """An equation's index, with some outcomes' codes forced on it, or in a panel's other period.

    `less_outcome`, it is minus the row's own residual, which no change of a variable moves.
    """

    equation: int
    forced: tuple[tuple[int, int], ...] = ()
    period: int | None = None
    less_outcome: bool = False


@dataclass(frozen=True, slots=True)
class TermAtLevel:
    """What a term adds to an index, with its variable at one of its levels."""

    mean: LinearIndex
    variable: str
    term: int  # among those that the variable enters
    level: int


@dataclass(frozen=True, slots=True)
class Multiple:
    """For a term that is a product, what one of the variable's own columns is multiplied by."""

    mean: LinearIndex
    variable: str
    term: int  # among those that the variable enters
    column: int


@dataclass(frozen=True, slots=True)
class Rest:
    """An index without the terms that a variable enters."""

    mean: LinearIndex
    variable: str


@dataclass(frozen=True, slots=True)
class Slope:
    """The derivative of what a term adds to an index, in its variable."""

    mean: LinearIndex
    variable: str
    term: int  # among those that the variable enters


@dataclass(frozen=True, slots=True)
class ColumnValue:
    """A column of the data, read as it is."""

    name: str
    period: int | None = None


class ModelLayout(NamedTuple):
    """What Bindings need to know of a fit. It holds no rows."""

    equations: Sequence[Equation]
    variables: Mapping[str, Variable]


class View(NamedTuple):
    """Some rows of these columns, or by default all of them."""

    columns: Columns
    rows: Selection | None = None


@dataclass
class Bindings:
    """`views` has the rows of each period that a target names, or else just those under None.

    If they are the sample's own rows, `changed` names the columns that have been given other
    values, and the sample's designs serve for the rest. A row of means that has been given other
    values has its `original` ones too.
    """

    sample: Sample
    layout: ModelLayout
    views: Mapping[int | None, View]
    length: int
    weights: Floats | None = None
    changed: Collection[str] | None = None
    original: Columns | None = None
    _designs: dict[Hashable, Design] = field(default_factory=dict)
    _missing: dict[Hashable, Mask | None] = field(default_factory=dict)

    def index(self, key: Hashable) -> Index:
        assert isinstance(key, LinearIndex | Rest | Multiple | TermAtLevel | Slope)
        mean = key if isinstance(key, LinearIndex) else key.mean
        start = self.layout.equations[mean.equation].span.start
        if isinstance(key, Rest):
            return Index(*self._rest(key), start)
        if isinstance(key, Multiple):
            return self._multiple(key, start + self._term(key).start)
        if not isinstance(key, LinearIndex):
            design = self._term_design(key)
            return Index(design, Basis.raw(design), start + self._term(key).start)
        return Index(design := self.design(key), Basis.raw(design), start)

    def vector(self, key: Hashable) -> Vector:
        assert isinstance(key, ColumnValue)
        columns = self._columns(LinearIndex(0, (), key.period), [key.name])
        if key.name in columns.shares:
            raise SpecificationError(f"The target reads {key.name}, a factor, which has no mean.")
        if key.name in columns.nonfinite:  # a limit may be infinite
            return np.clip(columns.numbers(key.name), -OPEN, OPEN)
        column = columns[key.name]
        return column if isinstance(column, np.ndarray) else columns.numbers(key.name)

    def missing(self, key: Hashable) -> Mask | None:
        """The rows that lack what a leaf needs."""
        if isinstance(key, ColumnValue):
            return np.isnan(self.vector(key))
        assert isinstance(key, LinearIndex)
        self.design(key)
        if self.changed is None:
            return self._missing[self._design_key(key)]
        usable = self.sample.equations[self._design_key(key).equation].usable
        return None if usable is None else ~usable

    def design(self, mean: LinearIndex) -> Design:
        key = self._design_key(mean)
        if key not in self._designs and key.less_outcome:
            self._designs[key], self._missing[key] = self._less_outcome(key.equation)
        elif key not in self._designs:
            equation, rows = self.sample.equations[key.equation], self.views[mean.period].rows
            encoder = equation.encoder
            if self.changed is None:
                columns = self._columns(mean, encoder.inputs)
                is_new = isinstance(self.views[mean.period].columns, NewRows)
                design, self._missing[key] = (
                    self.sample.design(encoder, columns) if is_new else encoder.design(columns)
                )
            else:
                design = equation.design if rows is None else equation.design.take(rows)
                moved = {*self.changed, *self._moved_steps(encoder.inputs), *self._forced(mean)}
                if changed := moved.intersection(encoder.inputs):
                    design = encoder.redesign(design, self._columns(mean, encoder.inputs), changed)
            if EFFECTS in self.views[mean.period].columns:
                design = self._with_effects(design, key, self._columns(mean, [EFFECTS]))
            self._designs[key] = design
        return self._designs[key]

    def _less_outcome(self, number: int) -> tuple[Design, Mask | None]:
        """An equation's design before any change, with its outcome taken from the offset."""
        (columns, rows), key = self.views[None], LinearIndex(number)
        if self.changed is not None:
            view, changed = View(self.sample.columns, rows), ()
        else:
            view, changed = View(self.original or columns, rows), None
        before = Bindings(self.sample, self.layout, {None: view}, self.length, None, changed)
        design, response = before.design(key), self.sample.equations[number].response
        assert response is not None
        values = step_values(response, before._columns(key, response.variables))
        offset = -numbers(response.name, values).astype(np.float64)
        offset = offset if design.offset is None else offset + design.offset
        missing = union([before._missing.get(key), np.isnan(offset)])
        return replace(design, offset=offset), missing

    def _with_effects(self, design: Design, key: LinearIndex, columns: Columns) -> Design:
        """Absorbed effects enter as an offset."""
        effects = columns.numbers(EFFECTS)
        self._missing[key] = union([self._missing.get(key), columns.missing([EFFECTS])])
        return replace(design, offset=effects if design.offset is None else effects + design.offset)

    def _design_key(self, mean: LinearIndex) -> LinearIndex:
        """A multinomial model's equations share one design."""
        number = self.layout.equations[mean.equation].design
        return mean if number == mean.equation else replace(mean, equation=number)

    def _variable_terms(self, mean: LinearIndex, variable: str) -> list[VariableTerm]:
        return variable_terms(self.sample.equations[self._design_key(mean).equation].encoder)[
            variable
        ]

    def _term(self, key: Multiple | TermAtLevel | Slope) -> VariableTerm:
        return self._variable_terms(key.mean, key.variable)[key.term]

    def _forced(self, mean: LinearIndex) -> dict[str, Any]:
        outcomes = ((self.sample.equations[k].outcome, code) for k, code in mean.forced)
        return {outcome.name: outcome.levels[code] for outcome, code in outcomes if outcome}

    def _columns(self, mean: LinearIndex, names: Collection[str]) -> Columns:
        (columns, rows), forced = self.views[mean.period], self._forced(mean)
        steps = self._moved_steps(names)
        if rows is not None:
            read = [*names, *(name for step in steps.values() for name in step.variables)]
            columns = columns.only(name for name in read if name not in forced).take(rows)
        changes = forced | {name: step_values(step, columns) for name, step in steps.items()}
        return columns.replace(changes) if changes else columns

    def _moved_steps(self, names: Collection[str]) -> dict[str, Expression]:
        """Those among `names` whose own columns do not hold the sample's values."""
        return {
            name: step
            for name, step in self.sample.steps.items()
            if name in names
            and (self.changed is None or not set(step.variables).isdisjoint(self.changed))
        }

    def _term_design(self, key: TermAtLevel | Slope) -> Design:
        shared = replace(key, mean=self._design_key(key.mean))
        if shared not in self._designs:
            self._designs[shared] = self._new_term_design(key)
        return self._designs[shared]

    def _new_term_design(self, key: TermAtLevel | Slope) -> Design:
        encoder, name = self._term(key).encoder, key.variable
        columns = self._columns(key.mean, encoder.variables)
        if isinstance(key, Slope):
            return encoder.slopes(columns, name)[1]
        level = self.layout.variables[name].levels[key.level]
        return encoder.design(columns.replace({name: level}))[0]

    def _multiple(self, key: Multiple, start: int) -> Index:
        term, shared = self._term(key), replace(key, mean=self._design_key(key.mean), column=0)
        assert term.product is not None and term.product.others is not None
        others = term.product.others
        if shared not in self._designs:
            self._designs[shared] = others.design(self._columns(key.mean, others.variables))[0]
        places = term.product.places[key.column].tolist()
        if len(places) == 1:  # as in a factor times a number, whose levels then share one column
            return Index(self._designs[shared], Basis.raw(self._designs[shared]), start + places[0])
        placed = dict(zip(places, self._designs[shared].terms, strict=True))
        terms = tuple(placed.get(place, UNREAD) for place in range(len(term.encoder.names)))
        basis = Basis([0.0] * len(terms), [column is not UNREAD for column in terms])
        return Index(Design(self.length, term.encoder.names, terms), basis, start)

    def _rest(self, key: Rest) -> tuple[Design, Basis]:
        whole = self.design(key.mean)
        basis = Basis.raw(whole)
        for entered in self._variable_terms(key.mean, key.variable):
            width = len(entered.encoder.names)
            basis.kept[entered.start : entered.start + width] = [False] * width
        return replace(whole), basis  # indices that hold one design object share its columns
