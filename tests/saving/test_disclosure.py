"""What a file without rows, or a pickle, could tell of one person."""

import io
import pickle
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import pytest

import forestry
from forestry import ForestryError
from forestry.estimators import ForestRegressor
from forestry.saving import archive
from forestry.saving.archive import read_archive


@pytest.fixture
def frame(rng):
    x = rng.normal(size=(3, 300))
    return pl.DataFrame({"a": x[0], "b": x[1], "y": 3 * x[0] + x[2], "patient": np.arange(300) // 3})


def expanded(content):
    """With every member of the zip in it."""
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        return content + b"".join(
            archive.expanded(file.read(name)).read() for name in file.namelist() if ".zst" in name
        )


@pytest.mark.parametrize(
    ("options", "mend"),
    [
        ({"min_leaf": 4}, {"min_leaf": 5}),
        ({"min_leaf": 5, "split": "variance"}, {"min_leaf": 5, "replace": False}),
        ({"min_leaf": 5, "clusters": "patient"}, {"min_leaf": 13}),
    ],
)
def test_small_leaves_are_refused_with_a_mend_that_works(frame, tmp_path, options, mend):
    path = tmp_path / "model"
    advice = " and ".join(f"{name}={setting}" for name, setting in mend.items())
    for fitter in (forestry.fit, forestry.select):
        model = fitter("y ~ a + b", frame, trees=30, **options)
        with pytest.raises(ForestryError, match=f"Fit with {advice}\\. .*smallest_leaf=1"):
            model.save(path, training_rows=False)
        model.save(path, training_rows=False, smallest_leaf=1)
        fitter("y ~ a + b", frame, trees=30, **options | mend).save(path, training_rows=False)


@pytest.mark.parametrize("stretch", [0.8, 1, 3])
def test_a_file_without_rows_holds_no_training_value_and_predicts_the_same(frame, tmp_path, stretch):
    forest = forestry.fit("y ~ a + b", frame, trees=30, min_leaf=5, stretch=stretch)
    forest.save(path := tmp_path / "model", training_rows=False)
    content = expanded(path.read_bytes())
    values = frame["a", "b", "y"].to_numpy().ravel()
    assert [each for each in values if each.tobytes() in content or str(each).encode() in content] == []
    assert forestry.load(path).predict(frame).equals(forest.predict(frame))


def test_an_older_forest_that_clips_at_one_persons_response_is_refused(frame, tmp_path):
    model = forestry.fit("y ~ a + b", frame, trees=30, min_leaf=5, stretch=2)._model
    scaling = replace(model.scaling, limits=(frame["y"].min(), frame["y"].max()))
    older = forestry.Forest(replace(model, ensemble=model.ensemble.with_scaling(scaling)))
    with pytest.raises(ForestryError, match="Fit it again"):
        older.save(tmp_path / "model", training_rows=False)


@pytest.mark.parametrize(("rule", "words"), [("patient <= 0", "holds"), ("patient > 0", "leaves out")])
def test_a_rule_about_a_few_rows_is_refused(frame, tmp_path, rule, words):
    model = forestry.rulefit("y ~ .", frame, force=rule, max_terms=1)
    with pytest.raises(ForestryError, match=f"'patient' {words} only 3 rows"):
        model.save(tmp_path / "model", training_rows=False)


def test_so_is_a_covariates_level_of_a_few_rows(frame, tmp_path):
    is_rare = pl.col("patient") == 0
    frame = frame.with_columns(pl.col("y") + 100 * is_rare, rare=is_rare)
    forest = forestry.fit("y ~ a | rare", frame, trees=20, min_leaf=5)
    with pytest.raises(ForestryError, match="'rare' holds only 3 rows"):
        forest.save(tmp_path / "model", training_rows=False)


@pytest.mark.parametrize(("cut", "is_kept"), [(51, False), (60, True)])
def test_means_whose_difference_is_about_a_few_rows_are_left_out(frame, tmp_path, cut, is_kept):
    model = forestry.rulefit("y ~ .", frame, force=["patient > 50", f"patient > {cut}"], max_terms=2)
    model.save(tmp_path / "model", training_rows=False)
    assert forestry.load(tmp_path / "model").rules["inside"].is_not_null().to_list() == [is_kept] * 2


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("saved/*-rowless.forestry")), ids=lambda p: p.stem
)
def test_an_old_file_without_rows_can_be_saved_again(tmp_path, path):
    forestry.load(path).save(tmp_path / "model", training_rows=False)
    assert not pickle.loads(pickle.dumps(forestry.load(tmp_path / "model"))).holds_training_rows


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, "Enum"], ids=str)
def test_a_pickle_holds_no_unused_column_and_no_label_of_another_row(frame, dtype):
    wards = [f"A ward with the number {i % 2}" for i in range(240)] + ["Secret ward of other rows"] * 60
    names = [f"Secret name of patient {i // 3}" for i in range(300)]
    texts = {"ward": wards, "name": names}
    frame = frame.with_columns(
        pl.Series(name, labels, pl.Enum(sorted(set(labels))) if dtype == "Enum" else dtype)
        for name, labels in texts.items()
    )
    for part in (frame[:240], frame.filter(pl.col("patient") < 80)):
        selection = forestry.select("y ~ a + ward", part, trees=10)
        models = [forestry.fit("ward ~ a", part.with_columns(pl.col("ward").cast(pl.Categorical)), trees=5)]
        models += [selection, selection.forest, forestry.rulefit("y ~ a + factor(ward)", part)]
        for model in [*models, ForestRegressor(trees=5).fit(part["a", "ward"], part["y"])]:
            joblib.dump(model, file := io.BytesIO())
            for content in (pickle.dumps(model), file.getvalue()):
                assert b"Secret" not in content and b"Secret" not in expanded(content)


def test_sites_are_known_to_the_live_model_and_not_to_its_pickle(frame):
    frame = frame.with_columns(site=pl.col("patient") % 3)
    forest = forestry.fit("y ~ a", frame, trees=10)
    copy = pickle.loads(pickle.dumps(forest))
    assert copy.validate(by=frame["site"]).equals(forest.validate(by="site"))
    with pytest.raises(ForestryError, match="Pass the column itself"):
        copy.validate(by="site")


@pytest.mark.parametrize("fit", [partial(forestry.fit, trees=20, min_leaf=5), partial(forestry.rulefit, force="b")])
def test_no_limit_or_knot_is_anyones_own_value(rng, tmp_path, fit):
    a, b, z, noise = rng.normal(size=(4, 300))
    model = fit("y ~ a + b | z", {"a": a, "b": b, "z": z, "y": a + np.abs(a) + b + z**2 + noise})
    model.save(tmp_path / "model", training_rows=False)
    saved = read_archive(tmp_path / "model")
    slopes = [term for term in (saved.get("covariates") or saved["rules"])["terms"] if "fill" in term]
    limits = [term[key] for term in slopes for key in ("lower", "upper")]
    assert len(slopes) > 4 and not np.isin(limits, [a, b, z]).any()
