"""The frozen values that a definition is made of. Equal definitions are equal objects.

A formula has a scope. At the top of a feature it is the rows; inside an aggregate's `where` and
`argument`, and in a table's `derived` columns, it is that table's records.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from datetime import date, datetime
from functools import cached_property, reduce
from typing import Literal, TypeVar, cast

from plainfeat.definitions.columns import UNDECLARED, Column, numeric_clock
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.windows import AllHistory, Next, Planned, SteppedWindow, Window

Scalar = bool | int | float | str | date | datetime | None
T = TypeVar("T")
# The time of a table whose records have none. No stored column is read for it: they count at every prediction time.
NO_TIME = "(no time)"


def _hashed_once(cls: type[T]) -> type[T]:
    """Keep a node's hash: the search looks up thousands of nodes that each hold a whole table declaration."""
    hash_fields = cast("Callable[[T], int]", cls.__hash__)

    def remembered_hash(self: T) -> int:
        # Serving one row asks dozens of times, so the usual case makes no call.
        try:
            return self._hash  # type: ignore[attr-defined,no-any-return]
        except AttributeError:
            self.__dict__["_hash"] = worked_out = hash_fields(self)
            return worked_out

    def state_without_hash(self: T) -> dict[str, object]:
        # Text hashes differently in each process.
        return {f.name: getattr(self, f.name) for f in fields(self)}  # type: ignore[arg-type]

    cls.__hash__ = remembered_hash  # type: ignore[assignment,method-assign]
    cls.__getstate__ = state_without_hash  # type: ignore[assignment,method-assign]
    return cls


@dataclass(frozen=True)
class Link:
    """Columns of one table that hold a lookup's key."""

    columns: tuple[str, ...]
    lookup: TableSpec


@dataclass(frozen=True)
class Parent:
    """A child's `columns` hold the `ids` of a record of `table`. Without `has_own_time`, it takes that one's times.

    Where `table` is a lookup, the child takes only its time from there, and keeps its own key.
    """

    table: TableSpec
    columns: tuple[str, ...]
    ids: tuple[str, ...]
    has_own_time: bool = False

    @property
    def is_lookup(self) -> bool:
        return self.table.role == "lookup"


@dataclass(frozen=True)
class Wait:
    """A moment that must have passed: the time in `column` or the end of the `period` it starts, and then `delay`."""

    column: str
    period: Duration | None = None
    delay: Duration | None = None


@dataclass(frozen=True)
class Rollup:
    """One record for each key and value of `by` in `source`, as far as it was known at the prediction time.

    Its time is that of its earliest known source record, and each column is an all-history aggregate of
    its known source records. A source record with no value in `by` belongs to none.
    """

    source: TableSpec
    where: Node | None
    by: tuple[str, ...]
    columns: tuple[tuple[str, Node], ...]


@_hashed_once
@dataclass(frozen=True)
class TableSpec:
    """A declared table. `on` is the rows' columns that hold `key`. `known` is a column, or a delay after `time`.

    With a `period`, such as "1mo", a record sums up that long from its `time`, and a delay runs from the end of it.

    In "versions", a record is replaced, from when it is known, by one with the same key and time that
    comes later in the order of `latest`.

    A `scheduled` table is a plan: its records don't wait for their own time, only for `known`.

    `until` is the column that says when a version stopped holding. In a lookup, `since` and `until` say when each
    entity joined and left a population.
    """

    role: Literal["events", "versions", "lookup"]
    name: str
    key: tuple[str, ...]
    on: tuple[str, ...]
    time: str | None = None
    known: str | None = None
    order: str | None = None
    observed_from: str | date | float | None = None
    zone: str | None = None
    label: str | None = None
    columns: tuple[tuple[str, Column], ...] = ()
    derived: tuple[tuple[str, Node], ...] = ()
    links: tuple[Link, ...] = ()
    rollup: Rollup | None = None
    parent: Parent | None = None
    observed_until: str | date | float | None = None
    period: str | None = None
    scheduled: bool = False
    until: str | None = None
    since: str | None = None

    def column(self, name: str) -> Column:
        return dict(self.columns).get(name, UNDECLARED)

    def read_as(self, name: str) -> Column:
        """How a stored column is read: as the table that it comes from declares it, and in that table's zone."""
        declared = self.column(name)
        if declared == UNDECLARED and self.parent and name in self.inherited:
            declared = replace(self.parent.table.read_as(self.inherited[name]), known=None)
        zone = declared.zone or self.zone_of(name)
        return declared if zone == declared.zone else replace(declared, zone=zone)

    def zone_of(self, name: str) -> str | None:
        """The zone that is declared on the table which a column comes from, or else on this one."""
        return self.origin(name)[0].zone or self.zone

    def origin(self, name: str) -> tuple[TableSpec, str]:
        """The table that stores a column, and its name there."""
        if self.parent and name in self.inherited:
            return self.parent.table.origin(self.inherited[name])
        return self, name

    def wait_for(self, declared: Column) -> Wait:
        """What a column with a `known` is hidden until."""
        return Wait(declared.known_column or str(self.time), delay=declared.delay)

    @cached_property
    def waits(self) -> tuple[Wait, ...]:
        """What a record waits for beside its own time. It is known after the latest of them."""
        period = None if self.period is None else Duration.parse(self.period, "A period", self.time_unit)
        waits = [] if self.scheduled else [Wait(str(self.time), period, self.record_known.delay)]
        if known := self.record_known.known_column:
            waits.append(Wait(known))
        # A record can't be placed until its key, its time and its parent are known.
        placing = (*self.key, str(self.time), *(self.parent.columns if self.parent else ()))
        waits += [self.wait_for(self.column(name)) for name in placing if self.column(name).known]
        names = {theirs: own for own, theirs in self.inherited.items()}
        waits += [replace(wait, column=names[wait.column]) for wait in self._parents_waits()]
        return tuple(wait for wait in dict.fromkeys(waits) if wait != Wait(str(self.time)))

    def _parents_waits(self) -> list[Wait]:
        """In the parent's names."""
        if self.parent is None:
            return []
        table = self.parent.table
        if self.parent.is_lookup:
            known = table.column(str(self.time)).known_column
            return [Wait(known)] if known else []
        return [*table.waits] if table.is_untimed else [Wait(str(table.time)), *table.waits]

    @property
    def still_holds(self) -> Node | None:
        """The condition that a version has not ended, where versions end."""
        if self.role != "versions" or self.until is None:
            return None
        return Call("invert", (Call("has_passed", (Col(self.until),)),))

    @property
    def record_known(self) -> Column:
        """`known`, read as a column's is: see its `delay` and `known_column`."""
        return Column(known=self.known)

    @property
    def stored(self) -> TableSpec:
        """The table whose data the user supplies: this one, or the one it rolls up."""
        return self.rollup.source.stored if self.rollup else self

    @property
    def clock(self) -> Column:
        """The declaration that makes a column of numbers times on this table's clock. Empty on a calendar."""
        unit = self.time_unit
        return UNDECLARED if unit is None else numeric_clock(unit)

    @property
    def clock_columns(self) -> list[str]:
        """Those that hold its times: of each record, and of when it or any of its values was known."""
        known = (self.record_known.known_column, *(column.known_column for _, column in self.columns))
        return [name for name in (self.time, *known, self.until if self.time else None) if name is not None]

    @property
    def time_unit(self) -> str | None:
        """What its times count, where they are numbers."""
        return self.stored.column(self.time or "").time_unit

    @property
    def is_untimed(self) -> bool:
        return self.time == NO_TIME

    @cached_property
    def inherited(self) -> dict[str, str]:
        """The columns that it takes from its parent, with their names there. They replace any of its own."""
        if self.parent is None:
            return {}
        table = self.parent.table
        shared = [] if self.parent.is_lookup else [*table.key]
        if not (self.parent.has_own_time or self.is_untimed):
            shared.append(str(self.time))
            if (known := self.record_known.known_column) and not self.parent.is_lookup:
                shared.append(known)
        awaited = (wait.column for wait in self._parents_waits() if wait.column not in shared)
        return {name: name for name in shared} | {f"({table.name}) {name}": name for name in awaited}

    @property
    def awaited(self) -> list[str]:
        """The inherited columns that it only waits for. No formula reads them, and no stored column has their names."""
        return [own for own, theirs in self.inherited.items() if own != theirs]

    def ancestors(self) -> Iterator[TableSpec]:
        if self.parent:
            yield self.parent.table
            yield from self.parent.table.ancestors()

    def linked(self) -> Iterator[TableSpec]:
        """The lookups reached by links, chained ones too."""
        for link in self.links:
            yield link.lookup
            yield from link.lookup.linked()


@dataclass(frozen=True)
class Lit:
    """A constant."""

    value: Scalar
    # Python holds 1, 1.0 and True equal; as definitions they differ.
    type_name: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "type_name", type(self.value).__name__)


@_hashed_once
@dataclass(frozen=True)
class Col:
    """A column of the scope: derived, else stored, else the one column of that name among linked lookups.

    `declared` holds the facts about a column of the rows. A table's columns are declared on the table.
    """

    name: str
    declared: Column = UNDECLARED


@_hashed_once
@dataclass(frozen=True)
class LookupValue:
    """A lookup's column for the record in scope.

    The key comes from the scope's columns `via`. Without them: from the rows' `on` columns, or along the
    scope's links. `through` reaches a chained lookup from the rows, by way of one that the rows do join.
    """

    table: TableSpec
    column: str
    via: tuple[str, ...] = ()
    through: TableSpec | None = None


@_hashed_once
@dataclass(frozen=True)
class Call:
    """One of `rules.OPERATIONS`. Its settings, such as a unit or a list's items, are `Lit` arguments."""

    operation: str
    arguments: tuple[Node, ...]


@_hashed_once
@dataclass(frozen=True)
class Aggregate:
    """One of `rules.AGGREGATES`, over the row's records that pass `where` and lie in `window`."""

    function: str
    table: TableSpec
    window: Window
    where: Node | None = None
    argument: Node | None = None
    setting: Duration | str | float | None = None

    def __post_init__(self) -> None:
        # A version that has ended is not current. As a filter, that rule reaches every back end and every check.
        if self.table.until and self.is_current and self.table.still_holds not in conjuncts(self.where):
            object.__setattr__(self, "where", all_of(self.where, self.table.still_holds))

    @property
    def is_current(self) -> bool:
        """Whether it is the value in force, in a table of versions."""
        return self.function == "latest" and self.table.role == "versions" and self.window == AllHistory()

    @property
    def own_filter(self) -> Node | None:
        """`where`, without the condition that the table's `until` implies."""
        if not (self.table.until and self.is_current):
            return self.where
        return all_of(*(part for part in conjuncts(self.where) if part != self.table.still_holds))


@_hashed_once
@dataclass(frozen=True)
class Trend:
    """An aggregate against the same one a window earlier. Null unless both windows were wholly observed.

    A window of n events is whole when it holds n. "no_earlier_activity" is whether the earlier window
    has no record that passes the filter.
    """

    comparison: Literal["ratio_to_earlier", "change_from_earlier", "no_earlier_activity"]
    recent: Aggregate

    @property
    def earlier(self) -> Aggregate:
        return one_window_earlier(self.recent)


@_hashed_once
@dataclass(frozen=True)
class Described:
    """A definition with the user's own words. Its values are those of `inner`."""

    inner: Node
    sentence: str | None = None
    unit: str | None = None


Node = Lit | Col | LookupValue | Call | Aggregate | Trend | Described


def one_window_earlier(aggregate: Aggregate) -> Aggregate:
    window = cast("SteppedWindow", aggregate.window)
    return replace(aggregate, window=replace(window, back=window.back + 1))


def children(node: Node) -> tuple[Node, ...]:
    """The nodes directly below, in the same scope."""
    match node:
        case Call():
            return node.arguments
        case Trend():
            return (node.recent,)
        case Described():
            return (node.inner,)
    return ()


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it in the same scope. It doesn't enter an aggregate's formulas."""
    yield node
    for child in children(node):
        yield from walk(child)


def rewrite(node: Node, change: Callable[[Node], Node]) -> Node:
    """Apply `change` to each node that `walk` visits, from the leaves up."""
    match node:
        case Call():
            node = Call(node.operation, tuple(rewrite(argument, change) for argument in node.arguments))
        case Trend():
            node = replace(node, recent=cast("Aggregate", rewrite(node.recent, change)))
        case Described():
            node = replace(node, inner=rewrite(node.inner, change))
    return change(node)


def as_target(node: Node) -> Node:
    """A target counts what came about in its window, even where a feature could read the plan for it."""

    def in_hindsight(part: Node) -> Node:
        if isinstance(part, Aggregate) and isinstance(part.window, Planned):
            return replace(part, window=Next(part.window.length, part.window.after))
        return part

    return rewrite(node, in_hindsight)


def rewrite_table(table: TableSpec, change: Callable[[TableSpec], TableSpec]) -> TableSpec:
    """Apply `change` to a table, and first to the lookups that it links to and to its parent."""
    links = tuple(Link(link.columns, rewrite_table(link.lookup, change)) for link in table.links)
    parent = table.parent and replace(table.parent, table=rewrite_table(table.parent.table, change))
    return change(replace(table, links=links, parent=parent))


def conjuncts(condition: Node | None) -> list[Node]:
    """The conditions that must all hold."""
    if isinstance(condition, Call) and condition.operation == "and":
        return [part for argument in condition.arguments for part in conjuncts(argument)]
    return [] if condition is None else [condition]


def all_of(*conditions: Node | None) -> Node | None:
    given: list[Node] = [condition for condition in conditions if condition is not None]
    return reduce(lambda left, right: Call("and", (left, right)), given) if given else None


def aggregates_in(node: Node) -> list[Aggregate]:
    return [part for part in walk(node) if isinstance(part, Aggregate)]


def columns_in(node: Node) -> list[str]:
    """The names of the columns that a formula reads in its own scope."""
    return list(dict.fromkeys(part.name for part in walk(node) if isinstance(part, Col)))


def tables_in(node: Node) -> list[TableSpec]:
    """Every table that the definition mentions, each after the tables that it mentions itself."""
    found: dict[TableSpec, None] = {}

    def visit_table(table: TableSpec) -> None:
        if table not in found:
            for link in table.links:
                visit_table(link.lookup)
            if table.parent:
                visit_table(table.parent.table)
            for _, formula in table.derived:
                visit(formula)
            if table.rollup:
                visit_table(table.rollup.source)
                for inner in (table.rollup.where, *(formula for _, formula in table.rollup.columns)):
                    visit(inner)
            found[table] = None

    def visit(formula: Node | None) -> None:
        for part in walk(formula) if formula is not None else ():
            if isinstance(part, LookupValue):
                visit_table(part.through or part.table)
                visit_table(part.table)
            elif isinstance(part, Aggregate):
                visit_table(part.table)
                visit(part.where)
                visit(part.argument)

    visit(node)
    return list(found)
