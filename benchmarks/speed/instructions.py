"""Are the hot loops vectorised, and what is that worth? `python -m benchmarks.speed instructions`, on x86-64.

Compiles the kernels for this processor and for older ones, counts the arithmetic instructions on floats in their
machine code, and times one thread's fit of the clinical shape.
"""

import os
import re
import subprocess
import sys
import tempfile
from functools import partial

import forestry
from benchmarks.shared.shapes import CLASSIC, simulate
from benchmarks.shared.tables import print_header
from benchmarks.shared.timing import measure
from forestry.data.encoding.bins import _assign_codes
from forestry.engine.growing.grower import _grow_each

KERNELS = {"growing": _grow_each, "binning": _assign_codes}
TARGETS = {
    "this processor": {},
    "AVX2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2"},
    "SSE2": {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ""},
}


def report(target: str) -> None:
    fit = partial(forestry.fit, "y ~ .", simulate(CLASSIC["clinical"]), mtry=5, min_leaf=5, threads=1)
    brier = fit().summary().performance.filter(metric="brier")["value"].item()
    counts = []
    for kernel in KERNELS.values():
        kinds = re.findall(
            r"\bv?(?:add|sub|mul|div|cmp|fn?madd|fn?msub)\w*?([ps])d\b", kernel.inspect_asm(kernel.signatures[0])
        )
        counts.append(f"{kinds.count('p')} / {kinds.count('s')}")
    print(f"| {target} | {' | '.join(counts)} | {measure(fit).seconds:.3g} | {brier:.4f} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sys.exit(report(sys.argv[1]))
    print_header(["Compiled for", *(f"{name}: vector / scalar" for name in KERNELS), "Fit, s", "Brier score"])
    for target, chosen in TARGETS.items():
        with tempfile.TemporaryDirectory() as cache:
            subprocess.run(
                [sys.executable, "-m", __spec__.name, target],
                env=os.environ | chosen | {"NUMBA_CACHE_DIR": cache},
                check=True,
            )
