"""A weighted sum of terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress

import numpy as np

from forestry.runtime.kernels import Array
from forestry.terms.rules import Columns, Rule
from forestry.terms.slopes import Linear

Term = Rule | Linear


def term_values(terms: Sequence[Term], columns: Columns, rows: int) -> Array:
    return np.array([term.values(columns) for term in terms], float).reshape(len(terms), rows)


def term_reader(columns: Columns) -> Callable[[Term], Array]:
    return cache(lambda term: term.values(columns))


@dataclass(frozen=True)
class RuleModel:
    """link[output] = intercept[output] + the sum of coefficient x term over that output's terms."""

    intercepts: Array
    terms: list[Term]
    outputs: Array
    coefficients: Array

    def rescaled(self, centre: float, scale: float) -> "RuleModel":
        return replace(self, intercepts=self.intercepts * scale + centre, coefficients=self.coefficients * scale)

    def plus(self, other: "RuleModel") -> "RuleModel":
        outputs = np.append(self.outputs, other.outputs).astype(int)
        coefficients = np.append(self.coefficients, other.coefficients)
        return RuleModel(self.intercepts + other.intercepts, self.terms + other.terms, outputs, coefficients)

    def only(self, kept: Array) -> "RuleModel":
        """The terms that a mask keeps."""
        terms = list(compress(self.terms, kept))
        return RuleModel(self.intercepts, terms, self.outputs[kept], self.coefficients[kept])

    def link(self, values_of: Callable[[Term], Array], rows: int) -> Array:
        link = np.repeat(self.intercepts[:, None], rows, axis=1)
        for term, output, coefficient in zip(self.terms, self.outputs, self.coefficients, strict=True):
            link[output] += coefficient * values_of(term)
        return link
