"""Defines the base class of `Feature`, which describes a feature and compares it with earlier periods."""

import html
import math
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime
from numbers import Integral, Real
from typing import Any, NoReturn, Self

from plainfeat.definitions.code import Printer, fingerprint
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, Call, Col, Lit, Node, Scalar, Trend, children, one_window_earlier
from plainfeat.definitions.unit_inference import unit_of
from plainfeat.definitions.windows import SamePeriod, SteppedWindow
from plainfeat.definitions.wording.sentences import missing_rule, sentence
from plainfeat.errors import PlainfeatError

# These limits are far above any readable formula, but keep recursion over a formula fast and within the stack.
DEEPEST_FORMULA = 100
LARGEST_FORMULA = 20_000
# The most past cycles (such as weeks) that `.usual(cycles)` may average. 104 is two years of weeks. There is a limit
# because each cycle adds a time window and SQL columns.
MOST_CYCLES = 104
# A notebook shows at most this many characters of a feature's code. A learned lookup table could fill many pages.
_LONGEST_CODE_SHOWN = 700


class Definition:
    """The definition of a feature: a formula that gives a value for each row, but holds no data itself."""

    def __init__(self, node: Node) -> None:
        self._node = node

    @property
    def node(self) -> Node:
        return self._node

    def describe(self) -> str:
        """Return a one-sentence description of the feature in plain English."""
        return sentence(self._node)

    @property
    def unit(self) -> str | None:
        """The feature's unit, or None if it is a pure number or no unit was declared."""
        unit = unit_of(self._node)
        return str(unit) if unit and unit.powers else None

    @property
    def missing(self) -> str:
        """A sentence that says when the feature's value is missing."""
        return missing_rule(self._node)

    @property
    def fingerprint(self) -> str:
        """A hash of the definition, which changes whenever its meaning changes."""
        return fingerprint(self._node)

    def equals(self, other: object) -> bool:
        """Return whether two definitions are the same. (`==` builds a condition instead.)"""
        return isinstance(other, Definition) and other.node == self._node

    # The methods below apply only to aggregates, but a subclass for aggregates would cause trouble. In a comparison,
    # Python tries a subclass's method first. So `column > aggregate` would become `aggregate < column`, and the
    # feature's description would be worded backwards.

    def earlier(self) -> Self:
        """Return the same aggregate over the previous window, such as the 30 days before the last 30 days.

        It uses the records that are available at the prediction time.
        """
        return type(self)(one_window_earlier(self._stepped()))

    def ratio_to_earlier(self) -> Self:
        """Return this aggregate divided by its value in the previous time window.

        The result is missing unless that earlier value is above 0.
        """
        return type(self)(Trend("ratio_to_earlier", self._stepped()))

    def change_from_earlier(self) -> Self:
        """Return this aggregate minus its value in the previous time window."""
        return type(self)(Trend("change_from_earlier", self._stepped()))

    def no_earlier_activity(self) -> Self:
        """Return whether the previous time window has no records. If so, `ratio_to_earlier()` is missing."""
        return type(self)(Trend("no_earlier_activity", self._stepped()))

    def usual(self, cycles: int) -> Self:
        """Return the average of this aggregate over the same period in each of the last `cycles` cycles.

        For example, `.same_period("1h", ago="1w").count().usual(8)` is the average count in this hour of the week over
        the last 8 weeks. The aggregate must use a `same_period(...)` window. A cycle is left out if it was only partly
        observed or has no value.
        """
        node, count = self._node, as_scalar(cycles)
        if not (
            isinstance(node, Aggregate)
            and isinstance(node.window, SamePeriod)
            and (node.window.back, node.window.cycles) == (0, 1)
        ):
            raise PlainfeatError(
                f"{self.describe()!r} has no usual value. Put usual(...) straight after an aggregate of the same "
                'period, as in .same_period("1h", ago="1w").count().usual(8).'
            )
        if type(count) is not int or not 2 <= count <= MOST_CYCLES:
            raise PlainfeatError(f"usual takes a whole number of cycles from 2 to {MOST_CYCLES}; got {cycles!r}.")
        Duration.parse(str(node.window.ago.times(count)), "The cycles together", node.table.time_unit)
        usual = replace(node, window=replace(node.window, cycles=count))
        unit_of(usual)
        return type(self)(usual)

    def _stepped(self) -> Aggregate:
        """Return this feature's node. Raise an error unless it is an aggregate whose window can be shifted back."""
        node = self._node
        if not (isinstance(node, Aggregate) and isinstance(node.window, SteppedWindow)):
            raise PlainfeatError(
                f"{self.describe()!r} has no earlier window. That takes an aggregate over a window such as "
                '.last("30d") or .previous_calendar("month").'
            )
        # The number of shifts is limited, because each shift adds one more nested call to the feature's printed code.
        if node.window.back >= DEEPEST_FORMULA:
            raise PlainfeatError(f"An aggregate can be at most {DEEPEST_FORMULA} windows back.")
        return node

    def __repr__(self) -> str:
        return Printer().node(self._node)

    def _repr_html_(self) -> str:
        unit = f" ({self.unit})" if self.unit else ""
        texts = self.describe() + unit, self.missing, textwrap.shorten(repr(self), _LONGEST_CODE_SHOWN)
        words, missing, code = map(html.escape, texts)
        # Without these CSS classes, a notebook would show text between dollar signs as a mathematical formula.
        return f'<p class="tex2jax_ignore mathjax_ignore"><b>{words}</b><br>{missing}<br><code>{code}</code></p>'

    def __bool__(self) -> NoReturn:
        raise PlainfeatError(
            "A formula has no value until it is computed. Join conditions with &, | and ~ in place of and, or "
            "and not, and put brackets around each comparison. To compare two definitions, use .equals()."
        )

    @classmethod
    def _of(cls, operation: str, *arguments: object) -> Self:
        """Build the feature that applies `operation` to the arguments. Check the formula's size and units."""
        node = Call(operation, tuple(as_node(argument) for argument in arguments))
        check_size([node], {})
        unit_of(node)
        return cls(node)


def as_node(value: object) -> Node:
    return value.node if isinstance(value, Definition) else Lit(as_scalar(value))


def as_scalar(value: object) -> Scalar:
    """Return a constant as a plain Python value, so that equal constants give equal definitions."""
    if type(value).__module__ == "numpy":
        value = _from_numpy(value)
    match value:
        case None | bool():
            return value
        case str():
            return str(value)
        case Integral() if abs(int(value)) < 2**63:
            return int(value)
        case Real() if not isinstance(value, Integral) and math.isfinite(value):
            return float(value) + 0.0  # this turns -0.0 into 0.0, so that equal constants print alike
        case datetime():
            return _plain_time(value)
        case date():
            return value
    shown = type(value).__name__ if not isinstance(value, Real) else "a number that is infinite or too large"
    raise PlainfeatError(f"A formula is made of col(...), aggregates, numbers, text and times; got {shown}.")


def _from_numpy(value: Any) -> object:
    # At nanosecond resolution, `item` would give a time or a duration as a bare integer.
    if type(value).__name__ == "timedelta64":
        raise PlainfeatError("A formula holds a length of time as a number, such as days; got timedelta64.")
    if type(value).__name__ == "datetime64" and isinstance(value.item(), int):
        value = value.astype("datetime64[us]")
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _plain_time(value: datetime) -> datetime:
    try:
        plain = datetime.combine(value.date(), value.timetz())
        return plain.astimezone(UTC) if plain.tzinfo else plain.replace(fold=0)
    except (ValueError, OverflowError):
        raise PlainfeatError(f"The time {value} is missing or out of range.") from None


def timestamp(text: str) -> date | datetime:
    """Return a date or time from ISO text, for use in a formula: `pf.timestamp("2024-03-01")`."""
    try:
        return datetime.fromisoformat(text) if len(text) > len("2024-03-01") else date.fromisoformat(text)
    except (TypeError, ValueError):
        raise PlainfeatError(f'{text!r} is not a time. Write it as "2024-03-01" or "2024-03-01T09:30:00".') from None


def check_size(formulas: list[Node], derived: Mapping[str, Node]) -> None:
    """Raise an error if the formulas are too deep or too large after their `derived` columns are expanded."""

    def below(node: Node) -> tuple[Node, ...]:
        return (derived[node.name],) if isinstance(node, Col) and node.name in derived else children(node)

    level, size = formulas, 0
    for _ in range(DEEPEST_FORMULA + 1):
        size += len(level)
        level = [child for parent in level for child in below(parent)]
        if not level:
            return
        if size + len(level) > LARGEST_FORMULA:
            break
    raise PlainfeatError(f"A formula can be at most {DEEPEST_FORMULA} levels deep, with {LARGEST_FORMULA:,} parts.")


def as_list(values: Iterable[Any], method: str) -> list[Any]:
    if isinstance(values, str | Definition) or not isinstance(values, Iterable):
        raise PlainfeatError(f"{method} takes a list; got {values!r}.")
    return sorted(values, key=repr) if isinstance(values, set | frozenset) else list(values)
