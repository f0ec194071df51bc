"""Finds when each stored value becomes available for use in features.

Times are held as "ticks": integer microseconds or nanoseconds since 1970. A value's "moment" is the last tick at which
it is still unavailable. The value may be used at any prediction time strictly after its moment.
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Wait
from plainfeat.engine.columns.numpy_columns import Values
from plainfeat.engine.columns.values import is_empty, presence
from plainfeat.engine.formulas.operands import zone_refusal
from plainfeat.engine.prepare.cells import Cells
from plainfeat.engine.times.clock import NEVER, Clock, zone_of
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Integers


@dataclass(frozen=True)
class Standpoint:
    """Describes the prediction times, so that a table's times can be compared with them.

    - `clock`: their time zone and resolution.
    - `is_at_midnight`: whether they are all at midnight.
    - `words`: their column's name, for error messages.
    """

    clock: Clock
    is_at_midnight: bool
    words: str = field(compare=False)

    def ticks(self, times: Values, words: str, zone: str | None, missing: int = NEVER) -> Integers:
        """Convert `times` to integer timestamps that can be compared with the prediction times.

        `zone` is the time zone declared for the table that `times` come from. Prediction times that have no time zone
        are read as local times in `zone`.
        """
        if isinstance(times.dtype, pl.Datetime) and not is_empty(times):
            if zone_of(times) is None and self.clock.zone is not None:
                raise zone_refusal(self.words, words)
            if zone_of(times) is not None and self.clock.zone is None:
                if zone is None:
                    raise zone_refusal(words, self.words)
                zoned = Clock(zone, self.clock.unit)
                return np.where(presence(times), zoned.unzoned(zoned.ticks(times, missing=0)), missing)
        return self.clock.ticks(times, missing)

    def read(self, cells: Cells, name: str, missing: int = NEVER) -> Integers:
        """Read a column of times as integer timestamps.

        A column whose values are all at midnight could hold dates or exact times. For a prediction at noon on 5 May,
        the time "5 May 00:00" has passed, but the date "5 May" has not. So if any prediction is made during the day,
        such a column raises an error, unless the user has declared the column's kind.
        """
        times = cells.read(name, "time")
        if not self.is_at_midnight and cells.is_undecided(name):
            raise midnight_refusal(cells.words(name), cells.spec.origin(name)[1] if cells.spec else name)
        return self.ticks(times, cells.words(name), cells.spec.zone_of(name) if cells.spec else None, missing)

    def passing(self, cells: Cells, name: str) -> Integers:
        """Return, for each time in a column, the integer timestamp after which it has passed.

        A date has passed only at the end of its day.
        """
        ticks = self.read(cells, name)
        return self.clock.day_ends(ticks) if cells.read(name, "time").dtype == pl.Date else ticks

    def declared_moments(self, cells: Cells, declared: Column) -> Integers:
        """Return the integer timestamp after which each record's value is available, from `declared.known`."""
        if declared.known_column is not None:
            return self.passing(cells, declared.known_column)
        if cells.spec is None or cells.spec.time is None:
            # A declared delay counts from the row's own time. In the main table, that time is the prediction time, so a
            # delayed value always arrives too late to be used.
            return np.full(cells.height, NEVER)
        return self.moments(cells, cells.spec.wait_for(declared))

    def moments(self, cells: Cells, wait: Wait) -> Integers:
        """Return, for each record, the last integer timestamp at which its data is still unavailable.

        `wait` says when the data becomes available: the time in a column, plus an optional period and delay. If that
        column is null, the result is `NEVER`.
        """
        clock, times, delay = self.clock, cells.read(wait.column, "time"), wait.delay
        if wait.period is not None:
            ends = clock.shifted(self.read(cells, wait.column, missing=0), wait.period, 1)
            moments = (ends if delay is None else clock.shifted(ends, delay, 1)) - 1
        elif delay is None:
            return self.passing(cells, wait.column)
        elif times.dtype == pl.Date and delay.follows_wall_clock:
            moments = clock.day_ends(clock.shifted(self.read(cells, wait.column, missing=0), delay, 1))
        else:
            moments = clock.shifted(self.passing(cells, wait.column), delay, 1)
        return np.where(presence(times), moments, NEVER) if times.has_nulls() else moments


def midnight_refusal(words: str, name: str) -> PlainfeatError:
    return PlainfeatError(
        f"Every time in {words} is at midnight, and some prediction times are not. If they are dates, known once "
        f'their day has ended, declare columns={{"{name}": pf.Column(kind="date")}}. '
        'If they are exact, declare kind="time".'
    )


def derived_time_refusal(name: str) -> PlainfeatError:
    return PlainfeatError(
        f'"{name}" is derived, and only a stored time can be open, due or past. Name a stored column.'
    )
