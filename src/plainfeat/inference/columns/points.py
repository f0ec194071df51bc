"""Finds the pairs of columns that are the coordinates of a point, by their names or else by their values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import mentioned, name_words, singular, spoken
from plainfeat.inference.columns.lexicon import LATITUDE_WORDS, LONGITUDE_WORDS, kind_by_name
from plainfeat.inference.columns.profiles import Profile
from plainfeat.inference.statistics import rank_correlation, sample_of
from plainfeat.inference.thresholds import LARGE_DROP, MAJORITY, NEAR_PERFECT_CORRELATION
from plainfeat.models.bases import Floats, as_numbers
from plainfeat.thresholds import FEWEST_FOR_A_SHAPE, SMALL_SAMPLE

_ON_THE_MAP = [(north, east) for north in LATITUDE_WORDS for east in LONGITUDE_WORDS]
_IN_A_PLANE = [("x", "y"), ("easting", "northing")]
# Two columns can be a latitude and a longitude only if their ranges differ by less than this factor.
_MOST_ASPECT_RATIO = 5.0
# Two columns look like the coordinates of one region only if at least one of them is far from zero. That column's
# absolute median must be over this many times its range.
_FAR_FROM_ZERO = 2.0
# Two columns with values near zero can still be map coordinates, if they span more than this many degrees and their
# points form clusters, like towns.
_WIDE_MAP = 8.0
# The number of cells along each side of the coarse and the fine grid, in the test for clusters of points.
_COARSE_SQUARES, _FINE_SQUARES = 4, 128


@dataclass(frozen=True)
class Point:
    """Two columns that hold a point's coordinates.

    If `is_named`, their names show that `first` is x or the latitude. Otherwise their order is unknown.
    """

    first: Profile
    second: Profile
    is_on_the_map: bool = False
    is_named: bool = True

    @property
    def words(self) -> str:
        """The point's name: the words that both column names share, such as "pickup", or else both names."""
        first, second = phrase(self.first.node), phrase(self.second.node)
        shared = [word for word in first.split() if word in second.split()]
        return " ".join(shared) if any(map(str.isalpha, shared)) else f"({first}, {second})"

    @property
    def area_words(self) -> str:
        if not self.is_named:
            return f"in this area of {phrase(self.first.node)} and {phrase(self.second.node)}"
        owner = " ".join(word for word in name_words(self.first.name) if word not in LATITUDE_WORDS)
        if not owner and self.first.table:
            owner = singular(spoken(self.first.table))
        place = owner if mentioned(owner) == owner else f'"{owner}" point'
        return f"in the area around the {place}" if owner else "in this area"


def named_points(profiles: Sequence[Profile]) -> list[Point]:
    """Return the pairs of columns that are named like coordinates, such as "pickup_lat" and "pickup_lon".

    The two names must differ only as latitude and longitude do, or as x and y do.
    """
    by_name = {(p.table, p.name.lower()): p for p in profiles if p.is_quantity and not p.left_out}
    points = []
    for (table, name), profile in by_name.items():
        partners = (
            (by_name.get((table, name[: spot.start()] + other + name[spot.end() :])), (one, other) in _ON_THE_MAP)
            for one, other in _ON_THE_MAP + _IN_A_PLANE
            for spot in re.finditer(one, name)
        )
        partner, is_on_the_map = next(((found, on_map) for found, on_map in partners if found), (None, False))
        if partner is not None and not (is_on_the_map and abs(profile.numbers).max() > 90):
            points.append(Point(profile, partner, is_on_the_map))
    return points


def places_on_the_map(profiles: Sequence[Profile]) -> list[Point]:
    """Return the column pairs that are named latitude and longitude, or are adjacent and look like degrees."""
    named = named_points(profiles)
    taken = {profile for point in named for profile in (point.first, point.second)}
    places = [point for point in named if point.is_on_the_map]
    for pair in pairwise(profiles):
        if taken.isdisjoint(pair) and all(map(_may_be_degrees, pair)) and _look_like_a_map(*pair):
            places.append(Point(*pair, is_on_the_map=True, is_named=False))
            taken.update(pair)
    return places


def _may_be_degrees(profile: Profile) -> bool:
    is_open = profile.kind is Kind.COORDINATE or not (profile.declared or kind_by_name(profile.name))
    if not (is_open and profile.is_quantity and len(numbers := profile.numbers[:SMALL_SAMPLE])):
        return False
    return bool(np.abs(numbers).max() <= 180 and (np.abs(numbers - numbers.round(1)) > 1e-4).mean() > MAJORITY)


def _look_like_a_map(first: Profile, second: Profile) -> bool:
    rows = sample_of(len(first.values), SMALL_SAMPLE)
    points = np.column_stack([as_numbers(first.values)[rows], as_numbers(second.values)[rows]])
    points = points[np.isfinite(points).all(axis=1)]
    if first.table != second.table or len(points) < FEWEST_FOR_A_SHAPE or np.abs(points).max(axis=0).min() > 90:
        return False
    lows, middles, highs = np.quantile(points, [0.01, 0.5, 0.99], axis=0)
    widths = highs - lows
    is_a_region = (np.abs(middles) > _FAR_FROM_ZERO * widths).any() and abs(middles[0] - middles[1]) > widths.max()
    if widths.max() >= _MOST_ASPECT_RATIO * widths.min() or not (is_a_region or widths.max() > _WIDE_MAP):
        return False
    points = np.unique(points, axis=0)
    if len(points) < FEWEST_FOR_A_SHAPE or abs(rank_correlation(*points.T)) > NEAR_PERFECT_CORRELATION:
        return False
    return bool(is_a_region) or _are_crowded(points)


def _are_crowded(points: Floats) -> bool:
    """Return whether the points form tight clusters, as addresses do in towns.

    The test counts the pairs of points that share a cell of a fine grid. To find the count that chance would give, it
    shuffles the second coordinate within each cell of a coarse grid, and counts again. The real count must be far
    higher.
    """
    ranks = np.column_stack([np.searchsorted(np.sort(each), each) for each in points.T])
    coarse, fine = ranks * _COARSE_SQUARES // len(ranks) @ [_COARSE_SQUARES, 1], ranks * _FINE_SQUARES // len(ranks)
    by_square, shuffled = np.argsort(coarse), np.lexsort((np.random.default_rng(0).random(len(coarse)), coarse))
    seen, by_chance = (
        np.bincount(fine[by_square, 0] * _FINE_SQUARES + fine[order, 1]) for order in (by_square, shuffled)
    )
    return bool(by_chance @ (by_chance - 1) + FEWEST_FOR_A_SHAPE < LARGE_DROP * (seen @ (seen - 1)))
