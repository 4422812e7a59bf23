"""Means of expressions over the estimation sample, by group, with some columns changed."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ogive.data import Columns, Labels, Sample
from ogive.data.availability import require_rows, row_labels
from ogive.data.columns import Shares, union
from ogive.data.frame import aligned
from ogive.data.labels import labelled
from ogive.effects import bins, compiler
from ogive.effects.bindings import Bindings, LinearIndex, ModelLayout, View
from ogive.effects.graph import Expr, leaves
from ogive.effects.interpolation import Interpolated, Levels, Means, interpolated_means
from ogive.effects.settings import Settings
from ogive.engine.design import Codes, Floats, Ints, Mask, Selection
from ogive.engine.record import Record
from ogive.errors import DataError, SpecificationError

# Columns that a contrast or a slope needs are made for this many rows at a time.
CHUNK = 1 << 17
EXPRS_AT_ONCE = 32  # where each has a value for every row of a chunk
MOST_AVERAGES = 100_000  # groups times settings
MOST_GRADIENT_CELLS = 1 << 27

# For each period that a target names, or for None, which rows stand for it.
Members: TypeAlias = dict[int | None, Ints | None]


def panel_members(
    panel: Labels, time: Codes, periods: Sequence[int | None]
) -> tuple[Mask, Members]:
    """Which panels have all of these periods, and their rows in each."""
    rows = np.full((len(periods), len(panel.levels)), -1)
    for in_period, period in zip(rows, periods, strict=True):
        found = np.flatnonzero((time == period) & (panel.codes >= 0))
        in_period[panel.codes[found]] = found
        if np.count_nonzero(in_period >= 0) < len(found):
            raise DataError(f"Some panel of {panel.name} has two rows in one period. Keep one.")
    complete = rows.min(axis=0) >= 0
    return complete, dict(zip(periods, rows[:, complete], strict=True))


@dataclass(frozen=True)
class Averaging:
    """The rows that one target is averaged over. It holds none, so it can go to where they are."""

    layout: ModelLayout
    params: Floats
    designs: tuple[int, ...]
    columns: tuple[str, ...]  # that the target reads directly
    periods: tuple[int | None, ...]
    by: tuple[Any, ...] = ()
    sampling_rates: tuple[float, float] | None = None
    # Only the rows where this equation's outcome has this code.
    treated: tuple[int, int] | None = None
    is_partitioned: bool = False
    # Whether a target reads the rows' own residuals, which no setting changes.
    keeps_residuals: bool = False
    factors: tuple[Levels, ...] = ()  # among the quantities that will be asked for

    def means(
        self, sample: Sample, quantities: Sequence[Expr], settings: Settings
    ) -> dict[tuple[Any, ...], Floats]:
        """For each group, an array over settings and quantities: the mean, then its gradient."""
        return self.interpolated(sample, quantities, settings).means

    def interpolated(
        self, sample: Sample, quantities: Sequence[Expr], settings: Settings
    ) -> Interpolated:
        """The `means`, and how those at a wide factor's levels follow from a few."""
        if settings.at_means:
            fixed = settings.fixed + [{}] * self.keeps_residuals
            points = _by_group(sample.gather(self._points, len(quantities), fixed))

        def average(exprs: Sequence[Expr], params: Floats) -> Means:
            job = replace(self, params=params, factors=()) if self.factors else self
            if settings.at_means:
                return {key: job._at_points(sample, exprs, parts) for key, parts in points.items()}
            found = _by_group(sample.gather(job._sums, exprs, settings.fixed, len(quantities)))
            return {
                key: np.sum([sums for _, sums in parts], axis=0) / sum(size for size, _ in parts)
                for key, parts in found.items()
            }

        return interpolated_means(average, quantities, self.factors, self.params)

    def per_row(
        self,
        part: Sample,
        exprs: Sequence[Expr],
        fixed: Mapping[str, Any] | None = None,
        rows: Ints | None = None,
    ) -> Floats:
        """Each expression's value in each of the part's rows, or in some."""
        fixed, length = fixed or {}, part.length if rows is None else len(rows)
        views: dict[int | None, View] = {None: View(self._changed(part, fixed), rows)}
        bindings = Bindings(part, self.layout, views, length, None, fixed)
        return compiler.per_row(exprs, bindings, self.params)

    def sums_by(
        self,
        part: Sample,
        exprs: Sequence[Expr],
        fixed: Mapping[str, Any],
        members: Members,
        codes: Ints,
        count: int,
    ) -> Floats:
        """Each expression's weighted sum over the members, within each of `count` codes."""
        columns, weights = self._changed(part, fixed), self.weights(part)
        sums = np.zeros((len(exprs), count))
        for length, rows in _chunks(members, part.length):
            views = {period: View(columns, each) for period, each in rows.items()}
            bindings = Bindings(part, self.layout, views, length, None, fixed)
            own, weight = (_taken(each, rows[self.periods[0]]) for each in (codes, weights))
            # Rows of one cluster usually lie together, and each such run is quickly summed.
            runs = np.flatnonzero(np.diff(own, prepend=-1))
            has_runs = len(runs) < length // 4
            own = (own[runs] if has_runs else own).astype(np.intp)
            for at in range(0, len(exprs), EXPRS_AT_ONCE):
                vectors = compiler.per_row(exprs[at : at + EXPRS_AT_ONCE], bindings, self.params)
                if weight is not None:
                    vectors *= weight
                vectors = np.add.reduceat(vectors, runs, axis=1) if has_runs else vectors
                for totals, vector in zip(sums[at:], vectors, strict=False):
                    totals += np.bincount(own, vector, count)
        return sums

    def _sums(
        self,
        part: Sample,
        quantities: Sequence[Expr],
        settings: Sequence[Mapping[str, Any]],
        wanted: int,
    ) -> dict[tuple[Any, ...], tuple[float, Floats]]:
        """`wanted` counts the quantities of the whole table, whose size is limited."""
        weights, groups = self.weights(part), self.groups(part, len(settings), wanted)
        sums = np.zeros((len(groups), len(settings), len(quantities), 1 + len(self.params)))
        for number, fixed in enumerate(settings):
            columns = self._changed(part, fixed)
            for totals, members in zip(sums, groups.values(), strict=True):
                for length, rows in _chunks(members, part.length):
                    views = {period: View(columns, each) for period, each in rows.items()}
                    weight = _taken(weights, rows[self.periods[0]])
                    bindings = Bindings(part, self.layout, views, length, weight, fixed)
                    totals[number] += bins.sums(quantities, bindings, self.params)
        sizes = (self.size(part, weights, members) for members in groups.values())
        return dict(zip(groups, zip(sizes, sums, strict=True), strict=True))

    def _points(
        self, part: Sample, quantities: int, settings: Sequence[Mapping[str, Any]]
    ) -> dict[tuple[Any, ...], tuple[float, Any]]:
        """Each group's mean row, for each setting and period."""
        weights, groups = self.weights(part), self.groups(part, len(settings), quantities)
        names = {*(name for k in self.designs for name in part.equations[k].encoder.inputs)}
        names.update(self.columns)
        factors = [name for name, x in self.layout.variables.items() if x.kind == "factor"]
        points: dict[Any, list[Any]] = {key: [] for key in groups}
        for (key, members), period in itertools.product(groups.items(), self.periods):
            rows = members[period]
            means: list[Columns] = []
            for fixed in settings:
                functions = {name: value for name, value in fixed.items() if callable(value)}
                if functions or not (means and fixed):
                    columns = self._changed(part, functions).only(names)
                    columns = columns if rows is None else columns.take(rows)
                    for name in self.columns:
                        if (
                            name not in fixed
                            and columns.missing([name], or_infinite=True) is not None
                        ):
                            raise DataError(
                                f"{name} is infinite or missing in some rows, so it has no mean. "
                                f'Give it a value, as in at=["means", {{{name!r}: 0}}].'
                            )
                    point = columns.means(factors, _taken(weights, rows))
                means.append(point.replace({x: fixed[x] for x in fixed if x not in functions}))
            points[key].append(means)
        return {key: (self.size(part, weights, groups[key]), points[key]) for key in groups}

    def _at_points(
        self, sample: Sample, quantities: Sequence[Expr], parts: list[tuple[float, Any]]
    ) -> Floats:
        sizes = [size for size, _ in parts]
        settings = [
            {
                period: View(_pooled([points[k][setting] for _, points in parts], sizes))
                for k, period in enumerate(self.periods)
            }
            for setting in range(len(parts[0][1][0]))
        ]
        original = settings.pop()[None].columns if self.keeps_residuals else None
        bindings = (Bindings(sample, self.layout, x, 1, original=original) for x in settings)
        return np.array([compiler.sums(quantities, each, self.params) for each in bindings])

    def weights(self, part: Sample) -> Floats | None:
        outcome = part.equations[0].outcome
        # Data that were passed without the outcome stand for the population as they are.
        if self.sampling_rates is None or outcome is None or (outcome.values[:1] < 0).any():
            return part.weights
        inverses = np.reciprocal(self.sampling_rates)[outcome.values]
        return inverses if part.weights is None else inverses * part.weights

    def size(self, part: Sample, weights: Floats | None, members: Members) -> float:
        rows = members[self.periods[0]]
        if weights is None:
            return part.length if rows is None else len(rows)
        return float(weights.sum() if rows is None else weights[rows].sum())

    def _check_size(self, groups: int, settings: int, quantities: int) -> None:
        if groups * settings > MOST_AVERAGES:
            raise SpecificationError(
                f"by and at ask for {groups * settings:,} combinations of a group and values, and "
                f"the limit is {MOST_AVERAGES:,}. For a figure in each row, use predict()."
            )
        if (count := groups * settings * quantities) * (1 + len(self.params)) > MOST_GRADIENT_CELLS:
            raise SpecificationError(
                f"{count:,} estimates of {len(self.params):,} parameters each are too many at "
                "once. Ask for fewer groups, values, variables or targets."
            )

    def groups(
        self, part: Sample, settings: int, quantities: int
    ) -> dict[tuple[Any, ...], Members]:
        members: Members = {None: None}
        usable = [part.equations[number].usable for number in self.designs]
        if self.treated is not None and (outcome := part.equations[self.treated[0]].outcome):
            usable.append(outcome.values == self.treated[1])
        if (left_out := union(~mask for mask in usable if mask is not None)) is not None:
            members = {None: np.flatnonzero(~left_out)}
        if self.periods != (None,):
            assert part.panel is not None and part.time is not None
            members = panel_members(part.panel, part.time.codes, self.periods)[1]
        first = members[self.periods[0]]
        if not (part.length if first is None else len(first)):
            return {}
        if not self.by:
            self._check_size(1, settings, quantities)
            return {(): members}
        labels = [_taken(part.labels(column), first) for column in self.by]
        cells = labels[0].codes
        for each in labels[1:]:  # renumbered at each step, since the whole grid could overflow
            cells = pd.factorize(cells.astype(np.int64) * len(each.levels) + each.codes, True)[0]
        order = np.argsort(cells.astype(np.min_scalar_type(cells.max())), kind="stable")
        starts = 1 + np.flatnonzero(np.diff(cells[order]))
        self._check_size(len(starts) + 1, settings, quantities)
        return {
            tuple(x.levels[x.codes[rows[0]]] for x in labels): {
                period: rows if each is None else each[rows] for period, each in members.items()
            }
            for rows in np.split(order, starts)
        }

    def _changed(self, part: Sample, fixed: Mapping[str, Any]) -> Columns:
        columns = part.columns
        for name, value in fixed.items():
            if callable(value):
                value = self._applied(value, name, part)
            columns = columns.replace({name: value})
            absent, before = (x.missing([name], or_infinite=True) for x in (columns, part.columns))
            if absent is not None and (before is None or (absent & ~before).any()):
                raise DataError(f"at gives {name} missing or infinite values. Make them finite.")
        return columns

    def _applied(self, function: Callable[[Any], Any], name: str, part: Sample) -> Any:
        # With the data's own index, it can be combined with the data's other columns.
        index = pd.RangeIndex(part.length) if self.is_partitioned else row_labels(part)
        values = function(part.columns.series(name).set_axis(index))
        if isinstance(values, pd.Series) and not self.is_partitioned:
            values = aligned(f"at's value for {name}", values, part.length, index)
        if self.is_partitioned and part.length > 1:
            alone = function(part.columns.series(name)[:1])
            if not pd.Series(np.ravel(alone)[:1]).equals(pd.Series(np.ravel(values)[:1])):
                raise SpecificationError(
                    f"With Dask, the function for {name} in at sees one partition at a time, so it "
                    "must work row by row. Compute any mean or spread first."
                )
        return values.array if isinstance(values, pd.Series) else values


def averaging(
    record: Record,
    sample: Sample,
    exprs: Iterable[Expr],
    by: Any = None,
    treated: tuple[int, int] | None = None,
) -> Averaging:
    require_rows(sample, "An average over the sample", anywhere=True)
    equations = record.parameters.equations
    keys = [leaf.detail for expr in exprs for leaf in leaves(expr)]
    means = [key for key in keys if isinstance(key, LinearIndex)]
    columns = tuple(key.name for key in keys if not isinstance(key, LinearIndex))
    require_columns(sample, columns)
    return Averaging(
        ModelLayout(equations, sample.variables),
        record.values,
        tuple(sorted({equations[mean.equation].design for mean in means})),
        columns,
        tuple(dict.fromkeys(mean.period for mean in means)) or (None,),
        groupings(by, sample),
        record.description.sampling_rates,
        treated,
        sample.parts is not None,
        any(mean.less_outcome for mean in means),
    )


def require_columns(sample: Sample, names: Iterable[str]) -> None:
    for name in names:
        if sample.parts is None and name not in sample.columns:
            raise SpecificationError(
                f"The target reads {name}, but the fit keeps only the columns that it used."
            )


def groupings(by: Any, sample: Sample) -> tuple[Any, ...]:
    """`by` is one grouping, or a list of a few: each a column's name or a value for each row."""
    if isinstance(by, pd.DataFrame):
        by = [column for _, column in by.items()]
    is_list = isinstance(by, list | tuple) and len(by) != len(sample.mask)
    columns = () if by is None else tuple(by) if is_list else (by,)
    if sample.parts is not None and not all(isinstance(column, str) for column in columns):
        raise SpecificationError("With Dask, by must name columns that the fit used.")
    return columns


def _taken(values: Any, rows: Selection | None) -> Any:
    return values if values is None or rows is None else values[rows]


def _chunks(members: Members, whole: int) -> Iterator[tuple[int, dict[Any, Selection | None]]]:
    first = next(iter(members.values()))
    length = whole if first is None else len(first)
    if length <= CHUNK:
        yield length, dict(members)
        return
    for start in range(0, length, CHUNK):
        span = slice(start, min(start + CHUNK, length))
        rows: dict[Any, Selection | None] = {
            k: span if x is None else _as_run(x[span]) for k, x in members.items()
        }
        yield span.stop - start, rows


def _as_run(rows: Ints) -> Selection:
    """Consecutive rows as a slice, which takes them without a copy."""
    is_run = rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all()
    return slice(int(rows[0]), int(rows[-1]) + 1) if is_run else rows


def _by_group(parts: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for key, value in (pair for part in parts for pair in part.items()):
        groups.setdefault(key, []).append(value)
    if not groups:
        raise DataError("No panel has rows in all of the periods that the target names.")
    is_in_order = any(len(part) == len(groups) for part in parts)
    order = max(parts, key=len) if is_in_order else sorted(groups)
    return {key: groups[key] for key in order}


def _pooled(points: Sequence[Columns], sizes: Sequence[float]) -> Columns:
    """The mean row of the whole, from those of its parts."""
    if len(points) == 1:
        return points[0]
    values, shares = dict(points[0]), {}
    for name, first in points[0].items():
        if isinstance(first, np.ndarray) and any(point[name] != first for point in points):
            values[name] = np.average([point.numbers(name) for point in points], 0, sizes)
    for name, mix in points[0].shares.items():
        tallies = []
        for point, size in zip(points, sizes, strict=True):
            labels = labelled(name, point.shares[name].levels)
            tallies.append(pd.Series(point.shares[name].shares * size, labels.levels[labels.codes]))
        tally = pd.concat(tallies).groupby(level=0, sort=False).sum()
        levels: Any = tally.index.to_numpy()
        if isinstance(mix.levels, Labels):
            levels = Labels(
                name, np.arange(len(tally), dtype=np.int32), tally.index, mix.levels.kind
            )
        shares[name] = Shares(levels, np.asarray(tally / sum(sizes), np.float64))
    return Columns(values, 1, shares=shares)
