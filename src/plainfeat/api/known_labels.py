"""Saves the categories seen in training, so that new values match even if their case or spacing differs."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from plainfeat.backends.partitions.reads import mentioned_columns, parts_within
from plainfeat.definitions.columns import ID_KINDS, Column, Kind
from plainfeat.definitions.nodes import Call, Col, Link, Lit, LookupValue, Node, Parent, TableSpec, columns_in
from plainfeat.models.bases import FEWEST_ROWS, MOST_LEVELS
from plainfeat.tables.readings import Reading, folded
from plainfeat.tables.table import Table


def readings_with_labels(table: Table, nodes: Sequence[Node], learned: Sequence[object]) -> dict[str, Reading]:
    """Return how each column of `table` was parsed, with the known categories of each text column.

    A text column gets categories only if the features (`nodes`) read it and it is not a key. `learned` holds the
    features' fitted encodings, which list the categories that the model knows.
    """
    readings, parts = table.readings(), list(parts_within(tuple(nodes)))
    keys = {table.own_name(name) for part in parts for name in _keys_in(part)}
    read = set(mentioned_columns(table, nodes)) - keys
    named = [text for part in (*parts, *parts_within(tuple(learned))) for text in _labels_in(part)]
    return readings | {
        name: replace(reading, labels=_known(table.column(name, Column(kind=Kind.TEXT)), named))
        for name, reading in readings.items()
        if reading.type == "text" and table.own_name(name) in read
    }


def _known(values: pl.Series, named: Sequence[str]) -> tuple[str, ...]:
    """Return the distinct values of a text column that should be saved with the model.

    For privacy, rare values and the values of a high-cardinality column are saved only if they are in `named`.
    """
    counts = values.alias("label").drop_nulls().value_counts()
    is_common = (counts["count"] >= FEWEST_ROWS) & (counts.height <= MOST_LEVELS)
    labels = counts["label"].filter(is_common | counts["label"].is_in(named))
    # If the data has both "Paris" and "PARIS", a new spelling could match either one. So neither is saved.
    spellings = Counter(map(folded, counts["label"] if len(labels) else ()))
    return tuple(sorted(label for label in labels if spellings[folded(label)] == 1))


def _labels_in(part: object) -> list[str]:
    match part:
        case Call("look_up", (_, Lit(str(table)), _)):
            return [label for key in dict(json.loads(table)) for label in _labels_in(key)]
        case str():
            # `Feature.together_with` joins two categories with " & ", so each half is also a category.
            return [part, *part.split(" & ")]
    return []


def _keys_in(part: object) -> Iterator[str]:
    """Yield the join keys and the declared id columns in this part of a feature's definition."""
    match part:
        case TableSpec():
            yield from (*part.key, *part.on, *(name for name, column in part.columns if column.kind in ID_KINDS))
            yield from (read for name, formula in part.derived if name in part.key for read in columns_in(formula))
        case Parent():
            yield from (*part.columns, *part.ids)
        case Link(names) | LookupValue(via=names):
            yield from names
        case Col(name, declared) if declared.kind in ID_KINDS:
            yield name
