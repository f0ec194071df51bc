"""Keeps work that later calls are likely to share, within a limit."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

Kept = TypeVar("Kept")


class Memory:
    """When it is full, it forgets what has gone unused for longest."""

    def __init__(self, most_bytes: float) -> None:
        self._most_bytes, self._bytes = most_bytes, 0
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def recall(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        if (entry := self._kept.get(key)) is not None:
            self._kept.move_to_end(key)
            return cast("Kept", entry[0])
        made = make()
        # One thing that would push out most of the others is not worth keeping.
        if (size := _bytes_in(made)) <= self._most_bytes / 2:
            self._kept[key] = made, size
            self._bytes += size
            while self._bytes > self._most_bytes:
                self._bytes -= self._kept.popitem(last=False)[1][1]
        return made


def _bytes_in(thing: object) -> int:
    if isinstance(thing, np.ndarray):
        return thing.nbytes
    if isinstance(thing, pl.Series):
        return int(thing.estimated_size())
    if is_dataclass(thing):
        return sum(_bytes_in(getattr(thing, field.name)) for field in fields(thing))
    return sum(map(_bytes_in, thing)) if isinstance(thing, tuple) else 0
