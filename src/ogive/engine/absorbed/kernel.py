"""A likelihood with absorbed effects, bound to one part of the data.

The drivers take out one dimension, whose levels are called groups. The other dimensions' effects
follow the slopes in one vector of coefficients. Values for each row are held by position in the
groups' layout, where padding repeats some rows with no weight.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ogive._ext.drivers.absorbed import AbsorbedDriver
from ogive._ext.drivers.conditional import ConditionalDriver
from ogive._ext.drivers.level_sums import explained_band
from ogive._ext.drivers.projection import COLUMN_MULTIPLE, projected_scores, sweep
from ogive._ext.drivers.spans import Layout
from ogive._ext.levels import totals
from ogive.config import thread_count
from ogive.engine.absorbed.levels import kept_rows
from ogive.engine.dataset import Groups, Rows
from ogive.engine.design import Codes, Column, Factor, Floats, Ints
from ogive.engine.kernel import (
    Family,
    Index,
    Kernel,
    Sums,
    Vector,
    bind_family,
    bind_indices,
    given_kernel,
)
from ogive.engine.locks import cached_property

if TYPE_CHECKING:
    from scipy import sparse

# A group's effect is solved when Newton's step is this short. That step is then taken as well.
EXACT = 1e-7
# Scattered rows are slow to read on every pass, so up to this many numbers are copied in order.
MOST_COPIED = 1 << 25


class WithinSums(NamedTuple):
    """Sums over the coefficients, with the groups' effects taken out."""

    loglik: float
    curvature: float  # of all the rows
    score: Floats
    information: Floats  # its first columns, or all
    raw: Floats  # the diagonal for the dummies, had the groups' effects been known


class Part:
    def __init__(
        self, index: Index, outcomes: Sequence[Vector], rows: Rows, slopes: int, first: int
    ) -> None:
        """`first` is the dimension whose levels are the groups."""
        self.rows, self.slopes, self.size = rows, slopes, slopes
        self.groups, self.others = rows.absorbed[first], [*rows.absorbed]
        del self.others[first]
        self.group_levels = None
        if self.groups.count > rows.length:  # most are in other parts
            self.group_levels, codes = np.unique(self.groups.codes, return_inverse=True)
            self.groups = Groups(codes.astype(np.int32), len(self.group_levels), self.groups.name)
        kept = kept_rows(rows).view(np.uint8)
        self.layout = Layout(np.ascontiguousarray(self.groups.codes), self.groups.count, kept)
        self.order = self.layout.order

        assert index.design is not None
        effects = []
        for groups in self.others:
            effects.append((groups.codes, range(self.size, self.size + groups.count)))
            self.size += groups.count
        self._index = index._replace(design=replace(index.design, offset=None), effects=effects)
        # The layout has left out the rows that a mask would.
        is_mask = rows.fweights is not None and rows.fweights.dtype == bool
        weighed = Rows((index.design,), (), None if is_mask else rows.fweights, rows.weights)
        is_copied = self._is_worth_copying(len(index.design.terms))
        if is_copied:
            weighed = weighed.take(self.order.astype(np.intp))
            outcomes = [vector[self.order] if np.ndim(vector) else vector for vector in outcomes]  # type: ignore[index]
            effects = [(codes[self.order], slots) for codes, slots in effects]
        bound = index._replace(design=weighed.designs[0], effects=effects)
        self.indices = bind_indices([bound], outcomes, weighed, self.size)
        if not is_copied:
            self.indices.read_in(self.order)
        self.weighed = replace(rows, fweights=None) if is_mask else rows

    def _is_worth_copying(self, columns: int) -> bool:
        if not 1 << 16 < self.rows.length * columns <= MOST_COPIED:
            return False
        sample = self.groups.codes[self.rows.length // 2 :][:2000]
        return bool(np.count_nonzero(abs(np.diff(sample)) > 8) > len(sample) / 2)

    def moments(
        self, coefficients: Floats, columns: int, stride: int, tolerance: float
    ) -> WithinSums:
        """Over one block of rows in `stride`, with that many columns of the information."""
        raise NotImplementedError

    def scores(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Each position's weighted score and curvature in its index."""
        raise NotImplementedError

    def curvatures(self, coefficients: Floats) -> Floats:
        return self.scores(coefficients)[1]

    def holds_clusters(self, codes: Codes) -> bool:
        """Whether these clusters are the groups, renumbered over those that were kept."""
        numbers = (self.layout.group_sizes > 0).cumsum(dtype=np.int32) - np.int32(1)
        for rows in (
            (slice(self.order[0], self.order[0] + 1000), slice(None)) if len(self.order) else ()
        ):
            differs = numbers.take(self.groups.codes[rows]) != codes[rows]
            if (differs & kept_rows(self.rows)[rows]).any():
                return False
        return True

    @cached_property
    def codes(self) -> Codes:
        """By other dimension and position, with all their levels numbered together."""
        codes, start = np.empty((len(self.others), len(self.order)), np.int32), 0
        for vector, groups in zip(codes, self.others, strict=True):
            np.add(groups.codes.take(self.order), start, out=vector)
            start += groups.count
        return codes

    @cached_property
    def weights(self) -> Floats:
        """By position: both kinds together, and zero in the padding."""
        weights, real = self.weighed.all_weights(), self.layout.real()
        return (
            real.astype(np.float64) if weights is None else weights.take(self.order) * (real * 1.0)
        )

    def index_change(self, change: Floats) -> Floats:
        """What a change of the coefficients adds to each row's index."""
        rows = Rows(self.rows.designs, ())
        return np.array(given_kernel([self._index], (), rows, self.size).index_values(change)[0])

    def by_level(self, values: Floats) -> tuple[Ints, Floats]:
        """From a value for each group, the levels that have kept rows and their values."""
        used = np.flatnonzero(self.layout.group_sizes)
        levels = used if self.group_levels is None else self.group_levels[used].astype(np.intp)
        return levels, values[used]

    def by_row(self, values: Floats, dropped: float) -> Floats:
        """From values by position."""
        vector = np.full(self.rows.length + 1, dropped)
        vector[self._rows] = values
        return vector[:-1]

    @cached_property
    def _rows(self) -> Codes:
        """Each position's row, or for the padding one past the last."""
        return np.where(self.layout.real(), self.order, np.int32(self.rows.length))


class AbsorbedPart(Part):
    """Each group's effect is estimated."""

    def __init__(
        self,
        family: Family,
        link: Callable[[Floats], Floats],
        index: Index,
        outcomes: Sequence[Vector],
        rows: Rows,
        slopes: int,
        first: int,
    ) -> None:
        """`link` takes a group's mean outcome to a guess at its mean index."""
        super().__init__(index, outcomes, rows, slopes, first)
        assert index.design is not None
        groups, kept = self.groups, kept_rows(rows).view(np.uint8)
        with np.errstate(all="ignore"):  # in the groups that were dropped
            sums = totals(groups.codes, groups.count, rows.outcomes[0], kept)
            starts = np.nan_to_num(link(sums / self.layout.group_sizes), posinf=0, neginf=0)
        terms = zip(index.design.starts(), index.design.terms, strict=True)
        lookups = [start for start, term in terms if isinstance(term, Factor)]
        if index.basis is not None and index.basis.within is not None:
            lookups = [0]
        self.driver = AbsorbedDriver(
            self.indices,
            bind_family(family, [index]),
            self.layout,
            starts,
            min(lookups, default=slopes),
        )
        self._last: tuple[Floats, Floats] | None = None
        self._solved: Floats | None = None  # where the driver's effects are exact

    def moments(
        self, coefficients: Floats, columns: int, stride: int, tolerance: float
    ) -> WithinSums:
        # A sparse solver is about to ask for the curvatures.
        curvatures = np.empty(len(self.order)) if columns < self.size else None
        sums = self.driver.sums(
            coefficients, columns, stride, tolerance, thread_count(), curvatures=curvatures
        )
        self._solved = coefficients if stride == 1 and tolerance <= EXACT else None
        self._last = None if curvatures is None else (coefficients, curvatures)
        return WithinSums(*sums)

    def given_moments(self, scores: Floats, curvatures: Floats, columns: int) -> WithinSums:
        """Those of weighted least squares of scores / curvatures on the regressors and dummies."""
        zeros, threads = np.zeros(self.size), thread_count()
        return WithinSums(
            *self.driver.sums(zeros, columns, 1, 0, threads, scores, curvatures, True)
        )

    def fitted_indices(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Each position's index, with its effects, and a new array of the weights."""
        self.solved_effects(coefficients)
        return self.driver.fitted_indices(coefficients, thread_count())

    def scores(self, coefficients: Floats) -> tuple[Floats, Floats]:
        scores, curvatures = np.empty((2, len(self.order)))
        self.driver.sums(coefficients, -1, 1, EXACT, thread_count(), scores, curvatures)
        self._solved = coefficients
        return scores, curvatures

    def curvatures(self, coefficients: Floats) -> Floats:
        if self._last is not None and np.array_equal(self._last[0], coefficients):
            return self._last[1]
        return super().curvatures(coefficients)

    def solved_effects(self, coefficients: Floats) -> Floats:
        """Each group's effect, for the regressors as they are read; NaN if it has no kept rows."""
        if self._solved is None or not np.allclose(self._solved, coefficients, 0, EXACT):
            self.driver.sums(coefficients, -1, 1, EXACT, thread_count())
            self._solved = coefficients
        return self.driver.effects

    def group_effects(self, coefficients: Floats) -> tuple[Ints, Floats]:
        return self.by_level(self.solved_effects(coefficients))


class ConditionalPart(Part):
    """Each group's effect is conditioned away. The outcome is coded from 0 to `levels` - 1."""

    def __init__(self, levels: int, index: Index, rows: Rows, slopes: int, first: int) -> None:
        super().__init__(index, rows.outcomes, rows, slopes, first)
        sizes, kept = self.layout.group_sizes, kept_rows(rows).view(np.uint8)
        has_one_choice = levels == 2 and (
            np.count_nonzero(rows.outcomes[0] * kept.view(bool)) == np.count_nonzero(sizes)
        )
        self.driver = ConditionalDriver(self.indices, self.layout, levels, has_one_choice)
        # What a row's curvature would be, near enough to tell a real variance from rounding.
        weights = self.weighed.all_weights()
        self._curvature = float(sizes.sum() if weights is None else weights.sum()) / 4
        weights = kept.view(np.int8) if weights is None else weights.astype(float, copy=False)
        sums = [totals(groups.codes, groups.count, weights, kept) / 4 for groups in self.others]
        self._raw = np.concatenate([np.zeros(slopes), *sums])

    def moments(
        self, coefficients: Floats, columns: int, stride: int, tolerance: float
    ) -> WithinSums:
        loglik, score, hessian, _ = self.driver.sums(coefficients, stride, thread_count())
        return WithinSums(loglik, self._curvature / stride, score, -hessian, self._raw / stride)

    def scores(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """A group's scores sum to zero, so any weights serve as curvatures."""
        return self.driver.sums(coefficients, 1, thread_count(), True)[3], self.weights


class Projection:
    """Least squares on the dummies in one part, with these weights by position."""

    def __init__(self, part: Part, weights: Floats) -> None:
        self.part, self.weights = part, weights

    def times(self, vectors: Floats) -> Floats:
        """S c, where S is the other dimensions' information with the groups' effects taken out."""
        count = vectors.shape[1]
        padded = np.zeros((len(vectors), count + -count % COLUMN_MULTIPLE))
        np.negative(vectors, out=padded[:, :count])
        part = self.part
        return sweep(part.layout, part.codes, self.weights, padded, thread_count())[:, :count]

    def explained(self, places: Codes, depth: int) -> Floats:
        """A band of what the groups' effects take from S, with the levels in these places."""
        part = self.part
        return explained_band(part.layout, part.codes, self.weights, places, depth, thread_count())

    def right_side(self, values: Floats) -> Floats:
        """The r of S c = r, for the regression of values / weights on all the dummies."""
        zeros = np.zeros(self.part.size - self.part.slopes)
        return self._swept(values, zeros, None) if len(zeros) else zeros

    def fitted(self, values: Floats, solution: Floats) -> Floats:
        """That regression's fit at each position, given its c. It is zero in the padding."""
        fitted = np.zeros(len(values))
        self._swept(values, solution, fitted)
        return fitted

    def _swept(self, values: Floats, solution: Floats, fitted: Floats | None) -> Floats:
        padded, part = np.zeros((len(solution), COLUMN_MULTIPLE)), self.part
        padded[:, 0] = solution
        threads = thread_count()
        return sweep(part.layout, part.codes, self.weights, padded, threads, values, fitted)[:, 0]

    def matrix(self, most: float) -> "sparse.csr_array | None":
        """S itself, unless it might have more than `most` entries for each row."""
        from scipy import sparse

        part, levels = self.part, self.part.size - self.part.slopes
        dimensions, length = part.codes.shape
        groups = part.groups.codes.take(part.order)
        cells = sparse.csr_array(
            (np.tile(self.weights, dimensions), (np.tile(groups, dimensions), part.codes.ravel())),
            (part.groups.count, levels),
        )
        cells.eliminate_zeros()
        if np.square(np.diff(cells.indptr), dtype=np.float64).sum() > most * length:
            return None
        whole: sparse.csr_array = sparse.diags_array(cells.sum(axis=0)).tocsr()
        for a in range(dimensions):
            for b in range(a):
                pairs = sparse.csr_array((self.weights, part.codes[[a, b]]), (levels, levels))
                whole += pairs + pairs.T
        shares = sparse.diags_array(dimensions / np.maximum(cells.sum(axis=1), 1e-290)) @ cells
        return sparse.csr_array(whole - cells.T @ shares)


class Effects(NamedTuple):
    """The other dimensions' effects at some slopes, and how they fall as each slope rises."""

    slopes: Floats
    others: Floats
    loadings: Floats

    def coefficients(self, slopes: Floats | None = None) -> Floats:
        """At other slopes, to first order."""
        if slopes is None:
            return np.concatenate([self.slopes, self.others])
        return np.concatenate([slopes, self.others - self.loadings @ (slopes - self.slopes)])


class ProjectedKernel(Kernel):
    """A part's scores in the slopes alone: v x~, with x~ what all the dummies leave of x.

    They are exact at the slopes where `effects` was found. A unit is a row, or else a panel.
    """

    def __init__(self, part: Part, effects: Effects) -> None:
        self.part, self.effects, self.rows = part, effects, part.rows
        self._last: tuple[Floats, Floats, Floats] | None = None

    def _vectors(self, theta: Floats) -> tuple[Floats, Floats]:
        """The scores and the curvatures, by position."""
        if self._last is None or not np.array_equal(self._last[0], theta):
            self._last = theta.copy(), *self.part.scores(self.effects.coefficients(theta))
        return self._last[1:]

    def _sums(self, theta: Floats, *options: Any) -> Floats:
        part, loadings = self.part, np.ascontiguousarray(self.effects.loadings)
        vectors, threads = self._vectors(theta), thread_count()
        return projected_scores(part.indices, part.layout, loadings, *vectors, threads, *options)

    def outer_with(self, theta: Floats, further: Floats) -> Floats:
        """The rows' outer products of v (x~, p), where `further` has a row for each p."""
        return self._sums(theta, None, 0, 0, False, further)

    def evaluate(self, theta: Floats, order: int, subsample_stride: int) -> Sums:
        raise TypeError("The effects are maximised over all parts at once, by the objective.")

    def outer(self, theta: Floats, power: int) -> Sums:
        """The sampling weights are always squared. A group's frequency repeats it."""
        if self.rows.panel is None:
            return 0.0, np.zeros(len(theta)), self._sums(theta)
        groups = self.part.groups
        scores = self._sums(theta, groups.codes, 0, groups.count, True)
        repeats = np.ones(groups.count)
        if (fweights := self.part.weighed.fweights) is not None:
            repeats = np.maximum(groups.value_in_each(fweights), 1)
        return 0.0, scores.sum(axis=0), scores.T @ (scores / repeats[:, None])

    def cluster_scores(self, theta: Floats, codes: Column, start: int, stop: int) -> Floats:
        codes = np.ascontiguousarray(codes, np.int32)
        return self._sums(theta, codes, start, stop, self.part.holds_clusters(codes))

    def scores(self, theta: Floats) -> Floats:
        """Only of the rows, or panels, that were kept."""
        if self.rows.panel is not None:
            return super().scores(theta)
        kept = kept_rows(self.rows)
        codes = kept.cumsum(dtype=np.int32) - np.int32(1)
        return self._sums(theta, codes, 0, int(kept.sum()), True)

    def derivatives(self, theta: Floats) -> Floats:
        scores, weights = self._vectors(theta)[0], self.part.weights
        return self.part.by_row(scores / np.where(weights > 0, weights, 1), np.nan)[None]
