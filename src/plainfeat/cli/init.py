"""`plainfeat init`."""

from pathlib import Path
from typing import Annotated

import typer

from plainfeat.api.progress import progress_bar
from plainfeat.cli.flags import ColumnFlags, DatabaseFlag, EntityFlags, TargetFlag, TimeFlag, declared_by, is_project
from plainfeat.cli.outputs import check_writable
from plainfeat.cli.terminal import say, say_command, say_wrapped
from plainfeat.errors import PlainfeatError
from plainfeat.tables.connections.addresses import is_database


def init(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE...", help="Your tables, with the rows or the log first, or a database."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The project file to write. It must be new.")
    ] = Path("plainfeat.toml"),
    target: TargetFlag = None,
    time: TimeFlag = None,
    entity: EntityFlags = None,
    column: ColumnFlags = None,
    database: DatabaseFlag = None,
) -> None:
    """Draft a project file from your files."""
    from plainfeat.storage.project_draft import Hints, write_draft

    if not is_project(output):
        raise PlainfeatError(f"A project file's name ends in .toml, as in {output / 'plainfeat.toml'}; got {output}.")
    check_writable(output)
    if database is None:
        database = next((file for file in files or () if is_database(file)), None)
    if not (files or database):
        raise PlainfeatError("Name the files that hold your tables, or give --database.")
    paths = [Path(file) for file in files or () if file != database]
    hints = Hints(target, tuple(entity or ()), time, declared_by(column, {}))
    with progress_bar("Reading the files"):
        choices = write_draft(output, paths, hints, database)
    say(f"Wrote {output}")
    if choices:
        say("\nThese are yours to choose. Each is marked CHOOSE in the file:")
    for table, words in choices:
        say_wrapped(words if table is None else f"{table}: {words}", first="  - ")
    say("\nThen run:")
    say_command("compute", output, "-o", "features.csv")
    say_command("discover", output, "-o", "out")
