"""Level, power and time of the conditional test: `python -m benchmarks.calibration conditional PART [DATA SETS]`.

The parts are level, power, further, real and peers, which needs hidimstat. In every design, x1 is tested.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import special, stats

import forestry
from benchmarks.shared.tables import print_header, print_row

Generator = np.random.Generator
Array = np.ndarray
VARIABLES = 8


class Sample(NamedTuple):
    frame: pl.DataFrame
    formula: str = "y ~ ."
    options: dict[str, Any] = {}  # noqa: RUF012


Design = Callable[[Generator, int], Sample]


def as_frame(x: Array, **columns: Any) -> pl.DataFrame:
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(x)} | columns, nan_to_null=True)


def chain(rng: Generator, rows: int, variables: int = VARIABLES) -> Array:
    """Neighbours correlate at 0.8."""
    x = rng.normal(size=(variables, rows))
    for j in range(1, variables):
        x[j] = 0.8 * x[j - 1] + 0.6 * x[j]
    return x


def linear(rng: Generator, rows: int, effect: float = 0.0, variables: int = VARIABLES) -> Sample:
    x = chain(rng, rows, variables)
    return Sample(as_frame(x, y=x[0] + x[2] + effect * x[1] + rng.normal(size=rows)))


def two_classes(rng: Generator, rows: int, effect: float = 0.0, variables: int = VARIABLES) -> Sample:
    x = rng.normal(size=(variables, rows))
    x[1] = 0.85 * x[0] + (1 - 0.85**2) ** 0.5 * x[1]
    return Sample(as_frame(x, y=rng.random(rows) < special.expit(1.5 * x[0] + effect * x[1])))


def with_proxy(rng: Generator, rows: int, cause: Callable[[Array], Array]) -> tuple[Array, Array]:
    """The predictors, of which x1 is the cause plus noise, and the cause."""
    x = rng.normal(size=(VARIABLES, rows))
    g = cause(x)
    x[1] += g
    return x, g


def proxy(cause: Callable[[Array], Array]) -> Design:
    def design(rng: Generator, rows: int) -> Sample:
        x, g = with_proxy(rng, rows, cause)
        return Sample(as_frame(x, y=g + rng.normal(size=rows)))

    return design


def square(x: Array) -> Array:
    return x[0] ** 2


def corner(x: Array) -> Array:
    return 2.0 * ((x[0] > 0) & (x[2] > -0.3))


def skewed(rng: Generator, rows: int) -> Sample:
    x = np.exp(chain(rng, rows))
    return Sample(as_frame(x, y=x[0] + x[2] + rng.normal(size=rows)))


def spread(rng: Generator, rows: int) -> Sample:
    x = rng.normal(size=(VARIABLES, rows))
    scale = 0.3 + np.abs(x[0])
    x[1] *= scale
    return Sample(as_frame(x, y=x[2] + scale * rng.normal(size=rows)))


def rare_class(rng: Generator, rows: int) -> Sample:
    x, g = with_proxy(rng, rows, corner)
    return Sample(as_frame(x, y=rng.random(rows) < special.expit(g - 3)))


def three_classes(rng: Generator, rows: int) -> Sample:
    x, g = with_proxy(rng, rows, square)
    utilities = np.array([g - 1, x[2], 0 * g]) + rng.gumbel(size=(3, rows))
    return Sample(as_frame(x, y=np.array(["a", "b", "c"])[utilities.argmax(axis=0)]))


def ordinal(rng: Generator, rows: int) -> Sample:
    x, g = with_proxy(rng, rows, square)
    return Sample(as_frame(x, y=np.digitize(g + rng.logistic(size=rows), [0, 1, 2.5])), "ordered(y) ~ .")


def survival(rng: Generator, rows: int) -> Sample:
    x, g = with_proxy(rng, rows, corner)
    times = rng.exponential(np.exp(-0.6 * g))
    ends = rng.exponential(np.exp(0.5 * x[1]))
    return Sample(as_frame(x, time=np.minimum(times, ends), y=times < ends), "Surv(time, y) ~ .")


def categories(rng: Generator, rows: int) -> Sample:
    x = rng.normal(size=(VARIABLES, rows))
    site = rng.integers(6, size=rows)
    g = x[0] * (site % 2) + site / 3
    grade = np.digitize(g + x[1], [-0.5, 0.5, 1.5, 2.5])
    labels = np.array(list("cafdbe"))
    return Sample(as_frame(x, x1=labels[grade], x2=labels[site], y=g + rng.normal(size=rows)))


def missing(rng: Generator, rows: int) -> Sample:
    x = rng.normal(size=(VARIABLES, rows))
    is_missing = rng.random(rows) < 0.3
    g = np.where(is_missing, 1 + x[2], x[0] ** 2)
    x[0, is_missing] = np.nan
    x[1] = np.where(rng.random(rows) < special.expit(g - 2), np.nan, x[1] + g)
    return Sample(as_frame(x, y=g + rng.normal(size=rows)))


def clusters(rng: Generator, rows: int, noise: float = 1.0) -> Sample:
    subject = np.arange(rows) // 5
    shared = rng.normal(size=(VARIABLES + 1, rows // 5))[:, subject]
    x = (shared[1:] + rng.normal(size=(VARIABLES, rows))) / 2**0.5
    x[1] = square(x) + shared[2] + noise * rng.normal(size=rows)
    y = square(x) + shared[0] + rng.normal(size=rows)
    return Sample(as_frame(x, y=y, subject=subject), options={"clusters": "subject"})


def weights(rng: Generator, rows: int) -> Sample:
    x, g = with_proxy(rng, rows, square)
    frame = as_frame(x, y=g + rng.normal(size=rows), weight=np.exp(0.7 * x[3]))
    return Sample(frame, options={"weights": "weight"})


def covariate(rng: Generator, rows: int) -> Sample:
    return proxy(corner)(rng, rows)._replace(formula="y ~ . | x0")


def matched_pairs(rng: Generator, rows: int) -> Sample:
    pair = np.arange(rows) // 2
    x, g = with_proxy(rng, rows, square)
    shared = rng.normal(size=rows // 2)[pair]
    x[1] += shared
    utilities = (g + rng.gumbel(size=rows)).reshape(-1, 2)
    is_case = (utilities == utilities.max(axis=1, keepdims=True)).ravel()
    return Sample(as_frame(x, y=is_case, pair=pair), "y ~ . | factor(pair)")


def u_shape(rng: Generator, rows: int, effect: float) -> Sample:
    x = chain(rng, rows)
    return Sample(as_frame(x, y=x[0] + x[2] + effect * x[1] ** 2 + rng.normal(size=rows)))


PLAIN: dict[str, Design] = {
    "linear, neighbours correlated 0.8": linear,
    "g = x0²": proxy(square),
    "g = x0 x2": proxy(lambda x: x[0] * x[2]),
    "g = 2 (x0 > 0 and x2 > -0.3)": proxy(corner),
    "g = 1.5 sin 3x0": proxy(lambda x: 1.5 * np.sin(3 * x[0])),
    "two classes; x1 correlates 0.85 with the cause": two_classes,
}
FURTHER: dict[str, Design] = {
    "linear in log-normal predictors": skewed,
    "linear, 50 variables": lambda rng, rows: linear(rng, rows, variables=50),
    "two classes, 50 variables": lambda rng, rows: two_classes(rng, rows, variables=50),
    "both spreads follow x0": spread,
    "g = 1.5 x3 (x2 > 0)": proxy(lambda x: 1.5 * x[3] * (x[2] > 0)),
    "a class of 12%, stepped g": rare_class,
    "three classes, g = x0²": three_classes,
    "ordinal, g = x0²": ordinal,
    "survival, stepped g, censoring by x1": survival,
    "x1 and a cause are categories": categories,
    "missing values in x1 and a cause": missing,
    "clusters of 5, g = x0²": clusters,
    "weights, g = x0²": weights,
    "stepped g, x0 a covariate": covariate,
    "matched pairs, g = x0²": matched_pairs,
    "g = x0 x2 x3": proxy(lambda x: x[0] * x[2] * x[3]),
    "g = 2 (x0 + x2 + x3 > 0)": proxy(lambda x: 2.0 * (x[0] + x[2] + x[3] > 0)),
    "within clusters, x1 is exactly x0²": partial(clusters, noise=0),
}
EFFECTS: dict[str, Design] = {
    "linear": lambda rng, rows: linear(rng, rows, 6 / rows**0.5),
    "two classes": lambda rng, rows: two_classes(rng, rows, 13 / rows**0.5),
    "U shape": lambda rng, rows: u_shape(rng, rows, 0.3 * (300 / rows) ** 0.5),
}
DATA_SETS = 400
REAL = {"heart": "disease", "breast_cancer": "diagnosis", "ames": "Sale_Price"}
REAL_ROWS = 1000  # at most
CAUSES = 4
TESTED = 4  # of the other variables, in each data set


def own_p_values(sample: Sample, names: list[str]) -> list[float]:
    forest = forestry.fit(sample.formula, sample.frame, trees=2, min_leaf=20, stretch=1, threads=1, **sample.options)
    return forest.significance("conditional", groups={name: [name] for name in names})["p_value"].to_list()


def own_p(sample: Sample) -> float:
    return own_p_values(sample, ["x1"])[0]


def wald_p(sample: Sample) -> float:
    """Of a linear or logistic model."""
    y = sample.frame["y"].to_numpy()
    x = np.column_stack([sample.frame.drop("y").to_numpy(), np.ones(len(y))])
    coefficients = np.linalg.lstsq(x, y.astype(float))[0]
    information = x.T @ x / (((y - x @ coefficients) ** 2).sum() / (len(y) - x.shape[1]))
    for _ in range(12 if y.dtype == bool else 0):
        means = special.expit(x @ coefficients)
        information = (x.T * means * (1 - means)) @ x
        coefficients += np.linalg.solve(information, x.T @ (y - means))
    return 2 * stats.t.sf(abs(coefficients[1]) / np.linalg.inv(information)[1, 1] ** 0.5, len(y) - x.shape[1])


def rejections(design: Design, rows: int, test: Callable[[Sample], float], count: int) -> str:
    p_values = [test(design(np.random.default_rng([rows, seed]), rows)) for seed in range(count)]
    return f"{np.mean(np.array(p_values) <= 0.05):.3f}"


def beside_wald(designs: dict[str, Design], count: int) -> None:
    print_header(["Design", "Conditional test, 300 / 2,000 rows", "Wald test"])
    for name, design in designs.items():
        sizes = (300, count), (2000, count // 2)
        cells = [" / ".join(rejections(design, rows, test, n) for rows, n in sizes) for test in (own_p, wald_p)]
        print_row([name, *cells])


def further(count: int) -> None:
    print_header(["Design", "300 rows"])
    for name, design in FURTHER.items():
        print_row([name, rejections(design, 300, own_p, count)])


def standardised(values: Array) -> Array:
    return (values - values.mean()) / (values.std() or 1)


def simulated_response(rng: Generator, causes: pl.DataFrame, kind: str) -> Array:
    """The causes explain two thirds of the variance. Each level of a category has a random effect."""
    x = []
    for cause in causes:
        if cause.dtype.is_numeric():
            x.append(standardised(cause.fill_null(cause.median()).to_numpy()))
        else:
            codes = cause.rank("dense").fill_null(0).to_numpy()
            x.append(standardised(rng.normal(size=codes.max() + 1)[codes]))
    if kind != "linear":
        x = [np.abs(x[0] - 0.3), 1.0 * (x[1] > 0), x[2], np.tanh(x[2]) * np.tanh(x[3])]
    latent = 2**0.5 * standardised(sum(map(standardised, x))) + rng.normal(size=len(causes))
    return latent > np.median(latent) if kind == "two classes" else latent


def real_predictors(count: int) -> None:
    kinds = ["linear", "curved", "two classes"]
    print_header(["Predictors", *kinds])
    for name, response in REAL.items():
        whole = forestry.datasets.load(name).drop(response)
        cells = []
        for kind in kinds:
            p_values = []
            for seed in range(count // TESTED // (4 if name == "ames" else 1)):
                rng = np.random.default_rng(seed)
                frame = whole.sample(min(len(whole), REAL_ROWS), seed=seed)
                names = rng.permutation([column.name for column in frame if column.n_unique() > 1]).tolist()
                y = simulated_response(rng, frame[names[:CAUSES]], kind)
                p_values += own_p_values(Sample(frame.with_columns(y=y)), names[CAUSES : CAUSES + TESTED])
            cells.append(f"{np.mean(np.array(p_values) <= 0.05):.3f}")
        print_row([name, *cells])


def hidimstat_p(sample: Sample, method: str) -> float:
    """Five folds of a forest of 20 trees, for x1 alone; the rest is hidimstat's default."""
    import hidimstat
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
    from sklearn.metrics import log_loss
    from sklearn.model_selection import KFold

    y = sample.frame["y"].to_numpy()
    options: dict[str, Any] = {"estimators": RandomForestRegressor(20, min_samples_leaf=5, random_state=0)}
    if y.dtype == bool:
        forest = RandomForestClassifier(20, min_samples_leaf=5, random_state=0)
        options = {"estimators": forest, "method": "predict_proba", "loss": log_loss}
    test = getattr(hidimstat, method)(cv=KFold(5), features_groups={"x1": [1]}, **options)
    test.fit_importance(sample.frame.drop("y").to_numpy(), y.astype(float))
    return float(np.ravel(test.pvalues_)[0])


def peers(count: int) -> None:
    tests = {"Conditional test": own_p, "Wald test": wald_p}
    tests |= {f"hidimstat's {method}": partial(hidimstat_p, method=method) for method in ("CFICV", "LOCOCV")}
    own_p(linear(np.random.default_rng(0), 300))  # loads the kernels
    seconds = dict.fromkeys(tests, 0.0)
    designs = PLAIN | {f"power: {name}": design for name, design in EFFECTS.items()}
    print_header(["Design, 300 rows", *tests])
    for name, design in designs.items():
        cells = []
        for title, test in tests.items():
            start = time.process_time()
            cells.append(rejections(design, 300, test, count))
            seconds[title] += time.process_time() - start
        print_row([name, *cells])
    print_row(["seconds for one variable", *(f"{total / count / len(designs):.3f}" for total in seconds.values())])


PARTS: dict[str, Callable[[int], None]] = {
    "level": partial(beside_wald, PLAIN),
    "power": partial(beside_wald, EFFECTS),
    "further": further,
    "real": real_predictors,
    "peers": peers,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", forestry.ForestryWarning)
    PARTS[sys.argv[1]](int(sys.argv[2]) if len(sys.argv) > 2 else DATA_SETS)
