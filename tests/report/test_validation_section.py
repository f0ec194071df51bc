import numpy as np
import polars as pl
import pytest
from report.pages import PHONE, WIDE, texts

import plainfeat as pf

MARKUP = "<img src=x onerror=window.ran=1>"


@pytest.fixture(scope="module")
def validated() -> tuple[pf.Model, object]:
    random, count = np.random.default_rng(0), 3_000
    group, size = random.choice([MARKUP, "plain"], count), random.normal(size=count)
    leave = random.normal(size=count) + 2 * (group == "plain")
    rows = pl.DataFrame({"day": pl.Series(19_000 + np.arange(count) // 4).cast(pl.Date), "group": group})
    rows = rows.with_columns(size=size, leave=leave, y=random.logistic(size=count) < size + leave - 1)
    model = pf.discover(rows, target="y", time="day", protected="group")
    return model, model.backtest(rows, periods=3, by="group", compare_with="size")


@pytest.mark.parametrize("width", [WIDE, PHONE])
def test_the_section_has_all_the_evidence(show, validated, width):
    model, backtest = validated
    page = show(model, width, backtest=backtest)
    assert texts(page, "#validation h3") == [
        "The record",
        "Backtest",
        "Are the same features chosen again?",
        'Against "size"',
        "The backtest by group",
        "Calibration by band",
        "The held-out rows by period",
        "Segments with biased predictions",
        "Protected columns and their proxies",
        "Groups by group",
        "Limits, and what to watch",
    ]
    assert {MARKUP, "Better", "Leave"} <= set(texts(page, "#validation td"))
    assert page.execute_script("return window.ran") is None
    assert '"Leave" may stand in for "group"' in texts(page, "#scores .notes")[0]


def test_another_models_backtest_is_refused(validated, loans, tmp_path):
    with pytest.raises(pf.PlainfeatError, match="own backtest"):
        loans.model.report(tmp_path / "page.html", backtest=validated[1])
