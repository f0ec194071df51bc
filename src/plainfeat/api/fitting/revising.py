"""`Model.revise`: continues the search from a model, with some features dropped or added."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.fitting.refitting import AskedAgain
from plainfeat.api.predictor import Predictor
from plainfeat.api.requests import arguments
from plainfeat.api.requests.request import reads_protected
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.wording.words import listed
from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.inference.columns.profiles import reads_excluded
from plainfeat.models.metrics import METRICS, metric_words
from plainfeat.search.results.findings import HoldoutResult, SearchRecord
from plainfeat.storage.options import Features
from plainfeat.tables.formats.databases import opened


def revise(
    model: Predictor,
    rows: Any,
    tables: object,
    target: Any,
    drop: str | Iterable[str] | None,
    add: Features | None,
    options: Mapping[str, Any],
) -> Predictor:
    own, record = model.features, model.findings.record or SearchRecord()
    dropped = list(dict.fromkeys(_name_of(own, text) for text in arguments.names(drop, "drop")))
    added = {name: Feature(node) for name, node in arguments.named_nodes(add, "add").items()}
    excluded = arguments.names(options.get("exclude"), "exclude")
    protected = arguments.names(options.get("protected"), "protected")
    if not (dropped or added or excluded or protected):
        raise PlainfeatError("Say what to change: drop names features of the model, and add takes your own.")
    for name in {"include", "candidates"} & set(options):
        raise PlainfeatError(f"revise takes no {name}. Put your own features in add.")
    gone = {
        name: feature
        for name, feature in own.items()
        if name in dropped or reads_excluded(feature.node, excluded) or reads_protected(feature.node, protected)
    }
    kept = [name for name in own if name not in gone]
    for name in added.keys() & kept:
        raise PlainfeatError(f'The model has a feature "{name}" already. Drop that one, or use another name.')

    most = max(len(own), len(kept) + len(added))
    with opened(tables) as named:
        again = AskedAgain.of(model, rows, named, target, {"max_features": most, **options})
        features = {name: again.features[name] for name in kept} | added
        revised = again.searched(features, added, [own[name].node for name in dropped])
        findings = revised.findings
        before = _earlier_holdout(again, findings.fresh) if findings.fresh else None

    filling = {name: feature for name, feature in revised.features.items() if name not in features}
    notes = [_change_words(gone, added, filling, len(features) < len(own))]
    if before is not None and findings.fresh is not None:
        notes.append(_cost_words(findings.metric, before, findings.fresh, record.looks + 1))
    chosen_in = {each.name: each.chosen_in for each in model.findings.features if each.name in kept}
    findings = replace(
        findings,
        features=tuple(replace(f, chosen_in=chosen_in.get(f.name, f.chosen_in)) for f in findings.features),
        notes=(*notes, *findings.notes),
        record=findings.record and replace(findings.record, looks=record.looks + 1),
    )
    return replace(revised, findings=findings)


def _name_of(features: FeatureSet, text: str) -> str:
    names = {feature.describe(): name for name, feature in features.items()} | {name: name for name in features}
    if text not in names:
        raise PlainfeatError(f'The model has no feature "{text}" to drop. {did_you_mean(text, features)}')
    return names[text]


def _earlier_holdout(again: AskedAgain, now: HoldoutResult) -> HoldoutResult | None:
    """Return the holdout result of the model before the revision, on the same holdout rows as `now`."""
    saved = again.model.findings.fresh
    # The saved result can be reused if the holdout labels are unchanged. The naive baseline (`references[0]`) uses no
    # features, so an unchanged baseline score is taken as a sign of unchanged labels.
    if saved is not None and (saved.label, saved.references[0]) == (now.label, now.references[0]):
        return saved
    # `protected` is cleared for this fit, because the earlier model may use a column that the revision forbids.
    unprotected = replace(again, options=replace(again.options, protected=None))
    return unprotected.fitted(again.features).findings.fresh


def _change_words(
    dropped: Mapping[str, Feature], added: Mapping[str, Feature], filling: Mapping[str, Feature], has_gap: bool
) -> str:
    changes = {"Turned down": dropped, "Put in": added, "The search filled the gap with": filling}
    quoted = {change: [f'"{feature.describe()}"' for feature in own.values()] for change, own in changes.items()}
    told = [f"{change} {listed(sentences)}." for change, sentences in quoted.items() if sentences]
    if has_gap and not filling:
        told.append("Nothing else was worth the place.")
    return " ".join(told)


def _cost_words(metric: str, before: HoldoutResult, after: HoldoutResult, looks: int) -> str:
    was, now = (result.evaluation.get(metric, math.nan) for result in (before, after))
    if math.isnan(was + now):
        return f"The held-out rows have now been seen {looks} times."
    size = metric_words(metric, abs(now - was))
    verdict = f"{size} {'better' if (now - was) * METRICS[metric].direction > 0 else 'worse'}"
    return (
        f"{METRICS[metric].label} on the held-out rows went from {metric_words(metric, was)} to "
        f"{metric_words(metric, now)}: {verdict if size.strip('0.') else 'no change'}. Those rows have now been seen "
        f"{looks} times, so their score is a little hopeful. Confirm it with evaluate on new rows."
    )
