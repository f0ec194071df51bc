"""A progress bar on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from plainfeat.errors import printable
from plainfeat.progress import Progress, silently

_shown: ContextVar[Progress | None] = ContextVar("shown", default=None)


@contextmanager
def progress_bar(first_stage: str) -> Iterator[Progress]:
    """Yield a function that takes a stage's name, its steps done and its total steps, and updates the bar.

    The bar shows only in a terminal or a notebook. Inside another bar, the outer bar is reused.
    """
    if (outer := _shown.get()) is not None or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield outer or silently
        return
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = TextColumn("{task.description:<20}", markup=False), BarColumn(), TimeElapsedColumn()
    with Bar(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(first_stage, total=None)

        def show(stage: str, done: int, total: int) -> None:
            # Adding 1 to the total keeps the bar from filling. A full bar would stop the timer, although more stages
            # follow.
            bar.update(task, description=printable(stage), completed=done, total=total + 1)

        token = _shown.set(show)
        try:
            yield show
        finally:
            _shown.reset(token)
