"""Markdown tables, printed a row at a time."""


def print_row(row: list[str]) -> None:
    print(f"| {' | '.join(row)} |", flush=True)


def print_header(columns: list[str]) -> None:
    print(f"\n| {' | '.join(columns)} |\n" + "|---" * len(columns) + "|", flush=True)
