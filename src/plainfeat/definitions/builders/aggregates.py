"""Summaries of the records in a window, each declared with its sentence, unit and empty value."""

from dataclasses import dataclass

from plainfeat.definitions.builders.expressions import Feature, formula_node
from plainfeat.definitions.builders.feature import check_size
from plainfeat.definitions.columns import ADDITIVE_KINDS, QUANTITY_KINDS, Kind
from plainfeat.definitions.durations import ELAPSED_SECONDS, Duration, Length, units_of
from plainfeat.definitions.measures import unit_of
from plainfeat.definitions.nodes import Aggregate, Col, Node, TableSpec, aggregates_in, walk
from plainfeat.definitions.rules import AGGREGATES, UnitRule, aggregate
from plainfeat.definitions.windows import Ahead, AllHistory, CountedWindow, Window
from plainfeat.errors import PlainfeatError, check_choice

Formula = str | Feature

_MEASURED = QUANTITY_KINDS - {Kind.COORDINATE}
_CLASSED = frozenset({Kind.CATEGORY, Kind.ORDERED, Kind.FLAG})
_NAMED = frozenset({Kind.CATEGORY, Kind.ENTITY_ID})
_NO_VALUE = "no such record has a value"
_NO_RECORD = "there is no such record"
_NO_GAP = "there are fewer than two such records"
# The aggregates to which neither the time nor the order of the records matters.
WITHOUT_TIME = frozenset(
    {"count", "sum", "mean", "min", "max", "range", "std", "median", "quantile", "share", "any", "all"}
    | {"n_unique", "most_common", "most_common_share"}
)


@dataclass(frozen=True, repr=False)
class Windowed:
    """A table's records, filtered and within a window. `x` is a column's name or a formula."""

    spec: TableSpec
    _where: Node | None
    _window: Window

    @aggregate(
        "number of {records}", UnitRule.RECORDS, "frequency", 0.0, empty=0, grows="piles up", counts_records=True
    )
    def count(self) -> Feature:
        return self._summary("count")

    @aggregate(
        "total {x} of {records}",
        UnitRule.SAME,
        "total",
        0.1,
        kinds=ADDITIVE_KINDS,
        takes="number",
        empty=0,
        grows="piles up",
        counts_records=True,
    )
    def sum(self, x: Formula) -> Feature:
        return self._summary("sum", x)

    @aggregate(
        "average {x} of {records}", UnitRule.SAME, "level", 0.2, kinds=_MEASURED, takes="number", missing=_NO_VALUE
    )
    def mean(self, x: Formula) -> Feature:
        return self._summary("mean", x)

    @aggregate(
        "lowest {x} of {records}",
        UnitRule.SAME,
        "lowest",
        2.0,
        kinds=_MEASURED,
        takes="number",
        missing=_NO_VALUE,
        grows="ratchets",
    )
    def min(self, x: Formula) -> Feature:
        """Also takes a time."""
        return self._summary("min", x)

    @aggregate(
        "highest {x} of {records}",
        UnitRule.SAME,
        "highest",
        1.8,
        kinds=_MEASURED,
        takes="number",
        missing=_NO_VALUE,
        grows="ratchets",
    )
    def max(self, x: Formula) -> Feature:
        """Also takes a time."""
        return self._summary("max", x)

    @aggregate(
        "range of {x} of {records}",
        UnitRule.SAME,
        "spread",
        4.0,
        kinds=_MEASURED,
        takes="number",
        missing=_NO_VALUE,
        grows="ratchets",
    )
    def range(self, x: Formula) -> Feature:
        """The highest minus the lowest."""
        return self._summary("range", x)

    @aggregate(
        "standard deviation of {x} of {records}",
        UnitRule.SAME,
        "spread",
        3.5,
        kinds=_MEASURED,
        takes="number",
        missing="fewer than two such records have a value",
    )
    def std(self, x: Formula) -> Feature:
        """The sample standard deviation."""
        return self._summary("std", x)

    @aggregate(
        "median {x} of {records}", UnitRule.SAME, "level", 1.0, kinds=_MEASURED, takes="number", missing=_NO_VALUE
    )
    def median(self, x: Formula) -> Feature:
        return self._summary("median", x)

    @aggregate(
        "{setting} percentile of {x} of {records}",
        UnitRule.SAME,
        "highest",
        4.0,
        kinds=_MEASURED,
        takes="number",
        missing=_NO_VALUE,
    )
    def quantile(self, x: Formula, q: float) -> Feature:
        """Interpolated in a straight line between the two nearest values."""
        if isinstance(q, bool) or not isinstance(q, int | float) or not 0 <= q <= 1:
            raise PlainfeatError(f"A quantile is a number from 0 to 1, such as 0.9; got {q!r}.")
        return self._summary("quantile", x, float(q))

    @aggregate(
        "number of different {xs} among {records}",
        UnitRule.DISTINCT,
        "variety",
        0.5,
        kinds=_NAMED,
        takes="value",
        empty=0,
        grows="piles up",
    )
    def n_unique(self, x: Formula) -> Feature:
        return self._summary("n_unique", x)

    @aggregate(
        "most common {x} among {records}", UnitRule.SAME, "level", 1.0, kinds=_CLASSED, takes="value", missing=_NO_VALUE
    )
    def most_common(self, x: Formula) -> Feature:
        """A tie goes to the smallest value."""
        return self._summary("most_common", x)

    @aggregate(
        "share of {records} that have the most common {x}",
        UnitRule.PLAIN,
        "variety",
        5.0,
        kinds=_NAMED,
        takes="value",
        missing=_NO_VALUE,
    )
    def most_common_share(self, x: Formula) -> Feature:
        """Among the records that have a value."""
        return self._summary("most_common_share", x)

    @aggregate(
        "{x} at the latest {record}",
        UnitRule.SAME,
        "level",
        0.0,
        kinds=_MEASURED | _CLASSED,
        takes="value",
        missing=f"{_NO_RECORD} or its value is empty",
    )
    def latest(self, x: Formula) -> Feature:
        """The last by time, then `known`, then `order`, then place in the table. Its value even if missing."""
        return self._summary("latest", x)

    @aggregate(
        "{x} at the first {record}",
        UnitRule.SAME,
        "level",
        2.0,
        kinds=_MEASURED | _CLASSED,
        takes="value",
        missing=f"{_NO_RECORD} or its value is empty",
    )
    def first(self, x: Formula) -> Feature:
        """The first in the order that `latest` uses. Its value even if missing."""
        return self._summary("first", x)

    @aggregate("share of {records} where {x}", UnitRule.PLAIN, "level", 0.4, takes="condition", missing=_NO_RECORD)
    def share(self, condition: Formula) -> Feature:
        """Among the records for which the condition is known."""
        return self._summary("share", condition)

    @aggregate(
        "whether {x} for any of {records}",
        UnitRule.NONE,
        "level",
        1.0,
        takes="condition",
        empty=False,
        grows="ratchets",
    )
    def any(self, condition: Formula) -> Feature:
        return self._summary("any", condition)

    @aggregate(
        "whether {x} for all of {records}",
        UnitRule.NONE,
        "level",
        4.0,
        takes="condition",
        missing=_NO_RECORD,
        grows="ratchets",
    )
    def all(self, condition: Formula) -> Feature:
        """Among the records for which the condition is known."""
        return self._summary("all", condition)

    @aggregate(
        "current unbroken run of {records} where {x}",
        UnitRule.RECORDS,
        "recency",
        3.5,
        takes="condition",
        empty=0,
        counts_records=True,
    )
    def streak(self, condition: Formula) -> Feature:
        """How many records in a row, back from the latest, meet the condition. Unknown ones are skipped."""
        return self._summary("streak", condition)

    @aggregate("days with {records}", "days", "frequency", 0.3, empty=0, grows="piles up")
    def active_days(self) -> Feature:
        """Calendar days, in the zone of the prediction time."""
        self._require_calendar("active_days")
        return self._summary("active_days")

    @aggregate("weeks with {records}", "weeks", "frequency", 0.6, empty=0, grows="piles up")
    def active_weeks(self) -> Feature:
        """Calendar weeks from Monday, in the zone of the prediction time."""
        self._require_calendar("active_weeks")
        return self._summary("active_weeks")

    @aggregate(
        "{x} of {records}, per {setting} observed",
        UnitRule.PER_SETTING,
        "frequency",
        0.8,
        kinds=ADDITIVE_KINDS,
        takes="number",
        empty=0,
        bare_sentence="{records}, per {setting} observed",
        counts_records=True,
    )
    def rate(self, per: Length, of: Formula | None = None) -> Feature:
        """The count, or the sum of `of`, per so much observed time."""
        unbounded = self._window == AllHistory() and self.spec.observed_from is None
        if unbounded or isinstance(self._window, CountedWindow):
            raise PlainfeatError(
                'A rate needs a stretch of time. Use a window such as .last("28d"), or declare observed_from.'
            )
        return self._summary("rate", of, self._length(per, "per"))

    @aggregate("{setting} since the latest {record}", UnitRule.SETTING, "recency", 0.0, missing=_NO_RECORD)
    def time_since_latest(self, unit: str | None = None) -> Feature:
        """`unit` is "seconds", "minutes", "hours", "days" (the default), "weeks", "months" or "years"."""
        return self._summary("time_since_latest", None, self._unit_of_time(unit))

    @aggregate(
        "{setting} since the first {record}", UnitRule.SETTING, "tenure", 0.1, missing=_NO_RECORD, grows="piles up"
    )
    def time_since_first(self, unit: str | None = None) -> Feature:
        return self._summary("time_since_first", None, self._unit_of_time(unit))

    @aggregate(
        "average {setting} between {records}", UnitRule.SETTING, "frequency", 0.8, missing=_NO_GAP, counts_records=True
    )
    def mean_gap(self, unit: str | None = None) -> Feature:
        return self._summary("mean_gap", None, self._unit_of_time(unit))

    @aggregate(
        "longest gap in {setting} between {records}", UnitRule.SETTING, "rhythm", 2.0, missing=_NO_GAP, grows="ratchets"
    )
    def longest_gap(self, unit: str | None = None) -> Feature:
        return self._summary("longest_gap", None, self._unit_of_time(unit))

    @aggregate(
        "trend in {x} per {setting} over {records}",
        UnitRule.PER_SETTING,
        "course",
        1.5,
        kinds=_MEASURED,
        takes="number",
        missing="such records have values at fewer than two different times",
    )
    def slope(self, x: Formula, per: Length | None = None) -> Feature:
        """The least-squares slope against time, by default per day or per unit of a numeric clock."""
        per = per if per is not None else 1 if self.spec.time_unit else "1d"
        return self._summary("slope", x, self._length(per, "per"))

    @aggregate(
        "recency-weighted number of {records} (half-life {length})",
        UnitRule.RECORDS,
        "frequency",
        1.5,
        empty=0,
        counts_records=True,
    )
    def decayed_count(self, half_life: Length) -> Feature:
        """Each record weighs 0.5 ** (age / half_life), with its age taken at the prediction time."""
        return self._summary("decayed_count", None, self._length(half_life, "half_life"))

    @aggregate(
        "recency-weighted total {x} of {records} (half-life {length})",
        UnitRule.SAME,
        "total",
        1.6,
        kinds=ADDITIVE_KINDS,
        takes="number",
        empty=0,
        counts_records=True,
    )
    def decayed_sum(self, x: Formula, half_life: Length) -> Feature:
        return self._summary("decayed_sum", x, self._length(half_life, "half_life"))

    @aggregate(
        "recency-weighted average {x} of {records} (half-life {length})",
        UnitRule.SAME,
        "level",
        1.5,
        kinds=_MEASURED,
        takes="number",
        missing=_NO_VALUE,
    )
    def decayed_mean(self, x: Formula, half_life: Length) -> Feature:
        return self._summary("decayed_mean", x, self._length(half_life, "half_life"))

    @aggregate(
        "number of changes of {x} among {records}",
        "changes",
        "rhythm",
        2.5,
        kinds=_CLASSED,
        takes="value",
        empty=0,
        bare_sentence="number of changes among {records}",
        grows="piles up",
        needs_state=True,
    )
    def changes(self, of: Formula | None = None) -> Feature:
        """The records in the window that differ in `of` from the one before, which may lie before the window.

        Records with no value are skipped. Without `of`, every record but an entity's first is a change.
        """
        return self._summary("changes", of)

    @aggregate(
        "{setting} since {x} last changed among {records}",
        UnitRule.SETTING,
        "recency",
        2.0,
        kinds=_CLASSED,
        takes="value",
        missing=_NO_VALUE,
        bare_sentence="{setting} in the current {record}",
        grows="ratchets",
        needs_state=True,
    )
    def time_in_current(self, unit: str | None = None, of: Formula | None = None) -> Feature:
        """Time since the first record of the window's latest run of equal values of `of`.

        Records with no value are skipped. Without `of`, every record starts a new run.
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
        if isinstance(self._window, Ahead) and function.startswith(("time_", "decayed_")):
            raise PlainfeatError(f"{function} looks back from the prediction time, so it can't follow next(...).")
        rule, formula = AGGREGATES[function], None
        if self.spec.is_untimed and function not in WITHOUT_TIME:
            raise PlainfeatError(f'"{self.spec.name}" has no time, which {function} needs. Declare its time or parent.')
        if argument is not None or (rule.takes and not rule.bare_sentence):
            formula = record_formula(argument)
            check_size([formula], dict(self.spec.derived))
        node = Aggregate(function, self.spec, self._window, self._where, formula, setting)
        unit_of(node)
        return Feature(node)


def record_formula(formula: object) -> Node:
    """A formula over one record of a table."""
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
