"""Ratios, differences and products of two columns: "Rooms per household", "Debt relative to income".

A formula that the columns' names suggest gets a low complexity cost. A formula that only their values suggest gets a
high cost, so it must improve the model much more to be selected.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import ADDITIVE_KINDS, Kind
from plainfeat.definitions.nodes import Node
from plainfeat.definitions.unit_inference import unit_of
from plainfeat.inference.columns import lexicon
from plainfeat.inference.columns.lexicon import Measure, measure_by_name, word_priority
from plainfeat.inference.columns.profiles import Profile
from plainfeat.inference.statistics import rank_correlation
from plainfeat.models.bases import Floats, as_numbers
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, one_idea
from plainfeat.search.patterns.protocol import MOST_PAIRED, WEAK_CORRELATION, Pattern
from plainfeat.search.patterns.rows.columns import as_it_is
from plainfeat.search.patterns.rows.families import numbered_series, totals
from plainfeat.search.selection.pairs import Pair
from plainfeat.thresholds import (
    LARGE_MAJORITY,
    SMALL_SAMPLE,
)

# A ratio such as "rooms per household" is suggested only if the denominator's name has at most this many words.
_MOST_DIVISOR_WORDS = 3
# A positive column counts as a size, like an income, if its 90th percentile is over this many times its 10th.
_WIDE_RANGE = 4.0
# Two columns are similar enough to subtract if each quartile of one is close to the same quartile of the other. The
# difference must be below this fraction of the first column's interquartile range.
_SAME_SPREAD = 0.15
# Ratios that people commonly use, such as money per area, as {kind of denominator: kinds of numerator}.
_SAID_PER = {
    Measure.THINGS: {Measure.MONEY, Measure.AREA, Measure.WEIGHT, Measure.LENGTH, Measure.THINGS},
    Measure.TIME: {Measure.MONEY, Measure.LENGTH, Measure.THINGS},
    Measure.AREA: {Measure.MONEY},
    Measure.WEIGHT: {Measure.MONEY},
    Measure.LENGTH: {Measure.MONEY},
}


@dataclass(frozen=True, eq=False)
class Quantity:
    """A numeric column, or the sum of several related columns, with a sample of its values."""

    candidate: Candidate
    profile: Profile
    values: Floats

    @property
    def feature(self) -> Feature:
        return Feature(self.candidate.node)

    @cached_property
    def measure(self) -> Measure | None:
        """The kind of quantity, such as money or area, guessed from the column's name.

        A column of years is recognised by its values instead.
        """
        named = measure_by_name(self.profile.name, self.profile.kind)
        if named not in (None, Measure.YEAR):
            return named
        return Measure.YEAR if self.is_whole and 1800 < self.quartiles[0] < self.quartiles[2] < 2100 else None

    @property
    def is_whole(self) -> bool:
        return bool((self.values == self.values.round()).mean() > LARGE_MAJORITY)

    @cached_property
    def quartiles(self) -> Floats:
        return np.asarray(np.nanquantile(self.values, [0.25, 0.5, 0.75]))

    @cached_property
    def is_positive(self) -> bool:
        is_mostly_positive = (self.values > 0).sum() > 0.85 * np.isfinite(self.values).sum()
        return bool(is_mostly_positive) and self.measure is not Measure.YEAR

    @cached_property
    def is_a_size(self) -> bool:
        low, high = np.nanquantile(self.values, [0.1, 0.9])
        return self.is_positive and bool(high > _WIDE_RANGE * low) and self.profile.kind is not Kind.SHARE


class Arithmetic(Pattern):
    @cached_property
    def quantities(self) -> dict[Node, Quantity]:
        columns = self.inputs.columns
        # In a series such as `bill_1` to `bill_12`, only the first column is used, to avoid a ratio for every pair.
        later = {profile for series in numbered_series(columns) for profile in series[1:]}
        own = [as_it_is(p) for p in columns if p.is_quantity and p.kind is not Kind.COORDINATE and p not in later]
        found = {}
        for candidate in (*own, *(total for total in totals(columns) if not total.parts)):
            family = candidate.origin if isinstance(candidate.origin, tuple) else (candidate.origin,)
            values = np.sum([as_numbers(p.values[:: len(p.values) // SMALL_SAMPLE + 1]) for p in family], axis=0)
            if np.isfinite(values).sum() > len(values) / 2:
                found[candidate.node] = Quantity(candidate, family[0], values)
        return found

    def seeds(self) -> Iterator[Candidate]:
        for first, second in combinations(self.quantities.values(), 2) if len(self.quantities) <= MOST_PAIRED else ():
            yield from _formulas(first, second)

    def neighbours(self, leader: Candidate) -> Iterator[Candidate]:
        """Pair the promising column `leader` with other columns, when the table is too wide to try every pair."""
        if (own := self.quantities.get(leader.node)) and len(self.quantities) > MOST_PAIRED:
            quantities = list(self.quantities.values())
            for other in quantities[: 4 * MOST_PAIRED]:
                yield from _formulas(*sorted((own, other), key=quantities.index))

    def for_pair(self, pair: Pair) -> Iterator[Candidate]:
        """Yield the ratio, product and difference of two columns that interact, whatever their names."""
        first, second = (self.quantities.get(member.candidate.node) for member in (pair.first, pair.second))
        if first is None or second is None or pair.first.plainness > pair.second.plainness:
            return
        features = []
        if first.is_positive and second.is_positive:
            features += [first.feature * second.feature, _ratio(first, second)]
        if _are_alike(first, second):
            features.append(first.feature - second.feature)
        for feature in features:
            yield Candidate(feature.node, costs.GUESSED, parts=pair.parts, is_law=True)


def _formulas(first: Quantity, second: Quantity) -> Iterator[Candidate]:
    if first.candidate.measurements & second.candidate.measurements:
        return
    named = [*_named_ratios(first, second), *_named_ratios(second, first), *_gaps(first, second)]
    for one, other in ((first, second), (second, first)):
        is_quantity = one.profile.words & lexicon.QUANTITY_WORDS and one.profile.kind in ADDITIVE_KINDS
        are_sides = one is first and all(q.profile.words & lexicon.SIDE_WORDS for q in (one, other))
        if (is_quantity and "price" in other.profile.words) or (are_sides and _share_a_unit(one, other)):
            named.append(one.feature * other.feature)
    cost = first.candidate.cost + second.candidate.cost - 2 * costs.COLUMN
    parts = (first.candidate, second.candidate)
    yield from (one_idea(feature, cost + costs.NAMED_FORMULA, parts) for feature in named)
    # Two columns can be correlated because both grow with a third quantity. For example, a district's rooms and
    # bedrooms both grow with its population. Their ratio cancels the population, so propose it.
    if not (named or cost) and first.is_a_size and second.is_a_size and _correlation(first, second) > WEAK_CORRELATION:
        yield Candidate(_ratio(first, second).node, costs.GUESSED + costs.CLAUSE, parts=parts, is_law=True)


def _ratio(first: Quantity, second: Quantity) -> Feature:
    """Return the ratio of two quantities, in the direction that a person would naturally use.

    This is usually smaller / larger. It is larger / smaller, such as rooms per household, if the smaller is a count and
    is not a part of the larger.
    """
    below, above = sorted((first, second), key=lambda q: q.quartiles[1])
    is_a_part = not (below.values > above.values).any() and below.quartiles[1] > above.quartiles[1] / 10
    is_counted = below.is_whole and not is_a_part
    return above.feature.per(below.feature) if is_counted else below.feature.relative_to(above.feature)


def _are_alike(first: Quantity, second: Quantity) -> bool:
    is_one_unit = unit_of(first.candidate.node) == unit_of(second.candidate.node)
    spread = _SAME_SPREAD * np.ptp(first.quartiles)
    return is_one_unit and bool((np.abs(first.quartiles - second.quartiles) < spread).all())


def _named_ratios(above: Quantity, below: Quantity) -> Iterator[Feature]:
    if len(below.profile.words) > _MOST_DIVISOR_WORDS:
        return
    if not below.is_positive or below.measure is None or isinstance(below.candidate.origin, tuple):
        return
    words, under = above.profile.words, below.profile.words
    if _share_a_unit(above, below) and word_priority(under, lexicon.BASE_WORDS) > word_priority(
        words, lexicon.BASE_WORDS
    ):
        yield above.feature.relative_to(below.feature)
    elif above.measure in _SAID_PER.get(below.measure, ()) and below.profile.kind in ADDITIVE_KINDS:
        own = word_priority(words, lexicon.EXPOSURE_WORDS) if above.measure is Measure.THINGS else 0
        is_exposure = word_priority(under, lexicon.EXPOSURE_WORDS) > own
        is_a_unit = len(under) == 1 and not under & lexicon.SIDE_WORDS
        if below.measure is Measure.TIME:
            is_a_unit = is_a_unit and bool(under & lexicon.TIME_UNIT_WORDS) and not words & lexicon.PERIODIC_WORDS
        if is_exposure if below.measure is Measure.THINGS else is_a_unit:
            yield above.feature.per(below.feature)


def _gaps(first: Quantity, second: Quantity) -> Iterator[Feature]:
    """Yield the difference of two years, two temperatures, or two columns with similar names and distributions.

    For two similar columns, their ratio may be yielded too.
    """
    if unit_of(first.candidate.node) != unit_of(second.candidate.node):
        return
    is_related = any(len(word) > 2 for word in (first.profile.words & second.profile.words) - lexicon.BLANK_WORDS)
    if first.measure is second.measure and first.measure in (Measure.YEAR, Measure.TEMPERATURE):
        later, earlier = sorted((first, second), key=lambda quantity: -quantity.quartiles[1])
        yield later.feature - earlier.feature
    elif _are_alike(first, second) and is_related and _correlation(first, second) < 0.9:
        yield first.feature - second.feature
        if first.is_a_size and second.is_a_size:
            yield first.feature.relative_to(second.feature)


def _share_a_unit(first: Quantity, second: Quantity) -> bool:
    units = [unit for unit in (unit_of(first.candidate.node), unit_of(second.candidate.node)) if unit and unit.declared]
    return units[0] == units[1] if len(units) == 2 else first.measure is second.measure is not Measure.THINGS


def _correlation(first: Quantity, second: Quantity) -> float:
    return rank_correlation(first.profile.values[:SMALL_SAMPLE], second.profile.values[:SMALL_SAMPLE])
