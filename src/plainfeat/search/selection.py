"""Chooses features one at a time by what each adds to the others, then tries swapping each one out."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from plainfeat.definitions.nodes import Aggregate
from plainfeat.models.bases import Floats, Knots
from plainfeat.models.design import Design
from plainfeat.models.newton import solve
from plainfeat.models.shapes import Shape
from plainfeat.search.binning import Binned
from plainfeat.search.candidates import Candidate
from plainfeat.search.gains import Expansion, Gain, Submodel
from plainfeat.search.pool import Pool
from plainfeat.search.redundancy import Kept
from plainfeat.search.trial import Trial
from plainfeat.search.worth import READING_DISCOUNT, best_shapes, beyond_luck, by_worth, worths

# Each step gives an exact gain to the shortlist, grows candidates around its leaders, and tests the finalists for luck.
_SHORTLIST, _SHORTLIST_PER_SUBJECT, _FINALISTS = 32, 4, 8
_GROWN_LEADERS, _GROWTH_ROUNDS = 2, 2
# A feature must add at least this share of what the model explains.
_LEAST_SHARE = 0.001
# Letting one effect depend on another must add this share of what is explained, or remove this of what isn't.
# On few rows it must also be worth this many units of noise.
_PAIR_SHARE, _PAIR_SHARE_LEFT, _PAIR_NOISE = 0.03, 0.01, 12
# A near copy of a kept feature is a correction to it if it removes this share of the error that is left.
_CORRECTING_SHARE = 0.15
_NEAR_COPIES_LISTED = 3
# A swap is undone if the loss then rises by both this share and this many units of noise.
_WORSE_SHARE, _WORSE_NOISE = 0.02, 10
_SOLVER_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Choice:
    member: Binned
    shape: Shape
    is_fixed: bool = False


class Guide:
    """What a selection asks of whoever proposes its candidates. This one proposes no more and forbids nothing."""

    def around(self, leader: Candidate, kept: Sequence[Candidate]) -> list[Candidate]:
        """More candidates like a promising one."""
        return []

    def pairs(self, model: Submodel, kept: Sequence[Binned], pool: Pool) -> list[Candidate]:
        """Candidates that let one kept feature's effect depend on another."""
        return []

    def direction(self, candidate: Candidate) -> int:
        """1 if the effect may only rise, -1 if it may only fall, else 0."""
        return 0


class Selection:
    """The kept features under one trial, with the model fitted to them."""

    def __init__(self, pool: Pool, trial: Trial, guide: Guide | None = None) -> None:
        self.pool, self.trial, self._guide = pool, trial, guide or Guide()
        self.choices: list[Choice] = []
        self._grown: set[Binned] = set()
        # Off until each feature has its own effect, or a pair would be kept for holding two features in one place.
        self.tries_pairs = False
        self.expansion = self._fit(None)
        # For each kept feature: the gains of the candidates that were weighed for its place.
        self.rivals: dict[Binned, list[Gain]] = {}

    @property
    def loss(self) -> float:
        return self.expansion.loss

    def submodel(self, positions: Iterable[int]) -> Submodel:
        """The model with the drift, if there is one, and only these choices."""
        return Submodel(self.expansion, self._terms(positions))

    def _terms(self, positions: Iterable[int]) -> list[int]:
        first = int(self.trial.drift is not None)
        return [*range(first), *(first + position for position in positions)]

    def without(self, position: int | None) -> Submodel:
        return self.submodel(other for other in range(len(self.choices)) if other != position)

    def effects_of(self, position: int) -> Floats:
        """A row for each slot, and a column for each score."""
        design, term = self.expansion.design, self._terms([position])[-1]
        return np.asarray(design.shape[design.slots_of(term)] @ self.expansion.solution.coefficients)

    def include(self, members: list[Binned]) -> None:
        """Start from features that must stay, each in the shape that suits it beside the others."""
        if members:
            self._adopt(
                [
                    Choice(
                        member,
                        Shape.SMOOTH if Shape.SMOOTH in member.shapes else next(iter(member.shapes)),
                        is_fixed=True,
                    )
                    for member in members
                ]
            )
            shapes = [best_shapes(self.without(place), [member])[0].shape for place, member in enumerate(members)]
            self._adopt([replace(choice, shape=shape) for choice, shape in zip(self.choices, shapes, strict=True)])

    def retry(self, trial: Trial) -> None:
        if trial is not self.trial:
            self.trial = trial
            self.expansion = self._fit(self.expansion.solution.coefficients)

    def made_supple(self) -> "Selection":
        """A copy with the same features, in which every curve is a free one."""
        supple = copy(self)
        supple.trial = self.trial.under(replace(self.trial.approach, is_supple=True), self.trial.evening)
        supple._adopt([replace(c, shape=Shape.FREE) if type(c.member.basis) is Knots else c for c in self.choices])
        return supple

    def extend(self, most: int, on_step: Callable[[], None] = lambda: None) -> None:
        """Add features until the best one left is no better than luck, or there are `most` and none can be refined."""
        while (best := self._best(None) if len(self.choices) < most else self._best_refinement()) is not None:
            self._place(Choice(best.member, best.shape), len(self.choices))
            on_step()

    def revise(self, on_step: Callable[[], None] = lambda: None) -> None:
        """Give each place to the best candidate for it, now that the others are known, or leave it empty."""
        for choice in list(self.choices):
            if choice not in self.choices:
                continue
            position = self.choices.index(choice)
            best = best_shapes(self.without(position), [choice.member])[0] if choice.is_fixed else self._best(position)
            if best is None:
                self.drop(position)
            elif (revised := Choice(best.member, best.shape, choice.is_fixed)) != choice:
                before = self.choices, self.expansion, self.loss
                self._place(revised, position)
                # Far from the fitted model, as without its main feature, a gain is only an estimate.
                if self.loss > max((1 + _WORSE_SHARE) * before[2], before[2] + _WORSE_NOISE * self.expansion.noise):
                    self.choices, self.expansion, _ = before
            on_step()

    def drop(self, position: int) -> None:
        self._adopt([choice for place, choice in enumerate(self.choices) if place != position])

    def put_strongest_first(self) -> None:
        """Order the choices so that each adds the most to those before it. The user's own stay in front."""
        order = [position for position, choice in enumerate(self.choices) if choice.is_fixed]
        while rest := [position for position in range(len(self.choices)) if position not in order]:
            order.append(max(rest, key=lambda position: self.expansion.explained_by(self._terms([*order, position]))))
        if order != sorted(order):
            self._adopt([self.choices[position] for position in order])

    def screened(self, model: Submodel, only: list[Binned] | None = None) -> list[Binned]:
        """The pool's candidates, or those in `only`, by a quick estimate of what they would add."""
        screened = self.pool.screen(model.screening_rows, only)
        screened.sort(key=lambda pair: -pair[1] * (1 - READING_DISCOUNT * pair[0].cost))
        return [member for member, _ in screened]

    def _place(self, choice: Choice, position: int) -> None:
        """A curve for each group takes over from the one curve for all."""
        choices = [*self.choices[:position], choice, *self.choices[position + 1 :]]
        self._adopt([other for other in choices if other.is_fixed or not _refines(choice.member, other.member)])

    def _adopt(self, choices: Sequence[Choice]) -> None:
        """Refit with other choices, starting from the coefficients of those that stay."""
        design, coefficients = self.expansion.design, self.expansion.solution.coefficients
        first = int(self.trial.drift is not None)
        earlier = {choice: coefficients[design.columns_of(first + place)] for place, choice in enumerate(self.choices)}
        self.choices = list(choices)
        fresh = (np.zeros((choice.member.shapes[choice.shape].shape[1], coefficients.shape[1])) for choice in choices)
        starts = [earlier.get(choice, zeros) for choice, zeros in zip(choices, fresh, strict=True)]
        self.expansion = self._fit(np.vstack([coefficients[: design.column_starts[first + 1]], *starts]))

    def _fit(self, start: Floats | None) -> Expansion:
        trial, terms = self.trial, [self.trial.drift] if self.trial.drift else []
        for choice in self.choices:
            member = choice.member
            terms.append((self.pool.exact_places(member), member.shapes[choice.shape]))
        design = Design.of(len(trial.weights), terms)
        return Expansion(
            trial, design, solve(design, trial.outcomes, trial.weights, trial.scale, start, _SOLVER_TOLERANCE)
        )

    def _best(self, position: int | None) -> Gain | None:
        """The candidate most worth a place beside the choices other than the one at `position`."""
        model = self.without(position)
        kept = Kept([choice.member for index, choice in enumerate(self.choices) if index != position], self.pool)
        holder = [] if position is None else [self.choices[position].member]
        listed = holder + self._pairs(model, kept) + self._shortlist(model, kept, None)
        ranked = best_shapes(model, list(dict.fromkeys(listed)))
        for _ in range(_GROWTH_ROUNDS):
            if not (new := self._grow_around(ranked[:_GROWN_LEADERS], kept)):
                break
            ranked = by_worth(model, ranked + best_shapes(model, self._shortlist(model, kept, new)))
        return self._winner(model, ranked, kept)

    def _best_refinement(self) -> Gain | None:
        if not self.tries_pairs:
            return None
        model, kept = self.without(None), Kept([choice.member for choice in self.choices], self.pool)
        free = [choice.member for choice in self.choices if not choice.is_fixed]
        refining = [pair for pair in self._pairs(model, kept) if any(_refines(pair, member) for member in free)]
        return self._winner(model, best_shapes(model, refining), kept)

    def _pairs(self, model: Submodel, kept: Kept) -> list[Binned]:
        pairs = self.pool.members_for(self._guide.pairs(model, kept.members, self.pool) if self.tries_pairs else [])
        return [member for member in pairs if member.varies and not kept.is_repeated_by(member)]

    def _winner(self, model: Submodel, ranked: list[Gain], kept: Kept) -> Gain | None:
        ranked = [gain for gain in ranked if gain.judged.sum() > 0 and self._goes_the_right_way(gain)]
        pairs = zip(ranked, worths(model, ranked), strict=True)
        enough = [(gain, worth) for gain, worth in pairs if worth > self._least_worth(model, gain.member, kept)]
        enough.sort(key=lambda pair: -pair[1] * kept.novelty(pair[0].member))
        best, best_margin, count = None, 0.0, len(kept.members)
        for gain, worth in enough[:_FINALISTS]:
            if worth * (novelty := kept.novelty(gain.member)) > best_margin and not self._stands_in(model, gain):
                rivals = self.pool.simpler_count(gain.member.cost) + count**2 * bool(gain.member.candidate.parts)
                if (margin := novelty * beyond_luck(model, gain, worth, rivals, count)) > best_margin:
                    best, best_margin = gain, margin
        if best is not None:
            self.rivals[best.member] = [gain for gain in ranked if gain is best or not kept.has_near_copy(gain.member)]
        return best

    def _stands_in(self, model: Submodel, gain: Gain) -> bool:
        """Whether a filter adds nothing, and only gets the summary of all records past the rules against repeats."""
        candidate = gain.member.candidate
        node = candidate.node
        if not isinstance(node, Aggregate) or node.where is None or candidate.name is not None:
            return False
        (whole,) = self.pool.members_for([Candidate(replace(node, where=None))])
        return whole.varies and bool(best_shapes(model, [whole])[0].trained[-1] > gain.trained[-1])

    def _least_worth(self, model: Submodel, member: Binned, kept: Kept) -> float:
        explained = self.trial.baseline_loss - self.loss
        if member.candidate.parts:
            # What depends on what is the first thing to drift, so over time only a large share will do.
            left = _PAIR_SHARE_LEFT * self.loss if self.trial.at is None else math.inf
            return max(min(_PAIR_SHARE * explained, left), _LEAST_SHARE * explained, _PAIR_NOISE * self.expansion.noise)
        return max(_LEAST_SHARE * explained, _CORRECTING_SHARE * model.loss * kept.has_near_copy(member))

    def _grow_around(self, leaders: list[Gain], kept: Kept) -> list[Binned]:
        beside = [member.candidate for member in kept.members]
        fresh = [gain.member.candidate for gain in leaders if gain.member not in self._grown and gain.trained[-1] > 0]
        self._grown.update(gain.member for gain in leaders)
        return self.pool.add(grown for leader in fresh for grown in self._guide.around(leader, beside))

    def _shortlist(self, model: Submodel, kept: Kept, only: list[Binned] | None) -> list[Binned]:
        listed: list[Binned] = []
        subjects = Counter[Hashable]()
        room, room_per_subject = (_SHORTLIST, _SHORTLIST_PER_SUBJECT) if only is None else (_SHORTLIST // 2, _SHORTLIST)
        # By whether it is a near copy and whether it overlaps much, how many more may be listed.
        room_left = {(True, True): _NEAR_COPIES_LISTED, (False, True): room // 2, (False, False): room}
        for member in self.screened(model, only):
            if subjects[member.candidate.subject] < room_per_subject and not kept.is_repeated_by(member):
                subjects[member.candidate.subject] += 1
                room_left[sort := (kept.has_near_copy(member), kept.novelty(member) < 1)] -= 1
                listed += [member] * (room_left[sort] >= 0)
                if len(listed) == room:
                    break
        return listed

    def _goes_the_right_way(self, gain: Gain) -> bool:
        direction = self._guide.direction(gain.member.candidate)
        if not direction or gain.member.levels or gain.member.curves:
            return True
        effects = gain.effects[gain.member.candidate.recipe.output if gain.member.candidate.recipe else 0]
        return bool(direction * (effects[gain.member.basis.size - 2] - effects[0]) > 0)


def _refines(pair: Binned, member: Binned) -> bool:
    return pair.curves is not None and pair.candidate.parts[:1] == (member.candidate,)
