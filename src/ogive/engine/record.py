"""The plain record of a fit. Predictions, tests and reports read it, and a saved fit holds it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ogive.engine.blas import SMALL_PRODUCT, numerics
from ogive.engine.constraints import Constraints
from ogive.engine.covariance import Covariance
from ogive.engine.description import Description
from ogive.engine.design import Floats, Ints, Mask
from ogive.engine.locks import cached_property
from ogive.engine.parameters import Parameters, Role
from ogive.engine.relations import Relations
from ogive.engine.sampling import Sampling


class Maximum(NamedTuple):
    llf: float
    params: Floats
    is_interior: bool


@dataclass(frozen=True, eq=False)
class Dimension:
    """A set of fixed effects: one for each level of a column, or of a combination of columns."""

    name: str
    columns: tuple[str, ...] = ()
    # For a combination, its levels in order: each a number whose digits are the columns' codes.
    keys: Ints | None = None


@dataclass(frozen=True, eq=False)
class Absorbed:
    """A fit's fixed effects. Each tuple has an entry for each dimension."""

    dimensions: tuple[Dimension, ...]
    levels: tuple[int, ...]  # how many have rows in the fit
    effects: tuple[Floats, ...]  # by level, with NaN for the others; none if conditioned away
    free: int  # how many of them can vary apart
    correction: str
    # Which coefficients the effects absorbed, and for each the change that leaves the fit alone.
    columns: Mask
    null: Floats
    # If the data leave more than constants undetermined: a change of the coefficients, and then of
    # each dimension's effects, that moves no fitted row. A new row that it moves has no prediction.
    drift: tuple[Floats, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dimension.name for dimension in self.dimensions)


@dataclass(frozen=True, eq=False)
class Record:
    """It holds no rows and no likelihood.

    `values` and `reported` cover all of `parameters`. Every other array leaves out the parameters
    of collinear columns, as `names` does.
    """

    description: Description
    outcome: str
    parameters: Parameters
    values: Floats  # on the natural scale, with zero for those left out
    reported: Mask
    solved: Mask  # by a constraint, in terms of the others
    held: Mask  # with no standard error: pinned by the constraints, or at a boundary
    # The covariance is that of theta, and this is the derivative of `params` in theta. Apart, they
    # keep their digits when regressors are nearly collinear.
    jacobian: Floats
    covariance: Covariance
    theta_scale: Floats  # a change that matters in each entry of theta
    sampling: Sampling
    constraints: Constraints | None
    llf: float
    nobs: int
    total_weight: float
    converged: bool
    maxima: tuple[Maximum, ...]  # the highest first
    # For each equation whose columns make a constant between them, the coefficients that do.
    constants: tuple[Floats | None, ...]
    # For each design that had columns left out, how they depend on the others.
    relations: tuple[Relations | None, ...]
    notes: tuple[str, ...]
    absorbed: Absorbed | None = None

    @property
    def free_parameters(self) -> int:
        """How many were estimated; one held at its boundary counts."""
        return int(np.count_nonzero(~self.solved))

    @cached_property
    def names(self) -> list[str]:
        pairs = zip(self.parameters.names, self.reported.tolist(), strict=True)
        return [name for name, reported in pairs if reported]

    @cached_property
    def params(self) -> Floats:
        return self.values[self.reported]

    @cached_property
    def cov(self) -> Floats:
        """NaN in the rows and columns of held parameters, and of others with no error."""
        matrix = self._between(self.jacobian)
        if np.count_nonzero(self.held):
            matrix[self.held] = matrix[:, self.held] = np.nan
        return (matrix + matrix.T) / 2

    @cached_property
    def bse(self) -> Floats:
        return np.sqrt(np.maximum(self.cov.diagonal(), 0))

    def with_role(self, *roles: Role) -> list[int]:
        """The positions in `params` of the ancillary parameters that have one of these roles."""
        left_out = len(self.values) - len(self.params)  # all are coefficients, which come first
        return [slot - left_out for slot in self.parameters.with_role(*roles)]

    def delta(self, gradients: Floats) -> Floats:
        """The delta method: G V G', for gradients G in `params`. Held ones count as known."""
        return self._between(self.in_theta(gradients))

    def in_theta(self, gradients: Floats) -> Floats:
        """From gradients in `params` to those in theta, which `covariance` takes."""
        chained = gradients @ self.jacobian
        if self.constraints is not None:
            # What the constraints fix cancels only to rounding, which would pass for an error.
            sizes = np.abs(gradients) @ (np.abs(self.jacobian) @ self.theta_scale)
            chained[np.abs(chained) @ self.theta_scale < 1e-14 * sizes] = 0
        return chained

    def _between(self, gradients: Floats) -> Floats:
        # BLAS starts no threads for so small a product, and limiting them would take longer.
        with numerics(len(self.values) if gradients.size > SMALL_PRODUCT else 0):
            return self.covariance.between(gradients)
