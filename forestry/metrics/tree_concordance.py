"""How much each change of leaf lowers its tree's concordance."""

from typing import NamedTuple

import numpy as np

from forestry.engine.perturbation import Changes
from forestry.engine.records import Trees
from forestry.engine.routing import Visits
from forestry.engine.streams import Salt, shuffled
from forestry.metrics.concordance import Ordering
from forestry.runtime.kernels import Array, kernel, step
from forestry.runtime.vectors import WIDTH, Vector, load, padded_zeros, spread, store, total, where

_BLOCK = 128  # rows are compared within random blocks of this size, which keeps concordance linear in the rows


class _Dealt(NamedTuple):
    """Each tree's visits in random order, and the changes in order of case: a block and a unit."""

    starts: Array
    rows: Array
    leaves: Array
    cases: Array  # the block's first place << 32 | unit
    changed: Array  # each change's place in its block
    new_leaves: Array


class _Block(NamedTuple):
    """One block's rows, those that lead first, then zeros."""

    ranks: Array
    reach: Array
    weights: Array
    lead_weights: Array
    scores: Array
    current: Array  # the scores, after the case's changes so far
    places: Array  # where each of the block's rows went


def concordance_falls(orderings: list[Ordering], trees: Trees, visits: Visits, changes: Changes) -> tuple[Array, float]:
    """The fall in the tree's C-index, or in its AUC; with many classes, the mean of one against the rest."""
    order = shuffled(np.arange(len(visits.rows), dtype=np.uint32), visits.starts, trees.seeds, Salt.BLOCKS)
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order))
    changed = places.take(changes.visits)
    tree_starts = visits.starts[:-1].repeat(np.diff(changes.starts))
    within = (changed - tree_starts) % _BLOCK
    cases = ((changed - within) << 32) | changes.units
    by_case = np.argsort(cases)
    dealt = _Dealt(
        visits.starts,
        visits.rows[order],
        visits.leaves[order],
        cases[by_case],
        within[by_case],
        changes.leaves[by_case],
    )
    sums = np.zeros(len(cases))
    gains = np.empty(len(cases))
    scored = 0
    block = _Block(*padded_zeros(6, _BLOCK), places=np.empty(_BLOCK, np.uint32))  # type: ignore[misc]
    for ordering, leaves in zip(orderings, trees.leaves.T.copy(), strict=True):
        scored += _add_falls(ordering, leaves, dealt, block, gains, sums)
    falls = np.empty(len(cases))
    falls[by_case] = sums / len(orderings)
    return falls, scored / len(orderings)


@kernel
def _add_falls(ordering: Ordering, leaves: Array, dealt: _Dealt, block: _Block, gains: Array, falls: Array) -> int:
    """Make a case's changes one after another, so that their gains add up to the whole. Counts the trees with pairs."""
    change = scored = 0
    for tree in range(len(dealt.starts) - 1):
        pairs = 0.0
        first_change = change
        for start in range(dealt.starts[tree], dealt.starts[tree + 1], _BLOCK):
            span = slice(start, min(start + _BLOCK, dealt.starts[tree + 1]))
            leaders = _fill_block(ordering, leaves, dealt.rows[span], dealt.leaves[span], block)
            for i in range(leaders):
                below = spread(0)
                for j in range(0, _BLOCK, WIDTH):
                    below += _weights_below(block, j, block.ranks[i])
                pairs += block.weights[i] * total(below)
            while change < len(gains) and dealt.cases[change] >> 32 == start:
                if change == 0 or dealt.cases[change] != dealt.cases[change - 1]:
                    for j in range(0, _BLOCK, WIDTH):
                        store(block.current, j, load(block.scores, j))
                place = block.places[dealt.changed[change]]
                new = leaves[np.uint32(dealt.new_leaves[change])]
                gains[change] = _gain(block, leaders, place, new) if new != block.current[place] else 0.0
                block.current[place] = new
                change += 1
        scored += pairs > 0
        for k in range(first_change, change if pairs > 0 else first_change):
            falls[k] -= gains[k] * (1 / pairs)
    return scored


@step
def _fill_block(ordering: Ordering, leaves: Array, rows: Array, reached: Array, block: _Block) -> int:
    """Returns how many rows lead."""
    leaders = 0
    for j in range(0, _BLOCK, WIDTH):
        store(block.weights, j, 0)
        store(block.lead_weights, j, 0)
    for i in range(len(rows)):
        leads = ordering.leads[rows[i]] > 0
        followers = i - leaders
        block.places[i] = leaders if leads else len(rows) - 1 - followers
        leaders += leads
    for i in range(len(rows)):
        row = rows[i]
        place = block.places[i]
        block.ranks[place] = ordering.ranks[row]
        block.scores[place] = leaves[np.uint32(reached[i])]
        block.reach[place] = ordering.reach[row] if len(ordering.reach) else np.inf
        block.weights[place] = ordering.weights[row]
        block.lead_weights[place] = ordering.weights[row] * ordering.leads[row]
    return leaders


@step
def _gain(block: _Block, leaders: int, i: int, new: float) -> float:
    """The weight of the pairs with row i that its new score puts right, less those that it puts wrong."""
    gains = spread(0)
    rank = block.ranks[i]
    old = block.current[i]
    for j in range(0, _BLOCK if i < leaders else 0, WIDTH):
        gains += _weights_below(block, j, rank) * _passed(load(block.current, j), old, new)
    for j in range(0, leaders, WIDTH):
        ranks = load(block.ranks, j)
        above = where((ranks > rank) & (ranks <= block.reach[i]), load(block.lead_weights, j), 0)
        gains += above * _passed(load(block.current, j), new, old)
    return block.weights[i] * total(gains)


@step
def _weights_below(block: _Block, start: int, rank: float) -> Vector:
    """Of a vector of rows: the weights of those that a leader of this rank is compared with."""
    return where((load(block.ranks, start) < rank) & (load(block.reach, start) >= rank), load(block.weights, start), 0)


@step
def _passed(others: Vector, old: float, new: float) -> Vector:
    """1 for each score overtaken, -1 for each fallen behind, and half of that where a tie is made or broken."""
    return where(others < new, 1, where(others == new, 0.5, 0)) - where(others < old, 1, where(others == old, 0.5, 0))
