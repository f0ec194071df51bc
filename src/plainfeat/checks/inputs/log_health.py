"""Finds a log's outages from its records per day, and its doubled loads from exact duplicates.

Times here are whole days since 1970, on the log's own clock.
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

# A day counts as silent if it has under `NOTABLE_SHARE` of a busy day's records, which is this quantile of the days.
_BUSY_QUANTILE = 0.8
# A day or a pause is compared with this many active days on each side. A comparison needs at least `_FEWEST_STEPS`.
_NEIGHBOURS, _FEWEST_STEPS = 60, 7
# Holidays close a business for up to this many extra days, or for any time between these two dates.
_HOLIDAY_DAYS, _YEAR_END = 4, ((12, 18), (1, 8))
# A silence may last this many times as long as earlier ones before it is unusual.
PAUSE_ALLOWANCE = 1.5
# Irregular steps between days have an exponential tail, whose scale is estimated from at least the second number of
# steps. A step that is longer than usual by the first number of scales does not happen by chance.
_TAIL_SCALES, _FEWEST_IN_TAIL = 12, 12
# A pause counts only if as long a stretch beside it has `FEWEST_CASES` records, or this many in a very regular log.
_FEWEST_IF_REGULAR = 6
# A season or a closure begins within this many days of the same date each year, as Easter does.
SEASON_SLACK = 21
# A season is fading out if its last few weeks have less than this share of the daily records of its last quarter.
_FADED = 0.35
# Records come in bursts, as they do around deadlines, if the median day has less than this share of the mean.
_BURSTY = 0.6
# An absence of this many days is an off-season or an ending, and not a short pause.
OFF_SEASON_DAYS = 60
# A log that has had this many other pauses of a similar length pauses by nature.
_HABITUAL_PAUSES = 3
# Duplicates are dropped only if their p-value is below this. It is very small, because many stretches are tested.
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
    """The day, the hashed entity and the position in the table of each record that has a key and a time."""

    days: Integers
    entities: pl.Series
    places: Integers

    @cached_property
    def _counted(self) -> tuple[Integers, Integers]:
        """The days that have records, without stray dates, and the number of records on each."""
        days, counts = daily_counts(self.days)
        bulk = bulk_of(days, counts)
        return days[bulk], counts[bulk]

    @cached_property
    def active(self) -> Integers:
        """The days that have more than a few records, compared with the busy days before them and after them."""
        days, counts = self._counted
        before, after = (
            pl.Series(each).rolling_quantile(_BUSY_QUANTILE, window_size=2 * _NEIGHBOURS, min_samples=1).to_numpy()
            for each in (counts, counts[::-1])
        )
        return np.asarray(days[counts >= NOTABLE_SHARE * np.minimum(before, after[::-1])])

    @cached_property
    def strays(self) -> Integers:
        """The days of the records that lie far before or after the rest."""
        days = self._counted[0]
        return self.days[(self.days < days[0]) | (self.days > days[-1])] if len(days) else days

    @cached_property
    def pauses(self) -> list[Stretch]:
        """The silences that are unusually long compared with those around them, whatever their cause."""
        days, steps, found = self.active, np.diff(self.active), []
        for index in np.flatnonzero(steps > max(_HOLIDAY_DAYS + 1, np.median(steps) if len(steps) else 0)):
            around = np.r_[steps[max(index - _NEIGHBOURS, 0) : index], steps[index + 1 : index + 1 + _NEIGHBOURS]]
            if _is_unusual(int(steps[index]), around):
                found.append(Stretch(int(days[index]) + 1, int(days[index + 1]) - 1))
        return found

    def outages(self, row_days: Integers) -> list[Stretch]:
        """Return the pauses that no holiday, season or change of entities explains.

        `row_days` are the distinct days on which predictions are made, in order.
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
        """Return the days up to `needed` on which records were due, if the log ends abruptly before then."""
        if len(days := self.active) == 0 or needed <= days[-1]:
            return None
        silence, steps = Stretch(int(days[-1]) + 1, needed), np.diff(days[-2 * _NEIGHBOURS :])
        is_quiet = self._is_sparse(silence.first, -len(silence)) or self._fades(silence.first, -1)
        if is_quiet or not _is_unusual(len(silence) + 1, steps) or self._recurs(silence):
            return None
        return Stretch(int(days[-1] + np.median(steps)), needed)

    def late_start(self, needed: int) -> Stretch | None:
        """Return the days from `needed` to the log's start, if it starts abruptly. It is `early_end` in reverse."""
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
        # Daily counts that vary far less than Poisson counts come from a schedule.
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
        """Return whether a pause is at Christmas, or about as long as one in another year or as several others."""
        ends = (date_of(pause.first), date_of(pause.last))
        if len(pause) <= MONTH_DAYS and not any(_YEAR_END[1] < (day.month, day.day) < _YEAR_END[0] for day in ends):
            return True
        alike = [other for other in self.pauses if other != pause and PAUSE_ALLOWANCE * len(other) >= len(pause)]
        # Yearly closures are not counted, because they don't explain a pause in another season.
        return is_yearly(pause, alike) or sum(not is_yearly(each, self.pauses) for each in alike) >= _HABITUAL_PAUSES

    def _is_off_season(self, pause: Stretch, row_days: Integers) -> bool:
        """Return whether a pause lies between a log's two seasons, or is one of many breaks and the rows pause too."""
        # A log of two seasons begins a year before its second season does, or ends a year after its first one did.
        cycle = max(pause.last - self.active[0], self.active[-1] - pause.first)
        if len(pause) >= OFF_SEASON_DAYS and abs(cycle - YEAR_DAYS) <= SEASON_SLACK:
            return True
        steps, margin = np.diff(self.active), int(NOTABLE_SHARE * len(pause))
        has_seasons = (steps > SEASON_SLACK).sum() > _HABITUAL_PAUSES and np.median(steps) <= SEASON_SLACK
        has_rows = ((row_days > pause.first + margin) & (row_days < pause.last - margin)).any()
        are_rows_due = len(row_days) > 1 and len(pause) > 2 * np.median(np.diff(row_days))
        return bool(has_seasons and are_rows_due and not has_rows)

    def _interrupts_histories(self, pause: Stretch) -> bool:
        """Return whether some of the entities that were active just before a pause come back after it."""
        is_before = (self.days < pause.first) & (self.days >= pause.first - max(len(pause), SEASON_SLACK))
        before, after = self.entities.filter(is_before).unique(), self.entities.filter(self.days > pause.last)
        return before.is_in(after.unique().implode()).sum() >= SMALL_SHARE * len(before)


def is_yearly(pause: Stretch, others: Sequence[Stretch]) -> bool:
    """Return whether one of the other pauses began at about the same date in another year."""
    years = (divmod(pause.first - other.first + SEASON_SLACK, YEAR_DAYS) for other in others)
    return any(count != 0 and days <= 2 * SEASON_SLACK for count, days in years)


def _is_unusual(step: int, others: Integers) -> bool:
    """Return whether a step between two days with records is far longer than the other steps."""
    if len(others) < _FEWEST_STEPS:
        return False
    # The two longest steps are left out, because they may be outages too.
    longest = np.sort(others)[::-1][2:]
    usual, tail = longest[0], longest[: max(int(NOTABLE_SHARE * len(longest)), _FEWEST_IN_TAIL)]
    # Months differ in length by a tenth, so differences that small don't make the steps irregular.
    scale = np.maximum(tail - 1.1 * tail[-1], 0).mean()
    return bool(step > max(PAUSE_ALLOWANCE * usual, usual + _HOLIDAY_DAYS, usual + _TAIL_SCALES * scale))


def doubled_loads(
    days: Integers, columns: Sequence[pl.Series], *, needs_contrast: bool = False
) -> tuple[list[Stretch], Flags]:
    """Return the stretches that were loaded more than once, and a flag for each record that is an extra copy.

    Records are duplicates if they agree in all of `columns`. With `needs_contrast`, a log that has duplicates from
    start to end is taken to have them by nature.
    """
    records, stretches = pl.DataFrame({"day": days, "record": hashes_of(columns)}), set[Stretch]()
    if records["record"].n_unique() <= len(days) - FEWEST_ROWS:
        groups = records.group_by("day", "record").agg(size=pl.len())
        # Halving a second time finds a load that came four times.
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
        # The chance that a record repeats by nature is estimated from the other days.
        if others >= FEWEST_ROWS:
            chance = max((repeated.sum() - count + 1) / (others + 2), STRAY_SHARE)
        else:
            chance = 1 if needs_contrast else 1 / copies
        if count >= FEWEST_ROWS and chance**count <= _DUPLICATE_P_VALUE:
            # A load may begin or end in the middle of the day before or after the run.
            is_partly = np.append(repeated > 3 * chance * distinct, False)
            yield Stretch(int(days[start - is_partly[start - 1]]), int(days[stop - 1 + is_partly[stop]]))


def hashes_of(columns: Iterable[pl.Series]) -> pl.Series:
    return by_position(columns).hash_rows()
