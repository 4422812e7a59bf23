"""The compiled passes over integer codes, against NumPy and pandas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ogive._ext.codes import look_up, totals
from ogive.data.frame import as_labels

ODD = {
    "i8": [-(2**63), 2**63 - 1, -1, 0],
    "u8": [2**64 - 1, 2**63, 0],
    "f8": [np.nan, -np.nan, 0.0, -0.0, 0.5],
    "f4": [np.nan, 0.0, -0.0, 0.5],
    "M8[s]": ["NaT", "1900-01-01"],
    "m8[s]": ["NaT", -5],
}


@pytest.mark.parametrize("dtype", ODD)
@pytest.mark.parametrize("distinct", [1, 256, 5000])
def test_distant_values_are_coded_as_pandas_codes_them(dtype, distinct):
    rng = np.random.default_rng(distinct)
    spaced = (1024 * np.r_[np.arange(distinct), rng.integers(distinct, size=3000)]).astype(dtype)
    values = rng.permutation(np.concatenate([spaced, np.array(ODD[dtype], dtype)]))
    labels, (codes, levels) = as_labels("id", values, len(values)), pd.factorize(values, sort=True)
    assert_array_equal(labels.codes, codes)
    assert_array_equal(labels.levels, levels)


@pytest.mark.parametrize("dtype", ["?", "i2", "i4", "f8", "O"])
def test_a_table_is_read_as_numpy_reads_it(dtype):
    table, codes = np.arange(14).astype(dtype)[::2], np.int32([0, 9, -1, 9, 6, 9, 3])[::2]
    assert_array_equal(look_up(table, codes), table[codes], strict=True)


def test_totals_leave_out_the_rows_with_no_level():
    rng = np.random.default_rng(0)
    codes, (weights, values) = rng.integers(-1, 5, 700), rng.normal(size=(2, 700))
    values[codes < 0] = np.nan
    wanted = [(weights * values)[codes == level].sum() for level in range(6)]
    assert_allclose(totals(codes, 6, weights, values), wanted, atol=1e-12)
    assert_array_equal(totals(codes.astype(np.int8), 6), np.bincount(codes + 1, minlength=7)[1:])
