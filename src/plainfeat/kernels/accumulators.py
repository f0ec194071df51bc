"""Accumulators: partial aggregates of consecutive records, which can be merged with each other.

`sliding.Accumulator` describes their methods. If a result is a record (such as the latest one), it is given as the
record's index, or as -1 if there is none.
"""

from typing import NamedTuple

import numpy as np

from plainfeat.kernels.arrays import Numbers
from plainfeat.kernels.inputs import RecordValues, elapsed, finite, net


class Moments(NamedTuple):
    """Accumulates the sum, mean, minimum, maximum and standard deviation.

    The first value (`shift`) is subtracted before squaring, to keep precision when the spread is small compared with
    the mean. Subtracting a running mean would cost a division for each record.
    """

    size: float = 0.0
    total: float = 0.0
    absolute_total: float = 0.0
    lowest: float = np.inf
    highest: float = -np.inf
    shift: float = 0.0
    deviations: float = 0.0
    squares: float = 0.0

    def add(self, inputs: RecordValues, record: int) -> "Moments":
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

    def merge(self, later: "Moments", inputs: RecordValues) -> "Moments":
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

    def report(self, inputs: RecordValues, reports: Numbers, query: int) -> None:
        total = finite(net(self.total, self.absolute_total))
        variance = (self.squares - self.deviations * self.deviations / self.size) / (self.size - 1)
        reports[0, query] = total
        # If all values are equal, use that value as the mean, because the division could give a rounding error.
        mean = total / self.size
        reports[1, query] = self.lowest if self.lowest == self.highest else mean
        reports[2, query] = finite(self.lowest)
        reports[3, query] = finite(self.highest)
        reports[4, query] = finite(np.sqrt(0.0 if variance < 0 else variance))


class Slope(NamedTuple):
    """Accumulates the least-squares slope of the values against time, per unit of `inputs.times`.

    For precision, times and values are measured relative to the first record.
    """

    size: float = 0.0
    first_time: int = 0
    first_value: float = 0.0
    times: float = 0.0
    values: float = 0.0
    squares: float = 0.0
    products: float = 0.0

    def add(self, inputs: RecordValues, record: int) -> "Slope":
        if np.isnan(inputs.numbers[record]):
            return self
        return self.merge(Slope(1.0, inputs.times[record], inputs.numbers[record], 0.0, 0.0, 0.0, 0.0), inputs)

    def merge(self, later: "Slope", inputs: RecordValues) -> "Slope":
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

    def report(self, inputs: RecordValues, reports: Numbers, query: int) -> None:
        mean_time = self.times / self.size
        reports[0, query] = finite((self.products - mean_time * self.values) / (self.squares - mean_time * self.times))


class Decay(NamedTuple):
    """Accumulates exponentially decayed totals. `inputs.setting` is the half-life, in the unit of `inputs.times`.

    Ages are measured from the latest record, whose weight is 1, so the weights can't all underflow to 0.
    """

    latest: int = -1
    weight: float = 0.0
    total: float = 0.0
    absolute_total: float = 0.0

    def add(self, inputs: RecordValues, record: int) -> "Decay":
        value = inputs.numbers[record]
        return self if np.isnan(value) else self.merge(Decay(record, 1.0, value, abs(value)), inputs)

    def merge(self, later: "Decay", inputs: RecordValues) -> "Decay":
        if self.latest < 0 or later.latest < 0:
            return later if self.latest < 0 else self
        fading = np.exp2(-elapsed(inputs.times[self.latest], inputs.times[later.latest]) / inputs.setting)
        return Decay(
            later.latest,
            self.weight * fading + later.weight,
            self.total * fading + later.total,
            self.absolute_total * fading + later.absolute_total,
        )

    def report(self, inputs: RecordValues, reports: Numbers, query: int) -> None:
        reports[0, query] = self.latest
        reports[1, query] = self.weight
        reports[2, query] = finite(net(self.total, self.absolute_total))


class Ends(NamedTuple):
    """Accumulates the number of records, and the positions of the first and the last."""

    size: int = 0
    first: int = -1
    last: int = -1

    def add(self, inputs: RecordValues, record: int) -> "Ends":
        return Ends(self.size + 1, self.first if self.size > 0 else record, record)

    def merge(self, later: "Ends", inputs: RecordValues) -> "Ends":
        return Ends(self.size + later.size, self.first if self.size > 0 else later.first, max(self.last, later.last))

    def report(self, inputs: RecordValues, reports: Numbers, query: int) -> None:
        reports[0, query] = self.size
        reports[1, query] = self.first
        reports[2, query] = self.last


class Gaps(NamedTuple):
    """Accumulates the longest time between consecutive records. The result is -1 with fewer than two records."""

    is_empty: bool = True
    first_time: int = 0
    last_time: int = 0
    longest: float = -1.0

    def add(self, inputs: RecordValues, record: int) -> "Gaps":
        return self.merge(Gaps(False, inputs.times[record], inputs.times[record], -1.0), inputs)

    def merge(self, later: "Gaps", inputs: RecordValues) -> "Gaps":
        if self.is_empty or later.is_empty:
            return later if self.is_empty else self
        longest = max(self.longest, max(later.longest, elapsed(self.last_time, later.first_time)))
        return Gaps(False, self.first_time, later.last_time, longest)

    def report(self, inputs: RecordValues, reports: Numbers, query: int) -> None:
        reports[0, query] = self.longest


class Runs(NamedTuple):
    """Accumulates runs of consecutive records with the same category code. Missing codes (-1) are skipped."""

    runs: int = 0
    first_code: int = -1
    last_code: int = -1
    last_start: int = -1
    last_length: int = 0

    def add(self, inputs: RecordValues, record: int) -> "Runs":
        code = inputs.codes[record]
        if code < 0:
            return self
        # This uses arithmetic in place of branches, because the CPU often can't predict whether a run continues.
        goes_on = code == self.last_code
        return Runs(
            self.runs + 1 - goes_on,
            self.first_code if self.runs > 0 else code,
            code + 0,
            max(self.last_start, record * (1 - goes_on)),
            self.last_length * goes_on + 1,
        )

    def merge(self, later: "Runs", inputs: RecordValues) -> "Runs":
        if self.runs == 0 or later.runs == 0:
            return later if self.runs == 0 else self
        touch = self.last_code == later.first_code
        goes_on = touch and later.runs == 1
        return Runs(
            self.runs + later.runs - touch,
            self.first_code,
            later.last_code,
            self.last_start if goes_on else later.last_start,
            self.last_length * goes_on + later.last_length,
        )

    def report(self, inputs: RecordValues, reports: Numbers, query: int) -> None:
        reports[0, query] = self.runs
        reports[1, query] = self.last_code
        reports[2, query] = self.last_start
        reports[3, query] = self.last_length


class Latest(NamedTuple):
    """Finds the record with the latest time in `inputs.times`. The times need not be sorted."""

    position: int = -1
    time: int = 0

    def add(self, inputs: RecordValues, record: int) -> "Latest":
        return self.merge(Latest(record, inputs.times[record]), inputs)

    def merge(self, later: "Latest", inputs: RecordValues) -> "Latest":
        return later if self.position < 0 or (later.position >= 0 and later.time > self.time) else self

    def report(self, inputs: RecordValues, reports: Numbers, query: int) -> None:
        reports[0, query] = self.position
