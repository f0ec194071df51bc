"""Parses dates, times and durations from text."""

import re
import warnings
from typing import NamedTuple

import polars as pl

from plainfeat.definitions.durations import UNIT_SECONDS
from plainfeat.tables.parsing.cells import (
    CELL,
    ColumnRequest,
    Role,
    each_cell,
    first_value,
    is_all_null,
    nulls,
    sample_of,
    without_missing,
    zone_of,
)
from plainfeat.tables.parsing.number_times import EPOCHS, parse_epochs
from plainfeat.tables.parsing.offsets import at_offset, parse_offset
from plainfeat.tables.sources import refusing
from plainfeat.thresholds import NOTABLE_SHARE, SMALL_SAMPLE

# The most time formats that are tried for one column. A column can mix a few formats, because some exports leave out
# ".000" or "00:00:00". A column that needs more formats than this is unlikely to hold times.
MOST_FORMATS = 12

ISO_START = re.compile(r"\s*\d{4}-\d\d-\d\d")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*(?P<after_weekday>,? ))?"
_CLOCK = (
    r"(?:(?P<gap>T|-|,? +)\d\d?(?P<mark>[:.])\d\d(?P<seconds>(?P=mark)\d\d(?:\.(?P<fraction>\d+))?)?(?P<half> ?[ap]m)?"
    r"(?P<offset> ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?)?"
)
# {regular expression for a date: its strptime formats}. In a pair of formats, day-first comes before month-first.
_DATES = {
    r"\d{4}(?P<a>[-/.])\d\d?(?P=a)\d\d?": ("%Y{a}%m{a}%d",),
    r"\d\d?(?P<a>[-/.])\d\d?(?P=a)(?P<year>\d{4})": ("%d{a}%m{a}{year}", "%m{a}%d{a}{year}"),
    r"\d{4}(?P<a>\. ?)\d\d?(?P=a)\d\d?(?P<b>\.?)": ("%Y{a}%m{a}%d{b}",),
    r"\d{4}(?P<a>[年년] ?)\d\d?(?P<b>[月월] ?)\d\d?(?P<c>[日일])": ("%Y{a}%m{b}%d{c}",),
    r"\d\d?(?P<a>\. ?)\d\d?(?P=a)(?P<year>\d{4})(?P<b>\.?)": ("%d{a}%m{a}{year}{b}", "%m{a}%d{a}{year}{b}"),
    r"\d\d?(?P<a>[-/])\d\d?(?P=a)(?P<year>\d\d)": ("%d{a}%m{a}{year}", "%m{a}%d{a}{year}"),
    r"\d\d(?P<a>\.)\d\d\.(?P<year>\d\d)": ("%d{a}%m{a}{year}", "%m{a}%d{a}{year}"),
    rf"\d\d?(?P<a>[-/ ]?|\. ){_MONTH}(?P<b>[-/ ]?|[.,] )(?P<year>\d{{4}}|\d\d)": ("%d{a}%B{b}{year}",),
    rf"{_MONTH}(?P<a>[-/ ]|\. )\d\d?(?P<b>[-/ ]|, ?)(?P<year>\d{{4}})": ("%B{a}%d{b}{year}",),
}
_SPELLINGS = [(re.compile(_WEEKDAY + date + _CLOCK, re.IGNORECASE), formats) for date, formats in _DATES.items()]
_YEAR, _MONTH_NUMBER = r"(?:1[89]|2[01])\d\d", r"(?:0[1-9]|1[0-2])"
_MONTHS = {
    rf"{_YEAR}(?P<a>[-/M]){_MONTH_NUMBER}": "%Y{a}%m",
    rf"{_MONTH_NUMBER}(?P<a>[-/]){_YEAR}": "%m{a}%Y",
    rf"{_MONTH}(?P<a>[-/ ]){_YEAR}": "%B{a}%Y",
    rf"{_YEAR}(?P<a>[-/ ]){_MONTH}": "%Y{a}%B",
    rf"{_MONTH}-\d\d": "%B-%y",
    rf"{_YEAR}(?P<a>[年년] ?)\d\d?(?P<b>[月월])": "%Y{a}%m{b}",
}
_MONTH_SPELLINGS = [(re.compile(month, re.IGNORECASE), format) for month, format in _MONTHS.items()]
_DOTTED_CLOCK = r"^([01]\d|2[0-4])\.[0-5]\d\.[0-5]\d$"
_DOTTED_DATE = r"^((0[1-9]|[12]\d)\.(0[1-9]|1[0-2])|(0[1-9]|1[0-2])\.(0[1-9]|[12]\d|3[01]))\."
_OFFSET = r"([-+]\d\d(?::?\d\d)?)$"
_HAS_CLOCK = re.compile(r"%[-_0]?[HIklTRXrsc+]")
# Matches a period, such as a pandas quarter, that is written as an ISO interval: "2024-01-01/2024-03-31".
INTERVAL = re.compile(r"(\d{4}-\d\d-\d\d(?:T[\d:.]+)?)/(\d{4}-\d\d-\d\d(?:T[\d:.]+)?)")

_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_DURATIONS = (
    rf"^(?:(?<d>-?[0-9]+) days?,? ?\+?)?(?:(?<h>[0-9]+):(?<m>[0-9]{{2}})(?::(?<s>{_NUMBER}))?)?$",
    rf"^-?P(?:(?<d>[0-9]+)D)?(?:T(?:(?<h>[0-9]+)H)?(?:(?<m>[0-9]+)M)?(?:(?<s>{_NUMBER})S)?)?$",
)
# A column is inferred to hold durations only if a cell starts like "1 day 02:30:00" or "P1DT2H". Shorter forms are
# ambiguous: "10:30" may be a time of day, and "P1D" may be a product code.
DURATION_START = re.compile(r"-?\d+ days?,? \+?\d+:\d\d:\d\d|-?P(\d+D)?T\d+[HMS.]")


class ParsedTimes(NamedTuple):
    """Times parsed from text. `values` is null where a cell is missing or invalid."""

    values: pl.Series
    format: str | None
    is_invalid: pl.Series | None = None


def formats_of(cell: str) -> list[str]:
    """Return the formats that match a cell: none, one, or a pair with day first and month first.

    >>> formats_of("2/5/2024 9:30 PM"), formats_of("31 Jan 2024")
    (['%d/%m/%Y %I:%M %p', '%m/%d/%Y %I:%M %p'], ['%d %B %Y'])
    """
    for spelling, formats in _SPELLINGS:
        if match := spelling.fullmatch(cell):
            parts = match.groupdict()
            year = "%y" if len(parts.get("year") or "") == 2 else "%Y"
            weekday = "%A" + parts["after_weekday"] if parts["weekday"] else ""
            return [weekday + each.format(**{**parts, "year": year}) + _clock_format(parts) for each in formats]
    return _month_formats(cell)


def _month_formats(cell: str) -> list[str]:
    matches = ((spelling.fullmatch(cell), format) for spelling, format in _MONTH_SPELLINGS)
    return [format.format(**match.groupdict()) for match, format in matches if match]


def _clock_format(parts: dict[str, str | None]) -> str:
    gap, fraction, half, offset = parts["gap"], parts["fraction"], parts["half"], parts["offset"]
    if gap is None:
        return ""
    clock = gap + str(parts["mark"]).join(["%I" if half else "%H", "%M", *(["%S"] if parts["seconds"] else [])])
    if fraction:
        # Polars parses fractional seconds several times faster if the format states their number of digits.
        clock += f".%{len(fraction)}f" if len(fraction) in (3, 6, 9) else "%.f"
    if half:
        clock += half[:-2] + "%p"
    if offset:
        clock += offset if offset[-1].isalpha() else re.sub("[-+].*", "%#z", offset)
    return clock


def parse_times(cells: pl.Series, request: ColumnRequest, format: str | None = None) -> ParsedTimes:
    """Parse a column of text, or of Unix times, trying `format` first."""
    if cells.dtype == pl.String and any(map(INTERVAL.fullmatch, sample_of(cells))):
        cells = each_cell(cells, CELL.str.replace(f"^{INTERVAL.pattern}$", "$2" if _uses_period_end(request) else "$1"))
    times = _parse_formats(cells, request, format)
    # A declared time zone, or the settings saved with a model, take priority over the UTC offset in the text.
    if zone_of(times.values) and not (request.declared.zone or request.frozen):
        return times._replace(values=_at_shared_offset(times.values, cells, request))
    return times


def _at_shared_offset(instants: pl.Series, cells: pl.Series, request: ColumnRequest) -> pl.Series:
    """Convert the timestamps to the UTC offset that all `cells` share. If the offsets differ, keep UTC."""
    filled = cells.filter(instants.is_not_null()) if instants.has_nulls() else cells
    offset = re.search(_OFFSET, filled[0].strip()) if len(filled) else None
    if offset is None or not each_cell(filled, CELL.str.strip_chars_end().str.ends_with(offset[1]).all()).item():
        return instants
    return at_offset(instants, parse_offset(offset[1]), request.where)


def _parse_formats(cells: pl.Series, request: ColumnRequest, known: str | None) -> ParsedTimes:
    """Parse a column of times that may mix several formats. The formats must agree on the order of day and month.

    The format `known` is tried first. Each further format is guessed from the first cell that is still unparsed.
    """
    first = [known] if known else formats_of(first_value(cells))
    if len(first) == 1:
        values = _parse(cells, first[0], request)
        if values.null_count() == cells.null_count():
            return ParsedTimes(values, first[0])

    cells = without_missing(cells.cast(pl.String), request.declared)
    parts: list[pl.Series] = []
    established = known
    remaining = cells
    for attempt in range(MOST_FORMATS):
        if is_all_null(remaining):
            break
        example = first_value(remaining)
        formats = [known] if known and attempt == 0 else _formats_allowed(example, established)
        if formats:
            chosen, part = _choose_day_order(remaining, formats, request)
            if established is None or (_day_comes_first(established) is None and _day_comes_first(chosen) is not None):
                established = chosen
            if not is_all_null(part):
                parts.append(part)
                remaining = remaining.set(part.is_not_null(), None)
        if not (known and attempt == 0):
            remaining = remaining.set((remaining == example).fill_null(False), None)
    values = _merge(parts, cells, request)
    is_invalid = values.is_null() & cells.is_not_null()
    return ParsedTimes(values, established, is_invalid if is_invalid.any() else None)


def _formats_allowed(example: str, established: str | None) -> list[str]:
    """Return the formats that match `example` and have the same order of day and month as `established`."""
    formats = formats_of(example)
    if established and re.search("%[Yy].?%d", established):
        return []
    day_first = _day_comes_first(established) if established else None
    return [formats[0 if day_first else 1]] if len(formats) == 2 and day_first is not None else formats


def _day_comes_first(format: str) -> bool | None:
    """Return whether the day comes before the month, or None if the format can't confuse the two."""
    order = re.search(r"%-?([dem])\W*%-?[dem]\W*%[Yy]", format)
    return order[1] != "m" if order else None


def _choose_day_order(cells: pl.Series, formats: list[str], request: ColumnRequest) -> tuple[str, pl.Series]:
    """Choose day-first or month-first, whichever fits more dates. Return that format and the parsed values.

    Raise an error if every date could be read either way, such as 03/04/2024.
    """
    if len(formats) == 1:
        return formats[0], _parse(cells, formats[0], request)
    # Examine only the date part, so that every cell is counted, whatever the format of its time of day.
    numbers = cells.unique().str.extract_groups(r"^\D*([0-9]{1,2})[-/.] ?([0-9]{1,2})[-/.]").struct.unnest()
    first, second = (column.cast(pl.Int64) for column in numbers.get_columns())
    days_first, days_second = ((first > 12) & (second <= 12)).sum(), ((second > 12) & (first <= 12)).sum()
    if not days_first and not days_second and (is_either := _parse(cells, formats[0], request).is_not_null()).any():
        fix = "Write the dates as 2024-01-31, or declare" if request.frozen else "Declare"
        raise request.refuse_cell(
            cells,
            is_either,
            f'where either the day or the month could come first. {fix} the column\'s format: "{formats[0]}" '
            f'for day first, "{formats[1]}" for month first.',
        )
    chosen = formats[0 if days_first >= days_second else 1]
    return chosen, _parse(cells, chosen, request)


def _parse(cells: pl.Series, format: str, request: ColumnRequest) -> pl.Series:
    if format in EPOCHS:
        return parse_epochs(cells, format, request.declared.zone or (request.frozen.zone if request.frozen else None))
    if format.endswith("%d%H"):
        # Polars can't parse an hour without minutes.
        cells, format = cells + "00", format + "%M"
    # In Python, "%f" is a fraction of a second. In Polars it is a count of nanoseconds, and "%.f" is the fraction.
    format = format.replace(".%f", "%.f")
    # Polars' cache speeds up parsing when values repeat, but doubles the time when they don't. So check for repeats.
    start = cells.head(SMALL_SAMPLE)
    repeats = len(cells) > len(start) and 2 * start.n_unique() < len(start)
    if _HAS_CLOCK.search(format):
        zone = "UTC" if format.upper().endswith(("Z", "UTC", "GMT")) else None
        parsed = CELL.str.to_datetime(format, time_unit="us", time_zone=zone, strict=False, cache=repeats)
    else:
        parsed = CELL.str.to_date(format, strict=False, cache=repeats)
    problem = f'{request.where} can\'t be read with the format "{format}"'
    with refusing(problem, ""), warnings.catch_warnings(action="ignore", category=pl.exceptions.ChronoFormatWarning):
        values = each_cell(cells, parsed)
    # "%Y" wrongly reads the "24" of "1/2/24" as the year 24, so make such values null. A four-digit year such as 0001
    # is kept, because some databases use it to mean "never".
    earliest = values.cast(pl.Int64).arg_min()
    if "%Y" in format and earliest is not None and (values.slice(earliest, 1).dt.year() < 100).any():
        is_short = (values.dt.year() < 100) & ~cells.str.contains("[0-9]{4}")
        values = values.set(is_short.fill_null(False), None)
    are_months = re.search("%[-_0]?[mbBh]", format) and not re.search("%[-_0]?[dejFDx]", format)
    return values.dt.month_end() if are_months and _uses_period_end(request) else values


def _uses_period_end(request: ColumnRequest) -> bool:
    """Return whether a period, such as "2024-03", is converted to its last day instead of its first.

    The end is the default, because a value such as monthly sales is known only when the period ends. Prediction times
    use the start, and so do models that were saved by an older version.
    """
    return request.role is not Role.MOMENT and not request.follows("period starts")


def _merge(parts: list[pl.Series], cells: pl.Series, request: ColumnRequest) -> pl.Series:
    """Combine the values that were parsed with different formats into one column."""
    if not parts:
        return nulls(len(cells), pl.Date())
    unzoned = [part for part in parts if zone_of(part) is None]
    if 0 < len(unzoned) < len(parts):
        raise request.refuse_cell(
            cells, unzoned[0].is_not_null(), "with no UTC offset, though other cells have one. Give all of them one."
        )
    dtype = next((part.dtype for part in parts if part.dtype != pl.Date), pl.Date)
    values = parts[0].cast(dtype)
    for part in parts[1:]:
        values = values.fill_null(part.cast(dtype))
    return values


def looks_like_times(cells: pl.Series, request: ColumnRequest) -> bool:
    """Return whether most cells of a sample are written like dates."""
    sample = _filled_sample(cells, request)
    # A time such as "09.30.00" looks like a date. The cells are times of day if many of them are impossible as dates.
    impossible_dates = (~sample.str.contains(_DOTTED_DATE)).sum()
    if sample.str.contains(_DOTTED_CLOCK).all() and impossible_dates > NOTABLE_SHARE * len(sample):
        return False
    return 2 * sum(bool(formats_of(cell) or INTERVAL.fullmatch(cell)) for cell in sample) > len(sample)


def looks_like_months(cells: pl.Series, request: ColumnRequest) -> bool:
    sample = _filled_sample(cells, request)
    return 2 * sum(bool(_month_formats(cell)) for cell in sample) > len(sample)


def _filled_sample(cells: pl.Series, request: ColumnRequest) -> pl.Series:
    sample = without_missing(sample_of(cells), request.declared).drop_nulls()
    return sample_of(without_missing(cells, request.declared)) if sample.is_empty() else sample


def parse_durations(cells: pl.Series) -> pl.Series:
    """Parse durations such as "1 day 02:30:00", "26:30:00" and "P1DT2H". Any other cell becomes null."""
    cells, spellings = cells.str.replace(r"^([0-9]+)\.([0-9]{2})\.([0-9]{2})$", "$1:$2:$3"), []
    for pattern in _DURATIONS:
        parts = CELL.str.extract_groups(pattern).struct
        amounts = [parts.field(name).cast(pl.Float64) * UNIT_SECONDS[name] for name in ("d", "h", "m", "s")]
        is_read = pl.any_horizontal(amount.is_not_null() for amount in amounts)
        spellings.append(pl.when(is_read).then(pl.sum_horizontal(amounts)))
    sign = pl.when(CELL.str.starts_with("-P")).then(-1e6).otherwise(1e6)
    microseconds = (pl.coalesce(spellings) * sign).round().cast(pl.Int64, strict=False)
    return each_cell(cells, microseconds).cast(pl.Duration("us"))
