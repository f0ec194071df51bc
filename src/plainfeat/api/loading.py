"""`load`: whatever a `save` wrote."""

from os import PathLike
from typing import Any

from plainfeat.api import model
from plainfeat.api.encoder import Encoder
from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.structure import Structure
from plainfeat.definitions.expressions import Feature
from plainfeat.storage.features_file import holds_features, read_features


def load(path: str | PathLike[str]) -> Any:
    """Read a saved `Model`, `FeatureSet`, `Structure` or `Encoder`. Nothing in the file is run as code."""
    if not holds_features(path):
        return model.load(path)
    saved = read_features(path)
    named = {name: Feature(node) for name, node in saved.features.items()}
    features = FeatureSet(named, saved.time, columns=saved.columns, readings=saved.readings)
    if saved.encodings is None:
        return features
    if saved.findings is None:
        return Encoder(features, saved.encodings)
    return Structure(features, saved.encodings, saved.findings, saved.population)
