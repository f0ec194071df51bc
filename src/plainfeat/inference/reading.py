"""The reading pipeline, which every fit goes through. Each step takes frozen values and gives a new one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from plainfeat.definitions.builders.sources import declaration_of
from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import Aggregate, Col, Node, TableSpec, as_target, columns_in, rewrite, tables_in
from plainfeat.definitions.reader import read_feature
from plainfeat.definitions.windows import Next
from plainfeat.errors import PlainfeatError
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.review import review
from plainfeat.inference.inputs import Inputs
from plainfeat.inference.labels.closing_dates import KIND as OPEN_CASES
from plainfeat.inference.labels.closing_dates import find_closing
from plainfeat.inference.labels.label_history import LabelHistory
from plainfeat.inference.labels.log_rows import in_order_of_arrival, population_rows, unlisted_notes, usual_step
from plainfeat.inference.labels.open_cases import Cases
from plainfeat.inference.labels.sentinels import target_with_codes
from plainfeat.inference.logs.gaps import without_gaps
from plainfeat.inference.logs.repair import repaired
from plainfeat.inference.problem import Problem, pose
from plainfeat.inference.schema.periods import with_periods
from plainfeat.inference.schema.reading import read_schema
from plainfeat.inference.schema.schema import Schema
from plainfeat.inference.splits.dependence import with_dependence
from plainfeat.inference.splits.shared_clock import with_shared_clock
from plainfeat.models.question import Population, Question, future_parts


@dataclass(frozen=True)
class DataReading:
    """The labelled rows, and the tables as features may read them. `logs` are those that are checked for damage."""

    problem: Problem
    schema: Schema
    labels: LabelHistory
    logs: Sequence[TableSpec]

    @property
    def tables(self) -> tuple[TableSpec, ...]:
        return self.schema.tables

    def with_waits(self, feature: Node) -> Node:
        """One of the user's features, which waits for past labels and for periods as a generated one does."""

        def waiting(node: Node) -> Node:
            if not isinstance(node, Aggregate):
                return node
            table = with_periods(node.table, self.problem, only_if_needed=True)
            return replace(node, table=self.labels.settled(table, self.problem.question))

        return rewrite(feature, waiting)


def read(inputs: Inputs) -> DataReading:
    reading = _label_rows(inputs, read_schema(inputs))
    for step in (_skip_gaps, _find_splits, _add_waits, _find_hindsight, _note_possible_plans):
        reading = step(inputs, reading)
    return reading


def _label_rows(inputs: Inputs, schema: Schema) -> DataReading:
    """Repairs the logs, makes the rows if none were given, and labels them."""
    log = next((spec for spec in schema.tables if inputs.log and spec.name == inputs.log.name), None)
    target = as_target(_parsed(inputs.target, schema, log))
    _refuse_a_known_target(target)
    where = None if inputs.where is None else _parsed(inputs.where, schema, log)
    logs = _logs_to_check(inputs, schema, [target, *filter(None, [where])])
    database, repairs = repaired(inputs.database, logs)
    if not inputs.checks_logs:
        database = database.taking_all_dates()

    sources = [] if future_parts(target) else columns_in(target)
    closing = find_closing(inputs, schema, target)
    schema = replace(schema, time=closing.time)
    labels = LabelHistory(database, schema, sources, closing.column)
    delay = inputs.label_delay or labels.declared_delay(list(schema.tables), dict(schema.columns))
    # When a label became known says when it is settled. It must not hide the label at the prediction time.
    columns = {name: replace(facts, known=None) if name in sources else facts for name, facts in schema.columns.items()}
    if isinstance(target, Col) and target.declared == UNDECLARED:
        target = Col(target.name, columns.get(target.name, UNDECLARED))

    horizons = [part.window.length for part in future_parts(target) if isinstance(part.window, Next)]
    population = None if log is None else Population(log, inputs.every or usual_step(horizons), where, inputs.members)
    rows = schema.rows if population is None else population_rows(database, population)
    codes: Sequence[DataFinding] = ()
    if inputs.task in (None, "regression"):
        target, codes = target_with_codes(target, database, rows, columns)
    question = Question(
        target,
        max(horizons, key=lambda length: length.seconds, default=inputs.horizon),
        delay,
        schema.entity,
        inputs.weight,
        population,
        inputs.split,
        inputs.unnamed,
        inputs.exposure,
        inputs.family,
        closed=closing.column,
    )
    own_columns = {name: column for name, column in columns.items() if rows.has(name)}
    problem = pose(question, database, rows, schema.time, own_columns, inputs.task, inputs.positive)
    problem = _without_young_cases(problem.noting(*closing.findings))
    problem = problem if log is None else in_order_of_arrival(problem, log)
    is_everyone = not (where or inputs.members or inputs.sampled)
    unlisted = unlisted_notes(database, log, schema.tables) if log and is_everyone else ()
    problem = replace(problem, notes=(*inputs.notes, *unlisted, *problem.notes), sampled=frozenset(inputs.sampled))
    problem = with_shared_clock(problem.noting(*repairs, *codes), schema.tables)
    return DataReading(problem, schema, labels, logs)


def _without_young_cases(problem: Problem) -> Problem:
    """Where quick cases end differently from slow ones, a label is settled only once nearly all would have closed."""
    question, time = problem.question, problem.time
    if question.closed is None or time is None or question.label_delay is not None:
        return problem
    cases = Cases.read(problem.database, problem.given, time, question.closed, problem.columns)
    if (wait := cases.time_to_mature(problem.places, problem.outcomes)) is None:
        return problem
    wait = replace(wait, noun=problem.time_unit)
    mature = pose(
        replace(question, label_delay=wait), problem.database, problem.given, time, problem.columns, problem.task
    )
    words = (
        f"Quick cases end differently from slow ones, so a case counts only {wait.counted()} after it "
        "opened, when nearly all have closed. Set another wait with label_delay."
    )
    return mature.noting(*problem.checks, DataFinding(OPEN_CASES, words))


def _refuse_a_known_target(target: Node) -> None:
    for table in (part.table for part in future_parts(target)):
        if table.scheduled and table.known is None:
            raise PlainfeatError(
                f'The target reads "{table.name}", which is scheduled and so always known. Pass the plan as a table of '
                "its own, without the outcome. Or, as for bookings, declare when each record became known, with known=."
            )


def _skip_gaps(inputs: Inputs, reading: DataReading) -> DataReading:
    # A plan may pause or end at any time, unless the labels come from it.
    labelling = {part.table.name for part in future_parts(reading.problem.question.target)}
    logs = [log for log in reading.logs if not log.scheduled or log.name in labelling]
    problem = without_gaps(reading.problem, logs, inputs.features, is_searched=inputs.is_searched)
    return replace(reading, problem=problem)


def _find_splits(inputs: Inputs, reading: DataReading) -> DataReading:
    return replace(reading, problem=with_dependence(reading.problem, inputs.test))


def _add_waits(inputs: Inputs, reading: DataReading) -> DataReading:
    """A record of a period waits for its end, and a past label until it was settled."""
    problem = reading.problem
    tables = (with_periods(spec, problem, only_if_needed=not inputs.is_searched) for spec in reading.tables)
    settled = tuple(reading.labels.settled(spec, problem.question) for spec in tables)
    return replace(reading, schema=replace(reading.schema, tables=settled))


def _find_hindsight(inputs: Inputs, reading: DataReading) -> DataReading:
    skipped = {*inputs.excluded, inputs.test} if isinstance(inputs.test, str) else set(inputs.excluded)
    problem, tables = review(reading.problem, reading.tables, skipped)
    return replace(reading, problem=problem, schema=replace(reading.schema, tables=tuple(tables)))


def _note_possible_plans(inputs: Inputs, reading: DataReading) -> DataReading:
    """A log that runs a whole lead time past the outcomes may be a plan. Only the user can say that it is."""
    problem, lead = reading.problem, reading.problem.question.lead
    if lead is None or not inputs.is_searched:
        return reading

    def last_day(log: TableSpec) -> int:
        return problem.database.span(log)[1].toordinal()

    needed = max(last_day(part.table) for part in future_parts(problem.question.target)) + lead.seconds / DAY_SECONDS
    notes = [
        f'"{log.name}" runs past the last outcome, and only its past is read. If it is a plan that is known ahead, '
        "declare it with scheduled=True (--plan)."
        for log in reading.logs
        if not log.scheduled and problem.database.table(log.name).height and last_day(log) >= needed
    ]
    return replace(reading, problem=replace(problem, notes=(*problem.notes, *dict.fromkeys(notes))))


def _parsed(formula: Node | str, schema: Schema, log: TableSpec | None) -> Node:
    """In text, the methods of the log can stand alone, as in `next("1mo").count()`."""
    if not isinstance(formula, str):
        return formula
    return read_feature(formula, list(map(declaration_of, schema.tables)), declaration_of(log) if log else None).node


def _logs_to_check(inputs: Inputs, schema: Schema, formulas: Sequence[Node]) -> list[TableSpec]:
    """The stored tables of events that the rows, their labels or any feature may come from."""
    if not inputs.checks_logs:
        return []
    used = [table for node in (*inputs.features, *formulas) for table in tables_in(node)]
    used += [spec for spec in schema.tables if inputs.is_searched and spec.name not in inputs.excluded]
    names = {spec.stored.name for spec in (*used, inputs.log) if spec}
    stored = (spec.stored for spec in schema.tables if spec.stored.name in names)
    # On a numeric clock each entity has its own days, so none of them is an outage or a load.
    return [spec for spec in stored if spec.role == "events" and not (spec.is_untimed or spec.time_unit)]
