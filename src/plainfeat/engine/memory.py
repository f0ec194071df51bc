"""Keeps work that later calls are likely to share, within a limit."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from typing import Any, Generic, TypeVar, cast

import numpy as np
import polars as pl

Kept = TypeVar("Kept")


class remembered(Generic[Kept]):  # noqa: N801 (a decorator)
    """`functools.cached_property` without the lock that Python 3.11 shares among all of a class's objects.

    Threads that serve different rows would queue for that lock, or hold it while they wait for each other.
    """

    def __init__(self, compute: Callable[[Any], Kept]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Kept:
        if instance is None:
            return cast("Kept", self)
        value = instance.__dict__[self._name] = self._compute(instance)
        return value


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


class Scratch(Memory):
    """For a few rows, whose work is too small to be worth weighing."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}

    def recall(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        made: Kept | None = self._made.get(key)
        if made is None:
            made = self._made[key] = make()
        return made


def _bytes_in(thing: object) -> int:
    if isinstance(thing, np.ndarray):
        return thing.nbytes
    if isinstance(thing, pl.Series):
        return int(thing.estimated_size())
    if is_dataclass(thing):
        return sum(_bytes_in(getattr(thing, field.name)) for field in fields(thing))
    return sum(map(_bytes_in, thing)) if isinstance(thing, tuple) else 0
