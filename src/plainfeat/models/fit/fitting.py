"""Fits the final additive model to the unbinned feature values, with bounds and monotonicity constraints.

A curve changes direction only where the data clearly shows a change, and the user's constraints allow it.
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

# A linear effect extrapolates beyond the training range only if the model explains at least this fraction of the
# deviance. In a weaker model, the line is only a rough trend that may not continue.
_LAW_LIKE = 0.75
# A model with clipped predictions is refitted in a loop. The loop stops if the loss falls by less than this fraction.
_LEAST_BOUND_GAIN = 0.005
# Predictions outside the bounds are clipped, and the model is refitted with those rows at this fraction of their
# weight. With a weight of 0, nothing would keep the unclipped predictions for those rows near their outcomes.
_CLIPPED_WEIGHT = 0.02
# A fitted curve may turn from rising to falling, or the reverse, only if its change after the turn is at least this
# many standard errors, and at least `SMALL_SHARE` of the curve's range.
_CLEAR_TURN = 2.5
# A few outliers can make a curve change direction near either end, where there are few rows. So the standard error of
# that last rise or fall is multiplied by this factor. If it is then not significant, that part is made flat.
_TAIL_FACTOR = 3.0


@dataclass(frozen=True)
class TrainingRows:
    """The training data for the final model.

    - `cases`: the number of observations that each row stands for.
    - `folds`: each row's cross-validation fold. All rows of one entity are in the same fold.
    - `drift`: an extra term for changes in the average outcome over time. Its latest effect is added to the intercept.
    - `precisions`: extra weights that are lower for noisier rows. They affect the fit, but not the saved row fractions.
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
    """Fit an additive model to the features in `plans`, and simplify it to at most `most_lines` scorecard rows."""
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
        # A multiplicative model never extrapolates, because one extreme input would give an enormous prediction.
        extends = plan.shape is Shape.LINE and scale is not Scale.MULTIPLIES and (is_law_like or plan.is_users)
        information = np.column_stack([slot_masses(layout.places, layout.basis.size, each) for each in precisions.T])
        slots, extends = design.slots_of(term), extends and plan.may_extend
        estimates.append(Estimate(plan, layout, effects[slots], errors[slots], information, extends))
    terms, anchors = finished_terms(estimates, sample.weights, sample.cases, most_lines)
    baseline = effects[0] + sum(anchors) + (effects[design.slots_of(len(plans))][-1] if sample.drift else 0)
    return AdditiveModel(task, scale, to_significant_digits(baseline), terms, bounds)


@dataclass(frozen=True)
class _Constraint:
    """A monotonicity constraint on one fitted curve.

    `slots` selects the curve's knots in the array of all effects. `directions` has an entry for each segment between
    two knots: 1 if the curve must not fall there, and -1 if it must not rise.
    """

    term: int
    slots: slice
    directions: Floats


class _Fit:
    """The state of the additive model while it is being fitted."""

    def __init__(self, layouts: list[TermLayout], scale: Scale, sample: TrainingRows) -> None:
        self.layouts, self._scale, self._sample = layouts, scale, sample
        self.weights = sample.fitting_weights
        self._matrices = [np.hstack(layout.parts) for layout in layouts]
        self.design, self.solution = self._solved(None, sizing_rows(len(sample.weights)))

    @property
    def effects(self) -> Floats:
        return np.asarray(self.design.shape @ self.solution.coefficients)

    def resize(self) -> None:
        """Tune the regularisation of each group of coefficients on a sample of rows. Then refit on all rows."""
        widths = [part.shape[1] for layout in self.layouts for part in layout.parts]
        # In data over time (`drift` is set), each entity has many correlated rows. The tuning treats the rows as
        # independent, so it can mistake noise for signal. For such data, the regularisation may only get stronger.
        factors = size_factors(self.solution, widths, may_grow=not self._sample.drift)
        self._matrices = [matrix * factors[self.design.columns_of(term)] for term, matrix in enumerate(self._matrices)]
        self.design, self.solution = self._solved(self.solution.coefficients / factors[:, None])

    def fit_to_bounds(self, bounds: tuple[float | None, float | None]) -> None:
        """Refit the model, with a low weight for rows whose predictions are outside `bounds`.

        Those predictions will be clipped to `bounds`, so the effects need not bend to bring them closer.
        """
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
        """Estimate how much each cross-validation fold shifts each fitted effect. The shape is (effects, folds)."""
        sample, solution = self._sample, self.solution
        errors = self.weights * (sample.outcomes - self._scale.expected(solution.scores))[:, 0]
        folds = [np.flatnonzero(sample.folds == fold) for fold in np.unique(sample.folds)]
        gradients = np.column_stack([self.design.take(rows).moments(errors[rows]) for rows in folds])
        gradients -= gradients.mean(axis=1, keepdims=True)
        return np.asarray(self.design.shape @ solution.covariance(0) @ gradients / solution.dispersion)

    def constrain(self, constraints: Sequence[_Constraint]) -> None:
        """Refit with monotonicity constraints. Any part of a curve that slopes the wrong way is made flat."""
        if not constraints:
            return
        shape = self.design.shape
        steps = np.vstack([np.diff(shape[each.slots], axis=0) * each.directions[:, None] for each in constraints])
        terms = np.concatenate([np.full(len(each.directions), each.term) for each in constraints])
        coefficients = self.solution.coefficients[:, 0]
        if (steps @ coefficients).min() >= 0:
            return
        # The intercept is left out: it affects no slope, and its large variance would reduce numerical precision.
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
    """Return the constraints that say where each curve must rise and where it must fall.

    The user's direction is used if there is one. Otherwise the significant rises and falls of the current fit are kept.
    """
    constraints = []
    effects, shifts, covariance = fit.effects[:, 0], fit.fold_shifts(), fit.solution.covariance(0)
    for term, (plan, layout) in enumerate(zip(plans, fit.layouts, strict=True)):
        basis, start = layout.basis, fit.design.slots_of(term).start
        if isinstance(basis, Curves):
            # With `multipliers`, every curve is a multiple of the first curve, so only the first needs a constraint.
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
    """Flatten any curve segments that still slightly violate their monotonicity constraints after the fit."""
    for each in constraints:
        curve = effects[each.slots, 0]
        curve[1:] = curve[0] + np.cumsum(each.directions * np.maximum(each.directions * np.diff(curve), 0))
    return effects


def _standard_errors(design: Design, solution: Solution) -> Floats:
    outputs = range(solution.coefficients.shape[1])
    variances = [((design.shape @ solution.covariance(k)) * design.shape).sum(axis=1) for k in outputs]
    return np.asarray(np.sqrt(np.maximum(np.column_stack(variances), 0)))


def _difference_errors(covariance: Floats, fold_shifts: Floats) -> Floats:
    """Return the standard error of the difference between a curve's effects at each pair of knots.

    Two estimates are made: one from the model's `covariance`, and one from the variation between cross-validation
    folds. The larger is returned, so that a rise or fall counts as significant only if the folds agree on it.
    """
    in_model = covariance.diagonal()[:, None] + covariance.diagonal() - 2 * covariance
    between_folds = ((fold_shifts[:, None] - fold_shifts) ** 2).sum(axis=2)
    return np.asarray(np.sqrt(np.maximum(in_model, between_folds).clip(1e-300)))


def _step_directions(effects: Floats, masses: Floats, pair_errors: Floats) -> Floats:
    """Return 1 (rising) or -1 (falling) for each segment between two knots of a curve.

    A rise or fall that is not statistically significant takes the direction of the segments around it.

    >>> _step_directions(np.array([0, 2, 4, 3.5, 6, 0]), np.full(6, 50), np.full((6, 6), 0.7))
    array([ 1.,  1.,  1.,  1., -1.])
    """
    rises = np.diff(effects) >= 0
    stops = [0, *(np.flatnonzero(rises[1:] != rises[:-1]) + 1), len(rises)]
    while len(stops) > 2:
        sizes = np.abs(np.diff(effects[stops]))
        errors = pair_errors[stops[:-1], stops[1:]]
        # The rows exactly at a peak or dip are not counted as evidence for the slope on either side of it.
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
    """Return `matrix` projected so that the curve segments in `steps` are flat, whatever the coefficients are.

    `matrix` maps coefficients to effects. Each row of `steps` maps coefficients to the rise over one segment.
    """
    return np.asarray(matrix - matrix @ np.linalg.pinv(steps, rcond=1e-9) @ steps) if len(steps) else matrix
