"""Writes tables and other results to files. Writes are atomic, and never overwrite an input."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from threading import Event
from typing import Any

import polars as pl

from plainfeat.definitions.builders.arguments import checked_path
from plainfeat.errors import PlainfeatError
from plainfeat.tables.formats.cloud import address_of
from plainfeat.tables.formats.files import split_sheet
from plainfeat.tables.formats.parquet import PARQUET_SUFFIXES, parts_of
from plainfeat.tables.parsing.conversion import spell_bytes
from plainfeat.tables.sources import first_line, refusing

_SHEET_FORMATS: dict[type, str] = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss"}


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, TSV, Parquet or xlsx, as the path's extension says."""
    write_in_parts([frame], path)


def write_in_parts(frames: Iterable[pl.DataFrame], path: str | os.PathLike[str]) -> None:
    """Write one or more frames with the same columns to one file, without holding them all in memory."""
    write, frames = _writer_for(path), map(_without_objects, frames)
    with refusing(f"Can't write {path}", "Parquet holds every type of column."):
        if address := address_of(path):
            _upload(iter(frames), address, is_parquet=write is _write_parquet)
        else:
            write_atomically(path, partial(write, iter(frames)))


def check_table_path(path: str | os.PathLike[str]) -> None:
    """Raise an error early if `write_table` would reject the path, so that no work is wasted."""
    _writer_for(path)


def _writer_for(path: str | os.PathLike[str]) -> Callable[[Iterator[pl.DataFrame], Path], None]:
    name = Path(path).name.lower()
    if (address := address_of(path)) and (address.startswith("http") or name.endswith(".xlsx")):
        raise PlainfeatError(f"Can't write {address}. An address takes CSV or Parquet, on S3, Google Cloud or Azure.")
    if name.endswith((".csv", ".tsv", ".csv.gz", ".tsv.gz")):
        return _write_delimited
    if name.endswith(PARQUET_SUFFIXES):
        return _write_parquet
    if name.endswith(".xlsx"):
        return _write_workbook
    raise PlainfeatError(f"Can't tell what type of file {path} should be. End it in .csv, .tsv, .parquet or .xlsx.")


def _upload(frames: Iterator[pl.DataFrame], address: str, *, is_parquet: bool) -> None:
    """Write a complete local copy and then upload it, so that a failure leaves no partial file at the URL."""
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft.parquet")
        write_atomically(draft, partial(_write_parquet, frames if is_parquet else map(_for_text, frames)))
        table = pl.scan_parquet(draft, glob=False)
        with refusing(f"Can't write {address}", "Check the address and your credentials.", OSError):
            if is_parquet:
                table.sink_parquet(address)
            else:
                table.sink_csv(address, **_text_options(address))


def write_atomically(path: str | os.PathLike[str], write: Callable[[Path], object]) -> None:
    """Call `write` on a temporary file beside `path`, and then rename that file. Missing folders are created."""
    checked_path(path)
    if address := address_of(path):
        raise PlainfeatError(f"Can't write {address}: only tables go to an address. Write it here, and copy it there.")
    try:
        target = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)
        if target.is_dir():
            raise PlainfeatError(f"Can't write {path}: it is a folder. Name a file.")
        if target.exists() and not target.is_file():
            # A pipe or a device can be written to, but must not be replaced.
            write(target)
            return
        ending = "".join(target.suffixes[-2:])
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{secrets.token_hex(6)}{ending}")
        try:
            write(draft)
            # Flush to disk before the rename, so that a full disk or a power cut can't leave a partial file.
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        reason = error.strerror or first_line(error)
        raise PlainfeatError(
            f"Can't write {path}: {reason}. Close it if it is open, or choose another place."
        ) from None


def refuse_overwriting(output: str | os.PathLike[str], inputs: Iterable[object]) -> None:
    """Raise an error if the output is the same file as one of the inputs, even under another path."""
    checked_path(output)
    paths = [given for given in inputs if isinstance(given, str | os.PathLike)]
    if any(_is_among(output, given) for given in paths):
        raise PlainfeatError(f"{output} is also an input, and would be lost. Choose another output path.")


def _is_among(output: str | os.PathLike[str], given: str | os.PathLike[str]) -> bool:
    if address := address_of(output):
        source = address_of(given)
        return source is not None and (fnmatchcase(address, source) or address.startswith(source.rstrip("/") + "/"))
    target, path = split_sheet(output)[0], split_sheet(given)[0]
    if not os.path.isfile(target):  # noqa: PTH113 (Path's raises for a name that is too long)
        return False
    return any(part.exists() and target.samefile(part) for part in ([path] if path.is_file() else parts_of(path)))


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    first, second = next(frames), next(frames, None)
    if second is None:
        first.write_parquet(path)
        return
    from polars.io.plugins import register_io_source

    schema, parts = first.schema, chain(iter((first, second)), frames)
    del first, second
    is_stopped = Event()
    failures: list[BaseException] = []

    def supply(*_: object) -> Iterator[pl.DataFrame]:
        # An error is saved and raised later, because Polars would replace it with an error of its own.
        try:
            yield from takewhile(lambda _: not is_stopped.is_set(), parts)
        except BaseException as error:
            failures.append(error)

    # Polars runs in another thread, so that the main thread stays free to handle Ctrl-C.
    with path.open("wb") as file, ThreadPoolExecutor(1) as writer:
        try:
            # Use snappy: feature values hardly compress, and zstd (the default) takes longer than computing them.
            writer.submit(register_io_source(supply, schema=schema).sink_parquet, file, compression="snappy").result()
        finally:
            is_stopped.set()
    for failure in failures:
        raise failure


def _write_delimited(frames: Iterator[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for number, frame in enumerate(frames):
            _for_text(frame).write_csv(file, include_header=number == 0, **_text_options(path.name))


def _text_options(name: str) -> dict[str, Any]:
    return {
        "separator": "\t" if name.lower().endswith((".tsv", ".tsv.gz")) else ",",
        "compression": "gzip" if name.lower().endswith(".gz") else "uncompressed",
        "check_extension": False,
    }


def _for_text(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({values.name: _spelled(values.alias("")) for values in frame.get_columns()})


def _spelled(values: pl.Series) -> pl.Series:
    """Convert durations and bytes to text, since CSV files and sheets have no such types."""
    if values.dtype == pl.Duration:
        return values.dt.to_string("iso")
    return spell_bytes(values) if values.dtype == pl.Binary else values


def _without_objects(frame: pl.DataFrame) -> pl.DataFrame:
    """Convert columns of Python objects to text, since no file format can hold them."""
    columns = frame.to_dict()
    for name, values in columns.items():
        if values.dtype == pl.Object:
            columns[name] = pl.Series([None if each is None else str(each) for each in values], dtype=pl.String)
    return pl.DataFrame(columns)


def _write_workbook(frames: Iterator[pl.DataFrame], path: Path) -> None:
    import xlsxwriter

    with path.open("wb") as file, xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet, frame = book.add_worksheet(), next(frames)
        while frame.height < sheet.xls_rowmax and (more := next(frames, None)) is not None:
            frame = frame.vstack(more)
        if frame.height >= sheet.xls_rowmax or frame.width > sheet.xls_colmax:
            raise PlainfeatError(
                f"A sheet can't hold {frame.height:,} rows of {frame.width:,} columns. Write CSV or Parquet instead."
            )
        columns = [_for_a_sheet(values, sheet.xls_strmax) for values in frame.get_columns()]
        sheet.freeze_panes(1, 0)
        # Without this handler, text that starts with "=" would be written as a formula, and a URL as a link.
        sheet.add_write_handler(str, type(sheet).write_string)
        for position, values in enumerate(columns):
            style = _SHEET_FORMATS.get(type(values.dtype))
            width = max(len(frame.columns[position]) + 2, 20 if style else 10)
            sheet.set_column(position, position, width, style and book.add_format({"num_format": style}))
        for number, row in enumerate(chain([frame.columns], zip(*columns, strict=True))):
            sheet.write_row(number, 0, row)


def _for_a_sheet(given: pl.Series, longest_text: int) -> pl.Series:
    """Convert a column for a spreadsheet. Values that a cell would round or reject become text."""
    values = _spelled(given.alias(""))
    dtype = values.dtype
    if dtype.is_nested():
        raise PlainfeatError(f'A sheet can\'t hold column "{given.name}", of type {dtype}. Write Parquet instead.')
    if dtype.is_float():
        return values.set(~values.is_finite().fill_null(True), None)
    # A spreadsheet keeps only 15 significant digits, so numbers with more digits are written as text instead.
    if dtype.is_numeric() and not (values.cast(pl.Float64).abs() >= 10**sys.float_info.dig).any():
        return values
    is_unzoned_time = dtype in (pl.Date, pl.Datetime) and getattr(dtype, "time_zone", None) is None
    if dtype == pl.Boolean or (is_unzoned_time and not (values.dt.year() <= 1900).any()):
        return values
    text = values.cast(pl.String)
    if (text.str.len_chars() > longest_text).any():
        raise PlainfeatError(f'Column "{given.name}" has text too long for a cell. Write CSV or Parquet instead.')
    return text
