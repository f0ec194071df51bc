"""The outcomes of other rows of a group that has too many values to list: "Rate of clicked for the same ad"."""

import math
from collections.abc import Iterator

import numpy as np

from plainfeat.definitions.columns import TIME_KINDS, Kind
from plainfeat.definitions.nodes import Col, Node
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import identified, is_participle, mentioned, singular, value_words
from plainfeat.inference.columns.points import Point, places_on_the_map
from plainfeat.inference.columns.profiles import Profile
from plainfeat.inference.problem import Problem
from plainfeat.search.candidates import Candidate, Recipe
from plainfeat.search.learning import outcome_words, to_be_learned
from plainfeat.search.patterns.protocol import Pattern
from plainfeat.search.patterns.rows.codes import may_be_codes
from plainfeat.search.patterns.rows.columns import MOST_LISTED, as_it_is

_COST = 2.5
_MOST_PAIRED = 6
# Areas of the map are squares, each half as wide as the last, down to this many halvings of the whole.
_FIRST_HALVING, _MOST_HALVINGS = 3, 12
# Grids set off from each other by these shares of a square are averaged, which softens their edges.
_GRID_OFFSETS = (0.0, 0.33, 0.67)


class PastOutcomes(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        columns = self.material.columns
        for point in places_on_the_map(columns):
            # Two columns that only look like a place must tell more together than they do apart.
            parts = () if point.is_named else (as_it_is(point.first), as_it_is(point.second))
            yield from self._of(point.area_words, _areas(point), _COST if point.is_named else 2 * _COST, parts)
        for profile in columns:
            place, chains = f"for the same {_group_words(profile)}", ((profile.node,),)
            is_long = profile.distinct > MOST_LISTED
            if is_long and profile.kind in (Kind.ENTITY_ID, Kind.CATEGORY):
                yield from self._of(place, chains, _COST)
            elif is_long and may_be_codes(profile, self.material.outcomes):
                yield from self._of(place, chains, 2 * _COST)
            elif profile.kind in TIME_KINDS and profile.table is None and self.material.problem.at is None:
                yield from self._of(f"around the same {_date_words(profile)}", _days(profile), 2 * _COST)

    def neighbours(self, leader: Candidate) -> Iterator[Candidate]:
        """From the past outcomes of an ad, to those of the ad on each site."""
        labels = {profile.node: profile for profile in self.material.columns if profile.names_things}
        if leader.recipe and leader.is_target_encoding and (own := labels.pop(leader.recipe.chains[0][0], None)):
            for other in list(labels.values())[:_MOST_PAIRED]:
                place = f"for the same {_group_words(own)} and {_group_words(other)}"
                chain = (own.feature.together_with(other.feature).node, own.node)
                yield from self._of(place, (chain,), 2 * _COST, (leader, as_it_is(other)))

    def _of(
        self, place: str, chains: tuple[tuple[Node, ...], ...], cost: float, parts: tuple[Candidate, ...] = ()
    ) -> Iterator[Candidate]:
        problem = self.material.problem
        for output, words in enumerate(outcome_words(problem)):
            yield to_be_learned(Recipe(f"{words}{_class_words(problem)} {place}", chains, None, output), cost, parts)


def _class_words(problem: Problem) -> str:
    """ "Rate of clicked" says what is counted. Another name may not, so its class follows: "Rate of status = 1"."""
    task, target = problem.task, problem.question.target
    is_unsaid = task.name == "binary" and task.is_about_yes and isinstance(target, Col)
    return f" = {value_words(task.positive)}" if is_unsaid and not is_participle(phrase(target)) else ""


def _group_words(profile: Profile) -> str:
    """ "plane model" for the `model` of the lookup `planes`."""
    words, owner = identified(profile.name), singular(mentioned(profile.table)) if profile.table else ""
    return words if owner in words or " " in words or '"' in owner + words else f"{owner} {words}"


def _areas(point: Point) -> tuple[tuple[Node, ...], ...]:
    coordinates = (point.first, point.second)
    extent = max(float(np.ptp(np.quantile(part.numbers, [0.01, 0.99]))) for part in coordinates) or 1.0
    # Enough halvings that in crowded places a square still gets down to the fewest rows allowed.
    halvings = min(round(math.log2(len(point.first.numbers)) / 2) + 4, _MOST_HALVINGS)
    widths = [2.0 ** (math.ceil(math.log2(extent)) - halving) for halving in range(halvings, _FIRST_HALVING - 1, -1)]

    def square(width: float, offset: float) -> Node:
        north, east = (
            (part.feature / width + offset if offset else part.feature / width).floor() for part in coordinates
        )
        return north.together_with(east).node

    return tuple(tuple(square(width, offset) for width in widths) for offset in _GRID_OFFSETS)


def _date_words(date: Profile) -> str:
    """A name such as "applied on" needs a noun after it."""
    words = phrase(date.node)
    return words if date.words & {"date", "day", "time"} else f'"{words}" date'


def _days(date: Profile) -> tuple[tuple[Node, ...], ...]:
    year, feature = date.feature.year(), date.feature
    return (tuple(year.together_with(part).node for part in (feature.day_of_year(), feature.week(), feature.month())),)
