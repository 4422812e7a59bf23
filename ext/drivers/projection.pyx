"""Weighted least squares on the dummies of absorbed effects, for values held by position.

The groups of a layout are taken out exactly. The other dimensions' coefficients are given, and the
normal equations' residuals come back, which is what an iterative solver needs.
"""

import numpy as np

from libc.string cimport memcpy, memset

from ogive._ext.drivers.gram cimport Lines, add_gram
from ogive._ext.drivers.indices cimport Indices, Plan, block_size, carve, lines_of
from ogive._ext.drivers.lanes cimport LANES, NO_LANES, Lanes, padded
from ogive._ext.drivers.schedule cimport run
from ogive._ext.drivers.spans cimport (
    WIDEST, Cursor, Layout, Span, Table, add_down, add_products, clear, enter, fold, reciprocal,
    shift, visit,
)
from ogive._ext.math.block cimport BLOCK, STRIDE

# The columns of a sweep must number a multiple of this.
COLUMN_MULTIPLE = LANES

ctypedef struct Sweep:
    const Table* table
    Py_ssize_t length
    int dimensions, columns
    const int* codes             # by dimension and position, numbering all their levels together
    const double* weights
    const double* coefficients   # by level and column
    const double* values         # NULL, or by position, for the first column
    double* fitted               # NULL, or by position, for the first column


cdef inline Lanes others(const Sweep* job, Py_ssize_t position, int across, int c) noexcept nogil:
    cdef Lanes total = NO_LANES
    cdef Py_ssize_t d
    for d in range(job.dimensions):
        total += (<const Lanes*>job.coefficients)[
            <Py_ssize_t>job.codes[d * job.length + position] * across + c
        ]
    return total


cdef void sweep_group(
    const Sweep* job, Py_ssize_t start, Py_ssize_t step, int size, double* sums
) noexcept nogil:
    cdef int across = job.columns // LANES, c, t
    cdef Py_ssize_t d, i, at
    cdef double weight = 0, value = 0
    cdef Lanes mean, fit
    for t in range(size):
        weight += job.weights[start + t * step]
    for t in range(size if job.values else 0):
        value += job.values[start + t * step]
    weight = reciprocal(weight)
    for c in range(across):
        mean = NO_LANES
        for t in range(size):
            mean += job.weights[start + t * step] * others(job, start + t * step, across, c)
        mean = (value - mean) * weight
        for t in range(size):
            i = start + t * step
            fit = mean + others(job, i, across, c)
            if job.fitted:
                job.fitted[i] = (<double*>&fit)[0]
            fit = (job.values[i] if job.values else 0.0) - job.weights[i] * fit
            for d in range(job.dimensions):
                at = <Py_ssize_t>job.codes[d * job.length + i] * across + c
                (<Lanes*>sums)[at] = (<Lanes*>sums)[at] + fit


cdef void sweep_piece(const void* data, Py_ssize_t piece, double* _, double* sums) noexcept nogil:
    cdef const Sweep* job = <const Sweep*>data
    cdef const Span* span
    cdef int g, number
    for number in range(job.table.pieces[piece], job.table.pieces[piece + 1]):
        span = &job.table.spans[number]
        for g in range(span.width):
            sweep_group(
                job, span.start + g, 1 if span.folded else span.width,
                job.table.sizes[span.first_lane + g], sums,
            )


def sweep(
    Layout layout not None, const int[:, ::1] codes, const double[::1] weights,
    const double[:, ::1] coefficients, int threads, const double[::1] values=None,
    double[::1] fitted=None,
):
    """D'(u - w f), where f = D c plus the group's sum of u - w D c over its sum of w.

    D is the other dimensions' dummies, c the coefficients, and u the values or else zero. So f is
    the projection of u / w once the result is zero. With `values` or `fitted`, only the first
    column counts. The padding's positions are neither read nor written.
    """
    cdef Py_ssize_t length = len(layout.order), levels = coefficients.shape[0]
    cdef int columns = coefficients.shape[1]
    if columns % LANES or ((values is not None or fitted is not None) and columns != LANES):
        raise ValueError(f"{columns} columns do not fill the vectors")
    if codes.shape[1] != length or len(weights) != length:
        raise ValueError("the arrays and the layout do not match")
    cdef Sweep job = Sweep(
        &layout.table, length, codes.shape[0], columns, &codes[0, 0], &weights[0],
        &coefficients[0, 0], NULL, NULL,
    )
    if values is not None:
        job.values = &values[0]
    if fitted is not None:
        job.fitted = &fitted[0]
    cdef double row_ns = 2 + 0.5 * columns * job.dimensions
    total = run(sweep_piece, &job, layout.schedule(1, row_ns, 0, levels * columns), threads)
    return total.reshape(levels, columns)


ctypedef struct Scores:
    const Plan* plan
    const Table* table
    const double* theta
    int slopes, lines       # the slopes' and then the further ones
    const double* further   # by line and position
    const double* loadings  # by level and slope: the regression of that regressor on the levels
    const double* v
    const double* o
    const int* slots
    const int* codes        # by row: its cluster; NULL for the outer product
    int first, end          # the clusters that are wanted
    double* result          # NULL if a cluster may span groups, and so threads


cdef void regressors(const Scores* job, const Cursor* at, double* x) noexcept nogil:
    """A line for each slope: its regressor, less what the other dimensions explain."""
    cdef Lines plain = lines_of(at.plan, &at.block, 0)
    cdef const double* loading
    cdef Py_ssize_t slot
    cdef int rows = at.block.rows, i, j, k
    memset(x, 0, job.slopes * STRIDE * sizeof(double))
    for j in range(plain.count):
        for i in range(rows):
            x[plain.slots[j] * STRIDE + i] = plain.values[j * STRIDE + i]
    for j in range(at.plan.lookups):
        for i in range(rows):
            slot = at.block.slots[j * STRIDE + i]
            if slot < job.slopes:
                x[slot * STRIDE + i] += (
                    at.block.values[j * STRIDE + i] if at.plan.lookup[j].values.data else 1
                )
            elif slot < at.plan.parameters:
                loading = job.loadings + (slot - job.slopes) * job.slopes
                for k in range(job.slopes):
                    x[k * STRIDE + i] -= loading[k]


cdef void add_block(const Scores* job, Cursor* at, const double* x, double* sums) noexcept nogil:
    cdef const double* v = job.v + at.start
    cdef Lines lines = Lines(x, job.slots, job.lines)
    cdef double weight[BLOCK]
    cdef double* target
    cdef int i, k, code
    if not job.codes:
        for i in range(at.block.rows):
            weight[i] = 0.5 * v[i] * v[i] * reciprocal(at.block.fweight[i])
        add_gram(
            lines, lines, weight, at.block.rows, at.block.strip, sums, job.lines, &at.block.ahead
        )
        return
    for i in range(at.block.rows):
        code = job.codes[at.table.order[at.start + i]]
        if job.first <= code < job.end and v[i] != 0:
            target = job.result if job.result else sums
            target += <Py_ssize_t>(code - job.first) * job.lines
            for k in range(job.lines):
                target[k] += v[i] * x[k * STRIDE + i]


cdef void add_scores(const void* data, Py_ssize_t piece, double* work, double* sums) noexcept nogil:
    cdef const Scores* job = <const Scores*>data
    cdef Cursor at
    cdef double total[WIDEST]
    cdef int g, k, number, part
    at.plan, at.table, at.theta, at.block = job.plan, job.table, job.theta, carve(job.plan, work)
    cdef double* x = at.block.end
    cdef double* means = x + job.lines * STRIDE
    for number in range(job.table.pieces[piece], job.table.pieces[piece + 1]):
        enter(&at, number)
        clear(total, at.width)
        clear(means, job.slopes * WIDEST)
        for part in range(at.parts):
            visit(&at, part)
            regressors(job, &at, x)
            add_down(&at, job.o + at.start, total)
            for k in range(job.slopes):
                add_products(&at, x + k * STRIDE, job.o + at.start, means + k * WIDEST)
        fold(&at, total)
        for g in range(at.width):
            total[g] = reciprocal(total[g])
        for k in range(job.slopes):
            fold(&at, means + k * WIDEST)
            for g in range(at.width):
                means[k * WIDEST + g] *= total[g]
        for part in range(at.parts):
            if visit(&at, part):
                regressors(job, &at, x)
            for k in range(job.slopes):
                shift(&at, x + k * STRIDE, -1, means + k * WIDEST, x + k * STRIDE)
            for k in range(job.lines - job.slopes):
                memcpy(
                    x + (job.slopes + k) * STRIDE, job.further + k * job.plan.length + at.start,
                    at.block.rows * sizeof(double),
                )
            add_block(job, &at, x, sums)


def projected_scores(
    Indices indices not None, Layout layout not None, const double[:, ::1] loadings,
    const double[::1] scores, const double[::1] curvatures, int threads,
    const int[::1] codes=None, int first=0, int end=0, bint nested=False,
    const double[:, ::1] further=None,
):
    """The sums of v x~ in the clusters from `first` up to `end`; or with no `codes`, the sum of
    its outer products over the frequency weights. x~ is x less its projection on all the effects.

    `nested` promises that no cluster has rows in two groups. x~ is followed by any `further`
    variables, which are given by position.
    """
    cdef const Plan* plan = &indices.plan
    cdef int slopes = loadings.shape[1]
    cdef int lines = slopes + (0 if further is None else further.shape[0])
    if lines > slopes and further.shape[1] != plan.length:
        raise ValueError("the arrays and the layout do not match")
    if not plan.length == len(layout.order) == len(scores) == len(curvatures):
        raise ValueError("the arrays and the layout do not match")
    cdef const double[::1] theta = np.zeros(plan.size)
    cdef const int[::1] slots = np.arange(lines, dtype=np.int32)
    result = np.zeros((lines if codes is None else end - first, lines))
    if not result.size:
        return result
    cdef double[:, ::1] written = result
    nested = nested and codes is not None
    cdef Scores job = Scores(
        plan, &layout.table, &theta[0], slopes, lines, NULL, &loadings[0, 0], &scores[0],
        &curvatures[0], &slots[0], NULL, first, end, NULL,
    )
    if lines > slopes:
        job.further = &further[0, 0]
    if codes is not None:
        job.codes = &codes[0]
    if nested:
        job.result = &written[0, 0]
    cdef Py_ssize_t work = block_size(plan) + padded(lines) * (STRIDE + WIDEST)
    cdef Py_ssize_t sums = 0 if nested else result.size
    total = run(add_scores, &job, layout.schedule(1, 4 + 2.0 * lines, work, sums), threads)
    if nested:
        return result
    total = total.reshape(result.shape)
    return total + total.T if codes is None else total
