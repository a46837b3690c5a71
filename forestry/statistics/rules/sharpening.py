"""Moving the cuts of strong rules off the grid, to where the rows put them."""

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.catalogue import MIN_SUPPORT
from forestry.statistics.rules.lasso import Lasso
from forestry.terms.linear_predictor import Term
from forestry.terms.rounding import roundest
from forestry.terms.rules import Columns, Range, Rule

_MOST_TERMS = 8
# Chi-squares. Only a strong term can place its cut more finely than the grid does.
_STRONG = 30
_WORTH_MOVING = 8  # the best of a few dozen places gains about this by chance one time in twenty
_AS_GOOD = 2  # the roundest cut within this of the best is taken


def sharpened_rules(lasso: Lasso, columns: Columns) -> list[Rule]:
    """Take the strongest terms in turn by least squares, and return the rules among them whose cuts moved.

    `columns` are those of the lasso's training rows.
    """
    candidates = lasso.candidates
    weights = lasso.family.weights
    response = lasso.family.residuals(lasso.mean(lasso.first_fit))
    model = _LeastSquares(response, weights, columns)
    merits = 1 / candidates.spreads / candidates.prices**0.25  # or a rule on two variables would stand in for two rules
    for _ in range(min(_MOST_TERMS, len(merits))):
        scores = np.linalg.norm(candidates.products(weights * model.residuals), axis=0) * merits
        if not model.add(candidates.terms[scores.argmax()]):
            break
        model.move_cuts(len(model.terms) - 1)
    for place in range(len(model.terms)):
        model.move_cuts(place)
    return [term for place, term in enumerate(model.terms) if place in model.moved and isinstance(term, Rule)]


class _LeastSquares:
    """A forward-stepwise linear regression of the residuals on a few terms, whose cuts can be moved."""

    def __init__(self, response: Array, weights: Array, columns: Columns) -> None:
        self._response = response
        self._weights = weights
        self._columns = columns
        self._values: list[Array] = []
        self.terms: list[Term] = []
        self.moved: set[int] = set()
        self._refit()

    @property
    def _squares(self) -> float:
        return float((self.residuals**2 @ self._weights).sum())

    @property
    def _noise(self) -> float:
        return self._squares / self.residuals.size

    def add(self, term: Term) -> bool:
        """Add the term, and say whether it is strong."""
        before = self._squares
        self.terms.append(term)
        values = term.values(self._columns).astype(float)
        self._values.append(values if isinstance(term, Rule) else (values - term.fill) / (term.upper - term.lower))
        self._refit()
        if before - self._squares > _STRONG * self._noise:
            return True
        del self.terms[-1], self._values[-1]
        self._refit()
        return False

    def move_cuts(self, place: int) -> None:
        rule = self.terms[place]
        if not isinstance(rule, Rule):
            return
        for position, condition in enumerate(rule.conditions):
            if isinstance(condition, Range) and np.isfinite(condition.above):
                self._move_cut(place, position, is_lower=True)
            if isinstance(condition, Range) and np.isfinite(condition.up_to):
                self._move_cut(place, position, is_lower=False)

    def _move_cut(self, place: int, position: int, is_lower: bool) -> None:
        rule = self.terms[place]
        assert isinstance(rule, Rule)
        condition = rule.conditions[position]
        assert isinstance(condition, Range)
        values = self._columns(condition.variable)

        def cut_at(cut: float) -> Rule:
            return rule.replacing(
                position, condition._replace(above=cut) if is_lower else condition._replace(up_to=cut)
            )

        rows = np.flatnonzero(cut_at(-np.inf if is_lower else np.inf).values(self._columns) & ~np.isnan(values))
        # What each row gains by being inside the rule, at the present coefficients.
        effects = self._coefficients[place]
        without = self.residuals[:, rows] + effects[:, None] * self._values[place][rows]
        gains = self._weights[rows] * (2 * effects @ without - effects @ effects)
        present = condition.above if is_lower else condition.up_to
        cut = _better_cut(values[rows], -gains if is_lower else gains, present, self._noise)
        if cut is not None:
            self.terms[place] = cut_at(cut)
            self._values[place] = self.terms[place].values(self._columns).astype(float)
            self.moved.add(place)
            self._refit()

    def _refit(self) -> None:
        design = np.array([*self._values, np.ones(len(self._weights))])
        weighted = design * self._weights
        products = weighted @ design.T + 1e-9 * np.eye(len(design))
        self._coefficients = np.linalg.solve(products, weighted @ self._response.T)
        self.residuals = self._response - self._coefficients.T @ design


def _better_cut(values: Array, gains: Array, present: float, noise: float) -> float | None:
    """A round cut with about the largest sum of `gains` at or below it, if that is clearly more than now."""
    order = np.argsort(values, kind="stable")
    values = values[order]
    totals = np.cumsum(gains[order])
    ends = np.flatnonzero(values[:-1] < values[1:])  # the last row below each gap
    ends = ends[(ends >= MIN_SUPPORT - 1) & (ends < len(values) - MIN_SUPPORT)]
    if len(ends) == 0:
        return None
    scores = totals[ends]
    best = scores.argmax()
    if scores[best] - gains[values <= present].sum() <= _WORTH_MOVING * noise:
        return None
    worse = np.flatnonzero(scores < scores[best] - _AS_GOOD * noise)
    first = worse[worse < best].max(initial=-1) + 1
    last = worse[worse > best].min(initial=len(ends)) - 1
    return roundest(values[ends[first]], values[ends[last] + 1])
