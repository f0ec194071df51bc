"""Finds outages in an event log by counting records per day. Also finds data that was loaded twice.

Times here are whole days since 1970, in the log's own time zone.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from plainfeat.checks.history import MONTH_DAYS, QUARTER_DAYS, YEAR_DAYS
from plainfeat.engine.columns.values import by_position
from plainfeat.engine.prepare.spans import bulk_of, daily_counts
from plainfeat.engine.times.clock import date_of
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.models.bases import FEWEST_ROWS
from plainfeat.thresholds import FEWEST_CASES, LARGE_MAJORITY, NOTABLE_SHARE, SMALL_SHARE, STRAY_SHARE

# This quantile of the daily record counts is the count of a busy day. A day counts as empty if it has less than
# `NOTABLE_SHARE` of that count.
_BUSY_QUANTILE = 0.8
# `_NEIGHBOURS` is how many nearby days with records, on each side, are used to judge whether a day's count or a gap is
# unusual. A gap is judged only if there are at least `_FEWEST_STEPS` other gaps to compare it with.
_NEIGHBOURS, _FEWEST_STEPS = 60, 7
# These gaps in a log are normal: up to `_HOLIDAY_DAYS` extra days without records (a holiday), and a closure between
# the two (month, day) dates in `_YEAR_END`.
_HOLIDAY_DAYS, _YEAR_END = 4, ((12, 18), (1, 8))
# A gap without records is unusual only if it lasts more than this many times as long as earlier gaps.
PAUSE_ALLOWANCE = 1.5
# A gap in a log is too long to be chance only if it exceeds the longest normal gap by a margin. To get the margin, fit
# an exponential distribution to the log's longest gaps (at least `_FEWEST_IN_TAIL` of them), and multiply its scale by
# `_TAIL_SCALES`.
_TAIL_SCALES, _FEWEST_IN_TAIL = 12, 12
# A gap in the log counts as missing data only if an equally long period next to it has enough records. Enough is
# normally `FEWEST_CASES`, but it is this smaller number if the daily counts are very regular.
_FEWEST_IF_REGULAR = 6
# The start date of a season or a closure can move by this many days from year to year, as Easter does.
SEASON_SLACK = 21
# A gap in a log may be the end of a season if activity faded before the gap. Activity has faded if the records per day
# in the last three weeks are below this share of the records per day in the last three months.
_FADED = 0.35
# A log's records come in bursts (for example, before deadlines) if the median daily count is below this share of the
# mean daily count.
_BURSTY = 0.6
# A gap of at least this many days is taken to be an off-season or a permanent end, and not a short pause.
OFF_SEASON_DAYS = 60
# A gap in a log is treated as normal if the log has at least this many other gaps of a similar length.
_HABITUAL_PAUSES = 3
# The p-value limit for reporting that records were loaded twice. It is tiny because many date ranges are tested.
_DUPLICATE_P_VALUE = 1.5e-8


@dataclass(frozen=True, order=True)
class Stretch:
    """A range of days that includes both `first` and `last`."""

    first: int
    last: int

    def __len__(self) -> int:
        return self.last - self.first + 1

    def __str__(self) -> str:
        return f"on {date_of(self.first)}" if len(self) == 1 else f"from {date_of(self.first)} to {date_of(self.last)}"


@dataclass(frozen=True)
class DailyRecords:
    """Holds each record's day, hashed entity and row index. Records without a key or a time are left out."""

    days: Integers
    entities: pl.Series
    places: Integers

    @cached_property
    def _counted(self) -> tuple[Integers, Integers]:
        """The days that have records, and the number of records on each day. Outlying dates are left out."""
        days, counts = daily_counts(self.days)
        bulk = bulk_of(days, counts)
        return days[bulk], counts[bulk]

    @cached_property
    def active(self) -> Integers:
        """The days with real activity: their record count is not tiny compared with that of nearby busy days."""
        days, counts = self._counted
        before, after = (
            pl.Series(each).rolling_quantile(_BUSY_QUANTILE, window_size=2 * _NEIGHBOURS, min_samples=1).to_numpy()
            for each in (counts, counts[::-1])
        )
        return np.asarray(days[counts >= NOTABLE_SHARE * np.minimum(before, after[::-1])])

    @cached_property
    def strays(self) -> Integers:
        """The days of the records whose dates are outliers, far before or after the other records."""
        days = self._counted[0]
        return self.days[(self.days < days[0]) | (self.days > days[-1])] if len(days) else days

    @cached_property
    def pauses(self) -> list[Stretch]:
        """The unusually long runs of days with very few records. The cause may be a holiday or an outage."""
        days, steps, found = self.active, np.diff(self.active), []
        for index in np.flatnonzero(steps > max(_HOLIDAY_DAYS + 1, np.median(steps) if len(steps) else 0)):
            around = np.r_[steps[max(index - _NEIGHBOURS, 0) : index], steps[index + 1 : index + 1 + _NEIGHBOURS]]
            if _is_unusual(int(steps[index]), around):
                found.append(Stretch(int(days[index]) + 1, int(days[index + 1]) - 1))
        return found

    def outages(self, row_days: Integers) -> list[Stretch]:
        """Return the gaps in the log that look like outages. `row_days` are the sorted, distinct prediction days.

        A gap is not an outage if a holiday, an off-season or low activity explains it. It is also not an outage if the
        entities that were active before it never return.
        """
        return [
            pause
            for pause in self.pauses
            if not (self._recurs(pause) or self._is_off_season(pause, row_days))
            and not (self._is_sparse(pause.first, -len(pause)) or self._is_sparse(pause.last, len(pause)))
            and not (self._fades(pause.first, -1) and self._fades(pause.last, 1))
            and not self._is_between_bursts(pause)
            and self._interrupts_histories(pause)
        ]

    def early_end(self, needed: int) -> Stretch | None:
        """Return the missing days if the log ends abruptly before the day `needed`, or else None."""
        if len(days := self.active) == 0 or needed <= days[-1]:
            return None
        silence, steps = Stretch(int(days[-1]) + 1, needed), np.diff(days[-2 * _NEIGHBOURS :])
        is_quiet = self._is_sparse(silence.first, -len(silence)) or self._fades(silence.first, -1)
        if is_quiet or not _is_unusual(len(silence) + 1, steps) or self._recurs(silence):
            return None
        return Stretch(int(days[-1] + np.median(steps)), needed)

    def late_start(self, needed: int) -> Stretch | None:
        """Return the missing days if the log starts abruptly after the day `needed`, or else None."""
        mirrored = DailyRecords(-self.days, self.entities, self.places).early_end(-needed)
        return None if mirrored is None else Stretch(needed, -mirrored.first)

    def may_be_doubled(self, times: pl.Series) -> bool:
        """Test quickly whether, on some days, nearly every record has the same entity and time as another."""
        is_repeated = hashes_of([self.entities, times]).is_duplicated().to_numpy()
        (days, counts), (repeating, repeats) = daily_counts(self.days), daily_counts(self.days[is_repeated])
        return bool(repeats[repeats >= LARGE_MAJORITY * counts[np.searchsorted(days, repeating)]].sum() >= FEWEST_ROWS)

    def _beside(self, edge: int, length: int) -> int:
        """Count the records in the `length` days after `edge`, or before it if `length` is negative."""
        days, counts = self._counted
        first, end = (edge + 1, edge + 1 + length) if length > 0 else (edge + length, edge)
        return int(counts[np.searchsorted(days, first) : np.searchsorted(days, end)].sum())

    def _is_sparse(self, edge: int, length: int) -> bool:
        # A log that follows a fixed schedule has daily counts that vary far less than Poisson counts. Such a log rarely
        # has a gap by chance, so fewer records around a gap are enough to show that data is missing.
        is_regular = self._counted[1].var() < NOTABLE_SHARE * self._counted[1].mean()
        return self._beside(edge, length) < (_FEWEST_IF_REGULAR if is_regular else FEWEST_CASES)

    def _fades(self, edge: int, direction: int) -> bool:
        near, far = (self._beside(edge, direction * length) / length for length in (SEASON_SLACK, QUARTER_DAYS))
        return near < _FADED * far

    def _is_between_bursts(self, pause: Stretch) -> bool:
        days, counts = self._counted
        near = counts[(days >= pause.first - _NEIGHBOURS) & (days <= pause.last + _NEIGHBOURS)]
        return bool(len(pause) < SEASON_SLACK and np.median(near) < _BURSTY * near.mean())

    def _recurs(self, pause: Stretch) -> bool:
        """Return whether this gap in the log is a normal one.

        A gap is normal if it is around Christmas, if it happens every year, or if the log has several other gaps that
        are about as long or longer.
        """
        ends = (date_of(pause.first), date_of(pause.last))
        if len(pause) <= MONTH_DAYS and not any(_YEAR_END[1] < (day.month, day.day) < _YEAR_END[0] for day in ends):
            return True
        alike = [other for other in self.pauses if other != pause and PAUSE_ALLOWANCE * len(other) >= len(pause)]
        # A gap is also normal if the log often has gaps of a similar length. Yearly closures are left out of that
        # count: closing every August does not explain a gap in March.
        return is_yearly(pause, alike) or sum(not is_yearly(each, self.pauses) for each in alike) >= _HABITUAL_PAUSES

    def _is_off_season(self, pause: Stretch, row_days: Integers) -> bool:
        """Return whether a gap in the log is an off-season, such as the summer break of a football league.

        A gap is an off-season if the log covers just two yearly seasons and the gap lies between them. It is also an
        off-season if the log has many long breaks, and the prediction days (`row_days`) skip this gap.
        """
        # In a log of just two yearly seasons, one season plus the gap lasts one year.
        cycle = max(pause.last - self.active[0], self.active[-1] - pause.first)
        if len(pause) >= OFF_SEASON_DAYS and abs(cycle - YEAR_DAYS) <= SEASON_SLACK:
            return True
        steps, margin = np.diff(self.active), int(NOTABLE_SHARE * len(pause))
        has_seasons = (steps > SEASON_SLACK).sum() > _HABITUAL_PAUSES and np.median(steps) <= SEASON_SLACK
        has_rows = ((row_days > pause.first + margin) & (row_days < pause.last - margin)).any()
        are_rows_due = len(row_days) > 1 and len(pause) > 2 * np.median(np.diff(row_days))
        return bool(has_seasons and are_rows_due and not has_rows)

    def _interrupts_histories(self, pause: Stretch) -> bool:
        """Return whether some entities with records just before `pause`, a gap in the log, have records after it."""
        is_before = (self.days < pause.first) & (self.days >= pause.first - max(len(pause), SEASON_SLACK))
        before, after = self.entities.filter(is_before).unique(), self.entities.filter(self.days > pause.last)
        return before.is_in(after.unique().implode()).sum() >= SMALL_SHARE * len(before)


def is_yearly(pause: Stretch, others: Sequence[Stretch]) -> bool:
    """Return whether any gap in `others` began on about the same date as the gap `pause`, in another year."""
    years = (divmod(pause.first - other.first + SEASON_SLACK, YEAR_DAYS) for other in others)
    return any(count != 0 and days <= 2 * SEASON_SLACK for count, days in years)


def _is_unusual(step: int, others: Integers) -> bool:
    """Return whether `step`, a gap between two days with records, is far longer than the gaps in `others`."""
    if len(others) < _FEWEST_STEPS:
        return False
    # The two longest gaps are left out, because they may be outages too.
    longest = np.sort(others)[::-1][2:]
    usual, tail = longest[0], longest[: max(int(NOTABLE_SHARE * len(longest)), _FEWEST_IN_TAIL)]
    # Months differ in length by up to 10%. So differences of up to 10% between gaps are ignored, and a log with one
    # record date per month counts as regular.
    scale = np.maximum(tail - 1.1 * tail[-1], 0).mean()
    return bool(step > max(PAUSE_ALLOWANCE * usual, usual + _HOLIDAY_DAYS, usual + _TAIL_SCALES * scale))


def doubled_loads(
    days: Integers, columns: Sequence[pl.Series], *, needs_contrast: bool = False
) -> tuple[list[Stretch], Flags]:
    """Return the date ranges whose records were loaded more than once, and a mask of the extra copies.

    Records are duplicates if they are equal in all `columns`. If `needs_contrast` is True, a log that has duplicates on
    all its days is treated as normal.
    """
    records, stretches = pl.DataFrame({"day": days, "record": hashes_of(columns)}), set[Stretch]()
    if records["record"].n_unique() <= len(days) - FEWEST_ROWS:
        groups = records.group_by("day", "record").agg(size=pl.len())
        # The factor 2 is tried a second time to find records that were loaded four times.
        for copies in (2, 3, 2):
            for stretch in _repeating(groups, copies, needs_contrast):
                is_copied = pl.col("day").is_between(stretch.first, stretch.last) & (pl.col("size") % copies == 0)
                groups = groups.with_columns(size=pl.when(is_copied).then(pl.col("size") // copies).otherwise("size"))
                stretches.add(stretch)
    if not stretches:
        return [], np.zeros(len(days), bool)
    sized = records.join(groups, on=["day", "record"], maintain_order="left")
    is_extra = sized.select(pl.int_range(pl.len()).over("day", "record") >= pl.col("size"))
    return sorted(stretches), is_extra.to_series().to_numpy()


def _repeating(groups: pl.DataFrame, copies: int, needs_contrast: bool) -> Iterator[Stretch]:
    """Yield the runs of days on which nearly every distinct record occurs a multiple of `copies` times."""
    daily = groups.group_by("day").agg(pl.len(), repeated=(pl.col("size") % copies == 0).sum()).sort("day")
    days, distinct, repeated = (daily[name].to_numpy().astype(np.int64) for name in daily.columns)
    edges = np.flatnonzero(np.diff(repeated >= LARGE_MAJORITY * distinct, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2):
        count, others = repeated[start:stop].sum(), distinct.sum() - distinct[start:stop].sum()
        # The probability that a record is repeated for legitimate reasons is estimated from the other days.
        if others >= FEWEST_ROWS:
            chance = max((repeated.sum() - count + 1) / (others + 2), STRAY_SHARE)
        else:
            chance = 1 if needs_contrast else 1 / copies
        if count >= FEWEST_ROWS and chance**count <= _DUPLICATE_P_VALUE:
            # The repeated load may also cover part of the previous day or the next day. If so, that day is included.
            is_partly = np.append(repeated > 3 * chance * distinct, False)
            yield Stretch(int(days[start - is_partly[start - 1]]), int(days[stop - 1 + is_partly[stop]]))


def hashes_of(columns: Iterable[pl.Series]) -> pl.Series:
    return by_position(columns).hash_rows()
