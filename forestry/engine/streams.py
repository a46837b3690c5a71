"""Random numbers for kernels: a SplitMix64 stream per tree, so threads cannot change a result."""

from enum import IntEnum

import numpy as np

from forestry.runtime.kernels import Array, kernel, signed, step, unsigned

_STEP = np.uint64(0x9E3779B97F4A7C15)  # this and the constants of `random_word` are SplitMix64's


class Purpose(IntEnum):
    """Each use of the user's seed gets streams of its own."""

    TREES = 0
    SIGNIFICANCE = 1
    RULES = 2
    FOLDS = 3
    REFITS = 4
    SHADOWS = 5
    SELECTION = 6


class Salt(IntEnum):
    """Each use of a grown tree's seed gets a stream of its own."""

    COINS = 0
    BLOCKS = 1
    DONORS = 2  # and up, for further lists of donors


def seed_sequence(seed: int, purpose: Purpose) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(int(purpose),))


def spawn_seeds(seed: int, purpose: Purpose, count: int) -> Array:
    return seed_sequence(seed, purpose).generate_state(count, np.uint64)


def generator(seed: int, purpose: Purpose) -> np.random.Generator:
    return np.random.default_rng(seed_sequence(seed, purpose))


def subsample(rows: Array | int, most: int, seed: int) -> Array:
    """Up to `most` of these rows, or of so many, in random order: for an estimate that does not need them all."""
    return generator(seed, Purpose.FOLDS).permutation(rows)[:most]


@step
def random_bits(stream: Array) -> np.uint64:
    """The next 32 random bits. `stream` is one uint64 of state."""
    stream[0] += _STEP
    return random_bits_at(stream[0], np.uint64(0))


@step
def random_bits_at(state: np.uint64, place: np.uint64) -> np.uint64:
    """The bits that a stream gives so many draws on, without drawing them."""
    return random_word(state + place * _STEP) >> np.uint64(32)


@step
def random_word(state: np.uint64) -> np.uint64:
    """64 bits that look unrelated to those of any other state."""
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@step
def random_below(stream: Array, bound: int) -> int:
    return below(random_bits(stream), bound)


@step
def below(bits: np.uint64, bound: int) -> int:
    return signed((bits * np.uint64(bound)) >> np.uint64(32))


@step
def skip(stream: Array, draws: int) -> None:
    stream[0] += np.uint64(draws) * _STEP


@step
def draw_next(stream: Array, items: Array, drawn: int) -> None:
    """Swap a random one of `items[drawn:]` into `items[drawn]`: one step of a shuffle."""
    here = unsigned(drawn)
    other = unsigned(drawn + random_below(stream, len(items) - drawn))
    items[here], items[other] = items[other], items[here]


def shuffled(items: Array, starts: Array, seeds: Array, salt: int) -> Array:
    """`items[starts[t] : starts[t + 1]]` permuted, for each tree t."""
    items = items.copy()
    _shuffle_each(items, starts, tree_streams(seeds, salt))
    return items


def tree_streams(seeds: Array, salt: int) -> Array:
    """A stream per tree: not the one that grew it, nor that of another tree with the same sample."""
    return seeds ^ ~(np.arange(len(seeds), dtype=np.uint64) + np.uint64(int(salt) << 32))


@kernel
def _shuffle_each(items: Array, starts: Array, streams: Array) -> None:
    for index in range(len(streams)):
        part = items[starts[index] : starts[index + 1]]
        for drawn in range(len(part)):
            draw_next(streams[index:], part, drawn)
