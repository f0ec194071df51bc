"""Detects join keys that have stopped matching a log or lookup table. Many new entities are not an error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from plainfeat.checks.distributions import EXTREME_Z, rounded
from plainfeat.checks.history import HistoryNeed
from plainfeat.checks.inputs.samples import (
    LookupJoin,
    Segmenter,
    Segments,
    SourceSample,
    is_in_segment,
    key_frame,
    sample_of_rows,
)
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, TableSpec
from plainfeat.definitions.windows import AllHistory, Last
from plainfeat.definitions.wording.words import share_words
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.keys import KeyColumn, KeyIndex
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.times.clock import NEVER
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Indices
from plainfeat.thresholds import FEWEST_CASES, NEARLY_ALL, SMALL_SAMPLE, SMALL_SHARE

# Limits on the share of keys that find a match, as fractions of that share in training. Falling below `_LOST_SHARE` is
# an error. A valid batch can have few matches, for example if it is from one country or has mostly new entities. If
# that is possible, the limit is `_LOST_SHARE_IF_UNSURE`. A group of rows that was already below `_UNUSUAL_SHARE` in
# training is expected to have few matches in new data too.
_LOST_SHARE, _LOST_SHARE_IF_UNSURE, _UNUSUAL_SHARE = 0.65, 0.25, 0.8
# It is an error if the share of records with no key or no time is `_BLANK_RISE` higher than in training. If the log
# also has a gap, a rise of `_SMALL_BLANK_RISE` can be enough. Records with no key or time are ignored, so they may be
# the cause of that gap.
_BLANK_RISE, _SMALL_BLANK_RISE = 0.25, 0.005


@dataclass(frozen=True)
class LogMatch:
    """The share of the training rows' keys that had a record in an event log.

    Each share is measured in several periods of the training data, and the lowest is kept.

    - `ever`: the share of keys with any record before the prediction time.
    - `lately`: the share of keys with a recent record.
    - `segments`: the segments of the rows (such as one country) in which the share was far lower.
    """

    ever: float
    lately: float
    segments: Segments | None = None

    @classmethod
    def of(
        cls, batch: Batch, need: HistoryNeed, periods: Sequence[Indices], rows: SourceSample, segmenter: Segmenter
    ) -> Self:
        # A record counts as recent if its age is at most half of the longest time that the features look back. Half is
        # used because a calendar window looks back a varying time: "previous month" starts about 60 days ago on the
        # 31st, but only about 30 days ago on the 1st.
        shortest = Last(Duration.parse(f"{max(need.reach_days // 2, 1)}d"))
        windows = (AllHistory(), shortest if need.days is not None and need.table.role == "events" else AllHistory())
        counts = batch.values([Aggregate("count", need.table, window) for window in windows])
        has_any = [(count > 0).fill_null(False).to_numpy() for count in counts]
        keys = key_frame(batch.scope.key(need.table.on)).hash_rows().to_numpy()
        parts = [part[np.unique(keys[part], return_index=True)[1]] for part in periods or [np.arange(len(keys))]]
        # The earlier half of the periods is skipped. The log had just begun then, so many entities had no history.
        ever = min(float(has_any[0][part].mean()) for part in parts[len(parts) // 2 :])
        lately = min(float(has_any[1][part].mean()) for part in parts)
        segments = segmenter.short_of(has_any[0][rows.places], _UNUSUAL_SHARE, np.arange(len(rows)))
        return cls(round(ever, 2), round(lately, 2), segments)

    def fault(self, batch: Batch, table: TableSpec, is_long: bool, is_whole: bool) -> str | None:
        """Return a message if the prediction rows' keys don't match the event log's keys, or else None.

        - `is_long`: whether the log has about as much history as it had at fit.
        - `is_whole`: whether the user has said that the log is complete.
        """
        grouped, expected = batch.histories(table, in_hindsight=False).grouped, self.ever if is_long else self.lately
        if grouped.size * expected < FEWEST_CASES or not table.key:
            return None
        found = grouped.has_records(1 << (grouped.size // SMALL_SAMPLE).bit_length())
        share = float(found.mean())
        # Nearly every call ends here, because about as many keys match as at fit.
        if not _is_below(share, NEARLY_ALL * expected, len(found)):
            return None
        log, rows_key = batch.database.whole_log(grouped.log), batch.scope.key(table.on)
        evidence = f"{share_words(share)} of the rows' keys have a record, against {share_words(expected)} at fit"
        if len(log.times) == 0:
            return None if is_whole else f"it is empty: {evidence}."
        lost, others = _unmatched(rows_key, log)
        rows = sample_of_rows(batch, (), SMALL_SAMPLE)
        is_segment = is_in_segment(self.segments, rows, np.arange(len(rows)))
        # Look for keys in the log that match no prediction row. If the key format changed, say from "7" to "C7", the
        # log has many such keys. If the prediction rows are just new entities, the log may have none.
        has_others = others.height >= lost.height / 4
        limit = _LOST_SHARE if is_segment is False or has_others else _LOST_SHARE_IF_UNSURE
        limit = limit if is_long else SMALL_SHARE
        is_lost = _is_below(share, limit * expected, len(found)) or share < SMALL_SHARE * expected
        if (is_lost and not is_segment and (has_others or not is_whole)) or _are_respelled(lost, others):
            return f"the keys don't match: {evidence}. {_examples(rows_key, lost, others)}"
        return None


@dataclass(frozen=True)
class LookupMatch:
    """The share of the keys that were found in a lookup table at fit.

    `segments` lists the segments of the data (such as one country) in which that share was far lower.
    """

    share: float
    segments: Segments | None = None

    @classmethod
    def of(cls, join: LookupJoin, segmenter: Segmenter) -> Self:
        is_found = join.is_found[join.has_key]
        return cls(
            rounded(float(is_found.mean())), segmenter.short_of(is_found, _UNUSUAL_SHARE, np.flatnonzero(join.has_key))
        )

    def fault(self, join: LookupJoin, sample: SourceSample) -> str | None:
        count = int(join.has_key.sum())
        share = int(join.is_found.sum()) / max(count, 1)
        if count * self.share < FEWEST_CASES or not _is_below(share, NEARLY_ALL * self.share, count):
            return None
        lost, own = _distinct(join.key, join.has_key & ~join.is_found), key_frame(join.own_key).drop_nulls()
        now, then = share_words(share), share_words(self.share)
        evidence = f"it has {now} of the keys that are looked up, against {then} at fit"
        if own.height == 0:
            return f"it is empty: {evidence}."
        # A few unknown keys are no fault, even if they cover most rows: a valid batch may come from only one or two new
        # stores. So report only if many distinct keys have no match.
        is_many = lost.height >= min(FEWEST_CASES, max(own.height / 3, 3))
        is_lost = is_many and _is_below(share, _LOST_SHARE * self.share, count)
        is_lost = is_lost and not is_in_segment(self.segments, sample, np.flatnonzero(join.has_key))
        if is_lost or _are_respelled(lost, own, 1):
            return f"the keys don't match: {evidence}. {_examples(join.key, lost, own)}"
        return None


def blank_share(log: Log) -> float:
    """Return the share of the records that have no key or no time, and so are left out."""
    return 0.0 if log.is_usable is None else 1 - np.count_nonzero(log.is_usable) / len(log.times)


def blank_column(log: Log, usual: float | None, has_gap: bool) -> tuple[str, str] | None:
    """Return (column name, message) if a key or time column is empty far more often than in training.

    `usual` is the share of training records with no key or no time. `has_gap` means that records seem to be missing
    from the log. Features ignore records with no key or time, so empty values can cause such a gap. If there is a gap,
    even a small rise in empty values is therefore reported.
    """
    share, limit = blank_share(log), usual or 0
    if log.is_usable is None or (share - limit) * len(log.times) < FEWEST_CASES:
        return None
    is_later = (log.times > log.times.max(initial=-NEVER, where=log.is_usable)) & (log.times != NEVER)
    is_cause = has_gap and (share > 1.5 * limit + _SMALL_BLANK_RISE or is_later.sum() * (1 - limit) >= FEWEST_CASES)
    if not is_cause and (usual is None or share < usual + _BLANK_RISE):
        return None
    blanks = {name: part.given.null_count() for name, part in zip(log.spec.key, log.key, strict=False)}
    blanks[str(log.spec.time)] = log.scope.cells.read(str(log.spec.time), "time").null_count()
    before = "" if usual is None else f", against {share_words(usual)} at fit"
    words = f"the column is empty in {share_words(share)} of the records{before}. They are left out."
    return max(blanks, key=blanks.__getitem__), words


def _is_below(share: float, limit: float, count: int) -> bool:
    """Return whether `share`, a proportion measured on `count` cases, is significantly below `limit`."""
    return share < limit - EXTREME_Z * math.sqrt(max(limit * (1 - limit), 0) / count)


def _distinct(key: list[KeyColumn], among: Flags) -> pl.DataFrame:
    return key_frame(key).filter(among).drop_nulls().unique(maintain_order=True)


def _unmatched(rows_key: list[KeyColumn], log: Log) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the keys that only the prediction rows have, and the keys that only the event log has."""
    index = KeyIndex(rows_key)
    codes, has_record = index.find(log.key), np.zeros(index.size + 1, np.bool_)
    has_record[codes] = True
    return _distinct(rows_key, ~has_record[index.codes]), _distinct(log.key, codes < 0)


def _are_respelled(lost: pl.DataFrame, others: pl.DataFrame, fewest: int = 5) -> bool:
    """Return whether most keys in `lost` (keys with no match) are keys in `others` with another spelling.

    Letter case, spaces, punctuation and leading zeros are ignored.
    """

    def plain(keys: pl.DataFrame) -> pl.Series:
        text = pl.all().cast(pl.String).str.to_lowercase().str.replace(r"\.0+$", "").str.replace_all(r"[\W_]", "")
        return keys.select(pl.concat_str(text.str.replace(r"^(\D*)0+", "${1}"), separator="|")).to_series()

    if pl.String not in lost.dtypes:
        return False
    return bool(plain(lost).is_in(plain(others).implode()).sum() >= max(fewest, lost.height / 2))


def _examples(key: list[KeyColumn], lost: pl.DataFrame, others: pl.DataFrame) -> str:
    one, other = (", ".join(map(repr, keys.row(0))) if keys.height else None for keys in (lost, others))
    words = " with ".join(part.words for part in key)
    return f"It lacks {one}, from {words}" + (f", and has others such as {other}." if other else ".")
