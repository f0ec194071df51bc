"""Infers the role of each undeclared table: an event log, a child table (such as order items), or a lookup."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from plainfeat.definitions.builders.sources import child_of, on_numeric_clock, timed_through
from plainfeat.definitions.code import literal
from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.nodes import NO_TIME, Link, TableSpec, rewrite_table
from plainfeat.definitions.wording.words import identified, listed, listed_names, records_noun
from plainfeat.engine.times.clock import zone_of
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.schema.column_types import time_columns, why_dates_are_unread, with_shared_columns
from plainfeat.inference.schema.known_times import filled_times
from plainfeat.inference.schema.references import KeyReference, References, key_frame
from plainfeat.inference.schema.row_keys import ROWS, RowJoin, RowKeys, written
from plainfeat.inference.schema.schema import Schema
from plainfeat.inference.statistics import sample_of
from plainfeat.tables.formats.databases import DatabaseTable
from plainfeat.tables.parsing.number_times import EPOCHS
from plainfeat.thresholds import LARGE_SAMPLE, NOTABLE_SHARE

# A table with no time column is probably a lookup table if its mean number of records per key is below this. The limit
# is above 1 to allow for a few accidental duplicates.
_SEVERAL = 1 + NOTABLE_SHARE

_Step = Callable[[str], list[TableSpec]]


def with_roles(inputs: UserInputs, schema: Schema) -> Schema:
    """Return the schema with a `TableSpec` inferred for each undeclared table that can be joined by a key."""
    return _Roles(inputs, schema).assign() if inputs.undeclared else schema


class _Roles:
    """Infers the role and the join keys of each table that the user did not declare.

    It first tries a direct join to the main table. Next it tries the table as a child of a joined table (order items of
    orders), and last as a lookup table that a joined table refers to.
    """

    def __init__(self, inputs: UserInputs, schema: Schema) -> None:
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
        # Tables with no time column come last, so that they can take their times from a parent table.
        for steps in ([self._with_own_time], [self._child], [self._untimed, self._child], [self._extension]):
            while placed := [name for name in waiting if any(self._place(step, name) for step in steps)]:
                waiting = [name for name in waiting if name not in placed]
        if self._schema.time is not None:
            self._settle_minor_doubts()
        tables = self._linked(waiting)
        reached = {lookup.name for spec in tables for lookup in spec.linked()}
        unjoined = [name for name in waiting if name not in reached]
        # If the user excluded tables, it is not an error that a table has no join. The join may have needed an excluded
        # table as a link.
        excludes_tables = set(self._inputs.excluded) & set(self._inputs.database.sources.names)
        for name in unjoined:
            # A whole database often has irrelevant tables. So a table with no join is reported only if the user passed
            # it by itself, and not as part of a database.
            is_in_a_database = isinstance(self._tables[name].source, DatabaseTable)
            if not (excludes_tables or is_in_a_database or self._has_relatives(name, unjoined)):
                self._doubts[name] = self._keys.why_none(name)
        self._check_sample()
        inferred = self._inputs.undeclared
        return replace(self._schema, tables=tuple(tables), inferred=inferred, unused=self._unused, doubts=self._doubts)

    def _settle_minor_doubts(self) -> None:
        """Resolve doubts about how to join or declare small database tables, without asking the user.

        A table is small if it has fewer records than the largest log that is not in doubt. A small table that has a
        join keeps its inferred declaration. One with no join is marked as unused.
        """
        logs = (name for name, specs in self._joined.items() if specs[0].role != "lookup" and name not in self._doubts)
        longest = max((self._tables[name].height for name in logs), default=0)
        for name in list(self._doubts):
            if isinstance(self._tables[name].source, DatabaseTable) and self._tables[name].height < longest:
                doubt = self._doubts.pop(name)
                if name not in self._joined:
                    self._unused[name] = doubt

    def _place(self, step: _Step, name: str) -> bool:
        """Try to infer the role of the table `name`, using `step`. Return whether the table is finished.

        A table is finished once it is joined, found to be ambiguous, or marked as unused.
        """
        if specs := step(name):
            self._joined[name] = specs
        return any(name in placed for placed in (self._joined, self._doubts, self._unused))

    def _with_own_time(self, name: str) -> list[TableSpec]:
        """Return specs for the table as a log or lookup table that joins the main table directly, or []."""
        if (sampled := self._inputs.sampled.get(name)) and sampled.parent:
            # Sampling a large child table copies the parent table's key and time into it. Those copies could be
            # mistaken for the child's own columns. So reuse the table settings that were inferred before sampling.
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
                f"{table.label} has {len(times)} columns of times: {listed_names(times)}. Say which is "
                f"when a record happened, and which, if any, is when it became known, as in pf.Events({literal(name)}, "
                f"key={written(ways[0].key)}, time={literal(times[0])}, known={literal(times[1])}). "
                "A time at which a record was last updated needs no mention: what the updates changed is then left out."
            )
        return [self._timed(name, way, times) for way in ways]

    def _child(self, name: str) -> list[TableSpec]:
        """Declare the table as the child of a log, as order items are of orders. Return [] if no parent is clear."""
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
        parent, way = self._joined[first.target][0], RowJoin(first.columns, first.ids)
        times = [] if self._schema.time is None or parent.time_unit else time_columns(table, self._schema.columns)
        # A time that many records lack, such as a return date, marks a later event and not the record's own time.
        times = filled_times(table, times, self._schema.columns) or (times if parent.is_untimed else [])
        own = self._timed(name, way, times) if times else self._declare("events", name, way, NO_TIME)
        return [child_of(parent, own)]

    def _untimed(self, name: str) -> list[TableSpec]:
        """Declare a table that joins the main table and has several records per key, but no time column."""
        if self._parents(name) or not (ways := self._ways(name)):
            return []
        table, key = self._tables[name], ways[0].key
        keys = key_frame(table, key).drop_nulls()
        if keys.height < _SEVERAL * keys.n_unique():
            self._doubts[name] = (
                f"{table.label} has several records for one {listed_names(key)} but no column of times, "
                f"and most keys have only one. Remove the repeats, or declare pf.Events({literal(name)}, "
                f"key={written(key)}, time=None) to count them all as known."
            )
            return []
        return [self._declare("events", name, way, NO_TIME) for way in ways]

    def _extension(self, name: str) -> list[TableSpec]:
        """Declare the table as a lookup, joined to the main table on an id column with the same name in both."""
        return [self._declare("lookup", name, way) for way in self._keys.last_resort(name)]

    def _ways(self, name: str) -> list[RowJoin]:
        """Return the possible joins between the table `name` and the main table.

        Several joins are allowed if they link the same kind of entity in different roles, such as an account as sender
        and as receiver. If the joins conflict instead, return only the first, and save a message that asks the user to
        choose.
        """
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

    def _parents(self, name: str) -> list[KeyReference]:
        logs = {other: specs[0] for other, specs in self._joined.items() if specs[0].role == "events"}
        found = [each for log in logs for each in self._references.between(name, log)]
        found = [each for each in found if each.is_declared] or found
        found = [each for each in found if not self._references.may_be_chance(each)] or found
        # Ignore a match on a log's own join key, such as the customer id. For example, a log of sign-ups has one record
        # per customer, so each order matches one sign-up. But that does not make a sign-up the parent of an order.
        own_keys = {log: spec.parent.columns if spec.parent else spec.key for log, spec in logs.items()}
        found = [each for each in found if each.ids != own_keys[each.target] and self._is_usual(name, each.columns)]
        # If the table refers to both a parent and a grandparent, only the parent counts.
        above = {table.name for each in found for table in logs[each.target].ancestors()}
        return [each for each in found if each.target not in above]

    def _is_usual(self, name: str, key: Sequence[str]) -> bool:
        """Return whether this key is filled in for most of the table's records."""
        return 2 * key_frame(self._tables[name], key).drop_nulls().height > self._tables[name].height

    def _has_readable_dates(self, name: str) -> bool:
        """Return whether the table's dates can be parsed. If not, record the error, so that the user sees it."""
        table, excluded = self._tables[name], {each.removeprefix(f"{name}.") for each in self._inputs.excluded}
        if self._schema.time is not None and (refusal := why_dates_are_unread(table, self._schema.columns, excluded)):
            self._doubts[name] = refusal
            return False
        return True

    def _times_of_records(self, name: str, key: Sequence[str]) -> list[str]:
        """Return the time columns that could hold the time of each record, because they vary within an entity.

        A sign-up date, for example, is the same in all of an entity's records, so it is not returned.
        """
        table, columns = self._tables[name], self._schema.columns
        sample, times = sample_of(table.height, LARGE_SAMPLE), time_columns(table, columns)
        keys = key_frame(table, key)[sample]
        if keys.height < _SEVERAL * (entities := keys.n_unique()):
            return times
        values = {time: table.time(time, columns.get(time, UNDECLARED))[sample] for time in times}
        return [time for time in times if keys.with_columns(time=values[time]).n_unique() > entities]

    def _timed(self, name: str, way: RowJoin, times: list[str]) -> TableSpec:
        """Declare the table as an event log, choosing among its time columns in a way that cannot leak.

        The earliest column gives the time of the event. The latest column gives the time at which the record became
        available.
        """
        first, *later = filled_times(self._tables[name], times, self._schema.columns) or times[:1]
        return replace(self._declare("events", name, way, first), known=later[-1] if later else None)

    def _declare(self, role: str, name: str, way: RowJoin, time: str | None = None) -> TableSpec:
        table, schema = self._tables[name], self._schema
        spec = TableSpec("lookup" if role == "lookup" else "events", name, way.key, way.on, time=time)
        if schema.at is not None and any(reading.format in EPOCHS for reading in table.readings().values()):
            # A Unix time means the same moment in every time zone, so it is safe to use the time zone of the prediction
            # times.
            spec = replace(spec, zone=zone_of(schema.at))
        return with_shared_columns(spec, table, schema.columns)

    def _linked(self, unjoined: Collection[str]) -> list[TableSpec]:
        """Return the declarations of all joined tables, with their links to lookup tables added."""
        lookups = {name: specs[0] for name, specs in self._joined.items() if specs[0].role == "lookup"}

        def lookup_for(reference: KeyReference) -> TableSpec:
            # Join the lookup to the main table on the foreign key's name, such as `product_id`. Joining on the lookup's
            # own key name, such as `id`, would wrongly match any main table that has an `id` column.
            way = RowJoin(reference.ids, reference.columns)
            return lookups.get(reference.target) or self._declare("lookup", reference.target, way)

        def linked(spec: TableSpec) -> TableSpec:
            if spec.rollup or (spec.parent and spec.parent.is_lookup):
                return spec
            is_inferred = spec.name in self._inputs.undeclared
            if spec.parent and is_inferred:
                spec = replace(spec, parent=replace(spec.parent, table=linked(self._joined[spec.parent.table.name][0])))
            # `lookups` join the main table directly, so features can already use them. So only an undeclared log gets
            # links to them. Declared tables and lookup tables get links only to the `unjoined` tables.
            near = [*lookups, *unjoined] if is_inferred and spec.role != "lookup" else unjoined
            spec = _with_links(spec, near, unjoined, self._references, lookup_for)
            needs_dates = is_inferred and spec.is_untimed and not spec.parent and self._schema.time is not None
            return self._dated_by_link(spec) if needs_dates else spec

        inferred = (spec for name in self._inputs.undeclared for spec in self._joined.get(name, ()))
        return [linked(spec) for spec in (*self._schema.tables, *inferred)]

    def _dated_by_link(self, spec: TableSpec) -> TableSpec:
        """Give a table with no time column its times from a lookup table that it links to.

        If the lookup tables have several date columns, the one with the latest median is used.
        """
        dates = []
        for link in (link for link in spec.links if self._is_usual(spec.name, link.columns)):
            table, columns = self._tables[link.lookup.name], self._schema.columns
            for time in filled_times(table, time_columns(table, columns), columns):
                latest = table.time(time, columns.get(time, UNDECLARED)).dt.epoch("s").median()
                dates.append((latest, link.columns, time))
        return timed_through(spec, *max(dates)[1:]) if dates else spec

    def _has_relatives(self, name: str, unjoined: Collection[str]) -> bool:
        """Return whether the table `name`, which could not be joined, is still related to the joined tables.

        It is related if a joined table has a foreign key to it, or if it is a calendar table (its first column is named
        like a log's time column).
        """
        placed = (other for other in self._tables if other not in unjoined)
        is_calendar = any(specs[0].time in self._tables[name].names[:1] for specs in self._joined.values())
        return is_calendar or any(self._references.between(other, name) for other in placed)

    def _check_sample(self) -> None:
        """Record an ambiguity for each table that was sampled by one key but joins by another.

        For example, orders sampled by shop include only some of each customer's orders, so features for a customer
        would be wrong.
        """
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


def _with_links(
    spec: TableSpec,
    near: Collection[str],
    far: Collection[str],
    references: References,
    lookup_for: Callable[[KeyReference], TableSpec],
) -> TableSpec:
    """Return `spec` with links added to the lookup tables that it refers to.

    A log may link to the lookups in `near`, and a lookup may link to those in `far`. Only the shortest join path to
    each lookup is kept, which limits the cost when many lookups refer to each other.
    """

    def outgoing(source: TableSpec, targets: Collection[str]) -> list[KeyReference]:
        taken = {source.key, *(link.columns for link in source.links)}
        found = (each for target in targets for each in references.between(source.name, target))
        usable = (each for each in found if each.columns not in taken and lookup_for(each).key == each.ids)
        # Each column gets one link. The best one is sorted last, so it overwrites the others in the dict.
        return list({each.columns: each for each in sorted(usable, key=merit)}.values())

    def merit(reference: KeyReference) -> tuple[bool, int, int, str]:
        """Return a sort key that prefers a declared foreign key, and then the larger referenced table."""
        target = references.tables[reference.target]
        return reference.is_declared, target.height, len(target.names), reference.target

    def tree(root: TableSpec, reached: set[str]) -> TableSpec:
        """Link lookup tables breadth first, so that each is reached from `root` by the fewest joins."""
        branches: dict[str, list[KeyReference]] = {}
        queue = [root]
        for source in queue:
            branches[source.name] = outgoing(source, [name for name in far if name not in reached])
            new = {each.target: lookup_for(each) for each in branches[source.name]}
            reached |= new.keys()
            queue += new.values()

        def grown(source: TableSpec) -> TableSpec:
            return linking(source, branches[source.name], grown)

        return grown(root)

    def linking(source: TableSpec, keys: list[KeyReference], complete: Callable[[TableSpec], TableSpec]) -> TableSpec:
        links = [*source.links, *(Link(key.columns, complete(lookup_for(key))) for key in keys)]
        return replace(source, links=tuple(sorted(links, key=lambda link: link.columns)))

    reached = {spec.name, *(lookup.name for lookup in spec.linked())}
    if spec.role == "lookup":
        return tree(spec, reached)
    first = outgoing(spec, [name for name in near if name != spec.name])
    reached |= {each.target for each in first}
    return linking(spec, first, lambda lookup: tree(lookup, set(reached)))


def with_role_names(inputs: UserInputs, schema: Schema) -> Schema:
    """Name the joins of a table that is joined in several ways, so descriptions can say "transfers as sender"."""
    if not inputs.is_searched:
        return schema
    tables = (_named_by_key(rewrite_table(spec, _with_distinct_links), schema.tables) for spec in schema.tables)
    return replace(schema, tables=tuple(tables))


def _named_by_key(spec: TableSpec, tables: Sequence[TableSpec]) -> TableSpec:
    """If a table is declared several times with different keys, label it by its key: "transfers as sender"."""
    twins = [other for other in tables if other.name == spec.name]
    if spec.label or spec.rollup or spec.role == "lookup" or len(twins) < 2:
        return spec
    label = records_noun(spec)
    if any(other.on != spec.on for other in twins):
        label = f"{identified(' '.join(spec.on))} {label}"
    if any(other.key != spec.key for other in twins):
        label = f"{label} as {identified(' '.join(spec.key))}"
    return replace(spec, label=label)


def _with_distinct_links(spec: TableSpec) -> TableSpec:
    """Tell apart a lookup table's links to the same target table, by storing each link's join columns in `on`.

    For example, an event links to a flight, and the flight links to two airports: origin and destination. A formula
    names the columns of the event's link only. So `on` must say which of the two airports is meant.
    """
    counts = Counter(link.lookup for link in spec.links)
    links = (
        Link(link.columns, replace(link.lookup, on=link.columns)) if counts[link.lookup] > 1 else link
        for link in spec.links
    )
    return replace(spec, links=tuple(links)) if spec.role == "lookup" else spec
