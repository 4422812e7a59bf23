"""Multinomial logit: log(P(level) / P(base)) = x b_level."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from ogive._ext.families import multinomial
from ogive.engine.dataset import Local, Rows
from ogive.engine.description import Description
from ogive.engine.design import Column, Design, Floats
from ogive.engine.estimator import Estimator
from ogive.engine.inputs import Regressors, Sampled, as_codes, as_design, make_rows
from ogive.engine.kernel import Basis, Family, Index
from ogive.engine.likelihood import linear_index
from ogive.engine.model import Model
from ogive.engine.objective import Objective
from ogive.errors import DataError, SpecificationError
from ogive.models.array_options import on_arrays
from ogive.models.links import level_shares

# A rare dummy can give a discriminant coefficient far too large, so those beyond this are checked.
LARGEST_UNCHECKED = 2.0


class Multinomial(Estimator):
    """`levels` has the base first, and the outcome's codes are positions in it."""

    separates_by_level = True
    has_close_start = True

    def __init__(self, outcome: str, levels: Sequence[Any], designs: Sequence[Design]) -> None:
        description = Description(
            "mlogit",
            "Multinomial logit",
            base_level=str(levels[0]),
            ratio="Risk ratio",
            shows_r_squared=True,
            heading=f"{outcome} = ",
            settings=(f"Base level: {outcome} = {levels[0]}.",),
        )
        super().__init__(description, outcome, designs)
        self.levels = levels
        for level in levels[1:]:
            self.parameters.add_equation(str(level), designs, 0)

    def family(self) -> Family:
        pairs = len(self.levels) * (len(self.levels) - 1) / 2
        return Family(multinomial.logit, pairs * (1 + 0.01 * len(self.designs[0].terms) ** 2))

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        return [linear_index(equation, rows, bases) for equation in self.parameters.equations]

    def has_few_outcomes(self) -> bool:
        return True

    def start(self, objective: Objective) -> Floats:
        theta = np.zeros(len(self.parameters))
        offset = objective.conditioned[0].regression.offset
        shares = level_shares(objective, 0, self.outcome, self.levels)
        if not self.designs[0].intercept:
            return theta
        theta[:: len(self.designs[0].names)] = np.log(shares[1:] / shares[0]) - offset
        if objective.thinning() > 1 or objective.fixed.any() or not self.designs[0].terms:
            return theta
        return _discriminant_start(objective, theta, shares)

    def separation_constraints(self, rows: Rows) -> list[Mapping[int, Column]]:
        """The chosen level's index less each level's."""
        count = len(self.levels) - 1
        chosen = {k: (rows.outcomes[0] == k + 1).view(np.int8) for k in range(count)}
        return [chosen, *(chosen | {k: chosen[k] - 1} for k in range(count))]


def _discriminant_start(objective: Objective, theta: Floats, shares: Floats) -> Floats:
    """Linear discriminant analysis, which is exact if each level's regressors are normal.

    With m a level's mean of the centred regressors, and W their covariance within levels, its
    index is log(share) + m' inv(W) (x - m / 2). The score at `theta`, with no slopes, gives m.
    """
    gram = objective.conditioned[0].gram[:-1, :-1]
    loglik, score, _ = objective.evaluate(theta, 1)
    sums = score.reshape(-1, len(gram))[:, 1:] / gram[0, 0]
    means = np.vstack([-sums.sum(axis=0), sums]) / shares[:, None]
    centre = gram[0, 1:] / gram[0, 0]
    within = gram[1:, 1:] / gram[0, 0] - centre * centre[:, None] - (means.T * shares) @ means
    _, solved, failed = lapack.dposv(within, means.T)
    indices = np.column_stack([-np.vecdot(solved.T, centre + means / 2), solved.T])
    change = indices[1:] - indices[0]
    start = theta + change.ravel()
    is_mild = np.abs(change).max() < LARGEST_UNCHECKED
    return start if not failed and (is_mild or objective.evaluate(start, 0)[0] > loglik) else theta


@on_arrays
def mlogit(
    y: ArrayLike,
    x: Regressors,
    *,
    levels: Sequence[Any] | None = None,
    base: Hashable = None,
    offset: ArrayLike | None = None,
    outcome: str = "y",
    **sampled: Unpack[Sampled],
) -> Model:
    """Multinomial logit: log(P(y = m) / P(y = base)) = x b_m + offset, for each other level m.

    Parameters
    ----------
    y : array_like
        The outcome. Its distinct values, sorted, are the levels.
    {x}
    levels : list, optional
        The levels' labels, in order. `y` then holds positions in this list.
    base : optional
        The level that the others are compared with; by default, the first.
    {offset}
    {outcome}
    {sampled}

    Examples
    --------
    {latent}
    >>> og.arrays.mlogit(np.digitize(latent, [0, 1]), x).fit().params.round(2)
    array([ 0.04,  1.05, -0.12,  2.47])
    """
    codes, levels = as_codes(y, levels, outcome)
    if len(levels) < 2:
        raise DataError(f"{outcome} does not vary.")
    if base is not None and base not in levels:
        raise SpecificationError(f"base={base!r} is not a level of {outcome}, which has {levels}.")
    if place := 0 if base is None else levels.index(base):
        codes = np.array([*range(1, place + 1), 0, *range(place + 1, len(levels))], np.int32)[codes]
        levels.insert(0, levels.pop(place))
    designs = [as_design(x, offset)]
    return Model(
        Multinomial(outcome, levels, designs), Local(make_rows(designs, [codes], **sampled))
    )
