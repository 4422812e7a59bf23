# One hardware vector of doubles. Compilers keep a plain sum serial, so sums are written in lanes.

cdef extern from * nogil:
    """
    #if defined(__AVX512F__) && defined(__GNUC__)
    #define LANES 8
    #elif defined(__AVX2__) && defined(__GNUC__)
    #define LANES 4
    #elif defined(__GNUC__)
    #define LANES 2
    #else
    #define LANES 1
    #endif
    #if LANES > 1
    typedef double Lanes __attribute__((vector_size(8 * LANES), aligned(8)));
    #else
    typedef double Lanes;
    #endif
    #define NO_LANES ((Lanes){0})
    static CYTHON_INLINE double lane_sum(Lanes lanes) {
    #if LANES > 2
        union { Lanes all; double __attribute__((vector_size(4 * LANES))) half[2]; } a = {lanes};
        union { __typeof__(a.half[0]) all; double __attribute__((vector_size(2 * LANES))) half[2]; }
            b = {a.half[0] + a.half[1]};
        __typeof__(b.half[0]) quarter = b.half[0] + b.half[1];
        return LANES > 4 ? quarter[0] + quarter[LANES / 8] : quarter[0];
    #elif LANES == 2
        return lanes[0] + lanes[1];
    #else
        return lanes;
    #endif
    }
    """
    # Cython takes it for a double, and so writes the arithmetic that C applies to each lane.
    ctypedef double Lanes
    enum: LANES
    const Lanes NO_LANES
    double lane_sum(Lanes lanes)

cdef enum:
    # Lines are padded to a multiple of this many rows, which suits every instruction set.
    PADDING = 8


cdef inline int padded(int rows) noexcept nogil:
    return (rows + PADDING - 1) // PADDING * PADDING


cdef inline double sum_of(const double* values, int rows) noexcept nogil:
    """`rows` must be padded."""
    cdef Lanes total = NO_LANES
    cdef int i
    for i in range(rows // LANES):
        total += (<const Lanes*>values)[i]
    return lane_sum(total)


cdef inline double dot(const double* a, const double* b, int rows) noexcept nogil:
    """`rows` must be padded. There are four sums, since each addition waits for the last."""
    cdef Lanes total[4]
    cdef Py_ssize_t i, j, vectors = rows // LANES
    for j in range(4):
        total[j] = NO_LANES
    for i in range(vectors // 4):
        for j in range(4):
            total[j] += (<const Lanes*>a)[4 * i + j] * (<const Lanes*>b)[4 * i + j]
    for i in range(vectors - vectors % 4, vectors):
        total[0] += (<const Lanes*>a)[i] * (<const Lanes*>b)[i]
    return lane_sum((total[0] + total[1]) + (total[2] + total[3]))
