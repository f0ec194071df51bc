"""Columns that are text: trimmed, with one spelling of each accent, and null where a word says so."""

import polars as pl

from plainfeat.tables.parsing.cells import CELL, MISSING_IN_TEXT, Request, Role, each_cell, sample_of
from plainfeat.tables.parsing.numbers import as_exact_integers
from plainfeat.tables.readings import Reading

_REGIONS = ("EMEA", "APAC", "LATAM")
_NO_BREAK_SPACE = "\u00a0"
_PADDED = r"^0[0-9]+$"


def read_text(cells: pl.Series, request: Request) -> tuple[pl.Series, Reading]:
    """A file's text is tidied and a frame's is kept, unless fitting saw cells for which that matters."""
    frozen, is_file = request.frozen, request.source.is_untyped
    if frozen is not None:
        is_tidied = is_file if frozen.tidy is None else frozen.tidy
        cells = _tidy(cells, _distinct(cells), frozen.na_is_value) if is_tidied else cells
        return _respelled(cells, frozen) if frozen.labels and request.role is Role.VALUE else cells, frozen
    if not is_file and not request.learning:
        return cells, Reading("text")
    distinct = _distinct(cells)
    na_is_value = _are_place_codes(distinct)
    tidied = _tidy(cells, distinct, na_is_value)
    padded = distinct.filter(distinct.str.starts_with("0"))
    longest_padded = padded.filter(padded.str.contains(_PADDED)).str.len_bytes().max()
    reading = Reading(
        "text",
        tidy=None if tidied is cells else is_file,
        na_is_value=na_is_value,
        padded_to=longest_padded if isinstance(longest_padded, int) else None,
    )
    return tidied if is_file else cells, reading


def _distinct(cells: pl.Series) -> pl.Series:
    return each_cell(cells, CELL.unique()).drop_nulls()


def _respelled(cells: pl.Series, frozen: Reading) -> pl.Series:
    changes = {text: known for text in _distinct(cells) if (known := frozen.known_spelling(text)) != text}
    return each_cell(cells, CELL.replace(changes)) if changes else cells


def _tidy(cells: pl.Series, distinct: pl.Series, na_is_value: bool) -> pl.Series:
    """`cells` itself if nothing needs changing. Each step is taken only if some distinct value needs it."""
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
    """Whether "NA" would be Namibia or North America here."""
    others = [value for value in sample_of(distinct) if value not in MISSING_IN_TEXT]
    are_countries = bool(others) and all(len(value) == 2 and value.isalpha() and value.isupper() for value in others)
    return are_countries or any(value in _REGIONS for value in others)


def spell(values: pl.Series, request: Request) -> pl.Series:
    """Numbers, flags or times as text, for a column that was text at fit. 17850.0 is "17850"."""
    if values.dtype == pl.Float64:
        whole = as_exact_integers(values, request) if (values.fill_nan(None) % 1 == 0).all() else None
        values = values.fill_nan(None).cast(pl.String).str.strip_suffix(".0") if whole is None else whole
    if values.dtype == pl.Duration:
        return values.dt.to_string("iso")
    text = values.cast(pl.String)
    length = request.frozen.padded_to if request.frozen else None
    if length and (is_short := text.str.len_bytes() < length).any():
        raise request.refuse_cell(
            text, is_short, "a number, but at fit it held codes with leading zeros. Load the column as text."
        )
    return text
