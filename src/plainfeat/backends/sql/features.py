"""Builds the SQL query that computes a set of features."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from plainfeat.backends.sql.dialects import Condition, Sql, dialect_named
from plainfeat.backends.sql.formulas import arithmetic
from plainfeat.backends.sql.formulas.operations import InexpressibleError
from plainfeat.backends.sql.query import Item, Query, Relation, TooWideError, comment
from plainfeat.backends.sql.scopes import SqlScope
from plainfeat.backends.sql.tables import PredictionTime, StoredTable
from plainfeat.backends.sql.values import SqlOperand, Type, Value, number
from plainfeat.backends.sql.windows.joins import RecordJoin
from plainfeat.definitions.columns import UNDECLARED, check_zone
from plainfeat.definitions.nodes import NO_TIME, Aggregate, Col, TableSpec, Trend, tables_in
from plainfeat.definitions.windows import LastEvents, Planned, cycles_of
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.engine.plans import Definitions, Plan, earlier_count
from plainfeat.errors import PlainfeatError


class FeatureQuery:
    """Builds the SQL query for a set of features, step by step.

    `results` is the subquery with one row for each prediction row. `scope` translates formulas to SQL on that subquery.
    """

    def __init__(self, definitions: Definitions, dialect: str, rows: str, row_id: str, zone: str | None) -> None:
        for what, name in (("rows", rows), ("row_id", row_id)):
            if not isinstance(name, str):
                raise PlainfeatError(f"{what} is a name in the database; got {type(name).__name__}.")
        if zone is not None:
            check_zone(zone)
        self.features, self.dialect, self._row_id = definitions.features, dialect_named(dialect), row_id
        self._plan = Plan.of(list(self.features.values()))
        tables = [rows, *(table.name for node in self._plan.nodes for table in tables_in(node) if not table.rollup)]
        self.dialect.check_distinct(tables, "tables")
        self._query = Query(self.dialect, tables)
        self._rows = StoredTable(self._query, rows, None, definitions, zone)
        self._id = self._rows.raw(row_id)
        self.results = Relation(self._query, "results", "The rows with their totals.", [self._rows])
        at = None
        if (time := NO_TIME if definitions.time is None and self._plan.aggregates else definitions.time) is not None:
            declared = definitions.columns.get(time, UNDECLARED)
            declared = declared if declared.time_unit else replace(declared, kind="time")
            at = PredictionTime(self._rows, time, self._rows.read(time, declared, Type.TIME))
        self.scope = SqlScope(self.results, None, self._rows, at, self._summarise)
        self._joins: dict[tuple[TableSpec, bool], RecordJoin] = {}

    def feature(self, name: str) -> SqlOperand:
        operand = self.scope.operand(self.features[name], f'"{name}"')
        try:
            operand.evaluate(Type.UNKNOWN)
        except InexpressibleError as error:
            message = f'SQL can\'t express "{name}": it uses {error}. Compute it with plainfeat, or leave it out.'
            raise PlainfeatError(message) from None
        return operand

    def require_distinct_ids(self) -> None:
        """Make the query fail if a row id is repeated or missing.

        A query with too many columns is split into several queries, and their results are joined on the row id.
        """
        rows, name = self._rows, self._row_id
        message = f'So many features are worked out in parts and joined by "{name}", '
        message += "so each row needs an id of its own."
        self._query.refuse_if(rows.has_duplicates([name]), message)
        self._query.refuse_if(rows.has_record(self.dialect.sql("x IS NULL", x=rows.stored(name))), message)

    def text(self, outputs: Sequence[Item], last: Relation) -> str:
        """Return the SQL that selects the row id and `outputs` from the relation `last`."""
        names, longest = [item.name for item in outputs], self.dialect.longest_name
        self.dialect.check_distinct([self._row_id, *names], "columns")
        for name in names:
            if name == self._row_id:
                raise PlainfeatError(f'The result would have two columns "{name}". Name another row_id, or rename it.')
            if longest and len(name.encode()) > longest:
                raise PlainfeatError(
                    f'{self.dialect.title} would cut the name "{name}" to {longest} bytes. Shorten it.'
                )
        return self._query.text([Item(self._id, self._row_id), *outputs], last)

    def _summarise(self, node: Aggregate | Trend) -> Value:
        if isinstance(node, Trend):
            value, earlier = self.scope.value(self._plan.trends[node][0]), node.earlier.window
            if isinstance(earlier, LastEvents):
                count = self.scope.value(earlier_count(node)).sql
                is_complete: Condition = self.results.sql("a = b", a=count, b=earlier.count)
            else:
                is_complete = self._join_for(node.earlier).is_wholly_observed(earlier)
            return replace(value, sql=self.dialect.case([(is_complete, value.sql)]))
        if not cycles_of(node.window):
            return self._join_for(node).aggregate(node)
        # This aggregate is averaged over earlier cycles, such as each of the last four Mondays. A cycle is included
        # only if the event log covers all of it.
        in_cycles = []
        for cycle in cycles_of(node.window):
            x = self.scope.operand(replace(node, window=cycle), '"usual"').number().sql
            observed = self.dialect.case([(self._join_for(node).is_wholly_observed(cycle), x)])
            in_cycles.append(number(self.results.name(observed, "in_cycle")))
        return arithmetic.average(self.results, *in_cycles)

    def _join_for(self, node: Aggregate) -> RecordJoin:
        spec, is_planned = node.table, isinstance(node.window, Planned)
        if (spec, is_planned) not in self._joins:
            own = [n for n in self._plan.aggregates[spec, False] if isinstance(n.window, Planned) == is_planned]
            self._joins[spec, is_planned] = RecordJoin(self.scope, spec, own, self._plan.nodes)
        return self._joins[spec, is_planned]


def _feature_column(query: FeatureQuery, name: str) -> Sql:
    value = query.feature(name).evaluate(Type.UNKNOWN)
    # Without the cast, PostgreSQL would return a decimal instead of a float for a formula that has only constants.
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
    """Return one SELECT statement that gives the row id and every feature.

    `output` is the function that writes the SQL for one feature.
    """
    # The query always selects the row id, so a feature that is simply the row id column is skipped.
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
