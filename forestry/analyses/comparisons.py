"""The entries of a lineup, as tables: the differences between two, and the curves of any number."""

from typing import Any

import polars as pl

from forestry.analyses.lineup import Lineup, Round
from forestry.analyses.performance import Curve, curve_table
from forestry.analyses.tables import labelled
from forestry.errors import ForestryError
from forestry.statistics.performance import Difference, differences


def comparison(lineup: Lineup, level: float, is_by_time: bool) -> pl.DataFrame:
    """The second entry less the first. Causes have rows of their own if one entry does not predict them all."""
    rounds = shared_rounds(lineup.rounds_by_time() if is_by_time else lineup.rounds())
    if not is_by_time and rounds[0].cause is None:
        rounds = rounds[:1]
    return pl.concat(difference_table(lineup, each, level) for each in rounds)


def shared_rounds(rounds: list[Round]) -> list[Round]:
    return [each for each in rounds if len(each.assessments) > 1]


def difference_table(lineup: Lineup, of_pair: Round, level: float) -> pl.DataFrame:
    first, second = of_pair.assessments.values()
    metrics = {name: first.truth.metrics[name] for name in lineup.metrics(first.truth.compared_metrics)}
    table = pl.DataFrame(differences(first, second, metrics, level), Difference._fields, orient="row")
    return labelled(table.fill_nan(None), time=of_pair.time, cause=of_pair.cause)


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


def curves_by_entry(plotted: Round, curve: Curve) -> dict[str, pl.DataFrame]:
    return {name: curve_table(assessment, curve) for name, assessment in plotted.assessments.items()}
