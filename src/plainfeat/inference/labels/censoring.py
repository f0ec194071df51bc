"""Handles rows with no outcome yet: those that left observation early (censoring), and cases that are still open."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.durations import DAY_SECONDS, UNIT_SECONDS, Duration
from plainfeat.definitions.nodes import Aggregate, Call, Described, Lit, Node, all_of
from plainfeat.engine.aggregate.targets import seconds_to_first, window_ends
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.spans import is_in_bulk
from plainfeat.engine.times.clock import zone_of
from plainfeat.errors import PlainfeatError
from plainfeat.inference.statistics import DAY_MICROSECONDS, are_correlated, ranks
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats, as_numbers
from plainfeat.models.question import Question, future_parts
from plainfeat.tables.table import Table
from plainfeat.thresholds import NEARLY_ALL, STRAY_SHARE

# Comparisons of a count that only test whether it is zero, such as `count > 0`.
_TESTS_FOR_ANY = {("gt", 0), ("ge", 1), ("ne", 0), ("eq", 0), ("lt", 1), ("le", 0)}

# The z-score needed to conclude that the outcome depends on how long a case (such as a loan) stays open. Recent cases
# are then left out of training. The threshold is low, because a false alarm only loses some training rows.
_DURATION_Z = 2.0
# Exported tables often use 1900-01-01 or 9999-12-31 to mean "not closed yet". A closing date that is further than this
# from the median opening date is treated as such a placeholder.
PLACEHOLDER_DISTANCE = 40 * UNIT_SECONDS["y"] * 1e6


def find_censored(batch: Batch, question: Question, has_label: Flags, weights: Floats) -> tuple[Flags, Floats | None]:
    """Return a mask of the censored rows (observation ended before the target's window did), and weights or None.

    Weights are returned only if one event is enough to decide the target, as in "dies within a year". For such a
    target, a row that leaves early is censored only if it had no event, so dropping censored rows would overstate the
    event rate. Inverse probability of censoring weights (IPCW) correct that.
    """
    watched = [part for part in dict.fromkeys(future_parts(question.target)) if part.table.observed_until is not None]
    if not watched:
        return np.zeros(len(has_label), bool), None
    spans = [window_ends(batch, part) for part in watched]
    leaves = has_label & np.logical_or.reduce([left < end for end, left in spans])
    if (awaited := _awaited_event(question.target)) is None:
        return leaves, None

    (end, left), happens = spans[0], seconds_to_first(batch, awaited)
    is_censored = leaves & (happens > left)
    followed = np.minimum(np.minimum(end, left), happens)
    chances = np.ones(len(has_label))
    chances[has_label] = _chance_of_staying(followed[has_label], is_censored[has_label], weights[has_label])
    # The weights are capped. Otherwise, when few rows are still observed, their huge weights would decide the result.
    return is_censored, 1 / np.maximum(chances, STRAY_SHARE)


def _awaited_event(target: Node) -> Aggregate | None:
    """If the target only asks whether any event happens, return the aggregate that selects those events."""
    match target:
        case Described(inner) | Call("invert", (inner,)):
            return _awaited_event(inner)
        case Call(sign, (Aggregate("count") as count, Lit(limit))) if (sign, limit) in _TESTS_FOR_ANY:
            return count
        case Aggregate("any"):
            return replace(target, where=all_of(target.where, target.argument))
    return None


def _chance_of_staying(followed: Floats, is_censored: Flags, weights: Floats) -> Floats:
    """Return, for each row, the Kaplan-Meier probability of staying uncensored for its follow-up time `followed`.

    If an event and a censoring have the same time, the event is taken to come first.
    """
    _, steps = np.unique(followed, return_inverse=True)
    ending, leaving = np.bincount(steps, weights), np.bincount(steps, weights * is_censored)
    at_risk = np.cumsum(ending[::-1])[::-1] - (ending - leaving)
    staying = np.cumprod(1 - leaving / np.maximum(at_risk, 1e-300))
    return np.asarray(np.concatenate([[1.0], staying[:-1]])[steps])


@dataclass(frozen=True)
class Cases:
    """The start and end time of each case (such as a loan), in microseconds.

    `closed` is the time at which the case was known to be closed. It is NaN for a case that is still open.
    """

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
        """Return the cases, marking a case as open if its closing date is a placeholder such as 9999-12-31."""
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
        """The longest duration of a closed case, rounded up to days. It is None if no duration is positive."""
        days = math.ceil(np.nanmax(self.durations, initial=0) / DAY_MICROSECONDS)
        return Duration(days, "d") if days else None

    @property
    def end(self) -> float:
        """The latest time in any case, apart from stray dates. It stands for the time of the export."""
        times = np.concatenate([self.opened[~np.isnan(self.opened)], self.closed[~self.is_open]])
        return float(times.max(initial=-np.inf, where=is_in_bulk(times / DAY_MICROSECONDS)))

    @property
    def ages(self) -> Floats:
        return self.end - self.opened

    def time_to_mature(self, places: np.ndarray, outcomes: Floats) -> Duration | None:
        """Return the age by which nearly all cases close, or None if a case's outcome is unrelated to its duration.

        Among cases younger than that age, only the quick ones have closed (right truncation). Training on those young
        cases would bias the model. `places` holds the row index of each item of `outcomes`.
        """
        durations = self.durations[places]
        if not any(are_correlated(ranks(durations), column, _DURATION_Z) for column in ranks(outcomes).T):
            return None
        # A case can show a duration of 90 days only if it was opened at least 90 days ago. So slow cases are
        # under-represented among the closed cases, and get more weight to correct that.
        ages = np.sort(self.ages[~np.isnan(self.opened)])
        weights = 1 / np.maximum(1 - np.searchsorted(ages, durations) / len(ages), 1 - NEARLY_ALL)
        seconds = np.quantile(durations, NEARLY_ALL, weights=weights, method="inverted_cdf") / 1e6
        unit = "d" if seconds > 2 * DAY_SECONDS else "m"
        return Duration(math.ceil(seconds / UNIT_SECONDS[unit]), unit) if seconds > 0 else None
