"""Result frames that print within the page, whatever polars' settings are."""

from dataclasses import replace
from typing import Any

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
        notes = [f"Columns: {', '.join(self.columns)}. `lower` and `upper` are a slope's range, and no interval."]
        if section is None:
            section, notes = self._within_page(top)
        if len(self) > len(top):
            notes.insert(0, f"{digits.count(len(self) - len(top), 'more row')}.")
        return as_text([replace(section, notes=section.notes + notes)])

    def __repr__(self) -> str:
        return str(self)

    def filter(self, *predicates: Any, **constraints: Any) -> "Table":
        return Table(super().filter(*predicates, **constraints))

    def sort(self, *columns: Any, **options: Any) -> "Table":  # type: ignore[override]
        return Table(super().sort(*columns, **options))

    def _within_page(self, top: pl.DataFrame) -> tuple[Section, list[str]]:
        """Columns of one value give way first, to a note, and then the last ones."""
        notes = []
        if len(self) > 1 and len(_leading_columns(as_section(top)).headers) < self.width:
            constant = [column for column in self[:, 1:] if column.n_unique() == 1]
            notes = [f"In every row, {column.name} is {_cell(column[0]) or 'empty'}." for column in constant]
            top = top.drop(column.name for column in constant)
        section = _leading_columns(as_section(top))
        if hidden := top.columns[len(section.headers) :]:
            notes.append(f"More columns: {', '.join(hidden)}.")
        return section, notes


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
