"""Prepares one feature for fitting: chooses its knots or categories, and builds its regression columns."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from plainfeat.models.bases import (
    MOST_LEVELS,
    Basis,
    Curves,
    Floats,
    Knots,
    Level,
    Levels,
    Places,
    as_numbers,
    common_levels,
    slot_masses,
)
from plainfeat.models.fit.knots import knots_for, threshold_in
from plainfeat.models.fit.shapes import (
    LEVEL_SHAPES,
    Shape,
    group_multipliers,
    learnable_part,
    ordered_level_parts,
    scaled_parts,
    shape_parts,
)
from plainfeat.models.value_names import curve_groups

# The prior standard deviation of a sudden jump in a curve. It is so large that the jump is hardly regularised.
_JUMP_SIZE = 10.0
# A regression column is dropped only if even this many times more rows could not estimate its coefficient. The factor
# is large because tuning may later weaken the regularisation, and fewer rows are then enough.
_HEADROOM = 300
# In the final fit, the most flexible curves get this many times more knots. Needless knots are removed afterwards.
_FINENESS = 3
# Each group's curve may be a multiple of one shared curve. The multipliers are rescaled by dividing them by the first
# group's multiplier. If that multiplier is below this fraction of the largest, the group with the largest multiplier is
# put first, to avoid dividing by a small number.
_SMALLEST_FIRST = 0.2


@dataclass(frozen=True)
class TermPlan:
    """One feature to fit, with its values and its constraints.

    - `direction`: 1 if the effect may only rise with the feature, -1 if it may only fall, and 0 if it may do either.
    - `order`: the feature's categories or groups from lowest to highest, if they have an order.
    - `may_extend`: whether a linear effect may extrapolate beyond the training range.
    - `is_scaled`: whether the curves for different groups of rows are all multiples of one shared curve.
    """

    feature: str
    fingerprint: str
    shape: Shape
    values: pl.Series
    direction: int = 0
    is_users: bool = False
    order: tuple[Level, ...] = ()
    may_extend: bool = True
    is_scaled: bool = False


@dataclass(frozen=True)
class TermLayout:
    """One feature, encoded for fitting.

    - `basis`: the feature's knots or categories.
    - `places`: each training row's category, or its position between two knots.
    - `masses`: the number of observations at each knot or category.
    - `parts`: matrices that map coefficients to effects. Each matrix is regularised separately.
    """

    basis: Basis
    places: Places
    masses: Floats
    parts: list[Floats]
    multipliers: Floats | None = None


def lay_out(plan: TermPlan, outcomes: Floats, cases: Floats) -> TermLayout:
    if plan.shape in LEVEL_SHAPES:
        is_ordered = bool(plan.direction and plan.order)
        basis = Levels(plan.order) if is_ordered else common_levels(plan.values, MOST_LEVELS, cases)
        places, masses = _placed(basis, plan, cases)
        parts = ordered_level_parts(masses) if is_ordered else shape_parts(basis, masses)[plan.shape]
        return _layout(basis, places, masses, parts)
    if plan.values.dtype == pl.Struct:
        number, group = plan.values.struct.unnest()
        groups, are_ordered = curve_groups(group, plan.order, cases)
        curves = Curves(groups, knots_for(as_numbers(number), cases, 2 if plan.is_scaled else 1))
        places, masses = _placed(curves, plan, cases)
        parts = shape_parts(curves, masses, are_ordered)[Shape.FREE if plan.is_scaled else plan.shape]
        return _layout(curves, places, masses, [learnable_part(p, masses * _HEADROOM) for p in parts if p.size])
    numbers = as_numbers(plan.values)
    knots = knots_for(numbers, cases, _FINENESS if plan.shape is Shape.FREE else 1)
    jumps = []
    if threshold := threshold_in(numbers, outcomes):
        knots = Knots(tuple(sorted({*(k for k in knots.knots if not threshold[0] < k < threshold[1]), *threshold})))
        jumps = [_JUMP_SIZE * np.append(np.sign(np.array(knots.knots) - np.mean(threshold)), 0)[:, None]]
    places, masses = _placed(knots, plan, cases)
    return _layout(knots, places, masses, shape_parts(knots, masses)[plan.shape] + jumps)


def with_one_curve(plan: TermPlan, layout: TermLayout, effects: Floats, cases: Floats) -> TermLayout:
    """Return a layout in which each group's curve is a multiple of one shared curve.

    The multipliers are estimated from `effects`, which come from an earlier fit with a separate curve for each group.
    """
    basis = layout.basis
    assert isinstance(basis, Curves)
    masses = layout.masses.reshape(basis.groups.size, -1)
    factors = group_multipliers(effects.reshape(*masses.shape, -1)[:, :-1], masses[:, :-1])
    if abs(factors[0]) < _SMALLEST_FIRST and (count := basis.groups.other):
        order = np.argsort(-np.abs(factors[:count]), kind="stable")
        factors[:count] = factors[order]
        basis = replace(basis, groups=Levels(tuple(basis.groups.levels[place] for place in order)))
    factors = (factors / factors[0]).round(2) + 0.0 if factors[0] else np.ones(len(factors))
    places, masses = _placed(basis, plan, cases)
    parts = scaled_parts(basis, masses, factors)[plan.shape]
    return replace(_layout(basis, places, masses, parts), multipliers=factors)


def _placed(basis: Basis, plan: TermPlan, cases: Floats) -> tuple[Places, Floats]:
    places = basis.place(plan.values)
    return places, slot_masses(places, basis.size, cases)


def _layout(basis: Basis, places: Places, masses: Floats, parts: list[Floats]) -> TermLayout:
    return TermLayout(basis, places, masses, [part for part in parts if part.any()] or [np.zeros((basis.size, 1))])
