"""The values that options take, for type checkers and editors. A call's docstring says what each means."""

from typing import Literal

Task = Literal["classification", "regression"]
Assay = Literal["counts", "raw"]
Split = Literal["unbiased", "gini", "entropy", "misclassification", "variance", "logrank"]
Balance = Literal["sample", "weights"]
Screen = Literal["enriched", "xrf"]
Family = Literal["gaussian", "huber", "poisson", "binomial", "multinomial", "cox"]
Terms = Literal["both", "rules", "linear", "leaves"]
Given = Literal["others", "covariates"]
Measure = Literal[
    "permutation",
    "conditional",
    "auc",
    "margin",
    "shapley",
    "used_trees",
    "routing",
    "factorial",
    "chi_square",
    "minimal_depth",
    "depth",
    "splits",
    "impurity",
    "corrected_impurity",
    "subspace",
    "holdout",
]
Test = Literal["auto", "conditional", "shadow", "column", "altmann", "subsample", "janitza", "z"]
Adjustment = Literal["bh", "holm", "maxt"]
Null = Literal["empirical", "fitted"]
SelectionMethod = Literal["significance", "conditional", "boruta", "backward", "recursive", "minimal_depth", "hunting"]
Resampling = Literal["cv", "632+"]
Dialect = Literal["polars", "duckdb", "postgres", "sqlite"]
