"""Which stretch of an entity's history an aggregate looks at. Every window is closed at its start, open at its end."""

from dataclasses import dataclass

from plainfeat.definitions.durations import Duration

CALENDAR_PERIODS = {
    "day": Duration(1, "d"),
    "week": Duration(1, "w"),
    "month": Duration(1, "mo"),
    "quarter": Duration(3, "mo"),
    "year": Duration(1, "y"),
}


@dataclass(frozen=True)
class AllHistory:
    """Everything before the prediction time."""


@dataclass(frozen=True)
class Last:
    """`[at - (back + 1) x length, at - back x length)`, each bound taken from `at` in one step."""

    length: Duration
    back: int = 0


@dataclass(frozen=True)
class PreviousCalendar:
    """The last whole calendar period before the one that holds `at`, or `back` periods before that."""

    period: str
    back: int = 0


@dataclass(frozen=True)
class LastEvents:
    """The latest `count` known records that pass the filter, after skipping the latest `back x count`."""

    count: int
    back: int = 0


@dataclass(frozen=True)
class Next:
    """`[at, at + length)`, by the records' time alone. For targets only."""

    length: Duration


SteppedWindow = Last | PreviousCalendar | LastEvents
Window = AllHistory | SteppedWindow | Next


def window_seconds(window: Window) -> float:
    """How far back it usually reaches; 0 for one that is not a stretch of time."""
    if isinstance(window, PreviousCalendar):
        return CALENDAR_PERIODS[window.period].seconds * (window.back + 1)
    return window.length.seconds * (window.back + 1) if isinstance(window, Last) else 0
