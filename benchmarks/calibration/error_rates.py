"""The real error rates and power of every test.

`python -m benchmarks.calibration error_rates [default|others|ranger|rules ...]`.

A column's name starts with its kind. "signal" marks those that are related to the response.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

import forestry
from benchmarks.shared.tables import print_header
from benchmarks.shared.timing import run_r

Generator = np.random.Generator
KINDS: dict[str, Callable[[Generator, int], object]] = {
    "continuous": lambda rng, n: rng.normal(size=n),
    "binary": lambda rng, n: rng.integers(0, 2, n),
    "rare": lambda rng, n: rng.binomial(2, 0.02, n),
    "levels": lambda rng, n: np.array([f"v{i}" for i in range(20)])[rng.integers(0, 20, n)],
    "missing": lambda rng, n: np.where(rng.random(n) < 0.4, np.nan, rng.normal(size=n)),
}


def study(
    rng: Generator, response: str, rows: int, noise: int, signals: int = 0, mixed: bool = True, clustered: bool = False
) -> pl.DataFrame:
    """Noise of every kind in turn or, if not `mixed`, in blocks of ten that correlate at 0.7."""
    x = rng.normal(size=(signals, rows))
    latent = 2 * x.sum(axis=0) / max(1, signals) ** 0.5 + (
        rng.standard_t(2, rows) if response == "heavy" else rng.normal(size=rows)
    )
    ranks = latent.argsort().argsort() / rows
    responses = {
        "two": ranks >= 0.5,
        "5%": ranks >= 0.95,
        "many": [f"c{int(4 * rank)}" for rank in ranks],
        "heavy": latent,
    }
    columns = {"y": responses.get(response), **{f"signal {j}": own for j, own in enumerate(x)}}
    if response == "survival":
        times, ends = np.exp(-latent), rng.exponential(3, rows)
        columns |= {"y": times < ends, "time": np.minimum(times, ends)}
    shared, kinds = rng.normal(size=(noise // 10 + 1, rows)), list(KINDS)
    for j in range(noise):
        if mixed:
            columns[f"{kinds[j % 5]} {j}"] = KINDS[kinds[j % 5]](rng, rows)
        else:
            columns[f"block {j}"] = 0.7**0.5 * shared[j // 10] + 0.3**0.5 * rng.normal(size=rows)
    frame = pl.DataFrame(columns)
    return frame.with_row_index("subject")[np.repeat(np.arange(rows), rng.integers(1, 8, rows))] if clustered else frame


def weighted(rng: Generator) -> pl.DataFrame:
    """Weights that follow some of the noise variables."""
    frame = study(rng, "heavy", 200, 20)
    return frame.with_columns(weight=(1 + 4 * pl.col("binary 1")) * (pl.col("continuous 0").abs() + 0.2))


def copied(rng: Generator, bootstrap: bool) -> pl.DataFrame:
    """Noise, in a bootstrap resample or with each of the few cases copied nine times."""
    frame = study(rng, "two" if bootstrap else "5%", 200, 20)
    return frame[rng.integers(200, size=200)] if bootstrap else pl.concat([frame, *[frame.filter("y")] * 9])


def staggered_entry(rng: Generator, rows: int = 3000) -> pl.DataFrame:
    """The study ends on one day, so the year of entry sets the censoring and nothing else."""
    signal = rng.normal(size=rows)
    year = rng.uniform(0, 10, rows)
    times = rng.exponential(10 * np.exp(-signal))
    ends = 10.5 - year
    return pl.DataFrame({"y": times < ends, "time": np.minimum(times, ends), "signal": signal, "year": year})


def tied_times(rng: Generator) -> pl.DataFrame:
    return study(rng, "survival", 200, 200).with_columns(time=rng.geometric(0.5, 200))


def few_valued(rng: Generator) -> pl.DataFrame:
    """A questionnaire's skewed items of three values, and such a response."""
    items = rng.choice(3, (100, 201), p=[0.8, 0.15, 0.05]).astype(float)
    return pl.DataFrame(items, ["y", *(f"item {j}" for j in range(200))])


def sorted_rows(rng: Generator, rows: int = 2000) -> pl.DataFrame:
    return pl.DataFrame({"y": rng.normal(size=rows), "binary": np.arange(rows) >= rows // 2})


def shifted(rng: Generator, rows: int = 100, variables: int = 2000, effect: str = "shift") -> pl.DataFrame:
    y, x = np.arange(rows) % 2, rng.normal(size=(rows, variables))
    if effect == "shift":
        x[:, :20] += 0.9 * y[:, None]
    elif effect == "variance":
        x[:, :20] *= 1 + 1.5 * y[:, None]
    elif effect == "U":
        x[:, :20] += 2.5 * y[:, None] * rng.choice([-1, 1], (rows, 20))
    else:
        y = (x[:, 0] * x[:, 1] > 0) ^ (rng.random(rows) < 0.1)
    signals = 2 if effect == "interaction" else 20
    return pl.DataFrame(x, [f"{'signal' if j < signals else 'continuous'} {j}" for j in range(variables)]).with_columns(
        y=y
    )


class Case(NamedTuple):
    name: str
    make: Callable[[Generator], pl.DataFrame]
    sets: int
    trees: int = 100


def case(response: str, rows: int, noise: int, signals: int, sets: int, **options: bool) -> Case:
    remarks = ", blocks" * (not options.get("mixed", True)) + ", clustered" * options.get("clustered", False)
    return Case(
        f"{response}, {rows:,} x {noise + signals:,}, {signals} signals{remarks}",
        partial(study, response=response, rows=rows, noise=noise, signals=signals, **options),
        sets,
    )


RESPONSES = "two", "5%", "many", "heavy", "survival"
DEFAULT_CASES = [
    *(case(response, 40, 5, 0, 150) for response in RESPONSES),
    *(case(response, 200, 500, signals, 15) for response in RESPONSES for signals in (0, 3)),
    *(case(response, 100, 500, 3, 20, mixed=False) for response in ("two", "heavy")),
    case("two", 60, 20_000, 0, 3),
    case("heavy", 50_000, 10, 2, 40, mixed=False),
    case("two", 60, 50, 0, 40, clustered=True),
    Case("heavy, 200 x 20, 0 signals, weighted", weighted, 100),
    Case("5%, 200 x 20, 0 signals, cases copied nine times", partial(copied, bootstrap=False), 40),
    Case("two, 200 x 20, 0 signals, a bootstrap resample", partial(copied, bootstrap=True), 40),
    Case("survival, 1,000 x 2, 1 signal, censored by year of entry", partial(staggered_entry, rows=1000), 60),
    Case("survival, 200 x 200, 0 signals, tied times", tied_times, 20),
    Case("three values, 100 x 200, 0 signals, of three values too", few_valued, 20),
    Case("a number, 2,000 x 1, 0 signals, rows sorted by it", sorted_rows, 100),
    *(
        Case(f"two, 100 x 2,000, 20 signals: {effect}", partial(shifted, effect=effect), sets)
        for effect, sets in (("shift", 40), ("variance", 8), ("U", 8))
    ),
    Case(
        "two, 400 x 12, 2 signals: interaction", partial(shifted, rows=400, variables=12, effect="interaction"), 20, 500
    ),
]
NARROW, WIDE = case("two", 100, 10, 2, 30), case("two", 100, 300, 2, 15)
CLUSTERED = case("two", 40, 10, 0, 30, clustered=True)
OTHER_TESTS = {
    "auto": ({}, [NARROW, WIDE]),
    "shadow": ({"method": "shadow"}, [NARROW, WIDE, CLUSTERED]),
    "altmann": ({"method": "altmann"}, [NARROW, CLUSTERED]),
    "altmann, chi_square": ({"method": "altmann", "measure": "chi_square"}, [NARROW]),
    "altmann, fitted": ({"method": "altmann", "null": "fitted"}, [NARROW, WIDE]),
    "altmann, maxT": (
        {"method": "altmann", "adjust": "maxt"},
        [NARROW._replace(make=partial(NARROW.make, signals=0), name="two, 100 x 10, 0 signals", sets=60)],
    ),
    "column": ({"method": "column"}, [NARROW._replace(sets=10), CLUSTERED._replace(sets=10)]),
    "janitza": ({"method": "janitza"}, [WIDE]),
    "subsample": ({"method": "subsample"}, [NARROW, WIDE]),
    "z": ({"method": "z"}, [NARROW, WIDE]),
}


def own_test(frame: pl.DataFrame, seed: int, trees: int, **options: object) -> pl.DataFrame:
    roles = {role: name for role, name in (("clusters", "subject"), ("weights", "weight")) if name in frame.columns}
    formula = "Surv(time, y) ~ ." if "time" in frame.columns else "y ~ ."
    return forestry.fit(formula, frame, trees=trees, seed=seed, **roles).significance(**options)


def ranger_test(frame: pl.DataFrame, seed: int, method: str) -> pl.DataFrame:
    importance = "impurity_corrected" if method == "janitza" else "permutation"
    script = f"""set.seed({seed}); f <- ranger::ranger(y ~ ., d, num.trees=200, importance='{importance}')
        p <- ranger::importance_pvalues(f, '{method}', formula=y ~ ., data=d)[, 2]
        cat('\\n', p, p.adjust(p, 'BH'))"""
    p_values, adjusted = np.split(np.array(run_r(script, frame.cast({"y": pl.String}).fill_nan(None))), 2)
    return pl.DataFrame({"term": frame.columns[1:], "p_value": p_values, "p_adjusted": adjusted})


def rates(one: Case, test: Callable[[pl.DataFrame, int], pl.DataFrame]) -> pl.DataFrame:
    rng, tables = np.random.default_rng(list(one.name.encode())), []
    for seed in range(one.sets):
        tables.append(
            test(one.make(rng), seed).select(
                "p_value", "p_adjusted", kind=pl.col("term").str.extract(r"\w+", 0), set=seed
            )
        )
    return pl.concat(tables)


def report(name: str, one: Case, table: pl.DataFrame) -> None:
    is_signal, is_found = pl.col("kind") == "signal", pl.col("p_adjusted") <= 0.05
    noise = table.filter(~is_signal)["p_value"]
    shares = table.group_by("set").agg(share=(is_found & ~is_signal).sum() / is_found.sum().clip(lower_bound=1))[
        "share"
    ]
    power = table.filter(is_signal).select(is_found.mean()).item()
    figures = f"{(noise <= 0.05).mean():.3f} | {shares.mean():.3f} ± {shares.std() / one.sets**0.5:.3f}"
    print(f"| {name}{one.name} | {one.sets} | {figures} | {'' if power is None else f'{power:.2f}'} |", flush=True)


def rule_inference(sets: int = 30) -> None:
    """The truth for a chosen term is its coefficient among the same terms on 20,000 fresh rows."""
    from glum import GeneralizedLinearRegressor

    def make(rng: Generator, rows: int, family: str) -> pl.DataFrame:
        a, b, c, d = rng.normal(size=(4, rows))
        link = 0.6 * a + 1.2 * ((b > 0) & (c > 0)) - 0.3
        y = {
            "normal": link + rng.normal(size=rows),
            "binomial": 1 * (link > rng.logistic(size=rows)),
            "poisson": rng.poisson(np.exp(link)),
        }[family]
        return pl.DataFrame({"y": y, "a": a, "b": b, "c": c, "d": d})

    print_header(["Family", "Terms", "In the 95% interval", "Noise term with p ≤ 0.05"])
    for family in ("normal", "binomial", "poisson"):
        rng, covered, rejected = np.random.default_rng(0), [], []
        fresh = make(rng, 20_000, family)
        for seed in range(sets):
            model = forestry.rulefit(
                "y ~ .",
                make(rng, 600, family),
                family=family.replace("normal", "gaussian"),
                force="d",
                candidates=400,
                seed=seed,
            )
            table = model.significance().drop_nulls("p_value")
            rows = table.iter_rows(named=True)
            terms = [
                pl.sql_expr(r["term"]) if r["kind"] == "rule" else pl.col(r["variable"]).clip(r["lower"], r["upper"])
                for r in rows
            ]
            matrix = fresh.select(term.cast(float).alias(str(j)) for j, term in enumerate(terms)).to_numpy()
            truth = pl.Series(
                GeneralizedLinearRegressor(family=family, alpha=0).fit(matrix, fresh["y"].to_numpy()).coef_
            )
            covered += ((table["conf_low"] <= truth) & (truth <= table["conf_high"])).to_list()
            rejected.append(table.filter(term="d")["p_value"].item() <= 0.05)
        print(f"| {family} | {len(covered)} | {np.mean(covered):.3f} | {np.mean(rejected):.3f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", forestry.ForestryWarning)
    parts = sys.argv[1:] or ["default", "others", "ranger", "rules"]
    columns = ["Response, rows x variables", "Data sets", "Noise with p ≤ 0.05", "False discovery rate", "Power"]
    if "default" in parts:
        print_header(columns)
        tables = []
        for one in DEFAULT_CASES:
            tables.append(rates(one, partial(own_test, trees=one.trees)))
            report("", one, tables[-1])
        print_header(["Kind of noise", "Tests", "p ≤ 0.05", "p ≤ 0.001", "p ≤ 0.0001"])
        for (kind,), own in pl.concat(tables).filter(pl.col("kind") != "signal").group_by("kind", maintain_order=True):
            print(
                f"| {kind} | {len(own):,} | "
                + " | ".join(f"{(own['p_value'] <= p).mean():.5f}" for p in (0.05, 0.001, 0.0001))
                + " |"
            )
    if "others" in parts or "ranger" in parts:
        print_header(columns)
    for name, (options, cases) in OTHER_TESTS.items() if "others" in parts else []:
        for one in cases:
            report(f"{name}: ", one, rates(one, partial(own_test, trees=100, **options)))
    for method, one in (("altmann", NARROW), ("janitza", WIDE)) if "ranger" in parts else []:
        report(f"ranger's {method}: ", one, rates(one, partial(ranger_test, method=method)))
    if "rules" in parts:
        rule_inference()
