"""The few records and rows for which the checks of a batch come out as they do for all of them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plainfeat.backends.partitions.hashing import Hashes
from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.times.clock import Clock, zone_of
from plainfeat.kernels.arrays import Integers

Places = NDArray[np.uint32]

# The check asks which days have records, and whether some days together have a crowd. It counts no further than this.
MOST_COUNTED = 30
# In a large log, so few of the records already show a crowd on most days.
_GLANCE_STEP = 16
SAMPLED_ROWS, SAMPLED_RECORDS, SAMPLED_KEYS = 20_000, 100_000, 2_000


class LogEvidence(NamedTuple):
    """span: covered exactly if the whole is. records: a random sample of them. keys: both sides of some keys."""

    span: Batch
    records: Batch
    keys: Batch


class Evidence(NamedTuple):
    """What a batch is judged by: itself, or proxies, which have only the columns that are read."""

    rows: Batch
    logs: Mapping[TableSpec, LogEvidence] | None = None

    def of_log(self, stored: TableSpec) -> LogEvidence:
        return LogEvidence(self.rows, self.rows, self.rows) if self.logs is None else self.logs[stored]


def lowest_keys(hashes: Hashes, most: int) -> Places:
    """The place of one of each of the keys with the lowest hashes, which are a random sample that parts agree on."""
    distinct = pl.Series(hashes).arg_unique().to_numpy()
    return distinct if len(distinct) <= most else distinct[np.argpartition(hashes[distinct], most)[:most]]


def extreme_places(columns: Iterable[pl.Series]) -> Places:
    places = [place for values in columns for place in (values.arg_min(), values.arg_max())]
    return np.array([place for place in places if place is not None], np.uint32)


def telling_records(times: pl.Series, entities: Hashes, zone: str | None) -> Places:
    """For each day, its first few records, and one of each of its first few entities."""
    records = pl.DataFrame({"day": _days(times, zone), "entity": entities}).with_row_index("place")
    glance = records.gather_every(_GLANCE_STEP)
    crowded = glance.group_by("day").agg(pl.col("entity").n_unique()).filter(pl.col("entity") >= MOST_COUNTED)["day"]
    is_crowded = pl.col("day").is_in(crowded.implode())
    records = pl.concat([glance.filter(is_crowded), records.filter(~is_crowded)])
    kept = [part.group_by("day").head(MOST_COUNTED) for part in (records, records.unique(["day", "entity"]))]
    return pl.concat(kept)["place"].to_numpy()


def telling_rows(at: pl.Series, observed_from: Iterable[pl.Series], is_usable: pl.Series) -> Places:
    """For each day, the rows that look furthest ahead and furthest back."""
    times = {str(number): values for number, values in enumerate([at, *observed_from])}
    rows = pl.DataFrame({"day": _days(at.fill_null(strategy="min"), zone_of(at)), **times}).with_row_index("place")
    rows = rows.filter(is_usable).drop_nulls()
    ends = [pl.col(name).arg_min() for name in times] + [pl.col("0").arg_max()]
    found = rows.group_by("day").agg(pl.col("place").get(end).alias(str(n)) for n, end in enumerate(ends))
    return np.unique(found.drop("day").to_numpy()).astype(np.uint32)


def _days(times: pl.Series, zone: str | None) -> Integers:
    clock = Clock(zone if zone_of(times) else None, "us")
    return clock.days(clock.ticks(times, missing=0))
