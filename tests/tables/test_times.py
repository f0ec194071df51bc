from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from plainfeat.definitions.columns import Column
from plainfeat.errors import PlainfeatError
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table

DAY = date(2024, 3, 25)
MIDNIGHT = datetime(2024, 3, 25)
EVENING = datetime(2024, 3, 25, 21, 5)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *[(cell, DAY) for cell in ("2024-03-25", "2024/3/25", "25/03/2024", "3/25/24", "25.03.2024", "25-Mar-24")],
        *[(cell, DAY) for cell in ("25 March 2024", "Mar 25, 2024", "25MAR2024", "Monday, March 25, 2024")],
        *[(cell, EVENING) for cell in ("2024-03-25 21:05", "2024-03-25T21:05:00.000", "3/25/2024 9:05 PM")],
        *[
            (cell, EVENING.replace(tzinfo=UTC))
            for cell in ("2024-03-25T21:05:00Z", "2024-03-25 23:05:00+02:00", "2024-03-25 21:05:00 UTC")
        ],
    ],
)
def test_ordinary_spellings_are_read(cells, written, expected):
    assert cells([written, "n/a"]).column("x").to_list() == [expected, None]


def test_one_column_may_drop_fractions_and_midnights(cells):
    table = cells(["2024-03-25", "2024-03-25 21:05:00", "2024-03-25T21:05:00.5"])
    assert table.time("x").to_list() == [MIDNIGHT, EVENING, EVENING + timedelta(seconds=0.5)]


def test_the_order_of_day_and_month_is_frozen(cells):
    fitted = cells(["25/03/2024", "02/05/2024"], learning=True)
    assert fitted.column("x")[1] == date(2024, 5, 2)
    frozen = fitted.readings()
    for later in ("02/05/2024", "2/5/24", "2024-05-02"):
        assert cells([later], frozen=frozen).column("x").to_list() == [date(2024, 5, 2)]
    assert Table.open({"x": ["02/05/2024"]}, "rows", frozen=frozen).column("x").to_list() == [date(2024, 5, 2)]
    with pytest.raises(PlainfeatError, match="03/25/2024"):
        cells(["03/25/2024"], frozen=frozen).column("x")


def test_dates_that_could_be_either_way_round_are_asked_about(cells):
    table = cells(["02/05/2024", "03/04/2024"], learning=True)
    with pytest.raises(PlainfeatError, match=r'"x" of orders.csv has "02/05/2024" at line 2.*"%d/%m/%Y" for day first'):
        table.column("x")
    assert table.column("x", Column(format="%m/%d/%Y"))[0] == date(2024, 2, 5)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["2024-03-25", "soon"], '"soon" at line 3, which is not a date'),
        (["2024-03-25", "2024-02-30"], '"2024-02-30" at line 3'),
        (["25/03/2024", "26/03/2024", "03/27/2024"], '"03/27/2024" at line 4'),
        (["45376", "45377"], "a number where a date or time is needed"),
        (["2024-03-25T10:00Z", "2024-03-25T10:00"], "no UTC offset"),
    ],
)
def test_an_unreadable_time_is_named(cells, written, message):
    with pytest.raises(PlainfeatError, match=message):
        cells(written).time("x")


@pytest.mark.parametrize(
    ("number", "format", "expected"),
    [(50325, "%y%m%d", date(2005, 3, 25)), (2024, "%Y", date(2024, 1, 1)), (86400, "%s", datetime(1970, 1, 2))],
)
def test_small_numbers_are_times_only_with_a_format(number, format, expected):
    table = Table.open({"x": [number]}, "rows")
    with pytest.raises(PlainfeatError, match="Declare the column's format"):
        table.time("x")
    assert table.time("x", Column(format=format)).to_list() == [expected]


def test_a_frames_text_becomes_times_only_if_all_of_it_is_iso():
    table = Table.open({"iso": ["", "2024-03-25"], "mixed": ["2024-03-25", "x"], "local": ["25/03/2024"] * 2}, "rows")
    assert [table.column(name).dtype for name in table.names] == [pl.Date, pl.String, pl.String]
    assert table.time("local")[0] == table.column("local")[0] == DAY


def test_midnights_are_learned_as_dates_and_stay_dates():
    fitted = Table.open({"x": [MIDNIGHT]}, "visits", learning=True)
    assert fitted.time("x").dtype == pl.Date
    assert Table.open({"x": [EVENING]}, "visits", frozen=fitted.readings()).time("x").to_list() == [DAY]
    assert Table.open({"x": [MIDNIGHT]}, "visits", learning=True).time("x", Column(kind="time")).dtype == pl.Datetime


def test_midnights_are_undecided_only_when_nothing_speaks_for_them():
    midnights = {"x": [MIDNIGHT, None]}
    assert Table.open(midnights, "visits").is_undecided("x")
    assert not Table.open(midnights, "visits").is_undecided("x", Column(kind="time"))
    assert not Table.open(midnights, "visits", learning=True).is_undecided("x")
    assert not Table.open(midnights, "visits", frozen={"x": Reading("time")}).is_undecided("x")
    assert not Table.open({"x": [MIDNIGHT, EVENING, MIDNIGHT, MIDNIGHT]}, "visits").is_undecided("x")


def test_a_prediction_time_is_never_frozen_as_a_date(cells):
    table = cells(["25/03/2024"], learning=True)
    assert table.column("x").dtype == pl.Date
    assert table.moment("x").to_list() == table.column("x").to_list() == [MIDNIGHT]
    assert table.readings() == {"x": Reading("time", "%d/%m/%Y")}


def test_a_declared_zone_takes_the_first_of_a_repeated_time_and_moves_a_skipped_one_forward():
    table = Table.open({"x": [datetime(2024, 10, 27, 1, 30), datetime(2024, 3, 31, 1, 30)]}, "visits")
    in_utc = table.time("x", Column(zone="Europe/London")).dt.convert_time_zone("UTC")
    assert in_utc.to_list() == [datetime(2024, 10, 27, 0, 30, tzinfo=UTC), datetime(2024, 3, 31, 1, 30, tzinfo=UTC)]


def test_offsets_in_a_later_file_return_to_the_fitted_zone(cells):
    fitted = Table.open({"x": pl.Series([MIDNIGHT]).dt.replace_time_zone("Asia/Tokyo")}, "visits", learning=True)
    fitted.time("x")
    assert cells(["2024-03-25T00:00:00+09:00"], frozen=fitted.readings()).time("x").to_list() == [DAY]


def test_durations_are_read_as_pandas_and_polars_write_them(cells):
    expected = [timedelta(days=1, hours=2), timedelta(hours=-1), timedelta(seconds=-1.5)]
    assert cells(["1 days 02:00:00", "-1 days +23:00:00", "-PT1.5S"]).column("x").to_list() == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *[(cell, DAY) for cell in ("2024.03.25.", "2024. 3. 25.", "25. 3. 2024", "25.03.2024.", "2024年3月25日")],
        *[(cell, EVENING) for cell in ("25.3.2024 21.05", "2024-03-25-21.05.00.000000", "2024.03.25. 21:05")],
        *[(cell, date(2024, 3, 31)) for cell in ("Mar-2024", "March 2024", "2024-03", "03/2024", "Mar-24", "2024M03")],
    ],
)
def test_other_spellings_are_read_at_fit_and_later(cells, written, expected):
    fitted = cells([written, "n/a"], learning=True)
    assert fitted.column("x").to_list() == [expected, None]
    assert cells([written], frozen=fitted.readings()).column("x").to_list() == [expected]


def test_a_month_as_the_prediction_time_is_its_start(cells):
    assert cells(["Mar-2024"]).moment("x").to_list() == [datetime(2024, 3, 1)]


@pytest.mark.parametrize("written", [["2009-10", "2010-11", "2012-13"], ["18.00.00", "09.10.00", "07.45.30"]])
def test_seasons_and_times_of_day_are_not_dates(cells, written):
    assert cells(written).column("x").to_list() == written


def test_dotted_times_of_day_are_durations_when_declared(cells):
    assert cells(["18.30.00"]).column("x", Column(kind="duration")).to_list() == [timedelta(hours=18.5)]
