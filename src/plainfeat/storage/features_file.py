"""The file for features with no model: a `FeatureSet`, an `Encoder` or a `Structure`."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Literal

from plainfeat.definitions.builders.arguments import checked_path
from plainfeat.definitions.code import fingerprint
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Node
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.engine.plans import Definitions
from plainfeat.errors import PlainfeatError
from plainfeat.models.matrices.encoding import Encoding
from plainfeat.models.question import Population
from plainfeat.search.unsupervised.findings import StructureFindings
from plainfeat.storage import saved_json
from plainfeat.storage.meanings import Setting, by_fingerprint, check_meanings, reading_settings
from plainfeat.storage.migrations import format_1
from plainfeat.storage.migrations.steps import FORMAT_VERSION
from plainfeat.tables.readings import Reading


@dataclass(frozen=True)
class SavedFeatures(Definitions):
    """The contents of a features file. Only an unsupervised search has `findings` and a `population`."""

    encodings: tuple[Encoding, ...] | None = None
    findings: StructureFindings | None = None
    population: Population | None = None

    def settings(self) -> list[Setting]:
        return list(reading_settings(self.features.values(), self.time, self.columns, self.readings))


@dataclass(frozen=True)
class _FingerprintedFeature:
    sentence: str
    definition: Node
    fingerprint: str


@dataclass(frozen=True)
class FeaturesFile:
    """The keys of a features file, in their order."""

    format: Literal["plainfeat features"]
    format_version: int
    time: str | None
    population: Population | None
    tables: tuple[str, ...]
    features: dict[str, _FingerprintedFeature]
    encodings: tuple[Encoding, ...] | None
    columns: dict[str, Column]
    readings: dict[str, dict[str, Reading]]
    frozen: dict[str, str]
    findings: StructureFindings | None
    checksum: str


def write_features(saved: SavedFeatures, path: str | PathLike[str]) -> None:
    declarations, printer = saved_json.declare_tables(saved.features.values(), saved.population)
    file = FeaturesFile(
        "plainfeat features",
        FORMAT_VERSION,
        saved.time,
        saved.population,
        declarations,
        {name: _FingerprintedFeature(sentence(n), n, fingerprint(n)) for name, n in saved.features.items()},
        saved.encodings,
        dict(saved.columns),
        {table: dict(columns) for table, columns in saved.readings.items()},
        by_fingerprint(saved.settings()),
        saved.findings,
        "",
    )
    saved_json.write(file, printer, checked_path(path))


def holds_features(path: str | PathLike[str]) -> bool:
    return bool(saved_json.content_of(Path(path))["format"] == "plainfeat features")


def read_features(path: str | PathLike[str]) -> SavedFeatures:
    content, file_name = saved_json.content_of(Path(path)), Path(path).name
    file: FeaturesFile = saved_json.validated(FeaturesFile, content, file_name)
    nodes = {name: feature.definition for name, feature in file.features.items()}
    population = file.population
    saved = SavedFeatures(nodes, file.time, file.columns, file.readings, file.encodings, file.findings, population)
    fingerprints = {name: feature.fingerprint for name, feature in file.features.items()}
    sentences = {name: feature.sentence for name, feature in file.features.items()}
    check_meanings(nodes, fingerprints, sentences, file.frozen, saved.settings(), file_name)
    saved_json.verify_checksum(content, file_name)
    if file.findings and [kept.name for kept in file.findings.kept] != list(nodes):
        raise PlainfeatError(f"{file_name} is damaged: its findings are not of its features. Restore it.")
    if content["format_version"] == 1:
        nodes, population = format_1.upgraded_features(nodes, file.columns), format_1.upgraded_population(population)
    return replace(saved, features=nodes, population=population)
