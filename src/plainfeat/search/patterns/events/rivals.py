"""An entity among the others of its group: "Share of the store's sales", "Form against the others in the race".

The group's records come from the table, so a row's value never depends on the other rows of its batch.
"""

from collections.abc import Iterator
from dataclasses import replace

from plainfeat.definitions.nodes import Col, TableSpec
from plainfeat.definitions.wording.words import identified, records_noun
from plainfeat.inference.logs.histories import History
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.like_for_like import shared_labels
from plainfeat.search.patterns.events.measures import Summary, measures_of
from plainfeat.search.patterns.protocol import Pattern

_GROUP_COST, _AGAINST_COST = 0.3, 2.5


class Rivals(Pattern):
    def seeds(self) -> Iterator[Candidate | None]:
        """The group's own record, where the entity always belongs to the one group."""
        for history in self.material.histories:
            parents = {column.profile.node for column in history.usable if column.describes_the_entity}
            for view in (view for view in self._views(history) if view.key and Col(view.key[0]) in parents):
                for measure in (m for m in measures_of(history) if not m.table.rollup):
                    function = "count" if measure.argument is None else "share" if measure.is_condition else "mean"
                    yield Summary(
                        replace(measure, cost=_GROUP_COST), function, history.pace.middle, view=view
                    ).candidate

    def neighbours(self, leader: Candidate) -> Iterator[Candidate]:
        own = leader.origin
        if not isinstance(own, Summary) or own.view or own.condition or own.measure.table.rollup or leader.is_category:
            return
        for view in self._views(own.measure.history):
            whom = f"the same {identified(view.key[0])}" if view.key else "all"
            group = replace(own, view=view, function="mean" if own.function == "latest" else own.function)
            if group.candidate is None:
                continue
            if own.function in ("count", "sum"):
                feature = own.feature.relative_to(group.feature).described(
                    f"{leader.sentence}, as a share of those of {whom}"
                )
            elif own.function in ("mean", "share", "latest"):
                feature = (own.feature - group.feature).described(f"{leader.sentence}, less the average of {whom}")
            else:
                continue
            parts = (leader, group.candidate)
            yield Candidate(
                feature.node,
                leader.cost + _AGAINST_COST,
                parts=parts,
                is_one_idea=bool(view.key),
                topic=leader.topic,
                reach=leader.reach,
            )

    def _views(self, history: History) -> list[TableSpec]:
        spec, declared = history.spec, {each.spec.on for each in self.material.histories}
        is_observed_by_row = isinstance(spec.observed_from, str)
        if (
            spec.role != "events"
            or not spec.key
            or spec.rollup
            or spec.parent
            or spec.is_untimed
            or is_observed_by_row
            or spec.name in self.material.problem.sampled
        ):
            return []
        pairs = zip(spec.key, spec.on, strict=True) if len(spec.key) > 1 else ()
        names = {**{name: name for name in shared_labels(history, self.material)}, **dict(pairs)}
        noun = records_noun(spec)
        views = [
            replace(spec, key=(key,), on=(on,), label=f"all {noun} with the same {identified(key)}")
            for key, on in names.items()
            if (on,) not in declared
        ]
        return [*views, replace(spec, key=(), on=(), label=f"all {noun}")]
