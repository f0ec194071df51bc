"""Column profiles for the feature search: each column's kind, its common values, and whether it may be used."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import LABEL_KINDS, QUANTITY_KINDS, TIME_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.nodes import (
    NO_TIME,
    Aggregate,
    Col,
    LookupValue,
    Node,
    TableSpec,
    columns_in,
    tables_in,
    walk,
)
from plainfeat.definitions.scopes import Scope, formula_behind, owner
from plainfeat.engine.batch import Batch
from plainfeat.engine.formulas.categories import positions
from plainfeat.engine.times.clock import zone_of
from plainfeat.inference.columns.cleaning import cleaning_notes, with_sentinel_codes
from plainfeat.inference.columns.kinds import infer_kind
from plainfeat.inference.columns.lexicon import is_id_name, stems
from plainfeat.inference.findings import ColumnFinding
from plainfeat.inference.problem import Problem
from plainfeat.inference.splits.entities import FEWEST_ENTITIES
from plainfeat.inference.statistics import rank_correlation, sample_of
from plainfeat.inference.thresholds import NEAR_PERFECT_CORRELATION
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices, Level, as_numbers, durations_in_days, why_out_of_range
from plainfeat.models.value_names import MOST_NAMES, order_of
from plainfeat.thresholds import ALL_BUT_STRAYS, SMALL_SAMPLE, STRAY_SHARE


@dataclass(frozen=True, eq=False)
class Profile:
    """A column's kind (such as category or amount), together with a sample of its values.

    The column may also be a formula that is used like a column.

    - `table`: the name of the column's table, or None for the main table.
    - `left_out`: the reason why no feature may use the column, or None if the column is usable.
    - `cleaning`: notes for the user, such as which values are treated as missing.
    """

    table: str | None
    name: str
    node: Node
    kind: Kind
    values: pl.Series
    declared: bool = False
    left_out: str | None = None
    cleaning: tuple[str, ...] = ()
    levels: tuple[Level, ...] = ()

    @classmethod
    def of(cls, table: str | None, name: str, node: Node, values: pl.Series, column: Column) -> "Profile":
        kind = Kind(column.kind) if column.kind else infer_kind(name, values)
        values = durations_in_days(values)
        profile = cls(table, name, node, kind, values, declared=column.kind is not None)._in_order(column)
        if values.count() == 0:
            return profile.without("is empty, or never known by the prediction time")
        if values.dtype.is_float() and (reason := why_out_of_range(as_numbers(values))):
            return profile.without(reason)
        if values.n_unique() == 1:
            return profile.without("has one value throughout")
        return profile.without("identifies a record") if kind is Kind.RECORD_ID else profile

    @classmethod
    def excluded(cls, table: str | None, name: str, node: Node, reason: str = "excluded") -> "Profile":
        """Return a profile for an excluded column. Its values are not read, so bad ones cause no error."""
        return cls(table, name, node, Kind.TEXT, pl.Series([]), left_out=reason)

    def without(self, reason: str) -> "Profile":
        """Return the profile with its column marked as unusable for `reason`, unless it already has a reason."""
        return self if self.left_out else replace(self, left_out=reason)

    def _in_order(self, column: Column) -> "Profile":
        """Return the profile with its kind set to "ordered category", if the values have a known order.

        The order is known if the user declared it, or if the values are names of days or months.
        """
        may_be_names = self.kind in (Kind.CATEGORY, Kind.ORDERED) and self.values.dtype == pl.String
        labels = self.values.drop_nulls().unique().sort().head(MOST_NAMES + 1).to_list() if may_be_names else []
        if not (levels := order_of(labels, column)):
            return self
        notes = list(self.cleaning)
        if positions(self.values, pl.Series(levels, strict=False)).null_count() > self.values.null_count():
            notes.append(f'Some values of "{self.name}" are not among its levels, and count as missing.')
        return replace(self, kind=Kind.ORDERED, levels=levels, cleaning=tuple(notes))

    @property
    def is_label(self) -> bool:
        return self.kind in LABEL_KINDS or bool(self.levels)

    @property
    def feature(self) -> Feature:
        return Feature(self.node)

    @property
    def is_quantity(self) -> bool:
        return self.kind in QUANTITY_KINDS and self.values.dtype.is_numeric()

    @property
    def is_ordered(self) -> bool:
        return self.is_quantity or (self.kind is Kind.ORDERED and self.values.dtype.is_numeric() and not self.levels)

    @cached_property
    def is_positive(self) -> bool:
        return self.is_quantity and bool((self.numbers > 0).mean() > ALL_BUT_STRAYS)

    @cached_property
    def names_things(self) -> bool:
        """Whether the values are ids or categories, such as product codes, that features can count or match.

        Numbers that are merely stored as text do not qualify.
        """
        if self.kind not in (Kind.ENTITY_ID, Kind.CATEGORY) or self.distinct < 3:
            return False
        if self.values.dtype != pl.String or is_id_name(self.name):
            return True
        some = self.values.head(500)
        return some.cast(pl.Float64, strict=False).count() < 0.3 * some.count()

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(stems(self.name))

    @cached_property
    def numbers(self) -> Floats:
        """The sampled values as floats, without missing or infinite values."""
        numbers = as_numbers(self.values)
        return numbers[np.isfinite(numbers)]

    @cached_property
    def distinct(self) -> int:
        return self.values.drop_nulls().n_unique()

    @cached_property
    def commonest_share(self) -> float:
        return float(self.values.drop_nulls().unique_counts().to_numpy().max() / self.values.count())

    @property
    def missing_share(self) -> float:
        return self.values.null_count() / len(self.values)

    def common_values(self, most: int) -> list[Level]:
        """Return up to `most` common values, for filters such as `status == "paid"`.

        A value is skipped if it is rare, or if it is in nearly every row.
        """
        if self.values.dtype in (pl.UInt64, pl.Int128, pl.Duration):
            # A formula cannot contain a constant of these types, so no filter could compare with the values.
            return []
        counts = self.values.drop_nulls().alias("value").value_counts(name="rows")
        fewest = max(FEWEST_ROWS, STRAY_SHARE * self.values.count())
        common = counts.filter(pl.col("rows").is_between(fewest, self.values.count() - fewest))
        return common.sort("rows", "value", descending=[True, False])["value"].head(most).to_list()

    def finding(self) -> ColumnFinding:
        return ColumnFinding(self.table, self.name, str(self.kind), self.declared, self.left_out)


def columns_read(node: Node | None, scope: Scope = None) -> Iterator[tuple[str | None, str]]:
    """Yield the table name (None for the main table) and the name of each column that `node` depends on."""
    for part in walk(node) if node is not None else ():
        if isinstance(part, Col | LookupValue):
            table, name = owner(part, scope)
            yield table.stored.name if table else None, name
            if behind := formula_behind(part, scope):
                yield from columns_read(*behind)
        elif isinstance(part, Aggregate):
            yield part.table.stored.name, str(part.table.time)
            yield from columns_read(part.where, part.table)
            yield from columns_read(part.argument, part.table)


def reads_excluded(node: Node, excluded: Collection[str], scope: Scope = None) -> bool:
    return bool(excluded) and any(
        name in excluded or (table is not None and (table in excluded or f"{table}.{name}" in excluded))
        for table, name in columns_read(node, scope)
    )


def columns_and_stamps_read(node: Node, scope: Scope = None) -> Iterator[tuple[str | None, str]]:
    """Yield the table name and column name of each column that `node` depends on.

    This includes the columns that say when the aggregated records became available.
    """
    yield from columns_read(node, scope)
    yield from ((table.name, table.known) for table in tables_in(node) if table.known)
    if scope and scope.is_untimed:
        yield scope.name, NO_TIME


def why_unread(problem: Problem, node: Node, excluded: Collection[str], scope: Scope = None) -> str | None:
    """Return the reason why a column or formula may not be used, or None if it may be used.

    For example, the user excluded it, or it leaks. Reasons that need a sample of the values, such as being constant,
    are not checked here.
    """
    return why_unreadable(problem, node, excluded, scope) or why_leaking(problem, node, scope)


def why_leaking(problem: Problem, node: Node, scope: Scope = None) -> str | None:
    """Return the reason why a leakage check rejected a column that the formula `node` reads, or None if none did."""
    reasons = {(check.table, check.column): check.left_out for check in problem.checks if check.left_out}
    for table, name in columns_and_stamps_read(node, scope):
        if reason := reasons.get((table, name)):
            is_the_column = isinstance(node, Col | LookupValue) or name == NO_TIME
            return reason if is_the_column else f'reads "{name}", which {reason}'
    return None


def why_unreadable(problem: Problem, node: Node, excluded: Collection[str], scope: Scope = None) -> str | None:
    if reads_excluded(node, excluded, scope):
        return "excluded"
    reasons = (problem.table(table).why_unusable(name) for table, name in columns_read(node, scope))
    return next(filter(None, reasons), None) or _why_zones_differ(problem, node, scope)


def _why_zones_differ(problem: Problem, node: Node, scope: Scope) -> str | None:
    """Return why a table's timestamp column can't be compared with the prediction time, or None if it can.

    Two times can't be compared if one has a time zone and the other has none.
    """
    table, name = owner(node, scope) if isinstance(node, Col | LookupValue) else (None, "")
    if table is None or problem.time is None or table.rollup or table.zone or name in dict(table.derived):
        return None
    cells = problem.database.sources.cells(table)
    if not cells.has(name) or not isinstance(dtype := cells.read(name).dtype, pl.Datetime):
        return None
    if (dtype.time_zone is None) == (zone_of(problem.batch().at) is None):
        return None
    return "only one of it and the prediction time has a time zone; declare the table's zone"


def follows_time(values: pl.Series, times: pl.Series) -> bool:
    """Return whether a number, such as a year or a serial number, is almost perfectly correlated with time."""
    few = sample_of(len(values), SMALL_SAMPLE)
    # If the column is mostly missing, its few values may be in order by chance.
    is_told = values[few].count() >= min(FEWEST_ROWS, len(few))
    return is_told and abs(rank_correlation(values[few], times[few])) > NEAR_PERFECT_CORRELATION


def profile_rows(
    problem: Problem, development: Indices, tables: Sequence[TableSpec], excluded: Collection[str], own: Collection[str]
) -> list[Profile]:
    """Return a profile of each column in the main table and in the lookup tables that are joined to it.

    `development` holds the rows outside the holdout. `own` names special columns to skip, such as the sample weight.
    """
    rows = development[sample_of(len(development))]
    stored = {name: problem.columns.get(name, UNDECLARED) for name in problem.input_names(problem.time, *own)}
    columns: list[tuple[str | None, str, Node, Column]] = [(None, n, Col(n, each), each) for n, each in stored.items()]
    for lookup, via in joined_lookups(problem, tables):
        names = stored_and_derived(problem, lookup)
        columns += [(lookup.name, name, LookupValue(lookup, name, (), via), lookup.column(name)) for name in names]
    unread = {node: why_unreadable(problem, node, excluded) for _, _, node, _ in columns}
    wanted, batch = [node for node, reason in unread.items() if not reason], problem.batch(rows)
    values = dict(zip(wanted, batch.values(wanted), strict=True))
    at = None if problem.at is None or problem.has_own_clocks else pl.Series(problem.at[rows])
    keys = {name for spec in tables if spec.role != "lookup" for name in spec.on} | set(problem.question.entity)
    profiles = []
    for table, name, node, column in columns:
        if reason := unread[node]:
            profiles.append(Profile.excluded(table, name, node, reason))
            continue
        profile = Profile.of(table, name, node, values[node], column)
        if table is None and name in problem.numbered_ids:
            profile = replace(profile, kind=Kind.ENTITY_ID)
        if profile.is_quantity and not profile.left_out:
            profile = _cleaned(profile, column, batch)
        if table is None and problem.time and profile.kind in TIME_KINDS and not (column.scheduled or column.known):
            profile = _masked_until_passed(profile, column, batch)
        if table is not None and name in columns_in(problem.question.target):
            profile = profile.without("is the target's own column")
        if table is None and name in keys and profile.distinct > FEWEST_ENTITIES:
            profile = profile.without("identifies whom the prediction is for")
        if isinstance(node, LookupValue) and profile.kind in (Kind.ENTITY_ID, Kind.TEXT, Kind.CATEGORY):
            profile = _without_if_a_name(problem, profile, node)
        if reason := why_leaking(problem, node):
            # The kind and values are kept, because the user may choose to use the column despite the leakage.
            profile = replace(profile, left_out=reason, cleaning=())
        if at is not None and profile.is_quantity and not profile.left_out and follows_time(profile.values, at):
            profile = profile.without("only follows the calendar")
        profiles.append(profile)
    return _without_duplicates(profiles)


def _cleaned(profile: Profile, column: Column, batch: Batch) -> Profile:
    """Return the profile with sentinel values (such as -999) treated as missing, and with notes for the user.

    Sentinels are searched for only in the main table. For a lookup table they are already listed in `column`.
    """
    used = with_sentinel_codes(column, profile.values) if profile.table is None else column
    if used != column:
        node = Col(profile.name, used)
        profile = Profile.of(None, profile.name, node, batch.values([node])[0], used)
    return replace(profile, cleaning=cleaning_notes(profile.name, profile.numbers, column, used))


def _masked_until_passed(profile: Profile, column: Column, batch: Batch) -> Profile:
    """Return the profile of a time column, with values later than the prediction time treated as missing.

    Such values could leak. For example, a future cancellation date reveals that the customer will cancel.
    """
    passed = Col(profile.name, replace(column, known=profile.name))
    (values,) = batch.values([passed])
    # A value equal to the prediction time, or to its date, leaks nothing. So only strictly later values count.
    is_ahead = values.is_null() & (profile.values.dt.epoch("us") > batch.at.dt.epoch("us"))
    if not is_ahead.any():
        return profile
    advice = "Declare it scheduled if it is known ahead"
    if values.count() == 0:
        return profile.without(f"comes after the prediction time. {advice}")
    note = f'"{profile.name}" counts as missing until it has passed. {advice}.'
    return replace(Profile.of(None, profile.name, passed, values, column), cleaning=(note,))


def stored_and_derived(problem: Problem, spec: TableSpec) -> list[str]:
    """Return the names of a table's stored and derived columns, except its key."""
    names = [*problem.database.sources.cells(spec).names, *dict(spec.derived)]
    return [name for name in dict.fromkeys(names) if name not in spec.key]


def joined_lookups(problem: Problem, tables: Sequence[TableSpec]) -> Iterator[tuple[TableSpec, TableSpec | None]]:
    """Yield each lookup table that the main table can join to, with the lookup table that the join passes through.

    The second item is None for a direct join.
    """
    for spec in tables:
        if spec.role == "lookup" and all(map(problem.rows.has, spec.on)):
            yield spec, None
            yield from ((lookup, spec) for lookup in dict.fromkeys(spec.linked()))


def _without_if_a_name(problem: Problem, profile: Profile, node: LookupValue) -> Profile:
    """Mark a lookup table's column as unusable if its values are mostly distinct, as product names are.

    Such a column identifies the record, like a second key.
    """
    (values,) = problem.database.records(node.table, [Col(node.column)])
    is_name = len(values) > FEWEST_ENTITIES and values.n_unique() > len(values) / 3 and not profile.declared
    is_name = is_name and (values.n_unique() > 0.6 * len(values) or profile.kind is not Kind.CATEGORY)
    return profile.without("names a record") if is_name else profile


def _without_duplicates(profiles: list[Profile]) -> list[Profile]:
    first_with: dict[tuple[int, bool], Profile] = {}
    checked = []
    for profile in profiles:
        if not profile.left_out:
            hashes = profile.values.hash(seed=0).to_numpy()
            digest = int((hashes * np.arange(1, len(hashes) + 1, dtype=np.uint64)).sum())
            if (first := first_with.setdefault((digest, profile.is_quantity), profile)) is not profile:
                profile = profile.without(f'repeats "{first.name}"')
        checked.append(profile)
    return checked
