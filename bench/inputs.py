"""The benchmarks' data: the German health panel, and simulated frames of any size."""

import functools
import os
from pathlib import Path

import numpy as np
import pandas as pd

import ogive as og

HEALTH_REGRESSORS = ("age", "female", "educ", "married", "working", "hhninc", "hhkids")


def health_path() -> Path:
    return Path(os.environ.get("OGIVE_DATA", "../shared/data")) / "health.csv"


@functools.cache
def health() -> pd.DataFrame:
    """All 27,326 rows, with a five-level outcome and a normal one seen where doctor = 1."""
    frame = pd.read_csv(health_path())
    random = np.random.default_rng(0)
    # The selection error, given what the row shows, so that the two errors are correlated.
    intercept, *slopes = og.probit(f"doctor ~ {' + '.join(HEALTH_REGRESSORS)}", frame).params
    index = intercept + frame[list(HEALTH_REGRESSORS)] @ slopes
    draws = random.normal(size=(50, len(frame)))
    fits = (draws > -index.to_numpy()) == (frame["doctor"].to_numpy() == 1)
    error = draws[fits.argmax(axis=0), np.arange(len(frame))]
    spend = 1 + 0.02 * frame["age"] + 0.3 * frame["female"] + 0.5 * frame["hhninc"]
    spend += 0.5 * error + 0.75**0.5 * random.normal(size=len(frame))
    return frame.assign(
        hsat5=np.digitize(frame["hsat"], [3.5, 5.5, 7.5, 8.5]),
        visits4=np.digitize(frame["docvis"], [0.5, 2.5, 5.5]),
        share=frame["hsat"] / 10,
        spend=spend.where(frame["doctor"] == 1),
    )


def _with_outcomes(groupings: dict[str, np.ndarray], regressors: int) -> pd.DataFrame:
    """A logit's outcome y and a count k, with regressors that are related to the fixed effects."""
    random = np.random.default_rng(0)
    effects = sum(random.normal(0, 0.5, codes.max() + 1)[codes] for codes in groupings.values())
    x = {j: random.normal(size=len(effects)) + effects / 3 for j in regressor_names(regressors)}
    index = effects + sum(0.3 * (-1) ** j * column for j, column in enumerate(x.values()))
    y = (index + random.logistic(size=len(index)) > 0) * 1
    return pd.DataFrame({**groupings, **x, "y": y, "k": random.poisson(np.exp(index))})


@functools.lru_cache(maxsize=1)
def with_effects(rows: int = 1_000_000, regressors: int = 5) -> pd.DataFrame:
    return _with_outcomes({"id": np.arange(rows) // 10, "year": np.arange(rows) % 10}, regressors)


@functools.cache
def workers() -> pd.DataFrame:
    """1,000 firms lie on a line, and each of 20,000 workers moves rarely, to one nearby."""
    random, shape = np.random.default_rng(1), (20_000, 10)
    moves = random.integers(-5, 6, shape) * (random.random(shape) < 0.1)
    firms = (random.integers(1000, size=(shape[0], 1)) + moves.cumsum(axis=1)).clip(0, 999)
    return _with_outcomes({"id": np.arange(firms.size) // shape[1], "firm": firms.ravel()}, 5)


@functools.cache
def choices() -> pd.DataFrame:
    """200,000 choices among five options."""
    data = with_effects().assign(id=lambda rows: rows.index // 5)
    utility = 0.5 * data.x0 - 0.3 * data.x1 + np.random.default_rng(2).gumbel(size=len(data))
    return data.assign(y=(utility == utility.groupby(data.id).transform("max")) * 1)


def regressor_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


@functools.lru_cache(maxsize=1)
def simulated(
    rows: int,
    regressors: int = 20,
    *,
    rho: float = 0.5,
    constant: float = 0.2,
    periods: int = 5,
    seed: int = 0,
) -> pd.DataFrame:
    """Correlated regressors in turn normal, 0/1, skewed, a count and uniform; every outcome.

    All columns are float64, as after reading a file with a missing value in each.
    """
    random = np.random.default_rng(seed)
    common = random.normal(size=rows)
    columns = {}
    indices = np.zeros((3, rows))
    for j, name in enumerate(regressor_names(regressors)):
        normal = 0.5 * common + 0.75**0.5 * random.normal(size=rows)
        x = (
            normal,
            (normal > 0.4).astype(float),
            np.exp(0.6 * normal),
            np.clip(np.round(12 + 3 * normal), 0, 25),
            50 * (1 + np.tanh(normal)),
        )[j % 5]
        columns[name] = x
        slopes = random.normal(size=(3, 1)) * 0.7 / regressors**0.5
        # The last regressor is left out of the first equation, and matters in the second.
        if j == regressors - 1:
            slopes[:2, 0] = 0, 0.5
        indices += slopes * (x - x.mean()) / x.std()
    errors = random.normal(size=(3, rows))
    errors[1] = rho * errors[0] + (1 - rho**2) ** 0.5 * errors[1]
    errors[2] = 0.3 * errors[0] + 0.91**0.5 * errors[2]
    latent = constant + indices + errors
    person = np.arange(rows) // periods
    effect = random.normal(size=person[-1] + 1)[person]
    utilities = np.vstack([np.zeros(rows), indices, -indices[:1]]) + random.gumbel(size=(5, rows))
    return pd.DataFrame(
        columns
        | {
            "y": latent[0] > 0,
            "s": latent[1] > 0,
            "third": latent[2] > 0,
            "grade": np.digitize(latent[0], [-1, 0, 0.7, 1.5]),
            "choice": utilities.argmax(axis=0),
            "hours": np.maximum(latent[0], 0),
            "wage": np.where(latent[1] > 0, latent[0], np.nan),
            "y_if_s": np.where(latent[1] > 0, latent[0] > 0, np.nan),
            "repeated": latent[0] + effect > 0,
            "person": person,
            "period": np.arange(rows) % periods,
            "region": random.integers(500, size=rows),
            "visits": random.poisson(np.exp(0.6 * latent[0])),
        },
        dtype=float,
    )
