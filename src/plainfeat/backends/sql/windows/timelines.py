"""The bounds of windows, for each row."""

from dataclasses import replace
from functools import cached_property
from typing import cast

from plainfeat.backends.sql import checks, times
from plainfeat.backends.sql.dialects import Sql
from plainfeat.backends.sql.scopes import Scope
from plainfeat.backends.sql.tables import Stored
from plainfeat.backends.sql.values import Type, Value, constant, has_type
from plainfeat.definitions.durations import Duration, as_time
from plainfeat.definitions.nodes import TableSpec
from plainfeat.definitions.windows import CALENDAR_PERIODS, Ahead, Last, PreviousCalendar, SamePeriod, Window


class Timeline:
    """A table's times as each row sees them. Against dates, the row's own are rounded down to midnight."""

    def __init__(self, rows: Scope, spec: TableSpec, table: Stored) -> None:
        self.r, self.spec, self._rows = rows.rows, spec, rows
        self.standpoint = cast("times.Standpoint", rows.standpoint).in_zone(spec.zone)
        self.clock, name = self.standpoint.clock, cast("str", spec.time)
        kind = table.type_of(name, spec.stored.column(name), Type.TIME)
        is_dated = has_type(self.r, Value(table.sample(name), kind), "is_date")
        about = "A date is known once its day has ended, so against dates the prediction time is its midnight."
        self._is_dated = (
            is_dated if isinstance(is_dated, bool) else self.r.name(is_dated, f"{spec.name}_has_dates", about)
        )
        self.now = self._rounded(self.standpoint.instant, "now")

    @cached_property
    def observed_from(self) -> Sql | None:
        start = self.spec.observed_from
        if start is None:
            return None
        value = (
            self._rows.column(start, Type.TIME, self.spec.clock)
            if isinstance(start, str)
            else constant(self.r, as_time(start))
        )
        if self.spec.zone and not value.zoning.if_unzoned:
            value = replace(value, zoning=replace(value.zoning, if_unzoned=self.spec.zone, is_plain=False))
        if isinstance(start, str) and not self.spec.time_unit:
            sample = replace(value, sql=self.r.sample(start))
            checks.refuse_zone_on_one_side(self.r, self.standpoint, self.r, start, sample)
        return self._rounded(self.r.name(times.instant_of(value, self.clock), "observed_from"), "observed_from")

    def bounds(self, window: Window) -> tuple[Sql | None, Sql]:
        """One that is not a stretch of time has no start."""
        if isinstance(window, Last):
            start, end = (self._back(window.length, steps) for steps in (window.back + 1, window.back))
            return start, end
        if isinstance(window, PreviousCalendar):
            start, end = (self._period_start(window.period, back) for back in (window.back + 1, window.back))
            return start, end
        if isinstance(window, Ahead):
            start = self._moved(self.now, window.after, 1)
            return start, self._moved(start, window.length, 1)
        if isinstance(window, SamePeriod) and window.after:
            lead = self._moved(self.now, window.after, 1)
            start, latest = (self._moved(lead, window.ago, -window.cycles_back[place]) for place in (-1, 0))
            return self._up_to_now(start), self._up_to_now(self._moved(latest, window.length, 1))
        if isinstance(window, SamePeriod):
            nearest, furthest = window.cycles_back[0], window.cycles_back[-1]
            if window.just_past:
                hint = f"back_{window.ago.times(furthest)}_less_{window.length}"
                start = self.clock.shifted(self._back(window.ago, furthest), window.length, -1, hint)
                return self.r.name(start, hint), self._back(window.ago, nearest)
            hint = f"back_{window.ago.times(nearest)}_plus_{window.length}"
            end = self.clock.shifted(self._back(window.ago, nearest), window.length, 1, hint)
            return self._back(window.ago, furthest), self.r.name(self.r.dialect.call("LEAST", [end, self.now]), hint)
        return None, self.now

    def _moved(self, instant: Sql, length: Duration | None, steps: int) -> Sql:
        if length is None:
            return instant
        hint = f"{'plus' if steps > 0 else 'less'}_{length.times(abs(steps))}"
        return self.r.name(self.clock.shifted(instant, length, steps, hint), hint)

    def _up_to_now(self, instant: Sql) -> Sql:
        return self.r.name(self.r.dialect.call("LEAST", [instant, self.now]), "up_to_now")

    def _back(self, length: Duration, steps: int) -> Sql:
        hint = f"back_{length.times(steps)}"
        return self.r.name(self.clock.shifted(self.now, length, -steps, hint), hint)

    def _period_start(self, period: str, back: int) -> Sql:
        hint = f"{period}_start" + (f"_back_{CALENDAR_PERIODS[period].times(back)}" if back else "")
        return self.r.name(self.clock.period_start(self.standpoint.instant, period, back, hint), hint)

    def _rounded(self, instant: Sql, hint: str) -> Sql:
        if self._is_dated is False:
            return instant
        midnight = self.clock.day_start(self.r.name(self.clock.day(instant), "today"))
        return self.r.name(self.r.dialect.case([(self._is_dated, midnight)], instant), f"{self.spec.name}_{hint}")
