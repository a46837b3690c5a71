"""Tables of counts: which are recognised, and that depth alone shows nothing."""

import json
import pickle
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forestry
from forestry import ForestryError, ForestryWarning
from forestry.data.counts.depth import as_frame, learn_depth
from forestry.data.counts.recognition import count_columns

R = json.loads((Path(__file__).parents[1] / "r" / "limma.json").read_text())
QUICK = {"trees": 100, "threads": 1}
GENES = [f"ENSG{j:05}" for j in range(300)]


def reads(rng, depths, level=4.0, names=GENES):
    means = np.outer(depths, np.random.default_rng(0).lognormal(level, 2, len(names)))
    return pl.DataFrame(rng.poisson(means * rng.gamma(5, 0.2, means.shape)), names, orient="row")


def study(rng, rows=60, deeper=1.0, level=4.0):
    y = np.arange(rows) % 2 == 1
    frame = reads(rng, rng.lognormal(0, 0.3, rows) * np.where(y, deeper, 1), level)
    return frame.with_columns(pl.col(GENES[7]) * pl.Series(1 + 5 * y), y=y, age=rng.integers(30, 80, rows))


def test_size_factors_are_medians_of_ratios():
    counts = np.array(R["counts"], float).T
    names = GENES[: counts.shape[1]]
    assert learn_depth(counts, names).size_factors(as_frame(counts, names)) == pytest.approx(R["sizes"], rel=1e-6)


@given(st.floats(0.2, 50), st.sampled_from([-2.0, 4.0]))
def test_a_samples_depth_does_not_change_its_values(factor, level):
    counts = reads(np.random.default_rng(1), np.ones(10), level).to_numpy().astype(float)
    table = learn_depth(counts, GENES)
    first, second = (table.normalised(as_frame(each, GENES), GENES).to_numpy() for each in (counts, factor * counts))
    assert second == pytest.approx(first, abs=1e-5)


@pytest.mark.parametrize("level", [-1.0, 4.0])
@pytest.mark.parametrize("deeper", [1.4, 5])
def test_depth_alone_is_no_discovery_and_predicts_nothing(rng, level, deeper):
    frame = study(rng, 200, deeper, level).drop(GENES[7])
    forest = forestry.fit("y ~ .", frame, **QUICK)
    assert forest.significance()["p_adjusted"].min() > 0.05
    assert forest.differences()["p_adjusted"].min() > 0.05
    assert forest.performance().filter(metric="auc")["value"].item() < 0.62
    assert "thinned at random" in str(forest.summary())
    assert (forestry.fit("y ~ .", frame, assay="raw", **QUICK).significance()["p_adjusted"] <= 0.05).sum() > 50


@pytest.mark.parametrize(
    "names", [GENES, [f"{chr(65 + j % 26)}{chr(65 + j // 26)}P{j}" for j in range(299)] + ["C1orf112"]]
)
@pytest.mark.parametrize("case", [str.lower, str.upper, str.title])
def test_clinical_columns_are_left_alone(rng, names, case):
    clinical = {"age": rng.integers(30, 80, 40), "diabetic": rng.integers(0, 2, 40), "bmi": rng.normal(25, 3, 40)}
    clinical |= {"systolic": rng.integers(110, 160, 40), "stage": rng.integers(1, 5, 40)}
    sheet = pl.DataFrame(clinical).rename(case)
    counts = reads(rng, rng.lognormal(0, 0.3, 40), names=names)
    for frame in (sheet.hstack(counts), counts.hstack(sheet), counts.hstack(sheet).cast(pl.Float64)):
        assert count_columns(frame, (), False) == names


def test_other_wide_tables_are_not_counts(rng):
    counts = reads(rng, rng.lognormal(0, 0.3, 60)).to_numpy()
    tables = {
        "genotypes": rng.binomial(2, rng.uniform(0.01, 0.5, 2000), (60, 2000)),
        "questionnaire": rng.integers(1, 8, (60, 200)),
        "sliders": rng.integers(0, 101, (60, 200)),
        "laboratory": np.ceil(rng.lognormal(rng.normal(4, 2, 80), 0.5, (60, 80))),
        "shares": counts / counts.sum(axis=1, keepdims=True),
        "per million": np.round(1e6 * counts / counts.sum(axis=1, keepdims=True)),
        "rarefied": np.array([rng.multivariate_hypergeometric(row, 5000) for row in counts]),
        "intensities": counts * rng.lognormal(size=counts.shape),
    }
    assert [name for name, table in tables.items() if count_columns(pl.DataFrame(table), (), False)] == []


def test_assay_overrides_and_a_few_named_genes_are_normalised_too(rng):
    frame = study(rng)
    assert forestry.fit(f"y ~ {GENES[7]} + age", frame, **QUICK)._training.variables.counted == [GENES[7]]
    assert forestry.fit("y ~ age", frame, **QUICK)._training.variables.counts is None
    few = frame.select("y", "age", *GENES[:20])
    assert forestry.fit("y ~ .", few, **QUICK)._training.variables.counts is None
    assert forestry.fit("y ~ .", few, assay="counts", **QUICK)._training.variables.counted == GENES[:20]
    with pytest.raises(ForestryError, match="needs predictors that are counts"):
        forestry.fit("y ~ x", frame.select("y", x=-pl.col("age")), assay="counts")


@pytest.mark.parametrize("fitter", [forestry.fit, forestry.rulefit, lambda *given: forestry.select(*given, size=3)])
@pytest.mark.parametrize("deeper", [1, 3])
def test_normalisation_is_saved_and_replayed(rng, tmp_path, fitter, deeper):
    frame, new = study(rng, deeper=deeper), study(rng)
    model = fitter("y ~ .", frame)
    expected = model.predict_proba(new).to_numpy()
    model.save(tmp_path / "bare", training_rows=False, smallest_leaf=1)
    loaded = pickle.loads(pickle.dumps(model))
    for each in (loaded, forestry.load(tmp_path / "bare")):
        assert each.predict_proba(new).to_numpy() == pytest.approx(expected)
    assert model.predict_proba(new[:1]).to_numpy() == pytest.approx(expected[:1])
    assert model.predict_proba(new.with_columns(pl.col(GENES) * 4)).to_numpy() == pytest.approx(expected, abs=1e-5)
    with pytest.warns(ForestryWarning, match="training"):
        assert loaded.performance(frame)["value"][:3].to_list() == pytest.approx(model.performance()["value"][:3])
    with pytest.raises(ForestryError, match="depth is measured from"):
        model.predict(new.select("age", *GENES[:10]))


def test_a_fold_normalises_by_its_own_training_rows(rng):
    frame = study(rng)
    rows = np.arange(30)
    in_fold = forestry.fit("y ~ .", frame, **QUICK)._training.for_fold(rows).values
    by_those_rows = forestry.fit("y ~ .", frame[rows], **QUICK)._training.variables.read(frame)
    ours, theirs = (2 ** each[GENES].to_numpy().astype(float) - 0.5 for each in (in_fold, by_those_rows))
    assert ours / ours.sum() == pytest.approx(theirs / theirs.sum(), rel=1e-4)  # but for the unit of depth


def test_rules_on_counts_are_exact_sql_given_the_size_factors(rng):
    frame = study(rng, 120)
    model = forestry.rulefit("y ~ .", frame)
    sized = frame.with_columns(model.size_factors(frame))
    expected = model.predict_proba(frame)[:, 1].to_numpy()
    query = f"SELECT {model.to_sql(probability_of=True, dialect='duckdb')} FROM sized"
    assert np.ravel(duckdb.sql(query).fetchall()) == pytest.approx(expected, abs=1e-5)
    assert sized.select(model.to_polars(probability_of=True)).to_series().to_numpy() == pytest.approx(
        expected, abs=1e-5
    )


def test_a_sample_without_reads_is_missing(rng):
    frame = study(rng).with_columns(pl.col(GENES) * (pl.int_range(60) > 0))
    training = forestry.fit("y ~ .", frame, **QUICK)._training
    assert training.values[GENES[0]].null_count() == 1
    assert "Rows with hardly any reads, whose counts are taken as missing: 1." in training.notes


def test_depth_that_follows_only_a_batch_is_not_thinned(rng):
    y = np.arange(80) < 40
    batch = np.where(rng.random(80) < np.where(y, 0.8, 0.2), "deep", "shallow")
    frame = reads(rng, np.where(batch == "deep", 10, 1), level=1).with_columns(y=y, batch=batch)
    forest = forestry.fit("y ~ . | batch", frame, **QUICK)
    assert forest._training.unthinned is None
    assert (forest.differences()["p_value"] <= 0.05).mean() < 0.08


def test_a_failed_sample_is_set_aside_and_an_empty_row_hides_no_table(rng):
    frame = study(rng)
    failed = frame.with_columns(pl.when(pl.int_range(60) == 3).then(pl.col(GENES) // 100).otherwise(pl.col(GENES)))
    with pytest.warns(ForestryWarning, match="Rows 3 have under a twentieth"):
        assert forestry.fit("y ~ .", failed, **QUICK)._training.values[GENES[0]].null_count() == 1
    empty = frame.with_columns(pl.when(pl.int_range(60) > 5).then(pl.col(GENES)))
    assert count_columns(empty, ["y"], False) == GENES


def test_clinical_columns_sorted_among_gene_symbols(rng):
    symbols = [f"{chr(65 + j % 26)}{chr(65 + j // 26)}P{j}" for j in range(300)]
    clinical = {"AGE": rng.integers(30, 80, 80), "PSA": rng.geometric(0.1, 80), "PULSE": rng.integers(60, 90, 80)}
    frame = reads(rng, rng.lognormal(0, 0.4, 80), names=symbols).with_columns(
        **clinical, diabetic=rng.integers(0, 2, 80)
    )
    assert count_columns(frame[:, sorted(frame.columns, key=str.upper)], (), False) == sorted(symbols)
