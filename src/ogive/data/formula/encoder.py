"""What an equation learned from the data: how to turn any rows into its design."""

import functools
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ogive.data.columns import Columns, scattered, union
from ogive.data.formula.blocks import TermColumns, full_rank_blocks
from ogive.data.formula.expression import Expression
from ogive.data.formula.features import Encoded, Feature, Numeric, encode
from ogive.data.formula.parser import Atom, Formula
from ogive.data.labels import numbers
from ogive.engine.design import Column, Design, Factor, Floats, Ints, Mask, by_coefficient
from ogive.errors import DataError


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns rows into a design. `variables` are the columns it reads; `inputs` adds the offset."""

    features: Mapping[Atom, Feature]
    blocks: tuple[TermColumns, ...]
    names: tuple[str, ...]
    intercept: bool
    offset: str | None
    variables: tuple[str, ...]

    @property
    def inputs(self) -> tuple[str, ...]:
        offset = () if self.offset in (None, *self.variables) else (str(self.offset),)
        return (*self.variables, *offset)

    def positions(self, variable: str) -> Ints:
        """The coefficients of the columns that a variable enters."""
        spans = [span for block, span in self._spans() if variable in block.variables]
        return np.array([position for span in spans for position in span], dtype=np.intp)

    def terms(self) -> dict[str, list[int]]:
        """The coefficients of each term, by a name such as "x" or "x:C(g)"."""
        terms: dict[str, list[int]] = {}
        for block, span in self._spans():
            terms.setdefault(":".join(atom.text for atom, _ in block.parts), []).extend(span)
        return terms

    def only(self, chosen: Sequence[bool], offset: str | None) -> "Encoder":
        """With some of its blocks, coded as they were among the others. It has no intercept."""
        pairs = list(itertools.compress(self._spans(), chosen))
        atoms = {atom for block, _ in pairs for atom, _ in block.parts}
        features = {atom: feature for atom, feature in self.features.items() if atom in atoms}
        names = tuple(self.names[position] for _, span in pairs for position in span)
        variables = dict.fromkeys(
            x for each in features.values() for x in each.expression.variables
        )
        return Encoder(features, tuple(x for x, _ in pairs), names, False, offset, tuple(variables))

    def joined(self, other: "Encoder") -> "Encoder":
        """With the columns of an encoder that has no intercept after its own."""
        return Encoder(
            {**self.features, **other.features},
            self.blocks + other.blocks,
            self.names + other.names,
            self.intercept,
            self.offset,
            tuple(dict.fromkeys(self.variables + other.variables)),
        )

    def design(self, columns: Columns, *, lenient: bool = False) -> tuple[Design, Mask | None]:
        """The design, and the rows where an input is missing, whose values mean nothing."""
        if columns.shares:
            terms = [term for block in self.blocks for term in self._mean_terms(block, columns)]
            missing = union(np.isnan(term) for term in terms)
            return self._design(terms, columns), missing
        encoded, missing = self._encode(self.features, columns, lenient)
        if self.offset is not None:
            if not lenient:
                columns.refuse_infinities([self.offset])
            missing = union([missing, columns.missing([self.offset], or_infinite=True)])
        return self.assemble(encoded, columns), missing

    def assemble(self, encoded: Mapping[Atom, Encoded], columns: Columns) -> Design:
        made: dict[Any, Factor] = {}
        return self._design([t for x in self.blocks for t in x.terms(encoded, made)], columns)

    def redesign(self, design: Design, columns: Columns, changed: Collection[str]) -> Design:
        """The design of `columns`, which differ from those of `design` only in `changed`.

        A row whose new values leave a term undefined has NaN in it.
        """
        if columns.shares or len(design.terms) != sum(x.term_count for x in self.blocks):
            return self.design(columns)[0]
        stale = [block for block in self.blocks if not block.variables.isdisjoint(changed)]
        encoded = {}
        for atom in dict.fromkeys(atom for block in stale for atom, _ in block.parts):
            feature = self.features[atom]
            unchanged = set(feature.expression.variables).isdisjoint(changed)
            encoded[atom], _ = encode(feature, columns, lenient=unchanged)
        terms: list[Column | Factor] = []
        for block in self.blocks:
            if block.variables.isdisjoint(changed):
                terms += design.terms[len(terms) : len(terms) + block.term_count]
            else:
                terms += block.terms(encoded)
        return self._design(terms, columns)

    def slopes(self, columns: Columns, variable: str) -> tuple[Ints, Design]:
        """The positions of the columns that a numeric variable enters, and their derivatives."""
        terms: list[Column | Factor] = []
        for block in self.blocks:
            if variable not in block.variables:
                continue
            if columns.shares:
                grid, weights = columns.expanded(block.variables)
                terms += _means(self._slopes(block, grid, variable), weights)
            else:
                terms += self._slopes(block, columns, variable)
        positions = self.positions(variable)
        names = tuple(self.names[position] for position in positions)
        offset = np.broadcast_to(1.0, columns.length) if variable == self.offset else None
        return positions, Design(columns.length, names, tuple(terms), offset=offset)

    def _slopes(
        self, block: TermColumns, columns: Columns, variable: str
    ) -> Sequence[Column | Factor]:
        atoms = [atom for atom, _ in block.parts]
        total: Sequence[Column | Factor] | None = None
        for atom in atoms:
            feature = self.features[atom]
            if isinstance(feature, Numeric) and variable in feature.expression.variables:
                encoded, _ = self._encode(
                    [other for other in atoms if other != atom], columns, True
                )
                encoded[atom] = _expression_slopes(feature.expression, columns, variable)
                part = block.terms(encoded)
                total = part if total is None else list(map(_added, total, part))
        return total or [np.broadcast_to(0.0, columns.length)] * block.width

    def _mean_terms(self, block: TermColumns, point: Columns) -> list[Column]:
        grid, weights = point.expanded(block.variables)
        encoded, missing = self._encode((atom for atom, _ in block.parts), grid, False)
        if missing is not None:
            return [np.full(1, np.nan)] * block.width
        return _means(block.terms(encoded), weights)

    def _encode(
        self, atoms: Iterable[Atom], columns: Columns, lenient: bool
    ) -> tuple[dict[Atom, Encoded], Mask | None]:
        results = {atom: encode(self.features[atom], columns, lenient) for atom in atoms}
        encoded = {atom: values for atom, (values, _) in results.items()}
        return encoded, union(missing for _, missing in results.values())

    def _design(self, terms: Sequence[Column | Factor], columns: Columns) -> Design:
        offset = None if self.offset is None else numbers(self.offset, columns[self.offset])
        return Design(columns.length, self.names, tuple(terms), self.intercept, offset)

    def _spans(self) -> Iterator[tuple[TermColumns, range]]:
        start = int(self.intercept)
        for block in self.blocks:
            yield block, range(start, start + block.width)
            start += block.width


def _means(terms: Sequence[Column | Factor], weights: Floats) -> list[Column]:
    """A row of one value for each of the terms' columns."""
    sums = [x.totals(weights) if isinstance(x, Factor) else [(x * weights).sum()] for x in terms]
    return [np.full(1, sums[number][level]) for number, level in by_coefficient(terms)]


def _added(first: Any, second: Any) -> Any:
    """Two columns, or two sets of slopes on the same codes."""
    if isinstance(first, Factor):
        return replace(first, values=first.values + second.values)
    return first + second


def _expression_slopes(expression: Expression, columns: Columns, variable: str) -> list[Floats]:
    absent = columns.missing(expression.variables, or_infinite=True)
    if absent is None or expression.text is None:
        return expression.slopes(columns, variable)
    complete = columns.only(expression.variables).take(~absent)
    return [scattered(slope, ~absent) for slope in expression.slopes(complete, variable)]


def new_encoder(
    formula: Formula,
    features: Mapping[Atom, Feature],
    intercept: bool,
    offset: str | None,
    rows: int = 0,
) -> Encoder:
    """Without `intercept` the model has a constant of its own, as cut points or a unit scale."""
    encoder = _encoder(formula, features, intercept, offset, rows)
    if repeated := _repeated(encoder.names):
        encoder = _encoder(formula, _in_backticks(encoder, repeated), intercept, offset, rows)
        if repeated := _repeated(encoder.names):
            raise DataError(
                f"Two coefficients would be named {min(repeated)}. Rename a column, a level or a "
                "contrast."
            )
    return encoder


def _repeated(names: Sequence[str]) -> set[str]:
    return {name for name, count in Counter(names).items() if count > 1}


def _in_backticks(encoder: Encoder, repeated: set[str]) -> dict[Atom, Feature]:
    """Its features, with a column that is named like another term, such as a:b, set apart."""
    features = dict(encoder.features)
    for block in encoder.blocks:
        for atom, _ in () if repeated.isdisjoint(block.names()) else block.parts:
            if atom.is_column and (atom.text == "Intercept" or not atom.text.isidentifier()):
                expression = replace(features[atom].expression, name=f"`{atom.text}`")
                features[atom] = replace(features[atom], expression=expression)
    return features


def _encoder(
    formula: Formula,
    features: Mapping[Atom, Feature],
    intercept: bool,
    offset: str | None,
    rows: int,
) -> Encoder:
    blocks = tuple(full_rank_blocks(formula, features, formula.intercept or not intercept, rows))
    intercept = intercept and formula.intercept
    names = ("Intercept",) * intercept + tuple(name for block in blocks for name in block.names())
    variables = (name for feature in features.values() for name in feature.expression.variables)
    return Encoder(features, blocks, names, intercept, offset, tuple(dict.fromkeys(variables)))


@functools.lru_cache(maxsize=512)
def numeric_encoder(formula: Formula, intercept: bool, offset: str | None) -> Encoder:
    """For a formula of numeric columns alone, which has nothing to learn."""
    features = {atom: Numeric(Expression(atom.text, (atom.text,))) for atom in formula.atoms}
    return new_encoder(formula, features, intercept, offset)
