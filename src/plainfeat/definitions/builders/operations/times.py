"""Parts of a time, on the wall clock of the column's own zone, and the time between two."""

from typing import Self

from plainfeat.definitions.builders.feature import Definition
from plainfeat.definitions.durations import ELAPSED_SECONDS, Duration, Length
from plainfeat.definitions.holidays import Holidays, read_holidays
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.rules import Binding, UnitRule, operation
from plainfeat.errors import PlainfeatError, check_choice


class Times(Definition):
    @operation("day of the week of {0}", UnitRule.NONE, takes="time")
    def weekday(self) -> Self:
        """Monday is 1 and Sunday is 7."""
        return self._of("weekday", self)

    @operation("day of the week of {0}", UnitRule.NONE, takes="time")
    def weekday_name(self) -> Self:
        """In English, as `month_name` is."""
        return self._of("weekday_name", self)

    @operation("month of {0}", UnitRule.NONE, takes="time")
    def month_name(self) -> Self:
        return self._of("month_name", self)

    @operation("hour of the day of {0}", UnitRule.NONE, takes="time")
    def hour(self) -> Self:
        return self._of("hour", self)

    @operation("day of the month of {0}", UnitRule.NONE, takes="time")
    def day(self) -> Self:
        return self._of("day", self)

    @operation("day of the year of {0}", UnitRule.NONE, takes="time")
    def day_of_year(self) -> Self:
        return self._of("day_of_year", self)

    @operation("week of the year of {0}", UnitRule.NONE, takes="time")
    def week(self) -> Self:
        """The ISO week, 1 to 53."""
        return self._of("week", self)

    @operation("month of {0}", UnitRule.NONE, takes="time")
    def month(self) -> Self:
        return self._of("month", self)

    @operation("quarter of {0}", UnitRule.NONE, takes="time")
    def quarter(self) -> Self:
        return self._of("quarter", self)

    @operation("year of {0}", UnitRule.NONE, takes="time")
    def year(self) -> Self:
        return self._of("year", self)

    @operation("{0} has passed", UnitRule.NONE, takes="time", binding=Binding.COMPARISON, keeps_missing=False)
    def has_passed(self) -> Self:
        """Whether a column's time is known and before the prediction time; for a date, whether its day has ended."""
        if not isinstance(self.node, Col):
            raise PlainfeatError(f'has_passed is asked of a column, such as col("due_at"); got {self.describe()!r}.')
        return self._of("has_passed", self)

    @operation("{2} from {1} to {0}", UnitRule.SETTING, takes="time")
    def time_since(self, start: object, unit: str = "days") -> Self:
        """Elapsed time from `start`, with fractions. A date counts as its midnight."""
        check_choice("a unit of time", unit, ELAPSED_SECONDS)
        return self._of("time_since", self, Definition(Col(start)) if isinstance(start, str) else start, unit)

    @operation("the time {1} after {0}", UnitRule.NONE, takes="time")
    def later(self, length: Length) -> Self:
        """What the wall clock shows so much later, as a timestamp with no zone. A date counts as its midnight.

        With a lead time, `col("at").later("13d").weekday()` is the weekday that is predicted.
        """
        return self._of("later", self, str(Duration.parse(length)))

    @operation("{0} is a public holiday in {1}", UnitRule.NONE, takes="time", binding=Binding.COMPARISON)
    def is_holiday(self, place: str, frozen: str | None = None, *, years: tuple[int, int] | None = None) -> Self:
        """`place` is a country or region, such as "US" or "GB-SCT". Days off in lieu count too.

        A country also gets the days off of at least two thirds of its regions.

        The dates of `years` (1990 to 2050) are `frozen` in the definition, and any other date is refused.
        """
        return self._of("is_holiday", self, place, _frozen(place, frozen, years))

    @operation("days from {0} to the next public holiday in {1}", "days", takes="time")
    def days_to_holiday(self, place: str, frozen: str | None = None, *, years: tuple[int, int] | None = None) -> Self:
        """It is 0 on a holiday. See `is_holiday`."""
        return self._of("days_to_holiday", self, place, _frozen(place, frozen, years))

    @operation("days from the last public holiday in {1} to {0}", "days", takes="time")
    def days_since_holiday(
        self, place: str, frozen: str | None = None, *, years: tuple[int, int] | None = None
    ) -> Self:
        """It is 0 on a holiday. See `is_holiday`."""
        return self._of("days_since_holiday", self, place, _frozen(place, frozen, years))


def _frozen(place: str, frozen: str | None, years: object) -> str:
    return str(Holidays.of(place, years) if frozen is None else read_holidays(str(frozen)))
