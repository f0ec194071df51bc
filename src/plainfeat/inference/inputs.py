"""The user's data and options, which are the input of the reading pipeline."""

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
    """The data and the question. A field that is also an option of `discover` has the same meaning as there.

    rows: a table of rows, or the log from which the rows are to be made.
    target, where: a node, or the text of a formula, which can be parsed only once every table is declared.
    members: the lookup that lists the entities, if the rows are made from a log.
    declared: the user's declarations. undeclared: the names of the tables whose declarations are to be inferred.
    unread: for each table of a database that is empty or unreadable, the reason why it was skipped.
    features: the user's own features. is_searched: whether features are also generated, from any table.
    sampled: for each table that was cut to a sample of entities or given its parent's columns, the declaration used.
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
        """The user's features, and the target and the filter unless those are still text."""
        return [node for node in (*self.features, self.target, self.where) if isinstance(node, Node)]

    @property
    def named_entity(self) -> tuple[str, ...]:
        return self.entity or (self.log.on if self.log else ())

    @property
    def target_column(self) -> str | None:
        return self.target.name if isinstance(self.target, Col) else None
