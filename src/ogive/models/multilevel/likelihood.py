"""Normal random effects in the indices of any model whose family gives second derivatives."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ogive.engine.boundary import held_at_boundary
from ogive.engine.dataset import Local, Rows
from ogive.engine.description import Description
from ogive.engine.design import Column, Floats, Mask
from ogive.engine.estimator import BoundaryFit, Estimator
from ogive.engine.kernel import Basis, Family, Index, Kernel
from ogive.engine.maximize import Solution, warm_start
from ogive.engine.model import Model
from ogive.engine.newton import Point, newton, newton_step
from ogive.engine.objective import Objective
from ogive.engine.quadrature import Loadings, MultilevelKernel, nested
from ogive.engine.search import ROUGH_TOLERANCE
from ogive.models.multilevel import identification
from ogive.models.multilevel.accuracy import SETTLED, runaway_effects, settle
from ogive.models.multilevel.structure import add_effects, largest_deviation

# Until a fit has chosen, how far the rules are raised, by the number of effects less one.
CAUTIOUS = (7, 6, 4, 3, 2, 2)
# A column of a Cholesky factor has vanished below this share of its scale.
VANISHED = 1e-4
# As the correlation of a row's errors nears +-1, the integrand gets a kink that no rule resolves.
CORRELATION_LIMIT = math.atanh(0.99)
# The effects' shares of the latent variance that are tried as a start.
SHARES = (0.5, 0.12, 0.03)


class RandomEffects(Estimator):
    """Each equation of a mean has effects. If it is equation k, it must be index k as well."""

    # The score is that of the exact integral, so it agrees with the value only to the rule's error.
    noise = 1e-5

    def __init__(self, pooled: Estimator, rows: Rows) -> None:
        super().__init__(pooled.description, pooled.outcome, ())
        self.pooled, self.parameters = pooled, pooled.parameters
        self.designs, self.responses, self.notes = pooled.designs, pooled.responses, pooled.notes
        self.covariances, self.partners = pooled.covariances, pooled.partners
        self.levels = [level.take(np.arange(0)) for level in rows.levels]
        equations = self.parameters.equations
        self.loaded = [k for k, each in enumerate(equations) if each.role not in ("scale", "cut")]
        self.blocks = add_effects(self.parameters, rows.levels, self.loaded)
        self.effects = tuple(effect for block in self.blocks for effect in block.effects)
        self.is_effect = np.arange(len(self.parameters)) >= self.blocks[0].span.start
        self.raised = CAUTIOUS[len(self.effects) - 1]

    def describe(self, solution: Solution) -> Description:
        pooled, details = self.pooled.describe(solution), solution.details
        boundary_llf, constants = {}, dict(pooled.constants)
        if len(self.effects) == 1 and "pooled_llf" in details:
            boundary_llf[self.parameters.names[-1]] = details["pooled_llf"]
        if "ranges" in details:
            working = solution.objective.expand(solution.point.theta)
            constants["largest_deviation"] = largest_deviation(
                self.blocks, working, details["ranges"]
            )
        accuracy = f"Integrated by adaptive quadrature, to within {SETTLED} standard errors."
        return replace(
            pooled,
            variants=(*pooled.variants, "random effects"),
            settings=(*pooled.settings, accuracy),
            dependence="random effect",
            shows_r_squared=False,
            boundary_llf=boundary_llf,
            constants=constants,
            effects=self.effects,
            inner_groups=tuple(details.get("inner_groups", ())),
        )

    def findings(self, solution: Solution) -> list[str]:
        return self.pooled.findings(solution)

    def typical_covariance(self, solution: Solution, bread: Floats) -> Floats:
        return self.pooled.typical_covariance(solution, bread)

    def family(self) -> Family:
        return self.pooled.family()

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        return self.pooled.indices(rows, bases)

    def kernel(self, rows: Rows, bases: Sequence[Basis]) -> Kernel:
        indices = self.indices(rows, bases)
        loadings = Loadings(
            np.bincount([effect.level for effect in self.effects]).tolist(),
            [(k, self._log_scale(k, indices)) for k in self.loaded],
            [x for k in self.loaded for block in self.blocks for x in block.loadings(k, rows)],
        )
        rows, size = nested(rows, self.pooled), len(self.parameters)
        return MultilevelKernel(self.family(), indices, rows, loadings, size, self.raised)

    def _log_scale(self, number: int, indices: Sequence[Index]) -> int:
        """The index that is the log of an equation's error's standard deviation, or -1."""
        sigmas = self.parameters.with_role("sigma")
        own = (k for k, index in enumerate(indices) if index.constant in sigmas)
        return next(own, indices[number].divisor)

    def separation_constraints(self, rows: Rows) -> list[Mapping[int, Column]]:
        return self.pooled.separation_constraints(rows)

    def start(self, objective: Objective) -> Floats:
        return self._share_variance(objective, self.pooled.start(objective))

    def _concave_start(self, objective: Objective, pooled: Floats) -> Floats:
        """Far above its variances the likelihood is convex, and Newton's steps leap about."""
        for share in SHARES:
            theta = self._share_variance(objective, pooled, share)
            _, score, hessian = objective.evaluate(theta, 2, objective.thinning())
            step, is_concave = newton_step(score, hessian, objective.fixed)
            if is_concave and (np.abs(step) < objective.scale / 2).all():
                return theta + step
            if is_concave or score[self.is_effect] @ theta[self.is_effect] > 0:
                break
        return theta

    def _share_variance(self, objective: Objective, pooled: Floats, share: float = 0.5) -> Floats:
        """A pooled estimate, with a share of its error's variance given to the effects."""
        theta, parameters = pooled.copy(), self.parameters
        means = [parameters.equations[k] for k in self.loaded]
        if sigmas := parameters.with_role("sigma"):
            deviation = math.exp(theta[sigmas[0]]) * math.sqrt(share)
            theta[sigmas] += math.log(1 - share) / 2
        elif (variance := self.description.latent_variance) is not None:
            growth = 1 / math.sqrt(1 - share)
            deviation = growth * math.sqrt(share * variance)
            for mean in means:
                theta[mean.slots()] *= growth
                # The offset cannot grow with the rest of the index, so the constants grow for it.
                offset = objective.conditioned[mean.design].regression.offset
                theta[list(mean.constants)] += mean.sign * offset * (growth - 1)
        else:  # a log link, whose mean the effects multiply by exp(variance / 2)
            deviation = math.sqrt(share)
            theta[list(means[0].constants)] -= deviation**2 / 2
            dispersions = parameters.with_role("dispersion")
            theta[dispersions] = np.maximum(0.7 * np.abs(theta[dispersions]), 0.1)
        if correlations := parameters.with_role("correlation"):
            theta[correlations] = np.clip(theta[correlations], -1.5, 1.5)
        deviation /= math.sqrt(len(self.levels))
        for block in self.blocks:
            for effect, (diagonal, *_) in zip(block.effects, block.slots(), strict=True):
                theta[diagonal] = deviation * (1 if effect.column is None else 0.3)
        return theta

    def _raised_by(self, objective: Objective, raised: int) -> Objective:
        variant = copy.copy(self)
        variant.raised = raised
        other = objective.using(variant).within(CORRELATION_LIMIT)
        if not raised and self.effects[1:]:
            # From a convex start, Newton's method leaps to variances that need the most nodes.
            other.max_step = np.where(self.is_effect, objective.scale / 2, objective.max_step)
        return other

    def _rising(self, ordered: Objective) -> Callable[[int], Objective]:
        """The objective under each rule, with the data bound once for them all."""
        coarse = self._raised_by(ordered, 0)

        def raised_by(raised: int) -> Objective:
            if not raised:
                return coarse
            finer = self._raised_by(ordered, raised)
            finer.kernels = coarse.kernels.map(MultilevelKernel.raised_by, raised)
            return finer

        return raised_by

    def scanned(self, objective: Objective) -> list[int]:
        return self.pooled.scanned(objective)

    def stand_in(self, objective: Objective) -> Objective:
        """Its maxima are only starts, and its rules are too coarse for Newton's method to end."""
        coarse = self._raised_by(objective.on(nested, self.pooled), 0)
        coarse.likelihood.tolerance = ROUGH_TOLERANCE
        return coarse

    def nearest_maximum(self, objective: Objective, start: Floats | None) -> Solution:
        ordered = objective.on(nested, self.pooled)
        census = identification.census(ordered.shards, self.pooled)
        self._refuse_unidentified(objective, census)
        # The pooled fit meets any separation cheaply, and is the fit at the boundary.
        pooled_objective = ordered.using(self.pooled)
        pooled_objective.fixed = objective.fixed | self.is_effect
        pooled = self.pooled.nearest_maximum(copy.copy(pooled_objective), None).point
        if objective.constraints is None and (cause := self._why_unbounded(census[-1])):
            return Solution(pooled_objective, replace(pooled, converged=False), cause=cause)
        warm, raised_by = start, self._rising(ordered)
        if start is None:
            start = self._concave_start(raised_by(0), pooled.theta)
            warm = warm_start(raised_by(0), start)
        assert warm is not None
        groups = census[0].groups
        point, raised = self._settled(raised_by, groups, (warm, start))
        if not point.converged and (cause := self._why_unsettled(objective, point)):
            return Solution(self._raised_by(objective, raised), point, cause=cause)
        point = self._with_zeros_held(objective, self._signed_like(point, self._diagonal()))
        if any(equation.divides for equation in self.parameters.equations):
            # The pooled likelihood can have several maxima too, and a higher one may be near.
            beside = newton(pooled_objective, np.where(self.is_effect, 0, point.theta))
            if beside.converged and (not pooled.converged or beside.loglik > pooled.loglik):
                pooled = beside
        has_vanished = point.held[self.is_effect].all()
        is_beaten = point.converged and point.loglik < pooled.loglik
        is_free = not objective.fixed[self.is_effect].any()
        if pooled.converged and is_free and (has_vanished or is_beaten):
            point, raised = pooled, 0
        names = [level.groups.name for level in self.levels]
        details = {
            "pooled_llf": pooled.loglik,
            "groups": groups,
            "inner_groups": [(names[k], census[k].groups) for k in range(1, len(names))],
            "ranges": {
                name: tuple(ends)
                for level, found in zip(self.levels, census, strict=True)
                for name, ends in zip(level.slopes, found.ranges.tolist(), strict=True)
            },
        }
        notes = identification.nesting_notes(names, census) + self._singular_notes(point)
        return Solution(self._raised_by(objective, raised), point, notes=notes, details=details)

    def _settled(
        self, raised_by: Callable[[int], Objective], groups: int, starts: tuple[Floats, Floats]
    ) -> tuple[Point, int]:
        """Beside a small variance, Newton's method only creeps towards a singular covariance.

        So a fit that stalls starts again from there: freely, and then held.
        """
        run, ordered = partial(settle, raised_by, groups), raised_by(0)
        last, raised = run(starts, patient=False)
        is_correlated = bool(self.parameters.with_role("effect_correlation"))
        if last.converged or not is_correlated or runaway_effects(ordered, last):
            return last, raised
        theta, slack = last.theta.copy(), SETTLED * ordered.mean_sampling_weight
        for block in self.blocks:
            block.make_singular(theta)
        zeros = (theta == 0) & (last.theta != 0)
        for held in (None, zeros):
            point, raised = run((theta, theta), held, patient=False)
            is_peak = ((point.hessian.diagonal() * ordered.scale**2)[zeros] < slack).all()
            if point.converged and is_peak and point.loglik > last.loglik - slack:
                return point, raised
        return run((last.theta, last.theta))

    def _refuse_unidentified(
        self, objective: Objective, census: Sequence[identification.Census]
    ) -> None:
        names = [level.groups.name for level in self.levels]
        for number, (level, found) in enumerate(zip(self.levels, census, strict=True)):
            slot = next(effect.slot for effect in self.effects if effect.level == number)
            is_overdispersion = self.pooled.shows_overdispersion and number == len(names) - 1
            if not (objective.fixed[slot] or is_overdispersion):
                sigma = self.parameters.names[slot]
                identification.refuse_single_members(names, number, found, sigma)
            identification.refuse_unidentified_slopes(level, found)

    def _why_unbounded(self, innermost: identification.Census) -> str:
        """If a latent outcome never changes within a group, its variance has no finite estimate."""
        if self.pooled.shows_overdispersion and self.description.latent_variance is None:
            return ""
        name = self.levels[-1].groups.name
        for effect in self.effects:
            if (
                effect.level == len(self.levels) - 1
                and not (innermost.varying_outcomes[effect.equation])
            ):
                return (
                    f"{self.parameters.equations[effect.equation].label} never changes within a "
                    f"panel of {name}, so {self.parameters.names[effect.slot]} cannot be "
                    "estimated. Fit one row a panel, without that level of panel=."
                )
        return ""

    def _why_unsettled(self, objective: Objective, point: Point) -> str:
        if runaway_effects(objective, point):
            return (
                "the random effects grow without bound. Given a constant for each panel of "
                f"{self.levels[-1].groups.name}, the regressors predict {self.outcome} perfectly, "
                "or nearly. Use fewer regressors, or leave out panel=."
            )
        for slot in self.parameters.with_role("correlation"):
            if abs(point.theta[slot]) >= CORRELATION_LIMIT:
                name = self.parameters.names[slot]
                return (
                    f"{name} runs to +-1, where the random effects cannot be integrated. Constrain "
                    f"{name}, or fit the equations separately."
                )
        return ""

    def _even_columns(self) -> list[list[int]]:
        """The sets of slots whose joint sign does not matter, and which may all be zero."""
        dispersions = [[slot] for slot in self.parameters.with_role("dispersion")]
        return [*dispersions, *(column for block in self.blocks for column in block.slots())]

    def _diagonal(self) -> Floats:
        signs = np.zeros(len(self.parameters))
        signs[[column[0] for column in self._even_columns()]] = 1
        return signs

    def _signed_like(self, point: Point, theta: Floats) -> Point:
        signs = np.ones(len(theta))
        for column in self._even_columns():
            signs[column] = math.copysign(1, point.theta[column] @ theta[column])
        if signs.min() > 0:
            return point
        return replace(
            point,
            theta=signs * point.theta,
            score=signs * point.score,
            hessian=signs * point.hessian * signs[:, None],
            step=signs * point.step,
        )

    def _with_zeros_held(self, objective: Objective, point: Point) -> Point:
        is_small = np.abs(point.theta) < VANISHED * objective.scale
        if not is_small.any():
            return point
        vanished = np.zeros(len(is_small), bool)
        for column in self._even_columns():
            vanished[column] = is_small[column].all()
        theta, held = held_at_boundary(objective, point, vanished)
        return replace(point, theta=theta, held=held)

    def _singular_notes(self, point: Point) -> list[str]:
        ranks = [sum(not point.held[x].all() for x in block.slots()) for block in self.blocks]
        return [
            f"The {len(block.effects)} random effects of {block.effects[0].groups} have a "
            f"covariance of rank {rank}, so the held correlations follow from the others."
            for block, rank in zip(self.blocks, ranks, strict=True)
            if 1 < rank < len(block.effects)
        ]

    def refit(self, resampled: Objective, solution: Solution) -> Point:
        theta, held = solution.point.theta, solution.point.held
        return self._signed_like(self._maximum(resampled, solution, theta, held), theta)

    def _maximum(self, objective: Objective, near: Solution, start: Floats, held: Mask) -> Point:
        raised_by = self._rising(objective.on(nested, self.pooled))
        first = max(self.raised - 1, 0)
        return settle(raised_by, near.details["groups"], (start, start), held, first)[0]

    def boundary_fits(self, solution: Solution) -> Iterator[BoundaryFit]:
        """Without all of several effects, and without each that the others do not rest on."""
        objective, names = solution.objective, self.parameters.names
        if len(self.effects) == 1 or objective.fixed[self.is_effect].any():
            return
        count = int(np.count_nonzero(self.is_effect))
        yield BoundaryFit(
            "all random effects (conservative)", solution.details["pooled_llf"], count
        )
        sloped = {effect.level for effect in self.effects if effect.column is not None}
        for block in self.blocks:
            for number, effect in enumerate(block.effects):
                if effect.column is None and effect.level in sloped:
                    continue
                dropped = np.isin(np.arange(len(names)), block.slots_of(number))
                start = self._share_variance(objective, solution.point.theta)
                start = np.where(self.is_effect, start * ~dropped, solution.point.theta)
                held = dropped | (solution.point.held & ~self.is_effect)
                point = self._maximum(objective, solution, start, held)
                if point.converged:
                    stated = f"{names[effect.slot].removeprefix('/')} = 0"
                    yield BoundaryFit(stated, point.loglik, int(np.count_nonzero(dropped)))

    def random_effects(self, solution: Solution) -> dict[str, Floats]:
        """Posterior means and deviations, with an entry for each innermost group."""
        objective = self._raised_by(solution.objective, min(self.raised + 1, CAUTIOUS[0]))
        working = objective.expand(solution.point.theta)
        parts = objective.kernels.gather(self._posteriors, working)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _posteriors(self, kernel: Kernel, working: Floats) -> dict[str, Floats]:
        assert isinstance(kernel, MultilevelKernel)
        bounds, posteriors = kernel.nesting.bounds, kernel.posteriors(working)
        found = {"row": kernel.nesting.first_rows(-1)}
        for block in self.blocks:
            level, factor = block.effects[0].level, block.transform().factor(working[block.span])
            first = [x for x in self.effects if x.level == level].index(block.effects[0])
            own = slice(first, first + len(block.effects))
            owners = np.searchsorted(bounds[level], bounds[-1][:-1], "right") - 1
            means, covariances = posteriors[level]
            for effect, row in zip(block.effects, factor, strict=True):
                variances = covariances[:, own, own] @ row @ row
                found[effect.named("mean")] = (means[:, own] @ row)[owners]
                found[effect.named("sd")] = np.sqrt(np.maximum(variances, 0))[owners]
        return found


def with_panel(likelihood: Estimator, rows: Rows) -> Model:
    """The model of this likelihood, with random effects if the rows have panels."""
    if rows.levels:
        likelihood = RandomEffects(likelihood, rows)
    return Model(likelihood, Local(rows))
