"""Averages expressions over the sample, and combines them into estimates and gradients."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ogive.data import Sample
from ogive.data.wording import distinct_names
from ogive.effects.averaging import Averaging, averaging, groupings
from ogive.effects.functions import function_name
from ogive.effects.graph import ZERO, Expr, leaves
from ogive.effects.interpolation import Interpolated
from ogive.effects.predictor import Predictor
from ogive.effects.settings import Settings
from ogive.engine.design import Floats, Ints, Mask
from ogive.engine.record import Record
from ogive.errors import SpecificationError, warn

if TYPE_CHECKING:
    from ogive.effects.absorbed import AbsorbedAverages

RESERVED = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")


class Quantities(NamedTuple):
    """Functions of the parameters, one to a row: their values, and their gradients in `params`."""

    title: str
    labels: Mapping[str, Sequence[Any]]
    values: Floats
    jacobian: Floats
    probabilities: Mask | None = None  # the rows that lie within 0 and 1
    axes: Sequence[str] = ()  # the data's names for the last labels, which `at` and `by` added
    # The fit's, extended, if the gradients have further entries for the means' own scores.
    record: Record | None = None
    averages: "Averages | None" = None  # what the values are means of
    is_unconditional: bool = False  # whether the errors count the rows as sampled
    replicates: Callable[[], Floats] | None = None  # after a bootstrap, a row for each


class Addend(NamedTuple):
    """The mean of an expression, times a sign, and times a parameter if it names one."""

    expr: Expr
    slot: int | None = None
    sign: float = 1.0
    # If it is a target at a factor's level: a key for that pair, and the level's one parameter.
    level: tuple[Hashable, int] | None = None


class Combination(NamedTuple):
    """One row of a table of margins or effects: the sum of its addends."""

    labels: dict[str, str]
    addends: list[Addend]
    is_probability: bool = False
    treated: tuple[int, int] | None = None  # see Averaging


class Batch(NamedTuple):
    """The rows of a table that are averaged over the same observations, in each of some groups."""

    job: Averaging
    exprs: Sequence[Expr]
    # From the means of `exprs` and the parameters to the rows: each a value, then its gradient.
    combine: Callable[[Floats, Floats], Floats]
    # For each group, the means of `exprs` by setting, with no gradients.
    found: Interpolated


class Averages(NamedTuple):
    """How to average again. Batches run by group, setting and row; `order` makes that a table's."""

    sample: Sample
    settings: Settings
    batches: list[Batch]
    order: Ints

    def at(self, params: Floats, multiples: Floats | None = None) -> Floats:
        """The table's values at other parameters, and with the weights times `multiples`."""
        sample, values = self.sample, []
        if multiples is not None and not self.settings.at_means:
            weights = multiples if sample.weights is None else multiples * sample.weights
            sample = replace(sample, weights=weights)
        for job, exprs, combine, found in self.batches:
            job = replace(job, params=np.append(params, job.params[len(params) :]))
            means = job.means(sample, exprs, self.settings)
            values += [combine(x, job.params)[:, 0] for key in found.means for x in means[key]]
        return np.concatenate(values)[self.order]


def averaged(
    model: Predictor,
    title: str,
    rows: Sequence[tuple[Expr, Combination]],
    settings: Settings,
    by: Any,
) -> Quantities:
    """Each row is paired with its target, which decides the observations that it averages over."""
    record, sample, estimability = model.record, model.sample, model.estimability()
    # Targets that need the same rows share their passes over them.
    passes: dict[Any, list[int]] = {}
    needs = {expr: _needs(model, expr, settings) for expr in dict(rows)}
    for number, (expr, row) in enumerate(rows):
        passes.setdefault((needs[expr], row.treated), []).append(number)
    places: dict[Any, int] = {}
    scenarios = _scenarios(settings)
    label_rows, blocks, ranks, batches = [], [], [], []
    for (_, treated), numbers in passes.items():
        pairs = [rows[number] for number in numbers]
        job, members = averaging(record, sample, dict(pairs), by, treated), [x for _, x in pairs]
        quantities: dict[Expr, int] = {}
        for addend in (addend for row in members for addend in row.addends or [Addend(ZERO)]):
            quantities.setdefault(addend.expr, len(quantities))
        exprs = estimability.with_constants(list(quantities))
        factors: dict[Hashable, dict[Expr, int]] = {}
        for expr, _, _, level in (addend for row in members for addend in row.addends):
            if level is not None:
                factors.setdefault(level[0], {})[exprs[quantities[expr]]] = level[1]
        if factors or estimability.added:
            params = np.append(job.params, np.zeros(estimability.added))
            job = replace(job, params=params, factors=tuple(factors.values()))
        combine = partial(_combined, members, quantities)
        if absorbed := _absorbed_averages(model, job, exprs, settings):
            found, settings = absorbed.rows(combine), settings._replace(rows=absorbed.counted)
        else:
            whole = job.interpolated(sample, exprs, settings)
            means = whole.means.items()
            found = {key: np.array([combine(x, job.params) for x in each]) for key, each in means}
            values = {key: each[..., 0].copy() for key, each in means}
            batches.append(Batch(job, exprs, combine, whole._replace(means=values)))
        for group, by_setting in found.items():
            for setting, block in enumerate(by_setting):
                blocks.append(block)
                label_rows += [
                    (*row.labels.values(), *scenarios[setting], *group) for row in members
                ]
                place = places.setdefault((group, setting), len(places))
                ranks += [place * len(rows) + number for number in numbers]
    order = np.array(ranks).argsort()
    results, label_rows = np.concatenate(blocks)[order], [label_rows[k] for k in order.tolist()]
    unidentified = estimability.unidentified(
        results[:, 1:], (*settings.choices, *model.outcome_names)
    )
    estimability.warn(f"{np.count_nonzero(unidentified):,} of the {len(results):,} estimates")
    undefined = ~np.isfinite(results[:, 0])
    results[unidentified | undefined] = np.nan
    if undefined.any():
        warn(
            "Some estimates are NaN: in some rows a term is undefined at these values, a condition "
            "has probability zero, or a change in logs meets a prediction that is not positive."
        )
    names = list(rows[0][1].labels)
    axes = [*settings.choices, *map(_grouping_name, groupings(by, sample))]
    names += distinct_names([*names, *RESERVED], axes)
    where = f"averaged over {settings.rows or 'the sample'}"
    if settings.at_means:
        where = f"at the means of {settings.rows}" if settings.rows else "at the means"
    labels = dict(zip(names, zip(*label_rows, strict=True), strict=True))
    jacobian = results[:, 1 + record.reported.nonzero()[0]]
    if absorbed:
        jacobian = np.hstack([jacobian, results[:, 1 + len(job.params) :]])
    probabilities = [row.is_probability for _, row in rows]
    bounded = np.array(probabilities)[np.sort(ranks) % len(rows)] if any(probabilities) else None
    table = Quantities(f"{title}, {where}", labels, results[:, 0], jacobian, bounded, axes)
    if absorbed:
        return table._replace(record=absorbed.record, is_unconditional=absorbed.is_unconditional)
    return table._replace(averages=Averages(sample, settings, batches, order))


def _absorbed_averages(
    model: Predictor, job: Averaging, exprs: Sequence[Expr], settings: Settings
) -> "AbsorbedAverages | None":
    """None unless the expressions depend on absorbed effects."""
    if not (model.record.absorbed and model.record.absorbed.effects):
        return None
    from ogive.effects.absorbed import AbsorbedAverages, depends_on_effects

    if not depends_on_effects(exprs):
        return None
    if model.estimate is None:
        raise SpecificationError(
            "With absorbed effects, this average and its error need the fit's own rows, so it "
            "takes no data=, and a saved fit cannot give it. Use at= or by= on the original fit."
        )
    return AbsorbedAverages(model.estimate, model.sample, job, exprs, settings)


def _needs(model: Predictor, expr: Expr, settings: Settings) -> tuple[frozenset[Any], ...]:
    """A target's periods, and the equations whose regressors an unselected row may lack."""
    means = [leaf.detail for leaf in leaves(expr) if leaf.op == "index"]
    forced = {model.outcomes[k].name for mean in means for k, _ in mean.forced}
    for name in forced.intersection(settings.choices):
        raise SpecificationError(
            f"{name} is an outcome, so at cannot fix it. Condition on it in the target, as in "
            f"P(... | {name}=1), or use treatment_effect({name!r})."
        )
    selected = frozenset(mean.equation for mean in means).intersection(model.selected_equations)
    return frozenset(mean.period for mean in means) or frozenset([None]), selected


def _combined(
    rows: Sequence[Combination], places: dict[Expr, int], means: Floats, params: Floats
) -> Floats:
    """Each row's value and then its gradient, by the product rule."""
    entries = [
        (number, places[expr], -1 if slot is None else slot, sign)
        for number, row in enumerate(rows)
        for expr, slot, sign, _ in row.addends or [Addend(ZERO)]
    ]
    numbers, sources, slots, signs = map(np.array, zip(*entries, strict=True))
    addends = means.take(sources, axis=0) * signs[:, None]
    if len(scaled := (slots >= 0).nonzero()[0]):
        slots, values = slots[scaled], addends[scaled, 0]
        addends[scaled] *= params[slots, None]
        addends[scaled, 1 + slots] += values
    return np.add.reduceat(addends, numbers.searchsorted(np.arange(len(rows))))


def _scenarios(settings: Settings) -> list[list[Any]]:
    """Each setting's values, with a function by its name."""
    return [
        [
            function_name(x, settings.choices[name]) if callable(x) else x
            for name, x in fixed.items()
        ]
        for fixed in settings.fixed
    ]


def _grouping_name(column: Any) -> str:
    return column if isinstance(column, str) else str(getattr(column, "name", None) or "by")
