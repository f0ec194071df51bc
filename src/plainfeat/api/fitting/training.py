"""A model's training rows, as a matrix on which another model can be trained without target leakage."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.results import in_frame_type_of
from plainfeat.definitions.nodes import Col
from plainfeat.engine.batch import Batch
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import as_numbers
from plainfeat.search.results.final_fit import Fitted


@dataclass(frozen=True)
class Training:
    """The training data of a fit. It refers to the user's tables, so it is neither saved nor pickled."""

    problem: Problem
    fitted: Fitted

    def values(self, features: FeatureSet) -> pl.DataFrame:
        """Return the features' values for every input row. Target encodings have their out-of-fold values."""
        problem = self.problem
        batch = Batch(problem.database, problem.given, problem.time, problem.columns)
        values = features.values_for(batch)
        order = np.arange(problem.given.height)
        order[problem.places[self.fitted.rows]] = len(order) + np.arange(len(self.fitted.rows))
        if problem.at is not None:
            # The earliest rows may have been skipped in the fit, for having too little history. Their target encodings
            # are set to null. The encodings were learned from the labels of later rows, so any value would leak the
            # future.
            order[problem.places[self.fitted.skipped]] = len(order) + len(self.fitted.rows)
        for name, own in self.fitted.cross_fitted.items():
            values[name] = pl.concat([values[name], own.cast(values[name].dtype).extend_constant(None, 1)])[order]
        return pl.DataFrame(values) if values else pl.DataFrame(height=len(order))

    def give_back(self, frame: pl.DataFrame) -> Any:
        """Convert `frame` to the DataFrame library (such as pandas) of the user's rows.

        If the rows were generated from an event log, use the library of that log.
        """
        if (population := self.problem.question.population) is None:
            return self.problem.given.give_back(frame)
        return in_frame_type_of(self.problem.database.table(population.table.stored.name), frame)

    def target(self) -> Any:
        problem = self.problem
        labels = problem.labels if problem.question.exposure is None else pl.Series(problem.outcomes[:, 0])
        return self.give_back(self._for_given_rows(labels).to_frame("target"))["target"]

    def weight(self) -> Any:
        """Return the sample weight of each input row: its weight, scaled to a mean of 1, times its exposure.

        If an input row was expanded into several training rows, its weight is the sum of their weights.
        """
        problem, name = self.problem, self.problem.question.exposure
        totals = np.bincount(problem.places, problem.weights)[problem.places]
        exposures = np.ones(len(problem)) if name is None else as_numbers(problem.batch().values([Col(name)])[0])
        weights = self._for_given_rows(pl.Series(totals / exposures))
        weights = weights / weights.mean() * self._for_given_rows(pl.Series(exposures))
        return self.give_back(weights.to_frame("weight"))["weight"]

    def _for_given_rows(self, values: pl.Series) -> pl.Series:
        """Return `values` aligned with the user's input rows, with a null for each row that was not usable."""
        problem = self.problem
        usable = np.delete(np.arange(len(problem)), self.fitted.skipped)
        order = np.full(problem.given.height, len(problem))
        order[problem.places[usable]] = usable
        return values.extend_constant(None, 1)[order]
