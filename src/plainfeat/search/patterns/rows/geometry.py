"""Geometric features: the distance and direction between two points, and the angle between two lines."""

from collections.abc import Iterator
from itertools import combinations
from operator import eq

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.geometry import Line, great_circle, line
from plainfeat.inference.columns.points import Point, named_points
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import MOST_TRIED, Pattern

_DISTANCE_COST, _ANGLE_COST = costs.NAMED_FORMULA, costs.NAMED_FORMULA + costs.PHRASE


class Geometry(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        points = named_points(self.inputs.columns)
        for start, end in _joined([point for point in points if point.is_on_the_map]):
            coordinates = (part.feature for point in (start, end) for part in (point.first, point.second))
            yield _said(great_circle(*coordinates), f"Distance {_between_words(start, end)}", _DISTANCE_COST)
        pairs = _joined([point for point in points if not point.is_on_the_map])
        for pair in pairs:
            yield _said(_line(*pair).length(), f"Distance {_between_words(*pair)}", _DISTANCE_COST)
            yield _said(_line(*pair).direction(), f"Direction of the line {_between_words(*pair)}", _ANGLE_COST)
        for one, other in combinations(pairs, 2):
            if not set(one) & set(other):
                words = f"Angle between the line {_between_words(*one)} and the line {_between_words(*other)}"
                yield _said(_line(*one).angle_to(_line(*other)), words, _ANGLE_COST)


def _said(feature: Feature, words: str, cost: float) -> Candidate:
    return Candidate(feature.described(words).node, cost)


def _between_words(*ends: Point) -> str:
    one, other = (f'the "{end.words}" point' if end.words in ("from", "to") else end.words for end in ends)
    return f"from {one} to {other}"


def _line(start: Point, end: Point) -> Line:
    return line((start.first.feature, start.second.feature), (end.first.feature, end.second.feature))


def _joined(points: list[Point]) -> list[tuple[Point, Point]]:
    """Return the pairs of points to join by lines. The pairs with the most similar names come first."""
    pairs = sorted(combinations(points, 2), key=lambda pair: -sum(map(eq, pair[0].first.name, pair[1].first.name)))
    return pairs[:MOST_TRIED]
