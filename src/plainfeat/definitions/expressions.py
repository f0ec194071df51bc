"""The `col` vocabulary: row formulas, each declared with its sentence, unit and missing-value rule."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from plainfeat.definitions.columns import Column, checked_levels
from plainfeat.definitions.durations import ELAPSED_SECONDS
from plainfeat.definitions.feature import Definition, as_node, as_scalar
from plainfeat.definitions.nodes import Col, Described, Node
from plainfeat.definitions.rules import Binding, UnitRule, operation
from plainfeat.definitions.text_models import DEFAULT_TEXT_MODEL, TextModel
from plainfeat.definitions.units import Unit
from plainfeat.errors import PlainfeatError, check_choice

_COMPARISON: dict[str, Any] = {"takes": "value", "binding": Binding.COMPARISON}


class Feature(Definition):
    """A formula. Build one from `col` or a table's aggregates, and combine them with operators and methods."""

    # Leaves `numpy_number * feature` to the reflected operators below.
    __array_ufunc__ = None

    def described(self, sentence: str | None = None, *, unit: str | None = None) -> Feature:
        """The same values under your own sentence or unit."""
        if not all(isinstance(text, str | None) for text in (sentence, unit)):
            raise PlainfeatError("A sentence and a unit are text.")
        if unit is not None:
            Unit.parse(unit)
        earlier = self.node if isinstance(self.node, Described) else Described(self.node)
        sentence, unit = sentence or earlier.sentence, unit or earlier.unit
        return Feature(Described(earlier.inner, sentence, unit)) if sentence or unit else self

    def __hash__(self) -> int:
        return hash(self.node)

    # Arithmetic

    @operation("{0} plus {1}", UnitRule.SAME, binding=Binding.SUM, symbol="+")
    def __add__(self, other: object) -> Feature:
        return Feature._of("add", self, other)

    @operation("{0} minus {1}", UnitRule.SAME, binding=Binding.SUM, symbol="-")
    def __sub__(self, other: object) -> Feature:
        """One time minus another gives days."""
        return Feature._of("sub", self, other)

    @operation("{0} times {1}", UnitRule.PRODUCT, binding=Binding.PRODUCT, symbol="*")
    def __mul__(self, other: object) -> Feature:
        return Feature._of("mul", self, other)

    @operation("{0} divided by {1}", UnitRule.QUOTIENT, binding=Binding.PRODUCT, symbol="/", missing="{1} is 0")
    def __truediv__(self, other: object) -> Feature:
        return Feature._of("truediv", self, other)

    @operation("{0} to the power {1}", UnitRule.POWER, symbol="**", missing="the power is not a real number")
    def __pow__(self, exponent: object) -> Feature:
        return Feature._of("pow", self, exponent)

    @operation("minus {0}", UnitRule.SAME, symbol="-")
    def __neg__(self) -> Feature:
        return Feature._of("neg", self)

    def __radd__(self, other: object) -> Feature:
        return Feature._of("add", other, self)

    def __rsub__(self, other: object) -> Feature:
        return Feature._of("sub", other, self)

    def __rmul__(self, other: object) -> Feature:
        return Feature._of("mul", other, self)

    def __rtruediv__(self, other: object) -> Feature:
        return Feature._of("truediv", other, self)

    def __rpow__(self, base: object) -> Feature:
        return Feature._of("pow", base, self)

    def __abs__(self) -> Feature:
        return self.abs()

    @operation("{0} per {1}", UnitRule.QUOTIENT, binding=Binding.PRODUCT, missing="{1} is not above 0")
    def per(self, other: object) -> Feature:
        """A ratio that needs a positive number below the line."""
        return Feature._of("per", self, other)

    @operation("{0} relative to {1}", UnitRule.QUOTIENT, binding=Binding.PRODUCT, missing="{1} is not above 0")
    def relative_to(self, other: object) -> Feature:
        """`per`, worded for two quantities of one kind."""
        return Feature._of("relative_to", self, other)

    @operation("absolute value of {0}", UnitRule.SAME)
    def abs(self) -> Feature:
        return Feature._of("abs", self)

    @operation("logarithm of {0}", UnitRule.PLAIN, missing="{0} is not above 0")
    def log(self) -> Feature:
        """The natural logarithm."""
        return Feature._of("log", self)

    @operation("exponential of {0}", UnitRule.PLAIN, missing="the result overflows")
    def exp(self) -> Feature:
        return Feature._of("exp", self)

    @operation("square root of {0}", UnitRule.ROOT, missing="{0} is below 0")
    def sqrt(self) -> Feature:
        return Feature._of("sqrt", self)

    @operation("{0}, rounded down", UnitRule.SAME, binding=Binding.SUM)
    def floor(self) -> Feature:
        """A whole number."""
        return Feature._of("floor", self)

    def clip(self, lower: object = None, upper: object = None) -> Feature:
        """The value held within bounds. Either can be left out."""
        if isinstance(lower, int | float) and isinstance(upper, int | float) and lower > upper:
            raise PlainfeatError(f"clip needs lower <= upper; got {lower} and {upper}.")
        raised = self if lower is None else self.at_least(lower)
        return raised if upper is None else raised.at_most(upper)

    @operation("{0}, raised to at least {1}", UnitRule.SAME, binding=Binding.SUM)
    def at_least(self, lower: object) -> Feature:
        return Feature._of("at_least", self, lower)

    @operation("{0}, capped at {1}", UnitRule.SAME, binding=Binding.SUM)
    def at_most(self, upper: object) -> Feature:
        return Feature._of("at_most", self, upper)

    @operation("band of {0}, cut at {rest}", UnitRule.NONE, listed=True)
    def bands(self, edges: Iterable[float]) -> Feature:
        """Text such as "under 18", "18 to under 65" and "65 or more"."""
        cuts = [as_scalar(edge) for edge in _items(edges, "bands")]
        numbers = [cut for cut in cuts if isinstance(cut, int | float)]
        if not cuts or numbers != cuts or any(low >= high for low, high in pairwise(numbers)):
            raise PlainfeatError(f"bands needs numbers in rising order, such as [18, 65]; got {cuts}.")
        return Feature._of("bands", self, *cuts)

    # Trigonometry, in radians

    @operation("sine of {0}", UnitRule.PLAIN)
    def sin(self) -> Feature:
        return Feature._of("sin", self)

    @operation("cosine of {0}", UnitRule.PLAIN)
    def cos(self) -> Feature:
        return Feature._of("cos", self)

    @operation("tangent of {0}", UnitRule.PLAIN)
    def tan(self) -> Feature:
        return Feature._of("tan", self)

    @operation("arcsine of {0}", "radians", missing="{0} is outside -1 to 1")
    def asin(self) -> Feature:
        return Feature._of("asin", self)

    @operation("arccosine of {0}", "radians", missing="{0} is outside -1 to 1")
    def acos(self) -> Feature:
        return Feature._of("acos", self)

    @operation("arctangent of {0}", "radians")
    def atan(self) -> Feature:
        return Feature._of("atan", self)

    @operation("angle of the point with x {1} and y {0}", "radians")
    def atan2(self, x: object) -> Feature:
        """The angle of the point (x, self), in [-pi, pi]."""
        return Feature._of("atan2", self, x)

    # Conditions. One with a missing input is unknown, as in SQL.

    @operation("{0} is {1}", UnitRule.COMPARED, symbol="==", **_COMPARISON)
    def __eq__(self, other: object) -> Feature:  # type: ignore[override]
        return self.is_null() if other is None else Feature._of("eq", self, other)

    @operation("{0} is not {1}", UnitRule.COMPARED, symbol="!=", **_COMPARISON)
    def __ne__(self, other: object) -> Feature:  # type: ignore[override]
        return self.is_not_null() if other is None else Feature._of("ne", self, other)

    @operation("{0} is below {1}", UnitRule.COMPARED, symbol="<", **_COMPARISON)
    def __lt__(self, other: object) -> Feature:
        return Feature._of("lt", self, other)

    @operation("{0} is at most {1}", UnitRule.COMPARED, symbol="<=", **_COMPARISON)
    def __le__(self, other: object) -> Feature:
        return Feature._of("le", self, other)

    @operation("{0} is above {1}", UnitRule.COMPARED, symbol=">", **_COMPARISON)
    def __gt__(self, other: object) -> Feature:
        return Feature._of("gt", self, other)

    @operation("{0} is at least {1}", UnitRule.COMPARED, symbol=">=", **_COMPARISON)
    def __ge__(self, other: object) -> Feature:
        return Feature._of("ge", self, other)

    @operation("{0} and {1}", UnitRule.NONE, takes="condition", binding=Binding.AND, symbol="&")
    def __and__(self, other: object) -> Feature:
        return Feature._of("and", self, other)

    @operation("{0} or {1}", UnitRule.NONE, takes="condition", binding=Binding.OR, symbol="|")
    def __or__(self, other: object) -> Feature:
        return Feature._of("or", self, other)

    @operation("it is not so that {0}", UnitRule.NONE, takes="condition", binding=Binding.COMPARISON, symbol="~")
    def __invert__(self) -> Feature:
        return Feature._of("invert", self)

    def __rand__(self, other: object) -> Feature:
        return Feature._of("and", other, self)

    def __ror__(self, other: object) -> Feature:
        return Feature._of("or", other, self)

    @operation("{0} is {rest}", UnitRule.NONE, listed=True, **_COMPARISON)
    def is_in(self, values: Iterable[object]) -> Feature:
        choices = list(dict.fromkeys(as_scalar(value) for value in _items(values, "is_in")))
        if not choices or None in choices:
            raise PlainfeatError("is_in needs at least one value, and no None. For missing values use .is_null().")
        return Feature._of("is_in", self, *choices)

    @operation("{0} is missing", UnitRule.NONE, keeps_missing=False, **_COMPARISON)
    def is_null(self) -> Feature:
        return Feature._of("is_null", self)

    @operation("{0} is present", UnitRule.NONE, keeps_missing=False, **_COMPARISON)
    def is_not_null(self) -> Feature:
        return Feature._of("is_not_null", self)

    @operation(
        "{0}, or {1} if missing",
        UnitRule.SAME,
        takes="value",
        binding=Binding.SUM,
        keeps_missing=False,
        missing="neither {0} nor {1} has a value",
    )
    def fill_null(self, value: object) -> Feature:
        return Feature._of("fill_null", self, value)

    # Text, matched literally

    @operation("{0} starts with {1}", UnitRule.NONE, takes="text", binding=Binding.COMPARISON)
    def starts_with(self, prefix: str) -> Feature:
        return Feature._of("starts_with", self, prefix)

    @operation("{0} contains {1}", UnitRule.NONE, takes="text", binding=Binding.COMPARISON)
    def contains(self, text: str) -> Feature:
        return Feature._of("contains", self, text)

    @operation("{0} mentions {1}", UnitRule.NONE, takes="text", binding=Binding.COMPARISON)
    def mentions(self, word: str) -> Feature:
        """Whether the text holds this whole word or phrase, in any letter case."""
        if not isinstance(word, str) or not word.strip():
            raise PlainfeatError(f"mentions takes a word; got {word!r}.")
        return Feature._of("mentions", self, word)

    @operation("closeness in meaning of {0} to {1}", UnitRule.PLAIN, takes="text", missing="a text is blank")
    def closeness_to(self, other: object, model: str = DEFAULT_TEXT_MODEL) -> Feature:
        """To a phrase or another text column: 1 is the same meaning, and about 0 unrelated. Needs the `text` extra."""
        return Feature._of("closeness_to", self, other, str(TextModel.parse(model)))

    # Labels. As text, a whole number has no decimals, and yes and no are "true" and "false".

    @operation("{0} and {1} together", UnitRule.NONE, takes="value")
    def together_with(self, other: object) -> Feature:
        """One label for each pair, such as "lemon & large". A model gives each pair its own effect."""
        return Feature._of("together_with", self, other)

    @operation("{0}, separately for each {1}", UnitRule.FIRST, takes="value", keeps_missing=False)
    def for_each(self, group: object) -> Feature:
        """A struct of this `value` and its `group`. A model gives each group its own line or curve."""
        return Feature._of("for_each", self, group)

    @operation("{0}, in order {ends}", "steps", takes="value", listed=True, missing="{0} is none of the listed values")
    def position_in(self, levels: Iterable[int | float | str]) -> Feature:
        """1 for the first of `levels`, 2 for the second, and so on."""
        given = levels if isinstance(levels, set | frozenset) else list(map(as_scalar, _items(levels, "position_in")))
        return Feature._of("position_in", self, *checked_levels(given))

    @operation("listed value for {0}, else {2}", UnitRule.NONE, takes="value", binding=Binding.CHOICE)
    def look_up(self, table: Mapping[str, float], otherwise: object = None) -> Feature:
        """The number that `table` has for this label as text, and `otherwise` for a label that it lacks."""
        entries = {key: as_scalar(value) for key, value in table.items()} if isinstance(table, Mapping) else {0: None}
        if not all(isinstance(key, str) and isinstance(value, int | float) for key, value in entries.items()):
            raise PlainfeatError('look_up takes a mapping from text to numbers, such as {"small": 1, "large": 3}.')
        # As one constant, so that a table of thousands of entries is as quick to hash and compare as any other.
        written = json.dumps({key: value + 0.0 for key, value in entries.items()}, ensure_ascii=False, sort_keys=True)  # type: ignore[operator]
        return Feature._of("look_up", self, written, otherwise)

    # Times, on the wall clock of the column's own zone

    @operation("day of the week of {0}", UnitRule.NONE, takes="time")
    def weekday(self) -> Feature:
        """Monday is 1 and Sunday is 7."""
        return Feature._of("weekday", self)

    @operation("day of the week of {0}", UnitRule.NONE, takes="time")
    def weekday_name(self) -> Feature:
        """In English, as `month_name` is."""
        return Feature._of("weekday_name", self)

    @operation("month of {0}", UnitRule.NONE, takes="time")
    def month_name(self) -> Feature:
        return Feature._of("month_name", self)

    @operation("hour of the day of {0}", UnitRule.NONE, takes="time")
    def hour(self) -> Feature:
        return Feature._of("hour", self)

    @operation("day of the month of {0}", UnitRule.NONE, takes="time")
    def day(self) -> Feature:
        return Feature._of("day", self)

    @operation("day of the year of {0}", UnitRule.NONE, takes="time")
    def day_of_year(self) -> Feature:
        return Feature._of("day_of_year", self)

    @operation("week of the year of {0}", UnitRule.NONE, takes="time")
    def week(self) -> Feature:
        """The ISO week, 1 to 53."""
        return Feature._of("week", self)

    @operation("month of {0}", UnitRule.NONE, takes="time")
    def month(self) -> Feature:
        return Feature._of("month", self)

    @operation("quarter of {0}", UnitRule.NONE, takes="time")
    def quarter(self) -> Feature:
        return Feature._of("quarter", self)

    @operation("year of {0}", UnitRule.NONE, takes="time")
    def year(self) -> Feature:
        return Feature._of("year", self)

    @operation("{2} from {1} to {0}", UnitRule.SETTING, takes="time")
    def time_since(self, start: object, unit: str = "days") -> Feature:
        """Elapsed time from `start`, with fractions. A date counts as its midnight."""
        check_choice("a unit of time", unit, ELAPSED_SECONDS)
        return Feature._of("time_since", self, as_formula(start) if isinstance(start, str) else start, unit)


def col(name: str, **facts: Any) -> Feature:
    """A column: of the rows, or inside a filter or aggregate, of that table.

    A column of the rows takes the facts of `Column` as keywords.

    >>> (col("debt") / col("income")).describe()
    'Debt divided by income'
    """
    if not isinstance(name, str):
        raise PlainfeatError(f"col takes a column's name; got {name!r}.")
    for fact in facts:
        check_choice("a fact about a column", fact, Column.__dataclass_fields__)
    return Feature(Col(name, Column(**facts)))


def constant(value: object) -> Feature:
    """The same value for every row."""
    return Feature(as_node(value))


@operation(
    "{1} if {0}, else {2}",
    UnitRule.SAME,
    takes="value",
    binding=Binding.CHOICE,
    free=True,
    keeps_missing=False,
    missing="the condition is unknown or the chosen value is missing",
)
def when(condition: object, then: object, otherwise: object = None) -> Feature:
    """`then` where the condition holds, `otherwise` where it doesn't, and missing where it is unknown."""
    return Feature._of("when", as_formula(condition), then, otherwise)


def as_formula(value: object) -> Feature:
    """A column's name or a formula, as a formula."""
    if isinstance(value, Feature):
        return value
    if isinstance(value, str):
        return col(value)
    if type(value).__module__.startswith("polars."):
        raise PlainfeatError(f"Expected a formula built with plainfeat's col; got a Polars {type(value).__name__}.")
    raise PlainfeatError(
        f'Expected a column\'s name or a formula such as col("amount") * 2; got {type(value).__name__}.'
        + (" End it with an aggregate, such as .count()." if hasattr(value, "n_unique") else "")
    )


def formula_node(value: object) -> Node:
    return as_formula(value).node


def _items(values: Iterable[Any], method: str) -> list[Any]:
    if isinstance(values, str | Definition) or not isinstance(values, Iterable):
        raise PlainfeatError(f"{method} takes a list; got {values!r}.")
    return sorted(values, key=repr) if isinstance(values, set | frozenset) else list(values)
