"""Computes each aggregate in `definitions.rules.AGGREGATES` from the results of kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl

from plainfeat.definitions.durations import ELAPSED_SECONDS, Duration
from plainfeat.definitions.nodes import Aggregate, Node
from plainfeat.definitions.ordering import EXTREME_AGGREGATES, Levels, levels_of
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.engine.aggregate.arguments import Argument
from plainfeat.engine.columns.numpy_columns import FLAG, FLOAT, INTEGER, NumpyColumn, Values
from plainfeat.engine.columns.values import Holds, blanked, finite, gathered
from plainfeat.engine.formulas.categories import positions as places_among
from plainfeat.engine.formulas.operands import Operand
from plainfeat.engine.times.clock import elapsed
from plainfeat.engine.times.days import week_of
from plainfeat.engine.windows.frames import WindowFrames
from plainfeat.kernels.accumulators import Decay, Gaps, Moments, Runs, Slope
from plainfeat.kernels.arrays import Integers, Numbers, Places, take
from plainfeat.kernels.bounds import Windows
from plainfeat.kernels.inputs import RecordValues
from plainfeat.kernels.rolling import count_distinct, find_commonest, find_quantile
from plainfeat.kernels.sliding import summarise

_NEEDS = {"number": Holds.NUMBERS, "condition": Holds.CONDITIONS}


@dataclass(slots=True)
class WindowAggregate:
    """Computes one aggregate of the values `given` (None for a count) over each prediction row's time window.

    Results are sorted by key and prediction time. They are not in the rows' original order.
    """

    node: Aggregate
    frames: WindowFrames
    given: Argument | None

    def values(self) -> Values:
        function, given = self.node.function, self.given
        needed = _NEEDS.get(AGGREGATES[function].takes or "")
        if given is not None and needed is not None and given.holds is not needed and not self._is_extreme_by_rank:
            table = self.frames.bounds.timeline.scope.cells.label
            Operand(cast("Node", self.node.argument), given.values, table, f'"{function}"').checked(needed)
        return _VALUES[function](self)

    def value_at(self, positions: Places) -> Values:
        return _picked(self.argument.values, self.frames.bounds.timeline.places_at(positions))

    def time_since(self, positions: Numbers | Places) -> Values:
        return _numbers(self.ages(positions) / self.setting_ticks)

    # Parts that several aggregates use

    @property
    def argument(self) -> Argument:
        return cast("Argument", self.given)

    @property
    def times(self) -> Integers:
        return self.frames.bounds.timeline.times

    @property
    def setting_ticks(self) -> float:
        setting = self.node.setting
        seconds = setting.seconds if isinstance(setting, Duration) else ELAPSED_SECONDS[str(setting)]
        return float(seconds * self.frames.bounds.queries.clock.per_second)

    def ages(self, positions: Numbers | Places) -> Numbers:
        ages = elapsed(take(self.times, positions.astype(np.int32, copy=False)), self.frames.bounds.queries.now)
        ages[positions < 0] = np.nan
        return ages

    def moment(self, name: str) -> Numbers:
        """Return the "sum", "mean", "min", "max" or "std" of each window. One pass computes all five."""
        frames = self.frames
        return frames.passes.cached(Moments, lambda: frames.reports(Moments, RecordValues(self.argument.numbers)))[name]

    def commonest(self) -> list[Numbers]:
        (codes, distinct), frames = self.argument.ranked, self.frames
        return frames.passes.cached(
            "mode", lambda: find_commonest(codes, len(distinct), frames.windows, frames.lateness)
        )

    def decayed(self) -> dict[str, Numbers]:
        def decay() -> dict[str, Numbers]:
            numbers = np.ones(len(self.times)) if self.given is None else self.given.numbers
            return self.frames.reports(Decay, RecordValues(numbers, times=self.times, setting=self.setting_ticks))

        return self.frames.passes.cached((Decay, self.node.setting), decay)

    def run_codes(self) -> RecordValues:
        """Return an integer code for each record's value, to find consecutive records with equal values.

        If the aggregate has no input column, each record gets a different code.
        """
        return RecordValues(
            codes=np.arange(len(self.times), dtype=np.int32) if self.given is None else self.given.coded[0]
        )

    @property
    def _levels(self) -> Levels:
        node, grouped = self.node, self.frames.bounds.grouped
        return grouped.planned(
            ("levels", node), lambda: levels_of(node.argument, node.table, {}, grouped.log.scope.stored_levels)
        )

    @property
    def _is_extreme_by_rank(self) -> bool:
        return self.node.function in EXTREME_AGGREGATES and (self.argument.holds is Holds.TIMES or bool(self._levels))

    # Aggregates whose code is too long for a lambda in `_VALUES`

    def extreme(self) -> Values:
        if not self._is_extreme_by_rank:
            return _numbers(self.moment(self.node.function))
        # Ranks are aggregated instead of the values, because a float can't hold every timestamp exactly.
        ranks, distinct = self.argument.ranked
        if self._levels:
            levels = pl.Series(self._levels, strict=False)
            ranks, distinct = take(places_among(distinct, levels).fill_null(0).to_numpy() - 1, ranks, -1), levels
        reports = self.frames.reports(Moments, RecordValues(np.where(ranks >= 0, ranks, np.nan)))
        return _picked(distinct, np.nan_to_num(reports[self.node.function], nan=-1))

    def quantile(self, share: float) -> Values:
        return _numbers(find_quantile(self.argument.numbers, share, self.frames.windows, self.frames.lateness))

    def n_unique(self) -> Values:
        codes, distinct = self.argument.coded
        return _integers(count_distinct(codes, len(distinct), self.frames.windows, self.frames.lateness))

    def streak(self) -> Values:
        reports = self.frames.reports(Runs, RecordValues(codes=self.argument.flags))
        return _integers(reports["last_length"] * (reports["last_code"] == 1))

    def active_periods(self, period_of: Callable[[Integers], Integers]) -> Values:
        """Count the days or weeks that have a record. `period_of` maps each day to the number of its period.

        Count distinct periods, not changes of date between records. When daylight saving time ends, the local date can
        go back, so one date could be counted twice.
        """

        def number_days() -> tuple[Places, int]:
            days = period_of(bounds.queries.clock.days(self.times))
            first, last = (int(days.min()), int(days.max())) if len(days) else (0, 0)
            return (days - first).astype(np.int32), last - first + 1

        bounds = self.frames.bounds
        days, count = bounds.grouped.cached((self.node.function, bounds.record_filter), number_days)
        return _integers(count_distinct(days, count, self.frames.windows, bounds.lateness))

    def rate(self) -> Values:
        amounts = self.frames.counts if self.given is None else self.moment("sum")
        observed = self.frames.bounds.queries.observed_ticks(self.frames.window)
        return finite(amounts * (self.setting_ticks / observed))

    def mean_gap(self) -> Values:
        gaps = self.frames.counts - 1
        covered = elapsed(take(self.times, self.frames.firsts), take(self.times, self.frames.lasts))
        return _numbers(np.where(gaps > 0, covered / gaps / self.setting_ticks, np.nan))

    def longest_gap(self) -> Values:
        longest = self.frames.reports(Gaps, RecordValues(times=self.times))["longest"]
        return _numbers(np.where(longest >= 0, longest / self.setting_ticks, np.nan))

    def slope(self) -> Values:
        per_tick = self.frames.reports(Slope, RecordValues(self.argument.numbers, times=self.times))["slope"]
        return finite(per_tick * self.setting_ticks)

    def decayed_total(self) -> Values:
        reports = self.decayed()
        fading = np.exp2(-self.ages(reports["latest"]) / self.setting_ticks)
        return _numbers(np.where(reports["latest"] >= 0, reports["total"] * fading, 0.0))

    def changes(self) -> Values:
        """Count how often the value changes from one record to the next, within each window."""
        (keys, starts, stops), bounds, inputs = self.frames.windows, self.frames.bounds, self.run_codes()
        # There is one change fewer than there are runs of equal values. For example, A A B has two runs and one change.
        before, by_end = (
            np.maximum(summarise(Runs, inputs, Windows(keys, bounds.floors, ends), bounds.lateness)["runs"] - 1, 0)
            for ends in (starts, stops)
        )
        return _integers(by_end - before)


def _numbers(results: Numbers) -> Values:
    return NumpyColumn(results, FLOAT)


def _integers(results: Numbers | Places) -> Values:
    return NumpyColumn(results.astype(np.int64), INTEGER)


def _is_positive(results: Numbers) -> Values:
    return blanked(NumpyColumn(results > 0, FLAG), ~np.isnan(results))


def _picked(values: pl.Series, places: Numbers | Places) -> Values:
    return gathered(values, places.astype(np.int32, copy=False))


_VALUES: dict[str, Callable[[WindowAggregate], Values]] = {
    "count": lambda s: _integers(s.frames.counts),
    "sum": lambda s: _numbers(s.moment("sum")),
    "mean": lambda s: _numbers(s.moment("mean")),
    "min": WindowAggregate.extreme,
    "max": WindowAggregate.extreme,
    "range": lambda s: finite(s.moment("max") - s.moment("min")),
    "std": lambda s: _numbers(s.moment("std")),
    "median": lambda s: s.quantile(0.5),
    "quantile": lambda s: s.quantile(cast("float", s.node.setting)),
    "n_unique": WindowAggregate.n_unique,
    "most_common": lambda s: _picked(s.argument.ranked[1], s.commonest()[0]),
    "most_common_share": lambda s: _numbers(s.commonest()[1]),
    "latest": lambda s: s.value_at(s.frames.lasts),
    "first": lambda s: s.value_at(s.frames.firsts),
    "share": lambda s: _numbers(s.moment("mean")),
    "any": lambda s: _is_positive(s.moment("sum")),
    "all": lambda s: _is_positive(s.moment("min")),
    "streak": WindowAggregate.streak,
    "active_days": lambda s: s.active_periods(lambda days: days),
    "active_weeks": lambda s: s.active_periods(week_of),
    "rate": WindowAggregate.rate,
    "time_since_latest": lambda s: s.time_since(s.frames.lasts),
    "time_since_first": lambda s: s.time_since(s.frames.firsts),
    "mean_gap": WindowAggregate.mean_gap,
    "longest_gap": WindowAggregate.longest_gap,
    "slope": WindowAggregate.slope,
    "decayed_count": WindowAggregate.decayed_total,
    "decayed_sum": WindowAggregate.decayed_total,
    "decayed_mean": lambda s: _numbers(s.decayed()["total"] / s.decayed()["weight"]),
    "changes": WindowAggregate.changes,
    "time_in_current": lambda s: s.time_since(s.frames.reports(Runs, s.run_codes())["last_start"]),
}
