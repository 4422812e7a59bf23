"""Which rows a fit can use. No row depends on another, so a Dask partition is filtered alone."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from ogive.data import outcomes
from ogive.data.columns import Columns, Snapshot, is_missing, scattered, union
from ogive.data.formula.expression import Undefined
from ogive.data.formula.features import learn_values
from ogive.data.formula.syntax import MISSING_VALUE_TOOLS
from ogive.data.labels import Labels, Values, numbers
from ogive.data.request import ParsedSpec, Request, SelectionRule
from ogive.data.surveys import list_psus
from ogive.data.wording import rows_text
from ogive.engine.censoring import beyond_limits
from ogive.engine.design import Floats, Mask
from ogive.engine.sampling import Weights
from ogive.engine.surveys import members_of
from ogive.errors import DataError, SpecificationError, warn

T = TypeVar("T")
UNDEFINED = "an undefined value of"


class Dropped(NamedTuple):
    """How many rows were dropped for one reason."""

    rows: int
    reason: str
    columns: Counter[str]  # the rows that each column accounts for

    def describe(self) -> str:
        counts = [f"{name} ({count})" for name, count in self.columns.items()]
        return f"{self.reason} {', '.join(counts if len(counts) > 1 else self.columns)}".strip()

    def note(self) -> str:
        return f"{rows_text(self.rows)} dropped for {self.describe()}."


def merged(drops: Iterable[Dropped]) -> list[Dropped]:
    totals: dict[str, Dropped] = {}
    for rows, reason, columns in drops:
        before = totals.get(reason, Dropped(0, reason, Counter()))
        totals[reason] = Dropped(before.rows + rows, reason, before.columns + columns)
    return list(totals.values())


def warn_of_undefined(drops: Iterable[Dropped]) -> None:
    for dropped in drops:
        if dropped.reason == UNDEFINED:
            for name, count in dropped.columns.items():
                warn(f"{name} is undefined (NaN) in {rows_text(count)}, which are left out.")


def no_rows(drops: list[Dropped]) -> DataError:
    if not drops:
        return DataError("The data have no rows.")
    return DataError(
        f"No rows are left after dropping {rows_text(drops[-1].rows)} for {drops[-1].describe()}. "
        "Check those columns, or leave them out of the model."
    )


def dropped_values(
    request: Request, columns: Columns, rows: Mask, infinite: Iterable[str]
) -> Columns:
    """The dropped `rows` of each regressor that might hold a value the fit cannot encode.

    A finite number that enters untransformed can always be encoded, so it is not kept.
    """
    names = set(infinite)
    for equation in request.all_equations():
        names.update(x for x in equation.variables if isinstance(columns[x], Labels))
        for operand in equation.operands.values():
            if operand.expression.text or operand.options is not None:
                names.update(operand.expression.variables)
    return columns.only(names).take(np.flatnonzero(rows))


class KeptRows(NamedTuple):
    """The rows that remain. `mask` marks them among the input's. For `left_out`, see Sample."""

    columns: Columns
    mask: Mask
    left_out: list[Columns]


class RowFilter:
    """Drops rows from a copy of the data, in place: `columns` is valid until the next drop."""

    def __init__(self, request: Request, sources: dict[str, Values], length: int) -> None:
        self.request = request
        if request.history is not None:
            sources = {**sources, **request.history.columns(sources)}
        self._snapshot = Snapshot(sources, length)
        self.columns = self._snapshot.columns()
        self.mask = np.ones(length, dtype=bool)
        self.dropped: list[Dropped] = []
        self.left_out: list[Columns] = []
        self.psus = list_psus(request.roles, self.columns)
        if "subpop" in request.roles:
            self._by_subpopulation(request.roles["subpop"][0])
        if request.history is not None:
            lag = request.history.names[0]
            self.drop(is_missing(self.columns[lag]), f"having no period before, to give {lag}")
        if self._snapshot.missing_rows:
            self._refuse_missing_value_tools()
            required, masks = request.required_columns(), self._snapshot.missing_rows
            self._drop_missing({x: masks[x] for x in masks if x in required}, "missing values in")
        if request.weights is not None:
            self._by_weights(request.weights)
        if self._snapshot.infinite:
            self.columns.refuse_infinities(sorted(request.finite_columns()))

    def drop(self, rows: Mask, reason: str, columns: Counter[str] | None = None) -> None:
        if count := int(np.count_nonzero(rows)):
            self.dropped.append(Dropped(count, reason, columns or Counter()))
            self.mask = ~rows if len(rows) == len(self.mask) else scattered(~rows, self.mask, False)
            self.left_out.append(
                dropped_values(self.request, self.columns, rows, self._snapshot.infinite)
            )
            self._snapshot.remove(rows)
            self.columns = self._snapshot.columns()

    def kept(self) -> KeptRows:
        return KeptRows(self.columns, self.mask, self.left_out)

    def run(self, selected: SelectionRule | None, learn: Callable[[], T]) -> T:
        """Call `learn`. If a term is NaN in some rows, as log(-1) is, drop them and begin again."""
        while True:
            try:
                self._by_outcomes(selected)
                return learn()
            except Undefined as undefined:
                count = int(np.count_nonzero(undefined.rows))
                self.drop(undefined.rows, UNDEFINED, Counter({undefined.name: count}))

    def _by_outcomes(self, selected: SelectionRule | None) -> None:
        for equation in self.request.equations:
            if not self.columns.length:
                return
            if (seen := self.request.observed(equation, self.columns, selected)) is not None:
                self._by_selection(equation, seen)
            elif equation.spec.outcome == "interval":
                self._by_bounds(equation, None)
            elif equation.spec.truncated:
                values = learn_values(equation.outcomes[0], self.columns, None)[1].columns[0]
                limits = limit_values(self.request.limits, self.columns)
                outside = beyond_limits(numbers(equation.name, values), **limits)
                self.drop(outside, f"a value of {equation.name} at or beyond a limit")
        conditions = [x.condition for x in self.request.equations if x.condition]
        if len(conditions) == len(self.request.equations):
            seen = np.logical_or.reduce([each.holds(self.columns) for each in conditions])
            self.drop(~seen, "meeting the where= of no equation")

    def _by_bounds(self, equation: ParsedSpec, seen: Mask | None) -> None:
        columns = self.columns.only(equation.outcome_variables())
        try:
            outcome = outcomes.interval(
                equation.outcomes, columns if seen is None else columns.take(seen)
            )
        except Undefined as undefined:
            raise (undefined if seen is None else undefined.among(seen)) from None
        outcome = outcome if seen is None else outcome.seen_in(seen)
        assert outcome.upper is not None
        unbounded = np.isinf(outcome.values) & np.isinf(outcome.upper)
        self.drop(unbounded, f"having neither bound of {equation.name}")

    def _drop_missing(self, masks: dict[str, Mask], reason: str) -> None:
        if (rows := union(masks.values())) is not None:
            self.drop(rows, reason, +Counter({x: int(np.count_nonzero(masks[x])) for x in masks}))

    def _refuse_missing_value_tools(self) -> None:
        for equation in self.request.all_equations():
            for expression in (
                *equation.outcomes,
                *(x.expression for x in equation.operands.values()),
            ):
                incomplete = [
                    name for name in expression.variables if name in self._snapshot.missing_rows
                ]
                if incomplete and MISSING_VALUE_TOOLS.search(expression.text or ""):
                    raise SpecificationError(
                        f"Rows that lack {incomplete[0]} are dropped before {expression.name} is "
                        "computed. To keep them, compute it as a column of the data first."
                    )

    def _by_subpopulation(self, name: str) -> None:
        given = numbers(name, self.columns[name])
        inside = members_of(np.nan_to_num(given, nan=1, posinf=np.inf, neginf=-np.inf), name)
        self.drop(~inside, f"being outside the subpopulation {name}")

    def _by_weights(self, name: str) -> None:
        weights = numbers(name, self.columns[name])
        Weights.checked(weights, name, "fweights" in self.request.roles)
        self.drop(weights == 0, f"a weight of zero in {name}")

    def _by_selection(self, equation: ParsedSpec, selected: Mask) -> None:
        is_interval = equation.spec.outcome == "interval"
        finite = (
            equation.inputs() if is_interval else equation.outcome_variables() + equation.inputs()
        )
        limits = self.request.limit_columns(equation.spec.limits)
        names = [x for x in finite + limits if x in self.columns.nonfinite]
        for name in self._snapshot.infinite.intersection(finite):
            self.columns.only([name]).take(selected).refuse_infinities([name])
        missing_rows = {name: is_missing(self.columns[name]) & selected for name in names}
        self._drop_missing(missing_rows, "being selected but having missing values in")
        if is_interval and equation.condition is not None:
            self._by_bounds(equation, equation.condition.holds(self.columns))


def limit_values(limits: dict[str, float | str], columns: Columns) -> dict[str, Floats | float]:
    return {side: columns.numbers(x) if isinstance(x, str) else x for side, x in limits.items()}
