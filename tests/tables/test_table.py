import json
import subprocess
import sys
from dataclasses import asdict
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import TypeAdapter

from plainfeat.definitions.columns import Column
from plainfeat.errors import PlainfeatError
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table

DATA = {
    "id": [1, 2],
    "price": [2.5, None],
    "plan": ["Plus", None],
    "paid": [True, None],
    "at": [datetime(2024, 3, 25, 9), None],
    "day": [date(2024, 3, 25), None],
    "wait": [timedelta(hours=1), None],
}


class Stream:
    def __arrow_c_stream__(self, requested_schema=None):
        return pa.table(DATA).__arrow_c_stream__(requested_schema)


SOURCES = {
    "dict": lambda: DATA,
    "records": lambda: pl.DataFrame(DATA).to_dicts(),
    "polars": lambda: pl.DataFrame(DATA),
    "lazy": lambda: pl.LazyFrame(DATA),
    "pandas": lambda: pd.DataFrame(DATA),
    "pandas nullable": lambda: pd.DataFrame(DATA).convert_dtypes(),
    "pandas arrow": lambda: pa.table(DATA).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": lambda: pd.DataFrame(DATA).astype(object),
    "pandas categories": lambda: pd.DataFrame(DATA).astype("category"),
    "arrow": lambda: pa.table(DATA),
    "batch": lambda: pa.record_batch(DATA),
    "reader": lambda: pa.table(DATA).to_reader(),
    "stream": Stream,
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_kind_of_frame_gives_the_same_columns(source):
    table = Table.open(SOURCES[source](), "visits")
    assert (table.label, table.height) == ('table "visits"', 2)
    assert {name: [v if v == v else None for v in table.column(name)] for name in table.names} == DATA


def test_an_arrays_columns_are_numbered():
    table = Table.open(np.arange(6).reshape(3, 2), "rows")
    assert (table.label, table.names, table.column("x1").to_list()) == ("the rows table", ["x0", "x1"], [1, 3, 5])


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (pl.Series([1], dtype=pl.UInt8), pl.Int64),
        (pl.Series([1.5], dtype=pl.Float32), pl.Float64),
        (pl.Series([Decimal("1.5")]), pl.Float64),
        (pl.Series(["a"], dtype=pl.Categorical), pl.String),
        (pl.Series([2**64 - 1], dtype=pl.UInt64), pl.UInt64),
        (pl.Series([-1, 2**64], dtype=pl.Int128), pl.Int128),
        (pl.Series([float("nan"), None]), pl.Null),
        (pl.Series([None], dtype=pl.String), pl.Null),
    ],
)
def test_other_types_widen(values, dtype):
    assert Table.open({"x": values}, "rows").column("x").dtype == dtype


def test_an_empty_column_takes_the_expected_type():
    empty = {"x": [None]}
    assert Table.open(empty, "rows", frozen={"x": Reading("text")}).column("x").dtype == pl.String
    assert Table.open(empty, "rows").column("x", Column(kind="amount")).dtype == pl.Float64
    assert Table.open(empty, "rows").time("x").dtype == pl.Datetime


@pytest.mark.parametrize("name", ["^a.*$", "*", "", "literal"])
def test_any_name_works(name, tmp_path):
    frame = pl.DataFrame({"ab": [1, 2], name: ["2024-03-25", None]})
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_csv(tmp_path / "t.csv")
    for source in (frame, frame.to_pandas(), tmp_path / "t.parquet", tmp_path / "t.csv"):
        table = Table.open(source, "rows").take(np.array([1, 0]))
        assert table.column(name).drop_nulls().to_list() == [date(2024, 3, 25)]
        assert list(table.give_back(table.as_given()).columns) == ["ab", name]


def test_names_match_in_another_case_only_where_that_is_unambiguous():
    table = Table.open({" Customer_ID": [1], "ab": [2], "AB": [3]}, "orders")
    assert (table.column("customer_id")[0], table.column("AB")[0], table.has("Ab")) == (1, 3, False)
    with pytest.raises(PlainfeatError, match=r'has no column "customer"\. Did you mean " Customer_ID"'):
        table.column("customer")
    assert not Table.open({"X": [1]}, "rows", frozen={"x": Reading(), "X": Reading()}).has("x")


def test_an_odd_column_fails_only_when_it_is_used():
    table = Table.open(pd.DataFrame({0: [1, 2], "mixed": [1, "a"], "lists": [[1], [2]]}), "rows")
    assert table.column("0").to_list() == [1, 2]
    with pytest.raises(PlainfeatError, match=r"mixes numbers \(1\) and text \('a'\)"):
        table.column("mixed")
    with pytest.raises(PlainfeatError, match="holds lists"):
        table.column("lists")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "Got a NoneType"),
        (np.arange(3), "two dimensions"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        ({"a": 1}, "put the dict in a list"),
        (pl.LazyFrame({"a": [1]}).select("b"), "query behind"),
    ],
)
def test_what_is_not_a_table_is_refused(source, message):
    with pytest.raises(PlainfeatError, match=message):
        Table.open(source, "rows")


def test_a_subset_is_typed_by_the_whole_table(cells):
    table = cells(["536365", "C536379", "536366"])
    subset = table.take(np.array([2, 0])).with_columns({"y": pl.Series([1, 2])}).take(np.array([1]))
    assert (subset.height, subset.column("x").to_list(), subset.column("y").to_list()) == (1, ["536365"], [2])
    assert table.readings()["x"].type == "text"
    assert not table.has("y")


def test_readings_survive_json(cells):
    table = cells(["25/03/2024"])
    table.column("x")
    reading = table.readings()["x"]
    assert TypeAdapter(Reading).validate_json(json.dumps(asdict(reading))) == reading


def test_cells_go_back_out_as_they_came(saved):
    content = "id,code,count,price\n17850.0,007,5,2.50\n,12,6,3\n"
    given = saved(content).as_given()
    assert given.write_csv() == content
    assert given.schema["count"] == pl.Int64


def test_results_come_back_in_the_sources_type():
    result = pl.DataFrame({"y": [1.0, None]})
    back = Table.open(pd.DataFrame(DATA, index=[40, 7]), "rows").give_back(result)
    assert back.index.tolist() == [40, 7]
    assert back["y"].isna().tolist() == [False, True]
    assert isinstance(Table.open(pa.table(DATA), "rows").give_back(result), pa.Table)
    assert Table.open(DATA, "rows").give_back(result) is result


def test_pandas_is_not_imported_for_polars_and_works_without_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import polars as pl
from plainfeat.tables.table import Table
Table.open(pl.DataFrame({"a": [1]}), "rows").column("a")
assert "pandas" not in sys.modules
import pandas as pd
times = pd.date_range("2024-03-25 09:00", periods=2, tz="Europe/London")
frame = pd.DataFrame({"plan": ["a", None], "at": times, "n": [1, 2]})
table = Table.open(frame, "rows")
pd.testing.assert_frame_equal(table.give_back(table.as_given()), frame)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
