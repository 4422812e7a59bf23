"""Any recursive mix of linear, probit, ordered, Tobit and interval equations with normal errors.

Each equation gives a row an interval for its error: a point if the outcome is seen exactly, and
the whole line if the row is outside its sample. The row's likelihood is the density of the points
times the conditional probability of the box that the intervals make.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, Self

import numpy as np

from ogive.engine.correlations import NestedCorrelations, PartialCorrelations, made_definite
from ogive.engine.dataset import Rows, total
from ogive.engine.description import Description
from ogive.engine.design import Column, Design, Floats
from ogive.engine.inputs import make_rows
from ogive.engine.kernel import Basis, Family, Index, Kernel, Vector
from ogive.engine.maximize import Solution, maximize_by_samples
from ogive.engine.multistart import highest_by_scan, highest_maximum
from ogive.engine.newton import Point, newton
from ogive.engine.objective import Objective
from ogive.engine.parameters import Atanh, Log, Transform
from ogive.engine.search import scan_for_rivals
from ogive.errors import DataError, listed
from ogive.models.censored.piles import refuse_missed_pile
from ogive.models.links import PROBIT, binary_start, censored_start, ordered_start, shares_of
from ogive.models.system.correlated import Correlated
from ogive.models.system.equations import Patterns, SystemEquation
from ogive.models.system.kernels import FamilyForm, Member, choose_form
from ogive.models.system.recursion import recursive_pairs
from ogive.normal.draws import MAX_EXACT

# Each further start of a simulated likelihood costs a whole fit.
MOST_SIMULATED_RIVALS = 3
# A pair's maximum this near to the system's, in atanh rho, may be the same one.
SAME_PEAK = 0.5
# A linear outcome has no error if its regressors leave less than this share of its variance.
EXACT_FIT = 1e-12


def system_rows(
    equations: Sequence[SystemEquation], scales: Sequence[Design] = (), **sampled: Any
) -> Rows:
    """Outcome k goes with design k. The bounds of those that have them follow, and the scales."""
    bounds = [bound for equation in equations for bound in equation.bounds]
    designs = [*(equation.design for equation in equations), *scales]
    return make_rows(designs, [*(x.values for x in equations), *bounds], **sampled)


class System(Correlated):
    """`scales` has the design of each scale equation, by the number of the probit that it divides.

    A model with one sigma and one rho may leave the equations' names out of theirs.
    """

    has_plain_names = False

    def __init__(
        self,
        description: Description,
        equations: Sequence[SystemEquation],
        patterns: Patterns,
        scales: Mapping[int, Design] | None = None,
    ) -> None:
        responses, scales = [equation.response for equation in equations], scales or {}
        names = [response.name for response in responses]
        designs = [*(equation.design for equation in equations), *scales.values()]
        kinds = {response.name: response.kind for response in responses}
        super().__init__(replace(description, outcome_kinds=kinds), " or ".join(names), designs)
        self.patterns, self.most_exact = patterns, MAX_EXACT
        self.notes += [note for equation in equations for note in equation.notes]
        self.responses = {k: k for k in range(len(names))}
        for k, response in enumerate(responses):
            role: Any = "continuous" if response.is_continuous else "latent"
            self.parameters.add_equation(response.name, designs, k, role=role)
        for number, k in enumerate(scales, len(names)):
            scale = self.parameters.add_equation(f"scale:{names[k]}", designs, number, role="scale")
            scale.divides = self.parameters.equations[k]
        self.members: list[Member] = []
        for k, response in enumerate(responses):
            bounds = len(names) + 2 * sum(earlier.has_bounds for earlier in responses[:k])
            member = Member(response, self.parameters.equations[k], patterns.is_complete(k))
            self.members.append(self._with_ancillary(member, bounds))
        pairs = [pair for pair in combinations(range(len(names)), 2) if patterns.has(*pair)]
        rho = ["rho" if self.has_plain_names else f"rho[{names[j]},{names[k]}]" for j, k in pairs]
        slots = self.add_correlations(rho, _transform(len(names), pairs, patterns))
        self.pairs = dict(zip(pairs, slots, strict=True))

    def _with_ancillary(self, member: Member, bounds: int) -> Member:
        response, add = member.response, self.parameters.add_ancillary
        prefix = "" if self.has_plain_names else f"[{response.name}]"
        if response.is_continuous:
            (sigma,) = add([f"{prefix}sigma"], "sigma", Log())
            return replace(member, sigma=sigma, bounds=bounds if response.has_bounds else None)
        if response.kind == "oprobit":
            names = [f"{prefix}cut{number}" for number in range(1, len(response.levels))]
            member.mean.constants, member.mean.sign = add(names, "cut", Transform()), -1
            return replace(member, cuts=member.mean.constants)
        return member

    def form(self) -> FamilyForm:
        kind = choose_form(self.members, self.pairs, self.simulation is not None)
        intervals = sum(member.response.kind != "linear" for member in self.members)
        return kind(
            self.members,
            self.pairs,
            self.correlations,
            [equation for equation in self.parameters.equations if equation.divides],
            min(self.patterns.most_axes, intervals),
            self.simulation,
            self.most_exact,
        )

    def family(self) -> Family:
        return self.form().family()

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        return self.form().indices(rows, bases)

    def outcome_vectors(self, rows: Rows) -> Sequence[Vector]:
        return self.form().outcome_vectors(rows)

    def kernel(self, rows: Rows, bases: Sequence[Basis]) -> Kernel:
        return self.form().kernel(rows, bases, len(self.parameters))

    def separation_constraints(self, rows: Rows) -> list[Mapping[int, Column]]:
        return self.form().separation_constraints(rows)

    def only(self, *numbers: int) -> Self:
        """One or two equations alone, exactly, in the same parameters but for a plain atanh rho."""
        part = self.simulating(None).with_transform(Atanh())
        part.members, part.most_exact = [self.members[k] for k in numbers], MAX_EXACT
        part.pairs = {(0, 1): self.pairs[numbers[0], numbers[1]]} if numbers[1:] else {}
        part.has_hessian, part.tolerance = True, System.tolerance
        return part

    def has_few_outcomes(self) -> bool:
        """Each row of a simulated likelihood has draws of its own."""
        return self.simulation is None and not any(x.response.is_continuous for x in self.members)

    def start(self, objective: Objective) -> Floats:
        """No correlation. A simulated fit meets any separation here, while that is cheap."""
        theta = np.zeros(len(self.parameters))
        for member in self.members:
            _start(objective, member, theta)
        for k, member in enumerate(self.members if self.simulation else ()):
            held = ~np.isin(np.arange(len(theta)), member.slots())
            theta = maximize_by_samples(objective.using(self.only(k)), theta, held).theta
        return theta

    def scanned(self, objective: Objective) -> list[int]:
        """The correlations of an outcome that is not linear with one that it enters or selects."""
        pairs = set(recursive_pairs(objective.shards, self.members))
        for j, k in self.pairs:
            for cause, effect in ((j, k), (k, j)):
                selects = any(cause in x and effect not in x for x in self.patterns.observed)
                if selects and self.members[cause].response.kind != "linear":
                    pairs.add((j, k))
        slots = (slot for pair, slot in self.pairs.items() if pair in pairs)
        return [*(x for x in slots if not objective.fixed[x]), *super().scanned(objective)]

    def solve(self, objective: Objective, start: Floats | None) -> Solution:
        """An endogenous linear outcome has one maximum, but also a ridge that leads past it."""
        if cause := self._why_unidentified(objective):
            point = newton(objective, self.start(objective), iterations=1)
            return Solution(objective, replace(point, converged=False), cause=cause)
        is_selected_pair = len(self.members) == 2 and not all(x.is_complete for x in self.members)
        if is_selected_pair and start is None and self.simulation is None:
            for slot in self.scanned(objective):
                return self._scan_from_independence(objective, slot)
        solution = super().solve(objective, start)
        is_sound = solution.point.converged and not solution.at_boundary.any()
        has_ridge = any(member.response.kind == "linear" for member in self.members)
        if is_sound or not has_ridge or start is not None or self.simulation is not None:
            return solution
        slots = [slot for slot in self.pairs.values() if not objective.fixed[slot]]
        if len(slots) == len(self.scanned(objective)):
            return solution
        return highest_maximum(objective, slots, self.nearest_maximum, self.rivals)

    def _why_unidentified(self, objective: Objective) -> str:
        """Under a constant selection, rho = 0 is a stationary point with no information.

        One correlation is scanned past it, but a second stays there, or not, as rounding falls.
        """
        for k, member in enumerate(self.members):
            if member.response.kind != "probit" or any(objective.bases[k].kept[1:]):
                continue
            others = [
                sum(x) - k for x, at in self.pairs.items() if k in x and not objective.fixed[at]
            ]
            selected = [
                other.response.name
                for other in (self.members[j] for j in others)
                if other.response.kind == "linear" and not other.is_complete
            ]
            if selected[1:] and self.designs[k].intercept:
                name = member.response.name
                return (
                    f"{name} has no regressors, so only the skewness of {listed(selected)} bears "
                    f"on the correlations. Add a variable that explains {name}."
                )
        return ""

    def _scan_from_independence(self, objective: Objective, rho: int) -> Solution:
        """With one correlation, a scan that starts on a sample saves a fit to all the rows."""
        theta = self.start(objective)

        def independent(sample: Objective) -> Floats | None:
            point = newton(sample, theta, np.arange(len(theta)) == rho, tolerance=1e-3)
            return point.theta if point.converged else None

        return highest_by_scan(objective, rho, independent)

    def rivals(self, first: Solution, slots: list[int]) -> list[Point]:
        """A simulated likelihood is too costly to scan, so each pair's exact one is."""
        if self.simulation is None:
            return super().rivals(first, slots)
        pairs = [pair for pair, slot in self.pairs.items() if slot in slots]
        found = [rival for pair in pairs for rival in self._rivals_of_pair(first, pair)]
        found.sort(key=lambda point: -point.loglik)
        return found[:MOST_SIMULATED_RIVALS]

    def _rivals_of_pair(self, first: Solution, numbers: tuple[int, int]) -> list[Point]:
        """Each has as its log-likelihood the first's, plus what the pair gains by moving there."""
        block, slot = first.objective.parameters.ancillary[-1], self.pairs[numbers]
        pair = first.objective.using(self.only(*numbers)).unconstrained()
        moving = [slot, *(each for k in numbers for each in self.members[k].slots())]
        pair.fixed = pair.omitted | ~np.isin(np.arange(len(pair.omitted)), moving)
        working = first.objective.expand(first.point.theta)
        theta = working.copy()
        theta[block.span] = np.arctanh(block.transform.natural(theta[block.span]))
        shift, rivals = first.point.loglik - pair.evaluate(theta, 0)[0], []
        size = len(self.members)
        for point in scan_for_rivals(pair, [slot], replace(first.point, theta=theta)):
            if abs(point.theta[slot] - theta[slot]) > SAME_PEAK and not point.held[slot]:
                if len(self.pairs) == size * (size - 1) // 2:
                    natural = made_definite(np.tanh(point.theta[block.span]), 0.02)
                    point.theta[block.span] = block.transform.working(natural)
                else:
                    others = [each for each in self.pairs.values() if each != slot]
                    point.theta[others] = working[others]
                rivals.append(replace(point, loglik=point.loglik + shift))
        return rivals


def _transform(size: int, pairs: Sequence[tuple[int, int]], patterns: Patterns) -> Atanh:
    """Partial correlations, where they range over just the matrices that the likelihood allows.

    They do if the samples are nested: each equation is seen with all of its earlier partners at
    once, and those include every partner's earlier ones.
    """
    partners = [{j for pair in pairs if k in pair for j in pair} for k in range(size)]
    order = sorted(range(size), key=lambda k: -len(partners[k]))
    earlier = {k: partners[k].intersection(order[:place]) for place, k in enumerate(order)}
    is_nested = all(
        patterns.has(k, *before) and all(earlier[j] <= before for j in before)
        for k, before in earlier.items()
    )
    if not is_nested or max(map(len, earlier.values())) < 2:
        return Atanh()
    if len(pairs) == size * (size - 1) // 2:
        return PartialCorrelations(order)
    return NestedCorrelations(order, pairs)


def _start(objective: Objective, member: Member, theta: Floats) -> None:
    """Set one equation's parameters in theta, and refuse an outcome that does not vary."""
    response, mean = member.response, member.mean
    if response.kind == "linear":
        shares, regression = np.zeros(2), objective.conditioned[mean.design].regression
        if regression.residual_variance < EXACT_FIT * regression.variance:
            raise DataError(f"The regressors of {response.name} explain it exactly, with no error.")
    else:
        counts = total(objective.shards, _tally, member)
        if not response.is_continuous:
            shares = shares_of(counts, response.name, response.levels)
            if member.cuts:
                ordered_start(objective, mean, PROBIT, shares, theta)
            else:
                binary_start(objective, mean, PROBIT, shares[0], theta)
            return
        shares = counts[[0, 2]] / counts.sum()
        _check_limits(objective, member, shares)
    assert member.sigma is not None
    if not censored_start(objective, mean, member.sigma, float(shares[0]), float(shares[1]), theta):
        raise DataError(f"{response.name} does not vary in the rows that observe it.")


def _tally(rows: Rows, member: Member) -> Floats:
    """The weight at each level; or open below, closed and open above."""
    y, seen = member.values(rows), member.seen(rows)
    if member.response.is_continuous:
        lower, upper = member.limits(rows)
        y = 1 - np.isinf(lower).view(np.int8) + np.isinf(upper)
    size = len(member.response.levels) or 3
    if member.is_complete:
        return rows.tally(y, size)
    return rows.tally(np.where(seen, y, size), size + 1)[:size]


def _check_limits(objective: Objective, member: Member, shares: Floats) -> None:
    response = member.response
    if (shares.sum() if response.kind == "tobit" else shares.max()) > 1 - 1e-12:
        raise DataError(
            f"Every row of {response.name} is censored, so its sigma is not identified. Check the "
            "limits, or use a probit."
        )
    unused = [side for side, share in zip(("left", "right"), shares, strict=True) if not share]
    if unmet := [response.limits[side] for side in unused if side in response.limits]:
        refuse_missed_pile(objective.shards.map(_alone, member), response.name, unmet, unused)


def _alone(rows: Rows, member: Member) -> Rows:
    alone = replace(rows, outcomes=(member.values(rows),))
    return alone if member.is_complete else alone.take(member.seen(rows))
