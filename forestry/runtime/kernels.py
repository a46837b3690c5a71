"""The decorators that turn plain loops into machine code.

Kernels allocate nothing: callers hand them their scratch and output arrays. That lets them run
without numba's reference counting, which would otherwise dominate the time spent in small nodes.
"""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic
from numpy.typing import NDArray

from forestry.runtime.compiling import KernelCompiler, StepCompiler

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# An unsigned index spares numba its test for counting from the end. A signed cast stops it from compiling a step
# once more for each constant that it is given.
unsigned: Callable[[Any], Any] = np.uint64
signed: Callable[[Any], Any] = np.int64

# A few lines of LLVM that a kernel calls like a function. Untyped, since callers leave out the first parameter.
instruction: Any = intrinsic

_SHARED: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_KERNEL = _SHARED | {"pipeline_class": KernelCompiler}
_STEP = _SHARED | {"pipeline_class": StepCompiler, "forceinline": True, "no_cpython_wrapper": True}

# numba's cache misses edits to callees in other files. All such callees live here or in the engine.
_PACKAGE = Path(__file__).parents[1]
_SOURCES = sorted([*_PACKAGE.glob("runtime/*.py"), *_PACKAGE.glob("engine/**/*.py")])
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]


class _CompileNotice(event.Listener):
    """Says once why the first run is slow."""

    given = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.given and compiling.data["dispatcher"].py_func.__module__.startswith("forestry."):
            print("forestry is compiling its kernels. Each is compiled once, then kept.", file=sys.stderr)
            self.given = True

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def kernel(function: Function) -> Function:
    """A loop that Python calls: compiled on first use, then cached on disk."""
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return cast(Function, numba.njit(cache=True, **_KERNEL)(function))
    except RuntimeError:  # no writable cache folder
        return cast(Function, numba.njit(**_KERNEL)(function))


def step(function: Function) -> Function:
    """A part of a kernel, compiled into its callers."""
    return cast(Function, numba.njit(**_STEP)(function))
