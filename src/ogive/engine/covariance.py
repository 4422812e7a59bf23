"""A covariance of theta, and the errors that it gives to functions of theta."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.linalg import lapack

from ogive.engine.design import Floats, Mask

# A variance below this share of what the likelihood's curvature implies is rounding noise.
NOISE = 1e-10
# From this many parameters, a sparse product can repay making a sparse matrix.
WIDE = 300


@dataclass(frozen=True, slots=True)
class Covariance:
    """`matrix` is zero in the rows and columns of parameters that were held.

    A `jacobian` has a row for each quantity: its derivative in theta. Every error and test goes
    through the methods here, so that all agree on which quantities have no variance.
    """

    matrix: Floats
    kind: str  # a value of `vcov`, "cluster" or "survey"
    clusters: tuple[tuple[str, int], ...] = ()  # each grouping's name and count
    df: float | None = None  # for t; None for z
    # A row for each bootstrap replicate that converged: not theta, but a record's `values`.
    draws: Floats | None = None
    warnings: tuple[str, ...] = ()
    # The covariance that rounding alone could give. None if `matrix` exceeds it in all directions.
    floor: Floats | None = None
    # The statistic that a Wald test reports. Given `df`, the p-value comes from F in each case.
    wald_form: Literal["chi2", "F", "adjusted F"] = "chi2"
    # To draw a bootstrap's resamples again: its seed, and the numbers of those with no estimate.
    seed: int = 0
    failed: tuple[int, ...] = ()

    @property
    def reps(self) -> int:
        return 0 if self.draws is None else len(self.draws)

    def errors(self, jacobian: Floats) -> Floats:
        """Standard errors: NaN where the data give none, and 0 only for a constant."""
        variances = variances_of(jacobian, self.matrix)
        if self.floor is not None:
            least = variances_of(jacobian, self.floor)
            variances[(variances <= least) & (least > 0)] = np.nan
        return np.sqrt(np.maximum(variances, 0))

    def between(self, jacobian: Floats) -> Floats:
        """The quantities' covariance, with NaN for those that have no error."""
        matrix = sandwiched(jacobian, self.matrix)
        if self.floor is not None:
            unknown = np.isnan(self.errors(jacobian))
            matrix[unknown] = matrix[:, unknown] = np.nan
        return matrix

    def is_singular(self, jacobian: Floats) -> bool:
        """Whether some combination of the quantities has no error, and is no constant."""
        if self.floor is None:
            return False
        # Roots keep twice the digits, which a cubic in the calendar year needs.
        least = jacobian @ root_of(self.floor)
        sizes = np.linalg.norm(least, axis=1)
        jacobian, least = (each[sizes > 0] / sizes[sizes > 0, None] for each in (jacobian, least))
        directions, lengths, _ = np.linalg.svd(least, full_matrices=False)
        distinct = (directions[:, lengths > NOISE] / lengths[lengths > NOISE]).T @ jacobian
        return bool((np.linalg.svdvals(distinct @ root_of(self.matrix)) <= 1).any())

    def no_error_for(self, what: str) -> str:
        """The warning for quantities that `errors` makes NaN."""
        cause = (
            "the rows at stake are fitted exactly, or the fit is at a singular point, as when a "
            "scale equation can stand in for a slope"
        )
        if self.clusters:
            names = " and ".join(name for name, _ in self.clusters)
            cause = (
                f"the clusters of {names} leave no variance, as when dummies are clustered by "
                f"themselves, or {cause}"
            )
        return f"The data give no standard error for {what}, so NaN is shown. Either {cause}."


def variances_of(jacobian: Floats, matrix: Floats) -> Floats:
    """The diagonal of J M J'."""
    return np.asarray(np.vecdot(_compact(jacobian) @ matrix, jacobian))


def sandwiched(jacobian: Floats, matrix: Floats) -> Floats:
    """J M J', for a symmetric M."""
    compact = _compact(jacobian)
    return np.asarray(compact.dot(compact.dot(matrix).T))


def _compact(jacobian: Floats) -> Any:
    """Sparse if that pays: a wide factor's parameters each depend on few entries of theta."""
    if jacobian.shape[-1] >= WIDE and np.count_nonzero(used := jacobian != 0) < used.size / 50:
        from scipy.sparse import csr_array

        # SciPy's own search for the entries takes ten times as long.
        places = np.unravel_index(np.flatnonzero(used), used.shape)
        return csr_array((jacobian[places], places), used.shape)
    return jacobian


def root_of(matrix: Floats) -> Floats:
    """R with R R' equal to a covariance, less any part that is negative or rounding noise."""
    unit = np.sqrt(np.abs(matrix.diagonal()))
    divisor = np.where(unit > 0, unit, 1)
    scaled = matrix / divisor / divisor[:, None]
    # Most covariances have no such part, and Cholesky's root takes a twentieth of the time.
    padded = scaled + np.diag(unit == 0)
    root, failed = lapack.dpotrf(padded, lower=True) if len(unit) else (padded, True)
    if not failed and lapack.dpocon(root, np.linalg.norm(padded, 1), "L")[0] > 1e-10:
        return np.asarray(unit[:, None] * root)
    variances, axes = np.linalg.eigh(scaled)
    variances[variances < 1e-14 * variances.max(initial=0)] = 0
    return np.asarray(unit[:, None] * axes * np.sqrt(variances))


def invert(matrix: Floats, held: Mask) -> Floats:
    """The inverse of a positive definite matrix's free part, among zeros; NaN if it is singular."""
    if np.count_nonzero(held):
        free = np.ix_(~held, ~held)
        inverse = np.zeros_like(matrix)
        inverse[free] = invert(matrix[free], held[~held])
        return inverse
    if not matrix.size:
        return matrix
    root, failed = lapack.dpotrf(matrix)
    if failed:
        return np.full_like(matrix, np.nan)
    inverse_root = lapack.dtrtri(root)[0]
    return inverse_root.dot(inverse_root.T)
