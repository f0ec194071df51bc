"""Encodes the values of a key, or of any column, as the integer codes 0, 1, 2, ... for the Numba kernels."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import polars as pl

from plainfeat.engine.columns.numpy_columns import INTEGER, NumpyColumn, Values, as_series
from plainfeat.engine.columns.values import Holds, blanked, holds, is_empty, nulls, picked_from, presence, truth
from plainfeat.engine.times.clock import Clock, zone_of
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Integers, Places, without
from plainfeat.kernels.numbering import Numbering
from plainfeat.kernels.threads import run_in_parts

# Text is hashed in slices of this length, which spreads the work over threads and limits the memory for copies.
_TEXT_SLICE = 1 << 17
# When serving, text keys are looked up in a Python dict if there are at most this many. Each takes about 130 bytes.
_MOST_IN_A_DICT = 1_000_000


class Coded:
    """A column as integer `codes`, with -1 for null. `distinct` holds the value that each code stands for."""

    def __init__(self, values: pl.Series) -> None:
        self.distinct = values.clear()
        self._by_text: dict[str, int] | None = None
        self.codes: Places = np.full(len(values) if is_empty(values) else 0, -1, np.int32)
        if is_empty(values):
            return
        if len(values) == 1:
            self.distinct, self.codes = values, np.zeros(1, np.int32)
            return
        whole = values
        if values.has_nulls():
            whole = values.zip_with(values.is_not_null(), values.slice(int(presence(values).argmax()), 1))
        for self._seed in count():
            self._numbering = Numbering(self._integers(whole))
            self.distinct = picked_from(whole, self._numbering.firsts).rechunk()
            # Two values with the same hash would share a code. In that case, another seed is tried.
            if not self._is_hashed or (picked_from(self.distinct, self._numbering.codes) == whole).all():
                break
        if values.dtype == pl.String:
            # The selected strings still point into the whole column's buffer. Adding "" makes a compact, faster copy.
            self.distinct += ""
        self.codes = _without_nulls(self._numbering.codes, values)

    def find(self, given: Values) -> Places:
        """Return the code of each value in `given`, or -1 if it is unknown. `given` must have the column's type."""
        if self._by_text is not None and len(given) == 1:
            return np.array([self._by_text.get(given.item(), -1)], np.int32)
        if isinstance(given, NumpyColumn) and given.dtype is INTEGER and len(self.distinct) > 1:
            return self._numbering.find(given.to_numpy())
        values = as_series(given)
        if len(self.distinct) == 0 or is_empty(values):
            return np.full(len(values), -1, np.int32)
        if len(self.distinct) == 1:
            return truth(values == self.distinct).astype(np.int32) - 1
        if not self._is_hashed:
            return _without_nulls(self._numbering.find(self._integers(values)), values)

        def find_slice(start: int) -> Places:
            part = values.slice(start, _TEXT_SLICE)
            codes = self._numbering.find(self._integers(part))
            is_same = picked_from(self.distinct, np.maximum(codes, 0)) == part
            all_match = is_same.sum() == np.count_nonzero(codes >= 0) and not part.has_nulls()
            return codes if all_match else without(codes, truth(is_same))

        return np.concatenate(run_in_parts(find_slice, range(0, len(values), _TEXT_SLICE)))

    def expect_single_values(self) -> None:
        """Build a dict from each text value to its integer code, for looking up one value at a time.

        Such a lookup is about 100 times as fast as with Polars.
        """
        if self.distinct.dtype == pl.String and len(self.distinct) <= _MOST_IN_A_DICT:
            self._by_text = {text: code for code, text in enumerate(self.distinct.to_list())}

    @property
    def _is_hashed(self) -> bool:
        return not isinstance(self.distinct.dtype, pl.Int64 | pl.Float64 | pl.Boolean | pl.Date | pl.Datetime)

    def _integers(self, values: pl.Series) -> Integers:
        """Return integers that are equal where the values are equal. The integer of a null is arbitrary."""
        if self._is_hashed:
            return values.hash(self._seed).to_numpy().view(np.int64)
        physical = values.cast(pl.Int64) if values.dtype.is_temporal() else values
        plain = (physical.fill_null(strategy="zero") if physical.has_nulls() else physical).to_numpy()
        # Adding 0 turns -0.0 into 0.0.
        return (plain + 0.0).view(np.int64) if plain.dtype == np.float64 else plain.astype(np.int64, copy=False)


class KeyColumn(NamedTuple):
    given: Values
    words: str

    @property
    def values(self) -> pl.Series:
        return as_series(self.given)


class KeyIndex:
    """Encodes a key of one or more columns as integer `codes` below `size`. A key with any null gets -1."""

    def __init__(self, columns: Sequence[KeyColumn]) -> None:
        self._columns = columns
        self._parts = [Coded(column.values) for column in columns]
        self._pairings: list[Numbering] = []
        self.codes, self.size = self._parts[0].codes, len(self._parts[0].distinct)
        for part in self._parts[1:]:
            pairs = _paired(self.codes, part.codes, len(part.distinct))
            self._pairings.append(pairing := Numbering(pairs))
            self.codes, self.size = np.where(pairs >= 0, pairing.codes, -1), len(pairing.firsts)

    def expect_single_keys(self) -> None:
        for part in self._parts:
            part.expect_single_values()

    def find(self, columns: Sequence[KeyColumn]) -> Places:
        """Return the code of each key in another table's key `columns`, or -1 for a key that is not in the index."""
        sides = zip(self._parts, self._columns, columns, strict=True)
        codes, *others = (part.find(_in_type_of(own, column)) for part, own, column in sides)
        for pairing, part, other in zip(self._pairings, self._parts[1:], others, strict=True):
            pairs = _paired(codes, other, len(part.distinct))
            codes = np.where(pairs >= 0, pairing.find(pairs), -1)
        return codes


def no_shared_key(one: Sequence[KeyColumn], other: Sequence[KeyColumn]) -> PlainfeatError:
    def side(columns: Sequence[KeyColumn]) -> str:
        examples = (column.values.drop_nulls().head(1).to_list() for column in columns)
        return " with ".join(
            f"{column.words} ({f'such as {example[0]!r}' if example else 'empty'})"
            for column, example in zip(columns, examples, strict=True)
        )

    return PlainfeatError(
        f"No key value is shared by {side(one)} and {side(other)}. Check that they identify the same thing, "
        "and name the right columns with key= and on=."
    )


def _paired(first: Places, second: Places, second_size: int) -> Integers:
    return np.where((first >= 0) & (second >= 0), first.astype(np.int64) * second_size + second, -1)


def _without_nulls(codes: Places, values: pl.Series) -> Places:
    return without(codes, presence(values)) if values.has_nulls() else codes


def _in_type_of(own: KeyColumn, column: KeyColumn) -> Values:
    """Convert `column` to the type of `own`. A value that would be rounded becomes null, so it matches no key."""
    if column.given.dtype == (dtype := own.given.dtype):
        return column.given
    values = column.values
    if is_empty(values) or is_empty(own.values):
        return nulls(len(values), dtype)
    if values.dtype.is_numeric() and dtype.is_numeric():
        converted = values.cast(dtype, strict=False)
        return blanked(converted, truth(converted.cast(values.dtype, strict=False) == values))
    are_times = holds(values) is holds(own.values) is Holds.TIMES
    if are_times and (pl.Date in (dtype, values.dtype) or bool(zone_of(values)) == bool(zone_of(own.values))):
        clock = Clock.fitting(own.values, values)
        ticks = clock.ticks(values, missing=0)
        converted = clock.series(ticks).dt.date() if dtype == pl.Date else clock.series(ticks).cast(dtype)
        return blanked(converted, presence(values) & (clock.ticks(converted) == ticks))
    first, second = (f"{holds(side.values)}, such as {side.values.drop_nulls()[0]!r}" for side in (own, column))
    raise PlainfeatError(
        f"The keys can't be joined: {own.words} holds {first}, and {column.words} holds {second}. "
        "Give both the same type."
    )


def record_of_each_code(index: KeyIndex, key: Sequence[KeyColumn], refusal: str) -> Places:
    """Return an array that maps each key's integer code to the row index of the record with that key.

    If two records have the same key, raise an error with the message `refusal`.
    """
    keyed = np.flatnonzero(index.codes >= 0)
    records = np.full(index.size, -1, np.int32)
    records[index.codes[keyed]] = keyed
    if len(repeats := keyed[records[index.codes[keyed]] != keyed]):
        shown = ", ".join(repr(column.values[int(repeats[0])]) for column in key)
        raise PlainfeatError(refusal.format(shown, " with ".join(column.words for column in key)))
    return records
