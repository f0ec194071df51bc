"""A row that is dated inside the fitted span is scored at its own period's level, by every route."""

from datetime import date, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest

import plainfeat as pf

SPELLINGS = {
    "date": (pl.col("tag"), {}),
    "text": (pl.col("tag").dt.strftime("%d.%m.%Y"), {}),
    "zoned": ((pl.col("tag").cast(pl.Datetime("us")) + timedelta(minutes=20)).dt.replace_time_zone("Asia/Tokyo"), {}),
    "prediction time": (pl.col("tag"), {"time": "tag"}),
    "numeric clock": (pl.col("tag").cast(pl.Int64), {"time": "tag", "time_unit": "day"}),
}


def sales(seed=0, height=3.0, count=1_500):
    random = np.random.default_rng(seed)
    day, size = random.integers(0, 900, count), random.normal(size=count)
    level = height * np.interp(day, [0, 300, 500, 900], [0, 1, -0.5, 2])
    rows = pl.DataFrame({"tag": pl.Series(day + 9_000, dtype=pl.Int32).cast(pl.Date), "gross": size})
    return rows.with_columns(y=level + size + random.normal(0, 0.4, count))


def in_duckdb(model, rows):
    with duckdb.connect() as connection:
        connection.register("rows", rows.with_row_index("id").to_arrow())
        return connection.sql(model.to_sql()).pl().sort("id")


@pytest.mark.parametrize(("spelled", "options"), SPELLINGS.values(), ids=SPELLINGS)
def test_every_route_scores_a_row_at_its_own_level(spelled, options, tmp_path):
    pf.fit(["gross"], sales().with_columns(spelled), target="y", **options).save(tmp_path / "model.json")
    model, rows = pf.load(tmp_path / "model.json"), sales(1, count=300).with_columns(spelled)
    predicted = model.predict(rows)
    assert list(model.features) == ["gross"]
    assert model.evaluate(rows)["r2"] > 0.93
    assert model.explain(rows).sum_horizontal().to_numpy() == pytest.approx(predicted)
    assert model.scorecard().score(rows)["points"].to_numpy() == pytest.approx(predicted)
    stored = sales(1, count=300) if rows["tag"].dtype == pl.String else rows
    assert in_duckdb(model, stored)["prediction"].to_numpy() == pytest.approx(predicted)
    assert [model.prepare().predict(row)[0] for row in rows.head(9).to_dicts()] == pytest.approx(predicted[:9])
    assert not model.drift(rows).flagged


def test_later_rows_and_rows_with_no_date_get_the_latest_level():
    model = pf.fit(["gross"], sales(), target="y")
    rows = pl.DataFrame({"tag": [date(1997, 6, 1), date(2030, 1, 1), None], "gross": 0.0})
    assert model.predict(rows) == pytest.approx(model.predict(rows.drop("tag")))
    assert in_duckdb(model, rows)["prediction"].to_list() == pytest.approx([model.predict(rows)[0]] * 3)
    assert model.predict(rows)[0] == pytest.approx(6, abs=0.4)


def test_the_scorecard_lists_each_periods_starting_points():
    model = pf.fit(["gross"], sales(), target="y")
    lines = model.scorecard().to_frame().filter(pl.col("band").str.starts_with('Starting points where "tag" is'))
    assert 5 < lines.height <= 30
    first = model.explain(pl.DataFrame({"tag": [date(1990, 1, 1)], "gross": 0.0}))["baseline"][0]
    assert lines["points"][0] == pytest.approx(first, abs=1e-3)
    assert lines["band"][0] in repr(model.scorecard())


@pytest.mark.parametrize("cuts", [[2.0], [0.0, 3.0]], ids=["two classes", "three classes"])
def test_chances_follow_the_period_too(cuts):
    rows, others = (
        sales(seed).with_columns(y=pl.format("k{}", sum(pl.col("y") > cut for cut in cuts))) for seed in (0, 1)
    )
    model = pf.fit(["gross"], rows, target="y")
    dated, undated = ((model.predict(each) == others["y"].to_numpy()).mean() for each in (others, others.drop("tag")))
    assert dated > max(0.8, undated + 0.1)
    assert in_duckdb(model, others)[:, 2:].to_numpy() == pytest.approx(model.predict_proba(others))
    if len(cuts) == 1:
        exact, banded = (card.score(others)["points"] for card in (model.scorecard(), model.scorecard().banded()))
        assert np.corrcoef(exact, banded)[0, 1] > 0.97
        assert "Starting points where" in model.scorecard().banded().to_markdown()


@pytest.mark.parametrize("seed", range(3))
def test_a_steady_level_has_no_periods_however_wild_single_outcomes_are(seed):
    rows = sales(seed, height=0).with_columns(pl.col("y") + np.random.default_rng(seed).standard_t(2, 1_500))
    assert pf.fit(["gross"], rows, target="y", split="time").additive.periods is None


def test_a_refit_measures_the_periods_again_unless_the_date_was_excluded():
    model = pf.fit(["gross"], sales(), target="y")
    assert model.refit(sales(2, height=-3)).evaluate(sales(3, height=-3))["r2"] > 0.93
    assert model.refit(sales(2, height=0)).additive.periods is None
    without = pf.discover(sales(), target="y", exclude="tag")
    assert without.additive.periods is None
    assert without.refit(sales(2)).additive.periods is None


def test_rows_that_are_read_in_parts_keep_their_dates(tmp_path, monkeypatch):
    model, rows = pf.fit(["gross"], sales(), target="y"), sales(1)
    rows.write_parquet(tmp_path / "rows.parquet")
    monkeypatch.setattr("plainfeat.api.results.needs_partitions", lambda *_: True)
    assert model.predict(tmp_path / "rows.parquet") == pytest.approx(model.predict(rows))


def test_an_edited_period_is_refused(tmp_path):
    model, path = pf.fit(["gross"], sales(), target="y"), tmp_path / "model.json"
    model.save(path)
    path.write_text(path.read_text().replace(f'"{model.additive.periods.ends[0]}"', '"1990-01-01"'))
    with pytest.raises(pf.PlainfeatError, match="edited"):
        pf.load(path)


@pytest.mark.parametrize("spelling", ["date", "zoned", "prediction time"])
def test_a_served_row_finds_its_period_without_polars(spelling, monkeypatch):
    spelled, options = SPELLINGS[spelling]
    model = pf.fit(["gross"], sales().with_columns(spelled), target="y", **options)
    rows = sales(1, count=40).with_columns(spelled).drop("y")
    if spelling == "prediction time":
        rows = rows.cast({"tag": pl.Datetime("us")})
    expected, served, records = model.predict(rows), model.prepare(), rows.to_dicts()
    served.predict(records[0], check=False)
    monkeypatch.setattr(pl.Series, "__init__", lambda *_, **__: pytest.fail("A series was made."))
    assert [served.predict(record, check=False)[0] for record in records] == pytest.approx(expected)
