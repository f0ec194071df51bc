"""Labels that settle case by case: a loan, a deal or a ticket has an outcome only once it has closed.

Of the latest cases, only the quick ones have closed (right truncation). Where quick cases end differently from slow
ones, all cases that are too young are left out, the closed ones too.
"""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.durations import DAY_SECONDS, UNIT_SECONDS, Duration
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.times.clock import zone_of
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats
from plainfeat.tables.table import Table

# A case is old enough once this share of all cases that ever close would have closed.
_MOST_CASES = 0.95
# The outcome depends on a case's duration if their rank correlation is this many standard errors from 0.
_CLEAR_LINK = 2.0
# Exports write 1900-01-01 or 9999-12-31 for "not yet". A date is such a mark if it is this far from the usual one.
_PLACEHOLDER_DISTANCE = 40 * UNIT_SECONDS["y"] * 1e6


@dataclass(frozen=True)
class Cases:
    """In microseconds, with NaN for no time: when each case opened, and from when its closing was known."""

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
        opened, ends = (each.dt.epoch("us").cast(pl.Float64).to_numpy() for each in (first, last))
        # A date is known once its day has ended.
        ends = ends + DAY_SECONDS * 1e6 * is_dated
        if time is None or clock.time_unit or np.isnan(opened).all():
            return cls(opened, ends)
        return cls(opened, np.where(np.abs(ends - np.nanmedian(opened)) > _PLACEHOLDER_DISTANCE, np.nan, ends))

    @property
    def is_open(self) -> Flags:
        return np.isnan(self.closed)

    @property
    def durations(self) -> Floats:
        return self.closed - self.opened

    @property
    def end(self) -> float:
        """The last moment that the rows show, which stands for the time of the export."""
        return float(np.nanmax(np.concatenate([self.opened, self.closed, [-np.inf]])))

    @property
    def ages(self) -> Floats:
        return self.end - self.opened

    def time_to_mature(self, places: np.ndarray, outcomes: Floats) -> Duration | None:
        """The age from which a case may be used, or None if any may. `outcomes` are those of the cases at `places`."""
        durations = self.durations[places]
        ranks = pl.DataFrame(np.column_stack([durations, outcomes])).select(pl.all().rank()).to_numpy()
        with np.errstate(all="ignore"):
            links = np.abs(np.corrcoef(ranks.T)[0, 1:]) * math.sqrt(len(places))
        if not (links > _CLEAR_LINK).any():
            return None
        # A slow case is seen only among the old ones, so it stands for more cases (inverse probability weighting).
        ages = np.sort(self.ages[~np.isnan(self.opened)])
        weights = 1 / np.maximum(1 - np.searchsorted(ages, durations) / len(ages), 1 - _MOST_CASES)
        seconds = np.quantile(durations, _MOST_CASES, weights=weights, method="inverted_cdf") / 1e6
        unit = "d" if seconds > 2 * DAY_SECONDS else "m"
        return Duration(math.ceil(seconds / UNIT_SECONDS[unit]), unit) if seconds > 0 else None
