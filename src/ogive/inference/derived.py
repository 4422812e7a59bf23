"""Estimates that follow from a fit's parameters, with their errors by the delta method."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ogive.docstrings import documented
from ogive.effects.tabulation import Quantities
from ogive.engine.design import Floats
from ogive.engine.intervals import (
    INTERVAL_TEXT,
    NO_BOOTSTRAP,
    IntervalKind,
    is_percentile,
    percentile_columns,
    warn_of_unknown,
)
from ogive.engine.record import Record
from ogive.engine.sampling import Survey
from ogive.errors import SpecificationError
from ogive.inference.replicates import Replicates, combined
from ogive.inference.wald import Test, stacked, wald
from ogive.parsing.equations import Evaluated, read_equalities, read_expressions
from ogive.report.estimates import LabelledEstimates, text_index
from ogive.report.page import Page
from ogive.report.plots import plot_estimates
from ogive.report.summary import estimates_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROUNDING = 1e-12
ERRORS = {
    "opg": "outer product of gradients",
    "robust": "robust",
    "cluster": "robust",
    "survey": "linearised",
    "hc3": "robust (HC3)",
    "classical": "classical",
}


def errors_text(record: Record) -> str:
    covariance = record.covariance
    if covariance.kind == "oim":
        return record.description.errors
    kind = ERRORS.get(covariance.kind) or f"bootstrap with {covariance.reps:,} replicates"
    if record.sampling.survey is not None:
        return f"{kind}, for {_design_text(record.sampling.survey)}"
    groups = " and ".join(f"{name} ({count:,} clusters)" for name, count in covariance.clusters)
    return f"{kind}, clustered by {groups}" if groups else kind


def _design_text(survey: Survey) -> str:
    text = f"a survey of {survey.psus:,} PSUs"
    if survey.strata_name is not None:
        text += f" in {survey.strata:,} {'stratum' if survey.strata == 1 else 'strata'}"
    text += f" ({survey.psus - survey.strata:,} degrees of freedom)"
    return text + f", with the finite-population correction {survey.fpc}" * bool(survey.fpc)


def _twice(replicates: Replicates) -> Floats:
    return np.tile(replicates(), 2)


@documented({})
class Derived(LabelledEstimates):
    """What `margins`, `effects`, `treatment_effect` and `combine` return.

    It holds no data, except after a bootstrap, until its replicates are used or it is pickled.

    Examples
    --------
    {fit}
    >>> fit.effects().names
    ['educ', 'age', 'kidslt6']
    """

    def __init__(
        self, record: Record, quantities: Quantities, terms: frozenset[str] | None = None
    ) -> None:
        title, labels, values, jacobian, probabilities, axes = quantities[:6]
        record = quantities.record or record
        self._replicates = quantities.replicates and Replicates(quantities.replicates)
        self.estimator, self.nobs = record.description.name, record.nobs
        # What the fit controlled for, for the Yes/No rows of a table.
        self.terms, self.absorbed = terms, record.absorbed.names if record.absorbed else ()
        self.covariance = covariance = record.covariance
        # G V G' is left in its factors, since it would be too large for a long table.
        self._jacobian = record.in_theta(jacobian)
        errors = covariance.errors(self._jacobian)
        known = np.isfinite(jacobian).all(axis=1)
        warn_of_unknown(covariance, values[known], errors[known])
        # What rests only on parameters with no error has none either.
        errors[(errors == 0) & jacobian.any(axis=1)] = np.nan
        added = dict(zip(list(labels)[len(labels) - len(axes) :], axes, strict=True))
        super().__init__(
            title, labels, added, values, errors, probabilities, covariance.df, errors_text(record)
        )
        if quantities.is_unconditional:
            self.method = "unconditional"

    @property
    def params(self) -> pd.Series:
        """The estimates, by the names of their rows."""
        return pd.Series(self._values, text_index(self.names), copy=True)

    @property
    def bse(self) -> pd.Series:
        """The standard errors, by the delta method."""
        return pd.Series(self._errors, text_index(self.names), copy=True)

    @documented({})
    def cov(self) -> pd.DataFrame:
        """The estimates' covariance, G V G'.

        Returns
        -------
        DataFrame

        Examples
        --------
        {fit}
        >>> fit.effects().cov().shape
        (3, 3)
        """
        matrix = self.covariance.between(self._jacobian)
        unknown = np.isnan(self._errors)
        matrix[unknown] = matrix[:, unknown] = np.nan
        return pd.DataFrame((matrix + matrix.T) / 2, self.names, self.names)

    @documented({})
    def replicates(self) -> pd.DataFrame:
        """The estimates in each replicate of the fit's bootstrap.

        Returns
        -------
        DataFrame
            A row for each replicate, and a column for each estimate.

        Examples
        --------
        {fit}
        >>> fit.with_vcov("bootstrap", reps=50).effects().replicates().shape
        (50, 3)
        """
        if self._replicates is None:
            if self.absorbed:
                raise SpecificationError(
                    "Averages over absorbed effects have no replicates, since the bootstrap keeps "
                    "only the slopes. Use their standard errors."
                )
            raise SpecificationError(NO_BOOTSTRAP)
        return pd.DataFrame(self._replicates(), columns=self.names, copy=True)

    @documented(INTERVAL_TEXT)
    def tidy(self, alpha: float = 0.05, *, interval: IntervalKind = "wald") -> pd.DataFrame:
        """A row for each estimate, with its labels, error, test against zero and interval.

        Parameters
        ----------
        alpha : float
            Intervals have the level 1 - alpha.
        {interval}

        Returns
        -------
        DataFrame

        Examples
        --------
        {fit}
        >>> fit.effects(variables="educ").tidy()[["term", "contrast", "estimate"]].round(3)
           term contrast  estimate
        0  educ    dy/dx     0.044
        """
        columns = self.numbers(alpha)
        if is_percentile(interval):
            columns |= percentile_columns(self.replicates().to_numpy(), self._errors, alpha)
        return self.frame(columns)

    @documented({})
    def test(self, hypothesis: str | Sequence[str] | None = None) -> Test:
        """A Wald test on these estimates.

        Parameters
        ----------
        hypothesis : str or list of str, optional
            Equalities in the rows' `names`, or in b1, b2, ... by position; by default, that all
            are zero. A variable's name stands for each of its rows, so "region" tests them all.

        Returns
        -------
        Test

        Examples
        --------
        {fit}
        >>> fit.margins(at={"age": [30, 50]}).test("b1 = b2")
        Wald test of b1 = b2: chi2(1) = 31.23, p < 0.0001
        """
        values, jacobian, stated = self._values, self._jacobian, "all being zero"
        if hypothesis is not None:
            groups: dict[str, list[int]] = {}
            for row, term in enumerate(self.labels["term"]):
                groups.setdefault(term, []).append(row)
            groups = {term: rows for term, rows in groups.items() if term not in self.names}
            equalities = read_equalities(hypothesis, self._spellings, np.tile(values, 2), groups)
            values, jacobian = self._chained(equalities)
            stated = ", ".join(dict.fromkeys(each.text for each in equalities))
        return wald(f"Wald test of {stated}", values, jacobian, self.covariance)

    @property
    def _spellings(self) -> list[str]:
        """Each row by its name, and then each by its position."""
        return [*self.names, *(f"b{row + 1}" for row in range(len(self)))]

    def _chained(self, expressions: Sequence[Evaluated]) -> tuple[Floats, Floats]:
        """The values of expressions in `_spellings`, and their Jacobian by the chain rule."""
        values, slopes, _ = stacked(expressions)
        jacobian = np.zeros((len(values), self._jacobian.shape[1]))
        for k, slope in enumerate(np.add(*np.hsplit(slopes, 2))):
            used = slope != 0  # so that a row of NaN spoils only what names it
            terms = slope[used, None] * self._jacobian[used]
            # A row that is fitted exactly has no error, but its contrast with another has one.
            is_held = np.isnan(self._errors[used]) & (self.covariance.errors(terms) == 0)
            jacobian[k] = np.nan if is_held.any() else terms.sum(axis=0)
            # Estimates that are equal by construction cancel only to rounding.
            if np.abs(jacobian[k]).max() < ROUNDING * np.abs(terms).max(initial=0):
                jacobian[k] = 0
                values[k] *= abs(values[k]) > ROUNDING * np.abs(slope * self._values)[used].sum()
        return values, jacobian

    @documented({})
    def combine(self, expressions: str | Sequence[str]) -> Derived:
        """Functions of these estimates, such as a second difference or a risk ratio.

        Their covariance is G V G', where V is `cov()` and G is the functions' derivative.

        Parameters
        ----------
        expressions : str or list of str
            In the rows' `names`, or in b1, b2, ... by position, as in "b2 / b1, b2 - b1". They may
            use + - * / ^, exp, log, sqrt, abs, tanh and atanh.

        Returns
        -------
        Derived

        Examples
        --------
        {fit}
        >>> fit.margins(at={"kidslt6": [0, 1]}).combine("b2 / b1").params.round(3).to_dict()
        {'b2 / b1': 0.511}
        """
        names = self._spellings
        found = read_expressions(expressions, names, np.tile(self._values, 2))
        for each in found:
            is_unknown = np.isnan(np.tile(self._values, 2)[each.gradient != 0]).any()
            if not (is_unknown or np.isfinite(each.value + each.gradient.sum())):
                raise SpecificationError(
                    f"{each.text} or its slope is not finite at the estimates."
                )
        new, texts = copy.copy(self), [each.text for each in found]
        new._values, new._jacobian = self._chained(found)
        new._errors = self.covariance.errors(new._jacobian)
        new.title = f"Combinations of {self.title[0].lower()}{self.title[1:]}"
        new.title = new.title.replace("of combinations of", "of")
        new.labels, new.axes, new._probabilities = {"term": texts}, {}, None
        for cached in ("names", "factors"):
            vars(new).pop(cached, None)
        if self._replicates is not None:
            new._replicates = Replicates(
                partial(combined, texts, names, partial(_twice, self._replicates))
            )
        return new

    @documented({})
    def plot(
        self, x: str | None = None, *, alpha: float = 0.05, ax: Axes | None = None, **style: Any
    ) -> Axes:
        """Draw curves with bands, or else points with intervals. It needs the `plot` extra.

        Parameters
        ----------
        x : str, optional
            The column of `at` or `by` to draw curves along; by default, the numeric one with the
            most values, if it has four or more.
        alpha : float
            Intervals have the level 1 - alpha.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure. Points join those already there, row by row.
        **style
            Keywords of matplotlib's `plot` or `errorbar`, such as `color`, `marker` and `label`.
            A list of colours, markers or line styles has one for each series.

        Returns
        -------
        Axes

        Examples
        --------
        {fit}
        >>> ax = fit.margins(at={"age": range(30, 60)}).plot()
        """
        return plot_estimates(self, self.estimator, x, alpha, ax, style)

    @documented({})
    def summary(self, alpha: float = 0.05) -> Page:
        """The table that it prints as.

        Parameters
        ----------
        alpha : float
            Intervals have the level 1 - alpha.

        Returns
        -------
        Page
            It exports as `og.table` does.

        Examples
        --------
        {fit}
        >>> latex = fit.effects().summary().to_latex()
        """
        return estimates_page(self, alpha)

    # maketables reads any object that has these.
    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        columns = ["b", "se", "t", "p", "ci95l", "ci95u"]
        return pd.DataFrame(
            dict(zip(columns, self.numbers(0.05).values(), strict=True)), self.names
        )

    @property
    def __maketables_depvar__(self) -> str:
        return ", ".join(dict.fromkeys(self.labels.get("target", [self.title])))

    @property
    def __maketables_fixef_string__(self) -> str:
        return "+".join(self.absorbed)

    def __maketables_stat__(self, key: str) -> int | str | None:
        clusters = min((count for _, count in self.covariance.clusters), default=None)
        found = {"N": self.nobs, "n_clusters": clusters}
        return self.errors if key == "se_type" else found.get(key)

    def __repr__(self) -> str:
        return self.summary().to_text()

    def _repr_html_(self) -> str:
        return self.summary().to_html()
