"""Any text as LaTeX that pdfLaTeX compiles, and about how wide it will be."""

import re
import unicodedata

from forestry.report.render import printable

_RESERVED = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[*"},  # either would be read as part of a row's end
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
}
_MATHEMATICS = {
    "<=": r"\le",
    ">=": r"\ge",
    "~": r"\sim",
    "≤": r"\le",
    "≥": r"\ge",
    "≠": r"\ne",
    "≈": r"\approx",
    "−": "-",
    "∞": r"\infty",
    "√": r"\surd",
    "∑": r"\Sigma",
    "∈": r"\in",
    "\N{INCREMENT}": r"\Delta",
    "\N{PRIME}": "'",
    "\N{TILDE OPERATOR}": r"\sim",
    "\N{GREEK SMALL LETTER FINAL SIGMA}": r"\varsigma",
    "\N{GREEK SMALL LETTER OMICRON}": "o",
}
_SMALL_GREEK = "αβγδεζηθικλμνξπρστυφχψω"
_CAPITAL_GREEK = "ΓΔΘΛΞΠΣΥΦΨΩ"
# The other capitals have no command.
_LIKE_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True))  # noqa: RUF001
_SCRIPTS = {"<sub>": r"\textsubscript", "<super>": r"\textsuperscript"}
# What LaTeX itself reads from UTF-8: nearly all letters of European languages, and common signs.
_NATIVE = re.compile(r"(?![ĦħĸĿŀŉŦŧſ])[ -~¡-žȘ-ț–—‘’“”„†‡•…‰€™←↑→↓]")  # noqa: RUF001
_TOKEN = re.compile(r"[<>]=|.")


def escaped(text: str, room: float) -> str:
    """The text as LaTeX. A word that is wider than `room` may break anywhere."""
    words = unicodedata.normalize("NFC", printable(text)).split(" ")
    return " ".join(_word(word, room) for word in words)


def width(text: str) -> float:
    """The text's width in ems of Computer Modern, erring on the wide side."""
    return sum(map(_token_width, _TOKEN.findall(printable(text))))


def _word(word: str, room: float) -> str:
    joint = r"\allowbreak{}" if width(word) > room else ""
    latex = joint.join(_command(token) or _code_point(token) for token in _TOKEN.findall(word))
    return re.sub(r"([-,])(?=\1)", r"\1{}", latex)  # doubled, they would merge into a dash or a quote


def _command(token: str) -> str | None:
    if token in _RESERVED:
        return _RESERVED[token]
    if token in _MATHEMATICS:
        return f"${_MATHEMATICS[token]}$"
    if token in _SMALL_GREEK or token in _CAPITAL_GREEK:
        name = unicodedata.name(token).split()[-1].lower().replace("lamda", "lambda")
        return rf"$\{name.title() if token in _CAPITAL_GREEK else name}$"
    if token in _LIKE_LATIN:
        return _LIKE_LATIN[token]
    if _NATIVE.fullmatch(token):
        return token
    return _from_plainer_characters(token)


def _from_plainer_characters(character: str) -> str | None:
    """Subscripts, superscripts and such signs as the one for degrees Celsius."""
    plainer = unicodedata.normalize("NFKC", character)
    if plainer == character:
        return None
    commands = [_command(part) for part in plainer]
    if None in commands:
        return None
    text = "".join(filter(None, commands))
    script = _SCRIPTS.get(unicodedata.decomposition(character).split()[0])
    return f"{script}{{{text}}}" if script else text


def _code_point(character: str) -> str:
    """XeLaTeX and LuaLaTeX, which alone define this command, take any character; pdfLaTeX shows its number."""
    return rf"\ifdefined\Umathcode {character}\else(U+{ord(character):04X})\fi{{}}"


def _token_width(token: str) -> float:
    if token in " .,:;!'()[]-fijlrt":
        return 0.39
    if token in "abcdeghknopqsuvxyz0123456789*/":
        return 0.54
    if token.isascii() and token not in "mMW%@#":
        return 0.8
    if _command(token):
        return 1.05 * len(unicodedata.normalize("NFKC", token))
    return 5.0  # its code point
