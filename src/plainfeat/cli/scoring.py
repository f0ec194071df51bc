"""The commands that apply features or a model to rows: `predict`, `forecast`, `explain`, `compute` and `sql`."""

import io
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer

import plainfeat as pf
from plainfeat.api.feature_set import ONE_CALL_BYTES, FeatureSet
from plainfeat.api.progress import progress_bar
from plainfeat.api.results import Results
from plainfeat.cli import flags
from plainfeat.cli.flags import CheckFlag, FileFlag, Text, flag, is_project, with_flags_of
from plainfeat.cli.inputs import SavedInputs, open_rows, scoring_inputs, with_plain_dates, with_table_flags
from plainfeat.cli.outputs import check_table_output, check_writable, new_columns, say_written, write_table
from plainfeat.cli.terminal import UNTIL_EXIT, say
from plainfeat.definitions.nodes import Col
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError
from plainfeat.tables.formats.databases import resolve_rows
from plainfeat.tables.formats.writing import write_atomically
from plainfeat.thresholds import MOST_NAMED

SourceArgument = Annotated[
    Path, typer.Argument(metavar="FEATURES", help="A project file, a model.json or a features.json.")
]


@with_flags_of(scoring_inputs)
def predict(
    inputs: SavedInputs,
    output: FileFlag,
    check: CheckFlag = True,
    top: Annotated[int | None, flag("--top", "N", "Only the N highest predictions, with reasons.", min=1)] = None,
    of_class: flags.ClassFlag = None,
    interval: flags.IntervalFlag = None,
) -> None:
    """Write the input rows, with a prediction for each. A classifier also adds each class's probability."""

    def predictions(part: Batch) -> pl.DataFrame:
        return new_columns(part.rows, predictor.predictions_for(part, interval))

    check_table_output(output, inputs.files)
    with progress_bar("Predicting"):
        batch, predictor = inputs.features.batch(*inputs.open(check)), inputs.predictor
        if interval is not None:
            # This raises an error early, before the slow scoring, if the model has no prediction intervals.
            predictor.intervals_for(interval)
        if top is None:
            write_table(predictor.results(batch, predictions, check), output)
        else:
            highest = np.argsort(-predictor.ranked_by(predictor.expected(batch, check), of_class), kind="stable")[:top]
            batch = inputs.features.batch(batch.rows.take(highest), batch.database)
            ranks = pl.DataFrame({"rank": np.arange(1, batch.rows.height + 1)})
            reasons = predictor.reasons_for(batch, MOST_NAMED, of_class if inputs.model.task == "multiclass" else None)
            added = new_columns(batch.rows, ranks, predictions(batch), reasons)
            write_table(pl.DataFrame({**batch.rows.as_given().to_dict(), **added.to_dict()}), output)
    say_written(batch.rows.height, output)


def forecast(
    model: flags.ModelArgument,
    data: Annotated[Path, typer.Argument(metavar="LOG", help="The log, its database, or a project file.")],
    output: FileFlag,
    at: Annotated[str, flag("--at", "TIME", "When the forecast begins, as in 2024-03-01.")],
    table: flags.TableFlags = None,
    database: flags.DatabaseFlag = None,
    coverage: flags.CoverageFlags = None,
    check: CheckFlag = True,
    interval: Annotated[
        float, flag("--interval", "SHARE", "The share of outcomes between low and high, or 0 for neither.")
    ] = 0.8,
    report: Annotated[Path | None, flag("--report", "FILE", "Also write the report, with a few series drawn.")] = None,
) -> None:
    """Write a forecast for each entity and each future period, as far ahead as the model predicts."""
    from plainfeat.api.forecasting import START, Forecast
    from plainfeat.report.page.pages import write_model_page

    inputs = scoring_inputs(model, data, table, database, at, coverage)
    check_table_output(output, inputs.files)
    if report is not None:
        check_writable(report, [*inputs.files, output])
    with progress_bar("Forecasting"):
        made = Forecast(inputs.predictor, inputs.open_tables(), at, interval or None, check)
        if report is not None:
            write_model_page(report, inputs.predictor.summary, None, made.charts())
        write_table(with_plain_dates(made.frame, START), output)
    say_written(made.frame.height, output)
    if report is not None:
        say(f"Wrote {report}")


@with_flags_of(scoring_inputs)
def explain(
    inputs: SavedInputs,
    output: FileFlag,
    check: CheckFlag = True,
    top: Annotated[int, flag("--top", "N", "How many reasons to give for each row.", min=1)] = MOST_NAMED,
) -> None:
    """Write each row's prediction and the main reasons for it.

    Further columns give the model's baseline and each feature's contribution. These add up to the model's raw output,
    such as the log-odds of a yes/no target.
    """

    def explanations(part: Batch) -> pl.DataFrame:
        return new_columns(
            part.rows, predictor.predictions_for(part), predictor.reasons_for(part, top), predictor.effects_for(part)
        )

    check_table_output(output, inputs.files)
    with progress_bar("Explaining"):
        batch, predictor = inputs.features.batch(*inputs.open(check)), inputs.predictor
        write_table(predictor.results(batch, explanations, check), output)
    say_written(batch.rows.height, output)


def compute(
    source: SourceArgument,
    output: flags.FileFlag,
    data: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help="As for predict. A project has its own rows by default.")
    ] = None,
    table: flags.TableFlags = None,
    database: flags.DatabaseFlag = None,
    at: flags.AtFlag = None,
    coverage: flags.CoverageFlags = None,
    features_only: Annotated[bool, flag("--features-only", None, "Leave out the rows' own columns.")] = False,
    matrix: Annotated[bool, flag("--matrix", None, "For a saved file: write only its matrix.")] = False,
) -> None:
    """Compute the features of a project file or a saved model, and write their values to a file."""
    saved: pf.Model | pf.FoundFeatures | pf.Encoder | FeatureSet
    tables: Mapping[str, object]
    with progress_bar("Computing"):
        if is_project(source):
            project = _project_with_features(source, "compute")
            if data is not None and at is not None:
                raise PlainfeatError("With a project file, DATA is the rows and --at makes them. Give only one.")
            project = with_table_flags(project, flags.parse_tables(table), database, may_be_new=False)
            check_table_output(output, [source, *project.files, *([data] if data else [])])
            saved = features = project.feature_set
            tables = UNTIL_EXIT.enter_context(project.opened())
            rows = open_rows(resolve_rows(data, tables) if data else project.rows_in(tables, at), {})
        elif data is None:
            raise PlainfeatError("compute takes a project file that ends in .toml, or a model.json and then the rows.")
        else:
            inputs = scoring_inputs(source, data, table, database, at, coverage)
            check_table_output(output, inputs.files)
            saved, features, (rows, tables) = inputs.saved, inputs.features, inputs.open()
        batch = features.batch(rows, tables, memory_bytes=ONE_CALL_BYTES)
        values = features.frame_for if features_only else partial(_values_beside_rows, features)
        results = _matrix(saved, batch) if matrix else Results.of(features, batch, values)
        write_table(results, output, beside_rows=not (features_only or matrix))
    say_written(rows.height, output)


def sql(
    source: SourceArgument,
    dialect: Annotated[str, flag("--dialect", "NAME", "duckdb, postgres or spark.")] = "duckdb",
    rows: Annotated[str, flag("--rows", "TABLE", "The table of rows in the database.")] = "rows",
    row_id: Annotated[str, flag("--row-id", "COL", "The rows' column that the result keeps.")] = "id",
    zone: Annotated[Text, flag("--zone", "NAME", "The zone of zoned times, if not the fit's or the session's.")] = None,
    features_only: Annotated[
        bool, flag("--features-only", None, "For a model: its features' values, not its predictions.")
    ] = False,
    interval: flags.IntervalFlag = None,
    output: Annotated[Path | None, flag("--output -o", "FILE", "Write it here, not to standard output.")] = None,
) -> None:
    """Write a model, or a project's features, as one SQL query."""
    project = _project_with_features(source, "write as SQL") if is_project(source) else None
    exported = project.feature_set if project else pf.load(source)
    if output is not None:
        check_writable(output, [source, *(project.files if project else ())])
    if isinstance(exported, pf.Encoder) or (isinstance(exported, pf.Model) and features_only):
        exported = exported.features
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
        # UTF-8 is forced. With another encoding, a character in a category name might be written as an escape code, and
        # the SQL query would then never match that category.
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    sys.stdout.write(text)


def _project_with_features(path: Path, purpose: str) -> "pf.Project":
    project = pf.load_project(path)
    if not project.features:
        raise PlainfeatError(f"{path.name} has no features to {purpose}. Write some under [features].")
    return project


def _matrix(saved: "pf.Model | pf.FoundFeatures | pf.Encoder | FeatureSet", batch: Batch) -> Results:
    from plainfeat.api.model import predictor_of

    if isinstance(saved, FeatureSet):
        raise PlainfeatError("--matrix needs the encodings of a model.json. Run discover first.")
    if isinstance(saved, pf.Encoder):
        return Results.of(saved.features, batch, saved.matrix)
    predictor = predictor_of(saved)
    return predictor.results(batch, predictor.matrix_for, check=isinstance(saved, pf.FoundFeatures))


def _values_beside_rows(features: FeatureSet, batch: Batch) -> pl.DataFrame:
    """Return the features' values. Skip any feature that only copies an input column with the same name."""
    added = features.frame_for(batch).to_dict()
    for name in added.keys() & set(batch.rows.names):
        node = features[name].node
        if isinstance(node, Col) and node.name == name and not (node.declared.codes or node.declared.known):
            del added[name]
    return new_columns(batch.rows, pl.DataFrame(added), advice="Rename one of the two, or use --features-only.")
