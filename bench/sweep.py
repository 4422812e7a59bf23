"""Times every estimator, interface and call over sizes, and ranks the gaps.

    OMP_NUM_THREADS=1 python bench/sweep.py --rows 500 27000 --cases 'absorbed|mlogit' --csv a.csv
    OMP_NUM_THREADS=1 python bench/sweep.py --rows 1000000 --read a.csv --csv b.csv
    python bench/sweep.py --rows --read b.csv

Times are the process's CPU time, so use one thread. Each is the best of several rounds, and each
round has a new fit, so nothing that a fit keeps is reused. Every interface must reach the
log-likelihood that pandas does.
"""

import argparse
import re
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
from sweep_cases import Case, array_columns, calls, cases, sweep_frame

import ogive as og

INTERFACES = ("arrays", "polars", "dask")
PARTITION_ROWS = 500_000
# Gaps that cost less than this are not listed.
LEAST_SECONDS = 5e-4


class Sweep:
    """The measurements so far, by case and call, and then by rows."""

    def __init__(self, settings: argparse.Namespace) -> None:
        self.settings = settings
        self.found: dict[tuple[str, str], dict[int, dict[str, Any]]] = {}
        self._begun: set[tuple[str, str, int]] = set()
        for path in settings.read:
            for line in pd.read_csv(path).fillna({"note": ""}).to_dict("records"):
                self.found.setdefault((line["case"], line["call"]), {})[line["rows"]] = line

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame([line for sizes in self.found.values() for line in sizes.values()])

    def measure(self, case: str, call: str, rows: int, job: Callable[[], Any]) -> Any:
        """What the job returns, or None if it is refused or would take too long."""
        if call != "fit" and not re.search(self.settings.calls, call):
            return None
        sizes = self.found.setdefault((case, call), {})
        measured = "memory" if self.settings.memory else "seconds"
        if (case, call, rows) not in self._begun:
            self._begun.add((case, call, rows))
            blank = {"case": case, "call": call, "rows": rows, "seconds": np.nan, "memory": np.nan}
            sizes[rows] = sizes.get(rows, blank) | {measured: np.nan, "note": ""}
        line = sizes[rows]
        timed = [size for size in sizes if size < rows and sizes[size]["seconds"] > 0]
        # A small fit's time is mostly fixed, and says little about a large one's.
        if timed and (size := max(timed)) >= 10_000:
            expected = sizes[size]["seconds"] * rows / size
            line["note"] = line["note"] or ("skipped" if expected > self.settings.limit else "")
        if line["note"]:
            return None
        if self.settings.memory:
            tracemalloc.start()
        try:
            start = time.process_time()
            result = job()
            found = time.process_time() - start
            if self.settings.memory:
                found = tracemalloc.get_traced_memory()[1] / (8 * rows * self.settings.regressors)
            line[measured] = np.fmin(line[measured], found)
            return result
        except Exception as error:
            kind = "refused" if isinstance(error, og.OgiveError) else "FAILED"
            line["note"] = f"{kind}: {type(error).__name__}: {error}"[:200]
            return None
        finally:
            tracemalloc.stop()

    def run_size(self, rows: int) -> None:
        settings = self.settings
        frame = sweep_frame(rows, settings.regressors, settings.seed)
        every = cases(settings.regressors)
        chosen = [name for name in every if re.search(settings.cases, name)]
        for name in dict.fromkeys([*(every[name].plain for name in chosen), *chosen]):
            case = every[name]
            data = case.rearranged(frame) if case.rearranged else frame
            if rows < 100_000:  # the first round imports modules and compiles effects
                self.run_round(name, rows, case, data)
            start = time.process_time()
            while self.run_round(name, rows, case, data):
                if time.process_time() - start > settings.seconds:
                    break
            line = self.found[name, "fit"][rows]
            print(
                f"{rows:>12,} {name:36}{1e3 * line['seconds']:10.1f} ms {line['note']}", flush=True
            )
            if settings.csv:
                self.frame().to_csv(settings.csv, index=False)

    def run_round(self, name: str, rows: int, case: Case, data: pd.DataFrame) -> bool:
        fit = self.measure(name, "fit", rows, partial(with_errors, case.fit, data))
        if fit is None:
            return False
        with tempfile.TemporaryDirectory() as folder:
            for call, job in calls(fit, data, Path(folder, "fit.json")).items():
                self.measure(name, call, rows, job)
        expected = fit.llf
        del fit, job
        for interface in (each for each in INTERFACES if re.search(self.settings.calls, each)):
            if interface == "arrays" and not case.on_arrays:
                continue
            estimate = (lambda a: case.on_arrays(a).fit()) if interface == "arrays" else case.fit
            job = partial(with_errors, estimate, interface_input(data, self.settings, interface))
            other = self.measure(name, interface, rows, job)
            # On Dask, a simulated likelihood has other draws.
            tolerance = 1e-5 if interface == "dask" and "ar1" in name else 1e-7
            if other is not None and not np.isclose(other.llf, expected, tolerance, equal_nan=True):
                note = f"DIFFERS: log-likelihood {other.llf}, and {expected} from pandas"
                self.found[name, interface][rows]["note"] = note
            if other is not None and interface == "dask":
                self.measure(name, "dask summary", rows, lambda fit=other: str(fit.summary()))
                self.measure(name, "dask effects", rows, lambda fit=other: fit.effects().tidy())
            del other, job
        return True


def with_errors(estimate: Callable[[Any], Any], data: Any) -> Any:
    fit = estimate(data)
    _ = fit.bse
    return fit


def interface_input(frame: pd.DataFrame, settings: argparse.Namespace, interface: str) -> Any:
    if interface == "arrays":
        return array_columns(frame, settings.regressors)
    if interface == "polars":
        return pl.from_pandas(frame)
    # Otherwise the first fit would pay for Dask's own splitting of the frame.
    return dd.from_pandas(frame, max(2, len(frame) // PARTITION_ROWS), sort=False).persist()


def gaps(found: pd.DataFrame, regressors: int) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each kind of gap, with the lines whose ratio is above what that kind allows."""
    lines = found.dropna(subset="seconds").set_index(["case", "call", "rows"], drop=False)
    plain = lines["case"].map({name: case.plain for name, case in cases(regressors).items()})
    is_fit, is_interface = lines["call"] == "fit", lines["call"].isin(INTERFACES)

    def over(case: Any, call: Any, rows: Any) -> pd.Series:
        keys = pd.MultiIndex.from_frame(pd.DataFrame({"a": case, "b": call, "c": rows}))
        return lines["seconds"] / lines["seconds"].reindex(keys).to_numpy()

    over_fit = over(lines["case"], "fit", lines["rows"])
    sizes = sorted(set(lines["rows"]))
    smaller = lines["rows"].map(dict(zip(sizes, [0, *sizes], strict=False)))
    growth = over(lines["case"], lines["call"], smaller) * 10 * smaller / lines["rows"]
    is_effects = lines["call"].isin(["effects", "effects at means", "margins"])
    is_other = ~(is_fit | is_interface | is_effects | lines["call"].str.startswith("dask"))
    for title, ratio, allowed in (
        ("fits, over the plain fit", over(plain, "fit", lines["rows"])[is_fit], 3),
        ("growth for ten times the rows", growth, 12),
        ("arrays and polars, over pandas", over_fit[is_interface & (lines["call"] != "dask")], 1.2),
        ("Dask, over pandas", over_fit[(lines["call"] == "dask") & (lines["rows"] >= 1e6)], 1.2),
        ("effects and margins, over the fit", over_fit[is_effects], 1),
        ("other calls, over the fit", over_fit[is_other], 1),
        ("a fit's memory, over its regressors", lines["memory"][is_fit], 1.25),
        ("a call's memory, over the regressors", lines["memory"][is_effects | is_other], 1.25),
    ):
        ranked = lines.assign(ratio=ratio, ms=1e3 * lines["seconds"])
        ranked = ranked[(ranked["ratio"] > allowed) & (ranked["seconds"] > LEAST_SECONDS)]
        yield f"{title}: {len(ranked)} above {allowed}", ranked.sort_values("ratio")[::-1]


def report(found: pd.DataFrame, regressors: int, top: int) -> None:
    for title, ranked in gaps(found, regressors):
        print(f"\n{title}")
        for line in ranked.head(top).itertuples():
            print(
                f"{line.ratio:8.1f}x {line.ms:10.1f} ms {line.rows:>12,}  {line.case}: {line.call}"
            )
    notes = found["note"]
    is_fit = found["call"].isin(["fit", *INTERFACES])
    print("\nfailures, and fits that were refused")
    is_listed = notes.str.match("FAILED|DIFFERS") | (is_fit & notes.str.match("refused"))
    for line in found[is_listed].itertuples():
        print(f"{line.rows:>12,}  {line.case}: {line.call}: {line.note}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--rows", type=int, nargs="*", default=[500, 27_000, 1_000_000, 10_000_000])
    add("--regressors", type=int, default=10)
    add("--cases", default="", help="a pattern for the fits' names")
    add("--calls", default="", help="a pattern for the calls and interfaces")
    add("--limit", type=float, default=10, help="skip what the size before says takes longer")
    add("--seconds", type=float, default=0.5, help="repeat each case for this long")
    add("--memory", action="store_true", help="trace memory, which distorts times, in their place")
    add("--seed", type=int, default=0)
    add("--top", type=int, default=15, help="how many gaps of each kind to list")
    add("--csv", help="where to write every measurement")
    add("--read", nargs="+", default=[], help="earlier measurements, to add these to")
    settings = parser.parse_args()
    warnings.simplefilter("ignore", og.OgiveWarning)
    dask.config.set(scheduler="synchronous")
    sweep = Sweep(settings)
    for rows in sorted(settings.rows):
        sweep.run_size(rows)
    report(sweep.frame(), settings.regressors, settings.top)


if __name__ == "__main__":
    main()
