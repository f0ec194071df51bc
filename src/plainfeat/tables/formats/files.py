"""Opens a file, folder, pattern or URL with the reader for its type."""

import glob
import io
import json
import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from plainfeat.errors import PlainfeatError, did_you_mean, without_secrets
from plainfeat.tables.formats import cloud
from plainfeat.tables.formats.decoding import Content, as_utf8, unpacked, unpacked_name
from plainfeat.tables.formats.delimited import open_delimited
from plainfeat.tables.formats.parquet import (
    DELTA_LOG,
    PARQUET_SUFFIXES,
    fixed_steps,
    is_hidden,
    only_parquet,
    open_delta,
    open_parquet,
    parts_of,
)
from plainfeat.tables.formats.workbooks import open_workbook
from plainfeat.tables.frames import LazySource, PolarsSource
from plainfeat.tables.readings import Reading
from plainfeat.tables.sources import POLARS_FAILURES, TableSource, refusing

ARROW_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", *JSON_SUFFIXES)
# These file types are refused, because some of them would otherwise be parsed as CSV and give nonsense.
_UNREAD = {
    "a SAS file": (".sas7bdat", ".xpt"),
    "a Stata file": (".dta",),
    "an SPSS file": (".sav", ".zsav", ".por"),
    "an R file": (".rds", ".rda", ".rdata"),
    "a pickle": (".pkl", ".pickle", ".joblib"),
    "a database": (".db", ".sqlite", ".sqlite3", ".duckdb", ".mdb", ".accdb"),
    "a document": (".pdf", ".doc", ".docx", ".rtf", ".htm", ".html", ".xml", ".toml"),
    "an image": (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".svg"),
    "an archive": (".zst", ".lz4", ".7z", ".rar", ".tar", ".tgz"),
}


def open_file(given: str | os.PathLike[str], frozen: Mapping[str, Reading]) -> TableSource:
    address = cloud.address_of(given)
    fix = "the address and your credentials" if address else "that it is whole and its extension is right"
    with refusing(f"{address or os.fspath(given)[:200]} can't be read", f"Check {fix}.", OSError):
        return _open_address(address, frozen) if address else _open_local(*split_sheet(given), frozen)


def _open_local(path: Path, sheet: str | None, frozen: Mapping[str, Reading]) -> TableSource:
    if (path / DELTA_LOG).is_dir():
        return open_delta(path.name or str(path), str(path))
    if path.is_dir() or not path.exists():
        return _open_parts(path, frozen)
    if path.is_file() and path.stat().st_size == 0:
        raise PlainfeatError(f"{path.name} is empty. Export it again.")
    _refuse_unread(path.name, path.name)
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        return open_parquet(path.name, [str(path)], False, frozen)
    if suffix in ARROW_SUFFIXES:
        with path.open("rb") as file:
            is_stream = file.read(6) != b"ARROW1"
        if is_stream:
            return PolarsSource(path.name, pl.read_ipc_stream(path))
        return LazySource(path.name, pl.scan_ipc(path, glob=False))
    if suffix in WORKBOOK_SUFFIXES:
        return open_workbook(path, sheet)
    return _open_text(path, *unpacked(path))


def _refuse_unread(label: str, name: str) -> None:
    for kind, suffixes in _UNREAD.items():
        if name.lower().endswith(suffixes):
            raise PlainfeatError(f"{label} is {kind}, which can't be read as a table. Save it as CSV, Parquet or xlsx.")


def _open_text(path: Path, inner_name: str, content: Content) -> TableSource:
    _refuse_unread(path.name, inner_name)
    if inner_name.lower().endswith((*PARQUET_SUFFIXES, *ARROW_SUFFIXES, *WORKBOOK_SUFFIXES)):
        raise PlainfeatError(f"{path.name} can't be read while it is packed. Unpack it first.")
    content = as_utf8(content, path.name)
    if inner_name.lower().endswith(JSON_SUFFIXES):
        return _open_json(path.name, content[:])
    return open_delimited(path.name, content, path)


def _open_address(address: str, frozen: Mapping[str, Reading]) -> TableSource:
    path = Path(without_secrets(address))
    _refuse_unread(path.name, path.name)
    suffix, is_pattern = path.suffix.lower(), glob.has_magic(str(path))
    if suffix in PARQUET_SUFFIXES and not is_pattern and not address.endswith("/"):
        return open_parquet(path.name, [address], False, frozen)
    if suffix in _TEXT_SUFFIXES:
        return _open_text(path, unpacked_name(path.name), cloud.fetch_text(address))
    if suffix in ARROW_SUFFIXES:
        return LazySource(path.name, pl.scan_ipc(address, glob=False))
    if suffix in (*WORKBOOK_SUFFIXES, ".zip", ".bz2", ".xz"):
        raise PlainfeatError(f"{path.name} can't be read from an address. Download it first.")
    root = "/".join(address.rstrip("/").split("/")[: len(fixed_steps(path)) + 1])
    if cloud.has_files(f"{root}/{DELTA_LOG}/*.json"):
        if is_pattern:
            raise PlainfeatError(f"{root} is a Delta table, which keeps files that it has replaced. Name that folder.")
        return open_delta(path.name, root)
    found = {
        part: PurePosixPath(part[len(root) :]).parts
        for part in cloud.list_parquet(address if is_pattern else f"{root}/**/*")
    }
    parts = [part for part, steps in found.items() if not any(map(is_hidden, steps))]
    if not parts:
        raise PlainfeatError(f"{address} holds no Parquet files. Check the address.")
    return open_parquet(path.name, parts, any("=" in step for part in parts for step in found[part][:-1]), frozen)


def split_sheet(given: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """Split `book.xlsx#Orders` into the path and the sheet's name. The name is None if no sheet is given."""
    text = os.path.expanduser(given)  # noqa: PTH111 (Path's raises for an unknown user)
    book, _, sheet = text.rpartition("#")
    return (Path(book), sheet) if book.lower().endswith(WORKBOOK_SUFFIXES) else (Path(text), None)


def _open_parts(path: Path, frozen: Mapping[str, Reading]) -> TableSource:
    files = parts_of(path)
    if not files and not path.is_dir():
        neighbours = sorted(each.name for each in path.parent.iterdir()) if path.parent.is_dir() else []
        hint = did_you_mean(path.name, neighbours)
        raise PlainfeatError(f"There is no file {path}. {hint if hint.endswith('?') else 'Check the path.'}")
    parts, start = only_parquet(files, path), len(fixed_steps(path))
    # A folder name such as `year=2024` adds a column (Hive partitioning), but only if the folder is inside `path`.
    is_partitioned = any("=" in step for part in parts for step in part.parent.parts[start:])
    return open_parquet(path.name or str(path), list(map(str, parts)), is_partitioned, frozen)


def table_name(file: str | os.PathLike[str]) -> str:
    """Return a table's default name: the name of its sheet, of its file (without extensions), or of its folder.

    >>> [table_name(file) for file in ("data/orders.csv.gz", "shop.xlsx#Visits", "sales/*.parquet")]
    ['orders', 'Visits', 'sales']
    """
    path, sheet = split_sheet(without_secrets(os.fspath(file)))
    stem = Path(unpacked_name(path.name)).stem
    return sheet or (stem if stem.strip("*") else path.absolute().parent.name)


def _open_json(label: str, content: bytes) -> TableSource:
    """Open UTF-8 content that is a JSON list of records, or JSON lines."""
    content = content.removeprefix(b"\xef\xbb\xbf").strip()
    is_list = content.startswith(b"[")
    try:
        frame = (pl.read_json if is_list else pl.read_ndjson)(io.BytesIO(content), infer_schema_length=None)
    except POLARS_FAILURES as refusal:
        # Polars refuses the whole file for one field with mixed types or NaN, so the fields are read one at a time.
        listed = content if is_list else b"[%b]" % b",".join(line for line in content.splitlines() if line.strip())
        try:
            records = json.loads(listed, parse_constant=lambda _: None)
            names = dict.fromkeys(name for record in records for name in record)
            frame = pl.DataFrame({name: _json_column([record.get(name) for record in records]) for name in names})
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise refusal from None
    source = PolarsSource(label, frame)
    source.is_loosely_typed = True
    return source


def _json_column(values: list[Any]) -> pl.Series:
    """Convert JSON values to a column. Mixed types stay Python objects, which fail only if the column is used."""
    try:
        records = json.dumps([{"value": value} for value in values])
        return pl.read_json(io.StringIO(records), infer_schema_length=None).to_series()
    except POLARS_FAILURES:
        return pl.Series(values, dtype=pl.Object)
