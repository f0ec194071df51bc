"""A JSON list of records, or JSON lines."""

import io
import json
from typing import Any

import polars as pl

from plainfeat.tables.frames import PolarsSource
from plainfeat.tables.sources import POLARS_FAILURES, Source


def open_json(label: str, content: bytes) -> Source:
    """`content` is UTF-8."""
    content = content.removeprefix(b"\xef\xbb\xbf").strip()
    is_list = content.startswith(b"[")
    try:
        frame = (pl.read_json if is_list else pl.read_ndjson)(io.BytesIO(content), infer_schema_length=None)
    except POLARS_FAILURES as refusal:
        # Polars refuses the whole file for one odd field, so it is given one field at a time. Python writes NaN.
        listed = content if is_list else b"[%b]" % b",".join(line for line in content.splitlines() if line.strip())
        try:
            records = json.loads(listed, parse_constant=lambda _: None)
            names = dict.fromkeys(name for record in records for name in record)
            frame = pl.DataFrame({name: _field([record.get(name) for record in records]) for name in names})
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise refusal from None
    source = PolarsSource(label, frame)
    source.is_loosely_typed = True
    return source


def _field(values: list[Any]) -> pl.Series:
    """Values that fit no one type stay Python objects, which are refused only if they are used."""
    try:
        records = json.dumps([{"value": value} for value in values])
        return pl.read_json(io.StringIO(records), infer_schema_length=None).to_series()
    except POLARS_FAILURES:
        return pl.Series(values, dtype=pl.Object)
