"""Shares a job among threads so that its sums have the same bits at any thread count.

The pieces are split into chunks by the job's shape alone, and the chunks' sums are added in order.
"""

cimport numpy as cnp
from cpython.time cimport perf_counter
from cython.parallel cimport parallel, prange, threadid
from libc.string cimport memcpy, memset

cnp.import_array()

cdef extern from *:
    "#define raise_pending() (-1)"
    # Declared without its error return, so that the exception waits until the threads have joined.
    int PyErr_CheckSignals()
    int raise_pending() except -1

cdef double SMALLEST_CHUNK_NS = 8e3
cdef double SHORT_JOB_NS = 1e6
cdef double SIGNAL_INTERVAL_NS = 3e7
cdef Py_ssize_t MOST_CHUNKS = 256
cdef Py_ssize_t MOST_PARTIAL_SUMS = 1 << 24
cdef Py_ssize_t CACHE_LINE = 8  # doubles


cdef Py_ssize_t count_chunks(Schedule schedule) noexcept:
    """A power of two, so that common thread counts get equal shares."""
    # Clearing and adding a chunk's sums should cost a small part of filling them.
    cdef double smallest = SMALLEST_CHUNK_NS + 16.0 * schedule.sums
    cdef double most = min(
        schedule.pieces * schedule.nanoseconds / smallest,
        <double>min(schedule.pieces, MOST_CHUNKS, max(2, MOST_PARTIAL_SUMS // (schedule.sums + 1))),
    )
    cdef Py_ssize_t chunks = 1
    while 2 * chunks <= most:
        chunks *= 2
    return chunks


cdef object room(cnp.npy_intp size):
    return cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)


cdef double* aligned(object array) noexcept:
    return <double*>((<size_t>cnp.PyArray_DATA(array) + 63) // 64 * 64)


ctypedef struct Watch:
    double unchecked_ns
    bint interrupted


cdef bint signalled() noexcept with gil:
    return PyErr_CheckSignals() != 0


cdef void watch_for_signals(Watch* watch, double nanoseconds) noexcept nogil:
    watch.unchecked_ns += nanoseconds
    if watch.unchecked_ns > SIGNAL_INTERVAL_NS:
        watch.unchecked_ns = 0
        watch.interrupted = signalled()


# When other work holds a core, a team waits whole time slices for its last thread. Short jobs
# then go faster on one thread, and give the same bits.
cdef double STALL_SECONDS = 4e-3
cdef double crowded_until = 0


cdef void note_any_stall(double started) noexcept:
    global crowded_until
    cdef double now = perf_counter()
    if now - started > STALL_SECONDS:
        crowded_until = now + 15 * STALL_SECONDS


ctypedef struct Chunks:
    Task task
    const void* job
    Schedule schedule
    Py_ssize_t count
    double* sums  # each chunk's own, `step` apart
    Py_ssize_t step
    Watch* watch


cdef void do_chunk(const Chunks* split, Py_ssize_t chunk, double* work, bint leads) noexcept nogil:
    cdef Py_ssize_t piece, pieces = split.schedule.pieces
    cdef double* sums = split.sums + chunk * split.step
    memset(sums, 0, split.step * sizeof(double))
    for piece in range(chunk * pieces // split.count, (chunk + 1) * pieces // split.count):
        if not split.watch.interrupted:
            split.task(split.job, piece, work, sums)
            if leads:
                watch_for_signals(split.watch, split.schedule.nanoseconds)


cdef object run(Task task, const void* job, Schedule schedule, int threads):
    """Do every piece, and return the sums."""
    cdef Py_ssize_t chunks = count_chunks(schedule), chunk, j
    cdef Py_ssize_t work_step = (schedule.work // CACHE_LINE + 1) * CACHE_LINE
    cdef Py_ssize_t sums_step = (schedule.sums // CACHE_LINE + 2) * CACHE_LINE
    cdef Watch state = Watch(0, False)
    cdef Watch* watch = &state
    # A short job's data fit in the cores' own caches, if each keeps its share from pass to pass.
    cdef bint is_short = schedule.pieces * schedule.nanoseconds < SHORT_JOB_NS
    cdef double started = perf_counter()
    threads = 1 if is_short and started < crowded_until else min(threads, chunks)
    cdef Py_ssize_t share = (chunks + threads - 1) // threads if is_short else 1
    memory, total_array = room(threads * work_step + chunks * sums_step + 8), room(schedule.sums)
    cdef double* work = aligned(memory)
    cdef double* partial = work + threads * work_step
    cdef double* total = <double*>cnp.PyArray_DATA(total_array)
    cdef Chunks split = Chunks(task, job, schedule, chunks, partial, sums_step, watch)
    if threads == 1:  # even a team of one costs a system call
        with nogil:
            memset(work, 0, work_step * sizeof(double))
            for chunk in range(chunks):
                do_chunk(&split, chunk, work, True)
    else:
        with nogil, parallel(num_threads=threads):
            memset(work + threadid() * work_step, 0, work_step * sizeof(double))
            for chunk in prange(chunks, schedule="dynamic", chunksize=share):
                do_chunk(&split, chunk, work + threadid() * work_step, threadid() == 0)
    if is_short and threads > 1:
        note_any_stall(started)
    if watch.interrupted:
        raise_pending()
    memcpy(total, partial, schedule.sums * sizeof(double))
    for chunk in range(1, chunks):
        for j in range(schedule.sums):
            total[j] += partial[chunk * sums_step + j]
    return total_array
