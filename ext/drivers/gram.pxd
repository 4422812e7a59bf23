from ogive._ext.drivers.columns cimport Ahead

ctypedef struct Lines:
    const double* values  # `count` lines, STRIDE apart
    const int* slots      # the parameter that each line belongs to
    int count

cdef enum:
    TILE = 4  # four lines by three, and their operands, fit the sixteen registers of AVX2

cdef void add_dots(Lines x, const double* weight, int rows, double* sums) noexcept nogil
cdef void add_gram(
    Lines a, Lines b, const double* weight, int rows, double* strip, double* sums, Py_ssize_t size,
    Ahead* ahead,
) noexcept nogil
cdef void add_at(const int* places, const double* values, int rows, double* sums) noexcept nogil
cdef void add_by_code(
    Lines x, const double* weight, const int* codes, int rows, double* sums, Py_ssize_t size
) noexcept nogil
cdef object unpack(object sums, Py_ssize_t size, Py_ssize_t parameters, int order)
