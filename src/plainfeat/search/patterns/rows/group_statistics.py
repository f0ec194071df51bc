"""Features from a statistic that is learned for each group: target encodings, and ratios to a group's median."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from plainfeat.definitions.columns import TIME_KINDS, Kind
from plainfeat.definitions.nodes import Call, Col, Node
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import capitalised, identified, is_participle, mentioned, singular, value_words
from plainfeat.inference.columns.points import Point, places_on_the_map
from plainfeat.inference.columns.profiles import Profile
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import FEWEST_ROWS, as_numbers
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, Recipe
from plainfeat.search.learning import AGAINST_GROUP, outcome_words, to_be_learned
from plainfeat.search.patterns.protocol import MOST_PARTNERS, MOST_TRIED, Pattern
from plainfeat.search.patterns.rows.arithmetic import Arithmetic
from plainfeat.search.patterns.rows.columns import MOST_LISTED, as_it_is, may_be_codes

_COST = costs.SUMMARY + costs.CLAUSE
# Locations are target-encoded on nested grids. A square's width is `map width / 2**n`, with `n` in this range.
_FIRST_HALVING, _MOST_HALVINGS = 3, 12
# Locations are target-encoded on three grids, and the results are averaged to smooth the jumps at cell edges. These are
# the grids' offsets, as fractions of a cell's width.
_GRID_OFFSETS = (0.0, 0.33, 0.67)
# A value is compared with its group's median only if there are at least this many groups. With fewer groups, the model
# can simply learn an effect for each group.
_FEWEST_GROUPS = 7
# A value is compared with its group's median only if it varies both between groups and within groups. These are the
# limits on the fraction of rank variance that the groups explain.
_LEAST_EXPLAINED, _MOST_EXPLAINED = 0.5, 0.995


class PastOutcomes(Pattern):
    """Generates target encodings of ids, high-cardinality categories, geographic areas and dates."""

    def seeds(self) -> Iterator[Candidate]:
        columns = self.inputs.columns
        for point in places_on_the_map(columns):
            # The columns may only look like coordinates, without names such as "latitude" to confirm it. In that case,
            # their target encoding must predict better than the two raw columns do.
            parts = () if point.is_named else (as_it_is(point.first), as_it_is(point.second))
            yield from self._of(point.area_words, _areas(point), _COST if point.is_named else costs.GUESSED, parts)
        for profile in columns:
            place, chains = f"for the same {_group_words(profile)}", ((profile.node,),)
            is_long = profile.distinct > MOST_LISTED
            if is_long and profile.kind in (Kind.ENTITY_ID, Kind.CATEGORY):
                yield from self._of(place, chains, _COST)
            elif is_long and may_be_codes(profile, self.inputs.outcomes):
                yield from self._of(place, chains, costs.GUESSED)
            elif profile.kind in TIME_KINDS and profile.table is None and self.inputs.problem.at is None:
                yield from self._of(f"around the same {_date_words(profile)}", _days(profile), costs.GUESSED)

    def neighbours(self, leader: Candidate) -> Iterator[Candidate]:
        """Yield variations of the target encoding `leader` that also group by a second column.

        For example, an encoding by ad becomes an encoding by ad and site.
        """
        labels = {profile.node: profile for profile in self.inputs.columns if profile.names_things}
        if leader.recipe and leader.is_target_encoding and (own := labels.pop(leader.recipe.chains[0][0], None)):
            for other in list(labels.values())[:MOST_PARTNERS]:
                place = f"for the same {_group_words(own)} and {_group_words(other)}"
                chain = (own.feature.together_with(other.feature).node, own.node)
                yield from self._of(place, (chain,), costs.GUESSED, (leader, as_it_is(other)))

    def _of(
        self, place: str, chains: tuple[tuple[Node, ...], ...], cost: float, parts: tuple[Candidate, ...] = ()
    ) -> Iterator[Candidate]:
        problem = self.inputs.problem
        for output, words in enumerate(outcome_words(problem)):
            yield to_be_learned(Recipe(f"{words}{_class_words(problem)} {place}", chains, None, output), cost, parts)


def _class_words(problem: Problem) -> str:
    """Return the text that names the positive class, such as " = 1" in "Rate of status = 1".

    Return "" if the description is clear without it, as in "Rate of clicked".
    """
    task, target = problem.task, problem.question.target
    is_unsaid = task.name == "binary" and task.is_about_yes and isinstance(target, Col)
    return f" = {value_words(task.positive)}" if is_unsaid and not is_participle(phrase(target)) else ""


def _group_words(profile: Profile) -> str:
    """Name a grouping column, adding its table's name if needed: `model` in `planes` gives "plane model"."""
    words, owner = identified(profile.name), singular(mentioned(profile.table)) if profile.table else ""
    return words if owner in words or " " in words or '"' in owner + words else f"{owner} {words}"


def _areas(point: Point) -> tuple[tuple[Node, ...], ...]:
    coordinates = (point.first, point.second)
    extent = max(float(np.ptp(np.quantile(part.numbers, [0.01, 0.99]))) for part in coordinates) or 1.0
    # Each halving makes the grid cells half as wide. Halve until, even in a dense area, a cell holds only about as many
    # rows as a target encoding needs for one group.
    halvings = min(round(math.log2(len(point.first.numbers)) / 2) + 4, _MOST_HALVINGS)
    widths = [2.0 ** (math.ceil(math.log2(extent)) - halving) for halving in range(halvings, _FIRST_HALVING - 1, -1)]

    def square(width: float, offset: float) -> Node:
        north, east = (
            (part.feature / width + offset if offset else part.feature / width).floor() for part in coordinates
        )
        return north.together_with(east).node

    return tuple(tuple(square(width, offset) for width in widths) for offset in _GRID_OFFSETS)


def _date_words(date: Profile) -> str:
    """Return a date column's name for a sentence. A name such as "applied on" gets the word "date" after it."""
    words = phrase(date.node)
    return words if date.words & {"date", "day", "time"} else f'"{words}" date'


def _days(date: Profile) -> tuple[tuple[Node, ...], ...]:
    year, feature = date.feature.year(), date.feature
    return (tuple(year.together_with(part).node for part in (feature.day_of_year(), feature.week(), feature.month())),)


class AgainstGroup(Pattern):
    """Generates ratios to a group's median, such as a house's price relative to the median price in its city."""

    def seeds(self) -> Iterator[Candidate]:
        groups = [p for p in self.inputs.columns if p.names_things and p.distinct >= _FEWEST_GROUPS]
        if not groups:
            return
        arithmetic = Arithmetic(self.inputs)
        measures = [quantity.candidate for quantity in arithmetic.quantities.values() if quantity.is_positive]
        measures += [c for c in arithmetic.seeds() if isinstance(c.node, Call) and c.node.operation == "per"]
        measures = measures[: MOST_TRIED // len(groups)]
        for measure, values in zip(measures, self.inputs.batch.values([m.node for m in measures]), strict=True):
            for group in (group for group in groups if _has_usual_values(values, group)):
                words = f"{capitalised(phrase(measure.node))}{AGAINST_GROUP}{identified(group.name)}"
                recipe = Recipe(words, ((group.node,),), measure.node)
                yield to_be_learned(recipe, min(measure.cost, costs.NAMED_FORMULA) + costs.COMPARISON, parts=(measure,))


def _has_usual_values(values: pl.Series, group: Profile) -> bool:
    frame = pl.DataFrame({"group": group.values, "rank": as_numbers(values)}).drop_nans().drop_nulls()
    frame = frame.filter(pl.len().over("group") >= FEWEST_ROWS).with_columns(pl.col("rank").rank())
    within, overall = frame.select(a=(pl.col("rank") - pl.mean("rank").over("group")).var(), b=pl.var("rank")).row(0)
    if not overall or not _LEAST_EXPLAINED < 1 - within / overall < _MOST_EXPLAINED:
        return False
    # If the groups' value ranges never overlap, the groups are just bins of the value, like age groups for age.
    # Comparing a value with its group's median is then useless.
    ranges = frame.group_by("group").agg(low=pl.min("rank"), high=pl.max("rank")).sort("low")
    return bool((ranges["low"][1:] <= ranges["high"][:-1]).any())
