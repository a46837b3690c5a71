"""What a methods paragraph says of this very study: its design, and the size of its model."""

from forestry.models.forest import FittedForest
from forestry.study.training import Training

_BALANCES = {
    "sample": "Each tree drew the classes equally, so probabilities are not calibrated.",
    "weights": "The classes were reweighted, so probabilities are not calibrated.",
}


def of_design(training: Training) -> list[str]:
    design = training.design
    sentences = []
    if design.is_adjusted:
        sentences += _of_covariates(training)
        if (known := len(training.study.with_known_covariates)) < len(training.study):
            sentences.append(f"Tests and estimates rest on the {known:,} rows that had every covariate.")
    if design.sets is not None:
        sentences.append(f"Rows were compared within {design.set_count:,} matched sets.")
    if design.is_clustered:
        sentences.append(
            f"The rows lay in {design.unit_count:,} clusters, which were kept whole in samples and folds, and were the "
            "independent units of tests and intervals."
        )
    if design.is_weighted:
        sentences.append("The rows were weighted in fitting, tests and performance.")
    if incomplete := int(training.predictors.incomplete.sum()):
        sentences.append(
            f"Values were missing in {incomplete:,} of the predictors. No row was dropped from the model for that: "
            "a split sent missing values to the side that fitted better, and a linear term gave them the mean."
        )
    if left_out := int((~training.used).sum()):
        sentences.append(f"Of the rows, {left_out:,} had no response or no weight, and were left out.")
    return sentences


def _of_covariates(training: Training) -> list[str]:
    offsets = training.variables.offsets
    strata = training.variables.strata
    modelled = [name for name in training.covariate_names if name not in offsets + strata]
    sentences = []
    if training.response.family_type.is_multiplicative:
        sentences.append("Counts were modelled with a log link, and tests and intervals allowed for overdispersion.")
    if offsets:
        sentences.append(f"The linear predictor held {' + '.join(offsets)}, with a coefficient of 1.")
    if modelled:
        sentences.append(
            f"All results are adjusted for {', '.join(modelled)}, through a regression model with "
            "piecewise linear terms for numbers."
        )
    if strata:
        sentences.append(f"Tests and estimates were conditional on {', '.join(strata)}.")
    return sentences


def of_trees(forest: FittedForest) -> list[str]:
    recipe = forest.ensemble.recipe
    options = forest.options
    growth = recipe.growth
    drawn = f"{recipe.share:.0%} of the {'clusters' if forest.training.design.is_clustered else 'rows'}"
    depth = f", at most {options.max_depth} splits deep" if options.max_depth else ""
    sentences = [
        f"Each of the {recipe.trees:,} trees was grown on {drawn}, drawn {'with' if recipe.replace else 'without'} "
        f"replacement, with {growth.mtry:,} of the variables competing for each split and leaves of "
        f"{growth.min_leaf:,} or more rows{depth}."
    ]
    if forest.scaling.stretch != 1:
        sentences.append(f"The trees' mean effect was multiplied by {forest.scaling.stretch:g}.")
    if forest.blend is not None:
        how = "chosen by least squares on held-out predictions" if forest.blend.is_chosen else "fixed in advance"
        sentences.append(
            "Predictions were a weighted mean (Breiman 1996) of the trees' and those of a penalised additive "
            "regression on the same variables, with linear splines and penalties by marginal likelihood (Wood and "
            f"Fasiolo 2017). The regression's weight, {forest.blend.weight:.2f}, was {how}. For the held-out "
            "performance, the regression and any choice of weight were repeated in five-fold cross-validation."
        )
    if options.votes:
        sentences.append("A probability is the share of the trees' votes.")
    if options.balance:
        sentences.append(_BALANCES[options.balance])
    return sentences
