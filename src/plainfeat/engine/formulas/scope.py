"""Evaluates formulas on the rows of a table, using only the values that were available at a given time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Call, Col, Described, Link, Lit, LookupValue, Node, TableSpec, walk
from plainfeat.definitions.ordering import Levels, in_order
from plainfeat.definitions.rules import OPERATIONS
from plainfeat.engine.caching import cached_property
from plainfeat.engine.columns.keys import KeyColumn
from plainfeat.engine.columns.numpy_columns import FLAG, INTEGER, NumpyColumn, Values, as_series, single
from plainfeat.engine.columns.values import Holds, blanked, gathered, holds, presence, stretched
from plainfeat.engine.formulas.operands import Operand
from plainfeat.engine.formulas.operations import VALUES
from plainfeat.engine.prepare.availability import Standpoint, derived_time_refusal
from plainfeat.engine.prepare.cells import Cells, StoredCells, Use, cleaned
from plainfeat.engine.prepare.links import Route, locate
from plainfeat.engine.prepare.sources import Sources
from plainfeat.engine.times.clock import ALWAYS, NEVER
from plainfeat.kernels.arrays import Integers, Places, take


class Mask(NamedTuple):
    """Identifies a column that could cause leakage. Each of its values is read as null until it is available.

    - `route`: the chain of foreign keys to the column's table.
    - `is_declared`: True if the column's `known` setting says when its values become available. If False, the column
      holds timestamps, such as a delivery time, and each timestamp is hidden until that time has passed.
    """

    route: Route
    name: str
    is_declared: bool


@dataclass(eq=False)
class Scope:
    """Evaluates formulas on the records of one table (`cells`), or only on those at the row indices `places`.

    `as_of` is an optional time for each record. A value that was not available by that time is read as null.
    """

    cells: Cells
    sources: Sources
    standpoint: Standpoint | None
    places: Places | None = None
    as_of: Integers | None = None
    _linked: dict[Link, Scope] = field(default_factory=dict, init=False)

    @cached_property
    def height(self) -> int:
        return self.cells.height if self.places is None else len(self.places)

    def seen_at(self, places: Places, as_of: Integers) -> Scope:
        return replace(self, places=places, as_of=as_of)

    def values(self, node: Node, known: dict[Node, Any] | None = None) -> pl.Series:
        return as_series(self.evaluate(node, {} if known is None else known))

    def evaluate(self, node: Node, known: dict[Node, Values]) -> Values:
        """Return a formula's value for each record.

        `known` caches the values of formulas. The caller must first put the values of the formula's aggregates into it.
        """
        values = self._evaluate(node, known)
        return values if self.height == 1 else stretched(values, self.height)

    def operand(self, node: Node, user: str) -> Operand:
        return Operand(node, self.evaluate(node, {}), self.cells.label, user)

    def key(self, names: tuple[str, ...]) -> list[KeyColumn]:
        if not names:
            # A table with no key is a single time series. A constant key makes every record match every prediction row.
            return [KeyColumn(NumpyColumn(np.zeros(self.height, np.int64), INTEGER), self.cells.label)]
        return [KeyColumn(self.column(name, "key"), self.cells.words(name)) for name in names]

    def column(self, name: str, use: Use = "column", declared: Column = UNDECLARED) -> Values:
        """Return a stored or derived column of this table. Values that are not yet known are null."""
        cells = self.cells
        declared = cells.declaration(name, declared)
        if name in cells.derived:
            values: Values = cleaned(self.values(cells.derived[name]), declared)
            values = values if self.places is None else blanked(values, self.places >= 0)
        elif self.places is None:
            values = cells.values(name, use, declared)
        else:
            values = gathered(cells.read(name, use, declared), self.places)
        if self.as_of is not None and self._is_masked(name, use, declared):
            values = blanked(values, self._moments(name, declared) < self.as_of)
        return values

    def stored_levels(self, spec: TableSpec | None, name: str) -> Levels | None:
        if spec is not None:
            return self.sources.levels(spec, name)
        return cast("StoredCells", self.cells).table.levels(name, self.cells.declared(name))

    def masks(self, node: Node | None) -> frozenset[Mask]:
        """Return the formula's input columns and join keys whose values are hidden until they are available."""
        return frozenset(() if node is None else self._masks_in(node))

    def moments(self, mask: Mask) -> Integers:
        """Return, for each record, the time after which its value in a column is available.

        `mask` identifies the column. The times are integer timestamps.
        """
        owner = self._along(mask.route)
        return owner._moments(mask.name, owner.cells.declared(mask.name) if mask.is_declared else UNDECLARED)

    def passed_moments(self, name: str) -> Integers:
        """Return, for each record, when its time in the column `name` has both passed and become available.

        The results are integer timestamps. A null time gives `NEVER`.
        """
        assert self.standpoint is not None
        moments, declared = self.standpoint.passing(self.cells, name), self.cells.declared(name)
        if declared.known is not None:
            moments = np.maximum(moments, self.standpoint.declared_moments(self.cells, declared))
        return moments if self.places is None else take(moments, self.places, NEVER)

    def _evaluate(self, node: Node, known: dict[Node, Values]) -> Values:
        if (values := known.get(node)) is not None:
            return values
        match node:
            case Lit():
                values = single(node.value)
            case Described():
                values = self._evaluate(node.inner, known)
            case Call("has_passed", (Col() as column,)):
                values = self._has_passed(column)
            case Call() if by_place := in_order(node, self.cells.spec, self.cells.declarations, self.stored_levels):
                values = self._evaluate(by_place, known)
            case Call():
                user = OPERATIONS[node.operation].words
                parts = [Operand(part, self._evaluate(part, known), self.cells.label, user) for part in node.arguments]
                values = VALUES[node.operation](*parts)
            case Col() | LookupValue():
                route, name = locate(node, self.cells, self.sources)
                values = self._along(route).column(name, declared=getattr(node, "declared", UNDECLARED))
            case _:
                raise AssertionError(f"{node} should have been computed first.")
        known[node] = values
        return values

    def _has_passed(self, column: Col) -> Values:
        route, name = locate(column, self.cells, self.sources)
        owner = self._along(route)
        if name in owner.cells.derived:
            raise derived_time_refusal(name)
        is_shown = presence(owner.column(name, "time", column.declared))
        if self.as_of is not None:
            is_shown = is_shown & (owner._moments(name, UNDECLARED) < self.as_of)
        return NumpyColumn(is_shown, FLAG)

    def _along(self, route: Route) -> Scope:
        if not route:
            return self
        link = route[0]
        if link not in self._linked:
            key = self.key(link.columns)
            places = self.sources.find_in(link.lookup, key)
            if self.places is None:
                self.sources.check_joined(places, key, self.sources.own_key(link.lookup))
            cells = self.sources.cells(link.lookup)
            self._linked[link] = Scope(cells, self.sources, self.standpoint, places, self.as_of)
        return self._linked[link]._along(route[1:])

    def _masks_in(self, formula: Node) -> Iterator[Mask]:
        for node in walk(formula):
            if isinstance(node, Col | LookupValue):
                route, name = locate(node, self.cells, self.sources)
                reads: list[tuple[Route, str, Use]]
                reads = [(route[:n], key, "key") for n, link in enumerate(route) for key in link.columns]
                for start, column, use in (*reads, (route, name, "column")):
                    owner = self._along(start)
                    yield from (mask._replace(route=start + mask.route) for mask in owner._masks_of(column, use))
            elif isinstance(node, Call) and node.operation == "has_passed":
                route, name = locate(cast("Col", node.arguments[0]), self.cells, self.sources)
                if name not in self._along(route).cells.derived:
                    yield Mask(route, name, False)

    def _masks_of(self, name: str, use: Use) -> Iterator[Mask]:
        if name in self.cells.derived:
            yield from self._masks_in(self.cells.derived[name])
        if self._is_masked(name, use, self.cells.declared(name)):
            yield Mask((), name, self.cells.declared(name).known is not None)

    def _is_masked(self, name: str, use: Use, declared: Column) -> bool:
        if declared.known is not None:
            return True
        cells, spec = self.cells, self.cells.spec
        if spec is None or not cells.masks_timestamps or declared.scheduled or name in cells.derived:
            return False
        # The `time`, `known` and key columns never need to be read as null. A record is used only after its `time` and
        # `known` times have passed. Its key reveals nothing new, because the prediction row has the same key.
        is_exempt = name in (spec.time, spec.known) or (use == "key" and name in spec.key)
        return not is_exempt and holds(cells.read(name, use)) is Holds.TIMES

    def _moments(self, name: str, declared: Column) -> Integers:
        assert self.standpoint is not None
        if declared.known is not None:
            moments = self.standpoint.declared_moments(self.cells, declared)
        else:
            # A null timestamp needs no masking, so it counts as always known.
            moments = np.where(presence(self.cells.read(name)), self.standpoint.passing(self.cells, name), ALWAYS)
        return moments if self.places is None else take(moments, self.places, ALWAYS)
