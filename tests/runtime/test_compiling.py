"""What the kernels' compiler leaves out."""

import gc
import os
import subprocess
import sys
from typing import NamedTuple

import numba
import pytest

from forestry.runtime.kernels import HAS_OWN_COMPILER, kernel, step


class Wishes(NamedTuple):
    doubled: bool | None


@pytest.mark.skipif(not HAS_OWN_COMPILER, reason="numba compiles every branch")
def test_code_for_an_absent_field_is_not_compiled_and_a_step_is_compiled_once_for_all_constants():
    double = step(lambda number: 2 * number)
    choose = step(lambda wishes, number: double(number) + double(1) + double(2) if wishes.doubled else number)
    run = numba.njit(lambda wishes, number: choose(wishes, number))
    assert run(Wishes(None), 5) == 5 and not double.signatures
    assert (run(Wishes(True), 5), run(Wishes(False), 5)) == (16, 5) and len(double.signatures) == 1


def test_garbage_is_collected_again_after_compiling_even_if_that_fails():
    def broken(number):
        return number.absent

    broken.__module__ = "forestry.errors"
    compiled = step(broken)
    with pytest.raises(numba.TypingError):
        compiled.compile((numba.int64,))
    assert gc.isenabled()


@pytest.mark.parametrize(("version", "compiler"), [("0.69.0", ""), ("0.68.0", "numba")])
def test_another_release_of_numba_never_meets_our_compiler(version, compiler):
    script = f"""
import numba, sys
numba.__version__ = {version!r}
from forestry.runtime.kernels import kernel
assert kernel(lambda number: number + 1)(1) == 2 and "forestry.runtime.compiling" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"FORESTRY_COMPILER": compiler}, check=True)


def halve(number):
    return number / 2


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """As a new process would make it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def make():
        halve.__qualname__ = "halve"
        return kernel(halve)

    return make


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_file_in_the_cache_is_replaced(new_kernel, tmp_path, suffix):
    new_kernel()(3)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert new_kernel()(3) == 1.5
    mended = new_kernel()
    assert mended(3) == 1.5 and mended.stats.cache_hits


def test_kernels_compile_on_a_full_disk(new_kernel, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full_disk)
    assert new_kernel()(3) == 1.5
