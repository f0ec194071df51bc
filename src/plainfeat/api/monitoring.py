"""Monitors a model's input data: saves training statistics, reads the logs' date ranges, and reports drift."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from plainfeat.api.predictor import Predictor
from plainfeat.api.requests import arguments
from plainfeat.api.requests.labelled_rows import label_new_rows
from plainfeat.checks.changes import Change
from plainfeat.checks.drift import feature_drifts, loss_of_accuracy
from plainfeat.checks.inputs.coverage import Covered
from plainfeat.checks.inputs.reads import FeatureInputs
from plainfeat.checks.statistics import FitStatistics, effective_sample_size, statistics_of, weighted_sample
from plainfeat.definitions.builders.feature import timestamp
from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.nodes import Col, Node
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError, check_choice, did_you_mean
from plainfeat.inference.columns.profiles import columns_read
from plainfeat.inference.problem import Problem
from plainfeat.inference.statistics import sample_of
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import FEWEST_ROWS
from plainfeat.models.metrics import METRICS, score_words
from plainfeat.models.question import future_parts
from plainfeat.report.drift import CheckedFeature, DriftReport
from plainfeat.search.validation.holdout import usable_rows
from plainfeat.tables.formats.databases import opened
from plainfeat.thresholds import SAMPLE_ROWS

COMPLETE = "complete"


def fitted_statistics(problem: Problem, nodes: Mapping[str, Node], model: AdditiveModel) -> FitStatistics:
    rows = usable_rows(problem, np.arange(len(problem)), nodes.values())
    rows = rows[sample_of(len(rows), SAMPLE_ROWS)]
    at = None if problem.at is None else problem.at[rows]
    readers = FeatureInputs(nodes, model, problem.time, problem.question.exposure)
    return statistics_of(problem.batch(rows), readers, problem.question, at, problem.entities[rows])


def stated_coverage(given: object, tables: Iterable[str]) -> dict[str, Covered]:
    names = list(tables)
    stated = dict.fromkeys(names, COMPLETE) if isinstance(given, str) and given == COMPLETE else given
    if not isinstance(stated, Mapping):
        raise PlainfeatError(f'Coverage is "{COMPLETE}", or a mapping from the names of tables; got {given!r}.')
    for name in stated.keys() - set(names):
        raise PlainfeatError(f'The model reads no history of "{name}". {did_you_mean(name, names)}')
    return {name: _covered(name, span) for name, span in stated.items()}


def _covered(name: str, span: object) -> Covered:
    if isinstance(span, str) and span == COMPLETE:
        return Covered()
    if isinstance(span, tuple | list) and len(span) == 2:
        first, last = (timestamp(end) if isinstance(end, str) else end for end in span)
        if isinstance(first, date | None) and isinstance(last, date | None):
            # A day counts if any part of it is covered. A log that ends at midnight covers none of the new day.
            last = (last - timedelta(microseconds=1)).date() if isinstance(last, datetime) else last
            first = first.date() if isinstance(first, datetime) else first
            if first is None or last is None or first <= last:
                return Covered(first, last)
    raise PlainfeatError(
        f'The coverage of "{name}" is "{COMPLETE}", or its first and last day, as in ("2024-01-01", "2024-06-30"); '
        f"got {span!r}."
    )


def drift_of(
    model: Predictor, rows: Any, tables: object, target: Any, ignore: str | Iterable[str] | None
) -> DriftReport:
    with opened(tables) as named:
        batch = model.features.batch(rows, named, reads_all_history=True)
        return _drift_in(model, batch, target, arguments.names(ignore, "ignore"))


def _drift_in(model: Predictor, batch: Batch, target: Any, ignored: Collection[str]) -> DriftReport:
    statistics, rows = model.findings.fit_statistics, batch.rows
    for name in ignored:
        check_choice("a feature of this model", name, model.features)
    if statistics.features.keys() != model.features.keys():
        raise PlainfeatError("This model holds no summary of the rows that it was fitted on. Refit it.")
    if rows.height < FEWEST_ROWS:
        raise PlainfeatError(f"Drift is judged on at least {FEWEST_ROWS} rows; {rows.label} has {rows.height}.")
    places = weighted_sample(rows, None if "weight" in model.question.unnamed else model.question.weight)
    keys = {str(n): rows.key(name).alias("") for n, name in enumerate(model.question.entity) if rows.has(name)}
    worth = effective_sample_size(len(places), pl.DataFrame(keys)[places].n_unique() if keys else len(places))
    drifts = {each.name: each for each in feature_drifts(batch, places, worth, model.input_check.readers, statistics)}
    changes = []
    for change in (*model.input_check.changes(batch), *(found for each in drifts.values() for found in each.changes())):
        heeded = tuple(name for name in change.features if name not in ignored)
        changes += [replace(change, features=heeded)] if heeded or not change.features else []
    loss, note = _accuracy(model, batch, target, changes)
    features = {
        name: CheckedFeature(feature.describe(), drifts[name].spread(), statistics.features[name].grows)
        for name, feature in model.features.items()
        if name not in ignored
    }
    notes = tuple(filter(None, (note, _checked_words(model, batch))))
    return DriftReport(rows.height, features, (*changes, *([loss] if loss else [])), notes)


def _checked_words(model: Predictor, batch: Batch) -> str:
    readers, logs = model.input_check.readers, {need.table.stored for need in model.input_check.needs}
    read: dict[str, dict[str, None]] = {}
    for table, name in (source for node in readers.nodes.values() for source in columns_read(node)):
        read.setdefault(table or "the rows", {})[name] = None
    spans = {log.name: _span_words(batch.database.time_column(log)) for log in logs if not log.time_unit}
    if readers.time and not model.features.columns.get(readers.time, UNDECLARED).time_unit:
        spans["the rows"] = _span_words(batch.at)
        read.setdefault("the rows", {})[readers.time] = None
    parts = [f"{table}{spans.get(table, '')}: {', '.join(names)}" for table, names in read.items()]
    return f"Checked {'; '.join(parts)}." if parts else "The model reads no column."


def _span_words(times: pl.Series) -> str:
    return f", from {times.dt.date().min()!s} to {times.dt.date().max()!s}" if times.count() else ""


def _accuracy(model: Predictor, batch: Batch, target: Any, causes: list[Change]) -> tuple[Change | None, str | None]:
    """Check whether the model is less accurate on `batch` than it was on the holdout rows.

    Return `(change, None)` if accuracy has dropped, and otherwise `(None, an explanatory note)`.
    """
    asked, findings, additive = model.question.target, model.findings, model.additive
    if findings.for_trees is not None:
        return None, "Accuracy was not checked, since the model is your own."
    if target is None and isinstance(asked, Col) and not batch.rows.has(asked.name):
        return None, f'Accuracy was not checked: the rows have no "{asked.name}".'
    try:
        problem = label_new_rows(batch, model.features, model.question, additive.task, target)
    except PlainfeatError as error:
        if target is not None:
            raise
        return None, f"Accuracy was not checked. {error}"
    if len(problem) < FEWEST_ROWS:
        return None, f"Accuracy was not checked: too few rows have a {'settled ' if future_parts(asked) else ''}label."
    expected, metric = model.rates_for(problem.batch()), findings.metric
    now = problem.evaluate(np.arange(len(problem)), expected, (metric,)).scores[metric]
    words = f"{METRICS[metric].label} is {score_words(metric, now)}"
    if findings.fresh is None:
        return None, f"{words}. No rows were held out at fit to compare that with."
    usual = findings.fresh.evaluation.scores[metric]
    loss = loss_of_accuracy(metric, usual, now, causes)
    return loss, None if loss else f"Accuracy holds: {words}, against {score_words(metric, usual)} at fit."
