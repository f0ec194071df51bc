"""Aggregates of the records in a time window, each with its description, unit and value for an empty window."""

import math
from dataclasses import dataclass
from functools import partial

from plainfeat.definitions.builders.expressions import Feature, formula_node
from plainfeat.definitions.builders.feature import check_size
from plainfeat.definitions.columns import ADDITIVE_KINDS, QUANTITY_KINDS, Kind
from plainfeat.definitions.durations import ELAPSED_SECONDS, Duration, Length, units_of
from plainfeat.definitions.nodes import Aggregate, Col, Node, TableSpec, aggregates_in, walk
from plainfeat.definitions.rules import AGGREGATES, UnitRule, Uses, aggregate
from plainfeat.definitions.unit_inference import unit_of
from plainfeat.definitions.windows import Ahead, AllHistory, CountedWindow, Window
from plainfeat.errors import PlainfeatError, check_choice

Formula = str | Feature

_MEASURED = QUANTITY_KINDS - {Kind.COORDINATE}
_CLASSED = frozenset({Kind.CATEGORY, Kind.ORDERED, Kind.FLAG})
_NAMED = frozenset({Kind.CATEGORY, Kind.ENTITY_ID})
_NO_VALUE = "no such record has a value"
_NO_RECORD = "there is no such record"
_NO_GAP = "there are fewer than two such records"
_ONE_VALUE = "fewer than two such records have a value"
_DECAYED = "{records} (half-life {length})"

# Each decorator presets the settings that one type of aggregate shares. `AggregateRule` explains the settings.
_count = partial(aggregate, unit=UnitRule.RECORDS, empty=0)
_total = partial(
    aggregate, unit=UnitRule.SAME, kinds=ADDITIVE_KINDS, takes="number", empty=0, records_power=1, monotone=True
)
_statistic = partial(aggregate, unit=UnitRule.SAME, kinds=_MEASURED, takes="number", missing=_NO_VALUE)
_of_condition = partial(aggregate, unit=UnitRule.NONE, takes="condition", monotone=True)
_elapsed_time = partial(aggregate, unit=UnitRule.SETTING)
_one_record = partial(
    aggregate,
    unit=UnitRule.SAME,
    kinds=_MEASURED | _CLASSED,
    takes="value",
    missing=f"{_NO_RECORD} or its value is empty",
    monotone=True,
)


@dataclass(frozen=True, repr=False)
class Windowed:
    """A table's records, filtered and within a time window. Each method returns an aggregate of the records.

    An argument `x`, `of` or `condition` is a column's name or a formula. Missing values are skipped.
    """

    spec: TableSpec
    _where: Node | None
    _window: Window

    @_count("number of {records}", "frequency", 0.0, Uses.VALUES_ONLY, grows="piles up", records_power=1)
    def count(self) -> Feature:
        """Return the number of records."""
        return self._summary("count")

    @_total("total {x} of {records}", "total", 0.1, Uses.VALUES_ONLY, grows="piles up")
    def sum(self, x: Formula) -> Feature:
        """Return the total of `x`, which is 0 if there are no records."""
        return self._summary("sum", x)

    @_statistic("average {x} of {records}", "level", 0.2, Uses.VALUES_ONLY, monotone=True)
    def mean(self, x: Formula) -> Feature:
        """Return the average of `x`."""
        return self._summary("mean", x)

    @_statistic("lowest {x} of {records}", "lowest", 2.0, Uses.VALUES_ONLY, grows="ratchets", monotone=True)
    def min(self, x: Formula) -> Feature:
        """Return the lowest value of `x`, which may be a number, a time or an ordered category."""
        return self._summary("min", x)

    @_statistic("highest {x} of {records}", "highest", 1.8, Uses.VALUES_ONLY, grows="ratchets", monotone=True)
    def max(self, x: Formula) -> Feature:
        """Return the highest value of `x`, which may be a number, a time or an ordered category."""
        return self._summary("max", x)

    @_statistic("range of {x} of {records}", "spread", 4.0, Uses.VALUES_ONLY, grows="ratchets")
    def range(self, x: Formula) -> Feature:
        """Return the highest value of `x` minus the lowest."""
        return self._summary("range", x)

    @_statistic("standard deviation of {x} of {records}", "spread", 3.5, Uses.VALUES_ONLY, missing=_ONE_VALUE)
    def std(self, x: Formula) -> Feature:
        """Return the sample standard deviation of `x`."""
        return self._summary("std", x)

    @_statistic("median {x} of {records}", "level", 1.0, Uses.VALUES_ONLY, monotone=True)
    def median(self, x: Formula) -> Feature:
        """Return the median of `x`."""
        return self._summary("median", x)

    @_statistic("{setting} percentile of {x} of {records}", "highest", 4.0, Uses.VALUES_ONLY, monotone=True)
    def quantile(self, x: Formula, q: float) -> Feature:
        """Return the quantile `q` (from 0 to 1) of `x`, with linear interpolation between the two nearest values."""
        if isinstance(q, bool) or not isinstance(q, int | float) or not 0 <= q <= 1:
            raise PlainfeatError(f"A quantile is a number from 0 to 1, such as 0.9; got {q!r}.")
        return self._summary("quantile", x, float(q))

    @_count(
        "number of different {xs} among {records}",
        "variety",
        0.5,
        Uses.VALUES_ONLY,
        unit=UnitRule.DISTINCT,
        kinds=_NAMED,
        takes="value",
        grows="piles up",
    )
    def n_unique(self, x: Formula) -> Feature:
        """Return the number of distinct values of `x`."""
        return self._summary("n_unique", x)

    @_statistic("most common {x} among {records}", "level", 1.0, Uses.VALUES_ONLY, kinds=_CLASSED, takes="value")
    def most_common(self, x: Formula) -> Feature:
        """Return the most common value of `x`. In a tie, return the smallest value."""
        return self._summary("most_common", x)

    @_statistic(
        "share of {records} that have the most common {x}",
        "variety",
        5.0,
        Uses.VALUES_ONLY,
        unit=UnitRule.PLAIN,
        kinds=_NAMED,
        takes="value",
    )
    def most_common_share(self, x: Formula) -> Feature:
        """Return the share of the values of `x` that equal its most common value."""
        return self._summary("most_common_share", x)

    @_one_record("{x} at the latest {record}", "level", 0.0, Uses.ORDER)
    def latest(self, x: Formula) -> Feature:
        """Return the value of `x` in the latest record, even if that value is missing.

        To find the latest record, records are sorted by the columns that the table declares as `time`, then `known`
        (when the record became available), then `order`. Remaining ties are broken by position in the table.
        """
        return self._summary("latest", x)

    @_one_record("{x} at the first {record}", "level", 2.0, Uses.ORDER)
    def first(self, x: Formula) -> Feature:
        """Return the value of `x` in the earliest record, even if that value is missing.

        Records are sorted as in the `latest` method.
        """
        return self._summary("first", x)

    @_of_condition(
        "share of {records} where {x}", "level", 0.4, Uses.VALUES_ONLY, unit=UnitRule.PLAIN, missing=_NO_RECORD
    )
    def share(self, condition: Formula) -> Feature:
        """Return the share of records that meet the condition, skipping those where the condition is null."""
        return self._summary("share", condition)

    @_of_condition("whether {x} for any of {records}", "level", 1.0, Uses.VALUES_ONLY, empty=False, grows="ratchets")
    def any(self, condition: Formula) -> Feature:
        """Return whether at least one record meets the condition."""
        return self._summary("any", condition)

    @_of_condition(
        "whether {x} for all of {records}", "level", 4.0, Uses.VALUES_ONLY, missing=_NO_RECORD, grows="ratchets"
    )
    def all(self, condition: Formula) -> Feature:
        """Return whether every record meets the condition, skipping those where the condition is null."""
        return self._summary("all", condition)

    @_count(
        "current unbroken run of {records} where {x}",
        "recency",
        3.5,
        Uses.ORDER,
        takes="condition",
        records_power=1,
        monotone=True,
    )
    def streak(self, condition: Formula) -> Feature:
        """Return how many consecutive records meet the condition, counting back from the latest record."""
        return self._summary("streak", condition)

    @_count("days with {records}", "frequency", 0.3, Uses.RECORD_TIMES, unit="days", grows="piles up")
    def active_days(self) -> Feature:
        """Return the number of calendar days with a record, in the time zone of the prediction time."""
        self._require_calendar("active_days")
        return self._summary("active_days")

    @_count("weeks with {records}", "frequency", 0.6, Uses.RECORD_TIMES, unit="weeks", grows="piles up")
    def active_weeks(self) -> Feature:
        """Return the number of weeks (from Monday) with a record, in the time zone of the prediction time."""
        self._require_calendar("active_weeks")
        return self._summary("active_weeks")

    @_total(
        "{x} of {records}, per {setting} observed",
        "frequency",
        0.8,
        Uses.WINDOW_LENGTH,
        unit=UnitRule.PER_SETTING,
        bare_sentence="{records}, per {setting} observed",
    )
    def rate(self, per: Length, of: Formula | None = None) -> Feature:
        """Return the number of records per length of time. For example, `per="7d"` gives records per week.

        If `of` is given, its total replaces the number of records. Time in which the entity was not observed is not
        counted.
        """
        return self._summary("rate", of, self._length(per, "per"))

    @_elapsed_time("{setting} since the latest {record}", "recency", 0.0, Uses.PREDICTION_TIME, missing=_NO_RECORD)
    def time_since_latest(self, unit: str | None = None) -> Feature:
        """Return the time from the latest record to the prediction time.

        `unit` is "seconds", "minutes", "hours", "days" (the default), "weeks", "months" or "years".
        """
        return self._summary("time_since_latest", None, self._unit_of_time(unit))

    @_elapsed_time(
        "{setting} since the first {record}", "tenure", 0.1, Uses.PREDICTION_TIME, missing=_NO_RECORD, grows="piles up"
    )
    def time_since_first(self, unit: str | None = None) -> Feature:
        """Return the time from the first record to the prediction time, in `unit` (days by default)."""
        return self._summary("time_since_first", None, self._unit_of_time(unit))

    @_elapsed_time(
        "average {setting} between {records}",
        "frequency",
        0.8,
        Uses.RECORD_TIMES,
        missing=_NO_GAP,
        records_power=math.nan,
    )
    def mean_gap(self, unit: str | None = None) -> Feature:
        """Return the average time between consecutive records, in `unit` (days by default)."""
        return self._summary("mean_gap", None, self._unit_of_time(unit))

    @_elapsed_time(
        "longest gap in {setting} between {records}",
        "rhythm",
        2.0,
        Uses.RECORD_TIMES,
        missing=_NO_GAP,
        grows="ratchets",
    )
    def longest_gap(self, unit: str | None = None) -> Feature:
        """Return the longest time between consecutive records, in `unit` (days by default)."""
        return self._summary("longest_gap", None, self._unit_of_time(unit))

    @_statistic(
        "trend in {x} per {setting} over {records}",
        "course",
        1.5,
        Uses.RECORD_TIMES,
        unit=UnitRule.PER_SETTING,
        missing="such records have values at fewer than two different times",
    )
    def slope(self, x: Formula, per: Length | None = None) -> Feature:
        """Return the least-squares slope of `x` against time, as the change in `x` per length of time `per`.

        By default, `per` is one day, or one unit if the table's times are plain numbers instead of dates.
        """
        if per is None:
            per = 1 if self.spec.time_unit else "1d"
        return self._summary("slope", x, self._length(per, "per"))

    @_count(f"recency-weighted number of {_DECAYED}", "frequency", 1.5, Uses.PREDICTION_TIME, records_power=1)
    def decayed_count(self, half_life: Length) -> Feature:
        """Return the number of records, each weighted by 0.5 ** (its age at the prediction time / half_life)."""
        return self._summary("decayed_count", None, self._length(half_life, "half_life"))

    @_total(f"recency-weighted total {{x}} of {_DECAYED}", "total", 1.6, Uses.PREDICTION_TIME)
    def decayed_sum(self, x: Formula, half_life: Length) -> Feature:
        """Return the total of `x`, with each record weighted by 0.5 ** (its age / half_life)."""
        return self._summary("decayed_sum", x, self._length(half_life, "half_life"))

    @_statistic(f"recency-weighted average {{x}} of {_DECAYED}", "level", 1.5, Uses.PREDICTION_TIME, monotone=True)
    def decayed_mean(self, x: Formula, half_life: Length) -> Feature:
        """Return the average of `x`, with each record weighted by 0.5 ** (its age / half_life)."""
        return self._summary("decayed_mean", x, self._length(half_life, "half_life"))

    @_count(
        "number of changes of {x} among {records}",
        "rhythm",
        2.5,
        Uses.ORDER | Uses.EARLIER_RECORDS,
        unit="changes",
        kinds=_CLASSED,
        takes="value",
        bare_sentence="number of changes among {records}",
        grows="piles up",
        needs_state=True,
    )
    def changes(self, of: Formula | None = None) -> Feature:
        """Return how many times the column or formula `of` changed from one record to the next.

        The first record in the window is compared with the previous record, even if that lies before the window. If
        `of` is not given, every record except an entity's first counts as a change.
        """
        return self._summary("changes", of)

    @_elapsed_time(
        "{setting} since {x} last changed among {records}",
        "recency",
        2.0,
        Uses.ORDER | Uses.PREDICTION_TIME,
        kinds=_CLASSED,
        takes="value",
        missing=_NO_VALUE,
        bare_sentence="{setting} in the current {record}",
        grows="ratchets",
        needs_state=True,
    )
    def time_in_current(self, unit: str | None = None, of: Formula | None = None) -> Feature:
        """Return how long the column or formula `of` has had its current value, in `unit` (days by default).

        An example is the time that a customer has been on the current plan. Only the records in the window are used. If
        `of` is not given, every record counts as a new value.
        """
        return self._summary("time_in_current", of, self._unit_of_time(unit))

    def _length(self, given: Length, what: str) -> Duration:
        return Duration.parse(given, what, self.spec.time_unit)

    def _unit_of_time(self, unit: str | None) -> str:
        if unit is not None and (own := self.spec.time_unit):
            check_choice(f'a unit of time in "{self.spec.name}"', unit, [units_of(own), own])
        elif unit is not None:
            check_choice("a unit of time", unit, ELAPSED_SECONDS)
            return unit
        return "days"

    def _require_calendar(self, method: str) -> None:
        if unit := self.spec.time_unit:
            raise PlainfeatError(f'{method} needs a calendar, and "{self.spec.name}" counts time in {units_of(unit)}.')

    def _summary(
        self, function: str, argument: Formula | None = None, setting: Duration | str | float | None = None
    ) -> Feature:
        rule, formula = AGGREGATES[function], None
        is_unbounded = self._window == AllHistory() and self.spec.observed_from is None
        if Uses.WINDOW_LENGTH in rule.uses and (is_unbounded or isinstance(self._window, CountedWindow)):
            raise PlainfeatError(
                f'A {function} needs a stretch of time. Use a window such as .last("28d"), or declare observed_from.'
            )
        if Uses.PREDICTION_TIME in rule.uses and isinstance(self._window, Ahead):
            raise PlainfeatError(f"{function} looks back from the prediction time, so it can't follow next(...).")
        if rule.needs_time and self.spec.is_untimed:
            raise PlainfeatError(f'"{self.spec.name}" has no time, which {function} needs. Declare its time or parent.')
        if argument is not None or (rule.takes and not rule.bare_sentence):
            formula = record_formula(argument)
            check_size([formula], dict(self.spec.derived))
        node = Aggregate(function, self.spec, self._window, self._where, formula, setting)
        unit_of(node)
        return Feature(node)


def record_formula(formula: object) -> Node:
    """Return the expression tree of a formula that is computed for each record.

    Raise an error if it contains an aggregate, or a column with its own settings, as in `col("x", unit="kg")`.
    """
    node = formula_node(formula)
    if aggregates_in(node):
        raise PlainfeatError(
            "A filter, derived column or aggregate reads one record at a time, so it can't hold an aggregate. "
            "To summarise in two steps, use .rollup(...)."
        )
    for part in walk(node):
        if isinstance(part, Col) and part != Col(part.name):
            raise PlainfeatError(f'Declare "{part.name}" on its table: columns={{"{part.name}": pf.Column(...)}}.')
    return node
