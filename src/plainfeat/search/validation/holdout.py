"""Sets aside the holdout (the test set), which the search never sees. Messages call it the "held-out" rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainfeat.definitions.builders.feature import timestamp
from plainfeat.definitions.durations import UNIT_NOUNS, UNIT_SECONDS, Duration
from plainfeat.definitions.nodes import Node
from plainfeat.errors import PlainfeatError
from plainfeat.inference.logs.damage import touches_gaps
from plainfeat.inference.logs.pace import warm_up_end
from plainfeat.inference.problem import Problem
from plainfeat.kernels.arrays import sorted_unique
from plainfeat.models.bases import FEWEST_ROWS, Indices
from plainfeat.search.validation.folds import (
    FOLDS,
    cut_times,
    forward_splits,
    groups_by_entity,
    random_parts,
    runs_forward,
    split_times,
)
from plainfeat.thresholds import NOTABLE_SHARE

FEWEST_DEVELOPMENT_ROWS = 2 * FEWEST_ROWS
# If the latest rows are held out, at least this share of all rows must remain for training. A training row counts only
# if its label is known when the holdout starts.
_LEAST_DEVELOPMENT_SHARE = 0.2

# Training skips a row if its features' time windows reach into a period that the event log does not cover. If more than
# this share of the rows would be skipped for that reason, none are skipped.
_MOST_SKIPPED = 0.5


@dataclass(frozen=True)
class Split:
    """The split of the rows into `development` rows, for the search and training, and the `holdout`.

    An earlier row is in neither part if its label is not yet known when the holdout starts. `label` describes the
    holdout, as in "the latest 2 months".
    """

    development: Indices
    holdout: Indices
    label: str


def set_aside(problem: Problem, test: float | str, seed: int) -> Split:
    """Split off the holdout. `test` is a share of the rows, a starting time, or the name of a yes/no column."""
    # With frequency weights (`cases`), one row can represent many observations. So the minimum size of the data is
    # counted in observations. In rows, the only requirement is to have more rows than folds.
    if problem.cases.sum() < FEWEST_DEVELOPMENT_ROWS or len(problem) <= FOLDS:
        shortage = f"A model needs at least {FEWEST_DEVELOPMENT_ROWS} labelled rows; got {len(problem)}."
        raise PlainfeatError(" ".join([shortage, *problem.notes]))
    if isinstance(test, str):
        split = _as_asked(problem, test)
        if len(split.development) < FEWEST_DEVELOPMENT_ROWS or not len(split.holdout):
            raise PlainfeatError(
                f"test={test!r} leaves {len(split.development):,} rows to learn from and {len(split.holdout):,} to "
                f"test on. It must leave at least {FEWEST_DEVELOPMENT_ROWS} and 1."
            )
        return split
    everything = np.arange(len(problem))
    if test * len(problem) < FEWEST_ROWS or (1 - test) * len(problem) < FEWEST_DEVELOPMENT_ROWS:
        return Split(everything, everything[:0], "")
    if problem.at is not None and runs_forward(problem):
        for split in _forward_splits(problem, problem.at, test, seed):
            fewest = max(_LEAST_DEVELOPMENT_SHARE * len(problem), FEWEST_DEVELOPMENT_ROWS)
            if len(split.development) >= fewest and len(split.holdout) >= NOTABLE_SHARE * test * len(problem):
                return split
        if problem.question.split == "time":
            raise PlainfeatError(
                'split="time" leaves too few rows whose labels were settled before the latest ones begin. '
                'Give rows from a longer period, or pass split="random".'
            )
    is_holdout = random_parts(problem, everything, 100, seed) < round(100 * test)
    by = f", {problem.grouping_words}" if groups_by_entity(problem) else ""
    return Split(everything[~is_holdout], everything[is_holdout], f"a random {test:.0%} of the rows{by}")


def _forward_splits(problem: Problem, at: Indices, share: float, seed: int) -> Iterator[Split]:
    """Yield the possible splits that hold out the latest rows, in order of preference."""
    begins, settled = split_times(problem)
    for cut in cut_times(begins, np.array([1 - share])):
        yield _from_time(begins, settled, int(cut), problem)
    if groups_by_entity(problem) and problem.has_fixed_labels:
        # Entities that exist over the whole time span can't be split into earlier and later entities. So hold out the
        # later rows of a random third of the entities, and train on the earlier rows of the rest.
        is_held = random_parts(problem, np.arange(len(problem)), 3, seed) == 0
        for cut in cut_times(at, np.array([1 - min(1.5 * share, 0.5)])):
            split = _from_time(at, problem.settled, int(cut), problem)
            development, holdout = split.development[~is_held[split.development]], split.holdout[is_held[split.holdout]]
            yield Split(development, holdout, f"{split.label}, {problem.grouping_words}")


def _as_asked(problem: Problem, test: str) -> Split:
    if problem.rows.has(test) or not test[:4].isdigit():
        marks = problem.rows.column(test)
        if marks.dtype == pl.String or marks.null_count() or not set(marks.unique().to_list()) <= {0, 1}:
            raise PlainfeatError(f'test="{test}" must be a yes/no column, with yes for the rows to test on.')
        is_holdout = marks.cast(pl.Boolean).to_numpy()
        is_usable = ~is_holdout
        if (
            problem.at is not None
            and is_holdout.any()
            and (problem.at[is_usable] <= problem.at[is_holdout].min()).all()
        ):
            is_usable &= problem.settled <= problem.at[is_holdout].min()
        return Split(np.flatnonzero(is_usable), np.flatnonzero(is_holdout), f'the rows marked by "{test}"')
    if problem.time_unit:
        raise PlainfeatError(f"test={test!r} is a date, but time here is a number. Give a share, or a yes/no column.")
    if problem.at is None:
        raise PlainfeatError(f"test={test!r} is a time, so the rows need a prediction time. Name its column as time.")
    start = pl.Series([timestamp(test)])
    if problem.zone and not getattr(start.dtype, "time_zone", None):
        start = start.cast(pl.Datetime("us")).dt.replace_time_zone(problem.zone, ambiguous="earliest")
    return _from_time(problem.at, problem.settled, int(start.dt.epoch("us")[0]), problem)


def _from_time(at: Indices, settled: Indices, start: int, problem: Problem) -> Split:
    development, holdout = map(np.flatnonzero, forward_splits(at, settled, np.array([start])))
    if problem.counts_periods:
        return Split(development, holdout, f"the latest rows, from {problem.time_words(start)}")
    return Split(development, holdout, f"the latest {_span_words(sorted_unique(at), start, problem.time_unit)}")


def _span_words(times: Indices, start: int, time_unit: str | None) -> str:
    """Return the length of the holdout, which begins at `start`, in words such as "2 months".

    The median interval between prediction times is added to the length. So a holdout with rows on 1 January and 1
    February counts as 2 months.
    """
    seconds = (times[-1] - max(start, times[0]) + (np.median(np.diff(times)) if len(times) > 1 else 0)) / 1e6
    if time_unit:
        return Duration(max(round(seconds / UNIT_SECONDS["d"]), 1), "d", time_unit).words()
    for unit in ("y", "mo", "w", "d", "h", "m", "s"):
        count = seconds / UNIT_SECONDS[unit]
        if count >= 2.9 or (count >= 0.9 and abs(count - round(count)) < 0.1):
            break
    return UNIT_NOUNS[unit] if round(count) <= 1 else f"{round(count)} {UNIT_NOUNS[unit]}s"


def usable_rows(problem: Problem, rows: Indices, nodes: Iterable[Node]) -> Indices:
    """Return the rows that have complete history for the features in `nodes`, unless that leaves too few rows.

    History is incomplete if a time window overlaps an outage in an event log, or starts before the log does.
    """
    if problem.at is None or problem.time is None:
        return rows
    nodes = list(nodes)
    if problem.gaps:
        rows = _if_enough(rows, ~touches_gaps(problem, problem.at[rows], nodes, problem.gaps))
    return rows if (end := warm_up_end(problem, nodes)) is None else _if_enough(rows, problem.at[rows] >= end)


def _if_enough(rows: Indices, is_kept: np.ndarray) -> Indices:
    return rows[is_kept] if is_kept.sum() >= max((1 - _MOST_SKIPPED) * len(rows), FEWEST_DEVELOPMENT_ROWS) else rows
