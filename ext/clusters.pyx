"""Bookkeeping for clustered errors: the cells of two groupings, and sums over clusters' scores."""

import numpy as np

# A table of all the cells may have this many entries for each row.
cdef Py_ssize_t TABLE_PER_ROW = 2


def cross(const int[::1] first, Py_ssize_t firsts, const int[::1] second, Py_ssize_t seconds):
    """Number the pairs of codes that occur. Returns each row's number, and how many there are."""
    if len(first) != len(second):
        raise ValueError("the groupings have different lengths")
    result = np.empty(len(first), np.int32)
    if firsts * seconds <= TABLE_PER_ROW * len(first):
        return result, cross_by_table(first, firsts, second, seconds, result)
    return result, cross_by_sorting(first, firsts, second, seconds, result)


cdef int cross_by_table(
    const int[::1] first, Py_ssize_t firsts, const int[::1] second, Py_ssize_t seconds,
    int[::1] cells,
) except -1:
    cdef int[::1] numbers = np.zeros(firsts * seconds, np.int32)
    cdef Py_ssize_t i
    cdef int occurs, count = 0
    with nogil:
        for i in range(first.shape[0]):
            numbers[first[i] * seconds + second[i]] = 1
        for i in range(numbers.shape[0]):
            occurs, numbers[i] = numbers[i], count
            count += occurs
        for i in range(first.shape[0]):
            cells[i] = numbers[first[i] * seconds + second[i]]
    return count


cdef int cross_by_sorting(
    const int[::1] first, Py_ssize_t firsts, const int[::1] second, Py_ssize_t seconds,
    int[::1] cells,
) except -1:
    """A counting sort by the first code; within each, a table of the second."""
    cdef int[::1] places = np.zeros(firsts + 1, np.int32), latest = np.full(seconds, -1, np.int32)
    cdef int[::1] ordered = np.empty(first.shape[0], np.int32)
    cdef Py_ssize_t i, group, start = 0
    cdef int cell, earlier, count = 0
    cdef bint is_new
    with nogil:
        for i in range(first.shape[0]):
            places[first[i] + 1] += 1
        for group in range(firsts):
            places[group + 1] += places[group]
        for i in range(first.shape[0]):
            ordered[places[first[i]]] = second[i]
            places[first[i]] += 1
        for group in range(firsts):  # places[group] is now where the group ends
            earlier = count
            for i in range(start, places[group]):
                cell = latest[ordered[i]]
                is_new = cell < earlier
                cell = count if is_new else cell
                count += is_new
                latest[ordered[i]] = cell
                ordered[i] = cell
            start = places[group]
        for i in range(first.shape[0] - 1, -1, -1):
            places[first[i]] -= 1
            cells[i] = ordered[places[first[i]]]
    return count


def members(const int[:] codes, Py_ssize_t count):
    """The last row of each group, or -1 if it has none. Rows coded -1 or `count` are in none."""
    result = np.full(count + 2, -1, np.int32)
    cdef int[::1] rows = result
    cdef Py_ssize_t i, start, length = codes.shape[0], tail = 32 * count
    # A few groups are usually all among the last rows.
    for start in (length - tail if 4 * tail < length - 4096 else 0, 0):
        with nogil:
            for i in range(start, length):
                rows[min(<size_t>(codes[i] + 1), <size_t>(count + 1))] = i
        if not start or result[1:count + 1].min(initial=0) >= 0:
            break
    return result[1:count + 1]


def scattered_rows(const int[::1] codes, int start, int stop):
    """The rows with codes from `start` up to `stop`, if most rows among them have other codes."""
    cdef Py_ssize_t i, count = 0, low = 0, high = codes.shape[0]
    cdef unsigned int span = stop - start
    with nogil:
        for i in range(high):
            count += <unsigned int>(codes[i] - start) < span
        while count and <unsigned int>(codes[low] - start) >= span:
            low += 1
        while count and <unsigned int>(codes[high - 1] - start) >= span:
            high -= 1
    if not 0 < 2 * count < high - low:
        return None
    result = np.empty(count, np.int32)
    cdef int[::1] rows = result
    with nogil:
        count = 0
        for i in range(low, high):
            rows[count] = i
            count += <unsigned int>(codes[i] - start) < span
    return result


def without_singles(given, Py_ssize_t count, Py_ssize_t fewest, bint overwrite):
    """Renumber the clusters that have several rows, and count them. Other rows get that count.

    Also marks the rows that are alone, but returns None unless there are more than `fewest`.
    A code of `count` stands for no cluster.
    """
    cdef const int[::1] codes = given
    cdef int[::1] numbers = np.zeros(count + 1, np.int32)
    cdef Py_ssize_t i
    cdef int kept = 0
    cdef bint has_several
    with nogil:
        for i in range(codes.shape[0]):
            numbers[codes[i]] += 1
        for i in range(count):
            has_several = numbers[i] > 1
            numbers[i] = kept if has_several else -1
            kept += has_several
        numbers[count] = kept
    if count - kept <= fewest:
        return None
    result = given if overwrite else np.empty(len(codes), np.int32)
    cdef int[::1] renumbered = result
    with nogil:
        for i in range(codes.shape[0]):
            renumbered[i] = numbers[codes[i]]
    numbers = None
    marks = np.empty(len(codes), np.uint8)
    cdef unsigned char[::1] alone = marks
    with nogil:
        for i in range(codes.shape[0]):
            alone[i] = renumbered[i] < 0
            renumbered[i] = kept if renumbered[i] < 0 else renumbered[i]
    return result, kept, marks.view(bool)


def add_rows(const double[:, :] rows, const int[::1] codes, double[:, ::1] sums):
    """sums[codes[i]] += rows[i]"""
    cdef Py_ssize_t i, j
    if rows.shape[0] != codes.shape[0] or rows.shape[1] != sums.shape[1]:
        raise ValueError("the shapes do not match")
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(rows.shape[1]):
                sums[codes[i], j] += rows[i, j]


def sparse_outer(const double[:, :] rows):
    """rows' rows, in a time that grows with the square of each row's nonzero entries."""
    cdef Py_ssize_t i, j, k, count, width = rows.shape[1]
    result = np.zeros((width, width))
    cdef double[:, ::1] outer = result
    cdef double[::1] values = np.empty(width + 1)
    cdef int[::1] places = np.empty(width + 1, np.int32)
    with nogil:
        for i in range(rows.shape[0]):
            count = 0
            for j in range(width):
                values[count], places[count] = rows[i, j], j
                count += rows[i, j] != 0
            for j in range(count):
                for k in range(j + 1):
                    outer[places[j], places[k]] += values[j] * values[k]
        for j in range(width):
            for k in range(j):
                outer[k, j] = outer[j, k]
    return result
