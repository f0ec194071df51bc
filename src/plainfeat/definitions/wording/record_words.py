"""The records that an aggregate covers, in words: their table, filter and window."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.nodes import (
    Aggregate,
    Call,
    Col,
    Described,
    Lit,
    LookupValue,
    Node,
    TableSpec,
    all_of,
    conjuncts,
)
from plainfeat.definitions.scopes import Scope, declaration, owner
from plainfeat.definitions.windows import AllHistory, CountedWindow, FirstEvents, LastEvents, Window
from plainfeat.definitions.wording.nouns import singular_if_sure
from plainfeat.definitions.wording.window_words import window_phrase
from plainfeat.definitions.wording.words import is_participle, name_words, records_noun, spoken

# Words a formula over a scope. It is passed in, since formulas hold aggregates and aggregates hold formulas.
Phrase = Callable[[Node, Scope], str]

_STATE_COLUMNS = frozenset({"status", "state", "outcome", "result"})
# A column of one of these names says nothing of what it measures, so a label column must.
_BLANK_NAMES = frozenset({"value", "val", "reading", "measurement", "result", "numeric value", "value num", "valuenum"})
_FLAG_PREFIXES = ("is ", "has ", "was ")
# The search labels records that match a row "orders with the same store", and everyone's "all orders".
_MATCHED, _ALL = " with the same ", "all "


@dataclass(frozen=True)
class RecordWords:
    """noun: what the records are called.

    adjective, clause: the filter, before the noun and after it.
    measure: what the argument measures, where the filter does nothing but pick that out.
    is_state: whether the filter is of how things stand now, which "so far" would blur.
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
        if len(rest) == 1 and (adjective := adjective_of(rest[0], table)):
            adjectives.append(adjective)
        elif condition := all_of(*rest):
            clauses.append(condition_clause(condition, table, phrase))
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
        return joined(self.adjective, singular_if_sure(self.noun) or f'"{self.noun}" record')

    def all(self, says_so_far: bool = True) -> str:
        """ "completed visits in the last 30 days where channel is "web"", or "the last 5 visits"."""
        if isinstance(self.window, CountedWindow):
            return self._counted(self.window, self.one, self.one if self.noun.startswith(_ALL) else self.many)
        if _MATCHED in self.noun and self.when(says_so_far) == "so far":
            # In "with the same store so far", the store would seem to be the same so far.
            return joined(_qualified("past", self.many), self.clause)
        return joined(self.many, self.when(says_so_far), self.clause)

    def each(self) -> str:
        """One of them, as it reads after "the latest"."""
        if isinstance(self.window, CountedWindow):
            return f"of {self.all()}"
        return joined(self.one, self.when(False), self._clause_of_one)

    def when(self, says_so_far: bool = True) -> str:
        """The window, with no word of the table."""
        if isinstance(self.window, CountedWindow):
            return f"over {self._counted(self.window, 'reading', 'readings')}"
        if self.window == AllHistory() and (self.is_state or not says_so_far):
            return ""
        return window_phrase(self.window)

    @property
    def _clause_of_one(self) -> str:
        return self.clause if self.noun.startswith(_ALL) else self.clause.replace("that are ", "that is ")

    def _counted(self, window: CountedWindow, one: str, many: str) -> str:
        counted = joined(str(window.count), many, self.clause) if window.count > 1 else joined(one, self._clause_of_one)
        match window:
            case FirstEvents():
                return f"the first {counted}"
            case LastEvents(count, back) if back:
                return f"the {counted} before the last {count * back}"
        return f"the last {counted}"


def joined(*parts: str) -> str:
    return " ".join(filter(None, parts))


def _qualified(adjective: str, noun: str) -> str:
    return joined("all" if noun.startswith(_ALL) else "", adjective, noun.removeprefix(_ALL))


def flag_test(condition: Node, scope: Scope) -> tuple[Col | LookupValue, bool] | None:
    """The yes/no column that a condition asks about, and the answer that it wants."""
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
    """`"gift"` for `is_gift`. A yes/no column's name can be any part of speech, so it is always quoted."""
    return f'"{spoken(name).removeprefix("is ")}"'


def adjective_of(condition: Node | None, table: TableSpec) -> str | None:
    """ "completed" for `status == "completed"` or a flag `is_completed`, which a person would put before the noun."""
    word = ""
    match condition:
        case Call("eq", (Col(name) | LookupValue(_, name), Lit(str(value)))):
            word = value.lower() if _STATE_COLUMNS.intersection(name_words(name)[-1:]) else ""
        case Col() | Call() if (tested := flag_test(condition, table)) and tested[1]:
            word = declaration(tested[0], table).label or spoken(owner(tested[0], table)[1]).removeprefix("is ")
    return word if is_participle(word) else None


def condition_clause(condition: Node, scope: Scope, phrase: Phrase) -> str:
    """`where amount is above 5`, or for a yes/no column such as `is_gift`, `that are marked "gift"`."""
    match flag_test(condition, scope):
        case Col() as column, answer:
            words = flag_words(declaration(column, scope).label or column.name)
            return f"that are {'' if answer else 'not '}marked {words}"
        case column, answer:
            condition = Call("eq", (column, Lit(answer)))
    return f"where {phrase(condition, scope)}"


def _measure(node: Aggregate, phrase: Phrase) -> str | None:
    """ "creatinine" for the values of a long table where the test is that, or for a column wherever it is present."""
    argument, table = node.argument, node.table
    if argument is None:
        return None
    words = phrase(argument, table)
    column = argument.inner if isinstance(argument, Described) else argument
    match node.where:
        case Call("is_not_null", (present,)) if present in (column, argument):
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
