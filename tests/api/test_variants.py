"""Forests beyond the default: survival, weights, clusters, balance, screening and quantiles."""

import numpy as np
import polars as pl
import pytest
from helpers import fingerprint, noise, value

import forestry
from forestry import ForestryError


@pytest.fixture
def trial(rng):
    frame = noise(rng, 1000).with_columns(risky=rng.integers(0, 2, 1000))
    times, ends = rng.exponential(1 / (1 + 2 * frame["risky"].to_numpy())), rng.exponential(2, 1000)
    return frame.with_columns(time=np.minimum(times, ends), y=times < ends)


@pytest.mark.parametrize("split", ["unbiased", "logrank"])
def test_survival_curves_find_the_truth(trial, split):
    forest = forestry.fit("Surv(time, y) ~ .", trial, split=split, trees=100)
    for data in (None, trial):
        curves = forest.predict_survival(data, times=[0.5, 1e6])
        assert curves["0.5"].filter(trial["risky"] == 0).mean() == pytest.approx(np.exp(-0.5), abs=0.06)
        assert curves["0.5"].filter(trial["risky"] == 1).mean() == pytest.approx(np.exp(-1.5), abs=0.06)
        assert curves["1000000"].null_count() == 1000
    summary = forest.summary()
    assert summary.importance.filter(pl.col("p_adjusted") < 0.01)["term"].to_list() == ["risky"]
    assert abs(summary.rules["coefficient"][0]) == pytest.approx(np.log(3), abs=0.25)


def test_a_light_groups_survival_does_not_depend_on_a_heavy_one(rng):
    x = np.arange(1000) % 2
    frame = pl.DataFrame({"x": x, "time": rng.exponential(1 + 4 * x), "event": True})
    forests = [forestry.fit("Surv(time, event) ~ x", frame, trees=50, weights=np.where(x, 1, w)) for w in (1, 9e11)]
    even, uneven = (forest.predict_survival(frame[1], times=2).item() for forest in forests)
    assert uneven == pytest.approx(even) == pytest.approx(np.exp(-2 / 5), abs=0.05)


def test_spellings_of_surv_agree(trial):
    expected = fingerprint("Surv(time, y) ~ .", trial)
    coded, named = (
        trial.with_columns(pl.col("y") + 1),
        trial.with_columns(y=pl.when("y").then(pl.lit("dead")).otherwise(pl.lit("alive"))),
    )
    assert fingerprint("Surv(time, y) ~ .", coded) == fingerprint("Surv(time / 12, y == 2) ~ .", coded) == expected
    assert fingerprint("Surv(time, y == 'dead') ~ .", named) == expected


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time, y + binary) ~ .", "must be 0 for censored"),
        ("Surv(time, levels) ~ .", "Say which value"),
        ("Surv(time - 1, y) ~ .", "negative"),
        ("Surv(time, y * 0) ~ .", "no event"),
        ("Surv(time) ~ .", r"Surv\(time, status\)"),
        ("Surv(time, y) ~ time", "both sides"),
    ],
)
def test_bad_survival_responses(trial, formula, message):
    with pytest.raises(ForestryError, match=message):
        forestry.fit(formula, trial)


def test_weights(rng, heart):
    assert fingerprint("disease ~ .", heart.with_columns(w=2.5), weights="w") == fingerprint("disease ~ .", heart)
    assert fingerprint("disease ~ .", heart, weights=1.0 * (np.arange(303) > 9)) == fingerprint(
        "disease ~ .", heart[10:]
    )
    x, heavy = rng.integers(0, 2, (2, 2000))
    frame = pl.DataFrame({"x": x, "y": 10.0 * x * heavy + rng.normal(size=2000), "w": 1 + 8 * heavy})
    for model in (forestry.fit("y ~ .", frame, weights="w"), forestry.rulefit("y ~ .", frame, weights="w")):
        assert model.predict({"x": [1]}).item() == pytest.approx(9, abs=0.4)
        assert value(model.performance(), "rmse") == pytest.approx((1 + 4.5) ** 0.5, rel=0.1)
    for weights in ([1.0] * 302 + [None], [1.0] * 302 + [-1], [1.0]):
        with pytest.raises(ForestryError, match="weights must"):
            forestry.fit("disease ~ .", heart, weights=weights)


def test_clusters_do_not_leak(rng):
    aucs, p_values, terms = [], [], []
    for _ in range(12):
        frame = noise(rng, 40).with_row_index("subject")[np.repeat(np.arange(40), 6)]
        summary = forestry.fit("y ~ .", frame, clusters="subject", trees=100).summary()
        aucs.append(value(summary.performance, "auc"))
        p_values += summary.importance["p_value"].to_list()
        terms.append(len(summary.rules))
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.08) and np.mean(np.array(p_values) < 0.05) < 0.1
    assert np.count_nonzero(terms) <= 2
    assert value(forestry.fit("y ~ . - subject", frame).performance(), "auc") > 0.99
    with pytest.raises(ForestryError, match="part them from their clusters"):
        forestry.fit("y ~ .", frame, clusters="subject").significance("altmann")


@pytest.mark.parametrize("balance", ["sample", "weights", {True: 19, False: 1}])
def test_balance_raises_the_recall_of_a_rare_class(rng, balance):
    y = np.arange(1000) < 50
    frame = noise(rng, 1000).with_columns(y=y, x=rng.normal(1.5 * y))
    plain, balanced = (forestry.fit("y ~ .", frame, min_leaf=10, balance=own).performance() for own in (None, balance))
    assert value(balanced, "sensitivity") > value(plain, "sensitivity") + 0.2


@pytest.mark.parametrize(
    "options",
    [
        {"balance": "sample"},
        {"balance": "weights"},
        {"split": "gini"},
        {"screen": "enriched"},
        {"screen": "xrf", "trees": 20},
        {"weights": np.arange(60) % 5 + 1},
    ],
    ids=str,
)
def test_every_option_is_at_chance_on_noise(rng, options):
    frames = [pl.DataFrame(rng.normal(size=(60, 40))).with_columns(y=np.arange(60) < 20) for _ in range(16)]
    aucs = [value(forestry.fit("y ~ .", frame, **{"trees": 100} | options).performance(), "auc") for frame in frames]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("screen", ["enriched", "xrf"])
def test_screening_helps_with_few_signals(rng, screen):
    y, x = np.arange(600) % 2, rng.normal(size=(600, 1000))
    x[:, :5] += 1.5 * y[:, None]
    frame = pl.DataFrame(x).with_columns(y=y)
    plain, screened = (
        forestry.fit("y ~ .", frame[:60], trees=200, mtry=30, screen=own).performance(frame[60:])
        for own in (None, screen)
    )
    assert value(screened, "brier") < 0.8 * value(plain, "brier")


def test_intervals_cover_and_follow_the_spread(rng):
    x = rng.random(5000)
    frame = noise(rng, 5000).with_columns(x=x, y=3 * x + (0.2 + x) * rng.normal(size=5000))
    forest, test = forestry.fit("y ~ .", frame[:1000]), frame[1000:]
    for level in (0.5, 0.9):
        lower, upper = forest.predict_interval(test, level=level)
        assert test["y"].is_between(lower, upper).mean() == pytest.approx(level, abs=0.035)
        assert np.corrcoef(upper - lower, test["x"])[0, 1] > 0.4
    for rows, data in ((test, test), (frame[:1000], None)):
        below = [(rows["y"] <= column).mean() for column in forest.predict_quantiles(data, quantiles=[0.1, 0.5, 0.9])]
        assert below == pytest.approx([0.1, 0.5, 0.9], abs=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "variance"}, "is for regression"),
        ({"replace": True}, "would bias"),
        ({"balance": {"present": 2}}, "each of 'absent', 'present'"),
        ({"clusters": "sex"}, "2 values"),
        ({"clusters": "vessels"}, "missing in 4 rows"),
    ],
)
def test_options_that_do_not_suit(heart, options, message):
    with pytest.raises(ForestryError, match=message):
        forestry.fit("disease ~ .", heart, **options)
