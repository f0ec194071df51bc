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
# The `time` of a table that has no time column. Its records count at every prediction time.
NO_TIME = "(no time)"


def _hashed_once(cls: type[T]) -> type[T]:
    """Cache a node's hash, because the search looks up thousands of nodes that each hold a table declaration."""
    hash_fields = cast("Callable[[T], int]", cls.__hash__)

    def remembered_hash(self: T) -> int:
        # Serving one row hashes a node dozens of times, so the cached case makes no function call.
        try:
            return self._hash  # type: ignore[attr-defined,no-any-return]
        except AttributeError:
            self.__dict__["_hash"] = worked_out = hash_fields(self)
            return worked_out

    def state_without_hash(self: T) -> dict[str, object]:
        # The hash is not pickled, because text hashes differently in each process.
        return {f.name: getattr(self, f.name) for f in fields(self)}  # type: ignore[arg-type]

    cls.__hash__ = remembered_hash  # type: ignore[assignment,method-assign]
    cls.__getstate__ = state_without_hash  # type: ignore[assignment,method-assign]
    return cls


@dataclass(frozen=True)
class Link:
    """A foreign key: the columns of one table that hold a lookup's key."""

    columns: tuple[str, ...]
    lookup: TableSpec


@dataclass(frozen=True)
class Parent:
    """The link from a child table to its parent: the child's `columns` hold the columns `ids` of `table`.

    Unless it `has_own_time`, the child takes its parent's times. If the parent is a lookup, the child takes only its
    time from there, and keeps its own key.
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
    """A time that must pass before a value is known: the time in `column`, plus any `period`, plus any `delay`."""

    column: str
    period: Duration | None = None
    delay: Duration | None = None


@dataclass(frozen=True)
class Rollup:
    """A grouping of `source` into one record for each key and value of `by`, as known at the prediction time.

    A group's time is that of its earliest known record, and each column is an aggregate of its known records. A source
    record with no value in `by` belongs to no group.
    """

    source: TableSpec
    where: Node | None
    by: tuple[str, ...]
    columns: tuple[tuple[str, Node], ...]


@_hashed_once
@dataclass(frozen=True)
class TableSpec:
    """The declaration of a table. `Events`, `Versions` and `Lookup` build it, and explain its fields.

    In "versions", a record is replaced by another with the same key and time that comes later in the order of `latest`,
    as soon as that other record is known.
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
        """Return the declaration by which a stored column is read, including its time zone and its parent's facts."""
        declared = self.column(name)
        if declared == UNDECLARED and self.parent and name in self.inherited:
            declared = replace(self.parent.table.read_as(self.inherited[name]), known=None)
        zone = declared.zone or self.zone_of(name)
        return declared if zone == declared.zone else replace(declared, zone=zone)

    def zone_of(self, name: str) -> str | None:
        """Return the time zone of the table that stores a column, or else the zone of this table."""
        return self.origin(name)[0].zone or self.zone

    def origin(self, name: str) -> tuple[TableSpec, str]:
        """Return the table that stores a column, which may be an ancestor, and the column's name there."""
        if self.parent and name in self.inherited:
            return self.parent.table.origin(self.inherited[name])
        return self, name

    def wait_for(self, declared: Column) -> Wait:
        """Return the time until which a column that declares `known` is hidden."""
        return Wait(declared.known_column or str(self.time), delay=declared.delay)

    @cached_property
    def waits(self) -> tuple[Wait, ...]:
        """The times, besides the record's own, that must all have passed before a record is known."""
        period = None if self.period is None else Duration.parse(self.period, "A period", self.time_unit)
        waits = [] if self.scheduled else [Wait(str(self.time), period, self.record_known.delay)]
        if known := self.record_known.known_column:
            waits.append(Wait(known))
        # A record can't be used until its key, its time and its parent are known.
        placing = (*self.key, str(self.time), *(self.parent.columns if self.parent else ()))
        waits += [self.wait_for(self.column(name)) for name in placing if self.column(name).known]
        names = {theirs: own for own, theirs in self.inherited.items()}
        waits += [replace(wait, column=names[wait.column]) for wait in self._parents_waits()]
        return tuple(wait for wait in dict.fromkeys(waits) if wait != Wait(str(self.time)))

    def _parents_waits(self) -> list[Wait]:
        """Return the times at which the parent record becomes known, with the parent's column names."""
        if self.parent is None:
            return []
        table = self.parent.table
        if self.parent.is_lookup:
            known = table.column(str(self.time)).known_column
            return [Wait(known)] if known else []
        return [*table.waits] if table.is_untimed else [Wait(str(table.time)), *table.waits]

    @property
    def still_holds(self) -> Node | None:
        """The condition that a version has not ended, or None if the table declares no `until`."""
        if self.role != "versions" or self.until is None:
            return None
        return Call("invert", (Call("has_passed", (Col(self.until),)),))

    @property
    def record_known(self) -> Column:
        """The table's `known` as a `Column`, whose `delay` and `known_column` tell its two forms apart."""
        return Column(known=self.known)

    @property
    def stored(self) -> TableSpec:
        """The table whose data the user supplies: this table, or the source of its rollup."""
        return self.rollup.source.stored if self.rollup else self

    @property
    def clock(self) -> Column:
        """The declaration of a time column on this table's numeric clock. It is empty if times are dates."""
        unit = self.time_unit
        return UNDECLARED if unit is None else numeric_clock(unit)

    @property
    def clock_columns(self) -> list[str]:
        """The columns that say when a record happened, ended or became known, or when one of its values did."""
        known = (self.record_known.known_column, *(column.known_column for _, column in self.columns))
        return [name for name in (self.time, *known, self.until if self.time else None) if name is not None]

    @property
    def time_unit(self) -> str | None:
        """What the table's times count, such as "cycle", or None if they are dates or timestamps."""
        return self.stored.column(self.time or "").time_unit

    @property
    def is_untimed(self) -> bool:
        return self.time == NO_TIME

    @cached_property
    def inherited(self) -> dict[str, str]:
        """The columns taken from the parent, mapped to their names there. They replace any of the same name here."""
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
        """The inherited columns that only say when the parent is known. No formula can read them."""
        return [own for own, theirs in self.inherited.items() if own != theirs]

    def ancestors(self) -> Iterator[TableSpec]:
        if self.parent:
            yield self.parent.table
            yield from self.parent.table.ancestors()

    def linked(self) -> Iterator[TableSpec]:
        """Yield every lookup that the table links to, directly or through another lookup."""
        for link in self.links:
            yield link.lookup
            yield from link.lookup.linked()


@dataclass(frozen=True)
class Lit:
    """A constant."""

    value: Scalar
    # The type is part of equality, because 1, 1.0 and True are equal in Python but are different definitions.
    type_name: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "type_name", type(self.value).__name__)


@_hashed_once
@dataclass(frozen=True)
class Col:
    """A column of the scope. The name is looked for among derived columns, then stored ones, then linked lookups.

    `declared` holds the facts about a column of the rows. A table's columns are declared on the table.
    """

    name: str
    declared: Column = UNDECLARED


@_hashed_once
@dataclass(frozen=True)
class LookupValue:
    """A lookup's column, for the row or record in scope.

    The key is in the scope's columns `via`, or else in the rows' columns `on` or the table's links. `through` is an
    intermediate lookup that the rows join, and that links to `table`.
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
        # A version that has ended is not current. Adding that as a filter makes every back end and check apply it.
        if self.table.until and self.is_current and self.table.still_holds not in conjuncts(self.where):
            object.__setattr__(self, "where", all_of(self.where, self.table.still_holds))

    @property
    def is_current(self) -> bool:
        """Whether the aggregate is the value now in force in a table of versions."""
        return self.function == "latest" and self.table.role == "versions" and self.window == AllHistory()

    @property
    def own_filter(self) -> Node | None:
        """The user's filter: `where`, without the condition that the table's `until` adds."""
        if not (self.table.until and self.is_current):
            return self.where
        return all_of(*(part for part in conjuncts(self.where) if part != self.table.still_holds))


@_hashed_once
@dataclass(frozen=True)
class Trend:
    """A comparison of an aggregate with its value one window earlier. It is null unless both were wholly observed.

    A window of n events is wholly observed when it holds n. "no_earlier_activity" is whether the earlier window has no
    record that passes the filter.
    """

    comparison: Literal["ratio_to_earlier", "change_from_earlier", "no_earlier_activity"]
    recent: Aggregate

    @property
    def earlier(self) -> Aggregate:
        return one_window_earlier(self.recent)


@_hashed_once
@dataclass(frozen=True)
class Described:
    """A definition with the user's own sentence or unit. Its values are those of `inner`."""

    inner: Node
    sentence: str | None = None
    unit: str | None = None


Node = Lit | Col | LookupValue | Call | Aggregate | Trend | Described


def undescribed(node: Node) -> Node:
    """Return the definition without the user's own sentence and unit."""
    return node.inner if isinstance(node, Described) else node


def one_window_earlier(aggregate: Aggregate) -> Aggregate:
    window = cast("SteppedWindow", aggregate.window)
    return replace(aggregate, window=replace(window, back=window.back + 1))


def children(node: Node) -> tuple[Node, ...]:
    """Return the node's direct children in the same scope."""
    match node:
        case Call():
            return node.arguments
        case Trend():
            return (node.recent,)
        case Described():
            return (node.inner,)
    return ()


def walk(node: Node) -> Iterator[Node]:
    """Yield the node and all its descendants, without entering an aggregate's filter or argument."""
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
    """Return the node as a target, which counts all records in its window, and not only those planned in advance."""

    def in_hindsight(part: Node) -> Node:
        if isinstance(part, Aggregate) and isinstance(part.window, Planned):
            return replace(part, window=Next(part.window.length, part.window.after))
        return part

    return rewrite(node, in_hindsight)


def rewrite_table(table: TableSpec, change: Callable[[TableSpec], TableSpec]) -> TableSpec:
    """Apply `change` to a table, and first to the lookups that it links to and to its parent."""
    links = tuple(Link(link.columns, rewrite_table(link.lookup, change)) for link in table.links)
    parent = replace(table.parent, table=rewrite_table(table.parent.table, change)) if table.parent else None
    return change(replace(table, links=links, parent=parent))


def conjuncts(condition: Node | None) -> list[Node]:
    """Split a condition at each `and` into the conditions that must all hold."""
    if isinstance(condition, Call) and condition.operation == "and":
        return [part for argument in condition.arguments for part in conjuncts(argument)]
    return [] if condition is None else [condition]


def all_of(*conditions: Node | None) -> Node | None:
    """Join the conditions that are not None with `and`. Return None if there are none."""
    given: list[Node] = [condition for condition in conditions if condition is not None]
    return reduce(lambda left, right: Call("and", (left, right)), given) if given else None


def aggregates_in(node: Node) -> list[Aggregate]:
    return [part for part in walk(node) if isinstance(part, Aggregate)]


def columns_in(node: Node) -> list[str]:
    """Return the names of the columns that a formula reads, outside its aggregates."""
    return list(dict.fromkeys(part.name for part in walk(node) if isinstance(part, Col)))


def tables_in(node: Node) -> list[TableSpec]:
    """Return every table that a definition uses, each after the tables that it depends on."""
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
