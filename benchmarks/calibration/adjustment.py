"""The default test with covariates, clusters and weights.

`python -m benchmarks.calibration adjustment [level|power] [pattern]`.

`pattern` picks designs by name. Each data set holds many variables, so that few forests give many tests.
"""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import optimize, special, stats

import forestry
from benchmarks.shared.tables import print_header, print_row

Array = np.ndarray
Generator = np.random.Generator
Columns = dict[str, Array]

RESPONSES = "number", "two", "5%", "many", "survival"
KINDS = "continuous", "binary", "rare", "levels", "missing"


def response(rng: Generator, kind: str, link: Array) -> Columns:
    """A response that rises with `link`."""
    rows = len(link)
    if kind == "survival":
        times = rng.exponential(np.exp(-link))
        ends = rng.exponential(2, rows)
        return {"y": times < ends, "time": np.minimum(times, ends)}
    latent = link + rng.logistic(size=rows)
    responses = {
        "number": link + rng.normal(size=rows),
        "two": latent > np.median(latent),
        "5%": latent > np.quantile(latent, 0.95),
        "many": np.array(list("abcd"))[stats.rankdata(latent, "ordinal") * 4 // (rows + 1)],
        "tied": np.digitize(latent, [-1, 1, 2.5]).astype(float),
        "zero-inflated": (latent > np.quantile(latent, 0.8)) * rng.lognormal(size=rows),
        "skewed": np.exp(link + rng.normal(size=rows)),
        "counts": rng.poisson(np.exp(np.minimum(link, 4) - 1)).astype(float),
    }
    return {"y": responses[kind]}


def variables(rng: Generator, latent: Array, kinds: tuple[str, ...] = KINDS) -> Columns:
    """A variable for each row of `latent`, of every kind in turn."""
    columns = {}
    for j, values in enumerate(latent):
        kind = kinds[j % len(kinds)]
        if kind == "binary":
            values = 1 * (values > np.median(values))
        elif kind == "rare":  # a 2% allele
            odds = np.exp(np.minimum(values, 3))
            values = rng.binomial(2, np.minimum(0.02 * odds / odds.mean(), 1))
        elif kind == "levels":
            values = np.array(list("cadbe"))[np.digitize(values, np.quantile(values, [0.3, 0.6, 0.8, 0.9]))]
        elif kind == "missing":
            values = np.where(rng.random(len(values)) < 0.4, np.nan, values)
        columns[f"{kind} {j}"] = values
    return columns


def confounded(
    rng: Generator, count: int, kind: str, by: str, rows: int = 400, kinds: tuple[str, ...] = KINDS
) -> Columns:
    """The covariates move the response and every variable alike."""
    z = rng.normal(size=rows)
    batches = np.arange(rows) % (8 if rows > 50 else 3)
    ancestry = rng.dirichlet([0.3] * 3, rows).T
    covariates, effect = {
        "nothing": ({}, 0 * z),
        "line": ({"z": z}, z),
        "curve": ({"z": z}, 0.7 * (z**2 - 1)),
        "wave": ({"z": z}, 1.4 * np.sin(2 * z)),
        "product": ({"z": z, "z2": batches % 2}, z * (2 * (batches % 2) - 1)),
        "batch": ({"z": batches.astype(str)}, rng.normal(size=8)[batches]),
        "ancestry": ({"z": ancestry[0], "z2": ancestry[1]}, 2 * (ancestry[0] - ancestry[1])),
    }[by]
    return covariates | response(rng, kind, effect) | variables(rng, effect + rng.normal(size=(count, rows)), kinds)


def beside_a_cause(rng: Generator, count: int, kind: str) -> Columns:
    """Variables mirror a covariate, from faintly to closely, and trees split on them below a real cause."""
    z, signal = rng.normal(size=(2, 400))
    mirrors = np.geomspace(0.1, 3, count)[:, None] * z + rng.normal(size=(count, 400))
    return {"z": z, "signal": signal} | response(rng, kind, z + signal) | variables(rng, mirrors)


def unlike_spreads(rng: Generator, count: int, rows: int) -> Columns:
    """Batches differ in spread, for the response and the variables alike."""
    batches = np.arange(rows) % 4
    spreads = np.array([0.5, 1, 1, 3])[batches]
    columns = {"z": batches.astype(str), "y": spreads * rng.normal(size=rows)}
    return columns | variables(rng, spreads * rng.normal(size=(count, rows)))


def clustered(rng: Generator, count: int, kind: str, sizes: list[int], adjusted: bool = False) -> Columns:
    """Half of the variables are constant within clusters, and the others correlate there."""
    subjects = np.repeat(np.arange(len(sizes)), sizes)
    latent = rng.normal(size=(count, len(sizes)))[:, subjects]
    latent[::2] += rng.normal(size=latent[::2].shape)
    link = rng.normal(size=len(sizes))[subjects]
    columns = {"subject": subjects}
    if adjusted:
        columns["z"] = rng.normal(size=len(sizes))[subjects]
        latent += columns["z"]
        link += columns["z"]
    return columns | response(rng, kind, link) | variables(rng, latent)


def matched(rng: Generator, count: int, sets: int, size: int, kind: str = "case") -> Columns:
    """Sets matched on something that moves every variable."""
    labels = np.repeat(np.arange(sets), size)
    effect = rng.normal(size=sets)[labels]
    outcome = {"y": np.arange(sets * size) % size == 0} if kind == "case" else response(rng, kind, effect)
    return {"z": labels.astype(str)} | outcome | variables(rng, effect + rng.normal(size=(count, sets * size)))


def sampled(rng: Generator, count: int, kind: str, rows: int = 400) -> Columns:
    """A survey, in which the chance of being sampled depends on the response and the variables together."""
    population = 6 * rows
    outcome = response(rng, kind, np.zeros(population))
    shared = rng.normal(size=population)
    chances = np.where((outcome["y"] > 0) == (shared > 0), 0.28, 0.05)
    columns = outcome | variables(rng, shared + rng.normal(size=(count, population))) | {"weight": 1 / chances}
    is_sampled = rng.random(population) < chances
    return {name: values[is_sampled] for name, values in columns.items()}


class Design(NamedTuple):
    name: str  # the response, a comma, and the study
    make: Callable[..., Columns]
    sets: int = 10
    count: int = 500  # variables
    trees: int = 20

    @property
    def response(self) -> str:
        return self.name.partition(", ")[0]

    @property
    def study(self) -> str:
        return self.name.partition(", ")[2]


UNEQUAL = [2, 3, 4, 5, 6] * 5 + [40, 60, 100]
ODD_RESPONSES = "tied", "zero-inflated", "skewed", "counts"
NULL_DESIGNS = [
    *(
        Design(f"{kind}, confounded by {by}", partial(confounded, kind=kind, by=by), 8, 400)
        for by in ("line", "curve", "wave", "product", "batch", "ancestry")
        for kind in (*RESPONSES, *ODD_RESPONSES)
    ),
    Design(
        "5%, 2% alleles, 1,000 rows, confounded by ancestry",
        partial(confounded, kind="5%", by="ancestry", rows=1000, kinds=("rare",)),
        sets=40,
        count=2500,
    ),
    *(
        Design(f"{kind}, mirrors beside a real cause", partial(beside_a_cause, kind=kind), 50, 10, trees=100)
        for kind in ("number", "two", "survival")
    ),
    *(
        Design(f"{kind}, {rows} rows, confounded by {by}", partial(confounded, kind=kind, by=by, rows=rows), 20, 250)
        for rows, by in ((8, "nothing"), (12, "batch"), (24, "line"))
        for kind in ("number", "two", "survival")
    ),
    *(
        Design(f"number, {rows} rows, batches differ in spread", partial(unlike_spreads, rows=rows))
        for rows in (40, 400)
    ),
    *(
        Design(f"{kind}, {name}", partial(clustered, kind=kind, sizes=sizes, adjusted="covariate" in name), 20, 250)
        for name, sizes in (
            ("8 clusters", [10] * 8),
            ("60 clusters", [5] * 60),
            ("unequal clusters", UNEQUAL),
            ("20 clusters and their covariate", [10] * 20),
        )
        for kind in RESPONSES
    ),
    *(
        Design(f"case, {sets} cases, each matched with {size - 1}", partial(matched, sets=sets, size=size))
        for sets, size in ((15, 2), (100, 2), (60, 5))
    ),
    *(
        Design(f"{kind}, 60 matched sets of 3", partial(matched, sets=60, size=3, kind=kind))
        for kind in ("number", "two", "survival")
    ),
    *(Design(f"{kind}, weighted", partial(sampled, kind=kind), 100, 25) for kind in ("number", "two", "survival")),
]


def pairs(rng: Generator, count: int) -> tuple[Columns, float]:
    """Tumour and normal tissue of each patient. Like those below, it also gives the usual method's p for `x`."""
    subjects = np.repeat(np.arange(count), 2)
    y = np.arange(2 * count) % 2
    x = 2 * rng.normal(size=count)[subjects] + 4.3 / count**0.5 * y + rng.normal(size=2 * count)
    return {"subject": subjects, "y": y, "x": x}, stats.ttest_rel(x[::2], x[1::2]).pvalue


def baseline(rng: Generator, rows: int) -> tuple[Columns, float]:
    z = rng.normal(size=rows)
    x = rng.permutation(rows) % 2
    y = 3 * z + 6.6 / rows**0.5 * x + rng.normal(size=rows)
    terms = np.column_stack([x, z, np.ones(rows)])
    coefficients, (squares,), *_ = np.linalg.lstsq(terms, y)
    error = np.sqrt(squares / (rows - 3) * np.linalg.inv(terms.T @ terms)[0, 0])
    return {"z": z, "y": y, "x": x}, 2 * stats.t.sf(abs(coefficients[0]) / error, rows - 3)


def centres(rng: Generator, kind: str, by_centre: bool) -> tuple[Columns, float]:
    """Twenty centres of 20. With equal sizes and arms, GEE is a t-test of the centres' contrasts or means."""
    subjects = np.repeat(np.arange(20), 20)
    x = subjects % 2 if by_centre else np.arange(400) % 2
    effect = 1.6 if by_centre else {"number": 0.33, "two": 0.75}[kind]
    y = 1.0 * response(rng, kind, rng.normal(size=20)[subjects] + effect * x)["y"]
    means = y.reshape(20, 10, 2).mean(axis=1)
    usual = stats.ttest_ind(*means.mean(axis=1).reshape(10, 2).T) if by_centre else stats.ttest_rel(*means.T)
    return {"subject": subjects, "y": y, "x": x}, usual.pvalue


def likelihood_ratio(loss: Callable[[Array], float], terms: int) -> float:
    """The p of the first coefficient."""
    full = optimize.minimize(loss, np.zeros(terms)).fun
    if terms == 1:
        return stats.chi2.sf(2 * (loss(np.zeros(1)) - full), 1)
    reduced = optimize.minimize(lambda rest: loss(np.append(0, rest)), np.zeros(terms - 1)).fun
    return stats.chi2.sf(2 * (reduced - full), 1)


def case_control(rng: Generator, exposure: str) -> tuple[Columns, float]:
    """Sixty cases, each with three controls."""
    x = rng.normal(size=(60, 1)) + rng.normal(size=(60, 4))
    x = 1.6 * (x > 1) if exposure == "binary" else x
    y = np.arange(4) == ((0.75 if exposure == "binary" else 0.5) * x + rng.gumbel(size=x.shape)).argmax(axis=1)[:, None]
    usual = likelihood_ratio(lambda slope: -special.log_softmax(slope * x, axis=1)[y].sum(), 1)
    return {"z": np.repeat(np.arange(60), 4).astype(str), "y": y.ravel(), "x": x.ravel()}, usual


def cohort(rng: Generator, kind: str, rows: int = 200) -> tuple[Columns, float]:
    z = rng.normal(size=rows)
    x = 0.6 * z + 0.8 * rng.normal(size=rows)
    outcome = response(rng, kind, z + {"survival": 0.36, "two": 0.65, "counts": 0.33}[kind] * x)
    y = outcome["y"]

    def loss(slopes: Array) -> float:
        link = slopes[0] * x + slopes[1] * z
        if kind == "survival":
            order = np.argsort(-outcome["time"])
            return (np.logaddexp.accumulate(link[order]) - link[order]) @ y[order]
        link = link + slopes[2]
        return ((np.logaddexp(0, link) if kind == "two" else np.exp(link)) - y * link).sum()

    return outcome | {"z": z, "x": x}, likelihood_ratio(loss, 2 if kind == "survival" else 3)


def survival_centres(rng: Generator, role: str) -> tuple[Columns, float]:
    """Sixty centres of 6, against the log-rank test within them."""
    x = np.arange(360) % 2
    labels = np.arange(360) // 6
    outcome = response(rng, "survival", 0.7 * rng.normal(size=60)[labels] + 0.45 * x)
    times, events, arms = (values.reshape(60, 6) for values in (outcome["time"], outcome["y"], x))
    at_risk = times[:, None, :] >= times[:, :, None]
    shares = (at_risk * arms[:, None, :]).sum(axis=2) / at_risk.sum(axis=2)
    z = (events * (arms - shares)).sum() / np.sqrt((events * shares * (1 - shares)).sum())
    return outcome | {role: labels.astype(str), "x": x}, 2 * stats.norm.sf(abs(z))


def survey(rng: Generator) -> tuple[Columns, float]:
    x, noise = rng.normal(size=(2, 2400))
    y = 0.2 * x + noise
    chances = np.where((y > 0) == (x > 0), 0.28, 0.05)
    x, y, weights = np.array([x, y, 1 / chances])[:, rng.random(2400) < chances]
    centred = x - np.average(x, weights=weights)
    slope = (weights * centred) @ y / (weights @ centred**2)
    scores = weights * centred * (y - np.average(y, weights=weights) - slope * centred) / (weights @ centred**2)
    return {"y": y, "x": x, "weight": weights}, 2 * stats.norm.sf(abs(slope) / np.linalg.norm(scores))


POWER_DESIGNS = {
    "paired t-test, 15 pairs": partial(pairs, count=15),
    "paired t-test, 50 pairs": partial(pairs, count=50),
    "ANCOVA, 30 rows": partial(baseline, rows=30),
    "ANCOVA, 100 rows": partial(baseline, rows=100),
    "GEE, 20 centres, a number": partial(centres, kind="number", by_centre=False),
    "GEE, 20 centres, two classes": partial(centres, kind="two", by_centre=False),
    "GEE, 20 centres randomised whole": partial(centres, kind="number", by_centre=True),
    "conditional logistic, a measured exposure": partial(case_control, exposure="measured"),
    "conditional logistic, a binary exposure": partial(case_control, exposure="binary"),
    "Cox regression": partial(cohort, kind="survival"),
    "stratified log-rank, 60 centres as a covariate": partial(survival_centres, role="z"),
    "stratified log-rank, 60 centres as clusters": partial(survival_centres, role="subject"),
    "logistic regression": partial(cohort, kind="two"),
    "Poisson regression": partial(cohort, kind="counts"),
    "weighted regression with a sandwich": survey,
}


def fitted(columns: Columns, **options: int) -> forestry.Forest:
    """The columns' names give their roles."""
    roles = {role: name for role, name in (("clusters", "subject"), ("weights", "weight")) if name in columns}
    formula = "Surv(time, y) ~ ." if "time" in columns else "y ~ ."
    if covariates := [name for name in ("z", "z2") if name in columns]:
        formula += " | " + " + ".join(covariates)
    return forestry.fit(formula, pl.DataFrame(columns), **roles, **options)


def data_sets(design: Design) -> Iterator[tuple[Columns, pl.DataFrame]]:
    """Each with its table of tests."""
    rng = np.random.default_rng(list(design.name.encode()))
    for seed in range(design.sets):
        columns = design.make(rng, design.count)
        table = fitted(columns, trees=design.trees, seed=seed).significance()
        yield columns, table.with_columns(kind=pl.col("term").str.extract(r"\w+", 0), set=seed)


def report_level(study: str, designs: list[Design]) -> None:
    tables = [
        table.with_columns(response=pl.lit(design.response)) for design in designs for _, table in data_sets(design)
    ]
    nulls = pl.concat(tables).filter(pl.col("kind") != "signal")
    row = [study, f"{len(nulls):,}"]
    row += [f"{(nulls['p_value'] <= level).mean():.{digits}f}" for level, digits in ((0.05, 3), (1e-3, 4), (1e-4, 5))]
    for part in ("response", "kind"):
        name, highest = nulls.group_by(part).agg((pl.col("p_value") <= 0.05).mean()).sort("p_value", part).row(-1)
        row.append(f"{highest:.3f} {name}")
    is_found = pl.col("p_adjusted") <= 0.05
    false_share = (is_found & (pl.col("kind") != "signal")).sum() / is_found.sum().clip(lower_bound=1)
    shares = np.array([table.select(false_share).item() for table in tables])
    print_row([*row, f"{shares.mean():.3f} ± {shares.std() / len(shares) ** 0.5:.3f}"])


def report_power(name: str, sets: int = 200) -> None:
    rng = np.random.default_rng(list(name.encode()))
    p_values = []
    for seed in range(sets):
        columns, usual = POWER_DESIGNS[name](rng)
        p_values.append([fitted(columns, trees=10, seed=seed).significance()["p_value"].item(), usual])
    power, usual_power = (np.array(p_values) <= 0.05).mean(axis=0)
    print_row([name, f"{power:.2f}", f"{usual_power:.2f}", f"{power / usual_power:.2f}"])


if __name__ == "__main__":
    warnings.simplefilter("ignore", forestry.ForestryWarning)
    part, pattern = [*sys.argv[1:], "", ""][:2]
    if part != "power":
        levels = ["p ≤ 0.05", "p ≤ 0.001", "p ≤ 0.0001"]
        print_header(["Study", "Tests", *levels, "Highest response", "Highest kind", "False discovery rate"])
        for study, designs in groupby(NULL_DESIGNS, lambda design: design.study):
            if re.search(pattern, study):
                report_level(study, list(designs))
    if part != "level":
        print_header(["The usual method, whose model is true", "Power", "Its power", "Ratio"])
        for name in POWER_DESIGNS:
            if re.search(pattern, name):
                report_power(name)
