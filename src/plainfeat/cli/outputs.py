"""Checks where results will go before the work starts, and writes them whole or not at all."""

import errno
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

import plainfeat as pf
from plainfeat.cli.terminal import say
from plainfeat.errors import PlainfeatError
from plainfeat.tables.table import Table
from plainfeat.tables.writing import check_table_path, refuse_overwriting, write_atomically, write_table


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
    def checked(cls, folder: Path, inputs: Iterable[Path] = ()) -> "ModelFolder":
        paths, inputs = (folder / "model.json", folder / "report.html"), list(inputs)
        for path in paths:
            check_writable(path, inputs)
        return cls(*paths)

    def write(self, model: "pf.Model | pf.Structure", note: str | None = None) -> None:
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

    def write(self, frame: pl.DataFrame) -> None:
        write_table(frame, self.path)
        say(f"Wrote {frame.height:,} {'row' if frame.height == 1 else 'rows'} to {self.path}")


def beside_rows(rows: Table, added: Mapping[str, pl.Series], advice: str = "Rename or remove it.") -> pl.DataFrame:
    """The rows exactly as they came, and then the new columns."""
    for name in added.keys() & set(rows.names):
        raise PlainfeatError(f'{rows.label} has a column "{name}" already, and the output adds one. {advice}')
    return pl.DataFrame({**rows.as_given().to_dict(), **added})
