"""Works out how much history of each table a set of features reads."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from plainfeat.definitions.durations import DAY_SECONDS, UNIT_SECONDS, Duration, units_of
from plainfeat.definitions.nodes import Aggregate, Node, TableSpec, Trend, walk
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.windows import (
    AllHistory,
    FirstEvents,
    Last,
    LastEvents,
    Planned,
    PreviousCalendar,
    SamePeriod,
    Window,
    window_seconds,
)
from plainfeat.definitions.wording.words import listed
from plainfeat.tables.table import Table

WEEK_DAYS, MONTH_DAYS, YEAR_DAYS = (UNIT_SECONDS[unit] // DAY_SECONDS for unit in ("w", "mo", "y"))
QUARTER_DAYS = YEAR_DAYS // 4


@dataclass(frozen=True, repr=False)
class HistoryNeed:
    """The records that one table must hold for its `aggregates`, relative to the prediction time."""

    table: TableSpec
    aggregates: tuple[Aggregate, ...]

    @cached_property
    def windows(self) -> tuple[Window, ...]:
        return tuple(dict.fromkeys(node.window for node in self.aggregates))

    @cached_property
    def reach_days(self) -> int:
        """The most days back that any window of fixed length reaches, or 0 if there is no such window."""
        return max(map(_longest_days, self.windows))

    @cached_property
    def accumulates(self) -> bool:
        """Whether a feature needs the log from its start, as a total over all history or a first record does."""
        if any(isinstance(window, FirstEvents) for window in self.windows):
            return True
        return any(n.window == AllHistory() and AGGREGATES[n.function].grows == "piles up" for n in self.aggregates)

    @cached_property
    def days(self) -> int | None:
        """The days of records that are enough, or None if no number is, as when a latest record can be any age."""
        return self.reach_days if all(map(window_seconds, self.windows)) and not self.table.time_unit else None

    def is_checked_for(self, rows: Table) -> bool:
        """Return whether the table can be checked for missing days when these rows are scored.

        Only events on a calendar are checked, since a version stays valid however old it is. The rows must have the
        key and any `observed_from` column, which rows that were made from a log lack.
        """
        start = self.table.observed_from
        names = (*self.table.on, start) if isinstance(start, str) else self.table.on
        return self.table.role == "events" and not self.table.time_unit and all(map(rows.has, names))

    def __repr__(self) -> str:
        parts = []
        if planned := [window for window in self.windows if isinstance(window, Planned)]:
            days = math.ceil(max(window.seconds_to_end for window in planned) / DAY_SECONDS)
            parts.append(f"the plan for the next {Duration(days, 'd', self.table.time_unit).words()}")
        if any(isinstance(window, AllHistory | FirstEvents) for window in self.windows):
            return listed(["all history", *parts])
        if self.reach_days:
            longest = max(self.windows, key=lambda window: (_longest_days(window), window_seconds(window)))
            if isinstance(longest, Last):
                parts.append(f"the last {longest.length.times(longest.back + 1).words()}")
            elif isinstance(longest, SamePeriod) and not (longest.just_past or longest.after):
                parts.append(f"the last {longest.ago.times(longest.cycles_back[-1]).words()}")
            else:
                parts.append(f"up to the last {self.reach_days:,} {units_of(self.table.time_unit or 'day')}")
        if counts := [w.count * (w.back + 1) for w in self.windows if isinstance(w, LastEvents)]:
            parts.append(f"the latest {max(counts):,} matching records, however old")
        return listed(parts)


def history_needs(nodes: Iterable[Node]) -> list[HistoryNeed]:
    """Return a need for each declaration of a timed table that the definitions read."""
    by_table: dict[TableSpec, list[Aggregate]] = {}
    for part in (part for node in nodes for part in walk(node)):
        read = part.earlier if isinstance(part, Trend) else part
        if isinstance(read, Aggregate) and not read.table.is_untimed:
            by_table.setdefault(read.table, []).append(read)
    return [HistoryNeed(table, tuple(aggregates)) for table, aggregates in by_table.items()]


def needs_by_name(nodes: Iterable[Node]) -> dict[str, HistoryNeed]:
    """Return a need for each table that the user supplies, including the needs of its rollups."""
    merged: dict[str, HistoryNeed] = {}
    for need in history_needs(nodes):
        stored = need.table.stored
        earlier = merged[stored.name].aggregates if stored.name in merged else ()
        merged[stored.name] = HistoryNeed(stored, (*earlier, *need.aggregates))
    return merged


def _longest_days(window: Window) -> int:
    days = window_seconds(window) / DAY_SECONDS
    if isinstance(window, PreviousCalendar):
        # The current period, which the window skips, may be nearly over at the prediction time.
        days *= (window.back + 2) / (window.back + 1)
    # Several months in a row can be longer than as many average months, but by less than two days.
    return math.ceil(days) + (1 if days % 1 and days > 32 else 0)
