"""The what-if panel in real browsers."""

import re
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from report.hand_built import ROWS, altered, every_basis, expected_of, pooled_and_multiplied, visits_and_plan
from report.pages import PHONE, enter, panel_prediction, texts
from selenium.webdriver import Keys

import plainfeat as pf
from plainfeat.definitions.nodes import Call, walk
from plainfeat.models.scales import Scale
from plainfeat.models.sources import DATE_PARTS, WORKED_OUT, InputValues, source_key
from plainfeat.report.inert import script_json
from plainfeat.report.page.what_if import FormulaCompiler

A, B = pf.col("a"), pf.col("b")
WORK_OUT = """
const rows = arguments[1].map(([a, b, t, u]) => [a, b, new Date(t), new Date(u)]);
return JSON.parse(arguments[0]).map((formula) => rows.map((row) => valueOfFormula(formula, row)));
"""


def assert_predicts(page, model, rows: pl.DataFrame, expected=None) -> None:
    """`rows` has a column for each input, in any order, and named as its label begins."""
    labels = texts(page, ".input > :first-child")
    columns = {label: label.split(" (")[0].lower().replace(" ", "_") for label in labels}
    for row, own in zip(rows.rows(named=True), expected_of(model, rows) if expected is None else expected, strict=True):
        enter(page, {label: row[column] for label, column in columns.items()})
        np.testing.assert_allclose(panel_prediction(page), own, rtol=1e-7, err_msg=str(row))


def test_the_panel_equals_predict_for_every_basis_and_special_codes(show, scale):
    model = every_basis(scale)
    assert_predicts(show(model, PHONE), model, ROWS)


def test_the_panel_equals_predict_on_real_rows(show, real):
    rows = real.rows.sample(8, seed=0).rename(lambda name: name.replace(" ", "_"))
    assert_predicts(show(real.model), real.model, rows, expected_of(real.model, real.rows.sample(8, seed=0)))


def test_each_column_is_asked_for_once_however_many_features_read_it(show, loans):
    page = show(loans.model)
    read = [name.capitalize() for name in loans.rows.columns if name not in ("outcome", "stands_for")]
    assert sorted(texts(page, ".input > :first-child")) == sorted(read)
    rows = pl.concat([loans.rows.sample(30, seed=0), loans.rows.filter(pl.col("months") == -1).head(2)])
    assert_predicts(page, loans.model, rows)


def test_a_model_of_windows_asks_for_their_values(show, shop):
    page, rows = show(shop.model), shop.rows.sample(8, seed=0)
    values = shop.model.features.compute(rows, shop.tables)
    labels = texts(page, ".input > :first-child")
    for row, expected in zip(values.rows(), expected_of(shop.model, rows, shop.tables), strict=True):
        enter(page, dict(zip(labels, row, strict=True)))
        np.testing.assert_allclose(panel_prediction(page), expected, rtol=1e-9)


def test_pools_and_multipliers_are_predicted_alike(show):
    model = pooled_and_multiplied()
    page = show(model)
    labels = texts(page, ".input > :first-child")
    for (plan, gated, pair), expected in zip(
        model.features.compute(ROWS).rows(), expected_of(model, ROWS), strict=True
    ):
        enter(page, dict(zip(labels, [plan, gated, *pair.values()], strict=True)))
        np.testing.assert_allclose(panel_prediction(page), expected, rtol=1e-9)


@pytest.mark.parametrize("is_declared", [True, False], ids=["declared", "an Enum"])
def test_an_ordered_category_goes_by_its_order_and_not_its_spelling(show, is_declared):
    random, sizes = np.random.default_rng(0), ["small", "medium", "large"]
    places = random.integers(0, 3, (2, 400))
    rows = pl.DataFrame(dict(zip("ab", np.array(sizes)[places], strict=True)))
    rows = rows if is_declared else rows.cast(pl.Enum(sizes))
    labelled = rows.with_columns(y=(places[0] > 0) + places.max(axis=0) + (places[1] > 1) + random.normal(0, 0.1, 400))
    features = {"is_big": A >= "medium", "larger": pf.highest(A, B), "band": B.bands(["large"])}
    columns = dict.fromkeys("ab", pf.Column(levels=sizes)) if is_declared else {}
    model = pf.fit(features, labelled, target="y", columns=columns)
    assert_predicts(show(model), model, rows.unique(maintain_order=True))


def test_the_script_works_out_every_formula_as_the_engine_does(show):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({name: random.choice([-2, -0.5, 0, 0.3, 1, 7.5, np.nan], 60) for name in "ab"}).fill_nan(None)
    seconds = pl.Series(random.integers(1.5e9, 1.8e9, 60) * 1000)
    rows = rows.with_columns(t=seconds.cast(pl.Datetime("ms")), u=seconds.reverse().cast(pl.Datetime("ms")))
    t, line, other = pf.col("t"), pf.line((A, B), (B, 1)), pf.line((0, A), (B, B))
    features = [
        *(A + B, A - B, A * B, A / B, A**B, -A, A == B, A != B, A < B, A <= B, A > B, A >= B, ~(A > 0)),
        *((A > 0) & (B > 0), (A > 0) | (B > 0), pf.when(A > 0, B, A), A.is_in([0, 1]), A.position_in([1, 0.3])),
        *(
            getattr(A, name)(B)
            for name in ["per", "relative_to", "at_least", "at_most", "atan2", "fill_null", "together_with"]
        ),
        *(getattr(A, name)(B) for name in ("for_each", "scaled_for_each")),
        *(
            getattr(A, name)()
            for name in [
                "abs",
                "log",
                "exp",
                "sqrt",
                "floor",
                "sin",
                "cos",
                "tan",
                "asin",
                "acos",
                "atan",
                "is_null",
                "is_not_null",
            ]
        ),
        *(getattr(pf, name)(A, B) for name in ("highest", "lowest", "average")),
        *(getattr(t, name)() for name in DATE_PARTS),
        *(t - pf.col("u"), t.time_since(pf.col("u"), "years"), A.bands([0, 1]), A.look_up({"1": 4, "0.3": 5}, B)),
        *(line.direction(), line.length(), line.angle_to(other), pf.great_circle(A, B, B, 1)),
    ]
    assert {part.operation for x in features for part in walk(x.node) if isinstance(part, Call)} >= WORKED_OUT
    compiler = FormulaCompiler({source_key(pf.col(name).node): InputValues("number") for name in rows.columns})
    formulas = script_json([compiler.formula(feature.node) for feature in features])
    inputs = rows.select(node.name for node in compiler.read.values()).with_columns(pl.col("t", "u").dt.epoch("ms"))
    worked_out = show(visits_and_plan()).execute_script(WORK_OUT, formulas, inputs.rows())
    expected = pf.FeatureSet({repr(feature): feature for feature in features}).compute(rows)
    for own, column in zip(worked_out, expected, strict=True):
        assert own == (pytest.approx(column.to_list()) if column.dtype.is_float() else column.to_list()), column.name


def test_the_average_row_and_the_effects_add_up_to_the_prediction(show):
    page = show(visits_and_plan())
    enter(page, {"Completed visits": 3, "Plan": "Plus"})
    assert texts(page, ".sum td.number") == ["36 USD", "+5 USD", "+9 USD", "50 USD"]
    assert texts(page, "output") == ["50 USD"]


def test_odds_multiply_up_and_say_whose_they_are(show):
    page = show(every_basis(Scale.ODDS))
    *factors, total = (float(re.search(r"[\d.]+", cell)[0]) for cell in texts(page, ".sum td.number"))
    assert np.prod(factors) == pytest.approx(total, rel=0.005)
    assert total / (1 + total) == pytest.approx(panel_prediction(page)[0], rel=0.001)
    assert texts(page, ".subject") == ['Odds of "late"']


def test_a_prediction_is_held_at_its_bound(show):
    page = show(altered(visits_and_plan(), bounds=(0.0, None)))
    enter(page, {"Completed visits": -30})
    assert panel_prediction(page) == [0]
    assert texts(page, ".held")[0].startswith("Held at 0 USD")


def test_a_value_far_outside_what_was_seen_gets_a_warning(show, loans):
    page = show(loans.model)
    for values, warning in [({"Late": 6}, None), ({"Months": -1}, "special code"), ({"Months": 5_000}, "Far outside")]:
        enter(page, values)
        shown = [text for text in texts(page, ".input .warning") if text]
        assert [warning in text for text in shown] == [True] * bool(warning)


def test_after_back_the_inputs_and_the_prediction_agree(show):
    model = visits_and_plan()
    page = show(model)
    box = page.find_element("css selector", "[type=number]")
    box.clear()
    box.send_keys("7")
    page.find_element("css selector", "select").send_keys("P")
    assert panel_prediction(page) == [70]
    page.get("about:blank")
    page.back()
    visits, plan = (page.find_element("css selector", s).get_property("value") for s in ("[type=number]", "select"))
    assert panel_prediction(page) == model.predict({"visits": [float(visits)], "plan": [plan]}).tolist()


def test_the_slider_moves_the_box_and_the_prediction(show):
    page = show(visits_and_plan())
    page.find_element("css selector", "[type=range]").send_keys("\ue010")  # the End key
    assert page.find_element("css selector", "[type=number]").get_property("value") == "10"
    assert panel_prediction(page) == [70]


def warnings_of(page) -> list[str]:
    return [text for text in texts(page, ".input .warning") if text]


def test_a_value_that_the_fit_never_saw_is_said_to_be_so(show, loans):
    page = show(loans.model)
    enter(page, {"Branch": 120})
    assert warnings_of(page) == []
    enter(page, {"Branch": 999})
    assert ["no effect of its own" in text for text in warnings_of(page)] == [True]
    enter(page, {"Branch": 120, "Applied": datetime(2031, 5, 1, 12)})
    assert ["Outside the dates that the fit saw" in text for text in warnings_of(page)] == [True]


def test_a_value_that_a_wider_group_lists_gets_no_warning(show):
    number = pf.col("number")
    usual = number.floor().look_up({"1": 5.0}, (number / 10).floor().look_up({"0": 3.0}, 1.0))
    rows = pl.DataFrame({"number": np.linspace(0, 15, 300)})
    page = show(pf.fit({"usual": usual}, rows, target=np.random.default_rng(0).normal(size=300)))
    for value, warnings in {1.5: 0, 7.5: 0, 12.5: 1}.items():
        enter(page, {"Number": value})
        assert len(warnings_of(page)) == warnings


def test_a_huge_number_gives_a_prediction_and_a_warning(show, scale):
    model = every_basis(scale, ["visits"])
    page = show(model, PHONE)
    for value in (1e22, -1e100):
        enter(page, {"Visits": value})
        assert panel_prediction(page) == pytest.approx(expected_of(model, {"visits": [value]})[0].tolist())
        assert "Far outside" in warnings_of(page)[0]
        assert not re.search("NaN|∞", texts(page, ".sum")[0])


def test_each_arrow_key_moves_a_whole_number(show, loans):
    page = show(loans.model)
    row = page.find_elements("css selector", ".input")[texts(page, ".input > :first-child").index("Late")]
    box, slider = row.find_elements("css selector", "input")
    seen = [int(box.get_property("value"))]
    for key in (Keys.RIGHT, Keys.RIGHT, Keys.LEFT):
        slider.send_keys(key)
        seen.append(int(box.get_property("value")))
    assert np.diff(seen).tolist() == [1, 1, -1]


def test_the_sticky_bar_never_hides_the_focused_field(show, loans):
    script = """
    const [field, bar] = [".input input", ".prediction"].map((selector) => document.querySelector(selector));
    scrollBy(0, field.getBoundingClientRect().top - 5);
    field.focus();
    field.dispatchEvent(new FocusEvent("focusin", { bubbles: true }));
    const gap = () => field.getBoundingClientRect().top - bar.getBoundingClientRect().bottom;
    requestAnimationFrame(() => requestAnimationFrame(() => arguments[0](gap())));
    """
    assert show(loans.model, PHONE).execute_async_script(script) >= 0


def test_no_number_breaks_across_lines_on_a_phone(show, loans):
    page = show(loans.model, PHONE)
    enter(page, {"Debt": 123_456_789})
    lines = "return [...document.querySelectorAll('.quantity')].map((number) => number.getClientRects().length)"
    assert "123,456,789" in texts(page, ".quantity")
    assert max(page.execute_script(lines)) == 1


def test_with_several_classes_the_table_ends_in_the_chance(show):
    page = show(every_basis(Scale.CLASSES))
    own, together = (float(texts(page, selector)[0]) for selector in (".total", ".all-weights"))
    others = [float(text) for text in texts(page, ".other-class:not([hidden]) .number")]
    assert len(others) == 2 and own + sum(others) == pytest.approx(together, rel=0.002)
    assert own / together == pytest.approx(max(panel_prediction(page)), rel=0.002)
    assert texts(page, ".chance")[0] in texts(page, "output")[0]
