"""Simplifies fitted effects: removes needless knots, pools similar levels, and sets the effect to 0 at an origin."""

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

# A detail is removed if that moves no effect by more than this many standard errors.
_TOLERANCE = 0.7
# While the scorecard is too long, the tolerance grows by this factor.
_COARSENING = 1.3
# A category with at most this many levels is easy to read, so its levels are never pooled.
_FEW_LEVELS = 4
# The significant digits that are saved: enough for any use, and few enough that the file reads and diffs well.
_DIGITS = 10


@dataclass(frozen=True)
class Estimate:
    """A fitted term before it is simplified. Each table has a row for each slot, and a column for each score.

    errors: standard errors. information: the Fisher information of each effect, with the other effects held fixed.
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
    """Return the simplified terms, and the constant that was moved from each one into the baseline."""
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
    # The tables are reshaped to the axes (curve, slot, score).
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
    """Return the term with the share of the rows in each slot and, for a number, its histogram."""
    basis = term.basis
    places = basis.place(plan.values)
    masses, is_learned = slot_masses(places, basis.size, weights), slot_masses(places, basis.size, cases) >= FEWEST_ROWS
    term = replace(term, shares=tuple(np.where(is_learned, masses / masses.sum(), 0).round(6).tolist()))
    if isinstance(basis, Levels):
        return term
    return replace(term, histogram=histogram_of(as_numbers(without_groups(plan.values)), weights))


def _needed_knots(knots: Floats, effects: Floats, information: Floats, tolerance: float) -> list[int]:
    """Return the positions of the knots to keep. The others are removed one by one, the least useful first.

    `effects` and `information` have a row for each knot and a column for each curve.
    """
    kept = list(range(len(knots)))
    # The information has a floor, because a knot with few rows still shapes the predictions around it.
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
    """Return the effects with similar levels sharing their average, by joining the closest two groups in turn."""
    effects, information = estimate.effects.copy(), estimate.information + 1e-12
    # Slots without rows, such as that of unseen values, keep the average effect.
    leaders = np.flatnonzero(estimate.layout.masses >= FEWEST_ROWS)
    group_of = np.arange(len(effects))
    while len(leaders) > 2:
        own, precision = effects[leaders], information[leaders]
        squared_z = ((own[:, None] - own) ** 2 / (1 / precision[:, None] + 1 / precision)).mean(axis=2)
        if own.shape[1] == 1:
            # Only groups with adjacent effects may join, so that a monotone order of levels stays monotone.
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
