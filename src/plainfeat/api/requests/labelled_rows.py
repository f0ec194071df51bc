"""Reads new labelled rows for evaluating a fitted model, and the columns to group the scores by."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.requests import arguments
from plainfeat.definitions.builders.arguments import as_name
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.sources import Lookup, declaration_of
from plainfeat.definitions.columns import LABEL_KINDS, UNDECLARED
from plainfeat.definitions.nodes import Col, LookupValue, Node, TableSpec, tables_in
from plainfeat.engine.batch import Batch
from plainfeat.engine.formulas.categories import as_text
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.profiles import stored_and_derived
from plainfeat.inference.problem import Problem, make_problem
from plainfeat.inference.splits.dependence import with_groups
from plainfeat.models.bases import Indices
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Question


def label_new_rows(batch: Batch, features: FeatureSet, question: Question, task: Task, target: Any) -> Problem:
    """Compute the labels of new rows in the same way as for the model's training rows.

    Some columns are optional here: the weight, the entity key, and the time at which each label became known.
    """
    rows = batch.rows
    batch.database.sources.declare(tables_in(question.target))
    if target is None and "target" in question.unnamed:
        raise PlainfeatError("This model's target was given as an array, so these rows need theirs as target=.")
    weight = None if "weight" in question.unnamed else question.weight
    if (target := as_name(target)) is not None:
        if not isinstance(target, str | Feature):
            rows, target = arguments.with_array_column(rows, target, "target")
        # If the caller gives a different target column, assume it has the same missing-value codes as the original.
        declared = question.target.declared if isinstance(question.target, Col) else UNDECLARED
        question = replace(question, target=Col(target, declared) if isinstance(target, str) else target.node)
    question = replace(
        question,
        weight=weight if weight and rows.has(weight) else None,
        closed=question.closed if question.closed and rows.has(question.closed) else None,
        entity=question.entity if all(map(rows.has, question.entity)) else (),
    )
    return with_groups(make_problem(question, batch.database, rows, features.time, features.columns, task))


def column_node(name: str, problem: Problem, tables: Sequence[TableSpec]) -> Node | None:
    """Return an expression that reads the column `name`, or None if there is no such column.

    `name` is "column" or "table.column". For a table with timestamps, the expression gives the latest value as of each
    row's prediction time.
    """
    if problem.rows.has(name):
        return Col(name, problem.columns.get(name, UNDECLARED))
    given = problem.database.sources.names
    for spec in tables:
        if (spec.is_untimed and spec.role != "lookup") or not all(map(problem.rows.has, spec.on)):
            continue
        for owner in dict.fromkeys([spec, *spec.linked()]) if spec.role == "lookup" else [spec]:
            column = name.removeprefix(f"{owner.name}.")
            if {spec.name, owner.name} <= set(given) and column in stored_and_derived(problem, owner):
                problem.database.sources.declare([spec])
                if isinstance(table := declaration_of(spec), Lookup):
                    return LookupValue(owner, column, (), None if owner is spec else spec)
                return (table.current(column) if spec.role == "versions" else table.latest(column)).node
    return None


def values_to_segment(node: Node, problem: Problem, rows: Indices) -> pl.Series:
    """Return the values of `node` by which to group `rows`. Category codes become text, so they are not binned."""
    (values,) = problem.batch(rows).values([node])
    return as_text(values) if isinstance(node, Col) and node.declared.kind in LABEL_KINDS else values
