"""Sections of formatted cells, as plain text, HTML or Markdown. Our own characters in text are ASCII."""

import html
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress

from tabulate import tabulate

WIDTH = 100
BAR = "#"
BRANCH = "|  "  # before a node of a tree, once for each split above it
_INDENT = "  "
_NARROW_NAMES = 20  # below which the bars give way
_NARROWEST_NAMES = 12


@dataclass(frozen=True)
class Section:
    """A titled table with notes. Its first column holds names, and those without a header hold bars or marks."""

    title: str
    headers: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def flat_headers(self) -> list[str]:
        """A header breaks its line only in plain text."""
        return [header.replace("\n", " ") for header in self.headers]

    @property
    def sides(self) -> list[str]:
        return ["right" if place and header else "left" for place, header in enumerate(self.headers)]

    def table(self, rows: list[list[str]], style: str) -> str:
        return tabulate(
            rows, self.flat_headers, style, colalign=self.sides, disable_numparse=True, preserve_whitespace=True
        )

    def lines(self, rows: list[list[str]]) -> list[str]:
        """The headers are passed as a row, which tabulate does not pad."""
        height = max(header.count("\n") for header in self.headers)
        headers = zip(*(("\n" * height + header).split("\n")[-1 - height :] for header in self.headers), strict=True)
        cells = [*headers, *rows]
        return tabulate(cells, (), "plain", colalign=self.sides, disable_numparse=True, preserve_whitespace=True).split(
            "\n"
        )


def bar_length(cell: str, header: str) -> int:
    """The length of the bar that a cell holds, or 0 if it holds none."""
    return len(cell) if not header and set(cell) == {BAR} else 0


def printable(text: str) -> str:
    """Control characters in a name show as escapes."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def as_text(sections: list[Section]) -> str:
    blocks: list[str] = []
    for section in sections:
        lines = _wrap(section.title, WIDTH)
        if section.rows:
            lines += _text_table(section)
        indent = _INDENT if blocks else ""  # the first section is the heading
        for note in section.notes:
            lines += [indent + line for line in _wrap(note, WIDTH - len(indent), hang="")]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _text_table(section: Section) -> list[str]:
    """The names wrap in the room that the other columns leave. Where that is too little, the bars give way first."""
    if _room_for_names(section) < min(_NARROW_NAMES, max(len(row[0]) for row in section.rows)):
        section = _without_bars(section)
    room = max(_NARROWEST_NAMES, _room_for_names(section))
    rows = [["\n".join(_wrap(row[0], room)), *row[1:]] for row in section.rows]
    return [_INDENT + line.rstrip() for line in section.lines(rows)]


def _room_for_names(section: Section) -> int:
    nameless = section.lines([["", *row[1:]] for row in section.rows])
    taken = max(map(len, nameless)) - len(section.headers[0])
    return WIDTH - len(_INDENT) - taken


def _without_bars(section: Section) -> Section:
    kept = [not any(bar_length(row[j], header) for row in section.rows) for j, header in enumerate(section.headers)]
    rows = [list(compress(row, kept)) for row in section.rows]
    return replace(section, headers=list(compress(section.headers, kept)), rows=rows)


def _wrap(text: str, width: int, hang: str = _INDENT) -> list[str]:
    """Lines that break before a name's "and" where they can."""
    hang = hang * (1 + text.startswith(_INDENT))
    hang = BRANCH * (len(re.split(r"[^| ]", text)[0]) // len(BRANCH)) + hang
    lines: list[str] = []
    for clause in printable(text).replace(" and ", "\nand " if hang else " and ").split("\n"):
        if lines and len(lines[-1]) + 1 + len(clause) <= width:
            lines[-1] += " " + clause
        else:
            lines += textwrap.wrap(
                clause, width, initial_indent=hang if lines else "", subsequent_indent=hang, break_on_hyphens=False
            )
    return lines


def as_html(sections: list[Section]) -> str:
    parts = _parts(sections, "<h4>{}</h4>", "<p>{}</p>", html.escape, _html_table)
    # The classes keep a notebook from reading $...$ in a name as mathematics.
    return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"


def _html_table(section: Section) -> str:
    def solid(cell: str, header: str) -> str:
        return "\N{FULL BLOCK}" * bar_length(cell, header) or cell

    rows = [list(map(solid, row, section.headers)) for row in section.rows]
    table = str(section.table(rows, "html"))  # tabulate escapes the cells
    return table.encode("ascii", "xmlcharrefreplace").decode()


def as_markdown(sections: list[Section]) -> str:
    return "\n\n".join(_parts(sections, "### {}", "{}", _markdown, markdown_table)) + "\n"


def markdown_table(section: Section) -> str:
    headers = list(map(_markdown, section.flat_headers))
    rows = [list(map(_markdown, row)) for row in section.rows]
    return Section("", headers).table(rows, "pipe")


def _parts(
    sections: list[Section], title: str, note: str, escape: Callable[[str], str], table: Callable[[Section], str]
) -> list[str]:
    """Each section's title, table and notes, as text. `title` and `note` are format strings."""
    parts = []
    for section in sections:
        if section.title:
            parts.append(title.format(escape(section.title)))
        if section.rows:
            parts.append(table(section))
        parts += [note.format(escape(text)) for text in section.notes]
    return parts


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~$&#]", r"\\\g<0>", printable(text))
