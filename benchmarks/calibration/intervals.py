"""Do the 95% intervals of `performance`, `validate` and `compare` hold?

`python -m benchmarks.calibration intervals [part ...]`.

The truth is the fitted model's estimate on many fresh rows.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import forestry
from benchmarks.shared.study_designs import StudyDesign
from benchmarks.shared.tables import print_header, print_row
from forestry.metrics.estimate import Scored

# The inflation of held-out standard errors was set on these, so they are no evidence for it.
TUNING = [
    StudyDesign("two", 200),
    StudyDesign("two", 50),
    StudyDesign("two", 200, 0),
    StudyDesign("two", 400, shift=-3.5),
    StudyDesign("two", 100, 0.5, 3, binary=True),
    StudyDesign("two", 300, cluster_size=25),
    StudyDesign("two", 200, weighted=True),
    StudyDesign("two", 100, 4),
    StudyDesign("many", 150),
    StudyDesign("number", 100),
    StudyDesign("number", 100, 0),
    StudyDesign("skewed", 150),
    StudyDesign("number", 200, cluster_size=20),
    StudyDesign("number", 150, 0.4, weighted=True),
    StudyDesign("survival", 150),
    StudyDesign("survival", 100, 0, 3, binary=True),
]
FORESTS = [
    StudyDesign("two", 300, 0.7, 10),
    StudyDesign("two", 60, 1.5, 40),
    StudyDesign("two", 120, 0, 10, is_sorted=True),
    StudyDesign("two", 80, 0, 3, binary=True),
    StudyDesign("two", 300, 1.2, 4, shift=-3),
    StudyDesign("two", 240, 1.2, cluster_size=4, weighted=True),
    StudyDesign("many", 200, 0.7, cluster_size=5),
    StudyDesign("number", 200, 0.7, 10),
    StudyDesign("number", 80, 0, 3, binary=True, is_sorted=True),
    StudyDesign("number", 240, cluster_size=30),
    StudyDesign("number", 150, 1.5, weighted=True),
    StudyDesign("skewed", 200, 0.7),
    StudyDesign("survival", 200, 0.7, cluster_size=4, weighted=True),
    StudyDesign("survival", 120, 0, 10),
]
REFITTED = [
    StudyDesign("two", 150, 1.2, 4),
    StudyDesign("number", 160, 1, 4, cluster_size=4, weighted=True),
    StudyDesign("survival", 120, 1, 4),
]
COMPARED = [
    StudyDesign("two", 200, 1.2, 5),
    StudyDesign("two", 100, 0, 5),
    StudyDesign("number", 160, 1, 5, cluster_size=4, weighted=True),
    StudyDesign("survival", 150, 1, 5),
]
FRESH_ROWS = 40  # for each in training
FRESH_SETS = 5  # in turn, so that the luck of one does not decide a design

Fitter = Callable[..., tuple[Any, pl.DataFrame]]  # the model that predicts, and its held-out performance


def fitted(fit: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, pl.DataFrame]:
    model = fit(*arguments, **options)
    return model, model.performance()


def selected(*arguments: Any, **options: Any) -> tuple[Any, pl.DataFrame]:
    selection = forestry.select(*arguments, size=2, trees=100, **options)
    return selection.forest, selection.validate(resamples=5)


def true_figures(model: Any, fresh: pl.DataFrame) -> pl.Series:
    """Weights are independent of all else, so the truth is better known without them."""
    scored = Scored(model._response.read(fresh), model._predictions(fresh), np.ones(fresh.height))
    return pl.Series("truth", [metric(scored).value for metric in scored.truth.metrics.values()], nan_to_null=True)


def trials(fitter: Fitter, design: StudyDesign, sets: int) -> Iterator[pl.DataFrame]:
    rng = design.generator()
    fresh = [design.draw(rng, FRESH_ROWS * design.rows) for _ in range(FRESH_SETS)]
    for seed in range(sets):
        model, held_out = fitter(design.formula, design.draw(rng), seed=seed, threads=1, **design.options)
        truth = true_figures(model, fresh[seed % FRESH_SETS]).fill_nan(None)
        yield held_out.with_columns(truth, rows=pl.lit("held out"))
        yield model.performance(design.draw(rng)).with_columns(truth, rows=pl.lit("new"))


def coverage(fitter: Fitter, designs: list[StudyDesign], sets: int) -> None:
    covered = pl.col("truth").is_between(pl.col("lower") - 1e-9, pl.col("upper") + 1e-9)
    print_header(["Design", "Held out", "Least", "New rows", "Least", "Bias of the held-out AUC, C or R squared"])
    tables = []
    for design in designs:
        tables.append(pl.concat(trials(fitter, design, sets)).with_columns(covered=covered).drop_nulls("covered"))
        row = [design.title]
        for rows in ("held out", "new"):
            part = tables[-1].filter(rows=rows)
            often_defined = part.filter(pl.len().over("metric") >= sets / 2)
            metric, least = often_defined.group_by("metric").agg(pl.mean("covered")).sort("covered", "metric").row(0)
            row += [f"{part['covered'].mean():.3f}", f"{least:.2f} {metric}"]
        headline = tables[-1].filter(pl.col("metric").is_in(["auc", "c_index", "r_squared"]), rows="held out")
        print_row([*row, f"{(headline['value'] - headline['truth']).mean():+.3f}"])
    print_header(["Metric", "Intervals", "Held out", "New rows"])
    for (metric,), part in pl.concat(tables).group_by("metric", maintain_order=True):
        held_out, new = (part.filter(rows=rows)["covered"] for rows in ("held out", "new"))
        print_row([metric, f"{len(held_out):,}", f"{held_out.mean():.3f}", f"{new.mean():.3f}"])


def comparisons(sets: int) -> None:
    """b adds two noise variables to the three that matter. That does make it a little worse."""
    print_header(["Design", "Held out: b better", "b worse", "New rows: b better", "b worse"])
    for design in COMPARED:
        rng = design.generator()
        tables: dict[str, list[pl.DataFrame]] = {"held out": [], "new": []}
        for seed in range(sets):
            frame = design.draw(rng)
            formulas = design.formula + " - column_3 - column_4", design.formula
            a, b = (forestry.fit(formula, frame, seed=seed, threads=1, **design.options) for formula in formulas)
            tables["held out"].append(forestry.compare(a, b))
            tables["new"].append(forestry.compare(a, b, design.draw(rng)))
        is_better = (pl.col("difference") > 0) == pl.col("metric").is_in(["auc", "c_index", "r_squared"])
        rates = [
            pl.concat(found).group_by("metric").agg(rate=((pl.col("p_value") < 0.05) & side).mean())["rate"].max()
            for found in tables.values()
            for side in (is_better, ~is_better)
        ]
        print_row([design.title, *(f"{rate:.3f}" for rate in rates)])


PARTS = {
    "forests": partial(coverage, partial(fitted, forestry.fit), FORESTS, 200),
    "compare": partial(comparisons, 200),
    "rules": partial(coverage, partial(fitted, forestry.rulefit), REFITTED, 60),
    "selections": partial(coverage, selected, REFITTED, 60),
    "tuning": partial(coverage, partial(fitted, forestry.fit), TUNING, 100),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", forestry.ForestryWarning)
    for name in sys.argv[1:] or PARTS:
        print(f"\n{name}")
        PARTS[name]()
