"""Fingerprints and checksums, which detect an edit to a saved file that would change its features or predictions."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from hashlib import sha256
from typing import NamedTuple

from plainfeat.definitions.code import Printer, fingerprint, literal
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Node, tables_in
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import Curves, Levels
from plainfeat.models.question import Question
from plainfeat.storage.file_text import shortened
from plainfeat.tables.readings import Reading

# This printer omits display names and descriptions, so that editing them doesn't change a fingerprint (hash).
_WITHOUT_WORDING = Printer(wording=False)


class Setting(NamedTuple):
    """A saved setting, such as a column's type, that affects the results but is not in any feature's definition.

    Only `facts` are hashed. `words` describe the setting in error messages, and may change between releases.
    """

    facts: tuple[object, ...]
    words: str


def check_definition(name: str, node: Node, fitted_fingerprint: str, fitted_sentence: str | None) -> None:
    """Raise an error if a feature's definition differs from the one that was fitted."""
    if fingerprint(node) != fitted_fingerprint:
        was = "another definition" if fitted_sentence is None else repr(fitted_sentence)
        raise PlainfeatError(
            f'"{name}" was frozen as {was}, but it is now defined as {sentence(node)!r} '
            f"({shortened(Printer().node(node))}). What was learned for one doesn't hold for the other. "
            "Restore the definition, or refit: model.refit(rows, tables, features=...) takes the new one."
        )


def reading_settings(
    nodes: Iterable[Node],
    time: str | None,
    columns: Mapping[str, Column],
    readings: Mapping[str, Mapping[str, Reading]],
) -> Iterator[Setting]:
    """Yield the settings that decide how the input tables are parsed."""
    yield Setting(("time", time), f"The prediction time is {'not set' if time is None else literal(time)}")
    for table in dict.fromkeys(table for node in nodes for table in tables_in(node)):
        declared = _WITHOUT_WORDING.declaration(table)
        yield Setting(("table", declared), f"Table {literal(table.name)} is {shortened(declared)}")
    for name, column in columns.items():
        if stated := {fact: value for fact, value in column.stated().items() if fact != "label"}:
            yield Setting(("column", name, stated), f"Column {literal(name)} has {_facts_words(stated)}")
    for owner, read in readings.items():
        for name, how in read.items():
            # Skip fields with default values, so that a field added in a later release doesn't change old fingerprints.
            stated = {f.name: getattr(how, f.name) for f in fields(how) if getattr(how, f.name) != f.default}
            words = f"Column {literal(name)} of {owner} is read with {_facts_words({'type': how.type} | stated)}"
            yield Setting(("reading", owner, name, stated), words)


def prediction_settings(question: Question, model: AdditiveModel) -> Iterator[Setting]:
    """Yield the settings that decide what a prediction means."""
    yield Setting(("target", fingerprint(question.target)), f"The target is: {sentence(question.target)}")
    for name, wait in {"horizon": question.horizon, "label delay": question.label_delay}.items():
        yield Setting((name, str(wait)), f"The {name} is {wait.counted() if wait else 'not set'}")
    if (population := question.population) is not None:
        table, every, condition = _WITHOUT_WORDING.declaration(population.table), population.every, population.condition
        words = f"Rows are made every {every}" + (f" where: {sentence(condition)}" if condition else "")
        yield Setting(("population", table, every, fingerprint(condition) if condition else None), words)
    if question.exposure is not None:
        yield Setting(("exposure", question.exposure), f"The exposure is {literal(question.exposure)}")
    if (periods := model.periods) is not None:
        words = f"The periods of {literal(periods.column)} end at {shortened(literal(periods.ends))}"
        yield Setting(("periods", periods.column, periods.ends), words)
    task = model.task
    classes = f" of {literal(task.classes)}" if task.classes else ""
    yield Setting(
        ("task", task.name, task.classes, model.scale),
        f'The task is {task.name}{classes}, on the scale "{model.scale}"',
    )
    if task.name == "binary" and task.positive_position == 0:
        yield Setting(("positive", task.positive), f"Chances are about {literal(task.positive)}")
    for term in model.terms:
        if isinstance(groups := term.basis.groups if isinstance(term.basis, Curves) else term.basis, Levels):
            words = f"The effects of {literal(term.feature)} are for {shortened(literal(groups.levels))}"
            yield Setting(("levels", term.fingerprint, groups.levels), words)


def by_fingerprint(settings: Iterable[Setting]) -> dict[str, str]:
    return {digest_of(setting.facts): setting.words for setting in settings}


def digest_of(facts: tuple[object, ...]) -> str:
    return _digest(json.dumps(_normalised(facts), sort_keys=True))


def check_meanings(
    nodes: Mapping[str, Node],
    fingerprints: Mapping[str, str],
    sentences: Mapping[str, str],
    saved: Mapping[str, str],
    settings: Iterable[Setting],
    file_name: str,
) -> None:
    """Raise an error if a feature's definition or a setting was edited after the file was saved."""
    for name in nodes.keys() ^ fingerprints.keys():
        raise PlainfeatError(f'{file_name} is damaged: its features and effects differ in "{name}". Restore it.')
    edited = [name for name, node in nodes.items() if fingerprint(node) != fingerprints[name]]
    reworded = [name for name in edited if sentence(nodes[name]) != sentences[name]]
    if not reworded:
        _check_settings(saved, settings, file_name)
    for name in reworded or edited:
        check_definition(name, nodes[name], fingerprints[name], sentences[name])


def _check_settings(saved: Mapping[str, str], settings: Iterable[Setting], file_name: str) -> None:
    current = by_fingerprint(settings)
    if saved.keys() != current.keys():
        was, now = (
            next((repr(words) for key, words in one.items() if key not in other), "nothing of the kind")
            for one, other in ((saved, current), (current, saved))
        )
        raise PlainfeatError(
            f"{file_name} was edited in a way that changes what its values mean. It was saved with {was}, "
            f"but now has {now}. Restore it, or refit."
        )


def checksum(content: object) -> str:
    """Return a hash of the numbers in parsed JSON and of their nesting. It ignores text and the order of keys."""

    def outline(part: object) -> str:
        if isinstance(part, dict):
            return f"{{{','.join(sorted(map(outline, part.values())))}}}"
        if isinstance(part, list):
            return f"[{','.join(map(outline, part))}]"
        return "text" if isinstance(part, str) else repr(_normalised(part))

    return _digest(outline(content))


def _normalised(facts: object) -> object:
    """Convert floats such as 1.0 to integers, because JSON formatters may rewrite 1.0 as 1."""
    if isinstance(facts, dict):
        return {name: _normalised(value) for name, value in facts.items()}
    if isinstance(facts, tuple | list):
        return [_normalised(value) for value in facts]
    return int(facts) if isinstance(facts, float) and facts.is_integer() and abs(facts) < 2**53 else facts


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]


def _facts_words(facts: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={literal(value)}" for name, value in facts.items())
