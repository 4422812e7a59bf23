"""Reads the callers' columns where they lie, a block of rows at a time."""

cimport numpy as cnp
from libc.math cimport isfinite

from ogive._ext.math.block cimport BLOCK, Output

cnp.import_array()

cdef enum:
    FLOAT64, FLOAT32, INT8, INT32, INT64
    CENTRE_SAMPLE = 31

ctypedef fused Stored:
    double
    float
    cnp.int8_t
    cnp.int32_t
    cnp.int64_t


cdef Column view(object array, Py_ssize_t length, list keep) except *:
    """Describe an array, a number that stands for every row, or None. `keep` keeps it alive."""
    if array is None:
        return Column(NULL, 0, FLOAT64, 0, NULL)
    cdef int dtype = cnp.PyArray_TYPE(array) if cnp.PyArray_Check(array) else cnp.NPY_OBJECT
    cdef int kind = (
        FLOAT32 if dtype == cnp.NPY_FLOAT32
        else INT8 if dtype == cnp.NPY_INT8 or dtype == cnp.NPY_BOOL
        else INT32 if dtype == cnp.NPY_INT32
        else INT64 if dtype == cnp.NPY_INT64
        else FLOAT64
    )
    if (kind == FLOAT64 and dtype != cnp.NPY_DOUBLE) or not cnp.PyArray_ISBEHAVED_RO(array):
        array, kind = cnp.PyArray_FROM_OTF(array, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_ALIGNED), FLOAT64
    keep.append(array)
    if cnp.PyArray_NDIM(array) == 0:
        return Column(cnp.PyArray_BYTES(array), 0, kind, 0, NULL)
    if cnp.PyArray_NDIM(array) != 1 or cnp.PyArray_DIM(array, 0) != length:
        raise ValueError(f"a column has shape {array.shape}, not ({length},)")
    return Column(cnp.PyArray_BYTES(array), cnp.PyArray_STRIDE(array, 0), kind, 0, NULL)


cdef inline void widen(
    const Stored* data, const Column* column, Py_ssize_t start, int rows, Output out
) noexcept nogil:
    cdef Py_ssize_t step = column.step
    cdef double centre = column.centre
    cdef const Stored* values = <const Stored*>(<const char*>data + start * step)
    cdef const int* order = column.order
    cdef int i
    if step == 0:
        for i in range(rows):
            out[i] = values[0] - centre
    elif order and step == <Py_ssize_t>sizeof(Stored):
        for i in range(rows):
            out[i] = data[order[start + i]] - centre
    elif order:
        for i in range(rows):
            out[i] = (<const Stored*>(<const char*>data + order[start + i] * step))[0] - centre
    elif step == <Py_ssize_t>sizeof(Stored):
        for i in range(rows):
            out[i] = values[i] - centre
    else:
        for i in range(rows):
            out[i] = (<const Stored*>(<const char*>values + i * step))[0] - centre


cdef void read(const Column* column, Py_ssize_t start, int rows, double* out) noexcept nogil:
    """Write `rows` values, less the column's centre."""
    if column.kind == FLOAT64:
        widen(<const double*>column.data, column, start, rows, out)
    elif column.kind == INT8:
        widen(<const cnp.int8_t*>column.data, column, start, rows, out)
    elif column.kind == FLOAT32:
        widen(<const float*>column.data, column, start, rows, out)
    elif column.kind == INT32:
        widen(<const cnp.int32_t*>column.data, column, start, rows, out)
    else:
        widen(<const cnp.int64_t*>column.data, column, start, rows, out)


cdef double typical_value(const Column* column, const Column* observed, Py_ssize_t length) noexcept:
    cdef double ordered[CENTRE_SAMPLE]
    cdef double value, seen = 1
    cdef Py_ssize_t part, row, i, count = 0
    for part in range(CENTRE_SAMPLE):
        for row in range(part * length // CENTRE_SAMPLE, (part + 1) * length // CENTRE_SAMPLE):
            read(column, row, 1, &value)
            if observed.data:
                read(observed, row, 1, &seen)
            if seen and isfinite(value):
                i = count
                while i > 0 and ordered[i - 1] > value:
                    ordered[i] = ordered[i - 1]
                    i -= 1
                ordered[i] = value
                count += 1
                break
    return ordered[count // 2] if count else 0


def is_constant_where(values, marks, double mark):
    """Whether a column has one value in the rows with this mark. It stops at the first other."""
    cdef list keep = []
    cdef Py_ssize_t start = 0, length = len(marks)
    cdef Column column = view(values, length, keep), marking = view(marks, length, keep)
    cdef double line[BLOCK]
    cdef double marked[BLOCK]
    cdef double first = 0
    cdef bint has_first = False
    cdef int i, rows
    while start < length:
        rows = min(length - start, <Py_ssize_t>BLOCK)
        read(&column, start, rows, line)
        read(&marking, start, rows, marked)
        for i in range(rows):
            if marked[i] == mark:
                if not has_first:
                    first, has_first = line[i], True
                if line[i] != first:
                    return False
        start += rows
    return True


def typical_values(columns, observed, Py_ssize_t length):
    """Each column's median over a few rows: a cheap centre that no outlier can move."""
    cdef list keep = []
    cdef Column mask = view(observed, length, keep), column
    cdef cnp.npy_intp j, count = len(columns)
    centres = cnp.PyArray_EMPTY(1, &count, cnp.NPY_DOUBLE, 0)
    for j in range(count):
        column = view(columns[j], length, keep)
        (<double*>cnp.PyArray_DATA(centres))[j] = typical_value(&column, &mask, length)
    return centres
