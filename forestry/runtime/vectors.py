"""Eight floats that a kernel treats as one number, and the processor too if it has vector instructions.

numba vectorises only long loops over adjacent values, and a tree's nodes are mostly short and scattered. Vectors take
arithmetic and comparisons, with one another or with numbers. They exist only inside kernels.

A half vector has four floats. It is for loops with so many sums that whole vectors would not fit the registers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from forestry.runtime.kernels import Array, instruction

WIDTH = 8
HALF_WIDTH = 4
Vector: TypeAlias = Any

_CACHE_LINE = 64  # bytes
_MANTISSA_BITS = 52  # of an IEEE 754 double
_EXPONENT_BIAS = 1023


def padded_zeros(*shape: int, dtype: type = np.float64) -> Array:
    """Scratch whose rows start on cache lines, with room for two vectors at any of the places asked for."""
    row_length = (shape[-1] // (2 * WIDTH) + 2) * 2 * WIDTH
    shape = *shape[:-1], row_length
    size = math.prod(shape)
    room: Array = np.zeros(size + _CACHE_LINE, dtype)
    first_aligned = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[first_aligned : first_aligned + size].reshape(shape)


class VectorType(types.Type):
    def __init__(self, element: ir.Type, width: int) -> None:
        super().__init__(f"vector({element}, {width})")
        self.machine_type = ir.VectorType(element, width)
        self.width = width


def _floats(width: int) -> VectorType:
    return VectorType(ir.DoubleType(), width)


def _flags(width: int) -> VectorType:
    return VectorType(ir.IntType(1), width)


register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.machine_type))


@lower_cast(types.Number, VectorType)
def _repeat(context: Any, builder: ir.IRBuilder, source: types.Type, kind: VectorType, number: ir.Value) -> ir.Value:
    return repeated(builder, context.cast(builder, number, source, types.float64), kind.width)


def _define_operator(function: Callable, result: Callable[[int], VectorType], emit: Callable) -> None:
    def operands_type(*kinds: types.Type) -> VectorType | None:
        return next((kind for kind in kinds if isinstance(kind, VectorType)), None)

    def result_type(one: types.Type, other: types.Type) -> types.Type | None:
        operands = operands_type(one, other)
        return result(operands.width) if operands else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        operands = operands_type(*signature.args)
        typed_values = zip(values, signature.args, strict=True)
        one, other = (context.cast(builder, value, kind, operands) for value, kind in typed_values)
        return emit(builder, one, other)

    type_callable(function)(lambda context: result_type)
    for pair in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *pair)(lower)


def _arithmetic(name: str) -> Callable:
    return lambda builder, one, other: getattr(builder, name)(one, other, flags=["contract", "nsz"])


def _comparison(symbol: str) -> Callable:
    return lambda builder, one, other: builder.fcmp_ordered(symbol, one, other)


for _name, _symbol in {"add": "fadd", "iadd": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _floats, _arithmetic(_symbol))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define_operator(getattr(operator, _name), _flags, _comparison(_symbol))
_define_operator(operator.and_, _flags, ir.IRBuilder.and_)


def _spreader(width: int) -> Any:
    def spread(typing: Any, number: Any) -> Any:
        """The number in every lane."""
        kind = _floats(width)
        return kind(number), lambda context, builder, _, values: context.cast(builder, values[0], number, kind)

    return instruction(spread)


def _loader(width: int) -> Any:
    def load(typing: Any, array: Any, start: Any) -> Any:
        """`array[start : start + width]`."""

        def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
            address = vector_address(context, builder, array, values[0], values[1], width)
            return _as_doubles(builder, builder.load(address, align=1), array.dtype)

        return _floats(width)(array, types.intp), emit

    return instruction(load)


spread = _spreader(WIDTH)
spread_half = _spreader(HALF_WIDTH)
load = _loader(WIDTH)
load_half = _loader(HALF_WIDTH)


@instruction
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    kind = _floats(mask.width)

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        sides = (context.cast(builder, *side, kind) for side in zip(values[1:], (chosen, otherwise), strict=True))
        return builder.select(values[0], *sides)

    return kind(mask, chosen, otherwise), emit


@instruction
def store(typing: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write to `array` from `start` on. A number stands for a whole vector."""
    kind = _floats(getattr(vector, "width", WIDTH))

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> None:
        address = vector_address(context, builder, array, values[0], values[1], kind.width)
        doubles = context.cast(builder, values[2], vector, kind)
        narrow = builder.fptrunc if isinstance(array.dtype, types.Float) else builder.fptosi
        builder.store(narrow(doubles, address.type.pointee), address, align=1)

    return types.void(array, types.intp, vector), emit


@instruction
def take(typing: Any, array: Any, places: Any, start: Any) -> Any:
    """`array[places[start : start + WIDTH]]`."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return _as_doubles(builder, taken_cells(context, builder, (array, places), values), array.dtype)

    return _floats(WIDTH)(array, places, types.intp), emit


@instruction
def half_vector(typing: Any, numbers: Any) -> Any:
    """Half a vector, from a tuple of floats."""
    kind = _floats(HALF_WIDTH)

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return _joined(builder, cgutils.unpack_tuple(builder, values[0]))

    return kind(types.UniTuple(types.float64, HALF_WIDTH)), emit


@instruction
def running_sums(typing: Any, vector: Any, before: Any) -> Any:
    """The cumulative sums of `vector`, carrying on from the last lane of `before`."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        sums = values[0]
        for shift in (1, 2, 4):  # shifting zeros in would be shorter, but its instruction stalls AMD processors
            rotated = _shuffle(builder, sums, [(lane - shift) % WIDTH for lane in range(WIDTH)])
            shifted = _arithmetic("fmul")(builder, rotated, sums.type([float(lane >= shift) for lane in range(WIDTH)]))
            sums = _arithmetic("fadd")(builder, sums, shifted)
        return builder.fadd(sums, _shuffle(builder, values[1], [WIDTH - 1] * WIDTH))

    return _floats(WIDTH)(_floats(WIDTH), _floats(WIDTH)), emit


@instruction
def count(typing: Any, mask: Any) -> Any:
    """In how many lanes a comparison holds."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return builder.zext(builder.ctpop(builder.bitcast(values[0], ir.IntType(mask.width))), cgutils.intp_t)

    return types.intp(mask), emit


@instruction
def total(typing: Any, vector: Any) -> Any:
    return types.float64(vector), lambda context, builder, _, values: _fold(builder, values[0], builder.fadd)


@instruction
def largest(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return _fold(builder, values[0], lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))

    return types.float64(vector), emit


@instruction
def binary_parts(typing: Any, vector: Any) -> Any:
    """Of positive numbers: the mantissa, from 1 up to 2, and the power of two."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        doubles = vector.machine_type
        words = ir.VectorType(ir.IntType(64), vector.width)
        bits = builder.bitcast(values[0], words)
        powers = builder.sub(builder.lshr(bits, words(_MANTISSA_BITS)), words(_EXPONENT_BIAS))
        mantissas = builder.bitcast(builder.sub(bits, builder.shl(powers, words(_MANTISSA_BITS))), doubles)
        return context.make_tuple(builder, signature.return_type, [mantissas, builder.sitofp(powers, doubles)])

    return types.UniTuple(vector, 2)(vector), emit


def lane_index(index: int) -> ir.Value:
    return cgutils.int32_t(index)


def repeated(builder: ir.IRBuilder, value: ir.Value, width: int) -> ir.Value:
    single = builder.insert_element(ir.VectorType(value.type, width)(None), value, lane_index(0))
    return _shuffle(builder, single, [0] * width)


def vector_address(
    context: Any, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, start: ir.Value, width: int
) -> ir.Value:
    assert (kind.ndim, kind.layout) == (1, "C")
    if context.enable_boundscheck:
        _address(context, builder, kind, array, [builder.add(start, start.type(width - 1))])
    pointer = ir.VectorType(context.get_data_type(kind.dtype), width).as_pointer()
    return builder.bitcast(_address(context, builder, kind, array, [start]), pointer)


def taken_cells(context: Any, builder: ir.IRBuilder, kinds: tuple[types.Array, types.Array], values: Any) -> ir.Value:
    """As `take`, in the array's own type."""
    array, places, start = values
    cells = []
    for lane in range(WIDTH):
        address = _address(context, builder, kinds[1], places, [builder.add(start, start.type(lane), flags=["nsw"])])
        place = context.cast(builder, builder.load(address), kinds[1].dtype, types.intp)
        cells.append(builder.load(_address(context, builder, kinds[0], array, [place])))
    return _joined(builder, cells)


def _fold(builder: ir.IRBuilder, vector: ir.Value, combine: Callable) -> ir.Value:
    width = vector.type.count
    for halving in range(1, width.bit_length()):
        distance = width >> halving
        vector = combine(vector, _shuffle(builder, vector, [lane ^ distance for lane in range(width)]))
    return builder.extract_element(vector, lane_index(0))


def _shuffle(builder: ir.IRBuilder, vector: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector.type(None), ir.VectorType(cgutils.int32_t, len(lanes))(lanes))


def _as_doubles(builder: ir.IRBuilder, vector: ir.Value, dtype: Any) -> ir.Value:
    doubles = _floats(vector.type.count).machine_type
    if isinstance(dtype, types.Float):
        return builder.fpext(vector, doubles)
    return builder.sitofp(vector, doubles) if dtype.signed else builder.uitofp(vector, doubles)


def _joined(builder: ir.IRBuilder, cells: list[ir.Value]) -> ir.Value:
    vector = ir.VectorType(cells[0].type, len(cells))(None)
    for lane, cell in enumerate(cells):
        vector = builder.insert_element(vector, cell, lane_index(lane))
    return vector


def _address(context: Any, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, place: list) -> ir.Value:
    array = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, array, place, boundscheck=context.enable_boundscheck)
