"""Two conditions together: "Whether service calls is above 3 and bill is at most 40"."""

from collections.abc import Iterator

import numpy as np

from plainfeat.search.candidates import Candidate, Interaction
from plainfeat.search.patterns.protocol import Pattern
from plainfeat.search.patterns.rows.conditions import can_be_a_condition, condition_cost, cuts_of
from plainfeat.search.selection.pairs import Pair

_COST = 5.0
# Two cuts of numbers can fence off any odd corner of the rows, so such a rule must be a large part of the story.
_TWO_CUTS_COST = 2.0


class Rules(Pattern):
    def for_pair(self, pair: Pair) -> Iterator[Candidate]:
        first, second = pair.first, pair.second
        if first.plainness > second.plainness or not (can_be_a_condition(first) and can_be_a_condition(second)):
            return
        ones, others = cuts_of(first), cuts_of(second)
        if not (ones and others):
            return
        left, right = (np.array([cut.masks for cut in cuts]) for cuts in (ones, others))
        # Axes: the first's cut and side, the second's cut and side, score.
        masses, errors = (
            np.einsum("asi,ijk,btj->asbtk", left, table, right, optimize=True) for table in (pair.masses, pair.errors)
        )
        masses = masses + 5 * pair.masses.sum() / len(first.codes)
        contrasts = np.diff(np.diff(errors / masses, axis=1), axis=3)[:, 0, :, 0]
        gains = (contrasts**2 / (1 / masses).sum(axis=(1, 3))).sum(axis=-1)
        gains *= np.outer([cut.discount for cut in ones], [cut.discount for cut in others])
        one, other = divmod(int(gains.argmax()), len(others))
        parts, interaction = (first.candidate, second.candidate), Interaction(pair.tries * int(gains.size**0.5))
        costs = condition_cost(first), condition_cost(second)
        cost = _COST + sum(costs) / 2 + _TWO_CUTS_COST * all(costs)
        for rule in (a & b for a in ones[one].sides() for b in others[other].sides()):
            yield Candidate(rule.node, cost, True, parts=parts, interaction=interaction, topic=frozenset(parts))
