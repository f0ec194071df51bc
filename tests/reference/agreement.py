"""Holds computed features to the reference."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime

import polars as pl

import plainfeat as pf
from reference.clock import instant
from reference.evaluation import evaluate
from reference.worlds import World

TOLERANCE = 1e-9
MOST_SHOWN = 8


def named(features: Iterable[pf.Feature]) -> dict[str, pf.Feature]:
    return {f"f{place}": feature for place, feature in enumerate(features)}


def compute(features: Mapping[str, pf.Feature], world: World) -> pl.DataFrame:
    return pf.FeatureSet(features, time="at").compute(world.rows, world.tables)


def expected_values(features: Mapping[str, pf.Feature], world: World) -> dict[str, list[object]]:
    tables = {name: frame.to_dicts() for name, frame in world.tables.items()}
    return evaluate({name: feature.node for name, feature in features.items()}, world.rows.to_dicts(), tables)


def agree(got: object, expected: object) -> bool:
    if isinstance(got, datetime) and isinstance(expected, datetime):
        return instant(got, None) == instant(expected, None)
    if isinstance(got, bool) != isinstance(expected, bool):
        return False
    if isinstance(got, int | float) and isinstance(expected, int | float):
        return math.isclose(got, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return got == expected


def differences(features: Mapping[str, pf.Feature], got: pl.DataFrame, expected: Mapping[str, list]) -> list[str]:
    """A line for each feature that differs, about the first row at which it does."""
    lines = []
    for name, feature in features.items():
        for row, (value, right) in enumerate(zip(got[name].to_list(), expected[name], strict=True)):
            if not agree(value, right):
                lines.append(f"{feature.describe()}: row {row} is {value!r}, and should be {right!r}")
                break
    return lines[:MOST_SHOWN]


def disagreements(features: Iterable[pf.Feature], world: World) -> list[str]:
    """Where `FeatureSet.compute` differs from the reference."""
    by_name = named(features)
    return differences(by_name, compute(by_name, world), expected_values(by_name, world))
