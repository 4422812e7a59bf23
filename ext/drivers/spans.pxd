from ogive._ext.drivers.gram cimport Lines
from ogive._ext.drivers.indices cimport Block, Plan
from ogive._ext.drivers.lanes cimport LANES, NO_LANES, Lanes
from ogive._ext.drivers.schedule cimport Schedule

cdef enum:
    WIDEST = 128  # lanes in a span

ctypedef struct Span:
    int start       # its first position
    int first_lane
    int width, depth
    int folded      # whether its lanes share one long group

ctypedef struct Table:
    const Span* spans
    const int* pieces   # each piece's first span; a piece is a thread's share of work
    const int* groups   # by lane
    const int* sizes    # by lane: the rows of its group, or 0 if the lane is padding
    const int* order    # by position: the row

cdef class Layout:
    cdef Table table
    cdef readonly object order, lane_groups, lane_sizes, group_sizes
    cdef object spans, pieces
    cdef Schedule schedule(
        self, Py_ssize_t subsample_stride, double row_ns, Py_ssize_t work, Py_ssize_t sums
    ) noexcept

# One thread's place in a span. The block holds `depth` slices of `width` rows.
ctypedef struct Cursor:
    const Plan* plan
    const Table* table
    const double* theta
    Block block
    int width, depth
    bint folded
    int parts            # the blocks that the span fills
    int part             # the one that is loaded
    Py_ssize_t start     # that block's first position
    const Span* span
    const int* sizes
    int period           # a lookup with one code in each slice, as in a balanced panel; or -1

# Vectors over the parameters from `lowest` on, waiting for their weighted outer products.
ctypedef struct Outer:
    double* lines
    double* weights
    int* slots
    int lowest, filled

# A search in each lane for the root of a falling function.
ctypedef struct Search:
    double value[WIDEST]
    double step[WIDEST]    # Newton's, from the value
    double moved[WIDEST]
    double low[WIDEST]
    double high[WIDEST]

cdef void enter(Cursor* at, int number) noexcept nogil
cdef bint visit(Cursor* at, int part) noexcept nogil
cdef void fold(const Cursor* at, double* totals) noexcept nogil
cdef void begin_search(Search* search, int width) noexcept nogil
cdef bint advance(
    Search* search, int width, const double* slope, const double* curvature, double tolerance
) noexcept nogil
cdef Py_ssize_t outer_size(const Plan* plan, int lowest) noexcept nogil
cdef Outer carve_outer(const Plan* plan, int lowest, double* work) noexcept nogil
cdef int reserve(Cursor* at, Outer* outer, int count, double* matrix) noexcept nogil
cdef void add_sums_by_group(
    const Cursor* at, Lines x, const double* line, Outer* outer, int place
) noexcept nogil
cdef void flush(Cursor* at, Outer* outer, double* matrix) noexcept nogil


cdef inline void add_down(const Cursor* at, const double* line, double* totals) noexcept nogil:
    """totals += each lane's sum of a line."""
    cdef int across = at.width // LANES, g, t
    cdef Lanes total
    for g in range(across):
        total = (<Lanes*>totals)[g]
        for t in range(at.depth):
            total += (<const Lanes*>line)[t * across + g]
        (<Lanes*>totals)[g] = total


cdef inline void add_products(
    const Cursor* at, const double* a, const double* b, double* totals
) noexcept nogil:
    """totals += each lane's sum of the products of two lines."""
    cdef int across = at.width // LANES, g, t
    cdef Lanes total
    for g in range(across):
        total = NO_LANES
        for t in range(at.depth):
            total += (<const Lanes*>a)[t * across + g] * (<const Lanes*>b)[t * across + g]
        (<Lanes*>totals)[g] = (<Lanes*>totals)[g] + total


cdef inline void shift(
    const Cursor* at, const double* line, double sign, const double* values, double* out
) noexcept nogil:
    """out = line + sign * its lane's value."""
    cdef int across = at.width // LANES, g, t
    cdef Lanes value
    for g in range(across):
        value = sign * (<const Lanes*>values)[g]
        for t in range(at.depth):
            (<Lanes*>out)[t * across + g] = (<const Lanes*>line)[t * across + g] + value


cdef inline void clear(double* values, int count) noexcept nogil:
    cdef int g
    for g in range(count // LANES):
        (<Lanes*>values)[g] = NO_LANES


cdef inline double reciprocal(double weight) noexcept nogil:
    """0 for a group whose weight has underflowed."""
    return 1 / weight if weight > 1e-290 else 0.0
