"""A progress bar on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from plainfeat.progress import Progress, silently

_shown: ContextVar[Progress | None] = ContextVar("shown", default=None)


@contextmanager
def progress_bar(first_stage: str) -> Iterator[Progress]:
    """Gives a function to call with a stage, its steps done and its steps in all.

    Only a terminal or a notebook shows anything. Within another bar, it is that bar.
    """
    if (outer := _shown.get()) is not None or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield outer or silently
        return
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    from plainfeat.errors import printable

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = TextColumn("{task.description:<20}", markup=False), BarColumn(), TimeElapsedColumn()
    with Bar(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(first_stage, total=None)

        def show(stage: str, done: int, total: int) -> None:
            # A full bar would stop the clock, though later stages follow.
            bar.update(task, description=printable(stage), completed=done, total=total + 1)

        token = _shown.set(show)
        try:
            yield show
        finally:
            _shown.reset(token)
