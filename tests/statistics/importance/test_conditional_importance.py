"""The cells of conditional importance, against slow versions."""

import itertools

import numpy as np
import polars as pl
import pytest
from helpers import noise, slow_goes_right, value
from scipy import stats

import forestry
from forestry.engine.anatomy import unit_uses
from forestry.statistics.importance.conditional.cells import bin_rows, shuffle_within_cells
from forestry.statistics.importance.conditional.relations import find_related


def groups(keys):
    """The same for any two labellings of one partition."""
    seen = {}
    return [seen.setdefault(key, len(seen)) for key in keys]


@pytest.mark.parametrize(("min_leaf", "more"), [(25, 0), (1, 0), (3, 30)], ids=["by bits", "by rows", "many variables"])
def test_bins_relations_and_donors(rng, min_leaf, more):
    frame = noise(rng, 1000, "number").with_columns(
        **{f"x{j}": (pl.col("continuous") + rng.normal(size=1000)).round() for j in range(more)},
        proxy=pl.col("continuous") + rng.normal(size=1000),
        long=pl.Series([f"v{i}" for i in rng.integers(0, 45, 1000)]),
    )
    ensemble = forestry.fit("y ~ .", frame, trees=3, min_leaf=min_leaf, sample_share=0.6)._model.ensemble
    trees, visits = ensemble.trees, ensemble.visits(ensemble.trees)
    uses = unit_uses(trees, trees.splits[:, 0])
    binned = bin_rows(trees, ensemble.recipe.predictors, uses, visits.starts, visits.rows)
    related = find_related(binned)
    donors = shuffle_within_cells(binned, related, visits, trees.seeds)
    assert related.any()
    for tree in range(3):
        span, own_uses = slice(*visits.starts[tree : tree + 2]), np.flatnonzero(uses.trees == tree)
        rows, bins = visits.rows[span], []
        for slot, use in enumerate(own_uses):
            tests, codes = trees.splits[uses.of_split == use, 1].tolist(), ensemble.codes[uses.units[use], rows]
            bins.append(groups(tuple(slow_goes_right(trees, tree, test, code) for test in tests) for code in codes))
            assert groups(binned.bins[slot, span]) == bins[-1]
        for one, other in itertools.permutations(range(len(bins)), 2):
            table = stats.contingency.crosstab(bins[one], bins[other]).count
            p_value = stats.chi2_contingency(table, correction=False).pvalue
            assert related[own_uses[one], other] == (p_value < 0.05) or abs(p_value - 0.05) < 0.003
        for slot, use in enumerate(own_uses):
            others, dealt = np.flatnonzero(related[use]), donors.rows[slot, span]
            cells = {row: tuple(bins[other][i] for other in others) for i, row in enumerate(rows)}
            assert sorted(dealt) == sorted(rows) and [cells[row] for row in dealt] == list(cells.values())
            distinct = len(set(cells.values()))
            assert donors.could_move[use] == (len(set(zip(cells.values(), bins[slot], strict=True))) > distinct)
            # A random permutation of a cell leaves one row in place on average.
            assert (dealt == rows).sum() == pytest.approx(distinct, abs=4 * distinct**0.5 + 1)


def test_a_predictor_that_is_related_to_no_other_keeps_its_importance(rng):
    frame = noise(rng, 2000, "number").with_columns(y=pl.col("y") + pl.col("binary") + pl.col("continuous"))
    table = forestry.fit("y ~ .", frame, trees=50).compare_importance(["permutation", "conditional"]).table.head(2)
    assert table["conditional"].to_list() == pytest.approx(table["permutation"].to_list(), rel=0.15)


@pytest.mark.filterwarnings("ignore:In most of their trees")
def test_conditional_importance_exposes_a_proxy(rng):
    age = rng.integers(5, 12, 200)
    frame = pl.DataFrame({"age": age, "shoe": age + rng.normal(0, 0.7, 200), "native": rng.integers(0, 2, 200)})
    forest = forestry.fit("y ~ .", frame.with_columns(y=4 * age + 6 * frame["native"] + rng.normal(size=200)))
    assert value(forest.importance(), "shoe") > 0.5 * value(forest.importance(), "native")
    assert value(forest.importance("conditional"), "shoe") < 0.2 * value(forest.importance("conditional"), "native")
