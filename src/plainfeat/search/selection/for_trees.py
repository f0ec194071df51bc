"""Chooses features by what they add to boosted trees, on rows that the trees did not see."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from plainfeat.definitions.nodes import aggregates_in
from plainfeat.kernels.threads import run_in_parts
from plainfeat.models.bases import Floats
from plainfeat.search.selection.binning import Binned, overlap
from plainfeat.search.selection.resampling import turns_over
from plainfeat.search.selection.stepwise import Guide, Selection
from plainfeat.search.selection.tree_inputs import boosted_on, tree_scale
from plainfeat.search.settings import SETTINGS


@dataclass(frozen=True)
class TreeFit:
    """Trees on one set of features, in every fold. `scores` are each row's from the fold that judged it, else NaN."""

    loss: float
    importance: dict[Binned, float]
    scores: Floats

    def strongest_first(self) -> list[Binned]:
        return sorted(self.importance, key=lambda member: -self.importance[member])


class TreeSelection:
    """Starts from the raw columns, and from what an additive model chose."""

    def __init__(self, selection: Selection, guide: Guide, columns: Sequence[Binned], seed: int) -> None:
        self._selection, self._guide, self._seed = selection, guide, seed
        self._fixed = [choice.member for choice in selection.choices if choice.is_fixed]
        chosen = [choice.member for choice in selection.choices if not choice.is_fixed]
        parts = selection.pool.members_for(p for member in chosen if member.curves for p in member.candidate.parts)
        self._columns = _distinct(m for m in columns if m.varies and not turns_over(m, selection.objective.folds))
        self._chosen = [member for member in (*chosen, *parts) if member.varies and not member.curves]

    def choose(self, most: int) -> TreeFit:
        tree_fit = self._fit(self._varied([*self._columns, *self._chosen]))
        for _ in range(SETTINGS.tree_rounds):
            leaders = tree_fit.strongest_first()[: SETTINGS.tree_leaders]
            self._selection.pool.add(c for leader in leaders for c in self._guide.neighbours(leader.candidate))
            kept = self._best_of(tree_fit, max(most, len(self._columns)))
            offered = self._varied([*kept, *self._promising(tree_fit, kept)])
            tree_fit = tree_fit if len(offered) == len(kept) else self._fit(offered)
        best = self._best_of(tree_fit, most)
        tree_fit = tree_fit if len(best) == len(tree_fit.importance) else self._fit(best)
        # A built feature can take splits from the column that it restates, and so look useful without being so.
        # A summary of a log that the additive model kept restates none.
        summaries = [member for member in self._chosen if aggregates_in(member.candidate.node)]
        given = [member for member in best if member in (*self._fixed, *self._columns, *summaries)]
        plain = self._fit(given) if 0 < len(given) < len(best) else tree_fit
        return tree_fit if self._is_clearly_better(tree_fit, plain) else plain

    def _is_clearly_better(self, tree_fit: TreeFit, other: TreeFit) -> bool:
        objective, is_judged = self._selection.objective, ~np.isnan(tree_fit.scores[:, 0])
        own, theirs = (
            tree_scale(objective).loss(objective.outcomes[is_judged], each.scores[is_judged])
            for each in (tree_fit, other)
        )
        gains = objective.plain_weights[is_judged] * (theirs - own)
        return bool(gains.sum() > SETTINGS.tree_errors * np.linalg.norm(gains - gains.mean()))

    def _fit(self, members: list[Binned]) -> TreeFit:
        objective = self._selection.objective
        folds = [(objective.folds.training(k), objective.folds.judged(k)) for k in range(len(objective.folds))]
        fits = run_in_parts(lambda k: boosted_on(objective, members, *folds[k], self._seed + k), range(len(folds)))
        scores = np.full(objective.outcomes.shape, np.nan)
        for (training, judged), fit in zip(folds, fits, strict=True):
            scores[judged] = fit.scores[len(training) :]
        importance = np.mean([fit.importance for fit in fits], axis=0).tolist()
        return TreeFit(float(np.mean([fit.loss for fit in fits])), dict(zip(members, importance, strict=True)), scores)

    def _best_of(self, tree_fit: TreeFit, most: int) -> list[Binned]:
        """The user's own features stay, and raw columns unless they mislead. Any other must earn its words."""
        stake = min(tree_fit.loss, sum(importance for importance in tree_fit.importance.values() if importance > 0))
        noise = SETTINGS.tree_noise * tree_fit.loss / len(tree_fit.scores)

        def margin(member: Binned) -> float:
            if member in self._columns or member in self._chosen:
                return tree_fit.importance[member] + noise
            return tree_fit.importance[member] - SETTINGS.tree_charge * stake * member.cost - noise

        useful = [m for m in tree_fit.importance if m not in self._fixed and (margin(m) > 0 or m in self._chosen)]
        return [*self._fixed, *sorted(useful, key=lambda member: -margin(member))][:most]

    def _promising(self, tree_fit: TreeFit, kept: list[Binned]) -> list[Binned]:
        """In turn: by what the trees still get wrong, by what the additive model does, and by strength alone."""
        selection = self._selection
        by_errors = sorted(selection.pool.screen(self._errors(tree_fit)), key=lambda pair: -pair[1])
        queues = [[member for member, _ in by_errors], selection.screened(selection.without(None))]
        queues.append(selection.screened(selection.submodel([])))
        subjects, found = Counter[Hashable](), list[Binned]()
        for member in dict.fromkeys(member for place in zip(*queues, strict=True) for member in place):
            subject = member.candidate.subject
            if (
                member in tree_fit.importance
                or member.candidate.is_contrived
                or subjects[subject] == SETTINGS.tree_offers_per_subject
                or turns_over(member, selection.objective.folds)
            ):
                continue
            if not any(_repeats(member, other) for other in (*kept, *found)):
                subjects[subject] += 1
                found.append(member)
            if len(found) == SETTINGS.tree_offers:
                break
        return found

    def _errors(self, tree_fit: TreeFit) -> list[np.ndarray]:
        """As `Pool.screen` takes them. Rows that no fold judges have no weight."""
        objective, scale = self._selection.objective, tree_scale(self._selection.objective)
        weights = objective.plain_weights * ~np.isnan(tree_fit.scores[:, 0])
        expected = scale.expected(np.nan_to_num(tree_fit.scores))
        found = []
        for errors, curvatures in zip((objective.outcomes - expected).T, scale.curvature(expected).T, strict=True):
            masses = weights * curvatures
            slopes = weights * errors - masses * (weights @ errors) / masses.sum()
            columns = [masses / masses.mean(), slopes / (slopes.std() or 1), np.zeros(len(masses))]
            found.append(np.column_stack(columns).astype(np.float32))
        return found

    def _varied(self, members: Iterable[Binned]) -> list[Binned]:
        """Trees gain nothing from a feature that puts the rows in the same order as another."""
        kept = list(self._fixed)
        for member in _distinct(members):
            is_new = all(member.candidate.node != other.candidate.node for other in kept)
            if is_new and (member in self._columns or not any(_repeats(member, other) for other in kept)):
                kept.append(member)
        return kept


def _distinct(members: Iterable[Binned]) -> list[Binned]:
    return list({member.candidate.node: member for member in members}.values())


def _repeats(member: Binned, other: Binned) -> bool:
    return member.is_unordered == other.is_unordered and overlap(member, other) > SETTINGS.tree_overlap
