"""Whether a column of digits holds a quantity or codes, and how it stays exact."""

import re

import polars as pl

from plainfeat.definitions.columns import LABEL_KINDS
from plainfeat.definitions.words import name_words
from plainfeat.tables.cells import CELL, Request, Role, each_cell, is_all_null, sample_of, without_missing
from plainfeat.tables.number_text import HAS_UNIT, Parsed, expected_mark, parse_numbers
from plainfeat.tables.readings import Reading

INTEGER_TYPES = (pl.Int64, pl.UInt64, pl.Int128)
LARGEST_EXACT_FLOAT = 2**53
# Spreadsheets show numbers from here up as 1.23457E+11, and save what they show.
SHORTEST_SHORTENED_ID = 10**11
# With more different numbers than this, a column is not a short scale such as 1, 2, "3+".
MOST_SCALE_POINTS = 12
# A quantity has few different words in it, or has words in few of its cells.
MOST_STRAY_WORDS = 3
LARGEST_STRAY_SHARE = 0.2
RARE_SHARE = 0.01
# 1927 to 2064, as spreadsheets number days.
SPREADSHEET_DAYS = (10_000, 60_000)

_CODE = r"^([A-Za-z]+[-_/]?[0-9]{2}|[0-9]{3,}[A-Z_/-])[\w/-]*$"
_CODE_NAMES = frozenset({"id", "no", "nr", "code", "key", "ref", "sku", "zip", "postcode", "invoice", "ticket", "text"})
_DATE_NAMES = frozenset({"date", "datetime", "timestamp", "at"})
_STARTS_LIKE_A_NUMBER = re.compile(r"\W*(USD|EUR|GBP|CHF|US|R|A|C)?(?(1)\W+)\d|[-+]?inf", re.IGNORECASE)


def read_numbers(cells: pl.Series, request: Request) -> tuple[pl.Series, Reading]:
    """A column that must hold numbers."""
    parsed = parse_numbers(cells, request)
    if parsed.has_odd_cells:
        was = "as the column was at fit" if request.frozen else "as its kind requires"
        raise request.refuse_cell(
            cells,
            parsed.is_odd,
            f"which is not a number {was}. Correct or empty the cell, or list it in the column's codes.",
        )
    if request.role is Role.KEY and (is_padded := _is_zero_padded(parsed.plain)).any():
        raise request.refuse_cell(
            cells, is_padded, "which is text, but the keys were numbers at fit. Write them as they were, or refit."
        )
    return _finish(parsed, request)


def infer_numbers(cells: pl.Series, request: Request) -> tuple[pl.Series, Reading] | None:
    """A file's column as numbers, or None if it is text. A quantity with a stray word in it is refused."""
    sample = without_missing(sample_of(cells), request.declared).drop_nulls()
    words = [cell for cell in sample if not _STARTS_LIKE_A_NUMBER.match(cell)]
    if 2 * len(words) > len(sample) and (len(words) == len(sample) or len(set(words)) > MOST_STRAY_WORDS):
        return None
    is_label = _is_label(request)
    is_named_as_code = bool(_CODE_NAMES.intersection(name_words(request.name)[-1:]))
    if (is_label or is_named_as_code) and any(map(_is_code, sample)):
        return None
    parsed = parse_numbers(cells, request)
    if is_all_null(parsed.numbers) or _has_leading_zeros(parsed):
        return None
    if parsed.has_odd_cells:
        if is_label or is_named_as_code or not _is_quantity(parsed):
            return None
        raise request.refuse_cell(
            cells,
            parsed.is_odd,
            "among numbers. Correct or empty the cell. If it stands for no measurement, list it in the column's "
            'codes; if the column holds labels, declare kind="category".',
        )
    if parsed.unit and (is_label or (parsed.unit[0].isalpha() and not _is_varied(parsed.numbers))):
        return None
    if _has_long_ids(parsed) or (is_label and _merges_labels(parsed)):
        return None
    if not is_label:
        _refuse_day_numbers(parsed, request)
    return _finish(parsed, request)


def take_numbers(numbers: pl.Series, request: Request) -> tuple[pl.Series, Reading] | None:
    """A column that was typed as its file was split, or None where the spelling of its cells could matter."""
    if _is_named_as_date(request.name):
        return None
    if numbers.dtype == pl.Int64:
        return numbers, Reading("integer")
    are_whole = _are_whole(numbers)
    if (
        expected_mark(request) != "."
        or _reaches(numbers, SHORTEST_SHORTENED_ID)
        or (_is_label(request) and not are_whole)
    ):
        return None
    numbers = numbers.cast(pl.Int64, strict=False) if are_whole else numbers
    return numbers, Reading("integer" if are_whole else "number", decimal=".")


def _is_label(request: Request) -> bool:
    return request.role is Role.KEY or request.declared.kind in LABEL_KINDS


def _refuse_day_numbers(parsed: Parsed, request: Request) -> None:
    """Taken for a quantity, a date would escape being masked until it has passed."""
    if _is_named_as_date(request.name) and parsed.numbers.is_between(*SPREADSHEET_DAYS).all():
        raise request.refuse_cell(
            parsed.plain,
            parsed.numbers.is_not_null(),
            "which looks like a spreadsheet's day number. Format the column as dates and save it again, "
            'or declare kind="level" to keep the numbers.',
        )


def _is_named_as_date(name: str) -> bool:
    words = name_words(name)
    return bool(_DATE_NAMES.intersection(words[:1] + words[-1:])) and "to" not in words


def _is_code(cell: str) -> bool:
    return bool(re.match(_CODE, cell)) and not re.fullmatch(r"\d+E-?\d+", cell)


def _is_zero_padded(plain: pl.Series) -> pl.Series:
    return each_cell(plain, (CELL >= "00") & (CELL < "0:"))  # ":" follows "9"


def _has_leading_zeros(parsed: Parsed) -> bool:
    """One "007" makes whole numbers codes. Among fractions, a rare one is a slip."""
    padded = _is_zero_padded(parsed.plain).sum()
    return padded > 0 and (_are_whole(parsed.numbers) or padded > RARE_SHARE * parsed.numbers.count())


def _are_whole(numbers: pl.Series) -> bool:
    if numbers.dtype == pl.Int64:
        return True
    return all(bool((part.fill_nan(None) % 1 == 0).all()) for part in (numbers.head(100), numbers))


def _is_varied(numbers: pl.Series) -> bool:
    return not _are_whole(numbers) or numbers.drop_nulls().n_unique() > MOST_SCALE_POINTS


def _is_quantity(parsed: Parsed) -> bool:
    """Whether the cells that aren't numbers are slips, rather than a sign that all are labels."""
    odd, count = parsed.plain.filter(parsed.is_odd).str.strip_suffix("?"), parsed.numbers.count()
    could_be_codes = _are_whole(parsed.numbers) and not (parsed.numbers < 0).any()
    if could_be_codes and odd.str.contains(_CODE).any():
        return False
    if len(odd) <= max(1, RARE_SHARE * count):
        return count > len(odd)
    if parsed.unit and _is_varied(parsed.numbers) and odd.str.contains(HAS_UNIT).all():
        return True
    is_stray = odd.n_unique() <= MOST_STRAY_WORDS or len(odd) <= LARGEST_STRAY_SHARE * (count + len(odd))
    is_mostly_numbers = count > len(odd) or parsed.numbers.n_unique() > MOST_SCALE_POINTS
    return is_stray and is_mostly_numbers and _is_varied(parsed.numbers)


def _has_long_ids(parsed: Parsed) -> bool:
    """Whole numbers too long for any type of integer."""
    if parsed.numbers.dtype == pl.Int64 or not _reaches(parsed.numbers, LARGEST_EXACT_FLOAT):
        return False
    digits = parsed.plain.str.replace(r"\.0*$", "")
    return bool(digits.str.contains(r"^-?[0-9]+$").all()) and as_integers(digits) is None


def _merges_labels(parsed: Parsed) -> bool:
    """Sections 1.1 and 1.10 are different labels."""
    return not _are_whole(parsed.numbers) and parsed.numbers.n_unique() < parsed.plain.n_unique()


def _reaches(numbers: pl.Series, limit: int) -> bool:
    return any(isinstance(end, int | float) and abs(end) >= limit for end in (numbers.min(), numbers.max()))


def _finish(parsed: Parsed, request: Request) -> tuple[pl.Series, Reading]:
    numbers = parsed.numbers
    if request.role is Role.KEY and numbers.dtype == pl.Float64:
        _refuse_shortened_ids(parsed.plain, request)
    if parsed.unit == "%":
        numbers = numbers / 100
    elif numbers.dtype == pl.Float64 and _are_whole(numbers):
        if not _reaches(numbers, LARGEST_EXACT_FLOAT):
            numbers = numbers.cast(pl.Int64, strict=False)
        elif (exact := as_integers(parsed.plain.str.replace(r"\.0*$", ""))) is not None:
            numbers = exact
    return numbers, Reading(
        "integer" if numbers.dtype.is_integer() else "number", decimal=parsed.decimal, unit=parsed.unit
    )


def _refuse_shortened_ids(plain: pl.Series, request: Request) -> None:
    if (is_shortened := plain.str.contains(r"\.[0-9]{1,9}E\+(1[1-9]|[2-9][0-9])$")).any():
        raise request.refuse_cell(
            plain, is_shortened, "an id that has lost its last digits. Export the column again, formatted as text."
        )


def as_integers(values: pl.Series) -> pl.Series | None:
    """Integers or their digits in the first type that holds them all. Hashed ids need more than Int64."""
    for dtype in INTEGER_TYPES:
        if (integers := values.cast(dtype, strict=False)).null_count() == values.null_count():
            return integers
    return None


def as_exact_integers(numbers: pl.Series, request: Request, limit: int = LARGEST_EXACT_FLOAT) -> pl.Series:
    """Whole floats as Int64, refused from the size at which neighbouring ids share one float."""
    numbers = numbers.fill_nan(None)
    if (is_rounded := numbers.is_finite() & (numbers.abs() >= limit)).any():
        raise request.refuse_cell(
            numbers, is_rounded, "too large for a float to hold as an exact id. Load the column as integers or as text."
        )
    return numbers.cast(pl.Int64, strict=False)


def has_fractions(numbers: pl.Series) -> bool:
    return not _are_whole(numbers.filter(numbers.is_finite()))
