"""Processor time of the default fit on one thread, to set two versions side by side.

`python -m benchmarks.speed fit_time FOLDER`.
"""

import sys
import time
import timeit
import warnings
from functools import partial

import forestry
from benchmarks.shared.real_data import RESPONSES, real_sets
from benchmarks.shared.study_designs import StudyDesign
from benchmarks.shared.tables import print_header, print_row

SIMULATED = [
    StudyDesign("two", 50),
    StudyDesign("number", 500, 4),
    StudyDesign("many", 1000, 4, 20),
    StudyDesign("two", 2000, 0.5, 30),
    StudyDesign("number", 2000, 0.5, 30),
    StudyDesign("survival", 1000),
]

if __name__ == "__main__":
    warnings.simplefilter("ignore", forestry.ForestryWarning)
    fits = [(design.title, design.formula, design.draw(design.generator())) for design in SIMULATED]
    fits += [(name, "y ~ .", frame) for name, frame in real_sets(sys.argv[1], RESPONSES)]
    print_header(["Frame", "Seconds"])
    for name, formula, frame in fits:
        fit = partial(forestry.fit, formula, frame, threads=1)
        runs = 15 if frame.height * frame.width < 50_000 else 2
        print_row([name, f"{min(timeit.repeat(fit, timer=time.process_time, number=1, repeat=runs)):.4f}"])
