"""A Windows pipe takes little more than ASCII."""

import ast
import re
import sys
from pathlib import Path

import forestry
from forestry.runtime import tasks


def test_summaries_and_progress_are_ascii(heart, capsys, monkeypatch):
    monkeypatch.setattr(tasks, "PROGRESS_DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    summary = forestry.fit("chest_pain ~ .", heart).summary()
    assert "##########" in str(summary)
    for text in (str(summary), summary._repr_html_(), forestry.to_markdown(summary), forestry.to_latex(summary)):
        assert text.isascii()
    assert list(tasks._with_progress(iter(range(3)), 3, "Steps")) == [0, 1, 2]
    progress = capsys.readouterr().err
    assert "Steps" in progress and progress.isascii()


def test_no_message_in_the_source_has_another_character():
    """Plots are not printed, the data layer's patterns only read, and render and latex_text translate."""
    for path in Path(forestry.__file__).parent.rglob("*.py"):
        if re.search("plots|charts|render|latex_text", str(path.relative_to(Path(forestry.__file__).parent))):
            continue
        source = path.read_text("utf-8")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and not node.value.isascii():
                assert "data" in path.parts and re.search(r"[\[|]", node.value), f"{path}: {node.value}"
