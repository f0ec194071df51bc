"""The format is decided by `records.py`. `test_model_file.py` holds it to the published schema."""

import json
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import get_args, get_type_hints

import pytest
from pydantic import TypeAdapter

import plainfeat as pf
from plainfeat.definitions.code import Printer
from plainfeat.models.metrics import Score
from plainfeat.storage import model_file, records
from plainfeat.storage.migrations.steps import FORMAT_VERSION


def saved_classes(hint):
    if hint in records._AS_TEXT:
        return set()
    parts = get_type_hints(hint).values() if is_dataclass(hint) else get_args(hint)
    return set().union([hint] if is_dataclass(hint) else [], *map(saved_classes, parts))


def test_every_saved_class_has_a_record_with_all_its_attributes():
    classes = saved_classes(model_file.ModelFile) | saved_classes(model_file.FeaturesFile)
    outside = {each for each in classes if not each.__module__.startswith(("plainfeat.storage", "plainfeat.checks"))}
    assert outside <= set(records.RECORDS) <= classes
    for each in records.RECORDS:
        assert set(records._layout(each)[1].values()) == {field.name for field in fields(each)}, each


def test_renaming_a_class_and_its_attributes_is_no_change_of_format(monkeypatch):
    @dataclass(frozen=True)
    class Estimate:
        point: float | None
        low: float | None = None
        upper: float | None = None

    monkeypatch.setitem(records.RECORDS, Estimate, "Score: value:point low high:upper")
    content = records.as_content(Score(0.5, 0.4, 0.6), Printer())
    assert records.as_content(Estimate(0.5, 0.4, 0.6), Printer()) == content
    before, after = (TypeAdapter(records.saved_type(each)) for each in (Score, Estimate))
    assert after.validate_python(content) == Estimate(0.5, 0.4, 0.6)
    assert after.json_schema()["title"] == "Score"
    assert list(after.json_schema()["properties"]) == list(before.json_schema()["properties"])


@pytest.mark.parametrize("name", ["model.json", "features.json"])
def test_the_sample_is_written_again_as_it_stands(name, tmp_path):
    sample = Path(__file__).parent / "samples" / f"format-{FORMAT_VERSION}" / name
    pf.load(sample).save(tmp_path / name)
    assert json.loads((tmp_path / name).read_bytes()) == json.loads(sample.read_bytes())
