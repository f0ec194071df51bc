"""The join of rows to their records, which reaches no further back than their aggregates do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import cast

from plainfeat.backends.sql import times
from plainfeat.backends.sql.dialects import Sql, all_of, column
from plainfeat.backends.sql.query import Item, names_in
from plainfeat.backends.sql.steps import Grouped, Listed, Relation
from plainfeat.backends.sql.tables import Stored
from plainfeat.backends.sql.values import constant
from plainfeat.backends.sql.windows.timelines import Timeline
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import Aggregate, TableSpec
from plainfeat.definitions.windows import (
    FirstEvents,
    Last,
    LastEvents,
    Planned,
    PreviousCalendar,
    SamePeriod,
    Window,
    window_seconds,
)

# Few histories hold enough longer slices to be worth the extra lines.
_LONGEST_SLICE_SECONDS = 200 * DAY_SECONDS
# A month can be 2% longer than the average, and clocks have jumped by a day.
_CALENDAR_STRETCH, _CLOCK_JUMP_SECONDS = 1.05, 2 * DAY_SECONDS


@dataclass(frozen=True)
class Reach:
    """The records that some aggregates look at: those in `windows`, and the `latest` few.

    It `minds_ties` unless only the time of the latest is asked, which records of one moment share.
    """

    windows: list[Window] = field(default_factory=list)
    latest: int = 0
    minds_ties: bool = False

    @classmethod
    def of(cls, aggregates: Sequence[Aggregate]) -> "Reach | None":
        """None for all history."""
        windows, latest, minds_ties = [], 0, False
        for node in aggregates:
            window, spec = node.window, node.table
            if spec.rollup or node.function == "changes" or isinstance(window, FirstEvents):
                return None
            if isinstance(window, Last | PreviousCalendar | SamePeriod | Planned):
                windows.append(window)
                continue
            count = window.count * (window.back + 1) if isinstance(window, LastEvents) else None
            count = count or (1 if node.function in ("latest", "time_since_latest") else None)
            # The latest few are the same for every row only if each counts as soon as its time has passed.
            if not count or node.where is not None or spec.waits or derived_keys(spec):
                return None
            if spec.role == "versions" and count > 1:
                return None
            latest = max(latest, count)
            minds_ties |= (
                node.function != "time_since_latest" or isinstance(window, LastEvents) or spec.role != "events"
            )
        return cls(list(windows), latest, minds_ties)

    def condition(self, timeline: Timeline, time: Sql, later_time: Callable[[], Sql]) -> Sql:
        """`later_time` gives that of the record `latest` places on."""
        r, tests = timeline.r, []
        if starts := list(dict.fromkeys(timeline.bounds(window)[0] for window in self.windows)):
            earliest = (
                r.name(r.dialect.call("LEAST", starts), f"{timeline.spec.name}_earliest") if starts[1:] else starts[0]
            )
            tests.append(r.sql("a >= b", a=time, b=earliest))
        if self.latest:
            tests.append(r.sql("later IS NULL OR later >= now", later=later_time(), now=timeline.now))
        return r.sql("a OR b", a=tests[0], b=tests[1]) if tests[1:] else tests[0]

    @property
    def slice_seconds(self) -> int | None:
        """A length of time that no window reaches further back than, if there is a short one."""
        if self.latest or any(isinstance(window, Planned) for window in self.windows):
            return None
        longest = max(map(_furthest_seconds, self.windows))
        return longest if 0 < longest <= _LONGEST_SLICE_SECONDS else None


class Paired(Relation):
    """The records beside each different row that may see them. Rows that differ in nothing else share the work."""

    def __init__(self, records: Stored, rows: Stored, on: Sql) -> None:
        about = f"Each of those with its earlier records of {records.table}."
        super().__init__(rows.query, f"{records.table}_paired", about, [records, rows])
        self._on = on
        self._slices: tuple[Listed, Item] | None = None
        self.downstream: list[Relation] = [self]

    def join_by_slices(self, time: Sql, now: Sql, seconds: int) -> None:
        """A database pairs all that has equal keys before it looks at the times, which is slow for a busy key."""
        records, rows = self.parents
        about = f"Time in slices of {seconds:,} seconds. Windows lie in the row's own slice and the one before."
        epoch = constant(rows, datetime(1970, 1, 1)).sql
        own, asked = (
            r.name(r.sql("CAST(FLOOR(x) AS BIGINT)", x=times.elapsed(r, epoch, instant, seconds)), "slice", about)
            for r, instant in ((records, time), (rows, now))
        )
        steps = [[self.dialect.expression(back)] for back in (0, 1)]
        both = Listed(self.query, "two_slices", None, steps, ["slices_back"])
        each = Item(self.sql("a - b", a=asked, b=both.columns[0]), self.query.new_column("slice_asked"))
        self._slices = both, each
        self._on = cast("Sql", all_of(self._on, self.sql("a = b", a=own, b=column(each.name))))

    def needs(self) -> Iterator[Sql]:
        yield from (self._on, *super().needs(), *([self._slices[1].sql] if self._slices else []))

    def row_columns(self) -> list[Sql]:
        """The rows' columns that are read from here on."""
        read = {name for relation in self.downstream for sql in relation.reads() for name in names_in(sql)}
        return [column(name) for name in self.query.items if name in read and self.parents[1].sees(name)]

    def source(self) -> tuple[list[str], Sql | None]:
        records, rows = (parent.written() for parent in self.parents)
        items, clauses = [Item(part, part.name) for part in self.row_columns()], [f"FROM {rows}"]
        if self._slices is not None:
            items.append(self._slices[1])
            clauses.append(f"CROSS JOIN {self._slices[0].written()}")
        table, body = cast("Stored", self.parents[0]).table, self.query.select(items, clauses, verb="SELECT DISTINCT")
        asked = self.query.add_step(f"{table}_asked", f"Each key and time for which {table} is summarised.", body)
        return [asked, f"JOIN {records} ON {self.query.write(self._on)}"], None


class RolledUp(Grouped):
    """A record for each row and group, which keeps all that the row brought."""

    def __init__(self, members: Relation, keys: Sequence[Sql], pairs: Paired, name: str) -> None:
        super().__init__(members, keys, name, f"The records of {name}, as each row knew them.")
        self.parents, self._pairs = [pairs.parents[1]], pairs

    def source(self) -> tuple[list[str], Sql | None]:
        self.members.written()
        self.keys = [*self._pairs.row_columns(), *self.keys]
        return super().source()


def derived_keys(spec: TableSpec) -> list[str]:
    """Each is null until all that it is made of is known, and its record waits until then."""
    return [name for name in spec.key if name in dict(spec.derived)]


def _furthest_seconds(window: Window) -> int:
    if isinstance(window, Last) and not window.length.follows_wall_clock:
        return int(window_seconds(window))
    current_period = window.length.seconds if isinstance(window, PreviousCalendar) else 0
    return int((window_seconds(window) + current_period) * _CALENDAR_STRETCH) + _CLOCK_JUMP_SECONDS
