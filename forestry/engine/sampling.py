"""Which rows each tree sees."""

from typing import NamedTuple

import numpy as np

from forestry.engine.streams import below, random_below, random_bits, random_bits_at, skip
from forestry.runtime.bits import ALL_LANES, bit_count, chosen_first, lanes_above, load_words, store_words, take_words
from forestry.runtime.kernels import Array, kernel, signed, step, unsigned
from forestry.runtime.vectors import WIDTH


class Sampling(NamedTuple):
    """A tree draws units, which are rows or clusters of rows, from each stratum."""

    rows: Array  # uint32, in the order that the grower needs: by class if there are many, by time for survival
    units: Array  # uint32, for each of `rows`; numbered stratum by stratum
    starts: Array  # (strata + 1,) int64: each stratum's first unit
    quotas: Array  # (strata,) float64; a fraction is rounded at random
    replace: bool
    largest_sample: int


def plan_sampling(
    rows: Array, units: Array, strata: Array, share: float, replace: bool = False, balanced: bool = False
) -> Sampling:
    """`rows` are in the grower's order, `units` has the unit of each of them, and `strata` the stratum of each unit.

    Strata are drawn in proportion, or else a left-out row's own class would be scarce in its trees.
    """
    sizes = np.bincount(strata)
    drawn_from = np.minimum(sizes, sizes[sizes > 0].min()) if balanced else sizes
    if share > 0:  # draw at least one unit
        share = max(share, 1 / drawn_from.max())
    quotas = drawn_from * share
    numbers = np.empty(len(strata), np.uint32)
    numbers[np.argsort(strata, kind="stable")] = np.arange(len(strata))
    largest = int(np.ceil(quotas).sum()) * int(np.bincount(units).max())
    if not replace:
        largest = min(largest, len(rows))
    starts = np.append(0, np.cumsum(sizes))
    return Sampling(rows.astype(np.uint32), numbers[units], starts, quotas, replace, largest)


@step
def draw_sample(sampling: Sampling, stream: Array, counts: Array, rows: Array, in_bag: bool) -> int:
    """List in `rows` those that are drawn, once for each draw, or else those left out. Returns how many.

    `rows` needs room for a vector more.
    """
    for stratum in range(len(sampling.quotas)):
        wanted = int(sampling.quotas[stratum] + random_bits(stream) / 2.0**32)
        draws = counts[sampling.starts[stratum] : sampling.starts[stratum + 1]]
        if sampling.replace:
            _draw_with_replacement(wanted, stream, draws)
        else:
            _draw_without_replacement(wanted, stream, draws)
    size = signed(0)
    vectors_end = 0 if sampling.replace else len(sampling.rows) & -WIDTH
    for first in range(0, vectors_end, WIDTH):
        drawn = lanes_above(take_words(counts, sampling.units, first), 0, 0)
        listed = drawn if in_bag else drawn ^ ALL_LANES
        store_words(rows, size, chosen_first(load_words(sampling.rows, first), listed))
        size += bit_count(listed)
    for i in range(vectors_end, len(sampling.rows)):
        copies = signed(counts[sampling.units[i]]) if in_bag else signed(counts[sampling.units[i]] == 0)
        rows[unsigned(size)] = sampling.rows[i]
        for copy in range(1, copies):
            rows[size + copy] = sampling.rows[i]
        size += copies
    return int(size)


@step
def _draw_without_replacement(wanted: int, stream: Array, draws: Array) -> None:
    state = stream[0]
    for i in range(len(draws)):  # a pass of its own, which is vectorised
        draws[i] = below(random_bits_at(state, unsigned(i + 1)), len(draws) - i)
    left = unsigned(wanted)
    for i in range(len(draws)):
        take = unsigned(draws[i] < left)
        draws[i] = take
        left -= take
    skip(stream, len(draws))


@step
def _draw_with_replacement(wanted: int, stream: Array, draws: Array) -> None:
    for i in range(len(draws)):
        draws[i] = 0
    for _ in range(wanted):
        draws[unsigned(random_below(stream, len(draws)))] += 1


def sampled_rows(sampling: Sampling, seeds: Array, in_bag: bool) -> tuple[Array, Array]:
    """Where each tree's list starts, and the lists end to end: the rows that it saw, or those that it did not."""
    room = sampling.largest_sample if in_bag else len(sampling.rows)
    starts = np.zeros(len(seeds) + 1, np.int64)
    rows = np.empty(len(seeds) * room + WIDTH, np.uint32)
    _list_rows(sampling, seeds.copy(), np.empty(sampling.starts[-1], np.uint32), starts, rows, in_bag)
    return starts, rows[: starts[-1]]


@kernel
def _list_rows(sampling: Sampling, streams: Array, counts: Array, starts: Array, rows: Array, in_bag: bool) -> None:
    for tree in range(len(streams)):
        starts[tree + 1] = starts[tree] + draw_sample(sampling, streams[tree:], counts, rows[starts[tree] :], in_bag)
