"""The commands that check a model: `evaluate`, `gains`, `validate` and `drift`."""

from pathlib import Path
from typing import Annotated

import typer

import plainfeat as pf
from plainfeat.api.progress import progress_bar
from plainfeat.cli.flags import CheckFlag, ClassFlag, Text, Texts, flag, with_flags_of
from plainfeat.cli.inputs import SavedInputs, scoring_inputs, training_inputs
from plainfeat.cli.outputs import check_writable
from plainfeat.cli.terminal import FAILED_CHECK, say, say_frame

ByFlags = Annotated[Texts, flag("--by", "COL", "Also score each value, band or period. Repeatable.")]
OtherFlag = Annotated[Text, flag("--compare-with", "OTHER", "A column of scores, or another model.json.")]


@with_flags_of(scoring_inputs)
def evaluate(inputs: SavedInputs, by: ByFlags = None, compare_with: OtherFlag = None, check: CheckFlag = True) -> None:
    """Measure how well the model predicts on new rows whose outcomes are known."""
    fitted, (rows, tables) = inputs.model, inputs.open(check)
    say(repr(fitted.evaluate(rows, tables, check=check)))
    for name in by or ():
        scores, metric = fitted.evaluate(rows, tables, by=name, check=check), fitted.findings.metric
        shown = [column for column in scores.columns[1:] if column.startswith(("rows", "predicted", "actual", metric))]
        say()
        say_frame(scores.select(scores.columns[0], *shown))
    if compare_with is not None:
        say()
        say_frame(fitted.compare_with(_model_or_column(compare_with), rows, tables, check=check))


@with_flags_of(scoring_inputs)
def gains(inputs: SavedInputs, check: CheckFlag = True, of_class: ClassFlag = None) -> None:
    """Show what share of the total outcome, such as all sales, is in the rows with the highest predictions.

    The rows' outcomes must be known.
    """
    say_frame(inputs.model.gains(*inputs.open(check), of_class=of_class, check=check))


@with_flags_of(training_inputs)
def validate(
    inputs: SavedInputs,
    output: Annotated[Path, flag("--output -o", "FILE", "The page.")] = Path("validation.html"),
    periods: Annotated[int, flag("--periods", "N", "How many periods, or folds, to backtest.", min=2)] = 4,
    by: ByFlags = None,
    compare_with: OtherFlag = None,
    note: Annotated[Text, flag("--note", "TEXT", "A banner, such as the model's use.")] = None,
) -> None:
    """Backtest a model or a saved set of features, and write a report for a reviewer.

    For each test period, the feature search is run again on the data before that period. The options --by and
    --compare-with use the predictions from those repeated searches.
    """
    fitted = inputs.fitted
    check_writable(output, [*inputs.files, *([Path(compare_with)] if compare_with else [])])
    other = None if compare_with is None else _model_or_column(compare_with)
    with progress_bar("Reading the files") as progress:
        backtest = fitted.backtest(
            inputs.rows, inputs.tables, periods=periods, by=by or (), compare_with=other, progress=progress
        )
    fitted.report(output, note, backtest=backtest)
    say(f"{backtest!r}\n\nWrote {output}")


@with_flags_of(scoring_inputs)
def drift(
    inputs: SavedInputs,
    output: Annotated[Path | None, flag("--output -o", "FILE", "Also write a page with charts: drift.html.")] = None,
    ignore: Annotated[Texts, flag("--ignore", "NAME", "A feature that is expected to move. Repeatable.")] = None,
) -> None:
    """Report how new data differs from the data that the model was fitted on.

    The exit status is 1 if anything has changed. If the new rows include the target, the model is also checked for a
    loss of accuracy.
    """
    fitted = inputs.fitted
    if output is not None:
        check_writable(output, inputs.files)
    with progress_bar("Checking"):
        found = fitted.drift(*inputs.open(), ignore=ignore)
    say(repr(found))
    if output is not None:
        found.report(output)
        say(f"\nWrote {output}")
    if found:
        raise typer.Exit(FAILED_CHECK)


def _model_or_column(given: str) -> "pf.Model | str":
    return pf.load(given, pf.Model) if given.lower().endswith(".json") else given
