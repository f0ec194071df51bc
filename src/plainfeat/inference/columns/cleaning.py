"""Finds the sentinel values, such as -200 for "no measurement", and the outliers in a column of numbers."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Aggregate, Col, Node, TableSpec, columns_in, rewrite
from plainfeat.definitions.rules import AGGREGATES, UnitRule
from plainfeat.definitions.wording.words import listed, value_words
from plainfeat.engine.prepare.database import Database
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.schema.schema import redeclared
from plainfeat.inference.statistics import sample_of
from plainfeat.inference.thresholds import MAJORITY
from plainfeat.models.bases import Floats, as_numbers
from plainfeat.tables.table import Table
from plainfeat.thresholds import FEWEST_CASES, FEWEST_FOR_A_SHAPE

# Common sentinel values: -1, runs of nines (999) and values just below them (998), other repeated digits (777), and the
# limits of integer types.
_LOOKS_LIKE_A_CODE = re.compile(r"-1|-9|-?99+(\.9+)?|-?99+[678]|-?([178])\2\2+|255|-?3276[78]|65535|-?214748364[78]")
# A sentinel value must occur in at least `_FEWEST_REPEATS` rows, and in at least `_LEAST_SHARE` of the rows. At most
# `_MOST_CODES` sentinels are accepted at each end of a column's range.
_FEWEST_REPEATS, _LEAST_SHARE, _MOST_CODES = 3, 0.002, 4
# At least this many distinct values, not counting sentinels, are needed to judge the range of the real values.
_FEWEST_VALUES = 8
# A value that is not a typical sentinel (such as -1 or 999) can be a sentinel only if it is in at least this share of
# the rows.
_COMMON_SHARE = 0.01
# Distances from a column's normal values, in multiples of their range. A sentinel must usually be further away than
# `_FAR`, and an outlier further away than `_VERY_FAR`. In a column of amounts, a high sentinel must also be beyond
# `_VERY_FAR`, because it could be a real price.
_FAR, _VERY_FAR = 4, 50
# In a column of otherwise positive numbers, a repeated -5 may be a real discount. But a repeated value at or below this
# limit is probably a sentinel.
_LARGE_NEGATIVE = -100


def find_sentinels(numbers: Floats) -> tuple[int | float, ...]:
    """Return the sentinel values: very low or high values that occur in several rows and are far from the rest."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    is_spike = (counts >= max(_FEWEST_REPEATS, _LEAST_SHARE * len(numbers))) & (values != 0)

    def spikes_at(end: np.ndarray) -> int:
        return int(np.append(end[:_MOST_CODES], False).argmin())

    # Test both ends of the column together. If it holds both -999 and 999, then -999 stretches the range of the other
    # values, so 999 tested alone would not look far from them.
    ends = [(low, high) for low in range(spikes_at(is_spike) + 1) for high in range(spikes_at(is_spike[::-1]) + 1)]
    for low, high in sorted(ends, key=sum, reverse=True)[:-1]:
        rest = slice(low, len(values) - high)
        suspects = [*range(low), *range(len(values) - high, len(values))]
        if len(values) - low - high >= _FEWEST_VALUES and all(
            _stands_apart(values[place], counts[place], values[rest], counts[rest]) for place in suspects
        ):
            return tuple(int(code) if code.is_integer() else code for code in values[suspects].tolist())
    return ()


def _stands_apart(code: float, count: int, values: Floats, counts: np.ndarray) -> bool:
    """Return whether `code`, which is in `count` rows, is far enough from the other values to be a sentinel."""
    low, high = values[0], values[-1]
    gap, width = max(low - code, code - high), high - low
    if _LOOKS_LIKE_A_CODE.fullmatch(f"{code:.12g}") or (code in (-7, -8) and low >= 0):
        if code > 0:
            return bool(gap > _widths_needed(code, values, counts) * width)
        # A negative number such as -1 can be a real value, as on the rating scale -1, 0, 1. So it is a sentinel only if
        # it lies far below the other values. If those are all 0 or more, a smaller gap or an unusually high count is
        # enough.
        is_spike = len(values) >= FEWEST_CASES and count > 2 * counts[0] + 3
        return bool(gap > width or (low >= 0 and (is_spike or gap > 2 * np.median(np.diff(values)))))
    if count < _COMMON_SHARE * counts.sum() or len(values) < FEWEST_CASES:
        return False
    if code < 0:
        return bool(gap > width or (code <= _LARGE_NEGATIVE and low >= 0))
    is_amount = low >= 0 and high - (middle := np.average(values, weights=counts)) > 2 * (middle - low)
    return bool(code > high and gap > (_VERY_FAR if is_amount else _FAR) * width)


def _widths_needed(code: float, values: Floats, counts: np.ndarray) -> int:
    """Return the gap needed between `code` (such as 999) and the other `values` for `code` to be a sentinel.

    The gap is measured in multiples of the range of `values`. A wider gap is needed if `code` could be a real price,
    upper limit or age.
    """
    cents, steps = np.round(100 * values, 6), np.diff(values)
    is_whole, has_cents = (cents % 100 == 0).all(), (cents % 1 == 0).all() and (cents % 10 != 0).any()
    # Measured values are closely and evenly spaced. Prices are unevenly spaced, and many end in 9.
    is_even = np.median(steps) <= 1 and np.isclose(steps, np.median(steps), rtol=0.1).mean() >= MAJORITY
    end_in_9 = np.mean((cents % 100 == 99) | (values % 10 == 9)) > MAJORITY
    if end_in_9 or (np.median(counts) >= _FEWEST_REPEATS and not is_even):
        return _VERY_FAR
    is_written_alike = has_cents or (is_whole and code.is_integer())
    return _FAR if is_written_alike and values[0] > 0 else 1


def with_sentinel_codes(column: Column, values: pl.Series) -> Column:
    """Return `column` with the sentinels found in `values` as its `codes`, unless the user set `codes` or `kind`."""
    if column.codes or column.kind or not values.dtype.is_numeric():
        return column
    return replace(column, codes=codes) if (codes := find_sentinels(as_numbers(values.drop_nulls()))) else column


def _codes_words(name: str, column: Column) -> str:
    codes = listed([value_words(code) for code in column.codes])
    return f'Took {codes} in "{name}" for a code that means missing. Declare its kind to keep it as a number.'


def cleaning_notes(name: str, numbers: Floats, declared: Column, used: Column) -> tuple[str, ...]:
    """Return notes for the user about the sentinels and outliers that were found in a column.

    `numbers` is a sample of the column, with the sentinels removed.
    """
    notes = [_codes_words(name, used)] if used.codes != declared.codes else []
    if len(numbers) >= FEWEST_FOR_A_SHAPE:
        low, high = np.quantile(numbers, [0.01, 0.99])
        reach = _VERY_FAR * (high - low)
        if reach and (numbers.min() < low - reach or numbers.max() > high + reach):
            advice = "They are kept, and a curve levels off there."
            notes.append(f'"{name}" has stray values, far outside the rest. {advice}')
    return tuple(notes)


def with_sentinels(spec: TableSpec, columns: Mapping[str, pl.Series]) -> tuple[TableSpec, list[DataFinding]]:
    """Find the sentinel values in `columns`. Return `spec` with those sentinels added, and the findings."""
    coded = {name: with_sentinel_codes(spec.column(name), each[sample_of(len(each))]) for name, each in columns.items()}
    findings = [_finding(spec.name, name, column) for name, column in coded.items() if column != spec.column(name)]
    return redeclared(spec, coded), findings


def target_with_codes(
    target: Node, database: Database, rows: Table, columns: Mapping[str, Column]
) -> tuple[Node, tuple[DataFinding, ...]]:
    """Make the target formula treat sentinels (such as -999) as missing. Return it with the findings to report."""
    findings = []

    def change(node: Node) -> Node:
        if isinstance(node, Col) and rows.has(node.name):
            declared = columns.get(node.name, UNDECLARED) if node.declared == UNDECLARED else node.declared
            used = with_sentinel_codes(declared, rows.column(node.name, declared)[sample_of(rows.height)])
            if used != declared:
                findings.append(_finding(None, node.name, used))
                return Col(node.name, used)
        # Counts of distinct values are skipped, because they read ids, and ids have no sentinel values.
        if isinstance(node, Aggregate) and node.argument and AGGREGATES[node.function].unit is not UnitRule.DISTINCT:
            names = [] if node.table.rollup else filter(database.table(node.table.name).has, columns_in(node.argument))
            spec, found = with_sentinels(node.table, {n: database.records(node.table, [Col(n)])[0] for n in names})
            findings.extend(found)
            return replace(node, table=spec)
        return node

    return rewrite(target, change), tuple(dict.fromkeys(findings))


def _finding(table: str | None, name: str, column: Column) -> DataFinding:
    return DataFinding("sentinel", _codes_words(name, column), table, name)
