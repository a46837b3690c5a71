"""Numbers as one-byte ranks. Only the order of a column's values decides its codes."""

from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array, kernel, step, unsigned
from forestry.runtime.vectors import WIDTH, count, load, padded_zeros, store

MAX_BINS = 255
_TAIL_BINS = 16
_FEW_CUTS = 8


class Cuts(NamedTuple):
    """Some variables' cuts, end to end."""

    values: Array
    starts: Array  # (variables + 1,)


def bin_marks(rows: int) -> Array:
    """The shares of a column at which bins end: even, but ever finer in the tails, where signal may hide."""
    tail = int(np.clip(2 * np.log2(rows / MAX_BINS), 0, _TAIL_BINS))
    even = np.linspace(0, 1, MAX_BINS - 2 * tail + 1)[1:-1]
    fine = even[0] * np.geomspace(1, 1 / (rows * even[0]), tail + 1)[1:]
    return np.concatenate([fine[::-1], even, 1 - fine])


def learn_cuts(ordered: Array, marks: Array) -> tuple[Cuts, Array]:
    """For the sorted rows of `ordered`: their cuts, and each row's largest magnitude."""
    variables, rows = ordered.shape
    cuts = Cuts(np.empty(variables * min(len(marks), rows - 1)), np.zeros(variables + 1, np.int64))
    _learn_cuts(ordered, marks, cuts, magnitudes := np.zeros(variables), np.empty(rows + 1, np.uint32))
    used = cuts.starts[-1]
    return cuts if used == len(cuts.values) else cuts._replace(values=cuts.values[:used].copy()), magnitudes


@kernel
def _learn_cuts(ordered: Array, marks: Array, cuts: Cuts, magnitudes: Array, run_ends: Array) -> None:
    for variable in range(len(ordered)):
        values, own = ordered[variable], cuts.values[cuts.starts[variable] :]
        size = len(values)
        while size and np.isnan(values[size - 1]):
            size -= 1
        magnitudes[variable] = max(-values[0], values[size - 1]) if size else 0.0
        gaps = _find_runs(values[:size], run_ends) - 1
        if gaps > len(marks):
            gaps = _thin(run_ends[: gaps + 1], marks)
        for i in range(gaps):
            below, above = values[run_ends[i] - np.uint32(1)], values[run_ends[i]]
            middle = below / 2 + above / 2
            own[i] = middle if (below <= middle) & (middle < above) else below
        cuts.starts[variable + 1] = cuts.starts[variable] + gaps


@step
def _find_runs(values: Array, run_ends: Array) -> int:
    runs = 0
    for first in range(1, len(values), 32):
        stretch = values[first - 1 : first + 32]
        if stretch[0] != stretch[-1]:
            for i in range(len(stretch) - 1):
                run_ends[unsigned(runs)] = first + i
                runs += stretch[i] != stretch[i + 1]
    run_ends[runs] = len(values)
    return runs + 1


@step
def _thin(run_ends: Array, marks: Array) -> int:
    """Keep the ends of those runs of equal values that a mark separates from the next run."""
    heaviest = 2.5 * run_ends[-1] / len(marks)  # so that a value in most rows does not use up the marks
    passed = total = min(float(run_ends[0]), heaviest)
    for run in range(1, len(run_ends)):
        total += min(float(run_ends[run] - run_ends[run - 1]), heaviest)
    kept = mark = 0
    for run in range(1, len(run_ends)):
        weight, before = min(float(run_ends[run] - run_ends[run - 1]), heaviest), mark
        while mark < len(marks) and marks[mark] * total <= passed + weight / 2:
            mark += 1
        run_ends[kept] = run_ends[run - 1]
        kept, passed = kept + (mark > before), passed + weight
    return kept


def assign_codes(values: Array, cuts: Cuts, variables: Array, codes: Array) -> None:
    """`codes[variables[j]]` becomes 1 + the number of variable j's cuts below each of `values[j]`; 0 for NaN."""
    _assign_codes(values, cuts, variables, codes, padded_zeros(2, MAX_BINS + 1))


@kernel
def _assign_codes(values: Array, cuts: Cuts, variables: Array, codes: Array, work: Array) -> None:
    padded, coarse = work[0], work[1]
    for j in range(len(values)):
        own, column, out = cuts.values[cuts.starts[j] : cuts.starts[j + 1]], values[j], codes[variables[j]]
        if len(own) <= _FEW_CUTS:  # comparing with every cut vectorises
            for i in range(len(column)):
                out[i] = column[i] == column[i]
            for cut in own:
                for i in range(len(column)):
                    out[i] += column[i] > cut
            continue
        for i in range(len(own)):
            padded[i] = own[i]
        for start in range(len(own), MAX_BINS + 1, WIDTH):
            store(padded, start, np.inf)
        # Two comparisons with sixteen cuts each: every sixteenth, and then those between.
        for i in range(16):
            coarse[i] = padded[16 * i + 15]
        lower, upper = load(coarse, 0), load(coarse, WIDTH)
        for i in range(len(column)):
            value = column[i]
            start = 16 * (count(lower < value) + count(upper < value))
            between = count(load(padded, start) < value) + count(load(padded, start + WIDTH) < value)
            out[i] = start + between + (value == value)
