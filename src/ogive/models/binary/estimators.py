"""Models of one binary outcome."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, Literal, Unpack

from ogive.data import Sample, Spec
from ogive.data.labels import numbers
from ogive.data.spellings import position_among
from ogive.data.types import ColumnLike, Correlation, DataLike, Groupings, Slopes
from ogive.engine.model import Model
from ogive.models.binary import likelihood, linear
from ogive.models.fitting import estimate, one_equation, scale_specs
from ogive.models.fixed.formulas import estimate_absorbing
from ogive.models.fixed.options import Correction
from ogive.models.options import Options, estimator
from ogive.result import Result


@estimator("ogive.models.binary.targets:LinearProbabilityPredictor")
def lpm(
    formula: str,
    data: DataLike,
    *,
    method: Literal["ols", "gls"] = "ols",
    mundlak: Sequence[str] | None = None,
    within: ColumnLike | None = None,
    **options: Unpack[Options],
) -> Result:
    """The linear probability model: P(y = 1) = xb, by least squares.

    Its `vcov` is "robust" (HC1; the default), "hc3", "classical" or "bootstrap".

    Parameters
    ----------
    {absorbing_formula}
    {data}
    method : {"ols", "gls"}
        "gls" refits with weights 1 / (p (1 - p)), with p kept within 0.001 and 0.999.
    {mundlak}
    {options}

    Examples
    --------
    {mroz}
    >>> fit = og.lpm("inlf ~ educ + kidslt6", mroz)
    >>> fit.params.round(3).to_dict()
    {'Intercept': 0.053, 'educ': 0.046, 'kidslt6': -0.224}
    """
    set_up = partial(one_equation, linear.lpm, method=method)
    return estimate_absorbing(
        "lpm", set_up, data, [Spec(formula, "binary")], options, mundlak=mundlak, within=within
    )


@estimator("ogive.models.binary.targets:choose")
def probit(
    formula: str,
    data: DataLike,
    *,
    trials: ColumnLike | int | None = None,
    scale: str | None = None,
    panel: Groupings = None,
    random: Slopes = None,
    corr: Correlation = "unstructured",
    mundlak: Sequence[str] | None = None,
    within: ColumnLike | None = None,
    correction: Correction = "auto",
    time: ColumnLike | None = None,
    lags: int | None = None,
    dynamic: bool = False,
    sampling_rates: Mapping[Any, float] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Probit: P(y = 1) = Phi((xb + u) / exp(zg)).

    Parameters
    ----------
    {absorbing_formula}
    {data}
    trials : str, array_like or int, optional
        Each row's number of trials. The outcome then counts the successes, and P(y=1) is the
        probability in one trial.
    {scale}
    {panel}
    {correction}
    dynamic : bool
        With `panel` and `time`, add last period's outcome and the panel's first, as lag(y) and
        initial(y). This is Wooldridge's model. A row with no period before it is dropped.
    sampling_rates : dict, optional
        The share that was sampled of each outcome, as in {1: 0.1, 0: 1}. Rows are then weighted
        by the inverses, with robust errors.
    {options}

    Examples
    --------
    {mroz}
    >>> fit = og.probit("inlf ~ educ + kidslt6", mroz, vcov="robust")
    >>> fit.params.round(3).to_dict()
    {'Intercept': -1.259, 'educ': 0.129, 'kidslt6': -0.621}
    """
    set_up = partial(_binary, likelihood.probit, sampling_rates=sampling_rates)
    return _fit(
        "probit",
        set_up,
        formula,
        data,
        trials,
        scale,
        options,
        panel=panel,
        random=random,
        corr=corr,
        mundlak=mundlak,
        within=within,
        correction=correction,
        time=time,
        lags=lags,
        dynamic=dynamic,
    )


@estimator("ogive.models.binary.targets:choose")
def logit(
    formula: str,
    data: DataLike,
    *,
    method: Literal["ml", "firth"] = "ml",
    trials: ColumnLike | int | None = None,
    scale: str | None = None,
    panel: Groupings = None,
    random: Slopes = None,
    corr: Correlation = "unstructured",
    mundlak: Sequence[str] | None = None,
    within: ColumnLike | None = None,
    correction: Correction = "auto",
    time: ColumnLike | None = None,
    lags: int | None = None,
    dynamic: bool = False,
    sampling_rates: Mapping[Any, float] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Logit: P(y = 1) = 1 / (1 + exp(-(xb + u) / exp(zg))).

    Parameters
    ----------
    {absorbing_formula}
    {data}
    method : {"ml", "firth"}
        "firth" maximises the log-likelihood plus log det(X'WX) / 2, which is then `llf`. Its
        estimates have less bias, and are finite under separation.
    trials : str, array_like or int, optional
        Each row's number of trials. The outcome then counts the successes, and P(y=1) is the
        probability in one trial.
    {scale}
    {panel}
    {correction}
    dynamic : bool
        With `panel` and `time`, add last period's outcome and the panel's first, as lag(y) and
        initial(y). This is Wooldridge's model. A row with no period before it is dropped.
    sampling_rates : dict, optional
        The share that was sampled of each outcome, as in {1: 0.1, 0: 1}. The intercept is then
        the population's: the sample's less log(rate of ones / rate of zeros).
    {options}

    Examples
    --------
    {mroz}
    >>> fit = og.logit("inlf ~ educ + kidslt6", mroz)
    >>> fit.params.round(3).to_dict()
    {'Intercept': -2.054, 'educ': 0.21, 'kidslt6': -1.01}
    """
    set_up = partial(_binary, likelihood.logit, sampling_rates=sampling_rates, method=method)
    return _fit(
        "logit",
        set_up,
        formula,
        data,
        trials,
        scale,
        options,
        panel=panel,
        random=random,
        corr=corr,
        mundlak=mundlak,
        within=within,
        correction=correction,
        time=time,
        lags=lags,
        dynamic=dynamic,
    )


@estimator("ogive.models.binary.targets:choose")
def cloglog(
    formula: str,
    data: DataLike,
    *,
    trials: ColumnLike | int | None = None,
    scale: str | None = None,
    panel: Groupings = None,
    random: Slopes = None,
    corr: Correlation = "unstructured",
    mundlak: Sequence[str] | None = None,
    within: ColumnLike | None = None,
    **options: Unpack[Options],
) -> Result:
    """Complementary log-log: P(y = 1) = 1 - exp(-exp((xb + u) / exp(zg))).

    With a row for each period at risk, it is the proportional hazards model in discrete time, and
    exp(b) is a hazard ratio.

    Parameters
    ----------
    {binary_formula}
    {data}
    trials : str, array_like or int, optional
        Each row's number of trials. The outcome then counts the successes, and P(y=1) is the
        probability in one trial.
    {scale}
    {panel}
    {options}

    Examples
    --------
    {mroz}
    >>> fit = og.cloglog("inlf ~ educ + kidslt6", mroz)
    >>> fit.params.round(3).to_dict()
    {'Intercept': -1.728, 'educ': 0.139, 'kidslt6': -0.718}
    """
    set_up = partial(_binary, likelihood.cloglog)
    return _fit(
        "cloglog",
        set_up,
        formula,
        data,
        trials,
        scale,
        options,
        panel=panel,
        random=random,
        corr=corr,
        mundlak=mundlak,
        within=within,
    )


def _fit(
    name: str,
    set_up: Callable[..., Model],
    formula: str,
    data: DataLike,
    trials: Any,
    scale: str | None,
    options: Options,
    **structure: Any,
) -> Result:
    """A number of trials goes straight to the model, and a column of them through the sample."""
    if isinstance(trials, Real):
        set_up = partial(set_up, trials=trials, trials_name=str(trials))
    elif trials is not None:
        structure["trials"] = trials
    specs = [Spec(formula, "binary" if trials is None else "continuous"), *scale_specs(scale)]
    fit = estimate_absorbing if "correction" in structure else estimate
    return fit(name, set_up, data, specs, options, **structure)


def _binary(function: Callable[..., Model], sample: Sample, **own: Any) -> Model:
    outcome, rates = sample.equations[0].outcome, own.get("sampling_rates")
    if outcome is not None and outcome.levels and isinstance(rates, Mapping):
        codes = [position_among(level, outcome.levels) for level in rates]
        if sorted(codes) == [0, 1]:
            own["sampling_rates"] = dict(zip(codes, rates.values(), strict=True))
    if "trials" in sample.roles:
        (name,) = sample.roles["trials"]
        own.update(trials=numbers(name, sample.columns[name]), trials_name=name)
    return one_equation(function, sample, **own)
