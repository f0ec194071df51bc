"""Numbers that may only name things compete as a category with the same numbers as a quantity: "Channel"."""

from collections.abc import Iterator

import numpy as np

from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import capitalised
from plainfeat.inference.columns.lexicon import kind_by_name
from plainfeat.inference.columns.profiles import Profile
from plainfeat.models.bases import Floats, as_numbers
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import Pattern
from plainfeat.search.patterns.rows.columns import MOST_LISTED

# A list of numbers is harder to read the longer it is.
_COST, _COST_PER_CODE = 5.0, 0.1
# Fewer numbers than this fit one curve as well as they fit a list.
_FEWEST_CODES, _ROWS_PER_CODE = 5, 10
# Von Neumann's ratio is about 1 for numbers whose order means nothing, and near 0 along a curve.
_JAGGED = 0.5


class Codes(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        for profile in self.material.columns:
            if profile.distinct <= MOST_LISTED and may_be_codes(profile, self.material.outcomes):
                label = profile.feature.described(capitalised(phrase(profile.node)))
                yield Candidate(
                    label.node, _COST + _COST_PER_CODE * profile.distinct, is_category=True, topic=profile.node
                )


def may_be_codes(profile: Profile, outcomes: Floats) -> bool:
    """Whole numbers that repeat, that nothing says are a measurement, and whose neighbours have unlike outcomes."""
    is_open = profile.is_quantity and not profile.declared and kind_by_name(profile.name) is None
    repeats = _FEWEST_CODES <= profile.distinct < len(profile.values) / _ROWS_PER_CODE
    if not (is_open and repeats and (profile.numbers == profile.numbers.round()).all()):
        return False
    codes = np.unique(as_numbers(profile.values), return_inverse=True)[1]
    rows = np.bincount(codes)
    means = np.column_stack([np.bincount(codes, each) / rows for each in outcomes.T])
    # Each pair of neighbours counts by its rarer value.
    weights, centred = np.minimum(rows[1:], rows[:-1]), means - outcomes.mean(axis=0)
    steps, spreads = np.diff(means, axis=0) ** 2, centred[1:] ** 2 + centred[:-1] ** 2
    return bool(weights @ steps.sum(axis=1) > _JAGGED * weights @ spreads.sum(axis=1))
