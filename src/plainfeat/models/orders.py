"""Finds the natural order of a feature's labels: the declared order, or that of the weekdays or the months."""

from collections.abc import Collection, Sequence

import polars as pl

from plainfeat.definitions.columns import LABEL_KINDS, Column
from plainfeat.definitions.nodes import Call, Described, Lit, Node
from plainfeat.definitions.wording.words import MONTHS, WEEKDAYS, band_names
from plainfeat.models.bases import Floats, Level, Levels, common_levels
from plainfeat.thresholds import MOST_LISTED

# Weekdays and months are recognised by at least this many letters, as in "Mon" and "Jan".
_SHORTEST_NAME = 3
# It takes this many names to recognise an order. "May" and "June" alone could be people.
_FEWEST_NAMES = 3
MOST_NAMES = len(MONTHS)


def order_of(labels: Collection[Level], declared: Column) -> tuple[Level, ...]:
    """Return every level from lowest to highest, spelled as the distinct `labels` are, or () if unordered.

    >>> order_of(["Fri", "Mon", "Tues"], Column())
    ('Mon', 'Tues', 'Wed', 'Thu', 'Fri', 'Sat', 'Sun')
    """
    if declared.levels or declared.kind in LABEL_KINDS:
        return tuple(declared.levels)
    texts = [label for label in labels if isinstance(label, str)]
    if not _FEWEST_NAMES <= len(texts) <= MOST_NAMES:
        return ()
    return _spelled_like(texts, WEEKDAYS) or _spelled_like(texts, MONTHS)


def order_in(node: Node) -> tuple[Level, ...]:
    """Return the levels that a feature's values 1, 2, ... stand for, or () if they are ordinary numbers."""
    match node:
        case Described(inner) | Call("for_each" | "scaled_for_each", (inner, _)):
            return order_in(inner)
        case Call("position_in", (_, *levels)):
            return tuple(level.value for level in levels if isinstance(level, Lit) and isinstance(level.value, Level))
    return ()


def bands_in(node: Node) -> tuple[Level, ...]:
    """Return the names of the bands, lowest first, of a feature that has a curve for each band of a number."""
    match node:
        case Described(inner) | Call("for_each" | "scaled_for_each", (_, inner)):
            return bands_in(inner)
        case Call("bands", (_, *edges)):
            return tuple(band_names([edge.value for edge in edges if isinstance(edge, Lit)]))
    return ()


def curve_groups(groups: pl.Series, order: Sequence[Level], cases: Floats | None = None) -> tuple[Levels, bool]:
    """Return the groups that get a curve of their own, and whether they could all be sorted by `order`."""
    common = common_levels(groups, MOST_LISTED, cases)
    is_ordered = bool(order) and set(common.levels) <= set(order)
    return Levels(tuple(sorted(common.levels, key=order.index))) if is_ordered else common, is_ordered


def _spelled_like(texts: list[str], titled: tuple[str, ...]) -> tuple[str, ...]:
    """Return all the `titled` names, cased and shortened as `texts` are, or () if a text is none of them."""
    names = [name.lower() for name in titled]
    spellings = {
        name: text
        for text in texts
        for name in names
        if len(stem := text.lower().removesuffix(".")) >= _SHORTEST_NAME and name.startswith(stem)
    }
    if len(spellings) < len(texts):
        return ()
    length = None if all(text.lower() == name for name, text in spellings.items()) else _SHORTEST_NAME
    cased = str.upper if texts[0].isupper() else str.lower if texts[0].islower() else str.title
    return tuple(spellings.get(name, cased(name[:length])) for name in names)
