"""Probit, logit and cloglog: P(y = 1) = F(xb / exp(zg)), in one trial or in several."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ogive._ext.families import binary, binomial
from ogive.engine.dataset import Rows, total
from ogive.engine.description import Description
from ogive.engine.design import Column, Design, Floats
from ogive.engine.estimator import Estimator
from ogive.engine.inputs import (
    GroupsLike,
    PanelLike,
    Regressors,
    Sampled,
    as_design,
    as_scale,
    make_rows,
)
from ogive.engine.kernel import Basis, Family, Index, Vector
from ogive.engine.likelihood import linear_index
from ogive.engine.maximize import Solution
from ogive.engine.model import Model
from ogive.engine.objective import Objective
from ogive.errors import DataError, SpecificationError
from ogive.models.array_options import on_arrays
from ogive.models.binary.firth import Firth
from ogive.models.binary.trials import as_outcomes, successes_and_failures, with_trials
from ogive.models.fixed.options import Correction, Dimensions, many_small_groups, with_effects
from ogive.models.links import LOGIT, PROBIT, Link, binary_start, level_shares
from ogive.models.multilevel.likelihood import with_panel


def _gumbel_quantile(p: float) -> float:
    return -math.log(-math.log(p))


def _gumbel_density(p: float) -> float:
    return -p * math.log(p)


CLOGLOG = Link("cloglog", math.pi**2 / 6, _gumbel_quantile, _gumbel_density, "Hazard ratio")
DESCRIPTIONS = {
    link.name: link.description(link.name, link.name.title()) for link in (PROBIT, LOGIT)
} | {"cloglog": CLOGLOG.description("cloglog", "Complementary log-log")}


class Binary(Estimator):
    """The probit or logit of a 0/1 outcome."""

    def __init__(
        self, link: Link, outcome: str, designs: Sequence[Design], description: Description
    ) -> None:
        super().__init__(description, outcome, designs)
        self.link = link
        self.mean = self.parameters.add_equation(outcome, designs, 0, prefixed=False)
        self.scales = self.add_scale(designs, 1)
        self.has_close_start = not self.scales
        self.responses[0] = 0

    def family(self) -> Family:
        return Family(binary.probit, 3) if self.link.name == "probit" else Family(binary.logit, 2)

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        mean = linear_index(self.mean, rows, bases, 1 if self.scales else -1)
        return [mean, *(linear_index(scale, rows, bases) for scale in self.scales)]

    def has_few_outcomes(self) -> bool:
        return True

    def start(self, objective: Objective) -> Floats:
        theta = np.zeros(len(self.parameters))
        zeros = level_shares(objective, 0, self.outcome, (0, 1))[0]
        binary_start(objective, self.mean, self.link, zeros, theta)
        return theta

    def findings(self, solution: Solution) -> list[str]:
        advice = many_small_groups(self.designs[0], solution.objective.nobs)
        return [advice] if advice and type(self) is Binary else []

    def separation_constraints(self, rows: Rows) -> list[Mapping[int, Column]]:
        return [{0: 2 * rows.outcomes[0] - 1}]


class Binomial(Binary):
    """A row of y successes in n trials adds y log F + (n - y) log(1 - F) + log C(n, y)."""

    # With many trials, the last term cancels most of the others.
    noise = 1e-9

    def __init__(
        self, link: Link, outcome: str, designs: Sequence[Design], description: Description
    ) -> None:
        super().__init__(link, outcome, designs, description)
        self.responses.clear()  # least squares on the successes is no guide to the slopes

    def family(self) -> Family:
        return Family(getattr(binomial, self.link.name), 3)

    def outcome_vectors(self, rows: Rows) -> Sequence[Vector]:
        return with_trials(rows)

    def outcome_states(self, rows: Rows) -> Sequence[Column]:
        """All or nothing; a row with some of each is NaN, which differs even from itself."""
        y, trials = rows.outcomes[0], with_trials(rows)[1]
        return [np.where((y > 0) & (y < trials), np.nan, y > 0)]

    def has_few_outcomes(self) -> bool:
        return True

    def start(self, objective: Objective) -> Floats:
        successes, failures = total(objective.shards, successes_and_failures)
        if not (successes and failures):
            value = "at its highest" if successes else "0"
            raise DataError(f"{self.outcome} does not vary: it is {value} in every row.")
        theta = np.zeros(len(self.parameters))
        binary_start(objective, self.mean, self.link, failures / (successes + failures), theta)
        return theta

    def separation_constraints(self, rows: Rows) -> list[Mapping[int, Column]]:
        """A row with both successes and failures lets its index go neither way."""
        y, trials = rows.outcomes[0], with_trials(rows)[1]
        return [{0: (y > 0).view(np.int8)}, {0: -(y < trials).view(np.int8)}]


@on_arrays
def probit(
    y: ArrayLike,
    x: Regressors,
    *,
    trials: ArrayLike | None = None,
    trials_name: str = "trials",
    scale: Regressors | None = None,
    offset: ArrayLike | None = None,
    panel: PanelLike | None = None,
    sampling_rates: Mapping[Any, float] | None = None,
    absorb: Dimensions | None = None,
    correction: Correction = "auto",
    time: GroupsLike | None = None,
    lags: int | None = None,
    outcome: str = "y",
    **sampled: Unpack[Sampled],
) -> Model:
    """Probit: P(y = 1) = Phi((xb + u) / exp(zg)).

    Parameters
    ----------
    {binary}
    {x}
    {trials}
    {scale}
    {panel}
    sampling_rates : dict, optional
        The share that was sampled of each outcome, as in {1: 0.1, 0: 1}. Rows are then weighted
        by the inverses (Manski and Lerman).
    {absorb}
    {correction}
    {offset}
    {outcome}
    {sampled}

    Examples
    --------
    {latent}
    >>> og.arrays.probit(latent > 0, x).fit().params.round(2)
    array([0.44, 0.94])
    """
    designs = [as_design(x, offset), *as_scale(scale)]
    rows = make_rows(designs, as_outcomes(y, outcome, trials, trials_name), panel, **sampled)
    rates = _read_rates(sampling_rates, rows)
    if rates is not None:
        weights = np.reciprocal(rates)[rows.outcomes[0]]
        rows = replace(rows, weights=weights if rows.weights is None else weights * rows.weights)
    return with_effects(
        with_panel(_likelihood(PROBIT, outcome, rows, trials_name, rates), rows),
        absorb,
        sampled,
        correction,
        time,
        lags,
    )


@on_arrays
def logit(
    y: ArrayLike,
    x: Regressors,
    *,
    method: Literal["ml", "firth"] = "ml",
    trials: ArrayLike | None = None,
    trials_name: str = "trials",
    scale: Regressors | None = None,
    offset: ArrayLike | None = None,
    panel: PanelLike | None = None,
    sampling_rates: Mapping[Any, float] | None = None,
    absorb: Dimensions | None = None,
    correction: Correction = "auto",
    time: GroupsLike | None = None,
    lags: int | None = None,
    outcome: str = "y",
    **sampled: Unpack[Sampled],
) -> Model:
    """Logit: P(y = 1) = 1 / (1 + exp(-(xb + u) / exp(zg))).

    Parameters
    ----------
    {binary}
    {x}
    method : {"ml", "firth"}
        "firth" adds Firth's penalty in the fit. The Model's `loglike` and `score` leave it out.
    {trials}
    {scale}
    {panel}
    sampling_rates : dict, optional
        The share that was sampled of each outcome, as in {1: 0.1, 0: 1}. The sample's log odds
        then have the offset log(rate of ones / rate of zeros).
    {absorb}
    {correction}
    {offset}
    {outcome}
    {sampled}

    Examples
    --------
    {latent}
    >>> og.arrays.logit(latent > 0, x).fit().params.round(2)
    array([0.75, 1.6 ])
    """
    if method not in ("ml", "firth"):
        raise SpecificationError(f"logit's method is 'ml' or 'firth', not {method!r}.")
    is_plain = scale is None and panel is None
    if method == "firth" and not is_plain:
        raise SpecificationError('method="firth" cannot go with scale or panel.')
    designs = [as_design(x, offset), *as_scale(scale)]
    rows = make_rows(designs, as_outcomes(y, outcome, trials, trials_name), panel, **sampled)
    rates = _read_rates(sampling_rates, rows)
    if rates is not None:
        if scale is not None:
            raise SpecificationError("logit takes sampling_rates or scale, not both. Use weights.")
        shift = np.broadcast_to(math.log(rates[1] / rates[0]), rows.length)
        old = rows.designs[0].offset
        rows = replace(
            rows, designs=(replace(rows.designs[0], offset=shift if old is None else shift + old),)
        )
    likelihood = _likelihood(LOGIT, outcome, rows, trials_name, rates, method == "firth")
    if is_plain and not likelihood.separation_advice:
        likelihood.separation_advice = 'With method="firth", the estimates are finite.'
    return with_effects(
        with_panel(Firth(likelihood) if method == "firth" else likelihood, rows),
        absorb,
        sampled,
        correction,
        time,
        lags,
    )


@on_arrays
def cloglog(
    y: ArrayLike,
    x: Regressors,
    *,
    trials: ArrayLike | None = None,
    trials_name: str = "trials",
    scale: Regressors | None = None,
    offset: ArrayLike | None = None,
    panel: PanelLike | None = None,
    outcome: str = "y",
    **sampled: Unpack[Sampled],
) -> Model:
    """Complementary log-log: P(y = 1) = 1 - exp(-exp((xb + u) / exp(zg))).

    Parameters
    ----------
    {binary}
    {x}
    {trials}
    {scale}
    {panel}
    {offset}
    {outcome}
    {sampled}

    Examples
    --------
    {latent}
    >>> og.arrays.cloglog(latent > 0, x).fit().params.round(2)
    array([0.02, 0.92])
    """
    designs = [as_design(x, offset), *as_scale(scale)]
    rows = make_rows(designs, as_outcomes(y, outcome, trials, trials_name), panel, **sampled)
    return with_panel(_likelihood(CLOGLOG, outcome, rows, trials_name, binomial=True), rows)


def _likelihood(
    link: Link,
    outcome: str,
    rows: Rows,
    trials_name: str,
    rates: tuple[float, float] | None = None,
    binomial: bool = False,
) -> Binary:
    """`binomial` asks for that family even with one trial a row."""
    description, has_trials = DESCRIPTIONS[link.name], len(rows.outcomes) > 1
    if rates is not None:
        zeros, ones = rates
        setting = f"Corrected for sampling rates of {ones:g} for ones and {zeros:g} for zeros."
        description = replace(description, sampling_rates=rates, settings=(setting,))
    if has_trials:
        setting = f"{outcome} counts the successes out of {trials_name}."
        description = replace(
            description,
            outcome_kinds={outcome: f"a count out of {trials_name}"},
            variants=("binomial",),
            settings=(setting,),
            shows_r_squared=False,
        )
    kind = Binomial if has_trials or binomial else Binary
    likelihood = kind(link, outcome, rows.designs, description)
    likelihood.shows_overdispersion = has_trials and bool(rows.outcomes[1].max(initial=0) > 1)
    if kind is Binary:
        likelihood.separation_advice = many_small_groups(rows.designs[0], rows.length)
    return likelihood


def _read_rates(rates: Mapping[Any, float] | None, rows: Rows) -> tuple[float, float] | None:
    if rates is None:
        return None
    if rows.panel is not None:
        raise SpecificationError("sampling_rates cannot go with panel: a panel is sampled whole.")
    if len(rows.outcomes) > 1:
        raise SpecificationError("sampling_rates cannot go with trials: it needs a 0/1 outcome.")
    is_complete = isinstance(rates, Mapping) and set(rates) == {0, 1}
    if not is_complete or not all(isinstance(r, Real) and 0 < r <= 1 for r in rates.values()):
        raise SpecificationError(
            "sampling_rates must give the share that was sampled of each outcome, above 0 and at "
            f"most 1, as in {{1: 0.1, 0: 1}}, not {rates!r}."
        )
    return float(rates[0]), float(rates[1])
