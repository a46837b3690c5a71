"""Vector operations against NumPy."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy

from forestry.data.encoding.bins import Cuts, assign_codes
from forestry.engine.growing.gains import _x_log_x
from forestry.runtime.vectors import WIDTH, count, largest, load, padded_zeros, running_sums, store, take, total, where


@numba.njit(error_model="numpy")
def _operate(floats, table, rows, out):
    a, b = load(floats, 1), take(table, rows, 0)
    store(out[0], 0, (a + 1) * b - 2 / a)
    store(out[1], 0, where((a > 0) & (b <= 200), a, 7))
    store(out[2], 0, running_sums(a, b))
    store(out[3], 0, _x_log_x(a))
    return total(a), largest(a), count(a >= 1)


def test_operations(rng):
    for scale in np.geomspace(1e-12, 1e12, 25):
        floats, table = scale * rng.normal(size=WIDTH + 1), rng.integers(256, size=20, dtype=np.uint8)
        rows, out = rng.integers(20, size=WIDTH, dtype=np.uint32), np.empty((4, WIDTH))
        a, b = floats[1:], table[rows]
        assert _operate(floats, table, rows, out) == pytest.approx((a.sum(), a.max(), (a >= 1).sum()), rel=1e-12)
        positive = np.maximum(a, 0)
        expected = (
            (a + 1) * b - 2 / a,
            np.where((a > 0) & (b <= 200), a, 7),
            a.cumsum() + b[-1],
            xlogy(positive, positive),
        )
        assert out == pytest.approx(np.array(expected), rel=1e-10, abs=0)


@given(st.integers(1, 5), st.integers(0, 300), st.sampled_from([np.float64, np.uint32]))
def test_scratch_is_aligned_and_has_room_for_two_vectors_at_the_end(rows, size, dtype):
    scratch = padded_zeros(rows, size, dtype=dtype)
    assert scratch.shape[1] >= size + 2 * WIDTH and not scratch.any()
    assert {row.ctypes.data % 64 for row in scratch} == {0}


@pytest.mark.parametrize("cuts", [0, 8, 9, 15, 16, 17, 100, 240, 253, 254])
def test_codes_equal_a_search(rng, cuts):
    edges = np.sort(rng.normal(size=cuts))
    values = np.concatenate([rng.normal(size=500), edges, [np.nan, np.inf, -np.inf]])
    assign_codes(
        values[None], Cuts(edges, np.array([0, cuts])), np.arange(1), codes := np.zeros((1, len(values)), np.uint8)
    )
    assert np.array_equal(codes[0], np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values)))
