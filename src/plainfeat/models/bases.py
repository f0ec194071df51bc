"""Basis functions, which map a feature's values to slots. A slot is a knot of a curve, or a category.

Each slot has a fitted effect. A value's effect is `(1 - fraction) * effect[slot] + fraction * effect[slot + 1]`. The
last slot is for missing values.
"""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plainfeat.errors import PlainfeatError
from plainfeat.thresholds import MOST_NAMED

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Level = bool | int | float | str

# Every saved statistic must be based on at least this many rows, so that a model file reveals no single row's data.
FEWEST_ROWS = 10
# The most categories that a feature may have. With "other" and "missing" that makes 256, so an index fits in a byte.
MOST_LEVELS = 254
# The largest absolute value allowed in fitting. The product of two such values can still be squared without overflow.
LARGEST_FITTED = 1e70
# A curve extrapolates by continuing its first or last segment, for at most this many lengths of that segment. The limit
# keeps predictions finite.
_FURTHEST = 1e200


class Places(NamedTuple):
    slots: Indices
    fractions: Floats


@dataclass(frozen=True)
class Knots:
    """A piecewise-linear curve. Past the end knots it is flat, or it extrapolates if `extends` is set."""

    knots: tuple[float, ...]
    extends: bool = False
    type: Literal["knots"] = "knots"

    def __post_init__(self) -> None:
        if len(self.knots) < 2 or not (np.diff(self.knots) > 0).all():
            raise PlainfeatError("knots are two or more rising numbers")

    @property
    def size(self) -> int:
        return len(self.knots) + 1

    @cached_property
    def _reach(self) -> tuple[float, float]:
        return (-_FURTHEST, _FURTHEST) if self.extends else (0.0, 1.0)

    def place(self, values: pl.Series) -> Places:
        return self.place_numbers(as_numbers(values))

    def place_one(self, value: Any) -> tuple[int, float] | None:
        """Return the index of the knot on a value's left, and the fraction of the distance to the next knot.

        This is a faster version of `place` for one value. Return None if the value is not a plain Python number.
        """
        knots = self.knots
        if value is None:
            return len(knots), 0.0
        if not isinstance(value, (float, int)):
            return None
        slot = bisect_right(knots, value := float(value), 1, len(knots) - 1) - 1
        fraction = (value - knots[slot]) / (knots[slot + 1] - knots[slot])
        lowest, highest = self._reach
        return slot, lowest if fraction < lowest else highest if fraction > highest else fraction

    def place_numbers(self, numbers: Floats) -> Places:
        knots, missing = np.asarray(self.knots), np.isnan(numbers)
        slots = np.searchsorted(knots[1:-1], numbers, side="right")
        with np.errstate(over="ignore"):
            fractions = np.clip((numbers - knots[slots]) / np.diff(knots)[slots], *self._reach)
        return Places(np.where(missing, len(knots), slots), np.where(missing, 0, fractions))


@dataclass(frozen=True)
class Levels:
    """Encodes a categorical feature as indices, which are called slots.

    Each listed level has its own slot. The next slot is for rare or unseen values, and the last is for missing values.
    """

    levels: tuple[Level, ...]
    type: Literal["levels"] = "levels"

    def __post_init__(self) -> None:
        if len(set(self.levels)) < len(self.levels) or len({type(level) for level in self.levels}) > 1:
            raise PlainfeatError("levels are different values of one type")

    @property
    def size(self) -> int:
        return len(self.levels) + 2

    @property
    def other(self) -> int:
        return len(self.levels)

    def place(self, values: pl.Series) -> Places:
        slots = np.full(len(values), self.other, np.intp)
        if self.levels and values.null_count() < len(values):
            values, levels = durations_in_days(values), pl.Series(self.levels, strict=False)
            if values.dtype != levels.dtype:
                # Integers are not compared as floats, because two long ids could round to the same float.
                dtype = pl.Int128 if values.dtype.is_integer() and levels.dtype.is_integer() else pl.Float64
                values, levels = values.cast(dtype, strict=False), levels.cast(dtype, strict=False)
            if values.dtype == pl.Boolean:
                yes, no = (self._slots.get(flag, self.other) for flag in (True, False))
                slots[:] = np.where(values.fill_null(False).to_numpy(), yes, no)
            else:
                slots[:] = values.replace_strict(levels, range(self.other), default=self.other).to_numpy()
        slots[values.is_null().to_numpy()] = self.other + 1
        return Places(slots, np.zeros(len(values)))

    def place_one(self, value: Any) -> tuple[int, float] | None:
        if value is None:
            return self.other + 1, 0.0
        is_listed_type = not self.levels or type(value) is type(self.levels[0])
        return (self._slots.get(value, self.other), 0.0) if is_listed_type else None

    @cached_property
    def _slots(self) -> dict[Level, int]:
        return {level: slot for slot, level in enumerate(self.levels)}


@dataclass(frozen=True)
class Curves:
    """A separate curve for each group, for a feature whose values are (number, group) pairs.

    An example is the effect of floor area, with one curve for each city. The curves' effects are stored one curve after
    another. Each curve has an entry for each knot, and then an entry for a missing number.
    """

    groups: Levels
    curve: Knots
    type: Literal["curves"] = "curves"

    @property
    def size(self) -> int:
        return self.groups.size * self.curve.size

    def place(self, values: pl.Series) -> Places:
        number, group = values.struct.unnest()
        return self.join(self.groups.place(group).slots, self.curve.place(number))

    def place_one(self, value: Any) -> tuple[int, float] | None:
        if not isinstance(value, dict):
            return None
        along, group = self.curve.place_one(value["value"]), self.groups.place_one(value["group"])
        return None if along is None or group is None else (group[0] * self.curve.size + along[0], along[1])

    def join(self, groups: Indices, along: Places) -> Places:
        return Places(groups * self.curve.size + along.slots, along.fractions)


Basis = Knots | Levels | Curves


def as_numbers(values: pl.Series) -> Floats:
    """Return the values as floats, with NaN for missing. A duration is in days."""
    if values.dtype == pl.Duration:
        return as_numbers(values.dt.total_microseconds()) / 86_400e6
    return values.cast(pl.Float64).to_numpy()


def without_groups(values: pl.Series) -> pl.Series:
    """Return the numbers from a struct column of (number, group) pairs. Return any other column unchanged."""
    return values.struct.unnest().to_series(0) if values.dtype == pl.Struct else values


def durations_in_days(values: pl.Series) -> pl.Series:
    """Convert durations to numbers of days, which a model file can hold. Other columns stay as they are."""
    return pl.Series(as_numbers(values), nan_to_null=True) if values.dtype == pl.Duration else values


def slot_masses(places: Places, size: int, weights: Floats | None = None) -> Floats:
    """Return the total row weight at each knot or category. A row between two knots is shared between them."""
    weights = np.ones(len(places.slots)) if weights is None else weights
    upper = weights * np.clip(places.fractions, 0, 1)
    masses = np.bincount(places.slots, weights - upper, size + 1) + np.bincount(places.slots + 1, upper, size + 1)
    return np.asarray(masses[:size], np.float64)


def effects_at(effects: Floats, places: Places) -> Floats:
    """Return each row's effect, by linear interpolation in `effects`, which has a row for each knot or category."""
    steps = np.diff(effects, axis=0, append=effects[-1:])
    return effects[places.slots] + places.fractions[:, None] * steps[places.slots]


def why_out_of_range(numbers: Floats) -> str | None:
    """Return an error message if squares of the numbers would overflow or underflow, and otherwise None."""
    largest = np.abs(numbers[np.isfinite(numbers)]).max(initial=0)
    if largest > LARGEST_FITTED:
        return f"has numbers too large to fit, such as {largest:.3g}"
    return f"has numbers too small to fit, none above {largest:.3g}" if 0 < largest < 1 / LARGEST_FITTED else None


def common_levels(values: pl.Series, most: int, cases: Floats | None = None) -> Levels:
    """Return up to `most` values that occur in at least `FEWEST_ROWS` rows, with the most common first.

    If `cases` is given, each row counts as that many rows.
    """
    values = durations_in_days(values).alias("value")
    if cases is None:
        counts = values.drop_nulls().value_counts(name="rows")
    else:
        counts = values.to_frame().with_columns(rows=cases).drop_nulls().group_by("value").agg(pl.sum("rows"))
    # There are few distinct common values, so sorting them in Python is faster than starting a Polars query.
    rows = counts["rows"].cast(pl.Float64).to_numpy()
    common = np.flatnonzero(rows >= FEWEST_ROWS)
    ranked = sorted(zip((-rows[common]).tolist(), counts["value"][common].to_list(), strict=True))
    return Levels(tuple(value for _, value in ranked[:most]))


@dataclass(frozen=True)
class PooledLevels:
    """A set of levels of a categorical feature that all have the same effect.

    - `slots`: their row indices in the feature's table of effects.
    - `levels`: the values to name when the set is shown to the user.
    - `has_other`, `has_missing`: whether the set includes rare or unseen values, and missing values.
    """

    slots: tuple[int, ...]
    levels: tuple[Level, ...] = ()
    has_other: bool = False
    has_missing: bool = False


MISSING = PooledLevels((-1,), has_missing=True)


def pools_of(basis: Levels, effects: Floats) -> list[PooledLevels]:
    """Group the levels of a categorical feature that have equal `effects`. Rare and missing values come last."""
    is_flag = len(basis.levels) == 2 and isinstance(basis.levels[0], bool)
    alike: dict[bytes, list[int]] = {}
    for slot in range(basis.size):
        if slot != basis.other or not is_flag:
            alike.setdefault((effects[slot] + 0.0).tobytes(), []).append(slot)
    pools = [_pool(basis, slots) for slots in alike.values()]
    return sorted(pools, key=lambda pool: basis.other if pool.has_other else pool.slots[0])


def _pool(basis: Levels, slots: list[int]) -> PooledLevels:
    levels, has_other = tuple(basis.levels[slot] for slot in slots if slot < basis.other), basis.other in slots
    # If many categories have the same effect as "any other value", listing their names would tell the reader nothing.
    named = () if has_other and len(levels) > MOST_NAMED else levels
    return PooledLevels(tuple(slots), named, has_other, basis.other + 1 in slots)
