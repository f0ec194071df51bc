"""A month, a quarter or any other stretch of time in one cell.

What is recorded for a period is known only once it has ended. So it is read as its last day or moment, except as a
prediction time, which is its start. Until its use is known it stays text, as an ISO interval: "2024-01-01/2024-03-31".
"""

import json
import re
from typing import Any

import polars as pl

from plainfeat.tables.parsing.cells import CELL, Request, Role, each_cell

INTERVAL = re.compile(r"(\d{4}-\d\d-\d\d(?:T[\d:.]+)?)/(\d{4}-\d\d-\d\d(?:T[\d:.]+)?)")
_NAMES_A_MONTH = re.compile("%[-_0]?[mbBh]")
_NAMES_A_DAY = re.compile("%[-_0]?[dejFDx]")


def spell_periods(periods: Any) -> pl.Series:
    """pandas' periods as intervals. Days are plain dates."""
    import pandas as pd

    index = pd.PeriodIndex(periods)
    start, end = (pl.Series(side.to_numpy().astype("M8[us]")) for side in (index.start_time, index.end_time))
    if index.freqstr == "D":
        return start.dt.date()
    are_days = (index.end_time - index.start_time).min() > pd.Timedelta(hours=23, minutes=59)
    format = "%Y-%m-%d" if are_days else "%Y-%m-%dT%H:%M:%S%.6f"
    return start.dt.to_string(format) + "/" + end.dt.to_string(format)


def without_extension(values: pl.Series) -> pl.Series:
    """An Arrow extension type as its plain values. pandas saves its periods as one, counted from 1970."""
    dtype = values.dtype
    if not isinstance(dtype, pl.BaseExtension):
        return values
    stored = values.ext.storage()
    if dtype.ext_name() != "pandas.period":
        return stored
    import pandas as pd

    ordinals = stored.fill_null(pd.NaT.value).to_numpy()
    return spell_periods(pd.PeriodIndex.from_ordinals(ordinals, freq=json.loads(dtype.ext_metadata() or "")["freq"]))


def side_of_intervals(cells: pl.Series, request: Request) -> pl.Series:
    """Any other cell stays as it is."""
    return each_cell(cells, CELL.str.replace(f"^{INTERVAL.pattern}$", "$2" if _wants_end(request) else "$1"))


def side_of_months(first_days: pl.Series, format: str, request: Request) -> pl.Series:
    """Dates that were read with a format that may have no day in it."""
    are_months = _NAMES_A_MONTH.search(format) and not _NAMES_A_DAY.search(format)
    return first_days.dt.month_end() if are_months and _wants_end(request) else first_days


def _wants_end(request: Request) -> bool:
    return request.role is not Role.MOMENT and not request.follows("period starts")
