# The standard normal distribution, without branches, and with relative accuracy in both tails.

from libc.math cimport INFINITY, copysign, fabs, sqrt

from ogive._ext.math.block cimport Input, Output
from ogive._ext.math.elementary cimport at_most, exp_of_sum, from_bits, log, log_normal, to_bits
from ogive._ext.math.polynomials cimport quantile_above, quantile_below, tail_above, tail_below

cdef extern from *:
    const double INV_SQRT_2PI "0.3989422804014327"
    const double LOG_SQRT_2PI "0.9189385332046728"

ctypedef struct LogCdf:
    double value
    double mills  # phi / Phi, the derivative of the value


cdef inline double gaussian(double x) noexcept nogil:
    """exp(-x^2/2). Rounding x^2 would cost three digits in the tails, so it is split exactly."""
    x = at_most(fabs(x), 40.0)
    cdef double high = from_bits(to_bits(x) & 0xFFFFFFFFF8000000ULL)
    return exp_of_sum(-0.5 * high * high, 0.5 * (high - x) * (high + x))


cdef inline double scaled_tail(double z) noexcept nogil:
    """exp(z^2/2) Phi(-z) for z >= 0."""
    cdef double bounded = at_most(z, 1e9)  # beyond which the polynomials' ratio is constant
    return tail_above(bounded) / (4.909093465297727e-91 + z * tail_below(bounded))


cdef inline double norm_pdf(double x) noexcept nogil:
    return INV_SQRT_2PI * gaussian(x)


cdef inline double norm_cdf(double x) noexcept nogil:
    cdef double tail = scaled_tail(fabs(x)) * gaussian(x)
    return tail if x < 0.0 else 1.0 - tail


cdef inline LogCdf logcdf_from(double x, double scaled, double bell) noexcept nogil:
    """Given scaled_tail(|x|) and gaussian(x)."""
    cdef double tail = scaled * bell
    # Phi(x) is `factor` on the right, and factor * exp(-x^2/2) on the left.
    cdef double factor = scaled if x < 0.0 else 1.0 - tail
    cdef double inverse = 1.0 / factor
    cdef double lost_in_rounding = ((1.0 - factor) - tail) * inverse
    cdef LogCdf result
    result.value = log_normal(factor) + (-0.5 * x * x if x < 0.0 else lost_in_rounding)
    result.mills = INV_SQRT_2PI * inverse * (1.0 if x < 0.0 else bell)
    return result


cdef inline LogCdf logcdf_and_mills(double x) noexcept nogil:
    return logcdf_from(x, scaled_tail(fabs(x)), gaussian(x))


cdef inline void logcdf_lines(int rows, Input x, Output value, Output ratio) noexcept nogil:
    """`logcdf_and_mills` for a line. Short loops keep more rows in flight than one long one."""
    cdef LogCdf cdf
    cdef Py_ssize_t i
    for i in range(rows):
        value[i] = scaled_tail(fabs(x[i]))
    for i in range(rows):
        ratio[i] = gaussian(x[i])
    for i in range(rows):
        cdf = logcdf_from(x[i], value[i], ratio[i])
        value[i], ratio[i] = cdf.value, cdf.mills


cdef inline double norm_logcdf(double x) noexcept nogil:
    return logcdf_and_mills(x).value


cdef inline double mills(double x) noexcept nogil:
    """phi(x) / Phi(x)."""
    cdef double scaled = scaled_tail(fabs(x))
    cdef double bell = gaussian(x)
    return INV_SQRT_2PI * (1.0 if x < 0.0 else bell) / (scaled if x < 0.0 else 1.0 - scaled * bell)


cdef inline double lower_quantile(double log_twice) noexcept nogil:
    """The quantile of p <= 1/2, from log(2p), which may be far below the range of exp."""
    cdef double x = sqrt(0.6931471805599453 - log_twice)
    return log_twice * quantile_above(x) / quantile_below(x)


cdef inline double norm_ppf(double p) noexcept nogil:
    cdef double tail = at_most(1.0 - p, p)
    return copysign(INFINITY if tail == 0.0 else lower_quantile(log(2.0 * tail)), p - 0.5)
