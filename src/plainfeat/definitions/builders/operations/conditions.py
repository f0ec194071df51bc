"""Comparisons, logic and missing values. A condition with a missing input is unknown, as in SQL."""

from collections.abc import Iterable
from typing import Any, Self

from plainfeat.definitions.builders.feature import Definition, as_list, as_scalar
from plainfeat.definitions.rules import Binding, UnitRule, operation
from plainfeat.errors import PlainfeatError

_COMPARISON: dict[str, Any] = {"takes": "value", "binding": Binding.COMPARISON}


class Conditions(Definition):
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
        choices = list(dict.fromkeys(as_scalar(value) for value in as_list(values, "is_in")))
        if not choices or None in choices:
            raise PlainfeatError("is_in needs at least one value, and no None. For missing values use .is_null().")
        return self._of("is_in", self, *choices)

    @operation("{0} is missing", UnitRule.NONE, keeps_missing=False, **_COMPARISON)
    def is_null(self) -> Self:
        return self._of("is_null", self)

    @operation("{0} is present", UnitRule.NONE, keeps_missing=False, **_COMPARISON)
    def is_not_null(self) -> Self:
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
        return self._of("fill_null", self, value)
