"""Summaries across several columns of one row. Missing values are skipped."""

from typing import Any

from plainfeat.definitions.builders.expressions import Feature, as_formula
from plainfeat.definitions.rules import UnitRule, operation
from plainfeat.errors import PlainfeatError

_ACROSS: dict[str, Any] = {"free": True, "keeps_missing": False, "missing": "every one of its columns is empty"}


@operation("highest of {all}", UnitRule.SAME, **_ACROSS)
def highest(*values: object) -> Feature:
    """Return the highest of a row's values, skipping missing ones. Each is a column's name, a formula or a number."""
    return _across("highest", values)


@operation("lowest of {all}", UnitRule.SAME, **_ACROSS)
def lowest(*values: object) -> Feature:
    """Return the lowest of a row's values, skipping missing ones. Each is a column's name, a formula or a number."""
    return _across("lowest", values)


@operation("average of {all}", UnitRule.SAME, **_ACROSS)
def average(*values: object) -> Feature:
    """Return the average of a row's values, skipping missing ones. Each is a column's name, a formula or a number."""
    return _across("average", values)


def _across(name: str, values: tuple[object, ...]) -> Feature:
    if len(values) < 2:
        raise PlainfeatError(f'{name} takes two or more columns, as in pf.{name}("a", "b").')
    return Feature._of(name, *(as_formula(value) if isinstance(value, str) else value for value in values))
