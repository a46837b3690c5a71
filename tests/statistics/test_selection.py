import numpy as np
import polars as pl
import pytest
from helpers import value

import forestry
from forestry import ForestryError
from forestry.statistics.selection.methods import METHODS
from forestry.statistics.selection.procedure import _weigh

SIGNALS = {"column_0", "column_1", "column_2"}


@pytest.fixture
def planted(rng):
    x = rng.normal(size=(200, 30))
    return pl.DataFrame(x).with_columns(y=x[:, :3].sum(axis=1) + 0.5 * rng.normal(size=200) > 0)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_planted_variables(planted, method):
    selection = forestry.select("y ~ .", planted, method=method, trees=100)
    assert set(selection.selected) >= SIGNALS and len(selection.selected) < 12
    assert len(selection.table) == 30 and selection.table["selected"].sum() == len(selection.selected)
    assert len(selection.forest.predict(planted[selection.selected])) == 200


def test_the_optimistic_error_is_never_shown(planted):
    selection = forestry.select("y ~ .", planted, trees=100)
    for call in ("performance", "predict", "summary", "significance", "confusion", "rulefit", "performance_by_trees"):
        with pytest.raises(ForestryError, match="optimistic"):
            getattr(selection.forest, call)()
    assert selection.summary().performance.equals(selection.validate())
    assert set(selection.frequency().filter(frequency=1)["term"]) == SIGNALS
    tests = forestry.fit("y ~ .", planted, trees=100).significance()
    assert selection.table.sort("term")["p_adjusted"].equals(tests.sort("term")["p_adjusted"])


@pytest.mark.parametrize("validation", ["cv", "632+"])
def test_on_noise_the_validated_error_is_at_chance(rng, validation):
    honest, optimistic = [], []
    for _ in range(32):
        frame = pl.DataFrame(rng.normal(size=(40, 300))).with_columns(y=np.arange(40) % 2)
        selection = forestry.select("y ~ .", frame, method="backward", trees=60)
        honest.append(value(selection.validate(validation, resamples=8), "error_rate"))
        optimistic.append(selection.path["optimistic_loss"].min())
    assert np.mean(optimistic) < 0.25 and np.mean(honest) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(("y", "metric"), [(np.arange(150) < 22, "error_rate"), (np.sin(np.arange(150)), "rmse")])
def test_on_noise_632_plus_does_not_beat_its_baseline(rng, y, metric):
    for _ in range(3):
        frame = pl.DataFrame(rng.normal(size=(150, 20))).with_columns(y=y)
        table = forestry.select("y ~ .", frame, method="minimal_depth", trees=50).validate("632+", resamples=10)
        assert value(table, metric) >= 0.98 * value(table, metric, "baseline")


def test_none_and_all_are_normal_results(rng, planted):
    nothing = forestry.select("y ~ .", planted.with_columns(y=rng.permutation(planted["y"])), trees=50)
    assert nothing.selected == [] and nothing.forest is None and "None stood out" in str(nothing.summary())
    assert (
        set(forestry.select("y ~ column_0 + column_1 + column_2", planted, method="boruta", trees=50).selected)
        == SIGNALS
    )


def test_the_632_plus_weights():
    assert [_weigh(0.1, 0.1, 0.5, 0.5), _weigh(0.0, 0.5, 0.5, 0.5)] == pytest.approx([0.1, 0.5])
    assert _weigh(0.0, 0.15, 0.25, 0.15) == pytest.approx(0.15)
    assert _weigh(0.0, 0.2, 0.5, 0.5) == pytest.approx(0.632 * 0.2 + 0.2 * 0.368 * 0.632 * 0.4 / (1 - 0.368 * 0.4))


def test_bad_options(planted):
    for options, message in [
        ({"method": "boruto"}, "'boruta'"),
        ({"tree": 5}, "'trees'"),
        ({"method": "boruta", "alpha": 0.1}, "no p-values"),
    ]:
        with pytest.raises(ForestryError, match=message):
            forestry.select("y ~ .", planted, **options)


def test_class_weights_do_not_enter_the_validated_scores(planted):
    frame = planted.with_columns(y=pl.col("column_0") > 1)
    table = forestry.select("y ~ .", frame, method="minimal_depth", balance="weights", trees=20).validate(resamples=3)
    assert value(table, "error_rate", "baseline") == pytest.approx(frame["y"].mean())


def test_edge_cases(planted, tmp_path):
    forestry.select("y ~ .", planted, mtry=20, trees=30).save(tmp_path / "selection")
    assert forestry.load(tmp_path / "selection").forest.mtry == 3
    assert forestry.select("y ~ column_0", planted, method="minimal_depth").selected == ["column_0"]
    site = np.arange(200) // 20  # the fold without the first has one class
    one_site = forestry.select("y ~ .", planted.with_columns(y=site == 0), clusters=site, method="recursive", trees=10)
    assert value(one_site.validate(), "sensitivity") == 0


@pytest.mark.parametrize("method", ["boruta", "minimal_depth"])
def test_the_luckiest_of_much_noise_is_seldom_kept(rng, method):
    frames = [pl.DataFrame(rng.normal(size=(80, 200))).with_columns(y=np.arange(80) % 2) for _ in range(5)]
    assert sum(len(forestry.select("y ~ .", frame, method=method, trees=150).selected) for frame in frames) <= 3


def test_632_plus_is_near_the_error_on_fresh_rows(rng):
    gaps = []
    for _ in range(15):
        x = rng.normal(size=(1200, 4))
        frame = pl.DataFrame(x).with_columns(y=x[:, :3].sum(axis=1) + rng.normal(size=1200))
        selection = forestry.select("y ~ .", frame[:200], method="recursive", trees=30)
        fresh = value(selection.forest.performance(frame[200:]), "rmse")
        gaps.append(value(selection.validate("632+", resamples=4), "rmse") / fresh - 1)
    assert abs(np.mean(gaps)) < 0.06


def test_a_bootstrap_of_five_rows_is_refused(planted):
    selection = forestry.select("y ~ .", planted[:5].with_columns(y=np.arange(5) % 2), method="backward", trees=10)
    with pytest.raises(ForestryError, match="needs 10 rows"):
        selection.validate("632+")


def test_a_panel_takes_what_adds_together_and_not_near_copies(rng):
    causes = rng.normal(size=(400, 3))
    copies = causes[:, :1] + 0.2 * rng.normal(size=(400, 10))
    frame = pl.DataFrame(np.hstack([copies, rng.normal(size=(400, 50))]))
    frame = frame.with_columns(b=causes[:, 1], c=causes[:, 2], y=causes @ [2, 1.2, 1.2] + rng.normal(size=400))
    panel = forestry.select("y ~ .", frame, size=6, trees=100)
    assert {"b", "c"} < set(panel.selected)
    assert {"b", "c"}.isdisjoint(panel.table.bottom_k(6, by="p_value")["term"].to_list())


def test_a_panel_keeps_an_interaction_that_only_the_trees_find(rng):
    x = rng.normal(size=(600, 12))
    frame = pl.DataFrame(x).with_columns(y=2 * np.sign(x[:, 0] * x[:, 1]) + x[:, 2] + rng.normal(size=600))
    assert set(forestry.select("y ~ .", frame, size=3).selected) == {"column_0", "column_1", "column_2"}


def test_frequencies_of_noise_stay_below_chance_and_a_marker_does_not(rng):
    y = np.arange(80) < 40
    frame = pl.DataFrame(rng.normal(size=(80, 1000))).with_columns(y=y, marker=rng.normal(size=80) + 1.6 * y)
    panel = forestry.select("y ~ .", frame, size=10, trees=20)
    above = panel.frequency().filter(pl.col("frequency") > pl.col("chance"))["term"].to_list()
    assert above[0] == "marker"
    assert len(above) <= 2
    assert panel.frequency("cv")["frequency"][2] > 0.6
    assert "at most one noise variable is expected above 55%" in " ".join(str(panel.summary()).split())
