"""The summary: its frames, and what to print of them."""

import math
from dataclasses import dataclass

import polars as pl

from forestry.report import digits
from forestry.report.render import Section, as_html, as_text

_TOP_ROWS = 20
_BAR_WIDTH = 10
_METRIC_TITLES = {
    "error_rate": "error rate",
    "auc": "AUC",
    "brier": "Brier score",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "r_squared": "R squared",
}


@dataclass(frozen=True)
class DataFacts:
    """What was fitted to what."""

    title: str
    response: str
    class_sizes: dict[str, int]
    rows: int
    predictors: int
    settings: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class TestFacts:
    smallest_p: float
    adjustment: str


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Prints as text, and shows as HTML in a notebook. The frames hold every row, unrounded."""

    facts: DataFacts
    performance: pl.DataFrame
    importance: pl.DataFrame
    rules: pl.DataFrame
    rule_performance: pl.DataFrame | None = None  # for a forest: that of the rules, cross-validated
    test: TestFacts | None = None

    def __repr__(self) -> str:
        return as_text(self._sections())

    def _repr_html_(self) -> str:
        return as_html(self._sections())

    def _sections(self) -> list[Section]:
        return [self._heading(), self._performance(), self._importance(), self._rules()]

    def _heading(self) -> Section:
        facts = self.facts
        classes = [f"{label} ({size:,})" for label, size in facts.class_sizes.items()]
        if len(classes) == 2:
            task = f"Classification, {' vs '.join(classes)}, positive class {list(facts.class_sizes)[1]}"
        else:
            more = f" and {len(classes) - _TOP_ROWS} more" if len(classes) > _TOP_ROWS else ""
            task = f"Classification, {', '.join(classes[:_TOP_ROWS])}{more}" if classes else "Regression"
        size = f"{digits.count(facts.rows, 'row')}, {digits.count(facts.predictors, 'predictor')}"
        return Section(facts.title, notes=[f"{task}; {size}", facts.settings, *facts.notes])

    def _performance(self) -> Section:
        rows = [
            [_METRIC_TITLES.get(metric, metric), *(digits.metric(metric, number) for number in numbers)]
            for metric, *numbers in self.performance.iter_rows()
        ]
        if self.rule_performance is None:
            return Section("Cross-validated performance", ["metric", "rules", "no information"], rows)
        return Section("Out-of-bag performance", ["metric", "forest", "no information"], rows)

    def _importance(self) -> Section:
        top = self.importance.head(_TOP_ROWS)
        if self.test is None:
            top = top.filter(pl.col("importance") > 0)
        values, hidden = top["importance"].to_list(), self.importance.slice(len(top))
        bars = ["█" * round(_BAR_WIDTH * value / values[0]) if value > 0 else "" for value in values]
        rows = [list(row) for row in zip(top["term"], digits.aligned(values), bars, strict=True)]
        more = f"{digits.count(len(hidden), 'more variable')} in .importance"
        if self.test is None:
            return Section(
                "Variable importance (in the rules)",
                ["term", "importance", ""],
                rows,
                [f"{more}."] if len(hidden) else [],
            )

        for row, (p, adjusted, at_limit) in zip(
            rows, top["p_value", "p_adjusted", "at_limit"].iter_rows(), strict=True
        ):
            row += [digits.p_value(p, at_limit), digits.p_value(adjusted, at_limit), digits.stars(adjusted)]
        notes = (
            [f"{more}, {(hidden['p_adjusted'] <= 0.05).sum():,} of them with adjusted p ≤ 0.05."]
            if len(hidden)
            else []
        )
        notes.append(
            f"Null: the variable is unrelated to {self.facts.response} and to the other predictors. Adjusted by "
            f"{self.test.adjustment}: * 0.05, ** 0.01, *** 0.001. ≤ marks the smallest attainable p, "
            f"{digits.p_value(self.test.smallest_p, True)[2:]}."
        )
        return Section(
            "Variable importance (permutation)",
            ["term", "importance", "", "p", "adjusted p", ""],
            rows,
            notes,
        )

    def _rules(self) -> Section:
        facts, labels = self.facts, list(self.facts.class_sizes)
        if self.rules.is_empty():
            return Section(
                "Rules", notes=["None: no set of rules predicted held-out rows better than chance."]
            )
        about = (
            f"odds of {facts.response} = {labels[1]}"
            if len(labels) == 2
            else "odds of each class against the rest"
            if labels
            else f"change in {facts.response}"
        )
        if self.rule_performance is not None:
            metric = "auc" if labels else "r_squared"
            own, forest = (
                digits.metric(metric, table.filter(metric=metric)["value"].item())
                for table in (self.rule_performance, self.performance)
            )
            about += f"; cross-validated {_METRIC_TITLES[metric]} {own}, the forest's {forest}"
        headers = [
            "term",
            *["class"] * (len(labels) > 2),
            "odds ratio" if labels else "effect",
            "support",
            "in rule / outside",
            "stability",
        ]
        rows = [self._rule_row(term) for term in self.rules.iter_rows(named=True)]
        return Section(
            f"Rules ({about})",
            headers,
            rows,
            ["Effects are shrunken, and each is adjusted for the other terms."],
        )

    def _rule_row(self, term: dict) -> list[str]:
        classes = len(self.facts.class_sizes)
        name, effect, support, outcomes = term["term"], term["coefficient"], "", ""
        if term["kind"] == "linear":
            unit = 10.0 ** round(math.log10((term["upper"] - term["lower"]) / 6))
            name, effect = f"{name}, per {unit:,g}", effect * unit
        else:
            show = digits.percent if classes else digits.significant
            support, outcomes = (
                digits.percent(term["support"]),
                f"{show(term['inside'])} / {show(term['outside'])}",
            )
        shown = digits.ratio(effect) if classes else digits.significant(effect)
        return [
            name,
            *([term["class"]] if classes > 2 else []),
            shown,
            support,
            outcomes,
            digits.percent(term["stability"]),
        ]
