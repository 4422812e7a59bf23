"""The fits that are compared, each stated once for ogive and for every peer."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from inputs import (
    HEALTH_REGRESSORS,
    choices,
    health,
    regressor_names,
    simulated,
    with_effects,
    workers,
)

import ogive as og

Equation = tuple[str, tuple[str, ...]]


@dataclass(frozen=True)
class Job:
    """A second equation is the selection, the first stage or the treatment."""

    title: str
    data: str
    load: Callable[[], pd.DataFrame]
    model: str
    equations: tuple[Equation, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    target: float | None = None
    # The peers that have come near the best time, which are all that `--quick` runs.
    fastest: tuple[str, ...] = ()
    # What follows the first equation's terms: " | id + year", or " + (1 + x | id)".
    effects: str = ""
    # How far a peer's log-likelihood may be off, where its quadrature is coarser than ogive's.
    leeway: float = 0.01
    # Where no peer fits this model, the target is a ratio to the peers' time for another.
    yardstick: "Job | None" = None

    @property
    def kind(self) -> str:
        if self.effects:
            return f"{'multilevel' if '(' in self.effects else 'fixed'} {self.model}"
        if self.options.get("method") == "firth":
            return "firth logit"
        return "panel " * ("panel" in self.options) + "het" * ("scale" in self.options) + self.model

    @property
    def formulas(self) -> list[str]:
        first, *others = (f"{outcome} ~ {' + '.join(terms)}" for outcome, terms in self.equations)
        return [first + self.effects, *others]

    @property
    def columns(self) -> list[str]:
        names = [name for outcome, terms in self.equations for name in (outcome, *terms)]
        texts = [self.options.get(option) for option in ("panel", "group", "scale")]
        further = " ".join([*(text for text in texts if isinstance(text, str)), self.effects])
        return list(dict.fromkeys(names + re.findall(r"[A-Za-z_]\w*", further)))

    def fitter(self) -> Callable[..., og.Result]:
        formulas = self.formulas
        if self.kind.startswith("multilevel"):  # ogive takes these effects as options
            formulas[0] = formulas[0].removesuffix(self.effects)
        return estimator(self.model, formulas, self.options)


def estimator(model: str, formulas: list[str], options: Mapping) -> Callable[..., og.Result]:
    """The option "kinds" gives the kind of each equation of a system."""
    call = getattr(og, model)
    if model == "system":
        return partial(call, list(map(og.equation, formulas, options["kinds"])))
    for prefix, second in {"heck": "select", "iv": "first", "etregress": "treat"}.items():
        if model.startswith(prefix):
            return partial(call, formulas[0], **{second: formulas[1]}, **options)
    return partial(call, formulas if len(formulas) > 1 else formulas[0], **options)


def own_job(path: Path, model: str, formulas: list[str], options: dict) -> Job:
    """The formulas' columns are built beforehand, untimed, so that every peer can read them."""
    frame = {".csv": pd.read_csv, ".dta": pd.read_stata}.get(path.suffix, pd.read_parquet)(path)
    sample = estimator(model, formulas, options)(frame)._sample
    columns, equations = {}, []
    if sample.panel is not None:
        columns["unit"], options = sample.panel.codes, options | {"panel": "unit"}
    for k, equation in enumerate(sample.equations):
        x = equation.design.dense()[:, equation.design.intercept :]
        names = tuple(f"x{k}_{j}" for j in range(x.shape[1]))
        columns |= {f"y{k}": equation.outcome.values} | dict(zip(names, x.T, strict=True))
        equations.append((f"y{k}", names))
    numbers = pd.DataFrame(columns, dtype=float)
    return Job(model, path.name, lambda: numbers, model, tuple(equations), options)


def with_cohorts() -> pd.DataFrame:
    """Each person's year of birth, as the first row implies it."""
    frame = health()
    return frame.assign(cohort=(frame.year - frame.age).groupby(frame.id).transform("first"))


X = HEALTH_REGRESSORS
DOCTOR = ("doctor", ("age", "female", "educ", "married", "working"))
HOSPITAL = ("hospital", ("age", "female", "hhninc", "hhkids"))
SPEND = (("spend", HOSPITAL[1]), ("doctor", X))
ADDON = (("addon", HOSPITAL[1]), ("public", ("age", "female", "educ", "hhninc", "married")))
PUBLIC = ("public", ("age", "hsat", "married"))
Z = regressor_names(20)
OWN = ("age", "female", "married", "hhkids")
INCOME, SATISFACTION = ("hhninc", (*OWN, "educ", "working")), ("hsat", OWN)
INSURED = ("public", (*OWN, "educ", "hhninc"))


on_health = partial(Job, data="health", load=health)
on_large = partial(Job, data="large", load=partial(simulated, 1_000_000))
on_small = partial(Job, data="small", load=partial(simulated, 800, 7))

STATSMODELS, OPENECON, GRETL = ("statsmodels",), ("openecon",), ("gretl",)
RUSTYSTATS = ("rustystats",)
SCIKIT_LEARN = ("scikit-learn, Newton", "scikit-learn, L-BFGS")
AT_ZERO = {"left": 0}
# With fixed effects
CHANGING = (("doctor", ("hhninc", "hhkids", "married", "working")),)
BINARY, BY_ID, TWO_WAYS = (("y", Z[:5]),), {"group": "id"}, " | id + year"
UNCORRECTED, FEREG, FIXEST = {"correction": "none"}, ("fereg",), ("R fixest",)
on_panel = partial(Job, data="panel", load=with_effects)
on_workers = partial(Job, data="workers", load=workers, effects=" | id + firm")

# fmt: off
# The geometric mean is over these.
CORE = [
    on_health("probit", model="probit", equations=(("doctor", X),), target=15, fastest=STATSMODELS),
    on_health("logit", model="logit", equations=(("doctor", X),), target=10,
              fastest=(*STATSMODELS, *RUSTYSTATS)),
    on_health("ordered probit", model="oprobit", equations=(("hsat", X),), target=22,
              fastest=OPENECON),
    on_health("multinomial logit", model="mlogit", equations=(("hsat5", X),), target=36,
              fastest=(*STATSMODELS, *OPENECON, *SCIKIT_LEARN, *RUSTYSTATS)),
    on_health("Tobit", model="tobit", equations=(("docvis", X),), options=AT_ZERO, target=35,
              fastest=OPENECON),
    on_health("Heckman ML", model="heckman", equations=SPEND, target=12, fastest=OPENECON),
    on_health("bivariate probit", model="biprobit", equations=(DOCTOR, HOSPITAL), target=50,
              fastest=OPENECON),
    on_health("probit with selection", model="heckprobit", equations=ADDON, target=20,
              fastest=OPENECON),
    on_health("random-effects probit", model="probit", equations=(("doctor", X),),
              options={"panel": "id"}, target=70, fastest=("glmm",), leeway=0.5),
    on_large("probit", model="probit", equations=(("y", Z),), target=15, fastest=STATSMODELS),
    on_large("logit", model="logit", equations=(("y", Z),), target=13,
             fastest=(*STATSMODELS, "glum", SCIKIT_LEARN[1], *RUSTYSTATS)),
    on_large("ordered probit", model="oprobit", equations=(("grade", Z),), target=120,
             fastest=("R ordinal",)),
    on_large("multinomial logit", model="mlogit", equations=(("choice", Z),), target=35,
             fastest=(SCIKIT_LEARN[1], *RUSTYSTATS)),
    on_large("Tobit", model="tobit", equations=(("hours", Z),), options=AT_ZERO, target=90,
             fastest=GRETL),
    on_large("Heckman ML", model="heckman", equations=(("wage", Z[:-1]), ("s", Z)), target=60,
             fastest=GRETL),
    on_large("bivariate probit", model="biprobit", equations=(("y", Z[:-1]), ("s", Z)), target=110,
             fastest=GRETL),
]
BIVARIATE = next(job for job in CORE if job.model == "biprobit")
JOBS = [
    *CORE,
    on_small("probit", model="probit", equations=(("y", Z[:7]),), target=2.5,
             fastest=(*STATSMODELS, *GRETL)),
    on_small("Tobit", model="tobit", equations=(("hours", Z[:7]),), options=AT_ZERO, target=7,
             fastest=GRETL),
    on_small("Heckman ML", model="heckman", equations=(("wage", Z[:6]), ("s", Z[:7])), target=1.5,
             fastest=GRETL),
    on_small("bivariate probit", model="biprobit", equations=(("y", Z[:6]), ("s", Z[:7])),
             target=10, fastest=GRETL),
    on_health("Heckman two-step", model="heckman", equations=SPEND, options={"method": "twostep"},
              fastest=OPENECON),
    on_health("three-equation probit", model="mvprobit", equations=(DOCTOR, HOSPITAL, PUBLIC)),
    on_health("IV probit", model="ivprobit", equations=(("doctor", ("hhninc", *OWN)), INCOME),
              target=10, fastest=OPENECON),
    on_health("IV Tobit", model="ivtobit", equations=(("docvis", ("hhninc", *OWN)), INCOME),
              options=AT_ZERO, target=10, fastest=OPENECON),
    on_health("endogenous treatment", model="etregress",
              equations=(("hsat", (*OWN, "public")), INSURED), target=20, fastest=("statspai",)),
    on_health("ordered probit with selection", model="heckoprobit",
              equations=(SATISFACTION, ("working", (*OWN, "educ"))), target=3.5,
              yardstick=BIVARIATE, fastest=OPENECON),
    on_health("two ordered equations", model="system",
              equations=(SATISFACTION, ("visits4", (*OWN, "public"))),
              options={"kinds": ["oprobit", "oprobit"]}, target=7, yardstick=BIVARIATE,
              fastest=OPENECON),
    on_health("linear, probit and ordered", model="system",
              equations=(INCOME, ("public", (*OWN, "educ")), SATISFACTION),
              options={"kinds": ["linear", "probit", "oprobit"]}, target=3, yardstick=BIVARIATE,
              fastest=OPENECON),
    on_health("ordered logit", model="ologit", equations=(("hsat", X),), fastest=OPENECON),
    on_health("complementary log-log", model="cloglog", equations=(("doctor", X),),
              fastest=(*STATSMODELS, *OPENECON)),
    on_health("heteroskedastic probit", model="probit", equations=(("doctor", X),),
              options={"scale": "female + hhninc"}, fastest=OPENECON),
    on_health("fractional logit", model="fraclogit", equations=(("share", X),),
              fastest=(*STATSMODELS, *OPENECON)),
    on_health("lognormal hurdle", model="hurdle", equations=(("docvis", X),),
              options={"dist": "lognormal"}, fastest=OPENECON),
    on_small("Firth logit", model="logit", equations=(("y", Z[:7]),), options={"method": "firth"},
             fastest=OPENECON),
    on_health("random-effects logit", model="logit", equations=(("doctor", X),),
              options={"panel": "id"}, fastest=("glmm",), leeway=0.5),
    on_health("random-effects Poisson", model="poisson", equations=(("docvis", X),),
              options={"panel": "id"}, fastest=("glmm",), leeway=0.5),
    on_health("negative binomial", model="negbin", equations=(("docvis", X),), target=15,
              fastest=OPENECON),
    on_large("Poisson", model="poisson", equations=(("visits", Z),), target=8,
             fastest=(*STATSMODELS, *RUSTYSTATS)),
    on_health("fixed-effects logit", model="logit", equations=CHANGING, options=UNCORRECTED,
              effects=TWO_WAYS, target=6, fastest=FEREG),
    on_health("fixed-effects probit", model="probit", equations=CHANGING, options=UNCORRECTED,
              effects=TWO_WAYS, target=15, fastest=FIXEST),
    on_health("fixed-effects Poisson", model="poisson", equations=(("docvis", CHANGING[0][1]),),
              effects=TWO_WAYS, fastest=FEREG),
    on_health("conditional logit", model="clogit", equations=CHANGING, options=BY_ID, target=45,
              fastest=("R survival",)),
    on_panel("fixed-effects logit", model="logit", equations=BINARY, options=UNCORRECTED,
             effects=TWO_WAYS, target=7, fastest=FEREG),
    on_panel("fixed-effects probit", model="probit", equations=BINARY, options=UNCORRECTED,
             effects=TWO_WAYS, target=30, fastest=FIXEST),
    on_panel("fixed-effects Poisson", model="poisson", equations=(("k", Z[:5]),), effects=TWO_WAYS,
             target=7, fastest=FEREG),
    on_panel("conditional logit", model="clogit", equations=BINARY, options=BY_ID, target=80,
             fastest=("R survival",)),
    Job("conditional logit", "choices", choices, "clogit", BINARY, BY_ID, 40, ("xlogit",)),
    on_workers("fixed-effects logit", model="logit", equations=BINARY, options=UNCORRECTED,
               target=4, fastest=FEREG),
    on_workers("fixed-effects probit", model="probit", equations=BINARY, options=UNCORRECTED,
               target=50, fastest=("pyfixest",)),
    on_health("logit, random slope", model="logit", equations=(("doctor", X),),
              options={"panel": "id", "random": "hhninc"}, effects=" + (1 + hhninc | id)",
              target=40, fastest=("glmm",), leeway=0.5),
    # No peer is exact here, so Laplace's approximation counts however far off it is.
    Job("logit, two nested levels", "health", with_cohorts, "logit", (("doctor", X),),
        {"panel": ["cohort", "id"]}, 10, ("glmm",), " + (1 | cohort/id)", leeway=float("inf")),
]
# fmt: on
