"""The snapshot of a frame's numeric columns: copied, checked and narrowed in one pass."""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport fabs
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t
from libc.stdlib cimport calloc, free

from ogive._ext.drivers.ahead cimport prefetch
from ogive._ext.drivers.schedule cimport Schedule, run

import numpy as np

cnp.import_array()

cdef enum:
    BLOCK = 4096  # rows at a time, so that the columns of a row-major array share cache lines
    PROBES = 64
    LINE = 64
    PAGE = 4096
    STRETCH = 128
    PARALLEL_CELLS = 400000
    HOLE = -128

cdef enum:
    NAN_SEEN = 1
    INFINITY_SEEN = 2
    TOO_WIDE = 4

# Beyond this a value counts as infinite, since sums of its square would overflow.
cdef double LARGEST_VALUE = 1e140

cdef double CELL_NS = 0.3

LARGEST = LARGEST_VALUE
HAS_NAN = NAN_SEEN
HAS_INFINITY = INFINITY_SEEN
MISSING_INT8 = HOLE

ctypedef fused number:
    double
    float
    int64_t
    int32_t
    int16_t
    int8_t
    uint8_t

ctypedef struct Job:
    char* source
    char* target
    Py_ssize_t stride  # in bytes
    int kind  # the source's NumPy type number
    bint narrow


cdef inline int to_int8(const number* source, Py_ssize_t step, Py_ssize_t count,
                        int8_t* target) noexcept nogil:
    """At most STRETCH values, in several loops, since one that does it all does not vectorise."""
    cdef double bounded[STRETCH]
    cdef int whole[STRETCH]
    cdef Py_ssize_t i
    cdef double value
    cdef int64_t holes = 0, wide = 0
    if number is double or number is float:
        for i in range(count):
            value = source[i * step]
            bounded[i] = value if fabs(value) <= 127 else HOLE
            holes |= value != value
            wide |= fabs(value) > 127
        for i in range(count):
            whole[i] = <int>bounded[i]
            wide |= whole[i] != bounded[i]
    else:
        for i in range(count):
            whole[i] = <int>source[i * step]
            wide |= (<int64_t>source[i * step] < -127) | (<int64_t>source[i * step] > 127)
    for i in range(count):
        target[i] = <int8_t>whole[i]
    return NAN_SEEN * holes + TOO_WIDE * wide


cdef inline int to_floats(const number* source, Py_ssize_t step, Py_ssize_t count,
                          char* target) noexcept nogil:
    cdef Py_ssize_t i
    cdef number value
    cdef double largest = LARGEST_VALUE
    cdef int64_t holes = 0, infinite = 0
    for i in range(count):
        value = source[i * step]
        if number is float:
            (<float*>target)[i] = value
        else:
            (<double*>target)[i] = <double>value
        if number is double or number is float:
            holes |= value != value
            infinite |= fabs(value) > largest
    return NAN_SEEN * holes + INFINITY_SEEN * infinite


cdef int convert(const number* source, const Job* job, Py_ssize_t start,
                 Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, rows, stop = start + count, step = job.stride // <Py_ssize_t>sizeof(number)
    cdef const number* values
    cdef char* target
    cdef int flags = 0
    while start < stop:
        rows = min(stop - start, <Py_ssize_t>STRETCH)
        values, target = source + start * step, job.target + start * item_size(job)
        start += STRETCH
        # A literal step of 1 lets the compiler use whole-vector loads.
        if step == 1:
            # Processors stop fetching ahead at the end of a page.
            for i in range(STRETCH * <Py_ssize_t>sizeof(number) // LINE):
                prefetch(<const char*>values + PAGE + i * LINE)
            if job.narrow:
                flags |= to_int8(values, 1, rows, <int8_t*>target)
            else:
                flags |= to_floats(values, 1, rows, target)
        elif job.narrow:
            flags |= to_int8(values, step, rows, <int8_t*>target)
        else:
            flags |= to_floats(values, step, rows, target)
    return flags


cdef inline Py_ssize_t item_size(const Job* job) noexcept nogil:
    return 1 if job.narrow else 4 if job.kind == cnp.NPY_FLOAT32 else 8


cdef int copy_rows(const Job* job, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    if job.kind == cnp.NPY_FLOAT64:
        return convert(<double*>job.source, job, start, count)
    if job.kind == cnp.NPY_FLOAT32:
        return convert(<float*>job.source, job, start, count)
    if job.kind == cnp.NPY_INT64:
        return convert(<int64_t*>job.source, job, start, count)
    if job.kind == cnp.NPY_INT32:
        return convert(<int32_t*>job.source, job, start, count)
    if job.kind == cnp.NPY_INT16:
        return convert(<int16_t*>job.source, job, start, count)
    if job.kind == cnp.NPY_INT8:
        return convert(<int8_t*>job.source, job, start, count)
    return convert(<uint8_t*>job.source, job, start, count)


cdef bint looks_narrow(Job job, Py_ssize_t length) noexcept nogil:
    cdef int8_t scratch[PROBES]
    job.target = <char*>scratch
    job.narrow = True
    job.stride *= max(1, length // PROBES)
    return not copy_rows(&job, 0, min(length, PROBES)) & TOO_WIDE


cdef cnp.ndarray readable(cnp.ndarray column, Py_ssize_t length):
    if cnp.PyArray_NDIM(column) != 1 or cnp.PyArray_DIM(column, 0) != length:
        raise ValueError("the columns must be one-dimensional and equally long")
    if cnp.PyArray_ISBEHAVED_RO(column) and cnp.PyArray_TYPE(column) in (
        cnp.NPY_FLOAT64, cnp.NPY_FLOAT32, cnp.NPY_INT64, cnp.NPY_INT32, cnp.NPY_INT16,
        cnp.NPY_INT8, cnp.NPY_UINT8, cnp.NPY_BOOL,
    ):
        return column
    return column.astype(np.float64)


cdef inline Py_ssize_t slot_size(const Job* job, Py_ssize_t length) noexcept nogil:
    # An odd number of cache lines keeps the columns from competing for the same cache sets.
    return LINE * ((length * item_size(job) + LINE - 1) // LINE | 1)


cdef list allocate(Job* jobs, Py_ssize_t width, Py_ssize_t length):
    """Point the jobs at one allocation, which NumPy backs with huge pages when it is large."""
    cdef Py_ssize_t j
    cdef cnp.npy_intp size = LINE, shape = length
    cdef int kind
    for j in range(width):
        size += slot_size(&jobs[j], length)
    cdef cnp.ndarray memory = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
    cdef char* target = cnp.PyArray_BYTES(memory)
    target += (LINE - <size_t>target % LINE) % LINE
    copies = []
    for j in range(width):
        if jobs[j].narrow:
            kind = cnp.NPY_BOOL if jobs[j].kind == cnp.NPY_BOOL else cnp.NPY_INT8
        else:
            kind = cnp.NPY_FLOAT32 if jobs[j].kind == cnp.NPY_FLOAT32 else cnp.NPY_FLOAT64
        view = cnp.PyArray_SimpleNewFromData(1, &shape, kind, target)
        cnp.set_array_base(view, memory)
        copies.append(view)
        jobs[j].target = target
        target += slot_size(&jobs[j], length)
    return copies


ctypedef struct Table:
    const Job* jobs
    Py_ssize_t width, length
    uint8_t* seen  # the flags of each block's columns


cdef void copy_block(const void* data, Py_ssize_t block, double* _, double* __) noexcept nogil:
    cdef const Table* table = <const Table*>data
    cdef Py_ssize_t j, rows = min(<Py_ssize_t>BLOCK, table.length - block * BLOCK)
    for j in range(table.width):
        table.seen[block * table.width + j] = copy_rows(&table.jobs[j], block * BLOCK, rows)


def snapshot(list columns, Py_ssize_t length, int threads, bint may_narrow=True):
    """Copies of the columns, and for each its HAS_NAN and HAS_INFINITY flags.

    Booleans stay booleans. Columns of small whole numbers become int8, with MISSING_INT8 for NaN.
    Of the others, float32 stays so and the rest become float64.
    """
    cdef Py_ssize_t width = len(columns), blocks = (length + BLOCK - 1) // BLOCK, j, block
    cdef cnp.ndarray column
    cdef list copies, flags = [], sources = [readable(source, length) for source in columns]
    cdef int flag
    cdef Table table
    cdef Job* jobs = <Job*>calloc(width + 1, sizeof(Job))
    cdef uint8_t* seen = <uint8_t*>calloc(width * blocks + 1, 1)
    try:
        if not jobs or not seen:
            raise MemoryError
        for j, column in enumerate(sources):
            jobs[j].source = cnp.PyArray_BYTES(column)
            jobs[j].stride = cnp.PyArray_STRIDE(column, 0)
            jobs[j].kind = cnp.PyArray_TYPE(column)
            jobs[j].narrow = may_narrow and looks_narrow(jobs[j], length)
        copies = allocate(jobs, width, length)
        table = Table(jobs, width, length, seen)
        run(copy_block, &table, Schedule(blocks, CELL_NS * width * BLOCK, 0, 0), threads)
        for j in range(width):
            flag = 0
            for block in range(blocks):
                flag |= seen[block * width + j]
            if flag & TOO_WIDE:
                (copies[j],), (flag,) = snapshot([sources[j]], length, threads, False)
            flags.append(flag)
        return copies, flags
    finally:
        free(jobs)
        free(seen)


cdef void close_gaps(number* data, const uint8_t* keep, Py_ssize_t length) noexcept nogil:
    """Without a branch, which rows that are missing here and there would mispredict."""
    cdef Py_ssize_t i, kept = 0
    for i in range(length):
        data[kept] = data[i]
        kept += keep[i] != 0


def compact(list columns, const uint8_t[::1] keep, int threads):
    """Move the kept rows of contiguous columns to their fronts, in place, and return views."""
    cdef cnp.ndarray column
    cdef Py_ssize_t j, width = len(columns), length = len(keep)
    cdef Job* jobs = <Job*>calloc(width + 1, sizeof(Job))
    try:
        if not jobs:
            raise MemoryError
        for j, column in enumerate(columns):
            jobs[j].target = cnp.PyArray_BYTES(column)
            jobs[j].stride = cnp.PyArray_ITEMSIZE(column)
            if not cnp.PyArray_ISCARRAY(column) or len(column) != length:
                raise ValueError("the columns must be contiguous, writable and as long as the mask")
            if jobs[j].stride not in (1, 4, 8):
                raise ValueError("the columns' items must have 1, 4 or 8 bytes")
        if width * length < PARALLEL_CELLS:
            threads = 1
        for j in prange(width, nogil=True, num_threads=threads, schedule="dynamic"):
            if jobs[j].stride == 8:
                close_gaps(<int64_t*>jobs[j].target, &keep[0], length)
            elif jobs[j].stride == 4:
                close_gaps(<int32_t*>jobs[j].target, &keep[0], length)
            else:
                close_gaps(<int8_t*>jobs[j].target, &keep[0], length)
    finally:
        free(jobs)
    kept = np.count_nonzero(keep)
    return [column[:kept] for column in columns]
