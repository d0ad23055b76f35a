"""Tables and progress. rich is imported only once one of them is shown."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress

_UNWRAPPED_WIDTH = 10_000
_SECONDS_BETWEEN_DRAWS = 0.1


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A column whose name starts with ">" holds numbers. Only a terminal wraps the others."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False, collapse_padding=True, padding=(0, 2, 0, 0))
    for name in columns:
        if name.startswith(">"):
            table.add_column(name[1:], justify="right", no_wrap=True)
        else:
            table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else _UNWRAPPED_WIDTH
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    with console.capture() as captured:
        console.print(title, style="bold underline", soft_wrap=True)
        console.print(table)
    print("", *map(str.rstrip, captured.get().splitlines()), sep="\n")


class Meter:
    """A progress bar on stderr, if that is a terminal. It starts no thread, to spare timings."""

    def __init__(self, total: int | None, wanted: bool = True) -> None:
        self._bar = _bar(total) if wanted and sys.stderr.isatty() else None
        self._next_draw = 0.0

    def __enter__(self) -> Self:
        if self._bar is not None:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def update(self, completed: int, text: str) -> None:
        if self._bar is None:
            return
        self._bar.update(self._bar.task_ids[0], completed=completed, description=text)
        if time.monotonic() >= self._next_draw:
            self._next_draw = time.monotonic() + _SECONDS_BETWEEN_DRAWS
            self._bar.refresh()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Lets stdout have the terminal. rich's redirection would wrap lines, on stderr."""
        if self._bar is None or not sys.stdout.isatty():
            yield
            return
        self._bar.stop()
        yield
        self._bar.start()


def _bar(total: int | None) -> "Progress | None":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if not console.is_interactive:
        return None
    bar = Progress(
        BarColumn(),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=total)
    return bar
