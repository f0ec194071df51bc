"""Parses numbers from text, with separators, signs and units, and distinguishes quantities from ids and codes."""

import re
import warnings
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from plainfeat.definitions.columns import LABEL_KINDS
from plainfeat.definitions.wording.words import name_words
from plainfeat.errors import PlainfeatError, PlainfeatWarning, printable
from plainfeat.tables.parsing.cells import (
    CELL,
    FEWEST_CELLS_FOR_THREADS,
    LONGEST_SHOWN_VALUE,
    ColumnRequest,
    Role,
    each_cell,
    is_all_null,
    sample_of,
    without_missing,
)
from plainfeat.tables.readings import ColumnType, DecimalMark, Reading
from plainfeat.thresholds import MOST_NAMED

INTEGER_TYPES = (pl.Int64, pl.UInt64, pl.Int128)
# A float64 holds every whole number up to this size.
LARGEST_EXACT_FLOAT = 2**53
# A column with more distinct numbers than this is treated as a measurement, not as categories such as 1, 2 and "3+".
MOST_SCALE_POINTS = 12
# A column of numbers may contain words, such as "on request" and "sold". If it has many different words, it is read as
# numbers only if the words fill at most this share of its cells.
LARGEST_WORD_SHARE = 0.2
# If at most this share of a numeric column's cells are not numbers, they are treated as typing errors. The share is
# low, so that a rare but real category, such as "3+", is not mistaken for an error.
TYPO_SHARE = 0.01
# The years 1927 to 2064, as a spreadsheet's serial day numbers.
SPREADSHEET_DAYS = (10_000, 60_000)

_CODE = r"^([A-Za-z]+[-_/]?[0-9]{2}|[0-9]{3,}[A-Z_/-])[\w/-]*$"
_CODE_NAMES = frozenset({"id", "no", "nr", "code", "key", "ref", "sku", "zip", "postcode", "invoice", "ticket", "text"})
_DATE_NAMES = frozenset({"date", "datetime", "timestamp", "at"})

NUMBER_FORMATS: dict[str | None, DecimalMark] = {"1,234.5": ".", "1.234,5": ","}

_EXPONENT = r"([eE][-+]?[0-9]+)?"
_THOUSANDS = r"([, '][0-9]{3})+"
_LAKHS = r"(,[0-9]{2})+,[0-9]{3}"
_STYLES: dict[DecimalMark, str] = {
    ".": rf"^[-+]?(([0-9]+|[1-9][0-9]{{0,2}}({_THOUSANDS}|{_LAKHS}))(\.[0-9]*)?|\.[0-9]+){_EXPONENT}$",
    ",": rf"^[-+]?([0-9]+|[1-9][0-9]{{0,2}}([. '][0-9]{{3}})+)(,[0-9]+)?{_EXPONENT}$",
}
# Currency names that are recognised before an amount. After an amount, any word is accepted as the unit.
_CURRENCY_WORDS = (
    r"USD|EUR|GBP|CHF|AED|AUD|BRL|CAD|CNY|CZK|DKK|HKD|HUF|IDR|INR|JPY|KRW|MXN|NOK|NZD|PLN|RUB|SEK|SGD|TRY|ZAR"
    r"|Rs\.?|Rp\.?|kr\.?"
)
_CURRENCY = rf"\p{{Sc}}/\pL\w*$|(?:US|R|A|C)?\p{{Sc}}|\b(?:USD|EUR|GBP|CHF)\b|^(?:{_CURRENCY_WORDS})\s"
# A unit has up to three words, as in the Russian "кв. м" (square metres). A Latin capital letter directly after a
# number, as in "12A", marks a code and is not a unit.
_UNIT_REST = r"[\pL\pM/0-9.]{0,11}(?: \pL[\pL\pM/0-9.]{0,11}){0,2}"
_UNIT = rf"^[-+]?[0-9.,' ]*[0-9](?: ?(%|[°\pL--A-Z]{_UNIT_REST})| (\pL{_UNIT_REST}))$"
# Maps non-ASCII signs, and Arabic, Persian, Devanagari, Bengali and Thai digits, to ASCII.
_LOOKALIKES = {"−": "-", "\u2013": "-", "\u2019": "'", "\u066b": ".", "\u066c": ",", "\u066a": "%"} | {
    chr(zero + digit): str(digit) for zero in (0x660, 0x6F0, 0x966, 0x9E6, 0xE50) for digit in range(10)
}
_STARTS_LIKE_A_NUMBER = re.compile(rf"\W*({_CURRENCY_WORDS}|(US|R|A|C)\W)?\W*\d|[-+]?inf", re.IGNORECASE)
_HAS_UNIT = f"{_UNIT}|{_CURRENCY}"


class ParsedNumbers(NamedTuple):
    """Numbers parsed from text. `plain` is the cleaned text, which is null only where the cell is missing."""

    plain: pl.Series
    numbers: pl.Series
    decimal: DecimalMark | None = None
    unit: str | None = None

    @property
    def has_invalid_cells(self) -> bool:
        return self.numbers.null_count() > self.plain.null_count()

    @property
    def is_invalid(self) -> pl.Series:
        return self.numbers.is_null() & self.plain.is_not_null()


def read_numbers(cells: pl.Series, request: ColumnRequest) -> tuple[pl.Series, Reading]:
    """Parse a text column that must hold numbers. Return the values and the parsing settings."""
    parsed = _parse_plain(cells, request) or _parse_written(cells, request)
    has_words = request.frozen is not None and request.frozen.has_words
    is_mostly_numbers = 2 * parsed.numbers.count() > parsed.plain.count()
    if parsed.has_invalid_cells and request.role is not Role.KEY and (has_words or is_mostly_numbers):
        return _finish_without_words(_find_words(parsed, cells, request), parsed, cells, request)
    if parsed.has_invalid_cells:
        was = "as the column was at fit" if request.frozen else "as its kind requires"
        fix = "Correct or empty the cell, or list it in the column's codes."
        raise request.refuse_cell(cells, parsed.is_invalid, f"which is not a number {was}. {fix}")
    if request.role is Role.KEY:
        problem = "which is text, but the keys were numbers at fit. Write them as they were, or refit."
        request.check_cells(cells, _is_zero_padded(parsed.plain), problem)
    return _finish(parsed, request)


def infer_numbers(cells: pl.Series, request: ColumnRequest) -> tuple[pl.Series, Reading] | None:
    """Read a file's column as numbers, treating a few words as missing. Return None if the column is text."""
    if (parsed := _parse_if_numbers(cells, request)) is None:
        return None
    words = name_words(request.name)
    is_named_as_date = _DATE_NAMES.intersection(words[:1] + words[-1:]) and "to" not in words
    # Features read a date after the prediction time as null, to prevent leakage. A date that is parsed as a plain
    # number would escape that rule, so raise an error.
    if is_named_as_date and not _is_label(request) and parsed.numbers.is_between(*SPREADSHEET_DAYS).all():
        raise request.refuse_cell(
            parsed.plain,
            parsed.numbers.is_not_null(),
            "which looks like a spreadsheet's day number. Format the column as dates and save it again, "
            'or declare kind="level" to keep the numbers.',
        )
    if parsed.has_invalid_cells:
        return _finish_without_words(_find_words(parsed, cells, request), parsed, cells, request)
    return _finish(parsed, request)


def infer_numbers_in_frame(cells: pl.Series, request: ColumnRequest) -> tuple[pl.Series, Reading] | None:
    """Parse a DataFrame's text column as numbers, or return None if it should stay text.

    A column of plain digits is assumed to be text on purpose, like a postcode. A column is converted only if something
    explains why the user's own reader, such as pandas, left it as text: a few words, a unit or a thousands separator.
    """
    if _is_named_as_code(request.name):
        return None
    try:
        parsed = _parse_if_numbers(cells, request)
    except PlainfeatError:
        return None
    if parsed is None or (parsed.plain is cells and (parsed.numbers.dtype == pl.Int64 or _merges_labels(parsed))):
        return None
    if not (parsed.unit or _is_varied(parsed.numbers)):
        return None
    if not parsed.has_invalid_cells:
        return _finish(parsed, request)
    is_misspelt = parsed.is_invalid & cells.str.contains(r"\d")
    return _finish_without_words(parsed.is_invalid, parsed, cells, request) if _is_rare(is_misspelt) else None


def _parse_if_numbers(cells: pl.Series, request: ColumnRequest) -> ParsedNumbers | None:
    """Parse the cells as numbers. Return None if they look like words, codes or labels."""
    sample = without_missing(sample_of(cells), request.declared).drop_nulls()
    words = [cell for cell in sample if not _STARTS_LIKE_A_NUMBER.match(cell)]
    if 2 * len(words) > len(sample) and (len(words) == len(sample) or len(set(words)) > MOST_NAMED):
        return None
    is_label = _is_label(request)
    may_be_codes = is_label or _is_named_as_code(request.name)
    if may_be_codes and any(re.match(_CODE, cell) and not re.fullmatch(r"\d+E-?\d+", cell) for cell in sample):
        return None
    parsed = _parse_plain(cells, request) or _parse_written(cells, request)
    if is_all_null(parsed.numbers) or _has_leading_zeros(parsed):
        return None
    if parsed.has_invalid_cells and (may_be_codes or not _is_quantity(parsed)):
        return None
    if parsed.unit and (is_label or (parsed.unit[0].isalpha() and not _is_varied(parsed.numbers))):
        return None
    return None if _has_long_ids(parsed) or (is_label and _merges_labels(parsed)) else parsed


def _find_words(parsed: ParsedNumbers, cells: pl.Series, request: ColumnRequest) -> pl.Series:
    """Return a mask of the cells that hold words instead of numbers.

    Raise an error for an invalid cell with digits, such as "12kg", so that its number is not silently read as missing.
    """
    is_misspelt = parsed.is_invalid & cells.str.contains(r"\d")
    # If this column had words in the training data, they were read as missing. In that case a few cells such as "12kg"
    # are read as missing too, but only if the new data has types of its own, as a DataFrame does.
    was_taken = not request.source.is_untyped and request.frozen is not None and request.frozen.has_words
    if is_misspelt.any() and not (was_taken and _is_rare(is_misspelt)):
        raise request.refuse_cell(
            cells,
            is_misspelt,
            "among numbers. Correct or empty the cell. If it stands for no measurement, list it in the column's "
            'codes; if the column holds labels, declare kind="category".',
        )
    return parsed.is_invalid


def _is_rare(is_invalid: pl.Series) -> bool:
    return is_invalid.sum() <= max(1, TYPO_SHARE * len(is_invalid))


def _finish_without_words(
    is_word: pl.Series, parsed: ParsedNumbers, cells: pl.Series, request: ColumnRequest
) -> tuple[pl.Series, Reading]:
    """Return the numbers and the parsing settings. Cells that hold words become missing, with a warning."""
    words = cells.filter(is_word).str.strip_chars().unique(maintain_order=True)
    shown = ", ".join(f'"{printable(word[:LONGEST_SHOWN_VALUE])}"' for word in words.head(MOST_NAMED))
    message = (
        f"{request.where} has words among its numbers, which are read as missing: {shown}"
        f"{', ...' if len(words) > MOST_NAMED else ''} in {is_word.sum():,} of {len(cells):,} rows. "
        'If the column holds labels, declare kind="category".'
    )
    warnings.warn(message, PlainfeatWarning, stacklevel=2)
    numbers, reading = _finish(parsed._replace(plain=parsed.plain.set(is_word, None)), request)
    return numbers, replace(reading, has_words=True)


def _is_named_as_code(name: str) -> bool:
    return bool(_CODE_NAMES.intersection(name_words(name)[-1:]))


def _is_label(request: ColumnRequest) -> bool:
    return request.role is Role.KEY or request.declared.kind in LABEL_KINDS


def _is_zero_padded(plain: pl.Series) -> pl.Series:
    return each_cell(plain, (CELL >= "00") & (CELL < "0:"))  # ":" follows "9"


def _has_leading_zeros(parsed: ParsedNumbers) -> bool:
    """Return whether leading zeros, as in "007", show that the cells are codes and not numbers.

    A column with decimal numbers may have a few such cells and still count as numbers.
    """
    if _are_whole(parsed.numbers):
        return bool(_is_zero_padded(parsed.plain).any())
    sample = parsed.plain.gather_every(len(parsed.plain) // FEWEST_CELLS_FOR_THREADS | 1)
    return _is_zero_padded(sample).sum() > TYPO_SHARE * sample.count()


def _are_whole(numbers: pl.Series) -> bool:
    if numbers.dtype == pl.Int64:
        return True
    return all(bool((part.fill_nan(None) % 1 == 0).all()) for part in (numbers.head(100), numbers))


def _is_varied(numbers: pl.Series) -> bool:
    """Return whether the numbers have decimals or many distinct values, unlike categories such as ratings 1 to 5."""
    return not _are_whole(numbers) or numbers.drop_nulls().n_unique() > MOST_SCALE_POINTS


def _is_quantity(parsed: ParsedNumbers) -> bool:
    """Return whether a column with some invalid cells is numeric, and not a column of labels."""
    odd, count = parsed.plain.filter(parsed.is_invalid).str.strip_suffix("?"), parsed.numbers.count()
    could_be_codes = _are_whole(parsed.numbers) and not (parsed.numbers < 0).any()
    if could_be_codes and odd.str.contains(_CODE).any():
        return False
    if len(odd) <= max(1, TYPO_SHARE * count):
        return count > len(odd)
    if parsed.unit and _is_varied(parsed.numbers) and odd.str.contains(_HAS_UNIT).all():
        return True
    is_stray = odd.n_unique() <= MOST_NAMED or len(odd) <= LARGEST_WORD_SHARE * (count + len(odd))
    is_mostly_numbers = count > len(odd) or parsed.numbers.n_unique() > MOST_SCALE_POINTS
    return is_stray and is_mostly_numbers and _is_varied(parsed.numbers)


def _has_long_ids(parsed: ParsedNumbers) -> bool:
    """Return whether the cells are whole numbers that are too long for any integer type."""
    if parsed.numbers.dtype == pl.Int64 or not _reaches(parsed.numbers, LARGEST_EXACT_FLOAT):
        return False
    digits = parsed.plain.str.replace(r"\.0*$", "")
    return bool(digits.str.contains(r"^-?[0-9]+$").all()) and as_integers(digits) is None


def _merges_labels(parsed: ParsedNumbers) -> bool:
    """Return whether different cells, such as "1.1" and "1.10", would become the same number."""
    return not _are_whole(parsed.numbers) and parsed.numbers.n_unique() < parsed.plain.n_unique()


def _reaches(numbers: pl.Series, limit: int) -> bool:
    return any(isinstance(end, int | float) and abs(end) >= limit for end in (numbers.min(), numbers.max()))


def _finish(parsed: ParsedNumbers, request: ColumnRequest) -> tuple[pl.Series, Reading]:
    """Return the numbers in their final type, and the parsing settings. Percentages become fractions."""
    numbers = parsed.numbers
    if request.role is Role.KEY and numbers.dtype == pl.Float64:
        is_shortened = parsed.plain.str.contains(r"\.[0-9]{1,9}E\+(1[1-9]|[2-9][0-9])$")
        problem = "an id that has lost its last digits. Export the column again, formatted as text."
        request.check_cells(parsed.plain, is_shortened, problem)
    if parsed.unit == "%":
        numbers = numbers / 100
    elif numbers.dtype == pl.Float64 and _are_whole(numbers):
        if not _reaches(numbers, LARGEST_EXACT_FLOAT):
            numbers = numbers.cast(pl.Int64, strict=False)
        elif (exact := as_integers(parsed.plain.str.replace(r"\.0*$", ""))) is not None:
            numbers = exact
    found: ColumnType = "integer" if numbers.dtype.is_integer() else "number"
    return numbers, Reading(found, decimal=parsed.decimal, unit=parsed.unit)


def as_integers(values: pl.Series) -> pl.Series | None:
    """Cast to the first integer type that holds every value, or return None. Hashed ids need more than Int64."""
    for dtype in INTEGER_TYPES:
        if (integers := values.cast(dtype, strict=False)).null_count() == values.null_count():
            return integers
    return None


def as_exact_integers(numbers: pl.Series, request: ColumnRequest, limit: int = LARGEST_EXACT_FLOAT) -> pl.Series:
    """Cast floats that are whole numbers to Int64.

    Raise an error if a value is at or above `limit`, because a float that large may be an id that was rounded.
    """
    numbers = numbers.fill_nan(None)
    problem = "too large for a float to hold as an exact id. Load the column as integers or as text."
    request.check_cells(numbers, numbers.is_finite() & (numbers.abs() >= limit), problem)
    return numbers.cast(pl.Int64, strict=False)


def has_fractions(numbers: pl.Series) -> bool:
    return not _are_whole(numbers.filter(numbers.is_finite()))


def _parse_plain(cells: pl.Series, request: ColumnRequest) -> ParsedNumbers | None:
    """Parse numbers with a fast cast. Return None if any cell has a separator, a unit or a word."""
    has_point = sample_of(cells).str.contains(".", literal=True).any()
    if not has_point:
        integers = each_cell(cells, CELL.cast(pl.Int64, strict=False))
        if integers.null_count() == cells.null_count():
            return ParsedNumbers(cells, integers)
    numbers = each_cell(cells, CELL.cast(pl.Float64, strict=False))
    if numbers.null_count() > cells.null_count():
        return None
    is_comma_declared = NUMBER_FORMATS.get(request.declared.format) == ","
    if is_comma_declared or (_expected_mark(request) != "." and decimal_mark_shown(sample_of(cells)) != "."):
        return None
    return ParsedNumbers(cells, numbers, ".")


def _parse_written(cells: pl.Series, request: ColumnRequest) -> ParsedNumbers:
    """Parse numbers with separators, signs and units. Each distinct text is parsed only once."""
    distinct = cells.unique().drop_nulls()
    text = without_missing(distinct, request.declared).str.normalize("NFKC")
    text, unit = _without_unit(text.str.replace_many(_LOOKALIKES), request)
    text = text.str.replace(r"^\(\s*([^-+]*?)\s*\)$", "-$1").str.replace(r"^([^-+]*?)\s*-$", "-$1")
    mark = _choose_mark(text, distinct, cells, request)
    digits = text.str.replace_all(r"[, ']" if mark != "," else r"[. ']", "").str.replace(",", ".", literal=True)
    fits = text.str.contains(_STYLES[mark or "."]) | text.str.contains(r"(?i)^[-+]?inf(inity)?$")
    # Append "?" to each cell that is invalid with the chosen decimal mark, so that the cast cannot misread it.
    spelled = digits.zip_with(fits.fill_null(True), text + "?")
    plain = cells.replace_strict(distinct, spelled, default=None, return_dtype=pl.String)
    return ParsedNumbers(plain, each_cell(plain, CELL.cast(pl.Float64, strict=False)), mark, unit)


def _without_unit(text: pl.Series, request: ColumnRequest) -> tuple[pl.Series, str | None]:
    """Remove the column's usual unit, such as "kg" or "$". Return the remaining text and the unit.

    Any other unit stays in its cell. Such a cell later fails to parse as a number.
    """
    frozen = request.frozen
    currencies = text.str.extract(f"({_CURRENCY})").drop_nulls().str.strip_chars()
    if len(currencies):
        currency = frozen.unit if frozen and frozen.unit else currencies.mode().sort()[0]
        return text.str.replace(rf"\s*{pl.escape_regex(currency)}\s*", ""), currency
    units = text.str.extract(_UNIT, 1).fill_null(text.str.extract(_UNIT, 2))
    units = units.set(text.cast(pl.Float64, strict=False).is_not_null(), None).drop_nulls()
    usual = units.mode().sort()[0] if 2 * len(units) > text.count() else None
    unit = frozen.unit if frozen else usual
    if unit is None or units.is_empty():
        return text, None
    bare = text.str.strip_suffix(unit).str.strip_chars()
    if len(unit) > len("hrs") and unit.endswith("s"):
        bare = bare.str.replace(f"^1 ?{pl.escape_regex(unit[:-1])}$", "1")
    # In a column with values such as "12%", a plain 0.5 could mean 50% or 0.5%. Append "?" to make such a cell invalid.
    return (bare.zip_with((bare != text).fill_null(True), text + "?") if unit == "%" else bare), unit


def _marks_needed(text: pl.Series) -> tuple[int, int]:
    """Count the cells that are valid only with a decimal point, and those valid only with a decimal comma."""
    with_point, with_comma = (text.str.contains(style) for style in _STYLES.values())
    return int((with_point & ~with_comma).sum()), int((with_comma & ~with_point).sum())


def decimal_mark_shown(text: pl.Series) -> DecimalMark | None:
    """Return the decimal mark ("." or ",") that the cells use, or None if they are ambiguous or use both."""
    points, commas = _marks_needed(text.str.strip_chars())
    return None if bool(points) == bool(commas) else "." if points else ","


def _expected_mark(request: ColumnRequest) -> DecimalMark | None:
    """Return the decimal mark to assume when the column's cells are ambiguous, such as "1.234"."""
    if mark := NUMBER_FORMATS.get(request.declared.format) or request.source.decimal_mark_shown(request.name):
        return mark
    separator, frozen = request.source.separator, request.frozen
    if frozen and frozen.decimal:
        return None if frozen.decimal == separator else frozen.decimal
    return request.source.usual_decimal_mark


def _choose_mark(text: pl.Series, distinct: pl.Series, cells: pl.Series, request: ColumnRequest) -> DecimalMark | None:
    if declared := NUMBER_FORMATS.get(request.declared.format):
        return declared
    points, commas = _marks_needed(text)
    if points or commas:
        return "." if points >= commas else ","
    is_either = text.str.contains(_STYLES["."]) & text.str.contains("[.,]")
    if not is_either.any():
        return None
    if mark := _expected_mark(request):
        return mark
    raise request.refuse_cell(
        cells,
        cells.is_in(distinct.filter(is_either).implode()),
        'where the mark could separate either thousands or decimals. Declare the column\'s format as "1,234.5" '
        'or "1.234,5", or save the file without thousands separators and with commas between columns.',
    )
