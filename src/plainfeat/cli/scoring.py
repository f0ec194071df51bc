"""`plainfeat predict` and `plainfeat explain`."""

from pathlib import Path
from typing import Annotated

import polars as pl
import typer

import plainfeat as pf
from plainfeat.cli.flags import AtFlag, CoverageFlags, FileFlag, TableFlags, named_files
from plainfeat.cli.inputs import Inputs
from plainfeat.cli.outputs import TableFile, beside_rows
from plainfeat.cli.terminal import progress_bar
from plainfeat.tables.table import Table

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model.json.")]
DataArgument = Annotated[
    Path, typer.Argument(metavar="DATA", help="The rows; with --at, the log; or a project file that names them.")
]


def predict(
    model: ModelArgument,
    data: DataArgument,
    output: FileFlag,
    table: TableFlags = None,
    at: AtFlag = None,
    coverage: CoverageFlags = None,
) -> None:
    """Write the rows with a prediction for each.

    A classifier adds the chance of each class.
    """
    inputs = Inputs.find(model, data, named_files(table), at).covering(coverage)
    file = TableFile.checked(output, inputs.files)
    with progress_bar("Predicting"):
        rows, tables = inputs.open()
        scored = beside_rows(rows, _predictions(inputs.model, rows, tables))
    file.write(scored)


def explain(
    model: ModelArgument,
    data: DataArgument,
    output: FileFlag,
    table: TableFlags = None,
    at: AtFlag = None,
    coverage: CoverageFlags = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many reasons to give for each row.")] = 3,
) -> None:
    """Write each row's prediction and the reasons for it.

    The baseline and the effect of each feature follow. They add up to the row's score.
    """
    inputs = Inputs.find(model, data, named_files(table), at).covering(coverage)
    file = TableFile.checked(output, inputs.files)
    with progress_bar("Explaining"):
        rows, tables = inputs.open()
        baseline, *effects = inputs.model.explain(rows, tables).get_columns()
        added = {
            **_predictions(inputs.model, rows, tables),
            **inputs.model.reasons(rows, tables, top).to_dict(),
            "baseline": baseline,
            # A feature often has the name of one of the rows' columns.
            **{f"effect_{effect.name}": effect for effect in effects},
        }
        explained = beside_rows(rows, added)
    file.write(explained)


def _predictions(model: "pf.Model", rows: Table, tables: dict[str, Table]) -> dict[str, pl.Series]:
    columns = {"prediction": pl.Series(model.predict(rows, tables))}
    if model.task != "regression":
        for label, chances in zip(model.classes_.tolist(), model.predict_proba(rows, tables).T, strict=True):
            columns[f"chance_{str(label).lower() if isinstance(label, bool) else label}"] = pl.Series(chances)
    return columns
