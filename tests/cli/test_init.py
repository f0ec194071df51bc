import re
import shutil
import tomllib
from datetime import date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

import plainfeat as pf

DAYS = [datetime(2024, 1, 13) + timedelta(days=day) for day in range(90)]
CUSTOMERS = [f"c{day % 5}" for day in range(90)]


@pytest.fixture
def draft(succeed):
    """Gives what is drafted and what is printed, once the example features have computed as they stand."""

    def drafted(*arguments):
        printed = succeed("init", *arguments).out
        succeed("compute", "plainfeat.toml", "-o", "features.parquet")
        content = tomllib.loads(Path("plainfeat.toml").read_text(encoding="utf-8"))
        assert content["features"] and set(content["features"]) <= set(pl.read_parquet_schema("features.parquet"))
        return content, " ".join(printed.split())

    return drafted


def test_a_drafted_log_runs_through_every_command(files, draft, succeed):
    content, _ = draft(files / "orders.csv")
    assert (content["log"], content["every"], content["tables"]["orders"]["key"]) == ("orders", "month", "customer")
    succeed("compute", "plainfeat.toml", "--at", "2024-06-15", "-o", "june.parquet")
    assert pl.read_parquet("june.parquet")["at"].unique().to_list() == [date(2024, 6, 15)]
    succeed("discover", "plainfeat.toml", "--max-features", 1)
    succeed("predict", "out/model.json", "plainfeat.toml", "--at", "2024-10-01", "-o", "scores.csv")
    assert pf.load("out/model.json").task == "binary"


def test_a_named_entity_makes_a_log_even_of_one_record_each(draft):
    pl.DataFrame({"customer": range(90), "day": DAYS}).write_csv("signups.csv")
    content, _ = draft("signups.csv", "--entity", "customer")
    assert content["tables"]["signups"]["type"] == "events"


def test_a_target_that_looks_ahead_needs_a_log(files, refusal):
    assert "none of the files reads as one" in refusal("init", files / "loans.csv", "--target", 'next("1mo").count()')


def test_a_flat_table_is_the_rows_and_no_example_reads_the_target(files, draft):
    content, _ = draft(files / "loans.csv", "--target", "size")
    assert (content["target"], Path(content["rows"]).name) == ("size", "loans.csv")
    assert "size" not in str(content["features"])


def test_the_demos_files_are_drafted_with_their_times(demo, draft):
    content, printed = draft(
        *(demo[0] / f"{name}.csv" for name in ("visits", "plans", "refunds", "spend")), "--target", "spend"
    )
    tables = content["tables"]
    assert (Path(content["rows"]).name, content["time"], tables["plans"]["type"]) == ("spend.csv", "at", "events")
    assert (tables["refunds"]["time"], tables["refunds"]["known"]) == ("visited_at", "recorded_at")
    assert 'Is "recorded_at" when a record became available?' in printed


def test_timestamps_that_are_all_midnight_are_written_down_as_dates(draft):
    pl.DataFrame({"customer": CUSTOMERS, "day": DAYS}).write_parquet("visits.parquet")
    content, _ = draft("visits.parquet")
    assert content["tables"]["visits"]["columns"] == {"day": {"kind": "date"}}


def test_two_possible_keys_or_times_are_named_as_choices_until_flags_settle_them(draft):
    shipped = [day + timedelta(hours=30) for day in DAYS]
    columns = {"store_id": [1, 2] * 45, "customer": CUSTOMERS, "shipped": shipped, "placed": DAYS}
    pl.DataFrame(columns).write_csv("orders.csv")
    _, printed = draft("orders.csv")
    assert 'If not, set key to "store_id"' in printed
    assert 'Is "placed" when a record happened? If not, set time to "shipped"' in printed
    assert '# CHOOSE: Is "placed"' in Path("plainfeat.toml").read_text()

    Path("plainfeat.toml").unlink()
    content, printed = draft("orders.csv", "--entity", "store_id", "--time", "shipped")
    assert (content["tables"]["orders"]["key"], content["tables"]["orders"]["time"]) == ("store_id", "shipped")
    assert "orders:" not in printed


def test_a_lookup_is_linked_and_a_table_that_cannot_be_joined_is_left_for_the_user(draft):
    pl.DataFrame({"customer": CUSTOMERS, "day": DAYS, "store_id": [1, 2] * 45}).write_csv("visits.csv")
    pl.DataFrame({"store_id": [1, 2], "area": [80, 120]}).write_csv("stores.csv")
    pl.DataFrame({"city": ["Oslo", "Rome"], "rain": [3.5, 1.5]}).write_csv("weather.csv")
    content, printed = draft("stores.csv", "weather.csv", "visits.csv")
    assert (set(content["tables"]), content["tables"]["visits"]["links"]) == (
        {"visits", "stores"},
        {"store_id": "stores"},
    )
    assert "weather.csv has no key in common" in printed


def test_any_file_or_column_name_is_written_so_that_it_reads_back(draft):
    columns = {"customer id": CUSTOMERS, 'the "day"\n': DAYS, "it's \\ amount €": [1.5, 2.5, 9.0] * 30}
    pl.DataFrame(columns).write_parquet("my orders.v2.parquet")
    content, _ = draft("my orders.v2.parquet")
    assert content["tables"]["my orders.v2"]["time"] == 'the "day"\n'


def test_dates_that_read_two_ways_wait_for_their_format(draft, refusal):
    days = [f"{day % 12 + 1:02}/{day // 12 + 1:02}/2024" for day in range(90)]
    pl.DataFrame({"customer": CUSTOMERS, "day": days}).write_csv("visits.csv")
    assert "--column" in refusal("init", "visits.csv")
    content, _ = draft("visits.csv", "--column", "day.format=%d/%m/%Y")
    assert content["tables"]["visits"]["columns"]["day"] == {"kind": "date", "format": "%d/%m/%Y"}


def test_paths_start_from_the_drafts_own_folder(files, succeed):
    shutil.copy(files / "loans.csv", "loans.csv")
    succeed("init", "loans.csv", "-o", "project/loans.toml")
    assert tomllib.loads(Path("project/loans.toml").read_text())["rows"] == "../loans.csv"


def test_a_draft_never_replaces_a_file(files, refusal):
    Path("plainfeat.toml").write_text("mine")
    assert "exists already" in refusal("init", files / "loans.csv")
    assert Path("plainfeat.toml").read_text() == "mine"


def test_a_daily_table_is_drafted_ready_to_join_once_it_is_said_to_be_known_beforehand(draft, succeed):
    days = [day.date() for day in DAYS]
    pl.DataFrame({"day": days, "degrees": [day % 17 + 0.5 for day in range(90)]}).write_csv("weather.csv")
    pl.DataFrame({"day": days, "sold": [3 * (day % 17) + day % 5 * 4 for day in range(90)]}).write_csv("sales.csv")
    content, printed = draft("sales.csv", "weather.csv", "--target", "sold")
    assert "tables" not in content and 'one record for each "day". If that is known beforehand' in printed

    project = Path("plainfeat.toml")
    project.write_text(re.sub(r"^# (?=\[tables|file =|key =)", "", project.read_text(), flags=re.MULTILINE))
    assert "weather.degrees" in succeed("discover", project).out


@pytest.mark.parametrize("flags", [("--target", "size"), ()])
def test_a_file_of_rows_to_predict_for_is_not_joined_as_a_table(files, draft, flags):
    loans = pl.read_csv(files / "loans.csv")
    loans.head(300).write_csv("train.csv")
    loans.tail(100).drop("size").write_csv("test.csv")
    content, printed = draft("test.csv", "train.csv", *flags)
    assert content["rows"] == "train.csv" and "tables" not in content
    assert "test.csv looks like rows to predict for" in printed


def test_predictions_are_drafted_as_often_as_discover_would_make_them(files, draft):
    content, _ = draft(files / "orders.csv", "--target", 'next("1w").count()')
    assert content["every"] == "week"
