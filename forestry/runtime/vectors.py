"""Eight floats that a kernel treats as one number, and the processor too if it has vector instructions.

numba vectorises only long loops over adjacent values, and a tree's nodes are mostly short and scattered. Vectors take
arithmetic and comparisons, with one another or with numbers. They exist only inside kernels.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

from forestry.runtime.kernels import Array

WIDTH = 8
Vector: TypeAlias = Any

_CACHE_LINE = 64  # bytes
_MANTISSA_BITS = 52  # of an IEEE 754 double
_EXPONENT_BIAS = 1023
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)


def padded_zeros(*shape: int, dtype: type = np.float64) -> Array:
    """Scratch whose rows start on cache lines, with room for two vectors at any of the places asked for."""
    row_length = (shape[-1] // (2 * WIDTH) + 2) * 2 * WIDTH
    shape = *shape[:-1], row_length
    size = math.prod(shape)
    room: Array = np.zeros(size + _CACHE_LINE, dtype)
    first_aligned = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[first_aligned : first_aligned + size].reshape(shape)


class _VectorType(types.Type):
    def __init__(self, element: ir.Type) -> None:
        super().__init__(f"vector({element})")
        self.machine_type = ir.VectorType(element, WIDTH)


_VECTOR = _VectorType(ir.DoubleType())
_MASK = _VectorType(ir.IntType(1))
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.machine_type))


@lower_cast(types.Number, _VectorType)
def _repeat(context: Any, builder: ir.IRBuilder, source: types.Type, _: types.Type, number: ir.Value) -> ir.Value:
    single = builder.insert_element(_DOUBLES(None), context.cast(builder, number, source, types.float64), _lane(0))
    return _shuffle(builder, single, [0] * WIDTH)


def _define_operator(function: Callable, operands: _VectorType, result: _VectorType, emit: Callable) -> None:
    def result_type(one: types.Type, other: types.Type) -> types.Type | None:
        return result if operands in (one, other) else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        typed_values = zip(values, signature.args, strict=True)
        one, other = (context.cast(builder, value, kind, operands) for value, kind in typed_values)
        return emit(builder, one, other)

    type_callable(function)(lambda context: result_type)
    for pair in (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType):
        lower_builtin(function, *pair)(lower)


def _arithmetic(name: str) -> Callable:
    return lambda builder, one, other: getattr(builder, name)(one, other, flags=["contract", "nsz"])


def _comparison(symbol: str) -> Callable:
    return lambda builder, one, other: builder.fcmp_ordered(symbol, one, other)


for _name, _symbol in {"add": "fadd", "iadd": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _VECTOR, _VECTOR, _arithmetic(_symbol))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define_operator(getattr(operator, _name), _VECTOR, _MASK, _comparison(_symbol))
_define_operator(operator.and_, _MASK, _MASK, ir.IRBuilder.and_)


_instruction: Any = intrinsic  # untyped, since callers leave out the first parameter


@_instruction
def spread(typing: Any, number: Any) -> Any:
    """The number in every lane."""
    return _VECTOR(number), lambda context, builder, _, values: context.cast(builder, values[0], number, _VECTOR)


@_instruction
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        sides = (context.cast(builder, *side, _VECTOR) for side in zip(values[1:], (chosen, otherwise), strict=True))
        return builder.select(values[0], *sides)

    return _VECTOR(mask, chosen, otherwise), emit


@_instruction
def load(typing: Any, array: Any, start: Any) -> Any:
    """`array[start : start + WIDTH]`."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        address = _stretch(context, builder, array, *values)
        return _as_doubles(builder, builder.load(address, align=1), array.dtype)

    return _VECTOR(array, types.intp), emit


@_instruction
def store(typing: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write to `array[start : start + WIDTH]`."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> None:
        address = _stretch(context, builder, array, *values[:2])
        doubles = context.cast(builder, values[2], vector, _VECTOR)
        narrow = builder.fptrunc if isinstance(array.dtype, types.Float) else builder.fptosi
        builder.store(narrow(doubles, address.type.pointee), address, align=1)

    return types.void(array, types.intp, vector), emit


@_instruction
def gather(typing: Any, table: Any, rows: Any, column: Any) -> Any:
    """`table[rows[:WIDTH], column]`."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        cells = ir.VectorType(context.get_data_type(table.dtype), WIDTH)(None)
        for lane in range(WIDTH):
            row = builder.load(_address(context, builder, rows, values[1], [cgutils.intp_t(lane)]))
            place = [context.cast(builder, row, rows.dtype, types.intp), values[2]]
            cell = builder.load(_address(context, builder, table, values[0], place))
            cells = builder.insert_element(cells, cell, _lane(lane))
        return _as_doubles(builder, cells, table.dtype)

    return _VECTOR(table, rows, types.intp), emit


@_instruction
def running_sums(typing: Any, vector: Any, before: Any) -> Any:
    """The cumulative sums of `vector`, carrying on from the last lane of `before`."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        sums = values[0]
        for shift in (1, 2, 4):  # shifting zeros in would be shorter, but its instruction stalls AMD processors
            rotated = _shuffle(builder, sums, [(lane - shift) % WIDTH for lane in range(WIDTH)])
            shifted = _arithmetic("fmul")(builder, rotated, _DOUBLES([float(lane >= shift) for lane in range(WIDTH)]))
            sums = _arithmetic("fadd")(builder, sums, shifted)
        return builder.fadd(sums, _shuffle(builder, values[1], [WIDTH - 1] * WIDTH))

    return _VECTOR(vector, before), emit


@_instruction
def count(typing: Any, mask: Any) -> Any:
    """In how many lanes a comparison holds."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return builder.zext(builder.ctpop(builder.bitcast(values[0], ir.IntType(WIDTH))), cgutils.intp_t)

    return types.intp(mask), emit


@_instruction
def bit_count(typing: Any, word: Any) -> Any:
    """How many of a uint64's bits are set. numba vectorises loops of it."""
    return types.int64(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


@_instruction
def total(typing: Any, vector: Any) -> Any:
    return types.float64(vector), lambda context, builder, _, values: _fold(builder, values[0], builder.fadd)


@_instruction
def largest(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return _fold(builder, values[0], lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))

    return types.float64(vector), emit


@_instruction
def binary_parts(typing: Any, vector: Any) -> Any:
    """Of positive numbers: the mantissa, from 1 up to 2, and the power of two."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        words = ir.VectorType(ir.IntType(64), WIDTH)
        bits = builder.bitcast(values[0], words)
        powers = builder.sub(builder.lshr(bits, words(_MANTISSA_BITS)), words(_EXPONENT_BIAS))
        mantissas = builder.bitcast(builder.sub(bits, builder.shl(powers, words(_MANTISSA_BITS))), _DOUBLES)
        return context.make_tuple(builder, signature.return_type, [mantissas, builder.sitofp(powers, _DOUBLES)])

    return types.UniTuple(_VECTOR, 2)(vector), emit


def _fold(builder: ir.IRBuilder, vector: ir.Value, combine: Callable) -> ir.Value:
    for distance in (4, 2, 1):
        vector = combine(vector, _shuffle(builder, vector, [lane ^ distance for lane in range(WIDTH)]))
    return builder.extract_element(vector, _lane(0))


def _lane(index: int) -> ir.Value:
    return cgutils.int32_t(index)


def _shuffle(builder: ir.IRBuilder, vector: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(vector, _DOUBLES(None), ir.VectorType(cgutils.int32_t, WIDTH)(lanes))


def _as_doubles(builder: ir.IRBuilder, vector: ir.Value, dtype: Any) -> ir.Value:
    if isinstance(dtype, types.Float):
        return builder.fpext(vector, _DOUBLES)
    return builder.sitofp(vector, _DOUBLES) if dtype.signed else builder.uitofp(vector, _DOUBLES)


def _address(context: Any, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, place: list) -> ir.Value:
    array = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, array, place, boundscheck=context.enable_boundscheck)


def _stretch(context: Any, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, start: ir.Value) -> ir.Value:
    assert (kind.ndim, kind.layout) == (1, "C")
    _address(context, builder, kind, array, [builder.add(start, start.type(WIDTH - 1))])  # for the bounds check
    pointer = ir.VectorType(context.get_data_type(kind.dtype), WIDTH).as_pointer()
    return builder.bitcast(_address(context, builder, kind, array, [start]), pointer)
