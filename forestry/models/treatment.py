"""A two-valued exposure's doubly robust scores, with the study that they came from."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels
from forestry.data.references import compared_levels
from forestry.errors import ForestryError, listing, warn
from forestry.models.forest_options import ForestOptions
from forestry.regression.families import Binomial, Family, Poisson
from forestry.responses.numbers import Numbers
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.statistics.association import association_test
from forestry.statistics.effects.doubly_robust import FEWEST_IN_ARM, SCANT_CHANCE, Scores
from forestry.statistics.effects.nuisance import NuisanceModels, unshrunken
from forestry.statistics.effects.pseudo_values import pseudo_values
from forestry.statistics.null_models import GivenVariables, affordable
from forestry.study.observations import Observations
from forestry.study.roles import relative_weights
from forestry.study.study import MAX_TERMS
from forestry.study.training import Training, encode

FORESTS = ForestOptions(trees=150, sample_share=0.5, regression_weight=0.0)
MOST_SCANT_SHARE = 0.05  # of the rows
_IMBALANCE_LEVEL = 0.01  # so that a trial keeps its rows


@dataclass(frozen=True)
class FittedTreatment:
    training: Training  # its first predictor is the exposure, and those on offer are the confounders
    labels: list[str]  # of the reference arm, then the treated
    outcome: str  # in words: what is averaged
    scores: Scores
    seed: int
    threads: int

    @property
    def of_scores(self) -> Training:
        """With each row's score of the difference for a response."""
        return _with_response(self.training, self.scores.differences)

    @property
    def scant_share(self) -> float:
        """Of the rows: those that had hardly a chance of one arm."""
        is_scant = self.scores.relative_chances.min(axis=0) < SCANT_CHANCE
        return float(np.average(is_scant, weights=self.scores.design.weights))


def fit_treatment(
    observed: Observations, reference: Any, time: float | None, cause: Any, seed: int, threads: int
) -> FittedTreatment:
    _refuse_unsuited(observed)
    labels = _arm_labels(observed.values.to_series(0), reference)
    training = _as_training(observed, threads)
    arms = (as_labels(training.values.to_series(0)) == labels[1]).to_numpy().astype(int)
    with one_blas_thread():
        training, arms = _where_confounders_known(training, arms)
        values, family_type, kind, words = _as_number(training, arms, time, cause)
        scores = _scores(_with_response(training, values), arms, family_type, kind, seed, threads)
    fitted = FittedTreatment(training, labels, f"{kind} {words}", scores, seed, threads)
    if not scores.are_enough:
        raise ForestryError(f"Each arm needs {FEWEST_IN_ARM} rows, in two clusters or more. One has too few.")
    if fitted.scant_share > MOST_SCANT_SHARE:
        raise ForestryError(
            f"The arms do not overlap: given the variables after |, {fitted.scant_share:.0%} of the rows had hardly a "
            f"chance of one arm (the limit is {MOST_SCANT_SHARE:.0%}), so the data cannot tell what it would have done "
            "for them. Keep only rows that could have had either, and take out any variable that follows from the arm."
        )
    return fitted


def _refuse_unsuited(observed: Observations) -> None:
    response = observed.response
    if len(observed.names) != 1:
        raise ForestryError("Name one exposure before the |, and the confounders after it: y ~ arm | age + sex.")
    if len(response.labels) > 2:
        raise ForestryError(
            f"{response.name!r} has {len(response.labels)} classes, and a treatment effect is of two. Name the event, "
            f"as in I({response.name} == {response.class_values[-1]!r}) ~ ..."
        )
    if len(response.target(observed.design.weights).entries):
        raise ForestryError("A treatment effect needs every row to be followed from the start: Surv(time, status).")
    if observed.variables.offsets and not response.family_type.is_multiplicative:
        raise ForestryError("In a treatment effect, offset() is for counts, as in events ~ arm + offset(log(years)).")


def _arm_labels(exposure: pl.Series, reference: Any) -> list[str]:
    values = (exposure.fill_nan(None) if exposure.dtype.is_float() else exposure).drop_nulls().unique().sort()
    labels = as_labels(values).drop_nulls().to_list()
    if len(labels) != 2:
        raise ForestryError(
            f"The exposure {exposure.name!r} must have two values, and has {listing(labels)}. Keep the rows of two, or "
            f"cut it, as in I({exposure.name} > 0)."
        )
    if reference is None:
        is_ordered = exposure.dtype.is_numeric() or exposure.dtype == pl.Boolean
        return labels if is_ordered else compared_levels(pl.concat([values, values]))
    label = as_labels(pl.Series([reference])).item() if np.isscalar(reference) else None
    if label not in labels:
        raise ForestryError(f"reference must be one of {listing(values.to_list())}, not {reference!r}.")
    return sorted(labels, key=lambda each: each != label)


def _as_training(observed: Observations, threads: int) -> Training:
    """On the rows that have an arm. Counts become rates, and their rows weigh by their exposure."""
    variables = observed.variables
    if offsets := variables.offsets:
        exposures = np.exp(observed.values[offsets].sum_horizontal(ignore_nulls=False).to_numpy())
        if bad := np.count_nonzero(~(np.isfinite(exposures) & (exposures > 0))):
            raise ForestryError(
                f"The offset is missing or infinite in {bad:,} rows. Filter out those without exposure."
            )
        observed = replace(
            observed,
            variables=variables.of([j for j, name in enumerate(variables.names) if name not in offsets]),
            values=observed.values.drop(offsets),
            response=replace(observed.response, values=observed.response.values / exposures),
            design=replace(observed.design, weights=relative_weights(observed.design.weights * exposures)),
        )
    training = encode(replace(observed, covariate_count=0), threads)
    training = replace(training, varying=training.varying[training.varying > 0])
    rows = np.flatnonzero(training.predictors.codes[0])
    if lacking := len(training.response) - len(rows):
        note = f"Rows left out for having no {training.names[0]}: {lacking:,}."
        training = replace(training.take(rows), notes=(*training.notes, note))
    return training


def _as_number(training: Training, arms: Array, time: float | None, cause: Any) -> tuple[Array, type[Family], str, str]:
    """The outcome, the family of its regression, and what its mean is: a risk, rate or mean, and of what."""
    response = training.response
    if time is None:
        if cause is not None:
            response.cause_index(cause)  # which refuses
        if response.labels:
            return response.values, Binomial, "risk", f"of {response.name} = {response.labels[1]}"
        if response.family_type.is_multiplicative:
            return response.values, Poisson, "rate", f"of {response.name} per unit of exposure"
        return response.values, Family, "mean", response.name
    output = response.cause_index(cause)
    basis = training.study.basis
    held = affordable(training.varying, training.varying, basis.main_counts, MAX_TERMS)
    columns = basis.columns([term for variable in held.tolist() for term in basis.main_terms(variable)])
    values = np.empty(len(arms))
    for rows in (np.flatnonzero(arms == arm) for arm in (0, 1)):
        values[rows] = pseudo_values(response.take(rows), training.design.weights[rows], columns[:, rows], time, output)
    event = f"cause {response.output_labels[output]}" if response.output_labels else "the event"
    return values, Family, "risk", f"of {event} by time {time:,g}"


def _scores(training: Training, arms: Array, family_type: type[Family], kind: str, seed: int, threads: int) -> Scores:
    study = training.study
    values = study.response.values
    treated = np.average(arms, weights=study.design.weights)
    unadjusted = np.full(len(arms), treated), np.zeros((2, len(arms)))
    has_ratio = kind != "mean" or values.min() >= 0
    shares = np.array([1 - treated, treated])
    scores = Scores(values, arms, *unadjusted, study.design, has_ratio, shares, kind, np.ones(len(arms)))
    if len(training.varying) == 0 or np.bincount(arms, minlength=2).min() < FEWEST_IN_ARM:
        return scores
    confounders = training.varying.astype(int)
    plan = partial(FORESTS.recipe, variables=training.varying, threads=threads)
    models = NuisanceModels(study, confounders, arms, family_type, plan, seed)
    scores = replace(scores, propensities=models.propensities(), predictions=models.outcomes())
    return unshrunken(study, confounders, scores)


def _where_confounders_known(training: Training, arms: Array) -> tuple[Training, Array]:
    """Without the rows that lack a variable, if leaving it unadjusted there would bias the effect."""
    confounders = training.varying.astype(int)
    if not training.predictors.incomplete[confounders].any():
        return training, arms
    given = GivenVariables(training.study, confounders[:0])
    tested = arms[None].astype(float)
    lacked = given.missing_confounders(given.affordable(confounders, tested), tested)
    of_arms = GivenVariables(_with_response(training, tested[0]).study, confounders[:0]).on_all
    lacked = lacked[association_test(of_arms, training.predictors, lacked, 1).p_values[lacked] <= _IMBALANCE_LEVEL]
    rows = np.flatnonzero((training.predictors.codes[lacked] > 0).all(axis=0))
    if len(rows) == len(arms) or np.bincount(arms[rows], minlength=2).min() < FEWEST_IN_ARM:
        return training, arms
    names = listing([training.names[j] for j in lacked.tolist()])
    note = f"Rows left out for lacking a confounder ({names}): {len(arms) - len(rows):,}."
    warn(note)
    return replace(training.take(rows), notes=(*training.notes, note)), arms[rows]


def _with_response(training: Training, values: Array) -> Training:
    return replace(training, response=Numbers(training.response.variable.of([0]), values))
