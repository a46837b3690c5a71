"""What a summary shows of each result frame."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from forestry.errors import listing
from forestry.report import digits
from forestry.report.render import BAR, Section
from forestry.responses.response import Response

_TOP_ROWS = 20
_CAUSE_ROWS = 8
_BAR_WIDTH = 10
_MOST_COLUMNS = 6  # of the performance table; the covariates alone then take the place of no information
_SIMILAR_PANELS = 0.5  # Jaccard's overlap, below which two panels differ in more variables than they share
METRIC_TITLES = {
    "error_rate": "error rate",
    "auc": "AUC",
    "brier": "Brier score",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "r_squared": "R squared",
    "deviance": "mean deviance",
    "deviance_explained": "deviance explained",
    "c_index": "C-index",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
    "observed_over_expected": "observed / expected",
    "scaled_brier": "scaled Brier score",
    "rps": "ranked probability score",
    "scaled_rps": "scaled ranked probability score",
}


class GivenOthers(NamedTuple):
    """What a summary says of the conditional test."""

    adjustment: str | None = None  # if it stands beside another test
    omitted: str | None = None  # why, if it is
    masked: tuple[tuple[str, ...], ...] = ()  # sets of near-copies that add only together


class TestFacts(NamedTuple):
    method: str
    measure: str
    null: str
    adjustment: str
    given_others: GivenOthers = GivenOthers()


def performance(title: str, response: Response, tables: dict[str, pl.DataFrame], notes: Sequence[str] = ()) -> Section:
    """The first table is the model's own, which has the interval; the others stand beside it."""
    (name, first), *others = tables.items()
    rows = []
    for place, score in enumerate(first.iter_rows(named=True)):
        metric = score["metric"]
        beside = [*(table["value"][place] for _, table in others), score["baseline"]]
        rows.append(
            [
                metric_title(score),
                digits.metric(metric, score["value"]),
                span(metric, score["lower"], score["upper"]),
                *("" if value is None else digits.metric(metric, value) for value in beside),
            ]
        )
    remarks = list(notes)
    if "sensitivity" in response.metrics:
        remarks.append(f"A row is called {response.labels[1]} where its probability is above 0.5.")
    headline = first.filter(metric=response.headline_metric).row(0, named=True)
    if headline["lower"] is None or headline["lower"] <= headline["baseline"]:
        remarks.append(
            f"The model is not shown to do better than no information: the interval of its "
            f"{METRIC_TITLES[response.headline_metric]} reaches down to that."
        )
    headers = ["metric", name, "95% interval", *dict(others), "no information"]
    return Section(title, headers[:_MOST_COLUMNS], [row[:_MOST_COLUMNS] for row in rows], remarks)


def blend(weight: float) -> list[str]:
    return [f"The model is {1 - weight:.0%} the trees and {weight:.0%} a spline regression. Importance is the trees'."]


def gain(metric: str, difference: float, lower: float, upper: float) -> str:
    """What the variables add to the covariates."""
    figures = [digits.metric(metric, value) for value in (difference, lower, upper)]
    return f"The variables add {figures[0]} to the {METRIC_TITLES[metric]} (95% interval {figures[1]} to {figures[2]})."


def metric_title(score: dict) -> str:
    title = METRIC_TITLES.get(score["metric"], score["metric"])
    if score.get("cause") is not None:
        title += f", cause {score['cause']}"
    if score.get("time") is not None:
        title += f", by time {score['time']:,g}"
    return title


def span(metric: str, lower: float | None, upper: float | None) -> str:
    return "" if lower is None else f"{digits.metric(metric, lower)} to {digits.metric(metric, upper)}"


def _importance_rows(top: pl.DataFrame) -> list[list[str]]:
    values = top["importance"].fill_null(0).to_list()
    bars = [BAR * round(_BAR_WIDTH * value / values[0]) if value > 0 else "" for value in values]
    return [list(row) for row in zip(top["term"], digits.aligned(values), bars, strict=True)]


def rule_importance(table: pl.DataFrame) -> Section:
    top = table.head(_TOP_ROWS).filter(pl.col("importance") > 0)
    notes = [f"{digits.count(len(table) - len(top), 'more variable')} not shown."] if len(top) < len(table) else []
    return Section("Variable importance (in the rules)", ["term", "importance", ""], _importance_rows(top), notes)


def tested_importance(table: pl.DataFrame, test: TestFacts) -> Section:
    top, hidden = table.head(_TOP_ROWS), table.slice(_TOP_ROWS)
    at_limit = (top["p_value"] <= top["smallest_p"]) & (top["smallest_p"] < 1)
    columns = _effects(top, "direction")
    is_conditional = "p_conditional_adjusted" in table.columns
    if not is_conditional:  # or else the page has no room for it
        columns.append(("p", list(map(digits.p_value, top["p_value"], at_limit))))
    columns.append(_starred("adjusted p", top["p_adjusted"], at_limit))
    found = f"{(hidden['p_adjusted'] <= 0.05).sum():,} of them with adjusted p <= 0.05"
    if is_conditional:
        columns += _effects(top, "direction_conditional")
        columns.append(_starred("given the others", top["p_conditional_adjusted"], pl.Series([False] * len(top))))
        found += f" ({(hidden['p_conditional_adjusted'] <= 0.05).sum():,} given the others)"
    headers = [header for header, _ in columns]
    rows = [[*row, *cells] for row, *cells in zip(_importance_rows(top), *(cells for _, cells in columns), strict=True)]

    notes = [f"{digits.count(len(hidden), 'more variable')} not shown, {found}."] if len(hidden) else []
    legend = f"Null: {test.null}. Adjusted by {test.adjustment}: * 0.05, ** 0.01, *** 0.001."
    if at_limit.any():
        legend += (
            f" <= marks the smallest p that this test gives, {digits.p_bound(top.filter(at_limit)['smallest_p'][0])}."
        )
    if "effect" in headers:
        legend += " Each effect is by the test to its right: + rises, - falls, U falls then rises, ^ rises then falls."
    notes += [legend, *_given_others_notes(test), *_row_notes(table)]
    title = f"Variable importance ({test.measure}{'' if test.method == 'auto' else f'; {test.method} test'})"
    return Section(title, ["term", "importance", "", *headers], rows, notes)


def _effects(table: pl.DataFrame, column: str) -> list[tuple[str, list[str]]]:
    """A header with its cells, unless no variable has a direction."""
    return [("effect", table[column].to_list())] if column in table.columns and any(table[column]) else []


def _starred(header: str, adjusted: pl.Series, at_limit: pl.Series) -> tuple[str, list[str]]:
    shown = map(digits.p_value, adjusted, at_limit & (adjusted < 1))
    return header, [f"{text} {digits.stars(p):3}" for text, p in zip(shown, adjusted, strict=True)]


def _row_notes(table: pl.DataFrame) -> list[str]:
    notes = []
    for column, subject in (("rows", "Each test"), ("rows_conditional", "Given the others, each test")):
        if column in table.columns:
            counts = " to ".join(dict.fromkeys(f"{count:,}" for count in table[column].sort().gather([0, -1])))
            notes.append(f"{subject} rests on {counts} rows: those in which its confounders are not missing.")
    return notes


def _given_others_notes(test: TestFacts) -> list[str]:
    adjustment, omitted, masked = test.given_others
    notes = []
    if omitted:
        notes.append(f"There is no test given the other variables, as {omitted}.")
    if adjustment:
        by = "" if adjustment == test.adjustment else f", by {adjustment},"
        notes.append(
            f"Given the others: the adjusted p{by} for the null that the variable adds nothing to all the rest."
        )
    for names in masked:
        notes.append(
            f"Collinear variables mask one another: {listing(names, 12)} add to the rest together, but none does alone."
        )
    return notes


def cause_importance(table: pl.DataFrame, test: TestFacts, cause: str) -> Section:
    """One cause's importance. It follows the table of all causes, whose legend serves for it too."""
    section = tested_importance(table, test)
    shown = min(len(table), _CAUSE_ROWS)
    notes = [f"{digits.count(len(table) - shown, 'more variable')} in significance(cause=...)."] * (shown < len(table))
    return Section(f"Variable importance for the hazard of cause {cause}", section.headers, section.rows[:shown], notes)


def selection(table: pl.DataFrame, likeness: float) -> Section:
    chosen = table.filter("selected")
    title = f"Selected: {len(chosen):,} of {digits.count(len(table), 'variable')}"
    top = chosen.head(_TOP_ROWS).drop("selected", "decision")
    columns = [top["term"].to_list(), *(_cells(column) for column in top.get_columns()[1:])]
    notes = [f"{len(chosen) - len(top):,} more not shown."] if len(chosen) > len(top) else []
    if undecided := (table["decision"] == "undecided").sum():
        notes.append(f"Undecided, and not selected: {undecided:,}.")
    notes.append(
        "Frequency is the share of folds that selected the variable." if len(chosen) else "None stood out from noise."
    )
    if likeness < _SIMILAR_PANELS:
        notes.append(
            f"The folds' panels do not resemble this one: on average, {digits.percent(likeness)} of the variables in "
            "either are in both. The performance above is that of the procedure, and not of these very variables."
        )
    return Section(title, top.columns, [list(row) for row in zip(*columns, strict=True)], notes)


def _cells(column: pl.Series) -> list[str]:
    if column.name in ("frequency", "caught"):
        return [digits.percent(share) for share in column]
    if column.name.startswith("p_"):
        return [digits.p_value(p, False) for p in column]
    return digits.aligned(column.to_list()) if column.dtype.is_float() else [f"{count:,}" for count in column]
