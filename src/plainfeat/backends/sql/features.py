"""A feature set's values, as expressions over the rows."""

from collections.abc import Sequence
from dataclasses import replace

from plainfeat.backends.sql.databases import dialect_named
from plainfeat.backends.sql.dialects import Sql
from plainfeat.backends.sql.formulas import arithmetic
from plainfeat.backends.sql.formulas.operands import Operand
from plainfeat.backends.sql.formulas.operations import InexpressibleError
from plainfeat.backends.sql.query import Item, Query
from plainfeat.backends.sql.scopes import Scope
from plainfeat.backends.sql.steps import Relation
from plainfeat.backends.sql.tables import Knowledge, Stored
from plainfeat.backends.sql.times import Standpoint
from plainfeat.backends.sql.values import Type, Value
from plainfeat.backends.sql.windows.histories import History
from plainfeat.definitions.columns import UNDECLARED, check_zone
from plainfeat.definitions.nodes import NO_TIME, Aggregate, TableSpec, Trend, tables_in
from plainfeat.definitions.windows import LastEvents, Planned, Window, cycles_of
from plainfeat.engine.plans import Definitions, Plan, earlier_count
from plainfeat.engine.prepare.sources import ROWS
from plainfeat.errors import PlainfeatError


class FeatureQuery:
    """`results` has a row for each of the rows, and sees every feature's value. `scope` reads the rows' columns."""

    def __init__(self, definitions: Definitions, dialect: str, rows: str, row_id: str, zone: str | None) -> None:
        for what, name in (("rows", rows), ("row_id", row_id)):
            if not isinstance(name, str):
                raise PlainfeatError(f"{what} is a name in the database; got {type(name).__name__}.")
        if zone is not None:
            check_zone(zone)
        self.features, self._row_id = definitions.features, row_id
        self._plan = Plan.of(list(self.features.values()))
        tables = [rows, *(table.name for node in self._plan.nodes for table in tables_in(node) if not table.rollup)]
        self._query = Query(dialect_named(dialect), tables)
        self._query.dialect.check_distinct(tables, "tables")
        readings = definitions.readings
        self._rows = Stored(self._query, rows, None, readings.get(ROWS, {}), Knowledge(readings, zone))
        self._rows.prediction_time, self._rows.declared = definitions.time, dict(definitions.columns)
        self._id = self._rows.raw(row_id)
        self.results = Relation(self._query, "results", "The rows with their totals.", [self._rows])
        standpoint = None
        self._rows.is_timeless = definitions.time is None and bool(self._plan.aggregates)
        if (time := NO_TIME if self._rows.is_timeless else definitions.time) is not None:
            declared = definitions.columns.get(time, UNDECLARED)
            self._rows.has_numeric_clock = declared.time_unit is not None
            declared = declared if declared.time_unit else replace(declared, kind="time")
            standpoint = Standpoint(
                self._rows, time, self._rows.read(time, declared, Type.TIME), self._rows.sample(time)
            )
        self.scope = Scope(
            self.results, None, self._rows, standpoint, self._rows, {}, definitions.columns, self._summary
        )
        self._histories: dict[tuple[TableSpec, bool], History] = {}

    def feature(self, name: str) -> Operand:
        operand = self.scope.operand(self.features[name], f'"{name}"')
        try:
            operand.evaluate(Type.UNKNOWN)
        except InexpressibleError as lack:
            raise PlainfeatError(
                f'SQL can\'t express "{name}": it uses {lack}. Compute it with plainfeat, or leave it out.'
            ) from None
        return operand

    def require_distinct_ids(self) -> None:
        """For a query whose results will be joined to another's."""
        rows, name = self._rows, self._row_id
        message = (
            f'So many features are worked out in parts and joined by "{name}", so each row needs an id of its own.'
        )
        self._query.refuse_if(rows.repeats([name]), message)
        self._query.refuse_if(rows.has_record(rows.dialect.sql("x IS NULL", x=rows.stored(name))), message)

    def text(self, outputs: Sequence[Item], last: Relation) -> str:
        dialect, names = self._query.dialect, [self._row_id, *(item.name for item in outputs)]
        dialect.check_distinct(names, "columns")
        for name in names[1:]:
            if name == self._row_id:
                raise PlainfeatError(f'The result would have two columns "{name}". Name another row_id, or rename it.')
            if dialect.longest_name and len(name.encode()) > dialect.longest_name:
                raise PlainfeatError(
                    f'{dialect.title} would cut the name "{name}" to {dialect.longest_name} bytes. Shorten it.'
                )
        return self._query.text([Item(self._id, self._row_id), *outputs], last)

    def _summary(self, node: Aggregate | Trend) -> Value:
        if isinstance(node, Aggregate):
            if cycles_of(node.window):
                return self._usual(node)
            return self._history(node.table, node.window).aggregate(node)
        value = self.scope.value(self._plan.trends[node][0])
        is_whole = self._is_whole(node)
        return replace(value, sql=self.results.dialect.case([(is_whole, value.sql)]))

    def _usual(self, node: Aggregate) -> Value:
        r, totals, counts = self.results, [], []
        for cycle in cycles_of(node.window):
            number = self.scope.operand(replace(node, window=cycle), '"usual"').number().sql
            value = r.name(r.dialect.case([(self._is_observed(node.table, cycle), number)]), "in_cycle")
            totals.append(r.sql("COALESCE(x, 0)", x=value))
            counts.append(r.sql("CAST(x IS NOT NULL AS INT)", x=value))
        total, count = (r.name(arithmetic.total(r, terms), "over_cycles") for terms in (totals, counts))
        return arithmetic.divide(r, arithmetic.number(total), arithmetic.number(count, is_moderate=True))

    def _is_whole(self, trend: Trend) -> Sql | bool:
        """Whether both of a trend's windows were wholly observed."""
        window = trend.earlier.window
        if isinstance(window, LastEvents):
            return self.results.sql("a = b", a=self.scope.value(earlier_count(trend)).sql, b=window.count)
        return self._is_observed(trend.recent.table, window)

    def _is_observed(self, spec: TableSpec, window: Window) -> Sql | bool:
        timeline = self._history(spec, window).timeline
        observed_from = timeline.observed_from
        return observed_from is None or self.results.sql("a <= b", a=observed_from, b=timeline.bounds(window)[0])

    def _history(self, spec: TableSpec, window: Window) -> History:
        is_planned = isinstance(window, Planned)
        if (spec, is_planned) not in self._histories:
            own = [n for n in self._plan.aggregates[spec, False] if isinstance(n.window, Planned) == is_planned]
            self._histories[spec, is_planned] = History(self.scope, spec, own, self._plan.nodes)
        return self._histories[spec, is_planned]
