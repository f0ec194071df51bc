"""Infers which rows are about the same entity, so that a split can keep them together and avoid group leakage."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainfeat.engine.columns.values import by_position
from plainfeat.inference.statistics import group_means, ranks, unexplained_share
from plainfeat.inference.thresholds import LARGE_DROP, MOST_CATEGORIES, SIZEABLE_SHARE
from plainfeat.kernels.numbering import Numbering
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices
from plainfeat.thresholds import FEWEST_CASES, SMALL_SHARE, STRAY_SHARE

# Splitting rows into training and test sets by entity needs at least this many entities. With fewer, the entity column
# is more like a category.
FEWEST_ENTITIES = FEWEST_CASES
# Limits on the share of the label's variance that is within entities. Below `FIXED_VARIANCE`, each entity's label
# counts as constant. Below `STEADY_VARIANCE`, it counts as nearly constant. For classes, "nearly constant" uses the
# higher `_STEADY_CLASS_VARIANCE`, because one wrong label in twenty already gives a share of 0.2.
FIXED_VARIANCE, STEADY_VARIANCE, _STEADY_CLASS_VARIANCE = 0.01, 0.1, 0.25
# A column with few distinct values (at most `MOST_CATEGORIES`) is usually a category. It can be an id only if each
# value has at most this many rows on average.
_FEW_ROWS_EACH = 15
# An id is treated as a placeholder, such as "unknown", only if its row count is more than this multiple of the median
# row count per id.
_SPIKE_FACTOR = 10
# A column counts as an id only if similar values of it have unrelated outcomes. `roughness` measures this: it is about
# 1 for an arbitrary id, and about 0 if the outcome changes smoothly with the column. `ID_ROUGHNESS` is the minimum for
# a single id column. `_FINGERPRINT_ROUGHNESS` is the minimum for columns that identify an entity only in combination,
# such as age and height. It is lower because such columns may also have a real, smooth effect on the outcome.
ID_ROUGHNESS, _FINGERPRINT_ROUGHNESS = 0.5, 0.15
# Limits on the cost for wide tables. At most `_FINGERPRINT_COLUMNS` columns are combined to identify an entity, and at
# most `_COLUMNS_COMPARED` are compared to find duplicate rows.
_FINGERPRINT_COLUMNS, _COLUMNS_COMPARED = 10, 30
# Identical rows count as duplicates only if a match by chance is unlikely: its log probability must be below this.
_CHANCE_LOG_PROBABILITY = -5


@dataclass(frozen=True)
class Groups:
    """Each row's group number, and the columns that identify the groups (none for groups of duplicate rows)."""

    numbers: Indices
    columns: tuple[str, ...]


def numbered(*columns: pl.Series) -> Indices:
    """Give each distinct combination of values a number: 0, 1, ... in order of appearance. Null is a value too."""
    frame = by_position(columns)
    firsts = frame.with_row_index("row").select(pl.first("row").over(frame.columns)).to_series().to_numpy()
    return np.asarray(np.cumsum(firsts == np.arange(len(firsts)))[firsts] - 1, np.intp)


def within_share(groups: Indices, outcomes: Floats) -> float:
    """Return an unbiased estimate of the share of variance within groups, or 1 if too few rows share a group."""
    repeats = len(groups) - len(np.bincount(groups))
    if repeats < FEWEST_ROWS or not np.ptp(outcomes, axis=0).any():
        return 1.0
    return unexplained_share(groups, outcomes) * len(groups) / repeats


def find_groups(columns: Mapping[str, pl.Series], outcomes: Floats, *, are_classes: bool) -> Groups | None:
    """Group the rows by an entity id within which the outcome is nearly constant, or return None.

    The id may consist of several columns.
    """
    limit, height = _STEADY_CLASS_VARIANCE if are_classes else STEADY_VARIANCE, len(outcomes)
    # Use ranks for a numeric outcome. With a long tail, a few entities with huge outcomes would make the total variance
    # huge, and the variance within entities would always look small beside it.
    outcomes = outcomes if are_classes else ranks(outcomes)
    distinct = {name: values.n_unique() for name, values in columns.items() if not values.dtype.is_temporal()}
    repeating = [name for name, count in distinct.items() if 1 < count <= (1 - SIZEABLE_SHARE) * height]
    repeating.sort(key=lambda name: -distinct[name])
    # Try the coarsest id first. For example, keeping a patient's rows together also keeps each visit's rows together.
    for name in (name for name in reversed(repeating) if distinct[name] >= FEWEST_ENTITIES):
        if _is_lopsided(columns[name]):
            # This column is a category, such as a product type, and not an id. If the category determines the outcome,
            # then even a meaningless group of rows within one category has a nearly constant outcome. Such a group
            # would be mistaken for an entity, so stop looking for entities.
            if within_share(numbered(columns[name]), outcomes) < 2 * limit:
                return None
            continue
        groups = _without_spikes(numbered(columns[name]), columns[name].is_null().to_numpy())
        if _are_entities(groups, outcomes, limit) and roughness(columns[name], groups, outcomes) > ID_ROUGHNESS:
            return Groups(groups, (name,))
    return _fingerprint({name: columns[name] for name in repeating[:_FINGERPRINT_COLUMNS]}, outcomes, limit)


def find_copies(columns: Mapping[str, pl.Series], labels: pl.Series) -> Groups | None:
    """Group the rows that are duplicates of each other. Return None if there are few duplicates.

    Identical rows count as duplicates only if they are unlikely to match by chance. Columns that are unique row ids are
    ignored in the comparison.
    """
    compared = [*[values for values in columns.values() if not is_record_id(values)][:_COLUMNS_COMPARED], labels]
    groups, height = numbered(*compared), len(labels)
    different = int(groups.max()) + 1
    if not 2 * FEWEST_ROWS <= different <= (1 - SMALL_SHARE) * height:
        return None
    log_probability, is_measured = np.zeros(height), np.zeros(height, bool)
    for values in compared:
        codes = numbered(values)
        shares = np.bincount(codes)[codes] / height
        # A match on a column's most common value is not counted as evidence. For example, all inactive customers may
        # have 0 in every column without being duplicates.
        is_idle = (shares == shares.max()) & (shares > 2 / (codes.max() + 1))
        log_probability += np.where(is_idle, 0, np.log(shares))
        if values.dtype.is_float() and codes.max() > 0.7 * different:
            is_measured |= shares <= max(STRAY_SHARE, 2 * FEWEST_ROWS / height)
    groups = _alone(groups, ~is_measured & (log_probability + np.log(height) > _CHANCE_LOG_PROBABILITY))
    return Groups(groups, ()) if groups.max() < (1 - SMALL_SHARE) * height else None


def is_record_id(values: pl.Series) -> bool:
    return (values.dtype.is_integer() or values.dtype == pl.String) and values.n_unique() == len(values)


def _alone(groups: Indices, is_alone: np.ndarray) -> Indices:
    """Return the group numbers, changed so that each row flagged in `is_alone` forms a group by itself."""
    return numbered(pl.Series(np.where(is_alone, -1 - np.arange(len(groups)), groups))) if is_alone.any() else groups


def _without_spikes(groups: Indices, is_missing: np.ndarray | bool = False) -> Indices:
    """Put a row in a group by itself if its id is missing or unusually common (probably a value like "unknown")."""
    sizes = np.bincount(groups)
    is_spike = sizes > max(STRAY_SHARE * len(groups), _SPIKE_FACTOR * np.median(sizes))
    return _alone(groups, is_missing | is_spike[groups])


def _is_lopsided(values: pl.Series) -> bool:
    """Return whether a few values cover most rows. The most common value is ignored, as it may mean "unknown"."""
    sizes = np.sort(values.drop_nulls().unique_counts().to_numpy())[:-1].astype(np.float64)
    # The left side is the effective number of groups: the inverse of Simpson's index.
    return bool(sizes.sum() ** 2 / (sizes**2).sum() < min(FEWEST_ENTITIES, len(sizes) / 2))


def _are_entities(groups: Indices, outcomes: Floats, limit: float) -> bool:
    count, height = int(groups.max()) + 1, len(groups)
    if not FEWEST_ENTITIES <= count <= (1 - SIZEABLE_SHARE) * height:
        return False
    # Groups of one row say nothing about the variance within groups, so they are left out from here on.
    repeats = np.bincount(groups)[groups] > 1
    groups, outcomes = numbered(pl.Series(groups[repeats])), outcomes[repeats]
    count, height = int(groups.max()) + 1, len(groups)
    if count <= MOST_CATEGORIES and height > _FEW_ROWS_EACH * count:
        return False
    # Use a stricter limit if there are only a few large groups, such as stores. Sales may differ a lot between stores,
    # but new data will probably come from the same stores. So there is seldom a need to test on unseen stores.
    limit = limit if height <= count**2 else min(limit, 2 * FIXED_VARIANCE * (limit / STEADY_VARIANCE) ** 2)
    return within_share(groups, outcomes) < limit


def roughness(values: pl.Series, groups: Indices, outcomes: Floats) -> float:
    """Return von Neumann's ratio, which shows whether the outcome changes smoothly with `values`.

    The groups are sorted by their value. The ratio compares the differences in mean outcome between adjacent groups
    with the variance of all the group means. It is about 1 if the values are arbitrary ids, and near 0 if the outcome
    changes smoothly.
    """
    if not values.dtype.is_numeric():
        return 1.0
    firsts = np.unique(groups, return_index=True)[1]
    # Groups with a missing value sort first. They are skipped, because they have no real position in the order.
    means = group_means(groups, outcomes)[values[firsts].arg_sort().to_numpy()[values[firsts].null_count() :]]
    variance = means.var(axis=0).sum()
    return float((np.diff(means, axis=0) ** 2).mean(axis=0).sum() / 2 / variance) if variance else 1.0


def _fingerprint(columns: Mapping[str, pl.Series], outcomes: Floats, limit: float) -> Groups | None:
    """Group the rows by columns that together identify an entity, such as age, height and income, or return None."""
    height, random = len(outcomes), np.random.default_rng(0)
    codes = {name: numbered(values) for name, values in columns.items()}

    def joined(groups: Indices, other: Indices) -> Indices:
        return Numbering(groups * height + other).codes.astype(np.intp)

    def are_tied(groups: Indices, other: Indices) -> bool:
        """Return whether the column `other` is nearly constant within each of the `groups`.

        Splitting the groups by `other` must create far fewer new groups than splitting them by a shuffled copy of
        `other`.
        """
        count = groups.max()
        gained, by_chance = (joined(groups, each).max() - count for each in (other, random.permutation(other)))
        return bool(gained <= LARGE_DROP * by_chance)

    # The search for identifying columns starts from the column with the most distinct values. That column may vary
    # within an entity, which makes it a bad start. So the columns with the second and third most distinct values are
    # also tried as the start.
    for start in list(codes)[:3]:
        names, groups = [start], codes[start]
        for name in (name for name in codes if name != start):
            if are_tied(groups, codes[name]):
                names, groups = [*names, name], joined(groups, codes[name])
        groups = _without_spikes(groups)
        is_more_than_one = groups.max() > (1 + STRAY_SHARE) * _without_spikes(codes[start]).max() or len(names) > 2
        if len(names) > 1 and is_more_than_one and _are_entities(groups, outcomes, limit):
            least = min(roughness(columns[name], groups, outcomes) for name in names)
            return Groups(groups, tuple(names)) if least > _FINGERPRINT_ROUGHNESS else None
    return None
