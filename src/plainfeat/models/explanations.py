"""Splits a row's linear predictor into the baseline and each feature's contribution."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags
from plainfeat.models.additive import AdditiveModel, Term
from plainfeat.models.bases import (
    Basis,
    Curves,
    Floats,
    Indices,
    Knots,
    Level,
    Places,
    as_numbers,
    effects_at,
    without_groups,
)
from plainfeat.models.outcomes import class_position
from plainfeat.models.scales import Scale


@dataclass(frozen=True)
class Explanation:
    """Each row's linear predictor, split into a baseline and each feature's contribution.

    - `outputs`: for each row, the index of the class that is explained, or 0 if the model is not multiclass.
    - `baseline`: the intercept, plus any change that comes from clipping the prediction to the model's bounds.
    """

    outputs: Indices
    baseline: Floats
    contributions: Mapping[str, Floats]


def explain(
    model: AdditiveModel,
    values: Mapping[str, pl.Series],
    rows: int,
    of_class: Level | None,
    shifts: Floats | float = 0.0,
) -> Explanation:
    """Split each row's linear predictor into the baseline and each feature's contribution.

    For a multiclass model, explain the class `of_class`, or by default each row's most likely class.
    """
    places = [term.basis.place(values[term.feature]) for term in model.terms]
    baselines = np.broadcast_to(np.array(model.baseline) + shifts, (rows, len(model.baseline)))
    outputs = _outputs(model, places, baselines, of_class)
    contributions = {
        term.feature: _effects_on(outputs, term, spots) for term, spots in zip(model.terms, places, strict=True)
    }
    baseline = baselines[np.arange(rows), outputs]
    if model.is_bounded:
        effects = sum(contributions.values(), np.zeros(rows))
        baseline = np.clip(baseline, *(bound - effects for bound in model.score_bounds))
    return Explanation(outputs, baseline, contributions)


def _outputs(model: AdditiveModel, places: list[Places], baselines: Floats, of_class: Level | None) -> Indices:
    classes, rows = model.task.classes, len(baselines)
    if model.scale is not Scale.CLASSES:
        if of_class is not None and (not classes or classes[class_position(classes, of_class)] != model.task.positive):
            scored = f"the odds of {model.task.positive!r}" if classes else "a value, not a class"
            raise PlainfeatError(f"This model has one score, for {scored}. Leave out of_class.")
        return np.zeros(rows, np.intp)
    if of_class is None:
        scores = baselines.copy()
        for term, spots in zip(model.terms, places, strict=True):
            scores += effects_at(term.effect_table, spots)
        return np.asarray(scores.argmax(axis=1))
    return np.full(rows, class_position(classes, of_class), np.intp)


def _effects_on(outputs: Indices, term: Term, places: Places) -> Floats:
    """Return a feature's effect on each row. `outputs` gives the index of the class to use for each row."""
    end_to_end = term.effect_table.T.reshape(-1, 1)
    return effects_at(end_to_end, Places(places.slots + outputs * term.basis.size, places.fractions))[:, 0]


def unseen(term: Term, values: pl.Series) -> Flags:
    """Flag values that were absent or rare in training.

    These are new or rare categories, numbers outside the fitted range, and nulls in a feature that was rarely null.
    """
    basis = term.basis
    is_missing = without_groups(values).is_null().to_numpy()
    rarely_missing = is_missing & (np.array(term.shares)[basis.place(values).slots] == 0)
    return np.asarray(rarely_missing | _outside(basis, values))


def _outside(basis: Basis, values: pl.Series) -> Flags:
    if isinstance(basis, Curves):
        number, group = values.struct.unnest()
        return _outside(basis.curve, number) | _outside(basis.groups, group)
    if isinstance(basis, Knots):
        numbers = as_numbers(values)
        return (numbers < basis.knots[0]) | (numbers > basis.knots[-1])
    return np.asarray(basis.place(values).slots == basis.other)
