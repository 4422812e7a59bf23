"""A probit with the same coefficients in every period, and errors correlated over the periods."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from numbers import Real
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ogive.engine.correlations import Decay, PartialCorrelations
from ogive.engine.dataset import Groups, Local, Rows, total
from ogive.engine.design import Column, Design, Floats
from ogive.engine.inputs import (
    GroupsLike,
    Regressors,
    Sampled,
    as_binary,
    as_design,
    as_groups,
    make_rows,
)
from ogive.engine.kernel import Basis, Family, Index, Kernel
from ogive.engine.likelihood import linear_index
from ogive.engine.maximize import Solution
from ogive.engine.model import Model
from ogive.engine.newton import newton
from ogive.engine.objective import Objective
from ogive.engine.parameters import LARGEST_CORRELATION, Atanh
from ogive.engine.simulation import SMOOTH_LIMIT
from ogive.errors import DataError, SpecificationError
from ogive.models.array_options import on_arrays
from ogive.models.panel.gmm import PANEL_PROBIT, PanelMoments
from ogive.models.panel.kernel import PanelKernel, PeriodCorrelations, batches
from ogive.models.system.correlated import (
    GRID,
    MAX_DIMENSIONS,
    Correlated,
    Separate,
    peak_correlations,
    probit_indices,
    scan_pairs,
    separate_probits,
    with_pairwise,
)
from ogive.normal.boxes import Orthant
from ogive.normal.draws import MAX_EXACT, most_exact, wants_simulation

STRUCTURES = ("unstructured", "ar1", "exchangeable")
METHODS = ("auto", "exact", "ghk", "gmm")
MAX_PANEL_ROWS = 100
MAX_USUAL_LAG = 1000
SCANNED_PAIRS = 100_000


class PanelProbit(Correlated):
    """The second outcome column is the time, as `structure` takes it."""

    has_hessian = False

    def __init__(
        self, outcome: str, design: Design, corr: str, time: str, periods: Sequence[Any]
    ) -> None:
        rho = ["rho"]
        if corr == "unstructured" and len(periods) > 1:
            rho = [f"rho[{one},{other}]" for one, other in combinations(periods, 2)]
        settings = (f"Correlations over periods: {corr}.",)
        description = replace(PANEL_PROBIT, settings=settings, dependence=corr)
        super().__init__(description, outcome, [design])
        self.mean = self.parameters.add_equation(outcome, [design], 0, prefixed=False)
        self.responses[0] = 0
        transform = PartialCorrelations(range(len(periods))) if len(rho) > 1 else Atanh()
        if corr == "ar1" and np.any(np.diff(times := _as_times(time, periods)) % 1):
            transform = Decay(float(np.ptp(times)) / min(len(times) - 1, MAX_PANEL_ROWS))
        self.add_correlations(rho, transform)
        self.structure, self.time = PeriodCorrelations(corr, len(periods)), time
        self.most_exact = MAX_EXACT

    def family(self) -> Family:
        """That of each row alone; `kernel` joins them."""
        return Orthant(1)()

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        return [linear_index(self.mean, rows, bases)]

    def separation_constraints(self, rows: Rows) -> list[Mapping[int, Column]]:
        return [{0: 2 * rows.outcomes[0] - 1}]

    def kernel(self, rows: Rows, bases: Sequence[Basis]) -> Kernel:
        (index,) = self.indices(rows, bases)
        return PanelKernel(
            index, rows, self.correlations, self.structure, self.simulation, self.most_exact
        )

    def start(self, objective: Objective) -> Floats:
        seen = total(objective.shards, self._pairs_seen)
        if not seen.any():
            raise DataError(f"No panel has rows at two values of {self.time}. Use probit.")
        for slot in self.mean.span.stop + np.flatnonzero(seen == 0):
            if not objective.fixed[slot]:
                raise DataError(
                    f"{self.parameters.names[slot]} is not identified: no panel has rows at both "
                    f'those values of {self.time}. Use corr="ar1" or "exchangeable".'
                )
        theta = separate_probits(objective)
        return with_pairwise(objective, theta, self._pairwise(objective, objective.expand(theta)))

    def _pairs_seen(self, rows: Rows) -> Floats:
        seen = np.zeros(len(self.parameters) - self.mean.span.stop)
        for _, members in batches(rows)[0]:
            seen[self.structure.of_pairs(rows.outcomes[1][members])[0]] = 1
        return seen

    def solve(self, objective: Objective, start: Floats | None) -> Solution:
        longest = max(objective.shards.gather(_longest))
        if self.simulation is None or longest > self.most_exact:
            is_free = self.structure.kind == "unstructured" and objective.constraints is None
            if is_free and self.simulation and not any(objective.shards.gather(_changes)):
                return self._without_maximum(objective)
            if self.structure.kind == "exchangeable" and longest > 2:
                return self._above_floor(objective, start, longest)
            return super().solve(objective, start)
        exact = self.simulating(None)
        exact.tolerance = Correlated.tolerance
        return exact.solve(objective.using(exact), start)

    def _without_maximum(self, objective: Objective) -> Solution:
        """Every correlation runs to 1, and a simulation would creep there for minutes."""
        theta, pooled = separate_probits(objective), objective.using(Separate(self, 0))
        point = newton(pooled, theta, np.arange(len(theta)) >= self.mean.span.stop)
        cause = (
            f"{self.outcome} never changes within a panel, so every correlation runs to 1. Fit "
            "one row a panel with probit."
        )
        return Solution(pooled, replace(point, converged=False), cause=cause)

    def _above_floor(self, objective: Objective, start: Floats | None, longest: int) -> Solution:
        """Equal correlations turn singular at -1 / (longest - 1), which limits a negative rho."""
        share = LARGEST_CORRELATION if self.simulation is None else math.tanh(SMOOTH_LIMIT)
        floored = objective.within(math.atanh(share / (longest - 1)))
        theta = self.start(objective) if start is None else start
        for _ in range(2):  # once more if it changes sign, and so had the wrong limit
            is_negative = theta[-1] < 0
            limited = floored if is_negative else objective
            solution = super().solve(limited, np.clip(theta, -limited.limit, limited.limit))
            point, theta = solution.point, solution.point.theta
            if (theta[-1] < 0) == is_negative or (point.converged and not point.held[-1]):
                break
        solution.objective.limit = objective.limit
        return solution

    def _pairwise(self, objective: Objective, values: Floats) -> Floats:
        lag = min(objective.shards.gather(_usual_lag)) if self.structure.kind == "ar1" else 1
        if lag > MAX_USUAL_LAG:
            raise DataError(
                f"A panel's rows are typically {lag:,.0f} apart in {self.time}, so rho, the "
                "correlation at a lag of 1, cannot be told from 1. Give time in a larger unit."
            )
        rho = peak_correlations(total(objective.shards, self._scan, objective.bases, values, lag))
        if self.structure.kind == "unstructured":
            return rho
        if self.structure.kind == "exchangeable":
            return np.maximum(rho, -0.5 / (max(objective.shards.gather(_longest)) - 1))
        # A negative start does not suit a fractional lag, and where no lag is 1 zero is a
        # stationary point.
        alternates = lag % 2 == 1 and rho[0] < -0.05
        sign = -1 if alternates and not isinstance(self.correlations.transform, Decay) else 1
        return sign * np.maximum(sign * rho, 0.05) ** (1 / lag)

    def _scan(self, rows: Rows, bases: Sequence[Basis], values: Floats, lag: float) -> Floats:
        means, (y, time) = probit_indices(self, rows, bases, values)[0], rows.outcomes
        scans = np.zeros((len(GRID), len(values) - self.mean.span.stop))
        found = [members for _, members in batches(rows)[0]]
        subsample_stride = (
            1 + sum(len(members) * members.size // 2 for members in found) // SCANNED_PAIRS
        )
        for members in (members[:, ::subsample_stride] for members in found):
            slots, powers = self.structure.of_pairs(time[members])
            wanted = np.broadcast_to(powers == lag, slots.shape)
            pairs = members[np.array(np.tril_indices(len(members), -1))][:, wanted]
            weights = 1 if rows.weights is None else rows.weights[pairs[0]]
            for sums, vector in zip(
                scans, scan_pairs(means[pairs], y[pairs], weights), strict=True
            ):
                sums += np.bincount(slots[wanted], vector, len(sums))
        return scans.T


def _longest(rows: Rows) -> int:
    assert rows.panel is not None
    return int(np.bincount(rows.panel.codes).max(initial=0))


def _changes(rows: Rows) -> bool:
    assert rows.panel is not None
    return rows.panel.varies_within(rows.outcomes[0])


def _usual_lag(rows: Rows) -> float:
    """The median gap between a panel's successive rows."""
    gaps = [np.diff(rows.outcomes[1][members], axis=0).ravel() for _, members in batches(rows)[0]]
    ordered = np.sort(np.concatenate([*gaps, [np.inf]]))
    return float(ordered[len(ordered) // 2 - 1])


def _read_time(time: GroupsLike, periods: Sequence[Any] | None) -> tuple[Groups, list[Any]]:
    times = as_groups(time, "time")
    if periods is None:
        periods = range(times.count) if isinstance(time, Groups) else np.unique(time).tolist()
    return times, [int(p) if isinstance(p, float) and p.is_integer() else p for p in periods]


def _refuse_repeats(panel: Groups, times: Groups, periods: Sequence[Any]) -> None:
    cells = np.sort(panel.codes.astype(np.int64) * times.count + times.codes)
    repeated = cells[1:][np.diff(cells) == 0]
    if len(repeated):
        raise DataError(
            f"Pairs of {panel.name} and {times.name} are duplicated in {len(repeated):,} of the "
            f"rows, first at {times.name} = {periods[repeated[0] % times.count]}. Keep one row "
            "for each pair."
        )


def _as_times(name: str, periods: Sequence[Any]) -> Floats:
    if not all(isinstance(period, Real) and math.isfinite(period) for period in periods):
        raise DataError(
            f'With corr="ar1", lags are differences of {name}, so it must hold finite numbers, '
            f"not values like {periods[-1]!r}. Give the year, or the period's number."
        )
    return np.array(periods, dtype=np.float64)


@on_arrays
def panel_probit(
    y: ArrayLike,
    x: Regressors,
    *,
    panel: GroupsLike,
    time: GroupsLike,
    corr: str = "unstructured",
    method: str = "auto",
    draws: int | None = None,
    seed: int = 0,
    offset: ArrayLike | None = None,
    periods: Sequence[Any] | None = None,
    outcome: str = "y",
    **sampled: Unpack[Sampled],
) -> Model:
    """Panel probit: P(y = 1) = Phi(xb), with a panel's errors correlated over time.

    Parameters
    ----------
    {binary}
    {x}
    panel, time : array_like or Groups
        Each row's panel and period. Rows may come in any order, and panels may have gaps.
    corr : {"unstructured", "ar1", "exchangeable"}
        The correlation of periods s and t: one for each pair, rho^|t - s|, or rho.
    method : {"auto", "exact", "ghk", "gmm"}
        "auto" is exact for up to three periods unless `draws` is given, and GHK beyond. "gmm" is
        Bertschek and Lechner's estimator.
    {draws}
    periods : list, optional
        The labels of the codes, if `time` is a Groups.
    {offset}
    {outcome}
    {sampled}

    Examples
    --------
    {latent}
    >>> unit, time = np.divmod(np.arange(1000), 2)
    >>> og.arrays.panel_probit(latent > 0, x, panel=unit, time=time).fit().params.round(2)
    array([ 0.44,  0.94, -0.01])
    """
    if corr not in STRUCTURES:
        raise SpecificationError(f"corr must be one of {STRUCTURES}, not {corr!r}.")
    if method not in METHODS:
        raise SpecificationError(f"method must be one of {METHODS}, not {method!r}.")
    if sampled.get("fweights") is not None:
        raise SpecificationError(
            "panel_probit takes no fweights, since a panel has one row a period. Use weights."
        )
    design, (times, periods) = as_design(x, offset), _read_time(time, periods)
    time_column = _as_times(times.name, periods)[times.codes] if corr == "ar1" else times.codes
    rows = make_rows([design], [as_binary(y, outcome), time_column, times.codes], panel, **sampled)
    # A subpopulation leaves fewer rows than were given.
    times, rows = replace(times, codes=rows.outcomes[2]), replace(rows, outcomes=rows.outcomes[:2])
    assert rows.panel is not None
    _refuse_repeats(rows.panel, times, periods)
    if method == "gmm":
        if corr != "unstructured" or draws is not None:
            raise SpecificationError('method="gmm" takes neither corr nor draws.')
        return Model(PanelMoments(outcome, design, times.count, times.name), Local(rows))
    if corr == "unstructured" and times.count > MAX_DIMENSIONS:
        raise SpecificationError(
            f"{times.name} has {times.count:,} periods, and free correlations reach "
            f'{MAX_DIMENSIONS}. Use corr="ar1" or "exchangeable".'
        )
    if (longest := _longest(rows)) > MAX_PANEL_ROWS:
        raise SpecificationError(
            f"A panel of {rows.panel.name} has {longest:,} periods of {times.name}, and the most "
            f"is {MAX_PANEL_ROWS}. Use probit with cluster=, or with panel= for random effects."
        )
    likelihood = PanelProbit(outcome, design, corr, times.name, periods)
    wants_simulation(method, longest, draws, seed)
    if method != "exact":
        likelihood.simulate(draws, seed)
    likelihood.most_exact = most_exact(method, draws)
    return Model(likelihood, Local(rows))
