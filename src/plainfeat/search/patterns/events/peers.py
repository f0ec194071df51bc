"""Aggregates with a different join key, such as a store's sales on the same weekday, or its whole region's sales."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.nodes import Col, TableSpec
from plainfeat.definitions.wording.words import identified, listed, records_noun
from plainfeat.inference.logs.histories import LogProfile
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, one_idea
from plainfeat.search.patterns.events.measures import (
    EVERYTHING,
    EventSummary,
    Measurement,
    measures_of,
)
from plainfeat.search.patterns.protocol import (
    Pattern,
    PatternInputs,
)
from plainfeat.thresholds import (
    MOST_NAMED,
)


class LikeForLike(Pattern):
    """Generates aggregates of an entity's past records that match the row being predicted on some column.

    An example is "Average sales of days with the same offer".
    """

    @cached_property
    def _labels(self) -> dict[TableSpec, list[str]]:
        labels = {}
        for history in self.inputs.histories:
            fixed = {c.profile.node for c in history.usable if c.marks_the_moment or c.describes_the_entity}
            shared = _shared_labels(history, self.inputs, with_flags=True)
            labels[history.spec] = [name for name in shared if Col(name) not in fixed]
        return labels

    def seeds(self) -> Iterator[Candidate | None]:
        for history in self.inputs.histories:
            spec, count = history.spec, EventSummary(Measurement(history, history.spec), "count")
            for name in self._labels[spec]:
                yield from _over(count, _matching(spec, [name]))
                if self._is_another_entity(history, name):
                    yield from _over(count, _reversed(spec, name))

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        """Yield variations of the feature `leader` that join the records to the row on one more column.

        For example, "the store's mean sales" becomes "the store's mean sales on the same weekday". To keep features
        readable, only a mean may have several extra join columns, or both an extra join column and a filter.
        """
        summary = leader.origin
        if not isinstance(summary, EventSummary) or summary.rule.aspect not in ("level", "frequency", "total"):
            return
        spec = summary.measure.table
        summary = replace(summary, function="mean") if summary.function == "latest" else summary
        matched = summary.view.key[len(spec.key) :] if summary.view else ()
        is_open = summary.function == "mean" or not (summary.view or summary.condition)
        if is_open and len(matched) < MOST_NAMED and (summary.view or spec).on[: len(spec.on)] == spec.on:
            labels = self._labels.get(spec, [])
            for name in (name for name in labels if name not in matched):
                yield from _over(summary, _matching(spec, [each for each in labels if each in (*matched, name)]))

    def _is_another_entity(self, history: LogProfile, name: str) -> bool:
        """Return whether the column `name` holds the same kind of ids as the join key, as payee and payer do."""
        columns, on = self.inputs.own_columns, history.spec.on
        if len(on) != 1 or on[0] not in columns or not columns[name].names_things:
            return False
        return columns[name].kind is Kind.ENTITY_ID and _mostly_among(columns[name].values, columns[on[0]].values)


def _over(summary: EventSummary, view: TableSpec) -> Iterator[Candidate | None]:
    for window in (*summary.measure.history.pace.spread[-1:], EVERYTHING):
        yield replace(summary, view=view, window=window).candidate


def _matching(spec: TableSpec, names: Sequence[str]) -> TableSpec:
    label = f"{records_noun(spec)} with the same {listed(list(map(identified, names)))}"
    return replace(spec, key=(*spec.key, *names), on=(*spec.on, *names), label=label)


def _reversed(spec: TableSpec, name: str) -> TableSpec:
    """Return `spec` joined in the reverse direction, to find payments from a row's payee to its payer."""
    label = f"{records_noun(spec)} with the same {identified(spec.on[0])} and {identified(name)} the other way round"
    return replace(spec, key=(*spec.key, name), on=(name, *spec.on), label=label)


def _shared_labels(history: LogProfile, inputs: PatternInputs, *, with_flags: bool = False) -> list[str]:
    """Return the names of the categorical columns that are in both the event table and the main table.

    A column counts only if most of its values in the main table also occur in the event table.
    """
    spec, names = history.spec, []
    if spec.role != "events" or spec.rollup or spec.parent:
        return []
    for profile in (column.profile for column in history.usable):
        own = inputs.own_columns.get(profile.name)
        is_stored = isinstance(profile.node, Col) and profile.name not in dict(spec.derived)
        is_label = profile.names_things or (with_flags and (profile.levels or profile.distinct == 2))
        is_usable = is_stored and is_label and not spec.column(profile.name).known and profile.name not in spec.on
        if own and is_usable and _mostly_among(own.values, profile.values):
            names.append(profile.name)
    return names


def _mostly_among(values: pl.Series, others: pl.Series) -> bool:
    return values.dtype == others.dtype and values.is_in(others.unique().implode()).sum() > values.count() / 2


class Rivals(Pattern):
    """Generates features that compare an entity with its group, such as a product's share of its store's sales.

    The group's aggregate comes from the event table, so it never depends on which other rows are being predicted.
    """

    def seeds(self) -> Iterator[Candidate | None]:
        """Yield aggregates over an entity's permanent group, such as all the stores in its region."""
        for history in self.inputs.histories:
            parents = {column.profile.node for column in history.usable if column.describes_the_entity}
            for view in (view for view in self._views(history) if view.key and Col(view.key[0]) in parents):
                for measure in (m for m in measures_of(history) if not m.table.rollup):
                    function = "count" if measure.argument is None else "share" if measure.is_condition else "mean"
                    group = EventSummary(replace(measure, cost=costs.WORD), function, history.pace.middle, view=view)
                    yield group.candidate

    def neighbours(self, leader: Candidate) -> Iterator[Candidate]:
        own = leader.origin
        if (
            not isinstance(own, EventSummary)
            or own.view
            or own.condition
            or own.measure.table.rollup
            or leader.is_category
        ):
            return
        is_a_total = own.function in ("count", "sum")
        for view in (
            self._views(own.measure.history) if is_a_total or own.function in ("mean", "share", "latest") else ()
        ):
            whom = f"the same {identified(view.key[0])}" if view.key else "all"
            group = replace(own, view=view, function="mean" if own.function == "latest" else own.function)
            if group.candidate is None:
                continue
            feature = own.feature.relative_to(group.feature) if is_a_total else own.feature - group.feature
            words = f"{leader.sentence}, {'as a share of those' if is_a_total else 'less the average'} of {whom}"
            cost, parts = leader.cost + costs.COMPARISON, (leader, group.candidate)
            compared = one_idea(feature.described(words), cost, parts, topic=leader.topic, reach=leader.reach)
            yield replace(compared, is_one_idea=bool(view.key))

    def _views(self, history: LogProfile) -> list[TableSpec]:
        """Return copies of the table with a coarser join key: a group such as region, or no key at all."""
        spec, declared = history.spec, {each.spec.on for each in self.inputs.histories}
        is_plain_log = spec.role == "events" and spec.key and not (spec.rollup or spec.parent or spec.is_untimed)
        if not is_plain_log or isinstance(spec.observed_from, str) or spec.name in self.inputs.problem.sampled:
            return []
        pairs = zip(spec.key, spec.on, strict=True) if len(spec.key) > 1 else ()
        names = {**{name: name for name in _shared_labels(history, self.inputs)}, **dict(pairs)}
        noun = records_noun(spec)
        views = [
            replace(spec, key=(key,), on=(on,), label=f"all {noun} with the same {identified(key)}")
            for key, on in names.items()
            if (on,) not in declared
        ]
        return [*views, replace(spec, key=(), on=(), label=f"all {noun}")]
