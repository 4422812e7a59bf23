"""A formula's terms as blocks of design columns, coded so that they are of full rank."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ogive._ext.codes import look_up
from ogive.data.formula.features import Coding, Encoded, Feature
from ogive.data.formula.parser import Atom, Formula, Term
from ogive.data.limits import MAX_COLUMNS, MAX_CROSSED_FACTORS, check_column_count
from ogive.engine.design import Column, Factor
from ogive.errors import DataError

MOST_DUMMIES = 8  # above this, a pass over codes beats one over int8 columns

# The atoms of a product, each with whether its rank is reduced.
Span: TypeAlias = tuple[tuple[Atom, bool], ...]
Parts: TypeAlias = Sequence[tuple[Atom, Coding]]


@dataclass(frozen=True)
class TermColumns:
    """Every product of one column from each part, with the first part varying fastest.

    With `as_codes`, its factors are held as one Factor for each product of its other parts.
    """

    parts: tuple[tuple[Atom, Coding], ...]
    scale: float
    variables: frozenset[str]
    width: int
    as_codes: bool

    def names(self) -> list[str]:
        products = itertools.product(*(coding.names for _, coding in reversed(self.parts)))
        return [":".join(reversed(product)) for product in products]

    @property
    def term_count(self) -> int:
        return self.width // _dummy_count(self.parts) if self.as_codes else self.width

    def terms(
        self, encoded: Mapping[Atom, Encoded], made: dict[Any, Factor] | None = None
    ) -> Sequence[Column | Factor]:
        """`made` lets the terms of one design share their codes, as g and g:x can."""
        if not self.as_codes:
            if len(self.parts) == 1 and self.scale == 1:
                ((atom, coding),) = self.parts
                return _expand(coding, encoded[atom])
            return self._products(self.parts, encoded, None)
        made = {} if made is None else made
        key = tuple((atom, x.names) for atom, x in self.parts if x.dummies is not None)
        factor = made[key] = made.get(key) or self._factor(encoded)
        numeric = [part for part in self.parts if part[1].dummies is None]
        if not numeric and self.scale == 1:
            return [factor]
        products = self._products(numeric, encoded, len(factor.codes))
        before = itertools.takewhile(lambda part: part[1].dummies is None, self.parts)
        stride = math.prod(len(coding.names) for _, coding in before)
        return [Factor(factor.codes, factor.width, values, stride) for values in products]

    def _products(
        self, chosen: Parts, encoded: Mapping[Atom, Encoded], length: int | None
    ) -> list[Column]:
        parts = [_expand(coding, encoded[atom]) for atom, coding in chosen]
        if len(parts) == 1 and self.scale == 1:
            return parts[0]
        if self.scale != 1:
            parts.append([np.broadcast_to(self.scale, len(parts[0][0]) if parts else length or 0)])
        return [functools.reduce(_times, product) for product in itertools.product(*parts[::-1])]

    def _factor(self, encoded: Mapping[Atom, Encoded]) -> Factor:
        factors = [(atom, x.dummies) for atom, x in self.parts if x.dummies is not None]
        codes, width, is_crossed = None, 1, len(factors) > 1
        for atom, dummies in factors:
            part = np.ascontiguousarray(encoded[atom], np.int32)
            if is_crossed or dummies.min() < 0:
                # A base level takes the sum below zero, whatever the later factors add.
                table = np.where(dummies < 0, -MAX_COLUMNS if is_crossed else -1, dummies * width)
                part = look_up(table.astype(np.int32), part)
            codes = part if codes is None else np.add(codes, part, out=codes)
            width *= int(dummies.max()) + 1
        assert codes is not None
        return Factor(np.maximum(codes, -1, out=codes) if is_crossed else codes, width)


def _dummy_count(parts: Parts) -> int:
    return math.prod(len(coding.names) for _, coding in parts if coding.dummies is not None)


def suits_codes(parts: Parts) -> bool:
    """A Factor's columns are evenly spaced, so no spline may stand between its factors."""
    if (count := _dummy_count(parts)) <= MOST_DUMMIES:
        return False
    onward = itertools.dropwhile(lambda x: x[1].dummies is None, parts)
    joined = itertools.takewhile(lambda x: x[1].dummies is not None or len(x[1].names) == 1, onward)
    return _dummy_count(list(joined)) == count


def _expand(coding: Coding, encoded: Encoded) -> list[Column]:
    if isinstance(encoded, list):
        return encoded[-len(coding.names) :]
    if coding.matrix is not None:
        return [look_up(contrast, encoded) for contrast in coding.matrix.T]
    assert coding.dummies is not None
    return [(encoded == int(code)).view(np.int8) for code in np.flatnonzero(coding.dummies >= 0)]


def _times(first: Column, second: Column) -> Column:
    small = first.itemsize == second.itemsize == 1
    if small and _largest(first) * _largest(second) <= np.iinfo(np.int8).max:
        return np.multiply(first, second, dtype=np.int8)
    with np.errstate(all="ignore"):  # rows with missing inputs are reported by a mask
        return np.multiply(first, second, dtype=np.float64)


def _largest(column: Column) -> int:
    return max(int(column.max(initial=0)), -int(column.min(initial=0)))


def full_rank_blocks(
    formula: Formula, features: Mapping[Atom, Feature], has_constant: bool, rows: int
) -> Iterator[TermColumns]:
    """formulaic's rule: a term brings the parts of its span that no earlier term has brought.

    The terms that it contains count as earlier, so a:b + a + b has the columns of a + b + a:b.
    """
    spanned: set[frozenset[tuple[Atom, bool]]] = {frozenset()} if has_constant else set()
    typed = {frozenset(term.atoms): term for term in formula.terms}

    @functools.cache
    def brought(term: Term) -> list[Span]:
        spans = _spans(term, features)
        for span in sorted(spans, key=len)[:-1]:
            if contained := typed.get(frozenset(atom for atom, _ in span)):
                brought(contained)
        new = [span for span in spans if frozenset(span) not in spanned]
        spanned.update(map(frozenset, new))
        return new

    total = 0
    for term in dict.fromkeys(formula.terms):
        for span in _merged(brought(term)):
            block = _block(span, term.scale, features)
            total += block.width
            _check_size(block, total, rows)
            if block.width:
                yield block


def _spans(term: Term, features: Mapping[Atom, Feature]) -> list[Span]:
    if (count := sum(features[x].spans_intercept for x in term.atoms)) > MAX_CROSSED_FACTORS:
        raise DataError(
            f"{':'.join(atom.text for atom in term.atoms)} crosses {count} factors, and the "
            f"limit is {MAX_CROSSED_FACTORS}. Cross fewer."
        )
    choices = [
        [((atom, True),), ()] if features[atom].spans_intercept else [((atom, False),)]
        for atom in term.atoms
    ]
    return [sum(choice, ()) for choice in itertools.product(*choices)]


def _merged(spans: list[Span]) -> list[Span]:
    """Joins "anything" with "anything:(reduced factor)" into "anything:(full factor)"."""
    merged: dict[frozenset[tuple[Atom, bool]], tuple[int, Span]] = {}
    for turn, span in enumerate(sorted(spans, key=len)):
        while partners := [
            (merged[rest][0], rest, part)
            for part in span
            if part[1] and (rest := frozenset(span) - {part}) in merged
        ]:
            _, rest, extra = min(partners)
            del merged[rest]
            span = tuple((atom, reduced and atom != extra[0]) for atom, reduced in span)
        merged[frozenset(span)] = turn, span
    return [span for _, span in merged.values()]


def _block(span: Span, scale: float, features: Mapping[Atom, Feature]) -> TermColumns:
    parts = tuple((atom, features[atom].coding(reduced)) for atom, reduced in span)
    variables = frozenset(name for atom, _ in span for name in features[atom].expression.variables)
    width = math.prod(len(coding.names) for _, coding in parts)
    return TermColumns(parts, scale, variables, width, suits_codes(parts))


def _check_size(block: TermColumns, total: int, rows: int) -> None:
    name = ":".join(atom.text for atom, _ in block.parts)
    if total > MAX_COLUMNS:
        raise DataError(
            f"{name} has {block.width:,} columns and takes the equation past the limit of "
            f"{MAX_COLUMNS:,}. Merge levels or leave out terms."
        )
    check_column_count(name, block.term_count, rows)
