"""Counts with mean mu = exp(index): the Poisson and the negative binomial (NB2).

Both take three outcome vectors: y, and the two that `outcome_terms` computes from it once. They
are written as distances from the fit mu = y, which keeps their digits at huge counts.
"""

cimport numpy as cnp
from libc.math cimport NAN, copysign, fabs
from libc.string cimport memcpy

from ogive._ext.drivers.columns cimport Column, read, view
from ogive._ext.families.family cimport BLOCK, STRIDE, Call, Input, Output, export, first, second
from ogive._ext.math.elementary cimport (
    ROUNDER, at_least, at_most, exp_flushed, log1p, log_normal, power_of_two, reduced_expm1,
)
from ogive._ext.math.gamma cimport Remainder, stirling_remainder
from ogive._ext.math.normal cimport LOG_SQRT_2PI
from ogive._ext.math.polynomials cimport log_remainder

cnp.import_array()

cdef extern from *:
    # An outcome below this counts as zero, and a mean is held below exp of the other, so that
    # neither mu / y nor the square of a derivative can overflow.
    const double TINY "1e-100"
    const double LARGEST_INDEX "250.0"

# Fills three vectors of `out` with functions of y and of one number.
ctypedef void (*OfOutcome)(int rows, Input y, double number, Output out) noexcept nogil

ctypedef struct Mean:
    double mu
    double residual   # y - mu
    double log_ratio  # log(mu / y), or log mu where y is 0


cdef void by_table(
    OfOutcome function, int rows, Input y, double number, Output out
) noexcept nogil:
    """Call `function`; where y is small whole numbers, only once for each value."""
    cdef double values[BLOCK]
    cdef double table[3 * STRIDE]
    cdef int whole[BLOCK]
    cdef int i, largest = 0, others = 0
    for i in range(rows):
        whole[i] = <int>at_most(y[i], BLOCK) if y[i] > 0.0 else 0
        others += whole[i] != y[i]
        largest = max(largest, whole[i])
    if others or largest >= rows // 2:
        function(rows, y, number, out)
        return
    largest |= 7  # whole vectors
    for i in range(largest + 1):
        values[i] = i
    function(largest + 1, values, number, table)
    for i in range(rows):
        out[i] = table[whole[i]]
        out[STRIDE + i] = table[STRIDE + whole[i]]
        out[2 * STRIDE + i] = table[2 * STRIDE + whole[i]]


cdef void saturated_terms(int rows, Input y, double _, Output out) noexcept nogil:
    cdef double positive, log_y, loglik
    cdef int i
    for i in range(rows):
        positive = y[i] if y[i] > TINY else 1.0
        log_y = log_normal(positive)
        loglik = -0.5 * log_y - LOG_SQRT_2PI - stirling_remainder(positive).value
        out[i], out[STRIDE + i], out[2 * STRIDE + i] = log_y, loglik if y[i] > TINY else 0.0, 0.0


def outcome_terms(y):
    """Two vectors: log y, and y log y - y - log y!, the Poisson's log-likelihood at mu = y.

    Both are 0 where y is 0.
    """
    cdef list keep = []
    cdef cnp.npy_intp start = 0, length = len(y)
    cdef Column column = view(y, length, keep)
    cdef cnp.npy_intp[2] shape = [2, length]
    result = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
    cdef double* target = <double*>cnp.PyArray_DATA(result)
    cdef double values[BLOCK]
    cdef double block[3 * STRIDE]
    cdef int rows
    with nogil:
        while start < length:
            rows = min(<cnp.npy_intp>BLOCK, length - start)
            read(&column, start, rows, values)
            by_table(saturated_terms, rows, values, 0.0, block)
            memcpy(target + start, block, rows * sizeof(double))
            memcpy(target + length + start, block + STRIDE, rows * sizeof(double))
            start += rows
    return result


cdef inline Mean mean_at(double index, double y, double log_y) noexcept nogil:
    """mu = y exp(d) and y - mu = -y expm1(d), with d = index - log y, from one polynomial."""
    cdef double log_ratio = at_most(index, LARGEST_INDEX) - log_y
    cdef double d = at_least(log_ratio, -709.0)
    cdef double rounded = d * 1.4426950408889634 + ROUNDER
    cdef double scale = power_of_two(rounded)
    cdef double rest = scale * reduced_expm1(d, -0.0, rounded - ROUNDER)
    cdef double mu = (scale + rest) * (y if y > TINY else 1.0)
    return Mean(mu, y * ((1.0 - scale) - rest) if y > TINY else -mu, log_ratio)


cdef void poisson_rows(const Call* call, Input index, Input outcome, Output out) noexcept nogil:
    """y log mu - mu - log y!"""
    cdef Mean mean
    cdef Py_ssize_t i
    for i in range(call.rows):
        mean = mean_at(index[i], outcome[i], outcome[STRIDE + i])
        out[i] = outcome[i] * mean.log_ratio + mean.residual + outcome[2 * STRIDE + i]
        out[first(0) + i] = mean.residual
        out[second(1, 0, 0) + i] = -mean.mu


cdef inline double log1p_less_linear(double x, double log1p_x) noexcept nogil:
    """log(1 + x) - x, by a series where the two would cancel."""
    cdef double s = x / (2.0 + x)
    return s * (s * s * log_remainder(s * s) - x) if fabs(s) < 0.17 else log1p_x - x


cdef inline double bounded(double root) noexcept nogil:
    """The root of alpha, within the range of the formulas. At its least they give the Poisson."""
    return copysign(at_most(at_least(fabs(root), 1e-50), 1e20), root)


cdef void gamma_terms(int rows, Input y, double alpha, Output out) noexcept nogil:
    """R(y + theta) - R(theta) - log(1 + y / theta) / 2, and its two derivatives in log alpha.

    R is Stirling's remainder, and theta = 1 / alpha.
    """
    cdef double theta = 1.0 / alpha, share, slope
    cdef Remainder base = stirling_remainder(theta), at
    cdef int i
    for i in range(rows):
        at, share = stirling_remainder(y[i] + theta), y[i] / (y[i] + theta)
        slope = theta * (at.first - base.first) if y[i] > 0.0 else 0.0
        out[i] = at.value - base.value - 0.5 * log1p(alpha * y[i]) if y[i] > 0.0 else 0.0
        out[STRIDE + i] = -slope - 0.5 * share
        out[2 * STRIDE + i] = (
            slope - 0.5 * share * theta / (y[i] + theta)
            + (theta * theta * (at.second - base.second) if y[i] > 0.0 else 0.0)
        )


cdef void negbin_rows(const Call* call, Input index, Input outcome, Output out) noexcept nogil:
    """Indices log mu and the root of alpha; the variance is mu + alpha mu^2.

    The likelihood is even in that root, so the Poisson, at zero, is an ordinary point.
    With theta = 1 / alpha, u = (y - mu) / (mu + theta) and L(x) = log(1 + x) - x, the
    log-likelihood is the Poisson's at mu = y, plus theta L(u) + y L(-theta u / y) + `gamma_terms`.
    """
    cdef double gammas[3 * STRIDE]
    cdef double root = bounded(index[STRIDE]), alpha = root * root, theta = 1.0 / alpha
    cdef double chain = 2.0 / root  # the derivative of log alpha
    cdef double y, inverse, u, score, log1p_u, of_u, of_v, share, slope, curvature
    cdef Mean mean
    cdef Py_ssize_t i
    by_table(gamma_terms, call.rows, outcome, alpha, gammas)
    # Three short loops keep their values in registers; `out` carries them from one to the next.
    for i in range(call.rows):
        y = outcome[i]
        mean = mean_at(index[i], y, outcome[STRIDE + i])
        inverse = 1.0 / (mean.mu + theta)
        u, share = mean.residual * inverse, mean.mu * inverse
        out[i] = mean.log_ratio
        out[first(0) + i] = theta * u
        out[first(1) + i] = (y + theta) * inverse  # 1 + u
        out[second(2, 0, 0) + i] = -theta * share * (y + theta) * inverse
        out[second(2, 1, 0) + i] = -theta * u * share * chain
    for i in range(call.rows):
        out[second(2, 1, 1) + i] = log_normal(out[first(1) + i])
    for i in range(call.rows):
        y, score, log1p_u = outcome[i], out[first(0) + i], out[second(2, 1, 1) + i]
        of_u = theta * log1p_less_linear(alpha * score, log1p_u)
        of_v = y * log1p_less_linear(-score / at_least(y, TINY), out[i] + log1p_u)
        out[i] = (
            of_u + (of_v if y > TINY else score) + gammas[i] + outcome[2 * STRIDE + i]
            - theta * at_least(index[i] - LARGEST_INDEX, 0.0)
        )
        slope = gammas[STRIDE + i] - of_u  # in log alpha, as is the curvature
        curvature = gammas[2 * STRIDE + i] + of_u + score * score / (y + theta)
        out[first(1) + i] = slope * chain
        out[second(2, 1, 1) + i] = (curvature - 0.5 * slope) * chain * chain


cdef (double, double) sum_upward(
    double count, double mu, double alpha, double mass, double score
) noexcept nogil:
    """The sums of P(y = j), and of its derivative in log alpha, over j >= count > mu."""
    cdef double total = 0.0, slope = 0.0, shrink = 1.0 / (1.0 + alpha * mu)
    while mass > 1e-17 * total:
        total, slope = total + mass, slope + mass * score
        score += alpha * (count - mu) * shrink / (1.0 + alpha * count)
        mass *= mu * shrink * (1.0 + alpha * count) / (count + 1.0)
        count += 1.0
    return total, slope


cdef void tail_rows(const Call* call, Input index, Input outcome, Output out) noexcept nogil:
    """Not a likelihood, but a probability: P(y >= k), or P(y < k), of the negative binomial.

    The outcome vectors are those of a count k >= 1, and then 1 for the upper tail or -1 for the
    lower, all the same in every row. The upper tail's derivative in log mu is k P(y = k). The
    second derivative in the root of alpha is not given.
    """
    cdef double at[6 * STRIDE]
    cdef double mu[BLOCK]
    cdef double mass[BLOCK]
    cdef double score[BLOCK]
    cdef double inverse[BLOCK]
    cdef double k = outcome[0], side = outcome[3 * STRIDE]
    cdef double root = bounded(index[STRIDE]), alpha = root * root
    cdef double j = k, shrink, density, lower, upper, slope
    cdef int i, rows = call.rows, unfinished = 1
    negbin_rows(call, index, outcome, at)
    for i in range(rows):
        mu[i] = exp_flushed(at_most(at_least(index[i], -700.0), LARGEST_INDEX))
        inverse[i] = 1.0 / (1.0 + alpha * mu[i])
        at[i] = mass[i] = exp_flushed(at[i])
        score[i] = 0.5 * root * at[first(1) + i]  # in log alpha
        out[i] = out[first(1) + i] = 0.0
    while j > 0.0 and unfinished:  # down from k, by the ratio of neighbouring probabilities
        j, unfinished = j - 1.0, 0
        shrink = 1.0 / (1.0 + alpha * j)
        for i in range(rows):
            mass[i] *= (j + 1.0) * shrink / (mu[i] * inverse[i])
            score[i] -= alpha * (j - mu[i]) * shrink * inverse[i]
            out[i] += mass[i]
            out[first(1) + i] += mass[i] * score[i]
            # With alpha above 1 the probabilities rise all the way down, so this never holds.
            unfinished += mass[i] > 1e-18 * out[i]
    for i in range(rows):
        lower, upper, slope = out[i], 1.0 - out[i], -out[first(1) + i]
        # A small upper tail has lost its digits, and is summed directly where that is quick.
        if k > mu[i] and (at[i] < 1e-280 or (upper < 1e-4 and alpha * mu[i] < 1e3)):
            upper, slope = sum_upward(k, mu[i], alpha, at[i], 0.5 * root * at[first(1) + i])
            lower = 1.0 - upper
        density = side * k * at[i]
        out[i] = at_least(upper, 0.0) if side > 0.0 else at_most(lower, 1.0)
        out[first(0) + i], out[first(1) + i] = density, side * slope * 2.0 / root
        out[second(2, 0, 0) + i] = density * at[first(0) + i]
        out[second(2, 1, 0) + i] = density * at[first(1) + i]
        out[second(2, 1, 1) + i] = NAN


poisson = export(poisson_rows)
negbin = export(negbin_rows, order=2, constant=(1,))
tail = export(tail_rows, order=2, constant=(1,))
