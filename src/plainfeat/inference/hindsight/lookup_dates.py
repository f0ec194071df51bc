"""Hiding a lookup's column until a date that was itself overwritten would tell the future too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.nodes import TableSpec
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.columns import Suspect, correlation, ranks
from plainfeat.inference.hindsight.overwritten import KIND, PILED_UP
from plainfeat.inference.hindsight.reader import Reader
from plainfeat.inference.schema.record_dates import data_span, with_record_date

# A date of last change is still the date of creation in at least this share of the records, and in as many it is
# later by at least this share of the table's span.
_SOME = 0.1
_STANDARD_ERRORS = 3.0


def without_overwritten_dates(
    reader: Reader, lookup: TableSpec, logs: Sequence[TableSpec], earlier: Sequence[DataFinding]
) -> tuple[TableSpec, list[DataFinding]]:
    """The lookup with its records dated by another date, and the columns that no date makes safe."""
    problem, dates = reader.problem, reader.record_dates(lookup)
    masks = {column.known for _, column in lookup.columns}
    found = list(_last_changes(reader.columns(lookup), dates)) if masks & set(dates) else []
    overwritten = {f.column: f for f in (*found, *earlier) if f.table == lookup.name and f.left_out}
    stale = [date for date in dates if date in overwritten]
    # One late round of a survey piles up at the end too. With no other date, it can't be told from a latest visit.
    may_be_their_own = stale == dates and all(overwritten[date].kind == PILED_UP for date in stale)
    if masks & set(stale) and not may_be_their_own and problem.at is not None:
        cleared = {name: replace(facts, known=None) for name, facts in lookup.columns if facts.known in stale}
        lookup = replace(lookup, columns=declared_columns(dict(lookup.columns) | cleared))
        span = data_span(problem.database, logs, problem.at // 10**6)
        lookup = with_record_date(lookup, problem.database.table(lookup.name), span, stale)
    for column in reader.columns(lookup):
        if (stamp := lookup.column(column.name).known) in overwritten and column.name not in overwritten:
            found.append(column.left_out(KIND, f'is hidden until "{stamp}", which holds today\'s state'))
    return lookup, found


def _last_changes(columns: Sequence[Suspect], dates: Sequence[str]) -> Iterator[DataFinding]:
    """Each date that says when a record was last changed, and the columns in which the changed records differ."""
    named = {column.name: column for column in columns}
    for stamp in (named[date] for date in dates[1:]):
        created = named[dates[0]].numbers
        waits = stamp.numbers - created
        is_changed = waits > _SOME * (np.nanmax(stamp.numbers) - np.nanmin(created))
        if (waits == 0).mean() < _SOME or is_changed.mean() < _SOME / 2:
            continue
        yield stamp.left_out(KIND, "says when a record was last changed. That it lies ahead tells the future")
        for column in (column for column in columns if not column.is_time):
            readings = [ranks(column.numbers)] if column.is_number else []
            readings += [state.holds.astype(float) for state in column.states()]
            link = max((abs(correlation(each, (waits > 0).astype(float))) for each in readings), default=0)
            if link * np.sqrt(len(waits)) > _STANDARD_ERRORS:
                yield column.left_out(KIND, f'shows a state that old records reached only later, at "{stamp.name}"')
