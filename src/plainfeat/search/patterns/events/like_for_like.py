"""The entity's records that are like the row: "Average sales of days with the same weekday and offer"."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.nodes import Col, TableSpec
from plainfeat.definitions.wording.words import identified, listed, records_noun
from plainfeat.inference.logs.histories import History
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import EVERYTHING, Measure, Summary
from plainfeat.search.patterns.protocol import Material, Pattern

_MOST_MATCHED = 3


class LikeForLike(Pattern):
    @cached_property
    def _labels(self) -> dict[TableSpec, list[str]]:
        labels = {}
        for history in self.material.histories:
            fixed = {c.profile.node for c in history.usable if c.marks_the_moment or c.describes_the_entity}
            shared = shared_labels(history, self.material, with_flags=True)
            labels[history.spec] = [name for name in shared if Col(name) not in fixed]
        return labels

    def seeds(self) -> Iterator[Candidate | None]:
        for history in self.material.histories:
            spec, count = history.spec, Summary(Measure(history, history.spec), "count")
            for name in self._labels[spec]:
                yield from _over(count, _matching(spec, [name]))
                if self._is_another_entity(history, name):
                    yield from _over(count, _reversed(spec, name))

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        """One more label. Only an average is easy to read with several, or with a filter too."""
        summary = leader.origin
        if not isinstance(summary, Summary) or summary.rule.aspect not in ("level", "frequency", "total"):
            return
        spec = summary.measure.table
        summary = replace(summary, function="mean") if summary.function == "latest" else summary
        matched = summary.view.key[len(spec.key) :] if summary.view else ()
        is_open = summary.function == "mean" or not (summary.view or summary.condition)
        if is_open and len(matched) < _MOST_MATCHED and (summary.view or spec).on[: len(spec.on)] == spec.on:
            labels = self._labels.get(spec, [])
            for name in (name for name in labels if name not in matched):
                yield from _over(summary, _matching(spec, [each for each in labels if each in (*matched, name)]))

    def _is_another_entity(self, history: History, name: str) -> bool:
        """Whether the log is between two of a kind, as a payer and a payee are."""
        columns, on = self.material.own_columns, history.spec.on
        if len(on) != 1 or on[0] not in columns or not columns[name].names_things:
            return False
        one, other = columns[on[0]].values, columns[name].values
        is_alike = one.dtype == other.dtype and columns[name].kind is Kind.ENTITY_ID
        return is_alike and other.drop_nulls().is_in(one.unique().implode()).to_numpy().mean() > 0.5


def _over(summary: Summary, view: TableSpec) -> Iterator[Candidate | None]:
    for window in (*summary.measure.history.pace.spread[-1:], EVERYTHING):
        yield replace(summary, view=view, window=window).candidate


def _matching(spec: TableSpec, names: Sequence[str]) -> TableSpec:
    label = f"{records_noun(spec)} with the same {listed(list(map(identified, names)))}"
    return replace(spec, key=(*spec.key, *names), on=(*spec.on, *names), label=label)


def _reversed(spec: TableSpec, name: str) -> TableSpec:
    """What the second did to the first."""
    label = f"{records_noun(spec)} with the same {identified(spec.on[0])} and {identified(name)} the other way round"
    return replace(spec, key=(*spec.key, name), on=(name, *spec.on), label=label)


def shared_labels(history: History, material: Material, *, with_flags: bool = False) -> list[str]:
    """The table's stored columns of labels that the rows hold too."""
    spec, names = history.spec, []
    if spec.role != "events" or spec.rollup or spec.parent:
        return []
    for profile in (column.profile for column in history.usable):
        own = material.own_columns.get(profile.name)
        is_stored = isinstance(profile.node, Col) and profile.name not in dict(spec.derived)
        is_label = profile.names_things or (with_flags and (profile.levels or profile.distinct == 2))
        if own and is_stored and is_label and not spec.column(profile.name).known and own.name not in spec.on:
            is_alike = own.values.dtype == profile.values.dtype
            if is_alike and own.values.drop_nulls().is_in(profile.values.unique().implode()).to_numpy().mean() > 0.5:
                names.append(profile.name)
    return names
