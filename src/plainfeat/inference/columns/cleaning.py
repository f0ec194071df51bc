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

# Usual sentinel values: -1, runs of nines and their neighbours, and the limits of integer types.
_LOOKS_LIKE_A_CODE = re.compile(r"-1|-9|-?99+(\.9+)?|-?99+[678]|-?([178])\2\2+|255|-?3276[78]|65535|-?214748364[78]")
# A sentinel is in at least this number and share of the rows, and each end of a column has at most so many sentinels.
_FEWEST_REPEATS, _LEAST_SHARE, _MOST_CODES = 3, 0.002, 4
# The other values must be this many, to show the scale of the measurements.
_FEWEST_VALUES = 8
# A value that doesn't look like a usual sentinel must be in this share of the rows.
_COMMON_SHARE = 0.01
# Distances from the measurements, in multiples of their range. A sentinel lies beyond the first. Above amounts, where
# it could be a price or a cap, it must lie beyond the second, and so must an outlier.
_FAR, _VERY_FAR = 4, 50
# A single negative value among positive ones may be a voucher or a fee, but hardly one as large as this.
_LARGE_NEGATIVE = -100


def find_sentinels(numbers: Floats) -> tuple[int | float, ...]:
    """Return the sentinel values: those at either end that several rows share, and that lie far from all others."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    is_spike = (counts >= max(_FEWEST_REPEATS, _LEAST_SHARE * len(numbers))) & (values != 0)

    def spikes_at(end: np.ndarray) -> int:
        return int(np.append(end[:_MOST_CODES], False).argmin())

    # A sentinel at one end widens the range by which the other end is judged, so both ends are tried together.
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
        # -1 is an ordinary value next to -2, or as the lowest step of a short scale.
        is_spike = len(values) >= FEWEST_CASES and count > 2 * counts[0] + 3
        return bool(gap > width or (low >= 0 and (is_spike or gap > 2 * np.median(np.diff(values)))))
    if count < _COMMON_SHARE * counts.sum() or len(values) < FEWEST_CASES:
        return False
    if code < 0:
        return bool(gap > width or (code <= _LARGE_NEGATIVE and low >= 0))
    is_amount = low >= 0 and high - (middle := np.average(values, weights=counts)) > 2 * (middle - low)
    return bool(code > high and gap > (_VERY_FAR if is_amount else _FAR) * width)


def _widths_needed(code: float, values: Floats, counts: np.ndarray) -> int:
    """Return how many ranges above the other values a code such as 999 must lie, as it may be a price, cap or age."""
    cents, steps = np.round(100 * values, 6), np.diff(values)
    is_whole, has_cents = (cents % 100 == 0).all(), (cents % 1 == 0).all() and (cents % 10 != 0).any()
    # Measurements fill a fine and even scale. Prices come from a list, and many end in 9.
    is_even = np.median(steps) <= 1 and np.isclose(steps, np.median(steps), rtol=0.1).mean() >= MAJORITY
    end_in_9 = np.mean((cents % 100 == 99) | (values % 10 == 9)) > MAJORITY
    if end_in_9 or (np.median(counts) >= _FEWEST_REPEATS and not is_even):
        return _VERY_FAR
    is_written_alike = has_cents or (is_whole and code.is_integer())
    return _FAR if is_written_alike and values[0] > 0 else 1


def with_sentinel_codes(column: Column, values: pl.Series) -> Column:
    """Return the declaration with the inferred sentinel values, unless the user declared the codes or the kind."""
    if column.codes or column.kind or not values.dtype.is_numeric():
        return column
    return replace(column, codes=codes) if (codes := find_sentinels(as_numbers(values.drop_nulls()))) else column


def _codes_words(name: str, column: Column) -> str:
    codes = listed([value_words(code) for code in column.codes])
    return f'Took {codes} in "{name}" for a code that means missing. Declare its kind to keep it as a number.'


def cleaning_notes(name: str, numbers: Floats, declared: Column, used: Column) -> tuple[str, ...]:
    """Return notes on the column's inferred sentinels and its outliers. `numbers` is a sample without the sentinels."""
    notes = [_codes_words(name, used)] if used.codes != declared.codes else []
    if len(numbers) >= FEWEST_FOR_A_SHAPE:
        low, high = np.quantile(numbers, [0.01, 0.99])
        reach = _VERY_FAR * (high - low)
        if reach and (numbers.min() < low - reach or numbers.max() > high + reach):
            advice = "They are kept, and a curve levels off there."
            notes.append(f'"{name}" has stray values, far outside the rest. {advice}')
    return tuple(notes)


def with_sentinels(spec: TableSpec, columns: Mapping[str, pl.Series]) -> tuple[TableSpec, list[DataFinding]]:
    """Return the table with the sentinel values of these columns declared, and a finding on each column with some."""
    coded = {name: with_sentinel_codes(spec.column(name), each[sample_of(len(each))]) for name, each in columns.items()}
    findings = [_finding(spec.name, name, column) for name, column in coded.items() if column != spec.column(name)]
    return redeclared(spec, coded), findings


def target_with_codes(
    target: Node, database: Database, rows: Table, columns: Mapping[str, Column]
) -> tuple[Node, tuple[DataFinding, ...]]:
    """Return the target with the sentinel values of its columns declared, so that they give missing labels."""
    findings = []

    def change(node: Node) -> Node:
        if isinstance(node, Col) and rows.has(node.name):
            declared = columns.get(node.name, UNDECLARED) if node.declared == UNDECLARED else node.declared
            used = with_sentinel_codes(declared, rows.column(node.name, declared)[sample_of(rows.height)])
            if used != declared:
                findings.append(_finding(None, node.name, used))
                return Col(node.name, used)
        # An aggregate that counts distinct values reads ids, which have no sentinels.
        if isinstance(node, Aggregate) and node.argument and AGGREGATES[node.function].unit is not UnitRule.DISTINCT:
            names = [] if node.table.rollup else filter(database.table(node.table.name).has, columns_in(node.argument))
            spec, found = with_sentinels(node.table, {n: database.records(node.table, [Col(n)])[0] for n in names})
            findings.extend(found)
            return replace(node, table=spec)
        return node

    return rewrite(target, change), tuple(dict.fromkeys(findings))


def _finding(table: str | None, name: str, column: Column) -> DataFinding:
    return DataFinding("sentinel", _codes_words(name, column), table, name)
