"""A model's question asked again, of new data."""

from collections.abc import Mapping
from typing import Any

from plainfeat.api.discovery import fit
from plainfeat.api.feature_set import ROWS, FeatureSet
from plainfeat.api.model import Model
from plainfeat.definitions.expressions import Feature
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.sources import declaration_of
from plainfeat.engine.database import Database
from plainfeat.errors import PlainfeatError
from plainfeat.tables.table import Table


def refit(
    model: Model,
    rows: Any,
    tables: Mapping[str, Any] | None,
    target: Any,
    changed: Mapping[str, Feature],
    options: Mapping[str, Any],
) -> Model:
    own, question = model.features, model.question
    # Files are read as they were before: a month of dates such as 02/05 can't say which way round they are.
    database = Database(tables, own.readings, learning=True)
    asked: dict[str, Any] = {
        "horizon": question.horizon and str(question.horizon),
        "label_delay": question.label_delay and str(question.label_delay),
        "entity": question.entity or None,
        "weight": question.weight,
        "task": "regression" if model.task == "regression" else "classification",
        "metric": model.findings.metric,
        "monotone": dict(model.findings.monotone),
    }
    if rows is not None:
        rows = Table.open(rows, "rows", frozen=own.readings.get(ROWS, {}), learning=True)
    elif (population := question.population) is not None:
        rows = declaration_of(population.table)
        asked |= {"every": population.every, "where": None if population.where is None else Feature(population.where)}
    else:
        raise PlainfeatError("This model was fitted on rows that you supplied, so it needs such rows to refit.")
    if target is None:
        target = question.target.name if isinstance(question.target, Col) else Feature(question.target)
    features = FeatureSet({**own, **changed}, own.time, columns=own.columns)
    return fit(features, rows, {name: database.table(name) for name in tables or {}}, target, **{**asked, **options})
