"""Row formulas that make labels, or read them: bands, pairs, look-up tables and words."""

import json
import re
from collections.abc import Mapping

from plainfeat.backends.sql.dialects import Sql
from plainfeat.backends.sql.formulas.operands import Operand
from plainfeat.backends.sql.steps import Listed, Relation
from plainfeat.backends.sql.values import Type, Value
from plainfeat.definitions.wording.words import band_names
from plainfeat.engine.formulas.categories import LARGEST_WHOLE, as_text
from plainfeat.engine.formulas.operands import constant
from plainfeat.tables.parsing.numbers import LARGEST_EXACT_FLOAT
from plainfeat.tables.spelling import foldings

# A longer table is joined: a CASE tries its branches one by one.
_MOST_BRANCHES = 12


def floor(r: Relation, operand: Operand) -> Value:
    if operand.type is Type.COUNT:
        return operand.value()
    number = r.brief(operand.number().sql, "unrounded")
    rounded = r.sql("CASE WHEN ABS(x) < largest THEN CAST(FLOOR(x) AS BIGINT) END", x=number, largest=LARGEST_WHOLE)
    if operand.type not in (Type.EXACT, Type.UNKNOWN):
        return Value(rounded, Type.COUNT)
    # A whole number may have more digits than a float.
    phrase = "CASE WHEN ABS(x) >= exact AND ABS(x) < largest THEN CAST(own AS BIGINT) ELSE rounded END"
    own = operand.exact().sql
    return Value(
        r.sql(phrase, x=number, exact=float(LARGEST_EXACT_FLOAT), largest=LARGEST_WHOLE, own=own, rounded=rounded),
        Type.COUNT,
    )


def bands(r: Relation, operand: Operand, *edges: Operand) -> Value:
    number, names = r.brief(operand.number().sql, "banded"), band_names([edge.setting for edge in edges])
    tests = [*(r.sql("x < edge", x=number, edge=edge.number().sql) for edge in edges), r.sql("x IS NOT NULL", x=number)]
    return Value(r.dialect.case(zip(tests, names, strict=True)), Type.TEXT)


def together(r: Relation, first: Operand, second: Operand) -> Value:
    return Value(r.sql("a || ' & ' || b", a=first.label(), b=second.label()), Type.TEXT)


def for_each(r: Relation, number: Operand, group: Operand) -> Value:
    group.label()
    parts = number.number(), group.value()
    return Value(r.sql(r.dialect.pair, x=parts[0].sql, label=parts[1].sql), Type.PAIR, parts=parts)


def look_up(r: Relation, key: Operand, table: Operand, otherwise: Operand) -> Value:
    entries: dict[str, float] = json.loads(str(table.setting))
    label = r.name(key.label(), "label")
    found = listed_value(r, label, entries, f"The listed values for {key.words}.")
    phrase = "CASE WHEN label IS NOT NULL THEN COALESCE(CAST(found AS DOUBLE), otherwise) END"
    return Value(r.sql(phrase, label=label, found=found, otherwise=otherwise.number().sql), Type.FLOAT)


def position_in(r: Relation, key: Operand, *levels: Operand) -> Value:
    places = {as_text(constant(level.setting))[0]: place for place, level in enumerate(levels, 1)}
    return Value(r.sql("CAST(x AS BIGINT)", x=_by_label(r, r.name(key.label(), "label"), places)), Type.COUNT)


def mentions(r: Relation, text: Operand, word: Operand) -> Value:
    edge, literal = r.dialect.word_edge, re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", str(word.setting).lower())
    return Value(r.sql(r.dialect.matches, x=text.text(), pattern=f"(^|{edge}){literal}($|{edge})"), Type.FLAG)


def listed_value(r: Relation, label: Sql, entries: Mapping[str, float | str], about: str) -> Sql:
    """Null for a label that is not listed."""
    if len(entries) <= _MOST_BRANCHES:
        return _by_label(r, label, entries)
    rows = [[r.dialect.expression(part) for part in entry] for entry in entries.items()]
    listed = Listed(r.query, "listed", about, rows, ["listed_label", "listed_value"])
    r.home_of(label).left_join(listed, r.sql("a = b", a=label, b=listed.columns[0]))
    return listed.columns[1]


def respelled(r: Relation, text: Sql, known: Mapping[str, str]) -> Sql:
    """The known label with the same folded form, or else the text as it is."""
    text, letters = r.name(text, "spelled"), set("".join(known))
    changes = {chr(code): new for code, new in foldings().items() if letters.issuperset(new)}
    # TRANSLATE drops the characters for which its last argument is too short.
    short = sorted((old for old, new in changes.items() if len(new) < 2), key=lambda old: not changes[old])
    form = r.dialect.call("TRANSLATE", [text, "".join(short), "".join(changes[old] for old in short)])
    for old, new in changes.items():
        form = r.dialect.call("REPLACE", [form, old, new]) if len(new) > 1 else form
    form = r.name(form, "folded", "Without letter case and spacing.")
    return r.sql("COALESCE(label, x)", label=listed_value(r, form, known, "The labels that the fit knew."), x=text)


def _by_label(r: Relation, label: Sql, entries: Mapping[str, float | str]) -> Sql:
    return r.dialect.case((r.sql("a = b", a=label, b=key), entry) for key, entry in entries.items())
