"""Caches for intermediate results that several features or calls share."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from threading import RLock
from typing import Any, Generic, TypeVar, cast

import numpy as np
import polars as pl

Cached = TypeVar("Cached")

# The default size limit of a cache (1 GiB). It holds a few hundred intermediate arrays of a million records each.
MEMORY_BYTES = 1 << 30


class cached_property(Generic[Cached]):  # noqa: N801 (a decorator)
    """Like `functools.cached_property`, but without Python 3.11's class-wide lock, which would block threads."""

    def __init__(self, compute: Callable[[Any], Cached]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Cached:
        if instance is None:
            return cast("Cached", self)
        value = instance.__dict__[self._name] = self._compute(instance)
        return value


class Cache:
    """A cache with no size limit. It is for a few rows, where measuring each entry's size would waste time."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, Any] = {}

    def cached(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        """Return the value that is stored under `key`. If there is none, call `make` and store its result."""
        made: Cached | None = self.entries.get(key)
        if made is None:
            made = self.entries[key] = make()
        return made


class SharedCache(Cache):
    """A cache for many threads. Reading takes no lock, and each value is made only once, under a lock."""

    def __init__(self) -> None:
        super().__init__()
        self._making = RLock()

    def cached(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        made: Cached | None = self.entries.get(key)
        if made is not None:
            return made
        with self._making:
            return super().cached(key, make)


class BoundedCache(Cache):
    """A cache that drops its least recently used values when it holds more than `most_bytes`."""

    def __init__(self, most_bytes: float = MEMORY_BYTES) -> None:
        self._most_bytes, self._bytes = most_bytes, 0
        self.entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def cached(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        if (entry := self.entries.get(key)) is not None:
            self.entries.move_to_end(key)
            return cast("Cached", entry[0])
        made = make()
        # A value larger than half of the cache is not stored, because it would evict most of the other entries.
        if (size := _bytes_in(made)) <= self._most_bytes / 2:
            self.entries[key] = made, size
            self._bytes += size
            while self._bytes > self._most_bytes:
                self._bytes -= self.entries.popitem(last=False)[1][1]
        return made


def _bytes_in(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, pl.Series):
        return int(value.estimated_size())
    if is_dataclass(value):
        return sum(_bytes_in(getattr(value, field.name)) for field in fields(value))
    return sum(map(_bytes_in, value)) if isinstance(value, tuple) else 0
