"""Whether a column of times holds dates or exact moments, and in which zone."""

from datetime import date, datetime, time, timedelta

import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.tables.parsing.cells import CELL, Request, Role, each_cell, is_all_null
from plainfeat.tables.parsing.number_times import EPOCHS, digit_count, fitting_formats, without_placeholders
from plainfeat.tables.parsing.offsets import stands_for_offset
from plainfeat.tables.parsing.time_text import Times, parse_durations, parse_times
from plainfeat.tables.readings import Reading

_DAY = timedelta(days=1)
_SHEET_EPOCH = datetime(1899, 12, 31)
_TICKS_PER_DAY = {None: 1, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
# In days from 1970. Databases write "never" and "for ever" as the first and the last of these.
_FIRST_DAY, _LAST_DAY = ((day - date(1970, 1, 1)).days for day in (date.min, date.max))


def refuse_outside_calendar(values: pl.Series, request: Request) -> None:
    """Such times come from numbers taken in the wrong unit. Python can't hold them, and Polars panics on them."""
    if not values.dtype.is_temporal() or is_all_null(values):
        return
    unit, ticks = getattr(values.dtype, "time_unit", None), values.cast(pl.Int64)
    first, last = (int(end) // _TICKS_PER_DAY[unit] for end in (ticks.min(), ticks.max()))  # type: ignore[arg-type]
    if values.dtype == pl.Duration:
        if max(-first, last) > _LAST_DAY - _FIRST_DAY:
            raise request.refuse("has durations of over 10,000 years. Check the unit that they were converted from.")
    elif first < _FIRST_DAY or last > _LAST_DAY:
        raise request.refuse_cell(
            ticks,
            ~(ticks // _TICKS_PER_DAY[unit]).is_between(_FIRST_DAY, _LAST_DAY),
            f"which as {unit or 'days'} since 1970 is outside the years 1 to 9999. "
            "Check the unit that the times were converted from, or empty the cell.",
        )


def read_times(values: pl.Series, request: Request) -> tuple[pl.Series, Reading]:
    """A column that must hold times."""
    is_utc = request.frozen is not None and request.frozen.zone == "UTC"
    if request.follows("offsets as UTC") and is_utc and stands_for_offset(_zone_of(values) or ""):
        values = values.dt.convert_time_zone("UTC")
    elif request.follows("durations as times") and request.source.is_untyped and values.str.contains("^-?P.*T").any():
        values = parse_durations(values) + _SHEET_EPOCH
    if isinstance(dtype := values.dtype, pl.Datetime | pl.Date):
        return settle(values, request)
    format = request.declared.format or _undeclared_format(values, request.frozen)
    if dtype != pl.String and not (dtype.is_numeric() and format):
        raise request.refuse_cell(values, values.is_not_null(), _advice_on_numbers(dtype))
    if format and (dtype.is_numeric() or format in EPOCHS or digit_count(format)):
        values = without_placeholders(values, format)
    times = parse_times(values, request, format)
    if times.is_odd is not None:
        if not format and values.filter(times.is_odd).cast(pl.Float64, strict=False).count() == values.count():
            raise request.refuse_cell(values, times.is_odd, _advice_on_numbers(pl.Float64()))
        like = f' in the format "{times.format}"' if times.format else ""
        raise request.refuse_cell(
            values,
            times.is_odd,
            f"which is not a date or time{like}. Correct or empty the cell, or declare the column's format, "
            'such as "%d/%m/%Y %H:%M".',
        )
    return settle_parsed(times, request)


def _undeclared_format(values: pl.Series, frozen: Reading | None) -> str | None:
    """The frozen one, unless these are numbers that only another fits, such as milliseconds in place of seconds."""
    format = frozen.format if frozen else None
    # The order of digits was settled at fit: 200105 may be a day of 2020 as well as a month of 2001.
    fitting = [] if digit_count(format) else fitting_formats(values)
    return fitting[0] if fitting and format not in fitting else format


def _advice_on_numbers(dtype: pl.DataType) -> str:
    if not dtype.is_numeric():
        return "which is not a date or time. Name a column of dates or times."
    return (
        'a number where a date or time is needed. Declare the column\'s format: "%y%m%d" for 240131, "%Y" for years, '
        '"%s" for seconds since 1970. Format a spreadsheet\'s day numbers as dates before saving it. '
        'If time is a count, declare time_unit, as in time_unit="cycle".'
    )


def settle_parsed(times: Times, request: Request) -> tuple[pl.Series, Reading]:
    values, frozen = times.values, request.frozen
    refuse_outside_calendar(values, request)
    if frozen and frozen.zone and _zone_of(values):
        values = values.dt.convert_time_zone(frozen.zone)
    return settle(values, request, times.format)


def settle(values: pl.Series, request: Request, format: str | None = None) -> tuple[pl.Series, Reading]:
    """Dates or timestamps as whichever of the two the column is."""
    declared, frozen = request.declared, request.frozen
    is_date, zone = isinstance(values.dtype, pl.Date), declared.zone
    if frozen and frozen.zone and _zone_of(values) and not request.source.keeps_zones:
        values = values.dt.convert_time_zone(frozen.zone)
    if zone and frozen and frozen.kept_zone and _zone_of(values):
        zone = frozen.kept_zone
    if request.role is Role.MOMENT:
        wants_date = False
    elif declared.kind in (Kind.DATE, Kind.TIME):
        wants_date = declared.kind == Kind.DATE
    elif frozen and frozen.type in ("date", "time"):
        wants_date = frozen.type == "date"
    else:
        wants_date = is_date or (request.learning and is_all_midnight(_in_zone(values, zone)))

    if wants_date:
        if _zone_of(values):
            values = _in_zone(values, zone or (frozen.zone if frozen else None))
        return values if is_date else values.dt.date(), Reading("date", format, _zone_of(values))
    values = _in_zone(values.cast(pl.Datetime("us")) if is_date else values, zone)
    return values, Reading("time", format, _zone_of(values))


def _zone_of(values: pl.Series) -> str | None:
    return getattr(values.dtype, "time_zone", None)


def _in_zone(values: pl.Series, zone: str | None) -> pl.Series:
    """Of a repeated wall-clock time the first is meant, and a skipped one moves forward."""
    if zone is None:
        return values
    if _zone_of(values):
        return values.dt.convert_time_zone(zone)
    zoned = each_cell(values, CELL.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null"))
    if zoned.null_count() == values.null_count():
        return zoned
    day_before = (values - _DAY).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return zoned.fill_null((day_before + _DAY).cast(zoned.dtype))


def is_all_midnight(values: pl.Series) -> bool:
    if not isinstance(values.dtype, pl.Datetime) or is_all_null(values):
        return False
    # Nearly every column of real timestamps is told by one cell, and the first is the quickest to get.
    if (first := values[0]) is not None and first.time() != time.min:
        return False
    if not (values.gather([0, len(values) // 2, -1]).dt.time() == time.min).all():
        return False
    return bool(each_cell(values, (CELL.dt.time() == time.min).all()).item())
