"""`Model`: the public methods of a fitted model. Each method passes its work on to another module."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.forecasting import Forecast
from plainfeat.api.predictor import EFFECT_PREFIX, Predictor
from plainfeat.api.prepared import Prepared
from plainfeat.api.requests.arguments import whole_number
from plainfeat.api.results import Output, has_spark_rows
from plainfeat.checks.history import HistoryNeed, needs_by_name
from plainfeat.definitions.builders.arguments import checked_mapping
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import Floats, Level
from plainfeat.models.metrics import Evaluation
from plainfeat.models.question import Question
from plainfeat.models.scorecard import Scaling, is_positive_good
from plainfeat.report.backtest import Backtest
from plainfeat.report.dictionary import Dictionary
from plainfeat.report.drift import DriftReport
from plainfeat.report.scorecards.scorecard import Scorecard
from plainfeat.report.terminal import as_text
from plainfeat.search.results.findings import Findings
from plainfeat.storage.fingerprints import check_definition
from plainfeat.storage.options import Features
from plainfeat.tables.formats.databases import opened

# A mapping from names to frames or files; or a database, as a file, an address or a connection.
Tables = Any


class FitResult:
    """The base class of `Model` and `FoundFeatures`: fitted features, the prediction task, and fit results."""

    def __init__(self, predictor: Predictor) -> None:
        _check_definitions(predictor.features, predictor.additive, {})
        self._predictor = predictor

    @property
    def features(self) -> FeatureSet:
        """The features' definitions, by name."""
        return self._predictor.features

    @property
    def findings(self) -> Findings:
        """The results of the fit, such as the holdout scores and how much each feature improves the model.

        It also has the groups of similar candidate features, the data checks, and the columns that were left out. For
        `FoundFeatures`, the holdout scores and each feature's importance are in `findings.for_trees`.
        """
        return self._predictor.findings

    @property
    def question(self) -> Question:
        """The definition of the prediction task: the target, and the entities for which it is predicted.

        It also holds the table declarations and the excluded columns, which `refit` and `revise` reuse.
        """
        return self._predictor.question

    @property
    def history(self) -> dict[str, HistoryNeed]:
        """How far back each table's records must go to make a prediction, by table name.

        Each value prints as a readable phrase, and its `days` attribute gives the length in days.
        """
        return needs_by_name([*self.features.plan.nodes, *self.question.conditions])

    @property
    def training_matrix(self) -> Any:
        """The feature matrix of the training rows, in their order. It has the same columns as `matrix`.

        Its target encodings are cross-fitted: no value uses its row's own label, or a label that became known later.
        """
        training = self._predictor.trained_on()
        return training.give_back(self._predictor.encoded(training.values(self.features)))

    @property
    def training_target(self) -> Any:
        """The target value for each row of `training_matrix`.

        If the model has an exposure, the values are per unit of exposure. The value is null for a row whose label was
        not yet final, or that was skipped for having too little history.
        """
        return self._predictor.trained_on().target()

    @property
    def training_weight(self) -> Any:
        """The sample weight for each row of `training_matrix`, adjusted for exposure and for censoring."""
        return self._predictor.trained_on().weight()

    def matrix(self, rows: Any, tables: Tables = None, *, output: Output = None, check: bool = True) -> Any:
        """Return the features of new rows, in the same DataFrame library as `rows`. Missing values stay missing.

        A `Model` gives floats, with categories one-hot encoded. `FoundFeatures` gives one column for each feature. Its
        categorical columns always have the levels listed in `categories`, and rare and unseen values share one level.

        To get the features of the training rows, use `training_matrix` instead. That matrix has no target leakage, so
        you can train another model on it.
        """
        batch = self.features.batch(rows, tables)
        return self._predictor.results(batch, self._predictor.matrix_for, check).delivered(output)

    def eligible(self, tables: Tables, at: Any, *, check: bool = True) -> Any:
        """Return one row for each entity (such as a customer) that qualifies for a prediction at time `at`.

        This works only if the model's training rows were generated from an event log.
        """
        return self._predictor.eligible(tables, at, check)

    def with_coverage(self, coverage: str | Mapping[str, Any]) -> Self:
        """Return a copy that uses the given date range of each event log, instead of inferring it from the records.

        Parameters
        ----------
        coverage : "complete" or mapping
            For each table's name, the first and last day for which the table has all its records, or "complete". This
            is not saved with the model.
        """
        from plainfeat.api.monitoring import stated_coverage

        stated = {**self._predictor.coverage, **stated_coverage(coverage, self.history)}
        return type(self)(replace(self._predictor, coverage=stated))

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
    ) -> Backtest:
        """For each of several past periods, search again with only the data known before it, and score that period.

        If the rows have no prediction time, cross-validation folds replace the periods. Features that you supplied stay
        in every search. For `FoundFeatures`, the scores come from scikit-learn's histogram gradient boosting, with its
        default settings.

        Parameters
        ----------
        periods : int, default 4
            The number of periods or folds.
        by, compare_with : optional
            As for `evaluate` and `compare_with`, on the predictions of all the periods together.
        **options
            Options of `discover`. By default, the options with which the model was found are used.
        """
        from plainfeat.api.backtesting import backtest

        return backtest(self._predictor, rows, tables, target, periods, by, _unwrapped(compare_with), options)

    def drift(
        self, rows: Any, tables: Tables = None, target: Any = None, *, ignore: str | Iterable[str] | None = None
    ) -> DriftReport:
        """Report how the given data differs from the training data. The features in `ignore` are not reported.

        If the rows have labels, a `Model` also checks its accuracy.
        """
        from plainfeat.api.monitoring import drift_of

        return drift_of(self._predictor, rows, tables, target, ignore)

    def save(self, path: str | PathLike[str]) -> None:
        """Write everything except the training rows to one JSON file, which `load` reads."""
        from plainfeat.storage.model_file import SavedModel, write_model

        parts, additive = vars(self.features.definitions()), self._predictor.additive
        write_model(SavedModel(**parts, question=self.question, additive=additive, findings=self.findings), path)


class Model(FitResult):
    """A fitted additive model: each prediction is a baseline plus one effect for each feature.

    `discover`, `fit` and `load` make one. These arguments mean the same in every method that has them:

    - `rows`: a frame or a file, with one row for each prediction.
    - `tables`: the other tables by name, or a database. A model of one flat table needs none.
    - `target`: the labels, as a column's name, a formula or an array. By default it is the model's own target.
    - `check`: whether to refuse rows and tables that are clearly broken. The default is True.
    - `of_class`: the class to explain or rank by, for a model with more than two.
    - `output`: a file to write, in place of a result in memory. The rows' own columns come first in it.

    Examples
    --------
    >>> import polars as pl, plainfeat as pf
    >>> homes = pl.DataFrame({"area": range(40, 140), "rent": range(400, 1400, 10)})
    >>> model = pf.fit(["area"], homes, target="rent")
    >>> model.predict(pl.DataFrame({"area": [65]})).round().tolist()
    [650.0]
    """

    @property
    def additive(self) -> AdditiveModel:
        """The baseline and each feature's table of effects."""
        return self._predictor.additive

    @property
    def task(self) -> str:
        """The kind of target: "regression", "binary" or "multiclass"."""
        return self.additive.task.name

    @property
    def classes_(self) -> NDArray[Any]:
        """A classifier's labels, in the order of the columns of `predict_proba`."""
        if self.task == "regression":
            raise AttributeError("A regression model has no classes.")
        return np.array(self.additive.task.classes)

    def predict(
        self, rows: Any, tables: Tables = None, *, output: Output = None, check: bool = True
    ) -> NDArray[Any] | Any:
        """Return an array with each row's predicted value, or its most likely class.

        If `output` is a file or `rows` is a Spark DataFrame, the result is a table instead. It has a `prediction`
        column and, for each class, a probability column whose name starts with `chance_`.
        """
        predictor, batch = self._predictor, self.features.batch(rows, tables)
        if output is not None or has_spark_rows(batch):
            return predictor.results(batch, predictor.predictions_for, check).delivered(output)
        return predictor.point_predictions(predictor.expected(batch, check))

    def predict_proba(self, rows: Any, tables: Tables = None, *, check: bool = True) -> Floats | Any:
        """Return an array of probabilities, with one column for each class in `classes_`.

        If `rows` is a Spark DataFrame, return the same table as `predict`, which includes the probabilities.
        """
        if self.task == "regression":
            raise PlainfeatError("A regression model predicts values, not chances. Use predict.")
        batch = self.features.batch(rows, tables)
        if has_spark_rows(batch):
            return self.predict(batch, check=check)
        return self.additive.chances(self._predictor.expected(batch, check))

    def predict_interval(
        self, rows: Any, tables: Tables = None, coverage: float = 0.9, *, check: bool = True
    ) -> Floats | Any:
        """Return an array with the low and high end of each row's prediction interval, for a regression model.

        The intervals come from the residuals of holdout rows with similar predictions. If `rows` is a Spark DataFrame,
        the result is a DataFrame with `prediction`, `low` and `high`.

        Parameters
        ----------
        coverage : float, default 0.9
            The share of outcomes that should lie inside their intervals.
        """
        predictor = self._predictor
        intervals, batch = predictor.intervals_for(coverage), self.features.batch(rows, tables)
        if has_spark_rows(batch):
            return predictor.results(batch, partial(predictor.predictions_for, coverage=coverage), check).delivered()
        return intervals.around(predictor.expected(batch, check)[:, 0], coverage)

    def forecast(self, tables: Tables, now: Any, coverage: float | None = 0.8, *, check: bool = True) -> Any:
        """Predict every period from `now` up to the model's forecast horizon, for each entity.

        This works only if the model's training rows were generated from an event log.

        The columns of the result are the entity's key, the `start` of the period, `prediction`, `low` and `high`. A
        classifier gives class probabilities instead of `low` and `high`.

        The model always predicts the same distance ahead, such as 14 days. So day 14 is predicted with the data known
        at `now`, day 13 with the data known one day earlier, and so on.

        Parameters
        ----------
        now : str, date, datetime or int
            When the forecast begins.
        coverage : float or None, default 0.8
            As for `predict_interval`. None leaves out `low` and `high`.
        """
        with opened(tables) as named:
            return Forecast(self._predictor, named, now, coverage, check).delivered()

    def explain(
        self,
        rows: Any,
        tables: Tables = None,
        *,
        of_class: Level | None = None,
        output: Output = None,
        check: bool = True,
    ) -> Any:
        """Return a frame that splits each row's prediction into a `baseline` and one contribution per feature.

        Each row of the frame sums to the linear predictor. That is the prediction itself, or its logarithm if the
        model's effects multiply, or the log-odds of the positive class. With more than two classes, it is the linear
        predictor of `of_class`, or by default of the row's predicted class.

        Where they apply, the baseline also includes:
        - the logarithm of the exposure;
        - the fitted offset for the row's time period, if that period was in the training data;
        - the amount by which the prediction was clipped to a bound.

        In an `output` file and on Spark, the names of the contribution columns start with `effect_`.
        """
        batch = self.features.batch(rows, tables)
        prefix = EFFECT_PREFIX if output is not None or has_spark_rows(batch) else ""
        work = partial(self._predictor.effects_for, of_class=of_class, prefix=prefix)
        return self._predictor.results(batch, work, check).delivered(output)

    def reasons(
        self, rows: Any, tables: Tables = None, top: int = 3, *, of_class: Level | None = None, check: bool = True
    ) -> Any:
        """Return a frame of sentences that give the main reasons for each row's prediction.

        The sentences describe the `top` features that move the prediction furthest from an average row's prediction.
        """
        work = partial(self._predictor.reasons_for, top=whole_number(top, "top", lowest=1), of_class=of_class)
        return self._predictor.results(self.features.batch(rows, tables), work, check).delivered()

    def prepare(self, tables: Tables = None) -> Prepared:
        """Index the tables once, so that rows can be scored quickly as they arrive."""
        return Prepared(self, tables)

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
        """Score the model on labelled rows, with bootstrap intervals.

        Parameters
        ----------
        by : str or Feature, optional
            A column, a feature's name or a formula to group by. The result is then a DataFrame with one row for each
            category, bin or period. Its columns are `rows`, the means `predicted` and `actual`, their difference
            `bias`, and each metric with its confidence interval (`_low` and `_high`).
        """
        from plainfeat.api.evaluation import evaluate_rows

        return evaluate_rows(self._predictor, rows, tables, target, by, check)

    def compare_with(
        self,
        other: "str | Feature | Model",
        rows: Any,
        tables: Tables = None,
        target: Any = None,
        *,
        check: bool = True,
    ) -> Any:
        """Compare this model's accuracy with that of `other`, which is another model or a column of scores.

        Use labelled rows that were not used to fit either of them. The result is a frame with one row for each
        `metric`. It gives this model's score (`ours`), the score of `other` (`theirs`), their `difference`, and the
        `low` and `high` ends of a paired 95% bootstrap interval for that difference.
        """
        from plainfeat.api.evaluation import compare_rows

        return compare_rows(self._predictor, _unwrapped(other), rows, tables, target, check)

    def gains(
        self, rows: Any, tables: Tables = None, target: Any = None, *, of_class: Level | None = None, check: bool = True
    ) -> Any:
        """Return a table of cumulative gains and lift for labelled rows.

        The rows are ranked by prediction. The table has one row each for the top 1%, 5%, 10%, 20% ... 100%, with these
        columns:
        - `share_of_rows` and `rows`: the size of that top group.
        - `threshold`: the lowest prediction in the group.
        - `rate`: the group's average outcome.
        - `lift`: that rate divided by the average outcome of all rows.
        - `share_of_total`: the group's share of the total outcome.

        If the model has weights or an exposure, the shares are weighted by them.
        """
        from plainfeat.api.evaluation import gains_of_rows

        return gains_of_rows(self._predictor, rows, tables, target, of_class, check)

    def refit(
        self,
        rows: Any = None,
        tables: Tables = None,
        target: Any = None,
        *,
        features: Features | None = None,
        **options: Any,
    ) -> "Model":
        """Return a new model with the same features, target and settings, fitted to this data.

        If the original training rows were generated from an event log, `rows` can be omitted, and is generated again.

        Parameters
        ----------
        features : mapping, optional
            Features to add, or to replace those of the same names.
        **options
            Options of `fit`. Use `schema` to update a table's declaration in every feature, for example with a later
            `observed_until`.
        """
        from plainfeat.api.fitting.refitting import refit

        return Model(refit(self._predictor, rows, tables, target, features, options))

    def revise(
        self,
        rows: Any = None,
        tables: Tables = None,
        target: Any = None,
        *,
        drop: str | Iterable[str] | None = None,
        add: Features | None = None,
        **options: Any,
    ) -> "Model":
        """Return a new model with some features dropped or added.

        If you pass the original training data, the new model's summary says how the holdout score changed.

        Parameters
        ----------
        drop : str or list of str, optional
            Features to remove. The search may replace them, but never with the same feature over another time window.
        add : mapping, optional
            Your own features, by name.
        **options
            Options of `discover`. The values of `exclude`, `protected`, `monotone`, `columns` and `schema` are added to
            those that the model already has. A feature that reads a newly excluded column is dropped.
        """
        from plainfeat.api.fitting.revising import revise

        return Model(revise(self._predictor, rows, tables, target, drop, add, options))

    def with_features(self, features: Mapping[str, Feature]) -> "Model":
        """Return a copy of the model in which `features` replace the features with the same names.

        Only the wording of a feature may change. A change to its computed values raises an error, because the model
        would have to be fitted again.
        """
        replaced = self.features.with_members(checked_mapping(features, "features"))
        _check_definitions(replaced, self.additive, {name: each.describe() for name, each in self.features.items()})
        return Model(replace(self._predictor, features=replaced))

    def summary(self, width: int | None = None) -> str:
        """Return a text summary of the target, accuracy and features. `width` defaults to the terminal's width."""
        return as_text(self._predictor.summary, width)

    def why_not(self, name: str) -> str:
        """Explain why the model does not use a column or table, such as "minutes", "calls.minutes" or "calls"."""
        from plainfeat.report.why_not import why_not

        return why_not(self._predictor.summary, name)

    def report(
        self,
        path: str | PathLike[str],
        note: str | None = None,
        *,
        tables: Tables = None,
        now: Any = None,
        backtest: Backtest | None = None,
    ) -> None:
        """Write the model's report to `path`, as one HTML page that works offline.

        Parameters
        ----------
        note : str, optional
            A banner for the top of the page, such as "Simulated data".
        tables, now : optional
            If both are given, the report shows the `forecast` for a few entities. The file then contains the keys and
            past values of those entities.
        backtest : Backtest, optional
            The result of this model's `backtest`, for the section on validation.
        """
        from plainfeat.report.page.pages import write_model_page

        if (tables is None) != (now is None):
            raise PlainfeatError("To draw a forecast, the report needs both tables and now.")
        with opened(tables) as named:
            charts = None if now is None else Forecast(self._predictor, named, now, 0.8, check=True).charts()
        write_model_page(path, self._predictor.summary, note, charts, backtest)

    def dictionary(self) -> Dictionary:
        """Return a table of each feature's meaning, effect and definition.

        The result has the methods `to_frame` and `save`.
        """
        return Dictionary(self._predictor.summary.features)

    def scorecard(
        self,
        points_to_double: float = Scaling.points_to_double,
        base_points: float = Scaling.base_points,
        base_odds: float = Scaling.base_odds,
        good: Level | None = None,
    ) -> Scorecard:
        """Return the model as a scorecard: a table that gives points for each bin of each feature.

        Any prediction can be worked out by hand from the sum of a row's points.

        Parameters
        ----------
        points_to_double : float, default 20
            The number of points that doubles the odds. In a multiplicative model, it doubles the prediction.
        base_points, base_odds : float, default 600 and 50
            For two classes: a total of `base_points` means odds of `base_odds` to 1 in favour of `good`.
        good : label, optional
            The class that a high score predicts. By default it is the negative class.
        """
        predictor, additive = self._predictor, self.additive
        scaling = Scaling(additive.scale, points_to_double, base_points, base_odds, is_positive_good(additive, good))
        return Scorecard(predictor.summary, scaling, predictor.checked_values)

    def to_sql(
        self,
        dialect: str = "duckdb",
        rows: str = "rows",
        row_id: str = "id",
        *,
        zone: str | None = None,
        coverage: float | None = None,
    ) -> str:
        """Return one SELECT statement that gives `row_id`, `prediction`, and each class's probability.

        With a `coverage`, it also gives the `low` and `high` of `predict_interval`. The other arguments are those of
        `FeatureSet.to_sql`.
        """
        from plainfeat.backends.sql.features import FeatureQuery
        from plainfeat.backends.sql.predictions import model_sql

        query = FeatureQuery(self.features.definitions(), dialect, rows, row_id, zone)
        interval = None if coverage is None else (self._predictor.intervals_for(coverage), coverage)
        return model_sql(query, self.additive, self.question.exposure, interval)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from plainfeat.report.rendering import render

        return render("notebook/model.html", summary=self._predictor.summary)


def predictor_of(model: FitResult) -> Predictor:
    return model._predictor


def _unwrapped(other: object) -> object:
    return predictor_of(other) if isinstance(other, Model) else other


def _check_definitions(features: FeatureSet, additive: AdditiveModel, fitted_sentences: Mapping[str, str]) -> None:
    fitted = {term.feature: term.fingerprint for term in additive.terms}
    if unmatched := sorted(set(fitted) ^ set(features)):
        raise PlainfeatError(f'The model\'s effects and features differ in "{unmatched[0]}". Refit the model.')
    for name, feature in features.items():
        check_definition(name, feature.node, fitted[name], fitted_sentences.get(name))
