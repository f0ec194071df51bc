"""Keys that no longer join the rows to a log or a lookup, as against a batch with many newcomers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from plainfeat.checks.chance import rounded
from plainfeat.checks.changes import share_words
from plainfeat.checks.history import HistoryNeed
from plainfeat.checks.inputs.samples import Join, Sample, key_frame, sample_of_rows
from plainfeat.checks.inputs.segments import Segmenter, Segments, is_within
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, TableSpec
from plainfeat.definitions.windows import AllHistory, Last
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.keys import KeyColumn, KeyIndex
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.times.clock import NEVER
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Indices

# With fewer keys than this to be expected, a batch may be of newcomers alone.
FEWEST_KEYS = 20
# As shares of the usual matches. Below the first, keys are lost. Below the second, they are lost if the table holds
# the same keys in another spelling. A segment with less than the third may be why.
_IN_LARGE_PART, _SOME, _SHORT = 0.65, 0.93, 0.8
# Where it isn't known whether the rows are such a segment, only this share tells.
_HARDLY_ANY = 0.25
_SAMPLED_KEYS = 1_000
# Blank keys or times are a fault if this share more of the records have one. The second share explains another fault.
_MOSTLY_BLANK, _SOME_BLANK = 0.25, 0.005


@dataclass(frozen=True)
class LogMatch:
    """The share of the fitted rows' keys that had a record before their time, and one in their longest window.

    Each is that of the period in which it was lowest. `segments` are the rows that had far fewer.
    """

    ever: float
    lately: float
    segments: Segments | None = None

    @classmethod
    def of(
        cls, batch: Batch, need: HistoryNeed, periods: Sequence[Indices], rows: Sample, segmenter: Segmenter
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
        segments = segmenter.short_of(has_any[0][rows.places], _SHORT, np.arange(len(rows)))
        return cls(round(ever, 2), round(lately, 2), segments)

    def fault(self, batch: Batch, table: TableSpec, is_long: bool, is_whole: bool) -> str | None:
        """is_long: whether the log reaches back as the fitted one did. is_whole: whether the caller vouches for it."""
        grouped, expected = batch.histories(table, in_hindsight=False).grouped, self.ever if is_long else self.lately
        if grouped.size * expected < FEWEST_KEYS or not table.key:
            return None
        found = grouped.has_records(1 << (grouped.size // _SAMPLED_KEYS // 2).bit_length())
        share = float(found.mean())
        # Nearly every call ends here.
        if not _is_below(share, _SOME * expected, len(found)):
            return None
        log, rows_key = batch.database.whole_log(grouped.log), batch.scope.key(table.on)
        evidence = f"{share_words(share)} of the rows' keys have a record, against {share_words(expected)} at fit"
        if len(log.times) == 0:
            return None if is_whole else f"it is empty: {evidence}."
        lost, others = _unmatched(rows_key, log)
        rows = sample_of_rows(batch, (), _SAMPLED_KEYS)
        is_segment = is_within(self.segments, rows, np.arange(len(rows)))
        # Newcomers leave no other keys in the log in place of theirs.
        has_others = others.height >= lost.height / 4
        limit = _IN_LARGE_PART if is_segment is False or has_others else _HARDLY_ANY
        limit = limit if is_long else _HARDLY_ANY / 5
        is_lost = _is_below(share, limit * expected, len(found)) or share < _HARDLY_ANY / 5 * expected
        if (is_lost and not is_segment and (has_others or not is_whole)) or _are_respelled(lost, others):
            return f"the keys don't match: {evidence}. {_examples(rows_key, lost, others)}"
        return None


@dataclass(frozen=True)
class LookupMatch:
    """The share of the keys that a lookup had at fit. `segments` are the rows or records for which it had far fewer."""

    share: float
    segments: Segments | None = None

    @classmethod
    def of(cls, join: Join, segmenter: Segmenter) -> Self:
        is_found = join.is_found[join.has_key]
        return cls(rounded(float(is_found.mean())), segmenter.short_of(is_found, _SHORT, np.flatnonzero(join.has_key)))

    def fault(self, join: Join, sample: Sample) -> str | None:
        count = int(join.has_key.sum())
        share = int(join.is_found.sum()) / max(count, 1)
        if count * self.share < FEWEST_KEYS or not _is_below(share, _SOME * self.share, count):
            return None
        lost, own = _distinct(join.key, join.has_key & ~join.is_found), key_frame(join.own_key).drop_nulls()
        evidence = (
            f"it has {share_words(share)} of the keys that are looked up, against {share_words(self.share)} at fit"
        )
        if own.height == 0:
            return f"it is empty: {evidence}."
        # One or two new stores can fill a batch.
        is_many = lost.height >= min(FEWEST_KEYS, max(own.height / 3, 3))
        is_lost = is_many and _is_below(share, _IN_LARGE_PART * self.share, count)
        if (is_lost and not is_within(self.segments, sample, np.flatnonzero(join.has_key))) or _are_respelled(
            lost, own, 1
        ):
            return f"the keys don't match: {evidence}. {_examples(join.key, lost, own)}"
        return None


def blank_share(log: Log) -> float:
    """That of the records which have no key or no time, and so are left out."""
    return 0.0 if log.is_usable is None else 1 - np.count_nonzero(log.is_usable) / len(log.times)


def blank_column(log: Log, usual: float | None, has_gap: bool) -> tuple[str, str] | None:
    """The key or time that too many records lack, and the evidence. Fewer are enough to explain a gap."""
    share, limit = blank_share(log), usual or 0
    if log.is_usable is None or (share - limit) * len(log.times) < FEWEST_KEYS:
        return None
    is_later = (log.times > log.times.max(initial=-NEVER, where=log.is_usable)) & (log.times != NEVER)
    is_cause = has_gap and (share > 1.5 * limit + _SOME_BLANK or is_later.sum() * (1 - limit) >= FEWEST_KEYS)
    if not is_cause and (usual is None or share < usual + _MOSTLY_BLANK):
        return None
    blanks = {name: part.given.null_count() for name, part in zip(log.spec.key, log.key, strict=False)}
    blanks[str(log.spec.time)] = log.scope.cells.read(str(log.spec.time), "time").null_count()
    before = "" if usual is None else f", against {share_words(usual)} at fit"
    words = f"the column is empty in {share_words(share)} of the records{before}. They are left out."
    return max(blanks, key=blanks.__getitem__), words


def _is_below(share: float, limit: float, count: int) -> bool:
    """By more than chance."""
    return share < limit - 2 * math.sqrt(max(limit * (1 - limit), 0) / count)


def _distinct(key: list[KeyColumn], among: Flags) -> pl.DataFrame:
    return key_frame(key).filter(among).drop_nulls().unique(maintain_order=True)


def _unmatched(rows_key: list[KeyColumn], log: Log) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The keys that only the rows have, and those that only the log has."""
    index = KeyIndex(rows_key)
    codes, has_record = index.find(log.key), np.zeros(index.size + 1, np.bool_)
    has_record[codes] = True
    return _distinct(rows_key, ~has_record[index.codes]), _distinct(log.key, codes < 0)


def _are_respelled(lost: pl.DataFrame, others: pl.DataFrame, fewest: int = 5) -> bool:
    """Whether most lost keys are there after all, but for letter case, spaces, punctuation and leading zeros."""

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
