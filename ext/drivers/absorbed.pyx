"""The absorbed driver: a one-index family with an effect for each group, concentrated out.

With a row's score v and curvature o, each group's effect solves sum v = 0. What remains has the
score sum v x~ and the information sum o x~ x~', where x~ is x less its o-weighted group mean.
Further dimensions of effects are lookups among the parameters, after the slopes.
"""

import numpy as np

from libc.math cimport isfinite
from libc.string cimport memcpy

from ogive._ext.drivers.gram cimport Lines, add_by_code, add_dots, add_gram
from ogive._ext.drivers.indices cimport Indices, Plan, block_size, carve, lines_of, times_values
from ogive._ext.drivers.lanes cimport PADDING, dot, padded, sum_of
from ogive._ext.drivers.response cimport Response, ScaledFamily, respond, response_work
from ogive._ext.drivers.schedule cimport run
from ogive._ext.drivers.spans cimport (
    WIDEST, Cursor, Layout, Outer, Search, Table, add_down, add_products, add_sums_by_group,
    advance, begin_search, carve_outer, clear, enter, flush, fold, outer_size, reciprocal, reserve,
    shift, visit,
)
from ogive._ext.math.block cimport BLOCK, STRIDE, Input, Output, first, second

cdef int MOST_STEPS = 100

ctypedef struct Job:
    const Plan* plan
    const Table* table
    const Response* response
    const double* theta
    Py_ssize_t subsample_stride
    Py_ssize_t columns   # of the information, which has a row for every slot; -1 for no sums
    int lowest           # the lookups' first slot if they are few, or else the plan's size
    bint has_sparse_means  # whether many lookups' group means enter those columns
    double tolerance
    double* centres      # by lane: its mean index, from which the next pass starts
    double* effects      # by group
    bint given           # whether the scores and curvatures below are inputs
    double* index        # each NULL, or with an entry for each position
    double* scores
    double* curvatures

ctypedef struct Pass:
    const Job* job
    Cursor at
    Search search
    Outer outer
    double loglik
    double slope[WIDEST]
    double curvature[WIDEST]
    double inverse[WIDEST]
    double* index        # with the effect
    double* out          # the family's
    double* v            # weighted, as is o
    double* o
    double* means        # by regressor and lane
    double* totals       # by slot: one group's sum of o x
    int* seen
    int* touched         # the slots that have a total
    int touches
    double* room


cdef void weigh(int rows, Input weight, Input out, Output v, Output o) noexcept nogil:
    cdef int i
    for i in range(rows):
        v[i], o[i] = weight[i] * out[first(0) + i], -weight[i] * out[second(1, 0, 0) + i]


cdef void respond_here(Pass* p) noexcept nogil:
    cdef Cursor* at = &p.at
    cdef int rows = at.block.rows
    if p.job.given:
        memcpy(p.v, p.job.scores + at.start, rows * sizeof(double))
        memcpy(p.o, p.job.curvatures + at.start, rows * sizeof(double))
        return
    shift(at, at.block.index, 1, p.search.value, p.index)
    respond(p.job.response, rows, 2, p.index, at.block.outcome, p.out, p.room)
    weigh(rows, at.block.weight, p.out, p.v, p.o)


cdef void sum_groups(Pass* p) noexcept nogil:
    cdef Cursor* at = &p.at
    cdef int part
    clear(p.slope, at.width)
    clear(p.curvature, at.width)
    p.loglik = 0
    for part in range(at.parts):
        visit(at, part)
        respond_here(p)
        add_down(at, p.v, p.slope)
        add_down(at, p.o, p.curvature)
        p.loglik += dot(p.out, at.block.weight, at.block.rows)
    fold(at, p.slope)
    fold(at, p.curvature)


cdef void solve_effects(Pass* p) noexcept nogil:
    """Each search starts where the group's mean index is what it was in the last pass."""
    cdef Cursor* at = &p.at
    cdef double* centres = p.job.centres + at.span.first_lane
    cdef double mean[WIDEST]
    cdef double share = 1.0 / (<double>at.span.depth * (at.width if at.folded else 1)), effect
    cdef int g, part, _
    clear(mean, at.width)
    for part in range(at.parts):
        visit(at, part)
        add_down(at, at.block.index, mean)
    fold(at, mean)
    for g in range(at.width):
        p.search.value[g] = centres[g] - share * mean[g]
    begin_search(&p.search, at.width)
    for _ in range(MOST_STEPS):
        sum_groups(p)
        if not advance(&p.search, at.width, p.slope, p.curvature, p.job.tolerance):
            break
    for g in range(at.width):
        effect = p.search.value[g] + p.search.step[g]
        if at.sizes[g]:
            p.loglik += 0.5 * p.slope[g] * p.search.step[g]
            p.job.effects[at.table.groups[at.span.first_lane + g]] = effect
        if isfinite(effect + p.loglik):
            centres[g] = effect + share * mean[g]


cdef void touch(Pass* p, int lane) noexcept nogil:
    """Add one group's rows in this block to the totals of their lookups."""
    cdef const Cursor* at = &p.at
    cdef const double* values
    cdef int step = 1 if at.folded else at.width, i, j, slot
    for j in range(at.plan.lookups):
        values = at.block.values + j * STRIDE if at.plan.lookup[j].values.data else NULL
        i = lane
        while i < at.block.rows:
            slot = at.block.slots[j * STRIDE + i]
            p.touched[p.touches] = slot
            p.touches += not p.seen[slot]
            p.seen[slot] = True
            p.totals[slot] += p.o[i] * (values[i] if values else 1)
            i += step


cdef void subtract_touched(Pass* p, double inverse, double* matrix) noexcept nogil:
    """Take m m' / sum o from the information, where m is the group's totals."""
    cdef Py_ssize_t columns = p.job.columns
    cdef double scaled
    cdef int a, b, slot, other
    for a in range(p.touches):
        slot = p.touched[a]
        scaled = p.totals[slot] * inverse
        if slot < columns:
            matrix[slot * columns + slot] -= 0.5 * scaled * p.totals[slot]
            for b in range(a):
                matrix[p.touched[b] * columns + slot] -= scaled * p.totals[p.touched[b]]
            for b in range(a + 1, p.touches if columns < p.job.plan.size else 0):
                other = p.touched[b]
                if other >= columns:
                    matrix[other * columns + slot] -= scaled * p.totals[other]
    for a in range(p.touches):
        p.totals[p.touched[a]], p.seen[p.touched[a]] = 0, False
    p.touches = 0


cdef void take_means(Pass* p, double* matrix) noexcept nogil:
    """Find the plain regressors' group means. Lookups stay sparse, so theirs go in the matrix."""
    cdef Cursor* at = &p.at
    cdef Lines x = lines_of(at.plan, &at.block, 0)
    cdef bint is_dense = p.job.lowest < at.plan.size
    cdef int groups = 1 if at.folded else at.width, place = 0, g, j, part
    for j in range(x.count):
        clear(p.means + j * WIDEST, at.width)
    if is_dense:
        place = reserve(at, &p.outer, 1, matrix)
        for g in range(groups):
            p.outer.weights[place + g] = -0.5 * p.inverse[g]
    for part in range(at.parts):
        if visit(at, part):
            respond_here(p)
        for j in range(x.count):
            add_products(at, x.values + j * STRIDE, p.o, p.means + j * WIDEST)
        if is_dense:
            add_sums_by_group(at, Lines(NULL, NULL, 0), p.o, &p.outer, place)
        for g in range(groups if p.job.has_sparse_means else 0):
            touch(p, g)
            if part == at.parts - 1:
                subtract_touched(p, p.inverse[g], matrix)
    for j in range(x.count):
        fold(at, p.means + j * WIDEST)
        for g in range(at.width):
            p.means[j * WIDEST + g] *= p.inverse[g]


cdef void add_lookups(Pass* p, Lines x, double* score, double* raw, double* matrix) noexcept nogil:
    cdef const Cursor* at = &p.at
    cdef Py_ssize_t columns = p.job.columns
    cdef double room[3][BLOCK]
    cdef const double* v
    cdef const double* once
    cdef const double* twice
    cdef const int* slots
    cdef const int* others
    cdef int rows = at.block.rows, i, j, k, t, low
    for j in range(at.plan.lookups):
        slots = at.block.slots + j * STRIDE
        v = times_values(at.plan, &at.block, j, p.v, room[0])
        once = times_values(at.plan, &at.block, j, p.o, room[1])
        twice = times_values(at.plan, &at.block, j, once, room[2])
        if at.width > PADDING and j == at.period:
            for t in range(at.depth):
                i = t * at.width
                score[slots[i]] += sum_of(v + i, at.width)
                raw[slots[i]] += sum_of(twice + i, at.width)
                add_dots(
                    Lines(x.values + i, x.slots, x.count), once + i, at.width,
                    matrix + slots[i] * columns,
                )
        else:
            for i in range(rows):
                score[slots[i]] += v[i]
                raw[slots[i]] += twice[i]
            add_by_code(x, once, slots, rows, matrix, columns)
        for k in range(j):
            others = at.block.slots + k * STRIDE
            twice = times_values(at.plan, &at.block, k, once, room[2])
            for i in range(rows):
                low = min(slots[i], others[i])
                if low < columns:
                    matrix[max(slots[i], others[i]) * columns + low] += twice[i]


cdef void finish_block(Pass* p, double* score, double* raw, double* matrix) noexcept nogil:
    cdef Cursor* at = &p.at
    cdef Lines x = lines_of(at.plan, &at.block, 0)
    cdef double* half = at.block.factor
    cdef int rows = at.block.rows, g, i, j, t
    # The last step of each effect is taken to first order.
    for t in range(at.depth):
        for g in range(at.width):
            p.v[t * at.width + g] -= p.o[t * at.width + g] * p.search.step[g]
    if p.job.scores and not p.job.given:
        memcpy(p.job.scores + at.start, p.v, rows * sizeof(double))
    if p.job.curvatures and not p.job.given:
        memcpy(p.job.curvatures + at.start, p.o, rows * sizeof(double))
    if p.job.columns < 0:
        return
    for j in range(x.count):
        shift(at, x.values + j * STRIDE, -1, p.means + j * WIDEST, <double*>x.values + j * STRIDE)
    for i in range(rows):
        half[i] = 0.5 * p.o[i]
    if x.count:
        add_dots(x, p.v, rows, score)
        add_gram(x, x, half, rows, at.block.strip, matrix, p.job.columns, &at.block.ahead)
    add_lookups(p, x, score, raw, matrix)


cdef Py_ssize_t work_size(const Job* job) noexcept nogil:
    cdef const Plan* plan = job.plan
    return (
        block_size(plan) + 6 * STRIDE + plan.lines * WIDEST + 3 * padded(plan.size + 1)
        + outer_size(plan, job.lowest) + response_work(job.response)
    )


cdef void add_piece(const void* data, Py_ssize_t piece, double* work, double* sums) noexcept nogil:
    cdef const Job* job = <const Job*>data
    cdef const Plan* plan = job.plan
    cdef Py_ssize_t size = plan.size, slots = padded(size + 1)
    cdef double* matrix = sums + 2 + 2 * size
    cdef Pass p
    cdef int g, number, part
    p.job, p.touches = job, 0
    p.at.plan, p.at.table, p.at.theta, p.at.block = plan, job.table, job.theta, carve(plan, work)
    p.index = p.at.block.end
    p.out, p.v, p.o = p.index + STRIDE, p.index + 4 * STRIDE, p.index + 5 * STRIDE
    p.means = p.o + STRIDE
    p.totals = p.means + plan.lines * WIDEST
    p.seen, p.touched = <int*>(p.totals + slots), <int*>(p.totals + 2 * slots)
    p.outer = carve_outer(plan, job.lowest, p.totals + 3 * slots)
    p.room = p.totals + 3 * slots + outer_size(plan, job.lowest)
    piece *= job.subsample_stride
    for number in range(job.table.pieces[piece], job.table.pieces[piece + 1]):
        enter(&p.at, number)
        if job.given:
            sum_groups(&p)
        else:
            solve_effects(&p)
            sums[0] += p.loglik
        for g in range(p.at.width):
            p.inverse[g] = reciprocal(p.curvature[g])
        for g in range(1 if p.at.folded else p.at.width):
            sums[1] += p.curvature[g]
        for g in range(p.at.width if job.given else 0):
            p.search.step[g] = p.slope[g] * p.inverse[g]
        if job.columns >= 0:
            take_means(&p, matrix)
        for part in range(p.at.parts):
            if visit(&p.at, part):
                respond_here(&p)
            finish_block(&p, sums + 2, sums + 2 + size, matrix)
    flush(&p.at, &p.outer, matrix)


cdef void write_indices(const void* data, Py_ssize_t piece, double* work, double* _) noexcept nogil:
    """The weights go in the place of the curvatures."""
    cdef const Job* job = <const Job*>data
    cdef Cursor at
    cdef double effects[WIDEST]
    cdef int g, number, part
    at.plan, at.table, at.theta, at.block = job.plan, job.table, job.theta, carve(job.plan, work)
    for number in range(job.table.pieces[piece], job.table.pieces[piece + 1]):
        enter(&at, number)
        for g in range(at.width):
            effects[g] = job.effects[at.table.groups[at.span.first_lane + g]]
        for part in range(at.parts):
            visit(&at, part)
            shift(&at, at.block.index, 1, effects, job.index + at.start)
            memcpy(job.curvatures + at.start, at.block.weight, at.block.rows * sizeof(double))


cdef double* address(double[::1] values, Py_ssize_t length) except? NULL:
    if values is None:
        return NULL
    if len(values) != length:
        raise ValueError(f"expected {length} values, not {len(values)}")
    return &values[0]


cdef void symmetrise(double[:, :] matrix, const double[:] diagonal) noexcept:
    """Add its transpose and a diagonal to a matrix, in tiles that stay in cache."""
    cdef Py_ssize_t size = matrix.shape[0], start, i, j
    for start in range(0, size, 16):
        for i in range(start, size):
            for j in range(start, min(start + 16, i + 1)):
                matrix[i, j] += matrix[j, i]
                matrix[j, i] = matrix[i, j]
    for i in range(size):
        matrix[i, i] += diagonal[i]


cdef class AbsorbedDriver:
    cdef Indices indices
    cdef ScaledFamily family
    cdef Layout layout
    cdef object centres
    cdef readonly object effects
    cdef int first_lookup

    def __init__(
        self, Indices indices not None, ScaledFamily family not None, Layout layout not None,
        starts, int first_lookup,
    ):
        """`indices` reads in the layout's order. `starts` guesses each group's mean index."""
        if indices.plan.indices != 1 or family.response.indices != 1 or family.response.order != 2:
            raise ValueError("the family must have one index, and second derivatives")
        if indices.plan.length != len(layout.order):
            raise ValueError("the indices and the layout do not match")
        self.indices, self.family, self.layout = indices, family, layout
        self.centres = np.asarray(starts, np.float64)[layout.lane_groups]
        self.effects = np.full(len(layout.group_sizes), np.nan)
        self.first_lookup = first_lookup

    def sums(
        self, theta, Py_ssize_t columns, Py_ssize_t subsample_stride, double tolerance, int threads,
        scores=None, curvatures=None, bint given=False,
    ):
        """The log-likelihood, the sum of o, the score, the information's first `columns` columns,
        and for the lookups its diagonal before the group means are taken out.
        With `columns` below zero there are no sums.

        The effects are solved to `tolerance`, and left in `effects`. The arrays, if passed, get a
        weighted value for each position. If `given`, the last two stand in for the family.
        """
        cdef const Plan* plan = &self.indices.plan
        cdef Py_ssize_t size = plan.size, count = plan.parameters, length = plan.length
        cdef Py_ssize_t stride = size if columns == count else max(columns, 0)
        cdef double rows = length / max(1.0, len(self.centres))
        cdef bint is_dense = stride == size and count - self.first_lookup < 30 + 4 * rows
        whole = self.indices.with_fixed_slots(theta)
        cdef Job job = Job(
            plan, &self.layout.table, &self.family.response, address(whole, size), subsample_stride,
            stride if columns >= 0 else -1,
            self.first_lookup if is_dense and plan.lookups else size,
            plan.lookups and not is_dense and self.first_lookup < columns, tolerance,
            address(self.centres, len(self.centres)), address(self.effects, len(self.effects)),
            given, NULL, address(scores, length), address(curvatures, length),
        )
        cdef double row_ns = 3 * job.response.nanoseconds + plan.lines + 6 * plan.lookups
        total = run(
            add_piece, &job,
            self.layout.schedule(
                subsample_stride, row_ns, work_size(&job), 2 + size * (2 + stride)
            ),
            threads,
        )
        if columns < 0:
            return None
        score, raw = total[2:2 + 2 * size].reshape(2, size)[:, :count]
        matrix = total[2 + 2 * size:].reshape(size, stride)[:count, :columns]
        symmetrise(matrix[:columns], raw)
        return total[0], total[1], score, matrix, raw

    def fitted_indices(self, theta, int threads):
        """Each position's index, with `effects` as they are; and its weight."""
        cdef const Plan* plan = &self.indices.plan
        whole = self.indices.with_fixed_slots(theta)
        index, weights = np.empty(plan.length), np.empty(plan.length)
        cdef Job job
        job.plan, job.table, job.theta = plan, &self.layout.table, address(whole, plan.size)
        job.effects = address(self.effects, len(self.effects))
        job.index, job.curvatures = address(index, plan.length), address(weights, plan.length)
        run(write_indices, &job, self.layout.schedule(1, plan.lines, block_size(plan), 0), threads)
        return index, weights
