"""Summarises the training rows for the report and the scorecard, because a saved model holds no rows."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.nodes import Call, Col, LookupValue, Node, walk
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import name_words
from plainfeat.inference.findings import ColumnFinding
from plainfeat.inference.problem import Problem
from plainfeat.inference.statistics import sample_of
from plainfeat.models.additive import Term
from plainfeat.models.banding import LabelledSample, banding_of
from plainfeat.models.bases import Floats, Levels, as_numbers, without_groups
from plainfeat.models.maps import EffectMap, map_of
from plainfeat.models.sources import InputValues, are_whole, source_key, source_of, sources_in
from plainfeat.search.results.final_fit import Fitted
from plainfeat.search.results.findings import Descriptives
from plainfeat.thresholds import LARGE_SAMPLE

_NORTH_WORDS = frozenset({"lat", "latitude", "north", "northing", "y"})
_HIGHEST_LATITUDE = 90

ValuesOf = Callable[[Node], pl.Series]


def descriptives_of(
    problem: Problem, fitted: Fitted, nodes: Mapping[str, Node], columns: Iterable[ColumnFinding]
) -> Descriptives:
    places = sample_of(len(fitted.rows), LARGE_SAMPLE)
    rows, model = fitted.rows[places], fitted.model
    batch = problem.batch(rows)
    sample = LabelledSample(problem.outcomes[rows], problem.weights[rows], problem.cases[rows])

    @cache
    def values_of(node: Node) -> pl.Series:
        return batch.values([node])[0]

    # Target-encoded features use their out-of-fold values. Otherwise the scorecard would overstate how well their bins
    # separate the outcomes.
    learned = fitted.cross_fitted
    values = {name: learned[name][places] if name in learned else values_of(node) for name, node in nodes.items()}
    numbers = {
        term.feature: as_numbers(without_groups(values[term.feature])) for term in model.terms if not _is_label(term)
    }
    whole = tuple(name for name, own in numbers.items() if are_whole(own))
    coordinates = {(column.table, column.name) for column in columns if column.kind == Kind.COORDINATE}
    maps = {
        term.feature: _map(term, axes, values_of(nodes[term.feature]), values_of, sample.weights)
        for term in model.terms
        if (axes := _axes(nodes[term.feature], coordinates, values_of))
    }
    is_binary = model.task.name == "binary"
    return Descriptives(
        _sources(model.terms, nodes, values_of, sample),
        whole,
        tuple(name for name in whole if not (numbers[name] < 0).any()),
        {name: drawn for name, drawn in maps.items() if drawn},
        round(float(np.average(sample.outcomes[:, 0], weights=sample.weights)), 5) if is_binary else None,
        banding_of(model, values, sample) if is_binary else None,
    )


def _is_label(term: Term) -> bool:
    return isinstance(term.basis, Levels)


def _sources(
    terms: Iterable[Term], nodes: Mapping[str, Node], values_of: ValuesOf, sample: LabelledSample
) -> dict[str, InputValues]:
    uses: dict[str, list[tuple[Node, bool]]] = {}
    for term in terms:
        for node, is_label in sources_in(nodes[term.feature], _is_label(term), lambda part: values_of(part).dtype):
            uses.setdefault(source_key(node), []).append((node, is_label))
    return {
        # Several features may read the same column, each with its own cleaning. The version with the most nulls is
        # summarised, because its special codes (such as -999) have been replaced with null.
        key: source_of(
            max((values_of(node) for node, _ in own), key=pl.Series.null_count),
            all(is_label for _, is_label in own),
            sample.weights,
            sample.cases,
        )
        for key, own in uses.items()
    }


def _axes(node: Node, coordinates: Collection[tuple[str | None, str]], values_of: ValuesOf) -> tuple[Node, Node] | None:
    """Return the two columns that are the east and north axes for a map of the feature `node`.

    An axis is a numeric column that is a coordinate or is binned into a grid. Return None unless there are exactly two.
    """

    def columns_in(formula: Node) -> list[Col | LookupValue]:
        return [part for part in walk(formula) if isinstance(part, Col | LookupValue)]

    floors = [part for part in walk(node) if isinstance(part, Call) and part.operation == "floor"]
    gridded = {column for floor in floors for column in columns_in(floor)}
    pair = [
        column for column in dict.fromkeys(columns_in(node)) if column in gridded or _place_of(column) in coordinates
    ]
    if len(pair) != 2 or not all(values_of(column).dtype.is_numeric() for column in pair):
        return None

    def northness(column: Col | LookupValue) -> tuple[bool, bool]:
        is_named = bool(_NORTH_WORDS.intersection(name_words(_place_of(column)[1])))
        return is_named, not (np.abs(as_numbers(values_of(column))) > _HIGHEST_LATITUDE).any()

    # If neither the names nor the values identify the latitude, assume the usual order: latitude first.
    north, east = sorted(pair, key=northness, reverse=True)
    return east, north


def _place_of(column: Col | LookupValue) -> tuple[str | None, str]:
    return (None, column.name) if isinstance(column, Col) else (column.table.name, column.column)


def _map(
    term: Term, axes: tuple[Node, Node], values: pl.Series, values_of: ValuesOf, weights: Floats
) -> EffectMap | None:
    effects = (term.contributions(values) - term.average_effects)[:, term.main_output]
    points = np.column_stack([as_numbers(values_of(axis)) for axis in axes])
    return map_of((phrase(axes[0]), phrase(axes[1])), points, effects, weights)
