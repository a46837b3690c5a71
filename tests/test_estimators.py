import numpy as np
import polars as pl
import pytest
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import forestry
from forestry import estimators

pytestmark = pytest.mark.filterwarnings("ignore::forestry.ForestryWarning", "ignore:No features were selected")


@parametrize_with_checks(
    [
        estimators.ForestClassifier(trees=20),
        estimators.ForestRegressor(trees=20),
        estimators.RuleFitClassifier(candidates=30, max_terms=6),
        estimators.RuleFitRegressor(candidates=30, max_terms=6),
        estimators.ForestSelector(trees=20),
    ],
    expected_failed_checks=lambda estimator: {
        "check_sample_weight_equivalence_on_dense_data": "rows are sampled, so a weight is not a number of copies"
    },
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_pipeline_in_a_grid_search_keeps_categories(heart, heart_forest):
    x, y = heart.drop("disease"), heart["disease"]
    assert estimators.ForestClassifier().fit(x, y).predict(x).tolist() == heart_forest.predict(heart).to_list()
    pipeline = make_pipeline(
        estimators.ForestSelector(trees=30).set_output(transform="polars"), estimators.ForestClassifier(trees=50)
    )
    search = GridSearchCV(pipeline, {"forestclassifier__min_leaf": [1, 10]}, cv=3, error_score="raise").fit(x, y)
    assert search.best_score_ > 0.78
    assert set(search.best_estimator_[0].get_feature_names_out()) == set(
        forestry.select("disease ~ .", heart, trees=30).selected
    )


@pytest.mark.parametrize("kind", [estimators.ForestClassifier, estimators.RuleFitClassifier])
@pytest.mark.parametrize(
    "labels", [("case", "control"), ("NA", "EU"), ("a", "B"), ("10", "9"), (7, 3), (2.0, 5.0), (True, False)]
)
def test_the_model_has_the_users_labels_and_probabilities_follow_classes_(rng, kind, labels):
    x = rng.normal(size=(80, 2))
    estimator = kind().fit(x, np.where(x[:, 0] > 0, *labels))
    assert sorted(estimator.model_.classes) == sorted(labels) == estimator.classes_.tolist()
    assert estimator.predict([[2, 0], [-2, 0]]).tolist() == list(labels)
    assert estimator.predict_proba([[2, 0]])[0, sorted(labels).index(labels[0])] > 0.8


@pytest.mark.parametrize(
    ("estimator", "fit"),
    [(estimators.ForestRegressor(), forestry.fit), (estimators.RuleFitRegressor(), forestry.rulefit)],
)
def test_sample_weight_is_weights(rng, heart, estimator, fit):
    x, weights = heart.drop("max_heart_rate"), rng.integers(0, 5, len(heart))
    predicted = estimator.fit(x, heart["max_heart_rate"], sample_weight=weights).predict(x)
    assert predicted.tolist() == fit("max_heart_rate ~ .", heart, weights=weights).predict(heart).to_list()


@pytest.mark.parametrize("estimator", [estimators.ForestRegressor(trees=50), estimators.RuleFitRegressor()])
def test_recursive_elimination_keeps_the_signals(rng, estimator):
    x = rng.normal(size=(200, 6))
    y = x[:, 4] + 2 * x[:, 1] + rng.normal(size=200) / 2
    assert np.flatnonzero(RFE(estimator, n_features_to_select=2, step=2).fit(x, y).support_).tolist() == [1, 4]
    importances = estimator.fit(pl.DataFrame(x, list("fedcba")), y).feature_importances_
    assert importances.argmax() == 1 and importances.min() >= 0 and importances.sum() == pytest.approx(1)


def test_a_class_without_weight_keeps_its_column(rng):
    x = rng.normal(size=(90, 2))
    y = np.digitize(x[:, 0], [-0.5, 0.5])
    estimator = estimators.ForestClassifier(trees=20).fit(x, y, sample_weight=np.where(y == 1, 0, 1 + y))
    probabilities = estimator.predict_proba([[2, 0]])[0]
    assert probabilities[1] == 0 and probabilities[2] > 0.7


@pytest.mark.parametrize("estimator", [estimators.ForestRegressor(trees=50), estimators.RuleFitRegressor()], ids=str)
@pytest.mark.parametrize("name", ["year", "Unnamed: 0", "", "a`b\\n"])
def test_every_column_is_used_even_if_it_looks_like_a_count_of_the_rows(rng, estimator, name):
    years = rng.permutation(np.arange(1900, 2020))
    X = pl.DataFrame({name: years, "noise": rng.normal(size=120)})
    assert estimator.fit(X, years / 10).score(X.with_columns(noise=0.0), years / 10) > 0.95
    assert estimator.feature_importances_[0] > 0.9
    assert estimator.fit(X.to_numpy(), years / 10).feature_importances_[0] > 0.9
