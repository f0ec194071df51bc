"""`plainfeat discover`."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import plainfeat as pf
from plainfeat.api.progress import progress_bar
from plainfeat.cli.flags import (
    ColumnFlags,
    DatabaseFlag,
    EntityFlags,
    FolderFlag,
    TableFlags,
    TargetFlag,
    TimeFlag,
    check_table_names,
    declared_by,
    directions,
    is_project,
    named_files,
    number_or_text,
)
from plainfeat.cli.inputs import no_table_named_error
from plainfeat.cli.outputs import ModelFolder, TableFile, name_beside
from plainfeat.cli.terminal import say, say_wrapped
from plainfeat.cli.warm_up import compiling_ahead
from plainfeat.definitions.builders.feature import timestamp
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import Events
from plainfeat.definitions.columns import Column
from plainfeat.definitions.wording.words import listed
from plainfeat.errors import PlainfeatError
from plainfeat.tables.connections.addresses import is_database
from plainfeat.tables.formats.databases import opened
from plainfeat.tables.formats.files import table_name
from plainfeat.tables.table import Table

Text = str | None
Texts = list[str] | None


def _flag(metavar: str, words: str) -> Any:
    return typer.Option(metavar=metavar, help=words)


DISCOVER_HELP = """Find readable features, and fit a model to them.

\b
plainfeat discover ROWS --target COL [--time COL] [--table NAME=FILE ...]
plainfeat discover LOG --entity COL --time COL --target 'next("1mo").count()'
plainfeat discover shop.sqlite --target COL
plainfeat discover plainfeat.toml

Writes model.json and report.html. Flags take the place of a project file's options.
With no target, it keeps the features that carry the data's structure, for clustering.
"""
FEATURES_HELP = """Find up to 50 readable features for your own boosted trees.

It takes what discover takes. Writes features.json, report.html, and training.parquet: a matrix that is safe to train
on, with its target. For new rows, use plainfeat compute features.json ROWS --matrix.
"""


def search(
    context: typer.Context,
    given: Annotated[str, typer.Argument(metavar="DATA", help="The rows, a log, a database, or a project file.")],
    output: FolderFlag = Path("out"),
    target: TargetFlag = None,
    time: TimeFlag = None,
    entity: EntityFlags = None,
    table: TableFlags = None,
    database: DatabaseFlag = None,
    every: Annotated[Text, _flag("PERIOD", "For a log: how often to predict, such as month, week or 14d.")] = None,
    where: Annotated[Text, _flag("TEXT", """For a log: who is eligible, as in 'last("90d").count() > 0'.""")] = None,
    population: Annotated[Text, _flag("NAME", "For a log: the table that lists everyone to predict for.")] = None,
    plan: Annotated[
        Texts, _flag("NAME=FILE", "For a log: a table that is known ahead, with the same entity and time. Repeatable.")
    ] = None,
    horizon: Annotated[Text, _flag("LENGTH", "How far past the prediction time a target column looks.")] = None,
    max_features: Annotated[
        int | None, _flag("N", "The most features to keep.  [default: 12, or 50 for trees]")
    ] = None,
    include: Annotated[Texts, _flag("FEATURE", "A column or formula that goes in first. Repeatable.")] = None,
    candidate: Annotated[Texts, _flag("FEATURE", "Choose only among these columns or formulas. Repeatable.")] = None,
    exclude: Annotated[
        Texts, _flag("NAME", "A column, table.column or table that no feature reads. Repeatable.")
    ] = None,
    protected: Annotated[
        Texts, _flag("COL", "A column that no feature reads, and whose groups are compared. Repeatable.")
    ] = None,
    column: ColumnFlags = None,
    task: Annotated[Text, _flag("NAME", "regression, binary or multiclass. Otherwise the target tells.")] = None,
    positive: Annotated[Text, _flag("CLASS", "Of two classes, the one that chances and points are about.")] = None,
    metric: Annotated[Text, _flag("NAME", "The score that leads the results.")] = None,
    weight: Annotated[Text, _flag("COL", "How much each row counts.")] = None,
    exposure: Annotated[Text, _flag("COL", "What the target is in proportion to, such as years insured.")] = None,
    time_unit: Annotated[Text, _flag("NOUN", "What --time counts, such as cycle, where it is a number.")] = None,
    series: Annotated[bool, typer.Option("--series", help="The log is one series, with no entity.")] = False,
    observed_until: Annotated[Text, _flag("TIME", "For a log: the time up to which it is whole.")] = None,
    holidays: Annotated[
        Text, _flag("PLACE", "Also try the public holidays of a country, such as US or GB-SCT.")
    ] = None,
    test: Annotated[
        Text, _flag("PART", "Rows kept fresh: a share, a time, or a yes/no column.  [default: 0.2]")
    ] = None,
    split: Annotated[Text, _flag("WAY", "time or random. Otherwise the data tells.")] = None,
    label_delay: Annotated[Text, _flag("LENGTH", "How long after its horizon a label is settled.")] = None,
    monotone: Annotated[Texts, _flag("NAME=WAY", "An effect may only rise (1) or only fall (-1). Repeatable.")] = None,
    refit: Annotated[
        bool | None,
        typer.Option("--refit/--no-refit", help="Fit the effects again on all rows at the end.  [default: refit]"),
    ] = None,
    check: Annotated[
        bool | None,
        typer.Option("--check/--no-check", help="Look for stray dates, outages and doubled loads.  [default: check]"),
    ] = None,
    seed: Annotated[int | None, _flag("N", "Fixes the random choices.  [default: 0]")] = None,
    meaning: Annotated[
        bool, typer.Option("--meaning", help="Also try how close in meaning text columns are. Downloads a model.")
    ] = False,
    phrase: Annotated[Texts, _flag("TEXT", "As --meaning, and each text's closeness to this too. Repeatable.")] = None,
    text_model: Annotated[Text, _flag("NAME", "For those two: a model on the hub, or a folder.")] = None,
) -> None:
    """`discover` and `features` take the same flags, and differ only in what judges the candidates."""
    tables = named_files(table)
    is_whole_database = database is None and is_database(given)
    database = given if is_whole_database else database
    with opened(database) as stored:
        data = Path(_table_asked_about(stored, target, given) if is_whole_database else given)
    check_table_names(tables, stored, may_be_new=True)
    others = [*tables, *stored]
    if is_project(data):
        project = pf.load_project(data)
        database = database or project.database
        with replace(project, database=database).opened() as known:
            check_table_names(tables, known, may_be_new=True)
        if time is not None and isinstance(project.rows, History):
            raise PlainfeatError(f"{data.name} declares its log's time. Change it there, and leave out --time.")
        project = replace(project, tables={**project.tables, **tables}, columns=declared_by(column, project.columns))
    elif (
        series
        or every
        or where
        or (_looks_ahead_in(data, target, others) if target else entity and time and not others)
    ):
        if time is None or bool(entity) == series:
            raise PlainfeatError(
                f"To read {data.name} as a log, name its columns: --entity for whose record it is (or --series if "
                "it is one series), and --time for when it happened."
            )
        name = str(data) if str(data) in stored else table_name(data)
        project = _from_log(name, data, entity, time, tables, declared_by(column, {}), time_unit, observed_until)
        plans = named_files(plan)
        time = entity = observed_until = plan = None
        if database is not None and str(data) in others:
            project = replace(project, tables=tables)
        project = _with_plans(project, plans)
    else:
        project = pf.Project(data, tables, columns=declared_by(column, {}))
    for flag, value in {"--observed-until": observed_until, "--plan": plan or None}.items():
        if value is not None:
            raise PlainfeatError(f"{flag} is for a log. For any other table, declare it in a project file.")
    project = replace(project, database=database).with_options(
        target=target,
        time=time,
        entity=entity or None,
        every=every,
        where=where,
        population=population,
        horizon=horizon,
        max_features=max_features,
        include=include or None,
        candidates=candidate or None,
        exclude=exclude or None,
        protected=protected or None,
        task=task,
        positive=positive,
        metric=metric,
        weight=weight,
        exposure=exposure,
        time_unit=time_unit,
        holidays=holidays,
        test=None if test is None else number_or_text(test),
        split=split,
        label_delay=label_delay,
        monotone=directions(monotone) or None,
        refit=refit,
        check=check,
        seed=seed,
        meaning=phrase or meaning or None,
        text_model=text_model,
    )
    if context.command.name == "features":
        _write_features(project, output, [data, *project.files])
        return
    folder = ModelFolder.checked(output, [data, *project.files])
    with compiling_ahead(), progress_bar("Reading the files") as progress:
        model = project.discover(progress)
    folder.write(model)
    is_rows_alone = not (project.tables or database or is_project(data))
    if is_rows_alone and isinstance(model, pf.Model) and model.question.entity and model.features.time:
        say()
        say_wrapped(
            f"The file was read as rows. Add --table {shlex.quote(f'earlier={data}')} to also try windows over its "
            """past, or use a target such as 'next("1mo").count()' to read it as a log."""
        )


def _write_features(project: "pf.Project", output: Path, inputs: list[Path]) -> None:
    folder = ModelFolder.checked(output, inputs, "features.json")
    training = TableFile.checked(output / "training.parquet", inputs)
    with compiling_ahead(), progress_bar("Reading the files") as progress:
        found = project.find_features(progress)
    matrix, columns = found.training_matrix, [found.training_target]
    if found.question.exposure or found.training_weight.drop_nulls().round(12).n_unique() > 1:
        columns.append(found.training_weight)
    for column in columns:
        matrix = matrix.with_columns(column.alias(name_beside(column.name, matrix.columns)))
    training.write_frame(matrix)
    folder.write(found)
    say(
        f"Wrote {matrix.height:,} rows to {training.path}. It ends with {listed(matrix.columns[len(found.columns) :])}."
    )


def _table_asked_about(tables: Mapping[str, object], target: Text, database: str) -> str:
    """The one table that holds the target's column, or that its formula reads."""
    holders = [
        name
        for name, table in tables.items()
        if target and (Table.open(table, name).has(target) or _names_the_log(name, target))
    ]
    # One in the default schema goes before those of other schemas.
    holders = [name for name in holders if "." not in name] or holders
    if len(holders) != 1:
        raise no_table_named_error(database)
    return holders[0]


def _looks_ahead_in(data: Path, target: str, others: Iterable[str]) -> bool:
    """Whether the target is a `next(...)` of DATA itself, which makes that a log."""
    names_another = any(_names_the_log(name, target) for name in others if name != str(data))
    return bool(re.search(r"\bnext\s*\(", target)) and not names_another


def _names_the_log(name: str, target: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}\W*\.\s*(next|where)\b", target))


def _with_plans(project: "pf.Project", plans: Mapping[str, Path]) -> "pf.Project":
    """Each has the log's key and time. One with other columns, or with a `known`, is declared in a project file."""
    log = project.schema[0].spec
    if repeated := plans.keys() & {log.name, *project.tables}:
        raise PlainfeatError(f'Two tables are called "{min(repeated)}". Give the --plan another name.')
    declared = (Events(name, log.key or None, log.time, time_unit=log.time_unit, scheduled=True) for name in plans)
    return replace(project, tables={**project.tables, **plans}, schema=(*project.schema, *declared))


def _from_log(
    name: str,
    file: Path,
    entity: Texts,
    time: str,
    tables: Mapping[str, Path],
    columns: Mapping[str, Column],
    time_unit: Text,
    observed_until: Text,
) -> "pf.Project":
    if name in tables:
        raise PlainfeatError(f'The log is called "{name}", after its file. Give the --table another name.')
    end = observed_until and (number_or_text(observed_until) if time_unit else timestamp(observed_until))
    log = Events(name, key=entity or None, time=time, columns=columns, time_unit=time_unit, observed_until=end)
    return pf.Project(log, {name: file, **tables}, (log,), columns)
