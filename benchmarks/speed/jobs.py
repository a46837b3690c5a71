"""A job is one public call beside its fastest peer."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.shared.timing import Measured, measure, run_r

THREADS = 2


class Call(NamedTuple):
    name: str
    run: Callable[[], Any]
    read: Callable[[Any], Any] = lambda result: result  # not timed: turns the result into what is judged

    def measure(self, patience: float) -> Measured:
        measured = measure(self.run)
        return measured._replace(result=self.read(measured.result))


class RCall(NamedTuple):
    """R code on the frame `d`, or on its first column `y` and the others `x`."""

    name: str
    frame: pl.DataFrame
    run: str
    read: str = "NULL"  # of `result`
    setup: str = ""

    def measure(self, patience: float) -> Measured:
        """Infinite memory marks a run that was stopped, whose time is a lower bound."""
        package = self.name.split()[0]
        script = f"""
            suppressMessages(library({package})); options(rf.cores={THREADS}, ranger.num.threads={THREADS})
            if (length(unique(d$y)) == 2 && !"time" %in% names(d)) d$y <- factor(d$y)
            {self.setup}
            x <- d[-1]; y <- d$y
            if (all(sapply(x, is.numeric))) x <- as.matrix(x)
            invisible(gc())
            job <- parallel::mcparallel({{
                run <- function() {{ {self.run} }}
                before <- megabytes("VmRSS"); seconds <- timed(result <- run()); peak <- megabytes("VmHWM") - before
                while (length(seconds) < 7 && sum(seconds) < 1.5) seconds <- c(seconds, timed(run()))
                c(min(seconds), peak, as.numeric({self.read}))
            }}, silent=TRUE)
            done <- parallel::mccollect(job, wait=FALSE, timeout={patience})[[1]]
            if (is.null(done)) tools::pskill(job$pid, tools::SIGKILL)
            if (inherits(done, "try-error")) stop(done)
            cat("\\n", if (is.null(done)) c({patience}, Inf) else done)"""
        seconds, megabytes, *result = run_r(script, self.frame, os.environ.get(f"{package.upper()}_RSCRIPT", "Rscript"))
        return Measured(max(seconds, 1e-3), megabytes, np.array(result))


class Job(NamedTuple):
    own: Call
    peer: Call | RCall | None = None
    judge: Callable[[Any], str] | None = None  # says how good a side's result is
