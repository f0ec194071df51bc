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

# A categorical column with more distinct values than this gets a target encoding. A list with one effect for each
# category would be too long to read.
MOST_LISTED = 60
# Extra complexity costs for raw columns that are hard to interpret: an id, or one coordinate of a location.
_KIND_COSTS = {Kind.ENTITY_ID: costs.CLAUSE, Kind.COORDINATE: costs.COMPARISON + costs.PHRASE}
# A numeric column needs this many distinct values to be tried as a category. With fewer, a curve fits just as well.
_FEWEST_CODES = 5
# A numeric column may hold category codes if the mean outcome jumps erratically between consecutive values. The von
# Neumann ratio measures this: about 1 for random jumps, and near 0 for a smooth curve. It must exceed this limit.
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
    """Generates a categorical version of each numeric column that may really hold codes, such as a region number."""

    def seeds(self) -> Iterator[Candidate]:
        for profile in self.inputs.columns:
            if profile.distinct <= MOST_LISTED and may_be_codes(profile, self.inputs.outcomes):
                label = profile.feature.described(capitalised(phrase(profile.node)))
                cost = costs.GUESSED + costs.TIE_BREAK * profile.distinct
                yield Candidate(label.node, cost, is_category=True, topic=profile.node)


def may_be_codes(profile: Profile, outcomes: Floats) -> bool:
    """Return whether a numeric column may really hold category codes, such as region numbers.

    Its values must be whole numbers that repeat, and consecutive values must have unrelated mean outcomes.
    """
    is_open = profile.is_quantity and not profile.declared and kind_by_name(profile.name) is None
    repeats = _FEWEST_CODES <= profile.distinct < len(profile.values) / FEWEST_ROWS
    if not (is_open and repeats and (profile.numbers == profile.numbers.round()).all()):
        return False
    codes = np.unique(as_numbers(profile.values), return_inverse=True)[1]
    rows = np.bincount(codes)
    means = np.column_stack([np.bincount(codes, each) / rows for each in outcomes.T])
    # The mean outcome of a rare value is noisy. So each pair of consecutive values is weighted by the row count of the
    # rarer value.
    weights, centred = np.minimum(rows[1:], rows[:-1]), means - outcomes.mean(axis=0)
    steps, spreads = np.diff(means, axis=0) ** 2, centred[1:] ** 2 + centred[:-1] ** 2
    return bool(weights @ steps.sum(axis=1) > _JAGGED * weights @ spreads.sum(axis=1))
