"""A likelihood with its data: what the functions of ogive.arrays return."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ogive.config import using_threads
from ogive.docstrings import documented
from ogive.engine.blas import numerics
from ogive.engine.conditioning import SUSPECT_SHARE
from ogive.engine.covariance import Covariance
from ogive.engine.dataset import Rows, Shards, total
from ogive.engine.design import Floats
from ogive.engine.estimate import Estimate
from ogive.engine.estimator import Estimator, estimator_of
from ogive.engine.kernel import Basis, Kernel
from ogive.engine.locks import cached_property
from ogive.engine.maximize import Solution, is_on_ridge, least_share, runaways
from ogive.engine.objective import Objective
from ogive.engine.progress import Progress
from ogive.engine.sampling import Sampling
from ogive.engine.sandwich import choose_kind, covariance
from ogive.engine.scales import refuse_distant_scales
from ogive.engine.separation import refuse_hidden_separation
from ogive.errors import (
    ConvergenceError,
    DataError,
    SeparationError,
    SpecificationError,
    listed,
    warn,
)

Start: TypeAlias = Mapping[str, float] | ArrayLike | str | None


@documented({})
class Model:
    """A likelihood with its data. The functions of ogive.arrays return one.

    Parameters are in the order of `names`, with sigma and rho on their natural scale.

    Examples
    --------
    {latent}
    >>> model = og.arrays.tobit(np.maximum(latent, 0), x, left=0)
    >>> model.names
    ['Intercept', 'x1', 'sigma']
    """

    def __init__(self, likelihood: Estimator, shards: Shards[Rows]) -> None:
        self.likelihood, self.shards = likelihood, shards

    def __getstate__(self) -> dict[str, Any]:
        return {"likelihood": self.likelihood, "shards": self.shards}

    @property
    def names(self) -> list[str]:
        """The parameters, in order."""
        return list(self.likelihood.parameters.names)

    @documented({})
    def loglike(self, params: ArrayLike) -> float:
        """The log-likelihood, summed over the rows with their weights.

        Parameters
        ----------
        params : array_like
            A value for each of `names`.

        Returns
        -------
        float

        Examples
        --------
        {latent}
        >>> model = og.arrays.probit(latent > 0, x)
        >>> print(round(model.loglike([0, 0]), 2))
        -693.15
        """
        working = self._working(params)
        return total(self._kernels, _evaluate, working, 0)[0]

    @documented({})
    def score(self, params: ArrayLike) -> Floats:
        """The gradient of `loglike`.

        Parameters
        ----------
        params : array_like
            A value for each of `names`.

        Returns
        -------
        ndarray

        Examples
        --------
        {latent}
        >>> model = og.arrays.probit(latent > 0, x)
        >>> model.score([0, 0]).round(1)
        array([183.5, 389.6])
        """
        working = self._working(params)
        score = total(self._kernels, _evaluate, working, 1)[1]
        return score @ self._inverse_jacobian(working)

    @documented({})
    def scores(self, params: ArrayLike) -> Floats:
        """Each row's weighted score, or each panel's.

        Parameters
        ----------
        params : array_like
            A value for each of `names`.

        Returns
        -------
        ndarray

        Examples
        --------
        {latent}
        >>> model = og.arrays.probit(latent > 0, x)
        >>> model.scores([0, 0]).shape
        (1000, 2)
        """
        working = self._working(params)
        scores = np.vstack(self._kernels.gather(_scores, working))
        return scores @ self._inverse_jacobian(working)

    @documented({})
    def hessian(self, params: ArrayLike) -> Floats:
        """The matrix of second derivatives of `loglike`.

        Parameters
        ----------
        params : array_like
            A value for each of `names`.

        Returns
        -------
        ndarray

        Examples
        --------
        {latent}
        >>> model = og.arrays.probit(latent > 0, x)
        >>> model.hessian([0, 0]).diagonal().round(1)
        array([-636.6, -608.8])
        """
        working = self._working(params)
        _, score, hessian = total(self._kernels, _evaluate, working, 2)
        inverse = self._inverse_jacobian(working)
        for block in self.likelihood.parameters.ancillary:
            span = block.span
            hessian[span, span] -= block.transform.curvature(working[span], (score @ inverse)[span])
        return inverse.T @ hessian @ inverse

    @documented({})
    def fit(
        self,
        *,
        vcov: str | None = None,
        reps: int | None = None,
        seed: int | None = None,
        constraints: str | Sequence[str] | None = None,
        start: Start = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Estimate:
        """Maximise the likelihood.

        Parameters
        ----------
        vcov : str, optional
            "oim" (the observed information), "opg", "robust" or "bootstrap". The default is the
            model's own, or robust errors if there are sampling weights or clusters.
        reps, seed : int, optional
            The bootstrap's replicates (200) and seed (0).
        constraints : str or list of str, optional
            Linear equalities in `names`, as in "x1 = x2".
        start : dict, array_like or str, optional
            Starting values, by name or one for each of `names`.
        threads : int, optional
            By default, every core that the process may use. Results do not depend on it.
        progress : bool, optional
            A progress bar. By default it shows on a terminal or in a notebook, after 2 seconds.

        Returns
        -------
        Estimate
            It has `names`, `params`, `bse`, `cov`, `llf`, `nobs` and `notes`.

        Examples
        --------
        {latent}
        >>> model = og.arrays.probit(latent > 0, x)
        >>> model.fit(vcov="robust").bse.round(3)
        array([0.048, 0.062])
        """
        likelihood = self.likelihood
        size = len(likelihood.parameters)
        with using_threads(threads), Progress(likelihood.name, progress), numerics(size):
            objective = self._objective(constraints)
            sampling = Sampling.of(objective.shards)
            kind = choose_kind(estimator_of(objective), sampling, vcov, reps)
            solution = _solve(objective, sampling, start)
            if objective.thinning() > 1 and _is_ill_conditioned(solution):
                # An outlier outside the sample can make columns collinear that were not so in it.
                exact = self._objective(constraints, on_sample=False)
                pairs = zip(objective.bases, exact.bases, strict=True)
                if any(old.mix is None and new.mix is not None for old, new in pairs):
                    solution = _solve(exact, sampling, start)
            refuse_distant_scales(solution)
            if not solution.point.converged:
                raise _failure(solution, sampling, start)
            errors = covariance(solution, sampling, kind, reps, seed)
            solution.warnings[:0] = _findings(solution)
            estimate = Estimate(solution, sampling, errors)
        for message in (*solution.warnings, *errors.warnings):
            warn(message)
        return estimate

    def _objective(self, constraints: Any, on_sample: bool = True) -> Objective:
        return Objective(self.likelihood, self.shards, constraints, on_sample=on_sample)

    @cached_property
    def _kernels(self) -> Shards[Kernel]:
        bases = [Basis.raw(design) for design in self.likelihood.designs]
        return self.shards.map(self.likelihood.kernel, bases)

    def _working(self, params: ArrayLike) -> Floats:
        values = np.array(params, dtype=np.float64)
        if values.shape != (len(self.names),):
            raise SpecificationError(f"Expected values for {self.names}, not shape {values.shape}.")
        with np.errstate(all="ignore"):
            return self.likelihood.parameters.working(values)

    def _inverse_jacobian(self, working: Floats) -> Floats:
        jacobian = self.likelihood.parameters.to_natural(working, np.eye(len(working)))
        return np.asarray(np.linalg.inv(jacobian))


def _solve(objective: Objective, sampling: Sampling, start: Start) -> Solution:
    try:
        theta = None if start is None else _starting_theta(objective, start)
        solution = estimator_of(objective).solve(objective, theta)
        point = solution.point
        if point.converged and (solution.cause or is_on_ridge(solution.objective, point)):
            point.converged = False
        refuse_hidden_separation(solution.objective, point)
        return solution
    except SeparationError as error:
        error.result = _last_iterate(Solution(objective, error.result), sampling)
        raise


def _is_ill_conditioned(solution: Solution) -> bool:
    point = solution.point
    return not (point.converged and least_share(point.hessian, point.held) > SUSPECT_SHARE)


def _evaluate(kernel: Kernel, working: Floats, order: int) -> tuple[float, Floats, Floats]:
    return kernel.evaluate(working, order, 1)


def _scores(kernel: Kernel, working: Floats) -> Floats:
    return kernel.scores(working)


def _starting_theta(objective: Objective, start: Any) -> Floats:
    likelihood, parameters = estimator_of(objective), objective.parameters
    if isinstance(start, str):
        return likelihood.named_start(objective, start)
    values = parameters.natural(objective.working(likelihood.start(objective)))
    try:
        given = (
            start if hasattr(start, "items") else dict(zip(parameters.names, start, strict=True))
        )
        named = {name: float(value) for name, value in given.items()}
    except (TypeError, ValueError):
        raise SpecificationError(
            f"start must map names to numbers, or have a number for each of {parameters.names}."
        ) from None
    for name, value in named.items():
        if name not in parameters.names:
            raise SpecificationError(f"start names {name!r}, which is none of {parameters.names}.")
        values[parameters.names.index(name)] = value
    working = parameters.working(values)
    for slot in np.flatnonzero(~np.isfinite(working)):
        raise SpecificationError(f"start gives {parameters.names[slot]} an impossible value.")
    return objective.theta(np.clip(working, -objective.limit, objective.limit))


def _last_iterate(solution: Solution, sampling: Sampling) -> Estimate:
    unknown = Covariance(np.full_like(solution.point.hessian, np.nan), "oim")
    return Estimate(solution, sampling, unknown)


def _failure(solution: Solution, sampling: Sampling, start: Start) -> Exception:
    objective, point = solution.objective, solution.point
    if not np.isfinite(point.loglik):
        objective.shards.gather(_refuse_non_finite)
        if start is not None or objective.constraints is not None:
            return SpecificationError(
                "The likelihood is zero at the values that start or constraints give. Check that "
                "cut points rise and that correlations fit together."
            )
    if solution.cause:
        message = f"{objective.likelihood.name} has no maximum to find: {solution.cause}"
        return ConvergenceError(message, _last_iterate(solution, sampling))
    moving = listed(runaways(objective, point))
    return ConvergenceError(
        f"{objective.likelihood.name} found no maximum in {point.iterations} iterations: {moving} "
        "kept moving. The data may not identify them; try a simpler model or other starting "
        "values. The error's .result is the last iterate.",
        _last_iterate(solution, sampling),
    )


def _refuse_non_finite(rows: Rows) -> None:
    """Conditioning may have seen only a sample of the rows."""
    for design in rows.designs:
        for position, column in design.plain():
            if not np.isfinite(
                column if design.observed is None else column[design.observed]
            ).all():
                raise DataError(
                    f"The regressor {design.names[position]} has missing or infinite values. "
                    "Drop those rows."
                )


def _findings(solution: Solution) -> list[str]:
    """What was left out, or held at a boundary."""
    objective, findings = solution.objective, []
    names = objective.parameters.names
    if np.count_nonzero(objective.collinear):
        omitted = ", ".join(names[slot] for slot in np.flatnonzero(objective.collinear))
        findings.append(f"Left out as constant or collinear with earlier columns: {omitted}.")
    if objective.parameters.ancillary:
        for slot in np.flatnonzero(estimator_of(objective).at_boundary(solution)):
            value = objective.parameters.natural(objective.working(solution.point.theta))[slot]
            findings.append(
                f"{names[slot]} has no interior maximum: the likelihood peaks at its boundary. "
                f"It is held at {value:.5g} with no standard error, and the other errors take it "
                "as known."
            )
    return findings
