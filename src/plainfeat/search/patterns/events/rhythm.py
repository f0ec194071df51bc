"""A feature that compares the time since an entity's latest event with its usual gap between events."""

from collections.abc import Iterator

from plainfeat.definitions.wording.words import records_noun, singular
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, one_idea
from plainfeat.search.patterns.events.measures import EventSummary, measures_in
from plainfeat.search.patterns.protocol import Pattern


class RhythmOfEvents(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        for records in (m for m in measures_in(self.inputs) if m.argument is None and m.table.role == "events"):
            wait, gap = EventSummary(records, "time_since_latest"), EventSummary(records, "mean_gap")
            if wait.candidate and gap.candidate:
                noun = records_noun(records.table)
                words = f"Time since the latest {singular(noun)}, relative to the usual gap between {noun}"
                ratio = wait.feature.relative_to(gap.feature).described(words)
                yield one_idea(ratio, costs.NAMED_FORMULA + costs.PHRASE, (wait.candidate, gap.candidate))
