"""Infers the declaration of a table that came without one, or names the choice that the user must make."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from plainfeat.definitions.builders.sources import child_of, on_numeric_clock
from plainfeat.definitions.code import literal
from plainfeat.definitions.columns import ID_KINDS, TIME_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.nodes import NO_TIME, Link, TableSpec
from plainfeat.definitions.wording.words import listed, name_words
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.kinds import infer_kind
from plainfeat.inference.columns.lexicon import SUBJECT_WORDS, names_an_id
from plainfeat.inference.columns.profiles import sample_of
from plainfeat.inference.hindsight.columns import encoded
from plainfeat.inference.schema.dated_facts import as_dated_facts
from plainfeat.inference.schema.references import Reference, References, counterpart
from plainfeat.tables.formats.databases import DatabaseTable
from plainfeat.tables.table import Table

# The rows' name among the tables.
_ROWS = "(rows)"
# With fewer records to a key than this and no times, a table is a lookup with faults and no list of several.
_SEVERAL = 1.1

Key = tuple[str, ...]


@dataclass(frozen=True)
class Schema:
    """`specs` are the tables that join the rows. Those that the user `declared` may have gained links.

    `doubts` has the choice that each other table waits for, and `unjoined` those of them that nothing leads to.
    """

    specs: list[TableSpec] = field(default_factory=list)
    declared: list[TableSpec] = field(default_factory=list)
    doubts: dict[str, PlainfeatError] = field(default_factory=dict)
    unjoined: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Subject:
    """The rows that the tables are to join. `entity` is their key, if known, and `not_keys` can't be one."""

    rows: Table
    time: str | None
    entity: Sequence[str] = ()
    columns: Mapping[str, Column] = field(default_factory=dict)
    not_keys: Sequence[str] = ()


def infer_tables(
    subject: Subject, tables: Mapping[str, Table], declared: Mapping[TableSpec, Table] | None = None
) -> Schema:
    """Refuses any doubt, unless it is only that a database has tables which have nothing to do with the question."""
    schema = read_schema(subject, tables, declared)
    for name, doubt in schema.doubts.items():
        if not (name in schema.unjoined and isinstance(tables[name].source, DatabaseTable)):
            raise doubt
    return schema


def read_schema(
    subject: Subject, tables: Mapping[str, Table], declared: Mapping[TableSpec, Table] | None = None
) -> Schema:
    return _Reading(subject, tables, declared or {}).schema() if tables else Schema(declared=list(declared or ()))


class _Reading:
    """A table joins the rows by a key, or else belongs to a table that does, or else is a lookup of one of those."""

    def __init__(self, subject: Subject, tables: Mapping[str, Table], declared: Mapping[TableSpec, Table]) -> None:
        self._subject, self._tables, self._declared = subject, tables, declared
        named = {spec.name: table for spec, table in declared.items()}
        self._references = References({**named, **tables, _ROWS: subject.rows}, subject.columns)
        self._joined = {spec.name: spec for spec in declared if not spec.rollup}
        self._doubts: dict[str, PlainfeatError] = {}
        self._linked: set[str] = set()
        self._row_names = [name for name in subject.rows.names if name not in (subject.time, *subject.not_keys)]

    def schema(self) -> Schema:
        waiting = dict.fromkeys(self._tables)
        # A table with no time goes last, since it takes the times of a parent where it has one.
        for steps in ([self._timed_or_facts], [self._as_child], [self._untimed, self._as_child]):
            while found := [name for name in waiting if any(self._tried(step, name) for step in steps)]:
                waiting = {name: None for name in waiting if name not in found}
        finished: dict[str, TableSpec] = {}
        for name, spec in self._joined.items():
            parent = spec.parent and replace(spec.parent, table=finished.get(spec.parent.table.name, spec.parent.table))
            spec = replace(spec, parent=parent) if name in self._tables else spec
            finished[name] = self._with_links(spec, waiting, {name})
        unjoined = [name for name in waiting if name not in self._linked]
        doubts = self._doubts | {name: _no_key_error(name, self._tables[name], self._subject) for name in unjoined}
        own = [finished[name] for name in self._tables if name in finished]
        declared = [finished[spec.name] if self._joined.get(spec.name) == spec else spec for spec in self._declared]
        return Schema(own, declared, doubts, unjoined)

    def _tried(self, step: Callable[[str], TableSpec | None], name: str) -> bool:
        try:
            if spec := step(name):
                self._joined[name] = spec
        except PlainfeatError as doubt:
            self._doubts[name] = doubt
        return name in self._joined or name in self._doubts

    def _timed_or_facts(self, name: str) -> TableSpec | None:
        if (joined := self._shared_key(name)) is None:
            return None
        table, (key, on), time = self._tables[name], joined, self._subject.time
        times, is_unique = time_columns(table, self._subject.columns), self._references.is_unique(name, *key)
        lookup = TableSpec("lookup", name, key, on)
        if time_unit := self._subject.columns.get(time or "", UNDECLARED).time_unit:
            return (
                lookup
                if is_unique and not table.has(str(time))
                else _on_the_rows_clock(lookup, table, str(time), time_unit)
            )
        if is_unique and (not times or time is None):
            return lookup
        if is_unique and (facts := as_dated_facts(table, lookup, times, self._subject.rows, str(time))):
            return facts
        return TableSpec("events", name, key, on, time=self._only_time(name, times, key)) if times else None

    def _untimed(self, name: str) -> TableSpec | None:
        if self._parents(name) or (joined := self._shared_key(name)) is None:
            return None
        table, (key, on) = self._tables[name], joined
        keys = pl.DataFrame({str(place): table.key(part) for place, part in enumerate(key)}).drop_nulls()
        if keys.height < _SEVERAL * keys.n_unique():
            raise PlainfeatError(
                f"{table.label} has several records for one {listed(list(map(literal, key)))} but no column of times, "
                f"and most keys have only one. Remove the repeats, or declare pf.Events({literal(name)}, "
                f"key={_written(key)}, time=None) to count them all as known."
            )
        return TableSpec("events", name, key, on, time=NO_TIME)

    def _as_child(self, name: str) -> TableSpec | None:
        if not (parents := self._parents(name)):
            return None
        table, (first, *others) = self._tables[name], parents
        if others:
            choices = listed([f'"{each.target}" (by {_written(each.columns)})' for each in parents], "or")
            raise PlainfeatError(
                f"{table.label} could belong to {choices}. Declare it, as in pf.Events({literal(name)}, "
                f"key={_written(first.columns)}, parent=...), or exclude it."
            )
        times = time_columns(table, self._subject.columns)
        time = self._only_time(name, times, first.columns) if times else NO_TIME
        return child_of(self._joined[first.target], TableSpec("events", name, first.columns, first.ids, time=time))

    def _parents(self, name: str) -> list[Reference]:
        logs = (other for other, spec in self._joined.items() if spec.role == "events")
        found = [each for log in logs for each in self._references.between(name, log)]
        # A log with one record for each entity is no parent of the entity's other records.
        found = [each for each in found if each.ids != self._joined[each.target].key]
        # Of a parent and a grandparent, the parent.
        above = {table.name for each in found for table in self._joined[each.target].ancestors()}
        return [each for each in found if each.target not in above]

    def _only_time(self, name: str, times: list[str], key: Key) -> str:
        table = self._tables[name]
        if self._subject.time is None:
            raise PlainfeatError(
                f"{table.label} holds events, so the rows need a prediction time. Name its column as time."
            )
        if len(times) > 1:
            times.sort(key=lambda column: (table.time(column).null_count(), np.nanmean(encoded(table.time(column)))))
            raise PlainfeatError(
                f"{table.label} has {len(times)} columns of times: {listed(list(map(literal, times)))}. Say which is "
                f"when a record happened, and which, if any, is when it became known, as in pf.Events({literal(name)}, "
                f"key={_written(key)}, time={literal(times[0])}, known={literal(times[1])}). "
                "A time at which a record was last updated needs no mention: what the updates changed is then left out."
            )
        return times[0]

    def _shared_key(self, name: str) -> tuple[Key, Key] | None:
        """The table's key and the rows' columns for it."""
        table, subject, references = self._tables[name], self._subject, self._references
        shared = {on: key for on in self._row_names if (key := counterpart(on, name, table)) is not None}
        if subject.entity and all(on in shared for on in subject.entity):
            return tuple(shared[on] for on in subject.entity), tuple(subject.entity)
        ways = self._declared_ways(name) or self._named_ways(name, shared) or self._ways_by_values(name)
        ways = [way for way in ways if way[1] == tuple(subject.entity)] or ways
        ways = [way for way in ways if references.is_unique(name, *way[0])] or ways
        if len(ways) > 1:
            raise PlainfeatError(
                f"{table.label} could join {subject.rows.label} by {listed([_written(on) for _, on in ways], 'or')}. "
                f"Name the entity, or declare the table, as in pf.Events({literal(name)}, key={_written(ways[0][0])}, "
                "time=...)."
            )
        return ways[0] if ways else None

    def _declared_ways(self, name: str) -> list[tuple[Key, Key]]:
        """By a foreign key of the rows, to the rows, or of both to one table."""
        own = {(key.table, key.ids): key.columns for key in self._subject.rows.source.foreign_keys}
        for spec, table in self._declared.items():
            own |= {(key.table, key.ids): spec.on for key in table.source.foreign_keys if key.columns == spec.key}
        if isinstance(source := self._subject.rows.source, DatabaseTable):
            own[source.name, source.primary_key] = source.primary_key
        ways = [(ids, on) for (target, ids), on in own.items() if target == name]
        theirs = self._tables[name].source.foreign_keys
        return ways or [(key.columns, own[key.table, key.ids]) for key in theirs if (key.table, key.ids) in own]

    def _named_ways(self, name: str, shared: dict[str, str]) -> list[tuple[Key, Key]]:
        table = self._tables[name]
        kinds = {on: _kind(table, key, self._subject.columns) for on, key in shared.items()}
        # Two tables that each number their own records "id" have nothing in common.
        shared = {on: key for on, key in shared.items() if len(shared) == 1 or name_words(on) != ["id"]}
        ids = [on for on in shared if kinds[on] in ID_KINDS or names_an_id(on)]
        ids = ids or [on for on in shared if kinds[on] is Kind.CATEGORY]
        ids = ids or [on for on, key in shared.items() if key == table.names[0] and table.key(key).dtype.is_integer()]
        # Where no values meet, the join is tried all the same, for a refusal that shows how they differ.
        meeting = [on for on in ids if self._references.share(_ROWS, on, name, shared[on])]
        return [((shared[on],), (on,)) for on in meeting or [on for on in ids if len(shared) == 1]]

    def _ways_by_values(self, name: str) -> list[tuple[Key, Key]]:
        references, entity = self._references, tuple(self._subject.entity)
        ways = [(each.ids, each.columns) for each in references.between(_ROWS, name)]
        ways = [(key, on) for key, on in ways if on[0] in self._row_names]
        for on in () if ways else entity if len(entity) == 1 else self._row_names:
            own = (key for key in self._tables[name].names if references.meet_by_values(name, key, _ROWS, on))
            ways += [((key,), (on,)) for key in own]
        return ways

    def _with_links(self, spec: TableSpec, unjoined: Collection[str], on_path: set[str]) -> TableSpec:
        """A log links to any lookup. A lookup, or a table that the user declared, only to those that need a way in."""
        is_open = spec.role != "lookup" and spec.name in self._tables
        lookups = [n for n, each in self._joined.items() if is_open and each.role == "lookup" and n in self._tables]
        links = list(spec.links)
        for name in (name for name in (*lookups, *unjoined) if name not in on_path):
            for each in self._references.between(spec.name, name):
                lookup = self._joined.get(name) or TableSpec("lookup", name, each.ids, each.ids)
                is_taken = each.columns == spec.key or any(link.columns == each.columns for link in links)
                if lookup.key == each.ids and not is_taken:
                    self._linked.add(name)
                    links.append(Link(each.columns, self._with_links(lookup, unjoined, on_path | {name})))
        return replace(spec, links=tuple(sorted(links, key=lambda link: link.columns)))


def reading_words(spec: TableSpec) -> str:
    """A declaration in words."""
    key = listed([f'"{name}"' for name in spec.key])
    links = "".join(f', linked to "{link.lookup.name}" by "{link.columns[0]}"' for link in spec.links)
    if spec.role == "lookup":
        return f'Read "{spec.name}" as facts that never change, one record for each {key}{links}.'
    known = "with no time, and assumed known" if spec.is_untimed else f'known from "{spec.time}"'
    if spec.parent:
        known = known if spec.parent.has_own_time or spec.is_untimed else "whose time each takes"
        return (
            f'Read "{spec.name}" as parts of "{spec.parent.table.name}" by "{spec.parent.columns[0]}", {known}{links}.'
        )
    return f'Read "{spec.name}" as {"records" if spec.is_untimed else "events"} of each {key}, {known}{links}.'


def infer_entity(
    rows: Table, specs: Sequence[TableSpec], columns: Mapping[str, Column], skipped: Collection[str]
) -> tuple[str, ...]:
    """Whose rows they are: the tables' key with the most values, else a customer or the like that repeats."""
    keys = [spec.on for spec in specs if spec.role != "lookup" and all(map(rows.has, spec.on))]
    if not keys:
        named = [name for name in rows.names if names_an_id(name) and SUBJECT_WORDS.intersection(name_words(name))]
        keys = [(name,) for name in named if name not in skipped and _kind(rows, name, columns) in ID_KINDS]
        keys = [key for key in keys if rows.key(key[0]).drop_nulls().is_duplicated().any()]
    return max(keys, key=lambda on: pl.DataFrame([rows.key(name) for name in on]).n_unique(), default=())


def time_columns(table: Table, columns: Mapping[str, Column]) -> list[str]:
    return [name for name in table.names if _kind(table, name, columns) in TIME_KINDS]


def _kind(table: Table, name: str, columns: Mapping[str, Column]) -> Kind:
    declared = columns.get(name, UNDECLARED)
    if declared.kind:
        return Kind(declared.kind)
    if table.why_unusable(name):
        return Kind.TEXT
    return infer_kind(name, table.column(name, declared)[sample_of(table.height)])


def _written(key: Key) -> str:
    return literal(key[0] if len(key) == 1 else key)


def _no_key_error(name: str, table: Table, subject: Subject) -> PlainfeatError:
    rows = subject.rows
    shared = {on: key for on in rows.names if (key := counterpart(on, name, table)) and not table.why_unusable(key)}
    for key in (
        key
        for key in shared.values()
        if _kind(table, key, {}) in TIME_KINDS and not table.key(key).is_duplicated().any()
    ):
        return PlainfeatError(
            f"{table.label} has one record for each {literal(key)}. If that is known beforehand, as a forecast or a "
            f"calendar is, declare pf.Lookup({literal(name)}, key={literal(key)}). If not, it would leak."
        )
    if whole := [literal(on) for on, key in shared.items() if table.column(key).dtype.is_integer()]:
        return PlainfeatError(
            f"{table.label} shares {listed(whole)} with {rows.label}, but nothing shows that to be a key. If it is, "
            f"name it as the entity, or declare the table, as in pf.Events({literal(name)}, key={whole[0]}, time=...)."
        )
    return PlainfeatError(
        f"{table.label} has no key in common with {rows.label}. Declare which columns match, as in "
        f'pf.Events({literal(name)}, key="its column", on="the rows\' column", time=...), or the same with pf.Lookup.'
    )


def _on_the_rows_clock(joined: TableSpec, table: Table, time: str, time_unit: str) -> TableSpec:
    """Any column of numbers could be the time, and without one its later records would count as known."""
    if not table.has(time):
        raise PlainfeatError(
            f'{table.label} has several records for a key, but no column "{time}" to say when each happened. Declare '
            f"it, as in pf.Events({literal(joined.name)}, key={_written(joined.key)}, time=..., "
            f"time_unit={literal(time_unit)})."
        )
    return on_numeric_clock(replace(joined, role="events", time=time), time_unit)
