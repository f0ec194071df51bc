"""Which reader a path goes to."""

import glob
import io
import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import polars as pl

from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.tables.formats import cloud
from plainfeat.tables.formats.decoding import Content, as_utf8, unpacked
from plainfeat.tables.formats.delimited import open_delimited
from plainfeat.tables.formats.parquet import open_delta, open_parquet
from plainfeat.tables.formats.parts import DELTA_LOG, PARQUET_SUFFIXES, fixed_steps, is_hidden, only_parquet, parts_of
from plainfeat.tables.formats.workbooks import open_workbook
from plainfeat.tables.frames import LazySource, PolarsSource
from plainfeat.tables.readings import Reading
from plainfeat.tables.sources import POLARS_FAILURES, Source, first_line

ARROW_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", *JSON_SUFFIXES)
# These would pass for delimited text and give nonsense.
UNREAD_SUFFIXES = (".xml", ".html", ".toml", ".pkl", ".db", ".sqlite")


def open_file(given: str | os.PathLike[str], frozen: Mapping[str, Reading]) -> Source:
    address = cloud.address_of(given)
    try:
        return _open_address(address, frozen) if address else _open_local(*split_sheet(given), frozen)
    except (OSError, *POLARS_FAILURES) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        fix = "the address and your credentials" if address else "that it is whole and its extension is right"
        message = f"{address or os.fspath(given)[:200]} can't be read: {reason}. Check {fix}."
        raise PlainfeatError(cloud.without_secrets(message)) from None


def _open_local(path: Path, sheet: str | None, frozen: Mapping[str, Reading]) -> Source:
    if (path / DELTA_LOG).is_dir():
        return open_delta(path.name or str(path), str(path))
    if path.is_dir() or not path.exists():
        return _open_parts(path, frozen)
    if path.is_file() and path.stat().st_size == 0:
        raise PlainfeatError(f"{path.name} is empty. Export it again.")
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        return open_parquet(path.name, [str(path)], False, frozen)
    if suffix in ARROW_SUFFIXES:
        return _open_arrow(path)
    if suffix in WORKBOOK_SUFFIXES:
        return open_workbook(path, sheet)
    return _open_text(path, *unpacked(path))


def _open_text(path: Path, inner_name: str, content: Content) -> Source:
    suffix = Path(inner_name).suffix.lower()
    if suffix in (*UNREAD_SUFFIXES, *PARQUET_SUFFIXES, *ARROW_SUFFIXES, *WORKBOOK_SUFFIXES):
        fix = "Save it as CSV, Parquet or xlsx" if suffix in UNREAD_SUFFIXES else "Unpack it first"
        raise PlainfeatError(f"{path.name} is not a type of table that can be read. {fix}.")
    content = as_utf8(content, path.name)
    if suffix not in JSON_SUFFIXES:
        return open_delimited(path.name, content, path)
    records = content[:].removeprefix(b"\xef\xbb\xbf").lstrip()
    read = pl.read_json if records.startswith(b"[") else pl.read_ndjson
    source = PolarsSource(path.name, read(io.BytesIO(records), infer_schema_length=None))
    source.is_loosely_typed = True
    return source


def _open_address(address: str, frozen: Mapping[str, Reading]) -> Source:
    path = Path(cloud.without_secrets(address))
    suffix, is_pattern = path.suffix.lower(), glob.has_magic(str(path))
    if suffix in PARQUET_SUFFIXES and not is_pattern and not address.endswith("/"):
        return open_parquet(path.name, [address], False, frozen)
    if suffix in _TEXT_SUFFIXES:
        return _open_text(path, path.name.removesuffix(".gz"), cloud.fetch_text(address))
    if suffix in ARROW_SUFFIXES:
        return LazySource(path.name, pl.scan_ipc(address, glob=False))
    if suffix in (*WORKBOOK_SUFFIXES, *UNREAD_SUFFIXES, ".zip"):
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
    """A path, and the sheet that follows it in `book.xlsx#Orders`."""
    text = os.path.expanduser(given)  # noqa: PTH111 (Path's raises for an unknown user)
    book, _, sheet = text.rpartition("#")
    return (Path(book), sheet) if book.lower().endswith(WORKBOOK_SUFFIXES) else (Path(text), None)


def _open_parts(path: Path, frozen: Mapping[str, Reading]) -> Source:
    files = parts_of(path)
    if not files and not path.is_dir():
        neighbours = sorted(each.name for each in path.parent.iterdir()) if path.parent.is_dir() else []
        hint = did_you_mean(path.name, neighbours)
        raise PlainfeatError(f"There is no file {path}. {hint if hint.endswith('?') else 'Check the path.'}")
    parts, start = only_parquet(files, path), len(fixed_steps(path))
    # Folders such as `year=2024` hold a column, unless they all lie above the path that was given.
    is_partitioned = any("=" in step for part in parts for step in part.parent.parts[start:])
    return open_parquet(path.name or str(path), list(map(str, parts)), is_partitioned, frozen)


def _open_arrow(path: Path) -> Source:
    with path.open("rb") as file:
        is_stream = file.read(6) != b"ARROW1"
    if not is_stream:
        return LazySource(path.name, pl.scan_ipc(path, glob=False))
    try:
        return PolarsSource(path.name, pl.read_ipc_stream(path))
    except POLARS_FAILURES as error:
        raise PlainfeatError(f"{path.name} can't be read as Arrow: {first_line(error)}. Export it again.") from None


def table_name(file: str | os.PathLike[str]) -> str:
    """What a table is called when only its file is given.

    >>> [table_name(file) for file in ("data/orders.csv.gz", "shop.xlsx#Visits", "sales/*.parquet")]
    ['orders', 'Visits', 'sales']
    """
    path, sheet = split_sheet(file)
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    return sheet or (stem if stem.strip("*") else path.absolute().parent.name)
