"""Finds and opens a command's inputs: the rows and tables for a saved file, or the project for a search."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import polars as pl
import typer

import plainfeat as pf
from plainfeat.cli import flags
from plainfeat.cli.flags import Text, Texts, check_table_names, flag, is_project, parse_columns, parse_tables
from plainfeat.cli.terminal import UNTIL_EXIT
from plainfeat.definitions.builders.histories import History
from plainfeat.engine.prepare.sources import ROWS
from plainfeat.engine.snapshots import AT
from plainfeat.engine.times.clock import zone_of
from plainfeat.errors import PlainfeatError
from plainfeat.tables.connections.addresses import is_address, is_database, without_password
from plainfeat.tables.formats.databases import opened, resolve_rows
from plainfeat.tables.formats.files import table_name
from plainfeat.tables.parsing.times import is_all_midnight
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table

if TYPE_CHECKING:
    from plainfeat.api.predictor import Predictor


@dataclass(frozen=True)
class SavedInputs:
    """A loaded model or feature file, and the data to apply it to.

    - `rows`: the prediction rows, or None if they are to be generated from the event log for the time `at`.
    - `files`: every file that is read, with the saved file first. No output may overwrite these files.
    """

    saved: "pf.Model | pf.FoundFeatures | pf.Encoder | pf.FeatureSet"
    rows: object
    at: str | None
    tables: Mapping[str, object]
    files: tuple[Path, ...]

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
    def predictor(self) -> "Predictor":
        from plainfeat.api.model import predictor_of

        return predictor_of(self.model)

    @property
    def fitted(self) -> "pf.Model | pf.FoundFeatures":
        """The saved model, or else the saved features that were found for the user's own tree-based model."""
        return self.saved if isinstance(self.saved, pf.FoundFeatures) else self.model

    @property
    def features(self) -> pf.FeatureSet:
        return self.saved if isinstance(self.saved, pf.FeatureSet) else self.saved.features

    def open(self, check: bool = False) -> tuple[Table, dict[str, object]]:
        """Open the prediction rows and the other tables, with the same column types as in training.

        If the rows are generated from an event log and `check` is True, raise an error if the log ends too early.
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


def scoring_inputs(
    model: flags.ModelArgument,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="The rows; with --at, the log; or a project file that names them.")
    ],
    table: flags.TableFlags = None,
    database: flags.DatabaseFlag = None,
    at: flags.AtFlag = None,
    coverage: flags.CoverageFlags = None,
) -> SavedInputs:
    """Return the inputs of a command that applies a saved model, or saved features, to new rows."""
    inputs = _find_inputs(model, data, parse_tables(table), database, at, is_for_training=False)
    return replace(inputs, saved=inputs.fitted.with_coverage(flags.parse_coverage(coverage))) if coverage else inputs


def training_inputs(
    model: flags.ModelArgument,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="What the model was found from: rows, log or project.")],
    table: flags.TableFlags = None,
    database: flags.DatabaseFlag = None,
) -> SavedInputs:
    """Return the inputs of a command that repeats the feature search on a saved model's training data."""
    return _find_inputs(model, data, parse_tables(table), database, None, is_for_training=True)


def _find_inputs(
    file: Path, data: Path, tables: Mapping[str, Path], database: str | None, at: str | None, *, is_for_training: bool
) -> SavedInputs:
    saved = pf.load(file)
    population = getattr(getattr(saved, "question", saved), "population", None)
    makes_rows = population is not None if is_for_training else at is not None
    if makes_rows and population is None:
        raise PlainfeatError(
            "--at is for a model found from a log. This one was fitted on rows that you supplied, so it needs "
            "such rows. Leave --at out."
        )
    rows = None if makes_rows else data
    tables_in_data: Mapping[str, Path] = {}
    if is_project(data):
        project = pf.load_project(data)
        tables_in_data, database = project.tables, database or project.database
        rows = None if makes_rows or isinstance(project.rows, History) else project.rows
        if rows is None and not makes_rows:
            raise _no_time_error(data)
    elif database is None and is_database(data):
        if not makes_rows:
            raise _no_time_error(data) if population else _no_table_named_error(str(data))
        database = str(data)
    elif population is not None and database is None:
        log = population.table.stored.name
        if not makes_rows and log not in tables:
            raise _no_time_error(data, f" If it holds rows, pass the log as --table {log}=FILE.")
        if makes_rows and log in tables:
            raise PlainfeatError(f'{data.name} stands for the table "{log}". Leave out --table {log}=.')
        tables_in_data = {log: data} if makes_rows else {}
    files, stored = {**tables_in_data, **tables}, UNTIL_EXIT.enter_context(opened(database))
    features = saved if isinstance(saved, pf.FeatureSet) else saved.features
    known = [*tables_in_data, *stored, *features.table_names, *(name for name in features.readings if name != ROWS)]
    # If every table comes from --table, an unknown table name is accepted, unless it looks like a misspelling. A wrong
    # name leaves a needed table missing, so it still raises an error later.
    check_table_names(tables, known, may_be_new=is_for_training or not (tables_in_data or stored))
    found = {**stored, **files}
    read = [rows, None if database is None or is_address(database) else Path(database), *files.values()]
    return SavedInputs(saved, resolve_rows(rows, found), at, found, (file, data, *filter(None, read)))


def open_rows(rows: object, frozen: Mapping[str, Reading]) -> Table:
    """Open the prediction rows, which are either a file or a data frame generated from an event log."""
    return Table.open(with_plain_dates(rows, AT) if isinstance(rows, pl.DataFrame) else rows, "rows", frozen=frozen)


def with_plain_dates(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """Convert the column `name` to dates, if all its times are midnight and have no time zone."""
    times = rows[name]
    are_dates = times.dtype.is_temporal() and zone_of(times) is None and is_all_midnight(times)
    return rows.with_columns(times.dt.date()) if are_dates else rows


def _no_table_named_error(database: str) -> PlainfeatError:
    shown = without_password(database) if is_address(database) else database
    return PlainfeatError(f"{shown} is a database. Name its table of rows in its place, and add --database {shown}.")


def _no_time_error(data: Path, more: str = "") -> PlainfeatError:
    return PlainfeatError(f"To make rows from {data.name}, say when to predict, as in --at 2024-03-01.{more}")


@flags.with_flags_of(flags.search_options)
def project_from_flags(
    options: dict[str, Any],
    given: Annotated[str, typer.Argument(metavar="DATA", help="The rows, a log, a database, or a project file.")],
    target: flags.TargetFlag = None,
    table: flags.TableFlags = None,
    database: flags.DatabaseFlag = None,
    column: flags.ColumnFlags = None,
    series: Annotated[bool, flag("--series", None, "The log is one series, with no entity.")] = False,
    observed_until: Annotated[Text, flag("--observed-until", "TIME", "For a log: when its records end.")] = None,
    plan: Annotated[
        Texts, flag("--plan", "NAME=FILE", "For a log: a table known ahead, with the same entity and time. Repeatable.")
    ] = None,
) -> tuple["pf.Project", Path]:
    """Return the `Project` that the command-line flags describe, and the file or table given as DATA."""
    tables = parse_tables(table)
    is_whole_database = database is None and is_database(given)
    database = given if is_whole_database else database
    with opened(database) as stored:
        data = Path(_table_with_target(stored, target, given) if is_whole_database else given)
    check_table_names(tables, stored, may_be_new=True)
    if is_project(data):
        project = with_table_flags(pf.load_project(data), tables, database, may_be_new=True)
        if "time" in options and isinstance(project.rows, History):
            raise PlainfeatError(f"{data.name} declares its log's time. Change it there, and leave out --time.")
        project = replace(project, columns=parse_columns(column, project.columns))
    elif series or _is_a_log(data, target, options, [*tables, *stored]):
        entity, time, unit = options.pop("entity", None), options.pop("time", None), options.get("time_unit")
        if time is None or bool(entity) == series:
            raise PlainfeatError(
                f"To read {data.name} as a log, name its columns: --entity for whose record it is (or --series if "
                "it is one series), and --time for when it happened."
            )
        name, columns = str(data) if str(data) in stored else table_name(data), parse_columns(column, {})
        if name in tables:
            raise PlainfeatError(f'The log is called "{name}", after its file. Give the --table another name.')
        plans = parse_tables(plan)
        if repeated := plans.keys() & {name, *tables}:
            raise PlainfeatError(f'Two tables are called "{min(repeated)}". Give the --plan another name.')
        parse_time = flags.number_or_text if unit else pf.timestamp
        end = parse_time(observed_until) if observed_until else None
        log = pf.Events(name, entity, time, columns=columns, time_unit=unit, observed_until=end)
        schema = (log, *(pf.Events(each, entity, time, time_unit=unit, scheduled=True) for each in plans))
        log_file = {} if str(data) in stored else {name: data}
        project = pf.Project(log, {**log_file, **tables, **plans}, schema, columns, database=database)
        return project.with_options(target=target, **options), data
    else:
        project = pf.Project(data, tables, columns=parse_columns(column, {}), database=database)
    if observed_until is not None or plan:
        unused = "--plan" if observed_until is None else "--observed-until"
        raise PlainfeatError(f"{unused} is for a log. For any other table, declare it in a project file.")
    return project.with_options(target=target, **options), data


def with_table_flags(
    project: "pf.Project", tables: Mapping[str, Path], database: Text, *, may_be_new: bool
) -> "pf.Project":
    """Return a copy of the project in which --table and --database override the project's own settings."""
    project = replace(project, database=database or project.database)
    with project.opened() as known:
        needed = () if may_be_new else project.feature_set.table_names
        check_table_names(tables, [*known, *needed], may_be_new=may_be_new)
    return replace(project, tables={**project.tables, **tables})


def _is_a_log(data: Path, target: Text, options: Mapping[str, Any], other_tables: list[str]) -> bool:
    """Return whether the flags describe `data` as an event log, from which training rows must be generated."""
    if options.get("every") or options.get("where"):
        return True
    if not target:
        return "entity" in options and "time" in options and not other_tables
    reads_another = any(_looks_ahead_in(name, target) for name in other_tables if name != str(data))
    return bool(re.search(r"\bnext\s*\(", target)) and not reads_another


def _table_with_target(tables: Mapping[str, object], target: Text, database: str) -> str:
    """Return the name of the only database table that has the target column, or that the target formula reads."""
    names = [
        name
        for name, table in tables.items()
        if target and (Table.open(table, name).has(target) or _looks_ahead_in(name, target))
    ]
    # A table in the database's default schema (its name has no dot) is preferred to tables in other schemas.
    names = [name for name in names if "." not in name] or names
    if len(names) != 1:
        raise _no_table_named_error(database)
    return names[0]


def _looks_ahead_in(table: str, target: str) -> bool:
    """Return whether the target's text has `table.next(...)` or `table.where(...)`."""
    return bool(re.search(rf"(?<!\w){re.escape(table)}\W*\.\s*(next|where)\b", target))
