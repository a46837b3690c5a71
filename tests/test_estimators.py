import pytest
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
    ]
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
