"""The form that a label has whatever its letter case and spacing."""

from functools import cache

_SPACES = " \t\r\n\u00a0\u3000"


def folded(label: str) -> str:
    """
    >>> folded("New  York") == folded("NEWYORK"), folded("Straße") == folded("STRASSE"), folded("İZMİR")
    (True, True, 'izmir')
    """
    return label.translate(foldings())


@cache
def foldings() -> dict[int, str]:
    """What each character becomes. SQL is given this table, since each database has its own idea of lower case."""
    letters = {code: chr(code).upper().casefold() for code in range(0x10000)}
    changed = {code: letter for code, letter in letters.items() if len(letter) == 1 and letter != chr(code)}
    return changed | {ord("İ"): "i", ord("ß"): "ss", ord("ẞ"): "ss"} | dict.fromkeys(map(ord, _SPACES), "")
