"""Columns of unusual types, sizes and names, from the search to a saved model."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col

GRADE = pl.col("grade")
UNUSABLE = {
    "holds lists": pl.concat_list(GRADE),
    "holds records": pl.struct(GRADE),
    "holds bytes": GRADE.cast(pl.String).cast(pl.Binary),
    "too large to fit": (GRADE + 1) * 1e300,
    "too small to fit": (GRADE + 1) * 1e-300,
}
GRADES = {
    "duration": (GRADE * 10**9).cast(pl.Duration("ms")),
    "time of day": (GRADE * 10**12).cast(pl.Time),
    "decimal": GRADE.cast(pl.Decimal(10, 2)),
    "categorical": GRADE.cast(pl.String).cast(pl.Categorical),
    "hashed id": GRADE.cast(pl.UInt64) + pl.lit(2**64 - 9, pl.UInt64),
    "128-bit id": GRADE.cast(pl.Int128) + pl.lit(2**100, pl.Int128),
}


def test_columns_that_no_feature_can_read_are_left_out_with_the_reason(rows):
    odd = rows.with_columns(**{f"odd{n}": formula for n, formula in enumerate(UNUSABLE.values())}, unfilled=None)
    model = pf.discover(odd, target="y", max_features=2)
    summary = " ".join(model.summary().split())
    assert [reason for reason in (*UNUSABLE, "is empty") if reason not in summary] == []
    assert set(model.features) == {"x", "grade"}


def test_python_objects_in_pandas_are_left_out(rows):
    odd = pd.DataFrame(rows.to_dict(as_series=False)).assign(tags=[[1, "a"]] * len(rows), thing=object())
    assert set(pf.discover(odd, target="y", max_features=2).features) == {"x", "grade"}


@pytest.mark.parametrize("reason", UNUSABLE)
def test_such_a_column_is_refused_as_a_feature_or_a_target(rows, reason):
    odd = rows.with_columns(odd=UNUSABLE[reason])
    with pytest.raises(pf.PlainfeatError, match=reason):
        pf.fit({"odd": col("odd")}, odd, target="y")
    with pytest.raises(pf.PlainfeatError, match=reason):
        pf.discover(odd, target="odd")


@pytest.mark.parametrize("kind", GRADES)
def test_any_type_of_column_is_fitted_saved_and_explained(rows, tmp_path, kind):
    typed = rows.with_columns(grade=GRADES[kind])
    pf.discover(typed, target="y", max_features=2).save(tmp_path / "model.json")
    model = pf.load(tmp_path / "model.json")
    predicted = model.predict(typed)
    assert np.abs(predicted - rows["y"].to_numpy()).mean() < 0.5
    assert model.predict(typed.head(1)) == pytest.approx(predicted[:1])
    assert len(model.reasons(typed)) == len(rows)


@pytest.mark.parametrize("dtype", [pl.Datetime("ms"), pl.Duration("ms")])
def test_times_far_outside_the_calendar_are_refused(rows, dtype):
    with pytest.raises(pf.PlainfeatError, match=r'"seen".*Check the unit'):
        pf.discover(rows.with_columns(seen=(GRADE * 10**18).cast(dtype)), target="y")


def test_a_column_of_another_type_at_scoring_is_refused_with_its_value(rows):
    model = pf.fit({"x": col("x")}, rows, target="y")
    never = pl.lit(datetime.max).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    with pytest.raises(pf.PlainfeatError, match=r'"x".*10000-01-01.*type at fit was number'):
        model.predict(rows.with_columns(x=never))
    assert model.predict(rows.select("y", X="x")) == pytest.approx(model.predict(rows))


def test_a_grouping_prints_control_characters_as_text(rows):
    name = "red\x1b[31m"
    assert "\x1b" not in repr(pf.group({name: col(name)}, rows.rename({"x": name})))


@pytest.mark.parametrize("first", [2**64 - 1, 2**100])
def test_hashed_ids_in_a_file_join_small_ones_and_go_out_as_they_came(tmp_path, first):
    events = tmp_path / "events.csv"
    events.write_text(f"id,t\n{first},2024-02-01\n{first - 1},2024-02-01\n7,2024-02-01\n7,2024-02-02\n")
    features = pf.FeatureSet({"n": pf.Events("e", key="id", time="t").count(), "id": col("id")}, time="at")
    for ids, counts in (([7], [2]), ([first, 8], [1, 0])):
        found = features.compute(pd.DataFrame({"id": ids, "at": datetime(2024, 3, 1)}), {"e": events})
        assert found.to_dict("list") == {"n": counts, "id": ids}


def test_a_declaration_under_a_misspelt_name_is_refused_and_not_lost():
    days = pl.date_range(date(2024, 1, 1), date(2024, 2, 19), eager=True)
    tables = {"stays": pl.DataFrame({"guest": range(50), "day": days, "rating": 4})}
    rows = pl.DataFrame({"guest": range(50), "at": date(2024, 3, 1), "nights": 99, "y": range(50)})

    def ratings(declared):
        stays = pf.Events("stays", key="guest", time="day", columns={declared: pf.Column(known="90d")})
        return pf.FeatureSet({"rating": stays.mean("rating")}, time="at")

    with pytest.raises(pf.PlainfeatError, match='Did you mean "rating"'):
        ratings("ratng").compute(rows, tables)
    with pytest.raises(pf.PlainfeatError, match='Did you mean "nights"'):
        pf.FeatureSet({"nights": pf.col("nights")}, columns={"night": pf.Column(codes=[99])}).compute(rows)
    with pytest.raises(pf.PlainfeatError, match="review"):
        pf.fit(ratings("review"), rows, tables, target="y")
    # An export may leave out a column that no feature reads.
    assert ratings("review").compute(rows, tables)["rating"].sum() == 200
