"""A column that nothing reads stops nothing."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.cli import main


@pytest.fixture
def homes():
    rng = np.random.default_rng(1)
    area = rng.uniform(30, 90, 200).round(1)
    rent = (9 * area + rng.normal(0, 20, 200)).round()
    columns = [area, rent + rng.normal(0, 30, 200), rent, ["a", "b"] * 100, np.arange(200) % 3]
    return pd.DataFrame(dict(enumerate(columns))).set_axis(["area", "tag", "rent", "tag", "tag_2"], axis="columns")


def test_the_search_leaves_out_repeated_names_and_scoring_passes_them_on(homes, tmp_path):
    homes.to_csv(file := tmp_path / "homes.csv", index=False)
    model = pf.discover(file, target="rent")
    assert list(model.features) == ["area"]
    assert '2 columns named "tag"' in model.summary()
    assert model.predict(homes) == pytest.approx(model.predict(file))
    model.save(tmp_path / "model.json")
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(tmp_path / "model.json"), str(file), "-o", str(tmp_path / "scored.csv")])
    scored = pl.read_csv(tmp_path / "scored.csv")
    assert scored.columns == ["area", "tag", "rent", "tag_3", "tag_2", "prediction"]
    assert scored["tag_3"].to_list() == ["a", "b"] * 100


@pytest.mark.parametrize("name", ["tag", "TAG", "tag_3"])
def test_asking_for_a_repeated_name_is_refused(homes, name):
    with pytest.raises(pf.PlainfeatError, match='2 columns named "tag"'):
        pf.FeatureSet({"x": pf.col(name)}).compute(homes)
    with pytest.raises(pf.PlainfeatError, match='2 columns named "tag"'):
        pf.discover(homes, target=name)


def test_a_log_may_have_repeated_names(homes):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(600) % 90, unit="D")
    log = pd.DataFrame({"home": np.arange(600) * 7 % 200, "day": days, "a": 1.5, "b": "x"})
    log = log.set_axis(["home", "day", "note", "note"], axis="columns")
    rows = homes.assign(home=range(200), at=pd.Timestamp("2024-04-01"))
    assert "area" in pf.discover(rows, {"visits": log}, target="rent", time="at").features


@pytest.mark.parametrize("name", ["homes.json", "homes.jsonl"])
@pytest.mark.parametrize(
    "odd", [[float("inf"), 2], [[1], {"a": 1}], [[[1]], [2, "b"], True], [{"a": [1]}, {"a": {"b": 2}}]]
)
def test_an_odd_json_field_leaves_the_others_as_they_are(saved, name, odd):
    records = [{"n": 2**60 + n, "code": [7, "A"][n % 2], "odd": odd[n % len(odd)]} for n in range(6)]
    table = saved(json.dumps(records) if name == "homes.json" else "\n\n".join(map(json.dumps, records)), name)
    assert table.column("n").to_list() == [2**60 + n for n in range(6)]
    assert table.column("code").to_list() == ["7", "A"] * 3


def test_the_search_leaves_out_an_odd_json_field(homes, tmp_path):
    records = homes[["area", "rent"]].assign(extra=[{"x": 1}, [1]] * 100).to_dict("records")
    records[5]["area"] = float("nan")
    (file := tmp_path / "homes.jsonl").write_text("\n".join(map(json.dumps, records)))
    model = pf.discover(file, target="rent")
    assert list(model.features) == ["area"]
    assert "not plain values" in model.summary()


@pytest.mark.parametrize("content", ['{"a": 1}\n{"a": ', "[1, {}]", '"text"', "[[], 3]"])
def test_broken_json_is_still_refused(saved, content):
    with pytest.raises(pf.PlainfeatError, match=r"t\.json"):
        saved(content, "t.json")
