"""Instructions on bits and whole numbers that numba does not offer. They exist only inside kernels."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from forestry.runtime.kernels import instruction
from forestry.runtime.vectors import WIDTH, VectorType, lane_index, repeated, taken_cells, vector_address

ALL_LANES = 2**WIDTH - 1  # as bits
BYTE_WIDTH = 32  # bytes that are compared at once

_WORDS = VectorType(cgutils.int32_t, WIDTH)
_LANE_BITS = np.arange(2**WIDTH)[:, None] >> np.arange(WIDTH) & 1
_SET_LANES_FIRST = np.argsort(-_LANE_BITS, kind="stable").astype(np.uint32).ravel()  # for each set of bits
_ORDERS = types.Array(types.uint32, 1, "C", readonly=True)


@instruction
def bit_count(typing: Any, word: Any) -> Any:
    """How many of a uint64's bits are set. numba vectorises loops of it."""
    return types.int64(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


@instruction
def count_below(typing: Any, array: Any, start: Any, bound: Any) -> Any:
    """How many of the bytes `array[start : start + BYTE_WIDTH]` are below `bound`."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        items = builder.load(vector_address(context, builder, array, values[0], values[1], BYTE_WIDTH), align=1)
        is_below = builder.icmp_unsigned("<", items, repeated(builder, values[2], BYTE_WIDTH))
        return builder.ctpop(_as_bits(builder, is_below))

    return types.intp(array, types.intp, types.uint8), emit


@instruction
def load_words(typing: Any, array: Any, start: Any) -> Any:
    """`array[start : start + WIDTH]`, of uint32."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return builder.load(vector_address(context, builder, array, values[0], values[1], WIDTH), align=1)

    return _WORDS(array, types.intp), emit


@instruction
def store_words(typing: Any, array: Any, start: Any, words: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> None:
        builder.store(values[2], vector_address(context, builder, array, values[0], values[1], WIDTH), align=1)

    return types.void(array, types.intp, _WORDS), emit


@instruction
def take_words(typing: Any, array: Any, places: Any, start: Any) -> Any:
    """`array[places[start : start + WIDTH]]`, of unsigned numbers."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return builder.zext(taken_cells(context, builder, (array, places), values), _WORDS.machine_type)

    return _WORDS(array, places, types.intp), emit


@instruction
def lanes_above(typing: Any, words: Any, offset: Any, bound: Any) -> Any:
    """A bit for each word that is above `bound` once `offset` is taken off, which wraps round."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        shifted = builder.sub(values[0], repeated(builder, values[1], WIDTH))
        return _as_bits(builder, builder.icmp_unsigned(">", shifted, repeated(builder, values[2], WIDTH)))

    return types.intp(_WORDS, types.uint32, types.uint32), emit


@instruction
def lanes_among(typing: Any, words: Any, members: Any) -> Any:
    """A bit for each word that numbers a set bit of `members`. All must be below 32."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        shifted = builder.lshr(repeated(builder, values[1], WIDTH), values[0])
        return _as_bits(builder, builder.trunc(shifted, ir.VectorType(ir.IntType(1), WIDTH)))

    return types.intp(_WORDS, types.uint32), emit


@instruction
def chosen_first(typing: Any, words: Any, bits: Any) -> Any:
    """The words whose lane's bit is set, in order, and then the others."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        orders = context.make_constant_array(builder, _ORDERS, _SET_LANES_FIRST)
        start = builder.mul(values[1], cgutils.intp_t(WIDTH))
        order = builder.load(vector_address(context, builder, _ORDERS, orders, start, WIDTH), align=1)
        return _permuted(context, builder, values[0], order)

    return _WORDS(_WORDS, types.intp), emit


def _permuted(context: Any, builder: ir.IRBuilder, words: ir.Value, order: ir.Value) -> ir.Value:
    """`words[order]`. LLVM has no portable way to ask for the one instruction that does it."""
    *_, features = context.codegen().magic_tuple()
    if "+avx2" in features:
        kind = ir.FunctionType(words.type, [words.type, order.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.permd"), [words, order])
    permuted = words.type(None)
    for lane in map(lane_index, range(WIDTH)):
        word = builder.extract_element(words, builder.extract_element(order, lane))
        permuted = builder.insert_element(permuted, word, lane)
    return permuted


def _as_bits(builder: ir.IRBuilder, flags: ir.Value) -> ir.Value:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), cgutils.intp_t)
