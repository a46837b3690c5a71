"""Formula text to a syntax tree. The only module that knows formulaic; nothing here evaluates anything."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from forestry.errors import ForestryError

if TYPE_CHECKING:
    from formulaic.parser.types import Token

MAX_NESTING = 50

# R's grammar, loosest first. It is the same inside and outside a function call.
# ( marks a prefix operator, and (( a sign in an exponent.
_PRECEDENCE = [",", "=", "~", "|", "&", "(!", "== != < <= > >=", "+ -", "* /", "in", ":", "(+ (-", "^ ** ((+ ((-"]
_SYMBOLS = re.compile(r"\*\*|[=!<>]=|in|.")
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_SCIENTIFIC = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')|(?<![\w.])(\d+\.?\d*[eE][-+]\d+)(?![\w.])""")


@dataclass(frozen=True)
class Constant:
    value: float | str


@dataclass(frozen=True)
class Call:
    """A function or an operator. A run of + and - is one "+" call, with a "-" call round what is taken."""

    function: str
    arguments: tuple["Expression", ...]
    text: str = field(default="", compare=False)  # as typed; empty for an operator


Expression: TypeAlias = str | Constant | Call  # a str is a column's name
DOT = Call(".", ())


def parse(formula: str) -> tuple[Expression, Expression]:
    """The two sides of `response ~ predictors`."""
    tree = _parse(formula, 0) if isinstance(formula, str) and "~" in formula else None
    if not (isinstance(tree, Call) and tree.function == "~"):
        raise ForestryError(f"The formula must be text like 'disease ~ age + sex' or 'y ~ .', not {formula!r:.80}.")
    return tree.arguments[0], tree.arguments[1]


def columns_in(expression: Expression) -> list[str]:
    if isinstance(expression, Call):
        return [name for argument in expression.arguments for name in columns_in(argument)]
    return [expression] if isinstance(expression, str) else []


def _parse(text: str, depth: int) -> Expression | None:
    # formulaic brings pandas with it, which is too slow to load on `import forestry`.
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos import tokens_to_ast

    try:
        tree = tokens_to_ast(_tokens(text), _grammar())
    except FormulaicError as error:
        reason = str(error).split("\n")[0].replace("`(", "`")[:200]
        raise ForestryError(
            f"Cannot read {text!r:.200} in the formula. {reason} Put names with spaces or symbols in backticks."
        ) from None
    return None if tree is None else _convert(tree, depth)


def _tokens(text: str) -> Iterator["Token"]:
    from formulaic.parser.algos import tokenize
    from formulaic.parser.types import Token

    # Spelt out, 1e-3 is not taken for a subtraction.
    plain = _SCIENTIFIC.sub(lambda match: match[1] or np.format_float_positional(float(match[2])), text)
    previous = "("  # the last operator or opening bracket; empty after an operand
    for token in tokenize(plain):
        if token.kind is Token.Kind.OPERATOR:
            for symbol in _SYMBOLS.findall(token.token):  # neighbouring operators arrive as one token
                mark = "" if not previous or symbol not in "+-!" else "((" if previous in ("^", "**") else "("
                yield Token(mark + symbol, kind="operator")
                previous = symbol
            continue
        previous = "(" if token.kind is Token.Kind.CONTEXT and token.token in "([" else ""
        if token.kind is Token.Kind.NAME and plain[token.source_start or 0] != "`":
            constant = _NUMBER.fullmatch(token.token) or token.token in ("TRUE", "FALSE")
            yield Token(token.token, kind="value") if constant else token
        else:
            yield token


@cache
def _grammar() -> Any:
    from formulaic.parser.types import Operator, OperatorResolver

    class Grammar(OperatorResolver):
        @property
        def operators(self) -> list[Operator]:
            return [
                Operator(symbol, arity=1, precedence=rank, fixity="prefix", associativity="right")
                if symbol.startswith("(")
                else Operator(symbol, arity=2, precedence=rank, associativity="right" if "^" in level else "left")
                for rank, level in enumerate(_PRECEDENCE)
                for symbol in level.split()
            ]

    return Grammar()


def _convert(node: Any, depth: int) -> Expression:
    if depth > MAX_NESTING:
        raise ForestryError(f"The formula is nested more than {MAX_NESTING} deep. Compute that term as a column.")
    if not hasattr(node, "operator"):
        return _convert_token(node, depth)
    family = next((run for run in (("+", "-"), (",",)) if node.operator.symbol in run), None)
    if family is None:
        arguments = tuple(_convert(argument, depth + 1) for argument in node.args)
        return Call(node.operator.symbol.lstrip("(").replace("**", "^"), arguments)
    operands = []  # a loop, since thousands of terms may be written out
    while hasattr(node, "operator") and node.operator.symbol in family:
        operand = _convert(node.args[1], depth + 1)
        operands.append(Call("-", (operand,)) if node.operator.symbol == "-" else operand)
        node = node.args[0]
    return Call(family[0], (_convert(node, depth + 1), *reversed(operands)))


def _convert_token(token: "Token", depth: int) -> Expression:
    text, kind = token.token, token.kind.value if token.kind else ""
    if kind == "name":
        return text
    if kind == "python":
        call = re.fullmatch(r"([\w.]+)\((.*)\)", text, re.DOTALL)
        inside = _parse(call[2], depth + 1) if call else None
        if call is None or inside is None:
            raise ForestryError(f"Cannot read {text!r:.200} in the formula. Write a function as in log(x).")
        arguments = inside.arguments if isinstance(inside, Call) and inside.function == "," else (inside,)
        if any(isinstance(argument, Call) and argument.function == "=" for argument in arguments):
            raise ForestryError(f"Give the arguments of {text} in order, without names. To compare, write ==.")
        return Call(call[1], arguments, text)
    if text == ".":
        return DOT
    if text in ("TRUE", "FALSE"):
        return Call(text, ())
    if _NUMBER.fullmatch(text):
        return Constant(float(text))
    return Constant(text[1:-1]) if text[0] in "'\"" else text
