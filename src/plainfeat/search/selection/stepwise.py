"""Stepwise feature selection: forward selection, backward elimination, and the replacement of kept features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Floats, Indices, effects_at
from plainfeat.models.fit.ridge import Design
from plainfeat.models.fit.shapes import Shape
from plainfeat.search.candidates import Candidate
from plainfeat.search.learning import Learner
from plainfeat.search.selection.acceptance import Accepted, Evaluator, Redundancy, best_shapes
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.gains import Expansion, Gain, Submodel
from plainfeat.search.selection.objective import Approach, Objective
from plainfeat.search.selection.pairs import Pair, promising_pairs
from plainfeat.search.selection.pool import CandidatePool, Proposer, few_per_subject
from plainfeat.search.selection.significance import global_p_value, z_threshold
from plainfeat.search.settings import SETTINGS
from plainfeat.search.validation.holdout import usable_rows

# The best candidate may be replaced by a simpler one that predicts about as well. The replacement is looked for among
# this many of the top candidates from the fast screening.
_SCREENED_FOR_TIES = 120


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread.

    More BLAS threads would compete with plainfeat's own threads, and would change the rounding errors in sums.
    """
    with threadpool_limits(1, user_api="blas"):
        yield


@dataclass(frozen=True)
class Choice:
    """A feature in the model, and the shape of its effect. `is_fixed` means that the user required it."""

    member: Binned
    shape: Shape
    is_fixed: bool = False


class Selector:
    """The features that are kept so far, the model that is fitted to them, and the steps that change them."""

    def __init__(self, pool: CandidatePool, objective: Objective) -> None:
        self.pool, self.objective = pool, objective
        self.choices: list[Choice] = []
        self.expansion = self._fit(None)
        # Maps each kept feature to the candidates that it was compared with when it was chosen, best first.
        self.rivals: dict[Binned, list[Binned]] = {}
        self._explored: set[Binned] = set()

    @classmethod
    def start(
        cls,
        problem: Problem,
        development: Indices,
        candidates: list[Candidate],
        seed: int,
        proposer: Proposer | None = None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Self:
        """Return a selector with no features yet, and with the candidates binned on a sample of the rows.

        `development` holds the rows outside the holdout. Lookup tables, such as target encodings, are learned from all
        the usable rows among them, and not only from the sample.
        """
        usable = usable_rows(problem, development, (candidate.node for candidate in candidates))
        objective = Objective.on_sample(problem, usable, seed)
        pool = CandidatePool(Learner(problem, objective.folds.rows, seed, usable), proposer or Proposer())
        pool.add(candidates, on_progress)
        return cls(pool, objective)

    @property
    def members(self) -> list[Binned]:
        return [choice.member for choice in self.choices]

    def terms(self, positions: Iterable[int]) -> list[int]:
        """Return the model's term indices for the features at `positions`.

        If the baseline drifts over time, that drift is term 0, and it is always included.
        """
        first = int(self.objective.drift is not None)
        return [*range(first), *(first + position for position in positions)]

    def submodel(self, positions: Iterable[int], fold: Expansion | None = None) -> Submodel:
        """Return the model refitted with only the features at these `positions`, on all rows or on one `fold`."""
        return Submodel(fold or self.expansion, self.terms(positions))

    def without(self, *positions: int, fold: Expansion | None = None) -> Submodel:
        return self.submodel((other for other in range(len(self.choices)) if other not in positions), fold)

    def evaluator(self, *vacated: int, threshold: Callable[[int, int], float] = z_threshold) -> Evaluator:
        """Return an evaluator for new candidates, which would replace the kept features at positions `vacated`."""
        kept = [member for place, member in enumerate(self.members) if place not in vacated]
        redundancy = Redundancy(kept, self.members[vacated[0]], vacated[0]) if len(vacated) == 1 else Redundancy(kept)
        return Evaluator(self.without(*vacated), redundancy, self.pool, threshold)

    def screened(self, *, alone: bool, only: list[Binned] | None = None) -> list[Binned]:
        """Return the candidates, sorted by a fast estimate of how much each would lower the loss, best first.

        If `alone` is true, each is judged as the only feature, and not as an addition to the kept features.
        """
        return self.pool.screened((self.submodel([]) if alone else self.without()).screening_rows, only)

    def under(self, approach: Approach, precisions: Floats | float = 1.0) -> "Selector":
        """Return a selector with the same features, refitted in another way, such as with multiplicative effects."""
        if approach == self.objective.approach and np.array_equal(precisions, self.objective.precisions):
            return self
        other, is_rescaled = copy(self), approach.scale is not self.objective.scale
        other.objective = replace(self.objective, approach=approach, precisions=precisions)
        other.choices = [replace(c, shape=c.member.freest_shape) if is_rescaled else c for c in self.choices]
        other.expansion = other._fit(None)
        if is_rescaled:
            other._reshape()
        return other

    def include(self, members: list[Binned]) -> None:
        """Start the model with these features, and mark them so that they cannot be removed."""
        self.adopt([Choice(member, member.freest_shape, is_fixed=True) for member in members])
        self._reshape()

    def select_forward(self, most: int, on_step: Callable[[], None] = lambda: None) -> None:
        """Add the best candidate repeatedly, until none is accepted or `most` features are kept."""
        while len(self.choices) < most and (accepted := self._best_for()):
            self.put(accepted.gain)
            on_step()

    def eliminate_backward(self, most: int) -> None:
        """Add the unused raw columns, then drop the weakest features. Keep the result if it is clearly better.

        Forward selection misses columns that predict only together, such as two temperatures whose difference matters.
        """
        columns = self.screened(alone=False, only=self._unused_columns())[: SETTINGS.most_raw_columns]
        choices, count = [*self.choices, *(Choice(m, m.plainest_shape) for m in columns)], len(self.choices)
        wide = Expansion(self.objective, self._design(choices), self.expansion.solution)
        chance_gain = z_threshold(count, max(len(columns), 1)) ** 2 * wide.noise
        kept = list(range(len(choices)))
        while free := [place for place, position in enumerate(kept) if not choices[position].is_fixed]:
            losses = wide.drop_losses(self.terms(kept))[-len(kept) :][free]
            if len(kept) <= most and losses.min() > chance_gain:
                break
            del kept[free[losses.argmin()]]
        gain = wide.explained_by(self.terms(kept)) - wide.explained_by(self.terms(range(count)))
        if gain > max(2 * chance_gain, SETTINGS.plain_margin * self.expansion.loss):
            self.adopt([choices[position] for position in kept])

    def merge_parts(self) -> None:
        """Replace kept features a and b with a readable combination, such as a / b, if it predicts as well."""
        for member in [m for m in self.pool.tried.values() if m.candidate.is_one_idea and m.varies]:
            positions = self._positions_of(member.candidate.parts)
            if len(positions) == len(member.candidate.parts):
                (evaluator := self.evaluator(*positions)).evaluate([member])
                if (accepted := evaluator.winner()) and accepted.gain.member is member:
                    self.put(accepted.gain, *positions)

    def add_interactions(self, most: int) -> None:
        """Add features for the strongest interactions. Then drop the weakest features until `most` remain."""
        has_room = most > sum(choice.is_fixed for choice in self.choices)
        for _ in range(SETTINGS.most_interactions if has_room and self.pool.proposer.combines_pairs else 0):
            if not (moves := list(self._interactions())):
                break
            accepted, positions = max(moves, key=lambda move: move[0].margin)
            self.put(accepted.gain, *positions)
        while len(self.choices) > most:
            free = [position for position, choice in enumerate(self.choices) if not choice.is_fixed]
            self.put(None, min(free, key=lambda position: self.evaluator(position).net_gain(self.members[position])))

    def revise(self, on_step: Callable[[], None]) -> None:
        """Reconsider each kept feature, given the others: keep it, replace it with a better candidate, or drop it.

        A feature that the user forced into the model stays, and only the shape of its effect is chosen again.
        """
        for choice in self.choices[::-1]:
            position = self.choices.index(choice)
            if choice.is_fixed:
                self.put(best_shapes(self.without(position), [choice.member])[0], position)
            else:
                accepted = self._best_for(position)
                self.put(accepted.gain if accepted else None, position)
            on_step()

    def add_weak_columns(self, most: int) -> None:
        """Add some raw columns that are too weak alone, if the unused columns are jointly significant."""
        columns = self._unused_columns() if len(self.choices) < most else []
        risk = max(SETTINGS.weak_false_alarm, SETTINGS.weak_rows / len(self.objective.weights))
        if not columns or global_p_value(self.without(), columns) > (risk if self.choices else SETTINGS.false_alarm):
            return
        while len(self.choices) < most:
            (evaluator := self.evaluator(threshold=lambda *_: SETTINGS.weak_z)).evaluate(columns)
            explained = self.objective.baseline_loss - self.expansion.loss
            if not (accepted := self._winner(evaluator)) or accepted.margin < SETTINGS.weak_share * explained:
                break
            self.put(accepted.gain)

    def put_strongest_first(self) -> None:
        """Sort the kept features in the order in which forward selection would add them.

        Features that the user required come first.
        """
        order = [position for position, choice in enumerate(self.choices) if choice.is_fixed]
        while rest := [position for position in range(len(self.choices)) if position not in order]:
            order.append(max(rest, key=lambda position: self.expansion.explained_by(self.terms([*order, position]))))
        self.adopt([self.choices[position] for position in order])

    def put(self, gain: Gain | None, *positions: int) -> None:
        """Replace the features at these `positions` with the candidate in `gain`, and refit.

        With no `gain`, the features are only removed. With no `positions`, the candidate is appended.
        """
        choices = [choice for place, choice in enumerate(self.choices) if place not in positions]
        if gain is not None:
            is_fixed = any(self.choices[position].is_fixed for position in positions)
            choices.insert(min(positions, default=len(choices)), Choice(gain.member, gain.shape, is_fixed))
        self.adopt(choices)

    def adopt(self, choices: list[Choice]) -> None:
        """Replace the model's features with `choices`, and refit, starting from the existing coefficients."""
        if choices == self.choices:
            return
        design, coefficients = self.expansion.design, self.expansion.solution.coefficients
        first = len(self.terms([]))
        earlier = {choice: coefficients[design.columns_of(first + place)] for place, choice in enumerate(self.choices)}
        starts = [earlier.get(c, np.zeros((c.member.shapes[c.shape].shape[1], coefficients.shape[1]))) for c in choices]
        self.choices = choices
        self.expansion = self._fit(np.vstack([coefficients[: design.column_starts[first + 1]], *starts]))

    def _design(self, choices: Sequence[Choice]) -> Design:
        terms = [self.objective.drift] if self.objective.drift else []
        terms += [(self.pool.exact_places(c.member), c.member.shapes[c.shape]) for c in choices]
        return Design.of(len(self.objective.weights), terms)

    def _fit(self, start: Floats | None) -> Expansion:
        design = self._design(self.choices)
        return Expansion(self.objective, design, self.objective.solve(design, start))

    def _reshape(self) -> None:
        shapes = [best_shapes(self.without(place), [member])[0].shape for place, member in enumerate(self.members)]
        self.adopt([replace(choice, shape=shape) for choice, shape in zip(self.choices, shapes, strict=True)])

    def _positions_of(self, candidates: Iterable[Candidate]) -> tuple[int, ...]:
        """Return the positions of these candidates in the model, skipping any that the user forced into it."""
        nodes = {candidate.node for candidate in candidates}
        return tuple(i for i, c in enumerate(self.choices) if c.member.candidate.node in nodes and not c.is_fixed)

    def _unused_columns(self) -> list[Binned]:
        cost_of = Redundancy(self.members).cost_of
        return [member for member in self.pool.varying(self.pool.proposer.plain_columns()) if cost_of(member) < np.inf]

    def _winner(self, evaluator: Evaluator, others: Sequence[Binned] = ()) -> Accepted | None:
        """Return the evaluator's best accepted candidate, and record its competitors for the report."""
        if accepted := evaluator.winner(others):
            self.rivals[accepted.gain.member] = [gain.member for gain in evaluator.evaluate()]
        return accepted

    def _best_for(self, *vacated: int) -> Accepted | None:
        """Return the best candidate to replace the features at the positions `vacated`, or None if none qualifies.

        With no positions, return the best candidate to add. Variations of the top candidates, such as other time
        windows, are generated and tried too.
        """
        evaluator = self.evaluator(*vacated)
        screened = self._by_estimated_net_gain(evaluator, None)
        shortlist = islice(few_per_subject(screened), SETTINGS.shortlist)
        ranked = evaluator.evaluate([*(self.members[position] for position in vacated), *shortlist])
        while new := [g.member for g in ranked[: SETTINGS.leaders] if g.member not in self._explored and g.value > 0]:
            self._explored.update(new)
            built = self.pool.add(c for leader in new for c in self.pool.proposer.neighbours(leader.candidate))
            screened = (built := self._by_estimated_net_gain(evaluator, built)) + screened
            ranked = evaluator.evaluate(built[: SETTINGS.shortlist // 2])
        return self._winner(evaluator, screened[:_SCREENED_FOR_TIES])

    def _by_estimated_net_gain(self, evaluator: Evaluator, only: list[Binned] | None) -> list[Binned]:
        """Return the top candidates, sorted by their estimated fall in loss minus a complexity penalty."""
        gains, noise = self.pool.screen(evaluator.model.screening_rows, only), self.expansion.noise

        def net(member: Binned, cost: float) -> float:
            # The fast screening underestimates the gain of a candidate that is correlated with the model's features, so
            # subtract only half of the complexity penalty.
            return gains[member] * noise - evaluator.charge(member, gains[member] * noise, cost) / 2

        # It is slow to measure how much a candidate repeats the kept features, so do that only for the top candidates.
        best = sorted(gains, key=lambda member: -net(member, member.cost))[: 2 * _SCREENED_FOR_TIES]
        nets = {member: net(member, evaluator.redundancy.cost_of(member)) for member in best}
        return sorted((member for member in best if nets[member] > -np.inf), key=lambda member: -nets[member])

    def _interactions(self) -> Iterator[tuple[Accepted, tuple[int, ...]]]:
        """Yield accepted interactions, each with the positions of the kept features that it would replace."""
        columns = self.pool.varying(self.pool.proposer.plain_columns(with_calendar=True))
        design, coefficients, effects = self.expansion.design, self.expansion.solution.coefficients, {}
        for position, member in enumerate(self.members):
            by_slot = design.shape[design.slots_of(self.terms([position])[-1])] @ coefficients
            effects[member] = effects_at(by_slot, member.code_places)
        offers: dict[tuple[int, ...], list[Binned]] = {}
        for pair in promising_pairs(self.without(), columns, effects):
            for member in self.pool.varying(self.pool.proposer.for_pair(pair)):
                offers.setdefault(self._positions_of(_replaced_by(member.candidate, pair)), []).append(member)
        for positions, members in offers.items():
            (evaluator := self.evaluator(*positions)).evaluate(members)
            if (accepted := evaluator.winner()) and accepted.gain.member in members:
                self.rivals[accepted.gain.member] = [gain.member for gain in evaluator.evaluate()]
                yield accepted, positions


def _replaced_by(candidate: Candidate, pair: Pair) -> Sequence[Candidate]:
    """Return the features that `candidate`, which is built from `pair`, would replace in the model.

    - A formula of both features, such as a ratio, replaces both.
    - A feature whose effect depends on a group or condition, such as age by region, replaces its first part (age).
    - A new category or yes/no rule that is made from both features replaces nothing.
    """
    if candidate.interaction is None:
        return pair.parts
    return candidate.parts[:1] if candidate.replaces_its_part else ()
