import errno
import json
import os
import random
import re
import runpy
import warnings
from pathlib import Path

import jsonschema
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import plainfeat as pf
from plainfeat.storage.migrations.steps import FORMAT_VERSION

SAMPLES = Path(__file__).parent / "samples"
SAMPLE = SAMPLES / f"format-{FORMAT_VERSION}"
SCHEMAS = Path(__file__).parents[2] / "docs" / "schemas"


def inputs(folder=SAMPLE):
    return folder / "rows.csv", {name: folder / f"{name}.csv" for name in ("visits", "plans")}


@pytest.fixture
def edited(tmp_path):
    """Loads a sample after a change to its text."""

    def load(change, name="model.json"):
        text = (SAMPLE / name).read_text(encoding="utf-8")
        changed = change(text)
        assert changed != text
        (tmp_path / name).write_text(changed, encoding="utf-8")
        return pf.load(tmp_path / name)

    return load


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_formats_sample_still_gives_its_predictions(version):
    folder = SAMPLES / f"format-{version}"
    model, expected = pf.load(folder / "model.json"), pl.read_csv(folder / "expected.csv")
    assert {term.basis.type for term in model.additive.terms} == {"knots", "levels", "curves"}
    np.testing.assert_allclose(model.predict(*inputs(folder)), expected["prediction"], rtol=1e-12)
    values = pf.load(folder / "features.json").compute(*inputs(folder))
    assert_frame_equal(values.drop("warmth"), expected.drop("prediction"))


@pytest.mark.parametrize("name", ["model", "features"])
def test_the_published_schema_is_current_and_fits_the_sample(name):
    schema = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "freeze_format.py"))["schema_of"](name)
    published = json.loads((SCHEMAS / f"{name}-{FORMAT_VERSION}.json").read_text(encoding="utf-8"))
    assert published == schema, "The format has changed. Run scripts/freeze_format.py, and see docs/contributing.md."
    jsonschema.validate(json.loads((SAMPLE / f"{name}.json").read_bytes()), published)


@pytest.mark.parametrize("name", ["model.json", "features.json"])
def test_loading_and_saving_again_loses_nothing(name, tmp_path):
    pf.load(SAMPLE / name).save(tmp_path / "once.json")
    pf.load(tmp_path / "once.json").save(tmp_path / "twice.json")
    assert (tmp_path / "once.json").read_bytes() == (tmp_path / "twice.json").read_bytes()


def test_a_feature_set_comes_back_equal(tmp_path):
    visits = pf.Events("my visits", key="id", time="t", known="2d", links={"s": pf.Lookup("stores", key="s")})
    features = pf.FeatureSet(
        {"n": visits.last("1mo").sum("size"), "d": pf.col("d")}, "at", columns={"d": pf.Column(codes=[9])}
    )
    features.save(tmp_path / "features.json")
    assert pf.load(tmp_path / "features.json") == features


@pytest.mark.parametrize("name", ["model.json", "features.json"])
def test_an_edited_definition_is_refused_with_both_sentences(edited, name):
    with pytest.raises(pf.PlainfeatError, match=r"frozen as '.*last 30 days.*now defined as '.*last 60 days.*refit"):
        edited(lambda text: text.replace("30d", "60d"), name)


@pytest.mark.parametrize(
    ("old", "new", "was", "now"),
    [
        (r'"time": "at"', '"time": "seen"', 'time is "at"', 'time is "seen"'),
        (r'time=\\"visited_at\\"', r'\g<0>, known=\\"2d\\"', r'"visited_at"\)', 'known="2d"'),
        (r'("visited_at": \{\s+"type": )"time"', r'\1"date"', 'type="time"', 'type="date"'),
        (r'"horizon": "1mo"', '"horizon": "1y"', "1 month", "1 year"),
        (r'"target": "col\(\\"spend', r"\g<0>_later", "Spend", "Spend later"),
        (r'"scale": "adds"', '"scale": "multiplies"', '"adds"', '"multiplies"'),
        (r'("levels": \[\s+)"(Basic|Plus|Premium)"', r'\1"Gold"', "are for", '"Gold"'),
    ],
)
def test_any_other_edit_to_a_meaning_is_refused_with_both(edited, old, new, was, now):
    with pytest.raises(pf.PlainfeatError, match=f"saved with .*{was}.*but now has .*{now}"):
        edited(lambda text: re.sub(old, new, text, count=1))


def test_an_edited_effect_is_refused(edited):
    with pytest.raises(pf.PlainfeatError, match="numbers in it have changed"):
        edited(lambda text: text.replace('"baseline": [', '"baseline": [1'))


def test_tidying_renaming_and_rewording_change_nothing(edited):
    def tidied(text):
        content = json.loads(text, parse_float=lambda number: int(v) if (v := float(number)).is_integer() else v)
        return json.dumps(content, sort_keys=True).replace("visit_growth", "trend").replace("Current plan", "Tariff")

    expected = pl.read_csv(SAMPLE / "expected.csv")["prediction"]
    np.testing.assert_allclose(edited(tidied).predict(*inputs()), expected)


def test_a_newer_format_and_a_file_cut_short_each_get_a_clear_error(edited):
    with pytest.raises(pf.PlainfeatError, match=r"format 99, from a newer plainfeat.*Upgrade"):
        edited(lambda text: text.replace(f'"format_version": {FORMAT_VERSION}', '"format_version": 99'))
    with pytest.raises(pf.PlainfeatError, match="cut short"):
        edited(lambda text: text[: len(text) // 2])


def test_loading_runs_no_code(edited, tmp_path):
    code = json.dumps(f"__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch()")
    with pytest.raises(pf.PlainfeatError):
        edited(lambda text: re.sub(r'(?<="definition": ).*', lambda _: code, text, count=1))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), pf.PlainfeatError)],
)
@pytest.mark.parametrize("step", ["writing", "flushing"])
@pytest.mark.parametrize("name", ["model.json", "features.json"])
def test_an_interrupt_or_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch, name, step, failure, raised):
    def fail(*arguments, **_):
        if step == "writing":
            arguments[0].write_bytes(arguments[1][:100].encode())
        raise failure

    saved, path = pf.load(SAMPLE / name), tmp_path / name
    path.write_bytes(b"the old file")
    monkeypatch.setattr(*((Path, "write_text") if step == "writing" else (os, "fsync")), fail)
    with pytest.raises(raised):
        saved.save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"the old file")


ODD_VALUES = [None, True, 0, -1, 2.5, 1e308, 10**30, "", "x", "at", "knots", "mae", "\ud800", [], [[]], {}, {"a": 1}]


def _places(content):
    for key, value in list(content.items() if isinstance(content, dict) else enumerate(content[:2])):
        yield content, key
        if isinstance(value, dict | list):
            yield from _places(value)


def _damaged(text: str, chance: random.Random) -> bytes:
    if chance.random() < 0.25:
        place = chance.randrange(len(text))
        return text[:place].encode() + chance.choice([b"", b"7", b"-", b"x", b"\xff"]) + text[place + 1 :].encode()
    content = json.loads(text)
    # Each part of the file is as likely as any other, however large. Text slips past the checksum, so it gets more.
    part = chance.choice([content, *(part for part in content.values() if part and isinstance(part, dict | list))])
    places = list(_places(part))
    texts = [(owner, key) for owner, key in places if isinstance(owner[key], str)]
    owner, key = chance.choice(chance.choice([places, texts or places]))
    match chance.randrange(5):
        case 0:
            del owner[key]
        case 1 if isinstance(owner, dict):
            owner[f"{key}x"] = owner.pop(key)
        case 2:
            other, place = chance.choice(texts or places)
            owner[key] = json.loads(json.dumps(other[place]))
        case _:
            owner[key] = chance.choice(ODD_VALUES)
    return json.dumps(content).encode()


@pytest.mark.parametrize(("name", "tries"), [("model.json", 120), ("features.json", 40)])
def test_a_damaged_file_gives_the_same_values_or_a_refusal(name, tries, seed, tmp_path):
    chance, text, path = random.Random(seed), (SAMPLE / name).read_text(encoding="utf-8"), tmp_path / name
    rows, files = inputs()
    rows, tables = pl.read_csv(rows), {table: pl.read_csv(file, try_parse_dates=True) for table, file in files.items()}
    expected = pl.read_csv(SAMPLE / "expected.csv")
    for _ in range(tries):
        path.write_bytes(_damaged(text, chance))
        try:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                loaded = pf.load(path)
                if isinstance(loaded, pf.Model):
                    np.testing.assert_allclose(loaded.predict(rows, tables), expected["prediction"])
                    loaded.report(tmp_path / "report.html")
                    repr(loaded), repr(loaded.drift(rows, tables))
                else:
                    loaded.compute(rows, tables)
                loaded.save(path)
        except pf.PlainfeatError:
            continue


def test_a_file_of_another_kind_than_was_asked_for_is_refused():
    assert isinstance(pf.load(SAMPLE / "model.json", pf.Model), pf.Model)
    with pytest.raises(pf.PlainfeatError, match=r"features\.json holds a pf\.FeatureSet, not a pf\.Model"):
        pf.load(SAMPLE / "features.json", pf.Model)
