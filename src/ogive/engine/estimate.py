"""A fitted model on plain arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ogive.docstrings import documented
from ogive.engine.blas import numerics
from ogive.engine.covariance import Covariance
from ogive.engine.dataset import Groups
from ogive.engine.design import Floats
from ogive.engine.estimator import BoundaryFit, estimator_of
from ogive.engine.intervals import bootstrap_draws
from ogive.engine.kernel import Kernel
from ogive.engine.locks import cached_property
from ogive.engine.maximize import Solution
from ogive.engine.newton import newton_step
from ogive.engine.null_model import null_objective
from ogive.engine.profile import trace
from ogive.engine.record import Maximum, Record
from ogive.engine.sampling import Sampling, clustered
from ogive.engine.sandwich import choose_kind, covariance
from ogive.errors import SpecificationError, warn

if TYPE_CHECKING:
    from ogive.engine.wild import WildResult


@documented({})
class Estimate:
    """A fit on plain arrays, which `Model.fit` returns.

    Its `record` holds no rows, and its `solution` leads to them. `names`, `params`, `bse` and
    `cov` leave out collinear columns.

    Examples
    --------
    {latent}
    >>> fit = og.arrays.probit(latent > 0, x).fit()
    >>> fit.params.round(3)
    array([0.438, 0.936])
    """

    def __init__(self, solution: Solution, sampling: Sampling, errors: Covariance) -> None:
        self.solution, self.record = solution, _record(solution, sampling, errors)

    @property
    def names(self) -> list[str]:
        """The parameters, in order."""
        return self.record.names

    @property
    def params(self) -> Floats:
        """The estimates. sigma and rho are on their natural scale."""
        return self.record.params

    @property
    def bse(self) -> Floats:
        """The standard errors: NaN for a parameter that is held, or that the data give none."""
        return self.record.bse

    @property
    def cov(self) -> Floats:
        """The covariance of `params`."""
        return self.record.cov

    @property
    def llf(self) -> float:
        """The maximised log-likelihood; NaN for an estimator that has none."""
        return self.record.llf

    @property
    def nobs(self) -> int:
        """The number of observations, with frequencies counted."""
        return self.record.nobs

    @property
    def df_resid(self) -> float:
        """The degrees of freedom of t, as PSUs less strata; infinite where z applies."""
        return self.record.covariance.df or np.inf

    @property
    def notes(self) -> list[str]:
        """What was left out, held at a boundary or approximated."""
        return list(self.record.notes)

    @documented({})
    def with_vcov(
        self,
        vcov: str | None = None,
        clusters: Sequence[Groups] | None = None,
        reps: int | None = None,
        seed: int | None = None,
    ) -> "Estimate":
        """The same fit with other standard errors.

        Parameters
        ----------
        vcov : str, optional
            As in `Model.fit`.
        clusters : sequence of Groups, optional
            The groupings to cluster by. None keeps the fit's own, and () drops them.
        reps, seed : int, optional
            The bootstrap's replicates (200) and seed (0).

        Returns
        -------
        Estimate

        Examples
        --------
        {latent}
        >>> fit = og.arrays.probit(latent > 0, x).fit()
        >>> fit.with_vcov("robust").bse.round(3)
        array([0.048, 0.062])
        """
        objective = self.solution.objective
        if clusters is not None:
            objective = objective.on(clustered, clusters)
        sampling = Sampling.of(objective.shards)
        kind = choose_kind(estimator_of(objective), sampling, vcov, reps)
        solution = replace(self.solution, objective=objective)
        with numerics(len(objective.parameters)):
            errors = covariance(solution, sampling, kind, reps, seed)
        for message in errors.warnings:
            warn(message)
        return Estimate(solution, sampling, errors)

    @documented({})
    def replicates(self) -> Floats:
        """`params` in each replicate of the bootstrap that converged.

        Returns
        -------
        ndarray
            A row for each replicate.

        Examples
        --------
        {latent}
        >>> og.arrays.probit(latent > 0, x).fit(vcov="bootstrap", reps=20).replicates().shape
        (20, 2)
        """
        return bootstrap_draws(self.record.covariance)[:, self.record.reported]

    @documented({})
    def wild_test(
        self, hypothesis: str | Sequence[str], reps: int | None = None, seed: int | None = None
    ) -> "WildResult":
        """The wild score bootstrap over the fit's clusters, with the hypothesis imposed.

        Parameters
        ----------
        hypothesis : str or list of str
            Linear equalities in `names`.
        reps, seed : int, optional
            The replicates (9,999) and seed (0).

        Returns
        -------
        WildResult
            It has `statistic`, `df`, `pvalue` and `reps`.

        Examples
        --------
        {latent}
        >>> fit = og.arrays.probit(latent > 0, x, cluster=np.arange(1000) % 7).fit()
        >>> fit.wild_test("x1 = 1").reps
        128
        """
        from ogive.engine.wild import score_bootstrap

        return score_bootstrap(self.solution, self.record.sampling, hypothesis, {}, reps, seed)

    @documented({})
    def scores(self) -> Floats:
        """Each row's, or each panel's, weighted score in `params`. Panels come in code order.

        Returns
        -------
        ndarray

        Examples
        --------
        {latent}
        >>> fit = og.arrays.probit(latent > 0, x).fit()
        >>> fit.scores().shape
        (1000, 2)
        """
        objective = self.solution.objective
        values = objective.expand(self.solution.point.theta)
        scores = np.vstack(objective.kernels.gather(_scores, values))
        working, reported = objective.conditioning @ values, self.record.reported
        jacobian = objective.parameters.to_natural(working, objective.conditioning)
        return scores[:, reported] @ np.linalg.inv(jacobian[np.ix_(reported, reported)])

    @documented({})
    def index_derivatives(self) -> Floats:
        """Each observation's derivative of its log-likelihood in each linear index.

        Returns
        -------
        ndarray
            A row for each index, and a column for each observation.

        Examples
        --------
        {latent}
        >>> fit = og.arrays.probit(latent > 0, x).fit()
        >>> fit.index_derivatives().shape
        (1, 1000)
        """
        objective = self.solution.objective
        values = objective.expand(self.solution.point.theta)
        return np.hstack(objective.kernels.gather(_derivatives, values))

    @documented({})
    def random_effects(self) -> dict[str, Floats]:
        """The random effects of each innermost group, given its outcomes.

        Returns
        -------
        dict of ndarray
            The position of a "row" of each group, and each effect's posterior "mean" and "sd".

        Examples
        --------
        {latent}
        >>> y = latent + random.normal(size=100).repeat(10) > 0
        >>> fit = og.arrays.probit(y, x, panel=np.arange(1000) // 10).fit()
        >>> fit.random_effects()["mean"].shape
        (100,)
        """
        return estimator_of(self.solution.objective).random_effects(self.solution)

    @cached_property
    def boundary_fits(self) -> list[BoundaryFit]:
        objective = self.solution.objective
        with numerics(len(objective.parameters)):
            return list(estimator_of(objective).boundary_fits(self.solution))

    @cached_property
    def null(self) -> Record:
        """The same model with constants and ancillary parameters only, and no constraints."""
        objective = self.solution.objective
        with numerics(len(objective.parameters)):
            null = null_objective(objective)
            solution = estimator_of(null).solve(null, None)
            errors = Covariance(estimator_of(null).bread(solution), "oim")
        return _record(solution, self.record.sampling, errors)

    @documented({})
    def score_statistic(self) -> tuple[float, int]:
        """The Lagrange multiplier statistic g' inv(-H) g for the constraints, or its robust form.

        Returns
        -------
        tuple of float and int
            The chi-squared statistic, and its degrees of freedom.

        Examples
        --------
        {latent}
        >>> fit = og.arrays.probit(latent > 0, x).fit(constraints="x1 = 1")
        >>> round(fit.score_statistic()[0], 2)
        1.13
        """
        objective, point = self.solution.objective, self.solution.point
        if objective.constraints is None:
            raise SpecificationError("The score test needs a fit with constraints.")
        free, theta = objective.unconstrained(), objective.expand(point.theta)
        held = free.fixed | (point.held & ~objective.fixed)
        _, score, hessian = free.evaluate(theta)
        step, concave = newton_step(score, hessian, held)
        if self.record.covariance.kind == "opg" or not concave:
            step = newton_step(score, -free.outer(theta, 1)[2], held)[0]
        count = len(objective.constraints.texts)
        if self.record.covariance.kind in ("oim", "opg"):
            return float(score @ step), count
        if self.record.covariance.kind == "classical":  # the value is minus half the sum of squares
            return float(score @ step) * objective.nobs / (-2 * point.loglik), count
        # The robust form: a Wald test on the one-step estimate, with the sandwich taken here.
        solution = Solution(free, replace(point, theta=theta, hessian=hessian, held=held))
        kind = self.record.sampling.sandwich_kind
        rows = objective.constraints.matrix @ free.jacobian
        errors = covariance(solution, self.record.sampling, kind, None, None)
        if errors.is_singular(rows):
            raise SpecificationError(
                "The score test cannot be made: some combination of the constraints has no "
                "variance. They may outnumber the clusters."
            )
        return float(rows @ step @ np.linalg.solve(errors.between(rows), rows @ step)), count

    @documented({})
    def profile(self, name: str, values: ArrayLike) -> Floats:
        """The log-likelihood maximised over all parameters but one.

        Parameters
        ----------
        name : str
            The parameter to hold.
        values : array_like
            The values to hold it at, on its natural scale.

        Returns
        -------
        ndarray
            NaN where there is no maximum.

        Examples
        --------
        {latent}
        >>> fit = og.arrays.probit(latent > 0, x).fit()
        >>> fit.profile("x1", [0.9, 1, 1.1]).round(1)
        array([-502.6, -502.9, -505.9])
        """
        objective, parameters = self.solution.objective, self.solution.objective.parameters
        if name not in self.names:
            raise SpecificationError(f"{name!r} is not a parameter. They are {self.names}.")
        slot = parameters.names.index(name)
        jacobian = objective.jacobian[slot]
        if (
            np.count_nonzero(jacobian) != 1
            or not jacobian[slot]
            or not estimator_of(objective).has_profile
        ):
            raise SpecificationError(f"{name} cannot be profiled in this fit. Use constraints=.")
        transform = parameters.transform_of(slot)
        if not transform.is_separate:
            raise SpecificationError(f"{name} cannot be profiled, as its effects are correlated.")
        with numerics(len(objective.parameters)):
            working = np.array(
                [transform.working(np.array([value]))[0] for value in np.ravel(values)]
            )
            return trace(self.solution, slot, working / jacobian[slot])


def _record(solution: Solution, sampling: Sampling, errors: Covariance) -> Record:
    objective, point = solution.objective, solution.point
    estimator, parameters = estimator_of(objective), objective.parameters
    working, reported = objective.working(point.theta), ~objective.omitted
    values, held = parameters.natural(working), solution.at_boundary
    if objective.constraints is not None:
        held = held | objective.constraints.pinned()
    llf, at_boundary = float(estimator.reported_loglik(solution)), estimator.at_boundary(solution)
    maxima = tuple(
        Maximum(
            other.loglik,
            parameters.natural(objective.working(other.theta))[reported],
            not (other.held & ~objective.fixed).any(),
        )
        for other in solution.maxima
    )
    return Record(
        description=estimator.describe(solution),
        outcome=estimator.outcome,
        parameters=parameters,
        values=values,
        reported=reported,
        solved=objective.fixed[reported],
        held=held[reported],
        jacobian=parameters.to_natural(working, objective.jacobian)[reported],
        covariance=errors,
        theta_scale=objective.scale,
        sampling=sampling,
        constraints=objective.constraints,
        llf=llf,
        nobs=round(objective.nobs),
        total_weight=objective.mean_weight * objective.length,
        converged=point.converged,
        maxima=maxima or (Maximum(llf, values[reported], not np.count_nonzero(at_boundary)),),
        constants=tuple(map(objective.constant_of, parameters.equations)),
        relations=tuple(design.relations for design in objective.conditioned),
        notes=(*estimator.notes, *solution.notes, *solution.warnings, *errors.warnings),
        absorbed=estimator.absorbed(solution),
    )


def _scores(kernel: Kernel, values: Floats) -> Floats:
    return kernel.scores(values)


def _derivatives(kernel: Kernel, values: Floats) -> Floats:
    return kernel.derivatives(values)
