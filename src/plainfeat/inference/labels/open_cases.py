"""Labels that settle case by case: a loan, a deal or a ticket has an outcome only once it has closed.

Of the latest cases, only the quick ones have closed (right truncation). If quick cases end differently from slow ones,
all cases that are too recent are dropped, including those that have closed.
"""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.durations import DAY_SECONDS, UNIT_SECONDS, Duration
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.times.clock import zone_of
from plainfeat.errors import PlainfeatError
from plainfeat.inference.statistics import DAY_MICROSECONDS, are_correlated, ranks
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats, as_numbers
from plainfeat.tables.table import Table
from plainfeat.thresholds import NEARLY_ALL

# An outcome depends on the duration of a case from this z-score on. It is low, since a false alarm only costs rows.
_DURATION_Z = 2.0
# Exports write 1900-01-01 or 9999-12-31 for "not yet". A date this far from the median opening is such a placeholder.
PLACEHOLDER_DISTANCE = 40 * UNIT_SECONDS["y"] * 1e6


@dataclass(frozen=True)
class Cases:
    """The time at which each case opened, and from which its closing was known. In microseconds, NaN if missing."""

    opened: Floats
    closed: Floats

    @classmethod
    def read(
        cls, database: Database, rows: Table, time: str | None, closed: str, columns: Mapping[str, Column]
    ) -> "Cases":
        clock = columns.get(time or "", UNDECLARED)
        facts = {**columns, closed: clock} if clock.time_unit else columns
        first, last = (Batch(database, rows, name, facts).at for name in (time or closed, closed))
        is_dated = not clock.time_unit and (last.drop_nulls().dt.time() == datetime.time()).all()
        if not is_dated and (zone_of(first) is None) != (zone_of(last) is None):
            raise PlainfeatError(
                f'Only one of "{time}" and "{closed}" has a time zone. Give the other one, with pf.Column(zone=...).'
            )
        opened, ends = (as_numbers(each.dt.epoch("us")) for each in (first, last))
        if is_dated:
            ends = ends + DAY_MICROSECONDS  # A date is known once its day has ended.
        return cls(opened, ends) if time is None or clock.time_unit else cls(opened, ends).without_placeholders()

    def without_placeholders(self) -> "Cases":
        """Return the cases with those reopened whose closing date only stands for "not yet"."""
        if np.isnan(self.opened).all():
            return self
        is_placeholder = np.abs(self.closed - np.nanmedian(self.opened)) > PLACEHOLDER_DISTANCE
        return Cases(self.opened, np.where(is_placeholder, np.nan, self.closed))

    @property
    def is_open(self) -> Flags:
        return np.isnan(self.closed)

    @property
    def durations(self) -> Floats:
        return self.closed - self.opened

    @property
    def longest_duration(self) -> Duration | None:
        """The longest time that a case took to close, rounded up to days. None if no case took any time."""
        days = math.ceil(np.nanmax(self.durations, initial=0) / DAY_MICROSECONDS)
        return Duration(days, "d") if days else None

    @property
    def end(self) -> float:
        """The latest time in any case, which stands for the time of the export."""
        return float(np.nanmax(np.concatenate([self.opened, self.closed, [-np.inf]])))

    @property
    def ages(self) -> Floats:
        return self.end - self.opened

    def time_to_mature(self, places: np.ndarray, outcomes: Floats) -> Duration | None:
        """Return the age by which nearly all cases close, or None if the outcome doesn't depend on a case's duration.

        `outcomes` are those of the cases at the positions `places`.
        """
        durations = self.durations[places]
        if not any(are_correlated(ranks(durations), column, _DURATION_Z) for column in ranks(outcomes).T):
            return None
        # Only an old case can be seen to be slow, so slow cases get more weight (inverse probability weighting).
        ages = np.sort(self.ages[~np.isnan(self.opened)])
        weights = 1 / np.maximum(1 - np.searchsorted(ages, durations) / len(ages), 1 - NEARLY_ALL)
        seconds = np.quantile(durations, NEARLY_ALL, weights=weights, method="inverted_cdf") / 1e6
        unit = "d" if seconds > 2 * DAY_SECONDS else "m"
        return Duration(math.ceil(seconds / UNIT_SECONDS[unit]), unit) if seconds > 0 else None
