"""`plainfeat revise` and `plainfeat why-not`."""

from pathlib import Path
from typing import Annotated

import typer

import plainfeat as pf
from plainfeat.api.progress import progress_bar
from plainfeat.cli.flags import DatabaseFlag, FolderFlag, TableFlags, named_files
from plainfeat.cli.inputs import Inputs
from plainfeat.cli.outputs import ModelFolder
from plainfeat.cli.scoring import ModelArgument
from plainfeat.cli.terminal import say_wrapped
from plainfeat.definitions.builders.sources import declaration_of


def revise(
    model: ModelArgument,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="What the model was found from: rows, log or project.")],
    output: FolderFlag = Path("revised"),
    drop: Annotated[
        list[str] | None, typer.Option(metavar="FEATURE", help="The name or sentence of one to turn down. Repeatable.")
    ] = None,
    add: Annotated[
        list[str] | None, typer.Option(metavar="FEATURE", help="A column or formula to put in. Repeatable.")
    ] = None,
    table: TableFlags = None,
    database: DatabaseFlag = None,
) -> None:
    """Turn features down or put them in, and keep the rest.

    The search fills any gap. Writes a new model.json and report.html.
    """
    inputs = Inputs.of_the_fit(model, data, named_files(table), database)
    folder = ModelFolder.checked(output, inputs.files)
    tables = list(map(declaration_of, inputs.model.question.tables))
    added = [pf.read_feature(text, tables) if "(" in text else text for text in add or ()]
    with progress_bar("Reading the files") as progress:
        revised = inputs.model.revise(inputs.rows, inputs.tables, drop=drop, add=added, progress=progress)
    folder.write(revised)


def why_not(
    model: ModelArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A column, table.column or table.")],
) -> None:
    """Say why a column or a table is in no feature."""
    for line in pf.load(model, pf.Model).why_not(name).splitlines():
        say_wrapped(line)
