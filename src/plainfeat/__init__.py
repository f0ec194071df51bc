"""Features that read as one sentence and use only what was known at prediction time."""

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.snapshots import snapshots
from plainfeat.definitions.columns import Column
from plainfeat.definitions.expressions import Feature, col, constant, when
from plainfeat.definitions.feature import timestamp
from plainfeat.definitions.geometry import line
from plainfeat.definitions.reader import read_feature
from plainfeat.definitions.sources import Events, Lookup, Versions
from plainfeat.errors import PlainfeatError, PlainfeatWarning

__all__ = [
    "Column",
    "Events",
    "Feature",
    "FeatureSet",
    "Lookup",
    "PlainfeatError",
    "PlainfeatWarning",
    "Versions",
    "col",
    "constant",
    "line",
    "read_feature",
    "snapshots",
    "timestamp",
    "when",
]
