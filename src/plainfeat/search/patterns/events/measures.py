"""The quantities that can be aggregated in an event table, and the candidate aggregates of them.

All the generators of features from event tables build on these classes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import ADDITIVE_KINDS, Kind
from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.nodes import Aggregate, Col, LookupValue, Node, Rollup, TableSpec, columns_in, walk
from plainfeat.definitions.rules import AGGREGATES, AggregateRule, Uses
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
from plainfeat.inference.logs.histories import LogColumn, LogProfile
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import PatternInputs
from plainfeat.thresholds import (
    STRAY_SHARE,
)

EVERYTHING = AllHistory()
# An exponentially decayed total needs this many half-lives of history. With a shorter history, the oldest records still
# have large weights. The total then rises over time only because the log gets longer.
_HALF_LIVES_SEEN = 2
# A column is not summed if its standard deviation is below this fraction of its mean, as with body temperature.
_STEADY_SPREAD = 0.1
# A series is regular (say, daily) if its typical gap between records is below this multiple of its time resolution.
_REGULAR = 1.1
# The shortest time windows, in days, over which it makes sense to count an entity's active days or active weeks.
_FEWEST_DAYS = {"active_days": 7, "active_weeks": 56}


@dataclass(frozen=True, eq=False)
class Measurement:
    """Something in an event table that can be aggregated.

    It is a column, a true/false condition, or one variable of a long-format table. If `argument` is None, it is the
    records themselves, as for a count.

    - `table`: the event table that `history` describes, or a grouped version of that table, such as invoice lines
      grouped into invoices.
    - `where`: a filter that selects the relevant records.
    - `is_stock`: whether records stop matching `where` as time passes, as an unpaid invoice does when it is paid. The
      count of matching records then doesn't keep growing as the log gets longer.
    """

    history: LogProfile
    table: TableSpec
    argument: Node | None = None
    kind: Kind | None = None
    column: LogColumn | None = None
    where: Node | None = None
    cost: float = 0.0
    is_stock: bool = False

    @property
    def is_condition(self) -> bool:
        return self.argument is not None and self.kind is None

    def misfit(self, rule: AggregateRule) -> float | None:
        """Return the extra complexity cost of applying the aggregate function `rule` to this measurement.

        The cost is 0 if the function suits the measurement, and positive if the function may not suit it. Return None
        if the combination is meaningless, such as the sum of a category.
        """
        if self.argument is None:
            is_bare = rule.bare_sentence and (rule.takes == "number" or self.table.role == "versions")
            return 0.0 if rule.takes is None or is_bare else None
        if self.is_condition or self.column is None:
            return 0.0 if (rule.takes == "condition" if self.is_condition else self.kind in rule.kinds) else None
        profile, is_picked = self.column.profile, rule.picks_a_record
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
            return costs.COMPARISON if profile.words & CIRCULAR_WORDS and not is_picked else 0.0
        if rule.kinds != ADDITIVE_KINDS or self.kind is not Kind.LEVEL or profile.declared:
            return None
        # The column is thought to be a level, like a price or a balance, and a sum of levels has no meaning. But that
        # is only a guess, so the sum is allowed at an extra complexity cost. The cost is higher if the column's name
        # also suggests a level.
        return costs.CONDITION if kind_by_name(profile.name) is Kind.LEVEL else costs.COMPARISON


def _is_steady(profile: Profile) -> bool:
    """Return whether a column is nearly constant, so that its sum says little more than the number of records."""
    numbers = profile.numbers if kind_by_name(profile.name) not in ADDITIVE_KINDS else ()
    return len(numbers) > 0 and bool(np.std(numbers) < _STEADY_SPREAD * abs(np.mean(numbers)))


@dataclass(frozen=True)
class EventSummary:
    """One aggregate of a column of an event table over a time window, such as total spend in the last 30 days.

    - `window`: the time window. For an exponentially decayed aggregate, its length is used as the half-life.
    - `view`: if set, the same table joined on a different key, such as by store instead of by customer.
    - `by_place`: whether records with equal times are ordered by their position in the table.
    """

    measure: Measurement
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
        """Whether the aggregate takes no window, as with the latest value or the time since the latest record."""
        return self.rule.aspect in ("recency", "tenure") or self.rule.picks_a_record

    @property
    def is_plain(self) -> bool:
        """Whether this is an unfiltered count, total or average, and so is readable in a trend or a ratio."""
        return self.function in ("count", "sum", "mean") and self.condition is None and self.view is None

    @cached_property
    def node(self) -> Aggregate:
        measure, window, column = self.measure, self.window, self.measure.column
        conditions = [Feature(node) for node in (measure.where, self.condition) if node is not None]
        is_positional = self.rule.picks_a_record or isinstance(window, CountedWindow)
        # For a column that is often null, the "latest" values come only from the records that have a value.
        if is_positional and column and not conditions and self._is_sparse:
            conditions = [column.profile.feature.is_not_null()]
        where = (conditions[0] & conditions[1] if len(conditions) > 1 else conditions[0]).node if conditions else None
        window = EVERYTHING if "half_life" in self.rule.parameters else window
        node = Aggregate(self.function, self.view or measure.table, window, where, measure.argument, self._setting())
        return break_ties_by_value(node) if self._depends_on_ties() and not self.by_place else node

    @property
    def feature(self) -> Feature:
        return Feature(self.node)

    @cached_property
    def candidate(self) -> Candidate | None:
        """This aggregate as a candidate feature, or None if the aggregate would not be meaningful for this data."""
        if (misfit := self.measure.misfit(self.rule)) is None or not self._is_sound():
            return None
        return Candidate(
            self.node,
            self._cost() + misfit,
            is_category=self.is_category,
            parts=tuple(filter(None, (part.candidate for part in self._parts(is_doubtful=misfit > 0)))),
            topic=self.topic(self.rule.aspect),
            reach=self._reach(),
            origin=self,
        )

    @property
    def is_category(self) -> bool:
        column = self.measure.column
        return self.rule.picks_a_value and column is not None and not column.profile.is_ordered

    def topic(self, aspect: str) -> tuple[object, ...]:
        measure, table = self.measure, self.view or self.measure.table
        argument = measure.history.proxies.get(measure.argument, measure.argument)  # type: ignore[arg-type]
        return table.stored.name, table.key, table.on, aspect, argument, measure.where, self.condition

    def _cost(self) -> float:
        measure, window = self.measure, self.window
        cost = costs.SUMMARY + self.rule.reading_cost + measure.cost + measure.history.reading_cost
        if self.by_place:
            cost += costs.COMPARISON + costs.PHRASE
        if self.condition is not None:
            cost += costs.CLAUSE
        if self.view:
            cost += costs.CLAUSE * max(len(self.view.key) - len(measure.table.key), 1)
        if isinstance(window, Last | PreviousCalendar):
            cost += costs.TIE_BREAK + (0 if window in measure.history.pace.usual_windows else costs.CLAUSE)
        return cost + costs.PHRASE if isinstance(window, CountedWindow) else cost

    def _parts(self, *, is_doubtful: bool) -> Iterator["EventSummary"]:
        """Yield simpler aggregates that this aggregate must outperform in order to be selected."""
        measure, rule, records = self.measure, self.rule, Measurement(self.measure.history, self.measure.table)
        if self.condition is not None:
            yield replace(self, condition=None)
        if self.by_place:
            yield replace(self, by_place=False)
        if is_doubtful and rule.aspect == "total":
            # Total = mean × count. If it is doubtful that summing this column makes sense, the total must outperform
            # the mean and the count together.
            taken = Feature(measure.argument).is_not_null().node if measure.argument and self._is_sparse else None
            yield replace(self, function="mean")
            yield EventSummary(replace(records, where=measure.where or taken), "count", self.window)
        # Some aggregates, such as an all-time maximum or a count of distinct values, grow with the number of records.
        # Such an aggregate may predict only for that reason, so it must outperform the plain count of records.
        is_extreme = rule.aspect in ("lowest", "highest", "spread") and self.window == EVERYTHING
        if is_extreme or (rule.aspect in ("variety", "rhythm") and rule.empty == 0):
            yield EventSummary(records, "count", self.window)

    @property
    def _is_sparse(self) -> bool:
        return self.measure.column is not None and self.measure.column.profile.missing_share > STRAY_SHARE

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

    def _depends_on_ties(self) -> bool:
        """Return whether records with equal times have different values, so that their order matters."""
        measure = self.measure
        read = set() if measure.argument is None else set(columns_in(measure.argument))
        in_sequence = depends_on_row_order(Aggregate(self.function, measure.table, self.window, None, measure.argument))
        columns = [c for c in measure.history.columns if c.ever_ties]
        if measure.table.rollup:
            return in_sequence and any(column.makes_up_larger for column in columns)
        return in_sequence and any(column is measure.column or column.profile.name in read for column in columns)

    def _is_sound(self) -> bool:
        """Return whether this aggregate suits the frequency of the table's records and the length of its history.

        For example, an all-time count is rejected if it grows only because the log gets longer.
        """
        rule, window, history = self.rule, self.window, self.measure.history
        pace, table, column = history.pace, self.view or self.measure.table, self.measure.column
        seconds, fewest_days = window_seconds(window), _FEWEST_DAYS.get(self.function)
        has_ties = history.has_ties and not table.rollup and self.measure.where is None
        is_decayed, is_counted = "half_life" in rule.parameters, isinstance(window, CountedWindow)
        unsteady = column is not None and not column.is_steady
        faults = (
            table.is_untimed and (rule.needs_time or window != EVERYTHING),
            self.is_timeless and window != EVERYTHING,
            pace.has_lost_readings and rule.empty == 0,
            is_decayed and not isinstance(window, Last | PreviousCalendar),
            is_counted and (rule.empty is not None or has_ties),
            fewest_days and (0 < seconds < fewest_days * DAY_SECONDS or not pace.is_daily),
            # If records come at regular intervals, counting the days or weeks with records adds no information.
            fewest_days and not has_ties and pace.usual_gap < _REGULAR * pace.resolution,
            self.function in ("mean_gap", "streak") and has_ties,
            Uses.WINDOW_LENGTH in self.rule.uses and table.observed_from is None,
            self.by_place and not (unsteady and self.function == "latest"),
            self._depends_on_ties() and not self.by_place and self.node.table.order is None,
        )
        if any(faults) or table.observed_from is not None or self.measure.is_stock:
            return not any(faults)
        if rule.empty == 0 and is_decayed:
            return not pace.is_late and _HALF_LIVES_SEEN * seconds <= pace.history_seconds
        return rule.grows != "piles up" or (not pace.is_late and (window != EVERYTHING or pace.sees_beginnings))


class Derived(NamedTuple):
    """How a combined feature, such as a ratio, was built: the generator's name and the aggregates that it used."""

    pattern: str
    summaries: tuple[EventSummary, ...] = ()


def derived_from(leader: Candidate, pattern: str) -> tuple[EventSummary, ...]:
    """Return the aggregates that `leader` was built from, or () if the generator `pattern` did not build it."""
    origin = leader.origin
    return origin.summaries if isinstance(origin, Derived) and origin.pattern == pattern else ()


def measures_in(inputs: PatternInputs) -> list[Measurement]:
    """Return everything that can be aggregated in all the event tables.

    A column is skipped if it only describes the entity, such as a customer's city, and the main table has it too.
    """
    own = inputs.own_columns
    found = (measure for history in inputs.histories for measure in measures_of(history))
    return [m for m in found if not (m.column and m.column.describes_the_entity and m.column.profile.name in own)]


def measures_of(history: LogProfile) -> Iterator[Measurement]:
    spec = history.spec
    yield Measurement(history, spec)
    for column in history.usable:
        profile = column.profile
        if column.labelled_by:
            for label in column.labels:
                words = label if isinstance(label, str) else f"{phrase(column.labelled_by, spec)} {value_words(label)}"
                where = Feature(column.labelled_by) == label
                where = where if isinstance(label, str) else where.described(words)
                yield Measurement(history, spec, profile.feature.described(words).node, Kind.LEVEL, column, where.node)
        elif not (column.names_measures or column.marks_the_moment):
            cost = 0 if isinstance(profile.node, Col) else costs.WORD
            cost += costs.CLAUSE if profile.node in history.proxies else 0
            yield Measurement(history, spec, profile.node, profile.kind, column, cost=cost)
    if spec.role == "events":
        yield from (Measurement(history, spec, condition, cost=cost) for condition, cost in history.conditions.items())
    if (larger := rolled_up(history, spec)) and larger.rollup:
        yield Measurement(history, larger, cost=-costs.TIE_BREAK)
        totals = dict(larger.rollup.columns)
        yield from (Measurement(history, larger, Col(name), Kind.LEVEL, cost=costs.PHRASE) for name in totals)


def rolled_up(history: LogProfile, spec: TableSpec) -> TableSpec | None:
    """Group the event table into larger records with totals, such as invoice lines into invoices.

    Return None if no column defines such groups.
    """
    by = next((column.profile for column in history.usable if column.makes_up_larger), None)
    if by is None or spec.role != "events" or spec.is_untimed:
        return None
    if identified(by.name) in (*TIME_UNIT_WORDS, "year"):
        # Grouping by a calendar unit would give sentences such as "years in the last 5 years".
        return None
    totals = {
        f"total {phrase(profile.node, spec)}": Aggregate("sum", spec, EVERYTHING, None, profile.node)
        for profile in (column.profile for column in history.usable if not column.labelled_by)
        if profile.kind in ADDITIVE_KINDS and profile.is_quantity
    }
    totals[f"number of {records_noun(spec)}"] = Aggregate("count", spec, EVERYTHING)
    name, owner = plural_phrase(by.node, spec), identified(spec.key[0]) if spec.key else ""
    # Put the entity in front of the new table's name if two tables could otherwise get the same name. For example,
    # "orders" becomes "buyer orders" or "seller orders".
    name = f"{owner} {name}" if name == spec.name or records_noun(spec).startswith(f"{owner} ") else name
    rollup = Rollup(spec, None, (by.name,), tuple(sorted(totals.items())))
    table = TableSpec("events", name, spec.key, spec.on, spec.time, zone=spec.zone, rollup=rollup)
    return replace(table, observed_from=spec.observed_from, observed_until=spec.observed_until)


def depends_on_row_order(node: Aggregate) -> bool:
    """Return whether the aggregate can change when two records with equal times swap positions in the table.

    A feature that the search generates must not depend on row order, because SQL and Spark don't keep it.
    """
    uses_order = AGGREGATES[node.function].depends_on_order or isinstance(node.window, CountedWindow)
    return uses_order and node.argument is not None and node.table.order is None


def break_ties_by_value(node: Aggregate) -> Aggregate:
    """Return the aggregate with a tie-break: among records with equal times, the greatest value counts as latest.

    If that is not safe, return the aggregate unchanged, and the search then leaves it out. To be safe, the aggregate
    must read exactly one stored column, and that column's values must not arrive late.
    """
    spec, names, rule = node.table, set(), AGGREGATES[node.function]
    # Sorting records with equal times by value invents a sequence: 9, 5, 1 would become 1, 5, 9 and look like two
    # rises. That is harmless only if the aggregate picks one record, or reads a lasting state such as a subscription
    # plan.
    if rule.depends_on_order and not (rule.picks_a_record or rule.needs_state):
        return node
    for part in walk(node.argument) if node.argument is not None else ():
        if isinstance(part, Col):
            names.add(part.name)
        elif isinstance(part, LookupValue):
            links = [link for link in spec.links if part.table in (link.lookup, *link.lookup.linked())]
            names.update(part.via or (name for link in links for name in link.columns))
    name = names.pop() if len(names) == 1 else None
    if not name or spec.rollup or spec.column(name).known or name in dict(spec.derived):
        return node
    return replace(node, table=replace(spec, order=name))
