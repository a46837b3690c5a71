"""How to read each figure of a report."""

# By the start of a figure's title.
_CAPTIONS = {
    "ROC curve": "Sensitivity against 1 - specificity as the threshold moves. The diagonal is chance.",
    "Calibration": "Observed shares against predicted, by tenths, with 95% intervals. On the diagonal, they agree.",
    "Decision curve": "The net benefit of treating those above each threshold of risk, beside treating all and none.",
    "Observed curves": "Each third of the rows, with its pointwise 95% band.",
    "Observed and predicted": "Each third of risk: observed, with a pointwise 95% band, and predicted (dashed).",
    "Importance": "The rise in error when a variable is shuffled. Filled dots have an FDR of 5% or less.",
    "Volcano plot": "Each variable's evidence against the size of its effect.",
    "Q-Q plot": "The p-values against those of noise, which would follow the line.",
    "Effects with": "The clearest contrasts, each adjusted for all other variables, with 95% intervals.",
    "Effect of": "Against its median, adjusted for all other variables, with a pointwise 95% band.",
    "The terms": "Each is adjusted for the others. The 95% intervals allow for the search that chose the terms.",
    "The tree": "Each split shows its variable and adjusted p-value, and each leaf its observed outcome.",
    "Selection": "The steps by which the variables were chosen. They are no measure of performance.",
}


def of_figure(title: str) -> str:
    return next(caption for start, caption in _CAPTIONS.items() if title.startswith(start))
