"""Labelled estimates and their standard errors, as reports take them, and the names of the rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pandas as pd

from ogive.data import level_text
from ogive.engine.design import Floats, Mask
from ogive.engine.intervals import critical_value, inference_columns, probability_interval
from ogive.engine.locks import cached_property


@dataclass(eq=False, repr=False)
class LabelledEstimates:
    """Margins, effects or combinations of parameters, one to a row."""

    title: str
    # A column for each thing that tells the rows apart, such as term, target and contrast.
    labels: Mapping[str, Sequence[Any]]
    # The columns of `labels` that `at` and `by` added, and the name of each in the user's data.
    axes: dict[str, str]
    _values: Floats
    _errors: Floats
    _probabilities: Mask | None  # the rows whose intervals must stay within 0 and 1
    df: float | None  # for t; None for z
    errors: str  # the kind of standard errors, in words
    method: str = "delta method"  # or "unconditional"

    def __len__(self) -> int:
        return len(self._values)

    @property
    def is_effect(self) -> bool:
        return "contrast" in self.labels and "contrast" not in self.axes

    @property
    def is_structural_zero(self) -> Mask:
        """The effects that are exactly zero, as of a variable that does not enter the target."""
        return (self._values == 0) & (self._errors == 0) & self.is_effect

    @cached_property
    def factors(self) -> set[str]:
        """The terms with several contrasts, where "1 - 0" has to be spelled out like the rest."""
        contrasts = self.labels["contrast"] if self.is_effect else ()
        terms = Counter(term for term, _ in set(zip(self.labels["term"], contrasts, strict=False)))
        return {term for term, count in terms.items() if count > 1}

    def row_names(self, leave_out: Sequence[str] = ()) -> list[str]:
        """Each row's term, and in brackets whatever else is needed to tell it from the others."""
        labels, several = self.labels, len(set(self.labels.get("target", ()))) > 1
        names, axes = [], [axis for axis in self.axes if axis not in leave_out]
        own = [column for column in labels if column not in (*self.axes, *leave_out)]
        for row, term in enumerate(labels["term"]):
            change = () if term in self.factors else ("1 - 0",)
            details = [
                labels[column][row]
                for column, unsaid in (
                    ("contrast", ("dy/dx", "ey/ex", "ey/dx", "dy/ex", *change)),
                    ("part", ("total",)),
                    ("target", (term,)),
                )
                if column in own
                if labels[column][row] not in unsaid and (several or column != "target")
            ]
            details += [f"{self.axes[axis]}={_value_text(labels[axis][row])}" for axis in axes]
            names.append(f"{term}[{', '.join(details)}]" if details else term)
        return names

    def described(self, columns: Sequence[str]) -> list[str]:
        """Each row's values in some of the labels, as in "age = 30, female = 1"."""
        prefixes = {name: f"{self.axes[name]} = " if name in self.axes else "" for name in columns}
        return [
            ", ".join(prefixes[name] + _value_text(self.labels[name][row]) for name in columns)
            for row in range(len(self))
        ]

    @cached_property
    def names(self) -> list[str]:
        return self.row_names()

    def numbers(self, alpha: float) -> dict[str, Floats]:
        """The columns of `tidy` that follow the labels."""
        columns = inference_columns(self._values, self._errors, self.df, alpha)
        if (rows := self._probabilities) is not None:
            half_width = critical_value(alpha, self.df) * self._errors[rows]
            ends = probability_interval(self._values[rows], half_width)
            columns["conf_low"][rows], columns["conf_high"][rows] = ends
        return columns

    def frame(self, numbers: Mapping[str, Floats]) -> pd.DataFrame:
        """The labels, followed by these columns."""
        labels = {
            name: list(each) if name in self.axes else text_index(each)
            for name, each in self.labels.items()
        }
        return pd.DataFrame({**labels, **numbers})


def text_index(texts: Sequence[str]) -> pd.Index:
    """Making one costs a tenth of a small table of effects, and simulations repeat the same."""
    return _cached_index(tuple(texts)).view() if len(texts) <= 1000 else pd.Index(texts)


_cached_index = lru_cache(maxsize=64)(pd.Index)


def _value_text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else level_text(value)
