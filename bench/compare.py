"""Time ogive beside every installed peer, check that they agree, and write a table and a chart.

python bench/compare.py                      every fit, on the health panel and at a million rows
python bench/compare.py --quick              beside only the peers that have been fastest
python bench/compare.py --only "health*"     those whose "data title" matches
python bench/compare.py --frame my.parquet --model probit --formula "y ~ x + C(g)"
"""

import argparse
import fnmatch
import json
import math
import statistics
import warnings
from pathlib import Path

import pandas as pd
from inputs import health_path
from jobs import CORE, JOBS, Job, own_job
from peers import SHARED_OPTIONS, peers_of
from timing import SETTINGS, Missing, Timing, best_time

import ogive as og
from ogive import _ext

# A peer that takes this many times as long as another is left out of later rounds.
OUTPACED = 2
TARGET_SHARE = 1 if _ext.INSTRUCTION_SET == "avx512" else 0.5


def time_ogive(job: Job, frame: pd.DataFrame) -> Timing:
    fitter = job.fitter()

    def fit() -> float:
        result = fitter(frame)
        _ = result.params, result.bse
        return result.llf

    return best_time(fit)


def agrees(job: Job, ours: float, theirs: float) -> bool:
    """A two-step estimator, or an approximation, has no log-likelihood to compare."""
    return math.isnan(ours - theirs) or math.isclose(ours, theirs, abs_tol=job.leeway, rel_tol=1e-7)


def time_peers(job: Job, frame: pd.DataFrame, ours: Timing, outpaced: set[str]) -> dict[str, float]:
    """The seconds of each peer that reaches ogive's log-likelihood."""
    times = {}
    for name, peer in peers_of(job).items():
        if name in outpaced:
            continue
        try:
            theirs = peer(job, frame[job.columns])
        except Missing as error:
            print(f"  {name}: missing ({error})")
            continue
        except Exception as error:  # a user's own data may defeat a peer
            print(f"  {name}: failed ({error})")
            continue
        gap = theirs.loglik - ours.loglik
        print(f"  {name}: {theirs.seconds:.4f} s, log-likelihood off by {gap:.2g}")
        if agrees(job, ours.loglik, theirs.loglik):
            times[name] = theirs.seconds
    outpaced.update(name for name in times if times[name] > OUTPACED * min(times.values()))
    return times


def compare(jobs: list[Job], outpaced: list[set[str]]) -> pd.DataFrame:
    rows = []
    for job, slow_peers in zip(jobs, outpaced, strict=True):
        frame = job.load()
        ours = time_ogive(job, frame)
        print(f"{job.data} {job.title}: {ours.seconds:.4f} s, log-likelihood {ours.loglik:.4f}")
        other = job.yardstick
        times = time_peers(
            other or job, frame, time_ogive(other, frame) if other else ours, slow_peers
        )
        peer = min(times, key=times.get, default="none")
        theirs = times.get(peer, math.nan)
        peer = peer.split(",")[0] + (f" ({other.title})" if other else "")
        target = job.target and job.target * TARGET_SHARE
        rows.append(
            {"fit": job.title, "data": job.data, "rows": len(frame), "core": job in CORE}
            | {"ogive": ours.seconds, "peer": peer, "theirs": theirs}
            | {"ratio": theirs / ours.seconds, "target": target}
        )
    return pd.DataFrame(rows)


def median_round(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """For each fit, the round with the median ratio, and the range of the ratios."""
    rows = []
    for _, rounds in pd.concat(tables).groupby(level=0):
        ratios = {"least": rounds["ratio"].min(), "most": rounds["ratio"].max()}
        rows.append(dict(rounds.sort_values("ratio").iloc[(len(rounds) - 1) // 2]) | ratios)
    return pd.DataFrame(rows)


def markdown(table: pd.DataFrame) -> str:
    lines = ["| fit | data | ogive, ms | fastest peer | its ms | ratio | range | target |"]
    lines.append("|---|---|--:|---|--:|--:|--:|--:|")
    for row in table.itertuples():
        target = "" if pd.isna(row.target) else f"{row.target:g}x"
        target += " (missed)" * bool(target and row.ratio < row.target)
        theirs = f"{1e3 * row.theirs:,.1f} | {row.ratio:.1f}x | {row.least:.1f}-{row.most:.1f}"
        lines.append(
            f"| {row.fit} | {row.data} | {1e3 * row.ogive:,.2f} | {row.peer} "
            f"| {'| |' if pd.isna(row.ratio) else theirs} | {target} |"
        )
    if len(ratios := table["ratio"][table["core"]].dropna()) > 1:
        mean = statistics.geometric_mean(ratios)
        lines.append(f"\nGeometric mean of the first {len(ratios)} ratios: {mean:.1f}x")
    return "\n".join(lines) + "\n"


def chart(table: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    table = table.dropna(subset="ratio").sort_values("ratio")
    figure = Figure(figsize=(8, 1.1 + 0.3 * len(table)), layout="constrained")
    axes = figure.subplots()
    sizes = table["rows"].map("{:,} rows".format)
    colours = ["#1f5f8b" if rows > 100_000 else "#7fb2d6" for rows in table["rows"]]
    names = table["fit"] + ", " + sizes
    names = names.mask(names.duplicated(keep=False), names + " (" + table["data"] + ")")
    bars = axes.barh(names, table["ratio"], color=colours)
    labels = [f"{row.ratio:.{int(row.ratio < 20)}f}x {row.peer}" for row in table.itertuples()]
    axes.bar_label(bars, labels, padding=3, fontsize=9)
    axes.set(
        xscale="log",
        xlim=(1, 4 * table["ratio"].max()),
        xlabel="times faster than the fastest peer",
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", default="*", help='a pattern for "data title"')
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="the output folder")
    parser.add_argument("--rounds", type=int, default=1, help="repeat it all, and take medians")
    parser.add_argument("--quick", action="store_true", help="leave out the slower peers")
    parser.add_argument("--seconds", type=float, default=SETTINGS.seconds, help="to repeat a fit")
    parser.add_argument("--python", default=SETTINGS.python, help="the Python peers' interpreter")
    parser.add_argument("--fixest", default=SETTINGS.fixest, help="an Rscript that has fixest")
    parser.add_argument("--frame", type=Path, help="your own CSV, Stata or Parquet file")
    parser.add_argument("--model", default="probit")
    parser.add_argument("--formula", nargs="+", help="one an equation; any selection comes second")
    parser.add_argument("--options", type=json.loads, default={}, help="such as '{\"left\": 0}'")
    arguments = parser.parse_args()
    SETTINGS.seconds = arguments.seconds
    SETTINGS.python, SETTINGS.fixest = arguments.python, arguments.fixest
    if arguments.frame:
        if not arguments.formula:
            parser.error("--frame needs --formula")
        if unshared := arguments.options.keys() - SHARED_OPTIONS:
            parser.error(f"the peers can be given {SHARED_OPTIONS}, but not {sorted(unshared)}")
        jobs = [own_job(arguments.frame, arguments.model, arguments.formula, arguments.options)]
    else:
        jobs = [job for job in JOBS if fnmatch.fnmatch(f"{job.data} {job.title}", arguments.only)]
        if not health_path().exists():
            print(f"{health_path()} is absent, so the health fits are left out; set OGIVE_DATA")
            jobs = [job for job in jobs if job.data != "health"]
    warnings.simplefilter("ignore", og.OgiveWarning)
    og.show_config()
    outpaced = [
        {*peers_of(job.yardstick or job)} - {*job.fastest} if arguments.quick else set()
        for job in jobs
    ]
    table = median_round([compare(jobs, outpaced) for _ in range(arguments.rounds)])
    print(markdown(table))
    arguments.out.mkdir(parents=True, exist_ok=True)
    (arguments.out / "speed.md").write_text(markdown(table))
    table.to_csv(arguments.out / "speed.csv", index=False)
    if table["ratio"].notna().any():
        chart(table[table["core"]] if table["core"].any() else table, arguments.out / "speed.png")


if __name__ == "__main__":
    main()
