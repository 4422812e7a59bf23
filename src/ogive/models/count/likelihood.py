"""Poisson regression: E(y) = mu = exp(xb), and a row adds y log mu - mu - log y!."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from ogive._ext.families import count
from ogive.engine.dataset import Rows
from ogive.engine.description import Description
from ogive.engine.design import Column, Design, Floats
from ogive.engine.estimator import Estimator
from ogive.engine.inputs import (
    PanelLike,
    Regressors,
    Sampled,
    as_design,
    as_finite,
    make_rows,
    widened,
)
from ogive.engine.kernel import Basis, Family, Index, Vector
from ogive.engine.likelihood import linear_index
from ogive.engine.maximize import Solution
from ogive.engine.model import Model
from ogive.engine.objective import Objective
from ogive.engine.quadrature import NestedRows
from ogive.errors import DataError
from ogive.models.array_options import on_arrays
from ogive.models.fixed.options import Dimensions, with_effects
from ogive.models.multilevel.likelihood import with_panel

POISSON = Description("poisson", "Poisson", ratio="Rate ratio", shows_r_squared=True)


class Poisson(Estimator):
    """Its estimates need only the mean to be right, so its errors are robust by default."""

    covariances: tuple[str, ...] = ("robust", "oim", "opg", "bootstrap")
    shows_overdispersion = True

    def __init__(
        self, outcome: str, designs: Sequence[Design], description: Description = POISSON
    ) -> None:
        super().__init__(description, outcome, designs)
        self.mean = self.parameters.add_equation(outcome, designs, 0, prefixed=False)
        self.responses[0] = 0

    def family(self) -> Family:
        return Family(count.poisson, 2)

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        return [linear_index(self.mean, rows, bases)]

    def outcome_vectors(self, rows: Rows) -> Sequence[Vector]:
        if isinstance(rows, NestedRows):
            return rows.vectors
        return [rows.outcomes[0], *count.outcome_terms(rows.outcomes[0])]

    def start(self, objective: Objective) -> Floats:
        """The fit of a constant alone. Slopes from least squares could overflow at an outlier."""
        counts, log_exposures = np.transpose(objective.shards.gather(_totals))
        if not counts.any():
            raise DataError(f"{self.outcome} does not vary: it is 0 in every row.")
        level = math.log(counts.sum()) - np.logaddexp.reduce(log_exposures)
        theta = np.zeros(len(self.parameters))
        theta[list(self.mean.constants)] = level
        if (ones := objective.conditioned[0].constant_combination()) is not None:
            theta[self.mean.span] = level * ones
        return theta

    def separation_constraints(self, rows: Rows) -> list[Mapping[int, Column]]:
        """The index may fall for ever where y is 0, and may not move anywhere else."""
        positive = (rows.outcomes[0] > 0).view(np.int8)
        return [{0: 2 * positive - 1}, {0: -positive}]

    def typical_covariance(self, solution: Solution, bread: Floats) -> Floats:
        """The bread takes the variance of y to be its mean, which is too much in small units."""
        y = solution.objective.conditioned[0].regression
        return bread * (y.variance / y.mean if 0 < y.variance < y.mean else 1)


def _totals(rows: Rows) -> tuple[float, float]:
    """The weighted sum of y, and the log of that of exp(offset)."""
    y, offset, weights = rows.outcomes[0], rows.designs[0].offset, rows.all_weights()

    def weighted_sum(values: Column) -> float:
        if weights is None:
            return float(values.sum(dtype=np.float64))
        return float(np.einsum("i,i", values, weights, dtype=np.float64))

    if offset is None:
        shift, exposure = 0.0, rows.length if weights is None else weights.sum(dtype=np.float64)
    else:
        shift = float(offset.max())
        exposure = weighted_sum(np.exp(np.subtract(offset, shift, dtype=np.float64)))
    return weighted_sum(y), shift + math.log(exposure) if exposure else -math.inf


def as_counts(values: ArrayLike, name: str) -> Column:
    """They need not be whole numbers."""
    column = widened(as_finite(values, name))
    if (lowest := column.min(initial=0)) < 0:
        raise DataError(
            f"The outcome {name} must be 0 or more, but it has {lowest:g}. If that is a code for a "
            "missing answer, set it to NaN."
        )
    return column


@on_arrays
def poisson(
    y: ArrayLike,
    x: Regressors,
    *,
    offset: ArrayLike | None = None,
    panel: PanelLike | None = None,
    absorb: Dimensions | None = None,
    outcome: str = "y",
    **sampled: Unpack[Sampled],
) -> Model:
    """Poisson regression: E(y) = exp(xb + u), with robust errors by default.

    Parameters
    ----------
    y : array_like
        The outcome, 0 or more.
    {x}
    {panel}
    {absorb}
    {offset}
    {outcome}
    {sampled}

    Examples
    --------
    {latent}
    >>> og.arrays.poisson(random.poisson(np.exp(latent)), x).fit().params.round(2)
    array([0.96, 1.14])
    """
    designs = [as_design(x, offset)]
    rows = make_rows(designs, [as_counts(y, outcome)], panel, **sampled)
    return with_effects(with_panel(Poisson(outcome, designs), rows), absorb, sampled)
