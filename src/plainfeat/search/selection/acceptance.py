"""The rule that decides whether a candidate feature is accepted into the model.

A candidate's gain is the fall in loss from adding it. A complexity penalty (the charge) is subtracted from the gain.
The charge grows with the candidate's reading cost, which measures how hard it is to read. The remaining gain must be
statistically significant, and must exceed the gain of the simpler features that the candidate is built from.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse, islice, takewhile

from plainfeat.models.fit.shapes import Shape
from plainfeat.models.scales import Scale
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate
from plainfeat.search.selection.binning import Binned, overlap
from plainfeat.search.selection.gains import Gain, Submodel
from plainfeat.search.selection.pool import CandidatePool
from plainfeat.search.selection.significance import (
    cross_validated_z,
    difference_error,
    has_unseen_labels,
    z_threshold,
)
from plainfeat.search.settings import SETTINGS

# A feature whose effect is a curve, not a straight line, gets a complexity penalty. These factors multiply the penalty,
# so that more flexible curves get a larger one.
_BENDS = {Shape.BENT: 1.0, Shape.SMOOTH: 1.5, Shape.FREE: 2.0}
# Two aggregates may differ only in their time window, such as visits in 7 days and in 90 days. They count as different
# features only if the longer window divided by the shorter one is above this.
_FAR_APART = 5.0


@dataclass(frozen=True)
class Accepted:
    """A candidate feature that was accepted into the model.

    `gain` is the fall in loss from adding the feature. `margin` is `gain` minus the complexity penalty, and minus the
    gain of the feature's simpler components.
    """

    gain: Gain
    margin: float


def best_shapes(model: Submodel, members: list[Binned]) -> list[Gain]:
    """Return each candidate's gain (fall in loss) with its best effect shape, such as a line or a curve.

    When the shapes are compared, curves get a penalty.
    """
    best: dict[Binned, Gain] = {}
    for gain in sorted(model.gains(members), key=lambda gain: -_after_bends(model, gain)):
        best.setdefault(gain.member, gain)
    return list(best.values())


def _after_bends(model: Submodel, gain: Gain) -> float:
    """Return the gain (the fall in loss), minus a penalty if the effect's shape is not a straight line."""
    units, share = SETTINGS.bend_charge
    # Part of the penalty is a percentage of the gain. In a nearly perfect fit, that part could exceed the remaining
    # loss. So the percentage is taken of the gain or of the remaining loss, whichever is smaller.
    charge = units * model.expansion.noise + share * min(abs(gain.value), max(model.loss - gain.value, 0))
    return gain.value - charge * _BENDS.get(gain.shape, 0.0)


class Redundancy:
    """Computes an extra complexity cost for a candidate that repeats information in the `kept` features.

    `incumbent` is the feature that the search is trying to replace, if any. The incumbent is compared only with the
    features that come before it in the model, which are the first `earlier` items of `kept`.
    """

    def __init__(self, kept: list[Binned], incumbent: Binned | None = None, earlier: int = 0) -> None:
        self.kept, self._incumbent, self._earlier = kept, incumbent, kept[:earlier]
        self.nodes = {member.candidate.node for member in kept}
        self.nodes.update(member.candidate.parts[0].node for member in kept if member.candidate.replaces_its_part)
        self.cost_of = cache(lambda member: member.cost + self._extra_cost(member))

    def _extra_cost(self, member: Binned) -> float:
        """Return the candidate's extra cost for redundancy with the kept features (infinite for a duplicate)."""
        candidate, others = member.candidate, self._earlier if member is self._incumbent else self.kept
        alike = [other.candidate for other in self.kept if other.candidate.subject == candidate.subject]
        if (
            candidate.node in self.nodes
            or (candidate.replaces_its_part and candidate.parts[0].node in self.nodes)
            or len(alike) > 1
            or not all(_are_far_apart(candidate, other) for other in alike)
            or any(_regroups(member, other) for other in others)
        ):
            return math.inf
        sharers = sum(bool(candidate.measurements & other.candidate.measurements) for other in others)
        is_covered = candidate.recipe is None and any(
            m.candidate.is_target_encoding and candidate.measurements & m.candidate.measurements for m in self.kept
        )
        comparable = [m for m in others if m.is_unordered == member.is_unordered and not m.candidate.interaction]
        most = 0 if candidate.interaction else max((overlap(member, other) for other in comparable), default=0)
        start, near_copy, cost = SETTINGS.overlap_cost
        return float(
            cost * min(max(most - start, 0) / (near_copy - start), 1) ** 2
            + (SETTINGS.covered_cost if is_covered else 0)
            + SETTINGS.second_window_cost * len(alike)
            + SETTINGS.shared_measurement_cost * max(sharers - 1 if candidate.interaction else sharers, 0) ** 1.5
        )


def _regroups(first: Binned, second: Binned) -> bool:
    """Return whether one feature is only a coarser version of the other, such as age group and age."""
    if first.candidate.interaction or second.candidate.interaction or not (first.is_unordered or second.is_unordered):
        return False
    # A target encoding is noisy, so it is never perfectly associated with the column that it encodes. It therefore
    # needs a lower association than other features do.
    is_noisy = first.candidate.is_target_encoding or second.candidate.is_target_encoding
    return overlap(first, second) >= (SETTINGS.same_groups_overlap if is_noisy else SETTINGS.overlap_cost[1])


def _are_far_apart(first: Candidate, second: Candidate) -> bool:
    if first.reach is None or second.reach is None:
        return False
    return max(first.reach, second.reach) > _FAR_APART * min(first.reach, second.reach)


class Evaluator:
    """Evaluates candidates that compete to be added to a model, or to replace one of its features.

    `model` holds the features that stay. `threshold` returns the z-score that a candidate needs, given the number of
    kept features and the number of competing candidates.
    """

    def __init__(
        self,
        model: Submodel,
        redundancy: Redundancy,
        pool: CandidatePool,
        threshold: Callable[[int, int], float] = z_threshold,
    ) -> None:
        self.model, self.redundancy, self._pool, self._threshold = model, redundancy, pool, threshold
        self._objective = model.expansion.objective
        self._changes = cache(lambda member: model.changes(self._gains[member]))
        self._z_scores = cache(self._cross_validated_z_scores)
        self._joint_gain = cache(lambda *parts: model.joint_gain(list(parts)))
        self._gains: dict[Binned, Gain] = {}
        self._values: dict[Binned, float] = {}

    def charge(self, member: Binned, gain: float, cost: float) -> float:
        """Return the complexity penalty, as a fall in loss that the candidate must achieve.

        `cost` measures how hard the candidate is to read. The penalty grows exponentially with `cost`, up to a limit.
        """
        left = self._loss_after(gain)
        explained = max(self._objective.baseline_loss - left, 0)
        stake = max(min(explained, left), SETTINGS.least_stake * explained)
        if member.candidate.is_ad_hoc:
            stake = left + SETTINGS.least_stake**2 * explained
        share = SETTINGS.column_charge * SETTINGS.charge_growth ** (min(cost, costs.HIGHEST) - costs.COLUMN)
        return stake * min(share, SETTINGS.most_charge) if cost < math.inf else math.inf

    def evaluate(self, members: Sequence[Binned] = ()) -> list[Gain]:
        """Compute each candidate's gain (fall in loss). Return all gains so far, sorted by penalised gain."""
        for gain in best_shapes(self.model, [member for member in dict.fromkeys(members) if member not in self._gains]):
            self._gains[gain.member], self._values[gain.member] = gain, _after_bends(self.model, gain)
        return sorted(self._gains.values(), key=lambda gain: -self.net_gain(gain.member))

    def net_gain(self, member: Binned) -> float:
        """Return the candidate's gain (fall in loss), minus penalties for a curved effect and for complexity."""
        if member not in self._values:
            self.evaluate([member])
        return self._values[member] - self.charge(member, self._values[member], self.redundancy.cost_of(member))

    def winner(self, others: Sequence[Binned] = ()) -> Accepted | None:
        """Return the best evaluated candidate that passes the acceptance tests, or None.

        Prefer a similar candidate if it is easier to read and does about as well. That candidate may also come from
        `others`, which have not been evaluated yet.
        """
        ranked = list(filter(self._keeps_direction, self.evaluate()))
        # A combined feature, such as a / b, may be rejected because a and b do equally well without it. Then evaluate a
        # and b as candidates too, or the model would miss their signal.
        beaten = takewhile(lambda gain: not self._beats_its_parts(gain), ranked[: SETTINGS.finalists])
        ideas = [gain.member.candidate for gain in beaten if gain.member.candidate.is_one_idea]
        parts = self._pool.varying(self._pool.proposer.allowed(part for idea in ideas for part in idea.parts))
        passed = filter(None, map(self._beats_its_parts, filter(self._keeps_direction, self.evaluate(parts))))
        best = next(filter(self._is_significant, islice(passed, SETTINGS.finalists)), None)
        return best and (self._plainer_tie(best.gain.member, others) or best)

    def _loss_after(self, gain: float) -> float:
        """Return the current loss minus `gain`.

        In least squares, `gain` is exact. For other losses it may be an overestimate, so the result is never less than
        half of the loss of the model with all the kept features.
        """
        is_exact = self._objective.scale is Scale.ADDS
        return max(self.model.loss - max(gain, 0), 0 if is_exact else self.model.expansion.loss / 2)

    def _chance_gain(self, member: Binned) -> float:
        """Return the smallest fall in loss that is significant for this candidate, assuming independent rows."""
        # The fall in loss must reach z² times the noise variance. Every gain already has Akaike's (AIC) penalty of
        # twice the noise variance taken off, so 2 is subtracted here too.
        return (self._z_needed(member) ** 2 - 2) * self.model.expansion.noise

    def _beats_its_parts(self, gain: Gain) -> Accepted | None:
        """Apply the fast acceptance tests. Return None if the candidate fails one.

        The candidate's gain (fall in loss) must exceed its complexity penalty, and must be too large to be chance. The
        candidate must also do better than the simpler features that it is built from (its `parts`).
        """
        member, candidate = gain.member, gain.member.candidate
        margin, beyond_chance = self.net_gain(member), gain.value - self._chance_gain(member)
        if margin <= 0 or beyond_chance < 0 or has_unseen_labels(member, self._objective.folds):
            return None
        parts = self._pool.varying(part for part in candidate.parts if part.node not in self.redundancy.nodes)
        plainer_gains = [self._presence_gain(member)]
        if candidate.is_one_idea:
            real_parts = filterfalse(self._only_identifies_entities, parts)
            if not (self._can_replace(gain, parts) or self._can_replace(gain, real_parts)):
                return None
        elif parts:
            plainer_gains.append(self._joint_gain(*parts))
        margin -= sum(plainer_gains)
        return Accepted(gain, margin) if margin > 0 and max(plainer_gains) <= beyond_chance else None

    def _can_replace(self, composite: Gain, parts: Iterable[Binned]) -> bool:
        """Return whether a combined feature, such as a ratio, can replace the `parts` that it is built from.

        It must lower the loss significantly more than any single part does. It must also either do far better than the
        best part, or do about as well as all the parts together.
        """
        if not (parts := tuple(parts)):
            return True
        own, best_part = composite.value, max(map(self._joint_gain, parts))
        return own - best_part >= self._chance_gain(composite.member) / 2 and (
            own > SETTINGS.beyond_each_part * best_part
            or own + 2 * self.model.expansion.noise >= SETTINGS.as_good_as_parts * self._joint_gain(*parts)
        )

    def _only_identifies_entities(self, member: Binned) -> bool:
        """Return whether the candidate's significance disappears once the rows are clustered by entity or period.

        Such a candidate looks significant only because related rows were counted as independent evidence.
        """
        if len(self._objective.clusterings) == 1:
            return False
        self.evaluate([member])
        return self._z_scores(member)[0] > self._z_needed(member) > min(self._z_scores(member))

    def _is_significant(self, accepted: Accepted) -> bool:
        """Return whether the candidate's gain (fall in loss) is still statistically significant after its penalties.

        The gain is proportional to the squared z-score. So `gain * (z_needed / z) ** 2` is the gain at which the
        z-score would equal `z_needed`. The gain after penalties must exceed that amount.
        """
        member = accepted.gain.member
        z, net = min(self._z_scores(member)), self.net_gain(member) - self._presence_gain(member)
        return z > 0 and net > self._values[member] * (self._z_needed(member) / z) ** 2

    def _presence_gain(self, member: Binned) -> float:
        """Return the fall in loss that comes only from knowing whether an aggregate's value is missing.

        The candidate gets no credit for this part of its gain. For example, "mean order amount" is missing for
        customers with no orders. If only that fact predicts the target, the name would wrongly suggest that the amounts
        matter.
        """
        return self._joint_gain(member.presence) if member.presence else 0.0

    def _cross_validated_z_scores(self, member: Binned) -> list[float]:
        """Return cross-validated z-scores of the candidate's fall in loss, one for each way of clustering the rows.

        Rows in one cluster, such as one customer's rows, may be correlated. The first z-score treats all rows as
        independent.
        """
        clusterings = [*self._objective.clusterings, *self._pool.groups_that_fix(member)]
        return [cross_validated_z(self.model, self._gains[member], self._changes(member), each) for each in clusterings]

    def _z_needed(self, member: Binned) -> float:
        """Return the z-score threshold, with a multiple-comparison correction for the candidates that competed."""
        # The competitors are the candidates that are at most as complex as `member`. If `member` is more complex than a
        # raw column, slightly more complex candidates count as competitors too.
        cost = member.cost + SETTINGS.rival_cost if member.cost > SETTINGS.column_cost else member.cost
        interaction = member.candidate.interaction
        comparisons = max(self._pool.simpler_count(cost), 1) + (interaction.tries if interaction else 0)
        return self._threshold(len(self.redundancy.kept), comparisons)

    def _plainer_tie(self, leader: Binned, others: Sequence[Binned]) -> Accepted | None:
        """Return the simplest candidate that can replace the best candidate (`leader`), or None.

        It must be highly correlated with `leader`, pass the acceptance tests, and fit equally well apart from noise.
        """
        plainer = [m for m in dict.fromkeys([*self._gains, *others]) if self._plainness(m) < self._plainness(leader)]
        alike = [m for m in plainer if m.is_unordered == leader.is_unordered]
        alike = sorted((m for m in alike if overlap(m, leader) > SETTINGS.tie_overlap), key=self._plainness)
        self.evaluate(alike := alike[: SETTINGS.shortlist])
        best, clusterings = self._values[leader], self._objective.clusterings
        for member in alike:
            gain, value = self._gains[member], self._values[member]
            if self.net_gain(member) > 0 and value > best / 2 and self._keeps_direction(gain):
                error = difference_error(self.model, self._changes(leader), self._changes(member), clusterings)
                leeway = min(SETTINGS.tie_errors * error, SETTINGS.most_tie_loss * self._loss_after(best))
                if best - value < leeway and (tie := self._beats_its_parts(gain)) and self._is_significant(tie):
                    return tie
        return None

    def _plainness(self, member: Binned) -> tuple[float, ...]:
        """Return a sort key that puts the most readable candidate first.

        A candidate has an extra cost if it is redundant, for example if it is correlated with a feature in the model.
        That extra cost is a noisy estimate, so it is halved and rounded down.
        """
        return (member.cost + min(self.redundancy.cost_of(member) - member.cost, 99) // 2, *member.plainness)

    def _keeps_direction(self, gain: Gain) -> bool:
        """Return whether the fitted effect obeys the candidate's monotone constraint, if it has one."""
        member, recipe = gain.member, gain.member.candidate.recipe
        direction = self._pool.proposer.direction(member.candidate)
        if not direction or member.levels or member.curves:
            return True
        effects = gain.effects[recipe.output if recipe else 0]
        return bool(direction * (effects[member.basis.size - 2] - effects[0]) > 0)
