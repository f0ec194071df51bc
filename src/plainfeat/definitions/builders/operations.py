"""Operations on each row's values: arithmetic, conditions, text and times."""

import json
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, Self

from plainfeat.definitions.builders.feature import Definition, as_list, as_scalar
from plainfeat.definitions.columns import checked_levels
from plainfeat.definitions.durations import ELAPSED_SECONDS, Duration, Length
from plainfeat.definitions.holidays import Holidays, read_holidays
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.rules import Binding, UnitRule, operation
from plainfeat.definitions.text_models import DEFAULT_TEXT_MODEL, TextModel
from plainfeat.errors import PlainfeatError, check_choice

_COMPARISON: dict[str, Any] = {"takes": "value", "binding": Binding.COMPARISON}


class Operations(Definition):
    """The row operations of `Feature`. Unless stated otherwise, a missing input gives a missing result."""

    # This stops NumPy from computing `numpy_number * feature` itself, so that Python calls this class's `__rmul__`.
    __array_ufunc__ = None

    @operation("{0} plus {1}", UnitRule.SAME, binding=Binding.SUM, symbol="+")
    def __add__(self, other: object) -> Self:
        return self._of("add", self, other)

    @operation("{0} minus {1}", UnitRule.SAME, binding=Binding.SUM, symbol="-")
    def __sub__(self, other: object) -> Self:
        """Return the difference. Subtracting one time from another gives a number of days."""
        return self._of("sub", self, other)

    @operation("{0} times {1}", UnitRule.PRODUCT, binding=Binding.PRODUCT, symbol="*")
    def __mul__(self, other: object) -> Self:
        return self._of("mul", self, other)

    @operation("{0} divided by {1}", UnitRule.QUOTIENT, binding=Binding.PRODUCT, symbol="/", missing="{1} is 0")
    def __truediv__(self, other: object) -> Self:
        return self._of("truediv", self, other)

    @operation("{0} to the power {1}", UnitRule.POWER, symbol="**", missing="the power is not a real number")
    def __pow__(self, exponent: object) -> Self:
        return self._of("pow", self, exponent)

    @operation("minus {0}", UnitRule.SAME, symbol="-")
    def __neg__(self) -> Self:
        return self._of("neg", self)

    def __radd__(self, other: object) -> Self:
        return self._of("add", other, self)

    def __rsub__(self, other: object) -> Self:
        return self._of("sub", other, self)

    def __rmul__(self, other: object) -> Self:
        return self._of("mul", other, self)

    def __rtruediv__(self, other: object) -> Self:
        return self._of("truediv", other, self)

    def __rpow__(self, base: object) -> Self:
        return self._of("pow", base, self)

    def __abs__(self) -> Self:
        return self.abs()

    @operation("{0} per {1}", UnitRule.QUOTIENT, binding=Binding.PRODUCT, missing="{1} is not above 0")
    def per(self, other: object) -> Self:
        """Return this value divided by `other`. The result is missing unless `other` is above 0."""
        return self._of("per", self, other)

    @operation("{0} relative to {1}", UnitRule.QUOTIENT, binding=Binding.PRODUCT, missing="{1} is not above 0")
    def relative_to(self, other: object) -> Self:
        """Return this value divided by `other`, as `per` does, but describe it with the words "relative to".

        That wording suits two similar values, such as a price relative to the usual price.
        """
        return self._of("relative_to", self, other)

    @operation("absolute value of {0}", UnitRule.SAME)
    def abs(self) -> Self:
        """Return the absolute value."""
        return self._of("abs", self)

    @operation("logarithm of {0}", UnitRule.PLAIN, missing="{0} is not above 0")
    def log(self) -> Self:
        """Return the natural logarithm, which is missing unless the value is above 0."""
        return self._of("log", self)

    @operation("exponential of {0}", UnitRule.PLAIN, missing="the result overflows")
    def exp(self) -> Self:
        """Return e to the power of this value."""
        return self._of("exp", self)

    @operation("square root of {0}", UnitRule.ROOT, missing="{0} is below 0")
    def sqrt(self) -> Self:
        """Return the square root, which is missing for a negative value."""
        return self._of("sqrt", self)

    @operation("{0}, rounded down", UnitRule.SAME, binding=Binding.SUM)
    def floor(self) -> Self:
        """Return the value rounded down to a whole number."""
        return self._of("floor", self)

    def clip(self, lower: object = None, upper: object = None) -> Self:
        """Return the value clipped to the range from `lower` to `upper`. A bound of None sets no limit."""
        if isinstance(lower, int | float) and isinstance(upper, int | float) and lower > upper:
            raise PlainfeatError(f"clip needs lower <= upper; got {lower} and {upper}.")
        raised = self if lower is None else self.at_least(lower)
        return raised if upper is None else raised.at_most(upper)

    @operation("{0}, raised to at least {1}", UnitRule.SAME, binding=Binding.SUM)
    def at_least(self, lower: object) -> Self:
        """Return the value, or `lower` if the value is below that."""
        return self._of("at_least", self, lower)

    @operation("{0}, capped at {1}", UnitRule.SAME, binding=Binding.SUM)
    def at_most(self, upper: object) -> Self:
        """Return the value, or `upper` if the value is above that."""
        return self._of("at_most", self, upper)

    @operation("band of {0}, cut at {rest}", UnitRule.NONE, listed=True)
    def bands(self, edges: Iterable[float] | Iterable[str]) -> Self:
        """Return the name of the bin that the value falls in.

        For example, the `edges` [18, 65] give "under 18", "18 to under 65" and "65 or more". For an ordered category,
        the edges are category labels, such as "medium".
        """
        cuts = [as_scalar(edge) for edge in as_list(edges, "bands")]
        if cuts and all(isinstance(cut, str) for cut in cuts):
            return self._of("bands", self, *cuts)
        numbers = [cut for cut in cuts if isinstance(cut, int | float)]
        if not cuts or numbers != cuts or any(low >= high for low, high in pairwise(numbers)):
            raise PlainfeatError(f"bands needs numbers in rising order, such as [18, 65]; got {cuts}.")
        return self._of("bands", self, *cuts)

    # Trigonometry, in radians

    @operation("sine of {0}", UnitRule.PLAIN)
    def sin(self) -> Self:
        """Return the sine of an angle in radians."""
        return self._of("sin", self)

    @operation("cosine of {0}", UnitRule.PLAIN)
    def cos(self) -> Self:
        """Return the cosine of an angle in radians."""
        return self._of("cos", self)

    @operation("tangent of {0}", UnitRule.PLAIN)
    def tan(self) -> Self:
        """Return the tangent of an angle in radians."""
        return self._of("tan", self)

    @operation("arcsine of {0}", "radians", missing="{0} is outside -1 to 1")
    def asin(self) -> Self:
        """Return the arcsine, in radians."""
        return self._of("asin", self)

    @operation("arccosine of {0}", "radians", missing="{0} is outside -1 to 1")
    def acos(self) -> Self:
        """Return the arccosine, in radians."""
        return self._of("acos", self)

    @operation("arctangent of {0}", "radians")
    def atan(self) -> Self:
        """Return the arctangent, in radians."""
        return self._of("atan", self)

    @operation("angle of the point with x {1} and y {0}", "radians")
    def atan2(self, x: object) -> Self:
        """Return the angle of the point (x, this value), in radians from -pi to pi."""
        return self._of("atan2", self, x)

    # Conditions. A condition with a missing input is unknown, as in SQL.

    @operation("{0} is {1}", UnitRule.COMPARED, symbol="==", **_COMPARISON)
    def __eq__(self, other: object) -> Self:  # type: ignore[override]
        return self.is_null() if other is None else self._of("eq", self, other)

    @operation("{0} is not {1}", UnitRule.COMPARED, symbol="!=", **_COMPARISON)
    def __ne__(self, other: object) -> Self:  # type: ignore[override]
        return self.is_not_null() if other is None else self._of("ne", self, other)

    @operation("{0} is below {1}", UnitRule.COMPARED, symbol="<", **_COMPARISON)
    def __lt__(self, other: object) -> Self:
        return self._of("lt", self, other)

    @operation("{0} is at most {1}", UnitRule.COMPARED, symbol="<=", **_COMPARISON)
    def __le__(self, other: object) -> Self:
        return self._of("le", self, other)

    @operation("{0} is above {1}", UnitRule.COMPARED, symbol=">", **_COMPARISON)
    def __gt__(self, other: object) -> Self:
        return self._of("gt", self, other)

    @operation("{0} is at least {1}", UnitRule.COMPARED, symbol=">=", **_COMPARISON)
    def __ge__(self, other: object) -> Self:
        return self._of("ge", self, other)

    @operation("{0} and {1}", UnitRule.NONE, takes="condition", binding=Binding.AND, symbol="&")
    def __and__(self, other: object) -> Self:
        return self._of("and", self, other)

    @operation("{0} or {1}", UnitRule.NONE, takes="condition", binding=Binding.OR, symbol="|")
    def __or__(self, other: object) -> Self:
        return self._of("or", self, other)

    @operation("it is not so that {0}", UnitRule.NONE, takes="condition", binding=Binding.COMPARISON, symbol="~")
    def __invert__(self) -> Self:
        return self._of("invert", self)

    def __rand__(self, other: object) -> Self:
        return self._of("and", other, self)

    def __ror__(self, other: object) -> Self:
        return self._of("or", other, self)

    @operation("{0} is {rest}", UnitRule.NONE, listed=True, **_COMPARISON)
    def is_in(self, values: Iterable[object]) -> Self:
        """Return whether the value is one of `values`."""
        choices = list(dict.fromkeys(as_scalar(value) for value in as_list(values, "is_in")))
        if not choices or None in choices:
            raise PlainfeatError("is_in needs at least one value, and no None. For missing values use .is_null().")
        return self._of("is_in", self, *choices)

    @operation("{0} is missing", UnitRule.NONE, keeps_missing=False, **_COMPARISON)
    def is_null(self) -> Self:
        """Return whether the value is missing."""
        return self._of("is_null", self)

    @operation("{0} is present", UnitRule.NONE, keeps_missing=False, **_COMPARISON)
    def is_not_null(self) -> Self:
        """Return whether the value is present."""
        return self._of("is_not_null", self)

    @operation(
        "{0}, or {1} if missing",
        UnitRule.SAME,
        takes="value",
        binding=Binding.SUM,
        keeps_missing=False,
        missing="neither {0} nor {1} has a value",
    )
    def fill_null(self, value: object) -> Self:
        """Replace missing values with `value`."""
        return self._of("fill_null", self, value)

    # Text operations. They match literal text, not regular expressions.

    @operation("{0} starts with {1}", UnitRule.NONE, takes="text", binding=Binding.COMPARISON)
    def starts_with(self, prefix: str) -> Self:
        """Return whether the text starts with `prefix`. The match is case-sensitive."""
        return self._of("starts_with", self, prefix)

    @operation("{0} contains {1}", UnitRule.NONE, takes="text", binding=Binding.COMPARISON)
    def contains(self, text: str) -> Self:
        """Return whether the value contains `text`. The match is case-sensitive."""
        return self._of("contains", self, text)

    @operation("{0} mentions {1}", UnitRule.NONE, takes="text", binding=Binding.COMPARISON)
    def mentions(self, word: str) -> Self:
        """Return whether the text contains this whole word or phrase. The match is case-insensitive."""
        if not isinstance(word, str) or not word.strip():
            raise PlainfeatError(f"mentions takes a word; got {word!r}.")
        return self._of("mentions", self, word)

    @operation("closeness in meaning of {0} to {1}", UnitRule.PLAIN, takes="text", missing="a text is blank")
    def closeness_to(self, other: object, model: str = DEFAULT_TEXT_MODEL) -> Self:
        """Return the cosine similarity of two texts' embeddings: 1 for the same meaning, about 0 for unrelated texts.

        Parameters
        ----------
        other : str or Feature
            A phrase, or another text column as `col(name)`.
        model : str, default all-MiniLM-L6-v2
            An embedding model with its revision, as `pf.text_model` returns it. Computing needs the `text` extra.
        """
        return self._of("closeness_to", self, other, str(TextModel.parse(model)))

    # Operations on category labels. Values are compared as text: the number 3.0 becomes "3", and True becomes "true".

    @operation("{0} and {1} together", UnitRule.NONE, takes="value")
    def together_with(self, other: object) -> Self:
        """Return one label for each pair of values, such as "lemon & large". A model gives each pair its own effect."""
        return self._of("together_with", self, other)

    @operation("{0}, separately for each {1}", UnitRule.FIRST, takes="value", keeps_missing=False)
    def for_each(self, group: object) -> Self:
        """Return an interaction, so that the model fits a separate curve of this value for each category of `group`.

        The result is a struct of `value` and `group`.
        """
        return self._of("for_each", self, group)

    @operation("{0}, with a multiplier for each {1}", UnitRule.FIRST, takes="value", keeps_missing=False)
    def scaled_for_each(self, group: object) -> Self:
        """Return an interaction in which the category `group` scales the effect of this value.

        The model fits one curve, and multiplies it by a factor for each group. The result is a struct of `value` and
        `group`.
        """
        return self._of("scaled_for_each", self, group)

    @operation("{0}, in order {ends}", "steps", takes="value", listed=True, missing="{0} is none of the listed values")
    def position_in(self, levels: Iterable[int | float | str]) -> Self:
        """Return the ordinal encoding: 1 for the first of `levels`, 2 for the second, and so on."""
        given = levels if isinstance(levels, set | frozenset) else list(map(as_scalar, as_list(levels, "position_in")))
        return self._of("position_in", self, *checked_levels(given))

    @operation("listed value for {0}, else {2}", UnitRule.NONE, takes="value", binding=Binding.CHOICE)
    def look_up(self, table: Mapping[str, float], otherwise: object = None) -> Self:
        """Map this label to a number with the dict `table`, which has text keys. Other labels give `otherwise`."""
        entries = {key: as_scalar(value) for key, value in table.items()} if isinstance(table, Mapping) else {0: None}
        if not all(isinstance(key, str) and isinstance(value, int | float) for key, value in entries.items()):
            raise PlainfeatError('look_up takes a mapping from text to numbers, such as {"small": 1, "large": 3}.')
        # The table is stored as one JSON constant, so that thousands of entries are fast to hash and compare.
        written = json.dumps({key: value + 0.0 for key, value in entries.items()}, ensure_ascii=False, sort_keys=True)  # type: ignore[operator]
        return self._of("look_up", self, written, otherwise)

    # Operations on times. They use the local time in the column's own time zone.

    @operation("day of the week of {0}", UnitRule.NONE, takes="time")
    def weekday(self) -> Self:
        """Return the day of the week, from 1 for Monday to 7 for Sunday."""
        return self._of("weekday", self)

    @operation("day of the week of {0}", UnitRule.NONE, takes="time")
    def weekday_name(self) -> Self:
        """Return the English name of the day of the week."""
        return self._of("weekday_name", self)

    @operation("month of {0}", UnitRule.NONE, takes="time")
    def month_name(self) -> Self:
        """Return the English name of the month."""
        return self._of("month_name", self)

    @operation("hour of the day of {0}", UnitRule.NONE, takes="time")
    def hour(self) -> Self:
        """Return the hour of the day, from 0 to 23."""
        return self._of("hour", self)

    @operation("day of the month of {0}", UnitRule.NONE, takes="time")
    def day(self) -> Self:
        """Return the day of the month, from 1 to 31."""
        return self._of("day", self)

    @operation("day of the year of {0}", UnitRule.NONE, takes="time")
    def day_of_year(self) -> Self:
        """Return the day of the year, from 1 to 366."""
        return self._of("day_of_year", self)

    @operation("week of the year of {0}", UnitRule.NONE, takes="time")
    def week(self) -> Self:
        """Return the ISO week, from 1 to 53."""
        return self._of("week", self)

    @operation("month of {0}", UnitRule.NONE, takes="time")
    def month(self) -> Self:
        """Return the month, from 1 to 12."""
        return self._of("month", self)

    @operation("quarter of {0}", UnitRule.NONE, takes="time")
    def quarter(self) -> Self:
        """Return the quarter of the year, from 1 to 4."""
        return self._of("quarter", self)

    @operation("year of {0}", UnitRule.NONE, takes="time")
    def year(self) -> Self:
        """Return the calendar year."""
        return self._of("year", self)

    @operation("{0} has passed", UnitRule.NONE, takes="time", binding=Binding.COMPARISON, keeps_missing=False)
    def has_passed(self) -> Self:
        """Return whether the time in this column is before the prediction time.

        The result is False if the time is missing, or was not yet available at the prediction time. A date without a
        time of day counts as passed only when that day has ended.
        """
        if not isinstance(self.node, Col):
            raise PlainfeatError(f'has_passed is asked of a column, such as col("due_at"); got {self.describe()!r}.')
        return self._of("has_passed", self)

    @operation("{2} from {1} to {0}", UnitRule.SETTING, takes="time")
    def time_since(self, start: object, unit: str = "days") -> Self:
        """Return the time from `start` to this time, in `unit`. A plain date counts as 00:00 on that day."""
        check_choice("a unit of time", unit, ELAPSED_SECONDS)
        return self._of("time_since", self, Definition(Col(start)) if isinstance(start, str) else start, unit)

    @operation("the time {1} after {0}", UnitRule.NONE, takes="time")
    def later(self, length: Length) -> Self:
        """Return this time plus `length`, as a local time with no time zone. A plain date counts as 00:00.

        For example, `col("at").later("13d").weekday()` is the weekday 13 days after the prediction time "at".
        """
        return self._of("later", self, str(Duration.parse(length)))

    @operation("{0} is a public holiday in {1}", UnitRule.NONE, takes="time", binding=Binding.COMPARISON)
    def is_holiday(self, place: str, frozen: str | None = None, *, years: tuple[int, int] | None = None) -> Self:
        """Return whether the date is a public holiday, or a substitute day off for one.

        Parameters
        ----------
        place : str
            A country or region, such as "US" or "GB-SCT". A country includes the holidays of two thirds of its regions.
        frozen : str, default None
            The holiday dates of a saved feature. This is only for loading, so don't pass it.
        years : (int, int), default (1990, 2050)
            The first and last year whose holidays are stored in the definition. Any other date is refused.
        """
        return self._of("is_holiday", self, place, _frozen(place, frozen, years))

    @operation("days from {0} to the next public holiday in {1}", "days", takes="time")
    def days_to_holiday(self, place: str, frozen: str | None = None, *, years: tuple[int, int] | None = None) -> Self:
        """Return the days to the next public holiday, or 0 on a holiday. The arguments are those of `is_holiday`."""
        return self._of("days_to_holiday", self, place, _frozen(place, frozen, years))

    @operation("days from the last public holiday in {1} to {0}", "days", takes="time")
    def days_since_holiday(
        self, place: str, frozen: str | None = None, *, years: tuple[int, int] | None = None
    ) -> Self:
        """Return the days since the last public holiday, or 0 on a holiday. The arguments are as for `is_holiday`."""
        return self._of("days_since_holiday", self, place, _frozen(place, frozen, years))


def _frozen(place: str, frozen: str | None, years: object) -> str:
    return str(Holidays.of(place, years) if frozen is None else read_holidays(str(frozen)))
