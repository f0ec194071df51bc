"""The commands that write predictions: `predict`, `forecast` and `explain`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer

from plainfeat.api.progress import progress_bar
from plainfeat.cli import flags
from plainfeat.cli.flags import CheckFlag, FileFlag, flag, with_flags_of
from plainfeat.cli.inputs import SavedInputs, scoring_inputs, with_plain_dates
from plainfeat.cli.outputs import check_table_output, check_writable, new_columns, say_written, write_table
from plainfeat.cli.terminal import say
from plainfeat.engine.batch import Batch
from plainfeat.thresholds import MOST_NAMED


@with_flags_of(scoring_inputs)
def predict(
    inputs: SavedInputs,
    output: FileFlag,
    check: CheckFlag = True,
    top: Annotated[int | None, flag("--top", "N", "Only the N highest predictions, with reasons.", min=1)] = None,
    of_class: flags.ClassFlag = None,
    interval: flags.IntervalFlag = None,
) -> None:
    """Write the rows with a prediction for each.

    A classifier adds the chance of each class.
    """

    def predictions(part: Batch) -> pl.DataFrame:
        return new_columns(part.rows, predictor.predictions_for(part, interval))

    check_table_output(output, inputs.files)
    with progress_bar("Predicting"):
        batch, predictor = inputs.features.batch(*inputs.open(check)), inputs.predictor
        if interval is not None:
            # Refuses a model without intervals before any row is scored.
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
    """Write a prediction for each entity and period, up to the lead time."""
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
    """Write each row's prediction and the reasons for it.

    The baseline and the effect of each feature follow. They add up to the row's score.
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
