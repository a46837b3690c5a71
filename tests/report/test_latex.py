import re

import numpy as np
import polars as pl
import pytest

import forestry
from forestry.report import latex_text


def tables(latex):
    """Each table's column types, and its rows of cells."""
    found = re.findall(r"\\begin\{(?:tabular\}|longtable\}\[l\])\{([^\n]*)\}\n(.*?)\\end\{", latex, re.DOTALL)
    ends = re.compile(r"^(.*) (?:\\\\|\\tabularnewline)$", re.MULTILINE)
    return [
        (re.findall(r"p\{.*?\}|[lr]", kinds), [row.split(" & ") for row in ends.findall(rows)]) for kinds, rows in found
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("≥ Δ CO₂", r"$\ge$ $\Delta$ CO\textsubscript{2}"),
        ("m⁴ µg λ ℃", r"m\textsuperscript{4} µg $\lambda$ °C"),
        ("Mu\N{COMBINING DIAERESIS}ller Łódź", "Müller Łódź"),
        ("a <= 1 --2", r"a $\le$ 1 -{}-2"),
        ("中", r"\ifdefined\Umathcode 中\else(U+4E2D)\fi{}"),
    ],
)
def test_characters_become_what_pdflatex_reads(text, expected):
    assert latex_text.escaped(text, room=30) == expected


def test_a_long_word_may_break():
    assert latex_text.escaped("W" * 30, room=20).split(r"\allowbreak{}") == ["W"] * 30


def test_a_wide_table_goes_on_in_panels_that_lose_no_column(heart):
    rules = forestry.rulefit("disease ~ .", heart).rules.drop("label", "lower", "upper")
    panels = tables(forestry.to_latex(rules))
    assert len(panels) > 1
    assert [name.replace("\\", "") for _, rows in panels for name in rows[0][1:]] == rules.columns[1:]
    for kinds, rows in panels:
        assert len(rows) == 1 + len(rules) and rows[0][0].endswith("term")
        share = sum(float(kind[2:7]) for kind in kinds if kind.startswith("p"))
        letters = sum(
            max(len(re.sub(r"\\[a-z]+|[\\{}$]", "", row[j])) for row in rows) + 1
            for j, kind in enumerate(kinds)
            if kind in ("l", "r")
        )
        assert share + letters / 80 < 1  # a line holds 80 digits in this size


def test_only_a_long_table_runs_over_pages():
    table = pl.DataFrame({"term": [f"x{i}" for i in range(100)], "importance": np.arange(100) / 7})
    assert forestry.to_latex(table.head(20)).startswith(r"\begin{tabular}{lr}")
    assert forestry.to_latex(table).startswith(r"\begin{longtable}")
    assert tables(forestry.to_latex(table))[0][1][-1] == ["x99", "14.1"]


def test_a_cell_longer_than_a_page_takes_several_rows():
    words = [f"w{i}" for i in range(2000)]
    [(_, rows)] = tables(forestry.to_latex(pl.DataFrame({"term": [" ".join(words)], "p": [1]})))
    assert len(rows) > 20 and re.findall(r"w\d+", " ".join(row[0] for row in rows)) == words


def test_bars_are_drawn_and_names_like_them_are_not(heart):
    latex = forestry.to_latex(forestry.fit("chest_pain ~ .", heart.rename({"thal": "##"}), trees=50).summary())
    assert r"\rule{4.0em}{1.2ex}" in latex and latex.count(r"\#\#\#") == 0 and "\n\\#\\# & " in latex
