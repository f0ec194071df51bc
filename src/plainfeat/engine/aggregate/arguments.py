"""Converts the column that is aggregated (the argument) into the arrays that the compiled kernels need."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plainfeat.definitions.nodes import Node
from plainfeat.engine.caching import Cached, cached_property
from plainfeat.engine.columns.keys import Coded
from plainfeat.engine.columns.values import Holds, holds, numbers_of, picked_from, presence, truth
from plainfeat.engine.windows.timelines import RecordTimeline, picked
from plainfeat.kernels.arrays import Item, Numbers, Places, inverse, take, without

# The compiled loops keep a counter for each distinct value in the whole column, but the selected records may need only
# a few. Up to this many spare counters cost less than renumbering the values that are in use.
_FEW_CODES = 100_000


@dataclass(eq=False)
class WholeArgument:
    """The values to aggregate, for all records of an event log, cached in several array formats.

    `values` is in the order of `timeline.scope`. The other arrays are sorted by key and time. `masks` identifies the
    columns that are read as null until their values are known. Aggregates with the same `masks` share the cached
    arrays, even if their filters differ. Each aggregate then applies its own `record_filter`.
    """

    node: Node
    timeline: RecordTimeline
    cached: Callable[[Hashable, Callable[[], Any]], Any]
    record_filter: Hashable
    masks: Hashable

    @cached_property
    def values(self) -> pl.Series:
        return self._shared("values", lambda: self.timeline.scope.values(self.node))

    @cached_property
    def holds(self) -> Holds:
        return holds(self.values)

    @cached_property
    def numbers(self) -> Numbers:
        return self._filtered("numbers", lambda: self.timeline.whole(numbers_of(self.values)))

    @cached_property
    def flags(self) -> Places:
        """Each record's boolean value, as 1 (true), 0 (false) or -1 (null)."""

        def unfiltered() -> Places:
            return self.timeline.whole(truth(self.values).view(np.int8) - ~presence(self.values)).astype(np.int32)

        return self._filtered("flags", unfiltered)

    @cached_property
    def coded(self) -> tuple[Places, pl.Series]:
        """An integer code for each record, with -1 for null, and the value that each code stands for."""
        codes, distinct = self._shared("coded", self._code)
        return self._narrowed("codes", lambda: codes), distinct

    @cached_property
    def ranked(self) -> tuple[Places, pl.Series]:
        """An integer rank for each record's value, with -1 for null, and the distinct values in sorted order."""
        ranks, distinct = self._shared("ranked", self._rank)
        return self._narrowed("ranks", lambda: ranks), distinct

    def _code(self) -> tuple[Places, pl.Series]:
        coded = Coded(self.values)
        return self.timeline.whole(coded.codes), coded.distinct

    def _rank(self) -> tuple[Places, pl.Series]:
        codes, distinct = self._shared("coded", self._code)
        if distinct.is_sorted():
            return codes, distinct
        order = distinct.arg_sort().to_numpy().astype(np.int32)
        return take(inverse(order, len(order)), codes, -1), picked_from(distinct, order)

    def _filtered(self, form: str, make: Callable[[], NDArray[Item]]) -> NDArray[Item]:
        return self._narrowed(form, lambda: self._shared(form, make))

    def _narrowed(self, form: str, whole: Callable[[], NDArray[Item]]) -> NDArray[Item]:
        if self.timeline.kept is None:
            return whole()
        key = (form, "narrowed", self.record_filter, self.node)
        return cast("NDArray[Item]", self.cached(key, lambda: self.timeline.narrowed(whole())))

    def _shared(self, form: str, make: Callable[[], Cached]) -> Cached:
        return cast("Cached", self.cached((form, self.masks, self.node), make))


class ArgumentExcerpt:
    """The values to aggregate, for only the entities being scored. `positions` selects them from `whole`."""

    def __init__(self, whole: WholeArgument, positions: Places | slice) -> None:
        self._whole, self._positions = whole, positions
        self.values, self.holds = whole.values, whole.holds

    @cached_property
    def numbers(self) -> Numbers:
        return picked(self._whole.numbers, self._positions)

    @cached_property
    def flags(self) -> Places:
        return picked(self._whole.flags, self._positions)

    @cached_property
    def coded(self) -> tuple[Places, pl.Series]:
        return self._of_codes(*self._whole.coded)

    @cached_property
    def ranked(self) -> tuple[Places, pl.Series]:
        return self._of_codes(*self._whole.ranked)

    def _of_codes(self, codes: Places, distinct: pl.Series) -> tuple[Places, pl.Series]:
        """Return the selected records' integer `codes`, and the `distinct` values that the codes stand for.

        Kernels keep a counter for each code. So if many codes are unused, the used ones are renumbered.
        """
        codes = picked(codes, self._positions)
        if len(distinct) <= len(codes) + _FEW_CODES:
            return codes, distinct
        used = np.unique(codes[codes >= 0])
        return without(used.searchsorted(codes).astype(np.int32), codes >= 0), picked_from(distinct, used)


Argument = WholeArgument | ArgumentExcerpt
