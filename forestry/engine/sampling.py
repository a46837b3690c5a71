"""Which rows each tree sees."""

from typing import NamedTuple

import numpy as np

from forestry.engine.streams import random_below, random_bits
from forestry.runtime.kernels import Array, kernel, step


class Sampling(NamedTuple):
    """Rows on offer, in strata, and how many of each stratum a tree draws without replacement."""

    rows: Array  # uint32, grouped by stratum and ascending within it
    starts: Array  # (strata + 1,) int64
    quotas: Array  # (strata,) float64; a fraction is rounded at random

    @property
    def largest_sample(self) -> int:
        return int(np.ceil(self.quotas).sum())


def subsampling(rows: Array, strata: Array, share: float) -> Sampling:
    """Draw the same share of every stratum. `strata` gives a small integer for each of `rows`."""
    sizes = np.bincount(strata)
    quotas = sizes * min(1.0, max(share, 1 / sizes.max()))  # no sample is empty
    grouped = rows[np.argsort(strata, kind="stable")].astype(np.uint32)
    return Sampling(grouped, np.append(0, np.cumsum(sizes)), quotas)


@step
def draw_sample(sampling: Sampling, stream: Array, in_bag: Array, out_of_bag: Array) -> tuple[int, int]:
    """Deal the rows into two lists, keeping their order, and return the lists' lengths."""
    taken = left_out = 0
    for stratum in range(len(sampling.quotas)):
        wanted = int(sampling.quotas[stratum] + random_bits(stream) / 2.0**32)
        rows = sampling.rows[sampling.starts[stratum] : sampling.starts[stratum + 1]]
        for i in range(len(rows)):
            take = random_below(stream, len(rows) - i) < wanted
            in_bag[np.uint64(taken)] = out_of_bag[np.uint64(left_out)] = rows[i]
            taken, left_out, wanted = taken + take, left_out + 1 - take, wanted - take
    return taken, left_out


def out_of_bag_rows(sampling: Sampling, seeds: Array) -> tuple[Array, Array]:
    """The rows that each tree did not see, end to end, and where each tree's list starts."""
    room = len(sampling.rows) + 1
    starts, rows = np.zeros(len(seeds) + 1, np.int64), np.empty(len(seeds) * room, np.uint32)
    _list_out_of_bag(sampling, seeds.copy(), starts, rows, np.empty(room, np.uint32))
    return starts, rows[: starts[-1]]


@kernel
def _list_out_of_bag(sampling: Sampling, streams: Array, starts: Array, rows: Array, in_bag: Array) -> None:
    for tree in range(len(streams)):
        _, count = draw_sample(sampling, streams[tree:], in_bag, rows[starts[tree] :])
        starts[tree + 1] = starts[tree] + count
