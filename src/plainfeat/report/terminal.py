"""The summary as plain text."""

import shutil
import textwrap
from collections.abc import Iterable

from plainfeat.report.inert import printable
from plainfeat.report.scores import FreshScores
from plainfeat.report.summary import Summary

_NARROWEST, _WIDEST = 80, 120
_NARROWEST_ON_REQUEST = 20
# More names than this under one reason are only counted. The report lists them all.
_NAMES_SHOWN = 8


def as_text(summary: Summary, width: int | None = None) -> str:
    """`width` defaults to the terminal's, held between 80 and 120."""
    if width is None:
        width = min(max(shutil.get_terminal_size((100, 24)).columns, _NARROWEST), _WIDEST)
    width = max(width, _NARROWEST_ON_REQUEST)
    left_out = [f"{_some_of(names)} ({reason})" for reason, names in summary.left_out.items()]
    assumed = [_some_of(list(summary.findings.assumed_known))] if summary.findings.assumed_known else []
    blocks = [
        _wrapped(" ".join(summary.opening), width),
        _wrapped(summary.search, width) + (_scores(summary.fresh, width) if summary.fresh else []),
        _features(summary, width),
        _wrapped(summary.combining, width),
        _listed("How the data was read", summary.readings, width)
        + _listed("Left out", left_out, width)
        + _listed("Assumed known at prediction time", assumed, width)
        + _listed("Notes", summary.findings.notes, width),
    ]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _wrapped(text: str, width: int, first: str = "", later: str | None = None) -> list[str]:
    # A number stays on the line of its sign.
    glued = printable(text).replace("× ", "×\0")
    later = first if later is None else later
    lines = textwrap.wrap(glued, width, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _scores(fresh: FreshScores, width: int) -> list[str]:
    leading, (own, *references) = fresh.metrics[0], fresh.compared
    lines = _wrapped(f"{fresh.where}: {leading.label} {own.words}", width, "", "  ")
    widest = max((len(line.label) for line in references), default=0)
    for line in references:
        lines += _wrapped(f"{line.label + ':':{widest + 1}} {line.words}", width, "  ", "    ")
    return lines + (_wrapped(f"{leading.label} is {leading.meaning}.", width, "  ") if leading.meaning else [])


def _features(summary: Summary, width: int) -> list[str]:
    """Sentences and effects side by side where all fit, else each effect under its sentence."""
    told = [(printable(card.sentence), printable(card.effect)) for card in summary.features]
    widest = max((len(sentence) for sentence, _ in told), default=0)
    lines = [f"  {sentence:{widest}}   {effect}" for sentence, effect in told]
    if all(len(line) <= width for line in lines):
        return lines
    return [
        line
        for sentence, effect in told
        for line in (*_wrapped(sentence, width, "  "), *_wrapped(effect, width, "      "))
    ]


def _listed(heading: str, items: Iterable[str], width: int) -> list[str]:
    match list(items):
        case []:
            return []
        case [only]:
            return _wrapped(f"{heading}: {only}", width, "", "  ")
        case several:
            return [f"{heading}:", *(line for item in several for line in _wrapped(item, width, "  - ", "    "))]


def _some_of(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names) if more <= 1 else f"{', '.join(names[:_NAMES_SHOWN])} and {more:,} more"
