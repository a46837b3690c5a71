"""Friedman's H statistics, from partial dependence that rules allow to be worked out exactly."""

from dataclasses import replace

import numpy as np

from forestry.engine.streams import Purpose, generator
from forestry.runtime.kernels import Array
from forestry.statistics.rules.fitting import fit_rules
from forestry.statistics.rules.problem import Problem
from forestry.study.terms import Rule, RuleModel, term_reader


def h_statistics(model: RuleModel, problem: Problem, cases: list[tuple[int, ...]]) -> Array:
    """(2, cases): H, and the root of its numerator. A case is one variable against all others, or a pair."""
    everything, weights = {variable for term in model.terms for variable in term.variables}, problem.weights
    results = np.zeros((2, len(cases)))
    for place, case in enumerate(cases):
        one, other = {case[0]}, {case[1]} if len(case) == 2 else everything - {case[0]}
        if any(one & set(term.variables) and other & set(term.variables) for term in model.terms):
            whole = _dependence(model, problem, one | other)
            excess = whole - _dependence(model, problem, one) - _dependence(model, problem, other)
            above, below = (np.average((part**2).sum(axis=0), weights=weights) for part in (excess, whole))
            results[:, place] = np.sqrt([above / below if below else 0, above])
    return results


def _dependence(model: RuleModel, problem: Problem, variables: set[int]) -> Array:
    """(outputs, rows), centred: the link with all other variables averaged out."""
    weights = problem.weights
    link = np.zeros((len(model.intercepts), len(weights)))
    for term, output, coefficient in zip(model.terms, model.outputs, model.coefficients, strict=True):
        if variables.issuperset(term.variables):
            link[output] += coefficient * term.values(problem.columns)
        elif isinstance(term, Rule) and not variables.isdisjoint(term.variables):
            inside, outside = (
                Rule(tuple(own for own in term.conditions if (own.variable in variables) == side)).values(
                    problem.columns
                )
                for side in (True, False)
            )
            link[output] += coefficient * np.average(outside, weights=weights) * inside
    return link - np.average(link, axis=1, weights=weights)[:, None]


def null_h_statistics(problem: Problem, cases: list[tuple[int, ...]], repeats: int, seed: int, threads: int) -> Array:
    """(repeats, cases): H from the whole fit, repeated on responses simulated from an additive model."""
    rows, rng = np.arange(len(problem.study)), generator(seed, Purpose.REFITS)
    additive = fit_rules(replace(problem, settings=problem.settings._replace(max_conditions=1)), rows, seed, threads)
    mean = problem.family.prediction(additive.model.link(term_reader(problem.columns), len(rows)))
    results = []
    for _ in range(repeats):
        response = replace(problem.study.response, values=problem.loss().simulate(mean, rng))
        simulated = replace(problem, study=replace(problem.study, response=response))
        results.append(h_statistics(fit_rules(simulated, rows, seed, threads).model, simulated, cases)[0])
    return np.array(results)
