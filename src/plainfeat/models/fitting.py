"""Fits the additive model to exact feature values, and puts each effect in its simplest form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainfeat.models.additive import AdditiveModel, SlotTable, Term
from plainfeat.models.bases import FEWEST_ROWS, Basis, Floats, Knots, Places, as_numbers, common_levels, slot_masses
from plainfeat.models.design import Design
from plainfeat.models.knots import knots_for
from plainfeat.models.newton import Solution, solve
from plainfeat.models.outcomes import Task
from plainfeat.models.scales import Scale
from plainfeat.models.shapes import LEVEL_SHAPES, Shape, shape_matrices

MOST_LEVELS = 254
# A knot goes if leaving it out moves no effect by more than this many of its standard errors.
_NEGLIGIBLE_BEND = 0.35
# Digits kept of each effect: enough for any use, and few enough that the file reads and diffs well.
_DIGITS = 10


@dataclass(frozen=True)
class TermPlan:
    """`direction` is 1 for an effect that may only rise with the feature, -1 for one that may only fall."""

    feature: str
    fingerprint: str
    shape: Shape
    values: pl.Series
    direction: int = 0


def fit_additive(
    plans: Sequence[TermPlan],
    task: Task,
    scale: Scale,
    outcomes: Floats,
    weights: Floats,
    drift: tuple[Places, Floats] | None = None,
) -> AdditiveModel:
    """`drift` is a term for the passing of time. Its last slot's effect goes into the baseline."""
    bases = [_basis_for(plan) for plan in plans]
    places = [basis.place(plan.values) for plan, basis in zip(plans, bases, strict=True)]
    masses = [slot_masses(spots, basis.size) for spots, basis in zip(places, bases, strict=True)]
    matrices = [shape_matrices(basis, mass)[plan.shape] for plan, basis, mass in zip(plans, bases, masses, strict=True)]
    while True:
        design = Design.of(len(weights), [*zip(places, matrices, strict=True), *([drift] if drift else [])])
        solution = solve(design, outcomes, weights, scale)
        effects = design.shape @ solution.coefficients
        tied = [_tie_wrong_step(plan, matrices[i], effects[design.slots_of(i)]) for i, plan in enumerate(plans)]
        if all(matrix is None for matrix in tied):
            break
        matrices = [old if new is None else new for old, new in zip(matrices, tied, strict=True)]
    baseline = effects[0] + (effects[design.slots_of(len(plans))][-1] if drift else 0)
    errors = _standard_errors(design, solution)
    terms = []
    for index, plan in enumerate(plans):
        slots = design.slots_of(index)
        term, anchor = _finished_term(plan, bases[index], effects[slots], errors[slots], scale)
        terms.append(term)
        baseline = baseline + anchor
    return AdditiveModel(task, scale, _table(baseline[None, :])[0], tuple(terms))


def _basis_for(plan: TermPlan) -> Basis:
    return common_levels(plan.values, MOST_LEVELS) if plan.shape in LEVEL_SHAPES else knots_for(as_numbers(plan.values))


def _tie_wrong_step(plan: TermPlan, matrix: Floats, effects: Floats) -> Floats | None:
    """The shape with the two knots held level between which the effect most goes the wrong way, if it does."""
    if not plan.direction or plan.shape in LEVEL_SHAPES:
        return None
    steps = plan.direction * np.diff(effects[:-1, 0])
    worst = int(steps.argmin())
    step = matrix[worst + 1] - matrix[worst]
    if steps[worst] >= -1e-12 * np.abs(effects).max() or step @ step < 1e-20:
        return None
    return matrix - np.outer(matrix @ step, step) / (step @ step)


def _standard_errors(design: Design, solution: Solution) -> Floats:
    outputs = range(solution.coefficients.shape[1])
    variances = [((design.shape @ solution.covariance(k)) * design.shape).sum(axis=1) for k in outputs]
    return np.sqrt(np.maximum(np.column_stack(variances), 0))


def _finished_term(plan: TermPlan, basis: Basis, effects: Floats, errors: Floats, scale: Scale) -> tuple[Term, Floats]:
    """The term with needless knots gone and its effect 0 at a natural value, and the effect that was there."""
    anchor = effects[0]
    if isinstance(basis, Knots):
        knots = np.asarray(basis.knots)
        kept = _needed_knots(knots, effects, errors)
        effects, errors = effects[[*kept, -1]], errors[[*kept, -1]]
        # A factor that grows without end would make one wild input a wild prediction.
        basis = Knots(tuple(knots[kept].tolist()), plan.shape is Shape.LINE and scale is not Scale.MULTIPLIES)
        origin = 0.0 if knots[0] <= 0 <= knots[-1] else knots[len(knots) // 2]
        anchor = np.array([np.interp(origin, knots[kept], column) for column in effects[:-1].T])
    masses = slot_masses(basis.place(plan.values), basis.size)
    shares = np.where(masses >= FEWEST_ROWS, masses / masses.sum(), 0).round(6)
    term = Term(
        plan.feature, plan.fingerprint, basis, _table(effects - anchor), _table(errors, 3), tuple(shares.tolist())
    )
    return term, anchor


def _needed_knots(knots: Floats, effects: Floats, errors: Floats) -> list[int]:
    kept = list(range(len(knots)))
    allowed = _NEGLIGIBLE_BEND * np.minimum(errors[:-1], np.median(errors[:-1], axis=0)) + 1e-9 * np.ptp(effects)

    def damage(without: int) -> float:
        rest = [index for index in kept if index != without]
        redrawn = np.column_stack([np.interp(knots, knots[rest], column) for column in effects[rest].T])
        return float((np.abs(redrawn - effects[:-1]) / (allowed + 1e-300)).max())

    while len(kept) > 2 and damage(least := min(kept[1:-1], key=damage)) <= 1:
        kept.remove(least)
    return kept


def _table(values: Floats, digits: int = _DIGITS) -> SlotTable:
    return tuple(tuple(float(f"{value:.{digits}g}") + 0.0 for value in row) for row in values)
