"""How a system reaches a compiled family. `choose_form` picks the fastest that suits it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ogive._ext.families import linear_tobit, selection, system
from ogive._ext.special.ufuncs import norm_ppf
from ogive.engine.correlations import NaturalKernel
from ogive.engine.dataset import Rows
from ogive.engine.design import Column, Floats
from ogive.engine.kernel import (
    INFINITY,
    MINUS_INFINITY,
    Basis,
    Family,
    Index,
    Kernel,
    RowKernel,
    Vector,
)
from ogive.engine.likelihood import linear_index
from ogive.engine.locks import cached_property
from ogive.engine.parameters import Ancillary, Equation, Transform
from ogive.models.system.equations import UNSEEN, Response
from ogive.normal.boxes import Box, Orthant
from ogive.normal.draws import MAX_EXACT, row_keys
from ogive.normal.orthants import Simulation


@dataclass(frozen=True, slots=True)
class Member:
    """An equation of a system: where its parameters are, and its outcome among the rows'."""

    response: Response
    mean: Equation
    is_complete: bool  # observed in every row
    sigma: int | None = None
    cuts: Sequence[int] = ()
    bounds: int | None = None  # the lower one's place among the outcomes; the upper follows

    def values(self, rows: Rows) -> Column:
        return rows.outcomes[self.mean.design]

    def seen(self, rows: Rows) -> Column:
        observed = rows.designs[self.mean.design].observed
        return np.broadcast_to(True, rows.length) if observed is None else observed

    def limits(self, rows: Rows) -> Sequence[Column]:
        """A continuous outcome's lower and upper bounds."""
        if self.bounds is not None:
            return rows.outcomes[self.bounds : self.bounds + 2]
        if self.is_complete or rows.designs[self.mean.design].observed is None:
            return [self.values(rows)] * 2
        return [np.where(self.seen(rows), self.values(rows), end) for end in (-np.inf, np.inf)]

    def slots(self) -> list[int]:
        return self.mean.slots() + ([] if self.sigma is None else [self.sigma])


@dataclass(frozen=True)
class FamilyForm:
    """The general family, which takes the errors' variances and covariances.

    `pairs` has the slot of each correlation, by the places j < k of its two members.
    """

    members: Sequence[Member]
    pairs: Mapping[tuple[int, int], int]
    correlations: Ancillary
    scales: Sequence[Equation]
    most_axes: int
    simulation: Simulation | None
    most_exact: int

    @property
    def order(self) -> Sequence[int]:
        """Which index is each member's mean."""
        return range(len(self.members))

    def family(self) -> Family:
        return self._box()

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        indices = [linear_index(member.mean, rows, bases) for member in self.members]
        for member in (member for member in self.members if member.cuts):
            codes, cuts = member.values(rows), member.cuts
            indices.append(Index(lookup=(codes, [MINUS_INFINITY, *cuts, MINUS_INFINITY])))
            indices.append(Index(lookup=(codes, [*cuts, INFINITY, INFINITY])))
        return indices + [Index(constant=slot) for slot in self._entries.values()]

    def outcome_vectors(self, rows: Rows) -> list[Vector]:
        vectors: list[Vector] = []
        for member in self.members:
            if member.response.kind == "probit":
                vectors.append(member.values(rows))
            elif member.response.is_continuous:
                vectors += member.limits(rows)
        return vectors

    def kernel(self, rows: Rows, bases: Sequence[Basis], size: int) -> Kernel:
        indices, vectors = self.indices(rows, bases), self.outcome_vectors(rows)
        covariances = Covariances(self._entries, self.correlations)
        if self.simulation is not None:
            order: Sequence[Vector] = range(len(self.members))
            if (anchor := self.simulation.anchor) is not None:
                ordering = RowKernel(self._box.ordering(), indices, vectors, rows, size)
                values = covariances.from_correlations(anchor)
                order = list(ordering.derivatives(values)[: len(order)].astype(np.int8))
            keys = row_keys(np.arange(rows.length), self.simulation.seed)
            vectors = [*vectors, *order, keys.astype(np.float64)]
        inner = RowKernel(self.family(), indices, vectors, rows, size)
        return NaturalKernel(inner, covariances.span, covariances)

    def separation_constraints(self, rows: Rows) -> list[Mapping[int, Column]]:
        constraints: list[Mapping[int, Column]] = []
        cut = len(self.members)
        for k, member in zip(self.order, self.members, strict=True):
            y = member.values(rows)
            if member.response.kind == "probit":
                constraints.append({k: (2 * y - 1) * (y != UNSEEN)})
            elif member.cuts:
                has_lower = ((y > 0) & member.seen(rows)).view(np.int8)
                has_upper = (y < len(member.cuts)).view(np.int8)
                constraints += [
                    {k: has_lower, cut: -has_lower},
                    {k: -has_upper, cut + 1: has_upper},
                ]
                cut += 2
            else:
                lower, upper = (np.isfinite(x).view(np.int8) for x in member.limits(rows))
                constraints += [{k: lower}, {k: -upper}]
        return constraints

    @cached_property
    def _entries(self) -> dict[tuple[int, int], int]:
        """The slot that stands for each variance and covariance."""
        sigmas = ((k, member.sigma) for k, member in enumerate(self.members))
        return {(k, k): slot for k, slot in sigmas if slot is not None} | dict(self.pairs)

    @cached_property
    def _box(self) -> Box:
        discrete = {"probit": system.BINARY, "oprobit": system.CUTS}
        kinds = tuple(discrete.get(member.response.kind, system.BOUNDS) for member in self.members)
        draws = 0 if self.simulation is None else self.simulation.draws
        return Box(kinds, tuple(self._entries), self.most_axes, draws, self.most_exact)


class Probits(FamilyForm):
    """Only probits. A member's scale equation, if it has one, divides its mean."""

    @cached_property
    def _orthant(self) -> Orthant:
        return Orthant(len(self.members), 0 if self.simulation is None else self.simulation.draws)

    @property
    def _slots(self) -> list[int]:
        return [self.pairs[j, k] for k in range(len(self.members)) for j in range(k)]

    def family(self) -> Family:
        return self._orthant()

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        own = len(self.members) + len(self.pairs)
        divisors = {id(scale.divides): own + k for k, scale in enumerate(self.scales)}
        return [
            *(
                linear_index(x.mean, rows, bases, divisors.get(id(x.mean), -1))
                for x in self.members
            ),
            *(Index(constant=slot) for slot in self._slots),
            *(linear_index(scale, rows, bases) for scale in self.scales),
        ]

    def kernel(self, rows: Rows, bases: Sequence[Basis], size: int) -> Kernel:
        indices, vectors = self.indices(rows, bases), self.outcome_vectors(rows)
        if self.simulation is not None:
            y = [member.values(rows) for member in self.members]
            if (anchor := self.simulation.anchor) is None:  # before a fit, rare outcomes go first
                at = [*norm_ppf(np.mean(y, axis=1)), *[0.0] * len(self.pairs)]
            else:
                means = RowKernel(Orthant(1)(), indices[: len(y)], (), rows, size)
                at = [*means.index_values(anchor), *anchor[self._slots]]
            vectors = self.simulation.outcome_vectors(at, y, np.arange(rows.length))
        inner = RowKernel(self.family(), indices, vectors, rows, size)
        if self._orthant.takes_atanh:
            return inner
        return NaturalKernel(inner, self.correlations.span, self.correlations.transform)


class WorkingForm(FamilyForm):
    """Its family takes log sigma and atanh rho, as theta has them."""

    def kernel(self, rows: Rows, bases: Sequence[Basis], size: int) -> Kernel:
        vectors, indices = self.outcome_vectors(rows), self.indices(rows, bases)
        return RowKernel(self.family(), indices, vectors, rows, size)


class LinearAndProbit(WorkingForm):
    """A linear equation, and a probit that every row observes."""

    @property
    def order(self) -> Sequence[int]:
        return (0, 1) if self.members[0].response.kind == "linear" else (1, 0)

    def family(self) -> Family:
        return Family(selection.likelihood, 6)

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        linear, probit = (self.members[k] for k in self.order)
        means = [linear_index(member.mean, rows, bases) for member in (linear, probit)]
        return [*means, Index(constant=linear.sigma), Index(constant=self.pairs[0, 1])]

    def outcome_vectors(self, rows: Rows) -> list[Vector]:
        linear, probit = (self.members[k] for k in self.order)
        return [linear.values(rows), linear.seen(rows), probit.values(rows)]


class LinearAndTobit(WorkingForm):
    """Every row observes both."""

    @property
    def order(self) -> Sequence[int]:
        return (0, 1) if self.members[0].response.kind == "tobit" else (1, 0)

    def family(self) -> Family:
        return Family(linear_tobit.likelihood, 8)

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        members = [self.members[k] for k in self.order]
        return [
            *(linear_index(member.mean, rows, bases) for member in members),
            *(Index(constant=member.sigma) for member in members),
            Index(constant=self.pairs[0, 1]),
        ]

    def outcome_vectors(self, rows: Rows) -> list[Vector]:
        tobit, linear = (self.members[k] for k in self.order)
        return [*tobit.limits(rows), linear.values(rows)]


class Switching(WorkingForm):
    """Two linear equations that no row has both of, and a probit that every row observes."""

    @property
    def _ranked(self) -> list[int]:
        """The members, with the probit last."""
        return sorted(range(3), key=lambda k: self.members[k].response.kind == "probit")

    @property
    def order(self) -> Sequence[int]:
        return [self._ranked.index(k) for k in range(3)]

    def family(self) -> Family:
        return Family(selection.switching, 18)

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        *regimes, probit = self._ranked
        return [
            *(linear_index(self.members[k].mean, rows, bases) for k in self._ranked),
            *(Index(constant=self.members[k].sigma) for k in regimes),
            *(Index(constant=self.pairs[min(k, probit), max(k, probit)]) for k in regimes),
        ]

    def outcome_vectors(self, rows: Rows) -> list[Vector]:
        *regimes, probit = (self.members[k] for k in self._ranked)
        return [*(v for x in regimes for v in (x.values(rows), x.seen(rows))), probit.values(rows)]


def choose_form(
    members: Sequence[Member], pairs: Collection[tuple[int, int]], is_simulated: bool
) -> type[FamilyForm]:
    """`pairs` has the members that some row observes together, and so have a correlation."""
    size, kinds = len(members), sorted(member.response.kind for member in members)
    complete = [member.is_complete for member in members]
    if kinds == ["linear", "linear", "probit"] and len(pairs) == 2:
        probit = [member.response.kind for member in members].index("probit")
        if complete[probit] and all(probit in pair for pair in pairs):
            return Switching
    if len(pairs) < size * (size - 1) // 2:
        return FamilyForm
    if kinds == ["probit"] * size:
        is_exact = not is_simulated and 2 <= size <= MAX_EXACT
        return Probits if is_exact or all(complete) else FamilyForm
    if kinds == ["linear", "probit"] and complete[members[0].response.kind == "linear"]:
        return LinearAndProbit
    if kinds == ["linear", "tobit"] and all(complete):
        return LinearAndTobit
    return FamilyForm


class Covariances(Transform):
    """From the working values in `span` to variances and covariances. Any others are kept.

    An entry is rho exp(log sigma_j + log sigma_k), where a variance has rho = 1.
    """

    def __init__(self, entries: Mapping[tuple[int, int], int], correlations: Ancillary) -> None:
        start, stop = min([*entries.values(), correlations.span.start]), correlations.span.stop
        self.span, self._transform = slice(start, stop), correlations.transform
        self._rho = slice(correlations.span.start - start, stop - start)
        self._sigmas = [slot - start for (j, k), slot in entries.items() if j == k]
        # How many times each log sigma enters each entry.
        self._powers = np.zeros((stop - start, stop - start))
        for pair, slot in entries.items():
            for k in pair:
                if (k, k) in entries:
                    self._powers[slot - start, entries[k, k] - start] += 1

    def from_correlations(self, natural: Floats) -> Floats:
        """All the parameters as the family takes them, given sigma and rho themselves."""
        values = natural.copy()
        block, logs = values[self.span], np.zeros(len(self._powers))
        logs[self._sigmas], block[self._sigmas] = np.log(block[self._sigmas]), 1
        block *= np.exp(self._powers @ logs)
        return values

    def natural(self, working: Floats) -> Floats:
        factors = working.copy()
        factors[self._sigmas], factors[self._rho] = 1, self._transform.natural(working[self._rho])
        return factors * np.exp(self._powers @ working)

    def jacobian(self, working: Floats) -> Floats:
        scales = np.exp(self._powers @ working)
        return self.natural(working)[:, None] * self._powers + scales[:, None] * self._own(working)

    def curvature(self, working: Floats, gradient: Floats) -> Floats:
        scaled = gradient * np.exp(self._powers @ working)
        mixed = (self._powers.T * scaled) @ self._own(working)
        total = (self._powers.T * (gradient * self.natural(working))) @ self._powers
        total[self._rho, self._rho] += self._transform.curvature(
            working[self._rho], scaled[self._rho]
        )
        return total + mixed + mixed.T

    def _own(self, working: Floats) -> Floats:
        """The Jacobian of the entries before the sigmas scale them."""
        jacobian = np.eye(len(working))
        jacobian[self._sigmas, self._sigmas] = 0
        jacobian[self._rho, self._rho] = self._transform.jacobian(working[self._rho])
        return jacobian
