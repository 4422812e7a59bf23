"""From parameters to a block's indices, and from derivatives in the indices back to parameters.

An index is a sum of dense regressors times their parameters, parameters looked up by a row's
codes and perhaps multiplied by a value, and an offset. Negative slots name the values in FIXED.
"""

cimport numpy as cnp

from ogive._ext.drivers.ahead cimport fetch_column
from ogive._ext.drivers.columns cimport read, view
from ogive._ext.drivers.combine cimport combine_at, mix_lines
from ogive._ext.drivers.gram cimport TILE, add_at, add_by_code, add_dots, add_gram
from ogive._ext.drivers.lanes cimport LANES, Lanes, padded
from ogive._ext.math.block cimport BLOCK, STRIDE, Input, Output, second

cnp.import_array()

cdef enum:
    FIXED_SLOTS = 3

# Slots -3, -2 and -1. The outer cut points are finite so that zero times them is zero.
cdef double[3] FIXED = [1e100, -1e100, 0.0]


cdef class Indices:
    """Where a model's data lie, and how they and the parameters make its indices."""

    def __init__(self, length, parameters, designs, indices, outcomes, fweights, weights):
        self.keep = []
        cdef Plan* plan = &self.plan
        cdef Regressors* regressors = <Regressors*>self.allocate(len(designs) * sizeof(Regressors))
        cdef Index* index = <Index*>self.allocate(len(indices) * sizeof(Index))
        cdef Lookup* lookup = <Lookup*>self.allocate(
            sum([len(entry[2]) for entry in indices]) * sizeof(Lookup)
        )
        cdef Column* columns = <Column*>self.allocate(
            (sum([len(entry[1]) for entry in designs]) + len(outcomes)) * sizeof(Column)
        )
        cdef int j, k, width
        plan.length, plan.parameters, plan.size = length, parameters, parameters + FIXED_SLOTS
        plan.regressors, plan.index, plan.lookup, plan.columns = regressors, index, lookup, columns
        plan.designs, plan.indices, plan.outcomes = len(designs), len(indices), len(outcomes)
        plan.fweights = view(fweights, plan.length, self.keep)
        plan.weights = view(weights, plan.length, self.keep)

        for k, (constant, arrays, centres, mix, observed) in enumerate(designs):
            for j in range(len(arrays)):
                columns[j] = view(arrays[j], plan.length, self.keep)
                columns[j].centre = centres[j]
            regressors[k] = Regressors(
                plan.lines, constant, len(arrays), columns, NULL,
                view(observed, plan.length, self.keep),
            )
            if mix is not None:
                matrix = cnp.PyArray_FROM_OTF(mix, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_CARRAY)
                self.keep.append(matrix)
                regressors[k].mix = <const double*>cnp.PyArray_DATA(matrix)
            plan.lines += regressors[k].constant + regressors[k].count
            columns += regressors[k].count

        for k, (design, slots, lookups, offset) in enumerate(indices):
            j = design
            width = regressors[j].constant + regressors[j].count
            if len(slots) != width:
                raise ValueError(f"index {k} has {len(slots)} slots for {width} regressors")
            index[k] = Index(
                j, regressors[j].line, width, self.read_slots(slots), plan.lookups,
                plan.lookups + len(lookups), view(offset, plan.length, self.keep),
            )
            for codes, table, values in lookups:
                lookup[plan.lookups].values = view(values, plan.length, self.keep)
                lookup[plan.lookups].codes = view(codes, plan.length, self.keep)
                lookup[plan.lookups].slots = self.read_slots([-1, *table]) + 1
                plan.lookups += 1

        for j in range(len(outcomes)):
            columns[j] = view(outcomes[j], plan.length, self.keep)
        plan.outcome = columns

    def read_in(self, const int[::1] order not None):
        """From now on, read row `order[i]` at position i. It spares a sorted copy of the data."""
        cdef Plan* plan = &self.plan
        cdef const int* rows = &order[0] if len(order) else NULL
        cdef int j
        self.keep.append(order)
        plan.length = len(order)
        plan.fweights.order = plan.weights.order = rows
        for j in range(plan.outcome + plan.outcomes - plan.columns):
            (<Column*>plan.columns)[j].order = rows
        for j in range(plan.designs):
            (<Regressors*>plan.regressors)[j].observed.order = rows
        for j in range(plan.indices):
            (<Index*>plan.index)[j].offset.order = rows
        for j in range(plan.lookups):
            (<Lookup*>plan.lookup)[j].codes.order = (<Lookup*>plan.lookup)[j].values.order = rows

    cdef void* allocate(self, Py_ssize_t size) except NULL:
        cdef bytearray memory = bytearray(size + 1)
        self.keep.append(memory)
        return <char*>memory

    cdef const int* read_slots(self, slots) except NULL:
        cdef int* numbers = <int*>self.allocate(len(slots) * sizeof(int))
        cdef int j, slot
        for j, slot in enumerate(slots):
            if not -FIXED_SLOTS <= slot < self.plan.parameters:
                raise ValueError(f"there is no parameter {slot}")
            numbers[j] = slot + self.plan.size if slot < 0 else slot
        return numbers

    cdef object with_fixed_slots(self, theta):
        cdef list keep = []
        cdef Column given = view(theta, self.plan.parameters, keep)
        cdef cnp.npy_intp j, size = self.plan.size
        whole = cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)
        cdef double* values = <double*>cnp.PyArray_DATA(whole)
        read(&given, 0, self.plan.parameters, values)
        for j in range(FIXED_SLOTS):
            values[self.plan.parameters + j] = FIXED[j]
        return whole


cdef Py_ssize_t block_size(const Plan* plan) noexcept nogil:
    cdef Py_ssize_t lines = plan.lines + plan.indices + plan.outcomes + 3 + TILE
    return (lines + 2 * plan.lookups) * STRIDE


cdef Block carve(const Plan* plan, double* work) noexcept nogil:
    cdef Block block
    block.rows = block.padded = block.is_unweighted = 0
    block.ahead = Ahead(NULL, NULL, 0)
    block.x = work
    block.index = block.x + plan.lines * STRIDE
    block.outcome = block.index + plan.indices * STRIDE
    block.fweight = block.outcome + plan.outcomes * STRIDE
    block.weight = block.fweight + STRIDE
    block.factor = block.weight + STRIDE
    block.strip = block.factor + STRIDE
    block.values = block.strip + TILE * STRIDE
    block.slots = <int*>(block.values + plan.lookups * STRIDE)
    block.end = work + block_size(plan)
    return block


cdef inline void fill(double* line, int start, int end, double value) noexcept nogil:
    cdef int i
    for i in range(start, end):
        line[i] = value


cdef inline void read_or(
    const Column* column, Py_ssize_t start, int rows, double default, double* line
) noexcept nogil:
    if column.data:
        read(column, start, rows, line)
    else:
        fill(line, 0, rows, default)


cdef void load_regressors(const Regressors* design, Block* block, Py_ssize_t start) noexcept nogil:
    cdef double* x = block.x + design.line * STRIDE
    cdef double* line
    cdef double* seen = block.factor
    cdef double value
    cdef int i, j
    if design.observed.data:
        read(&design.observed, start, block.rows, seen)
    if design.constant:
        read_or(&design.observed, start, block.rows, 1, x)
        fill(x, block.rows, block.padded, x[0])
        x += STRIDE
    for j in range(design.count):
        line = x + j * STRIDE
        read(&design.columns[j], start, block.rows, line)
        if design.observed.data:
            for i in range(block.rows):
                value = line[i]
                line[i] = value if seen[i] != 0 else 0
        fill(line, block.rows, block.padded, line[0])
    if design.mix:
        mix_lines(x, design.count, design.mix, block.padded)


cdef void load_lookup(
    const Lookup* lookup, Py_ssize_t start, int rows, int* slots, double* values
) noexcept nogil:
    cdef double given[BLOCK]
    cdef int codes[BLOCK]
    cdef const int* table = lookup.slots
    cdef Ahead ahead = Ahead(&lookup.codes, NULL, start + rows)
    cdef double value
    cdef Py_ssize_t i, k
    read(&lookup.codes, start, rows, given)
    fetch_column(&ahead)
    fill(given, rows, padded(rows), -1)
    for i in range(padded(rows)):
        codes[i] = <int>given[i]
    for i in range(0, padded(rows), 8):
        for k in range(8):
            slots[i + k] = table[codes[i + k]]
    if lookup.values.data:
        read(&lookup.values, start, rows, values)
        for i in range(rows):  # a row with no code may hold anything
            value = values[i]
            values[i] = value if given[i] >= 0 else 0


cdef void load(const Plan* plan, Block* block, Py_ssize_t start, int rows) noexcept nogil:
    """Read a block. The padding repeats its first row, so families meet only real values."""
    cdef double* line
    cdef int j
    block.rows, block.padded = rows, padded(rows)
    block.ahead = Ahead(plan.columns, plan.outcome + plan.outcomes, start + rows)
    for j in range(plan.designs):
        load_regressors(&plan.regressors[j], block, start)
    for j in range(plan.outcomes):
        line = block.outcome + j * STRIDE
        read(&plan.outcome[j], start, rows, line)
        fill(line, rows, block.padded, line[0])
    for j in range(plan.lookups):
        load_lookup(
            &plan.lookup[j], start, rows, block.slots + j * STRIDE, block.values + j * STRIDE
        )
    read_or(&plan.fweights, start, rows, 1, block.fweight)
    read_or(&plan.weights, start, rows, 1, block.weight)
    fill(block.fweight, rows, block.padded, 0)
    fill(block.weight, rows, block.padded, 0)


cdef Lines lines_of(const Plan* plan, const Block* block, int k) noexcept nogil:
    return Lines(block.x + plan.index[k].line * STRIDE, plan.index[k].slots, plan.index[k].width)


cdef void add_looked_up(
    Input theta, const int* slots, Input values, int rows, Output line
) noexcept nogil:
    cdef Py_ssize_t i
    if values:
        for i in range(rows):
            line[i] += theta[slots[i]] * values[i]
    else:
        for i in range(rows):
            line[i] += theta[slots[i]]


cdef void form_indices(
    const Plan* plan, Block* block, Py_ssize_t start, const double* theta
) noexcept nogil:
    cdef double* line
    cdef Lines x
    cdef int j, k
    for k in range(plan.indices):
        x, line = lines_of(plan, block, k), block.index + k * STRIDE
        if not plan.index[k].offset.data and plan.index[k].first_lookup == plan.index[k].end_lookup:
            combine_at(x.values, x.count, theta, 1, x.slots, block.padded, False, line)
            continue
        read_or(&plan.index[k].offset, start, block.rows, 0, line)
        for j in range(plan.index[k].first_lookup, plan.index[k].end_lookup):
            add_looked_up(
                theta, block.slots + j * STRIDE,
                block.values + j * STRIDE if plan.lookup[j].values.data else NULL, block.rows, line,
            )
        fill(line, block.rows, block.padded, line[0])
        if x.count:
            combine_at(x.values, x.count, theta, 1, x.slots, block.padded, True, line)


cdef inline const double* weighted(Block* block, const double* line, double share) noexcept nogil:
    cdef Lanes* factor = <Lanes*>block.factor
    cdef const Lanes* weight = <const Lanes*>block.weight
    cdef int i
    if block.is_unweighted and share == 1:
        return line
    for i in range(block.padded // LANES):
        factor[i] = share * (<const Lanes*>line)[i] * weight[i]
    return block.factor


cdef inline bint is_lone(const Plan* plan, int k) noexcept nogil:
    """Whether an index's one line is all ones, as for sigma or rho."""
    cdef const Regressors* design = &plan.regressors[plan.index[k].design]
    return design.constant and not design.count and not design.observed.data


cdef const double* times_values(
    const Plan* plan, const Block* block, int lookup, const double* line, double* room
) noexcept nogil:
    """A line times a lookup's values, in `room`; or the line itself, if the lookup has none."""
    cdef const double* values = block.values + lookup * STRIDE
    cdef int i
    if not plan.lookup[lookup].values.data:
        return line
    for i in range(block.rows):
        room[i] = line[i] * values[i]
    return room


cdef void add_first(
    const Plan* plan, Block* block, int k, const double* derivative, double* sums
) noexcept nogil:
    """Add to a gradient the weighted derivative in index k."""
    cdef const double* weight = weighted(block, derivative, 1)
    cdef const double* product
    cdef double room[BLOCK]
    cdef int j
    add_dots(lines_of(plan, block, k), weight, block.padded, sums)
    for j in range(plan.index[k].first_lookup, plan.index[k].end_lookup):
        product = times_values(plan, block, j, weight, room)
        add_at(block.slots + j * STRIDE, product, block.rows, sums)


cdef void add_second(
    const Plan* plan, Block* block, int k, int j, const double* derivative, double share,
    double* sums,
) noexcept nogil:
    """Add to a half-matrix (see gram) a share of the weighted derivative in indices k and j."""
    cdef const double* weight = weighted(block, derivative, share)
    cdef Lines a = lines_of(plan, block, k), b = lines_of(plan, block, j)
    cdef const int* codes
    cdef const int* others
    cdef double products[BLOCK]
    cdef int places[BLOCK]
    cdef double times
    cdef const double* once
    cdef const double* twice
    cdef double room[2][BLOCK]
    cdef int i, m, n
    if is_lone(plan, k):
        add_dots(b, weight, block.padded, sums + a.slots[0] * plan.size)
    elif a.count and b.count:
        add_gram(a, b, weight, block.padded, block.strip, sums, plan.size, &block.ahead)
    for m in range(plan.index[k].first_lookup, plan.index[k].end_lookup):
        codes = block.slots + m * STRIDE
        once = times_values(plan, block, m, weight, room[0])
        # Within one index, each pair of lookups stands for its mirror image too.
        for n in range(plan.index[j].first_lookup, m + 1 if k == j else plan.index[j].end_lookup):
            twice = times_values(plan, block, n, once, room[1])
            others, times = block.slots + n * STRIDE, 2 if k == j and n < m else 1
            for i in range(block.rows):
                places[i], products[i] = codes[i] * <int>plan.size + others[i], times * twice[i]
            add_at(places, products, block.rows, sums)
        if k != j:
            add_by_code(b, once, codes, block.rows, sums, plan.size)
    if k == j and plan.index[j].first_lookup < plan.index[j].end_lookup:
        weight = weighted(block, derivative, 2 * share)
    for n in range(plan.index[j].first_lookup, plan.index[j].end_lookup):
        once = times_values(plan, block, n, weight, room[0])
        add_by_code(a, once, block.slots + n * STRIDE, block.rows, sums, plan.size)


cdef void add_hessian(
    const Plan* plan, Block* block, const double* out, double* sums
) noexcept nogil:
    """Add every second derivative in a family's output."""
    cdef int j, k
    for k in range(plan.indices):
        for j in range(k + 1):
            add_second(
                plan, block, k, j, out + second(plan.indices, k, j), 1 if j < k else 0.5, sums
            )
