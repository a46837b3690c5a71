"""scikit-learn estimators, for `Pipeline` and `GridSearchCV`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from forestry.analyses.tables import free_name
from forestry.api.fitting import fit, rulefit, select
from forestry.data.frames import as_frame, training_frame
from forestry.errors import ForestryError
from forestry.runtime.forks import RefusedAfterFork
from forestry.runtime.kernels import Array
from forestry.study.row_labels import doubted_columns


class _Estimator(RefusedAfterFork, BaseEstimator):
    """After fitting, `model_` is the forestry model. Frames keep their categories; anything else must be numeric."""

    _fitter: ClassVar[Callable[..., Any]]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        if hasattr(X, "columns"):
            if len(X.columns) == 0:
                raise ForestryError("X has no column. If a selector comes before this step, it selected nothing.")
            frame = (training_frame if reset else as_frame)(
                validate_data(self, X, reset=reset, skip_check_array=True)
            ).clone()
        else:
            array = validate_data(self, X, reset=reset, ensure_all_finite=False, ensure_min_samples=2 if reset else 1)
            frame = pl.from_numpy(array, [f"x{j}" for j in range(array.shape[1])], orient="row")
        if reset:
            self._columns = [name or free_name("unnamed", frame.columns) for name in frame.columns]
        frame.columns = self._columns
        return frame

    def _response(self, X: Any, y: Any) -> Array:
        if y is None:
            raise ForestryError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None)
        check_consistent_length(X, y)
        return y

    def _fit(self, frame: pl.DataFrame, y: pl.Series, weights: Array | None, **options: Any) -> Self:
        response = free_name("y", frame.columns)
        weighed = frame if weights is None else frame.filter(weights != 0)
        # Every column of X is meant, even one that looks like a count of the rows.
        named = [name.replace("`", "\\`") for name in doubted_columns(weighed)]
        formula = f"{response} ~ ." + "".join(f" + `{name}`" for name in named)
        data = frame.with_columns(y.alias(response))
        self.model_ = type(self)._fitter(formula, data, weights=weights, **self.get_params(), **options)
        return self


def _weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ForestryError(f"sample_weight must have one value for each of {rows:,} rows, not shape {weights.shape}.")
    if not weights.any():
        raise ForestryError("sample_weight is zero in every row. Give some rows a positive weight.")
    return weights / np.abs(weights).max()  # or whole numbers might be refused as a table's counts


def _labels(y: Array) -> pl.Series:
    """To scikit-learn every label is meant as it is, even "NA", which a categorical column says."""
    labels = pl.Series(y.tolist())
    return labels.cast(pl.Categorical) if labels.dtype == pl.String else labels


class _Predictor(_Estimator):
    @property
    def feature_importances_(self) -> Array:
        """The model's `importance()` in the order of the columns, as shares of their sum.

        A negative importance counts as 0, because `RFE` and `SelectFromModel` rank by size.
        """
        check_is_fitted(self)
        by_name = dict(self.model_.importance()["term", "importance"].fill_null(0).iter_rows())
        importances = np.array([by_name.get(name, 0.0) for name in self._columns]).clip(min=0)
        return importances / (importances.sum() or 1)


class _Classifier(ClassifierMixin, _Predictor):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame = self._frame(X, reset=True)
        y = self._response(frame, y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        weights = _weights(sample_weight, frame.height)
        if weights is not None:  # boosting and bagging may leave a class no weight
            frame = frame.filter(weights != 0)
            y = y[weights != 0]
            weights = weights[weights != 0]
        if len(np.unique(y)) == 1:
            raise ForestryError("y has only one class, so there is nothing to predict.")
        return self._fit(frame, _labels(y), weights, task="classification")

    def predict_proba(self, X: Any) -> Array:
        """In the order of `classes_`, which is sorted, where the model's own order ends with its positive class."""
        check_is_fitted(self)
        by_model = self.model_.predict_proba(self._frame(X, reset=False)).to_numpy()
        labels = _labels(self.classes_).to_list()
        probabilities = np.zeros((len(by_model), len(labels)))  # a class whose rows weigh nothing stays at 0
        probabilities[:, [labels.index(label) for label in self.model_.classes]] = by_model
        return probabilities

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class _Regressor(RegressorMixin, _Predictor):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame = self._frame(X, reset=True)
        values = pl.Series(self._response(frame, y).astype(float))
        return self._fit(frame, values, _weights(sample_weight, frame.height), task="regression")

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.model_.predict(self._frame(X, reset=False)).to_numpy(writable=True)


@dataclass(kw_only=True, eq=False, repr=False)
class _ForestOptions(_Estimator):
    _fitter = fit

    trees: int | None = None
    mtry: int | None = None
    min_leaf: int | None = None
    stretch: float | None = None
    regression_weight: float | None = None
    max_depth: int | None = None
    split: str = "unbiased"
    balance: str | None = None
    screen: str | None = None
    assay: str | None = None
    seed: int = 0
    threads: int | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class _RuleOptions(_Estimator):
    _fitter = rulefit

    max_terms: int | None = None
    terms: str = "both"
    family: str | None = None
    candidates: int | None = None
    assay: str | None = None
    seed: int = 0
    threads: int | None = None


class ForestClassifier(_Classifier, _ForestOptions):
    """`forestry.fit` for classes."""


class ForestRegressor(_Regressor, _ForestOptions):
    """`forestry.fit` for numbers."""


class RuleFitClassifier(_Classifier, _RuleOptions):
    """`forestry.rulefit` for classes."""


class RuleFitRegressor(_Regressor, _RuleOptions):
    """`forestry.rulefit` for numbers."""


@dataclass(kw_only=True, eq=False, repr=False)
class ForestSelector(SelectorMixin, _Estimator):
    """`forestry.select` as a transformer. Without `task`, labels and two-valued numbers are classes."""

    _fitter = select

    method: str = "significance"
    alpha: float | None = None
    task: str | None = None
    trees: int | None = None
    assay: str | None = None
    seed: int = 0
    threads: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame = self._frame(X, reset=True)
        self._fit(frame, _labels(self._response(frame, y)), _weights(sample_weight, frame.height))
        self.support_ = np.isin(frame.columns, self.model_.selected)
        return self

    def transform(self, X: Any) -> Any:
        if not hasattr(X, "columns"):
            return super().transform(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return X[[name for name, kept in zip(X.columns, self.get_support(), strict=True) if kept]]

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_
