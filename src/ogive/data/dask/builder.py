"""From a Dask DataFrame to a Sample: the plan is learned from a summary of each partition."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from ogive.data.columns import Columns
from ogive.data.dask import partition, stores
from ogive.data.dask.partition import PartitionSummary, Recoding
from ogive.data.dask.sample import PartitionedSample
from ogive.data.dask.shards import Partitions
from ogive.data.dask.tallies import joined
from ogive.data.formula.expression import Undefined
from ogive.data.frame import Frame, as_labels, normalised
from ogive.data.history import History
from ogive.data.missing import Dropped, merged, no_rows, warn_of_undefined
from ogive.data.plan import Key, LearningRows, OutcomeEncoder, learn_outcome, learn_plan
from ogive.data.request import ParsedSpec, Request, SelectionRule, Spec, make_request
from ogive.data.roles import ROLES
from ogive.data.sample import Sample
from ogive.data.surveys import PSUList, learn_strata
from ogive.data.unfitted import Unfitted
from ogive.engine.dataset import Local, Rows, Strata
from ogive.engine.design import Mask
from ogive.engine.estimator import Estimator
from ogive.engine.model import Model
from ogive.errors import DataError, SpecificationError


class PartitionedBuilder:
    """The counterpart of ogive.data.SampleBuilder."""

    def __init__(
        self, data: Any, specs: Sequence[Spec], threads: int | None, **options: Any
    ) -> None:
        _require_names(specs, options)
        frame = Frame(make_meta(data))
        self._request = request = make_request(frame, specs, **options)
        _require_arithmetic_bounds(request)
        wanted = set(map(normalised, request.read(frame)))
        self._data = data[[key for key in data.columns if normalised(str(key)) in wanted]]
        self._threads = threads
        self._unfitted = Unfitted()
        self._selection: SelectionRule | None = None
        self._numeric: set[str] | None = None
        self._psus: list[PSUList] = []
        if request.history is not None:
            request.history = self._learn_history(request.history)
        self._load()
        # Which rows a selected equation needs is known only once its selection has been learned.
        if positions := {x.spec.selected_by for x in request.equations} - {None}:
            with _all_defined():
                encoders = {
                    x.name: learn_outcome(x, self._learning_rows(k)[None], [])[0]
                    for k, x in enumerate(request.equations)
                    if k in positions
                }
            self._selection = partial(_selected, encoders)
            self._load()
        units = [names[0] for role, names in request.roles.items() if ROLES[role].is_unit]
        if units and self._is_split(units[0]):
            self._shuffle(units[0])
            self._load()
        self._dropped = merged(x for summary in self._summaries for x in summary.dropped)
        warn_of_undefined(self._dropped)

    def _shuffle(self, unit: str) -> None:
        if not set(self._request.group_columns()) <= set(self._data.columns):
            self._data = self._data.reset_index()
        self._data = self._data.shuffle(unit, ignore_index=True)

    def _learn_history(self, history: History) -> History:
        """From the distinct pairs of an outcome and a period. Lags need each panel in one piece."""
        self._shuffle(history.panel)
        names = list(dict.fromkeys([*history.outcome.variables, history.time]))
        wanted = [key for key in self._data if normalised(str(key)) in map(normalised, names)]
        frame = Frame(self._data[wanted].drop_duplicates().compute())
        sources = {name: frame.column(name) for name in history.outcome.variables}
        return history.learned({history.time: frame.labels(history.time), **sources})

    def _load(self) -> None:
        prepare = partial(partition.prepare, self._request, self._selection, self._numeric)
        self._parts: Partitions[Any] = Partitions(stores.load(self._data, prepare, self._threads))
        self._summarise()

    def _summarise(self) -> None:
        found = self._parts.gather(partition.without_rows)
        self._summaries: list[PartitionSummary] = [
            x.summary for x in found if x.summary is not None
        ]
        # They are listed at loading, and outlast the rows that are dropped later.
        self._psus = [x.psus for x in found if x.psus is not None] or self._psus
        if len(self._summaries) < len(found):
            # As in memory, text is numbers if some cell holds only spaces and none holds a word.
            text = [item for each in found for item in each.text.items()]
            self._numeric = {name for name, column in text if column.has_spaces}
            self._numeric -= {name for name, column in text if column.has_words}
            self._load()
        elif not any(summary.length for summary in self._summaries):
            raise no_rows(merged(x for summary in self._summaries for x in summary.dropped))

    def drop(self, rows: Mask, reason: str) -> None:
        ends = np.cumsum([summary.length for summary in self._summaries if summary.length])
        each = np.split(rows, ends[:-1])
        self._parts = self._parts.keep(partition.drop, each, self._request, self._selection)
        self._dropped.append(Dropped(int(np.count_nonzero(rows)), reason, Counter()))
        self._summarise()

    def build(self) -> Sample:
        request, lengths = self._request, [summary.length for summary in self._summaries]
        rows = [self._learning_rows(k) for k in range(len(request.all_equations()))]
        with _all_defined():
            plan, _ = learn_plan(request, rows, max(lengths), [x.note() for x in self._dropped])
        if self._dropped or any(x.is_selected for x in request.equations):
            for found in self._parts.gather(partition.unfitted_values, plan):
                self._unfitted.add(found)
        labelled = [x for role, xs in request.roles.items() if ROLES[role].keeps_labels for x in xs]
        recodings = {
            name: _recodings(name, [x.levels[name] for x in self._summaries], name in labelled)
            for name in request.group_columns()
        }
        own = [
            {name: each[k] for name, each in recodings.items()} if length else None
            for k, length in enumerate(lengths)
        ]
        self._parts = self._parts.keep(partition.encode, own, plan, self._strata())
        return PartitionedSample.of(self._parts, self._unfitted)

    def _strata(self) -> Strata | None:
        if not self._psus:
            return None
        roles, levels = self._request.roles, None
        for name in roles.get("strata", ()):
            levels = _recodings(name, [x.levels[name] for x in self._summaries], True)[0][1]
        return learn_strata(roles, self._psus, levels)

    def _learning_rows(self, position: int) -> dict[Key, LearningRows]:
        tallies = [summary.tallies[position] for summary in self._summaries]
        keys = dict.fromkeys(key for each in tallies for key in each)
        return {key: LearningRows(*joined([x[key] for x in tallies if key in x])) for key in keys}

    def _is_split(self, name: str) -> bool:
        """Whether some group has rows in two partitions."""
        levels = [summary.levels[name] for summary in self._summaries]
        return len(_recodings(name, levels)[0][1]) < sum(map(len, levels))


def _selected(encoders: dict[str, OutcomeEncoder], selection: ParsedSpec, columns: Columns) -> Mask:
    return encoders[selection.name].encode(columns).events()


def _recodings(name: str, levels: list[pd.Index], keep_labels: bool = False) -> list[Recoding]:
    """For each partition's levels. Identifiers are many, so by default they are only counted."""
    every = pd.concat([pd.Series(index) for index in levels if len(index)], ignore_index=True)
    labels = as_labels(name, every, len(every))
    known = labels.levels if keep_labels else pd.RangeIndex(len(labels.levels))
    ends = np.cumsum([len(index) for index in levels])
    return [(codes, known) for codes in np.split(labels.codes, ends[:-1])]


@contextmanager
def _all_defined() -> Iterator[None]:
    try:
        yield
    except Undefined as undefined:
        raise DataError(
            f"{undefined.name} learns from all rows and is undefined (NaN) in some. With a Dask "
            "DataFrame, leave those rows out before fitting."
        ) from None


def _require_names(specs: Sequence[Spec], options: dict[str, Any]) -> None:
    given = {role: options.get(role) for role in ROLES}
    given |= options.get("limits", {}) | {"offset": [spec.offset for spec in specs]}
    for role, value in given.items():
        for column in value if isinstance(value, list | tuple) else [value]:
            if hasattr(column, "__len__") and not isinstance(column, str):
                raise SpecificationError(f"With a Dask DataFrame, {role} must be a column's name.")


def _require_arithmetic_bounds(request: Request) -> None:
    """These outcomes decide which rows are kept, before anything can be learned from all rows."""
    bounded = (x for x in request.equations if x.spec.truncated or x.spec.outcome == "interval")
    lagged = [request.history.outcome] if request.history and request.history.outcome.text else []
    for outcome in (*lagged, *(outcome for equation in bounded for outcome in equation.outcomes)):
        if not outcome.is_arithmetic:
            raise SpecificationError(
                f"With a Dask DataFrame, compute the outcome {outcome.name} as a column first."
            )


def partitioned_model(set_up: Callable[[Sample], Model], sample: Sample) -> Model:
    assert isinstance(sample.parts, Partitions)
    models = sample.parts.map(set_up)
    likelihoods = models.gather(_likelihood)
    notes = [likelihood.notes for likelihood in likelihoods]
    if any(each != notes[0] for each in notes):
        notes[0][:] = [f"Partition {k}: {note}" for k, each in enumerate(notes) for note in each]
    return models.gather(type)[0](likelihoods[0], models.map(_rows).saved())


def _likelihood(model: Model) -> Estimator:
    return model.likelihood


def _rows(model: Model) -> Rows:
    assert isinstance(model.shards, Local)
    return model.shards.part
