"""A date against the public holidays that the user asked for: "Whether the day is a public holiday in US"."""

from collections.abc import Iterator

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import TIME_KINDS
from plainfeat.definitions.holidays import Holidays
from plainfeat.errors import PlainfeatError
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import Pattern

_COST, _DISTANCE_COST = 1.2, 2.5
# A longer distance comes only between particular holidays, and would be a label for those dates.
_MOST_DAYS = 7
# The frozen dates reach this many years to either side of the data's.
_SPARE_YEARS = 15
# A column that spans more, such as a date of birth, is not a day on which the outcome happens.
_MOST_YEARS = 40


class PublicHolidays(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        material, place = self.material, self.material.steering.holidays
        if place is None:
            return
        dates = [p for p in material.columns if p.kind in TIME_KINDS and p.values.dtype.is_temporal() and not p.table]
        dates += [material.start] if material.start else []
        if not dates:
            raise PlainfeatError("holidays needs a date among the rows' columns, or a prediction time that is one.")
        for profile in dates:
            years = material.problem.batch().values([profile.feature.year().node])[0].drop_nulls()
            first, last = int(years.min()), int(years.max())  # type: ignore[arg-type]
            if last - first <= _MOST_YEARS:
                yield from _against(profile.feature, place, first, last)


def _against(date: Feature, place: str, first: int, last: int) -> Iterator[Candidate]:
    holidays = Holidays.of(place, (first - _SPARE_YEARS, last + _SPARE_YEARS))
    if first < holidays.first_year or last > holidays.last_year:
        known = f"{holidays.first_year} to {holidays.last_year}"
        raise PlainfeatError(
            f'The holidays of "{place}" are known for {known}, but the rows run from {first} to {last}.'
        )
    on_the_day = Candidate(date.is_holiday(place, str(holidays)).node, _COST, topic=(date.node, "holiday"))
    yield on_the_day
    for way, distance in (("before", date.days_to_holiday), ("after", date.days_since_holiday)):
        node = distance(place, str(holidays)).at_most(_MOST_DAYS).node
        yield Candidate(node, _DISTANCE_COST, parts=(on_the_day,), topic=(date.node, f"{way} a holiday"))
