"""Sums of an index's regressors times powers of each row's place, within equal bins."""

from ogive._ext.drivers.gram cimport Lines
from ogive._ext.drivers.indices cimport Block, Indices, Plan, block_size, carve, lines_of, load
from ogive._ext.drivers.lanes cimport LANES, Lanes
from ogive._ext.drivers.schedule cimport Schedule, run
from ogive._ext.math.block cimport BLOCK, STRIDE

cdef enum:
    TERMS = 8  # a multiple of every instruction set's LANES

POWERS = TERMS

ctypedef struct Job:
    const Plan* plan
    double low, scale


cdef inline void add_multiple(double* sums, const Lanes* powers, double x) noexcept nogil:
    cdef int k
    for k in range(TERMS // LANES):
        (<Lanes*>sums)[k] += x * powers[k]


cdef void add_block(const void* data, Py_ssize_t piece, double* work, double* sums) noexcept nogil:
    cdef const Job* job = <const Job*>data
    cdef const Plan* plan = job.plan
    cdef Block block = carve(plan, work)
    cdef Lines x = lines_of(plan, &block, 0)
    cdef double* powers = block.end
    cdef Lanes own[TERMS]
    cdef int bins[BLOCK]
    cdef double* target
    cdef double place
    cdef int i, j, k
    load(plan, &block, piece * BLOCK, <int>min(<Py_ssize_t>BLOCK, plan.length - piece * BLOCK))
    for i in range(block.rows):
        place = (block.outcome[i] - job.low) * job.scale
        bins[i] = <int>place
        place = 2 * (place - bins[i]) - 1
        powers[i * TERMS] = block.weight[i]
        for k in range(1, TERMS):
            powers[i * TERMS + k] = powers[i * TERMS + k - 1] * place
    for i in range(block.rows):
        for k in range(TERMS // LANES):  # a copy, which can stay in registers
            own[k] = (<const Lanes*>(powers + i * TERMS))[k]
        target = sums + bins[i] * (1 + plan.size) * TERMS
        add_multiple(target, own, 1)
        target += TERMS
        for j in range(x.count):
            add_multiple(target + x.slots[j] * TERMS, own, x.values[j * STRIDE + i])
        for j in range(plan.lookups):
            place = block.values[j * STRIDE + i] if plan.lookup[j].values.data else 1
            add_multiple(target + block.slots[j * STRIDE + i] * TERMS, own, place)


def moments(Indices indices not None, double low, double width, int bins, int threads):
    """By bin, column and k: the weighted sum of x t^k, where t runs from -1 to 1 across a bin.

    The columns are a constant and then each parameter's regressor in the one index. The rows are
    binned by the one outcome, which must be at least `low` and below `low + bins * width`.
    """
    cdef const Plan* plan = &indices.plan
    cdef Job job = Job(plan, low, 1 / width)
    cdef Schedule schedule = Schedule(
        (plan.length + BLOCK - 1) // BLOCK, BLOCK * (4.0 + plan.lines + 2 * plan.lookups),
        block_size(plan) + BLOCK * TERMS, bins * (1 + plan.size) * TERMS,
    )
    sums = run(add_block, &job, schedule, threads)
    return sums.reshape(bins, -1, TERMS)[:, :1 + plan.parameters]
