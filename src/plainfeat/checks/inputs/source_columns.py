"""The columns of the user's tables that some features read, what they read them for, and a sample of their values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, cast

import numpy as np
import polars as pl

from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.nodes import Aggregate, Call, Col, Described, Lit, LookupValue, Node, TableSpec, children
from plainfeat.engine.columns.keys import KeyColumn
from plainfeat.engine.columns.numpy_columns import as_series
from plainfeat.engine.columns.values import presence
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.prepare.cells import StoredCells
from plainfeat.engine.prepare.links import Route, locate
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import Curves, Levels

# What stands for the rows where a table's name goes.
ROWS = "rows"

# "compared" is only with constants. An "id" is looked up in a learned table. "counted" is for how many there are.
Use = Literal["value", "category", "compared", "id", "counted"]


@dataclass
class SourceColumn:
    """`sought` are the values that a condition keeps, and `shunned` those that one drops, both as text."""

    node: Col | LookupValue
    features: list[str] = field(default_factory=list)
    uses: set[Use] = field(default_factory=set)
    sought: set[str] = field(default_factory=set)
    shunned: set[str] = field(default_factory=set)


# By the stored table whose records a column is read for, or None for the rows.
SourceColumns = dict[TableSpec | None, list[SourceColumn]]


def source_columns(nodes: Mapping[str, Node], model: AdditiveModel) -> SourceColumns:
    found: dict[TableSpec | None, dict[Node, SourceColumn]] = {}

    def visit(node: Node | None, owner: TableSpec | None, feature: str, use: Use, is_kept: bool = True) -> None:
        match node:
            case Col(name) if owner is not None and name in dict(owner.derived):
                visit(dict(owner.derived)[name], owner, feature, use, is_kept)
            case Col() | LookupValue():
                entry(node, owner, feature).uses.add(use)
            case Aggregate():
                if (rollup := node.table.rollup) is not None:
                    visit(rollup.where, rollup.source, feature, "value")
                    for _, inner in rollup.columns:
                        visit(inner, rollup.source, feature, "value")
                elif owner is None or owner.rollup is None:
                    table = owner or node.table
                    condition(node.where, table, feature)
                    own: Use = {"n_unique": "counted", "latest": use}.get(node.function, "value")
                    visit(node.argument, table, feature, own)
            case Call("eq" | "ne" | "is_in", (Col() | LookupValue() as column, *rest)) if _are_constants(rest):
                visit(column, owner, feature, "compared")
                if (known := found.get(owner, {}).get(column)) is not None:
                    values = known.sought if is_kept == (node.operation != "ne") else known.shunned
                    values.update(label_of(part.value) for part in rest if isinstance(part, Lit))
            case Call("invert", (inner,)):
                visit(inner, owner, feature, "value", not is_kept)
            case Call("look_up", (key, _, otherwise)):
                for part in key.arguments if isinstance(key, Call) and key.operation == "together_with" else (key,):
                    visit(part, owner, feature, "id")
                visit(otherwise, owner, feature, "value")
            case Call("for_each", (number, group)):
                visit(number, owner, feature, "value")
                visit(group, owner, feature, "category")
            case Described(inner):
                visit(inner, owner, feature, use, is_kept)
            case _ if node is not None:
                for child in children(node):
                    visit(child, owner, feature, "value", is_kept)

    def condition(where: Node | None, owner: TableSpec, feature: str) -> None:
        """A yes/no column that is a whole filter is compared with yes."""
        visit(Call("eq", (where, Lit(True))) if isinstance(where, Col) else where, owner, feature, "value")

    def entry(node: Col | LookupValue, owner: TableSpec | None, feature: str) -> SourceColumn:
        column = found.setdefault(owner, {}).setdefault(node, SourceColumn(node))
        column.features += [] if feature in column.features else [feature]
        return column

    for term in model.terms:
        is_category = isinstance(term.basis, Levels | Curves)
        visit(nodes[term.feature], None, term.feature, "category" if is_category else "value")
    return {owner: list(columns.values()) for owner, columns in found.items()}


def label_of(value: object) -> str:
    """As Polars writes it in a column cast to text."""
    is_whole = isinstance(value, float) and value.is_integer()
    return str(value).lower() if isinstance(value, bool) else str(int(value) if is_whole else value)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Join:
    """One step to a lookup: the keys that were looked for, and which of them it has."""

    lookup: TableSpec
    name: str
    key: list[KeyColumn]
    has_key: Flags
    is_found: Flags
    own_key: list[KeyColumn]


@dataclass(frozen=True)
class Sampled:
    """One column's values for the sampled rows or records that reach its table. `places` are those in the sample.

    is_filled_later: whether a recent record may lack a value that it will get.
    """

    table: str
    name: str
    values: pl.Series
    places: Integers
    is_filled_later: bool

    @property
    def subject(self) -> str:
        return f"{self.table}.{self.name}"


class Sample:
    """Some rows, or some records of a log, with nothing masked. `days` are their times, where they have any."""

    def __init__(self, scope: Scope, places: Integers, key: tuple[str, ...], days: Integers | None) -> None:
        self.scope = Scope(scope.cells, scope.sources, None, places.astype(np.int32))
        self.places, self.days, self._key = places, days, key
        self.name = ROWS if scope.cells.spec is None else scope.cells.spec.name
        self.noun = "rows" if scope.cells.spec is None else "records"
        self._scopes: dict[Route, Scope] = {(): self.scope}
        self.joins: dict[Route, Join] = {}

    def __len__(self) -> int:
        return len(self.places)

    def entities(self) -> Integers:
        """A number for each one's entity. With no key, each is its own."""
        if not self._key and self.scope.cells.spec is None:
            return np.arange(len(self))
        return key_frame(self.scope.key(self._key)).hash_rows().to_numpy().view(np.int64)

    def route_to(self, column: SourceColumn) -> Route:
        return locate(column.node, self.scope.cells, self.scope.sources)[0]

    def subject_of(self, column: SourceColumn) -> str:
        route, name = locate(column.node, self.scope.cells, self.scope.sources)
        return f"{route[-1].lookup.name if route else self.name}.{name}"

    def read(self, column: SourceColumn) -> Sampled:
        route, name = locate(column.node, self.scope.cells, self.scope.sources)
        scope = self._along(route)
        declared = scope.cells.declaration(name, getattr(column.node, "declared", UNDECLARED))
        values, places = as_series(scope.column(name, declared=declared)), np.arange(len(self))
        if route and not (is_found := self.joins[route].is_found).all():
            values, places = values.filter(is_found), places[is_found]
        is_filled_later = declared.known is not None or values.dtype.is_temporal()
        return Sampled(route[-1].lookup.name if route else self.name, name, values, places, is_filled_later)

    def stored_columns(self, most: int) -> dict[str, pl.Series]:
        """Those by which it could be cut into segments, whether or not a feature reads them."""
        columns = ((name, values) for name, values in self._stored() if not values.dtype.is_float())
        return dict(islice(((name, values) for name, values in columns if not values.dtype.is_temporal()), most))

    def whole_records(self) -> Iterator[pl.Series]:
        return (values for _, values in self._stored())

    def _stored(self) -> Iterator[tuple[str, pl.Series]]:
        table = cast("StoredCells", self.scope.cells).table
        usable = (name for name in table.names if table.why_unusable(name) is None)
        columns = ((name, table.stored(name)) for name in usable)
        return ((name, values.gather(self.places)) for name, values in columns if values.dtype != pl.Object)

    def _along(self, route: Route) -> Scope:
        if route not in self._scopes:
            start, link = self._along(route[:-1]), route[-1]
            key, sources = start.key(link.columns), start.sources
            places = sources.find_in(link.lookup, key)
            has_key = np.logical_and.reduce([presence(part.given) for part in key])
            name = f"{link.lookup.name} by {', '.join(link.columns)}"
            self.joins[route] = Join(link.lookup, name, key, has_key, places >= 0, sources.own_key(link.lookup))
            self._scopes[route] = Scope(sources.cells(link.lookup), sources, None, places)
        return self._scopes[route]


def key_frame(key: list[KeyColumn]) -> pl.DataFrame:
    return pl.DataFrame({str(n): part.values for n, part in enumerate(key)})


def _are_constants(nodes: list[Node]) -> bool:
    return all(isinstance(node, Lit) for node in nodes)
