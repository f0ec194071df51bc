"""pandas numbers the columns of a frame that was made from an array, or read with no header."""

import numpy as np
import pandas as pd
import pytest

import plainfeat as pf

TIME, TARGET, SIZE, COPY, SHOP, WEIGHT = range(6)


@pytest.fixture(scope="module")
def rows():
    rng, count = np.random.default_rng(3), 300
    size = rng.uniform(1, 9, count)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(count), unit="D")
    columns = [
        days,
        3 * size + rng.normal(size=count),
        size,
        -size,
        rng.integers(0, 40, count),
        rng.uniform(1, 2, count),
    ]
    return pd.DataFrame(dict(enumerate(columns)))


def search(rows, name):
    return pf.discover(
        rows,
        target=name(TARGET),
        time=name(TIME),
        exclude=[name(COPY)],
        entity=name(SHOP),
        weight=name(WEIGHT),
        columns={name(SIZE): pf.Column(label="floor area")},
        monotone={name(SIZE): 1},
        max_features=1,
    )


def test_a_number_names_a_column_wherever_its_text_does(rows, tmp_path):
    model, named = search(rows, np.int64), search(rows.rename(columns=str), str)
    assert [feature.describe() for feature in model.features.values()] == ["Floor area"]
    model.save(tmp_path / "model.json")
    assert pf.load(tmp_path / "model.json").predict(rows[[SIZE, TIME]]) == pytest.approx(named.predict(rows))
    assert model.evaluate(rows, target=TARGET)["r2"] > 0.9


def test_column_0_is_a_column_like_any_other(rows):
    frame = rows[[SIZE, TARGET, COPY]].set_axis(range(3), axis="columns")
    assert [feature.describe() for feature in pf.discover(frame, target=1, exclude=0).features.values()] == [
        pf.col(2).describe()
    ]
    assert pf.fit([1], frame, target=0).evaluate(frame)["r2"] > 0.9


def test_features_and_tables_take_numbers_for_names(rows):
    log = pf.Events("log", key=SHOP, time=TIME)
    features = pf.FeatureSet({"before": log.count(), "twice": pf.col(SIZE) * 2}, time=TIME)
    values = features.compute(rows, {"log": rows.assign(**{"0": rows[TIME].dt.date}).drop(columns=TIME)})
    assert list(values["before"]) == list(rows.groupby(SHOP).cumcount())
    assert list(values["twice"]) == list(2 * rows[SIZE])


def test_a_number_that_names_no_column_is_refused(rows):
    with pytest.raises(pf.PlainfeatError, match='no column "9"'):
        pf.discover(rows, target=9)
