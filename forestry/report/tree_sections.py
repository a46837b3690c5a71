"""A tree as it is printed."""

import polars as pl

from forestry.report import digits
from forestry.report.render import BRANCH, Section
from forestry.responses.response import Response

_MOST_CLASSES = 5  # that each get a column


def outcome_cells(nodes: pl.DataFrame, response: Response) -> dict[str, list[str]]:
    """By their headers."""
    figures = nodes[:, nodes.get_column_index("rows") + 1 : -1]
    if len(response.labels) > _MOST_CLASSES:
        commonest = [max(zip(row, response.labels, strict=True)) for row in figures.rows()]
        return {"commonest class": [f"{label} {share:.0%}" for share, label in commonest]}
    if response.labels:
        shown = list(zip(response.labels, figures, strict=True))[len(response.labels) == 2 :]
        return {label: [f"{share:.0%}" for share in shares] for label, shares in shown}
    if response.usual_time is None:
        (column,) = figures
        return {f"{column.name} {response.name}" if column.name == "mean" else "rate": digits.aligned(column.to_list())}
    events, *risks = figures
    causes = [f"risk of {label}" for label in response.output_labels] or ["risk"]
    cells = {"events": [f"{count:,}" for count in events]}
    for cause, column in zip(causes, risks, strict=True):
        cells[f"{cause} by\ntime {response.usual_time:,g}"] = ["unknown" if r is None else f"{r:.0%}" for r in column]
    return cells


def tree_section(nodes: pl.DataFrame, response: Response, alpha: float) -> Section:
    cells = outcome_cells(nodes, response)
    rows = []
    for place, node in enumerate(nodes.iter_rows(named=True)):
        p_value = "" if node["split"] is None else digits.p_value(node["p_value"], False)
        figures = [column[place] for column in cells.values()]
        rows.append(
            [BRANCH * node["depth"] + node["condition"], f"{node['rows']:,}", *figures, node["split"] or "", p_value]
        )
    note = (
        "A group is split where a variable is related to the response in it. The p-value is that variable's, times "
        f"the number of variables (Bonferroni), and must be {alpha:g} or less."
    )
    if len(nodes) == 1:
        note = (
            f"No split: no variable is significant at {alpha:g} after Bonferroni's correction, or the rows are too few."
        )
    leaves = digits.count((len(nodes) + 1) // 2, "leaf").replace("leafs", "leaves")
    return Section(f"Tree of {leaves}", ["group", "rows", *cells, "split by", "p"], rows, [note])
