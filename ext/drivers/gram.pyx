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

cdef extern from * nogil:
    """
    static CYTHON_INLINE Lanes in_register(Lanes lanes) {
    #if defined(__AVX2__) && defined(__GNUC__)
        __asm__ volatile("" : "+v"(lanes));
    #endif
        return lanes;
    }
    """
    # GCC otherwise loads an operand again for each product, and loads become the bottleneck.
    Lanes in_register(Lanes lanes)


# Where the products of a strip of lines with some other lines are added.
ctypedef struct Target:
    double* sums
    Py_ssize_t size
    const int* down     # the strip's slots
    const int* across   # the other lines'
    double times
    # Unless NULL, each product is added again at [mirror_across, mirror_down].
    const int* mirror_down
    const int* mirror_across


cdef inline Lanes* line(const double* values, Py_ssize_t number) noexcept nogil:
    return <Lanes*>(values + number * STRIDE)


# The tiles are inlined with constant shapes, so that their sums stay in registers.
cdef inline void multiply_tile(
    const double* strip, int height, const double* x, int width, int rows, double* products,
    Wanted wanted,
) noexcept nogil:
    """products[j, k] = strip[j] . x[k]"""
    cdef Lanes total[TILE * TILE]
    cdef Lanes right[8]
    cdef Lanes left
    cdef Py_ssize_t i, j, k
    for j in range(height * width):
        total[j] = NO_LANES
    for i in range(rows // LANES):
        if height > 1:
            prefetch(wanted.start + i * wanted.step)
        for k in range(width):
            right[k] = line(x, k)[i] if height == 1 else in_register(line(x, k)[i])
        for j in range(height):
            left = in_register(line(strip, j)[i])
            for k in range(width):
                total[width * j + k] += left * right[k]
    for j in range(height * width):
        products[j] = lane_sum(total[j])


cdef inline void add_tile(
    const double* strip, int height, const double* x, int start, int width, int rows,
    const Target* to, Wanted wanted,
) noexcept nogil:
    cdef double products[TILE * TILE]
    cdef Py_ssize_t j, k
    multiply_tile(strip, height, x + start * STRIDE, width, rows, products, wanted)
    for j in range(height):
        for k in range(width):
            to.sums[to.down[j] * to.size + to.across[start + k]] += (
                to.times * products[width * j + k]
            )
    if to.mirror_down:
        for k in range(width):
            for j in range(height):
                to.sums[to.mirror_across[start + k] * to.size + to.mirror_down[j]] += (
                    products[width * j + k]
                )


cdef inline void add_tiles(
    const double* strip, int height, const double* x, int count, int rows, const Target* to,
    Ahead* ahead,
) noexcept nogil:
    """Three lines of x at a time, or two where that avoids a last line on its own."""
    cdef int start = 0
    while count - start == 3 or count - start > 4:
        add_tile(strip, height, x, start, 3, rows, to, next_wanted(ahead, strip))
        start += 3
    while count - start > 1:
        add_tile(strip, height, x, start, 2, rows, to, next_wanted(ahead, strip))
        start += 2
    if start < count:
        add_tile(strip, height, x, start, 1, rows, to, next_wanted(ahead, strip))


cdef inline void add_triangle(
    const double* x, int height, const double* weight, int rows, double* strip, const Target* to,
    Wanted wanted,
) noexcept nogil:
    """strip[j] = weight x[j], and add its products with these same lines."""
    cdef Lanes total[TILE * TILE]
    cdef Lanes values[TILE]
    cdef Lanes weighted
    cdef double products[TILE * TILE]
    cdef Py_ssize_t i, j, k
    for j in range(TILE * TILE):
        total[j] = NO_LANES
    for i in range(rows // LANES):
        prefetch(wanted.start + i * wanted.step)
        for j in range(height):
            values[j] = in_register(line(x, j)[i])
            weighted = values[j] * line(weight, 0)[i]
            line(strip, j)[i] = weighted
            for k in range(height):
                if k <= j:
                    total[TILE * j + k] += weighted * values[k]
    for j in range(height):
        for k in range(height):
            if k <= j:
                products[TILE * j + k] = products[TILE * k + j] = lane_sum(total[TILE * j + k])
    cdef const int* across = to.mirror_down if to.mirror_down else to.down
    for j in range(height):
        for k in range(height):
            to.sums[to.down[j] * to.size + across[k]] += products[TILE * j + k]


cdef inline void add_some_dots(
    Lines x, int start, int width, const double* weight, int rows, double* sums
) noexcept nogil:
    cdef double products[8]
    cdef Py_ssize_t j
    multiply_tile(weight, 1, x.values + start * STRIDE, width, rows, products, Wanted(NULL, 0))
    for j in range(width):
        sums[x.slots[start + j]] += products[j]


cdef void add_dots(Lines x, const double* weight, int rows, double* sums) noexcept nogil:
    """sums[slot] += line . weight, for each line. `rows` must be padded."""
    cdef int left, start = 0
    while start < x.count:
        left = x.count - start
        if left >= 8:
            add_some_dots(x, start, 8, weight, rows, sums)
            start += 8
        elif left >= 6:
            add_some_dots(x, start, 6, weight, rows, sums)
            start += 6
        elif left >= 4:
            add_some_dots(x, start, 4, weight, rows, sums)
            start += 4
        else:
            sums[x.slots[start]] += dot(x.values + start * STRIDE, weight, rows)
            start += 1


cdef inline void add_strip(
    Lines a, int top, int height, Lines b, const double* weight, int rows, double* strip,
    double* sums, Py_ssize_t size, Ahead* ahead,
) noexcept nogil:
    """The part of `add_gram` for `height` lines of a, from `top` on."""
    cdef Target to = Target(sums, size, a.slots + top, b.slots, 1, NULL, NULL)
    cdef const double* x = a.values + top * STRIDE
    cdef Py_ssize_t i, j
    if a.values == b.values and a.count == b.count:  # only the lower triangle is computed
        if a.slots == b.slots:
            to.times = 2
        else:
            to.mirror_down, to.mirror_across = b.slots + top, a.slots
        add_triangle(x, height, weight, rows, strip, &to, next_wanted(ahead, strip))
        b.count = top
    else:
        for i in range(rows // LANES):
            for j in range(height):
                line(strip, j)[i] = line(x, j)[i] * line(weight, 0)[i]
    if height == 1:
        add_dots(b, strip, rows, sums + a.slots[top] * size)
    else:
        add_tiles(strip, height, b.values, b.count, rows, &to, ahead)


cdef void add_gram(
    Lines a, Lines b, const double* weight, int rows, double* strip, double* sums, Py_ssize_t size,
    Ahead* ahead,
) noexcept nogil:
    """sums += a' diag(weight) b. `rows` must be padded, and `strip` is room for TILE lines.

    The lines of a are taken in strips. Any short one comes first, where symmetry leaves it least.
    """
    if a.count > b.count:
        a, b = b, a
    cdef int top = a.count % TILE
    if top == 1:
        add_strip(a, 0, 1, b, weight, rows, strip, sums, size, ahead)
    elif top == 2:
        add_strip(a, 0, 2, b, weight, rows, strip, sums, size, ahead)
    elif top == 3:
        add_strip(a, 0, 3, b, weight, rows, strip, sums, size, ahead)
    while top < a.count:
        add_strip(a, top, TILE, b, weight, rows, strip, sums, size, ahead)
        top += TILE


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
    cdef Py_ssize_t i, k
    if has_one_code(places, rows):  # or else each row would wait for the one before
        for i in range(BLOCK // LANES):
            total += (<const Lanes*>values)[i]
        sums[places[0]] += lane_sum(total)
        return
    for i in range(0, rows - 3, 4):
        for k in range(4):
            sums[places[i + k]] += values[i + k]
    for i in range(rows - rows % 4, rows):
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
    add_to_targets(x, weight, targets, rows, size, NULL)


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
