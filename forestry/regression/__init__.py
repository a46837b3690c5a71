"""The one regression, on arrays.

| Module | Holds |
|---|---|
| `families`, `cox`, `ordinal` | the likelihoods, listed by name in `names` |
| `basis` | a variable as slopes, splines and levels |
| `matrices`, `newton`, `solver` | terms as matrices, and the fit for given penalties |
| `penalised` | penalties chosen by marginal likelihood: the regression that a model keeps |
| `sandwich` | variances that allow for weights and clusters |
| `null_model`, `score_test` | does a column go with what a fit leaves of the response? |
| `offers`, `search` | the products and steps that a null model should hold |
"""
