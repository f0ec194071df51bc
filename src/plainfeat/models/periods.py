"""A separate baseline for each period of the fitted span, for a target whose level changed over time."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.nodes import Col, Node
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.values import truth
from plainfeat.engine.plans import Plan
from plainfeat.errors import PlainfeatError
from plainfeat.models.bases import Floats


@dataclass(frozen=True)
class Periods:
    """The amounts to add to the baseline for rows that are dated inside the fitted span.

    A row gets the `shifts` of the first of the `ends` that its `column` is before. A later or undated row gets none.
    ends: numbers, or ISO dates and times on the column's wall clock. shifts: for each end, a number for each score.
    """

    column: str
    ends: tuple[int, ...] | tuple[str, ...]
    shifts: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.ends) == len(self.shifts) or np.unique(self.ends).tolist() != list(self.ends):
            raise PlainfeatError("periods need rising ends, and shifts for each")

    @property
    def words(self) -> list[str]:
        """A description of each period, such as "from 1998 to before 2001"."""
        return [f"before {self.ends[0]}", *(f"from {start} to before {end}" for start, end in pairwise(self.ends))]

    @cached_property
    def conditions(self) -> list[Node]:
        """For each end, the condition that a row is before it."""
        return [(Feature(Col(self.column)) < end).node for end in self.ends]

    @cached_property
    def _is_before_the_last_end(self) -> Plan:
        return Plan.of(self.conditions[-1:])

    def shifts_for(self, batch: Batch) -> Floats | float:
        # New rows usually come after the last period, and one comparison is enough to show that.
        if not batch.rows.has(self.column) or not truth(batch.evaluate(self._is_before_the_last_end)[0]).any():
            return 0.0
        ahead = np.sum([truth(is_before) for is_before in batch.evaluate(self.conditions)], axis=0)
        return np.asarray(np.array([*self.shifts, np.zeros(len(self.shifts[0]))])[len(self.ends) - ahead])
