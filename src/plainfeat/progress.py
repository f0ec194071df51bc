"""The callback through which a long-running task reports its progress."""

from collections.abc import Callable

# The callback's arguments are a description of the task, the number of steps completed, and the total number of steps.
Progress = Callable[[str, int, int], None]


def silently(doing: str, done: int, total: int) -> None:
    """Ignore a progress update."""
