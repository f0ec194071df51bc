"""Predictions of labelled rows, by segment and against another model or a column of scores."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from plainfeat.api.asking.named_columns import column_node, values_to_segment
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.nodes import Col, Node, TableSpec
from plainfeat.errors import PlainfeatError, PlainfeatWarning, did_you_mean
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import FEWEST_ROWS, Floats, as_numbers
from plainfeat.models.metrics import METRICS, evaluate, paired_difference
from plainfeat.report.backtest import Comparison, ComparisonLine
from plainfeat.search.results.breakdowns import Predictions
from plainfeat.search.results.review import Breakdown

if TYPE_CHECKING:
    from plainfeat.api.model import Model

_RANKING_METRICS = ("auc", "average_precision")


def as_given(frame: pl.DataFrame, problem: Problem) -> Any:
    """As the type of frame that the rows came in, without their index."""
    return problem.given.take(np.empty(0, np.int64)).give_back(frame)


def named_node(given: object, what: str, model: "Model", problem: Problem, tables: Sequence[TableSpec]) -> Node:
    """A column of the rows or of a table, one of the model's features, or a formula."""
    if isinstance(given, Feature):
        return given.node
    if not isinstance(given, str):
        raise PlainfeatError(f"{what} is the name of a column; got {type(given).__name__}.")
    if given in model.features and not problem.rows.has(given):
        return model.features[given].node
    if (node := column_node(given, problem, tables)) is None:
        names = [*problem.rows.names, *model.features]
        raise PlainfeatError(f'{what} names "{given}", which is no column or feature. {did_you_mean(given, names)}')
    return node


def breakdown_by(by: object, model: "Model", predictions: Predictions) -> tuple[Breakdown, pl.Series]:
    """Also each segment's value."""
    problem = predictions.problem
    node = named_node(by, "by", model, problem, model.question.tables)
    values = values_to_segment(node, problem, predictions.rows)
    if values.dtype == pl.Struct:
        raise PlainfeatError("by needs one value for each row, and this feature has two. Name one of its columns.")
    segments = predictions.segments(values, None)
    name = by if isinstance(by, str) else node.name if isinstance(node, Col) else Feature(node).describe()
    return predictions.breakdown(name, segments, problem.metrics), segments.values


def segment_frame(breakdown: Breakdown, values: pl.Series, problem: Problem) -> pl.DataFrame:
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


def compared(other: object, model: "Model", predictions: Predictions, tables: Any, check: bool) -> Comparison:
    """On the rows for which both have a prediction."""
    problem, notes = predictions.problem, list[str]()
    if isinstance(other, type(model)):
        name, theirs = "the other model", _of_model(other, predictions, tables, check)
    else:
        node = named_node(other, "compare_with", model, problem, model.question.tables)
        name, theirs = (
            f'"{other}"' if isinstance(other, str) else Feature(node).describe(),
            _of_column(node, predictions),
        )
    if problem.question.exposure is not None:
        theirs = (
            theirs / as_numbers(problem.batch(predictions.rows).values([Col(problem.question.exposure)])[0])[:, None]
        )
    is_scored = np.isfinite(theirs).all(axis=1)
    if is_scored.sum() < FEWEST_ROWS:
        raise PlainfeatError(f"A comparison needs {FEWEST_ROWS} labelled rows with {name}; got {is_scored.sum()}.")
    if not is_scored.all():
        notes.append(f"{(~is_scored).sum():,} rows have no value of {name}, and are left out on both sides.")
    rows, ours, theirs = predictions.rows[is_scored], predictions.expected[is_scored], theirs[is_scored]
    outcomes, weights, groups = problem.outcomes[rows], problem.weights[rows], problem.resampling_groups(rows)
    metrics = tuple(metric for metric in problem.metrics if METRICS[metric].direction)
    if problem.task.name == "binary" and not isinstance(other, type(model)):
        are_chances = theirs.min() >= 0 and theirs.max() <= 1 and len(np.unique(theirs)) > 2
        if (evaluate(("auc",), ("auc",), outcomes, theirs, weights, groups).scores["auc"].high or 1) < 0.5:
            theirs = 1 - theirs
            notes.append(f"A higher {name} goes with a lower chance of the outcome, so it is read in reverse.")
        metrics = metrics if are_chances else _RANKING_METRICS
    lines = [ComparisonLine(m, *paired_difference(m, outcomes, ours, theirs, weights, groups)) for m in metrics]
    return Comparison(name, len(rows), tuple(lines), tuple(notes))


def comparison_frame(comparison: Comparison) -> pl.DataFrame:
    """A frame has no room for the notes, so they are warnings."""
    for note in comparison.notes:
        warnings.warn(note, PlainfeatWarning, stacklevel=3)
    return comparison.to_frame()


def _of_model(other: "Model", predictions: Predictions, tables: Any, check: bool) -> Floats:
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
