"""Parses times that are stored as numbers: the digits of a date, such as 20240131, or Unix time (an epoch)."""

import re

import polars as pl

from plainfeat.definitions.columns import UNDECLARED
from plainfeat.tables.parsing.cells import CELL, SAMPLED_CELLS, each_cell, is_all_null, without_missing
from plainfeat.thresholds import NEARLY_ALL, NOTABLE_SHARE

# Each format of Unix time, with its number of units in a second.
EPOCHS = {"%s": 1, "epoch ms": 10**3, "epoch us": 10**6, "epoch ns": 10**9}
# A number is recognised as Unix time only if it falls between 1980 and 2070 (given here in seconds). The range is
# narrow enough that seconds, milliseconds and finer units can't be confused.
_PLAUSIBLE = (315_532_800, 3_155_760_000)
# Ranges of Unix time, in seconds, that programs write to mean "missing": the years 1 to 1677 (which include pandas'
# NaT), the values -1 and 0, and the year 9999.
NO_TIME_EPOCHS = ((-62_135_683_200, -9_223_372_036), (-1, 0), (253_370_764_800, 253_402_387_200))
# Digits that programs write for a missing date: 0, -1, all nines, and dates such as 99991231 and 00010101.
NO_TIME_DIGITS = "^(0+|-1|9{4,}|9999(1231[0-9]*|12|0101)|00010101(0{6})?)$"

_FIELDS = {
    "%Y": r"(1[89]|2[01])\d\d",
    "%m": "(0[1-9]|1[0-2])",
    "%d": r"(0[1-9]|[12]\d|3[01])",
    "%H": r"([01]\d|2[0-3])",
    "%M": r"[0-5]\d",
    "%S": r"[0-5]\d",
}
# A regex for each all-digit date format, "%Y%m" to "%Y%m%d%H%M%S". "%Y" is left out: it looks like any number.
_DIGITS = {"".join([*_FIELDS][:n]): "".join([*_FIELDS.values()][:n]) for n in range(2, len(_FIELDS) + 1)}


def number_time_format(values: pl.Series) -> str | None:
    """Return the time format that nearly all of the numbers fit, or None. The numbers may be stored as text.

    >>> [number_time_format(pl.Series(numbers)) for numbers in ([20240131, 0], ["1706659200000"], [2023, 2024])]
    ['%Y%m%d', 'epoch ms', None]
    """
    return next(iter(fitting_formats(values)), None)


def fitting_formats(values: pl.Series) -> list[str]:
    """Return the time formats that match nearly all sampled values, with the likeliest first.

    For example, 2024013123 is probably an hour of 2024, but could be a Unix time in 2034.
    """
    if not (values.dtype.is_numeric() or values.dtype == pl.String):
        return []
    # If most of the column is placeholders for missing times, sample its distinct values instead.
    if len(digits := _sampled_digits(values)) < int(NOTABLE_SHARE * min(SAMPLED_CELLS, len(values))):
        digits = _sampled_digits(values.alias("").unique(maintain_order=True))
    if is_all_null(numbers := digits.cast(pl.Float64, strict=False)):
        return []
    fits = {format: digits.str.contains(f"^{pattern}$") for format, pattern in _DIGITS.items()}
    fits |= {format: (numbers / ticks).is_between(*_PLAUSIBLE) for format, ticks in EPOCHS.items()}
    return [format for format, fit in fits.items() if fit.sum() >= NEARLY_ALL * len(fit)]


def digit_count(format: str | None) -> int | None:
    """Return the number of digits in a format that is all digits, such as 6 for "%y%m%d". Otherwise None."""
    return len(format) + 2 * format.count("%Y") if format and re.fullmatch("(%[YymdHMS])+", format) else None


def without_placeholders(values: pl.Series, format: str) -> pl.Series:
    """Replace numbers that stand for a missing time, such as 0 or 99991231, with null.

    For an all-digit `format` such as "%d%m%Y", the result is text, and lost leading zeros are restored.
    """
    if format in EPOCHS:
        return each_cell(values, pl.when(~_is_no_epoch(format)).then(CELL))
    digits = _as_digits(values)
    if (count := digit_count(format)) is None:
        return digits
    padded = CELL if format.startswith("%Y") else CELL.str.zfill(count)
    return each_cell(digits, pl.when(~CELL.str.contains(NO_TIME_DIGITS)).then(padded))


def parse_epochs(values: pl.Series, format: str, zone: str | None) -> pl.Series:
    """Convert Unix times to timestamps in microseconds. If `zone` is None, they are naive timestamps in UTC."""
    ticks, number = EPOCHS[format], CELL.cast(pl.Float64, strict=False)
    # Floats keep fractions of a second, but have too few digits for nanoseconds. Those use integers where possible.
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
