"""Rows of figures, for a person to read."""

from collections.abc import Mapping, Sequence


def print_rows(rows: Sequence[Mapping[str, object]]) -> None:
    """Aligned columns under the first row's keys."""
    from rich.console import Console
    from rich.table import Column, Table

    columns = [
        Column(_shown(name), justify="left" if isinstance(value, str) else "right")
        for name, value in rows[0].items()
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_shown, row.values()))
    Console(width=1000, markup=False, emoji=False, highlight=False).print(table)


def _shown(value: object) -> str:
    if isinstance(value, float):
        return "-" if value != value else f"{value:.1e}" if 0 < abs(value) < 1e-4 else f"{value:.4f}"
    if isinstance(value, tuple):
        return " to ".join(map(_shown, value))
    # A name from a file must not steer the terminal.
    return "".join(letter if letter.isprintable() else " " for letter in str(value))
