"""Small samples of a large table, on which the checks of a batch give the same answer as on the whole table.

The functions that choose records can be applied to each chunk, and then again to what they kept from all chunks.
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

# The coverage check asks which days have records, and whether enough records and entities surround a gap. It never
# needs more of either than this.
_ENOUGH_FOR_A_DAY = 30
# In a large log, one record in this many already shows enough entities on most days, and is much quicker to group.
_THINNING_STEP = 16


class LogEvidence(NamedTuple):
    """The batches with which one log is checked.

    In `span` the log covers the same days as the whole log. `records` has a random sample of its records. `keys` has
    the rows and the records of a random sample of keys.
    """

    span: Batch
    records: Batch
    keys: Batch


class Evidence(NamedTuple):
    """The data on which a batch is checked: the batch itself, or samples that have only the columns that are read."""

    rows: Batch
    logs: Mapping[TableSpec, LogEvidence] | None = None

    def of_log(self, stored: TableSpec) -> LogEvidence:
        return LogEvidence(self.rows, self.rows, self.rows) if self.logs is None else self.logs[stored]


def span_records(zone: str | None, hashes: Hashes, times: Sequence[pl.Series]) -> Integers:
    """Choose the earliest and latest records, and for each day a few records and one of each of a few entities."""
    days = _days(localised(times[0], zone), zone)
    records = pl.DataFrame({"day": days, "entity": hashes}).with_row_index()
    thinned = records.gather_every(_THINNING_STEP)
    busy_days = thinned.group_by("day").agg(pl.col("entity").n_unique()).filter(pl.col("entity") >= _ENOUGH_FOR_A_DAY)
    is_busy = pl.col("day").is_in(busy_days["day"].implode())
    records = pl.concat([thinned.filter(is_busy), records.filter(~is_busy)])
    kept = [part.group_by("day").head(_ENOUGH_FOR_A_DAY) for part in (records, records.unique(["day", "entity"]))]
    return np.union1d(pl.concat(kept)["index"].to_numpy(), extreme_positions(times))


def random_records(share: float, hashes: Hashes, times: Sequence[pl.Series]) -> Integers:
    """Choose a share of the records by a hash of their key and time, so that duplicates are kept together."""
    return np.asarray(drawn_below(hashes.view(np.int64) + times[0].to_physical().to_numpy(), share))


def records_of_keys(row_keys: Hashes, hashes: Hashes, _: Sequence[pl.Series]) -> Integers:
    """Choose one record of each of the rows' `sample_of_keys`, and of other keys in the same range of hashes."""
    is_every_key = len(row_keys) < SMALL_SAMPLE
    in_range = np.arange(len(hashes)) if is_every_key else np.flatnonzero(hashes <= row_keys.max())
    has_row = is_among(hashes[in_range], row_keys)
    return np.concatenate([part[sample_of_keys(hashes[part])] for part in (in_range[has_row], in_range[~has_row])])


def sample_of_keys(hashes: Hashes) -> Integers:
    """Return one position for each of the keys with the lowest hashes: a random sample on which all tables agree."""
    distinct = pl.Series(hashes).arg_unique().to_numpy()
    if len(distinct) <= SMALL_SAMPLE:
        return distinct
    return distinct[np.argpartition(hashes[distinct], SMALL_SAMPLE)[:SMALL_SAMPLE]]


def span_rows(at: pl.Series, observed_from: Iterable[pl.Series], is_usable: pl.Series) -> Integers:
    """Choose, for each day, the rows whose windows reach furthest back and furthest ahead."""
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
