"""Models and outside predictions, scored side by side on the same rows."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from forestry.analyses import horizons
from forestry.analyses.outside import Outside, read_outside
from forestry.analyses.performance import (
    Assessable,
    assess,
    cause_labels,
    each_cause,
    main_terms,
    outcomes_by,
    read_samples,
)
from forestry.errors import ForestryError, listing, warn
from forestry.metrics.accuracy import mean_concordance
from forestry.metrics.intervals import interval
from forestry.responses.at_time import at_time
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.statistics.performance import Assessment
from forestry.study.design import Design
from forestry.study.training import Training

_SHARED_CHECKED = 20  # predictors that two models share, by which their rows are told apart


class Round(NamedTuple):
    """Predictions of one outcome: the response itself, a cause's hazard, or an event by a time."""

    assessments: dict[str, Assessment]  # of the entries that predict it
    in_training: Response  # that outcome, which sets the baseline
    time: float | None = None
    cause: str | None = None


class Lineup:
    """Each entry is a fitted model or else outside predictions. The first model says what is predicted, and of whom.

    Outside predictions of survival are risks only by a `stated_time`: without one, they just rank the rows.
    """

    def __init__(self, entries: Mapping[str, Any], data: Any, stated_time: Any = None) -> None:
        self.names = list(entries)
        self._models = {name: entry for name, entry in entries.items() if isinstance(entry, Assessable)}
        if not self._models:
            raise ForestryError(
                "This needs a fitted model with its training rows, which says what the response is. Outside "
                "predictions go beside one; in a plot, as in {'forest': forest, 'score': 'column'}."
            )
        first, *others = self._models.values()
        self.study = first.training.study
        self.response = first.training.response
        for other in others:
            _check_comparable(first.training, other.training, same_rows=data is None)
        self.time = horizons.chosen_time(self.response, stated_time)
        for other in others if stated_time is not None else ():
            horizons.checked_times(other.training.response, "time", [stated_time])

        self._samples = dict(zip(self._models, read_samples(list(self._models.values()), data), strict=True))
        sample, *other_samples = self._samples.values()
        if sample is None:
            frame, height, places = None, first.training.frame_height, first.training.frame_rows
            truth, design = self.response, first.training.design
        else:
            frame, height, places = sample.frame, sample.frame.height, sample.places
            truth, design = sample.truth, sample.design
            for other_sample in filter(None, other_samples):
                _check_same_design(design, other_sample.design)
                if not np.array_equal(places, other_sample.places):
                    raise ForestryError(
                        "The models would score different rows of data. Fit both with the same weights."
                    )

        self.outside: dict[str, Outside] = {}
        for name in (name for name in entries if name not in self._models):
            outside = read_outside(name, entries[name], frame, height, places, truth)
            if self.time is not None and stated_time is None and outside.only_ranks is None:
                outside = outside._replace(only_ranks="no time is given by which it would be a risk")
            self.outside[name] = outside
        self._rows = self._rows_predicted(len(truth))
        self.size = len(self._rows)
        self.left_out = len(truth) - self.size
        self._truth, self._design = truth.take(self._rows), design.take(self._rows)
        for outside in self.outside.values():
            self._warn_if_reversed(outside)

    def rounds(self) -> list[Round]:
        """Of the response itself, and then with competing risks of each cause's hazard."""
        assessments = self._assessments(None)
        whole = {name: each for name, each in assessments.items() if self._predicts(name, range(self.response.outputs))}
        parts = {name: each_cause(each) for name, each in assessments.items()}
        causes = enumerate(self.response.by_cause().items())
        by_cause = [Round(self._of_output(parts, output), hazard, None, cause) for output, (cause, hazard) in causes]
        return [Round(whole, self.response), *by_cause]

    def rounds_by_time(self) -> list[Round]:
        """Of an event of each cause by `time`."""
        assert self.time is not None
        terms = np.vstack([main_terms(model, self._samples[name]) for name, model in self._models.items()])
        outcomes = outcomes_by(list(self._assessments(self.time).values()), terms[:, self._rows], self.time)
        parts = dict(zip(self.names, outcomes, strict=True))
        return [
            Round(self._of_output(parts, output), at_time(self.response, self.time, output), self.time, cause)
            for output, cause in enumerate(cause_labels(self.response))
        ]

    def metrics(self, names: Iterable[str]) -> list[str]:
        """Those of them by which every entry can be judged."""
        for outside in self.outside.values():
            names = outside.metrics(names)
        return list(names)

    def require_probabilities(self, subject: str) -> None:
        for outside in self.outside.values():
            if outside.only_ranks is not None:
                raise ForestryError(
                    f"{subject} needs probabilities, but {outside.name!r} is only a score: {outside.only_ranks}. "
                    "Pass the risks that its authors give (percentages divided by 100, and for survival with their "
                    "time=), or draw its ROC curve."
                )

    def _rows_predicted(self, count: int) -> Array:
        missing = {name: np.isnan(outside.values[:, 0]) for name, outside in self.outside.items()}
        rows = np.flatnonzero(~np.any([np.zeros(count, bool), *missing.values()], axis=0))
        incomplete = listing([name for name in missing if missing[name].any()])
        if len(rows) == 0:
            raise ForestryError(f"No row has a prediction from each of {incomplete}. Take them one at a time.")
        if incomplete:
            warn(
                f"{count - len(rows):,} of {count:,} rows lack a prediction from {incomplete}, so all are scored on "
                f"the other {len(rows):,}."
            )
        return rows

    def _warn_if_reversed(self, outside: Outside) -> None:
        """The commonest slip is the chance of survival, or of the other class."""
        if self.response.task == "regression":
            return
        assessment = self._of_outside(outside)
        parts = each_cause(assessment)
        for part in [parts[output] for output in outside.outputs] if parts else [assessment]:
            if interval(mean_concordance(part.scored()), part.design, 0.95)[1] < 0.5:
                event = f"class {self.response.labels[-1]}" if len(self.response.labels) == 2 else "the outcome"
                warn(
                    f"{outside.name!r} ranks the rows worse than chance. It is read as rising with the risk of "
                    f"{event}. If it falls, pass 1 minus a probability, or the negative of a score."
                )

    def _of_outside(self, outside: Outside) -> Assessment:
        return Assessment(self._truth, self._design, outside.predictions(self._rows))

    def _assessments(self, time: float | None) -> dict[str, Assessment]:
        return {
            name: self._of_outside(self.outside[name])
            if name in self.outside
            else assess(self._models[name], self._samples[name], time).take(self._rows)
            for name in self.names
        }

    def _predicts(self, name: str, outputs: Iterable[int]) -> bool:
        return name not in self.outside or set(outputs) <= set(self.outside[name].outputs)

    def _of_output(self, parts: dict[str, list[Assessment]], output: int) -> dict[str, Assessment]:
        return {name: each[output] for name, each in parts.items() if self._predicts(name, [output])}


def _check_comparable(first: Training, second: Training, same_rows: bool) -> None:
    """Two models must have one response and, unless new data is given, the same training rows."""
    one, other = first.response, second.response
    if (type(one), one.name, one.labels) != (type(other), other.name, other.labels):
        described = [f"{response.name} ({', '.join(response.labels) or response.task})" for response in (one, other)]
        raise ForestryError(f"The models are of different responses: {listing(described)}. Fit both to one.")
    if not same_rows:
        return
    shared = [name for name in first.names if name in second.indexes][:_SHARED_CHECKED]
    if not (
        len(one) == len(other)
        and np.array_equal(one.as_outputs(first.design.weights), other.as_outputs(first.design.weights))
        and first.values[:, shared].equals(second.values[:, shared])
    ):
        raise ForestryError(
            f"The models were fitted to different rows ({len(one):,} and {len(other):,}), or to rows in another order. "
            "Fit both to one frame, or pass new data."
        )
    _check_same_design(first.design, second.design)


def _check_same_design(first: Design, second: Design) -> None:
    if len(first.weights) != len(second.weights) or not np.allclose(first.weights, second.weights):
        raise ForestryError("The models have different weights. Fit both with the same.")
    if not np.array_equal(first.units, second.units):
        raise ForestryError("The models have different clusters. Fit both with the same clusters=.")
