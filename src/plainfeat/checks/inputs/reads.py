"""Finds the columns, values and time windows that each feature reads, to tell which data changes affect it."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from plainfeat.definitions.nodes import (
    Aggregate,
    Call,
    Col,
    Described,
    Lit,
    LookupValue,
    Node,
    TableSpec,
    Trend,
    all_of,
    rewrite,
)
from plainfeat.definitions.rules import AGGREGATES, OPERATIONS, UnitRule
from plainfeat.definitions.windows import Window
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import Curves, Levels

# The ways in which a feature can use a column. "value": as a number. "category": as a category. "compared": only
# compared with constants. "id": looked up in a table learned at fit. "counted": only to count distinct or missing
# values. "key": to join or group records. "time": as the prediction time. "exposure": to multiply a predicted rate.
Use = Literal["value", "category", "compared", "id", "counted", "key", "time", "exposure"]


@dataclass(frozen=True)
class ColumnUse:
    """One use of a column by a feature.

    - `log`: the event log whose records are read, or None if the column is read for the prediction rows.
    - `labels`: the values, as text, that a filter compares the column with.
    - `is_kept`: True if the filter keeps the records that have those values, and False if it drops them.
    """

    feature: str
    use: Use
    log: TableSpec | None = None
    window: Window | None = None
    labels: frozenset[str] = frozenset()
    is_kept: bool = True


@dataclass(frozen=True)
class SourceColumn:
    """A column of the user's tables, with every use that features make of it."""

    node: Col | LookupValue
    reads: tuple[ColumnUse, ...]

    @cached_property
    def uses(self) -> set[Use]:
        return {read.use for read in self.reads}

    @cached_property
    def named(self) -> set[str]:
        return {label for read in self.reads for label in read.labels}

    @cached_property
    def sought(self) -> set[str]:
        """The labels that a filter keeps, as in `x == "a"`, and not those that it drops, as in `x != "b"`."""
        return {label for read in self.reads if read.is_kept for label in read.labels}


@dataclass(frozen=True)
class FeatureInputs:
    """Holds a model's features and finds the columns that they read.

    `time` and `exposure` are the names of the main table's columns for the prediction time and the exposure.
    """

    nodes: Mapping[str, Node]
    model: AdditiveModel
    time: str | None
    exposure: str | None

    @cached_property
    def formulas(self) -> dict[str, Node]:
        """Each feature's definition, in which every derived column is replaced by its formula."""
        return {name: _written_out(node, None) for name, node in self.nodes.items()}

    def columns(self, log: TableSpec | None) -> list[SourceColumn]:
        """Return the columns that features read from the event log `log`, or from the main table if it is None."""
        return gathered((node, read) for node, read in self._reads if read.log == log)

    @cached_property
    def _reads(self) -> list[tuple[Col | LookupValue, ColumnUse]]:
        found: list[tuple[Col | LookupValue, ColumnUse]] = []
        for term in self.model.terms:
            use: Use = "category" if isinstance(term.basis, Levels | Curves) else "value"
            found += self._reads_in(self.formulas[term.feature], ColumnUse(term.feature, use))
        return found + ([(Col(self.exposure), ColumnUse("", "exposure"))] if self.exposure else [])

    def _reads_in(self, node: Node | None, read: ColumnUse) -> Iterator[tuple[Col | LookupValue, ColumnUse]]:
        value = replace(read, use="value")
        match node:
            case Col() | LookupValue():
                yield node, read
            case Aggregate(function, table, window, where, argument):
                if read.log is None:
                    yield from ((Col(name), replace(read, use="key")) for name in table.on)
                    yield from [(Col(self.time), replace(read, use="time"))] if self.time else []
                own = ColumnUse(read.feature, "value", table.stored, read.window or window)
                for name in table.rollup.by if table.rollup else ():
                    yield from self._reads_in(_written_out(Col(name), table), replace(own, use="key"))
                # A filter that is just a yes/no column, such as `is_paid`, is treated as `is_paid == True`.
                yield from self._reads_in(Call("eq", (where, Lit(True))) if isinstance(where, Col) else where, own)
                uses: dict[str, Use] = {"n_unique": "counted", "latest": read.use}
                yield from self._reads_in(argument, replace(own, use=uses.get(function, "value")))
            case Trend():
                yield from self._reads_in(node.recent, value)
                yield from self._reads_in(node.earlier, value)
            case Call("eq" | "ne" | "is_in", (Col() | LookupValue() as column, *rest)) if _are_constants(rest):
                labels = frozenset(text for part in rest if isinstance(part, Lit) for text in _spellings(part.value))
                is_kept = read.is_kept == (node.operation != "ne")
                yield column, replace(read, use="compared", labels=labels, is_kept=is_kept)
            case Call("invert", (inner,)):
                yield from self._reads_in(inner, replace(value, is_kept=not read.is_kept))
            case Call("is_null" | "is_not_null", (Col() | LookupValue() as column,)):
                yield column, replace(read, use="counted")
            case Call("look_up", (key, _, otherwise)):
                for part in key.arguments if isinstance(key, Call) and key.operation == "together_with" else (key,):
                    yield from self._reads_in(part, replace(read, use="id"))
                yield from self._reads_in(otherwise, value)
            case Call("for_each" | "scaled_for_each", (number, group)):
                yield from self._reads_in(number, value)
                yield from self._reads_in(group, replace(read, use="category"))
            case Described(inner):
                yield from self._reads_in(inner, read)
            case Call():
                for child in node.arguments:
                    yield from self._reads_in(child, value)


@dataclass(frozen=True)
class Rescaling:
    """Finds the features that change when a column's values, or the number of records, are multiplied by a factor.

    It works by dimensional analysis. For example, if prices change from euros to cents, a total of prices changes, but
    a ratio of two such totals does not.

    - `log`: the event log that changed, or None for the main table.
    - `share`: returns the share of a given time window that the change covers.
    - `column`: the column whose values are multiplied, if any.
    - `of_records`: returns the exponent p such that k times as many records multiply a given aggregate by k ** p.
    """

    log: TableSpec | None
    share: Callable[[Window], float]
    column: Node | None = None
    of_records: Callable[[Aggregate], float] = lambda _: 0.0

    def features_moved(self, readers: FeatureInputs) -> tuple[str, ...]:
        return tuple(name for name, formula in readers.formulas.items() if self._power(formula, None) != 0)

    def _power(self, node: Node | None, scope: TableSpec | None) -> float:
        """Return the power p for which rescaling the data by k multiplies the formula `node` by k ** p.

        So 0 means that the value is unchanged. Return NaN if the value changes in some other way.
        """
        match node:
            case Col() | LookupValue():
                return float(scope == self.log and node == self.column)
            case Aggregate() if node.table.stored == self.log:
                return self._of_aggregate(node, 1 if scope else self.share(node.window))
            case Trend(comparison, recent):
                now, before = self._power(recent, scope), self._power(node.earlier, scope)
                if comparison == "no_earlier_activity":
                    return _scale_free(before)
                return now - before if comparison == "ratio_to_earlier" else now if now == before else math.nan
            case Described(inner):
                return self._power(inner, scope)
            case Call(operation, arguments):
                # Constants of 0 and null are left out, because they are the same in any unit.
                powers = [self._power(part, scope) for part in arguments if part not in (Lit(0), Lit(0.0), Lit(None))]
                return _of_operation(operation, powers) if any(powers) else 0
        return 0

    def _of_aggregate(self, node: Aggregate, share: float) -> float:
        where, argument = (self._power(part, self.log) for part in (node.where, node.argument))
        records, unit = self.of_records(node), AGGREGATES[node.function].unit
        if not share or not (where or argument or records):
            return 0
        if unit == UnitRule.DISTINCT:
            argument = _scale_free(argument)
        elif argument and unit not in (UnitRule.SAME, UnitRule.PER_SETTING):
            return math.nan
        return argument + records if share == 1 and not where else math.nan


def _scale_free(power: float) -> float:
    """Return 0 (unchanged) for an operation that ignores the scale of its input, such as a null test.

    `power` says how the input changed: it was multiplied by k ** `power`. NaN means a change that is not a rescaling.
    Such a change can affect even a null test, so NaN is returned.
    """
    return power if math.isnan(power) else 0


def _of_operation(operation: str, powers: list[float]) -> float:
    unit = OPERATIONS[operation].unit
    if operation in ("is_null", "is_not_null"):
        return _scale_free(powers[0])
    if unit == UnitRule.PRODUCT:
        return sum(powers)
    if unit == UnitRule.QUOTIENT and len(powers) == 2:
        return powers[0] - powers[1]
    if unit in (UnitRule.SAME, UnitRule.COMPARED) and all(power == powers[0] for power in powers):
        return powers[0] if unit == UnitRule.SAME else 0
    return math.nan


def gathered(reads: Iterable[tuple[Col | LookupValue, ColumnUse]]) -> list[SourceColumn]:
    by_column: dict[Col | LookupValue, dict[ColumnUse, None]] = {}
    for node, read in reads:
        by_column.setdefault(node, {})[read] = None
    return [SourceColumn(node, tuple(own)) for node, own in by_column.items()]


def features_of(reads: Iterable[ColumnUse]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(read.feature for read in reads if read.feature))


def label_of(value: object) -> str:
    """Return a value as the text that Polars gives when it casts the column to text."""
    is_whole = isinstance(value, float) and value.is_integer()
    return str(value).lower() if isinstance(value, bool) else str(int(value) if is_whole else value)  # type: ignore[call-overload]


def _spellings(value: object) -> list[str]:
    """Return the ways to write a value as text. True and False may also be stored as 1 and 0."""
    return [label_of(value), label_of(int(value))] if isinstance(value, bool) else [label_of(value)]


def _written_out(node: Node, table: TableSpec | None) -> Node:
    """Replace each derived or group-by column in `node` by its formula, so that only stored columns are left."""
    rollup = table and table.rollup
    made = {**dict(rollup.columns if rollup else ()), **dict(table.derived if table else ())}

    def change(part: Node) -> Node:
        if isinstance(part, Aggregate):
            own = rollup.source if rollup else part.table
            members = _written_out(own.rollup.where, own.rollup.source) if own.rollup and own.rollup.where else None
            where, argument = (each and _written_out(each, own) for each in (part.where, part.argument))
            return replace(part, table=own, where=all_of(where, members), argument=argument)
        if isinstance(part, Col) and part.name in made:
            return _written_out(made[part.name], table)
        return _written_out(part, rollup.source) if rollup and isinstance(part, Col) else part

    return rewrite(node, change)


def _are_constants(nodes: list[Node]) -> bool:
    return all(isinstance(node, Lit) for node in nodes)
