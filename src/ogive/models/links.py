"""The latent error's distribution, and the starts that go with it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from ogive.engine.dataset import Rows, total
from ogive.engine.description import Description
from ogive.engine.design import Floats
from ogive.engine.objective import Objective
from ogive.engine.parameters import Equation
from ogive.errors import DataError

NORMAL = NormalDist()
# A start explains at most this share of the latent variance.
LARGEST_FIT = 0.8


@dataclass(frozen=True)
class Link:
    name: str
    variance: float
    quantile: Callable[[float], float]
    density_at_quantile: Callable[[float], float]
    ratio: str | None = None
    probit_scale: tuple[float, float] | None = None

    def description(self, name: str, title: str) -> Description:
        """That of a model whose latent error has this distribution."""
        return Description(
            name,
            title,
            self.name,
            self.variance,
            ratio=self.ratio,
            probit_scale=self.probit_scale,
            shows_r_squared=True,
        )


def _normal_density(p: float) -> float:
    return NORMAL.pdf(NORMAL.inv_cdf(p))


def _logistic_quantile(p: float) -> float:
    return math.log(p / (1 - p))


def _logistic_density(p: float) -> float:
    return p * (1 - p)


PROBIT = Link("probit", 1.0, NORMAL.inv_cdf, _normal_density, probit_scale=(1.0, 0.0))
LOGIT = Link(
    "logit", math.pi**2 / 3, _logistic_quantile, _logistic_density, "Odds ratio", (0.625, 0.0)
)


def _tally(rows: Rows, outcome: int, levels: int) -> Floats:
    return rows.tally(rows.outcomes[outcome], levels)


def level_shares(objective: Objective, outcome: int, name: str, levels: Sequence[Any]) -> Floats:
    """Each level's share of an outcome, which must vary and leave no level empty."""
    return shares_of(total(objective.shards, _tally, outcome, len(levels)), name, levels)


def shares_of(counts: Floats, name: str, levels: Sequence[Any]) -> Floats:
    if len(levels) < 2 or np.count_nonzero(counts) < len(counts):
        if np.count_nonzero(counts) < 2:
            raise DataError(
                f"{name} does not vary: it is {levels[int(counts.argmax())]} in every row."
            )
        raise DataError(
            f"No row has {name} = {levels[int(counts.argmin())]}. Leave that level out."
        )
    return counts / math.fsum(counts.tolist())


def latent_start(
    objective: Objective, equation: Equation, link: Link, below: Sequence[float], theta: Floats
) -> list[float]:
    """Set an equation's slopes in theta from least squares on its codes, and return cut points.

    `below` is the share of rows below each cut. For a probit on normal regressors this is exact.
    """
    regression = objective.conditioned[equation.design].regression
    below = [min(max(share, 1e-12), 1 - 1e-12) for share in below]
    if not equation.constants:
        return [link.quantile(share) for share in below]
    explained = max(regression.variance - regression.residual_variance, 0.0)
    density = sum(map(_normal_density, below))
    fit = explained / density**2
    widening = 1 / math.sqrt(1 - min(fit, LARGEST_FIT))
    factor = widening / (density if link is PROBIT else sum(map(link.density_at_quantile, below)))
    factor *= math.sqrt(LARGEST_FIT / fit) if fit > LARGEST_FIT else 1
    theta[equation.span.stop - len(regression.slopes) : equation.span.stop] = (
        factor * regression.slopes
    )
    mean_index = factor * (regression.mean - regression.constant) + regression.offset
    return [widening * link.quantile(share) + mean_index for share in below]


def binary_start(
    objective: Objective, equation: Equation, link: Link, zeros: float, theta: Floats
) -> None:
    """Set a binary equation's coefficients in theta, given the share of zeros."""
    (cut,) = latent_start(objective, equation, link, [zeros], theta)
    if equation.constants:
        theta[equation.span.start] = -cut


def ordered_start(
    objective: Objective, equation: Equation, link: Link, shares: Floats, theta: Floats
) -> None:
    """Set an ordered equation's slopes and cut points in theta, given each level's share."""
    slots = list(equation.constants)
    cuts = np.array(latent_start(objective, equation, link, shares.cumsum()[:-1].tolist(), theta))
    theta[slots] = cuts
    # Where a constraint moves a cut point, the others move with it, to stay in order.
    moved = objective.expand(theta)[slots] - cuts
    if (pinned := np.flatnonzero(objective.fixed[slots])).size:
        theta[slots] += np.interp(cuts, cuts[pinned], moved[pinned])


def censored_start(
    objective: Objective, equation: Equation, sigma: int, left: float, right: float, theta: Floats
) -> bool:
    """Set a normal outcome's coefficients and log sigma in theta, and say whether it varies.

    They are least squares, stretched by what censoring these shares on the left and on the right
    would do if y* were normal overall.
    """
    regression = objective.conditioned[equation.design].regression
    a, b = (NORMAL.inv_cdf(min(max(p, 1e-9), 1 - 1e-9)) for p in (left, 1 - right))
    seen = max(1 - left - right, 0.02)
    mean = a * left + b * right + NORMAL.pdf(a) - NORMAL.pdf(b)
    square = a * a * left + b * b * right + seen + a * NORMAL.pdf(a) - b * NORMAL.pdf(b)
    variance = regression.variance / (square - mean * mean)
    explained = (regression.variance - regression.residual_variance) / seen**2
    theta[equation.span] = regression.coefficients(objective.likelihood.designs[equation.design])
    if equation.constants:
        theta[equation.span] /= seen
        shift = (regression.constant - regression.mean) / seen - math.sqrt(variance) * mean
        theta[equation.span.start] = regression.mean + shift - regression.offset
    residual = max(variance - explained, regression.residual_variance)
    theta[sigma] = math.log(residual or 1) / 2
    return bool(residual > 0)
