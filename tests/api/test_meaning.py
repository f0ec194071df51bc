"""Closeness in meaning. The tests that take `real_model` need the text extra, and download the model once."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from reference import letters

import plainfeat as pf
from plainfeat import col
from plainfeat.definitions.text_models import DEFAULT_TEXT_MODEL, TextModel
from plainfeat.engine.formulas import embedding
from plainfeat.engine.formulas.meaning import embeddings_of

SAME_THINGS = [
    ("car", "automobile"), ("sofa", "couch"), ("doctor", "physician"), ("child", "kid"), ("shop", "store"),
    ("film", "movie"), ("ocean", "sea"), ("gift", "present"), ("road", "street"), ("stone", "rock"),
    ("boat", "ship"), ("lawyer", "attorney"), ("rabbit", "bunny"), ("taxi", "cab"), ("trousers", "pants"),
    ("photo", "picture"), ("bicycle", "bike"), ("garbage", "trash"), ("hat", "cap"), ("forest", "woods"),
]  # fmt: skip


@pytest.fixture(autouse=True)
def _nothing_remembered():
    embeddings_of.cache_clear()
    yield
    embeddings_of.cache_clear()


@pytest.fixture
def real_model() -> TextModel:
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        give_up = pytest.fail if os.environ.get("PLAINFEAT_TESTS_SKIP_NOTHING") == "1" else pytest.skip
        give_up('The real text model needs the text extra: pip install -e ".[text]"')
    return TextModel.parse(DEFAULT_TEXT_MODEL)


def closeness(firsts: list, seconds: list, model: str = DEFAULT_TEXT_MODEL) -> list:
    features = pf.FeatureSet({"close": col("a").closeness_to(col("b"), model)})
    return features.compute({"a": firsts, "b": seconds})["close"].to_list()


def test_a_car_is_closer_to_an_automobile_than_to_a_banana(real_model):
    assert closeness(["car", "car"], ["automobile", "banana"]) == pytest.approx([0.86, 0.39], abs=0.01)


def test_a_rows_value_is_the_same_alone_and_among_longer_texts(real_model):
    alone = closeness(["my parcel is late"], ["delivery problem"])
    embeddings_of.cache_clear()
    others = [f"{'very ' * length}long" for length in [*range(40), 700]]
    assert closeness([*others, "my parcel is late"], [*others, "delivery problem"])[-1:] == alone


def test_a_model_in_a_folder_is_held_to_its_files(real_model, tmp_path):
    from huggingface_hub import hf_hub_download

    for file in ("tokenizer.json", "onnx/model.onnx"):
        shutil.copy(hf_hub_download(real_model.name, file, revision=real_model.revision), tmp_path / Path(file).name)
    pinned = pf.text_model(tmp_path)
    assert closeness(["car"], ["banana"], pinned) == closeness(["car"], ["banana"])
    embeddings_of.cache_clear()
    with (tmp_path / "tokenizer.json").open("a") as file:
        file.write("\n")
    with pytest.raises(pf.PlainfeatError, match="has changed"):
        closeness(["car"], ["banana"], pinned)


def test_discover_finds_that_two_texts_mean_the_same(real_model, tmp_path):
    chance, words = np.random.default_rng(0), np.array(SAME_THINGS)
    asked = chance.integers(0, len(words), 400)
    offered = np.where(chance.random(400) < 0.5, asked, chance.integers(0, len(words), 400))
    rows = pl.DataFrame({"wanted": words[asked, 0], "offered": words[offered, 1], "bought": asked == offered})
    pf.discover(rows, target="bought", meaning=True, max_features=1).save(tmp_path / "model.json")
    model = pf.load(tmp_path / "model.json")
    assert [feature.describe() for feature in model.features.values()] == [
        'Closeness in meaning of "wanted" to "offered"'
    ]
    assert DEFAULT_TEXT_MODEL in (tmp_path / "model.json").read_text()
    new = {"wanted": ["aeroplane", "aeroplane"], "offered": ["aircraft", "cheese"]}
    assert model.predict(new).tolist() == [True, False]


def test_each_distinct_text_is_embedded_once_and_a_blank_one_is_missing(monkeypatch):
    seen = []
    monkeypatch.setattr(embedding, "load_network", lambda _: lambda text: seen.append(text) or letters.embed(text))
    for _ in range(2):
        assert closeness(["a", "a", "b", " ", None], ["b", "a", "a", "a", "a"]) == [0, 1, 0, None, None]
    assert sorted(seen) == ["a", "b"]


def test_the_fingerprint_covers_the_model_and_its_revision():
    models = [DEFAULT_TEXT_MODEL, f"other/model@{'a' * 40}", f"other/model@{'b' * 40}"]
    assert len({col("x").closeness_to("late", model).fingerprint for model in models}) == 3
    with pytest.raises(pf.PlainfeatError, match=r"pf\.text_model"):
        col("x").closeness_to("late", "other/model")


def test_without_the_extra_asking_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(pf.PlainfeatError, match=r'pip install "plainfeat\[text\]"'):
        closeness(["car"], ["banana"])


@pytest.fixture(scope="module")
def titles() -> pl.DataFrame:
    """Two-word titles that hardly repeat, and a score that follows their share of one letter."""
    spelled = np.random.default_rng(0).choice(list("abcd"), (300, 10))
    texts = ["".join(row[:5]) + " " + "".join(row[5:]) for row in spelled]
    return pl.DataFrame({"title": texts, "score": (spelled == "a").sum(axis=1)})


def test_a_phrase_is_tried_even_against_short_texts_that_look_like_ids(titles):
    model = pf.discover(titles, target="score", meaning=["aaa"], text_model=letters.MODEL, max_features=1)
    assert model.features["title_closeness_to_aaa"].describe() == 'Closeness in meaning of title to "aaa"'


def test_no_model_is_loaded_unless_meaning_is_asked_for(titles, monkeypatch):
    monkeypatch.setattr(embedding, "load_network", lambda _: pytest.fail("A model was loaded."))
    pf.discover(titles.with_columns(body=pl.col("title") + " and some more words"), target="score", max_features=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"meaning": True}, 'the rows have only "title"'),
        ({"meaning": [""]}, "list of phrases"),
        ({"text_model": "some/model"}, "Ask for them with meaning"),
        ({"meaning": "late", "text_model": "./nowhere"}, "There is no nowhere"),
    ],
)
def test_a_request_for_meaning_that_cannot_be_met_is_refused(titles, options, message):
    with pytest.raises(pf.PlainfeatError, match=message):
        pf.discover(titles, target="score", **options)
