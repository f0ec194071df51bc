"""Profiles a table of events or versions: its columns, the conditions worth filtering by, and its pace."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import polars as pl

from plainfeat.definitions.builders.expressions import Feature, col, constant
from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.columns import ADDITIVE_KINDS, TIME_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.nodes import Aggregate, Call, Col, LookupValue, Node, TableSpec
from plainfeat.definitions.windows import AllHistory
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.engine.batch import Batch
from plainfeat.inference.columns.cleaning import cleaning_notes, with_special_codes
from plainfeat.inference.columns.lexicon import PRICE_WORDS, QUANTITY_WORDS, names_an_id
from plainfeat.inference.columns.profiles import Profile, follows_time, sample_of, why_unread
from plainfeat.inference.columns.row_columns import stored_and_derived
from plainfeat.inference.logs.long_tables import long_measures
from plainfeat.inference.logs.pace import Pace, find_pace
from plainfeat.inference.logs.sequences import Sequences
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Indices, Level, as_numbers
from plainfeat.models.question import future_parts

_VALUES_PER_CATEGORY = 8
_REPEATS = 0.95
# Among many labels, some stand for a class of records only if one has at least this share.
_SPOKEN_SHARE = 0.15
# A filter that keeps more than this share of the records is the last to be tried.
_NEARLY_ALL = 0.9
# Values below 0 are a thing of their own, such as returns, when their share lies between these.
_NEGATIVE_SHARES = (0.005, 0.3)
# So are missing ones, such as the finishing place of a car that didn't finish.
_MISSING_SHARES, _MOST_WITH_GAPS, _MISSING_COST = (0.05, 0.6), 2, 2.5


@dataclass(frozen=True)
class Recorded:
    """A column of a history, with how it behaves from one record to the next: see `Sequences`.

    A time `comes_later` if it follows its record's. In a long table one column `names_measures`, and another is
    `labelled_by` it, and holds a different measure for each of `labels`.
    """

    profile: Profile
    is_steady: bool = False
    describes_the_entity: bool = False
    marks_the_moment: bool = False
    makes_up_larger: bool = False
    ever_ties: bool = True
    is_state: bool = False
    is_running_total: bool = False
    comes_later: bool = False
    names_measures: bool = False
    labelled_by: Node | None = None
    labels: tuple[Level, ...] = ()


@dataclass(frozen=True)
class History:
    spec: TableSpec
    pace: Pace
    columns: list[Recorded]
    has_ties: bool
    # What any summary of it adds to a reading cost.
    reading_cost: float = 0.0

    @cached_property
    def usable(self) -> list[Recorded]:
        return [column for column in self.columns if not column.profile.left_out]

    @cached_property
    def conditions(self) -> dict[Node, float]:
        """What a person would take a share by, with what each adds to the reading cost."""
        gaps = [p for p in self._varying if p.is_quantity and _MISSING_SHARES[0] < p.missing_share < _MISSING_SHARES[1]]
        # Where many columns have gaps, they come of how the table is recorded, and say nothing themselves.
        telling = gaps * (len(gaps) <= _MOST_WITH_GAPS)
        missing = {p.feature.is_null().node: _MISSING_COST for p in telling if isinstance(p.node, Col)}
        return {condition.node: 0.6 for profile in self._varying for condition in _conditions(profile)} | missing

    @cached_property
    def filters(self) -> list[Node]:
        """What a person would filter by."""
        nearly_all = {
            (profile.feature == value).node
            for profile in self._varying
            if profile.commonest_share > _NEARLY_ALL and profile.distinct > 2
            for value in profile.common_values(1)
        }
        found = [condition.node for profile in self._varying for condition in _conditions(profile)]
        return sorted(found, key=nearly_all.__contains__)

    @cached_property
    def proxies(self) -> dict[Node, Node]:
        """For a column that all but repeats an earlier one, as a place and a finishing order do, that one."""
        quantities = [profile for profile in self._varying if profile.is_quantity]
        found: dict[Node, Node] = {}
        values = [as_numbers(profile.values[sample_of(len(profile.values), 1_000)]) for profile in quantities]
        for (first, one), (second, other) in combinations(zip(quantities, values, strict=True), 2):
            both = ~np.isnan(one + other)
            if (
                both.sum() > 100
                and min(np.ptp(one[both]), np.ptp(other[both])) > 0
                and abs(np.corrcoef(one[both], other[both])[0, 1]) > _REPEATS
            ):
                found.setdefault(second.node, found.get(first.node, first.node))
        return found

    @property
    def _varying(self) -> list[Profile]:
        return [
            column.profile
            for column in self.usable
            if not (column.describes_the_entity or column.names_measures or column.labelled_by)
        ]


def profile_history(problem: Problem, spec: TableSpec, batch: Batch, excluded: Collection[str]) -> History:
    """`batch` is a sample of the development rows."""
    *keys, times = problem.database.records(spec, [Col(name) for name in (*spec.key, str(spec.time))])
    if spec.time_unit and not times.dtype.is_temporal():
        times = problem.database.time_column(spec)
    sequences, sample = Sequences(keys, times), sample_of(len(times))

    def recorded(table: str, name: str, node: Node, column: Column) -> Recorded:
        if reason := why_unread(problem, node, excluded, spec):
            return Recorded(Profile.excluded(table, name, node, reason))
        (values,) = problem.database.records(spec, [node])
        profile = Profile.of(table, name, node, values[sample], column)
        if profile.is_quantity and isinstance(node, Col) and not profile.left_out:
            profile = replace(profile, cleaning=cleaning_notes(name, profile.numbers, declared.column(name), column))
        totals = (
            (part.table.name, part.argument) for part in future_parts(problem.question.target) if part.function == "sum"
        )
        if profile.kind is Kind.LEVEL and not profile.declared and (spec.name, node) in totals:
            # The user's own target adds it up.
            profile = replace(profile, kind=Kind.AMOUNT)
        # The quantity that is predicted may well grow steadily, and its own past is then the best guide.
        is_predicted = problem.question.is_own_past(Aggregate("sum", spec, AllHistory(), None, node))
        may_be_a_date = not (problem.has_own_clocks or is_predicted)
        return _observe(profile, values, times, sequences, may_be_a_date=may_be_a_date)

    declared, spec = spec, _with_codes(problem, spec, sample, excluded)
    stored = list(_columns(problem, spec))
    problem.database.preload(spec, [node for _, _, node, _ in stored if not why_unread(problem, node, excluded, spec)])
    columns = [recorded(*column) for column in stored]
    columns = _with_measures(columns) if spec.role == "events" else columns
    if spec.scheduled:
        # A plan can't be rolled up.
        columns = [replace(column, makes_up_larger=False) for column in columns]
    formulas = _formulas(problem, spec, [c.profile for c in columns if not (c.profile.left_out or c.labelled_by)])
    columns += [recorded(spec.name, phrase(node, spec), node, Column(kind=kind)) for node, kind in formulas.items()]
    return History(spec, find_pace(problem, spec, batch, times[sample]), columns, sequences.has_ties)


def _with_measures(columns: list[Recorded]) -> list[Recorded]:
    varying = {
        c.profile: c for c in columns if not (c.profile.left_out or c.describes_the_entity or c.marks_the_moment)
    }
    for value, (label, labels) in long_measures(list(varying)).items():
        varying[value] = replace(varying[value], labelled_by=label.node, labels=labels, is_steady=True)
        varying[label] = replace(varying[label], names_measures=True)
    return [varying.get(column.profile, column) for column in columns]


def _with_codes(problem: Problem, spec: TableSpec, sample: Indices, excluded: Collection[str]) -> TableSpec:
    own = [name for _, name, node, _ in _columns(problem, spec) if isinstance(node, Col) and not spec.rollup]
    names = [name for name in own if not (why_unread(problem, Col(name), excluded, spec) or names_an_id(name))]
    found = zip(names, problem.database.records(spec, [Col(name) for name in names]), strict=True)
    columns = dict(spec.columns) | {
        name: with_special_codes(spec.column(name), values[sample]) for name, values in found
    }
    return replace(spec, columns=declared_columns(columns))


def _observe(
    profile: Profile, values: pl.Series, times: pl.Series, sequences: Sequences, *, may_be_a_date: bool
) -> Recorded:
    is_stored_id = profile.kind in (Kind.RECORD_ID, Kind.ENTITY_ID) and isinstance(profile.node, Col)
    if is_stored_id and sequences.makes_up_larger(values):
        # In a sample of a large table, few lines share their invoice.
        as_entity = replace(profile, kind=Kind.ENTITY_ID, left_out=None)
        return Recorded(as_entity, marks_the_moment=True, makes_up_larger=True, ever_ties=sequences.ever_ties(values))
    if profile.left_out:
        return Recorded(profile)
    if (
        may_be_a_date
        and values.dtype.is_numeric()
        and follows_time(values, times)
        and profile.kind is not Kind.ENTITY_ID
    ):
        return Recorded(profile.without("only follows the calendar"))
    is_running_total = profile.is_quantity and not profile.declared and sequences.is_running_total(values)
    if is_running_total and profile.kind in ADDITIVE_KINDS:
        profile = replace(profile, kind=Kind.LEVEL)
    marks_the_moment = profile.kind is Kind.ENTITY_ID and sequences.marks_the_moment(values)
    is_steady, describes_the_entity = sequences.is_steady(values), sequences.describes_the_entity(values)
    is_later = (
        values.dt.epoch("d") >= times.dt.epoch("d")
        if profile.kind in TIME_KINDS and values.dtype.is_temporal()
        else None
    )
    return Recorded(
        profile,
        is_steady,
        describes_the_entity,
        marks_the_moment,
        ever_ties=sequences.ever_ties(values),
        is_state=not profile.is_quantity and sequences.is_state(values),
        is_running_total=is_running_total,
        comes_later=is_later is not None and is_later.sum() > _NEARLY_ALL * is_later.count(),
    )


def _columns(problem: Problem, spec: TableSpec) -> Iterator[tuple[str, str, Node, Column]]:
    if spec.rollup:
        yield from ((spec.name, name, Col(name), UNDECLARED) for name, _ in spec.rollup.columns)
        return
    bookkeeping = {
        *(spec.parent.columns if spec.parent and spec.is_untimed else ()),
        spec.time,
        spec.known,
        spec.order,
        *(column.known_column for _, column in spec.columns),
    }
    for name in stored_and_derived(problem, spec):
        if name not in bookkeeping:
            yield spec.name, name, Col(name), spec.column(name)
    reached = {link: dict.fromkeys([link.lookup, *link.lookup.linked()]) for link in spec.links}
    routes = Counter(lookup.name for lookups in reached.values() for lookup in lookups)
    for link, lookups in reached.items():
        for lookup in lookups:
            # Where several routes lead to a lookup, the feature says which it takes.
            via = link.columns if routes[lookup.name] > 1 else ()
            through = link.lookup if via and lookup != link.lookup else None
            for name in stored_and_derived(problem, lookup):
                yield lookup.name, name, LookupValue(lookup, name, via, through), lookup.column(name)


def _formulas(problem: Problem, spec: TableSpec, profiles: list[Profile]) -> dict[Node, Kind]:
    """Values of a record that have a name of their own: quantity times price, and the time between two stamps."""
    found: dict[Node, Kind] = {}
    products, quantities = set(), [profile for profile in profiles if profile.is_quantity]
    for quantity in (p for p in quantities if p.words & QUANTITY_WORDS and not p.words & PRICE_WORDS):
        for price in (p for p in quantities if "price" in p.words and "total" not in p.words):
            words = f"value ({phrase(quantity.node, spec)} × {phrase(price.node, spec)})"
            found[(quantity.feature * price.feature).described(words).node] = Kind.AMOUNT
            products |= {(quantity.feature * price.feature).node, (price.feature * quantity.feature).node}
    for part in future_parts(problem.question.target):
        is_own = part.table.name == spec.name and part.function in ("sum", "mean")
        if is_own and isinstance(part.argument, Call) and part.argument not in products:
            found[part.argument] = Kind.AMOUNT if part.function == "sum" else Kind.LEVEL
    stamps = [profile for profile in profiles if profile.kind in TIME_KINDS and isinstance(profile.node, Col)]
    for stamp in () if spec.is_untimed else stamps:
        time = col(str(spec.time))
        (gaps,) = problem.database.records(spec, [stamp.feature.time_since(time).node])
        usual = gaps.median()
        if isinstance(usual, float):
            start, end = (time, stamp.feature) if (gaps > 0).sum() >= (gaps < 0).sum() else (stamp.feature, time)
            found[end.time_since(start, "days" if abs(usual) >= 1 else "hours").node] = Kind.LEVEL
    return found


def _conditions(profile: Profile) -> Iterator[Feature]:
    is_stored = isinstance(profile.node, Col)
    # A reader knows what "Finished" is, but not what status 17 is.
    is_spoken = profile.kind is Kind.ENTITY_ID and profile.values.dtype == pl.String and not names_an_id(profile.name)
    is_spoken = is_spoken and profile.commonest_share > _SPOKEN_SHARE
    if profile.kind is Kind.FLAG and profile.values.dtype != pl.String:
        # A comparison with yes reads "marked open", and one with 1 would read "where open is 1".
        yield profile.feature if profile.values.dtype == pl.Boolean else profile.feature == constant(True)
    elif profile.kind in (Kind.CATEGORY, Kind.ORDERED, Kind.FLAG) or is_spoken:
        # Among places written as text, such as "6" and "R", only the codes stand for a class of records.
        are_places = profile.distinct > _VALUES_PER_CATEGORY and not (profile.names_things or profile.levels)
        values = profile.common_values(_VALUES_PER_CATEGORY)
        yield from (profile.feature == v for v in values if not (are_places and isinstance(v, str) and v.isdecimal()))
    elif profile.kind in (Kind.COUNT, Kind.AMOUNT) and profile.is_quantity and is_stored and _has_negatives(profile):
        yield profile.feature < 0


def _has_negatives(profile: Profile) -> bool:
    return bool(_NEGATIVE_SHARES[0] < (profile.numbers < 0).mean() < _NEGATIVE_SHARES[1])
