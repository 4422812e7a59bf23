"""Integrates the innermost groups. Vectors run along a group's nodes.

One sweep over a group's rows and nodes gives the posterior, and a second one the derivatives. Each
call of the family takes as many rows as fit a block, each at up to a block of nodes.
"""

cimport numpy as cnp

from ogive._ext.drivers.gram cimport Lines
from ogive._ext.drivers.indices cimport Plan, lines_of
from ogive._ext.drivers.lanes cimport LANES, NO_LANES, PADDING, Lanes, dot
from ogive._ext.drivers.response cimport output_size, respond
from ogive._ext.math.block cimport BLOCK, STRIDE, first, second
from ogive._ext.math.elementary cimport log
from ogive._ext.multilevel.centring cimport find_modes
from ogive._ext.multilevel.job cimport (
    GRADIENT, MOMENTS, SCORES, Average, Job, Level, Request, Span, for_group, loading, mode_of,
    pair, pass_up,
)
from ogive._ext.multilevel.modes cimport MOST_EFFECTS, Mode
from ogive._ext.multilevel.rules cimport Rule, add_moments, normalise, place_nodes
from ogive._ext.multilevel.variance cimport Variance, close_nodes, open_nodes, scores_of
from ogive._ext.multilevel.window cimport measure_steepness, visit

cdef int[MOST_EFFECTS] EFFECT_SLOTS = [0, 1, 2, 3, 4, 5]

# Some rows at some nodes: entry r * nodes + q of each of the family's lines.
ctypedef struct Tile:
    int place, rows, nodes
    double* weights                     # the rule's, from the first of these nodes
    const double* values[MOST_EFFECTS]  # each effect's values at them
    double* out


cdef inline void repeat(
    const double* lines, int count, const Tile* tile, int vectors, double* out
) noexcept nogil:
    """Each row's value at each of its nodes."""
    cdef Lanes* target
    cdef double value
    cdef int k, q, r
    for k in range(count):
        for r in range(tile.rows):
            target = <Lanes*>(out + k * STRIDE) + r * vectors
            value = lines[k * STRIDE + tile.place + r]
            for q in range(vectors):
                target[q] = value - NO_LANES


cdef inline void respond_at_nodes(
    const Job* job, Span* span, const Tile* tile, int vectors, int effects
) noexcept nogil:
    cdef double loadings[MOST_EFFECTS]
    cdef Lanes* target
    cdef Lanes index
    cdef int e, q, r, t
    repeat(span.block.index, job.response.indices, tile, vectors, span.index)
    repeat(span.block.outcome, job.plan.outcomes, tile, vectors, span.outcome)
    for t in range(job.loaded):
        for r in range(tile.rows):
            target = <Lanes*>(span.index + job.loaded_index[t] * STRIDE) + r * vectors
            for e in range(effects):
                loadings[e] = span.block.index[loading(job, t, e) * STRIDE + tile.place + r]
            for q in range(vectors):
                index = target[q]
                for e in range(effects):
                    index = index + loadings[e] * (<const Lanes*>tile.values[e])[q]
                target[q] = index
    respond(
        job.response, tile.rows * tile.nodes, 2, span.index, span.outcome, tile.out, span.scratch
    )


cdef inline void add_combinations(
    const Tile* tile, int vectors, const double* line, const double* x, int count,
    const double* times, double** sums,
) noexcept nogil:
    """sums[j][q] += times[q] sum_r x[j][r] line[r, q], for up to 4 lines x. `times` may be NULL."""
    cdef Lanes total[4]
    cdef Lanes entry
    cdef int j, q, r
    for q in range(vectors):
        for j in range(count):
            total[j] = NO_LANES
        for r in range(tile.rows):
            entry = (<const Lanes*>line)[r * vectors + q]
            for j in range(count):
                total[j] += x[j * STRIDE + r] * entry
        for j in range(count):
            if times:
                total[j] = total[j] * (<const Lanes*>times)[q]
            (<Lanes*>sums[j])[q] = (<Lanes*>sums[j])[q] + total[j]


cdef inline void add_scores(
    const Tile* tile, int vectors, const double* derivative, Lines x, const double* times,
    Variance* variance,
) noexcept nogil:
    """Add the scores at each node of the parameters that multiply the lines x."""
    cdef const double* values = x.values + tile.place
    cdef double* sums[4]
    cdef int j, start = 0
    while start + 4 <= x.count:
        for j in range(4):
            sums[j] = scores_of(variance, x.slots[start + j])
        add_combinations(tile, vectors, derivative, values + start * STRIDE, 4, times, sums)
        start += 4
    for j in range(start, x.count):
        sums[0] = scores_of(variance, x.slots[j])
        add_combinations(tile, vectors, derivative, values + j * STRIDE, 1, times, sums)


cdef inline void add_lookup_scores(
    const Plan* plan, const Span* span, const Tile* tile, int vectors, int k, Variance* variance
) noexcept nogil:
    cdef const Lanes* derivative
    cdef Lanes* sums
    cdef double value
    cdef Py_ssize_t at
    cdef int j, q, r
    for j in range(plan.index[k].first_lookup, plan.index[k].end_lookup):
        for r in range(tile.rows):
            at = j * STRIDE + tile.place + r
            derivative = <const Lanes*>(tile.out + first(k)) + r * vectors
            value = span.block.values[at] if plan.lookup[j].values.data else 1
            sums = <Lanes*>scores_of(variance, span.block.slots[at])
            for q in range(vectors):
                sums[q] = sums[q] + value * derivative[q]


cdef void apply_frequencies(const Job* job, const Span* span, const Tile* tile) noexcept nogil:
    cdef double* line
    cdef int k, q, r
    for k in range(job.response.indices):
        for r in range(tile.rows):
            line = tile.out + first(k) + r * tile.nodes
            for q in range(tile.nodes):
                line[q] *= span.block.fweight[tile.place + r]


cdef inline void form_pairs(
    Span* span, const Tile* tile, int vectors, int effects, double probability
) noexcept nogil:
    cdef Lanes product
    cdef int a, b, q
    for q in range(vectors):
        (<Lanes*>span.pairs)[q] = probability * (<const Lanes*>tile.weights)[q]
        for a in range(1, effects + 1):
            product = (<Lanes*>span.pairs)[q] * (<const Lanes*>tile.values[a - 1])[q]
            (<Lanes*>(span.pairs + pair(a, 0)))[q] = product
            for b in range(1, a + 1):
                (<Lanes*>(span.pairs + pair(a, b)))[q] = (
                    product * (<const Lanes*>tile.values[b - 1])[q]
                )


cdef inline void add_parameter_derivatives(
    const Job* job, Span* span, const Tile* tile, int vectors, int effects, Variance* variance
) noexcept nogil:
    cdef Average average
    cdef const double* derivative
    cdef int e, k, r, nodes = vectors * LANES
    for k in range(job.average_count):
        average, span.has_means = job.averages[k], True
        for r in range(tile.rows):
            span.means[average.target + tile.place + r] += dot(
                tile.out + average.source + r * nodes, span.pairs + average.pair, nodes
            )
    if job.plan.fweights.data:
        apply_frequencies(job, span, tile)
    for k in range(job.response.indices):
        add_scores(
            tile, vectors, tile.out + first(k), lines_of(job.plan, &span.block, k), NULL, variance
        )
        add_lookup_scores(job.plan, span, tile, vectors, k, variance)
    for k in range(job.loaded):
        derivative = tile.out + first(job.loaded_index[k])
        for e in range(effects):
            add_scores(
                tile, vectors, derivative, lines_of(job.plan, &span.block, loading(job, k, e)),
                tile.values[e], variance,
            )


cdef void add_effect_derivatives(
    const Job* job, Span* span, const Tile* tile, const Request* request, Variance* variance
) noexcept nogil:
    """The same for the effects of the level that asks, as if they were parameters."""
    cdef const Level* asker = &job.levels[request.level - 1]
    cdef const double* a
    cdef const double* b
    cdef const double* source
    cdef double h
    cdef int j, k, r, s, t, u, w, count = asker.effects
    if job.plan.fweights.data:
        apply_frequencies(job, span, tile)
    for s in range(job.loaded):
        u, a = job.loaded_index[s], span.block.index + loading(job, s, asker.first_effect) * STRIDE
        add_scores(
            tile, tile.nodes // LANES, tile.out + first(u), Lines(a, &EFFECT_SLOTS[0], count), NULL,
            variance,
        )
        for t in range(job.loaded):
            w, b = job.loaded_index[t], a + (t - s) * job.effects * STRIDE
            source = tile.out + second(job.response.indices, max(u, w), min(u, w))
            for r in range(tile.place, tile.place + tile.rows):
                h = dot(source + (r - tile.place) * tile.nodes, tile.weights, tile.nodes)
                h *= 0.5 * request.probability * span.block.fweight[r]
                for j in range(count):
                    for k in range(count):
                        variance.matrix[j * count + k] += h * a[j * STRIDE + r] * b[k * STRIDE + r]


cdef inline void sweep(
    const Job* job, Span* span, Py_ssize_t group, const Request* request, int effects, int vectors
) noexcept nogil:
    """Add log L to the rule's log weights if there is no request, and otherwise add derivatives.

    `vectors` is the rule's length, where that is known when compiling, and otherwise 0.
    """
    cdef const Level* level = &job.levels[job.depth - 1]
    cdef Rule* rule = &span.rules[job.depth - 1]
    cdef Variance* variance = request.variances + job.depth - 1 if request else NULL
    cdef Py_ssize_t start, end = level.rows[group + 1], size = output_size(job.response.indices, 2)
    cdef Tile tile
    cdef int e, width, node = 0, calls = 0
    # A tile of several rows adds to each node's scores less often.
    cdef int widest = max(BLOCK // (end - level.rows[group]) // PADDING * PADDING, BLOCK // 4)
    while node < rule.count:
        width = vectors if vectors else min(widest, rule.count - node) // LANES
        tile.nodes, tile.weights = width * LANES, rule.weights + node
        for e in range(effects):
            tile.values[e] = (
                span.outer_values + e * STRIDE if e < level.first_effect
                else rule.values + <Py_ssize_t>(e - level.first_effect) * rule.capacity + node
            )
        if request:
            open_nodes(variance, tile.nodes)
            if request.wanted == SCORES:
                form_pairs(span, &tile, width, effects, request.probability)
        start = level.rows[group]
        while start < end:
            tile.rows = min(<Py_ssize_t>(BLOCK // tile.nodes), end - start)
            tile.place = visit(job, span, start, tile.rows)
            tile.out = span.outputs + min(calls, job.stored_calls) * size
            if not request or calls >= job.stored_calls:
                respond_at_nodes(job, span, &tile, width, effects)
            if not request:
                add_combinations(
                    &tile, width, tile.out, span.block.fweight + tile.place, 1, NULL, &tile.weights
                )
            elif request.wanted == SCORES:
                add_parameter_derivatives(job, span, &tile, width, effects, variance)
            else:
                add_effect_derivatives(job, span, &tile, request, variance)
            start, calls = start + tile.rows, calls + 1
        if request:
            close_nodes(variance, tile.weights, tile.nodes, request.weight * request.probability)
        node += tile.nodes


cdef inline double integrate_nodes(
    const Job* job, Span* span, Py_ssize_t group, const Request* request, int effects, int vectors
) noexcept nogil:
    sweep(job, span, group, NULL, effects, vectors)
    cdef double mass = normalise(&span.rules[job.depth - 1])
    if request.wanted == SCORES or request.wanted == GRADIENT:
        sweep(job, span, group, request, effects, vectors)
        pass_up(request, job.depth - 1)
    return mass


cdef inline double integrate_group(
    const Job* job, Span* span, Py_ssize_t group, const Request* request
) noexcept nogil:
    """With constant sizes, the compiler removes the small loops."""
    cdef int count = span.rules[job.depth - 1].count
    if job.effects == 1 and count == 4 and LANES <= 4:
        return integrate_nodes(job, span, group, request, 1, 4 // LANES)
    if job.effects == 1 and count == 8:
        return integrate_nodes(job, span, group, request, 1, 8 // LANES)
    if job.effects == 1 and count == 12 and LANES <= 4:
        return integrate_nodes(job, span, group, request, 1, 12 // LANES)
    if job.effects == 1:
        return integrate_nodes(job, span, group, request, 1, 0)
    if job.effects == 2:
        return integrate_nodes(job, span, group, request, 2, 0)
    return integrate_nodes(job, span, group, request, job.effects, 0)


cdef double integrate_batch(
    const Job* job, Span* span, Py_ssize_t first_group, int groups, const Request* request
) noexcept nogil:
    """Each step is done for all the groups where it can be, since short chains wait on latency."""
    cdef int i, number = job.depth - 1, effects = job.levels[number].effects
    cdef Rule* rule = &span.rules[number]
    cdef double steepness[BLOCK][MOST_EFFECTS]
    cdef double peak[BLOCK]
    cdef double mass[BLOCK]
    cdef double weight[BLOCK]
    cdef double total = 0
    cdef Request own
    cdef Mode mode
    find_modes(job, span, first_group, groups)
    for i in range(groups):
        mode = mode_of(span, number, first_group + i, effects)
        measure_steepness(job, span, number, first_group + i, &mode, steepness[i])
    for i in range(groups):
        mode = mode_of(span, number, first_group + i, effects)
        own = for_group(job, request[0], number, first_group + i)
        place_nodes(job.ladder, rule, effects, &mode, steepness[i])
        peak[i], weight[i] = rule.peak, 1 if number else own.weight
        mass[i] = integrate_group(job, span, first_group + i, &own)
        if request.wanted == MOMENTS:
            add_moments(
                rule, effects, request.probability,
                job.levels[number].moments + (first_group + i) * effects * (1 + effects),
            )
    for i in range(groups):
        peak[i] += log(mass[i])
    for i in range(groups):
        total += weight[i] * peak[i]
    return total


cdef double integrate_innermost(
    const Job* job, Span* span, Py_ssize_t group, Py_ssize_t end, const Request* request
) noexcept nogil:
    """The log-likelihood of the groups from `group` up to `end`, with what else is asked for."""
    cdef const cnp.npy_intp* bounds = job.levels[job.depth - 1].rows
    cdef double total = 0
    cdef Py_ssize_t stop
    while group < end:
        stop = group + 1
        while stop < end and bounds[stop + 1] - bounds[group] <= BLOCK:
            stop += 1
        total += integrate_batch(job, span, group, stop - group, request)
        group = stop
    return total
