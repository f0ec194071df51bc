"""Detects a change in a column's unit. Drift, or a batch from one group such as a country, is not reported."""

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

# Ordinary drift changes a column's values by less than this factor. Most changes of unit multiply them by 10 or more.
_LEAST_FACTOR = math.log(7)
# A column that was already growing in training may drift by more than `_LEAST_FACTOR`. But even for such a column, a
# change by more than this factor suggests a new unit.
_SURE_FACTOR = math.log(50)
# A group of training rows, such as one country, is unusual if its numbers differ from the rest by this factor.
UNLIKE_FACTOR = math.log(8)
# New data may come from a new group, such as a country with higher prices. So its typical value may be this factor
# above or below the typical values of all the training groups, without counting as a change of unit.
_SEGMENT_ALLOWANCE = math.log(2.5)
# The factors of common unit changes: kg to pounds, inches to cm, metres to feet, m/s to km/h, gallons to litres. Drift
# can also change values by a small factor. So a small factor is reported only if it is very close to one in this list.
_SMALL_FACTORS = np.log([2.2046, 2.54, 3.2808, 3.6, 3.7854])
# For each temperature scale, (a, b) such that its value is a * Celsius + b.
_TEMPERATURES = {"Fahrenheit": (1.8, 32.0), "Kelvin": (1.0, 273.15)}
# Everyday temperatures in Celsius are assumed to be in this range.
_COLDEST_CELSIUS, _WARMEST_CELSIUS = -70, 150


@dataclass(frozen=True)
class Magnitude:
    """Summarises the size of a column's numbers in the training data, so that a change of unit can be detected.

    Each figure is based on at least ten values.

    - `log_mean`, `log_spread`: the mean and the standard deviation of log |x|. A new unit changes the mean, but not the
      standard deviation.
    - `sizes`: the mean of the lowest few values of log |x|, and the mean of the highest few.
    - `values`: the same two means for x itself.
    - `periods`: the lowest and the highest mean of log |x| in any time period.
    - `segments`: the lowest and the highest mean of log |x| in any time period or segment (such as one country).
    - `growth`: the absolute change in the mean of log |x| from the first period to the last.
    - `is_whole`: whether all the values are whole numbers.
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
        """Summarise `numbers`, in which NaN means missing. Return None if too few of them are non-zero.

        `periods` gives each number's time period. `segments` has one array of category codes per categorical column.
        """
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
        """Find a day on which the size of `numbers` jumps. Return a slice for the numbers before or after that day.

        The slice is the side that differs more from the training data. `numbers` must be sorted by `days`.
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
        """Return a message if `numbers` seem to be in a different unit than in training, or else None.

        - `is_whole_source`: a function that returns True if the batch is known not to come from one unusual group. A
          batch from a country with high prices, for example, would only look rescaled.
        - `may_be_constant`: whether it is normal for the numbers to have only one or two distinct values.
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
        # A batch from one season or one country can differ from the training data even in the same unit. So a new unit
        # is reported only if most values are outside the training range.
        outside = _share_outside(logs, self.sizes)
        return outside > 0.7 if spread_change < 1 else outside > NEARLY_ALL and moved > _SURE_FACTOR

    def _temperature_scales(self, numbers: Floats) -> tuple[str, str] | None:
        """If the temperature scale seems to have changed, return (the new scale, the scale in training)."""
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
        """Return whether `numbers` are unlike the training values, but `converted` is like them.

        `converted` holds the same numbers, converted to another temperature scale.
        """
        if not self.spread > 0 or abs(numbers.mean() - self.mean) < 2 * self.spread:
            return False
        # A column with a long tail is unlikely to be a temperature. So more of its new numbers must lie outside the
        # training range before a change of temperature scale is reported.
        has_long_tail = np.abs(np.subtract(self.values, self.mean)).max() > SURE_Z * self.spread
        if _share_outside(numbers, self.values) < (NEARLY_ALL if has_long_tail else 0.2):
            return False
        chance = 2 / math.sqrt(len(numbers))
        is_centred = abs(converted.mean() - self.mean) < (0.3 + chance) * self.spread
        return bool(is_centred and abs(converted.std() / self.spread - 1) < 0.15 + chance / 2)

    def _is_one_season(self, numbers: Floats, converted: Floats) -> bool:
        """Return whether `numbers` are outside the training range, but `converted` is inside it.

        `converted` holds the same numbers, converted to another temperature scale.
        """
        # A column of whole numbers never passes this test. It may be a count or a day number, which can leave its
        # training range just by growing, with no change of unit.
        is_varied = converted.std() > 0.15 * self.spread and not self.is_whole
        is_moved = _share_outside(numbers, self.values) > 0.8 and _share_outside(converted, self.values) < 0.1
        return bool(is_varied and is_moved and abs(numbers.mean() - self.mean) > CLEAR_Z * self.spread)


def _share_outside(numbers: Floats, ends: tuple[float, float]) -> float:
    return float(((numbers < ends[0]) | (numbers > ends[1])).mean())


def _ends(numbers: Floats) -> tuple[float, float]:
    ordered, count = np.sort(numbers), max(FEWEST_ROWS, len(numbers) // 200)
    return rounded(float(ordered[:count].mean())), rounded(float(ordered[-count:].mean()))
