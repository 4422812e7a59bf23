"""What sweep.py times: a frame with every kind of outcome, the fits, and the calls after a fit."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from inputs import regressor_names, simulated
from scipy import stats

import ogive as og


def sweep_frame(rows: int, regressors: int, seed: int) -> pd.DataFrame:
    """`simulated`, with factors, a survey design, and the outcomes that it lacks."""
    frame = simulated.__wrapped__(rows, regressors, seed=seed, periods=8)
    small = dict.fromkeys(["s", "third", "grade", "choice", "repeated", "period"], np.int8)
    frame = frame.drop(columns="visits").astype(small | {"region": np.int16})
    frame = frame.copy()  # which frees the block that held the wider columns
    random = np.random.default_rng(seed + 1)
    person = frame["person"].to_numpy(np.int32)
    index = 0.4 * frame["x0"] - 0.3 * frame["x1"] + random.normal(0, 0.6, person[-1] + 1)[person]
    slopes = random.normal(0, 0.5, person[-1] + 1)[person]
    schools = random.normal(0, 0.5, person[-1] // 10 + 1)[person // 10]
    shock = random.normal(size=rows)
    endogenous = frame[regressor_names(regressors)[-1]].rank(pct=True) * 3 + shock
    latent = index + 0.3 * endogenous + 0.5 * shock + random.normal(size=rows)
    trials = random.integers(1, 9, rows)
    utility = (index + random.gumbel(size=rows)).groupby(person)
    # The rarest state has about 1/200 of the rows, and the commonest a fifth.
    shares = 1 / np.arange(1, min(47, rows // 100) + 1)
    states = [f"state {k}" for k in range(len(shares))]
    more = {
        "person": person,
        "school": person // 10,
        "stratum": person // 10 % 3,
        "state": pd.Categorical.from_codes(
            random.choice(len(shares), rows, p=shares / shares.sum()), states
        ),
        "firm": random.integers(min(300, rows // 60), size=rows, dtype=np.int32),
        "weight": random.uniform(0.5, 2, rows),
        "trials": trials.astype(np.int8),
        "wins": random.binomial(trials, stats.norm.cdf(index)).astype(np.int8),
        "share": (0.4 + latent / 4).clip(0, 1),
        "count": random.poisson(np.exp(index) * random.gamma(2, 0.5, rows)).astype(np.int32),
        "w": endogenous,
        "y_w": latent > 0.5,
        "hours_w": latent.clip(0),
        "rank": np.digitize(latent, [-0.5, 0.5, 1.5]).astype(np.int8),
        "sloped": index + slopes * frame["x0"] + shock > 0,
        "nested": index + schools + shock > 0,
        "chosen": utility.rank(ascending=False) == 1,
        "paid": frame["grade"] + frame["s"] + shock,
        "grade_if_s": frame["grade"].where(frame["s"] == 1),
    }
    return frame.assign(**more)


def array_columns(frame: pd.DataFrame, regressors: int) -> SimpleNamespace:
    """The frame's columns, `X` with a constant, and `fewer`, which lacks the last regressor."""
    x = np.ones((len(frame), regressors + 1), order="F")
    for column, name in enumerate(regressor_names(regressors), 1):
        x[:, column] = frame[name]
    columns = {name: frame[name].to_numpy() for name in frame if name != "state"}
    return SimpleNamespace(**columns, X=x, fewer=x[:, :-1], slopes=x[:, 1:], last=x[:, -1:])


class Case(NamedTuple):
    fit: Callable[[Any], og.Result]
    on_arrays: Callable[[SimpleNamespace], og.arrays.Model] | None = None
    plain: str = "probit"  # the case that its time is set against
    rearranged: Callable[[pd.DataFrame], pd.DataFrame] | None = None


def _normal_loglike(index: Mapping[str, Any], columns: Mapping[str, Any]) -> Any:
    return -0.5 * ((columns["paid"] - index["mean"]) / index["sd"]) ** 2 - np.log(index["sd"])


def _with_holes(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(x0=frame["x0"].mask(frame["region"] < 25))


def _shuffled(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sample(frac=1, random_state=0)


def cases(regressors: int) -> dict[str, Case]:
    names, arrays = regressor_names(regressors), og.arrays
    x, fewer = " + ".join(names), " + ".join(names[:-1])
    found: dict[str, Case] = {}

    def add(name: str, formula: Any, on_arrays: Any = None, rows: Any = None, **options: Any):
        """A name is the estimator's, and after a comma what is added to its plain case."""
        estimator = name.split(",")[0]
        plain = estimator if estimator in found else "probit"
        fit = partial(getattr(og, estimator), formula, **options)
        found[name] = Case(fit, on_arrays, plain, rows)

    def one(name: str, outcome: str, rows: Any = None, **options: Any) -> None:
        """One equation in the regressors, with options that both interfaces spell alike."""

        def on_arrays(a: SimpleNamespace) -> og.arrays.Model:
            given = {key: getattr(a, str(value), value) for key, value in options.items()}
            has_constant = not name.startswith(("oprobit", "ologit", "clogit", "feologit"))
            matrix = a.X if has_constant else a.slopes
            return getattr(arrays, name.split(",")[0])(getattr(a, outcome), matrix, **given)

        add(name, f"{outcome} ~ {x}", on_arrays, rows, **options)

    def absorbed(name: str, outcome: str, *dimensions: str, **options: Any) -> None:
        def on_arrays(a: SimpleNamespace) -> og.arrays.Model:
            absorb = tuple(getattr(a, each) for each in dimensions)
            estimator = getattr(arrays, name.split(",")[0])
            return estimator(getattr(a, outcome), a.slopes, absorb=absorb, **options)

        add(name, f"{outcome} ~ {x} | {' + '.join(dimensions)}", on_arrays, **options)

    for name in ("probit", "logit", "cloglog", "lpm"):
        one(name, "y")
    one("logit, firth", "y", method="firth")
    one("logit, trials", "wins", trials="trials")
    one("oprobit", "grade")
    one("ologit", "grade")
    one("mlogit", "choice")
    one("poisson", "count")
    one("negbin", "count")
    one("fraclogit", "share")
    one("fracprobit", "share")
    one("tobit", "hours", left=0)
    one("truncreg", "hours", rows=lambda d: d[d["hours"] > 0], left=0)
    one("hurdle", "hours")
    one("hurdle, lognormal", "hours", dist="lognormal")
    add("intreg", f"grade + I(grade + 1) ~ {x}", lambda a: arrays.intreg(a.grade, a.grade + 1, a.X))
    add("probit, scale", f"y ~ {x}", scale="x0 + x1")
    add("ologit, varying", f"grade ~ {x}", varying=["x0", "x1"])
    add("mle", {"mean": x}, loglike=_normal_loglike, free={"sd": "positive"})

    for name, right in {
        "factor": "state",
        "two wide factors": "state + C(firm)",
        "factor times number": "state * x0",
        "interactions": "I(x3**2) + x1:x2 + C(period) * x0",
        "spline": "bs(weight, df=6)",
    }.items():
        add(f"probit, {name}", f"y ~ {x} + {right}")
    for name, outcome in {"ologit": "grade", "mlogit": "choice", "negbin": "count"}.items():
        add(f"{name}, factor", f"{outcome} ~ {x} + state")
    add("probit, text factor", f"y ~ {x} + state", rows=lambda d: d.astype({"state": str}))
    add("probit, missing values", f"y ~ {x}", rows=_with_holes)
    add("probit, sorted by outcome", f"y ~ {x}", rows=lambda d: d.sort_values("y"))
    add("probit, sorted by factor", f"y ~ {x} + state", rows=lambda d: d.sort_values("state"))
    add("logit, rare outcome", f"I(count > 6) ~ {x}")
    add("probit, robust", f"y ~ {x}", vcov="robust")
    add("probit, bootstrap of 20", f"y ~ {x}", vcov="bootstrap", reps=20)
    add("probit, cluster bootstrap of 20", f"y ~ {x}", vcov="bootstrap", reps=20, cluster="school")
    one("probit, weights", "y", weights="weight")
    one("probit, many clusters", "y", cluster="person")
    one("probit, few clusters", "y", cluster="firm")
    add("probit, two-way clusters", f"y ~ {x}", cluster=["person", "firm"])
    one("probit, survey", "y", weights="weight", cluster="school", strata="stratum")
    one("ologit, survey", "grade", weights="weight", cluster="school", strata="stratum")

    for name, outcome, options in (
        ("heckman", "wage", {}),
        ("heckman, two-step", "wage", {"method": "twostep"}),
        ("heckprobit", "y_if_s", {}),
        ("etregress", "paid", {}),
        ("switching", "paid", {}),
    ):

        def on_arrays(a: Any, name: str = name, outcome: str = outcome, options: Any = options):
            estimator = getattr(arrays, name.split(",")[0])
            return estimator(getattr(a, outcome), a.fewer, a.s, a.X, **options)

        second = {"select" if name.startswith("heck") else "treat": f"s ~ {x}"}
        add(
            name,
            f"{outcome} ~ {fewer}" + " + s" * (name == "etregress"),
            on_arrays,
            **second,
            **options,
        )
    add(
        "heckoprobit",
        f"grade_if_s ~ {fewer}",
        lambda a: arrays.heckoprobit(a.grade_if_s, a.fewer[:, 1:], a.s, a.X),
        select=f"s ~ {x}",
    )
    pair = [f"y ~ {fewer}", f"s ~ {x}"]
    add("biprobit", pair, lambda a: arrays.biprobit([a.y, a.s], [a.fewer, a.X]))
    add("biprobit, recursive", [f"{pair[0]} + s", pair[1]])
    add(
        "mvprobit",
        [*pair, f"third ~ {x}"],
        lambda a: arrays.mvprobit([a.y, a.s, a.third], [a.fewer, a.X, a.X]),
    )
    for name, outcome, options in (
        ("ivprobit", "y_w", {}),
        ("ivprobit, two-step", "y_w", {"method": "twostep"}),
        ("ivtobit", "hours_w", {"left": 0}),
    ):

        def instrumented(a: Any, name: str = name, outcome: str = outcome, options: Any = options):
            estimator = getattr(arrays, name.split(",")[0])
            return estimator(getattr(a, outcome), a.fewer, a.w, a.last, **options)

        add(name, f"{outcome} ~ {fewer} + w", instrumented, first=f"w ~ {x}", **options)
    kinds = {"w": "linear", "third": "probit", "rank": "oprobit"}
    add(
        "system",
        [og.equation(f"{outcome} ~ {x}", kind) for outcome, kind in kinds.items()],
        lambda a: arrays.system(
            [
                arrays.equation(getattr(a, y), a.slopes if y == "rank" else a.X, kind, name=y)
                for y, kind in kinds.items()
            ]
        ),
    )

    absorbed("lpm, absorbed", "repeated", "person", "period")
    absorbed("logit, absorbed", "repeated", "person", "period", correction="analytic")
    absorbed("logit, absorbed uncorrected", "repeated", "person", "period", correction="none")
    absorbed("probit, absorbed", "repeated", "person", correction="analytic")
    absorbed("logit, absorbed default", "repeated", "person", "period")
    absorbed("poisson, absorbed", "count", "person", "firm")
    add("poisson, absorbed and clustered", f"count ~ {x} | school + state", cluster="school")
    add("probit, jackknife", f"repeated ~ {x} | person", correction="jackknife", time="period")
    add("logit, absorbed shuffled", f"repeated ~ {x} | person + period", rows=_shuffled)
    one("clogit", "repeated", group="person")
    one("clogit, choices", "chosen", group="person")
    one("feologit", "rank", group="person")
    add("probit, mundlak", f"repeated ~ {x}", mundlak=["x0", "x1"], within="person")

    for name, outcome in {"probit": "repeated", "ologit": "rank", "poisson": "count"}.items():
        one(f"{name}, random effect", outcome, panel="person")
    one("tobit, random effect", "hours_w", panel="person", left=0)
    add("probit, random effect shuffled", f"repeated ~ {x}", rows=_shuffled, panel="person")
    add("logit, random slope", f"sloped ~ {x}", panel="person", random="x0")
    add("logit, nested", f"nested ~ {x}", panel=["school", "person"])
    add("probit, dynamic", f"repeated ~ {x}", panel="person", time="period", dynamic=True)
    add("biprobit, random effects", [f"repeated ~ {x}", f"y_w ~ {x}"], panel="person")
    periods = {"panel": "person", "time": "period"}
    one("panel_probit, gmm", "repeated", method="gmm", **periods)
    one("panel_probit, ar1", "repeated", corr="ar1", **periods)
    return found


def calls(fit: og.Result, frame: pd.DataFrame, file: Path) -> dict[str, Callable[[], object]]:
    """What users ask of a fit. A model refuses those that it does not have."""
    slope = next((name for name in fit.params.index if name.endswith("x0")), "x0")
    return {
        "summary": lambda: str(fit.summary()),
        "effects": lambda: fit.effects().tidy(),
        "effects at means": lambda: fit.effects(at="means").tidy(),
        "effects by period": lambda: fit.effects(variables="x0", by=frame["period"]).tidy(),
        "effects unconditional": lambda: fit.effects(vcov="unconditional").tidy(),
        "margins": lambda: fit.margins().tidy(),
        "margins at 3 values": lambda: fit.margins(at={"x0": [-1, 0, 1]}).tidy(),
        "treatment effect": lambda: fit.treatment_effect("s").tidy(),
        "predict": lambda: fit.predict(frame),
        "predict with errors": lambda: fit.predict(se=True),
        "residuals": fit.residuals,
        "diagnostics": lambda: fit.diagnostics().tidy(),
        "fit measures": fit.fit_measures,
        "wald test": lambda: fit.test(f"{slope} = 0"),
        "wild test": lambda: fit.test(f"{slope} = 0", method="wild", reps=999),
        "fixed effects": fit.fixed_effects,
        "random effects": fit.random_effects,
        "table": lambda: str(og.table([fit, fit])),
        "save": lambda: fit.save(file),
        "load": lambda: og.load(file),
    }
