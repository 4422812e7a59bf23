"""Finds the rows that absorbed effects fit exactly, and so carry nothing about the slopes."""

import numpy as np

from libc.stdint cimport int8_t, uint8_t
from libc.stdlib cimport abs

cdef enum:
    KEPT, UNWEIGHTED, SINGLETON, CONSTANT

ctypedef struct Level:
    int rows, sides  # the count of its rows that are still kept, and the sum of their sides
    int last         # the row at the head of its list

ctypedef struct Search:
    int dimensions
    Py_ssize_t length
    const int** codes
    const int* starts      # each dimension's first level among them all
    const int8_t* sides
    const uint8_t* copies
    Level* levels
    int* earlier           # for each dimension and row, the next row in its level's list
    int* stack
    uint8_t* reasons


cdef inline bint is_uninformative(const Level* level, int reason) noexcept nogil:
    return level.rows == 1 or (reason == CONSTANT and 0 < level.rows == abs(level.sides))


cdef void count_rows(Search* search, int d) noexcept nogil:
    cdef Level* levels = search.levels + search.starts[d]
    cdef const int* codes = search.codes[d]
    cdef const uint8_t* copies = search.copies
    cdef const int8_t* sides = search.sides
    cdef Level* level
    cdef Py_ssize_t i
    cdef int count, side
    for i in range(search.length):
        level, count, side = &levels[codes[i]], copies[i], sides[i]
        level.rows += count
        level.sides += count * side


cdef void link(Search* search, int d) noexcept nogil:
    """List each level's rows. Most dimensions lose no level, and never need this."""
    cdef Level* levels = search.levels + search.starts[d]
    cdef int* earlier = search.earlier + d * search.length
    cdef const int* codes = search.codes[d]
    cdef int i
    for i in range(search.length):
        earlier[i], levels[codes[i]].last = levels[codes[i]].last, i


cdef void drop_from(Search* search, int first, int reason) noexcept nogil:
    """Drop a level's rows, and those of every level that this leaves uninformative."""
    cdef int waiting = 1, number, d, other, row, why
    cdef bint was_waiting
    cdef Level* level
    search.stack[0] = first
    while waiting:
        waiting -= 1
        number, d = search.stack[waiting], 0
        while number >= search.starts[d + 1]:
            d += 1
        level = &search.levels[number]
        why = reason if level.sides else SINGLETON
        if search.levels[search.starts[d] + search.codes[d][0]].last < 0:
            link(search, d)
        row = level.last
        while row >= 0:
            if search.reasons[row] == KEPT:
                search.reasons[row] = why + 2 * d
                for other in range(search.dimensions):
                    number = search.starts[other] + search.codes[other][row]
                    level = &search.levels[number]
                    was_waiting = is_uninformative(level, reason)
                    level.rows -= search.copies[row]
                    level.sides -= search.copies[row] * search.sides[row]
                    if not was_waiting and is_uninformative(level, reason):
                        search.stack[waiting] = number
                        waiting += 1
            row = search.earlier[d * search.length + row]


def uninformative(list codes, counts, const int8_t[::1] sides, const uint8_t[::1] copies):
    """Why each row is dropped: 0 if it is not, and 1 if it has no copies; else 2 + 2d if it is
    alone in its level of dimension d, or 3 + 2d if all that level's rows are on one side.

    A row's side is 1 or -1 if its likelihood rises for ever as its index rises or falls, else 0.
    `copies` is its frequency, capped at 2. Singletons go first. The time is linear in the rows.
    """
    cdef Py_ssize_t length = len(sides)
    cdef int dimensions = len(codes), d, number, reason
    reasons = (np.asarray(copies) == 0).view(np.uint8)
    if not length:
        return reasons
    cdef const int[::1] starts = np.cumsum([0, *counts], dtype=np.int32)
    cdef const size_t[::1] addresses = np.array([line.ctypes.data for line in codes], np.uintp)
    cdef int[:, ::1] levels = np.zeros((starts[dimensions], 3), np.int32)
    cdef int[::1] earlier = np.empty(dimensions * length, np.int32)
    cdef int[::1] stack = np.empty(starts[dimensions] + 1, np.int32)
    cdef uint8_t[::1] written = reasons
    for line in codes:
        if line.dtype != np.int32 or line.shape != (length,) or not line.flags.c_contiguous:
            raise ValueError("the codes must be contiguous int32, one for each row")
    cdef Search search = Search(
        dimensions, length, <const int**>&addresses[0], &starts[0], &sides[0], &copies[0],
        <Level*>&levels[0, 0], &earlier[0], &stack[0], &written[0],
    )
    with nogil:
        for number in range(starts[dimensions]):
            search.levels[number].last = -1
        for d in range(dimensions):
            count_rows(&search, d)
        for reason in range(SINGLETON, CONSTANT + 1):
            for number in range(starts[dimensions]):
                if is_uninformative(&search.levels[number], reason):
                    drop_from(&search, number, reason)
    return reasons


cdef inline int root(int* parents, int node) noexcept nogil:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def join(
    int[::1] parents, const int[:] tails, const int[:] heads, int shift, const uint8_t[:] kept
):
    """Merge the components of each kept tail and of its head + shift (union-find).

    `parents` starts as 0, 1, 2, ..., and ends with each node's component, named by its last node.
    """
    cdef Py_ssize_t i
    cdef int a, b
    with nogil:
        for i in range(len(tails)):
            if kept[i]:
                a, b = root(&parents[0], tails[i]), root(&parents[0], heads[i] + shift)
                parents[min(a, b)] = max(a, b)
        for i in range(len(parents)):
            parents[i] = root(&parents[0], i)


ctypedef fused Number:
    int8_t
    double


def totals(const int[:] codes, int count, const Number[:] values, const uint8_t[:] kept):
    """Each level's sum of the values in its kept rows."""
    cdef double[::1] sums = np.zeros(count)
    cdef Py_ssize_t i
    with nogil:
        for i in range(len(codes)):
            sums[codes[i]] += values[i] * kept[i]
    return np.asarray(sums)


cdef void mark(
    const int* codes, const uint8_t* kept, Py_ssize_t length, int spare, uint8_t* marks
) noexcept nogil:
    """The other rows mark a spare level, which needs no branch."""
    cdef int places[256]
    cdef Py_ssize_t start, i, rows
    for start in range(0, length, 256):
        rows = min(length - start, 256)
        for i in range(rows):
            places[i] = spare + (codes[start + i] - spare) * (kept[start + i] != 0)
        for i in range(rows):
            marks[places[i]] = 1


def present(codes, int count, kept):
    """The levels that have a kept row."""
    cdef const int[::1] levels = np.ascontiguousarray(codes)
    cdef const uint8_t[::1] is_kept = np.ascontiguousarray(kept)
    found = np.zeros(count + 1, np.uint8)
    cdef uint8_t[::1] marks = found
    with nogil:
        mark(&levels[0], &is_kept[0], len(levels), count, &marks[0])
    return found[:count].view(bool)
