"""Write the published schemas, and with --sample the current format's sample files.

    python scripts/freeze_format.py [--sample]

A released format's sample is never made again: it is the proof that old files still give the same predictions.
"""

import json
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import TypeAdapter

import plainfeat as pf
from plainfeat import col
from plainfeat.api.demo.simulation import simulate
from plainfeat.storage.migrations.steps import FORMAT_VERSION
from plainfeat.storage.model_file import FeaturesFile, ModelFile
from plainfeat.storage.records import saved_type

ROOT = Path(__file__).parents[1]
SHOPS, KEPT_CUSTOMERS = 30, 4


def schema_of(name: str) -> dict:
    """Return the JSON Schema of the "model" file or the "features" file."""
    schema = TypeAdapter(saved_type({"model": ModelFile, "features": FeaturesFile}[name])).json_schema()
    for definition in (schema, *schema["$defs"].values()):
        # Docstrings are about the code, and change more often than the format.
        definition.pop("description", None)
        for field in definition.get("properties", {}).values():
            field.pop("title", None)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": f"plainfeat {name}"}


def write_schemas() -> None:
    for name in ("model", "features"):
        path = ROOT / "docs" / "schemas" / f"{name}-{FORMAT_VERSION}.json"
        path.write_text(json.dumps(schema_of(name), indent=2) + "\n", encoding="utf-8")


def write_sample(folder: Path) -> None:
    """A model of simulated spending with every kind of term, a few rows for it, and what it gives for them."""
    world, random = simulate(seed=0), np.random.default_rng(0)
    count, shop = world.spend.height, random.integers(0, SHOPS, world.spend.height)
    season, warmth = random.choice(["summer", "winter"], count), random.normal(15, 5, count).round(1)
    rows = world.spend.with_columns(
        shop=np.char.add("shop ", shop.astype(str)),
        season=season,
        warmth=warmth,
        basket=(random.gamma(9, 1, count) * (5 + shop)).round(2),
        spend=pl.col("spend") + (season == "summer") * warmth,
    )
    visits, plans = pf.Events("visits", "customer", "visited_at"), pf.Versions("plans", "customer", "changed_at")
    usual_basket = dict(rows.group_by("shop").agg(pl.median("basket").round(2)).sort("shop").rows())
    features = {
        "visits": visits.where(col("status") == "completed").previous_calendar("month").count(),
        "visit_growth": visits.last("30d").count().ratio_to_earlier(),
        "plan": plans.current("plan"),
        "warmth": col("warmth").for_each(col("season")),
        "basket": col("basket").relative_to(col("shop").look_up(usual_basket)),
    }
    tables = {"visits": world.visits, "plans": world.plans}
    model = pf.fit(features, rows, tables, "spend", time="at", horizon="1mo", columns={"spend": pf.Column(unit="USD")})

    folder.mkdir(parents=True, exist_ok=True)
    is_kept = pl.col("customer").is_in(rows["customer"].unique().sort().head(KEPT_CUSTOMERS).to_list())
    few = rows.filter(is_kept & (pl.col("at") > rows["at"].max() - timedelta(days=150))).drop("spend")
    unusual = few.head(2).with_columns(shop=pl.lit("new shop"), season=pl.lit("spring"), warmth=pl.Series([None, 99.0]))
    pl.concat([few, unusual]).write_csv(folder / "rows.csv")
    files = {name: folder / f"{name}.csv" for name in tables}
    for name, file in files.items():
        tables[name].filter(is_kept).write_csv(file)
    model.save(folder / "model.json")
    model.features.save(folder / "features.json")
    expected = model.features.compute(folder / "rows.csv", files).drop("warmth")
    expected.with_columns(prediction=model.predict(folder / "rows.csv", files)).write_csv(folder / "expected.csv")


if __name__ == "__main__":
    write_schemas()
    if "--sample" in sys.argv:
        write_sample(ROOT / "tests" / "storage" / "samples" / f"format-{FORMAT_VERSION}")
