import numpy as np
import polars as pl
import pytest
from inference import businesses, flat_tables

import plainfeat as pf
from plainfeat.inference.columns.cleaning import special_codes

FAMILIES = {
    businesses.overwritten: businesses.OVERWRITTEN,
    businesses.updated: businesses.UPDATED,
    flat_tables.filled_in: flat_tables.FILLED_IN,
    flat_tables.restated: flat_tables.RESTATED,
}
KINDS = [(make, kind) for make, kinds in FAMILIES.items() for kind in kinds]


@pytest.mark.parametrize("place", range(len(KINDS)), ids=[kind for _, kind in KINDS])
def test_hindsight_is_left_out_and_its_sound_twin_loses_nothing(place):
    make, kind = KINDS[place]
    planted = make(kind, place, True)
    assert planted.left_out() == planted.planted
    assert make(kind, place, False).left_out() == set()


@pytest.mark.parametrize("seed", range(8))
def test_a_sentinel_is_found_however_common_and_an_honest_heap_is_not(seed):
    for is_planted in (True, False):
        numbers, codes = flat_tables.measurements(seed, is_planted)
        assert set(special_codes(numbers)) == set(codes)


def test_the_summary_names_the_column_and_include_brings_it_back():
    case = flat_tables.filled_in("amount, else 0", 0, True)
    model = case.discover()
    assert "x" not in model.features and case.findings()[0].words in " ".join(model.summary(1_000).split())
    kept = case.discover(include=["x"])
    assert "x" in kept.features and "The score may not hold on new data." in kept.summary(1_000)


def test_a_sentinel_in_the_target_is_no_label():
    random = np.random.default_rng(0)
    x = random.normal(size=1_000)
    rows = pl.DataFrame(
        {"x": x, "ozon": np.where(random.random(1_000) < 0.3, -200, random.normal(40 + 5 * x).round(1))}
    )
    np.testing.assert_allclose(pf.discover(rows, target="ozon").predict(rows), 40 + 5 * x, atol=2)
