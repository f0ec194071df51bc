"""Encodes features as a numeric matrix, using the categories, means and scales learned in training."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from plainfeat.api.results import Results
from plainfeat.definitions.wording.words import counted
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError, printable
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import Floats
from plainfeat.models.matrices import Encoding, column_names, encoding_of_basis, learn_encoding

if TYPE_CHECKING:
    from plainfeat.api.feature_set import FeatureSet
    from plainfeat.storage.model_file import SavedFeatures

Tables = Any


class Encoder:
    """Turns rows into a matrix of numbers. `FeatureSet.encoder` and `load` make one.

    Examples
    --------
    >>> import plainfeat as pf
    >>> rows = pl.DataFrame({"flavour": ["lemon", "vanilla"] * 10})
    >>> encoder = pf.FeatureSet({"flavour": pf.col("flavour")}).encoder(rows)
    >>> encoder.matrix(pl.DataFrame({"flavour": ["vanilla", "mint"]})).to_dicts()
    [{'flavour_lemon': 0.0, 'flavour_vanilla': 1.0}, {'flavour_lemon': 0.0, 'flavour_vanilla': 0.0}]
    """

    def __init__(self, features: "FeatureSet", encodings: Sequence[Encoding]) -> None:
        if [encoding.feature for encoding in encodings] != list(features):
            raise PlainfeatError("The encodings are not those of these features. Learn them again.")
        self._features, self._encodings = features, tuple(encodings)
        self._names = column_names(encodings)

    @property
    def features(self) -> "FeatureSet":
        return self._features

    @property
    def columns(self) -> list[str]:
        """The names of the matrix's columns. They are valid in LightGBM, XGBoost and SQL without renaming."""
        return [name for own in self._names for name in own]

    @property
    def labels(self) -> dict[str, str]:
        """A readable label for each column of the matrix, with category values spelled as in the data.

        For example, the column `city_Reno_NV` has the label "city=Reno, NV".
        """
        labels = (label for encoding in self._encodings for label in encoding.labels)
        return dict(zip(self.columns, labels, strict=True))

    def matrix(self, rows: Any, tables: Tables = None) -> Any:
        """Return the encoded features of `rows` as a data frame of floats, in the same frame library as `rows`."""
        return Results.of(self._features, self._features.batch(rows, tables), self._frame_for).delivered()

    def array(self, rows: Any, tables: Tables = None) -> Floats:
        """Return the encoded features of `rows` as a NumPy array."""
        batch = self._features.batch(rows, tables)
        return self.encode(batch.values(self._features.plan), batch.rows.height)

    def encode(self, values: Sequence[pl.Series], height: int) -> Floats:
        """Encode feature values that are already computed. `values` has one series for each feature."""
        parts = [encoding.columns(column) for encoding, column in zip(self._encodings, values, strict=True)]
        return np.hstack([np.empty((height, 0)), *parts])

    def frame(self, values: Sequence[pl.Series], height: int) -> pl.DataFrame:
        """Return the matrix from `encode` as a data frame with named columns."""
        columns = dict(zip(self.columns, self.encode(values, height).T, strict=True))
        return pl.DataFrame(columns) if columns else pl.DataFrame(height=height)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the features and their encodings to one JSON file, which `load` reads."""
        from plainfeat.storage.model_file import write_features

        write_features(self._saved(), path)

    def __repr__(self) -> str:
        lines = [f"  {feature}: {', '.join(own)}" for feature, own in zip(self._features, self._names, strict=True)]
        heading = f"Encoder of {counted(len(lines), 'feature')} as {counted(len(self.columns), 'column')}"
        return "\n".join(map(printable, [heading, *lines]))

    def _frame_for(self, batch: Batch) -> pl.DataFrame:
        return self.frame(batch.values(self._features.plan), batch.rows.height)

    def _saved(self) -> "SavedFeatures":
        from plainfeat.storage.model_file import SavedFeatures

        return SavedFeatures(**vars(self._features.definitions()), encodings=self._encodings)


def learn_encoder(features: "FeatureSet", rows: Any, tables: Tables, *, fill: bool, scale: bool) -> Encoder:
    batch = features.batch(rows, tables, learning=True)
    nodes = features.definitions().features
    encodings = [
        learn_encoding(name, node, values, fill=fill, scale=scale)
        for (name, node), values in zip(nodes.items(), batch.values(features.plan), strict=True)
    ]
    return Encoder(features.frozen(nodes, batch, features.columns, encodings), encodings)


def encoder_of_model(features: "FeatureSet", additive: AdditiveModel) -> Encoder:
    bases = {term.feature: term.basis for term in additive.terms}
    return Encoder(features, [encoding_of_basis(name, feature.node, bases[name]) for name, feature in features.items()])
