"""Detects that a column has changed its unit, as opposed to having drifted or holding only one segment."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from plainfeat.checks.changes import factor_of, factor_words
from plainfeat.checks.distributions import change_point, present, rounded
from plainfeat.checks.inputs.samples import group_offsets
from plainfeat.kernels.arrays import Integers
from plainfeat.models.bases import FEWEST_ROWS, Floats
from plainfeat.models.metrics import number_words
from plainfeat.thresholds import CLEAR_Z, FEWEST_CASES, NEARLY_ALL, NOTABLE_SHARE, SMALL_SHARE, SURE_Z

# Growth and drift stay below this factor. The commonest changes of unit, from 10 up, are well above it.
_LEAST_FACTOR = math.log(7)
# A column that grew during the fit may move further, but only a new unit multiplies it by this factor.
_SURE_FACTOR = math.log(50)
# A segment is unusual if its numbers differed from the rest by this factor at fit.
UNLIKE_FACTOR = math.log(8)
# A new segment may be further from the overall mean than any fitted segment was, by this factor.
_SEGMENT_ALLOWANCE = math.log(2.5)
# The factors for pounds, inches, feet, km/h and gallons. They are small, so the match must be within `SMALL_SHARE`.
_SMALL_FACTORS = np.log([2.2046, 2.54, 3.2808, 3.6, 3.7854])
# The slope and the offset that convert from Celsius.
_TEMPERATURES = {"Fahrenheit": (1.8, 32.0), "Kelvin": (1.0, 273.15)}
# Numbers outside this range are not taken for everyday temperatures in Celsius.
_COLDEST_CELSIUS, _WARMEST_CELSIUS = -70, 150


@dataclass(frozen=True)
class Magnitude:
    """The size of a column's numbers at fit. Each figure is an average of at least ten values.

    log_mean, log_spread: the mean and standard deviation of log |x|. A new unit moves the first and keeps the second.
    sizes, values: the means of the lowest few and of the highest few, of log |x| and of x.
    periods, segments: the lowest and highest `log_mean` of any period, and of any period or segment.
    growth: the change in `log_mean` from the first period to the last.
    """

    log_mean: float
    log_spread: float
    sizes: tuple[float, float]
    periods: tuple[float, float]
    segments: tuple[float, float]
    growth: float
    mean: float
    spread: float
    values: tuple[float, float]
    is_whole: bool

    @classmethod
    def of(cls, numbers: Floats, periods: Integers, segments: list[Integers]) -> Self | None:
        """Summarise `numbers`, with NaN for missing. `periods` and each of `segments` give a group for each."""
        has_size = np.abs(numbers) > 0
        logs, values = np.log(np.abs(numbers[has_size])), present(numbers)
        if len(logs) < FEWEST_CASES:
            return None
        middle, spread = float(logs.mean()), float(logs.std())
        by_period = group_offsets(logs, np.unique(periods[has_size], return_inverse=True)[1])
        offsets = np.concatenate([by_period, *(group_offsets(logs, each[has_size]) for each in segments)])
        return cls(
            round(middle, 3),
            round(spread, 3),
            _ends(logs),
            (round(middle + by_period.min(initial=0), 2), round(middle + by_period.max(initial=0), 2)),
            (round(middle + offsets.min(initial=0), 2), round(middle + offsets.max(initial=0), 2)),
            round(abs(float(by_period[-1] - by_period[0])), 2),
            rounded(float(values.mean())),
            rounded(float(values.std())),
            _ends(values),
            bool((values == values.round()).all()),
        )

    def changed_part(self, numbers: Floats, days: Integers | None) -> slice | None:
        """Return the numbers before or after a day on which their size jumps, whichever part is unusual.

        The numbers are in order of `days`. Return None if there is no such jump.
        """
        places = np.flatnonzero(numbers)
        if days is None or len(starts := np.flatnonzero(np.diff(days[places])) + 1) == 0:
            return None
        logs = np.log(np.abs(numbers[places]))
        start = change_point(logs, starts)
        before, after = logs[:start].mean() - self.log_mean, logs[start:].mean() - self.log_mean
        if abs(after - before) < max(abs(before), abs(after)) / 2:
            return None
        return slice(places[start], None) if abs(after) > abs(before) else slice(places[start])

    def new_unit(self, numbers: Floats, is_whole_source: Callable[[], bool], may_be_constant: bool) -> str | None:
        """Return the evidence, in words, that `numbers` are in another unit. Return None if there is none.

        is_whole_source: returns True if the numbers are known not to come from a segment that was unusual at fit.
        may_be_constant: whether it is normal for the numbers to have only one or two values.
        """
        logs = np.log(np.abs(numbers[numbers != 0]))
        # Nearly every call ends here, because the size has hardly changed.
        if len(logs) < FEWEST_CASES or abs((middle := float(logs.mean())) - self.log_mean) < 0.1:
            return None
        if may_be_constant and len(np.unique(numbers[:: len(numbers) // 200 + 1])) < 3:
            return None
        if self._is_rescaled(logs, middle, is_whole_source):
            factor = factor_words(factor_of(middle - self.log_mean))
            return f"values are about {factor} at fit, which looks like another unit"
        is_seen = self.segments[0] <= middle <= self.segments[1]
        if is_seen or (scales := self._temperature_scales(present(numbers))) is None:
            return None
        now, then = (number_words(value, 3) for value in (float(present(numbers).mean()), self.mean))
        return f"values average {now}, against {then} at fit, which looks like {scales[0]} in place of {scales[1]}"

    def _is_rescaled(self, logs: Floats, middle: float, is_whole_source: Callable[[], bool]) -> bool:
        moved, spread = abs(middle - self.log_mean), float(logs.std())
        spread_change = abs(math.log((spread + 0.02) / (max(self.log_spread, 0) + 0.02)))
        is_same_shape = spread_change < 0.2 + 2 / math.sqrt(len(logs))
        if moved < min(_LEAST_FACTOR + 2 * self.growth, _SURE_FACTOR):
            is_exact = np.abs(_SMALL_FACTORS - moved).min() < SMALL_SHARE and self.growth < NOTABLE_SHARE
            return bool(is_exact and is_same_shape and _share_outside(logs, self.sizes) > 0.8)
        margin = _SEGMENT_ALLOWANCE + CLEAR_Z * spread / math.sqrt(len(logs))
        if is_same_shape and not self.segments[0] - margin <= middle <= self.segments[1] + margin:
            return True
        is_beyond_periods = not self.periods[0] - margin <= middle <= self.periods[1] + margin
        if moved > _SURE_FACTOR and spread_change < 1 and is_beyond_periods and is_whole_source():
            return True
        # One season or segment has a distribution of its own, so most of it must lie outside the fitted range.
        outside = _share_outside(logs, self.sizes)
        return outside > 0.7 if spread_change < 1 else outside > NEARLY_ALL and moved > _SURE_FACTOR

    def _temperature_scales(self, numbers: Floats) -> tuple[str, str] | None:
        """Return the temperature scale that the numbers seem to be in, and the scale at fit."""
        for name, (slope, offset) in _TEMPERATURES.items():
            if self.values[0] > _COLDEST_CELSIUS and self.values[1] < _WARMEST_CELSIUS:
                celsius = (numbers - offset) / slope
                if self._restores(numbers, celsius) or self._is_one_season(numbers, celsius):
                    return name, "Celsius"
            is_plausible = numbers.min() > _COLDEST_CELSIUS and numbers.max() < _WARMEST_CELSIUS
            if is_plausible and self._restores(numbers, numbers * slope + offset):
                return "Celsius", name
        return None

    def _restores(self, numbers: Floats, converted: Floats) -> bool:
        """Return whether the numbers are far from the fitted ones, while `converted` has their mean and spread."""
        if not self.spread > 0 or abs(numbers.mean() - self.mean) < 2 * self.spread:
            return False
        # Temperatures have no long tail, so a column that has one needs stronger evidence.
        has_long_tail = np.abs(np.subtract(self.values, self.mean)).max() > SURE_Z * self.spread
        if _share_outside(numbers, self.values) < (NEARLY_ALL if has_long_tail else 0.2):
            return False
        chance = 2 / math.sqrt(len(numbers))
        is_centred = abs(converted.mean() - self.mean) < (0.3 + chance) * self.spread
        return bool(is_centred and abs(converted.std() / self.spread - 1) < 0.15 + chance / 2)

    def _is_one_season(self, numbers: Floats, converted: Floats) -> bool:
        """Return whether the numbers lie outside the fitted range, and `converted` lies inside it."""
        # Whole numbers are left out, because a count or a day number could pass this test just by growing.
        is_varied = converted.std() > 0.15 * self.spread and not self.is_whole
        is_moved = _share_outside(numbers, self.values) > 0.8 and _share_outside(converted, self.values) < 0.1
        return bool(is_varied and is_moved and abs(numbers.mean() - self.mean) > CLEAR_Z * self.spread)


def _share_outside(numbers: Floats, ends: tuple[float, float]) -> float:
    return float(((numbers < ends[0]) | (numbers > ends[1])).mean())


def _ends(numbers: Floats) -> tuple[float, float]:
    ordered, count = np.sort(numbers), max(FEWEST_ROWS, len(numbers) // 200)
    return rounded(float(ordered[:count].mean())), rounded(float(ordered[-count:].mean()))
