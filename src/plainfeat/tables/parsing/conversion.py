"""Converts a column to one of the seven `DTYPES`.

The type is decided by the first of these that applies: the column's use (such as the prediction time), the user's
declaration, the type that the column had when the model was fitted, and the column's values.
"""

import numpy as np
import polars as pl

from plainfeat.definitions.columns import ID_KINDS, LABEL_KINDS, QUANTITY_KINDS, TIME_KINDS, Kind
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.decimals import shortest_decimals
from plainfeat.kernels.threads import even_ranges, run_in_parts
from plainfeat.tables.parsing.cells import (
    CELL,
    FEWEST_CELLS_FOR_THREADS,
    MISSING_IN_TEXT,
    MISSING_WORDS,
    ColumnRequest,
    Role,
    each_cell,
    first_value,
    is_all_null,
    nulls,
    sample_of,
    without_missing,
)
from plainfeat.tables.parsing.numbers import (
    INTEGER_TYPES,
    LARGEST_EXACT_FLOAT,
    NUMBER_FORMATS,
    as_exact_integers,
    as_integers,
    has_fractions,
    infer_numbers,
    infer_numbers_in_frame,
    read_numbers,
)
from plainfeat.tables.parsing.time_text import (
    DURATION_START,
    ISO_START,
    looks_like_months,
    looks_like_times,
    parse_durations,
    parse_times,
)
from plainfeat.tables.parsing.times import (
    as_dates_or_timestamps,
    from_parsed_times,
    read_times,
    refuse_outside_calendar,
)
from plainfeat.tables.readings import ColumnType, Reading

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

_UNUSABLE: dict[type, str] = {pl.List: "lists", pl.Array: "arrays", pl.Struct: "records", pl.Binary: "bytes"}
_UUID_BYTES = 16

_REGIONS = ("EMEA", "APAC", "LATAM")
_NO_BREAK_SPACE = "\u00a0"


def read_column(position: int, request: ColumnRequest) -> Typed:
    """Convert a column to one of `DTYPES`. Return it and its parsing settings (None if every value is missing)."""
    # The name is removed, because Polars' methods fail on a Series whose name looks like a regular expression.
    return _convert(request.source.read(position).alias(""), _wanted_type(request), request)


def read_levels(position: int, request: ColumnRequest) -> tuple[int | float | str, ...]:
    """Return an ordered category's levels, in the same type as its values, or () if it has no usable order."""
    if (levels := request.source.levels(position)) is None:
        return ()
    levels = _convert(levels.alias(""), _wanted_type(request), request)[0].drop_nulls()
    return tuple(levels) if levels.dtype == pl.String or levels.dtype.is_numeric() else ()


def _is_all_nan(values: pl.Series) -> bool:
    # For most columns, the first value gives the answer without a pass over the column.
    return values.dtype == pl.Float64 and (values[0] is None or np.isnan(values[0])) and bool(values.is_nan().all())


def _convert(raw: pl.Series, wanted: ColumnType | None, request: ColumnRequest) -> Typed:
    values = raw if type(raw.dtype) in _TYPES else _widen(raw, request)
    if is_all_null(values) or _is_all_nan(values):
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
        limit = 2 ** (np.finfo(np.float32 if raw.dtype == pl.Float32 else np.float64).nmant + 1)
        return as_exact_integers(values, request, limit), _PLAIN_READINGS["integer"]
    return typed


def _wanted_type(request: ColumnRequest) -> ColumnType | None:
    """Return the type that the column must have, or None if the type is to be inferred from its values."""
    kind, format, frozen = request.declared.kind, request.declared.format, request.frozen
    if request.role is Role.MOMENT or kind in TIME_KINDS:
        return "date" if kind == Kind.DATE and request.role is not Role.MOMENT else "time"
    if request.role is Role.TIME or (format and format not in NUMBER_FORMATS):
        return "date" if frozen and frozen.type == "date" else "time"
    if frozen:
        # A join key is never read as a float, because a float could round a long id.
        return "integer" if frozen.type == "number" and request.role is Role.KEY else frozen.type
    return "text" if kind == Kind.TEXT else None


def _empty(values: pl.Series, wanted: ColumnType | None, request: ColumnRequest) -> Typed:
    """Return an all-null column of the expected type, and None because there are no parsing settings to record."""
    kind = request.declared.kind
    if wanted in ("date", "time"):
        if not isinstance(values.dtype, pl.Date | pl.Datetime):
            values = nulls(len(values), pl.Datetime("us", request.frozen.zone if request.frozen else None))
        return as_dates_or_timestamps(values, request)[0], None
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
    return nulls(len(values), dtype), None


def _from_typed(values: pl.Series, found: ColumnType, wanted: ColumnType | None, request: ColumnRequest) -> Typed:
    if wanted is None or wanted == found:
        return values, _PLAIN_READINGS[found]
    if wanted == "text":
        return _as_text(values, request), _PLAIN_READINGS["text"]
    if wanted in ("integer", "number") and found in ("integer", "number", "flag"):
        return _as_number_type(values, wanted), _PLAIN_READINGS[wanted]
    if wanted == "flag" and found in ("integer", "number"):
        return _read_flags(values.cast(pl.String), request)
    problem = f"but its type at fit was {wanted}. Convert the column, or refit."
    raise request.refuse_cell(values, values.is_not_null(), problem)


def _as_number_type(values: pl.Series, wanted: ColumnType) -> pl.Series:
    """Cast to the `wanted` number type. Keep floats if integers can't hold them, such as prices with cents."""
    if wanted == "integer" and values.dtype.is_integer():
        return values
    if wanted == "number" or values.dtype != pl.Float64:
        return values.cast(DTYPES[wanted])
    if has_fractions(values) or (values.fill_nan(None).abs() >= LARGEST_EXACT_FLOAT).any():
        return values
    return values.cast(pl.Int64, strict=False)


def _from_text(cells: pl.Series, wanted: ColumnType | None, request: ColumnRequest) -> Typed:
    kind = request.declared.kind
    if wanted == "text":
        return _read_text(cells, request)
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
    return inferred or _read_text(cells, request)


def _infer_from_frame(cells: pl.Series, request: ColumnRequest) -> Typed | None:
    """Parse a DataFrame's text column as times or numbers, or return None if it should stay text.

    ISO dates are always converted, because a date after the prediction time would leak if it stayed text. Other dates
    and numbers are converted in only two cases: during a fit, which saves their format, and for a source such as
    pandas, which may have left them unparsed.
    """
    if request.declared.kind in LABEL_KINDS:
        return None
    if not (request.learning or request.source.is_loosely_typed) or request.role is Role.KEY:
        return _times_if_all(cells, request) if _are_iso_dates(cells, request) else None
    return _times_if_all(cells, request) or infer_numbers_in_frame(cells, request)


def _are_iso_dates(cells: pl.Series, request: ColumnRequest) -> bool:
    first = first_value(cells)
    if not (ISO_START.match(first) or first.strip().lower() in MISSING_WORDS):
        return False
    return bool(without_missing(sample_of(cells), request.declared).str.contains(ISO_START.pattern).all())


def _times_if_all(cells: pl.Series, request: ColumnRequest) -> Typed | None:
    """Parse the column as times. Return None if a cell is not a time, or if the day/month order is unclear."""
    if not looks_like_times(cells, request):
        return None
    try:
        times = parse_times(cells, request)
    except PlainfeatError:
        if _are_iso_dates(cells, request):
            raise
        return None
    return from_parsed_times(times, request) if times.is_invalid is None else None


def _infer_from_file(cells: pl.Series, request: ColumnRequest) -> Typed | None:
    if _are_all(cells, _TRUE_OR_FALSE, request):
        return _read_flags(cells, request)
    if request.declared.kind not in LABEL_KINDS:
        if looks_like_months(cells, request):
            # "2011-12" is a month only if every cell is a valid month. In a column that also has "2012-13", it is a
            # range of years or a code.
            return _times_if_all(cells, request) if request.role is not Role.KEY else None
        if looks_like_times(cells, request):
            return read_times(cells, request)
        if any(DURATION_START.match(cell) for cell in sample_of(cells)):
            filled = without_missing(cells, request.declared)
            if (durations := parse_durations(filled)).count() == filled.count():
                return durations, _PLAIN_READINGS["duration"]
    return infer_numbers(cells, request)


def _are_all(cells: pl.Series, words: dict[str, bool], request: ColumnRequest) -> bool:
    """Return whether every cell that is not missing is one of `words`, and there is at least one such cell."""
    first = first_value(cells).strip().lower()
    if first not in words and first not in MISSING_WORDS and not request.declared.codes:
        return False
    found = without_missing(cells.unique(), request.declared).drop_nulls().str.to_lowercase()
    return len(found) > 0 and bool(found.is_in(list(words)).all())


def _read_flags(cells: pl.Series, request: ColumnRequest) -> Typed:
    words = without_missing(cells, request.declared).str.to_lowercase()
    flags = words.replace_strict(_FLAG_WORDS, default=None, return_dtype=pl.Boolean)
    problem = "where true or false is needed. Correct or empty the cell."
    request.check_cells(cells, flags.is_null() & words.is_not_null(), problem)
    return flags, _PLAIN_READINGS["flag"]


def _read_durations(cells: pl.Series, request: ColumnRequest) -> Typed:
    filled = without_missing(cells, request.declared)
    durations = parse_durations(filled)
    problem = 'which is not a duration. Write it as "26:30:00", "1 day 02:30:00" or "P1DT2H30M".'
    request.check_cells(cells, durations.is_null() & filled.is_not_null(), problem)
    return durations, _PLAIN_READINGS["duration"]


def _widen(values: pl.Series, request: ColumnRequest) -> pl.Series:
    """Cast a column whose Polars type is not in `DTYPES` to one that is, such as Int32 to Int64. Keep its values."""
    dtype = values.dtype
    is_id = request.role is Role.KEY or request.declared.kind in ID_KINDS
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and _are_integers(values, is_id, request)):
        if (integers := as_integers(values)) is not None:
            return integers
        # Numbers too long for any integer type are probably ids or hashes, so they become text. They become floats only
        # if the column was declared numeric, or was numeric when the model was fitted.
        is_quantity = request.declared.kind in QUANTITY_KINDS or (request.frozen and request.frozen.type != "text")
        return values.cast(pl.Float64 if is_quantity and not is_id else pl.String)
    if dtype == pl.Float32 and not request.follows("binary floats"):
        return as_written(values)
    if dtype.is_numeric():
        return values.cast(pl.Float64)
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return values.cast(pl.String)
    if isinstance(dtype, pl.Time):
        return values.cast(pl.Int64).cast(pl.Duration("ns"))
    if is_all_null(values):
        return nulls(len(values))
    if dtype == pl.Binary and (is_id or are_uuids(values)):
        return spell_bytes(values)
    fix = "Convert it to numbers, text, flags, times or durations, or leave it out."
    raise PlainfeatError(f"{request.where} {why_unusable(dtype)}. {fix}")


def why_unusable(dtype: pl.DataType) -> str | None:
    """Return the reason why features cannot use a column of this type, or None if they can."""
    if dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Null):
        return None
    return f"holds {_UNUSABLE.get(type(dtype), 'objects')}, not plain values"


def _are_integers(decimals: pl.Series, is_id: bool, request: ColumnRequest) -> bool:
    """Return whether a Decimal column holds whole numbers that must stay exact: ids, or very large values."""
    may_round = not request.frozen and (decimals.cast(pl.Float64).abs() >= LARGEST_EXACT_FLOAT).any()
    return (is_id or may_round) and bool((decimals.floor() == decimals).all())


def as_written(singles: pl.Series) -> pl.Series:
    """Convert Float32 values to Float64, keeping their printed digits. A plain cast would turn 0.7 into 0.69999999.

    >>> as_written(pl.Series([0.7, None], dtype=pl.Float32)).to_list()
    [0.7, None]
    """
    through_text = CELL.cast(pl.String).cast(pl.Float64)
    if len(singles) < FEWEST_CELLS_FOR_THREADS:
        return each_cell(singles, through_text)
    given, found = np.array(singles.fill_null(0).to_numpy()), np.empty(len(singles))
    parts = [slice(*ends) for ends in even_ranges(len(given))]
    run_in_parts(lambda part: shortest_decimals(given[part], given[part].view(np.uint32), found[part]), parts)
    unsure = np.flatnonzero(np.isnan(found))
    found[unsure] = each_cell(pl.Series(given[unsure]), through_text).to_numpy()
    return pl.Series(found).set(singles.is_null(), None) if singles.has_nulls() else pl.Series(found)


def are_uuids(values: pl.Series) -> bool:
    """Return whether a column holds UUIDs, which Polars reads from Parquet and Arrow as plain bytes."""
    return values.dtype == pl.Binary and bool((values.bin.size() == _UUID_BYTES).all())


def spell_bytes(values: pl.Series) -> pl.Series:
    """Convert bytes to hexadecimal text. A UUID gets its hyphens, so that it matches UUIDs stored as text."""
    return each_cell(values, CELL.bin.encode("hex").str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5"))


def _read_text(cells: pl.Series, request: ColumnRequest) -> tuple[pl.Series, Reading]:
    """Return a text column's values, and a `Reading` that records how they were cleaned.

    By default, text from a file such as a CSV is cleaned by `_tidy`, and text from a DataFrame is not. A choice that
    was saved with the model (`request.frozen`) overrides this.
    """
    frozen, is_file = request.frozen, request.source.is_untyped
    if frozen is not None:
        is_tidied = is_file if frozen.tidy is None else frozen.tidy
        cells = _tidy(cells, _distinct(cells), frozen.na_is_value) if is_tidied else cells
        if frozen.labels and request.role is Role.VALUE:
            changes = {text: known for text in _distinct(cells) if (known := frozen.known_spelling(text)) != text}
            cells = each_cell(cells, CELL.replace(changes)) if changes else cells
        return cells, frozen
    if not is_file and not request.learning:
        return cells, Reading("text")
    distinct = _distinct(cells)
    na_is_value = _are_place_codes(distinct)
    tidied = _tidy(cells, distinct, na_is_value)
    longest_padded = distinct.filter(distinct.str.contains("^0[0-9]+$")).str.len_bytes().max()
    reading = Reading(
        "text",
        tidy=None if tidied is cells else is_file,
        na_is_value=na_is_value,
        padded_to=longest_padded if isinstance(longest_padded, int) else None,
    )
    return tidied if is_file else cells, reading


def _distinct(cells: pl.Series) -> pl.Series:
    return each_cell(cells, CELL.unique()).drop_nulls()


def _tidy(cells: pl.Series, distinct: pl.Series, na_is_value: bool) -> pl.Series:
    """Trim spaces, normalise Unicode accents and turn "N/A" into null. If nothing changes, return `cells` itself."""
    missing = [word for word in MISSING_IN_TEXT if not (na_is_value and word == "NA")]
    trimmed = distinct.str.strip_chars()
    if (trimmed != distinct).any():
        cells = each_cell(cells, CELL.str.strip_chars())
    accented = trimmed.filter(trimmed.str.len_bytes() != trimmed.str.len_chars())
    respelled = accented.str.normalize("NFC").str.replace_all(_NO_BREAK_SPACE, " ", literal=True)
    if (is_changed := respelled != accented).any():
        changes = dict(zip(accented.filter(is_changed), respelled.filter(is_changed), strict=True))
        cells = each_cell(cells, CELL.replace(changes))
    if trimmed.is_in(missing).any():
        cells = each_cell(cells, pl.when(~CELL.is_in(missing)).then(CELL))
    return cells


def _are_place_codes(distinct: pl.Series) -> bool:
    """Return whether the values are country or region codes. If so, "NA" is a place (Namibia), not missing."""
    others = [value for value in sample_of(distinct) if value not in MISSING_IN_TEXT]
    are_countries = bool(others) and all(len(value) == 2 and value.isalpha() and value.isupper() for value in others)
    return are_countries or any(value in _REGIONS for value in others)


def _as_text(values: pl.Series, request: ColumnRequest) -> pl.Series:
    """Convert values to text, for a column that was text in the training data. 17850.0 becomes "17850"."""
    if values.dtype == pl.Float64:
        whole = as_exact_integers(values, request) if (values.fill_nan(None) % 1 == 0).all() else None
        values = values.fill_nan(None).cast(pl.String).str.strip_suffix(".0") if whole is None else whole
    if values.dtype == pl.Duration:
        return values.dt.to_string("iso")
    text = values.cast(pl.String)
    if request.frozen and request.frozen.padded_to:
        problem = "a number, but at fit it held codes with leading zeros. Load the column as text."
        request.check_cells(text, text.str.len_bytes() < request.frozen.padded_to, problem)
    return text
