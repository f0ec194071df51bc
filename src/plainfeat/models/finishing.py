"""Puts a fitted effect in its simplest form: no needless knots, and 0 at a natural value."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from plainfeat.models.additive import Term
from plainfeat.models.bases import FEWEST_ROWS, Basis, Curves, Floats, Knots, as_numbers, slot_masses
from plainfeat.models.histogram import histogram_of

# A knot goes if leaving it out moves no effect by more than this many standard errors of its own rows' average.
_NEGLIGIBLE_BEND = 0.6
# Digits kept of each effect: enough for any use, and few enough that the file reads and diffs well.
_DIGITS = 10


@dataclass(frozen=True)
class Estimate:
    """Tables with a row for each slot. `information` is 1 over the variance that each effect would have by itself."""

    basis: Basis
    effects: Floats
    errors: Floats
    information: Floats


def finished_term(
    feature: str, fingerprint: str, values: pl.Series, estimate: Estimate, extends: bool
) -> tuple[Term, Floats]:
    """The term, and the effect that was taken out of it for the baseline."""
    basis, effects, errors = estimate.basis, estimate.effects, estimate.errors
    anchor, histogram = effects[0], None
    if isinstance(basis, Knots | Curves):
        curve, number = (basis, values) if isinstance(basis, Knots) else (basis.curve, values.struct.unnest()[:, 0])
        knots, outputs = np.asarray(curve.knots), effects.shape[1]
        # Axes: curve, slot along it, score.
        effects, errors, information = (
            t.reshape(-1, curve.size, outputs) for t in (effects, errors, estimate.information)
        )
        kept = _needed_knots(knots, *(np.hstack(list(table[:, :-1])) for table in (effects, information)))
        origin = 0.0 if knots[0] <= 0 <= knots[-1] else knots[len(knots) // 2]
        anchor = np.array([np.interp(origin, knots[kept], column) for column in effects[0, kept].T])
        effects, errors = (table[:, [*kept, -1]].reshape(-1, outputs) for table in (effects, errors))
        curve = Knots(tuple(knots[kept].tolist()), extends and len(kept) == 2)
        basis, histogram = (
            curve if isinstance(basis, Knots) else replace(basis, curve=curve),
            histogram_of(as_numbers(number)),
        )
    masses = slot_masses(basis.place(values), basis.size)
    shares = tuple(np.where(masses >= FEWEST_ROWS, masses / masses.sum(), 0).round(6).tolist())
    tables = tuple(map(rounded_row, effects - anchor)), tuple(rounded_row(row, 3) for row in errors)
    return Term(feature, fingerprint, basis, *tables, shares, histogram), anchor


def rounded_row(values: Floats, digits: int = _DIGITS) -> tuple[float, ...]:
    return tuple(float(f"{value:.{digits}g}") + 0.0 for value in values)


def _needed_knots(knots: Floats, effects: Floats, information: Floats) -> list[int]:
    """The tables have a row for each knot and a column for each curve."""
    kept = list(range(len(knots)))
    # A knot with few rows still shapes the predictions around it.
    information = np.maximum(information, information.mean(axis=0) / 10) + 1e-300
    allowed = _NEGLIGIBLE_BEND / np.sqrt(information) + 1e-9 * np.ptp(effects)

    def damage(place: int) -> float:
        left, right = kept[place - 1], kept[place + 1]
        along = ((knots[left:right] - knots[left]) / (knots[right] - knots[left]))[:, None]
        redrawn = effects[left] + along * (effects[right] - effects[left])
        return float((np.abs(redrawn - effects[left:right]) / allowed[left:right]).max())

    while len(kept) > 2 and damage(least := min(range(1, len(kept) - 1), key=damage)) <= 1:
        del kept[least]
    return kept
