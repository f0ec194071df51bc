"""Mergeable states about the order of records. See `sliding.State` for what each method does.

They report records by position, or -1 for none.
"""

from typing import NamedTuple

from plainfeat.kernels.arrays import Numbers
from plainfeat.kernels.inputs import Inputs, elapsed


class Ends(NamedTuple):
    """How many records there are, and the first and the last."""

    size: int = 0
    first: int = -1
    last: int = -1

    def add(self, inputs: Inputs, record: int) -> "Ends":
        return Ends(self.size + 1, self.first if self.size > 0 else record, record)

    def merge(self, later: "Ends", inputs: Inputs) -> "Ends":
        return Ends(self.size + later.size, self.first if self.size > 0 else later.first, max(self.last, later.last))

    def report(self, inputs: Inputs, reports: Numbers, query: int) -> None:
        reports[0, query] = self.size
        reports[1, query] = self.first
        reports[2, query] = self.last


class Gaps(NamedTuple):
    """The most ticks between neighbours, or -1 with fewer than two records."""

    is_empty: bool = True
    first_time: int = 0
    last_time: int = 0
    longest: float = -1.0

    def add(self, inputs: Inputs, record: int) -> "Gaps":
        return self.merge(Gaps(False, inputs.times[record], inputs.times[record], -1.0), inputs)

    def merge(self, later: "Gaps", inputs: Inputs) -> "Gaps":
        if self.is_empty or later.is_empty:
            return later if self.is_empty else self
        longest = max(self.longest, max(later.longest, elapsed(self.last_time, later.first_time)))
        return Gaps(False, self.first_time, later.last_time, longest)

    def report(self, inputs: Inputs, reports: Numbers, query: int) -> None:
        reports[0, query] = self.longest


class Runs(NamedTuple):
    """Runs of equal codes: how many, and the code, first record and length of the last. Code -1 is skipped."""

    runs: int = 0
    first_code: int = -1
    last_code: int = -1
    last_start: int = -1
    last_length: int = 0

    def add(self, inputs: Inputs, record: int) -> "Runs":
        code = inputs.codes[record]
        if code < 0:
            return self
        # Arithmetic in place of branches, since whether a run goes on is often a coin toss.
        goes_on = code == self.last_code
        return Runs(
            self.runs + 1 - goes_on,
            self.first_code if self.runs > 0 else code,
            code + 0,
            max(self.last_start, record * (1 - goes_on)),
            self.last_length * goes_on + 1,
        )

    def merge(self, later: "Runs", inputs: Inputs) -> "Runs":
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

    def report(self, inputs: Inputs, reports: Numbers, query: int) -> None:
        reports[0, query] = self.runs
        reports[1, query] = self.last_code
        reports[2, query] = self.last_start
        reports[3, query] = self.last_length


class Latest(NamedTuple):
    """The record with the greatest of `inputs.times`, which here need not be in order."""

    position: int = -1
    time: int = 0

    def add(self, inputs: Inputs, record: int) -> "Latest":
        return self.merge(Latest(record, inputs.times[record]), inputs)

    def merge(self, later: "Latest", inputs: Inputs) -> "Latest":
        return later if self.position < 0 or (later.position >= 0 and later.time > self.time) else self

    def report(self, inputs: Inputs, reports: Numbers, query: int) -> None:
        reports[0, query] = self.position
