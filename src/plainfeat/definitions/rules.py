"""The properties of each operation and aggregate, such as its unit. Decorators in `builders` declare them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, Flag, IntEnum, auto
from typing import Any, Literal, TypeVar

from plainfeat.definitions.columns import Kind

Method = TypeVar("Method", bound=Callable[..., object])
Takes = Literal["number", "condition", "time", "text", "value"]
Growth = Literal["piles up", "ratchets"]
Aspect = Literal[
    "frequency", "total", "level", "highest", "lowest", "spread", "variety", "course", "recency", "tenure", "rhythm"
]


class Binding(IntEnum):
    """Operator precedence, lowest first. It decides where a feature's English description needs brackets.

    An example is "(a plus b) times c".
    """

    CHOICE = auto()
    OR = auto()
    AND = auto()
    COMPARISON = auto()
    SUM = auto()
    PRODUCT = auto()
    FUNCTION = auto()
    NAME = auto()


class UnitRule(Enum):
    """The rule that derives a result's unit from its inputs' units. An operation can give a fixed unit instead."""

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


class Uses(Flag):
    """Flags for what an aggregate depends on, besides the values in its window. Combine several with `|`.

    A missing flag could cause wrong feature values, so tests/contract/test_declarations.py checks every aggregate's
    flags.
    """

    VALUES_ONLY = 0
    RECORD_TIMES = auto()  # the times of the records, as a gap between records does
    ORDER = auto()  # the order of the records, even of those with equal times, as the latest value does
    PREDICTION_TIME = auto()  # the age of the records at the prediction time
    WINDOW_LENGTH = auto()  # the length of the observed window, as a rate does
    EARLIER_RECORDS = auto()  # records from before the start of the window


@dataclass(frozen=True)
class Operation:
    """The properties of an operation on the values of one row, such as addition or a comparison.

    - `sentence`: the template of the operation's English description. `{0}` and `{1}` are the arguments. `{all}` lists
      all arguments, `{rest}` lists all but the first, and `{ends}` names the first and last of `{rest}`.
    - `takes`: the type of the arguments, apart from constant settings.
    - `symbol`: the Python operator that builds the operation, if there is one.
    - `free`: True if users call the operation as a function, and False if they call it as a method.
    - `listed`: whether the arguments after the first are given as one list.
    - `missing`: text that says when the result is missing although no input is missing.
    - `keeps_missing`: whether a missing input always makes the result missing.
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
        """The operation's name in error messages."""
        return f'"{self.symbol or self.name}"'


@dataclass(frozen=True)
class AggregateRule:
    """The properties of an aggregate function, such as a count or a mean of the records in a time window.

    - `sentence`: a template in which `{x}` is the argument, `{xs}` its plural, `{records}` and `{record}` the records
      with their window and filter, and `{setting}` the setting. `{length}` is a duration setting with its number, as in
      "1 day". `bare_sentence` is the template for a call without an argument.
    - `aspect`: what is measured, such as "level" or "spread". The search treats aggregates of one column with the same
      aspect as alternatives to each other.
    - `reading_cost`: how much harder the aggregate is to understand than a count, which costs 0.
    - `uses`: what the value depends on besides the values in the window.
    - `kinds`: the kinds of column on which the search tries the aggregate.
    - `takes`: the type of the argument, or None if there is no argument.
    - `empty`: the value for a window with no records.
    - `missing`: a phrase that says why the value can be null even though the log covers the window.
    - `grows`: how the value over all history moves as the log gets longer. It "piles up" like a count, or "ratchets" in
      one direction like a maximum. The drift and coverage checks allow for this movement.
    - `records_power`: if every record is logged twice, the value is multiplied by 2 to this power. It is 1 for a count,
      0 for a mean, and NaN if the value changes greatly in some other way.
    - `monotone`: True if raising the argument in a record never lowers the value.
    - `needs_state`: True if the argument must be a state that lasts until the next record, such as a subscription plan.
    """

    name: str
    parameters: tuple[str, ...]
    sentence: str
    unit: UnitRule | str
    aspect: Aspect
    reading_cost: float
    uses: Uses
    kinds: frozenset[Kind] = frozenset()
    takes: Takes | None = None
    empty: int | bool | None = None
    missing: str | None = None
    bare_sentence: str | None = None
    grows: Growth | None = None
    records_power: float = 0
    monotone: bool = False
    needs_state: bool = False

    @property
    def needs_time(self) -> bool:
        """Whether the aggregate can only be computed on a table that has a time column."""
        return self.uses != Uses.VALUES_ONLY

    @property
    def depends_on_order(self) -> bool:
        """Whether swapping two records with equal times can change the value."""
        return Uses.ORDER in self.uses

    @property
    def picks_a_value(self) -> bool:
        """Whether the result is one of the argument's values, of any type, as with `latest` and `most_common`."""
        return self.takes == "value" and self.unit is UnitRule.SAME

    @property
    def picks_a_record(self) -> bool:
        """Whether the result comes from one record that is chosen by its position, as with `latest` and `first`."""
        return self.picks_a_value and self.depends_on_order


OPERATIONS: dict[str, Operation] = {}
AGGREGATES: dict[str, AggregateRule] = {}
# The parameters of an aggregate's method that take a formula. Any other parameter is a constant setting.
ARGUMENT_PARAMETERS = ("x", "condition", "of")


def operation(sentence: str, unit: UnitRule | str, name: str = "", **facts: Any) -> Callable[[Method], Method]:
    """Return a decorator that registers a builder method as an `Operation` with these fields."""

    def declare(method: Method) -> Method:
        rule = Operation(name or method.__name__.strip("_"), sentence, unit, **facts)
        OPERATIONS[rule.name] = rule
        return method

    return declare


def aggregate(
    sentence: str, aspect: Aspect, reading_cost: float, uses: Uses, **facts: Any
) -> Callable[[Method], Method]:
    """Return a decorator that registers a builder method as an `AggregateRule` with these fields."""

    def declare(method: Method) -> Method:
        name, parameters = method.__name__, tuple(inspect.signature(method).parameters)[1:]
        AGGREGATES[name] = AggregateRule(
            name, parameters, sentence, aspect=aspect, reading_cost=reading_cost, uses=uses, **facts
        )
        return method

    return declare
