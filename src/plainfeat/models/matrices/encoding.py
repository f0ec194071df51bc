"""Encodes a feature's values as columns of numbers for the user's own model, with optional imputation and scaling."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, Self

import numpy as np
import polars as pl

from plainfeat.definitions.columns import LABEL_KINDS
from plainfeat.definitions.nodes import Call, Described, Node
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
from plainfeat.models.matrices.column_names import safe_names
from plainfeat.models.orders import MOST_NAMES, order_of


@dataclass(frozen=True)
class Filling:
    """Mean imputation: a missing number gets `number`, and a missing level gets each level's share of the rows.

    is_marked: whether to add a missing-value indicator column.
    """

    number: float
    shares: tuple[float, ...]
    is_marked: bool


@dataclass(frozen=True)
class Encoding:
    """How one feature becomes columns. A "number" or an "ordered" label is one column.

    An "unordered" label is one-hot encoded by `levels`. A "grouped" number gets a column for each of `levels`, which
    holds the number in that group's rows and 0 in the others.
    """

    feature: str
    form: Literal["number", "ordered", "unordered", "grouped"]
    levels: tuple[Level, ...] = ()
    filling: Filling | None = None
    centre: float = 0.0
    spread: float = 1.0

    def __post_init__(self) -> None:
        # `Levels` refuses levels that repeat or that differ in type.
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
        """Return the encoding with imputation that is learned from `values`."""
        numbers, indicators = self._parts(values)
        number = 1.0 if self.form == "unordered" else _moments(numbers)[0]
        shares = tuple(_moments(column)[0] for column in indicators.T) if self._is_one_hot else (1.0,)
        return replace(self, filling=Filling(number, shares, bool(_is_missing(numbers, indicators).any())))

    def scaled(self, values: pl.Series) -> Self:
        """Return the encoding with standardisation by the mean and standard deviation of `values`."""
        if self.form == "unordered":
            return self
        centre, spread = _moments(self._parts(values)[0])
        return replace(self, centre=centre, spread=spread)

    @property
    def _is_one_hot(self) -> bool:
        return self.form in ("unordered", "grouped")

    def _parts(self, values: pl.Series) -> tuple[Floats, Floats]:
        """Return each row's number, and its 0 or 1 indicator for each column. Missing ones are NaN."""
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
    """Learn a feature's encoding from its values. Set `is_category` if its numbers are undeclared codes."""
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
    """Return the encoding that has the same levels and groups as a fitted term's basis."""
    if isinstance(basis, Curves):
        return Encoding(name, "grouped", _sorted(basis.groups))
    return _of_labels(name, node, basis.levels, basis) if isinstance(basis, Levels) else Encoding(name, "number")


def column_names(encodings: Sequence[Encoding]) -> list[list[str]]:
    """Return the names of each encoding's columns. They are unique across all the encodings."""
    names = iter(safe_names([label for encoding in encodings for label in encoding.labels]))
    return [list(islice(names, len(encoding.labels))) for encoding in encodings]


def _of_labels(name: str, node: Node, seen: Collection[Level], common: Levels) -> Encoding:
    declared, inner = declaration_behind(node), node.inner if isinstance(node, Described) else node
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
    """Return the mean and standard deviation, or 0 and 1 if the rows are so few that those would reveal them."""
    present = numbers[~np.isnan(numbers)]
    if len(present) < FEWEST_ROWS:
        return 0.0, 1.0
    # The numbers are scaled first, because the squares of very large ones would overflow.
    size = float(np.abs(present).max()) or 1.0
    return float((present / size).mean()) * size, float((present / size).std()) * size or 1.0
