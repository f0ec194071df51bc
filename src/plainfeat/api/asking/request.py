"""From the arguments of `discover` to what a search takes: a problem, its tables, and the user's say."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from plainfeat.api.asking import arguments
from plainfeat.api.asking.arguments import Features
from plainfeat.api.asking.options import DEFAULTS, Options
from plainfeat.api.asking.protection import joined_by, refuse_protected
from plainfeat.api.asking.setup import as_inputs, set_up
from plainfeat.api.feature_set import FeatureSet
from plainfeat.definitions.builders.expressions import constant
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.columns import with_facts
from plainfeat.definitions.holidays import check_place
from plainfeat.definitions.nodes import tables_in
from plainfeat.definitions.text_models import DEFAULT_TEXT_MODEL
from plainfeat.engine.formulas import embedding
from plainfeat.errors import PlainfeatError
from plainfeat.inference.hindsight.review import kept_with_hindsight
from plainfeat.inference.problem import Problem
from plainfeat.inference.reading import DataReading
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Meaning, Question, SearchOptions
from plainfeat.search.steering import Steering


@dataclass(frozen=True)
class Request:
    """`question` is the one that the model will keep. `is_for_any_day` where the user did not say when to predict.

    own_features: the names of the included features that the user gave, and no earlier search chose.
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

    def keeping(self, **options: Any) -> Self:
        """The model will keep these search options, in place of the ones that this search runs with."""
        return replace(self, question=replace(self.question, search=replace(self.question.search, **options)))


def make_request(
    rows: Any, tables: object, target: Any, options: Options = DEFAULTS, remembered: Collection[str] = ()
) -> Request:
    """`remembered` are names that an earlier search checked. This data need not have them."""
    if target is None:
        _refuse_options_of_a_target(options)
        # Every row gets the same outcome, so that reading, profiling and proposing work as they do with a target.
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
    reading = set_up(rows, tables, options, target=target, own=own, infers_tables=offered is None)
    own_tables = [table for node in own for table in tables_in(node)]
    search = SearchOptions(
        max_features=most,
        candidates=None if offered is None else as_inputs(reading, offered, may_look_ahead=True),
        exclude=frozenset({*excluded, *protected, *joined_by(protected, [*reading.tables, *own_tables])}),
        monotone={name: way for name, way in arguments.directions(options.monotone).items() if way},
        test=arguments.fresh_part(options.test),
        refit=bool(options.refit),
        check=bool(options.check),
        seed=seed,
        meaning=meaning,
        holidays=options.holidays,
    )
    steering = Steering(**vars(search), include=as_inputs(reading, included), metric=options.metric)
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
    problem = problem.noting(*kept_with_hindsight(steering.include, problem.checks))
    question = replace(problem.question, tables=reading.tables, columns=declared, search=search)
    is_for_any_day = isinstance(rows, History) and not options.every
    return Request(
        replace(reading, problem=problem), steering, question, is_for_any_day, protected, frozenset(included)
    )


def with_declarations_of(options: Options, sets: Iterable[Features | None]) -> Options:
    """A `FeatureSet` brings its prediction time and its columns, unless the options say otherwise."""
    for features in sets:
        if isinstance(features, FeatureSet):
            columns = with_facts(features.columns, declared_columns(options.columns))
            options = replace(options, time=options.time or features.time, columns=columns)
    return options


def _refuse_options_of_a_target(options: Options) -> None:
    for name in (
        "horizon",
        "task",
        "positive",
        "metric",
        "weight",
        "exposure",
        "test",
        "split",
        "label_delay",
        "monotone",
    ):
        if getattr(options, name) is not None and (name != "monotone" or options.monotone):
            raise PlainfeatError(f'{name} needs a target. Name what to predict, as in target="spend", or leave it out.')


def _meaning(given: object, text_model: Any) -> Meaning | None:
    if given is None or given is False:
        if text_model is not None:
            raise PlainfeatError("text_model is the model for meaning features. Ask for them with meaning.")
        return None
    phrases = () if given is True else [given] if isinstance(given, str) else given
    if not isinstance(phrases, Sequence) or not all(isinstance(text, str) and text.strip() for text in phrases):
        raise PlainfeatError(f'meaning is True, or a list of phrases such as ["asks for a refund"]; got {given!r}.')
    model = DEFAULT_TEXT_MODEL if text_model is None else embedding.text_model(text_model)
    return Meaning(tuple(dict.fromkeys(phrases)), model)
