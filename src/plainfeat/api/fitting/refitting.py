"""A model's question asked again, of new data."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from plainfeat.api.asking import arguments
from plainfeat.api.asking.options import Options
from plainfeat.api.asking.request import Request, make_request
from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.fitting.searching import ModelParts, keeping_all, searched
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.sources import declaration_of
from plainfeat.definitions.nodes import Col
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.sources import ROWS
from plainfeat.errors import PlainfeatError
from plainfeat.models.bases import Levels
from plainfeat.progress import Progress, silently
from plainfeat.tables.formats.databases import rows_among
from plainfeat.tables.table import Table

if TYPE_CHECKING:
    from plainfeat.api.model import Model


def refit(
    model: "Model",
    rows: Any,
    tables: Mapping[str, object],
    target: Any,
    changed: Mapping[str, Feature],
    options: Mapping[str, Any],
) -> ModelParts:
    own, again = model.features, AskedAgain.of(model, rows, tables, target, options)
    features = FeatureSet({**own, **changed}, own.time, columns=own.columns)
    return searched(again.request(keeping_all(features, again.options), changed), again.progress)


@dataclass(frozen=True)
class AskedAgain:
    """The arguments of `discover` that ask a model's own question, with the user's options in place of its own."""

    model: "Model"
    rows: Any
    tables: Mapping[str, Table]
    target: Any
    options: Mapping[str, Any]
    progress: Progress

    @classmethod
    def of(
        cls, model: "Model", rows: Any, tables: Mapping[str, object], target: Any, options: Mapping[str, Any]
    ) -> Self:
        own, question = model.features, model.question
        arguments.check_given_again(question, target, options)
        # Files are read as they were before: a month of dates such as 02/05 can't say which way round they are.
        database = Database(tables, own.readings, learning=True)
        asked: dict[str, Any] = {
            "horizon": question.horizon and str(question.horizon),
            "label_delay": question.label_delay and str(question.label_delay),
            "entity": question.entity or None,
            "weight": None if "weight" in question.unnamed else question.weight,
            "exposure": question.exposure,
            "split": question.split,
            "positive": model.additive.task.positive if model.task == "binary" else None,
            "task": "regression" if model.task == "regression" else "classification",
            "metric": model.findings.metric,
            "monotone": dict(model.findings.monotone),
        }
        if rows is not None:
            rows = Table.open(rows_among(rows, tables), "rows", frozen=own.readings.get(ROWS, {}), learning=True)
        elif (population := question.population) is not None:
            rows = declaration_of(population.table)
            asked |= {"every": population.every, "where": population.where and Feature(population.where)}
        else:
            raise PlainfeatError("This model was fitted on rows that you supplied, so it needs such rows to refit.")
        if target is None:
            target = question.target.name if isinstance(question.target, Col) else Feature(question.target)
        given = {**asked, **options}
        progress = given.pop("progress", None) or silently
        return cls(model, rows, {name: database.table(name) for name in tables}, target, given, progress)

    def request(self, options: Options, changed: Collection[str]) -> Request:
        """The model's features keep their forms, but for those that are `changed`."""
        request = make_request(self.rows, self.tables, self.target, options)
        categories = {term.feature for term in self.model.additive.terms if isinstance(term.basis, Levels)}
        learned, categories = _learned(self.model) - set(changed), categories - set(changed)
        # A date that was excluded from the first search gives no levels by period now either.
        record, date = self.model.findings.record, request.problem.clock or request.problem.time
        excluded = request.steering.exclude | {name for name in (record.exclude if record else ()) if name == date}
        steering = replace(request.steering, learned=learned, categories=frozenset(categories), exclude=excluded)
        return replace(request, steering=steering)


def _learned(model: "Model") -> frozenset[str]:
    """The features whose tables the search learned. Format 1 says only which features it chose."""
    findings = model.findings
    if findings.learned is not None:
        return frozenset(findings.learned)
    return frozenset(feature.name for feature in findings.features if feature.chosen_in is not None)
