"""The segments of a table that were unlike the rest at fit, such as electric cars, which have no cylinders.

A batch that holds only such a segment is sound, though it would be broken if it held everything.
"""

from collections.abc import Callable, Collection
from itertools import islice

import numpy as np
import polars as pl

from plainfeat.checks.inputs.samples import Sample
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.models.bases import FEWEST_ROWS, Floats

# The values that mark them, by column. A column has none where they are too many or too private to list.
Segments = dict[str, tuple[str, ...]]

_MOST_COLUMNS, _MOST_LISTED = 40, 12
_NEARLY_ALL = 0.9


class Segmenter:
    """Cuts a fitted sample by each of its columns of labels, except `ignored`, whether or not a feature reads it."""

    def __init__(self, sample: Sample, ignored: Collection[str]) -> None:
        columns = ((name, sample.stored(name)) for name in sample.stored_names if name not in ignored)
        labels = ((name, values) for name, values in columns if values is not None and _holds_labels(values))
        self._columns = {name: (values, numbered(values)) for name, values in islice(labels, _MOST_COLUMNS)}
        self.entities = numbered(pl.Series(sample.entities))

    def groups(self, places: Integers, without: str) -> list[Integers]:
        """For each column, the number of each one's value."""
        return [groups[places] for name, (_, groups) in self._columns.items() if name != without]

    def where(self, is_unlike: Callable[[Integers], Flags], places: Integers, without: str = "") -> Segments:
        """`is_unlike` takes the group of each of `places`, and tells for each group."""
        found = {}
        for name, (values, groups) in self._columns.items():
            own = groups[places]
            unlike = np.flatnonzero(is_unlike(own) & (np.bincount(own) >= FEWEST_ROWS))
            if len(unlike) and name != without:
                is_listed = len(unlike) <= _MOST_LISTED and all(self._is_public(groups == each) for each in unlike)
                found[name] = tuple(sorted(_text(values.filter(np.isin(groups, unlike))).unique())) if is_listed else ()
        return found

    def short_of(self, has: Flags, share: float, places: Integers, without: str = "") -> Segments:
        """Those in which it holds for less than this share of the usual, by more than chance."""

        def is_short(groups: Integers) -> Flags:
            expected, count = np.bincount(groups) * has.mean(), np.bincount(groups, has)
            chance = 3 * np.sqrt(expected * (1 - has.mean()))
            return np.asarray((count < share * expected) & (count < expected - chance))

        return {} if has.all() else self.where(is_short, places, without)

    def _is_public(self, among: Flags) -> bool:
        return len(np.unique(self.entities[among])) >= fewest_entities(int(self.entities.max()) + 1)


def is_within(segments: Segments | None, sample: Sample, places: Integers) -> bool | None:
    """Whether these are nearly all in one of them. None where the model's file or the sample doesn't tell."""
    verdict: bool | None = None if segments is None else False
    for name, labels in (segments or {}).items():
        if (values := sample.stored(name)) is None or not _holds_text(values):
            verdict = None
            continue
        text = _text(values.gather(places))
        if (text.is_in(labels).sum() if labels else text.unique_counts().max() or 0) >= _NEARLY_ALL * len(text):  # type: ignore[operator]
            return True
    return verdict


def fewest_entities(entities: int) -> int:
    """How many must share a label for it to be saved. Among many, a label that few have could point at one."""
    return FEWEST_ROWS if entities > 10 * FEWEST_ROWS else 1


def numbered(values: pl.Series) -> Integers:
    return np.unique(values.hash().to_numpy(), return_inverse=True)[1]


def group_gaps(numbers: Floats, groups: Integers) -> Floats:
    """How far each group's average is from that of all, beyond chance. It is 0 for a group with too few values."""
    counts = np.bincount(groups)
    gaps = np.bincount(groups, numbers) / np.maximum(counts, 1) - numbers.mean()
    beyond = np.maximum(np.abs(gaps) - 2 * numbers.std() / np.sqrt(np.maximum(counts, 1)), 0)
    return np.where(counts >= FEWEST_ROWS, np.sign(gaps) * beyond, 0)


def _holds_text(values: pl.Series) -> bool:
    return not values.dtype.is_nested() and values.dtype not in (pl.Binary, pl.Duration)


def _holds_labels(values: pl.Series) -> bool:
    return _holds_text(values) and not (values.dtype.is_float() or values.dtype.is_temporal())


def _text(values: pl.Series) -> pl.Series:
    """The same whether a column came as text, as whole numbers or as floats."""
    return values.cast(pl.String).str.to_lowercase().str.strip_chars().str.strip_suffix(".0").fill_null("")
