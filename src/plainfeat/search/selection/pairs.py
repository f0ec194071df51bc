"""Screens for pairs of columns that interact, among all columns and not only the kept ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from plainfeat.kernels.histograms import CODES, MISSING
from plainfeat.models.bases import Floats
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate
from plainfeat.search.selection.binning import Binned, is_a_grouping_of
from plainfeat.search.selection.gains import Submodel
from plainfeat.search.settings import SETTINGS

# Each column is screened by a few contrasts. Wide tables get fewer contrasts and fewer rows, to bound the work.
_CONTRASTS, _MOST_CONTRASTS, _MOST_PRODUCTS = 4, 400, 4e9
# An interaction is estimated in this many quantile bands of a quantity.
_BANDS = 8


@dataclass(frozen=True)
class Pair:
    """Two features that may interact, with tables of sums by the first's code, the second's code and the score.

    `masses` sums the weights and `errors` the weighted residuals. `effects` sums the partial residuals, which include
    the two features' own effects. All are in units of the noise. `tries` is the number of pairs that were screened.
    """

    first: Binned
    second: Binned
    masses: Floats
    errors: Floats
    effects: Floats
    tries: int

    @property
    def parts(self) -> tuple[Candidate, Candidate]:
        return self.first.candidate, self.second.candidate

    def swapped(self) -> "Pair":
        tables = (table.swapaxes(0, 1) for table in (self.masses, self.errors, self.effects))
        return Pair(self.second, self.first, *tables, self.tries)  # type: ignore[call-arg,arg-type]


def bands_of(member: Binned) -> Floats:
    """Return a matrix with a row for each quantile band of a quantity, and a 1 for each code in that band."""
    bands, is_used = member.quantile_bands(_BANDS), member.is_present & (member.counts > 0)
    return np.asarray((bands == np.unique(bands[is_used])[:, None]) & is_used, np.float64)


def promising_pairs(model: Submodel, columns: Sequence[Binned], effects: Mapping[Binned, Floats]) -> list[Pair]:
    """Return the pairs with the strongest interactions. `effects` has each kept feature's effect by code."""
    kept = [m for m in effects if m.cost <= costs.EASY and not (m.candidate.recipe or m.curves)]
    members = list({member.candidate.node: member for member in (*columns, *kept) if member.varies}.values())
    if len(members) < 2:
        return []
    scores, taken = _interaction_strengths(model, members), {member.candidate.measurements for member in effects}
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


def _interaction_strengths(model: Submodel, members: list[Binned]) -> Floats:
    """Return an upper triangular matrix of how well the products of two columns' contrasts fit the residuals."""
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
    """Return orthonormal contrasts by code: polynomials in a quantity's rank, or indicators of the commonest levels."""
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
