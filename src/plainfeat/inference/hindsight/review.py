"""Runs every leakage check on a problem and its tables."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from plainfeat.definitions.nodes import Aggregate, Col, LookupValue, Node, TableSpec, rewrite_table, tables_in
from plainfeat.definitions.windows import AllHistory, Window
from plainfeat.definitions.wording.words import listed_names
from plainfeat.inference.columns.cleaning import with_sentinels
from plainfeat.inference.columns.profiles import columns_and_stamps_read, joined_lookups
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.columns import CheckedColumn, ColumnReader, quoted
from plainfeat.inference.hindsight.formulas import find_computed, find_lengths_of_observation, parts_finding, parts_of
from plainfeat.inference.hindsight.overwritten import find_overwritten, without_overwritten_dates
from plainfeat.inference.hindsight.target_leakage import (
    RESTATES,
    OutcomeClasses,
    cut_by_classes,
    restates_classes,
    restates_quantity,
)
from plainfeat.inference.hindsight.updated import KNOWN_LATER, find_updated
from plainfeat.inference.logs.pace import planned_window
from plainfeat.inference.problem import Problem
from plainfeat.inference.statistics import sample_of


def review(problem: Problem, tables: Sequence[TableSpec], skipped: Collection[str]) -> tuple[Problem, list[TableSpec]]:
    """Run the leakage checks. Return `problem` with the findings added to its `checks`, and the revised `tables`.

    The revised table declarations include what the checks found, such as sentinel values. `skipped` names the columns
    and tables that the user excluded.
    """
    reader = ColumnReader(problem, skipped, [name for spec in tables if spec.role != "lookup" for name in spec.on])
    stored = [spec for spec in tables if not spec.rollup and spec.name not in skipped]
    # Tables of planned events, such as bookings, are skipped. The checks take a log's latest dates as the end of the
    # log, but a booking's date can be in the future.
    logs = [spec for spec in stored if spec.role != "lookup" and not (spec.is_untimed or spec.scheduled)]
    reached = [each for spec in stored for each in (*spec.linked(), spec) if each.role == "lookup"]
    lookups = {each.name: each for each in sorted(reached, key=stored.__contains__)}
    coded, findings = dict[str, TableSpec](), list[DataFinding]()
    for name, spec in lookups.items():
        # Search for sentinel values (such as -999) before the lookup is joined. A join can repeat an ordinary value so
        # often that it looks like a sentinel.
        links = {column for link in spec.links for column in link.columns}
        values = {column.name: column.values for column in reader.columns(spec) if column.name not in links}
        coded[name], found = with_sentinels(spec, values)
        findings += found
    updated: dict[tuple[str, tuple[str, ...]], TableSpec] = {}
    # NumPy's warnings are silenced. The mean of no records is NaN, and so is the correlation of constant columns. The
    # checks can accept that, because a comparison of NaN with a threshold is false.
    with np.errstate(all="ignore"):
        if problem.time is not None and problem.at is not None:
            findings += find_overwritten(reader, logs, list(lookups.values()))
            for name, spec in coded.items():
                coded[name], found = without_overwritten_dates(reader, spec, logs, findings)
                findings += found
            for spec in (spec for spec in logs if spec.role == "events"):
                updated[spec.name, spec.key], found = find_updated(reader, spec)
                findings += found

        def with_facts(spec: TableSpec) -> TableSpec:
            found = coded.get(spec.name) or updated.get((spec.name, spec.key), spec)
            return replace(spec, columns=found.columns, known=found.known)

        revised = [rewrite_table(spec, with_facts) for spec in tables]
        findings += _target_leakage(reader, [spec for spec in revised if spec.name not in skipped], findings)
        for spec in stored:
            if spec.is_untimed:
                findings += _of_always_known(reader, spec, AllHistory(), logs)
            elif spec.known is None and (window := planned_window(problem, spec)):
                findings += _of_always_known(reader, spec, window, logs)
    return problem.with_findings(*findings), revised


def _of_always_known(
    reader: ColumnReader, spec: TableSpec, window: Window, logs: Sequence[TableSpec]
) -> Iterator[DataFinding]:
    """Yield leakage findings for a table whose records are treated as available at every prediction time.

    The table's record count and column totals are added to the main table, and then checked like ordinary columns.
    """
    problem, summaries = reader.problem, {"count": Aggregate("count", spec, window)}
    for column in (column for column in reader.columns(spec) if column.is_number):
        summaries[f'total "{column.name}"'] = Aggregate("sum", spec, window, None, Col(column.name))
    values = problem.batch().values(list(summaries.values()))
    beside = replace(problem, rows=problem.rows.with_columns(dict(zip(summaries, values, strict=True))))
    own = ColumnReader(beside, set(problem.rows.names) - set(summaries), spec.on)
    found = find_overwritten(own, logs, []) if problem.time is not None and spec.is_untimed else []
    for finding in (f for f in (*found, *_target_leakage(own, [], found)) if f.left_out):
        # If the record count leaks, report the table's time column as leaking. Every aggregate reads that column, so
        # the whole table gets excluded.
        argument = summaries[str(finding.column)].argument
        status = "has no time" if spec.is_untimed else "is declared as known ahead"
        words = f'"{spec.name}" {status}, and its {finding.column} {finding.left_out}.'
        name = argument.name if isinstance(argument, Col) else spec.time
        yield replace(finding, words=words, table=spec.name, column=name)


def _target_leakage(reader: ColumnReader, tables: Sequence[TableSpec], earlier: list[DataFinding]) -> list[DataFinding]:
    """Find target leakage in the main table and its lookup tables. `earlier` holds the other checks' findings."""
    problem, rows = reader.problem, sample_of(len(reader.problem))
    outcomes = problem.outcomes[rows]
    if not np.ptp(outcomes, axis=0).any():
        return []
    beside, gone = list(_row_level_columns(reader, tables, rows)), {(f.table, f.column) for f in earlier if f.left_out}
    lengths = find_lengths_of_observation(reader, rows, [c for c in beside if (c.table, c.name) not in gone])
    beside = [column for column in beside if column not in lengths]
    columns = [column for column in beside if (column.table, column.name) not in gone]
    by_outcome = OutcomeClasses(problem.task, outcomes, problem.entities[rows])
    is_quantity = problem.task.name == "regression"
    found = {
        column: (restates_quantity(column, outcomes[:, 0]) if is_quantity else restates_classes(column, outcomes))
        or by_outcome.finding(column)
        or (None if is_quantity else cut_by_classes(column, outcomes))
        for column in columns
    }
    left_out = {column: finding.kind for column, finding in found.items() if finding and finding.left_out}
    kept = [column for column in columns if column not in left_out]
    parts = parts_of(outcomes[:, 0], kept) if is_quantity else []
    sources = [column for column in beside if column not in kept]
    results = [column for column, kind in left_out.items() if kind == RESTATES]
    computed = find_computed(sources, [column for column in kept if column not in parts], results=results)
    return [*filter(None, (lengths | found | computed).values()), *([parts_finding(parts)] if parts else [])]


def _row_level_columns(reader: ColumnReader, tables: Sequence[TableSpec], rows: np.ndarray) -> Iterator[CheckedColumn]:
    """Yield the columns of the main table and of its joined lookup tables, at the row indices `rows`.

    A column is skipped if its declaration already says when each value becomes available. If there is a prediction
    time, date and time columns are skipped too.
    """
    problem = reader.problem
    is_timed = problem.time is not None
    yield from (column.take(rows) for column in reader.untimed(None) if not (is_timed and column.is_time))
    batch = problem.batch(rows)
    for lookup, via in joined_lookups(problem, tables):
        names = [column.name for column in reader.untimed(lookup) if not (is_timed and column.is_time)]
        values = batch.values([LookupValue(lookup, name, (), via) for name in names])
        yield from (CheckedColumn(lookup.name, *column) for column in zip(names, values, strict=True))


def kept_with_hindsight(included: Mapping[str, Node], findings: Sequence[DataFinding]) -> Iterator[DataFinding]:
    """Yield a warning for each leaking column that one of the user's `included` features reads."""
    for finding in (finding for finding in findings if finding.left_out or finding.kind == KNOWN_LATER):
        column = (finding.table, str(finding.column))
        names = [
            name
            for name, node in included.items()
            if column in set(columns_and_stamps_read(node)) and (finding.left_out or not _is_masked(node, *column))
        ]
        if names:
            kept = f"{listed_names(names)} {'is' if len(names) == 1 else 'are'} kept as you asked, but"
            reads = f"{'reads' if len(names) == 1 else 'read'} {quoted(*column)}"
            why = finding.left_out or "is filled in only later"
            words = f"{kept} {reads}, which {why}. The score may not hold on new data."
            yield DataFinding("kept with hindsight", words, *column)


def _is_masked(node: Node, table: str | None, name: str) -> bool:
    return all(spec.column(name).known for spec in tables_in(node) if spec.name == table)
