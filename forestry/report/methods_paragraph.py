"""A methods paragraph for a paper, with its references."""

REFERENCES = {
    "Amaratunga et al. 2008": "Enriched random forests. Bioinformatics 24:2010-2014.",
    "Barndorff-Nielsen 1986": (
        "Inference on full or partial parameters based on the standardized signed log likelihood ratio. "
        "Biometrika 73:307-322."
    ),
    "Belloni et al. 2014": (
        "Inference on treatment effects after selection among high-dimensional controls. Rev Econ Stud 81:608-650."
    ),
    "Benjamini and Hochberg 1995": "Controlling the false discovery rate. J R Stat Soc B 57:289-300.",
    "Breiman 1996": "Stacked regressions. Machine Learning 24:49-64.",
    "Breiman 2001": "Random forests. Machine Learning 45:5-32.",
    "Diaz-Uriarte and Alvarez de Andres 2006": (
        "Gene selection and classification of microarray data using random forest. BMC Bioinformatics 7:3."
    ),
    "Friedman and Popescu 2008": "Predictive learning via rule ensembles. Ann Appl Stat 2:916-954.",
    "Hothorn et al. 2006": (
        "Unbiased recursive partitioning: a conditional inference framework. J Comput Graph Stat 15:651-674."
    ),
    "Ishwaran et al. 2010": "High-dimensional variable selection for survival data. J Am Stat Assoc 105:205-217.",
    "Kursa and Rudnicki 2010": "Feature selection with the Boruta package. J Stat Softw 36(11).",
    "Nguyen et al. 2015": (
        "Unbiased feature selection in learning random forests for high-dimensional data. Sci World J 2015:471371."
    ),
    "Shah and Peters 2020": (
        "The hardness of conditional independence testing and the generalised covariance measure. "
        "Ann Stat 48:1514-1538."
    ),
    "Strobl et al. 2007": "Bias in random forest variable importance measures. BMC Bioinformatics 8:25.",
    "Wood and Fasiolo 2017": (
        "A generalized Fellner-Schall method for smoothing parameter optimization. Biometrics 73:1071-1081."
    ),
}

RULES = (
    "Rules and linear terms were chosen by a lasso among candidates from small trees (Friedman and Popescu 2008). "
    "Forward selection then kept the terms whose fit exceeded a price that allows for the search. Their shrinkage "
    "was set by five-fold cross-validation in which every step was repeated."
)
TREE = (
    "One conditional inference tree was grown (Hothorn et al. 2006). A node was split where a variable's test was "
    "significant after Bonferroni's correction. Performance was estimated by five-fold cross-validation."
)
_TEST = (
    "Each variable was tested by score tests of its trend, curvature and missingness, or of its levels, with "
    "saddlepoint tails (Barndorff-Nielsen 1986), combined by a weighted Bonferroni correction with a test that "
    "its splits replicate out of bag"
)
_CONDITIONAL = (
    "What each variable adds to all the others was tested by a score test (Shah and Peters 2020), given their slopes "
    "and the curves, products and rules that explained the response or that variable (Belloni et al. 2014)"
)
_EFFECTS = (
    "Effects are maximum likelihood estimates given the same terms as the tests, with a penalised linear spline for a "
    "number, and the larger of the model-based and the jackknife (HC3) standard error."
)
_SCREENS = {"enriched": "enriched sampling (Amaratunga et al. 2008)", "xrf": "xRF (Nguyen et al. 2015)"}
_ELIMINATION = "(Diaz-Uriarte and Alvarez de Andres 2006)"
_SELECTIONS = {
    "significance": f"their adjusted p-values. {_TEST}",
    "conditional": f"their adjusted p-values. {_CONDITIONAL}",
    "boruta": "Boruta (Kursa and Rudnicki 2010), keeping those that also beat the shadows of all variables",
    "backward": f"backward elimination {_ELIMINATION}",
    "recursive": f"backward elimination {_ELIMINATION}, ranking anew after each step",
    "minimal_depth": "minimal depth (Ishwaran et al. 2010), keeping those that also beat permuted copies",
    "hunting": "variable hunting (Ishwaran et al. 2010)",
}
_CHOICES = {"min_leaf": "the size of the leaves", "stretch": "a factor that calibrates the predictions"}


def forest(
    split: str, screen: str | None, chosen: list[str], size: str, is_conditional: bool, has_effects: bool
) -> str:
    kind = "trees on subsamples (Strobl et al. 2007) that chose each variable by a test, after Hothorn et al. 2006"
    kind = kind if split == "unbiased" else f"CART trees with {split} splits"
    screened = f", with {_SCREENS[screen]} inside each sample" if screen else ""
    tuned = f" Out-of-bag rows chose {' and '.join(_CHOICES[name] for name in chosen)}." if chosen else ""
    tests = f"{_TEST}. {_CONDITIONAL}" if is_conditional else _TEST
    return (
        f"A random forest (Breiman 2001) was grown from {kind}{screened}.{tuned} {size} "
        f"The trees' performance and permutation importance were computed out of bag. {tests}. P-values were "
        f"adjusted for the false discovery rate (Benjamini and Hochberg 1995). {f'{_EFFECTS} ' * has_effects}{RULES}"
    )


def selection(method: str) -> str:
    return (
        f"Variables were selected with random forests (Breiman 2001) by {_SELECTIONS[method]}. Performance was "
        "estimated by ten-fold cross-validation, with the whole selection repeated in each fold."
    )


def references(paragraph: str) -> list[str]:
    return [f"{authors}. {rest}" for authors, rest in REFERENCES.items() if authors in paragraph]
