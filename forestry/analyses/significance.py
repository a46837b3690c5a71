"""A forest's tests as tables: which test suits what was asked, and the adjustment."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from forestry import options
from forestry.analyses.directions import with_level_names
from forestry.analyses.importance import ImportanceTables
from forestry.analyses.tables import ranked_table
from forestry.analyses.variables import group_indexes
from forestry.errors import ForestryError, listing, warn
from forestry.models.forest import FittedForest
from forestry.report.sections import GivenOthers, TestFacts
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.importance.measures import MEASURES
from forestry.statistics.near_copies import near_copies
from forestry.statistics.significance.altmann import max_t
from forestry.statistics.significance.conditional import MAX_TERMS, given_others, main_term_count, refuse_too_many
from forestry.statistics.significance.methods import TESTS
from forestry.statistics.significance.request import Request

MAX_REFITS = 100_000
MAX_COLUMN_TESTS = 1_000
MAX_GROUP_VARIABLES = 2_000

# Within these, a summary runs the conditional test unasked.
_SUMMARY_VARIABLES = 60
_SUMMARY_ROWS_PER_TERM = 5
_LEVEL = 0.05
_CONDITIONAL_NAMES = {
    "p_value": "p_conditional",
    "p_adjusted": "p_conditional_adjusted",
    "direction": "direction_conditional",
    "rows": "rows_conditional",
}

Groups = tuple[tuple[str, tuple[int, ...]], ...]  # each one's name and variables


class Question(NamedTuple):
    """A user's options, checked."""

    method: str
    measure: str
    adjust: str
    refits: int | None
    fitted_null: bool
    groups: Groups | None


class SignificanceTables:
    def __init__(self, forest: FittedForest, importance: ImportanceTables) -> None:
        self._training = forest.training
        self._forest = forest.ensemble
        self._importance = importance
        self._computed: dict[Question, tuple[pl.DataFrame, TestFacts]] = {}

    def test(
        self, method: str, measure: str | None, adjust: str, refits: int | None, null: str, groups: Any = None
    ) -> tuple[pl.DataFrame, TestFacts]:
        method, adjust = (
            options.one_of("method", method, TESTS),
            options.one_of("adjust", adjust, [*ADJUSTMENTS, "maxt"]),
        )
        measure = TESTS[method].measures[0] if measure is None else self._importance.checked(measure)
        if method == "auto" and (adjust == "maxt" or measure != "permutation"):
            self._training.design.refuse_covariates(f"A test of {measure!r} adjusted by {adjust!r}", "the defaults")
            method = "altmann" if adjust == "maxt" else "shadow"
        refits = None if refits is None else options.whole_number("refits", refits, 2, MAX_REFITS)
        fitted_null = options.one_of("null", null, ("empirical", "fitted")) == "fitted"
        question = Question(method, measure, adjust, refits, fitted_null, self._checked_groups(groups))
        self._refuse_unsuited(question)
        if method == "z":
            warn("Breiman's z is not a valid test: it rejects noise far too often. Use method='auto'.")
        if question not in self._computed:
            self._computed[question] = self._run(question)
        return self._computed[question]

    def beside_conditional(self, table: pl.DataFrame, facts: TestFacts, adjust: str) -> tuple[pl.DataFrame, TestFacts]:
        """Another test's table with the conditional test's p-values, or with the reason why a summary has none."""
        if facts.method == "conditional":
            return table.clone(), facts._replace(given_others=GivenOthers(masked=self._masked(table)))
        if reason := self._why_not_conditional():
            return table.clone(), facts._replace(given_others=GivenOthers(omitted=reason))
        conditional, its_facts = self.test(
            "conditional", None, adjust if adjust in ADJUSTMENTS else "holm", None, "empirical"
        )
        names = {name: renamed for name, renamed in _CONDITIONAL_NAMES.items() if name in conditional.columns}
        columns = conditional.select("term", *names).rename(names)
        given = GivenOthers(adjustment=its_facts.adjustment, masked=self._masked(conditional))
        return table.join(columns, "term", maintain_order="left"), facts._replace(given_others=given)

    def _why_not_conditional(self) -> str | None:
        study = self._training.study
        variables = len(self._training.varying)
        terms = main_term_count(study, self._training.varying)
        if variables == 1:
            return "there is only one variable"
        if variables > _SUMMARY_VARIABLES:
            return f"there are over {_SUMMARY_VARIABLES} variables"
        if terms * _SUMMARY_ROWS_PER_TERM > len(study):
            return f"{len(study):,} rows are too few for {terms:,} slopes and levels"
        if terms > MAX_TERMS:
            return f"there are over {MAX_TERMS} slopes and levels"
        return None

    def _masked(self, conditional: pl.DataFrame) -> tuple[tuple[str, ...], ...]:
        """The sets of near-copies that add to the other variables together, though none does by itself."""
        training = self._training
        idle = [training.indexes[term] for term in conditional.filter(pl.col("p_adjusted") > _LEVEL)["term"]]
        sets = near_copies(training.study, np.intersect1d(idle, training.varying).astype(int))
        if not sets:
            return ()
        adjusted = ADJUSTMENTS["holm"](given_others(self._forest.recipe, sets).p_values)
        masked = [members for members, p in zip(sets, adjusted, strict=True) if p <= _LEVEL]
        return tuple(tuple(training.names[j] for j in members) for members in masked)

    def _checked_groups(self, groups: Any) -> Groups | None:
        indexes = group_indexes(self._training, groups)
        if indexes is None:
            return None
        for name, members in indexes.items():
            if len(members) > MAX_GROUP_VARIABLES:
                raise ForestryError(
                    f"The group {name!r} has {len(members):,} variables; the limit is {MAX_GROUP_VARIABLES:,}."
                )
        return tuple((name, tuple(members)) for name, members in indexes.items())

    def _refuse_unsuited(self, question: Question) -> None:
        method, measure, adjust, refits, fitted, groups = question
        test = TESTS[method]
        if not (test.adjusts and MEASURES[measure].adjusts):
            self._training.design.refuse_covariates(f"method={method!r} with measure={measure!r}", "method='auto'")
        if groups is not None and not test.takes_groups:
            raise ForestryError(
                f"method={method!r} tests single variables. For groups, use the default method or 'conditional'."
            )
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
        if method == "conditional":
            refuse_too_many(self._training.study, self._training.varying, None if groups is None else len(groups))
        if method == "column" and len(self._training.varying) > MAX_COLUMN_TESTS:
            raise ForestryError(
                f"method='column' refits for each variable; the limit is {MAX_COLUMN_TESTS:,}. Use 'auto'."
            )

    def _run(self, question: Question) -> tuple[pl.DataFrame, TestFacts]:
        method, measure, adjust, refits, fitted, groups = question
        names = self._training.names
        importance = self._importance.columns(measure)["importance"]
        tested = self._training.varying
        scores = np.nan_to_num(importance)
        request = Request(self._forest, MEASURES[measure], scores, refits, fitted, adjust != "bh", adjust == "maxt")
        if groups is not None:
            names = [name for name, _ in groups]
            by_group = self._importance.of_groups({name: list(members) for name, members in groups}, scaled=False)
            importance = (
                pl.DataFrame({"term": names}).join(by_group, "term", maintain_order="left")["importance"].to_numpy()
            )
            usable = [np.intersect1d(members, tested) for _, members in groups]
            request = replace(request, groups=usable)
            tested = np.flatnonzero([len(members) for members in usable])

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
        if self._training.design.is_adjusted:
            null += ", given the covariates"
        adjustment = "maxT" if adjust == "maxt" else ADJUSTMENTS[adjust].title
        study = self._training.study
        facts = TestFacts(method, measure, null, adjustment, len(tested), study.response.task, study.design.is_adjusted)
        own = with_level_names(self._training, verdict.columns) if "correlation" in verdict.columns else verdict.columns
        if verdict.rows is not None and np.min(verdict.rows) < len(self._training.study):
            own = {**own, "rows": np.broadcast_to(verdict.rows, len(importance)).copy()}
        return ranked_table(names, {**columns, **own}), facts
