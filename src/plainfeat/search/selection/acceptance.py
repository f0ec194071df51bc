"""Which candidate is accepted for a place: its gain, less its reading charge, must beat its parts and chance."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse, islice, takewhile

import numpy as np

from plainfeat.models.fit.shapes import Shape
from plainfeat.models.scales import Scale
from plainfeat.search.candidates import Candidate
from plainfeat.search.selection.binning import Binned, overlap
from plainfeat.search.selection.gains import Gain, Submodel
from plainfeat.search.selection.pool import Pool
from plainfeat.search.selection.redundancy import Kept
from plainfeat.search.selection.resampling import Groupings, difference_error, held_out_z, turns_over
from plainfeat.search.selection.significance import z_bar
from plainfeat.search.settings import SETTINGS

# How many bend charges each shape pays.
_BENDS = {Shape.BENT: 1.0, Shape.SMOOTH: 1.5, Shape.FREE: 2.0}


@dataclass(frozen=True)
class Verdict:
    """`margin` is what an accepted gain is worth beyond its parts and its reading charge."""

    gain: Gain
    margin: float


def best_shapes(model: Submodel, members: list[Binned]) -> list[Gain]:
    """Each candidate in its best shape."""
    best: dict[Binned, Gain] = {}
    for gain in sorted(model.gains(members), key=lambda gain: -less_bends(model, gain)):
        best.setdefault(gain.member, gain)
    return list(best.values())


def less_bends(model: Submodel, gain: Gain) -> float:
    """Its value, less the charge for the bends of its shape."""
    units, share = SETTINGS.bend_charge
    # Near a perfect fit, a sliver of the gain is most of the error that is left, so the charge goes by that.
    charge = units * model.expansion.noise + share * min(abs(gain.value), max(model.loss - gain.value, 0))
    return gain.value - charge * _BENDS.get(gain.shape, 0.0)


@dataclass(frozen=True)
class Grounds:
    """What every place of one selection is judged by."""

    pool: Pool
    direction: Callable[[Candidate], int]
    allowed: Callable[[Iterable[Candidate]], list[Candidate]]
    groupings: Groupings
    bar: Callable[[int, int], float] = z_bar


class Judge:
    """Weighs candidates for one place, beside the features that are `kept` in `model`."""

    def __init__(self, model: Submodel, kept: Kept, grounds: Grounds) -> None:
        self.model, self.kept, self._grounds = model, kept, grounds
        self._objective = model.expansion.objective
        self._changes = cache(lambda member: model.changes(self._gains[member]))
        self._evidence = cache(self._standard_errors)
        self._joint_gain = cache(lambda parts: model.joint_gain(list(parts)))
        self._gains: dict[Binned, Gain] = {}
        self._values: dict[Binned, float] = {}

    def charge(self, gain: float, cost: float, *, is_contrived: bool = False) -> float:
        """What a feature of this reading cost must gain to be worth reading."""
        left = self._left_after(gain)
        explained = max(self._objective.baseline_loss - left, 0)
        stake = max(min(explained, left), SETTINGS.least_stake * explained)
        if is_contrived:
            stake = left + SETTINGS.least_stake**2 * explained
        share = SETTINGS.column_charge * SETTINGS.charge_growth ** (min(cost, 50) - 1)
        return stake * min(share, SETTINGS.most_charge) if cost < np.inf else np.inf

    def weigh(self, members: Sequence[Binned]) -> list[Gain]:
        """All that have been weighed, with these: the most worth its reading first."""
        for gain in best_shapes(self.model, [member for member in dict.fromkeys(members) if member not in self._gains]):
            self._gains[gain.member], self._values[gain.member] = gain, less_bends(self.model, gain)
        return sorted(self._gains.values(), key=lambda gain: -self._net(gain.member))

    def winner(self, others: Sequence[Binned] = ()) -> Verdict | None:
        """The best that is accepted, or the plainest accepted one within noise of it, here or among `others`."""
        hopeful = self._hopeful(())
        # An idea that loses to its parts makes way for them, or its whole gain would be left out.
        beaten = takewhile(lambda gain: not self._worth_reading(gain), hopeful[: SETTINGS.finalists])
        ideas = [gain.member.candidate for gain in beaten if gain.member.candidate.is_one_idea]
        parts = self._grounds.pool.members_for(self._grounds.allowed(p for idea in ideas for p in idea.parts))
        hopeful = self._hopeful([part for part in parts if part.varies])
        best = self._first_accepted(hopeful)
        return best and (self._plainer_tie(best.gain, others) or best)

    def margin(self, member: Binned) -> float:
        self.weigh([member])
        return self._net(member)

    def _hopeful(self, more: Sequence[Binned]) -> list[Gain]:
        return [gain for gain in self.weigh(more) if self._goes_the_right_way(gain)]

    def _left_after(self, gain: float) -> float:
        """The loss that a gain leaves. A gain is only estimated, and for odds may exceed the loss itself."""
        is_exact = self._objective.scale is Scale.ADDS
        return max(self.model.loss - max(gain, 0), 0 if is_exact else self.model.expansion.loss / 2)

    def _first_accepted(self, hopeful: list[Gain]) -> Verdict | None:
        worthy = filter(None, map(self._worth_reading, hopeful))
        return next(filter(self._is_significant, islice(worthy, SETTINGS.finalists)), None)

    def _net(self, member: Binned) -> float:
        value, cost = self._values[member], self.kept.cost_of(member)
        return value - self.charge(value, cost, is_contrived=member.candidate.is_contrived)

    def _by_chance(self, member: Binned) -> float:
        """What luck gives where rows are independent. A gain has paid 2 units of noise for each number that it fits."""
        return (self._bar(member) ** 2 - 2) * self.model.expansion.noise

    def _worth_reading(self, gain: Gain) -> Verdict | None:
        """None for a gain that its reading charge or its parts would account for, or plainly luck."""
        member, candidate = gain.member, gain.member.candidate
        margin, beyond_chance = self._net(member), gain.value - self._by_chance(member)
        if margin <= 0 or beyond_chance < 0 or turns_over(member, self._objective.folds):
            return None
        parts = self._grounds.pool.members_for(part for part in candidate.parts if not self.kept.holds(part))
        parts = [part for part in parts if part.varies]
        plainer_gains = [self._by_presence(member)]
        if candidate.is_one_idea:
            real_parts = filterfalse(self._only_tells_entities_apart, parts)
            if not (self._replaces(gain, parts) or self._replaces(gain, real_parts)):
                return None
        elif parts:
            plainer_gains.append(self._joint_gain(tuple(parts)))
        margin -= sum(plainer_gains)
        return Verdict(gain, margin) if margin > 0 and max(plainer_gains) <= beyond_chance else None

    def _replaces(self, idea: Gain, parts: Iterable[Binned]) -> bool:
        """Whether one idea beats each of its parts, and does about as well as they do together."""
        if not (parts := tuple(parts)):
            return True
        own, by_one = idea.value, max(self._joint_gain((part,)) for part in parts)
        return own - by_one >= self._by_chance(idea.member) / 2 and (
            own > SETTINGS.beyond_each_part * by_one
            or own + 2 * self.model.expansion.noise >= SETTINGS.as_good_as_parts * self._joint_gain(parts)
        )

    def _only_tells_entities_apart(self, member: Binned) -> bool:
        """Whether its gain is clear row by row, and gone once whole entities are left out. That is no bar to beat."""
        if len(self._objective.clusterings) == 1:
            return False
        self.weigh([member])
        return self._evidence(member)[0] > self._bar(member) > min(self._evidence(member))

    def _is_significant(self, verdict: Verdict) -> bool:
        """Whether its gain, less its charge, is more than the gain that would just reach the bar."""
        member = verdict.gain.member
        z, net = min(self._evidence(member)), self._net(member) - self._by_presence(member)
        return z > 0 and net > self._values[member] * (self._bar(member) / z) ** 2

    def _by_presence(self, member: Binned) -> float:
        """What a summary gains only by being missing where there were no records, which its sentence doesn't say."""
        return self._joint_gain((member.presence,)) if member.presence else 0.0

    def _standard_errors(self, member: Binned) -> list[float]:
        """Its evidence under each way of resampling, the first of which is by row."""
        clusterings = [*self._objective.clusterings, *self._grounds.groupings.sharing(member)]
        return [held_out_z(self.model, self._gains[member], self._changes(member), each) for each in clusterings]

    def _bar(self, member: Binned) -> float:
        interaction = member.candidate.interaction
        # A column competes with the columns. A built candidate also beat those that are a little harder to read.
        cost = member.cost + SETTINGS.rival_cost if member.cost > SETTINGS.column_cost else member.cost
        rivals = max(self._grounds.pool.simpler_count(cost), 1) + (interaction.tries if interaction else 0)
        return self._grounds.bar(len(self.kept.members), rivals)

    def _plainer_tie(self, best: Gain, others: Sequence[Binned]) -> Verdict | None:
        leader = best.member
        plainer = [m for m in dict.fromkeys([*self._gains, *others]) if self._rank(m) < self._rank(leader)]
        alike = [
            m for m in plainer if m.is_unordered == leader.is_unordered and overlap(m, leader) > SETTINGS.tie_overlap
        ]
        alike = sorted(alike, key=self._rank)[: SETTINGS.shortlist]
        self.weigh(alike)
        for gain in (self._gains[member] for member in alike):
            member = gain.member
            if (
                self._net(member) > 0
                and self._values[member] > self._values[leader] / 2
                and self._goes_the_right_way(gain)
            ):
                changes = self._changes(leader), self._changes(member)
                error = difference_error(self.model, *changes, self._objective.clusterings)
                most = SETTINGS.most_tie_loss * self._left_after(self._values[leader])
                is_tied = self._values[leader] - self._values[member] < min(SETTINGS.tie_errors * error, most)
                if is_tied and (verdict := self._worth_reading(gain)) and self._is_significant(verdict):
                    return verdict
        return None

    def _rank(self, member: Binned) -> tuple[object, ...]:
        """Plainness beside the kept features, in steps too coarse for noise to reorder."""
        return (member.cost + min(self.kept.cost_of(member) - member.cost, 99) // 2, *member.plainness)

    def _goes_the_right_way(self, gain: Gain) -> bool:
        member = gain.member
        direction = self._grounds.direction(member.candidate)
        if not direction or member.levels or member.curves:
            return True
        effects = gain.effects[member.candidate.recipe.output if member.candidate.recipe else 0]
        return bool(direction * (effects[member.basis.size - 2] - effects[0]) > 0)
