"""The speed and memory targets that are not one fit against its fastest peer.

python bench/targets.py [name ...]      all of them, or those whose function names are given
"""

import subprocess
import sys
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
from compare import time_ogive
from inputs import HEALTH_REGRESSORS, health, regressor_names, simulated
from jobs import CORE, JOBS, Job
from peers import gretl, python_peer
from statsmodels.base.model import GenericLikelihoodModel
from systems import simulated_system
from timing import best_time

import ogive as og

DOCTOR = f"doctor ~ {' + '.join(HEALTH_REGRESSORS)}"
FOUR = "doctor hospital good working"
LARGE = f"y ~ {' + '.join(regressor_names(20))}"


class Figure(NamedTuple):
    job: str
    measured: str
    target: str
    is_met: bool


def seconds(call: Callable[[], object]) -> float:
    return best_time(call).seconds


def faster(job: str, ours: float, theirs: float, target: float) -> Figure:
    measured = f"{1e3 * ours:,.2f} ms against {1e3 * theirs:,.2f} ms: {theirs / ours:.1f}x"
    return Figure(job, measured, f"{target:g}x", theirs / ours >= target)


def within(job: str, ours: Callable, yardstick: Callable, most: float) -> Figure:
    ratio = seconds(ours) / seconds(yardstick)
    return Figure(job, f"{ratio:.1f} times as long", f"at most {most:g}", ratio <= most)


def simulated_fits() -> Iterator[Figure]:
    job = next(job for job in CORE if "panel" in job.options)
    yardstick = gretl(job, health()[job.columns]).seconds
    panel = seconds(lambda: og.panel_probit(DOCTOR, health(), panel="id", time="year").bse)
    yield faster("7-period panel probit on health; gretl's random effects", panel, yardstick, 1)
    formulas, frame, _ = simulated_system(10, 20_000, 8, seed=0)
    ten = seconds(lambda: og.mvprobit(formulas, frame).bse)
    yield faster("10 equations, 20,000 rows; 10 of those gretl fits", ten, 10 * yardstick, 1)


def hard_fits() -> Iterator[Figure]:
    """At a boundary, or with no maximum. Each should take only a few times a sound fit."""
    frame = health().query("id % 4 == 0")
    frame = frame.assign(
        good=frame["hsat"] > 6,
        bad=frame["hsat"] < 4,
        often=frame["docvis"] > 3,
        always=frame.groupby("id")["doctor"].transform("first"),
    )

    def probits(outcomes: str) -> None:
        og.mvprobit([f"{y} ~ age + female + hhninc" for y in outcomes.split()], frame)

    def panel(call: Callable, outcome: str, **options: str) -> None:
        with suppress(og.ConvergenceError):
            call(f"{outcome} ~ age + educ + hhninc", frame, panel="id", **options)

    over_years = partial(panel, og.panel_probit, time="year")
    for job, fit, hard, sound in [
        ("four probits, two nested", probits, "doctor often good working", FOUR),
        ("four probits, two exclusive", probits, "doctor bad good working", FOUR),
        ("panel probit, a persistent outcome", over_years, "public", "doctor"),
        ("panel probit, a constant outcome", over_years, "always", "doctor"),
        ("random effects, a constant outcome", partial(panel, og.probit), "always", "doctor"),
    ]:
        yield within(f"{job}; a sound fit", partial(fit, hard), partial(fit, sound), 5)


def corrections() -> Iterator[Figure]:
    """A bias correction adds at most the fit."""
    for job in JOBS:
        if job.options.get("correction") == "none":
            plain = partial(job.fitter(), job.load())
            title = f"{job.title}, {job.data}, corrected analytically; uncorrected"
            yield within(title, partial(plain, correction="analytic"), plain, 2)


def random_effects() -> Iterator[Figure]:
    equations = ["doctor ~ age + female + educ + married + working"]
    equations.append("hospital ~ age + female + hhninc + hhkids")
    yield within(
        "bivariate probit with random effects on health; the random-effects probit",
        lambda: og.biprobit(equations, health(), panel="id").bse,
        lambda: og.probit(DOCTOR, health(), panel="id").bse,
        30,
    )
    formula, frame = (
        f"repeated ~ {' + '.join(regressor_names(10))}",
        simulated(10**6, 10, periods=9),
    )
    levels = frame[:60_000].assign(level=np.random.default_rng(0).integers(1000, size=60_000))
    for job, text, data, most in [
        ("a random intercept, 1,000,000 rows", formula, frame, 15),
        ("a random intercept and a 1,000-level factor", f"{formula} + C(level)", levels, 10),
    ]:
        pooled = partial(og.probit, text, data)
        yield within(f"{job}; the pooled fit", partial(pooled, panel="person"), pooled, most)


def many_levels() -> Iterator[Figure]:
    frame = simulated(1_000_000).astype({"region": "category"})
    job = Job("", "", lambda: frame, "logit", (("y", (*regressor_names(20), "region")),))
    ours, theirs = time_ogive(job, frame), python_peer("glum", job, frame)
    assert abs(ours.loglik - theirs.loglik) < 0.1
    yield faster("logit, 1,000,000 rows, a 500-level factor; glum", ours.seconds, theirs.seconds, 2)


def small_fit() -> Iterator[Figure]:
    frame, names = simulated(200, 5), list(regressor_names(5))
    y, x, formula = (
        frame["y"].to_numpy(),
        sm.add_constant(frame[names].to_numpy()),
        f"y ~ {' + '.join(names)}",
    )
    theirs = seconds(lambda: sm.Probit(y, x, check_rank=False, hasconst=True).fit(disp=0).bse)
    for interface, call in {
        "formula": lambda: og.probit(formula, frame).bse,
        "arrays": lambda: og.arrays.probit(y, x).fit().bse,
    }.items():
        yield faster(
            f"200-row probit by {interface}; statsmodels' arrays", seconds(call), theirs, 2
        )


def average_effects() -> Iterator[Figure]:
    frame = health()
    fit = og.probit(DOCTOR, frame)
    peer = sm.Probit(frame["doctor"], sm.add_constant(frame[list(HEALTH_REGRESSORS)])).fit(disp=0)
    for kind, discrete in (("slopes", False), ("with discrete changes", True)):
        theirs = seconds(lambda d=discrete: peer.get_margeff(dummy=d).margeff_se)
        ours = seconds(lambda d=discrete: fit.effects(discrete=d).tidy())
        yield faster(f"probit average effects on health, {kind}; statsmodels", ours, theirs, 5)


def after_the_fit() -> Iterator[Figure]:
    """Each against its own fit; effects for each target that the default call covers."""
    for job in CORE:
        frame, fitter = job.load(), job.fitter()
        fit, own = fitter(frame), time_ogive(job, frame).seconds
        targets = fit.effects().tidy()["target"].nunique()
        effects = seconds(lambda fit=fit: fit.effects().tidy()) / targets
        cluster = "id" if job.data == "health" else "person"
        clustered = seconds(lambda f=fitter, d=frame, c=cluster: f(d, cluster=c).bse) - own
        measured = f"effects {effects / own:.2f}, clustering {max(clustered, 0) / own:.2f}"
        yield Figure(
            f"{job.title}, {job.data}: share of the fit",
            measured,
            "1",
            max(effects, clustered) <= own,
        )


def scaling() -> Iterator[Figure]:
    frame = simulated(1_000_000)
    million = seconds(lambda: og.probit(LARGE, frame).bse)
    tracemalloc.start()
    og.probit(LARGE, frame)
    share = tracemalloc.get_traced_memory()[1] / (8 * 20 * len(frame))
    tracemalloc.stop()
    yield Figure(
        "memory added by a large probit", f"{share:.2f}x its regressors", "1.25x", share <= 1.25
    )
    for job in (job for job in CORE if job.data == "large"):
        one, two = (seconds(lambda j=job, n=n: j.fitter()(frame, threads=n).bse) for n in (1, 2))
        yield faster(f"two threads against one: {job.title}", two, one, 1.7)
    larger = simulated(10_000_000)
    growth = seconds(lambda: og.probit(LARGE, larger).bse) / million
    yield Figure("probit, 10,000,000 rows against 1,000,000", f"{growth:.1f}x", "12x", growth <= 12)


def first_fit() -> Iterator[Figure]:
    script = """if True:
        import time, pandas
        frame = pandas.DataFrame({"y": [0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 0.5]})
        start = time.perf_counter()
        import ogive
        ogive.probit("y ~ x", frame).bse
        print(time.perf_counter() - start)
    """
    extra = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))
    yield Figure("import and a first fit, after pandas", f"{extra:.2f} s", "0.4 s", extra <= 0.4)


def own_likelihood() -> Iterator[Figure]:
    frame = simulated(7000, 5)
    x, z = (sm.add_constant(frame[names].to_numpy()) for names in (["x0"], ["x0", "x1", "x4"]))
    columns = {name: frame[name].to_numpy() for name in ("y_if_s", "s")}

    def loglike(index: dict, columns: dict) -> np.ndarray:
        sign = 2 * columns["y_if_s"] - 1
        both = og.special.bvn_logcdf(sign * index["y"], index["s"], sign * index["rho"])
        return np.where(columns["s"] == 1, both, og.special.norm_logcdf(-index["s"]))

    class Peer(GenericLikelihoodModel):
        def loglikeobs(self, p: np.ndarray) -> np.ndarray:
            return loglike({"y": x @ p[:2], "s": z @ p[2:6], "rho": np.tanh(p[6])}, columns)

    def fit() -> pd.Series:
        equations = {"y": "x0", "s": "x0 + x1 + x4"}
        return og.mle(equations, frame, loglike=loglike, free={"rho": "correlation"}).params

    def fit_peer(method: str) -> np.ndarray:
        model = Peer(columns["s"], np.hstack([x, z]))
        return model.fit(np.zeros(7), method=method, maxiter=2000, disp=0).params

    ours = seconds(fit)
    for method in ("nm", "newton", "bfgs"):
        error = np.abs(fit_peer(method)[:6] - fit().to_numpy()[:6]).max()
        job = f"og.mle; GenericLikelihoodModel by {method}, which is off by {error:.0e}"
        yield faster(job, ours, seconds(lambda m=method: fit_peer(m)), 10)


TARGETS = [
    simulated_fits,
    hard_fits,
    corrections,
    random_effects,
    many_levels,
    small_fit,
    average_effects,
    after_the_fit,
    scaling,
    first_fit,
    own_likelihood,
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| job; what it is set against | measured | target |\n|---|---|--:|")
    for target in TARGETS:
        for figure in target() if target.__name__ in (sys.argv[1:] or [target.__name__]) else ():
            missed = "" if figure.is_met else " (missed)"
            print(f"| {figure.job} | {figure.measured} | {figure.target}{missed} |", flush=True)
