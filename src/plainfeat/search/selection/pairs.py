"""Searches for pairs of columns that interact, among all the columns and not only those already in the model."""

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

# To screen for interactions, each column is represented by up to `_CONTRASTS` basis functions (contrasts), such as
# polynomials of its rank. To limit the run time, a wide table gets fewer contrasts per column and fewer rows.
_CONTRASTS, _MOST_CONTRASTS, _MOST_PRODUCTS = 4, 400, 4e9
# To estimate an interaction, a numeric column is cut into this many quantile bins.
_BANDS = 8


@dataclass(frozen=True)
class Pair:
    """Two binned features that may interact, with cross-tabulations of the model's residuals.

    Each table is indexed by [bin of `first`, bin of `second`, model output], and is divided by the noise variance.

    - `masses`: the sum of the rows' weights.
    - `errors`: the weighted sum of the residuals.
    - `effects`: the weighted sum of the partial residuals (the residuals plus the two features' fitted effects).
    - `tries`: not a table, but the number of pairs that were screened to find this pair.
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
    """Return a 0/1 matrix that merges a numeric feature's fine bins (columns) into a few quantile bins (rows)."""
    bands, is_used = member.quantile_bands(_BANDS), member.is_present & (member.counts > 0)
    return np.asarray((bands == np.unique(bands[is_used])[:, None]) & is_used, np.float64)


def promising_pairs(model: Submodel, columns: Sequence[Binned], effects: Mapping[Binned, Floats]) -> list[Pair]:
    """Return the pairs of features with the strongest interactions in the model's residuals.

    `effects` maps each feature in the model to its fitted effect in each of its bins.
    """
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
    """Return an upper triangular matrix with the strength of the interaction between each pair of `members`.

    The strength measures how well the products of two features' basis functions fit the model's residuals.
    """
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
    """Return `count` orthonormal basis functions (contrasts) of a feature, with a value for each of its bins.

    A numeric feature uses polynomials of its rank. A categorical feature uses indicators of its most common values.
    """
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
