"""What a summary shows of each result frame."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from forestry.errors import listing
from forestry.report import digits
from forestry.report.render import BAR, Section
from forestry.responses.response import Response

TOP_ROWS = 20
_CAUSE_ROWS = 8
_MOST_CONTRASTS = 5  # of a factor whose levels are listed
_LEVEL = 0.05
_ALONE, _OTHERS = "alone", "with the others"
GIVEN = {_ALONE: "covariates", _OTHERS: "others"}
_BAR_WIDTH = 10
# By a test's `direction`: the mark of a variable that is not significant by its own values, and its footnote.
_FOOTNOTES = {
    "interaction": (
        "[a]",
        "Its own values show no relation: the test finds it only in combination with other variables.",
    ),
    "missing": ("[b]", "What is significant is whether it is missing, and not its values."),
}
_MOST_COLUMNS = 6  # of the performance table; the covariates alone then take the place of the null model
_RARE = 0.25  # a class this rare is seldom the likelier one, so a threshold of 0.5 tells nothing
_AT_THRESHOLD = "error_rate", "sensitivity", "specificity", "ppv", "npv"
_LOSSES = {"classification": "Brier score", "regression": "squared error", "survival": "error (1 minus the C-index)"}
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
    tested: int  # how many variables
    task: str
    has_covariates: bool
    given_others: GivenOthers = GivenOthers()

    @property
    def loss(self) -> str:
        """The unit of permutation importance."""
        return "error, given the covariates," if self.has_covariates else _LOSSES[self.task]

    @property
    def short_name(self) -> str:
        """Of its adjusted p-values."""
        return "FDR" if self.adjustment == "Benjamini-Hochberg" else "FWER"


def performance(title: str, response: Response, tables: dict[str, pl.DataFrame], notes: Sequence[str] = ()) -> Section:
    """The first table is the model's own, which has the interval; the others stand beside it."""
    (name, first), *others = tables.items()
    has_threshold = "sensitivity" in response.metrics
    is_rare = has_threshold and min(first.filter(metric="error_rate")["baseline"]) < _RARE
    rows = []
    for place, score in enumerate(first.iter_rows(named=True)):
        metric = score["metric"]
        if is_rare and metric in _AT_THRESHOLD:
            continue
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
    if is_rare:
        remarks.append("The classes are uneven, so sensitivity and specificity need a threshold of your choosing.")
    elif has_threshold:
        remarks.append(f"A row counts as positive where its {response.prediction_words} is above 0.5.")
    if "cause" in first.columns:
        remarks.append("The first C-index is the plain mean of the causes' own.")
    if "time" in first.columns:
        remarks.append(f"Figures by a time are of the risk of an event by then, in the units of {response.name}.")
    headline = first.filter(metric=response.headline_metric).row(0, named=True)
    if headline["lower"] is None or headline["lower"] <= headline["baseline"]:
        remarks.append(
            f"The model is not shown to do better than the null model: the interval of its "
            f"{METRIC_TITLES[response.headline_metric]} reaches down to that."
        )
    headers = ["metric", name, "95% interval", *dict(others), "null model"]
    return Section(title, headers[:_MOST_COLUMNS], [row[:_MOST_COLUMNS] for row in rows], remarks)


def blend(weight: float) -> list[str]:
    return [f"A prediction is {1 - weight:.0%} the trees' and {weight:.0%} a spline regression's."]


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
    top = table.head(TOP_ROWS).filter(pl.col("importance") > 0)
    notes = [f"{digits.count(len(table) - len(top), 'more variable')} not shown."] if len(top) < len(table) else []
    notes.append("Importance: the sum of |coefficient| x standard deviation over a variable's terms.")
    return Section("Variable importance (in the rules)", ["term", "importance", ""], _importance_rows(top), notes)


def tested_importance(table: pl.DataFrame, test: TestFacts, effects: pl.DataFrame | None = None) -> Section:
    """`effects` has those of the variables shown, each `given` the covariates or the others."""
    top, hidden = table.head(TOP_ROWS), table.slice(TOP_ROWS)
    at_limit = (top["p_value"] <= top["smallest_p"]) & (top["smallest_p"] < 1)
    is_given_others = test.method == "conditional"
    tests = {_OTHERS if is_given_others else _ALONE: _starred(top["p_adjusted"], at_limit)}
    found = f"{(hidden['p_adjusted'] <= _LEVEL).sum():,} of them with an {test.short_name} of at most {_LEVEL}"
    if "p_conditional_adjusted" in table.columns:
        tests[_OTHERS] = _starred(top["p_conditional_adjusted"], pl.Series([False] * len(top)))
        found += f" ({(hidden['p_conditional_adjusted'] <= _LEVEL).sum():,} with the others)"

    effects = pl.DataFrame() if effects is None else effects
    headers = ["variable", "importance", ""]
    for side in tests:
        is_last = side == list(tests)[-1]
        headers += [_effect_header(effects["scale"][0], side, is_last)] if len(effects) else []
        headers.append(f"{test.short_name}\n{side}" if side == _ALONE else f"{test.short_name} with\nthe others")
    rows = []
    marks = [_footnotes(variable) for variable in top.iter_rows(named=True)]
    for place, row in enumerate(_importance_rows(top)):
        own = _variable_rows(row, {side: cells[place] for side, cells in tests.items()}, effects)
        own[0][0] = " ".join([own[0][0], *(mark for mark, _ in marks[place])])
        rows += own

    notes = [f"{digits.count(len(hidden), 'more variable')} not shown, {found}."] if len(hidden) else []
    notes += [" ".join(footnote) for footnote in sorted(set().union(*marks))]
    if len(unused := top.filter(pl.col("importance") == 0, pl.col("p_adjusted") <= _LEVEL)):
        notes.append(
            f"The trees make no use of {listing(unused['term'].to_list())}, as where a value is too rare for a leaf."
        )
    if any("no estimate" in row for row in rows):
        notes.append("No estimate: a level has too few rows or events, or the variable separates the outcomes.")
    notes += [_legend(test, list(tests), len(effects) > 0), *_shape_notes(top), *_contrast_notes(top, effects, test)]
    if at_limit.any():
        notes.append(
            f"<= marks the smallest p that this test gives, {digits.p_bound(top.filter(at_limit)['smallest_p'][0])}."
        )
    notes += [*_floor_notes(table, test), *_given_others_notes(test), *_row_notes(table)]
    title = f"Variables: {test.measure} importance{'' if test.method == 'auto' else f', {test.method} test'}"
    return Section(title, headers, rows, notes)


def _footnotes(variable: dict) -> list[tuple[str, str]]:
    tests = ("direction", "p_adjusted"), ("direction_conditional", "p_conditional_adjusted")
    directions = {variable[column] for column, p in tests if column in variable and variable[p] <= _LEVEL}
    return [footnote for direction, footnote in _FOOTNOTES.items() if direction in directions]


def _effect_header(scale: str, side: str, has_interval: bool) -> str:
    if not has_interval:
        return f"{scale}\n{side}"
    return f"{scale} {side}\n(95% interval)" if side == _ALONE else f"{scale} with the\nothers (95% interval)"


def _variable_rows(importance: list[str], tests: dict[str, str], effects: pl.DataFrame) -> list[list[str]]:
    """One row; and for a factor of several levels, one more for each."""
    if effects.is_empty():
        return [[*importance, *tests.values()]]
    name = importance[0]
    own = effects.filter(term=name)
    contrasts = own["contrast"].unique(maintain_order=True).to_list()

    def cells(contrast: str | None, has_tests: bool) -> list[str]:
        shown = []
        for side, test in tests.items():
            found = own.filter(pl.col("contrast").eq_missing(contrast), given=GIVEN[side])["estimate", "lower", "upper"]
            text = digits.with_interval(*found.row(0), is_ratio=own["scale"][0] != "difference") if len(found) else ""
            shown += [text if side == list(tests)[-1] else text.split(" (")[0], test * has_tests]
        return shown

    if len(contrasts) == 1:
        return [[f"{name}, {contrasts[0]}", *importance[1:], *cells(contrasts[0], True)]]
    levels = contrasts if len(contrasts) <= _MOST_CONTRASTS else []
    name += f", {len(contrasts) + 1} levels" * (len(contrasts) > _MOST_CONTRASTS)
    return [
        [name, *importance[1:], *cells(None, True)],
        *([f"  {each}", "", "", *cells(each, False)] for each in levels),
    ]


def _legend(test: TestFacts, sides: list[str], has_effects: bool) -> str:
    sentences = []
    if test.measure == "permutation":
        sentences.append(f"Importance: the rise in a tree's {test.loss} when the variable is shuffled.")
    if _ALONE in sides:
        given = "adjusted for the covariates only" if test.has_covariates else "unadjusted"
        sentences.append(f"Alone: {given}; a test of the null that {test.null}.")
    if _OTHERS in sides:
        sentences.append("With the others: adjusted for all other variables.")
    adjustment = test.given_others.adjustment
    methods = (
        test.adjustment if adjustment in (None, test.adjustment) else f"{test.adjustment}; {adjustment} with the others"
    )
    meaning = "false discovery rate" if test.short_name == "FDR" else "family-wise error rate"
    sentences.append(f"{test.short_name}: the p-value as a {meaning} ({methods}); * 0.05, ** 0.01, *** 0.001.")
    if has_effects:
        sentences.append(
            "Effects come from a regression, and compare any number's upper quartile with its lower. Their intervals "
            "do not allow for the number of variables."
        )
    return " ".join(sentences)


def _shape_notes(top: pl.DataFrame) -> list[str]:
    """One contrast cannot show a turn."""
    notes = []
    for column, p_column, side in (
        ("direction", "p_adjusted", _ALONE),
        ("direction_conditional", "p_conditional_adjusted", _OTHERS),
    ):
        for mark, words in (("U", "falls and then rises"), ("^", "rises and then falls")):
            if column in top.columns and len(turning := top.filter(pl.col(column) == mark, pl.col(p_column) <= _LEVEL)):
                names = listing(turning["term"].to_list())
                notes.append(f"{side.capitalize()}, the response {words} along {names}: see effect_curve().")
    return notes


def _contrast_notes(top: pl.DataFrame, effects: pl.DataFrame, test: TestFacts) -> list[str]:
    """A star beside an interval that holds no effect looks like a contradiction."""
    if effects.is_empty():
        return []
    is_beside = "p_conditional_adjusted" in top.columns
    found = top.filter(pl.col("p_conditional_adjusted" if is_beside else "p_adjusted") <= _LEVEL)["term"]
    side = _OTHERS if is_beside or test.method == "conditional" else _ALONE
    no_effect = int(effects["scale"][0] != "difference")
    holds_none = pl.lit(no_effect).is_between("lower", "upper").all().over("term")
    unclear = effects.filter(given=GIVEN[side]).filter(holds_none, pl.col("term").is_in(found.implode()))
    names = unclear["term"].unique(maintain_order=True).to_list()
    if not names:
        return []
    return [f"A test is of the whole variable: {listing(names)} can be significant with {no_effect} in its interval."]


def _starred(adjusted: pl.Series, at_limit: pl.Series) -> list[str]:
    shown = map(digits.p_value, adjusted, at_limit & (adjusted < 1))
    return [f"{text} {digits.stars(p):3}" for text, p in zip(shown, adjusted, strict=True)]


def _floor_notes(table: pl.DataFrame, test: TestFacts) -> list[str]:
    """Where no variable can be significant by itself, finding none says little."""
    floor = table["smallest_p"][0]
    if test.method != "auto" or floor * test.tested <= _LEVEL:
        return []
    needed = math.ceil(floor * test.tested / _LEVEL)
    reach = "can find nothing"
    if test.short_name == "FDR" and needed <= test.tested:
        reach = f"finds nothing unless {needed:,} or more stand out together"
    return [
        f"The study is small for this test: it gives no p below {digits.p_bound(floor)}, so among "
        f"{digits.count(test.tested, 'variable')} it {reach}." + " Use differences()." * (test.task == "classification")
    ]


def _row_notes(table: pl.DataFrame) -> list[str]:
    notes = []
    for column, subject in (("rows", "Each test"), ("rows_conditional", "With the others, each test")):
        if column in table.columns:
            counts = " to ".join(dict.fromkeys(f"{count:,}" for count in table[column].sort().gather([0, -1])))
            notes.append(f"{subject} rests on {counts} rows: those in which its confounders are not missing.")
    return notes


def _given_others_notes(test: TestFacts) -> list[str]:
    _, omitted, masked = test.given_others
    notes = []
    if omitted:
        notes.append(f"There is no test with the other variables, as {omitted}.")
    for names in masked:
        notes.append(
            f"Collinear variables mask one another: {listing(names, 12)} add to the rest together, but none does alone."
        )
    return notes


def cause_importance(table: pl.DataFrame, test: TestFacts, cause: str, effects: pl.DataFrame) -> Section:
    """One cause's importance. It follows the table of all causes, whose legend serves for it too."""
    section = tested_importance(table.head(_CAUSE_ROWS), test._replace(given_others=GivenOthers()), effects)
    hidden = len(table) - _CAUSE_ROWS
    notes = [f"{digits.count(hidden, 'more variable')} in significance(cause=...)."] * (hidden > 0)
    return Section(f"Variables for the hazard of cause {cause}", section.headers, section.rows, notes)


def selection(table: pl.DataFrame, likeness: float) -> Section:
    chosen = table.filter("selected")
    title = f"Selected: {len(chosen):,} of {digits.count(len(table), 'variable')}"
    top = chosen.head(TOP_ROWS).drop("selected", "decision", "chance", strict=False)
    columns = [top["term"].to_list(), *(_cells(column) for column in top.get_columns()[1:])]
    notes = [f"{len(chosen) - len(top):,} more not shown."] if len(chosen) > len(top) else []
    if undecided := (table["decision"] == "undecided").sum():
        notes.append(f"Undecided, and not selected: {undecided:,}.")
    notes.append(_frequency_note(table) if len(chosen) else "None stood out from noise.")
    if likeness < _SIMILAR_PANELS:
        notes.append(
            f"The folds' panels do not resemble this one: on average, {digits.percent(likeness)} of the variables in "
            "either are in both. The performance above is that of the procedure, and not of these very variables."
        )
    return Section(title, top.columns, [list(row) for row in zip(*columns, strict=True)], notes)


def _frequency_note(table: pl.DataFrame) -> str:
    if "chance" not in table.columns:
        return "Frequency is the share of folds that selected the variable."
    note = "Frequency is the share of random halves of the rows that selected the variable."
    if table["chance"][0] == 1:
        return f"{note} The panel is so large a part of the variables that noise may have any frequency."
    return f"{note} Chance: at most one noise variable is expected above {digits.percent(table['chance'][0])}."


def _cells(column: pl.Series) -> list[str]:
    if column.name in ("frequency", "caught"):
        return [digits.percent(share) for share in column]
    if column.name.startswith("p_"):
        return [digits.p_value(p, False) for p in column]
    return digits.aligned(column.to_list()) if column.dtype.is_float() else [f"{count:,}" for count in column]
