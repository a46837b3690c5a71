"""`treatment_effect`."""

from functools import cached_property
from typing import Any

import polars as pl

from forestry import options
from forestry.analyses import treatment_tables
from forestry.analyses.horizons import chosen_time
from forestry.analyses.summaries import treatment_summary
from forestry.api import choices
from forestry.models.treatment import FittedTreatment, fit_treatment
from forestry.report import digits, treatment_sections
from forestry.report.render import as_html
from forestry.report.summary import Summary
from forestry.report.table import Table
from forestry.runtime.forks import RefusedAfterFork
from forestry.study.observations import observe


class TreatmentEffect(RefusedAfterFork):
    """What `treatment_effect` found. Differences are the treated arm minus the reference, and ratios over it."""

    def __init__(self, fitted: FittedTreatment, level: float) -> None:
        self._fitted = fitted
        self._level = level
        self.reference, self.treated = fitted.labels

    def __repr__(self) -> str:
        difference = digits.with_interval(*self.average.row(0)[1:4])
        return f"<TreatmentEffect on the {self._fitted.outcome}, {self.treated} minus {self.reference}: {difference}>"

    def _repr_html_(self) -> str:
        return as_html(
            [treatment_sections.average(self.average, self._fitted.outcome, self._fitted.labels, self._level)]
        )

    @property
    def average(self) -> pl.DataFrame:
        """`scale, estimate, lower, upper, p_value, contrast`, for the "difference" and the "ratio" of the arms' means.

        An outcome that can be negative has no ratio.
        """
        return Table(treatment_tables.average(self._fitted, self._level))

    @options.known_options
    def by(self, variable: str) -> pl.DataFrame:
        """As `average`, for each level or third of a variable, with its `rows`. `p_interaction` compares them.

        Args:
            variable: One of those after the bar.

        Returns:
            A polars frame.

        Example:
            >>> effect = forestry.treatment_effect("outcome ~ rx | age + risk", forestry.datasets.load("indomethacin"))
            >>> by_risk = effect.by("risk")
        """
        return Table(treatment_tables.by_variable(self._fitted, variable, self._level))

    @property
    def modifiers(self) -> pl.DataFrame:
        """`term, importance, p_value, p_adjusted, ...`: does the difference depend on each variable, taken alone?"""
        return Table(self._modifiers)

    @property
    def rules(self) -> pl.DataFrame:
        """Subgroups that half of the rows chose, with the difference in each and `outside` it from the other half.

        `p_value` tests that the two are equal, and `p_adjusted` is Holm's.
        """
        return Table(self._rules)

    @property
    def arms(self) -> pl.DataFrame:
        """Each arm's rows, its `observed` and `adjusted` mean outcome, and its rows' chances of being treated."""
        return treatment_tables.arms(self._fitted)

    @property
    def balance(self) -> pl.DataFrame:
        """`term, before, after`: standardised differences between the arms, before and after weighting."""
        return treatment_tables.balance(self._fitted)

    @options.known_options
    def summary(self) -> Summary:
        """The effect, the arms' overlap and balance, modifiers, subgroups, and what must be assumed.

        Returns:
            A `Summary`, which prints, and holds its tables as frames.

        Example:
            >>> effect = forestry.treatment_effect("outcome ~ rx | age + risk", forestry.datasets.load("indomethacin"))
            >>> text = str(effect.summary())
        """
        return treatment_summary(self._fitted, self._level, self.modifiers, self.rules)

    @cached_property
    def _modifiers(self) -> pl.DataFrame:
        return treatment_tables.modifiers(self._fitted)

    @cached_property
    def _rules(self) -> pl.DataFrame:
        return treatment_tables.subgroups(self._fitted, self._level)


@options.known_options
def treatment_effect(
    formula: str,
    data: Any,
    *,
    reference: Any = None,
    time: float | None = None,
    cause: Any = None,
    task: choices.Task | None = None,
    positive: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    clusters: Any = None,
    level: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
) -> TreatmentEffect:
    """The effect of a two-valued exposure, by doubly robust estimation. It refuses if the arms do not overlap.

    Args not listed are as for `fit`.

    Args:
        formula: The exposure, then after a bar what to adjust for: "y ~ arm | age + sex", or "y ~ arm | ." for all
            other columns. The outcome is a number, two classes, a count with any offset(), or Surv(time, status).
        reference: The exposure's value to compare with. By default the lower, or one like "placebo".
        time: For survival, the time by which risks are compared. By default, about the middle of follow-up.
        cause: With competing risks, the one whose risk is compared.
        level: Of the intervals.

    Returns:
        A `TreatmentEffect`. Start with its `summary()`.

    Example:
        >>> effect = forestry.treatment_effect("outcome ~ rx | age + risk", forestry.datasets.load("indomethacin"))
        >>> effect.average["scale"].to_list()
        ['difference', 'ratio']
    """
    level = options.share("level", level)
    seed = options.seed_option(seed)
    threads = options.threads_option(threads)
    observed = observe(
        formula,
        data,
        task=task,
        positive=positive,
        weights=weights,
        frequencies=frequencies,
        clusters=clusters,
        assay="raw",
        dot_after_bar=True,
    )
    time = chosen_time(observed.response, time)
    return TreatmentEffect(fit_treatment(observed, reference, time, cause, seed, threads), level)
