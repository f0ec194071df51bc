"""The commands that start, run or revise a search: `demo`, `init`, `discover`, `features`, `revise` and `why-not`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import plainfeat as pf
from plainfeat.api.demo.simulation import RULE, write_demo
from plainfeat.api.progress import progress_bar
from plainfeat.cli import flags
from plainfeat.cli.flags import FolderFlag, Texts, flag, is_project, with_flags_of
from plainfeat.cli.inputs import SavedInputs, project_from_flags, training_inputs
from plainfeat.cli.outputs import ModelFolder, check_table_output, check_writable, write_table
from plainfeat.cli.terminal import say, say_command, say_wrapped
from plainfeat.cli.warm_up import compiling_ahead
from plainfeat.definitions.builders.sources import declaration_of
from plainfeat.definitions.wording.words import listed
from plainfeat.errors import PlainfeatError
from plainfeat.tables.connections.addresses import is_database


def demo(
    output: FolderFlag = Path("demo"),
    seed: Annotated[int, flag("--seed", "N", "Another seed simulates other customers.", min=0)] = 0,
) -> None:
    """Find features and fit a model on simulated customer data, as a demonstration.

    The data and its project file are saved next to the model, so that you can change them and run again.
    """
    folder = ModelFolder(output, [])
    project_file = write_demo(output, seed)
    say_wrapped("Simulated data: customers with visits, plan changes, and refunds that are recorded late.")
    say()
    with compiling_ahead(), progress_bar("Reading the files") as progress:
        model = pf.load_project(project_file).discover(progress)
    folder.write(model, note="Simulated data")
    say("\nThe data and its project file are there too. Try:")
    say_command("explain", folder.model, project_file, "-o", output / "reasons.csv")
    say_command("discover", project_file, "--exclude", "plans", "-o", output / "without-plans")
    say()
    say_wrapped(f"The simulation's hidden rule, which the search was not told: {RULE}.")


def init(
    files: Annotated[
        Texts, typer.Argument(metavar="FILE...", help="Your tables, with the rows or the log first, or a database.")
    ] = None,
    output: Annotated[Path, flag("--output -o", "FILE", "The new project file.")] = Path("plainfeat.toml"),
    target: flags.TargetFlag = None,
    time: flags.TimeFlag = None,
    entity: flags.EntityFlags = None,
    column: flags.ColumnFlags = None,
    database: flags.DatabaseFlag = None,
) -> None:
    """Inspect your data files, and write a draft of a project file that describes your tables."""
    from plainfeat.storage.project_draft import Hints, write_draft

    if not is_project(output):
        raise PlainfeatError(f"A project file's name ends in .toml, as in {output / 'plainfeat.toml'}; got {output}.")
    check_writable(output)
    if database is None:
        database = next((file for file in files or () if is_database(file)), None)
    if not (files or database):
        raise PlainfeatError("Name the files that hold your tables, or give --database.")
    paths = [Path(file) for file in files or () if file != database]
    hints = Hints(target, tuple(entity or ()), time, flags.parse_columns(column, {}))
    with progress_bar("Reading the files"):
        choices = write_draft(output, paths, hints, database)
    say(f"Wrote {output}")
    if choices:
        say("\nThese are yours to choose. Each is marked CHOOSE in the file:")
    for table, words in choices:
        say_wrapped(words if table is None else f"{table}: {words}", prefix="  - ")
    say("\nThen run:")
    say_command("compute", output, "-o", "features.csv")
    say_command("discover", output, "-o", "out")


@with_flags_of(project_from_flags)
def discover(given: tuple["pf.Project", Path], output: FolderFlag = Path("out")) -> None:
    """Find readable features, and fit a model to them.

    \b
    plainfeat discover ROWS --target COL [--time COL] [--table NAME=FILE ...]
    plainfeat discover LOG --entity COL --time COL --target 'next("1mo").count()'
    plainfeat discover shop.sqlite --target COL
    plainfeat discover plainfeat.toml

    Writes model.json and report.html. Flags take the place of a project file's options.
    With no target, it keeps one feature from each group of correlated features, for clustering.
    """
    project, data = given
    folder = ModelFolder(output, [data, *project.files])
    with compiling_ahead(), progress_bar("Reading the files") as progress:
        model = project.discover(progress)
    folder.write(model)
    has_only_rows = not (project.tables or project.database or is_project(data))
    if has_only_rows and isinstance(model, pf.Model) and model.question.entity and model.features.time:
        say()
        say_wrapped(
            f"The file was read as rows. Add --table {shlex.quote(f'earlier={data}')} to also try windows over its "
            """past, or use a target such as 'next("1mo").count()' to read it as a log."""
        )


@with_flags_of(project_from_flags)
def features(given: tuple["pf.Project", Path], output: FolderFlag = Path("out")) -> None:
    """Find up to 50 readable features for your own gradient-boosted tree model.

    The arguments are the same as for the discover command. This writes features.json, report.html and training.parquet.
    The last file holds the feature matrix and the target, and is safe to train on. To compute the matrix for new rows,
    run: plainfeat compute features.json ROWS --matrix
    """
    project, data = given
    folder, training = ModelFolder(output, [data, *project.files], "features.json"), output / "training.parquet"
    check_table_output(training, [data, *project.files])
    with compiling_ahead(), progress_bar("Reading the files") as progress:
        found = project.find_features(progress)
    matrix, columns = found.training_matrix, [found.training_target]
    if found.question.exposure or found.training_weight.drop_nulls().round(12).n_unique() > 1:
        columns.append(found.training_weight)
    for column in columns:
        while column.name in matrix.columns:
            column = column.alias(f"{column.name}_")
        matrix = matrix.with_columns(column)
    write_table(matrix, training)
    folder.write(found)
    say(f"Wrote {matrix.height:,} rows to {training}. It ends with {listed(matrix.columns[len(found.columns) :])}.")


@with_flags_of(training_inputs)
def revise(
    inputs: SavedInputs,
    output: FolderFlag = Path("revised"),
    drop: Annotated[Texts, flag("--drop", "FEATURE", "The name or sentence of one to turn down. Repeatable.")] = None,
    add: Annotated[Texts, flag("--add", "FEATURE", "A column or formula to put in. Repeatable.")] = None,
) -> None:
    """Add features to a saved model, or remove features from it. Its other features are kept.

    The search looks for replacements for the removed features. This writes a new model.json and report.html.
    """
    folder = ModelFolder(output, inputs.files)
    tables = list(map(declaration_of, inputs.model.question.tables))
    added = [pf.read_feature(text, tables) if "(" in text else text for text in add or ()]
    with progress_bar("Reading the files") as progress:
        revised = inputs.model.revise(inputs.rows, inputs.tables, drop=drop, add=added, progress=progress)
    folder.write(revised)


def why_not(
    model: flags.ModelArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A column, table.column or table.")],
) -> None:
    """Explain why none of the model's features uses a given column or table."""
    for line in pf.load(model, pf.Model).why_not(name).splitlines():
        say_wrapped(line)
