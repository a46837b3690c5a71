"""Numbers as one-byte ranks. Only the order of a column's values decides its codes."""

import numpy as np

from forestry.runtime.kernels import Array, kernel, step

MAX_BINS = 255
_TAIL_BINS = 16


def bin_marks(rows: int, bins: int) -> Array:
    """The shares of a column at which bins end: even, but ever finer in the tails, where signal may hide."""
    tail = int(np.clip(2 * np.log2(rows / bins), 0, _TAIL_BINS))
    even = np.linspace(0, 1, bins - 2 * tail + 1)[1:-1]
    fine = even[0] * np.geomspace(1, 1 / (rows * even[0]), tail + 1)[1:]
    return np.concatenate([fine[::-1], even, 1 - fine])


def learn_cuts(ordered: Array, marks: Array) -> tuple[Array, Array]:
    """Cuts for each sorted row of `ordered`, end to end, and how many each row has."""
    cuts = np.empty(len(ordered) * min(len(marks), ordered.shape[1]) + 1)
    counts = np.empty(len(ordered), np.int64)
    used = _learn_cuts(ordered, marks, cuts, counts, np.empty(ordered.shape[1] + 1, np.uint32))
    return cuts[:used].copy(), counts


@kernel
def _learn_cuts(ordered: Array, marks: Array, cuts: Array, counts: Array, run_ends: Array) -> int:
    used = 0
    for variable in range(len(ordered)):
        values = ordered[variable]
        size = len(values)
        while size and np.isnan(values[size - 1]):
            size -= 1
        runs = 0
        for i in range(1, size):
            run_ends[np.uint64(runs)] = i
            runs += values[i] != values[i - 1]
        run_ends[runs] = size
        count = runs if runs <= len(marks) else _thin(run_ends[: runs + 1], marks)
        for i in range(count):
            below, above = values[run_ends[i] - np.uint32(1)], values[run_ends[i]]
            middle = below / 2 + above / 2
            cuts[np.uint64(used + i)] = middle if below <= middle < above else below
        counts[variable], used = count, used + count
    return used


@step
def _thin(run_ends: Array, marks: Array) -> int:
    """Keep the ends of those runs of equal values that a mark separates from the next run."""
    heaviest = 2.5 * run_ends[-1] / len(marks)  # so that a value in most rows does not use up the marks
    total = min(float(run_ends[0]), heaviest)
    for run in range(1, len(run_ends)):
        total += min(float(run_ends[run] - run_ends[run - 1]), heaviest)
    kept = mark = 0
    passed = min(float(run_ends[0]), heaviest)
    for run in range(1, len(run_ends)):
        weight = min(float(run_ends[run] - run_ends[run - 1]), heaviest)
        middle, before = passed + weight / 2, mark
        while mark < len(marks) and marks[mark] * total <= middle:
            mark += 1
        run_ends[kept] = run_ends[run - 1]
        kept, passed = kept + (mark > before), passed + weight
    return kept


@kernel
def assign_codes(values: Array, cuts: Array, starts: Array, variables: Array, codes: Array) -> None:
    """`codes[variables[j]]` becomes 1 + the number of `cuts[starts[j] : starts[j + 1]]` below each of `values[j]`."""
    for j in range(len(values)):
        own, column, out = cuts[starts[j] : starts[j + 1]], values[j], codes[variables[j]]
        if len(own) <= 8:  # genotypes, flags and scores: comparing with every cut vectorises
            for i in range(len(column)):
                out[i] = column[i] == column[i]
            for cut in range(len(own)):
                threshold = own[cut]
                for i in range(len(column)):
                    out[i] += column[i] > threshold
            continue
        # A binary search for all rows together, with the codes as its state, so that no load waits for another.
        for i in range(len(column)):
            out[i] = 0
        size = len(own) + 1
        while size > 1:
            half = size >> 1
            probes = own[half - 1 :]
            for i in range(len(column)):
                out[i] += half * (probes[out[i]] < column[i])
            size -= half
        for i in range(len(column)):
            out[i] += column[i] == column[i]
