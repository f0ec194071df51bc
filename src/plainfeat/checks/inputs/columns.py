"""Summarises an input column at fit, and detects if it later becomes empty or changes its unit or labels."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from plainfeat.checks.changes import Change, ChangeKind, LineChart, day_words
from plainfeat.checks.distributions import MOST_PERIODS, rounded
from plainfeat.checks.history import WEEK_DAYS
from plainfeat.checks.inputs.coverage import DaysRead
from plainfeat.checks.inputs.log_health import OFF_SEASON_DAYS, PAUSE_ALLOWANCE, Stretch
from plainfeat.checks.inputs.reads import ColumnUse, FeatureInputs, Rescaling, SourceColumn, features_of
from plainfeat.checks.inputs.samples import (
    SampledColumn,
    Segmenter,
    Segments,
    SourceSample,
    fewest_entities,
    group_offsets,
    is_in_segment,
)
from plainfeat.checks.inputs.units import UNLIKE_FACTOR, Magnitude
from plainfeat.definitions.windows import Window
from plainfeat.definitions.wording.words import listed, share_words
from plainfeat.engine.columns.values import presence, truth
from plainfeat.engine.times.clock import ALWAYS, NEVER, date_of
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.models.bases import FEWEST_ROWS, MOST_LEVELS, as_numbers, common_levels
from plainfeat.thresholds import ALL_BUT_STRAYS, FEWEST_CASES, MOST_NAMED, NOTABLE_SHARE, SMALL_SHARE, STRAY_SHARE

# A label can be absent from a run of records by chance. A run's length is measured in expected occurrences: 1,000
# records count as 10 for a label with a share of 1%. An absence is real only if its length exceeds the longest chance
# absence by at least this much.
_PAUSE_COUNT = 8


@dataclass(frozen=True)
class Stop:
    """Describes when a value, such as a category label, stopped appearing in the records.

    - `day`: the day on which the value stopped, or None if it is absent from the whole batch.
    - `is_after`: marks the records from that day on.
    - `share_before`: the share of the records that had the value before it stopped.
    """

    day: int | None
    is_after: Flags
    share_before: float


@dataclass(frozen=True)
class Occurrence:
    """Describes how often a value, such as a category label, appeared in the training records.

    - `share`: the share of the records that had the value.
    - `longest_pause`: the most days in a row without the value, counting only gaps too long to be chance.
    - `is_segment`: whether only some entities have the value. If so, a valid batch of other entities may lack it.
    """

    share: float
    longest_pause: int = 0
    is_segment: bool = False

    @classmethod
    def of(cls, has: Flags, days: Integers | None, is_segment: bool = False) -> Self | None:
        """Summarise how often a value appears. `has` is true for the records with that value.

        Return None if the value is rare, or last appeared long ago.
        """
        if np.count_nonzero(has) < FEWEST_ROWS or (days is not None and days.max() - days[has].max() > OFF_SEASON_DAYS):
            return None
        return cls(rounded(float(has.mean())), 0 if days is None else _longest_pause(has, days), is_segment)

    def stop(self, has: Flags, days: Integers | None) -> Stop | None:
        """Return a `Stop` if the value has stopped appearing. `has` is true for the records with that value.

        `days` holds each record's day, and must be sorted.
        """
        if (expected := self.share * len(has)) < FEWEST_CASES:
            return None
        if np.count_nonzero(has) <= STRAY_SHARE / 2 * expected:
            is_long = days is None or days[-1] - days[0] + 1 > PAUSE_ALLOWANCE * self.longest_pause
            return Stop(None, np.ones(len(has), np.bool_), self.share) if is_long else None
        # Nearly every call ends here, because the latest records have the value.
        if days is None or has[-int(FEWEST_CASES / self.share) :].sum() > 2:
            return None
        # A few stray records may still have the value after it has stopped, so its last appearance is not the day of
        # the stop. Instead, score each day on the records from that day on: a small fraction of the expected
        # appearances, minus the actual ones. The day of the stop scores highest.
        starts = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
        shortage = np.cumsum((3 * SMALL_SHARE * self.share - has)[::-1])[::-1]
        start = int(starts[shortage[starts].argmax()])
        before = float(has[:start].sum() / max(start, 1))
        expected = min(before, self.share) * (len(has) - start)
        if expected < FEWEST_CASES or has[start:].sum() > SMALL_SHARE * expected:
            return None
        longest = max(self.longest_pause, _longest_pause(has[:start], days[:start]))
        is_long = days[-1] - days[start] + 1 > PAUSE_ALLOWANCE * longest
        return Stop(int(days[start]), np.arange(len(has)) >= start, before) if is_long else None


def is_of_some_entities(has: Flags, entities: Integers) -> bool:
    """Return whether a value is concentrated in some entities, instead of spread at random over records.

    `has` marks the records that have the value. The result is also True if most entities have only one record.
    """
    counts = np.bincount(entities)
    expected = (1 - (1 - has.mean()) ** counts).sum()
    return bool(counts.mean() < 1.5 or np.count_nonzero(np.bincount(entities, has)) < 0.8 * expected)


def _longest_pause(has: Flags, days: Integers) -> int:
    """Return the length in days of the longest run of rows in which `has` is False. `days` must be sorted.

    Runs that are short enough to happen by chance are ignored.
    """
    marks = np.concatenate([[-1], np.flatnonzero(has), [len(has)]])
    is_plain = (np.diff(marks) - 1) * has.mean() >= _PAUSE_COUNT + np.log(len(marks))
    firsts, lasts = marks[:-1][is_plain] + 1, marks[1:][is_plain] - 1
    return int((days[lasts] - days[firsts] + 1).max(initial=0))


@dataclass(frozen=True)
class LabelSummary:
    """Summarises the category labels of a column in the training data.

    - `known`: the labels that at least ten rows or entities had. It is empty if an old model file doesn't list them.
    - `unknown`: the share of the rows in the later half of the training data whose label was rare or new.
    - `followed`: how often each monitored label occurred. A label is monitored if it is common, or if a feature's
      filter names it.
    """

    known: tuple[str, ...]
    unknown: float
    followed: dict[str, Occurrence] = field(default_factory=dict)


@dataclass(frozen=True)
class ColumnSummary:
    """Summarises one column of the training data, so that new data can be compared with it.

    - `present`: how often the column had a value.
    - `empty_in`: the groups of rows (such as one country) in which the column was mostly empty.
    - `unlike_in`: the groups of rows in which its numbers were much larger or smaller than elsewhere.
    """

    present: Occurrence | None = None
    magnitude: Magnitude | None = None
    labels: LabelSummary | None = None
    empty_in: Segments | None = None
    unlike_in: Segments | None = None

    @classmethod
    def of(cls, read: SampledColumn, sample: SourceSample, segmenter: Segmenter) -> Self:
        values, places, uses = read.values, read.places, read.column.uses - {"key", "time", "counted"}
        days, has = None if sample.days is None else sample.days[places], presence(values)
        summary = cls(Occurrence.of(has, days), empty_in=segmenter.short_of(has, NOTABLE_SHARE, places, read.name))
        if values.dtype.is_numeric() and uses & {"value", "exposure"}:
            numbers = as_numbers(values)
            ranks = np.zeros(len(values), np.int64) if days is None else np.searchsorted(days, days)
            periods = ranks * MOST_PERIODS // max(len(values), 1)
            if magnitude := Magnitude.of(numbers, periods, segmenter.groups(places, read.name)):
                has_size = np.abs(numbers) > 0
                logs, sized = np.log(np.abs(numbers[has_size])), places[has_size]
                unlike = segmenter.where(lambda each: abs(group_offsets(logs, each)) > UNLIKE_FACTOR, sized, read.name)
                return replace(summary, magnitude=magnitude, unlike_in=unlike)
        elif uses and (values.dtype in (pl.String, pl.Boolean) or values.dtype.is_integer()):
            return replace(summary, labels=_labels(read.column, values, days, segmenter.entities[places]))
        return summary


@dataclass(frozen=True)
class ColumnCheck:
    """Compares one column's new values with `usual`, the column's summary from the training data.

    - `days_read`: the days of the event log that the features read. It is None for a column of the main table.
    - `crowd`: a change is reported only if at least this many entities show it.
    - `follows_all`: whether to report every common label that disappears, and not only the labels that a feature's
      filter names. The extra reports never stop a prediction.
    """

    usual: ColumnSummary
    sample: SourceSample
    read: SampledColumn
    readers: FeatureInputs
    days_read: DaysRead | None
    crowd: int
    follows_all: bool

    def changes(self) -> Iterator[Change]:
        usual, values = self.usual, self.read.values
        if usual.present and values.has_nulls() and not self.read.is_filled_later:
            yield from self._emptied(usual.present)
        if values.count() < FEWEST_CASES:
            return
        if usual.magnitude and values.dtype.is_numeric():
            yield from self._rescaled(usual.magnitude)
        if usual.labels and not values.dtype.is_float():
            vanished = list(self._vanished(usual.labels))
            # Renaming a label causes two findings: the old label has vanished, and the new label is unknown. Report
            # only one of the two. Prefer the unknown label, unless the vanished label is a fault, which stops
            # `predict`.
            unknown = [] if any(change.is_fault for change in vanished) else list(self._unknown(usual.labels))
            yield from unknown or vanished

    @cached_property
    def _days(self) -> Integers | None:
        return None if self.sample.days is None else self.sample.days[self.read.places]

    @cached_property
    def _text(self) -> pl.Series:
        return self.read.values.cast(pl.String)

    @cached_property
    def _label_reads(self) -> list[ColumnUse]:
        """The uses of the column that depend on how its values are spelled."""
        return [read for read in self.read.column.reads if read.use not in ("counted", "key")]

    def _emptied(self, usual: Occurrence) -> Iterator[Change]:
        has = presence(self.read.values)
        if (stop := usual.stop(has, self._days)) is None or not self._has_crowd(stop.is_after):
            return
        is_segment = is_in_segment(self.usual.empty_in, self.sample, self.read.places[stop.is_after])
        # `is_segment` is True if these records are in a group (such as one country) where the column was also empty in
        # training. That is normal, and is not reported. If `is_segment` is None (unknown), the empty column is reported
        # only if earlier records in the batch have values.
        if is_segment is False or (is_segment is None and stop.day is not None):
            when = "is empty" if stop.day is None else f"is empty from {day_words(stop.day)} on"
            words, features = f"the column {when}. It had a value {self._evidence(stop, has)}", self._reading(stop.day)
            yield self._change("empty", words, features, stop.day, {"has a value": has})

    def _rescaled(self, usual: Magnitude) -> Iterator[Change]:
        numbers, column = as_numbers(self.read.values), self.read.column
        has = np.flatnonzero(~np.isnan(numbers))
        numbers, days = numbers[has], None if self._days is None else self._days[has]
        part = usual.changed_part(numbers, days) or slice(None)

        def is_whole_source() -> bool:
            is_segment = is_in_segment(self.usual.unlike_in, self.sample, self.read.places[has[part]])
            return is_segment is False or (is_segment is None and part != slice(None))

        # A constant column is not reported as a change of unit, because the batch may hold only one group, such as one
        # store. But a constant exposure (such as years insured) is still checked, unless it is 1. Users set it to 1 to
        # predict rates.
        may_be_constant = "exposure" not in column.uses or bool((numbers[part] == 1).all())
        words, day, stretch = usual.new_unit(numbers[part], is_whole_source, may_be_constant), None, None
        if words is None or not self._has_crowd(has[part]):
            return
        if days is not None and part.start:
            day = int(days[part.start])
            words, stretch = f"from {date_of(day)} on, {words}", Stretch(day, NEVER)
        elif days is not None and part.stop:
            end = int(days[part.stop])
            words, stretch = f"before {date_of(end)}, {words}", Stretch(ALWAYS, end - 1)
        scaling = Rescaling(column.reads[0].log, lambda window: self._share(window, stretch), column.node)
        change = self._change("unit", f"{words}.", scaling.features_moved(self.readers), day)
        yield replace(change, is_fault=True) if "exposure" in column.uses else change

    def _vanished(self, usual: LabelSummary) -> Iterator[Change]:
        for value, occurrence in usual.followed.items():
            if not (self.follows_all or value in self.read.column.named):
                continue
            has = truth(self._text == value)
            if (stop := occurrence.stop(has, self._days)) is None or not self._has_crowd(stop.is_after):
                continue
            if not usual.known and stop.day is not None:
                usual = replace(usual, known=tuple(self._text.filter(~stop.is_after).drop_nulls().unique()))
            is_unknown = self._is_unknown(usual)
            is_replaced = self._is_replaced(is_unknown, stop, usual)
            if not is_replaced and not self._is_lost(value, occurrence, stop):
                continue
            new = common_levels(self._text.filter(is_unknown & stop.is_after), 1).levels if is_replaced else ()
            ends = "is gone" if stop.day is None else f"stops on {day_words(stop.day)}"
            begins = f" and {new[0]!r} {'has appeared' if stop.day is None else 'begins'}" if new else ""
            words = f"{value!r} {ends}{begins}. It was {self._evidence(stop, has)}"
            # Renaming a label affects a filter only if the filter names exactly one of the old and the new label. A
            # filter that names both still selects the same records.
            reads = [use for use in self._label_reads if use.use != "compared" or len(use.labels & {value, *new}) == 1]
            shown = {str(label): truth(self._text == label) for label in (value, *new)}
            change = self._change("vanished", words, self._reading(stop.day, reads), stop.day, shown)
            yield replace(change, is_fault=bool(self._reading(stop.day, [use for use in reads if use.labels])))

    def _is_replaced(self, is_unknown: Flags, stop: Stop, usual: LabelSummary) -> bool:
        """Return whether new labels have replaced a label that stopped appearing.

        For example, if the old label was in 20% of the rows, new labels must have gained at least 10% of the rows.
        """
        half, after = stop.share_before / 2, is_unknown[stop.is_after].mean()
        if stop.day is not None:
            return bool(after - is_unknown[~stop.is_after].mean() >= half)
        return bool(usual.unknown < half <= after) and not self._is_one_newcomer(is_unknown, usual)

    def _is_lost(self, value: str, usual: Occurrence, stop: Stop) -> bool:
        """Return whether to report that the label `value` vanished from an event log, with no label replacing it."""
        # A category is needed only if a feature's filter keeps it, as `status == "paid"` keeps "paid". Users may leave
        # records of any other category out of their data.
        is_needed = value in self.read.column.sought and not self.read.is_filled_later
        if not is_needed or self.days_read is None or self._days is None:
            return False
        if stop.day is None:
            return not usual.is_segment
        # An absence of under a week is accepted. For example, the newest orders are not yet marked as delivered.
        return usual.share >= SMALL_SHARE and self._days[-1] - stop.day + 1 >= WEEK_DAYS

    def _unknown(self, usual: LabelSummary) -> Iterator[Change]:
        uses = {read.use for read in self._label_reads}
        if usual.unknown > NOTABLE_SHARE or uses == {"compared"}:
            return
        is_unknown = self._is_unknown(usual)
        share = is_unknown.sum() / self._text.count()
        # New ids are normal, so an id column is reported only if nearly all its values were not seen in training.
        if share <= (ALL_BUT_STRAYS if uses <= {"id", "compared"} else 0.5):
            return
        if not self._is_one_newcomer(is_unknown, usual) and self._has_crowd(is_unknown):
            new = common_levels(self._text.filter(is_unknown), MOST_NAMED).levels
            now, then = (
                f", such as {listed([repr(label) for label in labels])}" if labels else ""
                for labels in (new, usual.known[:MOST_NAMED])
            )
            words = f"{share_words(share)} of the {self.sample.noun} have a category that the fit never saw{now}."
            features = self._reading(None, self._label_reads)
            yield self._change("categories", f"{words} It saw others{then}.", features, None)

    def _is_unknown(self, usual: LabelSummary) -> Flags:
        return truth(~self._text.is_in(pl.Series(usual.known, dtype=pl.String).implode()))

    def _is_one_newcomer(self, is_unknown: Flags, usual: LabelSummary) -> bool:
        """Return whether every value in the batch is the same new label, as when scoring one new store.

        A known label with different capitals or surrounding spaces does not count as new.
        """
        unknown = self._text.filter(is_unknown).unique()
        if len(unknown) != 1 or is_unknown.sum() < self._text.count() or len(usual.known) == 1:
            return False
        return unknown[0].strip().casefold() not in {label.casefold() for label in usual.known}

    def _has_crowd(self, among: Flags | Integers) -> bool:
        return len(np.unique(self.sample.entities[self.read.places[among]])) >= self.crowd

    def _evidence(self, stop: Stop, has: Flags) -> str:
        before, now = share_words(stop.share_before), share_words(float(has[stop.is_after].mean()))
        if stop.day is None:
            return f"in {before} of the {self.sample.noun} at fit, and in {now} now."
        return f"in {before} of the {self.sample.noun} before {date_of(stop.day)}, and in {now} since."

    def _share(self, window: Window | None, stretch: Stretch | None) -> float:
        return 1 if window is None or self.days_read is None else self.days_read.share(window, stretch)

    def _reading(self, since: int | None, reads: Iterable[ColumnUse] | None = None) -> tuple[str, ...]:
        """Return the features that use this column on day `since` or later (on any day, if it is None)."""
        stretch = None if since is None else Stretch(since, NEVER)
        own = self.read.column.reads if reads is None else reads
        return features_of(read for read in own if self._share(read.window, stretch))

    def _change(
        self, kind: ChangeKind, words: str, features: tuple[str, ...], day: int | None, shown: Mapping[str, Flags] = {}
    ) -> Change:
        chart = LineChart.of(shown, self._days, day, self.sample.noun) if shown and self._days is not None else None
        since, subject = None if day is None else date_of(day), self.read.subject
        return Change(kind, subject, features, f"{subject}: {words}", chart, since, is_fault=bool(features))


def _labels(column: SourceColumn, values: pl.Series, days: Integers | None, entities: Integers) -> LabelSummary | None:
    text = values.cast(pl.String)
    frame = pl.DataFrame({"label": text, "entity": entities, "day": np.zeros(len(text)) if days is None else days})
    frame = frame.drop_nulls("label")
    if frame.height < FEWEST_CASES:
        return None
    common = (
        frame.group_by("label")
        .agg(count=pl.len(), entities=pl.n_unique("entity"), first=pl.min("day"))
        .filter(pl.col("count") >= FEWEST_ROWS, pl.col("entities") >= fewest_entities(frame["entity"].n_unique()))
        .sort("count", "label", descending=[True, False])
        .head(MOST_LEVELS)
    )
    # To estimate how often future rows will have unknown labels, count the rows in the later half of the data whose
    # label is rare, or did not appear in the earlier half.
    middle = frame["day"].median()
    later = frame.filter(pl.col("day") > middle) if frame["day"].max() != middle else frame
    established = common.filter(pl.col("first") <= middle)["label"]
    unknown = 1 - later["label"].is_in(established.implode()).sum() / later.height
    followed = {}
    for label, count in common.select("label", "count").rows():
        if label in column.named or ("category" in column.uses and count >= SMALL_SHARE * frame.height):
            has = truth(text == label)
            if occurrence := Occurrence.of(has, days, is_of_some_entities(has, entities)):
                followed[label] = occurrence
    return LabelSummary(tuple(common["label"]), rounded(float(unknown)), followed)
