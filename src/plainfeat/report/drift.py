"""The results of a drift check, as text and as an HTML page."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike

from plainfeat.checks.changes import Change, ChangeKind, Shares
from plainfeat.definitions.wording.words import counted
from plainfeat.errors import printable

_HEADINGS: dict[ChangeKind, str] = {
    "vanished": "A value has vanished",
    "empty": "A column is empty",
    "unit": "A new unit",
    "categories": "New spellings",
    "keys": "Keys don't match",
    "copies": "A doubled load",
    "coverage": "The log is cut short",
    "events": "Events per entity",
    "missing": "Share missing",
    "unseen": "Unseen categories",
    "scale": "Change of scale",
    "shift": "Shifted values",
    "accuracy": "Loss of accuracy",
}


@dataclass(frozen=True)
class CheckedFeature:
    """A feature that was checked for drift.

    `grows` is true if the feature naturally rises over time, like a customer's tenure. Such a feature is checked only
    for a change in its share of nulls or in its unit.
    """

    sentence: str
    spread: Shares | None
    grows: bool


@dataclass(frozen=True, repr=False)
class DriftReport:
    """The result of `drift`. It is truthy if any `changes` were found.

    A fall in the model's accuracy counts as a change, but does not add any feature to `flagged`.
    """

    rows: int
    features: Mapping[str, CheckedFeature]
    changes: tuple[Change, ...]
    notes: tuple[str, ...] = ()

    @property
    def causes(self) -> list[Change]:
        """The changes found in the input tables and columns, starting with those that affect the most features."""
        return sorted((change for change in self.changes if change.is_cause), key=lambda change: -len(change.features))

    @property
    def flagged(self) -> list[str]:
        """The names of the features that have drifted."""
        return [name for name in self.features if any(name in change.features for change in self.changes)]

    @property
    def headline(self) -> str:
        rows = counted(self.rows, "row")
        if self.flagged:
            return f"{len(self.flagged):,} of {counted(len(self.features), 'feature')} flagged in {rows}."
        if any(change.kind == "accuracy" for change in self.changes):
            return f"Accuracy has fallen on {rows}, though no feature has moved."
        return f"The data has changed, though no feature has moved in {rows}." if self else f"No drift found in {rows}."

    def report(self, path: str | PathLike[str], note: str | None = None) -> None:
        """Write one HTML page that works offline, with a chart for each change."""
        from plainfeat.report.rendering import write_page

        write_page(path, "drift.html", title="Drift since the fit", note=note, drift=self, headings=_HEADINGS)

    def __bool__(self) -> bool:
        return bool(self.changes)

    def __repr__(self) -> str:
        lines = [self.headline]
        for change in self.changes:
            flags = f" Flags {', '.join(change.features)}." if change.is_cause and change.features else ""
            is_named = change.kind == "accuracy" or (change.is_cause and change.kind != "events")
            lines.append(f"  {'' if is_named else f'{change.subject}: '}{change.sentence}{flags}")
        return "\n".join(map(printable, [*lines, *self.notes]))
