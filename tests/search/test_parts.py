"""A composite against its own parts."""

import numpy as np
import polars as pl

import plainfeat as pf
from search.made_up import sentences


def test_two_sides_that_count_unequally_are_kept_apart_and_not_lost():
    """Many like columns fill the shortlist with differences, each of which loses to its two parts."""
    random, teams, count = np.random.default_rng(0), 300, 12_000
    strength, start = random.normal(size=teams), np.datetime64("2022-01-01", "us")
    who = random.integers(0, teams, 3 * count)
    drills = pl.DataFrame(
        {"team": who, "held_at": start + random.integers(0, 900 * 86_400, len(who)).astype("m8[s]")}
        | {f"test_{letter}": strength[who] + random.normal(size=len(who)) for letter in "abcdefghijkl"}
    )
    home, away = random.integers(0, teams, (2, count))
    rows = pl.DataFrame(
        {
            "home": home,
            "away": away,
            "at": start + random.integers(400 * 86_400, 900 * 86_400, count).astype("m8[s]"),
            "margin": 2 * np.maximum(strength[home], 0)
            + 2 * np.maximum(-strength[away], 0)
            + random.normal(size=count),
        }
    )
    schema = [pf.Events(f"{side} drills", key="team", on=side, time="held_at") for side in ("home", "away")]
    tables = {f"{side} drills": drills for side in ("home", "away")}
    model = pf.discover(rows, tables, target="margin", time="at", horizon="1d", schema=schema)
    assert model.findings.fresh.evaluation["r2"] > 0.65
    assert sum("minus" not in each for each in sentences(model)) >= 2
