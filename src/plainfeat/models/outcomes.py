"""The target's values as numbers, and the kind of question they pose."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from plainfeat.errors import PlainfeatError, check_choice
from plainfeat.models.bases import Floats, Level, Levels, as_numbers, why_out_of_range

TaskName = Literal["regression", "binary", "multiclass"]
MOST_CLASSES = 50


@dataclass(frozen=True)
class Task:
    """`classes` are in rising order. A yes/no model gives the chance of the second."""

    name: TaskName
    classes: tuple[Level, ...] = ()

    def outcomes(self, labels: pl.Series) -> Floats:
        """A column of values for regression or yes/no, and one of 0 and 1 for each class otherwise."""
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
        return np.eye(len(self.classes))[slots][:, 1 if self.name == "binary" else 0 :].copy()


def infer_task(labels: pl.Series, wanted: str | None, *, is_label: bool = False, is_quantity: bool = False) -> Task:
    """Two values are a yes/no question, text names classes, and any other numbers are a quantity."""
    if wanted is not None:
        check_choice("a task", wanted, ["regression", "binary", "multiclass", "classification"])
    if labels.dtype.is_temporal():
        raise PlainfeatError("The target holds times or durations. Predict a number, such as the days until then.")
    distinct = labels.n_unique()
    if distinct < 2:
        raise PlainfeatError(f"The target is {labels[0]!r} in every labelled row, so there is nothing to predict.")
    is_numbers = labels.dtype.is_numeric() and not is_label and (distinct > 2 or is_quantity)
    if wanted == "regression" or (wanted is None and is_numbers):
        return Task("regression")
    if wanted == "binary" and distinct > 2:
        raise PlainfeatError(f'task="binary" needs a target with two values, but it has {distinct:,}.')
    if distinct > MOST_CLASSES:
        raise PlainfeatError(
            f"The target has {distinct:,} different values, such as {labels[0]!r}, and a model takes at most "
            f"{MOST_CLASSES} classes. If it is a quantity, make it a column of numbers."
        )
    return Task("binary" if distinct == 2 else "multiclass", tuple(labels.unique().sort().to_list()))
