"""A window in words."""

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.windows import Ahead, Last, LastEvents, PreviousCalendar, SamePeriod, SteppedWindow, Window

_NAMED_AGOS = {"1d": "yesterday", "1w": "last week", "7d": "last week", "1mo": "last month", "1y": "last year"}
_DAY, _WEEK = Duration(1, "d"), Duration(1, "w")


def window_phrase(window: Window) -> str:
    """Return the words for a window, to follow a noun: "in the last 30 days"."""
    match window:
        case Last(length, 0):
            return f"in the last {length.words()}"
        case Last(length, back):
            return f"in the {length.words()} before the last {length.times(back).words()}"
        case PreviousCalendar(period, 0):
            return f"in the previous calendar {period}"
        case PreviousCalendar(period, 1):
            return f"in the calendar {period} before last"
        case PreviousCalendar(period, back):
            return f"in the calendar {period} {back + 1} {period}s ago"
        case SamePeriod():
            return _season_phrase(window)
        case Ahead(length, None):
            return f"in the next {length.words()}"
        case Ahead(length, Duration() as after) if length == _DAY:
            return f"on the day {after.counted()} ahead"
        case Ahead(length, Duration() as after):
            return f"in the {length.words()} starting {after.counted()} ahead"
    return "so far"


def before_phrase(window: SteppedWindow) -> str:
    """Return the words for the window before this one: "the 30 days before"."""
    match window:
        case Last(length):
            return f"the {length.words()} before"
        case SamePeriod(_, ago, _, cycles):
            return f"the {ago.times(cycles).words()} before"
        case LastEvents(count):
            return f"the {count} before"
    return f"the {window.period} before"


def _season_phrase(window: SamePeriod) -> str:
    length, ago = window.length, _WEEK if window.ago.seconds == _WEEK.seconds and not window.ago.noun else window.ago
    same = f"{'on' if length == _DAY else 'in'} the same {length.words()}"
    same = f"in the {length.words()} up to this time" if window.just_past else same
    if window.cycles == 1 and not window.after:
        start = ago.times(window.back + 1)
        return f"{same} {_NAMED_AGOS.get(str(start), f'{start.counted()} ago')}"
    cycle = f"of the {ago.words()}" if ago.count == 1 else f"every {ago.words()}"
    each = f"per {ago.words()}" if length.seconds == ago.seconds else f"{same} {cycle}"
    if window.after:
        each = "on the same weekday" if (length, ago) == (_DAY, _WEEK) else f"{same} {cycle}"
        each += f" as {window.after.counted()} ahead"
    span = ago.times(window.cycles)
    if window.back:
        return f"{each}, over the {span.words()} before the last {span.times(window.back).words()}"
    return f"{each}, over the last {span.words()}"
