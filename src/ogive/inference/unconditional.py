"""Errors of margins and effects that count the rows that they average over as a sample.

A mean m of d_i(theta), with weights w_i that sum to W, errs by

    J (error in theta) + sum w_i (d_i - m) / W,

where J is its gradient. So each mean has a score of its own, w_i (d_i - m) / W, and the sampling
design gives the covariance of those scores together with the parameters'.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ogive.data import Sample
from ogive.effects.averaging import Averaging, Members
from ogive.effects.graph import ONE, Expr
from ogive.effects.settings import Settings
from ogive.effects.tabulation import Averages, Batch, Quantities
from ogive.engine.blas import numerics
from ogive.engine.clusters import BATCH_SIZE, middle
from ogive.engine.covariance import Covariance, root_of, variances_of
from ogive.engine.dataset import Shards, total
from ogive.engine.design import Column, Floats, Mask
from ogive.engine.estimate import Estimate
from ogive.engine.estimator import estimator_of
from ogive.engine.kernel import Kernel, Sums
from ogive.engine.record import Record
from ogive.engine.sandwich import covariance, sandwich
from ogive.errors import SpecificationError, warn
from ogive.inference.replicates import over_fixed_rows, over_resamples

# Their covariance is held whole.
MOST_ESTIMATES = 4000


def with_errors(
    found: Quantities, record: Record, estimate: Estimate | None, vcov: str | None
) -> Quantities:
    """Margins or effects, given what their option `vcov` asks for, and any replicates.

    There is an `estimate` if they are averages over the fit's own rows.
    """
    if vcov is not None and (not isinstance(vcov, str) or vcov not in ("delta", "unconditional")):
        raise SpecificationError(
            f'vcov must be "delta" or "unconditional", not {vcov!r}. For other errors of the '
            "parameters, use with_vcov() first."
        )
    if (averages := found.averages) is None:
        if vcov is not None and found.is_unconditional != (vcov == "unconditional"):
            raise SpecificationError(
                "With absorbed effects, an average's errors are unconditional if the fit's are "
                "clustered or a survey's, and otherwise by the delta method. Leave out vcov, or "
                "change cluster=."
            )
        return found
    if vcov == "unconditional" and estimate is None:
        raise SpecificationError(
            'vcov="unconditional" is for averages over the fit\'s own rows, and not with data=.'
        )
    draws = record.covariance.draws
    if estimate is None or vcov == "delta" or not (vcov or record.sampling.survey):
        if draws is None:
            return found
        compute = partial(over_fixed_rows, averages, record.values, found.values, draws)
        return found._replace(replicates=compute)
    if len(found.values) > MOST_ESTIMATES:
        raise SpecificationError(
            f"Unconditional errors are for at most {MOST_ESTIMATES:,} estimates at once, not "
            f'{len(found.values):,}. Ask for fewer, or give vcov="delta".'
        )
    with numerics(len(record.values) + len(found.values)):
        if draws is None:
            return _linearised(found, averages, estimate)
        replicates = np.where(np.isnan(found.values), np.nan, over_resamples(averages, estimate))
        return _bootstrapped(found, record, replicates)


def _extended(found: Quantities, record: Record, joint: Covariance) -> Quantities:
    """As if each mean's own score were one more parameter. `joint` has them last."""
    count = len(found.values)
    # A quantity that is the same in every row has no score, but for rounding.
    varies = joint.matrix.diagonal()[-count:] > np.square(1e-13 * found.values)
    extended = replace(
        record,
        jacobian=block_diag(record.jacobian, np.eye(count)),
        covariance=joint,
        theta_scale=np.append(record.theta_scale, np.ones(count)),
    )
    jacobian = np.hstack([found.jacobian, np.diag(varies)])
    return found._replace(jacobian=jacobian, record=extended)


def _bootstrapped(found: Quantities, record: Record, replicates: Floats) -> Quantities:
    """The covariance of the replicates, each estimate's over those in which it exists."""
    exists = np.isfinite(replicates)
    counts = exists.sum(axis=0)
    means = replicates.sum(axis=0, where=exists) / np.maximum(counts, 1)
    scores = np.where(exists, replicates - means, 0) / np.sqrt(np.maximum(counts - 1, 1))
    if lacking := np.count_nonzero(np.isfinite(found.values) & (counts < len(replicates))):
        warn(
            f"{lacking:,} of the estimates have no value in some bootstrap replicates, as when no "
            "row of a group is drawn. Their errors come from the other replicates."
        )
    own = record.covariance
    joint = replace(own, matrix=block_diag(own.matrix, scores.T @ scores), floor=None)
    # The replicates have the parameters' errors in them already. What had none still has none.
    has_none = np.isnan(own.errors(record.in_theta(found.jacobian))) | (counts < 2)
    found = found._replace(
        jacobian=np.where(has_none[:, None], np.nan, np.zeros_like(found.jacobian)),
        is_unconditional=found.averages is not None and not found.averages.settings.at_means,
        replicates=replicates.copy,
    )
    return _extended(found, record, joint)


def _linearised(found: Quantities, averages: Averages, estimate: Estimate) -> Quantities:
    from scipy import sparse

    solution, record = estimate.solution, estimate.record
    objective, sampling, own = solution.objective, record.sampling, record.covariance
    if own.kind != sampling.sandwich_kind:
        own = covariance(solution, sampling, sampling.sandwich_kind, None, None)
    if averages.settings.at_means:  # the means are fixed values, like any others in `at`
        return found._replace(record=replace(record, covariance=own))
    count, sample = len(found.values), averages.sample
    # Scores are kept for the expressions, since many slopes may be multiples of one.
    scored = [_scored(batch, sample) for batch in averages.batches]
    blocks = [
        block
        for each in scored
        for block in [sparse.coo_array(each.multiples)] * math.prod(each.means.shape[:2])
    ]
    multiples: Any = sparse.block_diag(blocks, "csr")[averages.order]
    parts = sample.shards.zip(objective.kernels)
    kernels: Shards[Kernel] = parts.map(_WithMeans, scored, averages.settings)
    values = np.append(objective.expand(solution.point.theta), np.zeros(multiples.shape[1]))
    bread = estimator_of(objective).bread(solution)
    if objective.restriction is not None:
        bread = bread @ objective.restriction.span.T
    matrix, size = middle(kernels, values, sampling, objective.nobs).matrix, len(bread)
    for _ in range(2):  # on each side
        matrix = np.vstack([bread @ matrix[:size], multiples @ matrix[size:]]).T
    joint = sandwich(solution, sampling, matrix)
    if own.floor is not None:
        joint = replace(joint, floor=block_diag(own.floor, np.zeros((count, count))))
    if len(joint.clusters) > 1:
        joint = _repaired(joint, np.hstack([record.in_theta(found.jacobian), np.eye(count)]))
    return _extended(found._replace(is_unconditional=True), record, joint)


class _Scored(NamedTuple):
    """The expressions of a batch that get scores. A wide factor's points stand for its levels."""

    job: Averaging
    exprs: list[Expr]
    sizes: dict[Any, float]  # each group's weight
    means: Floats  # by group, setting and expression
    multiples: Floats  # takes the expressions to the batch's rows


def _scored(batch: Batch, sample: Sample) -> _Scored:
    (found, interpolants, params), multiples = batch.found, _multiples(batch)
    places = {expr: place for place, expr in enumerate(batch.exprs)}
    levels = {expr for each in interpolants for expr in each.levels}
    own = [place for place, expr in enumerate(batch.exprs) if expr not in levels]
    means = [np.array(list(found.values()))[..., own]]
    means += [np.array([each.means[key] for key in found]) for each in interpolants]
    by_points = (multiples[:, [places[k] for k in x.levels]] @ x.weights for x in interpolants)
    return _Scored(
        replace(batch.job, params=params),
        [*(batch.exprs[k] for k in own), *(expr for x in interpolants for expr in x.points)],
        dict(zip(found, total(sample.shards, _sizes, batch.job, list(found)), strict=True)),
        np.concatenate(means, axis=-1),
        np.hstack([multiples[:, own], *by_points]),
    )


def _sizes(part: Sample, job: Averaging, keys: Sequence[Any]) -> Floats:
    """The weight that each of these groups has in this part."""
    groups, weights = job.groups(part, 1, 1), job.weights(part)
    return np.array([job.size(part, weights, groups[k]) if k in groups else 0 for k in keys])


def _repaired(joint: Covariance, jacobian: Floats) -> Covariance:
    if not (variances_of(jacobian, joint.matrix) < 0).any():
        return joint
    warn(
        f"Clustering by {' and '.join(name for name, _ in joint.clusters)} gave some estimate a "
        "negative variance, so the covariance's negative eigenvalues were set to zero."
    )
    root = root_of(joint.matrix)
    return replace(joint, matrix=root @ root.T)


def _multiples(batch: Batch) -> Floats:
    """The matrix that takes a batch's expressions to its rows, which are linear in them."""
    count, params = len(batch.exprs), batch.job.params
    # Each expression is marked by a gradient of its own, past that in the parameters.
    marks = np.eye(count, 1 + len(params) + count, 1 + len(params))
    return batch.combine(marks, params)[:, -count:]


def _among(members: Members, wanted: Mask) -> Members | None:
    """Those of a group's members that are wanted; None if there are none."""
    first = next(iter(members.values()))
    kept = wanted if first is None else wanted[first]
    if kept.all() or not kept.any():
        return members if kept.any() else None
    return {k: np.flatnonzero(kept) if x is None else x[kept] for k, x in members.items()}


class _WithMeans(Kernel):
    """One part's scores, followed by each mean's own. It serves `middle` alone."""

    def __init__(
        self, part: tuple[Sample, Kernel], batches: Sequence[_Scored], settings: Settings
    ) -> None:
        self._sample, self._kernel = part
        self.rows, self._settings = self._kernel.rows, settings.fixed
        self._count = sum(batch.means.size for batch in batches)
        self._batches = [(batch, batch.job.groups(self._sample, 1, 1)) for batch in batches]

    def cluster_scores(self, theta: Floats, codes: Column, start: int, stop: int) -> Floats:
        return np.hstack(self._both(theta, codes, start, stop))

    def _both(self, theta: Floats, codes: Column, start: int, stop: int) -> list[Floats]:
        """The clusters' scores for the parameters, and those for the means."""
        own, end = np.zeros((self._count, stop - start)), 0
        wanted, places = (codes >= start) & (codes < stop), codes - start
        for batch, groups in self._batches:
            for (key, size), by_setting in zip(batch.sizes.items(), batch.means, strict=True):
                members = _among(groups[key], wanted) if key in groups else None
                for fixed, means in zip(self._settings, by_setting, strict=True):
                    span = slice(end, end := end + len(means))
                    if members is None:
                        continue
                    exprs = [*batch.exprs, ONE]
                    sums = batch.job.sums_by(
                        self._sample, exprs, fixed, members, places, stop - start
                    )
                    with np.errstate(invalid="ignore"):
                        own[span] = (sums[:-1] - means[:, None] * sums[-1]) / size
                    own[span][~np.isfinite(means)] = 0
        return [self._kernel.cluster_scores(theta[: -self._count], codes, start, stop), own.T]

    def outer(self, theta: Floats, power: int) -> Sums:
        units, matrix = self.rows.cells(()).trimmed()[0], np.zeros((len(theta), len(theta)))
        frequencies = self.rows.unit_frequencies()
        if frequencies is not None and self.rows.panel is not None:
            frequencies = frequencies[self.rows.panel.codes[units.members()]]
        step = max(1, min(BATCH_SIZE // len(theta), max(units.count // 8, 1 << 16)))
        for start in range(0, units.count, step):
            both = self._both(theta, units.codes, start, min(start + step, units.count))
            if frequencies is not None:  # f units, each with 1 / f of the score
                for scores in both:
                    scores /= np.sqrt(np.maximum(frequencies[start : start + step, None], 1.0))
            # Joining the two would cost more than their products do.
            first, second = both
            cross = second.T @ first
            matrix += np.block([[first.T @ first, cross.T], [cross, second.T @ second]])
        return np.nan, np.zeros(len(theta)), matrix

    def evaluate(self, theta: Floats, order: int, subsample_stride: int) -> Sums:
        raise NotImplementedError

    def derivatives(self, theta: Floats) -> Floats:
        raise NotImplementedError
