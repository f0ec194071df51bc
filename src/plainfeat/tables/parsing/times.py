"""Reads a column of times as dates or timestamps, in the right time zone."""

from datetime import date, datetime, time, timedelta

import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.errors import PlainfeatError
from plainfeat.tables.parsing.cells import CELL, ColumnRequest, Role, each_cell, is_all_null, zone_of
from plainfeat.tables.parsing.number_times import EPOCHS, digit_count, fitting_formats, without_placeholders
from plainfeat.tables.parsing.offsets import stands_for_offset
from plainfeat.tables.parsing.time_text import ParsedTimes, parse_durations, parse_times
from plainfeat.tables.readings import Reading

_DAY = timedelta(days=1)
_SHEET_EPOCH = datetime(1899, 12, 31)
_TICKS_PER_DAY = {None: 1, "ms": DAY_SECONDS * 10**3, "us": DAY_SECONDS * 10**6, "ns": DAY_SECONDS * 10**9}
# The range of Python's dates (years 1 to 9999), in days since 1970. The whole range is allowed, because databases use
# its first and last dates to mean "never" and "for ever".
_FIRST_DAY, _LAST_DAY = ((day - date(1970, 1, 1)).days for day in (date.min, date.max))


def refuse_outside_calendar(values: pl.Series, request: ColumnRequest) -> None:
    """Raise an error for times outside the years 1 to 9999, and for durations longer than that range.

    Such values come from numbers that were converted in the wrong unit. Python can't hold them, and Polars panics.
    """
    if not values.dtype.is_temporal() or is_all_null(values):
        return
    unit, ticks = getattr(values.dtype, "time_unit", None), values.cast(pl.Int64)
    first, last = (int(end) // _TICKS_PER_DAY[unit] for end in (ticks.min(), ticks.max()))  # type: ignore[arg-type]
    if values.dtype == pl.Duration:
        if max(-first, last) > _LAST_DAY - _FIRST_DAY:
            fix = "Check the unit that they were converted from."
            raise PlainfeatError(f"{request.where} has durations of over 10,000 years. {fix}")
    elif first < _FIRST_DAY or last > _LAST_DAY:
        raise request.refuse_cell(
            ticks,
            ~(ticks // _TICKS_PER_DAY[unit]).is_between(_FIRST_DAY, _LAST_DAY),
            f"which as {unit or 'days'} since 1970 is outside the years 1 to 9999. "
            "Check the unit that the times were converted from, or empty the cell.",
        )


def read_times(values: pl.Series, request: ColumnRequest) -> tuple[pl.Series, Reading]:
    """Parse a column that must hold times. Return the values and the parsing settings."""
    is_utc = request.frozen is not None and request.frozen.zone == "UTC"
    if request.follows("offsets as UTC") and is_utc and stands_for_offset(zone_of(values) or ""):
        values = values.dt.convert_time_zone("UTC")
    elif request.follows("durations as times") and request.source.is_untyped and values.str.contains("^-?P.*T").any():
        values = parse_durations(values) + _SHEET_EPOCH
    if isinstance(dtype := values.dtype, pl.Datetime | pl.Date):
        return as_dates_or_timestamps(values, request)
    format = request.declared.format or _undeclared_format(values, request.frozen)
    if dtype != pl.String and not (dtype.is_numeric() and format):
        raise request.refuse_cell(values, values.is_not_null(), _advice_on_numbers(dtype))
    if format and (dtype.is_numeric() or format in EPOCHS or digit_count(format)):
        values = without_placeholders(values, format)
    times = parse_times(values, request, format)
    if times.is_invalid is not None:
        if not format and values.filter(times.is_invalid).cast(pl.Float64, strict=False).count() == values.count():
            raise request.refuse_cell(values, times.is_invalid, _advice_on_numbers(pl.Float64()))
        like = f' in the format "{times.format}"' if times.format else ""
        raise request.refuse_cell(
            values,
            times.is_invalid,
            f"which is not a date or time{like}. Correct or empty the cell, or declare the column's format, "
            'such as "%d/%m/%Y %H:%M".',
        )
    return from_parsed_times(times, request)


def _undeclared_format(values: pl.Series, frozen: Reading | None) -> str | None:
    """Return the time format to use when the user declared none, or None if it is unknown.

    The format saved with the model (`frozen`) is used, unless the values are numbers that fit only a different format,
    such as Unix milliseconds.
    """
    format = frozen.format if frozen else None
    # Keep a saved all-digit format, such as "%y%m%d". A new guess could read 200105 (5 January 2020) as May 2001.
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


def from_parsed_times(times: ParsedTimes, request: ColumnRequest) -> tuple[pl.Series, Reading]:
    values, frozen = times.values, request.frozen
    refuse_outside_calendar(values, request)
    if frozen and frozen.zone and zone_of(values):
        values = values.dt.convert_time_zone(frozen.zone)
    return as_dates_or_timestamps(values, request, times.format)


def as_dates_or_timestamps(
    values: pl.Series, request: ColumnRequest, format: str | None = None
) -> tuple[pl.Series, Reading]:
    """Return the values as either dates or timestamps, and a `Reading` that records the choice.

    A prediction time is always a timestamp. Any other column gets the type that the user declared, or else the type
    that was saved with the model, or else the type that its values suggest.
    """
    declared, frozen = request.declared, request.frozen
    is_date, zone = isinstance(values.dtype, pl.Date), declared.zone
    if frozen and frozen.zone and zone_of(values) and not request.source.keeps_zones:
        values = values.dt.convert_time_zone(frozen.zone)
    if zone and frozen and frozen.kept_zone and zone_of(values):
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
        if zone_of(values):
            values = _in_zone(values, zone or (frozen.zone if frozen else None))
        return values if is_date else values.dt.date(), Reading("date", format, zone_of(values))
    values = _in_zone(values.cast(pl.Datetime("us")) if is_date else values, zone)
    return values, Reading("time", format, zone_of(values))


def _in_zone(values: pl.Series, zone: str | None) -> pl.Series:
    """Return the times in the time zone `zone`.

    At a daylight-saving change, a repeated local time gets its first occurrence, and a skipped one moves forward.
    """
    if zone is None:
        return values
    if zone_of(values):
        return values.dt.convert_time_zone(zone)
    zoned = each_cell(values, CELL.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null"))
    if zoned.null_count() == values.null_count():
        return zoned
    day_before = (values - _DAY).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return zoned.fill_null((day_before + _DAY).cast(zoned.dtype))


def is_all_midnight(values: pl.Series) -> bool:
    if not isinstance(values.dtype, pl.Datetime) or is_all_null(values):
        return False
    # For most columns of timestamps, the first value gives the answer without a pass over the column.
    if (first := values[0]) is not None and first.time() != time.min:
        return False
    return bool(each_cell(values, (CELL.dt.time() == time.min).all()).item())
