"""Gives each undeclared table its role: a log of the rows' entities, a child of one, or a lookup."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from plainfeat.definitions.builders.sources import child_of, on_numeric_clock, timed_through
from plainfeat.definitions.code import literal
from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.nodes import NO_TIME, TableSpec
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.times.clock import zone_of
from plainfeat.inference.columns.profiles import sample_of
from plainfeat.inference.inputs import Inputs
from plainfeat.inference.schema.column_types import time_columns, why_dates_are_unread, with_shared_columns
from plainfeat.inference.schema.links import with_links
from plainfeat.inference.schema.record_dates import filled_times
from plainfeat.inference.schema.references import Reference, References, key_frame
from plainfeat.inference.schema.row_keys import ROWS, RowKeys, Way, written
from plainfeat.inference.schema.schema import Schema
from plainfeat.tables.formats.databases import DatabaseTable
from plainfeat.tables.parsing.number_times import EPOCHS

# With fewer records to a key than this and no times, a table is a lookup with faults and no list of several.
_SEVERAL = 1.1
_SAMPLED = 200_000

Step = Callable[[str], list[TableSpec]]


def with_roles(inputs: Inputs, schema: Schema) -> Schema:
    return _Roles(inputs, schema).assign() if inputs.undeclared else schema


class _Roles:
    """A table joins the rows by a key, or else belongs to a table that does, or else is a lookup of one of those."""

    def __init__(self, inputs: Inputs, schema: Schema) -> None:
        self._inputs, self._schema = inputs, schema
        self._declared = [spec for spec in schema.tables if not spec.rollup]
        names = [*(spec.name for spec in self._declared), *inputs.undeclared]
        self._tables = {name: inputs.database.sources.as_given(name) for name in names}
        self._references = References({**self._tables, ROWS: schema.rows}, schema.columns)
        self._keys = RowKeys(inputs, schema, self._references)
        self._joined: dict[str, list[TableSpec]] = {spec.name: [spec] for spec in reversed(self._declared)}
        self._doubts: dict[str, str] = {}
        self._unused = dict(schema.unused)

    def assign(self) -> Schema:
        waiting = list(self._inputs.undeclared)
        # A table with no time goes late, since it takes the times of a parent where it has one.
        stages: list[list[Step]] = [[self._with_own_time], [self._child], [self._untimed, self._child]]
        stages.append([self._extension])
        for steps in stages:
            while placed := [name for name in waiting if any(self._place(step, name) for step in steps)]:
                waiting = [name for name in waiting if name not in placed]
        self._settle_minor_doubts()
        tables = self._linked(waiting)
        reached = {lookup.name for spec in tables for lookup in spec.linked()}
        unjoined = [name for name in waiting if name not in reached]
        # The only way to a table may be through one that the user excluded.
        excludes_tables = set(self._inputs.excluded) & set(self._inputs.database.sources.names)
        for name in [] if excludes_tables else unjoined:
            # A database has many tables that are beside the question, but a user who passes a table means it.
            if not (isinstance(self._tables[name].source, DatabaseTable) or self._has_relatives(name, unjoined)):
                self._doubts[name] = self._keys.why_none(name)
        self._check_sample()
        return replace(
            self._schema,
            tables=tuple(tables),
            inferred=self._inputs.undeclared,
            unused=self._unused,
            unjoined=tuple(unjoined),
            doubts=self._doubts,
        )

    def _settle_minor_doubts(self) -> None:
        """A doubt about a database's longest log stops the run. A shorter one gets the reading that can't leak."""
        logs = (name for name, specs in self._joined.items() if specs[0].role != "lookup" and name not in self._doubts)
        longest = max((self._tables[name].height for name in logs), default=0)
        for name in list(self._doubts) if self._schema.time is not None else ():
            if isinstance(self._tables[name].source, DatabaseTable) and self._tables[name].height < longest:
                doubt = self._doubts.pop(name)
                if name not in self._joined:
                    self._unused[name] = doubt

    def _place(self, step: Step, name: str) -> bool:
        if specs := step(name):
            self._joined[name] = specs
        return any(name in placed for placed in (self._joined, self._doubts, self._unused))

    def _with_own_time(self, name: str) -> list[TableSpec]:
        """Also a lookup, which needs none."""
        if (sampled := self._inputs.sampled.get(name)) and sampled.parent:
            # Its sample holds its parent's key and time, which would pass for its own.
            return [sampled] if sampled.parent.is_lookup or sampled.parent.table.name in self._joined else []
        if not (ways := self._ways(name)) or not self._has_readable_dates(name):
            return []
        table, time = self._tables[name], self._schema.time
        time_unit = self._schema.columns.get(time or "", UNDECLARED).time_unit
        if time_unit and table.has(str(time)):
            return [on_numeric_clock(self._declare("events", name, way, time), time_unit) for way in ways]
        if not self._references.repeats(name, *ways[0].key):
            return [self._declare("lookup", name, way) for way in ways]
        if time_unit or not (times := self._times_of_records(name, ways[0].key)):
            return []
        if time is None:
            self._doubts[name] = (
                f"{table.label} holds events, so the rows need a prediction time. Name its column as time, or exclude "
                "the table."
            )
        elif len(times) > 1:
            self._doubts[name] = (
                f"{table.label} has {len(times)} columns of times: {listed(list(map(literal, times)))}. Say which is "
                f"when a record happened, and which, if any, is when it became known, as in pf.Events({literal(name)}, "
                f"key={written(ways[0].key)}, time={literal(times[0])}, known={literal(times[1])}). "
                "A time at which a record was last updated needs no mention: what the updates changed is then left out."
            )
        return [self._timed(name, way, times) for way in ways]

    def _child(self, name: str) -> list[TableSpec]:
        if not (parents := self._parents(name)) or not self._has_readable_dates(name):
            return []
        table, (first, *others) = self._tables[name], parents
        if others:
            choices = listed([f'"{each.target}" (by {written(each.columns)})' for each in parents], "or")
            self._doubts[name] = (
                f"{table.label} could belong to {choices}. Declare it, as in pf.Events({literal(name)}, "
                f"key={written(first.columns)}, parent=...), or exclude it."
            )
            return []
        parent, way = self._joined[first.target][0], Way(first.columns, first.ids)
        times = [] if self._schema.time is None or parent.time_unit else time_columns(table, self._schema.columns)
        # A time that many records lack, such as that of a return, is something that happened to them later.
        times = filled_times(table, times, self._schema.columns) or (times if parent.is_untimed else [])
        own = self._timed(name, way, times) if times else self._declare("events", name, way, NO_TIME)
        return [child_of(parent, own)]

    def _untimed(self, name: str) -> list[TableSpec]:
        if self._parents(name) or not (ways := self._ways(name)):
            return []
        table, key = self._tables[name], ways[0].key
        keys = key_frame(table, key).drop_nulls()
        if keys.height < _SEVERAL * keys.n_unique():
            self._doubts[name] = (
                f"{table.label} has several records for one {listed(list(map(literal, key)))} but no column of times, "
                f"and most keys have only one. Remove the repeats, or declare pf.Events({literal(name)}, "
                f"key={written(key)}, time=None) to count them all as known."
            )
            return []
        return [self._declare("events", name, way, NO_TIME) for way in ways]

    def _extension(self, name: str) -> list[TableSpec]:
        """More columns for the rows, under an id that both call the same."""
        return [self._declare("lookup", name, way) for way in self._keys.last_resort(name)]

    def _ways(self, name: str) -> list[Way]:
        """Several only where they are roles of one thing, as sender and receiver are."""
        ways = self._keys.ways(name)
        share_a_side = all(way.key == ways[0].key or way.on == ways[0].on for way in ways)
        if share_a_side or self._keys.reach_one_table(name, ways):
            return ways
        choices = listed(list(dict.fromkeys(written(way.on) for way in ways)), "or")
        self._doubts[name] = (
            f"{self._tables[name].label} could join {self._schema.rows.label} by {choices}. Name the entity, or "
            f"declare the table, as in pf.Events({literal(name)}, key={written(ways[0].key)}, time=...)."
        )
        return ways[:1]

    def _parents(self, name: str) -> list[Reference]:
        logs = {other: specs[0] for other, specs in self._joined.items() if specs[0].role == "events"}
        found = [each for log in logs for each in self._references.between(name, log)]
        found = [each for each in found if each.is_declared] or found
        found = [each for each in found if not self._references.may_be_chance(each)] or found
        # A table with one record for each entity, or for each order, is no parent of their other records.
        own_keys = {log: spec.parent.columns if spec.parent else spec.key for log, spec in logs.items()}
        found = [each for each in found if each.ids != own_keys[each.target] and self._is_usual(name, each.columns)]
        # Of a parent and a grandparent, the parent.
        above = {table.name for each in found for table in logs[each.target].ancestors()}
        return [each for each in found if each.target not in above]

    def _is_usual(self, name: str, key: Sequence[str]) -> bool:
        """Whether most of the table's records have this key."""
        return 2 * key_frame(self._tables[name], key).drop_nulls().height > self._tables[name].height

    def _has_readable_dates(self, name: str) -> bool:
        """A table whose dates can't be read would pass for one that has none."""
        table, excluded = self._tables[name], {each.removeprefix(f"{name}.") for each in self._inputs.excluded}
        if self._schema.time is not None and (refusal := why_dates_are_unread(table, self._schema.columns, excluded)):
            self._doubts[name] = refusal
            return False
        return True

    def _times_of_records(self, name: str, key: Sequence[str]) -> list[str]:
        """A date that is the same in all of an entity's records, as its day of joining is, doesn't date them."""
        table, columns = self._tables[name], self._schema.columns
        sample, times = sample_of(table.height, _SAMPLED), time_columns(table, columns)
        keys = key_frame(table, key)[sample]
        if keys.height < _SEVERAL * (entities := keys.n_unique()):
            return times
        dated = {
            time: keys.with_columns(time=table.time(time, columns.get(time, UNDECLARED))[sample]) for time in times
        }
        return [time for time, records in dated.items() if records.n_unique() > entities]

    def _timed(self, name: str, way: Way, times: list[str]) -> TableSpec:
        """A record happened at the earliest of its times. Waiting for the latest can't leak."""
        first, *later = filled_times(self._tables[name], times, self._schema.columns) or times[:1]
        return replace(self._declare("events", name, way, first), known=later[-1] if later else None)

    def _declare(self, role: str, name: str, way: Way, time: str | None = None) -> TableSpec:
        table, schema = self._tables[name], self._schema
        spec = TableSpec("lookup" if role == "lookup" else "events", name, way.key, way.on, time=time)
        if schema.at is not None and any(reading.format in EPOCHS for reading in table.readings().values()):
            # An epoch is an instant, so it can be shown on the rows' clock.
            spec = replace(spec, zone=zone_of(schema.at))
        return with_shared_columns(spec, table, schema.columns)

    def _linked(self, unjoined: Collection[str]) -> list[TableSpec]:
        """Every table with its links, parents before their children."""
        lookups = {name: specs[0] for name, specs in self._joined.items() if specs[0].role == "lookup"}

        def lookup_for(reference: Reference) -> TableSpec:
            # With its own `id` as `on`, it would also join any rows that have an `id`.
            way = Way(reference.ids, reference.columns)
            return lookups.get(reference.target) or self._declare("lookup", reference.target, way)

        def linked(spec: TableSpec) -> TableSpec:
            if spec.rollup or (spec.parent and spec.parent.is_lookup):
                return spec
            is_inferred = spec.name in self._inputs.undeclared
            if spec.parent and is_inferred:
                spec = replace(spec, parent=replace(spec.parent, table=linked(self._joined[spec.parent.table.name][0])))
            # A lookup that the rows join is theirs already. Only an inferred log also reads it by its own columns.
            near = [*lookups, *unjoined] if is_inferred and spec.role != "lookup" else unjoined
            spec = with_links(spec, near, unjoined, self._references, lookup_for)
            return self._dated_by_link(spec) if is_inferred and spec.is_untimed and not spec.parent else spec

        inferred = (spec for name in self._inputs.undeclared for spec in self._joined.get(name, ()))
        return [linked(spec) for spec in (*self._schema.tables, *inferred)]

    def _dated_by_link(self, spec: TableSpec) -> TableSpec:
        """By the latest date of any record that it links to. Whether that is the record's own is checked later."""
        dates = []
        links = [link for link in spec.links if self._is_usual(spec.name, link.columns)]
        for link in links if self._schema.time is not None else ():
            table, columns = self._tables[link.lookup.name], self._schema.columns
            for time in filled_times(table, time_columns(table, columns), columns):
                latest = table.time(time, columns.get(time, UNDECLARED)).dt.epoch("s").median()
                dates.append((latest, link.columns, time))
        return timed_through(spec, *max(dates)[1:]) if dates else spec

    def _has_relatives(self, name: str, unjoined: Collection[str]) -> bool:
        """Whether a key ties it to a table that was placed, though none leads from there to it."""
        placed = (other for other in self._tables if other not in unjoined)
        is_calendar = any(specs[0].time in self._tables[name].names[:1] for specs in self._joined.values())
        return is_calendar or any(self._references.between(other, name) for other in placed)

    def _check_sample(self) -> None:
        """A table that was cut by one key has only parts of the histories of another."""
        if not self._inputs.sampled:
            return
        for name in self._inputs.undeclared:
            sampled = self._inputs.sampled.get(name)
            for spec in self._joined.get(name, ()):
                if spec.key != sampled.key if sampled else spec.parent or spec.is_untimed:
                    self._doubts[name] = (
                        f'The first records of "{name}" suggest another key than the rest do. Declare the table, as '
                        f'in pf.Events("{name}", key=..., time=...).'
                    )
