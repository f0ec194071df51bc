"""Reads a Parquet file, a folder or pattern of Parquet files, or a Delta table."""

import glob
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatch
from importlib.util import find_spec
from itertools import groupby, takewhile
from pathlib import Path

import polars as pl

from plainfeat.errors import PlainfeatError, PlainfeatWarning
from plainfeat.tables.frames import ArrowSource, LazySource
from plainfeat.tables.readings import Reading
from plainfeat.tables.sources import TableSource, first_line, refusing

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
DELTA_LOG = "_delta_log"
# Maps each table format to a path, inside a table's folder, that identifies the format. Such a folder can't be read as
# plain Parquet, because it also keeps outdated files.
_VERSIONED = {"Delta": DELTA_LOG, "Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie"}

# The greatest precision of Polars' Decimal type.
_MOST_DECIMAL_DIGITS = 38
_PADDED = re.compile(r"0[0-9]+")
# These partition keys stay numbers despite a leading zero. In `month=01`, the zero only makes the folders sort.
_CALENDAR_KEYS = frozenset({"year", "month", "week", "day", "hour", "minute"})


def fixed_steps(path: Path) -> tuple[str, ...]:
    """Return the components of a glob pattern before its first wildcard, or all components of an ordinary path."""
    return path.parts if path.exists() else tuple(takewhile(lambda step: not glob.has_magic(step), path.parts))


def is_hidden(step: str) -> bool:
    """Return whether Spark and Hive skip this file or folder name.

    They skip names that start with "." or "_", except for a partition such as `_day=1`.
    """
    return step.startswith(".") or (step.startswith("_") and "=" not in step)


def parts_of(path: Path) -> list[Path]:
    """Return the sorted files of a folder or pattern. Symbolic links are followed, and each file is listed once."""
    matches = [path] if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    start = len(fixed_steps(path))
    asked_for = [step for step in path.parts[start:] if is_hidden(step)]

    def is_wanted(step: str) -> bool:
        return not is_hidden(step) or any(fnmatch(step, pattern) for pattern in asked_for)

    wanted = (match for match in matches if all(map(is_wanted, match.parts[start:])))
    by_target: dict[str, Path] = {}
    for file in _files_under(sorted(wanted), set()):
        by_target.setdefault(os.path.realpath(file), file)
    return sorted(by_target.values())


def _files_under(paths: Iterable[Path], entered: set[Path]) -> Iterator[Path]:
    # Visit symbolic links last, so that a partition is found under its real name, not a link such as `latest`.
    for path in sorted(paths, key=lambda path: (path.is_symlink(), path)):
        if not path.is_dir():
            yield path
        elif (target := path.resolve()) not in entered:
            entered.add(target)
            yield from _files_under((each for each in path.iterdir() if not is_hidden(each.name)), entered)


def only_parquet(files: list[Path], path: Path) -> list[Path]:
    """Return the Parquet files among `files`, and warn about any others."""
    if broken := next((file for file in files if not file.exists()), None):
        raise PlainfeatError(f"{broken} is a link to something that is gone. Restore that, or remove the link.")
    is_parquet = {file: file.suffix.lower() in PARQUET_SUFFIXES or _starts_as_parquet(file) for file in files}
    parts = [file for file in files if is_parquet[file]]
    if not parts:
        raise PlainfeatError(f"{path} is not a set of Parquet files. Name one file, or a folder of .parquet files.")
    _refuse_versioned(parts)
    if others := [file.name for file in files if not is_parquet[file] and file.stat().st_size]:
        more = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
        warnings.warn(f"Only the Parquet files of {path} are read, not {others[0]}{more}.", PlainfeatWarning, 2)
    return parts


def _starts_as_parquet(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as content:
        return content.read(4) == b"PAR1"


def _refuse_versioned(parts: list[Path]) -> None:
    for folder in sorted({folder for part in parts for folder in part.absolute().parents}):
        for kind, marker in _VERSIONED.items():
            if any(folder.glob(marker)):
                fix = "Name that folder itself" if kind == "Delta" else "Load it with its own reader and pass the frame"
                raise PlainfeatError(
                    f"{folder} is a table of {kind}, whose Parquet files include ones that it has replaced. {fix}."
                )


def open_parquet(label: str, parts: Sequence[str], is_partitioned: bool, frozen: Mapping[str, Reading]) -> TableSource:
    """Open Parquet files as one table. Some files may have extra columns, or wider types (Int64, not Int32)."""
    try:
        schemas = [pl.scan_parquet(part, glob=False, hive_partitioning=False).collect_schema() for part in parts]
    except pl.exceptions.PanicException as error:
        return _open_with_arrow(label, parts, is_partitioned, first_line(error))
    decimals = (dtype for schema in schemas for dtype in schema.values() if isinstance(dtype, pl.Decimal))
    if any((dtype.precision or 0) > _MOST_DECIMAL_DIGITS for dtype in decimals):
        return _open_with_arrow(label, parts, is_partitioned, f"decimals of over {_MOST_DECIMAL_DIGITS} digits")
    folders = [_partitions_of(part) if is_partitioned else {} for part in parts]
    types = _partition_types(parts, folders, frozen)
    scans = []
    for (schema, keys), places in groupby(range(len(parts)), lambda place: (schemas[place], list(folders[place]))):
        hive = {key: schema.get(key, types[key]) for key in keys}
        alike = [parts[place] for place in places]
        scans.append(pl.scan_parquet(alike, glob=False, hive_partitioning=bool(hive), hive_schema=hive or None))
    return LazySource(label, scans[0] if len(scans) == 1 else _joined(scans, label))


def _partitions_of(part: str) -> dict[str, str]:
    return dict(step.split("=", 1) for step in Path(part).parent.parts if step.count("=") == 1)


def _partition_types(
    parts: Sequence[str], folders: list[dict[str, str]], frozen: Mapping[str, Reading]
) -> dict[str, pl.DataType]:
    """Return the type of each partition key as Polars infers it, except that codes such as "007" stay text."""
    types: dict[str, pl.DataType] = {}
    for keys in dict.fromkeys(tuple(folder) for folder in folders if folder):
        alike = [part for part, folder in zip(parts, folders, strict=True) if tuple(folder) == keys]
        seen = pl.scan_parquet(alike, glob=False, hive_partitioning=True).collect_schema()
        types |= {key: seen[key] if types.get(key, seen[key]) == seen[key] else pl.String() for key in keys}
    for key in {key for folder in folders for key, value in folder.items() if _PADDED.fullmatch(value)}:
        if not (frozen[key].type != "text" if key in frozen else key.lower() in _CALENDAR_KEYS):
            types[key] = pl.String()
    return types


def _joined(scans: list[pl.LazyFrame], label: str) -> pl.LazyFrame:
    schemas = [scan.collect_schema() for scan in scans]
    found: dict[str, set[pl.DataType]] = {}
    for name, dtype in (field for schema in schemas for field in schema.items() if field[1] != pl.Null):
        found.setdefault(name, set()).add(dtype)
    for name, dtypes in found.items():
        if len(set(map(_family, dtypes))) > 1:
            listed = " and ".join(sorted(map(str, dtypes)))
            raise PlainfeatError(f'Column "{name}" is {listed} in different parts of {label}. Give it one type.')
    widened = []
    for scan, schema in zip(scans, schemas, strict=True):
        # Convert Float32 to Float64 through text, because a direct cast would turn 0.7 into 0.69999999.
        singles = [
            at for at, (name, dtype) in enumerate(schema.items()) if dtype == pl.Float32 and len(found[name]) > 1
        ]
        widened.append(scan.with_columns(pl.nth(singles).cast(pl.String).cast(pl.Float64)) if singles else scan)
    return pl.concat(widened, how="diagonal_relaxed")


def _family(dtype: pl.DataType) -> object:
    """Return a data type's family, such as "number".

    Columns of different families must not be concatenated, because that could turn dates into numbers.
    """
    if dtype in (pl.Date, pl.Datetime):
        return "time", getattr(dtype, "time_zone", None)
    if dtype.is_numeric():
        return "number"
    return "text" if dtype in (pl.String, pl.Categorical, pl.Enum) else dtype.base_type()


def _open_with_arrow(label: str, parts: Sequence[str], is_partitioned: bool, reason: str) -> TableSource:
    """Read the files with pyarrow. This is needed if any column has a type that Polars does not support."""
    if find_spec("pyarrow") is None or "://" in parts[0]:
        raise PlainfeatError(
            f"{label} has a column that Polars can't read ({reason}). Leave it out of the export, "
            "or read a local copy with pyarrow installed."
        )
    import pyarrow as pa
    from pyarrow import parquet

    with refusing(f"{label} can't be read", "Export it again.", pa.ArrowException):
        tables = [parquet.ParquetFile(part).read() for part in parts]
        for place, part in enumerate(parts if is_partitioned else ()):
            for key, value in _partitions_of(part).items():
                if key not in tables[place].schema.names:
                    tables[place] = tables[place].append_column(key, pa.repeat(value, len(tables[place])))
        return ArrowSource(label, pa.concat_tables(tables, promote_options="permissive"), gives_arrow_back=False)


def open_delta(label: str, location: str) -> TableSource:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise PlainfeatError(f'{label} is a Delta table. Install its reader: pip install "plainfeat[delta]"') from None
    with refusing(f"{label} can't be read as a Delta table", "Check its log.", DeltaError):
        # Open the table only once, so that all columns come from the same version even if the table is updated.
        return LazySource(label, pl.scan_delta(DeltaTable(location)))
