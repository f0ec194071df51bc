"""Windows that suit a table's own pace and the history that it covers. All are round numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS, UNIT_SECONDS, Duration
from plainfeat.definitions.nodes import Aggregate, Node, TableSpec, Trend, walk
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
from plainfeat.inference.problem import FEWEST_ENTITIES, Problem, microseconds
from plainfeat.models.bases import Floats, as_numbers

_LADDER = [
    Duration.parse(text)
    for text in (
        "10s",
        "1m",
        "5m",
        "15m",
        "1h",
        "3h",
        "6h",
        "12h",
        "24h",
        "3d",
        "7d",
        "14d",
        "30d",
        "60d",
        "90d",
        "180d",
        "1y",
        "2y",
        "3y",
        "5y",
    )
]
_COUNTS = sorted(step * 10**power for step in (1, 2, 3, 5) for power in range(5))
# The ones that people say first. The others are tried around a promising summary.
_USUAL = frozenset({"1m", "15m", "1h", "6h", "24h", "1d", "7d", "30d", "1mo", "90d", "3mo", "1y", "3y"})
_USUAL |= {str(step * 10**power) for step in (1, 3) for power in range(5)}
# Where every prediction is on the first of a month, a person counts in months.
_IN_MONTHS = {"30d": "1mo", "60d": "2mo", "90d": "3mo", "180d": "6mo"}
# At least this share of the rows that have any history must have a record in the shortest window.
_ACTIVE_SHARE = 0.15
# The shortest window is at least this share of the horizon: the last hour says little about next year.
_HORIZON_SHARE = 0.2
# Where histories are shorter than the horizon, it need only be this share of a usual one.
_TENURE_SHARE = 0.12
_MOST_WINDOWS = 9
# The longest window may reach back before the log starts for this share of the rows, which are then skipped.
_WARM_UP_SHARE = 0.15
# A log's first record comes a little after it really began.
_START_SLACK = 0.02
_MOST_THERE_AT_START = 0.2
# In a closed cohort this share of the entities begin in the first tenth of the time, and this share leave early.
_BEGIN_TOGETHER, _LEAVE_EARLY = 0.9, 0.4


@dataclass(frozen=True)
class Pace:
    """What a table's times allow.

    is_late: many rows come before the log has begun, so its counts would look like no activity.
    sees_beginnings: most entities arrive after the log began, so all-history totals measure them and not its age.
    history_seconds: how much history nearly all rows have.
    usual_tenure, usual_gap: in seconds, the length of an entity's history, and the time between its records.
    resolution: the shortest stretch of time that its times can tell apart.
    has_lost_readings: a count or a total would read them as 0, so an average takes its place.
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
        """A short, a middling and the longest window. The search grows toward the others."""
        usual = self.usual_windows
        return list(dict.fromkeys(usual[index] for index in (0, len(usual) // 2, -1))) if usual else []

    @property
    def middle(self) -> Window:
        return self.usual_windows[len(self.usual_windows) // 2] if self.usual_windows else AllHistory()


def is_a_closed_cohort(problem: Problem) -> bool:
    """Whether the entities all begin together and then drop out, so that the calendar only tells their age."""
    if problem.has_own_clocks:
        return True
    if problem.at is None or not FEWEST_ENTITIES <= problem.entities.max() + 1 < len(problem) / 2:
        return False
    shares = (problem.at - problem.at.min()) / max(np.ptp(problem.at), 1)
    spans = pl.DataFrame({"entity": problem.entities, "at": shares}).group_by("entity")
    first, last = spans.agg(first=pl.min("at"), last=pl.max("at")).drop("entity").to_numpy().T
    return bool((first < 0.1).mean() >= _BEGIN_TOGETHER and (last < 0.9).mean() >= _LEAVE_EARLY)


def predicted_period(problem: Problem) -> Ahead | None:
    """The target's window, or else the step from one prediction time to the next if that is a round one."""
    if problem.question.period or problem.time_unit or problem.at is None or len(times := np.unique(problem.at)) < 2:
        return problem.question.period
    step = float(np.median(np.diff(times))) / 1e6
    units = (unit for unit in ("h", "d", "w", "mo") if abs(step / UNIT_SECONDS[unit] - 1) < 0.1)
    return next((Next(Duration(1, unit)) for unit in units), None)


def planned_window(problem: Problem, spec: TableSpec) -> Planned | None:
    """The window in which a scheduled table holds its plan for the predicted period. None for any other table."""
    if not spec.scheduled or (period := predicted_period(problem)) is None:
        return None
    if problem.database.time_column(spec).dtype == pl.Date and period.length.seconds < DAY_SECONDS:
        # A plan by the day applies to each of that day's hours.
        days = period.after.seconds // DAY_SECONDS if period.after else 0
        return Planned(Duration(1, "d"), Duration(days, "d") if days else None)
    return Planned(period.length, period.after)


def log_start(problem: Problem, spec: TableSpec) -> int:
    """The time of the table's first record, in microseconds."""
    first = problem.database.span(spec)[0]
    return int((first if first.tzinfo else first.replace(tzinfo=ZoneInfo(problem.zone or "UTC"))).timestamp() * 1e6)


def covered_from(start: int, seconds: float) -> int:
    """The first prediction time at which so much history lies within a log that begins at `start`."""
    # Months differ in length by up to three days.
    slack = _START_SLACK * seconds + 2.5 * DAY_SECONDS * (seconds >= 28 * DAY_SECONDS)
    return start + int((seconds - slack) * 1e6)


def warm_up_end(problem: Problem, nodes: Iterable[Node]) -> int | None:
    """The first prediction time at which no count or total reaches back before its log starts."""
    if problem.has_own_clocks:
        # Nothing comes before an entity's own beginning.
        return None
    reaches: dict[TableSpec, float] = {}
    for part in (part for node in nodes for part in walk(node)):
        counted = part.earlier if isinstance(part, Trend) else part
        if isinstance(counted, Aggregate) and AGGREGATES[counted.function].empty == 0:
            table = counted.table.stored
            reaches[table] = max(reaches.get(table, 0), window_seconds(counted.window) * (table.observed_from is None))
    return max(
        (covered_from(log_start(problem, table), reach) for table, reach in reaches.items() if reach), default=None
    )


def find_pace(problem: Problem, spec: TableSpec, batch: Batch, times: pl.Series) -> Pace:
    """`batch` is a sample of the development rows, and `times` one of the table's times."""
    if spec.is_untimed:
        return Pace((), False, True, False, "days", 0, date.min, (), 1, 1, 1)
    at = microseconds(batch.at)
    start, has_dates = log_start(problem, spec), times.dtype == pl.Date
    since = [
        Aggregate(name, spec, AllHistory(), setting="seconds")
        for name in ("time_since_latest", "time_since_first", "mean_gap")
    ]
    waits, tenures, gaps = map(as_numbers, batch.values(since))
    tenure, longest, gap = (_quantile(*pair) for pair in ((tenures, 0.5), (tenures, 0.9), (gaps, 0.5)))
    waits = np.array([DAY_SECONDS]) if np.isnan(waits).all() else waits[~np.isnan(waits)]
    # Records that come in rounds, such as seasons, make any window shorter than a round pointless.
    steps = np.diff(times.drop_nulls().dt.epoch("s").unique().sort().to_numpy())
    beat = float(np.median(steps)) if 0 < len(steps) < len(times) / 2 else 0.0
    horizon = problem.question.horizon.seconds if problem.question.horizon else 0
    resolution = max(0.95 * beat, DAY_SECONDS * has_dates)
    suits_horizon = min(_HORIZON_SHARE * horizon, _TENURE_SHARE * tenure)
    shortest = max(float(np.quantile(waits, _ACTIVE_SHARE)), resolution, suits_horizon)
    reach = int(np.quantile(at, _WARM_UP_SHARE, method="higher"))
    if (is_late := start >= reach) and (at > start).any():
        reach = int(np.median(at[at > start]))
    reach = int(min(reach, start + 1e6 * problem.longest_window(spec.stored.name)))
    were_there = tenures > 0.9 * (at - start) / 1e6
    sees_beginnings = bool(were_there.mean() < _MOST_THERE_AT_START) or is_a_closed_cohort(problem)
    # A window longer than nearly every history would only be all of it, in more words.
    rungs = (
        [Last(Duration(n, "d", spec.time_unit)) for n in _COUNTS]
        if spec.time_unit
        else _ladder(batch.at, has_dates, problem.has_calendar_windows)
    )
    ladder = [w for w in rungs if window_seconds(w) < longest or not sees_beginnings]
    is_seen_whole = spec.observed_from is not None or problem.has_own_clocks
    covered = [w for w in ladder if is_seen_whole or covered_from(start, window_seconds(w)) <= reach]
    suited = [window for window in covered if window_seconds(window) >= shortest][:_MOST_WINDOWS] or covered[-1:]
    usual = [window for window in suited if str(window.length).replace("1w", "7d") in _USUAL]
    if beat > 0.9 * UNIT_SECONDS["y"] and not spec.time_unit:
        unit = "years"
    elif spec.time_unit or has_dates or beat >= DAY_SECONDS:
        unit = "days"
    else:
        unit = _unit_for(max(float(np.median(waits)), beat))
    return Pace(
        tuple(suited),
        is_late and not problem.has_own_clocks,
        sees_beginnings,
        beat <= DAY_SECONDS and not spec.time_unit,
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


def _period_starts(at: pl.Series) -> list[str]:
    """The calendar periods on whose starts all the predictions are made."""
    at = at.unique()
    return [period for period, length in CALENDAR_PERIODS.items() if (at.dt.truncate(str(length)) == at).all()]


def _ladder(at: pl.Series, has_dates: bool, has_calendar_windows: bool) -> list[Last | PreviousCalendar]:
    periods = _period_starts(at)
    spelled = {"24h": "1d"} if has_dates or "day" in periods else {}
    spelled |= _IN_MONTHS if "month" in periods else {}
    as_period = {
        str(CALENDAR_PERIODS[period]).replace("1w", "7d"): period for period in periods if has_calendar_windows
    }
    lengths = [spelled.get(str(length), str(length)) for length in _LADDER]
    return [PreviousCalendar(as_period[text]) if text in as_period else Last(Duration.parse(text)) for text in lengths]
