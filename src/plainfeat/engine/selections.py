"""A log grouped by key, with the filters and arguments that aggregates read from it. Nothing here knows the rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plainfeat.definitions.nodes import Aggregate, Node
from plainfeat.engine.keys import Coded
from plainfeat.engine.logs import Log
from plainfeat.engine.memory import Kept, Memory, remembered
from plainfeat.engine.operands import Operand
from plainfeat.engine.scope import Mask, Scope
from plainfeat.engine.timelines import Timeline, as_known, in_hindsight, in_phases, picked
from plainfeat.engine.values import Holds, numbers_of, truth
from plainfeat.kernels.arrays import Flags, Item, Numbers, Places, inverse, take, without


class Selection(NamedTuple):
    """The records that pass a filter. `masks` are the columns that split them into phases, or None in hindsight."""

    masks: frozenset[Mask] | None
    where: Node | None


class Grouped:
    """The records of `log` that have one of `size` codes. They all pass `passed`, if that is given."""

    def __init__(self, log: Log, codes: Places, size: int, memory: Memory, passed: Node | None = None) -> None:
        self.log, self.size = log, size
        self._ungrouped: Places | None = codes
        self._memory, self._token, self._passed = memory, object(), passed
        self._masks: dict[Node | None, frozenset[Mask]] = {}
        self._is_unused = True

    @remembered
    def hindsight(self) -> Timeline:
        assert self._ungrouped is not None
        timeline, self._ungrouped = in_hindsight(self.log, self._ungrouped, self.size), None
        return timeline

    def done_now(self) -> Self:
        """Group every record at once, and not when they are first needed."""
        _ = self.hindsight
        return self

    def for_only(self, selections: Collection[Selection]) -> Grouped:
        """Where the first use has one filter throughout, only the records that pass it need be grouped."""
        is_first_use, self._is_unused = self._is_unused, False
        wheres = {where for _, where in selections}
        if not is_first_use or self._ungrouped is None or len(wheres) != 1 or (where := wheres.pop()) is None:
            return self
        # A record that fails now may pass once a mask lifts, and one of versions may still replace another.
        if self.log.spec.role == "versions" or self.log.scope.masks(where):
            return self
        codes = without(self._ungrouped, _passing(self.log.scope, where))
        return Grouped(self.log, codes, self.size, self._memory, where)

    def selection_as_known(self, node: Aggregate) -> Selection:
        for formula in (node.where, node.argument):
            if formula not in self._masks:
                self._masks[formula] = self.log.scope.masks(formula)
        return Selection(self._masks[node.where] | self._masks[node.argument], node.where)

    def timeline(self, selection: Selection) -> Timeline:
        masks, where = selection
        if where is not None and where != self._passed:
            return self.recall(("filter", selection), lambda: _filtered(self.timeline(Selection(masks, None)), where))
        if masks:
            return self.recall(("phases", masks), lambda: in_phases(self.log, self._known, list(masks)))
        return self.hindsight if masks is None else self._known

    def recall(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        return self._memory.recall((self._token, key), make)

    def narrowed(
        self, key: Hashable, selection: Selection, line: Timeline, whole: Callable[[], NDArray[Item]]
    ) -> NDArray[Item]:
        """Values along the whole timeline, cut down to `line`, the selection's."""
        return whole() if line.kept is None else self.recall((key, selection), lambda: line.narrowed(whole()))

    def planned(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """For an order of work, which is worth keeping only where the same is asked again and again."""
        return make()

    def recall_whole(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """For what is of the whole timeline, whichever positions are kept."""
        return self.recall(key, make)

    @remembered
    def _known(self) -> Timeline:
        return as_known(self.log, self.hindsight)


class Excerpt(Grouped):
    """Some keys of a grouped log. Filters and arguments are the whole's, so each is worked out once for all batches."""

    def __init__(self, whole: Grouped, keys: Places, memory: Memory) -> None:
        super().__init__(whole.log, keys, len(keys), memory)
        self._whole, self._keys = whole, keys
        self._positions: dict[Selection, Places | slice] = {}

    @remembered
    def hindsight(self) -> Timeline:
        return self.timeline(Selection(None, None))

    def for_only(self, selections: Collection[Selection]) -> Grouped:
        return self

    def planned(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        return self._whole.recall(key, make)

    def timeline(self, selection: Selection) -> Timeline:
        line = self._whole.timeline(selection)
        self._positions[selection], offsets = line.stretches_of(self._keys)
        return line.only(self._positions[selection], offsets)

    def narrowed(
        self, key: Hashable, selection: Selection, line: Timeline, whole: Callable[[], NDArray[Item]]
    ) -> NDArray[Item]:
        def of_every_key() -> NDArray[Item]:
            return self._whole.timeline(selection).narrowed(whole())

        return picked(self._whole.recall((key, selection), of_every_key), self._positions[selection])

    def recall_whole(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        return self._whole.recall(key, make)


@dataclass(eq=False)
class Argument:
    """A formula's values along one selection's timeline, in each form that a kernel may want."""

    grouped: Grouped
    selection: Selection
    timeline: Timeline
    node: Node

    @remembered
    def values(self) -> pl.Series:
        """In the order of the timeline's scope, so that every filter shares them."""
        return self._shared("values", lambda: self.timeline.scope.values(self.node))

    def require(self, needed: Holds, user: str) -> None:
        Operand(self.node, self.values, self.timeline.scope.cells.label, user).holding(needed)

    @remembered
    def numbers(self) -> Numbers:
        return self._narrowed("numbers", lambda: self.timeline.whole(numbers_of(self.values)))

    @remembered
    def flags(self) -> Places:
        """1, 0, or -1 where the condition is unknown."""

        def flag() -> Places:
            return self.timeline.whole(self.values.cast(pl.Int8).fill_null(-1).to_numpy()).astype(np.int32)

        return self._narrowed("flags", flag)

    @remembered
    def coded(self) -> tuple[Places, pl.Series]:
        """A code for each position, or -1, and the value that each code stands for."""
        codes, distinct = self._whole_coded()
        return self._of_filter("codes", lambda: codes), distinct

    @remembered
    def ranked(self) -> tuple[Places, pl.Series]:
        """As `coded`, with the codes in the order of their values."""

        def rank() -> tuple[Places, pl.Series]:
            codes, distinct = self._whole_coded()
            if distinct.is_sorted():
                return codes, distinct
            order = distinct.arg_sort().to_numpy().astype(np.int32)
            return take(inverse(order, len(order)), codes, -1), distinct.gather(order)

        ranks, distinct = self._shared("ranks", rank)
        return self._of_filter("ranks", lambda: ranks), distinct

    def _whole_coded(self) -> tuple[Places, pl.Series]:
        def code() -> tuple[Places, pl.Series]:
            coded = Coded(self.values)
            return self.timeline.whole(coded.codes), coded.distinct

        return self._shared("codes", code)

    def _narrowed(self, form: str, make_whole: Callable[[], NDArray[Item]]) -> NDArray[Item]:
        return self._of_filter(form, lambda: self._shared(form, make_whole))

    def _of_filter(self, form: str, whole: Callable[[], NDArray[Item]]) -> NDArray[Item]:
        return self.grouped.narrowed((form, self.node), self.selection, self.timeline, whole)

    def _shared(self, form: str, make: Callable[[], Kept]) -> Kept:
        """Every filter on the same phases shares it."""
        return self.grouped.recall_whole((form, self.selection.masks or None, self.node), make)


def _filtered(timeline: Timeline, where: Node) -> Timeline:
    return timeline.keeping(timeline.along(_passing(timeline.scope, where)))


def _passing(scope: Scope, where: Node) -> Flags:
    return truth(scope.operand(where, "A filter").holding(Holds.CONDITIONS))
