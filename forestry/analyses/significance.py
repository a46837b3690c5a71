"""A forest's tests as tables: which test suits what was asked, and the adjustment."""

import numpy as np
import polars as pl

from forestry import options
from forestry.analyses.importance import ImportanceTables
from forestry.analyses.tables import ranked_table
from forestry.errors import ForestryError, listing, warn
from forestry.models.forest import FittedForest
from forestry.report.sections import TestFacts
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.importance.measures import MEASURES
from forestry.statistics.significance.altmann import max_t
from forestry.statistics.significance.methods import TESTS
from forestry.statistics.significance.request import Request

MAX_REFITS = 100_000
MAX_COLUMN_TESTS = 1_000


class SignificanceTables:
    def __init__(self, forest: FittedForest, importance: ImportanceTables) -> None:
        self._training = forest.training
        self._forest = forest.ensemble
        self._importance = importance
        self._computed: dict[tuple, tuple[pl.DataFrame, TestFacts]] = {}

    def test(
        self, method: str, measure: str | None, adjust: str, refits: int | None, null: str
    ) -> tuple[pl.DataFrame, TestFacts]:
        method, adjust = (
            options.one_of("method", method, TESTS),
            options.one_of("adjust", adjust, [*ADJUSTMENTS, "maxt"]),
        )
        measure = TESTS[method].measures[0] if measure is None else self._importance.checked(measure)
        if method == "auto" and (adjust == "maxt" or measure != "permutation"):
            method = "altmann" if adjust == "maxt" else "shadow"
        refits = None if refits is None else options.whole_number("refits", refits, 2, MAX_REFITS)
        key = method, measure, adjust, refits, options.one_of("null", null, ("empirical", "fitted")) == "fitted"
        self._refuse_unsuited(*key)
        if method == "z":
            warn("Breiman's z is not a valid test: it rejects noise far too often. Use method='auto'.")
        if key not in self._computed:
            self._computed[key] = self._run(*key)
        return self._computed[key]

    def _refuse_unsuited(self, method: str, measure: str, adjust: str, refits: int | None, fitted: bool) -> None:
        test = TESTS[method]
        if measure not in test.measures:
            raise ForestryError(
                f"method={method!r} is valid only for {listing(test.measures, 8)}. For {measure!r}, use 'shadow'."
            )
        if (adjust == "maxt" or fitted) and method != "altmann":
            raise ForestryError(
                "adjust='maxt' and null='fitted' need permutations of the response. Use method='altmann'."
            )
        if refits is not None and not test.refits:
            raise ForestryError(f"method={method!r} grows no further forest, so it takes no refits.")
        if self._training.design.is_weighted and (test.permutes_rows or MEASURES[measure].permutes_rows):
            raise ForestryError(
                f"method={method!r} with measure={measure!r} permutes rows, which would part them from their "
                "weights. Use method='auto' with its own measure, or method='subsample'."
            )
        if method == "column" and len(self._training.varying) > MAX_COLUMN_TESTS:
            raise ForestryError(
                f"method='column' refits for each variable; the limit is {MAX_COLUMN_TESTS:,}. Use 'auto'."
            )

    def _run(
        self, method: str, measure: str, adjust: str, refits: int | None, fitted: bool
    ) -> tuple[pl.DataFrame, TestFacts]:
        importance, tested = self._importance.columns(measure)["importance"], self._training.varying
        scores, family_wise = np.nan_to_num(importance), adjust != "bh"
        request = Request(self._forest, MEASURES[measure], scores, refits, fitted, family_wise, adjust == "maxt")
        verdict = TESTS[method].run(request)
        p_values, adjusted = np.ones((2, len(importance)))
        p_values[tested] = verdict.p_values[tested]
        if adjust == "maxt" and verdict.null_scores is not None:
            adjusted[tested] = np.maximum(max_t(scores[tested], verdict.null_scores[:, tested]), p_values[tested])
        else:
            adjusted[tested] = ADJUSTMENTS[adjust](p_values[tested])
        smallest = np.broadcast_to(verdict.smallest_p, len(importance)).copy()
        columns = {"importance": importance, "p_value": p_values, "p_adjusted": adjusted, "smallest_p": smallest}
        null = TESTS[method].null.format(response=self._training.response.name)
        facts = TestFacts(method, measure, null, "maxT" if adjust == "maxt" else ADJUSTMENTS[adjust].title)
        return ranked_table(self._training.names, columns | verdict.columns), facts
