"""Times. An instant is a datetime in UTC, or one with no zone where nothing has any."""

from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from fractions import Fraction

DAY = 86_400
YEAR = Fraction("365.2425") * DAY
SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": DAY, "w": 7 * DAY, "mo": YEAR / 12, "y": YEAR}
UNITS = dict(zip(("seconds", "minutes", "hours", "days", "weeks", "months", "years"), SECONDS.values(), strict=True))
PERIODS = {"day": (1, "d"), "week": (1, "w"), "month": (1, "mo"), "quarter": (3, "mo"), "year": (1, "y")}


def is_date(value: object) -> bool:
    return isinstance(value, date) and not isinstance(value, datetime)


def instant(value: date, zone: tzinfo | None) -> datetime:
    """A date is its midnight. With fold 0, zoneinfo takes the first of two times and moves a skipped one forward."""
    if is_date(value):
        value = datetime.combine(value, time())
    if value.tzinfo is None:
        value = value.replace(tzinfo=zone, fold=0)
    return value.astimezone(UTC) if value.tzinfo else value


def wall(moment: datetime, zone: tzinfo | None) -> datetime:
    return moment.astimezone(zone).replace(tzinfo=None) if zone else moment


def midnight(moment: datetime, zone: tzinfo | None) -> datetime:
    return instant(wall(moment, zone).date(), zone)


def on_calendar(value: date, count: int, unit: str) -> date:
    if unit in ("d", "w"):
        return value + timedelta(seconds=count * SECONDS[unit])
    year, month = divmod(value.year * 12 + value.month - 1 + count * (12 if unit == "y" else 1), 12)
    return value.replace(year=year, month=month + 1, day=min(value.day, monthrange(year, month + 1)[1]))


def shifted(moment: datetime, count: int, unit: str, zone: tzinfo | None) -> datetime:
    if count == 0 or unit in ("s", "m", "h"):
        return moment + timedelta(seconds=int(count * SECONDS[unit]))
    return instant(on_calendar(wall(moment, zone), count, unit), zone)


def period_start(moment: datetime, period: str, back: int, zone: tzinfo | None) -> datetime:
    """The start of the calendar period that is `back` periods before the one holding `moment`."""
    day = wall(moment, zone).date()
    first = {
        "day": day,
        "week": day - timedelta(days=day.weekday()),
        "month": day.replace(day=1),
        "quarter": date(day.year, (day.month - 1) // 3 * 3 + 1, 1),
        "year": date(day.year, 1, 1),
    }[period]
    count, unit = PERIODS[period]
    return instant(on_calendar(first, -back * count, unit), zone)


def has_passed(value: date | None, at: datetime | None, zone: tzinfo | None) -> bool:
    """Strictly before `at`; for a date, once its day has ended."""
    if value is None or at is None:
        return False
    return instant(value, zone) < (midnight(at, zone) if is_date(value) else at)


def seconds_between(start: datetime, end: datetime) -> Fraction:
    return Fraction((end - start) // timedelta(microseconds=1), 1_000_000)
