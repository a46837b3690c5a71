"""The default model beside its parts and five rivals: `python -m benchmarks.accuracy rivals FOLDER [RSCRIPT]`.

The folder holds sets with a response `y`, as `unseen_sets` writes them. All have one thread and their defaults,
but explainable boosting has 3 bags for 14.
It needs R's ranger, glmnet and mgcv, and Python's catboost and interpret-core.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import forestry
from benchmarks.shared.real_data import cross_validate
from benchmarks.shared.tables import print_header, print_row
from benchmarks.shared.timing import run_r

WEIGHTS = {"forestry": None, "trees alone": 0, "regression alone": 1}


def ours(weight: float | None, frame: pl.DataFrame) -> tuple[float, float]:
    """The loss, and the processor's seconds for a fit and its predictions."""
    fit = partial(forestry.fit, "y ~ .", regression_weight=weight, threads=1)
    fit(frame).predict(frame)
    start = time.process_time()
    return cross_validate(fit, frame)[0], (time.process_time() - start) / 5


def in_r(rival: str, frame: pl.DataFrame) -> tuple[float, float]:
    script = Path(__file__).with_suffix(".R").read_text()
    return tuple(run_r(f"rival <- '{rival}'\n{script}", frame, *sys.argv[2:]))


def catboost(is_amount: bool, labelled: list[str]):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if is_amount else CatBoostClassifier
    return kind(cat_features=labelled, thread_count=1, verbose=False, allow_writing_files=False)


def explainable_boosting(is_amount: bool, labelled: list[str]):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    return (ExplainableBoostingRegressor if is_amount else ExplainableBoostingClassifier)(n_jobs=1, outer_bags=3)


def in_python(make: Callable, frame: pl.DataFrame) -> tuple[float, float]:
    is_amount = frame["y"].dtype.is_numeric()
    labelled = [name for name, dtype in frame.drop("y").schema.items() if not dtype.is_numeric()]
    x = frame.drop("y").with_columns(pl.col(labelled).cast(pl.String).fill_null("missing")).to_pandas()
    x = x.astype(dict.fromkeys(labelled, object))
    y = frame["y"].to_numpy()
    folds = np.arange(len(y)) % 5
    total = 0.0
    start = time.process_time()
    for is_tested in folds == np.arange(5)[:, None]:
        model = make(is_amount, labelled).fit(x[~is_tested], y[~is_tested])
        if is_amount:
            total += ((model.predict(x[is_tested]) - y[is_tested]) ** 2).sum()
        else:
            total += ((model.predict_proba(x[is_tested]) - (y[is_tested, None] == model.classes_)) ** 2).sum()
    return total / len(y), (time.process_time() - start) / 5


MODELS = {
    **{name: partial(ours, weight) for name, weight in WEIGHTS.items()},
    **{name: partial(in_r, name) for name in ("ranger", "mgcv", "glmnet")},
    "CatBoost": partial(in_python, catboost),
    "explainable boosting": partial(in_python, explainable_boosting),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header(["Set", "Rows x variables", *MODELS])
    table = []
    for path in sorted(Path(sys.argv[1]).glob("*.parquet")):
        frame = pl.read_parquet(path)
        losses, seconds = np.transpose([model(frame) for model in MODELS.values()])
        table.append([losses / losses[list(MODELS).index("ranger")], seconds])
        cells = [f"{share:.3f} ({time:.3g} s)" for share, time in zip(*table[-1], strict=True)]
        print_row([path.stem, f"{frame.height:,} x {frame.width - 1:,}", *cells])
    shares, seconds = np.transpose(table, (1, 0, 2))
    print_row(["loss, geometric mean", "", *(f"{each:.3f}" for each in np.exp(np.nanmean(np.log(shares), axis=0)))])
    print_row(["loss, median", "", *(f"{each:.3f}" for each in np.nanmedian(shares, axis=0))])
    print_row(["loss, worst", "", *(f"{each:.3f}" for each in np.nanmax(shares, axis=0))])
    print_row(["sets where forestry's is lower", "", *map(str, (shares > shares[:, :1]).sum(axis=0))])
    print_row(["seconds, median", "", *(f"{each:.3g}" for each in np.median(seconds, axis=0))])
    print(f"\nOver the better of its parts, at worst: {(shares[:, 0] / shares[:, 1:3].min(axis=1)).max():.3f}")
