"""`plainfeat sql`."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

import plainfeat as pf
from plainfeat.cli.flags import IntervalFlag, is_project
from plainfeat.cli.outputs import check_writable
from plainfeat.cli.terminal import say
from plainfeat.errors import PlainfeatError
from plainfeat.tables.formats.writing import write_atomically


def sql(
    source: Annotated[Path, typer.Argument(metavar="FEATURES", help="A model.json, or a project file.")],
    dialect: Annotated[str, typer.Option(metavar="NAME", help="duckdb, postgres or spark.")] = "duckdb",
    rows: Annotated[str, typer.Option(metavar="TABLE", help="The table of rows in the database.")] = "rows",
    row_id: Annotated[str, typer.Option(metavar="COL", help="The rows' column that the result keeps.")] = "id",
    zone: Annotated[
        str | None, typer.Option(metavar="NAME", help="The zone of zoned times, if not the fit's or the session's.")
    ] = None,
    features_only: Annotated[
        bool, typer.Option("--features-only", help="For a model: its features' values, not its predictions.")
    ] = False,
    interval: IntervalFlag = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it here, not to standard output.")
    ] = None,
) -> None:
    """Write a model, or a project's features, as one SELECT."""
    saved, inputs = _open(source)
    if output is not None:
        check_writable(output, inputs)
    exported = saved.features if isinstance(saved, pf.Model) and features_only else saved
    if interval is None:
        text = exported.to_sql(dialect, rows, row_id, zone=zone)
    elif isinstance(exported, pf.Model):
        text = exported.to_sql(dialect, rows, row_id, zone=zone, coverage=interval)
    else:
        raise PlainfeatError("--interval is for a model's predictions, and this writes only features.")
    if output is not None:
        write_atomically(output, lambda target: target.write_bytes(text.encode()))
        say(f"Wrote {output}")
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A category that lost a letter on its way out would never match.
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    sys.stdout.write(text)


def _open(source: Path) -> tuple["pf.Model | pf.FoundFeatures | pf.FeatureSet", list[Path]]:
    """What the file defines, and the files that must not be written over."""
    if not is_project(source):
        saved = pf.load(source)
        return saved if isinstance(saved, pf.Model | pf.FoundFeatures | pf.FeatureSet) else saved.features, [source]
    project = pf.load_project(source)
    if not project.features:
        raise PlainfeatError(f"{source.name} has no features to write as SQL. Write some under [features].")
    return project.feature_set, [source, *project.files]
