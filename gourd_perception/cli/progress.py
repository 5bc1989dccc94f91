"""Progress on a terminal, and nothing elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress
from rich.text import Text


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    with Console(stderr=True).status("") as status:
        yield lambda text: status.update(Text(text))


@contextmanager
def progress_bar(title: str, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """Call what it yields with the share that is done."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not (shown and console.is_terminal)) as bar:
        task = bar.add_task(title, total=1)
        yield lambda done: bar.update(task, completed=done)
