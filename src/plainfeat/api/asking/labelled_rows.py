"""Reads new labelled rows, to evaluate a fitted model on them."""

from dataclasses import replace
from typing import Any

from plainfeat.api.asking import arguments
from plainfeat.api.feature_set import FeatureSet
from plainfeat.definitions.builders.arguments import as_name
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.nodes import Col, tables_in
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError
from plainfeat.inference.problem import Problem, pose
from plainfeat.inference.splits.dependence import with_groups
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Question


def problem_for(batch: Batch, features: FeatureSet, question: Question, task: Task, target: Any) -> Problem:
    """Label new rows as a model's training rows were. They may lack the weight, entity and closing date columns."""
    rows = batch.rows
    batch.database.sources.declare(tables_in(question.target))
    if target is None and "target" in question.unnamed:
        raise PlainfeatError("This model's target was given as an array, so these rows need theirs as target=.")
    weight = None if "weight" in question.unnamed else question.weight
    if (target := as_name(target)) is not None:
        if not isinstance(target, str | Feature):
            rows, target = arguments.with_values(rows, target, "target")
        # Another target column is assumed to use the same codes for missing values as the original one.
        declared = question.target.declared if isinstance(question.target, Col) else UNDECLARED
        question = replace(question, target=Col(target, declared) if isinstance(target, str) else target.node)
    question = replace(
        question,
        weight=weight if weight and rows.has(weight) else None,
        closed=question.closed if question.closed and rows.has(question.closed) else None,
        entity=question.entity if all(map(rows.has, question.entity)) else (),
    )
    return with_groups(pose(question, batch.database, rows, features.time, features.columns, task))
