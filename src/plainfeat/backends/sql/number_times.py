"""Times that are stored as numbers. The database may just as well hold them as times, so both are provided for."""

import re

from plainfeat.backends.sql import times
from plainfeat.backends.sql.dialects import Sql
from plainfeat.backends.sql.steps import Relation
from plainfeat.backends.sql.values import Type, Value, has_type, loosened
from plainfeat.tables.parsing.number_times import EPOCHS, NO_TIME_DIGITS, NO_TIME_EPOCHS, digit_count

# Each field of an ISO time: what comes before it, and its value where a format leaves it out.
_ISO = {"Y": ("", "1970"), "m": ("-", "01"), "d": ("-", "01"), "H": (" ", "00"), "M": (":", "00"), "S": (":", "00")}


def from_numbers(r: Relation, column: Sql, format: str, zone: str | None, *, is_start: bool) -> Sql:
    """A column of dates or timestamps. A month is its last day, unless it `is_start`.

    No part of it is given a name, because it also stands in subqueries.
    """
    stored = Value(column, Type.UNKNOWN)
    is_time = has_type(r, stored, "is_time")
    number = r.dialect.case([(is_time, None)], r.dialect.sql("CAST(CAST(x AS TEXT) AS DOUBLE)", x=column))
    if format in EPOCHS:
        wall = times.as_stored(r, stored)
        unzoned = r.dialect.sql(r.dialect.wall_to_utc, wall=wall, zone=times.zone_name(r, zone)) if zone else wall
        zoned = r.dialect.sql(r.dialect.zoned_to_utc, x=loosened(r, stored))
        branches = [(has_type(r, stored, "is_zoned"), zoned), (is_time, unzoned)]
        utc = r.dialect.case(branches, _from_epoch(r, number, EPOCHS[format]))
        return r.dialect.sql(r.dialect.utc_to_zoned, utc=utc) if zone else utc
    time = _from_digits(r, number, format)
    if "%m" in format and "%d" not in format and not is_start:
        time = r.dialect.sql("x + INTERVAL '1' MONTH - INTERVAL '1' DAY", x=time)
    time = r.dialect.case([(is_time, times.as_stored(r, stored))], time)
    return time if "%H" in format else r.dialect.sql("CAST(x AS DATE)", x=time)


def _from_epoch(r: Relation, number: Sql, ticks: int) -> Sql:
    """In two steps, since a database multiplies an interval through floats."""
    seconds = r.dialect.sql("x / ticks", x=number, ticks=float(ticks))
    whole = r.dialect.sql("FLOOR(x)", x=seconds)
    rest = r.dialect.sql(
        "ROUND((x - whole * ticks) * scale)", x=number, whole=whole, ticks=float(ticks), scale=1e6 / ticks
    )
    phrase = "start + INTERVAL '1' SECOND * whole + INTERVAL '0.000001' SECOND * rest"
    time = r.dialect.sql(phrase, start=times.epoch(r), whole=whole, rest=rest)
    nothing = [(r.dialect.sql("x BETWEEN a AND b", x=seconds, a=a, b=b), None) for a, b in NO_TIME_EPOCHS]
    return r.dialect.case([*nothing, (r.dialect.sql(r.dialect.is_finite, x=number), time)])


def _from_digits(r: Relation, number: Sql, format: str) -> Sql:
    whole = r.dialect.sql("CAST(CAST(x AS BIGINT) AS TEXT)", x=number)
    digits, fields, start = r.dialect.call("LPAD", [whole, digit_count(format), "0"]), {}, 1
    for field in re.findall("%(.)", format):
        length = 4 if field == "Y" else 2
        fields[field] = r.dialect.call("SUBSTR", [digits, start, length])
        start += length
    if year := fields.get("y"):
        century = r.dialect.case([(r.dialect.sql("x < '70'", x=year), "20")], "19")
        fields["Y"] = r.dialect.call("CONCAT", [century, year])
    parts = [part for field, (mark, usual) in _ISO.items() for part in (mark, fields.get(field, usual))]
    time = r.dialect.sql("CAST(x AS TIMESTAMP_NTZ)", x=r.dialect.call("CONCAT", parts[1:]))
    is_placeholder = r.dialect.sql(r.dialect.matches, x=whole, pattern=NO_TIME_DIGITS)
    is_none = r.dialect.case([(r.dialect.sql(r.dialect.is_finite, x=number), is_placeholder)], True)
    return r.dialect.case([(is_none, None)], time)
