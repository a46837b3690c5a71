"""Panels of ten variables beside glmnet's lasso: `python -m benchmarks.accuracy panels FILE ...`.

Each Parquet file has two classes in `y` and numbers. The AUC is the mean of five folds, dealt twice. The lasso takes
the last penalty with at most ten terms, on the logs of positive values.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold

import forestry
from benchmarks.shared.tables import print_header, print_row
from benchmarks.shared.timing import run_r

SIZE = 10
LASSO = f"""x <- as.matrix(d[-(1:2)])
fit <- glmnet::glmnet(x[d$fitted == 1, ], d$y[d$fitted == 1], family = "binomial", nlambda = 300, dfmax = {SIZE})
cat("\\n", predict(fit, x[d$fitted == 0, ])[, max(which(fit$df <= {SIZE}))])"""


def fold_aucs(frame: pl.DataFrame, fitted: np.ndarray, tested: np.ndarray) -> list[float]:
    panel = forestry.select("y ~ .", frame[fitted], size=SIZE, threads=1)
    training = panel._model.training
    values = training.variables.read(frame)
    important = values.select(panel.table.top_k(SIZE, by="importance")["term"].to_list()).with_columns(frame["y"])
    by_importance = forestry.fit("y ~ .", important[fitted], threads=1)

    x = values.to_numpy().astype(float)
    if np.nanmin(x) >= 0 and np.nanmax(x) > 20 * np.nanmedian(x):
        x = np.log(np.nan_to_num(x) + x[x > 0].min())
    roles = pl.DataFrame({"y": frame["y"], "fitted": np.isin(np.arange(len(x)), fitted)}).cast(pl.Int8)
    lasso = run_r(LASSO, roles.hstack(pl.DataFrame(np.nan_to_num(x), orient="row")))
    risks = panel.predict_proba(frame[tested])[:, 1], by_importance.predict_proba(important[tested])[:, 1], lasso
    return [roc_auc_score(frame["y"][tested], risk) for risk in risks]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header(["Table", "Rows x variables", "Panel", "The ten most important", "Lasso"])
    for path in map(Path, sys.argv[1:]):
        frame = pl.read_parquet(path).with_columns(pl.col("y") == pl.col("y").first())
        splits = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0).split(frame["y"], frame["y"])
        aucs = np.mean([fold_aucs(frame, *split) for split in splits], axis=0)
        print_row([path.stem, f"{frame.height:,} x {frame.width - 1:,}", *(f"{auc:.3f}" for auc in aucs)])
