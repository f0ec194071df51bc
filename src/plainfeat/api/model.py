"""A fitted model: its features, its effects, and what the search found."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.prepared import Prepared
from plainfeat.api.results import Output, Results, Work, has_spark_rows, is_partitioned
from plainfeat.backends.partitions.proxies import Evidence
from plainfeat.checks.history import HistoryNeed, history_needs, needs_by_name
from plainfeat.checks.inputs.comparison import InputCheck
from plainfeat.checks.inputs.coverage import Covered
from plainfeat.checks.inputs.reads import Readers
from plainfeat.definitions.builders.arguments import checked_mapping
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import Floats, Level
from plainfeat.models.explanations import Explanation, explain
from plainfeat.models.exposure import exposures_in
from plainfeat.models.gains import gains_of
from plainfeat.models.intervals import Intervals
from plainfeat.models.metrics import Evaluation
from plainfeat.models.outcomes import class_position
from plainfeat.models.question import Question
from plainfeat.models.scorecard import Scaling, good_position
from plainfeat.search.results.breakdowns import Predictions
from plainfeat.search.results.findings import Findings
from plainfeat.storage.meanings import check_definition
from plainfeat.tables.formats.databases import opened
from plainfeat.tables.formats.writing import write_atomically
from plainfeat.tables.table import Table

if TYPE_CHECKING:
    from plainfeat.api.asking.arguments import Features
    from plainfeat.api.fitting.training import Training
    from plainfeat.api.forecasting import Forecast
    from plainfeat.inference.problem import Problem
    from plainfeat.report.backtest import Backtest
    from plainfeat.report.dictionary import Dictionary
    from plainfeat.report.drift import DriftReport
    from plainfeat.report.scorecards.scorecard import Scorecard
    from plainfeat.report.summary import Summary

# Data by name, or a database: a file, an address or a connection.
Tables = Any
# Beside the rows' columns, whose names features often have.
EFFECT = "effect_"


class Model:
    """Made by `discover`, `fit` or `load`. A prediction is a baseline plus one effect for each feature."""

    def __init__(
        self,
        features: FeatureSet,
        additive: AdditiveModel,
        question: Question,
        findings: Findings,
        training: "Training | None" = None,
    ) -> None:
        _check_definitions(features, additive, {})
        self._features, self._additive, self._question, self._findings = features, additive, question, findings
        self._coverage: Mapping[str, Covered] = {}
        self._training = training
        self._exposure = question.exposure

    def __getstate__(self) -> dict[str, Any]:
        cached = ("input_check", "_summary")
        return {name: value for name, value in self.__dict__.items() if name not in cached} | {"_training": None}

    def __copy__(self) -> "Model":
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    @property
    def features(self) -> FeatureSet:
        return self._features

    @property
    def additive(self) -> AdditiveModel:
        """The baseline and each feature's table of effects."""
        return self._additive

    @property
    def findings(self) -> Findings:
        """The scores on fresh rows, what each feature adds, the groups, and what was left out."""
        return self._findings

    @property
    def question(self) -> Question:
        """What is predicted and for whom, with the declarations and bans that `refit` and `revise` keep."""
        return self._question

    @property
    def history(self) -> dict[str, HistoryNeed]:
        """How much of each table it needs before a prediction time. Each reads as words, and has `days`."""
        return needs_by_name([*self._features.plan.nodes, *self._question.conditions])

    @property
    def task(self) -> str:
        """ "regression", "binary" or "multiclass"."""
        return self._additive.task.name

    @property
    def classes_(self) -> NDArray[Any]:
        if self.task == "regression":
            raise AttributeError("A regression model has no classes.")
        return np.array(self._additive.task.classes)

    def predict(
        self, rows: Any, tables: Tables = None, *, output: Output = None, check: bool = True
    ) -> NDArray[Any] | Any:
        """An array with a value for each row, or its likeliest class.

        output: a file to write instead, with the rows' columns, `prediction`, and a classifier's `chance_` of each
            class. Rows on Spark give a DataFrame of the same.
        check: whether to refuse rows and tables that are plainly broken. Every method that scores rows takes it.
        """
        batch = self._features.batch(rows, tables)
        if output is not None or has_spark_rows(batch):
            return self.results(batch, self.predictions_for, check).delivered(output)
        return self._likeliest(self.expected(batch, check))

    def predict_proba(self, rows: Any, tables: Tables = None, *, check: bool = True) -> Floats | Any:
        """An array with, for each row, the chance of each of `classes_`. On Spark it is the same as `predict`."""
        if self.task == "regression":
            raise PlainfeatError("A regression model predicts values, not chances. Use predict.")
        batch = self._features.batch(rows, tables)
        if has_spark_rows(batch):
            return self.predict(batch, check=check)
        return self._additive.chances(self.expected(batch, check))

    def predict_interval(
        self, rows: Any, tables: Tables = None, coverage: float = 0.9, *, check: bool = True
    ) -> Floats | Any:
        """For a quantity: an array with each row's low and high, between which its outcome lies with this chance.

        They come from the errors on the fresh rows, among those with similar predictions. Rows on Spark give a
        DataFrame, with `prediction`, `low` and `high`.
        """
        intervals, batch = self.intervals_for(coverage), self._features.batch(rows, tables)
        if has_spark_rows(batch):
            return self.results(batch, partial(self.predictions_for, coverage=coverage), check).delivered()
        return intervals.around(self.expected(batch, check)[:, 0], coverage)

    def intervals_for(self, coverage: float) -> Intervals:
        """The model's intervals, if they can have this coverage."""
        if self.task != "regression":
            raise PlainfeatError("Intervals are for a quantity. For how sure a classifier is, see its chances.")
        if self._findings.fresh is None or (intervals := self._findings.fresh.intervals) is None:
            raise PlainfeatError(
                "This model has no intervals. They come from its errors on at least 20 fresh rows, and older model "
                "files lack them. Refit it, with enough rows and a test share above 0."
            )
        intervals.quantiles(coverage)
        return intervals

    def forecast(self, tables: Tables, now: Any, coverage: float | None = 0.8, *, check: bool = True) -> Any:
        """For a model found from a log: a row for each entity and each period from `now` to the lead time.

        The columns are the key, `start`, `prediction`, `low` and `high`. A classifier has its chances in place of
        the last two, and `coverage=None` leaves them out. The last period is predicted at `now`, and each of the others
        as it would have been one period sooner than the next.
        """
        from plainfeat.api.forecasting import Forecast

        with opened(tables) as named:
            return Forecast(self, named, now, coverage, check).delivered()

    def explain(
        self,
        rows: Any,
        tables: Tables = None,
        *,
        of_class: Level | None = None,
        output: Output = None,
        check: bool = True,
    ) -> Any:
        """A frame of the rows' type, with a `baseline` and each feature's contribution. Each row sums to its score.

        The score is the prediction, its logarithm where effects multiply, or the log odds of the positive class.
        With several classes it is that of `of_class`, or else of the row's predicted class. Where a prediction is
        held at a bound, that row's baseline takes up the difference. It also holds the logarithm of any exposure,
        and the level of the row's own period if it is dated inside the fitted span.

        In a file (`output`) and on Spark, they follow the rows' own columns, as `effect_` and the feature's name.
        """
        batch = self._features.batch(rows, tables)
        prefix = EFFECT if output is not None or has_spark_rows(batch) else ""
        return self.results(batch, partial(self.effects_for, of_class=of_class, prefix=prefix), check).delivered(output)

    def reasons(
        self, rows: Any, tables: Tables = None, top: int = 3, *, of_class: Level | None = None, check: bool = True
    ) -> Any:
        """A frame of sentences, `reason_1` first: the features that set each row furthest from the average row."""
        from plainfeat.api.asking.arguments import whole_number

        work = partial(self.reasons_for, top=whole_number(top, "top", lowest=1), of_class=of_class)
        return self.results(self._features.batch(rows, tables), work, check).delivered()

    def matrix(self, rows: Any, tables: Tables = None, *, check: bool = True) -> Any:
        """The features as a frame of floats, with a yes/no column for each unordered value that the fit kept.

        It is for new rows. To train another model on the rows of the fit, use `training_matrix`.
        """
        return self.results(self._features.batch(rows, tables), self.matrix_for, check).delivered()

    @property
    def training_matrix(self) -> Any:
        """The columns of `matrix` for each row of the fit, in order. No row's values hold its own outcome."""
        from plainfeat.api.encoder import encoder_of_model

        values, encoder = self.trained_on().values(self._features), encoder_of_model(self._features, self._additive)
        return self.trained_on().give_back(encoder.frame(values.get_columns(), values.height))

    @property
    def training_target(self) -> Any:
        """The labels of `training_matrix`, as rates if there is an exposure. Null for unsettled and skipped rows."""
        return self.trained_on().give_back(self.trained_on().target().to_frame())["target"]

    @property
    def training_weight(self) -> Any:
        """How much each of those rows counts: its exposure, its weight, and any rows that left observation."""
        return self.trained_on().give_back(self.trained_on().weight().to_frame())["weight"]

    def trained_on(self) -> "Training":
        if self._training is None:
            raise PlainfeatError("A saved model holds no rows. Use training_matrix on what a search or refit returns.")
        return self._training

    def results(self, batch: Batch, work: Work, check: bool = True) -> Results:
        """What `work` makes of these rows. With `check`, only if they and their tables are sound."""
        return Results.of(self._inputs(batch), batch, work, self._refuse_faults if check else None)

    def _refuse_faults(self, evidence: Evidence) -> None:
        self.input_check.refuse_faults(evidence)
        for finding in self._findings.off_cycle:
            finding.refuse(evidence.rows.at)

    def _inputs(self, batch: Batch) -> FeatureSet:
        """The features, the exposure and the date, so that rows that are read in parts have the columns of all."""
        own, periods = self._features, self._additive.periods
        others = [name for name in (self._exposure, periods and periods.column) if name and batch.rows.has(name)]
        if not others or not is_partitioned(own, batch):
            return own
        named = {"_".join([name, "besides", *own]): Feature(Col(name)) for name in others}
        return FeatureSet({**own, **named}, own.time, columns=own.columns, readings=own.readings)

    @cached_property
    def input_check(self) -> InputCheck:
        readers = Readers(self._features.definitions().features, self._additive, self._features.time, self._exposure)
        return InputCheck(readers, self._findings.norms, self._question.entity, self._coverage)

    def predictions_for(self, batch: Batch, coverage: float | None = None) -> pl.DataFrame:
        expected = self._expected_for(batch)
        columns = {"prediction": pl.Series(self._likeliest(expected))}
        if coverage is not None:
            low, high = self.intervals_for(coverage).around(expected[:, 0], coverage).T
            columns |= {"low": pl.Series(low), "high": pl.Series(high)}
        if self.task != "regression":
            for label, chances in zip(self.classes_.tolist(), self._additive.chances(expected).T, strict=True):
                columns[f"chance_{str(label).lower() if isinstance(label, bool) else label}"] = pl.Series(chances)
        return pl.DataFrame(columns)

    def effects_for(self, batch: Batch, of_class: Level | None = None, prefix: str = EFFECT) -> pl.DataFrame:
        explanation = self._explained(batch, self._values_for(batch), of_class)
        effects = {prefix + name: values for name, values in explanation.contributions.items()}
        baseline = "baseline"
        while baseline in effects:
            baseline = f"({baseline})"
        offsets = 0 if self._exposure is None else np.log(self._exposures(batch))
        return pl.DataFrame({baseline: explanation.baseline + offsets, **effects})

    def summary(self, width: int | None = None) -> str:
        """What is predicted, how well and from what, as plain text. `width` defaults to the terminal's."""
        from plainfeat.report.terminal import as_text

        return as_text(self._summary, width)

    def report(
        self,
        path: str | PathLike[str],
        note: str | None = None,
        *,
        tables: Tables = None,
        now: Any = None,
        backtest: "Backtest | None" = None,
    ) -> None:
        """Write one HTML page that works offline. `note` is a banner, such as "Simulated data".

        With `tables` and `now`, it also draws the `forecast` of a few series, and so holds their keys and values.
        backtest: the result of this model's `backtest`, for the section on validation.
        """
        from plainfeat.api.forecasting import Forecast

        if (tables is None) != (now is None):
            raise PlainfeatError("To draw a forecast, the report needs both tables and now.")
        with opened(tables) as named:
            forecast = None if now is None else Forecast(self, named, now, 0.8, check=True)
            self.write_report(path, note, forecast, backtest)

    def write_report(
        self,
        path: str | PathLike[str],
        note: str | None,
        forecast: "Forecast | None",
        backtest: "Backtest | None" = None,
    ) -> None:
        from plainfeat.report.page.pages import as_page

        page = as_page(self._summary, note, forecast.charts() if forecast else None, backtest)
        write_atomically(path, lambda target: target.write_text(page, encoding="utf-8"))

    def dictionary(self) -> "Dictionary":
        """A row for each feature: its meaning, its effect and its definition. It has `to_frame` and `save`."""
        from plainfeat.report.dictionary import Dictionary

        return Dictionary(self._summary.features)

    def scorecard(
        self,
        points_to_double: float = Scaling.points_to_double,
        base_points: float = Scaling.base_points,
        base_odds: float = Scaling.base_odds,
        good: Level | None = None,
    ) -> "Scorecard":
        """The model as bands and points, from which a calculator gives any prediction.

        For yes or no, `base_points` stand for odds of `base_odds` to 1 in favour of the class `good` (by default
        the one that is not positive), and every `points_to_double` more double those odds.
        """
        from plainfeat.report.scorecards.scorecard import Scorecard

        model = self._additive
        scaling = Scaling(model.scale, points_to_double, base_points, base_odds, good_position(model, good))
        return Scorecard(self._summary, scaling, self._values)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from plainfeat.report.rendering import render

        return render("notebook/model.html", summary=self._summary)

    @overload
    def evaluate(
        self, rows: Any, tables: Tables = None, target: Any = None, *, by: None = None, check: bool = True
    ) -> Evaluation: ...
    @overload
    def evaluate(
        self, rows: Any, tables: Tables = None, target: Any = None, *, by: str | Feature, check: bool = True
    ) -> Any: ...
    def evaluate(
        self, rows: Any, tables: Tables = None, target: Any = None, *, by: Any = None, check: bool = True
    ) -> Any:
        """Scores on labelled rows, with intervals. `target` is needed only where the rows don't hold it.

        by: a column, a feature's name or a formula. The result is then a frame with a line for each value, band or
            period: its `rows`, average `predicted` and `actual`, their `bias`, and each metric with `_low` and `_high`.
        """
        from plainfeat.api.evaluation import as_given, breakdown_by, segment_frame

        with opened(tables) as named:
            problem, expected = self._on_labelled(rows, named, target, check)
            if by is None:
                return problem.evaluate(np.arange(len(problem)), expected)
            breakdown, values = breakdown_by(by, self, Predictions(problem, np.arange(len(problem)), expected))
        return as_given(segment_frame(breakdown, values, problem), problem)

    def compare_with(
        self,
        other: "str | Feature | Model",
        rows: Any,
        tables: Tables = None,
        target: Any = None,
        *,
        check: bool = True,
    ) -> Any:
        """This model against a column of scores or another model, on labelled rows that neither was fitted on.

        A frame of `metric`, `ours`, `theirs`, their `difference`, and the `low` and `high` of its paired 95% interval.
        """
        from plainfeat.api.evaluation import as_given, compared, comparison_frame

        with opened(tables) as named:
            problem, expected = self._on_labelled(rows, named, target, check)
            comparison = compared(other, self, Predictions(problem, np.arange(len(problem)), expected), named, check)
        return as_given(comparison_frame(comparison), problem)

    def backtest(
        self,
        rows: Any = None,
        tables: Tables = None,
        target: Any = None,
        *,
        periods: int = 4,
        by: str | Feature | Sequence[str | Feature] = (),
        compare_with: "str | Feature | Model | None" = None,
        **options: Any,
    ) -> "Backtest":
        """Search again before each of `periods`, with only what was known and settled then, and score that period.

        With no time it uses folds. Your own features stay in. The options are those of `discover`.
        by, compare_with: as for `evaluate` and `compare_with`, on the predictions of all the periods together.
        """
        from plainfeat.api.backtesting import backtest

        columns = by if isinstance(by, list | tuple) else [] if by is None else [by]
        with opened(tables) as named:
            return backtest(self, rows, named, target, periods, columns, compare_with, options)

    def gains(
        self, rows: Any, tables: Tables = None, target: Any = None, *, of_class: Level | None = None, check: bool = True
    ) -> Any:
        """What the labelled rows with the highest predictions hold: a line for the top 1%, 5%, 10%, 20% ... 100%.

        The columns are `share_of_rows`, `rows`, `threshold` (their lowest prediction), `rate` (their average outcome),
        `lift` (that over the rate of all rows) and `share_of_total`. Shares are of the weight or exposure, if any.
        of_class: the class to rank by, which a model with more than two needs.
        """
        problem, expected = self._on_labelled(rows, tables, target, check)
        outcomes, expected = (self.ranked_by(each, of_class) for each in (problem.outcomes, expected))
        lines = pl.DataFrame([vars(line) for line in gains_of(outcomes, expected, problem.weights)])
        return problem.given.take(np.empty(0, np.int64)).give_back(lines)

    def ranked_by(self, expected: Floats, of_class: Level | None) -> Floats:
        """One number for each row: its value, or its chance of a class."""
        task = self._additive.task
        if of_class is None and task.name == "multiclass":
            raise PlainfeatError(
                f"Name the class to rank by, as of_class (--class): {listed(list(map(repr, task.classes)), 'or')}."
            )
        if of_class is None:
            return expected[:, 0]
        return self._additive.chances(expected)[:, class_position(task.classes, of_class)]

    def _on_labelled(self, rows: Any, tables: Tables, target: Any, check: bool) -> tuple["Problem", Floats]:
        """With an exposure, its outcomes and these predictions are both rates."""
        from plainfeat.api.asking.labelled_rows import problem_for

        with opened(tables) as named:
            batch = self._features.batch(rows, named, reads_all_history=True)
            problem = problem_for(batch, self._features, self._question, self._additive.task, target)
        labelled = self._features.batch(problem.rows, problem.database)
        expected = self.expected(labelled, check)
        return problem, expected if self._exposure is None else expected / self._exposures(labelled)[:, None]

    def why_not(self, name: str) -> str:
        """Why a column ("minutes" or "calls.minutes") or a table is in no feature."""
        from plainfeat.report.why_not import why_not

        return why_not(self._summary, name)

    def revise(
        self,
        rows: Any = None,
        tables: Tables = None,
        target: Any = None,
        *,
        drop: str | Iterable[str] | None = None,
        add: "Features | None" = None,
        **options: Any,
    ) -> "Model":
        """A new model without the features named in `drop`, and with those in `add`. The others stay.

        The search fills each place that is left empty, though never with the same idea over another window. Give the
        data of the fit: the summary then says what the change cost. The options are those of `discover`. `exclude`,
        `protected`, `monotone`, `columns` and `schema` add to the model's own. A feature that is now banned goes.
        """
        from plainfeat.api.fitting.revising import revise

        with opened(tables) as named:
            return Model(*revise(self, rows, named, target, drop, add, options))

    def eligible(self, tables: Tables, at: Any, *, check: bool = True) -> Any:
        """For a model found from a log: a row for everyone who would get a prediction at that time."""
        from plainfeat.api.eligibility import rows_at

        refuse = partial(self.input_check.refuse_shortfalls, needs=history_needs(self._question.conditions))
        return rows_at(self._features, self._question, tables, at, refuse if check else None)

    def drift(
        self, rows: Any, tables: Tables = None, target: Any = None, *, ignore: str | Iterable[str] | None = None
    ) -> "DriftReport":
        """What has changed since the fit. Accuracy is checked too where the rows or `target` give labels."""
        from plainfeat.api.monitoring import drift_of

        with opened(tables) as named:
            return drift_of(self, self._features.batch(rows, named, reads_all_history=True), target, ignore)

    def prepare(self, tables: Tables = None) -> Prepared:
        """Index the tables once, for scoring rows as they come."""
        return Prepared(self, tables)

    def refit(
        self,
        rows: Any = None,
        tables: Tables = None,
        target: Any = None,
        *,
        features: "Features | None" = None,
        **options: Any,
    ) -> "Model":
        """A new model with the same definitions and question, fitted to this data. The options are those of `fit`.

        A model found from a log makes its own rows. `features` are added, or replace those of the same names.
        `schema` gives a table's new facts, such as a later `observed_until`, to every definition that reads it.
        """
        from plainfeat.api.fitting.refitting import refit

        with opened(tables) as named:
            return Model(*refit(self, rows, named, target, features, options))

    def with_coverage(self, coverage: str | Mapping[str, Any]) -> "Model":
        """The same model, taking your word for what the logs cover, in place of judging by their records.

        coverage: by table, its first and last day or "complete"; or "complete" for them all. It is not saved.
        """
        from plainfeat.api.monitoring import stated_coverage

        stated = copy(self)
        stated.__dict__.pop("input_check", None)
        stated._coverage = {**self._coverage, **stated_coverage(coverage, self.history)}
        return stated

    def with_features(self, features: Mapping[str, Feature]) -> "Model":
        """The same model under new wording. A feature whose meaning differs is refused: that needs a new fit."""
        own = self._features
        replaced = FeatureSet(
            {**own, **checked_mapping(features, "features")}, own.time, columns=own.columns, readings=own.readings
        )
        _check_definitions(replaced, self._additive, {name: feature.describe() for name, feature in own.items()})
        return Model(replaced, self._additive, self._question, self._findings, self._training)

    def to_sql(
        self,
        dialect: str = "duckdb",
        rows: str = "rows",
        row_id: str = "id",
        *,
        zone: str | None = None,
        coverage: float | None = None,
    ) -> str:
        """One SELECT, as text, with `row_id`, `prediction`, and each class's probability. See `FeatureSet.to_sql`.

        With a `coverage`, it also has the `low` and `high` of `predict_interval`.
        """
        from plainfeat.backends.sql.features import FeatureQuery
        from plainfeat.backends.sql.predictions import model_sql

        query = FeatureQuery(self._features.definitions(), dialect, rows, row_id, zone)
        interval = None if coverage is None else (self.intervals_for(coverage), coverage)
        return model_sql(query, self._additive, self._exposure, interval)

    def save(self, path: str | PathLike[str]) -> None:
        """Write everything that the model is to one JSON file."""
        from plainfeat.storage.model_file import SavedModel, write_model

        parts = vars(self._features.definitions())
        write_model(
            SavedModel(**parts, question=self._question, additive=self._additive, findings=self._findings), path
        )

    @cached_property
    def _summary(self) -> "Summary":
        from plainfeat.report.summary import summarise

        return summarise(self._features, self._features.time, self._question, self._additive, self._findings)

    def _values(self, rows: Any, tables: Any, check: bool = True) -> tuple[dict[str, pl.Series], Floats | float, Table]:
        """The features' values, what each row's period adds to the baseline, and the opened rows."""
        batch = self._features.batch(rows, tables)
        values = self.results(batch, self._features.frame_for, check).frame().to_dict()
        return values, self._additive.shifts_for(batch), batch.rows

    def _values_for(self, batch: Batch) -> dict[str, pl.Series]:
        return dict(zip(self._features, batch.values(self._features.plan), strict=True))

    def expected(self, batch: Batch, check: bool) -> Floats:
        """The predicted value, the chance of the positive class, or the chance of each class."""
        if is_partitioned(self._features, batch):
            results = self.results(batch, lambda part: pl.DataFrame(self._expected_for(part), orient="row"), check)
            return results.frame().to_numpy(writable=True)
        expected = self._expected_for(batch)
        if check:
            self._refuse_faults(Evidence(batch))
        return expected

    def _expected_for(self, batch: Batch) -> Floats:
        values = dict(zip(self._features, batch.evaluate(self._features.plan), strict=True))
        expected = self._additive.expected(values, batch.rows.height, self._additive.shifts_for(batch))
        return expected if self._exposure is None else expected * self._exposures(batch)[:, None]

    def _exposures(self, batch: Batch) -> Floats:
        if not batch.rows.has(name := str(self._exposure)):
            raise PlainfeatError(f'{batch.rows.label} has no column "{name}", the exposure. Fill it with 1 for rates.')
        return exposures_in(batch.values([Col(name)])[0], name)

    def _likeliest(self, expected: Floats) -> NDArray[Any]:
        if self.task == "regression":
            return expected[:, 0]
        return np.asarray(self.classes_[self._additive.chances(expected).argmax(axis=1)])

    def reasons_for(self, batch: Batch, top: int, of_class: Level | None = None) -> pl.DataFrame:
        from plainfeat.report.reasons import reasons

        values = self._values_for(batch)
        return reasons(self._summary, values, self._explained(batch, values, of_class), top)

    def _explained(self, batch: Batch, values: Mapping[str, pl.Series], of_class: Level | None) -> Explanation:
        return explain(self._additive, values, batch.rows.height, of_class, self._additive.shifts_for(batch))

    def matrix_for(self, batch: Batch) -> pl.DataFrame:
        from plainfeat.api.encoder import encoder_of_model

        encoder = encoder_of_model(self._features, self._additive)
        return encoder.frame(list(self._values_for(batch).values()), batch.rows.height)


def _check_definitions(features: FeatureSet, additive: AdditiveModel, fitted_sentences: Mapping[str, str]) -> None:
    fitted = {term.feature: term.fingerprint for term in additive.terms}
    if unmatched := sorted(set(fitted) ^ set(features)):
        raise PlainfeatError(f'The model\'s effects and features differ in "{unmatched[0]}". Refit the model.')
    for name, feature in features.items():
        check_definition(name, feature.node, fitted[name], fitted_sentences.get(name))
