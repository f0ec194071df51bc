"""Splits the labelled rows: fresh rows that the search never sees, and folds over the rest."""

from dataclasses import dataclass

import numpy as np

from plainfeat.inference.problem import FEWEST_ENTITIES, Problem
from plainfeat.models.bases import Floats, Indices

_FOLDS = 4
# The earliest rows only ever train, so that no fold is judged with a model of next to nothing.
_FIRST_TRAINING_SHARE = 0.3
# A forward fold needs at least this share of the rows to train on.
_LEAST_TRAINING_SHARE = 0.08
_FEWEST_FORWARD_FOLDS = 2


@dataclass(frozen=True)
class Folds:
    """`rows` are positions in the problem. `trains` and `judges` are masks over them, one for each fold."""

    rows: Indices
    trains: np.ndarray
    judges: np.ndarray
    is_forward: bool
    words: str

    def __len__(self) -> int:
        return len(self.trains)

    def training(self, fold: int) -> Indices:
        """Positions within `rows`."""
        return np.flatnonzero(self.trains[fold])

    def judged(self, fold: int) -> Indices:
        return np.flatnonzero(self.judges[fold])


def make_folds(problem: Problem, rows: Indices, seed: int) -> Folds:
    """Forward in time where there are enough prediction times, else by entity."""
    if (
        problem.at is not None
        and runs_forward(problem)
        and (forward := _forward_folds(*(times[rows] for times in split_times(problem)))) is not None
    ):
        words = "forward in time, each trained only on "
        words += "earlier rows" if problem.clock else "labels that were settled before it begins"
        return Folds(rows, *forward, True, words)
    judges = random_parts(problem, rows, _FOLDS + 1, seed) == np.arange(_FOLDS + 1)[:, None]
    words = problem.grouping_words.removeprefix("split ") if groups_by_entity(problem) else "at random"
    if problem.at is not None and problem.question.split == "random":
        words += ", as asked"
    elif problem.has_own_clocks:
        words += ", as each counts time from its own start"
    elif problem.at is not None and groups_by_entity(problem) and problem.has_fixed_labels:
        words += ", as each has one label throughout"
    elif problem.at is not None:
        words += ", as there are too few prediction times, for how long a label takes, to fold forward"
    return Folds(rows, ~judges, judges, False, words)


def runs_forward(problem: Problem) -> bool:
    if problem.question.split is not None:
        return problem.question.split == "time"
    if problem.has_own_clocks:
        return False
    return problem.clock is not None or not (groups_by_entity(problem) and problem.has_fixed_labels)


def split_times(problem: Problem) -> tuple[Indices, Indices]:
    """When each row begins, and when it may be trained on. The rows of an entity with one label move as one."""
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
    """A part for each row. An entity's rows stay together; lone rows spread each class evenly."""
    random = np.random.default_rng(seed)
    if groups_by_entity(problem):
        entities = np.unique(problem.entities[rows], return_inverse=True)[1]
        return np.asarray(random.permutation(entities.max() + 1)[entities] % count)
    order = random.permutation(len(rows))
    if problem.task.name != "regression":
        classes = problem.outcomes[rows] @ np.arange(1, problem.outcomes.shape[1] + 1)
        order = order[np.argsort(classes[order], kind="stable")]
    # A stride that shares no factor with `count` spreads any first few parts over a short run of rows.
    return np.asarray(np.argsort(order) * (1 if count < 10 else 37) % count)


def cut_times(times: Indices, shares: Floats) -> Indices:
    """The prediction times at which to cut, so that about these shares of the rows lie before."""
    distinct, counts = np.unique(times, return_counts=True)
    before = (np.cumsum(counts) - counts)[1:] / len(times)
    if not len(before):
        return distinct[:0]
    return np.unique(distinct[1:][[np.abs(before - share).argmin() for share in shares]])


def _forward_folds(at: Indices, settled: Indices) -> tuple[np.ndarray, np.ndarray] | None:
    cuts = cut_times(at, np.linspace(_FIRST_TRAINING_SHARE, 1, _FOLDS + 1)[:-1])[:, None]
    trains = (settled <= cuts) & (at < cuts)
    judges = np.searchsorted(cuts[:, 0], at, side="right") == np.arange(1, len(cuts) + 1)[:, None]
    usable = trains.mean(axis=1) >= _LEAST_TRAINING_SHARE
    return (trains[usable], judges[usable]) if usable.sum() >= _FEWEST_FORWARD_FOLDS else None
