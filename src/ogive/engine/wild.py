"""The wild score bootstrap over clusters, with the null imposed (Kline and Santos)."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from ogive.engine.blas import numerics
from ogive.engine.bootstrap import checked_reps, checked_seed
from ogive.engine.clusters import BATCH_SIZE, SMALL_BATCH, signed_subsets
from ogive.engine.constraints import Constraints, read_constraints, restrict
from ogive.engine.dataset import Groups
from ogive.engine.design import Floats
from ogive.engine.estimator import estimator_of
from ogive.engine.kernel import Kernel
from ogive.engine.maximize import Solution
from ogive.engine.objective import Objective
from ogive.engine.sampling import Sampling
from ogive.errors import SeparationError, SpecificationError, warn

DEFAULT_REPS = 9999
MAX_REPS = 10_000_000
# With fewer, the smallest p-value is above 5%.
FEWEST_CLUSTERS = 5
# With several ways, each replicate costs the square of (the fewest clusters times restrictions).
MOST_CROSSED = 2000
# The statistic under all signs alike is the sample's own, but for rounding.
TIE = 1e-9


class Contributions(NamedTuple):
    """What each cell of the clusters adds to the restrictions, one Newton step from the null."""

    groupings: list[Groups]  # with a code for each cell
    values: Floats  # a row for each cell
    weights: Floats


class WildResult(NamedTuple):
    statistic: float
    df: int
    pvalue: float
    reps: int
    is_exhaustive: bool  # whether every pattern of signs was taken


def score_bootstrap(
    solution: Solution,
    sampling: Sampling,
    hypothesis: str | Sequence[str],
    terms: Mapping[str, Sequence[int]],
    reps: int | None,
    seed: int | None,
) -> WildResult:
    """The test of a linear hypothesis. `terms` are further names, each for several slots."""
    reps, seed = checked_reps(reps, DEFAULT_REPS, MAX_REPS), checked_seed(seed)
    if sampling.survey is not None:
        raise SpecificationError(
            "The wild bootstrap takes no account of a survey's design. Use the Wald test, which "
            "has the design's degrees of freedom."
        )
    if not sampling.groupings:
        raise SpecificationError("The wild bootstrap is over clusters, so fit with cluster=.")
    if "robust" not in estimator_of(solution.objective).covariances:
        raise SpecificationError(
            "The wild bootstrap needs each cluster's score, which this estimator does not have."
        )
    with numerics(len(solution.objective.parameters)):
        found = wild_bootstrap(contributions(solution, hypothesis, terms), reps, seed)
    if (count := min(count for _, count in sampling.groupings)) < FEWEST_CLUSTERS:
        warn(
            f"{count} clusters have too few patterns of signs for a test at 5%: the p-value is at "
            f"least {0.5**count:g}, however false the hypothesis."
        )
    return found


def contributions(
    solution: Solution, hypothesis: str | Sequence[str], terms: Mapping[str, Sequence[int]]
) -> Contributions:
    """R H^-1 s for each cell, with its score s and the Hessian H both at the restricted fit."""
    objective, estimator = solution.objective, estimator_of(solution.objective)
    known = () if objective.constraints is None else objective.constraints.texts
    stated = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    try:
        constraints = read_constraints(
            [*known, *stated], objective.parameters, objective.omitted, terms
        )
    except SpecificationError as error:
        raise SpecificationError(f"The wild bootstrap imposes its hypothesis. {error}") from None
    rows, targets = constraints.matrix[len(known) :], constraints.targets[len(known) :]
    if not len(rows):
        raise SpecificationError("The fit's constraints already impose this hypothesis.")
    restrictions, bread = rows @ objective.jacobian, estimator.bread(solution)
    span = np.eye(len(bread)) if objective.restriction is None else objective.restriction.span
    projection, theta = restrictions @ bread @ span.T, solution.point.theta
    if estimator.has_profile:
        # A penalty or a correction for bias leaves a score at the estimate, which is no evidence.
        leftover = _gathered(objective, theta, projection).values.sum(axis=0)
        null = _restricted_maximum(solution, constraints)
        objective, theta, bread = null.objective, null.point.theta, estimator.bread(null)
        if np.isfinite(bread).all():  # far from the estimate the likelihood need not be concave
            projection = restrictions @ bread @ span.T
        cells = _gathered(objective, theta, projection)
    else:  # there is no likelihood to maximise, so take the nearest point that meets the null
        moves = estimator.typical_covariance(solution, bread) @ restrictions.T
        excess = rows @ objective.working(theta) - targets
        theta = theta - moves @ np.linalg.solve(restrictions @ moves, excess)
        cells = _gathered(objective, theta, projection)
        # They must add up to the excess, even if the scores are known only at the estimate.
        leftover = cells.values.sum(axis=0) - excess
    shares = cells.weights / cells.weights.sum()
    return cells._replace(values=cells.values - np.outer(shares, leftover))


def _restricted_maximum(solution: Solution, constraints: Constraints) -> Solution:
    """The fit's own objective, at the maximum under these constraints."""
    free = solution.objective
    bound = copy.copy(free)
    bound.constraints = constraints
    bound.restriction = restrict(
        constraints.matrix @ free.conditioning, constraints.targets, free.scale
    )
    bound.fixed = free.omitted | bound.restriction.solved
    start = free.expand(solution.point.theta)
    # With the hypothesis imposed on it, the estimate may be impossible, as when cut points cross.
    is_possible = np.isfinite(bound.evaluate(start, 0)[0])
    try:
        found = estimator_of(bound).solve(bound, start if is_possible else None)
    except SeparationError:
        found = None
    if found is None or not found.point.converged:
        raise SpecificationError(
            "The wild bootstrap refits the model under its hypothesis, and that fit did not "
            "converge. Fit with it as constraints= to see why."
        )
    free = free.using(found.objective.likelihood)
    theta = found.objective.expand(found.point.theta)
    held = free.fixed | (found.point.held & ~bound.fixed)
    point = replace(found.point, theta=theta, hessian=free.evaluate(theta)[2], held=held)
    return Solution(free, point, details=found.details)


def _gathered(objective: Objective, theta: Floats, projection: Floats) -> Contributions:
    parts = objective.kernels.gather(_contributions, objective.expand(theta), projection)
    groupings = [
        replace(alike[0], codes=np.concatenate([groups.codes for groups in alike]))
        for alike in zip(*(part.groupings for part in parts), strict=True)
    ]
    values = np.vstack([part.values for part in parts])
    return Contributions(groupings, values, np.concatenate([part.weights for part in parts]))


def _contributions(kernel: Kernel, values: Floats, projection: Floats) -> Contributions:
    rows, ways = kernel.rows, range(len(kernel.rows.clusters))
    # Frequencies of 0 and 1 only mark the groups that were dropped.
    frequencies = None if rows.clusters else rows.unit_frequencies()
    if frequencies is not None and frequencies.max(initial=0) > 1:
        raise SpecificationError("With fweights, the wild bootstrap needs the clusters: cluster=.")
    cells, batch = rows.cells(ways).trimmed()[0], BATCH_SIZE // len(values)
    found = [
        kernel.cluster_scores(values, cells.codes, start, min(start + batch, cells.count))
        @ projection.T
        for start in range(0, cells.count, batch)
    ]
    weights = rows.tally(cells.codes, cells.count)
    groupings = [groups.take(cells.members()[weights > 0]) for groups in rows.groupings(ways)]
    return Contributions(groupings, np.vstack(found)[weights > 0], weights[weights > 0])


def wild_bootstrap(cells: Contributions, reps: int, seed: int) -> WildResult:
    """Give each cluster's contribution c_g a random sign v_g, and count larger statistics.

    The statistic is T' V^-1 T, with T = sum v_g c_g. V sums the outer products of v_g c_g - T s_g,
    where s_g is the cluster's share of the weights. With several ways, the signs go to the one
    with the fewest clusters, and V is by inclusion and exclusion.

    A tie counts as half. Left out, the sample's own tie would make a test at 5% on 7 clusters
    reject in 4 of the 64 distinct patterns, not 3.
    """
    variance = _Variance(cells)
    count = variance.signed.count
    observed = variance.statistics(np.ones((1, count)))[0]
    if np.isnan(observed):
        raise SpecificationError(
            "The wild bootstrap cannot be made: under the hypothesis, the clusters give some "
            "combination of the restrictions no positive variance."
        )
    is_exhaustive = count < 63 and 2**count <= reps
    patterns = _all_signs(count) if is_exhaustive else _random_signs(count, reps, seed)
    found = np.concatenate([variance.statistics(signs) for signs in patterns])
    found = found[~np.isnan(found)]
    larger = (found > observed * (1 + TIE)) / 2 + (found >= observed * (1 - TIE)) / 2
    pvalue = float(larger.mean()) if len(found) else np.nan
    return WildResult(float(observed), cells.values.shape[1], pvalue, len(found), is_exhaustive)


def _all_signs(count: int) -> Iterator[Floats]:
    for numbers in np.array_split(np.arange(2**count), 1 + 2**count // 4096):
        yield np.where(numbers[:, None] >> np.arange(count) & 1, -1.0, 1.0)


def _random_signs(count: int, reps: int, seed: int) -> Iterator[Floats]:
    random, batch = np.random.default_rng(seed), min(4096, 1 + SMALL_BATCH // count)
    for start in range(0, reps, batch):
        bits = random.integers(256, size=(min(batch, reps - start), count // 8 + 1), dtype=np.uint8)
        yield np.asarray(1.0 - 2 * np.unpackbits(bits, axis=1, count=count))


class _Variance:
    """V = Q(v) - T m' - m T' + k T T', so that a replicate makes no pass over the cells.

    m is linear in the signs v. Q is constant for a grouping nested in the signed one, and a
    quadratic form in v for any other.
    """

    def __init__(self, cells: Contributions) -> None:
        # Each restriction in units of its own size, so that V is well scaled.
        values = cells.values / np.maximum(np.linalg.norm(cells.values, axis=0), 1e-300)
        groupings = [groups.trimmed()[0] for groups in cells.groupings]
        way = int(np.argmin([groups.count for groups in groupings]))
        self.signed = signed = groupings[way]
        size = values.shape[1]
        if len(groupings) > 1 and signed.count * size > MOST_CROSSED:
            raise SpecificationError(
                f"With several ways of clustering, the wild bootstrap takes at most "
                f"{MOST_CROSSED:,} for the fewest clusters times the restrictions. With "
                f"{signed.count:,} clusters, use the Wald test."
            )
        self.totals = _sums(signed, values)
        self.centring, self.squares = np.zeros_like(self.totals), 0.0
        self.constant, self.quadratic = np.zeros((size, size)), None
        for sign, ways in signed_subsets(len(groupings)):
            groups = reduce(Groups.crossed_with, [groupings[each] for each in ways])
            factor = sign * groups.count / (groups.count - 1) if len(groupings) > 1 else 1
            shares = np.bincount(groups.codes, cells.weights) / cells.weights.sum()
            self.centring += factor * _sums(signed, values * shares[groups.codes, None])
            self.squares += factor * shares @ shares
            if way in ways:
                sums = _sums(groups, values)
                self.constant += factor * sums.T @ sums
            else:
                places = signed.codes[:, None] * size + np.arange(size)
                spread = coo_array(
                    (values.ravel(), (groups.codes.repeat(size), places.ravel())),
                    (groups.count, signed.count * size),
                ).tocsr()
                form = factor * (spread.T @ spread).toarray()
                self.quadratic = form if self.quadratic is None else self.quadratic + form

    def statistics(self, signs: Floats) -> Floats:
        """One for each row of signs; NaN where V is not positive definite."""
        total, centre = signs @ self.totals, signs @ self.centring
        half = total[:, :, None] * (self.squares / 2 * total - centre)[:, None, :]
        matrices = self.constant + half + half.transpose(0, 2, 1)
        if self.quadratic is not None:
            count, size = self.totals.shape
            for j in range(size):
                once = (signs @ self.quadratic[j::size]).reshape(len(signs), count, size)
                matrices[:, j] += np.einsum("rg,rgk->rk", signs, once)
        variances, axes = np.linalg.eigh(matrices)
        variances[variances <= 1e-12] = np.nan
        return np.asarray((np.einsum("rj,rjk->rk", total, axes) ** 2 / variances).sum(axis=1))


def _sums(groups: Groups, values: Floats) -> Floats:
    return np.column_stack([np.bincount(groups.codes, x, groups.count) for x in values.T])
