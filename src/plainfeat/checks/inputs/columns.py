"""What one source column was like at fit, and the plain ways in which it can have changed its meaning since."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from plainfeat.checks.chance import rounded
from plainfeat.checks.changes import Change, ChangeKind, Timeline, day_words, share_words
from plainfeat.checks.inputs.coverage import DaysRead
from plainfeat.checks.inputs.log_health import Stretch
from plainfeat.checks.inputs.reads import Read, Readers, Scaling, SourceColumn, features_of
from plainfeat.checks.inputs.samples import Sample, Sampled
from plainfeat.checks.inputs.segments import Segmenter, Segments, fewest_entities, group_gaps, is_within
from plainfeat.checks.inputs.units import FEWEST_VALUES, UNLIKE_FACTOR, Magnitude
from plainfeat.checks.inputs.vanishing import Occurrence, Stop, is_of_some_entities
from plainfeat.definitions.windows import Window
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.columns.values import presence
from plainfeat.engine.times.clock import date_of
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.models.bases import FEWEST_ROWS, as_numbers

_MOST_LABELS, _MOST_NAMED = 300, 3
# A category this common is followed over time even if no filter names it.
_COMMON = 0.05
# Unknown categories are "most" above the first share, and tell something if the fit had fewer than the second.
_MOSTLY, _USUALLY_UNKNOWN = 0.5, 0.15
# With nothing in its place, a value may only be waiting for an update, such as an order for its delivery.
_SHORTEST_ABSENCE_DAYS = 7
# A segment lacks a column if it has under this share of the usual values.
_LACKING = 0.1
_PERIODS = 12
# Earlier than any log.
_LONG_AGO = -(10**7)


@dataclass(frozen=True)
class Labels:
    """The categories that at least ten rows or entities had. `unknown` is the share of the latest fitted rows with
    any other, or with one that earlier rows lacked. `followed` are those that matter, with how they occurred.
    None are `known` where a model's file doesn't list them.
    """

    known: tuple[str, ...]
    unknown: float
    followed: dict[str, Occurrence] = field(default_factory=dict)


@dataclass(frozen=True)
class ColumnSummary:
    """`empty_in` are the segments that lacked it, and `unlike_in` those whose numbers were far from the rest."""

    present: Occurrence | None = None
    magnitude: Magnitude | None = None
    labels: Labels | None = None
    empty_in: Segments | None = None
    unlike_in: Segments | None = None

    @classmethod
    def of(cls, read: Sampled, sample: Sample, segmenter: Segmenter) -> Self:
        values, places, uses = read.values, read.places, read.column.uses - {"key", "time", "counted"}
        days, has = None if sample.days is None else sample.days[places], presence(values)
        summary = cls(Occurrence.of(has, days), empty_in=segmenter.short_of(has, _LACKING, places, read.name))
        if values.dtype.is_numeric() and uses & {"value", "exposure"}:
            numbers, periods = (
                as_numbers(values),
                None if days is None else np.searchsorted(days, days) * _PERIODS // len(days),
            )
            if magnitude := Magnitude.of(numbers, periods, segmenter.groups(places, read.name)):
                has_size = np.abs(numbers) > 0
                logs = np.log(np.abs(numbers[has_size]))
                unlike = segmenter.where(
                    lambda groups: np.abs(group_gaps(logs, groups)) > UNLIKE_FACTOR, places[has_size], read.name
                )
                return replace(summary, magnitude=magnitude, unlike_in=unlike)
        elif uses and (values.dtype in (pl.String, pl.Boolean) or values.dtype.is_integer()):
            return replace(summary, labels=_labels(read.column, values, days, segmenter.entities[places]))
        return summary


@dataclass(frozen=True)
class ColumnCheck:
    """`crowd` is how many entities it takes to speak for the whole table. `days_read` is None for the rows.

    follows_all: whether to tell of a common category that vanishes though no filter names it, which is no fault.
    """

    usual: ColumnSummary
    sample: Sample
    read: Sampled
    readers: Readers
    days_read: DaysRead | None
    crowd: int
    follows_all: bool

    def changes(self) -> Iterator[Change]:
        reference, values = self.usual, self.read.values
        if reference.present and (values.has_nulls() and not self.read.is_filled_later):
            yield from self._emptied(reference.present)
        if values.count() < FEWEST_VALUES:
            return
        if reference.magnitude and values.dtype.is_numeric():
            yield from self._rescaled(reference.magnitude)
        if reference.labels and (not values.dtype.is_float()):
            renamed = list(self._vanished(reference.labels))
            yield from (
                renamed if any(change.is_fault for change in renamed) else [*self._unknown(reference.labels)] or renamed
            )

    @cached_property
    def _days(self) -> Integers | None:
        return None if self.sample.days is None else self.sample.days[self.read.places]

    @cached_property
    def _text(self) -> pl.Series:
        return self.read.values.cast(pl.String)

    @cached_property
    def _label_reads(self) -> list[Read]:
        """The uses that depend on how values are spelled."""
        return [read for read in self.read.column.reads if read.use not in ("counted", "key")]

    def _emptied(self, usual: Occurrence) -> Iterator[Change]:
        has = presence(self.read.values)
        if (stop := usual.stop(has, self._days)) is None or not self._has_crowd(stop.is_after):
            return
        is_segment = is_within(self.usual.empty_in, self.sample, self.read.places[stop.is_after])
        # A column that was filled in at first is no matter of which segment the batch holds.
        if is_segment is False or (is_segment is None and stop.day is not None):
            when = "is empty" if stop.day is None else f"is empty from {day_words(stop.day)} on"
            words, features = f"the column {when}. It had a value {self._evidence(stop, has)}", self._reading(stop.day)
            yield self._change("empty", words, features, stop.day, {"has a value": has})

    def _rescaled(self, usual: Magnitude) -> Iterator[Change]:
        numbers, column = as_numbers(self.read.values), self.read.column
        has = np.flatnonzero(~np.isnan(numbers))
        numbers, days = numbers[has], None if self._days is None else self._days[has]
        part = usual.changed_part(numbers, days) or slice(None)
        places = self.read.places[has[part]]

        def is_whole_source() -> bool:
            is_segment = is_within(self.usual.unlike_in, self.sample, places)
            return is_segment is False or (is_segment is None and len(places) < len(has))

        # An exposure of 1 asks for plain rates. Any other column that hardly varies may be one segment's.
        may_be_constant = "exposure" not in column.uses or bool((numbers[part] == 1).all())
        if not (words := usual.new_unit(numbers[part], is_whole_source, may_be_constant)) or not self._has_crowd(
            has[part]
        ):
            return
        day = stretch = None
        if days is not None and part.start:
            day = int(days[part.start])
            words, stretch = f"from {date_of(day)} on, {words}", Stretch(day, -_LONG_AGO)
        elif days is not None and part.stop:
            words, stretch = (
                f"before {date_of(int(days[part.stop]))}, {words}",
                Stretch(_LONG_AGO, int(days[part.stop]) - 1),
            )
        scaling = Scaling(column.reads[0].log, lambda window: self._share(window, stretch), column.node)
        change = self._change("unit", f"{words}.", scaling.features_moved(self.readers), day)
        yield replace(change, is_fault=True) if "exposure" in column.uses else change

    def _vanished(self, usual: Labels) -> Iterator[Change]:
        for value, occurrence in usual.followed.items():
            is_named = value in self.read.column.named
            if not (is_named or self.follows_all):
                continue
            has = (self._text == value).fill_null(False).to_numpy()
            if (stop := occurrence.stop(has, self._days)) is None or not self._has_crowd(stop.is_after):
                continue
            if not usual.known and stop.day is not None:
                usual = replace(usual, known=tuple(self._text.filter(~stop.is_after).drop_nulls().unique()))
            is_new = self._is_unknown(usual) & stop.is_after
            is_replaced = self._takes_its_place(is_new, stop, usual)
            if not is_replaced and not self._is_lost(value, occurrence, stop):
                continue
            heirs = self._commonest(is_new, 1) if is_replaced else []
            if stop.day is None:
                words = f"{value!r} is gone" + (f" and {heirs[0]!r} has appeared" if heirs else "")
            else:
                words = f"{value!r} stops on {day_words(stop.day)}" + (f" and {heirs[0]!r} begins" if heirs else "")
            shown = {value: has, **{heir: (self._text == heir).fill_null(False).to_numpy() for heir in heirs}}
            # A condition doesn't feel it if it names neither spelling, or both.
            reads = [
                read for read in self._label_reads if read.use != "compared" or len(read.labels & {value, *heirs}) == 1
            ]
            features = self._reading(stop.day, reads)
            change = self._change("vanished", f"{words}. It was {self._evidence(stop, has)}", features, stop.day, shown)
            yield replace(change, is_fault=bool(self._reading(stop.day, [read for read in reads if read.labels])))

    def _takes_its_place(self, is_new: Flags, stop: Stop, usual: Labels) -> bool:
        """Whether unknown values have come in at least half of its share, where they don't come all the time."""
        gained = is_new.sum() / stop.is_after.sum() - (0 if stop.day is None else self._unknown_before(stop, usual))
        is_news = stop.day is not None or (
            usual.unknown < stop.share_before / 2 and self._is_no_one_newcomer(is_new, usual)
        )
        return bool(gained >= stop.share_before / 2 and is_news)

    def _unknown_before(self, stop: Stop, usual: Labels) -> float:
        return float(self._is_unknown(usual)[~stop.is_after].mean())

    def _is_lost(self, value: str, usual: Occurrence, stop: Stop) -> bool:
        """With nothing in its place. A log may well be exported without what the features drop anyway."""
        if (
            value not in self.read.column.sought
            or self.read.is_filled_later
            or self.days_read is None
            or self._days is None
        ):
            return False
        if stop.day is None:
            return not usual.is_segment
        return usual.share >= _COMMON and self._days[-1] - stop.day + 1 >= _SHORTEST_ABSENCE_DAYS

    def _unknown(self, usual: Labels) -> Iterator[Change]:
        uses = {read.use for read in self._label_reads}
        if usual.unknown > _USUALLY_UNKNOWN or uses == {"compared"}:
            return
        is_unknown = self._is_unknown(usual)
        share = is_unknown.sum() / self._text.count()
        # New ids come all the time, but not all at once.
        if share <= (0.98 if uses <= {"id", "compared"} else _MOSTLY):
            return
        if self._is_no_one_newcomer(is_unknown, usual) and self._has_crowd(is_unknown):
            now, then = (
                f", such as {listed([repr(label) for label in labels])}" if labels else ""
                for labels in (self._commonest(is_unknown, _MOST_NAMED), usual.known[:_MOST_NAMED])
            )
            words = f"{share_words(share)} of the {self.sample.noun} have a category that the fit never saw{now}."
            yield self._change(
                "categories", f"{words} It saw others{then}.", self._reading(None, self._label_reads), None
            )

    def _is_unknown(self, usual: Labels) -> Flags:
        return (~self._text.is_in(pl.Series(usual.known, dtype=pl.String).implode())).fill_null(False).to_numpy()

    def _is_no_one_newcomer(self, is_unknown: Flags, usual: Labels) -> bool:
        """A batch for one new store has one unknown value throughout, which is no respelling of a known one."""
        unknown = self._text.filter(is_unknown).unique()
        if len(unknown) != 1 or is_unknown.sum() < self._text.count():
            return True
        return len(usual.known) == 1 or unknown[0].strip().casefold() in {label.casefold() for label in usual.known}

    def _commonest(self, among: Flags, most: int) -> list[str]:
        counts = self._text.filter(among).alias("label").value_counts().sort("count", "label", descending=[True, False])
        return [label for label, count in counts.head(most).rows() if count >= FEWEST_ROWS]

    def _has_crowd(self, among: Flags | Integers) -> bool:
        return len(np.unique(self.sample.entities[self.read.places[among]])) >= self.crowd

    def _evidence(self, stop: Stop, has: Flags) -> str:
        before, now = share_words(stop.share_before), share_words(float(has[stop.is_after].mean()))
        if stop.day is None:
            return f"in {before} of the {self.sample.noun} at fit, and in {now} now."
        return f"in {before} of the {self.sample.noun} before {date_of(stop.day)}, and in {now} since."

    def _share(self, window: Window | None, stretch: Stretch | None) -> float:
        return 1 if window is None or self.days_read is None else self.days_read.share(window, stretch)

    def _reading(self, since: int | None, reads: Iterable[Read] | None = None) -> tuple[str, ...]:
        """The features whose windows reach the days from then on."""
        stretch = None if since is None else Stretch(since, -_LONG_AGO)
        own = self.read.column.reads if reads is None else reads
        return features_of(read for read in own if self._share(read.window, stretch))

    def _change(
        self, kind: ChangeKind, words: str, features: tuple[str, ...], day: int | None, shown: Mapping[str, Flags] = {}
    ) -> Change:
        chart = Timeline.of(shown, self._days, day, self.sample.noun) if shown and self._days is not None else None
        since, subject = None if day is None else date_of(day), self.read.subject
        return Change(kind, subject, features, f"{subject}: {words}", chart, since, is_fault=bool(features))


def _labels(column: SourceColumn, values: pl.Series, days: Integers | None, entities: Integers) -> Labels | None:
    text = values.cast(pl.String)
    frame = pl.DataFrame({"label": text, "entity": entities, "day": np.zeros(len(text)) if days is None else days})
    frame = frame.drop_nulls("label")
    if frame.height < FEWEST_VALUES:
        return None
    common = (
        frame.group_by("label")
        .agg(count=pl.len(), entities=pl.n_unique("entity"), first=pl.min("day"))
        .filter(pl.col("count") >= FEWEST_ROWS, pl.col("entities") >= fewest_entities(frame["entity"].n_unique()))
        .sort("count", "label", descending=[True, False])
        .head(_MOST_LABELS)
    )
    # The later half stands for new rows: what it has that the earlier half lacked shows how fast labels turn over.
    middle = frame["day"].median()
    later = frame.filter(pl.col("day") > middle) if frame["day"].max() != middle else frame
    established = common.filter(pl.col("first") <= middle)["label"]
    unknown = 1 - later["label"].is_in(established.implode()).sum() / later.height
    followed = {}
    for label, count in common.select("label", "count").rows():
        if label in column.named or ("category" in column.uses and count >= _COMMON * frame.height):
            has = (text == label).fill_null(False).to_numpy()
            if occurrence := Occurrence.of(has, days, is_of_some_entities(has, entities)):
                followed[label] = occurrence
    return Labels(tuple(common["label"]), rounded(float(unknown)), followed)
