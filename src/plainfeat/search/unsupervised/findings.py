"""The findings of unsupervised selection. They are saved with the features, and hold no single row's data."""

from dataclasses import dataclass

from plainfeat.inference.findings import ColumnFinding
from plainfeat.models.histogram import Histogram
from plainfeat.search.results.findings import Grouping, LeftOut


@dataclass(frozen=True)
class Representative:
    """A kept feature. `reasons` say in words why its group is more than noise."""

    name: str
    reasons: tuple[str, ...]
    histogram: Histogram | None = None


@dataclass(frozen=True)
class StructureFindings:
    """The findings of a search without a target. `rows` and `tried` count the rows and candidates that it used."""

    rows: int
    tried: int
    kept: tuple[Representative, ...]
    grouping: Grouping
    columns: tuple[ColumnFinding, ...]
    left_out: tuple[LeftOut, ...] = ()
    tables: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
