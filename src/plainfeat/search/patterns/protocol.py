"""The interface of a pattern, which is a class that generates candidate features, and the data that it gets."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pkgutil import walk_packages
from typing import Protocol

from plainfeat.definitions.nodes import Col
from plainfeat.engine.batch import Batch
from plainfeat.inference.columns.profiles import Profile
from plainfeat.inference.logs.histories import LogProfile
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Floats
from plainfeat.search import patterns
from plainfeat.search.candidates import Candidate
from plainfeat.search.selection.pairs import Pair
from plainfeat.search.steering import Steering

# Two columns count as unrelated if their rank correlation is below this, even if it is statistically significant.
WEAK_CORRELATION = 0.2
# Limits that keep the search fast on wide tables. One candidate is combined with at most `MOST_PARTNERS` others. At
# most `MOST_PAIRED` columns or values are tried in pairs, and at most `MOST_TRIED` columns are tried individually.
MOST_PARTNERS, MOST_PAIRED, MOST_TRIED = 8, 16, 30


@dataclass(frozen=True, eq=False)
class PatternInputs:
    """The data from which candidate features are generated. It describes a sample of the non-holdout rows.

    - `profiles`: statistics of each column of the main table and of its lookup tables.
    - `at`: statistics of the prediction time column.
    - `histories`: statistics of each event table.
    """

    problem: Problem
    steering: Steering
    profiles: list[Profile]
    at: Profile | None
    histories: list[LogProfile]
    outcomes: Floats
    batch: Batch

    @cached_property
    def columns(self) -> list[Profile]:
        """The profiles of the columns that features may read."""
        return [profile for profile in self.profiles if not profile.left_out]

    @cached_property
    def start(self) -> Profile | None:
        """The column statistics of the predicted period's start time: the prediction time plus any lead time."""
        if self.at is None or (lead := self.problem.question.lead) is None:
            return self.at
        node = self.at.feature.later(str(lead)).node
        return replace(self.at, node=node, values=self.batch.values([node])[0])

    @cached_property
    def own_columns(self) -> dict[str, Profile]:
        """The profiles of the main table's usable columns and join keys, by column name."""
        keys = {name for history in self.histories for name in history.spec.on}
        own = (p for p in self.profiles if isinstance(p.node, Col) and len(p.values))
        return {profile.name: profile for profile in own if not profile.left_out or profile.name in keys}


class Pattern(Protocol):
    """A generator of interpretable candidate features. Its methods may yield None for a meaningless candidate."""

    inputs: PatternInputs

    def __init__(self, inputs: PatternInputs) -> None:
        self.inputs = inputs

    def seeds(self) -> Iterable[Candidate | None]:
        """Yield the initial candidate features, which are screened at the start of the search."""
        return ()

    def neighbours(self, leader: Candidate) -> Iterable[Candidate | None]:
        """Yield variations of `leader`, a promising candidate that this or any other generator produced."""
        return ()

    def for_pair(self, pair: Pair) -> Iterable[Candidate | None]:
        """Yield interaction features, in which the effect of `pair.first` depends on `pair.second`."""
        return ()


def all_patterns(inputs: PatternInputs) -> list[Pattern]:
    for module in walk_packages(patterns.__path__, f"{patterns.__name__}."):
        import_module(module.name)
    return [pattern(inputs) for pattern in sorted(Pattern.__subclasses__(), key=lambda kind: kind.__name__)]
