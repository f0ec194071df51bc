"""`plainfeat predict`, `forecast`, `explain` and `gains`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer

import plainfeat as pf
from plainfeat.api.progress import progress_bar
from plainfeat.cli.flags import AtFlag, CoverageFlags, DatabaseFlag, FileFlag, IntervalFlag, TableFlags, named_files
from plainfeat.cli.inputs import Inputs, with_plain_dates
from plainfeat.cli.outputs import TableFile, as_additions, check_writable
from plainfeat.cli.terminal import say, say_frame
from plainfeat.engine.batch import Batch

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model.json.")]
DataArgument = Annotated[
    Path, typer.Argument(metavar="DATA", help="The rows; with --at, the log; or a project file that names them.")
]
CheckFlag = Annotated[
    bool,
    typer.Option("--check/--no-check", help="Refuse rows and tables that are plainly broken, or score them anyway."),
]
ClassFlag = Annotated[
    str | None, typer.Option("--class", metavar="CLASS", help="The class to rank by, where there are more than two.")
]
_REASONS = 3


def predict(
    model: ModelArgument,
    data: DataArgument,
    output: FileFlag,
    table: TableFlags = None,
    database: DatabaseFlag = None,
    at: AtFlag = None,
    coverage: CoverageFlags = None,
    check: CheckFlag = True,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only the N highest predictions, ranked, with reasons.")
    ] = None,
    of_class: ClassFlag = None,
    interval: IntervalFlag = None,
) -> None:
    """Write the rows with a prediction for each.

    A classifier adds the chance of each class.
    """
    inputs = Inputs.find(model, data, named_files(table), at, database).covering(coverage)
    file = TableFile.checked(output, inputs.files)
    with progress_bar("Predicting"):
        batch, fitted = inputs.features.batch(*inputs.open(check)), inputs.model
        if interval is not None:
            fitted.intervals_for(interval)
        if top is None:
            file.write(fitted.results(batch, partial(_predictions, fitted, interval), check))
        else:
            highest = np.argsort(-fitted.ranked_by(fitted.expected(batch, check), of_class), kind="stable")[:top]
            batch = inputs.features.batch(batch.rows.take(highest), batch.database)
            file.write_frame(_ranking(fitted, batch, of_class, interval))
    file.announce(batch.rows)


def forecast(
    model: ModelArgument,
    data: Annotated[Path, typer.Argument(metavar="LOG", help="The log, its database, or a project file.")],
    output: FileFlag,
    at: Annotated[str, typer.Option("--at", metavar="TIME", help="When the forecast begins, as in 2024-03-01.")],
    table: TableFlags = None,
    database: DatabaseFlag = None,
    coverage: CoverageFlags = None,
    check: CheckFlag = True,
    interval: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of outcomes between low and high, or 0 for neither.")
    ] = 0.8,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the model's report, with a few series drawn.")
    ] = None,
) -> None:
    """Write a prediction for each entity and period, up to the lead time."""
    from plainfeat.api.forecasting import START, Forecast

    inputs = Inputs.find(model, data, named_files(table), at, database).covering(coverage)
    file = TableFile.checked(output, inputs.files)
    if report is not None:
        check_writable(report, [*inputs.files, output])
    with progress_bar("Forecasting"):
        made = Forecast(inputs.model, inputs.open_tables(), at, interval or None, check)
        if report is not None:
            inputs.model.write_report(report, None, made)
        file.write_frame(with_plain_dates(made.frame, START))
    file.announce(made.frame)
    if report is not None:
        say(f"Wrote {report}")


def explain(
    model: ModelArgument,
    data: DataArgument,
    output: FileFlag,
    table: TableFlags = None,
    database: DatabaseFlag = None,
    at: AtFlag = None,
    coverage: CoverageFlags = None,
    check: CheckFlag = True,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many reasons to give for each row.")] = _REASONS,
) -> None:
    """Write each row's prediction and the reasons for it.

    The baseline and the effect of each feature follow. They add up to the row's score.
    """
    inputs = Inputs.find(model, data, named_files(table), at, database).covering(coverage)
    file = TableFile.checked(output, inputs.files)
    with progress_bar("Explaining"):
        batch = inputs.features.batch(*inputs.open(check))
        file.write(inputs.model.results(batch, partial(_explanations, inputs.model, top), check))
    file.announce(batch.rows)


def gains(
    model: ModelArgument,
    data: DataArgument,
    table: TableFlags = None,
    database: DatabaseFlag = None,
    at: AtFlag = None,
    check: CheckFlag = True,
    of_class: ClassFlag = None,
) -> None:
    """Show what the highest predictions hold, on rows whose outcome is known."""
    inputs = Inputs.find(model, data, named_files(table), at, database)
    say_frame(inputs.model.gains(*inputs.open(check), of_class=of_class, check=check))


def _ranking(model: "pf.Model", batch: Batch, of_class: str | None, interval: float | None) -> pl.DataFrame:
    explained = of_class if model.task == "multiclass" else None
    ranks = pl.DataFrame({"rank": np.arange(1, batch.rows.height + 1)})
    parts = ranks, model.predictions_for(batch, interval), model.reasons_for(batch, _REASONS, explained)
    added = as_additions(batch.rows, {name: values for part in parts for name, values in part.to_dict().items()})
    return pl.DataFrame({**batch.rows.as_given().to_dict(), **added.to_dict()})


def _predictions(model: "pf.Model", interval: float | None, batch: Batch) -> pl.DataFrame:
    return as_additions(batch.rows, model.predictions_for(batch, interval).to_dict())


def _explanations(model: "pf.Model", top: int, batch: Batch) -> pl.DataFrame:
    parts = model.predictions_for(batch), model.reasons_for(batch, top), model.effects_for(batch)
    return as_additions(batch.rows, {name: values for part in parts for name, values in part.to_dict().items()})
