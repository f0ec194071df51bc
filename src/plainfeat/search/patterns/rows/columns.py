"""A raw column as a candidate: "Age", "Channel"."""

from collections.abc import Iterable, Iterator

import numpy as np

from plainfeat.definitions.columns import TIME_KINDS, Kind
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import capitalised, identified, spoken
from plainfeat.inference.columns.lexicon import kind_by_name
from plainfeat.inference.columns.profiles import Profile
from plainfeat.models.bases import FEWEST_ROWS, Floats, as_numbers
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import Pattern

# A category with more values than this is too long to list, so it gets a target encoding.
MOST_LISTED = 60
# An id tells a reader little, and one coordinate without the other tells even less.
_KIND_COSTS = {Kind.ENTITY_ID: costs.CLAUSE, Kind.COORDINATE: costs.COMPARISON + costs.PHRASE}
# A column with fewer different numbers than this fits a curve as well as it fits a list of codes.
_FEWEST_CODES = 5
# Von Neumann's ratio is about 1 for numbers whose order means nothing, and near 0 along a curve.
_JAGGED = 0.5


class Columns(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        return raw_candidates(p for p in self.inputs.columns if p.is_ordered or p.distinct <= MOST_LISTED)


def raw_candidates(profiles: Iterable[Profile]) -> Iterator[Candidate]:
    usable = (p for p in profiles if not (p.left_out or p.kind in TIME_KINDS or p.kind is Kind.TEXT))
    return map(as_it_is, usable)


def as_it_is(profile: Profile) -> Candidate:
    feature, words = profile.feature, phrase(profile.node)
    cost = costs.COLUMN + (0 if isinstance(profile.node, Col) else costs.TIE_BREAK) + _KIND_COSTS.get(profile.kind, 0)
    if profile.levels:
        feature = feature.position_in(profile.levels).described(capitalised(words))
    elif not profile.is_ordered and words == spoken(profile.name) != identified(profile.name):
        feature = feature.described(capitalised(identified(profile.name)))
    return Candidate(feature.node, cost, not (profile.is_ordered or profile.levels), topic=profile.node, origin=profile)


class Codes(Pattern):
    """Numbers that may be mere labels, as a category. It competes with the same column as a quantity."""

    def seeds(self) -> Iterator[Candidate]:
        for profile in self.inputs.columns:
            if profile.distinct <= MOST_LISTED and may_be_codes(profile, self.inputs.outcomes):
                label = profile.feature.described(capitalised(phrase(profile.node)))
                cost = costs.GUESSED + costs.TIE_BREAK * profile.distinct
                yield Candidate(label.node, cost, is_category=True, topic=profile.node)


def may_be_codes(profile: Profile, outcomes: Floats) -> bool:
    """Return whether a column may hold codes: repeated whole numbers whose neighbours have unrelated outcomes."""
    is_open = profile.is_quantity and not profile.declared and kind_by_name(profile.name) is None
    repeats = _FEWEST_CODES <= profile.distinct < len(profile.values) / FEWEST_ROWS
    if not (is_open and repeats and (profile.numbers == profile.numbers.round()).all()):
        return False
    codes = np.unique(as_numbers(profile.values), return_inverse=True)[1]
    rows = np.bincount(codes)
    means = np.column_stack([np.bincount(codes, each) / rows for each in outcomes.T])
    # Each pair of neighbouring values is weighted by the rows of the rarer one.
    weights, centred = np.minimum(rows[1:], rows[:-1]), means - outcomes.mean(axis=0)
    steps, spreads = np.diff(means, axis=0) ** 2, centred[1:] ** 2 + centred[:-1] ** 2
    return bool(weights @ steps.sum(axis=1) > _JAGGED * weights @ spreads.sum(axis=1))
