"""Lays groups of rows side by side, so that a sum within each group is a vector addition.

A span has `width` lanes. Short groups of like size take a lane each: row t of lane g is at
position t * width + g. A long group is folded over the lanes of a span of its own. Padding repeats
a real row, with no weight. The data stay where they are, and are read in this order.
"""

import numpy as np

from libc.math cimport INFINITY, copysign, fabs
from libc.stdint cimport uint8_t
from libc.string cimport memset

from ogive._ext.drivers.gram cimport add_gram
from ogive._ext.drivers.indices cimport form_indices, load
from ogive._ext.drivers.lanes cimport LANES, PADDING, Lanes, dot, padded
from ogive._ext.math.block cimport BLOCK, STRIDE
from ogive._ext.math.elementary cimport at_least

cdef enum:
    DEEPEST = BLOCK // PADDING  # the slices of a block, and so the most rows in one lane
    WINDOW = 2048               # groups are sorted by size this many at a time, to stay in cache
    PIECE_ROWS = 1024

ctypedef struct Builder:
    Span* spans
    int* groups
    int* sizes
    int* next       # by group: the position of its next row
    int* steps      # by group: the distance between its rows
    int span_count, lanes
    Py_ssize_t positions


cdef void add_span(Builder* new, const int* groups, int count, const int* sizes) noexcept nogil:
    """The first group is the largest."""
    cdef int size = sizes[groups[0]], width = padded(count), g
    cdef bint folded = size > DEEPEST
    cdef int depth = padded(size) // PADDING if folded else size
    new.spans[new.span_count] = Span(new.positions, new.lanes, width, depth, folded)
    for g in range(width):
        new.groups[new.lanes + g] = groups[g if g < count else 0]
        new.sizes[new.lanes + g] = sizes[groups[g]] if g < count else 0
    for g in range(count):
        new.next[groups[g]], new.steps[groups[g]] = new.positions + g, 1 if folded else width
    new.span_count += 1
    new.lanes += width
    new.positions += <Py_ssize_t>width * depth


cdef void add_window(Builder* new, int start, int end, const int* sizes) noexcept nogil:
    cdef int ends[DEEPEST + 2]
    cdef int ranked[WINDOW]
    cdef int group, size, taken = 0, count, short
    memset(ends, 0, sizeof(ends))
    for group in range(start, end):
        if sizes[group] > DEEPEST:
            add_span(new, &group, 1, sizes)
        elif sizes[group]:
            ends[DEEPEST + 1 - sizes[group]] += 1
    for size in range(DEEPEST):
        ends[size + 1] += ends[size]
    short = ends[DEEPEST]
    for group in range(start, end):
        if 0 < sizes[group] <= DEEPEST:
            ranked[ends[DEEPEST - sizes[group]]] = group
            ends[DEEPEST - sizes[group]] += 1
    while taken < short:
        size = sizes[ranked[taken]]
        count = min(padded(ends[DEEPEST - size] - taken), BLOCK // size // PADDING * PADDING)
        count = min(count, <int>WIDEST, short - taken)
        add_span(new, ranked + taken, count, sizes)
        taken += count


cdef void pad(const Span* span, const int* sizes, int* order) noexcept nogil:
    cdef int g, t
    order += span.start
    if span.folded:
        for t in range(sizes[0], span.width * span.depth):
            order[t] = order[0]
        return
    for g in range(span.width):
        for t in range(sizes[g], span.depth):
            order[t * span.width + g] = order[g if sizes[g] else 0]


cdef void count_rows(
    const int* codes, const uint8_t* kept, Py_ssize_t length, int* sizes
) noexcept nogil:
    """A group's rows often follow one another, so each run is counted in a register."""
    cdef Py_ssize_t i = 0
    cdef int group, count
    while i < length:
        group, count = codes[i], 0
        while i < length and codes[i] == group:
            count += kept[i]
            i += 1
        sizes[group] += count


cdef void place_rows(
    const int* codes, const uint8_t* kept, Py_ssize_t length, int* next, const int* steps,
    int* order,
) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef int group, position, step
    while i < length:
        group = codes[i]
        position, step = next[group], steps[group]
        while i < length and codes[i] == group:
            if kept[i]:
                order[position] = i
                position += step
            i += 1
        next[group] = position


cdef const int* address(const int[::1] values) noexcept:
    return &values[0]


cdef class Layout:
    def __init__(self, const int[::1] codes, int count, const uint8_t[::1] kept):
        """`codes` numbers each row's group, from 0 to `count` - 1."""
        cdef Py_ssize_t length = len(codes)
        cdef int group, number, pieces = 0
        self.group_sizes = np.zeros(count, np.int32)
        cdef int[::1] sizes = self.group_sizes
        count_rows(&codes[0], &kept[0], length, &sizes[0])
        cdef Py_ssize_t long = np.count_nonzero(self.group_sizes > DEEPEST)
        cdef Py_ssize_t most = long + count // PADDING + count // WINDOW + 2
        cdef int[:, ::1] spans = np.empty((most, sizeof(Span) // sizeof(int)), np.int32)
        cdef int[:, ::1] lanes = np.empty((2, most * PADDING), np.int32)
        cdef int[:, ::1] places = np.empty((2, count + 1), np.int32)
        cdef Builder new = Builder(
            <Span*>&spans[0, 0], &lanes[0, 0], &lanes[1, 0], &places[0, 0], &places[1, 0], 0, 0, 0
        )
        for group in range(0, count, WINDOW):
            add_window(&new, group, min(count, group + WINDOW), &sizes[0])
        if new.positions >= 2**31:
            raise MemoryError("One part of the data has more than 2**31 rows.")

        self.order = np.empty(new.positions, np.int32)
        cdef int* order = <int*>address(self.order)
        cdef int[::1] firsts = np.zeros(new.span_count + 1, np.int32)
        with nogil:
            place_rows(&codes[0], &kept[0], length, new.next, new.steps, order)
            for number in range(new.span_count):
                pad(&new.spans[number], new.sizes + new.spans[number].first_lane, order)
                if new.spans[number].start - new.spans[firsts[pieces]].start >= PIECE_ROWS:
                    pieces += 1
                    firsts[pieces] = number
        pieces += new.span_count > 0
        firsts[pieces] = new.span_count
        self.spans, self.pieces = spans, firsts[:pieces + 1]
        self.lane_groups, self.lane_sizes = np.asarray(lanes)[:, :new.lanes]
        self.table = Table(new.spans, &firsts[0], new.groups, new.sizes, order)

    cdef Schedule schedule(
        self, Py_ssize_t subsample_stride, double row_ns, Py_ssize_t work, Py_ssize_t sums
    ) noexcept:
        """For a task that is given one piece in `subsample_stride`."""
        cdef Py_ssize_t pieces = len(self.pieces) - 1
        return Schedule(
            (pieces + subsample_stride - 1) // subsample_stride,
            row_ns * len(self.order) / max(pieces, 1), work, sums
        )

    def real(self):
        """Which positions are not padding."""
        mask = np.zeros(len(self.order), np.uint8)
        cdef uint8_t[::1] marks = mask
        cdef const Span* span
        cdef int number, g, t
        for number in range(self.table.pieces[len(self.pieces) - 1]):
            span = &self.table.spans[number]
            for g in range(span.width):
                for t in range(self.table.sizes[span.first_lane + g]):
                    marks[span.start + (t if span.folded else t * span.width + g)] = 1
        return mask.view(bool)


cdef void enter(Cursor* at, int number) noexcept nogil:
    at.span = &at.table.spans[number]
    at.width, at.folded = at.span.width, at.span.folded
    at.sizes = at.table.sizes + at.span.first_lane
    at.parts, at.part = (at.span.depth + DEEPEST - 1) // DEEPEST, -1


cdef bint slices_share_codes(const Cursor* at, const int* codes) noexcept nogil:
    cdef int differ = 0, g, t
    for t in range(at.depth):
        for g in range(at.width):
            differ |= codes[t * at.width + g] ^ codes[t * at.width]
        if differ:
            return False
    return True


cdef bint visit(Cursor* at, int part) noexcept nogil:
    """Load one of the span's blocks and form its index; false if it was loaded already.

    The block's `weight` is both kinds of weights together, and zero in the padding.
    """
    cdef Block* block = &at.block
    cdef int i, g, t
    if at.part == part:
        return False
    at.part, at.start = part, at.span.start + <Py_ssize_t>part * BLOCK
    at.depth = min(<int>DEEPEST, at.span.depth - part * DEEPEST)
    load(at.plan, block, at.start, at.width * at.depth)
    # The next block's rows usually follow this one's last.
    block.ahead.start = at.table.order[at.start + block.rows - 1]
    form_indices(at.plan, block, at.start, at.theta)
    if at.folded:
        for i in range(at.sizes[0] - part * BLOCK, block.rows):
            block.weight[i] = 0
    elif at.sizes[at.width - 1] < at.depth:
        for g in range(at.width):
            for t in range(at.sizes[g], at.depth):
                block.weight[t * at.width + g] = 0
    if at.plan.fweights.data:
        for i in range(block.rows):
            block.weight[i] *= block.fweight[i]
    at.period = -1
    for i in range(0 if at.folded else at.plan.lookups):
        if not at.plan.lookup[i].values.data and slices_share_codes(at, block.slots + i * STRIDE):
            at.period = i
    return True


cdef void fold(const Cursor* at, double* totals) noexcept nogil:
    """Turn the lanes' totals into their groups'."""
    cdef double total = 0
    cdef int g
    if at.folded:
        for g in range(PADDING):
            total += totals[g]
        for g in range(PADDING):
            totals[g] = total


cdef void begin_search(Search* search, int width) noexcept nogil:
    cdef int g
    for g in range(width):
        search.step[g] = search.moved[g] = 0
        search.low[g], search.high[g] = -INFINITY, INFINITY


cdef bint advance(
    Search* search, int width, const double* slope, const double* curvature, double tolerance
) noexcept nogil:
    """Take a safeguarded Newton step in each lane; or none, and return false, if all are short.

    In a likelihood's tails Newton's steps are far too long or far too short. So a step is at most
    twice the last, is doubled if it has not shrunk, and bisects the bracket if it would leave it.
    """
    cdef double target[WIDEST]
    cdef double value, step, last, size, low, high, longest, aim
    cdef long long moving = 0
    cdef int g
    for g in range(width):
        value, last, longest = search.value[g], search.step[g], 2 * fabs(search.moved[g])
        low, high = search.low[g], search.high[g]
        low, high = (value if slope[g] > 0 else low), (high if slope[g] >= 0 else value)
        step = slope[g] / at_least(curvature[g], 1e-290)
        size = at_least(fabs(step), longest if step * last > 0.5 * last * last else 0.0)
        longest = at_least(longest, 3.0)
        aim = value + copysign(size if size < longest else longest, step if step == step else -1.0)
        aim = INFINITY if step * last < -0.5 * last * last else aim
        aim = aim if (low <= aim) & (aim <= high) else 0.5 * (low + high)
        step = step if (high - low > tolerance) | (fabs(step) <= tolerance) else 0.0
        target[g] = value + step if fabs(step) <= tolerance else aim
        moving += not fabs(step) <= tolerance
        search.low[g], search.high[g], search.step[g] = low, high, step
    for g in range(width if moving else 0):
        search.moved[g], search.value[g] = target[g] - search.value[g], target[g]
    return moving != 0


cdef Py_ssize_t outer_size(const Plan* plan, int lowest) noexcept nogil:
    return (plan.size - lowest + 1) * STRIDE + padded(plan.size)


cdef Outer carve_outer(const Plan* plan, int lowest, double* work) noexcept nogil:
    """`work` must be zero, as `flush` leaves it."""
    cdef Outer outer = Outer(
        work + STRIDE, work, <int*>(work + (plan.size - lowest + 1) * STRIDE), lowest, 0
    )
    cdef int j
    for j in range(lowest, plan.size):
        outer.slots[j - lowest] = j
    return outer


cdef int reserve(Cursor* at, Outer* outer, int count, double* matrix) noexcept nogil:
    """The place of `count` more vectors for each of the span's groups, which start as zero."""
    if not at.folded:
        outer.filled, count = padded(outer.filled), count * at.width
    if outer.filled + count > BLOCK:
        flush(at, outer, matrix)
    outer.filled += count
    return outer.filled - count


cdef void add_sums_by_group(
    const Cursor* at, Lines x, const double* line, Outer* outer, int place
) noexcept nogil:
    """Add to each group's vector the sum of a line times its regressors: `x`, and the lookups."""
    cdef double* vectors = outer.lines + place - <Py_ssize_t>outer.lowest * STRIDE
    cdef const double* values
    cdef const int* slots
    cdef Lanes* target
    cdef int g, i, j, t, spacing = not at.folded
    for j in range(x.count):
        values = x.values + j * STRIDE
        if at.folded:
            vectors[x.slots[j] * STRIDE] += dot(values, line, at.block.rows)
        else:
            add_products(at, values, line, vectors + x.slots[j] * STRIDE)
    for j in range(at.plan.lookups):
        slots = at.block.slots + j * STRIDE
        values = at.block.values + j * STRIDE if at.plan.lookup[j].values.data else NULL
        for t in range(at.depth):
            if j == at.period:
                target = <Lanes*>(vectors + slots[t * at.width] * STRIDE)
                for g in range(at.width // LANES):
                    target[g] = target[g] + (<const Lanes*>(line + t * at.width))[g]
                continue
            for g in range(at.width):
                i = t * at.width + g
                vectors[slots[i] * STRIDE + g * spacing] += line[i] * (values[i] if values else 1)


cdef void flush(Cursor* at, Outer* outer, double* matrix) noexcept nogil:
    """Add the waiting outer products to a square matrix, and clear them."""
    cdef Lines vectors = Lines(outer.lines, outer.slots, at.plan.parameters - outer.lowest)
    cdef int filled = padded(outer.filled), j
    if filled and vectors.count > 0:
        add_gram(
            vectors, vectors, outer.weights, filled, at.block.strip, matrix, at.plan.size,
            &at.block.ahead,
        )
    for j in range(at.plan.size - outer.lowest + 1):
        clear(outer.weights + j * STRIDE, filled)
    outer.filled = 0
