"""Turns a user's arguments into the inputs of the reading pipeline, and runs it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.progress import progress_bar
from plainfeat.api.requests import arguments
from plainfeat.definitions.builders.arguments import as_name
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.clocks import shared_time_unit
from plainfeat.definitions.columns import UNDECLARED, Kind
from plainfeat.definitions.durations import Duration, Length, spelled, units_of
from plainfeat.definitions.nodes import Col, Node, TableSpec, columns_in
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.snapshots import AT
from plainfeat.errors import PlainfeatError
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.loading import fetch_tables, in_memory
from plainfeat.inference.reading import DataReading, read
from plainfeat.models.metrics import FAMILY_OF_METRIC
from plainfeat.models.question import future_parts
from plainfeat.storage.options import DEFAULTS, Options
from plainfeat.tables.formats.databases import close_database, list_columns, opened, resolve_rows
from plainfeat.tables.table import Table


def read_data(
    rows: Any, tables: object, options: Options = DEFAULTS, *, target: Any, own: Iterable[Node], infers_tables: bool
) -> DataReading:
    """Read and label the data.

    own: the user's features. infers_tables: whether features will be generated, so that every table is needed.
    """
    given = {"target": as_name(target), "weight": options.weight}
    arrays = {name: values for name, values in given.items() if not isinstance(values, str | Feature | None)}
    with opened(tables) as named:
        inputs = _inputs(resolve_rows(rows, named), Database(named, learning=True), given["target"], options, arrays)
        inputs = _with_declarations(replace(inputs, features=tuple(own), is_searched=infers_tables), options)
        inputs = _with_durations(fetch_tables(inputs), options)
        if options.exclude is not None or options.monotone or options.columns:
            # These options may name a column of a table that is not fetched, and are checked after the database closes.
            list_columns(named.values())
    # If the caller opened the database, it is still open here, and would stay locked throughout the search.
    close_database(map(inputs.database.sources.source, named))
    if isinstance(inputs.rows, Table):
        arrays = {what: arguments.one_per_row(inputs.rows, values, what) for what, values in arrays.items()}
    inputs, arrays = in_memory(inputs, named, arrays, options.seed, progress_bar)
    for what, values in arrays.items():
        assert isinstance(inputs.rows, Table)
        with_array, name = arguments.with_array_column(inputs.rows, values, what)
        inputs = replace(inputs, target=Col(name)) if what == "target" else replace(inputs, weight=name)
        inputs = replace(inputs, rows=with_array)
    return read(inputs)


def _inputs(rows: Any, database: Database, target: Any, options: Options, arrays: Mapping[str, Any]) -> UserInputs:
    """Validate and gather the arguments. `arrays` has the target or the weights, if they were given as arrays."""
    source = rows.spec if isinstance(rows, History) else Table.open(rows, "rows", learning=True)
    makes_rows = any(each is not None for each in (options.every, options.where, options.population))
    if isinstance(source, Table) and makes_rows:
        raise PlainfeatError(
            "every, where and population make rows from a log. Pass its pf.Events in place of the rows."
        )
    if isinstance(source, TableSpec) and arrays:
        raise PlainfeatError(
            f"{min(arrays)} has a value for each row, so the rows must be given too. Make them with pf.snapshots."
        )
    if "target" in arrays:
        # A placeholder, until the array has become a column of the rows.
        target = Col("")
    elif isinstance(target, str) and isinstance(source, Table) and (source.has(target) or "(" not in target):
        target = Col(target)
    else:
        target = _formula(target, "target")
    return UserInputs(
        database,
        source,
        target,
        time=options.time,
        entity=arguments.names(options.entity, "entity"),
        columns=dict(declared_columns(options.columns)),
        excluded=arguments.names(options.exclude, "exclude"),
        every=None if options.every is None else str(spelled(options.every)),
        where=None if options.where is None else _formula(options.where, "where"),
        weight=None if "weight" in arrays else options.weight,
        exposure=options.exposure,
        unnamed=tuple(arrays),
        task=options.task,
        positive=options.positive,
        family=FAMILY_OF_METRIC.get(str(options.metric).lower()),
        split=options.split,
        test=options.test,
        checks_logs=options.check,
    )


def _formula(given: object, what: str) -> Node | str:
    if not isinstance(given, str | Feature):
        raise PlainfeatError(f'{what} is a formula such as visits.next("1mo").count(); got {type(given).__name__}.')
    return given if isinstance(given, str) else given.node


def _with_declarations(inputs: UserInputs, options: Options) -> UserInputs:
    """Return the inputs with the tables of `schema` and `population`, and the log, as their declared tables."""
    schema = arguments.declarations(options.schema)
    if inputs.log and (members := arguments.population_lookup(options.population, inputs.log, schema)):
        inputs = replace(inputs, members=members.spec)
        schema = [members, *(table for table in schema if table.spec.name != members.spec.name)]
    return replace(inputs, declared=(*(table.spec for table in schema), *filter(None, [inputs.log])))


def _with_durations(inputs: UserInputs, options: Options) -> UserInputs:
    """Return the inputs with the horizon and label delay parsed. Where time is a number, they count its unit."""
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
    """Return the rows' column of numeric prediction times. By default it is `at`, or is named like a table's time."""
    if isinstance(rows, TableSpec):
        return AT
    shared = {name for name in (AT, *(spec.time for spec in specs)) if name and rows.has(name)}
    if time is None and len(shared) != 1:
        raise PlainfeatError(
            f"Name the column of {rows.label} that holds the prediction time in {units_of(time_unit)}, as time."
        )
    return shared.pop() if time is None else time


def checked_features(
    reading: DataReading, nodes: Mapping[str, Node], *, may_look_ahead: bool = False
) -> dict[str, Node]:
    """Return the user's features with the delays that generated features get. Refuse any that reads the target.

    may_look_ahead: whether to return a feature that reads the future, for the search to drop, and not refuse it.
    """
    problem = reading.problem
    ahead = {name: node for name, node in nodes.items() if may_look_ahead and future_parts(node)}
    inputs = {name: Feature(reading.with_waits(node)) for name, node in nodes.items() if name not in ahead}
    checked = FeatureSet(inputs, problem.time, columns=problem.columns)

    def own_names(names: Iterable[object]) -> set[str]:
        return {problem.rows.own_name(name) or name for name in names if isinstance(name, str)}

    future = future_parts(problem.question.target)
    sources = set() if future else own_names(columns_in(problem.question.target)) - own_names([problem.time])
    for name, feature in checked.items():
        reads = own_names(columns_in(feature.node))
        for end in reads & own_names(part.table.observed_until for part in future):
            raise PlainfeatError(f'"{name}" reads "{end}", which is not known until observation has ended.')
        if sources and sources <= reads:
            raise PlainfeatError(f'"{name}" reads the target, "{min(sources)}", which is not known when predicting.')
    return {name: ahead[name] if name in ahead else checked[name].node for name in nodes}
