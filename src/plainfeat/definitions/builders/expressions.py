"""Defines `Feature` and the functions that start a formula. Most `Feature` methods are in `operations`."""

from __future__ import annotations

from typing import Any

from plainfeat.definitions.builders.arguments import checked_text
from plainfeat.definitions.builders.feature import as_node
from plainfeat.definitions.builders.operations import Operations
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Col, Described, Node
from plainfeat.definitions.rules import Binding, UnitRule, operation
from plainfeat.definitions.units import Unit
from plainfeat.errors import PlainfeatError, check_choice

_ACROSS: dict[str, Any] = {"free": True, "keeps_missing": False, "missing": "every one of its columns is empty"}


class Feature(Operations):
    """A feature's formula. Start from `col` or from a table's aggregate, and then apply operators and methods."""

    def described(self, sentence: str | None = None, *, unit: str | None = None) -> Feature:
        """Return a feature with the same values, but with a description or a unit that you choose.

        Parameters
        ----------
        sentence : str, default None
            The words that reports use. None keeps the present sentence.
        unit : str, default None
            A unit such as "USD". None keeps the present unit.

        Examples
        --------
        >>> (col("price") - col("cost")).described("Margin", unit="USD").describe()
        'Margin'
        """
        if not all(isinstance(text, str | None) for text in (sentence, unit)):
            raise PlainfeatError("A sentence and a unit are text.")
        if unit is not None:
            Unit.parse(unit)
        earlier = self.node if isinstance(self.node, Described) else Described(self.node)
        sentence, unit = sentence or earlier.sentence, unit or earlier.unit
        return Feature(Described(earlier.inner, sentence, unit)) if sentence or unit else self

    def __hash__(self) -> int:
        return hash(self.node)


def col(name: str | int, **facts: Any) -> Feature:
    """Return a feature that reads one column of the main table.

    Inside a filter or an aggregate, the column comes from the filtered or aggregated table instead.

    Parameters
    ----------
    name : str or int
        The column's name, or its number in a pandas frame with numbered columns.
    **facts
        For a column of the rows, any arguments of `Column`, such as `unit="USD"`.

    Examples
    --------
    >>> (col("debt") / col("income")).describe()
    'Debt divided by income'
    """
    for fact in facts:
        check_choice("a fact about a column", fact, Column.__dataclass_fields__)
    return Feature(Col(checked_text(name, "A column's name"), Column(**facts)))


def constant(value: object) -> Feature:
    """Return a feature with the same value for every row."""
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
    """Return one of two values, chosen by a condition. The result is missing where the condition is unknown.

    Parameters
    ----------
    condition : Feature or str
        A condition, or the name of a yes/no column.
    then : Feature or constant
        The value where the condition is true.
    otherwise : Feature or constant, default None
        The value where the condition is false. None is a missing value.

    Examples
    --------
    >>> when(col("age") < 18, 0, col("fee")).describe()
    '0 if age is below 18, else fee'
    """
    return Feature._of("when", as_formula(condition), then, otherwise)


def as_formula(value: object) -> Feature:
    """Convert a column name to `col(name)`, and return a feature unchanged. Raise an error for anything else."""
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
