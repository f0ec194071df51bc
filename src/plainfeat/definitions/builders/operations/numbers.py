"""Arithmetic, bounds and trigonometry."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Self

from plainfeat.definitions.builders.feature import Definition, as_list, as_scalar
from plainfeat.definitions.rules import Binding, UnitRule, operation
from plainfeat.errors import PlainfeatError


class Numbers(Definition):
    # Leaves `numpy_number * feature` to the reflected operators below.
    __array_ufunc__ = None

    @operation("{0} plus {1}", UnitRule.SAME, binding=Binding.SUM, symbol="+")
    def __add__(self, other: object) -> Self:
        return self._of("add", self, other)

    @operation("{0} minus {1}", UnitRule.SAME, binding=Binding.SUM, symbol="-")
    def __sub__(self, other: object) -> Self:
        """One time minus another gives days."""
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
        """A ratio that needs a positive number below the line."""
        return self._of("per", self, other)

    @operation("{0} relative to {1}", UnitRule.QUOTIENT, binding=Binding.PRODUCT, missing="{1} is not above 0")
    def relative_to(self, other: object) -> Self:
        """`per`, worded for two quantities of one kind."""
        return self._of("relative_to", self, other)

    @operation("absolute value of {0}", UnitRule.SAME)
    def abs(self) -> Self:
        return self._of("abs", self)

    @operation("logarithm of {0}", UnitRule.PLAIN, missing="{0} is not above 0")
    def log(self) -> Self:
        """The natural logarithm."""
        return self._of("log", self)

    @operation("exponential of {0}", UnitRule.PLAIN, missing="the result overflows")
    def exp(self) -> Self:
        return self._of("exp", self)

    @operation("square root of {0}", UnitRule.ROOT, missing="{0} is below 0")
    def sqrt(self) -> Self:
        return self._of("sqrt", self)

    @operation("{0}, rounded down", UnitRule.SAME, binding=Binding.SUM)
    def floor(self) -> Self:
        """A whole number."""
        return self._of("floor", self)

    def clip(self, lower: object = None, upper: object = None) -> Self:
        """The value held within bounds. Either can be left out."""
        if isinstance(lower, int | float) and isinstance(upper, int | float) and lower > upper:
            raise PlainfeatError(f"clip needs lower <= upper; got {lower} and {upper}.")
        raised = self if lower is None else self.at_least(lower)
        return raised if upper is None else raised.at_most(upper)

    @operation("{0}, raised to at least {1}", UnitRule.SAME, binding=Binding.SUM)
    def at_least(self, lower: object) -> Self:
        return self._of("at_least", self, lower)

    @operation("{0}, capped at {1}", UnitRule.SAME, binding=Binding.SUM)
    def at_most(self, upper: object) -> Self:
        return self._of("at_most", self, upper)

    @operation("band of {0}, cut at {rest}", UnitRule.NONE, listed=True)
    def bands(self, edges: Iterable[float] | Iterable[str]) -> Self:
        """Text such as "under 18", "18 to under 65" and "65 or more". An ordered category is cut at levels."""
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
        return self._of("sin", self)

    @operation("cosine of {0}", UnitRule.PLAIN)
    def cos(self) -> Self:
        return self._of("cos", self)

    @operation("tangent of {0}", UnitRule.PLAIN)
    def tan(self) -> Self:
        return self._of("tan", self)

    @operation("arcsine of {0}", "radians", missing="{0} is outside -1 to 1")
    def asin(self) -> Self:
        return self._of("asin", self)

    @operation("arccosine of {0}", "radians", missing="{0} is outside -1 to 1")
    def acos(self) -> Self:
        return self._of("acos", self)

    @operation("arctangent of {0}", "radians")
    def atan(self) -> Self:
        return self._of("atan", self)

    @operation("angle of the point with x {1} and y {0}", "radians")
    def atan2(self, x: object) -> Self:
        """The angle of the point (x, self), in [-pi, pi]."""
        return self._of("atan2", self, x)
