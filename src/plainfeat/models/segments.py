"""Splits rows into segments by one column: by its categories, bins of its numbers, or periods of its dates."""

from typing import NamedTuple

import numpy as np
import polars as pl

from plainfeat.definitions.wording.words import band_names
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices, as_numbers
from plainfeat.models.value_names import MISSING, level_words
from plainfeat.thresholds import MOST_LISTED

POOLED = "other values"
# A numeric column with too many distinct values to list is split into this many quantile bins.
_BANDS = 5
_PERIODS = {"1h": "%Y-%m-%d %H:00", "1d": "%Y-%m-%d", "1w": "week of %Y-%m-%d", "1mo": "%Y-%m", "1q": "%Y Q%q"}


class Segments(NamedTuple):
    """A split of the rows into groups. `labels` names the groups, and `codes` has each row's index into `labels`.

    `values` has the labels in the original column's data type, where that is possible.
    """

    labels: list[str]
    codes: Indices
    values: pl.Series


def segments_of(column: pl.Series, cases: Floats, most: int | None = None) -> Segments:
    """Split the rows into groups by the values of `column`.

    Groups with fewer than ten observations are merged into "other values". If `most` is given, only that many of the
    largest groups stay separate. `cases` is the number of observations that each row stands for.

    >>> segments_of(pl.Series(["b"] * 20 + ["a"] * 12 + ["c"] * 5 + ["d"] * 5), np.ones(42)).labels
    ['a', 'b', 'other values']
    """
    keys, names = _keys(column, cases)
    distinct = keys.unique().sort(nulls_last=True)
    codes = (keys.rank("dense").cast(pl.Int64) - 1).fill_null(len(distinct) - 1).to_numpy()
    sizes = np.bincount(codes, cases)
    largest_first = np.argsort(-sizes, kind="stable")
    count = min(int((sizes >= FEWEST_ROWS).sum()), most or len(sizes))
    if count and 0 < sizes[largest_first[count:]].sum() < FEWEST_ROWS:
        # The "other values" group must have at least ten observations, like any group. It has fewer, so add the
        # smallest of the separate groups to it.
        count -= 1
    kept = np.sort(largest_first[:count])
    labels = [MISSING if key is None else names[key] if names else level_words(key) for key in distinct[kept]]
    places = np.full(len(sizes), count)
    places[kept] = np.arange(count)
    if count < len(sizes):
        labels.append(POOLED)
    return Segments(labels, places[codes], pl.Series(labels) if names or count < len(sizes) else distinct)


def _keys(column: pl.Series, cases: Floats) -> tuple[pl.Series, dict[object, str]]:
    """Return a sortable group key for each row. For numeric bins or periods, also return each key's label."""
    if column.dtype in (pl.Date, pl.Datetime):
        return _periods(column.cast(pl.Datetime) if column.dtype == pl.Date else column)
    if not (column.dtype.is_numeric() or column.dtype == pl.Duration):
        return column, {}
    numbers = pl.Series(as_numbers(column), nan_to_null=True)
    if numbers.n_unique() <= MOST_LISTED:
        return (column if column.dtype.is_integer() else numbers), {}
    is_present = numbers.is_not_null().to_numpy()
    present, shares = numbers.to_numpy()[is_present], np.arange(1, _BANDS) / _BANDS
    quantiles = np.quantile(present, shares, weights=cases[is_present], method="inverted_cdf")
    # If many rows have the lowest value, such as 0, raising the bin edges above it gives those rows a bin of their own.
    quantiles = np.maximum(quantiles, present[present > present.min()].min())
    # The bin edges are rounded, so that no edge reveals one row's exact value.
    places = 1 - int(np.floor(np.log10(np.ptp(quantiles) or abs(quantiles[0]) or 1)))
    edges = sorted({round(edge, places) + 0.0 for edge in quantiles.tolist()})
    bands = pl.Series(np.searchsorted(edges, numbers.to_numpy(), side="right"))
    return bands.set(numbers.is_null(), None), dict(enumerate(band_names(edges)))


def _periods(times: pl.Series) -> tuple[pl.Series, dict[object, str]]:
    times = times.dt.replace_time_zone(None)
    most = min(MOST_LISTED, max(len(times) // (2 * FEWEST_ROWS), 1))
    fitting = (step for step in _PERIODS if times.dt.truncate(step).n_unique() <= most)
    starts = times.dt.truncate(step := next(fitting, "1y"))
    distinct = starts.drop_nulls().unique()
    is_daily = step == "1h" and (distinct.dt.hour() == 0).all()
    names = distinct.dt.strftime(_PERIODS.get("1d" if is_daily else step, "%Y"))
    return starts, dict(zip(distinct, names, strict=True))
