"""An occasional curve for each group, or table of two features, where one feature's effect depends on another."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from plainfeat.definitions.expressions import Feature
from plainfeat.definitions.nodes import aggregates_in
from plainfeat.definitions.sentences import phrase
from plainfeat.definitions.words import capitalised
from plainfeat.kernels.histograms import MISSING
from plainfeat.models.bases import MOST_CURVES, Indices, Level
from plainfeat.models.knots import rounded
from plainfeat.models.orders import bands_in
from plainfeat.search.binning import Binned
from plainfeat.search.candidates import Candidate
from plainfeat.search.gains import Submodel
from plainfeat.search.pool import Pool

_MOST_INTERACTIONS = 5
_PAIRS_TRIED = 6
_CELLS = 6
# More than this is no longer a table that a person would read.
_MOST_CELLS = 380
_BANDS = 8
_ODDNESS = 1.0
# A group, or a summary of events, must be at most this hard to read, or the whole would need brackets.
_PLAIN_COST = 3.2
# A pair is worth trying when its table of errors stands out from noise by this much.
_NOTABLE = 8.0
_MOST_WORDS = 24


def promising_pairs(model: Submodel, kept: Sequence[Binned], labels: Sequence[Binned], pool: Pool) -> list[Candidate]:
    """Among the kept features, and between those and `labels`, which may matter only by changing another's effect."""
    if sum(bool(member.candidate.parts) for member in kept) >= _MOST_INTERACTIONS:
        return []
    inner = pool.members_for(part for member in kept for part in member.candidate.parts)
    plain = [m for m in dict.fromkeys([*kept, *inner]) if not m.candidate.parts and _can_be_split(m)]
    pairs = [*combinations(plain, 2), *((member, label) for member in plain for label in labels if label not in plain)]
    taken = {frozenset(member.candidate.parts) for member in kept}
    pairs = [
        pair
        for pair in pairs
        if frozenset(member.candidate for member in pair) not in taken and any(map(_can_be_a_group, pair))
    ]
    pairs = [pair for pair in pairs if not (_says_it_twice(*pair, plain) or all(map(_is_formula, pair)))]
    cells = {member: _cells(member) for member in dict.fromkeys([*plain, *labels])}
    surprises = [_surprise(model, cells[one], cells[other]) for one, other in pairs]
    best = [pairs[index] for index in np.argsort(surprises)[::-1][:_PAIRS_TRIED] if surprises[index] > _NOTABLE]
    found = (candidate for one, other in best for candidate in _combined(one, other, pool))
    return [candidate for candidate in found if len(phrase(candidate.node).split()) <= _MOST_WORDS]


def _cells(member: Binned) -> Indices:
    """A few cells for each feature: its common levels, or equal shares of its rows."""
    if member.levels is not None:
        return np.minimum(member.codes, 2 * _CELLS).astype(np.intp)
    middles = (np.cumsum(member.counts) - member.counts / 2) / max(member.counts[:MISSING].sum(), 1)
    by_code = np.minimum(middles * _CELLS, _CELLS - 1).astype(np.intp)
    by_code[MISSING] = _CELLS
    return np.take(by_code, member.codes)


def _surprise(model: Submodel, one: Indices, other: Indices) -> float:
    """How much more of the errors their table explains than its rows and columns do, and than noise would."""
    side, total = 2 * _CELLS + 1, 0.0
    cell = one * side + other
    for weights, pulls in zip(model.expansion.weights, model.pulls, strict=True):
        mass, pull = (np.bincount(cell, values, side**2).reshape(side, side) for values in (weights, pulls))
        margins = (_explained(mass.sum(axis=axis), pull.sum(axis=axis), model) for axis in (0, 1))
        total += _explained(mass, pull, model) - sum(margins)
    return total


def _explained(mass: np.ndarray, pull: np.ndarray, model: Submodel) -> float:
    noise, shrunk = model.expansion.noise, mass + 5 * model.expansion.weights.mean()
    return float(((pull**2 - 1.3 * noise * mass) / shrunk).sum() / noise)


def _combined(first: Binned, second: Binned, pool: Pool) -> Iterator[Candidate]:
    oddness = first.cost + second.cost + _ODDNESS - 1
    for one, other in ((first, second), (second, first)):
        words = capitalised(phrase(one.candidate.node))
        group, group_words, count = _as_group(other)
        if one.levels is None and count <= 2 * MOST_CURVES and _can_be_a_group(other):
            feature = (
                Feature(one.candidate.node).for_each(group).described(f"{words}, separately for each {group_words}")
            )
            order = bands_in(feature.node) or (() if other.levels else _few_values(other, pool))
            yield Candidate(feature.node, oddness=oddness, parts=(one.candidate, other.candidate), group_order=order)
    (across, across_words, width), (down, down_words, height) = _as_group(first), _as_group(second)
    is_table = (first.levels is not None and second.levels is not None) or max(width, height) > 2 * MOST_CURVES
    if is_table and _can_be_a_group(first) and _can_be_a_group(second) and width * height <= _MOST_CELLS:
        feature = across.together_with(down).described(f"{capitalised(across_words)} and {down_words} together")
        yield Candidate(feature.node, is_category=True, oddness=oddness, parts=(first.candidate, second.candidate))


def _few_values(member: Binned, pool: Pool) -> tuple[Level, ...]:
    return tuple(pool.learner.values([member.candidate])[0].drop_nulls().unique().sort())


def _says_it_twice(first: Binned, second: Binned, kept: Sequence[Binned]) -> bool:
    """A ratio can't be read apart for bands of what it is made of, nor those by each other beside their ratio."""
    ones, others = first.candidate.columns, second.candidate.columns
    if ones & others:
        return max(len(ones), len(others)) > 1 or bool(first.candidate.recipe or second.candidate.recipe)
    return bool(ones and others) and any(member.candidate.columns == ones | others for member in kept)


def _is_formula(member: Binned) -> bool:
    """One formula in bands of another would need brackets."""
    return len(member.candidate.columns) > 1 and member.candidate.recipe is None


def _can_be_split(member: Binned) -> bool:
    return member.cost <= _PLAIN_COST or not aggregates_in(member.candidate.node)


def _can_be_a_group(member: Binned) -> bool:
    """Bands of a summary over a window are too much to hold in mind."""
    is_plain = member.cost <= _PLAIN_COST and member.candidate.recipe is None
    return is_plain and all(
        part.function == "latest" and part.where is None for part in aggregates_in(member.candidate.node)
    )


def _as_group(member: Binned) -> tuple[Feature, str, int]:
    """The feature as a label, in bands if it is a quantity of many values, with its words and how many it has."""
    feature, words = Feature(member.candidate.node), phrase(member.candidate.node)
    used = np.flatnonzero(member.counts[:MISSING])
    if member.levels is not None or len(used) <= _BANDS + 1:
        return feature, words, len(used)
    values, counts = member.means[used], member.counts[used]
    # A value that a great many rows share, such as 0, would otherwise take most of the bands.
    up_to = np.cumsum(np.minimum(counts, counts.sum() / _BANDS))
    starts = np.unique(np.searchsorted(up_to, up_to[-1] * np.arange(1, _BANDS) / _BANDS).clip(0, len(used) - 2) + 1)
    gaps = np.diff(values[[0, *starts]])
    edges = {
        rounded(
            float(values[s] + values[s - 1]) / 2,
            max(gap / 4, 1e-300) if len(used) > 30 else (values[s] - values[s - 1]) / 2,
        )
        for s, gap in zip(starts, gaps, strict=True)
    }
    return feature.bands(sorted(edges)), f"band of {words}", len(edges) + 1
