"""Reading columns from pandas, polars, Arrow and dicts, without copying where that is possible."""

import difflib
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ogive._ext.codes import look_up
from ogive._ext.text import code_strings
from ogive.data.labels import (
    Kind,
    Labels,
    Values,
    arranged,
    from_series,
    has_spaces,
    labelled,
    refuse_missing_markers,
    refuse_two_spellings,
    spelled_numbers,
    tidied,
)
from ogive.errors import DataError

NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
DATE_OBJECTS = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")
SAMPLED_ROWS = 20_000


class Frame:
    """The user's data. `column` may return the user's own memory, which must not be written to."""

    def __init__(self, data: Any) -> None:
        self.index: pd.Index | None = None
        self._attached: dict[str, Any] = {}
        if not isinstance(data, pd.DataFrame):
            data = _from_mapping(data) if isinstance(data, Mapping) else _from_other(data)
        self._data = data
        if isinstance(data, pd.DataFrame):
            self.index = data.index
            self.length = len(self.index)
            self._keys: Any = data.columns
        elif isinstance(data, dict):
            self.length = _common_length(data)
            self._keys = data
        else:
            self.length = len(data)
            self._keys = data.columns

    def names(self) -> list[str]:
        return [str(key) for key in self._keys]

    def __contains__(self, name: str) -> bool:
        return name in self._keys or self._find(name) is not None

    def attach(self, role: str, column: Any) -> str:
        """The name of an option's column, which may be given by name or by its values."""
        if isinstance(column, str):
            return column
        name = f"<{role}>"
        self._attached[name] = aligned(role, column, self.length, self.index)
        return name

    def column(self, name: str, *, raw: bool = False) -> Values:
        """With `raw`, text is left as typed, blank cells included."""
        return (_read if raw else as_values)(name, self._native(name), self.length)

    def labels(self, name: str) -> Labels:
        return as_labels(name, self._native(name), self.length)

    def _native(self, name: str) -> Any:
        native = self._find(name)
        if native is None:
            raise DataError(f"The data have no column {name!r}. {_hint(name, self.names())}")
        return native

    def _find(self, name: str) -> Any:
        if name in self._keys:
            return self._get(name)
        if name in self._attached:
            return self._attached[name]
        if self.index is not None and name in self.index.names:
            return self.index.get_level_values(name)
        wanted = normalised(name)
        for key in self._keys:
            if normalised(str(key)) == wanted:
                return self._get(key)
        return None

    def _get(self, key: Any) -> Any:
        if self.index is None:
            return self._data[key] if isinstance(self._data, dict) else self._data.get_column(key)
        position = self._keys.get_loc(key)
        if not isinstance(position, int):
            raise DataError(f"The data have several columns named {key!r}. Rename or drop one.")
        # Making a Series of each column would take a fifth of a small fit's time.
        return self._data._get_column_array(position)


def normalised(name: str) -> str:
    """Accents can be encoded in two ways, and Python normalises the names in expressions."""
    return unicodedata.normalize("NFKC", name)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "npartitions") and hasattr(data, "columns")


def _hint(wanted: str, names: list[str]) -> str:
    for name in names:
        if name.startswith(f"{wanted}."):
            return f"Inside a function, a name with a dot goes in backticks: `{name}`."
    if re.search(r"\w\(.+\)|[<>=]", wanted) and set(re.findall(r"\w+", wanted)) & set(names):
        return "Only formulas take expressions. Make this one a column first, and give its name."
    folded = {name.casefold(): name for name in names}
    for close in difflib.get_close_matches(wanted.casefold(), folded, n=1):
        return f"Did you mean {folded[close]!r}?"
    return f"Their columns are {', '.join(names[:12])}{', ...' * (len(names) > 12)}."


def _from_mapping(data: Mapping[Any, Any]) -> Any:
    indexes = [column.index for column in data.values() if isinstance(column, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise DataError(
            "The Series in the data have different indexes. Join them into one DataFrame."
        )
    # As views, which Snapshot can tell from arrays that were made by a conversion.
    columns = {name: x.view() if type(x) is np.ndarray else x for name, x in data.items()}
    return {name: np.nan if column is None else column for name, column in columns.items()}


def _from_other(data: Any) -> Any:
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if is_dask(data):
        raise DataError("This needs its data in memory. Call .compute() on the Dask DataFrame.")
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            "data must be a pandas or polars DataFrame, a pyarrow Table or a dict of arrays, not "
            f"a {type(data).__name__}." + " Call .collect() on it." * hasattr(data, "collect")
        )
    return frame


def is_scalar(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _common_length(data: dict[Any, Any]) -> int:
    lengths = {len(column): name for name, column in data.items() if not is_scalar(column)}
    if len(lengths) > 1:
        found = ", ".join(f"{name} has {length}" for length, name in lengths.items())
        raise DataError(f"The columns must be equally long, but {found} values.")
    return next(iter(lengths), 1)


def aligned(role: str, column: Any, length: int, index: pd.Index | None) -> Any:
    """A column from outside the frame, in the frame's row order."""
    if isinstance(column, pd.Series) and index is not None and not column.index.equals(index):
        if not (column.index.is_unique and index.isin(column.index).all()):
            raise DataError(
                f"The index of the Series given as {role} does not match the data's. Pass its "
                ".to_numpy() to match rows by position."
            )
        return column.reindex(index)
    if is_scalar(column) or len(column) != length:
        given = repr(column) if is_scalar(column) else f"{len(column)} values"
        raise DataError(
            f"{role} must be a column's name, or have one value for each of the data's {length} "
            f"rows, not {given}."
        )
    return column


def as_values(name: str, native: Any, length: int) -> Values:
    """Numbers as an array with NaN where missing, and anything else as labels."""
    values = _read(name, native, length)
    if not isinstance(values, Labels) or values is native:
        return values
    # A reader leaves a column of numbers as text if some of its cells hold a space.
    labels = tidied(values)
    spelled = spelled_numbers(labels) if labels is not values and has_spaces(values) else None
    return labels if spelled is None else spelled


def _read(name: str, native: Any, length: int) -> Values:
    if type(native) is np.ndarray and native.ndim == 1 and native.dtype.kind in "fiub":
        return native
    if (labels := _from_strings(name, native)) is not None:
        return labels
    if isinstance(native, pd.Series):
        if isinstance(native.dtype, np.dtype) and native.dtype.kind in "fiub":
            return native.to_numpy()
        return _from_pandas(name, native)
    if isinstance(native, Labels):
        return native
    if is_scalar(native):
        one = as_values(name, [native[()] if isinstance(native, np.ndarray) else native], 1)
        if isinstance(one, Labels):
            return Labels(name, np.broadcast_to(one.codes, length), one.levels, one.kind)
        return np.broadcast_to(one, length)
    series = _series(name, native)
    if isinstance(series, pd.Series):
        return _read(name, series, length)
    return _from_narwhals(name, series)


def _from_strings(name: str, native: Any) -> Labels | None:
    """None unless it is a column of Python strings, which a Series would first convert."""
    if type(native) not in (np.ndarray, pd.Series) or native.ndim != 1 or native.dtype != object:
        return None
    if not (coded := code_strings(np.asarray(native))) or not coded[1]:
        return None
    return arranged(Labels(name, coded[0], pd.Index(coded[1], dtype=object), "text"))


def as_labels(name: str, native: Any, length: int) -> Labels:
    """A column of groups. Long integer identifiers never pass through float64."""
    values = _read(name, native, length)
    if isinstance(values, np.ndarray) and values.dtype.kind == "f" and (abs(values) >= 2**53).any():
        series = _series(name, native)
        return tidied(from_series(name, pd.Series(series.to_list(), dtype=object), "number"))
    labels = tidied(labelled(name, values))
    refuse_missing_markers(labels)
    refuse_two_spellings(labels)
    return labels


def _series(name: str, native: Any) -> Any:
    """A pandas Series, or a narwhals one for polars and Arrow."""
    if type(native).__module__.startswith(("narwhals", "polars", "pyarrow")):
        import narwhals.stable.v2 as nw

        series = nw.from_native(native, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return series
        return _series(name, _chunked(native))
    if getattr(native, "ndim", 1) != 1:
        raise DataError(f"{name} must be one column, but its shape is {native.shape}.")
    return pd.Series(list(native) if isinstance(native, set) else native, copy=False)


def _from_pandas(name: str, series: "pd.Series[Any]") -> Values:
    dtype = series.dtype
    if isinstance(dtype, pd.ArrowDtype):
        if dtype.kind in "fiu":
            return _chunked(series.array).to_numpy()
        return _from_narwhals(name, _series(name, _chunked(series)))
    if isinstance(dtype, pd.CategoricalDtype):
        return from_series(name, series, "ordered" if dtype.ordered else "category")
    if isinstance(dtype, pd.SparseDtype):
        return _read(name, pd.Series(np.asarray(series)), len(series))
    if dtype.kind in "fiu":
        single = dtype.kind == "f" and dtype.itemsize == 4  # type: ignore[union-attr]
        return series.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
    if pd.api.types.is_object_dtype(dtype):
        series = series.where(series.notna(), None)  # NaT and pd.NA would hide the others' type
    held = pd.api.types.infer_dtype(series, skipna=True)
    if held in ("mixed", "mixed-integer"):
        blank = np.array([isinstance(cell, str) and not cell.strip() for cell in series.tolist()])
        if blank.any():
            return _from_pandas(name, series.mask(blank))
    if held in NUMERIC_OBJECTS:
        return series.to_numpy(np.float64, na_value=np.nan)
    if held == "boolean":
        return _booleans(name, series.to_numpy(np.float32, na_value=np.nan))
    if held == "complex":
        raise DataError(f"{name} holds complex numbers. Use its real part or its modulus.")
    kind: Kind = "date" if held in DATE_OBJECTS else "text"
    try:
        return from_series(name, series, kind)
    except TypeError as error:  # values that cannot be hashed
        from pandas.io.stata import StataMissingValue  # type: ignore[attr-defined]

        missing = series.map(lambda value: isinstance(value, StataMissingValue))
        if not missing.any():
            raise _nested(name) from error
        return _from_pandas(name, series.mask(missing))


def _chunked(series: Any) -> Any:
    import pyarrow

    array = pyarrow.array(series)
    return array if isinstance(array, pyarrow.ChunkedArray) else pyarrow.chunked_array([array])


def _arrow_to_pandas(column: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    def without_null_level(chunk: Any) -> Any:
        levels = chunk.dictionary.filter(pc.invert(chunk.dictionary.is_null(nan_is_null=True)))
        levels = levels.unique()
        codes = pc.index_in(chunk.dictionary, levels).take(chunk.indices)
        return pa.DictionaryArray.from_arrays(codes, levels, ordered=chunk.type.ordered)

    if pa.types.is_dictionary(column.type) and column.num_chunks:
        column = pa.chunked_array(list(map(without_null_level, column.chunks)))
    return column.to_pandas(date_as_object=False)


def _booleans(name: str, values: Any) -> Labels:
    codes = np.nan_to_num(values, nan=-1).astype(np.int32)
    return Labels(name, codes, pd.Index([False, True]), "boolean")


def _nested(name: str) -> DataError:
    return DataError(f"{name} holds lists or other nested values. Give each its own column.")


def _from_narwhals(name: str, series: Any) -> Values:
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    if dtype.is_nested():
        raise _nested(name)
    if dtype == nw.Boolean and series.null_count():
        return _booleans(name, series.cast(nw.Float32).to_numpy())
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        series = series.cast(nw.String).cast(nw.Float64)
    if dtype.is_numeric() or dtype == nw.Boolean:
        return series.to_numpy()
    if series.implementation.is_pyarrow():
        return _read(name, _arrow_to_pandas(series.to_native()), len(series))
    if dtype == nw.Datetime and dtype.time_zone:  # NumPy has the times in UTC
        times = pd.Series(series.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
        return from_series(name, times, "date")
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        return _read(name, pd.Series(series.to_numpy()), len(series))
    return _from_polars_text(name, series.to_native())


def _from_polars_text(name: str, series: Any) -> Labels:
    """Strings, a Categorical or an Enum."""
    import polars as pl

    def codes_of(coded: Any) -> Any:
        codes = coded.to_physical().cast(pl.Int32)
        return (codes.fill_null(-1) if codes.null_count() else codes).to_numpy()

    if series.dtype == pl.Enum:
        levels = pd.Index(series.dtype.categories.to_list())
        return Labels(name, codes_of(series), levels, "ordered")
    if series.dtype == pl.Categorical:
        codes, firsts = codes_of(series), series.arg_unique().to_numpy()
        firsts = firsts[codes[firsts] >= 0]
        texts = series[firsts].to_list()
        order = sorted(range(len(texts)), key=texts.__getitem__)
        table = np.full(codes[firsts].max(initial=0) + 2, -1, np.int32)
        table[codes[firsts[order]]] = np.arange(len(order))
        return Labels(name, look_up(table, codes), pd.Index([texts[k] for k in order]), "category")
    # A sample usually has every level, which spares hashing all the rows twice.
    used = series.gather_every(1 + len(series) // SAMPLED_ROWS).unique().drop_nulls().sort()
    if len(used) > SAMPLED_ROWS // 4 and len(series) >= SAMPLED_ROWS:  # but not of identifiers
        used = series.unique().drop_nulls().sort()
    coded = series.cast(pl.Enum(used), strict=False)
    if coded.null_count() > series.null_count():
        used = used.append(series.filter(coded.is_null()).unique().drop_nulls()).sort()
        coded = series.cast(pl.Enum(used))
    return Labels(name, codes_of(coded), pd.Index(used.to_list()), "text")
