"""How the outcome changes along a date or a number: over long stretches, and from one value to the next."""

import numpy as np
import polars as pl

from plainfeat.inference.splits.entities import FIXED_SHARE, numbered, ranked, within_share
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices

# The outcome is compared among so many stretches of time: few show a trend, and many show what lasts days.
_STRETCHES = (6, 30, 200)
# It moves if the stretches explain this share of its variance beyond chance, and chance is this many deviations away.
_LEAST_MOVEMENT, _DEVIATIONS = 0.003, 3.7
# The median of the square of a standard normal number.
_MEDIAN_SQUARE = 0.455


def movement(times: Floats, outcomes: Floats, entities: Indices) -> float:
    """The share of the outcomes' variance that lies between stretches of time, or 0 if chance could explain it."""
    rows = np.flatnonzero(np.isfinite(times))
    # An entity's rows with one date, or with one label, are one piece of evidence.
    parts = [entities[rows]] if within_share(entities, outcomes) < 10 * FIXED_SHARE else [entities[rows], times[rows]]
    rows = rows[np.unique(numbered(*map(pl.Series, parts)), return_index=True)[1]]
    earlier = pl.Series(times[rows]).rank("min").to_numpy().astype(np.intp) - 1
    best = 0.0
    for column in ranked(outcomes[rows]).T:
        ranks = column - column.mean()
        # With a rare class, the count of it in a stretch must not be tiny.
        evidence = len(rows) - np.unique(column, return_counts=True)[1].max()
        for count in {min(count, evidence // (FEWEST_ROWS // 2)) for count in _STRETCHES} - {0, 1}:
            stretches = numbered(pl.Series(earlier * count // len(rows)))
            if (freedom := int(stretches.max())) > 0:
                between = (np.bincount(stretches, ranks) ** 2 / np.bincount(stretches)).sum() / ranks.var()
                excess = (between - freedom) / len(rows)
                # Wilson and Hilferty: the cube root of a chi-square over its degrees of freedom is nearly normal.
                spread = 2 / (9 * freedom)
                if np.cbrt(between / freedom) > 1 - spread + _DEVIATIONS * np.sqrt(spread) and excess > _LEAST_MOVEMENT:
                    best = max(best, float(excess))
    return best


def has_jumps(numbers: Floats, outcomes: Floats) -> bool:
    """Whether most values' average outcomes lie further from their two neighbours' than chance explains."""
    places, sizes = np.unique(numbers, return_inverse=True, return_counts=True)[1:]
    if not FEWEST_ROWS <= len(sizes) <= len(numbers) / 2:
        return False
    # A median of few values is itself unsure, so it has to be larger.
    least = _MEDIAN_SQUARE * (1.5 + 10 / np.sqrt(len(sizes)))
    for ranks in ranked(outcomes).T:
        means = np.bincount(places, ranks) / sizes
        variance = ((ranks - means[places]) ** 2).sum() / (len(ranks) - len(sizes))
        by_chance = variance * (1 / sizes[:-2] + 4 / sizes[1:-1] + 1 / sizes[2:])
        do_differ = ((means - ranks.mean()) ** 2).dot(sizes) > (
            len(sizes) + _DEVIATIONS * np.sqrt(2 * len(sizes))
        ) * variance
        if do_differ and (np.diff(means, 2) ** 2 > least * by_chance).mean() > 0.5:
            return True
    return False
