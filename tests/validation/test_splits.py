"""Rows are split as new rows will come: later, about other entities, or as more cases of the same kinds."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.api.requests.request import read_data
from plainfeat.models.metrics import evaluate
from plainfeat.search.validation.folds import make_folds
from plainfeat.search.validation.holdout import set_aside
from plainfeat.storage.options import Options


def read(rows, **options):
    return read_data(rows, None, Options(**options), target="y", own=[], infers_tables=True).problem


def sides(rows, column, **options):
    """The column's values among the development rows and among the fresh ones."""
    problem = read(rows, **options)
    split = set_aside(problem, 0.2, 0)
    return [set(rows[column][problem.places[part]]) for part in (split.development, split.holdout)]


def dates(days):
    return pl.Series(days, dtype=pl.Int32).cast(pl.Date)


def prices(drift=1.0):
    random = np.random.default_rng(0)
    day, size = random.integers(19_000, 19_600, 1_500), random.normal(size=1_500)
    return pl.DataFrame(
        {"fecha": dates(day), "talla": size, "y": drift * (day - 19_000) / 100 + size + random.normal(size=1_500)}
    )


def patients(label=str):
    """Five visits each, with an outcome that is a coin toss for each patient."""
    random = np.random.default_rng(0)
    who = random.permutation(np.repeat(np.arange(200), 5))
    facts = {"edad": random.integers(20, 80, 200), "peso": random.integers(50, 110, 200), "y": random.random(200) < 0.5}
    rows = pl.DataFrame({"n": [label(number) for number in who], "pulso": random.normal(size=1_000)})
    return rows.with_columns(**{name: values[who] for name, values in facts.items()})


@pytest.mark.parametrize("spelled", [pl.col("fecha"), pl.col("fecha").dt.strftime("%d/%m/%Y")], ids=["date", "text"])
def test_an_outcome_that_moves_with_a_date_is_judged_on_later_rows(spelled):
    rows = prices()
    problem = read(rows.with_columns(spelled))
    split = set_aside(problem, 0.2, 0)
    assert problem.clock == "fecha"
    assert rows["fecha"][split.development].max() < rows["fecha"][split.holdout].min()
    assert make_folds(problem, split.development, 0).is_forward


def test_split_overrules_what_the_data_shows():
    assert read(prices(), split="random").clock is None
    assert read(prices(drift=0)).clock is None
    assert read(prices(drift=0), split="time").clock == "fecha"
    earlier, fresh = sides(prices(), "fecha", time="fecha", split="random")
    assert min(fresh) < max(earlier)
    with pytest.raises(pf.PlainfeatError, match="needs a column of dates"):
        read(prices().drop("fecha"), split="time")
    with pytest.raises(pf.PlainfeatError, match="random"):
        read(prices(), split="randomly")


def test_the_users_own_test_rows_say_whether_time_matters():
    assert read(prices().with_columns(t=pl.col("talla") > 1), test="t").clock is None
    assert read(prices().with_columns(t=pl.col("fecha") > date(2023, 5, 1)), test="t").clock == "fecha"
    assert read(prices(drift=0), test="2023-05-01").clock == "fecha"


def test_a_date_of_birth_is_no_clock():
    born = np.random.default_rng(1).integers(-9_000, 11_000, 1_500)
    rows = prices(drift=0).with_columns(nacido=dates(born), y=pl.col("y") + born / 2_000)
    assert read(rows).clock is None
    assert read(rows.drop("fecha")).clock is None
    assert read(rows, split="time").clock == "fecha"


def test_predicting_does_not_need_the_clock(tmp_path):
    pf.fit(["talla"], prices(), target="y").save(tmp_path / "model.json")
    model = pf.load(tmp_path / "model.json")
    assert model.findings.fresh.label.startswith("the latest")
    assert len(model.predict(prices().select("talla"))) == 1_500


@pytest.mark.parametrize(
    "rows", [patients(lambda n: f"P-{n}"), patients(int), patients(int).drop("n")], ids=["text", "number", "no id"]
)
def test_the_rows_of_one_entity_stay_on_one_side(rows):
    problem, who = read(rows), patients()["n"]
    split = set_aside(problem, 0.2, 0)
    assert not set(who[split.development]) & set(who[split.holdout])
    assert [finding.kind for finding in problem.checks] == ["entity"]


def test_entities_stay_together_when_time_is_asked_for_too():
    rows = patients(int).with_columns(fecha=prices()["fecha"].head(1_000))
    earlier, fresh = sides(rows, "n", split="time")
    assert not earlier & fresh
    earlier, fresh = sides(rows, "fecha", split="time")
    assert max(earlier) < min(fresh)


def test_an_id_whose_outcome_varies_is_taken_to_come_again():
    rows = patients(lambda n: f"P-{n}").with_columns(y=pl.col("y") + pl.col("pulso"))
    earlier, fresh = sides(rows, "n")
    assert earlier & fresh
    assert 'entity="n"' in read(rows).checks[0].words


def test_copies_stay_together_and_idle_rows_do_not():
    random = np.random.default_rng(0)
    spent = random.lognormal(3, 1, 600).round(2) * (random.random(600) < 0.5)
    rows = pl.DataFrame({"gasto": spent, "y": random.random(600) < 0.3})
    earlier, fresh = sides(pl.concat([rows, rows]).with_row_index("nr"), "gasto")
    assert earlier & fresh == {0}
    assert not read(rows).checks


def test_a_table_of_counts_is_judged_as_its_cases():
    counts = pl.DataFrame({"clase": [*"aabbcc"], "y": [0, 1] * 3, "n": [900, 100, 700, 300, 400, 600]})
    model = pf.fit(["clase"], counts, target="y", weight="n")
    assert model.predict_proba(counts.gather_every(2))[:, 1] == pytest.approx([0.1, 0.3, 0.6], abs=0.02)
    score = model.findings.fresh.evaluation.scores["auc"]
    assert score.low < model.evaluate(counts)["auc"] < score.high < score.low + 0.12
    assert model.training_target.to_list() == counts["y"].to_list()


def test_sampling_weights_are_not_counts():
    assert len(read(prices().with_columns(w=20), weight="w")) == 1_500


def test_one_series_is_resampled_in_blocks_of_time():
    problem = read(prices().sort("fecha").with_columns(tienda=pl.lit("A")), time="fecha", entity="tienda")
    groups = problem.bootstrap_clusters(np.arange(1_200, 1_500))
    assert len(set(groups)) >= 10
    assert (np.diff(groups) >= 0).all()


def test_the_interval_for_bias_may_be_negative():
    outcomes = np.random.default_rng(0).normal(2, 1, (400, 1))
    score = evaluate(("bias",), ("bias",), outcomes, np.zeros((400, 1)), np.ones(400), np.arange(400)).scores["bias"]
    assert score.low < score.value < score.high < -1.5


def test_no_column_stands_for_an_array_that_was_never_named():
    rows = prices(drift=0)
    model = pf.fit(["talla"], rows.drop("y"), target=rows["y"].to_numpy(), weight=np.arange(1.0, 1_501))
    others = rows.with_columns(weight=(pl.col("y") > 0) * 9.0, target=0.0)
    assert dict(model.evaluate(others, target="y")) == dict(model.evaluate(rows, target="y"))
    with pytest.raises(pf.PlainfeatError, match="target="):
        model.evaluate(others)


def test_a_pandas_series_is_matched_to_the_rows_by_its_index():
    rows = pd.DataFrame({"x": np.arange(50.0)}, index=np.arange(100, 150))

    def labels(target):
        return read_data(rows, None, target=target, own=[], infers_tables=True).problem.labels.to_list()

    assert labels(rows["x"].sample(frac=1, random_state=0)) == labels(pd.Series(np.arange(50.0))) == list(range(50))
    with pytest.raises(pf.PlainfeatError, match="another index"):
        labels(rows["x"].set_axis(rows.index + 1))
