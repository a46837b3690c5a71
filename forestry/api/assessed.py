"""How well a forest, a rule model or a selection predicts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from forestry import options
from forestry.analyses import performance
from forestry.analyses.external import validated_summary
from forestry.errors import ForestryError
from forestry.report.summary import Summary
from forestry.runtime.forks import RefusedAfterFork


class Assessed(RefusedAfterFork):
    """Without `data`, each method speaks of the training rows, as predicted by fits that did not see them."""

    _model: performance.Assessable

    @options.known_options
    def performance(
        self,
        data: Any = None,
        *,
        level: float = 0.95,
        threshold: float | None = None,
        times: Sequence[float] | float | None = None,
    ) -> pl.DataFrame:
        """`metric, value, baseline, lower, upper`. The baseline is the metric for a model that ignores the predictors.

        The positive one of two classes is called where its probability is above `threshold` (0.5). For survival,
        `times` adds the metrics of the risk by each `time`, and competing risks add those of each `cause`.

        Args:
            data: New rows. Without them, the training rows, as predicted by fits that did not see them.
            level: The confidence level of the intervals.
            threshold: The probability above which a row counts as positive; by default 0.5.
            times: For survival, the times by which the risks are judged.

        Returns:
            A polars frame, with a row for each metric.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> forest.performance(threshold=0.3)["metric"].head(3).to_list()
            ['error_rate', 'auc', 'brier']
        """
        return performance.performance(self._model, data, options.share("level", level), threshold, times)

    @options.known_options
    def confusion(self, data: Any = None, *, threshold: float | None = None) -> pl.DataFrame:
        """Counts of rows: the observed class in the first column, then a column for each predicted class.

        Args:
            data: New rows. Without them, the training rows, as predicted by fits that did not see them.
            threshold: The probability above which a row counts as positive; by default 0.5.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> counts = forest.confusion(threshold=0.3)
        """
        return performance.confusion(self._model, data, threshold)

    @options.known_options
    def roc(self, data: Any = None, *, time: float | None = None) -> pl.DataFrame:
        """`class, specificity, sensitivity, threshold`: for the positive class, or with many, for each.

        For survival, here and in `calibration` and `decision_curve`, the class is an event, or one of each cause, by
        a `time`: by default, the summary's.

        Args:
            data: New rows. Without them, the training rows, as predicted by fits that did not see them.
            time: For survival, the time by which an event is counted; by default about the middle of follow-up.

        Returns:
            A polars frame, with a row for each threshold.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> sensitive = forest.roc().filter(pl.col("sensitivity") >= 0.9)
        """
        return performance.roc(self._model, data, time)

    @options.known_options
    def calibration(self, data: Any = None, *, level: float = 0.95, time: float | None = None) -> pl.DataFrame:
        """`class, predicted, observed, lower, upper, rows`: the mean probability and the class's share, by tenths.

        Args:
            data: New rows. Without them, the training rows, as predicted by fits that did not see them.
            level: The confidence level of the intervals.
            time: For survival, the time by which an event is counted; by default about the middle of follow-up.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> tenths = forest.calibration()
        """
        return performance.calibration(self._model, data, time, options.share("level", level))

    @options.known_options
    def decision_curve(
        self, data: Any = None, *, thresholds: Sequence[float] | float | None = None, time: float | None = None
    ) -> pl.DataFrame:
        """`threshold, net_benefit, net_benefit_all, class`: of treating the rows above each threshold, and all rows.

        Args:
            data: New rows. Without them, the training rows, as predicted by fits that did not see them.
            thresholds: The risks at which one would treat.
            time: For survival, the time by which an event is counted; by default about the middle of follow-up.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> benefit = forest.decision_curve(thresholds=[0.1, 0.2])
        """
        return performance.decision_curve(self._model, data, time, thresholds)

    def _summary(self, summarise: Callable[[float | None], Summary], data: Any, time: Any, against: Any) -> Summary:
        return validated_summary(self._model, summarise, data, time, as_rivals(against))


def as_rivals(against: Any) -> dict[str, Any]:
    return {} if against is None else as_entries(against, "against")


def as_entries(named: Any, option: str = "The mapping") -> dict[str, Any]:
    """Names for models or outside predictions, as a `Lineup` takes them."""
    if not (isinstance(named, Mapping) and named and all(isinstance(name, str) and name for name in named)):
        raise ForestryError(f"{option} must give names to models or outside predictions, as in {{'score': 'column'}}.")
    return {name: given._model if isinstance(given, Assessed) else given for name, given in named.items()}
