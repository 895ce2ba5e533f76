"""Markdown tables, printed a row at a time."""


def print_heading(*columns: str) -> None:
    print_row(*columns)
    print_row(*("---" for _ in columns))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
