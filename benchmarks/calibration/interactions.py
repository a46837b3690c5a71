"""The level, power and time of `interactions(pairs=True)`.

`python -m benchmarks.calibration interactions [sets] [word ...]`.

Only studies whose names hold one of the words are run. `times` runs the timings, and `rules` takes rule models.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import forestry

LEVEL = 0.05
TREES = 10  # they only propose the pairs

Rng = np.random.Generator


class Simulated(NamedTuple):
    frame: pl.DataFrame
    formula: str = "y ~ ."
    true_pairs: frozenset[tuple[str, str]] = frozenset()
    options: dict[str, Any] = {}  # noqa: RUF012


def normals(rng: Rng, rows: int, count: int = 8, correlation: float = 0.0) -> np.ndarray:
    """(count, rows); neighbours have that correlation."""
    x = rng.normal(size=(count, rows))
    for j in range(1, count):
        x[j] = correlation * x[j - 1] + np.sqrt(1 - correlation**2) * x[j]
    return x


def as_frame(x: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(x)}, nan_to_null=True)


def observed(rng: Rng, x: np.ndarray, link: np.ndarray, kind: str = "number") -> Simulated:
    frame = as_frame(x)
    rows = len(link)
    link = link - link.mean()
    latent = link + rng.logistic(size=rows)
    if kind == "survival":
        times = rng.exponential(np.exp(-link))
        ends = rng.exponential(2, rows)
        return Simulated(frame.with_columns(time=np.minimum(times, ends), y=times <= ends), "Surv(time, y) ~ .")
    if kind == "ordinal":
        return Simulated(frame.with_columns(y=np.digitize(latent, [0, 1, 2.5])), "ordered(y) ~ .")
    if kind == "three classes":
        utilities = np.array([0 * link, link, -link / 2]) + rng.gumbel(size=(3, rows))
        return Simulated(frame.with_columns(y=np.array(list("abc"))[utilities.argmax(axis=0)]))
    responses = {"number": link + rng.normal(size=rows), "two classes": latent > 0, "rare class": latent > 4}
    return Simulated(frame.with_columns(y=responses[kind]))


def curves(x: np.ndarray) -> np.ndarray:
    return 0.7 * x[0] ** 2 + np.sin(2 * x[1]) + np.abs(x[2]) + 1.5 * (x[3] > 0.3) + 0.5 * x[4]


def curved(rng: Rng, rows: int = 700, kind: str = "number", correlation: float = 0.8, count: int = 8) -> Simulated:
    x = normals(rng, rows, count, correlation)
    return observed(rng, x, curves(x), kind)


def linear(rng: Rng, rows: int = 600, slope: float = 1.0, kind: str = "two classes") -> Simulated:
    x = normals(rng, rows)
    return observed(rng, x, slope * x[:4].sum(axis=0), kind)


def steps(rng: Rng, rows: int = 3000, kind: str = "number") -> Simulated:
    x = normals(rng, rows, correlation=0.9)
    return observed(rng, x, 4.0 * (x[0] > 0.3) + 4.0 * (x[1] > -1) + 2 * np.sin(4 * x[3]), kind)


def skewed(rng: Rng) -> Simulated:
    x = np.exp(normals(rng, 700, correlation=0.8))
    return observed(rng, x, 0.1 * x[0] ** 2 + 2 * np.log(x[1]) + x[2])


def with_errors(rng: Rng, errors: Callable[[Rng, np.ndarray], np.ndarray]) -> Simulated:
    x = normals(rng, 700, correlation=0.5)
    return Simulated(as_frame(x).with_columns(y=curves(x) + errors(rng, x)))


def derived(rng: Rng) -> Simulated:
    """As body mass index is of weight and height."""
    x = normals(rng, 700)
    x[2] = x[0] * x[1] + 0.3 * x[2]
    return observed(rng, x, np.tanh(x[2]) + 0.3 * x[2])


def incomplete(rng: Rng) -> Simulated:
    x = normals(rng, 1500, correlation=0.8)
    link = curves(x)
    x[rng.random(x.shape) < 0.2] = np.nan
    return observed(rng, x, link)


def categories(rng: Rng, kind: str = "number", effect: float = 0.0) -> Simulated:
    x = normals(rng, 700, correlation=0.6)
    site = np.digitize(x[0] + rng.normal(size=700), np.linspace(-2.5, 2.5, 14))
    stage = np.digitize(x[1], [-1, 0, 1.5])
    link = curves(x) + rng.normal(size=15)[site] + 0.5 * stage + effect * (stage == 1) * x[6]
    study = observed(rng, np.delete(x, 1, axis=0), link - np.sin(2 * x[1]), kind)
    frame = study.frame.with_columns(site=np.char.add("s", site.astype(str)), stage=np.array(list("abcd"))[stage])
    return study._replace(frame=frame, true_pairs=frozenset({("x5", "stage")} if effect else ()))


def clustered(rng: Rng, clusters: int = 60, kind: str = "number") -> Simulated:
    """Half of the variables belong to the cluster, and clusters differ in a slope."""
    members = np.arange(600) % clusters
    x = normals(rng, 600, correlation=0.5)
    x[:4] = x[:4, members]
    link = curves(x) + rng.normal(size=clusters)[members] + 0.5 * rng.normal(size=clusters)[members] * x[4]
    study = observed(rng, x, link, kind)
    return study._replace(frame=study.frame.with_columns(id=members), options={"clusters": "id"})


def weighted(rng: Rng, kind: str = "number") -> Simulated:
    study = curved(rng, kind=kind)
    return study._replace(frame=study.frame.with_columns(w=rng.lognormal(size=700)), options={"weights": "w"})


def with_covariates(rng: Rng) -> Simulated:
    """The covariates interact with one another and with a variable; the variables do not."""
    x = normals(rng, 700, correlation=0.8)
    study = observed(rng, x, curves(x) + 0.7 * x[0] * x[3] + 0.7 * x[0] * x[6])
    return study._replace(formula="y ~ . | x0 + x3")


def real_predictors(rng: Rng, name: str, response: str, kind: str = "number") -> Simulated:
    """Four of the numbers, drawn anew each time, have a slope, a U, a step and a plateau."""
    frame = forestry.datasets.load(name).drop(response).head(1000)
    numbers = [column.to_numpy() for column in frame if column.dtype.is_numeric() and not column.has_nulls()]
    x = rng.permutation(np.array([column for column in numbers if len(np.unique(column)) > 10], float))[:4]
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    link = x[0] + np.abs(x[1]) + 1.5 * (x[2] > 0) + np.tanh(2 * x[3])
    return Simulated(frame.with_columns(y=observed(rng, x, link, kind).frame["y"]))


def rare_exposures(rng: Rng, kind: str) -> Simulated:
    x = (normals(rng, 1000, correlation=0.6) > 1.5).astype(float)
    return observed(rng, x, 1.5 * x[:3].sum(axis=0), kind)


def unmeasured(rng: Rng, kind: str) -> Simulated:
    """Odds and hazards that are additive given a cause that is left out are not quite so without it."""
    x = normals(rng, 1500)
    return observed(rng, x[1:], x[:3].sum(axis=0), kind)


def gated(rng: Rng, kind: str = "number", correlation: float = 0.0, rows: int = 700) -> Simulated:
    x = normals(rng, rows, correlation=correlation)
    return observed(rng, x, x[0] + 1.2 * (x[2] > 0) * x[3], kind)._replace(true_pairs=frozenset({("x2", "x3")}))


def leaking(rng: Rng, correlation: float = 0.8, rows: int = 700, effect: float = 1.2) -> Simulated:
    x = normals(rng, rows, correlation=correlation)
    return observed(rng, x, x[0] + effect * (x[2] > 0) * x[6])._replace(true_pairs=frozenset({("x2", "x6")}))


def snps(rng: Rng, odds_ratio: float, is_pure: bool = False, rows: int = 2000) -> Simulated:
    """The odds ratio is for each unit of the product of allele counts; centred, neither SNP has an effect alone."""
    x = rng.binomial(2, 0.3, (1000, rows)).astype(np.int8)
    link = np.log(odds_ratio) * (x[0] - 0.6 * is_pure) * (x[1] - 0.6 * is_pure)
    return observed(rng, x, link, "two classes")._replace(true_pairs=frozenset({("x0", "x1")} if link.any() else ()))


KINDS = ("two classes", "rare class", "three classes", "ordinal", "survival")
STUDIES: dict[str, Callable[[Rng], Simulated]] = {
    **{f"additive: curves, {rows} rows": partial(curved, rows=rows) for rows in (100, 700, 5000)},
    **{f"additive: curves, {kind}": partial(curved, kind=kind) for kind in KINDS},
    "additive: curves, two classes, 150 rows": partial(curved, rows=150, kind="two classes"),
    "additive: curves, 200 x 500": partial(curved, rows=200, count=500),
    "additive: logistic": linear,
    "additive: logistic, nearly separable": partial(linear, rows=300, slope=3.0),
    "additive: steps": steps,
    "additive: steps, two classes": partial(steps, kind="two classes"),
    "additive: steps, survival": partial(steps, rows=1000, kind="survival"),
    "additive: skewed predictors": skewed,
    "additive: errors of t(2)": partial(with_errors, errors=lambda rng, x: rng.standard_t(2, x.shape[1])),
    "additive: errors skewed and uneven": partial(
        with_errors, errors=lambda rng, x: np.exp((x[0] + x[4]) / 2) * (rng.exponential(size=x.shape[1]) - 1)
    ),
    "additive: a derived variable": derived,
    "additive: a fifth missing": incomplete,
    "additive: categories": categories,
    "additive: categories, two classes": partial(categories, kind="two classes"),
    "additive: 60 clusters": clustered,
    "additive: 15 clusters": partial(clustered, clusters=15),
    "additive: 60 clusters, two classes": partial(clustered, kind="two classes"),
    "additive: weights": weighted,
    "additive: weights, two classes": partial(weighted, kind="two classes"),
    "additive: covariates": with_covariates,
    "additive: heart's predictors": partial(real_predictors, name="heart", response="disease", kind="two classes"),
    "additive: breast_cancer's predictors": partial(real_predictors, name="breast_cancer", response="diagnosis"),
    "additive: rare exposures": partial(rare_exposures, kind="number"),
    "additive: rare exposures, rare class": partial(rare_exposures, kind="rare class"),
    "unmeasured cause: two classes": partial(unmeasured, kind="two classes"),
    "unmeasured cause: survival": partial(unmeasured, kind="survival"),
    "gate: number": gated,
    **{f"gate: {kind}": partial(gated, kind=kind) for kind in ("two classes", "ordinal", "survival")},
    "gate: by a category": partial(categories, effect=1.0),
    "leak: correlation 0.8": leaking,
    "leak: correlation 0.8, 5000 rows": partial(leaking, rows=5000),
    "leak: correlation 0.8, weak": partial(leaking, effect=0.5),
    "leak: correlation 0.95": partial(leaking, correlation=0.95),
    "SNPs: no effect": partial(snps, odds_ratio=1.0),
    **{f"SNPs: odds ratio {ratio}": partial(snps, odds_ratio=ratio) for ratio in (1.5, 2.0)},
    "SNPs: odds ratio 2, no effect alone": partial(snps, odds_ratio=2.0, is_pure=True),
}


def fitted(study: Simulated, seed: int, by_rules: bool, trees: int = TREES) -> Any:
    if by_rules:
        return forestry.rulefit(study.formula, study.frame, seed=seed, threads=1, **study.options)
    return forestry.fit(study.formula, study.frame, trees=trees, seed=seed, threads=1, **study.options)


def measure(name: str, sets: int, by_rules: bool) -> None:
    any_false = []
    found = []
    masked = []
    false_p_values: list[float] = []
    for seed in range(sets):
        study = STUDIES[name](np.random.default_rng(seed))
        rows = fitted(study, seed, by_rules).interactions(pairs=True).rows(named=True)
        false = [row for row in rows if (row["term"], row["other"]) not in study.true_pairs]
        any_false.append(any(row["p_adjusted"] <= LEVEL for row in false))
        found.append(any(row["p_adjusted"] <= LEVEL for row in rows if row not in false))
        masked.append(any(row["masked_by"] for row in rows))
        false_p_values += [row["p_value"] for row in false]
    rejected = np.mean(np.array(false_p_values or [1]) <= LEVEL)
    power = f"{np.mean(found):.2f}" if study.true_pairs else ""
    print(
        f"| {name} | {sets} | {np.mean(any_false):.3f} | {rejected:.3f} | {power} | {np.mean(masked):.2f} |", flush=True
    )


def print_times() -> None:
    for rows, count in ((300, 13), (300, 13), (200, 20_000), (2000, 1000), (50_000, 30)):  # the first compiles
        rng = np.random.default_rng(0)
        x = normals(rng, rows, count, 0.5)
        study = observed(rng, x, curves(x) + x[2] * x[6], "two classes")
        start = time.process_time()
        forest = fitted(study, 0, by_rules=False, trees=500)
        grown = time.process_time()
        forest.interactions(pairs=True)
        print(f"{rows} x {count}: fit {grown - start:.2f} s, pairs {time.process_time() - grown:.2f} s", flush=True)


def main(arguments: list[str]) -> None:
    warnings.simplefilter("ignore", forestry.ForestryWarning)
    if "times" in arguments:
        return print_times()
    sets = next((int(word) for word in arguments if word.isdigit()), 200)
    words = [word for word in arguments if not word.isdigit() and word != "rules"] or [""]
    print("| Study | Sets | Any false pair | False pairs with p <= 0.05 | Power | Masked |\n|---|---|---|---|---|---|")
    for name in STUDIES:
        if any(word in name for word in words):
            measure(name, sets, "rules" in arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
