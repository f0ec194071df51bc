"""Parts of a date, the time between two dates, and public holidays: "Day of the week", "Years since birth"."""

from collections.abc import Iterable, Iterator
from datetime import date
from itertools import combinations

import polars as pl

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import TIME_KINDS
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.holidays import Holidays
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.profiles import Profile
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import MOST_PAIRED, Pattern

# The data must cover `_DAYS_SEEN` days before the hour is tried as a feature, `_WEEKS_SEEN` weeks for the weekday, and
# `_YEARS_SEEN` years for the month. With less data, "March" would identify one particular March, and not a repeating
# pattern.
_DAYS_SEEN, _WEEKS_SEEN, _YEARS_SEEN = 7, 6, 1.9
_YEAR_SECONDS = 365 * DAY_SECONDS
_COST = costs.COLUMN + costs.WORD
# The cap on the number of days to or since a holiday. Larger values would only identify particular dates.
_MOST_DAYS = 7
# The saved list of holidays extends this many years before and after the data.
_SPARE_YEARS = 15
# A date column that spans more years than this gets no holiday features. It is probably something like a birth date.
_MOST_YEARS = 40


class Calendar(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        inputs, times = self.inputs, _dates(self.inputs.columns)
        for profile in (profile for profile in (*times, inputs.start) if profile and profile.table is None):
            yield from _parts(profile, has_later_rows=inputs.problem.at is not None)
        times += [inputs.at] if inputs.at else []
        for first, second in combinations(times[-MOST_PAIRED:], 2):
            yield from _gap(first, second)


def _dates(profiles: Iterable[Profile]) -> list[Profile]:
    return [p for p in profiles if p.kind in TIME_KINDS and p.values.dtype.is_temporal() and not p.left_out]


def dates_as_numbers(profiles: Iterable[Profile]) -> Iterator[Candidate]:
    """Yield a numeric candidate for each date column: the days since 1 January of the column's earliest year."""
    for profile in _dates(profiles):
        first_year = int(profile.values.dt.year().drop_nulls().to_numpy().min())
        yield Candidate(profile.feature.time_since(date(first_year, 1, 1), "days").node)


def _seconds(profile: Profile) -> pl.Series:
    return profile.values.dt.epoch("s")


def _parts(profile: Profile, *, has_later_rows: bool) -> Iterator[Candidate]:
    """Yield candidates for the parts of a date, such as the weekday or month, that the data covers well enough.

    The month needs about one year of data, or two years if the model will predict later dates (`has_later_rows`).
    """
    seconds, feature = _seconds(profile).drop_nulls().to_numpy(), profile.feature
    days, span = len(set(seconds // DAY_SECONDS)), float(seconds.max() - seconds.min())
    if days >= 4 * _WEEKS_SEEN and span >= _WEEKS_SEEN * 7 * DAY_SECONDS and days > span / (20 * DAY_SECONDS):
        yield Candidate(feature.weekday_name().node, _COST, is_category=True, topic=(profile.node, "week"))
    if profile.values.dtype == pl.Datetime and days >= _DAYS_SEEN:
        yield Candidate(feature.hour().node, _COST, topic=(profile.node, "day"))
    if days >= 20 and span >= (_YEARS_SEEN if has_later_rows else 0.9) * _YEAR_SECONDS:
        yield Candidate(feature.month_name().node, _COST, is_category=True, topic=(profile.node, "year"))
        if days >= 200:
            yield Candidate(feature.week().node, _COST + costs.CLAUSE, is_category=True, topic=(profile.node, "year"))
    if not has_later_rows and span >= _YEAR_SECONDS:
        yield Candidate(feature.year().node, _COST)


def _gap(first: Profile, second: Profile) -> Iterator[Candidate]:
    zones = [getattr(profile.values.dtype, "time_zone", None) for profile in (first, second)]
    are_comparable = all(zones) or not any(zones) or pl.Date in (first.values.dtype, second.values.dtype)
    usual = (_seconds(second) - _seconds(first)).median()
    if isinstance(usual, float) and are_comparable:
        start, end = (first, second) if usual >= 0 else (second, first)
        unit = "years" if abs(usual) > 3 * _YEAR_SECONDS else "hours" if 0 < abs(usual) < DAY_SECONDS else "days"
        yield Candidate(end.feature.time_since(start.feature, unit).node, _COST + costs.WORD)


class PublicHolidays(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        inputs, place = self.inputs, self.inputs.steering.holidays
        if place is None:
            return
        dates = [p for p in (*_dates(inputs.columns), inputs.start) if p and not p.table]
        if not dates:
            raise PlainfeatError("holidays needs a date among the rows' columns, or a prediction time that is one.")
        for profile in dates:
            years = inputs.problem.batch().values([profile.feature.year().node])[0].drop_nulls()
            first, last = int(years.min()), int(years.max())  # type: ignore[arg-type]
            if last - first <= _MOST_YEARS:
                yield from _holidays_near(profile.feature, place, first, last)


def _holidays_near(day: Feature, place: str, first: int, last: int) -> Iterator[Candidate]:
    holidays = Holidays.of(place, (first - _SPARE_YEARS, last + _SPARE_YEARS))
    if first < holidays.first_year or last > holidays.last_year:
        known = f"{holidays.first_year} to {holidays.last_year}"
        raise PlainfeatError(
            f'The holidays of "{place}" are known for {known}, but the rows run from {first} to {last}.'
        )
    on_the_day = Candidate(day.is_holiday(place, str(holidays)).node, _COST, topic=(day.node, "holiday"))
    yield on_the_day
    for way, distance in (("before", day.days_to_holiday), ("after", day.days_since_holiday)):
        node = distance(place, str(holidays)).at_most(_MOST_DAYS).node
        yield Candidate(node, _COST + costs.CLAUSE, parts=(on_the_day,), topic=(day.node, f"{way} a holiday"))
