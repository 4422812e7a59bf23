"""Columns of categories, text or dates, held as integer codes."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from ogive._ext.clusters import members
from ogive._ext.codes import look_up, number_by_hashing, number_in_order
from ogive.data import spellings
from ogive.data.limits import FEW_LEVELS
from ogive.data.spellings import NUMBER, PLACEHOLDER, mostly_numbers, plain, truth_values
from ogive.data.wording import listing
from ogive.engine.design import Codes, Column, Selection
from ogive.errors import DataError, warn

Kind: TypeAlias = Literal["text", "category", "ordered", "date", "boolean", "number"]

# What Stata, SAS and Excel write for a missing value, and what astype(str) makes of one.
MISSING_MARKERS = [".", ".a", ".b", "#N/A", "nan", "NaN", "NaT", "<NA>"]
SORTED_TEXT_LEVELS = 100_000
LISTED_LEVELS = 1000  # fewer are quicker to search as a list than as an Index


@dataclass(frozen=True, slots=True)
class Labels:
    """Row i holds `levels[codes[i]]`, or is missing where its code is -1."""

    name: str
    codes: Codes
    levels: pd.Index
    kind: Kind

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Selection) -> "Labels":
        return Labels(self.name, self.codes[rows], self.levels, self.kind)

    def recoded(self, new_codes: Any, levels: pd.Index) -> "Labels":
        """With level i turned into `levels[new_codes[i]]`."""
        table = np.append(new_codes, [-1]).astype(np.int32)
        return Labels(self.name, look_up(table, self.codes), levels, self.kind)

    def present(self) -> Column:
        """Which levels some row has."""
        return members(self.codes.astype(np.int32, copy=False), len(self.levels)) >= 0

    def trimmed(self) -> "Labels":
        """Without the levels that no row has."""
        present = self.present()
        return self if present.all() else self.recoded(present.cumsum() - 1, self.levels[present])

    def positions_in(self, levels: pd.Index) -> Column:
        """Where each of our levels stands among `levels`, or -1."""
        if levels is self.levels:
            return np.arange(len(levels))
        return spellings.positions(self.levels, levels)

    def in_levels(self, levels: pd.Index) -> "Labels":
        """Recoded to `levels`. A row whose value is not among them becomes missing."""
        return self.recoded(self.positions_in(levels), levels)

    def as_times(self, like: pd.Index) -> "Labels":
        """With text read as the dates or durations that `like` holds, and in its time zone."""
        return replace(self, levels=spellings.as_times(self.levels, like), kind="date")


Values: TypeAlias = Column | Labels


def from_series(name: str, series: "pd.Series[Any]", kind: Kind) -> Labels:
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes, levels = series.array.codes, series.dtype.categories
    elif isinstance(series.dtype, np.dtype) and series.dtype.kind in "Mm":
        codes, times = _code_by_hashing(series.to_numpy())
        return Labels(name, codes, pd.Index(times), kind)
    else:
        codes, levels = pd.factorize(series)
    levels = pd.Index(levels).infer_objects() if kind == "date" else pd.Index(levels)
    return arranged(Labels(name, codes.astype(np.int32), levels, kind))


def arranged(labels: Labels) -> Labels:
    """In order, unless they have their own, or are so much text that they must be identifiers."""
    as_it_is = labels.kind in ("category", "ordered") or (
        labels.kind == "text" and len(labels.levels) > SORTED_TEXT_LEVELS
    )
    return labels if as_it_is else in_order(labels)


def in_order(labels: Labels) -> Labels:
    try:
        if labels.levels.dtype == object:  # Python sorts strings in half of NumPy's time
            listed = labels.levels.tolist()
            order = np.array(sorted(range(len(listed)), key=listed.__getitem__), np.intp)
        else:
            order = labels.levels.argsort()
    except TypeError:  # numbers mixed with text
        order = labels.levels.astype(str).argsort()
    return labels.recoded(_ranks(order), labels.levels[order])


def _ranks(order: Column) -> Codes:
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return ranks


def tidied(labels: Labels) -> Labels:
    """With blank text as missing, and one spelling each of yes and no."""
    if labels.levels.inferred_type not in ("string", "mixed", "mixed-integer"):
        return labels
    levels = labels.levels.tolist()  # each call on an Index costs as much as a thousand levels
    is_text = labels.levels.inferred_type == "string"
    if not all(map(str.strip, levels if is_text else map(str, levels))):
        filled = np.array([bool(str(level).strip()) for level in levels])
        labels = labels.recoded(np.where(filled, filled.cumsum() - 1, -1), labels.levels[filled])
        levels = labels.levels.tolist()
    truths = truth_values(levels)
    if truths is None or len(set(truths)) == len(truths):
        return labels
    says_true = any(found[1][0] in "tf" for found in map(spellings.answer, labels.levels) if found)
    return labels.recoded(truths, pd.Index(["false", "true"] if says_true else ["no", "yes"]))


def has_spaces(labels: Labels) -> bool:
    """Whether it is text, with a cell that holds only spaces."""
    is_text = labels.kind == "text" and labels.levels.inferred_type == "string"
    return is_text and bool(labels.levels.str.isspace().any())


def spelled_numbers(labels: Labels) -> Column | None:
    """The values of text that is all plain numbers."""
    if labels.kind != "text" or not len(labels.levels) or labels.levels.inferred_type != "string":
        return None
    if all(map(spellings.PLAIN_NUMBER.fullmatch, labels.levels)):
        return look_up(np.array([*map(float, labels.levels), np.nan]), labels.codes)
    return None


def labelled(name: str, values: Values) -> Labels:
    """Any column as labels; numbers get their distinct values, in order, as levels."""
    if isinstance(values, Labels):
        return values if values.name == name else replace(values, name=name)
    if values.dtype == bool:
        return Labels(name, values.astype(np.int32), pd.Index([False, True]), "boolean")
    codes, levels = _code_by_table(values) or _code_by_hashing(values)
    if levels.dtype == np.float32:
        levels = levels.astype(str).astype(np.float64)  # 0.1 rather than 0.10000000149
    if levels.dtype.kind == "f" and np.all((levels == levels.round()) & (abs(levels) < 2**53)):
        levels = levels.astype(np.int64)
    return Labels(name, codes.astype(np.int32, copy=False), pd.Index(levels), "number")


def _code_by_table(values: Column) -> tuple[Codes, Column] | None:
    """Codes and levels without hashing, for whole numbers that lie close together."""
    if not len(values):
        return None
    low, high = values.min().item(), values.max().item()
    if not (high - low <= 2 * len(values) + 256 and max(-low, high) < 2**53):
        return None
    found = number_in_order(values, low, int(high - low) + 1) if low == int(low) else None
    return found and (found[0], found[1].nonzero()[0] + int(low))


def _code_by_hashing(values: Column) -> tuple[Codes, Column]:
    """Codes and ordered levels for any numbers or times. NaN and NaT are missing."""
    kind = values.dtype.kind
    wide = values.astype(values.dtype.newbyteorder("=") if kind in "Mm" else f"{kind}8", copy=False)
    codes, keys = number_by_hashing(wide.view(np.int64))
    # Equal values may differ in their bits, as 0.0 and -0.0 do.
    levels, ranks = np.unique(keys.view(wide.dtype), return_inverse=True)
    if len(levels) and np.isnan(levels[-1]):
        levels, ranks = levels[:-1], np.where(ranks == len(levels) - 1, -1, ranks)
    return look_up(ranks.astype(np.int32), codes), levels.astype(values.dtype)


def numbers(name: str, values: Values) -> Column:
    """A column that has to be numeric."""
    if not isinstance(values, Labels):
        return values
    values = values.trimmed()
    if len(values.levels) and not has_numeric_levels(values):
        if (spelled := spelled_numbers(values)) is not None:
            return spelled
        if all(str(level).lower() in ("true", "false") for level in values.levels):
            truths = [str(level).lower() == "true" for level in values.levels]
            return look_up(np.append(truths, np.nan), values.codes)
        refuse_numbers_as_text(values)
        held, how = "dates" if values.kind == "date" else "labels", ""
        if isinstance(values.levels, pd.TimedeltaIndex):
            held, how = "durations", ", as .dt.total_seconds() does"
        raise DataError(
            f"{name} must be numeric, but it holds {held} ({listing(values.levels, 3)}). "
            f"Convert it to numbers{how}."
        )
    return look_up(np.append(values.levels.to_numpy(np.float64), np.nan), values.codes)


def has_numeric_levels(labels: Labels) -> bool:
    numeric = ("integer", "floating", "mixed-integer-float", "boolean", "decimal")
    return labels.levels.inferred_type in numeric


def refuse_times(labels: Labels, typed: str, otherwise: str = "") -> None:
    """`typed` is the column or the expression as a formula has it."""
    if labels.kind != "date":
        return
    held, number = "dates or times", "before the fit"
    if isinstance(labels.levels, pd.TimedeltaIndex):
        held, number = "durations", f"such as the days in I({typed}.dt.total_seconds() / 86400)"
    elif spellings.holds_times(labels.levels):
        number = f"such as I({typed}.dt.year)"
    raise DataError(f"{labels.name} holds {held}. Turn it into a number {number}.{otherwise}")


def refuse_labelled_numbers(labels: Labels, otherwise: str) -> None:
    """read_stata and read_spss make a categorical of any column that has a label for some value."""
    if labels.kind == "text" or len(labels.levels) <= FEW_LEVELS:
        return
    if not mostly_numbers(labels.levels) or labels.levels.inferred_type == "period":
        return
    levels = labels.levels.tolist()
    words = [x for x in levels if isinstance(x, str) and not NUMBER.fullmatch(x)]
    advice = (
        "Convert it with pandas.to_numeric, or read the file with convert_categoricals=False."
        + otherwise
    )
    if words and (
        labels.levels.inferred_type != "string" or all(map(PLACEHOLDER.fullmatch, words))
    ):
        raise DataError(
            f"{labels.name} is a categorical of {len(levels) - len(words)} numbers and the labels "
            f"{listing(words)}. {advice}"
        )
    # read_stata's are ordered, and read_spss's are floats. Other whole numbers are a user's codes.
    if labels.kind == "ordered" or any("." in str(level) for level in levels):
        warn(
            f"{labels.name} is a categorical of {len(levels) - len(words)} numbers, so each gets a "
            f"dummy. Is it a quantity? {advice}"
        )


def refuse_numbers_as_text(labels: Labels, otherwise: str = "") -> None:
    if labels.kind != "text" or not mostly_numbers(labels.levels):
        return
    unreadable = np.isnan(pd.to_numeric(labels.levels.to_numpy(object), errors="coerce"))
    examples = labels.levels[unreadable] if unreadable.any() else labels.levels
    raise DataError(
        f"{labels.name} holds numbers as text, with values such as {listing(examples[:3])}. "
        "Convert it with pandas.to_numeric, or read the file with na_values= or decimal=."
        f"{otherwise}"
    )


def refuse_missing_markers(labels: Labels, otherwise: str = "") -> None:
    if labels.kind != "text":
        return
    if len(labels.levels) < LISTED_LEVELS and set(labels.levels.tolist()).isdisjoint(
        MISSING_MARKERS
    ):
        return
    if (marked := labels.levels.isin(MISSING_MARKERS)).any():
        raise DataError(
            f"{labels.name} has the text {listing(labels.levels[marked])}, which usually marks a "
            f"missing value. Replace it with NaN.{otherwise}"
        )


def refuse_doubtful_text(labels: Labels, otherwise: str) -> None:
    """Text is taken for categories only if nothing suggests that it was meant differently."""
    refuse_two_types(labels)
    refuse_numbers_as_text(labels, otherwise)
    refuse_missing_markers(labels, otherwise)
    refuse_two_spellings(labels, otherwise, fold_case=True)


def refuse_two_spellings(labels: Labels, otherwise: str = "", *, fold_case: bool = False) -> None:
    if labels.kind != "text":
        return refuse_two_types(labels)
    is_text = labels.levels.inferred_type == "string"
    typed = (labels.levels if is_text else labels.levels.astype(str)).tolist()
    joined = " ".join(typed)  # one look clears a million identifiers
    if fold_case or not is_text or plain(joined) != joined:
        spelled = [plain(text).lower() if fold_case else plain(text) for text in typed]
        if len(set(spelled)) < len(spelled):
            _refuse_repeats(labels, pd.Index(spelled, dtype=object), otherwise)


def refuse_two_types(labels: Labels) -> None:
    """pandas.read_csv can give 7 in one part of a long file and "7" in another."""
    if labels.levels.inferred_type in ("mixed", "mixed-integer"):
        _refuse_repeats(labels, labels.levels.astype(str), "")


def _refuse_repeats(labels: Labels, spelled: pd.Index, otherwise: str) -> None:
    if spelled.is_unique:
        return
    first, second = labels.levels[spelled == spelled[spelled.duplicated()][0]][:2]
    show = ascii if plain(str(first)) == plain(str(second)) else repr  # or both may look the same
    raise DataError(
        f"{labels.name} has the values {show(first)} and {show(second)}, which differ only in "
        f"type, Unicode form, case or spacing. Give them one spelling.{otherwise}"
    )
