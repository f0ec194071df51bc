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
    """Describes how much history of `table` the `aggregates` read, counted back from the prediction time."""

    table: TableSpec
    aggregates: tuple[Aggregate, ...]

    @cached_property
    def windows(self) -> tuple[Window, ...]:
        return tuple(dict.fromkeys(node.window for node in self.aggregates))

    @cached_property
    def reach_days(self) -> int:
        """How many days back the fixed-length windows reach at most, or 0 if there are none."""
        return max(map(_longest_days, self.windows))

    @cached_property
    def accumulates(self) -> bool:
        """Whether a feature needs the whole event log. Examples are an all-time total and the first record."""
        if any(isinstance(window, FirstEvents) for window in self.windows):
            return True
        return any(n.window == AllHistory() and AGGREGATES[n.function].grows == "piles up" for n in self.aggregates)

    @cached_property
    def days(self) -> int | None:
        """The days of history that the features need, or None if there is no limit.

        For example, "the last 5 records" has no limit, because those records can be of any age.
        """
        return self.reach_days if all(map(window_seconds, self.windows)) and not self.table.time_unit else None

    def is_checked_for(self, rows: Table) -> bool:
        """Return whether this table can be checked for missing days when the prediction rows `rows` are scored.

        The table must be an event log whose times are dates. In a table of versions, days without records are normal,
        because a version stays valid until it is replaced.

        `rows` must have the columns that join it to the table, and the `observed_from` column if one is declared.
        Prediction rows that were generated from an event log may lack these columns.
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
    """Return one `HistoryNeed` for each table that has record times and is aggregated by `nodes`.

    A table that is declared in two different ways gets one `HistoryNeed` for each declaration.
    """
    by_table: dict[TableSpec, list[Aggregate]] = {}
    for part in (part for node in nodes for part in walk(node)):
        read = part.earlier if isinstance(part, Trend) else part
        if isinstance(read, Aggregate) and not read.table.is_untimed:
            by_table.setdefault(read.table, []).append(read)
    return [HistoryNeed(table, tuple(aggregates)) for table, aggregates in by_table.items()]


def needs_by_name(nodes: Iterable[Node]) -> dict[str, HistoryNeed]:
    """Return one `HistoryNeed` for each table that the user supplies, by table name.

    A rollup is a table made by grouping a source table's records. The history that a rollup needs is added to the entry
    of its source table.
    """
    merged: dict[str, HistoryNeed] = {}
    for need in history_needs(nodes):
        stored = need.table.stored
        earlier = merged[stored.name].aggregates if stored.name in merged else ()
        merged[stored.name] = HistoryNeed(stored, (*earlier, *need.aggregates))
    return merged


def _longest_days(window: Window) -> int:
    days = window_seconds(window) / DAY_SECONDS
    if isinstance(window, PreviousCalendar):
        # The window leaves out the current calendar period. On 31 March, "the previous month" starts on 1 February, two
        # months back. So one more period is added.
        days *= (window.back + 2) / (window.back + 1)
    # `days` assumes months of average length, and real months can be up to two days longer in total. For example, July
    # and August have 62 days, not 60.9. So round up, and add a day if the window has several months.
    return math.ceil(days) + (1 if days % 1 and days > 32 else 0)
