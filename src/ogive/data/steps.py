"""For effects: a sample in which each step function, such as I(age > 50), is a column of its own.

A "step" here is any term that is constant between jumps, which includes a date's year or month.
Its derivative is zero, so the slope in age would miss it. As a column, it has a contrast or a slope
like any other variable, and a sample mean under at="means".
"""

import ast
import copy
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ogive.data.columns import Columns, scattered
from ogive.data.formula.encoder import Encoder
from ogive.data.formula.expression import Expression
from ogive.data.formula.features import Categorical, Feature, Numeric
from ogive.data.formula.subexpressions import StepFinder, is_logical, is_smooth, term_name
from ogive.data.labels import Labels, Values
from ogive.data.sample import Sample, Variable, merged_variable
from ogive.errors import OgiveError, SpecificationError

PROBED_ROWS = 16


def with_steps(sample: Sample) -> Sample:
    """The designs stay as they are. Only the columns that they are said to come from change."""
    features = {id(x): x for e in sample.equations for x in e.encoder.features.values()}
    terms = [x for x in features.values() if x.expression.text is not None]
    if all(_is_smooth_number(x) for x in terms) or not (sample.length or sample.parts):
        return sample
    measured = _measured(sample)
    steps, rewritten = _find_steps(sample, terms, measured, measured)
    # A variable that enters smoothly too keeps its one effect, the slope.
    wanted = measured - {
        *_columns_read(sample, (rewritten.get(key, x) for key, x in features.items()))
    }
    if any(wanted.isdisjoint(step.variables) for step in steps.values()):
        steps, rewritten = _find_steps(sample, terms, measured, wanted)
    if not steps:
        return sample
    ranges = sample.gather(_ranges, steps)
    for key, feature in rewritten.items():
        term = feature.expression
        known = {x: _widest([each[x] for each in ranges if x in each]) for x in steps}
        own = {x: known[x] for x in term.variables if x in steps and not term.is_arithmetic}
        rewritten[key] = replace(feature, expression=replace(term, ranges=term.ranges | own))
    encoders = [_rewritten_encoder(equation.encoder, rewritten) for equation in sample.equations]
    stepped = _with_step_columns(sample, steps, encoders)
    described = stepped.gather(_described, list(steps))
    variables = sample.variables | {x: merged_variable([d[x] for d in described]) for x in steps}
    for term in (x.expression for x in rewritten.values() if x.expression.text):
        # Inside another expression a comparison is true or false, and never a share.
        for name in term.variables:
            if name in steps and variables[name].kind == "binary":
                variables[name] = replace(variables[name], kind="factor")
    read = _columns_read(sample, (x for encoder in encoders for x in encoder.features.values()))
    vars(stepped)["variables"] = {x: variables[x] for x in read if x in variables}
    return stepped


def _is_smooth_number(term: Feature) -> bool:
    return isinstance(term, Numeric) and is_smooth(term.expression)


def recomputing_steps(sample: Sample, fixed: Collection[str]) -> Sample:
    """Recompute only the steps of `fixed` columns. The others stay at their sample means."""
    steps = {name: x for name, x in sample.steps.items() if {*x.variables} & {*fixed}}
    return sample if len(steps) == len(sample.steps) else _replaced(sample, steps=steps)


def named_steps(sample: Sample, names: Any) -> list[Any]:
    """Each name, or the steps of that column if it enters only through them."""
    found: list[Any] = []
    for name in names if pd.api.types.is_list_like(names) else [names]:
        own = [x for x, step in sample.steps.items() if name in step.variables]
        found += own if own and name not in sample.variables else [name]
    return found


def step_values(step: Expression, columns: Columns) -> Values:
    if shared := [name for name in step.variables if name in columns.shares]:
        raise SpecificationError(f"{step.name} needs {shared[0]}, which has no mean. Set it in at.")
    absent = columns.missing(step.variables, or_infinite=True)
    if absent is None:
        return step.evaluate(columns).columns[0]
    values = step.evaluate(columns.only(step.variables).take(~absent)).columns[0]
    if isinstance(values, Labels):
        return replace(values, codes=scattered(values.codes, ~absent, -1))
    return scattered(values, ~absent)


def _find_steps(
    sample: Sample, terms: list[Feature], measured: set[str], wanted: set[str]
) -> tuple[dict[str, Expression], dict[int, Feature]]:
    """The steps of `wanted` columns by name, and by id() each term rewritten to read them."""

    def is_flat(term: Expression) -> bool:
        return all(sample.gather(_is_flat, term))

    terms = [x for x in terms if wanted.intersection(x.expression.variables)]
    trees = [(x, StepFinder(x.expression, measured, wanted, is_flat)) for x in terms]
    # A year that enters with its square is one variable, not two.
    uses = Counter(
        part
        for part, _ in {
            (ast.unparse(node), ast.unparse(tree.root))
            for term, tree in trees
            for node in tree.steps
            if isinstance(term, Numeric) and not is_logical(node)
        }
    )
    steps: dict[str, Expression] = {}
    names: dict[str, str] = {}
    taken = {*sample.variables, *(x.outcome.name for x in sample.equations if x.outcome)}

    def named(step: Expression, name: str) -> str:
        key = f"{step.text} {step.summaries.values()} {step.states.values()}"
        if key not in names:
            # A selection model's equations learn from different rows, so one text may be two steps.
            while name in steps or name in taken:
                name += "'"
            names[key], steps[name] = name, replace(step, name=name)
        return names[key]

    rewritten: dict[int, Feature] = {}
    for term, tree in trees:
        whole = term.expression
        is_shared = any(uses[ast.unparse(x)] > 1 and x is not tree.root for x in tree.steps)
        if measured.issuperset(whole.variables) and (
            isinstance(term, Categorical)
            or tree.steps == [tree.root]
            or (not (term.fields or is_shared) and is_flat(whole))
        ):
            name = named(tree.part(tree.root), whole.name)
            rewritten[id(term)] = replace(term, expression=Expression(whole.name, (name,)))
    for term, tree in trees:
        if tree.steps and id(term) not in rewritten:
            columns = {x: named(tree.part(x), term_name(x)) for x in tree.steps}
            rewritten[id(term)] = replace(term, expression=tree.with_columns(columns))
    return steps, rewritten


def _measured(sample: Sample) -> set[str]:
    """The numbers and dates that are neither dummies nor factors."""
    terms = [x.expression for e in sample.equations for x in e.encoder.features.values()]
    dates = {name for x in terms for name, held in x.labels.items() if held.kind == "date"}
    dates -= {x.variables[0] for x in terms if x.text is None}
    return dates | {name for name, x in sample.variables.items() if x.kind == "continuous"}


def _is_flat(part: Sample, term: Expression) -> bool:
    columns = part.columns.only(term.variables)
    if (absent := columns.missing(term.variables, or_infinite=True)) is not None:
        columns = columns.take(~absent)
    numeric = [name for name in term.variables if name not in term.labels and columns.length]
    first = columns.take(slice(PROBED_ROWS))
    try:
        values = term.evaluate(first).columns if first.length else []
        if len(values) > 1 or any(isinstance(x, Labels) for x in values):
            return False
        return not any(
            _has_slope(term, rows, name) for rows in (first, columns) for name in numeric
        )
    except OgiveError:  # its slope reports this, if one is asked for
        return False


def _has_slope(term: Expression, columns: Columns, name: str) -> bool:
    """Whether it changes twice just above some row's value. A step changes at most once."""
    x = columns.numbers(name).astype(np.float64)
    nudge = 1e-9 * (abs(x).max() or 1.0)
    values = [term.evaluate(columns.replace({name: x + k * nudge})).columns[0] for k in (1, 2, 3)]
    with np.errstate(invalid="ignore"):
        return bool((abs(np.diff(np.array(values, np.float64), axis=0)) > 0).all(axis=0).any())


def _ranges(part: Sample, steps: Mapping[str, Expression]) -> dict[str, tuple[float, float]]:
    values = {name: step_values(step, part.columns) for name, step in steps.items()}
    numeric = {name: x[~np.isnan(x)] for name, x in values.items() if not isinstance(x, Labels)}
    return {name: (float(x.min()), float(x.max())) for name, x in numeric.items() if len(x)}


def _widest(ends: list[tuple[float, float]]) -> tuple[float, float, float]:
    """The minimum, the maximum and a scale, which a spline's numerical derivative needs."""
    low, high = min((x for x, _ in ends), default=0.0), max((x for _, x in ends), default=0.0)
    return low, high, (high - low) / 4 or 1.0


def _rewritten_encoder(encoder: Encoder, rewritten: Mapping[int, Feature]) -> Encoder:
    """The encoder with rewritten terms. It keeps its original variables, for `at=` to set."""
    features = {atom: rewritten.get(id(x), x) for atom, x in encoder.features.items()}
    reads = {atom: x.expression.variables for atom, x in features.items()}
    blocks = tuple(
        replace(block, variables=frozenset(x for atom, _ in block.parts for x in reads[atom]))
        for block in encoder.blocks
    )
    variables = dict.fromkeys([*(x for names in reads.values() for x in names), *encoder.variables])
    return replace(encoder, features=features, blocks=blocks, variables=tuple(variables))


def _with_step_columns(
    sample: Sample, steps: Mapping[str, Expression], encoders: list[Encoder]
) -> Sample:
    pairs = zip(sample.equations, encoders, strict=True)
    equations = tuple(replace(equation, encoder=encoder) for equation, encoder in pairs)
    sample = _replaced(sample, equations=equations, steps=steps)
    if sample.parts is not None:
        return _replaced(sample, parts=sample.parts.map(_with_step_columns, steps, encoders))
    values = {name: step_values(step, sample.columns) for name, step in steps.items()}
    return _replaced(sample, columns=sample.columns.replace(values))


def _described(part: Sample, names: list[str]) -> dict[str, Variable]:
    return {name: part.describe(name) for name in names}


def _columns_read(sample: Sample, features: Iterable[Feature]) -> list[str]:
    """The columns that these terms, the offsets and the limits read, in the order typed."""
    names = [name for x in features for name in x.expression.variables]
    held = (*(x.encoder.offset for x in sample.equations), *sample.limits.values())
    return names + [x for x in held if isinstance(x, str)]


def _replaced(sample: Sample, **changes: Any) -> Sample:
    """As dataclasses.replace, but keeping cached properties, which may need rows that are gone."""
    changed = copy.copy(sample)
    vars(changed).update(changes)
    return changed
