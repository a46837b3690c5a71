"""No result depends on the container that the data came in."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from polars.testing import assert_frame_equal

import forestry

ROWS = 80
ARMS = {1: "placebo", 2: "drug"}
OUTCOMES = {1: "control", 2: "case"}
FITS = [
    (forestry.fit, "outcome ~ x + arm + site + day", {"trees": 20, "weights": "w"}),
    (forestry.fit, "y ~ x + arm + day | site", {"trees": 20, "clusters": "ward"}),
    (forestry.fit, "Surv(t, outcome == 'case') ~ x + arm + site", {"trees": 20}),
    (forestry.rulefit, "y ~ x + arm + site", {"candidates": 30, "force": "arm"}),
    (forestry.select, "y ~ x + arm + site", {"trees": 20, "size": 2}),
]
# These only repeat the fit, which is slow and reads no data; or they give a file or an expression.
SKIPPED = {"validate", "frequency", "interactions", "rulefit", "save", "to_polars", "effect_curve"}


@pytest.fixture(scope="module")
def containers(tmp_path_factory):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS).round(3)
    coded = pd.DataFrame(
        {
            "x": np.where(rng.random(ROWS) < 0.1, np.nan, x),
            "y": (2 * x + rng.normal(size=ROWS)).round(3),
            "t": (1 + rng.exponential(10, ROWS)).round(2),
            "w": rng.integers(1, 4, ROWS),
            "ward": rng.integers(0, 30, ROWS),
            "arm": rng.integers(1, 3, ROWS),
            "outcome": 1 + (x + rng.normal(size=ROWS) > 0),
            "site": rng.choice(["north", "south", "west"], ROWS),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 40, ROWS), "D"),
        }
    )
    text = coded.assign(arm=coded["arm"].map(ARMS), outcome=coded["outcome"].map(OUTCOMES))
    categories = text.astype(dict.fromkeys(["arm", "outcome", "site"], "category"))
    frame = pl.from_pandas(text)
    folder = tmp_path_factory.mktemp("containers")
    labels = {"arm": ARMS, "outcome": OUTCOMES}
    pyreadstat.write_sav(coded, folder / "study.sav", variable_value_labels=labels)
    coded.to_stata(folder / "study.dta", write_index=False, value_labels=labels)
    text.to_excel(folder / "study.xlsx", index=False)
    return {
        "polars": frame,
        "lazy": frame.lazy(),
        "pandas": text.set_axis(rng.permutation(ROWS)),
        "nullable": text.convert_dtypes(),
        "categories": categories,
        "arrow": frame.to_arrow(),
        "dictionaries": pa.table(categories),
        "lists": frame.to_dict(as_series=False),
        "series": dict(categories),
        "spss": pd.read_spss(folder / "study.sav"),
        "stata": pd.read_stata(folder / "study.dta"),
        "excel": pd.read_excel(folder / "study.xlsx"),
    }


def results(model, data, times):
    """Of every public property and method, with the data wherever it is taken. A refusal is a result too."""
    found = {}
    for name in sorted({name for name in dir(model) if not name.startswith("_")} - SKIPPED):
        try:
            member = getattr(model, name)
            if callable(member):
                given = {"variables": "x", "data": data} | times
                member = member(**{key: given[key] for key in inspect.signature(member).parameters if key in given})
            found[name] = member
        except forestry.ForestryError as refusal:
            found[name] = str(refusal)
    return found


@pytest.mark.filterwarnings("ignore::forestry.ForestryWarning")
@pytest.mark.parametrize(("fit", "formula", "options"), FITS)
def test_no_result_depends_on_the_container(containers, fit, formula, options):
    frame = containers["polars"]
    model = fit(formula, frame, **options)
    times = {"time": 5, "times": 5} if "Surv" in formula else {}
    expected = results(model, frame, times)
    for kind, data in containers.items():
        other = fit(formula, data, **options)
        if fit is not forestry.select:
            assert other.predict(frame).to_list() == model.predict(data).to_list(), kind
            assert str(forestry.compare(model, other, data)) == str(forestry.compare(model, model, frame)), kind
        for name, result in results(other, data, times).items():
            if isinstance(result, pl.DataFrame):
                assert_frame_equal(result, expected[name], check_dtypes=False, categorical_as_str=True)
            elif isinstance(result, pl.Series):
                assert result.to_list() == expected[name].to_list(), (kind, name)
            else:
                assert str(result) == str(expected[name]), (kind, name)
