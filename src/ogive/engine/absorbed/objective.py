"""The likelihood as a function of the slopes alone, with every effect at its maximum."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ogive.engine.absorbed.kernel import (
    EXACT,
    Effects,
    Part,
    ProjectedKernel,
    Projection,
    WithinSums,
)
from ogive.engine.absorbed.levels import free_effects, level_counts, used_levels
from ogive.engine.absorbed.likelihood import AbsorbedLikelihood
from ogive.engine.absorbed.solvers import (
    Band,
    ConjugateGradients,
    PivotedCholesky,
    is_dense_faster,
    narrow_band,
)
from ogive.engine.conditioning import (
    REDUNDANT_SHARE,
    SINGLE_NOISE,
    Constants,
    condition,
    precision_of,
)
from ogive.engine.dataset import Rows, Shards, total
from ogive.engine.design import Floats, Mask
from ogive.engine.kernel import Basis, Kernel, Sums
from ogive.engine.locks import cached_property
from ogive.engine.newton import Point, newton_step
from ogive.engine.objective import Objective

MOST_ITERATIONS = 100
# The first passes solve the effects no better than this.
LOOSE = 0.1
# A start is found on one block in this many, if that leaves this many rows for each coefficient.
SUBSAMPLE_STRIDE, SUBSAMPLE_ROWS = 15, 300
# Solvers see each level in its own units, so its step is noisier than a slope's.
EFFECTS_TOLERANCE = 1e-6
# Cached values that a copy with other rows must not inherit, and a pickle should not hold.
BY_DATA = ("parts", "band", "iterative", "used", "free_effects")


class ConcentratedPass(NamedTuple):
    """A pass over the rows, with the effects eliminated from Newton's equations."""

    effects: Effects
    loglik: float
    score: Floats
    information: Floats  # the Schur complement
    step: Floats  # Newton's for the other effects, were the slopes to stay
    gain: float  # twice what that step would add
    moments: WithinSums
    solve: Callable[[Floats], Floats]  # S c = r, with this pass's weights
    rank: int | None
    tolerance: float
    stride: int


# It is told the iteration, the decrement and the coefficients' step, and says whether to stop.
Watcher = Callable[[int, float, Floats], bool]


class Concentrated(Objective):
    """`effects` holds the other dimensions' effects where the last fit ended.

    `absorbed` marks the columns that the effects leave nothing of, and `null` has a column for
    each: the combination of working values that changes no fitted value.
    """

    likelihood: AbsorbedLikelihood
    given: Shards[Rows]  # before any were dropped

    def _condition(self, subsample_stride: int) -> None:
        design, size = self.likelihood.designs[0], len(self.parameters)
        counts = self.shards.gather(level_counts)[0]
        groups = counts.pop(self.likelihood.first)
        self.levels, self.other_dimensions = sum(counts), len(counts)
        self.effects = Effects(np.zeros(size), np.zeros(self.levels), np.zeros((self.levels, size)))
        self.absorbed, self.null = np.zeros(size, bool), np.zeros((size, 0))
        self.absorbed_variances = np.zeros(0)
        request = Constants(0, True, True, None)
        self._adopt([condition(self.shards, request, design, subsample_stride)])
        self.is_dense = self.likelihood.needs_dense or (
            is_dense_faster(self.levels, self.length, groups, len(counts)) and self.band is None
        )
        stride = min(SUBSAMPLE_STRIDE, self.length // (SUBSAMPLE_ROWS * (20 + size + self.levels)))
        stride = stride if self.is_dense and stride > 3 and groups > 100 * stride else 1
        state = self.state(self.effects, stride, EXACT if self.levels else LOOSE)
        if stride > 1 and self._redundant(state, 1e-6).any():
            state = self.state(self.effects, 1, EXACT)
        self.first_state: ConcentratedPass | None = state
        self.curvature = state.moments.curvature * state.stride
        # That of the other dimensions' information, where a factorisation has shown it.
        self.rank = (
            state.rank if state.stride == 1 or state.rank == self.levels - len(counts) else None
        )
        if np.isfinite(state.information).all() and (absorbed := self._redundant(state)).any():
            self._leave_out(absorbed, state.information)
            state = self.first_state = self.state(self.effects, state.stride, state.tolerance)
        # Only a regressor's variation within the effects moves the fit.
        spread = np.sqrt(state.information.diagonal() / state.moments.curvature)
        self.scale = np.where(self.omitted | ~(spread > 0), 1, 1 / spread)

    def _redundant(self, state: ConcentratedPass, share: float = REDUNDANT_SHARE) -> Mask:
        """The columns that a Cholesky factorisation in order leaves only rounding noise of."""
        (conditioned,), information = self.conditioned, state.information
        size, curvature = len(information), state.moments.curvature
        squares = curvature * (conditioned.spread**2 + np.square(conditioned.basis.centres))
        if conditioned.basis.mix is not None:
            squares = curvature * conditioned.spread**2
        least = share * state.moments.information.diagonal()[:size] + 1e-26 * squares
        plain = {position for position, _ in self.likelihood.designs[0].plain()}
        root, redundant = np.zeros((size, size)), np.zeros(size, bool)
        for j in np.flatnonzero(~self.omitted).tolist():
            left = information[j, j:] - root[:j, j] @ root[:j, j:]
            if left[0] > max(least[j], 1e-12 * squares[j]) or (
                j in plain and left[0] > least[j] + self._rounding(j) ** 2 * squares[j]
            ):
                root[j, j:] = left / np.sqrt(left[0])
            else:
                redundant[j] = True
        return redundant

    def _rounding(self, position: int) -> float:
        return min(max(self.shards.gather(_precision, position)), SINGLE_NOISE)

    def _leave_out(self, absorbed: Mask, information: Floats) -> None:
        (old,), kept = self.conditioned, ~(self.omitted | absorbed)
        null = np.eye(len(kept))[:, absorbed]
        null[kept] = -np.linalg.solve(information[kept][:, kept], information[kept][:, absorbed])
        self.absorbed, self.null = absorbed, self.conditioning @ null
        self.absorbed_variances = np.maximum(old.spread[absorbed] ** 2, 1e-290)
        mix = old.basis.mix
        if mix is not None:
            plain = [at for at, _ in self.likelihood.designs[0].plain() if old.basis.kept[at]]
            mix = np.linalg.inv(np.linalg.qr(np.linalg.inv(mix)[:, kept[plain]], mode="r"))
        for cached in ("parts", "conditioning"):
            vars(self).pop(cached, None)
        self._adopt([replace(old, basis=replace(old.basis, kept=kept.tolist(), mix=mix))])

    @property
    def collinear(self) -> Mask:
        return self.omitted & ~self.absorbed

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() | {"first_state": None}
        return {name: value for name, value in state.items() if name not in BY_DATA}

    def on(self, change: Callable[..., Rows], *arguments: Any) -> "Concentrated":
        """Other weights may leave other levels with no information."""
        other = copy.copy(self)
        other.given, other.rank = self.given.map(change, *arguments), None
        other.shards = self.likelihood.informative(other.given)
        other._count_rows()
        return other

    def solver(self) -> Callable[[Floats], Floats]:
        """What solves S c = r at the effects."""
        return self.state(self.effects).solve if self.levels else np.asarray

    def at(self, effects: Effects) -> "Concentrated":
        other = copy.copy(self)
        vars(other).update({x: vars(self)[x] for x in BY_DATA if x in vars(self)}, effects=effects)
        return other

    @cached_property
    def parts(self) -> Shards[Part]:
        return self.shards.map(self.likelihood.part, self.bases)

    @cached_property
    def band(self) -> Band | None:
        return narrow_band(self.parts, self.levels, self.other_dimensions)

    @cached_property
    def iterative(self) -> ConjugateGradients:
        return ConjugateGradients(self.length)

    @cached_property
    def kernels(self) -> Shards[Kernel]:
        return self.parts.map(ProjectedKernel, self.effects)

    @property
    def columns(self) -> int:
        """How many of the information's columns a pass forms."""
        return len(self.parameters) + self.levels * self.is_dense

    def state(
        self, effects: Effects, stride: int = 1, tolerance: float = EXACT
    ) -> ConcentratedPass:
        coefficients = effects.coefficients()
        moments = total(self.parts, _moments, coefficients, self.columns, stride, tolerance)
        projections = None if self.is_dense else self.parts.map(_projection, coefficients)
        return self.eliminate(WithinSums(*moments), projections, effects, tolerance, stride)

    def eliminate(
        self,
        moments: WithinSums,
        projections: Shards[Projection] | None,
        effects: Effects,
        tolerance: float = EXACT,
        stride: int = 1,
    ) -> ConcentratedPass:
        """With the information [[A, C'], [C, S]], the slopes' is A - C' inv(S) C."""
        size = len(effects.slopes)
        own, raw = moments.information[:size, :size], moments.raw[size:]
        right = np.column_stack([moments.information[size:, :size], moments.score[size:]])
        solve: Callable[[Floats], Floats]
        rank = None
        if not np.isfinite(right).all():
            solve, solution, explained = np.negative, right, right.T @ right
        elif projections is None or self.is_dense:
            factor = PivotedCholesky(moments.information[size:, size:], raw)
            solve, solution, rank = factor.solve, factor.solve(right), factor.rank
            explained = right.T @ solution
        elif self.band and (banded := self.band.factorise(projections, raw)):
            solve, solution, rank = banded, banded(right), self.band.rank
            explained = right.T @ solution
        else:
            places = np.arange(self.levels, dtype=np.int32)
            diagonal = raw - total(projections, Projection.explained, places, 1)[:, 0]
            system = projections, raw, diagonal

            def solve(right: Floats) -> Floats:
                return self.iterative.solve(*system, right, np.zeros(right.shape), EXACT)[0]

            guess = np.column_stack([effects.loadings, np.zeros(self.levels)])
            # At the maximum the score is rounding noise, on which the iterations would diverge.
            scales = np.append(own.diagonal(), 1e-8 * abs(moments.loglik))
            solution, residual = self.iterative.solve(
                *system, right, guess, min(tolerance, 0.01), scales
            )
            # In this form the solver's error enters squared.
            explained = right.T @ solution + solution.T @ residual
            explained = (explained + explained.T) / 2
        return ConcentratedPass(
            effects._replace(loadings=solution[:, :size]),
            moments.loglik,
            moments.score[:size] - explained[:size, size],
            own - explained[:size, :size],
            solution[:, size],
            float(explained[size, size]),
            moments,
            solve,
            rank,
            tolerance,
            stride,
        )

    def evaluate(self, theta: Floats, order: int = 2, subsample_stride: int = 1) -> Sums:
        point = self.held_at(theta)[0]
        return point.loglik, point.score, point.hessian

    def held_at(self, theta: Floats) -> tuple[Point, "Concentrated"]:
        """With only the effects maximised."""
        slopes = self.expand(theta)
        start = self.effects._replace(
            slopes=slopes, others=self.effects.coefficients(slopes)[len(slopes) :]
        )
        state = self.state(start, 1, LOOSE / 100 if self.levels else EXACT)
        point, effects = self.newton(theta, np.ones(len(theta), bool), state=state)
        return point, self.at(effects)

    def in_theta(self, sums: Sums) -> Sums:
        if self.restriction is None:
            return sums
        return sums[0], sums[1] @ self.restriction.span, self.restricted(sums[2])

    def unconditioned(self) -> "Concentrated":
        """With theta in the units of the regressors as they were given, and none left out."""
        other = copy.copy(self)
        other.bases = [Basis.raw(self.likelihood.designs[0])]
        return other

    @cached_property
    def used(self) -> tuple[Mask, ...]:
        """For each dimension, the levels that have rows in the fit."""
        return used_levels(self.shards)

    @cached_property
    def free_effects(self) -> int:
        """How many effects can vary apart."""
        if self.rank is not None:
            return int(np.count_nonzero(self.used[self.likelihood.first])) + self.rank
        return free_effects(self.shards, self.used, range(len(self.used)))

    def maximize(self, start: Floats | None, watch: Watcher) -> tuple[Point, Effects]:
        """From `start`, or else from zero by way of a subsample."""
        state, self.first_state = self.first_state, None
        theta = np.zeros(len(self.parameters)) if start is None else start
        if state is None or start is not None or self.restriction is not None:
            return self.newton(theta, watch=watch)
        if state.stride == 1:
            return self.newton(theta, state=state, watch=watch)
        # A sample's own noise is a decrement of about one a coefficient, so stop below that.
        point, effects = self.newton(theta, state=state, enough=self.columns + 1)
        if not point.converged:
            return self.newton(theta, watch=watch)
        return self.newton(point.theta, state=self.state(effects, 1, LOOSE / 10), watch=watch)

    def newton(
        self,
        theta: Floats,
        held: Mask | None = None,
        *,
        state: ConcentratedPass | None = None,
        enough: float = 0.0,
        watch: Watcher | None = None,
    ) -> tuple[Point, Effects]:
        """Newton's method on the slopes and the effects together.

        Each pass solves the groups' effects only as well as the next step needs.
        """
        held = self.fixed if held is None else held | self.fixed
        if state is None:
            slopes = self.expand(theta)
            others = self.effects.coefficients(slopes)[len(slopes) :]
            state = self.state(self.effects._replace(slopes=slopes, others=others))
        unit, converged, flat = self.mean_weight, False, 0
        for iteration in range(1, (8 if enough else MOST_ITERATIONS) + 1):
            old = state.effects
            loglik, score, hessian = self._in_theta((state.loglik, state.score, -state.information))
            step, concave = newton_step(score, hessian, held)
            change = self.expand(theta + step) - old.slopes
            move = state.step - old.loadings @ change
            decrement = float(score @ step) + state.gain
            if not np.isfinite(decrement + loglik):
                break
            length = float(np.max(abs(step) / (self.scale + 0.01 * abs(theta)), initial=0))
            distance = float(np.max(abs(move), initial=0))
            flat = flat + 1 if decrement < 2e-12 * state.moments.curvature else 0
            is_short = length < self.likelihood.tolerance and distance < EFFECTS_TOLERANCE
            is_short |= flat > 2 and max(length, distance) < 1e-4  # and only rounding noise
            if concave and (decrement < enough * unit or (is_short and state.tolerance <= EXACT)):
                theta, converged, loglik = theta + step, True, loglik + decrement / 2
                old = Effects(old.slopes + change, old.others + move, old.loadings)
                break
            if watch is not None and watch(iteration, decrement / unit, np.append(change, move)):
                break
            tolerance = min(max(max(length, distance / 10) ** 2, EXACT), LOOSE)
            share, moved = self._search(state, change, move, decrement, tolerance)
            if moved is None:
                break
            theta, state = theta + share * step, moved
        return Point(theta, loglik, score, hessian, held, step, converged, iteration), old

    def _search(
        self, state: ConcentratedPass, change: Floats, move: Floats, slope: float, tolerance: float
    ) -> tuple[float, ConcentratedPass | None]:
        """Shorten a step until it gains."""
        old, share = state.effects, 1.0
        if self.likelihood.is_quadratic:
            tolerance = EXACT
        noise = (self.likelihood.noise + state.tolerance**3) * (
            abs(state.loglik) + self.mean_weight
        )
        for _ in range(40):
            trial = Effects(old.slopes + share * change, old.others + share * move, old.loadings)
            moved = self.state(trial, state.stride, tolerance)
            gain, expected = moved.loglik - state.loglik, share * slope
            if 1e-4 * expected - noise <= gain < np.inf:
                return share, moved
            # The peak of the parabola through both ends, kept within reason.
            share *= (
                min(0.5, max(0.1, expected / (expected - gain) / 2)) if gain < expected else 0.25
            )
        return 0.0, None


def _moments(part: Part, coefficients: Floats, columns: int, stride: int, tolerance: float) -> Any:
    return tuple(part.moments(coefficients, columns, stride, tolerance))


def _projection(part: Part, coefficients: Floats) -> Projection:
    return Projection(part, part.curvatures(coefficients))


def _precision(rows: Rows, position: int) -> float:
    return precision_of(dict(rows.designs[0].plain())[position])
