"""Profiles the rows' own columns and the lookups that join them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.definitions.columns import TIME_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.nodes import Col, LookupValue, Node, TableSpec, columns_in
from plainfeat.engine.batch import Batch
from plainfeat.inference.columns.cleaning import cleaning_notes, with_special_codes
from plainfeat.inference.columns.profiles import Profile, follows_time, why_in_hindsight, why_unreadable
from plainfeat.inference.problem import Problem
from plainfeat.inference.splits.entities import FEWEST_ENTITIES
from plainfeat.inference.statistics import sample_of
from plainfeat.models.bases import Indices


def profile_rows(
    problem: Problem, development: Indices, tables: Sequence[TableSpec], excluded: Collection[str], own: Collection[str]
) -> list[Profile]:
    """Return a profile of each column, from a sample of the `development` rows.

    `own` are the columns that have another role, such as the weight. They get no profile.
    """
    rows = development[sample_of(len(development))]
    skipped = {problem.time, *own, *columns_in(problem.question.target)}
    stored = {name: problem.columns.get(name, UNDECLARED) for name in problem.rows.names if name not in skipped}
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
            profile = _as_it_had_passed(profile, column, batch)
        if table is not None and name in columns_in(problem.question.target):
            profile = profile.without("is the target's own column")
        if table is None and name in keys and profile.distinct > FEWEST_ENTITIES:
            profile = profile.without("identifies whom the prediction is for")
        if isinstance(node, LookupValue) and profile.kind in (Kind.ENTITY_ID, Kind.TEXT, Kind.CATEGORY):
            profile = _without_if_a_name(problem, profile, node)
        if reason := why_in_hindsight(problem, node):
            # The profile keeps its kind and values, in case the user includes the column anyway.
            profile = replace(profile, left_out=reason, cleaning=())
        if at is not None and profile.is_quantity and not profile.left_out and follows_time(profile.values, at):
            profile = profile.without("only follows the calendar")
        profiles.append(profile)
    return _without_duplicates(profiles)


def _cleaned(profile: Profile, column: Column, batch: Batch) -> Profile:
    """Return the profile without its sentinel values. Those of a lookup are in its declaration already."""
    used = with_special_codes(column, profile.values) if profile.table is None else column
    if used != column:
        node = Col(profile.name, used)
        profile = Profile.of(None, profile.name, node, batch.values([node])[0], used)
    return replace(profile, cleaning=cleaning_notes(profile.name, profile.numbers, column, used))


def _as_it_had_passed(profile: Profile, column: Column, batch: Batch) -> Profile:
    """Return the profile with its future times masked. The mere presence of a cancellation date would leak."""
    passed = Col(profile.name, replace(column, known=profile.name))
    (values,) = batch.values([passed])
    # A copy of the prediction time, or of its date, is also masked but reveals nothing.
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
    """Yield each lookup that the rows reach, with the lookup through which they reach it (None for a direct join)."""
    for spec in tables:
        if spec.role == "lookup" and all(map(problem.rows.has, spec.on)):
            yield spec, None
            yield from ((lookup, spec) for lookup in dict.fromkeys(spec.linked()))


def _without_if_a_name(problem: Problem, profile: Profile, node: LookupValue) -> Profile:
    """Leave out a lookup's label if few of its records share a value, since the label then acts as a second key."""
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
