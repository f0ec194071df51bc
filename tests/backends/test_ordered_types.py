"""A column whose type has an order is compared in that order, not by its spelling."""

from datetime import date

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import plainfeat as pf
from plainfeat import col

GRADES = ["poor", "fair", "good", "best"]
FARMS = pf.Lookup("farms", key="farm")
LOTS = pf.Events("lots", key="buyer", time="day", links={"farm": FARMS})
FEATURES = {
    "own": col("wanted") >= "good",
    "latest": LOTS.latest("grade") > "fair",
    "top": LOTS.max("grade"),
    "low": LOTS.where(col("grade") < "good").count(),
    "linked": LOTS.share(col("soil") <= "fair"),
    "rolled": LOTS.rollup("farms_seen", by="farm", columns={"top": LOTS.max("grade")}).min("top"),
}
EXPECTED = [(False, True, "best", 1, 0.5, "poor"), (True, False, "good", 1, 1.0, "good")]
TEXT = {
    "rows": pl.DataFrame({"buyer": [1, 2], "at": date(2024, 2, 1), "wanted": ["poor", "best"]}),
    "lots": pl.DataFrame(
        {
            "buyer": [1, 1, 2, 2],
            "day": [date(2024, 1, day) for day in (1, 2, 3, 4)],
            "farm": [1, 2, 1, 1],
            "grade": ["poor", "best", "good", "fair"],
        }
    ),
    "farms": pl.DataFrame({"farm": [1, 2], "soil": ["poor", "best"]}),
}


def ordered(form):
    tables = {}
    for name, frame in TEXT.items():
        column = frame.columns[-1]
        tables[name] = frame.cast({column: pl.Enum(GRADES)})
        if form != "polars":
            tables[name] = frame.to_pandas().astype({column: pd.CategoricalDtype(GRADES, ordered=True)})
        if form == "arrow":
            tables[name] = pa.Table.from_pandas(tables[name])
    return tables.pop("rows"), tables


@pytest.mark.parametrize("form", ["polars", "pandas", "arrow"])
def test_compute_goes_by_the_order_of_the_type(form):
    assert pl.DataFrame(pf.FeatureSet(FEATURES, "at").compute(*ordered(form))).rows() == EXPECTED


@pytest.mark.parametrize("backend", ["partitions"], indirect=True)
def test_so_does_compute_on_files_in_partitions(backend):
    rows, tables = ordered("polars")
    tables["lots"] = pl.concat([tables["lots"], pl.concat([tables["lots"]] * 500).with_columns(pl.col("buyer") + 5)])
    assert backend.compute(pf.FeatureSet(FEATURES, "at"), rows, tables).rows() == EXPECTED


def test_numbers_may_be_in_an_order_of_their_own():
    rows = pd.DataFrame({"rank": pd.Categorical([1, 3], categories=[3, 2, 1], ordered=True)})
    assert pf.FeatureSet({"high": col("rank") > 2}).compute(rows)["high"].tolist() == [True, False]


def fitted(rows, tables, path):
    labelled = pl.concat([rows] * 30).with_columns(y=pl.int_range(60) % 7 * 1.5)
    pf.fit(FEATURES, labelled, tables, target="y", time="at", test=0, check=False).save(path)
    return pf.load(path)


@pytest.mark.filterwarnings("ignore::plainfeat.PlainfeatWarning")
def test_a_fit_freezes_the_order_for_plain_text(backend, tmp_path):
    model = fitted(*ordered("polars"), tmp_path / "model.json")
    tables = {name: TEXT[name] for name in ("lots", "farms")}
    assert backend.compute(model.features, TEXT["rows"], tables).rows() == EXPECTED
    assert model.prepare(tables).compute(TEXT["rows"][1:]).rows() == EXPECTED[1:]
