"""RuleFit beside pre, on complete rows: `python benchmarks/rules.py DATA_FOLDER [--no-r] [set ...]`."""

import itertools
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from peers import measure, run_r
from real_data import RESPONSES, cross_validate, real_sets
from tables import print_header

import forestry
from forestry.statistics.rules.description import has_partner
from forestry.study.terms import term_values

SETS = [
    "airquality",
    "breast_cancer",
    "arabidopsis",
    "reading_skills",
    "caravan",
    "heart",
    "ames",
    "california_housing",
]


def stability(models: list[forestry.RuleFit], frame: pl.DataFrame) -> float:
    """Over pairs of fold models, the share of their terms with a partner that correlates 0.9 or more."""
    values = [term_values(m._model.fitted.model.terms, m._model.columns(m._read(frame)), frame.height) for m in models]
    pairs = itertools.combinations(values, 2)
    return np.mean([np.append(has_partner(a, b), has_partner(b, a)).mean() if len(a) + len(b) else 1 for a, b in pairs])


def row(figures: list[float]) -> str:
    return " | ".join(f"{figure:.4g}" if place == 0 else f"{figure:.3g}" for place, figure in enumerate(figures))


if __name__ == "__main__":
    warnings.simplefilter("ignore", forestry.ForestryWarning)
    responses = RESPONSES | {"reading_skills": "score"}
    wanted = [word for word in sys.argv[2:] if word in responses] or SETS
    print_header(["Set", "Loss", "Terms", "Stability", "Seconds", "pre: loss", "Terms", "Stability", "Seconds"])
    for name, frame in real_sets(sys.argv[1], {name: responses[name] for name in wanted}):
        frame = frame.drop_nulls()
        loss, models = cross_validate(lambda training: forestry.rulefit("y ~ .", training), frame)
        time = measure(partial(forestry.rulefit, "y ~ .", frame.filter(np.arange(frame.height) % 5 > 0))).seconds
        own = row([loss, np.mean([len(model.rules) for model in models]), stability(models, frame), time])
        try:
            peer = "" if "--no-r" in sys.argv else row(run_r(Path(__file__).with_name("pre.R").read_text(), frame))
        except subprocess.CalledProcessError:
            peer = "fails"
        print(f"| {name} | {own} | {peer} |", flush=True)
