"""What fitting learned about how to read one column."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from plainfeat.tables.spelling import folded

ColumnType = Literal["integer", "number", "text", "flag", "date", "time", "duration"]
DecimalMark = Literal[".", ","]
ReadingRule = Literal["own zone", "binary floats", "period starts", "offsets as UTC", "durations as times"]


@dataclass(frozen=True)
class Reading:
    """How one column is read. It goes into the model file, so that later tables are read the same way.

    format: how text spelled the dates, which settles whether the day or the month comes first.
    zone: the zone that the timestamps were in. Text keeps only an offset, which isn't enough for a calendar.
    decimal: the decimal mark that text used, which settles what "1,234" is.
    unit: what was written beside each number, such as "kg" or "%".
    tidy: True where a file's stray spaces or missing-value words were removed, so a frame's must be too.
        False where a frame's were kept, so a file's must be too. None where there were none.
    na_is_value: "NA" is a code here, such as Namibia's, and not a missing value.
    padded_to: the length of codes with leading zeros, which a column of numbers has lost.
    has_words: there were words among the numbers, so a word is a missing value even in a single row.
    levels: the order that its type gave its values, as an Enum's does, where a feature goes by that order.
    labels: those that the fit knew. Text that differs from one only in letter case or spacing is read as that one.
    exceptions: the rules, other than the usual ones, under which a saved model learned this column. Zoned times keep
        their own zone whatever is declared; a float32 is its binary value; a period is its start; times with an offset
        are in UTC; a sheet's durations are times.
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
        return self.labels_by_folded.get(folded(text), text) if self.labels else text

    @property
    def kept_zone(self) -> str | None:
        """The zone in which the model learned the hours and days of these times, if a declared one doesn't count."""
        return self.zone if "own zone" in self.exceptions else None
