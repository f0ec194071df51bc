"""Features about items that are still open or overdue, such as "Number of overdue invoices"."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import ADDITIVE_KINDS, TIME_KINDS
from plainfeat.definitions.nodes import Aggregate, Col, TableSpec
from plainfeat.definitions.windows import Window
from plainfeat.definitions.wording.words import records_noun
from plainfeat.inference.logs.histories import LogProfile
from plainfeat.models.bases import Floats, as_numbers
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, one_idea
from plainfeat.search.patterns.events.measures import EVERYTHING, EventSummary, measures_of
from plainfeat.search.patterns.protocol import Pattern
from plainfeat.thresholds import (
    ALL_BUT_STRAYS,
    NEARLY_ALL,
)

# A table of returns may close the items in a table of loans. To test this, take the prediction rows with at least one
# return. Over this share of those rows must have exactly as many returns as loans.
_OFTEN_LEVEL = 0.15
# Used to test whether one table closes another's items, as returns close loans. A loan made before a short time window
# may be returned inside it, so some windows should have more returns than loans. The test needs: (windows with more
# returns) > this number * (windows with more loans).
_CATCHING_UP = 0.3


class OpenItems(Pattern):
    def seeds(self) -> Iterator[Candidate | None]:
        logs = [h for h in self.inputs.histories if h.spec.role == "events" and not h.spec.is_untimed]
        for history in logs:
            yield from _of_one_table(history)
        for begun, ended in permutations(logs, 2):
            if self._pair_up(begun, ended):
                counts = [Aggregate("count", history.spec, EVERYTHING) for history in (begun, ended)]
                words = f"Number of {records_noun(begun.spec)} so far, less the number of {records_noun(ended.spec)}"
                # Give each of the two counts a high cost, to discourage selecting it alone. An all-time count can rise
                # just because the log covers more time, so the difference of the two is the better feature.
                parts = tuple(Candidate(count, costs.HIGHEST) for count in counts)
                yield one_idea((Feature(counts[0]) - Feature(counts[1])).described(words), costs.NAMED_FORMULA, parts)

    def _pair_up(self, begun: LogProfile, ended: LogProfile) -> bool:
        """Return whether the records of `ended` seem to close the records of `begun`, as returns close loans.

        An entity's `ended` count should often equal its `begun` count, and almost never exceed it.
        """
        if begun.spec.stored.name == ended.spec.stored.name:
            return False
        opened, closed = (self._counts(history.spec, EVERYTHING) for history in (begun, ended))
        left, usual = (opened - closed)[closed > 0], np.median(closed[closed > 0]) if (closed > 0).any() else 0
        if not (usual and (left >= 0).mean() > NEARLY_ALL and _OFTEN_LEVEL < (left == 0).mean() < ALL_BUT_STRAYS):
            return False
        window = (ended.pace.spread or [EVERYTHING])[0]
        opened, closed = (self._counts(history.spec, window) for history in (begun, ended))
        return bool(np.median(left) <= usual and (closed > opened).sum() > _CATCHING_UP * (closed < opened).sum())

    def _counts(self, table: TableSpec, window: Window) -> Floats:
        return as_numbers(self.inputs.batch.values([Aggregate("count", table, window)])[0])


def _of_one_table(history: LogProfile) -> Iterator[Candidate | None]:
    """Yield aggregates of the records that are still open, or overdue, at the prediction time.

    This uses the time columns that are usually later than the record's own time. One with nulls, such as `paid_at`, is
    taken as the closing time. One without nulls, such as `due_at`, may be the deadline.
    """
    later = (column.profile for column in history.usable if column.comes_later)
    stamps = [profile for profile in later if profile.kind in TIME_KINDS and isinstance(profile.node, Col)]
    deadlines = [stamp for stamp in stamps if not stamp.missing_share and len(stamps) > 1]
    for closed in [stamp for stamp in stamps if stamp.missing_share] or stamps:
        is_open = ~closed.feature.has_passed()
        for where in (is_open, *(due.feature.has_passed() & is_open for due in deadlines if due is not closed)):
            for measure in (m for m in measures_of(history) if not m.table.rollup and m.where is None):
                if measure.argument is None or measure.kind in ADDITIVE_KINDS:
                    own = replace(measure, where=where.node, cost=measure.cost + costs.PHRASE, is_stock=True)
                    functions = ("count", "time_since_first") if measure.argument is None else ("sum",)
                    yield from (EventSummary(own, function).candidate for function in functions)
