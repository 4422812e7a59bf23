"""What clusters and surveys cost, and how often their tests reject a true null.

`python bench/clusters.py speed|size|coverage [samples]`
"""

import sys
import time
import tracemalloc
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import ogive as og

# Clusters, whether their sizes differ, and whether the regressor is constant within each.
SIZE_DESIGNS = [
    (7, False, False),
    (7, True, False),
    (7, False, True),
    (7, True, True),
    (15, True, True),
    (30, True, True),
]
COSTS: dict[str, dict[str, Any]] = {
    "1,000 clusters": {"cluster": "town"},
    "111,000 panels": {"cluster": "id"},
    "100,000 scattered clusters": {"cluster": "firm"},
    "500,000 scattered pairs": {"cluster": "pair"},
    "panels and 9 periods": {"cluster": ["id", "period"]},
    "1,000 by 100,000": {"cluster": ["town", "firm"]},
    "weights and 1,000 clusters": {"weights": "w", "cluster": "town"},
    "a survey of 1,000 strata": {"weights": "w", "strata": "town", "cluster": "psu"},
}


def clustered(random: np.random.Generator, count: int, uneven: bool, shared: bool) -> pd.DataFrame:
    """700 rows, in which x has no effect. A fifth of the error's variance is the cluster's."""
    sizes = np.geomspace(1, 5 if uneven else 1, count)
    groups = np.repeat(np.arange(count), np.rint(700 * sizes / sizes.sum()).astype(int))
    x, z, error = random.normal(size=(3, len(groups)))
    x = random.normal(size=count)[groups] + (0 if shared else x)
    y = 0.5 * z + random.normal(size=count)[groups] / 2 + error > 0
    return pd.DataFrame({"y": y * 1, "x": x, "z": z, "g": groups})


def size(samples: int = 1000) -> None:
    for design in SIZE_DESIGNS:
        random, found = np.random.default_rng(0), []
        for _ in range(samples):
            fit = og.probit("y ~ x + z", clustered(random, *design), cluster="g")
            normal = 2 * special.ndtr(-abs(fit.tvalues["x"]))
            found.append([normal, fit.pvalues["x"], fit.test("x", "wild", reps=999).pvalue])
        z, t, wild = np.mean(np.array(found) < 0.05, axis=0)
        print(f"{design}: z rejects {z:.1%}, t {t:.1%}, the wild bootstrap {wild:.1%}")


def coverage(samples: int = 1000) -> None:
    """Of the mean probability, in a survey of 20 strata whose 2 PSUs each differ in x."""
    random, psus, found = np.random.default_rng(0), np.arange(1200) // 30, []
    for _ in range(samples):
        x = random.normal(size=40)[psus] + random.normal(size=1200)
        y, w = x + random.normal(size=1200) > 0, random.uniform(1, 3, 1200)
        data = pd.DataFrame({"y": y * 1, "x": x, "w": w, "psu": psus, "stratum": psus // 2})
        fit = og.probit("y ~ x", data, weights="w", strata="stratum", cluster="psu")
        ends = (fit.margins(vcov=vcov).tidy().iloc[0] for vcov in ("unconditional", "delta"))
        found.append([end.conf_low < 0.5 < end.conf_high for end in ends])
    print("unconditional intervals cover {:.1%}, and delta {:.1%}".format(*np.mean(found, axis=0)))


def speed(rounds: int = 5) -> None:
    random, rows = np.random.default_rng(0), 1_000_000
    data = pd.DataFrame({f"x{j}": random.normal(size=rows) for j in range(10)})
    formula = "y ~ " + " + ".join(data)
    data["y"] = (data.sum(axis=1) / 5 + random.normal(size=rows) > 0) * 1
    data["id"], data["period"] = np.divmod(np.arange(rows), 9)
    data["town"], data["firm"], data["psu"] = (
        random.integers(k, size=rows) for k in (1000, 100_000, 2)
    )
    data["w"], data["pair"] = random.uniform(1, 3, rows), random.permutation(rows) // 2
    _costs(formula, data, COSTS, rounds)
    wide = {"a 1,000-level factor, panels and periods": COSTS["panels and 9 periods"]}
    _costs(f"{formula} + C(town)", data.head(60_000), wide, rounds)


def _costs(formula: str, data: pd.DataFrame, jobs: dict[str, dict[str, Any]], rounds: int) -> None:
    """CPU time on one thread, the best of some rounds, and the peak of memory."""
    jobs = {"plain": {}, **jobs}
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(rounds):
        for name, options in jobs.items():
            start = time.process_time()
            og.probit(formula, data, threads=1, **options)
            best[name] = min(best[name], time.process_time() - start)
    for name, options in jobs.items():
        tracemalloc.start()
        og.probit(formula, data, threads=1, **options)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{name:42}{best[name] * 1e3:6.0f} ms{best[name] / best['plain']:6.2f}{peak:6.0f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore", og.OgiveWarning)
    {"speed": speed, "size": size, "coverage": coverage}[sys.argv[1]](*map(int, sys.argv[2:]))
