"""Turns the arguments of `discover` into what a search needs: the labelled data and the validated options."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.progress import progress_bar
from plainfeat.api.requests import arguments
from plainfeat.definitions.builders.arguments import as_name
from plainfeat.definitions.builders.expressions import Feature, constant
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.clocks import shared_time_unit
from plainfeat.definitions.columns import UNDECLARED, Kind, with_facts
from plainfeat.definitions.durations import Duration, Length, spelled, units_of
from plainfeat.definitions.holidays import check_place
from plainfeat.definitions.nodes import Col, Node, TableSpec, columns_in, tables_in
from plainfeat.definitions.text_models import DEFAULT_TEXT_MODEL
from plainfeat.engine.formulas import embedding
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.snapshots import AT
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.profiles import columns_read, reads_excluded
from plainfeat.inference.hindsight.review import kept_with_hindsight
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.loading import fetch_tables, in_memory
from plainfeat.inference.problem import Problem
from plainfeat.inference.reading import DataReading, read
from plainfeat.models.metrics import FAMILY_OF_METRIC
from plainfeat.models.outcomes import Task
from plainfeat.models.question import EmbeddingOptions, Question, SearchOptions, future_parts
from plainfeat.search.steering import Steering
from plainfeat.storage.options import DEFAULTS, Features, Options
from plainfeat.tables.formats.databases import close_database, list_columns, opened, resolve_rows
from plainfeat.tables.table import Table

_NEED_A_TARGET = ("horizon", "task", "positive", "metric", "weight", "exposure", "test", "split", "label_delay")


def joined_by(protected: Collection[str], tables: Iterable[TableSpec]) -> set[str]:
    """Return the tables that are joined on a protected column, such as postcode. Their values could reveal it."""
    names = set()
    for spec in tables:
        if any(name in protected for name in spec.on):
            names |= {spec.stored.name, *(lookup.name for lookup in spec.linked())}
        for owner in (spec, *spec.linked()):
            for link in owner.links:
                if any(name in protected or f"{owner.name}.{name}" in protected for name in link.columns):
                    names |= {lookup.name for lookup in (link.lookup, *link.lookup.linked())}
    return names


def reads_protected(node: Node, protected: Collection[str]) -> bool:
    return reads_excluded(node, {*protected, *joined_by(protected, tables_in(node))})


def refuse_protected(features: Mapping[str, Node], protected: Collection[str]) -> None:
    for name, node in features.items():
        for column in protected:
            if reads_protected(node, [column]):
                raise PlainfeatError(
                    f'"{name}" reads "{column}", which is protected. Leave that feature out. To take it out of a '
                    "fitted model, use revise."
                )


@dataclass(frozen=True)
class SearchRequest:
    """All the inputs of one feature search.

    - `question`: the target, declarations and options that are saved with the model.
    - `is_for_any_day`: true if the rows are generated from an event log, and the user chose no prediction days.
    - `own_features`: the names of the features that the user supplied. An earlier search's features do not count.
    """

    reading: DataReading
    steering: Steering
    question: Question
    is_for_any_day: bool
    protected: tuple[str, ...]
    own_features: frozenset[str]

    @property
    def problem(self) -> Problem:
        return self.reading.problem

    def with_saved_options(self, **options: Any) -> Self:
        """Return a copy that saves `options` with the model, but does not use them in this search."""
        return replace(self, question=replace(self.question, search=replace(self.question.search, **options)))


def make_request(
    rows: Any, tables: object, target: Any, options: Options = DEFAULTS, remembered: Collection[str] = ()
) -> SearchRequest:
    """Validate the options and read the data.

    `remembered` holds column names from an earlier search. The options may use them even if this data lacks them.
    """
    if target is None:
        needless = [name for name in _NEED_A_TARGET if getattr(options, name) is not None]
        if needless or options.monotone:
            name = needless[0] if needless else "monotone"
            raise PlainfeatError(f'{name} needs a target. Name what to predict, as in target="spend", or leave it out.')
        # An unsupervised search gets a constant dummy target, so that it can share the supervised search's code.
        target, every = constant(0.0), options.every or ("month" if isinstance(rows, History) else None)
        options = replace(options, task=Task("regression"), every=every)
    included = arguments.named_nodes(options.include, "include")
    offered = None if options.candidates is None else arguments.named_nodes(options.candidates, "candidates")
    options = with_declarations_of(options, (options.include, options.candidates))
    protected = tuple(dict.fromkeys(arguments.names(options.protected, "protected")))
    excluded = arguments.names(options.exclude, "exclude")
    options = replace(options, exclude=[*excluded, *protected] or None)
    refuse_protected(included, protected)
    most = arguments.whole_number(options.max_features, "max_features")
    if len(included) > most:
        raise PlainfeatError(f"include has {len(included)} features, but max_features is {most}. Raise max_features.")
    if options.meaning and offered is not None:
        raise PlainfeatError("meaning adds to the generated candidates. Among your own, write closeness_to(...).")
    if options.holidays is not None:
        check_place(options.holidays)
    meaning = _meaning(options.meaning, options.text_model)
    own = [*included.values(), *(offered or {}).values()]
    seed = arguments.whole_number(options.seed, "seed")
    reading = read_data(rows, tables, options, target=target, own=own, infers_tables=offered is None)
    refuse_protected(included, list(_spellings_of(protected, own, reading.problem)))
    banned = {*excluded, *protected, *_spellings_of([*excluded, *protected], own, reading.problem)}
    own_tables = [table for node in own for table in tables_in(node)]
    search = SearchOptions(
        max_features=most,
        candidates=None if offered is None else checked_features(reading, offered, may_look_ahead=True),
        exclude=frozenset(banned | joined_by(protected, [*reading.tables, *own_tables])),
        monotone={name: way for name, way in arguments.monotone_constraints(options.monotone).items() if way},
        test=arguments.holdout_option(options.test),
        refit=bool(options.refit),
        check=bool(options.check),
        seed=seed,
        meaning=meaning,
        holidays=options.holidays,
    )
    steering = Steering(**vars(search), include=checked_features(reading, included), metric=options.metric)
    problem = reading.problem
    if steering.monotone and problem.task.name == "multiclass":
        raise PlainfeatError("monotone needs one direction for the target, and a multiclass target has none.")
    declared = dict(declared_columns(options.columns))
    derived = [(spec.name, column) for spec in reading.tables for column, _ in spec.derived]
    known = [*problem.rows.names, *included, *(offered or ()), *remembered]
    known += [spelling for table, column in derived for spelling in (column, f"{table}.{column}")]
    named = {"protected": protected, "exclude": excluded, "monotone": steering.monotone, "columns": declared}
    for what, names in named.items():
        arguments.check_known_names(names, what, known, problem.database)
    problem = problem.with_findings(*kept_with_hindsight(steering.include, problem.checks))
    question = replace(problem.question, tables=reading.tables, columns=declared, search=search)
    is_for_any_day = isinstance(rows, History) and not options.every
    return SearchRequest(
        replace(reading, problem=problem), steering, question, is_for_any_day, protected, frozenset(included)
    )


def _spellings_of(banned: Collection[str], features: Iterable[Node], problem: Problem) -> Iterator[str]:
    """Yield the features' own spellings of the `banned` columns, such as "Post Code" for the column "post code"."""
    for table, name in (column for node in features if banned for column in columns_read(node)):
        own = problem.table(table).own_name(name)
        if own != name and (own in banned or f"{table}.{own}" in banned):
            yield name if own in banned else f"{table}.{name}"


def with_declarations_of(options: Options, sets: Iterable[Features | None]) -> Options:
    """Copy the time column and column declarations from each `FeatureSet` in `sets`, where `options` lacks them."""
    for features in sets:
        if isinstance(features, FeatureSet):
            columns = with_facts(features.columns, declared_columns(options.columns))
            options = replace(options, time=options.time or features.time, columns=columns)
    return options


def _meaning(given: object, text_model: Any) -> EmbeddingOptions | None:
    if given is None or given is False:
        if text_model is not None:
            raise PlainfeatError("text_model is the model for meaning features. Ask for them with meaning.")
        return None
    phrases = () if given is True else [given] if isinstance(given, str) else given
    if not isinstance(phrases, Sequence) or not all(isinstance(text, str) and text.strip() for text in phrases):
        raise PlainfeatError(f'meaning is True, or a list of phrases such as ["asks for a refund"]; got {given!r}.')
    model = DEFAULT_TEXT_MODEL if text_model is None else embedding.text_model(text_model)
    return EmbeddingOptions(tuple(dict.fromkeys(phrases)), model)


def read_data(
    rows: Any, tables: object, options: Options = DEFAULTS, *, target: Any, own: Iterable[Node], infers_tables: bool
) -> DataReading:
    """Read the rows and tables, and compute the labels.

    `own` holds the user's features. `infers_tables` is true if the search will generate its own features, and so must
    read every table.
    """
    given = {"target": as_name(target), "weight": options.weight}
    arrays = {name: values for name, values in given.items() if not isinstance(values, str | Feature | None)}
    with opened(tables) as named:
        inputs = _inputs(resolve_rows(rows, named), Database(named, learning=True), given["target"], options, arrays)
        inputs = _with_declarations(replace(inputs, features=tuple(own), is_searched=infers_tables), options)
        inputs = _with_durations(fetch_tables(inputs), options)
        if options.exclude is not None or options.monotone or options.columns:
            # These options may name a column of a table that was not fetched. The names in the options are validated
            # after the database is closed. So read every table's column names while the database is still open.
            list_columns(named.values())
    # A database that the caller opened is still open here. Close it, or it would stay locked throughout the search.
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
    """Validate and collect the arguments. `arrays` holds the target and weights, if they were given as arrays."""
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
        # A placeholder for the target. It is replaced when the target array has been added to the rows as a column.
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
    """Record the tables that the user declared: `schema`, `population`, and an event log passed as `rows`."""
    schema = arguments.declarations(options.schema)
    if inputs.log and (members := arguments.population_lookup(options.population, inputs.log, schema)):
        inputs = replace(inputs, members=members.spec)
        schema = [members, *(table for table in schema if table.spec.name != members.spec.name)]
    return replace(inputs, declared=(*(table.spec for table in schema), *filter(None, [inputs.log])))


def _with_durations(inputs: UserInputs, options: Options) -> UserInputs:
    """Parse `horizon` and `label_delay`. If time is a number (such as engine cycles), they use its unit."""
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
    """Return the name of the prediction time column, for data in which time is a number instead of a date.

    If `time` is None, look for a column named `at`, or named like the time column of a table in `specs`.
    """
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
    """Validate the user's features, and give them the same reporting delays as generated features have.

    With a reporting delay, a value is read as null until the time at which it would have been known.

    A feature must not read the target or future records. If `may_look_ahead` is true, a feature that reads future
    records is returned unchanged, and the search drops it later.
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
