"""Which rows are about one and the same thing, told from their values, so that a split keeps them together."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainfeat.engine.columns.values import by_position
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices

# With fewer entities than this, folding by entity would test something else: a new kind of entity.
FEWEST_ENTITIES = 20
# Labels are fixed if less than this share of their variance lies within entities, and hardly vary below the others.
# A class that is wrong in one row of twenty already puts a fifth of the variance there.
FIXED_SHARE, _STEADY_SHARE, _STEADY_CLASS_SHARE = 0.01, 0.1, 0.25
# Up to this many labels are a category and not an id, unless each is on only so many rows.
_MOST_CATEGORIES, _FEW_ROWS_EACH = 40, 15
# An id matters once this share of the rows repeat an earlier one's, and exact copies do from a smaller share.
_REPEATED_SHARE, _COPIED_SHARE = 0.2, 0.05
# A value that this share of the rows have, and so many times the usual, is a state (idle, unknown) and no one thing.
_SPIKE_SHARE, _SPIKE_FACTOR = 0.02, 10
# Neighbouring ids have unrelated outcomes, where those of a measurement's neighbouring values are alike.
# This share of the variance must lie between neighbours: less in a fingerprint, whose columns may predict in part.
ID_ROUGHNESS, _FINGERPRINT_ROUGHNESS = 0.5, 0.15
# A fingerprint is looked for among so many of the most detailed columns.
_FINGERPRINT_COLUMNS = 10
# A fingerprint has at most this share of the combinations that its columns would make if they were unrelated.
_FINGERPRINT_SHARE = 0.5
_COLUMNS_COMPARED = 30
# A row is too detailed to be another's twin by chance if that is less likely than e to minus this.
_SURPRISE = 5


@dataclass(frozen=True)
class Groups:
    """`numbers` has one for each row. `columns` tell the groups apart: none where they are copies of whole rows."""

    numbers: Indices
    columns: tuple[str, ...]


def numbered(*columns: pl.Series) -> Indices:
    """A number from 0 for each different combination, in order of appearance. Missing is a value like any other."""
    frame = by_position(columns)
    firsts = frame.with_row_index("row").select(pl.first("row").over(frame.columns)).to_series().to_numpy()
    return np.asarray(np.cumsum(firsts == np.arange(len(firsts)))[firsts] - 1, np.intp)


def ranked(outcomes: Floats) -> Floats:
    """As ranks, so that one huge outcome makes no group of rows stand out."""
    return np.column_stack([pl.Series(column).rank().to_numpy() for column in outcomes.T])


def within_share(groups: Indices, outcomes: Floats) -> float:
    """The share of the outcomes' variance that lies within groups; 1 where too few rows share a group to tell."""
    sizes = np.bincount(groups)
    repeats, variance = len(groups) - len(sizes), outcomes.var(axis=0).sum()
    if repeats < FEWEST_ROWS or variance == 0:
        return 1.0
    return float(((outcomes - group_means(groups, outcomes)[groups]) ** 2).sum() / repeats / variance)


def find_groups(columns: Mapping[str, pl.Series], outcomes: Floats, *, are_classes: bool) -> Groups | None:
    """By an id within which the outcome hardly varies, or else by columns that together act as one."""
    limit, height = _STEADY_CLASS_SHARE if are_classes else _STEADY_SHARE, len(outcomes)
    # Without its long tail, or the rows of a few large entities would make any outcome look steady within the rest.
    outcomes = outcomes if are_classes else ranked(outcomes)
    distinct = {name: values.n_unique() for name, values in columns.items() if not values.dtype.is_temporal()}
    repeating = [name for name, count in distinct.items() if 1 < count <= (1 - _REPEATED_SHARE) * height]
    repeating.sort(key=lambda name: -distinct[name])
    # The coarsest first: the rows of a patient's visit are also the patient's.
    for name in (name for name in reversed(repeating) if distinct[name] >= FEWEST_ENTITIES):
        if _is_lopsided(columns[name]):
            # Where a category settles the outcome, any finer grouping only looks like entities.
            if within_share(numbered(columns[name]), outcomes) < 2 * limit:
                return None
            continue
        groups = _without_spikes(numbered(columns[name]), columns[name].is_null().to_numpy())
        if _are_entities(groups, outcomes, limit) and roughness(columns[name], groups, outcomes) > ID_ROUGHNESS:
            return Groups(groups, (name,))
    return _fingerprint({name: columns[name] for name in repeating[:_FINGERPRINT_COLUMNS]}, outcomes, limit)


def find_copies(columns: Mapping[str, pl.Series], labels: pl.Series) -> Groups | None:
    """Where many rows repeat others, and are too detailed to be alike by chance. A copy may have a new record id."""
    compared = [*[values for values in columns.values() if not is_record_id(values)][:_COLUMNS_COMPARED], labels]
    groups, height = numbered(*compared), len(labels)
    different = int(groups.max()) + 1
    if not 2 * FEWEST_ROWS <= different <= (1 - _COPIED_SHARE) * height:
        return None
    surprise, is_measured = np.zeros(height), np.zeros(height, bool)
    for values in compared:
        codes = numbered(values)
        shares = np.bincount(codes)[codes] / height
        # Idle rows have the commonest value of every column, which is one coincidence and not many.
        surprise -= np.log(shares) * (shares < shares.max() if shares.max() > 2 / (codes.max() + 1) else 1)
        if values.dtype.is_float() and codes.max() > 0.7 * different:
            is_measured |= shares <= max(_SPIKE_SHARE, 2 * FEWEST_ROWS / height)
    groups = _alone(groups, ~is_measured & (surprise < np.log(height) + _SURPRISE))
    return Groups(groups, ()) if groups.max() < (1 - _COPIED_SHARE) * height else None


def is_record_id(values: pl.Series) -> bool:
    return (values.dtype.is_integer() or values.dtype == pl.String) and values.n_unique() == len(values)


def group_means(groups: Indices, outcomes: Floats) -> Floats:
    return np.column_stack([np.bincount(groups, column) / np.bincount(groups) for column in outcomes.T])


def _alone(groups: Indices, is_alone: np.ndarray) -> Indices:
    """With each of these rows in a group of its own."""
    return numbered(pl.Series(np.where(is_alone, -1 - np.arange(len(groups)), groups))) if is_alone.any() else groups


def _without_spikes(groups: Indices, is_missing: np.ndarray | bool = False) -> Indices:
    sizes = np.bincount(groups)
    return _alone(
        groups, is_missing | (sizes[groups] > max(_SPIKE_SHARE * len(groups), _SPIKE_FACTOR * np.median(sizes)))
    )


def _is_lopsided(values: pl.Series) -> bool:
    """Whether a few values hold most rows, so that new rows will have them too. The commonest may mean "unknown"."""
    sizes = np.sort(values.drop_nulls().unique_counts().to_numpy())[:-1].astype(np.float64)
    # The left side is how many groups of one size would be as varied: the inverse of Simpson's index.
    return bool(sizes.sum() ** 2 / (sizes**2).sum() < min(FEWEST_ENTITIES, len(sizes) / 2))


def _are_entities(groups: Indices, outcomes: Floats, limit: float) -> bool:
    count, height = int(groups.max()) + 1, len(groups)
    if not FEWEST_ENTITIES <= count <= (1 - _REPEATED_SHARE) * height:
        return False
    # From here on, only the rows that repeat count. Those of a spike stand alone, and are not that many entities.
    repeats = np.bincount(groups)[groups] > 1
    groups, outcomes = numbered(pl.Series(groups[repeats])), outcomes[repeats]
    count, height = int(groups.max()) + 1, len(groups)
    if count <= _MOST_CATEGORIES and height > _FEW_ROWS_EACH * count:
        return False
    # A few large groups, such as stores, differ a lot and still come again.
    limit = limit if height <= count**2 else min(limit, 2 * FIXED_SHARE * (limit / _STEADY_SHARE) ** 2)
    return within_share(groups, outcomes) < limit


def roughness(values: pl.Series, groups: Indices, outcomes: Floats) -> float:
    """About 1 for a column that only names the groups, and near 0 for a measurement that the outcome follows."""
    if not values.dtype.is_numeric():
        return 1.0
    firsts = np.unique(groups, return_index=True)[1]
    # Rows with no value have no neighbours.
    means = group_means(groups, outcomes)[values[firsts].arg_sort().to_numpy()[values[firsts].null_count() :]]
    variance = means.var(axis=0).sum()
    return float((np.diff(means, axis=0) ** 2).mean(axis=0).sum() / 2 / variance) if variance else 1.0


def _fingerprint(columns: Mapping[str, pl.Series], outcomes: Floats, limit: float) -> Groups | None:
    """Columns that keep their values together, as one person's age, height and income do over their rows."""
    height, random = len(outcomes), np.random.default_rng(0)
    codes = {name: numbered(values) for name, values in columns.items()}

    def joined(groups: Indices, other: Indices) -> Indices:
        return numbered(pl.Series(groups * height + other))

    def are_tied(groups: Indices, other: Indices) -> bool:
        """Whether the other column splits the groups far less than it would by chance."""
        count = groups.max()
        gained, by_chance = (joined(groups, each).max() - count for each in (other, random.permutation(other)))
        return bool(gained <= _FINGERPRINT_SHARE * by_chance)

    # The most detailed column may be one that varies within an entity, so the next few get a turn.
    for start in list(codes)[:3]:
        names, groups = [start], codes[start]
        for name in (name for name in codes if name != start):
            if are_tied(groups, codes[name]):
                names, groups = [*names, name], joined(groups, codes[name])
        groups = _without_spikes(groups)
        is_more_than_one = groups.max() > 1.02 * _without_spikes(codes[start]).max() or len(names) > 2
        if len(names) > 1 and is_more_than_one and _are_entities(groups, outcomes, limit):
            least = min(roughness(columns[name], groups, outcomes) for name in names)
            return Groups(groups, tuple(names)) if least > _FINGERPRINT_ROUGHNESS else None
    return None
