"""The result of `find_features`: readable features for the user's own boosted trees."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

from plainfeat.api.model import FitResult, Model, Tables
from plainfeat.api.prepared import Prepared
from plainfeat.models.matrices import categories_of
from plainfeat.report.backtest import Backtest
from plainfeat.report.dictionary import Dictionary
from plainfeat.report.summary import FoundSummary, summarise_found
from plainfeat.report.terminal import as_found_text


class FoundFeatures(FitResult):
    """Features to use in your own model. `find_features` and `load` return this object.

    Its matrices have one column for each feature. Its methods and arguments mean the same as in `Model`.
    """

    @property
    def columns(self) -> dict[str, str]:
        """A sentence that describes each column, by name. The names are valid in LightGBM, XGBoost and SQL."""
        return {name: self.features[column.name].describe() for name, column in self._predictor.tree_columns.items()}

    @property
    def categories(self) -> dict[str, list[str]]:
        """Each categorical column's categories, ordered by integer code. The last means "any other value"."""
        columns = self._predictor.tree_columns
        return {name: categories_of(each.levels) for name, each in columns.items() if each.levels is not None}

    def prepare(self, tables: Tables = None) -> "PreparedFeatures":
        """Index the tables once, so that the features of new rows can be computed quickly."""
        return PreparedFeatures(self, Model(self._predictor).prepare(tables))

    def to_sql(
        self, dialect: str = "duckdb", rows: str = "rows", row_id: str = "id", *, zone: str | None = None
    ) -> str:
        """Return one SELECT statement that gives `row_id` and the columns of the matrix. See `FeatureSet.to_sql`."""
        from plainfeat.backends.sql.features import features_sql
        from plainfeat.backends.sql.predictions import tree_column_sql

        definitions, columns = self.features.definitions(), self._predictor.tree_columns
        nodes = {name: definitions.features[column.name] for name, column in columns.items()}
        output = partial(tree_column_sql, levels={name: column.levels for name, column in columns.items()})
        return features_sql(replace(definitions, features=nodes), dialect, rows, row_id, zone, output)

    def summary(self, width: int | None = None) -> str:
        """Return a text summary of the features, and of how much better than the raw columns they score.

        The scores are measured on the holdout rows.
        """
        return as_found_text(self._summary, width)

    def report(self, path: str | PathLike[str], note: str | None = None, *, backtest: Backtest | None = None) -> None:
        """Write one HTML page that works offline. See `Model.report`."""
        from plainfeat.report.page.pages import write_found_page

        write_found_page(path, self._summary, note, backtest)

    def dictionary(self) -> Dictionary:
        """Return a table of each column's meaning and definition."""
        return Dictionary(self._summary.features)

    def __repr__(self) -> str:
        return self.summary()

    @cached_property
    def _summary(self) -> FoundSummary:
        model = self._predictor
        return summarise_found(
            model.features.definitions(), model.tree_columns, model.question, model.additive.task, model.findings
        )


class PreparedFeatures:
    """The result of `FoundFeatures.prepare`: features whose tables are already indexed, for speed.

    `matrix` also accepts a single row as a plain dict.
    """

    def __init__(self, found: FoundFeatures, prepared: Prepared) -> None:
        self._found, self._prepared = found, prepared

    def matrix(self, rows: Any, *, check: bool = True) -> Any:
        return self._found.matrix(*self._prepared.inputs(rows), check=check)

    def add(self, tables: Mapping[str, Any]) -> None:
        """Add new records to the indexed tables. See `Prepared.add`."""
        self._prepared.add(tables)
