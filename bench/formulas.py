"""What factors, interactions, splines and prediction errors cost, as multiples of a plain probit.

    python bench/formulas.py [--rounds 7] [--only TEXT]

The jobs take turns, and each one's best time counts: by the clock, or in CPU time if
OMP_NUM_THREADS=1. Memory is the peak that a job adds, as a multiple of the ten plain regressors in
float64, and then of all its numeric regressors: a spline's columns count, but no factor's dummies.
"""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

import ogive as og
from ogive.config import thread_count

REGRESSORS = 10
PLAIN = "y ~ " + " + ".join(f"x{j}" for j in range(REGRESSORS))


class Job(NamedTuple):
    name: str
    call: Callable[[], object]
    target: float | None = None
    added: int = 0  # numeric regressors beyond the plain ones


def simulated(rows: int, levels: int) -> pd.DataFrame:
    """Normal regressors, z among them, and a factor g whose levels matter."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({f"x{j}": random.normal(size=rows) for j in range(REGRESSORS)})
    codes, z = random.integers(levels, size=rows), random.normal(size=rows)
    index = data.sum(axis=1) / 5 + random.normal(size=levels)[codes] / 5 + np.sin(z) / 5
    names = [f"state {j:04}" for j in range(levels)]
    data = data.assign(
        y=(index + random.normal(size=rows) > 0) * 1, z=z, g=pd.Categorical.from_codes(codes, names)
    )
    return data.assign(
        year=random.integers(1995, 2015, rows), size=random.normal(size=levels)[codes]
    )


def fitting(added: str, data: Any) -> Callable[[], object]:
    return lambda: og.probit(PLAIN + added, data).bse


def large_jobs() -> list[Job]:
    data = simulated(1_000_000, 47)
    texts = {
        "objects": data.astype({"g": object}),
        "pandas str": data.astype({"g": "str"}),
        "Arrow": data.astype({"g": "str"}).astype({"g": "string[pyarrow]"}),
        "polars": pl.from_pandas(data).cast({"g": pl.String}),
    }
    random, regressors = np.random.default_rng(1), list(data.columns[:REGRESSORS])
    gaps = data.assign(**{x: data[x].mask(random.random(len(data)) < 0.02) for x in regressors})
    nullable = gaps.astype(dict.fromkeys(regressors, "Float64"))
    fit = og.probit(PLAIN + " + g", data)
    return [
        Job("plain, 1,000,000 rows", fitting("", data)),
        Job("a 47-level categorical", fitting(" + g", data), 1.6),
        *(Job(f"as text: {kind}", fitting(" + g", text), 2.2) for kind, text in texts.items()),
        Job("g * z", fitting(" + g * z", data), 4, 1),
        Job("bs(z, df=6)", fitting(" + bs(z, df=6)", data), 4, 6),
        Job("cr(z, df=6)", fitting(" + cr(z, df=6)", data), 4, 6),
        Job("poly(z, 3)", fitting(" + poly(z, 3)", data), 4, 3),
        Job("g + bs(z):C(g)", fitting(" + g + bs(z):C(g)", data), None, 3),
        Job("g + C(year)", fitting(" + g + C(year)", data)),
        Job("the same, sorted by both", fitting(" + g + C(year)", data.sort_values(["g", "year"]))),
        Job("g + a collinear column", fitting(" + g + size", data), None, 1),
        Job("2% missing in each column", fitting("", gaps)),
        Job("the same, as Float64", fitting("", nullable)),
        Job("predict(se=True) with g", lambda: fit.predict(data, se=True), 3),
    ]


def wide_jobs() -> list[Job]:
    data = simulated(60_000, 1000)
    fit = og.probit(PLAIN + " + g", data)
    return [
        Job("1,000 levels, 60,000 rows", fitting(" + g", data)),
        Job("predict(se=True)", lambda: fit.predict(data, se=True), 1),
    ]


def report(jobs: list[Job], rows: int, rounds: int, clock: Callable[[], float]) -> None:
    """Each job as a multiple of the first."""
    best = np.full(len(jobs), np.inf)
    for _ in range(rounds):
        for j, job in enumerate(jobs):
            start = clock()
            job.call()
            best[j] = min(best[j], clock() - start)
    for job, seconds in zip(jobs, best, strict=True):
        tracemalloc.start()
        job.call()
        memory = tracemalloc.get_traced_memory()[1] / (8 * REGRESSORS * rows)
        tracemalloc.stop()
        times = f"{1e3 * seconds:8.1f}{seconds / best[0]:8.2f}"
        shares = f"{memory:8.2f}{memory * REGRESSORS / (REGRESSORS + job.added):8.2f}"
        print(f"{job.name:28}{times}{job.target or '':>8}{shares}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", default="", help="the jobs whose names have this text")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", og.OgiveWarning)  # cr spans the constant
    clock = time.process_time if thread_count() == 1 else time.perf_counter
    print(f"{'':28}{'ms':>8}{'ratio':>8}{'target':>8}{'memory':>8}{'of all':>8}")
    for (plain, *others), rows in ((large_jobs(), 1_000_000), (wide_jobs(), 60_000)):
        if chosen := [job for job in others if arguments.only in job.name]:
            report([plain, *chosen], rows, arguments.rounds, clock)


if __name__ == "__main__":
    main()
