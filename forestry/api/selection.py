"""`Selection`."""

from typing import Any

import polars as pl

from forestry import options
from forestry.analyses.performance import checked_threshold
from forestry.analyses.selection_tables import Scheme, SelectionTables
from forestry.analyses.summaries import selection_summary
from forestry.analyses.validation import site_folds
from forestry.api.forest import Forest
from forestry.api.predictor import Savable
from forestry.errors import ForestryError
from forestry.models.selection import FittedSelection
from forestry.report.summary import Summary
from forestry.runtime.tasks import on_cluster
from forestry.saving import schema
from forestry.saving.archive import Document
from forestry.statistics.selection.procedure import VALIDATIONS


class Selection(Savable):
    """A decision for every variable, with its evidence.

    `forest` is grown on the selected variables, if any. It refuses out-of-bag figures, which would be optimistic.
    """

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

    @property
    def table(self) -> pl.DataFrame:
        """`term, selected, decision` and the method's evidence; the selected first, strongest first."""
        return self._tables.decisions()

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
    def validate(
        self,
        method: str = "cv",
        *,
        resamples: int | None = None,
        by: Any = None,
        level: float = 0.95,
        threshold: float | None = None,
        client: Any = None,
    ) -> pl.DataFrame:
        """`metric, value, baseline, lower, upper`, with the whole selection repeated in each resample.

        The resamples are of "cv" (10) or "632+" (50); or with `by`, a column of sites or its name, each site is left
        out in turn. The .632+ value blends in the out-of-bag error after selection; `left_out` is before that.
        """
        level = options.share("level", level)
        threshold = checked_threshold(self._model.training.response, threshold)
        with on_cluster(options.client_option(client)):
            return self._tables.performance(self._scheme(method, resamples, by), level, threshold)

    @options.known_options
    def frequency(
        self, method: str = "cv", *, resamples: int | None = None, by: Any = None, client: Any = None
    ) -> pl.DataFrame:
        """`term, frequency`: the share of `validate`'s resamples that selected each variable."""
        with on_cluster(options.client_option(client)):
            return self._tables.frequency(self._scheme(method, resamples, by))

    @options.known_options
    def summary(self) -> Summary:
        """The cross-validated performance of the whole procedure, and the evidence with each variable's frequency."""
        return selection_summary(self._tables)

    def _document(self, training_rows: bool, smallest_leaf: int = 1) -> Document:
        if training_rows:
            return schema.write_selection(self._model)
        if self.forest is None:
            raise ForestryError("No variable was selected, so there is nothing to predict with.")
        return self.forest._document(training_rows, smallest_leaf)

    def _scheme(self, method: Any, resamples: Any, by: Any) -> Scheme:
        method = options.one_of("method", method.lstrip(".") if isinstance(method, str) else method, VALIDATIONS)
        if by is None:
            return Scheme(
                method, None if resamples is None else options.whole_number("resamples", resamples, 2, 10_000)
            )
        if method != "cv" or resamples is not None:
            raise ForestryError("by= leaves out each site in turn, so it takes neither a method nor resamples.")
        return Scheme(method, sites=tuple(site_folds(self._model.training, by).tolist()))
