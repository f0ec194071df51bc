"""Interaction features, in which one column's effect depends on a second column.

There are four kinds: a quantity that applies only under a condition, two conditions combined, a curve with a multiplier
for each group, and two categories crossed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise

import numpy as np

from plainfeat.definitions.builders.expressions import Feature, constant, when
from plainfeat.definitions.nodes import Aggregate, Col, LookupValue, walk
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import capitalised, listed
from plainfeat.inference.columns.profiles import Profile
from plainfeat.kernels.histograms import CODES, MISSING
from plainfeat.models.bases import FEWEST_ROWS, Floats, Level
from plainfeat.models.fit.knots import round_within
from plainfeat.models.fit.shapes import group_multipliers
from plainfeat.models.value_names import level_words
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, Interaction
from plainfeat.search.patterns.protocol import MOST_PAIRED, MOST_PARTNERS, Pattern
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.pairs import Pair, bands_of
from plainfeat.search.settings import SETTINGS

# Thresholds for conditions such as "age above 40" are tried near the quantiles in `_SHARES`. Each is rounded to several
# precisions, coarsest first. `_COARSENESS` gives those precisions as fractions of the feature's spread.
_SHARES, _COARSENESS = np.linspace(0.05, 0.95, 37), (1.0, 0.3, 0.1, 0.03)
# A threshold of 40 is easier to read than 41.7, so round thresholds are preferred. A split's gain is reduced by this
# fraction for each extra level of precision in its threshold.
_FINER_CUT = 0.04
# A feature gets a "where ..." condition only if its description has at most this many words, so that it stays readable.
_MOST_QUALIFIED_WORDS = 12
# Two categorical features are crossed only if they have at most this many combinations of levels.
_MOST_CELLS = 24

Sides = tuple[Feature, Feature]
Groups = dict[Level, Floats]


@dataclass(frozen=True, eq=False)
class _Cut:
    """A split of a feature's values into two sides, such as above 5 and at most 5.

    - `sides`: a function that builds the condition for each side.
    - `masks`: for each side, a 0/1 mask of the feature's bins that are on that side.
    - `discount`: a factor that multiplies the split's gain. It is lower for a threshold such as 41.7 than for 40.
    """

    sides: Callable[[], Sides]
    masks: Floats
    discount: float = 1.0


def _can_be_a_condition(member: Binned) -> bool:
    """Return whether a feature is simple enough for a readable condition, such as "where age is above 40"."""
    parts = list(walk(member.candidate.node))
    sources = [part for part in parts if isinstance(part, Col | LookupValue | Aggregate)]
    return len(sources) == 1 and (not isinstance(sources[0], Aggregate) or sources[0].function == "latest")


def _can_take_a_qualifier(member: Binned) -> bool:
    """Return whether a feature is numeric and has a short description, so that "where ..." can be added."""
    is_a_quantity = not member.levels and np.count_nonzero(member.counts) > 2
    is_short = isinstance(member.candidate.node, Col) or len(member.candidate.sentence.split()) <= _MOST_QUALIFIED_WORDS
    return bool(is_a_quantity and is_short)


def _order(member: Binned) -> tuple[Level, ...]:
    """Return the levels of an ordered category from lowest to highest, or () for any other feature."""
    return origin.levels if isinstance(origin := member.candidate.origin, Profile) else ()


def _condition_cost(member: Binned) -> float:
    """Return the extra complexity cost of a condition on this feature. Only a numeric threshold has such a cost."""
    return 0.0 if member.levels or _order(member) or np.count_nonzero(member.counts) <= 2 else costs.COMPARISON


def _with_labels(member: Binned) -> Feature:
    """Return the candidate's feature. For an ordered category, return the original labels instead of their ranks."""
    origin = member.candidate.origin
    return origin.feature if isinstance(origin, Profile) and origin.levels else Feature(member.candidate.node)


def _cuts_of(member: Binned) -> list[_Cut]:
    feature, codes = _with_labels(member), np.arange(CODES)
    found, is_used = dict[bytes, _Cut](), (codes != MISSING) & (member.counts > 0)

    def add(holds: np.ndarray, sides: Callable[[], Sides], fineness: int = 0) -> None:
        if (key := (holds & is_used).tobytes()) not in found:
            found[key] = _Cut(sides, 1.0 * np.array([holds, ~holds]) * is_used, 1 - _FINER_CUT * fineness)

    if member.levels:
        levels = member.levels.levels
        for code, level in enumerate(levels[: 1 if len(levels) == 2 else MOST_PARTNERS]):
            add(codes == code, partial(_level_sides, feature, level, levels[1] if len(levels) == 2 else None))
    elif order := _order(member):
        for place in range(1, len(order)):
            add(member.means > place + 0.5, partial(_from_place, feature, order, place))
    else:
        spots = member.quantile(_SHARES)
        edges: dict[float, int] = {}
        for fineness, coarseness in enumerate(_COARSENESS):
            leeways = coarseness * np.minimum(spots[-4] - spots[3] or np.ptp(spots), np.abs(spots) + np.ptp(spots) / 20)
            for edge in map(round_within, spots.tolist(), leeways.tolist()):
                edges.setdefault(int(edge) if edge.is_integer() and abs(edge) < 2**53 else edge, fineness)
        for edge, fineness in edges.items():
            add(member.means > edge, partial(_around, feature, edge), fineness)
    return [cut for cut in found.values() if (cut.masks @ member.counts).min() >= 2 * FEWEST_ROWS]


def _around(feature: Feature, edge: float) -> Sides:
    return feature > edge, feature <= edge


def _level_sides(feature: Feature, level: Level, only_other: Level | None) -> Sides:
    if only_other is None:
        return feature == level, feature != level
    # A flag that is stored as 0 and 1 is worded as "no" and "yes".
    is_flag = {level, only_other} == {0, 1}
    first, second = (feature == constant(bool(each) if is_flag else each) for each in (level, only_other))
    return first, second


def _from_place(feature: Feature, order: tuple[Level, ...], place: int) -> Sides:
    return feature.is_in(order[place:]), feature.is_in(order[:place])


class Gates(Pattern):
    """Generates quantities that apply only under a condition: 'Night minutes, where plan is "international"'."""

    def for_pair(self, pair: Pair) -> Iterator[Candidate]:
        first, second = pair.first, pair.second
        if not (_can_take_a_qualifier(first) and _can_be_a_condition(second) and (cuts := _cuts_of(second))):
            return
        bands, masks = bands_of(first), np.array([cut.masks for cut in cuts])
        # The axes are: split of `second`, side of that split, bin of `first`, and model output (class, if multiclass).
        masses, errors, effects = (
            np.einsum("ai,ijk,csj->csak", bands, table, masks, optimize=True)
            for table in (pair.masses, pair.errors, pair.effects)
        )
        masses = _smoothed(masses, pair)
        apart, weights = np.diff(errors / masses, axis=1)[:, 0], 1 / (1 / masses).sum(axis=1)
        gains = _variation(apart, weights) * [cut.discount for cut in cuts]
        best = int(gains.argmax())
        side = int((_variation(effects[best] / masses[best], masses[best]) / masses[best].sum(axis=(1, 2))).argmax())
        node = when(cuts[best].sides()[side], Feature(first.candidate.node), None).node
        cost, tries = first.cost + costs.CONDITION + _condition_cost(second), pair.tries * int(len(cuts) ** 0.5)
        yield Candidate(node, cost, parts=pair.parts, interaction=Interaction(tries), topic=first.candidate.subject)


def _variation(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum of squared deviations from the mean along axis -2, summed over axis -1."""
    means = (weights * values).sum(axis=-2, keepdims=True) / weights.sum(axis=-2, keepdims=True)
    return np.asarray((weights * (values - means) ** 2).sum(axis=(-1, -2)))


def _smoothed(masses: Floats, pair: Pair) -> Floats:
    """Add the weight of five average rows to each cell of a two-way table.

    A cell's mean is its total divided by its weight, so the mean of a cell with few rows shrinks towards 0.
    """
    return np.asarray(masses + 5 * pair.masses.sum() / len(pair.first.codes))


class Rules(Pattern):
    """Generates yes/no features from two conditions: "Whether service calls is above 3 and bill is at most 40"."""

    def for_pair(self, pair: Pair) -> Iterator[Candidate]:
        first, second = pair.first, pair.second
        if first.plainness > second.plainness or not (_can_be_a_condition(first) and _can_be_a_condition(second)):
            return
        ones, others = _cuts_of(first), _cuts_of(second)
        if not (ones and others):
            return
        left, right = (np.array([cut.masks for cut in cuts]) for cuts in (ones, others))
        # The axes are: split of `first`, side of that split, split of `second`, side of that split, and class (if
        # multiclass).
        masses, errors = (
            np.einsum("asi,ijk,btj->asbtk", left, table, right, optimize=True) for table in (pair.masses, pair.errors)
        )
        masses = _smoothed(masses, pair)
        contrasts = np.diff(np.diff(errors / masses, axis=1), axis=3)[:, 0, :, 0]
        gains = (contrasts**2 / (1 / masses).sum(axis=(1, 3))).sum(axis=-1)
        gains *= np.outer([cut.discount for cut in ones], [cut.discount for cut in others])
        one, other = divmod(int(gains.argmax()), len(others))
        parts, interaction = pair.parts, Interaction(pair.tries * int(gains.size**0.5))
        extras = _condition_cost(first), _condition_cost(second)
        # Two numeric thresholds can isolate a few rows that are unusual only by chance, so such a rule costs much more.
        cost = costs.COLUMN + costs.CONDITION + sum(extras) / 2 + min(extras)
        for rule in (a & b for a in ones[one].sides() for b in others[other].sides()):
            yield Candidate(rule.node, cost, True, parts=parts, interaction=interaction, topic=frozenset(parts))


class Multipliers(Pattern):
    """Generates interactions in which all groups share one curve, and each group has its own multiplier.

    An example is "Temperature, with a multiplier for each flavour".
    """

    def for_pair(self, pair: Pair) -> Iterator[Candidate]:
        first, second = pair.first, pair.second
        if not (_can_take_a_qualifier(first) and _can_be_a_condition(second) and (levels := _levels(second))):
            return
        label, groups, words = levels
        if len(groups) > SETTINGS.most_groups:
            label, groups = _pooled(label, groups, pair)
        if 2 <= len(groups) <= SETTINGS.most_groups:
            feature = Feature(first.candidate.node).scaled_for_each(label)
            yield Candidate(
                feature.described(f"{capitalised(phrase(first.candidate.node))}, with a multiplier {words}").node,
                first.cost + costs.CONDITION,
                order=tuple(groups),
                parts=pair.parts,
                interaction=Interaction(pair.tries, tuple(_multipliers(pair, groups)[0].tolist())),
                topic=first.candidate.subject,
            )


def _levels(member: Binned) -> tuple[Feature, Groups, str] | None:
    """Return three things for a categorical feature: the feature, a mask for each level, and a phrase.

    Each 0/1 mask marks the histogram bins that hold that level. The phrase is like "for each flavour". Return None for
    a numeric feature, which the `Gates` generator splits at a threshold instead.
    """
    feature, words = _with_labels(member), phrase(member.candidate.node)
    if member.levels:
        groups = dict(zip(member.levels.levels, np.eye(CODES), strict=False))
    elif order := _order(member):
        present = (member.counts > 0) & member.is_present
        groups = {level: 1.0 * (present & (member.means == place)) for place, level in enumerate(order, 1)}
    else:
        return None
    if len(groups) == 2:
        return feature, groups, f"where {phrase(_level_sides(feature, *groups)[1].node)}"
    return feature, groups, f"for each {words}"


def _multipliers(pair: Pair, groups: Groups) -> tuple[Floats, Floats]:
    """Return how strong the effect of `pair.first` is in each group, as a multiplier, and each group's weight."""
    bands, masks = bands_of(pair.first), np.array(list(groups.values()))
    masses, effects = (np.einsum("ai,ijk,gj->gak", bands, t, masks, optimize=True) for t in (pair.masses, pair.effects))
    return group_multipliers(effects / np.maximum(masses, 1e-300), masses.sum(axis=2)), masses.sum(axis=(1, 2))


def _pooled(label: Feature, groups: Groups, pair: Pair) -> tuple[Feature, Groups]:
    """Merge the category levels that scale the effect of `pair.first` by similar factors.

    Return a feature that gives each row's merged group, and the merged groups.
    """
    if len(groups) > MOST_PAIRED:
        return label, groups
    factors, weights = _multipliers(pair, groups)
    order, levels = np.argsort(factors, kind="stable"), list(groups)
    sums, masses = (np.append(0, np.cumsum(values[order])) for values in (factors * weights, weights + 1e-12))

    def explained(cuts: tuple[int, ...]) -> float:
        stops = [0, *cuts, len(order)]
        return float((np.diff(sums[stops]) ** 2 / np.diff(masses[stops])).sum())

    best = max(combinations(range(1, len(order)), SETTINGS.most_groups - 1), key=explained)
    pooled, name_of = Groups(), constant(None)
    for start, stop in pairwise([0, *best, len(order)]):
        own = [levels[place] for place in sorted(order[start:stop])]
        name = listed(list(map(level_words, own)), "or")
        pooled[name], name_of = np.sum([groups[level] for level in own], axis=0), when(label.is_in(own), name, name_of)
    return name_of.described(phrase(label.node)), pooled


class CrossTables(Pattern):
    """Generates features that cross two categorical columns with few levels: "Plan and channel together"."""

    def for_pair(self, pair: Pair) -> Iterator[Candidate]:
        members = (pair.first, pair.second)
        sizes = [len(member.levels.levels) for member in members if member.levels and _can_be_a_condition(member)]
        is_small = len(sizes) == 2 and min(sizes) <= SETTINGS.most_groups and sizes[0] * sizes[1] <= _MOST_CELLS
        if is_small and pair.first.plainness < pair.second.plainness:
            parts, cost = pair.parts, costs.GUESSED + costs.COMPARISON
            node = Feature(parts[0].node).together_with(Feature(parts[1].node)).node
            yield Candidate(node, cost, True, parts=parts, interaction=Interaction(pair.tries), topic=frozenset(parts))
