"""`plainfeat compute`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

import plainfeat as pf
from plainfeat.api.feature_set import FeatureSet
from plainfeat.cli.flags import AtFlag, CoverageFlags, FileFlag, TableFlags, is_project, named_files
from plainfeat.cli.inputs import Inputs, open_rows
from plainfeat.cli.outputs import TableFile, beside_rows
from plainfeat.cli.terminal import progress_bar
from plainfeat.definitions.nodes import Col
from plainfeat.errors import PlainfeatError
from plainfeat.tables.table import Table


def compute(
    source: Annotated[Path, typer.Argument(metavar="FEATURES", help="A project file, or a model.json.")],
    output: FileFlag,
    data: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DATA]", help="As for predict. A project file has its own rows, unless these are given."
        ),
    ] = None,
    table: TableFlags = None,
    at: AtFlag = None,
    coverage: CoverageFlags = None,
    features_only: Annotated[bool, typer.Option("--features-only", help="Leave out the rows' own columns.")] = False,
    matrix: Annotated[
        bool, typer.Option("--matrix", help="For a model.json: write only the features, as numbers.")
    ] = False,
) -> None:
    """Write the values of a project's or a model's features."""
    with progress_bar("Computing"):
        if is_project(source):
            if matrix:
                raise PlainfeatError("--matrix needs the encodings of a model.json. Run discover first.")
            project = pf.load_project(source)
            if not project.features:
                raise PlainfeatError(f"{source.name} has no features to compute. Write some under [features].")
            if data is not None and at is not None:
                raise PlainfeatError("With a project file, DATA is the rows and --at makes them. Give only one.")
            project = replace(project, tables={**project.tables, **named_files(table)})
            file = TableFile.checked(output, [source, *project.files, *([data] if data else [])])
            features, rows = project.feature_set, open_rows(data or project.rows_at(at), {})
            values = features.compute(rows, project.tables)
        elif data is None:
            raise PlainfeatError("compute takes a project file that ends in .toml, or a model.json and then the rows.")
        else:
            inputs = Inputs.find(source, data, named_files(table), at).covering(coverage)
            file = TableFile.checked(output, inputs.files)
            features, (rows, tables) = inputs.features, inputs.open()
            if not matrix:
                values = features.compute(rows, tables)
            elif isinstance(inputs.saved, FeatureSet):
                raise PlainfeatError("--matrix needs the encodings of a model.json. Run discover first.")
            else:
                values = inputs.saved.matrix(rows, tables)
    file.write(values if features_only or matrix else _with_rows(rows, features, values))


def _with_rows(rows: Table, features: FeatureSet, values: pl.DataFrame) -> pl.DataFrame:
    """A feature that is just the rows' column of the same name is there already."""
    added = values.to_dict()
    for name in added.keys() & set(rows.names):
        node = features[name].node
        if isinstance(node, Col) and node.name == name and not (node.declared.codes or node.declared.known):
            del added[name]
    return beside_rows(rows, added, "Rename one of the two, or use --features-only.")
