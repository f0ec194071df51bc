"""An event log with its times converted to integers, and its records still in their original order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import Col, Node, TableSpec
from plainfeat.engine.columns.keys import KeyColumn
from plainfeat.engine.columns.values import presence
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.prepare.availability import Standpoint
from plainfeat.engine.prepare.cells import Cells
from plainfeat.engine.prepare.sources import Sources
from plainfeat.engine.times.clock import ALWAYS, NEVER, Clock
from plainfeat.kernels.arrays import Flags, Integers


@dataclass(frozen=True, eq=False)
class Log:
    """The records of an event log, with their keys and times.

    - `is_usable`: whether each record has a key and a time. It is None if every record has both.
    - `tie_breakers`: functions that return ranks. The ranks order the records that have the same key and time.
    - `known_after`, `known_until`: a record can be used at the prediction time `at` if `known_after < at <=
      known_until`. If they are None, a record can be used at any time after its own time.
    """

    spec: TableSpec
    scope: Scope
    clock: Clock
    key: list[KeyColumn]
    times: Integers
    is_dated: bool
    is_usable: Flags | None
    tie_breakers: Sequence[Callable[[], Integers]]
    known_after: Integers | None = None
    known_until: Integers | None = None

    def passing(self, times: Integers) -> Integers:
        """Return the moment at which each of `times` ends. A date ends at the end of its day."""
        return self.clock.day_ends(times) if self.is_dated else times

    def first_moments(self) -> Integers:
        return self.passing(self.times) if self.known_after is None else self.known_after

    def last_moments(self, formulas: Iterable[Node | None]) -> Integers:
        """Return the time after which each record, and every value that `formulas` read from it, is available."""
        masks = {mask for formula in formulas for mask in self.scope.masks(formula)}
        return reduce(np.maximum, map(self.scope.moments, masks), self.first_moments())


def read_log(spec: TableSpec, sources: Sources, standpoint: Standpoint) -> Log:
    assert spec.time is not None
    cells = sources.cells(spec)
    scope, time = Scope(cells, sources, standpoint), cells.read(spec.time, "time")
    key, times = scope.key(spec.key), standpoint.read(cells, spec.time)

    is_usable, words = usable_records(spec, cells, key)
    if words is not None:
        sources.warn_once(spec.name, words)

    moments = [standpoint.moments(cells, wait) for wait in spec.waits]
    # A derived key is not known until all the columns that it is derived from are known.
    moments += [scope.moments(mask) for name in spec.key for mask in scope.masks(cells.derived.get(name))]
    if spec.scheduled:
        known_after: Integers | None = reduce(_later, moments, np.full(len(times), ALWAYS))
    else:
        known_after = reduce(_later, moments, standpoint.passing(cells, spec.time)) if moments else None

    # The tie-breaking columns are read even if no two records have the same key and time, because such records may be
    # added later.
    tie_breakers = []
    if (known := spec.record_known.known_column) is not None:
        tie_breakers.append(partial(_ranks, cells.read(known, "time"), NEVER))
    if spec.order is not None:
        tie_breakers.append(partial(_ranks, scope.values(Col(spec.order)), ALWAYS))

    return Log(spec, scope, standpoint.clock, key, times, time.dtype == pl.Date, is_usable, tie_breakers, known_after)


def usable_records(spec: TableSpec, cells: Cells, key: Sequence[KeyColumn]) -> tuple[Flags | None, str | None]:
    """Return a mask of the records with both a key and a time, and a warning about those that lack either."""
    needed = {name: part.given for name, part in zip(spec.key, key, strict=False)}
    needed[str(spec.time)] = cells.read(str(spec.time), "time")
    if not (gaps := {name: presence(values) for name, values in needed.items() if values.has_nulls()}):
        return None, None
    is_usable = reduce(np.logical_and, gaps.values())
    return is_usable, left_out_words(cells.height - int(np.count_nonzero(is_usable)), cells.label, spec, gaps)


def left_out_words(count: int, label: str, spec: TableSpec, lacking: Iterable[str]) -> str:
    """Return the warning that records were left out. `lacking` names the key and time columns that have nulls."""
    gaps = " or ".join(f'no {"time" if name == spec.time else "key"} in "{name}"' for name in lacking)
    records, were = ("record", "was") if count == 1 else ("records", "were")
    return f"{count:,} {records} of {label} had {gaps} and {were} left out."


def _later(first: Integers, second: Integers) -> Integers:
    """Return the element-wise maximum. It nearly always equals `second`, which is reused to avoid a copy."""
    return second if (first <= second).all() else np.maximum(first, second)


def _ranks(values: pl.Series, missing: int) -> Integers:
    """Return integers that sort in the same order as the values, with `missing` for null."""
    physical = values.cast(pl.Int64) if values.dtype.is_temporal() else values
    ranks = physical if physical.dtype in (pl.Int32, pl.Int64, pl.Null) else physical.rank("dense")
    return ranks.cast(pl.Int64).fill_null(missing).to_numpy()
