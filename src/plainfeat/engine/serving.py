"""Tables indexed once, for many small batches from many threads."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from threading import RLock
from typing import Any, cast

import numpy as np

from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.database import Database
from plainfeat.engine.keys import KeyColumn, KeyIndex
from plainfeat.engine.knowing import Standpoint
from plainfeat.engine.logs import Log
from plainfeat.engine.memory import Kept, Memory
from plainfeat.engine.selections import Excerpt, Grouped
from plainfeat.engine.values import presence
from plainfeat.kernels.arrays import Places


class SharedMemory(Memory):
    """Forgets nothing. What it holds is read without a lock, and each thing is made once, under one."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self._making = RLock()

    def recall(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        if (made := self._made.get(key)) is None:
            with self._making:
                if (made := self._made.get(key)) is None:
                    made = self._made[key] = make()
        return cast("Kept", made)


class IndexedDatabase(Database):
    """Groups each log once, by all its keys, with its filters and arguments. A batch then reads only its own keys'."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._shared = SharedMemory()

    def log(self, spec: TableSpec, standpoint: Standpoint, in_hindsight: bool = False) -> Log:
        # Otherwise the first row that falls on a midnight would index every log again.
        read = super().log
        return self._shared.recall(
            (spec, standpoint.clock, in_hindsight),
            lambda: read(spec, replace(standpoint, is_at_midnight=False), in_hindsight),
        )

    def grouped(self, log: Log, key: Sequence[KeyColumn], memory: Memory) -> tuple[Grouped, Places]:
        index, whole = self._shared.recall(log, lambda: self._indexed(log))
        codes = index.find(key)
        if codes.min(initial=0) < 0:
            # Newcomers share one last code, which has no records.
            has_key = np.logical_and.reduce([presence(part.values) for part in key])
            codes = np.where((codes < 0) & has_key, np.int32(index.size), codes)
        if len(codes) == 1 and codes[0] >= 0:
            return Excerpt(whole, codes, memory), np.zeros(1, np.int32)
        wanted = np.unique(codes[codes >= 0])
        return Excerpt(whole, wanted, memory), np.where(codes < 0, -1, wanted.searchsorted(codes)).astype(np.int32)

    def _indexed(self, log: Log) -> tuple[KeyIndex, Grouped]:
        index = KeyIndex(log.key)
        self.extent(log)
        return index, Grouped(log, index.codes, index.size + 1, self._shared).done_now()
