"""What a summary shows of a validation's groups of risk, and of its rivals."""

import polars as pl

from forestry.report import digits
from forestry.report.render import Section
from forestry.report.sections import metric_title, span
from forestry.report.summary import Summary


def methods(summary: Summary, has_data: bool) -> list[str]:
    """Sentences for a methods paragraph."""
    sentences = []
    if has_data:
        sentences.append(
            "The model was applied unchanged to the validation data, in which any rows that had been used in training "
            "were predicted by fits that left them out."
        )
    if len(summary.risk_groups):
        sentences.append(
            "Scores at a time were weighted by the inverse probability of censoring. The rows were cut into thirds by "
            "their predicted risk, and each third's observed curve was set beside its mean predicted one."
        )
    if len(summary.comparisons):
        sentences.append(
            "Each rival was compared with the model on the same rows, with standard errors from the paired influence "
            "functions. These p-values were not adjusted for multiple comparisons."
        )
    return sentences


def risk_groups(table: pl.DataFrame) -> Section:
    """Of one time and cause."""
    cause = table["cause"][0] if "cause" in table.columns else None
    rows = [
        [
            group["group"],
            *(f"{group[count]:,}" for count in ("rows", "events")),
            *(digits.metric("risk", group[risk]) for risk in ("predicted", "observed")),
            span("risk", group["lower"], group["upper"]),
        ]
        for group in table.iter_rows(named=True)
    ]
    event = "the event" if cause is None else f"cause {cause}"
    estimate = "1 minus Kaplan and Meier's curve" if cause is None else "Aalen and Johansen's cumulative incidence"
    return Section(
        f"Risk of {event} by time {table['time'][0]:,g}, by third of predicted risk",
        ["group", "rows", "events", "predicted", "observed", "95% interval"],
        rows,
        [f"Predicted is the group's mean risk, and observed is {estimate}."],
    )


def rival(name: str, table: pl.DataFrame, notes: list[str]) -> Section:
    """`name` is the model's own."""
    rows = []
    for score in table.iter_rows(named=True):
        metric = score["metric"]
        row = [metric_title(score), *(digits.metric(metric, score[column]) for column in ("value", "rival_value"))]
        if score["difference"] is None:
            rows.append([*row, "", "", ""])
        else:
            p_value = "" if score["p_value"] is None else digits.p_value(score["p_value"], False)
            limits = span(metric, score["lower"], score["upper"])
            rows.append([*row, digits.metric(metric, score["difference"]), limits, p_value])
    remarks = [f"The difference is {name} minus rival, on the same rows.", *notes]
    if "time" in table.columns:
        remarks.append("One model of censoring serves both, so figures by a time may differ a little elsewhere.")
    headers = ["metric", name, "rival", "difference", "95% interval", "p"]
    return Section(f"Against {table['rival'][0]}", headers, rows, remarks)
