"""Tables on the terminal."""

import sys

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def print_table(rows: list[list[str]], title: str | None = None) -> None:
    """The first row is the header."""
    table = Table(
        *(Column(Text(title)) for title in rows[0]),
        title=title,
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 0, 0, 1),
        title_justify="left",
    )
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)
