"""The command line of a group of studies. A study is a module of the group that runs as a script."""

import ast
import runpy
import sys
import textwrap
from pathlib import Path


def run_study(group: str) -> None:
    """Run the study that the first argument names, and pass it the others. Without arguments, list the studies."""
    sources = {path.stem: path.read_text("utf-8") for path in sorted((Path(__file__).parents[1] / group).glob("*.py"))}
    studies = {name: source for name, source in sources.items() if 'if __name__ == "__main__":' in source}
    if sys.argv[1:2] in ([], ["-h"], ["--help"]):
        for name, source in studies.items():  # not imported, as a study's peers may not be installed
            print(name, textwrap.indent(ast.get_docstring(ast.parse(source)), "    "), sep="\n", end="\n\n")
        return
    name = sys.argv.pop(1)
    if name not in studies:
        sys.exit(f"There is no {group} study named {name!r}. Choose from: {', '.join(studies)}.")
    runpy.run_module(f"benchmarks.{group}.{name}", run_name="__main__", alter_sys=True)
