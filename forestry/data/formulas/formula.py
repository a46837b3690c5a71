"""R's formula algebra: which variables a formula names in a given frame."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from typing import TypeGuard

import numpy as np
import polars as pl

from forestry.data.counts.depth import PSEUDOCOUNT, SIZE_FACTOR, CountTable, with_replaced
from forestry.data.formulas import sql
from forestry.data.formulas.other_spellings import RANDOM_EFFECTS
from forestry.data.formulas.syntax import DOT, Call, Constant, Expression, columns_in, is_call, parse
from forestry.data.formulas.transforms import DECLARATIONS, Transform, Types, compile_transform, interaction
from forestry.data.frames import find_columns, require_columns
from forestry.errors import ForestryError, listing
from forestry.runtime.kernels import Array

MAX_INTERACTIONS = 20_000
ROW_NUMBER_NAMES = ("", "Unnamed: 0", "...1", "__index_level_0__")  # as R, pandas, readr and Arrow leave them

# Terms in order. The key is a main effect itself, or an interaction's set of factors with their order as value.
Terms = dict[Expression | frozenset[Expression], tuple[Expression, ...] | None]


@dataclass(frozen=True)
class Variables:
    """Named variables of a frame: its own columns, and transforms of them."""

    names: list[str]
    transforms: dict[str, Transform]
    mixed_terms: tuple[list[Transform], ...] = ()  # the factors of each that crosses numbers with categories
    counts: CountTable | None = None  # its columns are normalised as they are read

    @property
    def columns(self) -> list[str]:
        """Those of the frame that are read."""
        plain = [name for name in self.names if name not in self.transforms]
        sources = [name for transform in self.transforms.values() for name in transform.columns]
        return list(dict.fromkeys(plain + sources))

    def read(self, frame: pl.DataFrame) -> pl.DataFrame:
        """One column per variable."""
        if self.counts is None:
            return self._as_given(frame)
        normalised = self.counts.normalised(frame, self.counted)
        return with_replaced(self._as_given(frame), normalised)

    @property
    def counted(self) -> list[str]:
        """The variables that are in the table of counts."""
        return [name for name in self.names if name in self.counts.members] if self.counts else []

    def _as_given(self, frame: pl.DataFrame) -> pl.DataFrame:
        if not self.transforms:
            return require_columns(frame, self.names)
        frame = require_columns(frame, self.columns)
        computed = {name: transform.evaluate(frame) for name, transform in self.transforms.items()}
        return pl.DataFrame([computed[name] if name in computed else frame[name] for name in self.names])

    def of(self, variables: list[int]) -> "Variables":
        names = [self.names[j] for j in variables]
        transforms = {name: self.transforms[name] for name in names if name in self.transforms}
        has_counts = self.counts is not None and not self.counts.members.isdisjoint(names)
        return Variables(names, transforms, counts=self.counts if has_counts else None)

    def joined(self, other: "Variables") -> "Variables":
        return Variables(self.names + other.names, self.transforms | other.transforms, (), self.counts or other.counts)

    @property
    def offsets(self) -> list[str]:
        return [name for name in self.transforms if re.match(r"offset\s*\(", name)]

    @property
    def strata(self) -> list[str]:
        return [name for name in self.transforms if re.match(r"strata\s*\(", name)]

    @property
    def products(self) -> dict[int, Array]:
        """For each variable such as `a:b:c`, those among the others that are `a`, `b:c` and so on, if any are."""
        crossed = {j: self._factors(name) for j, name in enumerate(self.names) if name in self.transforms}
        places = {frozenset(crossed.get(j, [name])): j for j, name in enumerate(self.names)} if crossed else {}
        found = {}
        for product, parts in crossed.items():
            subsets = (frozenset(some) for size in range(1, len(parts)) for some in combinations(parts, size))
            if factors := sorted({places[subset] for subset in subsets if subset in places} - {product}):
                found[product] = np.array(factors)
        return found

    def _factors(self, name: str) -> list[str]:
        """Of `a:b`, and of `I(a * b)` if both are variables."""
        multiplied = name.removeprefix("I(").removesuffix(")").split(" * ")
        is_product = len(set(multiplied)) == len(multiplied) > 1 and set(multiplied) <= set(self.names)
        return multiplied if is_product else name.split(":")

    def declared(self, name: str) -> str | None:
        return self.transforms[name].declared if name in self.transforms else None

    def sql(self, name: str) -> str:
        if self.counts and name in self.counts.members:
            return f"LN({sql.identifier(name)} / {SIZE_FACTOR} + {sql.double(PSEUDOCOUNT)}) / LN(2e0)"
        return self.transforms[name].sql if name in self.transforms else sql.identifier(name)


@dataclass(frozen=True)
class Formula:
    text: str
    response: Variables  # one; or for survival the time and the status, after the time of entry if there is one
    predictors: Variables
    covariates: Variables  # those after |, and any offset() or strata()
    cluster: str | None  # the column in cluster()
    survival: str  # the left side as typed, if it is Surv(...)
    notes: tuple[str, ...]


def resolve(text: str, frame: pl.DataFrame, reserved: Sequence[str] = (), dot_after_bar: bool = False) -> Formula:
    """Read a formula against a frame. `.` is every column but the response's, the covariates' and those `reserved`."""
    left, right = parse(text)
    columns = frame.columns
    _refuse_ambiguous_names(text, columns)
    named = list(dict.fromkeys(columns_in(left) + columns_in(right)))
    types: Types = dict(zip(named, find_columns(frame, named).dtypes, strict=True)) if named else {}
    require_columns(frame, list(dict.fromkeys(columns_in(left) + _columns_added(right))))
    if isinstance(left, Constant) or (isinstance(left, Call) and not left.text):
        raise ForestryError("The left of ~ must be one column, or a function such as log(y) or I(a / b).")
    survival = left if isinstance(left, Call) and left.function == "Surv" else None
    response_terms: Terms = _survival_terms(survival) if survival else {left: None}
    response = _variables(response_terms, types)

    others = None
    if dot_after_bar:
        types = frame.schema
        taken = {*response.columns, *reserved, *ROW_NUMBER_NAMES}
        others = [name for name in columns if name not in taken]
    right, covariate_terms = _split_at_bar(right, others)
    specials = [term for term in _expand(right, []) | covariate_terms if _is_special(term)]
    covariate_terms = {term: factors for term, factors in covariate_terms.items() if not _is_special(term)}
    adjusted_for = _variables(covariate_terms, types).columns
    cluster = _cluster_column(specials)
    covariate_terms |= dict.fromkeys(term for term in specials if not is_call(term, "cluster"))
    covariates = _variables(covariate_terms, types)
    adjusted_for += [name for term in specials if is_call(term, "strata") for name in columns_in(term)]
    unnamed = [name for name in ROW_NUMBER_NAMES if name in columns]
    left_out = {*response.columns, *covariates.columns, *reserved, *unnamed, cluster}
    terms = _expand(right, [name for name in columns if name not in left_out])
    for term in specials:
        terms.pop(term, None)
    if not terms:
        raise ForestryError("The formula leaves no predictor. Name some columns after ~, or write '.' for all.")

    # Only a column that `.` leaves out can be in two places, and there may be very many others.
    reused = {name for term in terms if type(term) is not str or term in left_out for name in _sources(term)}
    _refuse_reuse(response_terms, reused, adjusted_for)
    if frozenset in set(map(type, terms)):  # an interaction with `.` may read any column
        types = frame.schema
    notes = [
        f"The column {name!r} is taken for row names and left out."
        for name in unnamed
        if name not in terms and name not in covariate_terms
    ]
    left_side = survival.text if survival else ""
    return Formula(text, response, _variables(terms, types), covariates, cluster, left_side, tuple(notes))


def _is_special(term: Expression | frozenset[Expression]) -> TypeGuard[Call]:
    """As in R, these mean the same wherever they stand."""
    return isinstance(term, Call) and term.function in ("offset", "strata", "cluster")


def _cluster_column(specials: list[Call]) -> str | None:
    arguments = [argument for term in specials if term.function == "cluster" for argument in term.arguments]
    if len(arguments) > 1 or not all(isinstance(argument, str) for argument in arguments):
        raise ForestryError("A formula may have one cluster(), which names one column, as in y ~ x + cluster(id).")
    return str(arguments[0]) if arguments else None


def declared_columns(text: str) -> list[str]:
    """Those that stand alone in factor() or ordered()."""

    def within(expression: Expression) -> list[str]:
        if not isinstance(expression, Call):
            return []
        if expression.function in (*DECLARATIONS, "strata", "cluster"):
            return [argument for argument in expression.arguments if isinstance(argument, str)]
        return [name for argument in expression.arguments for name in within(argument)]

    return [name for side in parse(text) for name in within(side)]


def _columns_added(right: Expression) -> list[str]:
    """Those that are named other than to be taken away."""
    if isinstance(right, Call) and right.function in ("+", "|"):
        return [name for argument in right.arguments for name in _columns_added(argument)]
    return [] if is_call(right, "-") else columns_in(right)


def _survival_terms(call: Call) -> Terms:
    roles = {2: ("time", "status"), 3: ("entry", "time", "status")}.get(len(call.arguments))
    if roles is None or len(set(call.arguments)) < len(roles):
        raise ForestryError(
            f"Write a survival response as Surv(time, status) or Surv(entry, exit, status), not {call.text}."
        )
    terms: Terms = {}
    for role, part in zip(roles, call.arguments, strict=True):
        stands_alone = isinstance(part, str) or (role == "status" and is_call(part, *DECLARATIONS))
        terms[part if stands_alone else Call("I", (part,), f"{role} of {call.text}")] = None
    return terms


def _split_at_bar(right: Expression, others: list[str] | None) -> tuple[Expression, Terms]:
    """What comes before |, and the terms after it. There `.` is any of the `others` that has no other part."""
    if not (isinstance(right, Call) and right.function == "|"):
        return right, {}
    if len(right.arguments) > 2:
        raise ForestryError("A formula has one |. Join the covariates with +, as in y ~ . | age + sex.")
    before, after = right.arguments
    if _has_dot(after) and others is None:
        raise ForestryError("'.' cannot stand after |. Name each covariate, as in y ~ . | age + sex.")
    specials = [term for term in _expand(after, []) if _is_special(term)]
    taken = {name for part in (before, *specials) for name in columns_in(part)}
    covariates = _expand(after, [name for name in others or [] if name not in taken])
    if not covariates:
        raise ForestryError("The formula has no covariate after |. Name some, or leave the | out.")
    return before, covariates


def _has_dot(expression: Expression) -> bool:
    return isinstance(expression, Call) and (expression == DOT or any(map(_has_dot, expression.arguments)))


def _refuse_reuse(response: Terms, predictors: set[str], covariates: list[str]) -> None:
    """`predictors` and `covariates` are the columns that those read."""
    if shared := [name for name in covariates if name in predictors]:
        raise ForestryError(
            f"{listing(shared)} is on both sides of |. A column is either tested or adjusted for: keep it on one side."
        )
    for sources in filter(None, map(_sources, response)):
        # A change from baseline, I(after - before), may have `before` on the right.
        if set(covariates).issuperset(sources):
            raise ForestryError(f"{sources[0]!r} is the response, so it cannot be a covariate. Take it from after |.")
        if predictors.union(covariates).issuperset(sources):
            raise ForestryError(
                f"{sources[0]!r} is on both sides of ~, so it would predict itself. Take it off the right."
            )


def _sources(term: Expression | frozenset[Expression]) -> list[str]:
    return [name for factor in term for name in columns_in(factor)] if isinstance(term, frozenset) else columns_in(term)


def _refuse_ambiguous_names(text: str, columns: Collection[str]) -> None:
    runs = re.findall(r"(?<![\w.])[\w.]+(?:[-+*/:^][\w.]+)+", re.sub(r"`[^`]*`", " ", text))
    known = set(columns) if runs else set()
    for pieces in (re.split(r"([^\w.])", run) for run in runs):
        for start in range(0, len(pieces), 2):
            for end in range(start + 3, min(start + 12, len(pieces) + 1), 2):
                if (name := "".join(pieces[start:end])) in known:
                    raise ForestryError(
                        f"{name} is ambiguous in the formula. Write `{name}` in backticks for that column, "
                        f"or put spaces round the {pieces[start + 1]} for the operator."
                    )


def _expand(expression: Expression, dot: list[str]) -> Terms:
    if is_call(expression, "|"):
        raise ForestryError(f"| cannot stand in brackets among the terms. {RANDOM_EFFECTS} For 'or', write I(a | b).")
    if isinstance(expression, Constant):
        if expression.value in (0, 1):  # an intercept means nothing to trees
            return {}
        raise ForestryError(f"{expression.value!r} is not a term. Put a column's name in backticks, not quotes.")
    if expression == DOT:
        return dict.fromkeys(dot)
    if isinstance(expression, str) or expression.function not in ("+", "-", ":", "*", "^"):
        return {expression: None}
    if expression.function in "+-":
        terms: Terms = {}
        for operand in expression.arguments if expression.function == "+" else [expression]:
            if isinstance(operand, Call) and operand.function == "-":
                for term in _expand(operand.arguments[0], dot):
                    terms.pop(term, None)
            else:
                terms |= _expand(operand, dot)
        return terms
    left, right = _expand(expression.arguments[0], dot), expression.arguments[1]
    if expression.function == "^":
        if not (isinstance(right, Constant) and isinstance(right.value, float) and right.value in range(1, 21)):
            raise ForestryError("In a formula, ^ takes a whole number up to 20. For a power, write I(x^0.5).")
        return reduce(lambda terms, _: terms | _cross(terms, left), range(int(right.value) - 1), left)
    others = _expand(right, dot)
    return _cross(left, others) if expression.function == ":" else left | others | _cross(left, others)


def _cross(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > MAX_INTERACTIONS:
        raise ForestryError(
            f"The formula crosses {len(left):,} terms with {len(right):,}; the limit is {MAX_INTERACTIONS:,} "
            "pairs. Trees find interactions unaided, so name the variables alone."
        )
    terms: Terms = {}
    for one, one_factors in left.items():
        for other, other_factors in right.items():
            factors: tuple = tuple(dict.fromkeys((one_factors or (one,)) + (other_factors or (other,))))
            terms.setdefault(*((frozenset(factors), factors) if len(factors) > 1 else (factors[0], None)))
    return terms


def _variables(terms: Terms, types: Types) -> Variables:
    def as_transform(factor: Expression) -> Transform:
        if isinstance(factor, Call) and factor.function == "offset":
            return compile_transform(Call("as.numeric", factor.arguments, factor.text), types)
        if isinstance(factor, Call) and factor.function == "strata":
            parts = [as_transform(argument) for argument in factor.arguments]
            crossed = parts[0] if len(parts) == 1 else interaction(parts, categorical=True)
            return replace(crossed, name=factor.text, declared="factor")
        if isinstance(factor, Call):
            return compile_transform(factor, types)
        return Transform(str(factor), sql.identifier(str(factor)), {str(factor): types[str(factor)]})

    if set(map(type, terms)) == {str}:  # the usual case, which may have very many
        return Variables(list(terms), {})  # type: ignore[arg-type]
    variables: list[str | Transform] = []
    mixed_terms = []
    for term, factors in terms.items():
        if factors is None:
            variables.append(term if isinstance(term, str) else as_transform(term))  # type: ignore[arg-type]
            continue
        parts = [as_transform(factor) for factor in factors]
        kinds = {part.is_categorical for part in parts}
        if len(kinds) == 1:
            variables.append(interaction(parts, kinds.pop()))
        else:  # a number within a category is what a tree makes of the two
            variables += [f if isinstance(f, str) else part for f, part in zip(factors, parts, strict=True)]
            mixed_terms.append(parts)

    distinct = dict.fromkeys(variables)
    transforms = {variable.name: variable for variable in distinct if isinstance(variable, Transform)}
    names = [variable if isinstance(variable, str) else variable.name for variable in distinct]
    if transforms and len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise ForestryError(f"{name} is both a column and a term of the formula. Rename the column.")
    return Variables(names, transforms, tuple(mixed_terms))
