"""Features that read as one sentence and use only what was known at prediction time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.snapshots import snapshots
from plainfeat.definitions.builders.expressions import Feature, average, col, constant, highest, lowest, when
from plainfeat.definitions.builders.feature import timestamp
from plainfeat.definitions.builders.geometry import great_circle, line
from plainfeat.definitions.builders.sources import Events, Lookup, Versions
from plainfeat.definitions.columns import Column
from plainfeat.definitions.reader import read_feature
from plainfeat.engine.formulas.embedding import text_model
from plainfeat.errors import PlainfeatError, PlainfeatWarning

if TYPE_CHECKING:
    from plainfeat.api.comparison import compare, group
    from plainfeat.api.discovery import discover, find_features, fit
    from plainfeat.api.encoder import Encoder
    from plainfeat.api.feature_search import FeatureSearch
    from plainfeat.api.found_features import FoundFeatures
    from plainfeat.api.leaks import find_leaks
    from plainfeat.api.loading import load
    from plainfeat.api.model import Model
    from plainfeat.api.project import Project, load_project
    from plainfeat.api.structure import Structure

    __version__: str

# These names are imported on first use, because the search imports Numba, which is slow to load.
_MODULE_OF = {
    "Encoder": "encoder",
    "FeatureSearch": "feature_search",
    "FoundFeatures": "found_features",
    "Model": "model",
    "Project": "project",
    "Structure": "structure",
    "compare": "comparison",
    "discover": "discovery",
    "find_features": "discovery",
    "find_leaks": "leaks",
    "fit": "discovery",
    "group": "comparison",
    "load": "loading",
    "load_project": "project",
}

__all__ = [
    "Column",
    "Encoder",
    "Events",
    "Feature",
    "FeatureSearch",
    "FeatureSet",
    "FoundFeatures",
    "Lookup",
    "Model",
    "PlainfeatError",
    "PlainfeatWarning",
    "Project",
    "Structure",
    "Versions",
    "average",
    "col",
    "compare",
    "constant",
    "discover",
    "find_features",
    "find_leaks",
    "fit",
    "great_circle",
    "group",
    "highest",
    "line",
    "load",
    "load_project",
    "lowest",
    "read_feature",
    "snapshots",
    "text_model",
    "timestamp",
    "when",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'plainfeat' has no attribute {name!r}")
    return getattr(import_module(f"plainfeat.api.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
