"""Formula text to a syntax tree. The only module that knows formulaic; nothing here evaluates anything."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

from forestry.data.formulas.other_spellings import refuse_other_spellings
from forestry.data.formulas.tokens import MAX_NESTING, Word, calls_as_typed, too_deep, unquoted, unreadable, words
from forestry.errors import ForestryError

# R's grammar, loosest first. It is the same inside and outside a function call.
# ( marks a prefix operator, and (( a sign in an exponent. "call" joins a function to its arguments.
_PRECEDENCE = [
    ",",
    "=",
    "~",
    "|",
    "&",
    "(!",
    "== != < <= > >=",
    "+ -",
    "* /",
    "%% %/% %in%",
    ":",
    "(+ (-",
    "^ ((+ ((-",
    "call",
]
_RUNS = {"+": ("+", "-"), "-": ("+", "-"), ",": (",",), "&": ("&",), "|": ("|",)}


@dataclass(frozen=True)
class Constant:
    value: float | str


@dataclass(frozen=True)
class Call:
    """A function or an operator. A run of &, of |, or of + and - is one call, with a "-" call round what is taken."""

    function: str
    arguments: tuple["Expression", ...]
    text: str = field(default="", compare=False)  # as typed; empty for an operator


Expression: TypeAlias = str | Constant | Call  # a str is a column's name
DOT = Call(".", ())
_RESERVED = {".": DOT, "TRUE": Call("TRUE", ()), "FALSE": Call("FALSE", ())}


def parse(formula: str) -> tuple[Expression, Expression]:
    """The two sides of `response ~ predictors`."""
    if hasattr(formula, "shape"):
        raise ForestryError(
            "The formula comes first, as text, and then one table with the response in it: fit('y ~ .', data). "
            "For fit(X, y), use ForestClassifier or ForestRegressor from forestry.estimators."
        )
    tree = _parse(formula) if isinstance(formula, str) and "~" in formula else None
    if not (isinstance(tree, Call) and tree.function == "~"):
        raise ForestryError(f"The formula must be text like 'disease ~ age + sex' or 'y ~ .', not {formula!r:.80}.")
    if is_call(tree.arguments[0], "~"):
        raise ForestryError(f"A formula has one ~, between the response and the predictors, unlike {formula!r:.80}.")
    return tree.arguments[0], tree.arguments[1]


def columns_in(expression: Expression) -> list[str]:
    if isinstance(expression, Call):
        return [name for argument in expression.arguments for name in columns_in(argument)]
    return [expression] if isinstance(expression, str) else []


def is_call(expression: Expression, *functions: str) -> bool:
    return isinstance(expression, Call) and expression.function in functions


def _parse(formula: str) -> Expression:
    # formulaic brings pandas with it, which is too slow to load on `import forestry`.
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos import tokens_to_ast
    from formulaic.parser.types import Token

    refuse_other_spellings(formula)
    operands: list[Expression] = []  # formulaic sees only their places in this list
    tokens = []
    for kind, item in _in_sequence(formula):
        if kind == "name":
            tokens.append(Token(str(len(operands)), kind=kind))
            operands.append(item)
        else:
            tokens.append(Token(str(item), kind=kind))
    try:
        tree = tokens_to_ast(tokens, _grammar())
    except FormulaicError:
        raise unreadable(formula, "An operator lacks a term. Add brackets to show what it applies to.") from None
    return _convert(tree, operands, 0)


def _in_sequence(formula: str) -> Iterator[tuple[str, Expression]]:
    """Operands ("name"), operators and brackets ("context"), checked to alternate as they must."""
    all_words = list(words(formula))
    calls = calls_as_typed(formula, all_words)
    wants_operand = True
    in_exponent = False
    for word in all_words:
        is_prefix = wants_operand and word.kind == "operator" and word.text in ("+", "-", "!")
        follows_operand = word.kind in ("operator", "close") and not is_prefix
        if follows_operand == wants_operand:
            lacking = "A term" if wants_operand else "An operator"
            raise unreadable(formula, f"{lacking} is missing before {word.text}.")
        if is_prefix:
            yield "operator", ("((" if in_exponent and word.text != "!" else "(") + word.text
        elif word.kind == "operator":
            yield "operator", word.text.replace("**", "^")
        elif word.kind in ("open", "close"):
            yield "context", word.text
        elif word.kind == "function":
            yield "name", Call(word.text, (), calls[word])
            yield "operator", "call"
        else:
            yield "name", _operand(word)
        wants_operand = word.kind in ("operator", "open", "function")
        in_exponent = word.text in ("^", "**") or (in_exponent and is_prefix)
    if wants_operand:
        raise unreadable(formula, "A term is missing at the end.")


def _operand(word: Word) -> Expression:
    if word.kind == "number":
        return Constant(float(word.text))
    if word.kind == "text":
        return Constant(unquoted(word.text))
    if word.kind == "quoted":
        return word.text.replace("\\`", "`")
    return _RESERVED.get(word.text, word.text)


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


def _convert(node: Any, operands: list[Expression], depth: int) -> Expression:
    if depth > MAX_NESTING:
        raise too_deep()
    if not hasattr(node, "operator"):
        return operands[int(node.token)]
    symbol = node.operator.symbol
    if symbol in _RUNS:
        return _convert_run(node, operands, depth)
    arguments = tuple(_convert(argument, operands, depth + 1) for argument in node.args)
    return _called(*arguments) if symbol == "call" else Call(symbol.lstrip("("), arguments)


def _convert_run(node: Any, operands: list[Expression], depth: int) -> Call:
    """A loop, since thousands of terms may be written out."""
    symbols = _RUNS[node.operator.symbol]
    later = []
    while hasattr(node, "operator") and node.operator.symbol in symbols:
        operand = _convert(node.args[1], operands, depth + 1)
        later.append(Call("-", (operand,)) if node.operator.symbol == "-" else operand)
        node = node.args[0]
    return Call(symbols[0], (_convert(node, operands, depth + 1), *reversed(later)))


def _called(function: Any, inside: Any) -> Call:
    arguments = inside.arguments if is_call(inside, ",") else (inside,)
    if any(is_call(argument, "=") for argument in arguments):
        raise ForestryError(f"Give the arguments of {function.text} in order, without names. To compare, write ==.")
    return Call(function.function, arguments, function.text)
