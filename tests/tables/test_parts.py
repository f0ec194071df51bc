"""Folders, patterns and Delta tables."""

import sys
import uuid
from datetime import date, datetime

import duckdb
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_parquet(path)


def columns_of(source, **options):
    table = Table.open(source, "log", **options)
    return {name: table.column(name).to_list() for name in table.names}


@pytest.fixture
def delta(tmp_path):
    pl.DataFrame({"n": [-1], "minus": [1]}).write_delta(tmp_path)
    for n in range(12):
        pl.DataFrame({"n": [n], "minus": [-n]}).write_delta(tmp_path, mode="append" if n else "overwrite")
    return tmp_path


def test_a_delta_table_is_one_version_whose_columns_line_up(delta):
    table = Table.open(delta, "log")
    numbers = table.column("n")
    pl.DataFrame({"n": [99], "minus": [99]}).write_delta(delta, mode="append")
    assert sorted(numbers) == list(range(12))
    assert (-table.column("minus")).to_list() == numbers.to_list()
    assert [table.source.read_slice([0], start, 1)[0].item() for start in range(12)] == numbers.to_list()


def test_a_delta_table_is_never_read_as_plain_files(delta, monkeypatch):
    with pytest.raises(pf.PlainfeatError, match="Name that folder"):
        Table.open(delta / "**" / "*.parquet", "log")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(pf.PlainfeatError, match=r"plainfeat\[delta\]"):
        Table.open(delta, "log")


def test_partitions_are_typed_by_all_their_values(tmp_path):
    for n, folder in enumerate(
        ["zip=02134/month=01/day=2024-01-05", "zip=90210/month=11/day=__HIVE_DEFAULT_PARTITION__"]
    ):
        write(tmp_path / folder / "part.parquet", n=[n])
    expected = {"n": [0, 1], "zip": ["02134", "90210"], "month": [1, 11], "day": [date(2024, 1, 5), None]}
    assert columns_of(tmp_path) == expected
    fitted_as_numbers = Table.open(tmp_path, "log", frozen={"zip": Reading("integer")})
    assert fitted_as_numbers.key("zip").to_list() == [2134, 90210]


def test_every_finished_part_is_read_once(tmp_path):
    log = tmp_path / "log"
    for n, name in enumerate(["a.parquet", "b/000000_0", "../away/c.parquet", "_temporary/0/d.parquet", ".e.parquet"]):
        log.mkdir(exist_ok=True)
        write(log / name, n=[n])
    for link, target in {"c": tmp_path / "away", "latest": log / "b", "loop": log}.items():
        (log / link).symlink_to(target)
    (log / "_SUCCESS").touch()
    assert columns_of(log) == columns_of(log / "*") == {"n": [0, 1, 2]}
    assert columns_of(log / "_temporary") == columns_of(log / "_temp*" / "*" / "*.parquet") == {"n": [3]}


def test_what_a_folder_holds_beside_its_parts_is_named(tmp_path):
    write(tmp_path / "a.parquet", n=[1])
    (tmp_path / "late.csv").write_text("n\n2\n")
    with pytest.warns(pf.PlainfeatWarning, match=r"not late\.csv"):
        Table.open(tmp_path, "log")
    (tmp_path / "gone").symlink_to(tmp_path / "nowhere")
    with pytest.raises(pf.PlainfeatError, match="gone is a link"):
        Table.open(tmp_path, "log")


def test_parts_may_gain_columns_and_wider_types(tmp_path):
    write(tmp_path / "1.parquet", n=pl.Series([1], dtype=pl.Int8), x=pl.Series([0.7], dtype=pl.Float32), tag=[None])
    write(tmp_path / "2.parquet", x=[0.1], n=[2**40], tag=["new"], at=[datetime(2024, 1, 1, 9)])
    expected = {"n": [1, 2**40], "x": [0.7, 0.1], "tag": [None, "new"], "at": [None, datetime(2024, 1, 1, 9)]}
    assert columns_of(tmp_path) == expected
    write(tmp_path / "3.parquet", n=[date(2024, 1, 1)])
    with pytest.raises(pf.PlainfeatError, match='"n" is Date and Int64 and Int8 in different parts'):
        Table.open(tmp_path, "log")


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.xlsx"])
def test_uuids_are_text_and_a_column_that_polars_lacks_passes_through(tmp_path, output):
    key = uuid.UUID(int=2**100 + 7)
    duckdb.sql(f"SELECT '{key}'::uuid AS id, 2 AS x, interval 3 day AS wait").write_parquet(str(tmp_path / "t.parquet"))
    table = Table.open(tmp_path / "t.parquet", "rows")
    assert (table.key("id")[0], table.why_unusable("id")) == (str(key), None)
    assert table.why_unusable("wait")
    features = pf.FeatureSet({"twice": pf.col("x") * 2})
    assert features.compute(table).equals(pl.DataFrame({"twice": [4.0]}))
    features.compute(tmp_path / "t.parquet", output=tmp_path / output)
    assert Table.open(tmp_path / output, "rows").key("id")[0] == str(key)
