"""The estimated effects themselves, in the units of the regressors as they were given."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ogive.engine.absorbed.kernel import AbsorbedPart, Part, Projection
from ogive.engine.absorbed.levels import kept_rows
from ogive.engine.absorbed.objective import Concentrated
from ogive.engine.dataset import Rows, total
from ogive.engine.design import Design, Floats, Ints, Mask
from ogive.engine.kernel import Basis, Index, given_kernel


def times(design: Design, coefficients: Floats, basis: Basis | None = None) -> Floats:
    """X b, with no offset."""
    design = replace(design, offset=None)
    index = Index(design, basis or Basis.raw(design))
    kernel = given_kernel([index], (), Rows((design,), ()), len(coefficients))
    return np.array(kernel.index_values(coefficients)[0])


def transposed_times(design: Design, vectors: Sequence[Floats]) -> Floats:
    """X' v for each v, a row each, from one reading of X."""
    size, basis = len(design.names), Basis.raw(design)
    indices = [Index(design, basis, k * size) for k in range(len(vectors))]
    kernel = given_kernel(indices, (0.0, *vectors), Rows((design,), ()), size * len(vectors))
    return kernel.evaluate(np.zeros(size * len(vectors)), 1, 1)[1].reshape(len(vectors), size)


def by_dimension(
    first: int, groups: Sequence[tuple[Ints, Floats]], others: Floats, used: Sequence[Mask]
) -> list[Floats]:
    """An array for each dimension, from the parts' groups and from the other levels together."""
    sizes = [len(each) for d, each in enumerate(used) if d != first]
    effects = np.split(others, np.cumsum(sizes, dtype=int))[:-1]
    effects.insert(first, np.zeros(len(used[first])))
    for levels, values in groups:
        effects[first][levels] = values
    return [np.where(each, values, np.nan) for each, values in zip(used, effects, strict=True)]


def estimated_effects(objective: Concentrated) -> tuple[Floats, ...]:
    """The first dimension carries the constant. In the others, the first level has zero."""
    found, used = objective.effects, objective.used
    groups = objective.parts.gather(AbsorbedPart.group_effects, found.coefficients())
    effects = by_dimension(objective.likelihood.first, groups, found.others, used)
    effects[0] += centring(objective)
    for values, levels in zip(effects[1:], used[1:], strict=True):
        effects[0] += (base := values[levels.argmax()])
        values -= base
    return tuple(effects)


def row_effects(part: AbsorbedPart, coefficients: Floats) -> Floats:
    """The sum of each kept row's effects, less `centring`."""
    effects, start = part.solved_effects(coefficients).take(part.groups.codes), part.slopes
    for groups in part.others:
        effects += coefficients[start:].take(groups.codes)
        start += groups.count
    return effects


def centring(objective: Concentrated) -> float:
    """The constant that centring the regressors added to the index."""
    slopes = objective.effects.slopes
    working = objective.conditioning @ slopes
    return objective.shards.gather(_centring, objective.bases[0], slopes, working)[0]


def _centring(rows: Rows, basis: Basis, slopes: Floats, working: Floats) -> float:
    row = int(kept_rows(rows).argmax())
    design = rows.designs[0].take(slice(row, row + 1))
    return float(times(design, slopes, basis)[0] - times(design, working)[0])


def drift(objective: Concentrated) -> tuple[Floats, ...]:
    """A random change of the coefficients and the effects that moves no fitted row.

    Any change in the null space of the regressors, and in the other levels, is undone by the
    projection on all the dummies. What is left is random wherever the data leave it free.
    """
    random, state = np.random.default_rng(0), objective.state(objective.effects)
    sizes = np.sqrt(objective.absorbed_variances)
    slopes = objective.null @ (random.uniform(1, 2, len(sizes)) / sizes)
    others = random.uniform(-1, 1, objective.levels)
    changes = objective.parts.map(_Change, objective.effects.coefficients(), slopes, others)
    solution = state.solve(total(changes, _Change.right_side)[:, None])[:, 0]
    groups = changes.gather(_Change.undone_by_groups, solution)
    return slopes, *by_dimension(
        objective.likelihood.first, groups, others - solution, objective.used
    )


class _Change:
    """A change of each position's index."""

    def __init__(self, part: Part, coefficients: Floats, slopes: Floats, others: Floats) -> None:
        self.part, self.projection = part, Projection(part, part.curvatures(coefficients))
        self.change = times(part.rows.designs[0], slopes).take(part.order)
        self.change += others.take(part.codes).sum(axis=0)

    def right_side(self) -> Floats:
        return self.projection.right_side(self.change * self.projection.weights)

    def undone_by_groups(self, solution: Floats) -> tuple[Ints, Floats]:
        part, values = self.part, np.zeros(self.part.groups.count)
        left = solution.take(part.codes).sum(axis=0) - self.change
        values[part.groups.codes.take(part.order)] = left
        return part.by_level(values)
