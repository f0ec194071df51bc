"""Fits the final additive model to the exact feature values, with its bounds and monotonicity constraints.

A curve turns only where the data clearly shows a turn, and the user allows one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plainfeat.models.additive import AdditiveModel, limits_of, natural_bounds
from plainfeat.models.bases import FEWEST_ROWS, Curves, Floats, Indices, Knots, Places, slot_masses
from plainfeat.models.fit.finishing import Estimate, finished_terms, to_significant_digits
from plainfeat.models.fit.layouts import TermLayout, TermPlan, lay_out, with_one_curve
from plainfeat.models.fit.ridge import MOST_STEPS, Design, Solution, size_factors, sizing_rows, solve
from plainfeat.models.fit.shapes import Shape
from plainfeat.models.outcomes import Task
from plainfeat.models.scales import Scale
from plainfeat.thresholds import SMALL_SHARE, STRAY_SHARE

# A line extrapolates only in a model that explains this share of the deviance. In a weaker one it is just a trend.
_LAW_LIKE = 0.75
# The model is refitted for its bounds for as long as each refit lowers the loss by this share.
_LEAST_BOUND_GAIN = 0.005
# A row whose prediction is clipped keeps this share of its weight, so that the effects there stay near the data.
_CLIPPED_WEIGHT = 0.02
# A turn is clear if the curve comes back by this many standard errors, and by `SMALL_SHARE` of its range.
_CLEAR_TURN = 2.5
# A turn with only a stray share of the rows beyond it is usually caused by outliers. It must be this much clearer.
_TAIL_FACTOR = 3.0


@dataclass(frozen=True)
class TrainingRows:
    """The rows to fit.

    cases: the number of observations that each row stands for. folds: each row's fold, with no entity in two folds.
    drift: a term for the passing of time. The effect of its last slot becomes part of the baseline.
    precisions: lower weights for rows with noisier outcomes. They count in the fit, but not in the saved shares.
    """

    outcomes: Floats
    weights: Floats
    cases: Floats
    folds: Indices
    drift: tuple[Places, Floats] | None = None
    precisions: Floats | float = 1.0

    @cached_property
    def fitting_weights(self) -> Floats:
        return self.weights * self.precisions


def fit_additive(
    plans: Sequence[TermPlan], task: Task, scale: Scale, sample: TrainingRows, most_lines: int | None = None
) -> AdditiveModel:
    """Fit a term for each plan, and simplify the terms until the scorecard has at most `most_lines` lines."""
    fit = _Fit([lay_out(plan, sample.outcomes, sample.cases) for plan in plans], scale, sample)
    if any(plan.is_scaled for plan in plans):
        layouts = list(fit.layouts)
        for term in (term for term, plan in enumerate(plans) if plan.is_scaled):
            effects = fit.effects[fit.design.slots_of(term)]
            layouts[term] = with_one_curve(plans[term], layouts[term], effects, sample.cases)
        fit = _Fit(layouts, scale, sample)
    fit.resize()
    bounds = natural_bounds(sample.outcomes, scale)
    fit.fit_to_bounds(bounds)
    constraints = [] if scale is Scale.CLASSES else _constraints(plans, fit)
    fit.constrain(constraints)

    design, solution, effects = fit.design, fit.solution, _rectified(fit.effects, constraints)
    outcomes, weights, errors = sample.outcomes, fit.weights, _standard_errors(fit.design, fit.solution)
    deviance = weights @ scale.loss(outcomes, solution.scores)
    is_law_like = bool(deviance < (1 - _LAW_LIKE) * scale.baseline_loss(outcomes, weights))
    precisions = weights[:, None] * scale.curvature(scale.expected(solution.scores)) / solution.dispersion
    estimates = []
    for term, (plan, layout) in enumerate(zip(plans, fit.layouts, strict=True)):
        # Multiplying effects never extrapolate, because one extreme input would give an enormous prediction.
        extends = plan.shape is Shape.LINE and scale is not Scale.MULTIPLIES and (is_law_like or plan.is_users)
        information = np.column_stack([slot_masses(layout.places, layout.basis.size, each) for each in precisions.T])
        slots, extends = design.slots_of(term), extends and plan.may_extend
        estimates.append(Estimate(plan, layout, effects[slots], errors[slots], information, extends))
    terms, anchors = finished_terms(estimates, sample.weights, sample.cases, most_lines)
    baseline = effects[0] + sum(anchors) + (effects[design.slots_of(len(plans))][-1] if sample.drift else 0)
    return AdditiveModel(task, scale, to_significant_digits(baseline), terms, bounds)


@dataclass(frozen=True)
class _Constraint:
    """The slots of one curve of a term, and the direction (1 or -1) that each step between them must take."""

    term: int
    slots: slice
    directions: Floats


class _Fit:
    """A fit in progress. Each method changes the priors, weights or constraints, and solves again."""

    def __init__(self, layouts: list[TermLayout], scale: Scale, sample: TrainingRows) -> None:
        self.layouts, self._scale, self._sample = layouts, scale, sample
        self.weights = sample.fitting_weights
        self._matrices = [np.hstack(layout.parts) for layout in layouts]
        self.design, self.solution = self._solved(None, sizing_rows(len(sample.weights)))

    @property
    def effects(self) -> Floats:
        return np.asarray(self.design.shape @ self.solution.coefficients)

    def resize(self) -> None:
        """Learn the regularisation of each block from the first fit, which used a sample, and refit on all rows."""
        widths = [part.shape[1] for layout in self.layouts for part in layout.parts]
        # Rows over time repeat their entities, which makes noise look like signal. So their priors may only shrink.
        factors = size_factors(self.solution, widths, may_grow=not self._sample.drift)
        self._matrices = [matrix * factors[self.design.columns_of(term)] for term, matrix in enumerate(self._matrices)]
        self.design, self.solution = self._solved(self.solution.coefficients / factors[:, None])

    def fit_to_bounds(self, bounds: tuple[float | None, float | None]) -> None:
        """Refit for predictions that will be clipped, so that rows past a bound don't pull the effects back."""
        sample, limits = self._sample, limits_of(bounds)

        def loss(solution: Solution) -> float:
            return float(sample.fitting_weights @ (sample.outcomes - solution.scores.clip(*limits))[:, 0] ** 2)

        for _ in range(MOST_STEPS if self._scale is Scale.ADDS else 0):
            scores, before = self.solution.scores[:, 0], (self.weights, self.design, self.solution)
            if (is_clipped := scores != scores.clip(*limits)).mean() < STRAY_SHARE:
                return
            self.weights = sample.fitting_weights * np.where(is_clipped, _CLIPPED_WEIGHT, 1)
            self.design, self.solution = self._solved(self.solution.coefficients)
            if loss(self.solution) > (1 - _LEAST_BOUND_GAIN) * loss(before[2]):
                self.weights, self.design, self.solution = before
                return

    def fold_shifts(self) -> Floats:
        """Return how far each fold's rows move each slot's effect, with the shape (slots, folds)."""
        sample, solution = self._sample, self.solution
        errors = self.weights * (sample.outcomes - self._scale.expected(solution.scores))[:, 0]
        folds = [np.flatnonzero(sample.folds == fold) for fold in np.unique(sample.folds)]
        gradients = np.column_stack([self.design.take(rows).moments(errors[rows]) for rows in folds])
        gradients -= gradients.mean(axis=1, keepdims=True)
        return np.asarray(self.design.shape @ solution.covariance(0) @ gradients / solution.dispersion)

    def constrain(self, constraints: Sequence[_Constraint]) -> None:
        """Refit with every step held at 0 that would otherwise go in the wrong direction."""
        if not constraints:
            return
        shape = self.design.shape
        steps = np.vstack([np.diff(shape[each.slots], axis=0) * each.directions[:, None] for each in constraints])
        terms = np.concatenate([np.full(len(each.directions), each.term) for each in constraints])
        coefficients = self.solution.coefficients[:, 0]
        if (steps @ coefficients).min() >= 0:
            return
        # The baseline is left out. It changes no step, and its far larger variance would cost precision.
        is_binding = _binding_steps(steps[:, 1:], coefficients[1:], self.solution.covariance(0)[1:, 1:])
        self._matrices = [
            _held_level(matrix, steps[is_binding & (terms == term)][:, self.design.columns_of(term)])
            for term, matrix in enumerate(self._matrices)
        ]
        self.design, self.solution = self._solved(self.solution.coefficients)

    def _solved(self, start: Floats | None, rows: Indices | slice = slice(None)) -> tuple[Design, Solution]:
        sample, scale = self._sample, self._scale
        terms = [(layout.places, matrix) for layout, matrix in zip(self.layouts, self._matrices, strict=True)]
        terms += [sample.drift] if sample.drift else []
        weights = self.weights[rows]
        design = Design.of(len(weights), [(Places(at.slots[rows], at.fractions[rows]), m) for at, m in terms])
        tolerance = 1e-4 if scale is Scale.CLASSES else 1e-6
        return design, solve(design, sample.outcomes[rows], weights, scale, start, tolerance)


def _constraints(plans: Sequence[TermPlan], fit: _Fit) -> list[_Constraint]:
    """Return the directions that the user asked for and, for every other curve, those that the data supports."""
    constraints = []
    effects, shifts, covariance = fit.effects[:, 0], fit.fold_shifts(), fit.solution.covariance(0)
    for term, (plan, layout) in enumerate(zip(plans, fit.layouts, strict=True)):
        basis, start = layout.basis, fit.design.slots_of(term).start
        if isinstance(basis, Curves):
            # With multipliers, constraining the first curve constrains all the others.
            count = 1 if layout.multipliers is not None else basis.groups.size
            lines = [(start + group * basis.curve.size, len(basis.curve.knots)) for group in range(count)]
        elif isinstance(basis, Knots):
            lines = [(start, len(basis.knots))]
        else:
            lines = [(start, len(basis.levels))] if plan.direction and plan.order else []
        for first, length in lines:
            slots = slice(first, first + length)
            shape = fit.design.shape[slots]
            if plan.direction:
                constraints.append(_Constraint(term, slots, np.full(length - 1, float(plan.direction))))
            elif plan.shape not in (Shape.LINE, Shape.BENT):
                pair_errors = _difference_errors(shape @ covariance @ shape.T, shifts[slots])
                masses = layout.masses[first - start :][:length]
                constraints.append(_Constraint(term, slots, _step_directions(effects[slots], masses, pair_errors)))
    return constraints


def _rectified(effects: Floats, constraints: Sequence[_Constraint]) -> Floats:
    """Flatten any small steps in the wrong direction that are left after the constrained fit."""
    for each in constraints:
        curve = effects[each.slots, 0]
        curve[1:] = curve[0] + np.cumsum(each.directions * np.maximum(each.directions * np.diff(curve), 0))
    return effects


def _standard_errors(design: Design, solution: Solution) -> Floats:
    outputs = range(solution.coefficients.shape[1])
    variances = [((design.shape @ solution.covariance(k)) * design.shape).sum(axis=1) for k in outputs]
    return np.asarray(np.sqrt(np.maximum(np.column_stack(variances), 0)))


def _difference_errors(covariance: Floats, fold_shifts: Floats) -> Floats:
    """Return the standard error of the difference between each two effects of a curve.

    It is the larger of the model's estimate and the estimate between folds, so that a turn must hold across folds.
    """
    in_model = covariance.diagonal()[:, None] + covariance.diagonal() - 2 * covariance
    between_folds = ((fold_shifts[:, None] - fold_shifts) ** 2).sum(axis=2)
    return np.asarray(np.sqrt(np.maximum(in_model, between_folds).clip(1e-300)))


def _step_directions(effects: Floats, masses: Floats, pair_errors: Floats) -> Floats:
    """Return 1 or -1 for each step between knots. A rise or fall that is not significant joins those around it.

    >>> _step_directions(np.array([0, 2, 4, 3.5, 6, 0]), np.full(6, 50), np.full((6, 6), 0.7))
    array([ 1.,  1.,  1.,  1., -1.])
    """
    rises = np.diff(effects) >= 0
    stops = [0, *(np.flatnonzero(rises[1:] != rises[:-1]) + 1), len(rises)]
    while len(stops) > 2:
        sizes = np.abs(np.diff(effects[stops]))
        errors = pair_errors[stops[:-1], stops[1:]]
        # The rows at a turning point belong to neither side.
        turns = np.isin(np.arange(len(masses)), stops[1:-1])
        at_ends = np.add.reduceat(masses * ~turns, stops[:-1])[[0, -1]]
        is_thin = at_ends < STRAY_SHARE * masses.sum()
        errors[[0, -1]] *= np.select([at_ends < FEWEST_ROWS, is_thin], [np.inf, _TAIL_FACTOR], 1)
        unclear = (sizes < _CLEAR_TURN * errors) | (sizes < SMALL_SHARE * np.ptp(effects))
        if not unclear.any():
            break
        run = int(np.where(unclear, sizes / errors, np.inf).argmin())
        if 0 < run < len(sizes) - 1:
            del stops[run : run + 2]
        else:
            del stops[0 if run == 0 else -1]
    directions = np.sign(np.diff(effects[stops]))
    return np.asarray(directions[np.searchsorted(stops[1:-1], np.arange(len(rises)), side="right")])


def _binding_steps(steps: Floats, coefficients: Floats, covariance: Floats) -> np.ndarray:
    """Return which of the constraints `steps @ coefficients >= 0` are active in the constrained fit."""
    # This module is slow to import, and prediction doesn't need it.
    from scipy.optimize import nnls

    sizes, directions = np.linalg.eigh(covariance)
    roots = np.sqrt(np.maximum(sizes, 1e-14 * sizes.max()))
    duals, _ = nnls(((steps @ directions) * roots).T, -(directions.T @ coefficients) / roots, maxiter=100 * len(steps))
    return np.asarray(duals > 0)


def _held_level(matrix: Floats, steps: Floats) -> Floats:
    """Return the shape matrix projected so that no coefficients can make these `steps` differ from 0."""
    return np.asarray(matrix - matrix @ np.linalg.pinv(steps, rcond=1e-9) @ steps) if len(steps) else matrix
