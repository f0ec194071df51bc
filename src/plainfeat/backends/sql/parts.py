"""The text of a feature set's query, split into parts where the database limits the number of columns."""

from collections.abc import Callable, Sequence

from plainfeat.backends.sql.dialects import Sql, dialect_named
from plainfeat.backends.sql.features import FeatureQuery
from plainfeat.backends.sql.query import Item, TooWideError, comment
from plainfeat.backends.sql.values import Type
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.engine.plans import Definitions


def _feature_column(query: FeatureQuery, name: str) -> Sql:
    value = query.feature(name).evaluate(Type.UNKNOWN)
    # In PostgreSQL, a formula of constants alone would give a decimal.
    needs_cast = value.type is Type.FLOAT and query.dialect.is_strict
    return query.results.sql("CAST(x AS DOUBLE)", x=value.sql) if needs_cast else value.sql


def features_sql(
    definitions: Definitions,
    dialect: str,
    rows: str,
    row_id: str,
    zone: str | None,
    output: Callable[[FeatureQuery, str], Sql] = _feature_column,
) -> str:
    """Return one SELECT of the row id and every feature. `output` writes the column of each feature."""
    # A feature that is only the row id is in the result already.
    names = [name for name, node in definitions.features.items() if (name, node) != (row_id, Col(row_id))]
    database = dialect_named(dialect)
    if database.most_columns and len(names) >= database.most_columns:
        raise TooWideError(database, len(names) + 1)

    def queries_for(part: Sequence[str]) -> list[str]:
        query = FeatureQuery(definitions, dialect, rows, row_id, zone)
        if len(part) < len(names):
            query.require_distinct_ids()
        items = [Item(output(query, name), name, sentence(query.features[name])) for name in part]
        try:
            return [query.text(items, query.results)]
        except TooWideError:
            if len(part) == 1:
                raise
            return queries_for(part[: len(part) // 2]) + queries_for(part[len(part) // 2 :])

    first, *others = queries_for(names)
    if not others:
        return first
    database.check_distinct([row_id, *names], "columns")
    source = f"FROM (\n{first}) AS {database.quoted('part 1')}\n"
    for place, text in enumerate(others, 2):
        source += f"JOIN (\n{text}) AS {database.quoted(f'part {place}')} USING ({database.quoted(row_id)})\n"
    return comment(f"In parts, since {database.title} limits the columns of a step.") + f"SELECT *\n{source}"
