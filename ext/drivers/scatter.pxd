# Adding each row of a block to sums of its own: those of its level, or of its cluster.

from ogive._ext.drivers.ahead cimport fetch_column, prefetch
from ogive._ext.drivers.columns cimport Ahead
from ogive._ext.drivers.gram cimport Lines
from ogive._ext.math.block cimport STRIDE

# Compilers would gather each row's values one by one, which takes twice as long.
cdef extern from * nogil:
    """
    #ifdef __AVX2__
    #include <immintrin.h>
    #endif
    static const double zero_line[256] = {0};  /* a BLOCK */
    static CYTHON_INLINE void add_two_rows(
        const double* a, const double* b, const double* c, const double* d,
        double v, double* first, double w, double* second
    ) {
    #ifdef __AVX2__
        __m256d even = _mm256_insertf128_pd(
            _mm256_castpd128_pd256(_mm_loadu_pd(a)), _mm_loadu_pd(c), 1);
        __m256d odd = _mm256_insertf128_pd(
            _mm256_castpd128_pd256(_mm_loadu_pd(b)), _mm_loadu_pd(d), 1);
        _mm256_storeu_pd(first, _mm256_fmadd_pd(
            _mm256_set1_pd(v), _mm256_unpacklo_pd(even, odd), _mm256_loadu_pd(first)));
        _mm256_storeu_pd(second, _mm256_fmadd_pd(
            _mm256_set1_pd(w), _mm256_unpackhi_pd(even, odd), _mm256_loadu_pd(second)));
    #else
        double one[4] = {a[0], b[0], c[0], d[0]}, other[4] = {a[1], b[1], c[1], d[1]};
        int k;
        for (k = 0; k < 4; k++) first[k] += v * one[k];
        for (k = 0; k < 4; k++) second[k] += w * other[k];
    #endif
    }
    """
    const double* zero_line
    # first += v (a[0], b[0], c[0], d[0]), and then second += w (a[1], b[1], c[1], d[1]).
    void add_two_rows(
        const double* a, const double* b, const double* c, const double* d,
        double v, double* first, double w, double* second,
    )

cdef enum:
    FETCHED_ROWS = 16


cdef inline void add_adjacent(
    Lines x, Py_ssize_t before, const double* weight, double** targets, int rows, Ahead* ahead
) noexcept nogil:
    """Lines with adjacent slots, four at a time. The last set, after `before` lines, is filled out
    with zeros. A row waits for the last one that had its sums, and its sets share that wait."""
    cdef const double* last[4]
    cdef const double* line
    cdef double v, w
    cdef double* first
    cdef double* second
    cdef Py_ssize_t pair, i, j, slot = x.slots[0]
    for j in range(4):
        last[j] = x.values + (before + j) * STRIDE if before + j < x.count else zero_line
    for pair in range((rows + 1) // 2):
        i = 2 * pair
        v, first = weight[i], targets[i] + slot
        w, second = 0, first
        if i + 1 < rows:
            w, second = weight[i + 1], targets[i + 1] + slot
        if ahead and pair % 8 == 0 and ahead.column < ahead.end:
            fetch_column(ahead)
        if ahead and i + FETCHED_ROWS + 1 < rows:
            for j in range(i + FETCHED_ROWS, i + FETCHED_ROWS + 2):
                prefetch(<const char*>(targets[j] + slot))
                prefetch(<const char*>(targets[j] + slot + 8))
        for j in range(0, before, 4):
            line = x.values + j * STRIDE + i
            add_two_rows(
                line, line + STRIDE, line + 2 * STRIDE, line + 3 * STRIDE,
                v, first + j, w, second + j,
            )
        add_two_rows(
            last[0] + i, last[1] + i, last[2] + i, last[3] + i,
            v, first + before, w, second + before,
        )


cdef inline void add_to_targets(
    Lines x, const double* weight, double** targets, int rows, Py_ssize_t size, Ahead* ahead
) noexcept nogil:
    """targets[i][slot] += weight[i] x[i], for each row and line. Each target has `size` sums.

    Given `ahead`, it fetches the later rows' sums and the next block's columns while it works.
    """
    cdef Lines run
    cdef Py_ssize_t i, slot, most, j = 0
    while j < x.count:
        run, slot = Lines(x.values + j * STRIDE, x.slots + j, 1), x.slots[j]
        most = min(x.count - j, (size - slot) // 4 * 4, 24)
        while run.count < most and run.slots[run.count] == slot + run.count:
            run.count += 1
        if run.count == 1:
            for i in range(rows):
                targets[i][slot] += weight[i] * run.values[i]
        elif 8 < run.count <= 12:  # a usual width, whose loop is then unrolled
            add_adjacent(run, 8, weight, targets, rows, ahead)
        else:
            add_adjacent(run, (run.count - 1) // 4 * 4, weight, targets, rows, ahead)
        j += run.count
