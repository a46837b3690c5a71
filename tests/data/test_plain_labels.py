"""The quick look at labels must pass nothing that the full check would object to."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from forestry.data import text

PIECES = [*"aAb1 .,-<>/%:;(", "na", "NaN", "inf", "10", "kg", "<b>", "&nbsp;", "jan", "2020", "e5", "\u200b", "**"]
LABELS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join)


@settings(max_examples=400)
@given(st.lists(LABELS, min_size=1, max_size=3, unique=True), st.sampled_from(PIECES), st.booleans())
def test_plain_labels_are_never_doubtful(labels, addition, is_declared):
    labels = pl.Series(sorted({*labels, labels[0] + addition}))
    if text._are_plain([0] * len(labels), labels, [is_declared]):
        doubtful = text._doubtful_columns(pl.DataFrame({"variable": 0, "label": labels}))
        assert doubtful.is_empty() or (is_declared and doubtful["twins"].list.len().sum() == 0)


def test_ordinary_labels_are_plain():
    assert text._are_plain([0] * 5, pl.Series(["Male", "1st", "<=50K", "non-smoker", "stage II (early)"]), [False])
