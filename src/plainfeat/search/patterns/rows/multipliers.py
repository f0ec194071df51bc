"""One curve that is steeper in some groups than in others: "Temperature, with a multiplier for each flavour"."""

from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np

from plainfeat.definitions.builders.expressions import Feature, constant, when
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import capitalised, listed
from plainfeat.inference.columns.profiles import Profile
from plainfeat.kernels.histograms import CODES
from plainfeat.models.bases import Floats, Level
from plainfeat.models.fit.multipliers import group_multipliers
from plainfeat.models.value_names import level_words
from plainfeat.search.candidates import Candidate, Interaction
from plainfeat.search.patterns.protocol import Pattern
from plainfeat.search.patterns.rows.conditions import (
    can_be_a_condition,
    can_take_a_qualifier,
    level_sides,
    plain_feature,
)
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.pairs import Pair, bands_of
from plainfeat.search.settings import SETTINGS

_COST = 4.0
_MOST_LEVELS_POOLED = 16

Groups = dict[Level, Floats]


class Multipliers(Pattern):
    def for_pair(self, pair: Pair) -> Iterator[Candidate]:
        first, second = pair.first, pair.second
        if not (can_take_a_qualifier(first) and can_be_a_condition(second) and (levels := _levels(second))):
            return
        label, groups, words = levels
        if len(groups) > SETTINGS.most_groups:
            label, groups = _pooled(label, groups, pair)
        if 2 <= len(groups) <= SETTINGS.most_groups:
            feature = Feature(first.candidate.node).scaled_for_each(label)
            yield Candidate(
                feature.described(f"{capitalised(phrase(first.candidate.node))}, with a multiplier {words}").node,
                first.candidate.cost + _COST,
                order=tuple(groups),
                parts=(first.candidate, second.candidate),
                interaction=Interaction(pair.tries, tuple(_multipliers(pair, groups)[0].tolist())),
                topic=first.candidate.subject,
            )


def _levels(member: Binned) -> tuple[Feature, Groups, str] | None:
    """None for a quantity: people say a gate on one, and not a multiplier for a part of its range."""
    origin, words = member.candidate.origin, phrase(member.candidate.node)
    if member.levels:
        groups = dict(zip(member.levels.levels, np.eye(CODES), strict=False))
    elif isinstance(origin, Profile) and origin.levels:
        present = (member.counts > 0) & member.is_present
        groups = {level: 1.0 * present * (member.means == place) for place, level in enumerate(origin.levels, 1)}
    else:
        return None
    if len(groups) == 2:
        return plain_feature(member), groups, f"where {phrase(level_sides(plain_feature(member), *groups)[1].node)}"
    return plain_feature(member), groups, f"for each {words}"


def _multipliers(pair: Pair, groups: Groups) -> tuple[Floats, Floats]:
    """Each group's multiplier and weight."""
    bands, masks = bands_of(pair.first), np.array(list(groups.values()))
    masses, effects = (np.einsum("ai,ijk,gj->gak", bands, t, masks, optimize=True) for t in (pair.masses, pair.effects))
    return group_multipliers(effects / np.maximum(masses, 1e-300), masses.sum(axis=2)), masses.sum(axis=(1, 2))


def _pooled(label: Feature, groups: Groups, pair: Pair) -> tuple[Feature, Groups]:
    """The levels in the few groups within which their multipliers differ least."""
    if len(groups) > _MOST_LEVELS_POOLED:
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
