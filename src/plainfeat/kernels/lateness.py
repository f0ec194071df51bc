"""Finds which records are available at each prediction time, when records arrive late or are replaced."""

from typing import NamedTuple

import numpy as np

from plainfeat.kernels.arrays import Integers, Places, between
from plainfeat.kernels.bounds import first_not_below
from plainfeat.kernels.compiling import kernel, step
from plainfeat.kernels.grouping import Grouping
from plainfeat.kernels.threads import even_ranges, run_in_parts

_NO_QUERY = np.iinfo(np.int32).max
_NOTHING = np.empty(0, np.int32)


class Lateness(NamedTuple):
    """Says which records are available to each query. A query is one entity at one prediction time.

    - `enters`, `leaves`: query `q` uses record `i` if `enters[i] <= q < leaves[i]` and the record is in the query's
      time window.
    - `changed`, `offsets`: `changed[offsets[q]:offsets[q + 1]]` lists the records that become available, or stop being
      available, at query `q`. A record that arrives without delay is not listed as becoming available.
    """

    enters: Places
    leaves: Places
    changed: Places
    offsets: Integers


ON_TIME = Lateness(_NOTHING, _NOTHING, _NOTHING, np.empty(0, np.int64))


def always_seen(records: int, queries: int) -> Lateness:
    """Return a `Lateness` for this many records and queries, in which no record is late or replaced.

    Unlike the constant `ON_TIME`, its arrays are not empty, so a loop can index them.
    """
    leaves = np.full(records, _NO_QUERY, np.int32)
    return Lateness(np.zeros(records, np.int32), leaves, _NOTHING, np.zeros(queries + 1, np.int64))


def find_lateness(
    times: Integers,
    known_after: Integers,
    known_until: Integers | None,
    offsets: Integers,
    at: Integers,
    query_offsets: Integers,
) -> Lateness:
    """Find the records that are available to each query. A query is one entity at one prediction time, `at`.

    A record is available if `known_after < at <= known_until`. The result is the constant `ON_TIME` if no query is
    affected by a late or replaced record.
    """
    enters, leaves = np.empty(len(times), np.int32), np.empty(len(times), np.int32)
    until = np.empty(0, np.int64) if known_until is None else known_until

    def schedule(part: tuple[int, int]) -> tuple[Places, Places, bool]:
        return _schedule(times, known_after, until, offsets, at, query_offsets, *part, enters, leaves)

    records, queries, are_late = zip(*run_in_parts(schedule, even_ranges(len(times))), strict=True)
    if not any(are_late):
        return ON_TIME
    by_query = Grouping(np.concatenate(queries), len(at))
    return Lateness(enters, leaves, by_query.ordered(np.concatenate(records)), by_query.offsets)


@step
def is_seen(lateness: Lateness, record: int, query: int) -> bool:
    return bool((lateness.enters[record] <= query) & (query < lateness.leaves[record]))


@kernel
def _schedule(
    times: Integers,
    known_after: Integers,
    known_until: Integers,
    offsets: Integers,
    at: Integers,
    query_offsets: Integers,
    start: int,
    stop: int,
    enters: Places,
    leaves: Places,
) -> tuple[Places, Places, bool]:
    """Fill in `enters` and `leaves`: the queries at which each record starts and stops being available.

    A query is one entity at one prediction time. Return two arrays, with one item each time that a record arrives late
    or is replaced: the record, and the query at which that happens. Also return whether any query is affected by a late
    or replaced record.
    """
    records, queries = np.empty(2 * (stop - start), np.int32), np.empty(2 * (stop - start), np.int32)
    count, is_any_late = 0, False
    for key in range(first_not_below(offsets, 0, len(offsets), start + 1) - 1, len(offsets) - 1):
        due, end = query_offsets[key], query_offsets[key + 1]
        for i in between(max(start, offsets[key]), min(stop, offsets[key + 1])):
            while due < end and at[due] <= times[i]:
                due += 1
            enters[i], leaves[i] = 0, _NO_QUERY
            if due < end and at[due] <= known_after[i]:
                is_any_late, enters[i] = True, _NO_QUERY
                if known_after[i] < at[end - 1]:
                    enters[i] = first_not_below(at, due, end, known_after[i] + 1)
                    records[count], queries[count] = i, enters[i]
                    count += 1
            if due < end and len(known_until) > 0 and known_until[i] < at[end - 1]:
                is_any_late, leaves[i] = True, first_not_below(at, due, end, known_until[i] + 1)
                records[count], queries[count] = i, leaves[i]
                count += 1
    return records[:count], queries[:count], is_any_late


@kernel
def step_over(floors: Places, stops: Places, count: int, keys: Places, offsets: Integers, lateness: Lateness) -> Places:
    """For each query, skip `abs(count)` available records, and return the position that is reached.

    A query is one entity at one prediction time. A positive `count` skips forward from `floors[query]`. A negative
    `count` skips backward from `stops[query]`. The result stays between those two positions.
    """
    found, first_query = np.empty(len(keys), np.int32), 0
    while first_query < len(keys):
        key = keys[first_query]
        base, size = offsets[key], offsets[key + 1] - offsets[key]
        # A Fenwick tree that counts this key's available records. Entry `n` covers `n & -n` records, ending at record
        # `n`.
        seen = np.zeros(size + 1, np.int32)
        for n in range(1, size + 1):
            seen[n] += is_seen(lateness, base + n - 1, first_query)
            if n + (n & -n) <= size:
                seen[n + (n & -n)] += seen[n]
        query = first_query
        while query < len(keys) and keys[query] == key:
            if query > first_query:
                for record in lateness.changed[lateness.offsets[query] : lateness.offsets[query + 1]]:
                    change = int(is_seen(lateness, record, query)) - int(is_seen(lateness, record, query - 1))
                    _add_to_tree(seen, record - base + 1, change)
            to_skip = _count_in_tree(seen, (floors[query] if count > 0 else stops[query]) - base) + count
            position = base + _longest_prefix(seen, to_skip) if to_skip > 0 else base
            found[query] = min(max(position, floors[query]), stops[query])
            query += 1
        first_query = query
    return found


@step
def _add_to_tree(tree: Places, n: int, change: int) -> None:
    while n < len(tree):
        tree[n] += change
        n += n & -n


@step
def _count_in_tree(tree: Places, n: int) -> int:
    total = 0
    while n > 0:
        total += tree[n]
        n -= n & -n
    return total


@step
def _longest_prefix(tree: Places, total: int) -> int:
    """Return the largest `n` for which the first `n` counts in the Fenwick tree sum to at most `total`."""
    n, stride = 0, 1
    while 2 * stride < len(tree):
        stride *= 2
    while stride > 0:
        if n + stride < len(tree) and tree[n + stride] <= total:
            n += stride
            total -= tree[n]
        stride >>= 1
    return n
