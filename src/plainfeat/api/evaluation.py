"""Scores a model on labelled rows: overall, by group, by rank of prediction, and against other predictions."""

import warnings
from typing import Any

import numpy as np
import polars as pl

from plainfeat.api.predictor import Predictor
from plainfeat.api.requests.labelled_rows import column_node, label_new_rows, values_to_segment
from plainfeat.api.results import in_frame_type_of
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.nodes import Col, Node
from plainfeat.errors import PlainfeatError, PlainfeatWarning, did_you_mean
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import FEWEST_ROWS, Floats, Level, as_numbers
from plainfeat.models.metrics import METRICS, evaluate, gains_of, paired_difference
from plainfeat.report.backtest import Comparison, ComparisonLine
from plainfeat.search.results.breakdowns import Predictions
from plainfeat.search.results.findings import Breakdown
from plainfeat.tables.formats.databases import opened

_RANKING_METRICS = ("auc", "average_precision")


def evaluate_rows(model: Predictor, rows: Any, tables: object, target: Any, by: object, check: bool) -> Any:
    with opened(tables) as named:
        predictions = _predictions_of(model, rows, named, target, check)
        problem = predictions.problem
        if by is None:
            return problem.evaluate(predictions.rows, predictions.expected)
        breakdown, values = breakdown_by(by, model, predictions)
    return in_frame_type_of(problem.given, _segment_frame(breakdown, values, problem))


def compare_rows(model: Predictor, other: object, rows: Any, tables: object, target: Any, check: bool) -> Any:
    with opened(tables) as named:
        predictions = _predictions_of(model, rows, named, target, check)
        comparison = compared(other, model, predictions, named, check)
    # The returned data frame cannot hold the notes, so they are given as warnings.
    for note in comparison.notes:
        warnings.warn(note, PlainfeatWarning, stacklevel=3)
    return in_frame_type_of(predictions.problem.given, comparison.to_frame())


def gains_of_rows(model: Predictor, rows: Any, tables: object, target: Any, of_class: Level | None, check: bool) -> Any:
    with opened(tables) as named:
        predictions = _predictions_of(model, rows, named, target, check)
    problem = predictions.problem
    outcomes, expected = (model.ranked_by(each, of_class) for each in (problem.outcomes, predictions.expected))
    lines = pl.DataFrame([vars(line) for line in gains_of(outcomes, expected, problem.weights)])
    return in_frame_type_of(problem.given, lines)


def _predictions_of(model: Predictor, rows: Any, tables: object, target: Any, check: bool) -> Predictions:
    """Predict the labelled rows. With an exposure (such as years insured), all values are per unit of exposure."""
    batch = model.features.batch(rows, tables, reads_all_history=True)
    problem = label_new_rows(batch, model.features, model.question, model.additive.task, target)
    labelled = model.features.batch(problem.rows, problem.database)
    expected = model.expected(labelled, check)
    if model.question.exposure is not None:
        expected = expected / model.exposures_for(labelled)[:, None]
    return Predictions(problem, np.arange(len(problem)), expected)


def named_node(given: object, what: str, model: Predictor, problem: Problem) -> Node:
    """Return the expression for a column name, feature name or `Feature`.

    `what` is the name of the user's argument, for error messages.
    """
    if isinstance(given, Feature):
        return given.node
    if not isinstance(given, str):
        raise PlainfeatError(f"{what} is the name of a column; got {type(given).__name__}.")
    if given in model.features and not problem.rows.has(given):
        return model.features[given].node
    if (node := column_node(given, problem, model.question.tables)) is None:
        names = [*problem.rows.names, *model.features]
        raise PlainfeatError(f'{what} names "{given}", which is no column or feature. {did_you_mean(given, names)}')
    return node


def breakdown_by(by: object, model: Predictor, predictions: Predictions) -> tuple[Breakdown, pl.Series]:
    """Group the rows by the column or feature `by`, and return each group's scores and its value of `by`."""
    problem = predictions.problem
    node = named_node(by, "by", model, problem)
    values = values_to_segment(node, problem, predictions.rows)
    if values.dtype == pl.Struct:
        raise PlainfeatError("by needs one value for each row, and this feature has two. Name one of its columns.")
    segments = predictions.segments(values, None)
    name = by if isinstance(by, str) else node.name if isinstance(node, Col) else Feature(node).describe()
    return predictions.breakdown(name, segments, problem.metrics), segments.values


def _segment_frame(breakdown: Breakdown, values: pl.Series, problem: Problem) -> pl.DataFrame:
    lines = []
    endings = [f"_{label}" for label in problem.task.classes] if problem.task.name == "multiclass" else [""]
    for segment in breakdown.segments:
        line: dict[str, float | None] = {"rows": segment.evaluation.rows}
        for ending, predicted, actual in zip(endings, segment.predicted, segment.actual, strict=True):
            line |= {f"predicted{ending}": predicted, f"actual{ending}": actual}
        for name, score in {"bias": segment.gap, **segment.evaluation.scores}.items():
            line |= {name: score.value, f"{name}_low": score.low, f"{name}_high": score.high}
        lines.append(line)
    scores = pl.DataFrame(lines, schema={**dict.fromkeys(lines[0], pl.Float64), "rows": pl.Int64})
    name = f"{breakdown.column} (segment)" if breakdown.column in scores.columns else breakdown.column
    return scores.insert_column(0, values.alias(name))


def compared(other: object, model: Predictor, predictions: Predictions, tables: Any, check: bool) -> Comparison:
    """Compare `predictions` with another model or a column of scores, on the rows that both can predict."""
    problem, notes = predictions.problem, list[str]()
    if isinstance(other, Predictor):
        name, theirs = "the other model", _of_model(other, predictions, tables, check)
    else:
        node = named_node(other, "compare_with", model, problem)
        name = f'"{other}"' if isinstance(other, str) else Feature(node).describe()
        theirs = _of_column(node, predictions)
    if problem.question.exposure is not None:
        theirs = theirs / model.exposures_for(problem.batch(predictions.rows))[:, None]
    is_scored = np.isfinite(theirs).all(axis=1)
    if is_scored.sum() < FEWEST_ROWS:
        raise PlainfeatError(f"A comparison needs {FEWEST_ROWS} labelled rows with {name}; got {is_scored.sum()}.")
    if not is_scored.all():
        notes.append(f"{(~is_scored).sum():,} rows have no value of {name}, and are left out on both sides.")
    rows, ours, theirs = predictions.rows[is_scored], predictions.expected[is_scored], theirs[is_scored]
    outcomes, weights, groups = problem.outcomes[rows], problem.weights[rows], problem.bootstrap_clusters(rows)
    metrics = tuple(metric for metric in problem.metrics if METRICS[metric].direction)
    if problem.task.name == "binary" and not isinstance(other, Predictor):
        are_chances = theirs.min() >= 0 and theirs.max() <= 1 and len(np.unique(theirs)) > 2
        if (evaluate(("auc",), ("auc",), outcomes, theirs, weights, groups).scores["auc"].high or 1) < 0.5:
            theirs = 1 - theirs
            notes.append(f"A higher {name} goes with a lower chance of the outcome, so it is read in reverse.")
        metrics = metrics if are_chances else _RANKING_METRICS
    lines = [ComparisonLine(m, *paired_difference(m, outcomes, ours, theirs, weights, groups)) for m in metrics]
    return Comparison(name, len(rows), tuple(lines), tuple(notes))


def _of_model(other: Predictor, predictions: Predictions, tables: Any, check: bool) -> Floats:
    problem, task = predictions.problem, other.additive.task
    if (task.name, task.classes) != (problem.task.name, problem.task.classes):
        raise PlainfeatError(
            "The two models predict different things. Compare models of one target, with the same classes."
        )
    expected = other.expected(other.features.batch(problem.rows.take(predictions.rows), tables), check)
    return expected if task.positive == problem.task.positive else 1 - expected


def _of_column(node: Node, predictions: Predictions) -> Floats:
    if predictions.problem.task.name == "multiclass":
        raise PlainfeatError("One column can't hold the chances of several classes. Compare with another model.")
    (values,) = predictions.problem.batch(predictions.rows).values([node])
    if not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
        raise PlainfeatError(f"A column of scores holds numbers, but this one holds {values.dtype}. Name another.")
    return as_numbers(values)[:, None]
