"""What `compute` refuses on seeing the data, and a database would pass over. The query raises for each."""

from collections.abc import Sequence

from sqlglot import exp

from plainfeat.backends.sql import times
from plainfeat.backends.sql.dialects import Sql, all_of
from plainfeat.backends.sql.tables import Stored
from plainfeat.backends.sql.values import Type, Value, has_type
from plainfeat.definitions.columns import Column


def refuse_repeated_key(lookup: Stored, key: Sequence[str]) -> None:
    lookup.query.refuse_if(
        lookup.repeats(key),
        f'A lookup has one record for each key, but a key is repeated in table "{lookup.table}". '
        "If its values change over time, declare pf.Versions.",
    )


def refuse_unlike_keys(one: Stored, name: str, other: Stored, other_name: str) -> None:
    """A database would join "007" to 7. PostgreSQL refuses by itself."""
    if one.dialect.is_strict or (name in one.readings and other_name in other.readings):
        return
    sides = ((one, name), (other, other_name))
    a, b = (has_type(table, Value(table.sample(part), Type.UNKNOWN), "is_text") for table, part in sides)
    one.query.refuse_if(
        all_of(one.dialect.sql("a <> b", a=a, b=b), *(table.has_values(part) for table, part in sides)),
        f"Of {_words(one, name)} and {_words(other, other_name)}, only one holds text, so they can't be joined.",
    )


def refuse_unclear_times(rows: Stored, at: str, at_value: Value, table: Stored, name: str, declared: Column) -> None:
    """For a column that says when the records of `table` became known."""
    dialect, kind = table.dialect, table.type_of(name, declared, Type.TIME)
    if kind is Type.DATE:
        return
    zoning, at_zoning = table.zoning_of(name, declared), at_value.zoning
    is_timestamp = kind is Type.TIMESTAMP or dialect.sql("NOT x", x=dialect.sql(dialect.is_date, x=table.sample(name)))
    has_zone = [
        bool(own.if_unzoned) or times.is_zoned(owner, Value(owner.sample(part), Type.TIME, own))
        for owner, part, own in ((rows, at, at_zoning), (table, name, zoning))
    ]
    if has_zone not in ([True, True], [False, False]):
        differ = dialect.sql("a <> b", a=has_zone[0], b=has_zone[1])
        table.query.refuse_if(
            all_of(differ, is_timestamp, rows.has_values(at), table.has_values(name)),
            f"Of {_words(rows, at)} and {_words(table, name)}, only one has a time zone, so they can't be compared. "
            'Declare the zone that is meant, such as zone="UTC", on the table or the column.',
        )
    if kind is Type.TIME:
        is_all_midnight = exp.not_(_has_time_of_day(table, name, zoning.if_zoned))
        table.query.refuse_if(
            all_of(
                is_timestamp, table.has_values(name), is_all_midnight, _has_time_of_day(rows, at, at_zoning.if_zoned)
            ),
            f"Every time in {_words(table, name)} is at midnight, and some prediction times are not. If they are "
            f'dates, known once their day has ended, declare columns={{"{name}": pf.Column(kind="date")}}. '
            'If they are exact, declare kind="time".',
        )


def refuse_dates_in_text(table: Stored, name: str, mask: Sql) -> None:
    """`compute` reads them as times, and masks those that have not passed. As text they would leak."""
    is_other = table.dialect.sql("CAST(x AS TEXT) NOT LIKE '____-__-__%'", x=table.stored(name))
    has_only_dates = all_of(table.has_values(name), table.dialect.sql("NOT x", x=table.has_record(is_other)))
    table.refuse_text(name, has_only_dates, if_used=mask)


def refuse_own_column(table: Stored, name: str, lookup: str) -> None:
    """A name that is taken for a lookup's would be the table's own if it had one. The database calls it ambiguous."""
    shadow = exp.select(exp.alias_(exp.Literal.number(1), name, quoted=True)).subquery(
        exp.to_identifier("shadow", True)
    )
    exists = table.has_record(table.dialect.sql("x IS NULL", x=exp.column(name, quoted=True)))
    assert isinstance(exists, exp.Exists)
    exists.this.join(shadow, join_type="cross", copy=False)
    table.query.refuse_if(exists, f'Column "{name}" of table "{table.table}" hides that of "{lookup}".')


def refuse_timed_link(table: Stored, name: str) -> None:
    """A time that has not passed is masked, and so is all that it links to, which needs to be known beforehand."""
    table.query.refuse_if(
        has_type(table, Value(table.sample(name), Type.UNKNOWN), "is_time"),
        f'The link from {_words(table, name)} is by times. Declare them with pf.Column(kind="date") or kind="time".',
    )


def _has_time_of_day(table: Stored, name: str, zone: str | None) -> Sql:
    dialect, time = table.dialect, table.stored(name)
    wall = dialect.sql("CAST(x AS TIMESTAMP_NTZ)", x=time)
    if zone is not None:
        in_zone = dialect.sql(dialect.utc_to_wall, utc=dialect.sql(dialect.zoned_to_utc, x=time), zone=zone)
        wall = dialect.case([(dialect.sql(dialect.is_zoned, x=time), in_zone)], wall)
    return exp.convert(table.has_record(dialect.sql("wall > CAST(CAST(wall AS DATE) AS TIMESTAMP_NTZ)", wall=wall)))


def _words(table: Stored, name: str) -> str:
    return f'column "{name}" of table "{table.table}"'
