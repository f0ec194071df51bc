"""The page in a real browser."""

import base64
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from report.hand_built import ROWS, every_basis, expected_of, model_of, term_for

import plainfeat as pf
from plainfeat.models.bases import Levels
from plainfeat.models.outcomes import Task
from plainfeat.models.scales import Scale
from plainfeat.report.effect_charts import effect_chart

WIDE, PHONE = 1100, 360
SET_INPUTS = """
document.querySelectorAll("#what-if .input").forEach((row, index) => {
  const [number, choice] = arguments[0][index], box = row.querySelector("[type=number]");
  const list = row.querySelector("select");
  if (box) box.value = number ?? "";
  if (list) {
    const slot = [...list.options].findIndex((option) => option.text === choice);
    list.selectedIndex = slot < 0 ? list.length - 2 : slot;
  }
  (box ?? list).dispatchEvent(new Event("input", { bubbles: true }));
});
"""
COUNT_FOLDED_IN_PRINT = """
addEventListener("beforeprint", () => (window.folded = document.querySelectorAll("details:not([open])").length));
"""
LAYOUT_FAULTS = """
const page = document.documentElement;
const faults = page.scrollWidth > page.clientWidth ? ["the page scrolls sideways"] : [];
for (const chart of document.querySelectorAll(".chart")) {
  if (!chart.querySelector("svg") || /NaN|undefined/.test(chart.lastChild.outerHTML)) faults.push(chart.dataset.kind);
}
for (const text of document.querySelectorAll(".chart text")) {
  const box = text.getBoundingClientRect();
  if (box.left < 0 || box.right > page.clientWidth) faults.push(text.textContent);
}
return faults;
"""


@pytest.fixture
def show(browser, tmp_path):
    """Opens a model's report or a page's text. Afterwards, there must have been no error and no request."""
    path = tmp_path / "report.html"

    def opened(shown, width=WIDE, note=None):
        if isinstance(shown, str):
            path.write_text(shown, encoding="utf-8")
        else:
            shown.report(path, note)
        assert path.stat().st_size < 3_000_000
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get(path.as_uri())
        assert browser.execute_script(LAYOUT_FAULTS) == []
        return browser

    for log in ("browser", "performance"):
        browser.get_log(log)
    yield opened
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requested = {
        event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"
    }
    assert {url for url in requested if not url.startswith("data:")} == {path.as_uri()}


def texts(page, selector: str) -> list[str]:
    return page.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)", selector
    )


def panel_prediction(page) -> list[float]:
    return json.loads(page.find_element("css selector", "output").get_attribute("data-expected"))


def choice_for(value) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return {None: "missing", "missing": '"missing"'}.get(value, str(value))


@pytest.mark.parametrize("width", [WIDE, PHONE])
def test_the_page_has_every_section_in_order(show, shop, width):
    page = show(shop.model, width, note="Simulated data")
    assert texts(page, ".banner") == ["Simulated data"]
    assert texts(page, "h2") == [
        "How good it is",
        "The features",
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


def test_the_what_if_panel_equals_predict_for_every_basis(show, scale):
    model = every_basis(scale)
    page, rows = show(model, PHONE), ROWS.with_columns(pl.col("balance").replace(-999.0, 1.75))
    for row, expected in zip(rows.rows(), expected_of(model, rows), strict=True):
        inputs = [(value, choice_for(value)) for value in row[:-2]] + [(row[-2], choice_for(row[-1]))]
        page.execute_script(SET_INPUTS, inputs)
        np.testing.assert_allclose(panel_prediction(page), expected, rtol=1e-9)


def test_typing_and_sliding_move_the_prediction_as_predict_does(show, real):
    page, rows = show(real.model), real.rows.drop_nulls().head(1)
    boxes = page.find_elements("css selector", "#what-if [type=number]")
    for box, name in zip(boxes, real.model.features, strict=True):
        box.clear()
        box.send_keys(repr(rows[name][0]))
    np.testing.assert_allclose(panel_prediction(page), expected_of(real.model, rows)[0], rtol=1e-9)
    before = panel_prediction(page)
    page.find_element("css selector", "#what-if [type=range]").send_keys("\ue010")  # the End key
    assert panel_prediction(page) != before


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
    assert "There is no score on fresh rows" in text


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
    grouped = pf.Model(model.features, model.additive, model.question, replace(model.findings, grouping=grouping))
    text = texts(show(grouped), "#overlap")[0]
    assert "35 groups" in text
    assert "The charts show 60 of the 70" in text


def test_days_are_charted_in_the_order_of_the_week():
    day = pf.col("day")
    model = model_of({"day": day}, [term_for("day", day, Levels(("Sun", "Mon", "Wed")), [9, 0, 4, 0, 0])])
    assert effect_chart(model.additive, model.additive.terms[0], None).names[:3] == ["Mon", "Wed", "Sun"]
