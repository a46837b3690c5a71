"""A tree's nodes as a table."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from forestry.analyses.rule_labels import condition_label, rule_label
from forestry.analyses.tables import free_name
from forestry.export.term_sql import TermWriter
from forestry.models.tree import FittedTree
from forestry.responses.incidence import observed_incidence
from forestry.runtime.kernels import Array
from forestry.study.study import Study

STRUCTURE = ("node", "parent", "depth", "condition", "split", "p_value")
_OWN_COLUMNS = (*STRUCTURE, "label", "rows", "term")
_BOX = 0.05, 0.25, 0.5, 0.75, 0.95
_CURVE_POINTS = 200


def nodes_table(tree: FittedTree) -> pl.DataFrame:
    """In the order in which they are printed."""
    training = tree.training
    path = tree.fitted.path
    order, depths = zip(*_depth_first(tree, 0, 0), strict=True)
    numbers = {-1: None} | {node: number for number, node in enumerate(order, start=1)}
    writer = TermWriter(training)
    rows = []
    for node, depth in zip(order, depths, strict=True):
        rule, parent, variable = tree.nodes[node], path["parent"][node], path["variable"][node]
        own = [each for each in rule.conditions if each.variable == path["variable"][parent]]
        members = tree.rows_in(node)
        rows.append(
            {
                "node": numbers[node],
                "parent": numbers[parent],
                "depth": depth,
                "condition": condition_label(training, own[0]) if node else "all",
                "split": training.names[variable] if variable >= 0 else None,
                "p_value": path["p_value"][node],
                "label": rule_label(training, rule) or "all",
                "rows": len(members),
                **{free_name(name, _OWN_COLUMNS): figure for name, figure in outcomes(tree, members).items()},
                "term": writer.term(rule) or "TRUE",
            }
        )
    return pl.DataFrame(rows, schema_overrides={"parent": pl.Int64, "split": pl.String}).fill_nan(None)


def leaves_table(nodes: pl.DataFrame) -> pl.DataFrame:
    return nodes.filter(pl.col("split").is_null()).drop(STRUCTURE[1:])


def _depth_first(tree: FittedTree, node: int, depth: int) -> Iterator[tuple[int, int]]:
    yield node, depth
    for child in tree.children[node]:
        yield from _depth_first(tree, child, depth + 1)


def _leaf_rows(tree: FittedTree) -> list[Array]:
    return [tree.rows_in(node) for node, _ in _depth_first(tree, 0, 0) if not tree.children[node]]


def leaf_quantiles(tree: FittedTree) -> Array:
    """(leaves, 5): of the response or, with an exposure, of the rate."""
    study = tree.training.study
    values = study.response.values / _exposures(study)
    weights = study.design.weights
    return np.array(
        [np.quantile(values[rows], _BOX, method="inverted_cdf", weights=weights[rows]) for rows in _leaf_rows(tree)]
    )


def leaf_curves(tree: FittedTree) -> tuple[Array, Array]:
    """Times, and (leaves, causes, times): each cause's incidence or, with one, survival; NaN past follow-up."""
    study = tree.training.study
    times = np.linspace(0, study.response.values.max(), _CURVE_POINTS)
    curves = []
    for rows in _leaf_rows(tree):
        response = study.response.take(rows)
        incidence = observed_incidence(response.target(study.design.weights[rows]), times)
        is_followed = np.append(0, times[:-1]) <= response.values.max()
        curves.append(np.where(is_followed, incidence if len(incidence) > 1 else 1 - incidence, np.nan))
    return times, np.array(curves)


def _exposures(study: Study) -> Array:
    offset = None if study.design.covariates is None else study.design.covariates.offset
    return (
        np.exp(offset) if study.response.family_type.is_multiplicative and offset is not None else np.ones(len(study))
    )


def outcomes(tree: FittedTree, rows: Array) -> dict[str, float]:
    """Each class's share; the mean or the rate; or the events, and each cause's risk by the usual time."""
    study = tree.training.study
    response = study.response.take(rows)
    weights = study.design.weights[rows]
    if response.labels:
        shares = np.bincount(response.values.astype(int), weights, len(response.labels)) / weights.sum()
        return dict(zip(response.labels, shares.tolist(), strict=True))
    if (time := study.response.usual_time) is not None:
        target = response.target(weights)
        risks = observed_incidence(target, np.array([time]))[:, 0]
        is_known = response.values.max() >= time or np.isclose(risks.sum(), 1)
        names = [f"risk_{label}" for label in response.output_labels] or ["risk"]
        return {
            "events": int((target.events > 0).sum()),
            **dict(zip(names, np.where(is_known, risks, np.nan), strict=True)),
        }
    name = "rate" if response.family_type.is_multiplicative else "mean"
    return {name: float(response.values @ weights / (_exposures(study)[rows] @ weights))}
