"""Result frames that print within the page, whatever polars' settings are."""

from dataclasses import replace

import polars as pl

from forestry.report import digits, rule_sections
from forestry.report.render import WIDTH, Section, as_text

_PRINTED_ROWS = 30
_LONGEST_CELL = 40  # characters


class Table(pl.DataFrame):
    """A polars frame that prints rounded, and names the columns that do not fit."""

    def __str__(self) -> str:
        top = self.head(_PRINTED_ROWS)
        if top.is_empty():
            return super().__str__()
        section = rule_sections.frame_section(top)
        notes = [f"Columns: {', '.join(self.columns)}."]
        if section is None:
            section = _leading_columns(as_section(top))
            hidden = self.columns[len(section.headers) :]
            notes = [f"More columns: {', '.join(hidden)}."] if hidden else []
        if len(self) > len(top):
            notes.insert(0, f"{digits.count(len(self) - len(top), 'more row')}.")
        return as_text([replace(section, notes=section.notes + notes)])

    def __repr__(self) -> str:
        return str(self)


def as_section(table: pl.DataFrame) -> Section:
    rows = [list(map(_cell, row)) for row in table.iter_rows()]
    return rule_sections.frame_section(table) or Section("", rule_sections.plain_headers(table.columns), rows)


def _cell(value: object) -> str:
    if value is None:
        return ""
    return digits.significant(value) if isinstance(value, float) else str(value)


def _leading_columns(section: Section) -> Section:
    """Those that fit. The first always does, since it wraps."""
    first, *others = (max(map(len, column)) + 2 for column in zip(section.headers, *section.rows, strict=True))
    room = WIDTH - min(first, _LONGEST_CELL)
    count = 1 + sum(sum(others[: last + 1]) <= room for last in range(len(others)))
    return replace(section, headers=section.headers[:count], rows=[row[:count] for row in section.rows])
