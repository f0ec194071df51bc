"""Charts of a few time series, each with its recent values, its forecast and the prediction interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainfeat.definitions.wording.words import capitalised, identified

_SERIES = 4


@dataclass(frozen=True)
class SeriesChart:
    """The forecast chart of one entity.

    Each point in `past` is (period start, actual value). Each point in `ahead` is (period start, prediction, lower
    bound, upper bound). If `has_dates` is true, a period start is in milliseconds since 1970, in local time.
    """

    label: str
    has_dates: bool
    past: list[tuple[float, ...]]
    ahead: list[tuple[float, ...]]


@dataclass(frozen=True)
class ForecastCharts:
    coverage: float | None
    series: list[SeriesChart]


def few_series(forecast: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """Return the keys of a few time series to chart, evenly spaced in rank from largest to smallest forecast."""
    if not key:
        return forecast.head(1)
    ranked = forecast.group_by(key, maintain_order=True).agg(pl.sum("prediction"))
    ranked = ranked.sort("prediction", descending=True, maintain_order=True)
    return ranked[np.unique(np.linspace(0, ranked.height - 1, _SERIES).round().astype(int))]


def series_charts(
    chosen: pl.DataFrame, key: Sequence[str], past: pl.DataFrame, forecast: pl.DataFrame
) -> list[SeriesChart]:
    has_dates, charts = forecast["start"].dtype.is_temporal(), []
    start = pl.col("start").dt.replace_time_zone(None).dt.epoch("ms") if has_dates else pl.col("start")
    for entity in chosen.rows(named=True):
        own = [pl.lit(True), *(pl.selectors.by_name(name) == entity[name] for name in key)]
        before = past.filter(own).select(start, pl.col("actual").cast(pl.Float64))
        ahead = forecast.filter(own).select(start, pl.selectors.by_name("prediction", "low", "high", require_all=False))
        label = capitalised(", ".join(f"{identified(name)} {entity[name]}" for name in key))
        charts.append(SeriesChart(label, has_dates, before.rows(), ahead.rows()))
    return charts
