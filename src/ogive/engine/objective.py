"""A likelihood bound to its data, as a function of well-scaled, unconstrained parameters.

The optimiser's vector theta has one entry a parameter, like the working values, but for
conditioned columns. Its `fixed` entries, omitted or solved for by a constraint, have no effect.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from ogive.engine.conditioning import Conditioned, Constants, condition, condition_beside
from ogive.engine.constraints import Constraints, Restriction, read_constraints, restrict
from ogive.engine.dataset import Rows, Shards, total
from ogive.engine.design import Floats, Mask
from ogive.engine.kernel import Kernel, Sums
from ogive.engine.likelihood import Likelihood
from ogive.engine.locks import cached_property
from ogive.engine.parameters import Equation
from ogive.engine.progress import tick
from ogive.errors import DataError

SAMPLE_ROWS_PER_PARAMETER = 150
# Below this many rows, a likelihood with a close start gains nothing from subsamples.
CLOSE_START_ROWS = 60_000


class Objective:
    def __init__(
        self,
        likelihood: Likelihood,
        shards: Shards[Rows],
        constraints: str | Sequence[str] | None = None,
        *,
        on_sample: bool = True,
    ) -> None:
        """Unless `on_sample`, the designs are conditioned on every row."""
        self.likelihood, self.shards = likelihood, shards
        self.parameters = parameters = likelihood.parameters
        self.constraints: Constraints | None = None
        self.restriction: Restriction | None = None
        self._count_rows()
        self._condition(self.thinning() if on_sample else 1)
        if constraints:
            self.constraints = read_constraints(constraints, parameters, self.omitted)
            self.restriction = restrict(
                self.constraints.matrix @ self.conditioning, self.constraints.targets, self.scale
            )
            self.fixed = self.omitted | self.restriction.solved

    def _count_rows(self) -> None:
        self.length, self.nobs, weight = total(self.shards, _sizes)
        if not weight > 0:
            raise DataError("No rows are left to fit.")
        # What one row adds to the log-likelihood is of this size.
        self.mean_weight: float = weight / self.length
        self.mean_sampling_weight: float = weight / self.nobs

    def _condition(self, subsample_stride: int) -> None:
        equations = {equation.design: equation for equation in self.parameters.equations}
        conditioned = []
        for number, design in enumerate(self.likelihood.designs):
            absorbs = bool(equations[number].constants)
            has_constant = absorbs or equations[number].role == "scale"
            request = Constants(
                number, has_constant, absorbs, self.likelihood.responses.get(number)
            )
            if (other := self.likelihood.partners.get(number)) is None:
                found = condition(self.shards, request, design, subsample_stride)
            else:
                designs = self.likelihood.designs
                found = condition_beside(self.shards, request, designs, other, subsample_stride)
            conditioned.append(found)
        self._adopt(conditioned)

    def _adopt(self, conditioned: list[Conditioned]) -> None:
        size = len(self.parameters)
        self.conditioned = conditioned
        self.bases = [design.basis for design in conditioned]
        self.omitted: Mask = np.zeros(size, bool)
        self.fixed = self.omitted
        # For each entry of theta: a change that matters, the longest step, and the largest value.
        self.scale: Floats = np.ones(size)
        self.max_step: Floats = np.array([np.inf] * size)
        self.limit: Floats = self.max_step.copy()
        for equation in self.parameters.equations:
            design, span = conditioned[equation.design], equation.span
            unit = design.regression.residual_variance if equation.role == "continuous" else 1
            unit, spread = unit**0.5 or 1, design.spread
            if not all(design.basis.kept):
                self.omitted[span] = np.logical_not(design.basis.kept)
                spread = np.where(design.basis.kept, spread, unit)
            self.scale[span] = unit / spread
            if equation.role == "scale":
                self.max_step[span] = self.scale[span]
        for block in self.parameters.ancillary:
            self.max_step[block.span] = block.transform.max_step
            self.limit[block.span] = block.transform.limit
            if block.like is not None:
                variance = conditioned[block.like.design].regression.residual_variance
                self.scale[block.span] = variance**0.5 or 1

    @property
    def collinear(self) -> Mask:
        """The omitted columns that the earlier ones account for."""
        return self.omitted

    def thinning(self) -> int:
        """The largest stride at which a subsample of blocks still represents the data."""
        if self.likelihood.has_close_start and self.length < CLOSE_START_ROWS:
            return 1
        wanted = max(self.likelihood.sample_rows, SAMPLE_ROWS_PER_PARAMETER * len(self.parameters))
        return max(1, self.length // wanted)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "kernels"}

    def __copy__(self) -> Self:
        """What the default does, without its detour through pickling."""
        other = object.__new__(type(self))
        vars(other).update(self.__getstate__())
        return other

    def using(self, likelihood: Likelihood) -> "Objective":
        """The same data and theta under a variant of the likelihood."""
        other = copy.copy(self)
        other.likelihood = likelihood
        return other

    def on(self, change: Callable[..., Rows], *arguments: Any) -> "Objective":
        """The same likelihood and theta on rows that are a sample of these, or reweighted."""
        other = copy.copy(self)
        other.shards = self.shards.map(change, *arguments)
        other.length, other.nobs, _ = total(other.shards, _sizes)
        return other

    def within(self, limit: float) -> "Objective":
        """With this limit for every working value that has one."""
        other = copy.copy(self)
        other.limit = np.where(np.isfinite(self.limit), limit, np.inf)
        return other

    def unconstrained(self) -> "Objective":
        other = copy.copy(self)
        other.constraints, other.restriction, other.fixed = None, None, self.omitted
        return other

    def with_centred(self, equations: Sequence[Equation]) -> "Objective":
        """With these equations' columns centred, though no constant makes up for it."""
        other, conditioned = self.unconstrained(), list(self.conditioned)
        for number in (equation.design for equation in equations):
            conditioned[number] = conditioned[number].centred(self.likelihood.designs[number])
        other._adopt(conditioned)
        return other

    def conditioned_like(self, model: "Objective") -> "Objective":
        """With no constraints, and with the columns read as they are in a model of the same."""
        other = self.unconstrained()
        other._adopt(model.conditioned)
        return other

    def constants_only(self) -> "Objective":
        """The same likelihood with no regressors but constants, and no constraints."""
        other = self.unconstrained()
        vars(other).pop("conditioning", None)
        pairs = zip(self.conditioned, self.likelihood.designs, strict=True)
        other._adopt([conditioned.constant_only(design) for conditioned, design in pairs])
        size = len(self.parameters)
        ties = Restriction(np.zeros(size), np.eye(size), np.zeros(size, bool))
        for equation in self.parameters.equations:
            ones = other.conditioned[equation.design].constant_combination()
            if ones is not None:
                carrier = int(np.argmax(np.abs(ones)))
                ties.span[equation.span] = 0
                ties.span[equation.span, equation.span.start + carrier] = ones / ones[carrier]
                ties.solved[equation.span] = np.arange(len(ones)) != carrier
                other.restriction, other.fixed = ties, other.omitted | ties.solved
        return other

    @cached_property
    def kernels(self) -> Shards[Kernel]:
        return self.shards.map(self.likelihood.kernel, self.bases)

    def evaluate(self, theta: Floats, order: int = 2, subsample_stride: int = 1) -> Sums:
        sums = total(self.kernels, _evaluate, self.expand(theta), order, subsample_stride)
        return self._in_theta(sums)

    def outer(self, theta: Floats, power: int) -> Sums:
        return self._in_theta(total(self.kernels, _outer, self.expand(theta), power))

    def _in_theta(self, sums: Sums) -> Sums:
        tick(sums[0])
        if self.restriction is None:
            return sums
        return sums[0], sums[1] @ self.restriction.span, self.restricted(sums[2])

    def restricted(self, matrix: Floats) -> Floats:
        """A Hessian or an outer product, from the values that the kernels take to theta."""
        if self.restriction is None or not matrix.size:
            return matrix
        return self.restriction.span.T @ matrix @ self.restriction.span

    def expand(self, theta: Floats) -> Floats:
        """The values that the kernels take: theta, with what the constraints solve for."""
        if self.restriction is None:
            return theta
        return self.restriction.origin + self.restriction.span @ theta

    @cached_property
    def conditioning(self) -> Floats:
        """The matrix that takes the kernels' values to working values in the user's units."""
        matrix = np.eye(len(self.parameters))
        for equation in self.parameters.equations:
            basis, span = self.bases[equation.design], equation.span
            if basis.mix is not None:
                plain = self.likelihood.designs[equation.design].plain()
                mixed = [span.start + position for position, _ in plain if basis.kept[position]]
                matrix[np.ix_(mixed, mixed)] = basis.mix
            shift = matrix[span].T.dot([equation.sign * centre for centre in basis.centres])
            for constant in equation.constants:
                matrix[constant] -= shift
            if basis.within is not None:
                shifts = basis.within.shifts[:-1, 1:-1]  # less the response
                slopes = slice(span.stop - shifts.shape[1], span.stop)
                matrix[slopes, slopes] += shifts[1:]
                matrix[list(equation.constants), slopes] += equation.sign * shifts[0]
        return matrix

    @property
    def jacobian(self) -> Floats:
        """The derivative of the working values in theta."""
        if self.restriction is None:
            return self.conditioning
        return self.conditioning @ self.restriction.span

    def constant_of(self, equation: Equation) -> Floats | None:
        """For an equation with no intercept, the coefficients that make a constant, if any do."""
        ones = self.conditioned[equation.design].constant_combination()
        return None if ones is None else self.conditioning[equation.span, equation.span] @ ones

    def working(self, theta: Floats) -> Floats:
        return self.conditioning.dot(self.expand(theta))

    def theta(self, working: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self.conditioning, np.where(self.omitted, 0, working)))


def _sizes(rows: Rows) -> tuple[int, float, float]:
    weights = rows.all_weights()
    return (
        rows.length,
        rows.length if rows.fweights is None else float(rows.fweights.sum(dtype=np.float64)),
        rows.length if weights is None else float(weights.sum(dtype=np.float64)),
    )


def _evaluate(kernel: Kernel, theta: Floats, order: int, subsample_stride: int) -> Sums:
    return kernel.evaluate(theta, order, subsample_stride)


def _outer(kernel: Kernel, theta: Floats, power: int) -> Sums:
    return kernel.outer(theta, power)
