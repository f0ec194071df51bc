"""What a pattern is given, and what it gives back."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pkgutil import walk_packages
from typing import Protocol

from plainfeat.definitions.nodes import Col
from plainfeat.engine.batch import Batch
from plainfeat.inference.columns.profiles import Profile
from plainfeat.inference.logs.histories import History
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Floats
from plainfeat.search import patterns
from plainfeat.search.candidates import Candidate
from plainfeat.search.selection.pairs import Pair
from plainfeat.search.steering import Steering

# Two columns with a lower rank correlation than this count as unrelated, however significant it is.
WEAK_CORRELATION = 0.2


@dataclass(frozen=True, eq=False)
class Material:
    """`profiles` are those of the rows' columns and lookups, and `at` that of the prediction time.

    Their values, `outcomes` and `batch` are of one sample of the development rows.
    """

    problem: Problem
    steering: Steering
    profiles: list[Profile]
    at: Profile | None
    histories: list[History]
    outcomes: Floats
    batch: Batch

    @cached_property
    def columns(self) -> list[Profile]:
        """The profiles that features may read."""
        return [profile for profile in self.profiles if not profile.left_out]

    @cached_property
    def start(self) -> Profile | None:
        """When the predicted period starts. With a lead time, its weekday and holidays are not those of `at`."""
        if self.at is None or (lead := self.problem.question.lead) is None:
            return self.at
        node = self.at.feature.later(str(lead)).node
        return replace(self.at, node=node, values=self.batch.values([node])[0])

    @cached_property
    def own_columns(self) -> dict[str, Profile]:
        """By name, those of the rows themselves, and their keys."""
        keys = {name for history in self.histories for name in history.spec.on}
        own = (p for p in self.profiles if isinstance(p.node, Col) and len(p.values))
        return {profile.name: profile for profile in own if not profile.left_out or profile.name in keys}


class Pattern(Protocol):
    """A way to make features that a person would say. Each candidate carries its own reading cost."""

    material: Material

    def __init__(self, material: Material) -> None:
        self.material = material

    def seeds(self) -> Iterable[Candidate | None]:
        """The candidates that are worth screening from the start. None stands for one that turned out unsound."""
        return ()

    def neighbours(self, leader: Candidate) -> Iterable[Candidate | None]:
        """More candidates, for when this one of any pattern looks promising."""
        return ()

    def for_pair(self, pair: Pair) -> Iterable[Candidate | None]:
        """Candidates that let the effect of the pair's first feature depend on its second."""
        return ()


def all_patterns(material: Material) -> list[Pattern]:
    for module in walk_packages(patterns.__path__, f"{patterns.__name__}."):
        import_module(module.name)
    return [pattern(material) for pattern in sorted(Pattern.__subclasses__(), key=lambda kind: kind.__name__)]
