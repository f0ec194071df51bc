"""Features and models as one SELECT, for DuckDB, PostgreSQL and Spark SQL."""

from plainfeat.backends.sql.features import Definitions, FeatureQuery
from plainfeat.backends.sql.predictions import predictions
from plainfeat.backends.sql.query import Item
from plainfeat.backends.sql.values import Type
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.sentences import sentence
from plainfeat.models.additive import AdditiveModel

__all__ = ["Definitions", "features_sql", "model_sql"]


def features_sql(definitions: Definitions, dialect: str, rows: str, row_id: str, zone: str | None) -> str:
    query, outputs = FeatureQuery(definitions, dialect, rows, row_id, zone), []
    for name, node in definitions.features.items():
        # A feature that is just the rows' id is there already.
        if (name, node) != (row_id, Col(row_id)):
            value = query.feature(name).evaluate(Type.UNKNOWN)
            # PostgreSQL's constants are decimals, and so is a formula of nothing else.
            is_cast = value.type is Type.FLOAT and query.results.dialect.is_strict
            sql = query.results.sql("CAST(x AS DOUBLE)", x=value.sql) if is_cast else value.sql
            outputs.append(Item(sql, name, sentence(node)))
    return query.text(outputs, query.results)


def model_sql(
    definitions: Definitions, model: AdditiveModel, dialect: str, rows: str, row_id: str, zone: str | None
) -> str:
    query = FeatureQuery(definitions, dialect, rows, row_id, zone)
    return query.text(*predictions(query, definitions, model))
