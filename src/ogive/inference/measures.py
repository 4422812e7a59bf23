"""Measures of fit, and tables of observed against predicted outcomes."""

import itertools
import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ogive.data import Sample, level_text
from ogive.data.absorbed import EFFECTS
from ogive.effects.averaging import Averaging, averaging
from ogive.effects.bindings import LinearIndex
from ogive.effects.graph import ONE, Expr, index
from ogive.effects.predictor import Predictor
from ogive.effects.random_effects import effects_covariance
from ogive.engine.dataset import Local
from ogive.engine.design import Floats, Ints, Mask
from ogive.engine.estimate import Estimate
from ogive.engine.record import Record
from ogive.errors import SpecificationError
from ogive.inference.hypotheses import null_test
from ogive.inference.ranking import Ranking, rank, roc_area


def information_criteria(record: Record) -> tuple[float, float]:
    """AIC = -2 llf + 2 K, and BIC = -2 llf + K log N."""
    deviance, size = -2 * record.llf, record.free_parameters
    size += record.absorbed.free if record.absorbed else 0
    return deviance + 2 * size, deviance + math.log(record.nobs) * size


def null_loglik(record: Record, estimate: Estimate | None) -> float:
    if not math.isfinite(record.llf):
        return math.nan
    if estimate is None:
        raise SpecificationError("llnull needs the rows that without_data() or save() left out.")
    return estimate.null.llf if estimate.null.converged else math.nan


def pseudo_r2(record: Record, estimate: Estimate | None) -> float:
    """McFadden's 1 - llf / llnull; for the linear model, the ordinary R-squared."""
    llf, llnull = record.llf, null_loglik(record, estimate)
    if record.description.r_squared == "linear":
        return -math.expm1(2 * (llnull - llf) / record.nobs)
    return 1 - llf / llnull


def fit_measures(model: Predictor, estimate: Estimate | None) -> pd.Series:
    record = model.record
    llf, llnull = record.llf, null_loglik(record, estimate)
    measures = {"nobs": float(record.nobs)}
    if math.isfinite(llf):
        measures |= {"llf": llf, "llnull": llnull}
        if estimate is not None and (test := null_test(record, estimate)):
            measures |= {
                "lr_statistic": test.statistic,
                "lr_df": test.df,
                "lr_p_value": test.pvalue,
            }
        measures["aic"], measures["bic"] = information_criteria(record)
        measures["r2" if record.description.r_squared == "linear" else "mcfadden"] = pseudo_r2(
            record, estimate
        )
        weight = record.total_weight
        if model.is_discrete:
            measures["cox_snell"] = -math.expm1(2 * (llnull - llf) / weight)
            measures["cragg_uhler"] = measures["cox_snell"] / -math.expm1(2 * llnull / weight)
    measures |= model.measures()
    if len(model.outcomes) == 1 and model.outcomes[0].levels and model.classifies:
        counts, squares = _tally(model, *model.cells(None), 0.5)
        shares = counts.sum(axis=1) / counts.sum()
        if len(shares) == 2:
            measures["squared_error"] = squares / counts.sum()
            measures["efron"] = 1 - measures["squared_error"] / shares.prod()
            measures["auc"] = _roc_area(model)
        measures["count"], measures["count_baseline"] = counts.trace() / counts.sum(), shares.max()
    return pd.Series(measures, dtype=float)


def _roc_area(model: Predictor) -> float:
    sample, probability = model.sample, model.cells(None)[1][1]
    job = averaging(model.record, sample, [probability])
    return roc_area((sample.parts or Local(sample)).map(_ranked, job, probability))


def _ranked(part: Sample, job: Averaging, probability: Expr) -> Ranking:
    outcome = part.equations[0].outcome
    assert outcome is not None
    tallies = [outcome.values == code for code in (0, 1)]
    if part.weights is not None:
        tallies = [chosen * part.weights for chosen in tallies]
    usable = part.equations[0].usable
    rows = slice(None) if usable is None or EFFECTS not in part.columns else usable
    return rank(*(each[rows] for each in (job.per_row(part, [probability])[0], *tallies)))


def mean_of(model: Predictor, exprs: Sequence[Expr]) -> Floats:
    job = averaging(model.record, model.sample, exprs)
    *sums, size = np.sum(model.sample.gather(_sums, job, [*exprs, ONE]), axis=0)
    return np.asarray(np.divide(sums, size))


def _sums(part: Sample, job: Averaging, exprs: Sequence[Expr]) -> Floats:
    """With no gradients, which would cost as much again."""
    if not (groups := job.groups(part, 1, 1)):
        return np.zeros(len(exprs))
    return job.sums_by(part, exprs, {}, groups[()], np.zeros(part.length, np.int8), 1)[:, 0]


def latent_r2(model: Predictor) -> float:
    """McKelvey and Zavoina's: var(xb) over the variance of the latent outcome."""
    record, fitted = model.record, index(LinearIndex(0))
    (centre,) = mean_of(model, [fitted])
    (explained,) = mean_of(model, [(fitted - centre) ** 2])
    (effects,) = mean_of(model, [effects_covariance(record)]) if record.description.effects else [0]
    return float(explained / (explained + effects + record.description.latent_variance))


def count_where(model: Predictor, indicator: Expr) -> int:
    """In how many observations a 0/1 expression is 1."""
    job = averaging(model.record, model.sample, [indicator])
    return round(sum(model.sample.gather(_count, job, indicator)))


def count_rows(sample: Sample, kinds: Callable[[Sample], dict[str, Mask]]) -> dict[str, int]:
    """The observations of each kind. `kinds` marks them in one part of the sample."""
    parts = sample.gather(_count_kinds, kinds)
    return {kind: sum(part[kind] for part in parts) for kind in parts[0]}


def _count_kinds(part: Sample, kinds: Callable[[Sample], dict[str, Mask]]) -> dict[str, int]:
    weights = part.weights if part.frequency else None
    return {
        kind: round(np.count_nonzero(rows) if weights is None else weights[rows].sum())
        for kind, rows in kinds(part).items()
    }


def _count(part: Sample, job: Averaging, indicator: Expr) -> float:
    (vector,) = job.per_row(part, [indicator])
    if (usable := part.equations[0].usable) is not None:
        vector = np.where(usable, vector, 0)
    return float(vector @ part.weights if part.frequency else vector.sum())


def classification(model: Predictor, threshold: float, outcome: str | None) -> pd.DataFrame:
    if outcome is not None and outcome not in model.outcome_names:
        raise SpecificationError(f"outcome must be one of {model.outcome_names}, not {outcome!r}.")
    if not model.classifies:
        raise SpecificationError(f"{model.name} estimates no effects, so it predicts no outcome.")
    members, probabilities = model.cells(outcome)
    if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise SpecificationError(f"threshold must be a probability, not {threshold!r}.")
    if threshold != 0.5 and len(probabilities) > 2:
        raise SpecificationError(
            "threshold applies to one binary outcome; otherwise the likeliest value is predicted."
        )
    counts = _tally(model, members, probabilities, threshold)[0]
    if model.sample.frequency or (counts == np.rint(counts)).all():
        counts = np.rint(counts).astype(np.int64)
    axes = (pd.Index(_cell_names(model, members), name=name) for name in ("observed", "predicted"))
    return pd.DataFrame(counts, *axes)


def _cell_names(model: Predictor, members: Sequence[int]) -> Any:
    if len(members) == 1:
        return model.outcomes[members[0]].levels
    outcomes = (model.outcomes[k] for k in members)
    each = [[f"{x.name}={level_text(v)}" for v in x.levels] for x in outcomes]
    return [", ".join(cell) for cell in itertools.product(*each)]


def joint_frequencies(model: Predictor) -> pd.DataFrame:
    """Each cell's observed count, and the sum over the rows of its probability."""
    members, probabilities = model.cells(None)
    job, size = averaging(model.record, model.sample, probabilities), len(probabilities)
    observed = np.sum(model.sample.gather(_observed_counts, job, members, size), axis=0)
    expected = mean_of(model, probabilities) * observed.sum()
    return pd.DataFrame({"observed": observed, "expected": expected}, _cell_names(model, members))


def _observed_counts(part: Sample, job: Averaging, members: Sequence[int], size: int) -> Floats:
    counts = np.bincount(_observed(part, members).clip(-1) + 1, job.weights(part), size + 1)
    return counts[1:].astype(np.float64)


def _observed(part: Sample, members: Sequence[int]) -> Ints:
    """Each row's cell, which is negative if it has none."""
    observed = np.zeros(part.length, np.intp)
    for outcome in filter(None, (part.equations[k].outcome for k in members)):
        observed = observed * len(outcome.levels) + outcome.values
    return observed


def _tally(
    model: Predictor, members: Sequence[int], probabilities: Sequence[Expr], threshold: float
) -> tuple[Floats, float]:
    job = averaging(model.record, model.sample, probabilities)
    counts, squares = zip(
        *model.sample.gather(_tally_part, job, members, probabilities, threshold), strict=True
    )
    return np.sum(counts, axis=0), sum(squares)


def _tally_part(
    part: Sample,
    job: Averaging,
    members: Sequence[int],
    probabilities: Sequence[Expr],
    threshold: float,
) -> tuple[Floats, float]:
    """The weight in each cell, and the squared error of the last cell's probability."""
    size, observed = len(probabilities), _observed(part, members)
    fitted, weights, seen = job.per_row(part, probabilities), job.weights(part), observed >= 0
    if EFFECTS in part.columns:  # a row that was dropped has no prediction
        seen &= ~np.isnan(part.columns.numbers(EFFECTS))
    rows = slice(None) if seen.all() else seen
    fitted, observed = fitted[:, rows], observed[rows]
    weights = np.ones(len(observed)) if weights is None else weights[rows]
    predicted = fitted[1] >= threshold if size == 2 else fitted.argmax(axis=0)
    counts = np.bincount(observed * size + predicted, weights, size * size).reshape(size, size)
    return counts.astype(np.float64), float(weights @ ((observed == size - 1) - fitted[-1]) ** 2)
