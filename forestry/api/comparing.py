"""`compare`."""

from typing import Any

import polars as pl

from forestry import options
from forestry.analyses.comparisons import comparison
from forestry.analyses.lineup import Lineup
from forestry.api.assessed import as_entries


@options.known_options
def compare(a: Any, b: Any, data: Any = None, *, level: float = 0.95, time: float | None = None) -> pl.DataFrame:
    """`metric, difference, lower, upper, p_value`: the performance of `b` less that of `a`, on the same rows.

    Without `data` those are the training rows, which both models must share, each as held out from its own fit.
    Any of a model's training rows in `data` are held out from it too, with a warning.
    For survival, a `time` compares their risks of an event by then, and of each `cause`.

    One of the two may be outside predictions, such as a published score: the name of a column of `data`, or a Series
    or array with a value for each row of `data`, or without it of the training frame. Numbers from 0 to 1 are
    probabilities of the positive class, or of an event by `time`. Any others are a score that rises with the risk, and
    only its AUC or C-index is compared. Many classes or competing risks take a frame, with columns named after them.
    Rows whose prediction is null are left out, with a warning.

    Args:
        a: A model, or outside predictions.
        b: Another.
        data: New rows. Without them, the training rows, as predicted by fits that did not see them.
        level: The confidence level of the intervals.
        time: For survival, the time by which an event is counted; by default about the middle of follow-up.

    Returns:
        A polars frame, with a row for each metric.

    Example:
        >>> heart = forestry.datasets.load("heart")
        >>> basic = forestry.fit("disease ~ age + sex", heart)
        >>> gain = forestry.compare(basic, forestry.fit("disease ~ .", heart))
    """
    level = options.share("level", level)
    names = [given if isinstance(given, str) else name for name, given in (("a", a), ("b", b))]
    entries = dict(zip(names if len(set(names)) == 2 else ["a", "b"], (a, b), strict=True))
    return comparison(Lineup(as_entries(entries), data, time), level, is_by_time=time is not None)
