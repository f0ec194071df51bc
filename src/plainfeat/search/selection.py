"""Chooses features one at a time by what each adds to the others, then tries swapping each one out."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from plainfeat.models.bases import Floats
from plainfeat.models.design import Design
from plainfeat.models.newton import solve
from plainfeat.models.shapes import Shape
from plainfeat.search.candidates import Candidate
from plainfeat.search.gains import Expansion, Gain, Submodel
from plainfeat.search.pool import Binned, Pool, overlap
from plainfeat.search.trial import Trial

# Given a promising candidate and the kept ones, more candidates like it.
Grower = Callable[[Candidate, Sequence[Candidate]], Iterable[Candidate]]

SHORTLIST = 40
SHORTLIST_PER_SUBJECT = 4
FINALISTS = 8
GROWN_LEADERS = 2
GROWTH_ROUNDS = 2
# Each unit of reading cost takes this share off a gain, so the plainer of two near-equals wins.
READING_DISCOUNT = 0.025
# A curve must beat a line by this share of its gain, and by this many units of noise.
SHAPE_CHARGES = {
    Shape.CAPPED: (0.005, 2.0),
    Shape.BENT: (0.005, 2.0),
    Shape.SMOOTH: (0.01, 3.0),
    Shape.FREE: (0.012, 4.0),
}
# The weight of the folds' verdict against that of the fit on all rows, which is less noisy but blind to drift.
FOLD_WEIGHT = 0.5
# Standard errors between folds taken off a gain.
INSTABILITY = 0.25
# The best of n useless candidates gains about 2 ln(n) units of noise, less the 2 that a gain is already charged.
LUCK = 1.6
# A feature must add at least this share of what the model explains.
LEAST_SHARE = 0.001
# Kept features overlap less than this, and less than the second figure if only their windows differ.
MOST_OVERLAP, MOST_SUBJECT_OVERLAP = 0.93, 0.75
_SOLVER_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Choice:
    member: Binned
    shape: Shape
    is_fixed: bool = False


class Selection:
    """The kept features under one trial, with the model fitted to them."""

    def __init__(
        self,
        pool: Pool,
        trial: Trial,
        grow: Grower = lambda *_: (),
        directions: Callable[[Candidate], int] = lambda _: 0,
    ) -> None:
        self.pool, self.trial, self._grow, self._directions = pool, trial, grow, directions
        self.choices: list[Choice] = []
        self._grown: set[Hashable] = set()
        self.expansion = self._fit(None)
        # For each kept feature: the gains of the candidates that were weighed for its place.
        self.rivals: dict[Binned, list[Gain]] = {}

    @property
    def loss(self) -> float:
        return float(self.trial.weights @ self.trial.scale.loss(self.trial.outcomes, self.expansion.solution.scores))

    @property
    def explained(self) -> float:
        return self.trial.baseline_loss - self.loss

    def design(self) -> Design:
        """Its terms are the drift, if any, and then the choices."""
        terms = [
            (
                choice.member.basis.place(self.pool.values(choice.member.candidate.node)),
                choice.member.shapes[choice.shape],
            )
            for choice in self.choices
        ]
        return Design.of(len(self.trial.weights), [self.trial.drift, *terms] if self.trial.drift else terms)

    def term_of(self, position: int) -> int:
        return position + (self.trial.drift is not None)

    def submodel(self, positions: Iterable[int]) -> Submodel:
        return Submodel(self.expansion, [*range(self.term_of(0)), *map(self.term_of, positions)])

    def without(self, position: int | None) -> Submodel:
        return self.submodel(other for other in range(len(self.choices)) if other != position)

    def include(self, members: list[Binned]) -> None:
        """Start from the user's own features, each in the shape that suits it beside the others."""
        self.adopt([Choice(m, Shape.LINE if m.levels is None else Shape.LEVELS, is_fixed=True) for m in members])
        self.revise()

    def adopt(self, choices: Sequence[Choice]) -> None:
        self.choices = list(choices)
        self.expansion = self._fit(None)

    def retry(self, trial: Trial) -> None:
        if trial is not self.trial:
            self.trial = trial
            self.expansion = self._fit(self.expansion.solution.coefficients)

    def put_strongest_first(self) -> None:
        """Order the choices so that each adds the most to those before it. The user's own stay in front."""
        order = [position for position, choice in enumerate(self.choices) if choice.is_fixed]
        while rest := [position for position in range(len(self.choices)) if position not in order]:
            order.append(min(rest, key=lambda position: self.submodel([*order, position]).loss))
        if order != sorted(order):
            self.adopt([self.choices[position] for position in order])

    def screened(self, model: Submodel, only: list[Binned] | None = None) -> list[Binned]:
        """The pool's candidates, or those in `only`, by a quick estimate of what they would add."""
        screened = self.pool.screen(model.screening_rows, self.expansion.noise, only)
        screened.sort(key=lambda pair: -pair[1] * (1 - READING_DISCOUNT * pair[0].candidate.cost))
        return [member for member, _ in screened]

    def extend(self, most: int, on_step: Callable[[], None] = lambda: None) -> None:
        """Add features until there are `most`, or the best one left is no better than luck."""
        while len(self.choices) < most and (best := self._best(None)) is not None:
            self._append(Choice(best.member, best.shape))
            on_step()

    def revise(self, on_step: Callable[[], None] = lambda: None) -> None:
        """Give each place to the best candidate for it, now that the others are known, or leave it empty."""
        for choice in list(self.choices):
            position = self.choices.index(choice)
            if choice.is_fixed:
                best: Gain | None = self.best_shapes(self.without(position), [choice.member])[0]
            else:
                best = self._best(position)
            revised = [] if best is None else [Choice(best.member, best.shape, choice.is_fixed)]
            if revised != [choice]:
                self.adopt([*self.choices[:position], *revised, *self.choices[position + 1 :]])
            on_step()

    def best_shapes(self, model: Submodel, members: list[Binned]) -> list[Gain]:
        """Each candidate in its best shape, the most promising first."""
        gains = model.gains(members)
        best: dict[Binned, tuple[float, Gain]] = {}
        for gain, worth in zip(gains, self._worths(model, gains), strict=True):
            if gain.member not in best or worth > best[gain.member][0]:
                best[gain.member] = (worth, gain)
        return [gain for _, gain in sorted(best.values(), key=lambda pair: -pair[0])]

    def _append(self, choice: Choice) -> None:
        self.choices.append(choice)
        self.expansion = self._fit(self.expansion.solution.coefficients)

    def _fit(self, start: Floats | None) -> Expansion:
        trial, design = self.trial, self.design()
        return Expansion(
            trial, design, solve(design, trial.outcomes, trial.weights, trial.scale, start, _SOLVER_TOLERANCE)
        )

    def _best(self, position: int | None) -> Gain | None:
        """The candidate most worth a place beside the choices other than the one at `position`."""
        model = self.without(position)
        others = [choice.member for index, choice in enumerate(self.choices) if index != position]
        holder = [] if position is None else [self.choices[position].member]
        ranked = self.best_shapes(model, list(dict.fromkeys(holder + self._shortlist(model, others, None))))
        for _ in range(GROWTH_ROUNDS):
            if not (new := self._grow_around(ranked[:GROWN_LEADERS], others)):
                break
            ranked += self.best_shapes(model, self._shortlist(model, others, new))
            ranked = [ranked[index] for index in np.argsort(-self._worths(model, ranked), kind="stable")]
        ranked = [gain for gain in ranked if self._goes_the_right_way(gain)]
        finalists = ranked[:FINALISTS] + [gain for gain in ranked[FINALISTS:] if gain.member in holder]
        margins = [
            self._margin(model, gain, worth)
            for gain, worth in zip(finalists, self._worths(model, finalists), strict=True)
        ]
        if not finalists or max(margins) <= 0:
            return None
        best = finalists[int(np.argmax(margins))]
        self.rivals[best.member] = ranked
        return best

    def _grow_around(self, leaders: list[Gain], others: list[Binned]) -> list[Binned]:
        kept = [member.candidate for member in others]
        fresh = [gain.member.candidate for gain in leaders if gain.member not in self._grown and gain.trained[-1] > 0]
        self._grown.update(gain.member for gain in leaders)
        return self.pool.add(grown for leader in fresh for grown in self._grow(leader, kept))

    def _shortlist(self, model: Submodel, others: list[Binned], only: list[Binned] | None) -> list[Binned]:
        listed: list[Binned] = []
        subjects: Counter[Hashable] = Counter()
        room, room_per_subject = (SHORTLIST, SHORTLIST_PER_SUBJECT) if only is None else (SHORTLIST // 2, SHORTLIST)
        for member in self.screened(model, only):
            if subjects[member.candidate.subject] < room_per_subject and not _repeats(member, others):
                subjects[member.candidate.subject] += 1
                listed.append(member)
                if len(listed) == room:
                    break
        return listed

    def _worths(self, model: Submodel, gains: list[Gain]) -> Floats:
        """Each gain after the charges for instability, reading cost and bends."""
        if not gains:
            return np.zeros(0)
        shares, judged = self.trial.judged_shares, np.array([gain.judged for gain in gains])
        on_folds = judged.sum(axis=1) / shares.sum()
        scatter = (judged - on_folds[:, None] * shares) / shares.sum()
        on_folds -= INSTABILITY * np.sqrt((scatter**2).sum(axis=1) * len(shares) / (len(shares) - 1))
        on_all = np.array([gain.trained[-1] for gain in gains])
        worths = FOLD_WEIGHT * on_folds + (1 - FOLD_WEIGHT) * on_all
        share, units = np.array([SHAPE_CHARGES.get(gain.shape, (0.0, 0.0)) for gain in gains]).T
        costs = np.array([gain.member.candidate.cost for gain in gains])
        # Near a perfect fit, a sliver of the gain is most of the error that is left, so the charges go by that.
        at_stake = np.minimum(np.abs(worths), np.maximum(model.loss - on_all, 0))
        return np.asarray(worths - at_stake * (share + READING_DISCOUNT * costs) - units * self.expansion.noise)

    def _margin(self, model: Submodel, gain: Gain, worth: float) -> float:
        """By how much the gain beats what luck gives the best of the candidates that are as simple."""
        if gain.judged.sum() <= 0 or worth < LEAST_SHARE * self.explained:
            return 0.0
        changes = model.changes(gain)
        weighted = self.expansion.weights * changes
        evidence, size = (model.pulls * changes).sum(axis=0), float((weighted * changes).sum())
        # Rows that share their errors, or a few that hold most of the gain, make luck go further.
        sums = (np.bincount(clusters, evidence) for clusters in self.trial.clusterings)
        noise = max(float(((total - total.mean()) ** 2).sum()) for total in sums) / max(size, 1e-300)
        luck = LUCK * math.log(1 + self.pool.simpler_count(gain.member.candidate.cost))
        if worth <= luck * noise:
            return 0.0
        return worth - luck * min(noise, 4 * self.expansion.noise)

    def _goes_the_right_way(self, gain: Gain) -> bool:
        direction = self._directions(gain.member.candidate)
        if not direction or gain.member.levels is not None:
            return True
        return bool(direction * (gain.effects[0, gain.member.basis.size - 2] - gain.effects[0, 0]) > 0)


def _repeats(member: Binned, others: list[Binned]) -> bool:
    """Whether the candidate would say again what a kept feature says."""
    alike = [other for other in others if other.candidate.subject == member.candidate.subject]
    if member in others or len(alike) > 1 or any(overlap(member, other) > MOST_SUBJECT_OVERLAP for other in alike):
        return True
    return any(overlap(member, other) > MOST_OVERLAP for other in others if other.is_unordered == member.is_unordered)
