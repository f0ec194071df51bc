"""Sentences that describe a model: what it predicts, when, from which data, and how its effects combine."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, Col, LookupValue, Node, TableSpec, columns_in, walk
from plainfeat.definitions.scopes import formula_behind
from plainfeat.definitions.wording.nouns import singular_if_sure
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import (
    counted,
    identified,
    listed,
    records_noun,
    share_words,
    spoken,
    value_words,
)
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.metrics import number_words
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Question, future_parts
from plainfeat.models.scales import Scale
from plainfeat.models.value_names import level_words
from plainfeat.thresholds import MOST_NAMED

_STARTS = {"week": "each Monday", "month": "on the first of each month"}


def outcome_words(question: Question, task: Task) -> str:
    """Return the words that follow "Predicting", such as "the chance of churn"."""
    target = phrase(question.target)
    if task.name != "binary":
        return target if question.exposure is None else f"{target} per unit of {spoken(question.exposure)}"
    if task.is_about_yes and isinstance(question.target, Col):
        return f"the chance of {event_words(question, task)}"
    if isinstance(task.positive, bool) and not isinstance(question.target, Col):
        return f"the chance that {'' if task.positive else 'it is not so that '}{target}"
    return f"the chance that {target} is {value_words(task.positive)}"


def event_words(question: Question, task: Task) -> str:
    """Return a name for the positive class, to complete the phrase "odds of ..."."""
    if not isinstance(question.target, Col) or (isinstance(task.positive, str) and not task.is_about_yes):
        return value_words(task.positive)
    column = f'"{phrase(question.target)}"'
    is_yes = task.is_about_yes and isinstance(task.positive, bool | str)
    return column if is_yes else f"{column} being {value_words(task.positive)}"


def odds_subject(question: Question, task: Task) -> str:
    return f"odds of {event_words(question, task)}" if task.name == "binary" else ""


def what_and_when(question: Question, task: Task, time: str | None) -> str:
    what = outcome_words(question, task)
    if task.name == "multiclass" and len(task.classes) <= 2 * MOST_NAMED:
        what += f" ({listed([level_words(label) for label in task.classes], 'or')})"
    if question.horizon and not future_parts(question.target):
        what += f" over the next {question.horizon.words()}"
    population = question.population
    keys = question.entity or (population.table.on if population else ())
    whom = listed([identified(key) for key in keys]) or "row"
    if population is None:
        return f"Predicting {what}, for each {whom}{' at its prediction time' if time else ''}."
    when = _STARTS.get(population.every, f"at the start of each {population.every}")
    if (time_unit := population.table.time_unit) or Duration.is_spelled_by(population.every):
        when = f"every {Duration.parse(population.every, time_unit=time_unit).words()}"
    if not keys:
        return f"Predicting {what}, {when}{f', if {phrase(population.where)}' if population.where else ''}."
    if population.members:
        whom += f' in "{population.members.name}"'
    elif population.where is None:
        whom += f" that has had {_any_record(population.table)}"
    condition = f" where {phrase(population.where)}" if population.where else ""
    return f"Predicting {what}, {when}, for each {whom}{condition}."


def _any_record(table: TableSpec) -> str:
    """Return words for one record of a table, such as "a failure" or `any "weather" records`."""
    noun = records_noun(table)
    if not (noun.isalpha() and (one := singular_if_sure(noun))):
        return f"any {noun}"
    # Before "u" and "h", the choice of "a" or "an" depends on the sound, so "any" is safer.
    return f"any {noun}" if one[0] in "uh" else f"{'an' if one[0] in 'aeio' else 'a'} {one}"


def from_what(features: Iterable[Node], time: str | None, stored: Mapping[str, Collection[str]]) -> str:
    """Return a sentence that names the features' source tables. `stored` maps each table to its column names."""
    nodes = list(features)
    if not nodes:
        return "It uses no features, so every row gets the same prediction."
    tables = {table.stored.name: table.stored for node in nodes for table in _tables_read(node, None, stored)}
    # A table's `label` may name a subset, such as "sales with the same product". The label is dropped, so that the
    # sentence names the whole table.
    logs = [
        records_noun(replace(table, label=None)) for table in tables.values() if table.time and not table.is_untimed
    ]
    sources = [f"the {listed(logs)} known before then"] if logs else []
    sources += [f"the table of {spoken(table.name)}" for table in tables.values() if table.is_untimed or not table.time]
    read = {name for node in nodes for name in columns_in(node)}
    if read - {time}:
        sources.append("the row's own columns")
    if time in read:
        sources.append("the prediction time")
    return f"It uses {counted(len(nodes), 'feature')}{f', built from {listed(sources)}' if sources else ''}."


def _tables_read(node: Node, scope: TableSpec | None, stored: Mapping[str, Collection[str]]) -> Iterator[TableSpec]:
    """Yield the tables that a feature reads. A linked lookup table counts only if one of its columns is used."""
    for part in walk(node):
        if isinstance(part, Aggregate):
            yield part.table
            for formula in filter(None, (part.where, part.argument)):
                yield from _tables_read(formula, part.table, stored)
        elif isinstance(part, LookupValue):
            yield part.table
        elif isinstance(part, Col) and scope is not None:
            if behind := formula_behind(part, scope):
                yield from _tables_read(*behind, stored)
            elif part.name not in stored.get(scope.name, ()):
                yield from (lookup for lookup in scope.linked() if part.name in stored.get(lookup.name, ()))


def task_reading(question: Question, task: Task) -> str:
    target = f'"{question.target.name}"' if isinstance(question.target, Col) else "The target"
    if question.family is not None:
        kind = "a count" if question.family == "poisson" else "an amount"
        per = f' in proportion to "{question.exposure}"' if question.exposure else ""
        return f"{target} is read as {kind}{per}, and fitted by its {question.family.capitalize()} deviance."
    if task.name == "regression":
        return f"{target} is read as a quantity (regression)."
    if task.name == "binary":
        about = f"Chances, reasons and points are about {value_words(task.positive)}, not {value_words(task.negative)}."
        return f"{target} is read as a yes/no question. {about}"
    return f"{target} is read as one of {len(task.classes)} classes."


def how_effects_combine(
    question: Question, model: AdditiveModel, unit: str | None, positive_share: float | None
) -> str:
    start = model.scale.expected(model.average_scores[None])[0]
    if model.scale is Scale.CLASSES:
        if not model.terms:
            return "Each class gets its usual share."
        return (
            "Each class starts from its weight on the average row, which every feature multiplies by a factor. "
            "The chances are in proportion to the weights. Each effect is given for the class that it moves most."
        )
    amount = share_words(start[0]) if model.scale is Scale.ODDS else f"{number_words(start[0])} {unit or ''}".strip()
    if not model.terms:
        return f"Every {'rate' if question.exposure else 'prediction'} is {amount}."
    if model.scale is Scale.ODDS:
        overall = amount if positive_share is None else share_words(positive_share)
        return (
            f"A prediction starts from the average row, whose {odds_subject(question, model.task)} are "
            f"{_odds_words(start[0])} (a chance of {amount}). Every feature multiplies them by a factor."
        ) + (f" Over all the fitted rows, the rate was {overall}." if overall != amount else "")
    if question.exposure is not None:
        return (
            f"A rate starts from {amount} for the average row, which every feature multiplies by its relativity. "
            f'A prediction is that rate times the row\'s "{question.exposure}".'
        )
    joins = "to which every feature adds its effect"
    if model.scale is Scale.MULTIPLIES:
        joins = "which every feature multiplies by a factor"
    return f"A prediction starts from {amount} for the average row, {joins}. {bounds_words(model)}".strip()


def bounds_words(model: AdditiveModel) -> str:
    sides = zip(("below", "above"), model.bounds, strict=True)
    limits = [f"{side} {value_words(bound)}" for side, bound in sides if bound is not None]
    return f"No prediction goes {listed(limits, 'or')}, since no outcome did." if limits else ""


def _odds_words(chance: float) -> str:
    odds = max(chance, 1e-12) / max(1 - chance, 1e-12)
    return f"{number_words(odds)} to 1" if odds >= 1 else f"1 to {number_words(1 / odds)}"
