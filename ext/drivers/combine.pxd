# Linear combinations of a block's lines, summed in registers.

from ogive._ext.drivers.lanes cimport LANES, NO_LANES, Lanes
from ogive._ext.math.block cimport STRIDE

cdef enum:
    STRIP = 32  # rows at a time. It divides BLOCK, so a last strip stays within its line


cdef inline void combine_at(
    const double* lines, int count, const double* multiples, Py_ssize_t step, const int* slots,
    int rows, bint adds, double* out,
) noexcept nogil:
    """`combine`, with multiples[slots[k]] unless `slots` is NULL. If it `adds`, out += the sum."""
    cdef Lanes total[STRIP]
    cdef const Lanes* line
    cdef double multiple
    cdef Py_ssize_t strip, i, k
    for strip in range((rows + STRIP - 1) // STRIP):
        for i in range(STRIP // LANES):
            total[i] = (<Lanes*>(out + strip * STRIP))[i] if adds else NO_LANES
        for k in range(count):
            line = <const Lanes*>(lines + k * STRIDE + strip * STRIP)
            multiple = multiples[slots[k] if slots else k * step]
            for i in range(STRIP // LANES):
                total[i] += multiple * line[i]
        for i in range(STRIP // LANES):
            (<Lanes*>(out + strip * STRIP))[i] = total[i]


cdef inline void combine(
    const double* lines, int count, const double* multiples, Py_ssize_t step, int rows, double* out
) noexcept nogil:
    """out = the sum over k of multiples[k step] times line k. `out` may be one of the lines."""
    combine_at(lines, count, multiples, step, NULL, rows, False, out)


cdef inline void mix_lines(double* lines, int count, const double* mix, int rows) noexcept nogil:
    """Multiply in place, on the right, by an upper-triangular matrix."""
    cdef Py_ssize_t j
    for j in range(count - 1, -1, -1):
        combine(lines, j + 1, mix + j, count, rows, lines + j * STRIDE)
