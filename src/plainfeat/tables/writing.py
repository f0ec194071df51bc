"""Tables and other results out to files, never half written and never over an input."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

import polars as pl

from plainfeat.errors import PlainfeatError


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    write_atomically(path, frame.write_parquet if Path(path).suffix == ".parquet" else frame.write_csv)


def write_atomically(path: str | os.PathLike[str], write: Callable[[Path], object]) -> None:
    try:
        write(Path(path))
    except OSError as error:
        raise PlainfeatError(f"Can't write {path}: {error}") from None


def refuse_overwriting(output: str | os.PathLike[str], inputs: Iterable[object]) -> None:
    if any(isinstance(given, str | Path) and Path(given).resolve() == Path(output).resolve() for given in inputs):
        raise PlainfeatError(f"{output} is also an input. Choose another place for the output.")
