"""Finds main-table and lookup columns that leak because they hold their latest value, such as a total to date."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.columns.values import by_position
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.agreement import Agreement
from plainfeat.inference.hindsight.closed_states import ClosedStates
from plainfeat.inference.hindsight.columns import CheckedColumn, ColumnReader, bulk_span
from plainfeat.inference.hindsight.entity_logs import FEWEST_HISTORIES, MOST_HISTORIES, EntityLog, EntitySummary
from plainfeat.inference.hindsight.updated import reached_later
from plainfeat.inference.schema.known_times import data_span, with_record_date
from plainfeat.inference.schema.references import comparable
from plainfeat.inference.schema.schema import redeclared
from plainfeat.inference.statistics import DAY_MICROSECONDS, are_correlated, correlation, ranks
from plainfeat.inference.thresholds import LARGE_DROP, SIZEABLE_SHARE
from plainfeat.kernels.arrays import sorted_unique
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices
from plainfeat.models.question import future_parts
from plainfeat.thresholds import ALL_BUT_STRAYS, CLEAR_Z, FEWEST_CASES, NOTABLE_SHARE, SMALL_SHARE, SURE_Z

_OVERWRITTEN, _PILED_UP = "overwritten", "moving date"
# The most rows that are read to test whether a column predicts the outcome better as time passes. This test reads more
# rows than the other checks, because it needs rows from several periods for each entity.
_MOST_ROWS = 40_000

# To test whether a column predicts the outcome better over time, the main table's rows are split into this many
# periods, by prediction time.
_PERIODS = 6
# A column is flagged if its correlation with the outcome rises over time, and reaches `_LEAST_CORRELATION` in the last
# period. The second-last period must already show `_SHARE_OF_THE_RISE` of the total rise, so that one unusual period
# cannot get a column flagged.
_LEAST_CORRELATION, _SHARE_OF_THE_RISE = 0.15, 0.25

# A date column looks overwritten (like "last visit") if the last tenth of the time range holds at least `_PILED_SHARE`
# of its dates. That tenth must also have `_TIMES_AS_DENSE` times as many dates per day as the period just before it.
_PILED_SHARE, _TIMES_AS_DENSE = 0.3, 3.0
# A table is assumed to be exported at most this share of the data's time range after the data ends: 0.5 allows one year
# after two years of data. Dates after that are taken as planned events, or as placeholders for "never".
_LATEST_EXPORT = 0.5


@dataclass(frozen=True)
class _Entities:
    """A random sample of entities, with one value of each column for each entity.

    - `at`: each entity's first prediction time, in days.
    - `fixed`: the columns that have the same value in all of an entity's rows.
    - `changing`: the remaining columns, with the value from each entity's first row.
    """

    keys: list[pl.Series]
    at: Floats
    fixed: list[CheckedColumn]
    changing: list[CheckedColumn]


class _Panel:
    """The main table's rows for a random sample of entities (identified by `on`), sorted by entity and time."""

    def __init__(self, reader: ColumnReader, on: tuple[str, ...]) -> None:
        problem = reader.problem
        assert problem.at is not None
        keys = by_position(reader.key(None, name) for name in on)
        numbers = keys.hash_rows(seed=0).rank("dense").to_numpy().astype(np.intp) - 1
        is_keyed = ~np.logical_or.reduce([key.is_null().to_numpy() for key in keys])
        rows = np.flatnonzero(is_keyed & (numbers < MOST_HISTORIES))
        self.rows: Indices = rows[np.lexsort((problem.at[rows], numbers[rows]))]
        self.at, self.is_first = problem.at[self.rows] / DAY_MICROSECONDS, np.diff(numbers[self.rows], prepend=-1) > 0
        self.keys = [key[self.rows] for key in keys]
        self.outcomes = problem.outcomes[self.rows, int(problem.outcomes.var(axis=0).argmax())]

    def first_rows(self, columns: Sequence[CheckedColumn]) -> _Entities:
        fixed, changing, later = list[CheckedColumn](), list[CheckedColumn](), np.flatnonzero(~self.is_first)
        for column in columns:
            values = column.values[self.rows]
            is_fixed = values[later].eq_missing(values[later - 1]).sum() >= ALL_BUT_STRAYS * len(later)
            (fixed if is_fixed else changing).append(column.take(self.rows[self.is_first]))
        return _Entities([key.filter(self.is_first) for key in self.keys], self.at[self.is_first], fixed, changing)


def find_overwritten(
    reader: ColumnReader, logs: Sequence[TableSpec], lookups: Sequence[TableSpec]
) -> list[DataFinding]:
    """Return one finding for each column that leaks because it was overwritten with its latest value."""
    found: dict[tuple[str | None, str | None], DataFinding] = {}
    for finding in _findings(reader, logs, lookups):
        found.setdefault((finding.table, finding.column), finding)
    return list(found.values())


def _findings(reader: ColumnReader, logs: Sequence[TableSpec], lookups: Sequence[TableSpec]) -> Iterator[DataFinding]:
    problem = reader.problem
    assert problem.at is not None
    for lookup in (None, *lookups):
        if not (columns := reader.untimed(lookup)):
            continue
        keys = [lookup.on] if lookup else [*(log.on for log in logs), problem.question.entity]
        for on in dict.fromkeys(on for on in keys if on):
            panel = _Panel(reader, on) if all(map(problem.rows.has, on)) else None
            if lookup is not None:
                entities = _joined(reader, lookup, columns, panel) if panel else _linked(reader, lookup, columns)
            elif panel is not None:
                entities = panel.first_rows(columns)
            else:
                continue
            if len(entities.at) < FEWEST_HISTORIES:
                continue
            histories = list(_histories(reader, logs, lookup, on, entities))
            for history in histories:
                yield from _against_log(history, list(history.summaries()), entities)
            end = max([problem.at.max() / DAY_MICROSECONDS, *(history.end for history in histories)])
            yield from _moving_dates(entities, histories, end)
            if panel is not None and not panel.is_first.all():
                yield from _against_rows(panel, entities, is_supplied=not future_parts(problem.question.target))


def _joined(reader: ColumnReader, lookup: TableSpec, columns: Sequence[CheckedColumn], panel: _Panel) -> _Entities:
    """Return the sampled entities of `panel`, each with its values of `columns` from the lookup table."""
    own = panel.first_rows([])
    asked, held = comparable(by_position(own.keys), by_position(reader.key(lookup, name) for name in lookup.key))
    held = held.with_row_index("record").unique(asked.columns, keep="first")
    records = asked.join(held, on=asked.columns, how="left", maintain_order="left")["record"]
    return _Entities(own.keys, own.at, [replace(c, values=c.values.gather(records)) for c in columns], [])


def _linked(reader: ColumnReader, lookup: TableSpec, columns: Sequence[CheckedColumn]) -> _Entities:
    """Return a sample of a lookup table's records, with each record treated as an entity.

    This is for a lookup table, such as products, that joins an event log but does not join the main table.
    """
    assert reader.problem.at is not None
    records = np.random.default_rng(0).permutation(len(columns[0].values))[:MOST_HISTORIES]
    at = np.full(len(records), reader.problem.at.min() / DAY_MICROSECONDS)
    keys = [reader.key(lookup, name)[records] for name in lookup.key]
    return _Entities(keys, at, [column.take(records) for column in columns], [])


def _histories(
    reader: ColumnReader, logs: Sequence[TableSpec], lookup: TableSpec | None, on: tuple[str, ...], entities: _Entities
) -> Iterator[EntityLog]:
    """Yield the records of `entities` from each log that can be joined to them."""
    for log in logs:
        ways = [log.key] if log.on == on else []
        if lookup is not None:
            ways += [link.columns for link in log.links if link.lookup.name == lookup.name]
            ways += [lookup.key] if all(reader.has(log, name) for name in lookup.key) else []
        if ways:
            keys, times = [reader.key(log, name) for name in ways[0]], reader.problem.database.time_column(log)
            if history := EntityLog.of(f'"{log.name}"', entities.keys, keys, times, reader.columns(log)):
                yield history


def _against_log(log: EntityLog, summaries: Sequence[EntitySummary], entities: _Entities) -> Iterator[DataFinding]:
    at = entities.at[log.places]
    agreement, closed = Agreement(log, summaries, at), ClosedStates(log, at)
    for column in (column.take(log.places) for column in entities.fixed):
        if summary := agreement.summary_held(column):
            yield _holds_today(column, f"it follows the {summary.words} in the whole of {log.name}")
        elif column.is_time and _are_backdated(column.numbers, log):
            yield _holds_today(column, f"it is the day of a last record in {log.name}, filled in long afterwards")
        elif not column.is_time and closed.are_in(column):
            yield _holds_today(column, f"it tells who has gone quiet by the end of {log.name}")
    for column in (column.take(log.places) for column in entities.changing + entities.fixed):
        if column.table is None and column.is_number and agreement.holds_time_since(column):
            yield _holds_today(column, f"it counts from the latest record in the whole of {log.name}")


def _against_rows(panel: _Panel, entities: _Entities, is_supplied: bool) -> Iterator[DataFinding]:
    """Yield findings for columns that reveal the outcomes of an entity's later rows.

    If the user supplied the labels (`is_supplied`), each column is also compared with aggregates of those labels.
    """
    if is_supplied and entities.fixed:
        outcome = CheckedColumn(None, "outcome", pl.Series(panel.outcomes))
        if log := EntityLog.of("the rows", entities.keys, panel.keys, pl.Series(panel.at), [outcome]):
            yield from _against_log(log, list(log.value_summaries()), entities)
    entity_of_row = (panel.is_first.cumsum() - 1)[:_MOST_ROWS]
    trend = _OutcomeTrend(entity_of_row, panel.at[:_MOST_ROWS], panel.outcomes[:_MOST_ROWS])
    for column in entities.fixed:
        if trend.is_shown_by(column.take(entity_of_row)):
            yield _holds_today(column, "it tells the outcome ever better as the rows near the end of the data")


def _moving_dates(entities: _Entities, histories: Sequence[EntityLog], end: float) -> Iterator[DataFinding]:
    # `since` is the day on which each entity first appeared. It is taken from the entity's first log record if there is
    # a log, because an entity may have prediction rows from before it existed.
    seen, since = (histories[0].places, histories[0].first_days) if histories else (slice(None), entities.at)
    for column in (column for column in entities.fixed if column.is_time):
        if _pile_up_at_the_end(column.numbers[seen], since, end):
            sign = "its dates pile up at the end of the data, as those of a latest event do"
            yield replace(_holds_today(column, sign), kind=_PILED_UP)


def _holds_today(column: CheckedColumn, sign: str) -> DataFinding:
    return column.left_out(_OVERWRITTEN, f"holds today's state, not that at the prediction time: {sign}")


class _OutcomeTrend:
    """Tests whether a column predicts the outcome better towards the end of the data, which suggests a leak.

    The test uses the column's partial correlation with the outcome, given the entity's earlier outcomes. An overwritten
    column holds its value from the end of the data, so its correlation rises over time. For a fixed column, such as
    birth year, the correlation falls: the more outcomes are known, the less the column adds. The rows must be sorted by
    entity and time.
    """

    def __init__(self, entities: Indices, at: Floats, outcomes: Floats) -> None:
        self._entities, self._at, self._outcomes = entities, at, ranks(outcomes) / len(outcomes)

    def is_shown_by(self, column: CheckedColumn) -> bool:
        is_testable = len(self._periods) >= _PERIODS - 1 and not column.is_time
        return is_testable and any(map(self._grows, column.numeric_forms()))

    @cached_property
    def _periods(self) -> list[tuple[Indices, Floats, Floats]]:
        """Return each period's row indices, an orthonormal basis of its controls, and its outcome residuals.

        The controls are the entity's previous outcome and the mean of the entity's earlier outcomes.
        """
        outcomes, firsts = self._outcomes, np.searchsorted(self._entities, self._entities)
        earlier = np.arange(len(outcomes)) - firsts
        if not len(rows := np.flatnonzero(earlier > 0)):
            return []
        running = np.append(0.0, outcomes.cumsum())
        earlier_means = (running[rows] - running[firsts[rows]]) / earlier[rows]
        past = np.column_stack([np.ones(len(rows)), outcomes[rows - 1], earlier_means])
        times = sorted_unique(self._at[rows])
        period = np.searchsorted(times, self._at[rows]) * _PERIODS // len(times)
        found = []
        for part in (period == each for each in range(_PERIODS)):
            if part.sum() >= FEWEST_HISTORIES:
                basis = np.linalg.qr(past[part])[0]
                found.append((rows[part], basis, _residuals(basis, outcomes[rows[part]])))
        return found

    def _grows(self, values: Floats) -> bool:
        links = np.array([correlation(_residuals(basis, values[rows]), rest) for rows, basis, rest in self._periods])
        half = len(links) // 2
        last, early = abs(links[-1]), np.abs(links[:half]).max()
        if last < max(_LEAST_CORRELATION, early / LARGE_DROP):
            return False
        links *= np.sign(links[-1])
        rise = last - links[:half].mean()
        # An entity's rows in one period are not independent, so the sample size is the number of entities.
        sizes = np.array([len(sorted_unique(self._entities[rows])) for rows, _, _ in self._periods])
        error = np.sqrt(1 / sizes[-1] + 1 / sizes[:half].sum())
        is_steady = last - (1 - _SHARE_OF_THE_RISE) * rise <= links[-2] <= last + error
        return bool(is_steady and rise > SURE_Z * error)


def _residuals(basis: Floats, values: Floats) -> Floats:
    # The residuals of a constant are floating-point noise. Round them to 0, to prevent a false correlation.
    return np.round(values - basis @ (basis.T @ values), 9)


def _pile_up_at_the_end(dates: Floats, first_seen: Floats, end: float) -> bool:
    """Return whether the dates are concentrated near the end of the data, as "last purchase" dates would be."""
    later = dates[dates > first_seen + 1]
    if len(later) < max(FEWEST_HISTORIES, len(dates) / 3):
        return False
    start, last = float(np.nanmin(first_seen)), bulk_span(later)[1]
    part = NOTABLE_SHARE * (last - start)
    # Ignore entities that first appeared recently. Their dates are always recent, so in a growing business even a
    # harmless column, such as the first purchase date, would look concentrated at the end.
    settled = dates[(dates > first_seen + 1) & (first_seen < last - 3 * part)]
    piled = np.count_nonzero(settled > last - part)
    before = np.count_nonzero((settled > last - 3 * part) & (settled <= last - part)) / 2
    is_piled = piled >= max(_PILED_SHARE * len(settled), FEWEST_CASES) and piled > _TIMES_AS_DENSE * before
    return bool(is_piled and end - part <= last <= end + _LATEST_EXPORT * (end - start))


def _are_backdated(dates: Floats, log: EntityLog) -> bool:
    """Return whether the dates equal each entity's last day in the log, but were filled in only much later.

    An example is a churn date that is entered only after 90 days without activity.
    """
    present = ~np.isnan(dates)
    if present.sum() < FEWEST_HISTORIES or (np.abs(dates - log.last_days)[present] <= 1).mean() < 1 - SIZEABLE_SHARE:
        return False
    last = dates[present].max()
    silence = log.end - last
    # If churn dates are entered 90 days late, the last 90 days of the log have no churn dates yet, although the 90 days
    # before have many. This tests for such a sudden stop.
    return bool(silence > 2 and np.count_nonzero(dates > last - silence) >= FEWEST_ROWS)


def without_overwritten_dates(
    reader: ColumnReader, lookup: TableSpec, logs: Sequence[TableSpec], earlier: Sequence[DataFinding]
) -> tuple[TableSpec, list[DataFinding]]:
    """Stop `lookup` from relying on overwritten dates. Return the revised lookup and any new findings.

    A lookup column can be read as null until a date in its record, such as the sign-up date. An overwritten date, such
    as "last updated", is unsafe for this: a null would reveal that the record will be updated after the prediction
    time. So another date is chosen. If no date is safe, the column is reported as leaking.
    """
    problem, dates = reader.problem, reader.record_dates(lookup)
    masks = {column.known for _, column in lookup.columns}
    found = list(_last_changes(reader.columns(lookup), dates)) if masks & set(dates) else []
    overwritten = {f.column: f for f in (*found, *earlier) if f.table == lookup.name and f.left_out}
    stale = [date for date in dates if date in overwritten]
    # Many dates near the end of the data suggest an overwritten column. But honest dates, as from a recent survey, look
    # the same. So if this is the only evidence against all the date columns, the table keeps its date settings.
    may_be_their_own = stale == dates and all(overwritten[date].kind == _PILED_UP for date in stale)
    if masks & set(stale) and not may_be_their_own and problem.at is not None:
        cleared = {name: replace(facts, known=None) for name, facts in lookup.columns if facts.known in stale}
        span = data_span(problem.database, logs, problem.at // 10**6)
        lookup = with_record_date(redeclared(lookup, cleared), problem.database.table(lookup.name), span, stale)
    for column in reader.columns(lookup):
        if (stamp := lookup.column(column.name).known) in overwritten and column.name not in overwritten:
            found.append(column.left_out(_OVERWRITTEN, f'is hidden until "{stamp}", which holds today\'s state'))
    return lookup, found


def _last_changes(columns: Sequence[CheckedColumn], dates: Sequence[str]) -> Iterator[DataFinding]:
    """Yield a leakage finding for each "last modified" date, and for each column that reveals a modification.

    A "last modified" date equals the creation date in some records, and is much later in the rest. A column reveals a
    modification if its values differ between modified and unmodified records.
    """
    named = {column.name: column for column in columns}
    for stamp in (named[date] for date in dates[1:]):
        created = named[dates[0]].numbers
        waits = stamp.numbers - created
        is_changed = waits > NOTABLE_SHARE * (np.nanmax(stamp.numbers) - np.nanmin(created))
        if (waits == 0).mean() < NOTABLE_SHARE or is_changed.mean() < SMALL_SHARE:
            continue
        yield stamp.left_out(_OVERWRITTEN, "says when a record was last changed. That it lies ahead tells the future")
        for column in (column for column in columns if not column.is_time):
            forms = [*column.numeric_forms(), *column.indicators()] if column.is_number else column.indicators()
            if any(are_correlated(form, (waits > 0).astype(float), CLEAR_Z) for form in forms):
                yield replace(reached_later(column, stamp.name), kind=_OVERWRITTEN)
