"""Fits the additive model to exact feature values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import (
    MOST_LEVELS,
    Basis,
    Curves,
    Floats,
    Indices,
    Knots,
    Level,
    Places,
    as_numbers,
    common_levels,
    slot_masses,
)
from plainfeat.models.design import Design
from plainfeat.models.finishing import Estimate, finished_term, rounded_row
from plainfeat.models.knots import knots_for, threshold_in
from plainfeat.models.newton import Solution, solve
from plainfeat.models.orders import curve_groups
from plainfeat.models.outcomes import Task
from plainfeat.models.scales import Scale
from plainfeat.models.shapes import LEVEL_SHAPES, Shape, learnable_part, shape_parts
from plainfeat.models.sizes import size_factors, sizing_rows

# So large that a threshold's jump is in effect free.
_JUMP_SIZE = 10.0
# A block may yet be enlarged, so what is left out of it must be this many times further from mattering.
_HEADROOM = 300
# A free curve gets this many times the knots that the search gave it. Those that it doesn't need go again.
_FINENESS = 3
# A line goes on past the values seen only in a model that explains this share. In a looser one it is just a trend.
_LAW_LIKE = 0.75


@dataclass(frozen=True)
class TermPlan:
    """`direction` is 1 for an effect that may only rise with the feature, -1 for one that may only fall.

    `group_order` lists the groups of a feature with a curve for each, where they have an order.
    """

    feature: str
    fingerprint: str
    shape: Shape
    values: pl.Series
    direction: int = 0
    is_users: bool = False
    group_order: tuple[Level, ...] = ()


def fit_additive(
    plans: Sequence[TermPlan],
    task: Task,
    scale: Scale,
    outcomes: Floats,
    weights: Floats,
    drift: tuple[Places, Floats] | None = None,
) -> AdditiveModel:
    """`drift` is a term for the passing of time. Its last slot's effect goes into the baseline."""
    layouts = [_lay_out(plan, outcomes) for plan in plans]
    places, matrices = [spots for _, spots, _ in layouts], [np.hstack(parts) for _, _, parts in layouts]
    widths = [part.shape[1] for _, _, parts in layouts for part in parts]

    def fit(start: Floats | None, rows: Indices | slice = slice(None)) -> tuple[Design, Solution]:
        terms = [*zip(places, matrices, strict=True), *([drift] if drift else [])]
        design = Design.of(len(weights[rows]), [(Places(at.slots[rows], at.fractions[rows]), m) for at, m in terms])
        return design, solve(
            design, outcomes[rows], weights[rows], scale, start, 1e-4 if scale is Scale.CLASSES else 1e-6
        )

    design, solution = fit(None, sizing_rows(len(weights)))
    # Over time the rows repeat their entities, which makes chance detail look like more than it is.
    factors = size_factors(solution, widths, may_grow=not drift)
    matrices[:] = [matrix * factors[design.columns_of(index)] for index, matrix in enumerate(matrices)]
    design, solution = fit(solution.coefficients / factors[:, None])
    while scale is not Scale.CLASSES and _tie_wrong_steps(plans, matrices, design, solution):
        design, solution = fit(None)

    effects, errors = design.shape @ solution.coefficients, _standard_errors(design, solution)
    baseline = effects[0] + (effects[design.slots_of(len(plans))][-1] if drift else 0)
    is_law_like = weights @ scale.loss(outcomes, solution.scores) < (1 - _LAW_LIKE) * scale.baseline_loss(
        outcomes, weights
    )
    precisions = weights[:, None] * scale.curvature(scale.expected(solution.scores)) / solution.dispersion
    terms = []
    for index, (plan, (basis, _, _)) in enumerate(zip(plans, layouts, strict=True)):
        # A factor that grew without end would make one wild input a wild prediction.
        extends = plan.shape is Shape.LINE and scale is not Scale.MULTIPLIES and bool(is_law_like or plan.is_users)
        slots = design.slots_of(index)
        information = np.column_stack([slot_masses(places[index], basis.size, each) for each in precisions.T])
        estimate = Estimate(basis, effects[slots], errors[slots], information)
        term, anchor = finished_term(plan.feature, plan.fingerprint, plan.values, estimate, extends)
        terms.append(term)
        baseline = baseline + anchor
    return AdditiveModel(task, scale, rounded_row(baseline), tuple(terms))


def _lay_out(plan: TermPlan, outcomes: Floats) -> tuple[Basis, Places, list[Floats]]:
    basis: Basis
    threshold, has_ordered_groups = None, False
    if plan.shape in LEVEL_SHAPES:
        basis = common_levels(plan.values, MOST_LEVELS)
    elif plan.values.dtype == pl.Struct:
        number, group = plan.values.struct.unnest()
        groups, has_ordered_groups = curve_groups(group, plan.group_order)
        basis = Curves(groups, knots_for(as_numbers(number)))
    else:
        basis = knots_for(as_numbers(plan.values), _FINENESS if plan.shape is Shape.FREE else 1)
        if threshold := threshold_in(as_numbers(plan.values), outcomes):
            basis = Knots(tuple(sorted({*(k for k in basis.knots if not threshold[0] < k < threshold[1]), *threshold})))
    places = basis.place(plan.values)
    masses = slot_masses(places, basis.size)
    parts = shape_parts(basis, masses, has_ordered_groups)[plan.shape]
    if isinstance(basis, Curves):
        parts = [learnable_part(part, masses * _HEADROOM) for part in parts if part.size]
    if threshold and isinstance(basis, Knots):
        parts.append(_JUMP_SIZE * np.append(np.sign(np.array(basis.knots) - np.mean(threshold)), 0)[:, None])
    return basis, places, [part for part in parts if part.any()] or [np.zeros((basis.size, 1))]


def _tie_wrong_steps(plans: Sequence[TermPlan], matrices: list[Floats], design: Design, solution: Solution) -> bool:
    """Hold each monotone effect level between the two knots where it most goes the wrong way. True if any did."""
    effects, changed = design.shape @ solution.coefficients, False
    for index, plan in enumerate(plans):
        if plan.direction and plan.shape not in LEVEL_SHAPES and plan.values.dtype != pl.Struct:
            steps, matrix = plan.direction * np.diff(effects[design.slots_of(index)][:-1, 0]), matrices[index]
            step = np.diff(matrix, axis=0)[steps.argmin()]
            if steps.min() < -1e-12 * np.abs(effects).max() and step @ step > 1e-20:
                matrices[index], changed = matrix - np.outer(matrix @ step, step) / (step @ step), True
    return changed


def _standard_errors(design: Design, solution: Solution) -> Floats:
    outputs = range(solution.coefficients.shape[1])
    variances = [((design.shape @ solution.covariance(k)) * design.shape).sum(axis=1) for k in outputs]
    return np.asarray(np.sqrt(np.maximum(np.column_stack(variances), 0)))
