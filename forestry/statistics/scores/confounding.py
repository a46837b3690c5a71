"""A null model flexible enough to take the covariates out: their curves, and the steps and products that show."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from forestry.responses.losses import family_of
from forestry.responses.numbers import normal_scores
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.statistics.scores.null_model import NullModel, Output, fit_null_model
from forestry.study.covariates import with_intercept
from forestry.study.study import Study

# Chi-squares at which a term is let in. One let in by chance costs a degree of freedom; one left out, the level.
_PRODUCT_EVIDENCE = 5.0
_STEP_EVIDENCE = 11.0  # higher, as it is the best of all cuts
_MOST_ADDED = 16
_ROWS_PER_TERM = 5
_MOST_FACTORS = 24  # main columns that enter products
_MOST_GATES = 10  # subgroups within which a step is sought


def adjusted_null_model(study: Study) -> NullModel:
    covariates = study.design.covariates
    if covariates is None:
        return fit_null_model(study.response, study.design, np.empty((0, len(study))))
    columns = covariates.values
    response = _on_additive_scale(study.response.tested(), columns)
    mains = covariates.mains[:_MOST_FACTORS]
    amounts = [column for column in mains if len(np.unique(column)) > 2]
    factors = [column - np.median(column) if len(np.unique(column)) > 2 else column for column in mains]
    gates = [np.ones(len(study)), *(column > 0 for column in factors[: _MOST_GATES // 2])]
    null = fit_null_model(response, study.design, columns)
    # Rows whose class the covariates make certain tell nothing, and further terms would single out the few others.
    information = np.mean([output.roots @ output.roots for output in null.outputs])
    informative_rows = min(study.response.informative_rows, int(2 * information))
    for _ in range(min(_MOST_ADDED, informative_rows // _ROWS_PER_TERM - len(columns))):
        offers = [_best_product(null, factors)]
        offers += [_best_step(output, amounts, gates[:_MOST_GATES]) for output in null.outputs[:_MOST_GATES]]
        margin, column = max(offers, key=lambda offer: offer[0])
        if margin <= 1:
            break
        if np.isin(column, (0, 1)).all():
            gates.insert(1, column)
            factors.append(column)
        columns = np.vstack([columns, column])
        null = fit_null_model(response, study.design, columns)
    return null


def _on_additive_scale(response: Response, columns: Array) -> Response:
    """A number as it is or as normal scores, whichever the covariates explain more of (Breiman and Friedman 1985).

    They often multiply a skewed number, which no sum of their curves can follow.
    """
    if family_of(response).law != "normal":
        return response
    scales = np.column_stack([response.values, normal_scores(response.values)])
    scales -= scales.mean(axis=0)
    terms = with_intercept(columns).T
    residuals = scales - terms @ np.linalg.lstsq(terms, scales)[0]
    as_it_is, as_scores = (residuals**2).sum(axis=0) / np.maximum((scales**2).sum(axis=0), 1e-300)
    return response if as_it_is <= as_scores else replace(response, values=scales[:, 1])


def _best_product(null: NullModel, factors: list[Array]) -> tuple[float, Array]:
    """Its evidence, as a share of what is needed, and its column."""
    best = 0.0, np.empty(0)
    for one, other in combinations(factors, 2):
        product = (one * other).astype(float)
        evidence = max(_evidence(output, product) for output in null.outputs[:_MOST_GATES])
        best = max(best, (evidence / _PRODUCT_EVIDENCE, product), key=lambda offer: offer[0])
    return best


def _evidence(output: Output, column: Array) -> float:
    (left,) = output.left_of(column[None])
    variance = (left @ left) * (output.residuals @ output.residuals) / max(output.df, 1)
    return float((left @ output.residuals) ** 2 / variance) if variance > 0 else 0.0


def _best_step(output: Output, amounts: list[Array], gates: list[Array]) -> tuple[float, Array]:
    """Every cut of every amount is tried at once by running sums, as if the rows were not clustered."""
    best = 0.0, np.empty(0)
    roots = output.roots * np.sqrt(output.design.weights)
    for amount in amounts:
        order = np.argsort(-amount, kind="stable")
        is_cut = np.append(np.diff(amount[order]) < 0, False)
        for gate in gates:
            inside = (roots * gate)[order]
            squares = np.cumsum(inside**2)
            left = squares - (np.cumsum(output.basis[:, order] * inside, axis=1) ** 2).sum(axis=0)
            gains = np.cumsum(inside * output.residuals[order]) ** 2 / np.maximum(left, 1e-6 * squares[-1] + 1e-300)
            above = amount >= amount[order[(gains * is_cut).argmax()]]
            for column in (above * gate, ~above * gate):
                offer = _evidence(output, column.astype(float)) / _STEP_EVIDENCE, column.astype(float)
                best = max(best, offer, key=lambda offer: offer[0])
    return best
