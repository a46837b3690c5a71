"""Running and timing forestry's peers."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import polars as pl


def seconds(job: Callable[[], object], runs: int = 5) -> float:
    """The best of some runs, as many as start within three seconds. The first may compile."""
    times: list[float] = []
    while len(times) < runs and sum(times) < 3:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def run_r(script: str, frame: pl.DataFrame, rscript: str = "Rscript") -> list[float]:
    """Run R code with the frame as `d`, and return the numbers on the last line that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        frame.write_csv(path)
        Path(folder, "classes").write_text("".join("numeric\n" if t.is_numeric() else "factor\n" for t in frame.dtypes))
        reader = f'd <- read.csv("{path}", colClasses=readLines("{folder}/classes"), na.strings="")'
        timer = "timed <- function(job) system.time(job)[['elapsed']]"
        Path(folder, "job.R").write_text("\n".join([reader, timer, script]))
        output = subprocess.run([rscript, f"{folder}/job.R"], capture_output=True, text=True, check=True).stdout
    return [float(word) for word in output.strip().split("\n")[-1].split()]
