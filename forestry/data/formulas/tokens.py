"""Formula text as words, by R's lexical rules."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from forestry.errors import ForestryError

MAX_NESTING = 50

_WORD = re.compile(
    r"""\s*(?:
        (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.]))
      | (?P<function>[\w.]+)\s*(?=\()
      | (?P<name>[\w.]+)
      | `(?P<quoted>(?:\\.|[^`\\])+)`
      | (?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
      | (?P<operator>%in%|%/%|%%|\*\*|[=!<>]=|[-+*/^:~,=<>!&|])
      | (?P<open>\()
      | (?P<close>\))
      | (?P<stray>%[^%\s]*%|\S)
    )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(x[0-7]H|u\{H{1,4}\}|uH{1,4}|UH{8}|.)".replace("H", "[0-9a-fA-F]"), re.DOTALL)
_ESCAPED = dict(zip("abfnrtv\\'\"` ", "\a\b\f\n\r\t\v\\'\"` ", strict=True))


class Word(NamedTuple):
    kind: str  # the name of a group of `_WORD`
    text: str
    start: int


def words(formula: str) -> Iterator[Word]:
    for match in _WORD.finditer(formula.rstrip()):
        kind = str(match.lastgroup)
        if match[kind] == "$" and kind == "stray":
            raise unreadable(formula, "Name a column alone, as x and not as d$x.")
        if kind == "stray":
            raise unreadable(formula, f"{match[kind]} has no meaning there, or is never closed.")
        yield Word(kind, match[kind], match.start(kind))


def calls_as_typed(formula: str, all_words: list[Word]) -> dict[Word, str]:
    """The text of each call, by its function's word. Brackets that do not pair are refused."""
    calls = {}
    before_brackets = []
    for place, word in enumerate(all_words):
        if word.kind == "open":
            before_brackets.append(all_words[max(0, place - 1)])
            if len(before_brackets) > MAX_NESTING:
                raise too_deep()
        elif word.kind == "close":
            if not before_brackets:
                raise unreadable(formula, "A bracket is closed that was never opened.")
            before = before_brackets.pop()
            if before.kind == "function":
                calls[before] = formula[before.start : word.start + 1]
    if before_brackets:
        raise unreadable(formula, "A bracket is never closed.")
    return calls


def unquoted(text: str) -> str:
    """The value of a string in quotes."""

    def character(escape: re.Match) -> str:
        if escape[1] in _ESCAPED:
            return _ESCAPED[escape[1]]
        code = int(escape[1][1:].strip("{}") or "0", 16)
        if not (0 < code < 0xD800 or 0xDFFF < code <= 0x10FFFF):  # Unicode's characters
            raise ForestryError(f"Cannot read {escape[0]} in {text}. Type the character itself; a backslash is \\\\.")
        return chr(code)

    return _ESCAPE.sub(character, text[1:-1])


def unreadable(formula: str, reason: str) -> ForestryError:
    return ForestryError(f"Cannot read {formula!r:.200}. {reason} Put names with spaces or symbols in backticks.")


def too_deep() -> ForestryError:
    return ForestryError(f"The formula is nested more than {MAX_NESTING} deep. Compute that term as a column.")
