"""What a new process costs, in seconds: `python benchmarks/startup.py`."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from peers import seconds

EXAMPLE = 'import forestry; print(forestry.fit("disease ~ .", forestry.datasets.load("heart")).summary())'
JOBS = {
    "`import polars, numba`": "import polars, numba",
    "`import forestry`": "import forestry",
    "importing what the README's example uses": "import polars, numba, formulaic, scipy.special, tabulate, tqdm",
    "the README's example": EXAMPLE,
}


def run(code: str, **environment: str) -> None:
    subprocess.run([sys.executable, "-c", code], env=os.environ | environment, check=True, capture_output=True)


if __name__ == "__main__":
    run(EXAMPLE)
    print("| In a new process | Seconds |\n|---|---|")
    for name, code in JOBS.items():
        print(f"| {name} | {seconds(partial(run, code)):.2f} |")
    with tempfile.TemporaryDirectory() as empty:
        print(f"| the example's first run ever | {seconds(partial(run, EXAMPLE, NUMBA_CACHE_DIR=empty), runs=1):.0f} |")
