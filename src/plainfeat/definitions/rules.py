"""The form in which operations and aggregates declare their sentence, unit and missing-value rule.

Each declaration decorates the builder method of the same name, in `operations`, `across`, `geometry` or `aggregates`.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any, Literal, TypeVar

from plainfeat.definitions.columns import Kind

Method = TypeVar("Method", bound=Callable[..., object])
Takes = Literal["number", "condition", "time", "text", "value"]
Growth = Literal["piles up", "ratchets"]
Aspect = Literal[
    "frequency", "total", "level", "highest", "lowest", "spread", "variety", "course", "recency", "tenure", "rhythm"
]


class Binding(IntEnum):
    """How tightly a phrase holds together. A looser one inside a tighter one needs brackets."""

    CHOICE = auto()
    OR = auto()
    AND = auto()
    COMPARISON = auto()
    SUM = auto()
    PRODUCT = auto()
    FUNCTION = auto()
    NAME = auto()


class UnitRule(Enum):
    """How a result's unit follows from its inputs. An operation can also name a fixed unit."""

    NONE = auto()
    PLAIN = auto()  # a pure number, such as a share
    SAME = auto()  # that of the inputs, which must agree
    FIRST = auto()  # that of the first input
    COMPARED = auto()  # none, but the inputs must agree
    PRODUCT = auto()
    QUOTIENT = auto()
    POWER = auto()
    ROOT = auto()
    SETTING = auto()  # the unit of time that the call names
    RECORDS = auto()  # what the table's records are called
    DISTINCT = auto()  # what the argument's values are called
    PER_SETTING = auto()  # the argument's unit, else the records', per the duration that the call names


@dataclass(frozen=True)
class Operation:
    """A row formula.

    sentence: `{0}`, `{1}` are the arguments; `{all}` lists them all and `{rest}` all but the first,
        and `{ends}` numbers the first and last of those.
    symbol: the Python operator that builds it. Others are built by a method, or a function where `free`.
    takes: what the arguments must be, settings aside.
    missing: when the result is missing although no input is.
    """

    name: str
    sentence: str
    unit: UnitRule | str
    takes: Takes = "number"
    binding: Binding = Binding.FUNCTION
    symbol: str | None = None
    free: bool = False
    listed: bool = False
    missing: str | None = None
    keeps_missing: bool = True

    @property
    def words(self) -> str:
        """What an error calls it."""
        return f'"{self.symbol or self.name}"'


@dataclass(frozen=True)
class AggregateRule:
    """A summary of the records in a window.

    sentence: `{x}` is the argument, `{xs}` its plural, `{records}` and `{record}` the records with their
        window and filter, `{setting}` the setting, and `{length}` one that is a length of time, with its number
        even if 1. `bare_sentence` is for a call that leaves out `x`.
    empty: the value for a window with nothing to summarise.
    missing: when the value is missing, beside an unobserved window.
    grows: how it moves over all history as the log lengthens: it "piles up" like a count, or "ratchets" one way like
        a highest value. Drift and coverage checks allow for that.
    counts_records: whether it changes when each record is logged twice.
    aspect: what it tells of the records. Summaries of one column with one aspect say much the same.
    kinds: the kinds of column of which it means something. The search tries it on those.
    needs_state: whether it means something only of a value that lasts from one record to the next.
    reading_cost: how much harder than a count it is to take in.
    """

    name: str
    parameters: tuple[str, ...]
    sentence: str
    unit: UnitRule | str
    aspect: Aspect
    reading_cost: float
    kinds: frozenset[Kind] = frozenset()
    takes: Takes | None = None
    empty: int | bool | None = None
    missing: str | None = None
    bare_sentence: str | None = None
    grows: Growth | None = None
    counts_records: bool = False
    needs_state: bool = False


OPERATIONS: dict[str, Operation] = {}
AGGREGATES: dict[str, AggregateRule] = {}
# The parameters of an aggregate's method that take a formula. Any other is its setting.
ARGUMENT_PARAMETERS = ("x", "condition", "of")


def operation(sentence: str, unit: UnitRule | str, name: str = "", **facts: Any) -> Callable[[Method], Method]:
    def declare(method: Method) -> Method:
        rule = Operation(name or method.__name__.strip("_"), sentence, unit, **facts)
        OPERATIONS[rule.name] = rule
        return method

    return declare


def aggregate(
    sentence: str, unit: UnitRule | str, aspect: Aspect, reading_cost: float, **facts: Any
) -> Callable[[Method], Method]:
    def declare(method: Method) -> Method:
        parameters = tuple(inspect.signature(method).parameters)[1:]
        AGGREGATES[method.__name__] = AggregateRule(
            method.__name__, parameters, sentence, unit, aspect, reading_cost, **facts
        )
        return method

    return declare
