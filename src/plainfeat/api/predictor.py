"""Applies a fitted model to batches of rows. Both `Model` and the command line use this module."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plainfeat.api.encoder import encoder_of_model
from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.results import Results, Work, is_partitioned
from plainfeat.api.snapshots import eligible_rows
from plainfeat.backends.partitions.proxies import Evidence
from plainfeat.checks.history import history_needs
from plainfeat.checks.inputs.comparison import InputCheck
from plainfeat.checks.inputs.coverage import Covered
from plainfeat.checks.inputs.reads import FeatureInputs
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import Floats, Level
from plainfeat.models.explanations import Explanation, explain
from plainfeat.models.intervals import Intervals
from plainfeat.models.matrices import safe_names, tree_column
from plainfeat.models.outcomes import class_position, exposures_in
from plainfeat.models.question import Question
from plainfeat.report.reasons import reasons
from plainfeat.report.summary import Summary, summarise
from plainfeat.search.results.findings import Findings, TreeColumn
from plainfeat.tables.table import Table

if TYPE_CHECKING:
    from plainfeat.api.fitting.training import Training

# A feature often has the name of an input column, so its contribution column needs a prefix to avoid a clash.
EFFECT_PREFIX = "effect_"


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted model, with the methods that apply it to a batch of rows.

    `training` is None in a saved or pickled model. `coverage` holds each event log's date range, as stated by the user.
    """

    features: FeatureSet
    additive: AdditiveModel
    question: Question
    findings: Findings
    training: "Training | None" = None
    coverage: Mapping[str, Covered] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.features, self.additive, self.question, self.findings, None, self.coverage)

    @cached_property
    def summary(self) -> Summary:
        return summarise(self.features.definitions(), self.question, self.additive, self.findings)

    @cached_property
    def input_check(self) -> InputCheck:
        nodes = self.features.definitions().features
        readers = FeatureInputs(nodes, self.additive, self.features.time, self.question.exposure)
        return InputCheck(readers, self.findings.fit_statistics, self.question.entity, self.coverage)

    @cached_property
    def tree_columns(self) -> dict[str, TreeColumn]:
        """The features that `find_features` chose for boosted trees, by matrix column name. Empty for a `Model`."""
        columns = self.findings.for_trees.columns if self.findings.for_trees else ()
        return dict(zip(safe_names([column.name for column in columns]), columns, strict=True))

    def trained_on(self) -> "Training":
        if self.training is None:
            raise PlainfeatError("A saved model holds no rows. Use training_matrix on what a search or refit returns.")
        return self.training

    def eligible(self, tables: object, at: Any, check: bool) -> Any:
        refuse = partial(self.input_check.refuse_shortfalls, needs=history_needs(self.question.conditions))
        return eligible_rows(self.features, self.question.population, tables, at, refuse if check else None)

    def results(self, batch: Batch, work: Work, check: bool = True) -> Results:
        """Apply the function `work` to a batch of any size. If `check` is true, reject data that looks broken."""
        return Results.of(self._inputs(batch), batch, work, self._refuse_faults if check else None)

    def expected(self, batch: Batch, check: bool) -> Floats:
        """Return each row's predicted value or class probabilities. A binary model gives only the positive class."""
        if is_partitioned(self.features, batch):
            results = self.results(batch, lambda part: pl.DataFrame(self._expected_for(part), orient="row"), check)
            return results.frame().to_numpy(writable=True)
        expected = self._expected_for(batch)
        if check:
            self._refuse_faults(Evidence(batch))
        return expected

    def rates_for(self, batch: Batch) -> Floats:
        """Return the predicted values or probabilities for one unit of exposure, without checking the input."""
        values = dict(zip(self.features, batch.evaluate(self.features.plan), strict=True))
        return self.additive.expected(values, batch.rows.height, self.additive.shifts_for(batch))

    def exposures_for(self, batch: Batch) -> Floats:
        name = str(self.question.exposure)
        if not batch.rows.has(name):
            raise PlainfeatError(f'{batch.rows.label} has no column "{name}", the exposure. Fill it with 1 for rates.')
        return exposures_in(batch.values([Col(name)])[0], name)

    def point_predictions(self, expected: Floats) -> NDArray[Any]:
        task = self.additive.task
        if task.name == "regression":
            return expected[:, 0]
        return np.asarray(np.array(task.classes)[self.additive.chances(expected).argmax(axis=1)])

    def ranked_by(self, expected: Floats, of_class: Level | None) -> Floats:
        """Return the number that ranks each row: its predicted value, or its probability of one class."""
        task = self.additive.task
        if of_class is None and task.name == "multiclass":
            raise PlainfeatError(
                f"Name the class to rank by, as of_class (--class): {listed(list(map(repr, task.classes)), 'or')}."
            )
        if of_class is None:
            return expected[:, 0]
        return self.additive.chances(expected)[:, class_position(task.classes, of_class)]

    def intervals_for(self, coverage: float) -> Intervals:
        """Return the prediction intervals, or raise an error if the model has none for this `coverage`."""
        if self.additive.task.name != "regression":
            raise PlainfeatError("Intervals are for a quantity. For how sure a classifier is, see its chances.")
        if self.findings.fresh is None or (intervals := self.findings.fresh.intervals) is None:
            raise PlainfeatError(
                "This model has no intervals. They come from its errors on at least 20 held-out rows, and older model "
                "files lack them. Refit it, with enough rows and a test share above 0."
            )
        intervals.quantiles(coverage)
        return intervals

    def predictions_for(self, batch: Batch, coverage: float | None = None) -> pl.DataFrame:
        expected = self._expected_for(batch)
        columns = {"prediction": pl.Series(self.point_predictions(expected))}
        if coverage is not None:
            low, high = self.intervals_for(coverage).around(expected[:, 0], coverage).T
            columns |= {"low": pl.Series(low), "high": pl.Series(high)}
        if classes := self.additive.task.classes:
            for label, chances in zip(classes, self.additive.chances(expected).T, strict=True):
                columns[f"chance_{str(label).lower() if isinstance(label, bool) else label}"] = pl.Series(chances)
        return pl.DataFrame(columns)

    def effects_for(self, batch: Batch, of_class: Level | None = None, prefix: str = EFFECT_PREFIX) -> pl.DataFrame:
        explanation = self._explained(batch, self.features.values_for(batch), of_class)
        effects = {prefix + name: values for name, values in explanation.contributions.items()}
        baseline = "baseline"
        while baseline in effects:
            baseline = f"({baseline})"
        offsets = 0 if self.question.exposure is None else np.log(self.exposures_for(batch))
        return pl.DataFrame({baseline: explanation.baseline + offsets, **effects})

    def reasons_for(self, batch: Batch, top: int, of_class: Level | None = None) -> pl.DataFrame:
        values = self.features.values_for(batch)
        return reasons(self.summary, values, self._explained(batch, values, of_class), top)

    def matrix_for(self, batch: Batch) -> pl.DataFrame:
        return self.encoded(self.features.frame_for(batch))

    def encoded(self, values: pl.DataFrame) -> pl.DataFrame:
        """Encode the feature values as floats. Categories are one-hot encoded, or are Enums for boosted trees."""
        if self.findings.for_trees is None:
            return encoder_of_model(self.features, self.additive).frame(values.get_columns(), values.height)
        by_name = values.to_dict()
        columns = {name: tree_column(by_name[each.name], each.levels) for name, each in self.tree_columns.items()}
        return pl.DataFrame(columns) if columns else values

    def checked_values(self, rows: Any, tables: Any, check: bool) -> tuple[pl.DataFrame, Floats | float, Table]:
        """Return the feature values, each row's baseline offset, and `rows` as a `Table`.

        The offset is the amount that the model adds to its baseline in the row's time period.
        """
        batch = self.features.batch(rows, tables)
        return self.results(batch, self.features.frame_for, check).frame(), self.additive.shifts_for(batch), batch.rows

    def _expected_for(self, batch: Batch) -> Floats:
        rates = self.rates_for(batch)
        return rates if self.question.exposure is None else rates * self.exposures_for(batch)[:, None]

    def _explained(self, batch: Batch, values: Mapping[str, pl.Series], of_class: Level | None) -> Explanation:
        return explain(self.additive, values, batch.rows.height, of_class, self.additive.shifts_for(batch))

    def _refuse_faults(self, evidence: Evidence) -> None:
        self.input_check.refuse_faults(evidence)
        for finding in self.findings.off_cycle:
            finding.refuse(evidence.rows.at)

    def _inputs(self, batch: Batch) -> FeatureSet:
        """Return the model's features. If `batch` is split into partitions, add the exposure and date columns.

        A partition keeps only the columns that some feature reads, so those two columns are added as extra features.
        """
        features, periods = self.features, self.additive.periods
        wanted = self.question.exposure, periods.column if periods else None
        others = [name for name in wanted if name and batch.rows.has(name)]
        if not others or not is_partitioned(features, batch):
            return features
        # Each new feature's name contains all the existing feature names, so it cannot equal any one of them.
        return features.with_members({"_".join([name, "besides", *features]): Feature(Col(name)) for name in others})
