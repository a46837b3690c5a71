"""The four published simulations, each claim checked: `python -m benchmarks.calibration published [data sets]`."""

import sys
import warnings
from collections.abc import Iterator

import numpy as np
import polars as pl

import forestry
from benchmarks.shared.tables import print_header

Claim = tuple[str, np.ndarray, bool]  # in words, the figures, and whether it holds


def scores(forest: forestry.Forest, measure: str) -> np.ndarray:
    by_term = dict(forest.importance(measure)["term", "importance"].iter_rows())
    return np.array([by_term[name] for name in forest._training.names])


def strobl_2007(rng: np.random.Generator, sets: int) -> Iterator[Claim]:
    """A normal variable, and factors of 2, 4, 10 and 20 levels."""

    def forest(effect: float, **options) -> forestry.Forest:
        factors = {f"f{levels}": rng.integers(0, levels, 120) for levels in (2, 4, 10, 20)}
        y = rng.random(120) < 0.5 + effect * (2 * factors["f2"] - 1)
        frame = pl.DataFrame(
            {"y": y, "x": rng.normal(size=120)} | {name: [f"v{i}" for i in f] for name, f in factors.items()}
        )
        return forestry.fit("y ~ .", frame, trees=50, seed=int(rng.integers(2**32)), **options)

    roots = np.mean([scores(forest(0, mtry=5, max_depth=1), "splits") for _ in range(4 * sets)], axis=0)
    yield (
        "On noise, unbiased trees choose each variable a fifth of the time",
        roots,
        bool(np.abs(roots - 0.2).max() < 0.05),
    )
    noise = [forest(0, split="gini") for _ in range(sets)]
    gini, permutation, corrected = (
        np.array([scores(f, m) for f in noise]) for m in ("impurity", "permutation", "corrected_impurity")
    )
    yield (
        "Under CART, Gini importance grows with the levels",
        gini.mean(axis=0),
        bool((np.diff(gini.mean(axis=0)[1:]) > 0).all()),
    )
    for name, values in (("Permutation", permutation), ("Corrected impurity", corrected)):
        z = values.mean(axis=0) / values.std(axis=0) * np.sqrt(sets)
        yield f"{name} importance is centred on 0 (z)", z, bool(np.abs(z).max() < 3.5)
    weak = np.mean([scores(forest(0.1, split="gini"), "impurity") for _ in range(sets)], axis=0)
    yield "Gini importance puts 20 noise levels above the informative binary", weak, bool(weak[4] > weak[1])
    firsts = np.array(
        [
            [
                np.mean([scores(forest(effect, **options), "permutation").argmax() == 1 for _ in range(sets)])
                for effect in (0.1, 0.2)
            ]
            for options in ({"split": "gini"}, {"min_leaf": 7})
        ]
    )
    yield (
        "Unbiased trees rank it first more often (CART at 0.1 and 0.2, then unbiased)",
        firsts.ravel(),
        bool(firsts[1].sum() > firsts[0].sum()),
    )


def strobl_2008(rng: np.random.Generator, sets: int) -> Iterator[Claim]:
    """x1 to x4 correlate at 0.9; the coefficients are 5, 5, 2, 0, -5, -5, -2 and then 0."""
    results = []
    for _ in range(sets // 4):
        x = rng.normal(size=(100, 12))
        x[:, :4] = 0.9**0.5 * rng.normal(size=(100, 1)) + 0.1**0.5 * x[:, :4]
        frame = pl.DataFrame(x).with_columns(y=x[:, :7] @ [5, 5, 2, 0, -5, -5, -2] + 0.5 * rng.normal(size=100))
        forest = forestry.fit("y ~ .", frame, mtry=3, min_leaf=5, sample_share=0.632)
        results.append([scores(forest, measure)[:7] for measure in ("permutation", "conditional")])
    marginal, conditional = np.mean(results, axis=0)
    yield "Permutation ranks the useless x4 above x5 and x6", marginal, bool(marginal[3] > marginal[4:6].max())
    before, after = (own[3] / own[4:6].mean() for own in (marginal, conditional))
    yield "Conditional more than halves its standing, but not to 0", conditional, bool(0 < after < before / 2)


def janitza_2013(rng: np.random.Generator, sets: int) -> Iterator[Claim]:
    """How well importance separates 15 shifted variables from 50 others, as an AUC."""

    def separations(share: float) -> np.ndarray:
        y = np.arange(500) < share * 500
        frame = pl.DataFrame(
            rng.normal(size=(500, 65)) + np.outer(y, np.repeat([1, 0.75, 0.5, 0], [5, 5, 5, 50]))
        ).with_columns(y=y)
        votes, shares = (forestry.fit("y ~ .", frame, mtry=5, min_leaf=5, votes=votes) for votes in (True, False))
        found = scores(votes, "permutation"), scores(shares, "auc"), scores(shares, "permutation")
        return np.array([(np.sign(s[:15, None] - s[15:]).mean() + 1) / 2 for s in found])

    even, rare = (np.mean([separations(share) for _ in range(sets // 10)], axis=0) for share in (0.5, 0.02))
    yield "With even classes, error rate, AUC and the default (Brier) agree", even, bool(even.min() > 0.97)
    yield (
        "At 2%, the error rate loses its power and the others keep it",
        rare,
        bool(rare[1:].min() > max(0.75, rare[0] + 0.05)),
    )


def allele_frequency(rng: np.random.Generator, sets: int) -> Iterator[Claim]:
    """Noise SNPs with minor allele frequencies of 0.05, 0.1, 0.25 and 0.5."""
    results = []
    for _ in range(sets // 10):
        frame = pl.DataFrame(rng.binomial(2, np.repeat([0.05, 0.1, 0.25, 0.5], 50), (300, 200))).with_columns(
            y=rng.random(300) < 0.5
        )
        forest = forestry.fit("y ~ .", frame, split="gini", mtry=14, trees=200)
        results.append([scores(forest, m).reshape(4, 50) for m in ("impurity", "permutation", "corrected_impurity")])
    gini, permutation, corrected = np.concatenate(results, axis=2)
    yield "Gini importance rises with the frequency", gini.mean(axis=1), bool((np.diff(gini.mean(axis=1)) > 0).all())
    for name, values in (("Permutation", permutation), ("Corrected impurity", corrected)):
        z = values.mean(axis=1) / values.std(axis=1) * np.sqrt(values.shape[1])
        yield f"{name} importance is centred on 0 (z)", z, bool(np.abs(z).max() < 3.5)


SIMULATIONS = strobl_2007, strobl_2008, janitza_2013, allele_frequency

if __name__ == "__main__":
    warnings.simplefilter("ignore", forestry.ForestryWarning)
    print_header(["Design", "Claim", "Figures", "Holds"])
    for simulation in SIMULATIONS:
        for words, figures, holds in simulation(np.random.default_rng(0), int(sys.argv[1]) if sys.argv[1:] else 2_000):
            shown = ", ".join(f"{figure:.2f}" for figure in figures)
            print(f"| {simulation.__name__} | {words} | {shown} | {'yes' if holds else 'NO'} |", flush=True)
