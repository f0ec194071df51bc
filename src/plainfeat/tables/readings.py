"""How each column was read at fit, which a saved model repeats on later tables."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal

_SPACES = " \t\r\n\u00a0\u3000"

ColumnType = Literal["integer", "number", "text", "flag", "date", "time", "duration"]
DecimalMark = Literal[".", ","]
ReadingRule = Literal["own zone", "binary floats", "period starts", "offsets as UTC", "durations as times"]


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


@dataclass(frozen=True)
class Reading:
    """How one column was read at fit. It is saved in the model file, so that later tables are read the same way.

    format: the format of dates in text, which fixes whether the day or the month comes first.
    zone: the time zone of the timestamps. Text keeps only an offset, which isn't enough for calendar windows.
    decimal: the decimal mark of numbers in text, which fixes what "1,234" means.
    unit: the text beside each number, such as "kg" or "%".
    tidy: True if stray spaces or missing-value words were removed at fit, so they must always be removed.
        False if they were kept, so they must always be kept. None if there were none.
    na_is_value: whether "NA" is a code, such as Namibia's, and not a missing value.
    padded_to: the length of codes with leading zeros, to detect a later column that has lost its zeros.
    has_words: whether there were words among the numbers, so that a word is a missing value even in a single row.
    levels: the levels of an ordered categorical type, if a feature uses their order.
    labels: the labels seen at fit. Text that differs from one only in letter case or spacing is read as that label.
    exceptions: rules of older versions that a saved model still needs. "own zone": zoned times ignore a declared zone.
        "binary floats": a float32 keeps its binary value. "period starts": a period is read as its start.
        "offsets as UTC": times with an offset are in UTC. "durations as times": a sheet's durations are times.
    """

    type: ColumnType = "text"
    format: str | None = None
    zone: str | None = None
    decimal: DecimalMark | None = None
    unit: str | None = None
    tidy: bool | None = None
    na_is_value: bool = False
    padded_to: int | None = None
    has_words: bool = False
    levels: tuple[int | float | str, ...] = ()
    labels: tuple[str, ...] = ()
    exceptions: tuple[ReadingRule, ...] = field(default=(), compare=False)

    @cached_property
    def labels_by_folded(self) -> dict[str, str]:
        return {folded(label): label for label in self.labels}

    def known_spelling(self, text: str) -> str:
        """Return the fitted label that differs from `text` only in letter case or spacing, or else `text`."""
        return self.labels_by_folded.get(folded(text), text) if self.labels else text

    @property
    def kept_zone(self) -> str | None:
        """The time zone at fit, if the model is from a version that ignored a declared zone. Otherwise None."""
        return self.zone if "own zone" in self.exceptions else None
