"""Copies of a row are one unit; ties by chance are not."""

import numpy as np
import polars as pl
import pytest
from helpers import noise, value

import forestry
from forestry import ForestryError, ForestryWarning

COLUMNS = {
    "one measurement": lambda rng: rng.normal(size=(200, 1)),
    "three rounded": lambda rng: rng.normal(size=(200, 3)).round(1),
    "binary": lambda rng: rng.integers(0, 2, (200, 14)),
    "categories": lambda rng: np.array(list("abcd"))[rng.integers(0, 4, (200, 8))],
    "wide": lambda rng: rng.binomial(2, 0.2, (200, 300)),
}
COPYING = {
    "oversampled": lambda rng: np.concatenate([np.arange(200), np.tile(np.arange(20), 9)]),
    "bootstrap": lambda rng: rng.integers(200, size=200),
    "join": lambda rng: np.repeat(np.arange(200), 2),
}


def design(frame, **options):
    return forestry.fit("y ~ .", frame, trees=1, **options)._training.design


def oversampled(rng):
    return noise(rng, 200).with_columns(y=np.arange(200) < 20)[COPYING["oversampled"](rng)]


def test_oversampled_noise_is_at_chance(rng):
    summaries = [forestry.fit("y ~ .", oversampled(rng), trees=100).summary() for _ in range(10)]
    assert np.mean([value(summary.performance, "auc") for summary in summaries]) == pytest.approx(0.5, abs=0.1)
    # At a level of 0.05, chance gives two such sets in one run of eleven, and three in one of ninety.
    assert sum((summary.importance["p_adjusted"] <= 0.05).any() for summary in summaries) <= 2
    assert sum(len(summary.rules) > 0 for summary in summaries) <= 3
    assert "copies of another: 180, of 20 originals" in " ".join(str(summaries[0]).split())


@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize("copying", COPYING)
def test_copies_are_found(rng, columns, copying):
    frame = pl.DataFrame(COLUMNS[columns](rng)).with_columns(y=np.arange(200) < 20)
    assert not design(frame).is_clustered
    rows = COPYING[copying](rng)
    assert design(frame[rows]).unit_count == pytest.approx(frame[rows].n_unique(), rel=0.03)


@pytest.mark.parametrize(
    "labels", [np.arange(380), np.arange(380) * 7.0, np.arange(380).astype("datetime64[D]")], ids=lambda x: str(x.dtype)
)
def test_an_identifier_neither_hides_copies_nor_gives_them_away(rng, labels, tmp_path):
    with pytest.warns(ForestryWarning, match="'id' only counts the rows"):
        forest = forestry.fit("y ~ .", oversampled(rng).with_columns(id=labels), trees=50)
    forest.save(tmp_path / "forest")
    for model in (forest, forestry.load(tmp_path / "forest")):
        assert model._training.design.unit_count == 200
        assert value(model.importance("corrected_impurity"), "id") == 0
        assert value(model.performance(), "auc") < 0.75


def test_copies_join_the_clusters_given(rng):
    frame = noise(rng, 100).with_columns(subject=np.arange(100) // 2)
    enrolled_twice = pl.concat([frame, frame[:10].with_columns(pl.col("subject") + 50)])
    assert design(enrolled_twice, clusters="subject").unit_count == 50
    with pytest.raises(ForestryError, match="join the clusters into 1"):
        design(pl.concat([frame] * 6), clusters=np.arange(600) // 100)


def test_ties_by_chance_are_no_copies(rng):
    party = rng.integers(0, 2, 400)
    mood = rng.normal(size=(1000, 1))
    group = rng.integers(0, 30, 600)
    exposed = rng.random(400) < 0.7
    frames = {
        "few categories": pl.DataFrame(rng.integers(0, 2, (500, 6))).with_columns(y=pl.nth(0) ^ pl.nth(1)),
        "rounded": pl.DataFrame(rng.normal(size=(3000, 2)).round(1)).with_columns(y=pl.nth(0) > 0),
        "votes": pl.DataFrame(rng.random((400, 16)) < np.where(party, 0.97, 0.03)[:, None]).with_columns(y=party),
        "scale": pl.DataFrame((mood + rng.normal(0, 0.3, (1000, 10))).round().clip(-2, 2)).with_columns(
            y=mood[:, 0] > 0
        ),
        "sites": pl.DataFrame(rng.normal(size=(30, 6))[group]).with_columns(y=rng.random(600) < 0.1),
        "capped": pl.DataFrame({"x": mood[:, 0].clip(max=0.5)}).with_columns(y=pl.col("x") == 0.5),
        "determined": pl.DataFrame({"x": group, "y": group}),
        "unexposed": pl.DataFrame(rng.exponential(size=(400, 4)) * exposed[:, None], schema=list("abcy")),
    }
    assert [name for name, frame in frames.items() if design(frame).is_clustered] == []


def test_a_selection_does_not_take_ties_in_its_variables_for_copies(rng):
    x = rng.normal(size=40).repeat(5)
    selection = forestry.select("y ~ .", noise(rng, 200).with_columns(x=x, y=x > 0), trees=50)
    assert selection.selected == ["x"] and not selection.forest.clustered
