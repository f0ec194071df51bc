"""A value against what is usual for its group: "Unit price, relative to the usual for the same product"."""

from collections.abc import Iterator

import polars as pl

from plainfeat.definitions.nodes import Call
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import capitalised, identified
from plainfeat.inference.columns.profiles import Profile
from plainfeat.models.bases import FEWEST_ROWS, as_numbers
from plainfeat.search.candidates import Candidate, Recipe
from plainfeat.search.learning import AGAINST_GROUP, to_be_learned
from plainfeat.search.patterns.protocol import Pattern
from plainfeat.search.patterns.rows.arithmetic import Arithmetic

_FEWEST_GROUPS, _MOST_TRIED = 7, 40
# A value has a going rate in each group if the groups explain this share of the variance of its ranks, but not all.
_GOING_RATE, _FIXED_RATE = 0.5, 0.995


class AgainstGroup(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        groups = [p for p in self.material.columns if p.names_things and p.distinct >= _FEWEST_GROUPS]
        if not groups:
            return
        arithmetic = Arithmetic(self.material)
        measures = [quantity.candidate for quantity in arithmetic.quantities.values() if quantity.is_positive]
        measures += [c for c in arithmetic.seeds() if isinstance(c.node, Call) and c.node.operation == "per"]
        measures = measures[: _MOST_TRIED // len(groups)]
        for measure, values in zip(measures, self.material.batch.values([m.node for m in measures]), strict=True):
            for group in (group for group in groups if _has_going_rate(values, group)):
                words = f"{capitalised(phrase(measure.node))}{AGAINST_GROUP}{identified(group.name)}"
                recipe = Recipe(words, ((group.node,),), measure.node)
                yield to_be_learned(recipe, min(measure.cost, 2) + 2.5, parts=(measure,))


def _has_going_rate(values: pl.Series, group: Profile) -> bool:
    frame = pl.DataFrame({"group": group.values, "rank": as_numbers(values)}).drop_nans().drop_nulls()
    frame = frame.filter(pl.len().over("group") >= FEWEST_ROWS).with_columns(pl.col("rank").rank())
    within, overall = frame.select(a=(pl.col("rank") - pl.mean("rank").over("group")).var(), b=pl.var("rank")).row(0)
    if not overall or not _GOING_RATE < 1 - within / overall < _FIXED_RATE:
        return False
    # Groups that are only bands of the value, as families of a numeric code are, set no rate.
    ranges = frame.group_by("group").agg(low=pl.min("rank"), high=pl.max("rank")).sort("low")
    return bool((ranges["low"][1:] <= ranges["high"][:-1]).any())
