"""Times that are stored as numbers: the digits of a date, such as 20240131, or an epoch, which counts from 1970."""

import re

import polars as pl

from plainfeat.definitions.columns import UNDECLARED
from plainfeat.tables.parsing.cells import CELL, SAMPLED_CELLS, each_cell, is_all_null, without_missing

# Each format of an epoch, with its ticks in a second.
EPOCHS = {"%s": 1, "epoch ms": 10**3, "epoch us": 10**6, "epoch ns": 10**9}
# In seconds. A number is taken for an epoch only from 1980 to 2070, so that no two formats overlap.
_PLAUSIBLE = (315_532_800, 3_155_760_000)
# In seconds, what programs write for no time: up to the year 1677 (pandas' NaT), -1 and 0, and the year 9999.
NO_TIME_EPOCHS = ((-62_135_683_200, -9_223_372_036), (-1, 0), (253_370_764_800, 253_402_387_200))
# The same among the digits of dates: 0, -1, all nines, and the ends of the calendar.
NO_TIME_DIGITS = "^(0+|-1|9{4,}|9999(1231[0-9]*|12|0101)|00010101(0{6})?)$"

_FIELDS = {
    "%Y": r"(1[89]|2[01])\d\d",
    "%m": "(0[1-9]|1[0-2])",
    "%d": r"(0[1-9]|[12]\d|3[01])",
    "%H": r"([01]\d|2[0-3])",
    "%M": r"[0-5]\d",
    "%S": r"[0-5]\d",
}
# From "%Y%m" to "%Y%m%d%H%M%S". A year alone looks too much like a count.
_DIGITS = {"".join([*_FIELDS][:n]): "".join([*_FIELDS.values()][:n]) for n in range(2, len(_FIELDS) + 1)}
_NEARLY_ALL = 0.95


def number_time_format(values: pl.Series) -> str | None:
    """The format that nearly all of a sample of numbers fits, if there is one. They may be written as text.

    >>> [number_time_format(pl.Series(numbers)) for numbers in ([20240131, 0], ["1706659200000"], [2023, 2024])]
    ['%Y%m%d', 'epoch ms', None]
    """
    return next(iter(fitting_formats(values)), None)


def fitting_formats(values: pl.Series) -> list[str]:
    """The likeliest is first. 2024013123 is an hour, but could be a second of the year 2034."""
    if not (values.dtype.is_numeric() or values.dtype == pl.String):
        return []
    # Most of a column may say "no time", and then an even sample of it could hold no time at all.
    if len(digits := _sampled_digits(values)) < min(SAMPLED_CELLS, len(values)) // 10:
        digits = _sampled_digits(values.alias("").unique(maintain_order=True))
    if is_all_null(numbers := digits.cast(pl.Float64, strict=False)):
        return []
    fits = {format: digits.str.contains(f"^{pattern}$") for format, pattern in _DIGITS.items()}
    fits |= {format: (numbers / ticks).is_between(*_PLAUSIBLE) for format, ticks in EPOCHS.items()}
    return [format for format, fit in fits.items() if fit.sum() >= _NEARLY_ALL * len(fit)]


def digit_count(format: str | None) -> int | None:
    """Of a format that is all digits, such as "%y%m%d". None for any other."""
    return len(format) + 2 * format.count("%Y") if format and re.fullmatch("(%[YymdHMS])+", format) else None


def without_placeholders(values: pl.Series, format: str) -> pl.Series:
    """Null where a number stands for no time. The digits of a date come back as text, with any leading zero."""
    if format in EPOCHS:
        return each_cell(values, pl.when(~_is_no_epoch(format)).then(CELL))
    digits = _as_digits(values)
    if (count := digit_count(format)) is None:
        return digits
    padded = CELL if format.startswith("%Y") else CELL.str.zfill(count)
    return each_cell(digits, pl.when(~CELL.str.contains(NO_TIME_DIGITS)).then(padded))


def parse_epochs(values: pl.Series, format: str, zone: str | None) -> pl.Series:
    """To the microsecond, as text is. With no zone to show them in, they are on the clock of UTC."""
    ticks, number = EPOCHS[format], CELL.cast(pl.Float64, strict=False)
    # A float has too few digits for nanoseconds, and only a float has a fraction of a second.
    microseconds = (number * (10**6 / ticks)).round().cast(pl.Int64, strict=False)
    if ticks > 10**6 and not values.dtype.is_float():
        microseconds = (CELL.cast(pl.Int64, strict=False) // (ticks // 10**6)).fill_null(microseconds)
    return each_cell(values, microseconds).cast(pl.Datetime("us", zone))


def _is_no_epoch(format: str) -> pl.Expr:
    seconds = CELL.cast(pl.Float64, strict=False) / EPOCHS[format]
    return pl.any_horizontal(seconds.is_nan(), *(seconds.is_between(*ends) for ends in NO_TIME_EPOCHS)).fill_null(False)


def _as_digits(values: pl.Series) -> pl.Series:
    numbers = values.fill_nan(None) if values.dtype.is_float() else values
    return each_cell(numbers, CELL.cast(pl.String).str.strip_chars().str.strip_suffix(".0"))


def _sampled_digits(values: pl.Series) -> pl.Series:
    sample = values.gather_every(len(values) // SAMPLED_CELLS | 1).alias("")
    digits = without_missing(_as_digits(sample), UNDECLARED).drop_nulls()
    return each_cell(
        digits, CELL.filter(~pl.any_horizontal(CELL.str.contains(NO_TIME_DIGITS), *map(_is_no_epoch, EPOCHS)))
    )
