"""Encodes a feature's values as columns of numbers for the user's own model, with optional imputation and scaling."""

import re
import unicodedata
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Literal, Self

import numpy as np
import polars as pl

from plainfeat.definitions.columns import LABEL_KINDS
from plainfeat.definitions.nodes import Call, Node, undescribed
from plainfeat.definitions.rules import OPERATIONS
from plainfeat.definitions.scopes import declaration_behind
from plainfeat.engine.columns.values import Holds, holds, is_empty
from plainfeat.engine.formulas.categories import as_text, positions
from plainfeat.errors import PlainfeatError, PlainfeatWarning
from plainfeat.models.bases import (
    FEWEST_ROWS,
    MOST_LEVELS,
    Basis,
    Curves,
    Floats,
    Level,
    Levels,
    as_numbers,
    common_levels,
)
from plainfeat.models.value_names import MOST_NAMES, order_of

# PostgreSQL truncates a name to this many bytes.
_MOST_BYTES = 63
# Symbols that become words in column names. Otherwise "<5" and ">5", or "A+" and "A", would get the same name.
_SIGNS = {"<=": "le", ">=": "ge", "≤": "le", "≥": "ge", "<": "lt", ">": "gt", "+": "plus", "%": "pct"}
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)))
_MINUS = re.compile(r"(?<!\w)-(?=\d)")
# The words that DuckDB or PostgreSQL would not read as a column's name without quotes.
_RESERVED_WORDS = """
all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case cast check collate
collation column columns concurrently constraint create cross current_catalog current_date current_role current_schema
current_time current_timestamp current_user default deferrable desc describe distinct do else end except false fetch for
foreign freeze from full generated glob grant group having ilike in initially inner intersect into is isnull join lambda
lateral leading left like limit localtime localtimestamp map natural not notnull null offset on only or order outer
overlaps pivot pivot_longer pivot_wider placing positional primary qualify references returning right select semi
session_user show similar some struct summarize symmetric system_user table tablesample then to trailing true try_cast
tuple union unique unpack unpivot user using variadic verbose when where window with
"""
_RESERVED = frozenset(_RESERVED_WORDS.split())


def safe_names(labels: Sequence[str]) -> list[str]:
    """Return a name of letters, digits and underscores for each label. The names are unique, even ignoring case.

    If two labels would get the same name, a label that is already a valid name has priority. The other gets a numeric
    suffix.

    >>> safe_names(["city=Reno, NV", "city=reno nv", "age=<5", "order", "7 day total", "都市=東京"])
    ['city_Reno_NV', 'city_reno_nv_2', 'age_lt_5', 'order_', '_7_day_total', '都市_東京']
    """
    stems, taken = list(map(_identifier, labels)), set[str]()
    names = list(stems)
    for place in sorted(range(len(labels)), key=lambda place: stems[place] != labels[place]):
        tries = (_truncated(stems[place], f"_{number}" if number > 1 else "") for number in count(1))
        names[place] = next(name for name in tries if _folded(name) not in taken)
        taken.add(_folded(names[place]))
    return names


def _identifier(label: str) -> str:
    spelled = _SIGN.sub(lambda sign: f" {_SIGNS[sign[0]]} ", _MINUS.sub(" minus ", label))
    # Combining marks (Unicode category M) are kept, because many writing systems use them for vowels and accents.
    kept = "".join(mark if mark == "_" or unicodedata.category(mark)[0] in "LMN" else " " for mark in spelled)
    name = "_".join(kept.split()) or "_"
    if unicodedata.category(name[0])[0] in "MN":
        return f"_{name}"
    return f"{name}_" if name.lower() in _RESERVED else name


def _truncated(stem: str, ending: str) -> str:
    return stem.encode()[: _MOST_BYTES - len(ending)].decode(errors="ignore") + ending


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).upper().casefold()


@dataclass(frozen=True)
class Imputation:
    """The values for mean imputation of one feature.

    - `number`: the value that replaces a missing number.
    - `shares`: the values that fill the one-hot columns when a category is missing. Each is that category's fraction of
      the rows.
    - `is_marked`: whether to add a column that flags missing values.
    """

    number: float
    shares: tuple[float, ...]
    is_marked: bool


@dataclass(frozen=True)
class Encoding:
    """How one feature is encoded as numeric columns, which depends on `form`.

    - "number": one column with the value itself.
    - "ordered": one column with the value's rank among `levels`.
    - "unordered": a one-hot column for each of `levels`.
    - "grouped": the value is a (number, group) pair, and `levels` lists the groups. Each group gets a column, which
      holds the number in that group's rows and 0 in all other rows.
    """

    feature: str
    form: Literal["number", "ordered", "unordered", "grouped"]
    levels: tuple[Level, ...] = ()
    filling: Imputation | None = None
    centre: float = 0.0
    spread: float = 1.0

    def __post_init__(self) -> None:
        # `Levels` raises an error if the levels repeat or differ in type.
        width = len(Levels(self.levels).levels) if self._is_one_hot else 1
        if self.spread <= 0 or (self.filling and len(self.filling.shares) != width):
            raise PlainfeatError(f'"{self.feature}" needs a spread above 0, and a share for each column')

    @property
    def labels(self) -> list[str]:
        """A description of each column, such as "city=Reno, NV"."""
        texts = as_text(pl.Series(self.levels, strict=False)) if self._is_one_hot else None
        own = [self.feature] if texts is None else [f"{self.feature}={text}" for text in texts]
        return [*own, f"{self.feature} is missing"] if self.filling and self.filling.is_marked else own

    def columns(self, values: pl.Series) -> Floats:
        numbers, indicators = self._parts(values)
        marks = []
        if filling := self.filling:
            marks = [_is_missing(numbers, indicators)] if filling.is_marked else []
            numbers = np.where(np.isnan(numbers), filling.number, numbers)
            indicators = np.where(np.isnan(indicators), filling.shares, indicators)
        scaled = (numbers - self.centre) / self.spread
        return np.column_stack([np.where(indicators == 0, 0.0, scaled[:, None] * indicators), *marks])

    def filled(self, values: pl.Series) -> Self:
        """Return a copy of the encoding that imputes missing values, with means learned from `values`."""
        numbers, indicators = self._parts(values)
        number = 1.0 if self.form == "unordered" else _moments(numbers)[0]
        shares = tuple(_moments(column)[0] for column in indicators.T) if self._is_one_hot else (1.0,)
        return replace(self, filling=Imputation(number, shares, bool(_is_missing(numbers, indicators).any())))

    def scaled(self, values: pl.Series) -> Self:
        """Return a copy of the encoding that standardises numbers, with statistics learned from `values`."""
        if self.form == "unordered":
            return self
        centre, spread = _moments(self._parts(values)[0])
        return replace(self, centre=centre, spread=spread)

    @property
    def _is_one_hot(self) -> bool:
        return self.form in ("unordered", "grouped")

    def _parts(self, values: pl.Series) -> tuple[Floats, Floats]:
        """Split `values` into a number for each row and a matrix of 0/1 indicators, with NaN for missing values.

        Each encoded column is the numbers multiplied by one column of indicators. For an unordered category, every
        number is 1. For a numeric feature, the matrix is a single column of ones.
        """
        ones = np.ones((len(values), 1))
        if self.form == "unordered":
            return ones[:, 0], self._indicators(values)
        if self.form == "grouped":
            number, group = values.struct.unnest()
            return as_numbers(number), self._indicators(group)
        if self.form == "ordered":
            return as_numbers(positions(values, pl.Series(self.levels, strict=False))), ones
        return as_numbers(values), ones

    def _indicators(self, labels: pl.Series) -> Floats:
        slots = Levels(self.levels).place(labels).slots[:, None]
        return np.where(slots > len(self.levels), np.nan, slots == np.arange(len(self.levels)))


def learn_encoding(
    name: str, node: Node, values: pl.Series, *, is_category: bool = False, fill: bool = False, scale: bool = False
) -> Encoding:
    """Learn how to encode a feature as numeric columns.

    `is_category` treats the values as categories even if the user did not declare that, as for numeric store ids.
    """
    declared = declaration_behind(node)
    if holds(values) is Holds.TIMES and not is_empty(values):
        raise PlainfeatError(f'"{name}" is a time, not a number. Use a part of it, such as .weekday().')
    if values.dtype == pl.Struct:
        encoding = Encoding(name, "grouped", _sorted(common_levels(values.struct.field("group"), MOST_LEVELS)))
    elif values.dtype == pl.String or is_category or declared.levels or declared.kind in LABEL_KINDS:
        seen = values.drop_nulls().unique(maintain_order=True).head(MOST_NAMES + 1).to_list()
        encoding = _of_labels(name, node, seen, common_levels(values, MOST_LEVELS))
    else:
        encoding = Encoding(name, "number")
    _warn_of_losses(encoding, values)
    encoding = encoding.filled(values) if fill else encoding
    return encoding.scaled(values) if scale else encoding


def encoding_of_basis(name: str, node: Node, basis: Basis) -> Encoding:
    """Return an encoding that uses the same categories as the fitted model's `basis` for this feature."""
    if isinstance(basis, Curves):
        return Encoding(name, "grouped", _sorted(basis.groups))
    return _of_labels(name, node, basis.levels, basis) if isinstance(basis, Levels) else Encoding(name, "number")


def column_names(encodings: Sequence[Encoding]) -> list[list[str]]:
    """Return the names of each encoding's columns. They are unique across all the encodings."""
    names = iter(safe_names([label for encoding in encodings for label in encoding.labels]))
    return [list(islice(names, len(encoding.labels))) for encoding in encodings]


def _of_labels(name: str, node: Node, seen: Collection[Level], common: Levels) -> Encoding:
    declared, inner = declaration_behind(node), undescribed(node)
    if order := order_of(seen, declared):
        return Encoding(name, "ordered", order)
    is_calendar_part = isinstance(inner, Call) and OPERATIONS[inner.operation].takes == "time"
    is_flag = bool(seen) and set(seen) <= {0, 1} and declared.kind not in LABEL_KINDS
    return Encoding(name, "number") if is_calendar_part or is_flag else Encoding(name, "unordered", _sorted(common))


def _warn_of_losses(encoding: Encoding, values: pl.Series) -> None:
    message = None
    if not encoding.labels:
        message = f"gets no column, since none of its values has {FEWEST_ROWS} rows."
    elif encoding.form == "ordered" and (lost := int(np.isnan(encoding.columns(values)).sum()) - values.null_count()):
        message = f"holds a value that is not among its levels in {lost:,} of the rows. That counts as missing."
    if message:
        warnings.warn(f'"{encoding.feature}" {message}', PlainfeatWarning, stacklevel=2)


def _sorted(common: Levels) -> tuple[Level, ...]:
    return tuple(sorted(common.levels))


def _is_missing(numbers: Floats, indicators: Floats) -> np.ndarray:
    return np.asarray(np.isnan(numbers) | np.isnan(indicators).any(axis=1))


def _moments(numbers: Floats) -> tuple[float, float]:
    """Return the mean and standard deviation. With very few values, return 0 and 1, to keep the values private."""
    present = numbers[~np.isnan(numbers)]
    if len(present) < FEWEST_ROWS:
        return 0.0, 1.0
    # The numbers are scaled first, because the squares of very large ones would overflow.
    size = float(np.abs(present).max()) or 1.0
    return float((present / size).mean()) * size, float((present / size).std()) * size or 1.0


def tree_column(values: pl.Series, levels: Sequence[Level] | None) -> pl.Series:
    """Return a column for a tree model: floats, or a Polars Enum if `levels` are given.

    An Enum is used because, unlike a Categorical, it gives each level the same code in every batch of rows.

    >>> tree_column(pl.Series(["tea", "mate", None, "other"]), ["tea", "other"]).to_list()
    ['tea', '(other)', None, 'other']
    """
    if levels is None:
        return pl.Series(np.array(as_numbers(values)), nan_to_null=True)
    labels = categories_of(levels)
    return pl.Series([*labels, None], dtype=pl.Enum(labels))[Levels(tuple(levels)).place(values).slots]


def categories_of(levels: Sequence[Level]) -> list[str]:
    """Return the levels as text, in the order of their codes, and then a new label for any other value.

    >>> categories_of([17, 3])
    ['17', '3', '-1']
    """
    other: Level = "other"
    while other in levels:
        other = f"({other})"
    if numbers := [level for level in levels if not isinstance(level, str)]:
        other = min(min(numbers), 0) - 1
    return as_text(pl.Series([*levels, other], strict=False)).to_list()
