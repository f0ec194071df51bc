"""`load`: reads any file that a `save` method wrote."""

from os import PathLike
from types import UnionType
from typing import Any, TypeVar, overload

from plainfeat.api.encoder import Encoder
from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.found_features import FoundFeatures
from plainfeat.api.model import Model
from plainfeat.api.predictor import Predictor
from plainfeat.api.structure import Structure
from plainfeat.definitions.builders.arguments import checked_path
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.errors import PlainfeatError
from plainfeat.storage.model_file import SavedFeatures, SavedModel, read_saved

Saved = Model | FoundFeatures | FeatureSet | Structure | Encoder
Kind = TypeVar("Kind", bound=Saved)


@overload
def load(path: str | PathLike[str]) -> Saved: ...
@overload
def load(path: str | PathLike[str], kind: type[Kind]) -> Kind: ...
def load(path: str | PathLike[str], kind: type[Any] | None = None) -> Saved:
    """Read a saved `Model`, `FoundFeatures`, `FeatureSet`, `Structure` or `Encoder`.

    Unlike unpickling, loading never runs code from the file.

    Parameters
    ----------
    path : str or path
    kind : type, optional
        The class that you expect, such as `Model`. A file that holds another class then raises an error, and type
        checkers know the type of the result.

    Examples
    --------
    >>> import plainfeat as pf
    >>> model = pf.load("model.json", pf.Model)  # doctest: +SKIP
    """
    if kind is not None and not isinstance(kind, type | UnionType):
        raise PlainfeatError(f"kind is the class of what was saved, such as pf.Model; got {kind!r}.")
    path = checked_path(path)
    loaded = _public_object(read_saved(path))
    if kind is not None and not isinstance(loaded, kind):
        raise PlainfeatError(
            f"{path.name} holds a pf.{type(loaded).__name__}, not a pf.{kind.__name__}. Check the path."
        )
    return loaded


def _public_object(saved: SavedModel | SavedFeatures) -> Saved:
    named = {name: Feature(node) for name, node in saved.features.items()}
    features = FeatureSet(named, saved.time, columns=saved.columns, readings=saved.readings)
    if isinstance(saved, SavedModel):
        predictor = Predictor(features, saved.additive, saved.question, saved.findings)
        return FoundFeatures(predictor) if saved.findings.for_trees else Model(predictor)
    if saved.encodings is None:
        return features
    if saved.findings is None:
        return Encoder(features, saved.encodings)
    return Structure(features, saved.encodings, saved.findings, saved.population)
