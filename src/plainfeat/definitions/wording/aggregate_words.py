"""Describes an aggregate in English: its records, filter and window, and comparisons of two aggregates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from plainfeat.definitions.columns import ADDITIVE_KINDS, Kind
from plainfeat.definitions.durations import Duration, units_of
from plainfeat.definitions.nodes import (
    Aggregate,
    Call,
    Col,
    Described,
    Lit,
    LookupValue,
    Node,
    TableSpec,
    Trend,
    all_of,
    conjuncts,
    undescribed,
)
from plainfeat.definitions.rules import AGGREGATES, Uses
from plainfeat.definitions.scopes import Scope, declaration, owner
from plainfeat.definitions.windows import (
    AllHistory,
    CountedWindow,
    FirstEvents,
    Last,
    LastEvents,
    SteppedWindow,
    Window,
    cycles_of,
)
from plainfeat.definitions.wording.nouns import plural_if_sure, singular_if_sure
from plainfeat.definitions.wording.words import (
    before_phrase,
    identified,
    is_participle,
    listed,
    mentioned,
    name_words,
    ordinal,
    records_noun,
    spoken,
    window_phrase,
)

# The type of `sentences.phrase`, which describes a formula. It is passed as an argument to avoid a circular import.
Phrase = Callable[[Node, Scope], str]

_STATE_COLUMNS = frozenset({"status", "state", "outcome", "result"})
# Column names, such as "value", that don't say what is measured. A feature's description takes the name from the filter
# instead: with the filter `test == "creatinine"`, it says "creatinine".
_BLANK_NAMES = frozenset({"value", "val", "reading", "measurement", "result", "numeric value", "value num", "valuenum"})
_FLAG_PREFIXES = ("is ", "has ", "was ")
# Parts of the table names that the feature search generates, such as "orders with the same store" and "all orders".
_MATCHED, _ALL = " with the same ", "all "


# For a count within groups, these aggregates are worded with "per", as in "average number of lines per invoice".
_TYPICAL = ("mean", "median", "min", "max")


@dataclass(frozen=True)
class RecordWords:
    """The English words for the records that an aggregate covers, such as "completed visits".

    - `noun`: what the records are called, in the plural.
    - `adjective`: the part of the filter that goes before the noun, such as "completed".
    - `clause`: the part of the filter that goes after the noun, such as "where amount is above 5".
    - `measure`: the name of a measurement, such as "creatinine", if the filter only selects that measurement from a
      table in long format.
    - `is_state`: whether the filter describes the present state, such as "still open". If so, the words "so far" are
      left out.
    """

    noun: str
    window: Window
    adjective: str = ""
    clause: str = ""
    measure: str | None = None
    is_state: bool = False

    @classmethod
    def of(cls, node: Aggregate, phrase: Phrase) -> Self:
        table = node.table
        words = cls(records_noun(table), node.window, is_state=table.is_untimed)
        if node.own_filter is None:
            return words
        if node.function != "most_common_share" and (measure := _measure(node, phrase)):
            return replace(words, measure=measure)
        rest = conjuncts(node.own_filter)
        adjectives, clauses = [], []
        if is_open := any(map(_is_open, rest)):
            rest.remove(next(filter(_is_open, rest)))
            if due := next(filter(_has_passed, rest), None):
                rest.remove(due)
                adjectives.append("overdue")
            else:
                clauses.append("still open" if node.window == AllHistory() else "that are still open")
        if len(rest) == 1 and (adjective := _adjective_of(rest[0], table)):
            adjectives.append(adjective)
        elif condition := all_of(*rest):
            clauses.append(_condition_clause(condition, table, phrase))
        return replace(
            words, adjective=" ".join(adjectives), clause=" ".join(clauses), is_state=is_open or words.is_state
        )

    @property
    def is_filtered(self) -> bool:
        return bool(self.adjective or self.clause)

    @property
    def many(self) -> str:
        return _qualified(self.adjective, self.noun)

    @property
    def one(self) -> str:
        if self.noun.startswith(_ALL):
            return f"of {self.many}"
        return _joined(self.adjective, singular_if_sure(self.noun) or f'"{self.noun}" record')

    def all(self, says_so_far: bool = True) -> str:
        """Return words for all the records, such as "completed visits in the last 30 days" or "the last 5 visits"."""
        if isinstance(self.window, CountedWindow):
            return self._counted(self.window, self.one, self.one if self.noun.startswith(_ALL) else self.many)
        if _MATCHED in self.noun and self.when(says_so_far) == "so far":
            # "Past orders with the same store" is clearer than "orders with the same store so far".
            return _joined(_qualified("past", self.many), self.clause)
        return _joined(self.many, self.when(says_so_far), self.clause)

    def each(self) -> str:
        """Return words for one of the records, to follow "the latest" or "the first"."""
        if isinstance(self.window, CountedWindow):
            return f"of {self.all()}"
        return _joined(self.one, self.when(False), self._clause_of_one)

    def when(self, says_so_far: bool = True) -> str:
        """Return words for the window alone, without the table's name."""
        if isinstance(self.window, CountedWindow):
            return f"over {self._counted(self.window, 'reading', 'readings')}"
        if self.window == AllHistory() and (self.is_state or not says_so_far):
            return ""
        return window_phrase(self.window)

    @property
    def _clause_of_one(self) -> str:
        return self.clause if self.noun.startswith(_ALL) else self.clause.replace("that are ", "that is ")

    def _counted(self, window: CountedWindow, one: str, many: str) -> str:
        counted = (
            _joined(str(window.count), many, self.clause) if window.count > 1 else _joined(one, self._clause_of_one)
        )
        match window:
            case FirstEvents():
                return f"the first {counted}"
            case LastEvents(count, back) if back:
                return f"the {counted} before the last {count * back}"
        return f"the last {counted}"


def _joined(*parts: str) -> str:
    return " ".join(filter(None, parts))


def _qualified(adjective: str, noun: str) -> str:
    return _joined("all" if noun.startswith(_ALL) else "", adjective, noun.removeprefix(_ALL))


def flag_test(condition: Node, scope: Scope) -> tuple[Col | LookupValue, bool] | None:
    """If `condition` tests a yes/no column, return the column and the value (True or False) that passes."""
    match condition:
        case Col() | LookupValue():
            return condition, True
        case Call("invert", (inner,)) if tested := flag_test(inner, scope):
            return tested[0], not tested[1]
        case Call("eq" | "ne" as sign, (Col() | LookupValue() as column, Lit(value))) if value in (0, 1):
            is_named_so = spoken(owner(column, scope)[1]).startswith(_FLAG_PREFIXES)
            if isinstance(value, bool) or is_named_so or declaration(column, scope).kind == Kind.FLAG:
                return column, bool(value) == (sign == "eq")
    return None


def flag_words(name: str) -> str:
    """Return a yes/no column's name as quoted words, such as `"gift"` for `is_gift`.

    The quotes keep a sentence grammatical, whatever the name is.
    """
    return f'"{spoken(name).removeprefix("is ")}"'


def _adjective_of(condition: Node | None, table: TableSpec) -> str | None:
    """Return a filter as an adjective, such as "completed" for `status == "completed"`, or None if none fits."""
    word = ""
    match condition:
        case Call("eq", (Col(name) | LookupValue(_, name), Lit(str(value)))):
            word = value.lower() if _STATE_COLUMNS.intersection(name_words(name)[-1:]) else ""
        case Col() | Call() if (tested := flag_test(condition, table)) and tested[1]:
            word = declaration(tested[0], table).label or spoken(owner(tested[0], table)[1]).removeprefix("is ")
    return word if is_participle(word) else None


def _condition_clause(condition: Node, scope: Scope, phrase: Phrase) -> str:
    """Return a filter as a clause: `where amount is above 5`, or `that are marked "gift"` for `is_gift`."""
    match flag_test(condition, scope):
        case Col() as column, answer:
            words = flag_words(declaration(column, scope).label or column.name)
            return f"that are {'' if answer else 'not '}marked {words}"
        case column, answer:
            condition = Call("eq", (column, Lit(answer)))
    return f"where {phrase(condition, scope)}"


def _measure(node: Aggregate, phrase: Phrase) -> str | None:
    """Return the measurement that a filter selects, such as "creatinine" for `test == "creatinine"`, or None."""
    argument, table = node.argument, node.table
    if argument is None:
        return None
    words = phrase(argument, table)
    match node.where:
        case Call("is_not_null", (present,)) if present in (undescribed(argument), argument):
            return words
        case Described(_, str()) if phrase(node.where, table) == words:
            return words
        case Call("eq", (Col() | LookupValue(), Lit(str(label)))) if label.strip():
            if words.casefold() in (label.casefold(), spoken(label).casefold()):
                return words
            is_blank = (
                isinstance(argument, Col)
                and (declaration(argument, table).label or spoken(argument.name)) in _BLANK_NAMES
            )
            return spoken(label) if is_blank else None
    return None


def _has_passed(condition: Node) -> bool:
    return isinstance(condition, Call) and condition.operation == "has_passed"


def _is_open(condition: Node) -> bool:
    return isinstance(condition, Call) and condition.operation == "invert" and _has_passed(condition.arguments[0])


def aggregate_phrase(node: Aggregate, x: str, phrase: Phrase) -> str:
    """Describe an aggregate in English. `x` describes its argument, and is empty if there is none."""
    rule, records = AGGREGATES[node.function], RecordWords.of(node, phrase)
    x = records.measure or x
    if not records.is_filtered and records.one.endswith(f" {x}"):
        # This gives "latest offer step" instead of "step at the latest offer step".
        x = records.one
    if rule.kinds == ADDITIVE_KINDS and x.partition(" ")[0] == "total":
        # Avoid "total total". A column that is just called "total" becomes "total amount".
        x = x.removeprefix("total").strip() or "amount"
    says_so_far = "half_life" not in rule.parameters and Uses.WINDOW_LENGTH not in rule.uses
    words = {"x": x, "records": records.all(says_so_far), "record": records.each()} | _setting_words(node)
    if node.argument is not None:
        words["xs"] = f"{x} values" if records.measure else different_values(node.argument, node.table, phrase)
        if rule.takes == "condition":
            words["clause"] = _condition_clause(node.argument, node.table, phrase)
    when = records.when(says_so_far)
    words |= {"when": when, "over": when.replace("in the last", "over the last", 1), "one": records.one}
    template = _template(node, records, x)
    if '" records' in records.noun:
        # Say `amount in the latest "name" record`, which reads better than `amount at the latest "name" record`.
        template = template.replace("{x} at the", "{x} in the").replace("{x} of {records}", "{x} across {records}")
    text = " ".join(part for part in template.format(**words).split(" ") if part)
    return f"usual {text}".replace(" ,", ",") if cycles_of(node.window) else text.replace(" ,", ",")


def different_values(node: Node, scope: Scope, phrase: Phrase) -> str:
    """Return a plural noun for a formula's distinct values: "invoices" for `InvoiceNo`."""
    if not isinstance(node, Col | LookupValue):
        return f"values of {phrase(node, scope)}"
    name = owner(node, scope)[1]
    label = declaration(node, scope).label
    noun = label or identified(name)
    is_id = len(name_words(identified(name))) < len(name_words(name))
    return plural_if_sure(noun) or (f"{noun} IDs" if is_id else f"{label or mentioned(name)} values")


def trend_phrase(node: Trend, phrase: Phrase) -> str:
    if node.comparison == "no_earlier_activity":
        records = RecordWords.of(replace(node.earlier, argument=None), phrase)
        return f"no earlier activity: there were no {records.all()}"
    assert isinstance(node.recent.window, SteppedWindow)
    recent, before = phrase(node.recent, None), before_phrase(node.recent.window)
    if node.comparison == "ratio_to_earlier":
        return f"{recent}, relative to {before}"
    return f"change in {recent}, from {before}"


def difference_phrase(left: Node, right: Node, phrase: Phrase) -> str | None:
    """Describe `left - right` briefly if both measure the same thing, as in "goals, home team minus away team"."""
    if isinstance(left, Aggregate) and isinstance(right, Aggregate):
        if left.table == right.table:
            return _change_phrase(left, right, phrase)
        is_alike = replace(right, table=left.table) == left
        if is_alike and _side(left.table) != _side(right.table) and _are_twins(left.table, right.table):
            # Remove "home" from a label such as "home games", to avoid "home games, home minus away".
            label = records_noun(left.table).removeprefix(f"{_side(left.table).partition(' ')[0]} ")
            plain = left if label == records_noun(left.table) else replace(left, table=replace(left.table, label=label))
            return f"{phrase(plain, None)}, {_side(left.table)} minus {_side(right.table)}"
    if isinstance(left, LookupValue) and isinstance(right, LookupValue) and left.column == right.column:
        sides = _side(left.table, left.via), _side(right.table, right.via)
        if sides[0] != sides[1] and _are_twins(left.table, right.table) and left.through is right.through is None:
            return f"{left.table.column(left.column).label or mentioned(left.column)}, {sides[0]} minus {sides[1]}"
    return None


def _template(node: Aggregate, records: RecordWords, x: str) -> str:
    """Return the aggregate's sentence template. Adjust it where the default wording would be awkward."""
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
        # This gives "average number of lines per invoice" instead of "average number of lines of invoices".
        return template if is_counted else template.replace("of {records}", "per {one} {when}")
    if isinstance(node.window, Last) and node.table.time_unit and units_of(node.table.time_unit) == records.noun:
        # The time unit may have the same name as the records, such as "flights". This avoids the repetition in "of
        # flights in the last 30 flights".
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
    if node.function == "share" and (adjective := _adjective_of(node.argument, node.table)):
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
    """Return the plural unit, such as "days", of an aggregate that measures a length of time."""
    return units_of(unit) if (unit := node.table.time_unit) else str(node.setting)


def _change_phrase(late: Aggregate, early: Aggregate, phrase: Phrase) -> str | None:
    """If `late - early` is a recent value minus a first value, describe it as "change in ...". Else return None."""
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
    """Return words for the foreign key that links to `table`, such as "home team" for `home_team_id`."""
    return listed([identified(name) for name in via or table.on]) or "all"


def _are_twins(one: TableSpec, other: TableSpec) -> bool:
    """Return whether two declarations appear to describe the same records."""
    return (
        one.name == other.name
        or records_noun(one) == records_noun(other)
        or (one.time is not None and (one.key, one.time) == (other.key, other.time))
    )
