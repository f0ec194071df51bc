"""How much harder a candidate is to read beside the kept features, for saying again what they say."""

import math

from plainfeat.search.candidates import Candidate
from plainfeat.search.selection.binning import Binned, overlap
from plainfeat.search.settings import SETTINGS

# Two windows tell different things only if one is this many times the other.
_FAR_APART = 5.0


class Kept:
    """The features that a candidate would stand beside.

    An `incumbent` holds the place at stake. It answers only for its overlap with so many `seniors`.
    """

    def __init__(self, members: list[Binned], incumbent: Binned | None = None, seniors: int = 0) -> None:
        self.members, self._incumbent, self._seniors = members, incumbent, members[:seniors]
        self._nodes = {member.candidate.node for member in members}
        self._nodes.update(
            part.node for m in members if m.candidate.replaces_its_part for part in m.candidate.parts[:1]
        )
        self._costs: dict[Binned, float] = {}

    def holds(self, candidate: Candidate) -> bool:
        return candidate.node in self._nodes

    def cost_of(self, member: Binned) -> float:
        """Its reading cost beside them, which is endless for a repeat."""
        if member not in self._costs:
            self._costs[member] = member.cost + self._repeating_cost(member)
        return self._costs[member]

    def _repeating_cost(self, member: Binned) -> float:
        candidate = member.candidate
        alike = [other.candidate for other in self.members if other.candidate.subject == candidate.subject]
        is_held = self.holds(candidate) or (candidate.replaces_its_part and self.holds(candidate.parts[0]))
        if is_held or len(alike) > 1 or not all(_are_far_apart(candidate, other) for other in alike):
            return math.inf
        others = self._seniors if member is self._incumbent else self.members
        sharers = [m.candidate for m in others if candidate.measurements & m.candidate.measurements]
        is_covered = candidate.recipe is None and any(
            m.candidate.holds_outcomes and candidate.measurements & m.candidate.measurements for m in self.members
        )
        comparable = [m for m in others if m.is_unordered == member.is_unordered and not m.candidate.interaction]
        most = 0 if candidate.interaction else max((overlap(member, other) for other in comparable), default=0)
        start, near_copy, cost = SETTINGS.overlap_cost
        if any(_regroups(member, other) and overlap(member, other) >= _repeating(member, other) for other in others):
            return math.inf
        return float(
            cost * min(max(most - start, 0) / (near_copy - start), 1) ** 2
            + SETTINGS.covered_cost * is_covered
            + SETTINGS.second_window_cost * len(alike)
            + SETTINGS.shared_measurement_cost * max(len(sharers) - (candidate.interaction is not None), 0) ** 1.5
        )


def _repeating(first: Binned, second: Binned) -> float:
    """The overlap from which one only regroups the other. Past outcomes are noisy, so theirs is never as close."""
    holds_outcomes = first.candidate.holds_outcomes or second.candidate.holds_outcomes
    return SETTINGS.same_groups_overlap if holds_outcomes else SETTINGS.overlap_cost[1]


def _regroups(first: Binned, second: Binned) -> bool:
    """Whether a close overlap would mean that one only groups the other's values, as an age band does an age."""
    are_plain = not (first.candidate.interaction or second.candidate.interaction)
    return are_plain and (first.is_unordered or second.is_unordered)


def _are_far_apart(first: Candidate, second: Candidate) -> bool:
    if first.reach is None or second.reach is None:
        return False
    return max(first.reach, second.reach) > _FAR_APART * min(first.reach, second.reach)
