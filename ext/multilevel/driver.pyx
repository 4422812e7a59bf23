"""The multilevel driver: any row family, integrated over normal random effects in its indices."""

cimport numpy as cnp
from libc.math cimport pow
from libc.string cimport memset

from ogive._ext.drivers.gram cimport unpack
from ogive._ext.drivers.indices cimport Indices, Plan, block_size, carve
from ogive._ext.drivers.lanes cimport padded
from ogive._ext.drivers.response cimport ScaledFamily, output_size, response_work
from ogive._ext.drivers.schedule cimport Schedule, run
from ogive._ext.math.block cimport BLOCK, STRIDE, first, second
from ogive._ext.multilevel.job cimport (
    MOMENTS, MOST_LEVELS, SCORES, VALUE, Average, Job, Level, Request, Span, Wanted, pair,
)
from ogive._ext.multilevel.levels cimport integrate, search_size
from ogive._ext.multilevel.modes cimport MOST_EFFECTS, mode_size
from ogive._ext.multilevel.rules cimport Rules, longest_axis, rule_capacity
from ogive._ext.multilevel.variance cimport Variance, finish, new_variance, variance_size
from ogive._ext.multilevel.window cimport add_means

cnp.import_array()

# Past this many doubles of the family's output for one group, the second sweep calls it again.
# Past three effects a pass is long enough to clear eight times as many.
cdef Py_ssize_t MOST_STORED = 1 << 17
# A cross-product takes in more groups until they have touched this many levels of factors.
cdef int SHARED_LEVELS = 12


cdef inline double* take(double* work, Py_ssize_t* used, Py_ssize_t size) noexcept nogil:
    used[0] += padded(size)
    return work + used[0] - padded(size) if work else NULL


cdef Py_ssize_t lay_out(const Job* job, Span* span, double* work) noexcept nogil:
    """Share out a thread's room, and return how much is used. `work` may be NULL."""
    cdef const Level* level
    cdef Py_ssize_t used = block_size(job.plan), outputs = output_size(job.response.indices, 2)
    cdef int number, capacity
    span.relative = take(work, &used, job.loaded * job.effects * STRIDE)
    span.means = take(work, &used, output_size(job.plan.indices, 2))
    span.outer_values = take(work, &used, job.effects * STRIDE)
    span.index = take(work, &used, job.response.indices * STRIDE)
    span.outcome = take(work, &used, job.plan.outcomes * STRIDE)
    span.pairs = take(work, &used, pair(job.effects + 1, 0))
    span.outputs = take(work, &used, (job.stored_calls + 1) * outputs)
    span.scratch = take(work, &used, response_work(job.response))
    span.search = take(work, &used, search_size(job))
    for number in range(job.depth):
        level = &job.levels[number]
        span.modes[number] = take(work, &used, level.most_groups * mode_size(level.effects))
        capacity = span.rules[number].capacity = rule_capacity(job.ladder, level.effects)
        span.rules[number].weights = take(work, &used, capacity)
        span.rules[number].values = take(work, &used, level.effects * capacity)
        capacity = 2 * level.effects * longest_axis(job.ladder)
        span.rules[number].stretched = take(work, &used, capacity)
    return used


cdef void add_span(const void* data, Py_ssize_t piece, double* work, double* sums) noexcept nogil:
    cdef const Job* job = <const Job*>data
    cdef const Plan* plan = job.plan
    cdef const Level* level
    cdef Variance variances[MOST_LEVELS]
    cdef Request request = Request(job.wanted, 0, 1, 1, &variances[0], sums + 1, 1)
    cdef Span span
    cdef Py_ssize_t used = lay_out(job, &span, work)
    cdef Py_ssize_t group = job.spans[piece * job.subsample_stride]
    cdef Py_ssize_t end = job.spans[piece * job.subsample_stride + 1]
    cdef Py_ssize_t low = group, high = end
    cdef int number, lines = SHARED_LEVELS
    span.block, span.start, span.end_of_span = carve(plan, work), 0, job.levels[0].rows[end]
    span.matrix, span.has_means = sums + 1 + plan.size if job.hessian else NULL, False
    for number in range(plan.indices):
        lines += plan.index[number].width
    for number in range(job.depth):
        level = &job.levels[number]
        span.first_group[number] = low
        memset(span.modes[number], 0, (high - low) * mode_size(level.effects) * sizeof(double))
        variances[number] = new_variance(
            take(work, &used, variance_size(plan.size)), plan.size, plan.parameters, lines,
            span.matrix,
        )
        if level.children:
            low, high = level.children[low], level.children[high]
    sums[0] += integrate(job, &span, 0, group, end, &request)
    add_means(job, &span)
    for number in range(job.depth):
        finish(&variances[number])


cdef class MultilevelDriver:
    """Rows are sorted by their groups, from the outermost level in.

    `levels` has, for each level, its number of effects and its groups' first rows, followed by the
    number of rows. `loaded` has, for each index with effects, its number and that of the index
    which is the log of its unit, or -1. The family's indices are followed by the loadings: for each
    loaded index, one for each effect.
    """

    cdef Job job
    cdef Indices indices
    cdef Py_ssize_t span_count
    cdef list groups, keep

    def __init__(
        self, Indices indices not None, ScaledFamily family not None, levels, loaded,
        Rules rules not None,
    ):
        cdef Job* job = &self.job
        job.plan, job.response, job.ladder = &indices.plan, &family.response, &rules.ladder
        job.depth, job.loaded = len(levels), len(loaded)
        job.effects = sum([effects for effects, _ in levels])
        if not 0 < job.depth <= MOST_LEVELS or job.effects > MOST_EFFECTS:
            raise ValueError(f"at most {MOST_LEVELS} levels and {MOST_EFFECTS} effects")
        if (
            job.response.indices + job.loaded * job.effects != job.plan.indices
            or job.response.order != 2 or any([k in family.constant for k, _ in loaded])
        ):
            raise ValueError("the family and the indices do not match")
        family.check_constants(job.plan)
        self.indices, self.keep, self.groups = indices, [family, rules], []
        job.loaded_index = <const int*>self.kept([k for k, _ in loaded], cnp.NPY_INT)
        job.log_scale = <const int*>self.kept([scale for _, scale in loaded], cnp.NPY_INT)
        self.read_levels(levels)

    cdef const void* kept(self, values, int kind) except NULL:
        self.keep.append(cnp.PyArray_FROM_OTF(values, kind, cnp.NPY_ARRAY_CARRAY_RO))
        return cnp.PyArray_DATA(self.keep[len(self.keep) - 1])

    cdef int read_levels(self, levels) except -1:
        cdef Level* level = self.job.levels
        cdef int number, earlier = 0
        for number, (effects, rows) in enumerate(levels):
            level[number] = Level(
                earlier, effects, <const cnp.npy_intp*>self.kept(rows, cnp.NPY_INTP), NULL, 0, NULL
            )
            if number:
                children = rows.searchsorted(levels[number - 1][1])
                level[number - 1].children = <const cnp.npy_intp*>self.kept(children, cnp.NPY_INTP)
            self.groups.append(len(rows) - 1)
            earlier += effects
        spans = split_into_spans(level.rows, self.groups[0])
        self.job.spans = <const cnp.npy_intp*>self.kept(spans, cnp.NPY_INTP)
        self.span_count = len(spans) - 1
        cdef Py_ssize_t span, group, low, high, longest = 0
        for span in range(self.span_count):
            low, high = self.job.spans[span], self.job.spans[span + 1]
            for number in range(self.job.depth):
                level[number].most_groups = max(level[number].most_groups, high - low)
                if level[number].children:
                    low, high = level[number].children[low], level[number].children[high]
        level += self.job.depth - 1
        for group in range(self.groups[self.job.depth - 1]):
            longest = max(longest, level.rows[group + 1] - level.rows[group])
        # Every pass clears this room, so there is no more of it than a group can use.
        self.job.stored_calls = min(
            (MOST_STORED << 3 * (level.effects > 3)) // output_size(self.job.response.indices, 2),
            longest * (rule_capacity(self.job.ladder, level.effects) // BLOCK + 1),
        )
        return 0

    cdef object go(self, Job job, theta, Py_ssize_t subsample_stride, int threads):
        cdef const Plan* plan = job.plan
        cdef Span span
        cdef bytearray averages = bytearray(plan.indices * (plan.indices + 1) * sizeof(Average))
        whole = self.indices.with_fixed_slots(theta)
        job.theta, job.subsample_stride = <const double*>cnp.PyArray_DATA(whole), subsample_stride
        job.averages = <const Average*><char*>averages
        job.average_count = list_averages(&job, <Average*><char*>averages)
        cdef double row_ns = pow(10, job.effects) * (job.response.nanoseconds + 4)
        cdef Schedule schedule = Schedule(
            (self.span_count + subsample_stride - 1) // subsample_stride,
            row_ns * plan.length / max(self.span_count, 1),
            lay_out(&job, &span, NULL) + job.depth * variance_size(plan.size),
            1 + plan.size + job.hessian * plan.size * plan.size,
        )
        return run(add_span, &job, schedule, threads)

    cdef Job new_job(self, Wanted wanted) noexcept:
        cdef Job job = self.job
        job.wanted, job.hessian, job.scores, job.derivatives = wanted, False, NULL, NULL
        return job

    def sums(self, theta, int order, Py_ssize_t subsample_stride, int threads):
        """The log-likelihood, its gradient and its Hessian, as far as `order`."""
        cdef Job job = self.new_job(SCORES if order else VALUE)
        job.hessian = order == 2
        total = self.go(job, theta, subsample_stride, threads)
        return unpack(total, job.plan.size, job.plan.parameters, order)

    def scores(self, theta, int threads):
        """Each outermost group's unweighted score."""
        cdef Job job = self.new_job(SCORES)
        result = zeros(self.groups[0], job.plan.parameters)
        job.scores = <double*>cnp.PyArray_DATA(result)
        self.go(job, theta, 1, threads)
        return result

    def derivatives(self, theta, int threads):
        """Each row's posterior mean derivatives in the family's indices, a line an index."""
        cdef Job job = self.new_job(SCORES)
        result = zeros(job.response.indices, job.plan.length)
        job.derivatives = <double*>cnp.PyArray_DATA(result)
        self.go(job, theta, 1, threads)
        return result

    def moments(self, theta, int threads):
        """For each level, a row for each group: the posterior means of v, and then of vv'."""
        cdef Job job = self.new_job(MOMENTS)
        cdef int number, effects
        cdef list results = []
        for number in range(job.depth):
            effects = job.levels[number].effects
            results.append(zeros(self.groups[number], effects * (1 + effects)))
            job.levels[number].moments = <double*>cnp.PyArray_DATA(results[number])
        self.go(job, theta, 1, threads)
        return results


cdef object zeros(cnp.npy_intp rows, cnp.npy_intp columns):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)


cdef list split_into_spans(const cnp.npy_intp* bounds, Py_ssize_t groups):
    cdef Py_ssize_t group, opened = 0
    cdef list spans = [0]
    for group in range(1, groups):
        if bounds[group + 1] - bounds[opened] > BLOCK:
            spans.append(group)
            opened = group
    if groups:
        spans.append(groups)
    return spans


cdef inline (int, int) role(const Job* job, int k) noexcept:
    """The family's index that index k of the plan adds to, and 1 + its effect, or 0 for none."""
    cdef int number = k - job.response.indices
    if number < 0:
        return k, 0
    return job.loaded_index[number // job.effects], 1 + number % job.effects


cdef int list_averages(const Job* job, Average* averages) noexcept:
    """A derivative in a loading is its effect times the derivative in the index that it adds to."""
    cdef const Plan* plan = job.plan
    cdef int j, k, a, b, s, t, count = 0, own = job.response.indices
    for k in range(own if job.derivatives else 0):
        averages[count], count = Average(first(k), pair(0, 0), first(k)), count + 1
    for k in range(plan.indices if job.hessian else 0):
        for j in range(k + 1):
            s, a = role(job, k)
            t, b = role(job, j)
            if (k < own or plan.index[k].width) and (j < own or plan.index[j].width):
                averages[count] = Average(
                    second(own, max(s, t), min(s, t)), pair(max(a, b), min(a, b)),
                    second(plan.indices, k, j),
                )
                count += 1
    return count
