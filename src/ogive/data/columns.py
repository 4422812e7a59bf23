"""Named columns of equal length: a fit's snapshot of its data, or new data to predict for."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ogive._ext import columns as kernels
from ogive.config import thread_count
from ogive.data.frame import aligned, as_values, is_scalar
from ogive.data.labels import Labels, Values, labelled, numbers
from ogive.data.wording import rows_text
from ogive.engine.design import Column, Floats, Mask, Selection
from ogive.errors import DataError

LARGEST = np.float64(kernels.LARGEST)
MANY_ROWS = 100_000


@dataclass(frozen=True, slots=True)
class Shares:
    """A factor "at its mean": each of `levels` in proportion to its share."""

    levels: Values
    shares: Floats


class Columns(Mapping[str, Values]):
    """Columns by name. Only those named in `nonfinite` can hold missing or infinite values.

    A single row may give some factors as `shares` in place of a value.
    """

    __slots__ = ("_values", "length", "nonfinite", "shares")

    def __init__(
        self,
        values: dict[str, Values],
        length: int,
        nonfinite: Iterable[str] = (),
        shares: Mapping[str, Shares] | None = None,
    ) -> None:
        self._values = values
        self.length = length
        self.nonfinite = frozenset(nonfinite)
        self.shares = shares or {}

    def __getitem__(self, name: str) -> Values:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def only(self, names: Iterable[str]) -> "Columns":
        return Columns({name: self[name] for name in names}, self.length, self.nonfinite)

    def take(self, rows: Selection) -> "Columns":
        if isinstance(rows, slice):
            length = len(range(self.length)[rows])
        else:
            length = int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)
        values = {name: column[rows] for name, column in self._values.items()}
        return Columns(values, length, self.nonfinite, self.shares)

    def replace(self, changes: Mapping[str, Any]) -> "Columns":
        """With some columns set to a single value, or to one value a row."""
        values, nonfinite = dict(self._values), set(self.nonfinite - changes.keys())
        for name, given in changes.items():
            scalar = is_scalar(given)
            native = given if scalar else aligned(name, given, self.length, None)
            values[name] = column = as_values(name, native, self.length)
            if isinstance(column, np.ndarray) and column.dtype not in ("f8", "f4", "i1", "?"):
                once = column[:1] if scalar else column
                values[name] = np.broadcast_to(once.astype(np.float64), self.length)
            if has_nonfinite(column[:1] if scalar else column):
                nonfinite.add(name)
        shares = {name: mix for name, mix in self.shares.items() if name not in changes}
        return Columns(values, self.length, nonfinite, shares)

    def numbers(self, name: str) -> Floats:
        return numbers(name, self[name]).astype(np.float64, copy=False)

    def series(self, name: str) -> "pd.Series[Any]":
        """A copy of one column as formulas and users' functions see it."""
        column = self[name]
        if not isinstance(column, Labels):
            return pd.Series(column.astype(np.float64), name=name, copy=False)
        if column.kind in ("category", "ordered"):
            held = pd.Categorical.from_codes(column.codes, column.levels, column.kind == "ordered")
            return pd.Series(held, name=name)
        # Comparing nullable or Arrow text would give booleans that arithmetic refuses.
        levels = column.levels.tolist() if column.kind == "text" else column.levels
        values = pd.Series(levels).array.take(column.codes, allow_fill=True)
        return pd.Series(values, name=name, copy=False)

    def missing(self, names: Iterable[str], *, or_infinite: bool = False) -> Mask | None:
        """The rows that lack any of these columns, or None if there are none."""
        masks = (
            is_missing(self[name], or_infinite=or_infinite)
            for name in names
            if name in self.nonfinite and name not in self.shares
        )
        return union(masks)

    def refuse_infinities(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.nonfinite and name not in self.shares:
                refuse_infinities(name, self[name])

    def expanded(self, names: Iterable[str]) -> tuple["Columns", Floats]:
        """A row for each combination of the levels held as shares, and those rows' weights."""
        names = list(names)
        mixed = {name: self.shares[name] for name in names if name in self.shares}
        weights = np.ones(1)
        for mix in mixed.values():
            weights = np.outer(weights, mix.shares).ravel()
        grid = np.indices([len(mix.shares) for mix in mixed.values()], dtype=np.intp)
        first = np.zeros(len(weights), dtype=np.intp)
        values = {name: self[name][first] for name in names if name not in mixed}
        for (name, mix), rows in zip(mixed.items(), grid, strict=True):
            values[name] = mix.levels[rows.ravel()]
        return Columns(values, len(weights), self.nonfinite), weights

    def means(self, factors: Collection[str], weights: Floats | None) -> "Columns":
        """One row: each column's mean where it is present, or its shares if it is a factor."""
        values: dict[str, Values] = {}
        shares = {}
        for name, column in self._values.items():
            absent = self.missing([name], or_infinite=True)
            rows = slice(None) if absent is None else ~absent
            column, weight = column[rows], None if weights is None else weights[rows]
            if name in factors or isinstance(column, Labels):
                labels = labelled(name, column).trimmed()
                totals = np.bincount(labels.codes, weight)
                examples = np.empty(len(totals), dtype=np.intp)
                examples[labels.codes] = np.arange(len(labels))
                shares[name] = Shares(column[examples], totals / totals.sum())
            elif weight is None:
                values[name] = column.mean(dtype=np.float64, keepdims=True)
            else:
                values[name] = np.array([np.einsum("i,i", column, weight) / weight.sum()])
        return Columns(values, 1, shares=shares)


def union(masks: Iterable[Mask | None]) -> Mask | None:
    """The rows that any mask marks, or None if there are none."""
    total = None
    for mask in masks:
        if mask is not None and mask.any():
            total = mask if total is None else total | mask
    return total


def scattered(part: Column, rows: Mask, fill: float = np.nan) -> Column:
    """`part` in the marked rows and `fill` in the others."""
    whole = np.full(len(rows), fill, dtype=np.float64 if np.isnan(fill) else part.dtype)
    whole[rows] = part
    return whole


def is_missing(column: Values, *, or_infinite: bool = False) -> Mask:
    if isinstance(column, Labels):
        return column.codes < 0
    return ~(abs(column) <= LARGEST) if or_infinite else np.isnan(column)


def has_nonfinite(column: Values) -> bool:
    if isinstance(column, Labels):
        return bool(is_missing(column).any())
    return column.dtype.kind == "f" and not (
        column.min(initial=0) >= -LARGEST and column.max(initial=0) <= LARGEST
    )


def refuse_infinities(name: str, column: Values) -> None:
    if isinstance(column, np.ndarray) and (
        count := np.count_nonzero((column > LARGEST) | (column < -LARGEST))
    ):
        raise DataError(
            f"{name} is infinite in {rows_text(count)}, or beyond {LARGEST:g}. Correct the values, "
            "or set them to NaN to leave those rows out."
        )


class Snapshot:
    """A private copy of some columns, from which rows are removed in place. It empties `sources`.

    Labels keep their codes, which are never the user's own, until rows are removed.
    """

    def __init__(self, sources: dict[str, Values], length: int) -> None:
        self.length = length
        self.values = dict(sources)
        sources.clear()
        self.missing_rows: dict[str, Mask] = {}  # only for the columns that have some
        self.infinite: set[str] = set()
        plain = [name for name, v in self.values.items() if not isinstance(v, Labels)]
        flagged: dict[str, int] = {}
        # A conversion, as of nulls to NaN, is freed as soon as it is copied.
        for name in plain if length > MANY_ROWS else ():
            if _may_be_conversion(self.values[name]):
                flagged.update(self._copy([name]))
        flagged.update(self._copy([name for name in plain if name not in flagged]))
        if len(plain) == len(self.values) and not any(flagged.values()):
            return
        for name, column in self.values.items():
            if isinstance(column, Labels):
                codes = np.require(column.codes, requirements=["C", "W"])
                self.values[name] = Labels(name, codes, column.levels, column.kind)
                if length and codes.min() < 0:
                    self.missing_rows[name] = codes < 0
                continue
            if flagged[name] & kernels.HAS_INFINITY:
                self.infinite.add(name)
            if flagged[name] & kernels.HAS_NAN:
                narrow = column.dtype == np.int8
                self.missing_rows[name] = (
                    column == kernels.MISSING_INT8 if narrow else np.isnan(column)
                )

    def _copy(self, names: list[str]) -> Iterator[tuple[str, int]]:
        sources: list[Any] = [self.values[name] for name in names]
        copies, flags = kernels.snapshot(sources, self.length, thread_count())
        self.values.update(zip(names, copies, strict=True))
        return zip(names, flags, strict=True)

    def remove(self, rows: Mask) -> None:
        keep = ~rows
        arrays = [v.codes.copy() if isinstance(v, Labels) else v for v in self.values.values()]
        kept = kernels.compact(arrays, keep, thread_count())
        self.length = int(np.count_nonzero(keep))
        for (name, column), array in zip(self.values.items(), kept, strict=True):
            if 2 * self.length < len(keep):
                array = array.copy()  # so that the larger allocation can be freed
            if isinstance(column, Labels):
                self.values[name] = Labels(name, array, column.levels, column.kind)
            else:
                self.values[name] = array
        self.missing_rows = {
            name: absent[keep]
            for name, absent in self.missing_rows.items()
            if (absent & keep).any()
        }

    def columns(self) -> Columns:
        """A view, valid until rows are next removed."""
        values = dict(self.values)
        for name, column in values.items():
            absent = self.missing_rows.get(name)
            if isinstance(column, Labels):
                if column.kind == "boolean":
                    values[name] = (
                        column.codes > 0 if absent is None else _with_nan(column.codes, absent)
                    )
            elif absent is not None and column.dtype == np.int8:
                values[name] = _with_nan(column, absent)
        return Columns(values, self.length, self.infinite.union(self.missing_rows))


def _with_nan(small: Column, absent: Mask) -> Column:
    wide = small.astype(np.float32)
    np.copyto(wide, np.nan, where=absent)
    return wide


def _may_be_conversion(column: Any) -> bool:
    return bool(column.flags.writeable) and not isinstance(column.base, np.ndarray)
