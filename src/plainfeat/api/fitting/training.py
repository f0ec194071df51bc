"""The rows that a model learned from, as a matrix that another model can safely be trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from plainfeat.api.feature_set import FeatureSet
from plainfeat.definitions.nodes import Col
from plainfeat.engine.batch import Batch
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import as_numbers
from plainfeat.search.results.final_fit import Fitted


@dataclass(frozen=True)
class Training:
    """It refers to the user's tables, so it is neither saved nor pickled."""

    problem: Problem
    fitted: Fitted

    def values(self, features: FeatureSet) -> pl.DataFrame:
        """A row whose label a learned table holds gets the value that other rows taught."""
        problem = self.problem
        batch = Batch(problem.database, problem.given, problem.time, problem.columns)
        values = dict(zip(features, batch.values(features.plan), strict=True))
        order = np.arange(problem.given.height)
        order[problem.places[self.fitted.rows]] = len(order) + np.arange(len(self.fitted.rows))
        if problem.at is not None:
            # Every label that the tables hold came after these rows.
            order[problem.places[self.fitted.skipped]] = len(order) + len(self.fitted.rows)
        for name, own in self.fitted.cross_fitted.items():
            values[name] = pl.concat([values[name], own.cast(values[name].dtype).extend_constant(None, 1)])[order]
        return pl.DataFrame(values) if values else pl.DataFrame(height=len(order))

    def give_back(self, frame: pl.DataFrame) -> Any:
        """As the kind of frame that went in: the rows, or the log that they were made from."""
        rows, population = self.problem.given, self.problem.question.population
        if population is not None:
            # With none of the log's rows, so that a pandas index is never carried over.
            rows = self.problem.database.table(population.table.stored.name).take(np.empty(0, np.int64))
        return rows.give_back(frame)

    def target(self) -> pl.Series:
        problem = self.problem
        labels = problem.labels if problem.question.exposure is None else pl.Series(problem.outcomes[:, 0])
        return self._for_given_rows(labels).alias("target")

    def weight(self) -> pl.Series:
        """The exposure, times weights that average 1. A row of counts that was split into cases gets their total."""
        problem, name = self.problem, self.problem.question.exposure
        totals = np.bincount(problem.places, problem.weights)[problem.places]
        exposures = np.ones(len(problem)) if name is None else as_numbers(problem.batch().values([Col(name)])[0])
        weights = self._for_given_rows(pl.Series(totals / exposures))
        return (weights / weights.mean() * self._for_given_rows(pl.Series(exposures))).alias("weight")

    def _for_given_rows(self, values: pl.Series) -> pl.Series:
        problem = self.problem
        usable = np.setdiff1d(np.arange(len(problem)), self.fitted.skipped)
        order = np.full(problem.given.height, len(problem))
        order[problem.places[usable]] = usable
        return values.extend_constant(None, 1)[order]
