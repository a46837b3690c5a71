"""Coverage of effects, their curves and treatment effects, and false modifiers and subgroups.

`python -m benchmarks.calibration effects PART [SETS]`, where PART is effects, treatment or grf. The last needs R's grf.
"""

import itertools
import sys
import time
import warnings

import numpy as np
import polars as pl
from scipy.special import expit

import forestry
from benchmarks.shared.tables import print_header, print_row
from benchmarks.shared.timing import run_r

# What the first variables, which are (variables, rows), add to both sides.
CONFOUNDING = {
    "linear": lambda x: x[:6].sum(axis=0) / 3,
    "curved": lambda x: (x[0] ** 2 - 1) / 2 + np.sin(2 * x[1]) / 2,
    "product": lambda x: x[0] * x[1] * 0.6 + x[2] / 2,
    "none": lambda x: x[:6].sum(axis=0) / 3,
}
SHAPES = {
    "straight": lambda z: 0.4 * z,
    "bent": lambda z: 0.7 * np.maximum(z, 0),
    "wavy": lambda z: 0.6 * np.sin(1.5 * z),
}
FORMULAS = {"number": "y", "two classes": "y", "counts": "y", "survival": "Surv(time, y)"}
ROWS = 200, 1000, 5000


def outcome(kind: str, link: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    if kind == "number":
        return {"y": link + rng.normal(size=len(link))}
    if kind == "two classes":
        return {"y": rng.random(len(link)) < expit(link - 0.5)}
    if kind == "counts":
        years = rng.uniform(0.5, 2, len(link))
        return {"y": rng.poisson(years * np.exp(link / 2)), "years": years}
    times, ends = rng.exponential(np.exp(-link)), rng.exponential(2, len(link))
    return {"time": np.minimum(times, ends), "y": times < ends}


def formula(kind: str, right: str) -> str:
    return f"{FORMULAS[kind]} ~ {right}" + " + offset(log(years))" * (kind == "counts")


def covers(table: pl.DataFrame, truth: np.ndarray | float) -> float:
    return float(np.mean((table["lower"].to_numpy() <= truth) & (truth <= table["upper"].to_numpy())))


def usual_errors(kind: str, frame: pl.DataFrame) -> np.ndarray:
    """Of the slope of z and the effect of arm, by a GLM or Cox model with slopes alone."""
    import statsmodels.api as sm

    x = frame.select("z", pl.col("arm").cast(float), "^column.*$").to_numpy()
    y = frame["y"].cast(float).to_numpy()
    if kind == "survival":
        return sm.PHReg(frame["time"].to_numpy(), x, y).fit().bse[:2]
    family = {"number": sm.families.Gaussian, "two classes": sm.families.Binomial, "counts": sm.families.Poisson}[kind]
    exposure = frame["years"].to_numpy() if kind == "counts" else None
    return sm.GLM(y, sm.add_constant(x), family(), exposure=exposure).fit().bse[1:3]


def one_effect(kind: str, confounding: str, shape: str, rows: int, rng: np.random.Generator) -> list[float]:
    x = rng.normal(size=(6, rows))
    shared = CONFOUNDING[confounding](x)
    z = shared / 2 + rng.normal(size=rows)
    arm = rng.random(rows) < expit(shared)
    frame = pl.DataFrame(x.T).with_columns(z=z, arm=arm, **outcome(kind, shared + SHAPES[shape](z) + arm / 2, rng))
    forest = forestry.fit(formula(kind, "."), frame, trees=1, regression_weight=0, threads=1)
    table = forest._effects.table("others", 0.95, [6, 7])
    curve = forest.effect_curve("z")
    if kind != "number":
        table, curve = (each.with_columns(pl.col("estimate", "lower", "upper").log()) for each in (table, curve))
    scale = 0.5 if kind == "counts" else 1
    upper, lower = map(float, table["contrast"][0].split(" vs "))
    along = SHAPES[shape](curve["z"].to_numpy()) * scale
    is_reference = (curve["lower"] == curve["upper"]).to_numpy()
    found = [
        covers(table[0], (SHAPES[shape](upper) - SHAPES[shape](lower)) * scale),
        covers(table[1], 0.5 * scale),
        covers(curve.filter(~is_reference), along[~is_reference] - along[is_reference]),
    ]
    if (confounding, shape) != ("linear", "straight"):
        return [*found, np.nan, np.nan]
    return [
        *found,
        *(table["upper"] - table["lower"]).to_numpy() / (3.92 * usual_errors(kind, frame) * [upper - lower, 1]),
    ]


def effects(sets: int) -> None:
    print_header(["Response", "Confounding, shape", "Rows", "Number", "Level", "Curve", "Width: number", "level"])
    designs = zip(CONFOUNDING, SHAPES, strict=False)
    for (confounding, shape), kind, rows in itertools.product(designs, FORMULAS, ROWS):
        count = sets if rows < max(ROWS) else sets // 3
        found = np.mean([one_effect(kind, confounding, shape, rows, np.random.default_rng(s)) for s in range(count)], 0)
        print_row([kind, f"{confounding}, {shape}", f"{rows:,}", *("" if np.isnan(f) else f"{f:.3f}" for f in found)])


def trial(
    kind: str, confounding: str, rows: int, modifier: float, rng: np.random.Generator
) -> tuple[pl.DataFrame, float]:
    """With the true average difference. For survival it is in the risk by time 1."""

    def links(x: np.ndarray) -> np.ndarray:
        return CONFOUNDING[confounding](x) + np.array([0 * x[7], 0.5 + modifier * x[7]])

    means = {"two classes": lambda link: expit(link - 0.5), "counts": lambda link: np.exp(link / 2)}
    means["survival"] = lambda link: 1 - np.exp(-np.exp(link))
    truth = np.diff(means.get(kind, np.array)(links(POPULATION)).mean(axis=1))[0]
    x = rng.normal(size=(8, rows))
    arm = rng.random(rows) < expit(CONFOUNDING[confounding](x) * (confounding != "none"))
    return pl.DataFrame(x.T).with_columns(arm=arm, **outcome(kind, np.where(arm, *links(x)[::-1]), rng)), truth


POPULATION = np.random.default_rng(0).normal(size=(8, 200_000))


def treated(kind: str, frame: pl.DataFrame, threads: int = 1) -> forestry.TreatmentEffect:
    return forestry.treatment_effect(
        formula(kind, "arm | ."), frame, time=1 if kind == "survival" else None, threads=threads
    )


def one_treatment(kind: str, confounding: str, rows: int, rng: np.random.Generator) -> list[float]:
    frame, truth = trial(kind, confounding, rows, 0, rng)
    try:
        found = treated(kind, frame)
    except forestry.ForestryError:
        return [np.nan] * 5 + [1]
    difference = found.average[0]
    scores = [covers(difference, truth), difference["estimate"][0] - truth]
    if kind != "number":  # the difference then varies with the risk
        return [*scores, np.nan, np.nan, np.nan, 0]
    width = (difference["upper"] - difference["lower"])[0] / (
        3.92 * usual_errors(kind, frame.rename({"column_7": "z"}))[1]
    )
    return [*scores, width, found.modifiers["p_adjusted"].min() <= 0.05, len(found.rules) > 0, 0]


def treatment(sets: int) -> None:
    print_header(["Response", "Confounding", "Rows", "Coverage", "Bias", "Width", "Modifier", "Subgroup", "Refused"])
    for kind, confounding, rows in itertools.product(FORMULAS, CONFOUNDING, ROWS):
        count = sets if rows < max(ROWS) else sets // 3
        found = np.nanmean([one_treatment(kind, confounding, rows, np.random.default_rng(s)) for s in range(count)], 0)
        print_row([kind, confounding, f"{rows:,}", *("" if np.isnan(f) else f"{f:.3f}" for f in found)])


GRF = """x <- as.matrix(d[1:8])
seconds <- timed(forest <- grf::causal_forest(x, d$y, d$arm, num.threads = 1))
average <- grf::average_treatment_effect(forest)
slopes <- grf::best_linear_projection(forest, x)[-1, 4]
cat("\\n", average, grf::test_calibration(forest)[2, 4], p.adjust(slopes, "BH")[8], seconds)"""


def beside_grf(sets: int) -> None:
    titles = ["Bias", "grf", "Coverage", "grf", "Modifier named", "grf", "grf's overall test", "Seconds", "grf"]
    print_header(["Confounding", *titles])
    for confounding in CONFOUNDING:
        found = []
        for seed in range(sets):
            frame, truth = trial("number", confounding, 1000, 0.25, np.random.default_rng(seed))
            start = time.process_time()
            ours = treated("number", frame)
            average, named = ours.average[0], ours.modifiers.filter(term="column_7")["p_adjusted"][0]
            seconds = time.process_time() - start
            estimate, error, overall, by_name, its_seconds = run_r(GRF, frame.cast({"arm": pl.Int8}))
            biases = average["estimate"][0] - truth, estimate - truth
            coverages = covers(average, truth), abs(estimate - truth) <= 1.96 * error
            found.append([*biases, *coverages, named <= 0.05, by_name <= 0.05, overall <= 0.05, seconds, its_seconds])
        print_row([confounding, *(f"{each:.3f}" for each in np.mean(found, axis=0))])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"effects": effects, "treatment": treatment, "grf": beside_grf}
    parts[sys.argv[1]](int(sys.argv[2]) if len(sys.argv) > 2 else 300)
