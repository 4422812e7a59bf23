"""Each peer at its best: from a frame in memory to coefficients and standard errors.

Every peer times itself in a process of its own. Those in Python are in `python_peers.py`.
"""

import io
import json
import struct
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from jobs import Job
from timing import SETTINGS, Timing, in_gretl, in_python, in_r

# The options of a job that reach its peers too.
SHARED_OPTIONS = ("left", "right", "method", "panel", "group", "scale", "dist")


def python_peer(name: str, job: Job, frame: pd.DataFrame) -> Timing:
    options = {key: value for key, value in job.options.items() if key in SHARED_OPTIONS}
    problem = {"model": job.model, "equations": job.equations, "formula": job.formulas[0]}
    data = io.BytesIO()
    np.savez(data, **{column: frame[column].to_numpy() for column in job.columns})
    files = {
        "problem.json": json.dumps(problem | {"kind": job.kind, "options": options}).encode(),
        "data.npz": data.getvalue(),
    }
    return in_python(name, files, *frame[job.columns].select_dtypes("category"))


def _matrix(job: Job, frame: pd.DataFrame) -> bytes:
    return frame[job.columns].to_numpy(float).tobytes(order="F")


def gretl(job: Job, frame: pd.DataFrame) -> Timing:
    (y, x), (s, z) = ((o, " ".join(terms)) for o, terms in (job.equations[0], job.equations[-1]))
    two_step = " --two-step" * (job.options.get("method") == "twostep")
    limits = "".join(
        f" --{side[0]}limit={job.options[side]}"
        for side in ("left", "right")
        if side in job.options
    )
    command = {
        "probit": f"probit {y} const {x}" + " --random-effects" * ("panel" in job.options),
        "logit": f"logit {y} const {x}",
        "oprobit": f"probit {y} const {x}",
        "mlogit": f"logit {y} const {x} --multinomial",
        "tobit": f"tobit {y} const {x}{limits}",
        "heckman": f"heckit {y} const {x} ; {s} const {z}{two_step}",
        "biprobit": f"biprobit {y} {s} const {x} ; const {z}",
    }[job.model]
    setup = [f"nulldata {len(frame)}", 'matrix M = mread("<folder>/data.bin")']
    setup += [f"series {name} = M[,{j + 1}]" for j, name in enumerate(job.columns)]
    setup += [f"discrete {y}"] * (job.model in ("oprobit", "mlogit"))
    if panel := job.options.get("panel"):
        frame = frame.sort_values(panel)
        setup += [
            f"series within = {panel} == {panel}(-1) ? 0 : 1",
            "within[1] = 1",
            "within = within == 1 ? 1 : within(-1) + 1",
            f"setobs {panel} within --panel-vars",
        ]
    header = b"gretl_binary_matrix" + struct.pack("<ii", len(frame), len(job.columns))
    files = {"data.bin": header + _matrix(job, frame)}
    return in_gretl("\n".join(setup), f"{command} --quiet", files, "NA" if two_step else "$lnl")


def _r_fit(
    job: Job, frame: pd.DataFrame, setup: str, call: str, program: str = "Rscript"
) -> Timing:
    names = ", ".join(f'"{name}"' for name in job.columns)
    size = len(frame) * len(job.columns)
    setup = f"""
        d <- as.data.frame(matrix(readBin("data", "double", {size}), nrow = {len(frame)}))
        names(d) <- c({names})
        {setup}
    """
    return in_r(
        setup, f"m <- {call}; v <- vcov(m)", {"data": _matrix(job, frame)}, "logLik(m)", program
    )


def r_ordinal(job: Job, frame: pd.DataFrame) -> Timing:
    y, terms = job.equations[0]
    call = f'clm({y} ~ {" + ".join(terms)}, data = d, link = "{job.model[1:]}")'
    return _r_fit(job, frame, f"library(ordinal); d${y} <- factor(d${y}, ordered = TRUE)", call)


def r_survival(job: Job, frame: pd.DataFrame) -> Timing:
    """Its conditional logit, or its Tobit."""
    y, terms = job.equations[0]
    if job.model == "clogit":
        call = f"clogit({job.formulas[0]} + strata({job.options['group']}), d)"
    else:
        left, right = job.options.get("left", "-Inf"), job.options.get("right", "Inf")
        ends = f"ifelse({y} > {left}, {y}, NA), ifelse({y} < {right}, {y}, NA)"
        response = f'Surv({ends}, type = "interval2")'
        call = f'survreg({response} ~ {" + ".join(terms)}, d, dist = "gaussian")'
    return _r_fit(job, frame, "library(survival)", call)


def r_fixest(job: Job, frame: pd.DataFrame) -> Timing:
    family = "poisson()" if job.model == "poisson" else f'binomial("{job.model}")'
    call = f'feglm({job.formulas[0]}, d, {family}, vcov = "iid", notes = FALSE)'
    return _r_fit(job, frame, "library(fixest); setFixest_nthreads(0)", call, SETTINGS.fixest)


Peer = Callable[[Job, pd.DataFrame], Timing]
BINARY = {"probit", "logit"}
PANEL = {"panel probit", "panel logit", "panel poisson"}
# What each peer fits, by `Job.kind`.
# fmt: off
IN_PYTHON = {
    "statsmodels": {*BINARY, "mlogit", "poisson", "negbin", "cloglog", "fraclogit"},
    "scikit-learn, Newton": {"logit", "mlogit"},
    "scikit-learn, L-BFGS": {"logit", "mlogit"},
    "glum": {"logit"},
    "polars_reg": BINARY,
    "rustystats": {"logit", "mlogit", "poisson"},
    "openecon": {*BINARY, "oprobit", "ologit", "mlogit", "tobit", "heckman", "heckprobit",
                 "biprobit", "ivprobit", "ivtobit", "poisson", "negbin", "clogit", "panel probit",
                 "panel logit", "panel poisson", "hetprobit", "cloglog", "fraclogit", "hurdle",
                 "firth logit", "fixed poisson"},
    "openecon, mixed": PANEL,
    "glmm": {*PANEL, "multilevel probit", "multilevel logit"},
    "statspai": {"etregress"},
    "xlogit": set(),  # only choices among the same alternatives, so a job must name it
    "fereg": {"fixed logit", "fixed poisson"},
    "pyfixest": {"fixed logit", "fixed probit", "fixed poisson"},
}
PEERS: dict[str, tuple[Peer, set[str]]] = {
    **{name: (partial(python_peer, name), kinds) for name, kinds in IN_PYTHON.items()},
    "gretl": (gretl, {*BINARY, "oprobit", "mlogit", "tobit", "heckman", "biprobit",
                      "panel probit"}),
    "R ordinal": (r_ordinal, {"oprobit", "ologit"}),
    "R survival": (r_survival, {"tobit", "clogit"}),
    "R fixest": (r_fixest, {"fixed logit", "fixed probit", "fixed poisson"}),
}
# fmt: on


def peers_of(job: Job) -> dict[str, Peer]:
    return {
        name: peer
        for name, (peer, kinds) in PEERS.items()
        if name in job.fastest or job.kind in kinds
    }
