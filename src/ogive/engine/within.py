"""Conditions slopes by level, which are held as codes and so cannot go through a QR.

A calendar year times a level's dummy is nearly that dummy, and its square is nearly both. So each
slope's values are made orthogonal, level by level, to the dummy and to the earlier slopes. Where
the model lacks the dummies, the slopes may still nearly make its constant between them, and one of
them is then read as its residual.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, lapack

from ogive.engine.dataset import Rows, Shards, total
from ogive.engine.design import Column, Design, Factor, Floats, Ints, Mask
from ogive.engine.kernel import Basis, Index, Within, given_kernel, gram_of, remainder
from ogive.errors import DataError

# The share of a dummy's sum of squares that rounding may leave, if it is collinear.
EXACT = 1e-10
# A slope is nearly collinear if 1 - R^2 on the other columns is below this. It is not tiny, since
# the digits that cross-products lose add up over such slopes.
NEARLY_MADE = 1e-3
MOST_RESIDUALS = 8  # each is a full column


class Chain(NamedTuple):
    """In one part of the data: the design, and what is left of some slopes on one factor."""

    rows: Rows
    done: tuple[Factor, ...] = ()


def condition_slopes(
    shards: Shards[Rows],
    extended: Callable[[Rows], Design],
    kept: Mask,
    precision: Callable[[Column], float],
) -> Within | None:
    """`extended` gives a design that starts with a constant. Slopes of which only rounding error
    is left are cleared from `kept`."""
    partners = shards.gather(_partners, extended)
    if not partners[0]:
        return None
    chains: dict[tuple[int, ...], list[int]] = {}
    for number in partners[0]:
        chains.setdefault(tuple(part[number] for part in partners), []).append(number)
    empty = shards.map(_start, extended)
    shifts = np.zeros((len(kept), len(kept)))
    noise = np.zeros(len(kept))  # what rounding may have done to each slope
    found = [_orthogonalise(empty, x, kept, precision, shifts, noise) for x in chains.values()]
    within = Within(found, shifts, {})
    is_centred = all(multiples[0].all() for chain in found for multiples in chain.values())
    if not is_centred:
        _take_residuals(empty, within, kept, noise)
    return within


def _partners(rows: Rows, extended: Callable[[Rows], Design]) -> dict[int, int]:
    """For each term of slopes, the first that has the same levels in the same rows."""
    terms = enumerate(extended(rows).terms)
    slopes = {k: term for k, term in terms if isinstance(term, Factor) and term.values is not None}
    return {
        number: next(
            k
            for k, other in slopes.items()
            if other.width == term.width and np.array_equal(other.codes, term.codes)
        )
        for number, term in slopes.items()
    }


def _start(rows: Rows, extended: Callable[[Rows], Design]) -> Chain:
    return Chain(replace(rows, designs=(extended(rows),)))


def _orthogonalise(
    parts: Shards[Chain],
    numbers: list[int],
    kept: Mask,
    precision: Callable[[Column], float],
    shifts: Floats,
    rounding: Floats,
) -> dict[int, Floats]:
    """Gram-Schmidt in all levels at once. Each column's change goes into `shifts`, and the size
    of its rounding error into `rounding`."""
    dummies, counts = _dummies_from_columns(total(parts, _dummy_moments, numbers[0]), kept)
    levels = np.arange(len(counts))
    # For the dummy and each slope so far: its sum of squares, or infinity if it is not in use.
    squares, noises = [np.where(dummies.any(axis=0), counts, np.inf)], [0 * counts]
    places: list[Ints] = []
    chain = {}
    for number in numbers:
        described = parts.gather(_describe, number, precision)
        place = np.array(described[0][0])
        multiples = np.zeros((len(squares), len(levels)))
        whole = (sums := total(parts, _products, number, multiples))[-1]
        if not np.isfinite(whole).all():
            raise DataError(
                f"The regressor {described[0][1]} has values that are missing, infinite or beyond "
                "1e150. Drop those rows, or rescale it."
            )
        for _ in range(2):  # once more, for what rounding left of the earlier columns
            multiples = multiples + sums[:-1] / squares
            sums = total(parts, _products, number, multiples)
        noise = max(part[2] for part in described) * np.sqrt(whole)
        noise += (np.abs(multiples) * noises).sum(axis=0)
        kept[place] &= np.sqrt(sums[-1]) > noise
        change = -dummies * multiples[0]
        for vector, earlier in zip(multiples[1:], places, strict=True):
            change -= shifts[:, earlier] * vector
            change[earlier, levels] -= vector
        shifts[:, place] = change * kept[place]
        squares.append(np.where(kept[place], sums[-1], np.inf))
        noises.append(noise)
        rounding[place] = noise
        places.append(place)
        chain[number] = multiples
        parts = parts.map(_lengthened, number, multiples)
    return chain


def _take_residuals(parts: Shards[Chain], within: Within, kept: Mask, noise: Floats) -> None:
    """Replace a slope nearly collinear with the dummies and earlier slopes by its residual."""
    basis = Basis([0.0] * len(kept), kept.tolist(), None, within._replace(residuals={}))
    gram = total(parts, _moments, basis)
    slopes = kept & (noise > 0)
    order = np.r_[np.flatnonzero(kept & ~slopes & _are_dummies(gram)), np.flatnonzero(slopes)]
    block, root = gram[np.ix_(order, order)], np.zeros((len(order), len(order)))
    for j in range(len(order)):
        left = block[j, j:] - root[:j, j] @ root[:j, j:]
        if left[0] > NEARLY_MADE * block[j, j]:
            root[j, j:] = left / np.sqrt(left[0])
    clear = root.diagonal() > 0
    used, root = order[clear], root[np.ix_(clear, clear)]
    for position in order[~clear & slopes[order]]:
        if len(within.residuals) == MOST_RESIDUALS:
            return
        multiples, products = np.zeros(len(kept)), gram[position]
        multiples[position] = 1
        for _ in range(2):  # once more, for what rounding left of the other columns
            multiples[used] -= cho_solve((root, False), products[used], check_finite=False)
            square, products = total(parts, _combination_products, basis, multiples)
        kept[position] = np.sqrt(square) > np.abs(multiples) @ noise
        if kept[position]:
            within.residuals[int(position)] = multiples
            within.shifts[:, position] = multiples + within.shifts @ multiples
            within.shifts[position, position] -= 1


def _moments(part: Chain, basis: Basis) -> Floats:
    return gram_of(part.rows.designs[0], basis, part.rows)


def _combination_products(part: Chain, basis: Basis, multiples: Floats) -> tuple[float, Floats]:
    """The sum of squares of a combination of the columns, and its products with them."""
    indices, size = [Index(part.rows.designs[0], basis)], len(multiples)
    (vector,) = given_kernel(indices, (0.0,), part.rows, size).index_values(multiples)
    return given_kernel(indices, (vector * vector, vector), part.rows, size).evaluate(
        multiples, 1, 1
    )[:2]


def _are_dummies(gram: Floats) -> Mask:
    """The columns whose sum of squares is their sum."""
    return (gram.diagonal() > 0) & np.isclose(gram.diagonal(), gram[0], rtol=EXACT, atol=0)


def _slopes(part: Chain, number: int) -> Factor:
    design = part.rows.designs[0]
    term = design.terms[number]
    assert isinstance(term, Factor)
    if design.observed is None:
        return term
    return replace(term, codes=np.where(design.observed, term.codes, -1))


def _describe(
    part: Chain, number: int, precision: Callable[[Column], float]
) -> tuple[range, str, float]:
    design, slopes = part.rows.designs[0], _slopes(part, number)
    assert slopes.values is not None
    start = design.starts()[number]
    return slopes.positions(start), design.names[start], precision(slopes.values)


def _lengthened(part: Chain, number: int, multiples: Floats) -> Chain:
    return Chain(part.rows, (*part.done, remainder(_slopes(part, number), multiples, part.done)))


def _products(part: Chain, number: int, multiples: Floats) -> Floats:
    """By level, sum what is left of a slope times the dummy, each earlier slope and itself."""
    done, weights = _lengthened(part, number, multiples).done, part.rows.all_weights()
    left = done[-1].values
    assert left is not None
    with np.errstate(all="ignore"):
        weighted = left if weights is None else left * weights
        return np.array([done[-1].totals(weights), *(each.totals(weighted) for each in done)])


def _dummy_moments(part: Chain, number: int) -> Floats:
    """The cross-products of the columns as given, and then of these slopes' dummies."""
    design, slopes = part.rows.designs[0], _slopes(part, number)
    terms = (*design.terms, Factor(slopes.codes, slopes.width))
    design = replace(design, names=design.names + ("",) * slopes.width, terms=terms)
    return _moments(Chain(replace(part.rows, designs=(design,))), Basis.raw(design))


def _dummies_from_columns(gram: Floats, kept: Mask) -> tuple[Floats, Floats]:
    """The whole multiples of the kept 0/1 columns that make each level's dummy, or zeros where
    none do; and each level's weight."""
    size, squares = len(kept), gram.diagonal()
    used = np.flatnonzero(kept & _are_dummies(gram)[:size])
    multiples = np.zeros((size, len(gram) - size))
    if len(used):
        norms = np.sqrt(squares[used])
        root, order, rank, _ = lapack.dpstrf(
            gram[np.ix_(used, used)] / np.outer(norms, norms), tol=EXACT
        )
        used, norms = used[order[:rank] - 1], norms[order[:rank] - 1, None]
        cross = gram[used, size:]
        found = np.rint(cho_solve((root[:rank, :rank], False), cross / norms) / norms)
        left = squares[size:] + (found * (gram[np.ix_(used, used)] @ found - 2 * cross)).sum(axis=0)
        multiples[used] = found * (left < EXACT * squares[size:])
    return multiples, squares[size:]
