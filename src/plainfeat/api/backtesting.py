"""`Model.backtest`: repeats the whole search before each of several periods, and scores that period."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from plainfeat.api.evaluation import breakdown_by, compared, named_node
from plainfeat.api.fitting.refitting import AskedAgain, own_features
from plainfeat.api.predictor import Predictor
from plainfeat.api.requests import arguments
from plainfeat.api.requests.request import SearchRequest
from plainfeat.api.results import in_frame_type_of
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.columns import Column, with_facts
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import Col, columns_in
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError
from plainfeat.inference.problem import Problem, microseconds
from plainfeat.kernels.arrays import sorted_unique
from plainfeat.models.additive import Term
from plainfeat.models.bases import Floats, Indices, as_numbers
from plainfeat.report.backtest import Backtest, BacktestPeriod, Recurrence
from plainfeat.search.candidates import idea_of
from plainfeat.search.results.breakdowns import Predictions
from plainfeat.search.results.holdout_scores import naive
from plainfeat.search.validation.folds import cut_times, forward_splits, random_parts, runs_forward, split_times
from plainfeat.tables.formats.databases import opened

# The earliest rows, up to this share of all rows, are used only for training and are never scored.
_FIRST_TRAINING_SHARE = 0.4
# Two features count as similar if the correlation between their effects on the predictions is at least this value.
_TWIN_CORRELATION = 0.8


class Fold(NamedTuple):
    """One fold of a backtest: the indices of the rows to train on, and of the rows to score.

    `start` is the time at which the scored period begins. It is None if the folds are random.
    """

    label: str
    start: int | None
    training: Indices
    scored: Indices


def backtest(
    model: Predictor,
    rows: Any,
    tables: object,
    target: Any,
    periods: int,
    by: object,
    other: object,
    options: Mapping[str, Any],
) -> Backtest:
    periods = arguments.whole_number(periods, "periods", lowest=2)
    if misplaced := {"include", "candidates", "test"} & set(options):
        raise PlainfeatError(f"A backtest asks the model's own question, so it takes no {min(misplaced)}.")
    has_clock = any(check.kind == "clock" for check in model.findings.checks)
    options = {**({"split": "time"} if has_clock else {}), **options, "test": 0}
    segmentings = by if isinstance(by, list | tuple) else [] if by is None else [by]
    with opened(tables) as named:
        return _backtest(AskedAgain.of(model, rows, named, target, options), periods, segmentings, other, options)


def _backtest(
    asked: AskedAgain, periods: int, by: Sequence[object], other: object, options: Mapping[str, Any]
) -> Backtest:
    model = asked.model
    request = asked.request({name: asked.features[name] for name in own_features(model)}, _may_search(model, options))
    problem, metric = request.problem, asked.options.metric or model.findings.metric
    # Checks the column or feature names first, so that a misspelt one raises an error before the slow searches start.
    for name in by:
        named_node(name, "by", model, problem)
    if other is not None and not isinstance(other, Predictor):
        named_node(other, "compare_with", model, problem)

    folds, results, predicted, matches = _folds(problem, periods, asked.options.seed), [], [], []
    for number, fold in enumerate(folds):
        asked.progress("Backtesting", number, len(folds))
        again = _made_again(model, request, fold, options)
        batch = again.features.batch(problem.rows.take(fold.scored), problem.database)
        predicted.append(_boosted_predictions(again, batch) if again.findings.for_trees else again.rates_for(batch))
        results.append(_period_result(fold, again, Predictions(problem, fold.scored, predicted[-1]), metric))
        matches.append(_matches(model, again, batch))
    same, similar = np.sum(matches, axis=0, dtype=int).reshape(-1, 2).T.tolist()
    recurrences = (
        Recurrence(name, feature.describe(), itself, alike, name in own_features(model))
        for (name, feature), itself, alike in zip(model.features.items(), same, similar, strict=True)
    )
    together = Predictions(problem, np.concatenate([fold.scored for fold in folds]), np.vstack(predicted))
    return Backtest(
        metric,
        tuple(results),
        tuple(recurrences),
        tuple(breakdown_by(name, model, together)[0] for name in by),
        None if other is None else compared(other, model, together, asked.tables, check=False),
        partial(in_frame_type_of, problem.given),
    )


def _period_result(fold: Fold, model: Predictor, predictions: Predictions, metric: str) -> BacktestPeriod:
    problem, training = predictions.problem, model.trained_on()
    known = training.fitted.rows
    label, baseline = naive(training.problem, known, training.problem.weights[known], problem.batch(fold.scored))
    last_settled = None if fold.start is None else int(training.problem.settled[known].max())
    return BacktestPeriod(
        _as_time(problem, fold.start),
        _as_time(problem, last_settled),
        len(known),
        predictions.scored(fold.label, np.ones(len(fold.scored), bool), problem.metrics),
        label,
        problem.evaluate(fold.scored, baseline, (metric,)).scores[metric],
    )


def _may_search(model: Predictor, options: Mapping[str, Any]) -> bool:
    """Return whether a search may add features, which needs the user to have given fewer than `max_features`.

    In a model made by `fit`, `max_features` equals the number of features that the user gave.
    """
    return bool(len(own_features(model)) < options.get("max_features", model.question.search.max_features))


def _folds(problem: Problem, count: int, seed: int) -> list[Fold]:
    has_one_time = problem.at is None or not np.ptp(problem.at)
    if has_one_time or problem.has_own_clocks or not (runs_forward(problem) or problem.question.split):
        parts = random_parts(problem, np.arange(len(problem)), count, seed)
        # An input row that holds counts (3 successes, 7 failures) was expanded into several rows. They must share a
        # fold.
        _, firsts, owners = np.unique(problem.places, return_index=True, return_inverse=True)
        parts = parts[firsts][owners]
        if len(np.unique(parts)) < count:
            raise PlainfeatError(f"There are too few rows or entities for {count} folds. Ask for fewer periods.")
        return [
            Fold(f"Fold {k + 1}", None, np.flatnonzero(parts != k), np.flatnonzero(parts == k)) for k in range(count)
        ]
    begins, settled = split_times(problem)
    starts = cut_times(begins, np.linspace(_FIRST_TRAINING_SHARE, 1, count + 1)[:-1])
    starts = starts if len(starts) == count else sorted_unique(begins)[1:][-count:]
    if len(starts) < count:
        raise PlainfeatError(
            f"{count} periods need {count + 1} prediction times; got {len(starts) + 1}. Ask for fewer."
        )
    folds = []
    for start, training, scored in zip(starts.tolist(), *forward_splits(begins, settled, starts), strict=True):
        label = " to ".join(dict.fromkeys(problem.time_words(int(end)) for end in (start, begins[scored].max())))
        folds.append(Fold(label, start, np.flatnonzero(training), np.flatnonzero(scored)))
    return folds


def _made_again(model: Predictor, request: SearchRequest, fold: Fold, options: Mapping[str, Any]) -> Predictor:
    """Run the whole pipeline on the fold's training rows, with only the records from before the fold's start."""
    problem, target = request.problem, request.problem.question.target
    given = {
        "max_features": model.question.search.max_features,
        **options,
        "exclude": [*arguments.names(options.get("exclude"), "exclude"), *_in_hindsight(model, problem)],
        "task": problem.task,
        "weight": problem.question.weight,
        "progress": None,
    }
    if (closed := problem.question.closed) is not None:
        # `closed` is the column that holds the date on which each case ended and its label became known. A search
        # normally infers this column from the cases that are still open. But a fold's training rows contain only closed
        # cases, so the column must be declared here.
        settling = dict.fromkeys(columns_in(target), Column(known=closed))
        given["columns"] = with_facts(settling, declared_columns(options.get("columns")))
    rows = problem.given.take(sorted_unique(problem.places[fold.training]))
    try:
        labels = target.name if isinstance(target, Col) else Feature(target)
        again = AskedAgain.of(model, rows, _tables_before(request, fold.start), labels, given)
        own = {name: again.features[name] for name in own_features(model)}
        return again.searched(own, (), ()) if _may_search(model, options) else again.fitted(own)
    except PlainfeatError as error:
        raise PlainfeatError(
            f"No model can be made for {fold.label}. {error} Give more rows, or fewer periods."
        ) from None


def _in_hindsight(model: Predictor, problem: Problem) -> list[str]:
    """Return the names of the columns and tables that the leakage checks excluded, using the whole data.

    Every fold of a backtest excludes these too. A fold has only the records from before its start, which may be too few
    for its own checks to find the same leaks.
    """
    names = []
    for check in (*model.findings.checks, *problem.checks):
        if check.left_out and check.column and check.table is None and problem.given.has(check.column):
            names.append(check.column)
        elif check.left_out and check.table in problem.database.sources.names:
            has_column = problem.database.table(str(check.table)).has(str(check.column))
            names.append(f"{check.table}.{check.column}" if has_column else str(check.table))
    return names


def _tables_before(request: SearchRequest, start: int | None) -> dict[str, object]:
    """Return the tables without the records that are dated at or after `start`.

    No feature reads those records, but they could affect which candidate features are tried.
    """
    database, tables = request.problem.database, dict[str, object]()
    stored = [spec for table in request.reading.tables for spec in (table.stored, *table.stored.ancestors())]
    for spec in (each for table in stored for each in (table, *table.linked())):
        table = database.table(spec.name)
        if start is not None and spec.time and not (spec.is_untimed or spec.scheduled):
            times = database.time_column(spec)
            table = table.take(times.is_not_null().to_numpy() & (microseconds(times.fill_null(strategy="max")) < start))
        tables[spec.name] = table
    return tables


def _matches(model: Predictor, again: Predictor, batch: Batch) -> list[tuple[bool, bool]]:
    """Return two booleans for each feature of `model`: whether `again` has it too, and whether it has a similar one.

    `again` is the model from a repeated search. An identical feature also counts as similar.
    """

    def effects(term: Term, own: pl.Series) -> Floats:
        contributions = term.contributions(own)
        centred = (contributions - contributions.mean(axis=0)).ravel()
        return np.asarray(centred / max(np.linalg.norm(centred), 1e-12))

    values = again.features.values_for(batch)
    theirs = [effects(term, values[term.feature]) for term in again.additive.terms]
    sentences = {feature.describe() for feature in again.features.values()}
    ideas = {idea_of(feature.node) for feature in again.features.values()}
    values, terms = model.features.values_for(model.features.batch(batch.rows, batch.database)), model.additive.terms
    matches = []
    for name, feature in model.features.items():
        ours = effects(next(term for term in terms if term.feature == name), values[name])
        is_same = feature.describe() in sentences
        is_alike = any(len(ours) == len(other) and ours @ other >= _TWIN_CORRELATION for other in theirs)
        matches.append((is_same, is_same or is_alike or idea_of(feature.node) in ideas))
    return matches


def _as_time(problem: Problem, moment: int | None) -> Any:
    if moment is None or problem.counts_periods:
        return moment
    if problem.time_unit:
        return moment / DAY_SECONDS / 1e6
    times = pl.Series([moment]).cast(pl.Datetime("us", "UTC" if problem.zone else None))
    return (times.dt.convert_time_zone(problem.zone) if problem.zone else times)[0]


def _boosted_predictions(found: Predictor, batch: Batch) -> Floats:
    """Fit boosted trees on the training rows, using the features in `found`, and return predictions for `batch`.

    `found` has no model of its own, so these trees are used in place of the user's model. The result has the same
    columns as `Problem.outcomes`.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    columns, training = found.tree_columns.values(), found.trained_on()
    problem, rows = training.problem, training.fitted.rows
    outcomes, weights = problem.outcomes[rows], problem.weights[rows]
    if not columns:
        return np.tile(np.average(outcomes, axis=0, weights=weights), (batch.rows.height, 1))

    def matrix(values: pl.DataFrame) -> Floats:
        return np.column_stack([as_numbers(column.to_physical()) for column in found.encoded(values)])

    seen, new = matrix(training.values(found.features))[problem.places[rows]], matrix(found.features.frame_for(batch))
    # Early stopping is off, because it makes a stratified validation split, which fails if a class has only one row.
    settings = {
        "categorical_features": [column.levels is not None for column in columns],
        "early_stopping": False,
        "random_state": found.question.search.seed,
    }
    if problem.task.name == "regression":
        loss = "squared_error" if found.question.family is None else "poisson"
        regressor = HistGradientBoostingRegressor(loss=loss, **settings).fit(seen, outcomes[:, 0], weights)
        return np.asarray(regressor.predict(new)[:, None])
    is_binary = problem.task.name == "binary"
    classes = outcomes[:, 0].astype(int) if is_binary else outcomes.argmax(axis=1)
    classifier = HistGradientBoostingClassifier(**settings).fit(seen, classes, weights)
    chances = np.zeros((len(new), len(problem.task.classes)))
    chances[:, classifier.classes_] = classifier.predict_proba(new)
    return chances[:, 1:] if is_binary else chances
