"""Checks on an ordered model in which some regressors have a slope at each cut point."""

from collections.abc import Sequence

import numpy as np

from ogive.engine.dataset import Rows, total
from ogive.engine.design import Floats, in_pieces
from ogive.engine.kernel import Basis, given_kernel
from ogive.engine.likelihood import linear_index
from ogive.engine.maximize import Solution
from ogive.engine.objective import Objective
from ogive.engine.parameters import Equation


def keep_parallel(objective: Objective, varying: Sequence[Equation], theta: Floats) -> None:
    """Where a constraint moves a slope, start it so at the other cut points, lest they cross."""
    values, places = objective.expand(theta), np.arange(len(varying))
    for slots in np.column_stack([np.r_[equation.span] for equation in varying]):
        if (pinned := np.flatnonzero(objective.fixed[slots])).size:
            theta[slots] = np.interp(places, pinned, values[slots[pinned]])


def negative_probabilities(solution: Solution, varying: Sequence[Equation]) -> list[str]:
    """A warning, if the cut points cross in some rows."""
    objective = solution.objective
    values = objective.expand(solution.point.theta)
    if not (count := total(objective.shards, _crossed, varying, objective.bases, values)):
        return []
    return [
        f"{count:,} of {objective.nobs:,.0f} observations have a negative fitted probability of "
        "some level, because the slopes in varying make their cut points cross. Let fewer terms "
        "vary, merge rare levels, or use mlogit."
    ]


def _crossed(
    rows: Rows, varying: Sequence[Equation], bases: Sequence[Basis], values: Floats
) -> int:
    cuts = values[[equation.constants[0] for equation in varying]]
    crossed = np.empty(rows.length, bool)
    for piece in in_pieces(rows.length):
        part = Rows(tuple(design.take(piece) for design in rows.designs), ())
        indices = [linear_index(equation, part, bases) for equation in varying]
        own = cuts[:, None] - given_kernel(indices, (), part, len(values)).index_values(values)
        crossed[piece] = (own[1:] < own[:-1]).any(axis=0)
    return int(np.sum(crossed if rows.fweights is None else rows.fweights[crossed], dtype=np.int64))
