"""Records how each column was parsed when a model was fitted, so that later tables are parsed the same way."""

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
    """Return the `str.translate` table that `folded` uses to lower-case letters and remove spaces.

    Generated SQL uses the same table, because databases differ in how they convert letters to lower case.
    """
    letters = {code: chr(code).upper().casefold() for code in range(0x10000)}
    changed = {code: letter for code, letter in letters.items() if len(letter) == 1 and letter != chr(code)}
    return changed | {ord("İ"): "i", ord("ß"): "ss", ord("ẞ"): "ss"} | dict.fromkeys(map(ord, _SPACES), "")


@dataclass(frozen=True)
class Reading:
    """How one column was parsed when the model was fitted, saved so that later tables are parsed the same way.

    - `format`: the format of dates in text. It fixes whether the day or the month comes first.
    - `zone`: the time zone of the timestamps. Text stores only a UTC offset, which is not enough to find where local
      days and months begin.
    - `decimal`: the decimal mark of numbers in text. It fixes what "1,234" means.
    - `unit`: the text beside each number, such as "kg" or "%".
    - `tidy`: whether stray spaces and words such as "N/A" were removed (True) or kept (False). Later tables get the
      same treatment. It is None if the column had neither.
    - `na_is_value`: whether "NA" is a real value, such as Namibia's country code, and not a missing value.
    - `padded_to`: the length of codes with leading zeros. It is used to detect a later column that has lost its zeros.
    - `has_words`: whether there were words among the numbers. If so, a word in later data is read as missing, even in a
      table with a single row.
    - `levels`: the levels of an ordered categorical type, if a feature uses their order.
    - `labels`: the categories that were seen. Later text that differs from a category only in letter case or spacing is
      read as that category.
    - `exceptions`: the names of old parsing rules that a model saved by an older version still needs.

    The old rules are:

    - "own zone": timestamps that have a time zone ignore the zone that the user declared.
    - "binary floats": a float32 keeps its exact binary value, so 0.7 becomes 0.69999999.
    - "period starts": a period, such as a month, is read as its start.
    - "offsets as UTC": times with a UTC offset are converted to UTC.
    - "durations as times": durations in a spreadsheet are read as timestamps.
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
        """Return the category in `labels` that matches `text` apart from letter case and spacing, or else `text`."""
        return self.labels_by_folded.get(folded(text), text) if self.labels else text

    @property
    def kept_zone(self) -> str | None:
        """The saved time zone, if the model is from an old version that ignored declared zones. Otherwise None."""
        return self.zone if "own zone" in self.exceptions else None
