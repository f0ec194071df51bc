"""Simplifies fitted effects: removes needless knots and merges similar categories.

Each effect is also shifted, so that it is 0 at a reference value of its feature.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plainfeat.models.additive import Term
from plainfeat.models.bases import (
    FEWEST_ROWS,
    Basis,
    Floats,
    Knots,
    Levels,
    as_numbers,
    slot_masses,
    without_groups,
)
from plainfeat.models.fit.layouts import TermLayout, TermPlan
from plainfeat.models.fit.ridge import MOST_STEPS
from plainfeat.models.histogram import histogram_of
from plainfeat.models.scorecard import line_count

# Removing a knot, or merging two categories, may change an effect by at most about this many standard errors.
_TOLERANCE = 0.7
# While the model's scorecard has too many rows, `_TOLERANCE` is multiplied by this factor to simplify it further.
_COARSENING = 1.3
# A categorical feature with at most this many levels is already easy to read, so its levels are never merged.
_FEW_LEVELS = 4
# Effects are saved with this many significant digits. More would make the model file harder to read and to diff.
_DIGITS = 10


@dataclass(frozen=True)
class Estimate:
    """One feature's fitted effects, before they are simplified.

    Each array has a row for each knot or category. It has a column for each class if the model is multiclass, and
    otherwise one column.

    - `errors`: the standard error of each effect.
    - `information`: the Fisher information of each effect, with the other effects held fixed.
    """

    plan: TermPlan
    layout: TermLayout
    effects: Floats
    errors: Floats
    information: Floats
    extends: bool


def finished_terms(
    estimates: Sequence[Estimate], weights: Floats, cases: Floats, most_lines: int | None
) -> tuple[tuple[Term, ...], list[Floats]]:
    """Simplify each feature's fitted effects, and shift them so that they are 0 at a reference value.

    Return the terms, and the constant that was subtracted from each. The caller adds the constants to the intercept.
    """
    for coarsenings in range(MOST_STEPS):
        simplified = [_simplified(estimate, _TOLERANCE * _COARSENING**coarsenings) for estimate in estimates]
        if most_lines is None or sum(line_count(term) for term, _ in simplified) <= most_lines:
            break
    pairs = zip(simplified, estimates, strict=True)
    terms = tuple(_with_its_rows(term, estimate.plan, weights, cases) for (term, _), estimate in pairs)
    return terms, [anchor for _, anchor in simplified]


def to_significant_digits(values: Floats, digits: int = _DIGITS) -> tuple[float, ...]:
    return tuple(float(f"{value:.{digits}g}") + 0.0 for value in values)


def _simplified(estimate: Estimate, tolerance: float) -> tuple[Term, Floats]:
    basis, factors = estimate.layout.basis, estimate.layout.multipliers
    if isinstance(basis, Levels):
        effects = _pooled(estimate, tolerance) if len(basis.levels) > _FEW_LEVELS else estimate.effects
        return _term(estimate, basis, effects - effects[0], estimate.errors), effects[0]
    curve = basis if isinstance(basis, Knots) else basis.curve
    knots, outputs = np.asarray(curve.knots), estimate.effects.shape[1]
    # The axes are: which curve (there may be one per group), which knot, and which class (only one unless multiclass).
    effects, errors, information = (
        table.reshape(-1, curve.size, outputs).copy()
        for table in (estimate.effects, estimate.errors, estimate.information)
    )
    if factors is None:
        kept = _needed_knots(knots, np.hstack(list(effects[:, :-1])), np.hstack(list(information[:, :-1])), tolerance)
        origin = 0.0 if knots[0] <= 0 <= knots[-1] else knots[len(knots) // 2]
        anchor = np.array([np.interp(origin, knots[kept], column) for column in effects[0, kept].T])
    else:
        effects[:], anchor = np.multiply.outer(factors, effects[0]), np.zeros(outputs)
        kept = _needed_knots(knots, effects[0, :-1], np.tensordot(factors**2, information, 1)[:-1], tolerance)
    kept_effects, kept_errors = (table[:, [*kept, -1]].reshape(-1, outputs) for table in (effects, errors))
    curve = Knots(tuple(knots[kept].tolist()), estimate.extends and len(kept) == 2)
    shorter = curve if isinstance(basis, Knots) else replace(basis, curve=curve)
    return _term(estimate, shorter, kept_effects - anchor, kept_errors), anchor


def _term(estimate: Estimate, basis: Basis, effects: Floats, errors: Floats) -> Term:
    plan, factors = estimate.plan, estimate.layout.multipliers
    tables = tuple(map(to_significant_digits, effects)), tuple(to_significant_digits(row, 3) for row in errors)
    multipliers = None if factors is None else tuple(factors.tolist())
    return Term(plan.feature, plan.fingerprint, basis, *tables, (1 / basis.size,) * basis.size, None, multipliers)


def _with_its_rows(term: Term, plan: TermPlan, weights: Floats, cases: Floats) -> Term:
    """Add to `term` the fraction of training rows at each knot or category, and a histogram if it is numeric."""
    basis = term.basis
    places = basis.place(plan.values)
    masses, is_learned = slot_masses(places, basis.size, weights), slot_masses(places, basis.size, cases) >= FEWEST_ROWS
    term = replace(term, shares=tuple(np.where(is_learned, masses / masses.sum(), 0).round(6).tolist()))
    if isinstance(basis, Levels):
        return term
    return replace(term, histogram=histogram_of(as_numbers(without_groups(plan.values)), weights))


def _needed_knots(knots: Floats, effects: Floats, information: Floats, tolerance: float) -> list[int]:
    """Return the indices of the knots that are needed to keep the curves' shapes within `tolerance`.

    Knots are removed one at a time, starting with the knot whose removal changes the curves least. `effects` and
    `information` (the Fisher information) have a row for each knot and a column for each curve.
    """
    kept = list(range(len(knots)))
    # A knot with few rows has little Fisher information, but it still affects nearby predictions. This lower limit
    # stops such a knot from being removed too easily.
    information = np.maximum(information, information.mean(axis=0) / 10) + 1e-300
    allowed = tolerance / np.sqrt(information) + 1e-9 * np.ptp(effects)

    def removal_error(place: int) -> float:
        left, right = kept[place - 1], kept[place + 1]
        along = ((knots[left:right] - knots[left]) / (knots[right] - knots[left]))[:, None]
        redrawn = effects[left] + along * (effects[right] - effects[left])
        return float((np.abs(redrawn - effects[left:right]) / allowed[left:right]).max())

    costs = [removal_error(place) for place in range(1, len(kept) - 1)]
    while costs and min(costs) <= 1:
        least = int(np.argmin(costs))
        del kept[least + 1], costs[least]
        for near in range(max(least - 1, 0), min(least + 1, len(costs))):
            costs[near] = removal_error(near + 1)
    return kept


def _pooled(estimate: Estimate, tolerance: float) -> Floats:
    """Merge the levels of a categorical feature that have similar effects, and return every level's new effect."""
    effects, information = estimate.effects.copy(), estimate.information + 1e-12
    # Levels with too few training rows, such as unseen values, are not merged. They keep the average effect.
    leaders = np.flatnonzero(estimate.layout.masses >= FEWEST_ROWS)
    group_of = np.arange(len(effects))
    while len(leaders) > 2:
        own, precision = effects[leaders], information[leaders]
        squared_z = ((own[:, None] - own) ** 2 / (1 / precision[:, None] + 1 / precision)).mean(axis=2)
        if own.shape[1] == 1:
            # Sort the categories by effect, and let only neighbours merge. Merging then never reverses the order of two
            # effects, so a monotone effect stays monotone.
            ranks = own[:, 0].argsort(kind="stable").argsort()
            squared_z[np.abs(ranks[:, None] - ranks) != 1] = np.inf
        np.fill_diagonal(squared_z, np.inf)
        if squared_z.min() > 2 * tolerance**2:
            break
        first, second = leaders[list(divmod(int(squared_z.argmin()), len(leaders)))]
        effects[first] = np.average(effects[[first, second]], axis=0, weights=information[[first, second]])
        information[first] += information[second]
        group_of[group_of == second], leaders = first, leaders[leaders != second]
    return effects[group_of]
