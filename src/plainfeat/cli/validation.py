"""`plainfeat evaluate` and `plainfeat validate`."""

from pathlib import Path
from typing import Annotated

import typer

import plainfeat as pf
from plainfeat.api.progress import progress_bar
from plainfeat.cli.flags import AtFlag, DatabaseFlag, TableFlags, named_files
from plainfeat.cli.inputs import Inputs
from plainfeat.cli.outputs import check_writable
from plainfeat.cli.scoring import CheckFlag, DataArgument, ModelArgument
from plainfeat.cli.terminal import say, say_frame

ByFlags = Annotated[
    list[str] | None, typer.Option("--by", metavar="COL", help="Also score each value, band or period. Repeatable.")
]
OtherFlag = Annotated[
    str | None, typer.Option("--compare-with", metavar="OTHER", help="A column of scores, or another model.json.")
]


def evaluate(
    model: ModelArgument,
    data: DataArgument,
    by: ByFlags = None,
    compare_with: OtherFlag = None,
    table: TableFlags = None,
    database: DatabaseFlag = None,
    at: AtFlag = None,
    check: CheckFlag = True,
) -> None:
    """Score the model on new rows whose outcome is known."""
    inputs = Inputs.find(model, data, named_files(table), at, database)
    fitted, (rows, tables) = inputs.model, inputs.open(check)
    say(repr(fitted.evaluate(rows, tables, check=check)))
    for name in by or ():
        lines, metric = fitted.evaluate(rows, tables, by=name, check=check), fitted.findings.metric
        shown = [own for own in lines.columns[1:] if own.startswith(("rows", "predicted", "actual", metric))]
        say("")
        say_frame(lines.select(lines.columns[0], *shown))
    if compare_with is not None:
        say("")
        say_frame(fitted.compare_with(_model_or_column(compare_with), rows, tables, check=check))


def validate(
    model: ModelArgument,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="What the model was found from: rows, log or project.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The page.")] = Path("validation.html"),
    periods: Annotated[int, typer.Option(min=2, metavar="N", help="How many periods, or folds, to backtest.")] = 4,
    by: ByFlags = None,
    compare_with: OtherFlag = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="A banner, such as the model's use.")] = None,
    table: TableFlags = None,
    database: DatabaseFlag = None,
) -> None:
    """Backtest the model, and write its report for a reviewer.

    The search runs again before each period. --by and --compare-with use the predictions of those searches.
    """
    inputs = Inputs.of_the_fit(model, data, named_files(table), database)
    check_writable(output, [*inputs.files, *([Path(compare_with)] if compare_with else [])])
    other = None if compare_with is None else _model_or_column(compare_with)
    with progress_bar("Reading the files") as progress:
        backtest = inputs.model.backtest(
            inputs.rows, inputs.tables, periods=periods, by=by or (), compare_with=other, progress=progress
        )
    inputs.model.report(output, note, backtest=backtest)
    say(f"{backtest!r}\n\nWrote {output}")


def _model_or_column(given: str) -> "pf.Model | str":
    return pf.load(given, pf.Model) if given.lower().endswith(".json") else given
