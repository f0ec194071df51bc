"""Adds checks to the SQL query, so that it fails on the same invalid data as `compute` does in Python."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from plainfeat.backends.sql import times
from plainfeat.backends.sql.dialects import Sql, all_of, column
from plainfeat.backends.sql.tables import PredictionTime, StoredTable
from plainfeat.backends.sql.values import TIMES, Type, Value, castable
from plainfeat.definitions.columns import TIME_KINDS, UNDECLARED, Column
from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.prepare.availability import midnight_refusal


def open_table(rows: StoredTable, spec: TableSpec) -> StoredTable:
    """Add the table `spec` to the query of `rows`. For a child table, also check that no record has two parents."""
    table = StoredTable(rows.query, spec.name, spec, rows.definitions, rows.zone)
    if spec.parent is not None:
        parent, ids = open_table(rows, spec.parent.table), spec.parent.ids
        words = " with ".join(_describe(parent, name) for name in ids)
        message = f'Each record of "{spec.name}" has one parent, but an id is repeated in {words}.'
        rows.query.refuse_if(parent.has_duplicates(ids), f"{message} The join would multiply records.")
        for name, parent_name in zip(spec.parent.columns, ids, strict=True):
            refuse_mismatched_keys(table, name, parent, parent_name)
    return table


def refuse_repeated_key(lookup: StoredTable, key: Sequence[str]) -> None:
    message = f'A lookup has one record for each key, but a key is repeated in table "{lookup.table}". '
    message += "If its values change over time, declare pf.Versions."
    lookup.query.refuse_if(lookup.has_duplicates(key), message)


def refuse_mismatched_keys(one: StoredTable, name: str, other: StoredTable, other_name: str) -> None:
    """Make the query fail if the database would join these two key columns incorrectly.

    This happens if only one column is text ("007" would match 7), if only one has a time zone, or if ids are stored as
    floats that may be rounded.
    """
    dialect, sides = one.dialect, ((one, name), (other, other_name))
    kinds = [table.type_of(part, UNDECLARED, Type.UNKNOWN) for table, part in sides]
    declares_time = any(table.spec and table.spec.column(part).kind in TIME_KINDS for table, part in sides)
    tests = {}
    # Normally the query fails if one key is text and the other is not. Two cases need no such check. If both keys were
    # text in training, the query casts both to text. And PostgreSQL (`is_strict`) raises its own error.
    if kinds != [Type.TEXT, Type.TEXT] and not dialect.is_strict:
        tests[dialect.is_text] = "holds text"
    if kinds == [Type.UNKNOWN, Type.UNKNOWN] and not declares_time:
        tests[dialect.is_zoned] = "has a time zone"
    for test, words in tests.items():
        a, b = (dialect.sql(test, x=table.typed_null(part)) for table, part in sides)
        one.query.refuse_if(
            all_of(dialect.sql("a <> b", a=a, b=b), *(table.has_values(part) for table, part in sides)),
            f"Of {_describe(one, name)} and {_describe(other, other_name)}, only one {words}, so they can't be joined.",
        )
    for (table, part), kind in zip(sides, kinds, strict=True):
        if kind not in TIMES:
            _refuse_float_ids(table, part, kind)


def _refuse_float_ids(table: StoredTable, name: str, kind: Type) -> None:
    """Make the query fail if the key column `name` holds floats that cannot be joined reliably.

    Very large floats may have been rounded. If the key is joined as text, any float fails, because "7.0" is not "7".
    """
    key, too_large = table.stored(name), "ABS(CAST(CAST(x AS TEXT) AS DOUBLE)) BETWEEN lowest AND 1e308"
    template = f"CASE WHEN lowest IS NOT NULL THEN {'x IS NOT NULL' if kind is Type.TEXT else too_large} END"
    is_invalid = table.dialect.sql(template, x=key, lowest=table.dialect.sql(table.dialect.first_rounded_whole, x=key))
    message = f"The ids in {_describe(table, name)} can't be joined exactly as floats. Store them as integers or text."
    table.query.refuse_if(table.has_record(is_invalid), message)


def refuse_unclear_times(
    at: PredictionTime, table: StoredTable, name: str, declared: Column, is_time: Sql | None = None
) -> None:
    """Make the query fail if the time column `name` cannot be compared safely with the prediction times.

    It is unsafe if only one of the two has a time zone. It is also unsafe if the prediction times have a time of day
    but the column's timestamps are all at midnight, because the records' real times are then unknown.

    If the column's type is unknown, `is_time` is an SQL condition that is true if the column holds times.
    """
    if at.rows.definitions.columns.get(at.name, UNDECLARED).time_unit:
        return
    kind = table.type_of(name, declared, Type.TIME if is_time is None else Type.UNKNOWN)
    time = Value(table.typed_null(name), kind, table.zoning_of(name, declared))
    refuse_one_sided_zone(at, table, name, time, is_time)
    if kind in (Type.TIME, Type.UNKNOWN):
        is_all_midnight = exp.not_(_has_time_of_day(table, name, kind, time.zoning.if_zoned))
        at_has_hours = _has_time_of_day(at.rows, at.name, Type.TIME, at.value.zoning.if_zoned)
        is_unclear = all_of(times.is_timestamp(table, time), table.has_values(name), is_all_midnight, at_has_hours)
        table.query.refuse_if(is_unclear, str(midnight_refusal(_describe(table, name), name)), is_time)


def refuse_one_sided_zone(
    at: PredictionTime, table: StoredTable, name: str, time: Value, if_used: Sql | None = None
) -> None:
    """Make the query fail if the column `name` has a time zone and the prediction times do not, or the reverse."""
    own = Value(at.rows.typed_null(at.name), Type.TIMESTAMP, at.value.zoning)
    differ = times.only_one_zoned(table, own, replace(time, sql=table.typed_null(name)))
    message = f"Of {_describe(at.rows, at.name)} and {_describe(table, name)}, {times.ONLY_ONE_ZONED}"
    table.query.refuse_if(all_of(differ, at.rows.has_values(at.name), table.has_values(name)), message, if_used)


def refuse_dates_in_text(table: StoredTable, name: str, if_used: Sql) -> None:
    """Make the query fail if the column `name` holds dates stored as text.

    In Python, `compute` would parse the dates and hide those after the prediction time. The SQL query would treat them
    as plain text, so future dates would leak.
    """
    text = table.dialect.sql("TRIM(CAST(x AS TEXT))", x=table.stored(name))
    has_dates = table.has_record(table.dialect.sql("x LIKE '____-__-__%'", x=text))
    # A column with other text besides dates is accepted. Only text of 10 or more characters counts as other text,
    # because a short word such as "NA" may stand for a missing date.
    has_other_text = table.has_record(table.dialect.sql("LENGTH(x) >= 10 AND x NOT LIKE '____-__-__%'", x=text))
    table.refuse_text(name, all_of(has_dates, exp.not_(has_other_text)), if_used)


def refuse_shadowing_column(table: StoredTable, name: str, lookup: str) -> None:
    """Make the query fail if `table` has a column `name`, because that column must come from the table `lookup`."""
    # This joins a dummy column called `name`. If `table` has that column too, the database raises "ambiguous column".
    shadow = exp.select(exp.alias_(exp.Literal.number(1), name, quoted=True))
    exists = table.has_record(table.dialect.sql("x IS NULL", x=column(name)))
    exists.this.join(shadow.subquery(exp.to_identifier("shadow", quoted=True)), join_type="cross", copy=False)
    table.query.refuse_if(exists, f'Column "{name}" of table "{table.table}" hides that of "{lookup}".')


def refuse_link_by_time(table: StoredTable, name: str) -> None:
    """Make the query fail if the foreign key column `name` holds times but was not declared as a time.

    A key that is later than the prediction time would leak the future, and so would the values joined by that key. The
    query replaces future times with null, but only in columns that are declared as times.
    """
    table.query.refuse_if(
        table.dialect.sql(table.dialect.is_time, x=table.typed_null(name)),
        f'The link from {_describe(table, name)} is by times. Declare them with pf.Column(kind="date") or kind="time".',
    )


def _has_time_of_day(table: StoredTable, name: str, kind: Type, zone: str | None) -> Sql:
    dialect, time = table.dialect, Value(table.stored(name), kind)
    wall = times.as_naive(table, time)
    if zone is not None:
        utc = dialect.sql(dialect.zoned_to_utc, x=castable(table, time))
        in_zone = dialect.sql(dialect.utc_to_wall, utc=utc, zone=zone)
        wall = dialect.case([(dialect.sql(dialect.is_zoned, x=time.sql), in_zone)], wall)
    return table.has_record(dialect.sql("wall > CAST(CAST(wall AS DATE) AS TIMESTAMP_NTZ)", wall=wall))


def _describe(table: StoredTable, name: str) -> str:
    return f'column "{name}" of table "{table.table}"'
