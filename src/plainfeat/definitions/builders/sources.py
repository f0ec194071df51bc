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
from plainfeat.definitions.nodes import NO_TIME, Link, LookupValue, Node, Parent, TableSpec, columns_in
from plainfeat.definitions.unit_inference import unit_of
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
        if time_via is not None:
            if parent is not None or spec.is_untimed:
                raise PlainfeatError(f'With time_via, "{name}" needs the lookup\'s column as its time, and no parent.')
            spec = timed_through(spec, checked_names(time_via, "time_via"), str(spec.time))
        if time_unit is not None and not spec.is_untimed:
            spec = on_numeric_clock(spec, checked_text(time_unit, "time_unit"))
        if parent is not None:
            if not isinstance(parent, History) or parent._where or parent.spec.rollup or parent.spec.role != "events":
                raise PlainfeatError("parent is a pf.Events, with no filter or rollup.")
            spec = child_of(parent.spec, spec)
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
    """Declare an event log: a table of things that happened, with any number of records for each key.

    Parameters
    ----------
    name : str
        The table's name in `tables`.
    key : str, list of str or None
        The columns that identify the entity. With None, the table is one series, and every row sees every record.
    time : str or None
        The column of event times. It may be left out if there is a `parent`. With None, the records are assumed to be
        always known, and can be counted and summed but have no windows.
    parent : Events, default None
        The parent table, such as orders for a table of order items. `key` then holds the parent's id. A record belongs
        to the same entity as its parent, and is never available before its parent. With no `time`, it also gets its
        parent's time.
    on : str or list of str, default `key`
        The names of the key columns in the main table, or in the `parent` table if there is one.
    time_via : str or list of str, default None
        A foreign key from `links`. Use it if the `time` column is in the linked table, and not in this one.
    period : str, default None
        The period that each record covers, such as "1mo" for monthly totals. It starts at the record's `time`, and the
        record is available only after the period ends.
    known : str, default None
        When a record became available: a column, or a delay such as "2d" after its time or `period`.
    scheduled : bool, default False
        Whether the records are planned in advance, as offers or bookings are. Features may then read future records
        with `next`. A record is available from the time in its `known` column, or always if there is no such column.
    until : None
        Only for `Versions`.
    order : str, default None
        A column that orders records with equal times.
    observed_from, observed_until : str or timestamp, default None
        The start and the end of the period in which events were recorded. Each is a fixed time, or a column of the main
        table. A target whose window ends after `observed_until` is censored, and gives no label.
    time_unit : str, default None
        The unit of `time`, such as "cycle", if `time` is a number. Prediction times and windows are then numbers too.
    zone : str, default None
        The time zone of the table's timestamps. Those with another zone or an offset are converted to it.
    label : str, default None
        The word for the records in feature descriptions, such as "purchases". By default it is `name`.
    columns : dict of str to Column, default None
        Facts about the table's columns.
    derived : dict of str to Feature, default None
        New columns, each a formula over one record.
    links : dict of str to Lookup, default None
        Foreign keys. It maps a column, or a tuple of columns, to the `Lookup` that the column refers to.

    Examples
    --------
    >>> Events("visits", key="customer", time="visited_at").last("30d").count().describe()
    'Number of visits in the last 30 days'
    """

    _role = "events"


class Versions(_TimedTable):
    """Declare a table of values that change over time, such as each customer's plan.

    A record's values are valid until the next record with the same key. If two records have the same key and time, the
    one that became known later is a correction, and replaces the other.

    Parameters
    ----------
    until : str, default None
        The column with the time at which a version expired. After that time, the version is not `current`.
    **others
        All other arguments are those of `Events`.

    Examples
    --------
    >>> Versions("plans", key="customer", time="changed_at").current("plan").describe()
    'Current plan'
    """

    _role = "versions"


class Lookup:
    """Declare a lookup table, such as a table of stores, with one record per key and values that never change.

    Parameters
    ----------
    name : str
        The table's name in `tables`.
    key : str or list of str
        The columns that identify a record.
    since, until : str, default None
        If the table is a `population`, the columns that say when each entity joined and left.
    on, zone, label, columns, derived, links : default None
        As for `Events`.

    Examples
    --------
    >>> Lookup("stores", key="store_id")["region"].describe()
    'Region'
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
        """Return a feature that joins a column of this lookup table to each row of the main table.

        Inside a filter or an aggregate, it is joined to the filtered or aggregated table instead.

        Parameters
        ----------
        column : str
            The column's name. `lookup[column]` is short for `lookup.value(column)`.
        via : str or list of str, default None
            The foreign key to use, if several columns refer to this lookup.
        through : Lookup, default None
            An intermediate lookup. For example, a region is read through the store if the main table has only store
            ids.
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
    """Return the user-facing `History` or `Lookup` object that wraps the table specification `spec`."""
    if spec.role != "lookup":
        return History(spec, None, AllHistory())
    lookup = object.__new__(Lookup)
    lookup.spec = spec
    return lookup


def child_of(parent: TableSpec, child: TableSpec) -> TableSpec:
    """Return the `child` table's specification, with the entity key inherited from its `parent` table.

    For example, order items inherit the customer of their order. A child with no time column also inherits the parent's
    times. The child is joined to the parent by matching the columns `child.key` with the parent's columns `child.on`.
    """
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
    """Return a copy of `spec` whose records take their time from a lookup table, joined by the columns `via`."""
    lookup = next((link.lookup for link in spec.links if link.columns == via), None)
    if lookup is None:
        raise PlainfeatError(
            f'"{spec.name}" has no link from {list(via)}, so time_via can\'t be that. Declare one with links=.'
        )
    parent = Parent(lookup, via, lookup.key)
    return _with_facts_of(lookup, replace(spec, time=time, zone=spec.zone or lookup.zone, parent=parent))


def _with_facts_of(parent: TableSpec, spec: TableSpec) -> TableSpec:
    """Copy the parent table's column settings, such as units, to the columns that the table `spec` inherits.

    The setting `known` (when a value becomes available) is not copied. `TableSpec.waits` already hides each record
    until its parent record is available.
    """
    facts = {name: replace(column, known=None) for name, column in parent.columns if name in spec.inherited}
    own = {name: column for name, column in spec.columns if name not in spec.inherited}
    return replace(spec, columns=declared_columns(own | facts))


def on_numeric_clock(spec: TableSpec, time_unit: str) -> TableSpec:
    """Return a copy of `spec` whose time columns are declared as numbers in `time_unit`, such as cycles."""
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
