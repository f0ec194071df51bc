"""The immutable nodes that make up a feature's expression tree. Nodes with equal contents compare equal.

A formula's scope is the table whose columns it reads. That is normally the main table. Inside an aggregate, it is the
aggregated table. For a `derived` column, it is the column's own table.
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
# The value of `time` for a table with no time column. Its records are available at every prediction time.
NO_TIME = "(no time)"


def _hashed_once(cls: type[T]) -> type[T]:
    """Make a node class cache its hash. Hashing is slow, and the feature search looks up thousands of nodes."""
    hash_fields = cast("Callable[[T], int]", cls.__hash__)

    def remembered_hash(self: T) -> int:
        # Scoring one row hashes a node dozens of times, so reading the cached hash avoids any function call.
        try:
            return self._hash  # type: ignore[attr-defined,no-any-return]
        except AttributeError:
            self.__dict__["_hash"] = worked_out = hash_fields(self)
            return worked_out

    def state_without_hash(self: T) -> dict[str, object]:
        # The hash is not pickled, because the hash of a string differs between Python processes.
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
    """The link from a child table to its parent table, such as from order items to orders.

    - `table`: the parent table.
    - `columns`: the child's foreign key columns.
    - `ids`: the parent's columns that the foreign key refers to.
    - `has_own_time`: whether the child has a time column of its own. If not, it takes the parent's times.

    If the parent is a lookup table, the child takes only its time from the parent, and keeps its own entity key.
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
    """The time at which a value becomes available: the time in `column`, plus any `period`, plus any `delay`."""

    column: str
    period: Duration | None = None
    delay: Duration | None = None


@dataclass(frozen=True)
class Rollup:
    """Groups the records of `source` into larger events. For example, it groups invoice lines into orders.

    Records are grouped by entity key and by the columns `by`. Records with a null in `by` are left out, and so are
    records not yet available at the prediction time. A group's time is that of its earliest record. `columns` are
    aggregates of the group's records.
    """

    source: TableSpec
    where: Node | None
    by: tuple[str, ...]
    columns: tuple[tuple[str, Node], ...]


@_hashed_once
@dataclass(frozen=True)
class TableSpec:
    """The declaration of a table. The classes `Events`, `Versions` and `Lookup` build it, and explain its fields.

    In a table with the role "versions", two records may have the same key and time. The record that sorts last (by
    `known`, then `order`, then position) is a correction. It replaces the other record as soon as it becomes available.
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
        """Return the settings for reading the column `name`, including its time zone and any inherited settings."""
        declared = self.column(name)
        if declared == UNDECLARED and self.parent and name in self.inherited:
            declared = replace(self.parent.table.read_as(self.inherited[name]), known=None)
        zone = declared.zone or self.zone_of(name)
        return declared if zone == declared.zone else replace(declared, zone=zone)

    def zone_of(self, name: str) -> str | None:
        """Return the time zone of the table that stores the column `name`, or else this table's time zone.

        The two tables differ if the column is inherited from a parent table.
        """
        return self.origin(name)[0].zone or self.zone

    def origin(self, name: str) -> tuple[TableSpec, str]:
        """Return the table that stores the column `name` (this table or an ancestor), and its name there."""
        if self.parent and name in self.inherited:
            return self.parent.table.origin(self.inherited[name])
        return self, name

    def wait_for(self, declared: Column) -> Wait:
        """Return when a column's values become available, according to the column's `known` setting."""
        return Wait(declared.known_column or str(self.time), delay=declared.delay)

    @cached_property
    def waits(self) -> tuple[Wait, ...]:
        """The times that must pass before features may use a record, such as the end of a reporting delay.

        A wait that ends at the record's own time, with no delay, is left out.
        """
        period = None if self.period is None else Duration.parse(self.period, "A period", self.time_unit)
        waits = [] if self.scheduled else [Wait(str(self.time), period, self.record_known.delay)]
        if known := self.record_known.known_column:
            waits.append(Wait(known))
        # A record can't be used until the values of its key, its time and its link to the parent are all available.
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
        """The condition that a record has not expired, or None if the table has no expiry column (`until`).

        This applies only to a table of values that change over time, such as each customer's plan.
        """
        if self.role != "versions" or self.until is None:
            return None
        return Call("invert", (Call("has_passed", (Col(self.until),)),))

    @property
    def record_known(self) -> Column:
        """The table's `known` setting (when records become available), as a `Column`, which can parse it."""
        return Column(known=self.known)

    @property
    def stored(self) -> TableSpec:
        """The table that the user supplies. For a table made by grouping records, that is the source table."""
        return self.rollup.source.stored if self.rollup else self

    @property
    def clock(self) -> Column:
        """The column settings for this table's time columns, if times are numbers such as cycle counts.

        If times are dates, it is `UNDECLARED` (no settings).
        """
        unit = self.time_unit
        return UNDECLARED if unit is None else numeric_clock(unit)

    @property
    def clock_columns(self) -> list[str]:
        """The names of the columns that say when a record happened or ended, or when data became available."""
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
        """The columns inherited from the parent table, as {name in this table: name in the parent table}.

        If this table stores its own column under an inherited name, the inherited column replaces it.
        """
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
        """The inherited columns that only say when the parent record became available. No formula can read them."""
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
    """A reference to a column of the main table. Inside an aggregate, it refers to the aggregated table instead.

    `name` is looked up in the derived columns, then the stored columns, then the linked lookup tables. `declared` holds
    settings such as the unit, but only for the main table. Other tables hold their own column settings.
    """

    name: str
    declared: Column = UNDECLARED


@_hashed_once
@dataclass(frozen=True)
class LookupValue:
    """A column of the lookup table `table`, joined to the current row or record.

    `via` names the foreign key columns. If `via` is empty, the main table joins on `table.on`, and any other table
    joins on its own declared foreign keys. `through` is an optional lookup table in between, as in order -> product
    (`through`) -> supplier (`table`).
    """

    table: TableSpec
    column: str
    via: tuple[str, ...] = ()
    through: TableSpec | None = None


@_hashed_once
@dataclass(frozen=True)
class Call:
    """An operation from `rules.OPERATIONS`, applied to `arguments`. Settings such as a unit are arguments too."""

    operation: str
    arguments: tuple[Node, ...]


@_hashed_once
@dataclass(frozen=True)
class Aggregate:
    """An aggregate, such as a count, of an entity's records that pass the filter `where` and lie in `window`."""

    function: str
    table: TableSpec
    window: Window
    where: Node | None = None
    argument: Node | None = None
    setting: Duration | str | float | None = None

    def __post_init__(self) -> None:
        # A record whose expiry time (`until`) has passed can't give the current value. This rule is added as an
        # ordinary filter, so that the code that computes or checks features needs no special case for it.
        if self.table.until and self.is_current and self.table.still_holds not in conjuncts(self.where):
            object.__setattr__(self, "where", all_of(self.where, self.table.still_holds))

    @property
    def is_current(self) -> bool:
        """Whether this aggregate is the current value from a table of changes, such as a customer's current plan."""
        return self.function == "latest" and self.table.role == "versions" and self.window == AllHistory()

    @property
    def own_filter(self) -> Node | None:
        """The filter that the user wrote: `where`, without the automatic condition that drops expired records."""
        if not (self.table.until and self.is_current):
            return self.where
        return all_of(*(part for part in conjuncts(self.where) if part != self.table.still_holds))


@_hashed_once
@dataclass(frozen=True)
class Trend:
    """Compares an aggregate with its value in the previous window, such as this month with last month.

    The result is null unless both windows were fully observed. A window of n events is fully observed if it holds n
    events. The comparison "no_earlier_activity" is True if the previous window has no record that passes the
    aggregate's filter.
    """

    comparison: Literal["ratio_to_earlier", "change_from_earlier", "no_earlier_activity"]
    recent: Aggregate

    @property
    def earlier(self) -> Aggregate:
        return one_window_earlier(self.recent)


@_hashed_once
@dataclass(frozen=True)
class Described:
    """Wraps the feature `inner` with a description or unit that the user chose. The values are unchanged."""

    inner: Node
    sentence: str | None = None
    unit: str | None = None


Node = Lit | Col | LookupValue | Call | Aggregate | Trend | Described


def undescribed(node: Node) -> Node:
    """Return the node without the wrapper that holds a description or unit chosen by the user."""
    return node.inner if isinstance(node, Described) else node


def one_window_earlier(aggregate: Aggregate) -> Aggregate:
    window = cast("SteppedWindow", aggregate.window)
    return replace(aggregate, window=replace(window, back=window.back + 1))


def children(node: Node) -> tuple[Node, ...]:
    """Return the node's direct children. An aggregate's filter and argument are not counted as children."""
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
    """Apply `change` to each node of a formula, from the leaves up, and return the new formula.

    An aggregate counts as a leaf, so its filter and its argument are not visited.
    """
    match node:
        case Call():
            node = Call(node.operation, tuple(rewrite(argument, change) for argument in node.arguments))
        case Trend():
            node = replace(node, recent=cast("Aggregate", rewrite(node.recent, change)))
        case Described():
            node = replace(node, inner=rewrite(node.inner, change))
    return change(node)


def as_target(node: Node) -> Node:
    """Rewrite a formula for use as a target, so that its future time windows include all their records.

    In a feature, a future window (`Planned`) includes only the records already planned at the prediction time.
    """

    def in_hindsight(part: Node) -> Node:
        if isinstance(part, Aggregate) and isinstance(part.window, Planned):
            return replace(part, window=Next(part.window.length, part.window.after))
        return part

    return rewrite(node, in_hindsight)


def rewrite_table(table: TableSpec, change: Callable[[TableSpec], TableSpec]) -> TableSpec:
    """Apply `change` recursively to a table's linked lookup tables and parent table, and then to the table."""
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
    """Return every table that a definition uses. Each table comes after the tables that it depends on."""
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
