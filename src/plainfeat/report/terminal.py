"""A summary as plain text."""

import shutil
import textwrap
from numbers import Integral

from plainfeat.errors import PlainfeatError, printable
from plainfeat.report.scores import HoldoutScores
from plainfeat.report.summary import FoundSummary, StructureSummary, Summary

_NARROWEST, _WIDEST = 80, 120
_NARROWEST_ON_REQUEST = 20


def as_text(summary: Summary, width: int | None = None) -> str:
    width = _line_width(width)
    return _paragraphs(
        _wrapped(summary.holdout.warning, width) if summary.holdout else [],
        _wrapped(" ".join(summary.opening), width),
        _wrapped(summary.search, width) + (_scores(summary.holdout, width) if summary.holdout else []),
        _wrapped(summary.gains.line, width) if summary.gains else [],
        _listed("Found in the data", summary.checks, width) if summary.checks else [],
        _side_by_side([(card.sentence, card.effect) for card in summary.features], width),
        _wrapped(summary.combining, width),
        _remarks(summary.remarks, width),
    )


def as_structure_text(summary: StructureSummary, width: int | None = None) -> str:
    width = _line_width(width)
    return _paragraphs(
        _wrapped(f"{summary.opening} {summary.search}", width),
        _side_by_side([(card.sentence, card.why) for card in summary.features], width),
        _wrapped(summary.matrix, width),
        _remarks(summary.remarks, width),
    )


def as_found_text(summary: FoundSummary, width: int | None = None) -> str:
    width = _line_width(width)
    return _paragraphs(
        _wrapped(f"{summary.opening} {summary.search}", width),
        _wrapped(summary.gain, width),
        _listed("Found in the data", summary.checks, width) if summary.checks else [],
        [line for c in summary.features for line in _wrapped(c.sentence, width, f"{c.share:>14}  ", " " * 16)],
        _remarks(summary.remarks, width),
    )


def _paragraphs(*blocks: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _line_width(width: int | None) -> int:
    if width is None:
        width = min(max(shutil.get_terminal_size((100, 24)).columns, _NARROWEST), _WIDEST)
    if not isinstance(width, Integral):
        raise PlainfeatError(f"width is a number of characters; got {width!r}.")
    return max(width, _NARROWEST_ON_REQUEST)


def _wrapped(text: str, width: int, first: str = "", later: str | None = None) -> list[str]:
    # The space after "×" is temporarily replaced, so that text such as "× 1.5" is not split over two lines.
    glued = printable(text).replace("× ", "×\0")
    later = first if later is None else later
    lines = textwrap.wrap(glued, width, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _scores(holdout: HoldoutScores, width: int) -> list[str]:
    leading, (own, *references) = holdout.metrics[0], holdout.compared
    lines = _wrapped(f"{holdout.where}: {leading.label} {own.words}", width, "", "  ")
    widest = max((len(line.label) for line in references), default=0)
    for line in references:
        lines += _wrapped(f"{line.label + ':':{widest + 1}} {line.words}", width, "  ", "    ")
    return lines + (_wrapped(f"{leading.label} is {leading.meaning}.", width, "  ") if leading.meaning else [])


def _side_by_side(features: list[tuple[str, str]], width: int) -> list[str]:
    """Lay out (description, effect) pairs in two columns. If they don't fit, put each effect on its own line."""
    told = [(printable(sentence), printable(effect)) for sentence, effect in features]
    widest = max((len(sentence) for sentence, _ in told), default=0)
    lines = [f"  {sentence:{widest}}   {effect}" for sentence, effect in told]
    if all(len(line) <= width for line in lines):
        return lines
    return [
        line
        for sentence, effect in told
        for line in (*_wrapped(sentence, width, "  "), *_wrapped(effect, width, "      "))
    ]


def _remarks(remarks: dict[str, list[str]], width: int) -> list[str]:
    return [line for heading, items in remarks.items() for line in _listed(heading, items, width)]


def _listed(heading: str, items: list[str], width: int) -> list[str]:
    if len(items) == 1:
        return _wrapped(f"{heading}: {items[0]}", width, "", "  ")
    return [f"{heading}:", *(line for item in items for line in _wrapped(item, width, "  - ", "    "))]
