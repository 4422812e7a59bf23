"""The negative binomial (NB2): a Poisson whose mean is multiplied by a gamma of variance alpha."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from ogive._ext.families import count
from ogive.engine.dataset import Rows, total
from ogive.engine.description import Description
from ogive.engine.design import Design, Floats, in_pieces
from ogive.engine.inputs import PanelLike, Regressors, Sampled, as_design, make_rows
from ogive.engine.kernel import Basis, Family, Index, given_kernel
from ogive.engine.maximize import Solution, maximize, maximize_by_samples
from ogive.engine.model import Model
from ogive.engine.newton import Point
from ogive.engine.objective import Objective
from ogive.engine.parameters import Square
from ogive.models.array_options import on_arrays
from ogive.models.count.likelihood import POISSON, Poisson, as_counts
from ogive.models.multilevel.likelihood import with_panel

NEGBIN = replace(POISSON, name="negbin", title="Negative binomial", nests=("poisson",))
# As in the family, so that the square of a mean cannot overflow.
LARGEST_INDEX = 250.0


class NegativeBinomial(Poisson):
    """E(y) = mu = exp(xb), and var(y) = mu + alpha mu^2."""

    covariances = ("oim", "opg", "robust", "bootstrap")

    def __init__(self, outcome: str, designs: Sequence[Design]) -> None:
        super().__init__(outcome, designs, NEGBIN)
        (self.alpha,) = self.parameters.add_ancillary(["alpha"], "dispersion", Square())
        self.poisson = Poisson(outcome, designs)
        self.poisson.parameters = self.parameters

    def describe(self, solution: Solution) -> Description:
        if (llf := solution.details.get("poisson_llf")) is None:
            return self.description
        return replace(self.description, boundary_llf={self.parameters.names[self.alpha]: llf})

    def family(self) -> Family:
        return Family(count.negbin, 7)

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        return [*super().indices(rows, bases), Index(constant=self.alpha)]

    def has_few_outcomes(self) -> bool:
        return True

    def start(self, objective: Objective) -> Floats:
        theta = super().start(objective)
        theta[self.alpha] = 1
        return theta

    def nearest_maximum(self, objective: Objective, start: Floats | None) -> Solution:
        """From the Poisson's fit, which meets any separation cheaply, and a moment of alpha."""
        if start is not None or objective.fixed[self.alpha]:
            return super().nearest_maximum(objective, start)
        is_alpha = np.arange(len(self.parameters)) == self.alpha
        poisson = maximize_by_samples(
            objective.using(self.poisson), self.poisson.start(objective), is_alpha
        )
        theta = objective.expand(poisson.theta)
        excess, squares = total(objective.shards, _moments, self.poisson, objective.bases, theta)
        root = math.sqrt(excess / squares) if excess > 0 else 0
        point = maximize_by_samples(objective, np.where(is_alpha, root, poisson.theta))
        if root and not (point.converged and point.loglik > poisson.loglik):
            point = maximize(objective, poisson.theta)  # a higher maximum is at or near alpha = 0
        return Solution(objective, point, details={"poisson_llf": poisson.loglik})

    def refit(self, resampled: Objective, solution: Solution) -> Point:
        """Either root gives the same alpha, so a replicate takes the sign of the estimate's."""
        point, estimate = super().refit(resampled, solution), solution.point.theta
        point.theta[self.alpha] = math.copysign(point.theta[self.alpha], estimate[self.alpha])
        return point

    def typical_covariance(self, solution: Solution, bread: Floats) -> Floats:
        return bread


def _moments(
    rows: Rows, poisson: Poisson, bases: Sequence[Basis], theta: Floats
) -> tuple[float, float]:
    """Sums of (y - mu)^2 - y and of mu^2, whose ratio estimates alpha.

    Each row is divided by (1 + mu)^2, so that a few large counts do not decide it.
    """
    (index,) = given_kernel(poisson.indices(rows, bases), (), rows, len(theta)).index_values(theta)
    weights, excess, squares = rows.all_weights(), 0.0, 0.0
    for piece in in_pieces(rows.length):
        y, mu = rows.outcomes[0][piece], np.exp(np.minimum(index[piece], LARGEST_INDEX))
        precision = (1.0 if weights is None else weights[piece]) / np.square(1 + mu)
        excess += float(np.sum(precision * (np.square(y - mu) - y)))
        squares += float(np.sum(precision * mu * mu))
    return excess, squares


@on_arrays
def negbin(
    y: ArrayLike,
    x: Regressors,
    *,
    offset: ArrayLike | None = None,
    panel: PanelLike | None = None,
    outcome: str = "y",
    **sampled: Unpack[Sampled],
) -> Model:
    """The negative binomial (NB2): E(y) = mu = exp(xb + u), and var(y) = mu + alpha mu^2.

    Parameters
    ----------
    y : array_like
        The outcome, 0 or more.
    {x}
    {panel}
    {offset}
    {outcome}
    {sampled}

    Examples
    --------
    {latent}
    >>> og.arrays.negbin(random.poisson(np.exp(latent)), x).fit().params.round(2)
    array([1.  , 1.06, 1.02])
    """
    designs = [as_design(x, offset)]
    rows = make_rows(designs, [as_counts(y, outcome)], panel, **sampled)
    return with_panel(NegativeBinomial(outcome, designs), rows)
