"""Which label is compared with which."""

import polars as pl
import pytest

from forestry.data.references import reference_first
from forestry.study.observations import observe

PAIRS = [
    *("Unchecked/Checked", "Unexposed/Exposed", "Event-free/Event", "Living/Dead", "Survived/Died", "LIVING/DECEASED"),
    *("placebo/drug", "control/active", "Inactive/Active", "nonresponder/responder", "HER2-/HER2+", "Discharged/Died"),
    *("healthy/unhealthy", "normal/abnormal", "censored/uncensored", "Remission/Relapse", "female/male", "a/B"),
]


@pytest.mark.parametrize("pair", PAIRS)
def test_the_reference_comes_first_and_the_other_is_positive(pair):
    labels = pair.split("/")
    assert reference_first(labels) == reference_first(labels[::-1]) == labels
    assert observe("y ~ x", pl.DataFrame({"y": labels * 4, "x": range(8)})).response.labels == labels
