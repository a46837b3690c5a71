"""The entries of a lineup, as tables: their scores, the differences between two, and their curves."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from forestry.analyses.lineup import Lineup, Round
from forestry.analyses.performance import Curve, curve_table
from forestry.analyses.tables import labelled, score_table
from forestry.errors import ForestryError
from forestry.statistics.performance import Difference, differences, score

_LEVEL = 0.95  # of a summary and its plots


def comparison(lineup: Lineup, level: float, is_by_time: bool) -> pl.DataFrame:
    """The second entry less the first. Causes have rows of their own if one entry does not predict them all."""
    rounds = _of_both(lineup.rounds_by_time() if is_by_time else lineup.rounds())
    if not is_by_time and rounds[0].cause is None:
        rounds = rounds[:1]
    first, second = lineup.names
    return pl.concat(
        labelled(_differences(lineup, each, first, second, level), time=each.time, cause=each.cause) for each in rounds
    )


def rival_table(lineup: Lineup, is_by_time: bool) -> pl.DataFrame:
    """For a model and then its rival: each one's scores, and by how much the model's exceed the rival's."""
    own, rival = lineup.names
    tables = []
    for each in _of_both(lineup.rounds() + (lineup.rounds_by_time() if is_by_time else [])):
        of_rival = scores(lineup, each, rival).select("metric", pl.col("value", "lower", "upper").name.prefix("rival_"))
        table = scores(lineup, each, own).select(pl.lit(rival).alias("rival"), "metric", "value")
        for part in (of_rival, _differences(lineup, each, rival, own, _LEVEL)):
            table = table.join(part, on="metric", how="left", maintain_order="left")
        tables.append(labelled(table, rows=lineup.size, time=each.time, cause=each.cause))
    return pl.concat(tables, how="diagonal_relaxed")


def scores(lineup: Lineup, of_round: Round, name: str) -> pl.DataFrame:
    """One entry's, on the rows that every entry predicts, and in the metrics that can judge them all."""
    is_missing = np.any([np.isnan(each.predictions[:, 0]) for each in of_round.assessments.values()], axis=0)
    assessment = of_round.assessments[name].take(np.flatnonzero(~is_missing))
    table = score_table(score(assessment, replace(lineup.study, response=of_round.in_training), _LEVEL))
    return table.filter(pl.col("metric").is_in(lineup.metrics(assessment.truth.metrics)))


def _of_both(rounds: list[Round]) -> list[Round]:
    return [each for each in rounds if len(each.assessments) == 2]


def _differences(lineup: Lineup, of_round: Round, first: str, second: str, level: float) -> pl.DataFrame:
    truth = of_round.assessments[first].truth
    metrics = {name: truth.metrics[name] for name in lineup.metrics(truth.compared_metrics)}
    found = differences(of_round.assessments[first], of_round.assessments[second], metrics, level)
    return pl.DataFrame(found, Difference._fields, orient="row").fill_nan(None)


def plotted_round(lineup: Lineup, call: str, cause: Any) -> Round:
    """Of the classes or, for survival, of an event of that cause, by default the first."""
    response = lineup.response
    response.require(call, "classification", "survival")
    output = 0 if cause is None else response.cause_index(cause)
    plotted = (lineup.rounds() if lineup.time is None else lineup.rounds_by_time())[output]
    for name in lineup.names:
        if name not in plotted.assessments:
            raise ForestryError(f"{name!r} does not predict cause {plotted.cause!r}. Name one that it does in cause=.")
    return plotted


def curves_by_entry(plotted: Round, curve: Curve) -> pl.DataFrame:
    """With the entry's name in `model`."""
    return pl.concat(labelled(curve_table(each, curve), model=name) for name, each in plotted.assessments.items())
