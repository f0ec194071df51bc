"""Handles faults in a log during fitting: drops records loaded twice, and skips rows that an outage affects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.checks.history import history_needs
from plainfeat.checks.inputs.log_health import DailyRecords, Stretch, doubled_loads, hashes_of
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.definitions.windows import Next
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.times.clock import Clock, date_of
from plainfeat.engine.windows.queries import edge_times, edges_of
from plainfeat.errors import PlainfeatError
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.problem import Gap, Problem
from plainfeat.inference.splits.entities import is_record_id
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Indices
from plainfeat.models.question import future_parts
from plainfeat.tables.table import Table
from plainfeat.thresholds import FEWEST_CASES, MOST_NAMED, SMALL_SHARE

_DAY = DAY_SECONDS * 10**6
# A row is skipped if a feature's time window overlaps an outage in the log. The windows are kept short enough that at
# most this share of the rows is skipped.
_MOST_LOST_TO_WINDOWS = 0.25
# Rows that an outage affects are skipped. If less than this share of the rows remains, fitting fails, because the
# remaining rows may not be representative.
_LEAST_KEPT = 0.25


def daily_records(database: Database, log: TableSpec) -> DailyRecords:
    own = database.log(log, database.own_standpoint(log))
    places = np.arange(len(own.times)) if own.is_usable is None else np.flatnonzero(own.is_usable)
    return DailyRecords(own.clock.days(own.times[places]), hashes_of(part.values for part in own.key)[places], places)


def repaired(database: Database, logs: Sequence[TableSpec]) -> tuple[Database, list[DataFinding]]:
    """Drop the records of `logs` that were loaded twice. Return the new database and the findings to report."""
    findings = []
    for log in {log.name: log for log in logs}.values():
        records, table = daily_records(database, log), database.table(log.name)
        if len(records.strays):
            findings.append(DataFinding("stray dates", _stray_words(log, records.strays), log.name, log.time))
        # A child table, such as order items, keeps its duplicates, because an order can have two identical items.
        if log.parent or not records.may_be_doubled(times := database.time_column(log)[records.places]):
            continue
        stretches, is_extra = _duplicates(table, log, records, times)
        if count := int(is_extra.sum()):
            kept = table.take(np.delete(np.arange(table.height), records.places[is_extra]))
            database = database.replacing(dict.fromkeys(database.sources.twins(log.name), kept))
            when = listed(list(map(str, stretches)))
            words = f'"{log.name}" was loaded twice {when}. Dropped the {count:,} duplicates.'
            findings.append(DataFinding("doubled load", words, log.name))
    return database, findings


def _duplicates(table: Table, log: TableSpec, records: DailyRecords, times: pl.Series) -> tuple[list[Stretch], Flags]:
    others = [name for name in table.names if name != table.own_name(str(log.time)) and not table.why_unusable(name)]
    table.preload(others)
    columns = [table.stored(name)[records.places] for name in others]
    stretches, is_extra = doubled_loads(records.days, [times, *columns])
    # A second load may give duplicates new ids or a new load timestamp, so compare again without such columns.
    kept = [values for values in columns if not (is_record_id(values) or _is_load_stamp(values, times))]
    if stretches or len(kept) == len(columns):
        return stretches, is_extra
    return doubled_loads(records.days, [times, records.entities, *kept], needs_contrast=True)


def _is_load_stamp(values: pl.Series, times: pl.Series) -> bool:
    """Return whether a column could be a load timestamp: it is never missing, and never before the record's date."""
    if values.dtype == pl.String:
        values = values.str.slice(0, 10).str.to_date("%Y-%m-%d", strict=False)
    is_filled = values.dtype in (pl.Date, pl.Datetime) and not values.has_nulls()
    return is_filled and bool((values.dt.date() >= times.dt.date()).all())


def _stray_words(log: TableSpec, strays: np.ndarray) -> str:
    days = np.unique(strays)
    shown = [str(date_of(int(day))) for day in days[:MOST_NAMED]] + (["other days"] if len(days) > MOST_NAMED else [])
    records, lie, they = ("record", "lies", "It does") if len(strays) == 1 else ("records", "lie", "They do")
    return (
        f'{len(strays):,} {records} of "{log.name}" {lie} far from the rest, on {listed(shown)}. '
        f"{they} not count toward the time that the log covers."
    )


def without_gaps(problem: Problem, logs: Sequence[TableSpec], own: Sequence[Node], *, is_searched: bool) -> Problem:
    """Drop each row whose target or user-written feature (`own`) would read a gap (outage) in `logs`.

    If the search will also generate features (`is_searched`), choose `reach`, the longest time window that they may
    use. Then also drop the rows that come less than `reach` after a gap.
    """
    if problem.at is None:
        return problem
    at, question = problem.at, problem.question
    is_skipped, faults = np.zeros(len(problem), bool), []
    for log in {log.name: log for log in logs}.values():
        records = daily_records(problem.database, log)
        said, unlabelled = _gaps_of(problem, at, records), _before_start(problem, at, log, records)
        if log.observed_until is not None:
            # The user has declared when observation ends, so an empty period at the end of the log is not a gap.
            said = {gap: words for gap, words in said.items() if not gap.is_final}
        gaps = tuple(said)
        touched = touches_gaps(problem, at, [question.target, *question.conditions, *own], {log.name: gaps})
        touched |= touches_gaps(problem, at, future_parts(question.target), {log.name: tuple(unlabelled)})
        if gaps and is_searched:
            reach = _reach(problem, at, gaps, touched, int(records.active[0]))
            gaps = tuple(replace(gap, reach=reach) for gap in gaps)
            for gap in gaps:
                touched |= (at > gap.start + _DAY) & (at < gap.end + max(reach * (1 - SMALL_SHARE), _DAY))
        if gaps:
            problem = replace(problem, gaps={**problem.gaps, log.name: gaps})
        if touched.any():
            is_skipped |= touched
            faults.append(f'"{log.name}" {listed([*unlabelled.values(), *said.values()])}')
            kind = "late start" if not gaps else "early end" if gaps[0].is_final else "outage"
            words = f"{faults[-1]}. Skipped the {int(touched.sum()):,} rows that would read this as no activity."
            problem = problem.with_findings(DataFinding(kind, words, log.name, log.time))
    kept = np.flatnonzero(~is_skipped)
    if faults and len(kept) < max(_LEAST_KEPT * len(problem), FEWEST_CASES):
        raise PlainfeatError(
            f"{'; '.join(faults)}. That would read as no activity, and leaves only {len(kept):,} of the "
            f"{len(problem):,} rows to learn from. Give the missing records or do without the table. If there really "
            "were none, pass check=False (--no-check)."
        )
    return problem.take(kept) if faults else problem


def _gaps_of(problem: Problem, at: Indices, records: DailyRecords) -> dict[Gap, str]:
    """Return each gap in the log (an outage, or an end before the last prediction time), with a description."""
    clock = Clock(problem.zone, "us")
    days = np.unique(clock.days(at))
    gaps = {_gap(outage, clock): f"has next to no records {outage}" for outage in records.outages(days)}
    if (end := records.early_end(int(days[-1]) - 1)) is not None:
        words = f"stops on {date_of(int(records.active[-1]))}, but the rows go on to {date_of(int(days[-1]))}"
        gaps[replace(_gap(end, clock), is_final=True)] = words
    return gaps


def _before_start(problem: Problem, at: Indices, log: TableSpec, records: DailyRecords) -> dict[Gap, str]:
    """Return the period between the first prediction time and the start of the log, with a description.

    The period is returned only if the labels come from this log. The log has no records in that period, so every label
    there would wrongly be 0.
    """
    tables = [part.table for part in future_parts(problem.question.target)]
    if not any(table.stored.name == log.name and table.observed_from is None for table in tables):
        return {}
    clock = Clock(problem.zone, "us")
    first = int(clock.days(at).min())
    if (before := records.late_start(first)) is None:
        return {}
    words = f"begins on {date_of(int(records.active[0]))}, but the rows begin on {date_of(first)}"
    return {_gap(before, clock): words}


def touches_gaps(problem: Problem, at: Indices, nodes: Iterable[Node], gaps: Mapping[str, Sequence[Gap]]) -> Flags:
    """Return, for each prediction time, whether a formula would mistake a gap in a log for inactivity."""
    clock, (times, places) = Clock(problem.zone, "us"), np.unique(at, return_inverse=True)
    is_touched = np.zeros(len(times), bool)
    parts = (part for need in history_needs(nodes) for part in need.aggregates)
    readings = {(part.table.stored.name, part.window, part.function == "time_since_latest") for part in parts}
    for name, window, is_recency in readings:
        first, last = edges_of(window)
        for gap in gaps.get(name, ()):
            if first is not None:
                start, end = edge_times(clock, times, first), edge_times(clock, times, last)
                is_touched |= np.minimum(end, gap.end) - np.maximum(start, gap.start) > SMALL_SHARE * (end - start)
            # An aggregate over all history is hardly affected by an outage, but it is affected if the log ends early.
            # "Time since the latest record" is affected in both cases.
            if (gap.is_final or is_recency) and not isinstance(window, Next):
                is_touched |= (times > gap.start + _DAY) & (times < gap.end + _DAY)
    return is_touched[places]


def _gap(stretch: Stretch, clock: Clock) -> Gap:
    return Gap(*clock.midnights(np.array([stretch.first, stretch.last + 1])).tolist())


def _reach(problem: Problem, at: Indices, gaps: Sequence[Gap], is_skipped: Flags, first_day: int) -> int:
    """Return how long a feature's window may be, in microseconds, before many rows' windows reach a gap in the log.

    The result is never shorter than the target's horizon.
    """
    since = np.full(len(at), np.inf)
    for gap in (gap for gap in gaps if not gap.is_final):
        since = np.where(at >= gap.end, np.minimum(since, at - gap.end), since)
    # Also limit the result to the length of history that most rows have, because the feature search never uses a longer
    # window.
    history = float(np.quantile(at, _MOST_LOST_TO_WINDOWS)) - first_day * _DAY
    affordable = np.quantile(since[~is_skipped], _MOST_LOST_TO_WINDOWS, method="lower") if not is_skipped.all() else 0
    horizon = problem.question.horizon.seconds * 10**6 if problem.question.horizon else 0
    return int(max(min(affordable, history), horizon, _DAY))
