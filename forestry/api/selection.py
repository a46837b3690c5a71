"""`Selection`."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import polars as pl

from forestry import options
from forestry.analyses.selection_tables import SelectionTables
from forestry.analyses.summaries import selection_summary
from forestry.analyses.validation import Sites, checked_scoring, read_sites
from forestry.api import choices
from forestry.api.assessed import Assessed
from forestry.api.forest import Forest
from forestry.api.predictor import Savable
from forestry.errors import ForestryError, listing
from forestry.models.selection import HALVES, FittedSelection, Scheme
from forestry.report.render import Section, as_html
from forestry.report.sections import TOP_ROWS
from forestry.report.summary import Summary
from forestry.report.table import Table
from forestry.runtime.tasks import on_cluster
from forestry.saving import schema
from forestry.saving.archive import Document
from forestry.statistics.selection.procedure import VALIDATIONS


class Selection(Savable, Assessed):
    """A decision for every variable, with its evidence.

    `forest` is grown on the selected variables, if any. It refuses out-of-bag figures, which would be optimistic.
    So new rows are predicted and scored by that forest, and training rows are scored by ten-fold cross-validation,
    with the whole selection repeated in each fold.
    """

    _model: FittedSelection

    def __init__(self, model: FittedSelection) -> None:
        self._model = model
        self._threads = model.threads
        self._tables = SelectionTables(model)
        self.formula = model.training.formula
        self.method = model.options.method
        self.seed = model.options.criteria.seed
        self.forest = None if model.forest is None else Forest(model.forest)

    def __repr__(self) -> str:
        return f"<Selection by {self.method}: {len(self.selected):,} of {len(self._model.training.names):,} variables>"

    def _repr_html_(self) -> str:
        return as_html([Section(repr(self).strip("<>"), notes=[listing(self.selected, TOP_ROWS)])])

    @property
    def table(self) -> pl.DataFrame:
        """`term, selected, decision` and the method's evidence; the selected first, strongest first."""
        return Table(self._tables.decisions())

    @property
    def selected(self) -> list[str]:
        return self.table.filter("selected")["term"].to_list()

    @property
    def path(self) -> pl.DataFrame:
        """A row per step, for the methods that have steps."""
        return pl.DataFrame(self._model.choice.path)

    @property
    def history(self) -> pl.DataFrame:
        """For Boruta: `term, run, importance` of the leading variables."""
        return self._tables.history()

    @options.known_options
    def predict(self, data: Any = None) -> pl.Series:
        """The `forest`'s value, most probable class or risk for each row of `data`.

        Args:
            data: New rows.

        Returns:
            A polars Series.

        Example:
            >>> heart = forestry.datasets.load("heart")
            >>> panel = forestry.select("disease ~ .", heart, size=3, trees=100)
            >>> labels = panel.predict(heart)
        """
        return self._predicting_forest.predict(data)

    @options.known_options
    def predict_proba(self, data: Any = None) -> pl.DataFrame:
        """The `forest`'s probabilities for the rows of `data`, in a column for each class.

        Args:
            data: New rows.

        Returns:
            A polars frame.

        Example:
            >>> heart = forestry.datasets.load("heart")
            >>> panel = forestry.select("disease ~ .", heart, size=3, trees=100)
            >>> probabilities = panel.predict_proba(heart)
        """
        return self._predicting_forest.predict_proba(data)

    @options.known_options
    def validate(
        self,
        method: choices.Resampling = "cv",
        *,
        resamples: int | None = None,
        by: Any = None,
        each: bool = False,
        level: float = 0.95,
        threshold: float | None = None,
        times: Sequence[float] | float | None = None,
        client: Any = None,
    ) -> pl.DataFrame:
        """`metric, value, baseline, lower, upper`, with the whole selection repeated in each resample.

        The resamples are of "cv" (10) or "632+" (50); or with `by`, a column of sites or its name, each site is left
        out in turn. The .632+ value blends in the out-of-bag error after selection; `left_out` is before that.
        `each` adds the figures of each `site`, and for survival `times` adds those of the risk by each `time`.

        Args:
            method: "cv" or "632+".
            resamples: How many folds or samples.
            by: The name of the column of sites, or that column. Each site is then left out in turn.
            each: Whether to add each site's own figures.
            level: The confidence level of the intervals.
            threshold: The probability above which a row counts as positive; by default 0.5.
            times: For survival, the times by which the risks are judged.
            client: A Dask client, to share the work among machines.

        Returns:
            A polars frame.

        Example:
            >>> heart = forestry.datasets.load("heart")
            >>> panel = forestry.select("disease ~ .", heart, size=3, trees=100)
            >>> scores = panel.validate(resamples=5)
        """
        sites = read_sites(self._model.training, by)
        scoring = checked_scoring(self._model.training, sites, each, level, threshold, times)
        with on_cluster(options.client_option(client)):
            return self._tables.performance(self._scheme(method, resamples, sites, VALIDATIONS), scoring)

    @options.known_options
    def frequency(
        self,
        method: choices.Resampling | Literal["halves"] | None = None,
        *,
        resamples: int | None = None,
        by: Any = None,
        client: Any = None,
    ) -> pl.DataFrame:
        """`term, frequency`: the share of resamples that selected each variable.

        They are `validate`'s, or "halves" (20) of the rows, as in stability selection. Those add `chance`: the
        frequency above which at most one noise variable is expected. They are the default, except for a selection
        by `alpha`.

        Args:
            method: "cv", "632+" or "halves".
            resamples: How many folds or samples.
            by: The name of the column of sites, or that column. Each site is then left out in turn.
            client: A Dask client, to share the work among machines.

        Returns:
            A polars frame.

        Example:
            >>> heart = forestry.datasets.load("heart")
            >>> panel = forestry.select("disease ~ .", heart, size=3, trees=100)
            >>> shares = panel.frequency("cv", resamples=5)
        """
        sites = read_sites(self._model.training, by)
        name = method or ("cv" if sites else self._model.usual_scheme.method)
        with on_cluster(options.client_option(client)):
            return self._tables.frequency(self._scheme(name, resamples, sites, [*VALIDATIONS, HALVES]))

    @options.known_options
    def summary(
        self, *, data: Any = None, time: float | None = None, against: Mapping[str, Any] | None = None
    ) -> Summary:
        """The cross-validated performance of the whole procedure, and the evidence with each variable's frequency.

        Args:
            data: Rows for an external validation.
            time: For survival, the time by which an event is counted; by default about the middle of follow-up.
            against: Names for rival models, or for outside predictions as `compare` takes them.

        Returns:
            A `Summary`, which prints, and holds its tables as frames.

        Example:
            >>> heart = forestry.datasets.load("heart")
            >>> panel = forestry.select("disease ~ .", heart, size=3, trees=100)
            >>> text = str(panel.summary())
        """
        return self._summary(partial(selection_summary, self._tables), data, time, against)

    def _document(self, training_rows: bool, smallest_leaf: int = 1) -> Document:
        if training_rows:
            return schema.write_selection(self._model)
        return self._predicting_forest._document(training_rows, smallest_leaf)

    @property
    def _predicting_forest(self) -> Forest:
        return self.forest or Forest(self._model.predicting_forest)  # which refuses if there is none

    def _scheme(self, method: Any, resamples: Any, sites: Sites | None, known: Collection[str]) -> Scheme:
        method = options.one_of("method", method.lstrip(".") if isinstance(method, str) else method, known)
        if sites is None:
            return Scheme(
                method, None if resamples is None else options.whole_number("resamples", resamples, 2, 10_000)
            )
        if method != "cv" or resamples is not None:
            raise ForestryError("by= leaves out each site in turn, so it takes neither a method nor resamples.")
        return Scheme(method, sites=tuple(sites.folds.tolist()))
