"""A chart shows an effect at its true size, over the values that matter, and says what it leaves out."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from report.hand_built import model_of, term_for
from report.pages import PHONE, WIDE, texts

import plainfeat as pf
from plainfeat.models.bases import Knots, Levels
from plainfeat.models.histogram import Histogram
from plainfeat.models.scales import Scale

X, Z = pf.col("x"), pf.col("z")
BOXES = "return [...document.querySelectorAll(arguments[0])].map((e) => e.getBoundingClientRect().toJSON())"


def curve_model(knots, effects, shares, histogram, scale=Scale.ADDS) -> pf.Model:
    term = term_for("x", X, Knots(tuple(map(float, knots))), [*effects, 0])
    return model_of({"x": X}, [replace(term, shares=(*shares, 0), histogram=histogram)], scale, (0.5,))


def x_ticks(page) -> list[float]:
    return [
        float(text.replace(",", "").replace("−", "-"))
        for text in texts(page, "[data-kind=curve] [aria-label^=x-axis] text")
    ]


@pytest.mark.parametrize("width", [WIDE, PHONE])
def test_the_features_and_their_effects_follow_the_score(show, shop, width):
    page = show(shop.model, width)
    assert texts(page, "#scores .overview a") == [feature.describe() for feature in shop.model.features.values()]
    assert texts(page, ".overview span") == texts(page, ".card .effect")
    scores, overview = page.execute_script(BOXES, ".compared, .overview")
    assert 0 < overview["top"] - scores["bottom"] < 120


@pytest.mark.parametrize("scale", [Scale.ADDS, Scale.ODDS])
@pytest.mark.parametrize("has_company", [True, False])
def test_rounding_noise_is_drawn_flat(show, scale, has_company):
    noise = replace(term_for("x", X, Knots((0.0, 5.0)), [0, 1e-17, 0]), errors=((0.0,),) * 3)
    others = {"z": term_for("z", Z, Levels(("a", "b")), [0, 1, 0, 0])} if has_company else {}
    page = show(model_of({"x": X, **dict.fromkeys(others, Z)}, [noise, *others.values()], scale), PHONE)
    assert page.execute_script(BOXES, "#feature-1 [aria-label=line] path")[0]["height"] < 10
    assert texts(page, ".effect")[0] == "No effect"


@pytest.mark.parametrize("side", [1, -1])
def test_a_turn_among_rare_values_is_drawn(show, side):
    bars = Histogram(-0.5 if side > 0 else -3.5, 1.0, (0.25,) * 4)
    knots, effects, shares = [0, 2 * side, 4 * side, 9 * side], [0, 1, 2, -1], [0.4, 0.4, 0.19, 0.01]
    page = show(curve_model(knots[::side], effects[::side], shares[::side], bars))
    assert max(side * tick for tick in x_ticks(page)) >= 8
    assert texts(page, ".card figcaption") == []


def test_a_chart_that_stops_short_says_where(show):
    page = show(curve_model([0, 2, 4, 90], [0, 1, 2, 3], [0.4, 0.4, 0.19, 0.01], Histogram(-0.5, 1.0, (0.25,) * 4)))
    assert texts(page, ".card figcaption")[0].startswith("Rare values above 3 are off the chart")


@pytest.mark.parametrize("width", [WIDE, PHONE])
def test_the_bulk_of_a_skewed_feature_gets_room(show, width):
    bars = Histogram(0.0, 50.0, (0.95, *[0.002] * 20))
    page = show(curve_model([0, 1, 5, 40, 3_000], [0, 2, 1, 3, 4], [0.7, 0.15, 0.1, 0.04, 0.01], bars), width)
    first, *_, last = boxes = page.execute_script(BOXES, ".card figure [aria-label=rect] rect")
    assert boxes[1]["right"] - first["left"] > 0.3 * (last["right"] - first["left"])
    assert x_ticks(page)[0] == 0 and "uneven" in texts(page, ".card figcaption")[0]


@pytest.mark.parametrize(("low", "high"), [(110_000, 290_000), (0.00012, 0.00029), (1, 2)])
@pytest.mark.parametrize("size", [0.03, 0.9, 12])
def test_every_axis_has_two_ticks_on_a_phone(show, low, high, size):
    features, levels = {"x": X, "z": Z}, Levels(("a rather long name", "b"))
    terms = [term_for("x", X, Knots((low, high)), [0, size, 0]), term_for("z", Z, levels, [0, size, 0, 0])]
    assert len(x_ticks(show(model_of(features, terms, Scale.ODDS), PHONE))) >= 2


def test_extreme_factors_and_joined_values_are_said_plainly(show):
    pair = X.together_with(Z)
    terms = [
        term_for("pair", pair, Levels(("north & web", "south & shop")), [0, 9, 0, 0]),
        term_for("size", pf.col("size"), Knots((0.0, 3.0)), [0, 0.00276, 0]),
    ]
    model = model_of({"pair": pair, "size": pf.col("size")}, terms, Scale.ODDS)
    page = show(model)
    assert "more than 1,000 times higher for south & shop" in texts(page, ".effect")[0]
    assert "+0.092% per additional unit" in texts(page, ".effect")[1]
    assert 'is "south" with "shop"' in texts(page, ".scorecard td")
    assert '"south" with "shop"' in model.reasons({"x": ["south"], "z": ["shop"], "size": [1]})["reason_1"][0]


def test_whole_points_follow_a_curve_where_rows_are_few():
    random = np.random.default_rng(0)
    arrears = np.concatenate([random.integers(0, 4, 19_880), random.integers(8, 10, 120)])
    is_bad = random.logistic(size=20_000) < np.where(arrears < 8, arrears - 2, -2)
    rows = pl.DataFrame({"arrears": arrears, "bad": is_bad})
    card = pf.fit(["arrears"], rows, target="bad").scorecard()
    exact = card.score(rows)["points"]
    assert exact[-1] - exact.min() > 30
    assert (exact - card.banded().score(rows)["points"]).abs().max() < 10


@pytest.mark.parametrize("width", [WIDE, PHONE])
@pytest.mark.parametrize("last", [7, 200_000, 0.00012345])
def test_the_last_tick_leaves_room_for_the_missing_value(show, width, last):
    term = term_for("x", X, Knots((0.0, last / 1e5, last / 1e4, last)), [0, 1, 2, 3, 1])
    model = model_of({"x": X}, [replace(term, shares=(0.3, 0.3, 0.2, 0.001, 0.199))])
    assert "missing" in texts(show(model, width), "[data-kind=curve] text")


@pytest.mark.parametrize(
    ("knots", "effects", "words"),
    [
        ((1, 2, 3, 4, 5, 6), (1, 4, 0, 4, 0, 1), "with other ups and downs"),
        ((1, 2, 3, 4, 5, 6), (0, 2, 4, 3, 2, 1), "+4.00 going from 1 to 3, then -3.00 up to 6\n"),
        ((-9e-5, 2e-5, 0.00015), (0, 1, 3), "from -0.00009 to 0.00015"),
    ],
)
def test_a_curves_words_hide_no_shape(knots, effects, words):
    assert words in curve_model(knots, effects, [1 / len(knots)] * len(knots), None).summary(200)


def test_pooled_labels_that_read_like_lists_are_quoted():
    term = term_for("z", Z, Levels(("none", "car, new", "flat or house")), [0, 5, 5, 0, 0])
    assert 'for "car, new" or "flat or house"' in model_of({"z": Z}, [term]).summary(200)
