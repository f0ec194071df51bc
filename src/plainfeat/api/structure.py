"""The result of `discover` without a target: features that summarise the data, ready for clustering."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, NoReturn

from plainfeat.api.encoder import Encoder, Tables
from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.snapshots import eligible_rows
from plainfeat.errors import PlainfeatError
from plainfeat.models.matrices import Encoding
from plainfeat.models.question import Population
from plainfeat.report.summary import StructureSummary, summarise_structure
from plainfeat.report.terminal import as_structure_text
from plainfeat.search.results.findings import StructureFindings

if TYPE_CHECKING:
    from plainfeat.storage.model_file import SavedFeatures


class Structure(Encoder):
    """Features found without a target, by `discover` or `load`. Their `matrix` is standardised and has no nulls."""

    def __init__(
        self,
        features: FeatureSet,
        encodings: Sequence[Encoding],
        findings: StructureFindings,
        population: Population | None = None,
    ) -> None:
        super().__init__(features, encodings)
        self._findings, self._population = findings, population

    @property
    def findings(self) -> StructureFindings:
        """Why each feature was kept, the groups of similar features, and the columns that were left out."""
        return self._findings

    @property
    def population(self) -> Population | None:
        """The rule for which entities get a row, and when. It is None unless the rows came from an event log."""
        return self._population

    def eligible(self, tables: Tables, at: Any) -> Any:
        """Return one row for each entity (such as a customer) that qualifies for a prediction at time `at`.

        This works only if `discover` generated its rows from an event log.
        """
        return eligible_rows(self._features, self._population, tables, at)

    def summary(self, width: int | None = None) -> str:
        """Return a text summary of which features were kept, and why. `width` defaults to the terminal's width."""
        return as_structure_text(self._summary(), width)

    def report(self, path: str | PathLike[str], note: str | None = None) -> None:
        """Write the report as one HTML page that works offline. `note` is text for a banner at the top."""
        from plainfeat.report.page.pages import write_structure_page

        write_structure_page(path, self._summary(), note)

    def predict(self, *_: Any, **__: Any) -> NoReturn:
        """Raise an error, since features that were found without a target have no model."""
        raise PlainfeatError(
            "These features were found without a target, so there is nothing to predict or explain. Use their matrix "
            "for clustering, or run discover again with a target."
        )

    predict_proba = explain = evaluate = predict

    def __repr__(self) -> str:
        return self.summary()

    def _summary(self) -> StructureSummary:
        return summarise_structure(self._features, self._encodings, self._findings)

    def _saved(self) -> "SavedFeatures":
        return replace(super()._saved(), findings=self._findings, population=self._population)
