"""Tells a column in a new unit from one that has drifted, or from one segment of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from plainfeat.checks.chance import rounded
from plainfeat.checks.inputs.segments import group_gaps
from plainfeat.kernels.arrays import Integers
from plainfeat.models.bases import FEWEST_ROWS, Floats
from plainfeat.models.metrics import number_words

FEWEST_VALUES = 20
# Growth and drift stay below this factor. The commonest new units, from 10 up, are well beyond it.
_LEAST_FACTOR = math.log(7)
# A column that grew during the fit is allowed more, but only a new unit multiplies it by this.
_SURE_FACTOR = math.log(50)
# A segment whose numbers were this far from the rest may be that far in another batch.
UNLIKE_FACTOR = math.log(8)
# One segment may be this much further from the whole than any fitted one was.
_SEGMENT_ALLOWANCE = math.log(2.5)
# Pounds, inches, feet, km/h and gallons. So small a factor counts only where it is exact and leaves the fitted range.
_SMALL_FACTORS, _EXACT = np.log([2.2046, 2.54, 3.2808, 3.6, 3.7854]), 0.04
# Each as `slope * celsius + offset`.
_TEMPERATURES = {"Fahrenheit": (1.8, 32.0), "Kelvin": (1.0, 273.15)}
_WARMEST_CELSIUS, _COLDEST_CELSIUS = 150, -70
# Weather has no long tail: its extremes are within so many standard deviations of its average.
_LONGEST_TAIL = 3.5


@dataclass(frozen=True)
class Magnitude:
    """How large a column's numbers were at fit. Each figure is an average of at least ten values.

    log_mean, log_spread: of the logarithms of the sizes other than 0. A new unit moves the first and keeps the second.
    sizes, values: the average of the lowest and of the highest few, of those logarithms and of the numbers themselves.
    periods, segments: the lowest and highest `log_mean` of any period, and of any period or segment.
    growth: how far it moved over the fit.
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
    def of(cls, numbers: Floats, periods: Integers | None, segments: list[Integers]) -> Self | None:
        """`numbers` has NaN for missing. `periods` and each of `segments` number its groups from 0."""
        has_size = np.abs(numbers) > 0
        logs, present = np.log(np.abs(numbers[has_size])), _bounded(numbers[~np.isnan(numbers)])
        if len(logs) < FEWEST_VALUES:
            return None
        middle, spread = float(logs.mean()), float(logs.std())
        by_period = (
            np.zeros(1) if periods is None else group_gaps(logs, np.unique(periods[has_size], return_inverse=True)[1])
        )
        gaps = np.concatenate([by_period, *(group_gaps(logs, each[has_size]) for each in segments)])
        return cls(
            round(middle, 3),
            round(spread, 3),
            _ends(logs),
            (round(middle + by_period.min(initial=0), 2), round(middle + by_period.max(initial=0), 2)),
            (round(middle + gaps.min(initial=0), 2), round(middle + gaps.max(initial=0), 2)),
            round(abs(float(by_period[-1] - by_period[0])), 2),
            rounded(float(present.mean())),
            rounded(float(present.std())),
            _ends(present),
            bool((present == present.round()).all()),
        )

    def changed_part(self, numbers: Floats, days: Integers | None) -> slice | None:
        """Those before or after a day on which their size steps away from the usual. They are in order of time."""
        places = np.flatnonzero(numbers)
        if days is None or len(starts := np.flatnonzero(np.diff(days[places])) + 1) == 0:
            return None
        logs = np.log(np.abs(numbers[places]))
        excess = np.cumsum(logs - logs.mean())[starts - 1]
        start = starts[(np.abs(excess) / np.sqrt(starts * (len(logs) - starts))).argmax()]
        before, after = logs[:start].mean() - self.log_mean, logs[start:].mean() - self.log_mean
        if abs(after - before) < max(abs(before), abs(after)) / 2:
            return None
        return slice(places[start], None) if abs(after) > abs(before) else slice(places[start])

    def new_unit(self, numbers: Floats, is_whole_source: Callable[[], bool], may_be_constant: bool) -> str | None:
        """What says that these are in another unit, if anything does. `numbers` has no NaN.

        is_whole_source: whether it is known that they are not a segment whose numbers were far from the rest.
        """
        logs = np.log(np.abs(numbers[numbers != 0]))
        # Nearly every call ends here.
        if len(logs) < FEWEST_VALUES or abs((middle := float(logs.mean())) - self.log_mean) < 0.1:
            return None
        if may_be_constant and len(np.unique(numbers[:: len(numbers) // 200 + 1])) < 3:
            return None
        if self._is_rescaled(logs, middle, is_whole_source):
            factor = math.exp(min(abs(middle - self.log_mean), 300))
            change = "as large as" if middle > self.log_mean else "smaller than"
            return f"values are about {number_words(factor, 2)} times {change} at fit, which looks like another unit"
        is_seen = self.segments[0] <= middle <= self.segments[1]
        if is_seen or (scales := self._temperature_scales(_bounded(numbers))) is None:
            return None
        now, then = (number_words(value, 3) for value in (float(_bounded(numbers).mean()), self.mean))
        return f"values average {now}, against {then} at fit, which looks like {scales[0]} in place of {scales[1]}"

    def _is_rescaled(self, logs: Floats, middle: float, is_whole_source: Callable[[], bool]) -> bool:
        moved, spread = abs(middle - self.log_mean), float(logs.std())
        unlike = abs(math.log((spread + 0.02) / (max(self.log_spread, 0) + 0.02)))
        is_same_shape = unlike < 0.2 + 2 / math.sqrt(len(logs))
        if moved < min(_LEAST_FACTOR + 2 * self.growth, _SURE_FACTOR):
            is_exact = np.abs(_SMALL_FACTORS - moved).min() < _EXACT and self.growth < 2 * _EXACT
            return bool(is_exact and is_same_shape and _share_outside(logs, self.sizes) > 0.8)
        margin = _SEGMENT_ALLOWANCE + 3 * spread / math.sqrt(len(logs))
        if is_same_shape and not self.segments[0] - margin <= middle <= self.segments[1] + margin:
            return True
        is_beyond_periods = not self.periods[0] - margin <= middle <= self.periods[1] + margin
        if moved > _SURE_FACTOR and unlike < 1 and is_beyond_periods and is_whole_source():
            return True
        # One season or segment in a new unit has a shape of its own, so it must lie beyond all that was seen.
        return _share_outside(logs, self.sizes) > (0.7 if unlike < 1 else 0.95) and (unlike < 1 or moved > _SURE_FACTOR)

    def _temperature_scales(self, numbers: Floats) -> tuple[str, str] | None:
        """The scale that they seem to be in, and the fitted one."""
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
        """Whether converting gives the fitted average and spread, from far beyond them."""
        if not self.spread > 0 or abs(numbers.mean() - self.mean) < 2 * self.spread:
            return False
        has_long_tail = np.abs(np.subtract(self.values, self.mean)).max() > _LONGEST_TAIL * self.spread
        if _share_outside(numbers, self.values) < (0.95 if has_long_tail else 0.2):
            return False
        chance = 2 / math.sqrt(len(numbers))
        is_centred = abs(converted.mean() - self.mean) < (0.3 + chance) * self.spread
        return bool(is_centred and abs(converted.std() / self.spread - 1) < 0.15 + chance / 2)

    def _is_one_season(self, numbers: Floats, converted: Floats) -> bool:
        """A count or a day's number could pass this by growing, so whole numbers need the whole shape."""
        is_varied = converted.std() > 0.15 * self.spread and not self.is_whole
        is_moved = _share_outside(numbers, self.values) > 0.8 and _share_outside(converted, self.values) < 0.1
        return bool(is_varied and is_moved and abs(numbers.mean() - self.mean) > 3 * self.spread)


def _bounded(numbers: Floats) -> Floats:
    """So that squares don't overflow."""
    return np.clip(numbers, -1e150, 1e150)


def _share_outside(numbers: Floats, ends: tuple[float, float]) -> float:
    return float(((numbers < ends[0]) | (numbers > ends[1])).mean())


def _ends(numbers: Floats) -> tuple[float, float]:
    ordered, count = np.sort(numbers), max(FEWEST_ROWS, len(numbers) // 200)
    return rounded(float(ordered[:count].mean())), rounded(float(ordered[-count:].mean()))
