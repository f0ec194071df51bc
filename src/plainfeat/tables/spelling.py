"""Case folding: one form for all spellings of a label that differ only in letter case and spacing."""

from functools import cache

_SPACES = " \t\r\n\u00a0\u3000"


def folded(label: str) -> str:
    """Return the label in lower case and without spaces.

    >>> folded("New  York") == folded("NEWYORK"), folded("Straße") == folded("STRASSE"), folded("İZMİR")
    (True, True, 'izmir')
    """
    return label.translate(foldings())


@cache
def foldings() -> dict[int, str]:
    """Return the table that `folded` translates by. SQL gets it too, since databases differ in their lower case."""
    letters = {code: chr(code).upper().casefold() for code in range(0x10000)}
    changed = {code: letter for code, letter in letters.items() if len(letter) == 1 and letter != chr(code)}
    return changed | {ord("İ"): "i", ord("ß"): "ss", ord("ẞ"): "ss"} | dict.fromkeys(map(ord, _SPACES), "")
