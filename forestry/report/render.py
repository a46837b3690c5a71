"""Sections of formatted cells, as plain text, HTML, Markdown or LaTeX."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field

from tabulate import tabulate

WIDTH = 100
_INDENT = "  "
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    **{character: f"{{{character}}}" for character in "[*"},  # either would be read as part of a row's end
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "≤": r"$\le$", "█": r"\rule{0.4em}{1.2ex}"},
}


@dataclass(frozen=True)
class Section:
    title: str
    headers: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def table(self, rows: list[list[str]], style: str) -> str:
        # The first column holds names, and those without a header hold bars and stars.
        sides = ["right" if place and header else "left" for place, header in enumerate(self.headers)]
        return str(tabulate(rows, self.headers, style, colalign=sides, disable_numparse=True, preserve_whitespace=True))


def as_text(sections: list[Section]) -> str:
    blocks: list[str] = []
    for section in sections:
        lines = _wrap(section.title, WIDTH)
        if section.rows:
            taken = max(map(len, section.table([["", *row[1:]] for row in section.rows], "plain").split("\n")))
            room = max(20, WIDTH - len(_INDENT) - taken + len(section.headers[0]) + 2)
            rows = [["\n".join(_wrap(row[0], room)), *row[1:]] for row in section.rows]
            lines += [_INDENT + line.rstrip() for line in section.table(rows, "plain").split("\n")]
        indent = _INDENT if blocks else ""
        lines += [indent + line for note in section.notes for line in _wrap(note, WIDTH - len(indent), hang="")]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def as_html(sections: list[Section]) -> str:
    parts = []
    for section in sections:
        parts.append(f"<h4>{html.escape(section.title)}</h4>")
        parts += [section.table(section.rows, "html")] if section.rows else []  # tabulate escapes the cells
        parts += [f"<p>{html.escape(note)}</p>" for note in section.notes]
    # The classes keep a notebook from reading $...$ in a name as mathematics.
    return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"


def _wrap(text: str, width: int, hang: str = _INDENT) -> list[str]:
    """Lines that break before an AND where they can."""
    lines: list[str] = []
    for clause in _printable(text).replace(" AND ", "\nAND ").split("\n"):
        if lines and len(lines[-1]) + 1 + len(clause) <= width:
            lines[-1] += " " + clause
        else:
            lines += textwrap.wrap(
                clause, width, initial_indent=hang if lines else "", subsequent_indent=hang, break_on_hyphens=False
            )
    return lines


def markdown_table(headers: list[str], rows: list[list[str]]) -> str:
    def escaped(cells: list[str]) -> list[str]:
        return [_markdown(cell) for cell in cells]

    return Section("", escaped(headers)).table([escaped(row) for row in rows], "pipe")


def latex_table(headers: list[str], rows: list[list[str]]) -> str:
    """Needs the booktabs package. The first column wraps if it is long."""
    is_long = any(len(row[0]) > 40 for row in rows)
    first, *others = (" & ".join(map(_latex, cells)) + r" \\" for cells in [headers, *rows])
    columns = (r"p{0.36\linewidth}" if is_long else "l") + "".join("r" if header else "l" for header in headers[1:])
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", first, r"\midrule", *others, r"\bottomrule", r"\end{tabular}"]
    )


def as_markdown(sections: list[Section]) -> str:
    return _document(sections, "### {}", _markdown, markdown_table)


def as_latex(sections: list[Section]) -> str:
    return _document(sections, r"\subsection*{{{}}}", _latex, latex_table)


def _document(sections: list[Section], heading: str, escape: Callable[[str], str], table: Callable[..., str]) -> str:
    parts = []
    for section in sections:
        parts.append(heading.format(escape(section.title)))
        parts += [table(section.headers, section.rows)] if section.rows else []
        parts += map(escape, section.notes)
    return "\n\n".join(parts) + "\n"


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~$&#]", r"\\\g<0>", _printable(text))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character) or _greek(character) for character in _printable(text))


def _greek(character: str) -> str:
    """Greek letters are common in names, and pdfLaTeX knows them only as commands."""
    name = unicodedata.name(character, "").removeprefix("GREEK SMALL LETTER ").lower().replace("lamda", "lambda")
    return rf"$\{name}$" if "\u03b1" <= character <= "\u03c9" and name not in ("omicron", "final sigma") else character


def _printable(text: str) -> str:
    """Control characters in a name show as escapes."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
