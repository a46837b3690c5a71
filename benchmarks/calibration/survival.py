"""Simulated studies of times to events and ordered classes: `python -m benchmarks.calibration survival [PART ...]`."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import chdtrc

import forestry
from benchmarks.shared.tables import print_header, print_row
from forestry.regression.cox import Cox
from forestry.regression.families import Outcome
from forestry.regression.matrices import ChosenColumns
from forestry.regression.ordinal import CumulativeLogit
from forestry.regression.sandwich import information
from forestry.regression.solver import fit_glm

HORIZON = 1.0
SURVIVAL = "Surv(time, status)"
LATE = "Surv(entry, time, status)"
COMPETING = "Surv(time, factor(status))"


class Design(NamedTuple):
    """`observe` makes a study of a population, which has each row's true `time` and `status`.

    The hazard depends on `x` alone. Whatever else a design depends on is `z`.
    """

    response: str
    observe: Callable[[pl.DataFrame, np.random.Generator], pl.DataFrame]
    options: tuple[tuple[str, str], ...] = ()


def population(rows: int, rng: np.random.Generator, response: str, effect: float = 0.7, confounded: bool = False):
    """`risk` is the true chance of the first cause by the horizon."""
    x, z, *others = rng.normal(size=(5, rows))
    first = 0.4 * np.exp(effect * x)
    second = 0.4 * np.exp(-effect * x) if response == COMPETING else np.zeros(rows)
    either = first + second
    columns = {
        "x": x,
        "z": 0.6 * x + 0.8 * z if confounded else z,
        **dict(zip("abc", others, strict=True)),
        "time": rng.exponential(1 / either),
        "status": np.where(rng.random(rows) < first / either, 1, 2),
        "risk": first / either * (1 - np.exp(-HORIZON * either)),
    }
    return pl.DataFrame(columns)


def censored(frame: pl.DataFrame, ends: np.ndarray | float) -> pl.DataFrame:
    times = frame["time"].to_numpy()
    return frame.with_columns(time=np.minimum(times, ends), status=frame["status"] * pl.Series(times <= ends))


def at_random(frame: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    return censored(frame, rng.exponential(2, frame.height))


def tied(frame: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    return censored(frame.with_columns(pl.col("time").ceil()), rng.integers(1, 5, frame.height))


def unequal_follow_up(frame: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    return censored(frame, 0.1 + 2 * frame["z"].rank().to_numpy() / frame.height)


def by_risk(frame: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    return censored(frame, rng.exponential(1.25 * np.exp(-0.8 * frame["x"].to_numpy())))


def case_cohort(frame: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    frame = censored(frame, 1.2).with_columns(w=pl.when(pl.col("status") > 0).then(1).otherwise(5))
    return frame.filter(pl.Series(rng.random(frame.height)) < 1 / frame["w"])


def entered_late(frame: pl.DataFrame, rng: np.random.Generator, by_z: bool = False) -> pl.DataFrame:
    entries = np.maximum(0, 0.3 + 0.5 * (frame["z"].to_numpy() if by_z else rng.normal(size=frame.height)))
    frame = censored(frame.with_columns(entry=entries), entries + rng.exponential(2, frame.height))
    return frame.filter(pl.col("entry") < pl.col("time"))


def late_and_by_risk(frame: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    entries = np.maximum(0, rng.normal(0.3, 0.5, frame.height))
    ends = entries + rng.exponential(1.25 * np.exp(-0.8 * frame["x"].to_numpy()))
    return censored(frame.with_columns(entry=entries), ends).filter(pl.col("entry") < pl.col("time"))


def in_visits(frame: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A row for each half unit of follow-up, in which `a` is measured anew."""
    frame = censored(frame, rng.uniform(0.5, 2, frame.height)).with_row_index("subject")
    frame = frame.join(pl.DataFrame({"entry": [0.0, 0.5, 1.0, 1.5]}), how="cross").filter(
        pl.col("entry") < pl.col("time")
    )
    return censored(frame, frame["entry"].to_numpy() + 0.5).with_columns(a=rng.normal(size=frame.height))


DESIGNS = {
    "random censoring": Design(SURVIVAL, at_random),
    "times in whole units": Design(SURVIVAL, tied),
    "follow-up set by `z`": Design(SURVIVAL, unequal_follow_up),
    "case-cohort": Design(SURVIVAL, case_cohort, (("weights", "w"),)),
    "late entry": Design(LATE, entered_late),
    "entry set by `z`": Design(LATE, lambda frame, rng: entered_late(frame, rng, by_z=True)),
    "a row for each visit": Design(LATE, in_visits, (("clusters", "subject"),)),
    "competing risks": Design(COMPETING, at_random),
    "competing risks, follow-up set by `z`": Design(COMPETING, unequal_follow_up),
}


def fitted(design: Design, rng: np.random.Generator, rows: int, right: str = "x + z + a + b + c", **truth):
    frame = design.observe(population(rows, rng, design.response, **truth), rng)
    return forestry.fit(f"{design.response} ~ {right}", frame, trees=100, threads=1, **dict(design.options))


def risks(model, frame: pl.DataFrame) -> np.ndarray:
    cause = 1 if "factor" in model.response else None
    return model.predict_incidence(frame, times=HORIZON, cause=cause).to_series().to_numpy()


def true_scores(risk: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
    """The AUC and the Brier score, from the true risks."""
    order = np.argsort(predicted)
    area = risk[order] @ np.cumsum(1 - risk[order]) / (risk.sum() * (1 - risk).sum())
    return area, np.mean(risk * (1 - risk) + (risk - predicted) ** 2)


def curves(sets: int = 60) -> None:
    print_header(["Design", "True risk", "Predicted, `z` low", "`z` high", "Slope of truth on prediction"])
    for name, design in DESIGNS.items():
        rng = np.random.default_rng(0)
        fresh = population(2000, rng, design.response)
        is_low = (fresh["z"] < 0).to_numpy()
        found = []
        for _ in range(sets):
            predicted = risks(fitted(design, rng, 1000), fresh)
            errors = predicted - fresh["risk"].to_numpy()
            means = fresh["risk"].mean() + np.array([0, errors[is_low].mean(), errors[~is_low].mean()])
            found.append([*means, np.polyfit(predicted, fresh["risk"], 1)[0]])
        print_row([name, *(f"{figure:.3f}" for figure in np.mean(found, axis=0))])


def intervals(sets: int = 100) -> None:
    """The truth is the same forest's figure on 4,000 fresh rows that are followed to the end."""
    metrics = ["auc", "brier", "scaled_brier"]
    print_header(["Design", *(f"{metric}, {rows}" for rows in ("out of bag", "new rows") for metric in metrics)])
    for name in ("random censoring", "times in whole units", "case-cohort", "late entry", "competing risks"):
        design = DESIGNS[name]
        rng = np.random.default_rng(1)
        fresh = population(4000, rng, design.response)
        risk = fresh["risk"].to_numpy()
        covered = []
        for _ in range(sets):
            forest = fitted(design, rng, 400)
            area, brier = true_scores(risk, risks(forest, fresh))
            truths = np.array([area, brier, 1 - brier / (risk.mean() * (1 - risk.mean()))])
            for data in (None, design.observe(population(400, rng, design.response), rng)):
                table = forest.performance(data, times=HORIZON).drop_nulls("time").head(3)
                covered.append((table["lower"].to_numpy() <= truths) & (truths <= table["upper"].to_numpy()))
        print_row([name, *(f"{share:.2f}" for share in np.reshape(covered, (sets, -1)).mean(axis=0))])


def censoring(sets: int = 400, rows: int = 1000) -> None:
    """One forest is scored on many sets of new rows."""
    metrics = ["auc", "brier", "observed_over_expected"]
    print_header(["Design", *(f"{metric}, {part}" for part in ("coverage", "width", "bias") for metric in metrics)])
    designs = {name: DESIGNS[name] for name in ("random censoring", "follow-up set by `z`")}
    designs["censoring follows risk"] = Design(SURVIVAL, by_risk)
    designs["the same, with late entry"] = Design(LATE, late_and_by_risk)
    designs["the same, with competing risks"] = Design(COMPETING, by_risk)
    for name, design in designs.items():
        rng = np.random.default_rng(4)
        forest = fitted(design, rng, rows)
        fresh = population(50_000, rng, design.response)
        risk = fresh["risk"].to_numpy()
        predicted = risks(forest, fresh)
        truths = np.array([*true_scores(risk, predicted), risk.mean() / predicted.mean()])
        found = []
        for _ in range(sets):
            table = forest.performance(design.observe(population(rows, rng, design.response), rng), times=HORIZON)
            table = table.drop_nulls("time").filter(pl.col("metric").is_in(metrics)).head(3)
            values, lower, upper = table["value", "lower", "upper"].to_numpy().T
            found.append([*((lower <= truths) & (truths <= upper)), *(upper - lower), *(values - truths)])
        print_row([name, *(f"{figure:.3f}" for figure in np.mean(found, axis=0))])


def cox_intervals(sets: int = 100) -> None:
    """For a forced indicator, so that the true coefficient is known."""
    print_header(["Design", "Coverage", "Standard error / spread of the estimates"])
    for name in ("times in whole units", "case-cohort", "a row for each visit", "competing risks"):
        design = DESIGNS[name]
        rng = np.random.default_rng(2)
        found = []
        for _ in range(sets):
            frame = design.observe(population(400, rng, design.response), rng)
            formula = f"{design.response} ~ x + z"
            model = forestry.rulefit(formula, frame, force=["x", "z > 0"], terms="linear", **dict(design.options))
            tests = model.significance().filter(kind="rule")
            first_cause = tests.sort("class") if "class" in tests.columns else tests
            found.append(first_cause["coefficient", "std_error", "p_value"].row(0))
        estimates, errors, p_values = np.array(found).T
        print_row([name, f"{(p_values > 0.05).mean():.2f}", f"{errors.mean() / estimates.std():.2f}"])


def grouped_times(sets: int = 100) -> None:
    """Constant hazards, with each event recorded at the next of four visits."""
    print_header(["Risk between visits, outside / inside", "True ratio", "Geometric mean estimate", "Coverage"])
    for hazard, ratio in [(0.1, 2), (0.1, 4), (0.4, 2), (0.4, 4)]:
        rng = np.random.default_rng(1)
        found = []
        for _ in range(sets):
            inside = 1 * (rng.random(400) < 0.5)
            times = rng.exponential(1 / (hazard * ratio**inside))
            frame = pl.DataFrame({"inside": inside, "time": np.minimum(np.ceil(times), 4), "status": times < 4})
            model = forestry.rulefit("Surv(time, status) ~ inside", frame, force=["inside"], candidates=1, threads=1)
            found.append(model.significance()["coefficient", "ratio_low", "ratio_high"].row(0))
        estimates, lows, highs = np.array(found).T
        risks = " / ".join(f"{1 - np.exp(-each):.0%}" for each in (hazard, hazard * ratio))
        coverage = ((lows < ratio) & (ratio < highs)).mean()
        print_row([risks, str(ratio), f"{np.exp(estimates.mean()):.2f}", f"{coverage:.2f}"])


def ordered_forest(rng: np.random.Generator, right: str, confounded: bool):
    frame = population(300, rng, SURVIVAL, confounded=confounded)
    grades = np.searchsorted([-1, 0, 1, 3], 1.5 * frame["x"].to_numpy() + rng.logistic(size=300))
    return forestry.fit(f"ordered(y) ~ {right}", frame.with_columns(y=grades), trees=100, threads=1)


def levels(sets: int = 200) -> None:
    """Given `x`, `z` is correlated 0.6 with it."""
    print_header(["Design", "Level: `z`", "the other three", "Power: `x`", "Level: `z` given `x`"])
    fits = {
        name: lambda rng, right, confounded, design=design: fitted(design, rng, 300, right, confounded=confounded)
        for name, design in DESIGNS.items()
    }
    for name, fit in (fits | {"ordered classes": ordered_forest}).items():
        rng = np.random.default_rng(3)
        found = []
        for _ in range(sets):
            alone = dict(fit(rng, "x + z + a + b + c", False).significance()["term", "p_value"].rows())
            given = dict(fit(rng, "z + a + b + c | x", True).significance()["term", "p_value"].rows())
            others = np.mean([alone[term] <= 0.05 for term in "abc"])
            found.append([alone["z"] <= 0.05, others, alone["x"] <= 0.05, given["z"] <= 0.05])
        print_row([name, *(f"{share:.3f}" for share in np.mean(found, axis=0))])


def changing_cohort(rng: np.random.Generator, rows: int, early: float, late: float, product: float = 0):
    """The log hazard ratio of `g` is `early` until time 0.3, and then `late`. `z` has none, and goes with `g`."""
    x, noise, a = rng.normal(size=(3, rows))
    g = rng.integers(0, 2, rows)
    steady = x + product * x * g
    first = rng.exponential(np.exp(-steady - early * g))
    times = np.where(first < 0.3, first, 0.3 + rng.exponential(np.exp(-steady - late * g)))
    frame = pl.DataFrame({"g": g, "x": x, "z": g + noise, "a": a, "time": times, "status": 1})
    return censored(frame, rng.uniform(0, 5, rows))


def graded_cohort(rng: np.random.Generator, rows: int, shift: float, spread: float):
    x, noise, a = rng.normal(size=(3, rows))
    g = rng.integers(0, 2, rows)
    latent = x + shift * g + np.exp(spread * g) * rng.logistic(size=rows)
    return pl.DataFrame({"g": g, "x": x, "z": g + noise, "a": a, "y": np.searchsorted([-2, -0.7, 0.7, 2], latent)})


def standard_p_value(frame: pl.DataFrame, others: list[str]) -> float:
    """Wald's test of `g` under proportional hazards or odds, as `coxph` and `polr` make it."""
    columns = np.vstack([np.ones(frame.height), frame.select(*others, "g").to_numpy().T])
    weights = np.ones(frame.height)
    if "y" in frame.columns:
        family = CumulativeLogit(Outcome(np.eye(5)[frame["y"].to_numpy()].T, weights))
    else:
        family = Cox(Outcome(1.0 * frame["status"].to_numpy()[None], weights, None, frame["time"].to_numpy()))
    matrix = ChosenColumns(columns, np.zeros(len(columns), int), 1)
    coefficients, link = fit_glm(family, matrix)
    return chdtrc(1, coefficients[-1] ** 2 / np.linalg.inv(information(family, matrix, link))[-1, -1])


def second_scores(sets: int = 300) -> None:
    print_header(["Effect of `g`", "Default", "Standard", "Conditional", "Standard", "Level: `a`", "`z` given `g`"])
    designs = {
        "a constant hazard ratio": (SURVIVAL, lambda rng: changing_cohort(rng, 300, 0.42, 0.42)),
        "hazards that cross": (SURVIVAL, lambda rng: changing_cohort(rng, 300, 0.7, -0.7)),
        "a constant odds ratio": ("ordered(y)", lambda rng: graded_cohort(rng, 300, 0.6, 0)),
        "rows sent to both ends": ("ordered(y)", lambda rng: graded_cohort(rng, 300, 0, 0.6)),
    }
    for name, (response, simulate) in designs.items():
        rng = np.random.default_rng(5)
        found = []
        for _ in range(sets):
            frame = simulate(rng)
            forest = forestry.fit(f"{response} ~ .", frame, trees=50, threads=1)
            alone = dict(forest.significance()["term", "p_value"].rows())
            given = dict(forest.significance("conditional")["term", "p_value"].rows())
            standard = [standard_p_value(frame, others) for others in ([], ["x", "z", "a"])]
            found.append([alone["g"], standard[0], given["g"], standard[1], alone["a"], given["z"]])
        print_row([name, *(f"{share:.3f}" for share in (np.array(found) <= 0.05).mean(axis=0))])


def changing_effects(sets: int = 100) -> None:
    print_header(["Effect of `g`", "`g` by `x`: p ≤ 0.05", "Some hazard ratio is marked"])
    designs = {"constant": (1, 1, 0), "fades": (1.8, 0, 0), "reverses": (0.7, -0.7, 0), "follows `x`": (1, 1, 0.2)}
    for name, effects in designs.items():
        rng = np.random.default_rng(6)
        found = []
        for _ in range(sets):
            frame = changing_cohort(rng, 1000, *effects)
            forest = forestry.fit(f"{SURVIVAL} ~ g + x", frame, trees=20, threads=1)
            rules = forestry.rulefit(f"{SURVIVAL} ~ g + x", frame, force=["g", "x"], terms="linear", threads=1).rules
            found.append([forest.interactions(pairs=True)["p_value"].item() <= 0.05, rules["time_varying"].any()])
        print_row([name, *(f"{share:.2f}" for share in np.mean(found, axis=0))])


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (
            curves,
            intervals,
            censoring,
            cox_intervals,
            grouped_times,
            levels,
            second_scores,
            changing_effects,
        )
    }
    for part_name in sys.argv[1:] or parts:
        parts[part_name]()
