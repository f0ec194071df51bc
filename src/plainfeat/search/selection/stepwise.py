"""Chooses features one at a time by what each adds to the others, then offers each place to all candidates again."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from plainfeat.definitions.nodes import Node
from plainfeat.models.bases import Floats, effects_at
from plainfeat.models.fit.design import Design
from plainfeat.models.fit.newton import solve
from plainfeat.models.fit.shapes import Shape
from plainfeat.search.candidates import Candidate
from plainfeat.search.selection.acceptance import Grounds, Judge, Verdict, best_shapes
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.gains import Expansion, Gain, Submodel
from plainfeat.search.selection.objective import Approach, Objective
from plainfeat.search.selection.pairs import Pair, promising_pairs
from plainfeat.search.selection.pool import Pool
from plainfeat.search.selection.redundancy import Kept
from plainfeat.search.selection.resampling import Groupings
from plainfeat.search.settings import SETTINGS

SOLVER_TOLERANCE = 1e-4
# A plainer candidate is sought among this many of the best screened.
_SCREENED_FOR_TIES = 120


@dataclass(frozen=True)
class Choice:
    member: Binned
    shape: Shape
    is_fixed: bool = False


class Guide:
    """What a selection asks of whoever proposes its candidates. This one proposes no more and forbids nothing."""

    combines_pairs = False

    def neighbours(self, leader: Candidate) -> list[Candidate]:
        return []

    def plain_columns(self) -> list[Candidate]:
        """The columns that may be kept as they are."""
        return []

    def pairable(self) -> list[Candidate]:
        """The columns whose effects may depend on each other."""
        return []

    def for_pair(self, pair: Pair) -> list[Candidate]:
        return []

    def allowed(self, candidates: Iterable[Candidate | None]) -> list[Candidate]:
        """Those that may be kept, of some that it has not proposed itself."""
        return []

    def direction(self, candidate: Candidate) -> int:
        return 0

    def groupings(self) -> list[Node]:
        """The ids and dates that several rows share, and with them perhaps their luck."""
        return []


class Selection:
    """The kept features under one objective, with the model fitted to them."""

    def __init__(self, pool: Pool, objective: Objective, guide: Guide | None = None) -> None:
        self.pool, self.objective, self.guide = pool, objective, guide or Guide()
        self.choices: list[Choice] = []
        self._grown: set[Binned] = set()
        groupings = Groupings(self.guide.groupings(), pool.learner.batch)
        self.grounds = Grounds(pool, self.guide.direction, self.guide.allowed, groupings)
        self.expansion = self._fit(None)
        # For each kept feature: the candidates that were weighed for its place, the best first.
        self.rivals: dict[Binned, list[Binned]] = {}

    @property
    def loss(self) -> float:
        return self.expansion.loss

    def submodel(self, positions: Iterable[int], fold: Expansion | None = None) -> Submodel:
        """The model with the drift, if there is one, and only these choices: on all rows, or those of a `fold`."""
        return Submodel(fold or self.expansion, self.terms(positions))

    def without(self, position: int | None, fold: Expansion | None = None) -> Submodel:
        return self.submodel((other for other in range(len(self.choices)) if other != position), fold)

    def include(self, members: list[Binned]) -> None:
        """Start from features that must stay, each in the shape that suits it beside the others."""
        if members:
            self.adopt([Choice(member, [*member.shapes][-1], is_fixed=True) for member in members])
            self._reshape()

    def under(self, approach: Approach, precisions: Floats | float = 1.0) -> "Selection":
        """The same features, fitted another way. A shape that suited one scale would be unfair to another."""
        if approach == self.objective.approach and np.array_equal(precisions, self.objective.precisions):
            return self
        other, is_rescaled = copy(self), approach.scale is not self.objective.scale
        other.objective = replace(self.objective, approach=approach, precisions=precisions)
        other.choices = [replace(c, shape=[*c.member.shapes][-1]) if is_rescaled else c for c in self.choices]
        other.expansion = other._fit(None)
        if is_rescaled:
            other._reshape()
        return other

    def extend(self, most: int, on_step: Callable[[], None] = lambda: None) -> None:
        """Add features until none is accepted, or there are `most`."""
        while len(self.choices) < most and (verdict := self._best(None)):
            self.place(verdict.gain, len(self.choices))
            on_step()

    def add_interactions(self, most: int) -> None:
        """Combine a few pairs that act together. If that makes more than `most` features, the weakest go."""
        has_room = most > sum(choice.is_fixed for choice in self.choices)
        for _ in range(SETTINGS.most_interactions if has_room and self.guide.combines_pairs else 0):
            if not (moves := self._interactions()):
                break
            self._replace(*max(moves, key=lambda move: move[1].margin))
        while len(self.choices) > most:
            free = [position for position, choice in enumerate(self.choices) if not choice.is_fixed]
            self.drop(min(free, key=lambda position: self.judge(position).margin(self.choices[position].member)))

    def merge(self) -> None:
        """Put one idea in the place of its two parts, where it predicts as well."""
        kept = {choice.member.candidate.node for choice in self.choices if not choice.is_fixed}
        for member in self.pool.ideas_from(kept):
            positions = self._positions_of(member.candidate.parts)
            if len(positions) == len(member.candidate.parts):
                (judge := self.judge(*positions)).weigh([member])
                if (verdict := judge.winner()) and verdict.gain.member is member:
                    self._replace(positions, verdict)

    def revise(self, on_step: Callable[[], None] = lambda: None) -> bool:
        """Give each place to the best candidate for it, now that the others are known. True if a feature changed."""
        before = [choice.member for choice in self.choices]
        for choice in self.choices[::-1]:
            position = self.choices.index(choice)
            if choice.is_fixed:
                self.place(best_shapes(self.without(position), [choice.member])[0], position, is_fixed=True)
            elif verdict := self._best(position):
                self.place(verdict.gain, position)
            else:
                self.drop(position)
            on_step()
        return before != [choice.member for choice in self.choices]

    def straighten(self, may_wander: Callable[[Node], bool]) -> None:
        """Give each such feature a line if that does nearly as well, since only a line goes on past the data."""
        for position, choice in enumerate(self.choices):
            if choice.shape is not Shape.LINE and may_wander(choice.member.candidate.node):
                gains = {gain.shape: gain for gain in self.without(position).gains([choice.member])}
                line = gains.get(Shape.LINE)
                if line and line.value >= SETTINGS.straight_enough * gains[choice.shape].value:
                    self.place(line, position, is_fixed=choice.is_fixed)

    def drop(self, position: int) -> None:
        self.adopt([choice for place, choice in enumerate(self.choices) if place != position])

    def put_strongest_first(self) -> None:
        """Order the choices so that each adds the most to those before it. The user's own stay in front."""
        order = [position for position, choice in enumerate(self.choices) if choice.is_fixed]
        while rest := [position for position in range(len(self.choices)) if position not in order]:
            order.append(max(rest, key=lambda position: self.expansion.explained_by(self.terms([*order, position]))))
        self.adopt([self.choices[position] for position in order])

    def screened(self, model: Submodel, only: list[Binned] | None = None) -> list[Binned]:
        """The pool's candidates, or those in `only`, by a quick estimate of what they would add."""
        return [member for member, _ in sorted(self.pool.screen(model.screening_rows, only), key=lambda pair: -pair[1])]

    def _reshape(self) -> None:
        shapes = [best_shapes(self.without(place), [c.member])[0].shape for place, c in enumerate(self.choices)]
        self.adopt([replace(choice, shape=shape) for choice, shape in zip(self.choices, shapes, strict=True)])

    def terms(self, positions: Iterable[int]) -> list[int]:
        first = int(self.objective.drift is not None)
        return [*range(first), *(first + position for position in positions)]

    def place(self, gain: Gain, position: int, *, is_fixed: bool = False) -> None:
        self.adopt([*self.choices[:position], Choice(gain.member, gain.shape, is_fixed), *self.choices[position + 1 :]])

    def _positions_of(self, candidates: Iterable[Candidate]) -> tuple[int, ...]:
        """Of those that are kept, and that may be replaced."""
        nodes = {candidate.node for candidate in candidates}
        return tuple(i for i, c in enumerate(self.choices) if c.member.candidate.node in nodes and not c.is_fixed)

    def _replace(self, positions: Sequence[int], verdict: Verdict) -> None:
        choices = [choice for place, choice in enumerate(self.choices) if place not in positions]
        choices.insert(min(positions, default=len(choices)), Choice(verdict.gain.member, verdict.gain.shape))
        self.adopt(choices)

    def adopt(self, choices: list[Choice]) -> None:
        """Refit with other choices, starting from the coefficients of those that stay."""
        if choices == self.choices:
            return
        design, coefficients = self.expansion.design, self.expansion.solution.coefficients
        first = int(self.objective.drift is not None)
        earlier = {choice: coefficients[design.columns_of(first + place)] for place, choice in enumerate(self.choices)}
        self.choices = choices
        fresh = (np.zeros((choice.member.shapes[choice.shape].shape[1], coefficients.shape[1])) for choice in choices)
        starts = [earlier.get(choice, zeros) for choice, zeros in zip(choices, fresh, strict=True)]
        self.expansion = self._fit(np.vstack([coefficients[: design.column_starts[first + 1]], *starts]))

    def design(self, choices: Sequence[Choice]) -> Design:
        terms = [self.objective.drift] if self.objective.drift else []
        terms += [(self.pool.exact_places(c.member), c.member.shapes[c.shape]) for c in choices]
        return Design.of(len(self.objective.weights), terms)

    def _fit(self, start: Floats | None) -> Expansion:
        objective, design = self.objective, self.design(self.choices)
        solution = solve(design, objective.outcomes, objective.weights, objective.scale, start, SOLVER_TOLERANCE)
        return Expansion(objective, design, solution)

    def judge(self, *vacated: int, grounds: Grounds | None = None) -> Judge:
        """For a place beside the choices that stay when these positions are emptied."""
        rest = [place for place in range(len(self.choices)) if place not in vacated]
        others = [self.choices[place].member for place in rest]
        kept = Kept(others, self.choices[vacated[0]].member, vacated[0]) if len(vacated) == 1 else Kept(others)
        return Judge(self.submodel(rest), kept, grounds or self.grounds)

    def _best(self, position: int | None) -> Verdict | None:
        """The candidate most worth a place beside the choices other than the one at `position`."""
        judge = self.judge() if position is None else self.judge(position)
        screened = self._by_promise(judge, None)
        ranked = judge.weigh([*([] if position is None else [self.choices[position].member]), *_shortlist(screened)])
        while fresh := [g.member for g in ranked[: SETTINGS.leaders] if g.member not in self._grown and g.value > 0]:
            self._grown.update(fresh)
            built = self.pool.add(c for leader in fresh for c in self.guide.neighbours(leader.candidate))
            screened = (new := self._by_promise(judge, built)) + screened
            ranked = judge.weigh(new[: SETTINGS.shortlist // 2])
        if verdict := judge.winner(screened[:_SCREENED_FOR_TIES]):
            self.rivals[verdict.gain.member] = [gain.member for gain in judge.weigh(())]
        return verdict

    def _by_promise(self, judge: Judge, only: list[Binned] | None) -> list[Binned]:
        """Screening underrates what overlaps the model, so it counts only half of each charge."""
        noise = self.expansion.noise

        def promise(member: Binned, gain: float, cost: float) -> float:
            return judge.charge(gain * noise, cost, is_contrived=member.candidate.is_contrived) / 2 - gain * noise

        gains = self.pool.screen(judge.model.screening_rows, only)
        screened = sorted(gains, key=lambda pair: promise(pair[0], pair[1], pair[0].cost))
        beside = [(promise(m, gain, judge.kept.cost_of(m)), m) for m, gain in screened[: 2 * _SCREENED_FOR_TIES]]
        return [member for promised, member in sorted(beside, key=lambda pair: pair[0]) if promised < np.inf]

    def _interactions(self) -> list[tuple[tuple[int, ...], Verdict]]:
        """For each set of kept features that some would replace, the best of those."""
        columns = self.pool.members_for(self.guide.pairable())
        design, coefficients, effects = self.expansion.design, self.expansion.solution.coefficients, {}
        for position, choice in enumerate(self.choices):
            by_slot = design.shape[design.slots_of(self.terms([position])[-1])] @ coefficients
            effects[choice.member] = effects_at(by_slot, choice.member.code_places)
        offers: dict[tuple[int, ...], list[Binned]] = {}
        for pair in promising_pairs(self.without(None), columns, effects):
            for member in filter(lambda member: member.varies, self.pool.members_for(self.guide.for_pair(pair))):
                offers.setdefault(self._positions_of(_replaced_by(member.candidate, pair)), []).append(member)
        moves = []
        for positions, members in offers.items():
            weighed = (judge := self.judge(*positions)).weigh(members)
            if (verdict := judge.winner()) and verdict.gain.member in members:
                self.rivals[verdict.gain.member] = [gain.member for gain in weighed]
                moves.append((positions, verdict))
        return moves


def _replaced_by(candidate: Candidate, pair: Pair) -> Sequence[Candidate]:
    """A formula stands for both of its pair, and a feature with a qualifier for the same one without."""
    if candidate.interaction is None:
        return pair.first.candidate, pair.second.candidate
    return candidate.parts[:1] if candidate.replaces_its_part else ()


def _shortlist(screened: Sequence[Binned]) -> list[Binned]:
    subjects, listed = Counter[Hashable](), []
    for member in screened:
        subjects[member.candidate.subject] += 1
        listed += [member] * (subjects[member.candidate.subject] <= SETTINGS.shortlist_per_subject)
    return listed[: SETTINGS.shortlist]
