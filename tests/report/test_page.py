"""The page in a real browser."""

import base64
import html
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from report.hand_built import every_basis, model_of, pooled_and_multiplied, term_for
from report.pages import PHONE, WIDE, texts

import plainfeat as pf
from plainfeat.api.model import predictor_of
from plainfeat.inference.findings import DataFinding
from plainfeat.models.bases import Curves, Knots, Levels
from plainfeat.models.outcomes import Task
from plainfeat.models.scales import Scale

COUNT_FOLDED_IN_PRINT = """
addEventListener("beforeprint", () => (window.folded = document.querySelectorAll("details:not([open])").length));
"""


@pytest.mark.parametrize("width", [WIDE, PHONE])
def test_the_page_has_every_section_in_order(show, shop, width):
    page = show(shop.model, width, note="Simulated data")
    assert texts(page, ".banner") == ["Simulated data"]
    where_needed = ("What the checks found", "Why not the others")
    assert [heading for heading in texts(page, "h2") if heading not in where_needed] == [
        "How good it is",
        "What the highest predictions hold",
        "The features",
        "Validation",
        "When it looks",
        "What overlaps",
        "How many are enough",
        "Predicted against actual",
        "What was left out",
        "What was assumed known",
        "How the data was read",
        "What if",
        "Scorecard",
    ]
    for card, feature in zip(texts(page, ".card"), shop.model.features.values(), strict=True):
        for words in (feature.describe(), feature.missing, "Window", "Adds", "Present", "Steadiness", "Chosen"):
            assert words in card
    assert "Error it would remove" in texts(page, "#features")[0]


@pytest.mark.parametrize("lead", [None, "3w"])
def test_a_forecast_is_drawn_with_its_band_on_a_phone(show, shop, lead):
    visits = pf.Events("visits", key="customer", time="visited_at")
    own, target = {"recent": visits.last("30d").count()}, visits.next("1w", after=lead).sum("amount")
    page = show(pf.fit(own, visits, shop.tables, target=target), PHONE, tables=shop.tables, now="2024-10-21")
    assert len(texts(page, "#forecast figcaption")) == 4
    assert len(page.find_elements("css selector", f"#forecast [aria-label={'area' if lead else 'rule'}]")) == 4


def test_the_page_prints_the_scorecard_that_markdown_does(show, shop):
    page = show(shop.model)
    printed = shop.model.scorecard().to_markdown()
    assert all(f"| {cell} |" in printed for cell in texts(page, ".scorecard td"))
    page.execute_script(COUNT_FOLDED_IN_PRINT)
    assert base64.b64decode(page.print_page()).startswith(b"%PDF")
    assert page.execute_script("return window.folded") == 0


def test_names_and_values_stay_text(show, hostile):
    page = show(hostile.model, PHONE, note="<script>window.ran=1</script>")
    assert page.execute_script("return [window.ran ?? null, document.querySelector('img, #injected')]") == [None, None]
    assert "</script><script>window.ran=1</script>" in texts(page, "option")
    assert not [data for data in texts(page, "[type='application/json']") if "<" in data]


def test_a_model_with_no_features_and_no_fresh_rows_says_so(show, scale):
    text = texts(show(every_basis(scale, ())), "main")[0]
    assert "It uses no features" in text
    assert "There is no score on held-out rows" in text


def test_the_largest_model_stays_under_the_size_limit(show):
    random, levels = np.random.default_rng(0), Levels(tuple(f"level {number}" for number in range(254)))
    features = {f"x{number}": pf.col(f"x{number}") for number in range(10)}
    terms = [term_for(name, x, levels, random.normal(size=(256, 50)).round(10)) for name, x in features.items()]
    model = model_of(features, terms, Scale.CLASSES, (0.0,) * 50, task=Task("multiclass", tuple(range(50))))
    assert "too long for this page" in texts(show(model), "#scorecard")[0]


def test_the_overlap_of_many_features_is_charted_in_part_and_listed_whole(show):
    random = np.random.default_rng(0)
    rows = pl.DataFrame(np.repeat(random.normal(size=(200, 35)), 2, axis=1) + random.normal(0, 0.1, (200, 70)))
    grouping = pf.group(pf.FeatureSet({name: pf.col(name) for name in rows.columns}), rows)
    model = every_basis(Scale.ADDS)
    grouped = pf.Model(replace(predictor_of(model), findings=replace(model.findings, grouping=grouping)))
    text = texts(show(grouped), "#overlap")[0]
    assert "35 groups" in text
    assert "The charts show 60 of the 70" in text


@pytest.mark.parametrize(
    ("feature", "in_order"),
    [
        (pf.col("x"), ["Mon", "Wed", "Sun"]),
        (pf.col("x"), ["under 5", "5 to 20", "1,000 or more"]),
        (pf.col("x", levels=["poor", "fair", "good"]), ["poor", "fair", "good"]),
    ],
)
def test_ordered_values_are_charted_in_their_order(show, feature, in_order):
    levels = Levels((in_order[2], in_order[0], in_order[1]))
    page = show(model_of({"x": feature}, [term_for("x", feature, levels, [9, 1, 14, 0, 0])]))
    assert [text for text in texts(page, ".card .chart text") if text in in_order] == in_order


def test_axes_have_labels_and_legends_have_titles(show, scale):
    page = show(every_basis(scale, ["balance", "warmth"]), PHONE)
    assert texts(page, ".axis-label")[1::2] == ["Balance (USD)", "Temperature"]
    assert all(label.startswith(("Effect on", "Factor on")) for label in texts(page, ".axis-label")[::2])
    assert texts(page, ".legend b") == ["Class:"] * (scale is Scale.CLASSES) + ["Flavour:"]


def test_what_an_effect_cites_is_drawn_however_rare(show):
    features = {"shop": pf.col("shop"), "warmth": pf.col("temperature").for_each(pf.col("town"))}
    names, shares = tuple(f"<{letter}>" for letter in "abcdefghijklmnopqrst"), (*[0.052] * 19, 0.012, 0, 0)
    sizes = np.append(np.arange(19) / 100, [9, 0, 0])
    shop = term_for("shop", features["shop"], Levels(names), sizes)
    warmth = term_for(
        "warmth", features["warmth"], Curves(Levels(names), Knots((0.0, 9.0))), np.outer(sizes, [0, 1, 0])
    )
    terms = [replace(shop, shares=shares), replace(warmth, shares=tuple(np.outer(shares, [0.5, 0.5, 0]).ravel()))]
    page = show(model_of(features, terms))
    assert all("<t>" in effect for effect in texts(page, ".effect"))
    assert "<t>" in texts(page, ".card .chart text")
    assert "<t>" in texts(page, ".legend span")


def test_an_interval_wider_than_the_effect_is_not_shaded(show):
    x = pf.col("x")
    term = replace(term_for("x", x, Knots((0.0, 5.0, 10.0)), [0, 1, 2, 0]), errors=((0.1,), (0.1,), (90.0,), (0.0,)))
    widths = "return ['area', 'line'].map((mark) => document.querySelector(`[aria-label=${mark}]`).getBBox().width)"
    shaded, drawn = show(model_of({"x": x}, [term])).execute_script(widths)
    assert 0.45 < shaded / drawn < 0.55


def test_pools_gates_and_multipliers_are_drawn_as_they_are_told(show):
    page = show(pooled_and_multiplied(), PHONE)
    assert {"Plus, Max or Team", "TreeFit or any other value", "otherwise"} <= set(texts(page, ".chart text"))
    assert "vanilla (multiplier 2.5)" in texts(page, ".legend span")


def test_a_feature_of_latitude_and_longitude_has_a_map(show, loans):
    page = show(loans.model, PHONE)
    assert {"lat", "lon"} <= set(texts(page, "[data-kind=map] text"))
    (drawn,) = loans.model.findings.descriptives.maps.values()
    assert (drawn.east, drawn.north) == ("lon", "lat")
    assert len(texts(page, "[data-kind=map] rect title")) == len(drawn.squares) <= len(loans.rows) / 10
    assert all((effect > 0) == (y > 30) for _, y, _, effect in drawn.squares if abs(y - 28) > 9)


def test_long_names_and_a_scorecard_of_classes_fit_a_phone(show):
    x, names = pf.col("x"), ("a rather long name for one value", "another that is no shorter")
    term = term_for("x", x, Levels(names), np.arange(12.0) ** 2 / 77)
    page = show(model_of({"x": x}, [term], Scale.CLASSES, (0.1, 0.2, 0.3)), PHONE)
    assert set(names) <= set(texts(page, ".chart text"))
    page.find_element("css selector", "#scorecard summary").click()
    cells = page.find_elements("css selector", ".scorecard td")
    assert all(cell.rect["width"] > 300 and cell.rect["x"] + cell.rect["width"] <= PHONE for cell in cells)


def test_whole_points_are_shown_and_the_exact_form_is_folded(show, loans):
    page = show(loans.model)
    tables = page.find_elements("css selector", ".scorecard")
    assert [table.is_displayed() for table in tables] == [True, False]
    printed = loans.model.scorecard().banded().to_markdown()
    assert all(f"| {cell} |" in printed for cell in texts(page, ".banded td"))


def test_what_the_checks_found_comes_before_the_features(show):
    model, words = every_basis(Scale.ADDS, ["plan"]), 'Left out "refund", which is filled in after the outcome.'
    findings = replace(model.findings, checks=(DataFinding("after the outcome", words),))
    checked = pf.Model(replace(predictor_of(model), findings=findings))
    assert texts(show(checked), "h2")[:3] == ["How good it is", "What the checks found", "The features"]
    for text in (checked.summary(200), html.unescape(checked._repr_html_())):
        assert text.index(words) < text.index("compared with")


def test_the_page_follows_a_dark_theme(firefox, tmp_path):
    every_basis(Scale.ADDS, ["visits"]).report(tmp_path / "report.html")
    firefox.get((tmp_path / "report.html").as_uri())
    style = firefox.find_element("css selector", "body").value_of_css_property
    paper, ink = (int(re.findall(r"\d+", style(name))[0]) for name in ("background-color", "color"))
    assert paper < 50 < 200 < ink


def test_a_long_name_that_was_passed_over_fits_a_phone(show):
    random, name = np.random.default_rng(0), "number_of_other_accounts_held_at_this_branch_in_earlier_years"
    table = pl.DataFrame({"size": random.random(400), name: random.random(400)})
    model = pf.discover(table.with_columns(price=pl.col("size") + random.normal(0, 0.1, 400)), target="price")
    assert texts(show(model, PHONE), "#why-not dt") == [name]
