"""Sites, matched sets, clusters, offsets and missing confounders, each beside the standard tool in R.

`python -m benchmarks.calibration designs [data sets] [pattern]`.

`pattern` picks designs by name. `Rscript` must have survival, lme4 and geepack. Every variable goes with the site's
effect and with the confounder `z`. Level and power are those of each variable's own test, given the design alone.
Coverage is that of the causes' 95% intervals, when all of them are forced.
"""

import io
import re
import subprocess
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import forestry
from benchmarks.shared.tables import print_header, print_row

CAUSES = [f"cause{j}" for j in range(5)]
NULLS = [f"null{j}" for j in range(15)]
FORMULAS = {
    "lm": "y ~ {} | z + factor(site)",
    "lmer": "y ~ {} + cluster(site) | z",
    "glm": "y ~ {} | z + factor(site)",
    "clogit": "y ~ {} + strata(site) | z",
    "GEE": "y ~ {} + cluster(site) | z",
    "coxph": "Surv(time, y) ~ {} + strata(site) | z",
    "quasi-Poisson": "y ~ {} + offset(log(time)) | z + factor(site)",
}
# Standard errors of a slope, times the root of the rows. An effect is 2.8 of them, for a power of about 0.7.
ERRORS = {"lm": 1.0, "lmer": 1.0, "glm": 2.2, "clogit": 2.2, "GEE": 1.0, "coxph": 1.25, "quasi-Poisson": 0.7}


class Design(NamedTuple):
    tool: str
    levels: int
    size: int  # rows a level
    missing: float = 0.0  # the share of z

    @property
    def name(self) -> str:
        return f"{self.tool}, {self.levels} x {self.size}" + f", {self.missing:.0%} missing" * (self.missing > 0)

    @property
    def effect(self) -> float:
        return 2.8 * ERRORS[self.tool] / np.sqrt(self.levels * (self.size - 1) * (1 - self.missing))


DESIGNS = [
    Design("lm", 6, 100),
    Design("lm", 200, 2),
    Design("lm", 30, 10, 0.2),
    Design("lm", 30, 10, 0.4),
    Design("glm", 6, 100),
    Design("glm", 6, 100, 0.4),
    Design("clogit", 200, 2),
    Design("clogit", 50, 4),
    Design("clogit", 100, 4, 0.2),
    Design("coxph", 6, 50),
    Design("coxph", 100, 4),
    Design("quasi-Poisson", 6, 50),
    Design("quasi-Poisson", 60, 5),
    Design("lmer", 6, 50),
    Design("lmer", 60, 5),
    Design("GEE", 60, 5),
]


def simulate(rng: np.random.Generator, design: Design) -> pl.DataFrame:
    rows = design.levels * design.size
    site = np.arange(design.levels).repeat(design.size)
    site_effects = rng.normal(0, 0.7, design.levels)[site]
    z = rng.normal(size=rows)
    is_confounded = "cluster" not in FORMULAS[design.tool]  # random effects are taken to be unrelated to the variables
    variables = {name: 0.5 * z + 0.5 * is_confounded * site_effects + rng.normal(size=rows) for name in CAUSES + NULLS}
    link = site_effects + 0.5 * z + design.effect * sum(variables[name] for name in CAUSES)
    observed = np.where(rng.random(rows) < design.missing, np.nan, z)
    return pl.DataFrame({**response(rng, design, link, site), **variables, "z": observed, "site": site}).fill_nan(None)


def response(rng: np.random.Generator, design: Design, link: np.ndarray, site: np.ndarray) -> dict[str, np.ndarray]:
    rows = len(link)
    if design.tool == "glm":
        return {"y": 1 * (link + rng.logistic(size=rows) > 0)}
    if design.tool == "clogit":  # one case in each set
        latent = (link + rng.gumbel(size=rows)).reshape(design.levels, -1)
        return {"y": 1 * (latent == latent.max(axis=1, keepdims=True)).ravel()}
    if design.tool == "coxph":  # each site's hazard has its own shape
        times = rng.exponential(np.exp(-link)) ** rng.uniform(0.5, 2, design.levels)[site]
        ends = rng.exponential(3, rows)
        return {"y": 1 * (times < ends), "time": np.minimum(times, ends)}
    if design.tool == "quasi-Poisson":  # the variance is twice the mean
        times = rng.lognormal(0.5, 0.7, rows)
        return {"y": rng.negative_binomial(times * np.exp(link), 0.5), "time": times}
    return {"y": link + rng.normal(size=rows)}


def by_forestry(design: Design, frame: pl.DataFrame) -> pl.DataFrame:
    formula = FORMULAS[design.tool]
    forest = forestry.fit(formula.format(" + ".join(CAUSES + NULLS)), frame, trees=10, min_leaf=10, threads=1)
    rules = forestry.rulefit(formula.format(" + ".join(CAUSES)), frame, force=CAUSES, terms="linear", threads=1)
    limits = rules.significance().select("term", lower="conf_low", upper="conf_high")
    return forest.significance().select("term", "p_value").join(limits, "term", "left")


def by_tool(design: Design, frames: list[pl.DataFrame]) -> pl.DataFrame:
    stacked = pl.concat(frame.with_columns(set=number) for number, frame in enumerate(frames))
    command = ["Rscript", str(Path(__file__).with_suffix(".R")), design.tool]
    output = subprocess.run(command, input=stacked.write_csv(), stdout=subprocess.PIPE, text=True, check=True).stdout
    return pl.read_csv(io.StringIO(output), null_values="NA")


def rates(design: Design, table: pl.DataFrame) -> tuple[float, float, float]:
    """Level, coverage and power. An interval that is not given does not cover."""
    causes = table.filter(pl.col("term").is_in(CAUSES))
    nulls = table.filter(pl.col("term").is_in(NULLS))
    covers = ((causes["lower"] <= design.effect) & (causes["upper"] >= design.effect)).fill_null(False)
    return (nulls["p_value"] <= 0.05).mean(), covers.mean(), (causes["p_value"] <= 0.05).mean()


def report(design: Design, sets: int) -> None:
    rng = np.random.default_rng(list(design.name.encode()))
    frames = [simulate(rng, design) for _ in range(sets)]
    own = rates(design, pl.concat(by_forestry(design, frame) for frame in frames))
    usual = rates(design, by_tool(design, frames))
    cells = [f"{first:.3f} ({second:.3f})" for first, second in zip(own, usual, strict=True)]
    print_row([design.name, *cells, f"{own[2] / usual[2]:.2f}"])


if __name__ == "__main__":
    warnings.simplefilter("ignore", forestry.ForestryWarning)
    sets, pattern = [*sys.argv[1:], "", ""][:2]
    print_header(["Tool, levels x rows", "Level (the tool's)", "Coverage", "Power", "Ratio of powers"])
    for design in DESIGNS:
        if re.search(pattern, design.name):
            report(design, int(sets or 40))
