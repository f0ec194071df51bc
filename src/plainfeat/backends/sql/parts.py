"""A feature set's query: in one piece, or in several that are joined where one would have too many columns."""

import math
from collections.abc import Callable, Iterator, Sequence

from plainfeat.backends.sql.databases import dialect_named
from plainfeat.backends.sql.dialects import Dialect, Sql
from plainfeat.backends.sql.features import FeatureQuery
from plainfeat.backends.sql.query import Item, TooWideError, comment
from plainfeat.backends.sql.values import Type
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.engine.plans import Definitions

# Features differ in width, so parts of equal length are aimed below the limit, and seldom need splitting again.
_FULLNESS = 0.8


def _as_computed(query: FeatureQuery, name: str) -> Sql:
    value = query.feature(name).evaluate(Type.UNKNOWN)
    # PostgreSQL's constants are decimals, and so is a formula of nothing else.
    is_cast = value.type is Type.FLOAT and query.results.dialect.is_strict
    return query.results.sql("CAST(x AS DOUBLE)", x=value.sql) if is_cast else value.sql


def features_sql(
    definitions: Definitions,
    dialect: str,
    rows: str,
    row_id: str,
    zone: str | None,
    output: Callable[[FeatureQuery, str], Sql] = _as_computed,
) -> str:
    # A feature that is just the rows' id is there already.
    names = [name for name, node in definitions.features.items() if (name, node) != (row_id, Col(row_id))]
    database = dialect_named(dialect)
    if database.most_columns and len(names) >= database.most_columns:
        raise TooWideError(database, len(names) + 1)

    def text_of(part: Sequence[str]) -> str:
        query = FeatureQuery(definitions, dialect, rows, row_id, zone)
        if len(part) < len(names):
            query.require_distinct_ids()
        items = [Item(output(query, name), name, sentence(query.features[name])) for name in part]
        return query.text(items, query.results)

    first, *others = _parts(names, text_of, database)
    if not others:
        return first
    database.check_distinct([row_id, *names], "columns")
    source = f"FROM (\n{first}) AS {database.quoted('part 1')}\n"
    for number, text in enumerate(others, 2):
        source += f"JOIN (\n{text}) AS {database.quoted(f'part {number}')} USING ({database.quoted(row_id)})\n"
    return comment(f"In parts, since {database.title} limits the columns of a step.") + f"SELECT *\n{source}"


def _parts(names: Sequence[str], text_of: Callable[[Sequence[str]], str], dialect: Dialect) -> Iterator[str]:
    try:
        yield text_of(names)
    except TooWideError as error:
        if len(names) == 1 or dialect.most_columns is None:
            raise
        size = math.ceil(len(names) / math.ceil(error.width / (dialect.most_columns * _FULLNESS)))
        for start in range(0, len(names), size):
            yield from _parts(names[start : start + size], text_of, dialect)
