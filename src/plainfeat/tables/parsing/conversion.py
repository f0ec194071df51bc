"""What a column is: by its use, then its declaration, then what fitting froze, then its values."""

import math

import polars as pl

from plainfeat.definitions.columns import LABEL_KINDS, QUANTITY_KINDS, TIME_KINDS, Kind
from plainfeat.errors import PlainfeatError
from plainfeat.tables.parsing.cells import (
    MISSING_WORDS,
    Request,
    Role,
    first_value,
    is_all_null,
    sample_of,
    without_missing,
)
from plainfeat.tables.parsing.number_text import NUMBER_FORMATS
from plainfeat.tables.parsing.numbers import (
    INTEGER_TYPES,
    LARGEST_EXACT_FLOAT,
    as_exact_integers,
    has_fractions,
    infer_numbers,
    infer_numbers_in_frame,
    read_numbers,
)
from plainfeat.tables.parsing.text import read_text, spell
from plainfeat.tables.parsing.time_text import (
    DURATION_START,
    ISO_START,
    looks_like_months,
    looks_like_times,
    parse_durations,
    parse_times,
)
from plainfeat.tables.parsing.times import read_times, refuse_outside_calendar, settle, settle_parsed
from plainfeat.tables.parsing.widening import widen
from plainfeat.tables.readings import ColumnType, Reading

LARGEST_EXACT_FLOAT32 = 2**24

DTYPES: dict[ColumnType, pl.DataType] = {
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "text": pl.String(),
    "flag": pl.Boolean(),
    "date": pl.Date(),
    "time": pl.Datetime("us"),
    "duration": pl.Duration("us"),
}
_TYPES: dict[type, ColumnType] = {type(dtype): name for name, dtype in DTYPES.items()}
_PLAIN_READINGS = {name: Reading(name) for name in DTYPES}
_TRUE_OR_FALSE = {"true": True, "false": False}
_FLAG_WORDS = _TRUE_OR_FALSE | dict.fromkeys(("yes", "y", "t", "1", "1.0"), True)
_FLAG_WORDS |= dict.fromkeys(("no", "n", "f", "0", "0.0"), False)

Typed = tuple[pl.Series, Reading | None]


def read_column(position: int, request: Request) -> Typed:
    """A column in one of the seven types, and how it was read. An empty column teaches nothing."""
    # Unnamed while it is worked on: Polars' own methods fail on a Series whose name looks like a pattern.
    return _convert(request.source.read(position).alias(""), _wanted_type(request), request)


def read_levels(position: int, request: Request) -> tuple[int | float | str, ...]:
    """The order that a column's type gives its values, which are read as the column's are. Times have their own."""
    if (levels := request.source.levels(position)) is None:
        return ()
    levels = _convert(levels.alias(""), _wanted_type(request), request)[0].drop_nulls()
    return tuple(levels) if levels.dtype == pl.String or levels.dtype.is_numeric() else ()


def _convert(raw: pl.Series, wanted: ColumnType | None, request: Request) -> Typed:
    values = raw if type(raw.dtype) in _TYPES else widen(raw, request)
    if _is_empty(values):
        return _empty(values, wanted, request)
    refuse_outside_calendar(values, request)
    found = "integer" if values.dtype in INTEGER_TYPES else _TYPES[type(values.dtype)]
    typed: Typed
    if wanted in ("date", "time") or (wanted is None and found in ("date", "time")):
        typed = read_times(values, request)
    elif found == "text":
        typed = _from_text(values, wanted, request)
    else:
        typed = _from_typed(values, found, wanted, request)
    values, reading = typed
    if is_all_null(values):
        return _empty(values, wanted, request)
    if request.role is Role.KEY and values.dtype == pl.Float64:
        if has_fractions(values):
            return values.fill_nan(None), reading
        limit = LARGEST_EXACT_FLOAT32 if raw.dtype == pl.Float32 else LARGEST_EXACT_FLOAT
        return as_exact_integers(values, request, limit), _PLAIN_READINGS["integer"]
    return typed


def _wanted_type(request: Request) -> ColumnType | None:
    """The type that the column must have, or None where its values decide."""
    kind, format, frozen = request.declared.kind, request.declared.format, request.frozen
    if request.role is Role.MOMENT or kind in TIME_KINDS:
        return "date" if kind == Kind.DATE and request.role is not Role.MOMENT else "time"
    if request.role is Role.TIME or (format and format not in NUMBER_FORMATS):
        return "date" if frozen and frozen.type == "date" else "time"
    if frozen:
        # A long id must not pass through a float on its way to a join.
        return "integer" if frozen.type == "number" and request.role is Role.KEY else frozen.type
    return "text" if kind == Kind.TEXT else None


def _is_empty(values: pl.Series) -> bool:
    if is_all_null(values):
        return True
    if not isinstance(values.dtype, pl.Float64):
        return False
    first = values[0]
    return (first is None or math.isnan(first)) and bool(values.is_nan().all())


def _empty(values: pl.Series, wanted: ColumnType | None, request: Request) -> Typed:
    kind = request.declared.kind
    if wanted in ("date", "time"):
        if not isinstance(values.dtype, pl.Date | pl.Datetime):
            zone = request.frozen.zone if request.frozen else None
            values = pl.Series(dtype=pl.Datetime("us", zone)).extend_constant(None, len(values))
        return settle(values, request)[0], None
    dtype: pl.DataType = pl.Null()
    if wanted is not None:
        dtype = DTYPES[wanted]
    elif values.is_empty() and not request.source.is_untyped and request.role is Role.VALUE:
        # A frame with no rows still has its schema.
        dtype = values.dtype
    elif kind in QUANTITY_KINDS:
        dtype = pl.Int64() if kind == Kind.COUNT else pl.Float64()
    elif kind in (Kind.FLAG, Kind.CATEGORY) and request.role is Role.VALUE:
        dtype = pl.Boolean() if kind == Kind.FLAG else pl.String()
    return pl.Series(dtype=dtype).extend_constant(None, len(values)), None


def _from_typed(values: pl.Series, found: ColumnType, wanted: ColumnType | None, request: Request) -> Typed:
    if wanted is None or wanted == found:
        return values, _PLAIN_READINGS[found]
    if wanted == "text":
        return spell(values, request), _PLAIN_READINGS["text"]
    if wanted in ("integer", "number") and found in ("integer", "number", "flag"):
        return _as_number_type(values, wanted), _PLAIN_READINGS[wanted]
    if wanted == "flag" and found in ("integer", "number"):
        return _read_flags(values.cast(pl.String), request)
    raise request.refuse_cell(
        values, values.is_not_null(), f"but its type at fit was {wanted}. Convert the column, or refit."
    )


def _as_number_type(values: pl.Series, wanted: ColumnType) -> pl.Series:
    """Prices that happened to be whole at fit may have cents later, so integers are kept only where nothing is lost."""
    if wanted == "integer" and values.dtype.is_integer():
        return values
    if wanted == "number" or values.dtype != pl.Float64:
        return values.cast(DTYPES[wanted])
    if has_fractions(values) or (values.fill_nan(None).abs() >= LARGEST_EXACT_FLOAT).any():
        return values
    return values.cast(pl.Int64, strict=False)


def _from_text(cells: pl.Series, wanted: ColumnType | None, request: Request) -> Typed:
    kind = request.declared.kind
    if wanted == "text":
        return read_text(cells, request)
    if wanted == "flag" or (wanted is None and kind == Kind.FLAG and _are_all(cells, _FLAG_WORDS, request)):
        return _read_flags(cells, request)
    if wanted == "duration" or (
        wanted is None and kind == Kind.DURATION and sample_of(cells).str.contains(r"[:P]|\.\d\d\.").any()
    ):
        return _read_durations(cells, request)
    if wanted is not None or kind in QUANTITY_KINDS or request.declared.format in NUMBER_FORMATS:
        numbers, reading = read_numbers(cells, request)
        return numbers if wanted is None else _as_number_type(numbers, wanted), reading
    inferred = _infer_from_file(cells, request) if request.source.is_untyped else _infer_from_frame(cells, request)
    return inferred or read_text(cells, request)


def _infer_from_frame(cells: pl.Series, request: Request) -> Typed | None:
    """ISO dates never stay text, where a future one would escape being masked.

    Other dates and numbers are looked for at fit, which freezes what it finds, and in what pandas left as text.
    """
    if request.declared.kind in LABEL_KINDS:
        return None
    if not (request.learning or request.source.is_loosely_typed) or request.role is Role.KEY:
        return _times_if_all(cells, request) if _are_iso_dates(cells, request) else None
    return _times_if_all(cells, request) or infer_numbers_in_frame(cells, request)


def _are_iso_dates(cells: pl.Series, request: Request) -> bool:
    first = first_value(cells)
    if not (ISO_START.match(first) or first.strip().lower() in MISSING_WORDS):
        return False
    return bool(without_missing(sample_of(cells), request.declared).str.contains(ISO_START.pattern).all())


def _times_if_all(cells: pl.Series, request: Request) -> Typed | None:
    """Times, if every cell is one and the order of day and month is plain."""
    if not looks_like_times(cells, request):
        return None
    try:
        times = parse_times(cells, request)
    except PlainfeatError:
        if _are_iso_dates(cells, request):
            raise
        return None
    return settle_parsed(times, request) if times.is_odd is None else None


def _infer_from_file(cells: pl.Series, request: Request) -> Typed | None:
    if _are_all(cells, _TRUE_OR_FALSE, request):
        return _read_flags(cells, request)
    if request.declared.kind not in LABEL_KINDS:
        if looks_like_months(cells, request):
            # "2011-12" may also be a season or a code, as it is beside "2012-13".
            return _times_if_all(cells, request) if request.role is not Role.KEY else None
        if looks_like_times(cells, request):
            return read_times(cells, request)
        if any(DURATION_START.match(cell) for cell in sample_of(cells)):
            filled = without_missing(cells, request.declared)
            if (durations := parse_durations(filled)).count() == filled.count():
                return durations, _PLAIN_READINGS["duration"]
    return infer_numbers(cells, request)


def _are_all(cells: pl.Series, words: dict[str, bool], request: Request) -> bool:
    """Whether the column has some of these words, and nothing else."""
    first = first_value(cells).strip().lower()
    if first not in words and first not in MISSING_WORDS and not request.declared.codes:
        return False
    found = without_missing(cells.unique(), request.declared).drop_nulls().str.to_lowercase()
    return len(found) > 0 and bool(found.is_in(list(words)).all())


def _read_flags(cells: pl.Series, request: Request) -> Typed:
    words = without_missing(cells, request.declared).str.to_lowercase()
    flags = words.replace_strict(_FLAG_WORDS, default=None, return_dtype=pl.Boolean)
    if flags.null_count() > words.null_count():
        raise request.refuse_cell(
            cells, flags.is_null() & words.is_not_null(), "where true or false is needed. Correct or empty the cell."
        )
    return flags, _PLAIN_READINGS["flag"]


def _read_durations(cells: pl.Series, request: Request) -> Typed:
    filled = without_missing(cells, request.declared)
    durations = parse_durations(filled)
    if durations.null_count() > filled.null_count():
        raise request.refuse_cell(
            cells,
            durations.is_null() & filled.is_not_null(),
            'which is not a duration. Write it as "26:30:00", "1 day 02:30:00" or "P1DT2H30M".',
        )
    return durations, _PLAIN_READINGS["duration"]
