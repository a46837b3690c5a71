"""Classes in order."""

import numpy as np
import polars as pl
import pytest
from helpers import value

import forestry
from forestry import ForestryError

GRADES = ["none", "mild", "moderate", "severe"]


def graded(rng, rows, classes, effect=1.0):
    x = rng.normal(size=(5, rows))
    latent = effect * x[0] + rng.logistic(size=rows)
    grades = np.searchsorted(np.quantile(latent, np.arange(1, classes) / classes), latent)
    return pl.DataFrame({"y": grades, **dict(zip("abcde", x, strict=True))})


def ranked_score(model, frame):
    observed = frame["y"].to_numpy()[:, None] <= np.arange(len(model.classes) - 1)
    return ((model.predict_proba(frame).to_numpy().cumsum(axis=1)[:, :-1] - observed) ** 2).mean()


def test_the_order_improves_the_ranked_probability_score(rng):
    frame = graded(rng, 6000, 12).with_columns(**dict(zip("fghijklmno", rng.normal(size=(10, 6000)), strict=True)))
    scores = [
        [
            ranked_score(forestry.fit(f"{kind}(y) ~ .", frame[start : start + 200]), frame[2000:])
            for kind in ("ordered", "factor")
        ]
        for start in range(0, 1200, 200)
    ]
    ordinal, multinomial = np.mean(scores, axis=0)
    assert ordinal < 0.99 * multinomial


def test_the_scores_and_importance_are_of_ranked_probabilities(rng):
    frame = graded(rng, 600, 4)
    forest = forestry.fit("ordered(y) ~ .", frame[:300], trees=50)
    assert value(forest.performance(frame[300:]), "rps") == pytest.approx(ranked_score(forest, frame[300:]))
    assert forest.predict_proba().sum_horizontal().to_numpy() == pytest.approx(1)
    assert forest.importance()["term"][0] == "a"


def test_the_order_gives_the_test_power(rng):
    frames = [graded(rng, 200, 20, effect=0.4) for _ in range(8)]
    ordinal, multinomial = (
        [value(forestry.fit(f"{kind}(y) ~ .", frame, trees=10).significance(), "a", "p_value") for frame in frames]
        for kind in ("ordered", "factor")
    )
    assert np.median(ordinal) < np.median(multinomial) / 5


def test_labels_take_their_order_from_an_enum(rng, tmp_path):
    frame = graded(rng, 200, 4)
    text = frame.with_columns(pl.col("y").replace_strict(range(4), GRADES))
    with pytest.raises(ForestryError, match="order is unknown"):
        forestry.fit("ordered(y) ~ .", text)
    forestry.fit("ordered(y) ~ .", text.cast({"y": pl.Enum(GRADES)}), trees=20).save(tmp_path / "model")
    probabilities = forestry.load(tmp_path / "model").predict_proba()
    assert probabilities.columns == GRADES
    assert probabilities.rows() == forestry.fit("ordered(y) ~ .", frame, trees=20).predict_proba().rows()
