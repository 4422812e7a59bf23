"""The row driver: a likelihood that is a sum over independent rows, in one pass over the data."""

cimport numpy as cnp
from libc.string cimport memcpy

from ogive._ext.drivers.ahead cimport fetch_rest
from ogive._ext.drivers.columns cimport Column, read, view
from ogive._ext.drivers.gram cimport unpack
from ogive._ext.drivers.indices cimport (
    Block, Indices, Plan, add_first, add_hessian, add_second, block_size, carve, form_indices,
    lines_of, load, times_values,
)
from ogive._ext.drivers.lanes cimport PADDING, dot
from ogive._ext.drivers.response cimport (
    Response, ScaledFamily, output_size, respond, response_work,
)
from ogive._ext.drivers.scatter cimport add_to_targets
from ogive._ext.drivers.schedule cimport Schedule, Task, run
from ogive._ext.families.family cimport BLOCK, STRIDE, first

cnp.import_array()

# For differencing a first-order family: about the square root of its derivatives' rounding error.
cdef double NUDGE = 1e-7
# Costly families get short blocks, so that threads share evenly and signals are seen soon.
cdef double LONGEST_BLOCK_NS = 2e6
# With this many rows for each sum of a group, each thread may as well have its own sums.
cdef Py_ssize_t ROWS_PER_SUM = 16

ctypedef struct Job:
    const Plan* plan
    const Response* response
    const double* theta
    int block_rows
    Py_ssize_t subsample_stride     # visit one block in so many
    int order
    int outer_power      # if not 0, sum outer products of scores, with this power of the weights
    Py_ssize_t work      # the room that a block takes. A spare line of sums follows it
    double* result
    Column groups
    Py_ssize_t first_group, group_count
    int shares           # if not 0, the pieces are shares of the groups, not blocks


cdef inline Py_ssize_t block_start(const Job* job, Py_ssize_t piece) noexcept nogil:
    return piece * job.subsample_stride * job.block_rows


cdef inline int block_length(const Job* job, Py_ssize_t piece) noexcept nogil:
    return min(job.block_rows, job.plan.length - block_start(job, piece))


cdef Block enter(const Job* job, Py_ssize_t piece, double* work) noexcept nogil:
    cdef Block block = carve(job.plan, work)
    load(job.plan, &block, block_start(job, piece), block_length(job, piece))
    form_indices(job.plan, &block, block_start(job, piece), job.theta)
    return block


cdef void multiply(double* line, const double* by, int rows) noexcept nogil:
    cdef int i
    for i in range(rows):
        line[i] *= by[i]


cdef void combine_weights(const Plan* plan, Block* block) noexcept nogil:
    block.is_unweighted = (
        not plan.weights.data and not plan.fweights.data and block.rows == block.padded
    )
    if not block.is_unweighted:
        multiply(block.weight, block.fweight, block.padded)


cdef inline int output_buffers(const Response* response) noexcept nogil:
    return 1 if response.order == 2 else 2


cdef const double* evaluate(const Job* job, Block* block, int order, int buffer) noexcept nogil:
    """Call the family. After the block come a spare line, the output buffers and its own room."""
    cdef Py_ssize_t size = output_size(job.plan.indices, job.response.order)
    cdef double* out = block.end + STRIDE + buffer * size
    respond(
        job.response, block.padded, min(order, job.response.order), block.index, block.outcome,
        out, block.end + STRIDE + output_buffers(job.response) * size,
    )
    return out


cdef void add_outer(const Job* job, Block* block, const double* out, double* sums) noexcept nogil:
    cdef double* product = block.end
    cdef int i, j, k
    for k in range(job.plan.indices):
        for j in range(k + 1):
            for i in range(block.padded):
                product[i] = out[first(k) + i] * out[first(j) + i]
            add_second(job.plan, block, k, j, product, 1 if j < k else 0.5, sums)


cdef void add_differences(
    const Job* job, Block* block, const double* out, double* sums
) noexcept nogil:
    """A Hessian from first derivatives, at one call of the family an index, not a parameter."""
    cdef double saved[BLOCK]
    cdef double* slope = block.end
    cdef double* index
    cdef const double* moved
    cdef int i, j, k
    for k in range(job.plan.indices):
        index = block.index + k * STRIDE
        for i in range(block.padded):
            saved[i] = index[i]
            index[i] += NUDGE
        moved = evaluate(job, block, 1, 1)
        memcpy(index, saved, block.padded * sizeof(double))
        for j in range(job.plan.indices):
            for i in range(block.padded):
                slope[i] = (moved[first(j) + i] - out[first(j) + i]) * (1 / NUDGE)
            add_second(job.plan, block, k, j, slope, 0.5, sums)


cdef void add_sums(const void* data, Py_ssize_t piece, double* work, double* sums) noexcept nogil:
    cdef const Job* job = <const Job*>data
    cdef Block block = enter(job, piece, work)
    block.ahead.start = block_start(job, piece + 1)
    if job.order < 2:
        fetch_rest(&block.ahead)
    cdef const double* out = evaluate(job, &block, 1 if job.outer_power else job.order, 0)
    cdef double* matrix = sums + 1 + job.plan.size
    cdef int k
    if job.outer_power == 2:
        multiply(block.fweight, block.weight, block.padded)
    combine_weights(job.plan, &block)
    sums[0] += dot(out, block.weight, block.padded)
    for k in range(job.plan.indices if job.order else 0):
        add_first(job.plan, &block, k, out + first(k), sums + 1)
    if job.outer_power:
        add_outer(job, &block, out, matrix)
    elif job.order == 2 and job.response.order == 2:
        add_hessian(job.plan, &block, out, matrix)
    elif job.order == 2:
        add_differences(job, &block, out, matrix)
    fetch_rest(&block.ahead)


cdef void add_products(
    const void* data, Py_ssize_t piece, double* work, double* sums
) noexcept nogil:
    cdef const Job* job = <const Job*>data
    cdef Block block = carve(job.plan, work)
    load(job.plan, &block, block_start(job, piece), block_length(job, piece))
    block.ahead.start = block_start(job, piece + 1)
    add_second(job.plan, &block, 0, 0, block.fweight, 0.5, sums + 1 + job.plan.size)
    fetch_rest(&block.ahead)


cdef void write_lines(const void* data, Py_ssize_t piece, double* work, double* _) noexcept nogil:
    cdef const Job* job = <const Job*>data
    cdef Block block = enter(job, piece, work)
    cdef const double* lines = evaluate(job, &block, 1, 0) if job.order else block.index
    cdef Py_ssize_t k
    for k in range(job.plan.indices + job.order):
        memcpy(
            job.result + k * job.plan.length + block_start(job, piece), lines + k * STRIDE,
            block.rows * sizeof(double),
        )


cdef void add_block_scores(
    const Job* job, Py_ssize_t piece, double* work, int low, int high, double* sums
) noexcept nogil:
    """Add to the lines of `sums` from `low` up to `high` the scores of those groups' rows."""
    cdef const Plan* plan = job.plan
    cdef double group[BLOCK]
    cdef double factor[BLOCK]
    cdef double room[BLOCK]
    cdef const double* product
    cdef double* targets[BLOCK]
    cdef double* others = work + job.work  # sums for the other rows, which nothing reads
    cdef int i, j, k, place, count = 0, rows = block_length(job, piece), start = job.first_group
    cdef int size = plan.size
    read(&job.groups, block_start(job, piece), rows, group)
    for i in range(rows):
        place = <int>group[i] - start
        count += (low <= place) & (place < high)
    if not count:
        return
    for i in range(rows):
        place = <int>group[i] - start
        targets[i] = sums + <Py_ssize_t>place * size if (low <= place) & (place < high) else others
    cdef Block block = enter(job, piece, work)
    cdef const double* out = evaluate(job, &block, 1, 0)
    for k in range(plan.indices):
        for i in range(rows):
            factor[i] = out[first(k) + i] * block.weight[i] * block.fweight[i]
        add_to_targets(lines_of(plan, &block, k), factor, targets, rows, size, &block.ahead)
        for j in range(plan.index[k].first_lookup, plan.index[k].end_lookup):
            product = times_values(plan, &block, j, factor, room)
            for i in range(rows):
                targets[i][block.slots[j * STRIDE + i]] += product[i]
    fetch_rest(&block.ahead)


cdef void add_few_groups(
    const void* data, Py_ssize_t piece, double* work, double* sums
) noexcept nogil:
    cdef const Job* job = <const Job*>data
    add_block_scores(job, piece, work, 0, job.group_count, sums)


cdef void add_scores(const void* data, Py_ssize_t share, double* work, double* _) noexcept nogil:
    """Each thread owns a share of the groups, and skips the blocks that have none of them."""
    cdef const Job* job = <const Job*>data
    cdef Py_ssize_t piece, groups = job.group_count
    for piece in range((job.plan.length + job.block_rows - 1) // job.block_rows):
        add_block_scores(
            job, piece, work, share * groups // job.shares, (share + 1) * groups // job.shares,
            job.result,
        )


cdef double index_ns(const Plan* plan) noexcept:
    """Roughly what a row costs, apart from the family."""
    return 0.3 * plan.lines + 0.01 * plan.lines * plan.lines + 3 * plan.lookups


def cross_products(Indices indices not None, Py_ssize_t subsample_stride, int threads):
    """X'WX for the first index, over one block of rows in `subsample_stride`."""
    cdef const Plan* plan = &indices.plan
    cdef Py_ssize_t span = subsample_stride * BLOCK
    cdef Job job
    job.plan, job.block_rows, job.subsample_stride = plan, BLOCK, subsample_stride
    cdef Schedule schedule = Schedule(
        (plan.length + span - 1) // span, (1 + index_ns(plan)) * BLOCK, block_size(plan),
        1 + plan.size + plan.size * plan.size,
    )
    return unpack(run(add_products, &job, schedule, threads), plan.size, plan.parameters, 2)[2]


cdef class RowDriver:
    cdef Indices indices
    cdef ScaledFamily family

    def __init__(self, Indices indices not None, ScaledFamily family not None):
        if family.response.indices != indices.plan.indices:
            raise ValueError("the family and the indices do not match")
        family.check_constants(&indices.plan)
        self.indices, self.family = indices, family

    cdef Job new_job(self, int order, object result) noexcept:
        cdef Job job
        job.plan, job.response = &self.indices.plan, &self.family.response
        job.subsample_stride, job.order, job.outer_power, job.shares = 1, order, 0, 0
        job.result = NULL if result is None else <double*>cnp.PyArray_DATA(result)
        return job

    cdef object go(self, Task task, Job job, theta, Py_ssize_t sums, int threads):
        cdef const Plan* plan = job.plan
        cdef bint differences = job.order > job.response.order and not job.outer_power
        cdef double row_ns = job.response.nanoseconds * (1 + differences * plan.indices)
        row_ns += index_ns(plan)
        whole = self.indices.with_fixed_slots(theta)
        job.theta = <const double*>cnp.PyArray_DATA(whole)
        job.block_rows = <int>min(<double>BLOCK, PADDING + LONGEST_BLOCK_NS / row_ns)
        job.block_rows -= job.block_rows % PADDING
        cdef Py_ssize_t span = job.subsample_stride * job.block_rows
        job.work = (
            block_size(plan) + STRIDE + response_work(job.response)
            + output_buffers(job.response) * output_size(plan.indices, job.response.order)
        )
        cdef Py_ssize_t pieces = (plan.length + span - 1) // span
        cdef Py_ssize_t work = job.work + plan.size
        cdef Schedule schedule = Schedule(pieces, row_ns * job.block_rows, work, sums)
        if job.shares:
            schedule.pieces, schedule.nanoseconds = job.shares, row_ns * plan.length / job.shares
        return run(task, &job, schedule, threads)

    def sums(self, theta, int order, int outer_power, Py_ssize_t subsample_stride, int threads):
        """The log-likelihood, its gradient, and its Hessian or the scores' outer product."""
        cdef Job job = self.new_job(order, None)
        cdef Py_ssize_t size = job.plan.size
        job.outer_power, job.subsample_stride = outer_power, subsample_stride
        total = self.go(add_sums, job, theta, 1 + size + (order == 2) * size * size, threads)
        return unpack(total, size, job.plan.parameters, order)

    def lines(self, theta, bint derivatives, int threads):
        """Each row's indices; or its log-likelihood and the derivatives in those indices."""
        cdef cnp.npy_intp shape[2]
        shape[0], shape[1] = self.indices.plan.indices + derivatives, self.indices.plan.length
        result = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
        self.go(write_lines, self.new_job(derivatives, result), theta, 0, threads)
        return result

    def group_scores(self, theta, groups, Py_ssize_t start, Py_ssize_t stop, int threads):
        """The weighted scores summed within each of the groups from `start` up to `stop`."""
        cdef cnp.npy_intp shape[2]
        shape[0], shape[1] = stop - start, self.indices.plan.size
        cdef bint are_few = ROWS_PER_SUM * shape[0] * shape[1] < self.indices.plan.length
        result = None if are_few else cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)
        cdef list keep = []
        cdef Job job = self.new_job(1, result)
        job.groups = view(groups, job.plan.length, keep)
        job.first_group, job.group_count = start, stop - start
        if are_few:
            result = self.go(add_few_groups, job, theta, shape[0] * shape[1], threads)
            result = result.reshape(shape[0], shape[1])
        else:
            job.shares = threads
            self.go(add_scores, job, theta, 0, threads)
        return result[:, :job.plan.parameters]
