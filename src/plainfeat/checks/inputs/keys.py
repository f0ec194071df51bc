"""Detects keys that no longer join the rows to a log or a lookup, as opposed to a batch with many new entities."""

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

# These three are shares of the match rate at fit. Below the first, the keys don't match. If the batch may be one
# segment or mostly new entities, the limit is the second. A segment that had less than the third at fit is unusual.
_LOST_SHARE, _LOST_SHARE_IF_UNSURE, _UNUSUAL_SHARE = 0.65, 0.25, 0.8
# A rise of this much in the share of records with no key or time is a fault. The second explains another fault.
_BLANK_RISE, _SMALL_BLANK_RISE = 0.25, 0.005


@dataclass(frozen=True)
class LogMatch:
    """The share of the fitted rows' keys that had a record in a log, in the period in which it was lowest.

    ever: any earlier record counts. lately: only a recent one does. segments: the rows whose share was far lower.
    """

    ever: float
    lately: float
    segments: Segments | None = None

    @classmethod
    def of(
        cls, batch: Batch, need: HistoryNeed, periods: Sequence[Indices], rows: SourceSample, segmenter: Segmenter
    ) -> Self:
        # A calendar window reaches half as far back on the first day of a period as on the last.
        shortest = Last(Duration.parse(f"{max(need.reach_days // 2, 1)}d"))
        windows = (AllHistory(), shortest if need.days is not None and need.table.role == "events" else AllHistory())
        counts = batch.values([Aggregate("count", need.table, window) for window in windows])
        has_any = [(count > 0).fill_null(False).to_numpy() for count in counts]
        keys = key_frame(batch.scope.key(need.table.on)).hash_rows().to_numpy()
        parts = [part[np.unique(keys[part], return_index=True)[1]] for part in periods or [np.arange(len(keys))]]
        # In the first periods, many entities have no history yet only because the log has just begun.
        ever = min(float(has_any[0][part].mean()) for part in parts[len(parts) // 2 :])
        lately = min(float(has_any[1][part].mean()) for part in parts)
        segments = segmenter.short_of(has_any[0][rows.places], _UNUSUAL_SHARE, np.arange(len(rows)))
        return cls(round(ever, 2), round(lately, 2), segments)

    def fault(self, batch: Batch, table: TableSpec, is_long: bool, is_whole: bool) -> str | None:
        """Return the evidence, in words, that the rows' keys don't match the log. Return None if they do.

        is_long: whether the log reaches as far back as at fit. is_whole: whether the user has said that it is complete.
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
        # If keys were recoded, the log has unmatched keys too. If the rows are just new entities, it may have none.
        has_others = others.height >= lost.height / 4
        limit = _LOST_SHARE if is_segment is False or has_others else _LOST_SHARE_IF_UNSURE
        limit = limit if is_long else SMALL_SHARE
        is_lost = _is_below(share, limit * expected, len(found)) or share < SMALL_SHARE * expected
        if (is_lost and not is_segment and (has_others or not is_whole)) or _are_respelled(lost, others):
            return f"the keys don't match: {evidence}. {_examples(rows_key, lost, others)}"
        return None


@dataclass(frozen=True)
class LookupMatch:
    """The share of the keys that a lookup had at fit, and the `segments` in which that share was far lower."""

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
        # One or two new stores can fill a whole batch, so many distinct keys must be missing.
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
    """Return the name of a key or time column that is empty far more often than `usual`, and the evidence.

    has_gap: whether records seem to be missing from the log. A smaller rise is then enough to explain that.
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
    """Return whether a share among `count` cases is significantly below the limit."""
    return share < limit - EXTREME_Z * math.sqrt(max(limit * (1 - limit), 0) / count)


def _distinct(key: list[KeyColumn], among: Flags) -> pl.DataFrame:
    return key_frame(key).filter(among).drop_nulls().unique(maintain_order=True)


def _unmatched(rows_key: list[KeyColumn], log: Log) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the keys that only the rows have, and the keys that only the log has."""
    index = KeyIndex(rows_key)
    codes, has_record = index.find(log.key), np.zeros(index.size + 1, np.bool_)
    has_record[codes] = True
    return _distinct(rows_key, ~has_record[index.codes]), _distinct(log.key, codes < 0)


def _are_respelled(lost: pl.DataFrame, others: pl.DataFrame, fewest: int = 5) -> bool:
    """Return whether most `lost` keys are among `others`, ignoring case, spaces, punctuation and leading zeros."""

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
