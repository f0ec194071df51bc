"""Which reader a path goes to."""

import glob
import os
from pathlib import Path

import polars as pl

from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.tables.delimited import open_delimited
from plainfeat.tables.frames import LazySource, PolarsSource
from plainfeat.tables.sources import POLARS_FAILURES, Source, first_line
from plainfeat.tables.workbooks import open_workbook

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
ARROW_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# These would pass for delimited text and give nonsense.
UNREAD_SUFFIXES = (".json", ".jsonl", ".ndjson", ".xml", ".html", ".toml", ".zip", ".pkl", ".db", ".sqlite")


def open_file(given: str | os.PathLike[str]) -> Source:
    try:
        path, sheet = split_sheet(given)
        if path.is_dir() or not path.exists():
            return _open_parquet_parts(path)
        if path.is_file() and path.stat().st_size == 0:
            raise PlainfeatError(f"{path.name} is empty. Export it again.")
        suffix = path.suffix.lower()
        if suffix in PARQUET_SUFFIXES:
            return LazySource(path.name, pl.scan_parquet(path, glob=False))
        if suffix in ARROW_SUFFIXES:
            return _open_arrow(path)
        if suffix in WORKBOOK_SUFFIXES:
            return open_workbook(path, sheet)
        if suffix in UNREAD_SUFFIXES:
            raise PlainfeatError(
                f"{path.name} is not a type of table that can be read. Save it as CSV, Parquet or xlsx."
            )
        return open_delimited(path)
    except OSError as error:
        raise PlainfeatError(
            f"{os.fspath(given)[:200]} can't be read: {error.strerror or first_line(error)}."
        ) from None


def split_sheet(given: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """A path, and the sheet that follows it in `book.xlsx#Orders`."""
    text = os.path.expanduser(given)  # noqa: PTH111 (Path's raises for an unknown user)
    book, _, sheet = text.rpartition("#")
    return (Path(book), sheet) if book.lower().endswith(WORKBOOK_SUFFIXES) else (Path(text), None)


def parts_of(path: Path) -> list[Path]:
    """The files that a folder or a pattern stands for, without the markers that Spark leaves among them."""
    if path.is_dir():
        found = [
            part
            for part in path.rglob("*")
            if part.suffix.lower() in PARQUET_SUFFIXES
            and not any(step.startswith((".", "_")) for step in part.relative_to(path).parts)
        ]
    else:
        found = [Path(part) for part in glob.glob(str(path), recursive=True)]  # noqa: PTH207 (may be absolute)
    return sorted(part for part in found if part.is_file())


def _open_parquet_parts(path: Path) -> Source:
    parts = parts_of(path)
    if not parts and not path.is_dir():
        neighbours = sorted(each.name for each in path.parent.iterdir()) if path.parent.is_dir() else []
        hint = did_you_mean(path.name, neighbours)
        raise PlainfeatError(f"There is no file {path}. {hint if hint.endswith('?') else 'Check the path.'}")
    if not parts or any(part.suffix.lower() not in PARQUET_SUFFIXES for part in parts):
        raise PlainfeatError(f"{path} is not a set of Parquet files. Name one file, or a folder of .parquet files.")
    # Folders such as `year=2024` hold a column, unless they lie above the path that was given.
    is_partitioned = any("=" in step and step not in path.parts for step in parts[0].parent.parts)
    return LazySource(path.name or str(path), pl.scan_parquet(parts, glob=False, hive_partitioning=is_partitioned))


def _open_arrow(path: Path) -> Source:
    with path.open("rb") as file:
        is_stream = file.read(6) != b"ARROW1"
    if not is_stream:
        return LazySource(path.name, pl.scan_ipc(path, glob=False))
    try:
        return PolarsSource(path.name, pl.read_ipc_stream(path))
    except POLARS_FAILURES as error:
        raise PlainfeatError(f"{path.name} can't be read as Arrow: {first_line(error)}. Export it again.") from None
