"""Parts of a date, and the time between two: "Day of the week", "Years since birth"."""

from collections.abc import Iterable, Iterator
from datetime import date
from itertools import combinations

import polars as pl

from plainfeat.definitions.columns import TIME_KINDS
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.inference.columns.profiles import Profile
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import Pattern

# A part of the calendar is a feature, and not a label for the period, once it has come round this many times.
_WEEKS_SEEN, _YEARS_SEEN, _DAYS_SEEN = 6, 1.9, 7
_YEAR_SECONDS = 365 * DAY_SECONDS
_MOST_TIMES_PAIRED = 12
_COST = 1.4


class Calendar(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        material = self.material
        times = [p for p in material.columns if p.kind in TIME_KINDS and p.values.dtype.is_temporal()]
        for profile in (profile for profile in (*times, material.start) if profile and profile.table is None):
            yield from _parts(profile, has_later_rows=material.problem.at is not None)
        times += [material.at] if material.at else []
        for first, second in combinations(times[-_MOST_TIMES_PAIRED:], 2):
            yield from _gap(first, second)


def dates_as_numbers(profiles: Iterable[Profile]) -> Iterator[Candidate]:
    """Each counts days from the start of its first year."""
    for profile in (p for p in profiles if p.kind in TIME_KINDS and p.values.dtype.is_temporal() and not p.left_out):
        first_year = int(profile.values.dt.year().drop_nulls().to_numpy().min())
        yield Candidate(profile.feature.time_since(date(first_year, 1, 1), "days").node)


def _seconds(profile: Profile) -> pl.Series:
    return profile.values.dt.epoch("s")


def _parts(profile: Profile, *, has_later_rows: bool) -> Iterator[Candidate]:
    """Without later rows to predict, the rows are taken as a sample of one period, so its seasons need not recur."""
    seconds, feature = _seconds(profile).drop_nulls().to_numpy(), profile.feature
    days, span = len(set(seconds // DAY_SECONDS)), float(seconds.max() - seconds.min())
    if days >= 4 * _WEEKS_SEEN and span >= _WEEKS_SEEN * 7 * DAY_SECONDS and days > span / (20 * DAY_SECONDS):
        yield Candidate(feature.weekday_name().node, _COST, is_category=True, topic=(profile.node, "week"))
    if profile.values.dtype == pl.Datetime and days >= _DAYS_SEEN:
        yield Candidate(feature.hour().node, _COST, topic=(profile.node, "day"))
    if days >= 20 and span >= (_YEARS_SEEN if has_later_rows else 0.9) * _YEAR_SECONDS:
        yield Candidate(feature.month_name().node, _COST, is_category=True, topic=(profile.node, "year"))
        if days >= 200:
            yield Candidate(feature.week().node, _COST + 1, is_category=True, topic=(profile.node, "year"))
    if not has_later_rows and span >= _YEAR_SECONDS:
        yield Candidate(feature.year().node, _COST)


def _gap(first: Profile, second: Profile) -> Iterator[Candidate]:
    zones = [getattr(profile.values.dtype, "time_zone", None) for profile in (first, second)]
    are_comparable = all(zones) or not any(zones) or pl.Date in (first.values.dtype, second.values.dtype)
    usual = (_seconds(second) - _seconds(first)).median()
    if isinstance(usual, float) and are_comparable:
        start, end = (first, second) if usual >= 0 else (second, first)
        unit = "years" if abs(usual) > 3 * _YEAR_SECONDS else "hours" if 0 < abs(usual) < DAY_SECONDS else "days"
        yield Candidate(end.feature.time_since(start.feature, unit).node, _COST + 0.2)
