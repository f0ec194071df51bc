"""The ways to split a feature's values in two, for the patterns that depend on a second column."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from plainfeat.definitions.builders.expressions import Feature, constant
from plainfeat.definitions.nodes import Aggregate, Col, Described, LookupValue, walk
from plainfeat.inference.columns.profiles import Profile
from plainfeat.kernels.histograms import CODES, MISSING
from plainfeat.models.bases import FEWEST_ROWS, Floats, Level
from plainfeat.models.fit.knots import rounded
from plainfeat.search.selection.binning import Binned

_MOST_LEVELS = 8
# Cuts are sought near these shares of the rows, as round numbers of each coarseness: a share of the values' spread.
_SHARES, _COARSENESS = np.linspace(0.05, 0.95, 37), (1.0, 0.3, 0.1, 0.03)
# A cut that is one step less round must gain this much more.
_FINER_CUT = 0.04
_CUT_COST = 2.5
_MOST_QUALIFIED_WORDS = 12

Sides = tuple[Feature, Feature]


@dataclass(frozen=True, eq=False)
class Cut:
    """`sides` builds a condition and its opposite, and `masks` has their codes. `discount` favours round numbers."""

    sides: Callable[[], Sides]
    masks: Floats
    discount: float = 1.0


def can_be_a_condition(member: Binned) -> bool:
    """A cut of a formula, or of a summary over a window, is too much to hold in mind beside another feature."""
    parts = list(walk(member.candidate.node))
    sources = [part for part in parts if isinstance(part, Col | LookupValue | Aggregate)]
    return len(sources) == 1 and (not isinstance(sources[0], Aggregate) or sources[0].function == "latest")


def can_take_a_qualifier(member: Binned) -> bool:
    """Whether it is a quantity whose sentence is short enough to read with a condition after it."""
    is_a_quantity = not member.levels and np.count_nonzero(member.counts) > 2
    is_short = isinstance(member.candidate.node, Col) or len(member.candidate.sentence.split()) <= _MOST_QUALIFIED_WORDS
    return bool(is_a_quantity and is_short)


def condition_cost(member: Binned) -> float:
    """Groups that a column names are easier to think of than cuts of a number."""
    origin = member.candidate.origin
    is_named = member.levels or (isinstance(origin, Profile) and origin.levels) or np.count_nonzero(member.counts) <= 2
    return 0.0 if is_named else _CUT_COST


def plain_feature(member: Binned) -> Feature:
    """An ordered category by its labels, and not their places."""
    origin, node = member.candidate.origin, member.candidate.node
    return (
        origin.feature
        if isinstance(origin, Profile) and origin.levels and isinstance(node, Described)
        else Feature(node)
    )


def cuts_of(member: Binned) -> list[Cut]:
    feature, origin, codes = plain_feature(member), member.candidate.origin, np.arange(CODES)
    found, is_used = dict[bytes, Cut](), (codes != MISSING) & (member.counts > 0)

    def add(holds: np.ndarray, sides: Callable[[], Sides], fineness: int = 0) -> None:
        if (key := (holds & is_used).tobytes()) not in found:
            found[key] = Cut(sides, 1.0 * np.array([holds, ~holds]) * is_used, 1 - _FINER_CUT * fineness)

    if member.levels:
        levels = member.levels.levels
        for code, level in enumerate(levels[: 1 if len(levels) == 2 else _MOST_LEVELS]):
            add(codes == code, partial(level_sides, feature, level, levels[1] if len(levels) == 2 else None))
    elif isinstance(origin, Profile) and (order := origin.levels):
        for place in range(1, len(order)):
            add(member.means > place + 0.5, partial(_from_place, feature, order, place))
    else:
        up_to = np.cumsum(member.counts[:MISSING]) / member.counts[:MISSING].sum()
        spots = member.means[np.searchsorted(up_to, _SHARES)]
        edges: dict[float, int] = {}
        for fineness, coarseness in enumerate(_COARSENESS):
            leeways = coarseness * np.minimum(spots[-4] - spots[3] or np.ptp(spots), np.abs(spots) + np.ptp(spots) / 20)
            for edge in map(rounded, spots.tolist(), leeways.tolist()):
                edges.setdefault(int(edge) if edge.is_integer() and abs(edge) < 2**53 else edge, fineness)
        for edge, fineness in edges.items():
            add(member.means > edge, partial(_around, feature, edge), fineness)
    return [cut for cut in found.values() if (cut.masks @ member.counts).min() >= 2 * FEWEST_ROWS]


def _around(feature: Feature, edge: float) -> Sides:
    return feature > edge, feature <= edge


def level_sides(feature: Feature, level: Level, only_other: Level | None) -> Sides:
    if only_other is None:
        return feature == level, feature != level
    # A flag that is stored as 0 and 1 reads as no and yes.
    is_flag = {level, only_other} == {0, 1}
    first, second = (feature == constant(bool(each) if is_flag else each) for each in (level, only_other))
    return first, second


def _from_place(feature: Feature, order: tuple[Level, ...], place: int) -> Sides:
    return feature.is_in(order[place:]), feature.is_in(order[:place])
