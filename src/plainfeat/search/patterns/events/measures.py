"""What a table of events records again and again, and one summary of that. The patterns over events build on these."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from plainfeat.definitions.builders.aggregates import WITHOUT_TIME
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import ADDITIVE_KINDS, Kind
from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.nodes import Aggregate, Col, Node, Rollup, TableSpec, columns_in
from plainfeat.definitions.rules import AGGREGATES, AggregateRule
from plainfeat.definitions.scopes import PICKS
from plainfeat.definitions.windows import (
    AllHistory,
    CountedWindow,
    Last,
    LastEvents,
    PreviousCalendar,
    Window,
    window_seconds,
)
from plainfeat.definitions.wording.sentences import phrase, plural_phrase
from plainfeat.definitions.wording.words import identified, records_noun, value_words
from plainfeat.inference.columns.lexicon import CIRCULAR_WORDS, TIME_UNIT_WORDS, kind_by_name
from plainfeat.inference.columns.profiles import Profile
from plainfeat.inference.logs.histories import History, Recorded
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.ties import goes_by_place, in_order_of_value

EVERYTHING = AllHistory()
_COUNT_COST = 1.3
_FILTER_COST = 1.2
# For a window between the usual ones, one that counts records, and a summary that a name speaks against.
_ODD_WINDOW_COST, _COUNTED_WINDOW_COST, _DOUBTFUL_COST = 1.2, 0.8, 2.0
# For the latest of several records of one moment, where only their place in the table can tell.
_BY_PLACE_COST = 3.0
# A decayed total has all but forgotten what lies this many half-lives back, so the log must reach that far.
_HALF_LIVES_SEEN = 2
# A column with more gaps than this share is read only where it was measured.
_SPARSE = 0.02
# A number whose standard deviation is under this share of its mean is a reading, and is not added up.
_STEADY_SPREAD = 0.1
# A series is regular if its usual gap is under this many of its ticks.
_REGULAR = 1.1
# The shortest windows in which these mean something, in days.
_FEWEST_DAYS = {"active_days": 7, "active_weeks": 56}


@dataclass(frozen=True, eq=False)
class Measure:
    """A column, a condition, one label of a long table, or with no `argument` the records themselves.

    `table` is the history's own, or a rollup of it. `where` picks the records that hold the measure.
    It `is_stock` if records leave it again, so that it doesn't pile up as the log lengthens.
    """

    history: History
    table: TableSpec
    argument: Node | None = None
    kind: Kind | None = None
    column: Recorded | None = None
    where: Node | None = None
    cost: float = 0.0
    is_stock: bool = False

    @property
    def is_condition(self) -> bool:
        return self.argument is not None and self.kind is None

    def doubt(self, rule: AggregateRule) -> float | None:
        """None if the summary means nothing here, else the reading cost of whatever speaks against it."""
        if self.argument is None:
            is_bare = rule.bare_sentence and (rule.takes == "number" or self.table.role == "versions")
            return 0.0 if rule.takes is None or is_bare else None
        if self.is_condition or self.column is None:
            return 0.0 if (rule.takes == "condition" if self.is_condition else self.kind in rule.kinds) else None
        profile, is_picked = self.column.profile, rule.name in PICKS[:2]
        if (rule.takes == "number" and not profile.is_quantity) or (self.column.describes_the_entity and not is_picked):
            return None
        if self.column.is_running_total and not (is_picked or rule.aspect in ("highest", "course")):
            return None
        if rule.needs_state and self.table.role == "events" and not self.column.is_state:
            return None
        if rule.aspect == "variety" and (self.column.makes_up_larger or not profile.names_things):
            return None
        if rule.kinds == ADDITIVE_KINDS and profile.is_quantity and not profile.declared and _is_steady(profile):
            return None
        if self.kind in rule.kinds:
            return _DOUBTFUL_COST * bool(profile.words & CIRCULAR_WORDS and not is_picked)
        # Only the values, or the user, can rule out a total.
        may_add_up = self.kind is Kind.LEVEL and not profile.declared
        is_named_a_level = kind_by_name(profile.name) is Kind.LEVEL
        return _DOUBTFUL_COST * (1 + is_named_a_level) if rule.kinds == ADDITIVE_KINDS and may_add_up else None


def _is_steady(profile: Profile) -> bool:
    """Whether its values all lie near one level, as a speed's do. Their total would only count the records."""
    numbers = profile.numbers if kind_by_name(profile.name) not in ADDITIVE_KINDS else ()
    return len(numbers) > 0 and bool(np.std(numbers) < _STEADY_SPREAD * abs(np.mean(numbers)))


@dataclass(frozen=True)
class Summary:
    """`view` is the measure's table under another key. A decayed summary takes its half-life from `window`."""

    measure: Measure
    function: str
    window: Window = EVERYTHING
    condition: Node | None = None
    view: TableSpec | None = None
    quantile: float = 0.9
    by_place: bool = False

    @property
    def rule(self) -> AggregateRule:
        return AGGREGATES[self.function]

    @property
    def is_timeless(self) -> bool:
        """Whether a window would add nothing to it."""
        return self.rule.aspect in ("recency", "tenure") or self.function in PICKS[:2]

    @cached_property
    def node(self) -> Aggregate:
        measure, window, column = self.measure, self.window, self.measure.column
        conditions = [Feature(node) for node in (measure.where, self.condition) if node is not None]
        in_turn = self.function in PICKS[:2] or isinstance(window, CountedWindow)
        if in_turn and column and not conditions and self._is_sparse:
            conditions = [column.profile.feature.is_not_null()]
        where = (conditions[0] & conditions[1] if len(conditions) > 1 else conditions[0]).node if conditions else None
        window = EVERYTHING if "half_life" in self.rule.parameters else window
        node = Aggregate(self.function, self.view or measure.table, window, where, measure.argument, self._setting())
        return in_order_of_value(node) if self._ties() and not self.by_place else node

    @property
    def feature(self) -> Feature:
        return Feature(self.node)

    @cached_property
    def candidate(self) -> Candidate | None:
        measure, window, pace = self.measure, self.window, self.measure.history.pace
        if (doubt := measure.doubt(self.rule)) is None or not self._is_sound():
            return None
        cost = (
            _COUNT_COST
            + self.rule.reading_cost
            + measure.cost
            + measure.history.reading_cost
            + doubt
            + _BY_PLACE_COST * self.by_place
        )
        cost += _FILTER_COST * (self.condition is not None) + _FILTER_COST * self._labels_matched
        if isinstance(window, Last | PreviousCalendar):
            cost += 0.1 + _ODD_WINDOW_COST * (window not in pace.usual_windows)
        cost += _COUNTED_WINDOW_COST * isinstance(window, CountedWindow)
        plainer = [replace(self, condition=None)] * (self.condition is not None)
        plainer += [replace(self, by_place=False)] * self.by_place
        if doubt and self.rule.aspect == "total":
            # The total of a reading is its average times how often it was taken.
            taken = Feature(measure.argument).is_not_null().node if measure.argument and self._is_sparse else None
            readings = Measure(measure.history, measure.table, where=measure.where or taken)
            plainer += [replace(self, function="mean"), Summary(readings, "count", window)]
        if self.rule.aspect in ("lowest", "highest", "spread") and window == EVERYTHING:
            # An extreme widens with every record, so it must say more than how many there have been.
            plainer.append(Summary(Measure(measure.history, measure.table), "count"))
        if self.rule.aspect in ("variety", "rhythm") and self.rule.empty == 0:
            # So does a count of changes or of different values.
            plainer.append(Summary(Measure(measure.history, measure.table), "count", window))
        profile = measure.column.profile if measure.column else None
        return Candidate(
            self.node,
            cost,
            is_category=self.function in PICKS and not (profile is None or profile.is_ordered),
            parts=tuple(filter(None, (summary.candidate for summary in plainer))),
            topic=self.topic(self.rule.aspect),
            reach=self._reach(),
            origin=self,
        )

    def topic(self, aspect: str) -> tuple[object, ...]:
        measure, table = self.measure, self.view or self.measure.table
        argument = measure.history.proxies.get(measure.argument, measure.argument)  # type: ignore[arg-type]
        return table.stored.name, table.key, table.on, aspect, argument, measure.where, self.condition

    @property
    def _labels_matched(self) -> int:
        return max(len(self.view.key) - len(self.measure.table.key), 1) if self.view else 0

    @property
    def _is_sparse(self) -> bool:
        return self.measure.column is not None and self.measure.column.profile.missing_share > _SPARSE

    def _setting(self) -> Duration | str | float | None:
        parameters, pace, window = self.rule.parameters, self.measure.history.pace, self.window
        if "half_life" in parameters and isinstance(window, Last | PreviousCalendar):
            return window.length
        if "per" in parameters and (time_unit := self.measure.table.time_unit):
            return Duration(1, "d", time_unit)
        if "per" in parameters:
            days = window_seconds(pace.middle) / DAY_SECONDS
            rate = "1y" if days > 400 else "30d" if days > 20 else "7d" if days > 2 else "1d"
            return Duration.parse(rate if self.rule.empty == 0 else "1y" if days > 400 else "1d" if days > 2 else "1h")
        return pace.elapsed_unit if "unit" in parameters else self.quantile if "q" in parameters else None

    def _reach(self) -> float | None:
        if isinstance(self.window, LastEvents) or self.function == "latest":
            return self.measure.history.pace.usual_gap * getattr(self.window, "count", 1)
        return window_seconds(self.window) or self.measure.history.pace.usual_tenure

    def _ties(self) -> bool:
        """Whether records of one moment differ in what it reads, and their order would change its value."""
        measure = self.measure
        read = set() if measure.argument is None else set(columns_in(measure.argument))
        in_sequence = goes_by_place(Aggregate(self.function, measure.table, self.window, None, measure.argument))
        tied = (
            c for c in measure.history.columns if c is measure.column or c.profile.name in read or measure.table.rollup
        )
        return in_sequence and any(
            column.ever_ties and (column.makes_up_larger or not measure.table.rollup) for column in tied
        )

    def _is_sound(self) -> bool:
        """Whether it suits the table's pace, and its value means the same early and late in the log."""
        rule, window, history = self.rule, self.window, self.measure.history
        pace, table, seconds, column = (
            history.pace,
            self.view or self.measure.table,
            window_seconds(window),
            self.measure.column,
        )
        has_ties = history.has_ties and not table.rollup and self.measure.where is None
        is_decayed, is_counted = "half_life" in rule.parameters, isinstance(window, CountedWindow)
        unsteady = column is not None and not column.is_steady
        faults = (
            table.is_untimed and (self.function not in WITHOUT_TIME or window != EVERYTHING),
            self.is_timeless and window != EVERYTHING,
            pace.has_lost_readings and rule.empty == 0,
            is_decayed and not isinstance(window, Last | PreviousCalendar),
            is_counted and (rule.empty is not None or has_ties),
            self.function in _FEWEST_DAYS
            and (0 < seconds < _FEWEST_DAYS[self.function] * DAY_SECONDS or not pace.is_daily),
            # In a series with a record at every tick, they only count the records or the time.
            self.function in _FEWEST_DAYS and not has_ties and pace.usual_gap < _REGULAR * pace.resolution,
            self.function in ("mean_gap", "streak") and has_ties,
            self.function == "rate" and table.observed_from is None,
            self.by_place and not (unsteady and self.function == "latest"),
            self._ties() and not self.by_place and self.node.table.order is None,
        )
        if any(faults) or table.observed_from is not None or self.measure.is_stock:
            return not any(faults)
        if rule.empty == 0 and is_decayed:
            return not pace.is_late and _HALF_LIVES_SEEN * seconds <= pace.history_seconds
        return rule.grows != "piles up" or (not pace.is_late and (window != EVERYTHING or pace.sees_beginnings))


def measures_of(history: History) -> Iterator[Measure]:
    spec = history.spec
    yield Measure(history, spec)
    for column in history.usable:
        profile = column.profile
        if column.labelled_by:
            for label in column.labels:
                words = label if isinstance(label, str) else f"{phrase(column.labelled_by, spec)} {value_words(label)}"
                where = Feature(column.labelled_by) == label
                where = where if isinstance(label, str) else where.described(words)
                yield Measure(history, spec, profile.feature.described(words).node, Kind.LEVEL, column, where.node)
        elif not (column.names_measures or column.marks_the_moment):
            cost = 0.3 * (not isinstance(profile.node, Col)) + 1.0 * (profile.node in history.proxies)
            yield Measure(history, spec, profile.node, profile.kind, column, cost=cost)
    if spec.role == "events":
        yield from (Measure(history, spec, condition, cost=cost) for condition, cost in history.conditions.items())
    if (larger := rolled_up(history, spec)) and larger.rollup:
        yield Measure(history, larger, cost=-0.1)
        yield from (Measure(history, larger, Col(name), Kind.LEVEL, cost=0.6) for name, _ in larger.rollup.columns)


def rolled_up(history: History, spec: TableSpec) -> TableSpec | None:
    """Invoice lines as invoices, each with its totals."""
    by = next((column.profile for column in history.usable if column.makes_up_larger), None)
    if by is None or spec.role != "events" or spec.is_untimed:
        return None
    if identified(by.name) in (*TIME_UNIT_WORDS, "year"):
        # The records of one year are a window already, and "years in the last 5 years" would be garbled.
        return None
    totals = {
        f"total {phrase(profile.node, spec)}": Aggregate("sum", spec, EVERYTHING, None, profile.node)
        for profile in (column.profile for column in history.usable if not column.labelled_by)
        if profile.kind in ADDITIVE_KINDS and profile.is_quantity
    }
    totals[f"number of {records_noun(spec)}"] = Aggregate("count", spec, EVERYTHING)
    name, owner = plural_phrase(by.node, spec), identified(spec.key[0]) if spec.key else ""
    # A table declared under two keys says in its name whose records they are, and so must its rollup.
    name = f"{owner} {name}" if name == spec.name or records_noun(spec).startswith(f"{owner} ") else name
    rollup = Rollup(spec, None, (by.name,), tuple(sorted(totals.items())))
    return TableSpec(
        "events",
        name,
        spec.key,
        spec.on,
        spec.time,
        observed_from=spec.observed_from,
        observed_until=spec.observed_until,
        zone=spec.zone,
        rollup=rollup,
    )
