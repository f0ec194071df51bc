"""Collects evidence for reviewing a model: proxies of protected columns, scores by segment, and data used."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np
import polars as pl

from plainfeat.api.requests.labelled_rows import column_node, values_to_segment
from plainfeat.api.requests.request import SearchRequest
from plainfeat.definitions.columns import QUANTITY_KINDS, Kind
from plainfeat.definitions.nodes import Col, LookupValue, Node, TableSpec, undescribed
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.inference.problem import Problem, microseconds
from plainfeat.inference.statistics import sample_of
from plainfeat.kernels.arrays import sorted_unique
from plainfeat.models.bases import FEWEST_ROWS, Indices
from plainfeat.models.fairness import FALSE_ALARMS, LEAST_ASSOCIATION, association
from plainfeat.models.segments import segments_of
from plainfeat.search.discovery import Discovery
from plainfeat.search.results.breakdowns import MOST_SEGMENTS, Predictions
from plainfeat.search.results.final_fit import Fitted
from plainfeat.search.results.findings import Breakdown, Extent, Findings, HoldoutReview, Provenance, Proxy
from plainfeat.thresholds import SAMPLE_ROWS

_SEGMENTED_KINDS = QUANTITY_KINDS | {Kind.CATEGORY, Kind.ORDERED, Kind.FLAG}


def reviewed(request: SearchRequest, found: Discovery) -> Findings:
    problem, findings, names = request.problem, found.findings, request.protected
    nodes = {name: column_node(name, problem, request.reading.tables) for name in names}
    protected = {name: node for name, node in nodes.items() if node is not None}
    notes = [
        f'"{name}" is protected, but this data has no value of it for each row, so its proxies are unknown.'
        for name in names
        if name not in protected
    ]
    columns = tuple(
        replace(column, left_out="protected") if {column.name, f"{column.table}.{column.name}"} & {*names} else column
        for column in findings.columns
    )
    return replace(
        findings,
        columns=columns,
        notes=(*findings.notes, *notes),
        protected=names,
        proxies=_proxies(problem, found.fitted, protected) if protected else (),
        review=_holdout_review(request, found, found.validated, protected) if found.validated else None,
    )


def _proxies(problem: Problem, fitted: Fitted, protected: Mapping[str, Node]) -> tuple[Proxy, ...]:
    rows = fitted.rows[sample_of(len(fitted.rows), SAMPLE_ROWS)]
    weights, cases = problem.weights[rows], problem.cases[rows]
    # The rows of one entity (such as a customer) share their protected values, so they are not independent. The
    # effective sample size therefore counts entities.
    masses = np.bincount(problem.entities[rows], weights)
    effective_rows = masses.sum() ** 2 / (masses**2).sum()
    features = {}
    for term in fitted.model.terms:
        (values,) = problem.batch(rows).values([fitted.features[term.feature]])
        if values.dtype == pl.Struct or (values.dtype == pl.String and values.n_unique() > MOST_SEGMENTS):
            values = pl.Series(term.contributions(values)[:, term.main_output])
        features[term.feature] = segments_of(values, cases, MOST_SEGMENTS).codes
    proxies = []
    for column, node in protected.items():
        groups = segments_of(values_to_segment(node, problem, rows), cases, MOST_SEGMENTS).codes
        for name, codes in features.items():
            strength, p_value = association(groups, codes, weights, effective_rows)
            if strength >= LEAST_ASSOCIATION and p_value * len(protected) * len(features) < FALSE_ALARMS:
                proxies.append(Proxy(column, name, round(strength, 2)))
    return tuple(sorted(proxies, key=lambda proxy: -proxy.strength))


def _holdout_review(
    request: SearchRequest, found: Discovery, validated: Fitted, protected: Mapping[str, Node]
) -> HoldoutReview:
    problem, rows, metric = request.problem, found.split.holdout, found.findings.metric
    batch = problem.batch(rows)
    values = dict(zip(validated.features, batch.values(list(validated.features.values())), strict=True))
    predictions = Predictions(problem, rows, validated.expected(batch))

    def breakdown(name: str, column: pl.Series) -> Breakdown:
        return predictions.breakdown(name, predictions.segments(column), (metric,))

    groups = {name: values_to_segment(node, problem, rows) for name, node in protected.items()}
    columns = {**_attributes(request, found, rows), **groups}
    for name, node in validated.features.items():
        if values[name].dtype != pl.Struct and not _is_among(node, columns):
            columns[sentence(node)] = values[name]
    clock = problem.clock or problem.time
    periods = breakdown(clock, batch.values([Col(clock)])[0]) if clock else None
    return HoldoutReview(
        periods if periods and len(periods.segments) > 1 else None,
        tuple(breakdown(name, column) for name, column in groups.items() if len(rows) >= FEWEST_ROWS),
        *predictions.biased(columns, metric),
    )


def _is_among(feature: Node, columns: Collection[str]) -> bool:
    """Return whether `feature` is just one of `columns`. If so, it would be tested and reported twice."""
    if isinstance(feature := undescribed(feature), LookupValue):
        return f"{feature.table.name}.{feature.column}" in columns
    return isinstance(feature, Col) and feature.name in columns


def _attributes(request: SearchRequest, found: Discovery, rows: Indices) -> dict[str, pl.Series]:
    """Return the columns that can split `rows` into groups, from the main table and its lookup tables.

    Columns that the search left out are skipped, because they may leak the target. For example, a group made by "has a
    cancellation date" holds only customers who churned, so even a good model would look biased in that group.
    """
    problem = request.problem
    lookups = [spec for spec in request.reading.tables if spec.role == "lookup"]
    nodes = {}
    for column in found.findings.columns:
        name = column.name if column.table is None else f"{column.table}.{column.name}"
        if column.kind in _SEGMENTED_KINDS and not column.left_out and (node := column_node(name, problem, lookups)):
            nodes[name] = node
    return dict(zip(nodes, problem.batch(rows).values(list(nodes.values())), strict=True))


def provenance_of(request: SearchRequest, found: Discovery) -> Provenance:
    problem, split = request.problem, found.split
    specs = {spec.name: spec for table in request.reading.tables for spec in (table.stored, *table.linked())}
    parts = {
        "Rows with a usable outcome": np.arange(len(problem)),
        "Used to choose the features": split.development,
        "Held out for the score": split.holdout,
        "Used to fit the final effects": found.fitted.rows,
    }
    given = Extent("The rows", problem.given.height)
    return Provenance(
        datetime.now(UTC).date().isoformat(),
        version("plainfeat"),
        (given, *(_of_table(problem, spec) for name, spec in specs.items() if name not in request.steering.exclude)),
        tuple(_of_rows(problem, name, rows) for name, rows in parts.items() if len(rows)),
        tuple(name for name in found.fitted.features if name in request.own_features),
    )


def _of_table(problem: Problem, spec: TableSpec) -> Extent:
    name = f"{spec.name} (a sample)" if spec.name in problem.sampled else spec.name
    height = problem.database.table(spec.name).height
    if spec.time is None or spec.is_untimed or (times := problem.database.time_column(spec).drop_nulls()).is_empty():
        return Extent(name, height)
    if spec.time_unit:
        return Extent(name, height, *_span(problem, microseconds(times)))
    return Extent(name, height, *times.gather([times.arg_min() or 0, times.arg_max() or 0]).dt.strftime("%Y-%m-%d"))


def _of_rows(problem: Problem, name: str, rows: Indices) -> Extent:
    count = len(sorted_unique(problem.places[rows]))
    if problem.cases[rows].sum() < FEWEST_ROWS:
        return Extent(name, count)
    first, last = (None, None) if problem.at is None else _span(problem, problem.at[rows])
    average = np.average(problem.outcomes[rows], axis=0, weights=problem.weights[rows])
    return Extent(name, count, first, last, tuple(average.tolist()))


def _span(problem: Problem, times: Indices) -> tuple[str, str]:
    return problem.time_words(int(times.min())), problem.time_words(int(times.max()))
