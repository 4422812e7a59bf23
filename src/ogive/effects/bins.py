"""Sums of many functions of one index, from one pass over the rows.

Within a narrow bin of the index r, a smooth f is a polynomial sum_k a_k t^k in the row's place t,
to rounding. So sum w f(r) x = sum_k a_k (sum w t^k x), and the rows are needed only for those last
sums, however many functions there are: a factor's levels, or the points of an integral.
"""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebpts2

from ogive._ext.drivers.bins import POWERS, moments
from ogive.config import thread_count
from ogive.effects import compiler
from ogive.effects.graph import Expr, gradient, in_order
from ogive.engine.dataset import Rows
from ogive.engine.design import Column, Design, Floats
from ogive.engine.kernel import Basis, Index, Vector, bind_indices

BINS = (128, 1024)  # the second only if the first are too wide
FEWEST_ROWS = 8  # for each point of the bins
# What the bins cost, in operations on one row: for each row, and once.
ROW_COST, FIXED_COST = 22, 1.2e6
MOST_MOMENTS = 1 << 22
GLANCE = 16  # one row in this many
# The most that the last Chebyshev terms may be, as a share of the sum. What they leave out is
# about a hundredth of that.
TOLERANCE = 1e-11

POINTS = chebpts2(POWERS)
TO_COEFFICIENTS = np.linalg.inv(np.vander(POINTS, increasing=True)).T


@dataclass
class Grid:
    """A Source whose index takes these values."""

    values: Floats
    length: int
    weights: Floats | None = None

    def index(self, key: Hashable) -> Index:
        design = Design(self.length, (), (), offset=self.values)
        return Index(design, Basis.raw(design))

    def vector(self, key: Hashable) -> Vector:
        raise KeyError(key)


def sums(quantities: Sequence[Expr], source: compiler.Source, params: Floats) -> Floats:
    """What `compiler.sums` gives."""
    if source.length < FEWEST_ROWS * POWERS * BINS[0]:
        return compiler.sums(quantities, source, params)
    found, is_left = np.empty((len(quantities), 1 + len(params))), np.ones(len(quantities), bool)
    for leaf, numbers, operations in _by_index(tuple(quantities)):
        if source.length * (operations - ROW_COST) < FIXED_COST:
            continue
        binned = _binned([quantities[k] for k in numbers], leaf, source, params)
        if binned is not None:
            found[numbers], is_left[numbers] = binned, False
    if left := [quantities[k] for k in np.flatnonzero(is_left).tolist()]:
        found[is_left] = compiler.sums(left, source, params)
    return found


@functools.lru_cache(maxsize=64)
def _by_index(quantities: tuple[Expr, ...]) -> list[tuple[Expr, list[int], int]]:
    """Each index, the numbers of the quantities that read only it, and their operations."""
    # One walk serves all the quantities. Two leaves are enough to rule one out.
    read: dict[Expr, tuple[Expr, ...]] = {}
    for node in in_order(quantities):
        own = [node] if node.op in ("index", "data") else [x for a in node.args for x in read[a]]
        read[node] = (*dict.fromkeys(own),)[:2]
    found: dict[Expr, list[int]] = {}
    for number, expr in enumerate(quantities):
        if [leaf.op for leaf in read[expr]] == ["index"]:
            found.setdefault(read[expr][0], []).append(number)
    groups = []
    for leaf, numbers in found.items():
        operations = [x.op for x in in_order(quantities[k] for k in numbers) if not x.uniform]
        if "outside" not in operations:  # a user's function may do anything between the points
            groups.append((leaf, numbers, len(operations)))
    return groups


@np.errstate(all="ignore")
def _binned(
    quantities: Sequence[Expr], leaf: Expr, source: compiler.Source, params: Floats
) -> Floats | None:
    """None unless the polynomials are exact to rounding."""
    (values,) = compiler.per_row([leaf], source, params)
    low, spread = values.min(), np.ptp(values)
    if not 1e-6 * (1 + abs(low)) < spread < np.inf:
        return None
    rows = Rows((Design(source.length, (), ()),), (), weights=source.weights)
    bound = bind_indices([source.index(leaf.detail)], [values], rows, len(params))
    uses = [
        (k, *use) for k, x in enumerate(quantities) for use in [(None, x), *gradient(x).items()]
    ]
    for count in BINS:
        if count * POWERS > min(source.length / FEWEST_ROWS, MOST_MOMENTS / len(params)):
            break
        width = spread * (1 + 1e-9) / count
        points = (low + width * (np.arange(count)[:, None] + (POINTS + 1) / 2)).ravel()
        known = compiler.per_row([x for _, _, x in uses], Grid(points, len(points)), params)
        terms = known.reshape(len(uses), count, POWERS) @ TO_COEFFICIENTS
        # A few rows show whether the pass would be wasted, as when outliers widen the bins.
        glance = np.bincount(((values[::GLANCE] - low) / width).astype(np.intp), None, count)
        if _is_exact(terms, glance):
            table = moments(bound, low, width, count, thread_count())
            if _is_exact(terms, abs(table[:, 0, 0])):
                by_column = table.transpose(0, 2, 1).reshape(len(points), -1)
                return _gathered(uses, terms.reshape(len(uses), -1), by_column)
    return None


def _is_exact(terms: Floats, weights: Column) -> bool:
    """`terms` has the coefficients of each function in each bin, and `weights` is by bin."""
    # The last Chebyshev polynomial's highest power has the coefficient 2^(POWERS - 2).
    last, sizes = abs(terms[..., -1]) @ weights / 2 ** (POWERS - 2), abs(terms[..., 0]) @ weights
    return bool((np.isfinite(sizes) & (last < TOLERANCE * sizes)).all())


def _gathered(uses: Sequence[tuple[int, Expr | None, Expr]], terms: Floats, sums: Floats) -> Floats:
    """A use is a quantity's number, a leaf, and its derivative in that leaf; or None and itself."""
    found, totals = np.zeros((uses[-1][0] + 1, sums.shape[1])), terms @ sums[:, 0]
    chained = [k for k, (_, leaf, _) in enumerate(uses) if leaf is not None and leaf.op == "index"]
    found[[uses[k][0] for k in chained], 1:] = terms[chained] @ sums[:, 1:]
    for (number, leaf, _), total in zip(uses, totals, strict=True):
        if leaf is None or leaf.op == "parameter":
            found[number, 0 if leaf is None else 1 + leaf.detail] += total
    return found
