"""Small samples of a large table. The data quality checks give the same answer on them as on the whole table.

Each sampling function can be applied to every chunk of the table, and then again to the combined samples.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from plainfeat.backends.partitions.chunks import Hashes, is_among
from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.times.clock import Clock, localised, zone_of
from plainfeat.kernels.arrays import Integers
from plainfeat.kernels.draws import drawn_below
from plainfeat.thresholds import SMALL_SAMPLE

# The number of records, and of entities, to sample for each day of a log. The check for missing days never needs more.
# It asks only which days have records, and whether the days around a gap have enough records and entities.
_ENOUGH_FOR_A_DAY = 30
# To sample entities for each day, first look at only every 16th record. In a large log, that finds enough distinct
# entities for most days, and it is much quicker than grouping all the records.
_THINNING_STEP = 16


class LogEvidence(NamedTuple):
    """The three samples of one event log on which the data quality checks run.

    - `span`: a sample that covers the same days as the whole log.
    - `records`: a random sample of the log's records.
    - `keys`: prediction rows and log records for a random sample of entity keys.
    """

    span: Batch
    records: Batch
    keys: Batch


class Evidence(NamedTuple):
    """The data for the quality checks: the whole batch if it fits in memory (`logs` is None), or else samples."""

    rows: Batch
    logs: Mapping[TableSpec, LogEvidence] | None = None

    def of_log(self, stored: TableSpec) -> LogEvidence:
        return LogEvidence(self.rows, self.rows, self.rows) if self.logs is None else self.logs[stored]


def span_records(zone: str | None, hashes: Hashes, times: Sequence[pl.Series]) -> Integers:
    """Return the indices of a small sample of records that covers the same days as the whole log.

    The sample has the earliest and latest records, and a few records and a few distinct entities for each day.
    """
    days = _days(localised(times[0], zone), zone)
    records = pl.DataFrame({"day": days, "entity": hashes}).with_row_index()
    thinned = records.gather_every(_THINNING_STEP)
    busy_days = thinned.group_by("day").agg(pl.col("entity").n_unique()).filter(pl.col("entity") >= _ENOUGH_FOR_A_DAY)
    is_busy = pl.col("day").is_in(busy_days["day"].implode())
    records = pl.concat([thinned.filter(is_busy), records.filter(~is_busy)])
    kept = [part.group_by("day").head(_ENOUGH_FOR_A_DAY) for part in (records, records.unique(["day", "entity"]))]
    return np.union1d(pl.concat(kept)["index"].to_numpy(), extreme_positions(times))


def random_records(share: float, hashes: Hashes, times: Sequence[pl.Series]) -> Integers:
    """Sample a share of the records by a hash of key and time, so that duplicates are all kept or all dropped."""
    return np.asarray(drawn_below(hashes.view(np.int64) + times[0].to_physical().to_numpy(), share))


def records_of_keys(row_keys: Hashes, hashes: Hashes, _: Sequence[pl.Series]) -> Integers:
    """Sample the log's keys, and return the index of one record for each sampled key.

    `hashes` holds the hash of each record's key. `row_keys` holds the lowest key hashes of the prediction rows. Two
    samples are taken: the log's keys that are in `row_keys`, and the log's keys that are not. If `row_keys` is itself
    only a sample, keys whose hash is above its maximum are skipped.
    """
    is_every_key = len(row_keys) < SMALL_SAMPLE
    in_range = np.arange(len(hashes)) if is_every_key else np.flatnonzero(hashes <= row_keys.max())
    has_row = is_among(hashes[in_range], row_keys)
    return np.concatenate([part[sample_of_keys(hashes[part])] for part in (in_range[has_row], in_range[~has_row])])


def sample_of_keys(hashes: Hashes) -> Integers:
    """Sample the distinct keys with the lowest hashes, and return one index for each key.

    This acts as a random sample, but it picks the same keys in every table.
    """
    distinct = pl.Series(hashes).arg_unique().to_numpy()
    if len(distinct) <= SMALL_SAMPLE:
        return distinct
    return distinct[np.argpartition(hashes[distinct], SMALL_SAMPLE)[:SMALL_SAMPLE]]


def span_rows(at: pl.Series, observed_from: Iterable[pl.Series], is_usable: pl.Series) -> Integers:
    """Return the indices of the rows with the earliest and the latest prediction time (`at`) on each day.

    For each column in `observed_from`, also include the row with the earliest value on each day. Together, these are
    the rows whose time windows reach furthest back and furthest ahead.
    """
    times = {str(number): values for number, values in enumerate([at, *observed_from])}
    rows = pl.DataFrame({"day": _days(at.fill_null(strategy="min"), zone_of(at)), **times}).with_row_index()
    rows = rows.filter(is_usable).drop_nulls()
    ends = [pl.col(name).arg_min() for name in times] + [pl.col("0").arg_max()]
    found = rows.group_by("day").agg(pl.col("index").get(end).alias(str(n)) for n, end in enumerate(ends))
    return np.unique(found.drop("day").to_numpy())


def extreme_positions(columns: Iterable[pl.Series]) -> Integers:
    positions = [position for values in columns for position in (values.arg_min(), values.arg_max())]
    return np.array([position for position in positions if position is not None], np.int64)


def _days(times: pl.Series, zone: str | None) -> Integers:
    clock = Clock(zone if zone_of(times) else None, "us")
    return clock.days(clock.ticks(times, missing=0))
