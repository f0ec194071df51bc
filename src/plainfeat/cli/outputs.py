"""Checks output paths before the work starts, and writes each result completely or not at all."""

import errno
import os
import signal
import sys
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

import polars as pl

import plainfeat as pf
from plainfeat.api.results import Results
from plainfeat.cli.terminal import say
from plainfeat.errors import PlainfeatError, without_secrets
from plainfeat.tables.formats.writing import check_table_path, refuse_overwriting, write_atomically, write_in_parts
from plainfeat.tables.table import Table


def check_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise an error if the output path is also an input, or can't be written. Create no file or folder."""
    refuse_overwriting(path, inputs)
    try:
        target = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)
        if target.is_dir():
            raise PlainfeatError(f"Can't write {path}: it is a folder. Name a file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        tempfile.TemporaryFile(dir=next(folder for folder in target.parents if folder.exists())).close()
    except OSError as error:
        raise PlainfeatError(f"Can't write {path}: {error.strerror}. Choose another place.") from None


def check_table_output(path: Path, inputs: Iterable[Path]) -> None:
    check_writable(path, inputs)
    check_table_path(path)


class ModelFolder:
    """The output paths of a model and its report. Creating this object checks that they can be written."""

    def __init__(self, folder: Path, inputs: Collection[Path], name: str = "model.json") -> None:
        self.model, self.report = folder / name, folder / "report.html"
        check_writable(self.model, inputs)
        check_writable(self.report, inputs)

    def write(self, model: "pf.Model | pf.Structure | pf.FoundFeatures", note: str | None = None) -> None:
        def write_both(model_draft: Path) -> None:
            model.save(model_draft)
            model.report(self.report, note)

        # The old model is replaced only after the report is written, so a failure leaves both old files in place.
        write_atomically(self.model, write_both)
        say(model.summary().rstrip())
        say(f"\nWrote {self.model} and {self.report}")


def write_table(table: Results | pl.DataFrame, path: Path, *, beside_rows: bool = True) -> None:
    """Write a data frame or `Results` to `path`.

    If `beside_rows` is True, `Results` are written together with the columns of the input rows.
    """
    # A scheduler stops a job with SIGTERM. Raising SystemExit then lets the writer delete its temporary file.
    earlier_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        if isinstance(table, Results):
            table.write(path, beside_rows=beside_rows)
        else:
            write_in_parts([table], path)
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)


def say_written(row_count: int, path: Path) -> None:
    say(f"Wrote {row_count:,} {'row' if row_count == 1 else 'rows'} to {without_secrets(str(path))}")


def new_columns(rows: Table, *frames: pl.DataFrame, advice: str = "Rename or remove it.") -> pl.DataFrame:
    """Join the frames horizontally. Raise an error if `rows` already has a column with one of their names."""
    added = {name: values for frame in frames for name, values in frame.to_dict().items()}
    for name in added.keys() & set(rows.names):
        raise PlainfeatError(f'{rows.label} has a column "{name}" already, and the output adds one. {advice}')
    return pl.DataFrame(added) if added else pl.DataFrame(height=rows.height)
