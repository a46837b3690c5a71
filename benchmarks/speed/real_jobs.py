"""Whole analyses of real data, with each side's own defaults, and what a new process costs."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

import polars as pl
from imodels import RuleFitClassifier

import forestry
from benchmarks.speed.jobs import THREADS, Call, Job, RCall

fit, select, rulefit = (
    partial(call, "y ~ .", threads=THREADS) for call in (forestry.fit, forestry.select, forestry.rulefit)
)

_OMICS = ("leukemia_bcrabl", "golub_leukemia", "alon_colon", "khan_srbct", "gastric_metabolomics")
_PERMUTING = "ranger(x=x, y=y, importance='permutation', verbose=FALSE)"
_EXAMPLE = 'import forestry; print(forestry.fit("disease ~ .", forestry.datasets.load("heart")).summary())'


def real_jobs(name: str, frame: pl.DataFrame) -> Iterator[Job]:
    frame = {"heart": frame.drop_nulls(), "leukemia_bcrabl": frame.drop("sex", "age", strict=False)}.get(name, frame)
    r, summary = partial(RCall, frame=frame), Call("whole summary", lambda: fit(frame).summary())
    altmann = f"importance_pvalues({_PERMUTING}, 'altmann', formula=y ~ ., data=d)"
    if frame.width > 1_000:  # its formula interface overflows
        altmann = f"for (i in 0:100) {{ {_PERMUTING}; y <- sample(y) }}"
    if name in ("heart", "leukemia_bcrabl"):
        yield Job(summary, r("ranger Altmann test", run=altmann))
    if name in ("adult", "california_housing"):
        yield Job(summary, r("ranger fit with importance", run=_PERMUTING))
    if name in ("heart", "breast_cancer", "golub_leukemia"):
        like_ranger = partial(fit, frame, trees=500, mtry=int((frame.width - 1) ** 0.5))
        yield Job(
            Call("Altmann, 100 refits", lambda: like_ranger().significance("altmann", refits=100)),
            r("ranger", run=altmann),
        )
    if name in _OMICS:
        forest = fit(frame)
        run = f"ranger(x=x, y=y, num.trees={forest.trees}, mtry={forest.mtry}, verbose=FALSE)"
        yield Job(Call("default forest and test", lambda: fit(frame).significance()), r("ranger fit alone", run=run))
    if name == "heart":
        own = Call("default conditional", lambda: fit(frame, mtry=5, min_leaf=7).importance("conditional"))
        yield Job(own, r("party", run="varimp(forest, conditional=TRUE)", setup="forest <- cforest(y ~ ., d)"))
    if name == "golub_leukemia":
        yield Job(
            Call("default Boruta", partial(select, frame, method="boruta")),
            r("Boruta", run=f"Boruta(x, y, num.threads={THREADS})"),
        )
        yield Job(
            Call("default backward", partial(select, frame, method="backward")), r("varSelRF", run="varSelRF(x, y)")
        )
    if name == "breast_cancer":
        own, matrix, y = (
            Call("default rulefit", partial(rulefit, frame)),
            frame.drop("y").to_numpy(),
            frame["y"].to_numpy(),
        )
        yield Job(own, r("pre", run="pre(y ~ ., d, family='binomial')"))
        yield Job(own, Call("imodels", lambda: RuleFitClassifier().fit(matrix, y)))


def start_up_jobs() -> Iterator[Job]:
    def process(name: str, code: str, **environment: str) -> Call:
        command = [sys.executable, "-c", code]
        return Call(
            name, partial(subprocess.run, command, env=os.environ | environment, check=True, capture_output=True)
        )

    process("", _EXAMPLE).run()
    yield Job(process("import forestry", "import forestry"), process("import polars, numba", "import polars, numba"))
    dependencies = "import polars, numba, formulaic, scipy.special, tabulate, tqdm"
    yield Job(process("README example", _EXAMPLE), process("importing its dependencies", dependencies))
    with tempfile.TemporaryDirectory() as empty:
        yield Job(process("README example, first run ever", _EXAMPLE, NUMBA_CACHE_DIR=empty))
