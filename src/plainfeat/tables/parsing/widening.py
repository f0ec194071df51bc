"""Any type that Polars holds, as one of the few that features read, with its values kept."""

import numpy as np
import polars as pl

from plainfeat.definitions.columns import ID_KINDS, QUANTITY_KINDS
from plainfeat.kernels.decimals import shortest_decimals
from plainfeat.kernels.threads import even_ranges, run_in_parts
from plainfeat.tables.parsing.cells import CELL, FEWEST_CELLS_FOR_THREADS, Request, Role, each_cell, is_all_null
from plainfeat.tables.parsing.numbers import LARGEST_EXACT_FLOAT, as_integers

_UNUSABLE: dict[type, str] = {pl.List: "lists", pl.Array: "arrays", pl.Struct: "records", pl.Binary: "bytes"}
_UUID_BYTES = 16


def widen(values: pl.Series, request: Request) -> pl.Series:
    dtype = values.dtype
    is_id = request.role is Role.KEY or request.declared.kind in ID_KINDS
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and _are_integers(values, is_id, request)):
        if (integers := as_integers(values)) is not None:
            return integers
        # Whole numbers this long are ids or hashes, unless something says that they are quantities.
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
        return pl.Series(dtype=pl.Null).extend_constant(None, len(values))
    if dtype == pl.Binary and (is_id or are_uuids(values)):
        return spell_bytes(values)
    raise request.refuse(
        f"{why_unusable(dtype)}. Convert it to numbers, text, flags, times or durations, or leave it out."
    )


def why_unusable(dtype: pl.DataType) -> str | None:
    """Why no feature can read a column of this type, if that is so."""
    if dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Null):
        return None
    return f"holds {_UNUSABLE.get(type(dtype), 'objects')}, not plain values"


def _are_integers(decimals: pl.Series, is_id: bool, request: Request) -> bool:
    """Whether these are whole, and a float might round them. Databases give ids a scale as readily as amounts."""
    may_round = not request.frozen and (decimals.cast(pl.Float64).abs() >= LARGEST_EXACT_FLOAT).any()
    return (is_id or may_round) and bool((decimals.floor() == decimals).all())


def as_written(singles: pl.Series) -> pl.Series:
    """Float32 as the decimals that it prints as. A plain cast would put 0.7 below 0.7.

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
    """Polars reads the UUIDs of Parquet and Arrow as plain bytes."""
    return values.dtype == pl.Binary and bool((values.bin.size() == _UUID_BYTES).all())


def spell_bytes(values: pl.Series) -> pl.Series:
    """In hexadecimal, and a UUID as it is written, so that it joins one that came as text."""
    return each_cell(values, CELL.bin.encode("hex").str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5"))
