"""The sentence that describes a definition, and the sentence that says when its value is missing."""

import re
from collections.abc import Callable

from plainfeat.definitions.durations import Duration, units_of
from plainfeat.definitions.nodes import Aggregate, Call, Col, Described, Lit, LookupValue, Node, Trend
from plainfeat.definitions.rules import AGGREGATES, OPERATIONS, Binding, UnitRule
from plainfeat.definitions.scopes import Scope, declaration, owner
from plainfeat.definitions.windows import LastEvents, cycles_of
from plainfeat.definitions.wording.aggregate_words import (
    aggregate_phrase,
    difference_phrase,
    different_values,
    flag_test,
    flag_words,
    trend_phrase,
)
from plainfeat.definitions.wording.nouns import singular
from plainfeat.definitions.wording.words import (
    capitalised,
    identified,
    listed,
    mentioned,
    name_words,
    record_noun,
    records_noun,
    spoken,
    uncapitalised,
    value_words,
)

_BARE_TIMES = frozenset({"date", "day", "time", "timestamp"})
_ASSOCIATIVE = frozenset({"add", "mul", "and", "or"})
_DENIALS = {"eq": "{0} is not {1}", "is_in": "{0} is not {rest}", "has_passed": "{0} has not passed"}


def sentence(node: Node) -> str:
    if isinstance(node, Described) and node.sentence:
        return node.sentence
    text = phrase(node)
    if isinstance(node, Call) and OPERATIONS[node.operation].binding in (Binding.COMPARISON, Binding.AND, Binding.OR):
        text = f"whether {text}"
    return capitalised(text)


def phrase(node: Node, scope: Scope = None) -> str:
    """Return the words for a definition, for use inside a longer sentence."""
    match node:
        case Lit():
            return value_words(node.value)
        case Col() | LookupValue():
            # A column of the main table can be a feature by itself. Its name is then the feature's whole description,
            # so the name gets no quotes.
            return _column_phrase(node, scope, spoken if scope is None else mentioned)
        case Described():
            return uncapitalised(node.sentence) if node.sentence else phrase(node.inner, scope)
        case Aggregate():
            return aggregate_phrase(node, _summarised_phrase(node), phrase)
        case Trend():
            return trend_phrase(node, phrase)
    return _call_phrase(node, scope)


def plural_phrase(node: Node, scope: Scope) -> str:
    """Return a plural noun for a formula's distinct values: "invoices" for `InvoiceNo`."""
    return different_values(node, scope, phrase)


def _argument_phrases(node: Call, scope: Scope) -> list[str]:
    """Return the words for each argument of an operation, in brackets where precedence needs them."""
    rule, phrases = OPERATIONS[node.operation], []
    for position, argument in enumerate(node.arguments):
        regroups = position > 0 and rule.binding is not Binding.FUNCTION and node.operation not in _ASSOCIATIVE
        needs_brackets = _binding(argument) < rule.binding or (regroups and _binding(argument) == rule.binding)
        is_condition = rule.takes == "condition" or (node.operation, position) == ("when", 0)
        if is_condition or not isinstance(argument, Col | LookupValue):
            words = _condition_phrase(argument, scope) if is_condition else phrase(argument, scope)
        elif rule.takes == "time":
            words = _time_phrase(argument, node, scope)
        else:
            words = _column_phrase(argument, scope, mentioned)
        phrases.append(f"({words})" if needs_brackets else words)
    if rule.unit is UnitRule.SETTING:
        phrases[-1] = phrases[-1].strip('"')
    return phrases


def _condition_phrase(node: Node, scope: Scope) -> str:
    """Return the words for a condition. A yes/no column becomes a statement: `"gift" is yes`."""
    if tested := flag_test(node, scope):
        return f"{_column_phrase(tested[0], scope, flag_words)} is {value_words(tested[1])}"
    return phrase(node, scope)


def _summarised_phrase(node: Aggregate) -> str:
    if (argument := node.argument) is None:
        return ""
    takes = AGGREGATES[node.function].takes
    words = _condition_phrase(argument, node.table) if takes == "condition" else phrase(argument, node.table)
    return f"({words})" if takes == "number" and _binding(argument) <= Binding.SUM else words


def _time_phrase(column: Col | LookupValue, call: Call, scope: Scope) -> str:
    """Return the words for a time column. Its name is often a verb, so a noun is added: `the "joined" date`."""
    name = owner(column, scope)[1]
    if name == "at" or declaration(column, scope).label or _BARE_TIMES.intersection(name_words(name)):
        return _column_phrase(column, scope, spoken)
    is_exact = call.operation == "hour" or call.arguments[-1] in (Lit("seconds"), Lit("minutes"), Lit("hours"))
    event, noun = re.sub(" (at|on)$", "", spoken(name)), "time" if is_exact else "date"
    return "the " + _column_phrase(column, scope, lambda _: f'"{event}" {noun}')


def _column_phrase(node: Col | LookupValue, scope: Scope, say: Callable[[str], str]) -> str:
    """Describe a column by its declared label, or else by `say(name)`.

    For a column of a lookup table, words for that table may be added, as in "region of the store".
    """
    label = declaration(node, scope).label
    words = label or say(owner(node, scope)[1])
    if isinstance(node, Col) and node.name == "at" and not label and (unit := node.declared.time_unit):
        return f"{units_of(unit)} so far"
    if isinstance(node, Col):
        return "the prediction time" if scope is None and node.name == "at" and not label else words
    table, thing = node.table, record_noun(node.table)
    key = node.via or (table.on if scope is None else table.key)
    has_role = len(key) == 1 and key != table.key and node.through is None
    if has_role:
        thing = identified(key[0])
    elif label or (scope is None and not table.label and node.through is None):
        return words
    if node.through is not None:
        if len(table.on) == 1 and table.on != table.key:
            thing = identified(table.on[0])
        start = node.via or node.through.on
        is_role = len(start) == 1 and start != node.through.key and name_words(node.through.key[0]) != ["id"]
        way = identified(start[0]) if is_role else record_noun(node.through)
        return f"{words} of the {way}" if thing in words else f"{words} of the {way}'s {thing}"
    if thing in words:
        return words
    return f"{words} of the {thing}" if scope is None or '"' in thing + words else f"{thing} {words}"


def _binding(node: Node) -> Binding:
    if isinstance(node, Described) and not node.sentence:
        return _binding(node.inner)
    return OPERATIONS[node.operation].binding if isinstance(node, Call) else Binding.NAME


def _call_phrase(node: Call, scope: Scope) -> str:
    if flag_test(node, scope):
        return _condition_phrase(node, scope)
    if node.operation == "sub" and (difference := difference_phrase(node.arguments[0], node.arguments[1], phrase)):
        return difference
    template = OPERATIONS[node.operation].sentence
    match node:
        case Call("invert", (Call(operation) as denied,)) if operation in _DENIALS:
            node, template = denied, _DENIALS[operation]
        case Call("when", (_, _, Lit(None))):
            template = "{1}, where {0}"
    words = _argument_phrases(node, scope)
    match node:
        case Call("pow", (_, Lit(2 | 3 as power))):
            return f"{words[0]} {'squared' if power == 2 else 'cubed'}"
        case Call("later", (_, Lit(length))):
            words[1] = Duration.parse(length).counted()
            template = "the time {1} ahead" if words[0] == "the prediction time" else template
        case Call(_, (Call("later"),)) if template.endswith(" of {0}"):
            return f"{template.removesuffix(' of {0}')} {words[0].removeprefix('the time ')}"
        case Call("weekday" | "weekday_name" | "hour" | "month_name", (Col(),)) if words[0] in _BARE_TIMES:
            return template.removesuffix(" of {0}")
        case Call("truediv" | "mul" | "per" | "relative_to", (Described(), _)) if (
            " and " in words[0] or " to " in words[0]
        ):
            words[0] += ","
        case Call("is_holiday" | "days_to_holiday" | "days_since_holiday", (Call("later"), *_)):
            words[:2] = words[0].replace("the time", "the day", 1), words[1].strip('"')
        case Call("is_holiday" | "days_to_holiday" | "days_since_holiday", _):
            words[0] = "the day" if words[0] in (*_BARE_TIMES, "the prediction time") else words[0]
            words[1] = words[1].strip('"')
        case Call("time_since", _):
            template = "{2} since {1}" if words[0] == "the prediction time" else template
        case Call("per", (_, Col())):
            words[1] = singular(words[1].removeprefix("total ").removeprefix("number of "))
            words[1] = "head of population" if words[1] == "population" else words[1]
    rest = listed(words[1:], "or" if node.operation == "is_in" else "and")
    ends = f"from {words[1]} (1) to {words[-1]} ({len(words) - 1})" if len(words) > 1 else ""
    return template.format(*words, all=listed(words), rest=rest, ends=ends)


def missing_rule(node: Node) -> str:
    """Return a sentence that says when a definition's value is missing."""
    causes = list(dict.fromkeys(_missing_causes(node)))
    rule = f"Missing when {listed(causes, 'or')}." if causes else "Never missing."
    if isinstance(node, Aggregate) and (empty := AGGREGATES[node.function].empty) is not None:
        return f"{capitalised(value_words(empty))} when there are no such {records_noun(node.table)}. {rule}"
    return rule


def _missing_causes(node: Node) -> list[str]:
    match node:
        case Col():
            return [f"{phrase(node)} is empty" + (" or not yet known" if node.declared.known else "")]
        case LookupValue():
            return [f"{phrase(node)} is empty", f'the key is not in "{node.table.name}"']
        case Described():
            return _missing_causes(node.inner)
        case Aggregate():
            unobserved = "no cycle was wholly observed" if cycles_of(node.window) else "the window was not observed"
            return _empty_causes(node) + ([unobserved] if node.table.observed_from is not None else [])
        case Trend():
            causes = [] if node.comparison == "no_earlier_activity" else _empty_causes(node.recent)
            if node.comparison == "ratio_to_earlier":
                causes.append("the earlier value is not above 0")
            partial = node.recent.table.observed_from is not None or isinstance(node.recent.window, LastEvents)
            return causes + (["either window was not wholly observed"] if partial else [])
        case Call():
            rule = OPERATIONS[node.operation]
            own = [rule.missing.format(*_argument_phrases(node, None))] if rule.missing else []
            inputs = node.arguments if rule.keeps_missing else ()
            match node:
                case Call("truediv" | "per" | "relative_to", (_, Lit(int() | float() as below))) if below > 0:
                    own = []
                case Call("per" | "relative_to", (_, Call("look_up", (key, _, _)))):
                    own = [f"the value listed for {phrase(key)} is not above 0"]
                case Call("fill_null", (_, Lit(value))) if value is not None:
                    own = []
                case Call("look_up", (key, _, Lit(None))):
                    own = [f"{phrase(key)} is not in the table of listed values"]
                case Call("when", (condition, value, Lit(None))):
                    own, inputs = [f"it is not so that {phrase(condition)}"], (value,)
                case Call("for_each" | "scaled_for_each", (number, _)):
                    inputs = (number,)
            return [cause for argument in inputs for cause in _missing_causes(argument)] + own
    return []


def _empty_causes(node: Aggregate) -> list[str]:
    cause = AGGREGATES[node.function].missing
    return [f"in each cycle {cause}" if cycles_of(node.window) else cause] if cause else []
