"""What every kind of response provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from forestry.data.formulas.formula import Variables
from forestry.engine.records import Target, Trees
from forestry.engine.routing import Visits
from forestry.errors import ForestryError
from forestry.metrics import impurity, tree_errors
from forestry.metrics.concordance import Ordering
from forestry.metrics.estimate import Estimate, Metric
from forestry.metrics.tree_errors import Scorer
from forestry.regression.families import Family, Outcome
from forestry.regression.names import FAMILIES
from forestry.runtime.kernels import Array


class TreeSize(NamedTuple):
    min_leaf: int
    min_split: int
    sample_share: float


class MeanError(NamedTuple):
    value: float
    std_error: float


@dataclass(frozen=True)
class Response(ABC):
    """A response on some rows. A prediction of it is a row of `outputs` numbers."""

    variable: Variables
    values: Array  # floats, with NaN where the response is missing

    task: ClassVar[str]
    metrics: ClassVar[dict[str, Metric]]
    headline_metric: ClassVar[str]  # by which two models are compared in a line
    compared_metrics: ClassVar[tuple[str, ...]]  # those for which more, or less, is simply better
    error_metric: ClassVar[str]  # which is plotted against the number of trees
    cart_splits: ClassVar[dict[str, int]]  # the engine's criteria, by the name that users give
    families: ClassVar[tuple[str, ...]]  # of `FAMILIES`; the first is the default
    output_word: ClassVar[str] = "class"  # what each of several outputs is about
    outcome_words: ClassVar[str]  # what is averaged inside and outside a rule
    is_stretched: ClassVar[bool] = True  # are leaves means of the outputs, so that squared error can calibrate them?
    refills_leaves: ClassVar[bool] = False  # does a prediction need more than the grower writes?

    def __len__(self) -> int:
        return len(self.values)

    # Rows

    @abstractmethod
    def read(self, frame: pl.DataFrame) -> Self:
        """The same response, on the rows of this frame."""

    def take(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows])

    def without_rows(self) -> Self:
        return self.take(np.empty(0, int))

    @property
    def strata(self) -> Array:
        """Each row's stratum, of which a tree's sample takes its share."""
        return np.zeros(len(self), np.uint16)

    @property
    def fold_strata(self) -> Array:
        """Each row's stratum, of which a fold takes its share."""
        return self.strata

    @property
    def informative_rows(self) -> int:
        """As many rows as would tell as much if the outcomes were even: a rare class or event tells less."""
        sizes = np.bincount(self.fold_strata)
        return len(self) if np.count_nonzero(sizes) == 1 else int(2 * min(len(self) - sizes.max(), len(self) / 2))

    @property
    def follow_up(self) -> Array:
        """What each row's outcome is counted per."""
        return np.ones(len(self))

    @property
    def usual_time(self) -> float | None:
        """By which events are predicted, unless a time is named; None if there are no times."""
        return None

    # Scores

    @property
    def outputs(self) -> int:
        return 1

    def as_outputs(self, weights: Array) -> Array:
        """(rows, outputs): the response in the form of a prediction."""
        return self.values[:, None]

    def robust_outputs(self, weights: Array) -> Array:
        """The same, in a form that heavy tails cannot swamp."""
        return self.as_outputs(weights)

    def as_errors(self, differences: Array) -> Array:
        """Differences between (rows, outputs), in the form whose squares measure them."""
        return differences

    def outcome(self, weights: Array, strata: Array | None = None) -> Outcome:
        """The response as a regression reads it."""
        return Outcome(self.as_outputs(weights).T, weights)

    @property
    def family_type(self) -> type[Family]:
        """That of the link which a forest's trees add to. A rule model takes its own from `families`."""
        return FAMILIES[self.families[0]].for_scores()

    def family(self, weights: Array) -> Family:
        return self.family_type(self.outcome(weights))

    @property
    def tested_family_type(self) -> type[Family]:
        """That of a test's null model."""
        return self.family_type

    def node_residuals(self, less_node_means: Array, weights: Array, rows: Array, nodes: Array) -> Array:
        """For these rows, each in one of some nodes: residuals whose mean is 0 wherever the response is alike."""
        return less_node_means

    def uninformed(self, weights: Array, rows: int) -> Array:
        """The prediction for so many rows by a model that ignores the predictors."""
        return np.tile(np.average(self.as_outputs(weights), axis=0, weights=weights), (rows, 1))

    def known_weights(self, weights: Array) -> Array:
        """Those by which the rows whose outcome is known stand for all."""
        return weights

    def measured(self, measure: Callable[[Array], Estimate], weights: Array) -> Estimate:
        """An estimate that is worked out from the `known_weights`, allowing for any error in them."""
        return measure(weights)

    def by_cause(self) -> "dict[str, Response]":
        """With competing risks, a response for each cause, which the others censor."""
        return {}

    def orderings(self, weights: Array) -> list[Ordering]:
        """For each output, which rows should be predicted above which."""
        return []

    # Trees

    @abstractmethod
    def target(self, weights: Array) -> Target:
        """The response as the grower reads it."""

    def targets(self, weights: Array) -> list[Target]:
        """Each is split on by an equal share of the trees."""
        return [self.target(weights)]

    def split_residuals(self, residuals: Array) -> Array:
        """From what covariates leave of the (rows, outputs), the columns that trees should split on."""
        return residuals

    def leaves(self, weights: Array, trees: Trees, in_bag: Visits) -> Array:
        """(leaves, outputs), if `refills_leaves`: by default, the weighted means of the outputs."""
        row_weights = weights.take(in_bag.rows)
        columns = self.as_outputs(weights).take(in_bag.rows, axis=0).T * row_weights
        sums = np.column_stack([np.bincount(in_bag.leaves, column, len(trees.leaves)) for column in columns])
        return sums / np.bincount(in_bag.leaves, row_weights, len(trees.leaves))[:, None]

    def bounded(self, stretched: Array, centre: Array, stretch: float) -> Array:
        """Stretched predictions, kept to what the response can be."""
        return stretched

    @property
    def growing_order(self) -> Array:
        """The rows in the order that the grower needs."""
        return np.arange(len(self))

    @abstractmethod
    def default_size(self) -> TreeSize: ...

    def scorer(self, weights: Array) -> Scorer:
        """How a change of leaf changes a tree's loss."""
        return partial(tree_errors.squared_error_rises, self.values, weights)

    def tree_losses(self, weights: Array, trees: Trees, visits: Visits) -> Array:
        """Each tree's loss on its visits; NaN if it has none."""
        return tree_errors.tree_errors(self.values, weights, trees, visits)

    def split_scorer(self, weights: Array, criterion: int) -> impurity.SplitScorer:
        return partial(impurity.number_scores, impurity.moments(self.as_outputs(weights)[:, 0], weights))

    @abstractmethod
    def error(self, predictions: Array, weights: Array) -> MeanError:
        """The plainest loss, by which backward elimination steers."""

    def smooth_error(self, predictions: Array, weights: Array) -> float:
        """A loss that seldom ties, by which recursive elimination steers."""
        return self.error(predictions, weights).value

    # Words

    @property
    def name(self) -> str:
        return self.variable.names[0]

    @property
    def class_series(self) -> pl.Series:
        """The classes in the response's own type; none for an amount or a time."""
        return pl.Series(self.name, [], pl.String)

    @property
    def class_values(self) -> list[Any]:
        return self.class_series.to_list()

    @property
    def labels(self) -> list[str]:
        """The classes as text."""
        return self.class_series.cast(pl.String).to_list()

    @property
    def output_labels(self) -> list[str]:
        """The class that each output is about, if any."""
        return []

    def cause_index(self, cause: Any) -> int:
        """The output that is about this cause of an event."""
        raise ForestryError(f"cause= is for competing risks, but {self.name!r} was fitted as {self.task}.")

    @abstractmethod
    def description(self) -> str:
        """The task and its counts, for the head of a summary."""

    @abstractmethod
    def effect_words(self, ratio: str | None) -> str:
        """What the coefficients of a rule model change."""

    @property
    def prediction_words(self) -> str:
        """What an output is, for an axis."""
        return self.name

    def probability_words(self, label: str) -> str:
        """A label such as 1 or True says nothing without the response's name."""
        is_word = isinstance(self.class_values[0], str) and not label.isdigit()
        return f"probability of {label}" if is_word else f"probability of {self.name} = {label}"

    @property
    def prediction_name(self) -> str:
        return self.name

    def as_series(self, predictions: Array) -> pl.Series:
        """One value for each row, as `predict` gives it."""
        return pl.Series(self.prediction_name, predictions[:, 0], nan_to_null=True)

    def require(self, call: str, *tasks: str, otherwise: str = "") -> None:
        if self.task not in tasks:
            suited = " or ".join(tasks)
            raise ForestryError(f"{call} is for {suited}, but {self.name!r} was fitted as {self.task}.{otherwise}")

    def checked_family(self, family: str | None) -> str:
        if family is None:
            return self.families[0]
        if family not in self.families:
            raise ForestryError(f"family={family!r} does not suit {self.name!r}. Use {self.families[0]!r}.")
        return family
