"""Asking for a column's cells ahead of their use. On wide data, waiting for them is most of the time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from forestry.runtime.kernels import Array, step

_LINE = 64  # bytes
_MOST_LINES = 64  # asked for at once
_CACHED_CELLS = 2**19  # so few stay in the cache anyway


@step
def prefetch_cells(codes: Array, variables: Array, rows: Array) -> None:
    for k in range(len(variables) if codes.size > _CACHED_CELLS else 0):
        column = codes[variables[k]]
        if len(rows) * _LINE >= len(column):
            for cell in range(0, min(len(column), _MOST_LINES * _LINE), _LINE):
                _prefetch(column, cell)
        else:
            for i in range(min(len(rows), _MOST_LINES)):
                _prefetch(column, rows[i])


def _typed_prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # for reading, keep close, data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *flags])

    return types.void(array, types.intp), emit


_prefetch: Any = intrinsic(_typed_prefetch)
