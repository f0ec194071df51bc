"""SQL for categorical formulas: bins, pairs of categories, lookup tables, word matches and holidays."""

import json
import re
from collections.abc import Mapping, Sequence

from plainfeat.backends.sql import times
from plainfeat.backends.sql.dialects import Sql
from plainfeat.backends.sql.query import Constants, Relation
from plainfeat.backends.sql.values import SqlOperand, Type, Value, raise_if
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.holidays import read_holidays
from plainfeat.definitions.wording.words import band_names
from plainfeat.engine.formulas.categories import LARGEST_WHOLE, as_text
from plainfeat.engine.formulas.operands import constant
from plainfeat.tables.parsing.numbers import LARGEST_EXACT_FLOAT
from plainfeat.tables.readings import foldings

# The most branches to write in one CASE, which tries them one by one. Longer lists use a join or a binary search.
_MOST_BRANCHES = 12


def floor(r: Relation, operand: SqlOperand) -> Value:
    if operand.type is Type.COUNT:
        return operand.value()
    x, largest = r.name_if_long(operand.number().sql, "unrounded"), LARGEST_WHOLE
    rounded = r.sql("CASE WHEN ABS(x) < largest THEN CAST(FLOOR(x) AS BIGINT) END", x=x, largest=largest)
    if operand.type in (Type.EXACT, Type.UNKNOWN):
        # A very large integer would lose digits if it were converted to a float, so it is cast directly to BIGINT.
        is_long = r.sql("ABS(x) >= exact AND ABS(x) < largest", x=x, exact=float(LARGEST_EXACT_FLOAT), largest=largest)
        rounded = r.dialect.case([(is_long, r.sql("CAST(x AS BIGINT)", x=operand.exact_number()))], rounded)
    return Value(rounded, Type.COUNT)


def bands(r: Relation, operand: SqlOperand, *edges: SqlOperand) -> Value:
    number, names = r.name_if_long(operand.number().sql, "banded"), band_names([edge.constant for edge in edges])
    tests = [*(r.sql("x < edge", x=number, edge=edge.number().sql) for edge in edges), r.sql("x IS NOT NULL", x=number)]
    return Value(r.dialect.case(zip(tests, names, strict=True)), Type.TEXT)


def together(r: Relation, first: SqlOperand, second: SqlOperand) -> Value:
    return Value(r.sql("a || ' & ' || b", a=first.label(), b=second.label()), Type.TEXT)


def for_each(r: Relation, number: SqlOperand, group: SqlOperand) -> Value:
    group.label()  # Refuses a group whose type can't be a label.
    parts = number.number(), group.value()
    return Value(r.sql(r.dialect.pair, x=parts[0].sql, label=parts[1].sql), Type.PAIR, parts=parts)


def look_up(r: Relation, key: SqlOperand, table: SqlOperand, otherwise: SqlOperand) -> Value:
    entries: dict[str, float] = json.loads(str(table.constant))
    label = r.name(key.label(), "label")
    found = _look_up(r, label, entries, f"The listed values for {key.words}.")
    template = "CASE WHEN label IS NOT NULL THEN COALESCE(CAST(found AS DOUBLE), otherwise) END"
    return Value(r.sql(template, label=label, found=found, otherwise=otherwise.number().sql), Type.FLOAT)


def position_in(r: Relation, key: SqlOperand, *levels: SqlOperand) -> Value:
    places = {as_text(constant(level.constant))[0]: place for place, level in enumerate(levels, 1)}
    return Value(r.sql("CAST(x AS BIGINT)", x=_by_label(r, r.name(key.label(), "label"), places)), Type.COUNT)


def mentions(r: Relation, text: SqlOperand, word: SqlOperand) -> Value:
    edge, literal = r.dialect.word_boundary, re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", str(word.constant).lower())
    return Value(r.sql(r.dialect.matches, x=text.text(), pattern=f"(^|{edge}){literal}($|{edge})"), Type.FLAG)


def with_known_spelling(r: Relation, text: Sql, known: Mapping[str, str]) -> Sql:
    """Return SQL that respells `text` as in the training data: "new york" becomes "New York".

    Text that was not seen in training is unchanged.
    """
    text, letters = r.name(text, "spelled"), set("".join(known))
    changes = {chr(code): new for code, new in foldings().items() if letters.issuperset(new)}
    # TRANSLATE(x, 'abc', 'AB') deletes 'c', which has no replacement. So the characters to delete must be sorted last.
    short = sorted((old for old, new in changes.items() if len(new) < 2), key=lambda old: not changes[old])
    form = r.dialect.call("TRANSLATE", [text, "".join(short), "".join(changes[old] for old in short)])
    for old, new in changes.items():
        form = r.dialect.call("REPLACE", [form, old, new]) if len(new) > 1 else form
    form = r.name(form, "folded", "Without letter case and spacing.")
    return r.sql("COALESCE(label, x)", label=_look_up(r, form, known, "The labels that the fit knew."), x=text)


def holiday(operation: str, r: Relation, time: SqlOperand, place: SqlOperand, frozen: SqlOperand) -> Value:
    """Return SQL for "is_holiday", "days_to_holiday" or "days_since_holiday". `frozen` holds the holiday dates."""
    holidays = read_holidays(str(frozen.constant))
    wall = r.name(times.local_time(r, time.time()), "wall")
    day = r.name(times.units_since_epoch(r, wall, DAY_SECONDS), "day_number", "Days since 1970.")
    is_outside = r.sql("x < first OR x > last", x=day, first=holidays.bounds[0], last=holidays.bounds[1])
    day = r.name(raise_if(r, is_outside, holidays.refusal(place.constant), day), "covered_day_number")
    days: Sequence[int] = holidays.days
    if operation == "is_holiday":
        return Value(r.dialect.is_in(day, days), Type.FLAG)
    if operation == "days_since_holiday":
        # Negating all the day numbers turns the previous holiday into the next one, so the same search can be used.
        day, days = r.name(r.sql("-x", x=day), "day_number_backward"), [-own for own in reversed(days)]
    return Value(r.sql("CAST(upcoming - x AS BIGINT)", upcoming=_first_from(r, day, days), x=day), Type.COUNT)


def _first_from(r: Relation, x: Sql, ordered: Sequence[int]) -> Sql:
    """Return SQL for the first number in `ordered` that is at least `x`. A long list uses a binary search."""
    if len(ordered) <= _MOST_BRANCHES:
        return r.dialect.case((r.sql("a <= b", a=x, b=limit), limit) for limit in ordered)
    low, high = ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]
    return r.dialect.case([(r.sql("a <= b", a=x, b=low[-1]), _first_from(r, x, low))], _first_from(r, x, high))


def _look_up(r: Relation, label: Sql, entries: Mapping[str, float | str], about: str) -> Sql:
    """Return SQL that gives the value of `label` in the mapping `entries`, or null if it is not there."""
    if len(entries) <= _MOST_BRANCHES:
        return _by_label(r, label, entries)
    listed = Constants(r.query, "listed", about, entries.items(), ["listed_label", "listed_value"])
    r.earliest_with(label).left_join(listed, r.sql("a = b", a=label, b=listed.columns[0]))
    return listed.columns[1]


def _by_label(r: Relation, label: Sql, entries: Mapping[str, float | str]) -> Sql:
    return r.dialect.case((r.sql("a = b", a=label, b=key), entry) for key, entry in entries.items())
