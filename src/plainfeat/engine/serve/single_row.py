"""A fast path for predicting one row. A value with the same type as in training is used without Polars."""

import math
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from plainfeat.definitions.columns import TIME_KINDS, UNDECLARED, Column
from plainfeat.engine.caching import cached_property
from plainfeat.engine.columns.numpy_columns import Values, microseconds, single, timestamp
from plainfeat.engine.columns.values import nulls
from plainfeat.engine.prepare.cells import StoredCells, Use
from plainfeat.tables.parsing.cells import MISSING_IN_TEXT
from plainfeat.tables.parsing.conversion import DTYPES
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table

_FIRST_TICK, _LAST_TICK = microseconds(datetime.min), microseconds(datetime.max)
# Dates and times as they are usually written in JSON. Other formats are parsed by the slower `Table` class.
_ISO_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d", re.ASCII)
_ISO_TIME = re.compile(_ISO_DATE.pattern + r"[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:[0-5]\d)?", re.ASCII)
# The data types that need no conversion, for each use of a column. For example, a join key that was an integer or text
# in training can be used as it is.
_UNCHANGED_BY: dict[Use, tuple[str, ...]] = {
    "column": ("integer", "number", "text", "flag", "date", "time"),
    "key": ("integer", "text"),
    "time": ("date", "time"),
    "moment": ("time",),
}


class SingleRow(Table):
    """A table of one row. It is opened as a full `Table` only if a value needs converting."""

    label, height = "the rows table", 1

    def __init__(self, source: Any, cells: Mapping[str, Any], frozen: Mapping[str, Reading]) -> None:
        self.cells, self.frozen, self._source = cells, frozen, source

    def has(self, name: str) -> bool:
        return name in self.cells or self._opened.has(name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opened, name)

    @cached_property
    def _opened(self) -> Table:
        return Table.open(self._source, "rows", frozen=self.frozen)


class SingleRowCells(StoredCells):
    table: SingleRow

    def values(self, name: str, use: Use = "column", declared: Column = UNDECLARED) -> Values:
        values = self.as_given(name, use, self.declaration(name, declared))
        return self.read(name, use, declared) if values is None else values

    def as_given(self, name: str, use: Use, declared: Column) -> Values | None:
        """Return the row's value in the column `name` as a one-element column, or None if it needs converting."""
        frozen, cells = self.table.frozen.get(name), self.table.cells
        if not (frozen and frozen.type in _UNCHANGED_BY[use] and name in cells and _is_inert(declared, frozen)):
            return None
        if use == "key" and frozen.labels:
            return None
        return _of_series(cell, frozen) if isinstance(cell := cells[name], pl.Series) else _of_value(cell, frozen)


def open_rows(given: Any, frozen: Mapping[str, Reading]) -> Table:
    """Open any table of rows, or a dict that holds one row. A single row gets the fast path."""
    if is_one_record(given):
        return SingleRow([given], given, frozen)
    if isinstance(given, pl.DataFrame) and given.height == 1:
        return SingleRow(given, dict(zip(given.columns, given.get_columns(), strict=True)), frozen)
    if (pandas := sys.modules.get("pandas")) and isinstance(given, pandas.DataFrame) and len(given) == 1:
        cells = dict(zip(given.columns.tolist(), given.to_numpy(dtype=object)[0].tolist(), strict=True))
        # Two cases need the general `Table` class. With a repeated column name, `Table` raises an error. With a float32
        # column, `Table` keeps 0.1 as 0.1, where the fast path would give 0.10000000149.
        if len(cells) == given.shape[1] and not any(dtype.name.lower() == "float32" for dtype in given.dtypes):
            return SingleRow(given, cells, frozen)
    return Table.open(given, "rows", frozen=frozen)


def is_one_record(given: Any) -> bool:
    if not isinstance(given, Mapping) or not given:
        return False
    return not any(hasattr(value, "__len__") and not isinstance(value, str) for value in given.values())


def _is_inert(declared: Column, frozen: Reading) -> bool:
    """Return whether the column's declaration leaves unchanged a value with the same type as in training."""
    if declared is UNDECLARED:
        return True
    is_retyped = declared.kind in TIME_KINDS and declared.kind != frozen.type
    return not (is_retyped or declared.codes or declared.zone or declared.format)


def _of_series(cell: pl.Series, frozen: Reading) -> Values | None:
    dtype = cell.dtype
    if isinstance(dtype, pl.Datetime) and dtype.time_unit == "us" and frozen.type == "time":
        return _within_calendar(cell.to_numpy().view(np.int64).item(), dtype.time_zone)
    return None if dtype.is_temporal() or dtype.is_nested() or dtype == pl.Float32 else _of_value(cell[0], frozen)


def _of_value(value: Any, frozen: Reading) -> Values | None:
    if value is None:
        return None if frozen.type in ("date", "time") else nulls(1, DTYPES[frozen.type])
    return _AS_FROZEN[frozen.type](value, frozen)


def _integer(value: Any, _: Reading) -> Values | None:
    return single(value) if type(value) is int and abs(value) < 2**63 else None


def _number(value: Any, _: Reading) -> Values | None:
    is_exact = (type(value) is float and not math.isinf(value)) or (type(value) is int and abs(value) <= 2**53)
    return single(float(value)) if is_exact else None


def _text(value: Any, frozen: Reading) -> Values | None:
    if type(value) is not str:
        return None
    if frozen.tidy and not (value.isascii() and value == value.strip() and value not in MISSING_IN_TEXT):
        return None
    # Invalid Unicode (half of a surrogate pair) is not printable, so None is returned for it. The caller then uses the
    # general `Table` class, which rejects the text.
    return single(frozen.known_spelling(value)) if value.isascii() or value.isprintable() else None


def _date(value: Any, frozen: Reading) -> Values | None:
    if type(value) is str and (value := _from_iso(value, _ISO_DATE, frozen)) is not None:
        value = value.date()
    return single(value) if type(value) is date else None


def _time(value: Any, frozen: Reading) -> Values | None:
    if type(value) is str:
        value = _from_iso(value, _ISO_TIME, frozen)
        # An ISO string can hold a UTC offset but not the name of a time zone, so the zone seen in training is used.
        return None if value is None else _instant(value, frozen.zone or "UTC")
    if type(value) is not datetime:
        # A pandas Timestamp is a subclass of datetime.
        if not isinstance(value, datetime) or getattr(value, "unit", None) != "us":
            return None
        if not date.min.year <= value.year <= date.max.year:
            return None
        value = value.to_pydatetime()  # type: ignore[attr-defined]
    zone = value.tzinfo
    return _instant(value, "UTC" if zone is UTC else zone.key if isinstance(zone, ZoneInfo) else None)


def _from_iso(text: str, spelling: re.Pattern[str], frozen: Reading) -> datetime | None:
    if (frozen.format is None or frozen.format.startswith("%Y-%m-%d")) and spelling.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return None


def _instant(value: datetime, zone: str | None) -> Values | None:
    """Return a datetime as a one-element column. If the datetime has a time zone, the column's zone is `zone`."""
    if value.tzinfo is None:
        return single(value)
    return _within_calendar(microseconds(value), zone) if zone else None


def _within_calendar(ticks: int, zone: str | None) -> Values | None:
    return timestamp(ticks, zone) if _FIRST_TICK <= ticks <= _LAST_TICK else None


_AS_FROZEN: dict[str, Callable[[Any, Reading], Values | None]] = {
    "integer": _integer,
    "number": _number,
    "text": _text,
    "flag": lambda value, _: single(value) if type(value) is bool else None,
    "date": _date,
    "time": _time,
}
