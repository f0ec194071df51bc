"""Checks where results will go before the work starts, and writes them whole or not at all."""

import errno
import os
import signal
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

import plainfeat as pf
from plainfeat.api.results import Results
from plainfeat.cli.terminal import say
from plainfeat.errors import PlainfeatError, without_secrets
from plainfeat.tables.formats.writing import check_table_path, refuse_overwriting, write_atomically, write_in_parts
from plainfeat.tables.table import Table


def check_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a file that is an input, or that couldn't be written. Nothing is left behind."""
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


@dataclass(frozen=True)
class ModelFolder:
    """Where `demo` and `discover` put a model and its report."""

    model: Path
    report: Path

    @classmethod
    def checked(cls, folder: Path, inputs: Iterable[Path] = (), name: str = "model.json") -> "ModelFolder":
        paths, inputs = (folder / name, folder / "report.html"), list(inputs)
        for path in paths:
            check_writable(path, inputs)
        return cls(*paths)

    def write(self, model: "pf.Model | pf.Structure | pf.FoundFeatures", note: str | None = None) -> None:
        def write_both(model_draft: Path) -> None:
            model.save(model_draft)
            model.report(self.report, note)

        # The new model takes its place only once its report is written, so a failure never leaves a mixed pair.
        write_atomically(self.model, write_both)
        say(model.summary().rstrip())
        say(f"\nWrote {self.model} and {self.report}")


@dataclass(frozen=True)
class TableFile:
    """Where `predict`, `explain` and `compute` put their rows."""

    path: Path

    @classmethod
    def checked(cls, path: Path, inputs: Iterable[Path]) -> "TableFile":
        check_writable(path, inputs)
        check_table_path(path)
        return cls(path)

    def write(self, results: Results, *, beside_rows: bool = True) -> None:
        with _stoppable():
            results.write(self.path, beside_rows=beside_rows)

    def write_frame(self, frame: pl.DataFrame) -> None:
        with _stoppable():
            write_in_parts([frame], self.path)

    def announce(self, rows: Table | pl.DataFrame) -> None:
        say(f"Wrote {rows.height:,} {'row' if rows.height == 1 else 'rows'} to {without_secrets(str(self.path))}")


def name_beside(name: str, taken: Collection[str]) -> str:
    return name_beside(f"{name}_", taken) if name in taken else name


def as_additions(rows: Table, added: Mapping[str, pl.Series], advice: str = "Rename or remove it.") -> pl.DataFrame:
    """New columns for the rows, of which none may take the place of their own."""
    for name in added.keys() & set(rows.names):
        raise PlainfeatError(f'{rows.label} has a column "{name}" already, and the output adds one. {advice}')
    return pl.DataFrame(dict(added)) if added else pl.DataFrame(height=rows.height)


@contextmanager
def _stoppable() -> Iterator[None]:
    """A scheduler stops a job with SIGTERM, which would otherwise leave the half-written draft behind."""
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
