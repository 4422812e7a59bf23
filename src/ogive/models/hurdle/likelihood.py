"""A probit for y > 0, and independently a truncated normal or a lognormal for a positive y."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from ogive._ext.families import hurdle as families
from ogive.engine.dataset import Local, Rows, total
from ogive.engine.description import Description
from ogive.engine.design import Column, Design, Floats
from ogive.engine.estimator import Estimator
from ogive.engine.inputs import Regressors, Sampled, as_design, as_finite, make_rows
from ogive.engine.kernel import Basis, Family, Index, Vector
from ogive.engine.likelihood import linear_index
from ogive.engine.maximize import Solution
from ogive.engine.model import Model
from ogive.engine.objective import Objective
from ogive.engine.parameters import Log
from ogive.errors import DataError, SpecificationError
from ogive.models.array_options import on_arrays
from ogive.models.links import PROBIT, binary_start

SELECT = "select"


class Hurdle(Estimator):
    """The rows have y or its log, a mark of the positive ones, and y."""

    def __init__(self, dist: str, outcome: str, designs: Sequence[Design]) -> None:
        description = Description(
            "hurdle",
            "Hurdle model",
            outcome_kinds={outcome: dist},
            variants=(dist,),
            constants={"dist": dist},
        )
        super().__init__(description, outcome, designs)
        self.is_lognormal, self.responses = dist == "lognormal", {0: 0, 1: 1}
        self.amount = self.parameters.add_equation(outcome, designs, 0, role="continuous")
        self.choice = self.parameters.add_equation(SELECT, designs, 1)
        (self.sigma,) = self.parameters.add_ancillary(["sigma"], "sigma", Log())

    def family(self) -> Family:
        return Family(families.lognormal, 4) if self.is_lognormal else Family(families.truncated, 7)

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        means = [linear_index(equation, rows, bases) for equation in (self.amount, self.choice)]
        return [*means, Index(constant=self.sigma)]

    def outcome_vectors(self, rows: Rows) -> Sequence[Vector]:
        amount, _, y = rows.outcomes
        return (y, amount) if self.is_lognormal else (y,)

    def separation_constraints(self, rows: Rows) -> list[Mapping[int, Column]]:
        positive = rows.outcomes[1]
        return [{1: 2 * positive - 1}, {0: positive}, {0: -positive}]

    def start(self, objective: Objective) -> Floats:
        theta, regression = np.zeros(len(self.parameters)), objective.conditioned[0].regression
        if not regression.residual_variance > 1e-12 * regression.variance > 0:
            raise DataError(f"{self.outcome} does not vary, given its regressors, where positive.")
        counts = total(objective.shards, _tally)
        if not counts[0]:
            raise DataError(f"{self.outcome} is never 0, so there is no hurdle. Use truncreg.")
        binary_start(objective, self.choice, PROBIT, counts[0] / counts.sum(), theta)
        theta[self.amount.span] = regression.coefficients(self.designs[0])
        theta[self.sigma] = math.log(regression.residual_variance) / 2
        return theta

    def solve(self, objective: Objective, start: Floats | None) -> Solution:
        solution = super().solve(objective, start)
        if not (solution.point.converged or self.is_lognormal):
            solution.cause = (
                f"the positive values of {self.outcome} may be too skewed for a truncated normal, "
                'whose mean then falls without end. Try dist="lognormal".'
            )
        return solution


def _tally(rows: Rows) -> Floats:
    return rows.tally(rows.outcomes[1], 2)


@on_arrays
def hurdle(
    y: ArrayLike,
    x: Regressors,
    z: Regressors | None = None,
    *,
    dist: str = "normal",
    offset: Sequence[ArrayLike | None] | None = None,
    outcome: str = "y",
    **sampled: Unpack[Sampled],
) -> Model:
    """A hurdle: P(y > 0) = Phi(zg), and a positive y is a truncated normal or a lognormal in xb.

    Parameters
    ----------
    y : array_like
        The outcome, 0 or more.
    {x}
    z : array_like or Design, optional
        The regressors of the probit; by default, `x`.
    dist : {"normal", "lognormal"}
        Whether xb + sigma e is y, truncated at 0 as in Cragg's model, or log y.
    {each_offset}
    {outcome}
    {sampled}

    Examples
    --------
    {latent}
    >>> og.arrays.hurdle(latent.clip(0), x).fit().params.round(1)
    array([0.6, 1.1, 0.4, 0.9, 1. ])
    """
    if not isinstance(dist, str) or dist not in ("normal", "lognormal"):
        raise SpecificationError(f"dist must be 'normal' or 'lognormal', not {dist!r}.")
    if outcome == SELECT:
        raise SpecificationError(f"The probit is called {SELECT}, so rename the outcome.")
    values, (first, second) = as_finite(y, outcome), offset or (None, None)
    if negative := np.count_nonzero(values < 0):
        raise DataError(
            f"{outcome} is negative in {negative:,} rows, and a hurdle's outcome must be 0 or more."
        )
    positive = values > 0
    choice = replace(as_design(x), offset=None) if z is None else as_design(z, prefix="z")
    designs = [replace(as_design(x, first), observed=positive), as_design(choice, second)]
    amount = values
    if dist == "lognormal":
        amount = np.add(values, ~positive, dtype=np.float64)  # 1 for 0, so that its log is 0
        np.log(amount, out=amount)
    rows = make_rows(designs, [amount, positive.view(np.int8), values], **sampled)
    return Model(Hurdle(dist, outcome, designs), Local(rows))
