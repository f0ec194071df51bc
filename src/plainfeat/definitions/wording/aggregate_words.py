"""An aggregate in words, alone or set against another."""

from dataclasses import replace

from plainfeat.definitions.columns import ADDITIVE_KINDS
from plainfeat.definitions.durations import Duration, units_of
from plainfeat.definitions.nodes import Aggregate, Col, LookupValue, Node, TableSpec, Trend
from plainfeat.definitions.rules import AGGREGATES, Uses
from plainfeat.definitions.scopes import Scope, declaration, owner
from plainfeat.definitions.windows import (
    AllHistory,
    CountedWindow,
    FirstEvents,
    Last,
    LastEvents,
    SteppedWindow,
    cycles_of,
)
from plainfeat.definitions.wording.nouns import plural_if_sure
from plainfeat.definitions.wording.record_words import Phrase, RecordWords, adjective_of, condition_clause
from plainfeat.definitions.wording.window_words import before_phrase
from plainfeat.definitions.wording.words import identified, listed, mentioned, name_words, ordinal, records_noun

_TYPICAL = ("mean", "median", "min", "max")


def aggregate_phrase(node: Aggregate, x: str, phrase: Phrase) -> str:
    """`x` is the words for its argument, if it has one."""
    rule, records = AGGREGATES[node.function], RecordWords.of(node, phrase)
    x = records.measure or x
    if not records.is_filtered and records.one.endswith(f" {x}"):
        # "Latest offer step", not "step at the latest offer step".
        x = records.one
    if rule.kinds == ADDITIVE_KINDS and x.partition(" ")[0] == "total":
        # "Total total" would read as a slip, and a bare "total" as a count.
        x = x.removeprefix("total").strip() or "amount"
    says_so_far = "half_life" not in rule.parameters and Uses.WINDOW_LENGTH not in rule.uses
    words = {"x": x, "records": records.all(says_so_far), "record": records.each()} | _setting_words(node)
    if node.argument is not None:
        words["xs"] = f"{x} values" if records.measure else different_values(node.argument, node.table, phrase)
        if rule.takes == "condition":
            words["clause"] = condition_clause(node.argument, node.table, phrase)
    when = records.when(says_so_far)
    words |= {"when": when, "over": when.replace("in the last", "over the last", 1), "one": records.one}
    template = _template(node, records, x)
    if '" records' in records.noun:
        # A visit has an amount, but a record only holds one.
        template = template.replace("{x} at the", "{x} in the").replace("{x} of {records}", "{x} across {records}")
    text = " ".join(part for part in template.format(**words).split(" ") if part)
    return f"usual {text}".replace(" ,", ",") if cycles_of(node.window) else text.replace(" ,", ",")


def different_values(node: Node, scope: Scope, phrase: Phrase) -> str:
    """What a formula's different values are called: "invoices" for `InvoiceNo`."""
    if not isinstance(node, Col | LookupValue):
        return f"values of {phrase(node, scope)}"
    name = owner(node, scope)[1]
    label = declaration(node, scope).label
    noun = label or identified(name)
    is_id = len(name_words(identified(name))) < len(name_words(name))
    return plural_if_sure(noun) or (f"{noun} IDs" if is_id else f"{label or mentioned(name)} values")


def trend_phrase(node: Trend, phrase: Phrase) -> str:
    if node.comparison == "no_earlier_activity":
        return (
            f"no earlier activity: there were no {RecordWords.of(replace(node.earlier, argument=None), phrase).all()}"
        )
    assert isinstance(node.recent.window, SteppedWindow)
    recent, before = phrase(node.recent, None), before_phrase(node.recent.window)
    if node.comparison == "ratio_to_earlier":
        return f"{recent}, relative to {before}"
    return f"change in {recent}, from {before}"


def difference_phrase(left: Node, right: Node, phrase: Phrase) -> str | None:
    """`left - right` as one idea, where it is one measurement on two sides, or late against early."""
    if isinstance(left, Aggregate) and isinstance(right, Aggregate):
        if left.table == right.table:
            return _change_phrase(left, right, phrase)
        is_alike = replace(right, table=left.table) == left
        if is_alike and _side(left.table) != _side(right.table) and _are_twins(left.table, right.table):
            # "Home games, home minus away" would name a side twice.
            label = records_noun(left.table).removeprefix(f"{_side(left.table).partition(' ')[0]} ")
            plain = left if label == records_noun(left.table) else replace(left, table=replace(left.table, label=label))
            return f"{phrase(plain, None)}, {_side(left.table)} minus {_side(right.table)}"
    if isinstance(left, LookupValue) and isinstance(right, LookupValue) and left.column == right.column:
        sides = _side(left.table, left.via), _side(right.table, right.via)
        if sides[0] != sides[1] and _are_twins(left.table, right.table) and left.through is right.through is None:
            return f"{left.table.column(left.column).label or mentioned(left.column)}, {sides[0]} minus {sides[1]}"
    return None


def _template(node: Aggregate, records: RecordWords, x: str) -> str:
    rule = AGGREGATES[node.function]
    template = rule.bare_sentence if node.argument is None and rule.bare_sentence else rule.sentence
    if node.argument is None:
        return template
    if rule.takes == "condition":
        return _condition_template(node, records, template)
    if records.is_filtered:
        return template
    is_counted, is_end = isinstance(node.window, CountedWindow), rule.picks_a_record
    if node.is_current:
        return "current {x}"
    if (is_end and is_counted) or node.function == "most_common_share":
        return template
    if node.function == "slope":
        return "trend in {x} per {setting} " + ("over {records}" if is_counted and not records.measure else "{over}")
    if node.table.rollup and x.startswith("number of ") and node.function in _TYPICAL:
        # "Average number of lines per invoice", not "of lines of invoices".
        return template if is_counted else template.replace("of {records}", "per {one} {when}")
    if isinstance(node.window, Last) and node.table.time_unit and units_of(node.table.time_unit) == records.noun:
        # Not "of flights in the last 30 flights".
        return template.replace("of {records}", "{over}").replace("among {records}", "{over}")
    # "Average salary in the last 3 years", not "average salary of salaries in the last 3 years".
    is_whole_subject = records.measure or (x in (records.one, records.noun) and (is_end or rule.takes == "number"))
    if is_end and is_whole_subject:
        return f"{node.function} {{x}}" + ("" if node.window == AllHistory() else " {when}")
    if is_whole_subject and (records.measure or not is_counted):
        return template.replace("of {records}", "{when}").replace("among {records}", "{when}")
    if is_whole_subject:
        return template.replace("{x} of {records}", "{records}" if "of {x}" in template else "of {records}")
    return template


def _condition_template(node: Aggregate, records: RecordWords, template: str) -> str:
    if node.function == "share" and (adjective := adjective_of(node.argument, node.table)):
        return f"share of {{records}} that were {adjective}"
    if "where {x}" not in template:
        has_article = records.all().startswith(("the ", "all "))
        return template if has_article else template.replace("of {records}", "of the {records}")
    return template.replace(" where {x}", ", for which {x}" if records.clause else " {clause}")


def _setting_words(node: Aggregate) -> dict[str, str]:
    if isinstance(setting := node.setting, Duration):
        return {"setting": setting.words(), "length": setting.counted()}
    return {"setting": ordinal(setting * 100) if isinstance(setting, float) else elapsed_unit(node)}


def elapsed_unit(node: Aggregate) -> str:
    """What an aggregate that gives a length of time counts."""
    return units_of(unit) if (unit := node.table.time_unit) else str(node.setting)


def _change_phrase(late: Aggregate, early: Aggregate, phrase: Phrase) -> str | None:
    if late.argument is None or (late.argument, late.where) != (early.argument, early.where):
        return None
    records = RecordWords.of(early, phrase)
    x = records.measure or phrase(late.argument, late.table)
    if records.measure:
        records = replace(records, noun="readings")
    if (late.function, early.function) == ("latest", "first") and late.window == early.window:
        return f"change in {x} from the first {records.each()} to the latest"
    if not isinstance(early.window, FirstEvents) or early.function not in ("mean", "median"):
        return None
    start = records.all() if early.function == "mean" else f"the median of {records.all()}"
    match late.function, late.window:
        case "latest", AllHistory():
            return f"change in {x} from {start} to the latest"
        case function, LastEvents(count, 0) if function == early.function:
            level = "average" if function == "mean" else function
            return f"change in {level} {x} from {records.all()} to the last {count}"
    return None


def _side(table: TableSpec, via: tuple[str, ...] = ()) -> str:
    """Whose records they are: "home team" for the rows' `home_team_id`."""
    return listed([identified(name) for name in via or table.on]) or "all"


def _are_twins(one: TableSpec, other: TableSpec) -> bool:
    """Whether two declarations are of the same records, as far as the declarations tell."""
    return (
        one.name == other.name
        or records_noun(one) == records_noun(other)
        or (one.time is not None and (one.key, one.time) == (other.key, other.time))
    )
