"""Sections and tables as LaTeX that fits the page. Widths are in ems."""

import itertools
import textwrap
from typing import NamedTuple

from forestry.report import latex_text
from forestry.report.render import Section, bar_length

# The standard classes have at least this much room, at 10, 11 and 12 points.
_LINE = 31.0  # after a paragraph's indent
_SMALL_LINE = 38.0  # in \footnotesize
_HEADING_LINE = 20.0
_PAGE_LINES = 32

_GAP = 1.2  # between columns: LaTeX's own
_SMALL_GAP = 0.8
_NARROWEST_WRAPPED = 9.0
_BAR_STEP = 0.4
_LONGEST_CELL = 300  # characters; a row cannot break between pages, so the rest goes to a further row


class _Column(NamedTuple):
    cells: list[str]  # the header first
    side: str  # "left" or "right"
    natural_width: float  # without wrapping
    width: float

    @property
    def wraps(self) -> bool:
        return self.width < self.natural_width


def as_latex(sections: list[Section]) -> str:
    parts = []
    for section in sections:
        if section.title:
            parts.append(rf"\subsection*{{{latex_text.escaped(section.title, _HEADING_LINE)}}}")
        if section.rows:
            parts.append(latex_table(section) + "\n\\par\\medskip")
        parts += [latex_text.escaped(note, _LINE) for note in section.notes]
    return "\n\n".join([r"\begingroup\raggedright", *parts, r"\endgroup"]) + "\n"


def latex_table(section: Section) -> str:
    """A wide table is set small and its text wraps. If that is not enough, it goes on in panels below."""
    columns = _columns(section)
    if not columns:
        return ""
    if sum(column.natural_width + _GAP for column in columns) <= _LINE:
        return _tabular([column._replace(width=column.natural_width) for column in columns])
    panels = [_tabular(_widened(panel)) for panel in _panels(columns)]
    opening = rf"\begingroup\footnotesize\setlength{{\tabcolsep}}{{{_SMALL_GAP / 2}em}}\setlength{{\parindent}}{{0pt}}"
    return "\n".join([opening, "\n\\par\\medskip\n".join(panels), r"\par\endgroup"])


def _columns(section: Section) -> list[_Column]:
    """The table's columns, each as narrow as it may be."""
    rows = [part for row in [section.flat_headers, *section.rows] for part in _short_rows(row)]
    columns = []
    for cells, side in zip(zip(*rows, strict=True), section.sides, strict=True):
        natural_width = max(_cell_width(cell, header=cells[0]) for cell in cells)
        columns.append(_Column(list(cells), side, natural_width, min(natural_width, _NARROWEST_WRAPPED)))
    return columns


def _short_rows(row: list[str]) -> list[tuple[str, ...]]:
    pieces = [textwrap.wrap(cell, _LONGEST_CELL) if len(cell) > _LONGEST_CELL else [cell] for cell in row]
    return list(itertools.zip_longest(*pieces, fillvalue=""))


def _panels(columns: list[_Column]) -> list[list[_Column]]:
    """The columns in groups that fit the line. Each starts with the first column, which names the rows."""
    names, *others = columns
    panels = [[names]]
    for column in others:
        if _spare_width([*panels[-1], column]) < 0:
            belongs_to_last = not column.cells[0]  # bars and marks mean nothing alone
            panels.append([names, panels[-1].pop()] if belongs_to_last else [names])
        panels[-1].append(column)
    return panels


def _spare_width(panel: list[_Column]) -> float:
    return _SMALL_LINE - sum(column.width + _SMALL_GAP for column in panel)


def _widened(panel: list[_Column]) -> list[_Column]:
    """The columns that wrap share what room is left."""
    extra = _spare_width(panel) / max(1, sum(column.wraps for column in panel))
    return [column._replace(width=min(column.width + extra, column.natural_width)) for column in panel]


def _tabular(columns: list[_Column]) -> str:
    rows = list(zip(*(column.cells for column in columns), strict=True))
    header, *body = (_row(cells, columns) for cells in rows)
    layout = "".join(map(_column_type, columns))
    head = [r"\toprule", header, r"\midrule"]
    if sum(_line_count(cells, columns) for cells in rows) <= _PAGE_LINES:
        return "\n".join([rf"\begin{{tabular}}{{{layout}}}", *head, *body, r"\bottomrule", r"\end{tabular}"])
    margins = [*head, r"\endhead", r"\bottomrule", r"\endfoot"]
    return "\n".join([rf"\begin{{longtable}}[l]{{{layout}}}", *margins, *body, r"\end{longtable}"])


def _column_type(column: _Column) -> str:
    if column.wraps:
        return rf"p{{{column.width / _SMALL_LINE:.3f}\linewidth}}"
    return "r" if column.side == "right" else "l"


def _row(cells: tuple[str, ...], columns: list[_Column]) -> str:
    end = r" \tabularnewline" if columns[-1].wraps else r" \\"  # which \raggedright takes over
    return " & ".join(map(_cell, cells, columns)) + end


def _cell(text: str, column: _Column) -> str:
    if length := bar_length(text, header=column.cells[0]):
        return rf"\rule{{{length * _BAR_STEP:.1f}em}}{{1.2ex}}"
    latex = latex_text.escaped(text, column.width)
    return rf"\raggedright {latex}" if column.wraps else latex


def _cell_width(text: str, header: str) -> float:
    return bar_length(text, header) * _BAR_STEP or latex_text.width(text)


def _line_count(cells: tuple[str, ...], columns: list[_Column]) -> int:
    wrapped = [(cell, column) for cell, column in zip(cells, columns, strict=True) if column.wraps]
    filled = 0.8  # of a ragged line
    return 1 + max((int(latex_text.width(cell) / column.width / filled) for cell, column in wrapped), default=0)
