"""Chooses window lengths, such as 7 or 30 days, that suit a table's rate of records and length of history."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from plainfeat.checks.history import history_needs
from plainfeat.definitions.durations import DAY_SECONDS, UNIT_SECONDS, Duration
from plainfeat.definitions.nodes import Aggregate, Node, TableSpec
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.windows import (
    CALENDAR_PERIODS,
    Ahead,
    AllHistory,
    Last,
    Next,
    Planned,
    PreviousCalendar,
    Window,
    window_seconds,
)
from plainfeat.engine.batch import Batch
from plainfeat.inference.problem import Problem, microseconds
from plainfeat.inference.splits.clocks import lifetimes
from plainfeat.inference.splits.entities import FEWEST_ENTITIES
from plainfeat.kernels.arrays import sorted_unique
from plainfeat.models.bases import Floats, as_numbers
from plainfeat.thresholds import LARGE_MAJORITY, STRAY_SHARE

# The candidate window lengths. `_LENGTHS` is for real times, and `_COUNTS` for numeric time such as machine cycles.
_SHORT_LENGTHS = ("10s", "1m", "5m", "15m", "1h", "3h", "6h", "12h", "24h")
_LENGTHS = (*_SHORT_LENGTHS, "3d", "7d", "14d", "30d", "60d", "90d", "180d", "1y", "2y", "3y", "5y")
_COUNTS = sorted(step * 10**power for step in (1, 2, 3, 5) for power in range(5))
# The most commonly used window lengths. The feature search starts with these, and tries other lengths only for a
# promising feature.
_USUAL = frozenset({"1m", "15m", "1h", "6h", "24h", "1d", "7d", "30d", "1mo", "90d", "3mo", "1y", "3y"})
_USUAL |= {str(step * 10**power) for step in (1, 3) for power in range(5)}
# If every prediction is made on the first day of a month, windows in months are more natural than windows in days.
_IN_MONTHS = {"30d": "1mo", "60d": "2mo", "90d": "3mo", "180d": "6mo"}
# The shortest window must contain a record for at least this share of the prediction rows that have any history.
_ACTIVE_SHARE = 0.15
# The shortest window must be at least this share of the target's horizon, because the last hour is of little use for
# predicting the next year.
_HORIZON_SHARE = 0.2
# The shortest window grows with the forecast horizon (see `_HORIZON_SHARE`). However long the horizon is, it never
# requires a window longer than this share of the median length of an entity's history.
_TENURE_SHARE = 0.12
# The maximum number of window lengths for one log. With this many, the longest is already several hundred times the
# shortest, and more would slow the search.
_MOST_WINDOWS = 9
# A prediction row is skipped if its longest window starts before the log's first record. The longest window is chosen
# so that at most this share of the rows are skipped.
_WARM_UP_SHARE = 0.15
# A log counts as holding complete histories if few entities were already active when the log began. "Few" means that
# those entities have less than this share of the prediction rows.
_MOST_THERE_AT_START = 0.2
# Entities count as a closed cohort (like the patients in a trial) only if most start at the same time, and at least
# this share of them leave before the data ends.
_LEAVE_EARLY = 0.4


@dataclass(frozen=True)
class LogTiming:
    """The timing of a table's records, and the window lengths that suit it.

    - `usual_windows`: the subset of `windows` that the feature search starts with.
    - `is_late`: many prediction times are before the log begins, so counts for those rows would look like no activity.
    - `sees_beginnings`: most entities first appear after the log began. So a total over all history is complete, and
      does not just reflect how long the log has been kept.
    - `history_seconds`: the length of log that is available before nearly all prediction times.
    - `usual_tenure`: the median length of an entity's history, in seconds.
    - `usual_gap`: the median time between an entity's records, in seconds.
    - `resolution`: the precision of the table's times, in seconds.
    - `has_lost_readings`: some periods of a regular series are missing. A count or a total would treat them as 0, so
      averages are used instead.
    """

    windows: tuple[Last | PreviousCalendar, ...]
    is_late: bool
    sees_beginnings: bool
    is_daily: bool
    elapsed_unit: str
    history_seconds: float
    first_day: date
    usual_windows: tuple[Last | PreviousCalendar, ...]
    usual_tenure: float
    usual_gap: float
    resolution: float
    has_lost_readings: bool = False

    @property
    def spread(self) -> list[Window]:
        """The shortest, the middle and the longest of the time windows that the feature search starts with."""
        usual = self.usual_windows
        return list(dict.fromkeys(usual[index] for index in (0, len(usual) // 2, -1))) if usual else []

    @property
    def middle(self) -> Window:
        return self.usual_windows[len(self.usual_windows) // 2] if self.usual_windows else AllHistory()


def is_a_closed_cohort(problem: Problem) -> bool:
    """Return whether the entities start together and drop out gradually, like the patients in a trial.

    In such data, a row's date says nothing more than how long the row's entity has been observed.
    """
    if problem.has_own_clocks:
        return True
    if problem.at is None or not FEWEST_ENTITIES <= problem.entities.max() + 1 < len(problem) / 2:
        return False
    shares = (problem.at - problem.at.min()) / max(np.ptp(problem.at), 1)
    _, first, last = lifetimes(pl.DataFrame({"entity": problem.entities, "time": shares})).to_numpy().T
    return bool((first < 0.1).mean() >= LARGE_MAJORITY and (last < 0.9).mean() >= _LEAVE_EARLY)


def predicted_period(problem: Problem) -> Ahead | None:
    """Return the future period that each prediction is about: normally the target's window.

    If the target has no window, the period is the interval between prediction times, provided that it is about an hour,
    day, week or month. Otherwise return None.
    """
    if problem.question.period or problem.time_unit or problem.at is None:
        return problem.question.period
    if len(times := sorted_unique(problem.at)) < 2:
        return None
    step = float(np.median(np.diff(times))) / 1e6
    units = (unit for unit in ("h", "d", "w", "mo") if abs(step / UNIT_SECONDS[unit] - 1) < 0.1)
    return next((Next(Duration(1, unit)) for unit in units), None)


def planned_window(problem: Problem, spec: TableSpec) -> Planned | None:
    """Return the window of a scheduled table (such as bookings) that covers the predicted period, or None."""
    if not spec.scheduled or (period := predicted_period(problem)) is None:
        return None
    if problem.database.time_column(spec).dtype == pl.Date and period.length.seconds < DAY_SECONDS:
        # The table has only dates, so use the whole day. A record for a day applies to each of its hours.
        days = period.after.seconds // DAY_SECONDS if period.after else 0
        return Planned(Duration(1, "d"), Duration(days, "d") if days else None)
    return Planned(period.length, period.after)


def log_start(problem: Problem, spec: TableSpec) -> int:
    """Return the time of the table's first record, in microseconds."""
    first = problem.database.span(spec)[0]
    return int((first if first.tzinfo else first.replace(tzinfo=ZoneInfo(problem.zone or "UTC"))).timestamp() * 1e6)


def covered_from(start: int, seconds: float) -> int:
    """Return the first prediction time at which a log that begins at `start` has `seconds` of history."""
    # Allow some slack: the first record comes a little after logging began, and months differ by up to three days.
    slack = STRAY_SHARE * seconds + (2.5 * DAY_SECONDS if seconds >= 28 * DAY_SECONDS else 0)
    return start + int((seconds - slack) * 1e6)


def warm_up_end(problem: Problem, nodes: Iterable[Node]) -> int | None:
    """Return the first prediction time at which the logs fully cover the window of every count and total."""
    if problem.has_own_clocks:
        # Time is measured from each entity's own start, such as a machine's age, so no earlier records can be missing.
        return None
    ends = []
    for need in history_needs(nodes):
        counts = (window_seconds(part.window) for part in need.aggregates if AGGREGATES[part.function].empty == 0)
        if (reach := max(counts, default=0)) and need.table.stored.observed_from is None:
            ends.append(covered_from(log_start(problem, need.table.stored), reach))
    return max(ends, default=None)


def find_pace(problem: Problem, spec: TableSpec, batch: Batch, times: pl.Series) -> LogTiming:
    """Measure how often a table has records and how much history it has, and choose window lengths to suit.

    `batch` is a sample of the prediction rows outside the holdout. `times` is a sample of the table's record times.
    """
    if spec.is_untimed:
        return LogTiming((), False, True, False, "days", 0, date.min, (), 1, 1, 1)
    at = microseconds(batch.at)
    start, has_dates = log_start(problem, spec), times.dtype == pl.Date
    since = [
        Aggregate(name, spec, AllHistory(), setting="seconds")
        for name in ("time_since_latest", "time_since_first", "mean_gap")
    ]
    waits, tenures, gaps = map(as_numbers, batch.values(since))
    tenure, longest, gap = (_quantile(*pair) for pair in ((tenures, 0.5), (tenures, 0.9), (gaps, 0.5)))
    waits = np.array([DAY_SECONDS]) if np.isnan(waits).all() else waits[~np.isnan(waits)]
    # If records come in batches, such as once a season, a window shorter than the time between batches is useless.
    steps = np.diff(times.drop_nulls().dt.epoch("s").unique().sort().to_numpy())
    step = float(np.median(steps)) if 0 < len(steps) < len(times) / 2 else 0.0
    horizon = problem.question.horizon.seconds if problem.question.horizon else 0
    resolution = max(0.95 * step, DAY_SECONDS if has_dates else 0)
    suits_horizon = min(_HORIZON_SHARE * horizon, _TENURE_SHARE * tenure)
    shortest = max(float(np.quantile(waits, _ACTIVE_SHARE)), resolution, suits_horizon)
    reach = int(np.quantile(at, _WARM_UP_SHARE, method="higher"))
    if (is_late := start >= reach) and (at > start).any():
        reach = int(np.median(at[at > start]))
    reach = int(min(reach, start + 1e6 * problem.longest_window(spec.stored.name)))
    were_there = tenures > 0.9 * (at - start) / 1e6
    sees_beginnings = bool(were_there.mean() < _MOST_THERE_AT_START) or is_a_closed_cohort(problem)
    # A window longer than nearly every entity's history just repeats "all history", so it is dropped.
    ladder = [
        w for w in _ladder(problem, spec, batch.at, has_dates) if window_seconds(w) < longest or not sees_beginnings
    ]
    is_seen_whole = spec.observed_from is not None or problem.has_own_clocks
    covered = [w for w in ladder if is_seen_whole or covered_from(start, window_seconds(w)) <= reach]
    suited = [window for window in covered if window_seconds(window) >= shortest][:_MOST_WINDOWS] or covered[-1:]
    usual = [window for window in suited if str(window.length).replace("1w", "7d") in _USUAL]
    if step > 0.9 * UNIT_SECONDS["y"] and not spec.time_unit:
        unit = "years"
    elif spec.time_unit or has_dates or step >= DAY_SECONDS:
        unit = "days"
    else:
        unit = _unit_for(max(float(np.median(waits)), step))
    return LogTiming(
        tuple(suited),
        is_late and not problem.has_own_clocks,
        sees_beginnings,
        step <= DAY_SECONDS and not spec.time_unit,
        unit,
        (reach - start) / 1e6,
        problem.database.span(spec)[0].date(),
        tuple(usual or suited[-1:]),
        tenure,
        gap,
        resolution,
        spec.name in problem.incomplete_series,
    )


def _quantile(seconds: Floats, share: float) -> float:
    return float(DAY_SECONDS if np.isnan(seconds).all() else np.nanquantile(seconds, share))


def _unit_for(seconds: float) -> str:
    return "minutes" if seconds < UNIT_SECONDS["h"] else "hours" if seconds < 2 * DAY_SECONDS else "days"


def _ladder(problem: Problem, spec: TableSpec, at: pl.Series, has_dates: bool) -> list[Last | PreviousCalendar]:
    """Return the candidate windows, shortest first. Use "1mo" for "30d" if all predictions are at month starts."""
    if spec.time_unit:
        return [Last(Duration(count, "d", spec.time_unit)) for count in _COUNTS]
    at = at.unique()
    periods = [period for period, length in CALENDAR_PERIODS.items() if (at.dt.truncate(str(length)) == at).all()]
    spelled = {"24h": "1d"} if has_dates or "day" in periods else {}
    spelled |= _IN_MONTHS if "month" in periods else {}
    calendar = periods if problem.has_calendar_windows else []
    as_period = {str(CALENDAR_PERIODS[period]).replace("1w", "7d"): period for period in calendar}
    lengths = [spelled.get(length, length) for length in _LENGTHS]
    return [PreviousCalendar(as_period[text]) if text in as_period else Last(Duration.parse(text)) for text in lengths]
