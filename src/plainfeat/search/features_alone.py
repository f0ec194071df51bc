"""Selects features for the scikit-learn transformer, which needs no holdout, fitted effects or findings."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.errors import PlainfeatWarning
from plainfeat.inference.problem import Problem
from plainfeat.progress import silently
from plainfeat.search.candidates import Candidate, by_name
from plainfeat.search.discovery import choose_features
from plainfeat.search.learning import Learner
from plainfeat.search.patterns.rows.columns import raw_candidates
from plainfeat.search.proposals import UsersCandidates
from plainfeat.search.selection.stepwise import single_threaded_blas
from plainfeat.search.steering import Steering
from plainfeat.search.tree_discovery import choose_for_trees


@dataclass(frozen=True)
class Chosen:
    """A kept feature. `node` computes it for new rows, and `values` are cross-fitted for the training rows."""

    node: Node
    is_category: bool
    values: pl.Series


def best_for_target(
    problem: Problem, tables: Sequence[TableSpec], steering: Steering, *, for_trees: bool = False
) -> dict[str, Candidate]:
    rows = np.arange(len(problem))
    with single_threaded_blas():
        if for_trees:
            proposals, _, fit = choose_for_trees(problem, rows, tables, steering, silently)
            members = fit.strongest_first()
        else:
            proposals, _, selector = choose_features(problem, rows, tables, steering, silently)
            members = selector.members
    # There is no report here, so a warning must explain why a column that leaks the target was dropped.
    for column in proposals.columns():
        if column.left_out and "target" in column.left_out:
            message = f'"{column.name}" {column.left_out}, so it is left out. To keep it, name it in include.'
            warnings.warn(message, PlainfeatWarning, stacklevel=4)
    return by_name([member.candidate for member in members])


def first_columns(problem: Problem, steering: Steering) -> dict[str, Candidate]:
    """Return the included features and the first raw columns, for when there are too few rows to select by."""
    proposals = UsersCandidates(problem, np.arange(len(problem)), (), steering)
    included = proposals.included()
    columns = raw_candidates([profile for profile in proposals.profiles() if profile.kind is not Kind.ENTITY_ID])
    others = [column for column in columns if all(column.node != own.node for own in included)]
    return by_name([*included, *others][: steering.max_features])


def with_values(problem: Problem, kept: Mapping[str, Candidate], seed: int) -> dict[str, Chosen]:
    learner = Learner(problem, np.arange(len(problem)), seed)
    return {
        name: Chosen(learner.frozen(candidate), candidate.is_category, values)
        for (name, candidate), values in zip(kept.items(), learner.values(list(kept.values())), strict=True)
    }
