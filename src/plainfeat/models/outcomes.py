"""The kind of task (regression, binary or multiclass), and the conversion of target values to numbers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from plainfeat.definitions.wording.words import value_words
from plainfeat.errors import PlainfeatError, check_choice
from plainfeat.models.bases import Floats, Level, Levels, as_numbers, why_out_of_range

TaskName = Literal["regression", "binary", "multiclass"]
# A target with more distinct values than this is almost surely an id, or a quantity that was read as text.
MOST_CLASSES = 50
_NO_AND_YES = ((0, 1), ("no", "yes"), ("No", "Yes"), ("N", "Y"))


@dataclass(frozen=True)
class Task:
    """The kind of task and the target's sorted `classes`. For a binary task, `positive` defaults to `classes[1]`."""

    name: TaskName
    classes: tuple[Level, ...] = ()
    positive: Level | None = None

    def __post_init__(self) -> None:
        if self.name == "binary" and len(self.classes) == 2:
            position = 1 if self.positive is None else class_position(self.classes, self.positive)
            object.__setattr__(self, "positive", self.classes[position])
        elif self.positive is not None:
            raise PlainfeatError("positive names one of two classes, and this is not a yes/no question. Leave it out.")

    @property
    def positive_position(self) -> int:
        return self.classes.index(self.positive)

    @property
    def is_about_yes(self) -> bool:
        """Whether the positive class is obvious without being named, as with True, 1 or "yes"."""
        return (self.negative, self.positive) in _NO_AND_YES

    @property
    def negative(self) -> Level:
        return self.classes[1 - self.positive_position]

    def outcomes(self, labels: pl.Series) -> Floats:
        """Return the labels as a matrix: one column for regression or a binary task, and otherwise one-hot."""
        if self.name == "regression":
            if not (labels.dtype.is_numeric() or labels.dtype == pl.Boolean):
                raise PlainfeatError(f"Regression needs a target of numbers, but it holds {labels[0]!r}.")
            if reason := why_out_of_range(numbers := as_numbers(labels)):
                raise PlainfeatError(f"The target {reason}. Rescale it, or empty any cell that stands for no value.")
            return numbers[:, None]
        slots = Levels(self.classes).place(labels).slots
        if (unknown := slots >= len(self.classes)).any():
            raise PlainfeatError(
                f"The target holds {labels[int(unknown.argmax())]!r}, which is not one of the model's classes: "
                f"{', '.join(map(repr, self.classes))}."
            )
        if self.name == "binary":
            return np.asarray(slots[:, None] == self.positive_position, np.float64)
        return np.eye(len(self.classes))[slots]


def class_position(classes: tuple[Level, ...], wanted: Level) -> int:
    """Return the index of the class `wanted`.

    The text "1" also matches the class 1, because command-line arguments are always text.
    """
    for position, label in enumerate(classes):
        is_its_text = not isinstance(label, str) and str(label).lower() == str(wanted).lower()
        if is_its_text or wanted in (label, value_words(label)):
            return position
    raise PlainfeatError(f"{wanted!r} is not one of the model's classes: {', '.join(map(repr, classes))}.")


def infer_task(
    labels: pl.Series,
    wanted: str | None,
    *,
    is_label: bool = False,
    is_quantity: bool = False,
    positive: Level | None = None,
    weights: Floats | None = None,
) -> Task:
    """Return the kind of task that is `wanted`, or infer it from the labels if `wanted` is None.

    Two distinct values mean a binary task. With more values, text means multiclass and numbers mean regression. The
    default positive class is True or 1. If neither occurs, it is the class with the smaller total weight.
    """
    if wanted is not None:
        check_choice("a task", wanted, ["regression", "binary", "multiclass", "classification"])
    if labels.dtype.is_temporal():
        raise PlainfeatError("The target holds times or durations. Predict a number, such as the days until then.")
    distinct = labels.n_unique()
    if distinct < 2:
        raise PlainfeatError(f"The target is {labels[0]!r} in every labelled row, so there is nothing to predict.")
    is_numbers = labels.dtype.is_numeric() and not is_label and (distinct > 2 or (is_quantity and positive is None))
    if wanted == "regression" or (wanted is None and is_numbers):
        return Task("regression", positive=positive)
    if wanted == "binary" and distinct > 2:
        raise PlainfeatError(f'task="binary" needs a target with two values, but it has {distinct:,}.')
    if distinct > MOST_CLASSES:
        raise PlainfeatError(
            f"The target has {distinct:,} different values, such as {labels[0]!r}, and a model takes at most "
            f"{MOST_CLASSES} classes. If it is a quantity, make it a column of numbers."
        )
    classes = tuple(labels.unique().sort().to_list())
    if distinct > 2:
        return Task("multiclass", classes, positive)
    return Task("binary", classes, _default_positive(labels, classes, weights) if positive is None else positive)


def _default_positive(labels: pl.Series, classes: tuple[Level, ...], weights: Floats | None) -> Level:
    for label in classes:
        if label == 1 or str(label).lower() in ("1", "true"):
            return label
    second_share = np.average(Task("binary", classes).outcomes(labels)[:, 0], weights=weights)
    return classes[0 if second_share > 0.5 else 1]


def exposure_rule(name: str) -> str:
    return f'The exposure "{name}" is a number above 0 in every row'


def exposures_in(values: pl.Series, name: str) -> Floats:
    numbers = as_numbers(values) if values.dtype.is_numeric() else np.full(len(values), np.nan)
    if len(bad := np.flatnonzero(~(np.isfinite(numbers) & (numbers > 0)))):
        held = "is empty" if (value := values[int(bad[0])]) is None else f"holds {value!r}"
        raise PlainfeatError(f"{exposure_rule(name)}, but row {bad[0] + 1:,} {held}. Correct or remove such rows.")
    return numbers
