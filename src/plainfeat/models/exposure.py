"""Exposure: how long each row was at risk, such as years insured. A row's prediction is its rate times that."""

import numpy as np
import polars as pl

from plainfeat.errors import PlainfeatError
from plainfeat.models.bases import Floats, as_numbers


def exposure_rule(name: str) -> str:
    return f'The exposure "{name}" is a number above 0 in every row'


def exposures_in(values: pl.Series, name: str) -> Floats:
    numbers = as_numbers(values) if values.dtype.is_numeric() else np.full(len(values), np.nan)
    if len(bad := np.flatnonzero(~(np.isfinite(numbers) & (numbers > 0)))):
        held = "is empty" if (value := values[int(bad[0])]) is None else f"holds {value!r}"
        raise PlainfeatError(f"{exposure_rule(name)}, but row {bad[0] + 1:,} {held}. Correct or remove such rows.")
    return numbers
