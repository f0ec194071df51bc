"""What `find_features` returns: readable features for the user's own boosted trees."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

import polars as pl

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.model import Model, Tables, predictor_of
from plainfeat.api.prepared import Prepared
from plainfeat.api.results import Output, Results
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.engine.batch import Batch
from plainfeat.models.matrices import categories_of, safe_names, tree_column
from plainfeat.models.question import Question
from plainfeat.report.backtest import Backtest
from plainfeat.report.dictionary import Dictionary
from plainfeat.report.drift import DriftReport
from plainfeat.report.found import FoundSummary, summarise_found
from plainfeat.report.terminal import as_found_text
from plainfeat.search.results.findings import Findings, TreeColumn


class FoundFeatures:
    """Features for your own model, made by `find_features` or `load`. Their matrices have a column for each feature.

    Methods and arguments that `Model` has too mean the same here.
    """

    def __init__(self, model: Model) -> None:
        assert model.findings.for_trees is not None
        own = model.findings.for_trees.columns
        self._model, self._predictor = model, predictor_of(model)
        self._columns: dict[str, TreeColumn] = dict(zip(safe_names([each.name for each in own]), own, strict=True))

    @property
    def features(self) -> FeatureSet:
        return self._model.features

    @property
    def findings(self) -> Findings:
        """What was checked and left out. Its `for_trees` has the held-out scores and each feature's share."""
        return self._model.findings

    @property
    def question(self) -> Question:
        return self._model.question

    @property
    def columns(self) -> dict[str, str]:
        """The sentence of each column of the matrix, by a name that LightGBM, XGBoost and SQL take as it is."""
        return {name: self.features[column.name].describe() for name, column in self._columns.items()}

    @property
    def categories(self) -> dict[str, list[str]]:
        """The levels of each column of categories, in the order of their codes. The last is for any other value."""
        return {name: categories_of(each.levels) for name, each in self._columns.items() if each.levels is not None}

    @property
    def training_matrix(self) -> Any:
        """The features of the training rows, in order. No value uses its row's own label, or one that settled later."""
        training = self._predictor.trained_on()
        return training.give_back(self._frame(training.values(self.features)))

    @property
    def training_target(self) -> Any:
        """See `Model.training_target`."""
        return self._model.training_target

    @property
    def training_weight(self) -> Any:
        """See `Model.training_weight`."""
        return self._model.training_weight

    def matrix(self, rows: Any, tables: Tables = None, *, output: Output = None, check: bool = True) -> Any:
        """Return the columns of `training_matrix` for new rows, in their type of frame.

        A category has all its `categories`, with the rare and the unseen pooled. Missing values stay missing.
        """
        return self.results(self.features.batch(rows, tables), check).delivered(output)

    def results(self, batch: Batch, check: bool = True) -> Results:
        return self._predictor.results(batch, lambda part: self._frame(self.features.frame_for(part)), check)

    def eligible(self, tables: Tables, at: Any, *, check: bool = True) -> Any:
        """Return a row for each entity that is eligible at time `at`. The features must be found from a log."""
        return self._model.eligible(tables, at, check=check)

    def prepare(self, tables: Tables = None) -> "PreparedFeatures":
        """Index the tables once, so that the features of new rows can be computed quickly."""
        return PreparedFeatures(self, self._model.prepare(tables))

    def drift(self, rows: Any, tables: Tables = None, *, ignore: str | Iterable[str] | None = None) -> DriftReport:
        """Report what has changed since the search, apart from the features in `ignore`."""
        return self._model.drift(rows, tables, ignore=ignore)

    def backtest(
        self,
        rows: Any = None,
        tables: Tables = None,
        target: Any = None,
        *,
        periods: int = 4,
        by: str | Feature | Sequence[str | Feature] = (),
        compare_with: str | Feature | Model | None = None,
        **options: Any,
    ) -> Backtest:
        """Find features again before each period, and score boosted trees on them. See `Model.backtest`.

        The trees are scikit-learn's histogram gradient boosting, with its default settings.
        """
        return self._model.backtest(rows, tables, target, periods=periods, by=by, compare_with=compare_with, **options)

    def with_coverage(self, coverage: str | Mapping[str, Any]) -> "FoundFeatures":
        """See `Model.with_coverage`."""
        return FoundFeatures(self._model.with_coverage(coverage))

    def to_sql(
        self, dialect: str = "duckdb", rows: str = "rows", row_id: str = "id", *, zone: str | None = None
    ) -> str:
        """Return one SELECT statement that gives `row_id` and the columns of the matrix. See `FeatureSet.to_sql`."""
        from plainfeat.backends.sql.features import features_sql
        from plainfeat.backends.sql.predictions import tree_column_sql

        definitions = self.features.definitions()
        nodes = {name: definitions.features[column.name] for name, column in self._columns.items()}
        output = partial(tree_column_sql, levels={name: column.levels for name, column in self._columns.items()})
        return features_sql(replace(definitions, features=nodes), dialect, rows, row_id, zone, output)

    def summary(self, width: int | None = None) -> str:
        """Return the features, and what they gain over the raw columns on held-out rows, as plain text."""
        return as_found_text(self._summary, width)

    def report(self, path: str | PathLike[str], note: str | None = None, *, backtest: Backtest | None = None) -> None:
        """Write one HTML page that works offline. See `Model.report`."""
        from plainfeat.report.page.pages import write_found_page

        write_found_page(path, self._summary, note, backtest)

    def dictionary(self) -> Dictionary:
        """Return a table of each column's meaning and definition."""
        return Dictionary([card.meaning for card in self._summary.features])

    def save(self, path: str | PathLike[str]) -> None:
        """Write everything except the training rows to one JSON file, which `load` reads."""
        self._model.save(path)

    def __repr__(self) -> str:
        return self.summary()

    @cached_property
    def _summary(self) -> FoundSummary:
        model = self._model
        return summarise_found(
            model.features, model.features.time, self._columns, model.question, model.additive.task, model.findings
        )

    def _frame(self, values: pl.DataFrame) -> pl.DataFrame:
        by_name = values.to_dict()
        columns = {name: tree_column(by_name[column.name], column.levels) for name, column in self._columns.items()}
        return pl.DataFrame(columns) if columns else values


class PreparedFeatures:
    """Features with their tables indexed, made by `FoundFeatures.prepare`. One row may be given as a plain dict."""

    def __init__(self, found: FoundFeatures, prepared: Prepared) -> None:
        self._found, self._prepared = found, prepared

    def matrix(self, rows: Any, *, check: bool = True) -> Any:
        return self._found.matrix(*self._prepared.inputs(rows), check=check)

    def add(self, tables: Mapping[str, Any]) -> None:
        """See `Prepared.add`."""
        self._prepared.add(tables)
