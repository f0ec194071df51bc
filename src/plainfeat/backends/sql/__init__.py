"""Features and models as one SELECT, for DuckDB, PostgreSQL and Spark SQL."""

from collections.abc import Mapping
from dataclasses import dataclass

from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Node
from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import AdditiveModel
from plainfeat.tables.readings import Reading


@dataclass(frozen=True)
class Definitions:
    """A feature set. `readings` go by table, and `row_readings` are those of the rows' own columns."""

    features: Mapping[str, Node]
    time: str | None
    columns: Mapping[str, Column]
    readings: Mapping[str, Mapping[str, Reading]]
    row_readings: Mapping[str, Reading]


def features_sql(definitions: Definitions, dialect: str, rows: str, row_id: str, zone: str | None) -> str:
    raise PlainfeatError("SQL is not available yet.")


def model_sql(
    definitions: Definitions, model: AdditiveModel, dialect: str, rows: str, row_id: str, zone: str | None
) -> str:
    raise PlainfeatError("SQL is not available yet.")
