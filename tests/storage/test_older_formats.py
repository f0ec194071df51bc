"""The samples under format-N/kinds were fitted on simulated data and saved by the release that wrote format N."""

import json
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.storage.migrations.steps import FORMAT_VERSION

SAMPLES = Path(__file__).parent / "samples"
KINDS = {
    1: ["text_classes", "multiclass", "past_outcomes", "for_each", "from_a_log", "ordered"],
    2: ["child_and_lookup", "forward_in_time", "ordered", "offsets", "offsets_in_a_zone"],
}


def assert_predicts_as_it_did(model, folder):
    inputs = folder / "rows.csv", {name: folder / f"{name}.csv" for name in model.features.table_names}
    expected = pl.read_csv(folder / "expected.csv")
    if model.task == "regression":
        np.testing.assert_allclose(model.predict(*inputs), expected["prediction"], rtol=1e-12)
    else:
        assert model.predict(*inputs).tolist() == expected["prediction"].to_list()
        chances = expected.select(f"chance_{label}" for label in model.classes_)
        np.testing.assert_allclose(model.predict_proba(*inputs), chances, rtol=1e-12)


@pytest.mark.parametrize(("version", "kind"), [(version, kind) for version in KINDS for kind in KINDS[version]])
def test_an_older_model_opens_predicts_the_same_and_saves_in_todays_format(version, kind, tmp_path):
    folder = SAMPLES / f"format-{version}" / "kinds" / kind
    assert json.loads((folder / "model.json").read_bytes())["format_version"] == version
    model = pf.load(folder / "model.json")
    assert_predicts_as_it_did(model, folder)
    model.report(tmp_path / "report.html")

    model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_bytes())["format_version"] == FORMAT_VERSION
    reopened = pf.load(tmp_path / "model.json")
    assert_predicts_as_it_did(reopened, folder)
    assert reopened.findings == model.findings
    assert reopened.summary(100) == model.summary(100)


def test_a_format_2_model_keeps_the_hours_that_it_learned_in_sql_too():
    folder = SAMPLES / "format-2" / "kinds" / "offsets_in_a_zone"
    connection = duckdb.connect()
    for name, time in {"rows": "at", "calls": "started"}.items():
        frame = pl.read_csv(folder / f"{name}.csv").with_columns(pl.col(time).str.to_datetime(time_zone="UTC"))
        connection.register(name, frame.with_row_index("id").to_arrow())
    predictions = connection.sql(pf.load(folder / "model.json").to_sql()).pl().sort("id")["prediction"]
    np.testing.assert_allclose(predictions, pl.read_csv(folder / "expected.csv")["prediction"], rtol=1e-9)


def test_the_declarations_and_options_of_a_format_2_model_move_into_its_question():
    path = SAMPLES / "format-2" / "kinds" / "child_and_lookup" / "model.json"
    record, question = json.loads(path.read_bytes())["findings"]["record"], pf.load(path).question
    assert [table.name for table in question.tables] == [text.split('"')[1] for text in record["tables"]]
    assert (question.search.max_features, question.search.test) == (record["max_features"], record["test"])


@pytest.mark.parametrize("version", KINDS)
def test_an_edit_to_how_an_older_model_reads_a_column_is_still_refused(version, tmp_path):
    content = json.loads((SAMPLES / f"format-{version}" / "model.json").read_bytes())
    content["readings"]["visits"]["visited_at"]["type"] = "date"
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(pf.PlainfeatError, match="was edited"):
        pf.load(tmp_path / "model.json")


@pytest.mark.parametrize("version", KINDS)
def test_an_older_model_still_checks_its_inputs_after_it_is_saved_again(version, tmp_path):
    folder = SAMPLES / f"format-{version}"
    pf.load(folder / "model.json").save(tmp_path / "model.json")
    model, rows = pf.load(tmp_path / "model.json"), pl.read_csv(folder / "rows.csv")
    tables = {name: folder / f"{name}.csv" for name in model.features.table_names}
    many = pl.concat([rows] * 20).with_columns(
        customer=pl.format("new {}", pl.int_range(pl.len())), warmth=np.linspace(5, 25, 20 * rows.height)
    )
    many = pl.concat([many, many.with_columns(pl.col("warmth") + 1)])
    assert not any(change.kind == "unit" for change in model.drift(many, tables).changes)
    with pytest.raises(pf.PlainfeatError, match=r"rows\.warmth: .* another unit"):
        model.with_coverage("complete").predict(many.with_columns(pl.col("warmth") * 1_000), tables)
    assert model.findings.fit_statistics.logs["visits"].rhythm.history_days == 259
