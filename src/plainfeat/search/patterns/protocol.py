"""The interface of a pattern: the data that it is given, and the candidates that it returns."""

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

# Two columns with a lower rank correlation than this count as unrelated, however significant it is.
WEAK_CORRELATION = 0.2
# Limits that keep wide tables fast: the partners that one candidate is combined with, the columns or values of which
# all pairs are tried, and the columns that are tried one by one.
MOST_PARTNERS, MOST_PAIRED, MOST_TRIED = 8, 16, 30


@dataclass(frozen=True, eq=False)
class PatternInputs:
    """What patterns build candidates from, on one sample of the development rows.

    `profiles` describe the rows' columns and lookups, `at` the prediction time, and `histories` the event tables.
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
        """The start of the predicted period. With a lead time, its weekday and holidays differ from those of `at`."""
        if self.at is None or (lead := self.problem.question.lead) is None:
            return self.at
        node = self.at.feature.later(str(lead)).node
        return replace(self.at, node=node, values=self.batch.values([node])[0])

    @cached_property
    def own_columns(self) -> dict[str, Profile]:
        """The profiles of the rows' own usable columns and keys, by name."""
        keys = {name for history in self.histories for name in history.spec.on}
        own = (p for p in self.profiles if isinstance(p.node, Col) and len(p.values))
        return {profile.name: profile for profile in own if not profile.left_out or profile.name in keys}


class Pattern(Protocol):
    """A generator of readable features. Its methods may yield None for a candidate that would make no sense."""

    inputs: PatternInputs

    def __init__(self, inputs: PatternInputs) -> None:
        self.inputs = inputs

    def seeds(self) -> Iterable[Candidate | None]:
        """Yield the candidates to screen from the start."""
        return ()

    def neighbours(self, leader: Candidate) -> Iterable[Candidate | None]:
        """Yield variations of a promising candidate, which may come from any pattern."""
        return ()

    def for_pair(self, pair: Pair) -> Iterable[Candidate | None]:
        """Yield candidates in which the effect of the pair's first feature depends on its second."""
        return ()


def all_patterns(inputs: PatternInputs) -> list[Pattern]:
    for module in walk_packages(patterns.__path__, f"{patterns.__name__}."):
        import_module(module.name)
    return [pattern(inputs) for pattern in sorted(Pattern.__subclasses__(), key=lambda kind: kind.__name__)]
