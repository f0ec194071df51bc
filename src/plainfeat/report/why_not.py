"""Explains why no feature uses a given column or table, from the results that the search saved."""

import re
from collections.abc import Iterator

from plainfeat.definitions.builders.arguments import checked_text
from plainfeat.definitions.nodes import columns_in
from plainfeat.definitions.wording.words import listed, share_words, spoken
from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.inference.columns.profiles import columns_read
from plainfeat.report.summary import Summary
from plainfeat.search.results.findings import Unused

# A candidate feature counts as useful if it removes at least this fraction of the model's error.
_TELLING = 0.005
# A candidate feature is redundant if its gain (fall in loss) when added to the selected features is less than this
# fraction of its gain as the only feature.
_LEFT_WHEN_COVERED = 0.3
# The report says that a selected feature made a candidate redundant only if their correlation is at least this.
_OVERLAPPING = 0.5


def why_not(summary: Summary, name: str) -> str:
    """Explain why no feature uses `name`, which names a column, "table.column", a table or a user's candidate."""
    name = checked_text(name, "The name that why_not asks about")
    answers: dict[str, dict[str, str]] = {}
    for table, column, why in _answers(summary):
        whole = _name(table, column)
        for spelling in {whole, column or whole}:
            answers.setdefault(spelling, {}).setdefault(whole, why)
    if name not in answers:
        raise PlainfeatError(f'The search saw no column or table "{name}". {did_you_mean(name, answers)}')
    return "\n".join(f'"{whole}": {why}' for whole, why in answers[name].items())


def passed_over(summary: Summary) -> list[tuple[str, str]]:
    """Return each column that the search tried but no selected feature uses, with the reason."""
    record = summary.findings.record
    usable = {(column.table, column.name) for column in summary.findings.columns if not column.left_out}
    tried = (u for u in (record.unused if record else ()) if u.column is None or (u.table, u.column) in usable)
    return [(_name(unused.table, unused.column), _tried_words(unused, summary)) for unused in tried]


def _name(table: str | None, column: str | None) -> str:
    return ".".join(part for part in (table, column) if part is not None)


def _answers(summary: Summary) -> Iterator[tuple[str | None, str | None, str]]:
    """Yield (table, column, why it was used or not).

    The same table or column may be yielded several times. The caller keeps only the first reason for each.
    """
    findings, question, record = summary.findings, summary.question, summary.findings.record
    readers: dict[tuple[str | None, str | None], dict[str, None]] = {}
    for card in summary.features:
        for table, column in columns_read(card.node):
            for source in [(table, column)] if table is None else [(table, column), (table, None)]:
                readers.setdefault(source, {})[f'"{card.sentence}"'] = None
    yield from ((*source, f"It is used, by {listed(list(own))}.") for source, own in readers.items())
    yield from ((None, name, "It is what the model predicts.") for name in columns_in(question.target))
    for name in question.own_columns:
        yield None, name, "It says how much a row counts or how long it was watched, so no feature may read it."
    yield from ((c.table, c.name, f"It was left out: {c.left_out}.") for c in findings.columns if c.left_out)
    yield from ((None, each.name, f"It was left out: {each.reason}.") for each in findings.left_out)
    yield from ((None, name, "It was left out: excluded.") for name in sorted(question.search.exclude))
    yield from ((u.table, u.column, _tried_words(u, summary)) for u in (record.unused if record else ()))
    untried = "No candidate was made from it: it was turned down, nothing was searched for, or no pattern suits it."
    if record is None:
        untried = "This model's file has no record of what it would add. Run discover again to get one."
    yield from ((c.table, column, untried) for c in findings.columns for column in (c.name, None) if column or c.table)
    for words in findings.tables:
        if unused := re.fullmatch(r'Left "(.*?)" unused: (.*)', words, re.DOTALL):
            yield unused[1], None, f"It was left unused: {unused[2]}"
        elif words.startswith("No key leads"):
            yield from ((name, None, "No key leads to it from the rows.") for name in words.split('"')[1::2])


def _tried_words(unused: Unused, summary: Summary) -> str:
    is_itself = unused.column is not None and unused.sentence.lower() == spoken(unused.column).lower()
    it = "it" if is_itself else f'its best candidate, "{unused.sentence}",'
    more = f"{share_words(unused.beside)} of the remaining error" if unused.beside else "none of the remaining error"
    if unused.alone >= _TELLING and unused.beside < _LEFT_WHEN_COVERED * unused.alone and unused.closest:
        closest = next(card.sentence for card in summary.features if card.name == unused.closest)
        cover = f'"{closest}" (overlap {unused.overlap:.2f})' if unused.overlap >= _OVERLAPPING else "the kept features"
        alone = f"Alone, {it} removes {share_words(unused.alone)} of the error"
        return f"It is covered by {cover}. {alone}, and beside the kept features {more}."
    why = "That is too little to tell from chance, or to be worth one more sentence."
    if unused.beside >= _TELLING and len(summary.features) >= summary.question.search.max_features:
        why = "Stronger features took all the places. Raise max_features to make room."
    elif unused.beside >= _TELLING:
        why = "That did not hold across folds and resamples, or was not worth its words. revise(add=...) puts it in."
    return f"It was tried. Beside the kept features, {it} removes {more}. {why if unused.beside else ''}".strip()
