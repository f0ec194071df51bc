"""Profiles a table of events or versions: its columns, the conditions worth filtering by, and its pace."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from plainfeat.definitions.columns import ADDITIVE_KINDS, TIME_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.expressions import Feature, col
from plainfeat.definitions.nodes import Aggregate, Call, Col, LookupValue, Node, TableSpec, columns_in
from plainfeat.definitions.sentences import phrase
from plainfeat.definitions.windows import AllHistory
from plainfeat.definitions.words import identified
from plainfeat.engine.batch import Batch
from plainfeat.models.bases import Indices, as_numbers
from plainfeat.models.question import future_parts
from plainfeat.search.lexicon import PRICE_WORDS, QUANTITY_WORDS
from plainfeat.search.pace import Pace, find_pace
from plainfeat.search.problem import Problem
from plainfeat.search.profiles import SAMPLE_ROWS, Profile, is_excluded, rank_correlation, sample_of
from plainfeat.search.row_columns import FOLLOWS_TIME, stored_and_derived

_VALUES_PER_CATEGORY = 5
# "The latest" is worth saying only if at most this share of moments hold records that differ.
_MOST_TIED = 0.12
# A number that falls in fewer than this share of an entity's steps is a running total.
_RARELY_FALLS = 0.1
# Records make up a larger thing, such as an order, when it has this many on average.
_RECORDS_PER_ROLLUP = 1.5
# If more rows than this are of entities that were there when the log began, all-history totals measure the log's age.
_MOST_THERE_AT_START = 0.2


@dataclass(frozen=True)
class History:
    """`steady` has the columns whose latest value doesn't hang on a tie. `unit_of_rollup` groups records of one moment."""

    spec: TableSpec
    pace: Pace
    profiles: list[Profile]
    has_ties: bool
    steady: frozenset[Node]
    rollup_by: Profile | None
    marks_the_moment: frozenset[Node]
    sees_beginnings: bool

    @cached_property
    def usable(self) -> list[Profile]:
        return [profile for profile in self.profiles if not profile.left_out]

    def profile_of(self, node: Node | None) -> Profile | None:
        return next((profile for profile in self.usable if profile.node == node), None)

    @cached_property
    def conditions(self) -> list[Node]:
        """What a person would filter or take a share by."""
        return [condition.node for profile in self.usable for condition in _conditions(profile)]


def profile_history(problem: Problem, spec: TableSpec, batch: Batch, at: Indices, excluded: Collection[str]) -> History:
    keys_and_time = problem.database.records(spec, [Col(name) for name in (*spec.key, str(spec.time))])
    times = keys_and_time[-1]
    named = list(_columns(problem, spec))
    allowed = [column for column in named if not _reads_excluded(spec, column[2], excluded)]
    whole = problem.database.records(spec, [node for _, _, node, _ in allowed])
    sample, few = sample_of(len(times)), sample_of(len(times), 2_000)
    sequence = _Sequence(keys_and_time)
    profiles, steady, rollups, moments = [], set(), [], set()
    for (table, name, node, column), values in zip(allowed, whole, strict=True):
        profile = Profile.of(table, name, node, values[sample], column)
        if profile.kind is Kind.RECORD_ID and not profile.declared and sequence.makes_up_larger(values):
            profile = Profile(table, name, node, Kind.ENTITY_ID, profile.values)
        if profile.kind is Kind.ENTITY_ID and isinstance(node, Col) and sequence.makes_up_larger(values):
            rollups.append(profile)
        elif profile.is_quantity and abs(rank_correlation(values[few], times[few])) > FOLLOWS_TIME:
            profile = profile.without("only follows the calendar")
        elif profile.kind in ADDITIVE_KINDS and not profile.declared and sequence.is_running_total(values):
            profile = replace(profile, kind=Kind.LEVEL)
        if profile.kind is Kind.ENTITY_ID and sequence.marks_the_moment(values):
            moments.add(node)
        if not profile.left_out and sequence.is_steady(values):
            steady.add(node)
        profiles.append(profile)
    profiles += [
        Profile(t, name, node, Kind.TEXT, pl.Series([]), left_out="excluded")
        for t, name, node, c in named
        if (t, name, node, c) not in allowed
    ]
    formulas = [
        formula for formula in _formulas(problem, spec, profiles) if not _reads_excluded(spec, formula[0], excluded)
    ]
    for (node, kind), values in zip(
        formulas, problem.database.records(spec, [node for node, _ in formulas]), strict=True
    ):
        profiles.append(Profile.of(spec.name, phrase(node, spec), node, values[sample], Column(kind=kind)))
        steady |= {node} if sequence.is_steady(values) else set()
    pace = find_pace(problem, spec, batch, at, times[sample])
    (tenures,) = batch.values([Aggregate("time_since_first", spec, AllHistory(), setting="seconds")])
    began = (at - pace.start) / 1e6 - as_numbers(tenures)
    sees_beginnings = bool((began < 0.1 * (at - pace.start) / 1e6).mean() < _MOST_THERE_AT_START)
    return History(
        spec,
        pace,
        profiles,
        sequence.has_ties,
        frozenset(steady),
        rollups[0] if rollups else None,
        frozenset(moments),
        sees_beginnings,
    )


class _Sequence:
    """Whole histories of some entities, in order, for questions about one record and the next."""

    def __init__(self, keys_and_time: list[pl.Series]) -> None:
        *keys, time = (values.alias(str(index)) for index, values in enumerate(keys_and_time))
        frame = pl.DataFrame([*keys, time.alias("time")]).with_row_index("row").drop_nulls()
        if (parts := frame.height // SAMPLE_ROWS) > 1:
            entity = frame.drop("row", "time").hash_rows(seed=0) % parts
            frame = frame.filter(entity == entity[frame.height // 2]).head(3 * SAMPLE_ROWS)
        frame = frame.sort(*(key.name for key in keys), "time", maintain_order=True)
        self._rows = frame["row"]
        self._same_entity = np.all([self._repeats(frame[key.name]) for key in keys], axis=0)
        self._same_moment = self._same_entity & self._repeats(frame["time"])
        self._moments = max(frame.height - int(self._same_moment.sum()), 1)
        self.has_ties = self._same_moment.sum() > _MOST_TIED * self._moments

    @staticmethod
    def _repeats(values: pl.Series) -> np.ndarray:
        return values[1:].eq_missing(values[:-1]).to_numpy()

    def is_steady(self, values: pl.Series) -> bool:
        differing = self._same_moment & ~self._repeats(values[self._rows]) if self.has_ties else np.zeros(0)
        return bool(differing.sum() <= _MOST_TIED * self._moments)

    def is_running_total(self, values: pl.Series) -> bool:
        if not values.dtype.is_numeric():
            return False
        steps = np.diff(values[self._rows].cast(pl.Float64).to_numpy())[self._same_entity]
        return bool((steps < 0).sum() < _RARELY_FALLS * 2.5 * (steps > 0).sum() and (steps > 0).sum() > 50)

    def marks_the_moment(self, values: pl.Series) -> bool:
        """Whether an entity has each value, such as an invoice number, at just one moment."""
        return 0.9 * self._moments <= self._groups(values) <= 1.5 * self._moments

    def makes_up_larger(self, values: pl.Series) -> bool:
        return (
            self.has_ties
            and self.marks_the_moment(values)
            and self._groups(values) * _RECORDS_PER_ROLLUP <= len(self._rows)
        )

    def _groups(self, values: pl.Series) -> int:
        entities = np.cumsum(np.append(0, ~self._same_entity))[: len(self._rows)]
        return pl.DataFrame({"entity": entities, "value": values[self._rows]}).n_unique()


def _columns(problem: Problem, spec: TableSpec) -> Iterator[tuple[str, str, Node, Column]]:
    bookkeeping = {spec.time, spec.known, spec.order, *(column.known_column for _, column in spec.columns)}
    if spec.rollup:
        yield from ((spec.name, name, Col(name), UNDECLARED) for name, _ in spec.rollup.columns)
        return
    for name in stored_and_derived(problem, spec):
        if name not in bookkeeping:
            yield spec.name, name, Col(name), spec.column(name)
    for link in spec.links:
        repeated = sum(other.lookup == link.lookup for other in spec.links) > 1
        for lookup in dict.fromkeys([link.lookup] if repeated else [link.lookup, *link.lookup.linked()]):
            for name in stored_and_derived(problem, lookup):
                yield (
                    lookup.name,
                    name,
                    LookupValue(lookup, name, link.columns if repeated else ()),
                    lookup.column(name),
                )


def _reads_excluded(spec: TableSpec, node: Node, excluded: Collection[str]) -> bool:
    if isinstance(node, LookupValue):
        return is_excluded(node.table.name, node.column, excluded)
    derived = dict(spec.derived)
    return any(
        is_excluded(spec.name, name, excluded) or (name in derived and _reads_excluded(spec, derived[name], excluded))
        for name in columns_in(node)
    )


def _formulas(problem: Problem, spec: TableSpec, profiles: list[Profile]) -> list[tuple[Node, Kind]]:
    """Values of a record that have a name of their own: quantity times price, and the time between two stamps."""
    usable = [profile for profile in profiles if not profile.left_out]
    found: dict[Node, Kind] = {}
    products = set()
    for quantity in (p for p in usable if p.is_quantity and p.words & QUANTITY_WORDS and not p.words & PRICE_WORDS):
        for price in (p for p in usable if p.is_quantity and "price" in p.words and "total" not in p.words):
            words = f"value ({phrase(quantity.node, spec)} × {phrase(price.node, spec)})"
            found[(quantity.feature * price.feature).described(words).node] = Kind.AMOUNT
            products |= {(quantity.feature * price.feature).node, (price.feature * quantity.feature).node}
    for part in future_parts(problem.question.target):
        is_new_formula = isinstance(part.argument, Call) and part.argument not in products
        if part.table.name == spec.name and part.function in ("sum", "mean") and part.argument and is_new_formula:
            found[part.argument] = Kind.AMOUNT if part.function == "sum" else Kind.LEVEL
    for stamp in (profile for profile in usable if profile.kind in TIME_KINDS and isinstance(profile.node, Col)):
        found[stamp.feature.time_since(col(str(spec.time))).node] = Kind.LEVEL
    return list(found.items())


def _conditions(profile: Profile) -> Iterator[Feature]:
    if profile.kind is Kind.FLAG and profile.values.dtype != pl.String:
        yield profile.feature if profile.values.dtype == pl.Boolean else profile.feature == 1
    elif profile.kind in (Kind.CATEGORY, Kind.ORDERED, Kind.FLAG) or _is_spoken_label(profile):
        yield from (profile.feature == value for value in profile.common_values(_VALUES_PER_CATEGORY))
    elif (
        profile.kind in (Kind.COUNT, Kind.AMOUNT) and profile.is_quantity and 0.005 < (profile.numbers < 0).mean() < 0.4
    ):
        if isinstance(profile.node, Col):
            yield profile.feature < 0
    if profile.kind in TIME_KINDS or (
        0.05 < profile.missing_share < 0.6 and profile.is_quantity and isinstance(profile.node, Col)
    ):
        yield profile.feature.is_null()


def _is_spoken_label(profile: Profile) -> bool:
    """Whether the values are words that a reader knows, as "Finished" is and status 17 isn't."""
    return (
        profile.kind is Kind.ENTITY_ID
        and profile.values.dtype == pl.String
        and identified(profile.name) == phrase(Col(profile.name), TableSpec("lookup", "", (), ()))
    )
