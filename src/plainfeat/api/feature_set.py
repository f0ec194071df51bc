"""Named features, and computing them for a table of rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from plainfeat.api.known_labels import readings_with_labels
from plainfeat.api.narrowing import fetch_needed_parts
from plainfeat.api.results import Output, Results
from plainfeat.definitions.builders.arguments import as_name
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.clocks import with_clock_of
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Col, Node, TableSpec, aggregates_in, rewrite, tables_in
from plainfeat.definitions.unit_inference import unit_of
from plainfeat.definitions.windows import Next
from plainfeat.engine.batch import Batch
from plainfeat.engine.caching import MEMORY_BYTES
from plainfeat.engine.plans import Definitions, Plan
from plainfeat.engine.prepare.cells import StoredCells
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.sources import ROWS, Readings
from plainfeat.errors import PlainfeatError, did_you_mean, printable
from plainfeat.tables.formats.databases import fetch_whole, opened, resolve_rows
from plainfeat.tables.table import Table

if TYPE_CHECKING:
    from plainfeat.api.encoder import Encoder
    from plainfeat.report.dictionary import Dictionary

# The memory limit of the cache in `compute`. The limit is low because the cache lasts for only one call, so little of
# it is reused, and the computed features need the memory.
ONE_CALL_BYTES = 1 << 27
_MOST_SHOWN = 20


class NoSuchFeatureError(PlainfeatError, KeyError):
    """A `KeyError` whose message prints as a sentence, without quotes."""

    __str__ = PlainfeatError.__str__


class FeatureSet(Mapping[str, Feature]):
    """A read-only mapping from names to features.

    Parameters
    ----------
    features : mapping of str to Feature
    time : str, optional
        The main table's column that holds the prediction time. It is not needed if no feature depends on time.
    columns : mapping of str to Column, optional
        Facts about the main table's columns, such as their kind or unit.
    readings : mapping, optional
        How each table's columns were parsed at fit, so that later data is parsed the same way. A fit sets this.

    Examples
    --------
    >>> import plainfeat as pf
    >>> features = pf.FeatureSet({"burden": pf.col("debt") / pf.col("income")})
    >>> features.compute(pl.DataFrame({"debt": [6, 6], "income": [3, 0]}))["burden"].to_list()
    [2.0, None]
    """

    def __init__(
        self,
        features: Mapping[str, Feature],
        time: str | None = None,
        *,
        columns: Mapping[str, Column] | None = None,
        readings: Readings | None = None,
    ) -> None:
        if not isinstance(features, Mapping):
            raise PlainfeatError(
                f'A FeatureSet takes a mapping such as {{"visits": visits.count()}}; got {type(features).__name__}.'
            )
        if not isinstance(time := as_name(time), str | None):
            raise PlainfeatError(f"time is the name of the rows' column of prediction times; got {time!r}.")
        self._time, self._columns = time, dict(declared_columns(columns))
        nodes = [feature.node for feature in features.values() if isinstance(feature, Feature)]
        self._columns = with_clock_of([table for node in nodes for table in tables_in(node)], time, self._columns)
        self._readings = {table: dict(read) for table, read in (readings or {}).items()}
        self._features = {name: self._checked(name, feature) for name, feature in features.items()}

    @classmethod
    def frozen(
        cls, nodes: Mapping[str, Node], batch: Batch, columns: Mapping[str, Column], learned: Sequence[object] = ()
    ) -> Self:
        """Make a feature set that will parse future data in the same way as the tables in `batch` were parsed.

        `learned` holds the fitted encodings, which list the categories that were seen for each feature.
        """
        features = {name: Feature(node) for name, node in nodes.items()}
        declared = cls(features, batch.time, columns=columns).plan.nodes
        tables = {**{name: batch.database.table(name) for name in batch.database.readings()}, ROWS: batch.rows}
        readings = {name: readings_with_labels(table, declared, learned) for name, table in tables.items()}
        return cls(features, batch.time, columns=columns, readings=readings)

    @property
    def time(self) -> str | None:
        return self._time

    @property
    def columns(self) -> Mapping[str, Column]:
        return MappingProxyType(self._columns)

    @property
    def readings(self) -> Readings:
        """How each column was parsed in training, as `{table: {column: ...}}`. The main table is under `ROWS`."""
        return MappingProxyType(self._readings)

    @cached_property
    def plan(self) -> Plan:
        """The steps that the engine takes to compute these features."""
        return Plan.of([feature.node for feature in self._features.values()])

    @cached_property
    def table_names(self) -> tuple[str, ...]:
        """The names of the tables that the features read."""
        return tuple(dict.fromkeys(spec.stored.name for spec in self._specs))

    @cached_property
    def _specs(self) -> list[TableSpec]:
        return list(dict.fromkeys(spec for node in self.plan.nodes for spec in tables_in(node)))

    def compute(self, rows: object, tables: object = None, *, output: Output = None) -> Any:
        """Compute the features, and return a data frame with one column for each feature.

        The result has one row for each row of `rows`, in the same order. It is the same type of data frame as `rows`.

        Parameters
        ----------
        rows : frame or path
        tables : mapping or database, optional
        output : path, optional
            A file to write the results to, if they are too large for memory. The file has the columns of `rows` first,
            and then the features. A Spark result has the same columns.
        """
        return Results.of(self, self.batch(rows, tables, memory_bytes=ONE_CALL_BYTES), self.frame_for).delivered(output)

    def with_members(self, features: Mapping[str, Feature]) -> "FeatureSet":
        """Return a copy of this set with `features` added. A new feature replaces an old one with the same name."""
        return FeatureSet({**self, **features}, self._time, columns=self._columns, readings=self._readings)

    def values_for(self, batch: Batch) -> dict[str, pl.Series]:
        return dict(zip(self._features, batch.values(self.plan), strict=True))

    def frame_for(self, batch: Batch) -> pl.DataFrame:
        columns = self.values_for(batch)
        return pl.DataFrame(columns) if columns else pl.DataFrame(height=batch.rows.height)

    def encoder(
        self, rows: object, tables: Mapping[str, Any] | None = None, *, fill: bool = False, scale: bool = False
    ) -> "Encoder":
        """Learn from these rows how to encode the features as a matrix of numbers.

        Parameters
        ----------
        fill : bool, default False
            Whether to replace a missing value with its column's mean. Otherwise it is NaN.
        scale : bool, default False
            Whether to standardise numbers.
        """
        from plainfeat.api.encoder import learn_encoder

        return learn_encoder(self, rows, tables, fill=fill, scale=scale)

    def to_sql(
        self, dialect: str = "duckdb", rows: str = "rows", row_id: str = "id", *, zone: str | None = None
    ) -> str:
        """Return one SELECT statement that computes a column for each feature.

        Parameters
        ----------
        dialect : {"duckdb", "postgres", "spark"}, default "duckdb"
        rows : str, default "rows"
            The name of the table of rows. The other tables keep their declared names.
        row_id : str, default "id"
            The column that identifies a row. It is selected too.
        zone : str, optional
            The time zone of timezone-aware columns. It is needed only if no declaration or fit has set one.
        """
        from plainfeat.backends.sql.features import features_sql

        return features_sql(self.definitions(), dialect, rows, row_id, zone)

    def definitions(self) -> Definitions:
        """Return the feature definitions as plain data, for generating SQL and for saving to files."""
        nodes = {name: feature.node for name, feature in self._features.items()}
        return Definitions(nodes, self._time, self._columns, self._readings)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the definitions to one JSON file, which `load` reads."""
        from plainfeat.storage.model_file import SavedFeatures, write_features

        write_features(SavedFeatures(**vars(self.definitions())), path)

    def batch(
        self,
        rows: object,
        tables: object,
        learning: bool = False,
        memory_bytes: int = MEMORY_BYTES,
        reads_all_history: bool = False,
    ) -> Batch:
        """Open the rows and tables that these features need, as a `Batch`. If `rows` is a `Batch`, return it."""
        if isinstance(rows, Batch):
            return rows
        if isinstance(tables, Database):
            return self._batch(rows, tables, learning, memory_bytes)
        with opened(tables) as named:
            database = Database(named, self._readings, learning)
            batch = self._batch(resolve_rows(rows, named), database, learning, memory_bytes)
            if reads_all_history:
                fetch_whole(map(database.sources.source, self.table_names))
            else:
                fetch_needed_parts(database.sources, self.plan.nodes, None if learning else batch)
        return batch

    def _batch(self, rows: object, database: Database, learning: bool, memory_bytes: int) -> Batch:
        if not database.sources.is_serving:
            database.sources.declare(self._specs)
        table = Table.open(rows, "rows", frozen=self._readings.get(ROWS, {}), learning=learning)
        if not (self._readings or learning):
            StoredCells(table, None, self._columns).refuse_stray_declarations()
        return Batch(database, table, self._time, self._columns, memory_bytes)

    def __getitem__(self, name: str) -> Feature:
        if name not in self._features:
            raise NoSuchFeatureError(f'There is no feature "{name}". {did_you_mean(name, self._features)}')
        return self._features[name]

    def __contains__(self, name: object) -> bool:
        return name in self._features

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FeatureSet) and self._meaning() == other._meaning()

    def __repr__(self) -> str:
        shown = list(self._features.items())[:_MOST_SHOWN]
        width = max((len(name) for name, _ in shown), default=0)
        lines = [f"  {name:{width}}  {feature.describe()}" for name, feature in shown]
        more = [f"  and {len(self) - len(shown):,} more"] if len(self) > len(shown) else []
        timing = "" if self._time is None else f', as known at "{self._time}"'
        heading = f"FeatureSet of {len(self):,} feature{'' if len(self) == 1 else 's'}{timing}"
        return "\n".join(map(printable, [heading, *lines, *more]))

    def _repr_html_(self) -> str:
        return self.dictionary()._repr_html_()

    def dictionary(self) -> "Dictionary":
        """Return a data dictionary: a table of each feature's description, unit, time window and definition.

        The result has the methods `to_frame` and `save`.
        """
        from plainfeat.report.cards import description_of
        from plainfeat.report.dictionary import Dictionary

        return Dictionary([description_of(name, feature) for name, feature in self._features.items()])

    def _meaning(self) -> tuple[object, ...]:
        return self.definitions().features, self._time, self._columns

    def _checked(self, name: str, feature: Feature) -> Feature:
        if not isinstance(name, str):
            raise PlainfeatError(f"A feature's name is text; got {name!r}.")
        if not isinstance(feature, Feature):
            advice = " End it with an aggregate, such as .count()." if hasattr(feature, "n_unique") else ""
            raise PlainfeatError(
                f'"{name}" must be a feature, such as col("amount") or visits.last("30d").count(); '
                f"got {type(feature).__name__}.{advice}"
            )
        for aggregate in aggregates_in(feature.node):
            if isinstance(aggregate.window, Next):
                raise PlainfeatError(
                    f'"{name}" looks into the future with next(...), which is for targets only. If '
                    f'"{aggregate.table.name}" is a plan that is known ahead, declare it with scheduled=True.'
                )
            if self._time is None and not aggregate.table.is_untimed:
                raise PlainfeatError(
                    f'"{name}" summarises "{aggregate.table.name}" up to a prediction time. Name the rows\' column '
                    'that holds it, as in time="at".'
                )
        if any(table.name == ROWS for table in tables_in(feature.node)):
            raise PlainfeatError(f'The name "{ROWS}" is kept for the rows. Give the table another.')
        if not self._columns or (node := rewrite(feature.node, self._declared)) == feature.node:
            return feature
        unit_of(node)
        return Feature(node)

    def _declared(self, node: Node) -> Node:
        """Add the facts in `self.columns` (such as a unit) to a column node, unless the node already has them."""
        if not isinstance(node, Col) or node.name not in self._columns:
            return node
        return Col(node.name, replace(self._columns[node.name], **node.declared.stated()))  # type: ignore[arg-type]
