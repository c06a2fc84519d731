"""Progress bars for long work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(label: str, total: float | None, show: bool = True) -> Iterator[Callable]:
    """Show a bar on standard error, and yield `advance(amount=1, note="")`."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    # No refresh thread: a process that forks while one holds a lock can hang.
    console = Console(stderr=True)
    with Progress(*columns, console=console, disable=not show, auto_refresh=False) as bar:
        task = bar.add_task(label, total=total, note="")

        def advance(amount: float = 1, note: str | None = None) -> None:
            fields: dict = {} if note is None else {"note": note}
            bar.update(task, advance=amount, refresh=True, **fields)

        yield advance
        bar.update(task, total=1, completed=1)
