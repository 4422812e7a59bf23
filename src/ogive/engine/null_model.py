"""The objective of a model with constants alone, in which rows with one outcome are alike."""

from dataclasses import replace

import numpy as np

from ogive._ext.codes import number_in_order
from ogive.engine.dataset import Groups, Local, Rows
from ogive.engine.estimator import estimator_of
from ogive.engine.objective import Objective

FEWEST_MERGED = 2000
MOST_CELLS = 1 << 16


def null_objective(objective: Objective) -> Objective:
    null = objective.constants_only()
    is_plain = estimator_of(null).has_few_outcomes() and null.restriction is None
    # Dask would merge a partition's rows again for each pass.
    if is_plain and isinstance(null.shards, Local) and null.length >= FEWEST_MERGED:
        null, weight = null.on(_merged), null.mean_weight * null.length
        null.mean_weight = weight / null.length
    return null


def _merged(rows: Rows) -> Rows:
    """One row for each combination of the outcomes, with the frequency and weight of them all."""
    if rows.panel is not None or rows.absorbed or any(x.offset is not None for x in rows.designs):
        return rows
    cells, count = np.zeros(rows.length, np.int32), 1
    for column in (*rows.outcomes, *(x.observed for x in rows.designs if x.observed is not None)):
        if (found := number_in_order(column, -1, MOST_CELLS // count)) is None:
            return rows
        codes, size = found[0], int(np.count_nonzero(found[1]))
        cells, count = codes if count == 1 else cells * size + codes, count * size
    counts = np.bincount(cells, rows.fweights, count).astype(np.float64)
    (used,) = counts.nonzero()
    weights = None if rows.weights is None else rows.tally(cells, count)[used] / counts[used]
    merged = rows.take(Groups(cells, count, "").members()[used].astype(np.intp))
    return replace(merged, fweights=counts[used], weights=weights)
