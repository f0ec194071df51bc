"""The report's description of one feature: its meaning, its effect, and the evidence that it is reliable."""

from dataclasses import dataclass

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.nodes import Aggregate, Node, Trend, aggregates_in, one_window_earlier, walk
from plainfeat.definitions.windows import AllHistory, FirstEvents, LastEvents
from plainfeat.definitions.wording.words import capitalised, counted, listed, records_noun, share_words, window_phrase
from plainfeat.models.additive import AdditiveModel, Term
from plainfeat.models.effects import effect_words
from plainfeat.models.metrics import METRICS, metric_words
from plainfeat.models.value_names import ValueNames, value_names
from plainfeat.search.results.findings import FeatureFinding, Findings, Group, Period

_LONGEST_DEFINITION = 700


@dataclass(frozen=True)
class FeatureDescription:
    """A feature's definition in words and as code. It needs no fitted model."""

    name: str
    sentence: str
    unit: str | None
    window: str | None
    missing: str
    definition: str
    fingerprint: str
    node: Node

    @property
    def short_definition(self) -> str:
        """The definition, shortened for display, because a target encoding's table can fill many pages."""
        is_long = len(self.definition) > _LONGEST_DEFINITION
        return f"{self.definition[:_LONGEST_DEFINITION]}… (whole in the model file)" if is_long else self.definition

    @property
    def label(self) -> str:
        return labelled(self.sentence, self.unit)


@dataclass(frozen=True)
class FeatureCard(FeatureDescription):
    """A feature of a fitted model: its description, its effect, and the evidence that it is useful.

    - `cited`: the categories that the text in `effect` mentions, as row indices into the table of effects in `term`.
    - `evidence`: maps a heading, such as "Adds", to a short text, such as "AUC is 0.012 worse without it".
    """

    term: Term
    names: ValueNames
    effect: str
    cited: tuple[int, ...]
    evidence: dict[str, str]
    periods: tuple[Period, ...]
    group: Group | None

    @property
    def effect_alone(self) -> str:
        """The effect as a sentence. It never starts with "+" or "-", which a spreadsheet reads as a formula."""
        return capitalised(self.effect) if self.effect[0].isalpha() else f"Prediction {self.effect}"


def labelled(sentence: str, unit: str | None) -> str:
    """Return `sentence` with the unit in brackets, as in "Total spend (USD)".

    The unit is left out if `sentence` already mentions it, or if it is "steps", the unit of an ordered category.
    """
    return sentence if not unit or unit == "steps" or unit.lower() in sentence.lower() else f"{sentence} ({unit})"


def description_of(name: str, feature: Feature) -> FeatureDescription:
    windows = list(dict.fromkeys(map(window_words, windowed_parts(feature.node))))
    window = capitalised(listed(windows)) or None
    return FeatureDescription(
        name,
        feature.describe(),
        feature.unit,
        window,
        feature.missing,
        repr(feature),
        feature.fingerprint,
        feature.node,
    )


def windowed_parts(node: Node) -> list[Aggregate]:
    """Return every aggregate that a feature uses. A trend uses two: a recent window and the window before it."""
    return [*aggregates_in(node), *(one_window_earlier(part.recent) for part in walk(node) if isinstance(part, Trend))]


def window_words(part: Aggregate) -> str:
    match part.window:
        case AllHistory():
            return "all history"
        case LastEvents(count, back):
            records = f"{count} {records_noun(part.table)}"
            return f"the {records} before the last {count * back}" if back else f"the last {records}"
        case FirstEvents(count):
            return f"the first {count} {records_noun(part.table)}"
    return window_phrase(part.window).removeprefix("in ").removeprefix("on ")


def card_for(node: Node, term: Term, model: AdditiveModel, findings: Findings, unit: str | None) -> FeatureCard:
    name, names = term.feature, value_names(node, term)
    finding = next((finding for finding in findings.features if finding.name == name), None)
    told = effect_words(model, term, names, unit)
    return FeatureCard(
        **vars(description_of(name, Feature(node))),
        term=term,
        names=names,
        effect=told.words,
        cited=told.cited,
        evidence=_evidence(finding, findings) if finding else {},
        periods=finding.periods if finding else (),
        group=next((group for group in findings.grouping.groups if group.chosen == name), None),
    )


def _evidence(finding: FeatureFinding, findings: Findings) -> dict[str, str]:
    metric, size = METRICS[findings.metric], metric_words(findings.metric, abs(finding.adds))
    adds = f"{metric.label} is {size} {'worse' if finding.adds > 0 else 'better'} without it"
    evidence = {
        "Adds": adds if size.strip("0.") else "Too little to measure, beside the others",
        "Present": "In every row" if finding.present == 1 else f"In {share_words(finding.present)} of rows",
    }
    if periods := finding.periods:
        stretch = "fold" if periods[0].label.startswith("fold") else "period"
        evidence["Steadiness"] = f"Holds in {finding.steady_in} of {counted(len(periods), stretch)}"
    chosen = f"By {finding.chosen_in} of {counted(findings.folds, 'fold')}, beside the others"
    return evidence | {"Chosen": "By you" if finding.chosen_in is None else chosen}
