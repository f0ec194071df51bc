"""What has begun and not ended, or is due and not done: "Number of overdue invoices"."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import ADDITIVE_KINDS, TIME_KINDS
from plainfeat.definitions.nodes import Aggregate, Col, TableSpec
from plainfeat.definitions.windows import Window
from plainfeat.definitions.wording.words import records_noun
from plainfeat.inference.logs.histories import History
from plainfeat.models.bases import Floats, as_numbers
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import EVERYTHING, Summary, measures_of
from plainfeat.search.patterns.protocol import Pattern

_COST = 0.5
_UNMATCHED_COST = 2.2
# A count of all history may grow with the log, so alone it pays the highest charge. Where it doesn't, it is a
# candidate already, at its own cost.
_BARE_COUNT_COST = 50.0
# Two tables pair up if for nearly all rows the one has at least the other's count, and for many just that.
_NEVER_MORE, _OFTEN_LEVEL = 0.97, 0.15
# And if over a short window it gains on the first for at least this many rows to each for which it falls behind.
_CATCHING_UP = 0.3


class OpenItems(Pattern):
    def seeds(self) -> Iterator[Candidate | None]:
        logs = [history for history in self.material.histories if history.spec.role == "events"]
        logs = [history for history in logs if not history.spec.is_untimed]
        for history in logs:
            yield from _of_one_table(history)
        for begun, ended in permutations(logs, 2):
            if self._pair_up(begun, ended):
                counts = [Aggregate("count", history.spec, EVERYTHING) for history in (begun, ended)]
                words = f"Number of {records_noun(begun.spec)} so far, less the number of {records_noun(ended.spec)}"
                node = (Feature(counts[0]) - Feature(counts[1])).described(words).node
                parts = tuple(Candidate(count, _BARE_COUNT_COST) for count in counts)
                yield Candidate(node, _UNMATCHED_COST, parts=parts, is_one_idea=True)

    def _pair_up(self, begun: History, ended: History) -> bool:
        """Whether the second table keeps catching up with the first, and never gets ahead. Their keys may differ."""
        if begun.spec.stored.name == ended.spec.stored.name:
            return False
        opened, closed = (self._counts(history.spec, EVERYTHING) for history in (begun, ended))
        left, usual = (opened - closed)[closed > 0], np.median(closed[closed > 0]) if (closed > 0).any() else 0
        if not (usual and (left >= 0).mean() > _NEVER_MORE and _OFTEN_LEVEL < (left == 0).mean() < 0.98):
            return False
        window = (ended.pace.spread or [EVERYTHING])[0]
        opened, closed = (self._counts(history.spec, window) for history in (begun, ended))
        return bool(np.median(left) <= usual and (closed > opened).sum() > _CATCHING_UP * (closed < opened).sum())

    def _counts(self, table: TableSpec, window: Window) -> Floats:
        return as_numbers(self.material.batch.values([Aggregate("count", table, window)])[0])


def _of_one_table(history: History) -> Iterator[Candidate | None]:
    """A time that is sometimes empty closes a record. One that never is may be its deadline."""
    stamps = [
        c.profile
        for c in history.usable
        if c.profile.kind in TIME_KINDS and isinstance(c.profile.node, Col) and c.comes_later
    ]
    deadlines = [stamp for stamp in stamps if not stamp.missing_share and len(stamps) > 1]
    for closed in [stamp for stamp in stamps if stamp.missing_share] or stamps:
        is_open = ~closed.feature.has_passed()
        for where in (is_open, *(due.feature.has_passed() & is_open for due in deadlines if due is not closed)):
            for measure in (m for m in measures_of(history) if not m.table.rollup and m.where is None):
                if measure.argument is None or measure.kind in ADDITIVE_KINDS:
                    own = replace(measure, where=where.node, cost=measure.cost + _COST, is_stock=True)
                    functions = ("count", "time_since_first") if measure.argument is None else ("sum",)
                    yield from (Summary(own, function).candidate for function in functions)
