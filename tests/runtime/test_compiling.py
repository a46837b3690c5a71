"""What the kernels' compiler leaves out."""

import gc
from typing import NamedTuple

import numba
import pytest

from forestry.runtime.kernels import step


class Wishes(NamedTuple):
    doubled: bool | None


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
