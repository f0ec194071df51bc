"""Mergeable states over numbers. See `sliding.State` for what each method does."""

from typing import NamedTuple

import numpy as np

from plainfeat.kernels.arrays import Numbers
from plainfeat.kernels.inputs import Inputs, elapsed, finite, net


class Moments(NamedTuple):
    """Sum, mean, lowest, highest and standard deviation.

    Squares are taken about `shift`, a value from within the stretch. Sums of raw squares would lose a small
    spread around a large mean, and a running mean would cost a division for each record.
    """

    size: float = 0.0
    total: float = 0.0
    absolute_total: float = 0.0
    lowest: float = np.inf
    highest: float = -np.inf
    shift: float = 0.0
    deviations: float = 0.0
    squares: float = 0.0

    def add(self, inputs: Inputs, record: int) -> "Moments":
        value = inputs.numbers[record]
        if np.isnan(value):
            return self
        shift = self.shift if self.size > 0 else value
        return Moments(
            self.size + 1,
            self.total + value,
            self.absolute_total + abs(value),
            self.lowest if self.lowest < value else value,
            self.highest if self.highest > value else value,
            shift,
            self.deviations + (value - shift),
            self.squares + (value - shift) * (value - shift),
        )

    def merge(self, later: "Moments", inputs: Inputs) -> "Moments":
        shift = self.shift if self.size > 0 else later.shift
        move = later.shift - shift if later.size > 0 else 0.0
        return Moments(
            self.size + later.size,
            self.total + later.total,
            self.absolute_total + later.absolute_total,
            self.lowest if self.lowest < later.lowest else later.lowest,
            self.highest if self.highest > later.highest else later.highest,
            shift,
            self.deviations + later.deviations + later.size * move,
            self.squares + later.squares + move * (2 * later.deviations + later.size * move),
        )

    def report(self, inputs: Inputs, reports: Numbers, query: int) -> None:
        total = finite(net(self.total, self.absolute_total))
        variance = (self.squares - self.deviations * self.deviations / self.size) / (self.size - 1)
        reports[0, query] = total
        # Equal values have exactly that mean, whatever their sum rounds to.
        reports[1, query] = self.lowest if self.lowest == self.highest else total / self.size
        reports[2, query] = finite(self.lowest)
        reports[3, query] = finite(self.highest)
        reports[4, query] = finite(np.sqrt(0.0 if variance < 0 else variance))


class Slope(NamedTuple):
    """The least-squares slope per tick. As in `Moments`, sums are about the stretch's first point."""

    size: float = 0.0
    first_time: int = 0
    first_value: float = 0.0
    times: float = 0.0
    values: float = 0.0
    squares: float = 0.0
    products: float = 0.0

    def add(self, inputs: Inputs, record: int) -> "Slope":
        if np.isnan(inputs.numbers[record]):
            return self
        return self.merge(Slope(1.0, inputs.times[record], inputs.numbers[record], 0.0, 0.0, 0.0, 0.0), inputs)

    def merge(self, later: "Slope", inputs: Inputs) -> "Slope":
        if self.size == 0 or later.size == 0:
            return later if self.size == 0 else self
        run, rise = elapsed(self.first_time, later.first_time), later.first_value - self.first_value
        moved_times = later.times + later.size * run
        return Slope(
            self.size + later.size,
            self.first_time,
            self.first_value,
            self.times + moved_times,
            self.values + (later.values + later.size * rise),
            self.squares + (later.squares + run * (later.times + moved_times)),
            self.products + (later.products + run * later.values + rise * moved_times),
        )

    def report(self, inputs: Inputs, reports: Numbers, query: int) -> None:
        mean_time = self.times / self.size
        reports[0, query] = finite((self.products - mean_time * self.values) / (self.squares - mean_time * self.times))


class Decay(NamedTuple):
    """Weights that halve with age, where `inputs.setting` is the half-life in ticks.

    Ages are from the stretch's latest record, whose weight is 1, so the weights can't all underflow.
    """

    latest: int = -1
    weight: float = 0.0
    total: float = 0.0
    absolute_total: float = 0.0

    def add(self, inputs: Inputs, record: int) -> "Decay":
        value = inputs.numbers[record]
        return self if np.isnan(value) else self.merge(Decay(record, 1.0, value, abs(value)), inputs)

    def merge(self, later: "Decay", inputs: Inputs) -> "Decay":
        if self.latest < 0 or later.latest < 0:
            return later if self.latest < 0 else self
        fading = np.exp2(-elapsed(inputs.times[self.latest], inputs.times[later.latest]) / inputs.setting)
        return Decay(
            later.latest,
            self.weight * fading + later.weight,
            self.total * fading + later.total,
            self.absolute_total * fading + later.absolute_total,
        )

    def report(self, inputs: Inputs, reports: Numbers, query: int) -> None:
        reports[0, query] = self.latest
        reports[1, query] = self.weight
        reports[2, query] = finite(net(self.total, self.absolute_total))
