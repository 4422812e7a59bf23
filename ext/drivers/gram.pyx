"""Weighted sums and cross-products of a block's lines. Weights may be negative.

A matrix of sums holds U, and stands for U + U'. So a product may be added on either side of the
diagonal, and two lines may belong to one parameter.
"""

cimport numpy as cnp

from ogive._ext.drivers.ahead cimport Wanted, next_wanted, prefetch
from ogive._ext.drivers.lanes cimport LANES, NO_LANES, Lanes, dot, lane_sum
from ogive._ext.drivers.scatter cimport add_to_targets
from ogive._ext.math.block cimport BLOCK, STRIDE

cnp.import_array()


cdef inline const Lanes* line(const double* values, int number, int count) noexcept nogil:
    """Past the last line, the last one again: a tile's spare sums are thrown away."""
    return <const Lanes*>(values + min(number, count - 1) * <Py_ssize_t>STRIDE)


# The tiles are inlined with constant shapes, so that their sums stay in registers.
cdef inline void multiply_tile(
    const double* strip, int height, Lines b, int start, int width, int rows, double* products,
    Wanted wanted,
) noexcept nogil:
    """products[j, k] = strip[j] . b[start + k]"""
    cdef const Lanes* right[TILE * TILE]
    cdef Lanes total[TILE * TILE]
    cdef Py_ssize_t i, j, k
    for k in range(width):
        right[k] = line(b.values, start + k, b.count)
    for j in range(height * width):
        total[j] = NO_LANES
    for i in range(rows // LANES):
        if height > 1:
            prefetch(wanted.start + i * wanted.step)
        for j in range(height):
            for k in range(width):
                total[width * j + k] += (<const Lanes*>(strip + j * STRIDE))[i] * right[k][i]
    for j in range(height * width):
        products[j] = lane_sum(total[j])


cdef inline void multiply_triangle(
    const double* x, int height, const double* weight, int rows, double* strip, double* products,
    Wanted wanted,
) noexcept nogil:
    """strip[j] = weight x[j], and products[j, k] = strip[j] . x[k] for k <= j."""
    cdef Lanes total[TILE * TILE]
    cdef Lanes values[TILE]
    cdef Lanes w, weighted
    cdef Py_ssize_t i, j, k
    for j in range(TILE * TILE):
        total[j] = NO_LANES
    for i in range(rows // LANES):
        prefetch(wanted.start + i * wanted.step)
        w = (<const Lanes*>weight)[i]
        for j in range(height):
            values[j] = (<const Lanes*>(x + j * STRIDE))[i]
            weighted = values[j] * w
            (<Lanes*>(strip + j * STRIDE))[i] = weighted
            for k in range(height):
                if k <= j:
                    total[TILE * j + k] += weighted * values[k]
    for j in range(height):
        for k in range(height):
            if k <= j:
                products[TILE * j + k] = lane_sum(total[TILE * j + k])


cdef void add_dots(Lines x, const double* weight, int rows, double* sums) noexcept nogil:
    """sums[slot] += line . weight, for each line. `rows` must be padded."""
    cdef double products[8]
    cdef int j, width, start = 0
    while start < x.count:
        width = min(x.count - start, 8)
        if width > 5:
            multiply_tile(weight, 1, x, start, 8, rows, products, Wanted(NULL, 0))
        elif width > 1:
            multiply_tile(weight, 1, x, start, 5, rows, products, Wanted(NULL, 0))
        else:
            products[0] = dot(x.values + start * STRIDE, weight, rows)
        for j in range(width):
            sums[x.slots[start + j]] += products[j]
        start += width


cdef inline void weigh(Lines x, int number, const double* w, int rows, double* out) noexcept nogil:
    cdef const Lanes* values = line(x.values, number, x.count)
    cdef int i
    for i in range(rows // LANES):
        (<Lanes*>out)[i] = values[i] * (<const Lanes*>w)[i]


cdef void any_triangle(
    const double* x, int height, const double* weight, int rows, double* strip, double* products,
    Ahead* ahead,
) noexcept nogil:
    cdef Wanted wanted = next_wanted(ahead, strip)
    if height == 3:
        multiply_triangle(x, 3, weight, rows, strip, products, wanted)
    elif height == 2:
        multiply_triangle(x, 2, weight, rows, strip, products, wanted)
    else:
        multiply_triangle(x, 1, weight, rows, strip, products, wanted)


cdef int any_tile(
    const double* strip, int height, Lines b, int start, int rows, double* products, Ahead* ahead
) noexcept nogil:
    """Multiply by as many of b's lines as suits, and return how many."""
    cdef Wanted wanted = next_wanted(ahead, strip)
    if height == 3:
        multiply_tile(strip, 3, b, start, 3, rows, products, wanted)
        return 3
    multiply_tile(strip, 2, b, start, 4, rows, products, wanted)
    return 4


cdef void add_gram(
    Lines a, Lines b, const double* weight, int rows, double* strip, double* sums, Py_ssize_t size,
    Ahead* ahead,
) noexcept nogil:
    """sums += a' diag(weight) b. `rows` must be padded, and `strip` is room for TILE lines.

    The lines of a are taken in strips. Any short one comes first, where symmetry leaves it least.
    """
    cdef bint symmetric = a.values == b.values and a.count == b.count
    cdef double products[TILE * TILE]
    cdef double product
    cdef int j, k, width, start, top = 0
    if a.count > b.count:
        a, b = b, a
    cdef int height = (a.count - 1) % TILE + 1
    while top < a.count:
        if symmetric:
            any_triangle(a.values + top * STRIDE, height, weight, rows, strip, products, ahead)
            for j in range(height):
                for k in range(j + 1):
                    product = products[TILE * j + k]
                    sums[a.slots[top + j] * size + b.slots[top + k]] += product
                    if k < j:
                        sums[a.slots[top + k] * size + b.slots[top + j]] += product
            b.count = top
        else:
            for j in range(height):
                weigh(a, top + j, weight, rows, strip + j * STRIDE)
        start = 0
        if height == 1:
            add_dots(b, strip, rows, sums + a.slots[top] * size)
            start = b.count
        while start < b.count:
            width = any_tile(strip, height, b, start, rows, products, ahead)
            for j in range(height):
                for k in range(min(width, b.count - start)):
                    product = products[width * j + k]
                    sums[a.slots[top + j] * size + b.slots[start + k]] += product
                    if symmetric:
                        sums[a.slots[start + k] * size + b.slots[top + j]] += product
            start += width
        top, height = top + height, TILE


cdef inline bint has_one_code(const int* codes, int rows) noexcept nogil:
    """Of a whole block, as in data that are sorted by the factor."""
    cdef int i, differ = 0
    if rows < BLOCK or codes[0] != codes[BLOCK - 1]:
        return False
    for i in range(BLOCK):
        differ |= codes[i] ^ codes[0]
    return not differ


cdef void add_at(const int* places, const double* values, int rows, double* sums) noexcept nogil:
    """sums[places[i]] += values[i]"""
    cdef Lanes total = NO_LANES
    cdef Py_ssize_t i
    if has_one_code(places, rows):  # or else each row would wait for the one before
        for i in range(BLOCK // LANES):
            total += (<const Lanes*>values)[i]
        sums[places[0]] += lane_sum(total)
        return
    for i in range(rows):
        sums[places[i]] += values[i]


cdef void add_by_code(
    Lines x, const double* weight, const int* codes, int rows, double* sums, Py_ssize_t size
) noexcept nogil:
    """sums[codes[i], slot] += weight[i] x[i], for each row and line."""
    cdef double* targets[BLOCK]
    cdef Py_ssize_t i
    if has_one_code(codes, rows):
        add_dots(x, weight, rows, sums + codes[0] * size)
        return
    for i in range(rows):
        targets[i] = sums + codes[i] * size
    add_to_targets(x, weight, targets, rows, size, False)


cdef object unpack(object sums, Py_ssize_t size, Py_ssize_t parameters, int order):
    """Sums laid out as (value, `size` firsts, U) -> the value, gradient and symmetric matrix."""
    cdef const double* values = <const double*>cnp.PyArray_DATA(sums)
    cdef const double* half = values + 1 + size
    cdef cnp.npy_intp shape[2]
    cdef Py_ssize_t j, k
    shape[0] = shape[1] = parameters if order == 2 else 0
    matrix = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
    cdef double* whole = <double*>cnp.PyArray_DATA(matrix)
    for j in range(shape[0]):
        for k in range(shape[0]):
            whole[j * parameters + k] = half[j * size + k] + half[k * size + j]
    return values[0], sums[1:1 + parameters], matrix
