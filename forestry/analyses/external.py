"""What a summary adds for a validation: performance on new rows, groups of risk, and named rivals."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from forestry.analyses import horizons
from forestry.analyses.comparisons import rival_table
from forestry.analyses.lineup import Lineup
from forestry.analyses.performance import Assessable, Sample, assess, cause_labels, performance, read_sample
from forestry.analyses.recognition import NEW
from forestry.analyses.risk_groups import RiskGroups
from forestry.analyses.tables import free_name, labelled
from forestry.data.frames import as_frame
from forestry.models.forest import FittedForest
from forestry.models.selection import FittedSelection
from forestry.models.tree import FittedTree
from forestry.report import digits, sections, validation_sections
from forestry.report.render import Section
from forestry.report.summary import Summary


def own_name(model: Assessable, rivals: Mapping[str, Any]) -> str:
    """What the model is called beside its rivals."""
    name = {FittedForest: "forest", FittedSelection: "selection", FittedTree: "tree"}.get(type(model), "rules")
    return free_name(f"this {name}" if name in rivals else name, rivals)


def validated_summary(
    model: Assessable, summarise: Callable[[float | None], Summary], data: Any, time: Any, rivals: Mapping[str, Any]
) -> Summary:
    """`summarise` gives the model's own summary, by a time. It is called last, since it is slow and this may refuse."""
    if data is None and time is None and not rivals:
        return summarise(None)
    data = None if data is None else as_frame(data)
    sample = read_sample(model, data)
    assessment = assess(model, sample).predicted()
    chosen = horizons.chosen_time(model.training.response, time)
    if chosen is not None and time is not None:
        horizons.check_scorable(assessment, chosen)
    times = None if chosen is None else horizons.summary_times(assessment, chosen)

    name = own_name(model, rivals)
    parts: list[Section] = []
    frames: dict[str, Any] = {}
    if sample is not None:
        frames["performance"] = performance(model, data, times=times)
        parts.append(_performance(model, name, sample, frames["performance"], chosen if times is None else None))
    if sample is not None and times:
        frames["risk_groups"] = _risk_groups(model, sample, times[0])
        parts += map(validation_sections.risk_groups, _by_cause(frames["risk_groups"]))
    comparisons = []
    for rival, entry in rivals.items():
        lineup = Lineup({name: model, rival: entry}, data, time)
        comparisons.append(rival_table(lineup, is_by_time=bool(times)))
        parts.append(validation_sections.rival(name, comparisons[-1], _rival_notes(lineup, rival)))
    if comparisons:
        frames["comparisons"] = pl.concat(comparisons, how="diagonal_relaxed")

    summary = summarise(chosen)
    heading, held_out, *rest = summary.sections
    return replace(summary, sections=[heading, held_out, *parts, *rest], **frames)


def _performance(
    model: Assessable, name: str, sample: Sample, scores: pl.DataFrame, unscored_time: float | None
) -> Section:
    design = sample.design
    rows = digits.count(len(sample.truth), "weighted row" if design.is_weighted else "row")
    clusters = f" in {design.unit_count:,} clusters" if design.is_clustered else ""
    notes = [f"{sample.truth.description()}; {rows}{clusters}."]
    if unused := sample.frame.height - len(np.unique(sample.places)):
        notes.append(f"Rows left out for having no response or no weight: {unused:,}.")
    if seen := np.count_nonzero(sample.seen != NEW):
        notes.append(f"This is no external validation: {seen:,} of the rows were used in training, and are held out.")
    if unscored_time is not None:
        notes.append(f"These rows cannot judge the risks by the usual time, {unscored_time:,g}.")
    title = "Performance on the given rows" if seen else "External validation"
    return sections.performance(title, model.training.response, {name: scores}, notes)


def _risk_groups(model: Assessable, sample: Sample, time: float) -> pl.DataFrame:
    causes = enumerate(cause_labels(sample.truth))
    return pl.concat(
        labelled(RiskGroups.of(model, sample, time, output).table(), time=time, cause=cause) for output, cause in causes
    )


def _by_cause(table: pl.DataFrame) -> list[pl.DataFrame]:
    return table.partition_by("cause") if "cause" in table.columns else [table]


def _rival_notes(lineup: Lineup, rival: str) -> list[str]:
    notes = []
    if lineup.left_out:
        notes.append(
            f"Both are scored on the {lineup.size:,} rows that the rival predicts, and not on {lineup.left_out:,}."
        )
    outside = lineup.outside.get(rival)
    if outside is not None and outside.only_ranks is not None:
        notes.append(f"The rival is taken for a score that only ranks the rows: {outside.only_ranks}.")
    elif outside is not None and lineup.time is not None:
        notes.append(f"The rival's values are taken for risks by time {lineup.time:,g}.")
    return notes
