"""Profiles a table of events or versions: its columns, the conditions worth filtering by, and its timing."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import polars as pl

from plainfeat.definitions.builders.expressions import Feature, col, constant
from plainfeat.definitions.columns import ADDITIVE_KINDS, TIME_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.nodes import Aggregate, Call, Col, LookupValue, Node, TableSpec
from plainfeat.definitions.windows import AllHistory
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.engine.batch import Batch
from plainfeat.inference.columns.cleaning import cleaning_notes, with_sentinels
from plainfeat.inference.columns.lexicon import PRICE_WORDS, QUANTITY_WORDS, VALUE_WORDS, is_id_name, kind_by_name
from plainfeat.inference.columns.profiles import Profile, follows_time, stored_and_derived, why_unread
from plainfeat.inference.logs.pace import LogTiming, find_pace
from plainfeat.inference.problem import Problem
from plainfeat.inference.statistics import sample_of
from plainfeat.kernels.arrays import sorted_unique
from plainfeat.models.bases import FEWEST_ROWS, Level, as_numbers
from plainfeat.models.question import future_parts
from plainfeat.thresholds import (
    ALL_BUT_STRAYS,
    FEWEST_CASES,
    FEWEST_FOR_A_SHAPE,
    LARGE_MAJORITY,
    NEARLY_ALL,
    NOTABLE_SHARE,
    SAMPLE_ROWS,
    SMALL_SHARE,
    STRAY_SHARE,
)

# To keep the search small, only this many of a column's most common values get a filter such as `status == "paid"`.
_VALUES_PER_CATEGORY = 8
# A text column with many distinct values is still used as a category if its most common value is in more than this
# share of the records.
_CLASS_SHARE = 0.15
# If the share of negative values in a column is within these limits, those values are taken to mark special records,
# such as returns.
_NEGATIVE_SHARES = (0.005, 0.3)
# A column gets an "is missing" condition only if less than this share of its values are missing. In a column that is
# often filled in, a missing value can mean something: a runner with no race position did not finish.
_MOST_MISSING = 0.6
# Conditions such as "price is missing" are made only if at most this many numeric columns have missing values. If many
# columns have them, a missing value probably has no special meaning.
_MOST_WITH_GAPS = 2
# The readability penalty for an "is missing" condition, which is harder to understand than other conditions.
_MISSING_COST = 2.5
# Limits for a table in long format, where one column names a measurement (such as "pulse") and another holds its value.
# The table can have at most `_MOST_VALUE_COLUMNS` numeric columns and `_MOST_LABELS` measurement names. The feature
# search uses at most `_MOST_MEASURES` of the measurements.
_MOST_VALUE_COLUMNS, _MOST_LABELS, _MOST_MEASURES = 3, 300, 60
# A table is in long format if one column names the measurement ("pulse", "weight") and a numeric column holds its
# value. The measurement names must explain more than this share of the variance of the values' ranks. The share is high
# because different measurements have very different ranges. It is lowered for a numeric column with a generic name
# ("value"), and raised for one with a specific name ("price").
_LEAST_EXPLAINED = 0.7
# A numeric column counts as a measurement only if it has more than this many distinct values within a category. With
# fewer, the column is a fixed attribute of the category, like a product's price.
_FEWEST_VALUES = 5
# Limits for recognising a running total. Each step from an entity's record to its next record is checked. The share of
# steps that fall (resets) must be below `_RARELY_FALLS`. The number of steps that rise must exceed `_FEWEST_RISES`.
_RARELY_FALLS, _FEWEST_RISES = 0.15, 50
# A column holds a lasting state, such as a subscription plan, if its value seldom changes from one record of an entity
# to the next. The limit is this fraction of the number of changes that shuffled records would have.
_STATE_CHANGES = 0.75
# An id, such as an order number, groups records only if it has at least this many records per value on average.
_RECORDS_PER_ROLLUP = 1.5


@dataclass(frozen=True)
class LogColumn:
    """A column of a log, with flags that describe its values.

    Most flags come from the `Sequences` method of the same name. `comes_later` marks a time column that is usually on
    or after its record's date, such as a delivery date.

    In a long-format table, a name column says what was measured (such as "pulse"), and a value column holds the result.
    The name column has `names_measures` set. On the value column, `labelled_by` points to the name column, and `labels`
    lists the measurement names to use.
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
class LogProfile:
    """An event log's columns and timing. `reading_cost` is a readability penalty for every feature from this log."""

    spec: TableSpec
    pace: LogTiming
    columns: list[LogColumn]
    has_ties: bool
    reading_cost: float = 0.0

    @cached_property
    def usable(self) -> list[LogColumn]:
        return [column for column in self.columns if not column.profile.left_out]

    @cached_property
    def conditions(self) -> dict[Node, float]:
        """The conditions for features such as "share of orders that are paid", each with its readability penalty."""
        gaps = [p for p in self._varying if p.is_quantity and SMALL_SHARE < p.missing_share < _MOST_MISSING]
        telling = gaps if len(gaps) <= _MOST_WITH_GAPS else []
        missing = {p.feature.is_null().node: _MISSING_COST for p in telling if isinstance(p.node, Col)}
        return {condition.node: 0.6 for profile in self._varying for condition in _conditions(profile)} | missing

    @cached_property
    def filters(self) -> list[Node]:
        """The conditions to filter records by. Those that keep nearly all the records come last."""
        nearly_all = {
            (profile.feature == value).node
            for profile in self._varying
            if profile.commonest_share > LARGE_MAJORITY and profile.distinct > 2
            for value in profile.common_values(1)
        }
        found = [condition.node for profile in self._varying for condition in _conditions(profile)]
        return sorted(found, key=nearly_all.__contains__)

    @cached_property
    def proxies(self) -> dict[Node, Node]:
        """A map from a column to an earlier column with which it is almost perfectly correlated."""
        quantities = [profile for profile in self._varying if profile.is_quantity]
        found: dict[Node, Node] = {}
        values = [as_numbers(profile.values[sample_of(len(profile.values), 1_000)]) for profile in quantities]
        for (first, one), (second, other) in combinations(zip(quantities, values, strict=True), 2):
            both = ~np.isnan(one + other)
            both_vary = both.sum() > FEWEST_FOR_A_SHAPE and min(np.ptp(one[both]), np.ptp(other[both])) > 0
            if both_vary and abs(np.corrcoef(one[both], other[both])[0, 1]) > NEARLY_ALL:
                found.setdefault(second.node, found.get(first.node, first.node))
        return found

    @property
    def _varying(self) -> list[Profile]:
        return [c.profile for c in self.usable if not (c.describes_the_entity or c.names_measures or c.labelled_by)]


class Sequences:
    """The records of a sample of entities, sorted by entity and time, for testing how columns change.

    Each method takes a full, unsampled column. `has_ties` says whether an entity's records often share a time.
    """

    def __init__(self, keys: list[pl.Series], times: pl.Series) -> None:
        keys = keys or [pl.zeros(len(times), pl.Int8, eager=True)]
        names = [str(index) for index in range(len(keys))]
        frame = pl.DataFrame({**dict(zip(names, keys, strict=True)), "time": times}).with_row_index("row").drop_nulls()
        if (parts := frame.height // SAMPLE_ROWS) > 1:
            part = frame.select(names).hash_rows(seed=0) % parts
            frame = frame.filter(part == part[frame.height // 2]).head(3 * SAMPLE_ROWS)
        frame = frame.sort(*names, "time", maintain_order=True)
        self._rows = frame["row"]
        self._same_entity = np.all([_repeats(frame[name]) for name in names], axis=0)
        self._same_moment = self._same_entity & _repeats(frame["time"])
        self._entities = np.cumsum(np.append(0, ~self._same_entity))[: frame.height]
        self._moments = max(frame.height - int(self._same_moment.sum()), 1)
        self._latest: tuple[pl.Series, np.ndarray] | None = None
        self.has_ties = bool(self._same_moment.sum() > NOTABLE_SHARE * self._moments)

    def is_steady(self, values: pl.Series) -> bool:
        """Return whether records with the same entity and time rarely differ in this column.

        If so, "the latest value" is well defined.
        """
        return bool(self._ties(values) <= NOTABLE_SHARE * self._moments)

    def ever_ties(self, values: pl.Series) -> bool:
        """Return whether any two records with the same entity and time differ in this column."""
        return self._ties(values) > 0

    def describes_the_entity(self, values: pl.Series) -> bool:
        """Return whether the column is constant for nearly every entity that has records at several times."""
        changing = sorted_unique(self._entities[1:][self._same_entity & self._changes(values)])
        returning = sorted_unique(self._entities[1:][self._same_entity & ~self._same_moment])
        return len(changing) < STRAY_SHARE * len(returning)

    def is_state(self, values: pl.Series) -> bool:
        """Return whether the value usually stays the same in an entity's next record, like a subscription plan."""
        counts = values[self._rows].unique_counts().to_numpy()
        by_chance = 1 - ((counts / max(counts.sum(), 1)) ** 2).sum()
        changes = (self._same_entity & self._changes(values)).sum()
        return bool(changes <= _STATE_CHANGES * by_chance * self._same_entity.sum())

    def is_running_total(self, values: pl.Series) -> bool:
        numbers = values[self._rows].cast(pl.Float64).to_numpy()
        steps = np.diff(numbers)[self._same_entity & (numbers[:-1] > 0)]
        return bool((steps > 0).sum() > _FEWEST_RISES and (steps < 0).mean() < _RARELY_FALLS)

    def marks_the_moment(self, values: pl.Series) -> bool:
        """Return whether the column has about one distinct value per entity and time, like an invoice number."""
        return 0.9 * self._moments <= self._groups(values) <= 1.5 * self._moments

    def makes_up_larger(self, values: pl.Series) -> bool:
        """Return whether the column groups records into larger units, as an invoice number groups invoice lines."""
        is_shared = self.has_ties and self._groups(values) * _RECORDS_PER_ROLLUP <= len(self._rows)
        return is_shared and self.marks_the_moment(values) and bool(self._ties(values) < 0.2 * self._same_moment.sum())

    def _ties(self, values: pl.Series) -> int:
        return int((self._same_moment & self._changes(values)).sum())

    def _changes(self, values: pl.Series) -> np.ndarray:
        """Return whether each sampled record's value differs from the previous record's."""
        if self._latest is None or self._latest[0] is not values:
            self._latest = values, ~_repeats(values[self._rows])
        return self._latest[1]

    def _groups(self, values: pl.Series) -> int:
        return pl.DataFrame({"entity": self._entities, "value": values[self._rows]}).n_unique()


def profile_history(problem: Problem, spec: TableSpec, batch: Batch, excluded: Collection[str]) -> LogProfile:
    """Profile the columns and timing of one log. `batch` is a sample of the prediction rows outside the holdout."""
    *keys, times = problem.database.records(spec, [Col(name) for name in (*spec.key, str(spec.time))])
    if spec.time_unit and not times.dtype.is_temporal():
        times = problem.database.time_column(spec)
    sequences, sample = Sequences(keys, times), sample_of(len(times))
    predicted = {(part.table.name, part.argument, part.function) for part in future_parts(problem.question.target)}

    def recorded(table: str, name: str, node: Node, column: Column) -> LogColumn:
        if reason := why_unread(problem, node, excluded, spec):
            return LogColumn(Profile.excluded(table, name, node, reason))
        (values,) = problem.database.records(spec, [node])
        profile = Profile.of(table, name, node, values[sample], column)
        if profile.is_quantity and isinstance(node, Col) and not profile.left_out:
            profile = replace(profile, cleaning=cleaning_notes(name, profile.numbers, declared.column(name), column))
        if profile.kind is Kind.LEVEL and not profile.declared and (spec.name, node, "sum") in predicted:
            # The user's target sums this column, so treat it as an amount, which features may also sum.
            profile = replace(profile, kind=Kind.AMOUNT)
        # A column that rises steadily with time is normally dropped, because it acts like a date. But if the target is
        # this column's future value, keep the column: past sales are the best feature for predicting sales.
        is_predicted = problem.question.is_own_past(Aggregate("sum", spec, AllHistory(), None, node))
        may_be_a_date = not (problem.has_own_clocks or is_predicted)
        return _observe(profile, values, times, sequences, may_be_a_date=may_be_a_date)

    declared, spec = spec, _with_codes(problem, spec, excluded)
    stored = list(_columns(problem, spec))
    problem.database.preload(spec, [node for _, _, node, _ in stored if not why_unread(problem, node, excluded, spec)])
    columns = [recorded(*column) for column in stored]
    columns = _with_measures(columns) if spec.role == "events" else columns
    if spec.scheduled:
        # Records can be grouped into larger units, such as invoice lines into invoices. This is turned off for a table
        # of planned events, such as bookings.
        columns = [replace(column, makes_up_larger=False) for column in columns]
    formulas = _formulas(problem, spec, [c.profile for c in columns if not (c.profile.left_out or c.labelled_by)])
    columns += [recorded(spec.name, phrase(node, spec), node, Column(kind=kind)) for node, kind in formulas.items()]
    return LogProfile(spec, find_pace(problem, spec, batch, times[sample]), columns, sequences.has_ties)


def _with_measures(columns: list[LogColumn]) -> list[LogColumn]:
    usable = (column for column in columns if not column.profile.left_out)
    varying = {c.profile: c for c in usable if not (c.describes_the_entity or c.marks_the_moment)}
    for value, label, labels in _long_measures(list(varying)):
        varying[value] = replace(varying[value], labelled_by=label.node, labels=labels, is_steady=True)
        varying[label] = replace(varying[label], names_measures=True)
    return [varying.get(column.profile, column) for column in columns]


def _with_codes(problem: Problem, spec: TableSpec, excluded: Collection[str]) -> TableSpec:
    own = [name for _, name, node, _ in _columns(problem, spec) if isinstance(node, Col) and not spec.rollup]
    names = [name for name in own if not (why_unread(problem, Col(name), excluded, spec) or is_id_name(name))]
    found = zip(names, problem.database.records(spec, [Col(name) for name in names]), strict=True)
    return with_sentinels(spec, dict(found))[0]


def _observe(
    profile: Profile, values: pl.Series, times: pl.Series, sequences: Sequences, *, may_be_a_date: bool
) -> LogColumn:
    is_stored_id = profile.kind in (Kind.RECORD_ID, Kind.ENTITY_ID) and isinstance(profile.node, Col)
    if is_stored_id and sequences.makes_up_larger(values):
        # The column groups several records, as an invoice number groups invoice lines. The profile may have mistaken it
        # for a unique record id, because few records in a random sample share an invoice.
        as_entity = replace(profile, kind=Kind.ENTITY_ID, left_out=None)
        return LogColumn(as_entity, marks_the_moment=True, makes_up_larger=True, ever_ties=sequences.ever_ties(values))
    if profile.left_out:
        return LogColumn(profile)
    is_number = values.dtype.is_numeric() and profile.kind is not Kind.ENTITY_ID
    if may_be_a_date and is_number and follows_time(values, times):
        return LogColumn(profile.without("only follows the calendar"))
    is_running_total = profile.is_quantity and not profile.declared and sequences.is_running_total(values)
    if is_running_total and profile.kind in ADDITIVE_KINDS:
        profile = replace(profile, kind=Kind.LEVEL)
    is_time = profile.kind in TIME_KINDS and values.dtype.is_temporal()
    is_later = values.dt.epoch("d") >= times.dt.epoch("d") if is_time else None
    return LogColumn(
        profile,
        is_steady=sequences.is_steady(values),
        describes_the_entity=sequences.describes_the_entity(values),
        marks_the_moment=profile.kind is Kind.ENTITY_ID and sequences.marks_the_moment(values),
        ever_ties=sequences.ever_ties(values),
        is_state=not profile.is_quantity and sequences.is_state(values),
        is_running_total=is_running_total,
        comes_later=is_later is not None and is_later.sum() > LARGE_MAJORITY * is_later.count(),
    )


def _columns(problem: Problem, spec: TableSpec) -> Iterator[tuple[str, str, Node, Column]]:
    """Yield (table name, column name, formula, settings) for each column in a log and its lookup tables."""
    if spec.rollup:
        yield from ((spec.name, name, Col(name), UNDECLARED) for name, _ in spec.rollup.columns)
        return
    bookkeeping = {spec.time, spec.known, spec.order, *(column.known_column for _, column in spec.columns)}
    bookkeeping.update(spec.parent.columns if spec.parent and spec.is_untimed else ())
    for name in stored_and_derived(problem, spec):
        if name not in bookkeeping:
            yield spec.name, name, Col(name), spec.column(name)
    reached = {link: dict.fromkeys([link.lookup, *link.lookup.linked()]) for link in spec.links}
    routes = Counter(lookup.name for lookups in reached.values() for lookup in lookups)
    for link, lookups in reached.items():
        for lookup in lookups:
            # If several join paths reach the same lookup table, the formula must say which path it uses.
            via = link.columns if routes[lookup.name] > 1 else ()
            through = link.lookup if via and lookup != link.lookup else None
            for name in stored_and_derived(problem, lookup):
                yield lookup.name, name, LookupValue(lookup, name, via, through), lookup.column(name)


def _formulas(problem: Problem, spec: TableSpec, profiles: list[Profile]) -> dict[Node, Kind]:
    """Return useful derived columns for the log, such as quantity times price, each with its kind."""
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
    is_amount = profile.kind in (Kind.COUNT, Kind.AMOUNT) and profile.is_quantity and isinstance(profile.node, Col)
    # A column with many distinct values is used in filter conditions only if it is text. A reader understands the
    # status "Finished", but not the status 17.
    has_classes = profile.kind is Kind.ENTITY_ID and profile.values.dtype == pl.String and not is_id_name(profile.name)
    has_classes = has_classes and profile.commonest_share > _CLASS_SHARE
    if profile.kind is Kind.FLAG and profile.values.dtype != pl.String:
        # Comparing with True gives the description "marked open". Comparing with 1 would give "where open is 1".
        yield profile.feature if profile.values.dtype == pl.Boolean else profile.feature == constant(True)
    elif profile.kind in (Kind.CATEGORY, Kind.ORDERED, Kind.FLAG) or has_classes:
        # A text column may mix ranks and codes, such as "6" for sixth place and "R" for retired. Make conditions only
        # for the codes, because the ranks are not categories.
        are_places = profile.distinct > _VALUES_PER_CATEGORY and not (profile.names_things or profile.levels)
        values = profile.common_values(_VALUES_PER_CATEGORY)
        yield from (profile.feature == v for v in values if not (are_places and isinstance(v, str) and v.isdecimal()))
    elif is_amount and _NEGATIVE_SHARES[0] < (profile.numbers < 0).mean() < _NEGATIVE_SHARES[1]:
        yield profile.feature < 0


def _long_measures(profiles: list[Profile]) -> Iterator[tuple[Profile, Profile, tuple[Level, ...]]]:
    """Detect a table in long format, where one column names a measurement (such as "pulse") and one holds its value.

    Yield each value column, its name column, and the most common names.
    """
    values = [p for p in profiles if p.is_quantity and not p.declared and p.distinct > _FEWEST_VALUES]
    labels = [p for p in profiles if p.kind in (Kind.CATEGORY, Kind.ENTITY_ID) or p.values.dtype.is_integer()]
    # If the table has several numeric columns, only a column with a generic name such as "value" can hold the
    # measurements. The other columns are ordinary, even if they depend on a category.
    offered = values if len(values) == 1 else [value for value in values if value.words <= VALUE_WORDS]
    for value in offered if len(values) <= _MOST_VALUE_COLUMNS else ():
        least = ALL_BUT_STRAYS if kind_by_name(value.name) else _LEAST_EXPLAINED
        least = NOTABLE_SHARE if value.words <= VALUE_WORDS else least
        shares = {p: _explained(value, p) for p in labels if p is not value and p.distinct <= _MOST_LABELS}
        if shares and shares[best := max(shares, key=lambda label: (round(shares[label], 2), label.distinct))] > least:
            counts = best.values.drop_nulls().alias("label").value_counts(name="rows")
            common = counts.filter(pl.col("rows") >= FEWEST_CASES).sort("rows", "label", descending=[True, False])
            yield value, best, tuple(common["label"][:_MOST_MEASURES])


def _explained(value: Profile, label: Profile) -> float:
    """Return how much of the variance of the ranks of `value` is explained by `label` (R², corrected for chance)."""
    frame = pl.DataFrame({"label": label.values, "value": value.values}).drop_nulls()
    frame = frame.with_columns(rank=pl.col("value").rank())
    groups = frame.group_by("label").agg(pl.len(), pl.n_unique("value")).filter(pl.col("len") >= FEWEST_ROWS)
    if groups.height < 2 or (groups["value"] > _FEWEST_VALUES).sum() < groups.height / 2:
        return 0.0
    share = frame.select(pl.mean("rank").over("label").var() / pl.var("rank")).item() - groups.height / frame.height
    # `label` may be an ordinary number that is correlated with `value`. If a rising or falling trend explains most of
    # their relation, `label` is not treated as the name of a measurement.
    trend = frame.select(pl.corr("label", "rank", method="spearman")).item() ** 2 if label.is_quantity else 0
    return float(share if trend < _LEAST_EXPLAINED * share else 0)


def _repeats(values: pl.Series) -> np.ndarray:
    return values[1:].eq_missing(values[:-1]).to_numpy()
