"""From a user's rows, tables and question to a labelled problem and a declaration of every table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import polars as pl

from plainfeat.api import arguments
from plainfeat.api.feature_set import FeatureSet
from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.expressions import Feature
from plainfeat.definitions.feature import timestamp
from plainfeat.definitions.nodes import Aggregate, Col, Node, TableSpec, columns_in, rewrite, tables_in
from plainfeat.definitions.sources import Declaration, History, declaration_of, declared_columns
from plainfeat.definitions.windows import Next
from plainfeat.engine.batch import Batch
from plainfeat.engine.database import Database
from plainfeat.engine.snapshots import AT, snapshot_rows, snapshot_times
from plainfeat.errors import PlainfeatError
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Population, Question, future_parts
from plainfeat.search.label_history import with_settled_labels
from plainfeat.search.problem import Problem, pose
from plainfeat.search.schema import infer_tables, reading_words, time_columns
from plainfeat.tables.table import Table


@dataclass(frozen=True)
class Setup:
    """`inferred` has the declarations that the user didn't make, in words."""

    problem: Problem
    tables: list[TableSpec]
    inferred: tuple[str, ...]

    def as_inputs(self, nodes: Mapping[str, Node], *, may_look_ahead: bool = False) -> dict[str, Node]:
        """The user's features as a model will hold them. Among candidates, one that looks ahead is only left out."""
        problem = self.problem
        ahead = {name: node for name, node in nodes.items() if may_look_ahead and future_parts(node)}
        inputs = {name: Feature(rewrite(node, self._settled)) for name, node in nodes.items() if name not in ahead}
        checked = FeatureSet(inputs, problem.time, columns=problem.columns)
        for name, feature in checked.items():
            if isinstance(target := problem.question.target, Col) and target.name in columns_in(feature.node):
                raise PlainfeatError(f'"{name}" reads the target, "{target.name}", which is not known when predicting.')
        return {name: ahead[name] if name in ahead else checked[name].node for name in nodes}

    def _settled(self, node: Node) -> Node:
        return (
            replace(node, table=with_settled_labels(self.problem, node.table)) if isinstance(node, Aggregate) else node
        )


def set_up(
    rows: Any,
    tables: Mapping[str, Any] | None,
    *,
    target: Any,
    own: Iterable[Node],
    infers_tables: bool,
    time: str | None = None,
    horizon: str | None = None,
    schema: Iterable[Declaration] | None = None,
    columns: Mapping[str, Column] | None = None,
    task: str | None = None,
    weight: Any = None,
    entity: str | Sequence[str] | None = None,
    label_delay: str | None = None,
    every: str | None = None,
    where: Feature | str | None = None,
) -> Setup:
    """`own` are the user's features. `rows` may be a declared table, whose snapshots then are the rows."""
    database, columns = Database(tables, learning=True), dict(declared_columns(columns))
    log = rows if isinstance(rows, History) else None
    declared = arguments.declarations(schema) + ([log] if log else [])
    opened = None if log else Table.open(rows, "rows", learning=True)
    if opened is not None and not isinstance(target, str | Feature):
        opened, target = arguments.with_values(opened, target, "target")
    target = (
        arguments.target_node(target, opened, declared)
        if _is_settled_text(target, opened, declared, tables)
        else target
    )
    mentioned = [table for node in (*own, *([] if isinstance(target, str) else [target])) for table in tables_in(node)]
    specs = _one_of_each([table.spec for table in declared], [table for table in mentioned if not table.rollup])
    lengths = (
        [] if isinstance(target, str) else [p.window.length for p in future_parts(target) if isinstance(p.window, Next)]
    )
    population = None
    if log is not None:
        condition = None if where is None else arguments.target_node(where, None, declared)
        population = Population(log.spec, every or _usual_step(lengths), condition)
        opened, time = _snapshots(database, population), AT
    elif every is not None or where is not None:
        raise PlainfeatError("every and where make rows from a log. Pass its pf.Events in place of the rows.")
    assert opened is not None
    named = {spec.name for table in specs for spec in (table, *table.linked())}
    undeclared = {name: database.table(name) for name in tables or {} if name not in named and infers_tables}
    time = time or _prediction_time(opened, columns, specs, undeclared)
    keys = arguments.names(entity, "entity") or (log.spec.on if log else ())
    not_keys = [target.name] if isinstance(target, Col) else []
    inferred = infer_tables(opened, undeclared, time, keys, columns, not_keys)
    specs = [_with_columns(spec, columns, opened, database) for spec in (*specs, *inferred)] if infers_tables else specs
    if isinstance(target, str):
        target = arguments.target_node(target, opened, [declaration_of(spec) for spec in specs])
        lengths = [part.window.length for part in future_parts(target) if isinstance(part.window, Next)]
    if isinstance(target, Col):
        target = Col(target.name, columns.get(target.name, target.declared))
    if weight is not None and not isinstance(weight, str):
        opened, weight = arguments.with_values(opened, weight, "weight")
    question = Question(
        target,
        max(lengths, key=lambda length: length.seconds) if lengths else _duration(horizon, "horizon"),
        _duration(label_delay, "label_delay"),
        keys or _finest_key(opened, specs),
        weight,
        population,
    )
    problem = pose(question, database, opened, time, {n: c for n, c in columns.items() if opened.has(n)}, task)
    return Setup(problem, [with_settled_labels(problem, spec) for spec in specs], tuple(map(reading_words, inferred)))


def _is_settled_text(
    target: object, rows: Table | None, declared: list[Declaration], tables: Mapping[str, Any] | None
) -> bool:
    """False for the text of a formula that may name a table whose declaration is still to be inferred."""
    if not isinstance(target, str) or rows is None or rows.has(target) or "(" not in target:
        return True
    return {table.spec.name for table in declared} >= set(tables or ())


def _one_of_each(declared: list[TableSpec], mentioned: list[TableSpec]) -> list[TableSpec]:
    names = {spec.name for spec in declared}
    extra = {spec.name: spec for spec in reversed(mentioned) if spec.name not in names}
    return list(dict.fromkeys([*declared, *reversed(extra.values())]))


def _duration(text: str | None, what: str) -> Duration | None:
    return None if text is None else Duration.parse(text, what)


def _usual_step(horizons: list[Duration]) -> str:
    """How often to predict: about once a horizon, and at least monthly."""
    if not horizons:
        raise PlainfeatError('Rows made from a log need a target that looks ahead, such as next("1mo").count().')
    days = max(horizon.seconds for horizon in horizons) / DAY_SECONDS
    return "month" if days >= 28 else "week" if days >= 7 else "day" if days >= 1 else "hour"


def _snapshots(database: Database, population: Population) -> Table:
    times = snapshot_times(database, population.table, population.every, population.where, None, None)
    return eligible_rows(database, population, times)


def eligible_rows(database: Database, population: Population, times: pl.Series) -> Table:
    frame = snapshot_rows(database, population.table, times, population.where)
    stored = database.table(population.table.stored.name).readings()
    keys = {on: stored[key] for key, on in zip(population.table.key, population.table.on, strict=True) if key in stored}
    return Table.open(
        frame, "rows", frozen={on: type(read)(read.type) for on, read in keys.items()}, learning=database.learning
    )


def _prediction_time(
    rows: Table, columns: Mapping[str, Column], specs: list[TableSpec], undeclared: Mapping[str, Table]
) -> str | None:
    """With tables that have times, the rows' one column of times. A flat table has none unless the user says so."""
    is_timed = any(spec.time for spec in specs)
    if not is_timed and not any(time_columns(table, columns) for table in undeclared.values()):
        return None
    found = [AT] if rows.has(AT) else time_columns(rows, columns)
    if len(found) > 1 or (is_timed and not found):
        choices = f": {', '.join(map(repr, found))}" if found else ""
        raise PlainfeatError(f"Name the column of {rows.label} that holds the prediction time, as time{choices}.")
    return found[0] if found else None


def _with_columns(spec: TableSpec, columns: Mapping[str, Column], rows: Table, database: Database) -> TableSpec:
    """What `columns` says of a name holds in every table that has it, unless the table says otherwise."""
    if spec.rollup or not columns:
        return spec
    table, own = database.table(spec.name), dict(spec.columns)
    added = {
        name: column
        for name, column in columns.items()
        if table.has(name) and spec.column(name) == UNDECLARED and not (column.delay and spec.role == "lookup")
    }
    return replace(spec, columns=tuple(sorted((added | own).items())))


def _finest_key(rows: Table, specs: list[TableSpec]) -> tuple[str, ...]:
    """The entity that rows most likely share their luck by: of the tables' keys, the one with the most values."""
    keys = [spec.on for spec in specs if spec.role != "lookup" and all(map(rows.has, spec.on))]
    return max(keys, key=lambda on: pl.DataFrame([rows.key(name) for name in on]).n_unique(), default=())


def problem_for(batch: Batch, features: FeatureSet, question: Question, task: Task, target: Any) -> Problem:
    """New labelled rows, read as a fitted model reads them. A weight or an entity that they lack is done without."""
    rows = batch.rows
    if target is not None:
        if not isinstance(target, str | Feature):
            rows, target = arguments.with_values(rows, target, "target")
        question = replace(question, target=arguments.target_node(target, rows, []))
    question = replace(
        question,
        weight=question.weight if question.weight and rows.has(question.weight) else None,
        entity=question.entity if all(map(rows.has, question.entity)) else (),
    )
    return pose(question, batch.database, rows, features.time, features.columns, task)


def rows_at(features: FeatureSet, question: Question, tables: Mapping[str, Any] | None, at: Any) -> pl.DataFrame:
    if question.population is None:
        raise PlainfeatError("This model was fitted on rows that you supplied, so it needs such rows to predict for.")
    moment = timestamp(at) if isinstance(at, str) else at
    if not isinstance(moment, date):
        raise PlainfeatError(f'at is a date or a time, such as "2024-03-01"; got {at!r}.')
    return eligible_rows(Database(tables, features.readings), question.population, pl.Series([moment])).as_given()
