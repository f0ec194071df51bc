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
# The ranges of a latitude and a longitude differ by less than this factor.
_MOST_ASPECT_RATIO = 5.0
# A map of one region lies this many times its own width from the equator or the prime meridian.
_FAR_FROM_ZERO = 2.0
# A map that spans more degrees than this may lie anywhere, but its points must then cluster in towns.
_WIDE_MAP = 8.0
# Clustering is measured in a fine grid, against points that are shuffled within a coarse grid. These are their sides.
_COARSE_SQUARES, _FINE_SQUARES = 4, 128


@dataclass(frozen=True)
class Point:
    """Two columns of coordinates. If the point `is_named`, its names show that `first` is x or the latitude."""

    first: Profile
    second: Profile
    is_on_the_map: bool = False
    is_named: bool = True

    @property
    def words(self) -> str:
        """The point's name in a sentence: the words that both columns share, such as "pickup", or else both names."""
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
    """Return the pairs of columns whose names differ only as x and y do, or as latitude and longitude do."""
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
    """Return the pairs named latitude and longitude, and the adjacent columns whose values look like degrees."""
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
    """Return whether pairs of points share a small square far more often than after a shuffle within large squares."""
    ranks = np.column_stack([np.searchsorted(np.sort(each), each) for each in points.T])
    coarse, fine = ranks * _COARSE_SQUARES // len(ranks) @ [_COARSE_SQUARES, 1], ranks * _FINE_SQUARES // len(ranks)
    by_square, shuffled = np.argsort(coarse), np.lexsort((np.random.default_rng(0).random(len(coarse)), coarse))
    seen, by_chance = (
        np.bincount(fine[by_square, 0] * _FINE_SQUARES + fine[order, 1]) for order in (by_square, shuffled)
    )
    return bool(by_chance @ (by_chance - 1) + FEWEST_FOR_A_SHAPE < LARGE_DROP * (seen @ (seen - 1)))
