"""A column as it is: "Age"."""

from collections.abc import Iterable, Iterator

from plainfeat.definitions.columns import TIME_KINDS, Kind
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import capitalised, identified, spoken
from plainfeat.inference.columns.profiles import Profile
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import Pattern

# A label with more values than this is too long to list, and its past outcomes stand in for it.
MOST_LISTED = 60
# An id tells a reader little, and half of a place less.
_KIND_COSTS = {Kind.ENTITY_ID: 1.0, Kind.COORDINATE: 3.0}


class Columns(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        return raw_candidates(p for p in self.material.columns if p.is_ordered or p.distinct <= MOST_LISTED)


def raw_candidates(profiles: Iterable[Profile]) -> Iterator[Candidate]:
    usable = (p for p in profiles if not (p.left_out or p.kind in TIME_KINDS or p.kind is Kind.TEXT))
    return map(as_it_is, usable)


def as_it_is(profile: Profile) -> Candidate:
    feature, words = profile.feature, phrase(profile.node)
    cost = (1.0 if isinstance(profile.node, Col) else 1.1) + _KIND_COSTS.get(profile.kind, 0)
    if profile.levels:
        feature = feature.position_in(profile.levels).described(capitalised(words))
    elif not profile.is_ordered and words == spoken(profile.name) != identified(profile.name):
        feature = feature.described(capitalised(identified(profile.name)))
    return Candidate(feature.node, cost, not (profile.is_ordered or profile.levels), topic=profile.node, origin=profile)
