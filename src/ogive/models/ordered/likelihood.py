"""Ordered probit and logit: P(y <= j) = F((cut_j - xb - v b_j) / exp(zg))."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ogive._ext.families import ordered
from ogive.engine.dataset import Rows
from ogive.engine.design import Column, Design, Floats
from ogive.engine.estimator import Estimator
from ogive.engine.inputs import (
    PanelLike,
    Regressors,
    Sampled,
    as_codes,
    as_design,
    as_numbers,
    as_scale,
    make_rows,
    without_intercept,
)
from ogive.engine.kernel import INFINITY, MINUS_INFINITY, Basis, Family, Index
from ogive.engine.likelihood import linear_index
from ogive.engine.maximize import Solution
from ogive.engine.model import Model
from ogive.engine.objective import Objective
from ogive.engine.parameters import Transform
from ogive.models.array_options import on_arrays
from ogive.models.links import LOGIT, PROBIT, Link, level_shares, ordered_start
from ogive.models.multilevel.likelihood import with_panel
from ogive.models.ordered.varying import keep_parallel, negative_probabilities

DESCRIPTIONS = {
    link.name: link.description(f"o{link.name}", f"Ordered {link.name}") for link in (PROBIT, LOGIT)
}


class Ordered(Estimator):
    """The likelihood is concave in the cut points and zero if they cross, so they are not
    transformed. With `has_varying`, the last design has a slope at each cut point.
    """

    separates_by_level = True

    def __init__(
        self,
        link: Link,
        outcome: str,
        levels: Sequence[Any],
        designs: Sequence[Design],
        has_varying: bool = False,
    ) -> None:
        super().__init__(DESCRIPTIONS[link.name], outcome, designs)
        self.link, self.levels, add = link, levels, self.parameters.add_equation
        names = [f"cut{number}" for number in range(1, len(levels))]
        self.mean = add(outcome, designs, 0, prefixed=False)
        self.varying = [add(x, designs, len(designs) - 1, role="cut") for x in names * has_varying]
        self.scales = self.add_scale(designs[: len(designs) - has_varying], 1)
        self.has_close_start = not self.scales and not has_varying
        self.cuts = self.parameters.add_ancillary(names, "cut", Transform())
        self.mean.constants, self.mean.sign = self.cuts, -1
        for equation, cut in zip(self.varying, self.cuts, strict=False):
            equation.constants, equation.sign = (cut,), -1
        self.responses[0] = 0
        if has_varying:
            self.partners[0] = len(designs) - 1
            self.description = replace(self.description, variants=("varying slopes",))
            self.separation_advice = "A term in varying needs rows at every level of the outcome."

    def family(self) -> Family:
        if self.varying:
            return Family(getattr(ordered, f"varying_{self.link.name}"), 5 + len(self.cuts) ** 2)
        return Family(getattr(ordered, self.link.name), 5)

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        divisor = 3 + len(self.varying) if self.scales else -1
        return [
            linear_index(self.mean, rows, bases, divisor),
            Index(lookup=(rows.outcomes[0], [MINUS_INFINITY, *self.cuts]), divisor=divisor),
            Index(lookup=(rows.outcomes[0], [*self.cuts, INFINITY]), divisor=divisor),
            *(linear_index(equation, rows, bases, divisor) for equation in self.varying),
            *(linear_index(scale, rows, bases) for scale in self.scales),
        ]

    def outcome_vectors(self, rows: Rows) -> Sequence[Column]:
        return rows.outcomes if self.varying else ()

    def has_few_outcomes(self) -> bool:
        return True

    def start(self, objective: Objective) -> Floats:
        theta = np.zeros(len(self.parameters))
        shares = level_shares(objective, 0, self.outcome, self.levels)
        ordered_start(objective, self.mean, self.link, shares, theta)
        if self.varying:
            keep_parallel(objective, self.varying, theta)
        return theta

    def findings(self, solution: Solution) -> list[str]:
        return negative_probabilities(solution, self.varying) if self.varying else []

    def separation_constraints(self, rows: Rows) -> list[Mapping[int, Column]]:
        y = rows.outcomes[0]
        has_lower, has_upper = (y > 0).view(np.int8), (y < len(self.cuts)).view(np.int8)
        above, below = {0: has_lower, 1: -has_lower}, {0: -has_upper, 2: has_upper}
        for k in range(len(self.varying)):
            above[3 + k], below[3 + k] = (y == k + 1).view(np.int8), -(y == k).view(np.int8)
        return [above, below]


@on_arrays
def oprobit(
    y: ArrayLike,
    x: Regressors,
    *,
    levels: Sequence[Any] | None = None,
    varying: Regressors | None = None,
    scale: Regressors | None = None,
    offset: ArrayLike | None = None,
    panel: PanelLike | None = None,
    outcome: str = "y",
    **sampled: Unpack[Sampled],
) -> Model:
    """Ordered probit: P(y <= level j) = Phi((cut_j - xb - u) / exp(zg)), with no intercept.

    Parameters
    ----------
    y : array_like
        The outcome. Its distinct values, sorted, are the levels.
    {x}
    levels : list, optional
        The levels' labels, in order. `y` then holds positions in this list.
    varying : array_like, optional
        Further regressors, which get a slope at each cut point. They must not be in `x`.
    {scale}
    {panel}
    {offset}
    {outcome}
    {sampled}

    Examples
    --------
    {latent}
    >>> og.arrays.oprobit(np.digitize(latent, [0, 1]), x).fit().params.round(2)
    array([ 1.01, -0.47,  0.49])
    """
    return _model(PROBIT, y, levels, as_design(x, offset), varying, scale, panel, outcome, sampled)


@on_arrays
def ologit(
    y: ArrayLike,
    x: Regressors,
    *,
    levels: Sequence[Any] | None = None,
    varying: Regressors | None = None,
    scale: Regressors | None = None,
    offset: ArrayLike | None = None,
    panel: PanelLike | None = None,
    outcome: str = "y",
    **sampled: Unpack[Sampled],
) -> Model:
    """Ordered logit: `oprobit` with the logistic cdf in place of Phi.

    Parameters
    ----------
    y : array_like
        The outcome. Its distinct values, sorted, are the levels.
    {x}
    levels : list, optional
        The levels' labels, in order. `y` then holds positions in this list.
    varying : array_like, optional
        Further regressors, which get a slope at each cut point. They must not be in `x`.
    {scale}
    {panel}
    {offset}
    {outcome}
    {sampled}

    Examples
    --------
    {latent}
    >>> og.arrays.ologit(np.digitize(latent, [0, 1]), x).fit().params.round(2)
    array([ 1.71, -0.8 ,  0.82])
    """
    return _model(LOGIT, y, levels, as_design(x, offset), varying, scale, panel, outcome, sampled)


def _model(
    link: Link,
    y: ArrayLike,
    levels: Sequence[Any] | None,
    design: Design,
    varying: Regressors | None,
    scale: Regressors | None,
    panel: PanelLike | None,
    outcome: str,
    sampled: Sampled,
) -> Model:
    codes, levels = as_codes(as_numbers(y, outcome), levels, outcome)
    designs = [without_intercept(design), *as_scale(scale)]
    if varying is not None:
        designs += as_scale(varying, prefix="v")
    rows = make_rows(designs, [codes], panel, **sampled)
    return with_panel(Ordered(link, outcome, levels, designs, varying is not None), rows)
