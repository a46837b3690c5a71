"""What `summary()` returns, and any result table for a paper."""

from dataclasses import dataclass, field

import polars as pl

from forestry.errors import ForestryError
from forestry.report.latex import as_latex, latex_table
from forestry.report.render import Section, as_html, as_markdown, as_text, markdown_table
from forestry.report.table import as_section
from forestry.runtime.forks import refused_after_fork


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Prints as text, and shows as HTML in a notebook. The frames hold every row, unrounded."""

    performance: pl.DataFrame
    importance: pl.DataFrame
    rules: pl.DataFrame
    sections: list[Section]
    risk_groups: pl.DataFrame = field(default_factory=pl.DataFrame)  # of a survival model's validation
    arms: pl.DataFrame = field(default_factory=pl.DataFrame)  # of a treatment
    balance: pl.DataFrame = field(default_factory=pl.DataFrame)
    comparisons: pl.DataFrame = field(default_factory=pl.DataFrame)  # with named rivals
    effects: pl.DataFrame = field(default_factory=pl.DataFrame)  # of the variables shown, or of a treatment

    def __repr__(self) -> str:
        return as_text(self._with_pointer)

    def _repr_html_(self) -> str:
        return as_html(self._with_pointer)

    @property
    def _with_pointer(self) -> list[Section]:
        """For a reader at a prompt. What is exported for a paper has no word of Python."""
        *others, last = (
            f".{name}" for name, value in vars(self).items() if isinstance(value, pl.DataFrame) and value.width
        )
        pointer = f"Every row, unrounded: {', '.join(others)} and {last}."
        return [*self.sections, Section("", notes=[pointer])]


@refused_after_fork
def to_markdown(result: Summary | pl.DataFrame) -> str:
    """A summary, or any result table with all its rows, as Markdown.

    Args:
        result: A summary, or any polars frame.

    Returns:
        The text.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> table = forestry.to_markdown(forest.effects())
    """
    if isinstance(result, Summary):
        return as_markdown(result.sections)
    section = _as_section(result)
    return as_markdown([section]) if section.notes else markdown_table(section)


@refused_after_fork
def to_latex(result: Summary | pl.DataFrame) -> str:
    r"""A summary, or any result table with all its rows, as LaTeX that fits the page.

    The preamble needs \usepackage[T1]{fontenc} and \usepackage{booktabs,longtable}.

    Args:
        result: A summary, or any polars frame.

    Returns:
        The text.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> table = forestry.to_latex(forest.effects())
    """
    if isinstance(result, Summary):
        return as_latex(result.sections)
    section = _as_section(result)
    return as_latex([section]) if section.notes else latex_table(section)


def _as_section(table: pl.DataFrame) -> Section:
    if not isinstance(table, pl.DataFrame):
        raise ForestryError(f"Only a summary or a polars frame can be exported, not a {type(table).__name__}.")
    return as_section(table)
