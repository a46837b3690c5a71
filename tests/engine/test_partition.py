"""Parting rows, drawing samples and tallying them, against NumPy."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from helpers import response_of
from hypothesis import given
from hypothesis import strategies as st

from forestry.engine import splits
from forestry.engine.growing.node import new_scores, score_node
from forestry.engine.growing.tally import code_of, fill_tally, new_tally
from forestry.engine.records import UNBIASED
from forestry.engine.sampling import plan_sampling, sampled_rows

_partition = numba.njit(lambda *arguments: splits.partition(*arguments))


def a_test(rng, kind, levels):
    """A packed test, its level lists, and which codes it sends right."""
    codes = np.arange(levels + 2)
    if kind <= splits.MISSING_RIGHT:
        last_left = int(rng.integers(1, levels))
        goes_right = (codes > last_left) | ((codes == 0) & (kind == splits.MISSING_RIGHT))
        return (last_left - kind) << 2 | kind, np.zeros(1, np.uint32), goes_right
    goes_right = rng.random(len(codes)) < 0.4
    goes_right[1] = True
    words = np.packbits(np.append(goes_right, np.zeros(-len(codes) % 32, bool)), bitorder="little").view("<u4")
    listed = words if kind == splits.LEVEL_BITS else [goes_right.sum(), *codes[goes_right]]
    return 1 << 2 | kind, np.array([0, *listed], np.uint32), goes_right


@given(st.integers(0, 3), st.sampled_from([3, 30, 40, 250]), st.integers(0, 20), st.integers(0, 40), st.integers(0, 99))
def test_a_partition_keeps_both_sides_in_order_and_touches_no_other_row(kind, levels, start, size, seed):
    rng = np.random.default_rng(seed)
    test, level_lists, goes_right = a_test(rng, kind, levels)
    column = rng.integers(levels + 2, size=60, dtype=np.uint8)
    rows = splits.padded_rows(rng.permutation(60))
    expected = rows.copy()
    part = expected[start : start + size]
    sides = goes_right[column[part]]
    part[:] = part[np.argsort(sides, kind="stable")]
    middle = _partition(rows, start, start + size, column, test, level_lists, np.empty_like(rows))
    assert middle == start + size - sides.sum() and np.array_equal(rows, expected)


def test_a_processor_without_vector_permutes_parts_rows_alike():
    test = f"{__file__}::{test_a_partition_keeps_both_sides_in_order_and_touches_no_other_row.__name__}"
    plain = os.environ | {"NUMBA_CPU_NAME": "generic"}
    run = subprocess.run([sys.executable, "-m", "pytest", "-n0", "-q", test], env=plain, capture_output=True, text=True)
    assert "1 passed" in run.stdout


@pytest.mark.parametrize("rows", [5, 8, 37])
def test_a_sample_and_the_rows_left_out_make_up_all_rows_in_order(rng, rows):
    order = rng.permutation(rows)
    sampling = plan_sampling(order, order, np.arange(rows) % 2, 0.6)
    seeds = np.arange(30, dtype=np.uint64)
    (starts, drawn), (other_starts, others) = (sampled_rows(sampling, seeds, in_bag) for in_bag in (True, False))
    for sample, rest in zip(np.split(drawn, starts[1:-1]), np.split(others, other_starts[1:-1]), strict=True):
        is_drawn = np.isin(order, sample)
        assert np.array_equal(sample, order[is_drawn]) and np.array_equal(rest, order[~is_drawn])
        assert abs(len(sample) - 0.6 * rows) < 2


@numba.njit(_nrt=False, error_model="numpy")
def _tally(column, levels, target, sample, scores, tally, slot_codes):
    slots = fill_tally(column, levels, score_node(target, sample, 0, len(column), scores, 1, np.inf), tally)
    for slot in range(slots.size):
        slot_codes[slot] = code_of(slot, slots, tally)
    return slots.size


@pytest.mark.parametrize("levels", [2, 7, 8, 40, 255])
@pytest.mark.parametrize("rows", [9, 33, 64, 65, 2000])
def test_a_tally_sums_by_code_at_every_size(rng, levels, rows):
    column = rng.integers(levels + 1, size=rows, dtype=np.uint8)
    y, weights = rng.normal(size=rows), rng.uniform(1, 3, rows)
    target = response_of(y, 0).target(weights)
    tally, slot_codes = new_tally(rows, levels, 1), np.zeros(levels + 1, int)
    sample = splits.padded_rows(np.arange(rows))
    size = _tally(column, levels, target, sample, new_scores(rows, target, UNBIASED), tally, slot_codes)
    scores = weights * (y - np.average(y, weights=weights))
    for found, values in ((tally.counts, np.ones(rows)), (tally.weights, weights), (tally.sums[0], scores)):
        by_code = np.bincount(slot_codes[:size], found[:size], levels + 1)
        assert by_code == pytest.approx(np.bincount(column, values, levels + 1))
        assert not found[size:].any()
    assert (np.diff(slot_codes[:size][tally.counts[:size] > 0]) > 0).all()
