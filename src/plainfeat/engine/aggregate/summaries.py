"""The values of each aggregate in `definitions.rules.AGGREGATES`, from the passes that kernels make."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plainfeat.definitions.durations import ELAPSED_SECONDS, Duration
from plainfeat.definitions.nodes import Aggregate
from plainfeat.definitions.ordering import EXTREME_AGGREGATES, Levels, levels_of
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.engine.aggregate.arguments import Argument
from plainfeat.engine.columns.numpy_columns import FLAG, FLOAT, INTEGER, NumpyColumn, Values
from plainfeat.engine.columns.values import Holds, blanked, finite, gathered
from plainfeat.engine.formulas.categories import positions as places_among
from plainfeat.engine.times.clock import elapsed
from plainfeat.engine.times.days import week_of
from plainfeat.engine.windows.frames import WindowFrames
from plainfeat.engine.windows.queries import ONLY
from plainfeat.kernels.arrays import Integers, Item, Numbers, Places, take
from plainfeat.kernels.inputs import Inputs
from plainfeat.kernels.moments import Decay, Moments, Slope
from plainfeat.kernels.rolling import count_distinct, find_commonest, find_quantile
from plainfeat.kernels.sequences import Gaps, Runs
from plainfeat.kernels.sliding import summarise
from plainfeat.kernels.windows import Windows

_NEEDS = {"number": Holds.NUMBERS, "condition": Holds.CONDITIONS}


@dataclass(slots=True)
class Summary:
    """One aggregate on one frames. Its methods work in the order of the queries, and `rows` leads back to the rows'.

    `room` supplies the arrays of results.
    """

    node: Aggregate
    frames: WindowFrames
    given: Argument | None
    rows: Places
    room: Iterator[Integers] | None = None

    def values(self) -> Values:
        function, given = self.node.function, self.given
        needed = _NEEDS.get(AGGREGATES[function].takes or "")
        if given is not None and needed is not None and given.holds is not needed and not self._is_extreme_by_rank:
            given.require(needed, f'"{function}"')
        return _VALUES[function](self)

    # Results

    def numbers(self, results: Numbers) -> Values:
        numbers = NumpyColumn(self.by_row(results, np.nan), FLOAT)
        # Many are best made a series now, while they are in the cache.
        return numbers if self.rows is ONLY else numbers.series

    def integers(self, results: Numbers | Places) -> Values:
        integers = NumpyColumn(self.by_row(results.astype(np.int64), 0), INTEGER)
        return integers if self.rows is ONLY else blanked(integers, self.rows >= 0)

    def is_positive(self, results: Numbers) -> Values:
        results = self.by_row(results, np.nan)
        return blanked(NumpyColumn(results > 0, FLAG), ~np.isnan(results))

    def picked(self, values: pl.Series, places: Numbers | Places) -> Values:
        return gathered(values, self.by_row(places.astype(np.int32, copy=False), -1))

    def by_row(self, results: NDArray[Item], missing: float) -> NDArray[Item]:
        return results if self.rows is ONLY else take(results, self.rows, missing, self.room)

    def value_at(self, positions: Places) -> Values:
        return self.picked(self.argument.values, self.frames.bounds.timeline.places_at(positions))

    def time_since(self, positions: Numbers | Places) -> Values:
        return self.numbers(self.ages(positions) / self.setting_ticks)

    # Ingredients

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
        return self.frames.shared(Moments, lambda: self.frames.reports(Moments, Inputs(self.argument.numbers)))[name]

    def commonest(self) -> list[Numbers]:
        codes, distinct = self.argument.ranked
        frames = self.frames
        return frames.shared(
            "commonest", lambda: find_commonest(codes, len(distinct), frames.windows, frames.bounds.lateness)
        )

    def decayed(self) -> dict[str, Numbers]:
        def decay() -> dict[str, Numbers]:
            numbers = np.ones(len(self.times)) if self.given is None else self.given.numbers
            return self.frames.reports(Decay, Inputs(numbers, times=self.times, setting=self.setting_ticks))

        return self.frames.shared((Decay, self.node.setting), decay)

    def run_codes(self) -> Inputs:
        """Without an argument, each record is a run of its own."""
        return Inputs(codes=np.arange(len(self.times), dtype=np.int32) if self.given is None else self.given.coded[0])

    @property
    def _levels(self) -> Levels:
        node, grouped = self.node, self.frames.bounds.grouped
        return grouped.planned(
            ("levels", node), lambda: levels_of(node.argument, node.table, {}, grouped.log.scope.stored_levels)
        )

    @property
    def _is_extreme_by_rank(self) -> bool:
        return self.node.function in EXTREME_AGGREGATES and (self.argument.holds is Holds.TIMES or bool(self._levels))

    # The aggregates that take more than a line

    def extreme(self) -> Values:
        if not self._is_extreme_by_rank:
            return self.numbers(self.moment(self.node.function))
        # A float can't hold every time, but it can hold their ranks.
        ranks, distinct = self.argument.ranked
        if self._levels:
            levels = pl.Series(self._levels, strict=False)
            ranks, distinct = take(places_among(distinct, levels).fill_null(0).to_numpy() - 1, ranks, -1), levels
        reports = self.frames.reports(Moments, Inputs(np.where(ranks >= 0, ranks, np.nan)))
        return self.picked(distinct, np.nan_to_num(reports[self.node.function], nan=-1))

    def quantile(self, share: float) -> Values:
        return self.numbers(
            find_quantile(self.argument.numbers, share, self.frames.windows, self.frames.bounds.lateness)
        )

    def n_unique(self) -> Values:
        codes, distinct = self.argument.coded
        return self.integers(count_distinct(codes, len(distinct), self.frames.windows, self.frames.bounds.lateness))

    def streak(self) -> Values:
        reports = self.frames.reports(Runs, Inputs(codes=self.argument.flags))
        return self.integers(reports["last_length"] * (reports["last_code"] == 1))

    def active_periods(self, period_of: Callable[[Integers], Integers]) -> Values:
        """`period_of` numbers the period of each day. Days can't be counted as runs: where clocks went back across
        midnight, a day came round again.
        """

        def number_days() -> tuple[Places, int]:
            days = period_of(bounds.queries.clock.days(self.times))
            first, last = (int(days.min()), int(days.max())) if len(days) else (0, 0)
            return (days - first).astype(np.int32), last - first + 1

        bounds = self.frames.bounds
        days, count = bounds.grouped.recall((self.node.function, bounds.selection), number_days)
        return self.integers(count_distinct(days, count, self.frames.windows, bounds.lateness))

    def rate(self) -> Values:
        amounts = self.frames.counts if self.given is None else self.moment("sum")
        observed = self.frames.bounds.queries.observed_ticks(self.frames.window)
        return finite(self.by_row(amounts * (self.setting_ticks / observed), np.nan))

    def mean_gap(self) -> Values:
        gaps, covered = (
            self.frames.counts - 1,
            elapsed(take(self.times, self.frames.firsts), take(self.times, self.frames.lasts)),
        )
        return self.numbers(np.where(gaps > 0, covered / gaps / self.setting_ticks, np.nan))

    def longest_gap(self) -> Values:
        longest = self.frames.reports(Gaps, Inputs(times=self.times))["longest"]
        return self.numbers(np.where(longest >= 0, longest / self.setting_ticks, np.nan))

    def slope(self) -> Values:
        per_tick = self.frames.reports(Slope, Inputs(self.argument.numbers, times=self.times))["slope"]
        return finite(self.by_row(per_tick * self.setting_ticks, np.nan))

    def decayed_total(self) -> Values:
        reports = self.decayed()
        fading = np.exp2(-self.ages(reports["latest"]) / self.setting_ticks)
        return self.numbers(np.where(reports["latest"] >= 0, reports["total"] * fading, 0.0))

    def changes(self) -> Values:
        """The changes up to the window's end, less those before its start. An entity's first run is not one."""
        (keys, starts, stops), bounds, inputs = self.frames.windows, self.frames.bounds, self.run_codes()
        before, by_end = (
            np.maximum(summarise(Runs, inputs, Windows(keys, bounds.floors, ends), bounds.lateness)["runs"] - 1, 0)
            for ends in (starts, stops)
        )
        return self.integers(by_end - before)


_VALUES: dict[str, Callable[[Summary], Values]] = {
    "count": lambda s: s.integers(s.frames.counts),
    "sum": lambda s: s.numbers(s.moment("sum")),
    "mean": lambda s: s.numbers(s.moment("mean")),
    "min": Summary.extreme,
    "max": Summary.extreme,
    "range": lambda s: finite(s.by_row(s.moment("max") - s.moment("min"), np.nan)),
    "std": lambda s: s.numbers(s.moment("std")),
    "median": lambda s: s.quantile(0.5),
    "quantile": lambda s: s.quantile(cast("float", s.node.setting)),
    "n_unique": Summary.n_unique,
    "most_common": lambda s: s.picked(s.argument.ranked[1], s.commonest()[0]),
    "most_common_share": lambda s: s.numbers(s.commonest()[1]),
    "latest": lambda s: s.value_at(s.frames.lasts),
    "first": lambda s: s.value_at(s.frames.firsts),
    "share": lambda s: s.numbers(s.moment("mean")),
    "any": lambda s: s.is_positive(s.moment("sum")),
    "all": lambda s: s.is_positive(s.moment("min")),
    "streak": Summary.streak,
    "active_days": lambda s: s.active_periods(lambda days: days),
    "active_weeks": lambda s: s.active_periods(week_of),
    "rate": Summary.rate,
    "time_since_latest": lambda s: s.time_since(s.frames.lasts),
    "time_since_first": lambda s: s.time_since(s.frames.firsts),
    "mean_gap": Summary.mean_gap,
    "longest_gap": Summary.longest_gap,
    "slope": Summary.slope,
    "decayed_count": Summary.decayed_total,
    "decayed_sum": Summary.decayed_total,
    "decayed_mean": lambda s: s.numbers(s.decayed()["total"] / s.decayed()["weight"]),
    "changes": Summary.changes,
    "time_in_current": lambda s: s.time_since(s.frames.reports(Runs, s.run_codes())["last_start"]),
}
