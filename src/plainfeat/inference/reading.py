"""The pipeline that prepares the user's data for every fit. Its steps do not modify their inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from plainfeat.definitions.builders.sources import declaration_of
from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import Aggregate, Col, Node, TableSpec, as_target, columns_in, rewrite, tables_in
from plainfeat.definitions.reader import read_feature
from plainfeat.definitions.windows import Next
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.cleaning import target_with_codes
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.review import review
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.labels.censoring import Cases
from plainfeat.inference.labels.closing_dates import OPEN_CASES, find_closing
from plainfeat.inference.labels.label_history import LabelHistory
from plainfeat.inference.labels.log_rows import in_order_of_arrival, population_rows, unlisted_notes, usual_step
from plainfeat.inference.logs.damage import repaired, without_gaps
from plainfeat.inference.problem import Problem, make_problem
from plainfeat.inference.schema.known_times import with_periods
from plainfeat.inference.schema.reading import read_schema
from plainfeat.inference.schema.schema import Schema
from plainfeat.inference.splits.dependence import with_dependence, with_shared_clock
from plainfeat.models.question import Population, Question, future_parts


@dataclass(frozen=True)
class DataReading:
    """The prepared data: the labelled rows, and a schema that says when records become available."""

    problem: Problem
    schema: Schema
    labels: LabelHistory

    @property
    def tables(self) -> tuple[TableSpec, ...]:
        return self.schema.tables

    def with_waits(self, feature: Node) -> Node:
        """Return a user's feature with the same protection against leakage that generated features have.

        A record that summarises a period, such as a monthly total, is used only after the period ends. A past label is
        used only after it became known.
        """

        def waiting(node: Node) -> Node:
            if not isinstance(node, Aggregate):
                return node
            table = with_periods(node.table, self.problem, only_if_needed=True)
            return replace(node, table=self.labels.settled(table, self.problem.question))

        return rewrite(feature, waiting)


def read(inputs: UserInputs) -> DataReading:
    """Infer the schema, label the rows, choose how they are split, and check the tables for leakage."""
    problem, schema, labels, logs = _label_rows(inputs, read_schema(inputs))
    # A table of planned events, such as promotions, may really have empty periods. So check it for outages only if the
    # labels come from it.
    labelling = {part.table.name for part in future_parts(problem.question.target)}
    continuous = [log for log in logs if not log.scheduled or log.name in labelling]
    problem = without_gaps(problem, continuous, inputs.features, is_searched=inputs.is_searched)
    problem = with_dependence(problem, inputs.test)

    # A record that summarises a period, such as monthly sales, may be used only after the period ends. A past label may
    # be used only once it is final.
    periodic = (with_periods(spec, problem, only_if_needed=not inputs.is_searched) for spec in schema.tables)
    tables = [labels.settled(spec, problem.question) for spec in periodic]
    skipped = {*inputs.excluded, inputs.test} if isinstance(inputs.test, str) else set(inputs.excluded)
    problem, tables = review(problem, tables, skipped)
    if inputs.is_searched:
        problem = replace(problem, notes=(*problem.notes, *dict.fromkeys(_possible_plan_notes(problem, logs))))
    return DataReading(problem, replace(schema, tables=tuple(tables)), labels)


def _label_rows(inputs: UserInputs, schema: Schema) -> tuple[Problem, Schema, LabelHistory, list[TableSpec]]:
    """Repair the logs, generate the prediction rows if needed, and compute the labels.

    The last item returned lists the logs that were checked for faults.
    """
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
    delay = inputs.label_delay or labels.declared_delay(schema.tables)
    # A column's `known` setting makes each value null until it is available. Every label would then be null at its
    # prediction time, so remove the setting from target columns. There, `known` only says when the label is final.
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
    problem = make_problem(question, database, rows, schema.time, own_columns, inputs.task, inputs.positive)
    problem = _without_young_cases(problem.with_findings(*closing.findings))
    problem = problem if log is None else in_order_of_arrival(problem, log)
    is_everyone = not (where or inputs.members or inputs.sampled)
    unlisted = unlisted_notes(database, log, schema.tables) if log and is_everyone else ()
    problem = replace(problem, notes=(*inputs.notes, *unlisted, *problem.notes), sampled=frozenset(inputs.sampled))
    return with_shared_clock(problem.with_findings(*repairs, *codes), schema.tables), schema, labels, logs


def _without_young_cases(problem: Problem) -> Problem:
    """Drop the recently opened cases (such as loans) if the outcome depends on how long a case stays open.

    A recent case has an outcome only if it closed quickly. Training on recent cases would therefore bias the model
    towards quick outcomes.
    """
    question, time = problem.question, problem.time
    if question.closed is None or time is None or question.label_delay is not None:
        return problem
    cases = Cases.read(problem.database, problem.given, time, question.closed, problem.columns)
    if (wait := cases.time_to_mature(problem.places, problem.outcomes)) is None:
        return problem
    wait = replace(wait, noun=problem.time_unit)
    question = replace(question, label_delay=wait)
    mature = make_problem(question, problem.database, problem.given, time, problem.columns, problem.task)
    words = (
        f"Quick cases end differently from slow ones, so a case counts only {wait.counted()} after it "
        "opened, when nearly all have closed. Set another wait with label_delay."
    )
    return mature.with_findings(*problem.checks, DataFinding(OPEN_CASES, words))


def _refuse_a_known_target(target: Node) -> None:
    for table in (part.table for part in future_parts(target)):
        if table.scheduled and table.known is None:
            raise PlainfeatError(
                f'The target reads "{table.name}", which is scheduled and so always known. Pass the plan as a table of '
                "its own, without the outcome. Or, as for bookings, declare when each record became known, with known=."
            )


def _possible_plan_notes(problem: Problem, logs: Sequence[TableSpec]) -> Iterator[str]:
    """Yield a note for each log that may hold planned events, although it is not declared as scheduled.

    Such a log continues after the last outcome, for at least the forecast's lead time. For example, a log of promotions
    runs a week past the last sale. Only the user can tell whether the promotions were known in advance.
    """
    if (lead := problem.question.lead) is None:
        return

    def last_day(log: TableSpec) -> int:
        return problem.database.span(log)[1].toordinal()

    needed = max(last_day(part.table) for part in future_parts(problem.question.target)) + lead.seconds / DAY_SECONDS
    for log in logs:
        if not log.scheduled and problem.database.table(log.name).height and last_day(log) >= needed:
            yield (
                f'"{log.name}" runs past the last outcome, and only its past is read. If it is a plan that is known '
                "ahead, declare it with scheduled=True (--plan)."
            )


def _parsed(formula: Node | str, schema: Schema, log: TableSpec | None) -> Node:
    """Parse a formula if it is text. A call that names no table, such as `next("1mo").count()`, applies to `log`."""
    if not isinstance(formula, str):
        return formula
    return read_feature(formula, list(map(declaration_of, schema.tables)), declaration_of(log) if log else None).node


def _logs_to_check(inputs: UserInputs, schema: Schema, formulas: Sequence[Node]) -> list[TableSpec]:
    """Return the event tables to check for outages and for records that were loaded twice.

    These are the tables from which the prediction rows, the labels or the features may be computed.
    """
    if not inputs.checks_logs:
        return []
    used = [table for node in (*inputs.features, *formulas) for table in tables_in(node)]
    used += [spec for spec in schema.tables if inputs.is_searched and spec.name not in inputs.excluded]
    names = {spec.stored.name for spec in (*used, inputs.log) if spec}
    stored = (spec.stored for spec in schema.tables if spec.stored.name in names)
    # Skip logs whose time is a number, such as engine cycles. Each engine may count its cycles from its own start, so
    # the log has no shared calendar on which to look for faults, such as days with too few records.
    return [spec for spec in stored if spec.role == "events" and not (spec.is_untimed or spec.time_unit)]
