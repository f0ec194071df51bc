"""Finds a log's outages and doubled loads from its records per day and its exact repeats.

Times here are whole days since 1970, on the log's own clock.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.prepare.spans import bulk_of, daily_counts
from plainfeat.engine.times.clock import date_of
from plainfeat.kernels.arrays import Flags, Integers

# A day with less than this share of a busy day's records is as good as silent. Busy is judged among so many days.
_TRICKLE, _BUSY_QUANTILE, _BUSY_DAYS = 0.05, 0.8, 150
# Beside a silence, so is a day with less than this share: one record doesn't cut an outage in two.
_LONE_TRICKLE = 0.2
# A pause is compared with so many steps between days with records on each side, and needs this many in all.
_NEIGHBOURS, _FEWEST_STEPS = 60, 7
# Holidays close a business for up to four days more than usual, and Christmas from 18 December to 8 January.
_HOLIDAY_DAYS, _YEAR_END = 4, ((12, 18), (1, 8))
# A regular log that skips one beat has a step of twice the usual. A record is overdue well before that.
_SKIPPED_BEAT, _OVERDUE = 1.8, 1.25
# Irregular steps have an exponential tail. One this many of its scales beyond the usual doesn't come by chance.
_TAIL_SCALES, _TAIL_SHARE, _FEWEST_IN_TAIL = 12, 0.1, 12
# For as long as the pause lasts, there are at least this many records beside it: fewer if they come by a schedule,
# which their daily counts show by varying less than this share of what chance would give.
_FEWEST_BESIDE, _FEWEST_SCHEDULED, _SCHEDULED = 20, 6, 0.1
# A season fades: its last fortnight has less than this share of the pace of its last three months.
_FADED, _NEAR_DAYS, _FAR_DAYS = 0.35, 14, 90
# Records come in bursts, as around deadlines, if the middle day has under this share of the average. A lull is then
# no outage unless it lasts three weeks.
_BURSTY, _BURSTY_PAUSE = 0.6, 21
# Yearly closures move by up to three weeks with the moon. One that a log's end lines up with lasts two months.
YEAR_DAYS, YEARLY_SLACK, _SHORTEST_OFF_SEASON = 365, 21, 60
# So many pauses of about one length are the log's rhythm.
_RHYTHM = 4
# An outage interrupts the histories of at least this share of the entities that were active before it.
_SPANNING_SHARE = 0.05
# In a doubled load nearly every record repeats, and chance would do that with a probability under e to minus this.
_NEARLY_ALL, _SURPRISE, _FEWEST_REPEATED = 0.9, 18, 10
_LEAST_CHANCE = 0.02


@dataclass(frozen=True)
class Stretch:
    """Both days are included."""

    first: int
    last: int

    def __len__(self) -> int:
        return self.last - self.first + 1

    def __str__(self) -> str:
        return f"on {date_of(self.first)}" if len(self) == 1 else f"from {date_of(self.first)} to {date_of(self.last)}"


@dataclass(frozen=True)
class DailyRecords:
    """The day and a hash of the entity of each record that has both. `places` are theirs in the table."""

    days: Integers
    entities: pl.Series
    places: Integers

    @classmethod
    def of(cls, log: Log) -> Self:
        places = np.arange(len(log.times)) if log.is_usable is None else np.flatnonzero(log.is_usable)
        entities = _hashes([part.values for part in log.key], len(log.times))
        return cls(log.clock.days(log.times[places]), entities[places], places)

    @cached_property
    def _counted(self) -> tuple[Integers, Integers]:
        days, counts = daily_counts(self.days)
        bulk = bulk_of(days, counts)
        return days[bulk], counts[bulk]

    @cached_property
    def _active(self) -> Integers:
        """The days with more than a trickle of records."""
        days, counts = self._counted
        before, after = (
            pl.Series(each).rolling_quantile(_BUSY_QUANTILE, window_size=_BUSY_DAYS, min_samples=1).to_numpy()
            for each in (counts, counts[::-1])
        )
        is_apart = np.diff(days, prepend=days[:1], append=days[-1:]) > _HOLIDAY_DAYS
        trickle = np.where(is_apart[:-1] | is_apart[1:], _LONE_TRICKLE, _TRICKLE)
        return np.asarray(days[counts >= trickle * np.minimum(before, after[::-1])])

    @property
    def first_day(self) -> int:
        return int(self._active[0])

    @property
    def last_day(self) -> int:
        return int(self._active[-1])

    @property
    def has_seasons(self) -> bool:
        """Whether the log is mostly busy, yet rests for weeks again and again."""
        steps = np.diff(self._active)
        return bool((steps > _NEAR_DAYS).sum() >= _RHYTHM and np.median(steps) <= _NEAR_DAYS)

    def is_closure(self, pause: Stretch, row_days: Integers) -> bool:
        """Whether a log with seasons rests while nothing is to be predicted either. `row_days` are distinct."""
        margin = len(pause) // 10
        is_inside = (row_days > pause.first + margin) & (row_days < pause.last - margin)
        is_idle = len(row_days) > 1 and not is_inside.any() and len(pause) > 2 * np.median(np.diff(row_days))
        return bool(self.has_seasons and is_idle)

    def may_be_doubled(self, times: pl.Series) -> bool:
        """Whether on some days nearly every record shares its entity and time with another. It is a quick test."""
        is_repeated = _hashes([self.entities, times], len(times)).is_duplicated().to_numpy()
        (days, counts), (repeating, repeats) = daily_counts(self.days), daily_counts(self.days[is_repeated])
        return bool(
            repeats[repeats >= _NEARLY_ALL * counts[np.searchsorted(days, repeating)]].sum() >= _FEWEST_REPEATED
        )

    @cached_property
    def strays(self) -> Integers:
        """The days of the records that lie far from the rest."""
        days = self._counted[0]
        return self.days[(self.days < days[0]) | (self.days > days[-1])] if len(days) else days

    @cached_property
    def pauses(self) -> list[Stretch]:
        """The silences that are too long for the pace around them, whatever their cause."""
        days, steps = self._active, np.diff(self._active)
        found = []
        for index in np.flatnonzero(steps > max(_HOLIDAY_DAYS + 1, np.median(steps) if len(steps) else 0)):
            around = np.r_[steps[max(index - _NEIGHBOURS, 0) : index], steps[index + 1 : index + 1 + _NEIGHBOURS]]
            if _is_unusual(int(steps[index]), around, _SKIPPED_BEAT):
                found.append(Stretch(int(days[index]) + 1, int(days[index + 1]) - 1))
        return found

    @cached_property
    def _irregular_pauses(self) -> list[Stretch]:
        """A yearly closure says nothing of what may happen in another season."""
        return [pause for pause in self.pauses if not is_yearly(pause, self.pauses)]

    def outages(self) -> list[Stretch]:
        """The pauses that no holiday, season or change of entities explains."""
        return [
            pause
            for pause in self.pauses
            if not (_is_year_end(pause) or self._recurs(pause))
            and min(self._beside(pause.first, -len(pause)), self._beside(pause.last, len(pause))) >= self._fewest_beside
            and not (self._fades(pause.first, -1) and self._fades(pause.last, 1))
            and (len(pause) >= _BURSTY_PAUSE or not self._is_bursty(pause))
            and self._is_spanned(pause)
        ]

    def early_end(self, needed: int) -> Stretch | None:
        """The days up to `needed` on which records were due and the log has none, if it plainly stops short."""
        days = self._active
        if len(days) == 0:
            return None
        silence, steps = Stretch(int(days[-1]) + 1, needed), np.diff(days[-2 * _NEIGHBOURS :])
        if needed <= days[-1] or not _is_unusual(len(silence) + 1, steps, _OVERDUE) or _is_year_end(silence):
            return None
        is_off_season = any(
            abs(silence.first - YEAR_DAYS - pause.first) <= YEARLY_SLACK and len(silence) <= len(pause) + YEARLY_SLACK
            for pause in self.pauses
        )
        is_rhythm = sum(len(pause) * _OVERDUE >= len(silence) for pause in self._irregular_pauses) >= _RHYTHM - 1
        is_quiet = self._beside(silence.first, -len(silence)) < self._fewest_beside or self._fades(silence.first, -1)
        if is_off_season or is_rhythm or is_quiet:
            return None
        return Stretch(int(days[-1] + np.median(steps)), needed)

    def late_start(self, needed: int) -> Stretch | None:
        """The days from `needed` on before the log begins, if it begins abruptly: an early end, seen in a mirror."""
        mirrored = DailyRecords(-self.days, self.entities, self.places).early_end(-needed)
        return mirrored and Stretch(needed, -mirrored.first)

    @property
    def _fewest_beside(self) -> int:
        counts = self._counted[1]
        return _FEWEST_SCHEDULED if counts.var() < _SCHEDULED * counts.mean() else _FEWEST_BESIDE

    def _beside(self, edge: int, length: int) -> int:
        """The records in so many days after `edge`, or before it if `length` is negative."""
        days, counts = self._counted
        first, end = (edge + 1, edge + 1 + length) if length > 0 else (edge + length, edge)
        return int(counts[np.searchsorted(days, first) : np.searchsorted(days, end)].sum())

    def _fades(self, edge: int, way: int) -> bool:
        near, far = (self._beside(edge, way * length) / length for length in (_NEAR_DAYS, _FAR_DAYS))
        return near < _FADED * far

    def _is_bursty(self, pause: Stretch) -> bool:
        days, counts = self._counted
        near = counts[(days >= pause.first - _NEIGHBOURS) & (days <= pause.last + _NEIGHBOURS)]
        return bool(np.median(near) < _BURSTY * near.mean())

    def _recurs(self, pause: Stretch) -> bool:
        alike = [other for other in self.pauses if 0.4 * len(pause) <= len(other) <= 2.5 * len(pause)]
        slack = YEARLY_SLACK + len(pause) / 4
        apart = [abs(other.first + other.last - pause.first - pause.last) / 2 for other in alike]
        if sum(other in self._irregular_pauses for other in alike) >= _RHYTHM or any(
            abs(distance - YEAR_DAYS) <= slack for distance in apart
        ):
            return True
        # A log of two seasons begins a year before the second does, or ends a year after the first did.
        ends = (pause.last - self._active[0], self._active[-1] - pause.first)
        is_lined_up = min(abs(end - YEAR_DAYS) for end in ends) <= YEARLY_SLACK
        return bool(len(pause) >= _SHORTEST_OFF_SEASON and is_lined_up and max(ends) <= YEAR_DAYS + YEARLY_SLACK)

    def _is_spanned(self, pause: Stretch) -> bool:
        is_before = (self.days < pause.first) & (self.days >= pause.first - max(len(pause), _NEAR_DAYS))
        before, after = self.entities.filter(is_before).unique(), self.entities.filter(self.days > pause.last)
        return before.is_in(after.unique().implode()).sum() >= _SPANNING_SHARE * len(before)


def is_yearly(pause: Stretch, others: Sequence[Stretch]) -> bool:
    """Whether another began in the same season of another year."""
    years = (divmod(pause.first - other.first + YEARLY_SLACK, 365.25) for other in others)
    return any(count != 0 and days <= 2 * YEARLY_SLACK for count, days in years)


def _is_unusual(step: int, others: Integers, factor: float) -> bool:
    if len(others) < _FEWEST_STEPS:
        return False
    # The two longest may be outages too.
    longest = np.sort(others)[::-1][2:]
    usual, tail = longest[0], longest[: max(int(_TAIL_SHARE * len(longest)), _FEWEST_IN_TAIL)]
    # Months differ in length by a tenth.
    scale = np.maximum(tail - 1.1 * tail[-1], 0).mean()
    return bool(step > max(factor * usual, usual + _HOLIDAY_DAYS, usual + _TAIL_SCALES * scale))


def _is_year_end(pause: Stretch) -> bool:
    first, last = date_of(pause.first), date_of(pause.last)
    opens, closes = _YEAR_END
    return len(pause) < 31 and all(not closes < (day.month, day.day) < opens for day in (first, last))


@dataclass(frozen=True)
class Repeats:
    """The stretches that were loaded more than once. `is_extra` marks the copies, for each record."""

    stretches: tuple[Stretch, ...]
    is_extra: Flags


def doubled_loads(days: Integers, columns: Sequence[pl.Series], *, needs_contrast: bool = False) -> Repeats:
    """Records are the same if they agree in all of `columns`.

    needs_contrast: whether a log that repeats from end to end is taken to do so by nature.
    """
    records = pl.DataFrame({"day": days, "record": _hashes(columns, len(days))}).with_row_index("place")
    is_extra, stretches = np.zeros(len(days), bool), list[Stretch]()
    if records["record"].n_unique() > len(days) - _FEWEST_REPEATED:
        return Repeats((), is_extra)
    groups = records.group_by("day", "record").agg(size=pl.len())
    # Twice 2 finds a load that came four times.
    for copies in (2, 3, 2):
        for stretch in _repeating(groups, copies, needs_contrast):
            is_copied = pl.col("day").is_between(stretch.first, stretch.last) & (pl.col("size") % copies == 0)
            groups = groups.with_columns(size=pl.when(is_copied).then(pl.col("size") // copies).otherwise("size"))
            stretches.append(stretch)
    if stretches:
        sized = records.join(groups, on=["day", "record"], maintain_order="left")
        extra = sized.filter(pl.int_range(pl.len()).over("day", "record") >= pl.col("size"))
        is_extra[extra["place"].to_numpy()] = True
    return Repeats(tuple(sorted(set(stretches), key=lambda stretch: stretch.first)), is_extra)


def _repeating(groups: pl.DataFrame, copies: int, needs_contrast: bool) -> list[Stretch]:
    """Runs of days on which nearly every different record comes a multiple of `copies` times."""
    daily = groups.group_by("day").agg(pl.len(), repeated=(pl.col("size") % copies == 0).sum()).sort("day")
    days, different, repeated = (daily[name].to_numpy().astype(np.int64) for name in daily.columns)
    is_repeating = repeated >= _NEARLY_ALL * different
    edges = np.flatnonzero(np.diff(is_repeating, prepend=False, append=False))
    found = []
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        if (count := repeated[start:stop].sum()) < _FEWEST_REPEATED:
            continue
        others = different.sum() - different[start:stop].sum()
        if others >= _FEWEST_REPEATED:
            chance = max((repeated.sum() - count + 1) / (others + 2), _LEAST_CHANCE)
        else:
            chance = 1 if needs_contrast else 1 / copies
        if -count * np.log(chance) >= _SURPRISE:
            # A load may begin or end in the middle of a day.
            is_partly = repeated > 3 * chance * different
            first, last = (
                start - (start > 0 and is_partly[start - 1]),
                stop - 1 + (stop < len(days) and is_partly[stop]),
            )
            found.append(Stretch(int(days[first]), int(days[last])))
    return found


def _hashes(columns: Sequence[pl.Series], height: int) -> pl.Series:
    """Positional names, since the user's may read as patterns."""
    named = {str(position): column for position, column in enumerate(columns)}
    return pl.DataFrame(named or {"none": np.zeros(height, bool)}).hash_rows(seed=0)
