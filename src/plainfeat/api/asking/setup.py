"""Turns a user's arguments into the inputs of the reading pipeline, and runs it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from plainfeat.api.asking import arguments
from plainfeat.api.asking.options import DEFAULTS, Options
from plainfeat.api.asking.sampling import in_memory
from plainfeat.api.feature_set import FeatureSet
from plainfeat.definitions.builders.arguments import as_name
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.clocks import shared_time_unit
from plainfeat.definitions.columns import UNDECLARED, Kind
from plainfeat.definitions.durations import Duration, Length, spelled, units_of
from plainfeat.definitions.nodes import Col, Node, TableSpec, columns_in, tables_in
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.snapshots import AT
from plainfeat.errors import PlainfeatError
from plainfeat.inference.inputs import Inputs
from plainfeat.inference.reading import DataReading, read
from plainfeat.models.metrics import FAMILY_OF_METRIC
from plainfeat.models.question import future_parts
from plainfeat.tables.formats.databases import (
    close_database,
    fetch_whole,
    list_columns,
    opened,
    rows_among,
    unread_among,
    within_reach,
)
from plainfeat.tables.table import Table


def set_up(
    rows: Any,
    tables: object,
    options: Options = DEFAULTS,
    *,
    target: Any,
    own: Iterable[Node],
    infers_tables: bool,
) -> DataReading:
    """`own` are the user's features. `rows` may be a declared table, whose snapshots then are the rows."""
    with opened(tables) as named:
        inputs, arrays = _given(rows_among(rows, named), named, options, target, own, infers_tables)
        inputs = _with_clock(_with_tables(inputs, options), options)
        if options.exclude is not None or options.monotone or options.columns:
            # These may name a column of a table that is not fetched, and are checked after the database is closed.
            list_columns(named.values())
    # A command or a refit opened it earlier. It must not keep the database locked throughout the search either.
    close_database(map(inputs.database.sources.source, named))
    inputs, arrays = in_memory(inputs, named, arrays, options.seed)
    return read(_with_arrays(inputs, arrays))


def _given(
    rows: Any, tables: Mapping[str, object], options: Options, target: Any, own: Iterable[Node], infers_tables: bool
) -> tuple[Inputs, dict[str, Any]]:
    """The inputs, and any target or weights that came as an array."""
    source = rows.spec if isinstance(rows, History) else Table.open(rows, "rows", learning=True)
    target = as_name(target)
    given = {"target": target, "weight": options.weight}
    arrays = {name: values for name, values in given.items() if arguments.is_array(values)}
    if isinstance(source, Table) and any(
        each is not None for each in (options.every, options.where, options.population)
    ):
        raise PlainfeatError(
            "every, where and population make rows from a log. Pass its pf.Events in place of the rows."
        )
    if isinstance(source, TableSpec) and arrays:
        raise PlainfeatError(
            f"{min(arrays)} has a value for each row, so the rows must be given too. Make them with pf.snapshots."
        )
    inputs = Inputs(
        Database(tables, learning=True),
        source,
        Col("") if "target" in arrays else _target(target, source),
        features=tuple(own),
        time=options.time,
        entity=arguments.names(options.entity, "entity"),
        columns=dict(declared_columns(options.columns)),
        excluded=arguments.names(options.exclude, "exclude"),
        every=None if options.every is None else str(spelled(options.every)),
        where=None if options.where is None else arguments.formula(options.where, "where"),
        weight=None if "weight" in arrays else options.weight,
        exposure=options.exposure,
        unnamed=tuple(arrays),
        task=options.task,
        positive=options.positive,
        family=FAMILY_OF_METRIC.get(str(options.metric).lower()),
        split=options.split,
        test=options.test,
        is_searched=infers_tables,
        checks_logs=options.check,
    )
    return inputs, arrays


def _target(target: Any, rows: Table | TableSpec) -> Node | str:
    is_column = isinstance(target, str) and isinstance(rows, Table) and (rows.has(target) or "(" not in target)
    return Col(target) if is_column else arguments.formula(target, "target")


def _with_tables(inputs: Inputs, options: Options) -> Inputs:
    """With the tables that the schema or any formula declares, and the names of the others."""
    tables = {name: inputs.database.sources.source(name) for name in inputs.database.sources.names}
    formulas = [node for node in (*inputs.features, inputs.target, inputs.where) if isinstance(node, Node)]
    schema = arguments.declarations(options.schema)
    if inputs.log and (members := arguments.members(options.population, inputs.log, schema)):
        inputs = replace(inputs, members=members.spec)
        schema = [members, *(table for table in schema if table.spec.name != members.spec.name)]
    specs = [table.spec for table in schema] + ([inputs.log] if inputs.log else [])
    specs = _one_of_each(specs, [table for node in formulas for table in tables_in(node) if not table.rollup])
    inputs.database.sources.declare(specs)
    ancestors = [ancestor for spec in specs for ancestor in spec.stored.ancestors()]
    taken = {spec.name for table in (*specs, *ancestors) for spec in (table, *table.linked())}
    taken |= {name for name, given in tables.items() if isinstance(inputs.rows, Table) and given is inputs.rows.source}
    # A parent with no time gives its children their entity. Its own records are known only if the user says so.
    specs = _one_of_each(specs, [spec for spec in ancestors if spec.role == "events" and not spec.is_untimed])
    needs_all = inputs.is_searched or isinstance(inputs.target, str)
    fetch_whole(tables.get(table.name) for node in formulas for table in tables_in(node))
    fetch_whole(map(tables.get, taken))
    others = (
        [name for name in within_reach(tables, taken) if name not in (*taken, *inputs.excluded)] if needs_all else []
    )
    unread = unread_among({name: tables[name] for name in others})
    # In one order, however they were given, so that ties in the search fall the same way.
    undeclared = sorted((name for name in others if name not in unread), key=str)
    return replace(inputs, declared=tuple(specs), undeclared=tuple(undeclared), unread=unread)


def _one_of_each(declared: list[TableSpec], mentioned: list[TableSpec]) -> list[TableSpec]:
    names = {spec.name for spec in declared}
    extra = {spec.name: spec for spec in reversed(mentioned) if spec.name not in names}
    return list(dict.fromkeys([*declared, *reversed(extra.values())]))


def _with_clock(inputs: Inputs, options: Options) -> Inputs:
    """With the lengths of time, which count the tables' unit where time is a number."""
    time, columns = inputs.time, dict(inputs.columns)
    unit = shared_time_unit(inputs.declared, options.time_unit or columns.get(time or "", UNDECLARED).time_unit)
    if unit is not None:
        time = _numeric_time(inputs.rows, time, inputs.declared, unit)
        columns[time] = replace(columns.get(time, UNDECLARED), kind=Kind.CLOCK, unit=unit)

    def duration(given: Length | None, what: str) -> Duration | None:
        return None if given is None else Duration.parse(given, what, unit)

    horizon, delay = duration(options.horizon, "horizon"), duration(options.label_delay, "label_delay")
    return replace(inputs, time=time, columns=columns, horizon=horizon, label_delay=delay)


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


def _with_arrays(inputs: Inputs, arrays: Mapping[str, Any]) -> Inputs:
    """A target or weights that came as an array become columns of the rows."""
    for what, values in arrays.items():
        assert isinstance(inputs.rows, Table)
        rows, name = arguments.with_values(inputs.rows, values, what)
        inputs = replace(inputs, rows=rows)
        inputs = replace(inputs, target=Col(name)) if what == "target" else replace(inputs, weight=name)
    return inputs


def as_inputs(reading: DataReading, nodes: Mapping[str, Node], *, may_look_ahead: bool = False) -> dict[str, Node]:
    """The user's features as a model will hold them. Among candidates, one that looks ahead is only left out."""
    problem = reading.problem
    ahead = {name: node for name, node in nodes.items() if may_look_ahead and future_parts(node)}
    inputs = {name: Feature(reading.with_waits(node)) for name, node in nodes.items() if name not in ahead}
    checked = FeatureSet(inputs, problem.time, columns=problem.columns)
    sources = set(columns_in(problem.question.target)) - {problem.time}
    for name, feature in checked.items():
        for end in (part.table.observed_until for part in future_parts(problem.question.target)):
            if end in columns_in(feature.node):
                raise PlainfeatError(f'"{name}" reads "{end}", which is not known until observation has ended.')
        if sources and sources <= set(columns_in(feature.node)) and not future_parts(problem.question.target):
            raise PlainfeatError(f'"{name}" reads the target, "{min(sources)}", which is not known when predicting.')
    return {name: ahead[name] if name in ahead else checked[name].node for name in nodes}
