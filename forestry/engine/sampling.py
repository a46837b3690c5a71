"""Which rows each tree sees."""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import Target
from forestry.engine.streams import random_below, random_bits
from forestry.runtime.kernels import Array, kernel, signed, step, unsigned


class Sampling(NamedTuple):
    """A tree draws units, which are rows or clusters of rows, from each stratum."""

    rows: Array  # uint32, in the order that the grower needs: by class if there are many, by time for survival
    units: Array  # uint32, for each of `rows`; numbered stratum by stratum
    starts: Array  # (strata + 1,) int64: each stratum's first unit
    quotas: Array  # (strata,) float64; a fraction is rounded at random
    replace: bool
    largest_sample: int


def unit_strata(target: Target, clusters: Array | None) -> Array:
    """Each unit's class, or zeros if the units do not each have one."""
    classes = target.values.astype(np.uint16) if target.classes else np.zeros(len(target.values), np.uint16)
    if clusters is None:
        return classes
    strata = np.zeros(clusters.max() + 1, np.uint16)
    strata[clusters] = classes
    return strata if (strata[clusters] == classes).all() else np.zeros_like(strata)


def plan_sampling(
    target: Target, clusters: Array | None, share: float, replace: bool = False, balanced: bool = False
) -> Sampling:
    """Classes are drawn in proportion, or else a left-out row's own class would be scarce in its trees."""
    strata = unit_strata(target, clusters)
    sizes = np.bincount(strata)
    drawn_from = np.minimum(sizes, sizes[sizes > 0].min()) if balanced else sizes
    quotas = drawn_from * (share and max(share, 1 / drawn_from.max()))  # a share above 0 draws something
    numbers = np.empty(len(strata), np.uint32)
    numbers[np.argsort(strata, kind="stable")] = np.arange(len(strata))
    rows = np.arange(len(target.values))
    if target.is_survival or target.outputs > 1:
        rows = np.argsort(-target.values if target.is_survival else target.values, kind="stable")
    largest = int(np.ceil(quotas).sum()) * (1 if clusters is None else int(np.bincount(clusters).max()))
    units, starts = numbers[rows if clusters is None else clusters[rows]], np.append(0, np.cumsum(sizes))
    return Sampling(
        rows.astype(np.uint32), units, starts, quotas, replace, largest if replace else min(largest, len(rows))
    )


@step
def draw_sample(sampling: Sampling, stream: Array, counts: Array, rows: Array, in_bag: bool) -> int:
    """List in `rows` those that are drawn, once for each draw, or else those left out. Returns how many."""
    for stratum in range(len(sampling.quotas)):
        wanted = int(sampling.quotas[stratum] + random_bits(stream) / 2.0**32)
        draws = counts[sampling.starts[stratum] : sampling.starts[stratum + 1]]
        for i in range(len(draws)):
            take = (not sampling.replace) and random_below(stream, len(draws) - i) < wanted
            draws[i], wanted = take, wanted - take
        for _ in range(wanted):
            draws[unsigned(random_below(stream, len(draws)))] += 1
    size = signed(0)
    for i in range(len(sampling.rows)):
        copies = signed(counts[sampling.units[i]]) if in_bag else signed(counts[sampling.units[i]] == 0)
        rows[unsigned(size)] = sampling.rows[i]
        for copy in range(1, copies):
            rows[size + copy] = sampling.rows[i]
        size += copies
    return int(size)


def sampled_rows(sampling: Sampling, seeds: Array, in_bag: bool) -> tuple[Array, Array]:
    """Where each tree's list starts, and the lists end to end: the rows that it saw, or those that it did not."""
    room = sampling.largest_sample if in_bag else len(sampling.rows)
    starts, rows = np.zeros(len(seeds) + 1, np.int64), np.empty(len(seeds) * room + 1, np.uint32)
    _list_rows(sampling, seeds.copy(), np.empty(sampling.starts[-1], np.uint32), starts, rows, in_bag)
    return starts, rows[: starts[-1]]


@kernel
def _list_rows(sampling: Sampling, streams: Array, counts: Array, starts: Array, rows: Array, in_bag: bool) -> None:
    for tree in range(len(streams)):
        starts[tree + 1] = starts[tree] + draw_sample(sampling, streams[tree:], counts, rows[starts[tree] :], in_bag)
