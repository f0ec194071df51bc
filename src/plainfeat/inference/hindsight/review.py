"""Runs every check for hindsight on a problem and its tables."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.nodes import NO_TIME, Aggregate, Col, Link, LookupValue, Node, TableSpec, tables_in
from plainfeat.definitions.windows import AllHistory
from plainfeat.definitions.wording.words import listed
from plainfeat.inference.columns.cleaning import codes_words, with_special_codes
from plainfeat.inference.columns.profiles import columns_and_stamps_read, sample_of
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.after_outcome import Outcomes
from plainfeat.inference.hindsight.columns import Suspect, quoted
from plainfeat.inference.hindsight.overwritten import KIND as OVERWRITTEN
from plainfeat.inference.hindsight.overwritten import find_overwritten
from plainfeat.inference.hindsight.reader import Reader
from plainfeat.inference.hindsight.restatements import parts_of, restates_classes, restates_quantity
from plainfeat.inference.hindsight.updated import KNOWN_LATER, find_updated
from plainfeat.inference.problem import Problem


def review(
    problem: Problem, tables: Sequence[TableSpec], skipped: Collection[str], included: Mapping[str, Node]
) -> tuple[Problem, list[TableSpec]]:
    """The problem with the findings among its `checks`, and the tables as the search should read them.

    `skipped` are the columns and tables that no feature may read anyway. The `included` features stay, and each one
    that reads hindsight gets a finding that says so.
    """
    reader = Reader(problem, skipped, [name for spec in tables if spec.role != "lookup" for name in spec.on])
    stored = [spec for spec in tables if not spec.rollup and spec.name not in skipped]
    logs = [spec for spec in stored if spec.role != "lookup" and not spec.is_untimed]
    lookups = {each.name: each for spec in stored for each in (spec, *spec.linked()) if each.role == "lookup"}
    revised = {spec: _with_codes(reader, spec) for spec in lookups.values()}
    findings = [
        DataFinding("sentinel", codes_words(name, column), spec.name, name)
        for spec, coded in revised.items()
        for name, column in coded.columns
        if column != spec.column(name)
    ]
    # A summary of no records, or a link between constants, is undefined, and counts as no sign.
    with np.errstate(all="ignore"):
        if problem.time is not None and problem.at is not None:
            findings += find_overwritten(reader, logs, list(lookups.values()))
            for spec in lookups.values():
                revised[spec], found = _known_by_overwritten(problem, revised[spec], skipped, logs, findings)
                findings += found
            for spec in (spec for spec in logs if spec.role == "events"):
                revised[spec], found = find_updated(reader, spec)
                findings += found
        findings += _after_the_outcome(reader, [revised[spec] for spec in lookups.values()], findings)
        findings += (each for spec in stored if spec.is_untimed for each in _of_untimed(reader, spec, logs))
    findings += _read_by(included, findings)
    return problem.noting(*findings), [_revised(spec, revised) for spec in tables]


def _of_untimed(reader: Reader, spec: TableSpec, logs: Sequence[TableSpec]) -> Iterator[DataFinding]:
    """A table with no time is as good as its count and totals, which are checked as columns of the rows would be."""
    problem, summaries = reader.problem, {"count": Aggregate("count", spec, AllHistory())}
    for column in (column for column in reader.columns(spec) if column.is_number):
        summaries[f'total "{column.name}"'] = Aggregate("sum", spec, AllHistory(), None, Col(column.name))
    values = problem.batch().values(list(summaries.values()))
    beside = replace(problem, rows=problem.rows.with_columns(dict(zip(summaries, values, strict=True))))
    own = Reader(beside, set(problem.rows.names) - set(summaries), spec.on)
    found = find_overwritten(own, logs, []) if problem.time is not None else []
    for finding in (f for f in (*found, *_after_the_outcome(own, [], found)) if f.left_out):
        # Every summary reads the time, so a fault of the count leaves out the whole table.
        argument = summaries[str(finding.column)].argument
        words = f'"{spec.name}" has no time, and its {finding.column} {finding.left_out}.'
        name = argument.name if isinstance(argument, Col) else NO_TIME
        yield replace(finding, words=words, table=spec.name, column=name)


def _with_codes(reader: Reader, lookup: TableSpec) -> TableSpec:
    """A lookup's sentinel values are found among its own records, which the rows may repeat any number of times."""
    links = {name for link in lookup.links for name in link.columns}
    coded = {
        column.name: with_special_codes(lookup.column(column.name), column.values[sample_of(len(column.values))])
        for column in reader.columns(lookup)
        if column.name not in links
    }
    changed = {name: column for name, column in coded.items() if column != lookup.column(name)}
    return replace(lookup, columns=declared_columns(dict(lookup.columns) | changed)) if changed else lookup


def _known_by_overwritten(
    problem: Problem, lookup: TableSpec, skipped: Collection[str], logs: list[TableSpec], findings: list[DataFinding]
) -> tuple[TableSpec, list[DataFinding]]:
    """Hiding a column until a date that is itself overwritten tells the future too."""
    stamps = {finding.column for finding in findings if finding.table == lookup.name and finding.left_out}
    masked = {name: column for name, column in lookup.columns if column.known in stamps and name not in stamps}
    if not masked:
        return lookup, []
    reader = Reader(problem, skipped, ())
    if all(column.name in {*masked, *stamps} for column in reader.columns(lookup)):
        # The date was taken for that of the whole record. Without it, each column has to pass by itself.
        unmasked = {name: replace(column, known=None) for name, column in masked.items()}
        lookup = replace(lookup, columns=declared_columns(dict(lookup.columns) | unmasked))
        return lookup, [f for f in find_overwritten(reader, logs, [lookup]) if f.table and f.column in masked]
    return lookup, [
        column.left_out(OVERWRITTEN, f'is hidden until "{masked[column.name].known}", which holds today\'s state')
        for column in reader.columns(lookup)
        if column.name in masked
    ]


def _after_the_outcome(reader: Reader, lookups: Sequence[TableSpec], earlier: list[DataFinding]) -> list[DataFinding]:
    problem, rows = reader.problem, sample_of(len(reader.problem))
    outcomes = problem.outcomes[rows]
    if not np.ptp(outcomes, axis=0).any():
        return []
    gone = {(finding.table, finding.column) for finding in earlier if finding.left_out}
    columns = [column for column in _beside_the_rows(reader, lookups, rows) if (column.table, column.name) not in gone]
    by_outcome, is_quantity = Outcomes(problem.task, outcomes), problem.task.name == "regression"
    found = {
        column: (restates_quantity(column, outcomes[:, 0]) if is_quantity else restates_classes(column, outcomes))
        or by_outcome.finding(column)
        for column in columns
    }
    parts = parts_of(outcomes[:, 0], [column for column in columns if not found[column]]) if is_quantity else None
    return [finding for finding in (*found.values(), parts) if finding]


def _beside_the_rows(reader: Reader, lookups: Sequence[TableSpec], rows: np.ndarray) -> Iterator[Suspect]:
    """The untimed columns of the rows and their lookups. A date that is hidden until it has passed has a time."""
    problem = reader.problem
    is_timed = problem.time is not None
    yield from (column.take(rows) for column in reader.untimed(None) if not (is_timed and column.is_time))
    batch = problem.batch(rows)
    for spec in (spec for spec in lookups if all(map(problem.rows.has, spec.on))):
        for lookup in dict.fromkeys([spec, *spec.linked()]):
            names = [column.name for column in reader.untimed(lookup) if not (is_timed and column.is_time)]
            values = batch.values([LookupValue(lookup, name, (), None if lookup is spec else spec) for name in names])
            yield from (Suspect(lookup.name, *column) for column in zip(names, values, strict=True))


def _read_by(included: Mapping[str, Node], findings: Sequence[DataFinding]) -> Iterator[DataFinding]:
    for finding in (finding for finding in findings if finding.left_out or finding.kind == KNOWN_LATER):
        column = (finding.table, str(finding.column))
        names = [
            f'"{name}"'
            for name, node in included.items()
            if column in set(columns_and_stamps_read(node)) and (finding.left_out or not _is_masked(node, *column))
        ]
        if names:
            kept = f"{listed(names)} {'is' if len(names) == 1 else 'are'} kept as you asked, but"
            reads = f"{'reads' if len(names) == 1 else 'read'} {quoted(*column)}"
            why = finding.left_out or "is filled in only later"
            words = f"{kept} {reads}, which {why}. The score may not hold on new data."
            yield DataFinding("kept with hindsight", words, *column)


def _is_masked(node: Node, table: str | None, name: str) -> bool:
    return all(spec.column(name).known for spec in tables_in(node) if spec.name == table)


def _revised(spec: TableSpec, revised: Mapping[TableSpec, TableSpec]) -> TableSpec:
    links = tuple(Link(link.columns, _revised(link.lookup, revised)) for link in spec.links)
    return replace(revised.get(spec, spec), links=links)
