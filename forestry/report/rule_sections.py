"""A rule model's tables as they are printed, in a summary or alone."""

import math
from typing import NamedTuple

import polars as pl

from forestry.report import digits
from forestry.report.render import Section

_LEADING_TERMS = 25
RATIOS = "odds_ratio", "rate_ratio", "hazard_ratio"
_SHARED_COLUMNS = {"term", "kind", "coefficient", "variable", "lower", "upper", "fill", "label"}
_RULE_COLUMNS = _SHARED_COLUMNS | {"support", "importance", "stability", "inside", "outside"}
_TEST_COLUMNS = _SHARED_COLUMNS | {"std_error", "conf_low", "conf_high", "p_value", "p_adjusted", "level"}
_OPTIONAL_COLUMNS = {"class", "favours", *RATIOS, "ratio_low", "ratio_high", "p_proportional", "time_varying"}
_UNSTABLE = "?"
_TIME_VARYING = "~"
_NO_ESTIMATE = "no estimate"


class BesideForest(NamedTuple):
    """A short table's cross-validated performance, beside the forest's and that of a longer table, if one is better."""

    metric: str  # its title
    rules: str
    forest: str
    longer: tuple[int, str] | None


def unit(term: dict) -> float:
    """What a term's coefficient is multiplied by, to match its label."""
    return 1.0 if term["kind"] == "rule" else slope_step(term["lower"], term["upper"])


def with_ratios(table: pl.DataFrame, names: dict[str, str]) -> pl.DataFrame:
    """With the exponentials of some columns under new `names`: for each term, the ratio that its label speaks of."""
    units = pl.Series([unit(term) for term in table.iter_rows(named=True)], dtype=pl.Float64)
    return table.with_columns((pl.col(logarithm) * units).exp().alias(name) for logarithm, name in names.items())


def slope_step(lower: float, upper: float) -> float:
    """A round step that is small beside the range."""
    step = 10.0 ** round(math.log10((upper - lower) / 6))
    return max(step, 1.0) if lower % 1 == upper % 1 == 0 else step  # most likely a count


def summary_section(
    table: pl.DataFrame, about: str, outcome: str, by: str | None, comparison: BesideForest | None = None
) -> Section:
    """`about` says what the effects change, and `outcome` what is averaged inside and outside a rule.

    If there are several outputs, `by` says what they are.
    """
    if table.is_empty():
        return Section("Rules", notes=["None: no set of rules predicted held-out rows better than chance."])
    notes = []
    if len(table) > _LEADING_TERMS:
        notes.append(f"{digits.count(len(table) - _LEADING_TERMS, 'more term')} not shown.")
    if comparison is not None:
        about += f"; cross-validated {comparison.metric} {comparison.rules}, the full model's {comparison.forest}"
    if comparison is not None and comparison.longer is not None:
        terms, value = comparison.longer
        notes.append(f"This table is kept short: a rule model of {terms} terms reaches {value}.")
    section = _rules(table.head(_LEADING_TERMS), outcome, by is not None)
    headers = [by if by and header == "class" else header for header in section.headers]
    return Section(f"Rules ({about})", headers, section.rows, notes + section.notes)


def frame_section(table: pl.DataFrame) -> Section | None:
    """Any rows of `rules` or of `significance()`, with all their columns. None for another frame."""
    columns = set(table.columns) - _OPTIONAL_COLUMNS
    if columns not in (_RULE_COLUMNS, _TEST_COLUMNS):
        return None
    classes = table["class"].unique().to_list() if "class" in table.columns else []
    if columns == _TEST_COLUMNS:
        section = _tests(table, len(classes) > 1)
    else:
        outcome = {"odds ratio": "share of the class", "hazard ratio": "events per unit of time"}
        section = _rules(table, outcome.get(_effect_name(table), "mean"), len(classes) > 1)
    about = [f"Ratios are for {classes[0]}."] if len(classes) == 1 else []
    return Section("", section.headers, section.rows, about + section.notes)


def plain_headers(columns: list[str]) -> list[str]:
    """Beside a term's effect, `lower` and `upper` would be read as its interval."""
    is_of_terms = "term" in columns and not {"kind", "coefficient", *RATIOS}.isdisjoint(columns)
    renamed = {"lower": "slope from", "upper": "slope to"} if is_of_terms else {}
    return [renamed.get(column, column) for column in columns]


def _effect_name(table: pl.DataFrame) -> str:
    return next((name.replace("_", " ") for name in RATIOS if name in table.columns), "effect")


def _effect(value: float | None, term: dict, name: str) -> str:
    if value is None:
        return ""
    return digits.significant(value * unit(term)) if name == "effect" else digits.ratio(value * unit(term))


def _slope_notes(table: pl.DataFrame) -> list[str]:
    return ["A slope is flat beyond any limit that it names."] if (table["kind"] != "rule").any() else []


def _label(term: dict) -> str:
    return f"{term['label']} {_TIME_VARYING}" if term.get("time_varying") else term["label"]


def _time_notes(table: pl.DataFrame) -> list[str]:
    is_marked = "time_varying" in table.columns and table["time_varying"].any()
    return [f"A hazard ratio marked {_TIME_VARYING} changes over time, and is an average over follow-up."] * is_marked


def _rules(table: pl.DataFrame, outcome: str, by_class: bool) -> Section:
    name = _effect_name(table)
    show = digits.percent if name == "odds ratio" else digits.significant
    has_unstable = bool((table["stability"] == 0).any())
    estimate = "coefficient" if name == "effect" else name.replace(" ", "_")
    rows = []
    for term in table.iter_rows(named=True):
        effect = _NO_ESTIMATE if term[estimate] is None else _effect(term["coefficient"], term, name)
        row = [_label(term), *([term["class"]] if by_class else []), effect]
        if term["kind"] == "rule":
            sides = ["none" if term[side] is None else show(term[side]) for side in ("inside", "outside")]
            row += [digits.percent(term["support"]), " / ".join(sides)]
        else:
            row += ["", ""]
        row.append(digits.percent(term["stability"]))
        if has_unstable:
            row.append(_UNSTABLE if term["stability"] == 0 else "")
        rows.append(row)
    headers = [
        "term",
        *["class"] * by_class,
        f"shrunken\n{name}",
        "share\nof rows",
        "observed if\nmet / not",
        "stability",
    ]
    no_effect = int(name != "effect")
    sentences = [
        f"Effects are adjusted for the other terms, and those of chosen terms are shrunken toward {no_effect}.",
        *_slope_notes(table),
        *_time_notes(table),
        *[f"Observed: the {outcome} where the rule is met and where not, unadjusted."]
        * bool((table["kind"] == "rule").any()),
        "Stability: how often cross-validation chose the term, or nearly the same, again.",
        *[f"No fold found a term marked {_UNSTABLE} again, so it may be chance."] * has_unstable,
    ]
    if table[estimate].has_nulls():
        sentences.append(
            f"No estimate: the terms that are not shrunken separate the outcomes, so the {name} is 0, infinite or"
            " undetermined. Merge rare levels, move the cut, or do not force the term."
        )
    return Section("", headers + [""] * has_unstable, rows, [" ".join(sentences)])


def _tests(table: pl.DataFrame, by_class: bool) -> Section:
    name = _effect_name(table)
    rows = []
    for term in table.iter_rows(named=True):
        row = [_label(term), *([term["class"]] if by_class else [])]
        if term["p_value"] is None:
            row += ["no test", "", "", ""]
        else:
            estimate, low, high = (_effect(term[key], term, name) for key in ("coefficient", "conf_low", "conf_high"))
            row += [
                estimate,
                f"{low} to {high}",
                *(digits.p_value(term[key], False) for key in ("p_value", "p_adjusted")),
            ]
        rows.append(row)
    interval = f"{100 * table['level'][0]:g}% interval" if len(table) else "interval"
    sentences = [
        "Effects are adjusted for the other terms, and not shrunken.",
        *_slope_notes(table),
        *_time_notes(table),
        "Intervals and p-values allow for the search that chose a term; adjusted p is Holm's, over the table.",
    ]
    return Section("", ["term", *["class"] * by_class, name, interval, "p", "adjusted p"], rows, [" ".join(sentences)])
