"""Averages over the sample where effects are absorbed, with errors that count those effects.

Let d be a row's quantity, and d' and d'' its derivatives in the row's index. A row whose level's
outcome never varies has an infinite effect and counts at that limit; a singleton does not count.
With P the projection on the dummies by the curvatures o, and p = P(d' / o), the mean of d moves by

    J'(change in b) + sum v p,   J = sum (dd/db - o p x),

all over n. So each mean has a score of its own beside the slopes', and a table's covariance is
that of both together. An analytic correction subtracts sum (d' s + d'' h / 2), where the fitted
index has the bias s and the variance h.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ogive.data import Sample
from ogive.data.absorbed import EFFECTS, with_parts
from ogive.effects.averaging import Averaging
from ogive.effects.bindings import LinearIndex, Rest
from ogive.effects.graph import ONE, ZERO, Expr, leaves, tangent
from ogive.effects.settings import Settings
from ogive.engine.absorbed.estimates import centring, row_effects, transposed_times
from ogive.engine.absorbed.estimator import AbsorbedEstimator, IndexBias
from ogive.engine.absorbed.influence import joint_covariance
from ogive.engine.absorbed.kernel import AbsorbedPart, Projection
from ogive.engine.absorbed.levels import UNWEIGHTED, is_constant, kept_rows
from ogive.engine.absorbed.objective import Concentrated
from ogive.engine.blas import numerics
from ogive.engine.dataset import total
from ogive.engine.design import Floats
from ogive.engine.estimate import Estimate
from ogive.errors import SpecificationError

# Far enough for any probability to be 0 or 1, and near enough to keep a slope's digits beside it.
INFINITE_EFFECT = 1e6
# Each mean has a number for each row.
MOST_CELLS = 1 << 28
MEANS_AT_ONCE = 4  # share a pass over the regressors

# From the means of the quantities, each with its gradient, and the parameters: a table's rows.
Combine = Callable[[Floats, Floats], Floats]


def in_index(expr: Expr) -> Expr:
    """Its derivative in a row's effect."""
    moved = (leaf for leaf in leaves(expr) if isinstance(leaf.detail, LinearIndex | Rest))
    return tangent(expr, dict.fromkeys(moved, ONE))


def depends_on_effects(exprs: Sequence[Expr]) -> bool:
    return any(in_index(expr) is not ZERO for expr in exprs)


def _counted_rows(
    data: tuple[tuple[Sample, AbsorbedPart], AbsorbedPart],
    coefficients: Floats,
    constant: float,
    at_limits: bool,
) -> Sample:
    """With each row's effect in this fit as a column, and only the rows that count as usable.

    A fit to half of the rows counts its share of those that the whole fit does.
    """
    (sample, whole), part = data
    assert whole.rows.dropped is not None and part.rows.dropped is not None
    effects, counted = row_effects(part, coefficients) + constant, kept_rows(part.rows)
    if not counted.all():
        limits = INFINITE_EFFECT * np.where(part.rows.outcomes[0] > 0, 1.0, -1.0)
        effects = np.where(counted, effects, limits)
    if at_limits:
        counted = kept_rows(whole.rows) | is_constant(whole.rows.dropped)
        counted &= part.rows.dropped != UNWEIGHTED
    equation = replace(sample.equations[0], usable=None if counted.all() else counted)
    columns = sample.columns.replace({EFFECTS: effects})
    return replace(sample, columns=columns, equations=(equation,))


def _limit_rows(
    data: tuple[Sample, AbsorbedPart], job: Averaging, exprs: Sequence[Expr], fixed: Any
) -> tuple[int, int]:
    """How many rows count at their limit, and in how many of a few there is no such limit."""
    sample, part = data
    assert part.rows.dropped is not None
    (rows,) = np.nonzero(is_constant(part.rows.dropped))
    if not len(rows):
        return 0, 0
    ones = part.rows.outcomes[0][rows] > 0
    few = np.append(rows[ones][:8], rows[~ones][:8])
    values, slopes = np.split(job.per_row(sample, [*exprs, *map(in_index, exprs)], fixed, few), 2)
    return len(rows), int(np.count_nonzero(~np.isfinite(values) | ~(abs(slopes) < 1e-200)))


def _finite_outside(shares: Floats, values: Floats) -> Floats:
    """Rows that have no share may hold anything."""
    is_finite = np.ndim(values) and np.isfinite(values).all()
    return values if is_finite else np.where(shares > 0, values, 0)


class RowQuantities:
    """One part's d and d' in each row, and the bias that it adds, for each setting and quantity."""

    def __init__(
        self,
        data: tuple[tuple[Sample, AbsorbedPart], IndexBias | None],
        job: Averaging,
        exprs: Sequence[Expr],
        settings: Settings,
        coefficients: Floats,
        points: Mapping[Any, Floats],
    ) -> None:
        """At the means, `points` has each group's d and d', which all its rows share."""
        (sample, self.part), bias = data
        self.scores, curvatures = self.part.scores(coefficients)
        self.projection, self.points = Projection(self.part, curvatures), points
        self.weights, self.count = sample.weights, len(exprs)
        self.members = {key: rows[None] for key, rows in job.groups(sample, 1, 1).items()}
        self.settings, self.order = len(settings.fixed), self.part.order.astype(np.intp)
        self.bias = bias and tuple(self.part.by_row(each, 0.0) for each in bias)
        if not points:
            slopes = [in_index(expr) for expr in exprs]
            wanted = [*exprs, *slopes, *(map(in_index, slopes) if bias else ())]
            self.vectors = [job.per_row(sample, wanted, fixed) for fixed in settings.fixed]

    def each(self, sizes: Mapping[Any, float]) -> Iterator[tuple[Floats, Any, Any, Any]]:
        """For each mean: every row's share in it, and their d, d' and any d''."""
        for key, size in sizes.items():
            shares = np.zeros(self.part.rows.length)
            if key in self.members:
                rows = slice(None) if self.members[key] is None else self.members[key]
                shares[rows] = (1 if self.weights is None else self.weights[rows]) / size
            for setting in range(self.settings):
                vectors = self.points[key][setting, :, 0] if self.points else self.vectors[setting]
                for k in range(self.count):
                    found = [_finite_outside(shares, x) for x in vectors[k :: self.count]]
                    yield shares, found[0], found[1], found[2] if len(found) > 2 else 0

    def sums(self, sizes: Mapping[Any, float]) -> tuple[Floats, Floats]:
        """For each mean, the right side of the equations for p, and the bias."""
        right, biases = [], []
        for shares, _, slopes, curvatures in self.each(sizes):
            slopes = shares * slopes
            right.append(self.projection.right_side(slopes.take(self.order)))
            if self.bias:
                means, variances = self.bias
                biases.append(slopes @ means + shares @ (curvatures * variances) / 2)
        return np.transpose(right), np.array(biases or np.zeros(len(right)))


class MeanInfluence:
    """One part's p for each mean, and what each row adds to that mean's error."""

    def __init__(
        self,
        means: RowQuantities,
        sizes: Mapping[Any, float],
        solutions: Floats,
        centres: Floats | None,
    ) -> None:
        """Given the means as `centres`, a row's own departure from them counts too."""
        self.part = part = means.part
        self.scores, self.curvatures = means.scores, means.projection.weights
        count = solutions.shape[1]
        self.fitted = np.empty((count, len(self.curvatures)))
        self.through_effects = np.empty((count, part.slopes))
        self.departures = np.zeros((count, part.rows.length * (centres is not None)))
        for k, (shares, values, slopes, _) in enumerate(means.each(sizes)):
            slopes = (shares * slopes).take(means.order)
            self.fitted[k] = means.projection.fitted(slopes, solutions[:, k])
            if centres is not None:
                np.subtract(values, centres[k], out=self.departures[k])
                self.departures[k] *= shares
        for at in range(0, count, MEANS_AT_ONCE):
            span = slice(at, at + MEANS_AT_ONCE)
            weighted = [part.by_row(self.curvatures * each, 0.0) for each in self.fitted[span]]
            self.through_effects[span] = transposed_times(part.rows.designs[0], weighted)


def _through_effects(influence: MeanInfluence) -> Floats:
    return influence.through_effects


def _net_gradients(direct: Floats, through: Floats, objective: Concentrated) -> Floats:
    """J. Where it cancels in an absorbed coefficient, the solver's error is taken out too."""
    gradients, null = direct - through, objective.null
    left = gradients @ null
    noise = np.where(abs(left) < 1e-5 * (abs(direct) + abs(through)) @ abs(null), left, 0)
    gradients[..., objective.absorbed] -= noise @ np.linalg.inv(null[objective.absorbed])
    return gradients


def _sizes(part: Sample, job: Averaging) -> dict[Any, float]:
    groups = job.groups(part, 1, 1)
    return {key: job.size(part, part.weights, members) for key, members in groups.items()}


class AveragedRows(NamedTuple):
    """What is averaged over, at one set of slopes and effects."""

    sample: Sample
    job: Averaging
    limit_rows: int = 0


class AbsorbedAverages:
    """One table's averages. Its rows' gradients have an entry for each mean's own score, last.

    `record` is the fit's, as if each of those scores were one more parameter.
    """

    def __init__(
        self,
        estimate: Estimate,
        sample: Sample,
        job: Averaging,
        exprs: Sequence[Expr],
        settings: Settings,
    ) -> None:
        estimator = estimate.solution.objective.likelihood
        assert isinstance(estimator, AbsorbedEstimator)
        self.sample, self.exprs, self.settings = sample, exprs, settings
        self.job = replace(job, columns=(*job.columns, EFFECTS))
        with numerics(len(job.params)):
            self.rules = estimator.averaging(estimate.solution)
            fit = self._counted(self.rules.objective)
            self.limit_rows = fit.limit_rows
            self._average(estimate, fit)

    @property
    def counted(self) -> str:
        """The rows, in words."""
        if not self.limit_rows:
            return "the rows fitted"
        return f"the rows fitted and the {self.limit_rows:,} whose level's outcome never varies"

    def _counted(self, objective: Concentrated) -> AveragedRows:
        """With the rows of constant levels, unless a quantity has no limit there, as xb has not."""
        if not self.settings.at_means:
            fit = self._fit(objective, True)
            parts, fixed = fit.sample.shards.zip(objective.parts), self.settings.fixed[0]
            count, lacking = total(parts, _limit_rows, fit.job, self.exprs, fixed)
            if not lacking:
                return fit._replace(limit_rows=count)
        return self._fit(objective, False)

    def _fit(self, objective: Concentrated, at_limits: bool) -> AveragedRows:
        effects, params = objective.effects, self.job.params.copy()
        params[: len(effects.slopes)] = objective.conditioning @ effects.slopes
        data = self.sample.shards.zip(self.rules.objective.parts).zip(objective.parts)
        rows = data.map(_counted_rows, effects.coefficients(), centring(objective), at_limits)
        return AveragedRows(with_parts(self.sample, rows), replace(self.job, params=params))

    def _average(self, estimate: Estimate, fit: AveragedRows) -> None:
        (sample, job, _), objective, record = fit, self.rules.objective, estimate.record
        exprs, settings, size = self.exprs, self.settings, len(objective.parameters)
        slopes = map(in_index, exprs) if settings.at_means else ()
        found = job.means(sample, [*exprs, *slopes], settings)
        means = np.array([each[:, : len(exprs)] for each in found.values()])
        shape, count = means.shape[:-1], means[..., 0].size
        if count * max(count, objective.length) > MOST_CELLS:
            raise SpecificationError(
                f"With absorbed effects, each of these {count:,} averages needs a number for every "
                "row, which is too many at once. Ask for fewer groups, values or variables."
            )
        in_parts = sample.gather(_sizes, job)
        sizes = {key: sum(part.get(key, 0) for part in in_parts) for key in found}
        data = sample.shards.zip(objective.parts).zip(self.rules.biases)
        points = found if settings.at_means else {}
        parts = data.map(
            RowQuantities, job, exprs, settings, objective.effects.coefficients(), points
        )
        right, biases = total(parts, RowQuantities.sums, sizes)
        # A unit's scores sum to zero, so errors by cluster must count how its d departs.
        self.is_unconditional = bool(record.covariance.clusters or record.sampling.survey)
        centres = means[..., 0].ravel() if self.is_unconditional else None
        influences = parts.map(MeanInfluence, sizes, objective.solver()(right), centres)
        through = total(influences, _through_effects).reshape(*shape, size)
        means[..., 1 : 1 + size] = _net_gradients(means[..., 1 : 1 + size], through, objective)
        means[..., 1 + size :] = 0  # a parameter that stands for the constant is absorbed whole
        own = np.eye(count).reshape(*shape, count)
        self.means = np.concatenate([means, own, biases.reshape(*shape, 1)], axis=-1)
        self.keys, self.params = list(found), job.params
        self.record = replace(
            record,
            jacobian=block_diag(record.jacobian, np.eye(count)),
            covariance=joint_covariance(estimate, influences, count),
            theta_scale=np.append(record.theta_scale, np.zeros(count)),
        )

    def rows(self, combine: Combine) -> dict[Any, Floats]:
        """For each group, setting and row: its value, corrected, and then its gradient."""
        found = np.array([[combine(each, self.params) for each in group] for group in self.means])
        found, biases = found[..., :-1], found[..., -1]
        if self.rules.check is not None:
            gradients = found.reshape(biases.size, -1)[:, 1:]
            left_out = [*np.flatnonzero(~self.record.reported)]
            left_out += range(len(self.record.reported), len(self.params))
            chained = self.record.in_theta(np.delete(gradients, left_out, axis=1))
            errors = self.record.covariance.errors(chained) * self.rules.widening
            responses = gradients[:, : len(self.params)] @ self.params
            self.rules.check((found[..., 0] - biases).ravel(), responses, errors)
        found[..., 0] -= biases
        found[..., 1:] *= self.rules.widening
        if self.rules.refits:
            with numerics(len(self.params)):
                found[..., 0] = sum(k * self._refitted(combine, x) for k, x in self.rules.refits)
        return dict(zip(self.keys, found, strict=True))

    def _refitted(self, combine: Combine, objective: Concentrated) -> Floats:
        """The estimates from one of the jackknife's fits; NaN for a group that it lacks."""
        sample, job, _ = self._counted(objective)
        means = job.means(sample, self.exprs, self.settings)
        absent = next(iter(means.values())) * np.nan
        groups = (means.get(key, absent) for key in self.keys)
        return np.array([[combine(x, job.params)[:, 0] for x in group] for group in groups])
