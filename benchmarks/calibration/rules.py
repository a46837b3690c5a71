"""Simulated studies of RuleFit: `python -m benchmarks.calibration rules [noise] [truths] [performance] [tests]`."""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl
from numpy.random import Generator

import forestry
from benchmarks.shared.tables import print_header

Study = Callable[[Generator], pl.DataFrame]


def frame(rng: Generator, noise: int = 5, **columns: np.ndarray) -> pl.DataFrame:
    """These columns, and so many of normal noise. `site` and `weight` have those roles."""
    return pl.DataFrame(columns | {f"noise{j}": rng.normal(size=len(columns["y"])) for j in range(noise)})


def drawn(rng: Generator, log_odds: np.ndarray) -> np.ndarray:
    return rng.logistic(size=len(log_odds)) < log_odds


def fits(study: Study, sets: int, **options: object) -> Iterator[forestry.RuleFit]:
    for seed in range(sets):
        data = study(np.random.default_rng([17, seed]))
        roles = {role: name for role, name in (("clusters", "site"), ("weights", "weight")) if name in data.columns}
        formula = "Surv(time, y) ~ ." if "time" in data.columns else "y ~ ."
        yield forestry.rulefit(formula, data, seed=seed, **roles, **options)


def is_significant(model: forestry.RuleFit, start: str = "") -> bool:
    """Has any term that starts so an adjusted p of 0.05 or less?"""
    table = model.significance().filter(pl.col("label").str.starts_with(start))
    return bool((table["p_adjusted"] <= 0.05).any())


def clustered_noise(rng: Generator) -> pl.DataFrame:
    site = np.arange(300) // 20
    shared = rng.normal(size=(3, 15))[:, site]
    return frame(rng, 3, site=site, a=shared[0], b=shared[1], y=shared[2] + rng.normal(size=300))


def correlated_noise(rng: Generator) -> pl.DataFrame:
    x = 3 * rng.normal(size=(200, 1)) + rng.normal(size=(200, 8))
    return pl.DataFrame(x).with_columns(y=rng.normal(size=200))


def censored_noise(rng: Generator) -> pl.DataFrame:
    x = rng.normal(size=250)
    event, censoring = rng.exponential(size=(2, 250))
    censoring *= np.exp(x)
    return frame(rng, x=x, time=np.ceil(10 * np.minimum(event, censoring)), y=event < censoring)


NOISE: dict[str, Study] = {
    "two classes, 300 x 6": lambda rng: frame(rng, x=rng.random(300) < 0.5, y=rng.random(300) < 0.4),
    "a factor of 30 levels": lambda rng: frame(rng, 2, x=rng.integers(30, size=200).astype(str), y=rng.random(200)),
    "20 rows": lambda rng: frame(rng, y=rng.permutation(20) < 8),
    "16 cases and a 3% exposure": lambda rng: frame(rng, 2, x=rng.random(400) < 0.03, y=rng.permutation(400) < 16),
    "log-normal weights": lambda rng: frame(rng, weight=rng.lognormal(0, 1.3, 300), y=rng.normal(size=300)),
    "15 clusters": clustered_noise,
    "variables correlated 0.9": correlated_noise,
    "survival; tied times, censored by a predictor": censored_noise,
}


def noise(sets: int = 50) -> None:
    print_header(["Noise", "Empty", "Any adjusted p ≤ 0.05"])
    for name, study in NOISE.items():
        found = [model for model in fits(study, sets) if len(model.rules)]
        print(f"| {name} | {1 - len(found) / sets:.2f} | {sum(map(is_significant, found)) / sets:.2f} |", flush=True)


def step(rng: Generator) -> pl.DataFrame:
    age = rng.integers(20, 81, 600)
    return frame(rng, age=age, y=5 * (age > 45) + rng.normal(size=600) / 2)


def line(rng: Generator) -> pl.DataFrame:
    x = rng.normal(size=600)
    return frame(rng, x=x, y=2 * x + rng.normal(size=600))


def additive(rng: Generator) -> pl.DataFrame:
    a, b, c = rng.normal(size=(3, 600))
    return frame(rng, 3, a=a, b=b, c=c, y=a + 2 * (b > 0) + np.abs(c) + rng.normal(size=600))


def exposure(rng: Generator, rows: int = 300, share: float = 0.5, log_odds: float = -0.5) -> pl.DataFrame:
    exposed = rng.random(rows) < share
    return frame(rng, exposed=exposed, y=drawn(rng, log_odds + np.log(2.7) * exposed))


def terms(model: forestry.RuleFit) -> list[str]:
    return model.rules["term"].to_list()


def truths(sets: int = 40) -> None:
    claims = [
        ("`5 (age > 45)`", "just that rule", step, lambda model: terms(model) == ["age > 45"]),
        ("`2 x`", "just that slope", line, lambda model: terms(model) == ["x"]),
        (
            "`a + 2 (b > 0) + abs(c)`",
            "no rule on several variables",
            additive,
            lambda model: not (model.interactions()["h"] > 0).any(),
        ),
        ("odds ratio 2.7; 300 rows, half exposed", "that exposure", exposure, lambda model: "exposed" in terms(model)),
        (
            "odds ratio 2.7; 800 rows, 15% exposed, 10% risk",
            "its adjusted p ≤ 0.05",
            partial(exposure, rows=800, share=0.15, log_odds=-2.2),
            partial(is_significant, start="exposed"),
        ),
    ]
    print_header(["Truth", "The table has", "Share of sets"])
    for truth, claim, study, holds in claims:
        print(f"| {truth} | {claim} | {np.mean([holds(model) for model in fits(study, sets)]):.2f} |", flush=True)


def weak(rng: Generator, rows: int) -> pl.DataFrame:
    x = rng.normal(size=(rows, 10))
    return pl.DataFrame(x).with_columns(y=drawn(rng, 0.3 * x[:, :6].sum(axis=1)))


def mixed(rng: Generator, rows: int) -> pl.DataFrame:
    a, b, c, d = rng.normal(size=(4, rows))
    return frame(rng, 4, a=a, b=b, c=c, d=d, y=a / 2 + (b > 0) * (c > 0) + 0.3 * d**2 + rng.normal(size=rows))


def performance(sets: int = 30) -> None:
    print_header(["Study", "Rows", "Metric", "Cross-validated", "Fresh rows", "Difference"])
    for name, study, metric in (("six weak effects", weak, "auc"), ("a slope, a rule and a curve", mixed, "r_squared")):
        fresh = study(np.random.default_rng(0), 2000)
        for rows in (150, 500):
            models = fits(partial(study, rows=rows), sets)
            tables = [(model.performance(), model.performance(fresh)) for model in models]
            claimed, found = np.array([[t.filter(metric=metric)["value"].item() for t in pair] for pair in tables]).T
            difference = f"{np.mean(claimed - found):.3f} ± {np.std(claimed - found) / sets**0.5:.3f}"
            print(
                f"| {name} | {rows} | {metric} | {claimed.mean():.3f} | {found.mean():.3f} | {difference} |", flush=True
            )


def idle_treatment(rng: Generator, confounding: float) -> pl.DataFrame:
    a, b = rng.normal(size=(2, 200))
    treated = drawn(rng, confounding * (1.5 * a + b))
    return frame(rng, 4, a=a, b=b, treated=treated, y=0.25 * a + 0.2 * b + rng.normal(size=200))


def tests(sets: int = 60) -> None:
    print_header(["A forced treatment with no effect", "Its p ≤ 0.05", "Any chosen noise with adjusted p ≤ 0.05"])
    for name, confounding in (("randomised", 0), ("confounded", 1)):
        models = fits(partial(idle_treatment, confounding=confounding), sets, force="treated")
        table = pl.concat(model.significance().with_columns(set=model.seed) for model in models)
        rejected = (table.filter(term="treated")["p_value"] <= 0.05).mean()
        false = table.filter(pl.col("label").str.starts_with("noise"), pl.col("p_adjusted") <= 0.05)["set"].n_unique()
        print(f"| {name} | {rejected:.3f} | {false / sets:.3f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", forestry.ForestryWarning)
    parts = {part.__name__: part for part in (noise, truths, performance, tests)}
    for name in sys.argv[1:] or parts:
        parts[name]()
