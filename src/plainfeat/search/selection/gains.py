"""What a candidate would add to a fitted model, on every fold at once, from sums of products.

Around a fitted model the loss is close to a weighted least-squares problem, and exactly one for effects
that add. So a candidate needs one pass over the rows, and the rest is small matrices.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from plainfeat.kernels.bases import candidate_products
from plainfeat.kernels.histograms import CODES, Singles
from plainfeat.kernels.threads import even_ranges, run_in_parts
from plainfeat.models.bases import Floats, Indices
from plainfeat.models.fit.design import Design
from plainfeat.models.fit.knots import MOST_KNOTS
from plainfeat.models.fit.newton import Solution
from plainfeat.models.fit.shapes import Shape
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.objective import Objective

_MOST_SLOTS_FITTED_TOGETHER = 40
# From this many products on, the matrix routines outweigh the Python between them.
_WORTH_THREADS = 300_000
# With more columns than this, taking a few out of the whole inverse is quicker than inverting the rest. It loses
# digits, which matters only for a fit so close that its ridge is under the second figure.
_MANY_COLUMNS, _WELL_POSED = 60, 1e-3


@dataclass(frozen=True)
class Gain:
    """Falls in loss from adding a candidate in one shape.

    judged: on each fold's judged rows. trained: on each fold's training rows, and last on all rows, less what
    fitting that many effects to noise would give. effects: those fitted on all rows, a row for each score.
    """

    member: Binned
    shape: Shape
    judged: Floats
    trained: Floats
    effects: Floats


class Expansion:
    """The least-squares problem around a fitted model: one for each score."""

    def __init__(self, objective: Objective, design: Design, solution: Solution) -> None:
        self.objective, self.design, self.solution = objective, design, solution
        expected = objective.scale.expected(solution.scores)
        curvature = objective.scale.curvature(expected)
        curvature = np.maximum(curvature, 1e-9 * curvature.mean())
        self.loss = float(objective.weights @ objective.scale.loss(objective.outcomes, solution.scores))
        self.level = solution.scores.mean(axis=0)
        self.weights = (objective.weights[:, None] * curvature).T.copy()
        self.responses = (solution.scores - self.level + (objective.outcomes - expected) / curvature).T.copy()
        self.noise = solution.dispersion * float(objective.weights @ objective.weights / objective.weights.sum())
        # Column 0 is the constant 1, and the last is the response.
        self.columns = design.dense(spare_columns=1)
        self.columns[:, 0] = 1
        self.weighted, grams, segments = [], [], objective.folds.segments()
        for weights, response in zip(self.weights, self.responses, strict=True):
            self.columns[:, -1] = response
            self.weighted.append(weighted := np.empty_like(self.columns))
            weigh = partial(self._weigh, weights, weighted)
            grams.append(run_in_parts(weigh, segments) if weighted.size > _WORTH_THREADS else [*map(weigh, segments)])
        self.fold_grams = [_by_fold(weights, np.array(grams)[:, None])[:, :, 0] for weights in objective.fold_weights]
        self._products: dict[Binned, tuple[Floats, Floats]] = {}

    def _weigh(self, weights: Floats, weighted: Floats, rows: slice) -> Floats:
        """Fill in these rows of `weighted`, and give their products with the columns."""
        return np.asarray(
            np.multiply(self.columns[rows], weights[rows, None], out=weighted[rows]).T @ self.columns[rows]
        )

    def columns_of(self, terms: Iterable[int]) -> Indices:
        """Those of the baseline and these terms."""
        every = np.arange(self.columns.shape[1])
        return np.concatenate([[0], *(every[self.design.columns_of(term)] for term in terms)])

    def penalised(self, kept: Indices, folds: slice = slice(None)) -> Floats:
        """By score and fold, the last being all rows: the kept columns' products on the training rows."""
        penalty = np.diag(np.where(kept > 0, self.solution.ridge, 1e-9))
        return np.asarray(self.fold_grams[0][:, folds, kept[:, None], kept] + penalty)

    def explained_by(self, terms: Iterable[int]) -> float:
        """On all rows, and up to a constant."""
        kept = self.columns_of(terms)
        gradients = self.fold_grams[0][:, -1:, kept, -1:]
        return float((gradients * np.linalg.solve(self.penalised(kept, slice(-1, None)), gradients)).sum())

    def drop_losses(self, terms: Sequence[int]) -> Floats:
        """For each of these terms, how much the loss on all rows rises without it, beyond what noise would give."""
        kept = self.columns_of(terms)
        inverses = np.linalg.inv(self.penalised(kept, slice(-1, None)))
        coefficients, losses = inverses @ self.fold_grams[0][:, -1:, kept, -1:], []
        for term in terms:
            own = np.isin(kept, self.columns_of([term])[1:])
            inverse, effects = inverses[..., own, :][..., own], coefficients[..., own, :]
            freedom = (1 - self.solution.ridge * np.diagonal(inverse, axis1=-2, axis2=-1)).sum()
            losses.append((effects * np.linalg.solve(inverse, effects)).sum() - self.noise * freedom)
        return np.array(losses)

    def inverses(self, kept: Indices) -> Floats:
        """Of `penalised`, and zero outside the kept columns, so that no product needs cutting down to them."""
        size = self.columns.shape[1]
        dropped = np.setdiff1d(np.arange(size - 1), kept)
        if len(dropped) and len(kept) > max(_MANY_COLUMNS, 2 * len(dropped)) and self.solution.ridge > _WELL_POSED:
            whole = self._whole_inverses
            side = whole[..., dropped]
            inverses = whole - side @ np.linalg.solve(side[..., dropped, :], side.mT)
            inverses[..., dropped, :] = 0
            inverses[..., dropped] = 0
            return np.asarray(inverses)
        return self._inverted(kept) if len(dropped) else self._whole_inverses

    @cached_property
    def _whole_inverses(self) -> Floats:
        return self._inverted(np.arange(self.columns.shape[1] - 1))

    def _inverted(self, kept: Indices) -> Floats:
        inverses = np.zeros_like(self.fold_grams[0])
        inverses[..., kept[:, None], kept] = np.linalg.inv(self.penalised(kept))
        return inverses

    def products(self, members: list[Binned], size: int) -> tuple[Floats, Floats]:
        """By score, candidate and segment: each candidate's products with the model's columns, and with itself."""
        new = [member for member in members if member not in self._products]

        parts = [new[start:stop] for start, stop in even_ranges(len(new), len(new) * len(self.columns))] if new else []
        for part, (cross, own) in zip(parts, run_in_parts(partial(self._multiplied, size=size), parts), strict=True):
            self._products.update((member, (cross[:, index], own[:, index])) for index, member in enumerate(part))
        crosses, owns = zip(*(self._products[member] for member in members), strict=True)
        return np.stack(crosses, axis=1), np.stack(owns, axis=1)

    def all_products(self, member: Binned) -> Floats:
        """By score and slot: its products with the model's columns, over all rows."""
        return np.asarray(self.products([member], _padded_size(member))[0][:, 0].sum(axis=1))

    def _multiplied(self, members: list[Binned], size: int) -> tuple[Floats, Floats]:
        starts, codes = self.objective.folds.starts, np.stack([member.codes for member in members])
        slots = np.array([member.code_places.slots for member in members], np.int32)
        fractions = np.array([member.code_places.fractions for member in members])
        cross = np.zeros((len(self.weighted), len(members), len(starts) - 1, size + 1, self.columns.shape[1]))
        own = np.zeros((*cross.shape[:-1], size + 1))
        for output, weighted in enumerate(self.weighted):
            candidate_products(codes, slots, fractions, starts, weighted, cross[output], own[output])
        return cross[..., :size, :], own[..., :size, :size]


class Submodel:
    """The expansion's model with only some of its terms, refitted on each fold and on all rows."""

    def __init__(self, expansion: Expansion, terms: Sequence[int]) -> None:
        self.expansion, self._objective = expansion, expansion.objective
        trained, self._judged = expansion.fold_grams
        self._inverses = expansion.inverses(expansion.columns_of(terms))
        self._coefficients = np.einsum("kfij,kfj->kfi", self._inverses, trained[..., -1])
        # Columns times this are the errors.
        self._error_makers = -self._coefficients
        self._error_makers[..., -1] = 1

    @cached_property
    def scores(self) -> Floats:
        """By score and row, as fitted on all rows, about the expansion's level."""
        return np.asarray(self._coefficients[:, -1] @ self.expansion.columns.T)

    @cached_property
    def gradients(self) -> Floats:
        return np.asarray(self.expansion.weights * (self.expansion.responses - self.scores))

    @cached_property
    def loss(self) -> float:
        """The fitted model's own, plus what the least-squares problem says that the missing terms cost."""
        expansion = self.expansion
        fitted = expansion.responses - (expansion.solution.scores - expansion.level).T
        squares = (self.gradients * (expansion.responses - self.scores) - expansion.weights * fitted**2).sum()
        return float(np.clip(expansion.loss + squares, 0, max(self._objective.baseline_loss, expansion.loss)))

    @cached_property
    def screening_rows(self) -> list[Singles]:
        """In units of the noise, which keeps them in the range of short floats."""
        found = []
        for weights, gradients, scores in zip(self.expansion.weights, self.gradients, self.scores, strict=True):
            usual = weights.mean()
            weights, gradients = weights / usual, gradients / np.sqrt(usual * self.expansion.noise)
            centred = scores - weights @ scores / weights.sum()
            length = np.sqrt(weights @ centred**2) if np.ptp(scores) > 1e-9 * np.abs(scores).max() else np.inf
            found.append(np.column_stack([weights, gradients, weights * centred / length]).astype(np.float32))
        return found

    def judged_scores(self) -> list[Floats]:
        """For each fold, the scores of its judged rows."""
        folds, expansion = self._objective.folds, self.expansion
        return [
            expansion.columns[folds.judged(fold)] @ self._coefficients[:, fold].T + expansion.level
            for fold in range(len(folds))
        ]

    def gains(self, members: list[Binned]) -> list[Gain]:
        """One for each candidate in each of its shapes."""
        alike: defaultdict[tuple[int, tuple[Shape, ...], type], list[Binned]] = defaultdict(list)
        for member in members:
            alike[_padded_size(member), tuple(member.shapes), type(member.basis)].append(member)
        batches = [(batch, *self.expansion.products(batch, size)) for (size, *_), batch in alike.items()]
        are_large = sum(cross.size for _, cross, _ in batches) > _WORTH_THREADS
        found = run_in_parts(self._batch_gains, batches) if are_large else map(self._batch_gains, batches)
        return [gain for gains in found for gain in gains]

    def _batch_gains(self, batch: tuple[list[Binned], Floats, Floats]) -> list[Gain]:
        members, cross, own = batch
        size = own.shape[-1]
        expansion = self.expansion
        trained_cross, judged_cross = (_by_fold(weights, cross) for weights in self._objective.fold_weights)
        trained_own, judged_own = (_by_fold(weights, own) for weights in self._objective.fold_weights)
        # Axes: score, fold, candidate, slot, column. `repeats` is the part of each slot that the model has already.
        flat = (*trained_cross.shape[:2], -1, trained_cross.shape[-1])
        repeats = (trained_cross.reshape(flat) @ self._inverses).reshape(trained_cross.shape)
        trained_spread = trained_own - repeats @ trained_cross.mT
        trained_gradient = trained_cross @ self._error_makers[:, :, None, :, None]
        judged_new = judged_cross - (repeats.reshape(flat) @ self._judged).reshape(repeats.shape)
        judged_spread = judged_own - judged_cross @ repeats.mT - repeats @ judged_new.mT
        judged_gradient = judged_new @ self._error_makers[:, :, None, :, None]
        gains = []
        for shape in members[0].shapes:
            matrix = _stacked([member.shapes[shape] for member in members], size)
            fit = _fit_apart if size > _MOST_SLOTS_FITTED_TOGETHER and members[0].levels else _fit_together
            effects, freedom = fit(matrix, trained_spread, trained_gradient, expansion.solution.ridge)
            trained = _fall(effects, trained_gradient, trained_spread) - 2 * expansion.noise * freedom.sum(axis=0)
            judged = _fall(effects, judged_gradient, judged_spread)[:-1]
            for index, member in enumerate(members):
                gains.append(Gain(member, shape, judged[:, index], trained[:, index], effects[:, -1, index, :, 0]))
        return gains

    def joint_gain(self, members: list[Binned]) -> float:
        """What they would add together on all rows, each in its freest shape, less what noise would give."""
        expansion, total = self.expansion, 0.0
        crosses = [[*m.shapes.values()][-1].T @ expansion.all_products(m)[:, : m.basis.size] for m in members]
        for output, cross in enumerate(np.concatenate(crosses, axis=1)):
            spread = _gram(members, expansion.weights[output]) - cross @ self._inverses[output, -1] @ cross.T
            inverse = np.linalg.inv(spread + expansion.solution.ridge * np.eye(len(spread)))
            effects = inverse @ (gradient := cross @ self._error_makers[output, -1])
            total += effects @ (2 * gradient - spread @ effects) - expansion.noise * (inverse * spread).sum()
        return max(float(total), 0.0)

    def residualised(self, columns: Floats, output: int) -> Floats:
        """The part of these columns, by row, that the model's own columns don't hold already."""
        expansion = self.expansion
        return np.asarray(
            columns - expansion.columns @ self._inverses[output, -1] @ (expansion.weighted[output].T @ columns)
        )

    def changes(self, gain: Gain) -> Floats:
        """By score and row: how the scores would move if the candidate came in and the rest were refitted."""
        member, expansion = gain.member, self.expansion
        slots, fractions = member.code_places
        effects = np.pad(gain.effects, ((0, 0), (0, 1)))
        by_code = effects[:, slots] * (1 - fractions) + effects[:, slots + 1] * fractions
        repeated = (gain.effects[:, None] @ expansion.all_products(member) @ self._inverses[:, -1])[:, 0]
        return np.asarray(by_code[:, member.codes] - repeated @ expansion.columns.T)


def _padded_size(member: Binned) -> int:
    """Curves get one size, so that they can be weighed in one batch."""
    return max(member.basis.size, MOST_KNOTS + 1)


def _gram(members: list[Binned], weights: Floats) -> Floats:
    """The weighted products among these candidates' columns, from tables of their codes."""
    columns, blocks = [member.columns_by_code([*member.shapes][-1]) for member in members], {}
    for one, member in enumerate(members):
        blocks[one, one] = columns[one].T * np.bincount(member.codes, weights, CODES) @ columns[one]
        for other in range(one):
            table = np.bincount(member.codes.astype(np.intp) * CODES + members[other].codes, weights, CODES**2)
            blocks[one, other] = columns[one].T @ table.reshape(CODES, CODES) @ columns[other]
            blocks[other, one] = blocks[one, other].T
    return np.block([[blocks[one, other] for other in range(len(members))] for one in range(len(members))])


def _fit_together(matrix: Floats, spread: Floats, gradient: Floats, ridge: float) -> tuple[Floats, Floats]:
    """The slots' effects, and how many free numbers they amount to."""
    spread = matrix.mT @ spread @ matrix
    inverse = np.linalg.inv(spread + ridge * np.eye(matrix.shape[-1]))
    return matrix @ (inverse @ (matrix.mT @ gradient)), (inverse * spread).sum(axis=(-1, -2))


def _fit_apart(matrix: Floats, spread: Floats, gradient: Floats, ridge: float) -> tuple[Floats, Floats]:
    """`_fit_together` for many levels, each of which is too small a part of the rows to move the others."""
    variances, own = (matrix**2).sum(axis=-1), np.diagonal(spread, axis1=-2, axis2=-1)
    shares = variances / (variances * own + ridge)
    return shares[..., None] * gradient, (shares * own).sum(axis=-1)


def _by_fold(weights: Floats, products: Floats) -> Floats:
    """Sums over segments: from axes (score, candidate, segment, ...) to (score, fold, candidate, ...)."""
    summed = weights @ products.reshape(*products.shape[:3], -1)
    return np.ascontiguousarray(summed.reshape(*summed.shape[:3], *products.shape[3:]).swapaxes(1, 2))


def _stacked(matrices: list[Floats], size: int) -> Floats:
    stack = np.zeros((len(matrices), size, max(1, *(matrix.shape[1] for matrix in matrices))))
    for layer, matrix in zip(stack, matrices, strict=True):
        layer[: matrix.shape[0], : matrix.shape[1]] = matrix
    return stack


def _fall(effects: Floats, gradient: Floats, spread: Floats) -> Floats:
    """By fold and candidate."""
    return np.asarray((effects * (2 * gradient - spread @ effects)).sum(axis=(0, -1, -2)))
