"""The Python peers, each at its best settings. `peers.py` runs this file in their interpreter.

It imports nothing of ogive's, since some peers need an older pandas. A peer takes a `Problem` and
a frame, and returns its fit: a function that goes from the frame to coefficients and standard
errors. That returns another, which gives the log-likelihood and is not timed.
"""

import json
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.special
from timing import best_time

Fit = Callable[[], Callable[[], float]]


class Problem(NamedTuple):
    """These fields of a `Job`, and its first formula."""

    model: str
    kind: str
    equations: list[tuple[str, list[str]]]
    options: dict[str, Any]
    formula: str


def _arrays(problem: Problem, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    outcome, terms = problem.equations[0]
    x = np.ones((len(frame), 1 + len(terms)), order="F")
    for j, term in enumerate(terms):
        x[:, 1 + j] = frame[term].to_numpy()
    return frame[outcome].to_numpy(), x


def statsmodels(problem: Problem, frame: pd.DataFrame) -> Fit:
    """Its array interface, with Newton's method and without its rank check."""
    from statsmodels.discrete import discrete_model
    from statsmodels.genmod.api import GLM, families

    names = {"mlogit": "MNLogit", "negbin": "NegativeBinomial", "fraclogit": "Logit"}
    if problem.model == "cloglog":
        model = partial(GLM, family=families.Binomial(families.links.CLogLog()))
    else:
        name = names.get(problem.model, problem.model.title())
        model = partial(getattr(discrete_model, name), check_rank=False)
    errors = {"cov_type": "HC0"} if problem.model == "fraclogit" else {}

    def fit():
        bound = model(*_arrays(problem, frame), hasconst=True)
        result = bound.fit(method="newton", disp=0, **errors)
        _ = result.bse
        if errors:  # its own value takes the outcome to be 0 or 1
            return lambda: _fractional_loglik(bound.endog, result.predict())
        return lambda: result.llf

    return fit


def _fractional_loglik(y: np.ndarray, means: np.ndarray) -> float:
    return y @ np.log(means) + (1 - y) @ np.log1p(-means)


def _firth_loglik(y: np.ndarray, x: np.ndarray, means: pd.Series) -> float:
    p = np.asarray(means, float)
    return _fractional_loglik(y, p) + np.linalg.slogdet(x.T * (p * (1 - p)) @ x)[1] / 2


def _logit_loglik(y: np.ndarray, indices: np.ndarray) -> float:
    codes = np.unique(y, return_inverse=True)[1]
    return scipy.special.log_softmax(indices, axis=1)[np.arange(len(y)), codes].sum()


def scikit_learn(solver: str, problem: Problem, frame: pd.DataFrame) -> Fit:
    """With a NumPy Hessian for the standard errors."""
    from sklearn.linear_model import LogisticRegression

    def fit():
        y, x = _arrays(problem, frame)
        features = x[:, 1:]
        if solver == "lbfgs":
            features = (features - features.mean(axis=0)) / features.std(axis=0)
        model = LogisticRegression(C=np.inf, solver=solver, tol=1e-7, max_iter=1000)
        probabilities = model.fit(features, y).predict_proba(features)
        count, width = probabilities.shape[1] - 1, x.shape[1]
        hessian = np.empty((count, width, count, width))
        for k in range(count):
            for j in range(k + 1):
                weight = probabilities[:, k + 1] * ((j == k) - probabilities[:, j + 1])
                hessian[k, :, j] = hessian[j, :, k] = x.T @ (x * weight[:, None])
        np.linalg.inv(hessian.reshape(count * width, -1))
        return lambda: _logit_loglik(y, np.log(probabilities))

    return fit


def glum(problem: Problem, frame: pd.DataFrame) -> Fit:
    from glum import GeneralizedLinearRegressor

    y, x = problem.equations[0]

    def fit():
        model = GeneralizedLinearRegressor(
            family="binomial", alpha=0, drop_first=True, robust=False, gradient_tol=1e-6
        ).fit(frame[x], frame[y], store_covariance_matrix=True)
        return lambda: _logit_loglik(frame[y], np.outer(model.linear_predictor(frame[x]), [0, 1]))

    return fit


def polars_reg(problem: Problem, frame: pd.DataFrame) -> Fit:
    """It is handed a polars frame, so converting from pandas is not counted."""
    import polars
    import polars_reg

    table = polars.from_pandas(frame)

    def fit():
        result = getattr(polars_reg, problem.model)(problem.formula, table)
        _ = result.se
        return lambda: result._ll

    return fit


def rustystats(problem: Problem, frame: pd.DataFrame) -> Fit:
    """It is handed a polars frame too, and its fit includes the covariance."""
    import polars
    import rustystats

    outcome, names = problem.equations[0]
    table, terms = polars.from_pandas(frame), {name: {"type": "linear"} for name in names}
    if problem.model == "mlogit":
        table = table.with_columns(polars.col(outcome).cast(polars.Int32))
        model = rustystats.multinomial_dict
    else:
        family = {"logit": "binomial", "poisson": "poisson"}[problem.model]
        model = partial(rustystats.glm_dict, family=family)

    def fit():
        result = model(outcome, terms=terms, data=table).fit()
        return result.llf

    return fit


def openecon(problem: Problem, frame: pd.DataFrame, *, mixed: bool = False) -> Fit:
    """It has two commands for a random intercept, as Stata does: xt, and the `mixed` me."""
    import openecon

    (y, x), (second, z) = problem.equations[0], problem.equations[-1]
    selected = {"y": y, "x": x, "select": second, "select_x": z, "missing": "drop"}
    instrumented = {
        "y": y,
        "x": [term for term in x if term != second],
        "endog": [second],
        "instruments": [term for term in z if term not in x],
    }
    roles = {
        "heckman": selected,
        "heckprobit": selected,
        "ivprobit": instrumented,
        "ivtobit": instrumented,
        "biprobit": {"y1": y, "y2": second, "x": x, "x2": z},
    }.get(problem.model, {"y": y, "x": x})
    keys = {"left": "ll", "right": "ul", "panel": "group" if mixed else "panel"}
    options = {keys.get(key, key): value for key, value in problem.options.items()}
    name = problem.kind.replace("panel ", "me" if mixed else "xt")
    model = "exponential" if options.get("dist") == "lognormal" else "linear"
    name, options = {
        "negbin": ("nbreg", options),
        "fraclogit": ("fracreg", options),
        "xtpoisson": (name, options | {"normal": True}),
        "hetprobit": (name, {"het": options.get("scale", "").split(" + ")}),
        "hurdle": ("churdle", {"select_x": x, "model": model}),
        "firth logit": ("firth_logit", {"max_work": 10**10}),
        "fixed poisson": ("ppmlhdfe", {"absorb": problem.formula.split(" | ")[-1].split(" + ")}),
    }.get(name, (name, options))

    def fit():
        result = getattr(openecon, name)(data=frame, **roles, **options)
        if name == "firth_logit":
            return lambda: _firth_loglik(*_arrays(problem, frame), result["fitted"]["probability"])
        return lambda: result.metrics.get("log_likelihood") or np.nan

    return fit


def glmm(problem: Problem, frame: pd.DataFrame) -> Fit:
    """Its fewest points that reach the log-likelihood. It has only Laplace's for nested levels."""
    import glmm

    formula, points = problem.formula, 1 if "/" in problem.formula else 11
    if "|" not in formula:
        formula, points = f"{formula} + (1 | {problem.options['panel']})", 7
    family, link = ("poisson", "log") if problem.model == "poisson" else ("binomial", problem.model)

    def fit():
        result = glmm.fit(frame, formula, family, link=link, nagq=points)
        return lambda: result.loglik

    return fit


def statspai(problem: Problem, frame: pd.DataFrame) -> Fit:
    from statspai import etregress

    (y, x), (treatment, z) = problem.equations

    def fit():
        result = etregress(frame, y, [term for term in x if term != treatment], treatment, z)
        return lambda: result.model_info["log_likelihood"]

    return fit


def xlogit(problem: Problem, frame: pd.DataFrame) -> Fit:
    """Every group has the same alternatives, in the same order."""
    from xlogit import MultinomialLogit

    (y, x), groups = problem.equations[0], frame[problem.options["group"]]
    alternatives = groups.groupby(groups).cumcount()

    def fit():
        model = MultinomialLogit()
        model.fit(frame[x], frame[y], x, alts=alternatives, ids=groups, verbose=0)
        return lambda: model.loglikelihood

    return fit


def _fixed_effects(library: Any, problem: Problem, frame: pd.DataFrame, **settings: Any) -> Fit:
    """These keep levels whose outcome is always 1, so the first factor's are dropped, timed."""
    y, first = problem.equations[0][0], problem.formula.split("|")[1].split()[0]
    settings |= {"copy_data": False}

    def binary():
        means = frame.groupby(first)[y].transform("mean")
        varying = frame[(means > 0) & (means < 1)]
        return library.feglm(problem.formula, varying, family=problem.model, vcov="iid", **settings)

    saturated = 0.0
    if problem.model == "poisson":
        counts = frame[y][frame[first].duplicated(keep=False)]  # singletons are dropped
        saturated = np.sum(
            scipy.special.xlogy(counts, counts) - counts - scipy.special.gammaln(counts + 1)
        )

    def fit():
        if problem.model == "poisson":
            result = library.fepois(problem.formula, frame, vcov="hetero", **settings)
        else:
            result = binary()
        return lambda: saturated - np.sum(result.deviance) / 2

    return fit


def fereg(problem: Problem, frame: pd.DataFrame) -> Fit:
    import fereg

    return _fixed_effects(fereg, problem, frame)


def pyfixest(problem: Problem, frame: pd.DataFrame) -> Fit:
    """With LSMR, its fastest method for poorly connected effects."""
    import pyfixest

    return _fixed_effects(pyfixest, problem, frame, demeaner=pyfixest.LsmrDemeaner())


PEERS: dict[str, Callable[[Problem, pd.DataFrame], Fit]] = {
    "scikit-learn, Newton": partial(scikit_learn, "newton-cholesky"),
    "scikit-learn, L-BFGS": partial(scikit_learn, "lbfgs"),
    "openecon, mixed": partial(openecon, mixed=True),
    **{
        peer.__name__: peer
        for peer in (
            statsmodels,
            glum,
            polars_reg,
            rustystats,
            openecon,
            glmm,
            statspai,
            xlogit,
            fereg,
            pyfixest,
        )
    },
}


def main(name: str, seconds: str, *categorical: str) -> None:
    warnings.simplefilter("ignore")
    with open("problem.json") as file:
        problem = Problem(**json.load(file))
    frame = pd.DataFrame(dict(np.load("data.npz")))
    frame = frame.astype(dict.fromkeys(categorical, "category"))
    took, loglik = best_time(PEERS[name](problem, frame), float(seconds))
    print(f"timing {took:.9g} {loglik():.12g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
