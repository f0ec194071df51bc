"""What the report needs to know of the fitted rows. It is saved with the model, and holds no single row's data."""

from dataclasses import dataclass, field

from plainfeat.models.banding import Banding
from plainfeat.models.maps import EffectMap
from plainfeat.models.sources import InputValues


@dataclass(frozen=True)
class Descriptives:
    """Statistics of the training rows. They are empty for a model saved in format 1.

    sources: the usual values of each input to the features, by `source_key`.
    whole: the features whose values were all whole numbers. counts: those of them that were never negative.
    positive_share, banding: the outcome rate and the scorecard's bands, for a binary model.
    """

    sources: dict[str, InputValues] = field(default_factory=dict)
    whole: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    maps: dict[str, EffectMap] = field(default_factory=dict)
    positive_share: float | None = None
    banding: Banding | None = None
