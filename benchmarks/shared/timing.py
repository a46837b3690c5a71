"""Timing a job, in Python or in R. Memory is read from Linux's /proc."""

import ctypes
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

_R_HELPERS = """
timed <- function(job) system.time(job)[['elapsed']]
megabytes <- function(field)
    as.numeric(gsub('\\\\D', '', grep(field, readLines('/proc/self/status'), value=TRUE))) / 1e3
"""


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # at the peak, beyond what the process held before
    result: Any


def measure(job: Callable[[], Any]) -> Measured:
    """The best time of up to seven runs, as many as start within a second and a half."""
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed would be used unseen
    Path("/proc/self/clear_refs").write_text("5")
    before, times = _megabytes("VmRSS"), []
    while len(times) < 7 and sum(times) < 1.5:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            peak = max(0.0, _megabytes("VmHWM") - before)
    return Measured(min(times), peak, result)


def _megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def run_r(script: str, frame: pl.DataFrame, rscript: str = "Rscript") -> list[float]:
    """Run R code with the frame as `d`, and return the numbers on the last line that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        frame.write_csv(path)
        Path(folder, "classes").write_text("".join("numeric\n" if t.is_numeric() else "factor\n" for t in frame.dtypes))
        reader = f'd <- read.csv("{path}", colClasses=readLines("{folder}/classes"), na.strings="")'
        Path(folder, "job.R").write_text("\n".join([reader, _R_HELPERS, script]))
        output = subprocess.run([rscript, f"{folder}/job.R"], capture_output=True, text=True, check=True).stdout
    return [float(word.replace("NA", "nan")) for word in output.strip().split("\n")[-1].split()]
