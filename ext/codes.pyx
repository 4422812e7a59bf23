"""Integer codes for a column's distinct values, and passes over such codes.

NumPy's take and bincount would first copy the codes to 64 bits.
"""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int8_t, int64_t, uint64_t

from ogive._ext.drivers.ahead cimport prefetch
from ogive._ext.drivers.columns cimport Column, read, view
from ogive._ext.math.block cimport BLOCK

cnp.import_array()

ctypedef fused Item:
    int8_t
    int
    int64_t

ctypedef packed struct Entry:
    int64_t key
    int code  # -1 where there is no key


def number_in_order(values, double low, Py_ssize_t span):
    """Each value's rank among the distinct ones, and which of low, low + 1, ... occur.

    None unless every value is one of the first `span` of those.
    """
    cdef list keep = []
    cdef Py_ssize_t i, start = 0, length = len(values)
    cdef Column column = view(values, length, keep)
    if span > 0x7FFFFFFF:
        return None
    ranks, occurs = np.empty(length, np.int32), np.zeros(span, np.uint8)
    cdef int[::1] codes = ranks
    cdef unsigned char[::1] seen = occurs
    cdef int[::1] table = np.empty(span, np.int32)
    cdef int* code
    cdef double line[BLOCK]
    cdef double value
    cdef int rows, count = 0, stray = 0
    while start < length:
        rows, code = min(length - start, <Py_ssize_t>BLOCK), &codes[start]
        read(&column, start, rows, line)
        for i in range(rows):
            value = line[i] - low
            code[i] = <int>(value if (value >= 0) & (value < span) else 0)
            stray |= code[i] + low != line[i]
        if stray:
            return None
        for i in range(rows):
            seen[code[i]] = 1
        start += rows
    for i in range(span):
        table[i] = count
        count += seen[i]
    for i in range(length if count < span else 0):
        codes[i] = table[codes[i]]
    return ranks, occurs


cdef inline size_t place_of(int64_t key, int bits) noexcept nogil:
    """Fibonacci hashing, in two rounds, so that evenly spaced keys do not collide."""
    cdef uint64_t mixed = <uint64_t>key * 0x9E3779B97F4A7C15ULL
    return ((mixed ^ (mixed >> 32)) * 0x9E3779B97F4A7C15ULL) >> (64 - bits)


cdef inline Entry* entry_for(int64_t key, Entry* table, int bits) noexcept nogil:
    cdef size_t place = place_of(key, bits)
    while table[place].code >= 0 and table[place].key != key:
        place = (place + 1) & ((<size_t>1 << bits) - 1)
    return table + place


def number_by_hashing(const int64_t[:] keys):
    """Codes in order of appearance, and the distinct keys in that order."""
    cdef Py_ssize_t k, i = 0, length = len(keys), count = 0, room = 0
    cdef int bits = 7
    numbered, distinct = np.empty(length, np.int32), np.empty(0, np.int64)
    cdef int[::1] codes = numbered
    cdef int64_t[::1] found
    cdef Entry* table
    cdef Entry* entry
    while i < length:
        bits += 2 if bits < 19 else 1
        room = min(<Py_ssize_t>1 << (bits - 1), length + 1)
        memory = np.full(sizeof(Entry) << bits, -1, np.int8)
        table = <Entry*>cnp.PyArray_DATA(memory)
        found = distinct = np.concatenate([distinct[:count], np.empty(room - count, np.int64)])
        with nogil:
            for k in range(count):
                entry_for(found[k], table, bits)[0] = Entry(found[k], k)
            while i < length and count < room:
                prefetch(<const char*>(table + place_of(keys[min(i + 16, length - 1)], bits)))
                entry = entry_for(keys[i], table, bits)
                if entry.code < 0:
                    entry[0], found[count] = Entry(keys[i], count), keys[i]
                    count += 1
                codes[i] = entry.code
                i += 1
    return numbered, distinct[:count]


cdef void gather(const Item* table, size_t last, const int[:] codes, Item* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(codes.shape[0]):
        out[i] = table[min(<size_t>codes[i], last)]


def look_up(table, codes):
    """table[codes], where a code of -1 takes the last entry."""
    cdef const int[:] places = np.asarray(codes, np.int32)
    cdef cnp.ndarray entries = np.ascontiguousarray(table)
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(entries), last = len(entries) - 1
    if size not in (1, 4, 8) or last < 0 or entries.dtype.hasobject:
        return entries.take(codes)
    cdef cnp.ndarray result = np.empty(len(places), entries.dtype)
    cdef void* source = cnp.PyArray_DATA(entries)
    cdef void* target = cnp.PyArray_DATA(result)
    with nogil:
        if size == 1:
            gather(<int8_t*>source, last, places, <int8_t*>target)
        elif size == 4:
            gather(<int*>source, last, places, <int*>target)
        else:
            gather(<int64_t*>source, last, places, <int64_t*>target)
    return result


def totals(codes, Py_ssize_t count, weights=None, values=None):
    """Each level's sum of weights times values, of which either may be None for 1.

    Rows with any other code, such as -1, are in no level.
    """
    cdef list keep = []
    cdef Py_ssize_t i, start = 0, length = len(codes)
    cdef Column coded = view(codes, length, keep)
    cdef Column first = view(1.0 if weights is None else weights, length, keep)
    cdef Column second = view(1.0 if values is None else values, length, keep)
    cdef double lines[3][BLOCK]
    result = np.zeros(count + 1)
    cdef double[::1] sums = result
    cdef int rows
    with nogil:
        while start < length:
            rows = min(length - start, <Py_ssize_t>BLOCK)
            read(&coded, start, rows, lines[0])
            read(&first, start, rows, lines[1])
            read(&second, start, rows, lines[2])
            for i in range(rows):
                sums[min(<size_t><int>lines[0][i], <size_t>count)] += lines[1][i] * lines[2][i]
            start += rows
    return result[:count]
