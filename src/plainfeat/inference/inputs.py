"""The user's data and options, from which the prediction problem is set up."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Col, Node, TableSpec
from plainfeat.engine.prepare.database import Database
from plainfeat.models.bases import Level
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Family, SplitName
from plainfeat.tables.table import Table


@dataclass(frozen=True)
class UserInputs:
    """The user's data and options. A field that is also an option of `discover` has the same meaning as there.

    - `rows`: the main table, or the event log from which the prediction rows will be generated.
    - `target`, `where`: a parsed formula, or its text. Text can be parsed only after all tables are declared.
    - `members`: the lookup table that lists the entities, if the rows are generated from a log.
    - `declared`: the table declarations that the user wrote.
    - `undeclared`: the names of the tables whose declarations must be inferred.
    - `unread`: the reason why each empty or unreadable database table was skipped.
    - `features`: the features that the user wrote.
    - `is_searched`: whether more features are generated automatically, from any table.
    - `sampled`: the declaration that was used for each table that was reduced to a sample of entities, or that had
      columns copied in from its parent table.
    """

    database: Database
    rows: Table | TableSpec
    target: Node | str = ""
    declared: tuple[TableSpec, ...] = ()
    undeclared: tuple[str, ...] = ()
    unread: Mapping[str, str] = field(default_factory=dict)
    features: tuple[Node, ...] = ()
    time: str | None = None
    entity: tuple[str, ...] = ()
    columns: Mapping[str, Column] = field(default_factory=dict)
    excluded: tuple[str, ...] = ()
    every: str | None = None
    where: Node | str | None = None
    members: TableSpec | None = None
    horizon: Duration | None = None
    label_delay: Duration | None = None
    weight: str | None = None
    exposure: str | None = None
    unnamed: tuple[str, ...] = ()
    task: Task | str | None = None
    positive: Level | None = None
    family: Family | None = None
    split: SplitName | None = None
    test: object = None
    is_searched: bool = True
    checks_logs: bool = True
    sampled: Mapping[str, TableSpec] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def log(self) -> TableSpec | None:
        return self.rows if isinstance(self.rows, TableSpec) else None

    @property
    def formulas(self) -> list[Node]:
        """The formulas of the user's features, target and filter, except any that is still unparsed text."""
        return [node for node in (*self.features, self.target, self.where) if isinstance(node, Node)]

    @property
    def named_entity(self) -> tuple[str, ...]:
        return self.entity or (self.log.on if self.log else ())

    @property
    def target_column(self) -> str | None:
        return self.target.name if isinstance(self.target, Col) else None
