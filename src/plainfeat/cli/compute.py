"""`plainfeat compute`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

import plainfeat as pf
from plainfeat.api.feature_set import ONE_CALL_BYTES, FeatureSet
from plainfeat.api.progress import progress_bar
from plainfeat.api.results import Results
from plainfeat.cli.flags import (
    AtFlag,
    CoverageFlags,
    DatabaseFlag,
    FileFlag,
    TableFlags,
    check_table_names,
    is_project,
    named_files,
)
from plainfeat.cli.inputs import Inputs, open_rows
from plainfeat.cli.outputs import TableFile, as_additions
from plainfeat.cli.terminal import UNTIL_EXIT
from plainfeat.definitions.nodes import Col
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError
from plainfeat.tables.formats.databases import rows_among


def compute(
    source: Annotated[
        Path, typer.Argument(metavar="FEATURES", help="A project file, a model.json or a features.json.")
    ],
    output: FileFlag,
    data: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DATA]", help="As for predict. A project file has its own rows, unless these are given."
        ),
    ] = None,
    table: TableFlags = None,
    database: DatabaseFlag = None,
    at: AtFlag = None,
    coverage: CoverageFlags = None,
    features_only: Annotated[bool, typer.Option("--features-only", help="Leave out the rows' own columns.")] = False,
    matrix: Annotated[bool, typer.Option("--matrix", help="For a saved file: write only its matrix.")] = False,
) -> None:
    """Write the values of a project's or a model's features."""
    saved: pf.Model | pf.FoundFeatures | pf.Encoder | FeatureSet
    tables: Mapping[str, object]
    with progress_bar("Computing"):
        if is_project(source):
            if matrix:
                raise PlainfeatError("--matrix needs the encodings of a model.json. Run discover first.")
            project = pf.load_project(source)
            if not project.features:
                raise PlainfeatError(f"{source.name} has no features to compute. Write some under [features].")
            if data is not None and at is not None:
                raise PlainfeatError("With a project file, DATA is the rows and --at makes them. Give only one.")
            project, files = replace(project, database=database or project.database), named_files(table)
            with project.opened() as known:
                check_table_names(files, [*known, *project.feature_set.table_names], may_be_new=False)
            project = replace(project, tables={**project.tables, **files})
            file = TableFile.checked(output, [source, *project.files, *([data] if data else [])])
            saved = project.feature_set
            features, tables = project.feature_set, UNTIL_EXIT.enter_context(project.opened())
            rows = open_rows(rows_among(data, tables) if data else project.rows_in(tables, at), {})
        elif data is None:
            raise PlainfeatError("compute takes a project file that ends in .toml, or a model.json and then the rows.")
        else:
            inputs = Inputs.find(source, data, named_files(table), at, database).covering(coverage)
            file = TableFile.checked(output, inputs.files)
            saved, features, (rows, tables) = inputs.saved, inputs.features, inputs.open()
        batch = features.batch(rows, tables, memory_bytes=ONE_CALL_BYTES)
        if matrix:
            results = _matrix(saved, batch)
        else:
            results = Results.of(
                features, batch, features.frame_for if features_only else partial(_additions, features)
            )
        file.write(results, beside_rows=not (features_only or matrix))
    file.announce(rows)


def _matrix(saved: "pf.Model | pf.FoundFeatures | pf.Encoder | FeatureSet", batch: Batch) -> Results:
    if isinstance(saved, FeatureSet):
        raise PlainfeatError("--matrix needs the encodings of a model.json. Run discover first.")
    if isinstance(saved, pf.Model):
        return saved.results(batch, saved.matrix_for, check=False)
    if isinstance(saved, pf.FoundFeatures):
        return saved.results(batch)
    return Results.of(saved.features, batch, saved.matrix)


def _additions(features: FeatureSet, batch: Batch) -> pl.DataFrame:
    """A feature that is just the rows' column of the same name is there already."""
    added = features.frame_for(batch).to_dict()
    for name in added.keys() & set(batch.rows.names):
        node = features[name].node
        if isinstance(node, Col) and node.name == name and not (node.declared.codes or node.declared.known):
            del added[name]
    return as_additions(batch.rows, added, "Rename one of the two, or use --features-only.")
