"""Partial dependence."""

import polars as pl
import pytest

import forestry


@pytest.mark.parametrize("fitter", [forestry.fit, forestry.rulefit])
def test_partial_dependence_is_the_mean_prediction(heart, fitter):
    model = fitter("disease ~ .", heart)
    table = model.partial_dependence(["thal", "st_depression"], points=3)
    assert table["thal"].unique(maintain_order=True).to_list() == ["fixed defect", "normal", "reversible defect", None]
    for thal, depression, prediction in table.iter_rows():
        changed = heart.with_columns(thal=pl.lit(thal, pl.String), st_depression=depression)
        assert prediction == pytest.approx(model.predict_proba(changed)["present"].mean())
