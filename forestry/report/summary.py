"""What `summary()` returns."""

from dataclasses import dataclass

import polars as pl

from forestry.report.render import Section, as_html, as_text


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
