"""Finds and opens the rows and tables that a saved model is applied to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

import plainfeat as pf
from plainfeat.cli.flags import check_table_names, coverage_by, is_project
from plainfeat.cli.terminal import UNTIL_EXIT
from plainfeat.definitions.builders.histories import History
from plainfeat.engine.prepare.sources import ROWS
from plainfeat.engine.snapshots import AT
from plainfeat.engine.times.clock import zone_of
from plainfeat.errors import PlainfeatError
from plainfeat.tables.connections.addresses import is_address, is_database, without_password
from plainfeat.tables.formats.databases import opened, rows_among
from plainfeat.tables.parsing.times import is_all_midnight
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table


@dataclass(frozen=True)
class Inputs:
    """`rows` is None where they are made from the log at the time `at`. `files` has all that is read."""

    saved: "pf.Model | pf.FoundFeatures | pf.Encoder | pf.FeatureSet"
    rows: object
    at: str | None
    tables: Mapping[str, object]
    files: tuple[Path, ...]

    @classmethod
    def find(
        cls, model_file: Path, data: Path, tables: Mapping[str, Path], at: str | None, database: str | None
    ) -> "Inputs":
        """`data` is the rows, or with `at` the log or its database, or a project file that names any of them."""
        return cls._found(model_file, data, tables, at, database, is_log=at is not None, may_add_tables=False)

    @classmethod
    def of_the_fit(cls, model_file: Path, data: Path, tables: Mapping[str, Path], database: str | None) -> "Inputs":
        """For a model that was found from a log, `data` is that log, and there are no rows."""
        is_log = pf.load(model_file, pf.Model).question.population is not None
        return cls._found(model_file, data, tables, None, database, is_log=is_log, may_add_tables=True)

    @classmethod
    def _found(
        cls,
        model_file: Path,
        data: Path,
        tables: Mapping[str, Path],
        at: str | None,
        database: str | None,
        *,
        is_log: bool,
        may_add_tables: bool,
    ) -> "Inputs":
        model = pf.load(model_file)
        population = (
            model.question.population
            if isinstance(model, pf.Model | pf.FoundFeatures)
            else getattr(model, "population", None)
        )
        named: Mapping[str, Path] = {}
        rows = data if not is_log else None
        if is_log and population is None:
            raise PlainfeatError(
                "--at is for a model found from a log. This one was fitted on rows that you supplied, so it needs "
                "such rows. Leave --at out."
            )
        if is_project(data):
            project = pf.load_project(data)
            named, rows = project.tables, None if is_log or isinstance(project.rows, History) else project.rows
            database = database or project.database
            if rows is None and not is_log:
                raise _no_time_error(data)
        elif database is None and is_database(data):
            if not is_log:
                raise _no_time_error(data) if population else no_table_named_error(str(data))
            database = str(data)
        elif population is not None and database is None:
            log = population.table.stored.name
            if not is_log and log not in tables:
                raise _no_time_error(data, f" If it holds rows, pass the log as --table {log}=FILE.")
            if is_log and log in tables:
                raise PlainfeatError(f'With --at, {data.name} stands for the table "{log}". Leave out --table {log}=.')
            named = {} if not is_log else {log: data}
        files, stored = {**named, **tables}, UNTIL_EXIT.enter_context(opened(database))
        features = model if isinstance(model, pf.FeatureSet) else model.features
        known = [*named, *stored, *features.table_names, *(name for name in features.readings if name != ROWS)]
        # With no other source, a table that is needed and misnamed is missed later.
        check_table_names(tables, known, may_be_new=may_add_tables or not (named or stored))
        found = {**stored, **files}
        read = [rows, None if database is None or is_address(database) else Path(database), *files.values()]
        return cls(model, rows and rows_among(rows, found), at, found, (model_file, data, *filter(None, read)))

    @property
    def model(self) -> "pf.Model":
        if isinstance(self.saved, pf.FoundFeatures):
            raise PlainfeatError(
                f"{self.files[0].name} holds features for your own model, so it predicts nothing. "
                "Write them with plainfeat compute --matrix."
            )
        if not isinstance(self.saved, pf.Model):
            raise PlainfeatError(
                f"{self.files[0].name} holds features that have no target, so there is nothing to predict or explain. "
                "Write their values with plainfeat compute, or run discover again with --target."
            )
        return self.saved

    @property
    def fitted(self) -> "pf.Model | pf.FoundFeatures":
        """What was found with a target."""
        return self.saved if isinstance(self.saved, pf.FoundFeatures) else self.model

    @property
    def features(self) -> pf.FeatureSet:
        return self.saved if isinstance(self.saved, pf.FeatureSet) else self.saved.features

    def covering(self, flags: Sequence[str] | None) -> "Inputs":
        return replace(self, saved=self.fitted.with_coverage(coverage_by(flags))) if flags else self

    def open(self, check: bool = False) -> tuple[Table, dict[str, object]]:
        """Each file is opened once, however many results are asked of it, and is read as it was at fit.

        check: whether to refuse to make rows from a log that stops short.
        """
        rows, tables = self.rows, self.open_tables()
        if rows is None and isinstance(self.saved, pf.Structure):
            rows = self.saved.eligible(tables, self.at)
        elif rows is None:
            rows = self.fitted.eligible(tables, self.at, check=check)
        return open_rows(rows, self.features.readings.get(ROWS, {})), tables

    def open_tables(self) -> dict[str, object]:
        readings = self.features.readings
        files = {name: file for name, file in self.tables.items() if isinstance(file, Path)}
        return {**self.tables, **{n: Table.open(file, n, frozen=readings.get(n, {})) for n, file in files.items()}}


def open_rows(rows: object, frozen: Mapping[str, Reading]) -> Table:
    """Rows made from a log are a frame."""
    return Table.open(with_plain_dates(rows, AT) if isinstance(rows, pl.DataFrame) else rows, "rows", frozen=frozen)


def with_plain_dates(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """With a column of times as dates, where that loses nothing."""
    times = rows[name]
    are_dates = times.dtype.is_temporal() and zone_of(times) is None and is_all_midnight(times)
    return rows.with_columns(times.dt.date()) if are_dates else rows


def no_table_named_error(database: str) -> PlainfeatError:
    shown = without_password(database) if is_address(database) else database
    return PlainfeatError(f"{shown} is a database. Name its table of rows in its place, and add --database {shown}.")


def _no_time_error(data: Path, more: str = "") -> PlainfeatError:
    return PlainfeatError(f"To make rows from {data.name}, say when to predict, as in --at 2024-03-01.{more}")
