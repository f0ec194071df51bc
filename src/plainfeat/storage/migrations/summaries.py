"""Converts the statistics for input checks in older model files (formats 1 and 2) to the current format.

The result is one `SourceSummary` for the main table and one for each event log. Format 2 kept the statistics of a log
in three places. Format 1 had no statistics of the input columns, so they are estimated from its statistics of the
features.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plainfeat.checks.distributions import NumberDistribution
from plainfeat.checks.history import history_needs
from plainfeat.checks.inputs.columns import ColumnSummary, LabelSummary, Occurrence
from plainfeat.checks.inputs.keys import LogMatch, LookupMatch
from plainfeat.checks.inputs.reads import FeatureInputs, SourceColumn, features_of, label_of
from plainfeat.checks.inputs.samples import join_name
from plainfeat.checks.inputs.units import Magnitude
from plainfeat.checks.statistics import FeatureStatistics, FitStatistics, SourceSummary
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import (
    Aggregate,
    Call,
    Col,
    LookupValue,
    Node,
    TableSpec,
    Trend,
    undescribed,
)
from plainfeat.engine.prepare.links import route_to_lookup
from plainfeat.models.bases import Curves, Levels
from plainfeat.thresholds import NEARLY_ALL

# These aggregates reveal the order of magnitude of the column that they summarise.
_SIZE_KEEPING = frozenset({"mean", "median", "latest", "min", "max", "sum"})
# Limits for estimating a column's typical value from an aggregate of the column, as logarithms. An aggregate such as a
# mean is assumed to be within a factor of 8 of the typical value. A sum may be up to 10,000 times the typical value.
_SLACK, _MOST_SUMMED = math.log(8), math.log(10_000)
# Old files don't record what share of a log's records match a filter, such as status == "paid". It is estimated as this
# number times the share of rows in which the filtered aggregate was non-zero.
_FILTERED_SHARE = 0.2


def gather_the_summaries(content: dict[str, Any]) -> None:
    """Merge the separately stored statistics of each event log into one entry, changing the parsed JSON in place.

    This function doesn't merge the entry of a table that was aggregated from a log. `completed` does that later.
    """
    if not (norms := (content["findings"] or {}).get("norms")):
        return
    inputs, rhythms = norms.pop("inputs", None) or {"rows": {}, "logs": {}}, norms.get("logs", {})
    norms["of_rows"] = _source(inputs["rows"])
    logs = norms["logs"] = {name: _source(each) for name, each in inputs["logs"].items()}
    for name, activity in norms.pop("activity", {}).items():
        logs.setdefault(name, {})["activity"] = activity
    for name, old in rhythms.items():
        damage = inputs["logs"].get(name, {}).get("damage") or {}
        logs.setdefault(name, {}).setdefault("crowd", old["crowd"])
        logs[name]["rhythm"] = {
            "begun_by": old["begun_by"],
            "history_days": old["usual_history"],
            "silence": max(old["longest_silence"], 1) * DAY_SECONDS,
            "pauses": damage.get("pauses", []),
        }


def _source(old: dict[str, Any]) -> dict[str, Any]:
    for column in old.get("columns", {}).values():
        # Format 2 recorded that a column was empty for some group of rows, but not which group.
        column["empty_in"] = None if (column.get("present") or {}).pop("is_segment", False) else {}
        if magnitude := column.get("magnitude"):
            magnitude["periods"] = magnitude["segments"]
    source = {key: value for key, value in old.items() if key != "damage"}
    source["lookups"] = {name: {"share": share} for name, share in old.get("lookups", {}).items()}
    return source | {"has_copies": (old.get("damage") or {}).get("has_copies", True)}


def completed(
    statistics: FitStatistics, readers: FeatureInputs, conditions: Sequence[Node], has_sources: bool
) -> FitStatistics:
    """Finish converting an old file's `statistics`, once the feature definitions have been parsed.

    If the file had no statistics of the input columns (`has_sources` is false), they are estimated.
    """
    estimator, logs = _ColumnEstimator(readers, statistics), dict[str, SourceSummary]()
    for need in history_needs([*readers.nodes.values(), *conditions]):
        stored = need.table.stored
        own = logs.get(stored.name) or statistics.logs.get(stored.name) or SourceSummary()
        if own.rhythm is None and (rollup := statistics.logs.get(need.table.name)):
            own = replace(own, rhythm=rollup.rhythm, crowd=min(own.crowd, rollup.crowd))
        logs[stored.name] = own if has_sources else estimator.with_columns(own, stored)
    of_rows = statistics.of_rows if has_sources else estimator.with_columns(statistics.of_rows, None)
    return replace(statistics, of_rows=of_rows, logs=logs)


class _ColumnEstimator:
    """Estimates the statistics of source columns from the statistics of the features that read them."""

    def __init__(self, readers: FeatureInputs, statistics: FitStatistics) -> None:
        self._nodes = {name: undescribed(node) for name, node in readers.nodes.items()}
        self._bases = {term.feature: term.basis for term in readers.model.terms}
        self._readers, self._statistics = readers, statistics

    def with_columns(self, summary: SourceSummary, log: TableSpec | None) -> SourceSummary:
        columns, lookups = dict(summary.columns), dict(summary.lookups)
        for column in self._readers.columns(log):
            if isinstance(node := column.node, Col):
                columns[f"{log.name if log else 'rows'}.{node.name}"] = self._column(column)
                continue
            columns[f"{node.table.name}.{node.column}"] = self._column(column)
            for name in (name for name in features_of(column.reads) if self._nodes[name] == node):
                lookups |= {join_name(link): LookupMatch(self._filled(name)) for link in route_to_lookup(node, log)}
        # The duplicate check compares only the columns that the features read. If the features read just the key and
        # the time, two different records can look the same. So set `has_copies` (duplicates may be normal), which turns
        # the check off.
        match, has_copies = self._match(log) if log else None, not columns
        return replace(summary, columns=columns, lookups=lookups, match=match, has_copies=has_copies)

    def _match(self, log: TableSpec) -> LogMatch:
        """Estimate the share of rows that have a record in `log`, from how often its aggregates were non-zero."""
        summaries = {name: node.recent if isinstance(node, Trend) else node for name, node in self._nodes.items()}
        own = [name for name, node in summaries.items() if isinstance(node, Aggregate) and node.table.stored == log]
        share = max(map(self._active, own), default=0.0)
        return LogMatch(share, share / 2)

    def _column(self, column: SourceColumn) -> ColumnSummary:
        present = magnitude = labels = None
        for name in features_of(column.reads):
            node, reference, basis = self._nodes[name], self._statistics.features.get(name), self._bases[name]
            if reference is None:
                continue
            parts = node.arguments if isinstance(node, Call) and node.operation == "for_each" else (node,)
            is_own = isinstance(column.node, Col | LookupValue) and column.node in parts
            summary = node if isinstance(node, Aggregate) and node.argument == column.node else None
            if is_own or summary:
                # Some columns are missing for one whole group of rows, so a valid batch from that group has no values.
                # The old file doesn't say which columns are like this. To avoid false alarms, check new data for
                # missing values only if the column was nearly complete in training.
                if is_own and self._filled(name) > NEARLY_ALL:
                    present = Occurrence(self._filled(name))
                elif summary and self._active(name) > 0:
                    present = Occurrence(_FILTERED_SHARE * self._active(name))
            if reference.bands and is_own and column.node == parts[0]:
                magnitude = _magnitude(reference, reference.bands)
            elif reference.bands and summary and summary.function in _SIZE_KEEPING and magnitude is None:
                magnitude = _loose_magnitude(reference.bands, _MOST_SUMMED if summary.function == "sum" else _SLACK)
            levels = basis.groups if isinstance(basis, Curves) else basis
            is_label = (is_own and column.node == parts[-1]) or (summary is not None and summary.function == "latest")
            if is_label and isinstance(levels, Levels) and reference.unseen and not reference.grows:
                labels = LabelSummary(
                    tuple(map(label_of, levels.levels)), reference.unseen.share + reference.unseen.period_variation
                )
            if column.sought and isinstance(node, Aggregate) and node.where and (active := self._active(name)):
                present = present or Occurrence(_FILTERED_SHARE * active)
                if len(column.sought) == 1 and labels is None:
                    labels = LabelSummary((), 1.0, dict.fromkeys(column.sought, Occurrence(_FILTERED_SHARE * active)))
        return ColumnSummary(present, magnitude, labels, empty_in={})

    def _filled(self, name: str) -> float:
        """Return a lower bound on the share of rows in which the feature was not missing."""
        reference = self._statistics.features.get(name)
        return 0.0 if reference is None else max(1 - reference.missing.share - reference.missing.period_variation, 0)

    def _active(self, name: str) -> float:
        """Return a lower bound on the share of rows in which the feature was neither missing nor 0."""
        reference, basis = self._statistics.features.get(name), self._bases[name]
        if reference and reference.bands and reference.bands.size:
            return max(self._filled(name) * reference.bands.size.share - reference.bands.period_variation, 0)
        is_text = isinstance(basis, Levels) and any(isinstance(level, str) for level in basis.levels)
        return self._filled(name) if is_text else 0.0


def _magnitude(reference: FeatureStatistics, bands: NumberDistribution) -> Magnitude | None:
    """Estimate a column's range from its quantiles, with one normal and one log-normal approximation."""
    if (size := bands.size) is None or len(bands.edges) < 2:
        return None
    low, middle, high = np.interp([0.1, 0.5, 0.9], np.cumsum(bands.shares)[:-1], bands.edges).tolist()
    # The 10th and 90th percentiles of a normal distribution are 2.56 standard deviations apart.
    spread = (high - low) / 2.56
    sizes, segments = ((size.log_mean - n * size.log_spread, size.log_mean + n * size.log_spread) for n in (3.5, 2))
    growth = math.log(50) if reference.grows else size.period_variation
    values = (middle - 4 * spread, middle + 4 * spread)
    return Magnitude(
        size.log_mean, size.log_spread, sizes, segments, segments, growth, middle, spread, values, bands.is_whole
    )


def _loose_magnitude(bands: NumberDistribution, below: float) -> Magnitude | None:
    """Estimate a column's range from an aggregate, such as its mean. This is rough, so the range is very wide."""
    if (size := bands.size) is None:
        return None
    sizes = (size.log_mean - below - size.log_spread, size.log_mean + _SLACK + size.log_spread)
    return Magnitude(
        size.log_mean, size.log_spread, sizes, sizes, sizes, size.period_variation + 0.1, 0.0, 0.0, (-1e9, 1e9), True
    )
