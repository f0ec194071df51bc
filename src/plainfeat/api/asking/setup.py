"""From a user's rows, tables and question to a labelled problem and a declaration of every table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any, cast

import polars as pl

from plainfeat.api.asking import arguments
from plainfeat.api.asking.log_rows import keys_and_times, population_rows, usual_step
from plainfeat.api.asking.options import DEFAULTS, Options
from plainfeat.api.asking.sampling import fetch
from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.snapshots import SnapshotLog
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.feature import timestamp
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import declaration_of, declared_columns
from plainfeat.definitions.clocks import shared_time_unit
from plainfeat.definitions.columns import UNDECLARED, Column, Kind
from plainfeat.definitions.durations import Duration, Length, spelled, units_of
from plainfeat.definitions.nodes import Aggregate, Col, Node, TableSpec, columns_in, rewrite, tables_in
from plainfeat.definitions.windows import Next
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.snapshots import AT, moment_on_clock
from plainfeat.engine.times.clock import localised
from plainfeat.errors import PlainfeatError
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.labels.label_history import LabelHistory
from plainfeat.inference.labels.sentinels import target_with_codes
from plainfeat.inference.logs.gaps import without_gaps
from plainfeat.inference.logs.repair import repaired
from plainfeat.inference.problem import Problem, pose
from plainfeat.inference.schema.tables import Schema, Subject, infer_entity, infer_tables, reading_words, time_columns
from plainfeat.inference.splits.dependence import with_dependence, with_groups
from plainfeat.inference.splits.shared_clock import with_shared_clock
from plainfeat.models.metrics import FAMILY_OF_METRIC
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Population, Question, future_parts
from plainfeat.tables.table import Table


@dataclass(frozen=True)
class Setup:
    """`inferred` has the declarations that the user didn't make, in words."""

    problem: Problem
    tables: list[TableSpec]
    inferred: tuple[str, ...]
    labels: LabelHistory

    def as_inputs(self, nodes: Mapping[str, Node], *, may_look_ahead: bool = False) -> dict[str, Node]:
        """The user's features as a model will hold them. Among candidates, one that looks ahead is only left out."""
        problem = self.problem
        ahead = {name: node for name, node in nodes.items() if may_look_ahead and future_parts(node)}
        inputs = {name: Feature(rewrite(node, self._settled)) for name, node in nodes.items() if name not in ahead}
        checked = FeatureSet(inputs, problem.time, columns=problem.columns)
        sources = set(columns_in(problem.question.target)) - {problem.time}
        for name, feature in checked.items():
            for end in (part.table.observed_until for part in future_parts(problem.question.target)):
                if end in columns_in(feature.node):
                    raise PlainfeatError(f'"{name}" reads "{end}", which is not known until observation has ended.')
            if sources and sources <= set(columns_in(feature.node)) and not future_parts(problem.question.target):
                raise PlainfeatError(
                    f'"{name}" reads the target, "{min(sources)}", which is not known when predicting.'
                )
        return {name: ahead[name] if name in ahead else checked[name].node for name in nodes}

    def _settled(self, node: Node) -> Node:
        if not isinstance(node, Aggregate):
            return node
        return replace(node, table=self.labels.settled(node.table, self.problem.question))


def set_up(
    rows: Any,
    tables: Mapping[str, Any] | None,
    options: Options = DEFAULTS,
    *,
    target: Any,
    own: Iterable[Node],
    infers_tables: bool,
) -> Setup:
    """`own` are the user's features. `rows` may be a declared table, whose snapshots then are the rows."""
    time, weight, every, where = options.time, options.weight, options.every, options.where
    columns = dict(declared_columns(options.columns))
    log = rows.spec if isinstance(rows, History) else None
    if log is None and (every is not None or where is not None):
        raise PlainfeatError("every and where make rows from a log. Pass its pf.Events in place of the rows.")
    source = log or Table.open(rows, "rows", learning=True)
    excluded = arguments.names(options.exclude, "exclude")
    is_text = isinstance(target, str) and not (isinstance(source, Table) and (source.has(target) or "(" not in target))
    is_column = log is None and not is_text and not isinstance(target, Feature)

    own = list(own)
    given = [*own, *(part.node for part in (target, where) if isinstance(part, Feature))]
    declared = [table.spec for table in arguments.declarations(options.schema)] + ([log] if log else [])
    specs = _one_of_each(declared, [table for node in given for table in tables_in(node) if not table.rollup])
    specs = _one_of_each(specs, [ancestor for spec in specs for ancestor in spec.stored.ancestors()])
    time_unit = shared_time_unit(specs, options.time_unit or columns.get(time or "", UNDECLARED).time_unit)
    horizon = _duration(options.horizon, "horizon", time_unit)
    delay = _duration(options.label_delay, "label_delay", time_unit)
    if time_unit is not None:
        time = _numeric_time(source, time, specs, time_unit)
        columns[time] = replace(columns.get(time, UNDECLARED), kind=Kind.CLOCK, unit=time_unit)
    named = {spec.name for table in specs for spec in (table, *table.linked())}
    own_source = source.source if isinstance(source, Table) else None
    named |= {name for name, given in (tables or {}).items() if given is own_source}
    is_searched, infers_tables = infers_tables, infers_tables or is_text
    undeclared = [name for name in tables or {} if name not in (*named, *excluded) and infers_tables]
    keys = arguments.names(options.entity, "entity") or (log.on if log else ())

    def read(database: Database, supplied: Table | None) -> tuple[Table, str | None, Schema]:
        """The rows, their column of prediction times, and a declaration for each table that lacks one."""
        # Until its snapshots can be made, a log's own keys and times show how other tables join.
        opened = keys_and_times(database, log) if log else cast("Table", supplied)
        others = {name: database.table(name) for name in undeclared}
        at = AT if log else time
        at = _prediction_time(opened, columns, specs, others, bool(horizon or delay)) if at is None else at
        not_keys = [target] if is_column and isinstance(target, str) else []
        stated = {spec: database.sources.as_given(spec.stored.name) for spec in specs}
        return opened, at, infer_tables(Subject(opened, at, keys, columns, not_keys), others, stated)

    only_read = None if infers_tables or isinstance(where, str) else given
    fetched = fetch(
        tables, source, specs, undeclared, lambda *heads: read(*heads)[2].specs, only_read, keys, columns, options.seed
    )
    database, supplied = fetched.database, fetched.rows
    unnamed = tuple(what for what, given in (("target", target), ("weight", weight)) if arguments.is_array(given))
    target, weight = fetched.for_rows(target, "target"), fetched.for_rows(weight, "weight")
    if supplied is not None and not isinstance(target, str | Feature):
        supplied, target = arguments.with_values(supplied, target, "target")
    opened, time, schema = read(database, supplied)
    specs, inferred = schema.declared, schema.specs
    fetched.check_keys(inferred)
    database.sources.declare(inferred)
    not_keys = [target] * is_column
    specs = [_with_columns(spec, columns, database) for spec in (*specs, *inferred)] if infers_tables else specs
    if supplied is not None:
        joining = [*keys, *(name for spec in specs for name in spec.on)]
        columns |= _coded_categories(supplied, [*joining, *columns])

    readable = [declaration_of(spec) for spec in specs]
    first = next((table for table in readable if log and table.spec.name == log.name), None)
    node = Col(target) if is_column else arguments.formula(target, "target", readable, first)
    condition = None if where is None else arguments.formula(where, "where", readable, first)
    sources = [] if future_parts(node) else columns_in(node)
    read_by = [*given, node, *([] if condition is None else [condition])]
    logs = _logs_read(specs, read_by, log, options, is_searched) if options.check else []
    database, repairs = repaired(database, logs) if options.check else (database.taking_all_dates(), [])
    labels = LabelHistory(database, opened, time, columns, sources)
    delay = delay or labels.declared_delay(specs, columns)
    # A supplied label is taken as settled, so when it became known only says how long the wait was.
    columns |= {name: replace(columns[name], known=None) for name in sources if name in columns}
    node = Col(target, columns.get(target, UNDECLARED)) if is_column else node
    lengths = [part.window.length for part in future_parts(node) if isinstance(part.window, Next)]
    population = None
    if first is not None:
        population = Population(first.spec, usual_step(lengths) if every is None else str(spelled(every)), condition)
        opened = population_rows(database, population)
    if weight is not None and not isinstance(weight, str):
        opened, weight = arguments.with_values(opened, weight, "weight")
    coded: Sequence[DataFinding] = ()
    if options.task in (None, "regression"):
        node, coded = target_with_codes(node, database, opened, columns)
    question = Question(
        node,
        max(lengths, key=lambda length: length.seconds) if lengths else horizon,
        delay,
        keys or infer_entity(opened, specs, columns, not_keys),
        weight,
        population,
        options.split,
        unnamed,
        options.exposure,
        FAMILY_OF_METRIC.get(str(options.metric).lower()),
    )
    own_columns = {name: column for name, column in columns.items() if opened.has(name)}
    problem = pose(question, database, opened, time, own_columns, options.task, options.positive)
    problem = replace(problem, notes=(*fetched.notes, *problem.notes), sampled=frozenset(fetched.keys)).noting(
        *repairs, *coded
    )
    problem = with_shared_clock(problem, specs)
    problem = with_dependence(without_gaps(problem, logs, own, is_searched=is_searched), options.test)
    settled = [labels.settled(spec, question) for spec in specs]
    unjoined = listed([f'"{name}"' for name in schema.unjoined])
    words = [*map(reading_words, inferred), *[f"No key leads to {unjoined}, which went unused."] * bool(unjoined)]
    return Setup(problem, settled, tuple(words), labels)


def _logs_read(
    specs: Sequence[TableSpec], nodes: Sequence[Node], source: TableSpec | None, options: Options, is_searched: bool
) -> list[TableSpec]:
    """The stored tables of events that the rows, their labels or any feature may come from."""
    excluded = arguments.names(options.exclude, "exclude")
    offered = [spec for spec in specs if is_searched and spec.name not in excluded]
    names = {
        spec.stored.name for spec in (*offered, *filter(None, [source]), *(t for n in nodes for t in tables_in(n)))
    }
    # On a numeric clock each entity has its own days, so none of them is an outage or a load.
    logs = [spec.stored for spec in specs if spec.stored.role == "events" and not (spec.is_untimed or spec.time_unit)]
    return [log for log in logs if log.name in names]


def _one_of_each(declared: list[TableSpec], mentioned: list[TableSpec]) -> list[TableSpec]:
    names = {spec.name for spec in declared}
    extra = {spec.name: spec for spec in reversed(mentioned) if spec.name not in names}
    return list(dict.fromkeys([*declared, *reversed(extra.values())]))


def _duration(given: Length | None, what: str, time_unit: str | None) -> Duration | None:
    return None if given is None else Duration.parse(given, what, time_unit)


def _numeric_time(rows: Table | TableSpec, time: str | None, specs: Sequence[TableSpec], time_unit: str) -> str:
    """The rows' column of prediction times: by default the one that has the name of a table's own."""
    if isinstance(rows, TableSpec):
        return AT
    shared = {name for name in (AT, *(spec.time for spec in specs)) if name and rows.has(name)}
    if time is None and len(shared) != 1:
        raise PlainfeatError(
            f"Name the column of {rows.label} that holds the prediction time in {units_of(time_unit)}, as time."
        )
    return shared.pop() if time is None else time


def _prediction_time(
    rows: Table, columns: Mapping[str, Column], specs: list[TableSpec], undeclared: Mapping[str, Table], has_waits: bool
) -> str | None:
    """The rows' one column of times, where a horizon or a table's times call for one."""
    is_timed = has_waits or any(spec.time is not None and not spec.is_untimed for spec in specs)
    if not is_timed and not any(time_columns(table, columns) for table in undeclared.values()):
        return None
    found = [AT] if rows.has(AT) else time_columns(rows, columns)
    if len(found) > 1 or (is_timed and not found):
        choices = f": {', '.join(map(repr, found))}" if found else ""
        raise PlainfeatError(f"Name the column of {rows.label} that holds the prediction time, as time{choices}.")
    return found[0] if found else None


def _coded_categories(table: Table, but: Sequence[str]) -> dict[str, Column]:
    """Numbers in a pandas Categorical are as good as declared. `but` names keys, and what is declared."""
    return {name: Column(kind="category") for name in table.source.coded_categories() if name not in but}


def _with_columns(spec: TableSpec, columns: Mapping[str, Column], database: Database) -> TableSpec:
    """What `columns` says of a name holds in every table that has it, unless the table says otherwise."""
    if spec.rollup:
        return spec
    columns = {name: column for name, column in columns.items() if name not in spec.inherited}
    table, own = database.table(spec.name), dict(spec.columns)
    columns = _coded_categories(table, [*spec.key, *(n for link in spec.links for n in link.columns)]) | dict(columns)
    added = {
        name: column
        for name, column in columns.items()
        if table.has(name) and spec.column(name) == UNDECLARED and not (column.delay and spec.role == "lookup")
    }
    return replace(spec, columns=tuple(sorted((added | own).items())))


def problem_for(batch: Batch, features: FeatureSet, question: Question, task: Task, target: Any) -> Problem:
    """New labelled rows, read as a fitted model reads them. A weight or an entity that they lack is done without."""
    rows = batch.rows
    batch.database.sources.declare(tables_in(question.target))
    if target is None and "target" in question.unnamed:
        raise PlainfeatError("This model's target was given as an array, so these rows need theirs as target=.")
    weight = None if "weight" in question.unnamed else question.weight
    if target is not None:
        if not isinstance(target, str | Feature):
            rows, target = arguments.with_values(rows, target, "target")
        # Another column of labels has the same codes for no value.
        declared = question.target.declared if isinstance(question.target, Col) else UNDECLARED
        question = replace(question, target=Col(target, declared) if isinstance(target, str) else target.node)
    question = replace(
        question,
        weight=weight if weight and rows.has(weight) else None,
        entity=question.entity if all(map(rows.has, question.entity)) else (),
    )
    return with_groups(pose(question, batch.database, rows, features.time, features.columns, task))


def rows_at(
    features: FeatureSet,
    question: Question,
    tables: object,
    at: Any,
    check: Callable[[Batch], None] | None = None,
) -> Any:
    """Everyone who is eligible. `check` first gets a batch with any one entity at that time."""
    population, times = _population_at(question, at)
    log = SnapshotLog(Database(tables, features.readings), population.table, population.where)
    if check is not None and not population.table.time_unit:
        check(_anyone_at(log.span, population.table, times))
    rows = log.rows(times)
    is_local = isinstance(rows, pl.DataFrame)
    if not is_local or rows.height == 0:
        _refuse_time_before_log(log.span, population.table, times[0])
    return rows


def _refuse_time_before_log(database: Database, log: TableSpec, at: date) -> None:
    start = database.span(log)[0]
    moment = at if isinstance(at, datetime) else datetime(at.year, at.month, at.day)
    if not log.time_unit and (moment if moment.tzinfo else moment.replace(tzinfo=start.tzinfo)) <= start:
        raise PlainfeatError(
            f"Nobody is known at {at}: the first record of {database.table(log.stored.name).label} is at {start}. "
            "Choose a later time, or pass a log that starts earlier."
        )


def _anyone_at(database: Database, spec: TableSpec, times: pl.Series) -> Batch:
    key = pl.DataFrame(
        {on: part.values for on, part in zip(spec.on, database.sources.own_key(spec.stored), strict=True)}
    )
    row = key.drop_nulls().head(1).to_dict()
    zone = database.own_standpoint(spec).clock.zone
    at = localised(times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times, zone).head(
        min(map(len, row.values()), default=1)
    )
    return Batch(database, Table.open({**row, AT: at}, "rows"), AT)


def _population_at(question: Question, at: Any) -> tuple[Population, pl.Series]:
    if question.population is None:
        raise PlainfeatError("This model was fitted on rows that you supplied, so it needs such rows to predict for.")
    table = question.population.table
    moment = timestamp(at) if isinstance(at, str) and not table.time_unit else at
    return question.population, pl.Series(
        [moment if isinstance(moment, date) and not table.time_unit else moment_on_clock(at, "at", table)]
    )
