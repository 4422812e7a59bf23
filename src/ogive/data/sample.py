"""The rows and columns that a fit uses."""

import contextlib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd

from ogive.data.columns import Columns, is_missing
from ogive.data.formula.encoder import Encoder
from ogive.data.formula.expression import Expression
from ogive.data.formula.features import Categorical
from ogive.data.frame import Frame, aligned, as_labels
from ogive.data.history import History
from ogive.data.labels import Labels, labelled
from ogive.data.levels import LevelOptions
from ogive.data.outcomes import Outcome
from ogive.data.panel_means import PanelMeans
from ogive.data.reading import read
from ogive.data.roles import ROLES, weights_column
from ogive.data.unfitted import Unfitted
from ogive.data.wording import rows_text
from ogive.engine.dataset import Local, Shards, Strata
from ogive.engine.design import Design, Floats, Mask
from ogive.engine.locks import cached_property
from ogive.errors import DataError

T = TypeVar("T")
NO_ROWS = np.arange(0)


@dataclass(frozen=True, slots=True)
class Variable:
    """A column among the regressors. A factor has levels, and a base that is one of them."""

    name: str
    kind: Literal["continuous", "binary", "factor"]
    levels: tuple[Any, ...] = ()
    base: Any = None


def merged_variable(variables: list[Variable]) -> Variable:
    """One description of a variable, from its description in each Dask partition."""
    first = variables[0]
    if any(variable.kind == "continuous" for variable in variables):
        return Variable(first.name, "continuous")
    if all(variable.levels == first.levels for variable in variables):
        return first
    levels = sorted({level for variable in variables for level in variable.levels})
    return replace(first, levels=tuple(levels), base=levels[0])


@dataclass(frozen=True, slots=True)
class EquationData:
    """One equation's outcome and design.

    A selection model keeps rows that lack this equation's regressors. `usable` marks the others.
    `response` computes a continuous outcome that another equation has among its regressors.
    """

    name: str
    outcome: Outcome | None
    encoder: Encoder
    design: Design
    usable: Mask | None = None
    response: Expression | None = None


@dataclass(frozen=True, eq=False)
class Sample:
    """The estimation sample: the rows that a fit uses, and how its equations encode them.

    `mask` and `index` run over the input's rows, and everything else over those kept.
    """

    columns: Columns
    mask: Mask
    index: pd.Index | None
    equations: tuple[EquationData, ...]
    notes: tuple[str, ...]
    limits: dict[str, float | str]
    roles: Mapping[str, tuple[str, ...]]  # the columns of each option in ROLES that was given
    groups: Mapping[str, tuple[Labels, ...]]  # those of them that are groupings
    weights: Floats | None = None
    panel_means: PanelMeans | None = None
    parts: "Shards[Sample] | None" = None  # with Dask, a Sample for each partition
    # The options that were given as values, each with the name that new data may give it.
    supplied: Mapping[str, str] = field(default_factory=dict)
    left_out: tuple[Columns, ...] = ()  # values of the dropped rows. See unfitted.py.
    # For averages: the steps and date parts that were made columns. See steps.py.
    steps: Mapping[str, Expression] = field(default_factory=dict)
    levels: tuple[LevelOptions, ...] = ()  # of random effects, one for each grouping of "panel"
    strata: Strata | None = None  # a survey's, less the rows' codes, which are in `groups`
    history: History | None = None  # of a dynamic model

    @property
    def length(self) -> int:
        return self.columns.length

    @property
    def weights_name(self) -> str | None:
        return weights_column(self.roles)

    @property
    def frequency(self) -> bool:
        return "fweights" in self.roles

    @property
    def clusters(self) -> tuple[Labels, ...]:
        return self.groups.get("cluster", ())

    @property
    def panel(self) -> Labels | None:
        return self.groups.get("panel", (None,))[0]

    @property
    def time(self) -> Labels | None:
        return self.groups.get("time", (None,))[0]

    def numbers(self, role: str) -> Floats | None:
        """The column of a numeric option, if it was given."""
        return self.columns.numbers(self.roles[role][0]) if role in self.roles else None

    @property
    def shards(self) -> "Shards[Sample]":
        """The parts of the rows. A part is itself a Sample."""
        return Local(self) if self.parts is None else self.parts

    def gather(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        """function(part, *arguments) for each partition's Sample, or for this one in memory."""
        return self.shards.gather(function, *arguments)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        encoders = [equation.encoder for equation in self.equations]
        derived = self.panel_means.names if self.panel_means else ()
        slopes = self.roles.get("random", ())
        names = (name for encoder in encoders for name in encoder.variables if name not in derived)
        return {name: self.describe(name) for name in dict.fromkeys([*names, *slopes])}

    def describe(self, name: str) -> Variable:
        factors = [
            feature
            for equation in self.equations
            for feature in equation.encoder.features.values()
            if isinstance(feature, Categorical)
            and feature.expression.text is None
            and feature.expression.variables == (name,)
        ]
        column = self.columns[name]
        if factors:
            fewest = min(factors, key=lambda factor: len(factor.levels))
            levels = tuple(fewest.levels.tolist())
            return Variable(name, "factor", levels, levels[fewest.base])
        if isinstance(column, Labels):
            levels = tuple(column.trimmed().levels.tolist())
            return Variable(name, "factor", levels, levels[0])
        # The first few rows settle most columns.
        if any(x != 0 and x != 1 and not math.isnan(x) for x in column[:8].tolist()) or not (
            column.dtype == bool or ((column == 0) | (column == 1) | np.isnan(column)).all()
        ):
            return Variable(name, "continuous")
        return Variable(name, "binary", (0, 1), 0)

    def labels(self, column: Any, role: str = "by") -> Labels:
        """Groups of the kept rows, from a column of the fit or from values for the input's rows."""
        if not isinstance(column, str):
            given = aligned(role, column, len(self.mask), self.index)
            name = str(getattr(column, "name", None) or role)
            labels = as_labels(name, given, len(self.mask))[self.mask]
        elif column in self.columns:
            labels = labelled(column, self.columns[column])
        else:
            raise DataError(
                f"The fit keeps only the columns that it used, and {column!r} is not one of them. "
                f"Pass its values, as in {role}=data[{column!r}]."
            )
        if count := np.count_nonzero(is_missing(labels)):
            raise DataError(
                f"{labels.name} is missing in {rows_text(count)} of the estimation sample. Fill "
                "them in, or fit again without those rows."
            )
        return labels.trimmed()

    def read(
        self, data: Any, names: Iterable[str] | None = None
    ) -> tuple[Columns, pd.Index | None]:
        """Every row of new data, and its index. By default it must have all equations' inputs."""
        if names is None:
            names = (name for equation in self.equations for name in equation.encoder.inputs)
        frame = Frame(data)
        return read(self, frame, dict.fromkeys(names)), frame.index

    @cached_property
    def unfitted(self) -> Unfitted:
        encoders = [equation.encoder for equation in self.equations]
        partial = [x.encoder for x in self.equations if x.usable is not None]
        return unfitted(encoders, self.panel_means, self.left_out, partial, self.columns)

    def design(self, encoder: Encoder, columns: Columns) -> tuple[Design, Mask | None]:
        """The design of new data. A value seen only in dropped rows counts as missing."""
        with contextlib.suppress(DataError):
            return encoder.design(columns)
        return self.unfitted.design(encoder, columns)

    def without_data(self) -> "Sample":
        """With no rows, but with what predictions need to know of them."""
        empty = self.emptied()
        vars(empty).update(variables=self.variables, unfitted=self.unfitted)
        return empty

    def emptied(self) -> "Sample":
        equations = tuple(
            replace(
                e,
                outcome=e.outcome and e.outcome.without_data(),
                design=e.design.take(NO_ROWS),
                usable=None,
            )
            for e in self.equations
        )
        return replace(
            self,
            columns=Columns({}, 0),
            mask=np.zeros(0, dtype=bool),
            index=None,
            equations=equations,
            weights=None,
            parts=None,
            left_out=(),
            strata=None,
            groups={
                role: tuple(_emptied(labels, role) for labels in self.groups[role])
                for role in self.roles
                if role in self.groups
            },
        )


def unfitted(
    encoders: Iterable[Encoder],
    means: PanelMeans | None,
    left_out: Iterable[Columns],
    selected: Iterable[Encoder],
    kept: Columns,
) -> Unfitted:
    """The values that the encoders cannot take, among the rows that they did not learn from.

    Those are the rows `left_out`, and for the `selected` equations also some that were `kept`.
    """
    found, encoders = Unfitted(), [*encoders, *([means.encoder] if means else [])]
    for columns in left_out:
        for encoder in encoders:
            found.note(encoder, columns)
    for encoder in selected:
        found.note(encoder, kept)
    return found


def _emptied(groups: Labels, role: str) -> Labels:
    """Identifiers are data too, so only their number is kept."""
    levels = groups.levels if ROLES[role].keeps_labels else pd.RangeIndex(len(groups.levels))
    return replace(groups[NO_ROWS], levels=levels)
