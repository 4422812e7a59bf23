"""The middle of a sandwich: outer products of scores, summed as the rows were sampled.

Clusters' summed scores are formed in batches of bounded size, never all the rows' scores at once.
"""

import itertools
import math
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ogive._ext.clusters import add_rows, members, sparse_outer, without_singles
from ogive._ext.codes import look_up
from ogive.engine.dataset import Groups, Local, Rows, Shards, Strata, total
from ogive.engine.design import Codes, Column, Floats, Ints, Mask
from ogive.engine.kernel import Kernel, RowKernel
from ogive.engine.sampling import Sampling

# A batch has at most this many numbers.
BATCH_SIZE = 1 << 24
SMALL_BATCH = 1 << 19
# A product that skips zeros is faster than BLAS when at most this share of the entries are not.
SPARSE_SHARE = 1 / 8

# Positions in `Rows.clusters`. They stand for the cells of those groupings, within any strata.
Ways: TypeAlias = tuple[int, ...]
# The outer products of clusters' scores, and in a survey each stratum's total score; or zeros.
Products: TypeAlias = tuple[Any, Any]


class Middle(NamedTuple):
    matrix: Floats
    outers: list[Floats]  # that of each grouping alone, or else of the units


def middle(kernels: Shards[Kernel], values: Floats, sampling: Sampling, nobs: float) -> Middle:
    """The variance of the total score at `values`, with Stata's finite-sample factors.

    With s_g the score of cluster g, one grouping gives G / (G - 1) sum s_g s_g'. Several give that
    for the cells of every subset of them, added if the subset is odd and else subtracted (Cameron,
    Gelbach and Miller). With no clusters, each unit is its own.
    """
    if sampling.survey is not None:
        matrix = _linearised(kernels, values, tuple(range(len(sampling.clusters))))
        return Middle(matrix, [matrix])
    if not sampling.clusters:
        units = nobs if sampling.panel is None else sampling.panel[1]
        outer = total(kernels, _unit_outer, values)
        return Middle(outer * (units / max(units - 1, 1)), [outer])
    terms, outers = [], []
    for sign, ways in signed_subsets(len(sampling.clusters)):
        (outer, _), count = _cell_products(kernels, values, ways)
        if len(ways) == 1:
            count = sampling.clusters[ways[0]][1]
            outers.append(outer)
        terms.append(sign * count / (count - 1) * outer)
    return Middle(np.sum(terms, axis=0), outers)


def signed_subsets(count: int) -> list[tuple[int, Ways]]:
    """The terms of inclusion and exclusion over this many groupings."""
    return [
        (1 if size % 2 else -1, ways)
        for size in range(1, count + 1)
        for ways in itertools.combinations(range(count), size)
    ]


def _linearised(kernels: Shards[Kernel], values: Floats, ways: Ways) -> Floats:
    """The sum over strata of c_h (sum s_i s_i' - t_h t_h' / n_h).

    s_i is a PSU's score, t_h their total, and c_h = n_h / (n_h - 1) (1 - n_h / N_h). A PSU with no
    row in the fit has a score of zero, and counts in n_h.
    """
    (outer, totals), _ = _cell_products(kernels, values, ways)
    strata = kernels.gather(_strata)[0]
    assert strata is not None
    return np.asarray(outer - _gram(totals * np.sqrt(strata.factors / strata.sampled)[:, None]))


def _strata(kernel: Kernel) -> Strata | None:
    return kernel.rows.strata and kernel.rows.strata.take(np.arange(0))


def _unit_outer(kernel: Kernel, values: Floats) -> Floats:
    return kernel.outer(values, 2)[2]


def _cell_products(kernels: Shards[Kernel], values: Floats, ways: Ways) -> tuple[Products, int]:
    """Also the number of cells. A cell within one shard is summed there; the rest are gathered."""
    if isinstance(kernels, Local):
        rows = kernels.part.rows
        if not ways and rows.panel is None and isinstance(kernels.part, RowKernel):
            return _lone_products(kernels.part, values, None), rows.length
        cells, is_new = rows.cells(ways), len(rows.groupings(ways)) > 1
        count = _occupied(rows, cells)
        return _products(kernels.part, values, cells.codes, cells.count, is_new), count
    if not ways:  # no unit is in two parts
        return total(kernels, _unshared_products, values, ways, np.arange(0)), 0
    keys, holders = np.unique(np.concatenate(kernels.gather(_keys, ways)), return_counts=True)
    shared, strata = keys[holders > 1], kernels.gather(_strata)[0]
    products = total(kernels, _unshared_products, values, ways, shared)
    batches = holders[holders > 1].cumsum() * len(values) // BATCH_SIZE
    for batch in np.split(shared, np.flatnonzero(np.diff(batches)) + 1) if len(shared) else ():
        found = [part for part in kernels.gather(_shared_scores, values, ways, batch) if part]
        sums = np.zeros((len(batch), found[0][1].shape[1]))
        for places, scores in found:
            sums[places] += scores
        if strata is not None:  # the stratum is a key's last digit
            codes = (batch % strata.groups.count).astype(np.int32)
            strata = replace(strata, groups=replace(strata.groups, codes=codes))
        products = _added(products, sums, strata)
    return products, len(keys)


def _occupied(rows: Rows, cells: Groups) -> int:
    """A row with a frequency of zero is not in the sample."""
    if rows.fweights is None or rows.fweights.all():
        return cells.count
    return int(np.count_nonzero(np.bincount(cells.codes, rows.fweights)))


def _products(
    kernel: Kernel, values: Floats, codes: Codes, count: int, overwrite: bool = True
) -> Products:
    """Of the clusters in one part. Rows whose code is `count` are left out."""
    rows, products = kernel.rows, (0.0, 0.0)
    # Most cells of two groupings have one row, and those need no summing.
    if isinstance(kernel, RowKernel) and count > rows.length // 4:
        if count == rows.length and members(codes, count).min() >= 0:
            return _lone_products(kernel, values, None)
        if found := without_singles(codes, count, rows.length // 8, overwrite):
            codes, count, alone = found
            products = _lone_products(kernel, values, alone)
    strata = rows.strata and rows.strata.of_clusters(codes, count)
    batches = _batch_count(kernel, codes, count, len(values))
    for number in range(batches):
        start, stop = count * number // batches, count * (number + 1) // batches
        within = strata and strata.take(np.arange(start, stop))
        products = _added(products, kernel.cluster_scores(values, codes, start, stop), within)
    return products


def _batch_count(kernel: Kernel, codes: Codes, count: int, size: int) -> int:
    """A batch stays a small part of the regressors' own size. Each takes a pass over its rows."""
    rows, numbers = kernel.rows, count * (size + 3)  # the drivers keep three spare slots
    least = max(SMALL_BATCH, 2 * size**2)  # each batch also adds up a whole matrix
    if not isinstance(kernel, RowKernel):  # it reads the rows that lie among them too
        most = max(4 * SMALL_BATCH, rows.length * min(size, 32) // 6)
    elif numbers <= least or (codes[1:] >= codes[:-1]).all():
        most = max(least, rows.length // 2)
    else:
        # The bytes a row that are left of a sixth of the regressors, after other groupings' codes.
        room = max(8 * min(size, 32) // 6 - 4 * len(rows.clusters[1:]), 4)
        most = rows.length * room // 8
        most = max(least, most - rows.length * (numbers > most))  # batches list their rows
    return math.ceil(numbers / min(most, BATCH_SIZE))


def _lone_products(kernel: RowKernel, values: Floats, alone: Mask | None) -> Products:
    """Of the rows that are marked as clusters of one, or of all."""
    rows, strata, totals = kernel.rows, kernel.rows.strata, np.zeros(())
    factors: Any = 1.0 if alone is None else alone
    if strata is not None:
        count = strata.groups.count
        codes = (
            strata.groups.codes if alone is None else np.where(alone, strata.groups.codes, count)
        )
        totals = kernel.cluster_scores(values, codes, 0, count)
        factors = look_up(np.append(strata.factors, 0), codes)
    if rows.fweights is not None:
        factors = factors * np.square(rows.fweights, dtype=float)
    return kernel.weighted_outer(values, factors), totals


def _added(products: Products, scores: Floats, strata: Strata | None) -> Products:
    """With these clusters too. Their scores are overwritten, and `strata` has a code for each."""
    outer, totals = products
    if strata is not None:
        totals = totals + np.zeros((strata.groups.count, scores.shape[1]))
        add_rows(scores, strata.groups.codes, totals)
        scores *= np.sqrt(strata.factors)[strata.groups.codes, None]
    gram = _gram(scores)
    gram += outer
    return gram, totals


def _gram(scores: Floats) -> Floats:
    """scores' scores. A small cluster has no score in most levels of a wide factor."""
    sample = scores[:: len(scores) // 64 + 1]
    if np.count_nonzero(sample) < SPARSE_SHARE * sample.size:
        return sparse_outer(scores)
    return scores.T @ scores


# Across the parts of a Dask frame, a cell goes by a key whose digits are its codes.


def _keyed_cells(rows: Rows, ways: Ways) -> tuple[Groups, Ints, Column]:
    """The cells, the numbers of those that have rows in this part, and their keys."""
    cells = rows.cells(ways)
    last = cells.members()
    if rows.fweights is not None:  # a cell whose rows have no frequency is not in the sample
        last[np.bincount(cells.codes, rows.fweights, cells.count) == 0] = -1
    present, groupings = np.flatnonzero(last >= 0), rows.groupings(ways)
    fits = math.prod(groups.count for groups in groupings) < 2**63
    keys = np.zeros(len(present), np.int64 if fits else object)
    for groups in groupings:
        keys = keys * groups.count + groups.codes[last[present]].astype(keys.dtype)
    return cells, present, keys


def _keys(kernel: Kernel, ways: Ways) -> Column:
    return _keyed_cells(kernel.rows, ways)[2]


def _renumbered(cells: Groups, wanted: Ints) -> Codes:
    """Each row's place among the wanted cells, or one past their end."""
    places = np.full(cells.count, len(wanted), dtype=np.int32)
    places[wanted] = np.arange(len(wanted))
    return places[cells.codes]


def _places(keys: Column, among: Column) -> tuple[Ints, Mask]:
    """Where keys stand among sorted ones, and whether they are there."""
    places = np.searchsorted(among, keys)
    return places, np.append(among, [-1])[places] == keys


def _unshared_products(kernel: Kernel, values: Floats, ways: Ways, shared: Column) -> Products:
    cells, present, keys = _keyed_cells(kernel.rows, ways)
    own = present[~_places(keys, shared)[1]]
    return _products(kernel, values, _renumbered(cells, own), len(own))


def _shared_scores(
    kernel: Kernel, values: Floats, ways: Ways, batch: Column
) -> tuple[Ints, Floats] | None:
    cells, present, keys = _keyed_cells(kernel.rows, ways)
    places, here = _places(keys, batch)
    if not here.any():
        return None
    codes = _renumbered(cells, present[here])
    return places[here], kernel.cluster_scores(values, codes, 0, int(here.sum()))
