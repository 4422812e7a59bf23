"""Checks callers' arrays and turns them into the engine's Rows, without copying the regressors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypedDict, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from ogive.engine import surveys
from ogive.engine.dataset import Groups, Level, Rows, Strata
from ogive.engine.design import Codes, Column, Design
from ogive.engine.sampling import Weights, check_panel_weights, clustered
from ogive.errors import DataError, SpecificationError

MAX_LEVELS = 500

Regressors: TypeAlias = ArrayLike | Design
GroupsLike: TypeAlias = ArrayLike | Groups
# A tuple has nested levels, the outermost first.
PanelLike: TypeAlias = GroupsLike | Level | tuple[GroupsLike | Level, ...]


class Sampled(TypedDict, total=False):
    """How the rows were drawn. For clusters in several ways, `cluster` is a tuple."""

    weights: ArrayLike | Weights | None
    fweights: ArrayLike | Weights | None
    cluster: GroupsLike | tuple[GroupsLike, ...] | None
    strata: GroupsLike | Strata | None
    fpc: ArrayLike | None
    subpop: ArrayLike | None


def as_array(values: ArrayLike, name: str) -> Column:
    # np.asarray would uncover what a mask hides. Importing numpy.ma to ask is slow.
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and values.mask.any():
        raise DataError(f"{name} has masked values. Drop those rows.")
    return np.asarray(values)


def as_numbers(values: ArrayLike, name: str, dimensions: int = 1) -> Column:
    array = as_array(values, name)
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} must hold numbers, not {array.dtype}.")
    if array.ndim != dimensions:
        raise DataError(f"{name} must have {dimensions} dimensions, not shape {array.shape}.")
    return array.astype(np.float64) if array.itemsize > 8 else array


def as_finite(values: ArrayLike, name: str) -> Column:
    column = as_numbers(values, name)
    if not np.isfinite(column).all():
        raise DataError(f"{name} has missing or infinite values. Drop those rows.")
    return column


def widened(column: Column) -> Column:
    """As float64, except that int8 stays so, at an eighth of the size."""
    return column if column.dtype == np.int8 else column.astype(np.float64, copy=False)


def as_design(x: Regressors, offset: ArrayLike | None = None, prefix: str = "x") -> Design:
    """A matrix is taken as it is. A first column of ones is its intercept."""
    if not isinstance(x, Design):
        matrix = as_numbers(x, prefix.upper(), 2)
        intercept = bool(matrix.size and matrix[0, 0] == 1 and (matrix[:, 0] == 1).all())
        names = ("Intercept",) * intercept
        names += tuple(f"{prefix}{j}" for j in range(intercept, matrix.shape[1]))
        x = Design(len(matrix), names, tuple(matrix.T[intercept:]), intercept)
    return x if offset is None else replace(x, offset=as_finite(offset, "offset"))


def without_intercept(design: Design) -> Design:
    """For an equation whose constant is a cut point, sigma, or not identified."""
    return replace(design, names=design.names[1:], intercept=False) if design.intercept else design


def as_scale(scale: Regressors | None, prefix: str = "z") -> list[Design]:
    return [] if scale is None else [without_intercept(as_design(scale, prefix=prefix))]


def where_selected(values: ArrayLike, selected: Column, name: str) -> Column:
    """Zero in the other rows, whatever they held."""
    column = as_numbers(values, name)
    if len(column) != len(selected):
        raise DataError(f"{name} has {len(column):,} rows, and the selection {len(selected):,}.")
    return np.where(selected, column, column.dtype.type(0))


def is_zero_one(column: Column) -> bool:
    """Whether it is a column of bytes that are all 0 or 1."""
    return column.itemsize == 1 and not np.count_nonzero(column.view(np.uint8) > 1)


def as_binary(values: ArrayLike, name: str) -> Column:
    column = as_numbers(values, name)
    if is_zero_one(column):
        return column.view(np.int8)
    ones = column == 1
    if np.count_nonzero(ones) != np.count_nonzero(column):
        raise DataError(f"{name} must be 0 or 1, but has {column[~ones & (column != 0)][0]}.")
    return ones.view(np.int8)


def as_codes(values: ArrayLike, levels: Sequence[Any] | None, name: str) -> tuple[Codes, list[Any]]:
    """Given `levels`, the values are positions in it already."""
    if levels is None:
        found, codes = np.unique(_as_labels(values, name), return_inverse=True)
        levels = [int(v) if isinstance(v, float) and v.is_integer() else v for v in found.tolist()]
    else:
        codes = as_numbers(values, name)
        is_whole = codes.dtype.kind in "iu"
        if not is_whole or codes.min(initial=0) < 0 or codes.max(initial=0) >= len(levels):
            raise DataError(f"{name} must hold whole numbers from 0 to {len(levels) - 1}.")
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"{name} has {len(levels):,} levels, and an outcome may have at most {MAX_LEVELS}."
        )
    return codes.astype(np.int32, copy=False), list(levels)


def _as_labels(values: ArrayLike, name: str) -> Column:
    labels = as_array(values, name)
    if labels.ndim != 1:
        raise DataError(f"{name} must have 1 dimension, not shape {labels.shape}.")
    if (labels != labels).any() or (labels.dtype == object and None in labels.tolist()):
        raise DataError(f"{name} has missing values. Drop those rows.")
    return labels


def as_groups(labels: GroupsLike, name: str) -> Groups:
    return (
        labels if isinstance(labels, Groups) else Groups.from_labels(_as_labels(labels, name), name)
    )


def as_levels(panel: PanelLike | None) -> tuple[Level, ...]:
    if panel is None:
        return ()
    is_nested = isinstance(panel, tuple) and not all(map(np.isscalar, panel))
    levels = []
    for number, given in enumerate(cast(tuple[Any, ...], panel) if is_nested else (panel,)):
        level = given if isinstance(given, Level) else Level(given)
        if level.corr not in ("unstructured", "independent"):
            raise SpecificationError(
                f"corr must be 'unstructured' or 'independent', not {level.corr!r}."
            )
        groups = as_groups(level.groups, f"panel{number + 1}" if number else "panel")
        slopes = {name: as_finite(column, name) for name, column in level.slopes.items()}
        levels.append(Level(groups, slopes, level.corr))
    return tuple(levels)


def _as_weights(values: ArrayLike | Weights | None, name: str) -> Weights | None:
    if values is None or isinstance(values, Weights):
        return values
    return Weights.checked(as_finite(values, name), name, name == "fweights")


def make_rows(
    designs: Sequence[Design],
    outcomes: Sequence[Column],
    panel: PanelLike | None = None,
    **sampled: Unpack[Sampled],
) -> Rows:
    for option in sampled.keys() - Sampled.__optional_keys__:
        raise TypeError(f"got an unexpected keyword argument {option!r}")
    cluster = sampled.get("cluster")
    groupings = () if cluster is None else cluster if isinstance(cluster, tuple) else (cluster,)
    names = ["cluster", *(f"cluster {k + 2}" for k in range(len(groupings) - 1))]
    clusters = list(map(as_groups, groupings, names))
    fweights = _as_weights(sampled.get("fweights"), "fweights")
    weights = _as_weights(sampled.get("weights"), "weights")
    levels = as_levels(panel)
    rows = Rows(
        tuple(designs),
        tuple(outcomes),
        None if fweights is None else fweights.values,
        None if weights is None else weights.values,
        panel=levels[0].groups if levels else None,
        levels=levels,
    )
    columns = [*outcomes, rows.fweights, rows.weights, *(design.offset for design in designs)]
    columns += [groups.codes for groups in clusters]
    columns += [x for level in levels for x in (level.groups.codes, *level.slopes.values())]
    _check_lengths(designs, columns)
    if rows.panel is not None and weights is not None:
        check_panel_weights(rows.panel, weights)
    if clusters:
        rows = clustered(rows, clusters)
    strata, fpc, subpop = sampled.get("strata"), sampled.get("fpc"), sampled.get("subpop")
    if isinstance(strata, Strata):
        return surveys.stratified(rows, strata)
    is_survey = not (strata is None and fpc is None and subpop is None)
    return _surveyed(rows, strata, fpc, subpop) if is_survey else rows


def _check_lengths(designs: Sequence[Design], columns: Sequence[Column | None]) -> None:
    lengths = {len(column) for column in columns if column is not None}
    if len(lengths := lengths | {design.length for design in designs}) > 1:
        raise DataError(f"The arrays have different numbers of rows: {sorted(lengths)}.")


def _surveyed(
    rows: Rows, strata: GroupsLike | None, fpc: ArrayLike | None, subpop: ArrayLike | None
) -> Rows:
    """The rows of the subpopulation, with the PSUs of all the rows counted."""
    whole = Groups(np.zeros(rows.length, np.int32), 1, "")
    groups = whole if strata is None else as_groups(strata, "strata")
    sizes = None if fpc is None else as_finite(fpc, "fpc")
    inside = None if subpop is None else surveys.members_of(as_finite(subpop, "subpop"), "subpop")
    _check_lengths(rows.designs, [groups.codes, sizes, inside])
    psus = rows.clusters[0] if rows.clusters else rows.panel
    sampled, members, within = surveys.count_psus(groups, psus), groups.members(), groups
    if inside is not None:
        if not inside.any():
            raise DataError("subpop is 0 in every row, so no rows are left to fit.")
        rows, within = rows.take(inside), groups.take(inside)
        if rows.panel is not None:
            rows = replace(rows, panel=rows.panel.trimmed()[0])
    within, kept = within.trimmed()
    design = surveys.checked_strata(
        within,
        lambda code: groups.label(members[kept[code]]) if groups.label else str(kept[code]),
        sampled[kept],
        None if psus is None else psus.name,
        None if sizes is None else (surveys.fpc_by_stratum(groups, sizes, "fpc")[kept], "fpc"),
        None if inside is None else "subpop",
    )
    return surveys.stratified(rows, design)
