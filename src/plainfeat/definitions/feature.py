"""What every definition can tell about itself, and how one is put together from its parts."""

import math
from datetime import UTC, date, datetime
from numbers import Integral, Real
from typing import NoReturn, Self

from plainfeat.definitions.code import Printer, fingerprint
from plainfeat.definitions.measures import unit_of
from plainfeat.definitions.nodes import Call, Lit, Node, Scalar, children
from plainfeat.definitions.sentences import missing_rule, sentence
from plainfeat.errors import PlainfeatError

# Far above any readable formula, and low enough that walking one is quick and never overflows the stack.
DEEPEST_FORMULA = 100
LARGEST_FORMULA = 20_000


class Definition:
    """A value for each row, defined without any data."""

    def __init__(self, node: Node) -> None:
        self._node = node

    @property
    def node(self) -> Node:
        return self._node

    def describe(self) -> str:
        """Its sentence."""
        return sentence(self._node)

    @property
    def unit(self) -> str | None:
        """Its unit, or None for a pure number or where no unit was declared."""
        unit = unit_of(self._node)
        return str(unit) if unit and unit.powers else None

    @property
    def missing(self) -> str:
        """When its value is missing, in words."""
        return missing_rule(self._node)

    @property
    def fingerprint(self) -> str:
        """Changes whenever the meaning does."""
        return fingerprint(self._node)

    def equals(self, other: object) -> bool:
        """Whether two definitions are the same. `==` builds a condition."""
        return isinstance(other, Definition) and other.node == self._node

    def __repr__(self) -> str:
        return Printer().node(self._node)

    def __bool__(self) -> NoReturn:
        raise PlainfeatError(
            "A formula has no value until it is computed. Join conditions with &, | and ~ in place of and, or "
            "and not, and put brackets around each comparison. To compare two definitions, use .equals()."
        )

    @classmethod
    def _of(cls, operation: str, *arguments: object) -> Self:
        node = Call(operation, tuple(as_node(argument) for argument in arguments))
        _check_size(node)
        unit_of(node)
        return cls(node)


def as_node(value: object) -> Node:
    return value.node if isinstance(value, Definition) else Lit(as_scalar(value))


def as_scalar(value: object) -> Scalar:
    """A constant in its one canonical form."""
    if type(value).__module__ == "numpy" and hasattr(value, "item"):
        value = value.item()
    match value:
        case None | bool():
            return value
        case str():
            return str(value)
        case Integral() if abs(int(value)) < 2**63:
            return int(value)
        case Real() if not isinstance(value, Integral) and math.isfinite(value):
            return float(value)
        case datetime():
            plain = datetime.combine(value.date(), value.timetz())
            return plain.astimezone(UTC) if plain.tzinfo else plain
        case date():
            return value
    shown = type(value).__name__ if not isinstance(value, Real) else "a number that is infinite or too large"
    raise PlainfeatError(f"A formula is made of col(...), aggregates, numbers, text and times; got {shown}.")


def timestamp(text: str) -> date | datetime:
    """A date or time from ISO text, for use in a formula: `pf.timestamp("2024-03-01")`."""
    try:
        return datetime.fromisoformat(text) if len(text) > len("2024-03-01") else date.fromisoformat(text)
    except (TypeError, ValueError):
        raise PlainfeatError(f'{text!r} is not a time. Write it as "2024-03-01" or "2024-03-01T09:30:00".') from None


def _check_size(node: Node) -> None:
    level, size = [node], 0
    for _ in range(DEEPEST_FORMULA + 1):
        size += len(level)
        level = [child for parent in level for child in children(parent)]
        if not level:
            return
        if size + len(level) > LARGEST_FORMULA:
            break
    raise PlainfeatError(f"A formula can be at most {DEEPEST_FORMULA} levels deep, with {LARGEST_FORMULA:,} parts.")
