"""Fits the additive model to exact feature values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plainfeat.models.additive import AdditiveModel, natural_bounds
from plainfeat.models.bases import Curves, Floats, Indices, Knots, Places, slot_masses
from plainfeat.models.fit.design import Design
from plainfeat.models.fit.finishing import Estimate, finished_terms, rounded_row
from plainfeat.models.fit.layouts import Layout, TermPlan, lay_out, with_one_curve
from plainfeat.models.fit.monotonic import Uncertainty, binding_steps, held_level, step_directions
from plainfeat.models.fit.newton import Solution, solve
from plainfeat.models.fit.shapes import Shape
from plainfeat.models.fit.sizes import size_factors, sizing_rows
from plainfeat.models.outcomes import Task
from plainfeat.models.scales import Scale

# A line goes on past the values seen only in a model that explains this share. In a looser one it is just a trend.
_LAW_LIKE = 0.75
# Bounds change a fit once this share of its rows is past them, for as long as a step cuts this share of the error.
_FEWEST_HELD, _HOLDING_GAIN, _MOST_HOLDING_STEPS = 0.02, 0.005, 6
# A little weight keeps the effects in that region near the data.
_HELD_WEIGHT = 0.02


@dataclass(frozen=True)
class Sample:
    """The rows to fit. `cases` is how many each stands for, and `folds` numbers parts that share no entity.

    `drift` is a term for the passing of time. Its last slot's effect goes into the baseline.
    `precisions` give less weight to rows with larger errors, in the fit alone.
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
    plans: Sequence[TermPlan], task: Task, scale: Scale, sample: Sample, most_lines: int | None = None
) -> AdditiveModel:
    """`most_lines` limits the scorecard."""
    fit = _Fit([lay_out(plan, sample.outcomes, sample.cases) for plan in plans], scale, sample)
    if any(plan.is_scaled for plan in plans):
        layouts = [
            with_one_curve(plan, layout, fit.effects[fit.design.slots_of(term)], sample.cases)
            if plan.is_scaled
            else layout
            for term, (plan, layout) in enumerate(zip(plans, fit.layouts, strict=True))
        ]
        fit = _Fit(layouts, scale, sample)
    fit.resize()
    bounds = natural_bounds(sample.outcomes, scale)
    fit.hold_within(bounds)
    runs = [] if scale is Scale.CLASSES else _runs(plans, fit)
    fit.keep_to(runs)

    design, solution, effects = fit.design, fit.solution, _rectified(fit.effects, runs)
    outcomes, weights, errors = sample.outcomes, fit.weights, _standard_errors(fit.design, fit.solution)
    left = weights @ scale.loss(outcomes, solution.scores)
    is_law_like = bool(left < (1 - _LAW_LIKE) * scale.baseline_loss(outcomes, weights))
    precisions = weights[:, None] * scale.curvature(scale.expected(solution.scores)) / solution.dispersion
    estimates = []
    for term, (plan, layout) in enumerate(zip(plans, fit.layouts, strict=True)):
        # A factor that grew without end would make one wild input a wild prediction.
        extends = plan.shape is Shape.LINE and scale is not Scale.MULTIPLIES and (is_law_like or plan.is_users)
        information = np.column_stack([slot_masses(layout.places, layout.basis.size, each) for each in precisions.T])
        slots = design.slots_of(term)
        estimates.append(
            Estimate(plan, layout, effects[slots], errors[slots], information, extends and plan.may_extend)
        )
    terms, anchors = finished_terms(estimates, sample.weights, sample.cases, most_lines)
    baseline = effects[0] + sum(anchors) + (effects[design.slots_of(len(plans))][-1] if sample.drift else 0)
    return AdditiveModel(task, scale, rounded_row(baseline), terms, bounds)


@dataclass(frozen=True)
class _Run:
    """A term's slots along one curve or order, and 1 or -1 for the way that each step may go."""

    term: int
    slots: slice
    directions: Floats


class _Fit:
    """The terms' shapes and their solution. It starts on a sample of the rows."""

    def __init__(self, layouts: list[Layout], scale: Scale, sample: Sample) -> None:
        self.layouts, self._scale, self._sample = layouts, scale, sample
        self.weights = sample.fitting_weights
        self._matrices = [np.hstack(layout.parts) for layout in layouts]
        self.design, self.solution = self._solved(None, sizing_rows(len(sample.weights)))

    @property
    def effects(self) -> Floats:
        return np.asarray(self.design.shape @ self.solution.coefficients)

    def resize(self) -> None:
        """Fit on all rows, with each block of columns as large as the rows tell it to be."""
        widths = [part.shape[1] for layout in self.layouts for part in layout.parts]
        # Over time the rows repeat their entities, which makes chance detail look like more than it is.
        factors = size_factors(self.solution, widths, may_grow=not self._sample.drift)
        self._matrices = [matrix * factors[self.design.columns_of(term)] for term, matrix in enumerate(self._matrices)]
        self.design, self.solution = self._solved(self.solution.coefficients / factors[:, None])

    def hold_within(self, bounds: tuple[float | None, float | None]) -> None:
        """Fit the predictions as they will be held: a row that is past a bound no longer pulls the effects back."""
        sample, limits = (
            self._sample,
            (-np.inf if bounds[0] is None else bounds[0], np.inf if bounds[1] is None else bounds[1]),
        )

        def loss(solution: Solution) -> float:
            return float(sample.fitting_weights @ (sample.outcomes - solution.scores.clip(*limits))[:, 0] ** 2)

        for _ in range(_MOST_HOLDING_STEPS if self._scale is Scale.ADDS else 0):
            scores, before = self.solution.scores[:, 0], (self.weights, self.design, self.solution)
            if (is_held := scores != scores.clip(*limits)).mean() < _FEWEST_HELD:
                return
            self.weights = sample.fitting_weights * np.where(is_held, _HELD_WEIGHT, 1)
            self.design, self.solution = self._solved(self.solution.coefficients)
            if loss(self.solution) > (1 - _HOLDING_GAIN) * loss(before[2]):
                self.weights, self.design, self.solution = before
                return

    def fold_shifts(self) -> Floats:
        """By slot and fold: how far that fold's rows move the effect."""
        sample, solution = self._sample, self.solution
        errors = self.weights * (sample.outcomes - self._scale.expected(solution.scores))[:, 0]
        folds = [np.flatnonzero(sample.folds == fold) for fold in np.unique(sample.folds)]
        gradients = np.column_stack([self.design.take(rows).moments(errors[rows]) for rows in folds])
        gradients -= gradients.mean(axis=1, keepdims=True)
        return np.asarray(self.design.shape @ solution.covariance(0) @ gradients / solution.dispersion)

    def keep_to(self, runs: Sequence[_Run]) -> None:
        if not runs:
            return
        steps = np.vstack([np.diff(self.design.shape[run.slots], axis=0) * run.directions[:, None] for run in runs])
        terms = np.concatenate([np.full(len(run.directions), run.term) for run in runs])
        coefficients = self.solution.coefficients[:, 0]
        if (steps @ coefficients).min() >= 0:
            return
        # The baseline moves no step, and is on another scale than the rest.
        is_binding = binding_steps(steps[:, 1:], coefficients[1:], self.solution.covariance(0)[1:, 1:])
        self._matrices = [
            held_level(matrix, steps[is_binding & (terms == term)][:, self.design.columns_of(term)])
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


def _runs(plans: Sequence[TermPlan], fit: _Fit) -> list[_Run]:
    """The user's directions, and for every other curve those that the rows clearly show."""
    runs, effects, shifts, covariance = [], fit.effects[:, 0], fit.fold_shifts(), fit.solution.covariance(0)
    for term, (plan, layout) in enumerate(zip(plans, fit.layouts, strict=True)):
        basis, start = layout.basis, fit.design.slots_of(term).start
        if isinstance(basis, Curves):
            # Multiples of the first curve follow it.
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
                runs.append(_Run(term, slots, np.full(length - 1, float(plan.direction))))
            elif plan.shape not in (Shape.LINE, Shape.BENT):
                uncertainty = Uncertainty(shape @ covariance @ shape.T, shifts[slots])
                masses = layout.masses[first - start :][:length]
                runs.append(_Run(term, slots, step_directions(effects[slots], masses, uncertainty)))
    return runs


def _rectified(effects: Floats, runs: Sequence[_Run]) -> Floats:
    """Without the slight wrong steps that the last fit may have brought."""
    for run in runs:
        curve = effects[run.slots, 0]
        curve[1:] = curve[0] + np.cumsum(run.directions * np.maximum(run.directions * np.diff(curve), 0))
    return effects


def _standard_errors(design: Design, solution: Solution) -> Floats:
    outputs = range(solution.coefficients.shape[1])
    variances = [((design.shape @ solution.covariance(k)) * design.shape).sum(axis=1) for k in outputs]
    return np.asarray(np.sqrt(np.maximum(np.column_stack(variances), 0)))
