"""Dates, times and durations from text."""

import re
import warnings
from typing import NamedTuple

import polars as pl

from plainfeat.tables.parsing.cells import (
    CELL,
    Request,
    each_cell,
    first_value,
    is_all_null,
    sample_of,
    without_missing,
)
from plainfeat.tables.parsing.number_times import EPOCHS, parse_epochs
from plainfeat.tables.parsing.offsets import at_offset, parse_offset
from plainfeat.tables.parsing.periods import INTERVAL, side_of_intervals, side_of_months
from plainfeat.tables.sources import POLARS_FAILURES, first_line

# Exports drop a zero fraction or a midnight, so one column can hold a few spellings. Many more is not a time column.
MOST_SPELLINGS = 12

ISO_START = re.compile(r"\s*\d{4}-\d\d-\d\d")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*(?P<after_weekday>,? ))?"
_CLOCK = (
    r"(?:(?P<gap>T|-|,? +)\d\d?(?P<mark>[:.])\d\d(?P<seconds>(?P=mark)\d\d(?:\.(?P<fraction>\d+))?)?(?P<half> ?[ap]m)?"
    r"(?P<offset> ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?)?"
)
# Each spelling of a date, with its formats. Where there are two, the day is first in the first.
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

_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_DURATIONS = (
    rf"^(?:(?<d>-?[0-9]+) days?,? ?\+?)?(?:(?<h>[0-9]+):(?<m>[0-9]{{2}})(?::(?<s>{_NUMBER}))?)?$",
    rf"^-?P(?:(?<d>[0-9]+)D)?(?:T(?:(?<h>[0-9]+)H)?(?:(?<m>[0-9]+)M)?(?:(?<s>{_NUMBER})S)?)?$",
)
_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
# "10:30" may be a time of day and "P1D" a code, so only these say by themselves that they are durations.
DURATION_START = re.compile(r"-?\d+ days?,? \+?\d+:\d\d:\d\d|-?P(\d+D)?T\d+[HMS.]")


class Times(NamedTuple):
    """`values` is null where a cell is missing or `is_odd`."""

    values: pl.Series
    format: str | None
    is_odd: pl.Series | None = None


def formats_of(cell: str) -> list[str]:
    """The formats that could have written a cell: none, one, or day first and month first.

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
        # Polars parses a fraction of a stated length several times faster.
        clock += f".%{len(fraction)}f" if len(fraction) in (3, 6, 9) else "%.f"
    if half:
        clock += half[:-2] + "%p"
    if offset:
        clock += offset if offset[-1].isalpha() else " " * offset.startswith(" ") + "%#z"
    return clock


def parse_times(cells: pl.Series, request: Request, format: str | None = None) -> Times:
    """`format` is tried first. The cells are text, or the numbers of an epoch."""
    if cells.dtype == pl.String and any(map(INTERVAL.fullmatch, sample_of(cells))):
        cells = side_of_intervals(cells, request)
    times = _parse_spellings(cells, request, format)
    # A declared or fitted zone says more about the wall clock than an offset does.
    if getattr(times.values.dtype, "time_zone", None) and not (request.declared.zone or request.frozen):
        return times._replace(values=_at_shared_offset(times.values, cells, request))
    return times


def _at_shared_offset(instants: pl.Series, cells: pl.Series, request: Request) -> pl.Series:
    """Cells with different offsets name no one zone, and stay in UTC."""
    filled = cells.filter(instants.is_not_null()) if instants.has_nulls() else cells
    offset = re.search(_OFFSET, filled[0].strip()) if len(filled) else None
    if offset is None or not each_cell(filled, CELL.str.strip_chars_end().str.ends_with(offset[1]).all()).item():
        return instants
    return at_offset(instants, parse_offset(offset[1]), request.where)


def _parse_spellings(cells: pl.Series, request: Request, known: str | None) -> Times:
    """Each spelling in turn, starting with the known one. Day and month never change places."""
    first = [known] if known else formats_of(first_value(cells))
    if len(first) == 1:
        values = _parse(cells, first[0], request)
        if values.null_count() == cells.null_count():
            return Times(values, first[0])

    cells = without_missing(cells.cast(pl.String), request.declared)
    parts: list[pl.Series] = []
    settled = known
    remaining = cells
    for attempt in range(MOST_SPELLINGS):
        if is_all_null(remaining):
            break
        example = first_value(remaining)
        formats = [known] if known and attempt == 0 else _formats_allowed(example, settled)
        if formats:
            chosen, part = _choose(remaining, formats, request)
            if settled is None or (_day_comes_first(settled) is None and _day_comes_first(chosen) is not None):
                settled = chosen
            if not is_all_null(part):
                parts.append(part)
                remaining = remaining.set(part.is_not_null(), None)
        if not (known and attempt == 0):
            remaining = remaining.set((remaining == example).fill_null(False), None)
    values = _merge(parts, cells, request)
    is_odd = values.is_null() & cells.is_not_null()
    return Times(values, settled, is_odd if is_odd.any() else None)


def _formats_allowed(example: str, settled: str | None) -> list[str]:
    formats = formats_of(example)
    if settled and re.search("%[Yy].?%d", settled):
        return []
    day_first = _day_comes_first(settled) if settled else None
    return [formats[0 if day_first else 1]] if len(formats) == 2 and day_first is not None else formats


def _day_comes_first(format: str) -> bool | None:
    """None for a format that doesn't raise the question."""
    order = re.search(r"%-?([dem])\W*%-?[dem]\W*%[Yy]", format)
    return order[1] != "m" if order else None


def _choose(cells: pl.Series, formats: list[str], request: Request) -> tuple[str, pl.Series]:
    if len(formats) == 1:
        return formats[0], _parse(cells, formats[0], request)
    # The dates alone decide, so that cells which spell the clock differently count too.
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


def _parse(cells: pl.Series, format: str, request: Request) -> pl.Series:
    if format in EPOCHS:
        return parse_epochs(cells, format, request.declared.zone or (request.frozen.zone if request.frozen else None))
    if format.endswith("%d%H"):
        # Polars takes no hour without its minutes.
        cells, format = cells + "00", format + "%M"
    # Python's "%f" is a fraction of any length, and Polars' is a count of nanoseconds.
    format = format.replace(".%f", "%.f")
    # Remembering parsed cells pays when they repeat, and doubles the time when they don't.
    start = cells.head(1000)
    repeats = len(cells) > len(start) and 2 * start.n_unique() < len(start)
    if _HAS_CLOCK.search(format):
        zone = "UTC" if format.upper().endswith(("Z", "UTC", "GMT")) else None
        parsed = CELL.str.to_datetime(format, time_unit="us", time_zone=zone, strict=False, cache=repeats)
    else:
        parsed = CELL.str.to_date(format, strict=False, cache=repeats)
    try:
        with warnings.catch_warnings(action="ignore", category=pl.exceptions.ChronoFormatWarning):
            values = each_cell(cells, parsed)
    except POLARS_FAILURES as error:
        raise request.refuse(f'can\'t be read with the format "{format}": {first_line(error)}.') from None
    # "%Y" takes the "24" of "1/2/24" for the year 24. Year 1 is how some databases write "never".
    earliest = values.cast(pl.Int64).arg_min()
    if "%Y" in format and earliest is not None and (values.slice(earliest, 1).dt.year() < 100).any():
        is_short = (values.dt.year() < 100) & ~cells.str.contains("[0-9]{4}")
        values = values.set(is_short.fill_null(False), None)
    return side_of_months(values, format, request)


def _merge(parts: list[pl.Series], cells: pl.Series, request: Request) -> pl.Series:
    if not parts:
        return pl.Series(dtype=pl.Date).extend_constant(None, len(cells))
    unzoned = [part for part in parts if getattr(part.dtype, "time_zone", None) is None]
    if 0 < len(unzoned) < len(parts):
        raise request.refuse_cell(
            cells, unzoned[0].is_not_null(), "with no UTC offset, though other cells have one. Give all of them one."
        )
    dtype = next((part.dtype for part in parts if part.dtype != pl.Date), pl.Date)
    values = parts[0].cast(dtype)
    for part in parts[1:]:
        values = values.fill_null(part.cast(dtype))
    return values


def looks_like_times(cells: pl.Series, request: Request) -> bool:
    """Whether most of a sample is spelled like dates."""
    sample = _filled_sample(cells, request)
    # "09.30.00" has the shape of a date, but many times of day name none.
    if sample.str.contains(_DOTTED_CLOCK).all() and (~sample.str.contains(_DOTTED_DATE)).sum() > len(sample) // 10:
        return False
    return 2 * sum(bool(formats_of(cell) or INTERVAL.fullmatch(cell)) for cell in sample) > len(sample)


def looks_like_months(cells: pl.Series, request: Request) -> bool:
    sample = _filled_sample(cells, request)
    return 2 * sum(bool(_month_formats(cell)) for cell in sample) > len(sample)


def _filled_sample(cells: pl.Series, request: Request) -> pl.Series:
    sample = without_missing(sample_of(cells), request.declared).drop_nulls()
    return sample_of(without_missing(cells, request.declared)) if sample.is_empty() else sample


def parse_durations(cells: pl.Series) -> pl.Series:
    """Durations as pandas, Polars and clocks write them; null for any other cell."""
    cells, spellings = cells.str.replace(r"^([0-9]+)\.([0-9]{2})\.([0-9]{2})$", "$1:$2:$3"), []
    for pattern in _DURATIONS:
        parts = CELL.str.extract_groups(pattern).struct
        amounts = [parts.field(name).cast(pl.Float64) * seconds for name, seconds in _SECONDS.items()]
        is_read = pl.any_horizontal(amount.is_not_null() for amount in amounts)
        spellings.append(pl.when(is_read).then(pl.sum_horizontal(amounts)))
    sign = pl.when(CELL.str.starts_with("-P")).then(-1e6).otherwise(1e6)
    return each_cell(cells, (pl.coalesce(spellings) * sign).round().cast(pl.Int64, strict=False)).cast(
        pl.Duration("us")
    )
