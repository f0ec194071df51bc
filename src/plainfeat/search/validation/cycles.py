"""Tests whether a model that was fitted on one weekday, day of the month or hour also works on the others.

For example, if every training row is on a Monday, a sample of rows is moved to Tuesday, Wednesday and so on. The labels
are computed again for the new times, and the model is scored on them.

In this file, a "place" is one day or hour of the cycle, and "skill" is R². R² is used because, unlike AUC, it also
falls when predicted probabilities are too high or too low.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, tables_in
from plainfeat.definitions.windows import AllHistory
from plainfeat.engine.batch import Batch
from plainfeat.engine.snapshots import holds_for, snapshot_condition
from plainfeat.engine.times.clock import shifted
from plainfeat.errors import PlainfeatError
from plainfeat.inference.problem import Problem, make_problem
from plainfeat.models.bases import Floats, Indices
from plainfeat.models.cycles import Cycle, OffCycle, places_in
from plainfeat.models.question import future_parts
from plainfeat.search.results.final_fit import Fitted
from plainfeat.thresholds import CLEAR_Z

# For each calendar cycle: (the shifts to try first, the cycle's length). The model is tested with its prediction times
# moved by each shift, in days or hours.
_STEPS: dict[Cycle, tuple[Sequence[int], int]] = {
    "weekday": (range(1, 7), 7),
    "day": ((9, 18, 27), 31),
    "hour": ((8, 16, 23), 24),
}
# The most rows used to test the model on other days or hours. It is small because each row is labelled and scored at up
# to 30 other prediction times.
_MOST_ROWS = 10_000
# A model fails on a day or hour if its R² there is below its usual R² by significantly more than the share `_FAILING`.
# To save time, only a few days or hours are tested first. If R² falls by more than the share `_WEAK` on one of them,
# all the days or hours are tested.
_FAILING, _WEAK = 0.5, 0.2
# A fall in R² is measured relative to the model's usual R². A usual R² near 0 would make a tiny fall look large, so the
# divisor is at least this value.
_LEAST_SKILL = 0.04


class _Place(NamedTuple):
    """How well the model predicts on one day or hour of a calendar cycle.

    - `skill`: its R² on that day or hour.
    - `lost`: the share of its usual R² that it loses there.
    - `surely_lost`: a lower confidence bound for `lost`.
    """

    skill: float
    lost: float
    surely_lost: float


@dataclass(frozen=True)
class CycleScores:
    cycle: Cycle
    fitted: int
    places: dict[int, _Place]

    @property
    def weak_places(self) -> int:
        return sum(place.surely_lost > _WEAK for place in self.places.values())

    def off_cycle(self) -> OffCycle | None:
        failing = {number: place.skill for number, place in self.places.items() if place.surely_lost > _FAILING}
        if not failing:
            return None
        skills = (round(skill, 3) for skill in (self.places[self.fitted].skill, min(failing.values())))
        return OffCycle(self.cycle, self.fitted, tuple(failing), *skills)


def scores_by_cycle(problem: Problem, fitted: Fitted) -> Iterator[CycleScores]:
    """Yield the model's scores when its prediction times are moved to other weekdays, days of the month or hours.

    Weekdays are tested only if all training rows share one weekday, and likewise for days and hours. The test computes
    new labels, so each row must be just an entity and a time, with a label from an event log.
    """
    question = problem.question
    are_snapshots = question.population is not None or set(problem.rows.names) <= {*question.entity, problem.time}
    if not (are_snapshots and future_parts(question.target)) or problem.time_unit:
        return
    rows, at = _sample(problem, fitted.rows)
    logs = {spec for node in (question.target, *fitted.features.values()) for spec in tables_in(node) if spec.time}
    has_hours = any(problem.database.time_column(spec).dtype != pl.Date for spec in logs)
    for cycle, (first_steps, length) in _STEPS.items():
        places = places_in(cycle, problem.batch().at.unique()).unique()
        if len(rows) and len(places) == 1 and (has_hours or cycle != "hour"):
            # Skip this cycle if the labels at the shifted times can't be computed, or if they include an unseen class.
            with suppress(PlainfeatError):
                scores = _scores(problem, fitted, rows, at, cycle, places[0], first_steps)
                if len(first_steps) < length - 1 and any(place.lost > _WEAK for place in scores.values()):
                    scores = _scores(problem, fitted, rows, at, cycle, places[0], range(1, length))
                yield CycleScores(cycle, places[0], scores)


def _sample(problem: Problem, rows: Indices) -> tuple[Indices, pl.Series]:
    """Return a sample of the rows, and a prediction time for each.

    The last prediction time is not used. Nor is any time that is followed by a longer gap than usual.
    """
    assert problem.at is not None
    random, (times, examples) = np.random.default_rng(0), np.unique(problem.at[rows], return_index=True)
    steps = np.diff(times)
    # The factor of 1.2 allows for months of different lengths.
    examples = rows[examples[:-1][steps < 1.2 * steps.min(initial=np.iinfo(np.intp).max)]]
    if problem.question.conditions:
        # The test moves each row's prediction time to other days or hours. A customer who fails the user's conditions
        # on Monday has no row, but may meet the conditions on Tuesday. So sample from all (entity, time) pairs,
        # including the pairs that have no row.
        entities = np.unique(problem.entities, return_index=True)[1]
        count = len(entities) * len(examples)
        pairs = random.choice(count, min(count, 3 * _MOST_ROWS), replace=False)
        return entities[pairs % len(entities)], problem.batch(examples[pairs // len(entities)]).at
    chosen = random.permutation(rows[np.isin(problem.at[rows], problem.at[examples])])[:_MOST_ROWS]
    return chosen, problem.batch(chosen).at


def _moved(problem: Problem, rows: Indices, times: Sequence[pl.Series]) -> tuple[Problem, Indices]:
    """Copy the `rows` once for each entry of `times`, and compute the copies' labels at those prediction times.

    A copy is dropped if, at its new time, it does not meet the user's conditions for having a row. Return the new
    problem, and the indices of the kept copies.
    """
    time, population = str(problem.time), problem.question.population
    table = problem.rows.take(np.tile(rows, len(times))).with_columns({time: pl.concat(times)})
    kept = np.arange(table.height)
    if population is not None and population.condition is not None:
        batch = Batch(problem.database, table, time, problem.columns)
        is_eligible = holds_for(batch, snapshot_condition(population.condition))
        if population.members is None:
            counts = batch.values([Aggregate("count", population.table, AllHistory())])[0]
            is_eligible = is_eligible & (counts.fill_null(1).to_numpy() > 0)
        kept = kept[is_eligible]
    moved = make_problem(problem.question, problem.database, table.take(kept), time, problem.columns, problem.task)
    return moved, kept[moved.places]


def _scores(
    problem: Problem, fitted: Fitted, rows: Indices, at: pl.Series, cycle: Cycle, own: int, steps: Sequence[int]
) -> dict[int, _Place]:
    times = [at, *(shifted(at, Duration(step, "h" if cycle == "hour" else "d"), 1) for step in steps)]
    (moved, order), model = _moved(problem, rows, times), fitted.model
    places, expected = places_in(cycle, (batch := moved.batch()).at), fitted.expected(batch)
    outcomes, weights, sample = moved.outcomes, moved.weights, order % len(rows)
    clusters = problem.entities[rows][sample], at.rank("dense").to_numpy()[sample]

    def relative_error(chosen: Indices, least_variance: float) -> tuple[float, float, Floats]:
        """Return (MSE / outcome variance, outcome variance, each row's influence) for the `chosen` rows.

        A row's influence is its first-order effect on the ratio. It is used for standard errors.
        """
        shares, actual = weights[chosen] / weights[chosen].sum(), outcomes[chosen]
        errors, spreads = (((actual - guess) ** 2).sum(axis=1) for guess in (expected[chosen], shares @ actual))
        variance = max(shares @ spreads, least_variance)
        ratio, influence = shares @ errors / variance, np.zeros(len(moved))
        influence[chosen] = shares * (errors - ratio * (spreads - shares @ spreads + variance)) / variance
        return float(ratio), variance, influence

    groups = {place: np.flatnonzero(places.to_numpy() == place) for place in places.unique().sort()}
    groups[own] = np.flatnonzero(order < len(rows))
    if len(np.unique(outcomes[groups[own]])) < 2:
        return {}
    usual, variance, own_influence = relative_error(groups[own], 0)
    # The training error underestimates the error on new rows by about 2 * parameters / rows (as in AIC).
    optimism = 2 * sum(term.basis.size - 1 for term in model.terms) / len(fitted.rows)
    skill, scores = max(1 - usual, _LEAST_SKILL), {}
    for place, chosen in groups.items():
        # In a group of rows with almost no positive outcomes, the outcome's variance is near 0. The error is divided by
        # that variance and would look huge, so set a minimum variance.
        ratio, _, influence = relative_error(chosen, variance / 4)
        error = max(np.linalg.norm(np.bincount(each, influence - own_influence)) for each in clusters)
        lost = ratio - usual - optimism
        scores[place] = _Place(1 - ratio, lost / skill, float(lost - CLEAR_Z * error) / skill)
    return scores
