"""The sentence patterns over one row: its columns as they are, the calendar, and the time between two dates."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import polars as pl

from plainfeat.definitions.columns import TIME_KINDS, Kind
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.expressions import Feature
from plainfeat.search.candidates import Candidate
from plainfeat.search.profiles import Profile

# A part of the calendar is a feature, and not a label for the period, once it has come round this many times.
_WEEKS_SEEN, _YEARS_SEEN, _DAYS_SEEN = 6, 1.9, 7
_YEAR_SECONDS = 365 * DAY_SECONDS


def row_seeds(profiles: Sequence[Profile], at: Profile | None) -> Iterator[Candidate]:
    usable = [profile for profile in profiles if not profile.left_out]
    yield from raw_candidates(usable)
    times = [profile for profile in usable if profile.kind in TIME_KINDS and profile.values.dtype.is_temporal()]
    for profile in [at] if at else []:
        yield from _calendar(profile, has_later_rows=True)
    for profile in times:
        if profile.table is None:
            yield from _calendar(profile, has_later_rows=at is not None)
    for first, second in combinations([*times, *([at] if at else [])], 2):
        yield from _gap(first, second)


def raw_candidates(profiles: Sequence[Profile]) -> Iterator[Candidate]:
    for profile in profiles:
        if profile.left_out or profile.kind in TIME_KINDS or profile.kind is Kind.TEXT:
            continue
        is_ordered = profile.is_quantity or (profile.kind is Kind.ORDERED and profile.values.dtype.is_numeric())
        yield Candidate(profile.node, not is_ordered, oddness=2.0 * (profile.kind is Kind.ENTITY_ID))


def _seconds(profile: Profile) -> pl.Series:
    return profile.values.dt.epoch("s")


def _calendar(profile: Profile, *, has_later_rows: bool) -> Iterator[Candidate]:
    seconds = _seconds(profile).drop_nulls()
    days, span = (seconds // DAY_SECONDS).n_unique(), float(seconds.to_numpy().max() - seconds.to_numpy().min())
    if days >= 4 * _WEEKS_SEEN and span >= _WEEKS_SEEN * 7 * DAY_SECONDS and days > span / (20 * DAY_SECONDS):
        yield Candidate(profile.feature.weekday().node, is_category=True)
    if profile.values.dtype == pl.Datetime and days >= _DAYS_SEEN:
        yield Candidate(profile.feature.hour().node)
    if days >= 20 and span >= _YEARS_SEEN * _YEAR_SECONDS:
        yield Candidate(profile.feature.month().node, is_category=True)
    if not has_later_rows and span >= 2 * _YEAR_SECONDS:
        yield Candidate(profile.feature.year().node)


def _gap(first: Profile, second: Profile) -> Iterator[Candidate]:
    zones = [getattr(profile.values.dtype, "time_zone", None) for profile in (first, second)]
    usual = (_seconds(second) - _seconds(first)).median()
    if isinstance(usual, float) and (
        all(zones) or not any(zones) or pl.Date in (first.values.dtype, second.values.dtype)
    ):
        start, end = (first, second) if usual >= 0 else (second, first)
        unit = "years" if abs(usual) > 3 * _YEAR_SECONDS else "hours" if 0 < abs(usual) < DAY_SECONDS else "days"
        yield Candidate(Feature(end.node).time_since(start.feature, unit).node, oddness=-0.8)
