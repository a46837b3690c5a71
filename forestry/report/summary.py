"""What `summary()` returns, and any result table for a paper."""

from dataclasses import dataclass

import polars as pl

from forestry.errors import ForestryError
from forestry.report import digits
from forestry.report.render import Section, as_html, as_latex, as_markdown, as_text, latex_table, markdown_table


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Prints as text, and shows as HTML in a notebook. The frames hold every row, unrounded."""

    performance: pl.DataFrame
    importance: pl.DataFrame
    rules: pl.DataFrame
    sections: list[Section]

    def __repr__(self) -> str:
        return as_text(self.sections)

    def _repr_html_(self) -> str:
        return as_html(self.sections)


def to_markdown(result: Summary | pl.DataFrame) -> str:
    """A summary, or any result table with all its rows, as Markdown."""
    return as_markdown(result.sections) if isinstance(result, Summary) else markdown_table(*_cells(result))


def to_latex(result: Summary | pl.DataFrame) -> str:
    """A summary, or any result table with all its rows, as LaTeX for the booktabs package."""
    return as_latex(result.sections) if isinstance(result, Summary) else latex_table(*_cells(result))


def _cells(table: pl.DataFrame) -> tuple[list[str], list[list[str]]]:
    if not isinstance(table, pl.DataFrame):
        raise ForestryError(f"Only a summary or a polars frame can be exported, not a {type(table).__name__}.")

    def shown(value: object) -> str:
        return digits.significant(value) if isinstance(value, float) else "" if value is None else str(value)

    return table.columns, [list(map(shown, row)) for row in table.iter_rows()]
