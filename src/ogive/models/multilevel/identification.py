"""Whether the groups can identify their random effects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ogive.engine.dataset import Level, Rows, Shards
from ogive.engine.design import Column, Floats, Ints
from ogive.engine.likelihood import Likelihood
from ogive.engine.quadrature import Nesting, nested
from ogive.errors import DataError, listed


class Census(NamedTuple):
    """What some rows say of one level."""

    groups: int
    members: int  # observations, or the next level's groups
    labels: int  # how many there are among everyone's rows
    varying_outcomes: list[bool]  # within some group
    varying_slopes: list[bool]
    ranges: Floats  # a row for each slope, with its least and greatest values
    root: Floats  # a matrix with the cross-products of [1, slopes]


def census(shards: Shards[Rows], likelihood: Likelihood) -> list[Census]:
    """One for each level, over all the rows."""
    return [_joined(parts) for parts in zip(*shards.gather(_census, likelihood), strict=True)]


def _census(rows: Rows, likelihood: Likelihood) -> list[Census]:
    nesting, found, states = nested(rows, likelihood).nesting, [], likelihood.outcome_states(rows)
    counts = [len(bounds) - 1 for bounds in nesting.bounds]
    counts.append(rows.length if rows.fweights is None else round(rows.fweights.sum(dtype=float)))
    for number, (level, bounds) in enumerate(zip(rows.levels, nesting.bounds, strict=True)):
        slopes = list(level.slopes.values())
        ranges = np.array([(x.min(), x.max()) for x in slopes], dtype=np.float64).reshape(-1, 2)
        columns = np.column_stack([np.ones(rows.length), *slopes]) if slopes[1:] else np.eye(1)
        found.append(
            Census(
                counts[number],
                counts[number + 1],
                level.groups.count,
                [_varies(outcome, nesting, bounds) for outcome in states],
                [_varies(slope, nesting, bounds) for slope in slopes],
                ranges,
                np.asarray(np.linalg.qr(columns, "r")) if slopes[1:] else columns,
            )
        )
    return found


def _varies(column: Column, nesting: Nesting, bounds: Ints) -> bool:
    if not column.ndim:
        return False
    column = nesting.sorted(column)
    changes = column[1:] != column[:-1]
    changes[bounds[1:-1] - 1] = False
    return bool(changes.any() or (column != column).any())


def _joined(parts: Sequence[Census]) -> Census:
    if len(parts) == 1:
        return parts[0]
    groups, members, labels, outcomes, slopes, ranges, roots = zip(*parts, strict=True)
    return Census(
        sum(groups),
        sum(members),
        labels[0],
        np.any(outcomes, axis=0).tolist(),
        np.any(slopes, axis=0).tolist(),
        np.column_stack([np.min(ranges, axis=0)[:, 0], np.max(ranges, axis=0)[:, 1]]),
        np.vstack(roots),
    )


def refuse_single_members(names: Sequence[str], number: int, found: Census, sigma: str) -> None:
    """A group with one member cannot be told from that member."""
    if found.members > found.groups:
        return
    name = names[number]
    if number + 1 < len(names):
        raise DataError(
            f"Every group of {name} has one {names[number + 1]}, so their effects cannot be told "
            "apart. Give panel= its columns from the outermost level in, or leave one of them out."
        )
    if number:
        raise DataError(
            f"Every {name} has one row within its {names[number - 1]}, so {sigma} is not "
            f"identified. Crossed random effects are not available: absorb {name}, as in "
            f'"y ~ x | {names[0]} + {name}", or add C({name}) to the formula.'
        )
    raise DataError(f"Every panel of {name} has one row, so {sigma} is not identified.")


def refuse_unidentified_slopes(level: Level, found: Census) -> None:
    names, groups = list(level.slopes), level.groups.name
    for name, varies in zip(names, found.varying_slopes, strict=True):
        if not varies:
            raise DataError(
                f"{name} never varies within a group of {groups}, so it has no slope there to be "
                "random. Take it out of random=."
            )
    if len(names) < 2:
        return
    triangle = np.linalg.qr(found.root).R
    left = np.zeros(triangle.shape[1])
    left[: len(triangle)] = np.abs(triangle.diagonal())
    for k in range(2, len(left)):
        if left[k] <= 1e-7 * np.linalg.norm(triangle[1:, k]):
            raise DataError(
                f"{names[k - 1]} is collinear with {listed(names[: k - 1])}, so their random "
                "slopes cannot be told apart. Take it out of random=."
            )


def nesting_notes(names: Sequence[str], found: Sequence[Census]) -> list[str]:
    """Labels that repeat could have been meant as crossed effects, so say how they were read."""
    return [
        f"{name} is nested in {outer}: its {each.labels:,} labels make {each.groups:,} groups. If "
        f"{name} has the same effect in every {outer}, absorb it or add C({name})."
        for outer, name, each in zip(names, names[1:], found[1:], strict=False)
        if each.groups > each.labels
    ]
