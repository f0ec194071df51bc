"""The inputs (operands) of an operation or aggregate, and the checks that they have the right type."""

from datetime import date, datetime
from typing import NamedTuple

import polars as pl

from plainfeat.definitions.builders.feature import as_scalar, timestamp
from plainfeat.definitions.code import Printer
from plainfeat.definitions.nodes import Col, Lit, LookupValue, Node, Scalar, tables_in
from plainfeat.engine.columns.numpy_columns import Values, as_series, single
from plainfeat.engine.columns.values import Holds, holds, is_empty, nulls, numbers_of
from plainfeat.engine.times.clock import localised, zone_of
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Numbers

_EMPTY_AS: dict[Holds, pl.DataType] = {
    Holds.NUMBERS: pl.Float64(),
    Holds.CONDITIONS: pl.Boolean(),
    Holds.TEXT: pl.String(),
    Holds.TIMES: pl.Date(),
}
_ADVICE = {
    Holds.NUMBERS: 'If it spells numbers, as "$26.74" does, declare pf.Column(kind="amount"). Or use another column.',
    Holds.CONDITIONS: 'Compare it with something, as in col("x") > 0.',
    Holds.TIMES: 'If it holds times, declare pf.Column(kind="time"), with their format if need be.',
}


class Operand(NamedTuple):
    """One input of an operation: a formula (`node`) and its values (`given`). A constant has just one value.

    `table` and `user` name the source table and the operation, for error messages.
    """

    node: Node
    given: Values
    table: str
    user: str

    @property
    def values(self) -> pl.Series:
        return as_series(self.given)

    @property
    def words(self) -> str:
        match self.node:
            case Col(name):
                return f'column "{name}" of {self.table}'
            case LookupValue(table, column):
                return f'column "{column}" of table "{table.name}"'
            case Lit(value):
                return f"the constant {value!r}"
        short_names = {table: table.name for table in tables_in(self.node)}
        return f"{Printer(short_names, wording=False).node(self.node)} on {self.table}"

    @property
    def setting(self) -> Scalar:
        return self.node.value if isinstance(self.node, Lit) else None

    def holding(self, needed: Holds) -> pl.Series:
        return as_series(self.checked(needed))

    def checked(self, needed: Holds) -> Values:
        found = holds(self.given)
        if found is needed or (needed, found) == (Holds.NUMBERS, Holds.CONDITIONS):
            return self.given
        if is_empty(self.given):
            return nulls(len(self.given), _EMPTY_AS[needed])
        advice = _ADVICE.get(needed) if needed is not Holds.NUMBERS or found is Holds.TEXT else None
        advice = advice or "Use another column, or correct its values."
        raise PlainfeatError(f"{self.user} needs {needed}, but {self.words} holds {found}. {advice}")

    def numbers(self) -> Numbers:
        return numbers_of(self.checked(Holds.NUMBERS))


def constant(value: Scalar) -> pl.Series:
    return as_series(single(value))


def read_time(text: str) -> date | datetime:
    time = as_scalar(timestamp(text))
    assert isinstance(time, date)
    return time


def alike(left: Operand, right: Operand) -> tuple[Values, Values]:
    """Return both operands' values. Raise an error unless they have the same broad type, such as numbers."""
    left, right = _read_beside(left, right), _read_beside(right, left)
    first, second = left.given, right.given
    sorts = {holds(first), holds(second)}
    if len(sorts) == 1 and not _zones_clash(first, second) and not isinstance(first.dtype, pl.Null):
        return first, second
    if sorts == {Holds.NUMBERS, Holds.CONDITIONS}:
        return first, second
    if is_empty(first) and (first.dtype == pl.Null or not is_empty(second)):
        return nulls(len(first), second.dtype), second
    if is_empty(second):
        return first, nulls(len(second), first.dtype)
    if sorts == {Holds.TIMES}:
        zoned, unzoned = (left, right) if zone_of(first) else (right, left)
        raise zone_refusal(zoned.words, unzoned.words)
    raise PlainfeatError(
        f"{left.user} needs values of one type, but {left.words} holds {holds(first)} and {right.words} holds "
        f"{holds(second)}."
    )


def zone_refusal(zoned: str, unzoned: str) -> PlainfeatError:
    return PlainfeatError(
        f"The times in {zoned} have a time zone and those in {unzoned} have none, so they can't be compared. "
        'Declare the zone that is meant, such as zone="UTC", on the table or the column.'
    )


def _zones_clash(first: Values, second: Values) -> bool:
    are_timestamps = isinstance(first.dtype, pl.Datetime) and isinstance(second.dtype, pl.Datetime)
    return are_timestamps and (zone_of(first) is None) != (zone_of(second) is None)


def _read_beside(operand: Operand, other: Operand) -> Operand:
    """If `operand` is a constant and `other` holds times, read the constant as a time in `other`'s time zone."""
    if not isinstance(operand.node, Lit) or holds(other.given) is not Holds.TIMES:
        return operand
    value = operand.node.value
    values = single(read_time(value)) if isinstance(value, str) else operand.given
    return operand._replace(given=localised(values, zone_of(other.given)))
