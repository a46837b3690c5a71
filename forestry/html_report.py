"""`write_report`."""

import base64
import html
import io
import os
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

import polars as pl

from forestry import options
from forestry.analyses import study_sentences
from forestry.analyses.external import own_name
from forestry.analyses.horizons import chosen_time, summary_times
from forestry.analyses.lineup import Lineup
from forestry.analyses.performance import assess, read_sample
from forestry.analyses.variables import described_variables
from forestry.api.assessed import as_rivals
from forestry.api.forest import Forest
from forestry.api.rulefit import RuleFit
from forestry.api.selection import Selection
from forestry.api.tree import Tree
from forestry.data.formulas.level_slopes import slopes_sharing
from forestry.data.frames import as_frame
from forestry.errors import ForestryError
from forestry.report import captions, methods_paragraph, validation_sections
from forestry.report.render import Section, as_html
from forestry.report.summary import Summary
from forestry.runtime.files import replacing

Reported = Forest | RuleFit | Tree | Selection

_LEVEL = 0.05
_MOST_EFFECTS = 16
_FEWEST_VALUES = 5  # of a variable whose curve is drawn
_MANY_VARIABLES = 50  # more than a plot of importance can name
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; color: #222 }
h4 { font-size: 1.15em; margin: 1.6em 0 .4em } p { margin: .3em 0; overflow-wrap: anywhere }
table { border-collapse: collapse; margin: .5em 0; font-variant-numeric: tabular-nums }
th { border-bottom: 1px solid #222; text-align: left }
td, th { padding: .15em .5em; vertical-align: top; white-space: nowrap }
th { white-space: normal; vertical-align: bottom }
td:first-child { white-space: pre-wrap; overflow-wrap: anywhere; min-width: 12em } img { width: 100% }
figure { display: inline-block; width: 29em; max-width: 100%; margin: 0 .5em 1.5em 0; vertical-align: top }
figcaption { font-size: .9em }
"""


@options.known_options
def write_report(
    model: Reported,
    path: str | os.PathLike,
    *,
    data: Any = None,
    time: float | None = None,
    against: Mapping[str, Any] | None = None,
) -> None:
    """One HTML file with the summary, figures and a methods paragraph. It holds no row of the data. Needs matplotlib.

    Args:
        model: A forest, rule model, tree or selection.
        path: The file's name.
        data: Rows for an external validation. The curves of performance are then of these.
        time: For survival, the time by which an event is counted; by default about the middle of follow-up.
        against: Names for rival models, or for outside predictions as `compare` takes them.

    Returns:
        Nothing.

    Example:
        >>> tree = forestry.tree("disease ~ .", forestry.datasets.load("heart"))
        >>> forestry.write_report(tree, "heart.html")
    """
    if not isinstance(model, Reported):
        raise ForestryError(f"A report needs a fitted model with its training rows, not a {type(model).__name__}.")
    data = None if data is None else as_frame(data)
    summary = model.summary(data=data, time=time, against=against)
    paragraph, figures = _contents(model, summary)
    figures = _validation_figures(model, data, time, against or {}) | figures
    details = [
        *study_sentences.of_design(model._model.training),
        *validation_sections.methods(summary, data is not None),
    ]
    paragraph = " ".join([paragraph, *details, f"The analysis used forestry {version('forestry')}, seed {model.seed}."])
    closing = [
        Section("Methods", notes=[paragraph]),
        Section("References", notes=methods_paragraph.references(paragraph)),
    ]
    head = f'<meta charset="utf-8"><title>{html.escape(summary.sections[0].title)}</title><style>{_STYLE}</style>'
    images = "".join(_figure(number, *figure) for number, figure in enumerate(figures.items(), start=1))
    heading, *results = summary.sections
    tables = as_html([heading, described_variables(model._model.training), *results])
    body = f"{tables}\n{'<h4>Figures</h4>' * bool(images)}{images}\n{as_html(closing)}"
    page = f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'
    with replacing(path) as file:
        file.write(page.encode())


def _contents(model: Reported, summary: Summary) -> tuple[str, dict[str, Callable]]:
    from forestry import plots

    if isinstance(model, Selection):
        plot = {"boruta": plots.boruta, "backward": plots.selection_path, "recursive": plots.selection_path}.get(
            model.method
        )
        return methods_paragraph.selection(model.method), {"Selection": partial(plot, model)} if plot else {}
    if isinstance(model, Tree):
        return methods_paragraph.TREE, {"The tree": partial(plots.tree, model)}
    figures: dict[str, Callable] = {}
    is_conditional = "p_conditional" in summary.importance.columns
    if isinstance(model, Forest):
        figures["Importance"] = partial(plots.importance, model)
        if len(model.variables) >= _MANY_VARIABLES:
            figures |= {"Volcano plot": partial(plots.volcano, model), "Q-Q plot": partial(plots.qq, model)}
        if len(summary.effects) and (is_conditional or len(model.variables) == 1):
            figures["Effects with the others"] = partial(plots.effects, model, top=_MOST_EFFECTS)
            for term in _curved_terms(model, summary.importance):
                figures[f"Effect of {term}"] = partial(plots.effect_curve, model, term)
    elif len(model.rules):
        figures["The terms without shrinkage"] = partial(plots.rule_effects, model)
    if isinstance(model, Forest):
        size = " ".join(study_sentences.of_trees(model._model))
        grown = model.split, model.screen, model._model.chosen, size
        return methods_paragraph.forest(*grown, is_conditional, has_effects=len(summary.effects) > 0), figures
    return methods_paragraph.RULES, figures


def _curved_terms(forest: Forest, importance: pl.DataFrame) -> list[str]:
    """The two most important numbers that add to the others. The curve of any other would be mostly noise."""
    training = forest._training
    numbers = forest.variables.filter(pl.col("levels") >= _FEWEST_VALUES, kind="ordered")["term"]
    p_adjusted = "p_conditional_adjusted" if "p_conditional_adjusted" in importance.columns else "p_adjusted"
    found = importance.filter(pl.col(p_adjusted) <= _LEVEL, pl.col("term").is_in(numbers.implode()))
    return [term for term in found["term"] if not slopes_sharing(training.variables, term)][:2]


def _validation_figures(
    model: Reported, data: Any, time: float | None, against: Mapping[str, Any]
) -> dict[str, Callable]:
    """On `data`, or else on the held-out training rows. With competing risks, they are of the first cause."""
    from forestry import plots

    fitted = model._model
    response = fitted.training.response
    where = "" if data is None else ", validation data"
    figures: dict[str, Callable] = {}
    if response.task == "survival" and data is None and not isinstance(model, Selection):
        figures["Observed curves by held-out risk"] = partial(plots.survival, model)
    if not (response.labels or summary_times(assess(fitted, read_sample(fitted, data)), chosen_time(response, time))):
        return figures
    if response.task == "survival" and not figures:
        figures[f"Observed and predicted curves{where}"] = partial(plots.risk_groups, model, data, time=time)

    name = own_name(fitted, against)
    outside = Lineup({name: fitted} | as_rivals(against or None), data, time).outside
    ranking = {rival: given for rival, given in against.items() if rival not in outside or 0 in outside[rival].outputs}
    risks = {rival: given for rival, given in ranking.items() if rival not in outside or not outside[rival].only_ranks}
    # Mere scores come last, so that each rival keeps its colour in the plots that leave those out.
    curves = {"ROC curve": (plots.roc, risks | ranking), "Calibration": (plots.calibration, risks)}
    if len(response.labels) <= 2 or data is not None:
        curves["Decision curve"] = plots.decision_curve, risks
    for title, (plot, rivals) in curves.items():
        figures[title + where] = partial(plot, {name: model} | rivals if rivals else model, data, time=time)
    return figures


def _figure(number: int, title: str, draw: Callable) -> str:
    from matplotlib.figure import Figure

    figure, buffer = Figure((6, 4.6), layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    figure.savefig(buffer, format="png", dpi=130)
    picture = base64.b64encode(buffer.getvalue()).decode()
    image = f'<img alt="{html.escape(title)}" src="data:image/png;base64,{picture}">'
    caption = html.escape(f"Figure {number}. {title}. {captions.of_figure(title)}")
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
