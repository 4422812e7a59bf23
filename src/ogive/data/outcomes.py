"""An equation's outcome, coded as its model needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from ogive.data.columns import LARGEST, Columns, refuse_infinities, scattered
from ogive.data.formula.expression import Expression, Undefined
from ogive.data.formula.features import learn_values, note_unused_levels
from ogive.data.formula.names import written
from ogive.data.labels import (
    Labels,
    Values,
    has_numeric_levels,
    in_order,
    labelled,
    numbers,
    refuse_doubtful_text,
    refuse_numbers_as_text,
    refuse_times,
)
from ogive.data.limits import MAX_OUTCOME_LEVELS, check_level_count
from ogive.data.spellings import truth_values
from ogive.data.wording import level_text, listing, rows_text
from ogive.engine.design import Column, Floats, Mask
from ogive.engine.inputs import is_zero_one, widened
from ogive.errors import DataError, SpecificationError

OutcomeKind: TypeAlias = Literal["binary", "ordered", "nominal", "continuous", "interval"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """Discrete outcomes are codes into `levels`, and an interval runs from `values` to `upper`.

    Where a selection model does not see the outcome, a code is -1 and a number is NaN.
    """

    name: str
    kind: OutcomeKind
    values: Column
    levels: tuple[Any, ...] = ()
    upper: Column | None = None

    def events(self) -> Mask:
        return self.values.view(bool)

    def seen_in(self, rows: Mask) -> "Outcome":
        values = scattered(self.values, rows, -1 if self.levels else np.nan)
        upper = None if self.upper is None else scattered(self.upper, rows)
        return replace(self, values=values, upper=upper)

    def seen(self) -> Mask:
        return self.values >= 0 if self.levels else ~np.isnan(self.values)

    def without_data(self) -> "Outcome":
        upper = None if self.upper is None else np.empty(0)
        return Outcome(self.name, self.kind, self.values[:0].copy(), self.levels, upper)


def _constant(name: str, value: Any) -> DataError:
    return DataError(
        f"The outcome {name} does not vary: it is {level_text(value)} in every row of the sample. "
        "Check its coding, and which rows are dropped for missing values."
    )


def learn(
    expression: Expression,
    kind: OutcomeKind,
    columns: Columns,
    frequencies: Floats | None,
    notes: list[str],
) -> tuple[Expression, Outcome]:
    """The expression with what it learned, and the outcome in these rows."""
    expression, output = learn_values(expression, columns, frequencies)
    if len(output.columns) != 1:
        raise SpecificationError(f"The outcome {expression.name} must be a single column.")
    rows = columns.length if frequencies is None else frequencies.sum()
    return expression, _coded(expression, kind, output.columns[0], rows, notes)


def _coded(
    expression: Expression, kind: OutcomeKind, values: Values, rows: float, notes: list[str]
) -> Outcome:
    name = expression.name
    typed = name if expression.text else written(name)
    if kind == "binary":
        return _binary(name, typed, values, notes)
    if kind == "continuous":
        if isinstance(values, Labels):
            refuse_times(labelled(name, values), typed)
        return _continuous(name, values)
    return _discrete(name, kind, values, rows, notes)


def _binary(name: str, typed: str, values: Values, notes: list[str]) -> Outcome:
    if isinstance(values, np.ndarray) and is_zero_one(values):
        if np.count_nonzero(values) in (0, len(values)):
            raise _constant(name, values[0])
        if values.dtype == bool:
            notes.append(f"The event is {name} = True.")
            return Outcome(name, "binary", values.view(np.int8), (False, True))
        return Outcome(name, "binary", values, (0, 1))
    given = labelled(name, values)
    labels = given.trimmed()
    levels = labels.levels.tolist()
    if len(levels) == 1:
        raise _constant(name, levels[0])
    refuse_numbers_as_text(labels)
    truths = truth_values(labels.levels)
    if len(levels) != 2 or (truths is None and labels.kind != "ordered"):
        raise DataError(
            f"The outcome {name} must be 0/1, boolean, yes/no or an ordered categorical of two "
            f"levels, but its values are {listing(levels)}. {_binary_advice(labels, typed)}"
        )
    note_unused_levels(given, labels, notes)
    reverse = truths == [1, 0]
    codes = (labels.codes != reverse).view(np.int8)
    levels = levels[::-1] if reverse else levels
    if labels.kind != "number":
        notes.append(f"The event is {name} = {level_text(levels[1])}.")
    return Outcome(name, "binary", codes, tuple(levels))


def _binary_advice(labels: Labels, typed: str) -> str:
    """How to fit an outcome that is not binary, given what it looks like."""
    levels, event = labels.levels, "say which is the event, as in"
    low, last = levels[0], levels[-1]
    if labels.kind == "date" and len(levels) > 2 and levels.inferred_type == "timedelta64":
        middle = level_text(levels[(len(levels) - 1) // 2].total_seconds())
        return f"For a duration, {event} I({typed}.dt.total_seconds() > {middle})."
    if labels.kind != "number" or len(levels) == 2:
        if isinstance(last, str | Real):
            return f"Recode it, or {event} I({typed} == {listing([last])})."
        return f"Recode it, or {event} I({typed}.map(str) == {str(last)!r})."
    if low >= 0 and last <= 1:
        return "For a share, use fraclogit or fracprobit."
    if low == 0 and levels.dtype.kind in "iu":
        return (
            "For a count, use poisson or negbin, or trials= if it counts successes; "
            f"I({typed} > 0) is whether there is any. Set any code for a missing answer to NaN "
            "first."
        )
    middle = level_text(levels[(len(levels) - 1) // 2])
    return f"Set any code for a missing answer to NaN, or {event} I({typed} > {middle})."


def _discrete(
    name: str, kind: OutcomeKind, values: Values, rows: float, notes: list[str]
) -> Outcome:
    """An ordered or a nominal outcome."""
    given = labelled(name, values)
    labels = given.trimmed()
    if len(labels.levels) == 1:
        raise _constant(name, labels.levels[0])
    way_out = (
        "Group its values into categories. Or use poisson or negbin for a count, fraclogit for a "
        "share, or a model for a continuous outcome."
    )
    check_level_count(name, len(labels.levels), rows, MAX_OUTCOME_LEVELS[kind], way_out)
    refuse_doubtful_text(
        labels, " If its values are categories as they stand, make it categorical."
    )
    note_unused_levels(given, labels, notes)
    if kind == "ordered" and labels.kind in ("text", "category"):
        labels = _ordered(labels)
    return Outcome(name, kind, labels.codes, tuple(labels.levels.tolist()))


def _ordered(labels: Labels) -> Labels:
    if has_numeric_levels(labels):
        return in_order(labels)
    truths = truth_values(labels.levels)
    if truths is not None:
        return labels.recoded(truths, labels.levels[np.argsort(truths)])
    raise DataError(
        f"The levels of the outcome {labels.name} ({listing(labels.levels)}) have no order. Code "
        "them as numbers, or use pandas.Categorical(values, categories=[...], ordered=True)."
    )


def _continuous(name: str, values: Values) -> Outcome:
    column = numbers(name, values)
    if isinstance(values, Labels):
        refuse_infinities(name, column)
    if column[0] == column[-1] and column.min() == column.max():
        raise _constant(name, column[0])
    return Outcome(name, "continuous", widened(column))


def interval(bounds: Sequence[Expression], columns: Columns) -> Outcome:
    """A missing bound becomes an infinite one."""
    lower, upper = _bound(bounds[0], columns, -np.inf), _bound(bounds[1], columns, np.inf)
    if count := np.count_nonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf)):
        raise DataError(
            f"The interval from {bounds[0].name} to {bounds[1].name} is reversed or empty in "
            f"{rows_text(count)}. The lower bound comes first; leave an open bound missing."
        )
    return Outcome(f"{bounds[0].name} + {bounds[1].name}", "interval", lower, upper=upper)


def _bound(expression: Expression, columns: Columns, unbounded: float) -> Floats:
    absent = columns.missing(expression.variables)
    if expression.text is None or (absent is not None and absent.all()):
        name = expression.variables[0]
        values = columns.numbers(name)
        if name not in columns.nonfinite:
            return values
    else:
        present = np.ones(columns.length, dtype=bool) if absent is None else ~absent
        _, output = expression.learn(columns.only(expression.variables).take(present), None)
        values = scattered(numbers(expression.name, output.columns[0]), present)
        if (undefined := np.isnan(values) & present).any():
            raise Undefined(expression.name, undefined)
    values = values if absent is None else np.where(absent, unbounded, values)
    vast = (values > LARGEST) | (values < -LARGEST)
    return np.where(vast, np.copysign(np.inf, values), values) if vast.any() else values
