"""Bertschek and Lechner's GMM estimator of the panel probit, which needs only the univariate cdf.

Each period's probit score is a set of moment conditions. The pooled probit just adds the sets up;
this stacks them, and weights them by the inverse of their covariance at the pooled estimate.

Those weights are noisy and correlated with the moments, which biases the estimate by about
(extra moments) / sqrt(panels) standard errors. So neighbouring periods are added up into spans,
as few as keep that ratio small.
"""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack
from scipy.special import chdtrc

from ogive.engine.dataset import Rows, total
from ogive.engine.description import Description
from ogive.engine.design import Column, Design, Floats, Ints, Selection
from ogive.engine.estimator import Estimator
from ogive.engine.kernel import Basis, Family, Index, Kernel, Sums
from ogive.engine.maximize import Solution
from ogive.engine.newton import MAX_ITERATIONS, Point, newton_step
from ogive.engine.objective import Objective
from ogive.errors import DataError
from ogive.models.system.correlated import Separate

# The most moments beyond the pooled probit's, over the root of the effective number of panels.
EXTRA_MOMENTS = 0.7
# Moments that repeat others, as a period's dummy repeats the constant, leave less than this.
REDUNDANT_SHARE = 1e-10
# The panels' moments are held this many numbers at a time.
BATCH_NUMBERS = 1 << 21


PANEL_PROBIT = Description("panel_probit", "Panel probit", "probit", 1.0, nests=("probit",))
GMM = replace(PANEL_PROBIT, variants=("GMM",))


class Moments(Kernel):
    """The estimating equations `combination @ moments`, on one part of the data."""

    def __init__(self, rows: Rows, model: "PanelMoments", bases: Sequence[Basis]) -> None:
        assert rows.panel is not None
        self.rows, self._panel, self._combination = rows, rows.panel, model.combination
        self._members: list[Selection] = [slice(None)]
        if model.spans.any():
            spans = model.spans[rows.outcomes[1].astype(np.intp)]
            self._members = [np.flatnonzero(spans == span) for span in range(model.spans[-1] + 1)]
        self._kernels = [model.pooled.kernel(rows.take(part), bases) for part in self._members]

    def stacked(self, theta: Floats) -> tuple[Floats, Floats]:
        """The moments and their Jacobian."""
        _, scores, hessians = zip(*(p.evaluate(theta, 2, 1) for p in self._kernels), strict=True)
        return np.concatenate(scores), np.vstack(hessians)

    def _by_panel(self, theta: Floats) -> Iterator[Floats]:
        """The moments, a row a panel, in batches."""
        batch = BATCH_NUMBERS // (len(theta) * len(self._kernels))
        codes = [kernel.rows.cells(()).codes for kernel in self._kernels]
        for start in range(0, self._panel.count, batch):
            stop = min(start + batch, self._panel.count)
            yield np.hstack(
                [
                    kernel.cluster_scores(theta, own, start, stop)
                    for kernel, own in zip(self._kernels, codes, strict=True)
                ]
            )

    def products(self, theta: Floats) -> Floats:
        """The sum over panels of their moments' outer products."""
        return np.asarray(sum(moments.T @ moments for moments in self._by_panel(theta)))

    def fourth_powers(self, theta: Floats, mix: Floats) -> Floats:
        """The sum over panels of the fourth power of each of `moments @ mix`."""
        squares = (np.square(moments @ mix) for moments in self._by_panel(theta))
        return np.asarray(sum(np.vecdot(each.T, each.T) for each in squares))

    def evaluate(self, theta: Floats, order: int, subsample_stride: int) -> Sums:
        moments, jacobian = self.stacked(theta)
        return math.nan, self._combination @ moments, self._combination @ jacobian

    def outer(self, theta: Floats, power: int) -> Sums:
        """Always with the weights squared: there is no information matrix to estimate."""
        outer = self._combination @ self.products(theta) @ self._combination.T
        return math.nan, self.evaluate(theta, 1, 1)[1], outer

    def cluster_scores(self, theta: Floats, codes: Column, start: int, stop: int) -> Floats:
        scores = np.zeros((stop - start, len(theta)))
        parts = np.hsplit(self._combination, len(self._kernels))
        for kernel, rows, part in zip(self._kernels, self._members, parts, strict=True):
            scores += kernel.cluster_scores(theta, codes[rows], start, stop) @ part.T
        return scores

    def derivatives(self, theta: Floats) -> Floats:
        vectors = np.empty((1, self.rows.length))
        for kernel, rows in zip(self._kernels, self._members, strict=True):
            vectors[:, rows] = kernel.derivatives(theta)
        return vectors


class PanelMoments(Estimator):
    """The second outcome column is the period's number."""

    covariances = ("robust", "bootstrap")
    has_profile = False

    def __init__(self, outcome: str, design: Design, periods: int, time: str) -> None:
        super().__init__(GMM, outcome, [design])
        self.mean = self.parameters.add_equation(outcome, [design], 0, prefixed=False)
        self.responses[0] = 0
        self.pooled, self.time = Separate(self, 0), time
        # Until a fit has split and weighted them, the periods add up to the pooled probit's score.
        self.spans: Ints = np.zeros(periods, np.intp)
        self.combination = np.eye(len(design.names))

    def family(self) -> Family:
        return self.pooled.family()

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        return self.pooled.indices(rows, bases)

    def separation_constraints(self, rows: Rows) -> list[Mapping[int, Column]]:
        return self.pooled.separation_constraints(rows)

    def start(self, objective: Objective) -> Floats:
        return self.pooled.start(objective)

    def kernel(self, rows: Rows, bases: Sequence[Basis]) -> Kernel:
        return Moments(rows, self, bases)

    def solve(self, objective: Objective, start: Floats | None) -> Solution:
        first = self.pooled.solve(objective.using(self.pooled), start).point
        if not first.converged:
            return Solution(objective, first)
        free, (name, panels) = np.count_nonzero(~first.held), objective.shards.gather(_panels)[0]
        if 2 * free > panels:
            raise DataError(
                f"{panels:,} panels of {name} are too few to weight {free:,} moment conditions. "
                "Use fewer regressors, or another method."
            )
        split = copy.copy(self)
        split.spans = self._choose_spans(objective, first)
        if split.spans.any():
            return split._weight_moments(objective.using(split), first)
        solution = Solution(objective, first)
        solution.details.update(moments=int(free), hansen_j=0.0, hansen_df=0)
        solution.notes.append(
            f"GMM on {free} moment conditions, those of the pooled probit: the data are too few "
            f"to weight the periods of {self.time} apart."
        )
        return solution

    def _choose_spans(self, objective: Objective, first: Point) -> Ints:
        """Each period's span. A rare dummy or uneven weights leave few panels that count."""
        theta, kept = objective.expand(first.theta), ~objective.omitted
        products = total(objective.kernels, Moments.products, theta)
        root, is_singular = lapack.dpotrf(products[np.ix_(kept, kept)])
        if is_singular:
            return self.spans
        # Each moment is made orthogonal to those before it, so that the count is the same however
        # the columns were centred. With squares that sum to 1, it is 1 / the sum of fourth powers.
        mix = np.eye(len(kept))[:, kept] @ lapack.dtrtri(root)[0]
        effective = 1 / total(objective.kernels, Moments.fourth_powers, theta, mix).max()
        most = 1 + int(EXTRA_MOMENTS * math.sqrt(effective) / len(root))
        return _spans(total(objective.shards, _period_sizes, len(self.spans)), most)

    def _weight_moments(self, objective: Objective, first: Point) -> Solution:
        parts = objective.kernels
        whitening = _whitening(total(parts, Moments.products, objective.expand(first.theta)))
        point, weighted = _second_step(objective, first, whitening), copy.copy(self)
        jacobian = total(parts, Moments.stacked, objective.expand(point.theta))[1]
        # The equations grow with the sampling weights, as a likelihood's do.
        weight = objective.mean_sampling_weight
        weighted.combination = -weight * (whitening @ jacobian).T @ whitening
        point.hessian = weight * point.hessian
        count, statistic = len(whitening), -2 * point.loglik
        df = count - int(np.count_nonzero(~point.held))
        solution = Solution(objective.using(weighted), point)
        solution.details.update(moments=count, hansen_j=statistic, hansen_df=df)
        spans = self.spans[-1] + 1
        joined = f", with {self.time} in {spans} spans" if spans < len(self.spans) else ""
        test = f" Hansen's J is {statistic:.2f} on {df} df (p = {chdtrc(df, statistic):.4f})."
        solution.notes.append(f"GMM on {count} moment conditions{joined}.{test if df else ''}")
        return solution

    def refit(self, resampled: Objective, solution: Solution) -> Point:
        """Solve the fit's own estimating equations, with its weighting of the moments."""
        theta, held = solution.point.theta, solution.point.held
        for _ in range(MAX_ITERATIONS):
            _, score, jacobian = resampled.evaluate(theta)
            step = newton_step(score, (jacobian + jacobian.T) / 2, held)[0]
            theta = theta + step
            if np.all(np.abs(step) < self.tolerance * resampled.scale):
                return replace(solution.point, theta=theta)
        return replace(solution.point, converged=False)

    def reported_loglik(self, solution: Solution) -> float:
        return math.nan


def _period_sizes(rows: Rows, periods: int) -> Floats:
    return rows.tally(rows.outcomes[1].astype(np.intp), periods)


def _spans(sizes: Floats, most: int) -> Ints:
    """Number runs of periods that each hold over 1 / (most + 1) of the rows."""
    spans, least = np.empty(len(sizes), np.intp), sizes.sum() / (most + 1) * (1 + 1e-9)
    full, filled = 0, 0.0
    for period, size in enumerate(sizes.tolist()):
        spans[period], filled = full, filled + size
        if filled > least:
            full, filled = full + 1, 0.0
    return np.minimum(spans, full - 1)  # what is left over joins the last


def _second_step(objective: Objective, first: Point, whitening: Floats) -> Point:
    """Gauss-Newton on minus half of Hansen's J."""
    point = replace(first, loglik=-math.inf, step=np.zeros(len(first.theta)), converged=False)
    span = np.eye(len(first.theta)) if objective.restriction is None else objective.restriction.span
    for iteration in range(1, 5 * MAX_ITERATIONS):
        theta = point.theta + point.step
        stacked = total(objective.kernels, Moments.stacked, objective.expand(theta))
        moments, slopes = whitening @ stacked[0], whitening @ stacked[1] @ span
        value, score, hessian = -moments @ moments / 2, -moments @ slopes, -slopes.T @ slopes
        if not value > point.loglik - 1e-9:
            point.step /= 2
            continue
        step, is_identified = newton_step(score, hessian, first.held)
        converged = is_identified and float(score @ step) < 1e-14
        point = Point(theta, float(value), score, hessian, first.held, step, converged, iteration)
        if converged:
            break
    return point


def _whitening(covariance: Floats) -> Floats:
    """Rows that turn the moments into uncorrelated ones of variance 1."""
    spread = np.sqrt(covariance.diagonal())
    spread[spread == 0] = 1
    values, vectors = np.linalg.eigh(covariance / spread / spread[:, None])
    kept = values > REDUNDANT_SHARE * values[-1]
    return (vectors[:, kept] / np.sqrt(values[kept])).T / spread


def _panels(rows: Rows) -> tuple[str, int]:
    assert rows.panel is not None
    return rows.panel.name, rows.panel.count
