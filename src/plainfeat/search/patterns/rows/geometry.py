"""The patterns over points: distance, direction, and the angle between two lines."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.geometry import Line, great_circle, line
from plainfeat.inference.columns.points import Point, named_points
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import Pattern

# With more points than this, only those with like names are joined by lines.
_MOST_FREELY_JOINED = 4
_MOST_LINES = 30


class Geometry(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        return _between(named_points(self.material.columns))


def _between(points: Sequence[Point]) -> Iterator[Candidate]:
    for start, end in _joined([point for point in points if point.is_on_the_map]):
        coordinates = (part.feature for point in (start, end) for part in (point.first, point.second))
        yield _said(great_circle(*coordinates), f"Distance {_between_words(start, end)}", 2.0)
    pairs = _joined([point for point in points if not point.is_on_the_map])
    for pair in pairs:
        yield _said(_line(*pair).length(), f"Distance {_between_words(*pair)}", 2.0)
        yield _said(_line(*pair).direction(), f"Direction of {_line_words(*pair)}", 3.0)
    for one, other in combinations(pairs, 2):
        if not set(one) & set(other):
            words = f"Angle between {_line_words(*one)} and {_line_words(*other)}"
            yield _said(_line(*one).angle_to(_line(*other)), words, 3.0)


def _said(feature: Feature, words: str, cost: float) -> Candidate:
    """A point is one thing to a reader, however many columns it takes."""
    return Candidate(feature.described(words).node, cost)


def _line_words(start: Point, end: Point) -> str:
    return f"the line {_between_words(start, end)}"


def _between_words(*ends: Point) -> str:
    one, other = (f'the "{end.words}" point' if end.words in ("from", "to") else end.words for end in ends)
    return f"from {one} to {other}"


def _line(start: Point, end: Point) -> Line:
    return line((start.first.feature, start.second.feature), (end.first.feature, end.second.feature))


def _joined(points: list[Point]) -> list[tuple[Point, Point]]:
    pairs = sorted(combinations(points, 2), key=lambda pair: -_likeness(pair[0].first.name, pair[1].first.name))
    return pairs if len(points) <= _MOST_FREELY_JOINED else pairs[:_MOST_LINES]


def _likeness(one: str, other: str) -> int:
    return sum(mine == theirs for mine, theirs in zip(one, other, strict=False))
