"""Infers the columns by which a table joins the main table (the table of prediction rows)."""

from collections.abc import Iterator
from typing import NamedTuple

from plainfeat.definitions.code import literal
from plainfeat.definitions.columns import ID_KINDS, TIME_KINDS, Kind
from plainfeat.definitions.wording.words import listed
from plainfeat.inference.columns.lexicon import is_id_name
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.schema.column_types import kind_of
from plainfeat.inference.schema.references import References, counterpart, is_blank, names_table
from plainfeat.inference.schema.schema import Schema
from plainfeat.tables.formats.databases import DatabaseTable

# The name that stands for the main table in a dict of tables.
ROWS = "(rows)"

Key = tuple[str, ...]


class RowJoin(NamedTuple):
    """A join in which the columns `key` of a table match the columns `on` of the main table."""

    key: Key
    on: Key


class RowKeys:
    def __init__(self, inputs: UserInputs, schema: Schema, references: References) -> None:
        self._schema, self._references, self._tables = schema, references, references.tables
        self._row_names = [name for name in schema.rows.names if name not in (schema.time, inputs.target_column)]

    def ways(self, name: str) -> list[RowJoin]:
        """Return the ways in which the table `name` can join the main table.

        The order of preference is: the entity key, declared foreign keys, matching column names, and matching values.
        """
        entity = self._schema.entity
        declared = list(self._by_references(name, are_declared=True))
        named = self._namesakes(name)
        if entity and all(on in named for on in entity) and all(way.on != entity for way in declared):
            ways = [RowJoin(tuple(named[on] for on in entity), entity)]
        else:
            ways = declared or self._by_names(name, named)
        guessed = [] if declared else list(self._by_references(name, are_declared=False))
        # A table can join in two ways: payments join a customer by "sender" and also by "receiver". Matching column
        # names rarely finds the second way. So add each guessed join that has the same `on` or the same `key` as a join
        # in `ways`.
        ways += [each for each in guessed if not ways or any(each.on == w.on or each.key == w.key for w in ways)]
        if not declared:
            keys = [way.on for way in ways] or ([entity] if entity else [(name,) for name in self._row_names])
            ways += [way for on in dict.fromkeys(keys) if len(on) == 1 for way in self._by_values(name, on[0])]
        ways = sorted(set(ways), key=lambda way: (way.key != way.on, way))
        return self._fewest_records(name, [way for way in ways if way.on == entity] or ways)

    def last_resort(self, name: str) -> list[RowJoin]:
        """Return a join on a shared column that may be just a row number. Use it only if no other join was found."""
        references = self._references
        is_reached = any(references.between(other, name) for other in self._tables)
        return [
            RowJoin((key,), (on,))
            for on, key in self._shared(name).items()
            if self._may_be_own_number(name, key, on)
            and (
                references.end_together(ROWS, on, name, key)
                or (on,) == self._schema.entity
                or (references.share(ROWS, on, name, key) and not (is_blank(on) or is_reached))
            )
        ][:1]

    def reach_one_table(self, name: str, ways: list[RowJoin]) -> bool:
        """Return whether all the keys in `ways` are foreign keys to the same table.

        For example, "sender" and "receiver" both refer to the table of accounts.
        """
        keys = {way.key for way in ways}
        return any(keys <= {each.columns for each in self._references.between(name, other)} for other in self._tables)

    def _fewest_records(self, name: str, ways: list[RowJoin]) -> list[RowJoin]:
        """Return the joins whose key is unique in the table `name`, or all of `ways` if there are none.

        For example, in a table of customers, a join on "customer_id" finds the customer's own record. A join on
        "referred_by" would find many other customers.
        """
        return [way for way in ways if not self._references.repeats(name, *way.key)] or ways

    def _by_references(self, name: str, *, are_declared: bool) -> Iterator[RowJoin]:
        """Yield the joins that foreign keys give between the main table and the table `name`.

        Either the main table refers to `name`, or both tables refer to the same third table.
        """
        own = list(self._row_references(are_declared=are_declared))
        for target, ids, on in own:
            if target == name:
                yield RowJoin(ids, on)
        if any(target == name for target, _, _ in own):
            return
        for target, ids, on in own:
            if are_declared:
                keys = self._tables[name].source.foreign_keys
                theirs = [(key.columns, key.ids) for key in keys if key.table == target]
            else:
                theirs = [(each.columns, each.ids) for each in self._references.between(name, target)]
            yield from (RowJoin(key, on) for key, their_ids in theirs if their_ids == ids)

    def _row_references(self, *, are_declared: bool) -> Iterator[tuple[str, Key, Key]]:
        """Yield each foreign key of the main table, as (referenced table, its id columns, own columns)."""
        source = self._schema.rows.source
        if not are_declared:
            found = (each for target in self._tables for each in self._references.between(ROWS, target))
            yield from ((each.target, each.ids, each.columns) for each in found if each.columns[0] in self._row_names)
            return
        yield from ((key.table, key.ids, key.columns) for key in source.foreign_keys)
        if isinstance(source, DatabaseTable) and source.primary_key:
            yield source.name, source.primary_key, source.primary_key
        for spec in (spec for spec in self._schema.tables if spec.name in self._tables and not spec.parent):
            table = self._tables[spec.name]
            yield from ((key.table, key.ids, spec.on) for key in table.source.foreign_keys if key.columns == spec.key)

    def _shared(self, name: str) -> dict[str, str]:
        """Map each column of the main table to the similarly named column in the table `name`, if any."""
        pairs = ((on, counterpart(on, name, self._tables[name])) for on in self._row_names)
        return {on: key for on, key in pairs if key and not self._tables[name].why_unusable(key)}

    def _namesakes(self, name: str) -> dict[str, str]:
        return {on: key for on, key in self._shared(name).items() if not self._may_be_own_number(name, key, on)}

    def _may_be_own_number(self, name: str, key: str, on: str) -> bool:
        """Return whether `key` and `on` may be unrelated row numbers that just have the same name, such as "id".

        `key` is a column of the table `name`, and `on` is a column of the main table.
        """
        references = self._references
        says_what = not is_blank(on) and (is_id_name(on) or names_table(on, name) or not references.is_id(ROWS, on))
        if says_what or not references.is_id(name, key):
            return False
        if self._tables[name].key(key).dtype.is_integer():
            return not references.meet_by_values(ROWS, on, name, key)
        return is_blank(on) and not references.share(ROWS, on, name, key)

    def _by_names(self, name: str, shared: dict[str, str]) -> list[RowJoin]:
        table = self._tables[name]
        kinds = {on: kind_of(table, key, self._schema.columns) for on, key in shared.items()}
        ids = [on for on in shared if kinds[on] in ID_KINDS or is_id_name(on)]
        ids = ids or [on for on in shared if kinds[on] is Kind.CATEGORY]
        ids = ids or [on for on, key in shared.items() if self._could_be_a_number_key(name, key, on)]
        # If the only shared column has no matching values, return the join anyway. The join will then fail, with an
        # error that shows the user how the keys differ.
        meeting = [on for on in ids if self._references.share(ROWS, on, name, shared[on])]
        return [RowJoin((shared[on],), (on,)) for on in meeting or [on for on in ids if len(shared) == 1]]

    def _could_be_a_number_key(self, name: str, key: str, on: str) -> bool:
        table = self._tables[name]
        is_first = key == table.names[0] and table.key(key).dtype.is_integer()
        return is_first or self._references.end_together(name, key, ROWS, on)

    def _by_values(self, name: str, on: str) -> Iterator[RowJoin]:
        references = self._references
        # Skip the time column, because a numeric time, such as a week number, may match the ids by chance.
        for key in (key for key in references.open_columns(name) if key != self._schema.time):
            # Recognise a join such as "customer_id" in this table to "id" in a main table of customers.
            is_their_id = is_blank(on) and is_id_name(key) and not is_blank(key)
            is_their_id = is_their_id and references.end_together(name, key, ROWS, on)
            if is_their_id or references.hold_the_same_ids(name, key, ROWS, on):
                yield RowJoin((key,), (on,))

    def why_none(self, name: str) -> str:
        """Return the error message for a table with no join to the main table. It says how to declare one."""
        table, rows = self._tables[name], self._schema.rows
        shared = {on: key for on in rows.names if (key := counterpart(on, name, table)) and not table.why_unusable(key)}
        for key in shared.values():
            if kind_of(table, key, self._schema.columns) in TIME_KINDS and not self._references.repeats(name, key):
                return (
                    f"{table.label} has one record for each {literal(key)}. If that is known beforehand, as a forecast "
                    f"or a calendar is, declare pf.Lookup({literal(name)}, key={literal(key)}). If not, it would leak."
                )
        if whole := [literal(on) for on, key in shared.items() if table.column(key).dtype.is_integer()]:
            return (
                f"{table.label} shares {listed(whole)} with {rows.label}, but nothing shows that to be a key. If it "
                f"is, name it as the entity, or declare the table, as in pf.Events({literal(name)}, key={whole[0]}, "
                "time=...)."
            )
        return (
            f"{table.label} has no key in common with {rows.label}. Declare which columns match, as in pf.Events("
            f'{literal(name)}, key="its column", on="the rows\' column", time=...), or the same with pf.Lookup.'
        )


def written(key: Key) -> str:
    """Return the key as it is written in Python code."""
    return literal(key[0] if len(key) == 1 else key)
