"""Standard deviations and correlations whose working values are a Cholesky factor.

The likelihood is even in each column of the factor, so a variance of zero and a correlation of +-1
are ordinary points, where the last columns are zero.
"""

import functools
from dataclasses import dataclass

import numpy as np

from ogive.engine.design import Floats
from ogive.engine.parameters import Transform

_upper = functools.cache(np.triu_indices)


class JointDeviation(Transform):
    """Stands for entries that a later block's Cholesky transforms together with others."""

    interval = "log"
    is_separate = False


class JointCorrelation(Transform):
    interval = "atanh"
    is_separate = False


@dataclass(frozen=True, eq=False)
class Cholesky(Transform):
    """The effects are u = basis L v, with v standard normal.

    The working values are L's lower triangle, by columns. The natural ones are u's standard
    deviations, and then its correlations (0, 1), (0, 2), ..., (1, 2), ... So those that L's last
    columns leave no freedom, when they are zero, lie in the same places.
    """

    basis: Floats

    def factor(self, working: Floats) -> Floats:
        """basis L."""
        transposed = np.zeros_like(self.basis)
        transposed[_upper(len(transposed))] = working
        return self.basis @ transposed.T

    def natural(self, working: Floats) -> Floats:
        """An effect with no variance is given no correlations."""
        deviations, directions = self._polar(working)
        correlations = (directions @ directions.T)[_upper(len(deviations), 1)]
        return np.append(deviations, np.clip(correlations, -1, 1))

    def working(self, natural: Floats) -> Floats:
        size = len(self.basis)
        deviations, upper = natural[:size], np.zeros((size, size))
        upper[_upper(size, 1)] = natural[size:]
        values, vectors = np.linalg.eigh(np.eye(size) + np.nan_to_num(upper + upper.T, nan=2))
        if not (values[0] > -1e-12 and (deviations >= 0).all()):
            return np.full(len(natural), np.nan)
        # By way of any root, since a Cholesky decomposition refuses a singular matrix.
        root = deviations[:, None] * vectors * np.sqrt(np.maximum(values, 0))
        transposed = np.linalg.qr(np.linalg.solve(self.basis, root).T).R
        transposed *= np.copysign(1, transposed.diagonal())[:, None]
        return transposed[_upper(size)]

    def jacobian(self, working: Floats) -> Floats:
        """With row j of basis L as sigma_j a_j, rho_jk is a_j . a_k."""
        deviations, directions = self._polar(working)
        size, changes = len(deviations), np.array([self.factor(x) for x in np.eye(len(working))])
        lengthening = (changes * directions).sum(axis=2)
        turning = changes - lengthening[:, :, None] * directions
        turning /= np.where(deviations > 0, deviations, np.inf)[:, None]
        half = turning @ directions.T
        j, k = _upper(size, 1)
        jacobian = np.hstack([lengthening, half[:, j, k] + half[:, k, j]]).T
        # A column of zeros is held. It maps to itself, so that the matrix has an inverse.
        columns = _upper(size)[0]
        (held,) = (np.bincount(columns, working != 0)[columns] == 0).nonzero()
        jacobian[held, held] = 1
        return jacobian

    def _polar(self, working: Floats) -> tuple[Floats, Floats]:
        factor = self.factor(working)
        deviations = np.linalg.norm(factor, axis=1)
        return deviations, factor / np.where(deviations > 0, deviations, np.inf)[:, None]
