"""The decorators that turn plain loops into machine code.

Kernels allocate nothing: callers hand them their scratch and output arrays. That lets them run
without numba's reference counting, which would otherwise dominate the time spent in small nodes.
"""

import gc
import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# An unsigned index spares numba its test for counting from the end.
unsigned: Callable[[Any], Any] = np.uint64
signed: Callable[[Any], Any] = np.int64

# A few lines of LLVM that a kernel calls like a function. Untyped, since callers leave out the first parameter.
instruction: Any = intrinsic

_KERNEL: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_STEP: dict[str, Any] = _KERNEL | {"forceinline": True, "no_cpython_wrapper": True}

# Our compiler leans on the private parts of one release. With any other, numba's own gives the same results.
HAS_OWN_COMPILER = numba.__version__.startswith("0.68.") and os.environ.get("FORESTRY_COMPILER") != "numba"
if HAS_OWN_COMPILER:
    from forestry.runtime.compiling import KernelCompiler, StepCompiler

    _KERNEL["pipeline_class"] = KernelCompiler
    _STEP["pipeline_class"] = StepCompiler

# numba's cache misses edits to callees in other files. All such callees live here or in the engine.
_PACKAGE = Path(__file__).parents[1]
_SOURCES = sorted([*_PACKAGE.glob("runtime/*.py"), *_PACKAGE.glob("engine/**/*.py")])
_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES)) + bytes([HAS_OWN_COMPILER])).hexdigest()[:8]


class _Cache(caching.FunctionCache):
    """It only saves time, so a damaged file or a full disk costs a compilation and no more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._own_files = f"*.{function.__qualname__}-*.nb[ic]"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle may raise any
            self._discard()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:
            self._discard()  # the index is written first, and may now point to older code

    def _discard(self) -> None:
        for path in Path(self.cache_path).glob(self._own_files):
            with suppress(OSError):
                path.unlink()


class _Compiling(event.Listener):
    """Says once why the first run is slow. Also holds off the garbage collector, which would add a tenth to it."""

    has_spoken = False
    paused_by: Any = None

    def on_start(self, compiling: event.Event) -> None:
        function = compiling.data["dispatcher"]
        if not function.py_func.__module__.startswith("forestry."):
            return
        if not self.has_spoken:
            print("forestry is compiling its kernels. Each is compiled once, then kept.", file=sys.stderr)
            self.has_spoken = True
        if gc.isenabled():
            gc.disable()
            self.paused_by = function

    def on_end(self, compiling: event.Event) -> None:
        if compiling.data["dispatcher"] is self.paused_by:
            gc.enable()
            self.paused_by = None


event.register("numba:compile", _Compiling())


def kernel(function: Function) -> Function:
    """A loop that Python calls: compiled on first use, then cached on disk."""
    function.__qualname__ += f"_{_DIGEST}"
    dispatcher = numba.njit(**_KERNEL)(function)
    with suppress(RuntimeError):  # no writable cache folder
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def step(function: Function) -> Function:
    """A part of a kernel, compiled into its callers."""
    return cast(Function, numba.njit(**_STEP)(function))
