"""Every public call beside its fastest peer.

`python -m benchmarks.speed against_peers [--data FOLDER]`. See `--help`.
"""

import argparse
import math
import re
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.shared.real_data import real_sets
from benchmarks.shared.shapes import SHAPES, Shape
from benchmarks.shared.tables import print_header, print_row
from benchmarks.shared.timing import Measured
from benchmarks.speed.case import Case
from benchmarks.speed.jobs import Job, RCall
from benchmarks.speed.real_jobs import real_jobs, start_up_jobs
from benchmarks.speed.simulated_jobs import simulated_jobs

COLUMNS = ["Frame", "Call", "Seconds", "MB", "Result", "Peer", "Its seconds", "Its MB", "Its result", "Ratio"]


def all_jobs(folder: Path, wanted: re.Pattern) -> Iterator[tuple[str, Job]]:
    for name in filter(wanted.search, SHAPES):
        yield from ((name, job) for job in simulated_jobs(Case(SHAPES[name])))
    for name, frame in real_sets(folder):
        yield from ((name, job) for job in (real_jobs(name, frame) if wanted.search(name) else ()))
    if wanted.search("start-up"):
        yield from (("start-up", job) for job in start_up_jobs())


def load_kernels() -> None:
    for response in ("two classes", "20 classes", "regression", "survival"):
        for job in simulated_jobs(Case(Shape(120, 6, 10, "categories", response))):
            job.own.run()


def cells(measured: Measured, job: Job) -> list[str]:
    if math.isinf(measured.megabytes):
        return [f"> {measured.seconds:.3g}", "", ""]
    return [f"{measured.seconds:.3g}", f"{measured.megabytes:,.0f}", job.judge(measured.result) if job.judge else ""]


def print_digest(ratios: pl.DataFrame) -> None:
    print_header(["Call", "Peer", "Frames", "Least ratio", "Median", "Largest"])
    for (call, peer), own in ratios.group_by("call", "peer", maintain_order=True):
        least, largest = (
            f"{row['bound']}{row['ratio']:.3g} ({row['frame']})" for row in own.sort("ratio")[[0, -1]].to_dicts()
        )
        print_row([call, peer, str(own.height), least, f"{own['ratio'].median():.3g}", largest])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Times, memory and accuracy, as Markdown tables.")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "data", help="a folder of real sets")
    parser.add_argument("--frames", type=re.compile, default="", help="a regular expression for the frames to use")
    parser.add_argument("--calls", type=re.compile, default="", help="and one for the calls")
    parser.add_argument("--no-r", action="store_true", help="leave out the peers in R")
    parser.add_argument("--patience", type=float, default=30, help="seconds after which a peer in R is stopped")
    arguments, ratios = parser.parse_args(), []
    warnings.simplefilter("ignore")
    load_kernels()
    print_header(COLUMNS)
    for frame, job in all_jobs(arguments.data, arguments.frames):
        if not arguments.calls.search(job.own.name):
            continue
        own = job.own.measure(arguments.patience)
        row = [frame, job.own.name, *cells(own, job)]
        if job.peer and not (arguments.no_r and isinstance(job.peer, RCall)):
            try:
                peer = job.peer.measure(arguments.patience)
            except subprocess.CalledProcessError as error:
                print(error.stderr, file=sys.stderr)
                row += [job.peer.name, "fails"]
            else:
                bound, ratio = "> " * math.isinf(peer.megabytes), peer.seconds / own.seconds
                ratios.append((frame, job.own.name, job.peer.name, bound, ratio))
                row += [job.peer.name, *cells(peer, job), f"{bound}{ratio:.3g}"]
        print_row(row + [""] * (len(COLUMNS) - len(row)))
    if ratios:
        print_digest(pl.DataFrame(ratios, ["frame", "call", "peer", "bound", "ratio"], orient="row"))
