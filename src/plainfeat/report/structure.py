"""The summary of a search without a target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.wording.words import capitalised, value_words
from plainfeat.models.histogram import Histogram
from plainfeat.models.matrices import Encoding, column_names
from plainfeat.report.cards import FeatureDescription, description_of
from plainfeat.report.summary import left_out_by_reason, remarks_on, some_of
from plainfeat.report.wording import counted
from plainfeat.search.results.findings import Group, Representative, StructureFindings


@dataclass(frozen=True)
class Bars:
    """A small histogram. `heights` are relative to the tallest bar, and `ends` are the values at its two edges."""

    heights: list[float]
    ends: tuple[str, str]

    @classmethod
    def of(cls, histogram: Histogram | None) -> "Bars | None":
        if histogram is None or not any(histogram.shares):
            return None
        heights = [round(share / max(histogram.shares), 3) for share in histogram.shares]
        return cls(heights, (value_words(histogram.ends[0]), value_words(histogram.ends[1])))


@dataclass(frozen=True)
class StructureCard(FeatureDescription):
    why: str
    columns: str
    bars: Bars | None
    group: Group | None


@dataclass(frozen=True)
class StructureSummary:
    opening: str
    search: str
    features: tuple[StructureCard, ...]
    matrix: str
    readings: tuple[str, ...]
    left_out: dict[str, list[str]]
    findings: StructureFindings

    @property
    def remarks(self) -> dict[str, list[str]]:
        return remarks_on(self.readings, self.left_out, self.findings.notes)


def summarise_structure(
    features: Mapping[str, Feature], encodings: Sequence[Encoding], findings: StructureFindings
) -> StructureSummary:
    def card(kept: Representative, columns: list[str]) -> StructureCard:
        return StructureCard(
            **vars(description_of(kept.name, features[kept.name])),
            why=capitalised("; ".join(kept.reasons)),
            columns=some_of(columns),
            bars=Bars.of(kept.histogram),
            group=next((group for group in findings.grouping.groups if group.chosen == kept.name), None),
        )

    names = column_names(encodings)
    matrix = (
        f"For clustering, the matrix has {counted(sum(map(len, names)), 'column')}, with numbers "
        "standardised and missing values filled."
    )
    return StructureSummary(
        opening="There is no target, so the search keeps one feature for each group that carries the data's structure.",
        search=f"Tried {counted(findings.tried, 'feature')}, kept {len(features) or 'none'}.",
        features=tuple(map(card, findings.kept, names)),
        matrix=matrix if features else "",
        readings=findings.tables,
        left_out=left_out_by_reason(findings.columns, findings.left_out),
        findings=findings,
    )
