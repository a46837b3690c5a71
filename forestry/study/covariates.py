"""Covariates as terms that can follow a curve, chosen without a look at the response."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from forestry.data.encoding.predictors import Encoding
from forestry.errors import ForestryError
from forestry.runtime.kernels import Array
from forestry.study.terms import Columns, Levels, Linear, Range, Rule, RuleModel, Term, term_values

MAX_TERMS = 300

_ROWS_PER_TERM = 6
_MOST_KNOTS = 12
_FEWEST_BEYOND_KNOT = 5  # rows
_OUTER_KNOT = 2.4  # in normal scores; 1% of the rows lie beyond it
_MOST_LEVELS = 50  # a category with more, or with very small ones, makes sets
_FEWEST_SETS = 6
_SMALL_SET = 2.5  # rows on average
_FREE_LEVELS = 10  # the effects of more are shrunk
_CELL_ROWS = 12  # of which a tree leaves out two to five


@dataclass(frozen=True)
class Covariates:
    terms: tuple[Term, ...]
    values: Array  # (terms, rows)
    is_bend: Array  # (terms,): a change of slope, or one of many levels, which the data must pay for
    places: Array  # (covariates, rows): each one's codes, by which rows are alike

    def take(self, rows: Array) -> "Covariates":
        return replace(self, values=self.values[:, rows], places=self.places[:, rows])

    @property
    def mains(self) -> Array:
        """The values of the slopes and levels, which may enter products. Those of large categories come last."""
        is_level = np.array([isinstance(term, Rule) for term in self.terms], bool)
        return np.vstack([self.values[~self.is_bend], self.values[self.is_bend & is_level]])

    @property
    def fewer_terms(self) -> tuple[Term, ...]:
        """With every second bend, for a fit that cannot shrink them."""
        is_hinge = np.array([isinstance(term, Linear) and term.is_hinge for term in self.terms], bool)
        return tuple(compress(self.terms, ~is_hinge | (np.cumsum(is_hinge) % 2 == 1)))

    def as_model(self, coefficients: Array) -> RuleModel:
        """`coefficients` is (outputs, 1 + terms)."""
        outputs = np.arange(len(coefficients))
        terms = list(self.terms) * len(outputs)
        return RuleModel(coefficients[:, 0], terms, outputs.repeat(len(self.terms)), coefficients[:, 1:].ravel())

    @cached_property
    def cells(self) -> Array:
        """Each row's cell of like rows. Cells are halved in turn by each covariate, while they stay large enough."""
        rows = self.places.shape[1]
        cells = np.zeros(rows, np.int64)
        while True:
            before = cells.max(initial=0)
            for codes in self.places:
                sizes = np.bincount(cells)
                is_above = codes > (np.bincount(cells, codes) / sizes)[cells]
                above = np.bincount(cells, is_above)
                # Rows of unlike categories are never alike, however few.
                may_part = (sizes >= 1.5 * _CELL_ROWS) | (codes.max() <= _FREE_LEVELS)
                may_part &= np.minimum(above, sizes - above) > 1
                cells = np.unique(2 * cells + (is_above & may_part[cells]), return_inverse=True)[1]
            if cells.max(initial=0) == before:
                return cells


def covariates_of(terms: tuple[Term, ...], columns: Columns, codes: Array) -> Covariates:
    values = term_values(list(terms), columns, codes.shape[1])
    return Covariates(terms, values, np.array([_is_bend(term) for term in terms], bool), codes.astype(np.int64))


def with_intercept(columns: Array) -> Array:
    """And standardised. A constant column becomes 0."""
    spreads = np.where(np.ptp(columns, axis=1) > 0, columns.std(axis=1), np.inf)
    return np.vstack([np.ones(columns.shape[1]), (columns - columns.mean(axis=1, keepdims=True)) / spreads[:, None]])


def _is_bend(term: Term) -> bool:
    if isinstance(term, Linear):
        return term.is_hinge
    (condition,) = term.conditions
    return isinstance(condition, Levels) and condition.levels > _FREE_LEVELS


def makes_sets(encoding: Encoding, variable: int, rows: int) -> bool:
    """Are the levels too many, or too small, for each to have a coefficient?"""
    levels = int(encoding.levels[variable])
    return bool(encoding.nominal[variable]) and levels >= _FEWEST_SETS and levels > min(_MOST_LEVELS, rows / _SMALL_SET)


def learn_terms(encoding: Encoding, columns: dict[int, Array], informative_rows: int) -> tuple[Term, ...]:
    """A slope for each number and a term for each level; then as many bends as the rows can pay for."""
    terms = [term for variable, values in columns.items() for term in _main_terms(encoding, variable, values)]
    slopes = [term for term in terms if isinstance(term, Linear)]
    if len(terms) > MAX_TERMS:
        raise ForestryError(f"The covariates make {len(terms):,} terms; the limit is {MAX_TERMS}. Adjust for fewer.")
    affordable = (min(MAX_TERMS, informative_rows // _ROWS_PER_TERM) - len(terms)) // max(1, len(slopes))
    # A variable can follow a covariate's curve through all the rows, however rare the outcome.
    rows = max((len(values) for values in columns.values()), default=0)
    knots = knot_count(rows, affordable)
    return (*terms, *(bend for slope in slopes for bend in _bends(slope, columns[slope.variable], knots)))


def knot_count(rows: int, affordable: int) -> int:
    return max(0, min(_MOST_KNOTS, round(rows ** (1 / 3)), affordable))


def curve_terms(variable: int, values: Array, knots: int) -> list[Linear]:
    """A number's slope, and its bends."""
    known = values[np.isfinite(values)]
    slope = _linear(variable, values, known.min(), known.max(), is_hinge=False)
    return [slope, *_bends(slope, values, knots)]


def _main_terms(encoding: Encoding, variable: int, values: Array) -> list[Term]:
    name = encoding.variables.names[variable]
    levels = int(encoding.levels[variable])
    if encoding.nominal[variable]:
        if levels == 0:
            raise ForestryError(f"The covariate {name!r} has another label in nearly every row, so it explains all.")
        counts = np.bincount(values, minlength=levels + 1)[: levels + 1]
        others = [code for code in np.flatnonzero(counts).tolist() if code != counts.argmax()]
        return [Rule((Levels(variable, frozenset({code} - {0}), levels, code == 0),)) for code in others]
    if name in encoding.numbers.rankings:
        raise ForestryError(f"The covariate {name!r} holds dates or huge integers. Write as.numeric({name}) for it.")
    known = np.unique(values[np.isfinite(values)]).astype(float)
    is_missing = np.isnan(values)
    terms: list[Term] = []
    if is_missing.any() and not is_missing.all():
        terms.append(Rule((Range(variable, np.inf, np.inf, True),)))
    if len(known) > 2 and encoding.measured[variable]:
        return [_linear(variable, values, known[0], known[-1], is_hinge=False), *terms]
    return [*(Rule((Range(variable, cut, np.inf, False),)) for cut in known[:-1].tolist()), *terms]


def _bends(slope: Linear, values: Array, count: int) -> list[Linear]:
    """Knots lie evenly in normal scores, since a curve strays most from a line in the tails."""
    from scipy.special import ndtr, ndtri

    known = np.sort(values[np.isfinite(values)])
    outer = min(_OUTER_KNOT * count / (count + 1), -ndtri(min(0.5, _FEWEST_BEYOND_KNOT / len(known))))
    shares = ndtr(np.linspace(-outer, outer, count) if count > 1 else np.zeros(count))
    knots = np.unique(known[(shares * (len(known) - 1)).astype(int)]).tolist()
    inner = [knot for knot in knots if slope.lower < knot < slope.upper]
    return [_linear(slope.variable, values, knot, slope.upper, is_hinge=True) for knot in inner]


def _linear(variable: int, values: Array, lower: float, upper: float, is_hinge: bool) -> Linear:
    fill = np.clip(values[~np.isnan(values)].astype(float), lower, upper).mean()
    return Linear(variable, float(lower), float(upper), float(fill), is_hinge)
