"""Runs the Python blocks of Markdown pages, and writes their output and figures back: `python vignettes/build.py`.

A page is its own source. What follows a block as ```text, and the figure after that, is replaced.
"""

import contextlib
import io
import itertools
import re
import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("vignettes/*.md"))]
BLOCK = re.compile(
    r"```python\n(.*?)```\n(?:\n```text\n.*?```\n)?(?:\n!\[(.*?)\]\((?:vignettes/)?figures/[^\n]*\)\n)?", re.DOTALL
)
TABLES = {"tbl_hide_dataframe_shape": True, "tbl_hide_column_data_types": True}


def run_page(page: Path, figures: Path) -> str:
    """The page with fresh output. Its code runs in a scratch folder."""
    namespace: dict = {}
    figure_numbers = itertools.count(1)

    def run_block(match: re.Match) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(match[1], str(page), "exec"), namespace)
        text = f"```python\n{match[1]}```\n"
        if output.getvalue():
            text += f"\n```text\n{output.getvalue()}```\n"
        if plt.get_fignums():
            name = f"{page.stem}-{next(figure_numbers)}.png"
            plt.savefig(figures / name, dpi=90)
            plt.close("all")
            folder = "vignettes/" * (page.parent == ROOT)
            text += f"\n![{match[2] or 'Figure'}]({folder}figures/{name})\n"
        return text

    plt.switch_backend("agg")
    plt.close("all")  # or a figure that was left open would pass for the first block's
    layout = pl.Config(**TABLES, tbl_width_chars=110, fmt_str_lengths=110, tbl_cols=12, tbl_rows=20)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), layout, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "In most of their trees")
        return BLOCK.sub(run_block, page.read_text("utf-8"))


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        page.write_text(run_page(page, ROOT / "vignettes" / "figures"), "utf-8")
