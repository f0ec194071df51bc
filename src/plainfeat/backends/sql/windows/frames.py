"""One aggregate's window of each row's records, and the pieces from which its SQL is put together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from sqlglot import exp

from plainfeat.backends.sql import times
from plainfeat.backends.sql.dialects import Argument, Sql, all_of
from plainfeat.backends.sql.formulas.operands import Operand
from plainfeat.backends.sql.scopes import Scope
from plainfeat.backends.sql.steps import Grouped, Relation
from plainfeat.backends.sql.values import Type, Value
from plainfeat.definitions.durations import ELAPSED_SECONDS, Duration
from plainfeat.definitions.nodes import Aggregate, Node, columns_in
from plainfeat.definitions.windows import FirstEvents, Last, LastEvents, Planned, PreviousCalendar, SamePeriod
from plainfeat.definitions.wording.sentences import sentence


@dataclass(frozen=True)
class Records:
    """Known records beside their rows. Those with the same `group` are summarised together, and `place` orders them."""

    scope: Scope
    group: Sequence[Sql]
    time: Sql
    place: Callable[[], Sql]
    clock: times.Clock


@dataclass
class WindowFrame:
    """Totals are taken in `totals`, and put together in `results`.

    is_seen: whether the row has a key and a time, and its window was observed.
    """

    node: Aggregate
    records: Records
    totals: Grouped
    results: Relation
    now: Sql
    start: Sql | None
    end: Sql
    observed_from: Sql | None
    is_seen: Sql | bool
    # Its sentence stands over its first total only.
    _is_introduced: bool = field(default=False, init=False)

    @property
    def r(self) -> Relation:
        return self.records.scope.r

    @property
    def argument(self) -> Operand:
        return self.records.scope.operand(cast("Node", self.node.argument), f'"{self.node.function}"')

    @cached_property
    def number(self) -> Sql:
        return self.r.name(self.argument.number().sql, "number")

    @cached_property
    def value(self) -> Value:
        """Without an argument, each record has a value of its own."""
        if self.node.argument is None:
            return Value(self.records.place(), Type.COUNT)
        value = self.argument.value()
        if value.type is Type.PAIR:
            raise self.argument.refusal("plain values")
        sql = self.r.sql("CAST(NULL AS DOUBLE)") if value.type is Type.NOTHING else value.sql
        return Value(self.r.name(sql, "value"), value.type, value.zoning)

    @property
    def unit_seconds(self) -> int:
        setting = self.node.setting
        return setting.seconds if isinstance(setting, Duration) else ELAPSED_SECONDS[str(setting)]

    @cached_property
    def passes(self) -> Sql | bool:
        where = self.node.where
        return where is None or self.r.brief(self.records.scope.operand(where, "where").condition(), "passes")

    @cached_property
    def inside(self) -> Sql | bool:
        """Whether a record passes the filter and lies in the window."""
        r, window, time = self.r, self.node.window, self.records.time
        counted = r.dialect.case([(self.passes, 1)])
        if isinstance(window, FirstEvents):
            seniority = self.over(r.sql("COUNT(x)", x=counted), "seniority", latest_first=False)
            return all_of(self.passes, r.sql("x <= n", x=seniority, n=window.count))
        if isinstance(window, LastEvents):
            recency = self.over(r.sql("COUNT(x)", x=counted), "recency", latest_first=True)
            first, last = window.back * window.count + 1, (window.back + 1) * window.count
            return all_of(self.passes, r.sql("x BETWEEN a AND b", x=recency, a=first, b=last))
        before_end = self.end is self.now or r.sql("a < b", a=time, b=self.end)
        return all_of(self.passes, self.start and r.sql("a >= b", a=time, b=self.start), before_end)

    def having(self, x: Sql) -> Sql:
        return cast("Sql", all_of(self.inside, self.r.sql("x IS NOT NULL", x=x)))

    def total(self, phrase: str, part: str = "", *, also: Sql | None = None, **arguments: Argument) -> Sql:
        """An aggregate function over the records that are inside, and that `also` holds for."""
        inside = all_of(self.inside, also)
        phrase = phrase if "WHERE inside" in phrase else f"{phrase} FILTER (WHERE inside)"
        sql = self.r.dialect.sql(phrase, inside=inside, **arguments)
        if inside is True:
            sql = sql.transform(lambda node: node.this if isinstance(node, exp.Filter) else node)
        about, self._is_introduced = None if self._is_introduced else sentence(self.node), True
        return self.totals.total(sql, f"{self.hint}_{part}", about)

    def over(self, function: Sql, hint: str, *also_by: Sql, latest_first: bool | None = None) -> Sql:
        """A window function over the row's records, in the order of `latest` if `latest_first` is given."""
        order = [] if latest_first is None else [(self.records.place(), latest_first)]
        return windowed(self.r, function, [*self.records.group, *also_by], order, hint)

    def previous(self, x: Sql, among: Sql | bool, hint: str) -> Sql:
        """The value of the record before, among those for which the condition holds."""
        parts = [] if among is True else [self.r.name(self.r.sql("COALESCE(x, FALSE)", x=among), "counted")]
        return self.over(self.r.sql("LAG(x)", x=x), hint, *parts, latest_first=False)

    def otherwise(self, total: Sql, empty: int | float | bool) -> Sql:
        """For an aggregate that has a value even with no records."""
        return self.results.dialect.case([(self.is_seen, self.results.sql("COALESCE(x, empty)", x=total, empty=empty))])

    @cached_property
    def hint(self) -> str:
        node = self.node
        words = [node.function, *([] if node.argument is None else columns_in(node.argument)[:1])]
        match node.window:
            case Last(length, back):
                words += [str(length), *["earlier"] * bool(back)]
            case PreviousCalendar(period, back):
                words += [period, *["earlier"] * bool(back)]
            case LastEvents(count, back):
                words += [f"last_{count}", *["earlier"] * bool(back)]
            case FirstEvents(count):
                words.append(f"first_{count}")
            case SamePeriod(length, ago, back):
                words.append(f"{length}_{ago.times(back + 1)}_ago")
            case Planned(length):
                words.append(f"planned_{length}")
        return "_".join(words)


def ranked(
    r: Relation, group: Sequence[Sql], order: Sequence[tuple[Sql, bool]], hint: str, about: str | None = None
) -> Sql:
    return windowed(r, r.sql("ROW_NUMBER()"), group, order, hint, about)


def windowed(
    r: Relation,
    function: Sql,
    group: Sequence[Sql],
    order: Sequence[tuple[Sql, bool]],
    hint: str,
    about: str | None = None,
) -> Sql:
    """`order` says of each part whether it descends. Nulls are lowest."""
    parts = [
        exp.Ordered(this=part.copy(), desc=down or None, nulls_first=not down) for part, down in dict(order).items()
    ]
    window = exp.Window(
        this=function,
        partition_by=[part.copy() for part in dict.fromkeys(group)],
        order=exp.Order(expressions=parts) if parts else None,
    )
    return r.name(window, hint, about)
