"""What forests and rule models have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import polars as pl

from forestry import options
from forestry.analyses import survival, validation
from forestry.analyses.dependence import partial_dependence
from forestry.analyses.differences import checked_contrast, differences
from forestry.analyses.effects import GIVEN, EffectTables
from forestry.analyses.interactions import Proposal, by_pair, by_variable
from forestry.analyses.summaries import headline, overview
from forestry.analyses.variables import variable_indexes, variables_table
from forestry.api import choices
from forestry.api.assessed import Assessed
from forestry.api.predictor import Predicting
from forestry.data.frames import as_frame
from forestry.errors import ForestryError
from forestry.models.fitted import FittedModel
from forestry.models.forest import FittedForest
from forestry.report.render import as_html
from forestry.report.table import Table
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import on_cluster


class Model(Predicting, Assessed):
    """Without `data`, each method speaks of the training rows, as predicted by fits that did not see them."""

    _model: FittedModel

    def __init__(self, model: FittedModel) -> None:
        super().__init__(model.predictor, model.threads)
        self._model = model
        self._training = model.training
        self._effects = EffectTables(model.training, model.family_type, model.threads)
        self.seed = model.seed
        self.weighted = model.training.design.is_weighted
        self.clustered = model.training.design.is_clustered

    def __repr__(self) -> str:
        facts = ", ".join([self.task, *headline(self._model)])
        return f"<{type(self).__name__} of {self.response}: {facts}; {self._model.settings}>"

    def _repr_html_(self) -> str:
        return as_html([overview(type(self).__name__, self._model)])

    @property
    def variables(self) -> pl.DataFrame:
        """`term, kind, levels, missing`: each predictor as "ordered" bins or a "category", and its missing rows."""
        return variables_table(self._training)

    @options.known_options
    def validate(
        self,
        *,
        by: Any = None,
        each: bool = False,
        level: float = 0.95,
        threshold: float | None = None,
        times: Sequence[float] | float | None = None,
        client: Any = None,
    ) -> pl.DataFrame:
        """As `performance`, with the whole fit repeated in ten folds, or without each site in turn.

        `by` is the name of the training frame's column of sites, or that column. With `each`, the pooled figures,
        whose `site` is null, are followed by those of each `site`, with its number of `rows`.

        Args:
            by: The name of the column of sites, or that column. Each site is then left out in turn.
            each: Whether to add each site's own figures.
            level: The confidence level of the intervals.
            threshold: The probability above which a row counts as positive; by default 0.5.
            times: For survival, the times by which the risks are judged.
            client: A Dask client, to share the work among machines.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("outcome ~ rx + risk", forestry.datasets.load("indomethacin"), trees=100)
            >>> scores = forest.validate()
        """
        sites = validation.read_sites(self._training, by)
        scoring = validation.checked_scoring(self._training, sites, each, level, threshold, times)
        with on_cluster(options.client_option(client)):
            return validation.validate(self._model, sites, scoring)

    @options.known_options
    def partial_dependence(
        self, variables: str | Sequence[str], *, points: int = 20, time: float | None = None
    ) -> pl.DataFrame:
        """The mean `prediction` with one or two variables set to each level, or each of `points` quantiles.

        For classes it is a probability: of the positive class, or with many, of each `class`. With a `time`, it is
        the probability of an event by then.

        Args:
            variables: The names of one or two predictors.
            points: How many values a number takes.
            time: For survival, the time by which the risk is given.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> table = forest.partial_dependence(["age", "sex"], points=5)
        """
        indexes = variable_indexes(self._training, "variables", variables)
        return partial_dependence(self._model, indexes, options.whole_number("points", points, 2, 1000), time)

    @options.known_options
    def effects(self, *, given: choices.Given = "others", level: float = 0.95) -> pl.DataFrame:
        """`term, contrast, scale, estimate, lower, upper, p_value`: each variable's unshrunken effect, by regression.

        It is a difference in means, or an odds, rate or hazard ratio: of each level against a reference, or of a
        number's upper quartile against its lower, through its spline. It is `given` the "others" and the covariates,
        or the "covariates" alone, as the conditional and the default test are. `p_value` is of that contrast, and
        is not adjusted for their number. Many classes add `class`, competing risks `cause`, and missing values the
        `rows` that each effect rests on.

        Args:
            given: "others" adjusts for all other variables and the covariates, and "covariates" for those alone.
            level: The confidence level of the intervals.

        Returns:
            A polars frame, with a row for each contrast.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> crude = forest.effects(given="covariates")
            >>> crude["scale"][0]
            'odds ratio'
        """
        self._refuse_if_selected("An effect")
        return Table(self._effects.table(options.one_of("given", given, GIVEN), options.share("level", level)))

    @options.known_options
    def effect_curve(self, variable: str, *, given: choices.Given = "others", level: float = 0.95) -> pl.DataFrame:
        """The variable, `estimate, lower, upper`: its effect against its median or reference level, as in `effects`.

        The band holds at each point, on average along the curve.

        Args:
            variable: A predictor's name.
            given: "others" adjusts for all other variables and the covariates, and "covariates" for those alone.
            level: The confidence level of the intervals.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> curve = forest.effect_curve("st_depression")
        """
        self._refuse_if_selected("An effect")
        if not isinstance(variable, str):
            raise ForestryError(f"variable must be one name, not {variable!r:.80}.")
        (index,) = variable_indexes(self._training, "variable", variable)
        return self._effects.curve(index, options.one_of("given", given, GIVEN), options.share("level", level))

    @options.known_options
    def differences(self, *, contrast: tuple[Any, Any] | None = None, level: float = 0.95) -> pl.DataFrame:
        """`term, difference, lower, upper, p_value, p_adjusted`, and each class's mean and share detected.

        Each number's difference in means between two classes, given the covariates, pairs and clusters, with limma's
        moderated t test. For counts it is a log2 fold change. With more classes, `contrast` names two, as in
        ("cancer", "normal"). Missing values are left out, unless they seem to be below a limit of detection. A count
        with very few reads has no test.

        Args:
            contrast: Two classes: the first is compared with the second.
            level: The confidence level of the intervals.

        Returns:
            A polars frame.

        Example:
            >>> stool = forestry.datasets.load("colorectal").drop("age", "sex", "bmi", "site", "blood_test")
            >>> forest = forestry.fit("diagnosis ~ .", stool, trees=100)
            >>> fold_changes = forest.differences(contrast=("cancer", "normal"))
        """
        self._refuse_if_selected("A test")
        classes = checked_contrast(self._training, contrast)
        return Table(differences(self._training, classes, options.share("level", level)))

    @options.known_options
    def interactions(self, *, pairs: bool = False) -> pl.DataFrame:
        """Friedman's `h` for each variable with all others; `strength` is the root of its numerator.

        With `pairs`: `term, other, h, strength, p_value, p_adjusted, masked_by`, the clearest first. The null is that
        the two are additive, with any curves, in the mean, log odds or log hazard. Both p-values allow for the search
        for pairs, and `p_adjusted` bounds the chance of any false one. Where `masked_by` names a pair, one of the two
        pairs interacts, but they are too alike to tell which.

        Args:
            pairs: Whether to test pairs of variables.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> pairs = forest.interactions(pairs=True)
        """
        proposal = self._interaction_proposal(options.flag("pairs", pairs))
        return Table((by_pair if pairs else by_variable)(self._model, proposal))

    @options.known_options
    def predict_survival(self, data: Any = None, *, times: Sequence[float] | float | None = None) -> pl.DataFrame:
        """The probability of being free of any event, in a column for each time. Null past the last follow-up.

        By default, the times are 0 and the percentiles of those in training.

        Args:
            data: New rows. Without them, the training rows, as predicted by fits that did not see them.
            times: In the units of the response's time.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("Surv(time, status) ~ .", forestry.datasets.load("gbsg2"))
            >>> curves = forest.predict_survival(times=[365, 1825])
        """
        return survival.predict_survival(self._model, data, times)

    @options.known_options
    def predict_incidence(
        self, data: Any = None, *, times: Sequence[float] | float | None = None, cause: Any = None
    ) -> pl.DataFrame:
        """The probability of having had an event by each time; with competing risks, one of that `cause`.

        Args:
            data: New rows. Without them, the training rows, as predicted by fits that did not see them.
            times: In the units of the response's time.
            cause: With competing risks, which one.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("Surv(time, status) ~ .", forestry.datasets.load("gbsg2"))
            >>> risks = forest.predict_incidence(times=1825)
        """
        return survival.predict_incidence(self._model, data, times, cause)

    @abstractmethod
    def _interaction_proposal(self, is_tested: bool) -> Proposal: ...

    def _refuse_if_selected(self, subject: str) -> None:
        if isinstance(self._model, FittedForest):
            self._model.refuse_if_selected(subject)

    def _predict_training_rows(self) -> Array:
        return self._training.on_all_rows(self._model.held_out.predictions)

    def _read(self, data: Any) -> pl.DataFrame:
        return self._predictor.read(as_frame(data))
