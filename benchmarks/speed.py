"""Every speed ratio, side by side: `python benchmarks/speed.py DATA_FOLDER [--no-r] [word in a job's name ...]`.

Peers get the same trees, mtry, leaf size and threads unless the job says otherwise. forestry starts from a polars
frame, encoding included; the Python peers from a matrix. Set BORUTA_RSCRIPT if Boruta needs another R.
"""

import math
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
from imodels import RuleFitClassifier
from peers import run_r, seconds
from real_data import real_sets
from shapes import SHAPES, simulate
from sklearn.ensemble import RandomForestClassifier as PlainForest
from sklearnex.ensemble import RandomForestClassifier

import forestry
from forestry.statistics.importance import MEASURES

THREADS, LEAF = 2, 5
fit, select, rulefit = (
    partial(call, "y ~ .", threads=THREADS) for call in (forestry.fit, forestry.select, forestry.rulefit)
)


class Job(NamedTuple):
    name: str
    own: Callable[[], object]
    peer_name: str
    peer: Callable[[], object] | str  # a call, or R code that works on `d`
    frame: pl.DataFrame | None = None


def ranger(options: str) -> str:
    return f"ranger::ranger(x=x, y=y, num.threads={THREADS}, verbose=FALSE, {options})"


def shape_jobs(name: str) -> Iterator[Job]:
    shape = SHAPES[name]
    frame, mtry = simulate(shape), math.isqrt(shape.columns)
    matrix, y = frame.drop("y").to_numpy(order="c"), frame["y"].to_numpy()
    settings = {"max_features": mtry, "min_samples_leaf": LEAF, "n_jobs": THREADS}
    peer = RandomForestClassifier(shape.trees, **settings)
    grow = partial(fit, frame, trees=shape.trees, mtry=mtry, min_leaf=LEAF)
    yield Job(f"fit, {name}", grow, "sklearnex", lambda: peer.fit(matrix, y))
    yield Job(f"CART fit, {name}", partial(grow, split="gini"), "sklearnex", lambda: peer.fit(matrix, y))
    options = f"num.trees={shape.trees}, mtry={mtry}, min.bucket={LEAF}, importance='permutation'"
    yield Job(f"fit with importance, {name}", lambda: grow().importance(), "ranger", ranger(options), frame)
    forest, fitted = grow(), peer.fit(matrix, y)
    yield Job(f"predict, {name}", lambda: forest.predict(frame), "sklearnex", lambda: fitted.predict(matrix))
    if name == "clinical":
        plain = PlainForest(shape.trees, **settings | {"n_jobs": 1}).fit(matrix, y)
        yield Job(
            "predict one row", lambda: forest.predict(frame[:1]), "scikit-learn", lambda: plain.predict(matrix[:1])
        )
        yield Job("RuleFit, clinical", lambda: rulefit(frame), "imodels", lambda: RuleFitClassifier().fit(matrix, y))
    if name in ("snp", "tall"):
        yield Job(f"two threads, {name}", grow, "one thread", partial(grow, threads=1))
    for measure in (
        m for m, own in MEASURES.items() if not own.grows_forests and m not in ("factorial", "permutation")
    ):
        own, usual = (partial(MEASURES[m].compute, forest._ensemble) for m in (measure, "permutation"))
        yield Job(f"measure {measure}, {name}", own, "permutation", usual)


def real_jobs(sets: dict[str, pl.DataFrame]) -> Iterator[Job]:
    heart, cancer, golub = sets["heart"].drop_nulls(), sets["breast_cancer"], sets["golub_leukemia"]
    party = "party::varimp(forest, conditional=TRUE)", "forest <- party::cforest(y ~ ., d)"
    like_party = fit(heart, mtry=5, min_leaf=7)._ensemble
    yield Job(
        "conditional, heart",
        partial(MEASURES["conditional"].compute, like_party),
        "party",
        f"{party[1]}\n{party[0]}",
        heart,
    )

    trial = simulate(SHAPES["clinical"]).with_columns(time=(pl.col("x0") + pl.col("x29")).exp()).drop("x29")
    own = partial(forestry.fit, "Surv(time, y) ~ .", trial, trees=50, mtry=5, min_leaf=LEAF, threads=THREADS)
    settings = f"num.trees=50, mtry=5, min.bucket={LEAF}, num.threads={THREADS}"
    peer = f"ranger::ranger(survival::Surv(time, y) ~ ., d, {settings})"
    yield Job("survival, clinical", lambda: own().performance(), "ranger", peer, trial)

    permuting = ranger("importance='permutation'")
    altmann = f"ranger::importance_pvalues({permuting}, 'altmann', formula=y ~ ., data=d, num.threads={THREADS})"
    yield Job("Altmann, heart", lambda: fit(heart, mtry=3).significance("altmann"), "ranger", altmann, heart)
    yield Job("summary, heart", lambda: fit(heart).summary(), "ranger's Altmann test", altmann, heart)
    leukemia = sets["leukemia_bcrabl"]
    wide_altmann = f"for (i in 0:100) {{ {permuting}; y <- sample(y) }}"  # its formula interface overflows here
    yield Job(
        "summary, leukemia_bcrabl",
        lambda: fit(leukemia).summary(),
        "ranger's Altmann test",
        wide_altmann,
        leukemia.drop("sex", "age"),
    )
    for name in ("adult", "california_housing"):
        yield Job(
            f"summary, {name}",
            lambda name=name: fit(sets[name]).summary(),
            "ranger with importance",
            permuting,
            sets[name],
        )
    for name in ("leukemia_bcrabl", "golub_leukemia", "alon_colon", "khan_srbct", "gastric_metabolomics"):
        forest = fit(sets[name])
        peer = ranger(f"num.trees={forest.trees}, mtry={forest.mtry}")
        yield Job(
            f"fit and default test, {name}",
            lambda name=name: fit(sets[name]).significance(),
            "one ranger fit",
            peer,
            sets[name],
        )

    yield Job(
        "Boruta, golub_leukemia",
        lambda: select(golub, method="boruta"),
        "Boruta",
        f"Boruta::Boruta(x, y, num.threads={THREADS})",
        golub,
    )
    yield Job(
        "backward, golub_leukemia",
        lambda: select(golub, method="backward"),
        "varSelRF",
        "varSelRF::varSelRF(x, y)",
        golub,
    )
    yield Job("RuleFit, breast_cancer", lambda: rulefit(cancer), "pre", "pre::pre(y ~ ., d, family='binomial')", cancer)
    matrix, y = cancer.drop("y").to_numpy(), cancer["y"].to_numpy()
    yield Job("RuleFit, breast_cancer", lambda: rulefit(cancer), "imodels", lambda: RuleFitClassifier().fit(matrix, y))


def time_in_r(job: Job) -> float:
    *setup, timed = job.peer.split("\n")
    inputs = "x <- d[-1]; y <- if (length(unique(d$y)) > 2) d$y else factor(d$y)"
    script = "\n".join(
        [inputs, "if (all(sapply(x, is.numeric))) x <- as.matrix(x)", *setup, f"cat('\\n', timed({timed}))"]
    )
    return run_r(
        script, job.frame, os.environ.get("BORUTA_RSCRIPT", "Rscript") if job.peer_name == "Boruta" else "Rscript"
    )[0]


def all_jobs(folder: Path) -> Iterator[Job]:
    for name in SHAPES:
        yield from shape_jobs(name)
    yield from real_jobs(dict(real_sets(folder)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    words = [word for word in sys.argv[2:] if word != "--no-r"]
    print("| Job | forestry, s | Peer | Peer, s | Ratio |\n|---|---|---|---|---|")
    for job in all_jobs(Path(sys.argv[1])):
        if not words or any(word in job.name for word in words):
            own = seconds(job.own)
            peer = seconds(job.peer) if callable(job.peer) else math.nan if "--no-r" in sys.argv else time_in_r(job)
            print(f"| {job.name} | {own:.3g} | {job.peer_name} | {peer:.3g} | {peer / own:.3g} |", flush=True)
