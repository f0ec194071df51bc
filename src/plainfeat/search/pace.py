"""Windows that suit a table's own pace and the history that it covers. All are round numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS, UNIT_SECONDS, Duration
from plainfeat.definitions.nodes import Aggregate, Node, TableSpec, Trend, walk
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.windows import CALENDAR_PERIODS, AllHistory, Last, PreviousCalendar, Window
from plainfeat.engine.batch import Batch
from plainfeat.models.bases import Indices, as_numbers
from plainfeat.search.problem import Problem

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
# Where every prediction is on the first of a month, a person counts in months.
_IN_MONTHS = {"30d": "1mo", "60d": "2mo", "90d": "3mo", "180d": "6mo"}
# At least this share of the rows that have any history must have a record in the shortest window.
_ACTIVE_SHARE = 0.15
# The shortest window is at least this share of the horizon: the last hour says little about next year.
_HORIZON_SHARE = 0.2
_MOST_WINDOWS = 9
# The longest window may reach back before the log starts for this share of the rows, which are then skipped.
WARM_UP_SHARE = 0.15
# A log's first record comes a little after it really began.
_START_SLACK = 0.02


@dataclass(frozen=True)
class Pace:
    """`start` is when the log begins, in microseconds. `is_late` says that many rows come before it has begun."""

    windows: tuple[Last | PreviousCalendar, ...]
    start: int
    is_late: bool
    elapsed_unit: str
    history_seconds: float

    @property
    def spread(self) -> list[Window]:
        """A short, a middling and the longest window. The search grows toward the others."""
        count = len(self.windows)
        return list(dict.fromkeys(self.windows[index] for index in (count // 5, count // 2, -1))) if count else []

    @property
    def middle(self) -> Window:
        return self.windows[len(self.windows) // 2] if self.windows else AllHistory()


def window_seconds(window: Window) -> float:
    """How far back it usually reaches; 0 for one that is not a stretch of time."""
    if isinstance(window, PreviousCalendar):
        return CALENDAR_PERIODS[window.period].seconds * (window.back + 1)
    return window.length.seconds * (window.back + 1) if isinstance(window, Last) else 0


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
    ends = []
    for node in nodes:
        reaches = [(part.recent, 2) if isinstance(part, Trend) else (part, 1) for part in walk(node)]
        for part, windows in reaches:
            if (
                isinstance(part, Aggregate)
                and AGGREGATES[part.function].empty == 0
                and part.table.observed_from is None
            ):
                if seconds := windows * window_seconds(part.window):
                    ends.append(covered_from(log_start(problem, part.table.stored), seconds))
    return max(ends, default=None)


def find_pace(problem: Problem, spec: TableSpec, batch: Batch, at: Indices, times: pl.Series) -> Pace:
    """`batch` and `at` are the search's rows, and `times` a sample of the table's times."""
    start = log_start(problem, spec)
    (waits,) = batch.values([Aggregate("time_since_latest", spec, AllHistory(), setting="seconds")])
    waits = waits.drop_nulls()
    beats = np.diff(times.drop_nulls().dt.epoch("s").unique().sort().to_numpy())
    shortest = max(
        float(np.quantile(as_numbers(waits), _ACTIVE_SHARE)) if len(waits) else 0,
        0.95 * float(np.median(beats)) if len(beats) and len(beats) < len(times) / 2 else 0,
        _HORIZON_SHARE * problem.question.horizon.seconds if problem.question.horizon else 0,
        DAY_SECONDS if times.dtype == pl.Date else 0,
    )
    warmed_up = int(np.quantile(at, WARM_UP_SHARE, method="higher"))
    is_late = start >= warmed_up
    reach = int(np.median(at[at > start])) if is_late and (at > start).any() else warmed_up
    ladder = _ladder(batch.at, times.dtype == pl.Date)
    covered = [w for w in ladder if spec.observed_from is not None or covered_from(start, window_seconds(w)) <= reach]
    suited = [window for window in covered if window_seconds(window) >= shortest][:_MOST_WINDOWS] or covered[-1:]
    usual_wait = float(np.median(as_numbers(waits))) if len(waits) else DAY_SECONDS
    unit = "minutes" if usual_wait < 3_600 else "hours" if usual_wait < 2 * DAY_SECONDS else "days"
    unit = "days" if times.dtype == pl.Date else unit
    unit = "years" if shortest > 0.9 * UNIT_SECONDS["y"] else unit
    return Pace(tuple(suited), start, is_late, unit, (reach - start) / 1e6)


def _period_starts(at: pl.Series) -> list[str]:
    """The calendar periods on whose starts all the predictions are made."""
    at = at.unique()
    return [period for period, length in CALENDAR_PERIODS.items() if (at.dt.truncate(str(length)) == at).all()]


def _ladder(at: pl.Series, has_dates: bool) -> list[Last | PreviousCalendar]:
    periods = _period_starts(at)
    spelled = {"24h": "1d"} if has_dates or "day" in periods else {}
    spelled |= _IN_MONTHS if "month" in periods else {}
    as_period = {str(CALENDAR_PERIODS[period]).replace("1w", "7d"): period for period in periods}
    lengths = [spelled.get(str(length), str(length)) for length in _LADDER]
    return [PreviousCalendar(as_period[text]) if text in as_period else Last(Duration.parse(text)) for text in lengths]
