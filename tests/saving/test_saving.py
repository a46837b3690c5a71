import pickle
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import forestry
from forestry import ForestryError
from forestry.saving import archive

FIXTURES = Path(__file__).parents[1] / "saved"


def clinic():
    """A frame with every kind of column. The fixtures were fitted to it, so it must not change."""
    row = pl.int_range(120)
    return forestry.datasets.load("heart")[:120].with_columns(
        day=(row * 7 % 50).cast(pl.Date),
        site=pl.format("s{}", row * 11 % 40),
        subject=row // 2,
        w=row % 3 + 1,
        st_slope=pl.col("st_slope").cast(pl.Enum(["upsloping", "flat", "downsloping"])),
    )


ROLES = {"weights": "w", "clusters": "subject"}
MODELS = {
    "forest": lambda d: forestry.fit(
        "disease ~ . + log(age) + ordered(st_slope)", d, trees=20, balance={"absent": 1, "present": 2}, **ROLES
    ),
    "survival": lambda d: forestry.fit(
        "Surv(age, disease == 'present') ~ .", d, trees=20, split="logrank", screen="enriched"
    ),
    "rules": lambda d: forestry.rulefit("chest_pain ~ .", d, force=["age", "rest_bp > 130", "sex"], **ROLES),
    "forest_rules": lambda d: forestry.fit("max_heart_rate ~ .", d, trees=20).rulefit(),
    "adjusted": lambda d: forestry.fit("disease ~ . | age + factor(sex)", d, trees=20),
    "causes": lambda d: forestry.fit("Surv(age, factor(st_slope)) ~ .", d, trees=20),
    "blended": lambda d: forestry.fit("ordered(vessels) ~ .", d, trees=20),
    "selection": lambda d: forestry.select("disease ~ .", d, method="boruta", trees=20),
}


def results(model):
    if isinstance(model, forestry.Selection):
        return [model.table, model.history, model.validate(resamples=2), model.forest.predict_proba(clinic())]
    summary = model.summary()
    return [model.predict(clinic()).to_frame(), summary.performance, summary.importance, summary.rules]


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_or_unpickled_model_gives_identical_results(tmp_path, name):
    model = MODELS[name](clinic())
    model.save(tmp_path / "model")
    expected = results(model)
    for copy in (forestry.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert all(one.equals(other) for one, other in zip(results(copy), expected, strict=True))
        assert str(copy) == str(model)


@pytest.mark.parametrize("name", MODELS)
def test_a_file_without_rows_only_predicts(tmp_path, name):
    model = MODELS[name](clinic())
    model.save(tmp_path / "model", training_rows=False, smallest_leaf=1)
    loaded = forestry.load(tmp_path / "model")
    assert loaded.predict(clinic()).equals(getattr(model, "forest", model).predict(clinic()))
    assert model.holds_training_rows and not loaded.holds_training_rows
    with zipfile.ZipFile(tmp_path / "model") as file:
        assert b"training" not in file.read("model.json")
        lengths = [len(np.load(archive.expanded(file.read(name)))) for name in file.namelist() if ".npy" in name]
        assert lengths and 120 not in lengths
    for call in (lambda: loaded.importance(), loaded.predict):
        with pytest.raises(ForestryError, match="training_rows=False"):
            call()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.forestry")), ids=lambda path: path.stem)
def test_files_of_every_format_still_open(path):
    model, expected = forestry.load(path), pl.read_parquet(path.with_suffix(".parquet"))
    predictor = getattr(model, "forest", model)
    assert predictor.predict(clinic()).to_list() == pytest.approx(expected["new"].to_list())
    if "held_out" in expected.columns:  # which needs each tree's sample to come back from its seed
        assert model.predict().to_list() == pytest.approx(expected["held_out"].to_list())
    if model.holds_training_rows:
        assert len(model.summary().importance) > 10


def test_every_format_has_fixtures():
    for number in range(1, archive.FORMAT + 1):
        assert (FIXTURES / f"{number}-forest.forestry").exists()


def test_damaged_files_are_refused(tmp_path, heart_forest, monkeypatch):
    heart_forest.save(path := tmp_path / "model")
    whole = path.read_bytes()
    for content in (b"", whole[:-100], whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:], pickle.dumps(1)):
        path.write_bytes(content)
        with pytest.raises(ForestryError, match="damaged"):
            forestry.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", 99)
        heart_forest.save(path)
    with pytest.raises(ForestryError, match="newer forestry"):
        forestry.load(path)
    with pytest.raises(ForestryError, match="Cannot read"):
        forestry.load(tmp_path / "absent")


@pytest.mark.parametrize(
    ("column", "number"), [(0, 13), (0, -1), (1, 4 * 10**6 + 2), (1, 4 * 10**6 + 3), (2, 0), (3, 10**6), (3, -(10**6))]
)
def test_trees_are_checked_before_a_kernel_sees_them(tmp_path, heart_forest, column, number):
    bad_split, bad_class = heart_forest._document(True), heart_forest._document(True)
    bad_split["trees"]["splits"] = splits = bad_split["trees"]["splits"].copy()
    splits[0, column] = number
    bad_class["training"]["response"]["values"] = bad_class["training"]["response"]["values"] + 1
    for record in (bad_split, bad_class):
        archive.write_archive(tmp_path / "model", record)
        with pytest.raises(ForestryError, match="inconsistent"):
            forestry.load(tmp_path / "model")


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, heart_forest, monkeypatch):
    (path := tmp_path / "model").write_text("old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(ForestryError, match="No space"):
        heart_forest.save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_an_older_files_ratios_become_those_that_their_labels_name(tmp_path, monkeypatch, heart):
    model = forestry.rulefit("disease ~ age", heart, force="age")
    document = model._document(training_rows=False)
    document["table"] = document["table"].with_columns(odds_ratio=pl.col("coefficient").exp())
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", 3)
        archive.write_archive(tmp_path / "model", document)
    assert forestry.load(tmp_path / "model").rules["odds_ratio"].equals(model.rules["odds_ratio"])


if __name__ == "__main__":  # writes the fixtures that the current format lacks
    for name, make in [*MODELS.items(), ("rowless", MODELS["forest"]), ("rowless_blended", MODELS["causes"])]:
        model, path = make(clinic()), FIXTURES / f"{archive.FORMAT}-{name}.forestry"
        if path.exists():
            continue
        model.save(path, training_rows="rowless" not in name, smallest_leaf=1)
        expected = {"new": getattr(model, "forest", model).predict(clinic())}
        expected |= {} if "rowless" in name or name == "selection" else {"held_out": model.predict()}
        pl.DataFrame(expected).write_parquet(path.with_suffix(".parquet"))
