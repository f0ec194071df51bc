"""Public holidays. Each feature stores its holiday dates as text, so that its values never change."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, Self

from plainfeat.definitions.nodes import Lit, Node, walk
from plainfeat.errors import PlainfeatError, did_you_mean

# The first and last year whose holidays a feature stores by default. More years would make its saved text longer.
USUAL_YEARS = (1990, 2050)
_EPOCH = date(1970, 1, 1)
_SPELLING = re.compile(r"([12]\d{3})-([12]\d{3}): (-?\d{1,6}(?: \d{1,4})*)", re.ASCII)


@dataclass(frozen=True)
class Holidays:
    """The dates of public holidays from `first_year` to `last_year`, as days since 1970.

    `days` also holds the last holiday before those years, and the first holiday after them.
    """

    first_year: int
    last_year: int
    days: tuple[int, ...]

    @classmethod
    def of(cls, place: str, years: object = None) -> Self:
        """Return the holidays of a country or region for `years` (first, last). Skip years with incomplete data."""
        years = USUAL_YEARS if years is None else years
        if not (isinstance(years, tuple | list) and len(years) == 2 and all(type(year) is int for year in years)):
            raise PlainfeatError(f"years is the first and the last year, such as (2015, 2035); got {years!r}.")
        calendar = _calendar(place)
        first, last = max(years[0], calendar.start_year + 1), min(years[1], calendar.end_year - 1)
        # For distant years, the `holidays` package may lack some holidays, such as those of a lunar calendar.
        complete = [year for year in range(first - 1, last + 2) if _is_complete(calendar, year)]
        if len(complete) < 3 or len(complete) != complete[-1] - complete[0] + 1:
            raise PlainfeatError(
                f'The holidays of "{place}" are not known for {years[0]} to {years[1]}. Choose other years.'
            )
        first, last = complete[0] + 1, complete[-1] - 1
        dates = sorted(calendar)
        # Add the holidays that most of the country's regions share, even if the national list lacks them. Searching the
        # regions is slow and rarely adds anything. So one year is tried first, and the other years only if that year
        # adds a holiday.
        if calendar.subdiv is None and _in_most_regions(calendar, [(first + last) // 2]):
            dates = sorted({*dates, *_in_most_regions(calendar, complete)})
        before, after = max(day for day in dates if day.year < first), min(day for day in dates if day.year > last)
        return cls(first, last, tuple(_day_number(day) for day in dates if before <= day <= after))

    @property
    def bounds(self) -> tuple[int, int]:
        """The first and the last day that are covered, as days since 1970."""
        return _day_number(date(self.first_year, 1, 1)), _day_number(date(self.last_year, 12, 31))

    def refusal(self, place: object) -> str:
        """Return the error message for a date outside the covered years."""
        return (
            f'The holidays of "{place}" were frozen for {self.first_year} to {self.last_year}, and a date lies outside '
            "those years. Find or define the feature again, with years= that cover it."
        )

    def __str__(self) -> str:
        gaps = (later - earlier for earlier, later in pairwise((0, *self.days)))
        return f"{self.first_year}-{self.last_year}: {' '.join(map(str, gaps))}"


@lru_cache(maxsize=64)
def read_holidays(text: str) -> Holidays:
    """Parse the text form of `Holidays`: a range of years, and then the gaps in days between the holidays.

    >>> read_holidays("1971-1971: 358 365 7").days
    (358, 723, 730)
    """
    if match := _SPELLING.fullmatch(text):
        frozen = Holidays(int(match[1]), int(match[2]), tuple(accumulate(map(int, match[3].split()))))
        if frozen.days[0] < frozen.bounds[0] < frozen.bounds[1] < frozen.days[-1]:
            return frozen
    raise PlainfeatError("frozen is the text of holidays that a saved definition holds. Leave it out.")


def holidays_in(node: Node) -> list[Holidays]:
    """Return the holidays that are stored in a formula, without looking inside its aggregates."""
    texts = (part.value for part in walk(node) if isinstance(part, Lit) and isinstance(part.value, str))
    return [read_holidays(text) for text in texts if _SPELLING.fullmatch(text)]


def check_place(place: object) -> None:
    _calendar(place)


def _calendar(place: object) -> Any:
    import holidays

    country, _, region = str(place).upper().partition("-")
    known = holidays.list_supported_countries()
    if not isinstance(place, str) or country not in known:
        raise PlainfeatError(
            f'No holidays are known for {place!r}. Give a country\'s ISO code, such as "US" or "DE", or a region\'s, '
            'such as "GB-SCT".'
        )
    regions = {name.upper(): name for name in known[country]}
    if region and region not in regions:
        raise PlainfeatError(f'{country} has no region "{region}". {did_you_mean(region, regions)}')
    calendar: Any = holidays.country_holidays(country, subdiv=regions.get(region))
    # Without this setting, older versions of the `holidays` package count every Sunday as a holiday in Sweden.
    calendar.include_sundays = False
    return calendar


def _in_most_regions(country: Any, years: Iterable[int]) -> set[date]:
    """Return the holidays that at least two thirds of the regions have, but that the national list lacks."""
    with warnings.catch_warnings(action="ignore"):
        counts = Counter(day for region in country.subdivisions for day in type(country)(years=years, subdiv=region))
    return {day for day, count in counts.items() if 3 * count >= 2 * len(country.subdivisions) and day not in country}


def _is_complete(calendar: Any, year: int) -> bool:
    """Return whether the `holidays` package has all of a year's holidays. It warns if some are unknown."""
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        calendar.get(date(year, 1, 1))
    return not raised and any(day.year == year for day in calendar)


def _day_number(day: date) -> int:
    return (day - _EPOCH).days
