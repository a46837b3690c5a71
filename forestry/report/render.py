"""Sections of formatted cells, as plain text or HTML."""

import html
import textwrap
from dataclasses import dataclass, field

from tabulate import tabulate

WIDTH = 100
_INDENT = "  "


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
    """Lines that break before an AND where they can. Control characters in a name show as escapes."""
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    lines: list[str] = []
    for clause in printable.replace(" AND ", "\nAND ").split("\n"):
        if lines and len(lines[-1]) + 1 + len(clause) <= width:
            lines[-1] += " " + clause
        else:
            lines += textwrap.wrap(
                clause,
                width,
                initial_indent=hang if lines else "",
                subsequent_indent=hang,
                break_on_hyphens=False,
            )
    return lines
