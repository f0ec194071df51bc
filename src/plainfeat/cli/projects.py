"""Makes a `Project` from the arguments of `discover` and `features`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import plainfeat as pf
from plainfeat.cli import flags
from plainfeat.cli.flags import Text, Texts, check_table_names, flag, is_project, parse_columns, parse_tables
from plainfeat.cli.inputs import no_table_named_error
from plainfeat.definitions.builders.histories import History
from plainfeat.errors import PlainfeatError
from plainfeat.tables.connections.addresses import is_database
from plainfeat.tables.formats.databases import opened
from plainfeat.tables.formats.files import table_name
from plainfeat.tables.table import Table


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
    """Return the project, and the file or table that DATA stands for."""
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
    """Return the project with the tables of --table and --database in place of its own."""
    project = replace(project, database=database or project.database)
    with project.opened() as known:
        needed = () if may_be_new else project.feature_set.table_names
        check_table_names(tables, [*known, *needed], may_be_new=may_be_new)
    return replace(project, tables={**project.tables, **tables})


def _is_a_log(data: Path, target: Text, options: Mapping[str, Any], other_tables: list[str]) -> bool:
    """Return whether the flags describe DATA as a log to make rows from, and not as the rows themselves."""
    if options.get("every") or options.get("where"):
        return True
    if not target:
        return "entity" in options and "time" in options and not other_tables
    reads_another = any(_looks_ahead_in(name, target) for name in other_tables if name != str(data))
    return bool(re.search(r"\bnext\s*\(", target)) and not reads_another


def _table_with_target(tables: Mapping[str, object], target: Text, database: str) -> str:
    """Return the name of the database's one table that has the target's column, or that its formula reads."""
    names = [
        name
        for name, table in tables.items()
        if target and (Table.open(table, name).has(target) or _looks_ahead_in(name, target))
    ]
    # A table of the default schema is preferred to the tables of other schemas.
    names = [name for name in names if "." not in name] or names
    if len(names) != 1:
        raise no_table_named_error(database)
    return names[0]


def _looks_ahead_in(table: str, target: str) -> bool:
    """Return whether the target's text has `table.next(...)` or `table.where(...)`."""
    return bool(re.search(rf"(?<!\w){re.escape(table)}\W*\.\s*(next|where)\b", target))
