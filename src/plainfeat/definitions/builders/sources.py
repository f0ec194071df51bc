"""Declarations of tables: `Events`, `Versions` and `Lookup`. They hold no data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from graphlib import CycleError, TopologicalSorter
from types import EllipsisType
from typing import Any, ClassVar, Literal, NoReturn

from plainfeat.definitions.builders.aggregates import record_formula
from plainfeat.definitions.builders.arguments import Names, checked_mapping, checked_names, checked_text
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.feature import as_scalar, check_size
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.code import Printer
from plainfeat.definitions.columns import UNDECLARED, Column, check_zone, numeric_clock
from plainfeat.definitions.durations import CLOCK_RANGE, Duration, Length, spelled, units_of
from plainfeat.definitions.measures import unit_of
from plainfeat.definitions.nodes import NO_TIME, Link, LookupValue, Node, Parent, TableSpec, columns_in
from plainfeat.definitions.windows import AllHistory
from plainfeat.errors import PlainfeatError


class _TimedTable(History):
    _role: ClassVar[Literal["events", "versions"]]

    def __init__(
        self,
        name: str,
        key: Names | None,
        time: str | EllipsisType | None = ...,
        *,
        parent: History | None = None,
        on: Names | None = None,
        time_via: Names | None = None,
        period: Length | None = None,
        known: Length | None = None,
        scheduled: bool = False,
        until: str | None = None,
        order: str | None = None,
        observed_from: str | date | float | None = None,
        observed_until: str | date | float | None = None,
        time_unit: str | None = None,
        zone: str | None = None,
        label: str | None = None,
        columns: Mapping[str, Column] | None = None,
        derived: Mapping[str, Feature] | None = None,
        links: Mapping[Any, Lookup] | None = None,
    ) -> None:
        if time is ... and parent is None:
            raise PlainfeatError(f'"{name}" needs its column of times, a parent, or time=None if it is always known.')
        spec = replace(
            _declare(self._role, name, key, on, zone, label, columns, derived, links),
            time=NO_TIME if time is None or time is ... else checked_text(time, "time"),
            known=None if known is None else Column(known=checked_text(spelled(known), "known")).known,
            order=None if order is None else checked_text(order, "order"),
            observed_from=_limit(observed_from, "observed_from"),
            observed_until=_limit(observed_until, "observed_until"),
            period=None if period is None else str(Duration.parse(period, "A period", time_unit)),
            scheduled=scheduled,
            until=None if until is None else checked_text(until, "until"),
        )
        if time_via is not None and (parent is not None or spec.is_untimed):
            raise PlainfeatError(f'With time_via, "{name}" needs the lookup\'s column as its time, and no parent.')
        if time_via is not None:
            spec = timed_through(spec, checked_names(time_via, "time_via"), str(spec.time))
        if time_unit is not None and not spec.is_untimed:
            spec = on_numeric_clock(spec, checked_text(time_unit, "time_unit"))
        if parent is not None:
            spec = child_of(_stored_events(parent), spec)
        _check_clock(spec)
        _check_scheduled(spec)
        if until is not None and (spec.role != "versions" or scheduled):
            raise PlainfeatError(
                f'until is for pf.Versions that are not scheduled. To count the records of "{name}" that have not '
                f'ended, use .still_open("{until}").'
            )
        needs_time = spec.role == "versions" or known or period or observed_from or observed_until or time_unit
        if spec.is_untimed and (needs_time or scheduled):
            raise PlainfeatError(f'"{name}" needs a time for this. Name the column that holds it, as in time="day".')
        super().__init__(spec, None, AllHistory())


class Events(_TimedTable):
    """Things that happened, any number for each key.

    name: the table's name in `tables`. `label` is what sentences call its records, if not that.
    key, on: the entity's column or columns here, and in the rows where they differ. With `key=None` the
        table is one series, and every record belongs to every row.
    time, known: when it happened, and when the record became available: a column, or a delay such as "2d".
        With `time=None`, its records are assumed known, and can be counted and summed but have no windows.
    scheduled: whether it is a plan, such as offers or bookings. Its records are known from the column `known`, or
        always, so features may read it with `next`.
    parent: the events that its records belong to, as items do to orders. `key` then holds the parent's id, which
        `on` names there if it differs. Each record takes its parent's entity, and unless it has a `time`, its times.
        It is never known before its parent is.
    time_via: the column or columns of one of its `links`, where `time` is a column of that lookup.
    period: how long from its `time` each record sums up, such as "1mo". It is known once that has ended, and a
        delay in `known` runs from then.
    order: a column that breaks ties between records of one time.
    observed_from: a column of the rows, or a timestamp, before which nothing could have been recorded.
    observed_until: the same, after which nothing could. A target's window that outlasts it gives no label.
    time_unit: what `time` counts, such as "cycle", where it is a number. So are the rows' times and all windows then.
    zone: the time zone of this table's timestamps. Those with another zone or an offset are converted to it.
    columns, derived, links: a `Column` by name, a formula by name, and a `Lookup` by the column that holds its key.

    >>> Events("visits", key="customer", time="visited_at").last("30d").count().describe()
    'Number of visits in the last 30 days'
    """

    _role = "events"


class Versions(_TimedTable):
    """A value that holds until the next record, such as a plan. It takes the same arguments as `Events`.

    A later-known record of the same time is a correction, and replaces the earlier one.

    until: the column that says when a version stopped holding. Once that has passed, the version is not `current`.
    """

    _role = "versions"


class Lookup:
    """Facts that never change, one record for each key. The other arguments are as for `Events`.

    since, until: where it is a `population`, the columns that say when each entity joined and left.
    """

    def __init__(
        self,
        name: str,
        key: Names,
        *,
        on: Names | None = None,
        since: str | None = None,
        until: str | None = None,
        zone: str | None = None,
        label: str | None = None,
        columns: Mapping[str, Column] | None = None,
        derived: Mapping[str, Feature] | None = None,
        links: Mapping[Any, Lookup] | None = None,
    ) -> None:
        self.spec = replace(
            _declare("lookup", name, key, on, zone, label, columns, derived, links),
            since=None if since is None else checked_text(since, "since"),
            until=None if until is None else checked_text(until, "until"),
        )
        for column, declared in self.spec.columns:
            if declared.delay:
                raise PlainfeatError(
                    f'A lookup has no time, so "{column}" can\'t be known after a delay. Name a column.'
                )

    def value(self, column: str, *, via: Names | None = None, through: Lookup | None = None) -> Feature:
        """One of its columns: for the row, or inside a filter or aggregate, for the record.

        `via` names the columns that hold the key, where several do. `through` is the lookup that links
        to this one, where the rows hold only that one's key.
        """
        if through is not None and not (isinstance(through, Lookup) and self.spec in through.spec.linked()):
            raise PlainfeatError(f'through must be a lookup that links to "{self.spec.name}".')
        key = () if via is None else checked_names(via, "via")
        if key and len(key) != len(needed := (through or self).spec.key):
            raise PlainfeatError(f"The key is {list(needed)}, so via needs {len(needed)} columns; got {list(key)}.")
        return Feature(LookupValue(self.spec, checked_text(column, "column"), key, through.spec if through else None))

    def __getitem__(self, column: str) -> Feature:
        return self.value(column)

    def __iter__(self) -> NoReturn:
        raise PlainfeatError("A lookup is one declaration. Put it in a list, such as schema=[stores].")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lookup) and other.spec == self.spec

    def __hash__(self) -> int:
        return hash(self.spec)

    def __repr__(self) -> str:
        return Printer().table(self.spec)


Declaration = History | Lookup


def declaration_of(spec: TableSpec) -> Declaration:
    """The builder for a table that is already declared."""
    if spec.role != "lookup":
        return History(spec, None, AllHistory())
    lookup = object.__new__(Lookup)
    lookup.spec = spec
    return lookup


def child_of(parent: TableSpec, child: TableSpec) -> TableSpec:
    """`child` is declared by the columns that hold its parent's id, and `on` names those in the parent."""
    if not child.key:
        raise PlainfeatError(
            f'"{child.name}" needs a key: its column that holds the id of a record of "{parent.name}".'
        )
    if child.name in (parent.name, *(table.name for table in parent.ancestors())):
        raise PlainfeatError(f'"{child.name}" can\'t be its own parent. Pass the data again under another name.')
    has_own_time = not child.is_untimed
    if not has_own_time and (child.known or child.period or child.zone):
        raise PlainfeatError(
            f'"{child.name}" takes its times from "{parent.name}". Declare known, period and zone there.'
        )
    spec = replace(
        child,
        key=parent.key,
        on=parent.on,
        observed_from=parent.observed_from if child.observed_from is None else child.observed_from,
        observed_until=parent.observed_until if child.observed_until is None else child.observed_until,
        parent=Parent(parent, child.key, child.on, has_own_time),
    )
    if not has_own_time:
        spec = replace(spec, time=parent.time, known=parent.known, period=parent.period, zone=parent.zone)
    return _with_facts_of(parent, spec)


def timed_through(spec: TableSpec, via: tuple[str, ...], time: str) -> TableSpec:
    """`spec` with the column `time` of the lookup that its columns `via` link to as each record's time."""
    lookup = next((link.lookup for link in spec.links if link.columns == via), None)
    if lookup is None:
        raise PlainfeatError(
            f'"{spec.name}" has no link from {list(via)}, so time_via can\'t be that. Declare one with links=.'
        )
    parent = Parent(lookup, via, lookup.key)
    return _with_facts_of(lookup, replace(spec, time=time, zone=spec.zone or lookup.zone, parent=parent))


def _with_facts_of(parent: TableSpec, spec: TableSpec) -> TableSpec:
    """An inherited column is declared as it is in the parent. Its `known` is among the child's `waits` instead."""
    facts = {name: replace(column, known=None) for name, column in parent.columns if name in spec.inherited}
    own = {name: column for name, column in spec.columns if name not in spec.inherited}
    return replace(spec, columns=declared_columns(own | facts))


def on_numeric_clock(spec: TableSpec, time_unit: str) -> TableSpec:
    """With each of its columns of times declared as a number of this unit."""
    facts = numeric_clock(time_unit).stated()
    times = {name: Column(**spec.column(name).stated() | facts) for name in spec.clock_columns}  # type: ignore[arg-type]
    return replace(spec, columns=declared_columns(dict(spec.columns) | times))


def _limit(given: object, what: str) -> str | date | float | None:
    limit = as_scalar(given)
    if isinstance(limit, bool) or (isinstance(limit, int | float) and not CLOCK_RANGE[0] <= limit <= CLOCK_RANGE[1]):
        raise PlainfeatError(f"{what} is a column of the rows or a timestamp; got {given!r}.")
    return limit


def _check_clock(spec: TableSpec) -> None:
    unit = spec.time_unit
    for what, limit in {"observed_from": spec.observed_from, "observed_until": spec.observed_until}.items():
        if isinstance(limit, date if unit else int | float):
            wanted = f"a number of {units_of(unit)}" if unit else "a timestamp"
            raise PlainfeatError(f"{what} is a column of the rows or {wanted}; got {limit!r}.")
    if unit and (spec.zone or spec.record_known.delay):
        raise PlainfeatError(
            f'"{spec.name}" counts time in {units_of(unit)}, so it takes no zone, and known names a column of those.'
        )


def _check_scheduled(spec: TableSpec) -> None:
    if not isinstance(spec.scheduled, bool):
        raise PlainfeatError(f"scheduled is True or False; got {spec.scheduled!r}.")
    if spec.scheduled and spec.record_known.delay:
        raise PlainfeatError(
            f'"{spec.name}" is scheduled, so it can\'t be known only after a delay. As known, name the column that '
            "says when each record was announced."
        )
    if spec.scheduled and spec.parent:
        raise PlainfeatError(f'"{spec.name}" is scheduled, so it needs its own key and time, and no parent.')


def _stored_events(parent: object) -> TableSpec:
    if not isinstance(parent, History) or parent._where or parent.spec.rollup or parent.spec.role != "events":
        raise PlainfeatError("parent is a pf.Events, with no filter or rollup.")
    return parent.spec


def _declare(
    role: Literal["events", "versions", "lookup"],
    name: str,
    key: Names | None,
    on: Names | None,
    zone: str | None,
    label: str | None,
    columns: Mapping[str, Column] | None,
    derived: Mapping[str, Feature] | None,
    links: Mapping[Any, Lookup] | None,
) -> TableSpec:
    key = () if key is None and role != "lookup" else checked_names(key, "key")
    on = key if on is None else checked_names(on, "on")
    if len(on) != len(key):
        raise PlainfeatError(f'"{name}" has the key {list(key)}, so `on` needs {len(key)} columns; got {list(on)}.')
    if zone is not None:
        check_zone(zone)
    spec = TableSpec(
        role,
        checked_text(name, "name"),
        key,
        on,
        zone=zone,
        label=None if label is None else checked_text(label, "label") or None,
        columns=declared_columns(columns),
        derived=_derived(derived),
        links=_links(links),
    )
    for _, formula in spec.derived:
        unit_of(formula, spec)
    return spec


def declared_columns(columns: Mapping[str, Column] | None) -> tuple[tuple[str, Column], ...]:
    named = checked_mapping(columns, "columns")
    for name, column in named.items():
        if not isinstance(column, Column):
            raise PlainfeatError(f'columns["{name}"] must be a pf.Column(...); got {type(column).__name__}.')
    return tuple(sorted((name, column) for name, column in named.items() if column != UNDECLARED))


def _derived(derived: Mapping[str, Feature] | None) -> tuple[tuple[str, Node], ...]:
    formulas = {name: record_formula(formula) for name, formula in checked_mapping(derived, "derived").items()}
    try:
        TopologicalSorter({name: columns_in(node) for name, node in formulas.items()}).prepare()
    except CycleError as cycle:
        raise PlainfeatError(
            f'The derived column "{cycle.args[1][0]}" is defined by itself. Give it a name of its own.'
        ) from None
    check_size(list(formulas.values()), formulas)
    return tuple(sorted(formulas.items()))


def _links(links: Mapping[Any, Lookup] | None) -> tuple[Link, ...]:
    if not isinstance(links, Mapping | None):
        raise PlainfeatError('links maps a column to a lookup, such as {"store_id": stores}.')
    found = []
    for names, lookup in (links or {}).items():
        columns = checked_names(names, "A link")
        if not isinstance(lookup, Lookup) or len(lookup.spec.key) != len(columns):
            raise PlainfeatError(f"The link from {list(columns)} needs a pf.Lookup with as many key columns.")
        found.append(Link(columns, lookup.spec))
    return tuple(sorted(found, key=lambda link: link.columns))
