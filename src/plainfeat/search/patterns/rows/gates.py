"""A quantity that counts only in some rows: 'Night minutes, where plan is "international"'."""

from collections.abc import Iterator

import numpy as np

from plainfeat.definitions.builders.expressions import Feature, when
from plainfeat.search.candidates import Candidate, Interaction
from plainfeat.search.patterns.protocol import Pattern
from plainfeat.search.patterns.rows.conditions import can_be_a_condition, can_take_a_qualifier, condition_cost, cuts_of
from plainfeat.search.selection.pairs import Pair, bands_of

_COST = 4.0


class Gates(Pattern):
    def for_pair(self, pair: Pair) -> Iterator[Candidate]:
        first, second = pair.first, pair.second
        if not (can_take_a_qualifier(first) and can_be_a_condition(second) and (cuts := cuts_of(second))):
            return
        bands, masks = bands_of(first), np.array([cut.masks for cut in cuts])
        # Axes: cut, side, band of the quantity, score.
        masses, errors, effects = (
            np.einsum("ai,ijk,csj->csak", bands, table, masks, optimize=True)
            for table in (pair.masses, pair.errors, pair.effects)
        )
        masses = masses + 5 * pair.masses.sum() / len(first.codes)
        apart, weights = np.diff(errors / masses, axis=1)[:, 0], 1 / (1 / masses).sum(axis=1)
        gains = _variation(apart, weights) * [cut.discount for cut in cuts]
        best = int(gains.argmax())
        side = int((_variation(effects[best] / masses[best], masses[best]) / masses[best].sum(axis=(1, 2))).argmax())
        parts = (first.candidate, second.candidate)
        yield Candidate(
            when(cuts[best].sides()[side], Feature(first.candidate.node), None).node,
            first.candidate.cost + _COST + condition_cost(second),
            parts=parts,
            interaction=Interaction(pair.tries * int(len(cuts) ** 0.5)),
            topic=first.candidate.subject,
        )


def _variation(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Along the last axis but one, summed over the last."""
    means = (weights * values).sum(axis=-2, keepdims=True) / weights.sum(axis=-2, keepdims=True)
    return np.asarray((weights * (values - means) ** 2).sum(axis=(-1, -2)))
