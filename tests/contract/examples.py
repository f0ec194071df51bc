"""Tiny inputs, written as briefly as the rule they show."""

from datetime import date, datetime

import polars as pl

import plainfeat as pf

EVENTS = pf.Events("events", key="id", time="t")


def declared(role=pf.Events, **options) -> pf.Events:
    return role("events", key="id", time="t", **options)


def times(*texts: str | None, zone: str | None = None) -> pl.Series:
    """Times in 2024, such as "03-15" or "03-15 09:30". With a zone they are in UTC unless they state an offset."""
    values = [text and datetime.fromisoformat(f"2024-{text}") for text in texts]
    if zone is None:
        return pl.Series(values, dtype=pl.Datetime("us"))
    in_utc = [value and (value - value.utcoffset() if value.tzinfo else value).replace(tzinfo=None) for value in values]
    return pl.Series(in_utc, dtype=pl.Datetime("us")).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)


def dates(*texts: str | None) -> pl.Series:
    return pl.Series([text and date.fromisoformat(f"2024-{text}") for text in texts], dtype=pl.Date)


def frame(**columns) -> pl.DataFrame:
    """These columns, about entity 1 unless they say otherwise."""
    table = pl.DataFrame(columns)
    return table if "id" in columns else table.with_columns(id=pl.Series([1] * table.height, dtype=pl.Int64))


def values(feature: pf.Feature, rows: pl.DataFrame | pl.Series, events: pl.DataFrame | None = None, **tables) -> list:
    """One feature's values. The rows can be just their prediction times."""
    rows = frame(at=rows) if isinstance(rows, pl.Series) else rows
    features = pf.FeatureSet({"feature": feature}, time="at" if "at" in rows.columns else None)
    return features.compute(rows, tables if events is None else tables | {"events": events})["feature"].to_list()
