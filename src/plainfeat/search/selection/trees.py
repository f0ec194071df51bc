"""Selects features for gradient-boosted trees, by their importance on validation rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import aggregates_in
from plainfeat.kernels.histograms import CODES, MISSING, Codes, Singles
from plainfeat.kernels.threads import run_in_parts
from plainfeat.kernels.trees import MISSING_BIN
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices, as_numbers
from plainfeat.models.fit.boosting import Boosted, boost
from plainfeat.models.scales import Scale
from plainfeat.search.selection.binning import Binned, level_codes, overlap
from plainfeat.search.selection.objective import Objective
from plainfeat.search.selection.pool import few_per_subject, interleaved
from plainfeat.search.selection.significance import has_unseen_labels
from plainfeat.search.selection.stepwise import Selector
from plainfeat.search.settings import SETTINGS


@dataclass(frozen=True)
class TreeFit:
    """The result of cross-validating boosted trees.

    `scores` holds the out-of-fold raw predictions. It is NaN for a row that is in no validation fold.
    """

    loss: float
    importance: dict[Binned, float]
    scores: Floats

    def strongest_first(self) -> list[Binned]:
        return sorted(self.importance, key=lambda member: -self.importance[member])

    @property
    def total_importance(self) -> float:
        return sum(importance for importance in self.importance.values() if importance > 0)


class TreeSelector:
    """Selects features for boosted trees, starting from the raw `columns` and the additive model's features."""

    def __init__(self, selector: Selector, columns: Sequence[Binned], seed: int) -> None:
        self._selector, self._objective, self._pool, self._seed = selector, selector.objective, selector.pool, seed
        self._fixed = [choice.member for choice in selector.choices if choice.is_fixed]
        chosen = [choice.member for choice in selector.choices if not choice.is_fixed]
        parts = self._pool.varying(part for member in chosen if member.curves for part in member.candidate.parts)
        self._columns = _distinct(m for m in columns if m.varies and not has_unseen_labels(m, self._objective.folds))
        self._chosen = [member for member in (*chosen, *parts) if not member.curves]

    def choose(self, most: int) -> TreeFit:
        fit = self._fit(self._without_repeats([*self._columns, *self._chosen]))
        for _ in range(SETTINGS.tree_rounds):
            leaders = fit.strongest_first()[: SETTINGS.tree_leaders]
            self._pool.add(c for leader in leaders for c in self._pool.proposer.neighbours(leader.candidate))
            kept = self._useful(fit, max(most, len(self._columns)))
            offered = self._without_repeats([*kept, *self._promising(fit, kept)])
            fit = fit if len(offered) == len(kept) else self._fit(offered)
        best = self._useful(fit, most)
        fit = fit if len(best) == len(fit.importance) else self._fit(best)
        # A derived feature, such as a ratio, can take tree splits away from its raw columns. It then looks important
        # even if it does not improve the predictions. So compare with a fit that has no derived features. Both fits
        # keep the event log aggregates that the additive model chose, because those aggregates repeat no raw column.
        summaries = [member for member in self._chosen if aggregates_in(member.candidate.node)]
        given = [member for member in best if member in (*self._fixed, *self._columns, *summaries)]
        plain = self._fit(given) if 0 < len(given) < len(best) else fit
        return fit if self._is_clearly_better(fit, plain) else plain

    def _is_clearly_better(self, fit: TreeFit, other: TreeFit) -> bool:
        objective, rows = self._objective, ~np.isnan(fit.scores[:, 0])
        own, theirs = (tree_scale(objective).loss(objective.outcomes[rows], each.scores[rows]) for each in (fit, other))
        gains = objective.plain_weights[rows] * (theirs - own)
        return bool(gains.sum() > SETTINGS.tree_errors * np.linalg.norm(gains - gains.mean()))

    def _fit(self, members: list[Binned]) -> TreeFit:
        objective, folds = self._objective, list(self._objective.folds)
        fits = run_in_parts(lambda k: fit_trees(objective, members, *folds[k], self._seed + k), range(len(folds)))
        scores = np.full(objective.outcomes.shape, np.nan)
        for (training, validation), fit in zip(folds, fits, strict=True):
            scores[validation] = fit.scores[len(training) :]
        importance = np.mean([fit.importance for fit in fits], axis=0).tolist()
        return TreeFit(float(np.mean([fit.loss for fit in fits])), dict(zip(members, importance, strict=True)), scores)

    def _useful(self, fit: TreeFit, most: int) -> list[Binned]:
        """Return at most `most` features that are worth keeping, judged by their importance in `fit`.

        The user's features and the additive model's features always qualify. A raw column qualifies unless its
        importance is clearly negative. Any other feature needs an importance above a penalty that grows with how hard
        it is to read.
        """
        stake, noise = min(fit.loss, fit.total_importance), SETTINGS.tree_noise * fit.loss / len(fit.scores)

        def margin(member: Binned) -> float:
            if member in self._columns or member in self._chosen:
                return fit.importance[member] + noise
            return fit.importance[member] - SETTINGS.tree_charge * stake * member.cost - noise

        useful = [m for m in fit.importance if m not in self._fixed and (margin(m) > 0 or m in self._chosen)]
        return [*self._fixed, *sorted(useful, key=lambda member: -margin(member))][:most]

    def _promising(self, fit: TreeFit, kept: list[Binned]) -> list[Binned]:
        """Return new candidates that fit the trees' residuals, the additive model's residuals, or the target itself."""
        rankings = [self._pool.screened(self._residuals(fit))]
        rankings += [self._selector.screened(alone=False), self._selector.screened(alone=True)]
        new = (m for m in interleaved(rankings) if m not in fit.importance and not m.candidate.is_ad_hoc)
        found: list[Binned] = []
        # These generators are lazy, so `_repeats` also compares each candidate with the ones that this loop has already
        # added to `found`.
        lasting = (member for member in new if not has_unseen_labels(member, self._objective.folds))
        for member in islice(
            few_per_subject(m for m in lasting if not _repeats(m, kept + found)), SETTINGS.tree_offers
        ):
            found.append(member)
        return found

    def _residuals(self, fit: TreeFit) -> list[Singles]:
        """Return the trees' out-of-fold residuals, formatted for screening. A row with no residual gets weight 0."""
        objective, scale, found = self._objective, tree_scale(self._objective), []
        weights = np.where(np.isnan(fit.scores[:, 0]), 0, objective.plain_weights)
        expected = scale.expected(np.nan_to_num(fit.scores))
        for errors, curvatures in zip((objective.outcomes - expected).T, scale.curvature(expected).T, strict=True):
            masses = weights * curvatures
            slopes = weights * errors - masses * (weights @ errors) / masses.sum()
            columns = [masses / masses.mean(), slopes / (slopes.std() or 1), np.zeros(len(masses))]
            found.append(np.column_stack(columns).astype(np.float32))
        return found

    def _without_repeats(self, members: Iterable[Binned]) -> list[Binned]:
        """Drop each generated feature whose ranks nearly match those of an earlier feature.

        Trees use only the order of a feature's values, so such a feature adds nothing.
        """
        kept = list(self._fixed)
        for member in _distinct(members):
            is_new = all(member.candidate.node != other.candidate.node for other in kept)
            if is_new and (member in self._columns or not _repeats(member, kept)):
                kept.append(member)
        return kept


def _distinct(members: Iterable[Binned]) -> list[Binned]:
    return list({member.candidate.node: member for member in members}.values())


def _repeats(member: Binned, others: list[Binned]) -> bool:
    return any(m.is_unordered == member.is_unordered and overlap(member, m) > SETTINGS.tree_overlap for m in others)


def tree_scale(objective: Objective) -> Scale:
    """Return the trees' link function and loss. An ordinary numeric target always uses squared error."""
    is_quantity = objective.scale.has_free_dispersion and objective.problem.question.family is None
    return Scale.ADDS if is_quantity else objective.scale


def fit_trees(
    objective: Objective,
    members: Sequence[Binned],
    training: Indices,
    validation: Indices,
    seed: int,
    new_values: Sequence[pl.Series] = (),
) -> Boosted:
    """Fit boosted trees on the `training` rows, with early stopping on the `validation` rows.

    The result has predictions for the training rows, then the validation rows, and then the new rows in `new_values`.
    """
    rows, outcomes, codes = np.concatenate([training, validation]), objective.outcomes, []
    targets = outcomes[training] @ np.arange(1, outcomes.shape[1] + 1)
    for place, member in enumerate(members):
        own = np.append(member.codes[rows], _codes_of(member, new_values[place])) if new_values else member.codes[rows]
        codes.append(_bins_by_code(member, training, targets)[own])
    matrix = np.array(codes) if codes else np.empty((0, len(rows)), np.uint8)
    return boost(matrix, outcomes[rows], objective.plain_weights[rows], len(training), tree_scale(objective), seed)


def _bins_by_code(member: Binned, training: Indices, targets: Floats) -> Codes:
    """Map each of the candidate's bins to the bin that the trees use. Categories are sorted by their mean target."""
    counts, order = member.counts[:MISSING], np.arange(MISSING)
    if member.levels is not None:
        codes = member.codes[training]
        sums, rows = np.bincount(codes, targets - targets.mean(), CODES), np.bincount(codes, minlength=CODES)
        order = np.argsort((sums / (rows + FEWEST_ROWS))[:MISSING], kind="stable")
    used = np.cumsum(counts[order] > 0)
    bins = np.full(CODES, MISSING_BIN, np.uint8)
    bins[order] = np.maximum(used - 1, 0) * min(used[-1], MISSING_BIN) // max(used[-1], 1)
    return bins


def _codes_of(member: Binned, values: pl.Series) -> Codes:
    """Return the candidate's bin for each of these new values. A number goes to the bin with the nearest mean."""
    if member.levels is not None:
        return level_codes(member.levels, values)
    means, numbers = member.means[np.flatnonzero(member.counts[:MISSING])], as_numbers(values)
    return np.where(np.isnan(numbers), MISSING, np.searchsorted((means[1:] + means[:-1]) / 2, numbers)).astype(np.uint8)
