"""Finds the pairs of columns whose effects depend on each other, among all columns and not only the kept ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from plainfeat.kernels.histograms import CODES, MISSING
from plainfeat.models.bases import Floats
from plainfeat.search.selection.binning import Binned, is_a_grouping_of
from plainfeat.search.selection.gains import Submodel
from plainfeat.search.settings import SETTINGS

# Each column is screened by a few contrasts, fewer where the columns are many, on as many rows as this work allows.
_CONTRASTS, _MOST_CONTRASTS, _MOST_PRODUCTS = 4, 400, 4e9
# A summary of events or a formula may depend on a second column only if it is this easy to read.
_PLAIN_COST = 2.9
_BANDS = 8


@dataclass(frozen=True)
class Pair:
    """Tables by the first's code and the second's, and then by score, in units of the noise.

    `errors` sums the model's weighted errors, and `effects` those with the two features' own effects put back.
    """

    first: Binned
    second: Binned
    masses: Floats
    errors: Floats
    effects: Floats
    tries: int

    def swapped(self) -> "Pair":
        tables = (table.swapaxes(0, 1) for table in (self.masses, self.errors, self.effects))
        return Pair(self.second, self.first, *tables, self.tries)  # type: ignore[call-arg,arg-type]


def bands_of(member: Binned) -> Floats:
    """By band and code: a quantity's values in a few equal shares of its rows."""
    counts = member.counts * member.is_present
    bands = np.minimum((np.cumsum(counts) - counts / 2) * _BANDS // counts.sum(), _BANDS - 1)
    return np.asarray((bands == np.unique(bands[counts > 0])[:, None]) * (counts > 0), np.float64)


def promising_pairs(model: Submodel, columns: Sequence[Binned], effects: Mapping[Binned, Floats]) -> list[Pair]:
    """`effects` has each kept feature's effect by code."""
    kept = [m for m in effects if m.cost <= _PLAIN_COST and not (m.candidate.recipe or m.curves)]
    members = list({member.candidate.node: member for member in (*columns, *kept) if member.varies}.values())
    if len(members) < 2:
        return []
    scores, taken = _dependence(model, members), {member.candidate.measurements for member in effects}
    pairs: list[Pair] = []
    for flat in np.argsort(-scores, axis=None)[: 4 * SETTINGS.pairs]:
        if not scores.flat[flat] > 0 or len(pairs) == SETTINGS.pairs:
            break
        first, second = (members[place] for place in divmod(flat, len(members)))
        ones, others = first.candidate.measurements, second.candidate.measurements
        is_one_thing = bool(ones & others) or is_a_grouping_of(first, second) or is_a_grouping_of(second, first)
        if not is_one_thing and ones | others not in taken:
            pairs.append(_tabled(model, first, second, effects, len(members) * (len(members) - 1) // 2))
    return pairs


def _dependence(model: Submodel, members: list[Binned]) -> Floats:
    """Above the diagonal: how much of the errors the products of two columns' contrasts explain, beyond noise."""
    count = min(max(_MOST_CONTRASTS // len(members), 1), _CONTRASTS)
    weights, gradients = model.expansion.weights, model.gradients
    rows = slice(None, None, int(weights.size * (count * len(members)) ** 2 / _MOST_PRODUCTS) + 1)
    contrasts = np.vstack([_contrasts(member, count)[:, member.codes[rows]] for member in members])
    squares, total = contrasts**2, np.zeros((len(contrasts), len(contrasts)))
    for weight, gradient in zip(weights[:, rows], gradients[:, rows], strict=True):
        scaled = (gradient / np.sqrt(model.expansion.noise * weight.mean())).astype(np.float32)
        spread = (squares * (weight / weight.mean()).astype(np.float32)) @ squares.T
        total += (((contrasts * scaled) @ contrasts.T) ** 2 - 2 * spread) / (spread + 1)
    return np.asarray(np.triu(total.reshape(len(members), count, len(members), count).sum(axis=(1, 3)), 1))


def _contrasts(member: Binned, count: int) -> np.ndarray:
    """By code, orthonormal over the rows: powers of a quantity's rank, or the commonest levels."""
    shares = member.counts / member.counts.sum()
    ranks = np.append((np.cumsum(shares) - shares / 2)[:MISSING], 0.5) - 0.5
    raw = np.eye(CODES, count) if member.levels else ranks[:, None] ** np.arange(1, count + 1)
    raw = raw - shares @ raw
    sizes, directions = np.linalg.eigh(raw.T @ (shares[:, None] * raw))
    return np.asarray((raw @ directions * (sizes > 1e-9) / np.sqrt(np.maximum(sizes, 1e-9))).T, np.float32)


def _tabled(model: Submodel, first: Binned, second: Binned, effects: Mapping[Binned, Floats], tries: int) -> Pair:
    cells, noise = first.codes.astype(np.intp) * CODES + second.codes, model.expansion.noise

    def table(by_score: Floats) -> Floats:
        return np.stack([np.bincount(cells, values, CODES**2).reshape(CODES, CODES) for values in by_score], axis=-1)

    masses, errors = table(model.expansion.weights), table(model.gradients)
    own = effects.get(first, np.zeros((CODES, 1)))[:, None] + effects.get(second, np.zeros((CODES, 1)))
    return Pair(first, second, masses / noise, errors / noise, (errors + masses * np.nan_to_num(own)) / noise, tries)
