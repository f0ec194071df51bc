"""How far a candidate would only say again what the kept features say."""

import numpy as np

from plainfeat.definitions.nodes import Aggregate, Col, Trend
from plainfeat.models.bases import Floats, effects_at
from plainfeat.search.binning import Binned, overlap, thinned
from plainfeat.search.candidates import Candidate, are_far_apart
from plainfeat.search.pool import Pool
from plainfeat.search.trial import Trial

# Past this overlap a candidate yields more and more to one that says something new, by this power.
# Summaries of one log all overlap somewhat, so they yield later than raw columns do.
_YIELDING = {False: (0.75, 1), True: (0.45, 3)}
# Past this it is a near copy.
_MOST_OVERLAP = 0.92
# Rank correlations from which a feature plainly goes with the outcome, and its effect plainly goes one way.
_PLAIN_LINK, _ONE_WAY = 0.1, 0.4


class Kept:
    """The features that a candidate would stand beside."""

    def __init__(self, members: list[Binned], pool: Pool) -> None:
        self.members = members
        split = [member.candidate.parts[0] for member in members if member.curves and member.candidate.parts]
        # The plain features, and the numbers that have a curve for each group.
        self._measured = [member for member in members if not member.candidate.parts] + pool.members_for(split)
        self._overlaps: dict[Binned, float] = {}

    def is_repeated_by(self, member: Binned) -> bool:
        """Whether the candidate is one of them, or measures the same thing over much the same past."""
        subject = member.candidate.subject
        if member.candidate.parts:
            return any(other.candidate.subject == subject for other in self.members)
        alike = [other for other in self._measured if other.candidate.subject == subject]
        if member in self._measured or len(alike) > 1:
            return True
        return any(
            overlap(member, other) > _MOST_OVERLAP or not are_far_apart(member.candidate.node, other.candidate.node)
            for other in alike
        )

    def has_near_copy(self, member: Binned) -> bool:
        return self._overlap(member) > _MOST_OVERLAP

    def novelty(self, member: Binned) -> float:
        """1 for a candidate unlike any of them, falling toward 0 for a copy."""
        yields_from, power = _YIELDING[isinstance(member.candidate.node, Col)]
        return float(min(max(1 - self._overlap(member), 0.01) / (1 - yields_from), 1.0) ** power)

    def _overlap(self, member: Binned) -> float:
        if member not in self._overlaps:
            comparable = [] if member.candidate.parts else self._measured
            found = (overlap(member, other) for other in comparable if other.is_unordered == member.is_unordered)
            self._overlaps[member] = max(found, default=0.0)
        return self._overlaps[member]


def is_contrary(member: Binned, slot_effects: Floats, trial: Trial, pool: Pool) -> bool:
    """Whether more of it lowers the prediction though it goes with higher outcomes, or the reverse.

    Such a summary only takes back part of another one: "more orders, less spend". A trend is judged by its level.
    """
    node = member.candidate.node
    if member.levels or not isinstance(node, Aggregate | Trend) or slot_effects.shape[1] > 1:
        return False
    level = pool.members_for([Candidate(node.recent)])[0] if isinstance(node, Trend) else member
    present = member.is_present[member.sampled_codes]
    effects = effects_at(slot_effects, member.code_places)[member.sampled_codes, 0]
    slope = _correlation(member.ranks[present], effects[present])
    link = _correlation(level.ranks, thinned(trial.outcomes[:, 0]))
    return slope * link < 0 and abs(slope) > _ONE_WAY and abs(link) > _PLAIN_LINK


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if len(first) and np.ptp(first) and np.ptp(second) else 0.0
