"""How long work tells how far it has come."""

from collections.abc import Callable

# Called with what is being done, the steps done, and the steps in all.
Progress = Callable[[str, int, int], None]


def silently(doing: str, done: int, total: int) -> None:
    """Progress that goes nowhere."""
