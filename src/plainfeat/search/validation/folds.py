"""Makes cross-validation folds: forward in time where possible, and otherwise grouped by entity or stratified."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from plainfeat.inference.problem import Problem
from plainfeat.inference.splits.entities import FEWEST_ENTITIES
from plainfeat.models.bases import Floats, Indices

# The number of time-series folds. The earliest block of rows has no earlier rows to train on, so it is not a fold.
# Random cross-validation can validate on every block, so it has one more fold.
FOLDS = 4
# The number of folds for cross-fitting, for early stopping, and within the final fit.
INNER_FOLDS = 10
# In time-series cross-validation, this share of the rows (the earliest) is never used for validation, so that the first
# fold has enough rows to train on.
_FIRST_TRAINING_SHARE = 0.3
# A time-series cross-validation fold is used only if its training set has at least this share of the rows.
_LEAST_TRAINING_SHARE = 0.08
# Feature selection samples about this many rows, since more rarely change the choice. The final fit uses all rows.
_SEARCH_ROWS = 25_000


@dataclass(frozen=True)
class Folds:
    """Cross-validation folds over the row indices `rows`. The two boolean masks have the shape (folds, rows)."""

    rows: Indices
    training: np.ndarray
    validation: np.ndarray
    is_forward: bool
    words: str

    def __len__(self) -> int:
        return len(self.training)

    def __iter__(self) -> Iterator[tuple[Indices, Indices]]:
        """Yield each fold's training and validation rows, as positions within `rows`."""
        return zip(map(np.flatnonzero, self.training), map(np.flatnonzero, self.validation), strict=True)


def make_folds(problem: Problem, rows: Indices, seed: int) -> Folds:
    """Return folds that run forward in time if there are enough prediction times, and otherwise random folds."""
    if (
        problem.at is not None
        and runs_forward(problem)
        and (forward := _forward_folds(*(times[rows] for times in split_times(problem)))) is not None
    ):
        words = "forward in time, each trained only on "
        words += "earlier rows" if problem.clock else "labels that were settled before it begins"
        return Folds(rows, *forward, True, words)
    validation = random_parts(problem, rows, FOLDS + 1, seed) == np.arange(FOLDS + 1)[:, None]
    words = problem.grouping_words.removeprefix("split ") if groups_by_entity(problem) else "at random"
    if problem.at is not None and problem.question.split == "random":
        words += ", as asked"
    elif problem.has_own_clocks:
        words += ", as each counts time from its own start"
    elif problem.at is not None and groups_by_entity(problem) and problem.has_fixed_labels:
        words += ", as each has one label throughout"
    elif problem.at is not None:
        words += ", as there are too few prediction times, for how long a label takes, to fold forward"
    return Folds(rows, ~validation, validation, False, words)


def search_sample(problem: Problem, rows: Indices, seed: int) -> tuple[Indices, Floats]:
    """Return a sample of the rows that oversamples rare classes, and the weights that correct for that."""
    if len(rows) <= _SEARCH_ROWS:
        return rows, problem.weights[rows]
    chances = np.full(len(rows), _SEARCH_ROWS / len(rows))
    if problem.task.name != "regression":
        sizes = np.bincount(classes := _classes(problem, rows))
        share = np.minimum(_SEARCH_ROWS / (4 * np.count_nonzero(sizes)) / np.maximum(sizes, 1), 1)
        chances = np.maximum(chances, share[classes])
    kept = np.random.default_rng(seed).random(len(rows)) < chances
    return rows[kept], (problem.weights[rows] / chances)[kept]


def runs_forward(problem: Problem) -> bool:
    """Return whether to validate on later rows (a split by time), instead of on a random set of rows or entities."""
    if problem.question.split is not None:
        return problem.question.split == "time"
    if problem.has_own_clocks:
        return False
    return problem.clock is not None or not (groups_by_entity(problem) and problem.has_fixed_labels)


def split_times(problem: Problem) -> tuple[Indices, Indices]:
    """Return each row's prediction time, and the time at which its label becomes known.

    If an entity's label never changes, its rows must stay in one split. So they all get the entity's earliest
    prediction time and its latest label time.
    """
    assert problem.at is not None
    if not (groups_by_entity(problem) and problem.has_fixed_labels):
        return problem.at, problem.settled
    first, last = np.full(len(problem), problem.at.max()), np.full(len(problem), problem.settled.min())
    np.minimum.at(first, problem.entities, problem.at)
    np.maximum.at(last, problem.entities, problem.settled)
    return first[problem.entities], last[problem.entities]


def groups_by_entity(problem: Problem) -> bool:
    return FEWEST_ENTITIES <= int(problem.entities.max()) + 1 < len(problem.entities)


def random_parts(problem: Problem, rows: Indices, count: int, seed: int) -> Indices:
    """Assign each row to one of `count` random parts, grouped by entity if possible, or else stratified by class."""
    random = np.random.default_rng(seed)
    if groups_by_entity(problem):
        entities = np.unique(problem.entities[rows], return_inverse=True)[1]
        return np.asarray(random.permutation(entities.max() + 1)[entities] % count)
    order = random.permutation(len(rows))
    if problem.task.name != "regression":
        order = order[np.argsort(_classes(problem, rows)[order], kind="stable")]
    # Deal the rows out like cards. With 100 parts, they go to part 0, 37, 74, 11 and so on. A caller may take the first
    # 20 parts as a holdout, and the jumps give those parts their share of even a rare class. 37 has no common factor
    # with `count`, so every part gets rows.
    return np.asarray(np.argsort(order) * (1 if count < 10 else 37) % count)


def _classes(problem: Problem, rows: Indices) -> Indices:
    return np.asarray(problem.outcomes[rows] @ np.arange(1, problem.outcomes.shape[1] + 1), np.intp)


def cut_times(times: Indices, shares: Floats) -> Indices:
    """Return the quantiles of `times` at the levels `shares`, without duplicates. Each is one of the given times."""
    distinct, counts = np.unique(times, return_counts=True)
    before = (np.cumsum(counts) - counts)[1:] / len(times)
    if not len(before):
        return distinct[:0]
    return np.unique(distinct[1:][[np.abs(before - share).argmin() for share in shares]])


def forward_splits(at: Indices, settled: Indices, starts: Indices) -> tuple[np.ndarray, np.ndarray]:
    """Return the training masks and the validation masks, with one of each for every time in the sorted `starts`.

    A training row is before the start, and its label was known (`settled`) by then. A validation row is at or after the
    start, and before the next start.
    """
    training = (at < starts[:, None]) & (settled <= starts[:, None])
    return training, np.searchsorted(starts, at, side="right") == np.arange(1, len(starts) + 1)[:, None]


def _forward_folds(at: Indices, settled: Indices) -> tuple[np.ndarray, np.ndarray] | None:
    starts = cut_times(at, np.linspace(_FIRST_TRAINING_SHARE, 1, FOLDS + 1)[:-1])
    training, validation = forward_splits(at, settled, starts)
    usable = training.mean(axis=1) >= _LEAST_TRAINING_SHARE
    return (training[usable], validation[usable]) if usable.sum() > 1 else None
