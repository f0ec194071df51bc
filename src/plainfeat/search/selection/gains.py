"""Computes how much a candidate feature would lower a fitted model's loss, without refitting.

Near the fitted coefficients, minimising the loss is approximately a weighted least-squares problem. For squared error
this is exact. So each candidate needs only one pass over the rows, followed by operations on small matrices.

In this file, a "score" is a linear predictor. A model has several scores for a multiclass target, and otherwise one.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plainfeat.kernels.bases import candidate_products
from plainfeat.kernels.histograms import CODES, Singles
from plainfeat.kernels.threads import even_ranges, run_in_parts
from plainfeat.models.bases import Floats, Indices, effects_at
from plainfeat.models.fit.knots import MOST_KNOTS
from plainfeat.models.fit.ridge import Design, Solution
from plainfeat.models.fit.shapes import Shape
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.objective import Objective


@dataclass(frozen=True)
class Gain:
    """The result of adding one candidate feature to a model, with one effect shape, such as a line or a curve.

    - `value`: the fall in loss, minus Akaike's (AIC) penalty.
    - `effects`: the fitted effect at each spline knot or category, with one row per model output.
    """

    member: Binned
    shape: Shape
    value: float
    effects: Floats


class Expansion:
    """The quadratic approximation of a fitted model's loss. `noise` is one row's error variance, in loss units."""

    def __init__(
        self, objective: Objective, design: Design, solution: Solution, training: np.ndarray | bool = True
    ) -> None:
        self.objective, self.design, self.solution = objective, design, solution
        expected = objective.scale.expected(solution.scores)
        curvature = objective.scale.curvature(expected)
        curvature = np.maximum(curvature, 1e-9 * curvature.mean())
        self.loss = float(objective.weights @ objective.scale.loss(objective.outcomes, solution.scores))
        self.level = solution.scores.mean(axis=0)
        self.weights = np.ascontiguousarray(objective.weights * training * curvature.T)
        self.responses = (solution.scores - self.level + (objective.outcomes - expected) / curvature).T.copy()
        self.noise = solution.dispersion * float(objective.weights @ objective.weights / objective.weights.sum())
        # In this matrix, column 0 is the constant 1 (the intercept), and the last column holds the response variable.
        self.columns = design.dense(spare_columns=1)
        self.columns[:, 0] = 1
        self.weighted, grams = [], []
        for weights, response in zip(self.weights, self.responses, strict=True):
            self.columns[:, -1] = response
            self.weighted.append(self.columns * weights[:, None])
            grams.append(self.weighted[-1].T @ self.columns)
        self._grams = np.array(grams)
        self._products: dict[Binned, tuple[Floats, Floats]] = {}

    def columns_of(self, terms: Iterable[int]) -> Indices:
        """Return the design matrix's column indices for the intercept and for these terms."""
        every = np.arange(self.columns.shape[1])
        return np.concatenate([[0], *(every[self.design.columns_of(term)] for term in terms)])

    def ridge_fit(self, terms: Iterable[int]) -> tuple[Floats, Floats]:
        """Fit a ridge regression on only these `terms`, for each model output. Return two arrays.

        They are the inverse of the penalised Gram matrix, and the coefficients. Entries for other terms are 0.
        """
        kept, inverses = self.columns_of(terms), np.zeros_like(self._grams)
        penalty = np.diag(np.where(kept > 0, self.solution.ridge, 1e-9))
        inverses[:, kept[:, None], kept] = np.linalg.inv(self._grams[:, kept[:, None], kept] + penalty)
        return inverses, (inverses @ self._grams[..., -1:])[..., 0]

    def explained_by(self, terms: Iterable[int]) -> float:
        """Return the fall in loss from fitting these terms, plus a constant that cancels in comparisons."""
        return float((self.ridge_fit(terms)[1] * self._grams[..., -1]).sum())

    def drop_losses(self, terms: Sequence[int]) -> Floats:
        """Return the rise in loss from dropping each term, minus the rise expected for a term that is pure noise."""
        (inverses, coefficients), losses = self.ridge_fit(terms), []
        for own in map(self.design.columns_of, terms):
            inverse, effects = inverses[:, own, own], coefficients[:, own, None]
            freedom = (1 - self.solution.ridge * np.diagonal(inverse, axis1=1, axis2=2)).sum()
            losses.append((effects * np.linalg.solve(inverse, effects)).sum() - self.noise * freedom)
        return np.array(losses)

    def products(self, members: list[Binned]) -> tuple[Floats, Floats]:
        """Return Z'WX and Z'WZ for each candidate.

        Z is the candidate's basis columns, X is the model's columns, and W is the row weights. All the candidates must
        have the same padded basis size (`_padded_size`).
        """
        if new := [member for member in members if member not in self._products]:
            parts = [new[start:stop] for start, stop in even_ranges(len(new), len(new) * len(self.columns))]
            for part, (cross, own) in zip(parts, run_in_parts(self._multiplied, parts), strict=True):
                self._products.update(zip(part, zip(cross, own, strict=True), strict=True))
        crosses, owns = zip(*(self._products[member] for member in members), strict=True)
        return np.stack(crosses), np.stack(owns)

    def _multiplied(self, members: list[Binned]) -> tuple[Floats, Floats]:
        size, codes = _padded_size(members[0]), np.stack([member.codes for member in members])
        slots = np.array([member.code_places.slots for member in members], np.int32)
        fractions = np.array([member.code_places.fractions for member in members])
        cross = np.zeros((len(self.weighted), len(members), size + 1, self.columns.shape[1]))
        own = np.zeros((*cross.shape[:-1], size + 1))
        for output, weighted in enumerate(self.weighted):
            candidate_products(codes, slots, fractions, weighted, cross[output], own[output])
        return cross.swapaxes(0, 1)[..., :size, :], own.swapaxes(0, 1)[..., :size, :size]


class Submodel:
    """A model refitted with only some of its `terms`, using a quadratic approximation of the loss."""

    def __init__(self, expansion: Expansion, terms: Sequence[int]) -> None:
        self.expansion = expansion
        self._inverses, self._coefficients = expansion.ridge_fit(terms)
        # The last column of `expansion.columns` is the response. So `_residual_makers @ columns.T` gives the response
        # minus the fitted values, which is the residuals.
        self._residual_makers = -self._coefficients
        self._residual_makers[:, -1] = 1

    @cached_property
    def scores(self) -> Floats:
        """The fitted linear predictors, with shape (model outputs, rows).

        They are centred by subtracting the mean linear predictor of the model with all its terms.
        """
        return np.asarray(self._coefficients @ self.expansion.columns.T)

    @cached_property
    def gradients(self) -> Floats:
        """The weighted residuals, with shape (model outputs, rows)."""
        return np.asarray(self.expansion.weights * (self.expansion.responses - self.scores))

    @cached_property
    def loss(self) -> float:
        """The full model's loss, plus the estimated rise from dropping the terms that this submodel lacks."""
        expansion = self.expansion
        fitted = expansion.responses - (expansion.solution.scores - expansion.level).T
        squares = (self.gradients * (expansion.responses - self.scores) - expansion.weights * fitted**2).sum()
        return float(np.clip(expansion.loss + squares, 0, max(expansion.objective.baseline_loss, expansion.loss)))

    @cached_property
    def screening_rows(self) -> list[Singles]:
        """The input for the fast screening of candidates. Each model output gets an array with three columns.

        The columns are the weights, the weighted residuals, and the weighted, normalised linear predictors. The
        residuals are divided by the standard deviation of the noise, so that they fit in float32.
        """
        found = []
        for weights, gradients, scores in zip(self.expansion.weights, self.gradients, self.scores, strict=True):
            usual = weights.mean()
            weights, gradients = weights / usual, gradients / np.sqrt(usual * self.expansion.noise)
            centred = scores - weights @ scores / weights.sum()
            length = np.sqrt(weights @ centred**2) if np.ptp(scores) > 1e-9 * np.abs(scores).max() else np.inf
            found.append(np.column_stack([weights, gradients, weights * centred / length]).astype(np.float32))
        return found

    def gains(self, members: list[Binned]) -> list[Gain]:
        """Return each candidate's gain (fall in loss) for each shape of its effect, such as a line or a curve."""
        alike: defaultdict[tuple[int, tuple[Shape, ...]], list[Binned]] = defaultdict(list)
        for member in members:
            alike[_padded_size(member), tuple(member.shapes)].append(member)
        gains = []
        for (size, shapes), batch in alike.items():
            cross, own = self.expansion.products(batch)
            for shape in shapes:
                matrix = _stacked([member.shapes[shape] for member in batch], size)[:, None]
                coefficients, fall, freedom = self._added(matrix.mT @ cross, matrix.mT @ own @ matrix)
                values, effects = fall - 2 * self.expansion.noise * freedom, (matrix @ coefficients)[..., 0]
                gains += [Gain(member, shape, float(values[i]), effects[i]) for i, member in enumerate(batch)]
        return gains

    def joint_gain(self, members: list[Binned]) -> float:
        """Return the fall in loss from adding all these candidates together, minus the fall expected by chance."""
        expansion = self.expansion
        crosses = [m.shapes[m.freest_shape].T @ expansion.products([m])[0][0, :, : m.basis.size] for m in members]
        grams = np.array([_gram(members, weights) for weights in expansion.weights])
        _, fall, freedom = self._added(np.concatenate(crosses, axis=1), grams)
        return max(float(fall - expansion.noise * freedom), 0.0)

    def _added(self, cross: Floats, own: Floats) -> tuple[Floats, Floats, Floats]:
        """Add new columns Z to the model. Return their coefficients, the fall in loss and the degrees of freedom.

        `cross` is Z'WX and `own` is Z'WZ, where X holds the model's columns and W holds the row weights.
        """
        spread, gradient = own - cross @ self._inverses @ cross.mT, cross @ self._residual_makers[..., None]
        inverse = np.linalg.inv(spread + self.expansion.solution.ridge * np.eye(own.shape[-1]))
        coefficients, axes = inverse @ gradient, (-3, -2, -1)
        fall = (coefficients * (2 * gradient - spread @ coefficients)).sum(axes)
        return coefficients, fall, (inverse * spread).sum(axes)

    def residualised(self, columns: Floats, output: int) -> Floats:
        """Return the residuals of these columns after a regression on the model's own columns."""
        repeated = self._inverses[output] @ (self.expansion.weighted[output].T @ columns)
        return np.asarray(columns - self.expansion.columns @ repeated)

    def changes(self, gain: Gain) -> Floats:
        """Return how each row's linear predictors would change if the model were refitted with the candidate."""
        member, expansion = gain.member, self.expansion
        repeated = (gain.effects[:, None] @ expansion.products([member])[0][0] @ self._inverses)[:, 0]
        by_code = effects_at(gain.effects.T, member.code_places).T
        return np.asarray(by_code[:, member.codes] - repeated @ expansion.columns.T)


def _padded_size(member: Binned) -> int:
    """Return the size of the candidate's basis, padded so that all splines have the same size and can be stacked."""
    return max(member.basis.size, MOST_KNOTS + 1)


def _gram(members: list[Binned], weights: Floats) -> Floats:
    """Return the weighted Gram matrix of the candidates' basis columns, by cross-tabulating their bins."""
    columns, blocks = [member.columns_by_code(member.freest_shape) for member in members], {}
    for one, member in enumerate(members):
        blocks[one, one] = columns[one].T * np.bincount(member.codes, weights, CODES) @ columns[one]
        for other in range(one):
            table = np.bincount(member.codes.astype(np.intp) * CODES + members[other].codes, weights, CODES**2)
            blocks[one, other] = columns[one].T @ table.reshape(CODES, CODES) @ columns[other]
            blocks[other, one] = blocks[one, other].T
    return np.block([[blocks[one, other] for other in range(len(members))] for one in range(len(members))])


def _stacked(matrices: list[Floats], size: int) -> Floats:
    stack = np.zeros((len(matrices), size, max(1, *(matrix.shape[1] for matrix in matrices))))
    for layer, matrix in zip(stack, matrices, strict=True):
        layer[: matrix.shape[0], : matrix.shape[1]] = matrix
    return stack
