"""What `summary()` returns, and any result table for a paper."""

from dataclasses import dataclass

import polars as pl

from forestry.errors import ForestryError
from forestry.report import digits
from forestry.report.latex import as_latex, latex_table
from forestry.report.render import Section, as_html, as_markdown, as_text, markdown_table
from forestry.runtime.forks import refused_after_fork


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


@refused_after_fork
def to_markdown(result: Summary | pl.DataFrame) -> str:
    """A summary, or any result table with all its rows, as Markdown."""
    return as_markdown(result.sections) if isinstance(result, Summary) else markdown_table(_as_section(result))


@refused_after_fork
def to_latex(result: Summary | pl.DataFrame) -> str:
    r"""A summary, or any result table with all its rows, as LaTeX that fits the page.

    The preamble needs \usepackage[T1]{fontenc} and \usepackage{booktabs,longtable}.
    """
    return as_latex(result.sections) if isinstance(result, Summary) else latex_table(_as_section(result))


def _as_section(table: pl.DataFrame) -> Section:
    if not isinstance(table, pl.DataFrame):
        raise ForestryError(f"Only a summary or a polars frame can be exported, not a {type(table).__name__}.")
    return Section("", table.columns, [list(map(_cell, row)) for row in table.iter_rows()])


def _cell(value: object) -> str:
    if value is None:
        return ""
    return digits.significant(value) if isinstance(value, float) else str(value)
